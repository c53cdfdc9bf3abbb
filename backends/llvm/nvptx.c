// CUDA kernels, as PTX.
//
// Some instructions are inline assembly: LLVM 19 has no intrinsic for them, or rewrites the
// intrinsic into something with less defined behaviour.
#include "backends/llvm/nvptx.h"
#include "ir/analysis/statements.h"

#include "runtime/include/weft_abi.h"

#include <string.h>

enum { PTX_KERNEL_CONVENTION = 71, NEWEST_IN_LLVM = 90 };

static void name_processor(const Unit *u, const char **processor, Text *features) {
  // Later devices run the same PTX, and ptxas makes their machine code from it.
  int capability = u->target.cuda_oldest < NEWEST_IN_LLVM ? u->target.cuda_oldest : NEWEST_IN_LLVM;
  *processor = ir_format(u->ir, "sm_%d", capability);
  // The oldest version that knows the device, so that the most drivers accept it.
  text_format(features, "+ptx%d",
              capability >= 89   ? 78
              : capability >= 86 ? 71
              : capability >= 80 ? 70
                                 : 63);
}

// The instruction saturates. It gives 0 for NaN unless either side has 64 bits.
static Value float_to_int(const Unit *u, Value value, Type from, Type to) {
  const char *text = ir_format(u->ir, "cvt.rzi.%c%d.f%d $0, $1;", type_is_signed(to) ? 's' : 'u',
                               to.bits, from.bits);
  const char *constraints =
      ir_format(u->ir, "=%c,%c", to.bits == 64 ? 'l' : 'r', from.bits == 64 ? 'd' : 'f');
  LLVMTypeRef type = llvm_type(u, to);
  Value result =
      llvm_assembly(u, PURE, to.bits == 64 ? u->i64 : u->i32, text, constraints, VALUES(value));
  result = LLVMBuildTruncOrBitCast(u->builder, result, type, "");
  if (from.bits < 64 && to.bits < 64) return result;
  return LLVMBuildSelect(u->builder, LLVMBuildFCmp(u->builder, LLVMRealORD, value, value, ""),
                         result, LLVMConstNull(type), "");
}

const Machine nvptx_machine = {
    .name_processor = name_processor,
    .float_to_int = float_to_int,
    .own_instruction = nvptx_word_instruction,
};

Value nvptx_approximate(const Unit *u, Op op, Value a) {
  const char *name = op == OP_SQRT               ? "sqrt.approx"
                     : op == OP_NATIVE_RSQRT     ? "rsqrt.approx"
                     : op == OP_NATIVE_EXP2      ? "ex2.approx"
                     : op == OP_NATIVE_FAST_EXP2 ? "ex2.approx.ftz"
                     : op == OP_NATIVE_LOG2      ? "lg2.approx"
                                                 : NULL;
  if (!name) return NULL;
  return llvm_assembly(u, PURE, u->f32, ir_format(u->ir, "%s.f32 $0, $1;", name), "=f,f",
                       VALUES(a));
}

// div.approx would give 0 for the largest divisors.
Value nvptx_divide(const Unit *u, Value a, Value b) {
  return llvm_assembly(u, PURE, u->f32, "div.full.f32 $0, $1, $2;", "=f,f,f", VALUES(a, b));
}

// ---- The kernel and its place in the grid

const char *nvptx_kernel_name(const Unit *u, const Function *kernel) {
  return ir_format(u->ir, "weft_%s", kernel->name);
}

#if LLVM_VERSION_MAJOR < 21
static void annotate(const Unit *u, Value function, const char *key, int value) {
  LLVMMetadataRef parts[] = {LLVMValueAsMetadata(function),
                             LLVMMDStringInContext2(u->context, key, strlen(key)),
                             LLVMValueAsMetadata(llvm_i32(u, value))};
  LLVMAddNamedMetadataOperand(
      u->module, "nvvm.annotations",
      LLVMMetadataAsValue(u->context, LLVMMDNodeInContext2(u->context, parts, COUNT_OF(parts))));
}

static void set_launch_bounds(const Unit *u, Value function, const Function *kernel) {
  annotate(u, function, "kernel", 1);
  for (int axis = 0; axis < 3; axis++)
    annotate(u, function, ir_format(u->ir, "reqntid%c", "xyz"[axis]), kernel->threads[axis]);
  if (kernel->needs.min_blocks) annotate(u, function, "minctasm", kernel->needs.min_blocks);
}
#else
static void set_launch_bounds(const Unit *u, Value function, const Function *kernel) {
  const int *threads = kernel->threads;
  llvm_add_text_attribute(u, function, "nvvm.reqntid",
                          ir_format(u->ir, "%d,%d,%d", threads[0], threads[1], threads[2]));
  if (kernel->needs.min_blocks)
    llvm_add_text_attribute(u, function, "nvvm.minctasm",
                            ir_format(u->ir, "%d", kernel->needs.min_blocks));
}
#endif

static LLVMTypeRef slot_type(const Unit *u, const Symbol *parameter) {
  return parameter->role == ROLE_BUFFER ? LLVMPointerTypeInContext(u->context, SPACE_GLOBAL)
                                        : llvm_stored_type(u, parameter->type);
}

static Value load_spilled(const Unit *u, Value block, int position, const Symbol *parameter) {
  Value slot = llvm_element_address(u, u->i64, block, llvm_i32(u, position));
  Value value = llvm_load(u, slot_type(u, parameter), slot, 8);
  llvm_set_metadata(u, value, "invariant.load", NULL, 0);
  return value;
}

static void pass_maps_by_value(const Unit *u, Value function, int position, int words) {
  enum { MAP_ALIGNMENT = 64 };
  unsigned by_value = LLVMGetEnumAttributeKindForName("byval", strlen("byval"));
  LLVMAddAttributeAtIndex(
      function, position,
      LLVMCreateTypeAttribute(u->context, by_value, LLVMArrayType2(u->i64, words)));
  LLVMAddAttributeAtIndex(function, position, llvm_attribute(u, "align", MAP_ALIGNMENT));
}

void nvptx_begin_kernel(Translator *t) {
  const Unit *u = t->unit;
  const Function *kernel = t->function;
  // The words of the tensor maps are one parameter, which the driver reads from as many slots.
  int words = kernel->needs.tensor_map_words, direct = nvptx_direct_parameters(kernel);
  if (words && direct < kernel->parameters.count)
    ir_limit(u->ir, kernel->stage->pos, "with 'contract', '%s' reads too many buffers and scalars",
             kernel->stage->func->name);
  int count = nvptx_slot_count(kernel) - words + (words > 0);
  LLVMTypeRef *types = ir_array(u->ir, LLVMTypeRef, count);
  LLVMTypeRef global = LLVMPointerTypeInContext(u->context, SPACE_GLOBAL);
  for (int i = 0; i < count; i++) {
    if (i >= WEFT_SLOT_FIRST && i < WEFT_SLOT_FIRST + direct)
      types[i] = slot_type(u, kernel->parameters.items[i - WEFT_SLOT_FIRST]);
    else
      types[i] = i < WEFT_SLOT_STATUS ? u->i32 : global;
  }
  if (words) types[count - 1] = u->ptr;
  Value function = LLVMAddFunction(u->module, nvptx_kernel_name(u, kernel),
                                   LLVMFunctionType(u->void_type, types, count, false));
  if (words) pass_maps_by_value(u, function, count, words);
  LLVMSetFunctionCallConv(function, PTX_KERNEL_CONVENTION);
  LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, llvm_attribute(u, "convergent", 0));
  set_launch_bounds(u, function, kernel);
  llvm_begin_function(u, function);

  bool synchronises = stmt_contains(kernel->body, is_barrier);
  for (int i = 0; i < kernel->parameters.count; i++) {
    const Symbol *p = kernel->parameters.items[i];
    Value value = i < direct ? LLVMGetParam(function, WEFT_SLOT_FIRST + i)
                             : load_spilled(u, LLVMGetParam(function, count - 1), i - direct, p);
    if (p->role == ROLE_BUFFER) {
      bool written = kernel->access[i] & WEFT_SLOT_WRITES;
      // LLVM would take `noalias` as leave to move accesses across a barrier.
      if (i < direct && (!written || !synchronises))
        LLVMAddAttributeAtIndex(function, WEFT_SLOT_FIRST + i + 1, llvm_attribute(u, "noalias", 0));
      if (!written) ir_put(u->ir, &t->read_only, p, p);
    } else if (type_is_bool(p->type)) {
      value = LLVMBuildIsNotNull(u->builder, value, "");
    }
    translate_binding(t, p, value);
  }
}

static Value kernel_parameter(const Unit *u, int slot) {
  return LLVMGetParam(LLVMGetBasicBlockParent(LLVMGetInsertBlock(u->builder)), slot);
}

Value nvptx_special_register(const Unit *u, const char *name) {
  return llvm_call(u, ir_format(u->ir, "llvm.nvvm.read.ptx.sreg.%s", name), u->i32, NULL, 0);
}

Value nvptx_position(const Translator *t, const Symbol *symbol) {
  const Unit *u = t->unit;
  int axis = symbol->dimension;
  if (symbol->role == ROLE_BLOCK)
    return LLVMBuildNSWAdd(u->builder,
                           nvptx_special_register(u, ir_format(u->ir, "ctaid.%c", "xyz"[axis])),
                           kernel_parameter(u, WEFT_SLOT_BLOCK_X + axis), "");
  Value index = nvptx_special_register(u, ir_format(u->ir, "tid.%c", "xyz"[axis]));
  llvm_set_metadata(u, index, "range",
                    VALUES(llvm_i32(u, 0), llvm_i32(u, t->function->threads[axis])));
  return index;
}

// ---- Memory

Value nvptx_shared_address(const Unit *u, int offset) {
  const char *name = ir_format(u->ir, "shared_%d", u->number);
  Value all = LLVMGetNamedGlobal(u->module, name);
  if (!all) {
    all = LLVMAddGlobalInAddressSpace(u->module, LLVMArrayType2(u->i8, 0), name, SPACE_SHARED);
    LLVMSetAlignment(all, 16);
  }
  return llvm_element_address(u, u->i8, all, llvm_i32(u, offset));
}

// LLVM splits accesses to vectors of narrow lanes, so those travel as words.
static Type word_type(Type type) {
  int bytes = type_bytes(type) * type.lanes;
  if (type.lanes == 1 || type_bytes(type) >= 4) return type;
  return bytes == 2 ? TYPE_U16 : type_with_lanes(TYPE_U32, bytes / 4);
}

Value nvptx_load(Translator *t, const Symbol *buffer, Type type, Value address) {
  const Unit *u = t->unit;
  Type words = word_type(type);
  Value loaded = llvm_load(u, llvm_stored_type(u, words), address, type_bytes(type) * type.lanes);
  // This makes LLVM emit ld.global.nc, which reads through the read-only cache.
  if (buffer->memory == MEMORY_CONSTANT || map_get(&t->read_only, buffer))
    llvm_set_metadata(u, loaded, "invariant.load", NULL, 0);
  if (type_equal(words, type)) return loaded;
  LLVMTypeRef element = llvm_stored_type(u, type_scalar(type));
  Value vector = LLVMGetPoison(llvm_stored_type(u, type));
  for (int i = 0, per_word = type.lanes / words.lanes; i < type.lanes; i++) {
    Value word = llvm_lane(u, loaded, i / per_word);
    Value shift = llvm_int(u, LLVMTypeOf(word), i % per_word * 8 * type_bytes(type));
    Value lane =
        LLVMBuildTrunc(u->builder, LLVMBuildLShr(u->builder, word, shift, ""), element, "");
    vector = LLVMBuildInsertElement(u->builder, vector, lane, llvm_i32(u, i), "");
  }
  ir_put(u->ir, &t->loaded_words, vector, loaded);
  return vector;
}

void nvptx_store(const Unit *u, Type type, Value value, Value address) {
  Type words = word_type(type);
  if (!type_equal(words, type)) {
    LLVMTypeRef element = llvm_type(u, type_scalar(words));
    Value packed = LLVMGetPoison(llvm_type(u, words));
    for (int w = 0, per_word = type.lanes / words.lanes; w < words.lanes; w++) {
      Value word = LLVMConstNull(element);
      for (int i = 0; i < per_word; i++) {
        Value lane = LLVMBuildZExt(u->builder, llvm_lane(u, value, w * per_word + i), element, "");
        lane = LLVMBuildShl(u->builder, lane, llvm_int(u, element, i * 8 * type_bytes(type)), "");
        word = LLVMBuildOr(u->builder, lane, word, "");
      }
      packed = words.lanes == 1
                   ? word
                   : LLVMBuildInsertElement(u->builder, packed, word, llvm_i32(u, w), "");
    }
    value = packed;
  }
  llvm_store(u, value, address, type_bytes(type) * type.lanes);
}

static Expr first_lane(Expr index) { return index->op == OP_RAMP ? index->args[0] : index; }

void nvptx_copy_async(Translator *t, const Stmt *store) {
  const Unit *u = t->unit;
  Expr load = stmt_expr(store, STORE_VALUE), predicate = stmt_expr(store, STORE_PREDICATE);
  int bytes = type_bytes(load->type) * load->type.lanes;
  Value to =
      translate_address(t, store->buffer, load->type, first_lane(stmt_expr(store, STORE_INDEX)));
  // A load that is never made has become the constant 0.
  bool is_load = load->op == OP_LOAD;
  Value from = is_load ? translate_address(t, load->symbol, load->type, first_lane(load->args[0]))
                       : llvm_i64(u, 0);
  Value reads = is_load ? translate_expr(t, load->args[1]) : LLVMConstNull(u->i1);
  Guard guard = llvm_guard(u, translate_expr(t, predicate));
  // What is not read is filled with zeros. Only a copy of 16 bytes can bypass the L1 cache.
  const char *text = ir_format(u->ir, "cp.async.%s.shared.global [$0], [$1], %d, $2;",
                               bytes == 16 ? "cg" : "ca", bytes);
  Value read_bytes = LLVMBuildSelect(u->builder, reads, llvm_i32(u, bytes), llvm_i32(u, 0), "");
  Value shared = LLVMBuildPtrToInt(u->builder, to, u->i32, "");
  llvm_assembly(u, HAS_EFFECT, u->void_type, text, "r,l,r,~{memory}",
                VALUES(shared, from, read_bytes));
  llvm_end_guard(u, guard, NULL);
}

// The instruction needs a fallback that assembles on old devices, although they never execute it.
Value nvptx_add_double(const Unit *u, Value address, Value value) {
  bool is_shared = LLVMGetPointerAddressSpace(LLVMTypeOf(address)) == SPACE_SHARED;
  const char *add =
      ir_format(u->ir, "atom.%s.add.f64 $0, [$1], $2;", is_shared ? "shared" : "global");
  return llvm_assembly(u, HAS_EFFECT, LLVMTypeOf(value),
                       nvptx_or_older(u, add, CUDA_F64_ADD, "mov.b64 $0, $2;"), "=d,l,d,~{memory}",
                       VALUES(address, value));
}

// The runtime picks one of the two lines when it loads the PTX, so the driver sees a constant.
Value nvptx_has_feature(const Unit *u, DeviceFeature feature) {
  if (feature != DEVICE_F64_ADD)
    ir_bug(u->ir, "CUDA has no test for %s", device_feature_name(feature));
  const char *text = nvptx_or_older(u, "mov.u32 $0, 1;", CUDA_F64_ADD, "mov.u32 $0, 0;");
  return LLVMBuildIsNotNull(u->builder, llvm_assembly(u, PURE, u->i32, text, "=r", NULL, 0), "");
}

void nvptx_statement(const Translator *t, const Stmt *s) {
  const Unit *u = t->unit;
  if (s->kind == STMT_BARRIER) {
#if LLVM_VERSION_MAJOR < 21
    llvm_call(u, "llvm.nvvm.barrier0", u->void_type, NULL, 0);
#else
    llvm_call(u, "llvm.nvvm.barrier.cta.sync.aligned.all", u->void_type, VALUES(llvm_i32(u, 0)));
#endif
  } else if (u->device->has_async_copies ||
             t->function->needs.capability >= u->device->tensor_cores.warp_capability) {
    const char *text = s->kind == STMT_ASYNC_WAIT
                           ? ir_format(u->ir, "cp.async.wait_group %d;", s->groups_in_flight)
                           : "cp.async.commit_group;";
    llvm_assembly(u, HAS_EFFECT, u->void_type, text, "~{memory}", NULL, 0);
  }
}

// LLVM 19 converts a signed i1 that is set to 1.0, where it should be -1.0.
static void repair_conversion(const Unit *u, Value instruction) {
  if (LLVMGetInstructionOpcode(instruction) != LLVMSIToFP) return;
  Value bit = LLVMGetOperand(instruction, 0);
  LLVMTypeRef from = LLVMTypeOf(bit), to = LLVMTypeOf(instruction);
  bool is_vector = LLVMGetTypeKind(from) == LLVMVectorTypeKind;
  if ((is_vector ? LLVMGetElementType(from) : from) != u->i1) return;
  LLVMPositionBuilderBefore(u->builder, instruction);
  Value set = LLVMBuildSIToFP(u->builder, LLVMConstAllOnes(from), to, "");
  LLVMReplaceAllUsesWith(instruction, LLVMBuildSelect(u->builder, bit, set, LLVMConstNull(to), ""));
}

void nvptx_repair(const Unit *u) {
  for (Value f = LLVMGetFirstFunction(u->module); f; f = LLVMGetNextFunction(f))
    for (Block b = LLVMGetFirstBasicBlock(f); b; b = LLVMGetNextBasicBlock(b))
      for (Value i = LLVMGetFirstInstruction(b); i; i = LLVMGetNextInstruction(i))
        repair_conversion(u, i);
}
