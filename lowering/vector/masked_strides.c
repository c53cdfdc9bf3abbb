// Makes a strided access dense, with the lanes in its gaps masked off.
//
//   f[ramp(x, 2, 4) if m] = v
//
// becomes
//
//   f[ramp(x, 1, 8) if (m0, 0, m1, 0, m2, 0, m3, 0)] = (v0, v0, v1, v1, v2, v2, v3, v3)
#include "lowering/vector/masked_strides.h"

#include "ir/analysis/range.h"
#include "lowering/loops/vectorize.h"
#include "lowering/vector/patterns.h"

enum { MIN_LANES_A_PART = 4 };

typedef struct Parts {
  Ir *ir;
  Expr index, predicate;
  int stride, count;
  int lanes; // In each, which is at most a register.
} Parts;

static Parts parts_of(Ir *ir, const Target *target, Type type, Expr index, Expr predicate) {
  if (index->op != OP_RAMP || !type_is_index(index->type) || !expr_is_const(index->args[1]) ||
      !range_within(index->args[1]->range, 2, MAX_STRIDE))
    return (Parts){0};
  int stride = (int)index->args[1]->integer, span = stride * (type.lanes - 1) + 1;
  int lanes = device_lane_moves(&target->cpu, type).masked;
  while (lanes >= 2 * span && lanes * type_bytes(type) > 16) lanes /= 2;
  if (!lanes || type.lanes < MIN_LANES_A_PART || 2 * stride > lanes) return (Parts){0};
  return (Parts){ir, index, predicate, stride, (span + lanes - 1) / lanes, lanes};
}

static Expr index_of_part(const Parts *p, int part) {
  Expr first = make_by(p->ir, OP_ADD, p->index->args[0], (int64_t)part * p->lanes);
  return make_ramp(p->ir, first, make_index(p->ir, 1), p->lanes);
}

// The lanes of `e` at their places in a part, with those of `gaps`, if set, in between.
static Expr spread_over_part(const Parts *p, int part, Expr e, Expr gaps) {
  int lanes = p->index->type.lanes, *picks = ir_array(p->ir, int, p->lanes);
  for (int i = 0; i < p->lanes; i++) {
    int at = part * p->lanes + i;
    bool is_gap = at % p->stride || at / p->stride >= lanes;
    picks[i] = is_gap && gaps ? lanes : (int)min64(at / p->stride, lanes - 1);
  }
  Expr both[] = {make_broadcast(p->ir, e, lanes), gaps ? make_broadcast(p->ir, gaps, lanes) : NULL};
  return make_shuffle(p->ir, both, gaps ? 2 : 1, picks, p->lanes);
}

// The rows of a stencil differ only in the scalar terms, and so share the shuffle.
static Expr mask_of_part(const Parts *p, int part) {
  Predicate terms = split_predicate(p->ir, p->predicate);
  return make2(p->ir, OP_AND, spread_over_part(p, part, terms.mask, expr_bool(p->ir, false)),
               terms.uniform);
}

Expr load_between_gaps(Ir *ir, const Target *target, Expr load) {
  Parts p = parts_of(ir, target, load->type, load->args[0], load->args[1]);
  if (!p.count) return NULL;
  Expr *parts = ir_array(ir, Expr, p.count);
  for (int i = 0; i < p.count; i++)
    parts[i] = expr_load(ir, type_with_lanes(load->type, p.lanes), load->symbol,
                         index_of_part(&p, i), mask_of_part(&p, i));
  int *picks = ir_array(ir, int, load->type.lanes);
  for (int i = 0; i < load->type.lanes; i++) picks[i] = i * p.stride;
  return make_shuffle(ir, parts, p.count, picks, load->type.lanes);
}

Stmt *store_between_gaps(Ir *ir, const Target *target, const Stmt *store) {
  Expr value = stmt_expr(store, STORE_VALUE);
  Parts p = parts_of(ir, target, value->type, stmt_expr(store, STORE_INDEX),
                     stmt_expr(store, STORE_PREDICATE));
  if (!p.count || p.index->has & HAS_LOAD || store->buffer->memory == MEMORY_REGISTER) return NULL;
  // Either may read what the first part overwrites.
  Stmt *all = stmt_new(ir, STMT_BLOCK);
  value = read_once(ir, all, "value", value);
  p.predicate = read_once(ir, all, "mask", p.predicate);
  for (int i = 0; i < p.count; i++) {
    Stmt *part = stmt_copy(ir, store);
    part->exprs.items[STORE_INDEX] = index_of_part(&p, i);
    part->exprs.items[STORE_VALUE] = spread_over_part(&p, i, value, NULL);
    part->exprs.items[STORE_PREDICATE] = mask_of_part(&p, i);
    stmt_append(ir, all, part);
  }
  return all;
}
