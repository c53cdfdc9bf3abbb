// Reads a point of a function: of an input, a definition, or the slice of an update that holds it.
#include "backends/reference/internal.h"

#include <math.h>

void ref_enter(Version *v, const int32_t *point) {
  for (int d = 0; d < v->func->dimensions; d++) v->coordinates[d]->value.integer = point[d];
  v->clock++;
}

void ref_evaluate_values(Reference *r, Version *v, Value *out) {
  for (int i = 0; i < v->cells.width; i++) out[i] = ref_evaluate(r, v, v->values[i]);
}

Value *ref_remember(Reference *r, Table *table, const int32_t *point) {
  r->options.steps -= STEPS_TO_REMEMBER;
  return table_add(&r->arena, table, point);
}

// The cell for a point that an update is about to write. With `keep`, a new cell starts with the
// previous version's value, as the write may not happen.
static Value *cell_to_write(Reference *r, Version *v, const int32_t *point, bool keep) {
  if (v->func->kind == FUNC_REDUCTION) return v->total;
  Value *cell = table_find(&v->cells, point);
  if (cell) return cell;
  cell = ref_remember(r, &v->cells, point);
  for (int i = 0; keep && i < v->cells.width; i++)
    cell[i] = ref_read_point(r, v->previous, point, i);
  return cell;
}

// One iteration of an update. If its index is too uncertain to say where it wrote, the whole slice
// gets an infinite error.
static void update_once(Reference *r, Version *v, Value *slice) {
  if (--r->options.steps < 0) ref_give_up(r);
  Value where = {.integer = 1};
  // An argmin or argmax compares only the terms that the user's condition accepts.
  if (v->where && v->func->kind == FUNC_REDUCTION && v->cells.width > 1 &&
      v->where->e->op == OP_AND)
    where = ref_evaluate(r, v, v->where->args[0]);
  if (v->where && (where.integer || where.error)) where = ref_evaluate(r, v, v->where);
  bool is_skipped = !where.integer && !where.error;
  if (is_skipped && !where.fault) return;
  Place place;
  ref_locate(r, v, v->left, v->func->dimensions, &place);
  if (is_skipped) {
    // The point keeps its value, but depends on the condition.
    Value *cell = cell_to_write(r, v, place.point, true);
    for (int i = 0; i < v->cells.width; i++) cell[i].fault = where.fault;
    return;
  }
  ref_evaluate_values(r, v, v->fresh);
  if (!place.candidates) slice->error = INFINITY;
  bool certain = place.candidates == 1 && !where.error;
  uint8_t fault = where.fault ? where.fault : place.fault;
  // It might have written anywhere.
  if (place.fault) slice->fault = place.fault;
  for (int which = 0; which == 0 || which < place.candidates; which++) {
    int32_t point[MAX_DIMENSIONS];
    ref_candidate(&place, v->func->dimensions, which, point);
    Value *cell = cell_to_write(r, v, point, !certain);
    for (int i = 0; i < v->cells.width; i++) {
      Value old = cell[i], fresh = v->fresh[i];
      Type type = v->func->types.items[i];
      cell[i] = certain                       ? fresh
                : which == 0 && where.integer ? value_either(type, fresh, old)
                                              : value_either(type, old, fresh);
      if (!certain) cell[i].fault = 0;
      if (fault) cell[i].fault = fault;
    }
  }
}

void ref_depend_on(Value *slice, Value control) {
  if (control.error || control.fault) slice->error = INFINITY;
  if (control.fault) slice->fault = control.fault;
}

// Runs the loops of `over` variables `loop` down to 0. False once a `while` has ended them.
static bool update_over(Reference *r, Version *v, int loop, Value *slice) {
  v->clock++;
  if (loop < 0) {
    Value proceeds = v->proceeds ? ref_evaluate(r, v, v->proceeds) : (Value){.integer = 1};
    ref_depend_on(slice, proceeds);
    if (!proceeds.integer || proceeds.fault) return false;
    update_once(r, v, slice);
    return true;
  }
  Value begin = ref_evaluate(r, v, v->ends[2 * (size_t)loop]);
  Value end = ref_evaluate(r, v, v->ends[2 * (size_t)loop + 1]);
  ref_depend_on(slice, begin);
  ref_depend_on(slice, end);
  bool reverse = v->stage->over.items[loop].reverse;
  for (int64_t i = 0; i < end.integer - begin.integer && !begin.fault && !end.fault; i++) {
    if (--r->options.steps < 0) ref_give_up(r);
    v->over[loop]->value.integer = reverse ? end.integer - 1 - i : begin.integer + i;
    if (!update_over(r, v, loop - 1, slice)) return false;
  }
  return true;
}

static Value read_input(Reference *r, Version *v, const int32_t *point, int element) {
  const Binding *b = v->binding + element;
  Type type = v->func->types.items[element];
  size_t index = 0;
  for (int d = v->func->dimensions - 1; d >= 0; d--) {
    int64_t offset = (int64_t)point[d] - b->min[d];
    if (offset < 0 || offset >= b->extent[d]) {
      Value value = value_from_bits(type, 0x4b4b4b4b4b4b4b4b);
      value.fault = ref_fault_number(r, FAULT_OUTSIDE_INPUT, v);
      Fault *fault = &r->faults[value.fault];
      if (!fault->message)
        fault->message = arena_format(&r->arena, "%s is read at %s = %d, outside the buffer",
                                      v->func->name, v->func->coordinates[d]->name, point[d]);
      return value;
    }
    index = index * (size_t)b->extent[d] + (size_t)offset;
  }
  return ref_load(type, b->data, index);
}

// An inline reduction is evaluated afresh each time, as it may read a function in mid-update.
static Value read_reduction(Reference *r, Version *v, const int32_t *point, int element) {
  if (v->running) return v->total[element];
  ref_enter(v->previous, point);
  ref_evaluate_values(r, v->previous, v->total);
  Value slice = {0};
  ref_enter(v, point);
  v->running = true;
  update_over(r, v, v->stage->over.count - 1, &slice);
  v->running = false;
  Value value = v->total[element];
  value.error += slice.error;
  if (slice.fault) value.fault = slice.fault;
  return value;
}

Value ref_read_definition(Reference *r, Version *v, const int32_t *point, int element) {
  Value *cell = table_find(&v->cells, point);
  if (!cell) {
    cell = ref_remember(r, &v->cells, point);
    ref_enter(v, point);
    ref_evaluate_values(r, v, cell);
  }
  Value value = cell[element];
  if (v->fault) value.fault = v->fault;
  return value;
}

static Value read_update(Reference *r, Version *v, const int32_t *point, int element) {
  int32_t pure[MAX_DIMENSIONS];
  for (int d = 0; d < v->func->dimensions; d++)
    pure[d] = v->left[d] == v->coordinates[d] ? point[d] : 0;
  Value *slice = table_find(&v->slices, pure);
  if (!slice) {
    slice = ref_remember(r, &v->slices, pure);
    ref_enter(v, pure);
    update_over(r, v, v->stage->over.count - 1, slice);
  }
  const Value *cell = table_find(&v->cells, point);
  Value value = cell ? cell[element] : ref_read_point(r, v->previous, point, element);
  if (!cell) value.steps = 0; // Each update counts its own.
  if (slice->error) {
    value.error = INFINITY;
    value.fault = 0;
  }
  if (slice->fault) value.fault = slice->fault;
  return value;
}

Value ref_read_point(Reference *r, Version *v, const int32_t *point, int element) {
  if (v->func->kind == FUNC_COUNTER) return v->step;
  if (v->func->kind == FUNC_FINAL && !v->previous) return ref_read_final(r, v, point, element);
  const Value *carried = v->func->kind == FUNC_PREVIOUS ? table_find(&v->state, point) : NULL;
  if (carried) return carried[element];
  if (!v->stage) return read_input(r, v, point, element);
  if (v->func->kind == FUNC_REDUCTION) return read_reduction(r, v, point, element);
  return v->previous ? read_update(r, v, point, element)
                     : ref_read_definition(r, v, point, element);
}
