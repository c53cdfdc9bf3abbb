// What the files of the `exact` pass share.
#ifndef WEFT_LOWERING_BOUNDS_CONTEXT_H
#define WEFT_LOWERING_BOUNDS_CONTEXT_H

#include "lowering/bounds/exact.h"
#include "lowering/bounds/value_bounds.h"

// A value that an enclosing condition compares.
typedef struct Compared {
  Expr source, value; // As written, and as the code under the condition sees it.
  Interval limit;     // Of a float. An integer's `value` is clamped instead.
} Compared;

// The part of a stage that is evaluated under one guard.
typedef struct Context {
  Program *program;
  Definition *def; // Null for a value of the whole call.
  ObligationList *obligations;
  // The expressions that feed an index. Each maps to itself, or to a clamp, min, max, remainder or
  // mask that limits it on the way.
  const Map *feeds_index;
  const Map *sets_index;   // Those, and floats too, with no clamp, remainder or mask on the way.
  const Map *needs_bounds; // Those that feed an index whose bounds are relied on.
  Expr guard;
  Scope points;        // Each variable stands for itself.
  Map values, indices; // What exact_in_type and exact_as_index have made of each expression.
  Map inner;           // The Context under each further guard.
  Map sums;            // The comparisons of sums that have been made exact.
  // Inner contexts inherit these two.
  ExprList clamped; // Keys of `indices` that the tail of an rfactor clamps.
  Vec(Compared) compared;
} Context;

static inline bool is_i32(Expr e) { return type_equal(e->type, TYPE_I32); }
static inline bool is_comparison(Expr e) { return op_info(e->op)->rule == RULE_COMPARE; }

// exact.c
// `e` in its own type, with the calls inside it made exact.
Expr exact_in_type(Context *c, Expr e);
// `e` as exact arithmetic, of TYPE_INDEX.
Expr exact_as_index(Context *c, Expr e);
// The same, but only if `e` is small and affine. Anything else may wrap first.
Expr bounded_operand(Context *c, Expr e);
// A value that exact_in_type made, as TYPE_INDEX.
Expr to_index(Ir *ir, Expr e);
// An end of an interval in another type, saturated. Null gives null.
Expr bound_as(Ir *ir, Type type, Expr end);
bool is_bounded(Context *c, Expr e);
void add_obligation(Context *c, Expr e);

// guards.c
Context *new_context(const Context *c, Expr guard);
// The context of `arm`, which is evaluated only when `test` equals `holds`.
Context *in_arm(Context *c, Expr test, bool holds, Expr arm);
// What a condition reads needs no guard in an arm, which then shares what is computed from it.
// `exact` is `test` as `c` has converted it.
void share_reads(Context *c, Expr test, Expr exact, Context *arm);
// That of a value which matters only when `test` equals `holds`, but is evaluated anyway: the value
// of a `require`, or the right side of `&&` or `||`.
Context *given(Context *c, Expr test, bool holds);
// That of what follows a `while` or a `where`, which goes to `*exact`.
Context *inside_condition(Context *whole, Expr condition, Expr *exact);

// lookups.c
// Each point of a function reads dimension `d` of `input` at its own coordinate plus an offset.
typedef struct Anchor {
  const Func *input;
  int d;
  Range offsets;
  Expr applies; // A uniform condition: the loops that make the read have iterations.
} Anchor;

typedef Vec(Anchor) AnchorList;

// Notes which variables data decides, before any function is defined.
void trace_data(Program *program);
// Adds the functions that an 8- or 16-bit id looks up, and which in storage would need their input
// for every value of that type, not just for those that occur.
void find_lookups_to_inline(Program *program, Map *found);
// Whether storing `f` at all that checks allow along `d` would need more input than inlining it.
bool needs_more_if_stored(Program *program, const Func *f, int d);
// Adds the functions whose checked reads would fail, in storage, at points that data rules out.
void find_conditional_checks(Program *program, Map *found);
// Whether data decides an expression of the source.
bool is_from_data(Program *program, Expr e);
// Before a schedule is finished, this says whether the function still could be.
bool stays_inline(const Func *f);
const AnchorList *anchors_of(Program *program, const Unit *unit, int d);

// wild_indices.c
// Whether a smaller region of `f` along `d` may need less of an input.
bool reaches_input(Program *program, const Func *f, int d);
// False if every read along `d` is kept inside its buffer, whatever the index's bounds say.
bool relies_on_bounds(Ir *ir, const Func *f, int d, Map *seen);
bool has_wild_bounds(Ir *ir, const Stage *stage, Expr index);
// Whether index `d` of a call has wild bounds, and the callee takes any index there.
bool is_wild(Program *program, const Stage *stage, Expr call, int d);

// carried_reads.c
// What to read instead of a FUNC_PREVIOUS, or null if data takes no index outside its box.
// `indices` are the call's, exact, and `unbounded` has a bit for each that has no bounds.
Expr split_at_box(Context *c, Expr call, const Expr *indices, unsigned unbounded);

// reads.c
// A call with exact indices and a guard, or an expression that stands for it.
Expr guarded_call(Context *c, Expr call);
// Sets Definition.drops, once the stage is converted.
void decide_drops(Context *c);

// definitions.c
// Converts the stages of `unit`.
void define_unit(Program *program, Unit *unit);
// A copy of an inline function whose coordinates in `dimensions` may be any i32.
const Unit *unbounded_copy(Program *program, Unit *unit, unsigned dimensions);

#endif
