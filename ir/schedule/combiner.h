// The algebra of combiners: how the steps of an update may be regrouped.
//
// An update takes a *state* through a sequence of steps. Its combiner turns each step into a
// *summary*, joins the summaries of neighbouring stretches into that of both, and applies a summary
// to a state. Joining is associative, so stretches can be summarised at the same time.
//
//   update                    summary   join (a, b) with (c, d)   apply to s
//   s + x                     (x)       (a + c)                   s + a
//   k * s + x                 (k, x)    (c * a, c * b + d)        a * s + b
//   select(first, x, s + x)   (!first, x), where a flag says whether the state is read at all
//
// States and summaries are arrays of expressions, which may be vectors.
#ifndef WEFT_IR_SCHEDULE_COMBINER_H
#define WEFT_IR_SCHEDULE_COMBINER_H

#include "ir/schedule/updates.h"

// The most values of the state that may depend on one another.
enum { MAX_PART_SLOTS = 8 };

typedef enum PartKind {
  // s = op(A s, b). Its summary is b, then A's factors and then its flags, if it has them, by rows.
  // OP_SELECT is the operation of an update that only keeps or replaces its value.
  PART_LINEAR,
  // An argmin or argmax: the candidate, whether there is one, and its position.
  PART_BEST,
  // (top, sum) stands for sum * exp(scale * top).
  PART_EXPONENTIALS,
  // (count, centre, sum of x - centre, sum of its square).
  PART_SQUARES,
  // That summary, for the state (count, mean, sum of squares about it) of Welford's method.
  PART_MOMENTS,
} PartKind;

// Values of the state that depend on one another, and on no others.
typedef struct Part {
  PartKind kind;
  Op op;
  Vec(int) slots;   // Its places in the state.
  int first, count; // Its places in a summary.
  bool has_factors, has_flags;
  ArgReduction best;
  double scale;
} Part;

typedef struct Slot {
  int element;
  int lag; // Of a scan: how many steps ago the element had this value. Otherwise 1.
  Type type;
} Slot;

typedef struct Combiner {
  Vec(Slot) slots; // The state. Its first values are the function's elements.
  Vec(Part) parts;
  // The summary of one step, with its `where`. A scan's may read the old value of its own point.
  ExprList terms;
  ExprList identity;
  bool commutes;
  // A scan runs along this dimension. It is -1 for a reduction.
  int dimension;
  bool downwards;
} Combiner;

// recurrences.c

// The combiner of an update that accumulates into one point, or null if it has none.
const Combiner *reduction_combiner(Ir *ir, const Stage *stage);
// That of an update that computes each point from those just before it.
const Combiner *scan_combiner(Ir *ir, const Stage *stage);
// Why it has none, for a message; or null if it has one.
const char *why_no_combiner(Ir *ir, const Stage *stage, bool is_scan);
// For the method that the stage has.
const Combiner *method_combiner(Ir *ir, const Stage *stage);
// A term of a step that the `where` skips.
Expr skipped_term(Ir *ir, const Stage *stage, const Combiner *c, int term);
// Which `over` variable the index on the left moves with, or -1 unless it is just one, forwards or
// backwards.
int over_along(const Stage *stage, int dimension);

// combiner.c

// Adds a part, with the summary of one step and the identity.
void combiner_add(Ir *ir, Combiner *c, Part part, const Expr *terms, const Expr *identity);
// The combiner of one value under `op`.
const Combiner *operation_combiner(Ir *ir, Op op, Type type);

// Joins the summaries of `count` stretches, in order. Sums are repaired once for all of them.
Expr *combiner_join_all(Ir *ir, const Combiner *c, const Expr *const *summaries, int count);
Expr *combiner_join(Ir *ir, const Combiner *c, const Expr *earlier, const Expr *later);
// The state after a stretch. With `strict`, every copy of the code rounds alike.
Expr *combiner_apply(Ir *ir, const Combiner *c, const Expr *summary, const Expr *state,
                     bool strict);
// Whether `after` can stand for the steps in order. A product of factors may overflow or underflow
// where those would not, so an infinity or a NaN is trusted only if `before` explains it.
Expr combiner_trusts(Ir *ir, const Combiner *c, const Expr *summary, const Expr *before,
                     const Expr *after);
// Whether that can ever be false.
bool combiner_may_overflow(const Combiner *c);
// Whether joining rounds, so that a long chain of joins loses accuracy.
bool combiner_rounds(const Combiner *c);

// A factor near 1 magnifies its own rounding, and a matrix that of what it multiplies too. So the
// factors and the state of an f32 recurrence are joined in f64, and all of one of higher order.
typedef enum Widening { WIDEN_FACTORS, WIDEN_SUMMARY, WIDEN_STATE } Widening;
Expr *combiner_widen(Ir *ir, const Combiner *c, const Expr *values, Widening what);
// The same for one of the terms, if it is a factor that a sum would round, as in `1 - a`.
Expr widened_term(Ir *ir, const Combiner *c, int term);
bool combiner_is_widened(const Combiner *c);
// Whether it is too inexact to be of use without that.
bool combiner_needs_f64(const Combiner *c);

// exp(scale * (from - to)), which moves a sum of PART_EXPONENTIALS from under one top to another.
Expr exponential_repair(Ir *ir, const Part *part, Expr from, Expr to);
// A summary of PART_SQUARES about another centre.
void recentre_squares(Ir *ir, const Expr *summary, Expr centre, Expr *result);

#endif
