// Ring buffers: a producer runs some iterations ahead of its reader, so that its loads are in
// flight while the reader works.
//
//   for k { produce(k); use(k) }   becomes   produce(0); for k { produce(k + 1); use(k) }
//
// Threads that share the ring pass one barrier in each iteration: after it, this iteration's copy
// is complete and nobody still reads the one that is about to be refilled.
#include "lowering/nest/loop_level.h"

static Stmt *produce_iteration(const LoopLevel *here, Expr guard, Expr iteration, Expr end) {
  Ir *ir = here->program->ir;
  Stmt *s = stmt_if(ir, guard, here->ring_producers, NULL);
  // Loop partitioning needs each `likely` to hold throughout, which an iteration past the end would
  // spoil.
  bool has_hints = stmt_nodes(ir, s, HAS_LIKELY).count;
  Map replaced = {0};
  ir_put(ir, &replaced, expr_var(ir, here->var),
         has_hints ? make2(ir, OP_MIN, iteration, make_by(ir, OP_SUB, end, 1)) : iteration);
  s = stmt_if(ir, make2(ir, OP_LT, iteration, end), substitute_stmt(ir, s, &replaced), NULL);
  return here->cooperative ? stmt_pair(ir, s, stmt_new(ir, STMT_ASYNC_COMMIT)) : s;
}

static Stmt *wait_and_barrier(Ir *ir, int in_flight) {
  Stmt *wait = stmt_new(ir, STMT_ASYNC_WAIT);
  wait->groups_in_flight = in_flight;
  return stmt_pair(ir, wait, stmt_new(ir, STMT_BARRIER));
}

Stmt *loop_with_ring(LoopLevel *here, Stmt *loop, Expr guard) {
  Ir *ir = here->program->ir;
  int lead = here->copies - 1;
  Expr end = stmt_expr(loop, FOR_END);
  Symbol *early = symbol_new(ir, ir_format(ir, "%s.early", here->var->name), TYPE_INDEX, ROLE_LOOP);
  early->range = (Range){0, lead - 1};
  early->level = here->depth;
  Stmt *start = stmt_for(ir, early, make_index(ir, 0), make_index(ir, lead), LOOP_UNROLLED,
                         produce_iteration(here, guard, expr_var(ir, early), end));
  Stmt *next =
      produce_iteration(here, guard, make_by(ir, OP_ADD, expr_var(ir, here->var), lead), end);
  if (here->cooperative) next = stmt_pair(ir, wait_and_barrier(ir, lead - 1), next);
  loop->children.items[0] = stmt_pair(ir, next, stmt_body(loop));
  Stmt *all = stmt_pair(ir, start, loop);
  return here->cooperative ? stmt_pair(ir, all, wait_and_barrier(ir, 0)) : all;
}
