// Moves a kernel's wrapping 8- and 16-bit arithmetic into 32-bit words, whose upper bits may hold
// anything.
//
//   a + 3 * b   becomes, for u16,   u16(in_word(a) + 3 * in_word(b))
//
// A GPU's registers have 32 bits, and its compiler would spend instructions on tidying the upper
// ones. The first lane of a loaded word then needs no unpacking, and the others a shift. Chains
// of minima and maxima move too.
#include "lowering/expand/expansions.h"

#include "ir/core/stmt.h"

typedef struct Widener {
  Builder *b;
  Map done, words, values;
} Widener;

static bool is_narrow(Expr e) {
  return type_is_integer(e->type) && e->type.bits < 32 && e->type.lanes == 1;
}

// Whether its low bits depend only on its operands' low bits.
static bool wraps(Expr e) {
  switch (e->op) {
  case OP_ADD:
  case OP_SUB:
  case OP_MUL:
  case OP_NEG: return true;
  case OP_SHIFT_LEFT: return expr_is_const(e->args[1]);
  default: return false;
  }
}

static Expr widen(void *data, Expr e);

static Expr word_of(Widener *w, Expr e) {
  Builder *b = w->b;
  Expr word = map_get(&w->words, e), args[2];
  if (word) return word;
  if (expr_is_const(e)) {
    word = expr_int(b->ir, TYPE_U32, e->integer);
  } else if (wraps(e)) {
    for (int i = 0; i < e->count; i++) args[i] = word_of(w, e->args[i]);
    word = build(b, e->op, args, e->count, false);
  } else if (e->op == OP_CAST && type_is_integer(e->args[0]->type)) {
    word = cast(b, TYPE_U32, widen(w, e->args[0]));
  } else if (e->op == OP_SHUFFLE) {
    word = expr_intern(b->ir,
                       &(ExprNode){OP_IN_WORD, TYPE_U32, .count = 1, .args = &(Expr){widen(w, e)}});
  } else {
    word = cast(b, TYPE_U32, widen(w, e));
  }
  ir_put(b->ir, &w->words, e, word);
  return word;
}

static bool is_extreme(Expr e) { return e->op == OP_MIN || e->op == OP_MAX; }

// `e` as an i32. Minima and maxima need tidy operands, but then leave their results so.
static Expr value_of(Widener *w, Expr e) {
  Builder *b = w->b;
  Expr value = map_get(&w->values, e), args[2];
  if (value) return value;
  if (expr_is_const(e)) {
    value = expr_int(b->ir, TYPE_I32, e->integer);
  } else if (is_extreme(e)) {
    for (int i = 0; i < e->count; i++) args[i] = value_of(w, e->args[i]);
    value = build(b, e->op, args, e->count, false);
  } else {
    // Given the narrow value itself, LLVM would narrow the comparisons again.
    Type word = type_is_signed(e->type) ? TYPE_I32 : TYPE_U32;
    Expr loose = expr_intern(
        b->ir, &(ExprNode){OP_IN_WORD, TYPE_U32, .count = 1, .args = &(Expr){widen(w, e)}});
    Expr spare = expr_int(b->ir, word, 32 - e->type.bits);
    value = expr_op2(b->ir, OP_SHIFT_LEFT, cast(b, word, loose), spare);
    value = cast(b, TYPE_I32, expr_op2(b->ir, OP_SHIFT_RIGHT, value, spare));
  }
  ir_put(b->ir, &w->values, e, value);
  return value;
}

static Expr widen(void *data, Expr e) {
  Widener *w = data;
  Ir *ir = w->b->ir;
  Expr result = e->count ? map_get(&w->done, e) : e;
  if (result) return result;
  if (is_narrow(e) && wraps(e)) {
    result = cast(w->b, e->type, word_of(w, e));
  } else if (is_narrow(e) && is_extreme(e) && (is_extreme(e->args[0]) || is_extreme(e->args[1]))) {
    result = cast(w->b, e->type, value_of(w, e));
  } else {
    Expr few[4], *args = e->count <= COUNT_OF(few) ? few : ir_array(ir, Expr, e->count);
    for (int i = 0; i < e->count; i++) args[i] = widen(w, e->args[i]);
    result = expr_rebuild(ir, e, args);
  }
  ir_put(ir, &w->done, e, result);
  return result;
}

Stmt *compute_in_words(Builder *b, Stmt *body) {
  return stmt_map_all_exprs(b->ir, body, widen, &(Widener){b});
}
