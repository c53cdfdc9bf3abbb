// Scans and reductions on a CPU.
//
// Vectors go across lines, where each lane takes its own steps, or along a line, where a vector's
// steps are joined by shuffles. Tasks share a line by chunks. For a scan that takes two passes over
// a batch of chunks, the second of which finds them in the cache:
//
//   for each batch { in parallel summarise its chunks;  find their states;  in parallel scan them }
#include "lowering/combine/fold.h"

#include "lowering/loops/vectorize.h"

// The lines that one task takes.
typedef struct Task {
  const Fold *fold;
  int lines;
  Place line;
  Expr first;    // The number of its first tile.
  Expr **steady; // From steady_terms, for each line.
} Task;

static int task_lines(const Fold *f) {
  return digits_tile(f->across) * (f->across.vector > 1 && f->across.serial ? f->across.serial : 1);
}

static bool is_scan(const Fold *f) { return f->combiner->dimension >= 0; }

static Code code_lanes(Code *code, int lanes, Expr *lane) {
  return code_loop(code, "lane", make_index(code->ir, lanes), LOOP_VECTOR, lane);
}

// Loops over a task's lines, in vectors if they have them.
static Code each_line(Code *code, const Task *t, Expr *line) {
  const Fold *f = t->fold;
  Ir *ir = f->ir;
  Expr count = make_index(ir, t->lines / f->across.vector), vector, lane;
  bool is_long = t->lines > digits_tile(f->across);
  if (is_long) {
    Expr left = make2(ir, OP_SUB, fold_extent(f, f->tiling->across), t->line.at[f->tiling->across]);
    count =
        make2(ir, OP_MIN, count, divide_rounding_up(ir, left, make_index(ir, f->across.vector)));
  }
  Code phase = is_long ? *code : code_phase(code, f);
  Code outer = code_loop(&phase, "vector", count, is_long ? LOOP_SERIAL : LOOP_UNROLLED, &vector);
  if (is_long && outer.block != phase.block) code_last(&phase)->loop.is_partition_point = true;
  Code body = code_lanes(&outer, f->across.vector, &lane);
  *line = make2(ir, OP_ADD, make_by(ir, OP_MUL, vector, f->across.vector), lane);
  return body;
}

// The place of a tile's run, which is a vector of steps or just one, counted in their order.
static Place run_place(const Fold *f, Place tile, int run) {
  Expr position = in_step_order(f, make_index(f->ir, run), make_index(f->ir, f->along.unrolled));
  return place_moved(f->ir, tile, f->tiling->along,
                     make_by(f->ir, OP_MUL, position, f->along.vector));
}

static Expr *step_summary(Code *code, const Fold *f, Place place) {
  Expr zero = make_index(f->ir, 0);
  Array held = is_scan(f) ? code_points(code, f, 1) : (Array){0};
  if (is_scan(f)) array_write(code, held, zero, old_value_at(code, f, place));
  return cast_all(f->ir, summary_at(code, f, place, held, zero, NULL), f->identity,
                  f->summary_size);
}

// ---- Vectors along a line

// A tile's runs, for each of the task's lines, as vectors.
typedef struct Vectors {
  int count;
  Place *places; // Of their first lanes.
  Array held, terms, is_updated;
} Vectors;

static Expr whole_vector(const Fold *f, int number) {
  return make_ramp(f->ir, make_index(f->ir, (int64_t)number * f->along.vector),
                   make_index(f->ir, 1), f->along.vector);
}

// A filter's factors are the same in every vector, and so are all their products. LLVM moves those
// out of the loop only if the loads are outside it already.
static Task with_steady_terms(Code *code, Task t, Expr tiles) {
  const Fold *f = t.fold;
  if (f->along.vector == 1 || f->combiner->commutes) return t;
  Expr has_steps = make2(f->ir, OP_LT, make_index(f->ir, 0), tiles);
  t.steady = ir_array(f->ir, Expr *, t.lines);
  for (int x = 0; x < t.lines; x++)
    t.steady[x] = steady_terms(code, f, place_across(f, t.line, make_index(f->ir, x)), has_steps);
  return t;
}

static Vectors load_vectors(Code *code, const Task *t, Place tile) {
  const Fold *f = t->fold;
  Ir *ir = f->ir;
  int lanes = f->along.vector;
  Vectors v = {t->lines * f->along.unrolled};
  Expr length = make_index(ir, (int64_t)v.count * lanes), lane, yes = expr_bool(ir, true);
  v.places = ir_array(ir, Place, v.count);
  if (is_scan(f)) v.held = code_points(code, f, v.count * lanes);
  v.terms = code_array(code, "terms", f->terms, f->summary_size, length, MEMORY_REGISTER);
  v.is_updated = code_array(code, "is_updated", &yes, 1, length, MEMORY_REGISTER);
  Code body = code_lanes(code, lanes, &lane);
  for (int i = 0; i < v.count; i++) {
    v.places[i] = place_across(f, run_place(f, tile, i / t->lines), make_index(ir, i % t->lines));
    Place place = place_moved(ir, v.places[i], f->tiling->along, lane);
    Expr index = make_by(ir, OP_ADD, lane, (int64_t)i * lanes);
    if (is_scan(f)) array_write(&body, v.held, index, old_value_at(&body, f, place));
    array_write(
        &body, v.terms, index,
        summary_at(&body, f, place, v.held, index, t->steady ? t->steady[i % t->lines] : NULL));
    array_write(&body, v.is_updated, index, (Expr[]){place_is_in(f, place, f->updated)});
  }
  return v;
}

// The summaries of the lanes `distance` steps earlier, or later if that is negative.
static Expr *shift_lanes(const Fold *f, const Expr *summaries, int distance) {
  Ir *ir = f->ir;
  int lanes = f->along.vector, *picks = ir_array(ir, int, lanes);
  for (int lane = 0; lane < lanes; lane++) {
    int from = f->combiner->downwards ? lane + distance : lane - distance;
    picks[lane] = from >= 0 && from < lanes ? from : lanes + lane;
  }
  Expr *shifted = cast_all(ir, f->identity, summaries, f->summary_size);
  for (int i = 0; i < f->summary_size; i++) {
    Expr identity = shifted[i];
    // LLVM shifts in +0 with `vexpand`, which on AMD's CPUs waits for its destination's last value.
    if (type_is_float(identity->type) && identity->real == 0)
      identity = expr_real(ir, identity->type, -0.0);
    shifted[i] = make_shuffle(
        ir, (Expr[]){make_broadcast(ir, summaries[i], lanes), make_broadcast(ir, identity, lanes)},
        2, picks, lanes);
  }
  return shifted;
}

// Each lane's summary joined with those of all the lanes before it.
static Expr *join_lanes(Code *code, const Fold *f, const Expr *summaries) {
  Expr *through = code_let_all(code, "through", summaries, f->summary_size);
  for (int distance = 1; distance < f->along.vector; distance *= 2)
    through =
        code_let_all(code, "through",
                     combiner_join(f->ir, f->combiner, shift_lanes(f, through, distance), through),
                     f->summary_size);
  return through;
}

// Within a vector only the factors are wide, which costs nothing if they are the same in each.
static Expr *join_vector(Code *code, const Fold *f, const Vectors *v, int number) {
  return join_lanes(code, f,
                    combiner_widen(f->ir, f->combiner,
                                   array_read(f->ir, v->terms, whole_vector(f, number)),
                                   WIDEN_FACTORS));
}

static Expr *last_lane(const Fold *f, const Expr *summaries) {
  Expr *last = ir_array(f->ir, Expr, f->summary_size);
  for (int i = 0; i < f->summary_size; i++) {
    // LLVM would leave rubbish in the other lanes, and Intel's CPUs are slow if that is subnormal.
    Type type = summaries[i]->type;
    Expr whole = type_is_float(type) && type.bits >= 32 && type.lanes > 1
                     ? expr_op1(f->ir, OP_FENCE, summaries[i])
                     : summaries[i];
    last[i] = make_lane(f->ir, whole, f->combiner->downwards ? 0 : f->along.vector - 1);
  }
  return cast_all(f->ir, last, f->identity, f->summary_size);
}

// The summary of a whole vector. A recurrence of higher order would magnify the rounding of its
// last lane, so there each step is weighted in f64 by the factors of the later ones.
static Expr *whole_summary(Code *code, const Fold *f, const Vectors *v, int number,
                           const Expr *through) {
  Ir *ir = f->ir;
  Expr *total = last_lane(f, through);
  if (!combiner_needs_f64(f->combiner)) return total;
  int size = f->summary_size;
  Expr *own = cast_all(ir, array_read(ir, v->terms, whole_vector(f, number)), f->identity, size);
  Expr *later = shift_lanes(f, own, -1);
  for (int distance = 1; distance < f->along.vector; distance *= 2)
    later =
        code_let_all(code, "later",
                     combiner_join(ir, f->combiner, later, shift_lanes(f, later, -distance)), size);
  vec_each (p, f->combiner->parts) {
    if (p->kind != PART_LINEAR || p->slots.count == 1) continue;
    for (int i = p->first; i < p->first + p->slots.count; i++) later[i] = f->identity[i];
    Expr *weighted = combiner_join(ir, f->combiner, own, later);
    for (int i = p->first; i < p->first + p->slots.count; i++)
      total[i] = reduce_lanes(ir, OP_ADD, make_broadcast(ir, weighted[i], f->along.vector));
  }
  return total;
}

// Each value of the state in the type of the summary that it meets.
static Expr *state_for(const Fold *f, const Expr *summary, const Expr *state) {
  Expr *result = cast_all(f->ir, state, f->state, f->state_size);
  vec_each (p, f->combiner->parts) {
    int slot = p->slots.items[0];
    if (p->kind == PART_LINEAR && p->op == OP_MUL)
      result[slot] = make_cast(f->ir, type_scalar(summary[p->first]->type), state[slot]);
  }
  return result;
}

static void scan_steps_singly(Code *code, const Task *t, Place tile, Array states) {
  const Fold *f = t->fold;
  Ir *ir = f->ir;
  Expr count = make_index(ir, digits_tile(f->along)), step;
  Code body = code_loop(code, "step", count, LOOP_SERIAL, &step);
  take_and_store_steps(&body, f,
                       place_moved(ir, tile, f->tiling->along, in_step_order(f, step, count)),
                       states, t->lines);
}

static void scan_vectors(Code *code, const Task *t, Place tile, Array states) {
  const Fold *f = t->fold;
  Ir *ir = f->ir;
  Vectors v = load_vectors(code, t, tile);
  Expr **after = ir_array(ir, Expr *, t->lines), trusted = expr_bool(ir, true), lane;
  for (int x = 0; x < t->lines; x++) after[x] = array_get(ir, states, x);
  for (int i = 0; i < v.count; i++) {
    Expr *through = join_vector(code, f, &v, i), *state = after[i % t->lines],
         index = whole_vector(f, i);
    Expr *values = combiner_apply(ir, f->combiner, through, state_for(f, through, state), false);
    values =
        code_let_all(code, "values", cast_all(ir, values, f->state, v.held.count), v.held.count);
    for (int k = 0; k < v.held.count && combiner_may_overflow(f->combiner); k++)
      if (type_is_float(values[k]->type))
        trusted = make2(ir, OP_AND, trusted, make1(ir, OP_IS_FINITE, values[k]));
    array_write(code, v.held, index,
                select_all(ir, array_read(ir, v.is_updated, index)[0], values,
                           array_read(ir, v.held, index), v.held.count));
    after[i % t->lines] = code_let_all(
        code, "state",
        combiner_apply(ir, f->combiner, whole_summary(code, f, &v, i, through), state, false),
        f->state_size);
  }
  Code usual = *code;
  if (!expr_is_true(trusted)) {
    Code redo = code_rarely(code, any_lane(ir, make1(ir, OP_NOT, trusted)), &usual);
    scan_steps_singly(&redo, t, tile, states);
  }
  for (int x = 0; x < t->lines; x++) array_set(&usual, states, x, after[x]);
  Code body = code_lanes(&usual, f->along.vector, &lane);
  Expr *indices = ir_array(ir, Expr, v.count);
  for (int i = 0; i < v.count; i++) {
    v.places[i] = place_moved(ir, v.places[i], f->tiling->along, lane);
    indices[i] = make_by(ir, OP_ADD, lane, (int64_t)i * f->along.vector);
  }
  store_followers(&body, f, v.places, indices, v.count, v.held, false);
}

// ---- A chunk

// Joins a tile's runs at one place to an entry of `sums`.
static void add_runs(Code *code, const Fold *f, Place place, Array sums, Expr entry) {
  const Expr **all = ir_array(f->ir, const Expr *, 1 + f->along.unrolled);
  all[0] = array_read(f->ir, sums, entry);
  for (int run = 0; run < f->along.unrolled; run++)
    all[1 + run] = step_summary(code, f, run_place(f, place, run));
  array_write(code, sums, entry, combiner_join_all(f->ir, f->combiner, all, 1 + f->along.unrolled));
}

static void add_tile(const Accumulator *a, Code *code, Array sums, Expr number) {
  const Task *t = a->data;
  const Fold *f = t->fold;
  Ir *ir = f->ir;
  Place tile = tile_place(f, t->line, make2(ir, OP_ADD, t->first, number));
  Expr entry;
  if (f->along.vector == 1) {
    Code body = each_line(code, t, &entry);
    add_runs(&body, f, place_across(f, tile, entry), sums, entry);
    return;
  }
  Code phase = code_phase(code, f);
  if (f->combiner->commutes) {
    Code body = code_lanes(&phase, f->along.vector, &entry);
    for (int x = 0; x < t->lines; x++)
      add_runs(&body, f,
               place_moved(ir, place_across(f, tile, make_index(ir, x)), f->tiling->along, entry),
               sums, make_by(ir, OP_ADD, entry, (int64_t)x * f->along.vector));
    return;
  }
  Vectors v = load_vectors(&phase, t, tile);
  for (int i = 0; i < v.count; i++)
    array_set(&phase, sums, i % t->lines,
              combiner_join(ir, f->combiner, array_get(ir, sums, i % t->lines),
                            whole_summary(&phase, f, &v, i, join_vector(&phase, f, &v, i))));
}

// Returns a summary of so many tiles for each line.
static Array summarise(Code *code, const Task *t, Expr tiles) {
  const Fold *f = t->fold;
  Ir *ir = f->ir;
  // If the order does not matter, each lane keeps a sum of its own until the end.
  int lanes = f->combiner->commutes ? f->along.vector : 1;
  Task prepared = with_steady_terms(code, *t, tiles);
  Array sums =
      accumulate(&(Accumulator){f, t->lines * lanes, lanes * f->across.vector, add_tile, &prepared},
                 code, tiles);
  if (lanes == 1) return sums;
  Array totals = code_array(code, "totals", f->identity, f->summary_size, make_index(ir, t->lines),
                            MEMORY_REGISTER);
  for (int x = 0; x < t->lines; x++)
    array_set(code, totals, x,
              last_lane(f, join_lanes(code, f, array_read(ir, sums, whole_vector(f, x)))));
  return totals;
}

static void scan_tiles(Code *code, const Task *t, Expr tiles, Array states) {
  const Fold *f = t->fold;
  Ir *ir = f->ir;
  Expr number, line, zero = make_index(ir, 0);
  Task prepared = with_steady_terms(code, *t, tiles);
  Code body = code_loop(code, "tile", tiles, LOOP_SERIAL, &number);
  Place tile = tile_place(f, t->line, make2(ir, OP_ADD, t->first, number));
  if (f->along.vector > 1) {
    Code phase = code_phase(&body, f);
    scan_vectors(&phase, &prepared, tile, states);
    return;
  }
  Code each = each_line(&body, t, &line);
  for (int run = 0; run < f->along.unrolled; run++) {
    Place place = place_across(f, run_place(f, tile, run), line);
    Array held = take_step(&each, f, place, states, line);
    store_followers(&each, f, &place, &zero, 1, held, false);
  }
}

static Array task_states(Code *code, const Task *t) {
  const Fold *f = t->fold;
  return code_array(code, "state", f->along.vector > 1 ? f->wide_state : stepping_state(f),
                    f->state_size, make_index(code->ir, t->lines), MEMORY_REGISTER);
}

// Copies an entry for each line. Those of `from` and `to` start at these offsets.
static void copy_lines(Code *code, const Task *t, Array from, Expr source, Array to, Expr target) {
  Ir *ir = code->ir;
  Expr line;
  Code body = each_entry(code, t->lines, t->fold->across.vector, &line);
  array_write(&body, to, make2(ir, OP_ADD, target, line),
              array_read(ir, from, make2(ir, OP_ADD, source, line)));
}

static Array start_lines(Code *code, const Task *t) {
  const Fold *f = t->fold;
  Array states = task_states(code, t);
  Expr line;
  Code body = each_entry(code, t->lines, f->across.vector, &line);
  array_write(&body, states, line, first_state(&body, f, place_across(f, t->line, line)));
  return states;
}

// Takes one state through a summary. `place` and `steps` are as for advance_states.
static Expr *advanced(Code *code, const Fold *f, const Expr *state, const Expr *summary,
                      Place place, Expr steps) {
  Array one = code_variables(code, "state", state, f->state_size, 1);
  advance_states(code, f, one, &summary, 1, place, steps);
  return array_get(f->ir, one, 0);
}

// Stores the followers' whole rows. `held` has a result for each line.
static void store_rows(Code *code, const Task *t, Array held) {
  const Fold *f = t->fold;
  Ir *ir = f->ir;
  Expr lanes = make_index(ir, f->along.vector), vector, lane, line;
  Code row = code_loop(code, "row", divide_rounding_up(ir, interval_extent(ir, f->extra), lanes),
                       LOOP_SERIAL, &vector);
  if (f->along.vector > 1 && row.block != code->block)
    code_last(code)->loop.is_partition_point = true;
  Code lines = f->along.vector > 1
                   ? code_loop(&row, "line", make_index(ir, t->lines), LOOP_UNROLLED, &line)
                   : each_line(&row, t, &line);
  Code body = code_lanes(&lines, f->along.vector, &lane);
  Place place = place_moved(ir, place_across(f, t->line, line), f->tiling->along,
                            make2(ir, OP_ADD, make2(ir, OP_MUL, vector, lanes), lane));
  store_followers(&body, f, &place, &line, 1, held, true);
}

static void finish_reduction(Code *code, const Task *t, Array totals) {
  const Fold *f = t->fold;
  Ir *ir = f->ir;
  Array held = code_points(code, f, t->lines);
  Expr line;
  Code body =
      each_entry(code, t->lines, combiner_may_overflow(f->combiner) ? 1 : f->across.vector, &line);
  Place place = place_across(f, t->line, line);
  Expr *state = first_state(&body, f, place);
  array_write(&body, held, line,
              advanced(&body, f, state, array_read(ir, totals, line), place, NULL));
  store_followers(&body, f, &place, &line, 1, held, false);
  if (f->extra.lo) store_rows(code, t, held);
}

// ---- Tasks

typedef struct Chunks {
  const Fold *fold;
  int lines;
  Expr groups, tiles, each, count; // Groups of lines; tiles in a line and in a chunk; chunks.
} Chunks;

static Code code_tasks(Code *code, const Fold *f, Expr count, Expr *task) {
  Code body =
      code_loop(code, "task", count, f->tiling->is_parallel ? LOOP_PARALLEL : LOOP_SERIAL, task);
  if (body.block != code->block) code_last(code)->stage = f->def->stage;
  return body;
}

static Task task_of(const Chunks *c, Expr group, Expr chunk) {
  return (Task){c->fold, c->lines, group_place(c->fold, group, c->lines),
                make2(c->fold->ir, OP_MUL, chunk, c->each)};
}

static Expr tiles_of(const Chunks *c, const Task *t) {
  return make2(c->fold->ir, OP_MIN, make2(c->fold->ir, OP_SUB, c->tiles, t->first), c->each);
}

// Room for `count` entries for each line.
static Array code_table(Code *code, const Chunks *c, const char *name, const Expr *like, int size,
                        Expr count) {
  Ir *ir = code->ir;
  return code_array(code, ir_format(ir, "%s.%s", c->fold->def->unit->func->name, name), like, size,
                    make_by(ir, OP_MUL, make2(ir, OP_MUL, c->groups, count), c->lines),
                    MEMORY_HEAP);
}

static Expr table_entry(const Chunks *c, Expr group, Expr number) {
  Ir *ir = c->fold->ir;
  return make_by(ir, OP_MUL, make2(ir, OP_ADD, make2(ir, OP_MUL, number, c->groups), group),
                 c->lines);
}

// Tasks for `count` chunks of each group. Those of one chunk are neighbours, as their lines are.
static Code code_chunk_tasks(Code *code, const Chunks *c, Expr count, Expr *group, Expr *number) {
  Ir *ir = code->ir;
  Expr task;
  Code body = code_tasks(code, c->fold, make2(ir, OP_MUL, c->groups, count), &task);
  *group = make2(ir, OP_MOD, task, c->groups);
  *number = make2(ir, OP_DIV, task, c->groups);
  return body;
}

typedef struct Partials {
  const Chunks *chunks;
  Array table;
  Expr group;
} Partials;

static void add_partial(const Accumulator *a, Code *code, Array sums, Expr number) {
  const Partials *p = a->data;
  Ir *ir = code->ir;
  Expr line;
  Code body = each_entry(code, a->length, a->lanes, &line);
  Expr *partial =
      array_read(ir, p->table, make2(ir, OP_ADD, table_entry(p->chunks, p->group, number), line));
  array_write(&body, sums, line,
              combiner_join(ir, a->fold->combiner, array_read(ir, sums, line), partial));
}

static void reduce_in_chunks(Code *code, const Chunks *c) {
  const Fold *f = c->fold;
  Expr zero = make_index(f->ir, 0), chunk;
  Partials partials = {c, code_table(code, c, "partials", f->identity, f->summary_size, c->count)};
  Code body = code_chunk_tasks(code, c, c->count, &partials.group, &chunk);
  Task t = task_of(c, partials.group, chunk);
  Array sums = summarise(&body, &t, tiles_of(c, &t));
  copy_lines(&body, &t, sums, zero, partials.table, table_entry(c, partials.group, chunk));

  body = code_tasks(code, f, c->groups, &partials.group);
  t = task_of(c, partials.group, zero);
  sums = accumulate(&(Accumulator){f, c->lines, f->across.vector, add_partial, &partials}, &body,
                    c->count);
  finish_reduction(&body, &t, sums);
}

// Entry k + 1 of `states` gets entry k, taken through the k-th chunk from `first` on.
static void pass_states_on(Code *code, const Chunks *c, Array states, Array summaries, Expr first,
                           Expr count) {
  const Fold *f = c->fold;
  Ir *ir = f->ir;
  Expr number, group, line;
  Code chunks = code_loop(code, "chunk", count, LOOP_SERIAL, &number);
  Code groups = code_loop(&chunks, "group", c->groups, LOOP_SERIAL, &group);
  Code body = code_loop(&groups, "line", make_index(ir, c->lines), LOOP_SERIAL, &line);
  Task t = task_of(c, group, make2(ir, OP_ADD, first, number));
  Expr entry = make2(ir, OP_ADD, table_entry(c, group, number), line);
  Expr lowest = f->combiner->downwards ? make_by(ir, OP_SUB, make2(ir, OP_ADD, t.first, c->each), 1)
                                       : t.first;
  Expr *after = advanced(&body, f, array_read(ir, states, entry), array_read(ir, summaries, entry),
                         place_across(f, tile_place(f, t.line, lowest), line),
                         make_by(ir, OP_MUL, c->each, digits_tile(f->along)));
  array_write(&body, states,
              make2(ir, OP_ADD, table_entry(c, group, make_by(ir, OP_ADD, number, 1)), line),
              after);
}

// A batch has a chunk for each thread. Its last needs no summary, so one thread makes one pass.
static void scan_in_chunks(Code *code, const Chunks *c) {
  const Fold *f = c->fold;
  Ir *ir = f->ir;
  Expr zero = make_index(ir, 0), batch, group, number;
  Expr threads =
      code_bind(code, stmt_call(ir, NULL, "halide_get_num_threads", NULL, 0), "threads", TYPE_I32);
  Expr size =
      code_let(code, "batch_size",
               make_by(ir, OP_MAX,
                       divide_rounding_up(ir, make_cast(ir, TYPE_INDEX, threads), c->groups), 1));
  Array summaries = code_table(code, c, "summaries", f->identity, f->summary_size, size);
  // The entry after the batch's is for the next batch's first.
  Array states =
      code_table(code, c, "states", f->wide_state, f->state_size, make_by(ir, OP_ADD, size, 1));
  Code start = code_loop(code, "group", c->groups, LOOP_SERIAL, &group);
  Task t = task_of(c, group, zero);
  Array own = start_lines(&start, &t);
  copy_lines(&start, &t, own, zero, states, table_entry(c, group, size));

  Code batches =
      code_loop(code, "batch", divide_rounding_up(ir, c->count, size), LOOP_SERIAL, &batch);
  Expr first = make2(ir, OP_MUL, batch, size),
       count = code_let(&batches, "chunks",
                        make2(ir, OP_MIN, make2(ir, OP_SUB, c->count, first), size));
  Expr last = make_by(ir, OP_SUB, count, 1);
  start = code_loop(&batches, "group", c->groups, LOOP_SERIAL, &group);
  copy_lines(&start, &t, states, table_entry(c, group, size), states, table_entry(c, group, zero));
  // Both passes have as many tasks, so that a thread gets the same chunk in each.
  Code several = code_if(&batches, make2(ir, OP_LT, zero, last));
  Code tasks = code_chunk_tasks(&several, c, count, &group, &number),
       body = code_if(&tasks, make2(ir, OP_LT, number, last));
  t = task_of(c, group, make2(ir, OP_ADD, first, number));
  own = summarise(&body, &t, c->each);
  copy_lines(&body, &t, own, zero, summaries, table_entry(c, group, number));
  pass_states_on(&several, c, states, summaries, first, last);

  body = code_chunk_tasks(&batches, c, count, &group, &number);
  t = task_of(c, group, make2(ir, OP_ADD, first, number));
  own = task_states(&body, &t);
  copy_lines(&body, &t, states, table_entry(c, group, number), own, zero);
  scan_tiles(&body, &t, tiles_of(c, &t), own);
  Code end = code_if(&body, make2(ir, OP_EQ, number, last));
  copy_lines(&end, &t, own, zero, states, table_entry(c, group, size));
}

void fold_on_cpu(Code *code, const Fold *f) {
  Ir *ir = f->ir;
  Chunks c = {f, task_lines(f), .tiles = count_tiles(f), .each = tiles_in_chunk(f)};
  c.groups = make_by(ir, OP_MAX, count_groups(f, c.lines), 1);
  c.count = make_by(ir, OP_MAX, divide_rounding_up(ir, c.tiles, c.each), 1);
  if (f->tiling->is_chunked) {
    (is_scan(f) ? scan_in_chunks : reduce_in_chunks)(code, &c);
    return;
  }
  Expr group;
  Code body = code_tasks(code, f, c.groups, &group);
  Task t = task_of(&c, group, make_index(ir, 0));
  if (is_scan(f)) {
    Array states = start_lines(&body, &t);
    scan_tiles(&body, &t, c.tiles, states);
  } else {
    Array totals = summarise(&body, &t, c.tiles);
    finish_reduction(&body, &t, totals);
  }
}
