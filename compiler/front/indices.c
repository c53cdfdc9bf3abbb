// Indices and ranges.
#include "compiler/front/elaborate.h"

#include "ir/analysis/range.h"

// The distance at which a boundary condition repeats along `d`, as an i64; or null.
static Expr period_of(Front *f, const Func *func, int d, Pos pos) {
  Expr read = func->is_boundary ? func->stages.items[0]->values.items[0] : NULL;
  if (!read || read->op != OP_CALL || !op_is_periodic_boundary(read->args[d]->op)) return NULL;
  Op op = read->args[d]->op;
  Expr period = build_cast(f, TYPE_I64, read->args[d]->args[2], pos);
  if (op == OP_MIRROR_INTERIOR)
    period = build2(f, OP_SUB, period, expr_int(f->ir, TYPE_I64, 1), pos);
  return op == OP_REPEAT_IMAGE ? period : build2(f, OP_ADD, period, period, pos);
}

// Sums and products of narrow values stay in i32, where lowering sees which points are neighbours.
// The entry checks that they do not wrap there. Null for anything else.
static Expr narrowed(Front *f, Expr e, int depth, Pos pos) {
  if (range_fits(e->range, TYPE_I32) && (e->op == OP_CAST || expr_is_const(e)))
    return build_cast(f, TYPE_I32, e->count && type_is_integer(e->args[0]->type) ? e->args[0] : e,
                      pos);
  if (!depth || e->has & HAS_CALL || !type_is_signed(e->type) ||
      (e->op != OP_ADD && e->op != OP_SUB && e->op != OP_MUL))
    return NULL;
  Expr a = narrowed(f, e->args[0], depth - 1, pos), b = narrowed(f, e->args[1], depth - 1, pos);
  return a && b ? build2(f, e->op, a, b, pos) : NULL;
}

Expr as_index(Front *f, Value v, const Func *func, int d, Pos pos) {
  Expr e = with_default_type(f, v, pos);
  if (!type_is_integer(e->type))
    ir_error(f->ir, pos, "an index is an integer, but this is %s; %s", type_name(e->type),
             advise_index(f, e));
  bool fits = range_fits(e->range, TYPE_I32);
  Expr period = fits ? NULL : period_of(f, func, d, pos);
  if (e->type.bits == 32 && !period && (fits || !(e->has & HAS_CALL))) return e;
  if (fits) return build_cast(f, TYPE_I32, e, pos);
  Expr narrow = e->type.bits == 64 ? narrowed(f, e, 8, pos) : NULL;
  if (narrow) return narrow;
  if (period) e = build2(f, OP_MOD, e, build_cast(f, e->type, period, pos), pos);
  return build_node(f, (ExprNode){OP_SATURATING_CAST, TYPE_I32, .count = 1, .args = &e}, pos);
}

Value make_range(Front *f, Value a, Value b, Pos pos) {
  Span *span = ir_new(f->ir, Span);
  span->begin = as_uniform_i32(f, a, "the start of a range", pos);
  span->end = as_uniform_i32(f, b, "the end of a range", pos);
  return (Value){VALUE_RANGE, .span = span};
}
