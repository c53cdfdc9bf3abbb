// Indices as the cost model sees them: nearly affine, with typical values for what only a call
// fixes. All of this is estimate. No result depends on it being right.
#ifndef WEFT_COMPILER_AUTOSCHEDULE_INDEX_H
#define WEFT_COMPILER_AUTOSCHEDULE_INDEX_H

#include "ir/core/pipeline.h"

// A stage's axes are its coordinates, then its `over` variables, then the loops of reductions that
// are inlined into it. Any beyond the limit share the last.
enum { MAX_AXES = 32, MAX_INDEX_TERMS = 4 };

typedef uint32_t Axes;
#define AXIS(a) ((Axes)1 << (a))
#define each_axis(a, set)                                                                          \
  for (Axes left_##a = (set), a = 0; left_##a && (a = (Axes)__builtin_ctz(left_##a), true);        \
       left_##a &= left_##a - 1)

static inline int capped_axis(int axis) { return axis < MAX_AXES ? axis : MAX_AXES - 1; }
static inline double least(double a, double b) { return a < b ? a : b; }
static inline double most(double a, double b) { return a > b ? a : b; }

typedef struct Span {
  double lo, hi;
} Span;

static inline double span_extent(Span s) { return s.hi - s.lo + 1; }
static inline Span span_union(Span a, Span b) {
  return (Span){least(a.lo, b.lo), most(a.hi, b.hi)};
}

// What, other than constants, a size depends on.
enum {
  LOOSE_SCALAR = 1, // Integer arguments with typical values, for which code can be specialised.
  LOOSE_OTHER = 2,
  LOOSE_GUESSED = 4, // With the last: an argument that has no typical value.
  LOOSE_CALL = 8,    // Limits on data that are the same throughout a call, and typically known.
};

// The sum of the terms, one of the offsets, and something in `wander`.
typedef struct Index {
  int count;
  struct {
    int axis;
    float factor;
  } terms[MAX_INDEX_TERMS];
  Span offsets, wander;
  Axes scrambled; // Those along which it moves irregularly, as data or rounding decides.
  unsigned loose;
} Index;

typedef struct Estimator {
  Ir *ir;
  const Pipeline *pipeline;
  Map spans, indices, facts, overs;
} Estimator;

// The values that `e` typically takes. Ends are infinite if nothing bounds it.
Span estimate_span(Estimator *e, Expr x);
double estimate_extent(Estimator *e, const Func *buffer, int dimension);
// Makes a stage's `over` variables known. It comes before any question about its expressions.
void estimate_enter(Estimator *e, const Stage *stage);
Span estimate_over(Estimator *e, const Over *over);
Axes axes_in(Estimator *e, Expr x);
unsigned looseness(Estimator *e, Expr x);
Index index_of(Estimator *e, Expr x);

Index index_along(int axis);
Axes index_axes(const Index *index);
double index_factor(const Index *index, int axis);
// `index`, with each axis replaced by its entry of `bound`.
Index index_compose(const Index *index, const Index *bound);
// Its values while each axis goes over its entry of `box`.
Span index_span(const Index *index, const Span *box);
// Whether they differ in their offsets at most.
bool index_parallel(const Index *a, const Index *b);

#endif
