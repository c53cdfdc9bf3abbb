// `print(value, more...)` and `print_when(condition, value, more...)`, which give the value.
#include "compiler/front/elaborate.h"

#include <limits.h>

enum { MAX_PRINTED = 32 };

static void add_items(Front *f, Value v, Pos pos, ExprList *args) {
  if (v.kind == VALUE_STRING) {
    ir_push(f->ir, args, expr_string(f->ir, v.string));
    return;
  }
  int count;
  const Value *items = elements_of(f, &v, &count, pos);
  for (int i = 0; i < count; i++) {
    Expr e = with_default_type(f, items[i], pos);
    ir_push(f->ir, args, build_cast(f, arithmetic_type(e->type), e, pos));
  }
}

Value call_print(Front *f, const Builtin *builtin, const Node *call, Scope *scope) {
  int first = builtin->op == OP_SELECT;
  expect_arguments(f, call, builtin->name, first + 1, INT_MAX);
  ExprList args = {0};
  ir_push(f->ir, &args,
          first ? as_condition(f, elaborate(f, call->list.items[0], scope),
                               node_start(call->list.items[0]))
                : expr_bool(f->ir, true));
  Pos pos = node_start(call->list.items[first]);
  Value value = elaborate(f, call->list.items[first], scope);
  if (value.kind == VALUE_STRING)
    ir_error(f->ir, pos, "'%s' gives the first thing that it prints, so put any text after that",
             builtin->name);
  ir_push(f->ir, &args, NULL);
  add_items(f, value, pos, &args);
  for (int i = first + 1; i < call->list.count; i++)
    add_items(f, elaborate(f, call->list.items[i], scope), node_start(call->list.items[i]), &args);
  if (args.count - 2 > MAX_PRINTED)
    ir_limit(f->ir, call->pos, "this prints more than the limit of %d things", MAX_PRINTED);
  // The elements of a tuple are computed together, so the first one prints for all.
  int count;
  const Value *items = elements_of(f, &value, &count, pos);
  args.items[1] = with_default_type(f, items[0], pos);
  Value *result = arena_copy(&f->ir->arena, items, sizeof(Value) * (size_t)count);
  result[0] = value_of(expr_intern(
      f->ir, &(ExprNode){OP_PRINT, args.items[1]->type, .count = args.count, .args = args.items}));
  return count == 1 ? result[0] : (Value){VALUE_TUPLE, .items = result, .count = count};
}
