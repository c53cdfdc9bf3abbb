// Records the code after each lowering pass, as far as the report needs it.
#include "compiler/tools/report/internal.h"

#include "ir/analysis/statements.h"

#include <string.h>

Report *report_begin(Ir *ir, const Pipeline *pipeline, ReportDetail detail) {
  Report *r = ir_new(ir, Report);
  *r = (Report){ir, pipeline, detail};
  vec_each (f, pipeline->funcs)
    if (!pipeline->wants_auto || (*f)->placement.mentioned) ir_put(ir, &r->user_scheduled, *f, *f);
  ir_push(ir, &r->origins, 0);
  return r;
}

// Numbers the statements from `first` up. One that is shared between two places is numbered once.
static void mark_statements(Report *r, Stmt *s, int first) {
  if (s->kind != STMT_BLOCK && s->kind != STMT_COLD && s->mark < first) {
    ir_push(r->ir, &r->origins, s->mark);
    s->mark = r->origins.count - 1;
  }
  vec_each (child, s->children) mark_statements(r, *child, first);
  if (s->kind == STMT_LAUNCH) mark_statements(r, s->function->body, first);
}

// Printed now, since later passes rewrite kernels in place.
static void keep_listing(Report *r, PrintedLines *lines, Stmt *body) {
  if (r->detail == REPORT_PAGE) mark_statements(r, body, r->origins.count);
  if (r->detail != REPORT_WARNINGS) print_tidy_stmt(r->ir, lines, body, 2);
}

void report_pass(Report *r, const char *pass, const Module *module, const Program *program) {
  r->program = *program;
  r->module = module;
  Stmt *body = module->entry->body;
  if (!strcmp(pass, "loops")) keep_listing(r, &r->conceptual, r->loops = body);
  if (!strcmp(pass, "vectorize")) r->vectorized = body;
  if (!strcmp(pass, "launches")) r->launched = body;
  // What follows only turns these statements into calls of the runtime and machine operations.
  if (!strcmp(pass, "buffers")) keep_listing(r, &r->lowered, body);
  if (r->detail != REPORT_PAGE || !body) return;
  Step step = {pass, .size = module_size(r->ir, module)};
  print_module_lines(r->ir, &step.lines, module);
  ir_push(r->ir, &r->steps, step);
}

void report_finish(Report *r) {
  if (!r->loops || !r->vectorized || !r->launched)
    ir_bug(r->ir, "lowering lacks a pass that the report looks for");
  if (r->user_scheduled.count) warn_of_slow_schedule(r);
}
