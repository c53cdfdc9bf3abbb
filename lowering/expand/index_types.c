// The `narrow` pass: gives exact index arithmetic a machine type. That is i64 for scalars on the
// host, and i32 for vectors and in kernels, unless buffers may be large.
//
//   f[x + y * stride]   becomes, in a kernel,   f[i32(x) + i32(y) * i32(stride)]
//
// Partial sums may wrap, as the final result fits. What is compared or divided is a coordinate or a
// count, which the entry has checked.
#include "ir/analysis/linear.h"
#include "ir/analysis/range.h"
#include "ir/simplify/simplify.h"
#include "lowering/nest/inline.h"
#include "lowering/passes.h"

typedef struct Narrower {
  Rewrite rewrite;
  Type scalar, vector;
  Map symbols;
} Narrower;

static Symbol *narrow_symbol(Narrower *n, Symbol *symbol) {
  Ir *ir = n->rewrite.ir;
  if (symbol->role == ROLE_BUFFER && type_is_index(symbol->element)) symbol->element = n->scalar;
  if (!type_is_index(symbol->type)) return symbol;
  Symbol *narrow = map_get(&n->symbols, symbol);
  if (narrow) return narrow;
  Type type = symbol->type.lanes > 1 ? type_with_lanes(n->vector, symbol->type.lanes) : n->scalar;
  narrow = symbol_new(ir, symbol->name, type, symbol->role);
  narrow->level = symbol->level;
  if (range_fits(symbol->range, type))
    narrow->range = symbol->range;
  else if (symbol->role == ROLE_LOOP && symbol->range.lo == 0)
    narrow->range.lo = 0;
  ir_put(ir, &n->symbols, symbol, narrow);
  return narrow;
}

// An address that is a ramp keeps the width of its scalar base, rather than that of vectors.
static Expr narrow_address(Narrower *n, Expr index) {
  if (index->op != OP_RAMP) return rewrite_expr(&n->rewrite, index);
  return make_ramp(n->rewrite.ir, rewrite_expr(&n->rewrite, index->args[0]),
                   rewrite_expr(&n->rewrite, index->args[1]), index->type.lanes);
}

// The simplifier writes (x - 1) / 7 as (x + 6) / 7 - 1, whose sum may pass 32 bits although x fits.
// This adds the constant to the remainder instead. Null if there is no need.
static Expr divide_without_overflow(Narrower *n, Expr e, Type type) {
  Ir *ir = n->rewrite.ir;
  if (type.bits > 32 || e->args[0]->range.hi <= INT32_MAX || !expr_is_const(e->args[1]))
    return NULL;
  int64_t offset, divisor = e->args[1]->integer;
  Expr rest = split_constant(ir, e->args[0], &offset);
  if (offset <= 0 || offset >= divisor || divisor > INT32_MAX ||
      (e->op == OP_MOD && !(divisor & (divisor - 1))))
    return NULL;
  rest = rewrite_expr(&n->rewrite, rest);
  Expr remainder = make_by(ir, OP_MOD, rest, divisor);
  Expr stays = make_by(ir, OP_LT, remainder, divisor - offset);
  if (e->op == OP_MOD)
    return make3(ir, OP_SELECT, stays, make_by(ir, OP_ADD, remainder, offset),
                 make_by(ir, OP_ADD, remainder, offset - divisor));
  Expr quotient = make_by(ir, OP_DIV, rest, divisor);
  return make3(ir, OP_SELECT, stays, quotient, make_by(ir, OP_ADD, quotient, 1));
}

// Within an extent of the edges, a boundary needs no division. The sums here may wrap, but never
// into the range. A scalar gets no branch, which would keep it from being hoisted.
static Expr periodic_boundary(Rewrite *rewrite, Expr e, const Expr *args) {
  Ir *ir = rewrite->ir;
  Expr anywhere = rewrite_expr(
      rewrite, without_likely(ir, boundary_index(ir, e->op, e->args[0], e->args[1], e->args[2])));
  if (e->type.lanes == 1) return anywhere;
  Expr x = args[0], extent = args[2];
  Expr edges[] = {args[1], make_by(ir, OP_SUB, make2(ir, OP_ADD, args[1], extent), 1)}, near = x;
  for (int side = 0; side < 2; side++) {
    Expr twice = make_by(ir, OP_ADD, make2(ir, OP_ADD, edges[side], edges[side]),
                         e->op == OP_MIRROR_IMAGE ? 2 * side - 1 : 0);
    Expr moved = e->op == OP_REPEAT_IMAGE ? make2(ir, side ? OP_SUB : OP_ADD, x, extent)
                                          : make2(ir, OP_SUB, twice, x);
    Expr is_past = side ? make2(ir, OP_LT, edges[1], x) : make2(ir, OP_LT, x, edges[0]);
    near = make3(ir, OP_SELECT, is_past, moved, near);
  }
  Expr is_far =
      make2(ir, OP_OR, make2(ir, OP_LT, near, edges[0]), make2(ir, OP_LT, edges[1], near));
  return make3(ir, OP_RARE_SELECT, is_far, anywhere, near);
}

static Expr narrow_node(Rewrite *rewrite, Expr e, const Expr *args) {
  Narrower *n = rewrite->data;
  Ir *ir = rewrite->ir;
  ExprNode shape = *e;
  shape.args = args;
  Type type = type_with_lanes(e->type.lanes > 1 ? n->vector : n->scalar, e->type.lanes);
  if (type_is_index(e->type)) shape.type = type;
  if (e->op == OP_LOAD) {
    Expr operands[] = {narrow_address(n, e->args[0]), args[1]};
    shape.args = operands;
    if (type_is_index(e->type)) shape.type = type_with_lanes(n->scalar, e->type.lanes);
    Expr load = simplify_node(ir, &shape);
    return type_is_index(e->type) ? make_cast(ir, type, load) : load;
  }
  if (!type_is_index(e->type)) return NULL;
  switch (e->op) {
  case OP_CONST: return expr_int(ir, type, e->integer);
  case OP_VAR: return expr_var(ir, narrow_symbol(n, e->symbol));
  case OP_BROADCAST: return make_broadcast(ir, make_cast(ir, type, args[0]), type.lanes);
  case OP_RAMP:
    return make_ramp(ir, make_cast(ir, type, args[0]), make_cast(ir, type, args[1]), type.lanes);
  case OP_REPEAT_IMAGE:
  case OP_MIRROR_IMAGE:
  case OP_MIRROR_INTERIOR: return periodic_boundary(rewrite, e, args);
  case OP_SHUFFLE:
    return make_cast(ir, type, make_shuffle(ir, args, e->count, e->picks, type.lanes));
  case OP_REDUCE: shape.type = n->vector; return make_cast(ir, type, simplify_node(ir, &shape));
  case OP_DIV:
  case OP_MOD: {
    Expr careful = e->args[0]->range.lo < 0 ? divide_without_overflow(n, e, type) : NULL;
    if (careful) return careful;
    // Divide as unsigned, since the narrow type would forget that neither side is negative.
    if (e->args[0]->range.lo < 0 || e->args[1]->range.lo < 0) break;
    Type natural = TYPE(CODE_UINT, range_fits(e->args[0]->range, TYPE_I32) &&
                                           range_fits(e->args[1]->range, TYPE_I32)
                                       ? 32
                                       : type.bits);
    return make_cast(
        ir, type,
        make2(ir, e->op, make_cast(ir, natural, args[0]), make_cast(ir, natural, args[1])));
  }
  default: break;
  }
  return simplify_node(ir, &shape);
}

static Expr narrow_expr(void *data, Expr e) {
  return rewrite_expr(&((Narrower *)data)->rewrite, e);
}

static Stmt *narrow_stmt(void *data, Stmt *s) {
  Narrower *n = data;
  Ir *ir = n->rewrite.ir;
  Stmt *narrow = stmt_copy(ir, stmt_map_exprs(ir, s, narrow_expr, n));
  if (s->buffer) narrow->buffer = narrow_symbol(n, s->buffer);
  if (s->symbol) narrow->symbol = narrow_symbol(n, s->symbol);
  if (s->kind == STMT_STORE) {
    narrow->exprs.items[STORE_INDEX] = narrow_address(n, stmt_expr(s, STORE_INDEX));
    if (type_is_index(stmt_expr(s, STORE_VALUE)->type))
      narrow->exprs.items[STORE_VALUE] = make_cast(ir, n->scalar, stmt_expr(narrow, STORE_VALUE));
  }
  return stmt_map_children(ir, narrow, narrow_stmt, n);
}

static void narrow_function(Ir *ir, const Target *target, Function *f) {
  Type narrow = target_has(target, FEATURE_LARGE_BUFFERS) ? TYPE_I64 : TYPE_I32;
  Narrower n = {
      {ir, narrow_node, &n, HAS_INDEX}, f->kind == FUNCTION_KERNEL ? narrow : TYPE_I64, narrow};
  vec_each (parameter, f->parameters) *parameter = narrow_symbol(&n, *parameter);
  f->body = narrow_stmt(&n, f->body);
}

void choose_index_types(Ir *ir, Module *module) {
  narrow_function(ir, &module->target, module->entry);
  vec_each (f, module->host) narrow_function(ir, &module->target, *f);
  vec_each (f, module->kernels) narrow_function(ir, &module->target, *f);
}
