// The harness: calls a compiled pipeline, knowing only its NAME_argv and NAME_metadata.
//
// `weft run`, `bench`, `check` and `tune`, the Python package and the benchmark suite all use it. A
// caller fills in the scalars and the shapes that it knows, and takes the steps that it needs:
//
//   harness.c          lists the arguments, makes calls and waits for the device
//   harness_shapes.c   works out the other shapes, by bounds queries
//   harness_buffers.c  lays buffers out, allocates them and resets them between calls
//   harness_timer.c    times calls
//
// It needs no compiler, as its sources also go to other machines. The first two files need only
// libc; the others also need array.c, and ir/support's arena.c and text.c.
#ifndef WEFT_COMPILER_RUNNER_HARNESS_H
#define WEFT_COMPILER_RUNNER_HARNESS_H

#include "compiler/runner/array.h"
#include "runtime/include/weft_traits.h"

// One argument of the C function.
typedef struct HarnessArg {
  const struct halide_filter_argument_t *declared;
  // The first element of its tuple, which holds the shape for all of them; or itself.
  struct HarnessArg *leader;
  struct halide_scalar_value_t scalar;
  halide_buffer_t buffer;
  halide_dimension_t dim[ARRAY_DIMENSIONS]; // The buffer's.
  // In how many leading dimensions the caller has set these. The harness chooses the rest.
  int given_extents, given_mins;
  weft_traits traits; // Those of the metadata, or else neutral ones.
  // A bit for each checked dimension that need not cover what a query answers, and for each
  // dimension whose extent is a typical one although the metadata does not say so.
  unsigned spared, typical;
  bool is_made_up;  // Its contents are no user's, so the harness may change them.
  uint8_t *initial; // If it is updated in place: a copy of its memory from before any call.

  halide_buffer_t query;                       // Stands in for `buffer` in a bounds query.
  halide_dimension_t answer[ARRAY_DIMENSIONS]; // What the last one said.
  // Of the search for an output's shape. SHAPE_GUESSED: none fits, but the inputs can be resized.
  enum { SHAPE_OPEN, SHAPE_POINT_FITS, SHAPE_FITS, SHAPE_GUESSED } progress;
} HarnessArg;

typedef struct Harness {
  const struct halide_filter_metadata_t *metadata;
  int (*entry)(void **); // May be changed to another schedule of the same pipeline.
  bool answers_queries;  // False under no_bounds_query, where a query would be taken for a call.
  Vec(HarnessArg) args;
  void **call_argv, **query_argv;
  int dimension_traits; // Those that any dimension of any argument has.
  bool updates_in_place;
} Harness;

static inline bool arg_is_input(const HarnessArg *a) {
  return a->declared->kind == halide_argument_kind_input_buffer;
}
static inline bool arg_is_output(const HarnessArg *a) {
  return a->declared->kind == halide_argument_kind_output_buffer;
}
static inline bool arg_is_in_place(const HarnessArg *a) {
  return a->traits.flags & WEFT_TRAIT_IN_PLACE;
}
// Whether the call needs its contents.
static inline bool arg_is_read(const HarnessArg *a) {
  return arg_is_input(a) || arg_is_in_place(a);
}
static inline bool arg_is_fitted(const HarnessArg *a) {
  return a->traits.flags & WEFT_TRAIT_FITTED;
}
// Whether dimension `d` has that WEFT_TRAIT.
static inline bool arg_has(const HarnessArg *a, int d, int trait) {
  return a->traits.dim[d].flags & trait;
}
static inline bool arg_is_buffer(const HarnessArg *a) {
  return arg_is_input(a) || arg_is_output(a);
}
// The extent after `~` or a constant one after `=`, or else 0.
static inline int32_t arg_typical(const HarnessArg *a, int d) {
  const int64_t *const *estimates = a->declared->buffer_estimates;
  return estimates && estimates[2 * d + 1] ? (int32_t)*estimates[2 * d + 1] : 0;
}

// Where a result below is an `int`, it is 0 or the runtime's error code, and the runtime has passed
// its message to the error handler.

// ---- harness.c

// `memory` is harness_bytes of zeros. No argument may have more than ARRAY_DIMENSIONS.
size_t harness_bytes(const struct halide_filter_metadata_t *metadata);
void harness_init(Harness *h, const struct halide_filter_metadata_t *metadata,
                  int (*entry)(void **), bool answers_queries, void *memory);
bool metadata_has_feature(const struct halide_filter_metadata_t *metadata, const char *feature);
// On a GPU, this only queues the work.
static inline int harness_call(const Harness *h) { return h->entry(h->call_argv); }
int harness_wait(Harness *h);
int harness_fetch_outputs(Harness *h);
void harness_free_device_memory(Harness *h);

// ---- harness_shapes.c

// An error handler for while shapes are chosen, as that asks many queries that fail.
void harness_say_nothing(void *user_context, const char *message);
// Sets each buffer's `answer` to what the outputs' shapes need of it. One that the pipeline says
// nothing about keeps its own shape, as all do under no_bounds_query.
int harness_query(Harness *h);
// The same, but a buffer with constraints or checked reads keeps its shape, and gets its strides.
int harness_query_layouts(Harness *h);
// Moves the buffers whose origin is declared, and not given, to there. Says whether any moved.
bool harness_take_origins(Harness *h);
// After a query, whether every input covers its answer, but where it is spared.
bool harness_inputs_suffice(const Harness *h);

// The manual gives the commands and Python the same rules for an output's shape, but for these.
typedef enum ShapeRules {
  // It may start below 0. Where no input limits it, typical extents and resampling rates count.
  SHAPES_FOR_COMMANDS,
  // An array does not show its origin, so it never does. Only the inputs' own extents count.
  SHAPES_FOR_PYTHON,
} ShapeRules;

// Gives the inputs' open dimensions a first extent: another input's, the typical or the default.
void harness_guess_inputs(Harness *h);
// Makes the outputs as large as the inputs allow. Returns null, or an output for whose `dimension`
// nothing suggests an extent. If the inputs are too small for any shape, the call will say so.
HarnessArg *harness_choose_outputs(Harness *h, ShapeRules rules, int *dimension);
// Resizes the inputs' open dimensions to what the outputs need, and outputs to what they declare.
void harness_fit_inputs(Harness *h);
// One round of that for the inputs alone, counting from 0. Says whether it changed any.
bool harness_resize_inputs(Harness *h, int round);

// ---- harness_buffers.c

// harness_init, with memory from the arena. It makes queries if the metadata's target has them.
Harness harness_create(Arena *arena, const struct halide_filter_metadata_t *metadata,
                       int (*entry)(void **));
// Gives every buffer the strides that the pipeline wants. A buffer for which they would be too
// large is put in `too_large`, with an error code but no message.
int harness_lay_out(Harness *h, HarnessArg **too_large);
// Zeroed. Inputs are marked as written by the host, so fill them before the first call.
void harness_allocate(Harness *h, Arena *arena);
Array arg_array(const HarnessArg *a);
// Once the inputs are filled, copies the buffers that are updated in place.
void harness_keep_contents(Harness *h, Arena *arena);
// Gives those their contents back, on the device too, and waits for that.
int harness_restore(Harness *h);
// Undoes what calls have written, by that and by filling the other outputs with junk.
int harness_reset(Harness *h);
// For after a call that returned `code`. If made-up integers may have failed a checked read, makes
// them smaller, and says that another call is worth trying. `limit` starts as 0.
bool harness_narrow_indices(Harness *h, int code, int64_t *limit);

// ---- harness_timer.c

typedef struct TimingPlan {
  double seconds; // Of samples, after a tenth as long to warm up.
  // A sample is enough calls in a row to last this long, and then one wait. With 0 it is one call.
  double shortest_sample;
  int fewest_samples, most_samples; // The second may be 0, for no limit.
  double give_up_above;             // If not 0, it stops early when calls take longer than this.
  void (*after_warm_up)(void);      // May be null.
} TimingPlan;

// In seconds a call.
typedef struct Timing {
  double fastest, lower_quartile, median, upper_quartile, slowest;
  int samples, calls_a_sample;
} Timing;

// That many calls in a row, until the device has finished. With a buffer that is updated in place,
// each is timed alone, after that is restored.
int harness_time_calls(Harness *h, int calls, double *seconds);
int harness_measure(Harness *h, Arena *arena, TimingPlan plan, Timing *timing);

#endif
