// Indices, ranges, and the loops of an `over`.
#include "compiler/front/elaborate.h"

#include "ir/analysis/range.h"

#include <string.h>

enum { NARROWED_DEPTH = 8 };

static Expr saturated(Front *f, Expr e, Pos pos) {
  if (range_fits(e->range, TYPE_I32)) return build_cast(f, TYPE_I32, e, pos);
  return build_node(f, (ExprNode){OP_SATURATING_CAST, TYPE_I32, .count = 1, .args = &e}, pos);
}

// The distance at which a boundary condition repeats along `d`, as an i64; or null.
static Expr period_of(Front *f, const Func *func, int d, Pos pos) {
  Expr read = func->is_boundary ? func->stages.items[0]->values.items[0] : NULL;
  if (!read || read->op != OP_CALL || !op_is_periodic_boundary(read->args[d]->op)) return NULL;
  Op op = read->args[d]->op;
  Expr period = build_cast(f, TYPE_I64, read->args[d]->args[2], pos);
  if (op == OP_MIRROR_INTERIOR)
    period = build2(f, OP_SUB, period, expr_int(f->ir, TYPE_I64, 1), pos);
  return op == OP_REPEAT_IMAGE ? period : build2(f, OP_ADD, period, period, pos);
}

// Sums and products of narrow values stay in i32, where lowering sees which points are neighbours.
// The entry checks that they do not wrap there. Null for anything else.
static Expr narrowed(Front *f, Expr e, int depth, Pos pos) {
  if (range_fits(e->range, TYPE_I32) && (e->op == OP_CAST || expr_is_const(e)))
    return build_cast(f, TYPE_I32, e->count && type_is_integer(e->args[0]->type) ? e->args[0] : e,
                      pos);
  if (!depth || e->has & HAS_CALL || !type_is_signed(e->type) ||
      (e->op != OP_ADD && e->op != OP_SUB && e->op != OP_MUL))
    return NULL;
  Expr a = narrowed(f, e->args[0], depth - 1, pos), b = narrowed(f, e->args[1], depth - 1, pos);
  return a && b ? build2(f, e->op, a, b, pos) : NULL;
}

Expr as_index(Front *f, Value v, const Func *func, int d, Pos pos) {
  Expr e = with_default_type(f, v, pos);
  if (!type_is_integer(e->type))
    ir_error(f->ir, pos, "an index is an integer, but this is %s; %s", type_name(e->type),
             advise_index(f, e));
  bool fits = range_fits(e->range, TYPE_I32);
  Expr period = fits ? NULL : period_of(f, func, d, pos);
  if (e->type.bits == 32 && !period && (fits || !(e->has & HAS_CALL))) return e;
  Expr narrow = e->type.bits == 64 ? narrowed(f, e, NARROWED_DEPTH, pos) : NULL;
  if (narrow) return narrow;
  if (period) e = build2(f, OP_MOD, e, build_cast(f, e->type, period, pos), pos);
  return saturated(f, e, pos);
}

static Expr range_end(Front *f, Value v, const char *what, Pos pos) {
  Expr e = with_default_type(f, v, pos);
  bool varies = e->has & (HAS_CALL | HAS_COORDINATE | HAS_REQUIRE);
  if (!type_is_integer(e->type) || (!varies && e->type.bits <= 32))
    return as_uniform_i32(f, v, what, pos);
  return saturated(f, e, pos);
}

Value make_range(Front *f, Value a, Value b, Pos pos) {
  Span *span = ir_new(f->ir, Span);
  span->begin = range_end(f, a, "the start of a range", pos);
  span->end = range_end(f, b, "the end of a range", pos);
  return (Value){VALUE_RANGE, .span = span};
}

void expect_uniform_range(Front *f, const Span *span, const char *what, Pos pos) {
  expect_uniform(f, span->begin, what, pos);
  expect_uniform(f, span->end, what, pos);
}

void declare_over(Front *f, const Node *over, Scope *scope, Stage *stage) {
  if (over->list.count > MAX_OVER)
    ir_limit(f->ir, over->pos, "this has more than the limit of %d 'over' variables", MAX_OVER);
  vec_each (binding, over->list) {
    Symbol *var = symbol_new(f->ir, (*binding)->name, TYPE_I32, ROLE_REDUCTION);
    scope_declare(f, scope, var->name, (*binding)->pos, value_of(expr_var(f->ir, var)));
    ir_push(f->ir, &stage->over, (Over){var, .pos = (*binding)->pos});
  }
}

static bool range_uses(Front *f, const Over *over, const Symbol *var) {
  return expr_uses(f->ir, over->begin, var) || expr_uses(f->ir, over->end, var);
}

// Moves each variable inside those that its range uses.
static void order_loops(Front *f, Stage *stage, bool may_reorder) {
  Over *all = stage->over.items;
  for (int i = 0, moves = 0; i < stage->over.count; i++) {
    for (int inner = 0; inner <= i; inner++) {
      if (!range_uses(f, &all[i], all[inner].var)) continue;
      if (inner == i || ++moves > MAX_OVER * MAX_OVER)
        ir_error(f->ir, all[i].pos, "the range of '%s' depends on '%s' itself", all[i].var->name,
                 all[i].var->name);
      if (!may_reorder)
        ir_error(f->ir, all[i].pos,
                 "the range of '%s' uses '%s', but the first 'over' variable is the innermost "
                 "loop; write '%s' before '%s'",
                 all[i].var->name, all[inner].var->name, all[i].var->name, all[inner].var->name);
      Over moved = all[i];
      memmove(all + inner + 1, all + inner, sizeof *all * (size_t)(i - inner));
      all[inner] = moved;
      i = inner - 1;
      break;
    }
  }
}

void evaluate_over(Front *f, const Node *over, const Scope *scope, Stage *stage, bool may_reorder) {
  // A range sees the statement's names. Those that come after it hide no outer name.
  Scope *visible = scope_new(f, scope->parent);
  for (const Binding *b = scope->last; b; b = b->previous)
    if (!scope_find(visible, b->name)) scope_set(f, visible, b->name, b->pos, b->value);
  for (int i = 0; i < over->list.count; i++) {
    const Node *binding = over->list.items[i];
    Value range = elaborate(f, binding->a, visible);
    if (!is_range(range))
      ir_error(f->ir, node_start(binding->a), "expected a range such as 0..n or src.x, found %s",
               describe_value(f, range));
    Over *loop = &stage->over.items[i];
    loop->begin = range.span->begin;
    loop->end = range.span->end;
    loop->reverse = range.span->reverse;
    scope_set(f, visible, binding->name, binding->pos, value_of(expr_var(f->ir, loop->var)));
  }
  order_loops(f, stage, may_reorder);
}

Value call_inside(Front *f, const Builtin *builtin, const Node *call, Scope *scope) {
  expect_arguments(f, call, builtin->name, 2, 2);
  Pos pos = node_start(call->list.items[0]);
  Expr index = with_default_type(f, elaborate(f, call->list.items[0], scope), pos);
  if (!type_is_integer(index->type))
    ir_error(f->ir, pos, "'inside' takes an integer, but this is %s", type_name(index->type));
  index = saturated(f, index, pos);
  Value range = elaborate(f, call->list.items[1], scope);
  if (!is_range(range))
    ir_error(f->ir, node_start(call->list.items[1]),
             "expected a range such as 0..n or src.x, found %s", describe_value(f, range));
  Expr tests[] = {build2(f, OP_LE, range.span->begin, index, pos),
                  build2(f, OP_LT, index, range.span->end, pos)};
  for (int i = 0; i < COUNT_OF(tests); i++)
    if ((tests[i]->has & (HAS_COORDINATE | HAS_CALL | HAS_REQUIRE | HAS_FLOAT)) == HAS_COORDINATE)
      tests[i] = expr_op1(f->ir, OP_LIKELY, tests[i]);
  return value_of(build2(f, OP_AND, tests[0], tests[1], pos));
}

// In a `where`, lowering takes a hint to mark the tail of an `rfactor`, which skips no step.
static Expr loop_condition(Front *f, const Node *node, Scope *scope) {
  Expr condition = as_condition(f, elaborate(f, node, scope), node_start(node));
  ExprList nodes = expr_nodes(f->ir, condition, HAS_LIKELY);
  Map plain = {0};
  vec_each (e, nodes)
    if ((*e)->op == OP_LIKELY) ir_put(f->ir, &plain, *e, (*e)->args[0]);
  return nodes.count ? expr_replace(f->ir, condition, &plain) : condition;
}

void evaluate_conditions(Front *f, const Node *over, Scope *scope, Stage *stage) {
  if (over->c) stage->proceeds = loop_condition(f, over->c, scope);
  if (over->b) stage->where = loop_condition(f, over->b, scope);
}
