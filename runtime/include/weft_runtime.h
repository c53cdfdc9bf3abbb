// What a program that calls Weft pipelines can use: buffers, error codes, hooks and helpers.
//
// Structs and `halide_*` names have the layout and meaning of Halide 21's, so existing callers keep
// their code. Where Halide's own HalideRuntime.h is on the include path it supplies the
// definitions, which makes either include order safe; define WEFT_NO_HALIDE_HEADER to prevent that.
#ifndef WEFT_RUNTIME_H
#define WEFT_RUNTIME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if !defined(HALIDE_HALIDERUNTIME_H) && !defined(WEFT_NO_HALIDE_HEADER) && defined(__has_include)
// Microsoft's compiler gives its version of C++ in a macro of its own.
#if __has_include("HalideRuntime.h") && (!defined(__cplusplus) || __cplusplus >= 201703L ||        \
                                         (defined(_MSVC_LANG) && _MSVC_LANG >= 201703L))
#include "HalideRuntime.h"
#endif
#endif

#ifdef __cplusplus
extern "C" {
#endif

#ifndef HALIDE_HALIDERUNTIME_H

// ---- Buffers

typedef enum halide_type_code_t {
  halide_type_int,
  halide_type_uint, // A bool is a 1-bit uint, stored in a byte.
  halide_type_float,
  halide_type_handle,
  halide_type_bfloat,
} halide_type_code_t;

struct halide_type_t {
  uint8_t code, bits;
  uint16_t lanes; // Always 1.
};

typedef struct halide_dimension_t {
  int32_t min, extent, stride; // The stride counts elements, and may be negative.
  uint32_t flags;
} halide_dimension_t;

// A dirty side has changes that the other lacks.
typedef enum {
  halide_buffer_flag_host_dirty = 1,
  halide_buffer_flag_device_dirty = 2,
} halide_buffer_flags;

// `host` and `device` are addresses of the element at the mins. With neither, it is a bounds query.
typedef struct halide_buffer_t {
  uint64_t device;
  const struct halide_device_interface_t *device_interface;
  uint8_t *host;
  uint64_t flags;
  struct halide_type_t type;
  int32_t dimensions;
  halide_dimension_t *dim;
  void *padding;
} halide_buffer_t;

// ---- What NAME_metadata() returns

struct halide_scalar_value_t {
  union {
    bool b;
    int8_t i8;
    int16_t i16;
    int32_t i32;
    int64_t i64;
    uint8_t u8;
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
    float f32;
    double f64;
    void *handle;
  } u;
};

enum halide_argument_kind_t {
  halide_argument_kind_input_scalar,
  halide_argument_kind_input_buffer,
  halide_argument_kind_output_buffer,
};

struct halide_filter_argument_t {
  const char *name;
  int32_t kind, dimensions;
  struct halide_type_t type;
  const struct halide_scalar_value_t *scalar_def, *scalar_min, *scalar_max, *scalar_estimate;
  const int64_t *const *buffer_estimates; // Null, or a nullable min and extent for each dimension.
};

struct halide_filter_metadata_t {
  int32_t version, num_arguments;
  const struct halide_filter_argument_t *arguments;
  const char *target, *name;
};

// A program that links `-e registration` output defines this.
void halide_register_argv_and_metadata(int (*call)(void **),
                                       const struct halide_filter_metadata_t *metadata,
                                       const char *const *extras);

// ---- Errors

enum halide_error_code_t {
  halide_error_code_success = 0,
  halide_error_code_generic_error = -1,
  halide_error_code_explicit_bounds_too_small = -2,
  halide_error_code_bad_type = -3,
  halide_error_code_access_out_of_bounds = -4,
  halide_error_code_buffer_allocation_too_large = -5,
  halide_error_code_buffer_extents_too_large = -6,
  halide_error_code_constraints_make_required_region_smaller = -7,
  halide_error_code_constraint_violated = -8,
  halide_error_code_param_too_small = -9,
  halide_error_code_param_too_large = -10,
  halide_error_code_out_of_memory = -11,
  halide_error_code_buffer_argument_is_null = -12,
  halide_error_code_copy_to_host_failed = -14,
  halide_error_code_copy_to_device_failed = -15,
  halide_error_code_device_malloc_failed = -16,
  halide_error_code_device_sync_failed = -17,
  halide_error_code_device_free_failed = -18,
  halide_error_code_no_device_interface = -19,
  halide_error_code_unimplemented = -20,
  halide_error_code_symbol_not_found = -21,
  halide_error_code_internal_error = -22,
  halide_error_code_device_run_failed = -23,
  halide_error_code_unaligned_host_ptr = -24,
  halide_error_code_bad_fold = -25,
  halide_error_code_fold_factor_too_small = -26,
  halide_error_code_requirement_failed = -27,
  halide_error_code_buffer_extents_negative = -28,
  halide_error_code_gpu_device_error = -29,
  halide_error_code_specialize_fail = -31,
  halide_error_code_device_wrap_native_failed = -32,
  halide_error_code_device_detach_native_failed = -33,
  halide_error_code_host_is_null = -34,
  halide_error_code_device_interface_no_device = -36,
  halide_error_code_host_and_device_dirty = -37,
  halide_error_code_buffer_is_null = -38,
  halide_error_code_device_buffer_copy_failed = -39,
  halide_error_code_device_crop_unsupported = -40,
  halide_error_code_device_crop_failed = -41,
  halide_error_code_incompatible_device_interface = -42,
  halide_error_code_bad_dimensions = -43,
  halide_error_code_device_dirty_with_no_device_support = -44,
  halide_error_code_storage_bound_too_small = -45,
  halide_error_code_split_factor_not_positive = -46,
};

// ---- Hooks. Define one yourself to replace it, or call its setter, which returns the old one.

typedef void (*halide_error_handler_t)(void *, const char *);
void halide_error(void *user_context, const char *message);
void halide_default_error(void *user_context, const char *message);
halide_error_handler_t halide_set_error_handler(halide_error_handler_t handler);

typedef void (*halide_print_t)(void *, const char *);
void halide_print(void *user_context, const char *text);
void halide_default_print(void *user_context, const char *text);
halide_print_t halide_set_custom_print(halide_print_t handler);

typedef void *(*halide_malloc_t)(void *, size_t);
void *halide_malloc(void *user_context, size_t bytes);
void *halide_default_malloc(void *user_context, size_t bytes);
halide_malloc_t halide_set_custom_malloc(halide_malloc_t handler);

typedef void (*halide_free_t)(void *, void *);
void halide_free(void *user_context, void *block);
void halide_default_free(void *user_context, void *block);
halide_free_t halide_set_custom_free(halide_free_t handler);

typedef int (*halide_task_t)(void *user_context, int index, uint8_t *closure);
typedef int (*halide_do_par_for_t)(void *, halide_task_t, int, int, uint8_t *);
int halide_do_par_for(void *user_context, halide_task_t task, int min, int count, uint8_t *closure);
int halide_default_do_par_for(void *user_context, halide_task_t task, int min, int count,
                              uint8_t *closure);
halide_do_par_for_t halide_set_custom_do_par_for(halide_do_par_for_t handler);

typedef int (*halide_do_task_t)(void *, halide_task_t, int, uint8_t *);
int halide_do_task(void *user_context, halide_task_t task, int index, uint8_t *closure);
int halide_default_do_task(void *user_context, halide_task_t task, int index, uint8_t *closure);
halide_do_task_t halide_set_custom_do_task(halide_do_task_t handler);

int halide_set_num_threads(int count); // 0 asks for the default. Returns the old count.
int halide_get_num_threads(void);
void halide_shutdown_thread_pool(void);

void *halide_get_symbol(const char *name);

void halide_profiler_report(void *user_context);
void halide_profiler_reset(void);

// ---- Devices

struct halide_device_interface_impl_t;
struct halide_device_interface_t {
  int (*device_malloc)(void *, halide_buffer_t *, const struct halide_device_interface_t *);
  int (*device_free)(void *, halide_buffer_t *);
  int (*device_sync)(void *, halide_buffer_t *);
  void (*device_release)(void *, const struct halide_device_interface_t *);
  int (*copy_to_host)(void *, halide_buffer_t *);
  int (*copy_to_device)(void *, halide_buffer_t *, const struct halide_device_interface_t *);
  int (*device_and_host_malloc)(void *, halide_buffer_t *,
                                const struct halide_device_interface_t *);
  int (*device_and_host_free)(void *, halide_buffer_t *);
  int (*buffer_copy)(void *, halide_buffer_t *, const struct halide_device_interface_t *,
                     halide_buffer_t *);
  int (*device_crop)(void *, const halide_buffer_t *, halide_buffer_t *);
  int (*device_slice)(void *, const halide_buffer_t *, int, int, halide_buffer_t *);
  int (*device_release_crop)(void *, halide_buffer_t *);
  int (*wrap_native)(void *, halide_buffer_t *, uint64_t, const struct halide_device_interface_t *);
  int (*detach_native)(void *, halide_buffer_t *);
  int (*compute_capability)(void *, int *major, int *minor);
  const struct halide_device_interface_impl_t *impl;
};

int halide_device_malloc(void *user_context, halide_buffer_t *buffer,
                         const struct halide_device_interface_t *device);
int halide_device_free(void *user_context, halide_buffer_t *buffer);
int halide_device_sync(void *user_context, halide_buffer_t *buffer);
int halide_device_sync_global(void *user_context, const struct halide_device_interface_t *device);
void halide_device_release(void *user_context, const struct halide_device_interface_t *device);
int halide_copy_to_host(void *user_context, halide_buffer_t *buffer);
int halide_copy_to_device(void *user_context, halide_buffer_t *buffer,
                          const struct halide_device_interface_t *device);
int halide_buffer_copy(void *user_context, halide_buffer_t *source,
                       const struct halide_device_interface_t *device, halide_buffer_t *target);
int halide_device_crop(void *user_context, const halide_buffer_t *source, halide_buffer_t *crop);
int halide_device_slice(void *user_context, const halide_buffer_t *source, int dimension,
                        int position, halide_buffer_t *slice);
int halide_device_release_crop(void *user_context, halide_buffer_t *buffer);
int halide_device_wrap_native(void *user_context, halide_buffer_t *buffer, uint64_t handle,
                              const struct halide_device_interface_t *device);
int halide_device_detach_native(void *user_context, halide_buffer_t *buffer);

void halide_set_gpu_device(int index); // -1 lets the runtime choose.
int halide_get_gpu_device(void *user_context);
int halide_reuse_device_allocations(void *user_context, bool reuse);
bool halide_can_reuse_device_allocations(void *user_context);

#endif // HALIDE_HALIDERUNTIME_H

int halide_device_and_host_malloc(void *user_context, halide_buffer_t *buffer,
                                  const struct halide_device_interface_t *device);
int halide_device_and_host_free(void *user_context, halide_buffer_t *buffer);

const struct halide_device_interface_t *halide_cuda_device_interface(void);
int halide_cuda_wrap_device_ptr(void *user_context, halide_buffer_t *buffer, uint64_t pointer);
int halide_cuda_detach_device_ptr(void *user_context, halide_buffer_t *buffer);
uintptr_t halide_cuda_get_device_ptr(void *user_context, halide_buffer_t *buffer);
int halide_cuda_release_unused_device_allocations(void *user_context);

// The hooks halide_cuda_acquire_context, halide_cuda_release_context and halide_cuda_get_stream are
// not declared here, so that a program can define them with CUDA's own handle types.
typedef int (*halide_cuda_acquire_context_t)(void *, void **context, bool create);
typedef int (*halide_cuda_release_context_t)(void *);
typedef int (*halide_cuda_get_stream_t)(void *, void *context, void **stream);
halide_cuda_acquire_context_t halide_set_cuda_acquire_context(halide_cuda_acquire_context_t hook);
halide_cuda_release_context_t halide_set_cuda_release_context(halide_cuda_release_context_t hook);
halide_cuda_get_stream_t halide_set_cuda_get_stream(halide_cuda_get_stream_t hook);

// A VkBuffer is passed as a uint64_t. One that is wrapped needs the usages STORAGE_BUFFER,
// SHADER_DEVICE_ADDRESS, TRANSFER_SRC and TRANSFER_DST. An offset is that of the lowest element, in
// bytes. halide_vulkan_acquire_context and its fellows are likewise left for a program to declare.
const struct halide_device_interface_t *halide_vulkan_device_interface(void);
int halide_vulkan_wrap_vk_buffer(void *user_context, halide_buffer_t *buffer, uint64_t vk_buffer);
int weft_vulkan_wrap_at(void *user_context, halide_buffer_t *buffer, uint64_t vk_buffer,
                        uint64_t offset);
int halide_vulkan_detach_vk_buffer(void *user_context, halide_buffer_t *buffer);
// These two give 0 for a buffer that is not on the current Vulkan device.
uintptr_t halide_vulkan_get_vk_buffer(void *user_context, halide_buffer_t *buffer);
uint64_t weft_vulkan_get_offset(void *user_context, halide_buffer_t *buffer);

// ---- Weft's own

// A dense buffer of zeros with its origin at 0 and dimension 0 innermost, as in
// weft_buffer_new(halide_type_float, 32, 2, (int32_t[]){640, 480}). Reports and returns null on
// failure.
halide_buffer_t *weft_buffer_new(int code, int bits, int dimensions, const int32_t *extents);

// The same around memory that stays the caller's. `strides` counts elements; null means dense.
// With a null `host` it is a bounds query, or ready for halide_cuda_wrap_device_ptr.
halide_buffer_t *weft_buffer_wrap(void *host, int code, int bits, int dimensions,
                                  const int32_t *extents, const int32_t *strides);

// Brings the host's elements up to date, waiting for a device if need be, and returns them. Null on
// failure. After weft_buffer_write, the next use on a device uploads them.
const void *weft_buffer_read(halide_buffer_t *buffer);
void *weft_buffer_write(halide_buffer_t *buffer);

// Frees a buffer from weft_buffer_new or weft_buffer_wrap, with its device memory. Null is fine.
void weft_buffer_free(halide_buffer_t *buffer);

// Describes the CPU, drivers and devices, runs a tiny kernel on each device, and names the target
// to use. Lines go to `print`, or to halide_print if that is null. Returns 0, or an error code if a
// device is present but does not work.
int weft_doctor(void *user_context, void (*print)(void *user_context, const char *text));

#ifdef __cplusplus
}
#endif

#endif
