// What the linker knows a pipeline's functions as in C++.
#ifndef WEFT_BACKENDS_INTERFACE_MANGLE_H
#define WEFT_BACKENDS_INTERFACE_MANGLE_H

#include "backends/interface/signature.h"

// In each, `has_const_context` says whether a user context is a `const void *` or a `void *`.

// An ABI's words for the types that a parameter can have.
typedef struct Spellings {
  const char *buffer, *pointer, *const_pointer, *boolean, *f32, *f64;
  const char *integers[2][4]; // Unsigned and then signed, from 8 bits to 64.
} Spellings;

static inline const char *spell_parameter(const Spellings *words, const Parameter *p,
                                          bool has_const_context) {
  if (p->kind != PARAMETER_SCALAR) return words->buffer;
  if (p->type.code == CODE_HANDLE) {
    bool is_const = p->argument ? p->argument->points_to_const : has_const_context;
    return is_const ? words->const_pointer : words->pointer;
  }
  if (type_is_bool(p->type)) return words->boolean;
  if (type_is_float(p->type) && p->type.bits > 16)
    return p->type.bits == 32 ? words->f32 : words->f64;
  return words->integers[type_is_signed(p->type)][__builtin_ctz(p->type.bits / 8)];
}

// For GCC and Clang. An int64_t is a `long` on Linux and Android, and elsewhere a `long long`.
const char *mangle_itanium(Ir *ir, const Signature *signature, PublicFunction which,
                           bool has_const_context, bool int64_is_long);
const char *mangle_microsoft(Ir *ir, const Signature *signature, PublicFunction which,
                             bool has_const_context);

#endif
