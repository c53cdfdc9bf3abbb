// A group's work on a CPU. Its tiles are tasks for the cores. Inside one, members are computed
// whole or slide a few rows ahead of the root, and every stage runs in register tiles.
#include "compiler/autoschedule/features.h"

#include <math.h>

static const Device *cpu_of(const Model *model) { return &model->graph->target->cpu; }

// What covering a box takes, beyond the register tiles' own work.
typedef struct Cover {
  double tiles, rows, guarded; // Of the tiles, those in a tail that cannot shift inwards.
  double reread, reread_far;   // Cycles.
  double stalls, spills;
} Cover;

static Cover cover_box(const Loops *loops, const RegisterTile *reg_tile, const Span *box) {
  const StageNode *stage = loops->body->stage;
  const Rates *rates = &loops->body->device->rates;
  Cover c = {register_tiles_in(reg_tile, stage, box)};
  bool has_rows = stage->lane >= 0 && !has_lanes_along_steps(stage);
  double along = has_rows ? ceil(span_extent(box[stage->lane]) / reg_tile->size[stage->lane]) : 1;
  double whole = 1;
  each_axis (a, (stage->free | (stage->lane < 0 ? 0 : AXIS(stage->lane))) &
                    first_axes(MAX_DIMENSIONS)) {
    double tiles = span_extent(stage->free & AXIS(a) ? box[a] : stage->box[a]) / reg_tile->size[a];
    if (tiles < 1 || (stage->ir_stage && stage->ir_stage->index) ||
        alignment_for(loops->body, (int)a, reg_tile->size[a]) > 1)
      whole *= floor(tiles + 1e-6) / ceil(tiles - 1e-6);
  }
  c.guarded = c.tiles * (1 - whole);
  c.rows = c.tiles / along * most(loops->steps, 1);
  double steps = stage->is_scan ? box_volume(stage->box, stage->ordered) : 1;
  c.stalls =
      c.rows * most(reg_tile->chain - along * reg_tile->instructions / rates->instructions, 0);
  c.rows *= reg_tile->chain > 0 ? steps : 1;
  c.spills = c.tiles * loops->steps * reg_tile->points * stage->node->bytes /
             loops->body->device->narrow_vector_bytes;
  double fresh = reg_tile->fresh_bytes, shared = reg_tile->bytes - fresh;
  double share = 1 / most(loops->steps, 1), tile = reg_tile->bytes * share,
         row = tile + fresh * (along - 1) * share;
  c.reread = c.tiles * steps *
             (fresh * overflow(row, rates->l1) + shared * overflow(tile, rates->l1)) /
             rates->l2_rate;
  c.reread_far = c.tiles * steps *
                 (fresh * overflow(row, rates->l2) + shared * overflow(tile, rates->l2)) /
                 rates->l3_rate;
  return c;
}

// The features of a Cover, and how many of each.
enum { COVER_FEATURES = 8 };
static const int cover_features[COVER_FEATURES] = {CPU_ROWS,       CPU_SCALAR, CPU_TAIL_CODE,
                                                   CPU_TAIL_LANES, CPU_REREAD, CPU_REREAD_FAR,
                                                   CPU_STALLS,     CPU_STORES};

static void cover_counts(const Cover *c, const RegisterTile *reg_tile, double *counts) {
  const double all[COVER_FEATURES] = {c->rows,
                                      c->rows * reg_tile->row_instructions,
                                      c->guarded * reg_tile->instructions,
                                      c->guarded * reg_tile->tail_lanes,
                                      c->reread,
                                      c->reread_far,
                                      c->stalls,
                                      2 * c->spills};
  for (int i = 0; i < COVER_FEATURES; i++) counts[i] = all[i];
}

// `rows` limits the register tile along `row_axis`.
static void pick_register_tile(Model *model, Loops *loops, const Span *box, int row_axis,
                               int rows) {
  const Body *body = loops->body;
  double best = INFINITY, counts[COVER_FEATURES];
  model->effort += 2 * (int64_t)body->reg_tiles.count;
  loops->reg_tile = body->reg_tiles.items[0];
  for (int i = body->reg_tiles.count - 1; i >= 0; i--) {
    const RegisterTile *reg_tile = body->reg_tiles.items[i];
    if ((row_axis >= 0 && reg_tile->size[row_axis] > rows) ||
        register_tiles_in(reg_tile, body->stage, box) * reg_tile->cycles > best)
      continue;
    Cover cover = cover_box(loops, reg_tile, box);
    double cycles = cover.tiles * reg_tile->cycles;
    cover_counts(&cover, reg_tile, counts);
    for (int f = 0; f < COVER_FEATURES; f++)
      cycles += counts[f] * model->weights.value[cover_features[f]];
    if (cycles <= best) best = cycles, loops->reg_tile = reg_tile;
  }
}

static void count_loops(Group *group, const Loops *loops, const Span *box, double calls) {
  Cover cover = cover_box(loops, loops->reg_tile, box);
  double counts[COVER_FEATURES];
  cover_counts(&cover, loops->reg_tile, counts);
  work_add(&group->work, &loops->reg_tile->work, calls * cover.tiles);
  for (int f = 0; f < COVER_FEATURES; f++)
    work_count(&group->work, cover_features[f], calls * counts[f]);
  work_count(&group->work, CPU_CALLS, calls);
  group->length += loops->reg_tile->length + STAGE_LENGTH;
}

// ---- Knobs

enum { KNOB_PARALLEL, KNOB_SLIDING, KNOB_STEP, KNOB_PREFETCH, KNOB_TILE };

// The axes that have a knob for their tile size, and the stage's longest. Any others get size 1.
static Axes tiled_axes(const StageNode *stage) {
  Axes axes = stage->is_scheduled ? 0 : stage->free & first_axes(MAX_DIMENSIONS);
  while (__builtin_popcount(axes) > MAX_KNOBS - KNOB_TILE) {
    Axes others = axes & ~(stage->lane < 0 ? 0 : AXIS(stage->lane));
    axes &= ~AXIS(31 - __builtin_clz(others));
  }
  return axes;
}

static void list_sizes(Knob *knob, const int *sizes, double extent, int usual) {
  int whole = (int)least(ceil(extent), INT32_MAX);
  for (; *sizes && *sizes < whole && (*sizes == 1 || whole > NARROW); sizes++)
    knob_add(knob, *sizes);
  knob_add(knob, whole);
  knob->start = (int)least(usual, whole);
  knob->is_ordered = true;
}

static int list_knobs(const Model *model, const Group *group, Knob *knobs) {
  static const int lane_sizes[] = {1,   8,   16,  32,   48,   64,   96,    128,   192,
                                   256, 384, 512, 1024, 2048, 4096, 16384, 65536, 0};
  static const int other_sizes[] = {1, 2, 4, 6, 8, 12, 16, 24, 32, 48, 64, 120, 256, 1024, 4096, 0};
  static const int step_sizes[] = {1, 4, 16, 64, 256, 0}, sliding_rows[] = {1, 2, 4, 8, 0};
  (void)model;
  const StageNode *stage = group->root.body->stage;
  if (stage->is_scheduled) return 0;
  knobs[KNOB_PARALLEL] = (Knob){2, {false, true}, .start = true};
  knob_add(&knobs[KNOB_SLIDING], 0);
  // Members slide only in a function with no updates. compute_at(f, y) means the last stage of f
  // with a loop y, so it could not name the definition's loop.
  for (const int *rows = sliding_rows;
       *rows && group->member_count && stage->node->stages.count == 1; rows++)
    knob_add(&knobs[KNOB_SLIDING], *rows);
  knobs[KNOB_SLIDING].start = knobs[KNOB_SLIDING].count > 1;
  list_sizes(&knobs[KNOB_STEP], step_sizes, group_has_steps(group) ? 256 : 1, 16);
  knobs[KNOB_PREFETCH] = (Knob){stage->node->stages.count == 1 ? 2 : 1, {false, true}};
  int count = KNOB_TILE, wide = 0;
  each_axis (a, tiled_axes(stage)) {
    bool is_lane = (int)a == stage->lane;
    double extent = stage_extent(stage, a);
    static const int none[] = {0};
    list_sizes(&knobs[count++],
               stage->within & AXIS(a) ? none
               : is_lane               ? lane_sizes
                                       : other_sizes,
               extent,
               is_lane            ? 256
               : extent <= NARROW ? NARROW
               : wide++           ? 1
                                  : 32);
  }
  return count;
}

static void set_shape(Group *group, const int *knobs) {
  const StageNode *stage = group->root.body->stage;
  const int *size = knobs + KNOB_TILE;
  group->is_parallel = knobs[KNOB_PARALLEL];
  group->step = knobs[KNOB_STEP];
  group->prefetches = knobs[KNOB_PREFETCH];
  group->row_axis = -1;
  for (int a = 0; a < MAX_DIMENSIONS; a++) group->tile[a] = 1;
  each_axis (a, tiled_axes(stage)) {
    group->tile[a] = *size++;
    if ((int)a != stage->lane && group->tile[a] > NARROW && !(stage->within & AXIS(a)))
      group->row_axis = (int)a;
  }
}

// ---- Memory

enum { FORESEEN_BYTES = 2048, PAGE_BYTES = 4096 };

// How many separate runs of memory a box is in.
static double runs_in(const Node *node, const Span *box, double points) {
  double run = 1;
  for (int i = -1; i < node->dimensions && node->dense >= 0; i++) {
    int d = i < 0 ? node->dense : i;
    if (i == node->dense) continue;
    run *= least(span_extent(box[d]), span_extent(node->region[d]));
    if (span_extent(box[d]) < span_extent(node->region[d])) break;
  }
  return most(points / run, 1);
}

static void count_traffic(Group *group, const Node *node, const Span *box, double points,
                          bool writes) {
  const Device *cpu = group->root.body->device;
  const Rates *rates = &cpu->rates;
  double size = node_points(node) * node->bytes, runs = runs_in(node, box, points);
  double bytes = points * node->bytes + (runs > 1 ? runs * cpu->cache_line / 2 : 0);
  if (size < rates->l2) {
    work_count(&group->work, CPU_READ_NEAR, bytes / rates->l2_rate);
    return;
  }
  double far = overflow(size, rates->l3);
  work_count(&group->work, CPU_BANDWIDTH, bytes * overflow(size, rates->l2) / rates->shared_rate);
  work_count(&group->work, CPU_RUN_STARTS, least(bytes, runs * FORESEEN_BYTES) / rates->l3_rate);
  if (!writes && group->prefetches && may_prefetch(group, node)) {
    work_count(&group->work, CPU_PREFETCHED,
               bytes * ((1 - far) / rates->l3_rate + far / rates->memory_rate));
    work_count(&group->work, CPU_PREFETCHES, bytes / cpu->cache_line);
    return;
  }
  if (!writes) work_count(&group->work, CPU_UNPREFETCHED, bytes / rates->l3_rate);
  if (group->member_count) work_count(&group->work, CPU_PHASED, bytes / rates->l3_rate);
  if (writes)
    work_count(&group->work, node_is_argument(node) ? CPU_WRITTEN : CPU_WRITTEN_SCRATCH,
               bytes / rates->l3_rate);
  else
    work_count(&group->work, CPU_READ_SHARED, bytes * (1 - far) / rates->l3_rate);
  work_count(&group->work, CPU_READ_FAR, bytes * far / rates->memory_rate);
  work_count(&group->work, writes ? CPU_WRITTEN_JUMPS : CPU_JUMPS, runs);
}

static void count_imports(Group *group) {
  vec_each (import, group->imports) {
    count_traffic(group, import->node, import->box, import->points, false);
    work_count(&group->work, CPU_READ_NEAR,
               (import->fetched - import->points) * import->node->bytes /
                   group->root.body->device->rates.l2_rate);
  }
}

static void count_output(Group *group) {
  const StageNode *stage = group->root.body->stage;
  Span box[MAX_DIMENSIONS];
  double points = 1;
  for (int d = 0; d < stage->node->dimensions; d++) {
    box[d] = index_span(&stage->write.index[d], group->root.box);
    points *= least(span_extent(box[d]), span_extent(stage->node->region[d]));
  }
  // A tile of a scatter writes only its own share of the points that data might pick.
  points = least(points, box_volume(group->root.box, stage->free | stage->ordered));
  count_traffic(group, stage->node, box, points, true);
  // Cores that keep adding to different parts of one cache line take it from each other.
  const Node *node = stage->node;
  const Device *cpu = group->root.body->device;
  if (stage->is_scheduled || !stage->ordered || !node->impure || stage->is_scan ||
      node->dense < 0 || !group->is_parallel || cpu->rates.processors == 1)
    return;
  double row = span_extent(box[node->dense]);
  if (row < span_extent(node->region[node->dense]) && row * node->bytes < cpu->cache_line)
    work_count(&group->work, CPU_SHARED_LINES, box_volume(stage->box, stage->ordered));
}

// ---- Members

// What one iteration of a tile's outermost loop needs.
typedef struct Row {
  Span boxes[MAX_MEMBERS][MAX_DIMENSIONS];
  double count;
} Row;

static void measure_row(Model *model, Group *group, Row *row) {
  int extents[MAX_DIMENSIONS];
  for (int a = 0; a < MAX_DIMENSIONS; a++)
    extents[a] = a == group->row_axis ? group->rows : group->tile[a];
  group_measure(model, group, extents, NULL);
  row->count = ceil((double)group->tile[group->row_axis] / group->rows);
  for (int i = 0; i < group->member_count; i++)
    for (int d = 0; d < group->members[i].node->dimensions; d++)
      row->boxes[i][d] = group->members[i].box[d];
}

// Whether these loops keep `node` from sliding along `d`. They do if they read it and do not slide
// themselves, or find the index by rounding, so that nothing proves it to rise.
static bool stops_sliding(const Loops *loops, bool slides, const Node *node, int d) {
  vec_each (footprint, loops->body->footprints) {
    if (footprint->access.node != node) continue;
    const Index *index = &footprint->access.index[d];
    if (!slides || (index->data_dependent && !index->has_data)) return true;
  }
  return false;
}

// The dimension that a member can slide along, or -1.
static int sliding_dimension(const Group *group, const Member *member, const Span *in_row) {
  const Node *node = member->node;
  int found = -1;
  if (node->place != PLACE_TILE) return -1;
  for (int d = 0; d < node->dimensions; d++) {
    if (span_extent(in_row[d]) == span_extent(member->box[d])) continue;
    if (found >= 0) return -1;
    found = d;
  }
  if (found < 0 || stops_sliding(&group->root, true, node, found)) return -1;
  for (const Member *reader = group->members; reader < member; reader++)
    for (int k = 0; k < reader->node->stages.count; k++)
      if (stops_sliding(&reader->loops[k], reader->slides, node, found)) return -1;
  vec_each (stage, node->stages)
    if (group_has_staged_operands(group, stage)) return -1;
  return found == node->dense || group->root.steps > 0 ? -1 : found;
}

// `row` is null if nothing slides. Returns the bytes that it keeps at once.
static double count_member(Model *model, Group *group, Member *member, const Row *row) {
  const Span *in_row = row ? row->boxes[member - group->members] : NULL;
  int along = row ? sliding_dimension(group, member, in_row) : -1;
  member->slides = along >= 0;
  for (int k = 0; k < member->node->stages.count; k++) {
    Loops *loops = &member->loops[k];
    double calls = member->times;
    if (along >= 0) {
      double all = span_extent(member->box[along]);
      double each = most(round((all - span_extent(in_row[along])) / most(row->count - 1, 1)), 1);
      loops->box[along].hi = loops->box[along].lo + each - 1;
      calls = all / each;
    }
    pick_register_tile(model, loops, loops->box, -1, 0);
    count_loops(group, loops, loops->box, calls);
  }
  if (along < 0) return member_bytes(member);
  // Its rows are rounded up to a power of two.
  return member_bytes(member) *
         least(exp2(ceil(log2(span_extent(in_row[along])))) / span_extent(member->box[along]), 1);
}

static void count_members(Model *model, Group *group, const Row *row) {
  const Rates *rates = &cpu_of(model)->rates;
  double kept = 0, written = 0;
  for (Member *m = group->members; m < group->members + group->member_count; m++) {
    kept += count_member(model, group, m, row);
    written += member_bytes(m) * m->times * m->node->stages.count;
  }
  work_count(&group->work, CPU_MEMBER_BYTES, written * overflow(kept, rates->l1) / rates->l2_rate);
  work_count(&group->work, CPU_MEMBER_BYTES_FAR,
             written * overflow(kept, rates->l2) / rates->l3_rate);
}

// ---- Groups

static void count_tile(Model *model, Group *group, int sliding_rows) {
  const StageNode *stage = group->root.body->stage;
  bool may_slide = sliding_rows && group->row_axis >= 0;
  Span box[MAX_AXES];
  for (int a = 0; a < stage->axes; a++) box[a] = (Span){1, a < MAX_DIMENSIONS ? group->tile[a] : 1};
  group->root.steps = group_has_staged_operands(group, stage)
                          ? box_volume(stage->box, stage->ordered) /
                                least(group->step, stage_extent(stage, stage->staged_axis))
                          : 0;
  pick_register_tile(model, &group->root, box, may_slide ? group->row_axis : -1, sliding_rows);
  count_loops(group, &group->root, box, 1);
  Row row;
  if (may_slide) {
    group->rows = group->root.reg_tile->size[group->row_axis];
    measure_row(model, group, &row);
  }
  group_measure(model, group, group->tile, NULL);
  count_members(model, group, may_slide ? &row : NULL);
  count_imports(group);
  count_output(group);
  work_count(&group->work, CPU_TASKS, 1);
}

// The largest register tile along an axis, of the root or of a member that has a reduction. Such a
// member is assumed to have the same axes as the root.
static double largest_register_tile(const Group *group, int axis) {
  double size = group->root.reg_tile->size[axis];
  for (const Member *m = group->members; m < group->members + group->member_count; m++) {
    const Loops *last = &m->loops[m->node->stages.count - 1];
    if (last->body->has_loops) size = most(size, last->reg_tile->size[axis]);
  }
  return size;
}

// How many whole tiles the stage's work amounts to. Also counts the tasks.
static double count_tiles(Group *group) {
  const StageNode *stage = group->root.body->stage;
  double tiles = 1, whole_tiles = 1;
  each_axis (a, stage->free & first_axes(MAX_DIMENSIONS)) {
    double whole = floor(stage_extent(stage, a) / group->tile[a]),
           rest = stage_extent(stage, a) - whole * group->tile[a];
    double size = largest_register_tile(group, (int)a), last = ceil(rest / size) * size;
    // A last tile that is shorter than a register tile runs the guarded code.
    whole_tiles *= whole + (rest < size ? 0 : last / group->tile[a]);
    tiles *= whole + last / group->tile[a];
    group->tasks *= whole + (rest > 0);
  }
  work_count(&group->work, CPU_TAIL_CODE,
             (1 - whole_tiles / tiles) * group->root.reg_tile->instructions *
                 box_volume(group->root.box, stage->free) / group->root.reg_tile->points);
  return tiles;
}

// The stage's loops are chosen already.
static void count_scheduled(Model *model, Group *group) {
  const Device *cpu = cpu_of(model);
  const StageNode *stage = group->root.body->stage;
  const Given *given = stage->given ? stage->given : &(Given){0};
  group->tasks = given->tasks > 0 ? given->tasks : INFINITY;
  group->is_parallel = group->tasks > 1;
  group->prefetches = false;
  group->root.reg_tile = group->root.body->reg_tiles.items[0];
  group_measure_whole(model, group);
  if (!given->is_fused || given->kind == GIVEN_PRODUCTS) count_output(group);
  if (given->kind == GIVEN_PRODUCTS) {
    double operands = given->products.batch * given->products.steps *
                      (given->products.rows + given->products.columns);
    work_count(&group->work, CPU_PRODUCTS, products_cycles(cpu, given));
    work_count(&group->work, CPU_PACKED, operands);
    work_count(&group->work, CPU_READ_SHARED,
               operands * type_bytes(given->products.factor) / cpu->rates.l3_rate);
    return;
  }
  TileSize size = single_point();
  if (stage->lane >= 0)
    size.along[stage->lane] = (uint8_t)(given->lanes ? given->lanes : device_lanes(cpu, TYPE_F32));
  const RegisterTile *reg_tile = group->root.reg_tile =
      register_tile_of(model, group->root.body, &size);
  double tiles = register_tiles_in(reg_tile, stage, stage->box);
  bool is_fold = given->kind == GIVEN_SCAN || given->kind == GIVEN_REDUCE;
  double passes = given->kind == GIVEN_SCAN && given->is_shared ? 2 : 1;
  work_add(&group->work, &reg_tile->work, tiles * passes);
  count_imports(group);
  // A fold has tens of copies of its body.
  group->length += reg_tile->length * (is_fold ? 24 : 1);
  if (!is_fold) return;
  // It takes a few steps at a time, across a strip of lines.
  group->work.count[CPU_STALLS] = group->work.count[CPU_STREAMS] = group->work.count[CPU_ALIASED] =
      0;
  work_count(&group->work, CPU_FOLD_LINES, tiles);
  if (given->kind != GIVEN_SCAN) return;
  double vectors = box_volume(stage->box, stage->free | stage->ordered) / reg_tile->points * passes;
  if (has_lanes_along_steps(stage))
    work_count(&group->work, CPU_SCAN_VECTORS, vectors * stage->node->func->types.count);
  else
    work_count(&group->work, CPU_STRIP_SCANS, vectors);
}

static bool is_unvectorised(const Loops *loops) {
  int lane = loops->body->stage->lane;
  return lane >= 0 && loops->reg_tile->size[lane] == 1;
}

static bool has_half_vectors(const Loops *loops) {
  const RegisterTile *reg_tile = loops->reg_tile;
  int lane = loops->body->stage->lane;
  int lanes = lane < 0
                  ? 1
                  : reg_tile->size[lane] *
                        (reg_tile->packed_axis < 0 ? 1 : reg_tile->size[reg_tile->packed_axis]);
  return lanes > 1 && lanes * loops->body->narrowest < loops->body->device->narrow_vector_bytes;
}

static void count_risks(Group *group) {
  work_count(&group->work, CPU_TURNED, group_share(group, is_turned));
  work_count(&group->work, CPU_UNVECTORISED, group_share(group, is_unvectorised));
  work_count(&group->work, CPU_HALF_VECTORS, group_share(group, has_half_vectors));
  const StageNode *stage = group->root.body->stage;
  if (stage->lane >= 0 && stage->free & AXIS(stage->lane) &&
      (stage->is_scan || !group->root.body->has_loops)) {
    double whole =
        least(stage_extent(stage, stage->lane), (double)PAGE_BYTES / group->root.body->narrowest);
    work_count(&group->work, CPU_SHORT_ROWS, log2(most(whole / group->tile[stage->lane], 1)));
  }
  work_count(&group->work, CPU_MEMBERS, log2(1 + group->member_count));
}

static void count_group(Model *model, Group *group, const int *knobs) {
  const StageNode *stage = group->root.body->stage;
  double processors = cpu_of(model)->rates.processors, tiles = 1, busiest;
  if (stage->is_scheduled) {
    count_scheduled(model, group);
    busiest = least(most(1 / processors + 0.5 / group->tasks, 1 / group->tasks), 1);
  } else {
    set_shape(group, knobs);
    count_tile(model, group, knobs[KNOB_SLIDING]);
    tiles = count_tiles(group);
    group->is_parallel &= group->tasks > 1;
    // The last task to start keeps the other cores waiting.
    busiest = group->is_parallel ? least(most(tiles / processors + 0.5, 1), tiles) : tiles;
  }
  Work each = group->work;
  group->work = (Work){0};
  work_add(&group->work, &each, busiest);
  group->work.count[CPU_BANDWIDTH] = each.count[CPU_BANDWIDTH] * (float)tiles;
  if (stage->given && stage->given->is_fused) return;
  work_count(&group->work, CPU_WAKE, group->is_parallel && processors > 1);
  work_count(&group->work, CPU_START, 1);
  if (stage->is_scheduled) return;
  each = group->work;
  work_add(&group->work, &each, box_volume(stage->box, stage->planes) - 1);
  count_risks(group);
}

static const Weight weights[] = {
#define WEIGHT(name, resource, guess, fitted) {#name, RESOURCE_##resource, guess, fitted},
#include "compiler/autoschedule/weights_cpu.h"
#undef WEIGHT
};

const Machine *cpu_machine(void) {
  static const Machine machine = {.weights = weights,
                                  .weight_count = COUNT_OF(weights),
                                  .list_register_tiles = list_cpu_tiles,
                                  .count_register_tile = count_cpu_tile,
                                  .list_knobs = list_knobs,
                                  .count_group = count_group,
                                  .write_group = write_cpu_group,
                                  .code_budget = 24000,
                                  .least_shares = 12};
  return &machine;
}
