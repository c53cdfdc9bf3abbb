// The front end: from .weft text to a typed pipeline with its written schedule applied.
#ifndef WEFT_COMPILER_FRONT_FRONT_H
#define WEFT_COMPILER_FRONT_FRONT_H

#include "ir/core/pipeline.h"
#include "ir/target/target.h"

// `name=value` on the command line, for an `option`.
typedef struct OptionSetting {
  const char *name, *value;
} OptionSetting;

typedef enum ScheduleUse {
  SCHEDULE_WRITTEN, // The block that fits the target, from `schedule_path` if that is set.
  SCHEDULE_IGNORED, // None: the pipeline is the algorithm alone, and has `wants_auto`.
} ScheduleUse;

typedef struct FrontOptions {
  const char *path;
  const char *text; // If not null, `text_length` bytes that stand for the file at `path`.
  size_t text_length;
  const char *pipeline; // May be null if the file has just one.
  const char *const *include_folders;
  int include_count;
  const OptionSetting *settings;
  int setting_count;
  bool has_other_settings; // Those that name no option are not errors.
  const Target *target;
  ScheduleUse schedule;
  const char *schedule_path; // A file of schedule blocks that replace the pipeline's own, or null.
  const char *schedule_text; // If not null, a string that stands for that file.
} FrontOptions;

typedef enum FrontStatus {
  FRONT_OK,
  FRONT_BAD_SOURCE,
  FRONT_BAD_COMMAND, // A file that cannot be read, an unknown option, no such pipeline, ...
} FrontStatus;

typedef struct FrontResult {
  FrontStatus status;
  // Null unless all is well. Its schedule is finished, unless it has `wants_auto`: then pass it to
  // autoschedule(), or apply directives and call schedule_finish().
  Pipeline *pipeline;
  Vec(const char *) files; // Those read from disk, as they were opened.
  Vec(const char *) option_names;
} FrontResult;

// Always returns, with its messages in ir->diag. Each call makes a pipeline of its own. At the
// limits on nesting it needs 64 MiB of stack.
FrontResult front_load(Ir *ir, const FrontOptions *options);

// Whether the language gives the word a meaning, so that generated source had better avoid it.
bool is_predefined_name(const char *name);

#endif
