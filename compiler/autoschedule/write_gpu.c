// Writes a group's directives for a GPU. From the inside, a stage's loops are: its register tile,
// its ordered loops, its threads, the steps in which operands are staged, and for the root the
// blocks.
#include "compiler/autoschedule/write.h"

#include <math.h>

enum { GPU_AXES = 3, SCAN_UNROLL = 64, WHOLE_UNROLL = 8, UNROLLED_SIZE = 640, STEP_SIZE = 2560 };

// `each` is the length of one step's code.
static void unroll_staged_steps(ScheduleBuilder *builder, const Group *group, const Names *inner,
                                double each) {
  // A long step has many sums. Beside those, loading ahead leaves registers for few operands.
  int factor = STAGED_UNROLL;
  for (int i = 0; i < group->member_count; i++)
    if (member_is_prefetched(builder->graph, &group->members[i])) factor = 2;
  if (each * group->step < STEP_SIZE)
    builder_mark(builder, DIRECTIVE_UNROLL, inner);
  else if (each * factor < STEP_SIZE)
    builder_unroll(builder, inner->items[0], factor);
}

// Unrolled steps have their loads in flight together.
static void unroll_steps(ScheduleBuilder *builder, const Group *group, const Loops *loops,
                         const Names *inner) {
  const StageNode *stage = loops->body->stage;
  if (!inner->count || stage->varying) return;
  double extent = stage_extent(stage, step_axis(stage));
  double each = loops->reg_tile->instructions / box_volume(stage->box, stage->ordered);
  if (group_has_staged_operands(group, stage)) {
    unroll_staged_steps(builder, group, inner, each);
    return;
  }
  if (!stage->is_scan && __builtin_popcount(stage->short_steps) > 1 &&
      each * box_volume(stage->box, stage->short_steps) <= UNROLLED_SIZE) {
    Names all = *inner;
    all.count = __builtin_popcount(stage->short_steps);
    builder_mark(builder, DIRECTIVE_UNROLL, &all);
    return;
  }
  double factor = extent <= WHOLE_UNROLL ? extent : stage->is_scan ? SCAN_UNROLL : SUM_UNROLL;
  while (factor > WHOLE_UNROLL && (4 * factor > extent || each * factor > UNROLLED_SIZE))
    factor /= 2;
  if (factor > 1 && each * factor <= UNROLLED_SIZE)
    builder_unroll(builder, inner->items[0], factor);
}

static int accesses_in_a_line(const Device *gpu) {
  return gpu->cache_line / gpu->narrow_vector_bytes;
}

// When a thread's part of a row takes two accesses, its halves are put a cache line apart. Each
// access of eight neighbouring threads is then one whole line, with no bank conflict.
static void interleave_lanes(ScheduleBuilder *builder, const Loops *loops, const char *lane,
                             Names *vector, Names *unrolled) {
  int axis = loops->body->stage->lane, size = loops->reg_tile->size[axis];
  int neighbours = accesses_in_a_line(loops->body->device);
  const char *within = builder_split(builder, lane, "l", neighbours * size,
                                     loops->padded & AXIS(axis) ? TAIL_ROUND_UP : TAIL_AUTO);
  names_add(unrolled, builder_split_outer(builder, within, neighbours * size / 2.0, TAIL_AUTO));
  names_add(vector, builder_split(builder, within, "i", size / 2.0, TAIL_AUTO));
  builder_apply(builder, (Directive){DIRECTIVE_FUSE, .names = {within, lane, lane}});
}

static bool has_two_accesses(const Group *group, const Loops *loops) {
  int axis = loops->body->stage->lane;
  if (axis < 0 || group->row_passes) return false;
  int size = loops->reg_tile->size[axis];
  const Device *gpu = loops->body->device;
  return size * loops->body->narrowest == 2 * gpu->narrow_vector_bytes &&
         fmod(span_extent(loops->box[axis]), (double)size * accesses_in_a_line(gpu)) == 0;
}

// `serial` loops go inside `threads`, and `blocks` outermost.
static void write_loops(ScheduleBuilder *builder, const Group *group, const Loops *loops,
                        const char *const *names, const Names *serial, const Names *threads,
                        const Names *blocks) {
  Names vector = {0}, unrolled = {0}, inner = {0}, outer = {0}, order = {0};
  bool is_interleaved = has_two_accesses(group, loops);
  if (is_interleaved)
    interleave_lanes(builder, loops, names[loops->body->stage->lane], &vector, &unrolled);
  split_register_tile(builder, loops, names, !is_interleaved, &vector, &unrolled);
  split_steps(builder, group, loops, names, &inner, &outer);
  const Names *all[] = {&vector, &unrolled, &inner, serial, threads, &outer, blocks};
  for (int i = 0; i < COUNT_OF(all); i++) names_join(&order, all[i]);
  builder_reorder(builder, &order);
  builder_mark(builder, DIRECTIVE_VECTORIZE, &vector);
  builder_mark(builder, DIRECTIVE_GPU_THREADS, threads);
  // An update's sums may be in registers, which need constant indices.
  bool is_update = builder->stage->func->stages.count > 1;
  if (is_update) builder_mark(builder, DIRECTIVE_UNROLL, &unrolled);
  if (!inner.count && (is_update || !unrolled.count)) return;
  ScheduleBuilder typical = in_typical_version(builder, group, loops);
  if (!is_update) builder_mark(&typical, DIRECTIVE_UNROLL, &unrolled);
  unroll_steps(&typical, group, loops, &inner);
}

// The lane, then the threads' rows, then the rest.
static int axes_in_order(const StageNode *stage, int second, int *axes) {
  int count = 0;
  if (stage->lane >= 0) axes[count++] = stage->lane;
  if (second >= 0) axes[count++] = second;
  each_axis (a, stage->free)
    if ((int)a != stage->lane && (int)a != second) axes[count++] = (int)a;
  return count;
}

// Returns the innermost block loop.
static const char *write_root(ScheduleBuilder *builder, const Group *group) {
  const StageNode *stage = group->root.body->stage;
  const char *names[MAX_AXES] = {0};
  Names serial = {0}, threads = {0}, blocks = {0};
  int axes[MAX_AXES], count = axes_in_order(stage, group->row_axis, axes);
  each_axis (a, stage->free | stage->ordered) names[a] = builder_loop(builder, (int)a);
  for (int i = 0; i < count; i++) {
    int a = axes[i];
    if (group->untiled & AXIS(a)) {
      names_add(&serial, names[a]);
      continue;
    }
    if (i && group->tile[a] == 1) {
      names_add(&blocks, names[a]);
      continue;
    }
    int row_passes = i ? 0 : group->row_passes;
    names_add(
        row_passes ? &serial : &blocks,
        builder_split_outer(builder, names[a], group->tile[a] / most(row_passes, 1), TAIL_AUTO));
    names_add(!i || group->tile[a] > group->root.reg_tile->size[a] ? &threads : &serial, names[a]);
  }
  Names outside = blocks;
  each_axis (a, stage->planes) names_add(&outside, builder_loop(builder, (int)a));
  write_loops(builder, group, &group->root, names, &serial, &threads, &outside);
  builder_fuse(builder, &blocks, GPU_AXES - 1);
  builder_mark(builder, DIRECTIVE_GPU_BLOCKS, &blocks);
  if (!count) builder_apply(builder, (Directive){DIRECTIVE_GPU_SINGLE_THREAD});
  return blocks.items[0];
}

static bool crosses_rows(const Loops *loops, const Access *access, const Node *node) {
  return access->node == node && !access_is_data_dependent(access) &&
         isinf(access_stride(access, loops->body->stage->lane));
}

// If neighbouring threads take different rows of a member, each row should start in another bank.
// Returns the length that rows should have for that, or 0.
static int padded_row(const Group *group, const Member *member) {
  const Node *node = member->node;
  bool crosses = false;
  int unit = 1; // A reader that goes along the rows keeps its wide loads.
  if (node->dense < 0 || node->second >= 0) return 0;
  for (int i = -1; i < group->member_count; i++) {
    for (int k = 0; k < (i < 0 ? 1 : group->members[i].node->stages.count); k++) {
      const Loops *loops = i < 0 ? &group->root : &group->members[i].loops[k];
      crosses |= crosses_rows(loops, &loops->body->stage->write, node);
      vec_each (footprint, loops->body->footprints) {
        const Index *along = &footprint->access.index[node->dense];
        if (footprint->access.node != node) continue;
        if (crosses_rows(loops, &footprint->access, node))
          crosses = true;
        else if (along->count && along->terms->axis < MAX_DIMENSIONS)
          unit = (int)most(unit,
                           least(loops->reg_tile->size[along->terms->axis],
                                 (double)loops->body->device->narrow_vector_bytes / node->bytes));
      }
    }
  }
  return crosses ? ((int)ceil(span_extent(member->box[node->dense]) / unit) | 1) * unit : 0;
}

static void write_member_loops(ScheduleBuilder *builder, const Group *group, const Loops *loops) {
  const StageNode *stage = loops->body->stage;
  const char *names[MAX_AXES] = {0};
  Names serial = {0}, threads = {0};
  int axes[MAX_AXES], count = axes_in_order(stage, -1, axes);
  each_axis (a, stage->free | stage->ordered) names[a] = builder_loop(builder, (int)a);
  for (int i = 0; i < count; i++) {
    bool is_spread = !i || span_extent(loops->box[axes[i]]) > loops->reg_tile->size[axes[i]];
    names_add(is_spread && threads.count < GPU_AXES ? &threads : &serial, names[axes[i]]);
  }
  write_loops(builder, group, loops, names, &serial, &threads, &(Names){0});
}

void write_gpu_group(const Graph *graph, const Group *group) {
  ScheduleBuilder root = {graph, stage_to_write(group->root.body->stage)};
  if (!root.stage || group->is_on_host) return;
  ChannelVersions versions = open_channel_versions(&root, group, &group->root);
  Directive at_block = {DIRECTIVE_COMPUTE_AT, .other = root.stage,
                        .names = {write_root(&root, group)}};
  write_channel_versions(&root, &versions, &group->root, at_block.names[0], NULL);
  write_alignment(&root, &group->root);
  write_versions(&root, group);
  for (const Member *m = group->members; m < group->members + group->member_count; m++) {
    const Node *node = m->node;
    ScheduleBuilder builder = {graph, node->func->stages.items[0], member_reason(graph, m)};
    if (node->place == PLACE_STEP)
      builder_apply(&builder, (Directive){DIRECTIVE_COMPUTE_AT, .other = node->reduction->ir_stage,
                                          .names = {node->reduction->step_name}});
    else
      builder_apply(&builder, at_block);
    if (member_is_prefetched(graph, m)) {
      builder_apply(&builder, (Directive){DIRECTIVE_HOIST_STORAGE, .other = root.stage,
                                          .names = {at_block.names[0]}});
      builder_apply(&builder,
                    (Directive){DIRECTIVE_RING_BUFFER, .values = {builder_number(&builder, 2)}});
    }
    write_layout(graph, node);
    int row = padded_row(group, m);
    if (row)
      builder_apply(&builder, (Directive){DIRECTIVE_ALIGN_STORAGE,
                                          .names = {node->func->coordinates[node->dense]->name},
                                          .values = {builder_number(&builder, row)}});
    for (int k = 0; k < node->stages.count; k++) {
      builder.stage = stage_to_write(&node->stages.items[k]);
      if (!builder.stage) continue;
      versions = open_channel_versions(&builder, group, &m->loops[k]);
      write_member_loops(&builder, group, &m->loops[k]);
      write_channel_versions(&builder, &versions, &m->loops[k], NULL, NULL);
    }
  }
}
