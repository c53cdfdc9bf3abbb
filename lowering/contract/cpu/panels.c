// Packs a CPU's operands into words; plan.h has the layouts.
//
// An operand is read in vectors along its dense group. If its words are wanted the other way round,
// a strip of them goes to a small buffer first, and is transposed from there square by square.
#include "lowering/contract/cpu/plan.h"

#include "lowering/nest/prelude.h"

enum {
  PREFETCH_DISTANCE = 8, // In lines, or in words.
  // It pays to pack an operand just once if so many tiles read it, and it is large. A small one is
  // quicker to pack again than to fetch from another core, unless each thread reads it often.
  LEAST_READERS = 3,
  LARGE_WORDS = 1 << 20,
  READERS_PER_THREAD = 2,
  MOST_SHARED_WORDS = 1 << 26, // Larger scratch would cost more in page faults than it saved.
  FREE_WORDS = 1 << 18,        // Of padding, that a shared operand may have whatever its size.
};

typedef struct Packer {
  const Plan *plan;
  const Packed *packed;
  const Tile *tile;
  Runs runs; // Along the dense group.
} Packer;

// The words of one row, or of one step. Each vector of them is `pitch` after the last.
typedef struct Destination {
  Symbol *buffer;
  Expr first;
  int pitch;
} Destination;

Expr packed_words(const Plan *plan, const Packed *packed, Expr lines) {
  Ir *ir = plan->ir;
  return make_by(ir, OP_MUL,
                 packed->is_rows ? rounded_up(ir, lines, ROW_UNIT)
                                 : count_of(ir, lines, packed->kernel->columns),
                 packed->pitch);
}

Expr packed_factor(Ir *ir, const Packed *packed, Expr value) {
  const MicroKernel *k = packed->kernel;
  // An f16 holds any byte exactly.
  if (value->op == OP_CAST && value->args[0]->type.bits == 8 && type_is_float(value->type))
    value = value->args[0];
  value = make_cast(ir, k->factors[!packed->is_rows], value);
  Type bits = TYPE(CODE_UINT, value->type.bits);
  if (!type_equal(value->type, bits)) value = make_convert(ir, OP_REINTERPRET, bits, value);
  return k->flips && packed->is_rows ? make_by(ir, OP_XOR, value, 0x80) : value;
}

static Spot moved(Code *code, const Packer *k, ModeGroup group, Expr offset) {
  return spot_at(code, k->plan->p, k->tile->spot, group,
                 make2(code->ir, OP_ADD, k->tile->first[group], offset));
}

static Code each_vector(Code *code, const Packer *k, Expr *vector) {
  return code_loop(code, "vector", count_of(code->ir, k->tile->count[k->runs.group], k->runs.width),
                   LOOP_SERIAL, vector);
}

// A block is many short pieces of memory, which the CPU does not foresee. `spot` is in a piece that
// will be read soon.
static void prefetch_source(Code *code, const Packer *k, Spot spot, Expr vector) {
  Ir *ir = code->ir;
  const Products *p = k->plan->p;
  const Operand *o = k->packed->operand;
  if (!o->call || k->runs.table.count) return;
  const Func *f = o->call->func;
  for (int at = 0; at < k->runs.width;
       at += k->plan->device->cache_line / type_bytes(o->call->type)) {
    Expr flat = offset_by(ir, make_by(ir, OP_ADD, k->runs.first, at), vector, k->runs.width);
    spot = spot_at(code, p, spot, o->dense, flat);
    Point point = spot_point(p, &spot);
    Expr indices[MAX_DIMENSIONS];
    for (int i = 0; i < f->dimensions; i++) {
      indices[i] = without_likely(ir, point_value(&point, o->call->args[i]));
      if (indices[i]->has & (HAS_CALL | HAS_CHECK | HAS_INSIDE)) return;
    }
    Expr load = element_at(ir, unit_of(p->program, f)->layout, f, o->call->element, indices);
    if (load->op == OP_LOAD) prefetch_to_l2(code, load->symbol, load->args[0]);
  }
}

// The factors are stored one by one, and so make words by lying side by side.
static void pack_line(Code *code, const Packer *k, Expr line, Destination to) {
  Ir *ir = code->ir;
  const Operand *o = k->packed->operand;
  Spot spot = moved(code, k, o->lines, line);
  Spot ahead = moved(code, k, o->lines, make_by(ir, OP_ADD, line, PREFETCH_DISTANCE));
  Expr vector, lane;
  Code vectors = each_vector(code, k, &vector);
  prefetch_source(&vectors, k, ahead, vector);
  Code body = each_lane(&vectors, &k->runs, vector, &spot, &lane);
  Expr value = packed_factor(ir, k->packed, operand_at(&body, k->plan->p, o, spot));
  Expr word = offset_by(ir, to.first, vector, to.pitch);
  code_add(&body,
           stmt_store(ir, to.buffer, offset_by(ir, lane, word, k->packed->kernel->terms), value));
}

// One word of each line.
static void pack_word(Code *code, const Packer *k, Expr word, Destination to) {
  Ir *ir = code->ir;
  const Operand *o = k->packed->operand;
  const MicroKernel *kernel = k->packed->kernel;
  Spot *steps = ir_array(ir, Spot, kernel->terms), spot = k->tile->spot;
  Spot *ahead = ir_array(ir, Spot, kernel->terms);
  for (int t = 0; t < kernel->terms; t++) {
    Expr step = offset_by(ir, make_index(ir, t), word, kernel->terms);
    steps[t] = moved(code, k, o->summed, step);
    ahead[t] = moved(code, k, o->summed,
                     make_by(ir, OP_ADD, step, (int64_t)PREFETCH_DISTANCE * kernel->terms));
  }
  Expr vector, lane, all = expr_int(ir, kernel->word, 0);
  Code vectors = each_vector(code, k, &vector);
  for (int t = 0; t < kernel->terms; t++) prefetch_source(&vectors, k, ahead[t], vector);
  Code body = each_lane(&vectors, &k->runs, vector, &spot, &lane);
  for (int t = 0; t < kernel->terms; t++) {
    for (int m = 0; m < MAX_MODES; m++) spot.at[o->summed][m] = steps[t].at[o->summed][m];
    spot.exists[o->summed] = steps[t].exists[o->summed];
    Expr value = packed_factor(ir, k->packed, operand_at(&body, k->plan->p, o, spot));
    all = make2(ir, OP_OR, all,
                make_by(ir, OP_SHL, make_cast(ir, kernel->word, value), t * value->type.bits));
  }
  Expr first = offset_by(ir, to.first, vector, to.pitch);
  code_add(&body, stmt_store(ir, to.buffer, make2(ir, OP_ADD, first, lane), all));
}

static Expr word_index(Ir *ir, const Packed *packed, Expr line, Expr word) {
  int columns = packed->kernel->columns;
  if (packed->is_rows) return offset_by(ir, word, line, packed->pitch);
  return offset_by(ir, offset_by(ir, make_by(ir, OP_MOD, line, columns), word, columns),
                   make_by(ir, OP_DIV, line, columns), packed->pitch);
}

// `across` counts the lines, or the words, that are read in turn.
static void pack_transposed(Code *code, const Packer *k, Expr across, Symbol *buffer, Expr first) {
  Ir *ir = code->ir;
  const Packed *packed = k->packed;
  int side = packed->kernel->square;
  int pitch = k->plan->most[k->runs.group] / k->runs.width * side + LINE_WORDS;
  Expr like = expr_int(ir, packed->kernel->word, 0), strip, member, square;
  Array held =
      code_array(code, "strip", &like, 1, make_index(ir, (int64_t)side * pitch), MEMORY_STACK);
  Code strips = code_loop(code, "strip", count_of(ir, across, side), LOOP_SERIAL, &strip);
  Expr start = make_by(ir, OP_MUL, strip, side);
  Code members = code_loop(&strips, "member", make_index(ir, side), LOOP_SERIAL, &member);
  (packed->is_rows ? pack_word : pack_line)(
      &members, k, make2(ir, OP_ADD, start, member),
      (Destination){*held.buffers, make_by(ir, OP_MUL, member, pitch), side});
  Code squares = each_vector(&strips, k, &square);
  for (int i = 0; i < side; i++) {
    // The `accesses` pass makes dense loads and shuffles of these.
    Expr along = offset_by(ir, make_index(ir, i), square, side);
    Expr words = *array_read(ir, held, make_ramp(ir, along, make_index(ir, pitch), side));
    Expr index = packed->is_rows ? word_index(ir, packed, along, start)
                                 : word_index(ir, packed, start, along);
    store_lanes(&squares, buffer, make2(ir, OP_ADD, first, index), words);
  }
}

// Whatever more a kernel reads than the tile has is 0.
static void pack_block(Code *code, const Plan *plan, const Packed *packed, const Tile *tile,
                       Symbol *buffer, Expr first) {
  Ir *ir = plan->ir;
  const Operand *o = packed->operand;
  const MicroKernel *kernel = packed->kernel;
  bool along_steps = o->dense == o->summed;
  int width = along_steps       ? kernel->square * kernel->terms
              : packed->is_rows ? kernel->square
                                : kernel->columns;
  Code own = code_scope(code);
  Packer k = {plan, packed, tile, find_runs(&own, plan, tile, o->dense, width)};
  Expr across =
      along_steps
          ? rounded_up(ir, tile->count[o->lines],
                       packed->is_rows ? kernel->last_rows : kernel->columns)
          : make_by(ir, OP_MUL,
                    count_of(ir, tile->count[o->summed], (int64_t)kernel->unrolled * kernel->terms),
                    kernel->unrolled);
  if (along_steps != packed->is_rows) {
    pack_transposed(&own, &k, across, buffer, first);
    return;
  }
  Expr index;
  Code body = code_loop(&own, along_steps ? "row" : "word", across, LOOP_SERIAL, &index);
  if (along_steps)
    pack_line(&body, &k, index,
              (Destination){buffer, offset_by(ir, first, index, packed->pitch), kernel->square});
  else
    pack_word(&body, &k, index,
              (Destination){buffer, offset_by(ir, first, index, kernel->columns), packed->pitch});
}

// ---- Shared operands, which lie by batch, then by block, and then as a tile's do

bool is_stored_whole(const Products *p, const Operand *o) {
  unsigned both = 1U << o->lines | 1U << o->summed;
  ExprList nodes = expr_nodes(p->ir, o->value, HAS_CALL);
  vec_each (node, nodes) {
    if ((*node)->op != OP_CALL) continue;
    unsigned spanned = 0;
    bool overlaps = false;
    for (int d = 0; d < (*node)->func->dimensions; d++) {
      unsigned groups = groups_in(p, (*node)->args[d]) & both;
      overlaps |= groups == both;
      spanned |= groups;
    }
    if (spanned == both && !overlaps) return true;
  }
  return false;
}

static Expr count_blocks(const Plan *plan, const Packed *packed) {
  ModeGroup summed = packed->operand->summed;
  return count_of(plan->ir, plan->extent[summed], plan->most[summed]);
}

static Expr block_words(const Plan *plan, const Packed *packed) {
  return packed_words(plan, packed, plan->extent[packed->operand->lines]);
}

static Expr shared_index(const Plan *plan, const Packed *packed, const Tile *tile, Expr batch) {
  Ir *ir = plan->ir;
  const Operand *o = packed->operand;
  Expr block = make2(ir, OP_ADD, make2(ir, OP_MUL, batch, count_blocks(plan, packed)),
                     make_by(ir, OP_DIV, tile->first[o->summed], plan->most[o->summed]));
  return make2(ir, OP_ADD, make2(ir, OP_MUL, block, block_words(plan, packed)),
               packed_words(plan, packed, tile->first[o->lines]));
}

// In floats, which cannot overflow.
static Expr real_product(Ir *ir, Expr a, Expr b, Expr c) {
  return make2(ir, OP_MUL,
               make2(ir, OP_MUL, make_cast(ir, TYPE_F64, a), make_cast(ir, TYPE_F64, b)),
               make_cast(ir, TYPE_F64, c));
}

static Expr pays_to_share(const Plan *plan, const Packed *packed) {
  Ir *ir = plan->ir;
  const Operand *o = packed->operand;
  Expr batches = group_extent(&packed->own, GROUP_BATCH);
  Expr readers = make2(ir, OP_MUL, plan->tiles[packed->is_rows ? GROUP_COLUMNS : GROUP_ROWS],
                       plan->extent[GROUP_BATCH]);
  Expr words = real_product(ir, batches, count_blocks(plan, packed), block_words(plan, packed));
  Expr unpadded = real_product(ir, batches, plan->extent[o->lines],
                               count_of(ir, plan->extent[o->summed], packed->kernel->terms));
  Expr limit =
      make_by(ir, OP_MIN, make_by(ir, OP_ADD, make_by(ir, OP_MUL, unpadded, 2), FREE_WORDS),
              MOST_SHARED_WORDS);
  Expr often =
      make_by(ir, OP_MAX, make_by(ir, OP_MUL, plan->threads, READERS_PER_THREAD), LEAST_READERS);
  Expr least = make3(ir, OP_SELECT, make_by(ir, OP_LT, unpadded, LARGE_WORDS), often,
                     make_index(ir, LEAST_READERS));
  return make2(ir, OP_AND, make2(ir, OP_LE, make2(ir, OP_MUL, batches, least), readers),
               make2(ir, OP_LE, words, limit));
}

static void pack_shared(Code *code, const Plan *plan, const Packed *packed) {
  Ir *ir = plan->ir;
  const Operand *o = packed->operand;
  Plan own = *plan;
  own.p = &packed->own;
  const ModeGroup groups[] = {o->dense, o->dense == o->lines ? o->summed : o->lines};
  Expr tasks = group_extent(own.p, GROUP_BATCH), counts[2], task;
  for (int i = 0; i < 2; i++) {
    counts[i] = count_of(ir, plan->extent[groups[i]], plan->most[groups[i]]);
    tasks = make2(ir, OP_MUL, tasks, counts[i]);
  }
  const char *purpose = ir_format(ir, "packs %s, if many tiles read them", packed->local->name);
  Code body = each_task(code, plan, purpose,
                        make3(ir, OP_SELECT, packed->is_shared, tasks, make_index(ir, 0)), &task);
  Tile tile = {0};
  for (int i = 0; i < 2; i++) {
    ModeGroup g = groups[i];
    tile.first[g] =
        make_by(ir, OP_MUL, take_digit(&body, "block", &task, counts[i]), plan->most[g]);
    tile.count[g] = code_let(
        &body, "count",
        make_by(ir, OP_MIN, make2(ir, OP_SUB, plan->extent[g], tile.first[g]), plan->most[g]));
  }
  tile.spot = spot_at(&body, own.p, tile.spot, GROUP_BATCH, task);
  tile.spot.exists[GROUP_BATCH] = expr_bool(ir, true);
  pack_block(&body, &own, packed, &tile, packed->shared,
             code_let(&body, "start", shared_index(plan, packed, &tile, task)));
}

void pack_shared_operands(Code *code, Plan *plan) {
  Ir *ir = plan->ir;
  const Products *p = plan->p;
  vec_each (entry, plan->packed) {
    Packed *packed = *entry;
    const Operand *o = packed->operand;
    if ((packed->is_rows && p->inner.count) || !is_stored_whole(p, o)) continue;
    packed->own = *p;
    packed->own.groups[GROUP_BATCH] = (ModeList){0};
    vec_each (mode, p->groups[GROUP_BATCH])
      if (operand_depends_on(p, o, mode)) ir_push(ir, &packed->own.groups[GROUP_BATCH], *mode);
    packed->is_shared = code_let(code, "is_shared", pays_to_share(plan, packed));
    packed->shared = symbol_buffer(ir, ir_format(ir, "%s.shared", packed->local->name),
                                   packed->kernel->word, MEMORY_HEAP);
    Expr blocks =
        make2(ir, OP_MUL, group_extent(&packed->own, GROUP_BATCH), count_blocks(plan, packed));
    code_allocate(code, packed->shared,
                  make3(ir, OP_SELECT, packed->is_shared,
                        make2(ir, OP_MUL, blocks, block_words(plan, packed)), make_index(ir, 0)));
    pack_shared(code, plan, packed);
  }
}

static Expr own_batch(const Plan *plan, const Packed *packed, const Tile *tile) {
  Ir *ir = plan->ir;
  ModeList modes = plan->p->groups[GROUP_BATCH];
  Expr batch = make_index(ir, 0);
  for (int m = modes.count - 1; m >= 0; m--)
    if (operand_depends_on(plan->p, packed->operand, &modes.items[m]))
      batch = make2(ir, OP_ADD, make2(ir, OP_MUL, batch, modes.items[m].room),
                    tile->spot.at[GROUP_BATCH][m]);
  return batch;
}

Panels find_panels(Code *code, const Plan *plan, const Packed *packed, const Tile *tile,
                   Expr stale) {
  Ir *ir = plan->ir;
  const Operand *o = packed->operand;
  if (o->is_chained) return (Panels){packed->local};
  if (packed->is_shared) stale = make2(ir, OP_AND, stale, make1(ir, OP_NOT, packed->is_shared));
  Code own = code_if(code, stale);
  pack_block(&own, plan, packed, tile, packed->local, make_index(ir, 0));
  if (!packed->is_shared) return (Panels){packed->local};

  Expr index = shared_index(plan, packed, tile, own_batch(plan, packed, tile));
  Expr shared = offset_by(ir, make_address(ir, packed->shared), make_cast(ir, TYPE_I64, index),
                          type_bytes(packed->kernel->word));
  Expr address = make3(ir, OP_SELECT, packed->is_shared, shared, make_address(ir, packed->local));
  Symbol *panels = code_alias(code, "panels", packed->kernel->word, address);
  Expr ahead = o->lines == GROUP_STEPS
                   ? packed_words(plan, packed, make_index(ir, plan->most[GROUP_STEPS]))
                   : block_words(plan, packed);
  return (Panels){
      panels,
      code_let(code, "ahead", make3(ir, OP_SELECT, packed->is_shared, ahead, make_index(ir, 0)))};
}
