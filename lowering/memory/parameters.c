// The `parameters` pass: declares the C function's parameters. They are a user context if the
// target asks for one, then each scalar, and a halide_buffer_t for each element of each buffer.
//
//   a buffer `src` of pairs, and a scalar `gain`   give   (src.0.buffer, src.1.buffer, gain)
#include "lowering/host/entry.h"

Entry declare_parameters(const Program *program, Module *module) {
  Ir *ir = program->ir;
  Entry entry = {.ir = ir,
                 .target = program->target,
                 .module = module,
                 .user_context = expr_int(ir, TYPE_HANDLE, 0),
                 .metadata = expr_var(ir, symbol_new(ir, "metadata", TYPE_HANDLE, ROLE_METADATA)),
                 .gpu_call = expr_var(ir, module->gpu_call)};
  if (target_has(entry.target, FEATURE_USER_CONTEXT)) {
    Symbol *context = program->pipeline->user_context->symbol;
    entry.user_context = expr_var(ir, context);
    ir_push(ir, &entry.parameters, (Parameter){context});
  }
  vec_each (argument, program->pipeline->arguments) {
    Symbol *scalar = argument->scalar;
    // The simplifier trusts the declared range, which this does not have until it is checked.
    if (argument->least || argument->most)
      scalar = symbol_new(ir, ir_format(ir, "%s.given", scalar->name), scalar->type, ROLE_SCALAR);
    if (scalar) ir_push(ir, &entry.parameters, (Parameter){scalar, .argument = argument});
    for (int i = 0; argument->buffer && i < argument->buffer->types.count; i++) {
      const Unit *unit = unit_of(program, argument->buffer);
      const char *name = ir_format(ir, "%s.buffer", unit->argument.buffers[i]->name);
      ir_push(ir, &entry.parameters,
              (Parameter){symbol_buffer(ir, name, TYPE_HANDLE, MEMORY_HEAP), unit, i,
                          .argument = argument});
    }
  }
  vec_each (p, entry.parameters) ir_push(ir, &module->entry->parameters, p->symbol);
  return entry;
}
