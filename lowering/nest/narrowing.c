// Narrows a loop to the iterations that its `where` can accept.
//
//   over k in 0..n where start(i) <= k && k < stop(i)
//
// becomes
//
//   over k in max(0, start(i))..min(n, stop(i))
#include "ir/schedule/updates.h"
#include "lowering/nest/prelude.h"

typedef struct Narrower {
  Ir *ir;
  const Definition *def;
  int position;
  Expr first, last; // Of the whole range.
  Narrowed *result;
  bool is_one_sided;
} Narrower;

// Whether it has the same value all through the loop, and can be evaluated before it.
static bool is_invariant(const Narrower *n, Expr e) {
  if (e->has & HAS_CHECK) return false;
  for (int i = 0; i <= n->position; i++)
    if (expr_uses(n->ir, e, n->def->over.items[i].var)) return false;
  ExprList nodes = expr_nodes(n->ir, e, HAS_CALL);
  vec_each (node, nodes)
    if ((*node)->op == OP_CALL &&
        ((*node)->func == n->def->unit->func || (*node)->func->reads_owner))
      return false;
  return true;
}

// In `v(x - k) over k in w.k where k <= x`, the window is cut short only near an edge. Loop
// partitioning then gives the other points whole loops, which can be jammed.
static Expr usual_end(const Narrower *n, Expr end, Expr bound) {
  Ir *ir = n->ir;
  const Definition *def = n->def;
  if (bound->has & HAS_CALL || end->has & HAS_COORDINATE || !n->is_one_sided) return end;
  for (int c = 0; c < def->unit->func->dimensions; c++) {
    const Symbol *x = def->unit->coordinates[c];
    vec_each (call, def->calls) {
      for (int d = 0; d < (*call)->func->dimensions && expr_uses(ir, bound, x); d++)
        if (expr_uses(ir, (*call)->args[d], x) &&
            expr_uses(ir, (*call)->args[d], def->over.items[n->position].var))
          return make1(ir, OP_LIKELY, end);
    }
  }
  return end;
}

static void at_least(const Narrower *n, Expr bound, bool strictly) {
  Ir *ir = n->ir;
  if (strictly) bound = make_by(ir, OP_ADD, make2(ir, OP_MIN, bound, n->last), 1);
  n->result->begin = make2(ir, OP_MAX, usual_end(n, n->result->begin, bound), bound);
}

static void at_most(const Narrower *n, Expr bound, bool strictly) {
  Ir *ir = n->ir;
  Expr last = usual_end(n, n->last, bound);
  if (!strictly) bound = make_by(ir, OP_ADD, make2(ir, OP_MIN, bound, last), 1);
  n->result->end = !strictly && n->is_one_sided
                       ? bound
                       : make2(ir, OP_MIN, usual_end(n, n->result->end, bound), bound);
}

// `side` is on the left of the comparison, or else on its right.
static void narrow_by(const Narrower *n, Expr test, Expr side, Expr other, bool is_left) {
  Ir *ir = n->ir;
  Symbol *var = n->def->over.items[n->position].var;
  Expr x = expr_var(ir, var);
  int sign = 1;
  if (!is_invariant(n, other)) return;
  if (side != x) {
    sign = is_invariant(n, make2(ir, OP_SUB, side, x)) ? 1 : -1;
    Expr rest = make2(ir, OP_SUB, side, make_by(ir, OP_MUL, x, sign));
    if (!is_invariant(n, rest) || rest->has & HAS_CALL) return;
    // It is clamped to the sum's own values, so that the difference fits 32 bits. The `where` then
    // stays, to refuse the iteration that this may leave at each end.
    other = make3(ir, OP_CLAMP, other, substitute_var(ir, side, var, sign > 0 ? n->first : n->last),
                  substitute_var(ir, side, var, sign > 0 ? n->last : n->first));
    other = make_by(ir, OP_MUL, make2(ir, OP_SUB, other, rest), sign);
  } else {
    n->result->implied = make2(ir, OP_AND, n->result->implied, test);
  }
  bool strictly = side == x && test->op == OP_LT, is_upper = is_left == (sign > 0);
  if (is_upper || test->op == OP_EQ) at_most(n, other, strictly);
  if (!is_upper || test->op == OP_EQ) at_least(n, other, strictly);
}

// A `likely` test is left alone: loop partitioning removes it, and the loop keeps its length.
static void narrow(const Narrower *n, Expr test) {
  for (int i = 0; i < 2 && test->op == OP_AND; i++) narrow(n, test->args[i]);
  if ((test->op != OP_LT && test->op != OP_LE && test->op != OP_EQ) ||
      !type_is_index(test->args[0]->type))
    return;
  for (int i = 0; i < 2; i++) narrow_by(n, test, test->args[i], test->args[!i], i == 0);
}

Expr steps_before_tail(Ir *ir, const Definition *def, int position) {
  enum { LONG = 1024 };
  const Domain *over = &def->over.items[position];
  Expr count = make2(ir, OP_SUB, over->end, over->begin);
  if (!expr_is_const(count) || count->integer <= LONG || def->proceeds ||
      def->stage->over.items[position].reverse)
    return NULL;
  Narrower n = {ir, def, position};
  for (Expr rest = def->where; rest;) {
    Expr test = rest->op == OP_AND ? rest->args[1] : rest;
    rest = rest->op == OP_AND ? rest->args[0] : NULL;
    if (test->op != OP_LIKELY || test->args[0]->op != OP_LT) continue;
    Expr room = make2(ir, OP_SUB, test->args[0]->args[1], test->args[0]->args[0]);
    Expr end = make2(ir, OP_ADD, room, expr_var(ir, over->var));
    if (type_is_index(room->type) && !(end->has & HAS_CALL) && is_invariant(&n, end))
      return make2(ir, OP_MIN, make1(ir, OP_LIKELY, count), make2(ir, OP_SUB, end, over->begin));
  }
  return NULL;
}

bool narrow_range(Ir *ir, const Definition *def, int position, Narrowed *narrowed) {
  const Domain *over = &def->over.items[position];
  *narrowed = (Narrowed){over->begin, over->end, expr_bool(ir, true)};
  if (def->proceeds || over->guard ||
      make2(ir, OP_SUB, over->end, over->begin)->range.hi <= MAX_UNNARROWED)
    return false;
  narrow(&(Narrower){ir, def, position, over->begin, make_by(ir, OP_SUB, over->end, 1), narrowed,
                     def->where->op != OP_AND},
         def->where);
  return narrowed->begin != over->begin || narrowed->end != over->end;
}
