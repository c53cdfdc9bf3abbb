// On a GPU, builds all the planes of a function such as a doubling table in one kernel, in place of
// one for each. A thread computes a column of each plane in its registers, with the halo that the
// later planes need.
#include "compiler/autoschedule/write.h"

#include "ir/schedule/updates.h"

enum { ROWS = 16, THREADS = 128, MOST_OPERATIONS = 3000 };

// The dimension along which each plane reads the earlier ones, or -1 if this would not pay.
static int column_dimension(const Graph *graph, const Node *node) {
  if (!target_has_gpu(graph->target) || node->copy_for || node->rule.is_written ||
      node->rule.is_placed || node->rule.needs_host || node->rule.follows.kind ||
      node->func->kind != FUNC_PLAIN || node->stages.count != 2 || !vec_last(node->stages).planes ||
      !is_made_of_planes(graph->ir, node->func))
    return -1;
  const StageNode *update = &vec_last(node->stages);
  const Stage *stage = update->ir_stage;
  int rows = over_dimension(stage, stage->over.items->var);
  if (update->is_scheduled || stage->over.count != 2 || node->impure >> node->dense & 1) return -1;
  double taps = 0, reach = 0;
  vec_each (read, update->reads) {
    const Index *index = &read->index[rows];
    taps += read->taps;
    if (read->node != node) continue;
    if (index->has_data || index->count != 1 || index->terms->factor != 1) return -1;
    // A reach that grows from plane to plane adds up to about twice its last.
    reach = most(reach,
                 2 * span_extent(index->data_range) +
                     (span_extent(index->offsets) - 1) * box_volume(update->box, update->planes));
  }
  double each = operations_total(&update->operations) + taps;
  return (ROWS + reach) * box_volume(update->box, update->planes) * each <= MOST_OPERATIONS ? rows
                                                                                            : -1;
}

static void write_columns(const Graph *graph, Rules *rules, const Node *node, int rows) {
  Func *func = node->func;
  const Stage *update = func->stages.items[1];
  int plane = over_dimension(update, vec_last(update->over).var);
  ScheduleBuilder builder = {graph, func->stages.items[0],
                             "Each thread builds a column of all the planes in its registers."};
  builder_apply(&builder, (Directive){DIRECTIVE_COMPUTE_INLINE});
  *rule_for(graph->ir, rules, func) = (Rule){1U << PLACE_INLINE, .is_placed = true};
  Func *copy = builder_apply(&builder, (Directive){DIRECTIVE_IN})->made;
  rule_for(graph->ir, rules, copy)->allowed = 1U << PLACE_ROOT;
  ir_put(graph->ir, &rules->dense, copy, copy->coordinates[node->dense]);
  builder.stage = copy->stages.items[0];
  // Otherwise the first plane may be known only at run time, and each unrolled one would hold all.
  if (node->region[plane].lo == 0)
    builder_apply(&builder,
                  (Directive){DIRECTIVE_ALIGN_BOUNDS, .names = {copy->coordinates[plane]->name},
                              .values = {builder_number(&builder, node->region[plane].hi + 1)}});
  const char *across = builder_loop(&builder, node->dense), *down = builder_loop(&builder, rows);
  Names unrolled = {{builder_loop(&builder, plane), down}, 2}, threads = {{across}, 1},
        blocks = {0};
  Names others = {0};
  for (int d = 0; d < node->dimensions; d++)
    if (d != node->dense && d != rows && d != plane) names_add(&others, builder_loop(&builder, d));
  names_add(&blocks, builder_split_outer(&builder, across, THREADS, TAIL_AUTO));
  names_add(&blocks, builder_split_outer(&builder, down, ROWS, TAIL_AUTO));
  names_join(&blocks, &others);
  Names order = unrolled;
  names_join(&order, &threads);
  names_join(&order, &blocks);
  builder_reorder(&builder, &order);
  builder_mark(&builder, DIRECTIVE_UNROLL, &unrolled);
  builder_mark(&builder, DIRECTIVE_GPU_THREADS, &threads);
  builder_fuse(&builder, &blocks, 2);
  builder_mark(&builder, DIRECTIVE_GPU_BLOCKS, &blocks);
  keep_given(graph->ir, rules, builder.stage, (Given){GIVEN_LOOPS});
}

bool choose_planes(const Graph *graph, Rules *rules) {
  bool any = false;
  vec_each (entry, graph->nodes) {
    const Node *node = *entry;
    int rows = column_dimension(graph, node);
    // The planes are unrolled, so the readers must bound them by constants.
    if (rows < 0 || node->dynamic[__builtin_ctz(node->impure & ~(1U << rows))] ||
        !takes_strategy(graph, node->func->stages.items[1], "planes", true))
      continue;
    write_columns(graph, rules, node, rows);
    any = true;
  }
  return any;
}
