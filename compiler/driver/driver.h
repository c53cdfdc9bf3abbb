// The compiler as a library: from a source file to the bytes of its outputs.
//
// compile() writes no file and prints nothing. compiler/driver/outputs.h saves what it made, and
// compiler/driver/loader.h runs it in this process.
#ifndef WEFT_COMPILER_DRIVER_DRIVER_H
#define WEFT_COMPILER_DRIVER_DRIVER_H

#include "backends/object/bytes.h"
#include "compiler/files.h"
#include "compiler/transform/gradient.h"
#include "ir/core/stmt.h"

typedef enum OutputKind {
  OUTPUT_STATIC_LIBRARY,
  OUTPUT_OBJECT,
  OUTPUT_C_HEADER,
  OUTPUT_RUNTIME_HEADER, // Comes with the C header.
  OUTPUT_REGISTRATION,
  OUTPUT_ASSEMBLY,
  OUTPUT_LLVM_ASSEMBLY,
  OUTPUT_BITCODE,
  OUTPUT_DEVICE_CODE,
  OUTPUT_STMT,
  OUTPUT_CONCEPTUAL_STMT,
  OUTPUT_LOOP_NEST,
  OUTPUT_STMT_HTML,
  OUTPUT_CONCEPTUAL_STMT_HTML,
  OUTPUT_SCHEDULE,
  OUTPUT_GRADIENT,
  OUTPUT_LOADABLE, // The static library without the runtime. Ask for it to use loader_add.
  OUTPUT_COUNT
} OutputKind;

#define OUTPUT_BIT(kind) (1u << (kind))
#define OUTPUT_PAGES (OUTPUT_BIT(OUTPUT_STMT_HTML) | OUTPUT_BIT(OUTPUT_CONCEPTUAL_STMT_HTML))

struct Compilation;

// All zeros but for `path` and `outputs` is a usable request.
typedef struct Request {
  const char *path; // Null to make just the runtime.
  const char *text; // If set, the source, and `path` only names it and places its imports.
  size_t text_length;
  const char *const *texts; // If set, likewise, with a source for each target.
  const char *pipeline;     // Null for the file's only one.
  const char *function;     // Null for the pipeline's name.
  const char *stem;         // Of the outputs' names; null for the function's name.
  const char *runtime;      // If set, the stem of a runtime to make as well.
  const char *targets;      // Separated by commas; null for "host".
  const char *const *include_folders;
  int include_count;
  const char *const *options; // Each as "name=value".
  int option_count;
  bool has_other_settings;           // Those of `options` that the file lacks are not errors.
  const char *schedule_path;         // Replaces the file's schedules,
  const char *schedule_text;         // with this text, if it is set.
  GradientRequest gradient;          // If it has a form, that is compiled in the pipeline's place.
  bool autoschedule;                 // Ignore the file's schedules.
  bool unscheduled;                  // Stop after the front end, with no directive applied.
  bool stops_when_scheduled;         // Or else before lowering.
  const struct Variation *variation; // For the autoscheduler, or null.
  // If set, called on the finished schedule, just before lowering.
  void (*adjust)(void *data, Ir *ir, Pipeline *pipeline);
  void *adjust_data;
  // If set, called after lowering. An error that it raises spares making the outputs.
  void (*inspect)(void *data, const struct Compilation *lowered);
  void *inspect_data;
  unsigned outputs; // OUTPUT_BITs. With none, stops after lowering.
  bool validate_each_pass;
  bool unoptimized;         // Has LLVM make slow host code, quickly.
  bool only_queries;        // See LowerOptions.
  bool trace_passes;        // Adds each step's time to the log.
  const char *dump_after;   // Adds the code after this pass, or after "all", to the log.
  const char *profile_path; // A file with the profiler's table, for the HTML page to show.
} Request;

typedef struct Output {
  OutputKind kind;
  const char *name; // The stem and a suffix.
  const void *bytes;
  size_t length;
} Output;

// These are also the command's exit codes.
typedef enum Status { STATUS_OK, STATUS_ERROR, STATUS_USAGE } Status;

typedef struct Compilation {
  Ir *ir; // Owns all of this. Unless the status is STATUS_OK, its `diag` has an error.
  Status status;
  const char *log; // Errors, warnings and traces, for printing only. Never null.
  // For the first target. Each is null if compiling stopped before it was made.
  const Pipeline *pipeline;
  const Module *module;
  struct LoweringReport *report;   // For the functions of compiler/tools/report/report.h.
  bool is_automatic;               // The schedule was the autoscheduler's, in whole or in part.
  const struct Estimate *estimate; // The autoscheduler's, if so.
  const GradientSource *gradient;  // If `pipeline` is a gradient.
  const char *function;
  const char *argv_symbol, *metadata_symbol; // If any output was asked for.
  Vec(Output) outputs;                       // None unless all went well.
  BytesList objects; // The pipeline's machine code, if a library or an object was asked for.
  Paths sources;     // The files that were read.
  Vec(const char *) option_names;
} Compilation;

// Works on a thread of its own, with a stack deep enough for any program within the limits. Any
// number may run at once. Null if there is no memory to start.
Compilation *compile(const Request *request);
void compilation_destroy(Compilation *compilation);

// The first output of that kind, or null.
static inline const Output *compilation_output(const Compilation *compilation, OutputKind kind) {
  vec_each (output, compilation->outputs)
    if (output->kind == kind) return output;
  return NULL;
}

#endif
