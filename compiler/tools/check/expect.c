// Works out what a call should give, with the reference interpreter.
#include "compiler/tools/check/call.h"

#include <math.h>
#include <string.h>

enum { FAR = 1 << 24, LONGEST_LOOP = 64 };

static uint16_t slack_for(double error) {
  if (!isfinite(error)) return SLACK_ANY;
  int exponent;
  double fraction = frexp(error, &exponent);
  return (uint16_t)(SLACK_ONE + exponent - (fraction == 0.5));
}

static void fill_inputs(Call *call, uint32_t limit) {
  for (int i = 0; i < call->trial.count; i++) {
    TrialArgument *a = &call->trial.arguments[i];
    const Slot *slot = &call->slots[i];
    if (!trial_is_read(a)) continue;
    if (!trial_contents(a))
      *(a->is_in_place ? &a->before : &a->data) =
          arena_alloc(call->arena, (trial_elements(a) + 1) * trial_element_bytes(a));
    call->bindings[i].data = trial_contents(a);
    if (!slot->literal) {
      a->limit = limit;
      a->seed = 0;
      // The seed comes from the argument's name and not its position, so that removing other
      // arguments leaves its data the same.
      for (const char *c = a->name; *c; c++)
        a->seed = trial_hash(a->seed + call->seed, (uint8_t)*c);
      uint64_t style = call->seed ? trial_hash(call->seed, 3) & 3 : 0;
      a->seed = (a->seed | 1) << 2 | style;
      trial_fill(a);
    } else if (!call_read_elements(slot->literal, slot->type, trial_contents(a),
                                   trial_elements(a))) {
      call->problem = arena_format(call->arena, "%s needs a list of %zu values of type %s", a->name,
                                   trial_elements(a), type_name(slot->type));
    }
  }
}

static double largest_finite(const TrialArgument *output) {
  double largest = 0;
  for (size_t i = 0, count = trial_elements(output); i < count; i++) {
    double size = fabs((double)trial_number(output->type, trial_element(output, output->data, i)));
    if (isfinite(size)) largest = fmax(largest, size);
  }
  return largest;
}

// A bound that is wider than any value is still checked, but almost nothing could fail it.
static Tally count_values(const TrialArgument *output, int64_t unreached) {
  int64_t count = (int64_t)trial_elements(output), unsure = 0;
  double largest = largest_finite(output);
  int widest = largest ? slack_for(largest) : SLACK_ANY - 1;
  for (int64_t i = 0; i < count; i++) unsure += output->slack[i] > widest;
  if (unreached > unsure) unreached = unsure; // The line may give what the interpreter could not.
  return (Tally){count - unsure, unsure - unreached, unreached};
}

static void apply_tolerance(const Call *call, Type type, TrialArgument *output, const bool *known) {
  size_t count = trial_elements(output);
  double tolerance = call->settings->tolerance;
  double allowed = type_is_float(type) ? tolerance * largest_finite(output) : floor(tolerance);
  uint16_t slack = allowed ? slack_for(allowed) : SLACK_ZERO_SIGN;
  for (size_t i = 0; i < count; i++)
    if (known[i] && output->slack[i] > slack) output->slack[i] = slack;
}

const Fault *call_expect_output(Call *call, const Func *func, int element, TrialArgument *output,
                                int64_t *unreached) {
  size_t count = trial_elements(output), bytes = trial_element_bytes(output);
  Type type = func->types.items[element];
  Value *values = arena_array(call->arena, Value, func->types.count);
  bool *known = arena_array(call->arena, bool, count);
  output->data = arena_alloc(call->arena, (count + 1) * bytes);
  output->slack = arena_array(call->arena, uint16_t, count + 1);
  const Fault *first = NULL;
  *unreached = 0;
  // Points are visited in a scattered order, in case the steps run out part of the way.
  size_t stride = 2654435761U;
  for (size_t n = 0; n < count; n++) {
    size_t index = n * stride % count;
    int32_t point[TRIAL_DIMENSIONS];
    trial_point(output, index, point);
    output->slack[index] = SLACK_ANY;
    known[index] = reference_at(call->reference, func, point, values);
    *unreached += !known[index];
    if (!known[index]) continue;
    Value value = values[element];
    uint64_t bits = value_bits(type, value);
    memcpy(output->data + index * bytes, &bits, bytes);
    output->slack[index] = value.error   ? slack_for(value.error)
                           : value.loose ? SLACK_ZERO_SIGN
                                         : SLACK_NONE;
    if (type_is_bool(type) && value.error) output->slack[index] = SLACK_ANY;
    const Fault *fault = reference_fault(call->reference, value);
    if (fault && (!first || first->kind == FAULT_OUTSIDE_INPUT)) first = fault;
  }
  if (call->settings->tolerance > 0 && !call->seeded) apply_tolerance(call, type, output, known);
  return first;
}

// Checks the reference against the outputs written in the line. Where the reference cannot tell a
// value, the written one is expected instead.
static void apply_literal(Call *call, const Slot *slot, TrialArgument *output) {
  size_t count = trial_elements(output), bytes = trial_element_bytes(output);
  uint8_t *literal = arena_alloc(call->arena, (count + 1) * bytes);
  if (!call_read_elements(slot->expected, slot->type, literal, count)) {
    call->problem = arena_format(call->arena, "%s needs a list of %zu values of type %s",
                                 output->name, count, type_name(slot->type));
    return;
  }
  for (size_t i = 0; i < count; i++) {
    uint64_t bits = trial_element(output, literal, i);
    if (!trial_accepts(output, i, bits)) {
      char element[256];
      trial_name_element(output, i, element, sizeof element);
      call->problem =
          arena_format(call->arena, "the reference gives %s = %.17Lg, not %.17Lg", element,
                       trial_number(output->type, trial_element(output, output->data, i)),
                       trial_number(output->type, bits));
      return;
    }
    if (output->slack[i] != SLACK_ANY) continue;
    memcpy(output->data + i * bytes, &bits, bytes);
    output->slack[i] = SLACK_ZERO_SIGN;
  }
}

static bool has_require(const Pipeline *pipeline) {
  unsigned has = 0;
  vec_each (func, pipeline->funcs) {
    vec_each (entry, (*func)->stages) {
      const Stage *stage = *entry;
      vec_each (value, stage->values) has |= (*value)->has;
      for (int d = 0; d < (*func)->dimensions; d++) has |= stage->left[d]->has;
      if (stage->where) has |= stage->where->has;
      if (stage->proceeds) has |= stage->proceeds->has;
      vec_each (over, stage->over) has |= over->begin->has | over->end->has;
    }
  }
  return has & HAS_REQUIRE;
}

// The errors that the language allows in a random call, which may be invalid.
static void excuse_errors(Call *call) {
  Trial *trial = &call->trial;
  trial->excused = call->settings->excused | trial_excuse(halide_error_code_device_run_failed);
  if (has_require(call->settings->pipeline))
    trial->excused |= trial_excuse(halide_error_code_requirement_failed);
  if (call->may_fail) trial->excused = UINT64_MAX;
  // Nothing then says how large the inputs must be.
  if (call_needs_too_much(call))
    trial->excused |= trial_excuse(halide_error_code_access_out_of_bounds);
  for (int i = 0; i < trial->count; i++) {
    const TrialArgument *a = &trial->arguments[i];
    // Near the ends of 32 bits, an index may wrap or a region be too large.
    bool is_integer =
        a->type.code <= halide_type_uint && a->kind == halide_argument_kind_input_scalar;
    if (is_integer && fabsl(trial_number(a->type, trial_element(a, a->data, 0))) > FAR)
      trial->excused = UINT64_MAX;
    for (int d = 0; d < a->dimensions; d++) {
      if (a->extent[d] < 0 || a->min[d] < -FAR || a->min[d] > FAR) trial->excused = UINT64_MAX;
      // An input that cannot grow may be smaller than the inferred box.
      const Shape *shape = &call->slots[i].argument->buffer->shape[d];
      if ((shape->fixed_min || a->is_in_place) && !slot_is_checked(&call->slots[i], d))
        trial->excused |= trial_excuse(halide_error_code_access_out_of_bounds) |
                          trial_excuse(halide_error_code_constraints_make_required_region_smaller);
    }
  }
}

static void apply_fault(Call *call, const Fault *fault) {
  Trial *trial = &call->trial;
  if (!fault || trial->must_fail) return;
  if (fault->kind == FAULT_OUTSIDE_INPUT) {
    call->reads_outside = true;
    // The compiler may know that the value does not matter, as in `0 * src(x)`.
    snprintf(trial->note, sizeof trial->note, "in the reference, %s", fault->message);
  } else if (call->seeded) {
    trial->must_fail = true;
    if (fault->kind == FAULT_EMPTY_BOUNDARY || fault->kind == FAULT_EXTERN) return;
    snprintf(trial->note, sizeof trial->note, "in the reference: %s", fault->message);
    snprintf(trial->words, sizeof trial->words, "%d", halide_error_code_requirement_failed);
  } else {
    call->problem = arena_format(call->arena, "the reference fails: %s", fault->message);
  }
}

static bool has_loops_over_data(const Pipeline *pipeline) {
  vec_each (func, pipeline->funcs) {
    vec_each (stage, (*func)->stages) {
      vec_each (over, (*stage)->over)
        if ((over->begin->has | over->end->has) & HAS_CALL) return true;
    }
  }
  return false;
}

// What seeded integers stay below at first, or 0: few enough for a loop over them to end soon, and
// for each to be an index of every checked dimension, unless the call is meant to fail.
static uint32_t first_limit(const Call *call) {
  int64_t limit = INT32_MAX;
  for (int i = 0; call->is_exposed && !call->trial.must_fail && i < call->trial.count; i++) {
    const TrialArgument *a = &call->trial.arguments[i];
    for (int d = 0; d < a->dimensions; d++) {
      int64_t end = (int64_t)a->min[d] + a->extent[d];
      if (call_tests_failure(call)) end = 2 * end + 1;
      if (slot_is_checked(&call->slots[i], d) && end < limit) limit = end < 1 ? 1 : end;
    }
  }
  if (limit > LONGEST_LOOP && has_loops_over_data(call->settings->pipeline)) limit = LONGEST_LOOP;
  return limit < INT32_MAX ? (uint32_t)limit : 0;
}

static bool restart_reference(Call *call) {
  if (call->reference) reference_close(call->reference);
  call->reference =
      reference_open(call->settings->pipeline, call->bindings, call->settings->reference);
  if (!call->reference) call->problem = "out of memory";
  return call->reference;
}

// One that outlives the interpreter.
static const Fault *copy_of_fault(Call *call, const Fault *fault) {
  Fault *copy = arena_copy(call->arena, fault, sizeof *fault);
  copy->message = arena_format(call->arena, "%s", fault->message);
  return copy;
}

// Returns the fault that matters most.
static const Fault *expect_outputs(Call *call) {
  Trial *trial = &call->trial;
  call->tally = (Tally){0};
  if (!restart_reference(call)) return NULL;
  const Fault *fault = reference_assertions(call->reference);
  call->may_fail = reference_may_fail(call->reference);
  call->reads_strides = reference_read_strides(call->reference);
  bool asserted = fault != NULL;
  int64_t unreached = 0;
  for (int i = 0; i < trial->count; i++) {
    TrialArgument *a = &trial->arguments[i];
    Slot *slot = &call->slots[i];
    if (a->kind != halide_argument_kind_output_buffer) continue;
    size_t count = trial_elements(a);
    if (asserted || trial->must_fail) {
      a->data = arena_alloc(call->arena, (count + 1) * trial_element_bytes(a));
      a->slack = arena_array(call->arena, uint16_t, count + 1);
      continue;
    }
    // An output that uses up the steps must not leave the next unchecked.
    if (unreached && !restart_reference(call)) return NULL;
    const Fault *found =
        call_expect_output(call, slot->argument->buffer, slot->element, a, &unreached);
    if (found && (!fault || fault->kind == FAULT_OUTSIDE_INPUT)) fault = copy_of_fault(call, found);
    call->reads_strides |= reference_read_strides(call->reference);
    if (slot->expected) apply_literal(call, slot, a);
    slot->tally = count_values(a, unreached);
    call->tally = tally_add(call->tally, slot->tally);
  }
  return fault;
}

void call_expect(Call *call) {
  Trial *trial = &call->trial;
  call->is_exposed = call_is_exposed(call);
  const Fault *fault;
  // An index may be a multiple or a sum of the integers, so they shrink until all reads are inside.
  for (uint32_t limit = first_limit(call);; limit = (limit + 3) / 4) {
    fill_inputs(call, limit);
    fault = call->problem ? NULL : expect_outputs(call);
    if (call->problem) return;
    if (!fault || fault->kind != FAULT_OUTSIDE_INPUT || limit <= 1 || call_tests_failure(call))
      break;
  }
  // A call that passes in spite of such a read must still give the reference's values.
  trial->may_read_outside = call->is_exposed && call->seeded && !trial->must_fail;
  for (int i = 0; i < trial->count && call->reads_strides; i++)
    trial->arguments[i].free_from = TRIAL_DIMENSIONS;
  if (call->seeded && !trial->must_fail) excuse_errors(call);
  apply_fault(call, fault);
}
