// An index is wild if it has bounds, but those may be infinite or absurd while its values are not:
//
//   e(i32(x / (1 - k * y)))                         a float that is not affine
//   e(x + 2 * r) over r in 0..most while e(...) > 0   a loop that is meant to end early
//
// A function that takes any index is read at a wild one as it is at unbounded data.
#include "lowering/bounds/context.h"

enum { SHORT_LOOP = 1024 };

bool reaches_input(Program *program, const Func *f, int d) {
  Ir *ir = program->ir;
  if (f->kind == FUNC_INPUT || f->is_boundary) return !f->is_boundary;
  Expr known = map_get(&program->reaches_input, f->coordinates[d]);
  if (known) return expr_is_true(known);
  ir_put(ir, &program->reaches_input, f->coordinates[d], expr_bool(ir, false));
  vec_each (stage, f->stages) {
    vec_each (use, (*stage)->uses) {
      for (int i = 0; i < use->call->count; i++) {
        if (!expr_uses(ir, use->call->args[i], f->coordinates[d]) ||
            !reaches_input(program, use->call->func, i))
          continue;
        ir_put(ir, &program->reaches_input, f->coordinates[d], expr_bool(ir, true));
        return true;
      }
    }
  }
  return false;
}

// Whether `f` is inlined, and all that it reads along `d` is too, down to boundary conditions.
static bool takes_any_index(Program *program, const Func *f, int d, Map *seen) {
  Ir *ir = program->ir;
  if (!stays_inline(f) || f->reads_owner) return false;
  Expr value = f->stages.items[0]->values.items[0];
  bool has_exterior =
      f->is_boundary && value->op == OP_SELECT && expr_uses(ir, value->args[0], f->coordinates[d]);
  if (has_exterior || map_get(seen, f->coordinates[d])) return true;
  ir_put(ir, seen, f->coordinates[d], f);
  vec_each (stage, f->stages) {
    vec_each (over, (*stage)->over)
      if (over_varies(over)) return false;
    vec_each (use, (*stage)->uses) {
      const Func *callee = use->call->func;
      if (callee->reads_owner) return false;
      for (int i = 0; i < use->call->count && callee != f; i++) {
        Expr index = use->call->args[i];
        if (expr_uses(ir, index, f->coordinates[d]) && !op_is_boundary(index->op) &&
            !takes_any_index(program, callee, i, seen))
          return false;
      }
    }
  }
  return true;
}

bool relies_on_bounds(Ir *ir, const Func *f, int d, Map *seen) {
  if (!f->stages.count || !stays_inline(f) || !func_is_expression(f)) return true;
  if (map_get(seen, f->coordinates[d])) return false;
  ir_put(ir, seen, f->coordinates[d], f);
  vec_each (use, f->stages.items[0]->uses) {
    const Func *callee = use->call->func;
    if (f->is_boundary && f->own_ranges >> d & 1 && callee->kind == FUNC_INPUT) continue;
    for (int i = 0; i < use->call->count; i++)
      if (expr_uses(ir, use->call->args[i], f->coordinates[d]) &&
          relies_on_bounds(ir, callee, i, seen))
        return true;
  }
  return false;
}

// Of a min or a max: whether it and the other of the two hold a value between uniform ends.
static bool is_clamp(Expr e) {
  Expr inner = e->args[expr_is_uniform(e->args[0])];
  return (expr_is_uniform(e->args[0]) || expr_is_uniform(e->args[1])) &&
         inner->op == (e->op == OP_MIN ? OP_MAX : OP_MIN) &&
         (expr_is_uniform(inner->args[0]) || expr_is_uniform(inner->args[1]));
}

// For a float, or for an integer that is made from one.
static bool is_not_affine(Ir *ir, Expr e, Map *seen) {
  if (expr_is_uniform(e) || e->op == OP_VAR || type_is_bool(e->type) || map_get(seen, e))
    return false;
  ir_put(ir, seen, e, e);
  bool is_float = type_is_float(e->type);
  switch (e->op) {
  case OP_CALL:
    return func_is_expression(e->func) &&
           is_not_affine(ir, e->func->stages.items[0]->values.items[e->element], seen);
  case OP_CAST:
    // Bounds beyond 65504 become infinite.
    if (type_equal(e->type, TYPE_F16)) return true;
    break;
  case OP_MUL:
  case OP_DIV:
    if (is_float && !expr_is_uniform(e->args[1]) &&
        (e->op == OP_DIV || !expr_is_uniform(e->args[0])))
      return true;
    break;
  case OP_SQRT:
  case OP_RSQRT:
  case OP_EXP:
  case OP_EXP2:
  case OP_LOG:
  case OP_LOG2:
  case OP_POW:
  case OP_TAN:
  case OP_ASIN:
  case OP_ACOS:
  case OP_SINH:
  case OP_COSH:
  case OP_FAST_EXP:
  case OP_FAST_LOG:
  case OP_FAST_POW: return true;
  case OP_MIN:
  case OP_MAX:
    if (is_clamp(e)) return false;
    break;
  case OP_CLAMP:
  case OP_MOD:
  case OP_AND: return false;
  default: break;
  }
  for (int i = 0; i < e->count; i++)
    if (is_not_affine(ir, e->args[i], seen)) return true;
  return false;
}

bool has_wild_bounds(Ir *ir, const Stage *stage, Expr index) {
  if (index->has & (HAS_FLOAT | HAS_CALL) && is_not_affine(ir, index, &(Map){0})) return true;
  for (int i = 0; stage->proceeds && i < stage->over.count; i++) {
    const Over *over = &stage->over.items[i];
    bool is_short = expr_is_const(over->begin) && expr_is_const(over->end) &&
                    over->end->integer - over->begin->integer <= SHORT_LOOP;
    if (!is_short && expr_uses(ir, index, over->var)) return true;
  }
  return false;
}

bool is_wild(Program *program, const Stage *stage, Expr call, int d) {
  return call->func != stage->func && has_wild_bounds(program->ir, stage, call->args[d]) &&
         takes_any_index(program, call->func, d, &(Map){0});
}
