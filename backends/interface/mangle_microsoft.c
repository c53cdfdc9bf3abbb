// The symbols of a pipeline's functions in C++, as Microsoft's compiler spells them.
//
//   int ns::blur(halide_buffer_t *, float, halide_buffer_t *)
//   ?blur@ns@@YAHPEAUhalide_buffer_t@@M0@Z
#include "backends/interface/mangle.h"

#include <string.h>

// The first ten names, and the first ten long types of parameters, are repeated as a digit.
typedef struct Seen {
  const char *items[10];
  int count;
} Seen;

typedef struct Mangler {
  Text out;
  Seen names, types;
} Mangler;

static bool refer_back(Mangler *m, Seen *seen, const char *item) {
  for (int i = 0; i < seen->count; i++) {
    if (strcmp(seen->items[i], item) != 0) continue;
    text_format(&m->out, "%d", i);
    return true;
  }
  if (seen->count < COUNT_OF(seen->items)) seen->items[seen->count++] = item;
  return false;
}

static void add_name(Mangler *m, const char *name) {
  if (!refer_back(m, &m->names, name)) text_format(&m->out, "%s@", name);
}

// `type` is spelled in full, but that a struct's name follows the U without its two closing marks.
static void add_type(Mangler *m, const char *type) {
  size_t plain = strcspn(type, "U");
  text_append(&m->out, type, plain + (type[plain] != 0));
  if (!type[plain]) return;
  add_name(m, type + plain + 1);
  text_add(&m->out, "@");
}

const char *mangle_microsoft(Ir *ir, const Signature *signature, PublicFunction which,
                             bool has_const_context) {
  static const struct {
    const char *result, *parameters;
  } functions[PUBLIC_COUNT] = {[PUBLIC_DIRECT] = {"H"},
                               [PUBLIC_ARGV] = {"H", "PEAPEAX@"},
                               [PUBLIC_METADATA] = {"PEBUhalide_filter_metadata_t", "X"},
                               [PUBLIC_TARGET] = {"PEBD", "PEAPEBD@"}};
  static const Spellings words = {.buffer = "PEAUhalide_buffer_t",
                                  .pointer = "PEAX",
                                  .const_pointer = "PEBX",
                                  .boolean = "_N",
                                  .f32 = "M",
                                  .f64 = "N",
                                  .integers = {{"E", "G", "I", "_K"}, {"C", "F", "H", "_J"}}};
  Mangler m = {{&ir->arena}};
  text_add(&m.out, "?");
  add_name(&m, signature->functions[which]);
  for (int i = signature->namespaces.count - 1; i >= 0; i--)
    add_name(&m, signature->namespaces.items[i]);
  text_add(&m.out, "@YA");
  add_type(&m, functions[which].result);
  for (int i = 0; which == PUBLIC_DIRECT && i < signature->parameters.count; i++) {
    const char *type = spell_parameter(&words, &signature->parameters.items[i], has_const_context);
    if (!type[1] || !refer_back(&m, &m.types, type)) add_type(&m, type);
  }
  text_format(&m.out, "%sZ", which == PUBLIC_DIRECT ? "@" : functions[which].parameters);
  return text_string(&m.out);
}
