// What contraction.c, softmax.c and contraction_followers.c share while they look at one host.
#ifndef WEFT_IR_SCHEDULE_MEMBERS_H
#define WEFT_IR_SCHEDULE_MEMBERS_H

#include "ir/schedule/contraction.h"

// One call of a member. Its expressions are written out, in the host's coordinates and the first
// product's `over` variables.
typedef struct Instance {
  Expr call;
  const Stage *stage;
  MemberKind kind;
  OverList ranges;
  Expr terms[2];   // A product's factors, or another's term alone.
  ExprList ends;   // The begin and the end of each range.
  ExprList masks;  // The parts of its `where`.
  ExprList beside; // An inner product's scale and first value.
  int row_factor;
  bool is_masked;
} Instance;

typedef struct Finder {
  Ir *ir;
  const Stage *host;
  Contraction *found;
  Expansion expansion;
  ExprList results; // What is evaluated once for each point of the host.
  Vec(Instance) instances;
  OverList steps, depth; // The ranges whose variables are used.
} Finder;

// The distinct nodes of `e` that have a call, operands first.
ExprList nodes_with_calls(Ir *ir, Expr e);
// Whether `e` calls a member of that kind.
bool calls_member(const Finder *f, Expr e, MemberKind kind);
bool has_instance(const Finder *f, Expr call);
// Whether it may make a checked read. A step counts as data if its range comes from data.
bool has_checked_read(const Finder *f, const Instance *i);
// Finds the members, and checks them.
const char *why_not_contracted(Finder *f);
// Checks that each term which depends on the maximum can be repaired when that changes. Returns
// null, or why not.
const char *why_not_repaired(Finder *f);

#endif
