// Explains a name that means nothing here, by guessing what its writer had in mind.
#include "compiler/front/elaborate.h"

#include "ir/support/spelling.h"

#include <string.h>

// What other languages call things that Weft has.
static const char *foreign_hint(Front *f, const char *name) {
  static const char *const pairs[][2] = {
      {"float", "f32"},     {"double", "f64"},       {"half", "f16"},
      {"int", "i32"},       {"float32", "f32"},      {"float64", "f64"},
      {"float16", "f16"},   {"bfloat16", "bf16"},    {"int8", "i8"},
      {"int16", "i16"},     {"int32", "i32"},        {"int64", "i64"},
      {"uint8", "u8"},      {"uint16", "u16"},       {"uint32", "u32"},
      {"uint64", "u64"},    {"int8_t", "i8"},        {"int16_t", "i16"},
      {"int32_t", "i32"},   {"int64_t", "i64"},      {"uint8_t", "u8"},
      {"uint16_t", "u16"},  {"uint32_t", "u32"},     {"uint64_t", "u64"},
      {"cast", "f32(...)"}, {"decltype", "type_of"}, {"_", "..."},
      {"range", "a..b"},    {"M_PI", "pi"},          {"natural_vector_size", "lanes"},
  };
  for (int i = 0; i < COUNT_OF(pairs); i++)
    if (!strcmp(name, pairs[i][0])) return ir_format(f->ir, "; did you mean '%s'?", pairs[i][1]);
  return NULL;
}

// The first statement in or under `statement` that defines the name after it is used, or null.
static const Node *later_definition(const Node *statement, const Node *use) {
  if (!statement) return NULL;
  const Node *found = NULL;
  switch (statement->kind) {
  case NODE_BLOCK:
  case NODE_LET:
    for (int i = 0; i < statement->list.count && !found; i++)
      found = later_definition(statement->list.items[i], use);
    return found;
  case NODE_IF:
  case NODE_FOR:
    found = later_definition(statement->b, use);
    return found ? found : later_definition(statement->c, use);
  case NODE_DEFINE:
    for (found = statement; found->a;) found = found->a;
    break;
  case NODE_BINDING: found = statement; break;
  default: return NULL;
  }
  bool is_later = found->pos.source == use->pos.source && found->pos.offset > use->pos.offset;
  return is_later && found->name == use->name ? found : NULL;
}

bool names_a_dimension(const Front *f, const char *name) {
  if (!f->pipeline) return false;
  vec_each (argument, f->pipeline->arguments)
    for (int d = 0; argument->buffer && d < argument->buffer->dimensions; d++)
      if (!strcmp(argument->buffer->coordinates[d]->name, name)) return true;
  return false;
}

static const char *name_hint(Front *f, const Node *node, const Scope *scope) {
  vec_each (call, f->expansions)
    if ((*call)->a->name == node->name) return "; a fn or a template cannot use itself";
  const Node *later = f->body ? later_definition(f->body->block, node) : NULL;
  if (later) return ir_format(f->ir, "; it is defined later, on line %d", later->pos.line);
  const char *hint = foreign_hint(f, node->name);
  if (!hint) hint = scope_hint(f, scope, node->name, true);
  if (*hint || !f->body || !names_a_dimension(f, node->name)) return hint;
  return "; a coordinate exists only in a statement that has it bare on the left, or after 'over'";
}

_Noreturn void refuse_name(Front *f, const Node *node, const Scope *scope) {
  if (f->draft && !strcmp(f->draft->func->name, node->name))
    ir_error(f->ir, node->pos,
             "'%s' cannot be read in its own definition; give it a first value, and then an "
             "update with 'over'",
             node->name);
  ir_error(f->ir, node->pos, "unknown name '%s'%s", node->name, name_hint(f, node, scope));
}

_Noreturn void refuse_directive(Front *f, const Node *call) {
  static const char *const halide[][2] = {
      {"async", "ring_buffer overlaps a GPU's loads with its work"},
      {"clone_in", "use 'in', or define the function twice with a template"},
      {"memoize", "pass the values in as an input"},
      {"print_loop_nest", "compile with -e loop_nest"},
      {"rename", "a split may reuse the name that it replaces"},
      {"serial", "a loop is serial unless a directive says otherwise"},
      {"set_estimate", "give typical extents with '~', as in [x ~ 1920]"},
      {"set_estimates", "give typical extents with '~', as in [x ~ 1920]"},
      {"trace_loads", "make the function an output to see its values"},
      {"trace_stores", "make the function an output to see its values"},
  };
  const char *name = call->a->name;
  for (int i = 0; i < COUNT_OF(halide); i++)
    if (!strcmp(name, halide[i][0]))
      ir_error(f->ir, call->pos, "Weft does not have Halide's '%s'; %s", name, halide[i][1]);
  Spelling spelling = {name};
  for (DirectiveKind kind = 0; kind < DIRECTIVE_COUNT; kind++)
    spelling_offer(&spelling, directive_name(kind));
  spelling_offer(&spelling, "update");
  spelling_offer(&spelling, "reduction");
  ir_error(f->ir, call->pos, "unknown directive '%s'%s", name,
           spelling_hint(&f->ir->arena, &spelling));
}
