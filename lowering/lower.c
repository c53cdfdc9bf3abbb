// The table of passes, and the runner that times and checks each.
#include "lowering/lower.h"

#include "ir/core/validate.h"
#include "ir/support/clock.h"
#include "lowering/bounds/program.h"
#include "lowering/gpu/kernel.h"
#include "lowering/host/entry.h"

// Everything that lowering holds. A pass is handed just the part that it reads.
typedef struct State {
  Program program;
  Module *module;
  Entry entry;
  bool only_queries;
} State;

typedef struct Pass {
  const char *name;
  Form needs, leaves;
  // Just one of these is set.
  ProgramPass *on_program;
  BodyPass *on_body;
  FunctionPass *on_function;
  KernelPass *on_kernel;
  EntryPass *on_entry;
  ModulePass *on_module;
  BaselinePass *on_baseline;
  // For a pass that makes one part of the State from another.
  Stmt *(*on_state)(State *state, Stmt *body);
} Pass;

static Stmt *loops(State *s, Stmt *none) {
  (void)none;
  return s->only_queries ? stmt_new(s->program.ir, STMT_BLOCK) : build_loops(&s->program);
}

static Stmt *kernels(State *s, Stmt *body) {
  return outline_kernels(s->program.ir, s->module, &s->program.clipped, body);
}

static Stmt *parameters(State *s, Stmt *body) {
  s->entry = declare_parameters(&s->program, s->module);
  return body;
}

static Stmt *entry(State *s, Stmt *body) { return add_entry_checks(&s->entry, &s->program, body); }

// Each row has a name, the form that the pass needs, the form that it leaves, and its function.
static const Pass passes[] = {
    // bounds/
    {"exact", FORM_SOURCE, FORM_EXACT, .on_program = make_indices_exact},
    {"regions", FORM_EXACT, FORM_BOUNDED, .on_program = infer_regions},
    // nest/
    {"inline", FORM_BOUNDED, FORM_INLINED, .on_program = inline_functions},
    {"loops", FORM_INLINED, FORM_LOOPS, .on_state = loops},
    // loops/
    {"partition", FORM_LOOPS, FORM_PARTITIONED, .on_body = partition_loops},
    {"vectorize", FORM_PARTITIONED, FORM_VECTORIZED, .on_body = unroll_and_vectorize},
    // gpu/
    {"kernels", FORM_VECTORIZED, FORM_KERNELS, .on_state = kernels},
    {"threads", FORM_KERNELS, FORM_THREADS, .on_kernel = assign_threads},
    {"registers", FORM_THREADS, FORM_THREADS, .on_kernel = promote_to_registers},
    {"shared", FORM_THREADS, FORM_FIXED_SHARED_PLACED, .on_kernel = place_shared},
    {"old_devices", FORM_FIXED_SHARED_PLACED, FORM_FIXED_SHARED_PLACED,
     .on_kernel = serve_old_devices},
    {"dynamic_shared", FORM_FIXED_SHARED_PLACED, FORM_SHARED_PLACED,
     .on_kernel = place_dynamic_shared},
    {"barriers", FORM_SHARED_PLACED, FORM_SYNCHRONIZED, .on_kernel = insert_barriers},
    {"cold_kernels", FORM_SYNCHRONIZED, FORM_SYNCHRONIZED, .on_kernel = split_cold_kernel},
    // vector/
    {"horizontal", FORM_SYNCHRONIZED, FORM_SYNCHRONIZED, .on_body = keep_partial_vectors},
    {"accumulators", FORM_SYNCHRONIZED, FORM_SYNCHRONIZED, .on_function = promote_accumulators},
    {"dot_products", FORM_SYNCHRONIZED, FORM_SYNCHRONIZED, .on_function = form_dot_products},
    {"accesses", FORM_SYNCHRONIZED, FORM_SYNCHRONIZED, .on_body = plan_vector_accesses},
    {"hoist", FORM_SYNCHRONIZED, FORM_SYNCHRONIZED, .on_body = hoist_invariants},
    {"reductions", FORM_SYNCHRONIZED, FORM_SYNCHRONIZED, .on_kernel = unroll_reductions},
    {"windows", FORM_SYNCHRONIZED, FORM_SYNCHRONIZED, .on_kernel = share_windows},
    {"wide_accesses", FORM_SYNCHRONIZED, FORM_WIDENED, .on_kernel = widen_accesses},
    {"copies", FORM_WIDENED, FORM_WIDENED, .on_kernel = replace_async_stores},
    {"common_phases", FORM_WIDENED, FORM_WIDENED, .on_kernel = share_common_phases},
    // memory/
    {"launches", FORM_WIDENED, FORM_LAUNCHED, .on_kernel = finish_launch},
    {"parameters", FORM_LAUNCHED, FORM_LAUNCHED, .on_state = parameters},
    {"buffers", FORM_LAUNCHED, FORM_ADDRESSED, .on_entry = bind_buffers},
    {"non_temporal", FORM_ADDRESSED, FORM_ADDRESSED, .on_entry = bypass_caches},
    {"allocations", FORM_ADDRESSED, FORM_ALLOCATED, .on_entry = place_allocations},
    // host/
    {"profile", FORM_ALLOCATED, FORM_ALLOCATED, .on_entry = add_profiling},
    {"outline", FORM_ALLOCATED, FORM_OUTLINED, .on_entry = outline_functions},
    {"entry", FORM_OUTLINED, FORM_SHAPES_BOUND, .on_state = entry},
    // expand/
    {"index_types", FORM_SHAPES_BOUND, FORM_TYPED, .on_module = choose_index_types},
    {"atomics", FORM_TYPED, FORM_NATIVE_ATOMICS, .on_module = lower_atomics},
    {"expand", FORM_NATIVE_ATOMICS, FORM_MACHINE, .on_module = expand_operations},
    // baseline/
    {"baseline", FORM_MACHINE, FORM_MACHINE, .on_module = add_baselines},
    {"overflow", FORM_MACHINE, FORM_MACHINE, .on_baseline = spill_overflow},
    {"rounds", FORM_MACHINE, FORM_MACHINE, .on_baseline = run_in_rounds},
};

static void run_on_functions(Ir *ir, Module *module, FunctionPass *pass) {
  module->entry->body = pass(ir, &module->target.cpu, module->entry->body);
  vec_each (kernel, module->kernels)
    (*kernel)->body = pass(ir, &module->target.gpu, (*kernel)->body);
}

static void run_on_baselines(Ir *ir, Module *module, BaselinePass *pass) {
  vec_each (kernel, module->kernels)
    if ((*kernel)->baseline) pass(ir, &module->target.gpu, (*kernel)->baseline);
}

static void run_pass(const Pass *pass, State *s) {
  Ir *ir = s->program.ir;
  Function *f = s->module->entry;
  if (pass->on_program) pass->on_program(&s->program);
  if (pass->on_body) f->body = pass->on_body(ir, &s->module->target, f->body);
  if (pass->on_function) run_on_functions(ir, s->module, pass->on_function);
  if (pass->on_kernel) run_on_kernels(ir, s->module, pass->on_kernel);
  if (pass->on_entry) f->body = pass->on_entry(&s->entry, f->body);
  if (pass->on_module) pass->on_module(ir, s->module);
  if (pass->on_baseline) run_on_baselines(ir, s->module, pass->on_baseline);
  if (pass->on_state) f->body = pass->on_state(s, f->body);
}

static void validate(const State *s, const Pass *pass) {
  if (pass->leaves & CONSTRUCT_CALLS)
    validate_program(&s->program, pass->leaves, pass->name);
  else
    validate_module(s->program.ir, s->module, pass->leaves, pass->name);
}

Module *lower(Ir *ir, const Pipeline *pipeline, const Target *target, const LowerOptions *options) {
  Module *module = ir_new(ir, Module);
  *module = (Module){.pipeline = pipeline,
                     .target = *target,
                     .entry = ir_new(ir, Function),
                     .gpu_call = symbol_new(ir, "gpu", TYPE_HANDLE, ROLE_VALUE)};
  *module->entry = (Function){pipeline->name, FUNCTION_ENTRY};
  State state = {{ir, pipeline, &module->target, module->gpu_call},
                 module,
                 .only_queries = options->only_queries};
  Form form = FORM_SOURCE;
  for (const Pass *pass = passes; pass < passes + COUNT_OF(passes); pass++) {
    if (pass->needs != form)
      ir_bug(ir, "the pass '%s' needs another form than the pass before it leaves", pass->name);
    double start = clock_seconds();
    run_pass(pass, &state);
    form = pass->leaves;
    if (options->after_pass)
      options->after_pass(options->data, pass->name, module, &state.program,
                          clock_seconds() - start);
    bool had_work = module->kernels.count || !(pass->on_kernel || pass->on_baseline);
    if ((options->validate_each_pass && had_work) || pass == passes + COUNT_OF(passes) - 1)
      validate(&state, pass);
  }
  return module;
}
