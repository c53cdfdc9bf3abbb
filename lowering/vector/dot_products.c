// The `dot_products` pass: adds several narrow products to a sum with one instruction.
//
// An addition is a store like r = r + i32(a) * i32(b). On a CPU, a loop of vector additions
//
//   for k in 0..n { r = r + i32(a[k]) * i32(b[ramp(16 * k, 1)]) }
//
// becomes this, and then a remainder loop:
//
//   for k in 0..n / 4 { r = dot_products(r, a[ramp(4 * k, 1)] in each lane, 4 rows of b) }
//
// In a kernel, sums are scalars, and additions that the schedule or this pass has unrolled are
// joined:
//
//   r += i32(a0) * i32(b0); ... r += i32(a3) * i32(b3)
//
// becomes
//
//   r = dot_products(r, (a0, a1, a2, a3), (b0, b1, b2, b3))
#include "lowering/vector/dot_products.h"

#include "ir/analysis/range.h"
#include "ir/analysis/statements.h"
#include "ir/simplify/simplify.h"
#include "lowering/loops/groups.h"
#include "lowering/passes.h"

// The narrowest vector that a CPU's instructions take.
enum { MIN_LANES = 4 };

typedef struct Former {
  Ir *ir;
  const Device *device;
  bool is_cold;
} Former;

// ---- Recognising an addition

// The multiplication that gives the 32-bit integer `term`, or null.
static Expr multiplication_in(Expr term) {
  if (!type_is_integer(term->type) || term->type.bits != 32) return NULL;
  if (term->op != OP_CAST) return term->op == OP_MUL ? term : NULL;
  Expr inner = term->args[0];
  return inner->op == OP_MUL && type_is_integer(inner->type) &&
                 range_fits(range_unwrapped(inner), inner->type)
             ? inner
             : NULL;
}

// The first instruction of `terms` terms whose types hold `a` and `b`, in that order; or null.
static const DotProduct *instruction_for(const Device *device, int terms, Expr a, Expr b) {
  for (const DotProduct *i = device->dot_products; i < device->dot_products + MAX_DOT_PRODUCTS; i++)
    if (i->terms == terms && range_fits(a->range, i->factors[0]) &&
        range_fits(b->range, i->factors[1]))
      return i;
  return NULL;
}

NarrowProduct narrow_product(const Device *device, Expr term) {
  Expr product = multiplication_in(term);
  for (int terms = MAX_DOT_TERMS; product && terms > 1; terms /= 2) {
    for (int first = 0; first < 2; first++) {
      Expr a = product->args[first], b = product->args[!first];
      const DotProduct *instruction = instruction_for(device, terms, a, b);
      if (instruction) return (NarrowProduct){instruction, {a, b}};
    }
  }
  return (NarrowProduct){0};
}

static NarrowProduct product_added_by(const Former *f, const Stmt *s) {
  if (s->kind != STMT_STORE || s->buffer->memory != MEMORY_REGISTER) return (NarrowProduct){0};
  Expr value = stmt_expr(s, STORE_VALUE);
  for (int i = 0; i < 2 && value->op == OP_ADD && expr_is_true(stmt_expr(s, STORE_PREDICATE)); i++)
    if (value->args[i]->op == OP_LOAD && value->args[i] == stmt_overwritten(f->ir, s))
      return narrow_product(f->device, value->args[!i]);
  return (NarrowProduct){0};
}

// Whether an addition's index or factors read one of `buffers`. If none does, then additions to
// those buffers may change places with each other.
static bool reads_any(Ir *ir, const Stmt *s, NarrowProduct product, const Map *buffers) {
  Map seen = {0};
  ExprList nodes = {0};
  expr_collect(ir, stmt_expr(s, STORE_INDEX), HAS_LOAD, &seen, &nodes);
  for (int i = 0; i < 2; i++) expr_collect(ir, product.factors[i], HAS_LOAD, &seen, &nodes);
  vec_each (node, nodes)
    if ((*node)->op == OP_LOAD && map_get(buffers, (*node)->symbol)) return true;
  return false;
}

// The addition `s`, changed to add the dot product of `a` and `b`.
static Stmt *add_dot_product(Ir *ir, const Stmt *s, Expr a, Expr b) {
  Expr args[] = {stmt_overwritten(ir, s), a, b};
  Stmt *copy = stmt_copy(ir, s);
  copy->exprs.items[STORE_VALUE] =
      expr_intern(ir, &(ExprNode){OP_DOT_PRODUCTS, args[0]->type, .count = 3, .args = args});
  return copy;
}

// ---- Loops of vector additions

static bool is_all_scalar(Ir *ir, Expr e) {
  ExprList nodes = expr_nodes(ir, e, 0);
  vec_each (node, nodes)
    if ((*node)->type.lanes > 1) return false;
  return true;
}

// A factor's values in a group's iterations, side by side for each of its lanes.
static Expr interleaved(Ir *ir, Expr factor, Type type, Groups groups) {
  Symbol *var = groups.loop->symbol;
  int terms = groups.size, lanes = factor->type.lanes,
      *picks = ir_array(ir, int, (size_t)lanes *terms);
  if (factor->op == OP_BROADCAST && expr_uses(ir, factor, var) &&
      is_all_scalar(ir, factor->args[0])) {
    Expr iterations = make_ramp(ir, groups.first, make_index(ir, 1), terms);
    Expr values = substitute_var(ir, make_cast(ir, type, factor->args[0]), var, iterations);
    for (int i = 0; i < lanes * terms; i++) picks[i] = i % terms;
    if (values->type.lanes == terms) return make_shuffle(ir, &values, 1, picks, lanes * terms);
  }
  Expr rows[MAX_DOT_TERMS];
  for (int k = 0; k < terms; k++)
    rows[k] = substitute_var(ir, make_cast(ir, type_with_lanes(type, lanes), factor), var,
                             make_by(ir, OP_ADD, groups.first, k));
  for (int i = 0; i < lanes * terms; i++) picks[i] = i % terms * lanes + i / terms;
  return make_shuffle(ir, rows, terms, picks, lanes * terms);
}

// How many iterations of a loop can go at once, or 0.
static int terms_at_once(const Former *f, const Stmt *loop, StmtList additions) {
  Map sums = {0};
  vec_each (s, additions) {
    if ((*s)->kind != STMT_STORE) return 0;
    ir_put(f->ir, &sums, (*s)->buffer, *s);
  }
  int terms = 0;
  vec_each (s, additions) {
    NarrowProduct product = product_added_by(f, *s);
    if (!product.instruction || (terms && product.instruction->terms != terms) ||
        product.factors[0]->type.lanes % MIN_LANES ||
        expr_uses(f->ir, stmt_expr(*s, STORE_INDEX), loop->symbol) ||
        reads_any(f->ir, *s, product, &sums))
      return 0;
    terms = product.instruction->terms;
  }
  return terms;
}

// Null if the loop holds anything else.
static Stmt *group_vector_additions(const Former *f, const Stmt *loop) {
  Ir *ir = f->ir;
  if (!stmt_is_loop(loop, LOOP_SERIAL) || !expr_is_int(stmt_expr(loop, FOR_BEGIN), 0)) return NULL;
  Stmt *body = stmt_body(loop);
  StmtList additions = body->kind == STMT_BLOCK ? body->children : (StmtList){&body, 1};
  int terms = terms_at_once(f, loop, additions);
  if (!terms || loop->symbol->range.hi < terms - 1) return NULL;
  Groups groups = groups_of(ir, loop, terms);
  Stmt *group = stmt_new(ir, STMT_BLOCK);
  vec_each (s, additions) {
    NarrowProduct product = product_added_by(f, *s);
    Expr a = interleaved(ir, product.factors[0], product.instruction->factors[0], groups);
    Expr b = interleaved(ir, product.factors[1], product.instruction->factors[1], groups);
    stmt_append(ir, group, add_dot_product(ir, *s, a, b));
  }
  return loop_in_groups(ir, groups, group);
}

// ---- Runs of scalar additions

// The additions to one sum that wait for more.
typedef struct Pending {
  int count;
  Stmt *additions[MAX_DOT_TERMS];
  NarrowProduct products[MAX_DOT_TERMS];
} Pending;

static void flush(Ir *ir, Pending *p, Stmt *block) {
  for (int i = 0; i < p->count; i++) stmt_append(ir, block, p->additions[i]);
  p->count = 0;
}

static void join(Ir *ir, Pending *p, Stmt *block) {
  Expr sides[2], factors[MAX_DOT_TERMS];
  int picks[MAX_DOT_TERMS];
  for (int side = 0; side < 2; side++) {
    for (int i = 0; i < p->count; i++) {
      factors[i] =
          make_cast(ir, p->products[i].instruction->factors[side], p->products[i].factors[side]);
      picks[i] = i;
    }
    sides[side] = make_shuffle(ir, factors, p->count, picks, p->count);
  }
  stmt_append(ir, block, add_dot_product(ir, p->additions[0], sides[0], sides[1]));
  p->count = 0;
}

static void join_run(void *data, Stmt *const *run, int count, Stmt *block) {
  const Former *f = data;
  Ir *ir = f->ir;
  Map sums = {0}, by_sum = {0};
  for (int i = 0; i < count; i++)
    if (product_added_by(f, run[i]).instruction) ir_put(ir, &sums, run[i]->buffer, run[i]);
  Vec(Pending *) open = {0};
  for (int i = 0; i <= count; i++) {
    NarrowProduct product = i < count ? product_added_by(f, run[i]) : (NarrowProduct){0};
    if (!product.instruction || reads_any(ir, run[i], product, &sums)) {
      vec_each (p, open) flush(ir, *p, block);
      open.count = 0;
      if (i < count) stmt_append(ir, block, run[i]);
      continue;
    }
    Pending *p = map_get(&by_sum, stmt_overwritten(ir, run[i]));
    if (!p) ir_put(ir, &by_sum, stmt_overwritten(ir, run[i]), p = ir_new(ir, Pending));
    if (product.instruction != p->products[0].instruction) flush(ir, p, block);
    if (!p->count) ir_push(ir, &open, p);
    p->additions[p->count] = run[i];
    p->products[p->count++] = product;
    if (p->count == product.instruction->terms) join(ir, p, block);
  }
}

static bool holds_addition(const Former *f, const Stmt *s) {
  vec_each (child, s->children)
    if (holds_addition(f, *child)) return true;
  return product_added_by(f, s).instruction;
}

static Stmt *visit_kernel(void *data, Stmt *s) {
  Former f = *(const Former *)data;
  f.is_cold |= s->kind == STMT_COLD;
  if (f.is_cold || !is_long_inline_reduction(s) || !holds_addition(&f, s))
    return map_straight_runs(f.ir, s, join_run, visit_kernel, &f);
  Groups groups = groups_of(f.ir, s, REDUCTION_UNROLL);
  return loop_in_groups(f.ir, groups, visit_kernel(&f, unrolled_group(f.ir, groups)));
}

static Stmt *visit_host(void *data, Stmt *s) {
  const Former *f = data;
  if (s->kind == STMT_COLD) return s;
  Stmt *grouped = group_vector_additions(f, s);
  return grouped ? grouped : stmt_map_children(f->ir, s, visit_host, data);
}

Stmt *form_dot_products(Ir *ir, const Device *device, Stmt *body) {
  Former f = {ir, device};
  if (!device->is_gpu) return visit_host(&f, body);
  return holds_addition(&f, body) ? visit_kernel(&f, body) : body;
}
