// The expansions that expand.c chooses between. Their operands are already expanded.
#ifndef WEFT_LOWERING_EXPAND_EXPANSIONS_H
#define WEFT_LOWERING_EXPAND_EXPANSIONS_H

#include "lowering/expand/build.h"

// A value, and the range that it had before it was expanded, which is often the tighter one.
typedef struct Operand {
  Expr value;
  Range range;
} Operand;

// The lanes of a float lie in lo..hi, or with `nan` may also be NaN.
typedef struct Span {
  double lo, hi;
  bool nan;
} Span;

// division.c: OP_DIV or OP_MOD of integers.
Expr expand_division(Builder *b, Op op, Operand x, Operand divisor);

// integers.c
Expr expand_shift(Builder *b, Op op, Expr x, Operand count);
Expr expand_absd(Builder *b, Expr x, Expr y);
Expr expand_saturation(Builder *b, Type to, Operand x);
// `tables` remembers the constant buffers made so far.
Expr expand_mux(Builder *b, Operand index, const Expr *arms, int count, Map *tables);

// fixed_point.c: `e` on the operands `in`.
Expr expand_fixed_point(Builder *b, Expr e, const Operand *in);
// The upper half of a product of 64-bit integers.
Expr long_product_high(Builder *b, Expr x, Expr y);

// casts.c
Expr expand_cast(Builder *b, Type to, Expr x);
// To a float type, whose highest finite value stands for any that is higher.
Expr expand_float_saturation(Builder *b, Type to, Expr x);
// The cast of a float to an integer. The caller uses only results in `needed`, so one outside that
// range may come out as its nearer end.
Expr expand_truncation(Builder *b, Type to, Expr x, Span span, Range needed);

// floats.c
Expr expand_rounding(Builder *b, Op op, Expr x);
Expr expand_float_test(Builder *b, Op op, Expr x);
Expr expand_fma(Builder *b, Expr x, Expr y, Expr z);
Expr expand_pair_sum(Builder *b, Expr pair, Expr term);
// With `rounded`, the quotient is on its way to an integer, so one that is whole must be exact.
Expr expand_float_division(Builder *b, Expr x, Expr divisor, bool rounded);

// math.c: any math function; `y` is null for those of one argument. `span` is that of `x`.
Expr expand_math(Builder *b, Op op, Expr x, Expr y, Span span);

// spans.c: of a float before it is expanded.
Span span_of(Ir *ir, Expr e, Map *memo);

// extremes.c
typedef struct Extremes {
  Map *spans;
  Map user, shared; // From each minimum and maximum to one of its users, and to a second if any.
  Map numbers;      // Memoises their NaN-free forms.
} Extremes;
// Must be called on every node before expand_extreme is called on any.
void count_extreme_uses(Ir *ir, Extremes *all, Expr e);
// A minimum, maximum or clamp `e`, not yet expanded, in a form that suits the machine; or null.
Expr expand_extreme(Builder *b, Extremes *all, Expr e);

// narrow.c: a vector `e`, not yet expanded, with its work moved into narrower lanes; or null.
typedef struct Narrowing {
  Map done[6]; // For u8, i8, u16, i16, u32 and i32.
} Narrowing;
Expr narrow_lanes(Builder *b, Narrowing *memo, Expr e);
// `e` in the type `to`, or null if it does not fit or takes wider lanes to compute.
Expr narrow_exactly(Builder *b, Narrowing *memo, Expr e, Type to);

// idioms.c: a vector `e`, not yet expanded, as a fixed-point operation; or null. The first is for
// shifts and differences, and the second for casts that narrow_lanes has left.
Expr fixed_point_idiom(Builder *b, Narrowing *memo, Expr e);
Expr saturating_idiom(Builder *b, Narrowing *memo, Expr e);

// sums.c: a sum `e`, not yet expanded, with its terms taken two or four at a time; or null.
Expr group_terms(Builder *b, Narrowing *memo, Expr e);

// pairs.c: a sum `e`, not yet expanded, with its 16-bit products taken two at a time; or null.
Expr pair_products(Builder *b, Narrowing *memo, Expr e);

// words.c: a kernel's body, already expanded, with its narrow arithmetic in 32 bits.
struct Stmt *compute_in_words(Builder *b, struct Stmt *body);

#endif
