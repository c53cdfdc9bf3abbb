// Calls the C functions that a pipeline declares, which are looked up in this process.
#ifndef WEFT_BACKENDS_REFERENCE_EXTERNS_H
#define WEFT_BACKENDS_REFERENCE_EXTERNS_H

#include "backends/reference/reference.h"

// The value of an OP_EXTERN that is a pure function.
Value extern_function(Expr e, const Value *args);

// One extern stage, and what it has computed so far.
typedef struct ExternStage ExternStage;

// What a stage needs of the interpreter.
typedef struct ExternHost {
  Arena *arena;
  const Map *bindings; // Of each input's function.
  int64_t *steps;
  void *data;
  // The function that an operand calls, at a point. It does not return once the steps run out.
  Value (*read)(void *data, Expr call, const int32_t *point);
} ExternHost;

ExternStage *extern_stage_new(Arena *arena, const Func *func);
// All of the stage's elements at a point. `scalars` has a value for each operand that is one.
// If the C function fails, returns null and sets `*code`; that is 0 if it was too much work.
const Value *extern_stage_at(ExternStage *stage, const ExternHost *host, const Value *scalars,
                             const int32_t *point, int *code);

#endif
