// Reverse-mode differentiation, as a transform from a pipeline to the source of another.
// docs/internals/gradients.md describes the method.
#ifndef WEFT_COMPILER_TRANSFORM_GRADIENT_H
#define WEFT_COMPILER_TRANSFORM_GRADIENT_H

#include "compiler/front/front.h"

typedef enum GradientForm {
  GRADIENT_NONE,
  // The inputs, and a gradient for each output, give a gradient for each chosen input.
  GRADIENT_WHOLE,
  GRADIENT_HALIDE, // Likewise, with a gradient for each pair of an output and an input buffer.
  // A pair of pipelines. The forward one also returns what the backward one had better not compute
  // again.
  GRADIENT_FORWARD,
  GRADIENT_BACKWARD,
  GRADIENT_JOINED, // To check a pair: as GRADIENT_WHOLE, but as if it kept all that it could.
} GradientForm;

// Each list is separated by commas.
typedef struct GradientRequest {
  GradientForm form;
  const char *inputs;  // Or "all" for every float.
  const char *outputs; // Those whose gradients are not zero; or null for all.
  // Dimensions that have the same range in every call, as in "src.x=dst.x,src.1=dst.1"; or null.
  const char *same;
} GradientRequest;

// A gradient's arguments are the forward *inputs*, with the old contents of `inout` buffers last;
// a *seed* for each element of each output, which is its gradient; and the *results*.
typedef struct GradientResult {
  int input; // What it is the gradient by, or -1 for Halide's zeros,
  int seed;  // which have this one's shape.
} GradientResult;

typedef struct GradientSource {
  const char *text;
  const char *pipeline; // The one in it that was asked for.
  bool *is_varied;      // For each input,
  bool *is_seeded;      // and for each seed.
  Vec(GradientResult) results;
} GradientSource;

// What messages call the text.
static inline const char *gradient_path(Ir *ir, const char *forward) {
  return ir_format(ir, "%s (its gradient, as `-e gradient` writes it)", forward);
}

// `forward` is as the front end leaves it with SCHEDULE_IGNORED, and is used up. The target decides
// only what a pair keeps. Errors jump out through `ir`.
const GradientSource *gradient_source(Ir *ir, Pipeline *forward, const GradientRequest *request,
                                      const Target *target);

#endif
