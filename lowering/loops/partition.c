// The `partition` pass: splits a loop into a steady state, in which every `likely` holds, and a
// prologue and an epilogue that keep the general body.
//
//   for x in 0..m { f[x] = g[clamp(likely(x - 1), 0, n)] }
//
// becomes
//
//   for x in 0..1     { f[x] = g[clamp(x - 1, 0, n)] }
//   for x in 1..n + 2 { f[x] = g[x - 1] }
//   for x in n + 2..m { f[x] = g[clamp(x - 1, 0, n)] }
//
// Where the bounds cannot be solved for, each iteration branches between the two bodies. Kernels
// are left to kernel_versions.c.
#include "lowering/loops/steady_state.h"
#include "lowering/passes.h"

static Stmt *visit(void *data, Stmt *s);

// Re-rolls unrolled loops, as the general body should be quick to compile rather than to run.
static Stmt *reroll(void *data, Stmt *s) {
  Ir *ir = data;
  if (is_long_partition_point(s)) return visit(ir, s);
  s = stmt_map_children(ir, s, reroll, ir);
  if (s->kind != STMT_FOR || s->loop.kind != LOOP_UNROLLED) return s;
  s = stmt_copy(ir, s);
  s->loop.kind = LOOP_SERIAL;
  return s;
}

static Stmt *general_body(Ir *ir, Stmt *body) {
  Stmt *rerolled = reroll(ir, body);
  return stmt_contains(body, is_long_partition_point) ? rerolled
                                                      : stmt_around(ir, STMT_COLD, rerolled);
}

// Whether a function is allocated in registers here, with only vectorized or unrolled loops around
// it. Its indices must become constants, so every clamp is worth removing.
static bool holds_registers(const Stmt *s) {
  if (s->kind == STMT_ALLOCATE && s->symbol->memory == MEMORY_REGISTER && s->symbol->func &&
      s->symbol->func->dimensions)
    return true;
  if (s->kind == STMT_FOR && !loop_is_flat(s->loop.kind)) return false;
  vec_each (child, s->children)
    if (holds_registers(*child)) return true;
  return false;
}

static Stmt *visit(void *data, Stmt *stmt) {
  Ir *ir = data;
  bool is_loop = stmt->kind == STMT_FOR && !loop_is_flat(stmt->loop.kind);
  bool is_partition_point = is_loop
                                ? stmt->loop.is_partition_point
                                : stmt->kind == STMT_PRODUCE && stmt->produce.is_partition_point;
  if (!is_loop && !is_partition_point) return stmt_map_children(ir, stmt, visit, ir);
  Stmt *body = stmt_body(stmt);
  if (is_block_loop(stmt))
    return add_kernel_versions(ir, stmt, stmt->symbol->level ? stmt->symbol->level : 1);
  if (stmt_contains(body, is_block_loop)) return stmt_map_children(ir, stmt, visit, ir);
  SteadyState s = {ir, .takes_all_clamps = holds_registers(body)};
  if (!is_partition_point && !s.takes_all_clamps && !has_moving_guard(ir, stmt))
    return stmt_map_children(ir, stmt, visit, ir);

  if (is_loop) ir_push(ir, &s.moving, stmt->symbol);
  Stmt *fast = visit(ir, steady_body(&s, body));
  if (!s.assumptions.count) return stmt_with_body(ir, stmt, fast);
  Stmt *general = general_body(ir, body);
  Solution steady = steady_iterations(&s, stmt);
  if (expr_is_false(steady.condition))
    return stmt_with_body(ir, stmt, stmt_if(ir, all_assumptions(&s), fast, general));
  return partition_loop(ir, stmt, steady, fast, general);
}

Stmt *partition_loops(Ir *ir, const Target *target, Stmt *body) {
  (void)target;
  return stmt_without_likely(ir, visit(ir, body));
}
