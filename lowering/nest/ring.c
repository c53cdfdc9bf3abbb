// Ring buffers: a producer runs some turns ahead of its reader, so that its loads are in flight
// while the reader works.
//
//   for k { produce(k); use(k) }   becomes   produce(0); for k { produce(k + 1); use(k) }
//
// Threads that share the ring meet at one barrier a turn: after it, this turn's copy is complete
// and nobody still reads the one that is about to be refilled.
#include "lowering/nest/loop_level.h"

static Stmt *produce_turn(const Site *site, Expr guard, Expr turn, Expr end) {
  Ir *ir = site->program->ir;
  Stmt *s = stmt_if(ir, guard, site->ahead, NULL);
  // Hints are judged over the whole loop, where a turn past the end would spoil them.
  bool has_hints = stmt_nodes(ir, s, HAS_LIKELY).count;
  Map replaced = {0};
  ir_put(ir, &replaced, expr_var(ir, site->var),
         has_hints ? make2(ir, OP_MIN, turn, make_by(ir, OP_SUB, end, 1)) : turn);
  s = stmt_if(ir, make2(ir, OP_LT, turn, end), substitute_stmt(ir, s, &replaced), NULL);
  return site->cooperative ? stmt_pair(ir, s, stmt_new(ir, STMT_ASYNC_COMMIT)) : s;
}

static Stmt *meet(Ir *ir, int in_flight) {
  Stmt *wait = stmt_new(ir, STMT_ASYNC_WAIT);
  wait->groups_in_flight = in_flight;
  return stmt_pair(ir, wait, stmt_new(ir, STMT_BARRIER));
}

Stmt *loop_with_ring(Site *site, Stmt *loop, Expr guard) {
  Ir *ir = site->program->ir;
  int lead = site->copies - 1;
  Expr end = stmt_expr(loop, FOR_END);
  Symbol *early = symbol_new(ir, ir_format(ir, "%s.early", site->var->name), TYPE_INDEX, ROLE_LOOP);
  early->range = (Range){0, lead - 1};
  early->level = site->level;
  Stmt *start = stmt_for(ir, early, make_index(ir, 0), make_index(ir, lead), LOOP_UNROLLED,
                         produce_turn(site, guard, expr_var(ir, early), end));
  Stmt *next = produce_turn(site, guard, make_by(ir, OP_ADD, expr_var(ir, site->var), lead), end);
  if (site->cooperative) next = stmt_pair(ir, meet(ir, lead - 1), next);
  loop->children.items[0] = stmt_pair(ir, next, stmt_body(loop));
  Stmt *all = stmt_pair(ir, start, loop);
  return site->cooperative ? stmt_pair(ir, all, meet(ir, 0)) : all;
}
