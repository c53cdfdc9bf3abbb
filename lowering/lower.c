// The table of passes, and the runner that times and checks each.
#include "lowering/lower.h"

#include "ir/core/validate.h"
#include "ir/support/clock.h"
#include "lowering/expand/expand.h"
#include "lowering/passes.h"

static void expand(Lowering *l) { expand_operations(l->ir, l->module); }

static const struct {
  const char *name;
  void (*run)(Lowering *l);
  Form form; // What it leaves.
} passes[] = {
    {"exact", make_indices_exact, FORM_OPEN},
    {"parameters", declare_parameters, FORM_OPEN},
    {"regions", infer_regions, FORM_OPEN},
    {"inline", inline_functions, FORM_OPEN},
    {"loops", build_loops, FORM_OPEN},
    {"versions", split_versions, FORM_OPEN},
    {"vectorize", unroll_and_vectorize, FORM_OPEN},
    {"accumulators", keep_accumulators, FORM_OPEN},
    {"dots", group_dot_products, FORM_OPEN},
    {"accesses", plan_vector_accesses, FORM_OPEN},
    {"offload", offload_kernels, FORM_OPEN},
    {"buffers", bind_buffers, FORM_OPEN},
    {"streams", stream_outputs, FORM_OPEN},
    {"allocations", place_allocations, FORM_OPEN},
    {"profile", add_profiling, FORM_OPEN},
    {"outline", outline_functions, FORM_OPEN},
    {"entry", add_entry_checks, FORM_CLOSED},
    {"narrow", narrow_indices, FORM_CLOSED},
    {"expand", expand, FORM_MACHINE},
};

Module *lower(Ir *ir, const Pipeline *pipeline, const Target *target, const LowerOptions *options) {
  Module *module = ir_new(ir, Module);
  *module = (Module){pipeline, *target, ir_new(ir, Function)};
  *module->entry = (Function){pipeline->name, FUNCTION_ENTRY};
  Lowering l = {ir, pipeline, &module->target, module};
  for (int i = 0; i < COUNT_OF(passes); i++) {
    double start = clock_seconds();
    passes[i].run(&l);
    if (options->after_pass)
      options->after_pass(options->data, passes[i].name, module, &l, clock_seconds() - start);
    if (options->validate_each_pass || passes[i].form == FORM_MACHINE)
      validate_module(ir, module, passes[i].form, passes[i].name);
  }
  return module;
}
