// Splits a pipeline's functions into jobs, and compiles the jobs on several threads.
//
// How they are split depends on the functions alone, and each job has an LLVM context of its own,
// so the output is the same on any number of cores.
#include "backends/llvm/nvptx.h"
#include "backends/llvm/nvptx_text.h"
#include "backends/llvm/translate.h"
#include "ir/analysis/statements.h"

#include <llvm-c/BitReader.h>
#include <llvm-c/Linker.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

// JOB_SIZE counts statements and expressions. Smaller jobs would not repay the millisecond or two
// that each takes to set up.
enum { JOB_SIZE = 600, UNOPTIMIZED_JOB_SIZE = 10 * JOB_SIZE };
enum { MAX_WORKERS = 16, WORKER_STACK_BYTES = 64 << 20 };

// LLVM's time and memory grow faster than a function does. The examples' largest is about 16,000.
enum { LONG_ENTRY = 5000, MAX_FUNCTION_SIZE = 200000, WIDE_VECTOR_BITS = 1024 };

// Lowering has vectorised, unrolled and shared common expressions, which leaves little for LLVM:
// to keep small buffers in registers, to tidy up, and to hoist.
static const char stage_passes[] = "function(sroa,early-cse,instcombine<no-verify-fixpoint>,"
                                   "simplifycfg,loop-mssa(licm),early-cse)";

// Hoisting out of a very long expression would only trade its work for spills.
static const char long_chain_passes[] = "function(sroa,early-cse,simplifycfg)";

typedef struct Job {
  Unit unit;
  FunctionList functions;
  int size;
  Listing listing;
  void (*work)(void *job);
  bool done;
  Bytes code, bitcode; // In the unit's arena.
} Job;

typedef Vec(Job *) JobList;

static Job *new_job(Codegen *c, const Variant *variant, void (*work)(void *)) {
  Job *job = ir_new(c->ir, Job);
  job->unit = (Unit){.codegen = c, .variant = variant};
  job->unit.target = (variant ? variant : c->variants.items)->module->target;
  job->work = work;
  return job;
}

static void run_job(Job *job) {
  Unit *u = &job->unit;
  u->ir = ir_create();
  job->done = u->ir && diag_try(&u->ir->diag, job->work, job);
  unit_close(u);
}

typedef struct Queue {
  JobList jobs;
  atomic_int next;
} Queue;

static void *run_worker(void *data) {
  Queue *queue = data;
  for (int i; (i = queue->next++) < queue->jobs.count;) run_job(queue->jobs.items[i]);
  return NULL;
}

static int larger_first(const void *a, const void *b) {
  return (*(Job *const *)b)->size - (*(Job *const *)a)->size;
}

// Under `ulimit -v`, each thread's stack and heap take address space that LLVM will need.
static int thread_count(void) {
  cpu_set_t cores;
  struct rlimit space;
  if (sched_getaffinity(0, sizeof cores, &cores) || getrlimit(RLIMIT_AS, &space)) return 1;
  rlim_t gibibytes = space.rlim_cur >> 30;
  return gibibytes < (rlim_t)CPU_COUNT(&cores) ? (int)gibibytes : CPU_COUNT(&cores);
}

static void run_in_parallel(Ir *ir, JobList jobs) {
  Queue queue = {jobs};
  queue.jobs.items = arena_copy(&ir->arena, jobs.items, sizeof(Job *) * (size_t)jobs.count);
  qsort(queue.jobs.items, (size_t)jobs.count, sizeof(Job *), larger_first);
  int wanted = thread_count();
  pthread_t workers[MAX_WORKERS];
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, WORKER_STACK_BYTES);
  int started = 0;
  while (started < MAX_WORKERS && started + 1 < wanted && started + 1 < jobs.count &&
         !pthread_create(&workers[started], &attributes, run_worker, &queue))
    started++;
  pthread_attr_destroy(&attributes);
  run_worker(&queue);
  while (started) pthread_join(workers[--started], NULL);
}

static Bytes keep(Ir *ir, Bytes bytes) {
  return (Bytes){arena_string(&ir->arena, bytes.data, bytes.length), bytes.length};
}

// Moves what the jobs made, and their errors, to the compilation's own context.
static void collect(void *data) {
  const JobList *jobs = data;
  vec_each (each, *jobs) {
    Job *job = *each;
    Ir *ir = job->unit.codegen->ir;
    if (!job->unit.ir) ir_limit(ir, (Pos){0}, "out of memory");
    vec_each (d, job->unit.ir->diag.list)
      diag_report(&ir->diag, d->severity, d->pos, "%s", d->message);
    if (!job->done) diag_escape(&ir->diag);
    job->code = keep(ir, job->code);
    job->bitcode = keep(ir, job->bitcode);
  }
}

static void run_jobs(Ir *ir, JobList jobs) {
  run_in_parallel(ir, jobs);
  bool collected = diag_try(&ir->diag, collect, &jobs);
  vec_each (job, jobs)
    if ((*job)->unit.ir) ir_destroy((*job)->unit.ir);
  if (!collected) diag_escape(&ir->diag);
}

static void finish_host_unit(Job *job, const char *passes) {
  Unit *u = &job->unit;
  if (target_has(&u->target, FEATURE_ASAN))
    passes = ir_format(u->ir, "%s%sasan", passes, *passes ? "," : "");
  unit_optimize(u, passes);
  if (u->codegen->wants_listings || u->codegen->wants_one_module) job->bitcode = unit_bitcode(u);
  if (u->codegen->wants_objects) job->code = unit_emit(u, LLVMObjectFile);
}

static void compile_functions(void *data) {
  Job *job = data;
  Unit *u = &job->unit;
  unit_open(u);
  if (u->codegen->wants_lines) lines_open(u);
  vec_each (f, job->functions) translate_function(u, *f);
  if (u->lines) lines_close(u);
  const char *passes = u->unoptimized ? "" : stage_passes;
  vec_each (f, job->functions)
    if (*passes && has_long_chain(*f)) passes = long_chain_passes;
  if (!u->on_device) {
    finish_host_unit(job, passes);
    return;
  }
  unit_optimize(u, passes);
  nvptx_repair(u);
  const char *ptx = unit_emit(u, LLVMAssemblyFile).data;
  ptx = nvptx_patch(u->ir, &u->target, ptx, job->functions.count);
  job->code = (Bytes){ptx, strlen(ptx)};
}

// Counts operations against the limit. Those that only a rarely taken arm needs, such as the range
// reduction of a large angle, are left out, since the user cannot make them fewer.
static int64_t count_hot_operations(Ir *ir, ExprList nodes) {
  Map hot = {0}, cold = {0};
  int64_t operations = 0;
  for (int i = nodes.count - 1; i >= 0; i--) {
    Expr e = nodes.items[i];
    bool is_hot = map_get(&hot, e) || !map_get(&cold, e);
    // LLVM splits a wide vector.
    if (is_hot) operations += 1 + e->type.lanes * e->type.bits / WIDE_VECTOR_BITS;
    for (int j = 0; j < e->count; j++)
      ir_put(ir, is_hot && (e->op != OP_RARE_SELECT || j != 1) ? &hot : &cold, e->args[j], e);
  }
  return operations;
}

static int checked_size(Ir *ir, const Function *f) {
  StmtList statements = {0};
  stmt_collect(ir, f->body, &statements);
  ExprList nodes = stmt_nodes(ir, f->body, 0);
  if (statements.count + count_hot_operations(ir, nodes) > MAX_FUNCTION_SIZE)
    ir_limit(ir, f->stage ? f->stage->pos : (Pos){0},
             "the code for '%s' has more than the limit of %d operations; unroll or inline less, "
             "or use 'over' in place of many terms or updates",
             f->stage ? f->stage->func->name : f->name, MAX_FUNCTION_SIZE);
  return statements.count + nodes.count;
}

static void add_jobs(Codegen *c, JobList *jobs, const Variant *variant, FunctionList functions) {
  Job *job = NULL;
  vec_each (f, functions) {
    int size = checked_size(c->ir, *f);
    if (!job || job->size + size > (c->unoptimized ? UNOPTIMIZED_JOB_SIZE : JOB_SIZE)) {
      job = new_job(c, variant, compile_functions);
      job->unit.on_device = (*f)->kind == FUNCTION_KERNEL;
      // The entry runs once a call, so it is not worth optimising unless it loops and is short.
      job->unit.unoptimized =
          (!job->unit.on_device && (c->unoptimized || has_too_many_masks(c->ir, *f))) ||
          ((*f)->kind == FUNCTION_ENTRY &&
           (size > LONG_ENTRY || !stmt_contains((*f)->body, is_for_loop)));
      job->unit.number = jobs->count;
      ir_push(c->ir, jobs, job);
    }
    ir_push(c->ir, &job->functions, *f);
    job->size += size;
  }
}

// Each job's PTX starts with the same header, and only the first is kept.
static const char *join_ptx(Ir *ir, JobList jobs, const Variant *variant) {
  Text ptx = {&ir->arena};
  vec_each (job, jobs) {
    if (!(*job)->unit.on_device || (*job)->unit.variant != variant) continue;
    const char *text = (*job)->code.data;
    text_add(&ptx, ptx.length ? nvptx_skip_header(ir, text) : text);
  }
  const Function *spill = nvptx_spill_kernel(ir, variant->module);
  if (spill) nvptx_add_spill_kernel(&ptx, spill);
  return ptx.length ? nvptx_with_versions(ir, variant->module, text_string(&ptx)) : NULL;
}

static void add_parts(Codegen *c, JobList jobs) {
  vec_each (job, jobs)
    if (!(*job)->unit.on_device)
      ir_push(c->ir, &c->parts, {(*job)->unit.variant, (*job)->code, (*job)->bitcode});
}

void codegen_functions(Codegen *c) {
  JobList jobs = {0};
  vec_each (variant, c->variants) {
    const Module *m = variant->module;
    if (c->wants_objects || c->wants_listings || c->wants_one_module) {
      add_jobs(c, &jobs, variant, (FunctionList){(Function *[]){m->entry}, 1});
      add_jobs(c, &jobs, variant, m->host);
    }
    if (target_has(&m->target, FEATURE_CUDA)) add_jobs(c, &jobs, variant, m->kernels);
  }
  run_jobs(c->ir, jobs);
  add_parts(c, jobs);
  vec_each (variant, c->variants) variant->ptx = join_ptx(c->ir, jobs, variant);
}

static void compile_interface(void *data) {
  Job *job = data;
  Target *target = &job->unit.target;
  *target = target_baseline(target, (uint64_t)1 << FEATURE_ASAN);
  job->unit.unoptimized = true;
  unit_open(&job->unit);
  translate_interface(&job->unit);
  finish_host_unit(job, "");
}

void codegen_interface(Codegen *c) {
  Job *job = new_job(c, NULL, compile_interface);
  run_jobs(c->ir, (JobList){&job, 1});
  add_parts(c, (JobList){&job, 1});
}

static void link_part(Unit *u, Bytes bitcode) {
  LLVMMemoryBufferRef buffer =
      LLVMCreateMemoryBufferWithMemoryRange(bitcode.data, bitcode.length, "weft", false);
  LLVMModuleRef module = NULL;
  bool failed = LLVMParseBitcodeInContext2(u->context, buffer, &module);
  LLVMDisposeMemoryBuffer(buffer);
  if (failed || LLVMLinkModules2(u->module, module))
    ir_bug(u->ir, "LLVM could not join the parts: %s", u->problem ? u->problem : "");
}

static void make_listing(void *data) {
  Job *job = data;
  Unit *u = &job->unit;
  const Codegen *c = u->codegen;
  unit_open(u);
  vec_each (part, c->parts) {
    if (part->variant == u->variant || c->variants.count == 1) link_part(u, part->bitcode);
  }
  job->code = job->listing == LISTING_ASSEMBLY  ? unit_emit(u, LLVMAssemblyFile)
              : job->listing == LISTING_BITCODE ? unit_bitcode(u)
                                                : unit_text(u);
}

Bytes codegen_listing(Codegen *c, const Variant *variant, Listing listing) {
  Job *job = new_job(c, variant, make_listing);
  job->listing = listing;
  run_jobs(c->ir, (JobList){&job, 1});
  return job->code;
}

// COFF's form of a definition that a program may replace: runtime/os/linkage.h has the other.
static void add_weak_hooks(const Unit *u) {
  static const char prefix[] = "weft_hook_";
  for (Value own = LLVMGetFirstFunction(u->module); own; own = LLVMGetNextFunction(own)) {
    const char *name = LLVMGetValueName2(own, &(size_t){0});
    if (!starts_with(name, prefix)) continue;
    name += strlen(prefix);
    Value hook = LLVMAddAlias2(u->module, LLVMGlobalGetValueType(own), 0, own, "");
    LLVMSetLinkage(hook, LLVMWeakAnyLinkage);
    Value declared = LLVMGetNamedFunction(u->module, name);
    if (declared) {
      LLVMReplaceAllUsesWith(declared, hook);
      LLVMDeleteFunction(declared);
    }
    LLVMSetValueName2(hook, name, strlen(name));
  }
}

static void make_one_object(void *data) {
  Job *job = data;
  Unit *u = &job->unit;
  unit_open(u);
  vec_each (part, u->codegen->parts) link_part(u, part->bitcode);
  if (job->bitcode.length) link_part(u, job->bitcode);
  if (u->target.platform->format == OBJECT_COFF) add_weak_hooks(u);
  job->code = unit_emit(u, LLVMObjectFile);
}

Bytes codegen_one_object(Codegen *c, const Target *target, Bytes runtime) {
  Job *job = ir_new(c->ir, Job);
  *job = (Job){{.codegen = c, .target = target_baseline(target, 0)},
               .work = make_one_object,
               .bitcode = runtime};
  run_jobs(c->ir, (JobList){&job, 1});
  return job->code;
}
