// How a block finds the state at the start of its tile, while other blocks are at work on the tiles
// before it. This is Merrill and Garland's decoupled look-back, over *spans* of as many tiles as
// the team has lanes in a subgroup:
//
//   publish the tile's summary
//   wait until an earlier span's first state is published, and the summary of each tile from there
//   join each span's summaries, take that state through them, and publish it for this tile's span
//
// Spans are fixed and are applied one at a time, so the bits do not depend on which state was
// found. A device need not run the earlier blocks while this one waits. So if it waits too long, it
// steps back and does their work itself, tile by tile. Both publish the same bits.
#include "lowering/combine/team.h"

#include "ir/analysis/range.h"

// Each word of a record has its lowest bit set, so a reader can tell that all have arrived, in any
// order and with no fence. One more word for each 31 has the bits that this hides. The sign bit
// would not do: a driver may set it with float instructions, which clear it in a NaN.
enum { PAYLOAD_BITS = 31 };
// About a millisecond.
enum { PATIENCE = 1000 };

typedef struct LookBack {
  const Team *team;
  Records records;
  Expr group;
  const Expr *summary, *state; // Values with the types of a team's summaries, and of its states.
  int summary_size, state_size;
} LookBack;

static int record_words(Ir *ir, const Expr *like, int count) {
  int words = to_words(ir, like, count).count;
  return words + (words + PAYLOAD_BITS - 1) / PAYLOAD_BITS;
}

Records code_records(Code *host, const Fold *f) {
  Ir *ir = f->ir;
  int lines = f->across.vector;
  Records records = {
      NULL,
      record_words(ir, repeated(ir, f->identity, f->summary_size, lines), lines * f->summary_size),
      record_words(ir, repeated(ir, f->wide_state, f->state_size, lines), lines * f->state_size)};
  Expr blocks = make2(ir, OP_MUL, count_groups(f, digits_tile(f->across)), count_tiles(f));
  records.words = code_cleared_words(
      host, f, "records",
      make_by(ir, OP_MUL, blocks,
              (int64_t)f->across.threads * (records.summary_words + records.state_words)));
  return records;
}

// Neighbouring threads read neighbouring words.
static Expr word_index(const LookBack *l, Expr tile, int word) {
  const Fold *f = l->team->fold;
  Ir *ir = f->ir;
  Expr row = make_by(
      ir, OP_ADD, make_by(ir, OP_MUL, l->group, l->records.summary_words + l->records.state_words),
      word);
  Expr slot = make2(ir, OP_ADD, make2(ir, OP_MUL, row, count_tiles(f)), tile);
  return make2(ir, OP_ADD, make_by(ir, OP_MUL, slot, l->team->count), l->team->number);
}

static void publish(Code *code, const LookBack *l, Expr tile, int first_word, const Expr *values,
                    int count) {
  Ir *ir = code->ir;
  Code one = code_if(code, make_by(ir, OP_EQ, l->team->rank, 0));
  ExprList words = to_words(ir, values, count);
  for (int i = 0, payload = words.count; i < payload; i++) {
    if (i % PAYLOAD_BITS == 0) ir_push(ir, &words, expr_int(ir, TYPE_U32, 0));
    Expr hidden = make_by(ir, OP_SHL, make_by(ir, OP_AND, words.items[i], 1), 1 + i % PAYLOAD_BITS);
    vec_last(words) = make2(ir, OP_OR, vec_last(words), hidden);
  }
  for (int i = 0; i < words.count; i++)
    code_add(&one, stmt_atomic(ir, OP_OR, l->records.words, word_index(l, tile, first_word + i),
                               make_by(ir, OP_OR, words.items[i], 1)));
}

// Reads a record into `into`, and returns whether all of it was there.
static Expr read_record(Code *code, const LookBack *l, Expr tile, int first_word, Array into,
                        const Expr *like) {
  Ir *ir = code->ir;
  ExprList words = to_words(ir, like, into.count);
  int count = record_words(ir, like, into.count);
  Expr *read = ir_array(ir, Expr, count), all = expr_int(ir, TYPE_U32, UINT32_MAX);
  for (int i = 0; i < count; i++) {
    read[i] = code_atomic_load(code, l->records.words, word_index(l, tile, first_word + i));
    all = make2(ir, OP_AND, all, read[i]);
  }
  for (int i = 0; i < words.count; i++) {
    Expr hidden = make_by(ir, OP_SHR, read[words.count + i / PAYLOAD_BITS], 1 + i % PAYLOAD_BITS);
    words.items[i] = make2(ir, OP_OR, make_by(ir, OP_AND, read[i], UINT32_MAX - 1),
                           make_by(ir, OP_AND, hidden, 1));
  }
  array_set(code, into, 0, from_words(ir, words.items, like, into.count));
  return make_by(ir, OP_NE, make_by(ir, OP_AND, all, 1), 0);
}

static Code code_while(Code *code, Expr condition) {
  Code body = code_around(code, stmt_while(code->ir, condition, code->block));
  body.level++;
  return body;
}

// The first tile of the span that is `back` before the one with the tile just before `tile`.
static Expr span_start(const Team *t, Expr tile, Expr back) {
  Ir *ir = t->fold->ir;
  return make_by(
      ir, OP_MUL,
      make2(ir, OP_SUB, make_by(ir, OP_DIV, make_by(ir, OP_SUB, tile, 1), t->lanes), back),
      t->lanes);
}

// Each of a team's subgroups watches a span, and each of its threads a tile of that.
typedef struct Watch {
  Array summary, state; // The tile's, and the span's first.
  Expr is_ready;
  Expr nearest; // How many spans back the state is that it can start from.
} Watch;

static Watch wait_for_earlier_tiles(Code *code, const LookBack *l, Expr tile,
                                    const Expr *first_states, Expr patience) {
  Ir *ir = code->ir;
  const Team *t = l->team;
  Expr zero = expr_int(ir, TYPE_I32, 0), no = expr_bool(ir, false), one = make_index(ir, 1);
  Watch w = {code_array(code, "seen", l->summary, l->summary_size, one, MEMORY_REGISTER),
             code_array(code, "seen", l->state, l->state_size, one, MEMORY_REGISTER)};
  Array progress = code_variables(code, "waiting", (Expr[]){no, zero, patience}, 3, 1);
  Expr *now = array_get(ir, progress, 0);
  Code poll = code_while(
      code, make2(ir, OP_AND, make1(ir, OP_NOT, now[0]), make2(ir, OP_LT, zero, now[2])));
  Expr back = make_by(ir, OP_DIV, t->rank, t->lanes), lane = make_by(ir, OP_MOD, t->rank, t->lanes);
  Expr start = span_start(t, tile, back), watched = make2(ir, OP_ADD, start, lane);
  Expr counts = make2(ir, OP_AND, make2(ir, OP_LE, make_index(ir, 0), watched),
                      make2(ir, OP_LT, watched, tile));
  Expr has_summary = read_record(&poll, l, make3(ir, OP_CLAMP, watched, make_index(ir, 0), tile), 0,
                                 w.summary, l->summary);
  Expr has_state = read_record(&poll, l, make_by(ir, OP_MAX, start, 0), l->records.summary_words,
                               w.state, l->state);
  Expr is_first = make_by(ir, OP_LE, start, 0);
  array_set(&poll, w.summary, 0,
            select_all(ir, counts, array_get(ir, w.summary, 0), l->summary, l->summary_size));
  array_set(&poll, w.state, 0,
            select_all(ir, is_first, first_states, array_get(ir, w.state, 0), l->state_size));
  has_state = make2(ir, OP_AND, make_by(ir, OP_EQ, lane, 0), make2(ir, OP_OR, is_first, has_state));
  // The least of these is odd if a state comes before any gap.
  Expr twice = make_cast(ir, TYPE_I32, make_by(ir, OP_MUL, back, 2));
  Expr key = make3(ir, OP_SELECT, make2(ir, OP_AND, counts, make1(ir, OP_NOT, has_summary)), twice,
                   make3(ir, OP_SELECT, has_state, make_by(ir, OP_ADD, twice, 1),
                         expr_int(ir, TYPE_I32, INT32_MAX - 1)));
  key = team_join(&poll, t, operation_combiner(ir, OP_MIN, TYPE_I32), &key, 1)[0];
  Expr is_ready = make_by(ir, OP_EQ, make_by(ir, OP_AND, key, 1), 1);
  if (t->count > 1) is_ready = teams_all(&poll, t, is_ready);
  array_set(&poll, progress, 0,
            (Expr[]){is_ready, make_by(ir, OP_SHR, key, 1), make_by(ir, OP_SUB, now[2], 1)});
  w.is_ready = now[0];
  w.nearest = code_let(code, "nearest",
                       make3(ir, OP_CLAMP, make_cast(ir, TYPE_INDEX, now[1]), make_index(ir, 0),
                             make_index(ir, t->size / t->lanes - 1)));
  return w;
}

// Takes `states` through a span's tiles before `end`, one by one.
static void advance_by_tiles(Code *code, const LookBack *l, Array states, Expr start, Expr end) {
  const Fold *f = l->team->fold;
  Ir *ir = f->ir;
  Expr step;
  start = make_by(ir, OP_MAX, start, 0);
  Code body =
      code_loop(code, "earlier", make_by(ir, OP_MIN, make2(ir, OP_SUB, end, start), l->team->lanes),
                LOOP_SERIAL, &step);
  Expr tile = make2(ir, OP_ADD, start, step);
  Array summary =
      code_array(&body, "seen", l->summary, l->summary_size, make_index(ir, 1), MEMORY_REGISTER);
  read_record(&body, l, tile, 0, summary, l->summary);
  advance_states(&body, f, states,
                 split_tuples(ir, array_get(ir, summary, 0), f->summary_size, f->across.vector),
                 f->across.vector, tile_place(f, team_line(l->team, l->group), tile),
                 make_index(ir, digits_tile(f->along)));
}

// Sets `states` to those at the start of the tile, and publishes those at the start of its span.
static void pass_state_on(Code *code, const LookBack *l, const Watch *w, Expr tile, Array states) {
  const Team *t = l->team;
  const Fold *f = t->fold;
  Ir *ir = f->ir;
  int lines = f->across.vector;
  Expr *joined = subgroup_join(code, t, f->combiner, array_get(ir, w->summary, 0), lines),
       back = make_by(ir, OP_DIV, t->rank, t->lanes);
  Board spans = code_board(code, f, l->summary, l->summary_size, t->size / t->lanes * t->count);
  Board start = code_board(code, f, l->state, l->state_size, t->count);
  Code first = code_if(code, make_by(ir, OP_EQ, make_by(ir, OP_MOD, t->rank, t->lanes), 0));
  board_put(&first, spans, make2(ir, OP_ADD, make_by(ir, OP_MUL, back, t->count), t->number),
            joined);
  Code nearest = code_if(&first, make2(ir, OP_EQ, back, w->nearest));
  board_put(&nearest, start, t->number, array_get(ir, w->state, 0));
  code_barrier(code);

  const Expr **found = split_tuples(ir, board_get(ir, start, t->number), f->state_size, lines);
  for (int x = 0; x < lines; x++) array_set(code, states, x, found[x]);
  Array before =
      code_array(code, "before", l->state, l->state_size, make_index(ir, 1), MEMORY_REGISTER);
  Expr step;
  Code body = code_loop(code, "span", make_by(ir, OP_ADD, w->nearest, 1), LOOP_SERIAL, &step);
  back = make2(ir, OP_SUB, w->nearest, step);
  array_set(&body, before, 0, flattened(ir, states, lines));
  Expr *summaries =
      board_get(ir, spans, make2(ir, OP_ADD, make_by(ir, OP_MUL, back, t->count), t->number));
  Redo redo =
      apply_summaries(&body, f, states, split_tuples(ir, summaries, f->summary_size, lines), lines);
  if (redo.is_possible)
    advance_by_tiles(&redo.code, l, redo.states, span_start(t, tile, back), tile);
  finish_redo(&redo);
  Expr offset = make_by(ir, OP_MOD, tile, t->lanes);
  publish(code, l, make2(ir, OP_SUB, tile, offset), l->records.summary_words,
          select_all(ir, make_by(ir, OP_EQ, offset, 0), flattened(ir, states, lines),
                     array_get(ir, before, 0), l->state_size),
          l->state_size);
}

Prefixes look_back(Code *code, Tile *tile, Records records, Expr group, Expr own, Array states) {
  const Team *t = tile->team;
  const Fold *f = t->fold;
  Ir *ir = f->ir;
  int lines = f->across.vector, runs = lines * f->along.unrolled;
  LookBack l = {t,
                records,
                group,
                repeated(ir, f->identity, f->summary_size, lines),
                repeated(ir, f->wide_state, f->state_size, lines),
                lines * f->summary_size,
                lines * f->state_size};
  const Expr *first_states =
      code_let_all(code, "first", flattened(ir, states, lines), l.state_size);
  Array ahead = code_array(code, "ahead", repeated(ir, f->identity, f->summary_size, runs),
                           runs * f->summary_size, make_index(ir, 1), MEMORY_REGISTER);
  Array progress = code_variables(
      code, "helping", (Expr[]){make_cast(ir, TYPE_I32, own), expr_int(ir, TYPE_I32, PATIENCE)}, 2,
      1);
  Expr *now = array_get(ir, progress, 0), in_hand = make_cast(ir, TYPE_INDEX, now[0]);

  Code body = code_while(code, make2(ir, OP_LE, in_hand, own));
  Expr number = code_let(&body, "tile", make_by(ir, OP_MAX, in_hand, 0));
  load_tile(&body, tile, thread_places(t, tile_place(f, team_line(t, group), number)), true);
  Prefixes prefixes = summarise_tile(&body, tile);
  publish(&body, &l, number, 0, prefixes.totals, l.summary_size);
  array_set(&body, ahead, 0, prefixes.ahead);
  Watch seen = wait_for_earlier_tiles(&body, &l, number, first_states, now[1]);
  Code found = code_if(&body, seen.is_ready);
  pass_state_on(&found, &l, &seen, number, states);
  Expr onwards[] = {make_by(ir, OP_ADD, now[0], 1), now[1]},
       back[] = {make_by(ir, OP_SUB, now[0], 1), expr_int(ir, TYPE_I32, 1)};
  array_set(&body, progress, 0, select_all(ir, seen.is_ready, onwards, back, 2));

  tile->places = thread_places(t, tile_place(f, team_line(t, group), own));
  return (Prefixes){array_get(ir, ahead, 0)};
}
