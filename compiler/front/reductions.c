// Inline reductions. In a stage, each becomes a function of the variables that it mentions:
//
//   f(x, y) = sum(g(x + d) over d in 0..3)   ->   r(x) = 0;  r(x) += g(x + d) over d in 0..3
//                                                 f(x, y) = r(x)
//
// Elsewhere, as in a `let`, one with constant ranges is unrolled.
#include "compiler/front/elaborate.h"

#include "ir/schedule/updates.h"

// An unrolled f32 sum adds up its terms in groups, to keep its rounding error within 1e-4.
enum { MAX_UNROLLED = 4096, GROUP_STEPS = 1024 };

typedef struct Reduction {
  const Builtin *builtin;
  Pos pos;
  Stage text; // Its `over`, `while` and `where`.
  Expr value;
  ExprList start; // The result when it is empty.
  bool has_found; // An argmin or argmax with an extra element: whether any value has won yet.
} Reduction;

static void choose_start(Front *f, Reduction *r) {
  bool is_arg = r->builtin->form == BUILTIN_ARG_REDUCE;
  // The first candidate must win even if it equals the identity. Usually it is at the ranges'
  // starts, which is the initial result anyway. After a `where` or a NaN, or in a reversed range,
  // it may be elsewhere, and a flag is needed.
  r->has_found = is_arg && (r->text.where || type_is_float(r->value->type));
  // A range that uses an outer variable starts where it would for that one's start.
  Map starts = {0};
  for (int i = r->text.over.count - 1; i >= 0; i--) {
    const Over *over = &r->text.over.items[i];
    ir_put(f->ir, &starts, expr_var(f->ir, over->var), expr_replace(f->ir, over->begin, &starts));
  }
  vec_each (over, r->text.over) {
    if (is_arg) ir_push(f->ir, &r->start, map_get(&starts, expr_var(f->ir, over->var)));
    r->has_found |= is_arg && (over->reverse || (over_varies(over) && r->text.over.count > 1));
  }
  ir_push(f->ir, &r->start, accumulation_identity(f->ir, r->builtin->op, r->value->type));
  if (r->has_found) ir_push(f->ir, &r->start, expr_bool(f->ir, false));
}

// One step from the accumulators `now`. Puts their new values in `next`, and returns the condition
// for taking those, or null if there is none.
static Expr advance(Front *f, const Reduction *r, Expr value, Expr where, const Expr *now,
                    ExprList *next) {
  if (r->builtin->form == BUILTIN_REDUCE) {
    ir_push(f->ir, next, build2(f, r->builtin->op, now[0], value, r->pos));
    return where;
  }
  int key = r->text.over.count;
  vec_each (over, r->text.over) ir_push(f->ir, next, expr_var(f->ir, over->var));
  ir_push(f->ir, next, value);
  if (r->has_found) ir_push(f->ir, next, expr_bool(f->ir, true));
  Expr wins = arg_reduction_condition(f->ir, r->builtin->op == OP_MIN, value, now[key],
                                      r->has_found ? now[key + 1] : NULL, f->strict);
  return where ? build2(f, OP_AND, where, wins, r->pos) : wins;
}

static Value result_of(Front *f, const Reduction *r, const Expr *elements) {
  int count = r->start.count - r->has_found;
  if (count == 1) return value_of(elements[0]);
  Value *items = ir_array(f->ir, Value, count);
  for (int i = 0; i < count; i++) items[i] = value_of(elements[i]);
  return (Value){VALUE_TUPLE, .items = items, .count = count};
}

// How many steps it takes, or -1 if it cannot be unrolled.
static int64_t count_steps(const Reduction *r) {
  if ((r->value->has | (r->text.where ? r->text.where->has : 0)) & HAS_CALL || r->text.proceeds)
    return -1;
  int64_t steps = 1;
  vec_each (over, r->text.over) {
    if (!expr_is_const(over->begin) || !expr_is_const(over->end)) return -1;
    int64_t extent = over->end->integer - over->begin->integer;
    steps *= extent < 0 ? 0 : extent;
    if (steps > MAX_UNROLLED) return -1;
  }
  return steps;
}

static Value unroll(Front *f, const Reduction *r) {
  int64_t steps = count_steps(r);
  Expr *now = r->start.items, zero = now[0], groups = NULL;
  bool in_groups = r->builtin->op == OP_ADD && type_equal(zero->type, TYPE_F32) && !f->strict;
  if (steps < 0) {
    // Values of the right types, which nothing can mistake for constants. They are thrown away.
    f->needs_stage = true;
    Expr unknown = expr_var(f->ir, symbol_new(f->ir, "reduction", TYPE_BOOL, ROLE_REDUCTION));
    if (r->text.where) unknown = expr_op2(f->ir, OP_AND, unknown, r->text.where);
    if (r->text.proceeds) unknown = expr_op2(f->ir, OP_AND, unknown, r->text.proceeds);
    vec_each (over, r->text.over)
      unknown = expr_op2(f->ir, OP_AND, unknown, expr_op2(f->ir, OP_LT, over->begin, over->end));
    for (int i = 0; i < r->start.count; i++)
      now[i] = expr_op3(f->ir, OP_SELECT, unknown, build_cast(f, now[i]->type, r->value, r->pos),
                        now[i]);
  }
  for (int64_t step = 0; step < steps; step++) {
    if (in_groups && step && step % GROUP_STEPS == 0) {
      groups = groups ? build2(f, OP_ADD, groups, now[0], r->pos) : now[0];
      now[0] = zero;
    }
    Map at = {0};
    int64_t rest = step;
    vec_each (over, r->text.over) {
      int64_t extent = over->end->integer - over->begin->integer, nth = rest % extent;
      rest /= extent;
      nth = over->begin->integer + (over->reverse ? extent - 1 - nth : nth);
      ir_put(f->ir, &at, expr_var(f->ir, over->var), expr_int(f->ir, TYPE_I32, nth));
    }
    // What has been accumulated has no variable of this reduction left in it.
    for (int i = 0; i < r->start.count; i++) ir_put(f->ir, &at, now[i], now[i]);
    ExprList next = {0};
    Expr taken = advance(f, r, r->value, r->text.where, now, &next);
    if (taken) taken = refold(f, taken, &at, false, r->pos);
    for (int i = 0; i < next.count && !(taken && expr_is_false(taken)); i++) {
      Expr e = refold(f, next.items[i], &at, false, r->pos);
      now[i] = taken ? typed_op(f, OP_SELECT, (Expr[]){taken, e, now[i]}, 3, r->pos) : e;
    }
  }
  if (groups) now[0] = build2(f, OP_ADD, groups, now[0], r->pos);
  return result_of(f, r, now);
}

// Coordinates in their order, and then the enclosing `over` variables in theirs.
static bool comes_before(const Symbol *a, const Symbol *b) {
  return a->role != b->role ? a->role == ROLE_COORDINATE : a->id < b->id;
}

static SymbolList free_variables(Front *f, const Reduction *r, ExprList nodes) {
  SymbolList vars = {0};
  vec_each (node, nodes) {
    if ((*node)->op != OP_VAR || !((*node)->has & HAS_COORDINATE)) continue;
    Symbol *var = (*node)->symbol;
    bool own = false;
    vec_each (over, r->text.over) own |= over->var == var;
    if (own) continue;
    if (vars.count == MAX_DIMENSIONS)
      ir_limit(f->ir, r->pos, "this reduction depends on more than the limit of %d variables",
               MAX_DIMENSIONS);
    ir_push(f->ir, &vars, var);
    for (int i = vars.count - 1; i > 0 && comes_before(var, vars.items[i - 1]); i--) {
      vars.items[i] = vars.items[i - 1];
      vars.items[i - 1] = var;
    }
  }
  return vars;
}

static Func *declare(Front *f, const Reduction *r, SymbolList vars, int number) {
  const char *names[MAX_DIMENSIONS];
  for (int d = 0; d < vars.count; d++) names[d] = vars.items[d]->name;
  Func *func = func_new(f->ir, f->pipeline,
                        ir_format(f->ir, "%s.reduction(%d)", f->draft->func->name, number),
                        FUNC_REDUCTION, r->pos, names, vars.count);
  // Its `over` variables keep their names as loops, so a coordinate of the same name gets a suffix.
  SymbolList loops = {0};
  vec_each (over, r->text.over) ir_push(f->ir, &loops, over->var);
  for (int d = 0; d < vars.count; d++) {
    func->coordinates[d]->name = distinct_name(f, names[d], loops.items, loops.count);
    ir_push(f->ir, &loops, func->coordinates[d]);
  }
  vec_each (start, r->start) ir_push(f->ir, &func->types, (*start)->type);
  return func;
}

// Its calls are new nodes, written in the same places as the old.
static void move_calls(Front *f, Func *func, ExprList nodes, Map *renamed) {
  vec_each (node, nodes) {
    if ((*node)->op != OP_CALL) continue;
    func->reads_owner |= (*node)->func == f->draft->func || (*node)->func->reads_owner;
    ir_put(f->ir, &f->uses, expr_replace(f->ir, *node, renamed), map_get(&f->uses, *node));
  }
}

static Value outline(Front *f, const Reduction *r, int number) {
  Map seen = {0}, renamed = {0};
  ExprList nodes = {0};
  Stage text = r->text;
  text.func = &(Func){0};
  ir_push(f->ir, &text.values, r->value);
  ExprList parts = stage_exprs(f->ir, &text);
  vec_each (e, parts) expr_collect(f->ir, *e, HAS_CALL | HAS_COORDINATE, &seen, &nodes);
  vec_each (e, r->start) expr_collect(f->ir, *e, HAS_CALL | HAS_COORDINATE, &seen, &nodes);
  SymbolList vars = free_variables(f, r, nodes);
  Func *func = declare(f, r, vars, number);
  func_info(f, f->draft->func)->reductions.items[number] = func;
  ir_push(f->ir, &f->draft->reductions, func);

  Stage *first = func_add_stage(f->ir, func, r->pos), *update = func_add_stage(f->ir, func, r->pos);
  Expr outer[MAX_DIMENSIONS], now[MAX_OVER + 2];
  for (int d = 0; d < vars.count; d++) {
    outer[d] = expr_var(f->ir, vars.items[d]);
    ir_put(f->ir, &renamed, outer[d], first->left[d]);
  }
  Expr value = expr_replace(f->ir, r->value, &renamed);
  Expr where = r->text.where ? expr_replace(f->ir, r->text.where, &renamed) : NULL;
  move_calls(f, func, nodes, &renamed);
  spend_steps(f, r->pos, (int)renamed.count);
  for (int i = 0; i < r->start.count; i++) now[i] = expr_call(f->ir, func, i, first->left);
  vec_each (start, r->start) ir_push(f->ir, &first->values, expr_replace(f->ir, *start, &renamed));
  update->over = r->text.over;
  vec_each (over, update->over) {
    over->begin = expr_replace(f->ir, over->begin, &renamed);
    over->end = expr_replace(f->ir, over->end, &renamed);
  }
  if (r->text.proceeds) update->proceeds = expr_replace(f->ir, r->text.proceeds, &renamed);
  update->where = advance(f, r, value, where, now, &update->values);
  finish_stage(f, first);
  finish_stage(f, update);

  read_function(f, func, outer, r->pos, NULL);
  for (int i = 0; i < r->start.count; i++) now[i] = expr_call(f->ir, func, i, outer);
  return result_of(f, r, now);
}

Value evaluate_reduction(Front *f, const Builtin *builtin, const Node *call, Scope *scope) {
  const Node *over = call->list.items[0];
  if (over->kind != NODE_OVER || !over->list.count)
    ir_error(f->ir, call->pos, "'%s' needs a range, as in %s(f(r) over r in 0..n)", builtin->name,
             builtin->name);
  int number = 0;
  if (f->draft) {
    FuncList *numbered = &func_info(f, f->draft->func)->reductions;
    number = numbered->count;
    ir_push(f->ir, numbered, NULL);
  }
  Reduction *r = ir_new(f->ir, Reduction);
  *r = (Reduction){builtin, call->pos};
  scope = scope_new(f, scope);
  declare_over(f, over, scope, &r->text);
  evaluate_over(f, over, scope, &r->text, builtin->form == BUILTIN_REDUCE && !over->c);
  Pos pos = node_start(over->a);
  r->value = with_default_type(f, elaborate(f, over->a, scope), pos);
  bool is_bool = type_is_bool(r->value->type), is_logical = op_info(builtin->op)->rule == RULE_BITS;
  if (is_logical) as_condition(f, value_of(r->value), pos);
  if (is_bool && builtin->form == BUILTIN_REDUCE &&
      (builtin->op == OP_MIN || builtin->op == OP_MAX)) {
    Builtin logical = {builtin->name, builtin->form, builtin->op == OP_MIN ? OP_AND : OP_OR};
    r->builtin = arena_copy(&f->ir->arena, &logical, sizeof logical);
  } else if (is_bool && !is_logical) {
    ir_error(f->ir, pos, "'%s' takes numbers, and a bool needs a cast, as in i32(...)",
             builtin->name);
  }
  r->value = build_cast(f, arithmetic_type(r->value->type), r->value, pos);
  evaluate_conditions(f, over, scope, &r->text);
  choose_start(f, r);
  return f->draft ? outline(f, r, number) : unroll(f, r);
}
