// Copies tiles of operands to shared memory by way of registers, a chunk at a time. The two halves
// of a copy are apart, so that a block can multiply while its loads are in flight.
#include "lowering/contract/portable/block.h"

#include "ir/analysis/range.h"

enum { BANK_CHUNKS = 8 }; // So many chunks cover all the banks of shared memory.

static const TileSource *source_of(const Plan *plan, const Operand *operand) {
  const TileSource *source = plan->sources;
  while (source->operand != operand) source++;
  return source;
}

Tile factor_tile(const Plan *plan, const Product *product, int side) {
  const Operand *o = product->operands[side];
  const int sides[GROUP_COUNT] = {[GROUP_ROWS] = plan->tile.rows,
                                  [GROUP_COLUMNS] = plan->tile.columns,
                                  [GROUP_STEPS] = plan->tile.steps,
                                  [GROUP_DEPTH] = plan->depth};
  const Multiplier *multiplier = o->summed == GROUP_DEPTH ? plan->inner : plan->outer;
  // A float is widened once, on its way in, and not by each thread that reads it.
  bool is_widened = !multiplier->has_matrices && type_is_float(product->sum->type);
  return (Tile){is_widened ? TYPE_F32 : o->value->type, sides[o->lines], sides[o->summed],
                source_of(plan, o)->is_transposed};
}

Feeds list_feeds(const Plan *plan, const Product *products, int count) {
  Feeds feeds = {0};
  for (int i = 0; i < 2 * count; i++) {
    const Operand *o = products[i / 2].operands[i % 2];
    Feed feed = {source_of(plan, o), factor_tile(plan, &products[i / 2], i % 2),
                 chunk_length(o->value->type)};
    feed.chunks = (int)max64(feed.tile.lines * feed.tile.steps / feed.length / plan->threads, 1);
    int at = 0;
    while (at < feeds.count && (feeds.items[at].source != feed.source ||
                                !type_equal(feeds.items[at].tile.type, feed.tile.type)))
      at++;
    feeds.of[i / 2][i % 2] = o->is_chained ? -1 : at;
    if (!o->is_chained && at == feeds.count) feeds.items[feeds.count++] = feed;
  }
  return feeds;
}

// Threads that store together take lines that are far enough apart to be in different banks.
static Expr spread_over_banks(Ir *ir, Expr line, int line_chunks) {
  int together = BANK_CHUNKS / line_chunks;
  if (line_chunks == 1 || together < 2) return line;
  Expr near = make_by(ir, OP_MOD, line, BANK_CHUNKS);
  Expr moved =
      make2(ir, OP_ADD, make_by(ir, OP_MUL, make_by(ir, OP_MOD, near, together), line_chunks),
            make_by(ir, OP_DIV, near, together));
  return make2(ir, OP_ADD, make_by(ir, OP_MUL, make_by(ir, OP_DIV, line, BANK_CHUNKS), BANK_CHUNKS),
               moved);
}

void allocate_feeds(Code *code, const Block *b, Feeds *feeds) {
  Ir *ir = b->ir;
  for (Feed *f = feeds->items; f < feeds->items + feeds->count; f++) {
    int line_chunks = dense_side(f->tile) / f->length;
    f->tile = allocate_tile(code, "tile", f->tile, b->plan.stages);
    f->held = allocate_registers(code, "fetched", f->source->type, f->length * f->chunks);
    f->starts = ir_array(ir, Expr, f->chunks);
    f->is_zero = repeated(ir, (Expr[]){expr_bool(ir, false)}, 1, f->chunks);
    f->takes_part = make_by(ir, OP_LT, b->thread, (int64_t)line_chunks * sparse_side(f->tile));
    f->along = make_by(ir, OP_MUL, make_by(ir, OP_MOD, b->thread, line_chunks), f->length);
    f->across =
        code_let(code, "across",
                 spread_over_banks(ir, make_by(ir, OP_DIV, b->thread, line_chunks), line_chunks));
  }
}

static Expr line_of_chunk(Ir *ir, const Feed *f, int nth) {
  return make_by(ir, OP_ADD, f->across, (int64_t)nth * sparse_side(f->tile) / f->chunks);
}

static ReadPart part_at(Code *code, const Block *b, const Feed *f, Spot spot, bool is_line) {
  if (f->source->kind == SOURCE_COMPUTED) return (ReadPart){spot};
  // A row or a column that does not exist may hold anything, as its sums are not used.
  Spot anywhere = spot;
  ModeGroup group = is_line ? line_group(f->source) : chunk_group(f->source);
  if (group < GROUP_STEPS) anywhere.exists[group] = expr_bool(b->ir, true);
  ReadPart part = read_part(code, b->p, f->source, anywhere, is_line);
  part.spot = spot;
  return part;
}

void aim_feeds(Code *code, const Block *b, Feeds *feeds, ModeGroup group, Expr first) {
  Ir *ir = b->ir;
  for (Feed *f = feeds->items; f < feeds->items + feeds->count; f++) {
    if (chunk_group(f->source) == group) {
      Expr flat = make2(ir, OP_ADD, first, f->along);
      Spot start = spot_at(code, b->p, b->work.spot, group, flat);
      f->parts[0] = ir_array(ir, ReadPart, f->length);
      for (int i = 0; i < (f->source->kind == SOURCE_COMPUTED ? f->length : 1); i++) {
        Spot spot = spot_in_run(code, b->p, start, group, flat, make_index(ir, i), f->length);
        f->parts[0][i] = part_at(code, b, f, spot, false);
      }
    } else if (line_group(f->source) == group) {
      f->parts[1] = ir_array(ir, ReadPart, f->chunks);
      for (int i = 0; i < f->chunks; i++) {
        Expr flat = make2(ir, OP_ADD, first, line_of_chunk(ir, f, i));
        f->parts[1][i] = part_at(code, b, f, spot_at(code, b->p, b->work.spot, group, flat), true);
      }
    }
  }
}

// ---- Fetching

// The index of a chunk, or that of the view's last if it is outside the view's memory.
static Expr within_view(const Block *b, const Feed *f, Expr index) {
  Ir *ir = b->ir;
  Expr last = make_index(ir, 0);
  vec_each (v, f->source->view) {
    Expr highest = make_by(ir, OP_SUB, make_by(ir, OP_MAX, v->extent, 1), 1);
    if (v == f->source->view.items)
      highest = make_by(ir, OP_MUL, make_by(ir, OP_DIV, highest, f->length), f->length);
    last = make2(ir, OP_ADD, last, make2(ir, OP_MUL, highest, v->stride));
  }
  int bits = target_has(b->p->program->target, FEATURE_LARGE_BUFFERS) ? 64 : 32;
  Type type = TYPE(CODE_UINT, bits);
  Expr least = make2(ir, OP_MIN, make_cast(ir, type, index), make_cast(ir, type, last));
  return make_cast(ir, TYPE_INDEX, make_cast(ir, TYPE(CODE_INT, bits), least));
}

// NVIDIA's driver waits for a thread's loads wherever two branches meet. So every load is made, and
// store_tile puts right the chunks that were not to be read.
static void locate_chunks(Code *code, const Block *b, const Feed *f) {
  for (int i = 0; i < f->chunks; i++) {
    Expr load = read_view(code, b->p, f->source, &f->parts[1][i], f->parts[0], f->length);
    f->starts[i] = within_view(b, f, make_lane(b->ir, load->args[0], 0));
    f->is_zero[i] = make1(b->ir, OP_NOT, load->args[1]);
  }
}

static void fetch_chunk(Code *code, const Feed *f, int nth) {
  write_run(code, f->held, make_index(code->ir, (int64_t)nth * f->length),
            read_run(code->ir, f->source->buffer, f->starts[nth], f->length), f->length);
}

static void fetch_view(Code *code, const Block *b, const Feed *f) {
  locate_chunks(code, b, f);
  for (int i = 0; i < f->chunks; i++) fetch_chunk(code, f, i);
}

Fetches delay_fetches(Code *code, const Block *b, const Feeds *feeds, Expr round) {
  for (int i = 0; i < feeds->count; i++) locate_chunks(code, b, &feeds->items[i]);
  return (Fetches){feeds, round};
}

// A burst of loads would hold up the other block's reads of shared memory, and so its products.
// The last slice gets none, as they are needed straight after it.
Code fetch_share(Code *code, const Block *b, const Fetches *fetches, int nth, int count) {
  Ir *ir = b->ir;
  const Feed *first = fetches->feeds->items, *end = first + fetches->feeds->count;
  int shares = (int)max64(count - 1, 1), total = 0, at = 0;
  for (const Feed *f = first; f < end; f++) total += f->chunks;
  for (const Feed *f = first; f < end; f++)
    for (int i = 0; i < f->chunks; i++, at++)
      if (nth * total / shares <= at && at < (nth + 1) * total / shares) fetch_chunk(code, f, i);
  if (nth >= shares - 1) return *code;
  // This always holds, as there are no more rounds than steps. But a driver cannot tell, and does
  // not gather loads from across a branch.
  return code_if(code, make2(ir, OP_NE, make_by(ir, OP_SUB, fetches->round, nth + 1),
                             group_extent(b->p, GROUP_STEPS)));
}

// A condition or a clamp that a whole chunk shares does not keep its loads from being merged. So it
// is no reason to leave the fast version, which a convolution's padding otherwise often would be.
static void keep_shared_conditions(Ir *ir, Expr *values, int count) {
  Map in_first = {0}, plain = {0};
  ExprList nodes = {0};
  expr_collect(ir, values[0], HAS_LIKELY, &in_first, &(ExprList){0});
  expr_collect(ir, values[count - 1], HAS_LIKELY, &(Map){0}, &nodes);
  vec_each (node, nodes)
    if ((*node)->op == OP_LIKELY && map_get(&in_first, *node))
      ir_put(ir, &plain, *node, without_likely(ir, *node));
  for (int i = 0; i < count; i++) values[i] = substitute(ir, values[i], &plain);
}

static void fetch_values(Code *code, const Block *b, const Feed *f) {
  Code own = code_if(code, f->takes_part), phase = code_stage_phase(&own, b->p->def->stage);
  for (int i = 0; i < f->chunks; i++) {
    Expr values[CHUNK_BYTES] = {0};
    for (int e = 0; e < f->length; e++)
      values[e] = operand_at(&phase, b->p, f->source->operand,
                             spot_of_both(f->source, f->parts[1][i].spot, &f->parts[0][e].spot));
    keep_shared_conditions(b->ir, values, f->length);
    write_run(&phase, f->held, make_index(b->ir, (int64_t)i * f->length), values, f->length);
  }
}

void fetch_tile(Code *code, const Block *b, const Feed *f) {
  (f->source->kind == SOURCE_COMPUTED ? fetch_values : fetch_view)(code, b, f);
}

// ---- Storing

static Tile copy_of(Ir *ir, Tile tile, Expr copy) {
  tile.start = make_by(ir, OP_MUL, copy, tile_size(tile));
  return tile;
}

static void store_chunk(Code *code, const Feed *f, Expr copy, int nth, const Expr *values) {
  Ir *ir = code->ir;
  Tile tile = copy_of(ir, f->tile, copy);
  Expr across = line_of_chunk(ir, f, nth);
  Expr index = tile.is_transposed ? tile_index(ir, tile, f->along, across)
                                  : tile_index(ir, tile, across, f->along);
  write_run(code, tile.buffer, index, values, f->length);
}

void store_tile(Code *code, const Block *b, const Feed *f, Expr copy) {
  Ir *ir = b->ir;
  Code own = code_if(code, f->takes_part);
  for (int i = 0; i < f->chunks; i++)
    store_chunk(&own, f, copy, i,
                read_run(ir, f->held, make_index(ir, (int64_t)i * f->length), f->length));
  Expr any = expr_bool(ir, false);
  for (int i = 0; i < f->chunks; i++) any = make2(ir, OP_OR, any, f->is_zero[i]);
  const Expr *zeros = repeated(ir, (Expr[]){expr_int(ir, f->tile.type, 0)}, 1, f->length);
  Code some = code_if(&own, any);
  for (int i = 0; i < f->chunks; i++) {
    Code one = f->is_zero[i] == any ? some : code_if(&some, f->is_zero[i]);
    store_chunk(&one, f, copy, i, zeros);
  }
}

void find_factors(Ir *ir, const Feeds *feeds, int count, Expr copy, Tile (*factors)[2]) {
  for (int i = 0; i < 2 * count; i++) {
    int at = feeds->of[i / 2][i % 2];
    if (at >= 0) factors[i / 2][i % 2] = copy_of(ir, feeds->items[at].tile, copy);
  }
}
