// The gradient of a `repeat` is another, which takes the steps from the last to the first:
//
//   repeat t in 0..n {
//     next u(x) = step(u)
//     next tape(x, s) = select(s == t, u(x), tape(x, s))
//   }
//   repeat back in 0..n {
//     next d_u(x) = the adjoint of step(tape(·, n - 1 - back))
//     next d_w(x) = d_w(x) + what that step adds to the adjoint of w
//   }
#include "compiler/transform/adjoint.h"

// ---- Carried functions

// Gives the role of `part` to a new function, and makes `part` choose between that and the first
// values. Its readers then need no special case.
static Func *narrow_part(Differentiator *g, Func *part, const Carried *carried, Func *initial,
                         const char *name) {
  Ir *ir = g->ir;
  Func *narrow = sibling_of(g, part, "");
  *narrow = *part;
  part->name = name;
  Facts *facts = facts_of(g, narrow), *whole = facts_of(g, part);
  Expr is_carried = NULL, values[MAX_ELEMENTS];
  Loops loops = {0};
  for (int d = 0; d < part->dimensions && carried->next; d++) {
    facts->box[d] =
        (Ends){simplified_index(g, carried->begin[d]), simplified_index(g, carried->end[d])};
    bool is_known = whole->has_box && !whole->is_unbounded;
    ir_push(ir, &loops,
            {part->coordinates[d], is_known ? whole->box[d].begin : NULL, whole->box[d].end});
    is_carried = both(ir, is_carried,
                      guard_inside(g, expr_var(ir, part->coordinates[d]), facts->box[d], loops));
  }
  facts->has_box = true;
  facts->is_unbounded = false;
  for (int i = 0; i < part->types.count; i++) {
    Expr first = expr_call(ir, initial, i, own_call(ir, part, i)->args);
    values[i] = carried->next ? either(ir, is_carried, own_call(ir, narrow, i), first) : first;
  }
  part->repeat = NULL;
  redefine(ir, part, values, narrow->types.count);
  return narrow;
}

void narrow_carried(Differentiator *g) {
  Ir *ir = g->ir;
  FuncList order = {0};
  vec_each (entry, g->funcs) {
    Func *f = *entry;
    Carried *carried = f->kind == FUNC_PREVIOUS || f->kind == FUNC_FINAL ? carried_by(f) : NULL;
    if (carried && f->kind == FUNC_PREVIOUS) {
      f->written_in = f->repeat;
      carried->previous = narrow_part(g, f, carried, first_values(f), f->name);
      define_as_copy(ir, carried->previous, first_values(carried->previous));
      ir_push(ir, &order, carried->previous);
    } else if (carried) {
      Func *initial = first_values(carried->previous);
      carried->final = narrow_part(g, f, carried, initial, ir_format(ir, "%s.after", f->name));
      define_as_copy(ir, carried->final, carried->previous);
      ir_push(ir, &order, carried->final);
    }
    ir_push(ir, &order, f);
  }
  g->funcs = order;
}

// Adds a function to what the `repeat` carries, and gives it a `next` with no value yet.
static Carried *add_carried(Differentiator *g, Repeat *repeat, const char *name, Func *initial,
                            const Ends *box) {
  Ir *ir = g->ir;
  Carried carried = {0};
  Func **parts[] = {&carried.previous, &carried.next, &carried.final};
  const FuncKind kinds[] = {FUNC_PREVIOUS, FUNC_NEXT, FUNC_FINAL};
  for (int i = 0; i < COUNT_OF(parts); i++) {
    Func *part = *parts[i] = func_shaped_like(ir, g->pipeline, name, initial);
    part->kind = kinds[i];
    part->repeat = repeat;
    part->types = initial->types;
  }
  define_as_copy(ir, carried.previous, initial);
  define_as_copy(ir, carried.final, carried.previous);
  for (int d = 0; d < initial->dimensions; d++) {
    carried.begin[d] = box[d].begin;
    carried.end[d] = box[d].end;
  }
  ir_push(ir, &repeat->carried, carried);
  return arena_copy(&ir->arena, &carried, sizeof carried);
}

static Func *zeros(Differentiator *g, const Func *model, const Type *types, int count) {
  Func *f = func_shaped_like(g->ir, g->pipeline, "zeros", model);
  Expr values[MAX_ELEMENTS];
  for (int i = 0; i < count; i++) values[i] = expr_int(g->ir, types[i], 0);
  add_stage(g->ir, f, values, count);
  return f;
}

static Expr at_next(Ir *ir, const Carried *carried, Func *f, int element) {
  return expr_call(ir, f, element, own_call(ir, carried->next, 0)->args);
}

// Records the values at the start of each step. Returns the function that has them all.
static Func *add_tape(Differentiator *g, Repeat *repeat, Func *state) {
  Ir *ir = g->ir;
  int last = state->dimensions;
  Ends box[MAX_DIMENSIONS + 1];
  SymbolList coordinates = {0};
  for (int d = 0; d < last; d++) {
    ir_push(ir, &coordinates, state->coordinates[d]);
    box[d] = facts_of(g, state)->box[d];
  }
  ir_push(ir, &coordinates, symbol_new(ir, "step", TYPE_I32, ROLE_COORDINATE));
  box[last] = facts_of(g, repeat->counter)->box[0];
  if (!box[last].begin)
    ir_error(ir, repeat->pos,
             "the gradient keeps each step of this 'repeat', but nothing bounds their number");
  Func *model = func_over(ir, g->pipeline, state->name, coordinates, state->pos);
  Carried *tape = add_carried(g, repeat, ir_format(ir, "%s.tape", carried_by(state)->final->name),
                              zeros(g, model, state->types.items, state->types.count), box);
  Expr values[MAX_ELEMENTS],
      is_now = expr_op2(ir, OP_EQ, expr_var(ir, tape->next->coordinates[last]),
                        own_call(ir, repeat->counter, 0));
  for (int i = 0; i < state->types.count; i++)
    values[i] =
        either(ir, is_now, at_next(ir, tape, state, i), at_next(ir, tape, tape->previous, i));
  add_stage(ir, tape->next, values, state->types.count);
  return tape->final;
}

// One more than the number of the last step that ran.
static Expr add_step_count(Differentiator *g, Repeat *repeat) {
  Ir *ir = g->ir;
  Func *start = func_over(ir, g->pipeline, "start", (SymbolList){0}, repeat->pos);
  add_stage(ir, start, &repeat->begin, 1);
  Carried *count =
      add_carried(g, repeat, ir_format(ir, "%s.end", repeat->counter->name), start, NULL);
  Expr after = plus(ir, own_call(ir, repeat->counter, 0), integer(ir, 1));
  add_stage(ir, count->next, &after, 1);
  return own_call(ir, count->final, 0);
}

// ---- The backward step

typedef struct Replay {
  Differentiator *g;
  Repeat *forward, *backward;
  Expr step;    // The number of the forward step that is being taken back.
  Expr is_live; // That it ran; or null.
  Map copies;   // Of the step's functions and `repeat`s.
  FuncList funcs;
} Replay;

static bool is_within(const Repeat *inner, const Repeat *outer) {
  while (inner && inner != outer) inner = inner->outer;
  return inner;
}

static Expr replayed(void *data, Expr call) {
  const Replay *r = data;
  if (call->func == r->forward->counter) return r->step;
  Func *copy = map_get(&r->copies, call->func);
  return copy ? expr_call(r->g->ir, copy, call->element, call->args) : call;
}

static Func *copy_of(const Replay *r, const Func *f) { return f ? map_get(&r->copies, f) : NULL; }

static void copy_repeat(Replay *r, const Repeat *inner, CallMap *calls) {
  Repeat *copy = map_get(&r->copies, inner);
  *copy = (Repeat){map_get(&r->copies, inner->outer), copy_of(r, inner->counter),
                   map_calls(calls, inner->begin),    map_calls(calls, inner->end),
                   .until = copy_of(r, inner->until), .pos = inner->pos};
  vec_each (entry, inner->carried) {
    Carried carried = *entry;
    carried.previous = copy_of(r, entry->previous);
    carried.next = copy_of(r, entry->next);
    carried.final = copy_of(r, entry->final);
    if (carried.previous) ir_push(r->g->ir, &copy->carried, carried);
  }
}

// Copies the step's functions, to read the tapes in place of what is carried.
static void copy_step(Replay *r, FuncList funcs) {
  Differentiator *g = r->g;
  Ir *ir = g->ir;
  FuncList step = {0};
  ir_put(ir, &r->copies, r->forward, r->backward);
  vec_each (f, funcs) {
    if (!is_within((*f)->written_in, r->forward) || *f == r->forward->counter) continue;
    ir_push(ir, &step, *f);
    ir_put(ir, &r->copies, *f, sibling_of(g, *f, ""));
    if ((*f)->kind == FUNC_COUNTER) ir_put(ir, &r->copies, (*f)->repeat, ir_new(ir, Repeat));
  }
  CallMap calls = {g, replayed, r};
  vec_each (entry, step) {
    Func *f = *entry, *copy = copy_of(r, f);
    bool is_own = f->repeat == r->forward;
    copy->kind = is_own ? FUNC_PLAIN : f->kind;
    copy->repeat = is_own || !f->repeat ? NULL : map_get(&r->copies, f->repeat);
    copy->written_in = map_get(&r->copies, f->written_in);
    copy->is_boundary = f->is_boundary;
    if (f->kind == FUNC_COUNTER) copy_repeat(r, f->repeat, &calls);
    if (is_own && f->kind == FUNC_PREVIOUS) continue;
    vec_each (stage, f->stages) append_stage(ir, copy, stage_mapped(ir, *stage, map_calls, &calls));
    ir_push(ir, &r->funcs, copy);
  }
}

static void read_tape(Replay *r, Func *state) {
  Ir *ir = r->g->ir;
  Func *copy = copy_of(r, state), *tape = add_tape(r->g, r->forward, state);
  Expr point[MAX_DIMENSIONS], values[MAX_ELEMENTS];
  for (int d = 0; d < state->dimensions; d++) point[d] = expr_var(ir, copy->coordinates[d]);
  point[state->dimensions] = r->step;
  for (int i = 0; i < state->types.count; i++) values[i] = expr_call(ir, tape, i, point);
  add_stage(ir, copy, values, state->types.count);
  // Its sites stay in the ledger, for the step before.
  copy->repeat = r->backward;
}

static bool bounds_inner_steps(Ir *ir, const Repeat *repeat, FuncList funcs) {
  vec_each (f, funcs)
    if ((*f)->kind == FUNC_COUNTER && (reads_func(ir, (*f)->repeat->begin, repeat->counter) ||
                                       reads_func(ir, (*f)->repeat->end, repeat->counter)))
      return true;
  return false;
}

static void start_backward(Replay *r, FuncList funcs) {
  Differentiator *g = r->g;
  Ir *ir = g->ir;
  Repeat *forward = r->forward, *backward = r->backward = ir_new(ir, Repeat);
  *backward =
      (Repeat){g->repeat, .begin = forward->begin, .end = forward->end, .pos = forward->pos};
  backward->counter = func_over(ir, g->pipeline, "back", (SymbolList){0}, forward->pos);
  backward->counter->kind = FUNC_COUNTER;
  backward->counter->repeat = backward;
  ir_push(ir, &backward->counter->types, TYPE_I32);
  Expr one = integer(ir, 1), last = index_sum(g, forward->end, -1, one);
  Expr taken = index_sum(g, own_call(ir, backward->counter, 0), -1, forward->begin);
  r->step = index_sum(g, last, -1, taken);
  if (!forward->until) return;
  Expr end = add_step_count(g, forward);
  // The range of an inner `repeat` cannot depend on data, so then every step runs.
  if (bounds_inner_steps(ir, forward, funcs)) {
    r->is_live = expr_op2(ir, OP_LT, r->step, end);
    return;
  }
  r->step = expr_op3(ir, OP_CLAMP, index_sum(g, index_sum(g, end, -1, one), -1, taken),
                     forward->begin, last);
  Expr is_first = expr_op2(ir, OP_EQ, r->step, forward->begin);
  backward->until = func_over(ir, g->pipeline, "is_first", (SymbolList){0}, forward->pos);
  add_stage(ir, backward->until, &is_first, 1);
}

static void set_next(const Replay *r, const Carried *carried, Expr value) {
  value = either(r->g->ir, r->is_live, value, at_next(r->g->ir, carried, carried->previous, 0));
  add_stage(r->g->ir, carried->next, &value, 1);
}

// The adjoint of one element of what is carried.
typedef struct State {
  Func *forward;
  int element;
  Carried *adjoint;
} State;

typedef Vec(State) States;

static States start_states(Replay *r) {
  Differentiator *g = r->g;
  States states = {0};
  bool is_needed = false;
  Func *seeds[MAX_ELEMENTS];
  for (int c = 0, count = r->forward->carried.count; c < count; c++) {
    Carried carried = r->forward->carried.items[c];
    if (!carried.next || !copy_of(r, carried.previous)) continue;
    read_tape(r, carried.previous);
    for (int i = 0; i < carried.previous->types.count; i++) {
      if (!(facts_of(g, carried.previous)->varied >> i & 1)) continue;
      Type type = adjoint_type(carried.previous->types.items[i]);
      is_needed |= (seeds[i] = take_adjoint(g, carried.final, i)) != NULL;
      Carried *adjoint = add_carried(
          g, r->backward, ir_format(g->ir, "d_%s.steps", carried.final->name),
          seeds[i] ?: zeros(g, carried.final, &type, 1), facts_of(g, carried.previous)->box);
      ir_push(g->ir, &states, {carried.previous, i, adjoint});
    }
  }
  return is_needed ? states : (States){0};
}

// Carries the sum of what the steps add to the adjoint of something outside them.
static Site accumulate(Replay *r, Expr read) {
  Differentiator *g = r->g;
  Ir *ir = g->ir;
  const Func *model = read->op == OP_CALL ? read->func : &(Func){.name = read->symbol->name};
  Ends box[MAX_DIMENSIONS];
  for (int d = 0; d < model->dimensions; d++)
    box[d] = model->kind == FUNC_INPUT ? buffer_range(g, model, d) : facts_of(g, model)->box[d];
  const char *name = ir_format(ir, "d_%s", model->name);
  const Sites *sites = map_get(&g->ledger->sites, read);
  Func *term = sites ? sum_sites(g, ir_format(ir, "%s.step", name), model, box, *sites) : NULL;
  if (!term) return (Site){0};
  Carried *sum = add_carried(g, r->backward, ir_format(ir, "%s.steps", name),
                             zeros(g, model, term->types.items, 1), box);
  set_next(r, sum, plus(ir, at_next(ir, sum, sum->previous, 0), at_next(ir, sum, term, 0)));
  return pointwise_site(g, read, sum->final, box);
}

void pull_through_repeat(Differentiator *g, Repeat *repeat, FuncList funcs) {
  Ir *ir = g->ir;
  Replay r = {g, repeat};
  start_backward(&r, funcs);
  copy_step(&r, funcs);
  States states = start_states(&r);
  if (!states.count) return;
  Ledger *outer = g->ledger;
  g->ledger = ir_new(ir, Ledger);
  g->repeat = r.backward;
  vec_each (state, states) {
    Func *next = copy_of(&r, carried_by(state->forward)->next);
    add_site(g, pointwise_site(g, own_call(ir, next, state->element), state->adjoint->previous,
                               facts_of(g, state->forward)->box));
  }
  sweep(g, r.funcs);
  Sites results = {0};
  vec_each (state, states) {
    Func *before = take_adjoint(g, copy_of(&r, state->forward), state->element);
    Type type = state->adjoint->next->types.items[0];
    set_next(&r, state->adjoint,
             before ? at_next(ir, state->adjoint, before, 0) : expr_int(ir, type, 0));
    Expr first = own_call(ir, first_values(state->forward), state->element);
    if (is_varied(g, first))
      ir_push(ir, &results,
              pointwise_site(g, first, state->adjoint->final, facts_of(g, state->forward)->box));
  }
  vec_each (read, g->ledger->reads) ir_push(ir, &results, accumulate(&r, *read));
  g->ledger = outer;
  g->repeat = r.backward->outer;
  vec_each (site, results)
    if (site->read) add_site(g, *site);
}
