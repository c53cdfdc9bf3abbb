// The `profile` pass: with that target feature, times the call, each function on the host, and the
// waits for parallel loops.
//
//   produce f { S }   becomes   start = now; produce f { S }; weft_profile_stage("f", start)
//
// A nested function's time is subtracted from that of the one around it. The runtime times kernels.
#include "lowering/host/entry.h"

typedef struct Profiler {
  Entry *entry;
  const char *current;
} Profiler;

static Stmt *timed(Entry *entry, Stmt *body, const char *stage, const char *parent) {
  Ir *ir = entry->ir;
  Symbol *start = symbol_new(ir, "start", TYPE_I64, ROLE_VALUE);
  Stmt *all = stmt_pair(ir, stmt_call(ir, start, "weft_profile_now", NULL, 0), body);
  Expr metadata = entry->metadata, since = expr_var(ir, start);
  stmt_append(
      ir, all,
      stage
          ? stmt_call(ir, NULL, "weft_profile_stage",
                      (Expr[]){metadata, expr_string(ir, stage), expr_string(ir, parent), since}, 4)
          : stmt_call(ir, NULL, "weft_profile_call", (Expr[]){metadata, since}, 2));
  return all;
}

// A function with no loop is not timed, as reading the clock would cost more than it does.
static bool is_loop(const Stmt *s) { return s->kind == STMT_FOR; }

static Stmt *visit(void *data, Stmt *s) {
  const Profiler *p = data;
  Ir *ir = p->entry->ir;
  bool is_timed =
      s->kind == STMT_PRODUCE && stmt_contains(s, is_loop) && !stmt_contains(s, is_launch);
  s = stmt_map_children(ir, s, visit,
                        &(Profiler){p->entry, is_timed ? s->produce.func->name : p->current});
  if (is_timed) return timed(p->entry, s, s->produce.func->name, p->current);
  if (s->kind != STMT_FOR || s->loop.kind != LOOP_PARALLEL) return s;
  return timed(p->entry, stmt_with_body(ir, s, timed(p->entry, stmt_body(s), p->current, "")), "",
               p->current);
}

Stmt *add_profiling(Entry *entry, Stmt *body) {
  if (!target_has(entry->target, FEATURE_PROFILE)) return body;
  return timed(entry, visit(&(Profiler){entry, ""}, body), NULL, NULL);
}
