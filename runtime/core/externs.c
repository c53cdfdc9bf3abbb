// Makes the buffers that an extern stage is given, and checks what it does with them.
#include "runtime/core/internal.h"
#include "runtime/include/weft_extern_abi.h"
#include "runtime/os/libc.h"

typedef struct Room {
  halide_buffer_t buffer;
  halide_dimension_t dim[WEFT_EXTERN_DIMENSIONS];
} __attribute__((may_alias)) Room;

_Static_assert(sizeof(Room) == sizeof((weft_extern_buffer){0}.room), "the room is too small");

static Room *room_of(weft_extern_buffer *b) { return (Room *)b->room; }

static bool is_empty(const weft_extern_buffer *b) {
  for (int d = 0; d < b->dimensions; d++)
    if (b->dim[d].max < b->dim[d].min) return true;
  return false;
}

static int refuse(const weft_extern *stage, int code, const char *problem,
                  const weft_extern_buffer *b, int d) {
  return weft_report(stage->user_context, code, "%s: the extern stage %s %s in dimension %d of %s",
                     stage->metadata->name, stage->name, problem, d, b->name);
}

static bool fits(int64_t value) { return value >= INT32_MIN && value <= INT32_MAX; }

// Gives a buffer its type and its shape, but no memory.
static int describe(const weft_extern *stage, weft_extern_buffer *b, bool has_strides) {
  Room *room = room_of(b);
  b->given = &room->buffer;
  room->buffer = (halide_buffer_t){.type = {(uint8_t)b->type_code, (uint8_t)b->type_bits, 1},
                                   .dimensions = (int32_t)b->dimensions,
                                   .dim = room->dim};
  for (int d = 0; d < b->dimensions; d++) {
    weft_extern_dimension x = b->dim[d];
    room->dim[d] = (halide_dimension_t){.stride = !d};
    if (x.max < x.min) continue;
    if (!fits(x.min) || !fits(x.max) || !fits(x.max - x.min + 1) ||
        (has_strides && !fits(x.stride)))
      return refuse(stage, halide_error_code_buffer_extents_too_large,
                    "would need more than 32 bits", b, d);
    room->dim[d] = (halide_dimension_t){(int32_t)x.min, (int32_t)(x.max - x.min + 1),
                                        has_strides ? (int32_t)x.stride : 0};
  }
  return 0;
}

static int report_result(const weft_extern *stage, int code, const char *when) {
  return weft_report(stage->user_context, code, "%s: the extern stage %s returned %d%s",
                     stage->metadata->name, stage->name, code, when);
}

WEFT_PUBLIC int weft_extern_ask(weft_extern *stage) {
  int code = 0;
  for (int i = 0; i < stage->count && !code; i++) code = describe(stage, &stage->buffers[i], false);
  return code;
}

static int read_answer(const weft_extern *stage, weft_extern_buffer *b, bool is_output) {
  const Room *room = room_of(b);
  if (room->buffer.dim != room->dim || room->buffer.dimensions != b->dimensions)
    return weft_report(stage->user_context, halide_error_code_bad_dimensions,
                       "%s: the extern stage %s changed `dim` or `dimensions` of %s in its bounds "
                       "query",
                       stage->metadata->name, stage->name, b->name);
  if (room->buffer.type.code != b->type_code || room->buffer.type.bits != b->type_bits)
    return weft_report(stage->user_context, halide_error_code_bad_type,
                       "%s: the extern stage %s asks for %s with another type than is declared",
                       stage->metadata->name, stage->name, b->name);
  for (int d = 0; d < b->dimensions; d++) {
    int64_t min = room->dim[d].min, max = min + room->dim[d].extent - 1;
    if (room->dim[d].extent < 0)
      return refuse(stage, halide_error_code_buffer_extents_negative, "asks for a negative extent",
                    b, d);
    if (max > INT32_MAX)
      return refuse(stage, halide_error_code_buffer_extents_too_large,
                    "asks for coordinates past 32 bits", b, d);
    if (is_output && (min > b->dim[d].min || max < b->dim[d].max))
      return refuse(stage, halide_error_code_constraints_make_required_region_smaller,
                    "offers less than is needed", b, d);
    b->dim[d] = (weft_extern_dimension){min, max};
  }
  return 0;
}

WEFT_PUBLIC int weft_extern_answer(weft_extern *stage, int32_t code) {
  if (code) return report_result(stage, code, " from its bounds query");
  weft_extern_buffer *first = &stage->buffers[stage->inputs];
  for (int i = 0; i < stage->count && !code; i++) {
    weft_extern_buffer *b = &stage->buffers[i];
    code = read_answer(stage, b, i >= stage->inputs);
    for (int d = 0; !code && i > stage->inputs && d < b->dimensions; d++) {
      if (b->dim[d].min < first->dim[d].min) first->dim[d].min = b->dim[d].min;
      if (b->dim[d].max > first->dim[d].max) first->dim[d].max = b->dim[d].max;
    }
  }
  return code ? code : describe(stage, first, false);
}

WEFT_PUBLIC int weft_extern_enter(weft_extern *stage, const void *device) {
  for (int i = 0; i < stage->count; i++) {
    weft_extern_buffer *b = &stage->buffers[i];
    int code = describe(stage, b, true);
    if (code) return code;
    halide_buffer_t *given = b->given;
    uint64_t address = b->address + (uint64_t)(b->offset * weft_element_bytes(given));
    if (is_empty(b)) {
      given->host = (uint8_t *)b->room; // Without an address, the call would look like a query.
    } else if (device) {
      given->device = address;
      given->device_interface = device;
      given->flags = i < stage->inputs ? halide_buffer_flag_device_dirty : 0;
    } else {
      given->host = (uint8_t *)(uintptr_t)address;
      given->flags = i < stage->inputs ? halide_buffer_flag_host_dirty : 0;
    }
  }
  return 0;
}

// A function that is given host memory may work on a device, as a GPU pipeline does, and leave its
// results there.
WEFT_PUBLIC int weft_extern_leave(weft_extern *stage, int32_t code) {
  if (code) report_result(stage, code, "");
  for (int i = 0; i < stage->count; i++) {
    halide_buffer_t *given = stage->buffers[i].given;
    if (!given->host || !given->device) continue;
    if (!code && i >= stage->inputs) code = halide_copy_to_host(stage->user_context, given);
    int freed = halide_device_free(stage->user_context, given);
    if (!code) code = freed;
  }
  return code;
}
