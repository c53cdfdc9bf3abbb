// Broadcasts, ramps and shuffles.
#include "ir/simplify/rules.h"
#include "ir/simplify/simplify.h"

static Expr constant_with_lanes(Ir *ir, Expr constant, int lanes) {
  ExprNode shape = *constant;
  shape.type.lanes = (uint16_t)lanes;
  return expr_intern(ir, &shape);
}

Expr make_broadcast(Ir *ir, Expr a, int lanes) {
  if (a->type.lanes == lanes) return a;
  if (expr_is_const(a)) return constant_with_lanes(ir, a, lanes);
  return expr_intern(
      ir, &(ExprNode){OP_BROADCAST, type_with_lanes(a->type, lanes), .count = 1, .args = &a});
}

Expr make_ramp(Ir *ir, Expr base, Expr stride, int lanes) {
  if (lanes == 1 || expr_is_int(stride, 0)) return make_broadcast(ir, base, lanes);
  return expr_intern(ir, &(ExprNode){OP_RAMP, type_with_lanes(base->type, lanes), .count = 2,
                                     .args = (Expr[]){base, stride}});
}

Expr make_shuffle(Ir *ir, const Expr *args, int count, const int *picks, int lanes) {
  return simplify_node(ir, &(ExprNode){OP_SHUFFLE, type_with_lanes(args[0]->type, lanes),
                                       .picks = picks, .count = count, .args = args});
}

Expr make_lane(Ir *ir, Expr vector, int lane) {
  switch (vector->op) {
  case OP_CONST: return constant_with_lanes(ir, vector, 1);
  case OP_BROADCAST: return vector->args[0];
  case OP_RAMP:
    return make2(ir, OP_ADD, vector->args[0], make_by(ir, OP_MUL, vector->args[1], lane));
  default: return vector->type.lanes == 1 ? vector : make_shuffle(ir, &vector, 1, &lane, 1);
  }
}

// The operand that holds lane `*pick` of a shuffle's operands, and the lane within it.
static Expr source_of(const ExprNode *shuffle, int *pick) {
  int i = 0;
  while (*pick >= shuffle->args[i]->type.lanes) *pick -= shuffle->args[i++]->type.lanes;
  return shuffle->args[i];
}

// A vector built from single lanes of one other vector, as a shuffle of that vector; or else null.
static Expr rejoin_lanes(Ir *ir, const ExprNode *n) {
  for (int i = 0; i < n->count; i++) {
    Expr lane = n->args[i];
    if (lane->op != OP_SHUFFLE || lane->type.lanes > 1 || lane->count > 1 ||
        lane->args[0] != n->args[0]->args[0])
      return NULL;
  }
  int *picks = ir_array(ir, int, n->type.lanes);
  for (int i = 0; i < n->type.lanes; i++) picks[i] = n->args[n->picks[i]]->picks[0];
  return make_shuffle(ir, n->args[0]->args, 1, picks, n->type.lanes);
}

Expr simplify_shuffle(Ir *ir, const ExprNode *n) {
  int lanes = n->type.lanes, first = n->picks[0];
  Expr source = source_of(n, &first);
  bool uniform = source->type.lanes == 1 || source->op == OP_BROADCAST || expr_is_const(source);
  bool identity = source->type.lanes == lanes;
  for (int i = 0; i < lanes; i++) {
    int pick = n->picks[i];
    if (source_of(n, &pick) != source) return rejoin_lanes(ir, n);
    identity = identity && pick == i;
  }
  if (identity) return source;
  if (uniform || (lanes == 1 && source->op == OP_RAMP))
    return make_broadcast(ir, make_lane(ir, source, first), lanes);
  if (n->count == 1 && source->op != OP_SHUFFLE) return NULL;

  // All lanes come from one operand: drop the others, and look through it if it is a shuffle.
  int *picks = ir_array(ir, int, lanes);
  for (int i = 0; i < lanes; i++) {
    picks[i] = n->picks[i];
    source_of(n, &picks[i]);
    if (source->op == OP_SHUFFLE) picks[i] = source->picks[picks[i]];
  }
  return source->op == OP_SHUFFLE ? make_shuffle(ir, source->args, source->count, picks, lanes)
                                  : make_shuffle(ir, &source, 1, picks, lanes);
}
