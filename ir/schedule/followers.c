// Traces a follower's reads, through the functions in between, back to its leader.
//
//   turned(x, y) = sums(y, x);  dst(x, y) = turned(x, y) / 2
//
// Here `dst` may follow `sums`, whose dimensions are its y and its x.
#include "ir/schedule/followers.h"

// Bounds the work on a graph of functions that has very many paths.
enum { MAX_PATHS = 256 };

typedef struct Tracer {
  Ir *ir;
  const Func *leader;
  Map earlier; // The functions that are ready before the leader is computed.
  Following *following;
  bool reads_leader;
  int paths;
  const char *why;
} Tracer;

static void note_read(Tracer *t, const int *dimensions) {
  for (int d = 0; d < t->leader->dimensions; d++) {
    if (dimensions[d] < 0 || (t->reads_leader && t->following->dimensions[d] != dimensions[d]))
      t->why = ir_format(t->ir, "it reads '%s' at other points than its own", t->leader->name);
    t->following->dimensions[d] = dimensions[d];
  }
  t->reads_leader = true;
}

// `own` has, for each of the function's dimensions, the follower's that it equals, or -1.
static void trace(Tracer *t, const Func *func, const int *own) {
  vec_each (stage, func->stages) {
    ExprList calls = stage_calls(t->ir, *stage);
    vec_each (item, calls) {
      Expr call = *item;
      Func *callee = call->func;
      if (callee == func || map_get(&t->earlier, callee) || callee->kind == FUNC_INPUT || t->why)
        continue;
      int dimensions[MAX_DIMENSIONS];
      for (int d = 0; d < call->count; d++) {
        Expr index = call->args[d];
        bool is_own = index->op == OP_VAR && index->symbol->role == ROLE_COORDINATE;
        dimensions[d] = is_own ? own[index->symbol->dimension] : -1;
      }
      if (callee == t->leader) {
        note_read(t, dimensions);
      } else if (!func_is_pointwise(callee) || callee->needs_root || callee->repeat ||
                 callee->reads_owner || callee->kind == FUNC_OUTPUT || ++t->paths > MAX_PATHS) {
        t->why = ir_format(t->ir, "it reads '%s', which is not ready by then", callee->name);
      } else {
        ir_push(t->ir, &t->following->between, callee);
        trace(t, callee, dimensions);
      }
    }
  }
}

static bool is_in_a_step(const Func *f) { return f->written_in || f->repeat; }

static Tracer trace_follower(Ir *ir, const Pipeline *pipeline, const Func *follower,
                             const Func *leader, Following *following) {
  Tracer t = {ir, leader, .following = following};
  *following = (Following){.extra = -1};
  for (Func **f = pipeline->funcs.items; *f != leader; f++) ir_put(ir, &t.earlier, *f, *f);
  if (follower->stages.count > 1 || (follower->kind != FUNC_PLAIN && follower->kind != FUNC_OUTPUT))
    t.why = "it has updates, or is not a plain function";
  else if (map_get(&t.earlier, follower) || follower == leader)
    t.why = ir_format(ir, "it is not defined after '%s'", leader->name);
  else if (is_in_a_step(follower) || is_in_a_step(leader))
    t.why = "one of them is part of a 'repeat'";
  int own[MAX_DIMENSIONS];
  for (int d = 0; d < follower->dimensions; d++) own[d] = d;
  trace(&t, follower, own);
  return t;
}

const char *why_not_following(Ir *ir, const Pipeline *pipeline, const Func *follower,
                              const Func *leader, Following *following) {
  Tracer t = trace_follower(ir, pipeline, follower, leader, following);
  if (t.why) return t.why;
  if (!t.reads_leader) return ir_format(ir, "it does not read '%s'", leader->name);
  unsigned left = (1U << follower->dimensions) - 1;
  for (int d = 0; d < leader->dimensions; d++) {
    if (!(left >> following->dimensions[d] & 1)) return "it reads a diagonal";
    left &= ~(1U << following->dimensions[d]);
  }
  if (left && (left & (left - 1) || vec_last(leader->stages)->nest.method == METHOD_SCAN))
    return "it has too many dimensions; only a reduction's follower may have one more";
  following->extra = left ? __builtin_ctz(left) : -1;
  return NULL;
}

const char *why_not_beside(Ir *ir, const Pipeline *pipeline, const Func *follower,
                           const Func *sibling, const Func *leader, Following *following) {
  Tracer t = trace_follower(ir, pipeline, follower, leader, following);
  if (t.why) return t.why;
  if (t.reads_leader) return ir_format(ir, "it reads '%s', so name that instead", leader->name);
  if (follower->dimensions != sibling->dimensions)
    return "they differ in their number of dimensions";
  FuncList between = following->between;
  const char *why = why_not_following(ir, pipeline, sibling, leader, following);
  following->between = between;
  return why;
}

const Func *leader_of(const Func *follower) {
  const Func *named = follower->placement.leader;
  return named && named->placement.leader ? named->placement.leader : named;
}

bool follows_contraction(const Func *follower) {
  return vec_last(leader_of(follower)->stages)->nest.method == METHOD_CONTRACT;
}

Following expect_following(Ir *ir, const Pipeline *pipeline, const Func *follower) {
  const Func *named = follower->placement.leader, *leader = leader_of(follower);
  Method method = vec_last(leader->stages)->nest.method;
  Following following = {0};
  const char *why = "that needs its last update to have scan(), reduce() or contract(), or to "
                    "follow one that has";
  if (method_is_fold(method))
    why = named == leader ? why_not_following(ir, pipeline, follower, leader, &following)
                          : why_not_beside(ir, pipeline, follower, named, leader, &following);
  if (!why && follower->placement.compute.kind != LEVEL_ROOT) why = "it is given another place too";
  vec_each (f, following.between)
    if (!why && (*f)->placement.compute.kind != LEVEL_INLINE)
      why = ir_format(ir, "it reads '%s', which is computed later; inline that", (*f)->name);
  if (why)
    ir_error(ir, follower->placement.leader_pos, "'%s' cannot be computed with '%s': %s",
             follower->name, named->name, why);
  return following;
}
