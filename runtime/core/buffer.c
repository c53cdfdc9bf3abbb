// The geometry of a buffer, and the helpers that make and free one.
#include "runtime/core/internal.h"
#include "runtime/os/libc.h"

WEFT_INTERNAL weft_span weft_buffer_span(const halide_buffer_t *buffer) {
  int64_t below = 0, elements = 1, bytes = 0;
  bool overflow = false;
  for (int d = 0; d < buffer->dimensions; d++) {
    if (buffer->dim[d].extent <= 0) return (weft_span){0, 0};
    int64_t reach = (int64_t)buffer->dim[d].stride * (buffer->dim[d].extent - 1);
    overflow |= __builtin_add_overflow(elements, llabs(reach), &elements);
    if (reach < 0 && !overflow) below += reach;
  }
  if (overflow || __builtin_mul_overflow(elements, weft_element_bytes(buffer), &bytes))
    return (weft_span){0, -1};
  return (weft_span){below * weft_element_bytes(buffer), bytes};
}

WEFT_INTERNAL void weft_append_type(char *text, size_t size, struct halide_type_t type) {
  static const char prefixes[][8] = {"i", "u", "f", "handle", "bf"};
  if (type.code == halide_type_uint && type.bits == 1)
    weft_append(text, size, "bool");
  else
    weft_append(text, size, "%s%d", type.code <= halide_type_bfloat ? prefixes[type.code] : "?",
                type.bits);
  if (type.lanes != 1) weft_append(text, size, " (%d lanes)", type.lanes);
}

WEFT_INTERNAL void weft_append_buffer(char *text, size_t size, const halide_buffer_t *buffer) {
  if (!buffer) {
    weft_append(text, size, "null");
    return;
  }
  weft_append_type(text, size, buffer->type);
  weft_append(text, size, "[");
  for (int d = 0; buffer->dim && d < buffer->dimensions && d < WEFT_MAX_DIMENSIONS; d++)
    weft_append(text, size, "%s%d..%" PRId64 " stride %d", d ? ", " : "", buffer->dim[d].min,
                (int64_t)buffer->dim[d].min + buffer->dim[d].extent, buffer->dim[d].stride);
  weft_append(text, size, "] host 0x%" PRIx64 "%s, device 0x%" PRIx64 "%s", (uint64_t)buffer->host,
              buffer->flags & halide_buffer_flag_host_dirty ? " (dirty)" : "", buffer->device,
              buffer->flags & halide_buffer_flag_device_dirty ? " (dirty)" : "");
}

WEFT_INTERNAL halide_dimension_t weft_common_part(halide_dimension_t source,
                                                  halide_dimension_t target) {
  int32_t min = source.min > target.min ? source.min : target.min;
  int64_t end = (int64_t)source.min + source.extent;
  if (end > (int64_t)target.min + target.extent) end = (int64_t)target.min + target.extent;
  return (halide_dimension_t){min, end > min ? (int32_t)(end - min) : 0, target.stride, 0};
}

// One loop of a copy. Steps count bytes.
typedef struct Loop {
  int64_t count, source_step, target_step;
} Loop;

// Lists the dimensions that matter, densest first, each running forwards in the target. Moves
// `rows` to where they start. Returns -1 if there is nothing to copy.
static int plan_loops(const halide_buffer_t *source, const halide_buffer_t *target, weft_rows *rows,
                      Loop *loops) {
  int64_t size = weft_element_bytes(target);
  int count = 0;
  for (int d = 0; d < target->dimensions; d++) {
    halide_dimension_t part = weft_common_part(source->dim[d], target->dim[d]);
    if (!part.extent) return -1;
    Loop loop = {part.extent, source->dim[d].stride * size, part.stride * size};
    rows->source += ((int64_t)part.min - source->dim[d].min) * loop.source_step;
    rows->target += ((int64_t)part.min - target->dim[d].min) * loop.target_step;
    if (loop.count == 1 || loop.target_step == 0) continue;
    if (loop.target_step < 0) {
      rows->source += (loop.count - 1) * loop.source_step;
      rows->target += (loop.count - 1) * loop.target_step;
      loop = (Loop){loop.count, -loop.source_step, -loop.target_step};
    }
    int at = count++;
    for (; at && loops[at - 1].target_step > loop.target_step; at--) loops[at] = loops[at - 1];
    loops[at] = loop;
  }
  return count;
}

WEFT_INTERNAL bool weft_each_rows(const halide_buffer_t *source, uint64_t source_address,
                                  const halide_buffer_t *target, uint64_t target_address,
                                  bool (*copy)(void *context, const weft_rows *rows),
                                  void *context) {
  weft_rows rows = {source_address, target_address, weft_element_bytes(target), 1, 0, 0};
  Loop loops[WEFT_MAX_DIMENSIONS];
  int count = plan_loops(source, target, &rows, loops), first = 0;
  if (count < 0) return true;
  while (first < count && loops[first].source_step == rows.bytes &&
         loops[first].target_step == rows.bytes)
    rows.bytes *= loops[first++].count;
  if (first < count && loops[first].source_step >= rows.bytes &&
      loops[first].target_step >= rows.bytes) {
    rows.source_pitch = loops[first].source_step;
    rows.target_pitch = loops[first].target_step;
    while (first < count && loops[first].source_step == rows.rows * rows.source_pitch &&
           loops[first].target_step == rows.rows * rows.target_pitch)
      rows.rows *= loops[first++].count;
  }
  // The remaining loops turn like an odometer.
  int64_t position[WEFT_MAX_DIMENSIONS] = {0};
  while (copy(context, &rows)) {
    int d = first;
    for (; d < count && ++position[d] == loops[d].count; d++) {
      position[d] = 0;
      rows.source -= (loops[d].count - 1) * loops[d].source_step;
      rows.target -= (loops[d].count - 1) * loops[d].target_step;
    }
    if (d == count) return true;
    rows.source += loops[d].source_step;
    rows.target += loops[d].target_step;
  }
  return false;
}

typedef struct OwnedBuffer {
  halide_buffer_t buffer;
  void *allocation;
  halide_dimension_t dim[];
} OwnedBuffer;

static const char *shape_problem(int code, int bits, int dimensions, const int32_t *extents,
                                 const int32_t *strides) {
  bool whole_bytes = bits == 8 || bits == 16 || bits == 32 || bits == 64;
  if (code < 0 || code > halide_type_bfloat || !(whole_bytes || bits == 1))
    return "there is no such element type";
  if (dimensions < 0 || dimensions > WEFT_MAX_DIMENSIONS) return "it needs 0 to 16 dimensions";
  if (dimensions && !extents) return "its extents are null";
  int64_t step = 1;
  for (int d = 0; d < dimensions; d++) {
    if (extents[d] < 0) return "an extent is negative";
    if (step > INT32_MAX) return "a stride would be past 32 bits";
    if (!strides && extents[d]) step *= extents[d];
  }
  return NULL;
}

WEFT_PUBLIC halide_buffer_t *weft_buffer_wrap(void *host, int code, int bits, int dimensions,
                                              const int32_t *extents, const int32_t *strides) {
  const char *problem = shape_problem(code, bits, dimensions, extents, strides);
  OwnedBuffer *owned =
      problem ? NULL : calloc(1, sizeof *owned + (dimensions * sizeof(halide_dimension_t)));
  if (!owned) {
    weft_report(NULL, 0, "cannot make a buffer: %s", problem ? problem : "out of memory");
    return NULL;
  }
  int64_t step = 1;
  for (int d = 0; d < dimensions; d++) {
    owned->dim[d] = (halide_dimension_t){0, extents[d], strides ? strides[d] : (int32_t)step, 0};
    if (!strides && extents[d]) step *= extents[d];
  }
  owned->buffer = (halide_buffer_t){.host = host,
                                    .type = {(uint8_t)code, (uint8_t)bits, 1},
                                    .dimensions = dimensions,
                                    .dim = owned->dim};
  return &owned->buffer;
}

WEFT_PUBLIC halide_buffer_t *weft_buffer_new(int code, int bits, int dimensions,
                                             const int32_t *extents) {
  OwnedBuffer *owned = (OwnedBuffer *)weft_buffer_wrap(NULL, code, bits, dimensions, extents, NULL);
  if (!owned) return NULL;
  int64_t bytes = weft_buffer_span(&owned->buffer).bytes;
  owned->allocation = bytes < 0 ? NULL : calloc(1, (size_t)bytes + 64);
  if (!owned->allocation) {
    weft_report(NULL, 0, "cannot make a buffer: out of memory");
    free(owned);
    return NULL;
  }
  owned->buffer.host = (uint8_t *)owned->allocation + (-(uintptr_t)owned->allocation & 63);
  return &owned->buffer;
}

WEFT_PUBLIC const void *weft_buffer_read(halide_buffer_t *buffer) {
  return halide_copy_to_host(NULL, buffer) ? NULL : buffer->host;
}

WEFT_PUBLIC void *weft_buffer_write(halide_buffer_t *buffer) {
  if (!weft_buffer_read(buffer)) return NULL;
  buffer->flags |= halide_buffer_flag_host_dirty;
  return buffer->host;
}

WEFT_PUBLIC void weft_buffer_free(halide_buffer_t *buffer) {
  if (!buffer) return;
  buffer->flags = 0;
  if (buffer->device) (void)halide_device_free(NULL, buffer);
  free(((OwnedBuffer *)buffer)->allocation);
  free(buffer);
}
