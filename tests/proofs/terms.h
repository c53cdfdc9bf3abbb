// The expressions that the proofs are about.
#ifndef WEFT_TESTS_PROOFS_TERMS_H
#define WEFT_TESTS_PROOFS_TERMS_H

#include "tests/proofs/smt.h"

// The compiler's rules take any width, so with three bits every constant and range can be tried.
#define TYPE_I3 TYPE(CODE_INT, 3)
#define TYPE_U3 TYPE(CODE_UINT, 3)

// Whether the operation takes integers of this type, and has a type that follows from theirs. A new
// row of ops.h is proved from then on.
bool takes(Op op, Type type);
Type operand_type(Op op, Type type, int position);
// Whether a solver would take long over it at 32 bits or more.
bool is_nonlinear(Op op);

typedef struct Dice {
  Prover *p;
  uint64_t state;
  Expr variables[3];
} Dice;

int roll(Dice *dice, int choices);
// Index arithmetic on the variables, whose parts often cancel. It is simplified, and each step of
// that goes to `step`, if it is set.
Expr random_index(Dice *dice, int depth, void (*step)(Prover *p, const ExprNode *shape));

// Each proves one family of claims, and prints a line of TAP for each part of it.
bool prove_folding(void);
bool prove_ranges(void);
bool prove_rules(void);
bool prove_index_rules(int count);
bool prove_intervals(void);
bool prove_index_bounds(int count);

#endif
