// Runs the statements of a pipeline, a template or a schedule, and carries on after an error.
#include "compiler/front/elaborate.h"

// The step of a `repeat` does not count.
static bool reads_function(Front *f, Expr e) {
  ExprList nodes = expr_nodes(f->ir, e, HAS_CALL);
  vec_each (node, nodes)
    if ((*node)->op == OP_EXTERN || ((*node)->op == OP_CALL && (*node)->func->kind != FUNC_COUNTER))
      return true;
  return false;
}

static void check_let(Front *f, Value value, Pos pos, int depth) {
  spend_steps(f, pos, 1);
  Expr e = value.kind == VALUE_EXPR ? value.expr : NULL;
  if (value.kind == VALUE_CHOICE) e = cast_value(f, value, TYPE_F64, pos);
  if (is_range(value)) e = value.span->end->has & HAS_CALL ? value.span->end : value.span->begin;
  if (e && reads_function(f, e))
    ir_error(f->ir, pos,
             "a 'let' statement is made of constants, scalars and buffer shapes, but this reads a "
             "function or a buffer; define a function instead, as in 'name() = ...'");
  if (depth > MAX_NESTING)
    ir_limit(f->ir, pos, "this is nested deeper than the limit of %d levels", MAX_NESTING);
  if (value.kind == VALUE_TUPLE || value.kind == VALUE_TABLE)
    for (int i = 0; i < value.count; i++) check_let(f, value.items[i], pos, depth + 1);
}

static void run_let(Front *f, const Node *statement, Scope *scope) {
  vec_each (item, statement->list) {
    const Node *let = *item;
    Value sample, value = evaluate_or_defer(f, let->a, scope, &sample);
    check_let(f, sample, node_start(let->a), 0);
    // A printed schedule must be able to name every buffer and function.
    const Binding *outer = scope == f->body->scope ? scope_own(scope->parent, let->name) : NULL;
    if (outer && outer->value.kind == VALUE_FUNCTION && !f->in_schedule)
      ir_error(f->ir, let->pos, "'%s' is already %s", let->name, describe_value(f, outer->value));
    scope_declare(f, scope, let->name, let->pos, value)->role = "a let";
  }
}

static void run_for(Front *f, const Node *statement, Scope *scope) {
  Pos pos = node_start(statement->a);
  Value range = elaborate(f, statement->a, scope);
  if (!is_range(range))
    ir_error(f->ir, pos, "expected a range such as 0..n, found %s", describe_value(f, range));
  if (!expr_is_const(range.span->begin) || !expr_is_const(range.span->end))
    ir_error(f->ir, pos, "a 'for' runs at compile time, so its range must be constant%s",
             f->in_schedule ? "" : "; to loop at run time use 'over' or 'repeat'");
  int64_t begin = range.span->begin->integer, end = range.span->end->integer;
  if (end - begin > MAX_ITERATIONS - f->iterations)
    ir_limit(f->ir, pos, "compile-time loops run more than the limit of %d iterations in all",
             MAX_ITERATIONS);
  if (end > begin) f->iterations += (int)(end - begin);
  int errors = f->ir->diag.errors;
  for (int64_t i = 0; i < end - begin; i++) {
    Scope *inner = scope_new(f, scope);
    Value index = value_integer(range.span->reverse ? end - 1 - i : begin + i);
    scope_set(f, inner, statement->name, statement->pos, index)->role = "a 'for' variable";
    run_block(f, statement->b, inner);
    // Later iterations would only repeat the error.
    if (f->ir->diag.errors > errors) diag_escape(&f->ir->diag);
  }
}

static void run_assert(Front *f, const Node *statement, Scope *scope) {
  Pos pos = node_start(statement->a);
  Value value = elaborate(f, statement->a, scope);
  Expr condition = as_condition(f, value, pos);
  const char *message = as_string(f, elaborate(f, statement->b, scope), node_start(statement->b));
  expect_uniform(f, condition, "an assertion", pos);
  if (!condition->symbols) condition = refold(f, condition, &(Map){0}, true, pos);
  if (expr_is_false(condition)) ir_error(f->ir, statement->pos, "assertion failed: %s", message);
  if (expr_is_true(condition)) return;
  if (f->in_schedule)
    ir_error(f->ir, pos, "a schedule cannot refuse a call; move this assertion out of it");
  ir_push(f->ir, &f->pipeline->assertions, (Assertion){condition, message, statement->pos});
}

static void run_statement(Front *f, const Node *statement, Scope *scope) {
  spend_steps(f, statement->pos, 1);
  switch (statement->kind) {
  case NODE_BLOCK: run_block(f, statement, scope_new(f, scope)); break;
  case NODE_LET: run_let(f, statement, scope); break;
  case NODE_FOR: run_for(f, statement, scope); break;
  case NODE_ASSERT: run_assert(f, statement, scope); break;
  case NODE_REPEAT: run_repeat(f, statement, scope); break;
  case NODE_NEXT: run_next(f, statement, scope); break;
  case NODE_UNTIL: run_until(f, statement, scope); break;
  case NODE_IF: {
    Value condition = elaborate(f, statement->a, scope);
    bool holds =
        as_constant_bool(f, condition, "the condition of an 'if'", node_start(statement->a));
    if (holds || statement->c) run_statement(f, holds ? statement->b : statement->c, scope);
    break;
  }
  case NODE_SCHEDULE:
    if (f->body->result || scope != f->body->scope)
      ir_error(f->ir, statement->pos,
               "a schedule belongs directly in a pipeline; 'if' and 'for' work inside it");
    break;
  case NODE_BROKEN: diag_escape(&f->ir->diag);
  default:
    if (f->in_schedule)
      run_directives(f, statement, scope);
    else if (statement->a->kind == NODE_CALL)
      run_definition(f, statement, scope);
    else
      run_instantiation(f, statement, scope);
  }
}

static void mark_broken(Front *f, Scope *scope, const char *name, Pos pos) {
  Binding *binding = scope_own(scope, name);
  if (binding && binding->value.kind == VALUE_FAMILY) binding->value.family->broken = true;
  const Binding *outer = scope_find(scope, name);
  bool is_input = outer && outer->value.kind == VALUE_FUNCTION &&
                  outer->value.function->func->kind == FUNC_INPUT;
  if (!binding && !is_input) scope_set(f, scope, name, pos, (Value){VALUE_BROKEN});
}

// Marks what a failed statement would have defined, so that its uses add no errors of their own.
static void abandon(Front *f, const Node *statement, Scope *scope, bool is_outermost) {
  if (!statement) return;
  const Node *name = statement;
  switch (statement->kind) {
  case NODE_LET:
    vec_each (let, statement->list)
      if (is_outermost) mark_broken(f, scope, (*let)->name, (*let)->pos);
    break;
  case NODE_BLOCK:
    vec_each (inner, statement->list) abandon(f, *inner, scope, false);
    break;
  case NODE_IF:
  case NODE_FOR:
  case NODE_REPEAT:
    abandon(f, statement->b, scope, false);
    abandon(f, statement->c, scope, false);
    break;
  case NODE_DEFINE:
  case NODE_BROKEN:
    while (name->a) name = name->a;
    if (name->name) mark_broken(f, f->body->scope, name->name, name->pos);
    break;
  default: break;
  }
}

typedef struct Attempt {
  Front *f;
  const Node *statement;
  Scope *scope;
} Attempt;

static void attempt(void *data) {
  const Attempt *a = data;
  run_statement(a->f, a->statement, a->scope);
}

// The error is in the text of a template or a `fn`; these notes show the calls that expanded it.
static void note_expansions(Front *f, int outermost) {
  enum { SHOWN = 3 };
  for (int i = f->expansions.count - 1; i >= outermost; i--) {
    const Node *call = f->expansions.items[i];
    if (i == outermost || i >= f->expansions.count - SHOWN)
      diag_report(&f->ir->diag, DIAG_NOTE, call->pos, "in '%s', which is expanded here",
                  call->a->name ? call->a->name : "a fn");
  }
}

void run_block(Front *f, const Node *block, Scope *scope) {
  if (++f->depth > MAX_DEPTH)
    ir_limit(f->ir, block->pos,
             "with templates expanded, this is deeper than the limit of %d levels", MAX_DEPTH);
  int depth = f->depth, expansions = f->expansions.count;
  Body *body = f->body;
  const Directive *within = f->within;
  OpenRepeat *repeat = f->repeat;
  vec_each (statement, block->list) {
    Attempt a = {f, *statement, scope};
    int errors = f->ir->diag.errors;
    if (body->result) {
      attempt(&a); // An error abandons the whole instance.
    } else if (!try_or_recover(&f->reader, attempt, &a)) {
      if (f->ir->diag.errors > errors) note_expansions(f, expansions);
      f->depth = depth;
      f->expansions.count = expansions;
      f->body = body;
      f->within = within;
      f->repeat = repeat;
      f->draft = NULL;
      f->strict = f->pipeline->strict_float;
      f->types_only = false;
      if (f->scheduling) ir_put(f->ir, &f->unschedulable, f->scheduling, f->scheduling);
      f->scheduling = NULL;
      abandon(f, *statement, scope, true);
    }
  }
  f->depth--;
}
