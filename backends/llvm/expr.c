// Translates expressions: the walk over the graph, and the operations that move lanes about.
#include "backends/llvm/nvptx.h"
#include "backends/llvm/translate.h"

#include <string.h>

Value translate_constant(const Unit *u, Expr e) {
  Type type = e->type;
  if (type.code == CODE_HANDLE)
    return llvm_splat(u, LLVMConstIntToPtr(llvm_i64(u, e->integer), u->ptr), type.lanes);
  if (!type_is_float(type)) return llvm_int(u, llvm_type(u, type), e->integer);
  if (type.bits > 16) return llvm_real(u, llvm_type(u, type), e->real);
  LLVMTypeRef narrow = type.code == CODE_BFLOAT ? LLVMBFloatTypeInContext(u->context)
                                                : LLVMHalfTypeInContext(u->context);
  return llvm_splat(u, LLVMConstBitCast(LLVMConstReal(narrow, e->real), u->i16), type.lanes);
}

static Value constant_buffer(Unit *u, const Symbol *buffer) {
  Value global = map_get(&u->constants, buffer);
  if (global) return global;
  // A table is aligned and padded like scratch memory, for vectors that overhang its end.
  bool is_string = !buffer->name;
  int alignment = is_string ? 1 : u->on_device ? 16 : 64;
  size_t length = buffer->data_bytes + (size_t)alignment;
  char *padded = arena_alloc(&u->ir->arena, length);
  if (buffer->data_bytes) memcpy(padded, buffer->data, buffer->data_bytes);
  global = llvm_bytes(u, (Bytes){padded, length}, alignment);
  ir_put(u->ir, &u->constants, buffer, global);
  return global;
}

Value translate_symbol(Translator *t, const Symbol *symbol) {
  Unit *u = t->unit;
  Value value = memo_bound(t->memo, symbol);
  if (value) return value;
  if (symbol->memory == MEMORY_CONSTANT) return constant_buffer(u, symbol);
  if (symbol->role == ROLE_METADATA || symbol->role == ROLE_GPU_MODULE)
    return declare_table(u, symbol->role);
  if (u->on_device && (symbol->role == ROLE_THREAD || symbol->role == ROLE_BLOCK))
    return nvptx_position(t, symbol);
  ir_bug(u->ir, "`%s` is not bound in %s", symbol->name, t->function->name);
}

Value translate_integer(Translator *t, Expr e, LLVMTypeRef type) {
  Value value = translate_expr(t, e);
  return LLVMBuildIntCast2(t->unit->builder, value, llvm_shaped_like(type, value),
                           type_is_signed(e->type), "");
}

Value translate_ramp(const Unit *u, Type type, Value base, Value stride) {
  LLVMTypeRef element = LLVMTypeOf(base);
  Value *steps = ir_array(u->ir, Value, type.lanes);
  for (int i = 0; i < type.lanes; i++)
    steps[i] = type_is_float(type) ? llvm_real(u, element, i) : llvm_int(u, element, i);
  if (type.lanes == 1) return base;
  Value offsets = translate_binary(u, OP_MUL, type, true, llvm_splat(u, stride, type.lanes),
                                   LLVMConstVector(steps, type.lanes));
  return translate_binary(u, OP_ADD, type, true, llvm_splat(u, base, type.lanes), offsets);
}

// Scalars are inserted one by one, and vectors joined in pairs.
Value translate_concatenation(const Unit *u, const Value *parts, int count) {
  int scalars = 0;
  while (scalars < count && LLVMGetTypeKind(LLVMTypeOf(parts[scalars])) != LLVMVectorTypeKind)
    scalars++;
  if (scalars == count) {
    Value all = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(parts[0]), count));
    for (int i = 0; i < count; i++)
      all = LLVMBuildInsertElement(u->builder, all, parts[i], llvm_i32(u, i), "");
    return all;
  }
  if (count == 1) return parts[0];
  int half = (count + 1) / 2;
  Value a = translate_concatenation(u, parts, half),
        b = translate_concatenation(u, parts + half, count - half);
  int a_lanes = llvm_lanes(a), b_lanes = llvm_lanes(b);
  int wider = a_lanes > b_lanes ? a_lanes : b_lanes;
  int *picks = ir_array(u->ir, int, a_lanes + b_lanes);
  for (int i = 0; i < a_lanes + b_lanes; i++) picks[i] = i < a_lanes ? i : wider + i - a_lanes;
  if (a_lanes < wider) a = llvm_slice(u, a, 0, wider);
  if (b_lanes < wider) b = llvm_slice(u, b, 0, wider);
  return llvm_shuffle(u, a, b, picks, a_lanes + b_lanes);
}

static Value shuffle(const Unit *u, Expr e, const Value *args) {
  if (e->type.lanes == 1) {
    int lane = e->picks[0], owner = 0;
    while (lane >= e->args[owner]->type.lanes) lane -= e->args[owner++]->type.lanes;
    return llvm_index_lane(u, args[owner], lane);
  }
  int total = 0;
  for (int i = 0; i < e->count; i++) total += e->args[i]->type.lanes;
  if (total == e->count) {
    Value *picked = ir_array(u->ir, Value, e->type.lanes);
    for (int i = 0; i < e->type.lanes; i++) picked[i] = args[e->picks[i]];
    return translate_concatenation(u, picked, e->type.lanes);
  }
  if (e->count == 2 && e->args[0]->type.lanes == e->args[1]->type.lanes)
    return llvm_shuffle(u, args[0], args[1], e->picks, e->type.lanes);
  return llvm_shuffle(u, translate_concatenation(u, args, e->count), NULL, e->picks, e->type.lanes);
}

static Value reduce(const Unit *u, Expr e, Value vector) {
  Type type = e->args[0]->type, scalar = type_scalar(type);
  int lanes = type.lanes;
  if (lanes > 1 && !type_is_float(type)) {
    const char *name = e->combine == OP_ADD   ? "llvm.vector.reduce.add"
                       : e->combine == OP_AND ? "llvm.vector.reduce.and"
                       : e->combine == OP_OR  ? "llvm.vector.reduce.or"
                                              : NULL;
    if (name) return llvm_simple_intrinsic(u, name, VALUES(vector));
  }
  // Only the strict forms of min and max ignore a signalling NaN on every machine.
  bool strict = e->strict || e->combine == OP_MIN || e->combine == OP_MAX;
  for (; lanes % 2 == 0 && !e->strict; lanes /= 2) {
    Value low = llvm_slice(u, vector, 0, lanes / 2),
          high = llvm_slice(u, vector, lanes / 2, lanes / 2);
    vector = translate_binary(u, e->combine, type_with_lanes(type, lanes / 2), strict, low, high);
  }
  Value total = llvm_lane(u, vector, 0);
  for (int i = 1; i < lanes; i++)
    total = translate_binary(u, e->combine, scalar, strict, total, llvm_lane(u, vector, i));
  return total;
}

static Value paired_products(const Unit *u, int lanes, const Value *args) {
  const char *name = lanes == 4   ? "llvm.x86.sse2.pmadd.wd"
                     : lanes == 8 ? "llvm.x86.avx2.pmadd.wd"
                                  : "llvm.x86.avx512.pmaddw.d.512";
  return llvm_intrinsic(u, name, NULL, 0, VALUES(args[0], args[1]));
}

Value dot_in_register(const Unit *u, Type factor, Value sum, Value a, Value b) {
  LLVMTypeRef type = LLVMTypeOf(sum);
  int lanes = llvm_lanes(sum);
  if (factor.bits == 16)
    return LLVMBuildAdd(u->builder, sum, paired_products(u, lanes, (Value[]){a, b}), "");
#if LLVM_VERSION_MAJOR < 22
  a = LLVMBuildBitCast(u->builder, a, type, "");
  b = LLVMBuildBitCast(u->builder, b, type, "");
#endif
  return llvm_intrinsic(u, ir_format(u->ir, "llvm.x86.avx512.vpdpbusd.%d", 32 * lanes), NULL, 0,
                        VALUES(sum, a, b));
}

static Value dot_products(const Unit *u, Expr e, const Value *args) {
  int lanes = e->type.lanes, steps = e->args[1]->type.lanes / lanes;
  int width = u->device->narrow_vector_bytes / 4;
  while (lanes % width) width /= 2;
  Value *parts = ir_array(u->ir, Value, lanes / width);
  for (int at = 0; at < lanes; at += width)
    parts[at / width] = dot_in_register(u, e->args[1]->type, llvm_slice(u, args[0], at, width),
                                        llvm_slice(u, args[1], at * steps, width * steps),
                                        llvm_slice(u, args[2], at * steps, width * steps));
  return translate_concatenation(u, parts, lanes / width);
}

Value call_by_registers(const Unit *u, const char *name, LLVMTypeRef overload, int width, Value a,
                        Value b) {
  int lanes = llvm_lanes(a), count = (lanes + width - 1) / width;
  Value *parts = ir_array(u->ir, Value, count);
  for (int i = 0; i < count; i++) {
    Value first = llvm_slice(u, a, i * width, width);
    Value second = b && llvm_lanes(b) > 1 ? llvm_slice(u, b, i * width, width) : b;
    parts[i] =
        llvm_intrinsic(u, name, &overload, overload != NULL, (Value[]){first, second}, b ? 2 : 1);
  }
  return llvm_slice(u, translate_concatenation(u, parts, count), 0, lanes);
}

static Value operation(const Unit *u, Expr e, const Value *args) {
  Type type = e->args[0]->type;
  switch (e->op) {
  case OP_CAST:
  case OP_CONVERT:
  case OP_REINTERPRET: return translate_conversion(u, e, args[0]);
  case OP_SELECT: return translate_select(u, args[0], args[1], args[2]);
  case OP_CLAMP: return translate_clamp(u, type, e->strict, args[0], args[1], args[2]);
  case OP_FMA: return translate_fma(u, e->strict, args[0], args[1], args[2]);
  case OP_RAMP: return translate_ramp(u, e->type, args[0], args[1]);
  case OP_BROADCAST: return llvm_splat(u, args[0], e->type.lanes);
  case OP_SHUFFLE: return shuffle(u, e, args);
  case OP_PAIRED_PRODUCTS: return paired_products(u, e->type.lanes, args);
  case OP_DOT_PRODUCTS: return dot_products(u, e, args);
  case OP_REDUCE: return reduce(u, e, args[0]);
  default:
    if (e->count == 1) return translate_unary(u, e->op, type, e->strict, args[0]);
    return translate_binary(u, e->op, type, e->strict, args[0], args[1]);
  }
}

static Value instruction(Translator *t, Expr e) {
  const Unit *u = t->unit;
  Value own = u->machine->own_instruction ? u->machine->own_instruction(t, e) : NULL;
  if (own) return own;
  Value *args = ir_array(u->ir, Value, e->count);
  // Otherwise a long `select` would hold all its conditions and arms before it chose any.
  for (int i = 1; i < e->count && t->has_long_chain; i++)
    if (e->args[i]->depth == e->depth - 1 && e->args[0]->depth < e->depth - 1)
      translate_expr(t, e->args[i]);
  for (int i = 0; i < e->count; i++) args[i] = translate_expr(t, e->args[i]);
  // LLVM makes a branch of a choice between vectors, and is slow with thousands of those.
  if (e->op == OP_SELECT && t->has_long_chain && e->args[0]->type.lanes < e->type.lanes)
    args[0] = llvm_splat(u, args[0], e->type.lanes);
  return operation(u, e, args);
}

static Value rare_select(Translator *t, Expr e) {
  const Unit *u = t->unit;
  Value condition = translate_expr(t, e->args[0]), usual = translate_expr(t, e->args[2]);
  Value any = e->args[0]->type.lanes == 1
                  ? condition
                  : llvm_simple_intrinsic(u, "llvm.vector.reduce.or", VALUES(condition));
  Block before = LLVMGetInsertBlock(u->builder), rare = llvm_block(u), after = llvm_block(u);
  llvm_weigh_branch(u, LLVMBuildCondBr(u->builder, any, rare, after), false);
  LLVMPositionBuilderAtEnd(u->builder, rare);
  memo_enter(t->memo);
  Value chosen = translate_select(u, condition, translate_expr(t, e->args[1]), usual);
  memo_leave(t->memo);
  rare = LLVMGetInsertBlock(u->builder);
  LLVMBuildBr(u->builder, after);
  LLVMPositionBuilderAtEnd(u->builder, after);
  return llvm_phi(u, chosen, rare, usual, before);
}

Value translate_expr(Translator *t, Expr e) {
  const Unit *u = t->unit;
  if (e->op == OP_CONST) return translate_constant(u, e);
  Value value = memo_get(t->memo, e);
  if (value) return value;
  if (!(op_info(e->op)->where & IN_MACHINE))
    ir_bug(u->ir, "`%s` reached the back end", op_info(e->op)->spelling);
  if (e->op == OP_VAR) {
    value = translate_symbol(t, e->symbol);
  } else if (e->op == OP_LOAD) {
    value = translate_load(t, e);
  } else if (e->op == OP_RARE_SELECT) {
    value = rare_select(t, e);
  } else {
    value = instruction(t, e);
  }
  count_instructions(t, e);
  if (t->has_long_chain) value = break_long_chain(t, e, value);
  memo_put(t->memo, e, value);
  return value;
}
