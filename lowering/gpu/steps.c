// Takes several steps of an inline reduction in each turn of its loop, where that lets them
// share loads, as a filter's taps do, or an instruction, as products of bytes do.
//
//   for i in 0..n { a += s[x + i]; b += s[x + i + 1] }
//
// becomes a loop to n / 8 that loads 9 elements where there were 16, and then the steps left over.
#include "lowering/gpu/kernel.h"
#include "lowering/nest/sums.h"

enum { MOST_STORES = 512 };

static bool is_straight(const Stmt *s) {
  vec_each (child, s->children)
    if (!is_straight(*child)) return false;
  return s->kind == STMT_STORE || s->kind == STMT_BLOCK;
}

static int distinct_loads(Ir *ir, Stmt *s) {
  int count = 0;
  ExprList nodes = stmt_nodes(ir, s, HAS_LOAD);
  vec_each (e, nodes) count += (*e)->op == OP_LOAD && (*e)->symbol->memory != MEMORY_REGISTER;
  return count;
}

static Stmt *steps_from(Ir *ir, const Stmt *loop, Expr first, int count) {
  Stmt *all = stmt_new(ir, STMT_BLOCK);
  for (int i = 0; i < count; i++) {
    Map replaced = {0};
    ir_put(ir, &replaced, expr_var(ir, loop->symbol), make_by(ir, OP_ADD, first, i));
    stmt_append(ir, all, substitute_stmt(ir, stmt_body(loop), &replaced));
  }
  return all;
}

static bool adds_bytes(const Kernel *k, const Stmt *s) {
  return s->children.count ? adds_bytes(k, stmt_body(s)) : quad_form(k, s).steps;
}

// The back end spells out a short loop by itself.
static bool is_long_inline_loop(const Stmt *s) {
  return s->kind == STMT_FOR && s->stage &&
         s->stage->func->placement.compute.kind == LEVEL_INLINE &&
         s->symbol->range.hi >= 2 * STEPS_A_TURN && is_straight(stmt_body(s)) &&
         stmt_body(s)->children.count * STEPS_A_TURN <= MOST_STORES;
}

static Expr after_groups(Ir *ir, Expr begin, Expr groups) {
  return make2(ir, OP_ADD, begin, make_by(ir, OP_MUL, groups, STEPS_A_TURN));
}

static Stmt *visit(void *data, Stmt *s) {
  Kernel *k = data;
  Ir *ir = k->l->ir;
  if (s->kind == STMT_IF && s->cold) {
    s = stmt_copy(ir, s);
    s->children.items[1] = visit(k, s->children.items[1]);
    return s;
  }
  if (!is_long_inline_loop(s)) return stmt_map_children(ir, s, visit, k);
  Symbol *var = symbol_new(ir, ir_format(ir, "%s.group", s->symbol->name), TYPE_INDEX, ROLE_LOOP);
  var->range = (Range){0, s->symbol->range.hi / STEPS_A_TURN};
  var->level = s->symbol->level;
  Expr begin = stmt_expr(s, FOR_BEGIN), end = stmt_expr(s, FOR_END);
  Stmt *body = steps_from(ir, s, after_groups(ir, begin, expr_var(ir, var)), STEPS_A_TURN);
  bool shares_loads =
      4 * distinct_loads(ir, body) <= 3 * STEPS_A_TURN * distinct_loads(ir, stmt_body(s));
  if (!shares_loads && !adds_bytes(k, body)) return s;

  Expr groups =
      make_by(ir, OP_DIV, make_by(ir, OP_MAX, make2(ir, OP_SUB, end, begin), 0), STEPS_A_TURN);
  Stmt *grouped = with_body(ir, s, body), *rest = stmt_copy(ir, s);
  grouped->symbol = var;
  grouped->exprs.items[FOR_BEGIN] = make_index(ir, 0);
  grouped->exprs.items[FOR_END] = groups;
  rest->exprs.items[FOR_BEGIN] = after_groups(ir, begin, groups);
  return stmt_expr(rest, FOR_BEGIN) == end ? grouped : stmt_pair(ir, grouped, rest);
}

Stmt *group_steps(Kernel *k, Stmt *body) { return visit(k, body); }
