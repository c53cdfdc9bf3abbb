// Makes the device interface table that an adapter's buffers point to.
//
//   WEFT_GPU_INTERFACE(table, weft_cuda_adapter, "cuda");
//   WEFT_PUBLIC const struct halide_device_interface_t *halide_cuda_device_interface(void) {
//     return &table.interface;
//   }
#ifndef WEFT_RUNTIME_GPU_INTERFACE_H
#define WEFT_RUNTIME_GPU_INTERFACE_H

#include "runtime/gpu/adapter.h"

// The tag lets a copy of the runtime in another shared object recognise these buffers.
typedef struct weft_gpu_table {
  struct halide_device_interface_t interface;
  char tag[WEFT_TAG_BYTES];
  struct halide_device_interface_impl_t impl;
} weft_gpu_table;

typedef const weft_gpu_adapter *weft_adapter_ref;
int weft_table_malloc(weft_adapter_ref adapter, void *user_context, halide_buffer_t *buffer);
int weft_table_free(weft_adapter_ref adapter, void *user_context, halide_buffer_t *buffer);
int weft_table_sync(weft_adapter_ref adapter, void *user_context, halide_buffer_t *buffer);
int weft_table_to_host(weft_adapter_ref adapter, void *user_context, halide_buffer_t *buffer);
int weft_table_to_device(weft_adapter_ref adapter, void *user_context, halide_buffer_t *buffer);
int weft_table_malloc_both(weft_adapter_ref adapter, void *user_context, halide_buffer_t *buffer);
int weft_table_free_both(weft_adapter_ref adapter, void *user_context, halide_buffer_t *buffer);
int weft_table_release(weft_adapter_ref adapter, void *user_context);
int weft_table_release_unused(weft_adapter_ref adapter, void *user_context);
int weft_table_capability(weft_adapter_ref adapter, void *user_context, int *major, int *minor);
int weft_table_copy(weft_adapter_ref adapter, void *user_context, halide_buffer_t *source,
                    const struct halide_device_interface_t *device, halide_buffer_t *target);
int weft_table_wrap(weft_adapter_ref adapter, void *user_context, halide_buffer_t *buffer,
                    uint64_t handle, uint64_t offset);
int weft_table_detach(weft_adapter_ref adapter, void *user_context, halide_buffer_t *buffer);
int weft_table_release_crop(void *user_context, halide_buffer_t *buffer);
int weft_table_crop(void *user_context, const halide_buffer_t *source, halide_buffer_t *crop);
int weft_table_slice(void *user_context, const halide_buffer_t *source, int dimension, int position,
                     halide_buffer_t *slice);
void weft_table_nothing(void);

// The table's functions have no parameter that says which adapter is meant, so each gets its own.
#define WEFT_GPU_BIND(table, adapter, name)                                                        \
  static int table##_##name(void *user_context, halide_buffer_t *buffer) {                         \
    return weft_table_##name(adapter(), user_context, buffer);                                     \
  }

#define WEFT_GPU_INTERFACE(table, adapter, feature)                                                \
  WEFT_GPU_BIND(table, adapter, malloc)                                                            \
  WEFT_GPU_BIND(table, adapter, free)                                                              \
  WEFT_GPU_BIND(table, adapter, sync)                                                              \
  WEFT_GPU_BIND(table, adapter, to_host)                                                           \
  WEFT_GPU_BIND(table, adapter, to_device)                                                         \
  WEFT_GPU_BIND(table, adapter, malloc_both)                                                       \
  WEFT_GPU_BIND(table, adapter, free_both)                                                         \
  WEFT_GPU_BIND(table, adapter, detach)                                                            \
  static int table##_release(void *user_context) {                                                 \
    return weft_table_release(adapter(), user_context);                                            \
  }                                                                                                \
  static int table##_capability(void *user_context, int *major, int *minor) {                      \
    return weft_table_capability(adapter(), user_context, major, minor);                           \
  }                                                                                                \
  static int table##_copy(void *user_context, halide_buffer_t *source,                             \
                          const struct halide_device_interface_t *device,                          \
                          halide_buffer_t *target) {                                               \
    return weft_table_copy(adapter(), user_context, source, device, target);                       \
  }                                                                                                \
  static int table##_wrap(void *user_context, halide_buffer_t *buffer, uint64_t handle) {          \
    return weft_table_wrap(adapter(), user_context, buffer, handle, 0);                            \
  }                                                                                                \
  static const weft_gpu_table table = {                                                            \
      {halide_device_malloc, halide_device_free, halide_device_sync, halide_device_release,        \
       halide_copy_to_host, halide_copy_to_device, halide_device_and_host_malloc,                  \
       halide_device_and_host_free, halide_buffer_copy, halide_device_crop, halide_device_slice,   \
       halide_device_release_crop, halide_device_wrap_native, halide_device_detach_native,         \
       table##_capability, &(table).impl},                                                         \
      "weft " feature,                                                                             \
      {weft_table_nothing, weft_table_nothing, table##_malloc, table##_free, table##_sync,         \
       table##_release, table##_to_host, table##_to_device, table##_malloc_both,                   \
       table##_free_both, table##_copy, weft_table_crop, weft_table_slice,                         \
       weft_table_release_crop, table##_wrap, table##_detach}}

#endif
