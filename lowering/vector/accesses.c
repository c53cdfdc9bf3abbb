// The `accesses` pass: turns the host's vector accesses that have a pattern into dense ones and
// shuffles.
//
//   f[ramp(x, 2)]       two dense loads, and their even lanes
//   f[ramp(x, 1) / 2]   two loads of half the length, interleaved
//   f[ramp(x + k, n)]   for k in 0..lanes: as many dense rows, transposed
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

enum { MAX_STRIDE = 8, MAX_GROUPS = 8, MAX_TRANSPOSE = 16, MAX_BORDER_LOADS = 4 };

typedef Vec(int64_t) Offsets;

// Statements that all run, one after another.
typedef struct Run {
  Ir *ir;
  const Target *target;
  Map families; // The Offsets of each family.
} Run;

static Expr dense_load(Ir *ir, Expr like, Expr base, int64_t offset, int lanes) {
  Expr index = make_ramp(ir, make_by(ir, OP_ADD, base, offset), make_index(ir, 1), lanes);
  return expr_load(ir, type_with_lanes(like->type, lanes), like->symbol, index, like->args[1]);
}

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

// Whether the family reads a whole block of `length` offsets around `offset`, and its start.
static bool whole_block(const Offsets *family, int64_t offset, int64_t length, int64_t *start) {
  int64_t lowest = offset;
  vec_each (other, *family) lowest = min64(lowest, *other);
  *start = offset - floor_mod(offset - lowest, length);
  int64_t found = 0;
  vec_each (other, *family) found += *other >= *start && *other < *start + length;
  return found == length;
}

static Expr transposed(Ir *ir, Expr load, Expr base, Expr stride, int64_t start, int column) {
  int n = load->type.lanes, picks[MAX_TRANSPOSE];
  Expr rows[MAX_TRANSPOSE];
  for (int i = 0; i < n; i++)
    rows[i] =
        dense_load(ir, load, make2(ir, OP_ADD, base, make_by(ir, OP_MUL, stride, i)), start, n);
  // Each step swaps the off-diagonal blocks of one size.
  for (int size = n / 2; size; size /= 2) {
    for (int i = 0; i < n; i++) {
      if (i & size) continue;
      Expr pair[] = {rows[i], rows[i + size]};
      for (int half = 0; half < 2; half++) {
        for (int k = 0; k < n; k++) picks[k] = (k & size ? n + k - size : k) + half * size;
        rows[i + half * size] = make_shuffle(ir, pair, 2, picks, n);
      }
    }
  }
  return rows[column];
}

static Expr take_lane(Rewrite *rewrite, Expr e, const Expr *args) {
  (void)args;
  bool is_leaf = e->op == OP_RAMP || e->op == OP_BROADCAST || e->op == OP_CONST;
  return is_leaf ? make_lane(rewrite->ir, e, *(int *)rewrite->data) : NULL;
}

// Whether the index is plain arithmetic on ramps, so that its lanes may differ by constants.
static bool is_regular(Expr e) {
  if (e->type.lanes == 1 || e->op == OP_RAMP || e->op == OP_BROADCAST || e->op == OP_CONST)
    return true;
  bool is_arithmetic = e->op == OP_ADD || e->op == OP_SUB || e->op == OP_MUL || e->op == OP_NEG ||
                       e->op == OP_DIV || e->op == OP_MOD;
  return is_arithmetic && e->depth < 24 && is_regular(e->args[0]) &&
         is_regular(e->args[e->count - 1]);
}

// Lanes whose indices differ by constants.
typedef struct Group {
  Expr base;
  Range offsets;
  int members;
  // The lanes in each of its dense loads, and where they start in the shuffle's input.
  int length, first_lane;
} Group;

// The load as a shuffle of dense loads, or null if its lanes are too scattered. `cover`, if not
// null, is a wider range of offsets to read, so that a family shares the same dense loads.
static Expr by_groups(Ir *ir, Expr load, const Range *cover) {
  int lanes = load->type.lanes, count = 0, *picks = ir_array(ir, int, lanes);
  int64_t *offsets = ir_array(ir, int64_t, lanes);
  Group groups[MAX_GROUPS];
  for (int lane = 0; lane < lanes; lane++) {
    Expr index = rewrite_expr(&(Rewrite){ir, take_lane, &lane}, load->args[0]);
    Expr base = split_constant(ir, index, &offsets[lane]);
    int g = 0;
    while (g < count && groups[g].base != base) g++;
    if (g == MAX_GROUPS || (g == count && 2 * count >= lanes)) return NULL;
    if (g == count) groups[count++] = (Group){base, cover ? *cover : range_point(offsets[lane])};
    groups[g].offsets = range_union(groups[g].offsets, range_point(offsets[lane]));
    groups[g].members++;
    picks[lane] = g;
  }
  ExprList loads = {0};
  int total = 0;
  for (Group *g = groups; g < groups + count; g++) {
    int64_t span = g->offsets.hi - g->offsets.lo + 1;
    if (span > (int64_t)MAX_STRIDE * g->members) return NULL;
    g->length = (int)min64(span, lanes);
    g->first_lane = total;
    for (int64_t at = 0; at < span; at += g->length, total += g->length)
      ir_push(
          ir, &loads,
          dense_load(ir, load, g->base, g->offsets.lo + min64(at, span - g->length), g->length));
  }
  for (int lane = 0; lane < lanes; lane++) {
    const Group *g = &groups[picks[lane]];
    int64_t span = g->offsets.hi - g->offsets.lo + 1, at = offsets[lane] - g->offsets.lo;
    int64_t chunk = at / g->length * g->length;
    picks[lane] = (int)(g->first_lane + chunk + at - min64(chunk, span - g->length));
  }
  return make_shuffle(ir, loads.items, loads.count, picks, lanes);
}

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

// `load` is the original, which is the key to its family. `planned` is the same load after the
// loads inside its index were rewritten.
static Expr plan_gather(const Run *run, Expr load, Expr planned) {
  int64_t offset = 0, start = 0;
  Expr key = gather_family_of(run->ir, load, &offset);
  const Offsets *family = key ? map_get(&run->families, key) : NULL;
  for (int length = longest_gathered_run(load->type); family && length > 1; length /= 2)
    if (whole_block(family, offset, length, &start))
      return gather_in_runs(run->ir, run->target, planned, length, (int)(offset - start));
  return expr_is_true(planned->args[1]) ? gather_by_stored_index(run->ir, run->target, planned)
                                        : NULL;
}

static Expr plan_regular_load(const Run *run, Expr e, const Expr *args) {
  Ir *ir = run->ir;
  if (args[0]->op == OP_RAMP && expr_is_int(args[0]->args[1], 1)) return NULL;
  Expr load = expr_rebuild(ir, e, args), base;
  int64_t offset, start;
  int lanes = e->type.lanes;
  Expr key = family_of(ir, load, &base, &offset);
  const Offsets *family = key ? map_get(&run->families, key) : NULL;
  if (!family) return by_groups(ir, load, NULL);
  Expr stride = key->args[0]->args[1];
  bool is_short = range_within(stride->range, 2, MAX_STRIDE) && expr_is_const(stride) &&
                  stride->integer != lanes;
  if (is_short && whole_block(family, offset, stride->integer, &start))
    return by_groups(ir, load, &(Range){start, start + stride->integer * lanes - 1});
  if (!is_short && lanes <= MAX_TRANSPOSE && !(lanes & (lanes - 1)) &&
      whole_block(family, offset, lanes, &start))
    return transposed(ir, load, base, stride, start, (int)(offset - start));
  return by_groups(ir, load, NULL);
}

static Expr plan_load(Rewrite *rewrite, Expr e, const Expr *args) {
  if (!is_unmasked_vector_load(e)) return NULL;
  Expr plan = is_regular(args[0]) ? plan_regular_load(rewrite->data, e, args) : NULL;
  return plan ? plan : plan_gather(rewrite->data, e, expr_rebuild(rewrite->ir, e, args));
}

static Expr plan_border_load(Rewrite *rewrite, Expr e, const Expr *args) {
  if (e->op != OP_LOAD || e->type.lanes == 1) return NULL;
  return gather_past_edge(rewrite->ir, expr_rebuild(rewrite->ir, e, args));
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
          offsets[MAX_STRIDE] = {0}, lowest = 0;
  if (stride == 1 || count > MAX_STRIDE || count > available) return 0;
  int lanes = index->type.lanes, total = lanes * (int)count;
  Expr values[MAX_STRIDE];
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

static void plan_run(void *data, Stmt *const *stores, int count, Stmt *block) {
  Run run = *(const Run *)data;
  Ir *ir = run.ir;
  Map seen = {0};
  ExprList nodes = {0};
  for (int i = 0; i < count; i++)
    vec_each (e, stores[i]->exprs) expr_collect(ir, *e, HAS_LOAD, &seen, &nodes);
  vec_each (node, nodes) {
    if ((*node)->op != OP_LOAD) continue;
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
    stmt_append(ir, block, rewrite_stmt(&rewrite, s));
  }
}

// Cold code handles an image's border. That may be wide, but a faster gather is worth its size only
// for a few loads.
static Stmt *plan_border(Ir *ir, Stmt *s) {
  int loads = 0;
  ExprList nodes = stmt_nodes(ir, s, HAS_LOAD);
  vec_each (node, nodes) loads += (*node)->op == OP_LOAD;
  if (loads > MAX_BORDER_LOADS) return s;
  return rewrite_stmt(&(Rewrite){ir, plan_border_load, .has = HAS_LOAD}, s);
}

static Stmt *visit(void *data, Stmt *s) {
  Ir *ir = ((const Run *)data)->ir;
  if (s->kind == STMT_COLD) return plan_border(ir, s);
  return map_straight_runs(ir, s, plan_run, visit, data);
}

Stmt *plan_vector_accesses(Ir *ir, const Target *target, Stmt *body) {
  return visit(&(Run){ir, target}, body);
}
