// Updates whose gradient goes to each step's term directly, with no need to run the steps
// backwards:
//
//   f(i) += e(r)                            every term gets the gradient of its point
//   f(i) = max(f(i), e(r)),  f(i) = e(r)    only the term that stayed does, and a recorder finds it
#include "compiler/transform/adjoint.h"

#include "ir/schedule/factors.h"

// A longer product keeps its history, as finding each factor's others takes the square of this.
enum { SHORT_PRODUCT = 16 };

// For one element.
typedef struct Channel {
  Expr term;       // In the update's variables. Null if there is none.
  ExprList counts; // The conditions under which a step's term is part of the result.
  Expr stays;      // At a point: that the value before the update is. Null for always.
  Expr replaces;   // Set for a choice: that a step takes its term.
} Channel;

typedef struct Flow {
  bool exists;
  Channel channels[MAX_ELEMENTS];
} Flow;

// ---- Forms

static Expr uncast(Expr e) {
  while (e->op == OP_CAST && type_is_float(e->type) && type_is_float(e->args[0]->type))
    e = e->args[0];
  return e;
}

typedef struct Splitter {
  Ir *ir;
  Expr old;
  const Func *unread;
  Map failed;
} Splitter;

static bool is_free(const Splitter *s, Expr e) {
  return !s->unread || !reads_func(s->ir, e, s->unread);
}

static Expr as_term(const Splitter *s, Expr e) {
  Type type = adjoint_type(s->old->type);
  return e ? cast_to(s->ir, type, e) : expr_int(s->ir, type, 0);
}

static bool adds(Splitter *s, Expr e, Expr *term) {
  Ir *ir = s->ir;
  e = uncast(e);
  *term = NULL;
  if (e == s->old) return true;
  if (!(e->has & HAS_CALL) || map_get(&s->failed, e)) return false;
  for (int i = 0; i < (e->op == OP_ADD ? 2 : e->op == OP_SUB); i++) {
    if (!adds(s, e->args[i], term) || !is_free(s, e->args[!i])) continue;
    Expr other = as_term(s, e->args[!i]);
    *term = plus(ir, *term, e->op == OP_SUB ? negated(ir, other) : other);
    return true;
  }
  if (e->op == OP_FMA && adds(s, e->args[2], term) && is_free(s, e->args[0]) &&
      is_free(s, e->args[1])) {
    *term = plus(ir, *term, as_term(s, times(ir, e->args[0], e->args[1])));
    return true;
  }
  Expr otherwise;
  if (e->op == OP_SELECT && is_free(s, e->args[0]) && adds(s, e->args[2], &otherwise) &&
      adds(s, e->args[1], term)) {
    *term = either(ir, e->args[0], as_term(s, *term), as_term(s, otherwise));
    return true;
  }
  ir_put(ir, &s->failed, e, e);
  return false;
}

bool split_sum(Differentiator *g, Expr e, Expr old, const Func *unread, Expr *term) {
  return adds(&(Splitter){g->ir, old, unread}, e, term);
}

// The parts of a conjunction that do not read the function.
static Expr free_part(const Splitter *s, Expr condition) {
  if (is_free(s, condition)) return condition;
  if (condition->op != OP_AND) return NULL;
  return both(s->ir, free_part(s, condition->args[0]), free_part(s, condition->args[1]));
}

static bool chooses(const Splitter *s, Expr e, Expr *replaces, Expr *term) {
  Ir *ir = s->ir;
  e = uncast(e);
  *replaces = expr_bool(ir, e != s->old);
  *term = e == s->old ? NULL : as_term(s, e);
  if (e == s->old || is_free(s, e)) return true;
  for (int i = 0; i < 2 && (e->op == OP_MIN || e->op == OP_MAX); i++) {
    Expr old = e->args[i], other = e->args[!i];
    if (uncast(old) != s->old || !is_free(s, other)) continue;
    *replaces = expr_op2(ir, OP_OR, expr_op1(ir, OP_IS_NAN, old),
                         e->op == OP_MIN ? expr_op2(ir, OP_LT, other, old)
                                         : expr_op2(ir, OP_LT, old, other));
    *term = as_term(s, other);
    return true;
  }
  Expr else_replaces, else_term;
  if (e->op != OP_SELECT || !chooses(s, e->args[1], replaces, term) ||
      !chooses(s, e->args[2], &else_replaces, &else_term))
    return false;
  Expr test = e->args[0];
  *replaces = either(ir, test, *replaces, else_replaces);
  if (is_free(s, test))
    *term = either(ir, test, as_term(s, *term), as_term(s, else_term));
  else if (*term && else_term)
    return false;
  else
    *term = *term ? only_if(ir, free_part(s, test), *term) : else_term;
  return true;
}

// ---- Which steps count

// So that a forward pipeline can keep it.
static void give_box(Differentiator *g, const Func *made, const Func *model) {
  Facts *facts = facts_of(g, made), *known = facts_of(g, model);
  *facts = (Facts){.has_box = known->has_box && !known->is_unbounded, .is_dense = known->is_dense};
  for (int d = 0; d < made->dimensions; d++)
    for (int k = 0; k < model->dimensions; k++)
      if (made->coordinates[d] == model->coordinates[k]) facts->box[d] = known->box[k];
}

Expr is_reached(Differentiator *g, const Stage *stage) {
  Ir *ir = g->ir;
  const Func *f = stage->func;
  SymbolList pure = {0};
  for (int d = 0; d < f->dimensions; d++)
    if (stage_is_pure(stage, d)) ir_push(ir, &pure, f->coordinates[d]);
  Func *last = func_over(ir, g->pipeline, ir_format(ir, "%s.last_step", f->name), pure, stage->pos);
  ExprList none = {0}, step = {0};
  vec_each (over, stage->over) {
    ir_push(ir, &none, integer(ir, 0));
    ir_push(ir, &step, expr_var(ir, over->var));
  }
  ir_push(ir, &none, expr_bool(ir, false));
  ir_push(ir, &step, expr_bool(ir, true));
  add_stage(ir, last, none.items, none.count);
  Stage *update = add_stage(ir, last, step.items, step.count);
  update->over = stage->over;
  update->proceeds = stage->proceeds;
  Expr reached = NULL;
  for (int i = 0; i < stage->over.count; i++) {
    bool reverse = stage->over.items[i].reverse;
    Expr own = step.items[i], end = own_call(ir, last, i);
    Expr comes_first =
        expr_op2(ir, reached ? OP_LT : OP_LE, reverse ? end : own, reverse ? own : end);
    reached =
        reached ? either(ir, expr_op2(ir, OP_EQ, own, end), reached, comes_first) : comes_first;
  }
  return both(ir, own_call(ir, last, stage->over.count), reached);
}

// Whether the elements from `first` on name the current step.
static Expr is_at_step(Ir *ir, const Stage *update, Func *positions, int first, const Expr *point) {
  Expr all = NULL;
  vec_each (over, update->over)
    all = both(
        ir, all,
        expr_op2(ir, OP_EQ, expr_call(ir, positions, first++, point), expr_var(ir, over->var)));
  return all;
}

// For a minimum or a maximum at each point, which can be found in parallel.
static void find_extreme(Differentiator *g, Func *f, Channel *c, Op op) {
  Ir *ir = g->ir;
  const Stage *update = f->stages.items[1];
  Reduction r = {op, true, .term = c->term, .loops = *update};
  Expr best = call_reduction(ir, g->pipeline, ir_format(ir, "%s.winner", f->name), &r);
  give_box(g, best->func, f);
  ir_push(ir, &c->counts, is_at_step(ir, update, best->func, 0, best->args));
  if (f->kind == FUNC_REDUCTION) return;
  Expr old = cast_to(ir, c->term->type, f->stages.items[0]->values.items[0]);
  Expr value = expr_call(ir, best->func, update->over.count, best->args);
  c->stays = op == OP_MIN ? expr_op2(ir, OP_LE, old, value) : expr_op2(ir, OP_LE, value, old);
  ir_push(ir, &c->counts, opposite(ir, c->stays));
}

// A copy of the function that also notes the last step to replace each chosen element.
static void record_choices(Differentiator *g, Func *f, Flow *flow) {
  Ir *ir = g->ir;
  Stage update = *f->stages.items[1];
  Func *recorder = sibling_of(g, f, ".recorder");
  give_box(g, recorder, f);
  ExprList first = {0};
  vec_each (value, f->stages.items[0]->values) ir_push(ir, &first, *value);
  for (int i = 0; i < f->types.count; i++)
    for (int k = 0; flow->channels[i].replaces && k <= update.over.count; k++)
      ir_push(ir, &first, k < update.over.count ? integer(ir, 0) : expr_bool(ir, false));
  if (first.count > MAX_ELEMENTS)
    ir_limit(ir, update.pos, "the gradient of this update needs a tuple of more than %d elements",
             MAX_ELEMENTS);
  add_stage(ir, recorder, first.items, first.count);
  // Outside the box the gradient is zero, so any answer will do.
  Expr point[MAX_DIMENSIONS];
  for (int d = 0; d < f->dimensions; d++) {
    Ends box = facts_of(g, f)->box[d];
    point[d] = stage_is_pure(&update, d)
                   ? update.left[d]
                   : expr_op3(ir, OP_CLAMP, cast_to(ir, TYPE_I32, update.left[d]), box.begin,
                              index_sum(g, box.end, -1, integer(ir, 1)));
  }
  update.values.capacity = 0;
  for (Channel *c = flow->channels; c < flow->channels + f->types.count; c++) {
    if (!c->replaces) continue;
    int position = update.values.count, found = position + update.over.count;
    for (int k = position; k <= found; k++)
      ir_push(ir, &update.values,
              either(ir, c->replaces,
                     k < found ? expr_var(ir, update.over.items[k - position].var)
                               : expr_bool(ir, true),
                     expr_call(ir, recorder, k, update.left)));
    ir_push(ir, &c->counts,
            both(ir, expr_call(ir, recorder, found, point),
                 is_at_step(ir, &update, recorder, position, point)));
    c->stays = opposite(ir, own_call(ir, recorder, found));
  }
  append_stage(ir, recorder, update_reading(g, &update, recorder));
}

// ---- Flows

static void add_condition(Ir *ir, Channel *c, Expr condition) {
  if (condition) ir_push(ir, &c->counts, condition);
}

// The product of the other steps' factors.
static Expr other_factors(Differentiator *g, const Func *f, Reduction r) {
  Ir *ir = g->ir;
  Map renamed = {0};
  Expr is_same = NULL;
  vec_each (over, r.loops.over) {
    Expr other = expr_var(ir, symbol_new(ir, over->var->name, TYPE_I32, ROLE_REDUCTION));
    bind_variable(ir, &renamed, over->var, other);
    is_same = both(ir, is_same, expr_op2(ir, OP_EQ, other, expr_var(ir, over->var)));
  }
  r.loops = stage_with_values(ir, &r.loops, &renamed);
  vec_each (over, r.loops.over)
    over->var = ((Expr)map_get(&renamed, expr_var(ir, over->var)))->symbol;
  r.term = either(ir, is_same, expr_int(ir, r.term->type, 1), r.loops.values.items[0]);
  Expr others = call_reduction(ir, g->pipeline, ir_format(ir, "%s.others", f->name), &r);
  others->func->reads_owner = f->reads_owner;
  return others;
}

static bool is_short(Loops loops) {
  int64_t steps = 1;
  vec_each (over, loops) {
    if (!expr_is_const(over->begin) || !expr_is_const(over->end)) return false;
    steps *= over->end->integer - over->begin->integer;
    if (steps > SHORT_PRODUCT || steps < 0) return false;
  }
  return true;
}

static bool must_pass_through(Differentiator *g, const Func *f) {
  return !facts_of(g, f)->has_box || facts_of(g, f)->is_unbounded;
}

static bool find_reduction_flow(Differentiator *g, Func *f, Flow *flow) {
  Ir *ir = g->ir;
  const Stage *update = f->stages.items[1];
  Reduction r = read_reduction(ir, f, update->left);
  Channel *c = &flow->channels[r.has_positions ? update->over.count : 0];
  if (r.op == OP_MUL && !is_short(update->over) && !must_pass_through(g, f)) return false;
  c->term = r.op == OP_MUL ? times(ir, r.term, other_factors(g, f, r)) : r.term;
  if (update->proceeds) add_condition(ir, c, is_reached(g, update));
  add_condition(ir, c, update->proceeds);
  add_condition(ir, c, r.loops.where);
  if (r.has_positions)
    add_condition(ir, c, is_at_step(ir, update, f, 0, update->left));
  else if (r.op == OP_MIN || r.op == OP_MAX)
    find_extreme(g, f, c, r.op);
  return true;
}

static bool find_update_flow(Differentiator *g, Func *f, Flow *flow) {
  Ir *ir = g->ir;
  const Stage *update = f->stages.items[1];
  for (int d = 0; d < f->dimensions; d++)
    if (reads_func(ir, update->left[d], f)) return false;
  bool is_steered = reads_func(ir, update->where, f) || reads_func(ir, update->proceeds, f);
  bool has_choice = false, has_sum = false;
  for (int i = 0; i < f->types.count; i++) {
    Channel *c = &flow->channels[i];
    Splitter s = {ir, expr_call(ir, f, i, update->left), f};
    if (!(facts_of(g, f)->varied >> i & 1)) continue;
    if (adds(&s, update->values.items[i], &c->term) && (!c->term || !is_steered))
      has_sum = true;
    else if (chooses(&s, update->values.items[i], &c->replaces, &c->term))
      has_choice = true;
    else
      return false;
  }
  Expr value = uncast(update->values.items[0]);
  bool is_extreme = has_choice && f->types.count == 1 && func_is_pointwise(f) && !is_steered &&
                    (value->op == OP_MIN || value->op == OP_MAX) && reads_func(ir, value, f);
  // Steps that each write their own point need no recorder.
  Writes writes = describe_writes(g, update);
  if (has_choice && writes.is_regular && !writes.free_count && !stage_varying_loops(update))
    return false;
  bool ends_early = update->proceeds && !reads_func(ir, update->proceeds, f);
  Expr reached = ends_early && (has_sum || is_extreme) ? is_reached(g, update) : NULL;
  Splitter s = {ir, .unread = f};
  for (Channel *c = flow->channels; c < flow->channels + f->types.count; c++) {
    add_condition(ir, c, reached);
    add_condition(ir, c, update->proceeds ? free_part(&s, update->proceeds) : NULL);
    add_condition(ir, c, update->where ? free_part(&s, update->where) : NULL);
  }
  if (is_extreme)
    find_extreme(g, f, flow->channels, value->op);
  else if (has_choice)
    record_choices(g, f, flow);
  return true;
}

bool has_flow(Differentiator *g, Func *f) {
  Facts *facts = facts_of(g, f);
  if (f->stages.count == 1) return true;
  if (!facts->flow) {
    facts->flow = ir_new(g->ir, Flow);
    facts->flow->exists =
        (f->kind == FUNC_REDUCTION ? find_reduction_flow : find_update_flow)(g, f, facts->flow);
  }
  return facts->flow->exists;
}

// ---- Pulling back

static void pull_definition(Differentiator *g, Func *f, Func *const *adjoints) {
  const Stage *definition = f->stages.items[0];
  const Flow *flow = facts_of(g, f)->flow;
  Points points = stage_points_in(g, definition, facts_of(g, f)->box);
  Expr seeds[MAX_ELEMENTS] = {0};
  for (int i = 0; i < f->types.count; i++) {
    if (!adjoints[i]) continue;
    Expr value = definition->values.items[i],
         seed = thin_call(g->ir, adjoints[i], definition->left);
    Points own = points_where(g->ir, points, flow ? flow->channels[i].stays : NULL);
    if (!points.is_dense && is_singular(g, value)) own.gradient = seed;
    if (own.conditions.count || own.gradient)
      pull_back(g, own, &value, &seed, 1);
    else
      seeds[i] = seed;
  }
  pull_back(g, points, definition->values.items, seeds, f->types.count);
}

// Tensor cores need the gradient of a product of 16-bit floats to have their type too.
static Func *rounded_for(Differentiator *g, const Factors *factors, Func *adjoint) {
  Type type = factors->values[0]->type;
  if (type.bits != 16 || !type_equal(type, factors->values[1]->type) || factors->nested)
    return adjoint;
  Func *rounded = func_shaped_like(
      g->ir, g->pipeline, ir_format(g->ir, "%s.%s", adjoint->name, type_name(type)), adjoint);
  Expr point[MAX_DIMENSIONS];
  for (int d = 0; d < rounded->dimensions; d++) point[d] = expr_var(g->ir, rounded->coordinates[d]);
  Expr value = cast_to(g->ir, type, thin_call(g->ir, adjoint, point));
  add_stage(g->ir, rounded, &value, 1);
  return rounded;
}

static void pull_update(Differentiator *g, Func *f, int element, Func *adjoint) {
  Ir *ir = g->ir;
  const Stage *update = f->stages.items[1];
  const Facts *facts = facts_of(g, f);
  const Channel *c = &facts->flow->channels[element];
  if (!c->term) return;
  Points points = stage_points_in(g, update, facts->box);
  Factors factors;
  bool is_product = product_factors(&(Expansion){ir, &(Map){0}}, update, &factors);
  if (is_product) adjoint = rounded_for(g, &factors, adjoint);
  Ends written[MAX_DIMENSIONS] = {0};
  for (int d = 0; d < f->dimensions; d++) {
    if (!guard_inside(g, update->left[d], facts->box[d], points.loops)) continue;
    written[d] = facts->box[d];
    points.is_dense = false;
  }
  Expr seed = cast_to(ir, c->term->type, padded_call(g, adjoint, written, update->left));
  // A test would keep a product from being a contraction.
  if (!points.is_dense && (!is_product || may_fail(g, c->term))) points.gradient = seed;
  vec_each (condition, c->counts) points = points_where(ir, points, *condition);
  pull_back(g, points, &c->term, &seed, 1);
}

void pull_through_flow(Differentiator *g, Func *f, Func *const *adjoints) {
  for (int i = 0; i < f->types.count && f->stages.count > 1; i++)
    if (adjoints[i]) pull_update(g, f, i, adjoints[i]);
  pull_definition(g, f, adjoints);
}

// ---- Sites

// As if the function were inlined at the site.
static void pass_through(Differentiator *g, const Site *site) {
  Ir *ir = g->ir;
  Func *f = site->read->func;
  if (!func_is_pointwise(f) || !has_flow(g, f) || f->kind == FUNC_FINAL)
    ir_error(
        ir, vec_last(f->stages)->pos,
        "the gradient of '%s' needs storage, but nothing bounds the points that are read; read "
        "it through a boundary condition with ranges",
        f->name);
  Map at = coordinates_at(ir, f, site->read->args);
  const Channel *c =
      f->stages.count > 1 ? &facts_of(g, f)->flow->channels[site->read->element] : &(Channel){0};
  Expr first = value_before(g, f, site->read->element, site->read->args);
  pull_back(g, points_where(ir, site->points, with_values(ir, c->stays, &at)), &first,
            &site->weight, 1);
  if (!c->term) return;
  Points points = site->points;
  points.loops = (Loops){0};
  // Its loops go inside the site's conditions, which may guard what their ranges read.
  Expr reached = all_hold(ir, site->points.conditions);
  vec_each (over, f->stages.items[1]->over) {
    Expr ends[] = {with_values(ir, over->begin, &at), with_values(ir, over->end, &at)};
    bool reads = (ends[0]->has | ends[1]->has) & HAS_CALL;
    ir_push(ir, &points.loops,
            {over->var, reads ? only_if(ir, reached, ends[0]) : ends[0],
             reads ? only_if(ir, reached, ends[1]) : ends[1]});
  }
  vec_each (over, site->points.loops) ir_push(ir, &points.loops, *over);
  vec_each (condition, c->counts)
    points = points_where(ir, points, with_values(ir, *condition, &at));
  Expr term = with_values(ir, c->term, &at), seed = cast_to(ir, term->type, site->weight);
  pull_back(g, points, &term, &seed, 1);
}

static bool is_bare_index(Ir *ir, Expr call, Symbol *variable) {
  for (int d = 0; d < call->count; d++)
    if (call->args[d] == expr_var(ir, variable)) return true;
  return false;
}

// An adjoint that data scatters to takes storage and a pass, which a thin function does not repay.
// Nor does one that has more points than the site has iterations.
static bool had_better_pass(Differentiator *g, const Site *site) {
  Ir *ir = g->ir;
  const Func *f = site->read->func;
  if (f->stages.count > 1 || f->repeat) return false;
  Expr value = f->stages.items[0]->values.items[site->read->element];
  if (f->is_boundary && value->op == OP_CALL) return true;
  bool is_from_data = false, is_larger = true;
  for (int d = 0; d < f->dimensions; d++)
    is_from_data |= site->read->args[d]->has & (HAS_CALL | HAS_FLOAT);
  if (!is_from_data) return false;
  vec_each (loop, site->points.loops) is_larger &= is_bare_index(ir, site->read, loop->var);
  ExprList nodes = expr_nodes(ir, value, HAS_CALL);
  int reads = 0;
  vec_each (node, nodes) reads += (*node)->op == OP_CALL && is_varied(g, *node);
  return reads <= 1 || is_larger;
}

void add_site(Differentiator *g, Site site) {
  Ir *ir = g->ir;
  Func *f = site.read->op == OP_CALL ? site.read->func : NULL;
  if (f && f == g->recurring) {
    if (g->cycles) ir_push(ir, g->cycles, simplified_site(g, site));
    return;
  }
  if (g->cycles && !(f && f->reads_owner)) return;
  if (f && f->kind != FUNC_INPUT && (must_pass_through(g, f) || had_better_pass(g, &site))) {
    pass_through(g, &site);
    return;
  }
  Expr key = f ? own_call(ir, f, site.read->element) : site.read;
  Sites *sites = map_get(&g->ledger->sites, key);
  if (!sites) {
    ir_put(ir, &g->ledger->sites, key, sites = ir_new(ir, Sites));
    ir_push(ir, &g->ledger->reads, key);
  }
  ir_push(ir, sites, simplified_site(g, site));
}
