// Applies rfactor to reductions that cannot run in parallel over their results, either because
// there are too few of those or because memory is contiguous along the reduction instead.
//
//   total(y) += f(x, y) over x   ->   partial(y, lane, chunk) += ...;  total(y) += partial(...)
//
// The partial results are one more function for the search to place. Only a scatter on a GPU has
// its loops scheduled here: each block counts into its own copy with atomics, and adds that to the
// whole.
#include "compiler/autoschedule/write.h"

#include "ir/schedule/updates.h"

#include <math.h>
#include <string.h>

enum {
  WORTH_FACTORING = 1 << 14,   // Steps in all.
  SLOW_IN_ONE_THREAD = 1 << 9, // Steps that take longer than a few more kernel launches would.
  CPU_TASKS = 32,
  GPU_THREADS = 1 << 17,
  LEAST_ROW = 64, // Steps along memory that repay splitting them among lanes.
  BLOCK = 256,
  LEAST_STEPS = 16,        // For each partial result.
  SCATTER_STEPS = 1 << 13, // For each block.
  PRIVATE_COPIES = 16,     // Blocks, each with its copy of a histogram, that must fit a processor.
  MOST_AXES = 6,
  MOST_POINTS = 1 << 26,
};

typedef struct Factoring {
  const Graph *graph;
  Rules *rules;
  const StageNode *stage;
  ScheduleBuilder builder;
  double points, steps;
  int first, longest; // The ordered axes to split into lanes and into chunks. They may be the same.
} Factoring;

static double power_of_two_below(double n) { return exp2(floor(log2(most(n, 1)))); }

// Whether rfactor can follow a split of this axis.
static bool may_split(const Factoring *f, int axis) {
  const Stage *stage = f->stage->ir_stage;
  const Symbol *var = stage->over.items[axis - stage->func->dimensions].var;
  return !update_limits_reads(f->graph->ir, stage, var);
}

static Func *factor(Factoring *f, const char *lanes, const char *chunks) {
  Ir *ir = f->graph->ir;
  Directive directive = {DIRECTIVE_RFACTOR};
  int count = 0;
  if (lanes)
    directive.names[count++] = lanes,
    directive.names[count++] = builder_fresh_name(&f->builder, "lane", "");
  if (chunks)
    directive.names[count++] = chunks,
    directive.names[count++] = builder_fresh_name(&f->builder, "chunk", "");
  Func *partial = builder_apply(&f->builder, directive)->made, *whole = f->builder.stage->func;
  rule_for(ir, f->rules, partial)->allowed = 1U << PLACE_ROOT | 1U << PLACE_TILE;
  rule_for(ir, f->rules, whole)->allowed &= ~(1U << PLACE_INLINE);
  if (lanes) ir_put(ir, &f->rules->dense, partial, partial->coordinates[whole->dimensions]);
  return partial;
}

// Whether vectors are better put along the reduction than across its results: it has few results,
// or its reads are contiguous along the reduction only, and no staged copy could transpose them.
static bool runs_along_memory(const Factoring *f) {
  const StageNode *stage = f->stage;
  if (stage->lane < 0 || stage_extent(stage, stage->lane) <= NARROW) return true;
  bool along = false;
  vec_each (read, stage->reads) {
    if (read->node == stage->node || read->node->copy_for || !(read->axes & AXIS(f->first)))
      continue;
    if (!(read->axes & AXIS(stage->lane))) continue;
    if (access_stride(read, stage->lane) <= 2) return false;
    along |= access_stride(read, f->first) <= 2;
  }
  return along;
}

// Cuts the steps into about so many chunks, each a multiple of `lanes`. Returns the chunks' loop.
static const char *split_into_chunks(Factoring *f, double *chunks, double lanes) {
  const char *name = builder_loop(&f->builder, f->longest);
  double extent = stage_extent(f->stage, f->longest), unit = f->longest == f->first ? lanes : 1;
  double size = ceil(extent / *chunks / unit) * unit;
  *chunks = ceil(extent / size);
  return builder_split_outer(&f->builder, name, size, TAIL_AUTO);
}

// An output would accumulate in global memory. An rfactor with no loops moves the sum to a new
// function, which can be in registers.
static bool move_off_output(Factoring *f) {
  const StageNode *stage = f->stage;
  bool is_contraction = false;
  vec_each (read, stage->reads) is_contraction |= read->node->copy_for != NULL;
  if (stage->node->func->kind != FUNC_OUTPUT || !is_contraction) return false;
  f->builder.reason = "The sums go to a function of their own, which registers can hold.";
  factor(f, NULL, NULL);
  return true;
}

static bool factor_sum(Factoring *f, bool may_repeat) {
  const Target *target = f->graph->target;
  bool on_gpu = target_has_gpu(target);
  int warp = target->gpu.subgroups.size;
  double length = stage_extent(f->stage, f->first), lanes = 1, chunks;
  if (runs_along_memory(f) && length >= LEAST_ROW && may_split(f, f->first)) {
    lanes = 4 * target_lanes(target, TYPE_F32);
    if (on_gpu) lanes = most(least(power_of_two_below(GPU_THREADS / f->points), BLOCK), warp);
    lanes = least(lanes, power_of_two_below(length / 4));
  }
  if (on_gpu)
    chunks = least(GPU_THREADS / (f->points * lanes), f->steps / lanes / LEAST_STEPS);
  else
    chunks = least(CPU_TASKS / (lanes > 1 ? f->points : ceil(f->points / 256)),
                   f->points * f->steps / WORTH_FACTORING / 4);
  chunks = may_split(f, f->longest) ? floor(least(chunks, may_repeat ? 1024 : CPU_TASKS)) : 1;
  if (chunks < 4 && lanes == 1) return on_gpu && may_repeat && move_off_output(f);
  f->builder.reason = "Partial results give this reduction work that can run in parallel.";
  const char *first = builder_loop(&f->builder, f->first);
  const char *outer = chunks >= 4 ? split_into_chunks(f, &chunks, lanes) : NULL;
  factor(f, lanes > 1 ? builder_split(&f->builder, first, "l", lanes, TAIL_AUTO) : NULL, outer);
  if (!on_gpu || !outer || !may_repeat) return true;
  // One thread would take too long to merge them all.
  if (lanes > 1) factor(f, NULL, outer);
  if (chunks >= 4 * warp && f->points < warp)
    factor(f, builder_split(&f->builder, outer, "l", warp, TAIL_AUTO), NULL);
  return true;
}

static bool has_name(const Names *names, const char *name) {
  for (int i = 0; i < names->count; i++)
    if (!strcmp(names->items[i], name)) return true;
  return false;
}

// Spreads `loop` over a block's threads, inside `blocks` and outside the others.
static void spread_over_threads(Factoring *f, Stage *stage, const char *loop, Names blocks,
                                int count, int each) {
  ScheduleBuilder builder = {f->graph, stage};
  Names order = {0}, vector = {0}, threads = {0};
  if (each > 1) names_add(&vector, builder_split(&builder, loop, "v", each, TAIL_AUTO));
  names_add(&threads, builder_split(&builder, loop, "t", count, TAIL_AUTO));
  names_join(&order, &vector);
  vec_each (other, stage->nest.loops) {
    const char *name = loop_name(other);
    if (!has_name(&threads, name) && !has_name(&blocks, name) && !has_name(&vector, name))
      names_add(&order, name);
  }
  names_join(&order, &threads);
  names_join(&order, &blocks);
  if (stage->index) builder_apply(&builder, (Directive){DIRECTIVE_ATOMIC});
  builder_reorder(&builder, &order);
  builder_mark(&builder, DIRECTIVE_VECTORIZE, &vector);
  builder_mark(&builder, DIRECTIVE_GPU_THREADS, &threads);
  builder_fuse(&builder, &blocks, 2);
  builder_mark(&builder, DIRECTIVE_GPU_BLOCKS, &blocks);
  ir_put(f->graph->ir, &f->rules->scheduled, stage, stage);
}

static bool scatter_atomically(Factoring *f) {
  Ir *ir = f->graph->ir;
  const Node *node = f->stage->node;
  Stage *stage = f->builder.stage;
  vec_each (type, node->func->types)
    if (type->bits != 32) return false;
  if (f->points >= GPU_THREADS / 16.0 || stage_extent(f->stage, f->first) < LEAST_ROW) return false;
  int room = f->graph->target->gpu.shared.processor_bytes / PRIVATE_COPIES;
  bool is_private =
      node_points(node) * node->bytes <= room && may_split(f, f->longest) && !f->stage->varying;
  // Without private copies, each point along the free axes has blocks of its own.
  double chunks = most(is_private ? least(f->steps * f->points / SCATTER_STEPS, 1024)
                                  : least(f->steps / SCATTER_STEPS * 8, 1 << 16),
                       1);
  int each = stage_extent(f->stage, f->first) >= 4 * BLOCK && !f->stage->varying ? 4 : 1;
  const char *first = builder_loop(&f->builder, f->first);
  f->builder.reason = is_private
                          ? "Each block counts into its own copy, and then adds that to the whole."
                          : "Threads add to it atomically.";
  const char *outer = split_into_chunks(f, &chunks, BLOCK * each);
  rule_for(ir, f->rules, node->func)->allowed = 1U << PLACE_ROOT;
  if (!is_private) {
    Names blocks = {{outer}, 1};
    each_axis (a, f->stage->free) names_add(&blocks, builder_loop(&f->builder, (int)a));
    int count = (int)least(power_of_two_below(stage_extent(f->stage, f->first)), BLOCK);
    spread_over_threads(f, stage, first, blocks, count, each);
    return true;
  }
  Func *partial = factor(f, NULL, outer);
  *rule_for(ir, f->rules, partial) = (Rule){.allowed = 1U << PLACE_WRITTEN, .is_placed = true};
  spread_over_threads(f, stage, builder_loop(&f->builder, 0), (Names){{outer}, 1}, BLOCK, 1);
  ScheduleBuilder builder = {f->graph, partial->stages.items[0]};
  builder_apply(&builder, (Directive){DIRECTIVE_COMPUTE_AT, .other = stage, .names = {outer}});
  spread_over_threads(f, builder.stage, builder_loop(&builder, 0), (Names){0}, BLOCK, 1);
  spread_over_threads(f, partial->stages.items[1], first, (Names){0}, BLOCK, each);
  return true;
}

static bool factor_scatter(Factoring *f) {
  bool on_gpu = target_has_gpu(f->graph->target);
  if (on_gpu && scatter_atomically(f)) return true;
  if (f->stage->varying) return false;
  double chunks = (on_gpu ? GPU_THREADS / 16 : CPU_TASKS) / f->points;
  chunks = floor(least(chunks, f->points * f->steps / node_points(f->stage->node) / LEAST_STEPS));
  if (chunks < 2 || f->points * f->steps < 4 * WORTH_FACTORING || !may_split(f, f->longest))
    return false;
  f->builder.reason = "Each task counts into its own copy.";
  factor(f, NULL, split_into_chunks(f, &chunks, 1));
  return true;
}

static bool may_factor(const StageNode *stage) {
  const Node *node = stage->node;
  if (!(stage->ordered & ~stage->varying) || stage->is_scheduled || stage->axes > MOST_AXES ||
      node->rule.follows.kind || !(node->rule.allowed & 1U << PLACE_ROOT) ||
      stage->free & ~first_axes(node->dimensions))
    return false;
  vec_each (read, stage->reads)
    if (read->node->func->reads_owner) return false;
  return true;
}

static bool factor_stage(const Graph *graph, Rules *rules, const StageNode *stage) {
  Factoring f = {.graph = graph,
                 .rules = rules,
                 .stage = stage,
                 .builder = {graph, stage->ir_stage},
                 .points = box_volume(stage->box, stage->free),
                 .steps = box_volume(stage->box, stage->ordered),
                 .first = __builtin_ctz(stage->ordered & ~stage->varying)};
  f.longest = f.first;
  bool is_slow = target_has_gpu(graph->target) && f.steps >= SLOW_IN_ONE_THREAD;
  if ((f.points * f.steps < WORTH_FACTORING && !is_slow) || f.steps <= MAX_UNROLLED_STEPS)
    return false;
  each_axis (a, stage->ordered & ~stage->varying)
    if (stage_extent(stage, a) >= CPU_TASKS ||
        stage_extent(stage, a) > stage_extent(stage, f.longest))
      f.longest = (int)a;
  bool is_scatter = stage->free != first_axes(stage->node->dimensions);
  // Factored, it would have to be stored, at every point that data might pick.
  if (!is_scatter && (f.points > MOST_POINTS || stage->varying)) return false;
  if (update_accumulations(graph->ir, stage->ir_stage))
    return is_scatter ? !stage->is_scan && factor_scatter(&f) : factor_sum(&f, true);
  ArgReduction arg_reduction;
  return stage->node->func->kind == FUNC_REDUCTION &&
         update_is_arg_reduction(graph->ir, stage->ir_stage, &arg_reduction) &&
         arg_reduction.key == stage->ir_stage->over.count && factor_sum(&f, false);
}

bool factor_reductions(const Graph *graph, Rules *rules) {
  bool any = false;
  vec_each (node, graph->nodes) {
    vec_each (stage, (*node)->stages)
      if (may_factor(stage)) any |= factor_stage(graph, rules, stage);
  }
  return any;
}
