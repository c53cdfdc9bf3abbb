// Pulls gradients back through an expression, from its root to its reads.
//
// A gradient that passes into an arm of a choice carries the condition along, and is not multiplied
// by zero. So an arm that is not taken reads nothing, and its infinities and NaNs do no harm.
#include "compiler/transform/adjoint.h"

#include <math.h>

// A node that is reached under more conditions than this gets their disjunction.
enum { MOST_PATHS = 4 };

// The conditions on the way to a node. Equal ones are one pointer, and null is none.
typedef struct Path {
  const struct Path *outer;
  Expr condition;
  int depth;
  Map inner; // By condition.
} Path;

// What a node gains by one path.
typedef struct Share {
  const Path *path;
  Expr weight;
} Share;

typedef Vec(Share) Shares;

typedef struct Puller {
  Differentiator *g;
  Ir *ir;
  Points points;
  Path root;
  Map shares; // By node.
} Puller;

Points points_where(Ir *ir, Points points, Expr condition) {
  if (!condition || expr_is_true(condition)) return points;
  ExprList conditions = {0};
  vec_each (known, points.conditions) {
    if (*known == condition) return points;
    ir_push(ir, &conditions, *known);
  }
  ir_push(ir, &conditions, condition);
  return (Points){points.loops, conditions, .gradient = points.gradient};
}

static const Path *path_under(Puller *p, const Path *outer, Expr condition) {
  Path *inner = map_get(&outer->inner, condition);
  if (inner) return inner;
  inner = arena_copy(&p->ir->arena, &(Path){outer, condition, outer->depth + 1}, sizeof(Path));
  ir_put(p->ir, &((Path *)outer)->inner, condition, inner);
  return inner;
}

static void give(Puller *p, Expr node, const Path *path, Expr weight) {
  if (!is_varied(p->g, node)) return;
  Shares *shares = map_get(&p->shares, node);
  if (!shares) ir_put(p->ir, &p->shares, node, shares = ir_new(p->ir, Shares));
  vec_each (share, *shares) {
    if (share->path != path) continue;
    share->weight = plus(p->ir, share->weight, weight);
    return;
  }
  ir_push(p->ir, shares, {path, weight});
}

// ---- Joining paths

static const Path *common_path(const Path *a, const Path *b) {
  while (a != b) {
    if (a->depth >= b->depth)
      a = a->outer;
    else
      b = b->outer;
  }
  return a;
}

// Whether the node is evaluated wherever `path` holds.
static bool is_covered(Puller *p, Shares shares, const Path *path) {
  bool is_below = false;
  vec_each (share, shares) {
    if (share->path == path) return true;
    is_below |= common_path(share->path, path) == path;
  }
  vec_each (share, shares) {
    const Path *arm = share->path;
    while (is_below && arm->depth > path->depth + 1) arm = arm->outer;
    if (arm->outer != path) continue;
    // Only one pair of arms is tried, which keeps this linear.
    return is_covered(p, shares, arm) &&
           is_covered(p, shares, path_under(p, path, opposite(p->ir, arm->condition)));
  }
  return false;
}

static Shares joined(Puller *p, Shares shares) {
  Ir *ir = p->ir;
  const Path *common = shares.items[0].path;
  vec_each (share, shares) common = common_path(common, share->path);
  bool is_whole = is_covered(p, shares, common);
  if (shares.count == 1 || (!is_whole && shares.count <= MOST_PATHS)) return shares;
  Expr sum = NULL, any = NULL, no = expr_bool(ir, false);
  vec_each (share, shares) {
    Expr weight = share->weight, holds = NULL;
    for (const Path *at = share->path; at != common; at = at->outer) {
      weight = only_if(ir, at->condition, weight);
      holds = holds && holds->has & HAS_CALL
                  ? both(ir, at->condition, either(ir, at->condition, holds, no))
                  : both(ir, at->condition, holds);
    }
    sum = plus(ir, sum, weight);
    if (!is_whole) any = any ? expr_op2(ir, OP_OR, any, holds) : holds;
  }
  shares.items[0] = (Share){is_whole ? common : path_under(p, common, any), sum};
  shares.count = 1;
  return shares;
}

// ---- Rules

// A test that takes a loop to compute gets a function, which a forward pipeline can keep.
static Expr named_test(Puller *p, const Path *path, Expr test) {
  Differentiator *g = p->g;
  if (path->depth || p->points.conditions.count || g->repeat || !is_costly(g, test)) return test;
  Map used = {0};
  SymbolList variables = free_variables(p->ir, (ExprList){&test, 1}), ordered = {0};
  vec_each (variable, variables) ir_put(p->ir, &used, *variable, test);
  Facts facts = {.has_box = true, .is_dense = p->points.is_dense};
  vec_each (loop, p->points.loops) {
    if (loop->var->role != ROLE_COORDINATE || !map_get(&used, loop->var)) continue;
    facts.box[ordered.count] = ends_of(loop);
    ir_push(p->ir, &ordered, loop->var);
  }
  if (ordered.count != variables.count || !ordered.count) return test;
  const Func *owner = ordered.items[0]->func;
  Func *f = func_over(p->ir, g->pipeline, ir_format(p->ir, "%s.passes", owner->name), ordered,
                      owner->pos);
  add_stage(p->ir, f, &test, 1);
  *facts_of(g, f) = facts;
  return own_call(p->ir, f, 0);
}

// Of equal operands the first wins, unless only that one varies: a ReLU has no gradient at 0.
static Expr picks_first(Puller *p, Op op, Expr a, Expr b) {
  Ir *ir = p->ir;
  Op compare = is_varied(p->g, b) ? OP_LE : OP_LT;
  Expr wins = op == OP_MIN ? expr_op2(ir, compare, a, b) : expr_op2(ir, compare, b, a);
  return expr_is_const(b) ? wins : expr_op2(ir, OP_OR, wins, expr_op1(ir, OP_IS_NAN, b));
}

static void give_if(Puller *p, Expr node, Share share, Expr condition) {
  if (is_varied(p->g, node)) give(p, node, path_under(p, share.path, condition), share.weight);
}

static void through_extremum(Puller *p, Expr e, Share share) {
  Ir *ir = p->ir;
  Expr a = e->args[0], b = e->args[1];
  if (e->op == OP_CLAMP) {
    Expr high = e->args[2], is_above = expr_op2(ir, OP_LE, b, a);
    Expr is_inside = expr_op2(ir, OP_AND, is_above, expr_op2(ir, OP_LE, a, high));
    Expr is_high = expr_op2(ir, OP_LT, high, expr_op2(ir, OP_MAX, a, b));
    give_if(p, a, share, named_test(p, share.path, is_inside));
    give_if(p, b, share, both(ir, opposite(ir, is_above), opposite(ir, is_high)));
    give_if(p, high, share, is_high);
    return;
  }
  bool swaps = !is_varied(p->g, a);
  Expr first = swaps ? b : a, second = swaps ? a : b;
  Expr wins = named_test(p, share.path, picks_first(p, e->op, first, second));
  give_if(p, first, share, wins);
  give_if(p, second, share, opposite(ir, wins));
}

static void through_choice(Puller *p, Expr e, Share share) {
  Ir *ir = p->ir;
  Expr selector = e->args[0], is_other = NULL;
  for (int i = 1; i < e->count; i++) {
    if (e->op != OP_MUX) {
      give_if(p, e->args[i], share, i == 1 ? selector : opposite(ir, selector));
    } else if (i + 1 == e->count) {
      give_if(p, e->args[i], share, is_other);
    } else if (i - 1 <= type_highest(selector->type)) {
      Expr number = expr_int(ir, selector->type, i - 1), zero = expr_int(ir, selector->type, 0);
      give_if(p, e->args[i], share, expr_op2(ir, OP_EQ, selector, number));
      is_other = expr_op2(ir, OP_LT, number, selector);
      if (selector->range.lo < 0)
        is_other = expr_op2(ir, OP_OR, expr_op2(ir, OP_LT, selector, zero), is_other);
    }
  }
}

static Expr sign_of(Ir *ir, Expr e) {
  Expr zero = expr_int(ir, e->type, 0);
  return either(ir, expr_op2(ir, OP_LT, zero, e), expr_int(ir, e->type, 1),
                only_if(ir, expr_op2(ir, OP_LT, e, zero), expr_int(ir, e->type, -1)));
}

// The derivative of a smooth operation by operand `i`, times `w`.
static Expr chained(Ir *ir, Expr e, int i, Expr w) {
  Expr a = e->args[0], b = e->args[e->count > 1];
  Type type = adjoint_type(e->type);
  Expr one = expr_int(ir, type, 1), zero = expr_int(ir, type, 0);
  bool is_fast = op_is_fast_approximation(e->op);
#define REAL(value) expr_real(ir, type, value)
#define OP1(op, x) expr_op1(ir, OP_##op, x)
#define OP2(op, x, y) expr_op2(ir, OP_##op, x, y)
  switch (e->op) {
  case OP_CAST: return cast_to(ir, adjoint_type(a->type), w);
  case OP_SATURATING_CAST: {
    // Rounding moves a value by far less than saturating does.
    Expr kept =
        OP2(LE, OP1(ABS, a),
            times(ir, OP1(ABS, cast_to(ir, a->type, e)), expr_real(ir, a->type, 1 + 0x1p-7)));
    return cast_to(ir, a->type, only_if(ir, kept, w));
  }
  case OP_ADD: return w;
  case OP_SUB: return i ? negated(ir, w) : w;
  case OP_NEG: return negated(ir, w);
  case OP_MUL: return times(ir, w, e->args[!i]);
  case OP_DIV: return i ? negated(ir, times(ir, OP2(DIV, w, b), e)) : OP2(DIV, w, b);
  case OP_MOD: return i ? negated(ir, times(ir, w, OP1(FLOOR, OP2(DIV, a, b)))) : w;
  case OP_FMA: return i == 2 ? w : times(ir, w, e->args[!i]);
  case OP_LERP:
    return times(ir, w, i == 2 ? OP2(SUB, b, a) : i ? e->args[2] : OP2(SUB, one, e->args[2]));
  case OP_ABS: return times(ir, w, sign_of(ir, a));
  case OP_ABSD: return times(ir, i ? negated(ir, w) : w, sign_of(ir, OP2(SUB, a, b)));
  case OP_SQRT: return OP2(DIV, times(ir, w, REAL(0.5)), e);
  case OP_RSQRT: return times(ir, times(ir, w, REAL(-0.5)), times(ir, times(ir, e, e), e));
  case OP_EXP:
  case OP_FAST_EXP: return times(ir, w, e);
  case OP_EXP2: return times(ir, times(ir, w, e), REAL(M_LN2));
  case OP_LOG:
  case OP_FAST_LOG: return OP2(DIV, w, a);
  case OP_LOG2: return OP2(DIV, times(ir, w, REAL(M_LOG2E)), a);
  case OP_POW:
  case OP_FAST_POW: {
    if (i) return times(ir, w, only_if(ir, OP2(NE, a, zero), times(ir, e, OP1(LOG, a))));
    if (expr_is_real(b, 2)) return times(ir, times(ir, w, b), a);
    Expr lower = expr_is_const(b) ? REAL(b->real - 1) : OP2(SUB, b, one);
    Expr is_power = expr_is_const(b) ? expr_bool(ir, b->real != 0) : OP2(NE, b, zero);
    return times(ir, w, only_if(ir, is_power, times(ir, b, expr_op2(ir, e->op, a, lower))));
  }
  case OP_SIN:
  case OP_FAST_SIN: return times(ir, w, is_fast ? OP1(FAST_COS, a) : OP1(COS, a));
  case OP_COS:
  case OP_FAST_COS: return negated(ir, times(ir, w, is_fast ? OP1(FAST_SIN, a) : OP1(SIN, a)));
  case OP_TAN: return times(ir, w, OP2(ADD, one, times(ir, e, e)));
  case OP_ASIN:
  case OP_ACOS:
    return times(ir, e->op == OP_ASIN ? w : negated(ir, w),
                 OP1(RSQRT, OP2(SUB, one, times(ir, a, a))));
  case OP_ATAN: return OP2(DIV, w, OP2(ADD, one, times(ir, a, a)));
  case OP_ATAN2:
    return OP2(DIV, times(ir, w, i ? negated(ir, a) : b),
               OP2(ADD, times(ir, a, a), times(ir, b, b)));
  case OP_SINH: return times(ir, w, OP1(COSH, a));
  case OP_COSH: return times(ir, w, OP1(SINH, a));
  case OP_TANH:
  case OP_FAST_TANH: return times(ir, w, OP2(SUB, one, times(ir, e, e)));
  case OP_ERF:
    return times(ir, times(ir, w, REAL(M_2_SQRTPI)), OP1(EXP, OP1(NEG, times(ir, a, a))));
  default: ir_bug(ir, "'%s' has no derivative rule", op_info(e->op)->spelling);
  }
#undef REAL
#undef OP1
#undef OP2
}

static Points points_on(Puller *p, const Path *path) {
  return path->outer ? points_where(p->ir, points_on(p, path->outer), path->condition) : p->points;
}

static void through_node(Puller *p, Expr e, Share share) {
  switch (e->op) {
  case OP_VAR:
  case OP_CALL: add_site(p->g, (Site){e, share.weight, points_on(p, share.path)}); return;
  case OP_SELECT:
  case OP_MUX:
  case OP_REQUIRE: through_choice(p, e, share); return;
  case OP_PRINT: give(p, e->args[1], share.path, share.weight); return;
  case OP_MIN:
  case OP_MAX:
  case OP_CLAMP: through_extremum(p, e, share); return;
  case OP_EXTERN:
    ir_error(
        p->ir, p->g->pos,
        "the gradient passes through the C function '%s', whose derivative is not known; write "
        "it in Weft, or leave out the inputs that it depends on",
        e->external->name);
  case OP_REINTERPRET:
    ir_error(p->ir, p->g->pos,
             "the gradient passes through 'reinterpret', and a float's bits have no derivative; "
             "write this in arithmetic, or leave out the inputs that it depends on");
  default:
    for (int i = 0; i < e->count; i++)
      if (is_varied(p->g, e->args[i]))
        give(p, e->args[i], share.path, chained(p->ir, e, i, share.weight));
  }
}

static void list_varied(Puller *p, Expr e, Map *seen, ExprList *nodes) {
  if (!is_varied(p->g, e) || map_get(seen, e)) return;
  ir_put(p->ir, seen, e, e);
  for (int i = 0; i < e->count && e->op != OP_CALL; i++) list_varied(p, e->args[i], seen, nodes);
  ir_push(p->ir, nodes, e);
}

void pull_back(Differentiator *g, Points points, const Expr *values, const Expr *seeds, int count) {
  Puller p = {g, g->ir, points};
  Map seen = {0};
  ExprList nodes = {0};
  for (int i = 0; i < count; i++) {
    if (!seeds[i]) continue;
    list_varied(&p, values[i], &seen, &nodes);
    give(&p, values[i], &p.root, seeds[i]);
  }
  for (int i = nodes.count - 1; i >= 0; i--) {
    const Shares *all = map_get(&p.shares, nodes.items[i]);
    Shares shares = all ? joined(&p, *all) : (Shares){0};
    vec_each (share, shares) through_node(&p, nodes.items[i], *share);
  }
}
