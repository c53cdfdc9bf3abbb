// Which operations there are to prove, and random index arithmetic.
#include "tests/proofs/terms.h"

#include "ir/simplify/simplify.h"

#include <assert.h>

bool takes(Op op, Type type) {
  const OpInfo *info = op_info(op);
  if (op_is_boundary(op)) return false; // Lowering has them only on indices.
  bool is_machine = op == OP_QUOT || op == OP_REM || op == OP_SHIFT_LEFT || op == OP_SHIFT_RIGHT;
  if (!(info->where & IN_SOURCE) && !is_machine) return false;
  switch (info->rule) {
  case RULE_NUMBER: return !type_is_bool(type);
  case RULE_COMPARE: return true;
  case RULE_BITS: return !type_is_index(type);
  case RULE_INTEGER:
  case RULE_SHIFT:
  case RULE_ABSD: return !type_is_bool(type) && !type_is_index(type);
  default: return false;
  }
}

Type operand_type(Op op, Type type, int position) {
  if (op_info(op)->rule != RULE_SHIFT || position < op_info(op)->operands - 1) return type;
  return position == 2 ? TYPE(CODE_UINT, type.bits) : TYPE(CODE_INT, type.bits < 8 ? 3 : 8);
}

bool is_nonlinear(Op op) {
  return op == OP_MUL || op == OP_DIV || op == OP_MOD || op == OP_QUOT || op == OP_REM ||
         op == OP_MUL_SHR || op == OP_ROUNDING_MUL_SHR || op == OP_INTEGER_LERP;
}

int roll(Dice *dice, int choices) {
  dice->state = dice->state * 6364136223846793005U + 1442695040888963407U;
  return (int)((dice->state >> 33) % (uint64_t)choices);
}

typedef struct Builder {
  Dice *dice;
  void (*step)(Prover *p, const ExprNode *shape);
  Vec(Expr) made; // Used again, so that rules find equal operands.
} Builder;

static Expr build(Builder *b, Op op, Expr x, Expr y, Expr z) {
  Ir *ir = b->dice->p->ir;
  Expr args[] = {x, y, z};
  int count = op_info(op)->operands, lanes = 1;
  assert(count <= COUNT_OF(args));
  for (int i = 0; i < count; i++)
    if (args[i]->type.lanes > 1) lanes = LANES;
  for (int i = 0; i < count; i++) args[i] = make_broadcast(ir, args[i], lanes);
  ExprNode shape = {op, expr_result_type(op, args), .count = count, .args = args};
  if (b->step) b->step(b->dice->p, &shape);
  return simplify_node(ir, &shape);
}

static Expr small_constant(Builder *b) {
  static const int CONSTANTS[] = {1, 2, 2, 3, 4, 4, 6, 8, 0, -1, -2, -3, 5, 7};
  return make_index(b->dice->p->ir, CONSTANTS[roll(b->dice, COUNT_OF(CONSTANTS))]);
}

static Expr any_index(Builder *b, int depth);

static Expr compound(Builder *b, int depth) {
  Dice *dice = b->dice;
  Expr x = any_index(b, depth - 1), c = small_constant(b);
  switch (roll(dice, 24)) {
  case 0:
  case 1:
  case 2: return build(b, OP_ADD, x, any_index(b, depth - 1), NULL);
  case 3:
  case 4:
  case 5: return build(b, OP_SUB, x, any_index(b, depth - 1), NULL);
  case 6:
  case 7: return build(b, OP_ADD, build(b, OP_MUL, x, c, NULL), small_constant(b), NULL);
  case 8:
  case 9: return build(b, OP_DIV, x, c, NULL);
  case 10: return build(b, OP_MOD, x, c, NULL);
  case 11:
  case 12: return build(b, OP_MIN, x, any_index(b, depth - 1), NULL);
  case 13: return build(b, OP_MAX, x, any_index(b, depth - 1), NULL);
  case 14: return build(b, OP_CLAMP, x, any_index(b, depth - 2), any_index(b, depth - 2));
  case 15: {
    Expr holds = build(b, (Op[]){OP_LT, OP_LE, OP_EQ, OP_NE}[roll(dice, 4)], x,
                       any_index(b, depth - 1), NULL);
    return build(b, OP_SELECT, holds, any_index(b, depth - 2), any_index(b, depth - 2));
  }
  case 16: return build(b, (Op[]){OP_NEG, OP_LIKELY, OP_ABS}[roll(dice, 3)], x, NULL, NULL);
  case 17:
    return build(b, (Op[]){OP_MUL, OP_MUL, OP_DIV, OP_MOD}[roll(dice, 4)], any_index(b, 1),
                 any_index(b, 0), NULL);
  case 18: {
    // A fused loop's two halves, with the right factor or a wrong one.
    Expr whole =
        build(b, OP_MUL, build(b, OP_DIV, x, c, NULL), roll(dice, 3) ? c : small_constant(b), NULL);
    return build(b, OP_ADD, build(b, OP_MOD, x, c, NULL), whole, NULL);
  }
  case 19: {
    // The start of a tile that is shifted inwards.
    Expr start =
        build(b, roll(dice, 2) ? OP_MIN : OP_MAX, build(b, OP_MUL, x, c, NULL),
              build(b, OP_MUL, any_index(b, 0), roll(dice, 3) ? c : small_constant(b), NULL), NULL);
    return build(b, roll(dice, 2) ? OP_DIV : OP_MOD, build(b, OP_ADD, start, any_index(b, 0), NULL),
                 c, NULL);
  }
  case 20: {
    Expr holds = build(b, OP_LT, dice->variables[2], c, NULL);
    Expr inner = build(b, OP_SELECT, holds, x, dice->variables[0]);
    return build(b, OP_SELECT, holds, inner, dice->variables[1]);
  }
  case 21: return build(b, OP_MUL, dice->variables[2], dice->variables[1], NULL);
  default: {
    // Two reads through one boundary condition, or through two.
    Expr lo = dice->variables[1], hi = any_index(b, 0), y = build(b, OP_ADD, x, c, NULL);
    return build(b, (Op[]){OP_SUB, OP_MIN, OP_MAX}[roll(dice, 3)], build(b, OP_CLAMP, x, lo, hi),
                 build(b, OP_CLAMP, y, lo, roll(dice, 4) ? hi : any_index(b, 0)), NULL);
  }
  }
}

static Expr any_index(Builder *b, int depth) {
  Dice *dice = b->dice;
  if (depth <= 0) return roll(dice, 5) ? dice->variables[roll(dice, 3)] : small_constant(b);
  if (b->made.count && !roll(dice, 4)) return b->made.items[roll(dice, b->made.count)];
  Expr e = compound(b, depth);
  ir_push(dice->p->ir, &b->made, e);
  return e;
}

Expr random_index(Dice *dice, int depth, void (*step)(Prover *p, const ExprNode *shape)) {
  return compound(&(Builder){dice, step}, depth);
}
