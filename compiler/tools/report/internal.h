// What the parts of a report share.
#ifndef WEFT_COMPILER_TOOLS_REPORT_INTERNAL_H
#define WEFT_COMPILER_TOOLS_REPORT_INTERNAL_H

#include "compiler/tools/report/machine_code.h"
#include "compiler/tools/report/report.h"
#include "lowering/bounds/program.h"

// The code after one pass.
typedef struct Step {
  const char *pass;
  PrintedLines lines;
  int size;
} Step;

struct LoweringReport {
  Ir *ir;
  const Pipeline *pipeline;
  ReportDetail detail;
  Map user_scheduled; // The functions that the user scheduled, not the autoscheduler.
  const Module *module;
  Program program; // As the last pass left it.
  // The entry's body once it has loops, vectors and launches:
  Stmt *loops, *vectorized, *launched;
  PrintedLines conceptual, lowered; // Without the entry checks.
  Vec(Step) steps;
  // A mark is a number that links a statement to its machine code. Statements are numbered twice,
  // in the conceptual listing and in the lowered one. This maps each mark to the earlier one that
  // it replaced, or 0.
  Vec(int) origins;
  const MachineCode *code; // Null until a page needs it.
};

// listing.c
// The whole program, with its entry checks.
PrintedLines listing_of(Report *report, bool conceptual);
// As in "dst.yo", "root" or "inline".
const char *level_in_words(Ir *ir, const Level *level);

// warnings.c
void warn_of_slow_schedule(Report *report);

#endif
