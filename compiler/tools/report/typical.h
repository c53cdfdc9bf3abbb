// Evaluates indices, ranges and conditions at the pipeline's typical size.
//
// Every value is a double, and NaN stands for one that is not known, such as a pixel's.
#ifndef WEFT_COMPILER_TOOLS_REPORT_TYPICAL_H
#define WEFT_COMPILER_TOOLS_REPORT_TYPICAL_H

#include "compiler/tools/report/report.h"
#include "lowering/bounds/program.h"

typedef struct Typical {
  Ir *ir;
  Map bindings;
  struct CachedValue *memo; // By node.
  unsigned nodes, epoch;
  Text assumed; // The extents that had no `~`, as in "1024 (x), 4 (c)".
} Typical;

// Binds the arguments' shapes and the regions. Expressions that are made later evaluate to NaN.
Typical *typical_new(const Program *program);
// Likewise, for one call.
Typical *typical_of_call(const Program *program, const GivenArgument *arguments);
// Likewise, with nothing bound.
Typical *typical_unbound(Ir *ir);
double typical_value(Typical *t, Expr e);
// Of a variable, or of a buffer with one element.
void typical_set(Typical *t, const Symbol *symbol, double value);
// Binds the variable lazily: `value` is evaluated again when other bindings change.
void typical_define(Typical *t, const Symbol *symbol, Expr value);

double typical_extent(Typical *t, Interval x);
double typical_volume(Typical *t, Box box);

#endif
