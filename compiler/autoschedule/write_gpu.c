// Writes a group's directives for a GPU. From the inside, a stage's loops are: its bundle, its
// ordered loops, its threads, the steps that have guests, and for the root the blocks.
#include "compiler/autoschedule/write.h"

#include <math.h>

enum { GPU_AXES = 3, SCAN_UNROLL = 64, WHOLE_UNROLL = 8, UNROLLED_SIZE = 640, STEP_SIZE = 2560 };

// Unrolled steps have their loads in flight together.
static void unroll_steps(Pen *pen, const Group *group, const Loops *loops, const Names *inner) {
  const Part *part = loops->body->part;
  if (!inner->count) return;
  double extent = part_extent(part, step_axis(part));
  double each = loops->bundle.cycles / box_volume(part->box, part->ordered);
  if (group_has_guests(group, part)) {
    if (each * group->step < STEP_SIZE) pen_mark(pen, DIRECTIVE_UNROLL, inner);
    return;
  }
  double factor = extent <= WHOLE_UNROLL ? extent : part->sweeps ? SCAN_UNROLL : SUM_UNROLL;
  while (factor > WHOLE_UNROLL && (4 * factor > extent || each * factor > UNROLLED_SIZE))
    factor /= 2;
  if (factor > 1 && each * factor <= UNROLLED_SIZE)
    pen_apply(pen, (Directive){DIRECTIVE_UNROLL, .names = {inner->items[0]},
                               .values = {pen_number(pen, factor)}});
}

static int accesses_in_a_line(const Device *gpu) {
  return gpu->cache_line / gpu->narrow_vector_bytes;
}

// A thread with two accesses' worth of a row takes them a line apart, so that each access of eight
// neighbouring threads is one whole line and meets no bank twice.
static void deal_out_lanes(Pen *pen, const Loops *loops, const char *lane, Names *vector,
                           Names *unrolled) {
  int axis = loops->body->part->lane, size = loops->bundle.size[axis];
  int neighbours = accesses_in_a_line(loops->body->device);
  const char *within = pen_split(pen, lane, "l", neighbours * size,
                                 loops->padded & AXIS(axis) ? TAIL_ROUND_UP : TAIL_AUTO);
  names_add(unrolled, pen_split_off(pen, within, neighbours * size / 2.0, TAIL_AUTO));
  names_add(vector, pen_split(pen, within, "i", size / 2.0, TAIL_AUTO));
  pen_apply(pen, (Directive){DIRECTIVE_FUSE, .names = {within, lane, lane}});
}

static bool has_two_accesses(const Group *group, const Loops *loops) {
  int axis = loops->body->part->lane;
  if (axis < 0 || group->sweeps) return false;
  int size = loops->bundle.size[axis];
  const Device *gpu = loops->body->device;
  return size * loops->body->narrowest == 2 * gpu->narrow_vector_bytes &&
         fmod(span_extent(loops->box[axis]), (double)size * accesses_in_a_line(gpu)) == 0;
}

// `serial` loops go inside `threads`, and `blocks` outermost.
static void write_loops(Pen *pen, const Group *group, const Loops *loops, const char *const *names,
                        const Names *serial, const Names *threads, const Names *blocks) {
  Names vector = {0}, unrolled = {0}, inner = {0}, outer = {0}, order = {0};
  Loops rest = *loops;
  if (has_two_accesses(group, loops)) {
    deal_out_lanes(pen, loops, names[loops->body->part->lane], &vector, &unrolled);
    rest.bundle.size[loops->body->part->lane] = 1;
  }
  split_bundle(pen, &rest, names, &vector, &unrolled);
  split_steps(pen, group, loops, names, &inner, &outer);
  const Names *all[] = {&vector, &unrolled, &inner, serial, threads, &outer, blocks};
  for (int i = 0; i < COUNT_OF(all); i++) names_join(&order, all[i]);
  pen_reorder(pen, &order);
  pen_mark(pen, DIRECTIVE_VECTORIZE, &vector);
  pen_mark(pen, DIRECTIVE_UNROLL, &unrolled);
  unroll_steps(pen, group, loops, &inner);
  pen_mark(pen, DIRECTIVE_GPU_THREADS, threads);
}

// The lane, then the threads' rows, then the rest.
static int axes_in_order(const Part *part, int second, int *axes) {
  int count = 0;
  if (part->lane >= 0) axes[count++] = part->lane;
  if (second >= 0) axes[count++] = second;
  each_axis (a, part->free)
    if ((int)a != part->lane && (int)a != second) axes[count++] = (int)a;
  return count;
}

// Returns the innermost block loop.
static const char *write_root(Pen *pen, const Group *group) {
  const Part *part = group->root.body->part;
  const char *names[MAX_AXES] = {0};
  Names serial = {0}, threads = {0}, blocks = {0};
  int axes[MAX_AXES], count = axes_in_order(part, group->row_axis, axes);
  each_axis (a, part->free | part->ordered) names[a] = pen_loop(pen, (int)a);
  for (int i = 0; i < count; i++) {
    int a = axes[i];
    if (group->uncut & AXIS(a)) {
      names_add(&serial, names[a]);
      continue;
    }
    if (i && group->tile[a] == 1) {
      names_add(&blocks, names[a]);
      continue;
    }
    int sweeps = i ? 0 : group->sweeps;
    names_add(sweeps ? &serial : &blocks,
              pen_split_off(pen, names[a], group->tile[a] / most(sweeps, 1), TAIL_AUTO));
    names_add(!i || group->tile[a] > group->root.bundle.size[a] ? &threads : &serial, names[a]);
  }
  Names outside = blocks;
  each_axis (a, part->planes) names_add(&outside, pen_loop(pen, (int)a));
  write_loops(pen, group, &group->root, names, &serial, &threads, &outside);
  pen_fuse(pen, &blocks, GPU_AXES - 1);
  pen_mark(pen, DIRECTIVE_GPU_BLOCKS, &blocks);
  if (!count) pen_apply(pen, (Directive){DIRECTIVE_GPU_SINGLE_THREAD});
  return blocks.items[0];
}

// A thread that starts on a multiple of n knows which of its points share a value at x / n.
static void align_to_quotients(Pen *pen, const Loops *loops) {
  const Node *node = loops->body->part->node;
  for (int a = 0; a < node->dimensions && node->parts.count == 1; a++) {
    int multiple = 1;
    vec_each (patch, loops->body->patches) {
      for (int d = 0; d < patch->access.node->dimensions; d++) {
        double factor = index_factor(&patch->access.index[d], a);
        for (int n = 2 * multiple; n <= loops->bundle.size[a] && !patch->access.index[d].scrambled;
             n *= 2)
          if (factor > 0 && factor * n <= 1) multiple = n;
      }
    }
    if (multiple > 1 && !node->func->placement.dimensions[a].bound_extent &&
        !node->func->placement.dimensions[a].align_bounds)
      pen_apply(pen,
                (Directive){DIRECTIVE_ALIGN_BOUNDS, .names = {node->func->coordinates[a]->name},
                            .values = {pen_number(pen, multiple)}});
  }
}

static void write_member_loops(Pen *pen, const Group *group, const Loops *loops) {
  const Part *part = loops->body->part;
  const char *names[MAX_AXES] = {0};
  Names serial = {0}, threads = {0};
  int axes[MAX_AXES], count = axes_in_order(part, -1, axes);
  each_axis (a, part->free | part->ordered) names[a] = pen_loop(pen, (int)a);
  for (int i = 0; i < count; i++) {
    bool is_spread = !i || span_extent(loops->box[axes[i]]) > loops->bundle.size[axes[i]];
    names_add(is_spread && threads.count < GPU_AXES ? &threads : &serial, names[axes[i]]);
  }
  write_loops(pen, group, loops, names, &serial, &threads, &(Names){0});
}

void write_gpu_group(const Graph *graph, const Group *group) {
  Pen root = {graph, stage_to_write(group->root.body->part)};
  if (!root.stage || group->is_on_host) return;
  Directive at_block = {DIRECTIVE_COMPUTE_AT, .other = root.stage,
                        .names = {write_root(&root, group)}};
  align_to_quotients(&root, &group->root);
  write_specialization(&root, group);
  for (const Member *m = group->members; m < group->members + group->member_count; m++) {
    const Node *node = m->node;
    Pen pen = {graph, node->func->stages.items[0], member_reason(graph, m)};
    if (node->place == PLACE_STEP)
      pen_apply(&pen, (Directive){DIRECTIVE_COMPUTE_AT, .other = node->stepper->stage,
                                  .names = {node->stepper->step_name}});
    else
      pen_apply(&pen, at_block);
    if (member_is_prefetched(graph, m)) {
      pen_apply(&pen, (Directive){DIRECTIVE_HOIST_STORAGE, .other = root.stage,
                                  .names = {at_block.names[0]}});
      pen_apply(&pen, (Directive){DIRECTIVE_RING_BUFFER, .values = {pen_number(&pen, 2)}});
    }
    write_layout(graph, node);
    // Rows of odd length start in different banks.
    if (node->is_turned)
      pen_apply(&pen,
                (Directive){
                    DIRECTIVE_ALIGN_STORAGE, .names = {node->func->coordinates[node->dense]->name},
                    .values = {pen_number(&pen, (int)span_extent(m->box[node->dense]) | 1)}});
    for (int k = 0; k < node->parts.count; k++) {
      pen.stage = stage_to_write(&node->parts.items[k]);
      if (pen.stage) write_member_loops(&pen, group, &m->loops[k]);
    }
  }
}
