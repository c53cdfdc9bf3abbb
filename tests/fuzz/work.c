// Compiles a case, and asks the compilation's report how much it computes.
#include "tests/fuzz/work.h"

#include "compiler/tools/report/report.h"

// Request.adjust: loops whose length is a scalar are not counted unless it has a typical value.
static void make_scalars_small(void *data, Ir *ir, Pipeline *pipeline) {
  (void)data;
  vec_each (argument, pipeline->arguments)
    if (argument->scalar && type_is_integer(argument->scalar->type))
      argument->estimate = expr_int(ir, argument->scalar->type, 1);
}

typedef struct Estimate {
  Report *report;
  double points;
} Estimate;

static void count_points(void *data) {
  Estimate *estimate = data;
  estimate->points = report_points(estimate->report);
}

double estimate_points(Request request) {
  request.adjust = make_scalars_small;
  Compilation *c = compile(&request);
  if (!c) return 0;
  Estimate estimate = {c->report};
  if (c->status == STATUS_OK) diag_try(&c->ir->diag, count_points, &estimate);
  compilation_destroy(c);
  return estimate.points;
}
