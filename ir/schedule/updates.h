// What the form of an update says about the order in which its iterations may run.
#ifndef WEFT_IR_SCHEDULE_UPDATES_H
#define WEFT_IR_SCHEDULE_UPDATES_H

#include "ir/core/pipeline.h"

// An element of an update that amounts to `f(left) = f(left) op operand`. The operation is one of
// ADD, MUL, MIN, MAX, AND, OR, XOR and unsigned SATURATING_ADD; a subtraction adds the negation.
typedef struct Accumulation {
  Op op;
  Expr operand;
} Accumulation;

// One for each element, or null unless all have that form and nothing else in the update (operands,
// indices, condition) reads the function. Null too for floats that are strict.
const Accumulation *update_accumulations(Ir *ir, const Stage *stage);

// A bit for each tuple element that is an f32 sum over the `over` domain, is not strict, and is
// read only to add to it. The other elements may be anything.
uint64_t update_float_sums(Ir *ir, const Stage *stage);

// The identity of an accumulation's operation, such as 0 for ADD and infinity for a float MIN.
Expr accumulation_identity(Ir *ir, Op op, Type type);
// The operand with which an iteration of `stage` leaves an element unchanged. That is the identity,
// except for a float MIN or MAX whose element may hold NaN: min(NaN, inf) is inf, so it is NaN
// then. A sum in place has -0, as adding 0 would change a -0 that the caller left there.
Expr neutral_operand(Ir *ir, const Stage *stage, Op op, Type type);

// An update of the form of argmin or argmax, which keeps the first of the best candidates:
//
//   f() = select(filter && g(r) < f().1, (r, g(r)), f()) over r
//
// Here the candidates are (r, g(r)), and `key`, the element that is compared, is 1.
typedef struct ArgReduction {
  Expr filter; // Or null.
  const Expr *candidates;
  int key;
  bool is_argmin;
  // A bool element that is false until a candidate has been taken, or -1. While it is false, a
  // candidate that only equals the initial key is taken too.
  int found;
} ArgReduction;

bool update_is_arg_reduction(Ir *ir, const Stage *stage, ArgReduction *arg_reduction);
// The condition under which `candidate` replaces `best`, the key so far. `found` is the value of
// that element so far, or null.
Expr arg_reduction_condition(Ir *ir, bool is_argmin, Expr candidate, Expr best, Expr found,
                             bool strict);

// Whether an index can differ from one iteration to another.
static inline bool index_varies(Expr index) { return !expr_is_uniform(index); }
// 1 if the index rises with the variable and -1 if it falls, or 0 unless that is all that moves it.
int index_direction(Expr index, const Symbol *var);

// Whether a condition such as `r < n` may limit which points the update reads. Bounds inference
// uses such a limit only while `r` is a bare variable, and rfactor rewrites it as `ro * 8 + ri`.
bool update_limits_reads(Ir *ir, const Stage *stage, const Symbol *var);

// A `where` does not narrow a loop of at most this many iterations, which is better kept constant.
enum { MAX_UNNARROWED = 32 };

// Whether an `over` variable carries no dependence, because different values of it touch different
// points, as in `f(r) += g(r)`. Its loop may then be reordered or parallel, like a coordinate's.
bool update_separates(Ir *ir, const Stage *stage, const Symbol *var);

// One way for that to hold: the index is a running count of the iterations that the `where` keeps.
bool update_compacts(Ir *ir, const Stage *stage, const Symbol *var);

// The same within one iteration of `outer`, another `over` variable. In `f(r, t) = f(r + 1, t -
// 1)`, an iteration of `t` writes one row and reads only others, so `r` carries no dependence
// inside it.
bool update_separates_within(Ir *ir, const Stage *stage, const Symbol *var, const Symbol *outer);

// The position of an `over` variable that the `where` equates with data, as an interpreter does
// with its opcodes; or -1. One iteration of that loop runs.
int update_picked_loop(Ir *ir, const Stage *stage);

// merge_updates.c

// Why the function cannot take `merge_updates`, or null if it can.
const char *why_updates_stay(Ir *ir, const Pipeline *pipeline, const Func *f);

// gather.c

// Why the update cannot take `gather`, or null if it can.
const char *why_not_gathered(Ir *ir, const Pipeline *pipeline, const Stage *stage);

// reorder_steps.c

// Why the update cannot take `reorder_steps`, or null if it can.
const char *why_steps_stay(Ir *ir, const Pipeline *pipeline, const Stage *stage);

// planes.c

// Whether the function's one update writes a few whole planes, each from other planes. Its last
// `over` variable picks the plane, and each of them stands alone as an index on the left.
bool is_made_of_planes(Ir *ir, const Func *f);
// Where on the left `var` stands alone, or -1.
int over_dimension(const Stage *stage, const Symbol *var);

#endif
