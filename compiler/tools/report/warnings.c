// Warns of schedules that will be slow. A warning is given only where the author made the choice,
// and where it costs a good part of a call at the typical size.
#include "compiler/tools/report/measure.h"

#include "ir/schedule/followers.h"

#include <math.h>

// A call with fewer operations than this is quick however it is scheduled.
static const double MIN_WORK = 1e6;
// A stage is worth a warning if it does this share of the call's operations or accesses.
static const double MIN_SHARE = 0.2;
// Recomputation is worth a warning if each point is computed MANY_TIMES, and that multiplies the
// call's total work by MORE_WORK.
static const double MANY_TIMES = 8, MORE_WORK = 2;
// Inlining saves memory traffic, so it gets a higher threshold.
static const double MORE_WORK_IF_INLINED = 4;

typedef struct Linter {
  Report *report;
  Ir *ir;
  Facts *facts;
  double *work; // For each function, its operations in a call.
  double total; // Their sum.
  Map vectors;  // The stages that store or reduce vectors.
  Map warned;
} Linter;

static bool is_user_scheduled(const Linter *lint, const Func *f) {
  return map_get(&lint->report->user_scheduled, f);
}
static Pos place_of(Pos directive, Pos otherwise) {
  return directive.source ? directive : otherwise;
}

// Indices are left out. A call counts as a load, unless it is inlined.
static int operations(Ir *ir, Expr e, Map *seen) {
  if (!e || !e->count || !(e->has & (HAS_CALL | HAS_COORDINATE)) || map_get(seen, e)) return 0;
  ir_put(ir, seen, e, e);
  if (e->op == OP_CALL) return !is_inlined(e->func);
  enum { MATH_FUNCTION = 10 };
  int count = op_is_transcendental(e->op) ? MATH_FUNCTION : 1;
  for (int i = 0; i < e->count; i++) count += operations(ir, e->args[i], seen);
  return count;
}

static double stage_work(Linter *lint, const Stage *stage) {
  Map seen = {0};
  int count = !is_inlined(stage->func);
  vec_each (value, stage->values) count += operations(lint->ir, *value, &seen);
  double work = count * stage_facts(lint->facts, stage)->points;
  return isnan(work) ? 0 : work;
}

// Whether the stage, with everything inlined into it, does enough work to deserve a warning.
static bool is_significant(Linter *lint, const Stage *stage) {
  double work = stage_work(lint, stage);
  vec_each (f, lint->report->pipeline->funcs) {
    if (!is_inlined(*f) || !(*f)->stages.count) continue;
    const StageFacts *facts = stage_facts(lint->facts, (*f)->stages.items[0]);
    vec_each (consumer, facts->consumers)
      if (*consumer == stage) work += lint->work[(*f)->id] / facts->consumers.count;
  }
  return work >= MIN_WORK && work >= MIN_SHARE * lint->total;
}

// A lower bound, since the iterations of an unrolled loop may share everything inlined into them.
static double least_recomputation(Linter *lint, const Func *f) {
  double times = recomputation(lint->facts, f), copies = 1;
  if (isnan(times)) return times;
  vec_each (consumer, stage_facts(lint->facts, f->stages.items[0])->consumers)
    copies = fmax(copies, stage_facts(lint->facts, *consumer)->copies);
  return times / copies;
}

// What a follower reads must be inlined, and its back end computes that once for each row.
static bool feeds_follower(Linter *lint, const Func *f) {
  vec_each (consumer, stage_facts(lint->facts, f->stages.items[0])->consumers)
    if (is_inlined(f) && leader_of((*consumer)->func)) return true;
  return false;
}

// `waste` is the work that computing each point of a function once would save. An inlined
// reduction's waste is charged to the function that contains it.
static void warn_of_recomputation(Linter *lint) {
  const Pipeline *pipeline = lint->report->pipeline;
  double *waste = ir_array(lint->ir, double, pipeline->func_ids), all = 0;
  vec_each (each, pipeline->funcs) {
    const Func *f = *each;
    double times = recomputation(lint->facts, f);
    if (!(times > 1) || f->is_boundary || feeds_follower(lint, f)) continue;
    double saved = lint->work[f->id] * (1 - 1 / times);
    waste[f->kind == FUNC_REDUCTION && is_inlined(f) ? f->owner->func->id : f->id] += saved;
    all += saved;
  }
  // A function that is no longer inlined must be loaded instead, which reduces the saving.
  vec_each (f, pipeline->funcs) {
    if (!is_inlined(*f) || (*f)->kind == FUNC_REDUCTION || !(waste[(*f)->id] > 0)) continue;
    const StageFacts *facts = stage_facts(lint->facts, (*f)->stages.items[0]);
    bool feeds_stored = false;
    vec_each (consumer, facts->consumers) {
      ExprList calls = stage_calls(lint->ir, *consumer);
      vec_each (call, calls) feeds_stored |= (*call)->func == *f;
    }
    if (feeds_stored) all -= fmin(facts->points, waste[(*f)->id]);
  }
  if (all < MIN_WORK) return;
  const Func *worst = NULL;
  vec_each (f, pipeline->funcs) {
    if (is_user_scheduled(lint, *f) && least_recomputation(lint, *f) >= MANY_TIMES &&
        waste[(*f)->id] >= MIN_SHARE * lint->total &&
        (!worst || waste[(*f)->id] > waste[worst->id]))
      worst = *f;
  }
  if (!worst) return;
  if (lint->total < (is_inlined(worst) ? MORE_WORK_IF_INLINED : MORE_WORK) * (lint->total - all))
    return;
  ir_warn(lint->ir, place_of(worst->placement.compute.pos, worst->pos),
          "each point of '%s' is computed about %.0f times, %s", worst->name,
          recomputation(lint->facts, worst),
          is_inlined(worst)
              ? "as it is inlined; give it, or a function that reads it, compute_at or compute_root"
              : "once for each iteration that needs it; compute it further out, or add store_at");
}

static void warn_of_strides(Linter *lint) {
  double all = 0;
  vec_each (stage, lint->facts->order) all += stage_facts(lint->facts, *stage)->accesses;
  vec_each (stage, lint->facts->order) {
    const StageFacts *facts = stage_facts(lint->facts, *stage);
    const Strided *worst = &facts->worst;
    if (!worst->loop || !is_user_scheduled(lint, (*stage)->func)) continue;
    Pos pos = place_of(worst->loop->pos, (*stage)->pos);
    if (facts->on_device && facts->strided_accesses >= fmax(MIN_SHARE * all, MIN_WORK / 4))
      ir_warn(lint->ir, pos,
              "uncoalesced access: neighbouring threads of '%s' %s '%s' %.0f bytes apart; put the "
              "threads along its innermost dimension, or stage it in shared memory",
              worst->loop->symbol->name, worst->is_store ? "write" : "read", worst->buffer->name,
              worst->bytes);
    if (!facts->on_device && facts->strided_accesses >= facts->accesses &&
        is_significant(lint, *stage))
      ir_warn(lint->ir, pos,
              "the vector loop '%s' loads and stores one lane at a time, as its lanes are %.0f "
              "bytes apart in '%s'; vectorize the innermost dimension, or use reorder_storage",
              worst->loop->symbol->name, worst->bytes, worst->buffer->name);
  }
}

static void find_vectors(Linter *lint, Stmt *s) {
  if (stmt_has(s, WRITES_BUFFER) && s->stage && !map_get(&lint->vectors, s->stage)) {
    ExprList nodes = stmt_nodes(lint->ir, s, 0);
    vec_each (e, nodes)
      if ((*e)->type.lanes > 1) ir_put(lint->ir, &lint->vectors, s->stage, s);
  }
  vec_each (child, s->children) find_vectors(lint, *child);
}

// What inside a vector loop cannot be done for all lanes at once, or null.
static const char *obstacle(Ir *ir, const Stmt *vector, const Stmt *s) {
  if (s->kind == STMT_ALLOCATE && s->symbol->memory == MEMORY_HEAP)
    return ir_format(ir, "'%s' is allocated on the heap inside it", s->symbol->name);
  if (s->kind == STMT_FOR && s->loop.kind != LOOP_SERIAL && s->loop.kind != LOOP_UNROLLED)
    return ir_format(ir, "the %s loop '%s' is inside it", loop_keyword(s->loop.kind),
                     s->symbol->name);
  if (s->kind == STMT_FOR && expr_uses(ir, stmt_expr(s, FOR_END), vector->symbol))
    return ir_format(ir, "the loop '%s' has a different length for each lane", s->symbol->name);
  const char *found = NULL;
  for (int i = 0; i < s->children.count && !found; i++)
    found = obstacle(ir, vector, s->children.items[i]);
  return found;
}

static void warn_of_scalar_loops(Linter *lint, const Stmt *s) {
  if (s->kind == STMT_FOR && loop_is_gpu(s->loop.kind)) return;
  if (stmt_is_loop(s, LOOP_VECTOR) && s->stage && !map_get(&lint->vectors, s->stage) &&
      is_user_scheduled(lint, s->stage->func) &&
      stage_facts(lint->facts, s->stage)->points >= MIN_WORK / 16) {
    const char *why = obstacle(lint->ir, s, stmt_body(s));
    ir_warn(lint->ir, place_of(s->pos, s->stage->pos),
            "the vector loop '%s' became scalar code, as %s", s->symbol->name,
            why ? why : "its lanes cannot run together");
  }
  vec_each (child, s->children) warn_of_scalar_loops(lint, *child);
}

// Follows values from kernels through host stages, and warns if they reach a kernel again.
static void warn_of_round_trips(Linter *lint) {
  Map from_kernel = {0}; // For each buffer, the GPU stage that last wrote it.
  Map by_way_of = {0};   // For each buffer, the first host stage that GPU results passed through.
  vec_each (each, lint->facts->order) {
    const Stage *stage = *each, *detour = NULL;
    const StageFacts *facts = stage_facts(lint->facts, stage);
    vec_each (buffer, facts->reads) {
      if (map_get(&by_way_of, *buffer)) detour = map_get(&by_way_of, *buffer);
      if (!detour && !facts->on_device && map_get(&from_kernel, *buffer)) detour = stage;
    }
    if (facts->on_device && detour && is_user_scheduled(lint, detour->func) &&
        !map_get(&lint->warned, detour)) {
      ir_put(lint->ir, &lint->warned, detour, detour);
      ir_warn(lint->ir,
              detour->index ? detour->pos
                            : place_of(detour->func->placement.compute.pos, detour->pos),
              "'%s' runs on the host between two kernels, so each call waits for the device and "
              "copies both ways; give it gpu_tile or gpu_single_thread",
              stage_name(lint->ir, detour));
    }
    if (!facts->writes) continue;
    ir_put(lint->ir, &from_kernel, facts->writes, facts->on_device ? stage : NULL);
    ir_put(lint->ir, &by_way_of, facts->writes, facts->on_device ? NULL : detour);
  }
}

void warn_of_slow_schedule(Report *report) {
  Ir *ir = report->ir;
  Linter lint = {.report = report,
                 .ir = ir,
                 .facts = measure(report, false),
                 .work = ir_array(ir, double, report->pipeline->func_ids)};
  warn_of_round_trips(&lint);
  vec_each (f, report->pipeline->funcs) {
    vec_each (stage, (*f)->stages) lint.work[(*f)->id] += stage_work(&lint, *stage);
    lint.total += lint.work[(*f)->id];
  }
  find_vectors(&lint, report->vectorized);
  warn_of_scalar_loops(&lint, report->loops);
  warn_of_strides(&lint);
  warn_of_recomputation(&lint);
}
