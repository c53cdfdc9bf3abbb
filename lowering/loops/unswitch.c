// Moves a costly `select` or `mux` out of vector and unrolled loops, if it does not depend on them.
//
//   vector i { f[i] = select(c, exp(g[i]), log(g[i])) }
//
// becomes
//
//   if c { vector i { f[i] = exp(g[i]) } } else { vector i { f[i] = log(g[i]) } }
#include "lowering/loops/unswitch.h"

#include "ir/analysis/statements.h"
#include "ir/simplify/simplify.h"

enum { MAX_BRANCHES = 8, MAX_TRIALS = 4, MIN_SAVING = 10, MATH_WORK = 20, DIVISION_WORK = 4 };

typedef struct Unswitcher {
  Ir *ir;
  int branches;
} Unswitcher;

// A loop's expressions, and which of them differ between its iterations.
typedef struct Contents {
  ExprList nodes;
  Map varying;
  int work;
} Contents;

static int work_of(Expr e) {
  if (!e->count || type_is_index(e->type)) return 0;
  if (op_is_math_function(e->op)) return MATH_WORK;
  return e->op == OP_DIV || e->op == OP_MOD || e->op == OP_SQRT ? DIVISION_WORK : 1;
}

static Contents contents_of(Ir *ir, Stmt *loop) {
  StmtList all = {0};
  Map changed = {0};
  bool has_guards = false;
  stmt_collect(ir, loop, &all);
  vec_each (s, all) {
    if ((*s)->symbol) ir_put(ir, &changed, (*s)->symbol, *s);
    if ((*s)->buffer) ir_put(ir, &changed, (*s)->buffer, *s);
    has_guards |= stmt_has(*s, BRANCHES | IS_CALL) || (*s)->kind == STMT_WHILE ||
                  ((*s)->kind == STMT_FOR && !loop_is_flat((*s)->loop.kind));
  }
  Contents c = {stmt_nodes(ir, loop, 0)};
  vec_each (node, c.nodes) {
    Expr e = *node;
    // A load is never moved out of its guard.
    bool varies = (e->op == OP_LOAD && has_guards) ||
                  ((e->op == OP_VAR || e->op == OP_LOAD) && map_get(&changed, e->symbol));
    for (int i = 0; i < e->count; i++) varies = varies || map_get(&c.varying, e->args[i]);
    if (!varies) continue;
    ir_put(ir, &c.varying, e, e);
    c.work += work_of(e);
  }
  return c;
}

// A condition's known value, or for a mux, whether its index is 0.
typedef struct Decision {
  Expr choice;
  bool holds;
} Decision;

static Expr condition_of(Ir *ir, Expr choice) {
  return choice->op == OP_MUX ? make_by(ir, OP_EQ, choice->args[0], 0) : choice->args[0];
}

static Expr decide_mux(Rewrite *rewrite, Expr e, const Expr *args) {
  const Decision *d = rewrite->data;
  Ir *ir = rewrite->ir;
  if (e->op != OP_MUX || d->choice->op != OP_MUX || e->args[0] != d->choice->args[0]) return NULL;
  if (d->holds || e->count == 2) return args[1];
  // An index that is out of range still is, and so still gives the last arm.
  Expr *rest = arena_copy(&ir->arena, args + 1, sizeof(Expr) * (size_t)(e->count - 1));
  rest[0] = make_by(ir, OP_SUB, args[0], 1);
  return make_op(ir, OP_MUX, rest, e->count - 1, e->strict);
}

static Stmt *decided(Ir *ir, Stmt *loop, Decision d) {
  Rewrite rewrite = {ir, decide_mux, &d};
  Expr condition = condition_of(ir, d.choice);
  ir_put(ir, &rewrite.done, condition, expr_bool(ir, d.holds));
  ir_put(ir, &rewrite.done, make1(ir, OP_NOT, condition), expr_bool(ir, !d.holds));
  return rewrite_stmt(&rewrite, loop);
}

static Stmt *branch(Unswitcher *u, Stmt *loop) {
  Ir *ir = u->ir;
  Contents c = contents_of(ir, loop);
  Map tried = {0};
  // The outermost choices come last, and have the most to save.
  for (int i = c.nodes.count - 1, trials = 0; i >= 0 && trials < MAX_TRIALS; i--) {
    Expr e = c.nodes.items[i];
    if (c.work < 2 * MIN_SAVING || u->branches == MAX_BRANCHES) break;
    if ((e->op != OP_SELECT && e->op != OP_MUX) || !map_get(&c.varying, e) ||
        e->args[0]->type.lanes > 1 || map_get(&c.varying, e->args[0]) ||
        map_get(&tried, e->args[0]))
      continue;
    ir_put(ir, &tried, e->args[0], e);
    trials++;
    Stmt *then = decided(ir, loop, (Decision){e, true});
    Stmt *otherwise = decided(ir, loop, (Decision){e, false});
    int saving = 2 * c.work - contents_of(ir, then).work - contents_of(ir, otherwise).work;
    if (saving < 2 * MIN_SAVING || 2 * saving < c.work) continue;
    u->branches++;
    then = branch(u, then);
    return stmt_if(ir, condition_of(ir, e), then, branch(u, otherwise));
  }
  return loop;
}

Stmt *unswitch(Ir *ir, Stmt *loop) {
  return stmt_contains(loop, is_block_loop) ? loop : branch(&(Unswitcher){ir}, loop);
}
