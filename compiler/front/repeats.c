// `repeat`: whole-array iteration. Each function that it carries becomes four.
//
//   u(x) = 0;  repeat t in 0..n { next u(x) = u(x - 1) + 1 over x in a..b };  g(x) = u(x)
//
// becomes
//
//   u.initial(x) = 0;  u.previous(x) = u.initial(x)
//   u.next(x) = u.previous(x - 1) + 1
//   u(x) = u.previous(x);  g(x) = u(x)
#include "compiler/front/elaborate.h"

#include <string.h>

// The code of a step is made twice, once for each direction between two buffers.
enum { MAX_NESTED_REPEATS = 3 };

typedef struct State {
  const char *name, *full_name;
  Function *initial, *previous;
  Function *output; // If the name is an output's.
} State;

struct OpenRepeat {
  OpenRepeat *outer;
  Repeat *repeat;
  Body *body;
  Vec(State) states; // As in repeat->carried.
};

const Repeat *current_repeat(const Front *f) { return f->repeat ? f->repeat->repeat : NULL; }

void check_visible(Front *f, const Func *func, Pos pos) {
  const Repeat *needed = func->kind == FUNC_PREVIOUS ? func->repeat : func->written_in;
  const Repeat *open = current_repeat(f);
  while (open && open != needed) open = open->outer;
  if (open != needed && !f->types_only)
    ir_error(f->ir, pos,
             "'%s' belongs to the steps of the 'repeat' on line %d; to use it after them, carry it "
             "with 'next'",
             func->name, needed->pos.line);
}

void add_member(Front *f, Function *function, const char *name, Function *member) {
  Scope *members =
      scope_new(f, function->instance ? function->instance->parent : scope_new(f, NULL));
  for (const Binding *b = function->instance ? function->instance->last : NULL; b; b = b->previous)
    scope_set(f, members, b->name, b->pos, b->value);
  scope_set(f, members, intern_name(&f->reader, name, strlen(name)), member->func->pos,
            (Value){VALUE_FUNCTION, .function = member});
  function->instance = members;
}

void inherit_repeat_members(Front *f, Function *instance, const Function *result) {
  static const char *const NAMES[] = {"initial", "previous", "next", "until", "final"};
  for (int i = 0; i < COUNT_OF(NAMES) && map_get(&f->carried, result->func) && result->instance;
       i++) {
    const char *name = intern_name(&f->reader, NAMES[i], strlen(NAMES[i]));
    const Binding *member = scope_own(result->instance, name);
    if (member && member->value.kind == VALUE_FUNCTION && !scope_own(instance->instance, name))
      add_member(f, instance, name, member->value.function);
  }
}

Function *function_for(Front *f, Func *func) {
  return arena_copy(&f->ir->arena, &(Function){func}, sizeof(Function));
}

// What an output has been so far becomes a plain function, and the argument is undefined again.
static Func *detach_from_output(Front *f, Function *output) {
  Func *old = output->func, *fresh = func_like(f, old, old->name, FUNC_OUTPUT, old->pos);
  fresh->shape = old->shape;
  for (const Shape *s = old->shape; s < old->shape + old->dimensions; s++)
    s->min->func = s->extent->func = s->stride->func = fresh;
  vec_each (argument, f->pipeline->arguments)
    if (argument->buffer == old) argument->buffer = fresh;
  old->kind = FUNC_PLAIN;
  old->shape = NULL;
  output->func = fresh;
  return old;
}

static Function *output_named(Front *f, const Func *func) {
  const Scope *arguments = f->arguments;
  const Binding *b = scope_own(arguments, intern_name(&f->reader, func->name, strlen(func->name)));
  return b->value.function;
}

static void rename_as_initial(Front *f, Func *func) {
  func->name = ir_format(f->ir, "%s.initial", func->name);
  FuncList reductions = func_info(f, func)->reductions;
  for (int i = 0; i < reductions.count; i++)
    if (reductions.items[i])
      reductions.items[i]->name = ir_format(f->ir, "%s.reduction(%d)", func->name, i);
}

static void start_state(Front *f, const Node *name, Scope *scope) {
  OpenRepeat *open = f->repeat;
  vec_each (state, open->states)
    if (state->name == name->name) return;
  Function *function = find_place(f, name, scope).existing;
  if (!function)
    ir_error(f->ir, name->pos, "'%s' needs its first values: define it before the 'repeat'",
             name->name);
  Func *func = function->func;
  if (func->kind == FUNC_PREVIOUS || func->written_in != open->repeat->outer ||
      (func->twin && func->stages.count > 1) || map_get(&f->carried, func))
    ir_error(f->ir, name->pos,
             "'%s' %s, so this 'repeat' cannot carry it; carry a copy that is defined just before",
             name->name,
             func->twin ? "has been updated in place"
             : func->kind == FUNC_PREVIOUS || map_get(&f->carried, func)
                 ? "is carried by another 'repeat'"
                 : "is defined outside an enclosing 'repeat'");
  State state = {name->name, func->name, function_for(f, func)};
  state.initial->instance = function->instance;
  if (func->kind == FUNC_OUTPUT) {
    state.output = output_named(f, func);
    state.initial->func = func->twin ? func->twin : detach_from_output(f, state.output);
  }
  if (!func->twin) rename_as_initial(f, func);
  Func *previous = func_like(f, func, ir_format(f->ir, "%s.previous", state.full_name),
                             FUNC_PREVIOUS, name->pos);
  previous->repeat = open->repeat;
  previous->needs_root = "a 'repeat' carries it";
  add_copy(f, previous, state.initial->func, name->pos);
  previous->written_in = open->repeat->outer;
  state.previous = function_for(f, previous);
  if (state.output) {
    state.previous->declaration = state.output->declaration;
    state.previous->buffer = state.output->func;
  }
  scope_set(f, f->body->scope, name->name, name->pos,
            (Value){VALUE_FUNCTION, .function = state.previous});
  ir_push(f->ir, &open->states, state);
  ir_push(f->ir, &open->repeat->carried, (Carried){previous});
}

// A step may read a function before its `next`, so those are all found first.
static void start_states(Front *f, const Node *node, Scope *scope) {
  if (!node) return;
  if (node->kind == NODE_NEXT) {
    if (node->a->kind != NODE_CALL || node->a->a->kind != NODE_NAME || node->op != TOKEN_IS)
      ir_error(f->ir, node->pos, "this is written: next u(x, y) = value over x in a..b, y in c..d");
    start_state(f, node->a->a, scope);
  } else if (node->kind == NODE_BLOCK) {
    vec_each (statement, node->list) start_states(f, *statement, scope);
  } else if (node->kind == NODE_IF || node->kind == NODE_FOR) {
    start_states(f, node->b, scope);
    start_states(f, node->c, scope);
  }
}

static void finish_state(Front *f, const State *state, Carried *carried, Repeat *repeat) {
  Ir *ir = f->ir;
  Pos pos = carried->previous->pos;
  const char *name = state->output ? ir_format(ir, "%s.final", state->full_name) : state->full_name;
  carried->final = func_like(f, carried->previous, name, FUNC_FINAL, pos);
  carried->final->repeat = repeat;
  add_copy(f, carried->final, carried->previous, pos);
  Function *result = state->output ? state->output : function_for(f, carried->final);
  if (state->output) {
    add_copy(f, result->func, carried->final, pos);
    add_member(f, result, "final", function_for(f, carried->final));
  } else {
    result->instance = state->initial->instance;
  }
  for (const Binding *b = state->output && state->initial->instance ? state->initial->instance->last
                                                                    : NULL;
       b; b = b->previous)
    if (b->value.kind == VALUE_FUNCTION) add_member(f, result, b->name, b->value.function);
  add_member(f, result, "initial", state->initial);
  add_member(f, result, "previous", state->previous);
  if (carried->next) add_member(f, result, "next", function_for(f, carried->next));
  if (repeat->until && carried == repeat->carried.items)
    add_member(f, result, "until", function_for(f, repeat->until));
  ir_put(ir, &f->carried, result->func, result);
  scope_set(f, f->body->scope, state->name, pos, (Value){VALUE_FUNCTION, .function = result});
}

// `e` with 0 for each step's number.
static Expr without_steps(Front *f, Expr e) {
  Map zeros = {0};
  for (const Repeat *around = current_repeat(f); around; around = around->outer)
    ir_put(f->ir, &zeros, expr_call(f->ir, around->counter, 0, NULL), expr_int(f->ir, TYPE_I32, 0));
  return expr_replace(f->ir, e, &zeros);
}

// Whether the steps read the carried function only to keep its values. `first` is where their
// functions start in `order`.
static bool is_only_kept(Front *f, const Carried *carried, int first) {
  for (int i = first; i < f->order.count; i++) {
    vec_each (stage, f->order.items[i]->stages) {
      vec_each (use, (*stage)->uses)
        if (use->call->func == carried->previous &&
            use->call != expr_call(f->ir, carried->previous, use->call->element,
                                   carried->next->stages.items[0]->left))
          return false;
    }
  }
  return true;
}

// Recognises `next record(x, s) = select(s == t, e, record(x, s))`.
static void find_slice(Front *f, Carried *carried, int first) {
  const Stage *step = carried->next->stages.items[0];
  Expr test = step->values.items[0]->op == OP_SELECT ? step->values.items[0]->args[0] : NULL;
  for (int i = 0; test && i < step->values.count; i++) {
    Expr value = step->values.items[i];
    if (value->op != OP_SELECT || value->args[0] != test ||
        value->args[2] != expr_call(f->ir, carried->previous, i, step->left))
      return;
    ExprList nodes = expr_nodes(f->ir, value->args[1], HAS_CALL);
    vec_each (node, nodes)
      if ((*node)->op == OP_CALL && (*node)->func == carried->previous) return;
  }
  for (int side = 0; test && test->op == OP_EQ && side < 2; side++) {
    Expr coordinate = test->args[side], index = test->args[!side];
    if (coordinate->op != OP_VAR || coordinate->symbol->role != ROLE_COORDINATE ||
        !expr_is_uniform(without_steps(f, index)) || !is_only_kept(f, carried, first))
      continue;
    carried->slice = index;
    carried->sliced = coordinate->symbol->dimension;
  }
}

static Span uniform_range(Front *f, const Node *node, Scope *scope, bool is_steps) {
  Value range = elaborate(f, node, scope);
  if (!is_range(range) || range.span->reverse)
    ir_error(f->ir, node_start(node), "expected a range such as 0..n or src.x, found %s",
             is_range(range) ? "a reversed one" : describe_value(f, range));
  Span rest = {without_steps(f, range.span->begin), without_steps(f, range.span->end)};
  expect_uniform_range(f, &rest, is_steps ? "the range of a 'repeat'" : "the range of a 'next'",
                       node_start(node));
  if (!is_steps && (rest.begin != range.span->begin || rest.end != range.span->end))
    ir_error(f->ir, node_start(node),
             "the range of a 'next' is the same in every step; to change fewer points, use select");
  return *range.span;
}

void run_repeat(Front *f, const Node *statement, Scope *scope) {
  Ir *ir = f->ir;
  int depth = 1;
  for (const OpenRepeat *outer = f->repeat; outer; outer = outer->outer) depth++;
  if (depth > MAX_NESTED_REPEATS)
    ir_limit(ir, statement->pos, "'repeat's are nested deeper than the limit of %d",
             MAX_NESTED_REPEATS);
  Span steps = uniform_range(f, statement->a, scope, /*is_steps=*/true);
  Repeat *repeat = ir_new(ir, Repeat);
  *repeat = (Repeat){f->repeat ? f->repeat->repeat : NULL, .begin = steps.begin, .end = steps.end,
                     .pos = statement->pos};
  repeat->counter =
      func_new(ir, f->pipeline, statement->name, FUNC_COUNTER, statement->pos, NULL, 0);
  repeat->counter->repeat = repeat;
  repeat->counter->written_in = repeat;
  ir_push(ir, &repeat->counter->types, TYPE_I32);
  ir_push(ir, &f->order, repeat->counter);

  OpenRepeat *open = ir_new(ir, OpenRepeat);
  *open = (OpenRepeat){f->repeat, repeat, f->body};
  f->repeat = open;
  start_states(f, statement->b, scope);
  if (!open->states.count && !has_errors(f))
    ir_error(ir, statement->pos, "this 'repeat' changes nothing, as it has no 'next'");
  Scope *inner = scope_new(f, scope);
  scope_set(f, inner, statement->name, statement->pos,
            value_of(expr_call(ir, repeat->counter, 0, NULL)))
      ->role = "a 'repeat' variable";
  int first = f->order.count;
  run_block(f, statement->b, inner);
  vec_each (carried, repeat->carried)
    if (carried->next) find_slice(f, carried, first);
  f->repeat = open->outer;
  for (int i = 0; i < open->states.count; i++)
    finish_state(f, &open->states.items[i], &repeat->carried.items[i], repeat);
}

// Makes `func` a function that each step computes whole, and starts its definition.
static void begin_step_function(Front *f, Func *func) {
  func->repeat = f->repeat->repeat;
  func->needs_root = "each step of a 'repeat' computes it";
  f->draft = ir_new(f->ir, Draft);
  *f->draft = (Draft){func, .rest = -1};
}

// Binds the coordinates of a `next` in `scope`, and gives each the range that its `over` names.
static void read_box(Front *f, const Node *statement, Carried *carried, Scope *scope) {
  const Node *left = statement->a, *over = statement->b->kind == NODE_OVER ? statement->b : NULL;
  Func *next = carried->next;
  if (left->list.count != next->dimensions)
    ir_error(f->ir, left->pos, "'%s' has %d dimension%s, but here it is given %d", left->a->name,
             next->dimensions, plural(next->dimensions), left->list.count);
  if (over && (over->b || over->c))
    ir_error(f->ir, over->pos, "a 'next' has no 'where' or 'while'; use select, or 'until'");
  for (int d = 0; d < next->dimensions; d++) {
    const Node *index = left->list.items[d], *binding = NULL;
    for (int i = 0; over && index->kind == NODE_NAME && i < over->list.count; i++)
      if (over->list.items[i]->name == index->name) binding = over->list.items[i];
    if (!binding && over && index->kind == NODE_NAME)
      ir_error(f->ir, index->pos,
               "a 'next' gives each coordinate a range; add '%s in a..b' to its 'over'",
               index->name);
    if (!binding || over->list.count != next->dimensions)
      ir_error(f->ir, node_start(index),
               "a 'next' names each coordinate and gives its range, as in: next u(x, y) = value "
               "over x in src.x, y in src.y");
    Span range = uniform_range(f, binding->a, scope->parent, /*is_steps=*/false);
    carried->begin[d] = range.begin;
    carried->end[d] = range.end;
    next->coordinates[d]->name = index->name;
    scope_declare(f, scope, index->name, index->pos,
                  value_of(expr_var(f->ir, next->coordinates[d])));
  }
  if (over && !next->dimensions)
    ir_error(f->ir, over->pos, "'%s' has no dimensions, so its 'next' has no 'over'",
             left->a->name);
}

void run_next(Front *f, const Node *statement, Scope *outer) {
  OpenRepeat *open = f->repeat;
  if (!open || open->body != f->body)
    ir_error(f->ir, statement->pos, "'next' belongs inside 'repeat t in 0..steps { ... }'");
  const State *state = open->states.items;
  while (state->name != statement->a->a->name) state++;
  Carried *carried = &open->repeat->carried.items[state - open->states.items];
  if (carried->next)
    ir_error(f->ir, statement->pos, "'%s' already has a 'next', on line %d", state->name,
             carried->next->pos.line);
  Carried read = *carried;
  read.next = func_like(f, carried->previous, ir_format(f->ir, "%s.next", state->full_name),
                        FUNC_NEXT, statement->pos);
  Scope *scope = scope_new(f, outer);
  read_box(f, statement, &read, scope);
  begin_step_function(f, read.next);
  const Node *right = statement->b->kind == NODE_OVER ? statement->b->a : statement->b;
  ExprList values =
      conform_value(f, elaborate(f, right, scope), read.next, true, node_start(right));
  Stage *stage = func_add_stage(f->ir, read.next, statement->pos);
  stage->values = values;
  finish_draft(f, stage);
  *carried = read;
}

void run_until(Front *f, const Node *statement, Scope *scope) {
  Repeat *repeat = f->repeat->repeat;
  if (repeat->until)
    ir_error(f->ir, statement->pos,
             "this 'repeat' already has an 'until', on line %d; join them with '||'",
             repeat->until->pos.line);
  if (!f->repeat->states.count) diag_escape(&f->ir->diag);
  Func *until =
      func_new(f->ir, f->pipeline, ir_format(f->ir, "%s.until", f->repeat->states.items->full_name),
               FUNC_PLAIN, statement->pos, NULL, 0);
  ir_push(f->ir, &until->types, TYPE_BOOL);
  begin_step_function(f, until);
  Expr condition = as_condition(f, elaborate(f, statement->a, scope), node_start(statement->a));
  Stage *stage = func_add_stage(f->ir, until, statement->pos);
  ir_push(f->ir, &stage->values, condition);
  finish_draft(f, stage);
  repeat->until = until;
}
