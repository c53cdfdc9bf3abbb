// A scan on a GPU, in one pass over memory.
//
//   load a tile;  summarise each thread's runs;  join those across the team
//   find the state at the tile's start: from the tile before, or from other blocks (look_back.c)
//   apply to it all that is ahead of each run;  take the run's steps;  store the followers
#include "lowering/combine/team.h"

// Finds the state before each run by passing it from thread to thread, in the order of the steps.
static void relay(Code *code, const Tile *tile, Array states, Array starts) {
  const Team *t = tile->team;
  const Fold *f = t->fold;
  Ir *ir = f->ir;
  int lines = f->across.vector;
  Board baton = code_board(code, f, f->state, f->state_size, t->count * lines);
  Expr slot = make_by(ir, OP_MUL, t->number, lines), subgroup, lane;
  Code first = code_if(code, make_by(ir, OP_EQ, t->rank, 0));
  for (int x = 0; x < lines; x++)
    board_put(&first, baton, make_by(ir, OP_ADD, slot, x),
              cast_all(ir, array_get(ir, states, x), f->state, f->state_size));
  Code outer =
      code_loop(code, "subgroup", make_index(ir, t->size / t->lanes), LOOP_SERIAL, &subgroup);
  for (int run = 0; run < f->along.unrolled; run++) {
    Code inner = code_loop(&outer, "lane", make_index(ir, t->lanes), LOOP_SERIAL, &lane);
    Code own =
        code_if(&inner, make2(ir, OP_EQ, t->rank,
                              make2(ir, OP_ADD, make_by(ir, OP_MUL, subgroup, t->lanes), lane)));
    for (int x = 0; x < lines; x++) {
      Expr at = make_by(ir, OP_ADD, slot, x);
      array_set(&own, starts, run * lines + x, board_get(ir, baton, at));
      board_put(&own, baton, at,
                take_run(&own, tile, x, run, array_get(ir, starts, run * lines + x), false));
    }
    code_barrier(&inner);
  }
}

// Gives the tile's points their new values, from the states at its start.
static void finish_tile(Code *code, const Tile *tile, Array states, const Expr *ahead) {
  const Fold *f = tile->team->fold;
  Ir *ir = f->ir;
  int lines = f->across.vector, runs = lines * f->along.unrolled;
  Array starts =
      code_array(code, "start", f->state, f->state_size, make_index(ir, runs), MEMORY_REGISTER);
  Expr trusted = expr_bool(ir, true);
  for (int i = 0; i < runs; i++) {
    const Expr *summary = ahead + (ptrdiff_t)i * f->summary_size,
               *state = array_get(ir, states, i % lines);
    array_set(code, starts, i, combiner_apply(ir, f->combiner, summary, state, false));
    trusted = make2(ir, OP_AND, trusted,
                    combiner_trusts(ir, f->combiner, summary, state, array_get(ir, starts, i)));
  }
  if (!expr_is_true(trusted)) {
    Code redo = code_rarely(code, make1(ir, OP_NOT, block_all(code, tile->team, trusted)), NULL);
    relay(&redo, tile, states, starts);
  }
  for (int i = 0; i < runs; i++)
    take_run(code, tile, i % lines, i / lines, array_get(ir, starts, i), true);
}

static void store_tile(Code *code, const Tile *tile) {
  const Fold *f = tile->team->fold;
  int count = thread_points(tile->team);
  Expr *indices = ir_array(f->ir, Expr, count);
  for (int i = 0; i < count; i++) indices[i] = make_index(f->ir, i);
  Code phase = code_phase(code, f);
  store_followers(&phase, f, tile->places, indices, count, tile->held, false);
}

// The first states of a scan whose old values are in the team's registers. One that is outside the
// tile has not been updated, and so is still the first scan's old value.
static Array first_states_in_tile(Code *code, const Tile *tile, const Fold *first, Place line) {
  const Team *t = tile->team;
  const Fold *f = t->fold;
  Ir *ir = f->ir;
  Fold outside = *f;
  outside.old = first->old;
  Array states = first_states(code, &outside, line, f->across.vector);
  int lines = f->across.vector;
  Board board = code_board(code, f, f->state, f->state_size, t->count * lines);
  Expr slot = make_by(ir, OP_MUL, t->number, lines);
  Expr *positions = ir_array(ir, Expr, f->state_size);
  for (int k = 0; k < f->state_size; k++) positions[k] = first_state_position(f, k);
  for (int x = 0; x < lines; x++) {
    for (int k = 0; k < f->state_size; k++) {
      Expr value = f->state[k], has = expr_bool(ir, false);
      for (int i = x; i < thread_points(t); i += lines) {
        Expr is_here = make2(ir, OP_EQ, tile->places[i].at[f->tiling->along], positions[k]);
        value = code_let(code, "first",
                         make3(ir, OP_SELECT, is_here,
                               array_get(ir, tile->held, i)[f->combiner->slots.items[k].element],
                               value));
        has = make2(ir, OP_OR, has, is_here);
      }
      Code owner = code_if(code, has);
      board_put_one(&owner, board, make_by(ir, OP_ADD, slot, x), k, value);
    }
  }
  code_barrier(code);
  for (int x = 0; x < lines; x++) {
    Expr *found = cast_all(ir, board_get(ir, board, make_by(ir, OP_ADD, slot, x)), f->wide_state,
                           f->state_size);
    for (int k = 0; k < f->state_size; k++) {
      Expr is_inside = make2(ir, OP_AND, make2(ir, OP_LE, make_index(ir, 0), positions[k]),
                             make2(ir, OP_LT, positions[k], fold_extent(f, f->tiling->along)));
      found[k] = make3(ir, OP_SELECT, is_inside, found[k], array_get(ir, states, x)[k]);
    }
    array_set(code, states, x, found);
  }
  return states;
}

static void scan_in_one_tile(Code *host, const Fold *folds, int count) {
  Expr group, thread;
  Code code = code_kernel(host, &folds[count - 1], count_groups(folds, digits_tile(folds->across)),
                          &group, &thread);
  Array held = {0};
  for (int i = 0; i < count; i++) {
    Team team = team_of(&folds[i], thread);
    Place line = team_line(&team, group);
    if (!i) held = code_points(&code, folds, thread_points(&team));
    Tile tile = code_tile(&code, &team, held);
    load_tile(&code, &tile, thread_places(&team, line), i == 0);
    Array states = i ? first_states_in_tile(&code, &tile, folds, line)
                     : first_states(&code, folds, line, folds->across.vector);
    finish_tile(&code, &tile, states, summarise_tile(&code, &tile).ahead);
    if (i == count - 1) store_tile(&code, &tile);
  }
}

// Returns the code for devices that have the f64 which the scan joins in. On the others, the first
// thread of each line takes all its steps in order.
static Code with_f64(Code *code, const Team *t, Expr group, Expr is_first_block) {
  const Fold *f = t->fold;
  Ir *ir = f->ir;
  if (f->program->target->gpu.arithmetic.has_f64 || !combiner_is_widened(f->combiner)) return *code;
  Code without, with = code_if_feature(code, DEVICE_F64, &without);
  Fold narrow = *f;
  set_fold_types(&narrow, false);
  Code first = code_if(&without, make2(ir, OP_AND, is_first_block, make_by(ir, OP_EQ, t->rank, 0)));
  Place line = team_line(t, group);
  Array states = first_states(&first, &narrow, line, f->across.vector);
  Expr count = fold_extent(f, f->tiling->along), step;
  Code body = code_loop(&first, "step", count, LOOP_SERIAL, &step);
  take_and_store_steps(&body, &narrow,
                       place_moved(ir, line, f->tiling->along, in_step_order(f, step, count)),
                       states, f->across.vector);
  return with;
}

static void scan_tile_by_tile(Code *host, const Fold *f) {
  Ir *ir = f->ir;
  Expr group, thread, number;
  Code code = code_kernel(host, f, count_groups(f, digits_tile(f->across)), &group, &thread);
  Team team = team_of(f, thread);
  code = with_f64(&code, &team, group, expr_bool(ir, true));
  Place line = team_line(&team, group);
  Array states = first_states(&code, f, line, f->across.vector);
  Code body = code_loop(&code, "tile", count_tiles(f), LOOP_SERIAL, &number);
  Tile tile = code_tile(&body, &team, code_points(&body, f, thread_points(&team)));
  Place start = tile_place(f, line, number);
  load_tile(&body, &tile, thread_places(&team, start), true);
  Prefixes prefixes = summarise_tile(&body, &tile);
  finish_tile(&body, &tile, states, prefixes.ahead);
  store_tile(&body, &tile);
  Code more = code_if(&body, make2(ir, OP_LT, make_by(ir, OP_ADD, number, 1), count_tiles(f)));
  advance_states(&more, f, states,
                 split_tuples(ir, prefixes.totals, f->summary_size, f->across.vector),
                 f->across.vector, start, make_index(ir, digits_tile(f->along)));
}

// Blocks go through the groups first, so that few tiles of one line are in progress at once.
static void scan_across_blocks(Code *host, const Fold *f) {
  Ir *ir = f->ir;
  Records records = code_records(host, f);
  Expr groups = count_groups(f, digits_tile(f->across)), block, thread;
  Code code = code_kernel(host, f, make2(ir, OP_MUL, groups, count_tiles(f)), &block, &thread);
  Expr group = code_let(&code, "group", make2(ir, OP_MOD, block, make_by(ir, OP_MAX, groups, 1)));
  Expr own = code_let(&code, "own", make2(ir, OP_DIV, block, make_by(ir, OP_MAX, groups, 1)));
  Team team = team_of(f, thread);
  code = with_f64(&code, &team, group, make_by(ir, OP_EQ, own, 0));
  Array states = first_states(&code, f, team_line(&team, group), f->across.vector);
  Tile tile = code_tile(&code, &team, code_points(&code, f, thread_points(&team)));
  finish_tile(&code, &tile, states, look_back(&code, &tile, records, group, own, states).ahead);
  store_tile(&code, &tile);
}

void scan_on_gpu(Code *code, const Fold *folds, int count) {
  if (count > 1)
    scan_in_one_tile(code, folds, count);
  else if (folds->tiling->is_chunked)
    scan_across_blocks(code, folds);
  else
    scan_tile_by_tile(code, folds);
}
