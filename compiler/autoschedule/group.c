// Finds what one tile of a group needs: the box of each function that is computed in it, and of
// each that it reads from outside.
#include "compiler/autoschedule/model.h"

#include <math.h>

void group_gather(Model *model, Group *group, Part *root) {
  const Graph *graph = model->graph;
  group->root = (Loops){body_of(model, root)};
  group->member_count = group->imports.count = 0;
  for (int i = root->node->order - 1; i >= 0 && group->member_count < MAX_MEMBERS; i--) {
    Node *node = graph->nodes.items[i];
    if (node->root != root || (node->place != PLACE_TILE && node->place != PLACE_STEP)) continue;
    Member *member = &group->members[group->member_count++];
    *member = (Member){node, arena_array(model->arena, Loops, node->parts.count)};
    for (int k = 0; k < node->parts.count; k++)
      member->loops[k].body = body_of(model, &node->parts.items[k]);
  }
}

bool group_has_guests(const Group *group, const Part *part) {
  for (int i = 0; i < group->member_count && part->ordered; i++)
    if (group->members[i].node->place == PLACE_STEP && group->members[i].node->stepper == part)
      return true;
  return false;
}

bool member_is_prefetched(const Graph *graph, const Member *member) {
  const Node *node = member->node;
  if (!node->copy_for || node->place != PLACE_STEP || !graph->target->gpu.prefetches_tiles)
    return false;
  const Node *original = node->parts.items->reads.items->node;
  return original->place == PLACE_ROOT && original->dense == node->dense;
}

double member_bytes(const Member *member) {
  return box_volume(member->box, first_axes(member->node->dimensions)) * member->node->bytes;
}

double bundles_in(const Bundle *bundle, const Part *part, const Span *box) {
  double count = 1;
  each_axis (a, part->free)
    count *= ceil(span_extent(box[a]) / (a < MAX_DIMENSIONS ? bundle->size[a] : 1) - 1e-6);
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
  for (int d = 0; d < node->dimensions; d++) {
    Span s = index_span(&access->index[d], loops->all);
    in_step *= span_extent(index_span(&access->index[d], loops->box));
    found->box[d] = is_new ? s : span_union(found->box[d], s);
    volume *= least(span_extent(s), span_extent(node->whole[d]));
  }
  // Scattered reads touch little of their box, but a cache line each.
  found->points += least(volume, 4 * access->taps * box_volume(loops->all, access->axes));
  found->points = least(found->points, box_volume(found->box, first_axes(node->dimensions)));
  if (loops == &group->root) found->direct = found->points;
  found->fetched =
      most(most(found->fetched, found->points), times > 1 ? least(in_step, volume) * times : 0);
}

static void need(Member *member, const Body *body, const Access *access, const Span *box,
                 const Span *all, unsigned loose) {
  for (int d = 0; d < member->node->dimensions; d++) {
    const Index *index = &access->index[d];
    Span s = index_span(index, box);
    member->box[d] = member->is_needed ? span_union(member->box[d], s) : s;
    s = index_span(index, all);
    member->all[d] = member->is_needed ? span_union(member->all[d], s) : s;
    member->loose |= index->loose | loose;
    Axes loops = index_axes(index) & ~first_axes(body->part->node->dimensions);
    if (member->node->place == PLACE_STEP && member->node->stepper == body->part)
      loops &= ~body->part->ordered;
    each_axis (a, loops) member->loose |= body->loose[a];
  }
  if (!member->is_needed) member->last_reader = body->part->node->order;
  member->is_needed = true;
}

static void spread(Model *model, Group *group, Loops *loops, double times, unsigned loose) {
  const Body *body = loops->body;
  const Part *part = body->part;
  Span step[MAX_AXES];
  loops->steps = 0;
  if (group_has_guests(group, part)) {
    loops->steps = 1;
    for (int a = 0; a < body->axes; a++) step[a] = loops->box[a];
    each_axis (a, part->ordered) {
      double extent = span_extent(step[a]),
             size = (int)a == step_axis(part) ? least(group->step, extent) : 1;
      loops->steps *= ceil(extent / size);
      step[a].hi = step[a].lo + size - 1;
    }
  }
  model->effort += body->patches.count + 2;
  vec_each (patch, body->patches) {
    const Node *node = patch->access.node;
    if (!patch->is_load || node == part->node) continue;
    if (!patch->is_local) {
      import(model, group, &patch->access, loops, times);
      continue;
    }
    for (Member *member = group->members; member < group->members + group->member_count; member++) {
      if (member->node != node) continue;
      bool is_guest = node->place == PLACE_STEP && node->stepper == part;
      // One that is computed for a whole tile covers all the steps that its readers are in.
      bool is_further_out = node->place == PLACE_TILE && part->node->place == PLACE_STEP;
      const Span *box = is_guest ? step : is_further_out ? loops->all : loops->box;
      need(member, body, &patch->access, box, loops->all, loose);
      each_axis (a, is_further_out ? part->node->stepper->ordered : 0)
        member->loose |= part->node->stepper->loose[a];
      member->times = is_guest ? loops->steps : is_further_out ? 1 : times;
    }
  }
}

static void fill_box(Loops *loops) {
  for (int a = 0; a < loops->body->axes; a++) loops->box[a] = loops->all[a] = loops->body->box[a];
}

void group_measure(Model *model, Group *group, const int *extents,
                   void (*settle)(Model *model, Group *group, Member *member)) {
  const Part *root = group->root.body->part;
  group->imports.count = 0;
  for (Member *member = group->members; member < group->members + group->member_count; member++)
    *member = (Member){member->node, member->loops, .slides = member->slides};
  fill_box(&group->root);
  each_axis (a, root->free & first_axes(MAX_DIMENSIONS)) {
    // Off the diagonal, so that f(x, y) and f(y, x) are seen to be far apart.
    double room = most(part_extent(root, a) - extents[a], 0);
    double lo = root->box[a].lo + floor(room * (a % 2 ? 0.75 : 0.25));
    group->root.box[a] = group->root.all[a] = (Span){lo, lo + extents[a] - 1};
  }
  each_axis (a, root->planes) group->root.box[a].hi = group->root.all[a].hi = root->box[a].lo;
  spread(model, group, &group->root, 1, 0);
  for (Member *member = group->members; member < group->members + group->member_count; member++) {
    const Node *node = member->node;
    for (int d = 0; d < node->dimensions; d++) {
      Span *s = &member->box[d];
      *s = node->impure >> d & 1 ? node->whole[d]
                                 : (Span){s->lo, s->lo + ceil(s->hi - s->lo - 1e-6)};
    }
    for (int k = 0; k < node->parts.count; k++) {
      Loops *loops = &member->loops[k];
      const Part *part = loops->body->part;
      fill_box(loops);
      for (int d = 0; d < node->dimensions; d++) {
        loops->box[d] = member->box[d];
        loops->all[d] = span_union(member->all[d], member->box[d]);
        if (part->free & AXIS(d)) continue;
        member->loose |= part->write.index[d].loose;
        each_axis (a, index_axes(&part->write.index[d])) member->loose |= part->loose[a];
      }
    }
    if (settle) settle(model, group, member);
    for (int k = 0; k < node->parts.count; k++)
      spread(model, group, &member->loops[k], member->times, member->loose);
  }
}
