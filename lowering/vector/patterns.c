// Sorts a load's lanes into groups whose indices differ by constants, and loads each group densely.
//
//   f[ramp(2 * x, 1, 4) ^ 1]   becomes   shuffle(f[ramp(2 * x, 1, 4)]; 1 0 3 2)
#include "lowering/vector/patterns.h"

#include "ir/analysis/linear.h"
#include "ir/analysis/prove.h"
#include "ir/analysis/range.h"
#include "lowering/loops/vectorize.h"

enum { MAX_GROUPS = 32, MAX_ALIGNMENT = 1024, MAX_ODD_LENGTH = 4, MAX_SHARED_LOADS = 64 };

// For index(i32(x) op c), where `op` works on bits, gives x. Otherwise null.
static Expr index_under_bits(Expr e) {
  if (e->op != OP_CAST) return NULL;
  Expr bits = e->args[0];
  if ((bits->op != OP_XOR && bits->op != OP_AND && bits->op != OP_OR) ||
      !type_equal(type_scalar(bits->type), TYPE_I32) || !expr_is_const(bits->args[1]))
    return NULL;
  Expr x = bits->args[0];
  return x->op == OP_CAST && type_is_index(x->args[0]->type) ? x->args[0] : NULL;
}

// The bits below an index's alignment are constants, so (8 * x + 2) ^ 9 is ((8 * x) ^ 8) + 3.
static Expr with_low_bits_apart(Ir *ir, Op op, Expr x, int64_t c) {
  int64_t offset, low = known_alignment(split_constant(ir, x, &offset), MAX_ALIGNMENT) - 1;
  Expr high = make_cast(ir, TYPE_I32, make_by(ir, OP_SUB, x, offset & low));
  high = make_cast(ir, TYPE_INDEX, make_by(ir, op, high, op == OP_AND ? c | low : c & ~low));
  int64_t bits = op == OP_XOR ? offset ^ c : op == OP_AND ? offset & c : offset | c;
  return make_by(ir, OP_ADD, high, bits & low);
}

static Expr take_lane(Ir *ir, Expr e, int lane) {
  if (e->type.lanes == 1) return e;
  if (e->op == OP_RAMP || e->op == OP_BROADCAST || e->op == OP_CONST) return make_lane(ir, e, lane);
  if (index_under_bits(e))
    return with_low_bits_apart(ir, e->args[0]->op, take_lane(ir, index_under_bits(e), lane),
                               e->args[0]->args[1]->integer);
  Expr first = take_lane(ir, e->args[0], lane);
  return remake(ir, e, (Expr[]){first, e->count > 1 ? take_lane(ir, e->args[1], lane) : NULL});
}

bool is_regular(Expr e) {
  if (e->type.lanes == 1 || e->op == OP_RAMP || e->op == OP_BROADCAST || e->op == OP_CONST)
    return true;
  if (index_under_bits(e)) return e->depth < 24 && is_regular(index_under_bits(e));
  bool is_arithmetic = e->op == OP_ADD || e->op == OP_SUB || e->op == OP_MUL || e->op == OP_NEG ||
                       e->op == OP_DIV || e->op == OP_MOD;
  return is_arithmetic && e->depth < 24 && is_regular(e->args[0]) &&
         is_regular(e->args[e->count - 1]);
}

const Expr *regular_lanes(Ir *ir, Expr regular) {
  Expr *all = ir_array(ir, Expr, regular->type.lanes);
  for (int lane = 0; lane < regular->type.lanes; lane++) all[lane] = take_lane(ir, regular, lane);
  return all;
}

typedef struct Group {
  Expr base;
  Range offsets;
  int members;
  // The lanes in each of its dense loads, and where they start in the shuffle's input.
  int length, first_lane;
} Group;

// Which lanes of a mask are on, or null if that is not known.
static const Expr *constant_lanes(Ir *ir, Expr mask, int lanes) {
  if (mask->symbols) return NULL;
  const Expr *each = regular_lanes(ir, make_broadcast(ir, mask, lanes));
  for (int i = 0; i < lanes; i++)
    if (!expr_is_const(each[i])) return NULL;
  return each;
}

// A load of a length that no register has is made of many pieces. So this takes a load that is made
// anyway if one holds the group, or else two that overlap.
static void choose_length(Group *g, Expr load, Expr predicate, ExprList dense) {
  int lanes = load->type.lanes;
  int64_t span = g->offsets.hi - g->offsets.lo + 1, first;
  g->length = (int)min64(span, lanes);
  if (span >= lanes || span <= MAX_ODD_LENGTH) return;
  for (int i = 0; i < dense.count && i < MAX_SHARED_LOADS; i++) {
    Expr other = dense.items[i];
    if (other->symbol != load->symbol || other->args[1] != predicate ||
        other->type.lanes != lanes ||
        !constant_difference(other->args[0]->args[0], g->base, &first) ||
        !range_within(g->offsets, first, first + lanes - 1))
      continue;
    g->offsets = (Range){first, first + lanes - 1};
    g->length = lanes;
    return;
  }
  while (g->length & (g->length - 1)) g->length &= g->length - 1;
}

Expr load_by_groups(Ir *ir, Expr load, const Range *cover, ExprList dense) {
  int lanes = load->type.lanes, count = 0, *picks = ir_array(ir, int, lanes);
  Predicate wanted = split_predicate(ir, load->args[1]);
  const Expr *is_on = constant_lanes(ir, wanted.mask, lanes);
  if (!is_on) return NULL;
  const Expr *indices = regular_lanes(ir, load->args[0]);
  int64_t *offsets = ir_array(ir, int64_t, lanes);
  Group groups[MAX_GROUPS];
  for (int lane = 0; lane < lanes; lane++) {
    if (expr_is_false(is_on[lane])) continue;
    Expr base = split_constant(ir, indices[lane], &offsets[lane]);
    int g = 0;
    while (g < count && groups[g].base != base) g++;
    if (g == MAX_GROUPS || (g == count && 2 * count >= lanes)) return NULL;
    if (g == count) groups[count++] = (Group){base, cover ? *cover : range_point(offsets[lane])};
    groups[g].offsets = range_union(groups[g].offsets, range_point(offsets[lane]));
    groups[g].members++;
    picks[lane] = g;
  }
  if (!count) return expr_int(ir, load->type, 0);
  ExprList loads = {0};
  int total = 0;
  for (Group *g = groups; g < groups + count; g++) {
    if (!cover && g->offsets.hi - g->offsets.lo >= (int64_t)MAX_STRIDE * g->members) return NULL;
    choose_length(g, load, wanted.uniform, dense);
    int64_t span = g->offsets.hi - g->offsets.lo + 1;
    g->first_lane = total;
    for (int64_t at = 0; at < span; at += g->length, total += g->length) {
      Expr first = make_by(ir, OP_ADD, g->base, g->offsets.lo + min64(at, span - g->length));
      ir_push(ir, &loads,
              expr_load(ir, type_with_lanes(load->type, g->length), load->symbol,
                        make_ramp(ir, first, make_index(ir, 1), g->length), wanted.uniform));
    }
  }
  for (int lane = 0; lane < lanes; lane++) {
    if (expr_is_false(is_on[lane])) continue;
    const Group *g = &groups[picks[lane]];
    int64_t span = g->offsets.hi - g->offsets.lo + 1, at = offsets[lane] - g->offsets.lo;
    int64_t chunk = at / g->length * g->length;
    picks[lane] = (int)(g->first_lane + chunk + at - min64(chunk, span - g->length));
  }
  return make3(ir, OP_SELECT, wanted.mask, make_shuffle(ir, loads.items, loads.count, picks, lanes),
               expr_int(ir, load->type, 0));
}
