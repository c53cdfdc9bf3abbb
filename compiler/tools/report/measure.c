// Estimates a call's work by interpreting the loop nest at the typical size, with indices but no
// data. Only a few iterations of each loop are sampled, each weighted by how many it represents, so
// the time taken depends on the size of the code and not of the image.
#include "compiler/tools/report/measure.h"

#include "lowering/bounds/value_bounds.h"

#include <math.h>

// Sampling several iterations of a loop (a fork) multiplies the work inside it, so only this many
// of the outermost loops fork.
enum { THOROUGH_FORKS = 7, SLIDING_FORKS = 3 };
// Lanes that are FAR_BYTES apart share no cache line, on any device. A thread loop with fewer than
// FEW_THREADS iterations is not judged, since its warp mostly runs along another axis.
enum { FAR_BYTES = 128, FEW_THREADS = 8 };
// To count stores, a loop whose length depends on data is taken to be this long.
enum { GUESSED_ITERATIONS = 16 };

typedef struct Frame {
  const Stmt *loop;
  double iteration, iterations;
  const struct Frame *outer;
} Frame;

typedef struct Sampler {
  Facts *facts;
  Typical *typical;
  const Frame *frame;
  double weight;  // How many runs of this place the sample stands for.
  double guessed; // Likewise, but never NaN.
  int forks, sliding_forks;
  bool slides; // The next loop carries a sliding window.
  bool in_kernel, wants_accesses, wants_launches;
} Sampler;

StageFacts *stage_facts(Facts *facts, const Stage *stage) {
  Ir *ir = facts->report->ir;
  if (!map_get(&facts->stages, stage)) ir_put(ir, &facts->stages, stage, ir_new(ir, StageFacts));
  return map_get(&facts->stages, stage);
}

double recomputation(Facts *facts, const Func *f) {
  double needed = facts->funcs[f->id].needed;
  if (!f->stages.count || !(needed > 0)) return NAN;
  double times = stage_facts(facts, f->stages.items[0])->points / needed;
  // Each step of a `repeat` needs its points anew.
  for (const Repeat *r = f->kind == FUNC_NEXT ? f->repeat : f->written_in; r && times > 1;
       r = r->outer)
    times =
        fmax(times / typical_extent(facts->typical, step_bounds(&facts->report->program, r)), 1);
  return times;
}

// Counts the sample's runs of `s`. Returns the record to fill in, or null if an earlier sample of
// greater weight has filled it.
static StmtFacts *note_run(const Sampler *sampler, const Stmt *s) {
  Ir *ir = sampler->typical->ir;
  StmtFacts *sampled = map_get(&sampler->facts->stmts, s);
  if (!sampled) {
    ir_put(ir, &sampler->facts->stmts, s, sampled = ir_new(ir, StmtFacts));
    if (s->kind == STMT_LAUNCH) ir_push(ir, &sampler->facts->launches, s);
  }
  sampled->runs += sampler->weight;
  if (sampler->weight <= sampled->weight) return NULL;
  sampled->weight = sampler->weight;
  return sampled;
}

// How far `index` moves, in elements, from one iteration of a loop to the one `step` away.
static double stride_along(Typical *t, const Frame *frame, Expr index, int step) {
  if (!(index->symbols & symbol_bit(frame->loop->symbol)) &&
      index->level < frame->loop->symbol->level)
    return 0;
  double here = typical_value(t, index);
  typical_set(t, frame->loop->symbol, frame->iteration + step);
  double next = typical_value(t, index);
  typical_set(t, frame->loop->symbol, frame->iteration);
  return fabs(next - here);
}

// The loop whose iterations run in lockstep: the innermost thread loop in a kernel, or the
// innermost vector loop on the host.
static const Frame *lanes_of(const Sampler *sampler) {
  for (const Frame *f = sampler->frame; f; f = f->outer) {
    if (sampler->in_kernel ? loop_is_thread(f->loop->loop.kind) : f->loop->loop.kind == LOOP_VECTOR)
      return sampler->in_kernel && f->iterations < FEW_THREADS ? NULL : f;
  }
  return NULL;
}

static void note_access(const Sampler *sampler, StageFacts *stage, const Symbol *buffer, Expr index,
                        bool is_store) {
  const Frame *lanes = lanes_of(sampler);
  if (sampler->in_kernel ? buffer->memory != MEMORY_HEAP : !lanes) return;
  double bytes = type_bytes(buffer->element), run = bytes;
  double apart = lanes ? stride_along(sampler->typical, lanes, index, 1) * bytes : 0;
  // Threads that cover several rows jump at the end of each.
  if (lanes && sampler->in_kernel && lanes->iteration > 0)
    apart = fmin(apart, stride_along(sampler->typical, lanes, index, -1) * bytes);
  if (sampler->in_kernel || apart != 0) stage->accesses += sampler->weight;
  // A fold's threads take whole runs, which no loop shows.
  if (!lanes || !(apart >= FAR_BYTES) || (lanes->outer && lanes->outer->loop->loop.is_cooperative))
    return;
  for (const Frame *f = sampler->frame; f != lanes; f = f->outer)
    if (loop_is_flat(f->loop->loop.kind) && stride_along(sampler->typical, f, index, 1) == 1)
      run *= f->iterations;
  // A thread that takes a whole sector at once wastes nothing.
  if (sampler->in_kernel && run >= sampler->facts->report->program.target->gpu.sector) return;
  stage->strided_accesses += sampler->weight;
  if (sampler->weight > stage->worst.count)
    stage->worst = (Strided){.loop = lanes->loop,
                             .buffer = buffer,
                             .is_store = is_store,
                             .bytes = apart,
                             .count = sampler->weight};
}

static void note_read(Ir *ir, StageFacts *stage, const Symbol *buffer) {
  vec_each (known, stage->reads)
    if (*known == buffer) return;
  ir_push(ir, &stage->reads, buffer);
}

static void sample_store(const Sampler *sampler, Stmt *s) {
  Facts *facts = sampler->facts;
  Ir *ir = sampler->typical->ir;
  facts->stores += sampler->guessed;
  if (!s->stage) {
    if (s->buffer->memory == MEMORY_REGISTER)
      typical_set(sampler->typical, s->buffer,
                  typical_value(sampler->typical, stmt_expr(s, STORE_VALUE)));
    return;
  }
  // An inlined reduction is counted with the stage that holds it.
  const Stage *owner = s->stage;
  for (const Frame *f = sampler->frame; f && is_inlined(owner->func); f = f->outer)
    if (f->loop->stage) owner = f->loop->stage;
  if (is_inlined(owner->func)) return;
  StageFacts *stage = stage_facts(facts, owner);
  if (!stage->is_sampled) ir_push(ir, &facts->order, owner);
  stage->is_sampled = true;
  stage->on_device = sampler->in_kernel;
  if (owner == s->stage) {
    stage->points += sampler->weight / owner->func->types.count;
    stage->writes = s->buffer;
    double lanes = 1, copies = 1;
    for (const Frame *f = sampler->frame; f && f->loop->stage == owner; f = f->outer) {
      if (!loop_is_flat(f->loop->loop.kind)) continue;
      lanes *= f->iterations;
      if (sampler->in_kernel || f->loop->loop.kind == LOOP_UNROLLED) copies *= f->iterations;
    }
    stage->copies = fmax(stage->copies, copies);
    stage->lanes = fmax(stage->lanes, lanes);
  }
  if (!sampler->wants_accesses) return;
  note_access(sampler, stage, s->buffer, stmt_expr(s, STORE_INDEX), true);
  ExprList nodes = stmt_nodes(ir, s, HAS_LOAD);
  vec_each (e, nodes) {
    if ((*e)->op != OP_LOAD) continue;
    note_read(ir, stage, (*e)->symbol);
    note_access(sampler, stage, (*e)->symbol, (*e)->args[0], false);
  }
}

static void sample(Sampler sampler, Stmt *s);

// If the loop's body is guarded, as in the tail of a split, how many iterations pass the guard.
static double guarded_iterations(Typical *t, const Stmt *loop, double begin, double iterations) {
  const Stmt *body = stmt_body(loop);
  if (body->kind != STMT_IF || !stmt_is_empty(stmt_else(body)) || !(iterations < 0x1p40))
    return iterations;
  const double ends[] = {0, iterations - 1};
  for (int i = 0; i < COUNT_OF(ends); i++) {
    typical_set(t, loop->symbol, begin + ends[i]);
    if (typical_value(t, stmt_expr(body, 0)) != !i) return iterations;
  }
  double holds = 0, fails = iterations - 1;
  while (fails - holds > 1) {
    double middle = floor((holds + fails) / 2);
    typical_set(t, loop->symbol, begin + middle);
    *(typical_value(t, stmt_expr(body, 0)) == 1 ? &holds : &fails) = middle;
  }
  return fails;
}

static void sample_iteration(Sampler sampler, Frame frame, double weight) {
  typical_set(sampler.typical, frame.loop->symbol, frame.iteration);
  sampler.frame = &frame;
  sampler.weight *= weight;
  sampler.guessed *= isnan(weight) ? GUESSED_ITERATIONS : weight;
  sample(sampler, stmt_body(frame.loop));
}

static void sample_loop(Sampler sampler, const Stmt *s) {
  Typical *t = sampler.typical;
  double begin = typical_value(t, stmt_expr(s, FOR_BEGIN));
  double iterations = typical_value(t, stmt_expr(s, FOR_END)) - begin;
  StmtFacts *sampled = note_run(&sampler, s);
  if (sampled) sampled->size = iterations < 0 ? 0 : iterations;
  if (iterations <= 0) return;
  iterations = guarded_iterations(t, s, begin, iterations);
  bool slides = sampler.slides && iterations > 1 && sampler.sliding_forks-- > 0;
  bool forks = !slides && iterations > 1 && sampler.forks > 0;
  sampler.forks -= forks;
  sampler.slides = false;
  sampler.in_kernel |= loop_is_gpu(s->loop.kind);
  const Frame *outer = sampler.frame;
  if (slides) {
    // The first iteration fills the window. Two more are sampled, since the window may advance only
    // on every second one.
    double steady = fmin(iterations - 1, 2);
    sample_iteration(sampler, (Frame){s, begin, iterations, outer}, 1);
    for (int i = 1; i <= (int)steady; i++)
      sample_iteration(sampler, (Frame){s, begin + i, iterations, outer},
                       (iterations - 1) / steady);
    return;
  }
  double middle = isnan(iterations) ? 0 : floor((iterations - 1) / 2);
  sample_iteration(sampler, (Frame){s, begin + middle, iterations, outer}, iterations - forks);
  if (forks) sample_iteration(sampler, (Frame){s, begin + iterations - 1, iterations, outer}, 1);
}

// Whether this allocation records how far a sliding window has been computed. Such a buffer is
// first written by a store that belongs to no stage.
static bool holds_window_position(const Stmt *allocation) {
  const Stmt *first = stmt_body(allocation);
  while (first->kind == STMT_BLOCK && first->children.count) first = stmt_body(first);
  return first->kind == STMT_STORE && first->buffer == allocation->symbol && !first->stage;
}

static void sample_allocation(const Sampler *sampler, const Stmt *s) {
  const Func *f = s->symbol->func;
  StmtFacts *sampled = f ? note_run(sampler, s) : NULL;
  if (!sampled) return;
  double elements = 1, point_bytes = 0;
  vec_each (extent, s->exprs) elements *= typical_value(sampler->typical, *extent);
  vec_each (type, f->types) point_bytes += type_bytes(*type);
  sampled->size = elements * type_bytes(s->symbol->element);
  if (f->kind == FUNC_SCRATCH) return;
  sampler->facts->funcs[f->id].bytes = elements * point_bytes;
  sampler->facts->funcs[f->id].memory = s->symbol->memory;
}

static void sample(Sampler sampler, Stmt *s) {
  Typical *t = sampler.typical;
  StmtFacts *sampled = NULL;
  switch (s->kind) {
  case STMT_LET:
    if (stmt_expr(s, 0)->has & HAS_LOAD)
      typical_set(t, s->symbol, typical_value(t, stmt_expr(s, 0)));
    else
      typical_define(t, s->symbol, stmt_expr(s, 0));
    return;
  case STMT_FOR: sample_loop(sampler, s); return;
  // A condition that is not known is taken to hold.
  case STMT_IF: sample(sampler, s->children.items[typical_value(t, stmt_expr(s, 0)) == 0]); return;

  case STMT_LAUNCH:
    sampled = note_run(&sampler, s);
    for (int axis = 0; sampled && axis < 3; axis++)
      sampled->grid[axis] = typical_value(t, stmt_expr(s, LAUNCH_BLOCKS + axis));
    return;
  case STMT_ALLOCATE:
    if (!sampler.wants_launches) sample_allocation(&sampler, s);
    sampler.slides |= holds_window_position(s);
    break;
  default:
    if (stmt_has(s, WRITES_BUFFER) && !sampler.wants_launches) sample_store(&sampler, s);
  }
  vec_each (child, s->children) sample(sampler, *child);
}

static Facts *new_facts(Report *report, Typical *t) {
  Ir *ir = report->ir;
  Facts *facts = ir_new(ir, Facts);
  *facts = (Facts){report, t, .funcs = ir_array(ir, FuncFacts, report->pipeline->func_ids)};
  return facts;
}

static Sampler new_sampler(Facts *facts, int forks) {
  return (Sampler){.facts = facts,
                   .typical = facts->typical,
                   .weight = 1,
                   .guessed = 1,
                   .forks = forks,
                   .sliding_forks = SLIDING_FORKS};
}

Facts *measure(Report *report, bool thorough) {
  Typical *t = typical_new(&report->program);
  Facts *facts = new_facts(report, t);
  vec_each (unit, report->program.units) {
    const Func *f = (*unit)->func;
    const Region *root = (*unit)->root;
    if (root)
      facts->funcs[f->id].needed =
          typical_volume(t, f->stages.count ? root->computed[0] : root->storage);
  }
  Sampler sampler = new_sampler(facts, thorough ? THOROUGH_FORKS : 0);
  sampler.wants_accesses = !thorough;
  sample(sampler, report->loops);
  if (thorough && report->module->kernels.count)
    sample((Sampler){.facts = facts, .typical = t, .weight = 1, .wants_launches = true},
           report->launched);
  measure_inlined(facts);
  return facts;
}

// Of a stage at root. The loops of a scan or a reduction do not show them, as they depend on the
// number of threads.
static double steps_of_update(Typical *t, const Unit *unit, int k) {
  const Definition *def = &unit->definitions[k];
  Box box = unit->root->computed[k];
  double steps = typical_value(t, box.used) != 0;
  for (int d = 0; d < box.count; d++)
    if (stage_is_pure(def->stage, d)) steps *= typical_extent(t, box.dims[d]);
  vec_each (over, def->over)
    steps *= fmax(typical_value(t, over->end) - typical_value(t, over->begin), 0);
  // A scan passes through all the points between its steps and those that are needed.
  return fmax(steps, typical_volume(t, unit->root->computed[k - 1]));
}

double report_stores(Report *report, const GivenArgument *arguments) {
  Facts *facts = new_facts(report, typical_of_call(&report->program, arguments));
  sample(new_sampler(facts, THOROUGH_FORKS / 2), report->loops);
  double stores = facts->stores;
  vec_each (unit, report->program.units) {
    for (int k = 1; (*unit)->root && k < (*unit)->func->stages.count; k++)
      if ((*unit)->definitions[k].combiner)
        stores += fmax(steps_of_update(facts->typical, *unit, k), 0);
  }
  return stores;
}
