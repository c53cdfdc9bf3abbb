// Evaluates each math function as it is expanded for each machine, and checks its error, and that
// its strict form gives the same bits on all. An argument sets how many values to try.
#include "ir/analysis/range.h"
#include "tests/math/accuracy.h"
#include "tests/math/evaluate.h"
#include "tests/math/machines.h"

#include <stdio.h>
#include <stdlib.h>

static Evaluation prepare(Ir *ir, int machine, const MathFunction *f, Expr y, bool strict) {
  Expr args[] = {input_variable(ir, 0, y->type, RANGE_ALL), y};
  Expr e = expr_op(ir, f->op, args, op_info(f->op)->operands, strict);
  Evaluation evaluation = evaluation_of(ir, expand_for(ir, machine, e));
  evaluation.split_fma = evaluation.flushes = machine == VULKAN;
  return evaluation;
}

static uint64_t result_of(Evaluation *evaluation, const uint64_t arguments[2]) {
  return evaluate(evaluation, (Inputs){{arguments[0]}, {arguments[1]}})->bits;
}

static void measure(Ir *ir, int machine, const MathFunction *f, Expr y, int count, Errors *errors) {
  Evaluation evaluation = prepare(ir, machine, f, y, false),
             strict = prepare(ir, machine, f, y, true);
  for (int i = 0; i < count; i++) {
    uint64_t arguments[2];
    draw_arguments(f, y->type, i, arguments);
    if (expr_is_const(y)) arguments[1] = bits_of_value(y->type, y->real);
    judge(f, y->type, arguments, result_of(&evaluation, arguments), evaluation.flushes, errors);
    if (machine == VULKAN)
      judge(f, y->type, arguments, result_of(&strict, arguments), true, errors);
  }
}

// A wrong bit counts as an infinite error.
static void measure_strict(Ir *ir, const MathFunction *f, Expr y, int count, Errors *errors) {
  Evaluation all[VULKAN];
  for (int machine = 0; machine < VULKAN; machine++)
    all[machine] = prepare(ir, machine, f, y, true);
  for (int i = 0; i < count; i++) {
    uint64_t arguments[2];
    draw_arguments(f, y->type, i, arguments);
    uint64_t first = result_of(&all[0], arguments);
    judge(f, y->type, arguments, first, false, errors);
    for (int machine = 1; machine < VULKAN && i < 2000; machine++)
      if (result_of(&all[machine], arguments) != first) errors->worst = __builtin_inf();
  }
}

// The results that people rely on being exact.
static bool exact_values(Ir *ir, int machine, Type type) {
  static const struct {
    Op op;
    double x, y, result;
  } cases[] = {{OP_EXP, 0, 0, 1},
               {OP_EXP2, 10, 0, 1024},
               {OP_EXP2, -3, 0, 0.125},
               {OP_LOG, 1, 0, 0},
               {OP_LOG2, 8, 0, 3},
               {OP_POW, 2, 10, 1024},
               {OP_POW, 1, 2.2, 1},
               {OP_POW, 0, 2.2, 0},
               {OP_POW, 4, 0.5, 2},
               {OP_COS, 0, 0, 1},
               {OP_SIN, 1.5707963267948966, 0, 1},
               {OP_COS, 3.141592653589793, 0, -1},
               {OP_ACOS, 1, 0, 0},
               {OP_COSH, 0, 0, 1},
               {OP_TANH, 30, 0, 1},
               {OP_ERF, 7, 0, 1},
               {OP_FAST_EXP, 0, 0, 1},
               {OP_FAST_EXP, -1e4, 0, 0},
               {OP_FAST_LOG, 1, 0, 0},
               {OP_FAST_POW, 0, 0.1, 0},
               {OP_FAST_POW, 1, 2.2, 1},
               {OP_FAST_TANH, 0, 0, 0}};
  bool good = true;
  for (int i = 0; i < COUNT_OF(cases); i++) {
    Expr y = input_variable(ir, 1, type, RANGE_ALL);
    Evaluation evaluation = prepare(ir, machine, &(MathFunction){cases[i].op}, y, false);
    uint64_t arguments[] = {bits_of_value(type, cases[i].x), bits_of_value(type, cases[i].y)};
    long double got = value_of_bits(type, result_of(&evaluation, arguments));
    if (got == cases[i].result) continue;
    printf("# %s(%g) gave %.17Lg\n", op_info(cases[i].op)->spelling, cases[i].x, got);
    good = false;
  }
  return good;
}

int main(int argc, char **argv) {
  static const double powers[] = {0,  1,  2,   3,    7,       8,   9,    -1,
                                  -2, -3, 0.5, -0.5, 1 / 2.2, 2.4, 2.99, 5.5};
  int count = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 5000, number = 0;
  bool good = true;
  Ir *ir = ir_create();
  for (int bits = 32; bits <= 64; bits *= 2) {
    Type type = TYPE(CODE_FLOAT, bits);
    Expr y = input_variable(ir, 1, type, RANGE_ALL);
    for (const MathFunction *f = math_functions; f < math_functions + MATH_FUNCTION_COUNT; f++)
      for (int machine = 0; machine <= MACHINE_COUNT; machine++) {
        Errors errors = {0};
        bool strict = machine == MACHINE_COUNT;
        if (strict)
          measure_strict(ir, f, y, count, &errors);
        else if (f->power == 0)
          measure(ir, machine, f, y, count, &errors);
        for (int i = 0; i < COUNT_OF(powers) && f->power != 0 && !strict; i++)
          measure(ir, machine, f, expr_real(ir, type, powers[i]), count / 4, &errors);
        const char *label =
            ir_format(ir, "f%d %s", bits, strict ? "strict" : machine_name(machine));
        good &= report_errors(f, ++number, label, &errors);
      }
    for (int machine = 0; machine < MACHINE_COUNT; machine++) {
      bool exact = exact_values(ir, machine, type);
      printf("%s %d - exact values f%d %s\n", exact ? "ok" : "not ok", ++number, bits,
             machine_name(machine));
      good &= exact;
    }
  }
  printf("1..%d\n", number);
  ir_destroy(ir);
  return !good;
}
