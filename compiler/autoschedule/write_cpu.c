// Writes a group's directives for a CPU. From the inside, a stage's loops are: its bundle, its
// ordered loops, the rest of a tile with the rows outermost, and for the root the tiles.
#include "compiler/autoschedule/write.h"

typedef struct Levels {
  Stage *root;
  const char *tile, *row, *along;
} Levels;

// A long bundle is several vectors of the natural length.
static void mark_vector(Pen *pen, const Loops *loops, const Names *vector) {
  if (!vector->count) return;
  int size = loops->bundle.size[loops->body->part->lane];
  int lanes = target_lanes(pen->graph->target, TYPE_U8) / loops->body->narrowest;
  pen_apply(pen, (Directive){DIRECTIVE_VECTORIZE, .names = {vector->items[0]},
                             .values = {size > lanes ? pen_number(pen, lanes) : NULL}});
  if (size > lanes) pen_mark(pen, DIRECTIVE_UNROLL, vector);
}

// `names` has null for free axes with no loop inside the tile. `tiles` go outermost.
static void write_loops(Pen *pen, const Group *group, const Loops *loops, const char *const *names,
                        int row_axis, const Names *tiles) {
  const Part *part = loops->body->part;
  Names vector = {0}, unrolled = {0}, inner = {0}, outer = {0}, order = {0};
  split_bundle(pen, loops, names, &vector, &unrolled);
  split_steps(pen, group, loops, names, &inner, &outer);
  names_join(&order, &vector);
  names_join(&order, &unrolled);
  // A scan goes a row at a time, so that its steps need not wait for each other.
  const char *lane = part->lane < 0 ? NULL : names[part->lane];
  bool lane_first = part->sweeps && vector.count && access_stride(&part->write, part->lane) == 1;
  if (lane_first) names_add(&order, lane);
  names_join(&order, &inner);
  if (!lane_first) names_add(&order, lane);
  each_axis (a, part->free)
    if ((int)a != part->lane && (int)a != row_axis) names_add(&order, names[a]);
  if (row_axis >= 0) names_add(&order, names[row_axis]);
  names_join(&order, &outer);
  names_join(&order, tiles);
  pen_reorder(pen, &order);
  mark_vector(pen, loops, &vector);
  pen_mark(pen, DIRECTIVE_UNROLL, &unrolled);
}

static Levels write_root(Pen *pen, const Group *group) {
  const Part *part = group->root.body->part;
  const char *names[MAX_AXES] = {0};
  Names tiles = {0};
  each_axis (a, part->free | part->ordered) names[a] = pen_loop(pen, (int)a);
  bool needs_tiles = group->is_parallel || group->member_count || group->root.body->has_loops;
  each_axis (a, needs_tiles ? part->free : 0) {
    if (group->tile[a] >= part_extent(part, a)) continue;
    if (group->tile[a] == 1 && group->root.bundle.size[a] == 1 && part->node->parts.count == 1) {
      names_add(&tiles, names[a]);
      names[a] = NULL;
    } else {
      names_add(&tiles, pen_split_off(pen, names[a], group->tile[a], TAIL_GUARD));
    }
  }
  write_loops(pen, group, &group->root, names, group->row_axis, &tiles);
  if (group->is_parallel) {
    pen_fuse(pen, &tiles, 0);
    pen_mark(pen, DIRECTIVE_PARALLEL, &tiles);
  }
  return (Levels){pen->stage, tiles.items[0], group->row_axis < 0 ? NULL : names[group->row_axis],
                  part->lane < 0 ? NULL : names[part->lane]};
}

static void place_member(Pen *pen, const Member *member, const Levels *levels, const char *step) {
  Directive at_tile = {levels->tile ? DIRECTIVE_COMPUTE_AT : DIRECTIVE_COMPUTE_ROOT,
                       .other = levels->tile ? levels->root : NULL, .names = {levels->tile}};
  if (member->node->place == PLACE_STEP) {
    pen_apply(pen, (Directive){DIRECTIVE_COMPUTE_AT, .other = member->node->stepper->stage,
                               .names = {step}});
    if (!levels->tile) return;
    at_tile.kind = DIRECTIVE_HOIST_STORAGE;
  } else if (member->slides) {
    pen_apply(pen,
              (Directive){DIRECTIVE_COMPUTE_AT, .other = levels->root, .names = {levels->row}});
    at_tile.kind = levels->tile ? DIRECTIVE_STORE_AT : DIRECTIVE_STORE_ROOT;
  }
  pen_apply(pen, at_tile);
}

// Whether only stages that advance a row at a time read it, along its rows.
static bool is_read_by_rows(const Group *group, const Node *node) {
  for (int i = -1; i < group->member_count; i++) {
    const Member *member = i < 0 ? NULL : &group->members[i];
    for (int k = 0; k < (member ? member->node->parts.count : 1); k++) {
      const Body *body = member ? member->loops[k].body : group->root.body;
      vec_each (patch, body->patches) {
        if (patch->access.node != node) continue;
        double stride = access_stride(&patch->access, body->part->lane);
        if ((member && !member->slides) || patch->loops || stride == 0 || stride > 2) return false;
      }
    }
  }
  return true;
}

// Stages take turns at a row, and memory would stand idle during those that do not read it.
static void write_prefetches(Pen *pen, const Group *group, const Levels *levels) {
  const double uncached = 4e6;
  if (!group->member_count || !levels->row || !levels->along || pen->stage->index) return;
  vec_each (import, group->imports) {
    const Node *node = import->node;
    if (node->func->kind != FUNC_INPUT || node->dense != 0 ||
        node_points(node) * node->bytes < uncached || !is_read_by_rows(group, node))
      continue;
    pen->reason = "Its next row arrives while this one is worked on.";
    pen_apply(pen,
              (Directive){DIRECTIVE_PREFETCH, .buffer = node->func,
                          .names = {levels->along, levels->row}, .values = {pen_number(pen, 1)}});
  }
}

void write_cpu_group(const Graph *graph, const Group *group) {
  Pen root = {graph, stage_to_write(group->root.body->part)};
  if (!root.stage) return;
  Levels levels = write_root(&root, group);
  write_prefetches(&root, group, &levels);
  write_specialization(&root, group);
  for (const Member *m = group->members; m < group->members + group->member_count; m++) {
    const Node *node = m->node;
    Pen pen = {graph, node->func->stages.items[0], member_reason(graph, m)};
    place_member(&pen, m, &levels, node->place == PLACE_STEP ? node->stepper->step_name : NULL);
    write_layout(graph, node);
    for (int k = 0; k < node->parts.count; k++) {
      const Part *part = &node->parts.items[k];
      const char *names[MAX_AXES] = {0};
      pen.stage = stage_to_write(part);
      if (!pen.stage) continue;
      each_axis (a, part->free | part->ordered) names[a] = pen_loop(&pen, (int)a);
      write_loops(&pen, group, &m->loops[k], names, -1, &(Names){0});
    }
  }
}
