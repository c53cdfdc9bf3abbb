// `merge_updates`: turns updates that each write fixed points into choices in the definition.
//
//   f(x, c) = 0
//   f(x, 0) = g(x)           ->   f(x, c) = select(c == 1, g(x) * 2, c == 0, g(x), 0)
//   f(x, 1) = f(x, 0) * 2
#include "ir/schedule/internal.h"
#include "ir/schedule/updates.h"

enum { MAX_MERGED = 256 };

static bool is_fixed_point(const Func *f, const Expr *indices) {
  for (int d = 0; d < f->dimensions; d++) {
    Expr index = indices[d];
    bool is_own = index->op == OP_VAR && index->symbol == f->coordinates[d];
    if (!is_own && !(expr_is_const(index) && type_equal(index->type, TYPE_I32))) return false;
  }
  return true;
}

static const char *why_not_merged(Ir *ir, const Stage *stage) {
  const Func *f = stage->func;
  if (stage->over.count || stage->where) return "has an 'over' or a 'where'";
  if (!is_fixed_point(f, stage->left)) return "writes at an index that is not a constant";
  // Merging drops the values that nothing reads.
  vec_each (value, stage->values)
    if ((*value)->has & HAS_CHECK) return "has a check or a 'print'";
  ExprList calls = stage_calls(ir, stage);
  vec_each (call, calls) {
    if ((*call)->func == f && !is_fixed_point(f, (*call)->args))
      return "reads its function at an index that is not a constant";
    if ((*call)->func->kind == FUNC_REDUCTION && stage->index) return "holds an inline reduction";
  }
  return NULL;
}

const char *why_updates_stay(Ir *ir, const Pipeline *pipeline, const Func *f) {
  if (f->stages.count < 2) return "it has none";
  if (f->stages.count > MAX_MERGED + 1) return ir_format(ir, "it has over %d", MAX_MERGED);
  if ((f->kind != FUNC_PLAIN && f->kind != FUNC_OUTPUT) || f->twin || f->repeat)
    return "it is not an ordinary function or output";
  vec_each (stage, f->stages) {
    const char *why = why_not_merged(ir, *stage);
    if (why) return ir_format(ir, "'%s' %s", stage_name(ir, *stage), why);
  }
  vec_each (entry, pipeline->directives) {
    const Directive *d = *entry;
    if ((d->func == f && d->kind != DIRECTIVE_GATHER) || (d->other && d->other->func == f))
      return "this must come before other directives that name it";
  }
  return NULL;
}

// The condition under which the update writes that point, or null if it never does.
static Expr writes_point(Ir *ir, const Stage *update, const Expr *point) {
  Expr all = expr_bool(ir, true);
  for (int d = 0; d < update->func->dimensions; d++) {
    if (stage_is_pure(update, d) || point[d] == update->left[d]) continue;
    if (expr_is_const(point[d])) return NULL;
    Expr equal = expr_op2(ir, OP_EQ, point[d], update->left[d]);
    all = expr_is_true(all) ? equal : expr_op2(ir, OP_AND, all, equal);
  }
  return all;
}

// An element's value before stage `end`. The stages before that no longer read their function.
static Expr value_before(Ir *ir, const Func *f, int end, const Expr *point, int element) {
  ExprList conditions = {0}, values = {0};
  Map written = {0};
  for (int k = end - 1; !conditions.count || !expr_is_true(vec_last(conditions)); k--) {
    const Stage *stage = f->stages.items[k];
    Expr writes = writes_point(ir, stage, point), value = stage->values.items[element];
    if (!writes || map_get(&written, writes)) continue;
    ir_put(ir, &written, writes, writes);
    bool moves = false;
    for (int d = 0; d < f->dimensions; d++)
      moves |= stage_is_pure(stage, d) && expr_is_const(point[d]);
    ir_push(ir, &conditions, writes);
    ir_push(ir, &values, moves ? expr_at_point(ir, f, value, point) : value);
  }
  Expr value = vec_last(values);
  for (int i = values.count - 2; i >= 0; i--)
    value = expr_op3(ir, OP_SELECT, conditions.items[i], values.items[i], value);
  return value;
}

void apply_merge_updates(Ir *ir, const Pipeline *pipeline, const Directive *d) {
  Func *f = d->func;
  const char *why = why_updates_stay(ir, pipeline, f);
  if (why) ir_error(ir, d->pos, "the updates of '%s' cannot be merged: %s", f->name, why);
  Stage *definition = f->stages.items[0];
  for (int k = 1; k < f->stages.count; k++) {
    Stage *update = f->stages.items[k];
    Map replaced = {0};
    ExprList calls = stage_calls(ir, update);
    vec_each (call, calls)
      if ((*call)->func == f)
        ir_put(ir, &replaced, *call, value_before(ir, f, k, (*call)->args, (*call)->element));
    vec_each (value, update->values) *value = expr_replace(ir, *value, &replaced);
    vec_each (use, update->uses) ir_push(ir, &definition->uses, *use);
  }
  for (int i = 0; i < f->types.count; i++)
    definition->values.items[i] = value_before(ir, f, f->stages.count, definition->left, i);
  f->stages.count = 1;
  list_uses(ir, definition, d->pos);
}
