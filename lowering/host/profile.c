// With the `profile` feature, times the call, each function on the host, and the waits for parallel
// loops. Time inside a nested function is taken from the one around it. The runtime times kernels.
#include "lowering/survey.h"

typedef struct Profiler {
  Lowering *l;
  const char *current;
} Profiler;

static Stmt *timed(Lowering *l, Stmt *body, const char *stage, const char *parent) {
  Ir *ir = l->ir;
  Symbol *start = symbol_new(ir, "start", TYPE_I64, ROLE_VALUE);
  Stmt *all = stmt_pair(ir, stmt_call(ir, start, "weft_profile_now", NULL, 0), body);
  Expr metadata = expr_var(ir, l->metadata), since = expr_var(ir, start);
  stmt_append(
      ir, all,
      stage
          ? stmt_call(ir, NULL, "weft_profile_stage",
                      (Expr[]){metadata, expr_string(ir, stage), expr_string(ir, parent), since}, 4)
          : stmt_call(ir, NULL, "weft_profile_call", (Expr[]){metadata, since}, 2));
  return all;
}

// Reading the clock would cost more than a function in registers does.
static bool is_loop(const Stmt *s) { return s->kind == STMT_FOR; }

static Stmt *visit(void *data, Stmt *s) {
  const Profiler *p = data;
  Ir *ir = p->l->ir;
  bool is_timed =
      s->kind == STMT_PRODUCE && stmt_contains(s, is_loop) && !stmt_contains(s, is_launch);
  s = stmt_map_children(ir, s, visit, &(Profiler){p->l, is_timed ? s->func->name : p->current});
  if (is_timed) return timed(p->l, s, s->func->name, p->current);
  if (s->kind != STMT_FOR || s->loop != LOOP_PARALLEL) return s;
  return timed(p->l, with_body(ir, s, timed(p->l, stmt_body(s), p->current, "")), "", p->current);
}

void add_profiling(Lowering *l) {
  Function *entry = l->module->entry;
  if (target_has(l->target, FEATURE_PROFILE))
    entry->body = timed(l, visit(&(Profiler){l, ""}, entry->body), NULL, NULL);
}
