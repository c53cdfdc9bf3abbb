// Fills the operands' tiles in shared memory; plan.h has their layout.
#include "lowering/contract/tensor_cores/plan.h"

Block start_block(Code *code, const Plan *plan, const Parts *parts, Expr thread) {
  Ir *ir = code->ir;
  Block b = {plan,
             parts,
             ir,
             symbol_buffer(ir, "tiles", TYPE_U8, MEMORY_SHARED),
             .thread = thread,
             .lane = make_by(ir, OP_MOD, thread, WARP)};
  b.shared->func = plan->p->def->unit->func;
  code_allocate(code, b.shared, make_index(ir, plan->shared_bytes));
  b.address = code_value(code, (Instruction){INSTRUCTION_SHARED_ADDRESS},
                         (Expr[]){expr_var(ir, b.shared)}, 1, TYPE_U32);
  return b;
}

Expr chunk_offset(Ir *ir, const Tile *tile, Expr line, Expr chunk) {
  Expr within = make_cast(ir, TYPE_I32, make_by(ir, OP_MOD, chunk, PANEL_CHUNKS));
  Expr moved =
      make2(ir, OP_XOR, within, make_cast(ir, TYPE_I32, make_by(ir, OP_MOD, line, PANEL_CHUNKS)));
  Expr panel = make_by(ir, OP_MUL, make_by(ir, OP_DIV, chunk, PANEL_CHUNKS), tile->lines);
  return make2(ir, OP_ADD, make_by(ir, OP_MUL, make2(ir, OP_ADD, panel, line), PANEL_BYTES),
               make_by(ir, OP_MUL, make_cast(ir, TYPE_INDEX, moved), CHUNK_BYTES));
}

Expr shared_address(const Block *b, Expr offset) {
  return make2(b->ir, OP_ADD, b->address, make_cast(b->ir, TYPE_U32, offset));
}

Pass pass_at(const Block *b, const Work *work, Expr step_tile, Expr number) {
  Ir *ir = b->ir;
  Expr left = make2(ir, OP_SUB, make_by(ir, OP_SUB, b->plan->passes, 1), number);
  return (Pass){work->spot,
                {[GROUP_ROWS] = work->first_row,
                 [GROUP_COLUMNS] = work->first_column,
                 [GROUP_STEPS] = make_by(ir, OP_MUL, step_tile, b->plan->tile.steps),
                 [GROUP_DEPTH] = make_by(ir, OP_MUL, make_by(ir, OP_MAX, left, 0), b->plan->depth)},
                make_by(ir, OP_EQ, left, 0)};
}

Pass resident_pass(const Block *b, const Work *work) {
  return pass_at(b, work, make_index(b->ir, 0), make_by(b->ir, OP_SUB, b->plan->passes, 1));
}

Expr is_in_stage(Ir *ir, const Tile *tile, Expr is_last) {
  if (tile->is_resident) return make1(ir, OP_NOT, is_last);
  return tile->source->operand->summed == GROUP_STEPS ? is_last : expr_bool(ir, true);
}

Expr tile_start(Ir *ir, const Tile *tile, Expr stage, Expr is_last) {
  Expr in_stage = make_by(ir, OP_ADD, stage, tile->offset);
  return tile->is_resident ? make3(ir, OP_SELECT, is_last, make_index(ir, tile->home), in_stage)
                           : in_stage;
}

// ---- By threads

static int chunks_in(const Tile *tile) { return tile->length / chunk_length(tile->source->type); }

// How many parts stand for a chunk.
static int parts_of_chunk(const TileSource *s) {
  return s->kind == SOURCE_COMPUTED ? chunk_length(s->type) : 1;
}

static ReadPart *parts_at(Code *code, const Block *b, const TileSource *s, const Places *places,
                          const Pass *pass, bool is_line) {
  Ir *ir = b->ir;
  const Products *p = b->plan->p;
  if (places->parts) return places->parts;
  ModeGroup group = is_line ? line_group(s) : chunk_group(s);
  int unit = is_line ? 1 : chunk_length(s->type), each = is_line ? 1 : parts_of_chunk(s);
  ReadPart *parts = ir_array(ir, ReadPart, places->count * each);
  for (int i = 0; i < places->count; i++) {
    Expr flat =
        make2(ir, OP_ADD, pass->first[group], make_by(ir, OP_MUL, places->offsets[i], unit));
    Spot start = spot_at(code, p, pass->spot, group, flat);
    for (int e = 0; e < each; e++) {
      Spot spot = spot_in_run(code, p, start, group, flat, make_index(ir, e), unit);
      parts[i * each + e] = s->view.count ? read_part(code, p, s, spot, is_line) : (ReadPart){spot};
    }
  }
  return parts;
}

static Places spread(Ir *ir, Expr position, int threads, int count) {
  Places places = {(count + threads - 1) / threads};
  places.offsets = ir_array(ir, Expr, places.count);
  for (int i = 0; i < places.count; i++)
    places.offsets[i] = make_by(ir, OP_ADD, position, (int64_t)i * threads);
  return places;
}

Loader prepare_loader(Code *code, const Block *b, const Tile *tile, const Work *work, Expr thread,
                      int threads) {
  Ir *ir = b->ir;
  const TileSource *s = tile->source;
  // Neighbouring threads read neighbours in memory.
  bool by_lines = s->kind == SOURCE_COMPUTED && s->operand->dense != chunk_group(s);
  int near = by_lines ? WARP : PANEL_CHUNKS;
  Expr inner = make_by(ir, OP_MOD, thread, near), outer = make_by(ir, OP_DIV, thread, near);
  Loader loader = {
      tile, spread(ir, by_lines ? outer : inner, by_lines ? threads / near : near, chunks_in(tile)),
      spread(ir, by_lines ? inner : outer, by_lines ? near : threads / near, tile->lines)};
  Pass pass = resident_pass(b, work);
  if (chunk_group(s) < GROUP_STEPS)
    loader.chunks.parts = parts_at(code, b, s, &loader.chunks, &pass, false);
  if (line_group(s) < GROUP_STEPS)
    loader.lines.parts = parts_at(code, b, s, &loader.lines, &pass, true);
  return loader;
}

static void fill_chunk(Code *code, const Block *b, const TileSource *s, const ReadPart *line,
                       const ReadPart *chunk, Expr to) {
  Ir *ir = b->ir;
  const Products *p = b->plan->p;
  int length = chunk_length(s->type);
  if (s->kind != SOURCE_COMPUTED) {
    Stmt *store = stmt_store(ir, b->shared, make_ramp(ir, to, make_index(ir, 1), length),
                             read_view(code, p, s, line, chunk, length));
    store->store = (StorePayload){STORE_ASYNC, CHUNK_BYTES};
    code_add(code, store);
    return;
  }
  Expr values[CHUNK_BYTES];
  for (int e = 0; e < length; e++)
    values[e] = make_cast(ir, s->type,
                          s->view.count ? read_view(code, p, s, line, &chunk[e], 1)
                                        : operand_at(code, p, s->operand,
                                                     spot_of_both(s, line->spot, &chunk[e].spot)));
  code_store_chunk(code, b->shared, to, values, length);
}

void fill_tile(Code *code, const Block *b, const Loader *loader, const Pass *pass, Expr stage) {
  Ir *ir = b->ir;
  const Tile *tile = loader->tile;
  const TileSource *s = tile->source;
  const ReadPart *chunks = parts_at(code, b, s, &loader->chunks, pass, false),
                 *lines = parts_at(code, b, s, &loader->lines, pass, true);
  // A second version pays only if its loads can be merged.
  Code body = !s->view.count && may_merge_loads(b->plan->p, s)
                  ? code_stage_phase(code, b->plan->p->def->stage)
                  : *code;
  for (int i = 0; i < loader->chunks.count * loader->lines.count; i++) {
    int c = i % loader->chunks.count, l = i / loader->chunks.count;
    Expr chunk = loader->chunks.offsets[c], line = loader->lines.offsets[l];
    Expr byte = make2(ir, OP_ADD, tile_start(ir, tile, stage, pass->is_last),
                      chunk_offset(ir, tile, line, chunk));
    Code own = code_if(&body, make2(ir, OP_AND, make_by(ir, OP_LT, chunk, chunks_in(tile)),
                                    make_by(ir, OP_LT, line, tile->lines)));
    fill_chunk(&own, b, s, &lines[l], &chunks[(ptrdiff_t)c * parts_of_chunk(s)],
               make_by(ir, OP_DIV, byte, type_bytes(s->type)));
  }
}

// ---- By tensor copies

void copy_tile(Code *code, const Block *b, const Tile *tile, const Pass *pass, Expr stage,
               Expr barrier) {
  Ir *ir = b->ir;
  const Products *p = b->plan->p;
  const TileSource *s = tile->source;
  const ModeGroup sides[] = {chunk_group(s), line_group(s)};
  Spot spot = pass->spot;
  for (int i = 0; i < COUNT_OF(sides); i++)
    spot = spot_at(code, p, spot, sides[i], pass->first[sides[i]]);
  Expr indices[MAX_TENSOR_RANK], operands[2 + MAX_TENSOR_RANK] = {NULL, barrier};
  for (int i = 0; i < s->view.count; i++)
    indices[i] =
        s->kind == SOURCE_WRITTEN_OUT && i < 2 ? pass->first[sides[i]] : s->view.items[i].index;
  Point point = spot_point(p, &spot);
  evaluate_at(code, p, &point, without_likely(ir, spot_exists(p, &pass->spot)), indices,
              s->view.count);
  int panel_bytes = tile->lines * PANEL_BYTES;
  for (int panel = 0; panel < tile->bytes / panel_bytes; panel++) {
    operands[0] = shared_address(b, make_by(ir, OP_ADD, tile_start(ir, tile, stage, pass->is_last),
                                            (int64_t)panel * panel_bytes));
    for (int i = 0; i < s->view.count; i++)
      operands[2 + i] = make_cast(
          ir, TYPE_I32,
          make_by(ir, OP_ADD, indices[i], i ? 0 : panel * PANEL_BYTES / type_bytes(s->type)));
    code_instruction(code, (Instruction){INSTRUCTION_TENSOR_COPY, tile->map}, operands,
                     2 + s->view.count);
  }
}
