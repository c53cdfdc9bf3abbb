// Applies rfactor to reductions that cannot run in parallel over their results, either because
// there are too few of those or because memory is contiguous along the reduction instead.
//
//   total(y) += f(x, y) over x   ->   partial(y, lane, chunk) += ...;  total(y) += partial(...)
//
// The partial results are one more function for the search to place.
#include "compiler/autoschedule/factoring.h"

#include "ir/schedule/updates.h"

#include <math.h>

enum {
  SLOW_IN_ONE_THREAD = 1 << 9, // Steps that take longer than a few more kernel launches would.
  LONG_AXIS = 32,
  FEWEST_CHUNKS = 4,
  LEAST_ROW = 64, // Steps along memory that repay splitting them among lanes.
  MOST_POINTS = 1 << 26,
};

// A sum's strategy has a bit for each part.
enum {
  FACTOR_NOTHING = 0,
  FACTOR_CHUNKS = 1,  // A partial result for each stretch of steps,
  FACTOR_LANES = 2,   // for each lane or thread,
  FACTOR_COLUMNS = 4, // or for each value of the first variable, so that tiles can cover the steps.
  FACTOR_MOVE = 8,    // Just one, which need not be in the caller's buffer.
};

double power_of_two_below(double n) { return exp2(floor(log2(most(n, 1)))); }

bool may_split(const Factoring *f, int axis) {
  const Stage *stage = f->stage->ir_stage;
  const Symbol *var = stage->over.items[axis - stage->func->dimensions].var;
  return !update_limits_reads(f->graph->ir, stage, var);
}

Func *factor_loops(Factoring *f, const char *lanes, const Names *chunks) {
  Ir *ir = f->graph->ir;
  Directive directive = {DIRECTIVE_RFACTOR};
  int count = 0;
  if (lanes)
    directive.names[count++] = lanes,
    directive.names[count++] = builder_fresh_name(&f->builder, "lane", "");
  for (int i = 0; i < chunks->count; i++) {
    directive.names[count++] = chunks->items[i];
    directive.names[count++] =
        builder_fresh_name(&f->builder, "chunk", i ? ir_format(ir, "%d", i) : "");
  }
  Func *partial = builder_apply(&f->builder, directive)->made, *whole = f->builder.stage->func;
  rule_for(ir, f->rules, partial)->allowed = 1U << PLACE_ROOT | 1U << PLACE_TILE;
  rule_for(ir, f->rules, whole)->allowed &= ~(1U << PLACE_INLINE);
  if (lanes) ir_put(ir, &f->rules->dense, partial, partial->coordinates[whole->dimensions]);
  return partial;
}

static Func *factor(Factoring *f, const char *lanes) { return factor_loops(f, lanes, &(Names){0}); }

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

const char *split_into_chunks(Factoring *f, double *chunks, double lanes) {
  const char *name = builder_loop(&f->builder, f->longest);
  double extent = stage_extent(f->stage, f->longest), unit = f->longest == f->first ? lanes : 1;
  double size = ceil(extent / *chunks / unit) * unit;
  *chunks = ceil(extent / size);
  return builder_split_outer(&f->builder, name, size, TAIL_AUTO);
}

// An output would accumulate in global memory. An rfactor with no loops moves the sum to a new
// function, which can be in registers.
static bool may_move_off_output(const Factoring *f) {
  bool has_copies = false;
  vec_each (read, f->stage->reads) has_copies |= read->node->copy_for != NULL;
  return f->stage->node->func->kind == FUNC_OUTPUT && has_copies;
}

static double lanes_for(const Factoring *f) {
  const Target *target = f->graph->target;
  double lanes = 4 * target_lanes(target, TYPE_F32);
  if (target_has_gpu(target))
    lanes =
        most(least(power_of_two_below(f->wanted / f->points), BLOCK), target->gpu.subgroups.size);
  return least(lanes, power_of_two_below(stage_extent(f->stage, f->first) / 4));
}

static double chunks_for(const Factoring *f, double lanes, bool may_repeat) {
  enum { TASK_POINTS = 64, MOST_CHUNKS = 1024 };
  double chunks = target_has_gpu(f->graph->target)
                      ? least(f->wanted / (f->points * lanes), f->steps / lanes / LEAST_STEPS)
                      : least(f->wanted / (lanes > 1 ? f->points : ceil(f->points / TASK_POINTS)),
                              f->points * f->steps / WORTH_FACTORING / 4);
  return floor(least(chunks, may_repeat ? MOST_CHUNKS : LONG_AXIS));
}

// The axis that gives more chunks where the longest has too few, or -1.
static int second_longest(const Factoring *f) {
  int best = -1;
  each_axis (a, f->stage->ordered & ~AXIS(f->first) & ~AXIS(f->longest))
    if (may_split(f, (int)a) &&
        stage_extent(f->stage, a) >= (best < 0 ? 2 : stage_extent(f->stage, best)))
      best = (int)a;
  return f->stage->axes + 3 > MOST_FACTORED_AXES || f->stage->node->dimensions + 3 > MAX_DIMENSIONS
             ? -1
             : best;
}

static Names split_chunks(Factoring *f, double chunks, double lanes, bool may_repeat) {
  double made = chunks;
  Names names = {{split_into_chunks(f, &made, lanes)}, 1};
  int second = may_repeat ? second_longest(f) : -1;
  if (second < 0 || chunks < 2 * made) return names;
  double size = ceil(stage_extent(f->stage, second) / floor(chunks / made));
  names.items[names.count++] =
      builder_split_outer(&f->builder, builder_loop(&f->builder, second), size, TAIL_AUTO);
  return names;
}

static int sum_strategy(const Factoring *f, bool may_repeat) {
  bool on_gpu = target_has_gpu(f->graph->target);
  double length = stage_extent(f->stage, f->first);
  // The positions of a factored argmin are clamped, which makes gathers of what it reads.
  if (!may_repeat && !on_gpu && f->points >= f->wanted * LONGEST_PACKED) return FACTOR_NOTHING;
  // A partial result for each lane would keep neighbouring lanes from being added.
  bool has_lanes = length >= LEAST_STEPS && may_split(f, f->first) &&
                   !(f->stage->sums_pairwise && runs_along_memory(f));
  // Chunks of an outer axis may be as short as one of its steps.
  double steps = f->longest == f->first ? length : f->steps;
  bool has_chunks = may_split(f, f->longest) && f->points < 16 * f->wanted * (on_gpu ? 1 : BLOCK) &&
                    steps >= LEAST_STEPS * FEWEST_CHUNKS &&
                    stage_extent(f->stage, f->longest) >= FEWEST_CHUNKS;
  unsigned offered = 1U << FACTOR_NOTHING | (unsigned)has_lanes << FACTOR_LANES |
                     (unsigned)has_chunks << FACTOR_CHUNKS |
                     (unsigned)(has_lanes && has_chunks) << (FACTOR_LANES | FACTOR_CHUNKS);
  if (has_chunks && may_repeat && f->first != f->longest && length >= LEAST_ROW &&
      f->points <= LONGEST_PACKED)
    offered |= 1U << (FACTOR_COLUMNS | FACTOR_CHUNKS);
  if (may_repeat && may_move_off_output(f)) offered |= 1U << FACTOR_MOVE;
  int usual = has_lanes && length >= LEAST_ROW && runs_along_memory(f) ? FACTOR_LANES : 0;
  if (may_split(f, f->longest) &&
      chunks_for(f, usual ? lanes_for(f) : 1, may_repeat) >= FEWEST_CHUNKS)
    usual |= FACTOR_CHUNKS;
  if (!usual && on_gpu && offered >> FACTOR_MOVE & 1) usual = FACTOR_MOVE;
  return choose_strategy(f->graph, f->stage->ir_stage, "factor", offered, usual);
}

// A copy goes to memory in their place, so that one kernel makes them and a `reduce` merges them.
static void keep_in_registers(Factoring *f, Func *partial) {
  Ir *ir = f->graph->ir;
  ScheduleBuilder builder = {f->graph, partial->stages.items[0],
                             "The sums stay in registers until they are complete."};
  Func *kept = builder_apply(&builder, (Directive){DIRECTIVE_IN})->made;
  rule_for(ir, f->rules, kept)->allowed = 1U << PLACE_ROOT;
  rule_for(ir, f->rules, partial)->allowed = 1U << PLACE_TILE | 1U << PLACE_INLINE;
  const Symbol *dense = map_get(&f->rules->dense, partial);
  if (dense) ir_put(ir, &f->rules->dense, kept, kept->coordinates[dense->dimension]);
  const Symbol *chunk = map_get(&f->rules->chunks, partial);
  ir_put(ir, &f->rules->chunks, kept, kept->coordinates[chunk->dimension]);
  ir_put(ir, &f->rules->merges, f->builder.stage, kept);
}

// How many results one of a GPU's threads is to hold. They share what they read, or compute from
// it.
static double results_per_thread(const Factoring *f) {
  enum { FEW = 8, MANY = 32 };
  double sharing = 1;
  vec_each (read, f->stage->reads)
    if (read->node != f->stage->node && read->axes & f->stage->ordered)
      sharing = most(sharing, box_volume(f->stage->box, f->stage->free & ~read->axes));
  if (!target_has_gpu(f->graph->target) || sharing == 1) return 1;
  int choice = choose_strategy(f->graph, f->stage->ir_stage, "results", f->points > FEW ? 7 : 3, 1);
  return least(choice == 2 ? MANY : choice ? FEW : 1, f->points);
}

static bool factor_sum(Factoring *f, bool may_repeat) {
  int strategy = sum_strategy(f, may_repeat), warp = f->graph->target->gpu.subgroups.size;
  if (strategy == FACTOR_NOTHING) return false;
  if (strategy == FACTOR_MOVE) {
    f->builder.reason = "The sums go to a function of their own, which registers can hold.";
    return factor(f, NULL);
  }
  // Threads with many results each have more work in flight, so fewer are needed.
  if (may_repeat && strategy & FACTOR_CHUNKS && !(strategy & FACTOR_COLUMNS)) {
    double results = results_per_thread(f);
    f->wanted *= results / least(results, 2);
  }
  double lanes = strategy & FACTOR_LANES ? lanes_for(f) : 1;
  double chunks = most(chunks_for(f, lanes, may_repeat), FEWEST_CHUNKS);
  if (strategy & FACTOR_COLUMNS)
    chunks = most(least(chunks, stage_extent(f->stage, f->longest) / LONG_AXIS), FEWEST_CHUNKS);
  f->builder.reason = "Partial results give this reduction work that can run in parallel.";
  const char *inner = builder_loop(&f->builder, f->first);
  Names outer = {0};
  if (strategy & FACTOR_CHUNKS)
    outer = split_chunks(f, chunks, lanes, may_repeat && !(strategy & FACTOR_COLUMNS));
  if (!(strategy & FACTOR_COLUMNS))
    inner = lanes > 1 ? builder_split(&f->builder, inner, "l", lanes, TAIL_AUTO) : NULL;
  Func *partial = factor_loops(f, inner, &outer);
  if (outer.count)
    ir_put(f->graph->ir, &f->rules->chunks, partial,
           partial->coordinates[partial->dimensions - outer.count]);
  if (strategy & FACTOR_COLUMNS) factor(f, inner);
  if (!target_has_gpu(f->graph->target) || !outer.count || !may_repeat) return true;
  if (strategy & FACTOR_COLUMNS)
    return factor(f, builder_split(&f->builder, inner, "l", warp, TAIL_AUTO));
  keep_in_registers(f, partial);
  return true;
}

static bool may_factor(const StageNode *stage) {
  const Node *node = stage->node;
  if (!(stage->ordered & ~stage->varying) || stage->is_scheduled || stage->axes > MAX_DIMENSIONS ||
      node->rule.follows.kind || !(node->rule.allowed & 1U << PLACE_ROOT))
    return false;
  vec_each (read, stage->reads)
    if (read->node->func->reads_owner) return false;
  return true;
}

static bool factor_stage(const Graph *graph, Rules *rules, const StageNode *stage) {
  Factoring f = {
      .graph = graph,
      .rules = rules,
      .stage = stage,
      .builder = {graph, stage->ir_stage},
      .points = box_volume(stage->box, stage->free),
      .steps = box_volume(stage->box, stage->ordered),
      .wanted = target_device(graph->target)->rates.processors *
                (target_has_gpu(graph->target) ? graph->target->gpu.processor_threads / 2.0 : 4),
      .first = __builtin_ctz(stage->ordered & ~stage->varying)};
  f.longest = f.first;
  bool is_slow = target_has_gpu(graph->target) && f.steps >= SLOW_IN_ONE_THREAD;
  if ((f.points * f.steps < WORTH_FACTORING && !is_slow) || f.steps <= MAX_UNROLLED_STEPS)
    return false;
  each_axis (a, stage->ordered & ~stage->varying)
    if (stage_extent(stage, a) >= LONG_AXIS ||
        stage_extent(stage, a) > stage_extent(stage, f.longest))
      f.longest = (int)a;
  bool is_scatter = (first_axes(stage->node->dimensions) & ~stage->free) != 0;
  // Factored, it would have to be stored, at every point that data might pick.
  if (!is_scatter &&
      (f.points > MOST_POINTS || stage->varying || stage->axes + 2 > MOST_FACTORED_AXES))
    return false;
  if (update_accumulations(graph->ir, stage->ir_stage))
    return is_scatter ? factor_scatter(&f) : factor_sum(&f, true);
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
