// The `partition` pass inside kernels. A grid cannot be split as a loop can, so a kernel branches
// between versions of its body:
//
//   gpu_block b { S }
//
// becomes
//
//   gpu_block b { versions (every `likely` holds for b) { S in its steady state } else { S } }
#include "lowering/loops/steady_state.h"

static bool is_flat_loop(const Stmt *s) {
  return s->kind == STMT_FOR && loop_is_flat(s->loop.kind);
}
static bool allocates_function(const Stmt *s) {
  return s->kind == STMT_ALLOCATE && s->symbol->func;
}

// Whether the `registers` pass may take this buffer. That needs constant indices, so the loops
// around its accesses must stay unrolled.
static bool may_move_to_registers(const Stmt *s) {
  if (!allocates_function(s) || s->symbol->memory != MEMORY_SHARED) return false;
  Memory asked = s->symbol->func->placement.memory;
  return asked != MEMORY_SHARED && (asked != MEMORY_AUTO || s->symbol->func->stages.count > 1);
}

typedef struct Reroller {
  Ir *ir;
  SymbolList registers; // The buffers in scope that may move there.
} Reroller;

static Stmt *reroll_kernel(void *data, Stmt *s) {
  Reroller inner = *(Reroller *)data;
  Ir *ir = inner.ir;
  if (may_move_to_registers(s)) ir_push(ir, &inner.registers, s->symbol);
  s = stmt_map_children(ir, s, reroll_kernel, &inner);
  if (!is_flat_loop(s) || stmt_contains(s, may_move_to_registers)) return s;
  Usage usage = inner.registers.count ? free_symbols(ir, s) : (Usage){0};
  vec_each (buffer, inner.registers)
    if (usage_of(&usage, *buffer)) return s;
  s = stmt_copy(ir, s);
  s->loop.kind = LOOP_SERIAL;
  return s;
}

// Unrolled loops over points stay unrolled, as they may index registers.
static Stmt *reroll_reductions(void *data, Stmt *s) {
  s = stmt_map_children(data, s, reroll_reductions, data);
  if (s->kind != STMT_FOR || s->loop.kind != LOOP_UNROLLED || s->loop.is_independent) return s;
  s = stmt_copy(data, s);
  s->loop.kind = LOOP_SERIAL;
  return s;
}

static bool is_producer_or_collective(const Stmt *s) {
  return s->kind == STMT_PRODUCE || stmt_has(s, COLLECTIVE);
}

// `e` with its index arithmetic in i64, which a kernel does not narrow to 32 bits.
static Expr in_64_bits(Ir *ir, Expr e, Map *done) {
  Expr result = map_get(done, e), args[3];
  if (result) return result;
  bool is_plain = e->op == OP_ADD || e->op == OP_SUB || e->op == OP_NEG || e->op == OP_MUL ||
                  e->op == OP_DIV || e->op == OP_MOD || e->op == OP_MIN || e->op == OP_MAX ||
                  e->op == OP_CLAMP || e->op == OP_SELECT;
  bool looks_inside =
      type_is_index(e->type)
          ? is_plain
          : type_is_bool(e->type) && (op_info(e->op)->rule == RULE_COMPARE || e->op == OP_AND ||
                                      e->op == OP_OR || e->op == OP_NOT);
  for (int i = 0; looks_inside && i < e->count; i++) args[i] = in_64_bits(ir, e->args[i], done);
  result = looks_inside             ? make_op(ir, e->op, args, e->count, false)
           : type_is_index(e->type) ? make_cast(ir, TYPE_I64, e)
                                    : e;
  ir_put(ir, done, e, result);
  return result;
}

static bool is_conditional(const Stmt *s) { return s->kind == STMT_IF || stmt_may_end_early(s); }

// The entry checks that an index fits 32 bits only where its guard holds, but a version's test uses
// it everywhere. So the test is in 64 bits, unless `fast` shows that there were no guards.
static Expr version_test(const SteadyState *s, Stmt *fast) {
  Ir *ir = s->ir;
  bool has_guards = s->decides_selects || stmt_contains(fast, is_conditional);
  ExprList nodes = has_guards ? (ExprList){0} : stmt_nodes(ir, fast, HAS_LOAD);
  vec_each (e, nodes) has_guards |= (*e)->op == OP_LOAD && !expr_is_true((*e)->args[1]);
  return has_guards && s->has_boundary ? in_64_bits(ir, all_assumptions(s), &(Map){0})
                                       : all_assumptions(s);
}

// A solution's ends may be far beyond 32 bits until they are clamped.
static Solution for_kernel(Ir *ir, Solution steady) {
  Map done = {0};
  Expr *ends[] = {&steady.lo, &steady.hi};
  for (int i = 0; i < COUNT_OF(ends); i++) {
    if (!*ends[i]) continue;
    Expr clamped = make3(ir, OP_CLAMP, in_64_bits(ir, *ends[i], &done), expr_int(ir, TYPE_I64, -1),
                         expr_int(ir, TYPE_I64, INT32_MAX - i));
    *ends[i] = make_cast(ir, TYPE_INDEX, clamped);
  }
  steady.condition = in_64_bits(ir, steady.condition, &done);
  return steady;
}

typedef struct SerialLoops {
  Ir *ir;
  // Enclosing loops of run-time extent that a block's threads go through together.
  SymbolList around;
} SerialLoops;

// Removes tails' guards from a kernel's serial loops, as they keep loads from being merged, and
// from being in flight together. A loop that each thread runs alone is partitioned. In one that a
// block's threads run together, each nest of thread loops instead branches between a fast and a
// general body.
static Stmt *partition_serial_loops(void *data, Stmt *loop) {
  SerialLoops inner = *(SerialLoops *)data;
  Ir *ir = inner.ir;
  if (is_flat_loop(loop)) return loop;
  if (is_thread_loop(loop) && inner.around.count &&
      !stmt_contains(loop, is_producer_or_collective)) {
    SteadyState s = {ir, .moving = inner.around, .only_moving_guards = true, .on_gpu = true};
    Stmt *fast = steady_body(&s, loop);
    if (s.assumptions.count)
      return stmt_if(ir, version_test(&s, fast), fast, reroll_reductions(ir, loop));
  }
  if (is_thread_loop(loop)) inner.around = (SymbolList){0};
  if (loop->kind != STMT_FOR || loop->loop.kind != LOOP_SERIAL)
    return stmt_map_children(ir, loop, partition_serial_loops, &inner);
  if (!has_moving_guard(ir, loop) || stmt_contains(stmt_body(loop), is_producer_or_collective)) {
    if (!expr_is_const(stmt_expr(loop, FOR_END))) ir_push(ir, &inner.around, loop->symbol);
    return stmt_map_children(ir, loop, partition_serial_loops, &inner);
  }
  SteadyState s = {ir, .on_gpu = true};
  ir_push(ir, &s.moving, loop->symbol);
  Stmt *fast = steady_body(&s, stmt_body(loop));
  Solution steady = steady_iterations(&s, loop);
  if (!s.assumptions.count || expr_is_false(steady.condition)) return loop;
  return partition_loop(ir, loop, for_kernel(ir, steady), fast,
                        reroll_reductions(ir, stmt_body(loop)));
}

static Expr plain_expr(void *data, Expr e) { return without_likely(data, e); }

static Stmt *with_likely_guards_only(void *data, Stmt *s) {
  if (s->kind != STMT_IF) s = stmt_map_exprs(data, s, plain_expr, data);
  return stmt_map_children(data, s, with_likely_guards_only, data);
}

// Guards keep a thread's points from sharing loads. Few threads are cut by one, while many may be
// beyond an edge, so those go without. Adds what they assume to `*condition`.
static Stmt *without_guards(Ir *ir, Stmt *body, Expr *condition) {
  SteadyState s = {ir, .takes_all_clamps = true, .on_gpu = true, .below_level = INT32_MAX};
  Stmt *unguarded = steady_body(&s, with_likely_guards_only(ir, body));
  *condition = make2(ir, OP_AND, *condition, all_assumptions(&s));
  return s.assumptions.count ? unguarded : body;
}

static bool is_rolled_loop(const Stmt *s) { return s->kind == STMT_FOR && !is_flat_loop(s); }

// Gives the body of `loop` up to three versions: for the interior, with no guards or clamps; for
// whole tiles at the image's edges, which are many, with clamps but no guards; and a cold,
// re-rolled one for the rest, such as an image smaller than a tile.
static Stmt *make_versions(Ir *ir, Stmt *loop, int level) {
  Stmt *body = stmt_unwrapped(stmt_body(loop));
  // A thread beyond the last has nothing to do in any version.
  bool is_guard = body->kind == STMT_IF && stmt_is_empty(body->children.items[1]) &&
                  stmt_expr(body, 0)->level >= level;
  if (is_guard) return stmt_with_body(ir, loop, make_versions(ir, body, level));
  SteadyState tiles = {ir, .takes_all_clamps = true, .on_gpu = true, .below_level = level};
  SteadyState s = {ir, .takes_all_clamps = true, .on_gpu = true};
  SerialLoops loops = {ir};
  Stmt *whole = steady_body(&tiles, body), *fast = steady_body(&s, whole);
  // A guard alone costs a thread too little to be worth a second body.
  if (!s.has_boundary && !stmt_contains(body, is_flat_loop) &&
      !stmt_contains(body, allocates_function))
    return stmt_with_body(ir, loop, partition_serial_loops(&loops, body));
  Expr is_whole = all_assumptions(&tiles);
  if (s.has_boundary && !stmt_contains(body, is_rolled_loop))
    whole = without_guards(ir, whole, &is_whole);
  Stmt *all =
      stmt_branch(ir, STMT_VERSIONS, version_test(&s, fast), partition_serial_loops(&loops, fast),
                  partition_serial_loops(&loops, whole));
  if (!expr_is_true(is_whole)) {
    Stmt *tiny = reroll_kernel(&(Reroller){ir}, reroll_reductions(ir, body));
    all = stmt_branch(ir, STMT_VERSIONS, is_whole, all, stmt_around(ir, STMT_COLD, tiny));
  }
  return stmt_with_body(ir, loop, all);
}

static bool is_gpu_loop(const Stmt *s) { return s->kind == STMT_FOR && loop_is_gpu(s->loop.kind); }

// Whether anything is computed or kept outside the innermost thread loops.
static bool has_shared_work(const Stmt *s) {
  if (s->kind == STMT_PRODUCE || s->kind == STMT_ALLOCATE) return true;
  if (is_gpu_loop(s) && !stmt_contains(stmt_body(s), is_gpu_loop)) return false;
  vec_each (child, s->children)
    if (has_shared_work(*child)) return true;
  return false;
}

// In a cooperative kernel, each thread chooses a version for each phase of loads or stores. Those
// hold no barriers.
static Stmt *version_phases(void *data, Stmt *s) {
  Ir *ir = data;
  if (s->kind == STMT_COLD) return s;
  if (s->kind != STMT_PRODUCE) return stmt_map_children(ir, s, version_phases, ir);
  SteadyState steady = {ir, .takes_all_clamps = true, .on_gpu = true};
  Stmt *fast = steady_body(&steady, stmt_body(s));
  return stmt_with_body(
      ir, s, stmt_branch(ir, STMT_VERSIONS, version_test(&steady, fast), fast, stmt_body(s)));
}

// The version is chosen inside the innermost thread loop if threads never wait for each other, and
// otherwise inside the innermost block loop, so that a whole block takes the same branch.
Stmt *add_kernel_versions(Ir *ir, Stmt *s, int level) {
  if (is_gpu_loop(s) && s->loop.is_cooperative) return version_phases(ir, s);
  if (is_gpu_loop(s)) {
    Stmt *body = stmt_body(s);
    bool (*is_further)(const Stmt *) = has_shared_work(body) ? is_block_loop : is_gpu_loop;
    if (!stmt_contains(body, is_further)) return make_versions(ir, s, level);
  }
  s = stmt_copy(ir, s);
  vec_each (child, s->children) *child = add_kernel_versions(ir, *child, level);
  return s;
}
