// Splits a serial loop into whole groups of iterations and a remainder.
//
//   for i in 0..n { S(i) }
//
// becomes for g in 0..n / 4 { the group from 4 * g }, and then for i in n / 4 * 4..n { S(i) }.
#ifndef WEFT_LOWERING_LOOPS_GROUPS_H
#define WEFT_LOWERING_LOOPS_GROUPS_H

#include "ir/core/stmt.h"

typedef struct Groups {
  const Stmt *loop;
  int size;
  Symbol *var; // Counts the groups.
  Expr first;  // The iteration that a group starts with.
} Groups;

// The loop's variable has room for at least one group.
Groups groups_of(Ir *ir, const Stmt *loop, int size);
// One group as copies of the loop's body.
Stmt *unrolled_group(Ir *ir, Groups groups);
// What replaces the loop, given the statement that does one group.
Stmt *loop_in_groups(Ir *ir, Groups groups, Stmt *group);

// How many iterations of a long inline reduction a kernel unrolls, where that pays.
enum { REDUCTION_UNROLL = 8 };
// Whether `s` is the loop of one, and holds just a few stores. Back ends unroll a short loop.
bool is_long_inline_reduction(const Stmt *s);

#endif
