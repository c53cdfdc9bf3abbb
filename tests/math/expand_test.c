// Checks that expanding keeps the value of every operation that has one exact result, and leaves
// only what each machine has.
#include "ir/analysis/range.h"
#include "ir/core/print.h"
#include "ir/simplify/fold.h"
#include "tests/math/machines.h"
#include "tests/math/random_expr.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct Test {
  Ir *ir;
  uint64_t state;
  int machine, lanes;
  int failures;
} Test;

static bool is_half(Type t) { return type_is_float(t) && t.bits == 16; }

static bool machine_has(int machine, Expr e) {
  if (!(op_info(e->op)->where & IN_MACHINE)) return false;
  Type from = e->count ? e->args[0]->type : e->type;
  switch (e->op) {
  case OP_DIV: return type_is_float(e->type);
  case OP_HALVING_ADD:
  case OP_HALVING_SUB: return machine == AARCH64 && from.bits < 64;
  case OP_ROUNDING_HALVING_ADD:
    return machine == AARCH64 ? from.bits < 64
                              : machine < CUDA && from.bits < 32 && !type_is_signed(from);
  case OP_SATURATING_NARROW:
    return machine == AARCH64 && from.bits == 2 * e->type.bits &&
           (type_is_signed(from) || !type_is_signed(e->type));
  case OP_ROUNDING_SHL:
    return machine == AARCH64 && type_is_signed(e->args[1]->type) &&
           e->args[1]->type.bits == from.bits;
  case OP_MUL_SHR:
  case OP_ROUNDING_MUL_SHR:
    if (!type_is_signed(from) || !expr_is_int(e->args[2], from.bits - 1)) return false;
    if (machine == AVX2) return e->op == OP_ROUNDING_MUL_SHR && from.bits == 16;
    return machine == AARCH64 && (from.bits == 16 || from.bits == 32);
  case OP_FLOOR:
  case OP_CEIL:
  case OP_ROUND:
  case OP_TRUNC:
  case OP_FMA: return machine != SSE2;
  case OP_CAST:
    if (e->type.code == CODE_BFLOAT || from.code == CODE_BFLOAT) return false;
    if (is_half(e->type) || is_half(from))
      return machine != SSE2 && machine != VULKAN && e->type.bits + from.bits == 48;
    return !type_is_float(from) || !type_is_integer(e->type) || machine == AARCH64 ||
           machine == CUDA;
  default: break;
  }
  TypeRule rule = op_info(e->op)->rule;
  if (rule == RULE_SHIFT || rule == RULE_ABSD || rule == RULE_CHOICE || rule == RULE_CONVERT ||
      rule == RULE_OWN)
    return true;
  for (int i = 1; i < e->count; i++)
    if (!type_equal(e->args[i]->type, from)) return false;
  return true;
}

static Evaluation expanded(Test *t, Expr e) {
  Evaluation after = evaluation_of(t->ir, expand_for(t->ir, t->machine, e));
  after.split_fma = t->machine == VULKAN;
  for (int i = 0; i < after.count; i++) {
    if (machine_has(t->machine, after.steps[i].node)) continue;
    printf("# left: %s\n", print_expr(t->ir, after.steps[i].node));
    t->failures++;
  }
  return after;
}

static void check(Test *t, Expr e, int rounds) {
  if (t->failures >= 3) return;
  Evaluation after = expanded(t, e);
  t->failures += !agree(t->ir, e, after.steps[after.count - 1].node, rounds, &t->state);
}

// On every value of the first input, of `type`, with `second` as the other.
static void check_all(Test *t, Expr e, Type type, int64_t second) {
  Evaluation before = evaluation_of(t->ir, e), after = expanded(t, e);
  for (int value = 0; value < 1 << type.bits && t->failures < 3; value += t->lanes) {
    Inputs inputs = {0};
    for (int i = 0; i < t->lanes; i++) {
      inputs[0][i] = (uint64_t)type_wrap(type, value + i);
      inputs[1][i] = (uint64_t)second;
    }
    t->failures += !agree_on(t->ir, &before, &after, inputs);
  }
}

static Type lanes_of(Test *t, Type type) { return type_with_lanes(type, t->lanes); }

static Expr input(Test *t, int number, Type type) {
  return input_variable(t->ir, number, lanes_of(t, type), range_of_type(type));
}

static Expr ranged_input(Test *t, int number, Type type) {
  Range whole = range_of_type(type);
  if (next_random(&t->state) % 3 == 0) return input_variable(t->ir, number, type, whole);
  if (whole.hi == INT64_MAX) whole.hi--;
  int64_t a = (int64_t)edge_value(&t->state, type, whole),
          b = (int64_t)edge_value(&t->state, type, whole);
  return input_variable(t->ir, number, type, (Range){min64(a, b), min64(max64(a, b), whole.hi)});
}

static Expr uniform(Test *t, Expr e) {
  if (t->lanes == 1) return e;
  return expr_intern(t->ir,
                     &(ExprNode){OP_BROADCAST, lanes_of(t, e->type), .count = 1, .args = &e});
}

static const Op BY_ANYTHING[] = {OP_DIV, OP_MOD, OP_SHL, OP_SHR, OP_ABSD};

static void narrow_integers(Test *t) {
  for (int i = 0; i < 4; i++) {
    Type type = value_type(i);
    Expr x = input(t, 0, type);
    for (int k = 0; k < (type.bits == 8 ? 256 : 4); k++) {
      int64_t y = type_wrap(type, type.bits == 8 ? k : (int[]){3, 7, 255, -641}[k]);
      Expr others[] = {expr_int(t->ir, x->type, y), input(t, 1, type),
                       uniform(t, input_variable(t->ir, 1, type, range_of_type(type)))};
      for (int op = 0; op < (type.bits == 8 ? COUNT_OF(BY_ANYTHING) : 1); op++)
        for (int kind = 0; kind < (t->lanes > 1 ? 3 : 2); kind++)
          check_all(t, expr_op2(t->ir, BY_ANYTHING[op], x, others[kind]), type, y);
    }
  }
}

static void ranged_integers(Test *t) {
  for (int i = 0; i < 4000; i++) {
    Type type = value_type(i % INTEGER_TYPE_COUNT);
    Op op = BY_ANYTHING[next_random(&t->state) % COUNT_OF(BY_ANYTHING)];
    Type other = op == OP_SHL || op == OP_SHR ? value_type(i / 8 % INTEGER_TYPE_COUNT) : type;
    Expr y = i % 3 == 0   ? expr_int(t->ir, lanes_of(t, other),
                                     (int64_t)edge_value(&t->state, other, RANGE_ALL))
             : i % 3 == 1 ? uniform(t, ranged_input(t, 1, other))
                          : ranged_input(t, 1, lanes_of(t, other));
    check(t, expr_op2(t->ir, op, ranged_input(t, 0, lanes_of(t, type)), y), 40);
  }
}

// A constant, a value that all lanes share, or any value; the last two within a range.
static Expr some_operand(Test *t, int number, Type type, int kind) {
  if (kind == 0)
    return expr_int(t->ir, lanes_of(t, type), (int64_t)edge_value(&t->state, type, RANGE_ALL));
  return kind == 1 ? uniform(t, ranged_input(t, number, type))
                   : ranged_input(t, number, lanes_of(t, type));
}

static void check_folding(Test *t, Expr e) {
  Expr args[3];
  for (int i = 0; i < e->count; i++)
    args[i] = expr_is_const(e->args[i]) ? e->args[i]
                                        : some_operand(t, i, type_scalar(e->args[i]->type), 0);
  Expr constant = expr_rebuild(t->ir, e, args);
  t->failures += !agree(t->ir, constant, fold_constants(t->ir, constant), 1, &t->state);
}

static void fixed_point(Test *t) {
  for (Op op = 0; op < OP_COUNT; op++)
    for (int i = 0; i < 3000 && op_is_fixed_point(op) && t->failures < 3; i++) {
      uint64_t r = next_random(&t->state);
      Type type = value_type(i % INTEGER_TYPE_COUNT), last = type;
      int count = op_info(op)->operands;
      if (op_info(op)->rule == RULE_SHIFT && op != OP_INTEGER_LERP)
        last = value_type((int)(r % INTEGER_TYPE_COUNT));
      if (count == 3) last.code = CODE_UINT;
      Expr args[3] = {some_operand(t, 0, type, 2), some_operand(t, 1, type, (int)(r >> 8 & 3))};
      args[count - 1] = some_operand(t, 2, last, (int)(r >> 10 & 3));
      // Counts near the width, which have instructions, and near twice that.
      if (r >> 12 & 1)
        args[count - 1] = expr_int(t->ir, lanes_of(t, last),
                                   (type.bits << (r >> 13 & 3) / 3) + 2 - (int)(r >> 16 & 7));
      Expr e = expr_op(t->ir, op, args, count, false);
      check(t, e, 20);
      check_folding(t, e);
    }
}

static void casts(Test *t) {
  for (int i = 0; i < VALUE_TYPE_COUNT * VALUE_TYPE_COUNT; i++) {
    Type from = value_type(i / VALUE_TYPE_COUNT), to = value_type(i % VALUE_TYPE_COUNT);
    Expr x = input(t, 0, from), e = expr_convert(t->ir, OP_CAST, to, x);
    check(t, e, 1500 / t->lanes);
    if (is_half(from) && type_equal(to, TYPE_F32)) check_all(t, e, TYPE_U16, 0);
    check(t, expr_convert(t->ir, OP_SATURATING_CAST, to, x), 200);
    if (!type_is_integer(to)) continue;
    for (int k = 0; k < 6 && type_is_float(from); k++) {
      Expr lo = ranged_input(t, 1, e->type), hi = ranged_input(t, 2, e->type);
      check(t, expr_op3(t->ir, OP_CLAMP, e, lo, hi), 50);
    }
  }
}

// Products that nearly cancel their addend, also where the result is subnormal or overflows.
static void check_fma(Test *t, Type type) {
  Expr args[] = {input(t, 0, type), input(t, 1, type), input(t, 2, type)};
  Expr e = expr_op(t->ir, OP_FMA, args, 3, true);
  check(t, e, 10000 / t->lanes);
  Evaluation before = evaluation_of(t->ir, e), after = expanded(t, e);
  int digits = type.bits == 32 ? 24 : 53, top = type.bits == 32 ? 127 : 1023;
  for (int round = 0; round < 20000 / t->lanes && t->failures < 3; round++) {
    Inputs inputs = {0};
    for (int i = 0; i < t->lanes; i++) {
      uint64_t r = next_random(&t->state);
      int exponent = (int[]){0, -top, -top - digits, top}[r % 4] + (int)((r >> 8) % 40) - 20;
      long double v[3];
      for (int k = 0; k < 2; k++) {
        // Few digits, or a few that are far apart, make ties.
        uint64_t bits = next_random(&t->state);
        v[k] = ldexpl(1 + ldexpl((long double)(bits >> (r & 16 ? 1 : 60)),
                                 r & 16 ? -63 : -(int)(bits % digits)),
                      exponent / 2);
      }
      v[2] = ldexpl(r & 32 ? -v[0] * v[1] : v[0] * v[1],
                    r & 64 ? 0 : (int)((r >> 20) % (4 * digits)) - 3 * digits + 8);
      for (int k = 0; k < 3; k++) inputs[k][i] = bits_of_value(type, v[k]);
    }
    t->failures += !agree_on(t->ir, &before, &after, inputs);
  }
}

static void floats(Test *t) {
  static const Op ops[] = {OP_FLOOR, OP_CEIL, OP_ROUND,  OP_TRUNC,  OP_MOD,
                           OP_LERP,  OP_ABSD, OP_IS_NAN, OP_IS_INF, OP_IS_FINITE};
  for (int bits = 32; bits <= 64; bits *= 2) {
    Type type = TYPE(CODE_FLOAT, bits);
    Expr args[] = {input(t, 0, type), input(t, 1, type), input(t, 2, type)};
    for (int i = 0; i < COUNT_OF(ops); i++)
      check(t, expr_op(t->ir, ops[i], args, op_info(ops[i])->operands, true), 2000);
    check_fma(t, type);
  }
}

// Division that is not strict is within 2 ULP, and exact where a quotient is 1 or is rounded.
static void reciprocals(Test *t) {
  Expr x = input(t, 0, TYPE_F32);
  for (int d = 1; d < 300; d++) {
    Expr q = expr_op2(t->ir, OP_DIV, x, expr_real(t->ir, x->type, d));
    Evaluation plain = expanded(t, q), floored = expanded(t, expr_op1(t->ir, OP_FLOOR, q));
    for (int k = 0; k < 200; k++) {
      Inputs inputs = {{bits_of_value(TYPE_F32, k * d)}};
      long double got = value_of_bits(TYPE_F32, evaluate(&plain, inputs)->bits);
      t->failures += fabsl(got - k) > (k > 1 ? ldexpl(2, ilogb(k) - 23) : 0);
      t->failures += value_of_bits(TYPE_F32, evaluate(&floored, inputs)->bits) != k;
    }
  }
  Expr by_any = expr_op2(t->ir, OP_DIV, x, input(t, 1, TYPE_F32));
  Evaluation floored = expanded(t, expr_op1(t->ir, OP_FLOOR, by_any));
  for (int exponent = -149; exponent <= 110 && t->machine != VULKAN; exponent += 7) {
    for (int i = 0; i < 100 * 100; i++) {
      int d = 1 + i / 100, k = i % 100;
      Inputs inputs = {{bits_of_value(TYPE_F32, ldexp(k * d, exponent))},
                       {bits_of_value(TYPE_F32, ldexp(d, exponent))}};
      t->failures += value_of_bits(TYPE_F32, evaluate(&floored, inputs)->bits) != k;
    }
  }
}

static void tables(Test *t) {
  static const int counts[] = {1, 2, 4, 5, 16, 17, 127, 128, 129, 255, 256, 257, 300};
  for (int i = 0; i < COUNT_OF(counts) * INTEGER_TYPE_COUNT + 1; i++) {
    bool huge = i == COUNT_OF(counts) * INTEGER_TYPE_COUNT;
    int count = huge ? 100000 : counts[i / INTEGER_TYPE_COUNT];
    Type type = lanes_of(t, value_type(i % VALUE_TYPE_COUNT));
    Expr *args = ir_array(t->ir, Expr, count + 1);
    args[0] = input(t, 0, huge ? TYPE_I32 : value_type(i % INTEGER_TYPE_COUNT));
    for (int k = 1; k <= count; k++) {
      uint64_t bits = edge_value(&t->state, type, RANGE_ALL);
      args[k] = type_is_float(type) ? expr_real(t->ir, type, (double)value_of_bits(type, bits))
                                    : expr_int(t->ir, type, (int64_t)bits);
    }
    Expr e = expr_op(t->ir, OP_MUX, args, count + 1, false);
    check(t, e, huge ? 20 : 100);
    t->failures += count > 100 && expanded(t, e).count > 12;
    args[count] = input(t, 1, type);
    if (!huge) check(t, expr_op(t->ir, OP_MUX, args, count + 1, false), 40);
  }
}

static void random_expressions(Test *t) {
  const char *wanted = getenv("WEFT_RANDOM_EXPRESSIONS");
  for (long i = wanted ? strtol(wanted, NULL, 10) : 4000; i > 0 && t->failures < 3; i--) {
    Test own = *t;
    own.ir = ir_create();
    Generator g = {own.ir, next_random(&own.state)};
    Type type = lanes_of(t, value_type((int)(i % VALUE_TYPE_COUNT)));
    check(&own, random_expr(&g, type, 2 + (int)(i % 3)), 8);
    ir_destroy(own.ir);
    t->failures = own.failures;
    t->state = own.state;
  }
}

// A widened average of bytes needs no lanes wider than 16 bits.
static void narrowing(Test *t) {
  if (t->lanes == 1) return;
  Expr a = expr_convert(t->ir, OP_CAST, TYPE_I32, input(t, 0, TYPE_U8));
  Expr b = expr_convert(t->ir, OP_CAST, TYPE_I32, input(t, 1, TYPE_U8));
  Expr sum = expr_op2(t->ir, OP_ADD, expr_op2(t->ir, OP_MUL, a, expr_int(t->ir, a->type, 3)), b);
  Expr e = expr_convert(t->ir, OP_CAST, TYPE_U8,
                        expr_op2(t->ir, OP_DIV, sum, expr_int(t->ir, a->type, 4)));
  check(t, e, 200);
  Evaluation after = expanded(t, e);
  for (int i = 0; i < after.count; i++) t->failures += after.steps[i].node->type.bits > 16;
}

// Widened sums and differences, clamped back to their type or to nearly that.
static void saturating_forms(Test *t) {
  for (int i = 0; i < 3000; i++) {
    uint64_t r = next_random(&t->state);
    Type own = value_type(i % 4), wide = value_type(2 + (int)(r % 6));
    Expr a = expr_convert(t->ir, OP_CAST, wide, input(t, 0, own));
    Expr b =
        expr_convert(t->ir, OP_CAST, wide, input(t, 1, r >> 8 & 7 ? own : value_type(i / 4 % 4)));
    Expr sum = expr_op2(t->ir, r >> 12 & 1 ? OP_ADD : OP_SUB, a, b);
    Expr lo = expr_int(t->ir, sum->type, type_lowest(own) + !(r >> 16 & 7));
    Expr hi = expr_int(t->ir, sum->type, type_highest(own) - !(r >> 20 & 7));
    Expr forms[] = {expr_op2(t->ir, OP_MIN, sum, hi), expr_op2(t->ir, OP_MAX, sum, lo),
                    expr_op3(t->ir, OP_CLAMP, sum, lo, hi),
                    expr_convert(t->ir, OP_SATURATING_CAST, own, sum)};
    check(t, expr_convert(t->ir, OP_CAST, own, forms[r >> 24 & 3]), 10);
  }
}

// Fixed-point operations that are written out with casts, and others that are nearly those.
static void written_out(Test *t) {
  if (t->machine != AARCH64) return;
  Ir *ir = t->ir;
  int recognised = 0;
  for (int i = 0; i < 6000; i++) {
    uint64_t r = next_random(&t->state);
    Type own = value_type(i % 6), wide = lanes_of(t, value_type(2 + (int)(r % 6)));
    Type to = r >> 4 & 3 ? own : value_type(i / 6 % 6);
    Expr a = expr_convert(ir, OP_CAST, wide, input(t, 0, own));
    Expr b = r >> 6 & 3
                 ? expr_convert(ir, OP_CAST, wide, input(t, 1, r >> 8 & 7 ? own : to))
                 : expr_int(ir, wide, (int64_t)edge_value(&t->state, own, range_of_type(own)));
    static const Op ops[] = {OP_ADD, OP_SUB, OP_MUL, OP_MUL};
    Expr e = r >> 11 & 7 ? expr_op2(ir, ops[r >> 14 & 3], a, b) : a;
    int counts[] = {1, own.bits - 1, own.bits, 1 + (int)(r >> 16 & 31)}, n = counts[r >> 21 & 3];
    if (r >> 23 & 1)
      e = expr_op2(ir, OP_ADD, e, expr_int(ir, wide, ((int64_t)1 << (n - 1)) - !(r >> 24 & 7)));
    if (r >> 27 & 7)
      e = r >> 30 & 1 ? expr_op2(ir, OP_SHR, e, expr_int(ir, wide, n))
                      : expr_op2(ir, OP_DIV, e, expr_int(ir, wide, (int64_t)1 << n));
    else if (r >> 30 & 1)
      e = expr_op1(ir, OP_ABS, e);
    Expr lo = expr_int(ir, wide, type_lowest(to) + (r >> 32 & 3 ? 0 : (int)(r >> 34 & 7) - 3));
    Expr hi = expr_int(ir, wide, type_highest(to) + (r >> 37 & 3 ? 0 : (int)(r >> 39 & 7) - 3));
    Expr forms[] = {e, expr_op2(ir, OP_MIN, e, hi), expr_op3(ir, OP_CLAMP, e, lo, hi),
                    expr_op2(ir, OP_MAX, expr_op2(ir, OP_MIN, e, hi), lo)};
    e = expr_convert(ir, r >> 42 & 3 ? OP_CAST : OP_SATURATING_CAST, to, forms[r >> 44 & 3]);
    check(t, e, 10);
    Evaluation after = expanded(t, e);
    for (int k = 0; k < after.count; k++) recognised += op_is_fixed_point(after.steps[k].node->op);
  }
  t->failures += recognised < 1000;
}

// Sums of products of 16-bit values, among other terms.
static void paired_products(Test *t) {
  if (t->machine > AVX2) return;
  int paired = 0;
  for (int i = 0; i < 300; i++) {
    t->lanes = i % 2 ? MAX_LANES : MAX_LANES / 2;
    Type type = lanes_of(t, i % 3 ? TYPE_I32 : TYPE_U32);
    Expr values[MAX_INPUTS], sum = NULL;
    for (int k = 0; k < MAX_INPUTS; k++) {
      Type own = k == 0 ? TYPE_U16 : k % 2 ? TYPE_I16 : TYPE_U8;
      Expr x = expr_convert(t->ir, OP_CAST, type,
                            k < 6 ? input(t, k, own)
                                  : input_variable(t->ir, k, own, range_of_type(own)));
      values[k] = k < 6 ? x : uniform(t, x);
    }
    for (int k = 0; k < (i % 50 ? 2 + i % 7 : 200); k++) {
      uint64_t r = next_random(&t->state);
      Expr term = values[r % MAX_INPUTS];
      Expr factor =
          r & 8 ? values[(r >> 8) % MAX_INPUTS]
                : expr_int(t->ir, type,
                           (int64_t)edge_value(&t->state, TYPE_I16, range_of_type(TYPE_I16)));
      if (r & 48) term = expr_op2(t->ir, OP_MUL, term, factor);
      sum = sum ? expr_op2(t->ir, r & 64 ? OP_SUB : OP_ADD, sum, term) : term;
    }
    check(t, sum, 5);
    Evaluation after = expanded(t, sum);
    for (int k = 0; k < after.count; k++) paired += after.steps[k].node->op == OP_PAIRED_PRODUCTS;
  }
  t->failures += paired < 300;
}

int main(void) {
  static const struct {
    const char *name;
    void (*run)(Test *);
  } groups[] = {
      {"all narrow integers", narrow_integers},
      {"integers with ranges", ranged_integers},
      {"fixed point", fixed_point},
      {"casts", casts},
      {"floats", floats},
      {"reciprocals", reciprocals},
      {"tables", tables},
      {"narrowing", narrowing},
      {"saturating forms", saturating_forms},
      {"written-out fixed point", written_out},
      {"paired products", paired_products},
      {"random expressions", random_expressions},
  };
  int number = 0, failed = 0;
  for (int machine = 0; machine < MACHINE_COUNT; machine++)
    for (int i = 0; i < COUNT_OF(groups); i++) {
      Test t = {ir_create(), (uint64_t)++number, machine, machine < CUDA ? FEW_LANES : 1};
      groups[i].run(&t);
      printf("%s %d - %s on %s\n", t.failures ? "not ok" : "ok", number, groups[i].name,
             machine_name(machine));
      failed |= t.failures;
      ir_destroy(t.ir);
    }
  printf("1..%d\n", number);
  return failed != 0;
}
