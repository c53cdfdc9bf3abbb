// Definitions and updates of functions.
#include "compiler/front/elaborate.h"

#include <inttypes.h>
#include <string.h>

const char *distinct_name(Front *f, const char *name, Symbol *const *taken, int count) {
  const char *candidate = name;
  for (int i = 0, suffix = 1; i < count; i++) {
    if (strcmp(taken[i]->name, candidate) != 0) continue;
    candidate = ir_format(f->ir, "%s_%d", name, suffix++);
    i = -1;
  }
  return candidate;
}

static Place place_of_name(Front *f, const Node *node, Scope *scope) {
  const Body *body = f->body;
  Place place = {.scope = body->scope, .name = node->name};
  const char *prefix = body->destination.prefix;
  const char *full = prefix ? ir_format(f->ir, "%s.%s", prefix, node->name) : node->name;
  place.destination = (Destination){full, full};
  if (node->name == body->result) {
    place.destination.name = body->destination.name;
    place.destination.output = body->destination.output;
  }
  // A `let` of an enclosing `for` or `if` would hide the new function.
  for (const Scope *s = scope; s != body->scope; s = s->parent) {
    const Binding *inner = scope_own(s, node->name);
    if (inner) ir_error(f->ir, node->pos, "'%s' is already %s", node->name, inner->role);
  }
  return place;
}

static const Value *occupant(const Place *place) {
  if (place->family) return map_get(&place->family->members, place->key);
  const Binding *binding = scope_own(place->scope, place->name);
  return binding ? &binding->value : NULL;
}

static void occupy(Front *f, const Place *place, Value value, Pos pos) {
  if (place->family)
    ir_put(f->ir, &place->family->members, place->key,
           arena_copy(&f->ir->arena, &value, sizeof value));
  else
    scope_declare(f, place->scope, place->name, pos, value);
}

// A function may not hide another that a schedule would call by the same name.
static void check_outer_name(Front *f, Place *place, Pos pos) {
  const Binding *outer = f->in_schedule ? scope_find(place->scope, place->name)
                                        : scope_own(place->scope->parent, place->name);
  if (!outer || (f->in_schedule && !outer->pos.source)) return;
  Value v = outer->value;
  if (v.kind == VALUE_BROKEN) diag_escape(&f->ir->diag);
  if (f->in_schedule) {
    if (v.kind == VALUE_FUNCTION || v.kind == VALUE_FAMILY)
      ir_error(f->ir, pos, "'%s' is already defined, on line %d", place->name, outer->pos.line);
  } else if (f->body->result) {
    if (v.kind == VALUE_FUNCTION || v.kind == VALUE_FAMILY)
      ir_error(f->ir, pos,
               "'%s' is a parameter, and a template defines and updates only its own functions",
               place->name);
  } else if (v.kind == VALUE_FUNCTION && v.function->func->kind == FUNC_OUTPUT) {
    place->destination.output = v.function;
  } else {
    ir_error(f->ir, pos, "'%s' is an input, which cannot be defined or updated; use a new name",
             place->name);
  }
}

static Place locate(Front *f, const Node *node, Scope *scope, int depth) {
  if (node->kind == NODE_NAME) {
    Place place = place_of_name(f, node, scope);
    if (!occupant(&place)) check_outer_name(f, &place, node->pos);
    return place;
  }
  if (node->kind != NODE_INDEX || depth > MAX_DIMENSIONS)
    ir_error(f->ir, node->pos, "%s",
             node->kind == NODE_MEMBER ? "a template's functions are updated only inside it"
                                       : "expected the name of a function");
  Place whole = locate(f, node->a, scope, depth + 1);
  const Value *value = occupant(&whole);
  if (value && value->kind == VALUE_BROKEN) diag_escape(&f->ir->diag);
  if (whole.destination.output || (value && value->kind != VALUE_FAMILY))
    ir_error(f->ir, node->pos, "'%s' is not a family; a function's indices go in '( )'",
             whole.destination.name);
  Place place = {.key = family_key(f, node->b, scope)};
  place.family = value ? value->family : ir_new(f->ir, Family);
  if (!value) {
    place.family->name = whole.destination.prefix;
    occupy(f, &whole, (Value){VALUE_FAMILY, .family = place.family}, node->pos);
  }
  const char *name = ir_format(f->ir, "%s[%" PRId64 "]", place.family->name, place.key->integer);
  place.destination = (Destination){name, name};
  return place;
}

Place find_place(Front *f, const Node *node, Scope *scope) {
  Place place = locate(f, node, scope, 0);
  const Value *value = occupant(&place);
  if (value && value->kind == VALUE_BROKEN) diag_escape(&f->ir->diag);
  if (value && value->kind != VALUE_FUNCTION)
    ir_error(f->ir, node->pos, "'%s' is already defined, as %s", place.destination.name,
             is_number(*value) ? "a let" : describe_value(f, *value));
  if (value) place.existing = value->function;
  Function *output = place.destination.output;
  if (!value && output && output->func->twin) place.existing = output;
  return place;
}

void fill_place(Front *f, const Place *place, Function *function, Pos pos) {
  occupy(f, place, (Value){VALUE_FUNCTION, .function = function}, pos);
}

Function *begin_function(Front *f, Destination destination, const char *const *names, int count,
                         Pos pos) {
  Function *function = destination.output;
  if (!function) {
    function = ir_new(f->ir, Function);
    function->func = func_new(f->ir, f->pipeline, destination.name, FUNC_PLAIN, pos, names, count);
  } else if (f->repeat) {
    ir_error(
        f->ir, pos,
        "define the output '%s' before the 'repeat' and change it with 'next', or define it after",
        destination.name);
  } else if (count != function->func->dimensions) {
    int declared = function->func->dimensions;
    ir_error(f->ir, pos, "the output '%s' has %d dimension%s, but this definition has %d",
             destination.name, declared, plural(declared), count);
  }
  for (int d = 0; d < count; d++) function->func->coordinates[d]->name = names[d];
  return function;
}

void finish_stage(Front *f, Stage *stage) {
  if (++f->stages > MAX_STAGES)
    ir_limit(f->ir, stage->pos, "the pipeline has more than the limit of %d stages", MAX_STAGES);
  stage_init_nest(f->ir, stage);
  if (!stage->index) stage->func->written_in = current_repeat(f);
  ir_push(f->ir, &f->order, stage->func);
  ExprList calls = stage_calls(f->ir, stage);
  spend_steps(f, stage->pos, calls.count);
  vec_each (call, calls) {
    const Use *use = map_get(&f->uses, *call);
    ir_push(f->ir, &stage->uses,
            (Use){*call, use ? use->pos : stage->pos, use ? use->index_pos : NULL});
    Func *callee = (*call)->func;
    if (callee == stage->func || (f->draft && callee == f->draft->func)) continue;
    if (!func_info(f, callee)->reader) func_info(f, callee)->reader = stage;
  }
}

Func *func_like(Front *f, const Func *model, const char *name, FuncKind kind, Pos pos) {
  const char *names[MAX_DIMENSIONS];
  for (int d = 0; d < model->dimensions; d++) names[d] = model->coordinates[d]->name;
  Func *func = func_new(f->ir, f->pipeline, name, kind, pos, names, model->dimensions);
  func->types = model->types;
  return func;
}

void add_copy(Front *f, Func *func, Func *source, Pos pos) {
  Stage *stage = func_add_stage(f->ir, func, pos);
  for (int i = 0; i < func->types.count; i++)
    ir_push(f->ir, &stage->values, expr_call(f->ir, source, i, stage->left));
  finish_stage(f, stage);
}

void finish_draft(Front *f, Stage *stage) {
  vec_each (reduction, f->draft->reductions) (*reduction)->owner = stage;
  finish_stage(f, stage);
  f->draft = NULL;
}

static void bind_coordinate(Front *f, const Node *name, Symbol *coordinate, Scope *scope) {
  if (scope_own(scope, name->name))
    ir_error(f->ir, name->pos, "the coordinate '%s' appears twice", name->name);
  const Binding *visible = scope_find(scope, name->name);
  if (visible && visible->role)
    ir_error(f->ir, name->pos,
             "a coordinate may not share its name with %s, and '%s' is one (line %d)",
             visible->role, name->name, visible->pos.line);
  scope_set(f, scope, name->name, name->pos, value_of(expr_var(f->ir, coordinate)));
}

// How many indices there are before any `...`.
static int explicit_count(const Node *left) {
  return left->list.count - (left->list.count && vec_last(left->list)->kind == NODE_ELLIPSIS);
}

// A function declared with `...` starts with as many dimensions as it could need. The calls in its
// definition then decide how many it keeps, and their names.
static Function *declare(Front *f, const Place *place, const Node *left, Scope *scope) {
  int given = explicit_count(left), count = given;
  if (given > MAX_DIMENSIONS)
    ir_limit(f->ir, left->pos, "a function has at most %d dimensions", MAX_DIMENSIONS);
  const Function *output = place->destination.output;
  bool has_rest = given < left->list.count;
  if (has_rest && !output) count = MAX_DIMENSIONS;
  if (has_rest && output && output->func->dimensions > given) count = output->func->dimensions;
  const char *names[MAX_DIMENSIONS];
  for (int d = 0; d < count; d++) names[d] = d < given ? left->list.items[d]->name : "";
  Function *function = begin_function(f, place->destination, names, count, left->pos);
  Func *func = function->func;
  for (int d = 0; d < given; d++)
    bind_coordinate(f, left->list.items[d], func->coordinates[d], scope);
  for (int d = given; output && d < count; d++)
    func->coordinates[d]->name =
        distinct_name(f, output->declaration->list.items[d]->name, func->coordinates, d);
  f->draft = ir_new(f->ir, Draft);
  *f->draft = (Draft){func, .rest = has_rest ? given : -1, .grows = !output};
  if (!output) func->dimensions = given;
  return function;
}

static void define(Front *f, const Place *place, const Node *statement, Scope *outer) {
  const Node *left = statement->a;
  bool is_plain = statement->op == TOKEN_IS;
  for (int d = 0; d < explicit_count(left); d++) is_plain &= left->list.items[d]->kind == NODE_NAME;
  if (!is_plain || statement->b->kind == NODE_OVER) {
    if (place->family && place->family->broken) diag_escape(&f->ir->diag);
    const char *hint = place->name ? scope_hint(f, place->scope, place->name, false) : "";
    if (is_plain && !*hint)
      hint = statement->b->list.count ? ". A reduction has its 'over' inside: sum(e over r in a..b)"
                                      : ". To choose a value, use select(condition, a, b)";
    ir_error(f->ir, left->pos,
             "this updates '%s', which has no definition yet; first give it a value at every "
             "point, with a name for each coordinate%s",
             place->destination.name, hint);
  }
  Scope *scope = scope_new(f, outer);
  Function *function = declare(f, place, left, scope);
  Func *func = function->func;
  Value value = elaborate(f, statement->b, scope);
  Pos pos = node_start(statement->b);
  ExprList values = {0};
  if (func->kind == FUNC_OUTPUT) {
    values = conform_value(f, value, func, false, pos);
  } else {
    int count;
    const Value *items = elements_of(f, &value, &count, pos);
    for (int i = 0; i < count; i++) {
      ir_push(f->ir, &values, with_default_type(f, items[i], pos));
      ir_push(f->ir, &func->types, values.items[i]->type);
    }
    for (int d = func->dimensions; d < MAX_DIMENSIONS; d++) func->coordinates[d] = NULL;
  }
  Stage *stage = func_add_stage(f->ir, func, statement->pos);
  stage->values = values;
  finish_draft(f, stage);
  fill_place(f, place, function, left->pos);
}

static bool may_be_shadowed(ValueKind kind) {
  return kind == VALUE_TYPE || kind == VALUE_STRING || kind == VALUE_FUNCTION ||
         kind == VALUE_FAMILY || kind == VALUE_MACRO || kind == VALUE_BUILTIN;
}

// On an update's left side, a name is a new pure coordinate unless it names a value. That of a
// function or a builtin may be reused.
static bool is_pure_coordinate(const Node *index, const Scope *scope) {
  if (index->kind != NODE_NAME) return false;
  const Binding *binding = scope_find(scope, index->name);
  return !binding || !binding->pos.source ||
         (!binding->role && may_be_shadowed(binding->value.kind));
}

// Binds the pure coordinates of the draft's left side, and notes what the update calls each.
static void bind_left(Front *f, const Node *left, Scope *scope, const char **aliases,
                      Pos *index_pos) {
  Draft *draft = f->draft;
  Func *func = draft->func;
  int given = explicit_count(left);
  if (given < left->list.count ? given > func->dimensions : given != func->dimensions)
    ir_error(f->ir, left->pos, "'%s' has %d dimension%s, but here it is given %d", func->name,
             func->dimensions, plural(func->dimensions), given);
  if (given < left->list.count) draft->rest = given;
  Symbol names[MAX_DIMENSIONS];
  SymbolList taken = {0};
  for (const Binding *over = scope->last; over; over = over->previous)
    ir_push(f->ir, &taken, over->value.expr->symbol);
  for (int d = 0; d < func->dimensions; d++) {
    const Node *index = left->list.items[d < given ? d : given];
    index_pos[d] = node_start(index);
    if (d < given && !is_pure_coordinate(index, scope)) continue;
    if (d < given) bind_coordinate(f, index, func->coordinates[d], scope);
    aliases[d] = names[d].name =
        d < given ? index->name
                  : distinct_name(f, func->coordinates[d]->name, taken.items, taken.count);
    ir_push(f->ir, &taken, &names[d]);
    draft->left[d] = expr_var(f->ir, func->coordinates[d]);
  }
}

// `f += value`, element by element.
static Value accumulate(Front *f, const Node *statement, Value value, const Pos *index_pos) {
  Func *func = f->draft->func;
  Pos pos = node_start(statement->b);
  Value old = read_function(f, func, f->draft->left, statement->pos, index_pos);
  int count;
  const Value *items = elements_of(f, &value, &count, pos);
  if (count != func->types.count) return value; // For conform_value() to explain.
  if (count == 1) return apply_binary(f, statement->op, old, value, pos);
  Value *sums = ir_array(f->ir, Value, count);
  for (int i = 0; i < count; i++)
    sums[i] = apply_binary(f, statement->op, old.items[i], items[i], pos);
  return (Value){VALUE_TUPLE, .items = sums, .count = count};
}

// The definition that a first `+=`, `-=` or `*=` starts from, with the types of its value.
static void define_as_identity(Front *f, Func *func, const Node *statement, Value value) {
  Pos pos = node_start(statement->b);
  int count;
  const Value *items = elements_of(f, &value, &count, pos);
  for (int i = 0; func->kind != FUNC_OUTPUT && i < count; i++)
    ir_push(f->ir, &func->types, arithmetic_type(with_default_type(f, items[i], pos)->type));
  Stage *stage = func_add_stage(f->ir, func, statement->pos);
  vec_each (type, func->types)
    ir_push(f->ir, &stage->values, expr_int(f->ir, *type, statement->op == TOKEN_TIMES_IS));
  finish_stage(f, stage);
  if (func->kind != FUNC_OUTPUT) ir_push(f->ir, &f->implicit, func);
}

void check_implicit_definitions(Front *f) {
  vec_each (func, f->implicit)
    if (!func_info(f, *func)->reader)
      diag_report(&f->ir->diag, DIAG_ERROR, (*func)->pos,
                  "this updates '%s', which has no definition, and nothing reads it; is that the "
                  "right name?",
                  (*func)->name);
}

static void update(Front *f, const Function *function, const Node *statement, Scope *outer) {
  Func *func = function->func;
  const Node *over = statement->b->kind == NODE_OVER ? statement->b : NULL;
  const Node *right = over ? over->a : statement->b;
  const Stage *reader = func_info(f, func)->reader;
  check_visible(f, func, statement->pos);
  if (func->stages.count && (func->written_in != current_repeat(f) || func->kind == FUNC_PREVIOUS))
    ir_error(f->ir, statement->pos,
             "'%s' is defined outside this 'repeat', so a step changes it with 'next'",
             statement->a->a->name ? statement->a->a->name : func->name);
  Draft *draft = f->draft = ir_new(f->ir, Draft);
  *draft = (Draft){func, .rest = -1};
  Stage *text = ir_new(f->ir, Stage);
  Scope *scope = scope_new(f, outer);
  const char *aliases[MAX_DIMENSIONS] = {0};
  Pos *index_pos = ir_array(f->ir, Pos, func->dimensions);
  if (over) declare_over(f, over, scope, text);
  bind_left(f, statement->a, scope, aliases, index_pos);
  if (over) evaluate_over(f, over, scope, text, /*may_reorder=*/false);
  if (draft->reads_itself)
    ir_error(f->ir, over ? over->pos : statement->pos,
             "a range cannot read '%s', which this statement updates; use 'while'", func->name);
  for (int d = 0; d < func->dimensions; d++)
    if (!aliases[d])
      draft->left[d] =
          as_index(f, elaborate(f, statement->a->list.items[d], scope), func, d, index_pos[d]);
  Value value = elaborate(f, right, scope);
  if (!func->stages.count) define_as_identity(f, func, statement, value);
  if (statement->op != TOKEN_IS) value = accumulate(f, statement, value, index_pos);
  if (over) evaluate_conditions(f, over, scope, text);

  bool is_plain = !over && !draft->reads_itself && !(func->twin && func->stages.count == 1);
  for (int d = 0; d < func->dimensions; d++) is_plain &= aliases[d] != NULL;
  if (is_plain)
    ir_error(f->ir, statement->pos, "'%s' is already defined, on line %d; %s", func->name,
             func->stages.items[0]->pos.line,
             func->stages.items[0]->pos.offset == statement->pos.offset
                 ? "in a 'for', make it a family, as in name[j]"
                 : "a second definition would only replace it, so use a new name");
  if (reader)
    ir_error(f->ir, statement->pos,
             "'%s' cannot be updated after '%s' has read it, on line %d; move this above that",
             func->name, stage_name(f->ir, reader), reader->pos.line);
  ExprList values = conform_value(f, value, func, true, node_start(right));
  Stage *stage = func_add_stage(f->ir, func, statement->pos);
  memcpy((void *)stage->left, (const void *)draft->left, sizeof stage->left);
  stage->values = values;
  func->is_boundary = false;
  stage->over = text->over;
  stage->where = text->where;
  stage->proceeds = text->proceeds;
  finish_draft(f, stage);
  // Where the left side is written, for messages about its indices.
  ir_push(f->ir, &stage->uses,
          (Use){expr_call(f->ir, func, 0, stage->left), statement->pos, index_pos});
  vec_each (loop, stage->nest.loops)
    if (loop->var->role == ROLE_COORDINATE) loop->alias = aliases[loop->var->dimension];
}

// Its coordinates take the names on the left, or those of its declaration, or else d0, d1 and so
// on.
static Function *declare_by_update(Front *f, const Place *place, const Node *statement,
                                   Scope *scope) {
  const Node *left = statement->a;
  const Function *output = place->destination.output;
  int count = left->list.count;
  if (count > MAX_DIMENSIONS)
    ir_limit(f->ir, left->pos, "a function has at most %d dimensions", MAX_DIMENSIONS);
  const char *names[MAX_DIMENSIONS];
  Symbol named[MAX_DIMENSIONS], *taken[MAX_DIMENSIONS];
  for (int d = 0; d < count; d++) {
    const Node *index = left->list.items[d];
    const char *name = output && d < output->func->dimensions
                           ? output->declaration->list.items[d]->name
                       : is_pure_coordinate(index, scope) ? index->name
                                                          : ir_format(f->ir, "d%d", d);
    names[d] = named[d].name = distinct_name(f, name, taken, d);
    taken[d] = &named[d];
  }
  return begin_function(f, place->destination, names, count, left->pos);
}

void run_definition(Front *f, const Node *statement, Scope *scope) {
  Place place = find_place(f, statement->a->a, scope);
  if (place.existing) {
    update(f, place.existing, statement, scope);
  } else if (statement->op != TOKEN_IS &&
             explicit_count(statement->a) == statement->a->list.count) {
    Function *function = declare_by_update(f, &place, statement, scope);
    update(f, function, statement, scope);
    fill_place(f, &place, function, statement->a->pos);
  } else {
    define(f, &place, statement, scope);
  }
}
