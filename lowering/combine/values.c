// Evaluates a fold's old values, terms and followers at a place.
//
// A place outside a box is not skipped by a branch, which would keep a thread's loads from being in
// flight together. Its loads are predicated instead, and what comes of them is ignored.
#include "lowering/combine/fold.h"
#include "lowering/nest/prelude.h"

static Expr coordinate(const Fold *f, Place place, int axis) {
  return make2(f->ir, OP_ADD, f->box.dims[axis].lo, place.at[axis]);
}

static Point guarded_point(Ir *ir, Expr guard) {
  Point point = point_new(ir);
  point.guard = point.is_live = guard;
  return point;
}

// Reads of the function itself go to `own`.
static Expr *evaluate(Code *code, const Fold *f, Point point, const Expr *exprs, int count,
                      const Layout *own) {
  Unit *unit = f->def->unit;
  const Layout *stored = unit->layout;
  Expr *values = arena_copy(&f->ir->arena, exprs, sizeof(Expr) * (size_t)count);
  Prelude p;
  prelude_start(&p, f->program, f->def->stage, code->level);
  unit->layout = own;
  prelude_evaluate(&p, &point, values, count);
  unit->layout = stored;
  vec_each (accumulator, p.accumulators) code_allocate(code, *accumulator, make_index(f->ir, 1));
  vec_each (s, p.block->children) code_add(code, *s);
  return values;
}

Array code_points(Code *code, const Fold *f, int length) {
  const Func *func = f->def->unit->func;
  return code_array(code, func->name, f->state, func->types.count, make_index(f->ir, length),
                    MEMORY_REGISTER);
}

Expr *old_value_at(Code *code, const Fold *f, Place place) {
  Ir *ir = f->ir;
  const Unit *unit = f->def->unit;
  const Definition *first = &unit->definitions[0];
  Point point = guarded_point(ir, place_is_in(f, place, f->old));
  for (int d = 0; d < unit->func->dimensions; d++)
    point_set(&point, unit->coordinates[d], coordinate(f, place, d));
  Expr *values = ir_array(ir, Expr, first->values.count);
  for (int i = 0; i < first->values.count; i++)
    values[i] = f->earlier ? call_of_element(ir, first->target, i) : first->values.items[i];
  return evaluate(code, f, point, values, first->values.count, f->earlier);
}

static Point update_point(const Fold *f, Place place) {
  Ir *ir = f->ir;
  const Definition *def = f->def;
  int dimensions = def->unit->func->dimensions;
  Point point = guarded_point(ir, place_is_in(f, place, f->updated));
  for (int d = 0; d < dimensions; d++) {
    Expr x = coordinate(f, place, d);
    if (stage_is_pure(def->stage, d)) {
      point_set(&point, def->unit->coordinates[d], x);
      continue;
    }
    // The index is offset + var or offset - var.
    Symbol *var = def->over.items[over_along(def->stage, d)].var;
    Expr offset = substitute_var(ir, def->target->args[d], var, make_index(ir, 0));
    Expr sign =
        make2(ir, OP_SUB, substitute_var(ir, def->target->args[d], var, make_index(ir, 1)), offset);
    point_set(&point, var, make2(ir, OP_MUL, make2(ir, OP_SUB, x, offset), sign));
  }
  for (int axis = dimensions; axis < f->tiling->axes; axis++) {
    bool is_reversed = def->stage->over.items[axis - dimensions].reverse && !f->combiner->commutes;
    point_set(&point, def->over.items[axis - dimensions].var,
              is_reversed ? make2(ir, OP_SUB, f->box.dims[axis].hi, place.at[axis])
                          : coordinate(f, place, axis));
  }
  return point;
}

Expr *terms_at(Code *code, const Fold *f, Place place, Array held, Expr index, const bool *wanted) {
  Expr *terms = ir_array(f->ir, Expr, f->summary_size);
  for (int i = 0; i < f->summary_size; i++)
    if (!wanted || wanted[i]) terms[i] = f->terms[i];
  return evaluate(code, f, update_point(f, place), terms, f->summary_size,
                  &(Layout){held.buffers, .offset = index});
}

static bool is_steady(const Fold *f, Expr term) {
  const Definition *def = f->def;
  int dimension = f->combiner->dimension;
  for (int i = 0; i < def->over.count; i++)
    if ((dimension < 0 || i == over_along(def->stage, dimension)) &&
        expr_uses(f->ir, term, def->over.items[i].var))
      return false;
  // The variable of a single step has become a constant.
  ExprList nodes = expr_nodes(f->ir, term, HAS_CALL);
  vec_each (node, nodes)
    if ((*node)->op == OP_CALL && (*node)->func == def->unit->func) return false;
  return term->has & HAS_CALL && !(term->has & HAS_CHECK);
}

Expr *steady_terms(Code *code, const Fold *f, Place line, Expr has_steps) {
  Expr *terms = ir_array(f->ir, Expr, f->summary_size);
  for (int i = 0; i < f->summary_size; i++)
    if (is_steady(f, f->terms[i])) terms[i] = f->terms[i];
  // At a step that is both updated and visited, if any is.
  int along = f->tiling->along;
  Expr first = make2(f->ir, OP_SUB, f->updated.dims[along].lo, f->box.dims[along].lo);
  line.at[along] = make_by(f->ir, OP_MAX, first, 0);
  Point point = update_point(f, line);
  point.guard = point.is_live = make2(f->ir, OP_AND, point.guard, has_steps);
  terms = evaluate(code, f, point, terms, f->summary_size, &(Layout){0});
  for (int i = 0; i < f->summary_size; i++)
    if (terms[i]) terms[i] = code_let(code, "steady", without_likely(f->ir, terms[i]));
  return terms;
}

Expr *summary_at(Code *code, const Fold *f, Place place, Array held, Expr index,
                 const Expr *steady) {
  bool *wanted = ir_array(f->ir, bool, f->summary_size);
  for (int i = 0; i < f->summary_size; i++) wanted[i] = !steady || !steady[i];
  Expr *terms = terms_at(code, f, place, held, index, wanted);
  for (int i = 0; i < f->summary_size; i++)
    if (!wanted[i]) terms[i] = steady[i];
  return select_all(f->ir, place_is_in(f, place, f->updated), terms,
                    cast_all(f->ir, f->combiner->identity.items, f->terms, f->summary_size),
                    f->summary_size);
}

bool term_is_cheap(const Fold *f, int term) {
  enum { MOST_NODES = 4 };
  ExprList nodes = {0};
  Expr e = f->terms[term];
  expr_collect(f->ir, e, HAS_CALL, &(Map){0}, &nodes);
  vec_each (node, nodes)
    if ((*node)->op == OP_EXTERN || ((*node)->op == OP_CALL && (*node)->func != f->def->unit->func))
      return false;
  return !(e->has & HAS_CHECK) && nodes.count <= MOST_NODES &&
         (nodes.count || !(e->has & HAS_COORDINATE));
}

Expr first_state_position(const Fold *f, int slot) {
  Ir *ir = f->ir;
  const Combiner *c = f->combiner;
  Interval steps = f->updated.dims[c->dimension];
  Expr start = make2(ir, OP_SUB, c->downwards ? steps.hi : steps.lo, f->box.dims[c->dimension].lo);
  // If the steps start outside the box, none of them is taken.
  start = make3(ir, OP_CLAMP, start, make_index(ir, -1), fold_extent(f, c->dimension));
  return make_by(ir, c->downwards ? OP_ADD : OP_SUB, start, c->slots.items[slot].lag);
}

Expr *first_state(Code *code, const Fold *f, Place line) {
  Ir *ir = f->ir;
  const Combiner *c = f->combiner;
  Expr *state = ir_array(ir, Expr, f->state_size);
  for (int i = 0; i < f->state_size; i++) {
    if (c->dimension >= 0) line.at[c->dimension] = first_state_position(f, i);
    state[i] = code_let(code, "first",
                        without_likely(ir, old_value_at(code, f, line)[c->slots.items[i].element]));
  }
  return cast_all(ir, state, f->wide_state, f->state_size);
}

Array first_states(Code *code, const Fold *f, Place line, int lines) {
  Array states = code_array(code, "state", f->wide_state, f->state_size, make_index(f->ir, lines),
                            MEMORY_REGISTER);
  for (int x = 0; x < lines; x++)
    array_set(code, states, x, first_state(code, f, place_across(f, line, make_index(f->ir, x))));
  return states;
}

Expr *apply_step(Code *code, const Fold *f, Expr is_updated, const Expr *terms, const Expr *state,
                 Array held, Expr index) {
  Ir *ir = f->ir;
  Expr *next = code_let_all(code, "next", combiner_apply(ir, f->combiner, terms, state, false),
                            f->state_size);
  Expr *after = code_let_all(code, "state", select_all(ir, is_updated, next, state, f->state_size),
                             f->state_size);
  if (held.count)
    array_write(code, held, index,
                select_all(ir, is_updated, cast_all(ir, next, f->state, held.count),
                           array_read(ir, held, index), held.count));
  return after;
}

// A widened factor would be rounded again, the same way at every step.
const Expr *stepping_state(const Fold *f) {
  for (int i = 0; i < f->summary_size; i++)
    if (!type_equal(f->terms[i]->type, f->combiner->terms.items[i]->type)) return f->wide_state;
  return f->state;
}

Array take_step(Code *code, const Fold *f, Place place, Array states, Expr index) {
  Ir *ir = f->ir;
  Expr zero = make_index(ir, 0);
  Array held = {0};
  if (f->combiner->dimension >= 0) {
    held = code_points(code, f, 1);
    array_write(code, held, zero, old_value_at(code, f, place));
  }
  Expr *terms = terms_at(code, f, place, held, zero, NULL);
  Expr *state = cast_all(ir, array_read(ir, states, index), stepping_state(f), f->state_size);
  array_write(code, states, index,
              apply_step(code, f, place_is_in(f, place, f->updated), terms, state, held, zero));
  return held;
}

static Stmt *store_follower(const Fold *f, const Follower *follower, Place place, int level) {
  Ir *ir = f->ir;
  const Following *following = &follower->following;
  const Unit *unit = follower->def->unit;
  int dimensions = f->def->unit->func->dimensions;
  Box box = box_new(ir, follower->box.used, dimensions);
  Point point = point_new(ir);
  for (int d = 0; d < dimensions; d++) {
    box.dims[d] = follower->box.dims[following->dimensions[d]];
    point_set(&point, unit->coordinates[following->dimensions[d]], coordinate(f, place, d));
  }
  Expr is_inside = place_is_in(f, place, box);
  if (following->extra >= 0) {
    Interval x = follower->box.dims[following->extra];
    Expr at = place.at[f->tiling->along];
    point_set(&point, unit->coordinates[following->extra], make2(ir, OP_ADD, f->extra.lo, at));
    Expr tests[] = {make2(ir, OP_LE, make2(ir, OP_SUB, x.lo, f->extra.lo), at),
                    make2(ir, OP_LE, at, make2(ir, OP_SUB, x.hi, f->extra.lo))};
    for (int i = 0; i < COUNT_OF(tests); i++)
      is_inside = make2(ir, OP_AND, is_inside, make1(ir, OP_LIKELY, tests[i]));
  }
  return stmt_if(ir, is_inside, provide(f->program, follower->def, &point, level, NOT_ATOMIC),
                 NULL);
}

void store_followers(Code *code, const Fold *f, const Place *places, const Expr *indices, int count,
                     Array held, bool with_extra) {
  Unit *unit = f->def->unit;
  const Layout *stored = unit->layout;
  vec_each (follower, f->followers) {
    for (int i = 0; i < count && (follower->following.extra >= 0) == with_extra; i++) {
      unit->layout = &(Layout){held.buffers, .offset = indices[i]};
      code_add(code, store_follower(f, follower, places[i], code->level));
    }
  }
  unit->layout = stored;
}

void take_and_store_steps(Code *code, const Fold *f, Place place, Array states, int lines) {
  Expr zero = make_index(f->ir, 0);
  for (int x = 0; x < lines; x++) {
    Place own = place_across(f, place, make_index(f->ir, x));
    store_followers(code, f, &own, &zero, 1, take_step(code, f, own, states, make_index(f->ir, x)),
                    false);
  }
}

Code code_phase(Code *code, const Fold *f) { return code_stage_phase(code, f->def->stage); }
