// Writes a group's directives for a CPU. From the inside, a stage's loops are: its register tile,
// its ordered loops, the rest of a tile with the rows outermost, and for the root the tiles.
#include "compiler/autoschedule/write.h"

typedef struct Levels {
  Stage *root;
  const char *tile, *row, *along;
} Levels;

// A register tile that is wider than one vector becomes several, unrolled.
static void mark_vector(ScheduleBuilder *builder, const Loops *loops, const Names *vector) {
  if (!vector->count) return;
  int size = loops->reg_tile->size[loops->body->stage->lane];
  int lanes = loops->reg_tile->packed_axis >= 0 || has_lanes_along_steps(loops->body->stage)
                  ? size
                  : target_lanes(builder->graph->target, TYPE_U8) / loops->body->narrowest;
  builder_apply(builder,
                (Directive){DIRECTIVE_VECTORIZE, .names = {vector->items[0]},
                            .values = {size > lanes ? builder_number(builder, lanes) : NULL}});
  if (size > lanes) builder_mark(builder, DIRECTIVE_UNROLL, vector);
}

// Moves the packed axis's loop from `unrolled` into the vector loop.
static void pack_lanes(ScheduleBuilder *builder, const Loops *loops, Names *vector,
                       Names *unrolled) {
  int at = 0;
  for (int a = 0; a < loops->reg_tile->packed_axis; a++)
    at += a != loops->body->stage->lane && loops->reg_tile->size[a] > 1;
  const char *both = builder_fresh_name(builder, "packed", "");
  builder->reason = "Its channels stay packed in the vectors, as they are in memory.";
  builder_apply(
      builder, (Directive){DIRECTIVE_FUSE, .names = {unrolled->items[at], vector->items[0], both}});
  vector->items[0] = both;
  for (unrolled->count--; at < unrolled->count; at++) unrolled->items[at] = unrolled->items[at + 1];
}

typedef struct RegisterLoops {
  Names vector, unrolled;
} RegisterLoops;

static RegisterLoops split_registers(ScheduleBuilder *builder, const Loops *loops,
                                     const char *const *names) {
  const StageNode *stage = loops->body->stage;
  RegisterLoops made = {0};
  if (has_lanes_along_steps(stage) && loops->reg_tile->size[stage->lane] > 1) {
    builder->reason = "Its vectors lie along the steps, and their lanes are combined at the end.";
    builder_apply(builder, (Directive){DIRECTIVE_ATOMIC});
  }
  split_register_tile(builder, loops, names, true, &made.vector, &made.unrolled);
  return made;
}

// `names` has null for free axes with no loop inside the tile. `tiles` go outermost.
static void write_loops(ScheduleBuilder *builder, const Group *group, const Loops *loops,
                        const char *const *names, RegisterLoops registers, int row_axis,
                        const Names *tiles) {
  const StageNode *stage = loops->body->stage;
  Names vector = registers.vector, unrolled = registers.unrolled, inner = {0}, outer = {0},
        order = {0};
  if (loops->reg_tile->packed_axis >= 0) pack_lanes(builder, loops, &vector, &unrolled);
  split_steps(builder, group, loops, names, &inner, &outer);
  names_join(&order, &vector);
  names_join(&order, &unrolled);
  // A scan goes a row at a time, so that its steps need not wait for each other.
  const char *lane = stage->lane < 0 || has_lanes_along_steps(stage) ? NULL : names[stage->lane];
  bool lane_first =
      (stage->is_scan && vector.count && access_stride(&stage->write, stage->lane) == 1) ||
      (lane && stage->within & AXIS(stage->lane));
  if (lane_first) names_add(&order, lane);
  each_axis (a, stage->within)
    if ((int)a != stage->lane) names_add(&order, names[a]);
  names_join(&order, &inner);
  if (!lane_first) names_add(&order, lane);
  each_axis (a, stage->free & ~stage->within)
    if ((int)a != stage->lane && (int)a != row_axis) names_add(&order, names[a]);
  if (row_axis >= 0) names_add(&order, names[row_axis]);
  names_join(&order, &outer);
  names_join(&order, tiles);
  builder_reorder(builder, &order);
  mark_vector(builder, loops, &vector);
  each_axis (a, loops->reg_tile->unrolled_steps) names_add(&unrolled, names[a]);
  builder_mark(builder, DIRECTIVE_UNROLL, &unrolled);
}

// Whether to make tiles of whole register tiles, so that the last of those can shift inwards. A
// guarded one has its sums one after another, and takes several times as long.
static bool shifts_last_sums(const Group *group, int axis) {
  const Loops *root = &group->root;
  int size = root->reg_tile->size[axis];
  for (int i = 0; i < group->member_count; i++)
    if (group->members[i].slides && axis == group->row_axis) return false;
  return root->body->has_loops && root->body->stage->node->stages.count == 1 && size > 1 &&
         group->tile[axis] % size == 0 && alignment_for(root->body, axis, size) <= 1;
}

static Levels write_root(ScheduleBuilder *builder, const Group *group) {
  const StageNode *stage = group->root.body->stage;
  const char *names[MAX_AXES] = {0}, *outer[MAX_AXES] = {0};
  const uint8_t *size = group->root.reg_tile->size;
  each_axis (a, stage->free | stage->ordered) names[a] = builder_loop(builder, (int)a);
  bool needs_tiles = group->is_parallel || group->member_count || group->root.body->has_loops;
  Axes later = 0;
  each_axis (a, needs_tiles ? stage->free : 0) {
    if (group->tile[a] >= stage_extent(stage, a) || stage->within & AXIS(a)) continue;
    if (group->tile[a] == 1 && size[a] == 1 && stage->node->stages.count == 1) {
      outer[a] = names[a];
      names[a] = NULL;
    } else if (shifts_last_sums(group, (int)a)) {
      later |= AXIS(a);
    } else {
      outer[a] = builder_split_outer(builder, names[a], group->tile[a], TAIL_GUARD);
    }
  }
  RegisterLoops registers = split_registers(builder, &group->root, names);
  each_axis (a, later)
    outer[a] = builder_split_outer(builder, names[a], (double)group->tile[a] / size[a], TAIL_GUARD);
  Names tiles = {0};
  each_axis (a, stage->free) names_add(&tiles, outer[a]);
  Names outside = tiles;
  each_axis (a, stage->planes) names_add(&outside, builder_loop(builder, (int)a));
  write_loops(builder, group, &group->root, names, registers, group->row_axis, &outside);
  if (group->is_parallel) {
    builder_fuse(builder, &tiles, 0);
    builder_mark(builder, DIRECTIVE_PARALLEL, &tiles);
  }
  return (Levels){builder->stage, tiles.items[0],
                  group->row_axis < 0 ? NULL : names[group->row_axis],
                  stage->lane < 0 || has_lanes_along_steps(stage) ? NULL : names[stage->lane]};
}

static void place_member(ScheduleBuilder *builder, const Member *member, const Levels *levels,
                         const char *step) {
  Directive at_tile = {levels->tile ? DIRECTIVE_COMPUTE_AT : DIRECTIVE_COMPUTE_ROOT,
                       .other = levels->tile ? levels->root : NULL, .names = {levels->tile}};
  if (member->node->place == PLACE_STEP) {
    builder_apply(builder,
                  (Directive){DIRECTIVE_COMPUTE_AT, .other = member->node->reduction->ir_stage,
                              .names = {step}});
    if (!levels->tile) return;
    at_tile.kind = DIRECTIVE_HOIST_STORAGE;
  } else if (member->slides) {
    builder_apply(builder,
                  (Directive){DIRECTIVE_COMPUTE_AT, .other = levels->root, .names = {levels->row}});
    at_tile.kind = levels->tile ? DIRECTIVE_STORE_AT : DIRECTIVE_STORE_ROOT;
  }
  builder_apply(builder, at_tile);
}

// Whether only stages that advance a row at a time read it, along its rows.
static bool is_read_by_rows(const Group *group, const Node *node) {
  for (int i = -1; i < group->member_count; i++) {
    const Member *member = i < 0 ? NULL : &group->members[i];
    for (int k = 0; k < (member ? member->node->stages.count : 1); k++) {
      const Body *body = member ? member->loops[k].body : group->root.body;
      vec_each (footprint, body->footprints) {
        // Through x / 2, lowering cannot tell which part is new, and would prefetch the whole halo.
        for (int d = 0; d < footprint->access.node->dimensions && footprint->is_local; d++)
          if (footprint->access.index[d].periodic) return false;
        if (footprint->access.node != node) continue;
        double stride = access_stride(&footprint->access, body->stage->lane);
        if ((member && !member->slides) || footprint->loops & footprint->access.axes ||
            stride == 0 || stride > NARROW || footprint->edge == EDGE_WRAPPED ||
            access_is_data_dependent(&footprint->access))
          return false;
      }
    }
  }
  return true;
}

bool may_prefetch(const Group *group, const Node *node) {
  const StageNode *stage = group->root.body->stage;
  return group->row_axis >= 0 && stage->lane >= 0 && !has_lanes_along_steps(stage) &&
         group->tile[stage->lane] > 1 && node->func->kind == FUNC_INPUT && !node->copy_for &&
         node->dense == 0 && node_points(node) * node->bytes > group->root.body->device->rates.l2 &&
         is_read_by_rows(group, node);
}

// The group's stages run one after another on each row, and only some read the input. Prefetching
// its next row keeps the memory system busy during the others.
static void write_prefetches(ScheduleBuilder *builder, const Group *group, const Levels *levels) {
  vec_each (import, group->imports) {
    const Node *node = import->node;
    if (!group->prefetches || !may_prefetch(group, node)) continue;
    builder->reason = "Its next row arrives while this one is worked on.";
    builder_apply(builder, (Directive){DIRECTIVE_PREFETCH, .buffer = node->func,
                                       .names = {levels->along, levels->row},
                                       .values = {builder_number(builder, 1)}});
  }
}

void write_cpu_group(const Graph *graph, const Group *group) {
  ScheduleBuilder root = {graph, stage_to_write(group->root.body->stage)};
  if (!root.stage) return;
  ChannelVersions versions = open_channel_versions(&root, group, &group->root);
  Levels levels = write_root(&root, group);
  bool names_levels = group->member_count;
  write_channel_versions(&root, &versions, &group->root,
                         names_levels ? levels.tile : builder_fresh_name(&root, "task", ""),
                         names_levels ? levels.row : NULL);
  write_prefetches(&root, group, &levels);
  write_versions(&root, group);
  write_alignment(&root, &group->root);
  for (const Member *m = group->members; m < group->members + group->member_count; m++) {
    const Node *node = m->node;
    ScheduleBuilder builder = {graph, node->func->stages.items[0], member_reason(graph, m)};
    place_member(&builder, m, &levels,
                 node->place == PLACE_STEP ? node->reduction->step_name : NULL);
    write_layout(graph, node);
    for (int k = 0; k < node->stages.count; k++) {
      const StageNode *stage = &node->stages.items[k];
      const char *names[MAX_AXES] = {0};
      builder.stage = stage_to_write(stage);
      if (!builder.stage) continue;
      each_axis (a, stage->free | stage->ordered) names[a] = builder_loop(&builder, (int)a);
      versions = open_channel_versions(&builder, group, &m->loops[k]);
      write_loops(&builder, group, &m->loops[k], names,
                  split_registers(&builder, &m->loops[k], names), -1, &(Names){0});
      write_channel_versions(&builder, &versions, &m->loops[k], NULL, NULL);
      write_alignment(&builder, &m->loops[k]);
    }
  }
}
