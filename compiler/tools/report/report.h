// Shows what the compiler did with a pipeline: listings, the loop nest, the HTML page, and warnings
// about a schedule that will be slow.
//
// A report watches one target's lowering. It changes nothing that a pass or a back end acts on.
#ifndef WEFT_COMPILER_TOOLS_REPORT_REPORT_H
#define WEFT_COMPILER_TOOLS_REPORT_REPORT_H

#include "lowering/lower.h"

typedef struct LoweringReport Report;

// Each keeps more than the one before.
typedef enum ReportDetail { REPORT_WARNINGS, REPORT_LISTINGS, REPORT_PAGE } ReportDetail;

// Call it before the autoscheduler runs, so that only the user's own choices get warnings.
Report *report_begin(Ir *ir, const Pipeline *pipeline, ReportDetail detail);
void report_pass(Report *report, const char *pass, const Module *module,
                 const struct Program *program);
// Gives the warnings, through `ir`.
void report_finish(Report *report);

// One of the pipeline's arguments, as a call gives it.
typedef struct GivenArgument {
  double scalar;
  const int32_t *min, *extent;
} GivenArgument;

// About how many stores the call makes, counting those to accumulators.
double report_stores(Report *report, const GivenArgument *arguments);

// The conceptual form has the loops as they were scheduled.
void report_stmt(Report *report, bool conceptual, Text *out);
void report_loop_nest(Report *report, Text *out);
// `profile_path` is null, or names a file that holds the profiler's table.
void report_page(Report *report, bool conceptual, const char *function, const char *profile_path,
                 Text *out);

#endif
