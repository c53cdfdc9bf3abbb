// Questions that several passes ask of a statement, and the calls that they make to the runtime.
#ifndef WEFT_LOWERING_SURVEY_H
#define WEFT_LOWERING_SURVEY_H

#include "lowering/passes.h"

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

Stmt *with_body(Ir *ir, const Stmt *s, Stmt *body);
// Appends `s`, which binds an error code, and a return if that is not 0.
void append_checked(Ir *ir, Stmt *block, Stmt *s);
void append_checked_call(Ir *ir, Stmt *block, const char *name, const Expr *args, int count);
Symbol *error_code(Ir *ir);
Stmt *if_rarely(Ir *ir, Expr condition, Stmt *then);
// Reports an error, and returns its code.
Stmt *fail_with(Lowering *l, int code, const char *message);
// A C identifier for a new function, after the stage that it computes.
const char *function_name(Lowering *l, const Stage *stage);

#endif
