// Every machine operation and cast, on every type and on edge values, against the evaluator.
#include "tests/math/evaluate.h"
#include "tests/vulkan/rig.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { THREADS = 64, POINTS = 2048, OPERANDS = 3 };

static const Type types[] = {{CODE_BOOL, 1, 1},   {CODE_INT, 8, 1},   {CODE_INT, 16, 1},
                             {CODE_INT, 32, 1},   {CODE_INT, 64, 1},  {CODE_UINT, 8, 1},
                             {CODE_UINT, 16, 1},  {CODE_UINT, 32, 1}, {CODE_UINT, 64, 1},
                             {CODE_FLOAT, 32, 1}, {CODE_FLOAT, 64, 1}};
static const Range anything = {INT64_MIN, INT64_MAX};

static bool applies(Op op, Type type) {
  const OpInfo *info = op_info(op);
  if (!(info->where & IN_MACHINE) || op_is_target_specific(op)) return false;
  switch (info->rule) {
  case RULE_NUMBER: return op == OP_DIV ? type_is_float(type) : !type_is_bool(type);
  case RULE_INTEGER: return type_is_integer(type);
  case RULE_BITS: return !type_is_float(type);
  case RULE_FLOAT: return type_is_float(type);
  case RULE_COMPARE:
  case RULE_CHOICE: return true;
  default: return false;
  }
}

static Expr apply(Ir *ir, Op op, const Expr *x) {
  Type type = x[0]->type;
  Expr args[OPERANDS] = {x[0], x[1], x[2]};
  if (op == OP_SELECT || op == OP_RARE_SELECT) args[0] = expr_op2(ir, OP_LT, x[0], x[1]);
  if (op == OP_SHIFT_LEFT || op == OP_SHIFT_RIGHT)
    args[1] = expr_op2(ir, OP_AND, x[1], expr_int(ir, type, type.bits - 1));
  if (op == OP_QUOT || op == OP_REM) { // A CPU's driver may trap on 0 or -1.
    Expr moved = expr_op2(ir, OP_ADD, x[1], expr_int(ir, type, 1));
    Expr bad = expr_op2(ir, OP_OR, expr_op2(ir, OP_EQ, moved, expr_int(ir, type, 0)),
                        expr_op2(ir, OP_EQ, moved, expr_int(ir, type, 1)));
    args[1] = expr_op3(ir, OP_SELECT, bad, expr_int(ir, type, 3), x[1]);
  }
  return expr_op(ir, op, args, op_info(op)->operands, type_is_float(type));
}

// Whether a baseline form lacks it.
static bool needs_real_f64(Op op, Type type) {
  return type_equal(type, TYPE_F64) && (op == OP_DIV || op_info(op)->rule == RULE_FLOAT);
}

static ExprList expressions(const Rig *rig, const Expr *x) {
  Ir *ir = rig->ir;
  Type type = x[0]->type;
  ExprList list = {0};
  for (Op op = 0; op < OP_COUNT; op++)
    if (applies(op, type) && !(rig->is_baseline && needs_real_f64(op, type)))
      ir_push(ir, &list, apply(ir, op, x));
  for (int i = 0; i < COUNT_OF(types); i++) {
    Type to = types[i];
    if (type_equal(to, type)) continue;
    Op op = type_is_float(type) && type_is_integer(to) ? OP_CONVERT : OP_CAST;
    ir_push(ir, &list, expr_convert(ir, op, to, x[0]));
    if (to.bits == type.bits) ir_push(ir, &list, expr_convert(ir, OP_REINTERPRET, to, x[0]));
  }
  return list;
}

// Vulkan may flush a subnormal result, and divides by a reciprocal that may be subnormal too.
// Emulated f64 does neither.
static uint64_t operand(const Rig *rig, uint64_t *state, Type type) {
  for (;;) {
    uint64_t bits = edge_value(state, type, anything);
    long double size = type_is_float(type) ? fabsl(value_of_bits(type, bits)) : 0;
    if (isnan(size)) return bits_of_value(type, NAN); // Never a signalling one.
    if (rig->is_baseline && type.bits == 64) return bits;
    if (size == 0 || isinf(size) || (size > 1e-12L && size < 1e19L)) return bits;
  }
}

static bool acceptable(Expr e, uint64_t got, uint64_t want) {
  if (same_bits(e->type, got, want)) return true;
  if (!type_is_float(e->type) || e->op == OP_REINTERPRET) return false;
  bool either_zero = e->op == OP_MIN || e->op == OP_MAX || e->op == OP_CLAMP;
  if (either_zero) return value_of_bits(e->type, got) == value_of_bits(e->type, want);
  return (e->op == OP_DIV || e->op == OP_SQRT) && got - want + 3 <= 6;
}

static bool results_match(Rig *rig, Expr e, void *const *inputs, Type type, const void *results) {
  Evaluation evaluation = evaluation_of(rig->ir, e);
  for (int i = 0; i < POINTS; i++) {
    Inputs values = {0};
    for (int n = 0; n < OPERANDS; n++) values[n][0] = element_get(type, inputs[n], i);
    uint64_t got = element_get(e->type, results, i);
    evaluation.split_fma = true;
    Lane want = *evaluate(&evaluation, values);
    if (want.undefined || acceptable(e, got, want.bits)) continue;
    evaluation.split_fma = false;
    if (acceptable(e, got, evaluate(&evaluation, values)->bits)) continue;
    printf("# %" PRIx64 ", %" PRIx64 ", %" PRIx64 " gave %" PRIx64 ", not %" PRIx64 "\n",
           values[0][0], values[1][0], values[2][0], got, want.bits);
    return false;
  }
  return true;
}

// One kernel with a buffer for each result, which is also more than push constants hold.
static void test_type(Rig *rig, Type type) {
  Ir *ir = rig->ir;
  rig_kernel(rig, THREADS);
  uint64_t state = 1;
  void *inputs[OPERANDS];
  Expr variables[OPERANDS];
  for (int n = 0; n < OPERANDS; n++) {
    inputs[n] = ir_array(ir, uint64_t, POINTS);
    for (int i = 0; i < POINTS; i++) element_set(type, inputs[n], i, operand(rig, &state, type));
    variables[n] = input_variable(ir, n, type, anything);
    Symbol *buffer = rig_buffer(rig, type, inputs[n], POINTS, READS);
    rig_add(rig, stmt_let(ir, variables[n]->symbol, rig_load(rig, buffer, rig->global, 1)));
  }
  ExprList list = expressions(rig, variables);
  uint64_t *results = ir_array(ir, uint64_t, list.count *POINTS);
  for (int64_t i = 0; i < list.count; i++) {
    Symbol *buffer = rig_buffer(rig, list.items[i]->type, results + (i * POINTS), POINTS, WRITES);
    rig_add(rig, rig_store(rig, buffer, rig->global, list.items[i]));
  }
  bool ran = rig_run(rig, POINTS / THREADS);
  for (int64_t i = 0; i < list.count; i++) {
    Expr e = list.items[i];
    rig_check(rig, ran && results_match(rig, e, inputs, type, results + (i * POINTS)),
              "%s of %s to %s", op_info(e->op)->spelling, type_name(type), type_name(e->type));
  }
}

static void test_scalars(Rig *rig, int most_bits) {
  uint64_t state = 2, given[COUNT_OF(types)] = {0}, got[COUNT_OF(types)] = {0};
  rig_kernel(rig, 1);
  for (int i = 0; i < COUNT_OF(types); i++) {
    if (types[i].bits > most_bits) continue;
    element_set(types[i], &given[i], 0, type_is_bool(types[i]) ? 1 : next_random(&state) >> 2);
    Expr scalar = rig_scalar(rig, types[i], given[i]);
    Symbol *buffer = rig_buffer(rig, types[i], &got[i], 1, WRITES);
    rig_add(rig, rig_store(rig, buffer, rig_int(rig, 0), scalar));
  }
  bool good = rig_run(rig, 1);
  for (int i = 0; i < COUNT_OF(types); i++) good &= got[i] == given[i];
  rig_check(rig, good, "scalar parameters of up to %d bits", most_bits);
}

static void test_narrow_constants(Rig *rig) {
  static const double values[] = {1.5, -65504, 0x3p-24, INFINITY, -0.0};
  for (int code = 0; code < 2; code++) {
    Type type = code ? TYPE_BF16 : TYPE_F16;
    uint16_t got[COUNT_OF(values)] = {0};
    rig_kernel(rig, 1);
    Symbol *buffer = rig_buffer(rig, type, got, COUNT_OF(got), WRITES);
    for (int i = 0; i < COUNT_OF(got); i++)
      rig_add(rig, rig_store(rig, buffer, rig_int(rig, i), expr_real(rig->ir, type, values[i])));
    bool good = rig_run(rig, 1);
    for (int i = 0; i < COUNT_OF(got); i++) good &= got[i] == bits_of_value(type, values[i]);
    rig_check(rig, good, "constants of %s", type_name(type));
  }
}

int main(int argc, char **argv) {
  Rig *rig = rig_open(argc, argv);
  for (int i = 0; i < COUNT_OF(types); i++) test_type(rig, types[i]);
  test_scalars(rig, 32);
  test_scalars(rig, 64);
  test_narrow_constants(rig);
  return rig_close(rig);
}
