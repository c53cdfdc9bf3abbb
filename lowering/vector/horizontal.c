// The `horizontal` pass: where a loop adds the lanes of vectors to one point, keeps a vector of
// partial results, and combines its lanes once. Likewise for the other associative operations.
//
//   for k { f[x] = f[x] + reduce(+, g[ramp(16 * k, 1)]) }
//
// becomes
//
//   v = 0;  for k { v = v + g[ramp(16 * k, 1)] };  f[x] = f[x] + reduce(+, v)
//
// Neighbouring lanes may then share a partial sum, which dot products and sums of differences need.
#include "ir/analysis/range.h"
#include "ir/analysis/statements.h"
#include "ir/schedule/updates.h"
#include "lowering/loops/vectorize.h"
#include "lowering/passes.h"
#include "lowering/vector/dot_products.h"

enum { MAX_PARTIALS = 64, MIN_DOT_LANES = 4, BYTES_IN_A_SUM = 8 };

// A vector of partial results for one point.
typedef struct Partial {
  const Stmt *store; // One of those that it stands in for.
  Expr lanes, used;  // Loads of it, and of whether any of those stores ran.
} Partial;

typedef struct Gatherer {
  Ir *ir;
  const Device *device;
  const Stmt *first; // The first store that was found. The others have its buffer and operation.
  SymbolList bound;
  int stores;
  bool repeats; // A store is in a loop.
  Vec(Partial) partials;
} Gatherer;

// The vector whose lanes `s` combines into the point that it overwrites, or null.
static Expr term_of(Ir *ir, const Stmt *s) {
  if (s->kind != STMT_STORE || !s->stage || !expr_is_true(stmt_expr(s, STORE_PREDICATE)))
    return NULL;
  Expr value = stmt_expr(s, STORE_VALUE);
  if (value->count != 2 || value->strict || type_is_bool(value->type) || type_is_index(value->type))
    return NULL;
  Expr all = value->args[1];
  bool matches = all->op == OP_REDUCE && all->combine == value->op && !all->strict &&
                 value->args[0] == stmt_overwritten(ir, s);
  return matches && !expr_uses(ir, all, s->buffer) ? all->args[0] : NULL;
}

static Op operation_of(const Stmt *store) { return stmt_expr(store, STORE_VALUE)->op; }

static const Stmt *first_horizontal(Ir *ir, const Stmt *s) {
  if (term_of(ir, s)) return s;
  vec_each (child, s->children) {
    const Stmt *found = first_horizontal(ir, *child);
    if (found) return found;
  }
  return NULL;
}

// Whether the buffer is used only by such stores, to points that stay the same throughout.
static bool only_accumulates(Gatherer *g, const Stmt *s, bool in_loop) {
  Ir *ir = g->ir;
  Symbol *buffer = g->first->buffer;
  if (s->symbol == buffer || stmt_has(s, IS_CALL) ||
      (s->kind == STMT_FOR && s->loop.kind != LOOP_SERIAL))
    return false;
  if (s->buffer == buffer) {
    if (!term_of(ir, s) || operation_of(s) != operation_of(g->first)) return false;
    Expr index = stmt_expr(s, STORE_INDEX);
    vec_each (symbol, g->bound)
      if (expr_uses(ir, index, *symbol)) return false;
    g->repeats |= in_loop;
    return !(index->has & HAS_LOAD) && ++g->stores <= MAX_PARTIALS;
  }
  vec_each (e, s->exprs)
    if (expr_uses(ir, *e, buffer)) return false;
  if (s->symbol) ir_push(ir, &g->bound, s->symbol);
  vec_each (child, s->children)
    if (!only_accumulates(g, *child, in_loop || s->kind == STMT_FOR || s->kind == STMT_WHILE))
      return false;
  return true;
}

static Expr variable(Ir *ir, const Stmt *store, const char *what, Type type) {
  Symbol *buffer = symbol_buffer(ir, ir_format(ir, "%s.%s", store->buffer->name, what),
                                 type_scalar(type), MEMORY_REGISTER);
  buffer->level = stmt_expr(store, STORE_INDEX)->level;
  return expr_load(ir, type, buffer,
                   make_ramp(ir, make_index(ir, 0), make_index(ir, 1), type.lanes),
                   expr_bool(ir, true));
}

static Stmt *assignment(Ir *ir, const Stmt *like, Expr place, Expr value) {
  Stmt *s = stmt_store(ir, place->symbol, place->args[0], value);
  s->stage = like->stage;
  s->mark = like->mark;
  return s;
}

static Partial partial_for(Gatherer *g, const Stmt *store, Type type) {
  vec_each (p, g->partials)
    if (stmt_expr(p->store, STORE_INDEX) == stmt_expr(store, STORE_INDEX) &&
        type_equal(p->lanes->type, type))
      return *p;
  Partial p = {store, variable(g->ir, store, "lanes", type),
               variable(g->ir, store, "used", TYPE_BOOL)};
  ir_push(g->ir, &g->partials, p);
  return p;
}

static bool is_byte(Expr e) { return type_is_integer(e->type) && range_within(e->range, 0, 255); }

// The term as sums of eight differences of bytes, or null. A plain byte is its difference from 0.
static Expr summed_differences(const Gatherer *g, Expr term) {
  Ir *ir = g->ir;
  if (!g->device->arithmetic.has_paired_products || term->type.lanes % 16 || !is_byte(term) ||
      term->type.bits == 8)
    return NULL;
  while (term->op == OP_CAST && is_byte(term->args[0])) term = term->args[0];
  Expr pair = term->op == OP_ABS && term->args[0]->op == OP_SUB && type_is_signed(term->type) &&
                      term->type.bits > 8
                  ? term->args[0]
                  : term;
  bool is_difference =
      (pair != term || term->op == OP_ABSD) && is_byte(pair->args[0]) && is_byte(pair->args[1]);
  if (!is_difference && term->type.bits > 8) return NULL;
  Expr bytes[] = {is_difference ? pair->args[0] : term,
                  is_difference ? pair->args[1] : expr_int(ir, term->type, 0)};
  for (int i = 0; i < 2; i++) bytes[i] = make_cast(ir, TYPE_U8, bytes[i]);
  Type type = type_with_lanes(TYPE_U64, term->type.lanes / BYTES_IN_A_SUM);
  return expr_intern(ir, &(ExprNode){OP_SUMMED_DIFFERENCES, type, .count = 2, .args = bytes});
}

// (a - b)^2 of bytes, as a product of unsigned bytes. Any other term stays as it is.
static Expr with_unsigned_square(Ir *ir, Expr term) {
  Expr difference = term->op == OP_MUL && term->args[0] == term->args[1] ? term->args[0] : NULL;
  if (!difference || !type_is_signed(term->type) || !range_within(difference->range, -255, 255) ||
      difference->range.lo >= INT8_MIN || term->type.bits < 32)
    return term;
  Expr size = make1(ir, OP_ABS, difference);
  return make2(ir, OP_MUL, size, size);
}

// The narrowest type that holds `term`, and is as wide as the vectors that it loads.
static Type natural_type(Ir *ir, Expr term) {
  int bits = 8;
  ExprList nodes = expr_nodes(ir, term, HAS_LOAD);
  vec_each (node, nodes)
    if ((*node)->op == OP_LOAD && (*node)->type.lanes > 1)
      bits = (int)max64(bits, (*node)->type.bits);
  for (; bits < term->type.bits; bits *= 2) {
    Type type = TYPE(term->range.lo < 0 ? CODE_INT : CODE_UINT, bits);
    if (range_fits(term->range, type)) return type;
  }
  return term->type;
}

// The term with its neighbouring lanes added as they are widened, or null.
static Expr paired_sums(const Gatherer *g, Expr term) {
  Ir *ir = g->ir;
  Type narrow = natural_type(ir, term);
  if (narrow.bits == term->type.bits || term->type.lanes % (2 * term->type.bits / narrow.bits))
    return NULL;
  Expr sums = make_cast(ir, narrow, term);
  while (sums->type.bits < term->type.bits) sums = expr_paired_sums(ir, sums);
  return make_cast(ir, type_scalar(term->type), sums);
}

// The instruction that sums the term's lanes as products, if there is one. A byte is its own
// product with 1.
static NarrowProduct product_in(const Gatherer *g, Expr term) {
  NarrowProduct product = narrow_product(g->device, term);
  if (product.instruction || !g->device->arithmetic.has_paired_sums || term->type.bits != 32)
    return product;
  Type narrow = natural_type(g->ir, term);
  return (NarrowProduct){device_dot_product(g->device, MAX_DOT_TERMS, narrow, narrow),
                         {term, expr_int(g->ir, term->type, 1)}};
}

static Stmt *redirect(void *data, Stmt *s) {
  Gatherer *g = data;
  Ir *ir = g->ir;
  if (s->buffer != g->first->buffer) return stmt_map_children(ir, s, redirect, g);
  Op op = operation_of(s);
  Expr term = term_of(ir, s), sums = op == OP_ADD ? summed_differences(g, term) : NULL, value;
  bool pairs = op == OP_ADD && type_is_integer(term->type) && g->device->arithmetic.has_paired_sums;
  if (pairs) term = with_unsigned_square(ir, term);
  NarrowProduct product = op == OP_ADD && !sums ? product_in(g, term) : (NarrowProduct){0};
  const DotProduct *dot = product.instruction;
  Partial p;
  if (dot && term->type.lanes % (dot->terms * MIN_DOT_LANES) == 0) {
    p = partial_for(g, s, type_with_lanes(term->type, term->type.lanes / dot->terms));
    Expr args[] = {p.lanes, make_cast(ir, dot->factors[0], product.factors[0]),
                   make_cast(ir, dot->factors[1], product.factors[1])};
    value = expr_intern(ir, &(ExprNode){OP_DOT_PRODUCTS, p.lanes->type, .count = 3, .args = args});
  } else {
    if (pairs) sums = paired_sums(g, term);
    if (sums) term = sums;
    p = partial_for(g, s, term->type);
    value = make2(ir, op, p.lanes, term);
  }
  return stmt_pair(ir, assignment(ir, s, p.lanes, value),
                   assignment(ir, s, p.used, expr_bool(ir, true)));
}

// A point that no store reached may be past the end of its buffer, and so is left alone.
static Stmt *around(Ir *ir, const Partial *p, Stmt *body) {
  Op op = operation_of(p->store);
  Type type = p->lanes->type;
  Expr nothing = neutral_operand(ir, p->store->stage, op, type_scalar(type));
  Expr place = stmt_overwritten(ir, p->store);
  Expr total = make2(ir, op, place, make_cast(ir, place->type, reduce_lanes(ir, op, p->lanes)));
  Stmt *all = stmt_new(ir, STMT_BLOCK);
  stmt_append(ir, all, assignment(ir, p->store, p->lanes, make_broadcast(ir, nothing, type.lanes)));
  stmt_append(ir, all, assignment(ir, p->store, p->used, expr_bool(ir, false)));
  stmt_append(ir, all, body);
  stmt_append(ir, all, stmt_if(ir, p->used, assignment(ir, p->store, place, total), NULL));
  return stmt_allocate(ir, p->lanes->symbol, make_index(ir, type.lanes),
                       stmt_allocate(ir, p->used->symbol, make_index(ir, 1), all));
}

// Null unless `s` only accumulates to the buffer of `first`, and does so more than once.
static Stmt *with_partials(Gatherer g, const Stmt *first, Stmt *s) {
  g.first = first;
  if (!only_accumulates(&g, s, false)) return NULL;
  s = redirect(&g, s);
  if (!g.repeats && g.stores == g.partials.count &&
      type_equal(g.partials.items[0].lanes->type, term_of(g.ir, first)->type))
    return NULL;
  vec_each (p, g.partials) s = around(g.ir, p, s);
  return s;
}

static Stmt *visit(void *data, Stmt *s) {
  const Gatherer *g = data;
  Ir *ir = g->ir;
  if (!first_horizontal(ir, s)) return s;
  StmtList all = {0};
  Map tried = {0};
  stmt_collect(ir, s, &all);
  Stmt *done = s;
  vec_each (each, all) {
    if (!term_of(ir, *each) || map_get(&tried, (*each)->buffer)) continue;
    ir_put(ir, &tried, (*each)->buffer, *each);
    Stmt *better = with_partials(*g, *each, done);
    if (better) done = better;
  }
  return done != s ? done : stmt_map_children(ir, s, visit, data);
}

Stmt *keep_partial_vectors(Ir *ir, const Target *target, Stmt *body) {
  return visit(&(Gatherer){ir, &target->cpu}, body);
}
