// `precompute`: moves the costly parts of a stage that depend on just some of its variables into a
// function of those.
//
//   f(x, y) = g(x, y) * cos(x)   ->   t(x) = cos(x);  f(x, y) = g(x, y) * t(x)
#include "ir/schedule/precompute.h"

#include "ir/schedule/internal.h"

enum { MAX_VARIABLES = 32 };
enum {
  HAS_COSTLY = 1,
  IS_COSTLY = 2, // Some costly operation in it depends on all its variables.
  MUST_STAY = 4
};

typedef struct Traits {
  uint32_t variables;
  unsigned flags;
} Traits;

typedef struct Finder {
  Ir *ir;
  const Stage *stage;
  uint32_t all;
  Map traits, visited;
  Map guarded;  // Nodes that some path reaches under a condition,
  Map deciding; // and those in a condition or an index.
  ExprList parts;
} Finder;

static int position_of(const Stage *stage, const Symbol *var) {
  if (var->role == ROLE_COORDINATE) return var->dimension;
  for (int i = 0; i < stage->over.count; i++)
    if (stage->over.items[i].var == var) return stage->func->dimensions + i;
  return -1;
}

// A read must not leave its guard, its check or its moment.
static bool call_must_stay(const Finder *f, Expr call) {
  const Func *callee = call->func;
  for (int d = 0; d < call->count; d++)
    if (call->args[d]->has & HAS_CALL) return true;
  return map_get(&f->guarded, call) || callee == f->stage->func || callee->twin ||
         callee->kind == FUNC_REDUCTION || callee->placement.compute.kind == LEVEL_LOOP;
}

static Traits traits_of(Finder *f, Expr e) {
  const Traits *known = map_get(&f->traits, e);
  if (known) return *known;
  Traits traits = {0};
  int position = e->op == OP_VAR ? position_of(f->stage, e->symbol) : -1;
  if (position >= 0) traits.variables = 1U << position;
  for (int i = 0; i < e->count; i++) {
    Traits operand = traits_of(f, e->args[i]);
    traits.variables |= operand.variables;
    traits.flags |= operand.flags & ~IS_COSTLY;
  }
  for (int i = 0; i < e->count; i++) {
    Traits operand = traits_of(f, e->args[i]);
    if (operand.variables == traits.variables) traits.flags |= operand.flags & IS_COSTLY;
  }
  bool divides = e->op == OP_DIV && type_is_float(e->type) && traits_of(f, e->args[1]).variables;
  if (traits.variables && (divides || e->op == OP_SQRT || e->op == OP_RSQRT ||
                           op_is_transcendental(e->op) || op_is_fast_approximation(e->op)))
    traits.flags |= HAS_COSTLY | IS_COSTLY;
  if (e->has & (HAS_CHECK | HAS_REQUIRE) || e->op == OP_EXTERN ||
      (e->op == OP_CALL && call_must_stay(f, e)))
    traits.flags |= MUST_STAY;
  ir_put(f->ir, &f->traits, e, arena_copy(&f->ir->arena, &traits, sizeof traits));
  return traits;
}

// Marks what is read only under a condition, or decides where something is read.
static void find_guarded(Finder *f) {
  const Stage *stage = f->stage;
  ExprList nodes = stage_nodes(f->ir, stage, 0), unused = {0};
  vec_each (node, nodes) {
    Expr e = *node;
    bool chooses = e->op == OP_SELECT || e->op == OP_MUX || e->op == OP_REQUIRE ||
                   ((e->op == OP_AND || e->op == OP_OR) && type_is_bool(e->type));
    for (int i = 0; i < e->count; i++) {
      if (chooses) expr_collect(f->ir, e->args[i], HAS_CALL, &f->guarded, &unused);
      if (e->op == OP_CALL || (chooses && !i && e->has & HAS_CALL))
        expr_collect(f->ir, e->args[i], 0, &f->deciding, &unused);
    }
  }
  for (int d = 0; d < stage->func->dimensions; d++)
    expr_collect(f->ir, stage->left[d], 0, &f->deciding, &unused);
  if (stage->where) expr_collect(f->ir, stage->where, 0, &f->deciding, &unused);
  for (int i = 0; i < stage->values.count && (stage->where || stage->proceeds); i++)
    expr_collect(f->ir, stage->values.items[i], 0, &f->guarded, &unused);
}

// Lists the largest floats that can move. Indices and conditions stay, as bounds come from them.
static void find_parts(Finder *f, Expr e) {
  if (map_get(&f->visited, e) || e->op == OP_CALL || type_is_bool(e->type)) return;
  ir_put(f->ir, &f->visited, e, e);
  Traits traits = traits_of(f, e);
  if (!(traits.flags & HAS_COSTLY)) return;
  if ((traits.flags & (IS_COSTLY | MUST_STAY)) == IS_COSTLY && traits.variables != f->all &&
      type_is_float(e->type) && !map_get(&f->deciding, e)) {
    ir_push(f->ir, &f->parts, e);
    return;
  }
  for (int i = 0; i < e->count; i++) find_parts(f, e->args[i]);
}

static Finder find_all(Ir *ir, const Stage *stage) {
  Finder f = {ir, stage};
  const Func *func = stage->func;
  if (func->dimensions + stage->over.count >= MAX_VARIABLES || stage_varying_loops(stage) ||
      stage->combiner || func->reads_owner || func->kind == FUNC_EXTERN)
    return f;
  for (int i = 0; i < func->dimensions + stage->over.count; i++)
    if (i >= func->dimensions || stage_is_pure(stage, i)) f.all |= 1U << i;
  find_guarded(&f);
  vec_each (value, stage->values) find_parts(&f, *value);
  return f;
}

VariableSets precomputable_sets(Ir *ir, const Stage *stage) {
  Finder f = find_all(ir, stage);
  VariableSets sets = {0};
  vec_each (part, f.parts) {
    uint32_t variables = traits_of(&f, *part).variables;
    bool is_new = __builtin_popcount(variables) <= MAX_DIMENSIONS;
    vec_each (known, sets) is_new &= *known != variables;
    if (is_new) ir_push(ir, &sets, variables);
  }
  return sets;
}

static Symbol *variable_named(Ir *ir, const Directive *d, const char *name) {
  const Stage *stage = d->stage;
  Symbol *var = stage->nest.loops.items[nest_expect(ir, stage, &stage->nest, name, d->pos)].var;
  if (var->role == ROLE_LOOP || position_of(stage, var) < 0 ||
      position_of(stage, var) >= MAX_VARIABLES)
    ir_error(ir, d->pos,
             "'precompute' takes the variables of '%s', so it must come before '%s' is made",
             stage_name(ir, stage), name);
  return var;
}

Func *apply_precompute(Ir *ir, Pipeline *pipeline, const Directive *d) {
  Stage *stage = d->stage;
  int count = name_count(d);
  Expr point[MAX_LOOPS];
  uint32_t variables = 0;
  for (int i = 0; i < count; i++) {
    Symbol *var = variable_named(ir, d, d->names[i]);
    if (variables >> position_of(stage, var) & 1)
      ir_error(ir, d->pos, "the loop '%s' is named twice", d->names[i]);
    variables |= 1U << position_of(stage, var);
    point[i] = expr_var(ir, var);
  }
  Finder f = find_all(ir, stage);
  ExprList parts = {0};
  vec_each (part, f.parts)
    if (traits_of(&f, *part).variables == variables && parts.count < MAX_ELEMENTS)
      ir_push(ir, &parts, *part);
  if (!parts.count)
    ir_error(ir, d->pos,
             "'%s' has no math function, root or division that depends on just these variables and "
             "can be moved; write that part as a function of its own",
             stage_name(ir, stage));
  Func *table = func_new(ir, pipeline, result_name(ir, pipeline, d, "table"), FUNC_PLAIN, d->pos,
                         d->names, count);
  table->written_in = stage->func->written_in;
  Stage *definition = func_add_stage(ir, table, stage->pos);
  Map renamed = {0}, replaced = {0};
  for (int i = 0; i < count; i++) ir_put(ir, &renamed, point[i], definition->left[i]);
  vec_each (part, parts) {
    ir_push(ir, &table->types, (*part)->type);
    ir_push(ir, &definition->values, expr_replace(ir, *part, &renamed));
    ir_put(ir, &replaced, *part, expr_call(ir, table, table->types.count - 1, point));
  }
  stage_replace(ir, stage, &replaced);
  list_uses(ir, stage, d->pos);
  list_uses(ir, definition, stage->pos);
  stage_init_nest(ir, definition);
  insert_func(ir, pipeline, table, stage->func, false);
  return table;
}
