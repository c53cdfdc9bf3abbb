// Links object files into this process, through LLVM's ORC.
//
// ORC maps each object on its own, at any distance from the others. So objects may call each other
// directly, which ORC does through stubs, but must reach each other's data through the GOT.
//
// The Python package links this file too. It uses nothing else of the back end, which keeps LLVM's
// optimiser and other targets out of that package.
#include "backends/llvm/jit.h"

#include <dlfcn.h>
#include <llvm-c/Core.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/Target.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MESSAGE_BYTES = 512 };

struct Jit {
  LLVMOrcLLJITRef engine;
  JitOptions options;
  char failure[MESSAGE_BYTES]; // Why an object first failed to link, or empty.
};

static bool succeeded(LLVMErrorRef error, Text *problem) {
  if (!error) return true;
  char *message = LLVMGetErrorMessage(error);
  if (problem) text_format(problem, "%s\n", message);
  LLVMDisposeErrorMessage(message);
  return false;
}

static void note_failure(void *data, LLVMErrorRef error) {
  Jit *jit = data;
  char *message = LLVMGetErrorMessage(error);
  if (!*jit->failure) (void)snprintf(jit->failure, sizeof jit->failure, "%s", message);
  LLVMDisposeErrorMessage(message);
}

// Handlers cannot be unregistered, so they would outlive code that is unloaded.
static int skip_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void)) {
  (void)prepare, (void)parent, (void)child;
  return 0;
}

static bool is_runtime_name(const char *name) {
  return !strncmp(name, "weft_", strlen("weft_")) || !strncmp(name, "halide_", strlen("halide_"));
}

static uintptr_t find_import(const Jit *jit, const char *name) {
  // libc.so does not export this one.
  if (!strcmp(name, "pthread_atfork"))
    return jit->options.is_permanent ? (uintptr_t)pthread_atfork : (uintptr_t)skip_atfork;
  return jit->options.parent ? (uintptr_t)jit_symbol(jit->options.parent, name, NULL) : 0;
}

// ORC calls this for symbols that the objects lack, and then searches the process for those that
// are still undefined. The runtime's names must not get that far, where they could bind to another
// copy of the runtime, or to Halide's: a weak one becomes null, and any other is an error.
static LLVMErrorRef define_imports(LLVMOrcDefinitionGeneratorRef generator, void *data,
                                   LLVMOrcLookupStateRef *state, LLVMOrcLookupKind kind,
                                   LLVMOrcJITDylibRef library, LLVMOrcJITDylibLookupFlags flags,
                                   LLVMOrcCLookupSet wanted, size_t count) {
  (void)generator, (void)state, (void)kind, (void)flags;
  const Jit *jit = data, *parent = jit->options.parent;
  for (size_t i = 0; i < count; i++) {
    const char *name = LLVMOrcSymbolStringPoolEntryStr(wanted[i].Name);
    uintptr_t address = find_import(jit, name);
    if (parent && *parent->failure) return LLVMCreateStringError(parent->failure);
    bool is_required = wanted[i].LookupFlags == LLVMOrcSymbolLookupFlagsRequiredSymbol;
    if (!address && !is_runtime_name(name) && (!is_required || dlsym(RTLD_DEFAULT, name))) continue;
    if (!address && is_required) {
      char message[MESSAGE_BYTES];
      (void)snprintf(message, sizeof message,
                     is_runtime_name(name)
                         ? "it has no runtime that defines %s"
                         : "it calls %s, which no library in this process defines; load one that "
                           "does, as --link does for the commands",
                     name);
      return LLVMCreateStringError(message);
    }
    LLVMOrcRetainSymbolStringPoolEntry(wanted[i].Name);
    LLVMOrcCSymbolMapPair symbol = {wanted[i].Name,
                                    {address, {LLVMJITSymbolGenericFlagsExported, 0}}};
    LLVMErrorRef error = LLVMOrcJITDylibDefine(library, LLVMOrcAbsoluteSymbols(&symbol, 1));
    if (error) return error;
  }
  return NULL;
}

static void register_native_target(void) { LLVMInitializeNativeTarget(); }

Jit *jit_create(BytesList objects, JitOptions options, Text *problem) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, register_native_target);
  Jit *jit = calloc(1, sizeof *jit);
  if (!jit) text_add(problem, "out of memory\n");
  if (!jit || !succeeded(LLVMOrcCreateLLJIT(&jit->engine, NULL), problem)) {
    free(jit);
    return NULL;
  }
  jit->options = options;
  LLVMOrcExecutionSessionSetErrorReporter(LLVMOrcLLJITGetExecutionSession(jit->engine),
                                          note_failure, jit);
  LLVMOrcJITDylibRef library = LLVMOrcLLJITGetMainJITDylib(jit->engine);
  LLVMOrcJITDylibAddGenerator(
      library, LLVMOrcCreateCustomCAPIDefinitionGenerator(define_imports, jit, NULL));
  vec_each (object, objects) {
    LLVMMemoryBufferRef copy =
        LLVMCreateMemoryBufferWithMemoryRangeCopy(object->data, object->length, "weft");
    if (succeeded(LLVMOrcLLJITAddObjectFile(jit->engine, library, copy), problem)) continue;
    jit_destroy(jit);
    return NULL;
  }
  return jit;
}

void *jit_symbol(Jit *jit, const char *name, Text *problem) {
  LLVMOrcExecutorAddress address = 0;
  LLVMErrorRef error = LLVMOrcLLJITLookup(jit->engine, &address, name);
  // LLVM 19 may give an address even though an object that the symbol depends on failed to link.
  bool is_broken = *jit->failure;
  if (is_broken && problem) text_format(problem, "%s\n", jit->failure);
  bool found = succeeded(error, is_broken ? NULL : problem) && !is_broken;
  return found ? (void *)(uintptr_t)address : NULL;
}

void jit_destroy(Jit *jit) {
  if (!jit) return;
  succeeded(LLVMOrcDisposeLLJIT(jit->engine), NULL);
  free(jit);
}
