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

typedef enum PublicFunction {
  PUBLIC_DIRECT,
  PUBLIC_ARGV,
  PUBLIC_METADATA,
  PUBLIC_TARGET,
  PUBLIC_COUNT
} PublicFunction;

// Another symbol for a function.
typedef struct Alias {
  PublicFunction function;
  const char *symbol;
} Alias;

typedef struct Signature {
  const char *name; // As it was asked for, with any namespaces. Private symbols start with it.
  bool is_mangled;
  Vec(const char *) namespaces;
  // NAME, if C leaves that free, and then NAME_argv and so on; and what the linker knows them as.
  const char *functions[PUBLIC_COUNT], *symbols[PUBLIC_COUNT];
  Vec(Alias) aliases;
  Vec(Parameter) parameters;
} Signature;

// `name` may have namespaces, as in a::b::f, if the target has C++'s name mangling.
Signature signature_of(Ir *ir, const Module *module, const char *name);
const char *without_namespaces(const char *name);
bool signature_equal(const Signature *a, const Signature *b);

// Null if the buffer has none. Lowering finds some of them.
const weft_traits *traits_of(Arena *arena, const Argument *buffer);

#endif
