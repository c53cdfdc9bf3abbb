// NEON's instructions that move lanes about, or that combine a vector's own lanes.
#include "backends/llvm/aarch64.h"

enum { MAX_FIELDS = 4, TABLE_REGISTERS = 4, REGISTER_BYTES = NEON_BITS / 8 };

static int bits_in(const Unit *u, Value value) {
  return (int)LLVMSizeOfTypeInBits(LLVMGetModuleDataLayout(u->module), LLVMTypeOf(value));
}

Value as_lanes_of(const Unit *u, Value vector, int bits) {
  LLVMTypeRef lane = LLVMIntTypeInContext(u->context, bits);
  return LLVMBuildBitCast(u->builder, vector, LLVMVectorType(lane, bits_in(u, vector) / bits), "");
}

// Products can take a factor from one lane of a register. LLVM would rather load it with ld1r,
// which takes a vector unit's time too, so a fence hides that it was loaded.
Value aarch64_splat(const Unit *u, Value scalar, int lanes) {
  int bits = bits_in(u, scalar);
  Value load = LLVMIsABitCastInst(scalar) ? LLVMGetOperand(scalar, 0) : scalar;
  if (!LLVMIsALoadInst(load) || bits < 16 || LLVMTypeOf(scalar) == u->ptr)
    return llvm_splat(u, scalar, lanes);
  LLVMTypeRef type = LLVMVectorType(LLVMTypeOf(scalar), NEON_BITS / bits);
  Value held = LLVMBuildInsertElement(u->builder, LLVMGetUndef(type), scalar, llvm_i32(u, 0), "");
  held = LLVMBuildBitCast(u->builder, held, LLVMVectorType(u->f32, NEON_BITS / 32), "");
  held = llvm_simple_intrinsic(u, "llvm.arithmetic.fence", VALUES(held));
  return llvm_shuffle(u, LLVMBuildBitCast(u->builder, held, type, ""), NULL,
                      ir_array(u->ir, int, lanes), lanes);
}

// One field of the records that a dense load holds: ld2, ld3 or ld4. The instruction goes right
// after that load, where memory is the same, and where LLVM merges it with the other fields'.
Value aarch64_shuffle(Translator *t, Expr e) {
  const Unit *u = t->unit;
  Expr records = e->args[0];
  int fields = records->type.lanes / e->type.lanes, field = e->picks[0];
  int width = e->type.lanes * e->type.bits % NEON_BITS ? NEON_HALF_BITS : NEON_BITS;
  if (records->op != OP_LOAD || fields < 2 || fields > MAX_FIELDS || field >= fields ||
      !expr_deinterleaved(e, fields, field) || e->type.lanes * e->type.bits % width ||
      width == e->type.bits || type_is_bool(e->type))
    return NULL;
  // AddressSanitizer does not check these instructions.
  if (target_has(&u->target, FEATURE_ASAN)) return NULL;
  // A buffer with constant indices may be on its way to registers.
  Expr index = records->args[0];
  if (index->op != OP_RAMP || expr_is_const(index->args[0])) return NULL;
  Value load = translate_expr(t, records);
  if (!LLVMIsALoadInst(load) || LLVMGetVolatile(load)) return NULL;

  Block resume = LLVMGetInsertBlock(u->builder);
  LLVMPositionBuilder(u->builder, LLVMGetInstructionParent(load), LLVMGetNextInstruction(load));
  int lanes = width / e->type.bits, count = e->type.lanes / lanes;
  Value *parts = ir_array(u->ir, Value, count);
  for (int i = 0; i < count; i++) {
    Value address =
        llvm_element_address(u, llvm_type(u, type_scalar(e->type)), LLVMGetOperand(load, 0),
                             llvm_i64(u, (int64_t)i * lanes * fields));
    Value all = llvm_intrinsic(u, ir_format(u->ir, "llvm.aarch64.neon.ld%d", fields),
                               TYPES(llvm_type(u, type_with_lanes(e->type, lanes)), u->ptr),
                               VALUES(address));
    parts[i] = LLVMBuildExtractValue(u->builder, all, field, "");
  }
  LLVMPositionBuilderAtEnd(u->builder, resume);
  return translate_concatenation(u, parts, count);
}

// A register of the table's bytes. tbl gives 0 for an index past its registers, and tbx keeps what
// the earlier ones gave.
static Value look_up(const Unit *u, const Value *table, int count, Value indices) {
  LLVMTypeRef type = LLVMTypeOf(indices);
  Value result = NULL;
  for (int at = 0; at < count; at += TABLE_REGISTERS) {
    Value args[TABLE_REGISTERS + 2] = {result};
    int registers = count - at < TABLE_REGISTERS ? count - at : TABLE_REGISTERS, next = at > 0;
    for (int i = 0; i < registers; i++) args[next++] = table[at + i];
    args[next++] =
        LLVMBuildSub(u->builder, indices, llvm_int(u, type, (int64_t)at * REGISTER_BYTES), "");
    const char *name = ir_format(u->ir, "llvm.aarch64.neon.tb%c%d", at ? 'x' : 'l', registers);
    result = llvm_intrinsic(u, name, TYPES(type), args, next);
  }
  return result;
}

// The bytes of a register's worth of lanes from `first` on. Any beyond the vector's end, or that
// were never written, must not spoil the others.
static Value register_at(const Unit *u, Value vector, int bits, int first) {
  Value lanes = llvm_slice(u, vector, first, NEON_BITS / bits);
  return as_lanes_of(u, LLVMBuildFreeze(u->builder, lanes, ""), 8);
}

Value aarch64_permute(Translator *t, Expr e) {
  const Unit *u = t->unit;
  int bits = e->type.bits, width = NEON_BITS / bits, count = e->count - 1;
  Value indices = translate_integer(t, e->args[0], LLVMIntTypeInContext(u->context, bits));
  if (bits > 8) {
    // Each byte of a lane gets its own index.
    LLVMTypeRef type = LLVMTypeOf(indices);
    indices =
        LLVMBuildMul(u->builder, indices, llvm_int(u, type, (int64_t)bits / 8 * 0x01010101), "");
    indices = LLVMBuildAdd(u->builder, indices, llvm_int(u, type, 0x03020100), "");
  }
  Value *table = ir_array(u->ir, Value, count);
  for (int i = 0; i < count; i++)
    table[i] = register_at(u, translate_expr(t, e->args[i + 1]), bits, 0);
  int registers = (e->type.lanes + width - 1) / width;
  Value *parts = ir_array(u->ir, Value, registers);
  for (int i = 0; i < registers; i++)
    parts[i] = LLVMBuildBitCast(u->builder,
                                look_up(u, table, count, register_at(u, indices, bits, i * width)),
                                llvm_type(u, type_with_lanes(e->type, width)), "");
  return llvm_slice(u, translate_concatenation(u, parts, registers), 0, e->type.lanes);
}

// The stem of the instructions that combine lanes by `op`, or null.
static const char *combining_name(Op op, Type type) {
  if (op == OP_ADD) return type_is_float(type) ? "fadd" : "add";
  if (!type_is_integer(type) || type.bits == 64) return NULL;
  if (op == OP_MIN) return type_is_signed(type) ? "smin" : "umin";
  return op != OP_MAX ? NULL : type_is_signed(type) ? "smax" : "umax";
}

// A sum, a minimum or a maximum of a vector's even and odd lanes.
Value aarch64_pairwise(Translator *t, Expr e) {
  const Unit *u = t->unit;
  const char *name = combining_name(e->op, e->type);
  int width = NEON_BITS / e->type.bits, count = e->type.lanes / width;
  int even = !expr_deinterleaved(e->args[0], 2, 0);
  Expr source = expr_deinterleaved(e->args[even], 2, 0);
  if (!name || !source || source != expr_deinterleaved(e->args[!even], 2, 1) ||
      e->type.lanes % width)
    return NULL;
  Value all = translate_expr(t, source), *parts = ir_array(u->ir, Value, count);
  for (int i = 0; i < count; i++)
    parts[i] = call_neon(u, ir_format(u->ir, "%sp", name), e->type, width,
                         llvm_slice(u, all, 2 * i * width, width),
                         llvm_slice(u, all, (2 * i + 1) * width, width));
  return translate_concatenation(u, parts, count);
}

// LLVM joins this with a sum: uadalp.
Value aarch64_paired_sums(Translator *t, Expr e) {
  return convert_by_neon(t->unit, type_is_signed(e->type) ? "saddlp" : "uaddlp", e->type,
                         neon_width(e->args[0]->type), translate_expr(t, e->args[0]));
}

// A minimum or a maximum of all lanes. The shared translation already gives addv for sums.
Value aarch64_reduce(Translator *t, Expr e) {
  const Unit *u = t->unit;
  const char *name = e->combine == OP_ADD ? NULL : combining_name(e->combine, e->type);
  if (!name || e->args[0]->type.lanes * e->type.bits % NEON_HALF_BITS) return NULL;
  return llvm_simple_intrinsic(u, ir_format(u->ir, "llvm.vector.reduce.%s", name),
                               VALUES(translate_expr(t, e->args[0])));
}
