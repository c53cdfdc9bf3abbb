// Unions of boxes, and the part of a box where a guard holds.
#include "lowering/bounds/box.h"

#include "lowering/bounds/value_bounds.h"

Box box_new(Ir *ir, Expr used, int count) {
  return (Box){used, count, ir_array(ir, Interval, count)};
}

Box box_copy(Ir *ir, Box box) {
  box.dims = arena_copy(&ir->arena, box.dims, sizeof(Interval) * (size_t)box.count);
  return box;
}

bool implies(Expr a, Expr b, int depth) {
  if (a == b || expr_is_true(b)) return true;
  if (depth == 0) return false;
  if (b->op == OP_AND)
    return implies(a, b->args[0], depth - 1) && implies(a, b->args[1], depth - 1);
  if (b->op == OP_OR && (implies(a, b->args[0], depth - 1) || implies(a, b->args[1], depth - 1)))
    return true;
  return a->op == OP_AND &&
         (implies(a->args[0], b, depth - 1) || implies(a->args[1], b, depth - 1));
}

Box box_union(Ir *ir, Box a, Box b) {
  if (expr_is_false(a.used)) return b;
  if (expr_is_false(b.used)) return a;
  bool a_with_b = implies(b.used, a.used, 6), b_with_a = implies(a.used, b.used, 6);
  Box all = box_new(ir,
                    a_with_b   ? a.used
                    : b_with_a ? b.used
                               : make2(ir, OP_OR, a.used, b.used),
                    a.count);
  for (int d = 0; d < a.count; d++) {
    Interval both = interval_union(ir, a.dims[d], b.dims[d]);
    if (!b_with_a)
      both = (Interval){make3(ir, OP_SELECT, b.used, both.lo, a.dims[d].lo),
                        make3(ir, OP_SELECT, b.used, both.hi, a.dims[d].hi)};
    if (!a_with_b)
      both = (Interval){make3(ir, OP_SELECT, a.used, both.lo, b.dims[d].lo),
                        make3(ir, OP_SELECT, a.used, both.hi, b.dims[d].hi)};
    all.dims[d] = both;
  }
  return all;
}

Scope box_scope(Program *program, Box box, Symbol *const *vars) {
  Scope scope = scope_with_calls(program);
  for (int d = 0; d < box.count; d++)
    if (box.dims[d].lo) scope_bind(&scope, vars[d], box.dims[d]);
  return scope;
}

// The values in `x` for which `x op other` can hold, or `other op x` if it is `on_right`. With
// `is_likely`, the result hints that `x` usually stays whole.
static Interval restrict_interval(Ir *ir, Interval x, Op op, Interval other, bool on_right,
                                  bool is_likely) {
  if (op == OP_NE) {
    if (!other.lo || other.lo != other.hi) return x;
    Expr above = make_by(ir, OP_ADD, x.lo, 1), below = make_by(ir, OP_SUB, x.hi, 1);
    return (Interval){make3(ir, OP_SELECT, make2(ir, OP_EQ, x.lo, other.lo), above, x.lo),
                      make3(ir, OP_SELECT, make2(ir, OP_EQ, x.hi, other.lo), below, x.hi)};
  }
  int gap = op == OP_LT;
  Interval limit = {
      other.lo && (on_right || op == OP_EQ) ? make_by(ir, OP_ADD, other.lo, gap) : NULL,
      other.hi && (!on_right || op == OP_EQ) ? make_by(ir, OP_SUB, other.hi, gap) : NULL};
  if (is_likely) x = (Interval){make1(ir, OP_LIKELY, x.lo), make1(ir, OP_LIKELY, x.hi)};
  return interval_intersect(ir, x, limit);
}

Box box_where(Program *program, Box box, Symbol *const *vars, Expr guard) {
  Ir *ir = program->ir;
  if (guard->op == OP_AND)
    return box_where(program, box_where(program, box, vars, guard->args[0]), vars, guard->args[1]);
  if (guard->op == OP_OR)
    return box_union(ir, box_where(program, box, vars, guard->args[0]),
                     box_where(program, box, vars, guard->args[1]));
  if (expr_is_false(guard)) box.used = guard;
  Expr test = guard->op == OP_LIKELY ? guard->args[0] : guard;
  for (int side = 0; side < 2 && op_info(test->op)->rule == RULE_COMPARE; side++) {
    for (int d = 0; d < box.count; d++) {
      if (test->args[side]->op != OP_VAR || test->args[side]->symbol != vars[d]) continue;
      Scope scope = box_scope(program, box, vars);
      Interval other = interval_of(&scope, test->args[!side]);
      box = box_copy(ir, box);
      Interval kept = box.dims[d] =
          restrict_interval(ir, box.dims[d], test->op, other, side, test != guard);
      box.used = make2(ir, OP_AND, box.used, make2(ir, OP_LE, kept.lo, kept.hi));
    }
  }
  return box;
}

Box box_given_facts(Program *program, Box box) {
  if (!program->facts.count) return box;
  Ir *ir = program->ir;
  box = box_copy(ir, box);
  box.used = substitute(ir, box.used, &program->facts);
  for (int d = 0; d < box.count; d++)
    box.dims[d] = (Interval){substitute(ir, box.dims[d].lo, &program->facts),
                             substitute(ir, box.dims[d].hi, &program->facts)};
  return box;
}
