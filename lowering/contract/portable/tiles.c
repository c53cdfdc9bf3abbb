// Matrices in shared memory, and aligned accesses to them.
//
// A tile's stride is an odd number of chunks, which puts those of eight neighbouring lines in
// different banks.
#include "lowering/contract/portable/block.h"

#include "ir/analysis/range.h"

int tile_stride(Tile tile) {
  int length = chunk_length(tile.type);
  return (dense_side(tile) / length | 1) * length;
}

int tile_size(Tile tile) { return sparse_side(tile) * tile_stride(tile); }

Expr tile_index(Ir *ir, Tile tile, Expr line, Expr step) {
  Expr far = make_by(ir, OP_MUL, tile.is_transposed ? step : line, tile_stride(tile));
  return make2(ir, OP_ADD, make2(ir, OP_ADD, tile.start, far), tile.is_transposed ? line : step);
}

Symbol *allocate_shared(Code *code, const char *name, Type type, int count) {
  return code_buffer(code, name, type, count, MEMORY_SHARED);
}

Symbol *allocate_registers(Code *code, const char *name, Type type, int count) {
  return code_buffer(code, name, type, count, MEMORY_REGISTER);
}

Tile allocate_tile(Code *code, const char *name, Tile shape, int copies) {
  shape.buffer = allocate_shared(code, name, shape.type, copies * tile_size(shape));
  shape.start = make_index(code->ir, 0);
  return shape;
}

static Expr lanes_from(Ir *ir, Expr index, int count) {
  return count > 1 ? make_ramp(ir, index, make_index(ir, 1), count) : index;
}

Expr *read_run(Ir *ir, Symbol *buffer, Expr index, int count) {
  Expr *values = ir_array(ir, Expr, count);
  int width = (int)min64(count, chunk_length(buffer->element));
  for (int i = 0; i < count; i++) {
    Expr at = lanes_from(ir, make_by(ir, OP_ADD, index, i - i % width), width);
    ExprNode load =
        *expr_load(ir, type_with_lanes(buffer->element, width), buffer, at, expr_bool(ir, true));
    if (width > 1) load.alignment = width * type_bytes(buffer->element);
    values[i] = make_lane(ir, expr_intern(ir, &load), i % width);
  }
  return values;
}

Expr vector_of(Ir *ir, const Expr *values, int count) {
  int picks[CHUNK_BYTES];
  for (int i = 0; i < count; i++) picks[i] = i;
  return count > 1 ? make_shuffle(ir, values, count, picks, count) : values[0];
}

void write_run(Code *code, Symbol *buffer, Expr index, const Expr *values, int count) {
  Ir *ir = code->ir;
  int width = (int)min64(count, chunk_length(buffer->element));
  for (int first = 0; first < count; first += width) {
    Expr lanes[CHUNK_BYTES];
    for (int i = 0; i < width; i++) lanes[i] = make_cast(ir, buffer->element, values[first + i]);
    Stmt *store = stmt_store(ir, buffer, lanes_from(ir, make_by(ir, OP_ADD, index, first), width),
                             vector_of(ir, lanes, width));
    if (width > 1) store->store.alignment = width * type_bytes(buffer->element);
    code_add(code, store);
  }
}

void code_shared_barrier(Code *code) {
  Stmt *barrier = stmt_new(code->ir, STMT_BARRIER);
  barrier->is_for_shared_memory = true;
  code_add(code, barrier);
}
