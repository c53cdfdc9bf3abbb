// Splits a loop into groups of iterations; see groups.h.
#include "lowering/loops/groups.h"

#include "ir/simplify/simplify.h"

enum { MAX_UNROLLED_STORES = 512 };

static Expr after_groups(Ir *ir, const Stmt *loop, Expr count, int size) {
  return make2(ir, OP_ADD, stmt_expr(loop, FOR_BEGIN), make_by(ir, OP_MUL, count, size));
}

Groups groups_of(Ir *ir, const Stmt *loop, int size) {
  const Symbol *each = loop->symbol;
  Symbol *var = symbol_new(ir, ir_format(ir, "%s.group", each->name), TYPE_INDEX, ROLE_LOOP);
  var->range = (Range){0, (each->range.hi - (size - 1)) / size};
  var->level = each->level;
  return (Groups){loop, size, var, after_groups(ir, loop, expr_var(ir, var), size)};
}

Stmt *unrolled_group(Ir *ir, Groups groups) {
  Stmt *all = stmt_new(ir, STMT_BLOCK);
  for (int i = 0; i < groups.size; i++) {
    Map replaced = {0};
    ir_put(ir, &replaced, expr_var(ir, groups.loop->symbol), make_by(ir, OP_ADD, groups.first, i));
    stmt_append(ir, all, substitute_stmt(ir, stmt_body(groups.loop), &replaced));
  }
  return all;
}

Stmt *loop_in_groups(Ir *ir, Groups groups, Stmt *group) {
  const Stmt *loop = groups.loop;
  Expr end = stmt_expr(loop, FOR_END), length = make2(ir, OP_SUB, end, stmt_expr(loop, FOR_BEGIN));
  Expr count = make_by(ir, OP_DIV, make_by(ir, OP_MAX, length, 0), groups.size);
  Stmt *whole = stmt_with_body(ir, loop, group), *rest = stmt_copy(ir, loop);
  whole->symbol = groups.var;
  whole->exprs.items[FOR_BEGIN] = make_index(ir, 0);
  whole->exprs.items[FOR_END] = count;
  rest->exprs.items[FOR_BEGIN] = after_groups(ir, loop, count, groups.size);
  whole->loop.is_grouped = rest->loop.is_grouped = true;
  return stmt_expr(rest, FOR_BEGIN) == end ? whole : stmt_pair(ir, whole, rest);
}

static bool holds_only_stores(const Stmt *s) {
  vec_each (child, s->children)
    if (!holds_only_stores(*child)) return false;
  return s->kind == STMT_STORE || s->kind == STMT_BLOCK;
}

bool is_long_inline_reduction(const Stmt *s) {
  return stmt_is_loop(s, LOOP_SERIAL) && !s->loop.is_grouped && s->stage &&
         s->stage->func->placement.compute.kind == LEVEL_INLINE &&
         s->symbol->range.hi >= 2 * REDUCTION_UNROLL && holds_only_stores(stmt_body(s)) &&
         stmt_body(s)->children.count * REDUCTION_UNROLL <= MAX_UNROLLED_STORES;
}
