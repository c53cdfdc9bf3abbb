// Vector accesses as calls to small loops, which a unit defines once for each shape that it needs:
//
//   for (i = 0; i < lanes; i++)
//     if (mask[i]) values[i] = base[indices[i]];
//
// Vectors travel through the stack, so one loop serves any number of lanes.
#include "backends/llvm/translate.h"

enum { VALUES_ROOM, INDICES_ROOM, MASK_ROOM };

typedef struct Helper {
  bool stores, masked;
  int bytes, index_bytes; // The second is 0 for a dense access.
} Helper;

static Value lane_of(const Unit *u, int bytes, Value array, Value index) {
  return llvm_element_address(u, LLVMIntTypeInContext(u->context, 8 * bytes), array, index);
}

static Value read_lane(const Unit *u, int bytes, Value array, Value index) {
  return llvm_load(u, LLVMIntTypeInContext(u->context, 8 * bytes), lane_of(u, bytes, array, index),
                   bytes);
}

// Its parameters are the base, the number of lanes, and the three rooms.
static void define_helper(const Unit *u, Value function, Helper h) {
  LLVMBuilderRef builder = u->builder;
  LLVMSetLinkage(function, LLVMInternalLinkage);
  LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, llvm_attribute(u, "noinline", 0));
  llvm_begin_function(u, function);
  Value base = LLVMGetParam(function, 0), lanes = LLVMGetParam(function, 1);
  Value values = LLVMGetParam(function, 2 + VALUES_ROOM);
  Block entry = LLVMGetInsertBlock(builder), loop = llvm_block(u);
  LLVMBuildBr(builder, loop);
  LLVMPositionBuilderAtEnd(builder, loop);
  Value i = llvm_phi(u, llvm_i64(u, 0), entry, NULL, NULL), index = i;
  if (h.index_bytes)
    index = read_lane(u, h.index_bytes, LLVMGetParam(function, 2 + INDICES_ROOM), i);
  Guard guard = {0};
  if (h.masked)
    guard = llvm_guard(
        u,
        LLVMBuildIsNotNull(builder, read_lane(u, 1, LLVMGetParam(function, 2 + MASK_ROOM), i), ""));
  if (h.stores) {
    llvm_store(u, read_lane(u, h.bytes, values, i), lane_of(u, h.bytes, base, index), h.bytes);
    llvm_end_guard(u, guard, NULL);
  } else {
    Value lane = llvm_end_guard(u, guard, read_lane(u, h.bytes, base, index));
    llvm_store(u, lane, lane_of(u, h.bytes, values, i), h.bytes);
  }
  Value next = LLVMBuildNUWAdd(builder, i, llvm_i64(u, 1), "");
  Block last = LLVMGetInsertBlock(builder), done = llvm_block(u);
  LLVMAddIncoming(i, &next, &last, 1);
  LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntEQ, next, lanes, ""), done, loop);
  LLVMPositionBuilderAtEnd(builder, done);
  LLVMBuildRetVoid(builder);
}

static Value find_helper(const Unit *u, Helper h) {
  const char *name = ir_format(u->ir, "weft.%s%s.%d.%d", h.masked ? "masked_" : "",
                               h.stores ? "store" : "load", h.bytes, h.index_bytes);
  Value function = LLVMGetNamedFunction(u->module, name);
  if (function) return function;
  function = LLVMAddFunction(
      u->module, name,
      LLVMFunctionType(u->void_type, TYPES(u->ptr, u->i64, u->ptr, u->ptr, u->ptr), false));
  Block resume = LLVMGetInsertBlock(u->builder);
  define_helper(u, function, h);
  LLVMPositionBuilderAtEnd(u->builder, resume);
  return function;
}

// All of a function's calls share the rooms, so that its frame stays small.
static Value room(Translator *t, int which, int bytes) {
  if (t->scratch_bytes[which] < bytes) {
    t->scratch_bytes[which] = bytes;
    t->scratch[which] = llvm_alloca(t->unit, LLVMArrayType2(t->unit->i8, bytes), 16);
  }
  return t->scratch[which];
}

static Value fill_room(Translator *t, int which, Value vector, int lane_bytes) {
  Value address = room(t, which, lane_bytes * llvm_lanes(vector));
  llvm_store(t->unit, vector, address, 16);
  return address;
}

static void call_helper(Translator *t, Type type, bool stores, Value values, Value base,
                        Value indices, Value mask) {
  const Unit *u = t->unit;
  Helper h = {stores, mask != NULL, type_bytes(type)};
  Value args[] = {base, llvm_i64(u, type.lanes), values, LLVMGetPoison(u->ptr),
                  LLVMGetPoison(u->ptr)};
  if (indices) {
    h.index_bytes = (int)LLVMGetIntTypeWidth(LLVMGetElementType(LLVMTypeOf(indices))) / 8;
    args[2 + INDICES_ROOM] = fill_room(t, INDICES_ROOM, indices, h.index_bytes);
  }
  if (mask) {
    Value bytes = LLVMBuildSExt(u->builder, mask, llvm_shaped_like(u->i8, mask), "");
    args[2 + MASK_ROOM] = fill_room(t, MASK_ROOM, bytes, 1);
  }
  llvm_call_function(u, find_helper(u, h), args, COUNT_OF(args));
}

Value load_lanewise(Translator *t, Type type, Value base, Value indices, Value mask) {
  Value values = room(t, VALUES_ROOM, type_bytes(type) * type.lanes);
  call_helper(t, type, false, values, base, indices, mask);
  return llvm_load(t->unit, llvm_stored_type(t->unit, type), values, 16);
}

void store_lanewise(Translator *t, Type type, Value value, Value base, Value indices, Value mask) {
  call_helper(t, type, true, fill_room(t, VALUES_ROOM, value, type_bytes(type)), base, indices,
              mask);
}
