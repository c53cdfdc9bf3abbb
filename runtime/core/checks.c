// A pipeline's entry checks and bounds queries, driven by the tables that generated code passes.
#include "runtime/core/internal.h"

#include <alloca.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

typedef struct Call {
  void *user_context;
  const struct halide_filter_metadata_t *metadata;
  const uint64_t *values;
  const uint8_t *uses;
  int32_t flags;
} Call;

static halide_buffer_t *buffer_at(const Call *call, int i) {
  return (halide_buffer_t *)(uintptr_t)call->values[i];
}

static bool is_used(const Call *call, int i) { return call->uses[i] & WEFT_ARGUMENT_USED; }

static bool is_output(const Call *call, int i) {
  return call->metadata->arguments[i].kind == halide_argument_kind_output_buffer;
}

static bool is_query(const halide_buffer_t *buffer) { return !buffer->host && !buffer->device; }

static bool has_query(const Call *call) {
  if (call->flags & WEFT_FLAG_NO_BOUNDS_QUERY) return false;
  for (int i = 0; i < call->metadata->num_arguments; i++)
    if (is_used(call, i) && buffer_at(call, i) && is_query(buffer_at(call, i))) return true;
  return false;
}

__attribute__((cold)) WEFT_PRINTF(4) static int refuse(const Call *call, int i, int code,
                                                       const char *format, ...) {
  char problem[512];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(problem, sizeof problem, format, arguments);
  va_end(arguments);
  return weft_report(call->user_context, code, "%s: %s %s %s", call->metadata->name,
                     is_output(call, i) ? "output" : "input", call->metadata->arguments[i].name,
                     problem);
}

static void append_scalar(char *text, size_t size, struct halide_type_t type, uint64_t bits) {
  struct halide_scalar_value_t value = {.u.u64 = bits};
  int unused = 64 - type.bits;
  if (type.code == halide_type_float && type.bits >= 32)
    weft_append(text, size, "%g", type.bits == 32 ? value.u.f32 : value.u.f64);
  else if (type.code == halide_type_int)
    weft_append(text, size, "%" PRId64, (int64_t)(bits << unused) >> unused);
  else if (type.code == halide_type_uint)
    weft_append(text, size, "%" PRIu64, bits);
  else
    weft_append(text, size, "0x%" PRIx64, bits);
}

__attribute__((cold, noinline)) static void print_arguments(const Call *call) {
  weft_say(call->user_context, "weft: %s for %s\n", call->metadata->name, call->metadata->target);
  for (int i = 0; i < call->metadata->num_arguments; i++) {
    const struct halide_filter_argument_t *argument = &call->metadata->arguments[i];
    char text[1024] = "";
    if (argument->kind == halide_argument_kind_input_scalar)
      append_scalar(text, sizeof text, argument->type, call->values[i]);
    else if (is_used(call, i))
      weft_append_buffer(text, sizeof text, buffer_at(call, i));
    else
      weft_append(text, sizeof text, "(unused)");
    weft_say(call->user_context, "weft:   %s = %s\n", argument->name, text);
  }
}

static int check_header(const Call *call, int i, bool querying) {
  const struct halide_filter_argument_t *argument = &call->metadata->arguments[i];
  const halide_buffer_t *buffer = buffer_at(call, i);
  if (!buffer) return refuse(call, i, halide_error_code_buffer_argument_is_null, "is null");
  if (!querying && memcmp(&buffer->type, &argument->type, sizeof buffer->type) != 0) {
    char has[32] = "", wanted[32] = "";
    weft_append_type(has, sizeof has, buffer->type);
    weft_append_type(wanted, sizeof wanted, argument->type);
    return refuse(call, i, halide_error_code_bad_type, "has type %s, but is declared %s", has,
                  wanted);
  }
  // A query buffer may have 0 dimensions, and the pipeline then fills in their number.
  bool blank = querying && is_query(buffer) && buffer->dimensions == 0;
  if (buffer->dimensions != argument->dimensions && !blank)
    return refuse(call, i, halide_error_code_bad_dimensions,
                  "has %d dimensions, but is declared with %d", buffer->dimensions,
                  argument->dimensions);
  if (argument->dimensions && !buffer->dim)
    return refuse(call, i, halide_error_code_bad_dimensions, "has a null `dim` array");
  for (int d = 0; d < buffer->dimensions && !querying; d++)
    if (buffer->dim[d].extent < 0)
      return refuse(call, i, halide_error_code_buffer_extents_negative,
                    "has the negative extent %d in dimension %d", buffer->dim[d].extent, d);
  return 0;
}

WEFT_PUBLIC int weft_check_arguments(void *user_context,
                                     const struct halide_filter_metadata_t *metadata,
                                     const uint64_t *values, const uint8_t *uses, int32_t flags) {
  Call call = {user_context, metadata, values, uses, flags};
  if (flags & WEFT_FLAG_DEBUG) print_arguments(&call);
  bool querying = has_query(&call);
  for (int i = 0; i < metadata->num_arguments && !(flags & WEFT_FLAG_NO_ASSERTS); i++) {
    int code = is_used(&call, i) ? check_header(&call, i, querying) : 0;
    if (code) return code;
  }
  return querying ? WEFT_BOUNDS_QUERY : 0;
}

static bool needs_nothing(const weft_need *needs, int dimensions) {
  for (int d = 0; d < dimensions; d++)
    if (needs[d].max < needs[d].min) return true;
  return false;
}

static int answer_shape(const Call *call, int i, int d, weft_need need, bool nothing,
                        halide_dimension_t *answer) {
  if (need.extent != WEFT_ANY) {
    if (!nothing && (need.min < 0 || need.max >= need.extent))
      return refuse(call, i, halide_error_code_constraints_make_required_region_smaller,
                    "is needed from %" PRId64 " to %" PRId64
                    " in dimension %d, but is declared with extent %" PRId64,
                    need.min, need.max, d, need.extent);
    need.min = 0;
    need.max = need.extent - 1;
  }
  bool fits = need.min >= INT32_MIN && need.min <= INT32_MAX;
  if (need.max < need.min) {
    *answer = (halide_dimension_t){.min = fits ? (int32_t)need.min : 0};
    return 0;
  }
  if (!fits || need.max > INT32_MAX || need.max - need.min >= INT32_MAX)
    return refuse(call, i, halide_error_code_buffer_extents_too_large,
                  "is needed from %" PRId64 " to %" PRId64
                  " in dimension %d, which 32-bit coordinates cannot hold",
                  need.min, need.max, d);
  *answer = (halide_dimension_t){(int32_t)need.min, (int32_t)(need.max - need.min + 1), 0, 0};
  return 0;
}

static int answer_query(const Call *call, int i, const weft_need *needs) {
  const struct halide_filter_argument_t *argument = &call->metadata->arguments[i];
  halide_buffer_t *buffer = buffer_at(call, i);
  if (!is_query(buffer)) return 0;
  halide_dimension_t dim[WEFT_MAX_DIMENSIONS] = {{0}};
  bool nothing = needs_nothing(needs, argument->dimensions);
  // Dimensions with no declared stride are laid out densely, outside all those that have one.
  int64_t step = 1;
  for (int d = 0; d < argument->dimensions; d++) {
    int code = answer_shape(call, i, d, needs[d], nothing, &dim[d]);
    if (code) return code;
    if (needs[d].stride == WEFT_ANY) continue;
    dim[d].stride = (int32_t)needs[d].stride;
    int64_t reach = __builtin_llabs((int64_t)dim[d].stride * dim[d].extent);
    if (reach > step) step = reach;
  }
  for (int d = 0; d < argument->dimensions; d++) {
    if (needs[d].stride != WEFT_ANY) continue;
    if (step > INT32_MAX)
      return refuse(call, i, halide_error_code_buffer_extents_too_large,
                    "would need the stride %" PRId64 " in dimension %d, which is past 32 bits",
                    step, d);
    dim[d].stride = (int32_t)step;
    if (dim[d].extent) step *= dim[d].extent;
  }
  for (int d = 0; d < argument->dimensions; d++) buffer->dim[d] = dim[d];
  buffer->dimensions = argument->dimensions;
  buffer->type = argument->type;
  buffer->flags = 0;
  buffer->device_interface = NULL;
  return 0;
}

static int check_shape(const Call *call, int i, const weft_need *needs) {
  const halide_buffer_t *buffer = buffer_at(call, i);
  bool nothing = needs_nothing(needs, buffer->dimensions);
  for (int d = 0; d < buffer->dimensions; d++) {
    int64_t min = buffer->dim[d].min, max = min + buffer->dim[d].extent - 1;
    if (max > INT32_MAX)
      return refuse(call, i, halide_error_code_buffer_extents_too_large,
                    "ends at %" PRId64 " in dimension %d, past the largest 32-bit coordinate", max,
                    d);
    if (!nothing && (needs[d].min < min || needs[d].max > max))
      return refuse(call, i, halide_error_code_access_out_of_bounds,
                    "is needed from %" PRId64 " to %" PRId64 " in dimension %d, but has %d element"
                    "s there, from %" PRId64 " to %" PRId64,
                    needs[d].min, needs[d].max, d, buffer->dim[d].extent, min, max);
  }
  for (int d = 0; d < buffer->dimensions; d++) {
    halide_dimension_t dim = buffer->dim[d];
    if (needs[d].stride != WEFT_ANY && dim.stride != needs[d].stride)
      return refuse(call, i, halide_error_code_constraint_violated,
                    "has stride %d in dimension %d, but must have stride %" PRId64
                    " (declare it `stride any` to accept others)",
                    dim.stride, d, needs[d].stride);
    if (needs[d].extent != WEFT_ANY && (dim.min || dim.extent != needs[d].extent))
      return refuse(call, i, halide_error_code_constraint_violated,
                    "has min %d and extent %d in dimension %d, but is declared with min 0 and "
                    "extent %" PRId64,
                    dim.min, dim.extent, d, needs[d].extent);
    const halide_buffer_t *twin = call->uses[i] & WEFT_ARGUMENT_TWIN ? buffer_at(call, i - 1) : 0;
    if (twin && (dim.min != twin->dim[d].min || dim.extent != twin->dim[d].extent))
      return refuse(call, i, halide_error_code_constraint_violated,
                    "has min %d and extent %d in dimension %d, but %s of the same tuple has %d "
                    "and %d",
                    dim.min, dim.extent, d, call->metadata->arguments[i - 1].name, twin->dim[d].min,
                    twin->dim[d].extent);
  }
  return 0;
}

static int check_size(const Call *call, int i) {
  const halide_buffer_t *buffer = buffer_at(call, i);
  weft_span span = weft_buffer_span(buffer);
  if (span.bytes == 0) return 0;
  bool large = call->flags & WEFT_FLAG_LARGE_BUFFERS;
  int64_t limit = large ? INT64_MAX : INT32_MAX, elements = 1;
  const char *advice = large ? "" : " (the feature large_buffers lifts this limit)";
  bool too_wide = span.bytes < 0 || (!large && span.bytes > limit * weft_element_bytes(buffer));
  bool too_many = false;
  for (int d = 0; d < buffer->dimensions; d++) {
    too_wide |= __builtin_llabs((int64_t)buffer->dim[d].extent * buffer->dim[d].stride) > limit;
    too_many |= __builtin_mul_overflow(elements, buffer->dim[d].extent, &elements);
  }
  if (too_wide)
    return refuse(call, i, halide_error_code_buffer_allocation_too_large,
                  "spans more than %" PRId64 " elements%s", limit, advice);
  if (too_many || elements > limit)
    return refuse(call, i, halide_error_code_buffer_extents_too_large,
                  "has more than %" PRId64 " elements%s", limit, advice);
  return 0;
}

static int check_memory(const Call *call, int i) {
  const halide_buffer_t *buffer = buffer_at(call, i);
  bool has_gpu = call->flags & WEFT_FLAG_GPU;
  if (buffer->flags & halide_buffer_flag_device_dirty) {
    if (!has_gpu)
      return refuse(call, i, halide_error_code_device_dirty_with_no_device_support,
                    "is dirty on a device, but the pipeline was built for the CPU alone: call "
                    "halide_copy_to_host first");
    if (buffer->flags & halide_buffer_flag_host_dirty)
      return refuse(call, i, halide_error_code_host_and_device_dirty,
                    "is dirty on both the host and the device");
  }
  if (!buffer->host && !(has_gpu && buffer->device) && weft_buffer_span(buffer).bytes)
    return refuse(call, i, halide_error_code_host_is_null, "has no host memory");
  return 0;
}

// False if the argument has no bytes on that side.
static bool find_footprint(const Call *call, int i, bool on_device, weft_footprint *found) {
  const halide_buffer_t *buffer = buffer_at(call, i);
  uint64_t address = on_device ? buffer->device : (uintptr_t)buffer->host;
  weft_span span = address ? weft_buffer_span(buffer) : (weft_span){0, 0};
  if (!span.bytes) return false;
  // Device memory that this call leaves alone may be another API's, whose handles are no addresses.
  if (on_device && buffer->host && !(call->uses[i] & WEFT_ARGUMENT_DEVICE))
    *found = (weft_footprint){address, address, NULL, i};
  else
    *found =
        (weft_footprint){address + span.begin, address + span.begin + span.bytes - 1, buffer, i};
  return true;
}

static int check_overlaps(const Call *call, bool on_device) {
  weft_footprint *all = alloca(call->metadata->num_arguments * sizeof *all);
  int count = 0, outputs = 0, pair[2];
  // Outputs are the last arguments.
  for (int i = call->metadata->num_arguments - 1; i >= 0; i--) {
    if (!is_used(call, i) || !find_footprint(call, i, on_device, &all[count])) continue;
    count++;
    outputs += is_output(call, i);
  }
  if (!weft_find_overlap(all, outputs, count, pair)) return 0;
  int later = pair[1] > pair[0];
  return refuse(call, pair[later], halide_error_code_constraint_violated,
                "overlaps %s in %s memory, but an output may share no element with another buffer",
                call->metadata->arguments[pair[!later]].name, on_device ? "device" : "host");
}

WEFT_PUBLIC int weft_check_buffers(void *user_context,
                                   const struct halide_filter_metadata_t *metadata,
                                   const uint64_t *values, const uint8_t *uses, int32_t flags,
                                   const weft_need *needs) {
  Call call = {user_context, metadata, values, uses, flags};
  bool querying = has_query(&call);
  if (!querying && (flags & WEFT_FLAG_NO_ASSERTS)) return 0;
  int code = 0;
  for (int i = 0; i < metadata->num_arguments && !code; i++) {
    if (metadata->arguments[i].kind == halide_argument_kind_input_scalar) continue;
    if (is_used(&call, i))
      code = querying ? answer_query(&call, i, needs) : check_shape(&call, i, needs);
    needs += metadata->arguments[i].dimensions;
  }
  if (querying) return code ? code : WEFT_BOUNDS_QUERY;
  for (int i = 0; i < metadata->num_arguments && !code; i++)
    if (is_used(&call, i)) code = check_size(&call, i);
  for (int i = 0; i < metadata->num_arguments && !code; i++)
    if (is_used(&call, i)) code = check_memory(&call, i);
  if (!code) code = check_overlaps(&call, false);
  return code ? code : check_overlaps(&call, true);
}
