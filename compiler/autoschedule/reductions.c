// Gives parallelism to reductions whose results are too few, or lie the wrong way, to supply it.
//
//   total(y) += f(x, y) over x   ->   partial(y, lane, chunk) += ...;  total(y) += partial(...)
//
// The partial results are one more function for the search to place. Only a scatter on a GPU gets
// its loops here: each block counts into its own copy with atomics, and adds that to the whole.
#include "compiler/autoschedule/write.h"

#include "ir/schedule/updates.h"

#include <math.h>
#include <string.h>

enum {
  WORTH_FACTORING = 1 << 14,   // Steps in all.
  SLOW_IN_ONE_THREAD = 1 << 9, // Steps that outlast a few more launches.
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
  const Part *part;
  Pen pen;
  double points, steps;
  int first, longest; // Ordered axes. The latter is not the first, if there is another to take.
} Factoring;

static double power_of_two_below(double n) { return exp2(floor(log2(most(n, 1)))); }

// Whether rfactor can follow a split of this axis.
static bool may_cut(const Factoring *f, int axis) {
  const Stage *stage = f->part->stage;
  const Symbol *var = stage->over.items[axis - stage->func->dimensions].var;
  return !update_limits_reads(f->graph->ir, stage, var);
}

static Func *factor(Factoring *f, const char *lanes, const char *chunks) {
  Ir *ir = f->graph->ir;
  Directive directive = {DIRECTIVE_RFACTOR};
  int count = 0;
  if (lanes)
    directive.names[count++] = lanes, directive.names[count++] = pen_fresh(&f->pen, "lane", "");
  if (chunks)
    directive.names[count++] = chunks, directive.names[count++] = pen_fresh(&f->pen, "chunk", "");
  Func *partial = pen_apply(&f->pen, directive)->made, *whole = f->pen.stage->func;
  rule_for(ir, f->rules, partial)->allowed = 1U << PLACE_ROOT | 1U << PLACE_TILE;
  rule_for(ir, f->rules, whole)->allowed &= ~(1U << PLACE_INLINE);
  if (lanes) ir_put(ir, &f->rules->dense, partial, partial->coordinates[whole->dimensions]);
  return partial;
}

// Whether its steps go along memory while its points do not, and no copy would turn that round.
static bool runs_along_memory(const Factoring *f) {
  const Part *part = f->part;
  if (part->lane < 0 || part_extent(part, part->lane) <= NARROW) return true;
  bool along = false;
  vec_each (read, part->reads) {
    if (read->node == part->node || read->node->copy_for || !(read->axes & AXIS(f->first)))
      continue;
    if (!(read->axes & AXIS(part->lane))) continue;
    if (access_stride(read, part->lane) <= 2) return false;
    along |= access_stride(read, f->first) <= 2;
  }
  return along;
}

// Cuts the steps into about so many chunks, each a multiple of `lanes`. Returns the chunks' loop.
static const char *cut(Factoring *f, double *chunks, double lanes) {
  const char *name = pen_loop(&f->pen, f->longest);
  double extent = part_extent(f->part, f->longest), unit = f->longest == f->first ? lanes : 1;
  double size = ceil(extent / *chunks / unit) * unit;
  *chunks = ceil(extent / size);
  return pen_split_off(&f->pen, name, size, TAIL_AUTO);
}

// An output's own sums would be in global memory. Those of a single partial result need not be.
static bool move_off_output(Factoring *f) {
  const Part *part = f->part;
  bool is_contraction = false;
  vec_each (read, part->reads) is_contraction |= read->node->copy_for != NULL;
  if (part->node->func->kind != FUNC_OUTPUT || !is_contraction) return false;
  f->pen.reason = "The sums go to a function of their own, which registers can hold.";
  factor(f, NULL, NULL);
  return true;
}

static bool factor_sum(Factoring *f, bool may_repeat) {
  const Target *target = f->graph->target;
  bool on_gpu = target_has_gpu(target);
  int warp = target->gpu.subgroups.size;
  double length = part_extent(f->part, f->first), lanes = 1, chunks;
  if (runs_along_memory(f) && length >= LEAST_ROW && may_cut(f, f->first)) {
    lanes = 4 * target_lanes(target, TYPE_F32);
    if (on_gpu) lanes = most(least(power_of_two_below(GPU_THREADS / f->points), BLOCK), warp);
    lanes = least(lanes, power_of_two_below(length / 4));
  }
  if (on_gpu)
    chunks = least(GPU_THREADS / (f->points * lanes), f->steps / lanes / LEAST_STEPS);
  else
    chunks = least(CPU_TASKS / (lanes > 1 ? f->points : ceil(f->points / 256)),
                   f->points * f->steps / WORTH_FACTORING / 4);
  chunks = may_cut(f, f->longest) ? floor(least(chunks, may_repeat ? 1024 : CPU_TASKS)) : 1;
  if (chunks < 4 && lanes == 1) return on_gpu && may_repeat && move_off_output(f);
  f->pen.reason = "Partial results give this reduction work that can run in parallel.";
  const char *first = pen_loop(&f->pen, f->first);
  const char *outer = chunks >= 4 ? cut(f, &chunks, lanes) : NULL;
  factor(f, lanes > 1 ? pen_split(&f->pen, first, "l", lanes, TAIL_AUTO) : NULL, outer);
  if (!on_gpu || !outer || !may_repeat) return true;
  // One thread would take too long to merge them all.
  if (lanes > 1) factor(f, NULL, outer);
  if (chunks >= 4 * warp && f->points < warp)
    factor(f, pen_split(&f->pen, outer, "l", warp, TAIL_AUTO), NULL);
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
  Pen pen = {f->graph, stage};
  Names order = {0}, vector = {0}, threads = {0};
  if (each > 1) names_add(&vector, pen_split(&pen, loop, "v", each, TAIL_AUTO));
  names_add(&threads, pen_split(&pen, loop, "t", count, TAIL_AUTO));
  names_join(&order, &vector);
  vec_each (other, stage->nest.loops) {
    const char *name = loop_name(other);
    if (!has_name(&threads, name) && !has_name(&blocks, name) && !has_name(&vector, name))
      names_add(&order, name);
  }
  names_join(&order, &threads);
  names_join(&order, &blocks);
  if (stage->index) pen_apply(&pen, (Directive){DIRECTIVE_ATOMIC});
  pen_reorder(&pen, &order);
  pen_mark(&pen, DIRECTIVE_VECTORIZE, &vector);
  pen_mark(&pen, DIRECTIVE_GPU_THREADS, &threads);
  pen_fuse(&pen, &blocks, 2);
  pen_mark(&pen, DIRECTIVE_GPU_BLOCKS, &blocks);
  ir_put(f->graph->ir, &f->rules->shaped, stage, stage);
}

static bool scatter_atomically(Factoring *f) {
  Ir *ir = f->graph->ir;
  const Node *node = f->part->node;
  Stage *stage = f->pen.stage;
  vec_each (type, node->func->types)
    if (type->bits != 32) return false;
  if (f->points >= GPU_THREADS / 16.0 || part_extent(f->part, f->first) < LEAST_ROW) return false;
  int room = f->graph->target->gpu.shared.per_processor / PRIVATE_COPIES;
  bool is_private = node_points(node) * node->bytes <= room && may_cut(f, f->longest);
  // Without copies, each of its points has blocks of its own.
  double chunks = most(is_private ? least(f->steps * f->points / SCATTER_STEPS, 1024)
                                  : least(f->steps / SCATTER_STEPS * 8, 1 << 16),
                       1);
  int each = part_extent(f->part, f->first) >= 4 * BLOCK ? 4 : 1;
  const char *first = pen_loop(&f->pen, f->first);
  f->pen.reason = is_private
                      ? "Each block counts into its own copy, and then adds that to the whole."
                      : "Threads add to it atomically.";
  const char *outer = cut(f, &chunks, BLOCK * each);
  rule_for(ir, f->rules, node->func)->allowed = 1U << PLACE_ROOT;
  if (!is_private) {
    Names blocks = {{outer}, 1};
    each_axis (a, f->part->free) names_add(&blocks, pen_loop(&f->pen, (int)a));
    int count = (int)least(power_of_two_below(part_extent(f->part, f->first)), BLOCK);
    spread_over_threads(f, stage, first, blocks, count, each);
    return true;
  }
  Func *partial = factor(f, NULL, outer);
  *rule_for(ir, f->rules, partial) = (Rule){1U << PLACE_WRITTEN, true};
  spread_over_threads(f, stage, pen_loop(&f->pen, 0), (Names){{outer}, 1}, BLOCK, 1);
  Pen pen = {f->graph, partial->stages.items[0]};
  pen_apply(&pen, (Directive){DIRECTIVE_COMPUTE_AT, .other = stage, .names = {outer}});
  spread_over_threads(f, pen.stage, pen_loop(&pen, 0), (Names){0}, BLOCK, 1);
  spread_over_threads(f, partial->stages.items[1], first, (Names){0}, BLOCK, each);
  return true;
}

static bool factor_scatter(Factoring *f) {
  bool on_gpu = target_has_gpu(f->graph->target);
  if (on_gpu && scatter_atomically(f)) return true;
  double chunks = (on_gpu ? GPU_THREADS / 16 : CPU_TASKS) / f->points;
  chunks = floor(least(chunks, f->points * f->steps / node_points(f->part->node) / LEAST_STEPS));
  if (chunks < 2 || f->points * f->steps < 4 * WORTH_FACTORING || !may_cut(f, f->longest))
    return false;
  f->pen.reason = "Each task counts into its own copy.";
  factor(f, NULL, cut(f, &chunks, 1));
  return true;
}

static bool is_open(const Part *part) {
  const Node *node = part->node;
  if (!part->ordered || part->is_shaped || part->axes > MOST_AXES || node->rule.follows.kind ||
      !(node->rule.allowed & 1U << PLACE_ROOT) || part->free & ~first_axes(node->dimensions))
    return false;
  vec_each (read, part->reads)
    if (read->node->func->reads_owner) return false;
  return true;
}

static bool factor_part(const Graph *graph, Rules *rules, const Part *part) {
  Factoring f = {graph,
                 rules,
                 part,
                 {graph, part->stage},
                 box_volume(part->box, part->free),
                 box_volume(part->box, part->ordered),
                 step_axis(part),
                 step_axis(part)};
  bool is_slow = target_has_gpu(graph->target) && f.steps >= SLOW_IN_ONE_THREAD;
  if ((f.points * f.steps < WORTH_FACTORING && !is_slow) || f.steps <= MAX_SPELLED_STEPS)
    return false;
  each_axis (a, part->ordered)
    if (part_extent(part, a) >= CPU_TASKS || part_extent(part, a) > part_extent(part, f.longest))
      f.longest = (int)a;
  bool is_scatter = part->free != first_axes(part->node->dimensions);
  // Factored, it would have to be stored, at every point that data might pick.
  if (!is_scatter && f.points > MOST_POINTS) return false;
  if (update_accumulations(graph->ir, part->stage))
    return is_scatter ? !part->sweeps && factor_scatter(&f) : factor_sum(&f, true);
  Contest contest;
  return part->node->func->kind == FUNC_REDUCTION &&
         update_is_contest(graph->ir, part->stage, &contest) &&
         contest.key == part->stage->over.count && factor_sum(&f, false);
}

bool factor_reductions(const Graph *graph, Rules *rules) {
  bool any = false;
  vec_each (node, graph->nodes) {
    vec_each (part, (*node)->parts)
      if (is_open(part)) any |= factor_part(graph, rules, part);
  }
  return any;
}
