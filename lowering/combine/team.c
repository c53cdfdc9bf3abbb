// Joins summaries across a team: by shuffles within a subgroup, and through shared memory between
// subgroups. A device that has no shuffles uses shared memory for both, and gets the same bits.
#include "lowering/combine/team.h"

#include "ir/analysis/range.h"

// The most shared memory that stands in for shuffles at once.
enum { SHUFFLE_WORDS = 2048, CLEARING_THREADS = 256 };

Code code_kernel(Code *host, const Fold *f, Expr blocks, Expr *block, Expr *thread) {
  return code_cooperative_kernel(host, f->def->stage, blocks, f->along.threads * f->across.threads,
                                 NULL, block, thread);
}

Symbol *code_cleared_words(Code *host, const Fold *f, const char *name, Expr count) {
  Ir *ir = f->ir;
  Expr zero = expr_int(ir, TYPE_U32, 0), block, thread;
  Array words = code_array(host, ir_format(ir, "%s.%s", f->def->unit->func->name, name), &zero, 1,
                           count, MEMORY_HEAP);
  Code body = code_cooperative_kernel(
      host, f->def->stage, divide_rounding_up(ir, count, make_index(ir, CLEARING_THREADS)),
      CLEARING_THREADS, NULL, &block, &thread);
  Expr index = make2(ir, OP_ADD, make_by(ir, OP_MUL, block, CLEARING_THREADS), thread);
  Code inside = code_if(&body, make2(ir, OP_LT, index, count));
  array_write(&inside, words, index, &zero);
  return words.buffers[0];
}

static Team make_team(const Fold *f, Expr thread, int size, int stride) {
  Ir *ir = f->ir;
  int threads = f->along.threads * f->across.threads, subgroup = gpu_of(f)->subgroups.size;
  Expr position = make_by(ir, OP_MOD, make_by(ir, OP_DIV, thread, stride), size);
  return (Team){.fold = f,
                .thread = thread,
                .threads = threads,
                .size = size,
                .count = threads / size,
                .number = stride > 1 ? make_by(ir, OP_MOD, thread, stride)
                                     : make_by(ir, OP_DIV, thread, size),
                .rank = in_step_order(f, position, make_index(ir, size)),
                .stride = stride,
                .lanes = threads < subgroup ? 1 : (int)min64(max64(subgroup / stride, 1), size)};
}

Team team_of(const Fold *f, Expr thread) {
  bool lines_first = f->along.threads == 1 || f->across.thread_order < f->along.thread_order;
  return make_team(f, thread, f->along.threads, lines_first ? f->across.threads : 1);
}

Place team_line(const Team *t, Expr group) {
  const Fold *f = t->fold;
  return place_across(f, group_place(f, group, digits_tile(f->across)),
                      make_by(f->ir, OP_MUL, t->number, f->across.vector));
}

int thread_points(const Team *t) {
  return t->fold->across.vector * t->fold->along.unrolled * t->fold->along.vector;
}

int point_number(const Team *t, int line, int run, int step) {
  Digits along = t->fold->along;
  int steps = along.unrolled * along.vector, nth = run * along.vector + step;
  return (t->fold->combiner->downwards ? steps - 1 - nth : nth) * t->fold->across.vector + line;
}

Place *thread_places(const Team *t, Place tile) {
  const Fold *f = t->fold;
  Ir *ir = f->ir;
  Place *places = ir_array(ir, Place, thread_points(t));
  Expr position = in_step_order(f, t->rank, make_index(ir, t->size));
  int width = t->lanes * f->along.vector, lines = f->across.vector;
  Expr start = make2(ir, OP_ADD,
                     make_by(ir, OP_MUL, make_by(ir, OP_DIV, position, t->lanes),
                             (int64_t)width * f->along.unrolled),
                     make_by(ir, OP_MUL, make_by(ir, OP_MOD, position, t->lanes), f->along.vector));
  for (int i = 0; i < thread_points(t); i++) {
    int run = i / lines / f->along.vector, step = i / lines % f->along.vector;
    places[i] = place_moved(ir, place_across(f, tile, make_index(ir, i % lines)), f->tiling->along,
                            make_by(ir, OP_ADD, start, run * width + step));
  }
  return places;
}

// ---- Shared memory

Expr code_atomic_load(Code *code, Symbol *words, Expr index) {
  Stmt *load = stmt_new(code->ir, STMT_ATOMIC_LOAD);
  load->buffer = words;
  ir_push(code->ir, &load->exprs, index);
  return code_bind(code, load, "word", TYPE_U32);
}

static Type bits_type(Type type) { return type_is_bool(type) ? type : TYPE(CODE_UINT, type.bits); }

ExprList to_words(Ir *ir, const Expr *values, int count) {
  ExprList words = {0};
  for (int i = 0; i < count; i++) {
    Type type = values[i]->type;
    Expr bits = type_is_bool(type) ? values[i]
                                   : make_convert(ir, OP_REINTERPRET, bits_type(type), values[i]);
    ir_push(ir, &words, make_cast(ir, TYPE_U32, bits));
    if (type.bits == 64)
      ir_push(ir, &words, make_cast(ir, TYPE_U32, make_by(ir, OP_SHR, bits, 32)));
  }
  return words;
}

Expr *from_words(Ir *ir, const Expr *words, const Expr *like, int count) {
  Expr *values = ir_array(ir, Expr, count);
  for (int i = 0; i < count; i++) {
    Type type = like[i]->type;
    Expr bits = make_cast(ir, bits_type(type), *words++);
    if (type.bits == 64)
      bits = make2(ir, OP_OR, bits, make_by(ir, OP_SHL, make_cast(ir, TYPE_U64, *words++), 32));
    values[i] = type_is_bool(type) ? bits : make_convert(ir, OP_REINTERPRET, type, bits);
  }
  return values;
}

Board code_board(Code *code, const Fold *f, const Expr *like, int count, int slots) {
  Ir *ir = f->ir;
  Func *owner = scratch_func(ir, f->def->unit->func, "board");
  owner->placement.memory = MEMORY_SHARED;
  Board board = {symbol_buffer(ir, owner->name, TYPE_U32, MEMORY_SHARED), slots, count, like};
  board.words->func = owner;
  code_barrier(code);
  code_allocate(code, board.words,
                make_index(ir, (int64_t)slots * to_words(ir, like, count).count));
  return board;
}

void board_put_one(Code *code, Board board, Expr slot, int which, Expr value) {
  Ir *ir = code->ir;
  ExprList words = to_words(ir, &value, 1);
  for (int i = 0, first = to_words(ir, board.like, which).count; i < words.count; i++)
    code_add(code, stmt_store(ir, board.words,
                              make_by(ir, OP_ADD, slot, (int64_t)(first + i) * board.slots),
                              words.items[i]));
}

void board_put(Code *code, Board board, Expr slot, const Expr *values) {
  for (int i = 0; i < board.count; i++) board_put_one(code, board, slot, i, values[i]);
}

Expr *board_get(Ir *ir, Board board, Expr slot) {
  ExprList words = to_words(ir, board.like, board.count);
  for (int i = 0; i < words.count; i++)
    words.items[i] =
        expr_load(ir, TYPE_U32, board.words, make_by(ir, OP_ADD, slot, (int64_t)i * board.slots),
                  expr_bool(ir, true));
  return from_words(ir, words.items, board.like, board.count);
}

// ---- Shuffles

static Expr lane_of(const Team *t) { return make_by(t->fold->ir, OP_MOD, t->rank, t->lanes); }

static Expr *shuffle_words(Code *code, ExprList words, Expr source) {
  Expr *moved = ir_array(code->ir, Expr, words.count);
  for (int i = 0; i < words.count; i++) {
    Stmt *s = stmt_new(code->ir, STMT_SUBGROUP);
    s->subgroup.op = SUBGROUP_SHUFFLE;
    ir_push(code->ir, &s->exprs, words.items[i]);
    ir_push(code->ir, &s->exprs, make_cast(code->ir, TYPE_I32, source));
    moved[i] =
        expr_is_const(words.items[i]) ? words.items[i] : code_bind(code, s, "shuffled", TYPE_U32);
  }
  return moved;
}

static Expr *shuffle_through_memory(Code *code, const Team *t, ExprList words, Expr source) {
  Ir *ir = code->ir;
  Expr *moved = ir_array(ir, Expr, words.count);
  int size = gpu_of(t->fold)->subgroups.size, most = SHUFFLE_WORDS / t->threads;
  source =
      make2(ir, OP_ADD, make_by(ir, OP_MUL, make_by(ir, OP_DIV, t->thread, size), size), source);
  for (int first = 0; first < words.count; first += most) {
    int count = (int)min64(words.count - first, most);
    Board board = code_board(code, t->fold, words.items + first, count, t->threads);
    board_put(code, board, t->thread, words.items + first);
    code_barrier(code);
    Expr *read = code_let_all(code, "shuffled", board_get(ir, board, source), count);
    for (int i = 0; i < count; i++) moved[first + i] = read[i];
  }
  return moved;
}

// The values of the team's thread that is `distance` lanes later. Beyond the subgroup, any.
static Expr *shuffle(Code *code, const Team *t, const Expr *values, int count, Expr distance) {
  Ir *ir = code->ir;
  const Device *gpu = gpu_of(t->fold);
  distance = make_by(ir, OP_MUL, distance, t->fold->combiner->downwards ? -t->stride : t->stride);
  Expr source = make_by(ir, OP_MOD, make2(ir, OP_ADD, t->thread, distance), gpu->subgroups.size);
  ExprList words = to_words(ir, values, count);
  if (gpu->features[DEVICE_SHUFFLES] == SUPPORT_ALL)
    return from_words(ir, shuffle_words(code, words, source), values, count);
  Array moved =
      code_array(code, "moved", words.items, 1, make_index(ir, words.count), MEMORY_REGISTER);
  Code without, with = code_if_feature(code, DEVICE_SHUFFLES, &without);
  Expr *direct = shuffle_words(&with, words, source),
       *stored = shuffle_through_memory(&without, t, words, source);
  for (int i = 0; i < words.count; i++) {
    array_set(&with, moved, i, &direct[i]);
    array_set(&without, moved, i, &stored[i]);
    words.items[i] = array_get(ir, moved, i)[0];
  }
  return from_words(ir, words.items, values, count);
}

// ---- Joining

static Expr *join_each(Ir *ir, const Combiner *c, const Expr *earlier, const Expr *later,
                       int count) {
  int size = c->identity.count;
  Expr *all = ir_array(ir, Expr, count * size);
  for (int at = 0; at < count * size; at += size) {
    Expr *joined = combiner_join(ir, c, earlier + at, later + at);
    for (int i = 0; i < size; i++) all[at + i] = joined[i];
  }
  return all;
}

// From each subgroup's totals to the team's. If `before` is set, it holds the identity, and gets
// those of the subgroups before this thread's.
static Expr *join_subgroups(Code *code, const Team *t, const Combiner *c, Expr *totals, int count,
                            Expr **before) {
  Ir *ir = code->ir;
  int subgroups = t->size / t->lanes, size = count * c->identity.count;
  if (subgroups == 1) return totals;
  Expr own = make_by(ir, OP_DIV, t->rank, t->lanes);
  Board board = code_board(code, t->fold, totals, size, subgroups * t->count);
  Code first = code_if(code, make_by(ir, OP_EQ, lane_of(t), 0));
  board_put(&first, board, make2(ir, OP_ADD, make_by(ir, OP_MUL, own, t->count), t->number),
            totals);
  code_barrier(code);
  Array sums = code_variables(code, "totals", board_get(ir, board, t->number), size, 1);
  Array ahead = code_variables(code, "ahead", before ? *before : NULL, before ? size : 0, 1);
  Expr done;
  Code body = code_loop(code, "subgroup", make_index(ir, subgroups - 1), LOOP_SERIAL, &done);
  array_set(&body, ahead, 0,
            select_all(ir, make2(ir, OP_LT, done, own), array_get(ir, sums, 0),
                       array_get(ir, ahead, 0), ahead.count));
  Expr slot =
      make2(ir, OP_ADD, make_by(ir, OP_MUL, make_by(ir, OP_ADD, done, 1), t->count), t->number);
  array_set(&body, sums, 0,
            join_each(ir, c, array_get(ir, sums, 0), board_get(ir, board, slot), count));
  if (before) *before = array_get(ir, ahead, 0);
  return array_get(ir, sums, 0);
}

Expr *subgroup_join(Code *code, const Team *t, const Combiner *c, const Expr *summaries,
                    int count) {
  Ir *ir = code->ir;
  int size = count * c->identity.count;
  Expr *own = code_let_all(code, "summary", summaries, size);
  for (int distance = 1; distance < t->lanes; distance *= 2) {
    Expr is_first =
        make_by(ir, OP_EQ, make_by(ir, OP_MOD, make_by(ir, OP_DIV, t->rank, distance), 2), 0);
    Expr *other = shuffle(
        code, t, own, size,
        make3(ir, OP_SELECT, is_first, make_index(ir, distance), make_index(ir, -distance)));
    own = code_let_all(code, "summary",
                       join_each(ir, c, select_all(ir, is_first, own, other, size),
                                 select_all(ir, is_first, other, own, size), count),
                       size);
  }
  return own;
}

Expr *team_join(Code *code, const Team *t, const Combiner *c, const Expr *summaries, int count) {
  return join_subgroups(code, t, c, subgroup_join(code, t, c, summaries, count), count, NULL);
}

static Expr all_in(Code *code, const Team *t, int threads, Expr condition) {
  Team neighbours = make_team(t->fold, t->thread, threads, 1);
  return code_let(code, "all",
                  team_join(code, &neighbours, operation_combiner(code->ir, OP_AND, TYPE_BOOL),
                            &condition, 1)[0]);
}

// If the teams are interleaved, each run of threads has one of each.
Expr teams_all(Code *code, const Team *t, Expr condition) {
  return all_in(code, t, t->stride > 1 ? t->stride : t->threads, condition);
}

Expr block_all(Code *code, const Team *t, Expr condition) {
  return all_in(code, t, t->threads, condition);
}

Prefixes team_prefixes(Code *code, const Team *t, const Expr *runs) {
  Ir *ir = code->ir;
  const Fold *f = t->fold;
  const Combiner *c = f->combiner;
  int lines = f->across.vector, width = lines * f->summary_size, count = f->along.unrolled * lines;
  int size = count * f->summary_size;
  // Each run, with those of the subgroup's earlier threads.
  Expr *through = code_let_all(code, "through", runs, size), lane = lane_of(t);
  for (int distance = 1; distance < t->lanes; distance *= 2) {
    Expr *joined = join_each(ir, c, shuffle(code, t, through, size, make_index(ir, -distance)),
                             through, count);
    through = code_let_all(
        code, "through", select_all(ir, make_by(ir, OP_LT, lane, distance), through, joined, size),
        size);
  }
  Expr *ahead = repeated(ir, f->identity, f->summary_size, count), *whole = through;
  if (t->lanes > 1) {
    ahead = select_all(ir, make_by(ir, OP_EQ, lane, 0), ahead,
                       shuffle(code, t, through, size, make_index(ir, -1)), size);
    whole = shuffle(code, t, through, size, make2(ir, OP_SUB, make_index(ir, t->lanes - 1), lane));
  }
  Expr *totals = whole, *before = repeated(ir, f->identity, f->summary_size, lines);
  for (int at = width; at < size; at += width) {
    Expr *joined = join_each(ir, c, totals, ahead + at, lines);
    for (int i = 0; i < width; i++) ahead[at + i] = joined[i];
    totals = code_let_all(code, "totals", join_each(ir, c, totals, whole + at, lines), width);
  }
  totals = join_subgroups(code, t, c, totals, lines, &before);
  if (t->size > t->lanes)
    ahead = join_each(ir, c, repeated(ir, before, width, f->along.unrolled), ahead, count);
  return (Prefixes){ahead, totals};
}
