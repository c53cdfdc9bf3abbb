// Opens an LLVM module for a target, and takes it through optimisation to machine code.
#include "backends/llvm/unit.h"

#include "backends/llvm/machine.h"

#include <errno.h>
#include <llvm-c/Analysis.h>
#include <llvm-c/BitWriter.h>
#include <llvm-c/ErrorHandling.h>
#include <llvm-c/Support.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

// LLVM ends the process when this returns.
static void report_fatal_error(const char *reason) {
  fprintf(stderr, "weft: internal error: LLVM gave up: %s\n", reason);
}

// LLVM throws std::bad_alloc when memory runs out, and C cannot catch it.
void set_terminate(void (*handler)(void)) __asm__("_ZSt13set_terminatePFvvE");

static void report_exception(void) {
  fputs(errno == ENOMEM ? "weft: error: out of memory while generating machine code\n"
                        : "weft: internal error: LLVM threw an exception\n",
        stderr);
  _exit(1);
}

static void register_targets(void) {
#define REGISTER(name)                                                                             \
  LLVMInitialize##name##TargetInfo();                                                              \
  LLVMInitialize##name##Target();                                                                  \
  LLVMInitialize##name##TargetMC();                                                                \
  LLVMInitialize##name##AsmPrinter()
  REGISTER(X86);
  REGISTER(AArch64);
  REGISTER(NVPTX);
#undef REGISTER
  // For the runtime's few lines of assembly.
  LLVMInitializeX86AsmParser();
  LLVMInitializeAArch64AsmParser();
  LLVMInstallFatalErrorHandler(report_fatal_error);
  set_terminate(report_exception);
  // The C API can set these only as command-line options. The first gives shared memory 32-bit
  // addresses. The second skips scheduling after register allocation, which gains nothing on
  // out-of-order CPUs. The third skips moving scalar work into AVX-512's mask registers, which
  // takes quadratic time. The last spells NEON in listings as Arm does, for Apple's systems too.
  const char *options[] = {"weft", "-nvptx-short-ptr", "-post-RA-scheduler=false",
                           "-disable-x86-domain-reassignment", "-aarch64-neon-syntax=generic"};
  LLVMParseCommandLineOptions(COUNT_OF(options), options, NULL);
}

// Any thread may call this, any number of times.
static void llvm_start(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, register_targets);
}

const char *codegen_llvm_version(void) { return LLVM_VERSION_STRING; }

static const char *take_message(Unit *u, char *message) {
  const char *copy = ir_format(u->ir, "%s", message ? message : "");
  LLVMDisposeMessage(message);
  return copy;
}

static void note_diagnostic(LLVMDiagnosticInfoRef info, void *data) {
  Unit *u = data;
  if (LLVMGetDiagInfoSeverity(info) == LLVMDSError && !u->problem)
    u->problem = take_message(u, LLVMGetDiagInfoDescription(info));
}

static void open_target_machine(Unit *u) {
  u->machine = u->on_device                    ? &nvptx_machine
               : u->target.arch == ARCH_X86_64 ? &x86_machine
                                               : &aarch64_machine;
  u->device = u->on_device ? &u->target.gpu : &u->target.cpu;
  u->triple = u->on_device ? "nvptx64-nvidia-cuda" : u->target.platform->triple;
  LLVMTargetRef target = NULL;
  char *message = NULL;
  if (LLVMGetTargetFromTriple(u->triple, &target, &message))
    ir_bug(u->ir, "%s", take_message(u, message));
  const char *processor = "";
  Text features = {&u->ir->arena};
  u->machine->name_processor(u, &processor, &features);
  u->target_machine =
      LLVMCreateTargetMachine(target, u->triple, processor, text_string(&features),
                              u->unoptimized ? LLVMCodeGenLevelNone : LLVMCodeGenLevelDefault,
                              LLVMRelocPIC, LLVMCodeModelDefault);
  // Unoptimised code for AArch64 would take it, and it needs minutes to split wide vectors.
  LLVMSetTargetMachineGlobalISel(u->target_machine, false);
}

void unit_open(Unit *u) {
  llvm_start();
  open_target_machine(u);
  LLVMContextRef context = u->context = LLVMContextCreate();
  LLVMContextSetDiagnosticHandler(context, note_diagnostic, u);
  LLVMContextSetDiscardValueNames(context, !u->codegen->wants_listings);
  u->module = LLVMModuleCreateWithNameInContext("weft", context);
  LLVMSetTarget(u->module, u->triple);
  LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(u->target_machine);
  LLVMSetModuleDataLayout(u->module, layout);
  LLVMDisposeTargetData(layout);
  u->builder = LLVMCreateBuilderInContext(context);
  u->alloca_builder = LLVMCreateBuilderInContext(context);
  u->void_type = LLVMVoidTypeInContext(context);
  u->i1 = LLVMInt1TypeInContext(context);
  u->i8 = LLVMInt8TypeInContext(context);
  u->i16 = LLVMInt16TypeInContext(context);
  u->i32 = LLVMInt32TypeInContext(context);
  u->i64 = LLVMInt64TypeInContext(context);
  u->f32 = LLVMFloatTypeInContext(context);
  u->ptr = LLVMPointerTypeInContext(context, 0);
}

void unit_close(Unit *u) {
  if (u->builder) LLVMDisposeBuilder(u->builder);
  if (u->alloca_builder) LLVMDisposeBuilder(u->alloca_builder);
  if (u->context) LLVMContextDispose(u->context);
  if (u->target_machine) LLVMDisposeTargetMachine(u->target_machine);
}

void unit_optimize(Unit *u, const char *passes) {
  char *message = NULL;
  bool broken = LLVMVerifyModule(u->module, LLVMReturnStatusAction, &message);
  const char *reason = take_message(u, message);
  if (broken) ir_bug(u->ir, "the generated code is not valid: %.2000s", reason);
  if (!*passes) return;
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMErrorRef error = LLVMRunPasses(u->module, passes, u->target_machine, options);
  LLVMDisposePassBuilderOptions(options);
  if (!error) return;
  message = LLVMGetErrorMessage(error);
  reason = ir_format(u->ir, "%s", message);
  LLVMDisposeErrorMessage(message);
  ir_bug(u->ir, "LLVM could not optimise: %s", reason);
}

static Bytes take_buffer(Unit *u, LLVMMemoryBufferRef buffer) {
  size_t length = LLVMGetBufferSize(buffer);
  Bytes bytes = {arena_string(&u->ir->arena, LLVMGetBufferStart(buffer), length), length};
  LLVMDisposeMemoryBuffer(buffer);
  return bytes;
}

Bytes unit_emit(Unit *u, LLVMCodeGenFileType kind) {
  char *message = NULL;
  LLVMMemoryBufferRef buffer = NULL;
  if (LLVMTargetMachineEmitToMemoryBuffer(u->target_machine, u->module, kind, &message, &buffer))
    u->problem = take_message(u, message);
  Bytes bytes = buffer ? take_buffer(u, buffer) : (Bytes){0};
  if (u->problem) ir_bug(u->ir, "LLVM could not generate code: %s", u->problem);
  return bytes;
}

Bytes unit_bitcode(Unit *u) { return take_buffer(u, LLVMWriteBitcodeToMemoryBuffer(u->module)); }

Bytes unit_text(Unit *u) {
  const char *text = take_message(u, LLVMPrintModuleToString(u->module));
  return (Bytes){text, strlen(text)};
}

const char *unit_private_name(const Unit *u, const Variant *variant, const char *name) {
  const Codegen *c = u->codegen;
  if (c->variants.count == 1) return ir_format(u->ir, "%s.%s", c->signature.name, name);
  return ir_format(u->ir, "%s.%d.%s", c->signature.name, (int)(variant - c->variants.items), name);
}
