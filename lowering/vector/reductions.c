// Unrolls the loop of an inline reduction, where its iterations then share loads, as a filter's
// taps do.
//
//   for i in 0..n { a += s[x + i]; b += s[x + i + 1] }
//
// becomes a loop to n / 8 that loads 9 elements where there were 16, and then a remainder.
#include "lowering/gpu/kernel.h"
#include "lowering/loops/groups.h"

static int distinct_loads(Ir *ir, Stmt *s) {
  int count = 0;
  ExprList nodes = stmt_nodes(ir, s, HAS_LOAD);
  vec_each (e, nodes) count += (*e)->op == OP_LOAD && (*e)->symbol->memory != MEMORY_REGISTER;
  return count;
}

static Stmt *visit(void *data, Stmt *s) {
  Ir *ir = data;
  if (s->kind == STMT_COLD) return s;
  if (!is_long_inline_reduction(s)) return stmt_map_children(ir, s, visit, ir);
  Groups groups = groups_of(ir, s, REDUCTION_UNROLL);
  Stmt *group = unrolled_group(ir, groups);
  bool saves_a_quarter =
      4 * distinct_loads(ir, group) <= 3 * groups.size * distinct_loads(ir, stmt_body(s));
  if (!saves_a_quarter) return s;
  // Neither the groups nor the remainder gain by being unrolled again.
  Stmt *rolled = stmt_copy(ir, s);
  rolled->loop.stays_rolled = true;
  groups.loop = rolled;
  return loop_in_groups(ir, groups, group);
}

Stmt *unroll_reductions(Kernel *k, Stmt *body) { return visit(k->ir, body); }
