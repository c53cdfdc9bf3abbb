// Indices as the cost model sees them: nearly affine, with typical values in place of those that
// are known only at run time. These are all estimates, so a wrong one can make a schedule slow but
// never incorrect.
#ifndef WEFT_COMPILER_AUTOSCHEDULE_INDEX_H
#define WEFT_COMPILER_AUTOSCHEDULE_INDEX_H

#include "compiler/autoschedule/guesses.h"

// A stage's axes are its coordinates, then its `over` variables, then the loops of reductions that
// are inlined into it. Any beyond MAX_AXES are all treated as the last axis.
enum { MAX_AXES = 32, MAX_INDEX_TERMS = 4 };

// The data range of an index that nothing bounds.
enum { UNBOUNDED_RANGE = 1 << 28 };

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

// The run-time values that a size depends on. A constant size has none. Above these flags, there is
// a bit for each Fact that would make it constant.
typedef uint64_t Dynamic;
enum {
  DYNAMIC_TYPICAL = 1,   // Scalars and shapes for whose typical values code can be specialised.
  DYNAMIC_OTHER = 2,     // Any other argument or shape.
  DYNAMIC_GUESSED = 4,   // Set with DYNAMIC_OTHER: a scalar that has no typical value.
  DYNAMIC_CALL = 8,      // The bounds of a data-dependent index, which are fixed for a call.
  DYNAMIC_CHANNELS = 16, // Set with DYNAMIC_OTHER: see may_be_channels.
  DYNAMIC_FEW = 32,      // Set with DYNAMIC_OTHER: a tensor's extent that is only a guess.
  FIRST_FACT_BIT = 6,
};

// Whether it is a constant, at least in the version for typical values.
static inline bool is_fixed(Dynamic d) { return !(d & (DYNAMIC_OTHER | DYNAMIC_CALL)); }

// An index is the sum of `factor * axis` over the terms, a constant in `offsets`, and an unknown
// value in `data_range`. So f(2 * x - 1) and f(2 * x + 1) together have the term 2 * x and offsets
// from -1 to 1, and table(src(x)) of a u8 has no term and a data range from 0 to 255.
typedef struct Index {
  int count;
  struct {
    int axis;
    float factor;
  } terms[MAX_INDEX_TERMS];
  Span offsets, data_range;
  Axes data_dependent; // The axes along which data or rounding decides how it moves,
  int grain;           // which it does only after this many points, as in x + shift(x / 16).
  bool has_data;       // Data decides part of it, though perhaps along no axis,
  bool has_input;      // and that is not just from tables of constants.
  Axes periodic;       // The axes that it divides or takes a remainder of, as in x / 8 or x % 8.
  int period;
  Dynamic dynamic;
  Dynamic scales; // What it multiplies or divides an axis by.
} Index;

typedef struct Estimator {
  Ir *ir;
  const Pipeline *pipeline;
  const Map *guesses;        // From guess_sizes.
  struct Versions *versions; // Null if no code is specialised.
  Map spans, indices, facts, overs, formulas;
} Estimator;

// The values that `e` typically takes. Ends are infinite if nothing bounds it.
Span estimate_span(Estimator *e, Expr x);
double estimate_extent(Estimator *e, const Func *buffer, int dimension);
// Null if the source says how long it is.
const Guess *extent_guess(Estimator *e, const Func *buffer, int dimension);
// Where data is likely to point along a dimension: inside the buffer or the boundary condition that
// the function reads there. Ends are infinite if there is none.
Span estimate_domain(Estimator *e, const Func *func, int dimension);
// Makes a stage's `over` variables known. Call it before asking about the stage's expressions.
void estimate_enter(Estimator *e, const Stage *stage);
Span estimate_over(Estimator *e, const Over *over);
// Whether it needs no argument, so that its value at constant coordinates is a constant.
bool func_is_formula(Estimator *e, const Func *func);
Axes axes_in(Estimator *e, Expr x);
Dynamic dynamic_flags(Estimator *e, Expr x);
Index index_of(Estimator *e, Expr x);

// The least period that has both. Too long a one is of no use, and gives `a`.
int common_period(int a, int b);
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
