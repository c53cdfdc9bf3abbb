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

// A bit for each element that is an f32 sum over the update's steps, which are not strict and read
// it for nothing else. The other elements may be anything.
uint64_t update_float_sums(Ir *ir, const Stage *stage);

// What such an operation gives for no operands at all.
Expr accumulation_identity(Ir *ir, Op op, Type type);
// The operand with which a step of `stage` leaves an element unchanged. That is the same, except
// that an infinity would replace a NaN in a minimum or a maximum, and only another NaN does not.
Expr neutral_operand(Ir *ir, const Stage *stage, Op op, Type type);

// An update that keeps the first of the best candidates, as argmin does: where `filter` holds and
// candidates[key] beats the function's element `key`, all elements become the candidates.
typedef struct Contest {
  Expr filter; // Or null.
  const Expr *candidates;
  int key;
  bool lowest_wins;
  int found; // A bool element that is false until there is a winner and lets a tie win, or -1.
} Contest;

bool update_is_contest(Ir *ir, const Stage *stage, Contest *contest);
// The condition under which `candidate` wins, given the key and `found` (or null) so far.
Expr contest_condition(Ir *ir, bool lowest_wins, Expr candidate, Expr best, Expr found,
                       bool strict);

// Whether a condition may compare the bare variable in a way that limits which points are read.
// Bounds inference would not see that once rfactor had written it as a sum of loops.
bool update_limits_reads(Ir *ir, const Stage *stage, const Symbol *var);

// Whether iterations with different values of an `over` variable touch different points, so that
// its loop is as free as a coordinate's.
bool update_separates(Ir *ir, const Stage *stage, const Symbol *var);

// The same while `outer`, another `over` variable, stands still: the update then writes one plane
// of its function, and reads only others.
bool update_separates_within(Ir *ir, const Stage *stage, const Symbol *var, const Symbol *outer);

#endif
