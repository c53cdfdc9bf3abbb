// Long stretches of steps: how their summaries are built up, and how states pass through them.
#include "lowering/combine/fold.h"

#include "ir/analysis/prove.h"

// Each join may round by 2^-24 of the sum so far. So no sum takes more than this many, and longer
// ones are sums of such runs, and so on. Four levels cover 2^32 joins, within 1e-4.
enum { RUN = 256, MAX_LEVELS = 4 };

static void take_steps_in_order(Code *code, const Fold *f, Array states, int lines, Place start,
                                Expr steps) {
  Ir *ir = f->ir;
  Code body = *code;
  for (int axis = f->tiling->axes - 1; axis >= 0; axis--) {
    if (!is_step_axis(f, axis)) continue;
    Expr count = steps ? steps : fold_extent(f, axis), step;
    body = code_loop(&body, "step", count, LOOP_SERIAL, &step);
    start = place_moved(ir, start, axis, in_step_order(f, step, count));
  }
  for (int x = 0; x < lines; x++)
    take_step(&body, f, place_across(f, start, make_index(ir, x)), states, make_index(ir, x));
}

Redo apply_summaries(Code *code, const Fold *f, Array states, const Expr *const *summaries,
                     int lines) {
  Ir *ir = f->ir;
  Redo redo = {combiner_may_overflow(f->combiner), .results = states, .lines = lines,
               .trusted = ir_array(ir, Expr, lines)};
  Expr **before = ir_array(ir, Expr *, lines), all = expr_bool(ir, true);
  for (int x = 0; x < lines; x++) {
    before[x] = code_let_all(code, "before", array_get(ir, states, x), f->state_size);
    array_set(code, states, x, combiner_apply(ir, f->combiner, summaries[x], before[x], true));
    Expr *after = cast_all(ir, array_get(ir, states, x), f->state, f->state_size);
    redo.trusted[x] =
        code_let(code, "trusted", combiner_trusts(ir, f->combiner, summaries[x], before[x], after));
    all = make2(ir, OP_AND, all, redo.trusted[x]);
  }
  if (!redo.is_possible) return redo;
  redo.code = code_rarely(code, make1(ir, OP_NOT, all), NULL);
  redo.states = code_array(&redo.code, "redone", f->wide_state, f->state_size,
                           make_index(ir, lines), MEMORY_REGISTER);
  for (int x = 0; x < lines; x++) array_set(&redo.code, redo.states, x, before[x]);
  return redo;
}

void finish_redo(Redo *redo) {
  Ir *ir = redo->code.ir;
  for (int x = 0; x < redo->lines && redo->is_possible; x++)
    array_set(&redo->code, redo->results, x,
              select_all(ir, redo->trusted[x], array_get(ir, redo->results, x),
                         array_get(ir, redo->states, x), redo->states.count));
}

void advance_states(Code *code, const Fold *f, Array states, const Expr *const *summaries,
                    int lines, Place start, Expr steps) {
  Redo redo = apply_summaries(code, f, states, summaries, lines);
  if (redo.is_possible) take_steps_in_order(&redo.code, f, redo.states, lines, start, steps);
  finish_redo(&redo);
}

// Each iteration takes `span` numbers, from `first` on.
static Array accumulate_runs(const Accumulator *a, Code *code, Expr first, Expr count,
                             int64_t span) {
  Ir *ir = code->ir;
  const Fold *f = a->fold;
  Expr entry, run;
  Array sums = code_array(code, "sums", f->identity, f->summary_size, make_index(ir, a->length),
                          MEMORY_REGISTER);
  Code start = each_entry(code, a->length, a->lanes, &entry);
  array_write(&start, sums, entry, f->identity);
  Code body = code_loop(code, span > 1 ? "run" : "tile",
                        divide_rounding_up(ir, count, make_index(ir, span)), LOOP_SERIAL, &run);
  Expr done = make_by(ir, OP_MUL, run, span);
  first = make2(ir, OP_ADD, first, done);
  if (span == 1) {
    a->add(a, &body, sums, first);
    return sums;
  }
  Array inner = accumulate_runs(
      a, &body, first, make_by(ir, OP_MIN, make2(ir, OP_SUB, count, done), span), span / RUN);
  Code join = each_entry(&body, a->length, a->lanes, &entry);
  array_write(
      &join, sums, entry,
      combiner_join(ir, f->combiner, array_read(ir, sums, entry), array_read(ir, inner, entry)));
  return sums;
}

Array accumulate(const Accumulator *a, Code *code, Expr count) {
  int64_t most = upper_bound(code->ir, count), span = 1, tile = digits_tile(a->fold->along);
  if (most > INT32_MAX / tile) most = INT32_MAX / tile;
  for (int levels = 1;
       combiner_rounds(a->fold->combiner) && span * RUN < most && levels < MAX_LEVELS; levels++)
    span *= RUN;
  return accumulate_runs(a, code, make_index(code->ir, 0), count, span);
}
