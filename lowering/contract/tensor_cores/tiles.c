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

static Expr flat_at(Ir *ir, const Pass *pass, ModeGroup group, Expr offset, int unit) {
  return make2(ir, OP_ADD, pass->first[group], make_by(ir, OP_MUL, offset, unit));
}

static Spot *spots_at(Code *code, const Block *b, const Places *places, const Pass *pass,
                      ModeGroup group, int unit) {
  if (places->spots) return places->spots;
  Spot *spots = ir_array(b->ir, Spot, places->count);
  for (int i = 0; i < places->count; i++)
    spots[i] = spot_at(code, b->plan->p, pass->spot, group,
                       flat_at(b->ir, pass, group, places->offsets[i], unit));
  return spots;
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
    loader.chunks.spots =
        spots_at(code, b, &loader.chunks, &pass, chunk_group(s), chunk_length(s->type));
  if (line_group(s) < GROUP_STEPS)
    loader.lines.spots = spots_at(code, b, &loader.lines, &pass, line_group(s), 1);
  return loader;
}

static Spot with_group(Spot spot, const Spot *from, ModeGroup group) {
  for (int m = 0; m < MAX_MODES; m++) spot.at[group][m] = from->at[group][m];
  spot.exists[group] = from->exists[group];
  return spot;
}

// What is not read is filled with zeros.
static void copy_chunk(Code *code, const Products *p, const TileSource *s, Spot spot,
                       Symbol *shared, Expr to) {
  Ir *ir = p->ir;
  Expr both[] = {make_index(ir, 0), expr_bool(ir, true)},
       exists = without_likely(ir, spot_exists(p, &spot));
  vec_each (v, s->view)
    both[0] = make2(ir, OP_ADD, both[0], make2(ir, OP_MUL, v->index, v->stride));
  // As selects, so that a checked read fails only under the conditions before it.
  for (int i = s->conditions.count - 1; i >= 0; i--) {
    Expr condition = s->conditions.items[i];
    both[1] = both[1]->has & HAS_INSIDE
                  ? expr_op3(ir, OP_SELECT, condition, both[1], expr_bool(ir, false))
                  : make2(ir, OP_AND, condition, both[1]);
  }
  Point point = spot_point(p, &spot);
  point.is_live = expr_bool(ir, s->operand->is_live);
  evaluate_at(code, p, &point, exists, both, COUNT_OF(both));
  int length = chunk_length(s->type);
  Expr one = make_index(ir, 1);
  ExprNode load =
      *expr_load(ir, type_with_lanes(s->type, length), s->buffer,
                 make_ramp(ir, both[0], one, length), make2(ir, OP_AND, exists, both[1]));
  load.alignment = CHUNK_BYTES;
  Stmt *store = stmt_store(ir, shared, make_ramp(ir, to, one, length), expr_intern(ir, &load));
  store->store = (StorePayload){STORE_ASYNC, CHUNK_BYTES};
  code_add(code, store);
}

void fill_tile(Code *code, const Block *b, const Loader *loader, const Pass *pass, Expr stage) {
  Ir *ir = b->ir;
  const Products *p = b->plan->p;
  const Tile *tile = loader->tile;
  const TileSource *s = tile->source;
  ModeGroup along = chunk_group(s), across = line_group(s);
  int length = chunk_length(s->type);
  Spot *starts = spots_at(code, b, &loader->chunks, pass, along, length);
  Spot *lines = spots_at(code, b, &loader->lines, pass, across, 1);
  Spot *elements = ir_array(ir, Spot, loader->chunks.count * length);
  for (int i = 0; i < loader->chunks.count * length && s->kind == SOURCE_COMPUTED; i++)
    elements[i] = spot_in_run(code, p, starts[i / length], along,
                              flat_at(ir, pass, along, loader->chunks.offsets[i / length], length),
                              make_index(ir, i % length), length);
  // A second version pays only if its loads can be merged.
  bool has_runs =
      s->kind == SOURCE_COMPUTED && s->operand->dense == along && group_has_runs(p, along, length);
  Code body = has_runs ? code_stage_phase(code, p->def->stage) : *code;
  for (int i = 0; i < loader->chunks.count * loader->lines.count; i++) {
    int c = i % loader->chunks.count, l = i / loader->chunks.count;
    Expr chunk = loader->chunks.offsets[c], line = loader->lines.offsets[l], values[CHUNK_BYTES];
    Expr byte = make2(ir, OP_ADD, tile_start(ir, tile, stage, pass->is_last),
                      chunk_offset(ir, tile, line, chunk));
    Expr to = make_by(ir, OP_DIV, byte, type_bytes(s->type));
    Code own = code_if(&body, make2(ir, OP_AND, make_by(ir, OP_LT, chunk, chunks_in(tile)),
                                    make_by(ir, OP_LT, line, tile->lines)));
    if (s->kind != SOURCE_COMPUTED) {
      copy_chunk(&own, p, s, with_group(lines[l], &starts[c], along), b->shared, to);
    } else {
      for (int e = 0; e < length; e++)
        values[e] = make_cast(ir, s->type,
                              operand_at(&own, p, s->operand,
                                         with_group(lines[l], &elements[c * length + e], along)));
      code_store_chunk(&own, b->shared, to, values, length);
    }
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
