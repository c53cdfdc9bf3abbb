// Small conveniences over LLVM's builder. unit.h declares them.
#include "backends/llvm/machine.h"

#include <string.h>

LLVMTypeRef llvm_type(const Unit *u, Type type) {
  LLVMTypeRef element = LLVMIntTypeInContext(u->context, type.bits);
  if (type.code == CODE_HANDLE) element = u->ptr;
  if (type.code == CODE_FLOAT && type.bits == 32) element = u->f32;
  if (type.code == CODE_FLOAT && type.bits == 64) element = LLVMDoubleTypeInContext(u->context);
  return type.lanes > 1 ? LLVMVectorType(element, type.lanes) : element;
}

LLVMTypeRef llvm_stored_type(const Unit *u, Type type) {
  return llvm_type(u, type_is_bool(type) ? type_with_lanes(TYPE_U8, type.lanes) : type);
}

static bool is_vector(LLVMTypeRef type) { return LLVMGetTypeKind(type) == LLVMVectorTypeKind; }
static int lanes_of(LLVMTypeRef type) { return is_vector(type) ? (int)LLVMGetVectorSize(type) : 1; }
static LLVMTypeRef element_of(LLVMTypeRef type) {
  return is_vector(type) ? LLVMGetElementType(type) : type;
}

int llvm_lanes(Value value) { return lanes_of(LLVMTypeOf(value)); }

LLVMTypeRef llvm_shaped_like(LLVMTypeRef element, Value like) {
  return is_vector(LLVMTypeOf(like)) ? LLVMVectorType(element, llvm_lanes(like)) : element;
}

Value llvm_i32(const Unit *u, int64_t value) { return llvm_int(u, u->i32, value); }
Value llvm_i64(const Unit *u, int64_t value) { return llvm_int(u, u->i64, value); }

Value llvm_int(const Unit *u, LLVMTypeRef type, int64_t value) {
  LLVMTypeRef element = element_of(type);
  uint64_t mask = UINT64_MAX >> (64 - LLVMGetIntTypeWidth(element));
  return llvm_splat(u, LLVMConstInt(element, (uint64_t)value & mask, false), lanes_of(type));
}

Value llvm_real(const Unit *u, LLVMTypeRef type, double value) {
  return llvm_splat(u, LLVMConstReal(element_of(type), value), lanes_of(type));
}

Value llvm_splat(const Unit *u, Value scalar, int lanes) {
  if (lanes == 1) return scalar;
  Value none = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(scalar), lanes));
  Value first = LLVMBuildInsertElement(u->builder, none, scalar, LLVMConstNull(u->i32), "");
  return LLVMBuildShuffleVector(u->builder, first, none,
                                LLVMConstNull(LLVMVectorType(u->i32, lanes)), "");
}

Value llvm_shuffle(const Unit *u, Value a, Value b, const int *picks, int lanes) {
  Value *mask = ir_array(u->ir, Value, lanes);
  for (int i = 0; i < lanes; i++)
    mask[i] = picks[i] < 0 ? LLVMGetPoison(u->i32) : llvm_i32(u, picks[i]);
  return LLVMBuildShuffleVector(u->builder, a, b ? b : LLVMGetPoison(LLVMTypeOf(a)),
                                LLVMConstVector(mask, lanes), "");
}

// Lanes past the end of `vector` are undefined.
Value llvm_slice(const Unit *u, Value vector, int first, int lanes) {
  int available = llvm_lanes(vector);
  if (lanes == 1) return llvm_lane(u, vector, first);
  if (!first && lanes == available) return vector;
  int *picks = ir_array(u->ir, int, lanes);
  for (int i = 0; i < lanes; i++) picks[i] = first + i < available ? first + i : -1;
  return llvm_shuffle(u, vector, NULL, picks, lanes);
}

Value llvm_lane(const Unit *u, Value value, int lane) {
  if (!is_vector(LLVMTypeOf(value))) return value;
  return LLVMBuildExtractElement(u->builder, value, llvm_i32(u, lane), "");
}

// Each move from a vector to a scalar register is slow, so this extracts two 32-bit lanes as one
// i64. The empty inline assembly keeps LLVM from undoing that, and hides the pair from LLVM 19,
// which may otherwise drop the lower lane's extension.
Value llvm_index_lane(const Unit *u, Value value, int lane) {
  LLVMBuilderRef b = u->builder;
  int lanes = llvm_lanes(value);
  if (u->on_device || lanes % 2 || LLVMGetElementType(LLVMTypeOf(value)) != u->i32 ||
      LLVMIsConstant(value))
    return llvm_lane(u, value, lane);
  Value pairs =
      LLVMBuildBitCast(b, LLVMBuildFreeze(b, value, ""), LLVMVectorType(u->i64, lanes / 2), "");
  Value pair = llvm_assembly(u, PURE, u->i64, "", "=r,0", VALUES(llvm_lane(u, pairs, lane / 2)));
  return LLVMBuildTrunc(b, lane % 2 ? LLVMBuildAShr(b, pair, llvm_i64(u, 32), "") : pair, u->i32,
                        "");
}

// Not `inbounds`: an address on the way to an element may lie outside its buffer.
Value llvm_element_address(const Unit *u, LLVMTypeRef element, Value base, Value index) {
  return LLVMBuildGEP2(u->builder, element, base, &index, 1, "");
}

Value llvm_load(const Unit *u, LLVMTypeRef type, Value address, int alignment) {
  Value load = LLVMBuildLoad2(u->builder, type, address, "");
  LLVMSetAlignment(load, alignment);
  return load;
}

Value llvm_store(const Unit *u, Value value, Value address, int alignment) {
  Value store = LLVMBuildStore(u->builder, value, address);
  LLVMSetAlignment(store, alignment);
  return store;
}

Value llvm_bits(const Unit *u, Value value) {
  switch (LLVMGetTypeKind(LLVMTypeOf(value))) {
  case LLVMPointerTypeKind: return LLVMBuildPtrToInt(u->builder, value, u->i64, "");
  case LLVMDoubleTypeKind: return LLVMBuildBitCast(u->builder, value, u->i64, "");
  case LLVMFloatTypeKind: value = LLVMBuildBitCast(u->builder, value, u->i32, ""); break;
  default: break;
  }
  return LLVMBuildZExtOrBitCast(u->builder, value, u->i64, "");
}

static Value current_function(const Unit *u) {
  return LLVMGetBasicBlockParent(LLVMGetInsertBlock(u->builder));
}

Block llvm_block(const Unit *u) {
  return LLVMAppendBasicBlockInContext(u->context, current_function(u), "");
}

Value llvm_alloca(const Unit *u, LLVMTypeRef type, int alignment) {
  Block entry = LLVMGetEntryBasicBlock(current_function(u));
  LLVMPositionBuilder(u->alloca_builder, entry, LLVMGetFirstInstruction(entry));
  Value address = LLVMBuildAlloca(u->alloca_builder, type, "");
  LLVMSetAlignment(address, alignment);
  return address;
}

Value llvm_phi(const Unit *u, Value a, Block from_a, Value b, Block from_b) {
  Value phi = LLVMBuildPhi(u->builder, LLVMTypeOf(a), "");
  LLVMAddIncoming(phi, (Value[]){a, b}, (Block[]){from_a, from_b}, b ? 2 : 1);
  return phi;
}

void llvm_weigh_branch(const Unit *u, Value branch, bool usually_taken) {
  const char *kind = "branch_weights";
  Value name =
      LLVMMetadataAsValue(u->context, LLVMMDStringInContext2(u->context, kind, strlen(kind)));
  Value often = llvm_i32(u, 2000), seldom = llvm_i32(u, 1);
  llvm_set_metadata(u, branch, "prof",
                    VALUES(name, usually_taken ? often : seldom, usually_taken ? seldom : often));
}

Guard llvm_guard(const Unit *u, Value condition) {
  if (condition == LLVMConstAllOnes(u->i1)) return (Guard){0};
  Block body = llvm_block(u);
  Guard guard = {LLVMGetInsertBlock(u->builder), llvm_block(u)};
  LLVMBuildCondBr(u->builder, condition, body, guard.after);
  LLVMPositionBuilderAtEnd(u->builder, body);
  return guard;
}

Value llvm_end_guard(const Unit *u, Guard guard, Value value) {
  if (!guard.after) return value;
  Block last = LLVMGetInsertBlock(u->builder);
  LLVMBuildBr(u->builder, guard.after);
  LLVMPositionBuilderAtEnd(u->builder, guard.after);
  return value ? llvm_phi(u, value, last, LLVMConstNull(LLVMTypeOf(value)), guard.before) : NULL;
}

Value llvm_function(const Unit *u, const char *name, LLVMTypeRef type) {
  Value function = LLVMGetNamedFunction(u->module, name);
  return function ? function : LLVMAddFunction(u->module, name, type);
}

void llvm_begin_function(const Unit *u, Value function) {
  if (!u->on_device) {
    // So that debuggers, profilers and a handler that throws can unwind through it.
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, llvm_attribute(u, "uwtable", 2));
    // A frame that overflows the stack must hit the guard page, not jump it.
    Os os = u->target.os;
    llvm_add_text_attribute(u, function, "probe-stack",
                            os == OS_WINDOWS ? "weft_probe_stack" : "inline-asm");
    // These systems' crash reports and profilers follow the chain of frame pointers.
    if (os == OS_ANDROID || os == OS_OSX || os == OS_IOS)
      llvm_add_text_attribute(u, function, "frame-pointer", "non-leaf");
    if (u->unoptimized && u->codegen->wants_one_module) {
      LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                              llvm_attribute(u, "optnone", 0));
      LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                              llvm_attribute(u, "noinline", 0));
    }
    // The features go on each function, since other tools may compile the emitted LLVM IR.
    char *features = LLVMGetTargetMachineFeatureString(u->target_machine);
    // LLVM would emit vzeroupper even in a `preserve_all` function, which destroys the upper halves
    // of the caller's vector registers.
    bool keeps_halves =
        u->machine == &x86_machine && LLVMGetFunctionCallConv(function) == LLVMPreserveAllCallConv;
    llvm_add_text_attribute(u, function, "target-features",
                            ir_format(u->ir, "%s%s", features, keeps_halves ? ",-vzeroupper" : ""));
    LLVMDisposeMessage(features);
    if (target_has(&u->target, FEATURE_ASAN))
      LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                              llvm_attribute(u, "sanitize_address", 0));
  }
  if (u->machine->prepare_function) u->machine->prepare_function(u, function);
  LLVMPositionBuilderAtEnd(u->builder, LLVMAppendBasicBlockInContext(u->context, function, ""));
}

Value llvm_call(const Unit *u, const char *name, LLVMTypeRef result, Value *args, int count) {
  LLVMTypeRef *types = ir_array(u->ir, LLVMTypeRef, count);
  for (int i = 0; i < count; i++) types[i] = LLVMTypeOf(args[i]);
  LLVMTypeRef type = LLVMFunctionType(result, types, count, false);
  return LLVMBuildCall2(u->builder, type, llvm_function(u, name, type), args, count, "");
}

Value llvm_call_function(const Unit *u, Value function, Value *args, int count) {
  return LLVMBuildCall2(u->builder, LLVMGlobalGetValueType(function), function, args, count, "");
}

Value llvm_assembly(const Unit *u, Effect effect, LLVMTypeRef result, const char *text,
                    const char *constraints, Value *args, int count) {
  LLVMTypeRef *types = ir_array(u->ir, LLVMTypeRef, count);
  for (int i = 0; i < count; i++) types[i] = LLVMTypeOf(args[i]);
  LLVMTypeRef type = LLVMFunctionType(result, types, count, false);
  Value code = LLVMGetInlineAsm(type, text, strlen(text), constraints, strlen(constraints),
                                effect == HAS_EFFECT, false, LLVMInlineAsmDialectATT, false);
  Value call = LLVMBuildCall2(u->builder, type, code, args, count, "");
  const char *attributes[] = {"nounwind", "willreturn", effect == PURE ? "memory" : "convergent"};
  for (int i = 0; i < COUNT_OF(attributes); i++)
    LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex, llvm_attribute(u, attributes[i], 0));
  return call;
}

Value llvm_intrinsic(const Unit *u, const char *name, LLVMTypeRef *types, int type_count,
                     Value *args, int count) {
  unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
  if (!id) ir_bug(u->ir, "LLVM has no %s", name);
  return llvm_call_function(u, LLVMGetIntrinsicDeclaration(u->module, id, types, type_count), args,
                            count);
}

Value llvm_simple_intrinsic(const Unit *u, const char *name, Value *args, int count) {
  return llvm_intrinsic(u, name, TYPES(LLVMTypeOf(args[0])), args, count);
}

LLVMAttributeRef llvm_attribute(const Unit *u, const char *name, uint64_t value) {
  unsigned kind = LLVMGetEnumAttributeKindForName(name, strlen(name));
  if (!kind) ir_bug(u->ir, "LLVM has no attribute %s", name);
  return LLVMCreateEnumAttribute(u->context, kind, value);
}

void llvm_add_text_attribute(const Unit *u, Value function, const char *name, const char *value) {
  LLVMAddAttributeAtIndex(
      function, LLVMAttributeFunctionIndex,
      LLVMCreateStringAttribute(u->context, name, strlen(name), value, strlen(value)));
}

void llvm_set_metadata(const Unit *u, Value instruction, const char *kind, Value *items,
                       int count) {
  LLVMMetadataRef *parts = ir_array(u->ir, LLVMMetadataRef, count);
  for (int i = 0; i < count; i++) parts[i] = LLVMValueAsMetadata(items[i]);
  LLVMSetMetadata(instruction, LLVMGetMDKindIDInContext(u->context, kind, strlen(kind)),
                  LLVMMetadataAsValue(u->context, LLVMMDNodeInContext2(u->context, parts, count)));
}

Value llvm_private_constant(const Unit *u, Value contents, int alignment) {
  // The PTX of several units is joined as text, so their names must differ.
  const char *name = u->on_device ? ir_format(u->ir, "table_%d_%u", u->number, u->constants.count)
                                  : "weft.constant";
  Value global = LLVMAddGlobalInAddressSpace(u->module, LLVMTypeOf(contents), name, u->on_device);
  LLVMSetInitializer(global, contents);
  LLVMSetGlobalConstant(global, true);
  LLVMSetLinkage(global, LLVMPrivateLinkage);
  LLVMSetAlignment(global, alignment);
  return global;
}

Value llvm_bytes(const Unit *u, Bytes bytes, int alignment) {
  Value contents = LLVMConstStringInContext2(u->context, bytes.data, bytes.length, true);
  return llvm_private_constant(u, contents, alignment);
}

Value llvm_string(const Unit *u, const char *text) {
  return llvm_bytes(u, (Bytes){text, strlen(text) + 1}, 1);
}
