// The `accesses` pass: turns the host's vector accesses that have a pattern into dense ones and
// shuffles.
//
//   f[ramp(x, 2)]       two dense loads, and their even lanes
//   f[ramp(x + k, 3)]   for k in 0..3: one dense load, and every third of its lanes
//   f[ramp(x, 1) / 2]   two loads of half the length, interleaved
//   f[ramp(x + k, n)]   for k in 0..lanes: as many dense rows, transposed
//   f[clamp(ramp(x))]   a dense load, masked to the row, and a permute
//
// Strided stores that fill each other's gaps become one dense store. Nothing is read beyond the
// first and the last element that the statements read anyway.
//
// A family is the loads, in one straight-line run of statements, whose indices differ only by a
// constant offset.
#include "ir/analysis/linear.h"
#include "ir/analysis/range.h"
#include "ir/analysis/statements.h"
#include "lowering/passes.h"
#include "lowering/vector/gathers.h"
#include "lowering/vector/masked_strides.h"
#include "lowering/vector/patterns.h"
#include "lowering/vector/permutes.h"
#include "lowering/vector/transposes.h"

enum { MAX_BORDER_LOADS = 4, LONG_RUN = 4 };

typedef Vec(int64_t) Offsets;

// Statements that all run, one after another.
typedef struct Run {
  Ir *ir;
  const Target *target;
  Map *allocations; // The statement of each buffer that has a fixed size.
  // Cold code handles an image's border. That may be wide, so it gets every form that is short.
  bool is_cold;
  bool has_few_loads; // Of cold code: few enough for a longer form to be worth its size.
  Map families;       // The Offsets of each family.
  ExprList dense;     // Its dense loads that have no mask.
} Run;

// The load with the constant taken out of its ramp; null if its index is not a ramp.
static Expr family_of(Ir *ir, Expr load, Expr *base, int64_t *offset) {
  Expr index = load->args[0];
  Expr start = index->op == OP_RAMP ? index->args[0] : NULL, ramp = index;
  if (index->op == OP_ADD && index->args[0]->op == OP_RAMP &&
      (index->args[1]->op == OP_BROADCAST || expr_is_const(index->args[1]))) {
    ramp = index->args[0];
    start = make2(ir, OP_ADD, ramp->args[0], make_lane(ir, index->args[1], 0));
  }
  if (!start || expr_is_int(ramp->args[1], 1) || load->args[1]->type.lanes > 1) return NULL;
  *base = split_constant(ir, start, offset);
  return expr_load(ir, load->type, load->symbol,
                   make_ramp(ir, *base, ramp->args[1], load->type.lanes), load->args[1]);
}

// Whether the family reads a whole block of `count` offsets, `step` apart, around `offset`; and its
// start.
static bool whole_block(const Offsets *family, int64_t offset, int64_t count, int64_t step,
                        int64_t *start) {
  int64_t lowest = offset, length = count * step;
  vec_each (other, *family)
    if ((*other - offset) % step == 0) lowest = min64(lowest, *other);
  *start = offset - floor_mod(offset - lowest, length);
  int64_t found = 0;
  vec_each (other, *family)
    found += *other >= *start && *other < *start + length && (*other - offset) % step == 0;
  return found == count;
}

static bool is_dense(Expr index) { return index->op == OP_RAMP && expr_is_int(index->args[1], 1); }

static bool is_unmasked_vector_load(Expr e) {
  return e->op == OP_LOAD && e->type.lanes > 1 && e->args[1]->type.lanes == 1;
}

// Like family_of, for any other index.
static Expr gather_family_of(Ir *ir, Expr load, int64_t *offset) {
  Expr index = load->args[0];
  if (!is_unmasked_vector_load(load) || index->op == OP_RAMP || index->op == OP_BROADCAST ||
      expr_is_const(index))
    return NULL;
  return expr_load(ir, load->type, load->symbol, split_constant(ir, index, offset), load->args[1]);
}

// Null unless the load is in a run of at least `least` neighbours. `load` is the original, which is
// the key to its family. `planned` is the same load after the loads inside its index were
// rewritten.
static Expr plan_neighbours(const Run *run, Expr load, Expr planned, int least) {
  int64_t offset = 0, start = 0;
  Expr key = run->is_cold ? NULL : gather_family_of(run->ir, load, &offset);
  const Offsets *family = key ? map_get(&run->families, key) : NULL;
  for (int length = longest_gathered_run(load->type); family && length >= least; length /= 2)
    if (whole_block(family, offset, length, 1, &start))
      return gather_in_runs(run->ir, run->target, planned, length, (int)(offset - start));
  return NULL;
}

static Expr plan_gather(const Run *run, Expr load, Expr planned) {
  if (run->is_cold) return run->has_few_loads ? gather_past_edge(run->ir, planned) : NULL;
  Expr plan = plan_neighbours(run, load, planned, 2);
  if (plan || !expr_is_true(planned->args[1])) return plan;
  return gather_by_stored_index(run->ir, run->target, planned);
}

static Expr plan_transposition(const Run *run, Expr load, const Offsets *family, int64_t offset) {
  Ir *ir = run->ir;
  int64_t start;
  if (run->is_cold || !family || family->count < 2) return NULL;
  Column c = column_of(ir, regular_lanes(ir, load->args[0]), load->type.lanes);
  if (!is_transposable(c, load->type) || !whole_block(family, offset, c.count, c.length, &start))
    return NULL;
  return load_transposed(ir, load, c, (int)(offset - start) / c.length);
}

// A load with a stride of `fields`, and the base that its family's offsets count from.
typedef struct Records {
  Expr load, base;
  int fields;
} Records;

// The field at `offset` in each of `count` records, which start at `first` and are loaded whole.
static Expr load_field(Ir *ir, Records r, int count, int64_t first, int64_t offset) {
  int *picks = ir_array(ir, int, count), lanes = count * r.fields;
  Expr index = make_ramp(ir, make_by(ir, OP_ADD, r.base, first), make_index(ir, 1), lanes);
  Expr all =
      expr_load(ir, type_with_lanes(r.load->type, lanes), r.load->symbol, index, r.load->args[1]);
  for (int i = 0; i < count; i++) picks[i] = (int)(offset - first) + i * r.fields;
  return make_shuffle(ir, &all, 1, picks, count);
}

// For a machine whose loads separate fields.
static Expr plan_field(const Run *run, Records r, const Offsets *family, int64_t offset) {
  enum { LEAST_FIELDS = 3 }; // With fewer, shuffles are faster than two such loads.
  Ir *ir = run->ir;
  int lanes = r.load->type.lanes, members = 0;
  int64_t start;
  if (whole_block(family, offset, r.fields, 1, &start))
    return load_field(ir, r, lanes, start, offset);
  Range cover = range_point(offset);
  vec_each (other, *family) {
    if (*other < start || *other >= start + r.fields) continue;
    cover = range_union(cover, range_point(*other));
    members++;
  }
  cover.hi += (int64_t)r.fields * (lanes - 1);
  if (members < LEAST_FIELDS || lanes % 2) return load_by_groups(ir, r.load, &cover, run->dense);
  // The last record may not exist whole, so the second half of the lanes is loaded from the end.
  int half = lanes / 2, span = half * r.fields, *picks = ir_array(ir, int, lanes);
  Expr halves[] = {load_field(ir, r, half, cover.lo, offset),
                   load_field(ir, r, half, cover.hi + 1 - span, offset + span)};
  for (int i = 0; i < lanes; i++) picks[i] = i;
  return make_shuffle(ir, halves, 2, picks, lanes);
}

static Expr plan_regular_load(const Run *run, Expr e, const Expr *args) {
  Ir *ir = run->ir;
  Expr load = expr_rebuild(ir, e, args), base;
  int64_t offset = 0, start;
  int lanes = e->type.lanes;
  Expr key = family_of(ir, load, &base, &offset);
  const Offsets *family = key ? map_get(&run->families, key) : NULL;
  if (!key) {
    key = gather_family_of(ir, load, &offset);
    Expr turned = plan_transposition(run, load, key ? map_get(&run->families, key) : NULL, offset);
    return turned ? turned : load_by_groups(ir, load, NULL, run->dense);
  }
  if (!family) return load_by_groups(ir, load, NULL, run->dense);
  Expr stride = key->args[0]->args[1];
  if (expr_is_const(stride) && range_within(stride->range, 2, run->target->cpu.loaded_fields) &&
      lanes > 2)
    return plan_field(run, (Records){load, base, (int)stride->integer}, family, offset);
  bool is_short = range_within(stride->range, 2, MAX_RECORD - 1) && expr_is_const(stride) &&
                  stride->integer != lanes;
  if (is_short && whole_block(family, offset, stride->integer, 1, &start))
    return load_by_groups(ir, load, &(Range){start, start + stride->integer * lanes - 1},
                          run->dense);
  Expr turned = is_short && stride->integer <= MAX_STRIDE
                    ? NULL
                    : plan_transposition(run, load, family, offset);
  return turned ? turned : load_by_groups(ir, load, NULL, run->dense);
}

// The elements of the load's buffer that are sure to exist. There may be none.
static Range whole_buffer(const Run *run, Expr load) {
  const Stmt *allocation = map_get(run->allocations, load->symbol);
  if (allocation) return (Range){0, stmt_expr(allocation, 0)->integer - 1};
  const Func *f = load->symbol->func;
  Expr extent =
      load->symbol->is_argument && f && f->dimensions == 1 ? f->shape[0].fixed_extent : NULL;
  bool is_known =
      extent && expr_is_const(extent) && range_within(load->args[0]->range, 0, extent->integer - 1);
  return is_known ? load->args[0]->range : (Range){0, -1};
}

static Expr plan_load(Rewrite *rewrite, Expr e, const Expr *args) {
  const Run *run = rewrite->data;
  Ir *ir = run->ir;
  if (e->op != OP_LOAD || e->type.lanes == 1 || is_dense(args[0])) return NULL;
  Expr load = expr_rebuild(ir, e, args), plan = NULL, inside;
  if (is_regular(args[0])) plan = plan_regular_load(run, e, args);
  if (!plan) plan = load_between_gaps(ir, run->target, load);
  if (plan || args[0]->op == OP_RAMP || args[0]->op == OP_BROADCAST) return plan;
  plan = gather_from_table(ir, run->target, load, whole_buffer(run, load));
  // A long run of neighbours beats a window that is only a guess.
  if (!plan && args[0]->has & HAS_FLOAT) plan = plan_neighbours(run, e, load, LONG_RUN);
  if (plan) return plan;
  // Partitioning leaves a boundary in hot code where data decides how far the vector is from it.
  Expr usual = run->is_cold ? NULL : load_within_edges(ir, load, &inside);
  plan = gather_from_windows(ir, run->target, load, run->is_cold || usual);
  if (!usual) return plan ? plan : plan_gather(run, e, load);
  Expr better = usual->op == OP_LOAD ? plan_load(rewrite, usual, usual->args) : NULL;
  return make3(ir, OP_RARE_SELECT, make1(ir, OP_NOT, inside), plan ? plan : load,
               better ? better : usual);
}

static bool is_plain_store(const Stmt *s) {
  return s->kind == STMT_STORE && expr_is_true(stmt_expr(s, STORE_PREDICATE));
}

// Merges the stores from `stores[0]` on that fill the gaps of its stride. Returns how many.
static int interleave(Ir *ir, Stmt *const *stores, int available, Stmt **merged) {
  const Stmt *first = stores[0];
  Expr index = is_plain_store(first) ? stmt_expr(first, STORE_INDEX) : NULL;
  if (!index || index->op != OP_RAMP || !expr_is_const(index->args[1])) return 0;
  int64_t stride = index->args[1]->integer, count = stride < 0 ? -stride : stride,
          offsets[MAX_RECORD] = {0}, lowest = 0;
  if (stride == 1 || count > MAX_RECORD || count > available) return 0;
  int lanes = index->type.lanes, total = lanes * (int)count;
  Expr values[MAX_RECORD];
  for (int i = 0; i < count; i++) {
    if (!is_plain_store(stores[i]) || stores[i]->buffer != first->buffer) return 0;
    values[i] = stmt_expr(stores[i], STORE_VALUE);
    if (values[i]->type.lanes != lanes || (i && expr_uses(ir, values[i], first->buffer)) ||
        !constant_difference(stmt_expr(stores[i], STORE_INDEX), index, &offsets[i]))
      return 0;
    lowest = min64(lowest, offsets[i] + min64(stride * (lanes - 1), 0));
  }
  int *picks = ir_array(ir, int, total);
  for (int k = 0; k < total; k++) picks[k] = -1;
  for (int k = 0; k < total; k++) {
    int64_t at = offsets[k / lanes] + stride * (k % lanes) - lowest;
    if (at >= total || picks[at] >= 0) return 0;
    picks[at] = k;
  }
  *merged = stmt_copy(ir, first);
  (*merged)->exprs.items[STORE_INDEX] =
      make_ramp(ir, make_by(ir, OP_ADD, index->args[0], lowest), make_index(ir, 1), total);
  (*merged)->exprs.items[STORE_PREDICATE] = expr_bool(ir, true);
  (*merged)->exprs.items[STORE_VALUE] = make_shuffle(ir, values, (int)count, picks, total);
  return (int)count;
}

static Stmt *plan_lone_store(const Run *run, const Stmt *s) {
  Ir *ir = run->ir;
  Expr index = stmt_expr(s, STORE_INDEX);
  if (index->op == OP_RAMP) {
    Type type = stmt_expr(s, STORE_VALUE)->type;
    bool may_mask =
        run->is_cold || device_lane_moves(&run->target->cpu, type).has_fast_masked_stores;
    return may_mask ? store_between_gaps(ir, run->target, s) : NULL;
  }
  if (index->type.lanes == 1 || !is_plain_store(s) || index->has & HAS_LOAD || !is_regular(index))
    return NULL;
  Column c = column_of(ir, regular_lanes(ir, index), index->type.lanes);
  return c.length > 1 ? store_by_runs(ir, s, c) : NULL;
}

static void plan_run(void *data, Stmt *const *stores, int count, Stmt *block) {
  Run run = *(const Run *)data;
  Ir *ir = run.ir;
  Map seen = {0};
  ExprList nodes = {0};
  for (int i = 0; i < count; i++)
    vec_each (e, stores[i]->exprs) expr_collect(ir, *e, HAS_LOAD, &seen, &nodes);
  vec_each (node, nodes) {
    if ((*node)->op != OP_LOAD) continue;
    if (is_unmasked_vector_load(*node) && is_dense((*node)->args[0]))
      ir_push(ir, &run.dense, *node);
    int64_t offset = 0;
    Expr base, key = family_of(ir, *node, &base, &offset);
    if (!key) key = gather_family_of(ir, *node, &offset);
    if (!key) continue;
    if (!map_get(&run.families, key)) ir_put(ir, &run.families, key, ir_new(ir, Offsets));
    Offsets *family = map_get(&run.families, key);
    ir_push(ir, family, offset);
  }
  Rewrite rewrite = {ir, plan_load, &run, HAS_LOAD};
  for (int i = 0; i < count;) {
    Stmt *s = stores[i];
    i += (int)max64(interleave(ir, stores + i, count - i, &s), 1);
    s = rewrite_stmt(&rewrite, s);
    Stmt *better = s->kind == STMT_STORE ? plan_lone_store(&run, s) : NULL;
    stmt_append(ir, block, better ? better : s);
  }
}

static int count_loads(Ir *ir, Stmt *s) {
  int loads = 0;
  ExprList nodes = stmt_nodes(ir, s, HAS_LOAD);
  vec_each (node, nodes) loads += (*node)->op == OP_LOAD;
  return loads;
}

static Stmt *visit(void *data, Stmt *s) {
  Run run = *(const Run *)data;
  Ir *ir = run.ir;
  if (s->kind == STMT_COLD && !run.is_cold) {
    run.is_cold = true;
    run.has_few_loads = count_loads(ir, s) <= MAX_BORDER_LOADS;
  }
  if (s->kind == STMT_ALLOCATE)
    ir_put(ir, run.allocations, s->symbol, stmt_has_fixed_size(s) ? s : NULL);
  return map_straight_runs(ir, s, plan_run, visit, &run);
}

Stmt *plan_vector_accesses(Ir *ir, const Target *target, Stmt *body) {
  return visit(&(Run){ir, target, &(Map){0}}, body);
}
