// Which sums of products a CPU takes several steps of at once.
#ifndef WEFT_LOWERING_DOTS_H
#define WEFT_LOWERING_DOTS_H

#include "ir/expr.h"
#include "ir/target.h"

typedef struct DotForm {
  int steps; // 0 if there is none.
  Type types[2];
} DotForm;

// For factors with these ranges.
DotForm dot_form(const Target *target, Range a, Range b);
// The multiplication that gives the 32-bit integer `term`, or null.
Expr narrow_product(Expr term);

#endif
