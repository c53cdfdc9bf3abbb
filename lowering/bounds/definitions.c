// Runs the `exact` pass over each function's stages, producers first.
#include "ir/analysis/range.h"
#include "ir/schedule/combiner.h"
#include "ir/schedule/factors.h"
#include "ir/schedule/forms.h"
#include "lowering/bounds/context.h"
#include "lowering/bounds/unbounded.h"

#include <string.h>

static void mark_index(Ir *ir, Expr e, Expr limit, Map *marked) {
  Expr known = map_get(marked, e);
  if (!type_is_integer(e->type) || (known && (known != e || !limit))) return;
  ir_put(ir, marked, e, limit ? limit : e);
  if (e->op == OP_CLAMP || e->op == OP_MIN || e->op == OP_MAX || e->op == OP_MOD || e->op == OP_AND)
    limit = e;
  for (int i = 0; i < e->count; i++)
    mark_index(ir, e->args[i], e->op == OP_CALL ? NULL : limit, marked);
}

static void mark_unlimited(Ir *ir, Expr e, unsigned has, Map *marked) {
  if (!(e->has & has) || expr_is_uniform(e) || type_is_bool(e->type) || map_get(marked, e)) return;
  ir_put(ir, marked, e, e);
  if (e->op == OP_CALL || e->op == OP_CLAMP || e->op == OP_MOD || e->op == OP_AND) return;
  for (int i = 0; i < e->count; i++) mark_unlimited(ir, e->args[i], has, marked);
}

static bool has_float_condition(Ir *ir, const Stage *stage) {
  ExprList nodes = stage_nodes(ir, stage, HAS_FLOAT);
  vec_each (node, nodes)
    if (is_comparison(*node) && !expr_is_uniform(*node)) return true;
  return false;
}

Symbol *exact_symbol(Program *program, Symbol *source, Range range) {
  Symbol *s = symbol_new(program->ir, source->name, TYPE_INDEX, source->role);
  s->func = source->func;
  s->dimension = source->dimension;
  s->range = range;
  ir_put(program->ir, &program->exact, source, expr_var(program->ir, s));
  return s;
}

static Range range_between(Expr begin, Expr end) {
  Range range = {max64(begin->range.lo, INT32_MIN), min64(end->range.hi, INT32_MAX) - 1};
  return (Range){range.lo, max64(range.hi, range.lo)};
}

// Converts a range that varies. Inside it, its ends are a guard, which bounds inference uses as it
// does a `where`.
static Context *inside_range(Context *c, const Over *over, Domain *domain) {
  Ir *ir = c->program->ir;
  Expr begin = exact_as_index(c, over->begin), end = exact_as_index(c, over->end);
  Symbol *var = exact_symbol(c->program, over->var, range_between(begin, end));
  Interval hull = {interval_of(&c->points, begin).lo, interval_of(&c->points, end).hi};
  if (!interval_is_bounded(hull)) {
    var = symbol_new(ir, var->name, TYPE_INDEX, var->role);
    var->is_data = true;
    var->range = (Range){hull.lo ? range_between(begin, end).lo : INT32_MIN,
                         hull.hi ? range_between(begin, end).hi : INT32_MAX};
    ir_put(ir, &c->program->exact, over->var, expr_var(ir, var));
  }
  if (hull.hi) hull.hi = make_by(ir, OP_SUB, hull.hi, 1);
  Expr x = expr_var(ir, var);
  *domain = (Domain){var, begin, end,
                     make2(ir, OP_AND, make2(ir, OP_LE, begin, x), make2(ir, OP_LT, x, end)), hull};
  return new_context(c, domain->guard);
}

// The user's `where` in an argmin or argmax, which guards the comparison with the best so far.
static Expr filter_of(Ir *ir, const Stage *stage) {
  Stage unordered = *stage;
  unordered.proceeds = NULL;
  ArgReduction arg_reduction;
  if (!stage->where || stage->where->op != OP_AND || stage->func->types.count < 2 ||
      !update_is_arg_reduction(ir, &unordered, &arg_reduction) || !arg_reduction.filter)
    return NULL;
  // The tails of an rfactor are guarded by clamps.
  Expr rest = arg_reduction.filter;
  while (rest->op == OP_AND && rest->args[1]->op == OP_LIKELY) rest = rest->args[0];
  return rest->op == OP_LIKELY ? NULL : arg_reduction.filter;
}

static bool where_reads_own(Ir *ir, const Stage *stage) {
  Matcher m = start_matching(ir, stage, ALL_ELEMENTS);
  return matcher_reads(&m, stage->where);
}

// The terms read nothing that the values do not. But a `where` limits reads more than a `select`
// does, so they too are converted `under` it, unless `holds` is null.
static void add_terms(Context *whole, Context *under, Expr holds) {
  Definition *def = whole->def, unchanged = *def;
  Ir *ir = whole->program->ir;
  const Combiner *c = def->combiner;
  for (int i = 0, count = c->terms.count; i < 2 * count; i++) {
    Expr term = i < count ? c->terms.items[i] : widened_term(ir, c, i - count);
    if (holds && term->op == OP_SELECT && term->args[0] == def->stage->where) term = term->args[1];
    term = exact_in_type(under, term);
    if (holds) {
      Expr skipped = exact_in_type(whole, skipped_term(ir, def->stage, c, i % count));
      term = make3(ir, OP_SELECT, holds, term, make_cast(ir, term->type, skipped));
    }
    ir_push(ir, &unchanged.terms, term);
  }
  *def = unchanged;
}

// They too read nothing that the values do not.
static void add_factors(Context *c, const Factors *factors) {
  Definition unchanged = *c->def;
  const Expr all[] = {factors->values[0], factors->values[1], factors->scale};
  for (int i = 0; i < COUNT_OF(all) && all[i]; i++)
    ir_push(c->program->ir, &unchanged.terms, exact_in_type(c, all[i]));
  *c->def = unchanged;
}

static void define(Program *program, Definition *def) {
  Ir *ir = program->ir;
  const Stage *stage = def->stage;
  Map feeds_index = {0}, sets_index = {0}, needs_bounds = {0};
  vec_each (over, stage->over) {
    Domain domain = {0};
    if (over_varies(over)) {
      mark_index(ir, over->begin, NULL, &feeds_index);
      mark_index(ir, over->end, NULL, &feeds_index);
      mark_index(ir, over->begin, NULL, &needs_bounds);
      mark_index(ir, over->end, NULL, &needs_bounds);
    } else {
      domain.begin = exact_index(program, over->begin);
      domain.end = exact_index(program, over->end);
      domain.var = exact_symbol(program, over->var, range_between(domain.begin, domain.end));
    }
    ir_push(ir, &def->over, domain);
  }
  Expr target = expr_call(ir, stage->func, 0, stage->left);
  ExprList calls = stage_calls(ir, stage);
  ir_push(ir, &calls, target);
  bool tests_floats = has_float_condition(ir, stage);
  vec_each (call, calls) {
    for (int d = 0; d < (*call)->count; d++) {
      Expr index = (*call)->args[d];
      bool is_input = index->has & HAS_FLOAT && reaches_input(program, (*call)->func, d);
      bool wild = is_wild(program, stage, *call, d);
      bool takes_any_float =
          wild || (is_input && tests_floats && has_wild_bounds(ir, stage, index));
      if (!wild || relies_on_bounds(ir, (*call)->func, d, &(Map){0}))
        mark_index(ir, index, NULL, &needs_bounds);
      mark_index(ir, index, takes_any_float ? *call : NULL, &feeds_index);
      mark_unlimited(ir, index, is_input ? HAS_CALL | HAS_FLOAT : HAS_CALL, &sets_index);
    }
  }

  Context whole = {.program = program,
                   .def = def,
                   .obligations = &def->obligations,
                   .feeds_index = &feeds_index,
                   .sets_index = &sets_index,
                   .needs_bounds = &needs_bounds,
                   .guard = expr_bool(ir, true),
                   .points = scope_of_stage(program, def)};
  Context *c = &whole;
  for (int i = stage->over.count - 1; i >= 0; i--)
    if (over_varies(&stage->over.items[i]))
      c = inside_range(c, &stage->over.items[i], &def->over.items[i]);
  if (stage->proceeds) c = inside_condition(c, stage->proceeds, &def->proceeds);
  def->where_guard = c->guard;
  def->where = whole.guard;
  Expr filter = filter_of(ir, stage);
  if (filter) c = inside_condition(c, filter, &def->filter);
  Context *filtered = c;
  if (stage->where) c = inside_condition(c, stage->where, &def->where);
  def->target = guarded_call(c, target);
  vec_each (e, stage->values) ir_push(ir, &def->values, exact_in_type(c, *e));
  const Accumulation *sums = stage->index ? update_accumulations(ir, stage) : NULL;
  def->float_sums = update_float_sums(ir, stage);
  def->combine = ir_array(ir, Op, stage->values.count);
  for (int i = 0; sums && i < stage->values.count; i++) {
    ir_push(ir, &def->operands, exact_in_type(c, sums[i].operand));
    def->combine[i] = sums[i].op;
  }
  if (stage->factors && !stage->factors->nested) add_factors(c, stage->factors);
  decide_drops(c);
  def->combiner = method_combiner(ir, stage);
  // An argmin's `where` may hold the comparison, which its combiner makes itself.
  if (def->combiner && (filter || (def->combiner->dimension < 0 && where_reads_own(ir, stage))))
    add_terms(&whole, filtered, def->filter);
  else if (def->combiner)
    add_terms(&whole, c, stage->where ? def->where : NULL);

  Map seen = {0};
  ExprList all = definition_exprs(ir, def), nodes = {0};
  vec_each (e, all) expr_collect(ir, *e, HAS_CALL, &seen, &nodes);
  vec_each (node, nodes) {
    if ((*node)->op != OP_CALL || expr_is_false(call_guard(*node))) continue;
    ir_push(ir, &def->calls, *node);
    unit_of(program, (*node)->func)->is_read |=
        (*node)->func != def->unit->func && !stage->func->reads_owner;
    def->unit->through_floats |= unit_of(program, (*node)->func)->through_floats;
  }
  vec_each (e, def->values) def->unit->through_floats |= ((*e)->has & HAS_FLOAT) != 0;
}

ExprList definition_exprs(Ir *ir, const Definition *def) {
  ExprList all = {0};
  vec_each (over, def->over) {
    ir_push(ir, &all, over->begin);
    ir_push(ir, &all, over->end);
  }
  if (def->proceeds) ir_push(ir, &all, def->proceeds);
  ir_push(ir, &all, def->where);
  for (int d = 0; d < def->target->count; d++) ir_push(ir, &all, def->target->args[d]);
  vec_each (e, def->values) ir_push(ir, &all, *e);
  return all;
}

void define_unit(Program *program, Unit *unit) {
  unsigned has = 0;
  vec_each (stage, unit->func->stages) {
    Definition *def = &unit->definitions[(*stage)->index];
    *def = (Definition){*stage, unit};
    define(program, def);
    ExprList all = definition_exprs(program->ir, def);
    vec_each (e, all) has |= (*e)->has;
  }
  // Only now, so that a function's reads of itself are the same nodes in every stage.
  unit->may_fail = has & HAS_CHECK;
  unit->is_exact = true;
  rule_out_nans(program, unit);
}

// Its coordinates replace those of `f` from now on. It goes at `order` in the program.
static Unit *add_unit(Program *program, const Func *f, int order, unsigned unbounded) {
  Ir *ir = program->ir;
  Unit *unit = ir_new(ir, Unit);
  *unit = (Unit){f, .unbounded = unbounded};
  unit->definitions = ir_array(ir, Definition, f->stages.count);
  unit->values = ir_array(ir, Interval *, 2 * f->types.count);
  unit->holds_no_nan = ir_array(ir, bool, f->types.count);
  for (int d = 0; d < f->dimensions; d++) {
    Symbol *source = f->coordinates[d];
    Symbol *s = unit->coordinates[d] = symbol_new(ir, source->name, TYPE_INDEX, source->role);
    s->func = source->func;
    s->dimension = d;
    s->range = source->range;
    s->is_data = unbounded >> d & 1;
    ir_put(ir, &program->exact, source, expr_var(ir, s));
  }
  ir_push(ir, &program->units, unit);
  Unit **units = program->units.items;
  memmove((void *)(units + order + 1), (const void *)(units + order),
          sizeof(Unit *) * (size_t)(program->units.count - 1 - order));
  units[order] = unit;
  for (int i = order; i < program->units.count; i++) units[i]->order = i;
  ir_put(ir, &program->unit_of, f, unit);
  return unit;
}

const Unit *unbounded_copy(Program *program, Unit *unit, unsigned dimensions) {
  for (const Unit *copy = unit->next_copy; copy; copy = copy->next_copy)
    if (copy->unbounded == dimensions) return copy;
  // It shares the original's stages, which are already converted.
  Func *f = arena_copy(&program->ir->arena, unit->func, sizeof *f);
  Unit *copy = add_unit(program, f, unit->order + 1, dimensions);
  copy->next_copy = unit->next_copy;
  unit->next_copy = copy;
  define_unit(program, copy);
  return copy;
}

void make_indices_exact(Program *program) {
  Ir *ir = program->ir;
  const Pipeline *pipeline = program->pipeline;
  program->is_query = expr_var(ir, symbol_new(ir, "is_query", TYPE_BOOL, ROLE_VALUE));
  vec_each (f, pipeline->funcs) add_unit(program, *f, program->units.count, 0);
  for (int i = 0; i < pipeline->arguments.count; i++) {
    const Argument *argument = declared_argument(pipeline, i);
    if (argument->buffer) describe_argument(program, unit_of(program, argument->buffer));
  }
  trace_data(program);
  vec_each (f, pipeline->funcs) define_unit(program, unit_of(program, *f));
}

static bool has_computed_index(Ir *ir, const Pipeline *pipeline) {
  vec_each (f, pipeline->funcs) {
    vec_each (stage, (*f)->stages) {
      vec_each (over, (*stage)->over)
        if (over_varies(over)) return true;
      vec_each (use, (*stage)->uses) {
        for (int d = 0; d < use->call->count; d++)
          if (use->call->args[d]->has & HAS_CALL || has_wild_bounds(ir, *stage, use->call->args[d]))
            return true;
      }
    }
  }
  return false;
}

// The steps read these too, so they cannot be computed in the loops of `f`.
static void inline_first_values(Ir *ir, const Func *f, Map *seen, Map *found) {
  ir_put(ir, seen, f, f);
  vec_each (stage, f->stages) {
    vec_each (use, (*stage)->uses) {
      const Func *callee = use->call->func;
      if (!stays_inline(callee) || map_get(seen, callee)) continue;
      ir_put(ir, found, callee, callee);
      inline_first_values(ir, callee, seen, found);
    }
  }
}

Map find_unbounded(Ir *ir, const Pipeline *pipeline) {
  Map found = {0}, seen = {0};
  if (!has_computed_index(ir, pipeline)) return found;
  Program program = {ir, pipeline};
  make_indices_exact(&program);
  find_lookups_to_inline(&program, &found);
  find_conditional_checks(&program, &found);
  vec_each (f, pipeline->funcs) {
    const Unit *unit = unit_of(&program, *f);
    if (unit->next_copy) ir_put(ir, &found, *f, *f);
    if (map_get(&program.read_outside_box, *f)) inline_first_values(ir, *f, &seen, &found);
    vec_each (stage, (*f)->stages)
      if (unit->definitions[(*stage)->index].drops) ir_put(ir, &found, *stage, *stage);
  }
  return found;
}
