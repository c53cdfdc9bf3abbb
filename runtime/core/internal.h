// What the runtime's files share and nobody else sees.
#ifndef WEFT_RUNTIME_CORE_INTERNAL_H
#define WEFT_RUNTIME_CORE_INTERNAL_H

#define WEFT_NO_HALIDE_HEADER
#include "runtime/include/weft_abi.h"
#include "runtime/include/weft_runtime.h"
#include "runtime/os/os.h"

#define WEFT_PRINTF(at) __attribute__((format(printf, at, (at) + 1)))

enum { WEFT_MAX_DIMENSIONS = 16, WEFT_MESSAGE_BYTES = 2048 };

// ---- report.c

// Sends a message to halide_error and returns `code`.
WEFT_PRINTF(3) int weft_report(void *user_context, int code, const char *format, ...);

// Sends text to halide_print.
WEFT_PRINTF(2) void weft_say(void *user_context, const char *format, ...);

// Adds to the string in `text`, cutting off what does not fit in `size` bytes.
WEFT_PRINTF(3) void weft_append(char *text, size_t size, const char *format, ...);

// ---- settings.c

// An environment variable's value, or `otherwise` if it is unset or not a whole number.
int64_t weft_setting(const char *name, int64_t otherwise);

// ---- Spreading things over tables

// A number below 2^bits.
static inline unsigned weft_hash(uint64_t value, int bits) {
  return (unsigned)((value * 0x9E3779B97F4A7C15U) >> (64 - bits));
}

// One that is fixed for a thread and seldom shared with another. Thread-local storage would need a
// destructor, which cannot safely outlive the unloading of a library.
static inline unsigned weft_thread_hash(int bits) {
  uintptr_t id = weft_thread_id();
  // An id is a small number, or an address whose low bits are the same in every thread.
  return weft_hash(id >> 32 ? id >> 12 : id, bits);
}

// ---- buffer.c

static inline int64_t weft_element_bytes(const halide_buffer_t *buffer) {
  return (buffer->type.bits + 7) / 8;
}

// The bytes that a buffer's elements lie in, relative to the element at its mins.
typedef struct weft_span {
  int64_t begin, bytes; // `bytes` is 0 for an empty buffer, and -1 if it overflows.
} weft_span;
weft_span weft_buffer_span(const halide_buffer_t *buffer);

// Writes a type as in "f32", and a whole buffer as in "f32[0..640 stride 1] host 0x...".
void weft_append_type(char *text, size_t size, struct halide_type_t type);
void weft_append_buffer(char *text, size_t size, const halide_buffer_t *buffer);

// A piece of a copy. If rows > 1, both pitches are at least `bytes`.
typedef struct weft_rows {
  uint64_t source, target;
  int64_t bytes, rows, source_pitch, target_pitch;
} weft_rows;

// The coordinates of `target` that `source` has too, with the stride of `target`.
halide_dimension_t weft_common_part(halide_dimension_t source, halide_dimension_t target);

// Cuts the copy of the elements that both buffers have into as few pieces as it can, given where
// each has the element at its mins. Other bytes are left alone. Stops when `copy` fails.
bool weft_each_rows(const halide_buffer_t *source, uint64_t source_address,
                    const halide_buffer_t *target, uint64_t target_address,
                    bool (*copy)(void *context, const weft_rows *rows), void *context);

// ---- overlap.c

// Where an argument's elements lie, on the host or on the device.
typedef struct weft_footprint {
  uint64_t first, last;          // Its lowest byte and its highest.
  const halide_buffer_t *buffer; // Its layout, or null if it is that one byte.
  int argument;
  uint64_t highest; // For the search: the highest byte of any output that starts no later.
} weft_footprint;

// Whether one of the first `outputs`, which it reorders, shares a byte with any other. If so, gives
// the two arguments.
bool weft_find_overlap(weft_footprint *all, int outputs, int count, int pair[2]);

// ---- device.c

// The private half of a device interface. Halide's functions call through it too, so its layout is
// fixed. These functions report their own errors, and leave dirty flags to their callers.
struct halide_device_interface_impl_t {
  void (*use_module)(void);
  void (*release_module)(void);
  int (*device_malloc)(void *, halide_buffer_t *);
  int (*device_free)(void *, halide_buffer_t *);
  int (*device_sync)(void *, halide_buffer_t *);
  int (*device_release)(void *);
  int (*copy_to_host)(void *, halide_buffer_t *);
  int (*copy_to_device)(void *, halide_buffer_t *);
  int (*device_and_host_malloc)(void *, halide_buffer_t *);
  int (*device_and_host_free)(void *, halide_buffer_t *);
  int (*buffer_copy)(void *, halide_buffer_t *, const struct halide_device_interface_t *,
                     halide_buffer_t *);
  int (*device_crop)(void *, const halide_buffer_t *, halide_buffer_t *);
  int (*device_slice)(void *, const halide_buffer_t *, int, int, halide_buffer_t *);
  int (*device_release_crop)(void *, halide_buffer_t *);
  int (*wrap_native)(void *, halide_buffer_t *, uint64_t);
  int (*detach_native)(void *, halide_buffer_t *);
};

// What halide_reuse_device_allocations(false) empties. The layout is Halide's.
struct halide_device_allocation_pool {
  int (*release_unused)(void *user_context);
  struct halide_device_allocation_pool *next;
};
void halide_register_device_allocation_pool(struct halide_device_allocation_pool *pool);

// Whether two tables are for the same memory: one table, or two copies of Weft's runtime, in
// different shared objects, using the same API.
enum { WEFT_TAG_BYTES = 24 };
bool weft_same_interface(const struct halide_device_interface_t *a,
                         const struct halide_device_interface_t *b);

// ---- profile.c

typedef struct weft_profile_row weft_profile_row;
typedef enum weft_row_kind { WEFT_ROW_PIPELINE, WEFT_ROW_HOST, WEFT_ROW_DEVICE } weft_row_kind;

// Null if memory runs out, which the next two accept.
weft_profile_row *weft_profile_find(const char *pipeline, const char *name, weft_row_kind kind);
// `time` is in nanoseconds for a device's row, else in the ticks of weft_profile_now.
void weft_profile_time(weft_profile_row *row, int64_t time, int runs);
// Negative `bytes` are freed.
void weft_profile_memory(weft_profile_row *row, int64_t bytes);

// ---- choose.c

void weft_append_cpu_features(char *text, size_t size, int32_t features, const char *before_each);

// ---- gpu/call.c

// Whether a module loads on a device. If not, writes why, and reports nothing.
bool weft_gpu_probe(void *user_context, weft_gpu_module *module, char *why, size_t size);

#endif
