// Questions that several passes ask of a statement.
#ifndef WEFT_IR_ANALYSIS_STATEMENTS_H
#define WEFT_IR_ANALYSIS_STATEMENTS_H

#include "ir/core/stmt.h"

enum { ACCESS_READS = 1, ACCESS_WRITES = 2, ACCESS_ADDRESS = 4 };

// The variables and buffers that a statement uses and does not bind, in order of first use.
typedef struct Usage {
  SymbolList symbols;
  Map access; // See usage_of.
} Usage;

Usage free_symbols(Ir *ir, Stmt *s);
// ACCESS bits; 0 if the symbol is not used.
int usage_of(const Usage *usage, const Symbol *symbol);

// Whether `s`, or anything in it, passes the test.
bool stmt_contains(const Stmt *s, bool (*test)(const Stmt *s));
bool is_thread_loop(const Stmt *s);
bool is_block_loop(const Stmt *s);
bool is_launch(const Stmt *s);
bool is_barrier(const Stmt *s);
// `s` without the blocks around it that hold nothing else.
Stmt *stmt_unwrapped(Stmt *s);

// Statements and distinct expressions, in all its functions.
int module_size(Ir *ir, const Module *module);

// Directly nested allocations, and when each is in use among the statements inside them.
typedef struct Lifetime {
  Stmt *allocation;
  int first, last; // Both -1 if it is never used.
} Lifetime;

typedef struct Lifetimes {
  Vec(Lifetime) buffers;
  StmtList steps;
} Lifetimes;

Lifetimes lifetimes_of(Ir *ir, Stmt *allocation);

// Rewrites statements that all run, one after another, by appending to `block`.
typedef void RunRewriter(void *data, Stmt *const *run, int count, Stmt *block);
// Gives each run of stores and lets directly in `s` to `rewrite_run`, and what else is there to
// `rewrite`.
Stmt *map_straight_runs(Ir *ir, Stmt *s, RunRewriter *rewrite_run, StmtRewriter *rewrite,
                        void *data);

#endif
