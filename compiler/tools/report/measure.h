// What one call does at the typical size: how often each stage runs, what it stores, and how it
// walks through memory. These are estimates, from a few iterations of each loop; NaN means not
// known.
#ifndef WEFT_COMPILER_TOOLS_REPORT_MEASURE_H
#define WEFT_COMPILER_TOOLS_REPORT_MEASURE_H

#include "compiler/tools/report/internal.h"
#include "compiler/tools/report/typical.h"

// The most representative sample of a loop, an allocation or a launch.
typedef struct StmtFacts {
  double runs;   // How often it runs in a call.
  double weight; // How many runs the sample that was kept stands for.
  double size;   // A loop's iterations, or an allocation's bytes.
  double grid[3];
} StmtFacts;

// A load or a store whose neighbouring lanes or threads are far apart in memory.
typedef struct Strided {
  const Stmt *loop;
  const Symbol *buffer;
  bool is_store;
  double bytes; // Between neighbours.
  double count;
} Strided;

typedef struct StageFacts {
  double points; // How often its body runs, also where it is inlined.
  double lanes;  // How many of those its vector and unrolled loops do at once.
  double copies; // How many of those are unrolled copies, which can share values.
  bool is_sampled, on_device;
  Vec(const Symbol *) reads;
  const Symbol *writes;
  // Accesses to global memory in a kernel, or inside a vector loop on the host:
  double accesses, strided_accesses;
  Strided worst;
  Vec(const Stage *) consumers; // The stages that it is inlined into.
} StageFacts;

typedef struct FuncFacts {
  double needed; // Points.
  double bytes;  // Of one allocation; 0 if it has none.
  Memory memory;
} FuncFacts;

typedef struct Facts {
  Report *report;
  Typical *typical;
  Map stmts;  // The StmtFacts of each statement.
  Map stages; // StageFacts.
  FuncFacts *funcs;
  double stores;
  Vec(const Stage *) order;   // The stages that are not inlined, in the order they first run.
  Vec(const Stmt *) launches; // Only from a thorough measurement.
} Facts;

// A thorough measurement also samples the last iteration of loops and finds the launches, but does
// not count accesses.
Facts *measure(Report *report, bool thorough);
StageFacts *stage_facts(Facts *facts, const Stage *stage);
// How many times each needed point is computed.
double recomputation(Facts *facts, const Func *f);

static inline bool is_inlined(const Func *f) {
  return f->kind != FUNC_INPUT && f->placement.compute.kind == LEVEL_INLINE;
}

// inlined.c
// Adds the `points` and `consumers` of inlined functions, given those of the others.
void measure_inlined(Facts *facts);

#endif
