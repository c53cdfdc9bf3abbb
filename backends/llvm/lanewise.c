// Vector accesses as calls to small loops, which a unit defines once for each shape that it needs:
//
//   for (i = 0; i < lanes; i++)
//     if (mask[i]) values[i] = base[indices[i]];
//
// On x86 these helpers preserve every register, so a call costs its caller no spills. Even at an
// image's edge, most accesses are dense and have all lanes active, so a helper tests for that
// first. A load at clamped consecutive indices, as under repeat_edge, has a helper of its own.
#include "backends/llvm/translate.h"

// A helper's parameters, in order. It omits those that its kind of access does not need.
enum { BASE, STORED, INDICES, MASK, OPERANDS };

static Value lane_address(const Unit *u, LLVMTypeRef vector, Value array, Value index) {
  return llvm_element_address(u, LLVMGetElementType(vector), array, index);
}

static Value read_lane(const Unit *u, LLVMTypeRef vector, Value array, Value index) {
  return LLVMBuildLoad2(u->builder, LLVMGetElementType(vector),
                        lane_address(u, vector, array, index), "");
}

typedef struct Helper {
  const Unit *u;
  LLVMTypeRef vector;
  const LLVMTypeRef *types; // Null for each operand that is lacking.
  Value operands[OPERANDS];
  Value arrays[OPERANDS], loaded; // Copies in memory, which a loop can index.
} Helper;

static Value all_of(const Unit *u, Value bools) {
  return llvm_simple_intrinsic(u, "llvm.vector.reduce.and", (Value[]){bools}, 1);
}

// Goes on only if `condition` holds. Returns the block for when it does not.
static Block only_if(const Unit *u, Value condition) {
  Block yes = llvm_block(u), no = llvm_block(u);
  LLVMBuildCondBr(u->builder, condition, yes, no);
  LLVMPositionBuilderAtEnd(u->builder, yes);
  return no;
}

static void return_dense(const Helper *h, Value address) {
  if (h->types[STORED]) {
    llvm_store(h->u, h->operands[STORED], address, 1);
    LLVMBuildRetVoid(h->u->builder);
  } else {
    LLVMBuildRet(h->u->builder, llvm_load(h->u, h->vector, address, 1));
  }
}

static void return_if_consecutive(const Helper *h) {
  const Unit *u = h->u;
  int lanes = (int)LLVMGetVectorSize(h->vector);
  Value indices = h->operands[INDICES], first = llvm_lane(u, indices, 0);
  Value *steps = ir_array(u->ir, Value, lanes);
  for (int i = 0; i < lanes; i++) steps[i] = llvm_int(u, LLVMTypeOf(first), i);
  Value dense =
      LLVMBuildAdd(u->builder, llvm_splat(u, first, lanes), LLVMConstVector(steps, lanes), "");
  Block other = only_if(u, all_of(u, LLVMBuildICmp(u->builder, LLVMIntEQ, indices, dense, "")));
  return_dense(h, lane_address(u, h->vector, h->operands[BASE], first));
  LLVMPositionBuilderAtEnd(u->builder, other);
}

static void move_lane(const Helper *h, Value i) {
  const Unit *u = h->u;
  Value base = h->operands[BASE];
  Value index = h->types[INDICES] ? read_lane(u, h->types[INDICES], h->arrays[INDICES], i) : i;
  if (h->loaded)
    LLVMBuildStore(u->builder, read_lane(u, h->vector, base, index),
                   lane_address(u, h->vector, h->loaded, i));
  else
    LLVMBuildStore(u->builder, read_lane(u, h->vector, h->arrays[STORED], i),
                   lane_address(u, h->vector, base, index));
}

static void return_after_loop(const Helper *h, bool is_masked) {
  const Unit *u = h->u;
  LLVMBuilderRef builder = u->builder;
  for (int k = STORED; k < OPERANDS; k++)
    if (h->types[k] && (k != MASK || is_masked)) llvm_store(u, h->operands[k], h->arrays[k], 16);
  if (h->loaded && is_masked) llvm_store(u, LLVMConstNull(h->vector), h->loaded, 16);
  int lanes = (int)LLVMGetVectorSize(h->vector), step = is_masked || lanes % 4 ? 1 : 4;

  Block entry = LLVMGetInsertBlock(builder), loop = llvm_block(u);
  LLVMBuildBr(builder, loop);
  LLVMPositionBuilderAtEnd(builder, loop);
  Value i = llvm_phi(u, llvm_i64(u, 0), entry, NULL, NULL);
  Guard guard = {0};
  if (is_masked)
    guard = llvm_guard(
        u, LLVMBuildIsNotNull(builder, read_lane(u, h->types[MASK], h->arrays[MASK], i), ""));
  for (int k = 0; k < step; k++) move_lane(h, LLVMBuildNUWAdd(builder, i, llvm_i64(u, k), ""));
  llvm_end_guard(u, guard, NULL);

  Value next = LLVMBuildNUWAdd(builder, i, llvm_i64(u, step), "");
  Block last = LLVMGetInsertBlock(builder), done = llvm_block(u);
  LLVMAddIncoming(i, &next, &last, 1);
  LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntEQ, next, llvm_i64(u, lanes), ""), done,
                  loop);
  LLVMPositionBuilderAtEnd(builder, done);
  if (h->loaded)
    LLVMBuildRet(builder, llvm_load(u, h->vector, h->loaded, 16));
  else
    LLVMBuildRetVoid(builder);
}

// Copies the elements from `first` to `last`, as two halves that may overlap.
static void copy_stretch(const Helper *h, Value to, Value from, Value first, Value last) {
  const Unit *u = h->u;
  LLVMBuilderRef b = u->builder;
  Value span = LLVMBuildSub(b, last, first, "");
  Block done = llvm_block(u);
  int length = 1;
  while (2 * length < (int)LLVMGetVectorSize(h->vector)) length *= 2;
  for (; length; length /= 2) {
    Value slack = llvm_i64(u, length - 1);
    Block shorter = length > 1 ? only_if(u, LLVMBuildICmp(b, LLVMIntUGE, span, slack, "")) : done;
    LLVMTypeRef part = LLVMVectorType(LLVMGetElementType(h->vector), length);
    const Value starts[] = {first, LLVMBuildSub(b, last, slack, "")};
    for (int i = 0; i < COUNT_OF(starts); i++)
      llvm_store(u, llvm_load(u, part, lane_address(u, h->vector, from, starts[i]), 1),
                 lane_address(u, h->vector, to, starts[i]), 1);
    LLVMBuildBr(b, done);
    LLVMPositionBuilderAtEnd(b, shorter);
  }
}

// At an edge or in a tail, the active lanes of a dense access are next to each other.
static void return_if_one_stretch(const Helper *h) {
  const Unit *u = h->u;
  LLVMBuilderRef b = u->builder;
  int lanes = (int)LLVMGetVectorSize(h->vector);
  if (lanes < 8 || lanes > 64) return;
  Value bits = LLVMBuildBitCast(b, LLVMBuildIsNotNull(b, h->operands[MASK], ""),
                                LLVMIntTypeInContext(u->context, lanes), "");
  bits = LLVMBuildZExtOrBitCast(b, bits, u->i64, "");
  Value carried = LLVMBuildAdd(b, bits, LLVMBuildAnd(b, bits, LLVMBuildNeg(b, bits, ""), ""), "");
  Block scattered = only_if(u, LLVMBuildIsNull(b, LLVMBuildAnd(b, carried, bits, ""), ""));
  Value copy = h->loaded ? h->loaded : h->arrays[STORED], base = h->operands[BASE];
  llvm_store(u, h->loaded ? LLVMConstNull(h->vector) : h->operands[STORED], copy, 16);
  Guard any = llvm_guard(u, LLVMBuildIsNotNull(b, bits, ""));
  Value is_not_zero = LLVMConstAllOnes(u->i1);
  Value first = llvm_simple_intrinsic(u, "llvm.cttz", VALUES(bits, is_not_zero));
  Value after = llvm_simple_intrinsic(u, "llvm.ctlz", VALUES(bits, is_not_zero));
  copy_stretch(h, h->loaded ? copy : base, h->loaded ? base : copy, first,
               LLVMBuildSub(b, llvm_i64(u, 63), after, ""));
  llvm_end_guard(u, any, NULL);
  if (h->loaded)
    LLVMBuildRet(b, llvm_load(u, h->vector, h->loaded, 16));
  else
    LLVMBuildRetVoid(b);
  LLVMPositionBuilderAtEnd(b, scattered);
}

static void define_helper(const Unit *u, Value function, LLVMTypeRef vector,
                          const LLVMTypeRef *types) {
  llvm_begin_function(u, function);
  Helper h = {u, vector, types, .loaded = types[STORED] ? NULL : llvm_alloca(u, vector, 16)};
  for (int k = BASE, next = 0; k < OPERANDS; k++) {
    if (!types[k]) continue;
    h.operands[k] = LLVMGetParam(function, next++);
    if (k != BASE) h.arrays[k] = llvm_alloca(u, types[k], 16);
  }
  Block partial = types[MASK]
                      ? only_if(u, all_of(u, LLVMBuildIsNotNull(u->builder, h.operands[MASK], "")))
                      : NULL;
  if (types[INDICES]) {
    return_if_consecutive(&h);
    return_after_loop(&h, false);
  } else {
    return_dense(&h, h.operands[BASE]);
  }
  if (!partial) return;
  LLVMPositionBuilderAtEnd(u->builder, partial);
  if (!types[INDICES]) return_if_one_stretch(&h);
  return_after_loop(&h, true);
}

// Returns a new function for the caller to define, or null if the unit already has it.
static Value declare_helper(const Unit *u, const char *name, LLVMTypeRef result,
                            LLVMTypeRef *parameters, int count) {
  if (LLVMGetNamedFunction(u->module, name)) return NULL;
  Value function =
      LLVMAddFunction(u->module, name, LLVMFunctionType(result, parameters, count, false));
  LLVMSetLinkage(function, LLVMInternalLinkage);
  LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, llvm_attribute(u, "noinline", 0));
  // On AArch64, LLVM gets this convention wrong for some vectors.
  if (u->machine != &x86_machine) return function;
  LLVMSetFunctionCallConv(function, LLVMPreserveAllCallConv);
  // Without a frame, it may free eight bytes of stack by popping into a register that it must keep.
  llvm_add_text_attribute(u, function, "stackrealign", "");
  return function;
}

static Value call_helper(const Unit *u, const char *name, Value *args, int count) {
  Value function = LLVMGetNamedFunction(u->module, name);
  Value call = llvm_call_function(u, function, args, count);
  LLVMSetInstructionCallConv(call, LLVMGetFunctionCallConv(function));
  return call;
}

Value access_lanewise(const Unit *u, Type type, Value base, Value stored, Value indices,
                      Value mask) {
  LLVMTypeRef vector = llvm_stored_type(u, type);
  if (mask) mask = LLVMBuildSExt(u->builder, mask, llvm_shaped_like(u->i8, mask), "");
  const Value operands[OPERANDS] = {base, stored, indices, mask};
  Value args[OPERANDS];
  LLVMTypeRef types[OPERANDS] = {0}, parameters[OPERANDS];
  int count = 0;
  for (int k = 0; k < OPERANDS; k++) {
    if (!operands[k]) continue;
    parameters[count] = types[k] = LLVMTypeOf(operands[k]);
    args[count++] = operands[k];
  }

  unsigned index_bits = indices ? LLVMGetIntTypeWidth(LLVMGetElementType(types[INDICES])) : 0;
  const char *name = ir_format(u->ir, "weft.%s%s.%sx%d.%u", mask ? "masked_" : "",
                               stored ? "store" : "load", type_name(type), type.lanes, index_bits);
  Value function = declare_helper(u, name, stored ? u->void_type : vector, parameters, count);
  if (function) {
    Block resume = LLVMGetInsertBlock(u->builder);
    define_helper(u, function, vector, types);
    LLVMPositionBuilderAtEnd(u->builder, resume);
  }
  Value call = call_helper(u, name, args, count);
  return stored ? NULL : call;
}

// ---- Loads of base[clamp(x + lane, low, high)]

static void return_masked_row(const Unit *u, Type type, Value base, Value x, const Value *ends) {
  LLVMBuilderRef b = u->builder;
  LLVMTypeRef vector = llvm_stored_type(u, type);
  Type small = TYPE(CODE_INT, type.bits);
  Value lanes =
      translate_ramp(u, type_with_lanes(small, type.lanes), llvm_int(u, llvm_type(u, small), 0),
                     llvm_int(u, llvm_type(u, small), 1));
  Value beyond[2], edges[2];
  for (int i = 0; i < 2; i++) {
    Value lane = translate_clamp(u, TYPE_I64, false, LLVMBuildSub(b, ends[i], x, ""),
                                 llvm_i64(u, -1), llvm_i64(u, type.lanes));
    lane = llvm_splat(u, LLVMBuildTruncOrBitCast(b, lane, llvm_type(u, small), ""), type.lanes);
    beyond[i] = LLVMBuildICmp(b, i ? LLVMIntSGT : LLVMIntSLT, lanes, lane, "");
    edges[i] = llvm_splat(u, read_lane(u, vector, base, ends[i]), type.lanes);
  }
  Value inside = LLVMBuildNot(b, LLVMBuildOr(b, beyond[0], beyond[1], ""), "");
  Value row = load_masked(u, type, lane_address(u, vector, base, x), inside);
  LLVMBuildRet(b, LLVMBuildSelect(b, inside, row,
                                  LLVMBuildSelect(b, beyond[0], edges[0], edges[1], ""), ""));
  LLVMPositionBuilderAtEnd(b, llvm_block(u));
}

// If at least half of the lanes are unclamped, this fills a stack buffer with the two edge values,
// and copies the unclamped lanes over them with two half-width loads, which may overlap.
static void return_if_mostly_inside(const Unit *u, Type type, Value base, Value x, Value first,
                                    Value last) {
  LLVMBuilderRef b = u->builder;
  int lanes = type.lanes, half = lanes / 2;
  LLVMTypeRef vector = llvm_stored_type(u, type),
              part = LLVMVectorType(LLVMGetElementType(vector), half);
  Value span = LLVMBuildSub(b, last, first, "");
  Block other = only_if(u, LLVMBuildICmp(b, LLVMIntEQ, span, llvm_i64(u, lanes - 1), ""));
  LLVMBuildRet(b, llvm_load(u, vector, lane_address(u, vector, base, first), 1));
  LLVMPositionBuilderAtEnd(b, other);

  other = only_if(u, LLVMBuildICmp(b, LLVMIntSGE, span, llvm_i64(u, half - 1), ""));
  Value row = llvm_alloca(u, LLVMArrayType2(vector, 2), 16);
  Value origin = lane_address(u, vector, row, LLVMBuildNeg(b, x, ""));
  Value after = LLVMBuildAdd(b, last, llvm_i64(u, 1), "");
  llvm_store(u, llvm_splat(u, read_lane(u, vector, base, first), lanes), row, 1);
  llvm_store(u, llvm_splat(u, read_lane(u, vector, base, last), lanes),
             lane_address(u, vector, origin, after), 1);
  const Value starts[] = {first, LLVMBuildSub(b, after, llvm_i64(u, half), "")};
  for (int i = 0; i < COUNT_OF(starts); i++)
    llvm_store(u, llvm_load(u, part, lane_address(u, vector, base, starts[i]), 1),
               lane_address(u, vector, origin, starts[i]), 1);
  LLVMBuildRet(b, llvm_load(u, vector, row, 1));
  LLVMPositionBuilderAtEnd(b, other);
}

static void define_clamped_load(const Unit *u, Value function, Type type, bool is_masked) {
  LLVMBuilderRef b = u->builder;
  llvm_begin_function(u, function);
  Value base = LLVMGetParam(function, 0), x = LLVMGetParam(function, 1);
  Value limits[] = {LLVMGetParam(function, 2), LLVMGetParam(function, 3)};
  Value mask = is_masked ? LLVMBuildIsNotNull(b, LLVMGetParam(function, 4), "") : NULL;
  Block rest = llvm_block(u), partial = mask ? only_if(u, all_of(u, mask)) : NULL;
  Value wide = LLVMBuildSExt(b, x, u->i64, ""), ends[2];
  for (int i = 0; i < 2; i++)
    ends[i] = translate_clamp(
        u, TYPE_I64, false, LLVMBuildAdd(b, wide, llvm_i64(u, (int64_t)i * (type.lanes - 1)), ""),
        LLVMBuildSExt(b, limits[0], u->i64, ""), LLVMBuildSExt(b, limits[1], u->i64, ""));
  if (u->machine->has_masked_access && u->machine->has_masked_access(u, type) &&
      type.lanes < INT8_MAX)
    return_masked_row(u, type, base, wide, ends);
  else
    return_if_mostly_inside(u, type, base, wide, ends[0], ends[1]);
  LLVMBuildBr(b, rest);
  if (partial) {
    LLVMPositionBuilderAtEnd(b, partial);
    LLVMBuildBr(b, rest);
  }
  LLVMPositionBuilderAtEnd(b, rest);
  Type index = type_with_lanes(TYPE_I32, type.lanes);
  Value indices =
      translate_clamp(u, index, false, translate_ramp(u, index, x, llvm_i32(u, 1)),
                      llvm_splat(u, limits[0], type.lanes), llvm_splat(u, limits[1], type.lanes));
  LLVMBuildRet(b, access_lanewise(u, type, base, NULL, indices, mask));
}

Value load_clamped(const Unit *u, Type type, Value base, const Value *ramp_and_limits, Value mask) {
  if (mask) mask = LLVMBuildSExt(u->builder, mask, llvm_shaped_like(u->i8, mask), "");
  Value args[] = {base, ramp_and_limits[0], ramp_and_limits[1], ramp_and_limits[2], mask};
  LLVMTypeRef parameters[] = {u->ptr, u->i32, u->i32, u->i32, LLVMVectorType(u->i8, type.lanes)};
  int count = COUNT_OF(args) - !mask;
  const char *name = ir_format(u->ir, "weft.%sclamped_load.%sx%d", mask ? "masked_" : "",
                               type_name(type), type.lanes);
  Value function = declare_helper(u, name, llvm_stored_type(u, type), parameters, count);
  if (function) {
    Block resume = LLVMGetInsertBlock(u->builder);
    define_clamped_load(u, function, type, mask != NULL);
    LLVMPositionBuilderAtEnd(u->builder, resume);
  }
  return call_helper(u, name, args, count);
}
