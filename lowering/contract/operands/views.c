// The host's side of a view: whether the operand's own buffer will do, the kernel that packs it if
// not, and its description for tensor copies.
//
//   let in_place = a's address and strides are multiples of 16 bytes
//   if !in_place { launch pack(a, packed) };  let view = select(in_place, a, packed)
#include "lowering/contract/operands/sources.h"
#include "lowering/host/entry.h"
#include "lowering/nest/prelude.h"

enum { PACK_THREADS = 256, SECTOR_CHUNKS = 2, WARP = 32 };

static const Layout *layout_of(const Products *p, const TileSource *s) {
  return unit_of(p->program, s->operand->call->func)->layout;
}

static Expr stride_of(const Products *p, const TileSource *s, const ViewDimension *v) {
  return v->dimension < 0
             ? make_index(p->ir, chunk_length(s->type))
             : make2(p->ir, OP_MUL, v->step,
                     layout_of(p, s)->strides[s->operand->call->element][v->dimension]);
}

// The function's coordinate along a dimension, at these indices of the view. Null stands for zeros.
static Expr coordinate_at(Ir *ir, const TileSource *s, int dimension, const Expr *indices) {
  Expr x = make_index(ir, 0);
  for (int i = 0; i < s->view.count; i++) {
    const ViewDimension *v = &s->view.items[i];
    Expr own = indices ? make2(ir, OP_ADD, v->origin, indices[i]) : v->origin;
    if (v->dimension == dimension) x = make2(ir, OP_ADD, x, make2(ir, OP_MUL, own, v->step));
  }
  return x;
}

static Expr stored_index(const Products *p, const TileSource *s, const Expr *indices) {
  Expr call = s->operand->call, point[MAX_DIMENSIONS];
  for (int d = 0; d < call->func->dimensions; d++) point[d] = coordinate_at(p->ir, s, d, indices);
  return address_of(p->ir, layout_of(p, s), call->func, call->element, point);
}

static Expr is_within_split(Ir *ir, const TileSource *s, const Expr *indices) {
  if (!s->split.lo) return expr_bool(ir, true);
  Expr x = coordinate_at(ir, s, s->view.items->dimension, indices);
  return interval_is_within(ir, (Interval){x, x}, s->split.lo, s->split.hi);
}

static Expr stored_address(const Products *p, const TileSource *s) {
  Ir *ir = p->ir;
  Expr bytes = make_by(ir, OP_MUL, stored_index(p, s, NULL), type_bytes(s->type));
  return make2(ir, OP_ADD, make_address(ir, layout_of(p, s)->buffers[s->operand->call->element]),
               make_cast(ir, TYPE_I64, bytes));
}

static Expr is_multiple(Ir *ir, Expr e, int of) {
  return make_by(ir, OP_EQ, make_by(ir, OP_MOD, e, of), 0);
}

static Expr can_stay_in_place(const Products *p, const TileSource *s) {
  Ir *ir = p->ir;
  if (s->is_packed) return expr_bool(ir, false);
  int length = chunk_length(s->type);
  Expr zero = make_index(ir, 0), all = is_multiple(ir, stored_address(p, s), CHUNK_BYTES);
  vec_each (v, s->view) {
    Expr stride = stride_of(p, s, v);
    Expr fits = v == s->view.items ? make2(ir, OP_AND,
                                           make2(ir, OP_AND, make_by(ir, OP_EQ, stride, 1),
                                                 make2(ir, OP_EQ, v->origin, v->box.lo)),
                                           is_multiple(ir, v->extent, length))
                                   : make2(ir, OP_OR, make_by(ir, OP_EQ, v->extent, 1),
                                           make2(ir, OP_AND, make2(ir, OP_LT, zero, stride),
                                                 is_multiple(ir, stride, length)));
    all = make2(ir, OP_AND, all, make2(ir, OP_AND, fits, make2(ir, OP_LT, zero, v->extent)));
  }
  // The lowest and the highest coordinate, given that strides are positive.
  Expr last[MAX_MODES + 2];
  for (int i = 0; i < s->view.count; i++) last[i] = make_by(ir, OP_SUB, s->view.items[i].extent, 1);
  return make2(ir, OP_AND, all,
               make2(ir, OP_AND, is_within_split(ir, s, NULL), is_within_split(ir, s, last)));
}

// ---- Packing

static Expr stored_value(const Products *p, const TileSource *s, const Expr *indices) {
  Ir *ir = p->ir;
  Expr inside = is_within_split(ir, s, indices);
  for (int i = 0; i < s->view.count; i++) {
    const ViewDimension *v = &s->view.items[i];
    inside = make2(ir, OP_AND, inside, make2(ir, OP_LT, indices[i], v->extent));
    if (!i)
      inside = make2(ir, OP_AND, inside,
                     make2(ir, OP_LE, make2(ir, OP_SUB, v->box.lo, v->origin), indices[i]));
  }
  return expr_load(ir, s->type, layout_of(p, s)->buffers[s->operand->call->element],
                   stored_index(p, s, indices), inside);
}

static Spot matrix_spot(Code *code, const Products *p, const TileSource *s, const Expr *indices) {
  Spot spot = {.exists[GROUP_BATCH] = expr_bool(p->ir, true)};
  ModeList batch = p->groups[GROUP_BATCH];
  for (int m = 0; m < batch.count; m++) spot.at[GROUP_BATCH][m] = make_index(p->ir, 0);
  for (int i = 2; i < s->view.count; i++)
    spot.at[GROUP_BATCH][s->view.items[i].mode - batch.items] = indices[i];
  return spot_at(code, p, spot_at(code, p, spot, line_group(s), indices[1]), chunk_group(s),
                 indices[0]);
}

static void pack_chunk(Code *code, const Products *p, const TileSource *s, Symbol *packed,
                       const Expr *rooms, Expr *indices) {
  Ir *ir = p->ir;
  int length = chunk_length(s->type);
  Expr values[CHUNK_BYTES], first = indices[0], chunk = make_index(ir, 0);
  for (int i = s->view.count - 1; i >= 0; i--)
    chunk = make2(ir, OP_ADD, make2(ir, OP_MUL, chunk, rooms[i]),
                  i ? indices[i] : make_by(ir, OP_DIV, first, length));
  Spot start = s->kind == SOURCE_STORED ? (Spot){0} : matrix_spot(code, p, s, indices);
  Code phase = code_stage_phase(code, p->def->stage);
  for (int e = 0; e < length; e++) {
    indices[0] = make_by(ir, OP_ADD, first, e);
    values[e] = s->kind == SOURCE_STORED
                    ? stored_value(p, s, indices)
                    : make_cast(ir, s->type,
                                operand_at(&phase, p, s->operand,
                                           spot_in_run(&phase, p, start, chunk_group(s), first,
                                                       make_index(ir, e), length)));
  }
  indices[0] = first;
  code_store_chunk(&phase, packed, make_by(ir, OP_MUL, chunk, length), values, length);
}

// The dimension of the view along which the operand's neighbours are.
static int read_dimension(const Products *p, const TileSource *s) {
  if (s->kind == SOURCE_WRITTEN_OUT) return s->operand->dense != chunk_group(s);
  for (int i = 0; i < s->view.count; i++)
    if (s->view.items[i].dimension == dense_dimension(layout_of(p, s), s->operand->call)) return i;
  return 0;
}

// `rooms` are the packed extents, of which the first is in chunks. If the kernel transposes, a warp
// reads neighbours and each of its threads writes whole sectors.
static void pack(Code *host, const Products *p, const TileSource *s, Symbol *packed,
                 const Expr *rooms) {
  Ir *ir = p->ir;
  int read = read_dimension(p, s), chunks = read ? SECTOR_CHUNKS : 1, lanes = read ? WARP : 1;
  Expr counts[MAX_MODES + 2], indices[MAX_MODES + 2] = {0}, threads = make_index(ir, lanes), block,
                                                  thread;
  for (int i = 0; i < s->view.count; i++) {
    counts[i] = divide_rounding_up(ir, rooms[i],
                                   make_index(ir, !i          ? chunks
                                                  : i == read ? lanes
                                                              : 1));
    threads = make2(ir, OP_MUL, threads, counts[i]);
  }
  Code kernel = code_cooperative_kernel(
      host, p->def->stage, divide_rounding_up(ir, threads, make_index(ir, PACK_THREADS)),
      PACK_THREADS, NULL, &block, &thread);
  code_last(host)->loop.purpose = "packs an operand, if it must";
  Expr rest = make2(ir, OP_ADD, make_by(ir, OP_MUL, block, PACK_THREADS / lanes),
                    make_by(ir, OP_DIV, thread, lanes));
  for (int i = 0; i < s->view.count; i++)
    indices[i] = i < s->view.count - 1 ? code_take_digit(&kernel, "index", &rest, counts[i]) : rest;
  indices[read] = make2(ir, OP_ADD, make_by(ir, OP_MUL, indices[read], lanes),
                        make_by(ir, OP_MOD, thread, lanes));
  Expr first = make_by(ir, OP_MUL, indices[0], chunks);
  Code inside =
      code_if(&kernel, make2(ir, OP_AND, make2(ir, OP_LT, rest, counts[s->view.count - 1]),
                             make2(ir, OP_LT, indices[read], rooms[read])));
  for (int c = 0; c < chunks; c++) {
    Expr chunk = make_by(ir, OP_ADD, first, c);
    Code own = code_if(&inside, c ? make2(ir, OP_LT, chunk, rooms[0]) : expr_bool(ir, true));
    indices[0] = make_by(ir, OP_MUL, chunk, chunk_length(s->type));
    pack_chunk(&own, p, s, packed, rooms, indices);
  }
}

void open_view(Code *host, const Products *p, TileSource *s) {
  Ir *ir = p->ir;
  s->first = make_index(ir, 0);
  if (s->kind == SOURCE_COMPUTED) {
    vec_each (v, s->view) v->stride = stride_of(p, s, v);
    if (!s->view.count) return;
    s->buffer = layout_of(p, s)->buffers[s->operand->call->element];
    s->first = stored_index(p, s, NULL);
    return;
  }
  const char *name = s->kind == SOURCE_STORED ? s->operand->call->func->name : "operand";
  Expr in_place = code_let(host, "in_place", can_stay_in_place(p, s)),
       length = make_index(ir, chunk_length(s->type));
  Expr rooms[MAX_MODES + 3] = {make3(ir, OP_SELECT, in_place, make_index(ir, 0), length)};
  for (int i = 0; i < s->view.count; i++) {
    // An empty view is packed as one chunk of zeros.
    Expr extent = make_by(ir, OP_MAX, s->view.items[i].extent, 1);
    rooms[i + 1] = code_let(host, "room", i ? extent : divide_rounding_up(ir, extent, length));
  }
  Symbol *packed = symbol_buffer(ir, ir_format(ir, "%s.packed", name), s->type, MEMORY_HEAP);
  code_allocate_on_device(host, packed, rooms, s->view.count + 1);
  // As one statement, so that the copy lasts for as long as the view does.
  *host = code_produce(host, p->def->stage);
  Code unaligned = code_if(host, make1(ir, OP_NOT, in_place));
  pack(&unaligned, p, s, packed, rooms + 1);

  Expr stride = length, address = make_address(ir, packed);
  for (int i = 0; i < s->view.count; i++) {
    ViewDimension *v = &s->view.items[i];
    v->stride = !i ? make_index(ir, 1) : stride;
    if (i && !s->is_packed) {
      Expr own = make3(ir, OP_SELECT, make_by(ir, OP_EQ, v->extent, 1), length, stride_of(p, s, v));
      v->stride = make3(ir, OP_SELECT, in_place, own, stride);
    }
    v->stride = code_let(host, "stride", v->stride);
    stride = make2(ir, OP_MUL, stride, rooms[i + 1]);
  }
  if (!s->is_packed) address = make3(ir, OP_SELECT, in_place, stored_address(p, s), address);
  s->buffer = code_alias(host, ir_format(ir, "%s.view", name), s->type, address);
}

void encode_tensor_map(Code *host, const Products *p, const TileSource *s, int lines, Symbol *maps,
                       int position) {
  Ir *ir = p->ir;
  Expr zero = expr_int(ir, TYPE_I64, 0);
  Array shape =
      code_array(host, "shape", &zero, 1, make_index(ir, 2 * (int64_t)s->view.count), MEMORY_STACK);
  for (int i = 0; i < s->view.count; i++) {
    const ViewDimension *v = &s->view.items[i];
    array_set(host, shape, i, (Expr[]){make_by(ir, OP_MAX, v->extent, 1)});
    array_set(host, shape, s->view.count + i,
              (Expr[]){make_by(ir, OP_MUL, v->stride, type_bytes(s->type))});
  }
  Expr args[] = {expr_var(ir, p->program->gpu_call),
                 expr_var(ir, maps),
                 expr_int(ir, TYPE_I32, position),
                 expr_var(ir, s->buffer),
                 expr_int(ir, TYPE_I32, type_bytes(s->type)),
                 expr_int(ir, TYPE_I32, s->view.count),
                 expr_var(ir, shape.buffers[0]),
                 expr_int(ir, TYPE_I32, lines)};
  append_checked_call(ir, host->block, "weft_gpu_tensor_map", args, COUNT_OF(args));
}
