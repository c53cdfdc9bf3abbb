// The record of one pipeline call, which call.c and arguments.c share.
#ifndef WEFT_RUNTIME_GPU_CALL_H
#define WEFT_RUNTIME_GPU_CALL_H

#include "runtime/gpu/shared.h"

// Scratch stays with its call to the end: another thread on the same stream could otherwise submit
// work on it ahead of launches that are still queued here.
typedef struct Held {
  uint64_t address;
  int64_t bytes;
  bool dead, stays_zero;
  weft_profile_row *row;
} Held;

// Host memory that stands in for an argument that has none.
typedef struct Staged {
  halide_buffer_t *argument;
  halide_buffer_t copy; // The argument, with that memory and with flags of its own.
  void *allocation;
  const char *name;
} Staged;

#define List(Item)                                                                                 \
  struct {                                                                                         \
    Item *items;                                                                                   \
    int count, capacity;                                                                           \
  }

struct weft_gpu_call {
  weft_gpu_call *next_idle;
  weft_gpu_module *module;
  void *program;
  int32_t more_shared; // For the next launch.
  bool open, launched;
  uint64_t status; // A word on the device, or 0. Between calls it holds 0 and no work is using it.
  List(weft_launch) launches;
  List(uint64_t) slots;
  List(Held) held;
  List(Staged) staged;
  weft_gpu_link link;
};

// Makes room for `extra` more items in one of a call's lists.
#define reserve(call, list, extra)                                                                 \
  ((call)->list.count + (extra) <= (call)->list.capacity ||                                        \
   weft_call_grow(&(call)->link, (void **)&(call)->list.items, &(call)->list.capacity,             \
                  (call)->list.count + (extra), sizeof *(call)->list.items))
bool weft_call_grow(weft_gpu_link *link, void **items, int *capacity, int needed, size_t item_size);

// These two report what failed, with the link's reason, and return a code.
__attribute__((cold)) int weft_call_fail(const weft_gpu_call *call, int code, const char *before,
                                         const char *name, const char *after);
int weft_call_copy_failed(const weft_gpu_call *call, weft_direction direction, const char *name);

int weft_call_submit(weft_gpu_call *call);

// Copies staged outputs back unless `code` is already a failure, and frees the staging memory.
int weft_call_unstage(weft_gpu_call *call, int code);

#endif
