// Warns of schedules that will be slow. A warning is given only where the author made the choice,
// and where it costs a good part of a call at the typical size.
#include "compiler/tools/report/measure.h"

#include <math.h>

// A call with fewer operations than this is quick however it is scheduled.
static const double LEAST_WORK = 1e6;
// A stage is worth a warning if it does this share of the call's operations or accesses.
static const double LEAST_SHARE = 0.2;
// Recomputation is, if each point is computed this often and the call does that much more in all.
static const double MANY_TIMES = 8, MORE_WORK = 2;
// Inlining saves memory traffic, which excuses more.
static const double MORE_WORK_IF_INLINED = 4;

typedef struct Critic {
  Report *report;
  Ir *ir;
  Facts *facts;
  double *work; // For each function, its operations in a call.
  double total; // Their sum.
  Map vectors;  // The stages that store or reduce vectors.
  Map criticised;
} Critic;

static bool is_by_hand(const Critic *c, const Func *f) { return map_get(&c->report->by_hand, f); }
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

static double stage_work(Critic *c, const Stage *stage) {
  Map seen = {0};
  int count = !is_inlined(stage->func);
  vec_each (value, stage->values) count += operations(c->ir, *value, &seen);
  double work = count * stage_facts(c->facts, stage)->points;
  return isnan(work) ? 0 : work;
}

// With what is inlined into it.
static bool is_weighty(Critic *c, const Stage *stage) {
  double work = stage_work(c, stage);
  vec_each (f, c->report->pipeline->funcs) {
    if (!is_inlined(*f) || !(*f)->stages.count) continue;
    const StageFacts *facts = stage_facts(c->facts, (*f)->stages.items[0]);
    vec_each (host, facts->hosts)
      if (*host == stage) work += c->work[(*f)->id] / facts->hosts.count;
  }
  return work >= LEAST_WORK && work >= LEAST_SHARE * c->total;
}

// At the least: the turns of an unrolled loop may share all that is inlined into them.
static double least_recomputation(Critic *c, const Func *f) {
  double times = recomputation(c->facts, f), copies = 1;
  if (isnan(times)) return times;
  vec_each (host, stage_facts(c->facts, f->stages.items[0])->hosts)
    copies = fmax(copies, stage_facts(c->facts, *host)->copies);
  return times / copies;
}

// What would be saved by computing each point once. A reduction's share goes to the function whose
// text holds it, if that is where it is computed.
static void warn_of_recomputation(Critic *c) {
  const Pipeline *pipeline = c->report->pipeline;
  double *waste = ir_array(c->ir, double, pipeline->func_ids), all = 0;
  vec_each (each, pipeline->funcs) {
    const Func *f = *each;
    double times = recomputation(c->facts, f);
    if (!(times > 1) || f->is_boundary) continue;
    double saved = c->work[f->id] * (1 - 1 / times);
    waste[f->kind == FUNC_REDUCTION && is_inlined(f) ? f->owner->func->id : f->id] += saved;
    all += saved;
  }
  // Whatever is no longer inlined has to be loaded instead.
  vec_each (f, pipeline->funcs) {
    if (!is_inlined(*f) || (*f)->kind == FUNC_REDUCTION || !(waste[(*f)->id] > 0)) continue;
    const StageFacts *facts = stage_facts(c->facts, (*f)->stages.items[0]);
    bool feeds_stored = false;
    vec_each (host, facts->hosts) {
      ExprList calls = stage_calls(c->ir, *host);
      vec_each (call, calls) feeds_stored |= (*call)->func == *f;
    }
    if (feeds_stored) all -= fmin(facts->points, waste[(*f)->id]);
  }
  if (all < LEAST_WORK) return;
  const Func *worst = NULL;
  vec_each (f, pipeline->funcs) {
    if (is_by_hand(c, *f) && least_recomputation(c, *f) >= MANY_TIMES &&
        waste[(*f)->id] >= LEAST_SHARE * c->total && (!worst || waste[(*f)->id] > waste[worst->id]))
      worst = *f;
  }
  if (!worst) return;
  if (c->total < (is_inlined(worst) ? MORE_WORK_IF_INLINED : MORE_WORK) * (c->total - all)) return;
  ir_warn(c->ir, place_of(worst->placement.compute.pos, worst->pos),
          "each point of '%s' is computed about %.0f times, %s", worst->name,
          recomputation(c->facts, worst),
          is_inlined(worst)
              ? "as it is inlined; give it, or a function that reads it, compute_at or compute_root"
              : "once for each turn that needs it; compute it further out, or add store_at");
}

static void warn_of_strides(Critic *c) {
  double all = 0;
  vec_each (stage, c->facts->order) all += stage_facts(c->facts, *stage)->accesses;
  vec_each (stage, c->facts->order) {
    const StageFacts *facts = stage_facts(c->facts, *stage);
    const Strided *worst = &facts->worst;
    if (!worst->loop || !is_by_hand(c, (*stage)->func)) continue;
    Pos pos = place_of(worst->loop->pos, (*stage)->pos);
    if (facts->on_device && facts->strided_accesses >= fmax(LEAST_SHARE * all, LEAST_WORK / 4))
      ir_warn(c->ir, pos,
              "uncoalesced access: neighbouring threads of '%s' %s '%s' %.0f bytes apart; put the "
              "threads along its innermost dimension, or stage it in shared memory",
              worst->loop->symbol->name, worst->is_store ? "write" : "read", worst->buffer->name,
              worst->bytes);
    if (!facts->on_device && facts->strided_accesses >= facts->accesses && is_weighty(c, *stage))
      ir_warn(c->ir, pos,
              "the vector loop '%s' loads and stores one lane at a time, as its lanes are %.0f "
              "bytes apart in '%s'; vectorize the innermost dimension, or use reorder_storage",
              worst->loop->symbol->name, worst->bytes, worst->buffer->name);
  }
}

static void find_vectors(Critic *c, Stmt *s) {
  bool is_store = (s->kind == STMT_STORE || s->kind == STMT_ATOMIC) && s->stage;
  if (is_store && !map_get(&c->vectors, s->stage)) {
    ExprList nodes = stmt_nodes(c->ir, s, 0);
    vec_each (e, nodes)
      if ((*e)->type.lanes > 1) ir_put(c->ir, &c->vectors, s->stage, s);
  }
  vec_each (child, s->children) find_vectors(c, *child);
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

static void warn_of_scalar_loops(Critic *c, const Stmt *s) {
  if (s->kind == STMT_FOR && loop_is_gpu(s->loop.kind)) return;
  if (s->kind == STMT_FOR && s->loop.kind == LOOP_VECTOR && s->stage &&
      !map_get(&c->vectors, s->stage) && is_by_hand(c, s->stage->func) &&
      stage_facts(c->facts, s->stage)->points >= LEAST_WORK / 16) {
    const char *why = obstacle(c->ir, s, stmt_body(s));
    ir_warn(c->ir, place_of(s->pos, s->stage->pos),
            "the vector loop '%s' became scalar code, as %s", s->symbol->name,
            why ? why : "its lanes cannot run together");
  }
  vec_each (child, s->children) warn_of_scalar_loops(c, *child);
}

// Follows values from kernels through host stages, and warns if they reach a kernel again.
static void warn_of_round_trips(Critic *c) {
  Map from_kernel = {0}; // For each buffer, the kernel's stage that last wrote it,
  Map by_way_of = {0};   // or the first host stage that such values went through.
  vec_each (each, c->facts->order) {
    const Stage *stage = *each, *detour = NULL;
    const StageFacts *facts = stage_facts(c->facts, stage);
    vec_each (buffer, facts->reads) {
      if (map_get(&by_way_of, *buffer)) detour = map_get(&by_way_of, *buffer);
      if (!detour && !facts->on_device && map_get(&from_kernel, *buffer)) detour = stage;
    }
    if (facts->on_device && detour && is_by_hand(c, detour->func) &&
        !map_get(&c->criticised, detour)) {
      ir_put(c->ir, &c->criticised, detour, detour);
      ir_warn(c->ir,
              detour->index ? detour->pos
                            : place_of(detour->func->placement.compute.pos, detour->pos),
              "'%s' runs on the host between two kernels, so each call waits for the device and "
              "copies both ways; give it gpu_tile or gpu_single_thread",
              stage_name(c->ir, detour));
    }
    if (!facts->writes) continue;
    ir_put(c->ir, &from_kernel, facts->writes, facts->on_device ? stage : NULL);
    ir_put(c->ir, &by_way_of, facts->writes, facts->on_device ? NULL : detour);
  }
}

void warn_of_slow_schedule(Report *report) {
  Ir *ir = report->ir;
  Critic c = {report, ir, measure(report, false), ir_array(ir, double, report->pipeline->func_ids)};
  warn_of_round_trips(&c);
  vec_each (f, report->pipeline->funcs) {
    vec_each (stage, (*f)->stages) c.work[(*f)->id] += stage_work(&c, *stage);
    c.total += c.work[(*f)->id];
  }
  find_vectors(&c, report->vectorized);
  warn_of_scalar_loops(&c, report->loops);
  warn_of_strides(&c);
  warn_of_recomputation(&c);
}
