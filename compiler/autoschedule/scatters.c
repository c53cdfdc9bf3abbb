// The strategies for an associative scatter, whose steps may land on the same point.
//
//   copies          Each task counts into a copy of its own, which the search places.
//   atomics         A GPU's threads add to the function itself. The search then takes the steps for
//                   points like any others.
//   shared atomics  Each block counts into a copy in shared memory, and adds that to the whole.
#include "compiler/autoschedule/factoring.h"

#include <math.h>
#include <string.h>

enum { SCATTER_AS_WRITTEN, SCATTER_COPIES, SCATTER_ATOMICS, SCATTER_SHARED_ATOMICS };
enum {
  BLOCK_STEPS = 1 << 13,
  MOST_BLOCKS = 1024,
  SMALL_COPY = 16 << 10, // Bytes. A larger one is shared by more threads.
  CHUNK_LOOPS = 3,
};

// ---- A copy for each block

// The free axes that a block takes whole. Along the others, each point has blocks of its own.
static Axes axes_in_copy(const StageNode *stage) {
  Axes axes = 0;
  each_axis (a, stage->free)
    if (stage_extent(stage, a) <= NARROW ? is_fixed(stage->dynamic[a])
                                         : (int)a == stage->node->dense)
      axes |= AXIS(a);
  return axes;
}

static double copy_points(const StageNode *stage) {
  return node_points(stage->node) / box_volume(stage->box, stage->free & ~axes_in_copy(stage));
}

static bool has_name(const Names *names, const char *name) {
  for (int i = 0; i < names->count; i++)
    if (!strcmp(names->items[i], name)) return true;
  return false;
}

// A stage's loops by kind. Those that are not listed go between the unrolled ones and the threads.
typedef struct Spread {
  Names vector, unrolled, threads, blocks;
} Spread;

static void spread(Factoring *f, Stage *stage, Spread *s, Given given) {
  ScheduleBuilder builder = {f->graph, stage};
  Names order = s->unrolled;
  names_join(&order, &s->vector);
  Names listed = order;
  names_join(&listed, &s->threads);
  names_join(&listed, &s->blocks);
  vec_each (other, stage->nest.loops)
    if (!has_name(&listed, loop_name(other))) names_add(&order, loop_name(other));
  names_join(&order, &s->threads);
  names_join(&order, &s->blocks);
  if (stage->index) builder_apply(&builder, (Directive){DIRECTIVE_ATOMIC});
  builder_reorder(&builder, &order);
  builder_mark(&builder, DIRECTIVE_UNROLL, &s->unrolled);
  builder_mark(&builder, DIRECTIVE_VECTORIZE, &s->vector);
  builder_mark(&builder, DIRECTIVE_GPU_THREADS, &s->threads);
  builder_fuse(&builder, &s->blocks, 2);
  builder_mark(&builder, DIRECTIVE_GPU_BLOCKS, &s->blocks);
  keep_given(f->graph->ir, f->rules, stage, given);
}

// For a stage that goes over the points of a copy: neighbouring threads take neighbouring ones.
static void spread_bins(Factoring *f, Stage *stage, Names blocks, Given given) {
  ScheduleBuilder builder = {f->graph, stage};
  Spread s = {.blocks = blocks};
  Names bins = {0};
  for (int d = 0; d < f->stage->node->dimensions; d++) {
    if (!(f->stage->free & ~axes_in_copy(f->stage) & AXIS(d)))
      names_add(&bins, builder_loop(&builder, d));
    else if (blocks.count)
      names_add(&s.blocks, builder_loop(&builder, d));
  }
  builder_fuse(&builder, &bins, 0);
  names_add(&s.threads, builder_split(&builder, bins.items[0], "t", given.threads, TAIL_AUTO));
  spread(f, stage, &s, given);
}

// Makes about so many chunks of the outermost steps. Leaves in `extents` what one has of each axis.
static Names cut_steps(Factoring *f, double *chunks, double unit, double *extents) {
  Names loops = {0};
  double left = *chunks;
  *chunks = 1;
  for (int a = f->stage->axes - 1; a >= f->first && loops.count < CHUNK_LOOPS; a--) {
    double pieces = extents[a];
    bool is_whole = a > f->first && (pieces <= left || !may_split(f, a));
    if (is_whole) {
      names_add(&loops, builder_loop(&f->builder, a));
    } else if (may_split(f, a)) {
      f->longest = a;
      pieces = left;
      names_add(&loops, split_into_chunks(f, &pieces, unit));
    } else {
      break;
    }
    extents[a] = is_whole ? 0 : ceil(extents[a] / pieces);
    *chunks *= pieces;
    left = floor(left / pieces);
    if (!is_whole || left < 2) break;
  }
  return loops;
}

// Threads go along a wide axis of the copy, if it has one, and then along the steps.
static void spread_steps(Factoring *f, Stage *update, const char *const *names,
                         const double *extents, Given given) {
  const StageNode *stage = f->stage;
  ScheduleBuilder builder = {f->graph, update};
  Spread s = {0};
  double left = given.threads, copies = 1;
  each_axis (a, axes_in_copy(stage) | stage->ordered) {
    const char *name = (int)a < stage->node->dimensions ? builder_loop(&builder, (int)a) : names[a];
    if (extents[a] == 0) continue;
    if (stage_extent(stage, a) <= NARROW && !stage->dynamic[a] && (int)a < f->first &&
        copies * extents[a] <= LONGEST_PACKED) {
      copies *= extents[a];
      names_add(&s.unrolled, name);
    } else if (extents[a] > NARROW && left > 1 && s.threads.count < 3) {
      if (!s.threads.count && given.lanes > 1)
        names_add(&s.vector, builder_split(&builder, name, "v", given.lanes, TAIL_AUTO));
      double threads = least(left, power_of_two_below(1.5 * extents[a]));
      names_add(&s.threads, builder_split(&builder, name, "t", threads, TAIL_AUTO));
      left /= threads;
    }
  }
  spread(f, update, &s, given);
}

static void count_in_blocks(Factoring *f) {
  Ir *ir = f->graph->ir;
  const StageNode *stage = f->stage;
  Stage *merge = f->builder.stage;
  const char *names[MAX_AXES] = {0};
  double extents[MAX_AXES] = {0};
  each_axis (a, stage->free | stage->ordered) {
    names[a] = builder_loop(&f->builder, (int)a);
    extents[a] = stage_extent(stage, a);
  }
  double inside = box_volume(stage->box, axes_in_copy(stage)), slices = f->points / inside;
  double threads = copy_points(stage) * stage->node->bytes > SMALL_COPY ? 2 * BLOCK : BLOCK;
  double chunks = most(floor(least(f->steps * most(inside / NARROW, 1) /
                                       most(BLOCK_STEPS, NARROW * copy_points(stage)),
                                   MOST_BLOCKS / slices)),
                       1);
  int lane = f->first;
  each_axis (a, axes_in_copy(stage))
    if (extents[a] > NARROW) lane = (int)a;
  int lanes = lane == f->first && extents[lane] >= NARROW * threads ? NARROW : 1;
  f->builder.reason = "Each block counts into its own copy, and then adds that to the whole.";
  Names blocks = cut_steps(f, &chunks, threads * lanes, extents);
  Func *partial = factor_loops(f, NULL, &blocks);
  rule_for(ir, f->rules, stage->node->func)->allowed = 1U << PLACE_ROOT;
  *rule_for(ir, f->rules, partial) = (Rule){.allowed = 1U << PLACE_WRITTEN, .is_placed = true};
  Given given = {.lanes = 1, .tasks = chunks * slices, .threads = threads};
  spread_bins(f, merge, blocks, given);
  builder_apply(&(ScheduleBuilder){f->graph, partial->stages.items[0]},
                (Directive){DIRECTIVE_COMPUTE_AT, .other = merge, .names = {blocks.items[0]}});
  given.is_fused = true;
  spread_bins(f, partial->stages.items[0], (Names){0}, given);
  int new_lane = lane < stage->node->dimensions ? lane : lane + blocks.count;
  spread_steps(
      f, partial->stages.items[1], names, extents,
      (Given){GIVEN_SHARED_ATOMICS, new_lane, lanes, given.tasks, threads, .is_fused = true});
}

// ---- Choosing

// Some devices have no atomics of 64 bits.
static bool may_be_atomic(const Factoring *f) {
  const Device *gpu = &f->graph->target->gpu;
  vec_each (type, f->stage->node->func->types)
    if (type_is_bool(*type) || (type->bits == 64 && !gpu->arithmetic.has_f64)) return false;
  return gpu->is_gpu;
}

// How many tasks the free axes give without two of them writing one cache line.
static double free_tasks(const Factoring *f) {
  const Node *node = f->stage->node;
  if (target_has_gpu(f->graph->target) || node->dense < 0 || !(f->stage->free & AXIS(node->dense)))
    return f->points;
  double row = stage_extent(f->stage, node->dense);
  return f->points / row * ceil(row * node->bytes / f->graph->target->cpu.cache_line);
}

static double copies_wanted(const Factoring *f) {
  const Device *device = target_device(f->graph->target);
  double tasks = free_tasks(f), cores = device->rates.processors;
  double copies = floor(least(f->wanted / (device->is_gpu ? 16 : 2) / tasks,
                              f->points * f->steps / node_points(f->stage->node) /
                                  (device->is_gpu ? LEAST_STEPS : 2)));
  // A second round of tasks that leaves cores idle only adds copies.
  return !device->is_gpu && copies > cores ? floor(copies / cores) * cores : copies;
}

bool factor_scatter(Factoring *f) {
  const StageNode *stage = f->stage;
  const Node *node = stage->node;
  const Device *gpu = &f->graph->target->gpu;
  // Threads go along the first long axis.
  each_axis (a, stage->ordered & ~stage->varying)
    if (stage_extent(stage, f->first) < LEAST_STEPS &&
        stage_extent(stage, a) > stage_extent(stage, f->first))
      f->first = (int)a;
  bool may_copy = !stage->varying && !(stage->free & ~first_axes(node->dimensions)) &&
                  stage->axes + CHUNK_LOOPS <= MOST_FACTORED_AXES && may_split(f, f->longest);
  double chunks = copies_wanted(f), copy = copy_points(stage);
  unsigned offered = 1U << SCATTER_AS_WRITTEN;
  if (may_copy && chunks >= 2 && f->points * f->steps >= 4 * WORTH_FACTORING)
    offered |= 1U << SCATTER_COPIES;
  if (may_be_atomic(f)) offered |= 1U << SCATTER_ATOMICS;
  if (may_be_atomic(f) && may_copy && may_split(f, f->first) &&
      stage_extent(stage, f->first) >= LEAST_STEPS &&
      copy * node->bytes <= gpu->shared.oldest_bytes &&
      f->steps * box_volume(stage->box, axes_in_copy(stage)) >= NARROW * copy)
    offered |= 1U << SCATTER_SHARED_ATOMICS;
  // Atomics make a float sum differ from call to call, so with enough points they must earn it.
  unsigned wanted = gpu->is_gpu && f->points >= f->wanted / 16 ? ~0U >> (31 - SCATTER_COPIES) : ~0U;
  int strategy = choose_strategy(f->graph, stage->ir_stage, "scatter", offered,
                                 31 - __builtin_clz(offered & wanted));
  if (strategy == SCATTER_SHARED_ATOMICS) count_in_blocks(f);
  if (strategy == SCATTER_ATOMICS) {
    f->builder.reason = "Threads add to it atomically.";
    builder_apply(&f->builder, (Directive){DIRECTIVE_ATOMIC});
    rule_for(f->graph->ir, f->rules, node->func)->allowed = 1U << PLACE_ROOT;
  }
  if (strategy == SCATTER_COPIES) {
    f->builder.reason = "Each task counts into its own copy.";
    factor_loops(f, NULL, &(Names){{split_into_chunks(f, &chunks, 1)}, 1});
  }
  return strategy != SCATTER_AS_WRITTEN;
}
