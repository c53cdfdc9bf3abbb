// Turns a block of a chain's inner products into the outer products' row operands, on a CPU.
//
//   for each row {
//     find the scores, and the top so far;  if that has risen, scale the row's sums down
//     find the weights;  add to the totals;  pack the operands
//   }
#include "lowering/contract/cpu/plan.h"

#include "lowering/loops/vectorize.h"

#include <math.h>

typedef struct Row {
  const Plan *plan;
  const Tile *tile;
  const Runs *runs;
  bool is_full;
  Expr number;
  Spot spot;
} Row;

// A vector loop over the row's steps. `lane` counts within a vector, and `step` within the block.
static Code each_step(Code *code, const Row *row, Link *link, Expr *lane, Expr *step) {
  const Plan *plan = row->plan;
  Ir *ir = plan->ir;
  Expr steps = rounded_up(ir, row->tile->count[GROUP_STEPS], plan->unit[GROUP_STEPS]), vector;
  Code vectors =
      code_loop(code, "vector", make_by(ir, OP_DIV, steps, plan->lanes), LOOP_SERIAL, &vector);
  Expr *sums = ir_array(ir, Expr, plan->inner.count);
  *link = (Link){row->spot, sums, .is_full = row->is_full};
  Code body = each_lane(&vectors, row->runs, vector, &link->spot, lane);
  *step = offset_by(ir, *lane, vector, plan->lanes);
  for (int i = 0; i < plan->inner.count; i++) {
    Multiplication *m = plan->inner.items[i];
    sums[i] = *array_read(ir, (Array){1, &m->sums}, offset_by(ir, *step, row->number, m->pitch));
  }
  return body;
}

// A vector in registers, with `first` in each lane.
static Array lane_variable(Code *code, const Plan *plan, const char *name, Expr first) {
  Array held =
      code_array(code, name, &first, 1, make_index(plan->ir, plan->lanes), MEMORY_REGISTER);
  store_lanes(code, *held.buffers, make_index(plan->ir, 0),
              make_broadcast(plan->ir, first, plan->lanes));
  return held;
}

static void combine_at(Code *code, Op op, Array array, Expr index, Expr value) {
  array_write(code, array, index,
              (Expr[]){make2(code->ir, op, *array_read(code->ir, array, index), value)});
}

static Expr all_lanes(const Plan *plan, Op op, Array held) {
  return reduce_lanes(plan->ir, op,
                      load_lanes(plan->ir, *held.buffers, make_index(plan->ir, 0), plan->lanes));
}

static Array row_sum(const Plan *plan, int number) {
  return (Array){1, &plan->row_sums.buffers[number]};
}

static void scale_row(Code *code, const Row *row, Expr factor, Expr is_first) {
  const Plan *plan = row->plan;
  Ir *ir = plan->ir;
  for (int i = 0; i < plan->p->totals.count; i++)
    combine_at(code, OP_MUL, row_sum(plan, i), row->number, factor);
  Expr vectors = make3(ir, OP_SELECT, is_first, make_index(ir, 0),
                       count_of(ir, row->tile->count[GROUP_COLUMNS], plan->lanes)),
       vector;
  Code body = code_loop(code, "vector", vectors, LOOP_SERIAL, &vector);
  vec_each (m, plan->outer) {
    Expr index = offset_by(ir, make_by(ir, OP_MUL, vector, plan->lanes), row->number, (*m)->pitch);
    store_lanes(&body, (*m)->sums, index,
                make2(ir, OP_MUL, load_lanes(ir, (*m)->sums, index, plan->lanes), factor));
  }
}

// Fills `scores`, and returns the row's new top.
static Expr raise_top(Code *code, const Row *row, Array scores, Expr is_first) {
  const Plan *plan = row->plan;
  const Products *p = plan->p;
  Ir *ir = plan->ir;
  Array top = row_sum(plan, p->totals.count);
  Expr old = code_let(code, "top", *array_read(ir, top, row->number)), lane, step;
  Array highest = lane_variable(code, plan, "highest", old);
  Link link;
  Code body = each_step(code, row, &link, &lane, &step);
  Expr score = code_let(&body, "score", chained_at(&body, p, p->score, link));
  array_write(&body, scores, step, &score);
  // Unlike a maximum, this is one instruction on every CPU. It too ignores a NaN.
  Expr known = *array_read(ir, highest, lane);
  array_write(&body, highest, lane,
              (Expr[]){make3(ir, OP_SELECT, make2(ir, OP_LT, known, score), score, known)});
  Expr raised = code_let(code, "top", all_lanes(plan, OP_MAX, highest));
  Code rises = code_if(code, make2(ir, OP_LT, old, raised));
  array_write(&rises, top, row->number, &raised);
  scale_row(&rises, row, code_let(&rises, "factor", weight_of(p, old, raised)), is_first);
  return raised;
}

static void link_row(Code *code, const Row *row, Expr is_first) {
  const Plan *plan = row->plan;
  const Products *p = plan->p;
  Ir *ir = plan->ir;
  Array scores = {0}, totals[MAX_PRODUCTS];
  Expr top = NULL, lane, step;
  if (p->score) {
    scores = code_array(code, "scores", &p->score, 1, make_index(ir, plan->most[GROUP_STEPS]),
                        MEMORY_STACK);
    top = raise_top(code, row, scores, is_first);
  }
  for (int i = 0; i < p->totals.count; i++)
    totals[i] =
        lane_variable(code, plan, "total", expr_int(ir, plan->row_sums.buffers[i]->element, 0));
  Link link;
  Code body = each_step(code, row, &link, &lane, &step);
  if (top)
    link.weight = code_let(&body, "weight", weight_of(p, *array_read(ir, scores, step), top));
  for (int i = 0; i < p->totals.count; i++)
    combine_at(&body, OP_ADD, totals[i], lane, chained_at(&body, p, p->totals.items[i], link));
  vec_each (entry, plan->packed) {
    const Packed *packed = *entry;
    if (!packed->operand->is_chained) continue;
    Expr value = packed_factor(ir, packed, chained_at(&body, p, packed->operand->value, link));
    Expr index = offset_by(ir, step, row->number, (int64_t)packed->pitch * packed->kernel->terms);
    code_add(&body, stmt_store(ir, packed->local, index, value));
  }
  for (int i = 0; i < p->totals.count; i++)
    combine_at(code, OP_ADD, row_sum(plan, i), row->number, all_lanes(plan, OP_ADD, totals[i]));
}

// The kernels also multiply a few rows past the tile's last. Subnormal rubbish would slow them.
static void clear_last_rows(Code *code, const Plan *plan, const Tile *tile) {
  Ir *ir = plan->ir;
  Expr rows = tile->count[GROUP_ROWS], word;
  vec_each (entry, plan->packed) {
    const Packed *packed = *entry;
    if (!packed->operand->is_chained) continue;
    Expr extra = make2(ir, OP_SUB, rounded_up(ir, rows, packed->kernel->last_rows), rows);
    int lanes = packed->kernel->square;
    Code body = code_loop(code, "words", make_by(ir, OP_MUL, extra, packed->pitch / lanes),
                          LOOP_SERIAL, &word);
    store_lanes(&body, packed->local,
                offset_by(ir, make_by(ir, OP_MUL, word, lanes), rows, packed->pitch),
                expr_int(ir, type_with_lanes(packed->kernel->word, lanes), 0));
  }
}

void carry_inner_sums(Code *code, const Plan *plan, const Tile *tile, Array totals, Expr adds) {
  Ir *ir = plan->ir;
  Expr row, step;
  Code rows = code_loop(code, "row", tile->count[GROUP_ROWS], LOOP_SERIAL, &row);
  Code body = code_loop(&rows, "step", tile->count[GROUP_STEPS], LOOP_SERIAL, &step);
  for (int i = 0; i < plan->inner.count; i++) {
    Multiplication *m = plan->inner.items[i];
    Array sums = {1, &m->sums}, own = {1, &totals.buffers[i]};
    Expr index = offset_by(ir, step, row, m->pitch), known = *array_read(ir, own, index);
    known = make3(ir, OP_SELECT, adds, known, expr_int(ir, known->type, 0));
    Expr total = make2(ir, OP_ADD, known, make_cast(ir, known->type, *array_read(ir, sums, index)));
    total = code_let(&body, "total", total);
    array_write(&body, own, index, &total);
    array_write(&body, sums, index, &total);
  }
}

void link_block(Code *code, const Plan *plan, const Tile *tile, StepRange range, Expr is_first) {
  Ir *ir = plan->ir;
  Code first = code_if(code, is_first), own = code_scope(code), versions[2];
  clear_last_rows(&first, plan, tile);
  // Each step up to the padded end is looked up, if only to find that it does not exist.
  Tile padded = *tile;
  padded.count[GROUP_STEPS] = rounded_up(ir, tile->count[GROUP_STEPS], plan->unit[GROUP_STEPS]);
  Runs runs = find_runs(&own, plan, &padded, GROUP_STEPS, plan->lanes);
  Expr begin = tile->first[GROUP_STEPS], end = make2(ir, OP_ADD, begin, padded.count[GROUP_STEPS]);
  versions[1] = code_if_else(&own,
                             make2(ir, OP_AND, make2(ir, OP_LE, range.full_begin, begin),
                                   make2(ir, OP_LE, end, range.full_end)),
                             versions);
  for (int is_full = 0; is_full < 2; is_full++) {
    Row row = {plan, tile, &runs, is_full};
    Code body =
        code_loop(&versions[is_full], "row", tile->count[GROUP_ROWS], LOOP_SERIAL, &row.number);
    row.spot = spot_at(&body, plan->p, tile->spot, GROUP_ROWS,
                       make2(ir, OP_ADD, tile->first[GROUP_ROWS], row.number));
    link_row(&body, &row, is_first);
  }
}
