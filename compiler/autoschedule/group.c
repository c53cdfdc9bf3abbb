// Finds what one tile of a group needs: the box of each function that is computed in it, and of
// each that it reads from outside.
#include "compiler/autoschedule/model.h"

#include <math.h>

void group_gather(Model *model, Group *group, StageNode *root) {
  const Graph *graph = model->graph;
  group->root = (Loops){body_of(model, root)};
  group->member_count = group->imports.count = group->row_passes = 0;
  group->untiled = 0;
  model->effort += root->node->order / 16;
  for (int i = root->node->order - 1; i >= 0 && group->member_count < MAX_MEMBERS; i--) {
    Node *node = graph->nodes.items[i];
    if (node->root != root || !node_is_member(node)) continue;
    Member *member = &group->members[group->member_count++];
    *member = (Member){node, arena_array(model->arena, Loops, node->stages.count)};
    for (int k = 0; k < node->stages.count; k++)
      member->loops[k].body = body_of(model, &node->stages.items[k]);
  }
}

bool group_has_staged_operands(const Group *group, const StageNode *stage) {
  for (int i = 0; i < group->member_count && stage->ordered; i++)
    if (group->members[i].node->place == PLACE_STEP && group->members[i].node->reduction == stage)
      return true;
  return false;
}

bool group_has_steps(const Group *group) {
  for (int i = 0; i < group->member_count; i++)
    if (group->members[i].node->place == PLACE_STEP) return true;
  return false;
}

bool member_is_prefetched(const Graph *graph, const Member *member) {
  const Node *node = member->node;
  if (!node->copy_for || node->place != PLACE_STEP || !graph->target->gpu.prefetches_tiles)
    return false;
  const Node *original = node->stages.items->reads.items->node;
  return original->place == PLACE_ROOT && original->dense == node->dense &&
         node->stages.items->lane == node->dense;
}

double group_share(const Group *group, bool (*test)(const Loops *loops)) {
  double all = 0, passed = 0;
  for (int i = -1; i < group->member_count; i++) {
    const Member *member = i < 0 ? NULL : &group->members[i];
    for (int k = 0; k < (member ? member->node->stages.count : 1); k++) {
      const Loops *loops = member ? &member->loops[k] : &group->root;
      double own = loops->reg_tile->instructions / loops->reg_tile->points *
                   box_volume(loops->all, loops->body->stage->free);
      all += own;
      passed += test(loops) ? own : 0;
    }
  }
  return passed / most(all, 1);
}

bool is_turned(const Loops *loops) {
  const StageNode *stage = loops->body->stage;
  each_axis (a, stage->lane < 0 || has_lanes_along_steps(stage)
                    ? 0
                    : stage->free & first_axes(stage->lane))
    if (stage_extent(stage, a) > LONGEST_PACKED) return true;
  return false;
}

double member_bytes(const Member *member) {
  return box_volume(member->box, first_axes(member->node->dimensions)) * member->node->bytes;
}

double register_tiles_in(const RegisterTile *reg_tile, const StageNode *stage, const Span *box) {
  double count = 1;
  each_axis (a, stage->free)
    count *= ceil(span_extent(box[a]) / (a < MAX_DIMENSIONS ? reg_tile->size[a] : 1) - 1e-6);
  return count;
}

static void import(Model *model, Group *group, const Access *access, const Loops *loops,
                   double times) {
  const Node *node = access->node;
  Import *found = NULL;
  vec_each (known, group->imports)
    if (known->node == node) found = known;
  bool is_new = !found;
  if (is_new) {
    vec_push(model->arena, &group->imports, (Import){node});
    found = &vec_last(group->imports);
  }
  double volume = 1, in_step = 1;
  Axes divided = 0;
  for (int d = 0; d < node->dimensions; d++) {
    Span s = index_span(&access->index[d], loops->all);
    in_step *= span_extent(index_span(&access->index[d], loops->box));
    found->box[d] = is_new ? s : span_union(found->box[d], s);
    volume *= least(span_extent(s), span_extent(node->region[d]));
    const Index *index = &access->index[d];
    if (loops == &group->root && index->count == 1 && !index->data_dependent &&
        span_extent(index->offsets) <= fabsf(index->terms->factor))
      divided |= AXIS(index->terms->axis);
  }
  found->divided = is_new ? divided : found->divided & divided;
  // Scattered reads touch little of their box, but a cache line each.
  bool takes_rows = access_is_data_dependent(access) && node->dense >= 0 &&
                    access->index[node->dense].count && !access->index[node->dense].data_dependent;
  found->points +=
      least(volume, (takes_rows ? 1 : 4) * access->taps * box_volume(loops->all, access->axes));
  found->points = least(found->points, box_volume(found->box, first_axes(node->dimensions)));
  found->fetched =
      most(most(found->fetched, found->points), times > 1 ? least(in_step, volume) * times : 0);
}

static void add_member_need(const Group *group, Member *member, const Body *body,
                            const Access *access, const Span *box, const Span *all,
                            Dynamic dynamic) {
  for (int d = 0; d < member->node->dimensions; d++) {
    const Index *index = &access->index[d];
    Span s = index_span(index, box);
    member->box[d] = member->is_needed ? span_union(member->box[d], s) : s;
    s = index_span(index, all);
    member->all[d] = member->is_needed ? span_union(member->all[d], s) : s;
    member->dynamic |= index->dynamic | dynamic;
    Axes tiled = first_axes(body->stage->node->dimensions);
    if (body == group->root.body && !(member->node->impure >> d & 1))
      tiled &= ~(group->untiled | (group->row_passes ? AXIS(body->stage->lane) : 0));
    Axes loops = index_axes(index) & ~tiled;
    if (member->node->place == PLACE_STEP && member->node->reduction == body->stage)
      loops &= ~body->stage->ordered;
    each_axis (a, loops) member->dynamic |= body->dynamic[a];
  }
  if (!member->is_needed) member->last_reader = body->stage->node->order;
  member->is_needed = true;
}

static void propagate_needs(Model *model, Group *group, Loops *loops, double times,
                            Dynamic dynamic) {
  const Body *body = loops->body;
  const StageNode *stage = body->stage;
  Span step[MAX_AXES];
  loops->steps = 0;
  if (group_has_staged_operands(group, stage)) {
    loops->steps = 1;
    for (int a = 0; a < body->axes; a++) step[a] = loops->box[a];
    each_axis (a, stage->ordered) {
      double extent = span_extent(step[a]),
             size = (int)a == stage->staged_axis ? least(group->step, extent) : 1;
      loops->steps *= ceil(extent / size);
      step[a].hi = step[a].lo + size - 1;
    }
  }
  model->effort += body->footprints.count + 6;
  vec_each (footprint, body->footprints) {
    const Node *node = footprint->access.node;
    if (!footprint->is_load || node == stage->node) continue;
    if (!footprint->is_local) {
      import(model, group, &footprint->access, loops, times);
      continue;
    }
    for (Member *member = group->members; member < group->members + group->member_count; member++) {
      if (member->node != node) continue;
      bool is_staged_operand = node->place == PLACE_STEP && node->reduction == stage;
      // A member that is computed once for the tile must cover every step of a staged reader.
      bool is_further_out = node->place == PLACE_TILE && stage->node->place == PLACE_STEP;
      const Span *box = is_staged_operand ? step : is_further_out ? loops->all : loops->box;
      add_member_need(group, member, body, &footprint->access, box, loops->all, dynamic);
      each_axis (a, is_further_out ? stage->node->reduction->ordered : 0)
        member->dynamic |= stage->node->reduction->dynamic[a];
      member->times = is_staged_operand ? loops->steps : is_further_out ? 1 : times;
    }
  }
}

static void fill_box(Loops *loops) {
  for (int a = 0; a < loops->body->axes; a++) loops->box[a] = loops->all[a] = loops->body->box[a];
}

void group_measure(Model *model, Group *group, const int *extents,
                   void (*adjust)(Model *model, Group *group, Member *member)) {
  const StageNode *root = group->root.body->stage;
  group->imports.count = 0;
  for (Member *member = group->members; member < group->members + group->member_count; member++)
    *member = (Member){member->node, member->loops, .slides = member->slides};
  fill_box(&group->root);
  each_axis (a, root->free & first_axes(MAX_DIMENSIONS)) {
    // Off the diagonal, so that f(x, y) and f(y, x) are seen to be far apart.
    double room = most(stage_extent(root, a) - extents[a], 0);
    double lo = root->box[a].lo + floor(room * (a % 2 ? 0.75 : 0.25));
    group->root.box[a] = group->root.all[a] = (Span){lo, lo + extents[a] - 1};
  }
  each_axis (a, root->planes) group->root.box[a].hi = group->root.all[a].hi = root->box[a].lo;
  propagate_needs(model, group, &group->root, 1, 0);
  for (Member *member = group->members; member < group->members + group->member_count; member++) {
    const Node *node = member->node;
    for (int d = 0; d < node->dimensions; d++) {
      Span *s = &member->box[d];
      *s = node->impure >> d & 1 ? node->region[d]
                                 : (Span){s->lo, s->lo + ceil(s->hi - s->lo - 1e-6)};
    }
    for (int k = 0; k < node->stages.count; k++) {
      Loops *loops = &member->loops[k];
      const StageNode *stage = loops->body->stage;
      fill_box(loops);
      for (int d = 0; d < node->dimensions; d++) {
        loops->box[d] = member->box[d];
        loops->all[d] = span_union(member->all[d], member->box[d]);
        if (stage->free & AXIS(d)) continue;
        member->dynamic |= stage->write.index[d].dynamic;
        each_axis (a, index_axes(&stage->write.index[d]) & ~first_axes(node->dimensions))
          member->dynamic |= stage->dynamic[a];
      }
    }
    if (adjust) adjust(model, group, member);
    for (int k = 0; k < node->stages.count; k++)
      propagate_needs(model, group, &member->loops[k], member->times, member->dynamic);
  }
}

void group_measure_whole(Model *model, Group *group) {
  const StageNode *stage = group->root.body->stage;
  int extents[MAX_DIMENSIONS] = {0};
  each_axis (a, stage->free & first_axes(MAX_DIMENSIONS))
    extents[a] = (int)least(stage_extent(stage, a), INT32_MAX);
  group_measure(model, group, extents, NULL);
}
