// Sums of products, and the narrowest types that hold their factors exactly.
#ifndef WEFT_IR_SCHEDULE_FACTORS_H
#define WEFT_IR_SCHEDULE_FACTORS_H

#include "ir/core/pipeline.h"

// Writes out the calls of functions that are inline, so that a pattern shows however it is spelled.
typedef struct Expansion {
  Ir *ir;
  const Map *stored; // Functions that are not inline. If null, their placements say so.
  Map done;
  int calls;
  FuncList written_out; // With repeats.
} Expansion;

bool expansion_inlines(const Expansion *x, const Func *f);
Expr expand_inline_calls(Expansion *x, Expr e);
// `e`, an expression of the function that `call` calls, at that point.
Expr expr_at_call(Ir *ir, Expr call, Expr e);

// An update whose term is scale * values[0] * values[1], in the update's own variables.
typedef struct Factors {
  Expr values[2]; // Each an i8, u8, f16, bf16 or f32.
  Expr scale;     // The same in every step, and of the sum's type. Null for 1.
  // If the term is itself such a sum: its update. The factors then have that one's variables too.
  const Stage *nested;
  FuncList through; // The functions that had to be inline for all that to show.
} Factors;

// Whether the stage is the only update of an inline function, at its own point.
bool is_inline_reduction(const Expansion *x, const Stage *stage);
// False unless the update adds such a product to one f32 or 32-bit integer at its own point.
bool product_factors(Expansion *x, const Stage *stage, Factors *factors);
// The ranges of a reduction, after those of any that is nested in it.
typedef Vec(Over) OverList;
OverList product_ranges(Expansion *x, const Stage *stage);
// Whether every value of the float `e` is exactly an f16.
bool fits_f16(Expr e);
// Whether `e`, which may be null, has an index that comes from data. Bounds inference treats such
// an index by the function that holds it.
bool expr_has_gather(Ir *ir, Expr e);

#endif
