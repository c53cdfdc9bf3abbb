// Takes apart and builds the expressions and functions of a pipeline, as the front end leaves them.
//
// The constructors here leave out operations that do nothing, so that the result reads well. Null
// stands for zero in a sum, and for true in a condition.
#ifndef WEFT_COMPILER_TRANSFORM_BUILD_H
#define WEFT_COMPILER_TRANSFORM_BUILD_H

#include "ir/core/pipeline.h"
#include "ir/support/hash.h"

// A half-open range of i32s. Both are null if it is not known.
typedef struct Ends {
  Expr begin, end;
} Ends;

typedef __typeof__(((Stage *)0)->over) Loops; // Innermost first.

static inline Ends ends_of(const Over *over) { return (Ends){over->begin, over->end}; }

// ---- Expressions

Expr integer(Ir *ir, int64_t value);
Expr cast_to(Ir *ir, Type type, Expr e);
Expr plus(Ir *ir, Expr a, Expr b);
Expr negated(Ir *ir, Expr e);
// Null stands for 1 in a product.
Expr times(Ir *ir, Expr a, Expr b);
// `value` where the condition holds, and elsewhere zero.
Expr only_if(Ir *ir, Expr condition, Expr value);
Expr either(Ir *ir, Expr condition, Expr then, Expr otherwise);
Expr both(Ir *ir, Expr a, Expr b);
Expr opposite(Ir *ir, Expr condition);
// As the builtin `inside` makes it.
Expr inside(Ir *ir, Expr index, Ends range);
// The reverse: the index and the range of such a test, or null.
Expr tested_by_inside(Expr e, Ends *range);
// The coordinate that a boundary operation gives, in ordinary operations.
Expr boundary_formula(Ir *ir, Expr e);
// `e` with each variable that is a key of `values` replaced. Unlike expr_replace, it leaves the map
// as it is, and folds constants.
Expr with_values(Ir *ir, Expr e, const Map *values);
void bind_variable(Ir *ir, Map *values, Symbol *variable, Expr value);
Map coordinates_at(Ir *ir, const Func *f, const Expr *indices);
// The coordinates and `over` variables that any of these use, in the order of their first use.
SymbolList free_variables(Ir *ir, ExprList exprs);
bool uses_any(Ir *ir, Expr e, Loops loops);
Loops nested_loops(Ir *ir, Loops inner, Loops outer);

typedef struct Factor {
  Expr value;
  bool divides;
} Factor;

typedef Vec(Factor) Product;

// Adds the factors of `e` to the product.
void factorize(Ir *ir, Expr e, bool divides, Product *product);
Expr multiplied(Ir *ir, Product product, Type type);

// ---- Functions

// A function with no stages. Its coordinates are these very variables.
Func *func_over(Ir *ir, Pipeline *pipeline, const char *name, SymbolList variables, Pos pos);
// Likewise with new coordinates, named as the model's are.
Func *func_shaped_like(Ir *ir, Pipeline *pipeline, const char *name, const Func *model);
// Adds a definition, or an update, and with the first of those the function's types.
Stage *add_stage(Ir *ir, Func *f, const Expr *values, int count);
// Adds a copy of the stage, as the function's next.
void append_stage(Ir *ir, Func *f, Stage stage);
// Makes it a plain function with this definition and no update.
void redefine(Ir *ir, Func *f, const Expr *values, int count);
// Replaces its stages by a copy of the source.
void define_as_copy(Ir *ir, Func *f, Func *source);
// The function that `f` is defined as at the same point, or null.
Func *copied_func(const Func *f);
// A call at the function's own coordinates.
Expr own_call(Ir *ir, Func *f, int element);
// A call of a function with one element, or its definition there if that only widens an input.
Expr thin_call(Ir *ir, Func *f, const Expr *indices);
// Adds `f` and all that it needs to the set and to the list, unless the set has them.
void add_needed(Ir *ir, Func *f, Map *seen, FuncList *list);
// Likewise for the outputs.
FuncList needed_funcs(Ir *ir, const Pipeline *pipeline);
// A copy of a stage's loops, conditions, indices and values, with `change` applied to each.
Stage stage_mapped(Ir *ir, const Stage *stage, Expr (*change)(void *data, Expr e), void *data);
Stage stage_with_values(Ir *ir, const Stage *stage, const Map *values);

// An inline reduction, as it is written.
typedef struct Reduction {
  Op op;
  bool has_positions; // It is an argmin or an argmax.
  bool is_strict;
  Expr term;
  Stage loops; // Its `over`, `while` and `where`.
} Reduction;

Reduction read_reduction(Ir *ir, const Func *f, const Expr *indices);
// Makes its function, and returns a call of the first element.
Expr call_reduction(Ir *ir, Pipeline *pipeline, const char *name, const Reduction *r);

// A boundary condition, as it is written.
typedef struct Boundary {
  const Func *source; // Null if it has no range.
  Op op;              // OP_SELECT for constant_exterior.
  Ends ranges[MAX_DIMENSIONS];
  ExprList exterior;
} Boundary;

Boundary read_boundary(Ir *ir, const Func *f);

#endif
