// What a checked read needs of its input.
//
//   table(id(x)) of a u16   needs   [0, 65535] in a bounds query, and else the part of that which
//                                   the buffer has; `covered` says whether it has it all
#include "lowering/bounds/regions.h"

// Whether any buffer that is not empty passes. The entry refuses an empty one.
static bool always_passes(Program *program, Expr inside, Expr passes) {
  Ir *ir = program->ir;
  Expr extent = map_get(&program->exact, inside->func->shape[checked_dimension(inside)].extent);
  if (extent->op != OP_VAR) return expr_is_true(passes);
  Symbol *filled = symbol_new(ir, extent->symbol->name, extent->type, ROLE_VALUE);
  filled->range = (Range){1, INT32_MAX};
  return expr_is_true(substitute_var(ir, passes, extent->symbol, expr_var(ir, filled)));
}

// The part of `x` within `limit`, for the whole call. `whole` is `x` before any check.
static Interval clip_for_call(Program *program, Expr inside, Expr used, Interval x, Interval whole,
                              Interval limit) {
  Ir *ir = program->ir;
  Shape *shape = &inside->func->shape[checked_dimension(inside)];
  if (!check_is_finite(inside)) {
    shape->is_checked = shape->is_unbounded = true;
    // A query may give an empty buffer, and still wants to hear of its other dimensions.
    limit.hi =
        make3(ir, OP_SELECT, program->is_query, make2(ir, OP_MAX, limit.hi, limit.lo), limit.hi);
    return interval_intersect(ir, x, limit);
  }
  Expr passes = without_likely(
      ir, interval_is_within(ir, whole, inside->args[INSIDE_LO], inside->args[INSIDE_HI]));
  if (always_passes(program, inside, passes)) return x;
  shape->is_checked = true;
  program->covered = make2(ir, OP_AND, program->covered,
                           make2(ir, OP_OR, make1(ir, OP_NOT, without_likely(ir, used)), passes));
  limit = (Interval){make3(ir, OP_SELECT, program->is_query, make_index(ir, INT32_MIN), limit.lo),
                     make3(ir, OP_SELECT, program->is_query, make_index(ir, INT32_MAX), limit.hi)};
  return interval_intersect(ir, x, limit);
}

static void clip(Program *program, Expr call, Expr guard, Box whole, Box *box, bool is_root) {
  Ir *ir = program->ir;
  for (int i = 0; i < 2 && guard->op == OP_AND; i++)
    clip(program, call, guard->args[i], whole, box, is_root);
  if (guard->op != OP_INSIDE) return;
  if (!is_root && check_is_finite(guard) && program->assumes_covered) {
    // The read itself may be simplified away, while its producer is still computed.
    program->needs_covered = true;
    return;
  }
  for (int d = 0; d < box->count; d++) {
    bool is_direct = call->func == guard->func;
    if (is_direct ? d != checked_dimension(guard) : call->args[d] != guard->args[INSIDE_X])
      continue;
    Interval limit = is_direct ? unit_of(program, call->func)->buffer.dims[d]
                               : (Interval){guard->args[INSIDE_LO], guard->args[INSIDE_HI]};
    box->dims[d] =
        is_root ? clip_for_call(program, guard, whole.used, box->dims[d], whole.dims[d], limit)
                : interval_intersect(ir, box->dims[d], limit);
  }
}

Box clip_to_checks(Program *program, Expr call, Box whole, bool is_root) {
  Ir *ir = program->ir;
  if (!(call_guard(call)->has & HAS_INSIDE)) return whole;
  Box box = box_copy(ir, whole);
  clip(program, call, call_guard(call), whole, &box, is_root);
  for (int d = 0; d < box.count; d++)
    if (box.dims[d].lo != whole.dims[d].lo || box.dims[d].hi != whole.dims[d].hi)
      box.used = make2(ir, OP_AND, box.used, make2(ir, OP_LE, box.dims[d].lo, box.dims[d].hi));
  return box;
}
