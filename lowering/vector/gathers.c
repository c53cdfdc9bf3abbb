// Makes gathers cheaper, where the indices of a vector load follow from data or from a clamp.
//
//   f[i], f[i + 1]             for each lane one load of two elements, and then two shuffles
//   f[g[ramp(x, 1)]]           for each lane a scalar load of g and one of f
//   f[clamp(ramp(x, 1), 0, n)] one scalar load, if all its lanes lie past the same edge
#include "lowering/vector/gathers.h"

#include "ir/analysis/linear.h"
#include "ir/analysis/range.h"
#include "lowering/loops/vectorize.h"

enum { BLOCK_BYTES = 16, MAX_RUN = 4 }; // Shuffles are cheap within a block of BLOCK_BYTES.

static Expr low_32_bits(Ir *ir, Expr index) { return make_cast(ir, TYPE_I32, index); }

// Whether it is no more than arithmetic with scalars on one unmasked load of evenly spaced lanes.
static bool is_stored_index(Expr e) {
  if (e->op == OP_LOAD) return e->args[0]->op == OP_RAMP && e->args[1]->type.lanes == 1;
  if (e->op == OP_CAST) return !type_is_float(e->args[0]->type) && is_stored_index(e->args[0]);
  if (e->op != OP_ADD && e->op != OP_MUL) return false;
  return (expr_is_const(e->args[1]) || e->args[1]->op == OP_BROADCAST) &&
         is_stored_index(e->args[0]);
}

// Loading a lane again is cheaper than taking it out of a vector.
static Expr stored_lane(Ir *ir, Expr e, int lane) {
  Type type = type_scalar(e->type);
  if (e->op == OP_LOAD)
    return expr_load(ir, type, e->symbol, make_lane(ir, e->args[0], lane), e->args[1]);
  Expr first = stored_lane(ir, e->args[0], lane);
  return e->op == OP_CAST ? make_cast(ir, type, first)
                          : make2(ir, e->op, first, make_lane(ir, e->args[1], 0));
}

Expr *lane_indices(Ir *ir, const Target *target, Expr index) {
  int lanes = index->type.lanes;
  Expr *each = ir_array(ir, Expr, lanes);
  if (is_stored_index(index)) {
    for (int i = 0; i < lanes; i++) each[i] = stored_lane(ir, index, i);
    return each;
  }
  Linear sum = linear_of(index), varying = {.stride = sum.stride};
  for (int i = 0; i < sum.count; i++)
    if (sum.terms[i].atom->type.lanes > 1)
      linear_add(&varying, sum.terms[i].atom, sum.terms[i].factor);
  Expr vector = sum.failed ? index : linear_build(ir, &varying, lanes);
  Expr start = make_lane(ir, make2(ir, OP_SUB, index, vector), 0);
  bool may_wrap =
      !range_fits(vector->range, TYPE_I32) && !target_has(target, FEATURE_LARGE_BUFFERS);
  if (may_wrap) {
    // Vectors have 32 bits. The first lane's whole index fits, and so do the distances from it.
    Expr first = make_lane(ir, vector, 0);
    Expr whole = make2(ir, OP_ADD, low_32_bits(ir, start), low_32_bits(ir, first));
    start = make_cast(ir, TYPE_INDEX, whole);
    vector = make2(ir, OP_SUB, vector, first);
  }
  for (int i = 0; i < lanes; i++)
    each[i] = may_wrap && !i ? start : make2(ir, OP_ADD, start, make_lane(ir, vector, i));
  return each;
}

static Expr concatenated(Ir *ir, const Expr *parts, int count) {
  int lanes = count * parts[0]->type.lanes, *picks = ir_array(ir, int, lanes);
  for (int i = 0; i < lanes; i++) picks[i] = i;
  return make_shuffle(ir, parts, count, picks, lanes);
}

// In each block, the even or the odd lanes of `pair[0]` and then those of `pair[1]`.
static Expr alternate_lanes(Ir *ir, const Expr *pair, int block, int odd) {
  int lanes = pair[0]->type.lanes, *picks = ir_array(ir, int, lanes);
  for (int i = 0; i < lanes; i++) {
    int at = i % block * 2 + odd;
    picks[i] = at / block * lanes + i / block * block + at % block;
  }
  return make_shuffle(ir, pair, 2, picks, lanes);
}

int longest_gathered_run(Type type) {
  int block = BLOCK_BYTES / type_bytes(type);
  return type_is_bool(type) || type.lanes % block ? 1 : (int)min64(block, MAX_RUN);
}

Expr gather_in_runs(Ir *ir, const Target *target, Expr load, int length, int position) {
  int lanes = load->type.lanes, block = BLOCK_BYTES / type_bytes(load->type), runs = block / length;
  const Expr *first = lane_indices(ir, target, make_by(ir, OP_SUB, load->args[0], position));
  Expr vectors[MAX_RUN] = {0}, *parts = ir_array(ir, Expr, lanes / length);
  for (int v = 0; v < length; v++) {
    for (int i = 0; i < lanes / length; i++) {
      Expr start = first[i / runs * block + v * runs + i % runs];
      parts[i] = expr_load(ir, type_with_lanes(load->type, length), load->symbol,
                           make_ramp(ir, start, make_index(ir, 1), length), load->args[1]);
    }
    vectors[v] = concatenated(ir, parts, lanes / length);
  }
  for (int count = length; count > 1; count /= 2, position /= 2)
    for (int v = 0; v < count; v += 2)
      vectors[v / 2] = alternate_lanes(ir, vectors + v, block, position % 2);
  return vectors[0];
}

Expr gather_by_stored_index(Ir *ir, const Target *target, Expr load) {
  if (!is_stored_index(load->args[0])) return NULL;
  Expr *each = lane_indices(ir, target, load->args[0]);
  for (int i = 0; i < load->type.lanes; i++)
    each[i] = expr_load(ir, type_scalar(load->type), load->symbol, each[i], load->args[1]);
  return concatenated(ir, each, load->type.lanes);
}

// The position of the sum's only vector term, if that is a limit or a boundary condition on a ramp;
// or -1.
static int bounded_ramp_in(const Linear *sum) {
  int position = -1;
  for (int i = 0; i < sum->count; i++) {
    if (sum->terms[i].atom->type.lanes == 1) continue;
    if (position >= 0) return -1;
    position = i;
  }
  if (position < 0 || sum->failed || sum->stride) return -1;
  Expr atom = sum->terms[position].atom;
  if (atom->op != OP_CLAMP && atom->op != OP_MIN && atom->op != OP_MAX &&
      !op_is_periodic_boundary(atom->op))
    return -1;
  for (int i = 1; i < atom->count; i++)
    if (atom->args[i]->op != OP_BROADCAST && !expr_is_const(atom->args[i])) return -1;
  return atom->args[0]->op == OP_RAMP ? position : -1;
}

// Whether such a term leaves its ramp alone, given the ramp's least and greatest lanes.
static Expr changes_no_lane(Ir *ir, Expr atom, Expr least, Expr greatest) {
  Expr first = make_lane(ir, atom->args[1], 0),
       last = make_lane(ir, atom->args[atom->count - 1], 0);
  if (op_is_periodic_boundary(atom->op))
    last = make_by(ir, OP_SUB, make2(ir, OP_ADD, first, last), 1);
  Expr from = make2(ir, OP_LE, first, least), to = make2(ir, OP_LE, greatest, last);
  return atom->op == OP_MIN ? to : atom->op == OP_MAX ? from : make2(ir, OP_AND, from, to);
}

Expr load_within_edges(Ir *ir, Expr load, Expr *inside) {
  Linear sum = linear_of(load->args[0]);
  int position = bounded_ramp_in(&sum), lanes = load->type.lanes;
  if (position < 0 || !type_is_index(load->args[0]->type)) return NULL;
  Term term = sum.terms[position];
  Expr x = term.atom->args[0];
  linear_remove(&sum, position);
  linear_add(&sum, x, term.factor);
  if (sum.failed || !expr_is_const(x->args[1])) return NULL;
  int least = x->args[1]->integer < 0 ? lanes - 1 : 0;
  *inside =
      changes_no_lane(ir, term.atom, make_lane(ir, x, least), make_lane(ir, x, lanes - 1 - least));
  if (expr_is_false(*inside)) return NULL;
  return remake(ir, load,
                (Expr[]){linear_build(ir, &sum, lanes), make2(ir, OP_AND, load->args[1], *inside)});
}

Expr gather_past_edge(Ir *ir, Expr load) {
  Linear sum = linear_of(load->args[0]);
  int position = bounded_ramp_in(&sum);
  if (position < 0 || sum.terms[position].atom->op != OP_CLAMP) return NULL;
  Term term = sum.terms[position];
  const Expr *args = term.atom->args;
  Expr ends[2];
  for (int i = 0; i < 2; i++)
    ends[i] = make3(ir, OP_CLAMP, make_lane(ir, args[0], i * (load->type.lanes - 1)),
                    make_lane(ir, args[1], 0), make_lane(ir, args[2], 0));
  linear_remove(&sum, position);
  linear_add(&sum, ends[0], term.factor);
  if (sum.failed) return NULL;
  Expr same = make2(ir, OP_EQ, ends[0], ends[1]), wanted = load->args[1];
  Expr any = wanted->type.lanes == 1 ? wanted : any_lane(ir, wanted);
  Expr one = expr_load(ir, type_scalar(load->type), load->symbol, linear_build(ir, &sum, 1),
                       make2(ir, OP_AND, any, same));
  Expr each = expr_load(ir, load->type, load->symbol, load->args[0],
                        make2(ir, OP_AND, wanted, make1(ir, OP_NOT, same)));
  return make3(ir, OP_SELECT, make2(ir, OP_AND, wanted, same), one, each);
}
