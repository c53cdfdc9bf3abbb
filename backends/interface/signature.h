// A pipeline as C sees it: the names of its functions, and one parameter for each C argument.
#ifndef WEFT_BACKENDS_INTERFACE_SIGNATURE_H
#define WEFT_BACKENDS_INTERFACE_SIGNATURE_H

#include "ir/core/stmt.h"
#include "runtime/include/weft_traits.h"

// The kinds of halide_filter_argument_t.
typedef enum ParameterKind { PARAMETER_SCALAR, PARAMETER_INPUT, PARAMETER_OUTPUT } ParameterKind;

typedef struct Parameter {
  const char *name; // As in the metadata: "src", "best.1", "__user_context".
  ParameterKind kind;
  Type type;                 // Of a buffer, its elements'.
  const Argument *argument;  // Null for the user context.
  const weft_traits *traits; // Of a buffer, if it has any.
} Parameter;

typedef struct Signature {
  const char *name; // NAME, as in NAME_argv.
  const char
      *direct; // The function that takes the arguments directly: NAME, if C leaves that free.
  Vec(Parameter) parameters;
} Signature;

Signature signature_of(Ir *ir, const Module *module, const char *name);
bool signature_equal(const Signature *a, const Signature *b);

// Null if the buffer has none. Lowering finds some of them.
const weft_traits *traits_of(Arena *arena, const Argument *buffer);

bool is_identifier(const char *name);

#endif
