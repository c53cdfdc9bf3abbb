// The pipeline as the first passes see it: its definitions with exact indices, and their regions.
//
// `exact` makes a Program, `regions` and `inline` refine it, and `loops` turns it into statements.
// The passes on statements do not see it, except those that make the entry's checks.
//
// The entry is the C function that users call. "The whole call" is one call of it, as opposed to
// one iteration of a loop.
#ifndef WEFT_LOWERING_BOUNDS_PROGRAM_H
#define WEFT_LOWERING_BOUNDS_PROGRAM_H

#include "ir/analysis/interval.h"
#include "ir/simplify/simplify.h"
#include "lowering/passes.h"

typedef struct Unit Unit;

// A box of integer points, which is empty, and its ends meaningless, unless `used` holds.
typedef struct Box {
  Expr used;
  int count;
  Interval *dims;
} Box;

// An `over` variable, with exact ends.
typedef struct Domain {
  Symbol *var;
  Expr begin, end;
  // If those vary:
  Expr guard;    // That the variable is between them.
  Interval hull; // Its bounds at one point, as far as there are any.
} Domain;

// Exact arithmetic that the entry has to prove fits 32 bits, wherever `guard` holds.
typedef struct Obligation {
  Expr value, guard;
} Obligation;

typedef Vec(Obligation) ObligationList;

// A stage with exact indices. Each call has one more operand, its guard: the call is only made, and
// only counts towards a region, where that holds.
typedef struct Definition {
  const Stage *stage;
  Unit *unit;
  Vec(Domain) over;
  Expr target; // The point that is written, as a call.
  ExprList values;
  Expr where;
  Expr filter;       // Or null. A part of `where` that guards the rest.
  Expr proceeds;     // The `while`, or null.
  Expr where_guard;  // The guard that the ranges and the `while` give the calls in `where`.
  ExprList operands; // If it is `f = f op operand`: each element's operand,
  Op *combine;       // and each element's op.
  const struct Combiner *combiner; // If it has `scan` or `reduce`,
  // with the summary of one step, and then that again by widened_term. If its stage has `factors`,
  // this holds those instead: the two values, and any scale.
  ExprList terms;
  ExprList calls; // Before inlining.
  ObligationList obligations;
  uint64_t float_sums; // See update_float_sums.
  uint64_t kept;       // A bit for each element that it leaves as it is, whatever `values` has.
  // An update that `drops` writes only the points that are needed. `at_target` has its reads of the
  // point that it writes, and while its loops are built `keeps` says whether that is needed.
  bool drops, reads_elsewhere;
  unsigned unbounded; // A bit for each index of that point that nothing bounds.
  ExprList at_target;
  Expr keeps;
  const struct Definition *instead; // What its loops compute at each point, if not itself.
  const struct Definition *then;    // What they compute at that point next.
} Definition;

// What is computed of a function at one loop level.
typedef struct Region {
  Box *loops;    // For each stage, what its loops cover, which a schedule may have widened,
  Box *computed; // and the part of that which is computed.
  Box storage;
  Box *earlier; // For each stage that has `scan`: the storage of the stages before it.
} Region;

// Where a function's values are: element e of point p is at
// buffers[e][offset + sum of ((p[d] - min[d]) % fold[d]) * strides[e][d]].
typedef struct Layout {
  Symbol **buffers;
  Expr **strides;
  Expr min[MAX_DIMENSIONS];
  int fold[MAX_DIMENSIONS];          // Or 0.
  Expr phase_length[MAX_DIMENSIONS]; // If it is deinterleaved, the room for each phase.
  Expr offset;
  bool async;
} Layout;

// A buffer that an extern stage is given, and what its bounds query asks of that.
typedef struct ExternRead {
  Unit *unit;
  int element;
  Box box;
} ExternRead;

// What lowering knows about one function.
struct Unit {
  const Func *func;
  int order; // Its place in Program.units.
  Symbol *coordinates[MAX_DIMENSIONS];
  Definition *definitions;
  // Bounds of each element in terms of the coordinates, once asked for; then the sharper ones.
  Interval **values;
  unsigned unbounded; // Of an unbounded_copy: a bit for each coordinate that may be any i32.
  Unit *next_copy;    // Those copies form a list, from the original.
  bool *holds_no_nan; // For each element.
  // Its values come from floats, so rounding may put them outside those bounds.
  bool through_floats;
  bool may_fail;        // It holds a `require`, or reads what does.
  bool is_exact;        // `definitions` is complete.
  bool is_read_by_data; // Its region depends on the bounds of an index from data.
  bool is_read;         // By another function.
  bool outlives_buffer; // An output that is read may be needed in a call where its buffer is empty.
  bool is_measured;     // An argument whose shape is used.
  Expr sum_steps;       // Of all its f32 sums, once asked for; see long_sums.c.
  double loop_size;     // About how many nodes of loops each of its calls leaves, once inlined.
  Region *root;         // For the whole call; null if nothing reads it.
  Box buffer;           // For an argument: the points of the caller's buffer,
  Layout argument;      // and their layout.
  const Layout *layout; // While loops are built: where its values are now.
  Vec(ExternRead) extern_reads;
  Expr step; // Of a FUNC_COUNTER, while its loop is built: its value.
};

// A condition of the entry, and the error if it is false.
typedef struct Check {
  Expr condition;
  int code; // A halide_error_code_t.
  const char *message;
} Check;

struct Program {
  Ir *ir;
  const Pipeline *pipeline;
  const Target *target;
  Symbol *gpu_call;           // As in the Module.
  Vec(Unit *) units;          // Producers first.
  Map unit_of;                // By Func.
  Map exact;                  // What each coordinate, `over` variable and shape has become.
  ObligationList obligations; // Of values that are the same for the whole call.
  // Caches for `exact`:
  Map from_data, anchors, reaches_input;
  Map read_outside_box; // The FUNC_PREVIOUSes whose first values are read in their place.
  bool is_sharp;        // Inside sharp_interval.
  bool has_checked_reads;
  Expr covered; // Whether the inputs cover every checked read whose interval is finite.
  // For the entry, from `regions`:
  Stmt *region_lets;      // Names the ends of the whole call's regions, and queries extern stages.
  StmtList region_tables; // Allocations for those queries, which have no bodies yet.
  Expr active;            // Whether some output has a point.
  Expr is_query;          // A variable that the entry binds first: whether this is a bounds query.
  Vec(Check) checks;      // These hold if no point is computed, too.
  // While `loops` builds a stage:
  ExprList assumed; // The conditions of the specialisations around it,
  Map facts;        // and the values that they fix.
  // If set, a condition that the loops may assume, and may strengthen; see long_sums.c.
  Expr sums_are_short;
  // Whether the loops may leave out the checks that `covered` settles, and whether they have.
  bool assumes_covered, needs_covered;
  Map clipped; // The stages that have a tile which is larger than their whole region.
};

static inline Unit *unit_of(const Program *program, const Func *f) {
  return map_get(&program->unit_of, f);
}
static inline Expr call_guard(Expr call) { return call->args[call->count - 1]; }

// Everything that a stage evaluates.
ExprList definition_exprs(Ir *ir, const Definition *def);

// The operands of an OP_INSIDE. Its `func` is the input.
enum { INSIDE_X, INSIDE_LO, INSIDE_HI, INSIDE_INDEX };
static inline int checked_dimension(Expr inside) { return inside->element / 2; }
// Whether the index has bounds of its own, so that a large enough buffer needs no check.
static inline bool check_is_finite(Expr inside) { return inside->element % 2; }
// A call's guard without its OP_INSIDEs.
Expr without_checks(Ir *ir, Expr guard);

// Checks the definitions against a form that has CONSTRUCT_CALLS, and reports a bug if they fail.
void validate_program(const Program *program, Form form, const char *pass);

#endif
