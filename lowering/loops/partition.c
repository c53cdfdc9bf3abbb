// Gives each stage a fast body, in which every `likely` holds, and a general one.
//
//   for x { f[x] = g[clamp(likely(x - 1), 0, n)] }
//
// becomes a general loop up to 1, a loop without the clamp up to n + 1, and the general loop again.
// In a kernel, the choice is a branch that a whole block takes together.
#include "ir/analysis/linear.h"
#include "ir/analysis/monotone.h"
#include "ir/analysis/statements.h"
#include "ir/simplify/simplify.h"
#include "lowering/passes.h"

// left <= right.
typedef struct Demand {
  Expr left, right;
  int64_t excess; // The constant part of left - right.
} Demand;

// The making of one fast body.
typedef struct Steady {
  Ir *ir;
  Rewrite rewrite;
  Scope inner;       // The loops inside.
  SymbolList moving; // Only clamps that move with these are worth a branch,
  bool takes_all;    // unless this is set.
  bool only_moving;  // The same goes for guards.
  bool on_gpu, in_guard, has_boundary;
  int below_level;   // If not 0, only guards are assumed, and only by what is bound below it.
  SymbolList ragged; // Inner loops of varying length, whose last turn is rarely whole.
  SymbolList opaque; // Nothing that depends on these is assumed.
  Vec(Demand) demands;
  Map positions; // In `demands`, by the rest of left - right.
} Steady;

static bool uses_any(Ir *ir, Expr a, Expr b, const SymbolList *symbols) {
  vec_each (s, *symbols)
    if (expr_uses(ir, a, *s) || expr_uses(ir, b, *s)) return true;
  return false;
}

// Bounding such an index at every turn would cost more than the clamp that it saves.
static bool moves_through_floats(const Steady *s, Expr e) {
  Map seen = {0};
  ExprList nodes = {0};
  expr_collect(s->ir, e, HAS_FLOAT, &seen, &nodes);
  vec_each (node, nodes)
    if (type_is_float((*node)->type) && uses_any(s->ir, *node, *node, &s->moving)) return true;
  return false;
}

// What it takes, outside the inner loops, for a <= b to hold throughout. False if that is hopeless.
static bool sufficient(Steady *s, Expr a, Expr b, bool is_boundary, Demand *demand) {
  Ir *ir = s->ir;
  if ((a->has | b->has) & HAS_LOAD || !type_is_index(a->type) || uses_any(ir, a, b, &s->opaque) ||
      (!is_boundary && uses_any(ir, a, b, &s->ragged)))
    return false;
  if (s->only_moving && !uses_any(ir, a, b, &s->moving)) return false;
  if (!s->on_gpu && (moves_through_floats(s, a) || moves_through_floats(s, b))) return false;
  a = without_likely(ir, a);
  b = without_likely(ir, b);
  Interval left = interval_of(&s->inner, a), right = interval_of(&s->inner, b);
  *demand = (Demand){left.hi, right.lo};
  if (left.lo != left.hi && right.lo != right.hi)
    *demand = (Demand){greatest_value(&s->inner, make2(ir, OP_SUB, a, b)), make_index(ir, 0)};
  if (demand->left && demand->right && s->below_level &&
      (is_boundary || demand->left->level >= s->below_level ||
       demand->right->level >= s->below_level))
    return false;
  return demand->left && demand->right &&
         !expr_is_false(make2(ir, OP_LE, demand->left, demand->right));
}

static void add_demand(Steady *s, Demand demand) {
  Ir *ir = s->ir;
  if (expr_is_true(make2(ir, OP_LE, demand.left, demand.right))) return;
  Expr key = split_constant(ir, make2(ir, OP_SUB, demand.left, demand.right), &demand.excess);
  const int *position = map_get(&s->positions, key);
  if (!position) {
    ir_put(ir, &s->positions, key, arena_copy(&ir->arena, &s->demands.count, sizeof(int)));
    ir_push(ir, &s->demands, demand);
  } else if (demand.excess > s->demands.items[*position].excess) {
    s->demands.items[*position] = demand;
  }
}

static bool assume(Steady *s, Expr a, Expr b, bool is_boundary) {
  Demand demand;
  if (!sufficient(s, a, b, is_boundary, &demand)) return false;
  s->has_boundary |= is_boundary;
  add_demand(s, demand);
  return true;
}

static Expr assume_node(Rewrite *rewrite, Expr e, const Expr *args) {
  Steady *s = rewrite->data;
  Ir *ir = rewrite->ir;
  if (e->op == OP_LIKELY && (args[0]->op == OP_LT || args[0]->op == OP_LE)) {
    Expr left = make_by(ir, OP_ADD, args[0]->args[0], args[0]->op == OP_LT);
    return assume(s, left, args[0]->args[1], !s->in_guard) ? expr_bool(ir, true) : NULL;
  }
  if (e->op != OP_MIN && e->op != OP_MAX && e->op != OP_CLAMP) return NULL;
  int side = e->op != OP_CLAMP && e->args[0]->op != OP_LIKELY;
  if (e->args[side]->op != OP_LIKELY) return NULL;
  Expr usual = args[side]->op == OP_LIKELY ? args[side]->args[0] : args[side], other = args[!side];
  // What is the same for the whole image is an edge of it, and no more likely one way than another.
  if (!usual->level && !other->level && !expr_is_const(usual)) return NULL;
  if (!s->takes_all && !uses_any(ir, usual, other, &s->moving)) return NULL;
  if (e->op != OP_CLAMP)
    return (e->op == OP_MIN ? assume(s, usual, other, false) : assume(s, other, usual, false))
               ? usual
               : NULL;
  Demand low, high;
  if (!sufficient(s, args[1], usual, true, &low) || !sufficient(s, usual, args[2], true, &high))
    return NULL;
  s->has_boundary = true;
  add_demand(s, low);
  add_demand(s, high);
  return usual;
}

static Expr assume_expr(void *data, Expr e) { return rewrite_expr(&((Steady *)data)->rewrite, e); }

static bool is_ragged_anchor(const Stmt *s) {
  return s->kind == STMT_FOR && s->loop.is_partition_point &&
         stmt_expr(s, FOR_END)->range.hi > 4096;
}

static Stmt *assume_stmt(void *data, Stmt *stmt) {
  Steady *s = data;
  Ir *ir = s->ir;
  s->in_guard = stmt->kind == STMT_IF;
  stmt = stmt_map_exprs(ir, stmt, assume_expr, s);
  if (stmt_decided(stmt)) return assume_stmt(s, stmt_decided(stmt));
  if (stmt->kind == STMT_LET) ir_push(ir, &s->opaque, stmt->symbol);
  if (stmt->kind == STMT_FOR) {
    Expr end = without_likely(ir, stmt_expr(stmt, FOR_END));
    Expr last = end->has & HAS_LOAD || uses_any(ir, end, end, &s->opaque)
                    ? NULL
                    : greatest_value(&s->inner, make_by(ir, OP_SUB, end, 1));
    // A loop along a whole row has its own fast body.
    if (!last || (!s->on_gpu && is_ragged_anchor(stmt))) ir_push(ir, &s->opaque, stmt->symbol);
    if (!expr_is_const(end)) ir_push(ir, &s->ragged, stmt->symbol);
    if (stmt->loop.kind == LOOP_VECTOR) ir_push(ir, &s->moving, stmt->symbol);
    scope_bind(&s->inner, stmt->symbol, (Interval){make_index(ir, 0), last});
  }
  return stmt_map_children(ir, stmt, assume_stmt, s);
}

static Stmt *steady_body(Steady *s, Stmt *body) {
  s->rewrite = (Rewrite){s->ir, assume_node, s, HAS_LIKELY};
  s->inner = (Scope){s->ir};
  return assume_stmt(s, body);
}

static Expr all_demands(const Steady *s) {
  Ir *ir = s->ir;
  Expr all = expr_bool(ir, true);
  vec_each (d, s->demands) all = make2(ir, OP_AND, all, make2(ir, OP_LE, d->left, d->right));
  return all;
}

static Stmt *visit(void *data, Stmt *s);

// Rolls loops up again, as the general body should be quick to compile rather than to run.
static Stmt *roll_up(void *data, Stmt *s) {
  Ir *ir = data;
  if (is_ragged_anchor(s)) return visit(ir, s);
  s = stmt_map_children(ir, s, roll_up, ir);
  if (s->kind != STMT_FOR || s->loop.kind != LOOP_UNROLLED) return s;
  s = stmt_copy(ir, s);
  s->loop.kind = LOOP_SERIAL;
  return s;
}

static Stmt *general_body(Ir *ir, Stmt *body) {
  Stmt *rolled = roll_up(ir, body);
  return stmt_contains(body, is_ragged_anchor) ? rolled : stmt_around(ir, STMT_COLD, rolled);
}

static Stmt *loop_over(Ir *ir, const Stmt *loop, Expr begin, Expr end, Stmt *body) {
  Stmt *s = stmt_with_body(ir, loop, body);
  s->exprs.items[FOR_BEGIN] = begin;
  s->exprs.items[FOR_END] = end;
  return s;
}

static Expr bind(Ir *ir, Stmt *block, const Symbol *var, const char *what, Expr value) {
  if (!value->count) return value;
  Symbol *s = symbol_new(ir, ir_format(ir, "%s.%s", var->name, what), TYPE_INDEX, ROLE_VALUE);
  s->level = var->level - 1;
  stmt_append(ir, block, stmt_let(ir, s, value));
  return expr_var(ir, s);
}

// The turns before and after the steady ones share one copy of the general body.
static Stmt *partition(Ir *ir, Stmt *loop, Solution steady, Stmt *fast, Stmt *general) {
  Symbol *var = loop->symbol;
  Expr begin = stmt_expr(loop, FOR_BEGIN), end = stmt_expr(loop, FOR_END);
  if (!steady.lo && !steady.hi)
    return stmt_if(ir, steady.condition, stmt_with_body(ir, loop, fast),
                   stmt_with_body(ir, loop, general));
  Stmt *all = stmt_new(ir, STMT_BLOCK);
  Expr from = bind(ir, all, var, "steady",
                   steady.lo ? make3(ir, OP_CLAMP, steady.lo, begin, make2(ir, OP_MAX, end, begin))
                             : begin);
  Expr to = steady.hi ? make2(ir, OP_MIN, make_by(ir, OP_ADD, steady.hi, 1), end) : end;
  to = bind(ir, all, var, "steady_end",
            make3(ir, OP_SELECT, steady.condition, make2(ir, OP_MAX, to, from), from));
  fast = loop_over(ir, loop, from, to, fast);
  if (!steady.lo) {
    stmt_append(ir, all, stmt_pair(ir, fast, loop_over(ir, loop, to, end, general)));
    return all;
  }
  Symbol *side = symbol_new(ir, ir_format(ir, "%s.side", var->name), TYPE_INDEX, ROLE_LOOP);
  side->range = (Range){0, 1};
  side->level = var->level - 1;
  Expr is_before = make_by(ir, OP_EQ, expr_var(ir, side), 0);
  general = loop_over(ir, loop, make3(ir, OP_SELECT, is_before, begin, to),
                      make3(ir, OP_SELECT, is_before, from, end), general);
  Stmt *both = stmt_pair(ir, general, stmt_if(ir, is_before, fast, NULL));
  stmt_append(ir, all, stmt_for(ir, side, make_index(ir, 0), make_index(ir, 2), LOOP_SERIAL, both));
  return all;
}

// Whether a function's registers are allocated here, short of another loop that can have versions.
static bool holds_registers(const Stmt *s) {
  if (s->kind == STMT_ALLOCATE && s->symbol->memory == MEMORY_REGISTER && s->symbol->func &&
      s->symbol->func->dimensions)
    return true;
  if (s->kind == STMT_FOR && !loop_is_flat(s->loop.kind)) return false;
  vec_each (child, s->children)
    if (holds_registers(*child)) return true;
  return false;
}

// Whether a loop has just flat ones inside, and the guard of some tail moves with it. That can be
// left when a stage's anchor lies further out, as when its vector is along another dimension.
static bool has_moving_guard(Ir *ir, Stmt *loop) {
  StmtList inside = {0};
  stmt_collect(ir, stmt_body(loop), &inside);
  bool found = false;
  vec_each (s, inside) {
    if ((*s)->kind == STMT_FOR && !loop_is_flat((*s)->loop.kind)) return false;
    Expr guard = (*s)->kind == STMT_IF ? stmt_expr(*s, 0) : NULL;
    found |= guard && guard->has & HAS_LIKELY && expr_uses(ir, guard, loop->symbol);
  }
  return found;
}

static bool is_flat_loop(const Stmt *s) {
  return s->kind == STMT_FOR && loop_is_flat(s->loop.kind);
}
static bool is_block_storage(const Stmt *s) { return s->kind == STMT_ALLOCATE && s->symbol->func; }

// Storage that may end up in registers needs its constant indices.
static bool may_be_spread(const Stmt *s) {
  if (!is_block_storage(s) || s->symbol->memory != MEMORY_SHARED) return false;
  Memory asked = s->symbol->func->placement.memory;
  return asked != MEMORY_SHARED && (asked != MEMORY_AUTO || s->symbol->func->stages.count > 1);
}

static Stmt *roll_up_kernel(void *data, Stmt *s) {
  s = stmt_map_children(data, s, roll_up_kernel, data);
  if (!is_flat_loop(s)) return s;
  s = stmt_copy(data, s);
  s->loop.kind = LOOP_SERIAL;
  return s;
}

// The turns of `loop` in which all demands hold. Its condition is false if they cannot be found.
static Solution steady_turns(const Steady *s, const Stmt *loop) {
  Ir *ir = s->ir;
  Solution steady = {.condition =
                         expr_bool(ir, loop->kind == STMT_FOR && loop->loop.kind == LOOP_SERIAL)};
  vec_each (d, s->demands) {
    if (expr_is_false(steady.condition)) break;
    Expr excess = make2(ir, OP_SUB, d->left, d->right);
    steady = solution_intersect(ir, steady, solve_not_positive(ir, excess, loop->symbol));
  }
  return steady;
}

// Unrolled points stay so, as they may be registers.
static Stmt *roll_up_steps(void *data, Stmt *s) {
  s = stmt_map_children(data, s, roll_up_steps, data);
  if (s->kind != STMT_FOR || s->loop.kind != LOOP_UNROLLED || s->loop.is_independent) return s;
  s = stmt_copy(data, s);
  s->loop.kind = LOOP_SERIAL;
  return s;
}

static bool is_more_than_steps(const Stmt *s) {
  return s->kind == STMT_PRODUCE || stmt_has(s, COLLECTIVE);
}

// Exact arithmetic as that of i64, which a kernel does not narrow.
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

// A solution's ends may be far beyond 32 bits until they are cut to the loop's.
static Solution for_kernel(Ir *ir, Solution steady) {
  Map done = {0};
  Expr *ends[] = {&steady.lo, &steady.hi};
  for (int i = 0; i < COUNT_OF(ends); i++) {
    if (!*ends[i]) continue;
    Expr cut = make3(ir, OP_CLAMP, in_64_bits(ir, *ends[i], &done), expr_int(ir, TYPE_I64, -1),
                     expr_int(ir, TYPE_I64, INT32_MAX - i));
    *ends[i] = make_cast(ir, TYPE_INDEX, cut);
  }
  steady.condition = in_64_bits(ir, steady.condition, &done);
  return steady;
}

typedef struct Steps {
  Ir *ir;
  SymbolList around; // Loops of varying length that all of a block's threads go through together.
} Steps;

// Takes the tails out of a kernel's serial loops, as guards keep loads from being wide, and from
// being in flight together. A thread's own loop is cut in two. In a block's, each piece of work
// chooses a body in each turn.
static Stmt *split_steps(void *data, Stmt *loop) {
  Steps inner = *(Steps *)data;
  Ir *ir = inner.ir;
  if (is_flat_loop(loop)) return loop;
  if (is_thread_loop(loop) && inner.around.count && !stmt_contains(loop, is_more_than_steps)) {
    Steady s = {ir, .moving = inner.around, .only_moving = true, .on_gpu = true};
    Stmt *fast = steady_body(&s, loop);
    if (s.demands.count) return stmt_if(ir, all_demands(&s), fast, roll_up_steps(ir, loop));
  }
  if (is_thread_loop(loop)) inner.around = (SymbolList){0};
  if (loop->kind != STMT_FOR || loop->loop.kind != LOOP_SERIAL)
    return stmt_map_children(ir, loop, split_steps, &inner);
  if (!has_moving_guard(ir, loop) || stmt_contains(stmt_body(loop), is_more_than_steps)) {
    if (!expr_is_const(stmt_expr(loop, FOR_END))) ir_push(ir, &inner.around, loop->symbol);
    return stmt_map_children(ir, loop, split_steps, &inner);
  }
  Steady s = {ir, .on_gpu = true};
  ir_push(ir, &s.moving, loop->symbol);
  Stmt *fast = steady_body(&s, stmt_body(loop));
  Solution steady = steady_turns(&s, loop);
  if (!s.demands.count || expr_is_false(steady.condition)) return loop;
  return partition(ir, loop, for_kernel(ir, steady), fast, stmt_body(loop));
}

// Blocks at an image's edges are many, so they keep whole tiles and lose only the clamps' removal.
// An image smaller than a tile gets a third body, which is rolled up.
static Stmt *split_kernel(Ir *ir, Stmt *loop, int level) {
  Stmt *body = stmt_unwrapped(stmt_body(loop));
  // A thread beyond the last has nothing to do in any version.
  bool is_guard = body->kind == STMT_IF && stmt_is_empty(body->children.items[1]) &&
                  stmt_expr(body, 0)->level >= level;
  if (is_guard) return stmt_with_body(ir, loop, split_kernel(ir, body, level));
  Steady tiles = {ir, .takes_all = true, .on_gpu = true, .below_level = level};
  Steady s = {ir, .takes_all = true, .on_gpu = true};
  Steps steps = {ir};
  Stmt *whole = steady_body(&tiles, body), *fast = steady_body(&s, whole);
  // A guard alone costs a thread too little to be worth a second body.
  if (!s.has_boundary && !stmt_contains(body, is_flat_loop) &&
      !stmt_contains(body, is_block_storage))
    return stmt_with_body(ir, loop, split_steps(&steps, body));
  Stmt *all = stmt_branch(ir, STMT_VERSIONS, all_demands(&s), split_steps(&steps, fast),
                          split_steps(&steps, whole));
  if (tiles.demands.count) {
    Stmt *tiny = stmt_contains(body, may_be_spread) ? body : roll_up_kernel(ir, body);
    all =
        stmt_branch(ir, STMT_VERSIONS, all_demands(&tiles), all, stmt_around(ir, STMT_COLD, tiny));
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

// Threads choose for themselves if they never wait for each other.
static Stmt *find_kernel_body(Ir *ir, Stmt *s, int level) {
  if (is_gpu_loop(s)) {
    Stmt *body = stmt_body(s);
    bool (*is_further)(const Stmt *) = has_shared_work(body) ? is_block_loop : is_gpu_loop;
    if (!stmt_contains(body, is_further)) return split_kernel(ir, s, level);
  }
  s = stmt_copy(ir, s);
  vec_each (child, s->children) *child = find_kernel_body(ir, *child, level);
  return s;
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
    return find_kernel_body(ir, stmt, stmt->symbol->level ? stmt->symbol->level : 1);
  if (stmt_contains(body, is_block_loop)) return stmt_map_children(ir, stmt, visit, ir);
  Steady s = {ir, .takes_all = holds_registers(body)};
  if (!is_partition_point && !s.takes_all && !has_moving_guard(ir, stmt))
    return stmt_map_children(ir, stmt, visit, ir);

  if (is_loop) ir_push(ir, &s.moving, stmt->symbol);
  Stmt *fast = visit(ir, steady_body(&s, body));
  if (!s.demands.count) return stmt_with_body(ir, stmt, fast);
  Stmt *general = general_body(ir, body);
  Solution steady = steady_turns(&s, stmt);
  if (expr_is_false(steady.condition))
    return stmt_with_body(ir, stmt, stmt_if(ir, all_demands(&s), fast, general));
  return partition(ir, stmt, steady, fast, general);
}

Stmt *partition_loops(Ir *ir, const Target *target, Stmt *body) {
  (void)target;
  return stmt_without_likely(ir, visit(ir, body));
}
