// Makes random expressions, and compares two forms of one.
#include "tests/math/random_expr.h"

#include "ir/analysis/range.h"
#include "ir/core/print.h"

#include <math.h>
#include <stdio.h>

Type value_type(int number) {
  return (Type[]){TYPE_U8,  TYPE_I8,  TYPE_U16, TYPE_I16,  TYPE_U32, TYPE_I32, TYPE_U64,
                  TYPE_I64, TYPE_F32, TYPE_F64, TYPE_BOOL, TYPE_F16, TYPE_BF16}[number];
}

static int below(Generator *g, int count) {
  return (int)(next_random(&g->state) % (unsigned)count);
}
#define ONE_OF(g, ...) ((Op[]){__VA_ARGS__})[below(g, COUNT_OF(((Op[]){__VA_ARGS__})))]

static Type some_type(Generator *g, int count, int lanes) {
  Type type = g->with_index && below(g, 2) ? TYPE_INDEX : value_type(below(g, count));
  return type_with_lanes(type, lanes);
}

static Expr constant(Generator *g, Type type) {
  if (type_is_index(type) || below(g, 2))
    return expr_int(g->ir, type, below(g, 17) - (type_is_signed(type) ? 4 : 0));
  uint64_t bits = edge_value(&g->state, type, RANGE_ALL);
  if (!type_is_float(type)) return expr_int(g->ir, type, (int64_t)bits);
  double value = (double)value_of_bits(type, bits);
  return expr_real(g->ir, type, isnan(value) ? 0 : value);
}

static Expr convert(Generator *g, Op op, Type type, Expr e) {
  return expr_intern(g->ir, &(ExprNode){op, type, true, .count = 1, .args = &e});
}

static Expr leaf(Generator *g, Type type) {
  for (int tries = 0; tries < 3 && g->made.count; tries++) {
    Expr known = g->made.items[below(g, g->made.count)];
    if (type_equal(known->type, type)) return known;
  }
  if (g->input_count == MAX_INPUTS || !below(g, 4)) return constant(g, type);
  // Often a narrow input, widened.
  Type own = type.bits > 8 && !type_is_index(type) && below(g, 2)
                 ? type_with_lanes(value_type(below(g, 4)), type.lanes)
                 : type;
  Range range = range_of_type(own);
  if (type_is_index(own) || (type_is_integer(own) && !below(g, 3))) {
    int64_t lo = below(g, 40) - (type_is_signed(own) ? 20 : 0);
    range = (Range){lo, lo + below(g, 80)};
    if (type_is_index(own) && below(g, 2)) range = (Range){below(g, 2) ? INT32_MIN : 0, INT32_MAX};
  }
  Expr input = g->inputs[g->input_count] = input_variable(g->ir, g->input_count, own, range);
  g->input_count++;
  return type_equal(own, type) ? input : convert(g, OP_CAST, type, input);
}

static Expr apply(Generator *g, Op op, Type type, int depth) {
  Expr args[3];
  int count = op_info(op)->operands;
  for (int i = 0; i < count; i++) {
    Type own = i && op_info(op)->rule == RULE_SHIFT && below(g, 2)
                   ? type_with_lanes(value_type(below(g, INTEGER_TYPE_COUNT)), type.lanes)
                   : type;
    if (count == 3 && op_is_fixed_point(op))
      own = (Type){i < 2 ? type.code : CODE_UINT, type.bits, type.lanes};
    // What a float clamp does with a NaN for an end is not defined.
    bool fixed = i && (below(g, 3) == 0 || (op == OP_CLAMP && type_is_float(type)) ||
                       (op != OP_ADD && op != OP_SUB && below(g, 3) == 0));
    args[i] = fixed ? constant(g, own) : random_expr(g, own, depth - 1);
  }
  return expr_op(g->ir, op, args, count, true);
}

static Expr vector_of_parts(Generator *g, Type type, int depth) {
  Expr parts[] = {random_expr(g, type_scalar(type), depth - 1), NULL};
  int kind = below(g, type_is_integer(type) ? 4 : 2), picks[FEW_LANES];
  if (kind == 0 || type.lanes == 1) {
    parts[1] = random_expr(g, type_with_lanes(type, FEW_LANES), depth - 1);
    for (int i = 0; i < type.lanes; i++) picks[i] = below(g, 1 + FEW_LANES);
    return expr_shuffle(g->ir, parts, 2, picks, type.lanes);
  }
  if (kind == 1)
    return expr_intern(g->ir, &(ExprNode){OP_BROADCAST, type, .count = 1, .args = parts});
  parts[1] = below(g, 3) ? constant(g, type_scalar(type)) : leaf(g, type_scalar(type));
  return expr_intern(g->ir, &(ExprNode){OP_RAMP, type, .count = 2, .args = parts});
}

static Expr choice(Generator *g, Type type, int depth) {
  Expr args[8];
  int count = below(g, 3) ? 3 : 2 + below(g, 7);
  bool is_select = count == 3;
  Type first = is_select ? type_with_lanes(TYPE_BOOL, below(g, 4) ? type.lanes : 1)
                         : some_type(g, INTEGER_TYPE_COUNT, type.lanes);
  args[0] = random_expr(g, first, depth - 1);
  bool table = !is_select && below(g, 2);
  for (int i = 1; i < count; i++)
    args[i] = table ? constant(g, type) : random_expr(g, type, is_select ? depth - 1 : 0);
  return expr_op(g->ir, is_select ? OP_SELECT : OP_MUX, args, count, true);
}

static Expr conversion(Generator *g, Type type, int depth) {
  // Only narrow integers become indices, and an index becomes an integer.
  Type from = type_is_index(type)     ? value_type(below(g, 6))
              : type_is_integer(type) ? some_type(g, VALUE_TYPE_COUNT, 1)
                                      : value_type(below(g, VALUE_TYPE_COUNT));
  Expr e = random_expr(g, type_with_lanes(from, type.lanes), depth - 1);
  bool plain = type_is_index(type) || type_is_index(from) || type_is_bool(from) || below(g, 3);
  if (plain || type_is_bool(type)) return convert(g, OP_CAST, type, e);
  if (from.bits == type.bits && !type_is_float(from)) return convert(g, OP_REINTERPRET, type, e);
  return convert(g, type_is_integer(type) ? OP_SATURATING_CAST : OP_CAST, type, e);
}

static Expr operation(Generator *g, Type type, int depth) {
  int kind = below(g, 12);
  if (kind == 0 || (kind == 1 && type.lanes > 1 && g->with_index))
    return vector_of_parts(g, type, depth);
  if (kind == 2) return choice(g, type, depth);
  if (kind == 3 || (kind == 4 && !type_is_index(type)) || (type_is_float(type) && type.bits == 16))
    return conversion(g, type, depth);
  if (type_is_bool(type)) {
    if (kind < 7) return apply(g, ONE_OF(g, OP_AND, OP_OR, OP_XOR, OP_NOT), type, depth);
    Type operands = some_type(g, INTEGER_TYPE_COUNT + 2, type.lanes);
    if (type_is_float(operands) && below(g, 2))
      return apply(g, ONE_OF(g, OP_IS_NAN, OP_IS_INF, OP_IS_FINITE), operands, depth);
    return apply(g, ONE_OF(g, OP_EQ, OP_NE, OP_LT, OP_LE), operands, depth);
  }
  if (kind < 10) {
    Op op = ONE_OF(g, OP_ADD, OP_ADD, OP_SUB, OP_MUL, OP_DIV, OP_MOD, OP_MIN, OP_MAX, OP_CLAMP);
    return apply(g, op, type, depth);
  }
  if (type_is_index(type))
    return apply(g, ONE_OF(g, OP_NEG, OP_ADD, OP_MUL, OP_ABS, OP_LIKELY), type, depth);
  if (type_is_float(type))
    return apply(
        g,
        ONE_OF(g, OP_NEG, OP_ABS, OP_ABSD, OP_FLOOR, OP_CEIL, OP_ROUND, OP_TRUNC, OP_FMA, OP_LERP),
        type, depth);
  if (type.code == CODE_UINT && !below(g, 6))
    return apply(g, OP_ABSD, (Type){below(g, 2) ? CODE_INT : CODE_UINT, type.bits, type.lanes},
                 depth);
  if (!below(g, 4))
    return apply(g,
                 ONE_OF(g, OP_HALVING_ADD, OP_HALVING_SUB, OP_ROUNDING_HALVING_ADD, OP_ROUNDING_SHL,
                        OP_ROUNDING_SHR, OP_MUL_SHR, OP_ROUNDING_MUL_SHR, OP_INTEGER_LERP),
                 type, depth);
  Op op = ONE_OF(g, OP_NEG, OP_ABS, OP_AND, OP_OR, OP_XOR, OP_NOT, OP_SHL, OP_SHR, OP_SHR,
                 OP_SATURATING_ADD, OP_SATURATING_SUB, OP_POPCOUNT, OP_CLZ, OP_CTZ);
  return apply(g, op, type, depth);
}

Expr random_expr(Generator *g, Type type, int depth) {
  Expr e = depth <= 0 || !below(g, 6) ? leaf(g, type) : operation(g, type, depth);
  ir_push(g->ir, &g->made, e);
  return e;
}

static Expr root_of(const Evaluation *evaluation) {
  return evaluation->steps[evaluation->count - 1].node;
}

// Whether the language leaves the result open: an index outgrew any address, or a float minimum met
// both zeros.
static bool is_open(const Evaluation *evaluation) {
  for (const Step *step = evaluation->steps; step < evaluation->steps + evaluation->count; step++) {
    Expr e = step->node;
    bool orders =
        type_is_float(e->type) && (e->op == OP_MIN || e->op == OP_MAX || e->op == OP_CLAMP);
    for (int lane = 0; lane < e->type.lanes; lane++) {
      if (step->lanes[lane].undefined) return true;
      if (type_is_index(e->type) && fabsl(value_of_bits(e->type, step->lanes[lane].bits)) > 0x1p56L)
        return true;
      for (int i = 0; i < e->count && orders; i++)
        if (value_of_bits(e->type, step->lanes[lane].bits) == 0 &&
            (step->args[i]->lanes[lane].bits ^ step->lanes[lane].bits) == (uint64_t)1
                                                                              << (e->type.bits - 1))
          return true;
    }
  }
  return false;
}

static void explain(Ir *ir, const Evaluation *before, const Evaluation *after) {
  printf("# before: %s\n", print_expr(ir, root_of(before)));
  printf("# after: %s\n", print_expr(ir, root_of(after)));
  for (const Step *step = before->steps; step < before->steps + before->count; step++) {
    Expr e = step->node;
    if (e->op != OP_VAR) continue;
    printf("# %s: %s in %lld..%lld =", print_expr(ir, e), type_name(e->type),
           (long long)e->range.lo, (long long)e->range.hi);
    for (int i = 0; i < e->type.lanes; i++)
      printf(" %.21Lg", value_of_bits(e->type, step->lanes[i].bits));
    printf("\n");
  }
}

bool agree_on(Ir *ir, Evaluation *before, Evaluation *after, Inputs inputs) {
  const Lane *want = evaluate(before, inputs), *got = evaluate(after, inputs);
  Type type = root_of(before)->type;
  int wrong = -1;
  for (int i = 0; i < type.lanes; i++)
    if (got[i].undefined || !same_bits(type, want[i].bits, got[i].bits)) wrong = i;
  Expr stray = out_of_range(before) ? out_of_range(before) : out_of_range(after);
  bool same_type = type_equal(type, root_of(after)->type);
  if (same_type && ((wrong < 0 && !stray) || is_open(before))) return true;
  if (stray)
    printf("# outside %lld..%lld: %s\n", (long long)stray->range.lo, (long long)stray->range.hi,
           print_expr(ir, stray));
  else if (wrong >= 0)
    printf("# lane %d of %s is %.21Lg%s, not %.21Lg\n", wrong, type_name(type),
           value_of_bits(type, got[wrong].bits), got[wrong].undefined ? " (undefined)" : "",
           value_of_bits(type, want[wrong].bits));
  explain(ir, before, after);
  return false;
}

bool agree(Ir *ir, Expr before, Expr after, int rounds, uint64_t *state) {
  Evaluation first = evaluation_of(ir, before), second = evaluation_of(ir, after);
  for (int round = 0; round < rounds; round++) {
    Inputs inputs = {0};
    for (const Step *step = first.steps; step < first.steps + first.count; step++) {
      Expr e = step->node;
      for (int i = 0; i < e->type.lanes && e->op == OP_VAR; i++)
        inputs[e->symbol->dimension][i] = edge_value(state, e->type, e->range);
    }
    if (!agree_on(ir, &first, &second, inputs)) return false;
  }
  return true;
}
