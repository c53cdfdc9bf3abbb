// Gives a pipeline other arguments. The results are for source.h to write out.
#ifndef WEFT_COMPILER_TRANSFORM_ARGUMENTS_H
#define WEFT_COMPILER_TRANSFORM_ARGUMENTS_H

#include "ir/core/pipeline.h"

// A buffer with the model's dimensions and typical sizes, and no constraints but the usual stride.
Func *new_buffer(Ir *ir, Pipeline *pipeline, const char *name, FuncKind kind, Type type,
                 const Func *model);
// Declares `f` to have the origins and extents of the buffer `model`.
void declare_like(Ir *ir, Func *f, const Func *model);
// Gives `f` the constant strides that the buffer `model` declares, and frees the others.
void lay_out_like(Func *f, const Func *model);
// The name gets underscores until no other argument has it.
void add_argument(Ir *ir, Pipeline *pipeline, const char *name, Func *buffer);

// A copy with a list of arguments of its own: all of them for FUNC_OUTPUT, or the inputs alone.
Pipeline *with_arguments(Ir *ir, const Pipeline *pipeline, FuncKind kind);
// A copy whose outputs are new functions that read the old ones. The old contents of each `inout`
// buffer become an input, after the others.
Pipeline *without_in_place(Ir *ir, const Pipeline *pipeline);

#endif
