// Chooses which updates become a `scan` or a `reduce`, and their tiles. These are the ones that
// stream through memory along their steps, or that have too few lines to keep a machine busy.
//
// Their functions stay at root. The search then places what they read.
#include "compiler/autoschedule/write.h"

#include "ir/schedule/followers.h"
#include "ir/schedule/tiling.h"

#include <math.h>

enum {
  LEAST_STEPS = 64,
  LEAST_WORK = 1 << 14, // On a CPU: steps of all lines.
  MOST_STATE = 4,       // Values that depend on one another.
  BLOCK = 256,          // Threads.
  ROW_POINTS = 8, // For each thread, of a cheap sum's row that followers read again from the cache.
  THREAD_WORDS = 32,      // Registers for a thread's points of a tile,
  MOST_THREAD_WORDS = 64, // or if that lets several scans share a kernel.
  FEWEST_STEPS = 16,      // For the search to try one.
  LONG_ROW = 2048,
  CHUNK_BYTES = 256 << 10, // What a core's cache keeps between a scan's two passes.
  STRIP_BYTES = 1024,      // Of a row, for one task.
  MOST_AXES = 10,
  MAX_TRACED = 64,
};

// What an update reads most of, seen through the functions in between.
typedef struct Stream {
  double points;
  int bytes;      // Of an element.
  int axis;       // The stage's axis along which it is dense, or -1.
  bool is_packed; // Its next dimension's stride is known.
} Stream;

typedef struct Candidate {
  const Graph *graph;
  const StageNode *stage;
  const Combiner *combiner;
  Stream stream;
  bool is_scan, on_gpu;
  bool has_rows; // An output could follow it with a row for each line.
  Axes steps, lines;
  int along, across; // Axes of the stage. The second may be -1.
  Digits digits[2];  // For those two.
} Candidate;

// ---- What it reads

static Stream stage_stream(const StageNode *stage, int *visits);

static bool is_packed(const Node *node) {
  for (int d = 0; d < node->dimensions && node->func->shape; d++)
    if (d != node->dense && node->func->shape[d].fixed_stride) return true;
  return !node->func->shape;
}

// With a dimension of the function as its axis.
static Stream node_stream(const Node *node, int *visits) {
  if (node->copy_for) return stage_stream(node->stages.items, visits);
  if (!node->stages.count || !func_is_pointwise(node->func) ||
      node->rule.allowed == 1U << PLACE_ROOT)
    return (Stream){node_points(node), node->bytes, node->dense, is_packed(node)};
  Stream stream = stage_stream(&vec_last(node->stages), visits);
  if (stream.axis >= node->dimensions) stream.axis = -1;
  return stream;
}

static Stream stage_stream(const StageNode *stage, int *visits) {
  Stream best = {.bytes = 4, .axis = -1};
  vec_each (read, stage->reads) {
    if (read->node->order >= stage->node->order || --*visits < 0) continue;
    Stream stream = node_stream(read->node, visits);
    if (stream.points <= best.points) continue;
    const Index *index = stream.axis < 0 ? NULL : &read->index[stream.axis];
    best = stream;
    best.axis = index && index->count && !index->data_dependent ? index->terms[0].axis : -1;
  }
  return best;
}

// The axis of an update that moves along one of its function's dimensions.
static int axis_along(const StageNode *stage, int dimension) {
  if (stage_is_pure(stage->ir_stage, dimension)) return dimension;
  return stage->node->dimensions + over_along(stage->ir_stage, dimension);
}

// The dimension in which a scan's input is dense, which its storage had best be too.
static int scanned_dense_dimension(const Node *node) {
  Stream first = stage_stream(node->stages.items, &(int){MAX_TRACED});
  return !node->func->shape && !node->rule.is_written && first.axis >= 0 ? first.axis : node->dense;
}

static double extent_of(const Candidate *c, int axis) {
  return axis < 0 ? 1 : stage_extent(c->stage, axis);
}
static double cores(const Candidate *c) { return c->graph->target->cpu.rates.processors; }
static double power_of_two_above(double n) { return exp2(ceil(log2(most(n, 1)))); }

static bool describe(Candidate *c, const Graph *graph, const StageNode *stage) {
  const Node *node = stage->node;
  *c = (Candidate){graph, stage, .on_gpu = target_has_gpu(graph->target), .across = -1,
                   .digits = {{1, 1, 1, 1}, {1, 1, 1, 1}}};
  if (stage->is_scheduled || !stage->ordered || stage->varying || stage->axes > MOST_AXES ||
      node->rule.follows.kind || !(node->rule.allowed & 1U << PLACE_ROOT) ||
      node->func->reads_owner)
    return false;
  c->is_scan = stage->free != first_axes(node->dimensions) ||
               (stage->ordered >> node->dimensions) + 1 != 1U << stage->ir_stage->over.count;
  c->combiner = c->is_scan ? scan_combiner(graph->ir, stage->ir_stage)
                           : reduction_combiner(graph->ir, stage->ir_stage);
  if (!c->combiner) return false;
  vec_each (part, c->combiner->parts)
    if (part->kind == PART_LINEAR && part->slots.count > MOST_STATE) return false;
  c->stream = stage_stream(stage, &(int){MAX_TRACED});
  c->steps = c->is_scan ? AXIS(axis_along(stage, c->combiner->dimension)) : stage->ordered;
  c->lines = (stage->free | stage->ordered) & ~c->steps;
  if (c->is_scan) {
    c->stream.axis = axis_along(stage, scanned_dense_dimension(node));
    c->stream.is_packed =
        is_packed(node) &&
        (c->stream.is_packed || stage_stream(node->stages.items, &(int){MAX_TRACED}).is_packed);
  }
  c->along = __builtin_ctz(c->steps);
  // Steps that commute can be tiled along any of their variables.
  each_axis (a, c->combiner->commutes ? c->steps : 0)
    if (extent_of(c, c->along) < LEAST_STEPS ||
        ((int)a == c->stream.axis && extent_of(c, (int)a) >= LEAST_STEPS))
      c->along =
          extent_of(c, (int)a) >= LEAST_STEPS || extent_of(c, (int)a) > extent_of(c, c->along)
              ? (int)a
              : c->along;
  if (c->lines)
    c->across = c->stream.axis >= 0 && c->lines & AXIS(c->stream.axis) ? c->stream.axis
                                                                       : __builtin_ctz(c->lines);
  return true;
}

static double step_count(const Candidate *c) { return box_volume(c->stage->box, c->steps); }
static double line_count(const Candidate *c) { return box_volume(c->stage->box, c->lines); }
static bool is_dense_across(const Candidate *c) {
  return c->across >= 0 && c->across == c->stream.axis && extent_of(c, c->across) > 1;
}

// Whether another update scans the same dimension next to this one, as a filter's two passes do.
static bool has_twin_scan(const Candidate *c) {
  const Func *func = c->stage->node->func;
  for (int k = c->stage->ir_stage->index - 1; k <= c->stage->ir_stage->index + 1; k += 2) {
    const Combiner *other =
        k > 0 && k < func->stages.count ? scan_combiner(c->graph->ir, func->stages.items[k]) : NULL;
    if (other && other->dimension == c->combiner->dimension) return true;
  }
  return false;
}

// ---- Whether it pays

static bool scan_pays(const Candidate *c) {
  if (step_count(c) < LEAST_STEPS) return false;
  if (c->on_gpu) return true;
  // The search keeps a strip of lines in the cache through all of its scans.
  bool has_strips =
      line_count(c) * c->stage->node->bytes >= cores(c) * c->graph->target->cpu.cache_line;
  return step_count(c) * line_count(c) >= LEAST_WORK && !(has_strips && has_twin_scan(c));
}

static bool is_streamed(const Candidate *c) {
  return 4 * c->stream.points >= step_count(c) * line_count(c);
}

// Whether nothing but its own steps could keep the machine busy.
static bool has_few_lines(const Candidate *c) {
  const Device *gpu = &c->graph->target->gpu;
  return line_count(c) < (c->on_gpu ? gpu->rates.processors * BLOCK : cores(c) * 64);
}

// On a CPU, partial results from `rfactor` cost less to set up and to join, and can be computed in
// a reader's tiles. So a fold has to make up for that over a long run of whole vectors.
static bool prefers_rfactor(const Candidate *c) {
  const Stage *stage = c->stage->ir_stage;
  if (c->on_gpu) return false;
  if (c->combiner->parts.items->kind == PART_BEST) return stage->func->kind == FUNC_REDUCTION;
  return update_accumulations(c->graph->ir, stage) &&
         (is_dense_across(c) ? extent_of(c, c->across) <= NARROW
                             : extent_of(c, c->along) < LONG_ROW);
}

static bool may_fold(const Candidate *c) {
  // Unlike a scan, a reduction has no version for a device that lacks f64.
  if (!c->is_scan && c->on_gpu && !c->graph->target->gpu.arithmetic.has_f64 &&
      combiner_is_widened(c->combiner))
    return false;
  // A fold keeps each lane's sum apart.
  if (c->stage->sums_pairwise && !c->is_scan && c->stream.axis == c->along) return false;
  return step_count(c) >= FEWEST_STEPS;
}

// These say where the search starts.
static bool reduction_pays(const Candidate *c) {
  if (prefers_rfactor(c) || !may_fold(c)) return false;
  bool is_long = step_count(c) >= 8 * LEAST_STEPS;
  if (step_count(c) < LEAST_STEPS ||
      (step_count(c) * line_count(c) < LEAST_WORK && !(is_long && c->on_gpu)))
    return false;
  // A contraction gains more by staging what it reads many times.
  vec_each (read, c->stage->reads)
    if (read->node->copy_for && !is_streamed(c)) return false;
  bool is_along_memory = c->stream.axis == c->along && extent_of(c, c->along) >= LEAST_STEPS;
  return (is_streamed(c) && is_along_memory) ||
         (has_few_lines(c) && is_long && (is_streamed(c) || line_count(c) <= NARROW));
}

static bool merge_pays(const Candidate *c) {
  return may_fold(c) && has_few_lines(c) && step_count(c) >= LEAST_STEPS / 2.0;
}

// ---- Tiles

static int words_of(Expr e) { return (type_bytes(e->type) + 3) / 4; }

static bool reads_another(Ir *ir, Expr e, const Func *func) {
  ExprList nodes = expr_nodes(ir, e, HAS_CALL);
  vec_each (node, nodes)
    if ((*node)->op == OP_CALL && (*node)->func != func) return true;
  return false;
}

// The registers that a GPU thread needs for each of its points of a scan, and for a summary.
static double point_words(const Candidate *c) {
  const Func *func = c->stage->node->func;
  double terms = 0, own = ceil(c->stage->node->bytes / 4.0);
  bool needs_old_value = false;
  vec_each (term, c->combiner->terms) {
    if (reads_another(c->graph->ir, *term, func))
      terms += type_is_bool((*term)->type) ? 0.25 : words_of(*term);
    else
      needs_old_value |= (*term)->has & HAS_CALL;
  }
  return needs_old_value || func->types.count > 1 ? terms + own : most(terms, own);
}

static int summary_words(const Candidate *c) {
  int words = 0;
  const Expr *wide =
      combiner_widen(c->graph->ir, c->combiner, c->combiner->identity.items, WIDEN_SUMMARY);
  for (int i = 0; i < c->combiner->identity.count; i++) words += words_of(wide[i]);
  return words;
}

static int clamped(double n, double low, double high) { return (int)most(least(n, high), low); }

static double group_count(const Candidate *c, int lines) {
  return line_count(c) / extent_of(c, c->across) * ceil(extent_of(c, c->across) / lines);
}

static double tile_count(const Candidate *c) {
  return step_count(c) / extent_of(c, c->along) *
         ceil(extent_of(c, c->along) / digits_tile(c->digits[0]));
}

static bool has_own_shuffles(const Candidate *c) {
  return c->graph->target->gpu.features[DEVICE_SHUFFLES] == SUPPORT_ALL;
}

// Each of a thread's runs is shuffled through its subgroup. Vulkan's drivers slow down sharply if
// there are many.
static int most_runs(const Candidate *c, int lines) {
  double words = summary_words(c) * lines;
  if (!has_own_shuffles(c)) return clamped(4 / words, 1, 4);
  return (int)power_of_two_above(clamped(ceil(8 / words - 0.25), lines > 1 ? 4 : 1, 8));
}

// A team for each line, with neighbouring threads on neighbouring steps.
static void tile_gpu_along(Candidate *c, int points, int vector, int threads) {
  Digits *along = &c->digits[0];
  double extent = extent_of(c, c->along);
  along->vector = clamped(vector, 1, points);
  along->threads = clamped(power_of_two_above(extent / points),
                           c->graph->target->gpu.subgroups.size / 4.0, threads);
  along->unrolled = clamped(ceil(extent / along->threads / along->vector), 1,
                            floor((double)points / along->vector));
  c->digits[1].threads =
      clamped(BLOCK / 2.0 / along->threads, 1, power_of_two_above(extent_of(c, c->across)));
  if (along->threads * c->digits[1].threads < c->graph->target->gpu.subgroups.size)
    along->threads = c->graph->target->gpu.subgroups.size / c->digits[1].threads;
}

// Neighbouring threads take neighbouring lines, up to `row_bytes` of them.
static void tile_gpu_across(Candidate *c, int points, int vector, int row_bytes, int threads) {
  Digits *along = &c->digits[0], *across = &c->digits[1];
  double lines = extent_of(c, c->across);
  int bytes = c->is_scan ? c->stage->node->bytes : c->stream.bytes;
  across->vector = clamped(least(vector, floor((double)THREAD_WORDS / 2 / summary_words(c))), 1,
                           least(lines, points));
  if (lines > across->vector) across->vector = (int)power_of_two_above((across->vector + 1) / 2.0);
  across->threads =
      clamped(power_of_two_above(least(lines, (double)row_bytes / bytes) / across->vector), 1,
              c->graph->target->gpu.subgroups.size);
  along->threads = threads / across->threads;
  along->vector = clamped(ceil(extent_of(c, c->along) / along->threads), 1,
                          floor((double)points / across->vector));
  // Short rows share a sector with their neighbours, so a thread takes those in runs.
  while (c->is_scan && lines * bytes < c->graph->target->gpu.sector && along->vector % 2 == 0 &&
         along->vector * lines * bytes > c->graph->target->gpu.sector &&
         2 * along->unrolled <= most_runs(c, across->vector))
    along->vector /= 2, along->unrolled *= 2;
}

static void tile_gpu_scan(Candidate *c) {
  const Device *gpu = &c->graph->target->gpu;
  int vector = device_lanes(gpu, c->stage->node->func->types.items[0]);
  int points =
      (int)power_of_two_above((double)THREAD_WORDS / point_words(c) /
                              (summary_words(c) > (has_own_shuffles(c) ? 4 : 2) ? 2 : 1) * 0.7);
  bool is_across = is_dense_across(c);
  for (int attempt = !has_twin_scan(c); attempt < 2; attempt++) {
    // A first attempt is to hold whole lines.
    c->digits[0] = c->digits[1] = (Digits){1, 1, 1, 1};
    int limit = attempt ? points : (int)(MOST_THREAD_WORDS / point_words(c));
    if (is_across && !attempt)
      tile_gpu_across(c, limit, 1, gpu->sector, 2 * BLOCK);
    else if (is_across)
      tile_gpu_across(c, limit, 2, gpu->cache_line,
                      extent_of(c, c->across) > 2 ? BLOCK : BLOCK / 2);
    else if (!attempt)
      tile_gpu_along(c, limit / 4, summary_words(c) > 4 ? 2 * vector : vector, BLOCK);
    else
      tile_gpu_along(c, limit, (int)most(vector, (double)limit / most_runs(c, 1)), BLOCK / 2);
    if (tile_count(c) == 1) break;
  }
  bool is_shared =
      tile_count(c) > 1 && group_count(c, digits_tile(c->digits[1])) < 4 * gpu->rates.processors;
  if (is_shared && !is_across) c->digits[1].threads = 1;
  c->digits[0].is_spread = is_shared;
  c->digits[0].serial = is_shared;
}

// Rows that follow one another would each end in a tile that is not full, so this looks for a
// smaller one that divides them.
static void fit_rows(Candidate *c) {
  Digits *along = &c->digits[0];
  int subgroup = c->graph->target->gpu.subgroups.size,
      extent = (int)least(extent_of(c, c->along), INT32_MAX);
  if (extent % digits_tile(*along) == 0 || along->threads < 2 * subgroup) return;
  for (int vector = along->vector; vector >= most(along->vector / 4.0, 1); vector /= 2) {
    for (int threads = BLOCK; threads >= 2 * subgroup; threads /= 2) {
      if (extent % (vector * threads)) continue;
      int runs = extent / vector / threads,
          unrolled = (int)least(runs, 2.0 * along->unrolled * along->vector / vector);
      while (runs % unrolled) unrolled--;
      *along = (Digits){.vector = vector, .threads = threads, .unrolled = unrolled, .serial = 1};
      c->digits[1].threads = clamped(c->digits[1].threads, 1, (double)BLOCK / threads);
      return;
    }
  }
}

static void tile_gpu_reduction(Candidate *c) {
  const Device *gpu = &c->graph->target->gpu;
  int vector =
      clamped((double)gpu->narrow_vector_bytes / c->stream.bytes, 1, gpu->narrow_vector_bytes);
  int points = c->combiner->commutes ? clamped(4 * vector, 1, THREAD_WORDS) : THREAD_WORDS / 2;
  if (is_dense_across(c))
    tile_gpu_across(c, c->combiner->commutes ? THREAD_WORDS : points, vector, gpu->cache_line,
                    BLOCK);
  else if (c->has_rows && summary_words(c) == 1)
    tile_gpu_along(c, (int)most(vector, ROW_POINTS), vector, 2 * BLOCK);
  else
    tile_gpu_along(c, points, vector, BLOCK);
  if (!is_dense_across(c) && step_count(c) > extent_of(c, c->along)) fit_rows(c);
  double groups = group_count(c, digits_tile(c->digits[1])), blocks = 4 * gpu->rates.processors;
  bool is_shared = tile_count(c) >= 4 && groups < blocks / 2;
  // One thread in the last block should have only a few chunks to join.
  double chunks = least(4 * blocks / groups, 8.0 * c->digits[0].threads);
  if (is_shared && !is_dense_across(c)) c->digits[1].threads = 1;
  c->digits[0].is_spread = is_shared;
  c->digits[0].serial = is_shared ? clamped(ceil(tile_count(c) / chunks), 1, 1 << 20) : 0;
}

static void tile_cpu(Candidate *c) {
  const Target *target = c->graph->target;
  Digits *along = &c->digits[0], *across = &c->digits[1];
  double lines = extent_of(c, c->across);
  int lanes = target_lanes(target, c->stage->node->func->types.items[0]),
      bytes = (int)most(c->stream.bytes, c->is_scan ? c->stage->node->bytes : 0);
  // Vectors along interleaved lines are shuffled apart, which needs their stride.
  if (is_dense_across(c) && (lines > NARROW || !c->stream.is_packed)) {
    across->vector = clamped(power_of_two_above(lines), 1, lanes);
    double strip = most(least((double)STRIP_BYTES / bytes, line_count(c) / cores(c)),
                        least(lines, STRIP_BYTES / 4.0 / bytes));
    across->serial = clamped(ceil(least(strip, lines) / across->vector), 1, STRIP_BYTES);
    along->unrolled = !c->is_scan || lines <= NARROW ? 8 : 1;
  } else {
    along->vector = clamped(lanes, 1, target_lanes(target, TYPE_F32));
    across->unrolled = is_dense_across(c) ? (int)lines : 1;
    along->unrolled =
        clamped(floor(extent_of(c, c->along) / along->vector / 4), 1,
                (c->is_scan || !c->combiner->commutes ? 2.0 : 8.0) / across->unrolled);
  }
  int task_lines = digits_tile(*across) * across->serial;
  double tile_bytes = (double)digits_tile(*along) * task_lines * bytes,
         groups = group_count(c, task_lines);
  along->is_spread = groups < cores(c) && tile_count(c) * tile_bytes >= 2 * CHUNK_BYTES;
  // A reduction has no second pass, so its chunks need only be many enough.
  double tiles =
      most(CHUNK_BYTES / tile_bytes, c->is_scan ? 1 : tile_count(c) * groups / cores(c) / 16);
  along->serial = along->is_spread ? clamped(tiles, 1, 1 << 20) : 0;
}

// ---- Directives

typedef struct Pieces {
  Names vector, threads, unrolled, serial, outer;
} Pieces;

static void split_axis(ScheduleBuilder *builder, int axis, Digits d, Pieces *p) {
  const char *name = builder_loop(builder, axis);
  int sizes[] = {d.vector, d.threads, d.unrolled, d.serial};
  Names *lists[] = {&p->vector, &p->threads, &p->unrolled, &p->serial};
  const char *endings[] = {"v", "t", "u", "s"};
  for (int i = 0; i < COUNT_OF(sizes); i++)
    if (sizes[i] > 1)
      names_add(lists[i], builder_split(builder, name, endings[i], sizes[i], TAIL_AUTO));
  names_add(d.is_spread ? &p->outer : &p->serial, name);
}

static void write_fold(const Candidate *c) {
  ScheduleBuilder builder = {c->graph, c->stage->ir_stage};
  builder.reason =
      c->is_scan ? "Its steps can be regrouped, so parts of a line are scanned at the same time."
                 : "Its steps can be regrouped, so they are combined at the same time.";
  builder_apply(&builder, (Directive){c->is_scan ? DIRECTIVE_SCAN : DIRECTIVE_REDUCE});
  Pieces p = {0};
  Digits across = c->digits[1];
  across.is_spread = true;
  if (is_dense_across(c)) split_axis(&builder, c->across, across, &p);
  split_axis(&builder, c->along, c->digits[0], &p);
  if (c->across >= 0 && !is_dense_across(c)) split_axis(&builder, c->across, across, &p);
  each_axis (a, c->steps | c->lines)
    if ((int)a != c->along && (int)a != c->across)
      split_axis(&builder, (int)a,
                 (Digits){.is_spread = c->lines & AXIS(a) || c->digits[0].is_spread}, &p);
  Names order = {0};
  const Names *all[] = {&p.vector, &p.unrolled, &p.serial, &p.threads, &p.outer};
  for (int i = 0; i < COUNT_OF(all); i++) names_join(&order, all[i]);
  builder_reorder(&builder, &order);
  builder_mark(&builder, DIRECTIVE_VECTORIZE, &p.vector);
  builder_mark(&builder, DIRECTIVE_UNROLL, &p.unrolled);
  builder_mark(&builder, DIRECTIVE_GPU_THREADS, &p.threads);
  builder_fuse(&builder, &p.outer, c->on_gpu ? 2 : 0);
  builder_mark(&builder, c->on_gpu ? DIRECTIVE_GPU_BLOCKS : DIRECTIVE_PARALLEL, &p.outer);
}

// ---- Followers

static bool may_all_be_inlined(Ir *ir, Rules *rules, const Following *following) {
  vec_each (f, following->between) {
    const Rule *rule = rule_for(ir, rules, *f);
    if (!(rule->allowed & 1U << PLACE_INLINE) || rule->needs_host || !func_is_expression(*f))
      return false;
  }
  return following->between.count <= MAX_TRACED / 4;
}

static void follow(const Graph *graph, Rules *rules, const Node *node, const Func *named,
                   const char *reason) {
  ScheduleBuilder builder = {graph, node->func->stages.items[0], reason};
  builder_apply(&builder, (Directive){DIRECTIVE_COMPUTE_WITH, .other = named->stages.items[0]});
  keep_following(graph->ir, graph->pipeline, rules, node->func);
}

static bool is_free_output(Rules *rules, const Graph *graph, const Node *node) {
  return node->func->kind == FUNC_OUTPUT && !node->copy_for && !node->stages.items->is_scheduled &&
         !map_get(&rules->scheduled, node->func->stages.items[0]) &&
         !rule_for(graph->ir, rules, node->func)->is_written;
}

// Whether the two outputs have the same shape, and both read something large.
static bool shares_input(const Node *a, const Node *b) {
  for (int d = 0; d < a->dimensions; d++)
    if (a->dimensions != b->dimensions || span_extent(a->region[d]) != span_extent(b->region[d]))
      return false;
  vec_each (x, a->stages.items->reads) {
    vec_each (y, b->stages.items->reads)
      if (x->node->func == y->node->func && 2 * node_points(x->node) >= node_points(a)) return true;
  }
  return false;
}

static bool could_follow(const Candidate *c, Rules *rules, const Node *node, Following *following) {
  const Graph *graph = c->graph;
  if (c->stage != &vec_last(c->stage->node->stages) || !is_free_output(rules, graph, node) ||
      why_not_following(graph->ir, graph->pipeline, node->func, c->stage->node->func, following) ||
      !may_all_be_inlined(graph->ir, rules, following))
    return false;
  // A block or a task would store whole rows of it alone.
  return following->extra < 0 ||
         (!c->digits[0].is_spread &&
          span_extent(node->region[following->extra]) <= 2 * step_count(c) &&
          (following->extra == node->dense) != is_dense_across(c));
}

static void choose_followers(const Candidate *c, Rules *rules) {
  const Graph *graph = c->graph;
  Ir *ir = graph->ir;
  const Func *leader = c->stage->node->func;
  Following following;
  vec_each (entry, graph->nodes) {
    const Node *node = *entry;
    if (!could_follow(c, rules, node, &following) ||
        (following.extra >= 0 &&
         !takes_strategy(graph, node->func->stages.items[0], "follow", true)))
      continue;
    follow(graph, rules, node, leader,
           "Stored straight from the registers that hold what it reads.");
    vec_each (other, graph->nodes)
      if (is_free_output(rules, graph, *other) && shares_input(node, *other) &&
          !why_not_beside(ir, graph->pipeline, (*other)->func, node->func, leader, &following) &&
          may_all_be_inlined(ir, rules, &following))
        follow(graph, rules, *other, node->func, "The two read the same values.");
  }
}

// A tuner's candidates have other tiles.
static void vary_tile(Candidate *c) {
  enum { VARIANTS = 27 };
  uint32_t seed = variation_seed(c->graph, c->stage->node);
  // Random plans and tuners draw one, and the model cannot tell them apart.
  int usual =
      seed ? (int)((hash_mix(hash_mix(seed, (uint64_t)c->stage->id), 0) >> 8) % VARIANTS) : 0;
  int bits = choose_strategy(c->graph, c->stage->ir_stage, "tile", 0, usual);
  Digits *along = &c->digits[0];
  int points =
      along->unrolled * (c->on_gpu ? along->vector * c->digits[1].vector : c->digits[1].unrolled);
  if (bits % 3 == 1) along->unrolled = (along->unrolled + 1) / 2;
  if (bits % 3 == 2 && points <= (c->on_gpu ? THREAD_WORDS : 8)) along->unrolled *= 2;
  int threads = along->threads * c->digits[1].threads;
  if (bits / 3 % 3 == 1 && along->threads > 1 && threads > BLOCK / 4) along->threads /= 2;
  if (bits / 3 % 3 == 2 && c->on_gpu && threads <= BLOCK) along->threads *= 2;
  if (along->serial > 1)
    along->serial = clamped(ldexp(along->serial, (bits / 9 + 1) % 3 - 1), 1, 1 << 20);
}

static double partial_share(const Candidate *c) {
  double covered = 1, full = 1;
  for (int i = 0; i < 2; i++) {
    double tiles = extent_of(c, i ? c->across : c->along) / digits_tile(c->digits[i]);
    covered *= ceil(tiles) / tiles;
    full *= floor(tiles) / tiles;
  }
  return covered - full;
}

static Given given_of(const Candidate *c) {
  bool is_across = is_dense_across(c) && (c->on_gpu || c->digits[1].vector > 1);
  const Digits *along = &c->digits[0], *across = &c->digits[1];
  double chunks = along->is_spread ? ceil(tile_count(c) / most(along->serial, 1)) : 1;
  return (Given){.kind = c->is_scan ? GIVEN_SCAN : GIVEN_REDUCE,
                 .lane = is_across ? c->across : c->along,
                 .lanes = is_across ? across->vector : along->vector,
                 .tasks = group_count(c, digits_tile(*across) * across->serial) * chunks,
                 .threads = along->threads * across->threads,
                 .points = along->vector * along->unrolled * across->vector,
                 .partial = partial_share(c),
                 .is_shared = along->is_spread};
}

// With `merges`, only for the stages that merge partial results.
static bool choose_among(const Graph *graph, Rules *rules, bool merges) {
  Ir *ir = graph->ir;
  bool any = false;
  vec_each (node, graph->nodes) {
    vec_each (stage, (*node)->stages) {
      Candidate c;
      if (!stage->ir_stage || (merges && !map_get(&rules->merges, stage->ir_stage)) ||
          !describe(&c, graph, stage))
        continue;
      bool pays = c.is_scan ? scan_pays(&c) : merges ? merge_pays(&c) : reduction_pays(&c);
      bool is_offered = pays || (may_fold(&c) && step_count(&c) * line_count(&c) >= LEAST_WORK);
      if (!stage->ir_stage->combiner &&
          !(is_offered && takes_strategy(graph, stage->ir_stage, merges ? "merge" : "fold", pays)))
        continue;
      Following following;
      vec_each (reader, graph->nodes)
        c.has_rows |= could_follow(&c, rules, *reader, &following) && following.extra >= 0;
      (!c.on_gpu ? tile_cpu : c.is_scan ? tile_gpu_scan : tile_gpu_reduction)(&c);
      vary_tile(&c);
      write_fold(&c);
      keep_fold(ir, rules, stage->ir_stage);
      keep_given(ir, rules, stage->ir_stage, given_of(&c));
      if (c.is_scan)
        ir_put(ir, &rules->dense, (*node)->func,
               (*node)->func->coordinates[scanned_dense_dimension(*node)]);
      choose_followers(&c, rules);
      any = true;
    }
  }
  return any;
}

bool choose_folds(const Graph *graph, Rules *rules) { return choose_among(graph, rules, false); }
bool fold_merges(const Graph *graph, Rules *rules) { return choose_among(graph, rules, true); }

bool fuse_dependent_reductions(const Graph *graph, Rules *rules) {
  Ir *ir = graph->ir;
  vec_each (node, graph->nodes) {
    Candidate c;
    if ((*node)->copy_for || (*node)->stages.count != 2 || (*node)->rule.is_written ||
        !describe(&c, graph, &vec_last((*node)->stages)) || c.is_scan || !reduction_pays(&c))
      continue;
    Stage *first = repairable_dependency(ir, graph->pipeline, c.stage->ir_stage);
    if (!first || rule_for(ir, rules, first->func)->is_written ||
        map_get(&rules->scheduled, first) || map_get(&rules->unbounded, first->func) ||
        !takes_strategy(graph, c.stage->ir_stage, "fuse", true))
      continue;
    ScheduleBuilder builder = {graph, c.stage->ir_stage,
                               "One pass finds both, and repairs this sum as the other changes."};
    Func *both = builder_apply(&builder, (Directive){DIRECTIVE_FUSE_WITH, .other = first})->made;
    rule_for(ir, rules, both)->allowed = 1U << PLACE_ROOT;
    return true;
  }
  return false;
}
