// The second half of the driver: from lowered modules to the bytes of each output.
#ifndef WEFT_COMPILER_DRIVER_EMIT_H
#define WEFT_COMPILER_DRIVER_EMIT_H

#include "compiler/driver/driver.h"

// The pipeline's compilation for one of the targets.
typedef struct TargetRun {
  const char *spelling; // As it was typed.
  Target target;
  Pipeline *pipeline;
  const Module *module;
  struct LoweringReport *report;
} TargetRun;

// A compilation in progress.
typedef struct Session {
  const Request *request;
  Compilation *result;
  Ir *ir;
  Text trace;
  double last_step_end; // In seconds.
  Vec(TargetRun) runs;
} Session;

// Adds the time since the last step to the trace, if the request wants one.
void session_step(Session *session, const char *name);

void emit_gradient(Session *session);
void emit_pipeline(Session *session);
void emit_runtime(Session *session);

#endif
