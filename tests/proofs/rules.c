// Claims about the simplifier and about constant ranges. They are made of what the compiler's own
// code gives, so a wrong rule fails without being written down a second time.
#include "tests/proofs/terms.h"

#include "ir/analysis/prove.h"
#include "ir/analysis/range.h"
#include "ir/simplify/simplify.h"

// Given simplified operands, the simplifier keeps the value, and the node's range holds it.
static void claim_step(Prover *p, const ExprNode *shape) {
  Expr before = expr_intern(p->ir, shape), after = simplify_node(p->ir, shape);
  if (before == after) return;
  claim(p, (Claim){implies(p, is_defined(p, before),
                           both(p, is_defined(p, after), is_equal(p, before, after))),
                   "simplifying keeps the value",
                   {before, after}});
}

static void claim_range(Prover *p, const ExprNode *shape) {
  Expr e = expr_intern(p->ir, shape);
  Range whole = range_of_type(e->type);
  if (e->range.lo == whole.lo && e->range.hi == whole.hi) return;
  claim(p, (Claim){implies(p, is_defined(p, e), is_in_range(p, e, e->range)),
                   "a value is in its range",
                   {e}});
}

typedef void Check(Prover *p, const ExprNode *shape);

// Checks the operation on each way of taking one operand from each list.
static void on_all(Prover *p, Check *check, Op op, const ExprList *lists, int count) {
  int64_t ways = 1;
  for (int i = 0; i < count; i++) ways *= lists[i].count;
  for (int64_t way = 0; way < ways; way++) {
    Expr args[4];
    for (int64_t i = 0, rest = way; i < count; rest /= lists[i++].count)
      args[i] = lists[i].items[rest % lists[i].count];
    check(p, &(ExprNode){op, expr_result_type(op, args), .count = count, .args = args});
  }
}

static void on_conversions(Prover *p, Check *check, ExprList operands, ExprList *results) {
  const Type types[] = {TYPE_BOOL, TYPE(CODE_INT, 2), TYPE(CODE_UINT, 2), TYPE_I3,  TYPE_U3,
                        TYPE_I8,   TYPE_U8,           TYPE_I64,           TYPE_U64, TYPE_INDEX};
  const Op ops[] = {OP_CAST, OP_SATURATING_CAST, OP_REINTERPRET};
  vec_each (e, operands) {
    for (int i = 0; i < COUNT_OF(types) * COUNT_OF(ops); i++) {
      Type from = (*e)->type, to = types[i / COUNT_OF(ops)];
      ExprNode shape = {ops[i % COUNT_OF(ops)], to, .count = 1, .args = e};
      bool is_plain =
          !type_is_bool(from) && !type_is_bool(to) && !type_is_index(from) && !type_is_index(to);
      if (shape.op != OP_CAST &&
          (!is_plain || (shape.op == OP_REINTERPRET && from.bits != to.bits)))
        continue;
      // An index is made only of what it can hold.
      if (type_is_index(to) && !type_is_signed(from) && from.bits == 64) continue;
      check(p, &shape);
      if (results) ir_push(p->ir, results, simplify_node(p->ir, &shape));
    }
  }
}

static ExprList all_constants(Prover *p, Type type) {
  ExprList all = {0};
  for (int64_t i = type_lowest(type); i <= type_highest(type); i++)
    ir_push(p->ir, &all, expr_int(p->ir, type, i));
  return all;
}

static ExprList edge_constants(Prover *p, Type type) {
  if (type.bits < 8) return all_constants(p, type);
  const int64_t values[] = {type_lowest(type), -2, -1, 0, 1, 3, type.bits - 1, type_highest(type)};
  ExprList all = {0};
  for (int i = 0; i < COUNT_OF(values); i++) ir_push(p->ir, &all, expr_int(p->ir, type, values[i]));
  return all;
}

// On each operation that takes the type, with operands that `make` lists.
static void on_operations(Prover *p, Check *check, Type type,
                          ExprList (*make)(Prover *p, Op op, Type type, int position)) {
  for (Op op = 0; op < OP_COUNT; op++) {
    if (!takes(op, type)) continue;
    ExprList lists[3] = {{0}};
    for (int i = 0; i < op_info(op)->operands; i++)
      lists[i] = make(p, op, operand_type(op, type, i), i);
    on_all(p, check, op, lists, op_info(op)->operands);
  }
}

// ---- Constants

static ExprList constants_for(Prover *p, Op op, Type type, int position) {
  (void)op, (void)position;
  return edge_constants(p, type);
}

bool prove_folding(void) {
  Prover *p = prover_new(0, 5000);
  const Type types[] = {TYPE_BOOL, TYPE_I3, TYPE_U3, TYPE_I64, TYPE_U64};
  for (int i = 0; i < COUNT_OF(types); i++) {
    on_operations(p, claim_step, types[i], constants_for);
    on_conversions(p, claim_step, edge_constants(p, types[i]), NULL);
  }
  return prover_finish(p, "folding, of every constant of 3 bits and the edges of 64");
}

// ---- Ranges

static const char *const NAMES[] = {"x", "y", "z"};

// Every range, or for an operation of three operands those with an end at -1, 0 or the type's.
static ExprList small_ranges(Prover *p, Op op, Type type, int position) {
  ExprList all = {0};
  for (int64_t lo = type_lowest(type); lo <= type_highest(type); lo++) {
    for (int64_t hi = lo; hi <= type_highest(type); hi++) {
      bool is_plain = (lo == type_lowest(type) || lo == -1 || lo == 1) &&
                      (hi == type_highest(type) || hi == -1 || hi == 1 || hi == 2);
      if (is_plain || op_info(op)->operands < 3)
        ir_push(p->ir, &all, variable(p, NAMES[position], type, (Range){lo, hi}));
    }
  }
  return all;
}

// Those with an end that is missing, or near to it.
static ExprList wide_ranges(Prover *p, Op op, Type type, int position) {
  const int64_t large = (int64_t)1 << 62;
  const Range ranges[] = {
      {0, 3},          {-3, 2},        {1, 2},    {-2, -1},       {0, INT64_MAX},
      {INT64_MIN, -1}, {1, INT64_MAX}, RANGE_ALL, {large, large}, {-large, large + 1}};
  ExprList all = {0};
  if (op_info(op)->operands == 3 && op != OP_CLAMP) return all;
  int count = is_nonlinear(op) && position ? 4 : op == OP_CLAMP ? 6 : COUNT_OF(ranges);
  for (int i = 0; i < count; i++) {
    Range r = range_intersect(ranges[i], range_of_type(type));
    if (r.lo <= r.hi) ir_push(p->ir, &all, variable(p, NAMES[position], type, r));
  }
  return all;
}

bool prove_ranges(void) {
  Prover *p = prover_new(0, 1500);
  const Type small[] = {TYPE_BOOL, TYPE_I3, TYPE_U3}, wide[] = {TYPE_I64, TYPE_U64, TYPE_INDEX};
  for (int i = 0; i < COUNT_OF(small); i++) {
    on_operations(p, claim_range, small[i], small_ranges);
    on_conversions(p, claim_range, small_ranges(p, OP_CAST, small[i], 0), NULL);
  }
  bool is_good = prover_finish(p, "ranges, for every range of 3 bits");
  p = prover_new(65, 20);
  for (int i = 0; i < COUNT_OF(wide); i++) {
    on_operations(p, claim_range, wide[i], wide_ranges);
    on_conversions(p, claim_range, wide_ranges(p, OP_CAST, wide[i], 0), NULL);
  }
  return prover_finish(p, "ranges, at the ends of 64 bits") && is_good;
}

// ---- Rules for types that wrap

// Two variables that take any value, and one of a short range.
static ExprList variables_of(Prover *p, Type type) {
  ExprList all = {0};
  for (int i = 0; i < COUNT_OF(NAMES); i++) {
    Range range = i < 2 || type_is_bool(type) ? range_of_type(type) : (Range){1, 2};
    const char *name = ir_format(p->ir, "%s%s", type_name(type), NAMES[i]);
    ir_push(p->ir, &all, variable(p, name, type, range));
  }
  return all;
}

typedef struct Terms {
  Type type;
  ExprList variables, leaves; // The second has the constants too.
  ExprList compounds;         // Of one operation.
} Terms;

static Terms terms_of(Prover *p, Type type) {
  Terms t = {type, variables_of(p, type), all_constants(p, type)};
  vec_each (v, t.variables) ir_push(p->ir, &t.leaves, *v);
  return t;
}

static Terms *terms_for(Terms *all, Type type) {
  while (!type_equal(all->type, type)) all++;
  return all;
}

// Each operation on the first variables, and on the first and a constant.
static void add_compounds(Prover *p, Terms *all, Type type) {
  for (Op op = 0; op < OP_COUNT; op++) {
    for (int form = 0; form < 2 && takes(op, type); form++) {
      Expr args[3];
      int count = op_info(op)->operands;
      for (int i = 0; i < count; i++) {
        Terms *t = terms_for(all, operand_type(op, type, i));
        args[i] = form && i ? expr_int(p->ir, t->type, i + 1) : t->variables.items[i];
      }
      Expr e = make_op(p->ir, op, args, count, false);
      if (e->count && (!form || count > 1)) ir_push(p->ir, &terms_for(all, e->type)->compounds, e);
    }
  }
}

// On leaves, and then with a compound in each position in turn. Beside a compound, an operation of
// three operands gets only variables.
static void on_terms(Prover *p, Op op, Terms *const *operands, int count) {
  ExprList lists[4] = {{0}};
  for (int deep = -1; deep < count; deep++) {
    for (int i = 0; i < count; i++)
      lists[i] = i == deep                               ? operands[i]->compounds
                 : count > 3 || (deep >= 0 && count > 2) ? operands[i]->variables
                                                         : operands[i]->leaves;
    on_all(p, claim_step, op, lists, count);
  }
}

bool prove_rules(void) {
  Prover *p = prover_new(5, 300);
  Terms all[] = {terms_of(p, TYPE_BOOL), terms_of(p, TYPE_I3), terms_of(p, TYPE_U3)};
  Terms *bools = all;
  for (int i = 0; i < COUNT_OF(all); i++) add_compounds(p, all, all[i].type);
  for (Terms *t = all; t < all + COUNT_OF(all); t++) {
    Expr choice = make3(p->ir, OP_SELECT, bools->variables.items[0], t->variables.items[0],
                        t->variables.items[1]);
    ir_push(p->ir, &t->compounds, choice);
  }
  for (Terms *t = all; t < all + COUNT_OF(all); t++) {
    for (Op op = 0; op < OP_COUNT; op++) {
      if (!takes(op, t->type)) continue;
      Terms *operands[3];
      for (int i = 0; i < op_info(op)->operands; i++)
        operands[i] = terms_for(all, operand_type(op, t->type, i));
      on_terms(p, op, operands, op_info(op)->operands);
    }
    on_terms(p, OP_SELECT, (Terms *[]){bools, t, t}, 3);
    if (t != bools) on_terms(p, OP_MUX, (Terms *[]){t, t, t}, 3);
    ExprList converted = {0};
    on_conversions(p, claim_step, t->variables, &converted);
    on_conversions(p, claim_step, converted, NULL);
  }
  ExprList converted = {0}, wide = {0};
  ir_push(p->ir, &wide, variable(p, "x", TYPE_I64, RANGE_ALL));
  ir_push(p->ir, &wide, variable(p, "x", TYPE_U64, range_of_type(TYPE_U64)));
  ir_push(p->ir, &wide, variable(p, "x", TYPE_INDEX, RANGE_ALL));
  on_conversions(p, claim_step, wide, &converted);
  on_conversions(p, claim_step, converted, NULL);
  return prover_finish(p, "rules, for every pair of operations on 3 bits");
}

// ---- Rules for indices

static void claim_step_and_range(Prover *p, const ExprNode *shape) {
  claim_step(p, shape);
  claim_range(p, shape);
  Expr e = expr_intern(p->ir, shape);
  Range bounds = {lower_bound(p->ir, e), upper_bound(p->ir, e)};
  if (type_is_index(e->type) && (bounds.lo > e->range.lo || bounds.hi < e->range.hi))
    claim(p, (Claim){implies(p, is_defined(p, e), is_in_range(p, e, bounds)),
                     "prove.c's bounds hold",
                     {e}});
}

bool prove_index_rules(int count) {
  Prover *p = prover_new(4, 8);
  Expr x = variable(p, "x", TYPE_INDEX, RANGE_ALL), y = variable(p, "y", TYPE_INDEX, RANGE_ALL);
  Expr inner = variable(p, "i", TYPE_INDEX, (Range){0, 3});
  Expr natural = variable(p, "n", TYPE_INDEX, (Range){1, INT64_MAX});
  Expr lanes = make_ramp(p->ir, make_by(p->ir, OP_MUL, x, 4), make_index(p->ir, 1), LANES);
  Expr from_zero = make_ramp(p->ir, make_index(p->ir, 0), make_index(p->ir, 2), LANES);
  for (int i = 0; i < count; i++) {
    Dice dice = {p,
                 (uint64_t)i,
                 {x, i % 2 ? y : natural,
                  i % 5 > 1 ? inner
                  : i % 5   ? lanes
                            : from_zero}};
    random_index(&dice, 2 + (i % 4 == 0), claim_step_and_range);
  }
  return prover_finish(p, "rules for indices");
}
