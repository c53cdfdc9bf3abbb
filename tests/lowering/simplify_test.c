// Checks that the simplifier keeps every value, and that every value lies in its node's range.
// An argument sets how many random expressions of each kind to try.
#include "ir/analysis/prove.h"
#include "ir/analysis/range.h"
#include "ir/core/print.h"
#include "ir/simplify/rules.h"
#include "ir/simplify/simplify.h"
#include "tests/math/random_expr.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static Expr remake_always(Rewrite *rewrite, Expr e, const Expr *args) {
  return remake(rewrite->ir, e, args);
}

static Expr simplified(Ir *ir, Expr e) { return rewrite_expr(&(Rewrite){ir, remake_always}, e); }

// A rule for floats that are not strict may change a zero's sign, or what becomes of a NaN.
static bool loosely_agree(Ir *ir, Expr before, Expr after, uint64_t *state) {
  Evaluation first = evaluation_of(ir, before), second = evaluation_of(ir, after);
  for (int round = 0; round < 300; round++) {
    Inputs inputs = {{edge_value(state, before->type, RANGE_ALL)}};
    long double want = value_of_bits(before->type, evaluate(&first, inputs)->bits);
    long double got = value_of_bits(before->type, evaluate(&second, inputs)->bits);
    if (got != want && !isnan(value_of_bits(before->type, inputs[0][0]))) return false;
  }
  return true;
}

static bool rule_holds(Ir *ir, const Identity *rule, Type type, uint64_t *state) {
  int kind = type_is_bool(type) ? FOR_BOOLS : type_is_float(type) ? FOR_FLOATS : FOR_INTEGERS;
  bool loose = kind == FOR_FLOATS && rule->types & FOR_LOOSE_FLOATS;
  if (!(rule->types & kind) && !loose) return true;
  Expr x = input_variable(ir, 0, type, range_of_type(type));
  Expr before =
      expr_op(ir, rule->op, (Expr[]){x, identity_operand(ir, rule->right, type, x)}, 2, !loose);
  Expr after = identity_operand(ir, rule->result, before->type, x);
  if (simplified(ir, before) != after) {
    printf("# does not apply to %s\n", type_name(type));
    return false;
  }
  return loose ? loosely_agree(ir, before, after, state) : agree(ir, before, after, 300, state);
}

// The prover's bounds and alignment must hold too.
static bool proofs_hold(Generator *g, Expr e) {
  Range proved = {lower_bound(g->ir, e), upper_bound(g->ir, e)};
  int64_t alignment = e->type.lanes == 1 ? known_alignment(e, 64) : 1;
  Evaluation evaluation = evaluation_of(g->ir, e);
  for (int round = 0; round < 10; round++) {
    Inputs inputs = {0};
    for (int i = 0; i < g->input_count; i++)
      for (int lane = 0; lane < FEW_LANES; lane++)
        inputs[i][lane] = edge_value(&g->state, g->inputs[i]->type, g->inputs[i]->range);
    const Lane *lanes = evaluate(&evaluation, inputs);
    for (int i = 0; i < e->type.lanes; i++) {
      int64_t value = (int64_t)lanes[i].bits;
      if (lanes[i].undefined ||
          (value >= proved.lo && value <= proved.hi && value % alignment == 0))
        continue;
      printf("# %s is %lld, not a multiple of %lld in %lld..%lld\n", print_expr(g->ir, e),
             (long long)value, (long long)alignment, (long long)proved.lo, (long long)proved.hi);
      return false;
    }
  }
  return true;
}

static bool random_ones_hold(Type type, long count, uint64_t *state) {
  int failures = 0;
  for (long i = 0; i < count && failures < 2; i++) {
    Ir *ir = ir_create();
    Generator g = {ir, next_random(state), .with_index = type_is_index(type) || i % 2};
    Expr before = random_expr(&g, type, 1 + (int)(i / 2 % 4)), after = simplified(ir, before);
    failures +=
        !agree(ir, before, after, 10, state) || (type_is_index(type) && !proofs_hold(&g, after));
    ir_destroy(ir);
  }
  return !failures;
}

int main(int argc, char **argv) {
  long count = argc > 1 ? strtol(argv[1], NULL, 10) : 2000;
  uint64_t state = (uint64_t)count;
  int rule_count, number = 0;
  bool all_good = true;
  const Identity *rules = identity_table(&rule_count);
  for (int i = 0; i < rule_count; i++) {
    Ir *ir = ir_create();
    bool good = true;
    for (int k = 0; k < VALUE_TYPE_COUNT; k++) {
      Type type = value_type(k);
      if (type_is_float(type) && type.bits == 16) continue;
      good &= rule_holds(ir, &rules[i], type, &state);
      good &= rule_holds(ir, &rules[i], type_with_lanes(type, FEW_LANES), &state);
    }
    printf("%s %d - rule %d, of `%s`\n", good ? "ok" : "not ok", ++number, i,
           op_info(rules[i].op)->spelling);
    all_good &= good;
    ir_destroy(ir);
  }
  for (int k = 0; k <= VALUE_TYPE_COUNT; k++)
    for (int lanes = 1; lanes <= FEW_LANES; lanes *= FEW_LANES) {
      bool is_index = k == VALUE_TYPE_COUNT;
      Type type = type_with_lanes(is_index ? TYPE_INDEX : value_type(k), lanes);
      bool good = random_ones_hold(type, is_index ? 10 * count : count, &state);
      printf("%s %d - random %s x %d\n", good ? "ok" : "not ok", ++number, type_name(type), lanes);
      all_good &= good;
    }
  printf("1..%d\n", number);
  return !all_good;
}
