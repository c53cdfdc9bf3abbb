// Chooses what a call's line leaves out: scalars, awkward output shapes, and inputs that are just
// as large as the compiled pipeline says it needs.
#include "compiler/tools/check/call.h"

#include <stdlib.h>
#include <string.h>

enum { QUERY_ROUNDS = 6, MAX_ELEMENTS = 1 << 27 };

static int pick(uint64_t *state, int choices) {
  *state = trial_hash(*state, 7);
  return (int)(*state % (uint64_t)choices);
}

static Value value_now(Call *call, Expr e) {
  Reference *r =
      reference_open(call->settings->pipeline, call->bindings, call->settings->reference);
  if (!r) return (Value){0};
  Value value = reference_value(r, e);
  reference_close(r);
  return value;
}

static void choose_scalar(Call *call, int i, uint64_t state) {
  static const int WHOLE[] = {1, 2, 3, 3, 4, 5, 7, 2, 0, -1, -3, 9};
  static const double REAL[] = {0.5, 1, 0.25, 0.75, 1.5, 2, 0.375, 1.125, 3, 0, -0.5, -2};
  const Slot *slot = &call->slots[i];
  Type type = slot->type;
  int which = pick(&state, COUNT_OF(WHOLE));
  int whole = type_is_signed(type) ? WHOLE[which] : abs(WHOLE[which]);
  Value value = type_is_float(type) ? value_real(type, REAL[which]) : (Value){.integer = whole};
  if (slot->argument->estimate && (call->seed % 2 == 0 || pick(&state, 2)))
    value = value_now(call, slot->argument->estimate);
  uint64_t bits = value_bits(type, value);
  memcpy(call->trial.arguments[i].data, &bits, sizeof bits);
}

// Successive seeds go through these in turn. Each gives the ranges of the first two extents.
static const struct {
  int least[2], most[2];
  bool moved;
} SIZES[] = {
    {{33, 17}, {75, 41}, false},     // A few tiles, and their tails.
    {{2, 2}, {13, 7}, true},         // Less than a vector.
    {{130, 3}, {300, 11}, true},     // Wide enough for the steady state of any vector.
    {{1, 1}, {1, 1}, false},         // One point.
    {{0, 0}, {9, 9}, true},          // Empty.
    {{1, 40}, {6, 140}, true},       // Tall.
    {{64, 32}, {64, 32}, false},     // Whole tiles.
    {{520, 140}, {700, 270}, false}, // Several large tiles.
};

static void choose_shape(Call *call, int i, uint64_t state) {
  TrialArgument *a = &call->trial.arguments[i];
  const Shape *shape = call->slots[i].argument->buffer->shape;
  int kind = (int)(call->seed % COUNT_OF(SIZES));
  bool moved = SIZES[kind].moved && pick(&state, 4);
  for (int d = 0; d < TRIAL_DIMENSIONS; d++) {
    int least = d < 2 ? SIZES[kind].least[d] : 1;
    int most = d < 2 ? SIZES[kind].most[d] : SIZES[kind].most[0] == 1 ? 1 : d < 4 ? 4 : 2;
    int extent = least + pick(&state, most - least + 1), min = pick(&state, 40) - 27;
    if (d >= a->dimensions) continue;
    bool few = shape[d].estimate > 0 && shape[d].estimate <= 4; // Colour channels, most likely.
    a->extent[d] = few ? (int32_t)shape[d].estimate : extent;
    a->min[d] = moved && !few ? min : 0;
  }
  bool output = a->kind == halide_argument_kind_output_buffer;
  if (!SIZES[kind].least[0] && a->dimensions && output) a->extent[pick(&state, a->dimensions)] = 0;
  for (int d = 0; d < a->dimensions && !output; d++) a->extent[d] += !a->extent[d];
  while ((int64_t)trial_elements(a) > call->settings->points) {
    int longest = 0;
    for (int d = 1; d < a->dimensions; d++)
      if (a->extent[d] * 3 > a->extent[longest]) longest = a->extent[d] > 2 ? d : longest;
    if (a->extent[longest] == 1) break;
    a->extent[longest] = a->extent[longest] * 3 / 4;
  }
}

static void apply_declared_shape(Call *call, int i) {
  TrialArgument *a = &call->trial.arguments[i];
  const Slot *slot = &call->slots[i];
  const Shape *shape = slot->argument->buffer->shape;
  for (int d = 0; d < a->dimensions && !slot->given; d++) {
    if (!shape[d].fixed_extent) continue;
    a->min[d] = 0;
    a->extent[d] = (int32_t)value_now(call, shape[d].fixed_extent).integer;
  }
  if (slot->ordered) return;
  // A call that should fail is dense whatever is declared, so that it can test the declaration.
  bool declared[TRIAL_DIMENSIONS] = {0};
  int64_t step = 1;
  a->free_from = 0;
  for (int d = 0; d < a->dimensions; d++) {
    declared[d] = shape[d].fixed_stride && !call->trial.must_fail;
    if (!declared[d]) continue;
    a->stride[d] = (int32_t)value_now(call, shape[d].fixed_stride).integer;
    a->free_from = d ? a->dimensions : 1;
    if (llabs(a->stride[d]) * a->extent[d] > step) step = llabs(a->stride[d]) * a->extent[d];
  }
  for (int d = 0; d < a->dimensions; d++) {
    if (declared[d]) continue;
    a->stride[d] = (int32_t)step;
    if (step <= MAX_ELEMENTS && a->extent[d] > 0) step *= a->extent[d];
  }
}

static void apply_declared_shapes(Call *call) {
  for (int i = 0; i < call->trial.count; i++)
    if (call->slots[i].argument->buffer) apply_declared_shape(call, i);
}

static bool is_open_input(const Call *call, int i) {
  return call->trial.arguments[i].kind == halide_argument_kind_input_buffer &&
         !call->slots[i].given;
}

typedef struct Query {
  halide_buffer_t buffer;
  halide_dimension_t dim[TRIAL_DIMENSIONS];
} Query;

// Resizes the open inputs to what a bounds query asks for, and says whether that changed them. Late
// rounds only enlarge, since what is needed may itself depend on the shapes.
static bool resize_by_query(Call *call, bool only_enlarge) {
  Trial *trial = &call->trial;
  Query *queries = arena_array(call->arena, Query, trial->count);
  void **slots = arena_array(call->arena, void *, trial->count);
  for (int i = 0; i < trial->count; i++) {
    const TrialArgument *a = &trial->arguments[i];
    Query *q = &queries[i];
    for (int d = 0; d < a->dimensions; d++)
      q->dim[d] = (halide_dimension_t){a->min[d], a->extent[d], a->stride[d]};
    q->buffer = (halide_buffer_t){.type = a->type, .dimensions = a->dimensions, .dim = q->dim};
    if (!is_open_input(call, i)) q->buffer.host = (uint8_t *)q;
    slots[i] = call->slots[i].argument->buffer ? (void *)&q->buffer : a->data;
  }
  // If the query is refused, so will the call be, and that is judged there.
  if (call->settings->query(slots)) return false;
  bool changed = false;
  for (int i = 0; i < trial->count; i++) {
    TrialArgument *a = &trial->arguments[i];
    for (int d = 0; is_open_input(call, i) && d < a->dimensions; d++) {
      int64_t min = queries[i].dim[d].min, end = min + queries[i].dim[d].extent;
      int64_t old_min = a->min[d], old_end = old_min + a->extent[d];
      if (end <= min) continue;
      if (only_enlarge && old_min < min) min = old_min;
      if (only_enlarge && old_end > end) end = old_end;
      changed |= min != old_min || end != old_end;
      a->min[d] = (int32_t)min;
      a->extent[d] = end - min < INT32_MAX ? (int32_t)(end - min) : INT32_MAX;
    }
  }
  return changed;
}

static bool is_too_large(const Call *call, const TrialArgument *a) {
  double elements = 1;
  for (int d = 0; d < a->dimensions; d++) elements *= a->extent[d] > 0 ? a->extent[d] : 0;
  return elements > (call->seeded ? 128.0 * (double)call->settings->points : MAX_ELEMENTS);
}

void call_choose_shapes(Call *call) {
  bool open = false;
  for (int i = 0; i < call->trial.count; i++) {
    const Slot *slot = &call->slots[i];
    uint64_t own = trial_hash(call->seed, (uint64_t)(i - slot->element) + 1);
    open |= is_open_input(call, i);
    if (slot->given) continue;
    // Half the time all buffers start with one shape, as many pipelines expect.
    if (slot->argument->buffer)
      choose_shape(call, i, trial_hash(call->seed, 0) & 1 ? own : call->seed);
    else
      choose_scalar(call, i, own);
  }
  apply_declared_shapes(call);
  for (int round = 0; open && resize_by_query(call, round >= 2); round++) {
    apply_declared_shapes(call);
    if (round < QUERY_ROUNDS) continue;
    call->impossible = "no size of its inputs is enough";
    break;
  }
  for (int i = 0; i < call->trial.count; i++)
    if (is_too_large(call, &call->trial.arguments[i]))
      call->impossible = "its buffers are too large";
}
