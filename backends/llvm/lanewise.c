// Vector accesses as calls to small loops, which a unit defines once for each shape that it needs:
//
//   for (i = 0; i < lanes; i++)
//     if (mask[i]) values[i] = base[indices[i]];
//
// The loops preserve every register, so a call costs its caller no spills. Even at an image's edge,
// most accesses turn out to be whole and dense, so a helper looks for that first.
#include "backends/llvm/translate.h"

// A helper takes these, but for the vectors that its shape lacks.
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
  return_after_loop(&h, true);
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
  Value function = LLVMGetNamedFunction(u->module, name);
  if (!function) {
    function =
        LLVMAddFunction(u->module, name,
                        LLVMFunctionType(stored ? u->void_type : vector, parameters, count, false));
    LLVMSetLinkage(function, LLVMInternalLinkage);
    LLVMSetFunctionCallConv(function, LLVMPreserveAllCallConv);
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, llvm_attribute(u, "noinline", 0));
    Block resume = LLVMGetInsertBlock(u->builder);
    define_helper(u, function, vector, types);
    LLVMPositionBuilderAtEnd(u->builder, resume);
  }
  Value call = llvm_call_function(u, function, args, count);
  LLVMSetInstructionCallConv(call, LLVMPreserveAllCallConv);
  return stored ? NULL : call;
}
