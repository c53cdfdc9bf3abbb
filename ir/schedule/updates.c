// Recognises the updates whose iterations may be regrouped or run at the same time.
#include "ir/schedule/updates.h"

#include "ir/analysis/linear.h"
#include "ir/schedule/forms.h"
#include "ir/schedule/internal.h"

#include <math.h>

Expr accumulation_identity(Ir *ir, Op op, Type type) {
  bool is_float = type_is_float(type);
  switch (op) {
  case OP_MUL: return expr_int(ir, type, 1);
  case OP_AND: return expr_int(ir, type, type_is_bool(type) ? 1 : -1);
  case OP_MIN:
    if (is_float) return expr_real(ir, type, INFINITY);
    return expr_int(ir, type, type.code == CODE_UINT ? -1 : type_highest(type));
  case OP_MAX:
    return is_float ? expr_real(ir, type, -INFINITY) : expr_int(ir, type, type_lowest(type));
  default: return expr_int(ir, type, 0);
  }
}

static bool may_start_as_nan(const Stage *stage) {
  vec_each (start, stage->func->stages.items[0]->values)
    if (type_is_float((*start)->type) && (!expr_is_const(*start) || isnan((*start)->real)))
      return true;
  return stage->index > 1;
}

Expr neutral_operand(Ir *ir, const Stage *stage, Op op, Type type) {
  if (op == OP_ADD && type_is_float(type) && stage->func->twin) return expr_real(ir, type, -0.0);
  return (op == OP_MIN || op == OP_MAX) && type_is_float(type) && may_start_as_nan(stage)
             ? expr_real(ir, type, NAN)
             : accumulation_identity(ir, op, type);
}

// Matches an element's new value as `old op operand`.
static bool accumulates(const Matcher *m, int element, Accumulation *a) {
  const LinearForm *form = linear_form(m, m->stage->values.items[element]);
  if (!form || !form->rest || form->op == OP_SELECT) return false;
  for (int i = 0; i < m->stage->values.count; i++) {
    Coefficient c = form->coefficients[i];
    if (i == element ? !c.is_read || !expr_is_true(c.is_read) || c.factor : c.is_read != NULL)
      return false;
  }
  *a = (Accumulation){form->op, form->rest};
  return true;
}

static const Accumulation *find_accumulations(Ir *ir, const Stage *stage, bool relaxed) {
  Matcher m = start_matching(ir, stage, ALL_ELEMENTS);
  m.relaxed = relaxed;
  if (!stage->index || stage->proceeds || left_reads(&m) || matcher_reads(&m, stage->where))
    return NULL;
  Accumulation *all = ir_array(ir, Accumulation, stage->values.count);
  for (int i = 0; i < stage->values.count; i++)
    if (!accumulates(&m, i, &all[i])) return NULL;
  return all;
}

const Accumulation *update_accumulations(Ir *ir, const Stage *stage) {
  return find_accumulations(ir, stage, false);
}

uint64_t update_float_sums(Ir *ir, const Stage *stage) {
  uint64_t sums = 0;
  for (int i = 0; i < stage->values.count && stage->over.count; i++) {
    if (!type_equal(stage->func->types.items[i], TYPE_F32)) continue;
    Matcher m = start_matching(ir, stage, i);
    Accumulation a = {0};
    bool is_sum = !left_reads(&m) && !matcher_reads(&m, stage->where) &&
                  !matcher_reads(&m, stage->proceeds) && accumulates(&m, i, &a) && a.op == OP_ADD;
    for (int other = 0; other < stage->values.count; other++)
      is_sum &= other == i || !matcher_reads(&m, stage->values.items[other]);
    sums |= (uint64_t)is_sum << i;
  }
  return sums;
}

const char *why_not_associative(Ir *ir, const Stage *stage) {
  if (!stage->index) return "it is a definition, not an update";
  if (stage->proceeds) return "its 'while' depends on the order";
  if (find_accumulations(ir, stage, true))
    return "under strict_float, floats are combined in the order written";
  if (update_is_arg_reduction(ir, stage, &(ArgReduction){0}))
    return "it keeps the first of equal values, which depends on the order";
  return "it is not of the form f(i) = f(i) op e, where op is +, -, *, min, max, &, |, ^ or an "
         "unsigned saturating_add, and nothing else in it reads f";
}

Expr arg_reduction_condition(Ir *ir, bool is_argmin, Expr candidate, Expr best, Expr found,
                             bool strict) {
  Expr args[] = {is_argmin ? candidate : best, is_argmin ? best : candidate};
  Expr better = expr_op(ir, OP_LT, args, 2, strict);
  return found ? expr_op3(ir, OP_SELECT, found, better, expr_op(ir, OP_LE, args, 2, strict))
               : better;
}

// Splits a conjunction into `test`, the one part that reads the function, and `filter`, the rest.
// False if several parts read it.
static bool split_condition(const Matcher *m, Expr e, Expr *filter, Expr *test) {
  if (!matcher_reads(m, e)) {
    *filter = *filter ? expr_op2(m->ir, OP_AND, *filter, e) : e;
    return true;
  }
  if (e->op == OP_AND)
    return split_condition(m, e->args[0], filter, test) &&
           split_condition(m, e->args[1], filter, test);
  if (*test) return false;
  *test = e;
  return true;
}

bool update_is_arg_reduction(Ir *ir, const Stage *stage, ArgReduction *arg_reduction) {
  Matcher m = start_matching(ir, stage, ALL_ELEMENTS);
  int count = stage->values.count;
  Expr *candidates = ir_array(ir, Expr, count), first = stage->values.items[0], test = NULL;
  *arg_reduction = (ArgReduction){.candidates = candidates, .found = -1};
  if (!stage->index || stage->proceeds || left_reads(&m)) return false;
  if (stage->where && !split_condition(&m, stage->where, &arg_reduction->filter, &test))
    return false;
  bool selects = matcher_reads(&m, first);
  for (int i = 0; i < count; i++) {
    Expr e = stage->values.items[i];
    if (selects &&
        (e->op != OP_SELECT || e->args[0] != first->args[0] || e->args[2] != old_value(&m, i)))
      return false;
    candidates[i] = selects ? e->args[1] : e;
    if (matcher_reads(&m, candidates[i])) return false;
  }
  if ((selects && !split_condition(&m, first->args[0], &arg_reduction->filter, &test)) || !test)
    return false;

  for (int i = 0; i < count && test->op == OP_SELECT; i++)
    if (test->args[0] == old_value(&m, i) && expr_is_true(candidates[i])) arg_reduction->found = i;
  Expr found = arg_reduction->found < 0 ? NULL : test->args[0];
  bool strict = (found ? test->args[1] : test)->strict;
  for (int i = 0; i < 2 * count; i++) {
    arg_reduction->key = i / 2;
    arg_reduction->is_argmin = i % 2;
    if (test ==
        arg_reduction_condition(ir, i % 2, candidates[i / 2], old_value(&m, i / 2), found, strict))
      return !type_is_bool(candidates[i / 2]->type);
  }
  return false;
}

// Whether `index` differs for different values of `var`, whatever the other `over` variables are.
static bool is_one_to_one(Ir *ir, const Stage *stage, Expr index, const Symbol *var) {
  if (index->op == OP_VAR) return index->symbol == var;
  if (index->op == OP_NEG) return is_one_to_one(ir, stage, index->args[0], var);
  if (index->op != OP_ADD && index->op != OP_SUB && index->op != OP_MUL) return false;
  int side = !expr_uses(ir, index->args[0], var);
  Expr other = index->args[!side];
  if (other->has & HAS_CALL) return false;
  if (index->op == OP_MUL && (!expr_is_const(other) || !other->integer)) return false;
  vec_each (over, stage->over)
    if (expr_uses(ir, other, over->var)) return false;
  return is_one_to_one(ir, stage, index->args[side], var);
}

// Whether all reads of `func` in a stage and its reductions have `index` in position `d`.
static bool all_reads_have(Ir *ir, const Stage *stage, const Func *func, int d, Expr index) {
  ExprList calls = stage_calls(ir, stage);
  vec_each (item, calls) {
    Expr call = *item, inner = NULL;
    if (call->func == func && call->args[d] != index) return false;
    if (!call->func->reads_owner || call->func == stage->func || call->func->owner->func != func)
      continue;
    for (int i = 0; i < call->count; i++)
      if (call->args[i] == index) inner = expr_var(ir, call->func->coordinates[i]);
    if (!inner || !all_reads_have(ir, call->func->stages.items[1], func, d, inner)) return false;
  }
  return true;
}

bool update_separates(Ir *ir, const Stage *stage, const Symbol *var) {
  for (int d = 0; d < stage->func->dimensions && !stage->proceeds; d++)
    if (is_one_to_one(ir, stage, stage->left[d], var) &&
        all_reads_have(ir, stage, stage->func, d, stage->left[d]))
      return true;
  return update_compacts(ir, stage, var);
}

static bool is_offset_from(Expr index, const Symbol *var) {
  return (index->op == OP_ADD || index->op == OP_SUB) && index->args[0]->op == OP_VAR &&
         index->args[0]->symbol == var && expr_is_const(index->args[1]) && index->args[1]->integer;
}

bool update_separates_within(Ir *ir, const Stage *stage, const Symbol *var, const Symbol *outer) {
  int plane = -1;
  bool writes_apart = false;
  for (int d = 0; d < stage->func->dimensions; d++) {
    if (stage->left[d]->op == OP_VAR && stage->left[d]->symbol == outer) plane = d;
    writes_apart |= is_one_to_one(ir, stage, stage->left[d], var);
  }
  if (plane < 0 || !writes_apart || stage->proceeds) return false;
  ExprList calls = stage_calls(ir, stage);
  vec_each (call, calls) {
    if ((*call)->func->reads_owner) return false;
    if ((*call)->func != stage->func || is_offset_from((*call)->args[plane], outer)) continue;
    for (int d = 0; d < stage->func->dimensions; d++)
      if ((*call)->args[d] != stage->left[d]) return false;
  }
  return true;
}

int index_direction(Expr index, const Symbol *var) {
  Linear sum = linear_of(index);
  int64_t factor = 0;
  for (int i = 0; i < sum.count; i++) {
    Expr atom = sum.terms[i].atom;
    if (atom->op == OP_VAR && atom->symbol == var)
      factor = sum.terms[i].factor;
    else if (index_varies(atom))
      return 0;
  }
  return !sum.failed && (factor == 1 || factor == -1) ? (int)factor : 0;
}

bool update_limits_reads(Ir *ir, const Stage *stage, const Symbol *var) {
  const Accumulation *sums = update_accumulations(ir, stage);
  ArgReduction arg_reduction = {0};
  if (!sums && !update_is_arg_reduction(ir, stage, &arg_reduction))
    arg_reduction = (ArgReduction){stage->where, stage->values.items};
  Map seen = {0}, tested = {0};
  ExprList nodes = {0}, tests = {0};
  Expr filter = sums ? stage->where : arg_reduction.filter;
  if (filter) expr_collect(ir, filter, HAS_COORDINATE, &tested, &tests);
  int in_filter = tests.count;
  for (int i = 0; i < stage->values.count; i++)
    expr_collect(ir, sums ? sums[i].operand : arg_reduction.candidates[i], HAS_CALL, &seen, &nodes);
  for (int d = 0; d < stage->func->dimensions; d++)
    expr_collect(ir, stage->left[d], HAS_CALL, &seen, &nodes);
  if (filter) expr_collect(ir, filter, HAS_CALL, &seen, &nodes);
  vec_each (node, nodes)
    if ((*node)->op == OP_SELECT && ((*node)->args[1]->has | (*node)->args[2]->has) & HAS_CALL)
      expr_collect(ir, (*node)->args[0], HAS_COORDINATE, &tested, &tests);
  for (int i = 0; i < tests.count && nodes.count; i++) {
    Expr test = tests.items[i];
    for (int side = 0; side < 2 && op_info(test->op)->rule == RULE_COMPARE; side++)
      if (test->args[side]->op == OP_VAR && test->args[side]->symbol == var &&
          (i < in_filter || !(test->args[!side]->has & (HAS_COORDINATE | HAS_CALL))))
        return true;
  }
  return false;
}

int update_picked_loop(Ir *ir, const Stage *stage) {
  Expr test = stage->where;
  for (int side = 0; test && test->op == OP_EQ && side < 2; side++) {
    Expr data = test->args[!side];
    bool is_shared = data->has & HAS_CALL; // By all points, so that it is a branch and no mask.
    for (int d = 0; d < stage->func->dimensions; d++)
      is_shared = is_shared && !expr_uses(ir, data, stage->func->coordinates[d]);
    for (int i = 0; i < stage->over.count && is_shared; i++) {
      Symbol *var = stage->over.items[i].var;
      if (test->args[side] == expr_var(ir, var) && !expr_uses(ir, data, var)) return i;
    }
  }
  return -1;
}
