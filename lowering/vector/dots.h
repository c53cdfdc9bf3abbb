// Which sums of products a machine takes several steps of at once.
#ifndef WEFT_LOWERING_VECTOR_DOTS_H
#define WEFT_LOWERING_VECTOR_DOTS_H

#include "ir/core/stmt.h"
#include "ir/target/target.h"

typedef struct DotForm {
  int steps; // 0 if there is none.
  Type types[2];
} DotForm;

// For factors with these ranges: on the host, and in a kernel.
DotForm dot_form(const Target *target, Range a, Range b);
DotForm kernel_dot_form(const Target *target, Range a, Range b);
// The multiplication that gives the 32-bit integer `term`, or null.
Expr narrow_product(Expr term);
// The one whose result `s` adds to a register, or null.
Expr product_added_by(Ir *ir, const Stmt *s);

#endif
