// Splits a serial loop into whole groups of iterations and a remainder.
//
//   for i in 0..n { S(i) }
//
// becomes
//
//   for g in 0..n / 4 { S(4 * g) to S(4 * g + 3), as one statement }
//   for i in n / 4 * 4..n { S(i) }
#ifndef WEFT_LOWERING_LOOPS_GROUPS_H
#define WEFT_LOWERING_LOOPS_GROUPS_H

#include "ir/core/stmt.h"

typedef struct Groups {
  const Stmt *loop;
  int size;
  Symbol *var; // Counts the groups.
  Expr first;  // The iteration that a group starts with.
} Groups;

// The range of the loop's variable must hold at least `size` iterations.
Groups groups_of(Ir *ir, const Stmt *loop, int size);
// One group as copies of the loop's body.
Stmt *unrolled_group(Ir *ir, Groups groups);
// What replaces the loop, given the statement that does one group.
Stmt *loop_in_groups(Ir *ir, Groups groups, Stmt *group);

// How many iterations of a long inline reduction a kernel unrolls, where that pays.
enum { REDUCTION_UNROLL = 8 };
// Whether `s` is such a loop, with a body of just a few stores. Short ones are left to back ends.
bool is_long_inline_reduction(const Stmt *s);

#endif
