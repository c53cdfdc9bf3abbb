// The default schedule, which is simple rather than tuned. A function is inlined if that repeats
// little work. The rest are computed at root: in vectors and parallel strips, or in GPU tiles.
#include "compiler/autoschedule/autoschedule.h"

#include "ir/directive.h"
#include "ir/directives/updates.h"

#include <string.h>

enum {
  CHEAP = 8,      // Operations that are worth repeating to save a store and a load.
  LARGEST = 2000, // Operations that may be inlined into one stage's text.
  COSTLY = 20,    // What a math function or a division counts as.
  UNKNOWN_EXTENT = 1024,
  NARROW = 8,     // A dimension below this is too short to vectorise or tile.
  SMALL = 16384,  // Operations too few to be worth waking threads for.
  VAST = 1 << 20, // Points too many to compute on the chance that data picks them.
  STRIP = 8,
};

typedef struct Facts {
  int64_t reads;  // How many times each point of a reader asks for it; 0 if no output needs it.
  int64_t cost;   // Of one point, with what is inlined into it.
  bool shifts;    // Some read is not at plain coordinates, or leaves out one of its reader's.
  bool must_stay; // Written directives rely on its loops or storage.
  Level written;  // Where they placed something that it reads, if that is in a loop.
  bool vast;      // Data picks which points are read, from very many.
  bool inlined;
  int64_t extents[MAX_DIMENSIONS]; // Typical.
} Facts;

typedef struct Planner {
  Ir *ir;
  Pipeline *pipeline;
  const Target *target;
  Facts *facts; // By function id.
  Map shaped;   // Stages whose loops written directives changed or rely on.
} Planner;

static Facts *facts_of(const Planner *p, const Func *func) { return &p->facts[func->id]; }
static int64_t capped(int64_t n) { return n > INT32_MAX ? INT32_MAX : n; }

static int64_t over_extent(const Over *over) {
  if (!expr_is_const(over->begin) || !expr_is_const(over->end)) return UNKNOWN_EXTENT;
  int64_t extent = over->end->integer - over->begin->integer;
  return extent < 1 ? 1 : capped(extent);
}

static int64_t steps_of(const Stage *stage) {
  int64_t steps = 1;
  vec_each (over, stage->over) steps = capped(steps * over_extent(over));
  return steps;
}

// Roughly how many values an index takes.
static int64_t index_extent(const Planner *p, const Stage *stage, Expr index) {
  int64_t extent = 1;
  const Facts *own = facts_of(p, stage->func);
  if (index->has & HAS_CALL) return UNKNOWN_EXTENT;
  for (int d = 0; d < stage->func->dimensions; d++)
    if (expr_uses(p->ir, index, stage->func->coordinates[d])) extent += own->extents[d] - 1;
  vec_each (over, stage->over)
    if (expr_uses(p->ir, index, over->var)) extent += over_extent(over) - 1;
  return capped(extent);
}

static void note_read(const Planner *p, const Stage *stage, Expr call) {
  Facts *callee = facts_of(p, call->func);
  int loops = stage->nest.loops.count;
  int64_t choices = 1;
  callee->reads += call->element == 0 || !callee->reads;
  callee->shifts |= call->count < loops;
  for (int d = 0; d < call->count; d++) {
    Expr index = call->args[d];
    int64_t extent = index_extent(p, stage, index);
    if (expr_is_const(index) && index->integer > 0 && index->integer < NARROW)
      extent = index->integer + 1;
    if (extent > callee->extents[d]) callee->extents[d] = extent;
    callee->shifts |= index->op != OP_VAR;
    if (index->has & HAS_CALL)
      choices = capped(choices * capped(index->range.hi - index->range.lo + 1));
  }
  callee->vast |= choices > VAST || facts_of(p, stage->func)->vast;
}

// From the outputs back: what is needed, how often, and over about how much.
static void trace_reads(const Planner *p) {
  for (int i = p->pipeline->funcs.count - 1; i >= 0; i--) {
    const Func *func = p->pipeline->funcs.items[i];
    Facts *facts = facts_of(p, func);
    for (int d = 0; func->kind == FUNC_OUTPUT && d < func->dimensions; d++)
      facts->extents[d] = func->shape[d].estimate ? func->shape[d].estimate : UNKNOWN_EXTENT;
    if (func->kind == FUNC_OUTPUT) facts->reads++;
    for (int s = 0; facts->reads && s < func->stages.count; s++) {
      const Stage *stage = func->stages.items[s];
      ExprList calls = stage_calls(p->ir, stage);
      vec_each (call, calls)
        if ((*call)->func != func) note_read(p, stage, *call);
    }
  }
}

static int64_t node_cost(const Planner *p, const Func *func, Expr e) {
  if (e->op == OP_CALL) {
    const Facts *callee = facts_of(p, e->func);
    return e->func != func && callee->inlined && callee->cost > 1 ? callee->cost : 1;
  }
  if (e->op >= OP_EXP && e->op <= OP_FAST_TANH) return COSTLY;
  if (e->op == OP_SQRT || e->op == OP_RSQRT ||
      ((e->op == OP_DIV || e->op == OP_MOD) && !expr_is_const(e->args[1])))
    return COSTLY / 2;
  return e->count > 0 && e->op != OP_CAST;
}

static int64_t stage_cost(const Planner *p, const Stage *stage) {
  Map seen = {0};
  ExprList nodes = {0};
  vec_each (value, stage->values) expr_collect(p->ir, *value, 0, &seen, &nodes);
  if (stage->where) expr_collect(p->ir, stage->where, 0, &seen, &nodes);
  int64_t cost = 0;
  vec_each (node, nodes) cost = capped(cost + node_cost(p, stage->func, *node));
  return capped(cost * steps_of(stage));
}

static bool should_inline(const Planner *p, const Func *func) {
  const Facts *facts = facts_of(p, func);
  if (func->kind == FUNC_OUTPUT || facts->must_stay) return false;
  // One that leaves out a loop of its reader would be worked out again at each step of that loop.
  if (func->kind == FUNC_REDUCTION)
    return func->reads_owner || facts->written.kind || facts->vast || !facts->shifts ||
           facts->cost <= CHEAP;
  if (func->stages.count > 1) return false;
  if (facts->written.kind || facts->cost <= CHEAP) return true;
  if (facts->vast && facts->cost <= LARGEST) return true;
  if (func->is_boundary) return facts->cost <= 2 * CHEAP;
  return facts->reads == 1 && !facts->shifts && facts->cost <= LARGEST;
}

static void apply(const Planner *p, Directive d) {
  directive_apply(p->ir, p->pipeline, p->target, &d);
}

static Expr number(const Planner *p, int64_t n) { return expr_int(p->ir, TYPE_I32, n); }

// A loop that may run in any order.
typedef struct FreeLoop {
  const char *name;
  int64_t extent;
} FreeLoop;

typedef struct Loops {
  Stage *stage;
  FreeLoop wide[MAX_LOOPS], narrow[MAX_LOOPS]; // Innermost first.
  const char *ordered[MAX_LOOPS];
  int wide_count, narrow_count, ordered_count;
  int64_t points;
} Loops;

static Loops sort_loops(const Planner *p, Stage *stage) {
  Loops l = {stage, .points = 1};
  vec_each (loop, stage->nest.loops) {
    if (loop->var->role != ROLE_COORDINATE) {
      l.ordered[l.ordered_count++] = loop_name(loop);
      continue;
    }
    FreeLoop free = {loop_name(loop), facts_of(p, stage->func)->extents[loop->var->dimension]};
    l.points = capped(l.points * free.extent);
    if (free.extent >= NARROW)
      l.wide[l.wide_count++] = free;
    else
      l.narrow[l.narrow_count++] = free;
  }
  return l;
}

static const char *fresh(const Planner *p, const Stage *stage, const char *stem, const char *end) {
  const char *name = ir_format(p->ir, "%.100s%s", stem, end);
  for (int i = 0; i < stage->nest.loops.count; i++) {
    if (strcmp(loop_name(&stage->nest.loops.items[i]), name) != 0) continue;
    name = ir_format(p->ir, "%s_", name);
    i = -1;
  }
  return name;
}

static const char *split(const Planner *p, Stage *stage, const char *loop, int factor) {
  const char *inner = fresh(p, stage, loop, "i");
  apply(p, (Directive){DIRECTIVE_SPLIT, .stage = stage, .names = {loop, loop, inner},
                       .values = {number(p, factor)}});
  return inner;
}

static void add_name(Directive *d, const char *name) {
  int count = 0;
  while (d->names[count]) count++;
  d->names[count] = name;
}

static void reorder(const Planner *p, Directive d) {
  bool same = true;
  for (int i = 0; d.names[i]; i++)
    same &= !strcmp(d.names[i], loop_name(&d.stage->nest.loops.items[i]));
  if (!same) apply(p, d);
}

static int vector_lanes(const Planner *p, const Func *func) {
  int lanes = 1;
  vec_each (type, func->types) {
    int fit = target_lanes(p->target, type_is_bool(*type) ? TYPE_U8 : *type);
    if (fit > lanes) lanes = fit;
  }
  return lanes;
}

// From the inside: a vector, the `over` loops, the other loops, and one of them in parallel.
static void schedule_for_cpu(const Planner *p, Stage *stage) {
  Loops l = sort_loops(p, stage);
  if (!l.wide_count) return;
  FreeLoop first = l.wide[0], last = l.wide[l.wide_count - 1];
  int lanes = vector_lanes(p, stage->func);
  while (lanes > first.extent) lanes /= 2;
  Directive order = {DIRECTIVE_REORDER, .stage = stage};
  const char *vector = split(p, stage, first.name, lanes);
  add_name(&order, vector);
  for (int i = 0; i < l.ordered_count; i++) add_name(&order, l.ordered[i]);
  if (l.wide_count > 1) add_name(&order, first.name);
  for (int i = 0; i < l.narrow_count; i++) add_name(&order, l.narrow[i].name);
  for (int i = l.wide_count > 1; i < l.wide_count; i++) add_name(&order, l.wide[i].name);
  reorder(p, order);
  apply(p, (Directive){DIRECTIVE_VECTORIZE, .stage = stage, .names = {vector}});

  int64_t work = stage_cost(p, stage) + 1;
  if (l.points * work < SMALL) return;
  int64_t each = l.wide_count > 1 ? l.points / last.extent * work : lanes * work, strip = 1;
  while (strip * each < SMALL || (l.wide_count > 1 && strip < STRIP && last.extent / strip > 64))
    strip *= 2;
  apply(p, (Directive){DIRECTIVE_PARALLEL, .stage = stage, .names = {last.name},
                       .values = {strip > 1 ? number(p, strip) : NULL}});
}

// With no coordinate to spread, an associative update spreads its `over` loops, atomically.
static void spread_reduction(const Planner *p, Loops *l) {
  Stage *stage = l->stage;
  if (steps_of(stage) < UNKNOWN_EXTENT || !update_accumulations(p->ir, stage)) return;
  vec_each (type, stage->func->types)
    if (type->bits != 32 || type_is_float(*type)) return;
  apply(p, (Directive){DIRECTIVE_ATOMIC, .stage = stage});
  for (int i = 0; i < l->ordered_count; i++)
    l->wide[l->wide_count++] = (FreeLoop){l->ordered[i], over_extent(&stage->over.items[i])};
  l->ordered_count = 0;
}

// From the inside: the `over` loops, up to two loops of threads, and up to three of blocks.
static void schedule_for_gpu(const Planner *p, Stage *stage) {
  Loops l = sort_loops(p, stage);
  if (!l.wide_count) spread_reduction(p, &l);
  for (int i = 0; i < l.narrow_count; i++) l.wide[l.wide_count++] = l.narrow[i];
  if (!l.wide_count) {
    apply(p, (Directive){DIRECTIVE_GPU_SINGLE_THREAD, .stage = stage});
    return;
  }
  Directive order = {DIRECTIVE_REORDER, .stage = stage};
  for (int i = 0; i < l.ordered_count; i++) add_name(&order, l.ordered[i]);
  for (int i = 0; i < l.wide_count; i++) add_name(&order, l.wide[i].name);
  reorder(p, order);
  const char *x = l.wide[0].name;
  int tiled = l.wide_count > 1 && l.wide[1].extent >= NARROW ? 2 : 1;
  if (tiled == 2) {
    const char *y = l.wide[1].name;
    const char *xi = fresh(p, stage, x, "i"), *yi = fresh(p, stage, y, "i");
    if (!strcmp(xi, yi)) yi = fresh(p, stage, yi, "j");
    apply(p, (Directive){DIRECTIVE_GPU_TILE, .stage = stage, .names = {x, y, xi, yi},
                         .values = {number(p, 32), number(p, 8)}});
  } else {
    apply(p, (Directive){DIRECTIVE_GPU_TILE, .stage = stage, .names = {x, fresh(p, stage, x, "i")},
                         .values = {number(p, l.wide[0].extent >= UNKNOWN_EXTENT ? 128 : 32)}});
  }
  if (l.wide_count == tiled) return;
  const char *rest = l.wide[tiled].name;
  for (int i = tiled + 1; i < l.wide_count; i++)
    apply(p, (Directive){DIRECTIVE_FUSE, .stage = stage, .names = {rest, l.wide[i].name, rest}});
  apply(p, (Directive){DIRECTIVE_GPU_BLOCKS, .stage = stage, .names = {rest}});
}

static void leave_loops(Planner *p, const Func *func) {
  vec_each (stage, func->stages) ir_put(p->ir, &p->shaped, *stage, *stage);
}

static void note_written(Planner *p) {
  vec_each (item, p->pipeline->directives) {
    const Directive *d = *item;
    if (d->kind == DIRECTIVE_IN || d->kind == DIRECTIVE_COMPUTE_INLINE) continue;
    facts_of(p, d->func)->must_stay = true;
    if (d->kind <= DIRECTIVE_RFACTOR) ir_put(p->ir, &p->shaped, d->stage, d);
    if (d->kind == DIRECTIVE_RFACTOR) ir_put(p->ir, &p->shaped, d->made->stages.items[1], d);
    if (d->kind == DIRECTIVE_STORE_IN) leave_loops(p, d->func);
    if (!d->other) continue;
    facts_of(p, d->other->func)->must_stay = true;
    leave_loops(p, d->other->func);
  }
}

// What reads a function that is computed in some loop has to be inside that loop too.
static Level written_level(const Planner *p, const Func *func) {
  vec_each (stage, func->stages) {
    vec_each (use, (*stage)->uses) {
      const Func *callee = use->call->func;
      Level level = callee->placement.compute;
      if (facts_of(p, callee)->inlined) level = facts_of(p, callee)->written;
      if (callee != func && level.kind == LEVEL_LOOP && level.stage->func != func) return level;
    }
  }
  return (Level){LEVEL_UNSET};
}

static void place(const Planner *p, Func *func) {
  const Facts *facts = facts_of(p, func);
  Directive d = {DIRECTIVE_COMPUTE_ROOT, .func = func};
  if (facts->written.kind == LEVEL_LOOP)
    d = (Directive){DIRECTIVE_COMPUTE_AT, .func = func, .other = facts->written.stage,
                    .names = {facts->written.loop}, .reason = "What it reads is computed there."};
  else if (func->kind == FUNC_PLAIN && func->stages.count > 1)
    d.reason = "It has updates.";
  else if (!facts->must_stay)
    d.reason = "Inlining it would repeat too much work.";
  apply(p, d);
}

static void schedule_func(const Planner *p, Func *func) {
  Facts *facts = facts_of(p, func);
  vec_each (stage, func->stages) facts->cost = capped(facts->cost + stage_cost(p, *stage));
  facts->written = written_level(p, func);
  LevelKind chosen = func->placement.compute.kind;
  facts->inlined = chosen ? chosen == LEVEL_INLINE : should_inline(p, func);
  // A reduction with written loops already has a place: inside its reader.
  if (facts->inlined || (func->kind == FUNC_REDUCTION && facts->must_stay && !chosen)) return;
  if (!chosen && func->kind != FUNC_OUTPUT) place(p, func);
  if (func->placement.compute.kind == LEVEL_LOOP) return;
  for (int s = func->kind == FUNC_REDUCTION; s < func->stages.count; s++) {
    Stage *stage = func->stages.items[s];
    if (map_get(&p->shaped, stage)) continue;
    (target_has_gpu(p->target) ? schedule_for_gpu : schedule_for_cpu)(p, stage);
  }
}

void autoschedule(Ir *ir, Pipeline *pipeline, const Target *target) {
  if (!pipeline->wants_auto) return;
  Planner p = {ir, pipeline, target, ir_array(ir, Facts, pipeline->func_ids)};
  note_written(&p);
  trace_reads(&p);
  vec_each (func, pipeline->funcs)
    if ((*func)->kind != FUNC_INPUT && facts_of(&p, *func)->reads) schedule_func(&p, *func);
  schedule_finish(ir, pipeline, target);
}
