// Finds the steps that a tile's rows need, from the parts of a mask that are linear.
//
//   j <= i   for rows 128..256   gives steps 0..256, of which 0..129 are full
#include "ir/analysis/linear.h"
#include "lowering/contract/products.h"

// A comparison may have been left in the source's 32 bits. Its operands fit those.
static Expr as_index(Ir *ir, Expr e) {
  if (e->op == OP_CAST && type_is_index(e->args[0]->type)) return e->args[0];
  return make_cast(ir, TYPE_INDEX, e);
}

static const Mode *row_mode(const Products *p, Expr atom) {
  vec_each (mode, p->groups[GROUP_ROWS])
    if (atom->op == OP_VAR && atom->symbol == mode->var) return mode;
  return NULL;
}

// Writes the condition as factor * step + rest <= 0, and returns the factor, or 0 if it cannot.
static int64_t solve(const Products *p, Expr condition, Linear *rest) {
  Ir *ir = p->ir;
  if ((condition->op != OP_LT && condition->op != OP_LE) || p->groups[GROUP_STEPS].count != 1 ||
      condition->has & (HAS_FLOAT | HAS_INSIDE))
    return 0;
  Type type = condition->args[0]->type;
  if (!type_is_index(type) && !type_equal(type, TYPE_I32)) return 0;
  *rest = linear_of(as_index(ir, condition->args[0]));
  linear_add(rest, as_index(ir, condition->args[1]), -1);
  linear_add_constant(rest, condition->op == OP_LT, 1);
  int64_t factor = 0;
  for (int i = rest->count - 1; i >= 0 && !rest->failed; i--) {
    Expr atom = rest->terms[i].atom;
    if (atom == expr_var(ir, p->groups[GROUP_STEPS].items->var)) {
      factor = rest->terms[i].factor;
      linear_remove(rest, i);
    } else if (!row_mode(p, atom) && groups_in(p, atom) & ~(1U << GROUP_BATCH)) {
      return 0;
    }
    vec_each (product, p->inner)
      if (expr_uses(ir, atom, product->sum)) return 0;
  }
  return rest->failed ? 0 : factor;
}

bool limits_steps(const Products *p, Expr condition) { return solve(p, condition, &(Linear){0}); }

bool has_uneven_rows(const Products *p) {
  vec_each (condition, p->mask)
    if (limits_steps(p, *condition) && groups_in(p, *condition) != 1U << GROUP_STEPS) return true;
  return false;
}

// The least and the greatest value of `rest` in the rows. They are i64, as data may be any i32.
static Interval over_rows(Code *code, const Products *p, const Linear *rest, Spot batch,
                          Interval rows) {
  Ir *ir = p->ir;
  Expr ends[] = {expr_int(ir, TYPE_I64, rest->constant), expr_int(ir, TYPE_I64, rest->constant)};
  for (int i = 0; i < rest->count; i++) {
    Term term = rest->terms[i];
    const Mode *mode = row_mode(p, term.atom);
    Interval x = rows;
    if (!mode) {
      Point point = spot_point(p, &batch);
      // With no steps, the mask's inputs need hold nothing.
      Expr is_read = make2(ir, OP_AND, without_likely(ir, spot_exists(p, &batch)),
                           make2(ir, OP_LT, make_index(ir, 0), group_extent(p, GROUP_STEPS)));
      evaluate_at(code, p, &point, is_read, &term.atom, 1);
      x = (Interval){term.atom, term.atom};
    } else if (p->groups[GROUP_ROWS].count > 1) {
      x = (Interval){make_index(ir, 0), make_by(ir, OP_SUB, mode->extent, 1)};
    }
    for (int k = 0; k < 2; k++) {
      Expr end = make_cast(ir, TYPE_I64, k == (term.factor > 0) ? x.hi : x.lo);
      ends[k] = make2(ir, OP_ADD, ends[k], make_by(ir, OP_MUL, end, term.factor));
    }
  }
  return (Interval){ends[0], ends[1]};
}

StepRange step_range(Code *code, const Products *p, Spot batch, Expr first_row, int rows) {
  Ir *ir = p->ir;
  Expr zero = make_index(ir, 0), steps = group_extent(p, GROUP_STEPS);
  ModeList modes = p->groups[GROUP_STEPS];
  bool is_padded = modes.items->room != modes.items->extent;
  Expr begins[] = {zero, zero}, ends[] = {steps, is_padded ? zero : steps};
  Expr last_row =
      make2(ir, OP_MIN, make_by(ir, OP_ADD, first_row, rows), group_extent(p, GROUP_ROWS));
  for (ModeGroup g = GROUP_ROWS; g < GROUP_COUNT; g++) batch.exists[g] = NULL;
  vec_each (condition, p->mask) {
    Linear rest;
    int64_t factor = solve(p, *condition, &rest);
    if (!factor) continue;
    Interval x =
        over_rows(code, p, &rest, batch, (Interval){first_row, make_by(ir, OP_SUB, last_row, 1)});
    for (int full = 0; full < 2; full++) {
      // factor * step <= -rest, so the step is at most, or at least, this.
      Expr whole =
          make_by(ir, OP_DIV, make1(ir, OP_NEG, full ? x.hi : x.lo), factor > 0 ? factor : -factor);
      Expr limit = factor > 0 ? make_by(ir, OP_ADD, whole, 1) : make1(ir, OP_NEG, whole);
      limit = make3(ir, OP_CLAMP, limit, expr_int(ir, TYPE_I64, 0), make_cast(ir, TYPE_I64, steps));
      Expr *bound = factor > 0 ? &ends[full] : &begins[full];
      *bound = make2(ir, factor > 0 ? OP_MIN : OP_MAX, *bound,
                     make_cast(ir, TYPE_INDEX, make_cast(ir, TYPE_I32, limit)));
    }
  }
  return (StepRange){begins[0], ends[0], begins[1], ends[1]};
}
