// `contract`: a stage that is computed tile by tile from matrix products.
//
//   dst(n, m, b) = max(sum(x(k, m, b) * w(k, n, b) over k), 0)
//
// Here m indexes *rows*, n *columns* and b the *batch*, and k counts *steps*. `dst` is the *host*,
// and the inline reductions that join its tiles are its *members*.
//
// In a *chain*, the row operand is itself made from *inner* products, whose columns are the steps
// and which sum over the *depth*. Attention is a chain that also has a maximum and a total over
// each row's steps.
#ifndef WEFT_IR_SCHEDULE_CONTRACTION_H
#define WEFT_IR_SCHEDULE_CONTRACTION_H

#include "ir/schedule/factors.h"

enum { MAX_PRODUCTS = 4 }; // Outer ones, and likewise inner ones and totals.

typedef enum ModeGroup {
  GROUP_BATCH,
  GROUP_ROWS,
  GROUP_COLUMNS,
  GROUP_STEPS,
  GROUP_DEPTH,
  GROUP_COUNT
} ModeGroup;

typedef enum MemberKind { MEMBER_OUTER, MEMBER_INNER, MEMBER_TOTAL, MEMBER_MAXIMUM } MemberKind;

typedef struct ContractionMember {
  const Stage *stage; // Its update, which has `factors` if it is a product.
  MemberKind kind;
  int calls;      // At how many different points.
  int row_factor; // Which of those two spans the rows.
  bool is_masked; // Its own `where`, range or `select` leaves out what the maximum's does.
} ContractionMember;

// A function that is stored from the same tiles as the host, by `compute_with`.
typedef struct ContractionFollower {
  const Func *func;
  int dimensions[MAX_DIMENSIONS]; // The host's that each of its own is. It may lack the columns.
} ContractionFollower;

typedef struct Contraction {
  ModeGroup groups[MAX_DIMENSIONS]; // Of the host's dimensions.
  // If set, x / divisor belongs to the batch and x % divisor to the group, as in a grouped product.
  Expr divisors[MAX_DIMENSIONS];
  Vec(ContractionMember) members;
  Vec(ContractionFollower) followers;
  const Stage *lead; // The member whose range is that of the steps.
  // If set, an input that has all the steps along that dimension, even if data ends their range.
  const Func *bounding;
  int bounding_dimension;
  Type types[2]; // Of the outer products' row and column factors.
  bool is_chain;
  // With a maximum: each term is a multiple of 2^(exponent_scale * (x - maximum)).
  double exponent_scale;
  // For the autoscheduler:
  FuncList written_out; // The inline functions that were looked into,
  FuncList through;     // and those that the members' factors need to be inline.
  const Func *obstacle; // If it is refused: a function that might be computed at root instead.
} Contraction;

// Null if the host can be a contraction, and else the reason. `stored` is as in an Expansion.
const char *why_no_contraction(Ir *ir, const Stage *host, const Map *stored, Contraction *found);
// Likewise, for a function that is to follow it. Adds that to `found`.
const char *why_no_follower(Ir *ir, const Pipeline *pipeline, const Stage *host, const Map *stored,
                            const Func *func, Contraction *found);
const ContractionMember *contraction_member(const Contraction *c, const Func *func);
// Appends the parts of a conjunction that the list lacks.
void add_conjuncts(Ir *ir, ExprList *list, Expr condition);
bool list_has(ExprList list, Expr e);

#endif
