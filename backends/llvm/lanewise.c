// Vector accesses as calls to small loops, which a unit defines once for each shape that it needs:
//
//   for (i = 0; i < lanes; i++)
//     if (mask[i]) values[i] = base[indices[i]];
//
// The loops preserve every register, so a call costs its caller no spills.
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

// `types` has a null for each operand that is lacking.
static void define_helper(const Unit *u, Value function, LLVMTypeRef vector,
                          const LLVMTypeRef *types) {
  LLVMBuilderRef builder = u->builder;
  llvm_begin_function(u, function);
  Value base = LLVMGetParam(function, BASE), arrays[OPERANDS] = {0};
  for (int k = STORED, next = STORED; k < OPERANDS; k++) {
    if (!types[k]) continue;
    arrays[k] = llvm_alloca(u, types[k], 16);
    llvm_store(u, LLVMGetParam(function, next++), arrays[k], 16);
  }
  Value loaded = types[STORED] ? NULL : llvm_alloca(u, vector, 16);
  if (loaded && types[MASK]) llvm_store(u, LLVMConstNull(vector), loaded, 16);

  Block entry = LLVMGetInsertBlock(builder), loop = llvm_block(u);
  LLVMBuildBr(builder, loop);
  LLVMPositionBuilderAtEnd(builder, loop);
  Value i = llvm_phi(u, llvm_i64(u, 0), entry, NULL, NULL);
  Guard guard = {0};
  if (types[MASK])
    guard =
        llvm_guard(u, LLVMBuildIsNotNull(builder, read_lane(u, types[MASK], arrays[MASK], i), ""));
  Value index = types[INDICES] ? read_lane(u, types[INDICES], arrays[INDICES], i) : i;
  if (loaded)
    LLVMBuildStore(builder, read_lane(u, vector, base, index), lane_address(u, vector, loaded, i));
  else
    LLVMBuildStore(builder, read_lane(u, vector, arrays[STORED], i),
                   lane_address(u, vector, base, index));
  llvm_end_guard(u, guard, NULL);

  Value next = LLVMBuildNUWAdd(builder, i, llvm_i64(u, 1), "");
  Block last = LLVMGetInsertBlock(builder), done = llvm_block(u);
  LLVMAddIncoming(i, &next, &last, 1);
  Value finished =
      LLVMBuildICmp(builder, LLVMIntEQ, next, llvm_i64(u, LLVMGetVectorSize(vector)), "");
  LLVMBuildCondBr(builder, finished, done, loop);
  LLVMPositionBuilderAtEnd(builder, done);
  if (loaded)
    LLVMBuildRet(builder, llvm_load(u, vector, loaded, 16));
  else
    LLVMBuildRetVoid(builder);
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
