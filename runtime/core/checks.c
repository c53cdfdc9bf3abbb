// A pipeline's entry checks and bounds queries, driven by the tables that generated code passes.
#include "runtime/core/internal.h"
#include "runtime/os/libc.h"

#include <stdarg.h>

#define F32 ((struct halide_type_t){halide_type_float, 32, 1})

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

static bool is_float(struct halide_type_t type) {
  return type.code == halide_type_float || type.code == halide_type_bfloat;
}

static double float_value(struct halide_type_t type, uint64_t bits) {
  struct halide_scalar_value_t value = {.u.u64 = bits};
  if (type.bits >= 32) return type.bits == 32 ? value.u.f32 : value.u.f64;
  if (type.code == halide_type_bfloat) return float_value(F32, bits << 16);
  uint64_t exponent = bits >> 10 & 31, fraction = bits & 1023;
  double size = exponent == 31 ? float_value(F32, 0x7f800000 | fraction)
                : exponent     ? (double)((1024 + fraction) << (exponent - 1)) * 0x1p-24
                               : (double)fraction * 0x1p-24;
  return bits >> 15 ? -size : size;
}

static int64_t signed_value(struct halide_type_t type, uint64_t bits) {
  int unused = 64 - type.bits;
  return (int64_t)(bits << unused) >> unused;
}

static void append_scalar(char *text, size_t size, struct halide_type_t type, uint64_t bits) {
  if (is_float(type))
    weft_append(text, size, "%.*g", type.bits == 64 ? 16 : 8, float_value(type, bits));
  else if (type.code == halide_type_int)
    weft_append(text, size, "%" PRId64, signed_value(type, bits));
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

static const weft_traits *traits_at(const Call *call, int i) {
  return (const weft_traits *)call->metadata->arguments[i].scalar_def;
}

// False if either is NaN.
static bool is_at_most(struct halide_type_t type, uint64_t a, uint64_t b) {
  if (is_float(type)) return float_value(type, a) <= float_value(type, b);
  return type.code == halide_type_int ? signed_value(type, a) <= signed_value(type, b) : a <= b;
}

static int check_range(const Call *call, int i) {
  const struct halide_filter_argument_t *argument = &call->metadata->arguments[i];
  const struct halide_scalar_value_t *least = argument->scalar_min, *most = argument->scalar_max;
  bool is_low = least && !is_at_most(argument->type, least->u.u64, call->values[i]);
  if (!is_low && (!most || is_at_most(argument->type, call->values[i], most->u.u64))) return 0;
  char value[32] = "", end[32] = "";
  append_scalar(value, sizeof value, argument->type, call->values[i]);
  append_scalar(end, sizeof end, argument->type, (is_low ? least : most)->u.u64);
  return refuse(call, i,
                is_low ? halide_error_code_param_too_small : halide_error_code_param_too_large,
                "is %s, but must be at %s %s", value, is_low ? "least" : "most", end);
}

static int check_alignment(const Call *call, int i) {
  const halide_buffer_t *buffer = buffer_at(call, i);
  int32_t alignment = traits_at(call, i) ? traits_at(call, i)->alignment : 1;
  if (!((uintptr_t)buffer->host & (alignment - 1)) || call->flags & WEFT_FLAG_NO_ASSERTS ||
      has_query(call) || !weft_buffer_span(buffer).bytes)
    return 0;
  return refuse(call, i, halide_error_code_unaligned_host_ptr,
                "is at the address 0x%" PRIx64 ", but must be aligned to %d bytes",
                (uint64_t)buffer->host, alignment);
}

WEFT_PUBLIC int weft_check_values(void *user_context,
                                  const struct halide_filter_metadata_t *metadata,
                                  const uint64_t *values, const uint8_t *uses, int32_t flags) {
  Call call = {user_context, metadata, values, uses, flags};
  int code = 0;
  for (int i = 0; i < metadata->num_arguments && !code; i++) {
    if (metadata->arguments[i].kind == halide_argument_kind_input_scalar)
      code = check_range(&call, i);
    else if (is_used(&call, i))
      code = check_alignment(&call, i);
  }
  return code;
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

static int refuse_stride(const Call *call, int i, int d, int64_t stride) {
  return refuse(call, i, halide_error_code_buffer_extents_too_large,
                "would need the stride %" PRId64 " in dimension %d, which is past 32 bits", stride,
                d);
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
    int64_t reach = llabs((int64_t)dim[d].stride * dim[d].extent);
    if (reach > step) step = reach;
  }
  for (int d = 0; d < argument->dimensions; d++) {
    if (needs[d].stride != WEFT_ANY) continue;
    if (step > INT32_MAX) return refuse_stride(call, i, d, step);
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

// ---- Constrained buffers

static weft_need *needs_of(const Call *call, weft_need *needs, int argument) {
  for (int i = 0; i < argument; i++) needs += call->metadata->arguments[i].dimensions;
  return needs;
}

static int64_t round_down(int64_t value, int32_t multiple) {
  int64_t rest = value % multiple;
  return value - (rest < 0 ? rest + multiple : rest);
}

static int64_t round_up(int64_t value, int32_t multiple) { return -round_down(-value, multiple); }

static int check_field(const Call *call, int i, int d, const char *field, int64_t value,
                       int64_t declared, int32_t multiple) {
  if (declared != WEFT_ANY && value != declared)
    return refuse(call, i, halide_error_code_constraint_violated,
                  "has %s %" PRId64 " in dimension %d, but is declared with %s %" PRId64, field,
                  value, d, field, declared);
  if (multiple > 1 && (int32_t)value % multiple)
    return refuse(call, i, halide_error_code_constraint_violated,
                  "has %s %" PRId64 " in dimension %d, which is not a multiple of %d", field, value,
                  d, multiple);
  return 0;
}

// The least that holds `need` and meets the constraints. If the buffer itself does, this stays
// inside it, so that the answer shows that the buffer is enough.
static weft_need widen(weft_need need, halide_dimension_t given, weft_dimension_traits traits,
                       int64_t fixed_min) {
  int64_t min = fixed_min != WEFT_ANY ? fixed_min : round_down(need.min, traits.min_multiple);
  if (need.max < need.min) return (weft_need){min, min - 1};
  int64_t extent = round_up(need.max - min + 1, traits.extent_multiple);
  int64_t end = (int64_t)given.min + given.extent;
  bool is_enough = given.min <= need.min && need.max < end &&
                   given.min % traits.min_multiple == 0 &&
                   given.extent % traits.extent_multiple == 0;
  if (fixed_min != WEFT_ANY || !is_enough || min + extent <= end)
    return (weft_need){min, min + extent - 1};
  min = round_down(end - extent, traits.min_multiple);
  if (min < given.min || min + extent <= need.max) return (weft_need){given.min, end - 1};
  return (weft_need){min, min + extent - 1};
}

static int answer_bounds(const Call *call, int i, int d, weft_need *need, int64_t min,
                         int64_t extent) {
  halide_buffer_t *buffer = buffer_at(call, i);
  halide_dimension_t given = buffer->dim[d];
  weft_need answer = {given.min, (int64_t)given.min + given.extent - 1};
  bool is_layout = buffer->flags == WEFT_QUERY_LAYOUT;
  if (!is_layout) answer = widen(*need, given, traits_at(call, i)->dim[d], min);
  // With only its extent declared, a buffer that already holds what is needed stays where it is.
  if (min == WEFT_ANY && extent != WEFT_ANY)
    min = given.extent == extent && given.min <= answer.min && answer.max < given.min + extent
              ? given.min
              : answer.min;
  if (min != WEFT_ANY) {
    int64_t length = extent != WEFT_ANY ? extent : answer.max - answer.min + 1;
    answer = (weft_need){min, min + length - 1};
  }
  if (!is_layout && need->min <= need->max && (need->min < answer.min || need->max > answer.max)) {
    bool is_before = need->min < answer.min;
    return refuse(call, i, halide_error_code_constraints_make_required_region_smaller,
                  "is needed from %" PRId64 " to %" PRId64
                  " in dimension %d, but is declared with %s %" PRId64,
                  need->min, need->max, d, is_before ? "min" : "extent", is_before ? min : extent);
  }
  *need = (weft_need){answer.min, answer.max, WEFT_ANY, WEFT_ANY};
  return answer_shape(call, i, d, *need, false, &buffer->dim[d]);
}

WEFT_PUBLIC int weft_fit_bounds(void *user_context, const struct halide_filter_metadata_t *metadata,
                                const uint64_t *values, const uint8_t *uses, int32_t flags,
                                weft_need *needs, int32_t argument, int32_t dimension, int64_t min,
                                int64_t extent) {
  Call call = {user_context, metadata, values, uses, flags};
  const halide_buffer_t *buffer = buffer_at(&call, argument);
  if (has_query(&call))
    return is_query(buffer)
               ? answer_bounds(&call, argument, dimension,
                               needs_of(&call, needs, argument) + dimension, min, extent)
               : 0;
  if (flags & WEFT_FLAG_NO_ASSERTS) return 0;
  halide_dimension_t dim = buffer->dim[dimension];
  weft_dimension_traits traits = traits_at(&call, argument)->dim[dimension];
  int code = check_field(&call, argument, dimension, "min", dim.min, min, traits.min_multiple);
  return code ? code
              : check_field(&call, argument, dimension, "extent", dim.extent, extent,
                            traits.extent_multiple);
}

WEFT_PUBLIC int weft_fit_stride(void *user_context, const struct halide_filter_metadata_t *metadata,
                                const uint64_t *values, const uint8_t *uses, int32_t flags,
                                weft_need *needs, int32_t argument, int32_t dimension,
                                int64_t stride) {
  Call call = {user_context, metadata, values, uses, flags};
  halide_buffer_t *buffer = buffer_at(&call, argument);
  int32_t multiple = traits_at(&call, argument)->dim[dimension].stride_multiple;
  if (!has_query(&call))
    return flags & WEFT_FLAG_NO_ASSERTS
               ? 0
               : check_field(&call, argument, dimension, "stride", buffer->dim[dimension].stride,
                             stride, multiple);
  if (!is_query(buffer)) return 0;
  if (stride == WEFT_ANY) {
    stride = 1;
    // Those that are still to come are 0.
    for (int d = 0; d < metadata->arguments[argument].dimensions; d++) {
      halide_dimension_t dim = buffer->dim[d];
      int64_t reach = llabs((int64_t)dim.stride * (dim.extent ? dim.extent : 1));
      if (reach > stride) stride = reach;
    }
    stride = round_up(stride, multiple);
  }
  if (stride > INT32_MAX) return refuse_stride(&call, argument, dimension, stride);
  buffer->dim[dimension].stride = (int32_t)stride;
  needs_of(&call, needs, argument)[dimension].stride = stride;
  return 0;
}

// ---- The buffers of a real call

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
    too_wide |= llabs((int64_t)buffer->dim[d].extent * buffer->dim[d].stride) > limit;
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
  weft_footprint *all = __builtin_alloca(call->metadata->num_arguments * sizeof *all);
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
