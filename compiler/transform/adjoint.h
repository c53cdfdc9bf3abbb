// What the files of reverse mode share.
//
// A function's *adjoint* is the derivative of the loss by each of its points. A *site* is one term
// of it: a place that reads the function, with the loops and conditions around that place. The
// sweep takes functions from the last to the first. It sums a function's sites into its adjoint,
// and pulls that back through its stages, which gives sites to the functions that it reads.
//
//   regions.c      the box of points that the forward call needs of each function
//   activity.c     which values vary with the chosen inputs
//   shifts.c       the maxima that only keep a softmax in range, and so need no gradient
//   versions.c     leaves each function at most one update
//   derivatives.c  pulls back through an expression
//   flows.c        ... through an update that adds terms, or that chooses among them
//   recurrences.c  ... through an update that writes each point once
//   histories.c    makes any other update into such a one
//   repeats.c      ... through a `repeat`
//   sums.c         sums sites into an adjoint
//   sites.c        ... first narrowing and merging them,
//   edges.c        ... taking boundary conditions apart,
//   axes.c         ... and scattering one axis at a time
//   inversion.c    turns a site's scatter into a gather, with the algebra of indices.c
//   terms.c        sums what a gather fetches
//   gradient.c     the sweep, and the arguments
//   kept.c         what a forward pipeline keeps for its backward one
#ifndef WEFT_COMPILER_TRANSFORM_ADJOINT_H
#define WEFT_COMPILER_TRANSFORM_ADJOINT_H

#include "compiler/transform/build.h"
#include "compiler/transform/gradient.h"
#include "compiler/transform/source.h"

// A set of points: the iterations of the loops in which the conditions hold.
typedef struct Points {
  Loops loops;
  ExprList conditions; // Each may read what only those before it make safe.
  bool is_dense;       // An output depends on every one of them.
  Expr gradient;       // If not, this may be set. It is zero at those on which none does.
} Points;

// At each of the points, the adjoint of `read` gains `weight`.
typedef struct Site {
  Expr read; // A call, or a scalar argument.
  Expr weight;
  Points points;
  Map removed; // The values of the stage's variables that have left its loops.
} Site;

typedef Vec(Site) Sites;

// The sites that have been found, for the whole call or for one step of a `repeat`.
typedef struct Ledger {
  Map sites;      // By the own_call of an element, or by a scalar's variable.
  ExprList reads; // Those keys, in order.
} Ledger;

// What is known of a forward function.
typedef struct Facts {
  Ends box[MAX_DIMENSIONS]; // The forward call needs no other point.
  bool has_box;             // If not, its sites pass straight through it.
  bool is_unbounded;        // Likewise, as some index of it has no bounds.
  Ends (*stage_boxes)[MAX_DIMENSIONS];
  Ends *hulls;         // For each `over` variable of each stage: uniform bounds, if there are any.
  uint64_t varied;     // A bit for each element.
  uint64_t holds_bits; // The integer elements that are made from the bits of a varied float.
  bool is_forward_input; // Then only the dimensions of its box that have ends are known.
  Expr is_used;          // For such an input: whether the forward call reads it at all.
  Func *history;         // See record_history.
  bool is_constant;      // It counts as not varied, since it makes no difference.
  bool is_dense;         // An output depends on every point of the box.
  struct Flow *flow;
} Facts;

enum { HULLS_PER_STAGE = 16 };
enum { HUGE_INDEX = 1 << 27 }; // A constant end this far out stands for none.

typedef struct Differentiator {
  Ir *ir;
  Pipeline *pipeline;
  FuncList funcs; // The forward ones, each after what it reads.
  GradientSource *source;
  Map facts;
  Map varied_scalars;
  Ledger *ledger;
  // While a recurrence is differentiated: its function, and the list for its reads of itself. If
  // that is set, no other site is wanted; if not, those are not.
  const Func *recurring;
  Sites *cycles;
  Repeat *repeat; // The backward one whose step is being built, or null.
  Pos pos;        // Of the stage at hand.
  Map hints;      // See SourceStyle.
  // Caches:
  Map is_varied, is_singular, may_fail, is_costly, outlined, as_exact, as_source, guesses;
  Expr placeholders[MAX_DIMENSIONS];
} Differentiator;

static inline Type adjoint_type(Type type) { return type.bits == 64 ? TYPE_F64 : TYPE_F32; }

// regions.c

// Empty for a function that has none yet.
Facts *facts_of(Differentiator *g, const Func *f);
void find_boxes(Differentiator *g);
// Writes a gradient. Its indices are rearranged, so its inferred bounds may be wider than the
// forward call's. Where they are, it reads the input through a guard.
void add_confined(Differentiator *g, SourceFile *file, const Pipeline *gradient);
Ends buffer_range(Differentiator *g, const Func *buffer, int dimension);
// Loops over the coordinates that the stage leaves pure, around its own.
Points stage_points_in(Differentiator *g, const Stage *stage, const Ends *box);

// activity.c

// Once the chosen inputs have been marked.
void find_varied(Differentiator *g);
bool is_varied(Differentiator *g, Expr e);
// Whether it may be infinite or NaN, or fail a check, at a point that no output depends on.
bool is_singular(Differentiator *g, Expr e);
bool may_fail(Differentiator *g, Expr e);
// Whether computing it takes a loop.
bool is_costly(Differentiator *g, Expr e);

// shifts.c

// Whether no output changes if a different number is added to each point of `f`.
bool shifts_cancel(Differentiator *g, const Func *f);

// versions.c

typedef Expr CallChange(void *data, Expr call);
// `e` with each call changed, the innermost first. So are those in reductions that read their
// owner, which are copied.
typedef struct CallMap {
  Differentiator *g;
  CallChange *change;
  void *data;
  Map done;
} CallMap;
Expr map_calls(void *map, Expr e);
// A copy of the update in which `replacement` is read in place of its own function.
Stage update_reading(Differentiator *g, const Stage *update, Func *replacement);
// A function with the same coordinates and facts, and no stages.
Func *sibling_of(Differentiator *g, const Func *f, const char *suffix);
void split_versions(Differentiator *g);
// Of a function that has been split: its value before the update.
Expr value_before(Differentiator *g, const Func *f, int element, const Expr *indices);
bool reads_func(Ir *ir, Expr e, const Func *f);

// derivatives.c

Points points_where(Ir *ir, Points points, Expr condition);
// Adds the sites of everything that the values read. A null seed is zero.
void pull_back(Differentiator *g, Points points, const Expr *values, const Expr *seeds, int count);

// flows.c

// Whether each varied element of the update is a sum of terms, or one of them.
bool has_flow(Differentiator *g, Func *f);
// Pulls back through such a function, or one with no update, on its whole box.
void pull_through_flow(Differentiator *g, Func *f, Func *const *adjoints);
// Records the site, or passes it through to what its function reads.
void add_site(Differentiator *g, Site site);
// The condition that a step comes before its `while` ends the loops, which reads no update.
Expr is_reached(Differentiator *g, const Stage *stage);

// Whether `e` is `old` plus a term, which is null for zero. That may not read `unread`, if it is
// set.
bool split_sum(Differentiator *g, Expr e, Expr old, const Func *unread, Expr *term);

// recurrences.c

// How an update's indices on the left move with its steps.
typedef struct Writes {
  bool is_regular; // Each is pure, fixed, or a constant multiple of a variable that no other has.
  int dimensions[HULLS_PER_STAGE]; // For each `over` variable, or -1.
  int64_t strides[HULLS_PER_STAGE];
  int free_count; // The variables that move no index.
} Writes;

Writes describe_writes(Differentiator *g, const Stage *update);
// Gives the update uniform ranges, and a `where` for the steps that this adds.
void widen_ranges(Differentiator *g, Stage *update);
// Chooses an outcome by when the point is written, against the step's own point. Only the variables
// from `first` to before `end` count.
enum { ORDER_EARLIER, ORDER_SAME, ORDER_LATER };
Expr by_order(Differentiator *g, const Stage *update, const Writes *writes, const Expr *point,
              int first, int end, const Expr outcomes[3]);
void pull_through_recurrence(Differentiator *g, Func *f, Func *const *adjoints);

// histories.c

// Redefines `f` as the last step of a new function, which keeps the result of every step.
Func *record_history(Differentiator *g, Func *f);

// repeats.c

// Leaves what a `repeat` carries defined only inside the box of its `next`.
void narrow_carried(Differentiator *g);
void pull_through_repeat(Differentiator *g, Repeat *repeat, FuncList funcs);

// sums.c

// Sums the sites into a function of the model's dimensions, which is right inside the box. Null if
// there are none.
Func *sum_sites(Differentiator *g, const char *name, const Func *model, const Ends *box,
                Sites sites);
// Likewise for the sites that the ledger has for an element of a forward function.
Func *take_adjoint(Differentiator *g, Func *f, int element);
// A call that gives zero outside the box. Dimensions without ends are left alone.
Expr padded_call(Differentiator *g, Func *f, const Ends *box, const Expr *indices);
// A site that adds `weights`, a function of the same dimensions, to each point of the box.
Site pointwise_site(Differentiator *g, Expr read, Func *weights, const Ends *box);

// sites.c

Expr all_hold(Ir *ir, ExprList conditions);
// With its loops narrowed by its conditions.
Site simplified_site(Differentiator *g, Site site);
bool is_empty_site(Differentiator *g, const Site *site);
// Joins the scatters of one stage whose indices read the same data, as the corners of an
// interpolation do, by a loop over them.
Sites merge_scatters(Differentiator *g, const char *name, const Ends *box, Sites sites);

// axes.c

// Does the other axes of a scatter first, if one has a float index that is worth leaving to the
// last. Returns what is left of the site.
Site scatter_by_axes(Differentiator *g, const char *name, const Ends *box, Site site);

// edges.c

// Replaces the sites whose indices are clamped, wrapped or mirrored by ones that are not, and by
// thin scatters for the edges.
Sites separate_edges(Differentiator *g, const char *name, const Ends *box, Sites sites);

// inversion.c

// A site in terms of the point that it adds to.
typedef struct Gather {
  Map values;                // Of the site's variables that were solved for.
  Loops loops;               // The others.
  Expr lands;                // That the point has a term at all; or null.
  Expr left[MAX_DIMENSIONS]; // The indices that could not be inverted, and elsewhere null.
  bool is_scatter;           // They are written to,
  Expr matches;              // or else this compares them with the point, in the site's variables.
} Gather;

// `point` has a variable for each dimension that should be inverted, and elsewhere null. With
// `must_gather`, an index that cannot be is compared with it.
Gather invert_site(Differentiator *g, const Site *site, const Expr *point, bool must_gather);

// terms.c

// The site's terms at the point, summed over the loops that remain. `carried`, if not null, is a
// further factor in the site's variables, which may be read under any conditions.
Expr gathered_sum(Differentiator *g, const char *name, const Site *site, const Gather *gather,
                  Loops around, Expr carried);
// The condition under which the site's loops reach these values. Null if that is sure.
Expr stays_in_ranges(Differentiator *g, const Site *site, const Gather *gather, Loops around);

// indices.c

// An i32 in the type that never wraps, simplified; and the way back, for any expression.
Expr as_exact(Differentiator *g, Expr e);
Expr as_source(Differentiator *g, Expr e);
Expr simplified_index(Differentiator *g, Expr e);
// a + factor * b, simplified.
Expr index_sum(Differentiator *g, Expr a, int64_t factor, Expr b);
Expr index_op(Differentiator *g, Op op, Expr a, Expr b);
// `e` with its indices simplified.
Expr tidy(Differentiator *g, Expr e);
// Uniform bounds of an index in all iterations of the loops.
Ends hull_of(Differentiator *g, Expr index, Loops loops);
bool is_at_most(Differentiator *g, Expr a, Expr b);
// A test that the index is in the range, or null if it is in all iterations of the loops.
Expr guard_inside(Differentiator *g, Expr index, Ends range, Loops loops);
// Takes it that no buffer is empty.
Expr assuming_filled(Differentiator *g, Expr e);
// A variable that stands for an index of that dimension in a pattern.
Expr placeholder(Differentiator *g, int dimension);
Over new_loop(Differentiator *g, const char *name, Ends range);
double typical_length(Differentiator *g, Ends range);

// gradient.c

// Takes those of the functions that belong to the current step, from the last to the first.
void sweep(Differentiator *g, FuncList funcs);

// kept.c

// Leaves the gradient only what a pair could keep of each value that it might.
void imitate_keeping(Differentiator *g, Pipeline *gradient);
// Has `forward` return, and `backward` take, the values that are cheaper to keep than to compute
// again, and writes the pair.
const char *write_pair(Differentiator *g, Pipeline *forward, Pipeline *backward,
                       const Target *target);

#endif
