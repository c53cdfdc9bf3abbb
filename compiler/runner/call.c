// Everything that enters the pipeline: bounds queries, laying buffers out as it wants, and calls.
#include "compiler/runner/internal.h"

#include "ir/support/clock.h"

#include <stdlib.h>

static void say_nothing(void *user_context, const char *text) { (void)user_context, (void)text; }

static void describe_buffer(Slot *s, uint8_t *host) {
  const Array *shape = &s->leader->array;
  for (int d = 0; d < shape->dimensions; d++) {
    s->array.min[d] = shape->min[d];
    s->array.extent[d] = shape->extent[d];
    s->dim[d] = (halide_dimension_t){shape->min[d], shape->extent[d], (int32_t)s->array.stride[d]};
  }
  s->buffer = (halide_buffer_t){
      .host = host, .type = s->array.type, .dimensions = shape->dimensions, .dim = s->dim};
}

static bool query_aloud(Runner *r, const Slot *only) {
  vec_each (s, r->slots) {
    // An unused buffer gets no answer, and then keeps these: dense strides, and its own shape.
    int64_t step = 1;
    for (int d = 0; d < s->array.dimensions; d++) {
      s->array.stride[d] = step < INT32_MAX ? step : INT32_MAX;
      if (s->leader->array.extent[d]) step = s->array.stride[d] * s->leader->array.extent[d];
    }
    // While any buffer is a query, the others' memory is not touched.
    if (slot_is_buffer(s)) describe_buffer(s, only && s != only ? (uint8_t *)s : NULL);
  }
  return runner_has_feature(r, "no_bounds_query") || !r->job->call(r->arguments);
}

bool runner_query(Runner *r, const Slot *only) {
  halide_error_handler_t on_error = r->job->set_error_handler(say_nothing);
  halide_print_t print = r->job->set_print(say_nothing);
  bool answered = query_aloud(r, only);
  r->job->set_print(print);
  r->job->set_error_handler(on_error);
  return answered;
}

int64_t runner_shortfall(Runner *r, bool (*counts)(const Slot *)) {
  if (!runner_query(r, NULL)) return INT64_MAX;
  int64_t total = 0;
  vec_each (s, r->slots) {
    int64_t missing = 0;
    bool is_needed = slot_is_input(s) && counts(s);
    for (int d = 0; is_needed && d < s->array.dimensions; d++) {
      int64_t before = (int64_t)s->array.min[d] - s->dim[d].min;
      int64_t after = (int64_t)s->dim[d].extent - s->array.extent[d] - before;
      missing += (before > 0 ? before : 0) + (after > 0 ? after : 0);
      is_needed = s->dim[d].extent > 0;
    }
    if (is_needed) total += missing;
  }
  return total;
}

// A query's strides suit the part that is needed, and an input may be larger. So each stride grows,
// if it must, to step over the dimensions inside it. A declared one never has to.
static bool choose_strides(Slot *s, int64_t most) {
  Array *a = &s->array;
  bool placed[ARRAY_DIMENSIONS] = {0};
  int64_t reach = 1;
  for (int n = 0; n < a->dimensions; n++) {
    int next = -1;
    for (int d = 0; d < a->dimensions; d++)
      if (!placed[d] && (next < 0 || llabs(s->dim[d].stride) < llabs(s->dim[next].stride)))
        next = d;
    placed[next] = true;
    int64_t stride = s->dim[next].stride;
    if (stride && llabs(stride) < reach) stride = reach;
    if (stride > INT32_MAX) return false;
    a->stride[next] = stride;
    if (stride && a->extent[next]) reach = llabs(stride) * a->extent[next];
  }
  return reach <= most;
}

void runner_allocate(Runner *r) {
  if (!runner_query(r, NULL)) {
    query_aloud(r, NULL);
    runner_fail_call(r);
  }
  // With that feature the call itself would not notice.
  if (runner_has_feature(r, "no_asserts") && runner_shortfall(r, slot_is_input)) {
    Text list = {&r->arena};
    runner_list_arguments(r, &list);
    runner_fail(r, RUNNER_FAILED, "an input is too small for the outputs\n%.*s",
                (int)list.length - 1, list.bytes);
  }
  bool is_large = runner_has_feature(r, "large_buffers");
  vec_each (s, r->slots) {
    if (slot_is_buffer(s) && !choose_strides(s, is_large ? INT64_MAX / 64 : INT32_MAX))
      runner_fail(r, RUNNER_FAILED, "%s would be %s, which is too large%s", s->declared->name,
                  array_shape_text(&r->arena, &s->array),
                  is_large ? "" : " without the feature large_buffers");
  }
  vec_each (s, r->slots) {
    if (!slot_is_buffer(s)) continue;
    array_allocate(&r->arena, &s->array);
    describe_buffer(s, s->array.data);
  }
}

double runner_time_calls(Runner *r, int calls) {
  double start = clock_seconds();
  for (int i = 0; i < calls; i++)
    if (r->job->call(r->arguments)) runner_fail_call(r);
  // On a GPU a call only queues its work.
  vec_each (s, r->slots) {
    halide_buffer_t *b = &s->buffer;
    if (slot_is_output(s) && b->device && b->device_interface->device_sync(NULL, b))
      runner_fail_call(r);
  }
  return clock_seconds() - start;
}

void runner_fetch_outputs(Runner *r) {
  vec_each (s, r->slots) {
    halide_buffer_t *b = &s->buffer;
    if (slot_is_output(s) && b->device && b->device_interface->copy_to_host(NULL, b))
      runner_fail_call(r);
  }
}

void runner_leave_devices(Runner *r) {
  vec_each (s, r->slots)
    if (s->buffer.device) s->buffer.device_interface->device_free(NULL, &s->buffer);
}
