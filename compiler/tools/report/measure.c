// Runs the loop nest at the typical size, without its values and on a few turns of each loop. Each
// turn that is taken stands for those like it, so the cost follows the code and not the image.
#include "compiler/tools/report/measure.h"

#include <math.h>

// A loop that is sampled twice doubles the work inside it, so only the outermost few are.
enum { THOROUGH_FORKS = 7, SLIDING_FORKS = 3 };
// Neighbours that are this many bytes apart share no cache line, on any device. A warp with only a
// few threads across is judged by its other axis.
enum { FAR_BYTES = 128, FEW_THREADS = 8 };

typedef struct Frame {
  const Stmt *loop;
  double turn, turns;
  const struct Frame *outer;
} Frame;

typedef struct Sampler {
  Facts *facts;
  Typical *typical;
  const Frame *frame;
  double weight; // How many runs of this place the sample stands for.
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
  return f->stages.count && needed > 0 ? stage_facts(facts, f->stages.items[0])->points / needed
                                       : NAN;
}

// Null if an earlier sample of `s` stands for more runs.
static Usual *note_run(const Sampler *sampler, const Stmt *s) {
  Ir *ir = sampler->typical->ir;
  Usual *usual = map_get(&sampler->facts->usual, s);
  if (!usual) {
    ir_put(ir, &sampler->facts->usual, s, usual = ir_new(ir, Usual));
    if (s->kind == STMT_LAUNCH) ir_push(ir, &sampler->facts->launches, s);
  }
  usual->runs += sampler->weight;
  if (sampler->weight <= usual->weight) return NULL;
  usual->weight = sampler->weight;
  return usual;
}

// How far `index` moves, in elements, from one turn of a loop to the next.
static double stride_along(Typical *t, const Frame *frame, Expr index) {
  if (!(index->symbols & symbol_bit(frame->loop->symbol)) &&
      index->level < frame->loop->symbol->level)
    return 0;
  double here = typical_value(t, index);
  typical_set(t, frame->loop->symbol, frame->turn + 1);
  double next = typical_value(t, index);
  typical_set(t, frame->loop->symbol, frame->turn);
  return fabs(next - here);
}

// The loop whose turns run side by side: the innermost of threads, or on the host of a vector.
static const Frame *lanes_of(const Sampler *sampler) {
  for (const Frame *f = sampler->frame; f; f = f->outer) {
    if (sampler->in_kernel ? loop_is_thread(f->loop->loop.kind) : f->loop->loop.kind == LOOP_VECTOR)
      return sampler->in_kernel && f->turns < FEW_THREADS ? NULL : f;
  }
  return NULL;
}

static void note_access(const Sampler *sampler, StageFacts *stage, const Symbol *buffer, Expr index,
                        bool is_store) {
  const Frame *lanes = lanes_of(sampler);
  if (sampler->in_kernel ? buffer->memory != MEMORY_HEAP : !lanes) return;
  double bytes = type_bytes(buffer->element), run = bytes;
  double apart = lanes ? stride_along(sampler->typical, lanes, index) * bytes : 0;
  if (sampler->in_kernel || apart != 0) stage->accesses += sampler->weight;
  if (!lanes || !(apart >= FAR_BYTES)) return;
  for (const Frame *f = sampler->frame; f != lanes; f = f->outer)
    if (loop_is_flat(f->loop->loop.kind) && stride_along(sampler->typical, f, index) == 1)
      run *= f->turns;
  // A thread that takes a whole sector at once wastes nothing.
  if (sampler->in_kernel && run >= sampler->facts->report->program.target->gpu.sector) return;
  stage->strided_accesses += sampler->weight;
  if (sampler->weight > stage->worst.count)
    stage->worst = (Strided){lanes->loop, buffer, is_store, apart, sampler->weight};
}

static void note_read(Ir *ir, StageFacts *stage, const Symbol *buffer) {
  vec_each (known, stage->reads)
    if (*known == buffer) return;
  ir_push(ir, &stage->reads, buffer);
}

static void sample_store(const Sampler *sampler, Stmt *s) {
  Facts *facts = sampler->facts;
  Ir *ir = sampler->typical->ir;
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
      lanes *= f->turns;
      if (sampler->in_kernel || f->loop->loop.kind == LOOP_UNROLLED) copies *= f->turns;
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

// The turns of a loop up to where the guard of a tail begins to fail.
static double guarded_turns(Typical *t, const Stmt *loop, double begin, double turns) {
  const Stmt *body = stmt_body(loop);
  if (body->kind != STMT_IF || !stmt_is_empty(body->children.items[1]) || !(turns < 0x1p40))
    return turns;
  const double ends[] = {0, turns - 1};
  for (int i = 0; i < COUNT_OF(ends); i++) {
    typical_set(t, loop->symbol, begin + ends[i]);
    if (typical_value(t, stmt_expr(body, 0)) != !i) return turns;
  }
  double holds = 0, fails = turns - 1;
  while (fails - holds > 1) {
    double middle = floor((holds + fails) / 2);
    typical_set(t, loop->symbol, begin + middle);
    *(typical_value(t, stmt_expr(body, 0)) == 1 ? &holds : &fails) = middle;
  }
  return fails;
}

static void sample_turn(Sampler sampler, Frame frame, double stands_for) {
  typical_set(sampler.typical, frame.loop->symbol, frame.turn);
  sampler.frame = &frame;
  sampler.weight *= stands_for;
  sample(sampler, stmt_body(frame.loop));
}

static void sample_loop(Sampler sampler, const Stmt *s) {
  Typical *t = sampler.typical;
  double begin = typical_value(t, stmt_expr(s, FOR_BEGIN));
  double turns = typical_value(t, stmt_expr(s, FOR_END)) - begin;
  Usual *usual = note_run(&sampler, s);
  if (usual) usual->size = turns < 0 ? 0 : turns;
  if (turns <= 0) return;
  turns = guarded_turns(t, s, begin, turns);
  bool slides = sampler.slides && turns > 1 && sampler.sliding_forks-- > 0;
  bool forks = !slides && turns > 1 && sampler.forks > 0;
  sampler.forks -= forks;
  sampler.slides = false;
  sampler.in_kernel |= loop_is_gpu(s->loop.kind);
  const Frame *outer = sampler.frame;
  if (slides) {
    // The first turn fills the window. Two follow, in case it moves on every other one.
    double steady = fmin(turns - 1, 2);
    sample_turn(sampler, (Frame){s, begin, turns, outer}, 1);
    for (int i = 1; i <= (int)steady; i++)
      sample_turn(sampler, (Frame){s, begin + i, turns, outer}, (turns - 1) / steady);
    return;
  }
  double middle = isnan(turns) ? 0 : floor((turns - 1) / 2);
  sample_turn(sampler, (Frame){s, begin + middle, turns, outer}, turns - forks);
  if (forks) sample_turn(sampler, (Frame){s, begin + turns - 1, turns, outer}, 1);
}

// How far a sliding window has come is kept in a register, which no stage owns.
static bool holds_window_mark(const Stmt *allocation) {
  const Stmt *first = stmt_body(allocation);
  while (first->kind == STMT_BLOCK && first->children.count) first = stmt_body(first);
  return first->kind == STMT_STORE && first->buffer == allocation->symbol && !first->stage;
}

static void sample_allocation(const Sampler *sampler, const Stmt *s) {
  const Func *f = s->symbol->func;
  Usual *usual = f ? note_run(sampler, s) : NULL;
  if (!usual) return;
  double elements = 1, point_bytes = 0;
  vec_each (extent, s->exprs) elements *= typical_value(sampler->typical, *extent);
  vec_each (type, f->types) point_bytes += type_bytes(*type);
  usual->size = elements * type_bytes(s->symbol->element);
  if (f->kind == FUNC_SCRATCH) return;
  sampler->facts->funcs[f->id].bytes = elements * point_bytes;
  sampler->facts->funcs[f->id].memory = s->symbol->memory;
}

static void sample(Sampler sampler, Stmt *s) {
  Typical *t = sampler.typical;
  Usual *usual = NULL;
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
  case STMT_STORE:
  case STMT_ATOMIC:
    if (!sampler.wants_launches) sample_store(&sampler, s);
    return;
  case STMT_LAUNCH:
    usual = note_run(&sampler, s);
    for (int axis = 0; usual && axis < 3; axis++)
      usual->grid[axis] = typical_value(t, stmt_expr(s, LAUNCH_BLOCKS + axis));
    return;
  case STMT_ALLOCATE:
    if (!sampler.wants_launches) sample_allocation(&sampler, s);
    sampler.slides |= holds_window_mark(s);
    break;
  default: break;
  }
  vec_each (child, s->children) sample(sampler, *child);
}

Facts *measure(Report *report, bool thorough) {
  Ir *ir = report->ir;
  Facts *facts = ir_new(ir, Facts);
  Typical *t = typical_new(&report->program);
  *facts = (Facts){report, t, .funcs = ir_array(ir, FuncFacts, report->pipeline->func_ids)};
  vec_each (unit, report->program.units) {
    const Func *f = (*unit)->func;
    const Region *root = (*unit)->root;
    if (root)
      facts->funcs[f->id].needed =
          typical_volume(t, f->stages.count ? root->computed[0] : root->storage);
  }
  sample((Sampler){facts, t, NULL, 1, thorough ? THOROUGH_FORKS : 0, SLIDING_FORKS,
                   .wants_accesses = !thorough},
         report->loops);
  if (thorough && report->module->kernels.count)
    sample((Sampler){facts, t, NULL, 1, .wants_launches = true}, report->offloaded);
  measure_inlined(facts);
  return facts;
}

double report_points(Report *report) {
  Facts *facts = measure(report, false);
  double total = 0;
  vec_each (stage, facts->order) total += fmax(stage_facts(facts, *stage)->points, 0);
  return total;
}
