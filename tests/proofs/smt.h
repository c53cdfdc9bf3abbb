// Gives integer expressions their meaning in Z3, and proves claims about them.
//
// A value is a signed bit vector that is just wide enough for it, so nothing overflows unless its
// type wraps. Widths come from the operations alone, and never from the ranges that are on trial.
#ifndef WEFT_TESTS_PROOFS_SMT_H
#define WEFT_TESTS_PROOFS_SMT_H

#include "ir/core/expr.h"

#include <z3.h>

enum { LANES = 4 }; // A claim about a vector is about any one lane.

typedef struct Claim {
  Z3_ast holds;
  const char *what;
  Expr about[3]; // Shown with their values, if it is false.
} Claim;

typedef struct Prover {
  Ir *ir;
  Z3_context z3;
  Z3_solver solver;
  int index_bits; // Of an index variable with no range.
  int batch;      // How many claims one query takes.
  Map meanings;
  Vec(Claim) claims;
  long proved, failed;
} Prover;

Prover *prover_new(int index_bits, int batch);
// Proves the claims that are waiting, prints a line of TAP, and says whether all held.
bool prover_finish(Prover *p, const char *name);

// It takes any value of its type that is in the range, or past 16 bits those near the edges.
Expr variable(Prover *p, const char *name, Type type, Range range);

// Formulas, in which null is true. Their operands may have different types.
Z3_ast is_equal(Prover *p, Expr a, Expr b);
Z3_ast is_at_most(Prover *p, Expr a, Expr b); // True if either is null.
Z3_ast is_in_range(Prover *p, Expr e, Range range);
// Whether its variables are in their ranges, and no operation gets what it must not, as a machine's
// division gets 0.
Z3_ast is_defined(Prover *p, Expr e);
Z3_ast both(Prover *p, Z3_ast a, Z3_ast b);
Z3_ast implies(Prover *p, Z3_ast a, Z3_ast b);

void claim(Prover *p, Claim claim);

#endif
