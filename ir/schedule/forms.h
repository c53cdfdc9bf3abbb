// Reads an update's value as a linear function of what the update reads of itself.
#ifndef WEFT_IR_SCHEDULE_FORMS_H
#define WEFT_IR_SCHEDULE_FORMS_H

#include "ir/core/pipeline.h"

enum { ALL_ELEMENTS = -1 };

typedef struct Matcher {
  Ir *ir;
  const Stage *stage;
  Map reads;      // Holds each node that reads the function being updated.
  bool relaxed;   // Match as if no float were strict.
  bool may_reset; // An element may take any value, NaN too, part of the way through.
} Matcher;

// Finds the nodes of `stage` that read `element` of the function being updated.
Matcher start_matching(Ir *ir, const Stage *stage, int element);
bool matcher_reads(const Matcher *m, Expr e);
bool left_reads(const Matcher *m);
// An element of the point being updated.
Expr old_value(const Matcher *m, int element);
// The operand with which `op` changes no value that the element may hold.
Expr matcher_neutral(const Matcher *m, Op op, Type type);

// How a value depends on one old element.
typedef struct Coefficient {
  Expr is_read; // Null if it never is.
  Expr factor;  // Null for 1.
} Coefficient;

// The old elements, each times its factor, and `rest`, combined by `op`. Only OP_ADD has factors.
// It is OP_SELECT if the value is always either an old element or `rest`.
typedef struct LinearForm {
  Op op;
  Expr rest;                 // Or null.
  Coefficient *coefficients; // For each element.
} LinearForm;

// Null unless `e` has that form, whatever the nesting: `(a + old) - b` is `old + (a + -b)`, and
// `select(c, old + a, old)` is `old + select(c, a, 0)`.
const LinearForm *linear_form(const Matcher *m, Expr e);
// The same, with OP_ADD even if another operation would do.
const LinearForm *affine_form_of(const Matcher *m, Expr e);
// The factor as a number, which is 0 where the element is not read.
Expr coefficient_value(Ir *ir, Coefficient c, Type type);

#endif
