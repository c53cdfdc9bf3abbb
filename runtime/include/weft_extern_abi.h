// What generated code calls around an extern stage. The rules are those of weft_report_abi.h.
//
// The query:  weft_extern_ask;    code = function(buffers and scalars);  weft_extern_answer
// The call:   weft_extern_enter;  code = function(buffers and scalars);  weft_extern_leave
#ifndef WEFT_EXTERN_ABI_H
#define WEFT_EXTERN_ABI_H

#include "weft_abi.h"

enum { WEFT_EXTERN_DIMENSIONS = 8 };

typedef struct weft_extern_dimension {
  int64_t min, max, stride; // Inclusive. A query has no strides.
} weft_extern_dimension;

typedef struct weft_extern_buffer {
  const char *name;
  int64_t type_code, type_bits, dimensions;
  uint64_t address; // Not in a query. The element at the mins is `offset` elements after it.
  int64_t offset;
  weft_extern_dimension dim[WEFT_EXTERN_DIMENSIONS];
  // The runtime's: what the function is given, and room for that.
  struct halide_buffer_t *given;
  uint64_t room[7 + (2 * WEFT_EXTERN_DIMENSIONS)];
} weft_extern_buffer;

typedef struct weft_extern {
  void *user_context;
  const struct halide_filter_metadata_t *metadata;
  const char *name;
  int64_t inputs, count;
  weft_extern_buffer buffers[]; // Inputs, and then outputs, which have one shape.
} weft_extern;

// `answer` puts what the function needs in the inputs' `dim`, and what it will compute in the first
// output's. That holds all that was asked for, and all of it fits 32 bits.
int weft_extern_ask(weft_extern *stage);
int weft_extern_answer(weft_extern *stage, int32_t code);

// `device` is null if the addresses are the host's, and else a halide_device_interface_t.
int weft_extern_enter(weft_extern *stage, const void *device);
int weft_extern_leave(weft_extern *stage, int32_t code);

// In a GPU pipeline these two take their place. Between them the call has submitted its launches,
// and let go of the device's context, which the function may acquire for itself.
int weft_gpu_extern_enter(weft_gpu_call *call, weft_extern *stage, int32_t on_device);
int weft_gpu_extern_leave(weft_gpu_call *call, weft_extern *stage, int32_t code);

#endif
