// What a `repeat` carries keeps its first values outside the box of its `next`. So an index from
// data needs no storage beyond that box:
//
//   u.previous(i)   becomes   select(i in the box, u.previous(clamp(i, the box)), u.initial(i))
#include "lowering/bounds/context.h"

// A function whose schedule computes it for the first values alone, or null.
static const Func *placed_in_a_loop(Ir *ir, const Func *f, Map *seen) {
  if (f->placement.compute.kind == LEVEL_LOOP) return f;
  if (map_get(seen, f) || !stays_inline(f)) return NULL;
  ir_put(ir, seen, f, f);
  const Func *found = NULL;
  vec_each (stage, f->stages) {
    vec_each (use, (*stage)->uses)
      if (!found) found = placed_in_a_loop(ir, use->call->func, seen);
  }
  return found;
}

static void check_first_values(Context *c, const Func *previous) {
  Ir *ir = c->program->ir;
  const Func *placed = placed_in_a_loop(ir, first_values(previous), &(Map){0});
  if (placed)
    ir_error(ir, c->def->stage->pos,
             "this may read '%s' outside the box of its 'next', which needs '%s'; compute that at "
             "root, or inline it",
             previous->name, placed->name);
}

static bool stays_within(Context *c, Expr index, Expr begin, Expr end) {
  Ir *ir = c->program->ir;
  Interval x = interval_of(&c->points, index);
  return interval_is_bounded(x) &&
         expr_is_true(make2(ir, OP_LE, exact_index(c->program, begin), without_likely(ir, x.lo))) &&
         expr_is_true(make2(ir, OP_LT, without_likely(ir, x.hi), exact_index(c->program, end)));
}

Expr split_at_box(Context *c, Expr call, const Expr *indices, unsigned unbounded) {
  Ir *ir = c->program->ir;
  const Carried *carried = carried_by(call->func);
  Func *initial = first_values(call->func);
  if (!carried->next || (!unbounded && !func_is_pointwise(initial))) return NULL;
  Expr clamped[MAX_DIMENSIONS], inside = NULL;
  for (int d = 0; d < call->count; d++) {
    Expr x = clamped[d] = call->args[d], begin = carried->begin[d], end = carried->end[d];
    if (!(unbounded >> d & 1) && !is_from_data(c->program, x)) continue;
    Expr last = expr_op2(ir, OP_SUB, end, expr_int(ir, TYPE_I32, 1));
    if ((x->op == OP_CLAMP && x->args[1] == begin && x->args[2] == last) ||
        stays_within(c, indices[d], begin, end))
      continue;
    if (!is_i32(x)) x = expr_convert(ir, OP_SATURATING_CAST, TYPE_I32, x);
    Expr test = expr_op2(ir, OP_AND, expr_op2(ir, OP_LE, begin, x), expr_op2(ir, OP_LT, x, end));
    inside = inside ? expr_op2(ir, OP_AND, inside, test) : test;
    clamped[d] = expr_op3(ir, OP_CLAMP, x, begin, last);
  }
  if (!inside) return NULL;
  check_first_values(c, call->func);
  ir_put(ir, &c->program->read_outside_box, call->func, call->func);
  return expr_op3(ir, OP_SELECT, inside, expr_call(ir, call->func, call->element, clamped),
                  expr_call(ir, initial, call->element, call->args));
}
