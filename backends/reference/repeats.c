// Runs the steps of a `repeat`, when what it leaves is first read.
#include "backends/reference/internal.h"

#include <math.h>
#include <string.h>

// Forgets what was computed inside `repeat`, and with that what those inside it carry.
static void begin_step(Reference *r, const Repeat *repeat) {
  vec_each (entry, r->in_repeats) {
    Version *v = *entry;
    const Repeat *around = v->func->written_in;
    while (around && around != repeat) around = around->outer;
    if (!around) continue;
    table_clear(&v->cells);
    table_clear(&v->slices);
    table_clear(&v->state);
    v->external = NULL;
    v->has_run = false;
    v->clock++;
  }
}

static void compute_next(Reference *r, const Carried *carried, Value *ending) {
  Version *previous = ref_version(r, carried->previous, 0),
          *next = ref_version(r, carried->next, 0);
  int dimensions = carried->next->dimensions;
  int32_t begin[MAX_DIMENSIONS], end[MAX_DIMENSIONS], point[MAX_DIMENSIONS];
  for (int d = 0; d < dimensions; d++) {
    Value ends[] = {ref_constant(r, carried->begin[d]), ref_constant(r, carried->end[d])};
    ref_depend_on(ending, ends[0]);
    ref_depend_on(ending, ends[1]);
    point[d] = begin[d] = (int32_t)ends[0].integer;
    end[d] = (int32_t)ends[1].integer;
    if (end[d] <= begin[d]) return;
  }
  for (int d = 0; d == 0 || d < dimensions;) {
    ref_enter(next, point);
    ref_evaluate_values(r, next, next->fresh);
    memcpy(ref_remember(r, &previous->next_state, point), next->fresh,
           sizeof(Value) * (size_t)next->cells.width);
    for (d = 0; d < dimensions && ++point[d] == end[d]; d++) point[d] = begin[d];
    if (!dimensions) return;
  }
}

// Runs the steps, unless that is done. Returns how sure their number is.
static Value run_steps(Reference *r, const Repeat *repeat) {
  Version *counter = ref_version(r, repeat->counter, 0);
  if (counter->has_run) return counter->ending;
  Value begin = ref_constant(r, repeat->begin), end = ref_constant(r, repeat->end), ending = {0},
        last = {0};
  ref_depend_on(&ending, begin);
  ref_depend_on(&ending, end);
  for (int64_t t = begin.integer; t < end.integer && !last.integer && !last.fault; t++) {
    if (--r->options.steps < 0) ref_give_up(r);
    begin_step(r, repeat);
    counter->step = (Value){.integer = t};
    vec_each (carried, repeat->carried)
      if (carried->next) compute_next(r, carried, &ending);
    if (repeat->until) last = ref_read_point(r, ref_version(r, repeat->until, 0), NULL, 0);
    ref_depend_on(&ending, last);
    vec_each (carried, repeat->carried) {
      Version *previous = ref_version(r, carried->previous, 0);
      Table old = previous->state;
      previous->state = previous->next_state;
      previous->next_state = old;
      table_clear(&previous->next_state);
    }
  }
  counter->has_run = true;
  return counter->ending = ending;
}

Value ref_read_final(Reference *r, Version *v, const int32_t *point, int element) {
  Value ending = run_steps(r, v->func->repeat), value = ref_read_definition(r, v, point, element);
  if (ending.error) value.error = INFINITY;
  if (ending.error || ending.fault) value.fault = ending.fault;
  return value;
}
