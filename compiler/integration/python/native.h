// The C half of the Python package: it describes arrays as buffers, and calls NAME_argv.
//
// Python lists axes outermost first and a pipeline lists dimensions innermost first. This half
// reverses them, so the Python half never sees a pipeline's order.
#ifndef WEFT_COMPILER_INTEGRATION_PYTHON_NATIVE_H
#define WEFT_COMPILER_INTEGRATION_PYTHON_NATIVE_H

#define Py_LIMITED_API 0x030B0000 // One binary serves Python 3.11 and later.
#include <Python.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/runner/harness.h"

enum { MAX_AXES = ARRAY_DIMENSIONS, MESSAGE_BYTES = 4096 };

// A loaded pipeline, and the functions of its runtime.
typedef struct Library {
  int (*run)(void **);
  const struct halide_filter_metadata_t *metadata;
  const char *(*choose_target)(const char **why); // NAME_target. Null with one target.
  int (*copy_to_host)(void *, halide_buffer_t *);
  int (*device_free)(void *, halide_buffer_t *);
  int (*device_sync)(void *, halide_buffer_t *);
  int (*wrap_cuda)(void *, halide_buffer_t *, uint64_t); // Null without CUDA.
  int first;                                             // 1 after a user context, else 0.
  bool answers_queries;
} Library;

// With several targets, this opens their drivers and fixes the choice.
static inline const char *chosen_target(const Library *library) {
  const char *chosen = library->choose_target ? library->choose_target(NULL) : NULL;
  return chosen ? chosen : library->metadata->target;
}

// One of the harness's arguments, with the Python array behind it.
typedef struct Slot {
  HarnessArg *arg;
  Py_buffer view;
  uint64_t cuda_address;
} Slot;

typedef struct Call {
  const Library *library;
  Harness harness;
  Slot *slots; // For the arguments after the user context.
  int count;
  int cuda_device; // Of the arrays that are on one, or -1.
  void *stream;
  struct Call *next; // Among those in progress.
  bool message_is_own;
  char message[MESSAGE_BYTES];
} Call;

// link.c. These are the module's `link` and `address`.
PyObject *link_objects(PyObject *module, PyObject *arguments);
PyObject *linked_address(PyObject *module, PyObject *arguments);

// An `int` result below is 0, or an error code whose message is in the call.

// arguments.c. If Python has raised an exception, the result is nonzero too.
int read_argument(Call *call, Slot *slot, PyObject *value);

// call.c. None of these needs the GIL.
__attribute__((format(printf, 4, 5))) int refuse(Call *call, const Slot *slot, int code,
                                                 const char *format, ...);
void record_error(void *user_context, const char *message);
int give_stream(void *user_context, void *context, void **stream);
// Chooses the shapes of outputs that were not given, and leaves each buffer's layout in `answer`.
int call_choose_shapes(Call *call);
// Leaves in `answer` the strides for the shapes that were given, and their declared origins.
int call_lay_out(Call *call);
int call_run(Call *call, bool wait);

#endif
