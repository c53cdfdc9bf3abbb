// Constructors that simplify. From simplified operands they give a simplified result with the same
// value, so lowering never needs a simplifying pass. A scalar beside a vector is broadcast.
#ifndef WEFT_IR_SIMPLIFY_SIMPLIFY_H
#define WEFT_IR_SIMPLIFY_SIMPLIFY_H

#include "ir/core/stmt.h"

// The simplest form of the node that expr_intern would make.
Expr simplify_node(Ir *ir, const ExprNode *shape);

Expr make_op(Ir *ir, Op op, const Expr *args, int count, bool strict);
Expr make1(Ir *ir, Op op, Expr a);
Expr make2(Ir *ir, Op op, Expr a, Expr b);
Expr make3(Ir *ir, Op op, Expr a, Expr b, Expr c);
// With a constant of `a`'s type on the right.
Expr make_by(Ir *ir, Op op, Expr a, int64_t constant);
Expr make_convert(Ir *ir, Op op, Type type, Expr a);
Expr make_cast(Ir *ir, Type type, Expr a);
Expr make_index(Ir *ir, int64_t value);
// Where a buffer starts, as an i64.
Expr make_address(Ir *ir, Symbol *buffer);
Expr make_broadcast(Ir *ir, Expr a, int lanes);
Expr make_ramp(Ir *ir, Expr base, Expr stride, int lanes);
Expr make_shuffle(Ir *ir, const Expr *args, int count, const int *picks, int lanes);
Expr make_lane(Ir *ir, Expr vector, int lane);
// `e` with other operands. Lane-wise operations take their lanes from them.
Expr remake(Ir *ir, Expr e, const Expr *args);

// Replaces nodes by what `replaced` maps them to, and simplifies. That map is also the memo.
Expr substitute(Ir *ir, Expr e, Map *replaced);
Expr substitute_var(Ir *ir, Expr e, Symbol *var, Expr value);
Stmt *substitute_stmt(Ir *ir, Stmt *s, Map *replaced);

// A bottom-up rewrite of a graph, with its memo.
typedef struct Rewrite {
  Ir *ir;
  // Gets a node and its rewritten operands. Returns what replaces it, or null to have it remade.
  Expr (*node)(struct Rewrite *rewrite, Expr e, const Expr *args);
  void *data;
  unsigned has; // If not 0, parts with none of these bits are left alone.
  Map done;
} Rewrite;

Expr rewrite_expr(Rewrite *rewrite, Expr e);
Stmt *rewrite_stmt(Rewrite *rewrite, Stmt *s);

// With each OP_LIKELY replaced by its operand.
Expr without_likely(Ir *ir, Expr e);
Stmt *stmt_without_likely(Ir *ir, Stmt *s);

#endif
