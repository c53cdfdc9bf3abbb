// select, mux and tables. While all their arms are constants, they have no type either.
#include "compiler/front/elaborate.h"

static bool is_group(Value v) { return v.kind == VALUE_TUPLE || v.kind == VALUE_TABLE; }

static void expect_same_shape(Front *f, const Value *arms, int count, const char *what, Pos pos) {
  for (int i = 1; i < count; i++)
    if (is_group(arms[0]) ? arms[i].kind != arms[0].kind || arms[i].count != arms[0].count
                          : is_group(arms[i]))
      ir_error(f->ir, pos, "'%s' mixes %s with %s", what, describe_value(f, arms[0]),
               describe_value(f, arms[i]));
}

// Brings numbers to one type or, if none has any, to one kind of constant.
static const Value *unify(Front *f, const Value *arms, int count, const char *what, Pos pos) {
  Type type = common_type(f, arms, count, what, pos);
  bool untyped = true;
  for (int i = 0; i < count; i++) untyped &= is_untyped(arms[i]);
  Value *same = ir_array(f->ir, Value, count);
  for (int i = 0; i < count; i++) {
    same[i] = untyped ? arms[i] : value_of(convert_value(f, arms[i], type, pos));
    if (!untyped || !type_is_float(type) || is_untyped_real(arms[i])) continue;
    if (arms[i].kind == VALUE_INTEGER) {
      same[i] = value_real((double)arms[i].integer);
    } else {
      same[i].choice = arena_copy(&f->ir->arena, arms[i].choice, sizeof(Choice));
      same[i].choice->has_real = true;
    }
  }
  return same;
}

static int pick(Op op, Expr selector, int count) {
  if (op == OP_SELECT) return !selector->integer;
  return selector->integer < 0 || selector->integer >= count ? count - 1 : (int)selector->integer;
}

static Value choose_number(Front *f, Op op, Expr selector, const Value *arms, int count, Pos pos) {
  if (expr_is_const(selector) || count == 1) return arms[count > 1 ? pick(op, selector, count) : 0];
  if (is_untyped(arms[0])) {
    Choice *choice = ir_new(f->ir, Choice);
    *choice = (Choice){.op = op,
                       .selector = selector,
                       .arms = arms,
                       .count = count,
                       .depth = 1,
                       .has_real = is_untyped_real(arms[0])};
    for (int i = 0; i < count; i++)
      if (arms[i].kind == VALUE_CHOICE && arms[i].choice->depth >= choice->depth)
        choice->depth = arms[i].choice->depth + 1;
    if (choice->depth > MAX_DEPTH)
      ir_limit(f->ir, pos, "this expression is deeper than the limit of %d operations", MAX_DEPTH);
    return (Value){VALUE_CHOICE, .choice = choice};
  }
  Expr *args = ir_array(f->ir, Expr, count + 1);
  args[0] = selector;
  for (int i = 0; i < count; i++) args[i + 1] = arms[i].expr;
  return value_of(typed_op(f, op, args, count + 1, pos));
}

Value choose_value(Front *f, Op op, Expr selector, const Value *arms, int count, Pos pos) {
  const char *what = op_info(op)->spelling;
  spend_steps(f, pos, 1 + count / 8);
  expect_same_shape(f, arms, count, what, pos);
  if (!is_group(arms[0]))
    return choose_number(f, op, selector, unify(f, arms, count, what, pos), count, pos);
  if (++f->depth > MAX_DEPTH)
    ir_limit(f->ir, pos, "tables are nested deeper than the limit of %d", MAX_DEPTH);
  Value *items = ir_array(f->ir, Value, arms[0].count), *column = ir_array(f->ir, Value, count);
  for (int k = 0; k < arms[0].count; k++) {
    for (int i = 0; i < count; i++) column[i] = arms[i].items[k];
    items[k] = choose_value(f, op, selector, column, count, pos);
  }
  f->depth--;
  return (Value){arms[0].kind, .items = items, .count = arms[0].count};
}

Value make_table(Front *f, const Value *items, int count, const char *what, Pos pos) {
  expect_same_shape(f, items, count, what, pos);
  items = is_group(items[0]) ? arena_copy(&f->ir->arena, items, sizeof *items * (size_t)count)
                             : unify(f, items, count, what, pos);
  return (Value){VALUE_TABLE, .items = items, .count = count};
}

Value index_table(Front *f, Value table, Value index, Pos pos) {
  Expr at = index.kind == VALUE_INTEGER ? cast_value(f, index, TYPE_I64, pos)
                                        : with_default_type(f, index, pos);
  if (!type_is_integer(at->type))
    ir_error(f->ir, pos, "a position is an integer, but this is %s; %s", type_name(at->type),
             advise_index(f, at));
  if (is_group(table.items[0])) return choose_value(f, OP_MUX, at, table.items, table.count, pos);
  if (!expr_is_const(at)) spend_steps(f, pos, table.count / 8);
  return choose_number(f, OP_MUX, at, table.items, table.count, pos);
}
