// A contraction as every device sees it: matrices whose rows, columns and steps count from 0.
//
// ir/schedule/contraction.h has the terms. Here, each group is a list of *modes*, such as x, y and
// n for the rows of a convolution, and a group's *flat index* runs through all of them. The kernels
// ask for an operand at a flat index, and hand back sums for the host's values to be made from.
#ifndef WEFT_LOWERING_CONTRACT_PRODUCTS_H
#define WEFT_LOWERING_CONTRACT_PRODUCTS_H

#include "ir/schedule/contraction.h"
#include "lowering/combine/code.h"
#include "lowering/nest/loop_level.h"

enum { MAX_MODES = 2 * MAX_DIMENSIONS }; // Of one group.

typedef struct Mode {
  Symbol *var; // From 0. It stands in the expressions below, and is never bound.
  Expr extent;
  Expr room; // What it takes of the flat index: its extent, or more. See pad_group.
  int64_t typical;
} Mode;

typedef Vec(Mode) ModeList; // Innermost first. With none, the group has one point.

typedef struct Operand {
  Expr value;       // An i8, u8, f16, bf16 or f32. It is 0 wherever a mask leaves a step out.
  ModeGroup lines;  // Its rows or its columns; for an inner product's second operand, the steps.
  ModeGroup summed; // The steps, or the depth.
  ModeGroup dense;  // Which of those two its neighbours in memory differ in.
  // If it is just a read of a stored function, or else 0: that call, and when it is made.
  Expr call;
  ExprList conditions;
  bool is_chained; // It is made from the inner products, and is had from chained_at.
  bool is_live;    // A checked read in it may fail the call.
} Operand;

typedef struct Product {
  const Operand *operands[2]; // The row operand first. Products may share one.
  Symbol *sum;
  Expr mask; // Where its steps count.
} Product;

typedef struct Products {
  Program *program;
  Ir *ir;
  const Definition *def; // The host's.
  MatrixTile asked;      // By its directives.
  Expr used;             // Whether there is any point to compute.
  ModeList groups[GROUP_COUNT];
  ExprList in_box; // What else a point needs to exist, if a dimension is split between groups.
  Vec(Operand *) operands;
  Vec(Product) outer, inner;
  ExprList mask; // Where any of these is false, a step adds nothing.
  // A step that is left out may still be multiplied by 0, which a NaN or an infinity would survive.
  bool leaks_nan;

  // In a chain, these are functions of a row, a step and the inner products' sums:
  ExprList totals; // The terms of sums over each row.
  Expr score;      // The term of a maximum over each row, or null. It is -inf where masked.
  // With a score, the chained operands and the totals are multiples of `weight`, which is
  // 2^(exponent_scale * (score - top)), where `top` is the maximum so far.
  Symbol *weight;
  double exponent_scale;
  Expr first_top;

  // What a point accumulates: each outer product's sum, each total, and with a score the top.
  SymbolList accumulators;
  Definition result;         // The host's values in terms of those,
  Vec(Definition) followers; // and its followers'. Each has a `where` for its own region.
} Products;

// products.c

// Null if simplification has left the stage no product. If `with_definition`, the stage is its
// function's first update, and starts from the definition rather than from memory.
Products *describe_products(Program *program, const Definition *def, Box own, bool with_definition);

// modes.c

// A value for each mode, or null for the groups that do not matter.
typedef struct Spot {
  Expr at[GROUP_COUNT][MAX_MODES];
  Expr exists[GROUP_COUNT]; // Whether the flat index is that of a point.
} Spot;

// The value that an index of constants, scalars and shapes has in a typical call. An extent with no
// `~` is guessed.
int64_t typical_index(Program *program, Expr e, int64_t largest_guess);
// The number of flat indices, at run time and in a typical call.
Expr group_extent(const Products *p, ModeGroup group);
int64_t typical_size(const Products *p, ModeGroup group);
// Rounds up the room of the innermost of several modes, so that each aligned run of `multiple` flat
// indices moves along that mode alone. It replaces the group's list, so a copy of `p` is unchanged.
void pad_group(Products *p, ModeGroup group, int multiple);
// Whether that holds.
bool group_has_runs(const Products *p, ModeGroup group, int length);
// `spot` with a group set to a flat index, which is at least 0 and may be past the end.
Spot spot_at(Code *code, const Products *p, Spot spot, ModeGroup group, Expr flat);
// The same for `flat + offset`, given the spot of `flat`, a multiple of `run` > offset >= 0.
Spot spot_in_run(Code *code, const Products *p, Spot start, ModeGroup group, Expr flat, Expr offset,
                 int run);
// Whether the spot is a point, in all the groups that it sets. Its parts are `likely`.
Expr spot_exists(const Products *p, const Spot *spot);
// Sets each mode's variable.
Point spot_point(const Products *p, const Spot *spot);
// A bit for each group that has a mode in `e`.
unsigned groups_in(const Products *p, Expr e);
// Whether its value, or which of its points exist, varies along the mode.
bool operand_depends_on(const Products *p, const Operand *o, const Mode *mode);
// Sorts the modes of each group by the operands' layouts, and sets each operand's `dense`.
void arrange_modes(Products *p);
// The dimension of a stored function along which its elements are, or are likely to be, neighbours.
int dense_dimension(const Layout *layout, Expr call);
// The dimension of the call that is the group's innermost mode plus other terms, or -1. That mode
// is in no other index.
int dimension_along(const Products *p, Expr call, ModeGroup group);

// values.c. Each may append lets, checks and loops to `code`.

// Replaces `exprs` by their values at a spot, where `guard` holds. Elsewhere nothing is read.
void evaluate_at(Code *code, const Products *p, Point *point, Expr guard, Expr *exprs, int count);
// It is 0 outside the matrix. The spot sets the batch and the operand's two groups.
Expr operand_at(Code *code, const Products *p, const Operand *operand, Spot spot);

// One row at one step, in a chain.
typedef struct Link {
  Spot spot;        // With the batch, the rows and the steps.
  const Expr *sums; // Of the inner products.
  Expr weight;      // If there is a score.
  bool is_full;     // The step is known to be from StepRange.full_begin up to full_end.
} Link;

// Products.score, a total's term or a chained operand's value. The last two are 0 for a step that
// is masked or does not exist.
Expr chained_at(Code *code, const Products *p, Expr e, Link link);
// Whether `is_full` makes any difference to that.
bool depends_on_masks(const Products *p, Expr e);
// The weight of a score under a top; and what a sum under one top is multiplied by, to be under a
// higher one.
Expr weight_of(const Products *p, Expr score, Expr top);

// The accumulators before any step.
Expr *first_sums(const Products *p);
// If `leaks_nan`: sums again, step by step, each outer product that has come out as NaN. `sums` has
// the accumulators of `count` spots, end to end, and is changed in place.
void repair_sums(Code *code, const Products *p, const Spot *spots, int count, Expr *sums);
// Computes and stores the host's point, if it exists. The spot sets the batch, rows and columns.
void store_result(Code *code, const Products *p, Spot spot, const Expr *sums);
// Both of those, with the stores in one phase, so that a GPU merges them.
void store_results(Code *code, const Products *p, const Spot *spots, int count, Expr *sums);

// masks.c

// Flat steps, as ends of half-open ranges.
typedef struct StepRange {
  Expr begin, end;           // The other steps add nothing to these rows.
  Expr full_begin, full_end; // These exist, and pass every part of the mask that limits steps.
} StepRange;

// For `rows` flat rows from `first_row`, in the batch that the spot sets.
StepRange step_range(Code *code, const Products *p, Spot batch, Expr first_row, int rows);
// Whether a part of Products.mask is one that step_range follows.
bool limits_steps(const Products *p, Expr condition);
// Whether some rows have far fewer steps than others, as under a causal mask.
bool has_uneven_rows(const Products *p);

#endif
