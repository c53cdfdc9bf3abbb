// Chooses what a call's line leaves out: scalars, awkward output shapes, and inputs that are just
// as large as the compiled pipeline says it needs.
#include "compiler/autoschedule/versions.h"
#include "compiler/tools/check/call.h"

#include "compiler/runner/harness.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { QUERY_ROUNDS = 6, MAX_CALL_ELEMENTS = 1 << 27, LONGEST_SHORT_TABLE = 300 };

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

static Number number_now(Call *call, Expr constant) {
  return value_number(constant->type, value_now(call, constant));
}

// A value outside the declared range gives way to one of its ends, or to a value between them.
static Value into_range(Call *call, const Argument *a, Value value, uint64_t *state) {
  Type type = a->scalar->type;
  Number number = value_number(type, value);
  bool is_low = a->least && number < number_now(call, a->least);
  if (!is_low && !(a->most && number > number_now(call, a->most))) return value;
  Value end = value_now(call, is_low ? a->least : a->most);
  Number nearest = value_number(type, end);
  Number farthest = is_low     ? a->most ? number_now(call, a->most) : nearest + 4
                    : a->least ? number_now(call, a->least)
                               : nearest - 4;
  // Like the values of other scalars, it stays fairly small.
  Number reach = fmaxl(-8, fminl(farthest - nearest, 8));
  uint64_t bits;
  Number inside = nearest + reach * pick(state, 5) / 4;
  if (!type_is_float(type)) inside = truncl(inside);
  return element_bits(call_buffer_type(type), inside, &bits) ? value_from_bits(type, bits) : end;
}

static void choose_scalar(Call *call, int i, uint64_t state) {
  static const int WHOLE[] = {1, 2, 3, 3, 4, 5, 7, 2, 0, -1, -3, 9};
  static const double REAL[] = {0.5, 1, 0.25, 0.75, 1.5, 2, 0.375, 1.125, 3, 0, -0.5, -2};
  const Argument *a = call->slots[i].argument;
  Type type = a->scalar->type;
  if (type.code == CODE_HANDLE) return;
  int which = pick(&state, COUNT_OF(WHOLE));
  int whole = type_is_signed(type) ? WHOLE[which] : abs(WHOLE[which]);
  Value value = type_is_float(type) ? value_real(type, REAL[which]) : (Value){.integer = whole};
  if (a->default_value && (!call->seeded || call->seed % 4 == 2))
    value = value_now(call, a->default_value);
  else if (a->estimate && (call->seed % 2 == 0 || pick(&state, 2)))
    value = value_now(call, a->estimate);
  uint64_t bits = value_bits(type, into_range(call, a, value, &state));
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
    // Colour channels, most likely; or a size that an automatic schedule has a version for.
    bool few = shape[d].estimate > 0 && shape[d].estimate <= (call->seed % 2 ? 4 : SMALL_EXTENT);
    a->extent[d] = few ? (int32_t)shape[d].estimate : extent;
    a->min[d] = moved && !few ? min : 0;
    if (!call->slots[i].lowered->buffer->shape[d].is_unbounded || a->is_in_place) continue;
    // No query will say more of it, so it is like a table, with room for a few indices.
    a->min[d] = 0;
    a->extent[d] += few ? 0 : 8;
  }
  bool output = a->kind == halide_argument_kind_output_buffer;
  if (!SIZES[kind].least[0] && a->dimensions && output) a->extent[pick(&state, a->dimensions)] = 0;
  for (int d = 0; d < a->dimensions && !output; d++) a->extent[d] += !a->extent[d];
  while ((int64_t)trial_elements(a) > call->settings->points >> call->settings->halvings) {
    int longest = 0;
    for (int d = 1; d < a->dimensions; d++)
      if (a->extent[d] * 3 > a->extent[longest]) longest = a->extent[d] > 2 ? d : longest;
    if (a->extent[longest] == 1) break;
    a->extent[longest] = a->extent[longest] * 3 / 4;
  }
}

static int64_t round_up(int64_t value, int32_t multiple) {
  return multiple && value % multiple > 0 ? value + multiple - value % multiple : value;
}

// The reference works these out, so that the compiled pipeline is checked against them.
static void apply_declared_bounds(Call *call, TrialArgument *a, const Shape *shape) {
  for (int d = 0; d < a->dimensions; d++) {
    if (shape[d].fixed_min)
      a->min[d] = (int32_t)value_now(call, shape[d].fixed_min).integer;
    else if (shape[d].min_multiple)
      a->min[d] -= a->min[d] % shape[d].min_multiple;
    a->extent[d] =
        (int32_t)(shape[d].fixed_extent ? value_now(call, shape[d].fixed_extent).integer
                                        : round_up(a->extent[d], shape[d].extent_multiple));
  }
}

// In the order of a bounds query: a free stride steps over the declared ones that do not use it.
static void apply_declared_strides(Call *call, TrialArgument *a, const Shape *shape) {
  int64_t step = 1;
  a->free_from = 0;
  for (int late = 0; late < 2; late++) {
    for (int d = 0; d < a->dimensions; d++) {
      // A call that should fail is dense whatever is declared, so that it can test the declaration.
      bool is_declared = shape[d].fixed_stride && !call->trial.must_fail;
      if (late != (!is_declared || shape[d].stride_uses_strides)) continue;
      if (is_declared) {
        a->stride[d] = (int32_t)value_now(call, shape[d].fixed_stride).integer;
        a->free_from = d ? a->dimensions : 1;
        if (llabs(a->stride[d]) * a->extent[d] > step) step = llabs(a->stride[d]) * a->extent[d];
      } else {
        if (!call->trial.must_fail) step = round_up(step, shape[d].stride_multiple);
        a->stride[d] = (int32_t)step;
        if (step <= MAX_CALL_ELEMENTS && a->extent[d] > 0) step *= a->extent[d];
      }
    }
  }
}

static void apply_declared_shapes(Call *call) {
  const Pipeline *lowered = call->settings->lowered;
  for (int n = 0; n < lowered->arguments.count; n++) {
    for (int i = 0; i < call->trial.count; i++) {
      const Slot *slot = &call->slots[i];
      const Func *buffer = slot->argument->buffer;
      if (!buffer || slot->lowered != declared_argument(lowered, n)) continue;
      if (!slot->given) apply_declared_bounds(call, &call->trial.arguments[i], buffer->shape);
      if (!slot->ordered) apply_declared_strides(call, &call->trial.arguments[i], buffer->shape);
    }
  }
}

// For bounds queries alone. A trial places its own buffers, against guard pages.
static Harness make_harness(Call *call) {
  const Trial *trial = &call->trial;
  struct halide_filter_metadata_t *metadata =
      arena_new(call->arena, struct halide_filter_metadata_t);
  struct halide_filter_argument_t *declared =
      arena_array(call->arena, struct halide_filter_argument_t, trial->count);
  for (int i = 0; i < trial->count; i++) {
    const TrialArgument *a = &trial->arguments[i];
    declared[i] = (struct halide_filter_argument_t){a->name, a->kind, a->dimensions, a->type,
                                                    (const void *)call->slots[i].traits};
  }
  *metadata = (struct halide_filter_metadata_t){
      .version = 1, .num_arguments = trial->count, .arguments = declared, .target = "host"};
  return harness_create(call->arena, metadata, call->settings->query);
}

static void show_shapes(const Call *call, Harness *h) {
  for (int i = 0; i < call->trial.count; i++) {
    const TrialArgument *a = &call->trial.arguments[i];
    HarnessArg *arg = &h->args.items[i];
    if (!arg_is_buffer(arg)) arg->scalar.u.u64 = trial_element(a, a->data, 0);
    arg->given_extents = call->slots[i].given ? a->dimensions : 0;
    for (int d = 0; d < a->dimensions; d++)
      arg->dim[d] = (halide_dimension_t){a->min[d], a->extent[d], a->stride[d]};
  }
}

// Resizes the inputs that the line leaves open, and says whether that changed them.
static bool resize_inputs(Call *call, Harness *h, int round) {
  show_shapes(call, h);
  bool changed = harness_resize_inputs(h, round);
  for (int i = 0; i < call->trial.count; i++) {
    TrialArgument *a = &call->trial.arguments[i];
    for (int d = 0; d < a->dimensions; d++) {
      a->min[d] = h->args.items[i].dim[d].min;
      a->extent[d] = h->args.items[i].dim[d].extent;
    }
  }
  return changed;
}

static bool is_too_large(const Call *call, const TrialArgument *a) {
  double elements = 1;
  for (int d = 0; d < a->dimensions; d++) elements *= a->extent[d] > 0 ? a->extent[d] : 0;
  return elements > (call->seeded ? 128.0 * (double)call->settings->points : MAX_CALL_ELEMENTS);
}

static void fit_inputs(Call *call, Harness *h) {
  apply_declared_shapes(call);
  for (int round = 0; resize_inputs(call, h, round); round++) {
    apply_declared_shapes(call);
    if (round < QUERY_ROUNDS) continue;
    call->impossible = "no size of its inputs is enough";
    break;
  }
}

// An input that covers all that its checked reads might ask for is read unchecked. So every other
// call gets shorter ones, as does any call for which they are too large. Says whether it made any.
static bool shorten_tables(Call *call, Harness *h) {
  bool any = false;
  for (int i = 0; i < call->trial.count; i++) {
    const Slot *slot = &call->slots[i];
    TrialArgument *a = &call->trial.arguments[i];
    if (slot->given || a->kind != halide_argument_kind_input_buffer ||
        !((call->seeded && call->seed % 2) || is_too_large(call, a)))
      continue;
    for (int d = 0; d < a->dimensions; d++) {
      int64_t min = a->min[d] < 0 ? 0 : a->min[d], left = (int64_t)a->min[d] + a->extent[d] - min;
      if (!slot_is_checked(slot, d) || slot->lowered->buffer->shape[d].is_unbounded || left < 2)
        continue;
      a->min[d] = (int32_t)min;
      a->extent[d] = left > LONGEST_SHORT_TABLE ? LONGEST_SHORT_TABLE : (int32_t)left * 3 / 4;
      h->args.items[i].spared |= 1U << d;
      any = true;
    }
  }
  return any;
}

bool call_needs_too_much(Call *call) {
  Harness h = make_harness(call);
  show_shapes(call, &h);
  return harness_query(&h) == halide_error_code_buffer_extents_too_large;
}

bool call_is_exposed(Call *call) {
  Harness h = make_harness(call);
  if (!(h.dimension_traits & WEFT_TRAIT_CHECKED)) return false;
  show_shapes(call, &h);
  bool is_refused = harness_query(&h), is_exposed = false;
  for (int i = 0; i < call->trial.count; i++) {
    const HarnessArg *a = &h.args.items[i];
    for (int d = 0; d < a->declared->dimensions; d++) {
      const Shape *shape = &call->slots[i].lowered->buffer->shape[d];
      halide_dimension_t has = a->dim[d], needs = a->answer[d];
      if (!shape->is_checked) continue;
      // A query trims its answer to what is declared.
      bool is_short = is_refused || shape->fixed_min || needs.min < has.min ||
                      (int64_t)needs.min + needs.extent > (int64_t)has.min + has.extent;
      call->trial.arguments[i].is_short |= is_short;
      is_exposed |= is_short || shape->is_unbounded || arg_is_in_place(a);
    }
  }
  return is_exposed;
}

void call_choose_shapes(Call *call) {
  for (int i = 0; i < call->trial.count; i++) {
    const Slot *slot = &call->slots[i];
    uint64_t own = trial_hash(call->seed, (uint64_t)(i - slot->element) + 1);
    if (slot->given) continue;
    // Half the time all buffers start with one shape, as many pipelines expect.
    if (slot->argument->buffer)
      choose_shape(call, i, trial_hash(call->seed, 0) & 1 ? own : call->seed);
    else
      choose_scalar(call, i, own);
  }
  Harness h = make_harness(call);
  fit_inputs(call, &h);
  if (!call->impossible && shorten_tables(call, &h)) fit_inputs(call, &h);
  for (int i = 0; i < call->trial.count; i++)
    if (is_too_large(call, &call->trial.arguments[i]))
      call->impossible = "its buffers are too large";
}
