// Merges a thread's accesses to neighbouring elements into ones of up to 16 bytes.
//
//   f[4 * t] = g[4 * t]; ... f[4 * t + 3] = g[4 * t + 3]
//
// becomes
//
//   f[ramp(4 * t, 1)] = g[ramp(4 * t, 1)]
//
// A wide access must be aligned. Scratch storage is so by construction. An argument needs a check
// of its address and strides, which is added to the condition of the kernel's fast version.
#include "ir/analysis/linear.h"
#include "ir/analysis/prove.h"
#include "ir/analysis/range.h"
#include "lowering/gpu/kernel.h"

#include <stdlib.h>

enum { MAX_BYTES = 16 };

typedef struct Widener {
  Kernel *k;
  bool may_assume;
  Expr assumed;
  Map present; // The loads of the statements at hand.
} Widener;

// The value that a stride is expected to have; 0 if there is no telling.
static int64_t typical_stride(const Symbol *stride) {
  int64_t product = 1;
  for (int d = 0; d < stride->dimension; d++) {
    const Shape *shape = &stride->func->shape[d];
    bool is_fixed = shape->fixed_extent && expr_is_const(shape->fixed_extent);
    product = product * (is_fixed ? shape->fixed_extent->integer : shape->estimate) % MAX_BYTES;
  }
  return product;
}

static bool is_stride(Expr e) { return e->op == OP_VAR && e->symbol->role == ROLE_STRIDE; }

// Whether `e` is a multiple of `width` whenever the arguments' origins and strides are typical.
// Adds the strides that it counts on to `strides`.
static bool is_usually_multiple(Ir *ir, Expr e, int64_t width, Expr *strides) {
  if (e->op == OP_MUL && expr_is_const(e->args[1]))
    return is_usually_multiple(ir, e->args[0], width / known_alignment(e->args[1], width), strides);
  width /= known_alignment(e, width);
  if (width == 1) return true;
  Expr stride = is_stride(e)            ? e
                : e->op != OP_MUL       ? NULL
                : is_stride(e->args[0]) ? e->args[0]
                : is_stride(e->args[1]) ? e->args[1]
                                        : NULL;
  if (!stride || typical_stride(stride->symbol) % width) return false;
  *strides = make2(ir, OP_AND, *strides, make_by(ir, OP_EQ, make_by(ir, OP_MOD, stride, width), 0));
  return true;
}

// Null if it has another variable.
static Expr at_zero_origins(Ir *ir, Expr e) {
  enum { DEEPEST = 12 };
  if (e->op == OP_VAR) return e->symbol->role == ROLE_MIN ? make_index(ir, 0) : NULL;
  Expr args[3];
  if (e->depth > DEEPEST || e->count > COUNT_OF(args)) return NULL;
  for (int i = 0; i < e->count; i++) {
    args[i] = at_zero_origins(ir, e->args[i]);
    if (!args[i]) return NULL;
  }
  return e->count ? remake(ir, e, args) : e;
}

// Whether `e` is made of the arguments' origins alone, and is a multiple of `width` if they are 0.
static bool follows_origins(Ir *ir, Expr e, int width) {
  if (e->level || e->has & HAS_LOAD) return false;
  Expr at_zero = at_zero_origins(ir, e);
  return at_zero && expr_is_int(make_by(ir, OP_MOD, at_zero, width), 0);
}

// The tiles of a cooperative kernel start where its region does, which is usually at an origin.
static bool is_likely_start(const Widener *w, Expr term) {
  const OpenKernel *open = &w->k->function->open;
  return open->is_cooperative && term->level < open->level && !(term->has & HAS_LOAD);
}

// What it takes for element `base` of `buffer` to start an aligned run of `width`; null if that
// cannot be counted on.
static Expr alignment_condition(const Widener *w, Symbol *buffer, Expr base, int width) {
  Ir *ir = w->k->ir;
  Linear sum = linear_of(base);
  Expr condition = expr_bool(ir, true), origin = make_index(ir, 0);
  if (sum.failed || sum.constant % width) return NULL;
  for (int i = 0; i < sum.count; i++) {
    Expr atom = sum.terms[i].atom, term = make_by(ir, OP_MUL, atom, sum.terms[i].factor);
    if (follows_origins(ir, term, width) || is_likely_start(w, term))
      origin = make2(ir, OP_ADD, origin, term);
    else if (!is_usually_multiple(ir, term, width, &condition))
      return NULL;
  }
  Expr bytes = make_by(ir, OP_MUL, origin, type_bytes(buffer->element));
  if (buffer->is_argument) {
    Expr address = make_address(ir, buffer);
    bytes = make2(ir, OP_ADD, bytes,
                  make_cast(ir, TYPE_INDEX, make_by(ir, OP_AND, address, MAX_BYTES - 1)));
  }
  condition =
      make2(ir, OP_AND, condition,
            make_by(ir, OP_EQ,
                    make_by(ir, OP_MOD, bytes, (int64_t)width * type_bytes(buffer->element)), 0));
  return expr_is_true(condition) || (w->may_assume && !expr_is_false(condition)) ? condition : NULL;
}

static void assume(Widener *w, Expr condition) {
  Ir *ir = w->k->ir;
  if (condition->op == OP_AND) {
    assume(w, condition->args[0]);
    assume(w, condition->args[1]);
    return;
  }
  for (Expr e = w->assumed;; e = e->args[0]) {
    if (e == condition || (e->op == OP_AND && e->args[1] == condition)) return;
    if (e->op != OP_AND) break;
  }
  w->assumed = make2(ir, OP_AND, w->assumed, condition);
}

static int widest(const Symbol *buffer) {
  bool is_memory = buffer->memory == MEMORY_HEAP || buffer->memory == MEMORY_SHARED;
  return is_memory && !type_is_bool(buffer->element) ? MAX_BYTES / type_bytes(buffer->element) : 1;
}

static Expr dense(Ir *ir, Expr start, int width) {
  return make_ramp(ir, start, make_index(ir, 1), width);
}

// In scratch storage, a wide load may cover elements that the statements do not read. It takes no
// longer than a narrow one, as the threads' addresses are at least its width apart.
static Expr widen_load(Rewrite *rewrite, Expr e, const Expr *args) {
  Widener *w = rewrite->data;
  Ir *ir = rewrite->ir;
  if (e->op != OP_LOAD || e->type.lanes > 1) return NULL;
  // `present` holds the original loads, so look neighbours up by `e`'s index and not by `args`.
  int64_t offset;
  Expr base = split_constant(ir, e->args[0], &offset);
  for (int width = widest(e->symbol); width > 1; width /= 2) {
    int lane = (int)floor_mod(offset, width), used = 0;
    Expr start = make_by(ir, OP_ADD, base, offset - lane);
    bool fits_half = true;
    for (int i = 0; i < width; i++) {
      Expr at = make_by(ir, OP_ADD, start, i);
      if (!map_get(&w->present, expr_load(ir, e->type, e->symbol, at, e->args[1]))) continue;
      used++;
      fits_half &= 2 * i / width == 2 * lane / width;
    }
    if (used < width && (e->symbol->is_argument || used < 2 || fits_half)) continue;
    Expr condition = alignment_condition(w, e->symbol, start, width);
    if (!condition) continue;
    assume(w, condition);
    ExprNode wide = *expr_load(ir, type_with_lanes(e->type, width), e->symbol,
                               dense(ir, make_by(ir, OP_SUB, args[0], lane), width), args[1]);
    wide.alignment = width * type_bytes(e->type);
    return make_lane(ir, expr_intern(ir, &wide), lane);
  }
  return NULL;
}

// Whether `store` loads from its buffer only at its own index, so that earlier stores may wait.
static bool reads_only_itself(Ir *ir, const Stmt *store) {
  if (!expr_uses(ir, stmt_expr(store, STORE_VALUE), store->buffer)) return true;
  ExprList nodes = stmt_nodes(ir, (Stmt *)store, HAS_LOAD);
  vec_each (e, nodes) {
    if ((*e)->op == OP_LOAD && (*e)->symbol == store->buffer &&
        (*e)->args[0] != stmt_expr(store, STORE_INDEX))
      return false;
  }
  return true;
}

// Merges as many as it can from `list[0]` on. Returns how many that is.
static int merge_stores(Widener *w, Stmt *const *list, int available, Stmt **merged) {
  Ir *ir = w->k->ir;
  const Stmt *first = *merged = list[0];
  if (first->kind != STMT_STORE || expr_uses(ir, stmt_expr(first, STORE_INDEX), first->buffer))
    return 1;
  Expr start = stmt_expr(first, STORE_INDEX), values[MAX_BYTES];
  int run = 0, picks[MAX_BYTES];
  for (int64_t offset; run < available && run < widest(first->buffer); run++) {
    const Stmt *s = list[run];
    if (s->kind != STMT_STORE || s->buffer != first->buffer || !reads_only_itself(ir, s) ||
        !constant_difference(stmt_expr(s, STORE_INDEX), start, &offset) || offset != run)
      break;
    values[run] = stmt_expr(s, STORE_VALUE);
    picks[run] = run;
  }
  for (int width = widest(first->buffer); width > 1; width /= 2) {
    Expr condition = width <= run ? alignment_condition(w, first->buffer, start, width) : NULL;
    if (!condition) continue;
    assume(w, condition);
    *merged = stmt_copy(ir, first);
    (*merged)->exprs.items[STORE_INDEX] = dense(ir, start, width);
    (*merged)->exprs.items[STORE_VALUE] = make_shuffle(ir, values, width, picks, width);
    (*merged)->store.alignment = width * type_bytes(first->buffer->element);
    return width;
  }
  return 1;
}

// A store's place in a run: rows go in order of first appearance, and elements by their offsets.
typedef struct Slot {
  Stmt *store;
  int row, position;
  int64_t offset;
} Slot;

static int compare_slots(const void *first, const void *second) {
  const Slot *a = first, *b = second;
  if (a->row != b->row) return a->row - b->row;
  return a->offset != b->offset ? (a->offset < b->offset ? -1 : 1) : a->position - b->position;
}

static bool defines_a_point(const Stmt *s) {
  return s->kind == STMT_STORE && s->stage && !s->stage->index && widest(s->buffer) > 1;
}

// A definition's points may be stored in any order, so those that are neighbours in memory, such as
// the channels of a pixel, are brought together.
static Stmt **in_memory_order(Ir *ir, Stmt *const *list, int count) {
  Slot *slots = ir_array(ir, Slot, count);
  Map rows = {0};
  for (int i = 0; i < count; i++) {
    slots[i] = (Slot){list[i], i, i};
    if (!defines_a_point(list[i]) || (i && list[i - 1]->stage != list[i]->stage)) rows = (Map){0};
    if (!defines_a_point(list[i])) continue;
    Expr base = split_constant(ir, stmt_expr(list[i], STORE_INDEX), &slots[i].offset);
    Expr row = expr_load(ir, list[i]->buffer->element, list[i]->buffer, base, expr_bool(ir, true));
    if (!map_get(&rows, row)) ir_put(ir, &rows, row, &slots[i]);
    slots[i].row = ((Slot *)map_get(&rows, row))->row;
  }
  qsort(slots, (size_t)count, sizeof *slots, compare_slots);
  Stmt **sorted = ir_array(ir, Stmt *, count);
  for (int i = 0; i < count; i++) sorted[i] = slots[i].store;
  return sorted;
}

static void widen_run(void *data, Stmt *const *list, int count, Stmt *block) {
  Widener *w = data;
  Ir *ir = w->k->ir;
  list = in_memory_order(ir, list, count);
  ExprList nodes = {0};
  w->present = (Map){0};
  for (int i = 0; i < count; i++)
    vec_each (e, list[i]->exprs) expr_collect(ir, *e, HAS_LOAD, &w->present, &nodes);
  Rewrite rewrite = {ir, widen_load, w, HAS_LOAD};
  for (int i = 0; i < count;) {
    Stmt *s;
    i += merge_stores(w, list + i, count - i, &s);
    stmt_append(ir, block, rewrite_stmt(&rewrite, s));
  }
}

// A STMT_PRODUCE would separate stores that could be merged.
static Stmt *without_produce_nodes(void *data, Stmt *s) {
  return s->kind == STMT_PRODUCE ? without_produce_nodes(data, stmt_body(s))
                                 : stmt_map_children(data, s, without_produce_nodes, data);
}

// What a branch reads again of its condition gets the same loads, so that it is computed once.
static Stmt *widen_condition(Widener *w, Stmt *branch) {
  Ir *ir = w->k->ir;
  ExprList nodes = {0};
  w->present = (Map){0};
  expr_collect(ir, stmt_expr(branch, 0), HAS_LOAD, &w->present, &nodes);
  Rewrite rewrite = {ir, widen_load, w, HAS_LOAD};
  Map widened = {0};
  vec_each (e, nodes) {
    Expr wide = (*e)->op == OP_LOAD ? rewrite_expr(&rewrite, *e) : *e;
    if (wide != *e) ir_put(ir, &widened, *e, wide);
  }
  return widened.count ? substitute_stmt(ir, branch, &widened) : branch;
}

static Stmt *visit(void *data, Stmt *s) {
  Widener *w = data;
  Ir *ir = w->k->ir;
  if (s->kind == STMT_VERSIONS) s = stmt_if(ir, stmt_expr(s, 0), stmt_body(s), stmt_else(s));
  if (s->kind == STMT_IF && stmt_expr(s, 0)->has & HAS_LOAD) s = widen_condition(w, s);
  return map_straight_runs(ir, s, widen_run, visit, data);
}

// Only a schedule that vectorizes or unrolls is worth a second version for the sake of alignment.
static bool asks_for_vectors(const Kernel *k, Stmt *body) {
  if (k->function->open.is_cooperative) return true;
  StmtList all = {0};
  stmt_collect(k->ir, body, &all);
  vec_each (s, all) {
    if (!stmt_has(*s, WRITES_BUFFER) || !(*s)->stage) continue;
    vec_each (loop, (*s)->stage->nest.loops)
      if (loop_is_flat(loop->kind)) return true;
    vec_each (version, (*s)->stage->specializations)
      vec_each (loop, version->nest.loops)
        if (loop_is_flat(loop->kind)) return true;
  }
  return false;
}

// Adds what the fast version assumes about alignment to its condition.
static Stmt *widen_versions(Kernel *k, Stmt *s) {
  Ir *ir = k->ir;
  s = stmt_unwrapped(s);
  // Look through the block loops' guards, and past the cold version for tiny images: a misaligned
  // buffer should fall back to the general version, not to that one.
  if (s->kind == STMT_IF && stmt_is_empty(stmt_else(s)))
    return stmt_with_body(ir, s, widen_versions(k, stmt_body(s)));
  bool has_versions = s->kind == STMT_VERSIONS;
  Stmt *other = has_versions ? stmt_unwrapped(stmt_else(s)) : s;
  Widener general = {k, .may_assume = false, .assumed = expr_bool(ir, true)};
  if (has_versions && other->kind == STMT_COLD) {
    other = visit(&general, other);
    return stmt_if(ir, stmt_expr(s, 0), widen_versions(k, stmt_body(s)), other);
  }
  Widener fast = {k, .may_assume = s->kind != STMT_COLD && asks_for_vectors(k, s),
                  .assumed = general.assumed};
  Stmt *then = visit(&fast, has_versions ? stmt_body(s) : s);
  Expr condition = has_versions ? make2(ir, OP_AND, fast.assumed, stmt_expr(s, 0)) : fast.assumed;
  return expr_is_true(condition) ? then : stmt_if(ir, condition, then, visit(&general, other));
}

static Stmt *widen_phases(void *data, Stmt *s) {
  Kernel *k = data;
  if (s->kind != STMT_PRODUCE) return stmt_map_children(k->ir, s, widen_phases, k);
  return widen_versions(k, without_produce_nodes(k->ir, s));
}

Stmt *widen_accesses(Kernel *k, Stmt *body) {
  if (k->function->open.is_cooperative) return widen_phases(k, body);
  return widen_versions(k, without_produce_nodes(k->ir, body));
}
