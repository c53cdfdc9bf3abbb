// The symbols of a pipeline's functions in C++, by the Itanium ABI.
//
//   int ns::blur(halide_buffer_t *, float, halide_buffer_t *)    _ZN2ns4blurEP15halide_buffer_tfS1_
#include "backends/interface/mangle.h"

#include <string.h>

typedef struct Mangler {
  Text out;
  Vec(const char *) seen; // What later parts may refer back to by number.
} Mangler;

static bool refer_back(Mangler *m, const char *type) {
  static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
  for (int i = 0; i < m->seen.count; i++) {
    if (strcmp(m->seen.items[i], type) != 0) continue;
    int scale = 1;
    while (scale * 36 < i) scale *= 36;
    text_add(&m->out, "S");
    for (; i && scale; scale /= 36) text_format(&m->out, "%c", digits[(i - 1) / scale % 36]);
    text_add(&m->out, "_");
    return true;
  }
  return false;
}

// `type` is spelled in full: a P for each pointer and a K for each const, and then a name.
static void add_type(Mangler *m, const char *type) {
  if (refer_back(m, type)) return;
  bool is_derived = *type == 'P' || *type == 'K';
  text_append(&m->out, type, is_derived ? 1 : strlen(type));
  if (is_derived) add_type(m, type + 1);
  if (type[1]) vec_push(m->out.arena, &m->seen, type);
}

const char *mangle_itanium(Ir *ir, const Signature *signature, PublicFunction which,
                           bool has_const_context, bool int64_is_long) {
  static const char *const others[PUBLIC_COUNT] = {
      [PUBLIC_ARGV] = "PPv", [PUBLIC_METADATA] = "v", [PUBLIC_TARGET] = "PPKc"};
  const Spellings words = {.buffer = "P15halide_buffer_t",
                           .pointer = "Pv",
                           .const_pointer = "PKv",
                           .boolean = "b",
                           .f32 = "f",
                           .f64 = "d",
                           .integers = {{"h", "t", "j", int64_is_long ? "m" : "y"},
                                        {"a", "s", "i", int64_is_long ? "l" : "x"}}};
  Mangler m = {{&ir->arena}};
  bool is_nested = signature->namespaces.count;
  text_add(&m.out, is_nested ? "_ZN" : "_Z");
  vec_each (space, signature->namespaces) {
    text_format(&m.out, "%zu%s", strlen(*space), *space);
    ir_push(ir, &m.seen, "a namespace");
  }
  const char *name = signature->functions[which];
  text_format(&m.out, "%zu%s%s", strlen(name), name, is_nested ? "E" : "");
  if (others[which])
    add_type(&m, others[which]);
  else
    vec_each (p, signature->parameters) add_type(&m, spell_parameter(&words, p, has_const_context));
  return text_string(&m.out);
}
