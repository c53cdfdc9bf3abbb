// Links object files into this process, through LLVM's ORC.
#include "backends/llvm/jit.h"

#include "backends/llvm/unit.h"

#include <llvm-c/LLJIT.h>
#include <stdlib.h>

struct Jit {
  LLVMOrcLLJITRef engine;
  LLVMOrcJITDylibRef library;
  LLVMOrcResourceTrackerRef latest;
  Text *problem; // During a lookup.
};

static bool succeeded(LLVMErrorRef error, Text *problem) {
  if (!error) return true;
  char *message = LLVMGetErrorMessage(error);
  if (problem) text_format(problem, "%s\n", message);
  LLVMDisposeErrorMessage(message);
  return false;
}

static void note_error(void *data, LLVMErrorRef error) { succeeded(error, ((Jit *)data)->problem); }

// The real one is not in libc.so, and its handlers would outlive the code that holds them.
static int skip_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void)) {
  (void)prepare, (void)parent, (void)child;
  return 0;
}

static bool define_atfork(Jit *jit, Text *problem) {
  LLVMOrcCSymbolMapPair symbol = {LLVMOrcLLJITMangleAndIntern(jit->engine, "pthread_atfork"),
                                  {(uintptr_t)skip_atfork, {LLVMJITSymbolGenericFlagsExported, 0}}};
  return succeeded(LLVMOrcJITDylibDefine(jit->library, LLVMOrcAbsoluteSymbols(&symbol, 1)),
                   problem);
}

static LLVMMemoryBufferRef copy_of(Bytes object) {
  return LLVMCreateMemoryBufferWithMemoryRangeCopy(object.data, object.length, "weft");
}

Jit *jit_create(Bytes lasting, Text *problem) {
  llvm_start();
  Jit *jit = calloc(1, sizeof *jit);
  if (!jit) text_add(problem, "out of memory\n");
  if (!jit || !succeeded(LLVMOrcCreateLLJIT(&jit->engine, NULL), problem)) {
    free(jit);
    return NULL;
  }
  LLVMOrcExecutionSessionSetErrorReporter(LLVMOrcLLJITGetExecutionSession(jit->engine), note_error,
                                          jit);
  jit->library = LLVMOrcLLJITGetMainJITDylib(jit->engine);
  if (define_atfork(jit, problem) &&
      succeeded(LLVMOrcLLJITAddObjectFile(jit->engine, jit->library, copy_of(lasting)), problem))
    return jit;
  jit_destroy(jit);
  return NULL;
}

static void unload_latest(Jit *jit) {
  if (!jit->latest) return;
  succeeded(LLVMOrcResourceTrackerRemove(jit->latest), NULL);
  LLVMOrcReleaseResourceTracker(jit->latest);
  jit->latest = NULL;
}

bool jit_replace(Jit *jit, Bytes object, Text *problem) {
  unload_latest(jit);
  jit->latest = LLVMOrcJITDylibCreateResourceTracker(jit->library);
  return succeeded(LLVMOrcLLJITAddObjectFileWithRT(jit->engine, jit->latest, copy_of(object)),
                   problem);
}

void *jit_symbol(Jit *jit, const char *name, Text *problem) {
  LLVMOrcExecutorAddress address = 0;
  jit->problem = problem;
  bool found = succeeded(LLVMOrcLLJITLookup(jit->engine, &address, name), problem);
  jit->problem = NULL;
  return found ? (void *)(uintptr_t)address : NULL;
}

void jit_destroy(Jit *jit) {
  unload_latest(jit);
  succeeded(LLVMOrcDisposeLLJIT(jit->engine), NULL);
  free(jit);
}
