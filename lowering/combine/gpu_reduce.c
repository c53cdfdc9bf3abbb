// A reduction on a GPU, in one kernel.
//
//   each thread joins its points of the block's tiles;  the team joins its threads'
//   if blocks share the steps: leave that in memory, and go on only in the block that is last to
//     do so, which joins them all in order
//   apply that to the old value;  store the followers
//
// No block waits for another, and nothing depends on which is last. That one also resets the count
// of blocks, so a kernel that clears it is needed only when its memory is new.
#include "lowering/combine/team.h"

// The runtime's blocks are multiples of this.
enum { POOL_WORDS = 64 };

typedef struct Reduction {
  const Team *team;
  Place line;
  Expr first; // The number of the first tile to join, or of the first chunk.
  // Where the chunks' summaries are, as words.
  Symbol *partials;
  Expr group, chunks;
} Reduction;

static void join_to(Code *code, const Fold *f, Array sums, const Expr *summaries) {
  const Expr **each = split_tuples(f->ir, summaries, f->summary_size, f->across.vector);
  for (int x = 0; x < f->across.vector; x++)
    array_set(code, sums, x, combiner_join(f->ir, f->combiner, array_get(f->ir, sums, x), each[x]));
}

static void add_tile(const Accumulator *a, Code *code, Array sums, Expr number) {
  const Reduction *r = a->data;
  const Fold *f = a->fold;
  Ir *ir = f->ir;
  const Place *places =
      thread_places(r->team, tile_place(f, r->line, make2(ir, OP_ADD, r->first, number)));
  if (!f->combiner->commutes) {
    Tile tile = code_tile(code, r->team, (Array){0});
    load_tile(code, &tile, places, false);
    join_to(code, f, sums, summarise_tile(code, &tile).totals);
    return;
  }
  Code phase = code_phase(code, f);
  int lines = f->across.vector, steps = thread_points(r->team) / lines;
  for (int x = 0; x < lines; x++) {
    const Expr **all = ir_array(ir, const Expr *, 1 + steps);
    all[0] = array_get(ir, sums, x);
    for (int i = 0; i < steps; i++)
      all[1 + i] = summary_at(&phase, f, places[i * lines + x], (Array){0}, NULL, NULL);
    array_set(&phase, sums, x, combiner_join_all(ir, f->combiner, all, 1 + steps));
  }
}

static ExprList partial_words(const Fold *f) {
  return to_words(f->ir, repeated(f->ir, f->identity, f->summary_size, f->across.vector),
                  f->summary_size * f->across.vector);
}

static Expr partial_index(const Reduction *r, Expr chunk, int word) {
  Ir *ir = r->team->fold->ir;
  Expr row =
      make_by(ir, OP_ADD, make_by(ir, OP_MUL, r->group, partial_words(r->team->fold).count), word);
  Expr slot = make2(ir, OP_ADD, make2(ir, OP_MUL, row, r->chunks), chunk);
  return make2(ir, OP_ADD, make_by(ir, OP_MUL, slot, r->team->count), r->team->number);
}

static void add_partial(const Accumulator *a, Code *code, Array sums, Expr number) {
  const Reduction *r = a->data;
  const Fold *f = a->fold;
  Ir *ir = f->ir;
  ExprList words = partial_words(f);
  for (int i = 0; i < words.count; i++)
    words.items[i] = code_atomic_load(code, r->partials,
                                      partial_index(r, make2(ir, OP_ADD, r->first, number), i));
  int size = f->summary_size * f->across.vector;
  join_to(code, f, sums,
          from_words(ir, words.items, repeated(ir, f->identity, f->summary_size, f->across.vector),
                     size));
}

// If every device can, what goes in `otherwise` is dropped.
static Code if_fences_alone(Code *code, const Fold *f, Code *otherwise) {
  if (gpu_of(f)->features[DEVICE_LONE_FENCES] == SUPPORT_ALL)
    return code_if_else(code, expr_bool(f->ir, true), otherwise);
  return code_if_feature(code, DEVICE_LONE_FENCES, otherwise);
}

// These two take whether a thread may have a fence to itself. Where it may not, only atomics are
// sure to reach other blocks.
static void publish(Code *code, const Reduction *r, Expr chunk, ExprList words, bool fences_alone) {
  Ir *ir = code->ir;
  Code first = code_if(code, make_by(ir, OP_EQ, r->team->rank, 0));
  for (int i = 0; i < words.count; i++) {
    Expr index = partial_index(r, chunk, i);
    if (fences_alone) {
      code_add(&first, stmt_store(ir, r->partials, index, words.items[i]));
    } else {
      // lavapipe cannot compile an atomic whose operand is just a float's bits.
      Expr ones = expr_int(ir, TYPE_U32, UINT32_MAX);
      code_add(&first, stmt_atomic(ir, OP_OR, r->partials, index, ones));
      code_add(&first, stmt_atomic(ir, OP_XOR, r->partials, index,
                                   make2(ir, OP_XOR, words.items[i], ones)));
    }
  }
  code_add(fences_alone ? &first : code, stmt_new(ir, STMT_FENCE));
}

// Puts on `verdict` whether this block is the last.
static void arrive(Code *code, const Reduction *r, Symbol *counters, Board verdict,
                   bool fences_alone) {
  Ir *ir = code->ir;
  Expr zero = make_index(ir, 0), one = expr_int(ir, TYPE_U32, 1);
  if (!fences_alone) code_add(code, stmt_new(ir, STMT_FENCE));
  Code counter = code_if(code, make2(ir, OP_EQ, r->team->thread, zero));
  if (fences_alone) code_add(&counter, stmt_new(ir, STMT_FENCE));
  Expr arrived =
      code_bind(&counter, stmt_atomic(ir, OP_ADD, counters, r->group, one), "arrived", TYPE_U32);
  code_add(fences_alone ? &counter : code, stmt_new(ir, STMT_FENCE));
  board_put(&counter, verdict, zero,
            (Expr[]){make2(ir, OP_EQ, make2(ir, OP_ADD, arrived, one),
                           make_cast(ir, TYPE_U32, r->chunks))});
}

// Returns the code that the last block goes on with, in which `*totals` covers all the chunks.
static Code join_chunks(Code *code, Reduction *r, Symbol *counters, Expr chunk, Expr **totals) {
  const Team *t = r->team;
  const Fold *f = t->fold;
  Ir *ir = f->ir;
  ExprList words = to_words(ir, *totals, f->summary_size * f->across.vector);
  Code without, with = if_fences_alone(code, f, &without);
  publish(&with, r, chunk, words, true);
  publish(&without, r, chunk, words, false);

  Expr zero = make_index(ir, 0), is_last = expr_bool(ir, false);
  Board verdict = code_board(code, f, &is_last, 1, 1);
  with = if_fences_alone(code, f, &without);
  arrive(&with, r, counters, verdict, true);
  arrive(&without, r, counters, verdict, false);
  code_barrier(code);

  Code last = code_if(code, code_let(code, "is_last", board_get(ir, verdict, zero)[0]));
  Code counter = code_if(&last, make2(ir, OP_EQ, t->thread, zero));
  code_add(&counter, stmt_store(ir, counters, r->group, expr_int(ir, TYPE_U32, 0)));
  Expr each = divide_rounding_up(ir, r->chunks, make_index(ir, t->size));
  r->first = make2(ir, OP_MUL, t->rank, each);
  Array sums = accumulate(&(Accumulator){f, f->across.vector, 1, add_partial, r}, &last,
                          make3(ir, OP_CLAMP, make2(ir, OP_SUB, r->chunks, r->first), zero, each));
  *totals =
      team_join(&last, t, f->combiner, flattened(ir, sums, f->across.vector), f->across.vector);
  return last;
}

static void finish(Code *code, const Reduction *r, const Expr *totals) {
  const Team *t = r->team;
  const Fold *f = t->fold;
  Ir *ir = f->ir;
  int lines = f->across.vector, points = thread_points(t);
  Array states = first_states(code, f, r->line, lines), held = code_points(code, f, lines);
  advance_states(code, f, states, split_tuples(ir, totals, f->summary_size, lines), lines, r->line,
                 NULL);
  Expr *indices = ir_array(ir, Expr, points), tile;
  Place *places = ir_array(ir, Place, lines);
  for (int i = 0; i < points; i++) indices[i] = make_index(ir, i % lines);
  for (int x = 0; x < lines; x++) {
    array_set(code, held, x, array_get(ir, states, x));
    places[x] = place_across(f, r->line, indices[x]);
  }
  // The other threads must have read the old value.
  if (f->earlier) code_barrier(code);
  Code first = code_if(code, make_by(ir, OP_EQ, t->rank, 0));
  store_followers(&first, f, places, indices, lines, held, false);
  if (!f->extra.lo) return;
  int size = digits_tile(f->along);
  Code body = code_loop(code, "tile",
                        divide_rounding_up(ir, interval_extent(ir, f->extra), make_index(ir, size)),
                        LOOP_SERIAL, &tile);
  Code phase = code_phase(&body, f);
  store_followers(
      &phase, f,
      thread_places(t, place_moved(ir, r->line, f->tiling->along, make_by(ir, OP_MUL, tile, size))),
      indices, points, held, true);
}

void reduce_on_gpu(Code *host, const Fold *f) {
  Ir *ir = f->ir;
  Expr groups = make_by(ir, OP_MAX, count_groups(f, digits_tile(f->across)), 1),
       tiles = count_tiles(f);
  Expr each = tiles_in_chunk(f), block, thread, chunk = make_index(ir, 0);
  Reduction r = {.first = chunk, .chunks = make_index(ir, 1)};
  Symbol *counters = NULL;
  if (f->tiling->is_chunked) {
    r.chunks = make_by(ir, OP_MAX, divide_rounding_up(ir, tiles, each), 1);
    Expr words = make_by(ir, OP_MUL, make2(ir, OP_MUL, groups, r.chunks),
                         (int64_t)f->across.threads * partial_words(f).count);
    r.partials = code_array(host, ir_format(ir, "%s.partials", f->def->unit->func->name),
                            partial_words(f).items, 1, words, MEMORY_HEAP)
                     .buffers[0];
    Expr blocks = divide_rounding_up(ir, groups, make_index(ir, POOL_WORDS));
    counters = code_cleared_words(host, f, "counters", make_by(ir, OP_MUL, blocks, POOL_WORDS));
    counters->stays_zero = true;
  }
  Code code = code_kernel(host, f, make2(ir, OP_MUL, groups, r.chunks), &block, &thread);
  r.group = block;
  if (counters) {
    r.group = code_let(&code, "group", make2(ir, OP_MOD, block, groups));
    chunk = code_let(&code, "chunk", make2(ir, OP_DIV, block, groups));
    r.first = make2(ir, OP_MUL, chunk, each);
    tiles = make2(ir, OP_MIN, make2(ir, OP_SUB, tiles, r.first), each);
  }
  Team team = team_of(f, thread);
  r.team = &team;
  r.line = team_line(&team, r.group);
  int lines = f->across.vector;
  Expr *totals =
      flattened(ir, accumulate(&(Accumulator){f, lines, 1, add_tile, &r}, &code, tiles), lines);
  if (f->combiner->commutes) totals = team_join(&code, &team, f->combiner, totals, lines);
  if (counters) code = join_chunks(&code, &r, counters, chunk, &totals);
  finish(&code, &r, totals);
}
