// Translates loads and stores: scalar, dense, strided, gathered and masked.
//
// An access that the machine has no instruction for is scalarised. That takes a lot of code, so in
// cold statements, and where some lanes are masked off, it calls a loop in lanewise.c instead.
#include "backends/llvm/nvptx.h"
#include "backends/llvm/translate.h"

typedef struct Access {
  const Symbol *buffer;
  Type type;
  Value base;
  Value stride;  // If the lanes are evenly spaced but not dense: an i64.
  Value indices; // Otherwise, if they are not dense: from `base`.
  Value guard;   // The scalar predicate.
  Value mask;    // The vector predicate, or null.
  int alignment;
  bool first_index_is_zero;
  bool has_constant_lanes; // Some lanes of the mask are known at compile time.
} Access;

static Expr without_broadcast(Expr e) { return e->op == OP_BROADCAST ? e->args[0] : e; }

static Value offset_by(const Unit *u, Type type, Value base, Value index) {
  return llvm_element_address(u, llvm_stored_type(u, type_scalar(type)), base, index);
}

// Takes the constant terms off a sum. As a separate GEP they fold into the addressing mode, and
// neighbouring accesses share the rest of the address.
static Expr peel_constant(Expr index, int64_t *constant) {
  while ((index->op == OP_ADD || index->op == OP_SUB) && type_is_signed(index->type) &&
         expr_is_const(index->args[1])) {
    uint64_t term = (uint64_t)index->args[1]->integer;
    *constant = (int64_t)((uint64_t)*constant + (index->op == OP_ADD ? term : -term));
    index = index->args[0];
  }
  return index;
}

Value translate_address(Translator *t, const Symbol *buffer, Type element, Expr index) {
  const Unit *u = t->unit;
  int64_t constant = 0;
  Value variable = translate_integer(t, peel_constant(index, &constant), u->i64);
  Value address = offset_by(u, element, translate_symbol(t, buffer), variable);
  return constant ? offset_by(u, element, address, llvm_i64(u, constant)) : address;
}

// If `sum` adds the same value to each lane of a vector, gives that value, and leaves the vector.
static Expr peel_shared_term(Expr *sum) {
  for (int i = 0; (*sum)->op == OP_ADD && type_is_signed((*sum)->type) && i < 2; i++) {
    Expr term = (*sum)->args[i];
    if (term->op != OP_BROADCAST) continue;
    *sum = (*sum)->args[!i];
    return term->args[0];
  }
  return NULL;
}

static bool sum_never_wraps(Expr a, Expr b) {
  return a->type.bits == 64 || ((double)a->range.lo + (double)b->range.lo >= INT32_MIN &&
                                (double)a->range.hi + (double)b->range.hi <= INT32_MAX);
}

// For a 32-bit index `shared + rest`, whose terms may each wrap although their sum does not. The
// base becomes the first lane's address, and the indices become distances from it. Both are exact,
// since a buffer with 32-bit indices spans less than 2^31 elements.
static void locate_from_first_lane(Translator *t, Access *a, Expr shared, Expr rest) {
  const Unit *u = t->unit;
  Value vector = translate_expr(t, rest), first = llvm_lane(u, vector, 0);
  Value start = LLVMBuildAdd(u->builder, first, translate_expr(t, shared), "");
  a->base = offset_by(u, a->type, a->base, start);
  a->indices = LLVMBuildSub(u->builder, vector, llvm_splat(u, first, a->type.lanes), "");
  a->first_index_is_zero = true;
}

// Moves the terms that all lanes share into the base address. Gathers that differ only in those
// terms then have the same index vector, whose lanes are extracted once.
static void locate_gather(Translator *t, Access *a, Expr index) {
  const Unit *u = t->unit;
  int64_t constant = 0;
  a->base = translate_symbol(t, a->buffer);
  Expr rest = index = peel_constant(index, &constant), shared = NULL;
  while ((shared = peel_shared_term(&rest)) && sum_never_wraps(shared, rest)) {
    a->base = offset_by(u, a->type, a->base, translate_integer(t, shared, u->i64));
    rest = index = peel_constant(rest, &constant);
  }
  if (constant) a->base = offset_by(u, a->type, a->base, llvm_i64(u, constant));
  if (shared && !a->mask && !t->cold && !target_has(&u->target, FEATURE_LARGE_BUFFERS))
    locate_from_first_lane(t, a, shared, rest);
  // It is cheaper to widen each index as it is extracted than to widen the vector.
  else if (index->op == OP_CAST && type_is_integer(index->args[0]->type) &&
           index->args[0]->type.bits < index->type.bits && index->args[0]->range.hi <= INT32_MAX)
    a->indices = translate_integer(t, index->args[0], u->i32);
  else
    a->indices = translate_expr(t, index);
}

// Whether some lanes of the mask are known at compile time.
static bool has_constant_lanes(Expr mask, int depth) {
  if (!mask->symbols) return true;
  return mask->op == OP_AND && depth &&
         (has_constant_lanes(mask->args[0], depth - 1) ||
          has_constant_lanes(mask->args[1], depth - 1));
}

// Computes all operands, so that no expression is translated under the access's own branches.
static Access locate(Translator *t, const Symbol *buffer, Type type, Expr index, Expr predicate,
                     int alignment) {
  const Unit *u = t->unit;
  Access a = {buffer, type, .alignment = alignment ? alignment : type_bytes(type)};
  predicate = without_broadcast(predicate);
  a.guard = LLVMConstAllOnes(u->i1);
  if (expr_is_const(predicate))
    a.guard = llvm_int(u, u->i1, predicate->integer);
  else if (predicate->type.lanes == 1)
    a.guard = translate_expr(t, predicate);
  else
    a.mask = translate_expr(t, predicate);
  a.has_constant_lanes = a.mask && has_constant_lanes(predicate, 8);
  if (type.lanes == 1) {
    a.base = translate_address(t, buffer, type, index);
  } else if (index->op == OP_RAMP) {
    a.base = translate_address(t, buffer, type, index->args[0]);
    if (!expr_is_int(index->args[1], 1)) a.stride = translate_integer(t, index->args[1], u->i64);
  } else {
    locate_gather(t, &a, index);
  }
  return a;
}

static bool is_dense(const Access *a) { return !a->stride && !a->indices; }

static bool is_reversed(const Unit *u, const Access *a) { return a->stride == llvm_i64(u, -1); }

static Value reverse(const Unit *u, Value vector) {
  int lanes = llvm_lanes(vector), *picks = ir_array(u->ir, int, lanes);
  for (int i = 0; i < lanes; i++) picks[i] = lanes - 1 - i;
  return llvm_shuffle(u, vector, NULL, picks, lanes);
}

// The dense access to the same elements.
static Access reversed(const Unit *u, Access a) {
  a.base = offset_by(u, a.type, a.base, llvm_i64(u, 1 - a.type.lanes));
  a.stride = NULL;
  a.alignment = type_bytes(a.type);
  if (a.mask) a.mask = reverse(u, a.mask);
  return a;
}

// Null for a dense access.
static Value index_vector(const Unit *u, const Access *a) {
  if (!a->stride) return a->indices;
  Value *steps = ir_array(u->ir, Value, a->type.lanes);
  for (int i = 0; i < a->type.lanes; i++) steps[i] = llvm_i64(u, i);
  return LLVMBuildMul(u->builder, llvm_splat(u, a->stride, a->type.lanes),
                      LLVMConstVector(steps, a->type.lanes), "");
}

static Value lane_address(const Unit *u, const Access *a, int lane) {
  if (!lane && a->first_index_is_zero) return a->base;
  Value index = a->indices ? llvm_index_lane(u, a->indices, lane) : llvm_i64(u, lane);
  if (a->stride) index = LLVMBuildMul(u->builder, a->stride, index, "");
  return offset_by(u, a->type, a->base, index);
}

// A load gives its value, and a store, which has a `value`, gives null.
static Value access_directly(Translator *t, const Access *a, Value value) {
  const Unit *u = t->unit;
  if (a->buffer->is_cold) {
    // Volatile accesses keep LLVM from promoting the buffer to registers.
    Value access = value ? llvm_store(u, value, a->base, a->alignment)
                         : llvm_load(u, llvm_stored_type(u, a->type), a->base, a->alignment);
    LLVMSetVolatile(access, true);
    return value ? NULL : access;
  }
  if (u->on_device && value)
    nvptx_store(u, a->type, value, a->base);
  else if (u->on_device)
    return nvptx_load(t, a->buffer, a->type, a->base);
  else if (value)
    llvm_store(u, value, a->base, a->alignment);
  else
    return llvm_load(u, llvm_stored_type(u, a->type), a->base, a->alignment);
  return NULL;
}

static Value access_each_lane(Translator *t, const Access *a, Value value) {
  const Unit *u = t->unit;
  Value result = value ? NULL : LLVMGetPoison(llvm_stored_type(u, a->type));
  for (int i = 0; i < a->type.lanes; i++) {
    Access one = {.buffer = a->buffer,
                  .type = type_scalar(a->type),
                  .base = lane_address(u, a, i),
                  .alignment = type_bytes(a->type)};
    Guard guard = a->mask ? llvm_guard(u, llvm_lane(u, a->mask, i)) : (Guard){0};
    Value lane =
        llvm_end_guard(u, guard, access_directly(t, &one, value ? llvm_lane(u, value, i) : NULL));
    if (result) result = LLVMBuildInsertElement(u->builder, result, lane, llvm_i32(u, i), "");
  }
  return result;
}

static Value access_by_helper(const Translator *t, const Access *a, Value value) {
  return access_lanewise(t->unit, a->type, a->base, value, index_vector(t->unit, a), a->mask);
}

// Past an image's edge, lowering masks off all lanes of a gather.
static Value gather_if_any_active(const Translator *t, const Access *a) {
  const Unit *u = t->unit;
  Guard guard =
      llvm_guard(u, llvm_simple_intrinsic(u, "llvm.vector.reduce.or", (Value[]){a->mask}, 1));
  return llvm_end_guard(u, guard, access_by_helper(t, a, NULL));
}

// `value` is null for a load or a gather.
static Value masked_intrinsic(const Unit *u, const char *name, const Access *a, Value address,
                              int alignment, Value value) {
  LLVMTypeRef type = llvm_stored_type(u, a->type);
  Value mask = a->mask ? a->mask : LLVMConstAllOnes(LLVMVectorType(u->i1, a->type.lanes));
  Value args[4];
  int count = 0;
  if (value) args[count++] = value;
  args[count++] = address;
#if LLVM_VERSION_MAJOR < 22
  args[count++] = llvm_i32(u, alignment);
#endif
  args[count++] = mask;
  if (!value) args[count++] = LLVMConstNull(type);
  Value call = llvm_intrinsic(u, name, TYPES(type, LLVMTypeOf(address)), args, count);
  LLVMSetInstrParamAlignment(call, value ? 2 : 1, alignment);
  return value ? NULL : call;
}

Value load_masked(const Unit *u, Type type, Value address, Value mask) {
  return masked_intrinsic(u, "llvm.masked.load", &(Access){.type = type, .mask = mask}, address,
                          type_bytes(type), NULL);
}

static Value access_lanes(Translator *t, const Access *a, Value value);

// In most iterations of a masked loop all lanes are active, so that case is inline.
static Value access_whole_or_by_helper(Translator *t, const Access *a, Value value) {
  const Unit *u = t->unit;
  Block whole = llvm_block(u), partial = llvm_block(u), after = llvm_block(u);
  Value all = llvm_simple_intrinsic(u, "llvm.vector.reduce.and", (Value[]){a->mask}, 1);
  llvm_weigh_branch(u, LLVMBuildCondBr(u->builder, all, whole, partial), true);
  Access unmasked = *a;
  unmasked.mask = NULL;
  LLVMPositionBuilderAtEnd(u->builder, whole);
  Value quick = access_lanes(t, &unmasked, value);
  LLVMBuildBr(u->builder, after);
  LLVMPositionBuilderAtEnd(u->builder, partial);
  Value slow = access_by_helper(t, a, value);
  LLVMBuildBr(u->builder, after);
  LLVMPositionBuilderAtEnd(u->builder, after);
  return value ? NULL : llvm_phi(u, quick, whole, slow, partial);
}

// LLVM may read the whole of a register whose lanes it finds, late, to be all off. So this hides
// which lanes are off, behind a `false` that it cannot see.
static Value load_by_hidden_mask(const Unit *u, const Access *a) {
  Value zero = llvm_i32(u, 0);
  Value hidden = llvm_assembly(u, PURE, LLVMTypeOf(zero), "", "=r,0", &zero, 1);
  Value none = llvm_splat(u, LLVMBuildTrunc(u->builder, hidden, u->i1, ""), a->type.lanes);
  Access masked = *a;
  masked.mask = LLVMBuildOr(u->builder, a->mask, none, "");
  return masked_intrinsic(u, "llvm.masked.load", &masked, a->base, a->alignment, NULL);
}

// LLVM 19 pads a gather with undefined indices, and may give those the result's own register, which
// is an illegal instruction. So this pads it to a power of two with lanes that are defined.
static Value gather(const Unit *u, const Access *a) {
  int lanes = a->type.lanes;
  Access padded = *a;
  while (padded.type.lanes & (padded.type.lanes - 1)) padded.type.lanes++;
  if (padded.type.lanes > lanes) {
    int *picks = ir_array(u->ir, int, padded.type.lanes);
    for (int i = 0; i < padded.type.lanes; i++) picks[i] = i < lanes ? i : lanes;
    Value mask = a->mask ? a->mask : LLVMConstAllOnes(LLVMVectorType(u->i1, lanes));
    padded.mask = llvm_shuffle(u, mask, LLVMConstNull(LLVMTypeOf(mask)), picks, padded.type.lanes);
    padded.indices = llvm_shuffle(u, a->indices, a->indices, picks, padded.type.lanes);
  }
  Value addresses = offset_by(u, padded.type, a->base, padded.indices);
  return llvm_slice(
      u, masked_intrinsic(u, "llvm.masked.gather", &padded, addresses, type_bytes(a->type), NULL),
      0, lanes);
}

static Value access_lanes(Translator *t, const Access *a, Value value) {
  const Unit *u = t->unit;
  const Machine *machine = u->machine;
  // LLVM 19 picks the wrong bytes when it narrows three 64-bit lanes on their way to memory.
  if (machine == &aarch64_machine && value && !a->mask && a->type.lanes == 3 &&
      type_bytes(a->type) == 1)
    return access_each_lane(t, a, value);
  if (is_dense(a) && !a->mask) return access_directly(t, a, value);
  if (u->on_device) return access_each_lane(t, a, value);
  if (is_reversed(u, a)) {
    Access dense = reversed(u, *a);
    Value loaded = access_lanes(t, &dense, value ? reverse(u, value) : NULL);
    return loaded ? reverse(u, loaded) : NULL;
  }
  if (is_dense(a) && machine->has_masked_access && machine->has_masked_access(u, a->type)) {
    int bytes = a->type.lanes * type_bytes(a->type);
    bool is_one_register = bytes <= 32 || bytes == u->device->narrow_vector_bytes;
    if (!value && a->has_constant_lanes && !is_one_register) return load_by_hidden_mask(u, a);
    return masked_intrinsic(u, value ? "llvm.masked.store" : "llvm.masked.load", a, a->base,
                            a->alignment, value);
  }
  if (!value && a->indices && machine->has_gather &&
      machine->has_gather(u, a->type, a->mask != NULL, t->cold > 0))
    return gather(u, a);
  if (t->cold && a->mask && a->indices && !value) return gather_if_any_active(t, a);
  if (t->cold) return access_by_helper(t, a, value);
  return a->mask ? access_whole_or_by_helper(t, a, value) : access_each_lane(t, a, value);
}

static bool is_uniform(Expr e) { return e->op == OP_BROADCAST || expr_is_const(e); }

static Value uniform_value(Translator *t, Expr e) {
  return expr_is_const(e) ? llvm_i32(t->unit, e->integer) : translate_expr(t, e->args[0]);
}

// If `index` is clamp(ramp(x, 1), low, high) plus terms that are the same in all lanes, returns the
// clamp. Otherwise null.
static Expr clamp_in(Expr index) {
  while (index->op == OP_ADD && (is_uniform(index->args[0]) || is_uniform(index->args[1])))
    index = index->args[is_uniform(index->args[0])];
  bool is_row = index->op == OP_CLAMP && type_equal(type_scalar(index->type), TYPE_I32) &&
                index->args[0]->op == OP_RAMP && expr_is_int(index->args[0]->args[1], 1);
  return is_row && is_uniform(index->args[1]) && is_uniform(index->args[2]) ? index : NULL;
}

// Loads at an index that clamp_in has matched. Most of its lanes are consecutive, so this beats a
// gather.
static Value load_at_edge(Translator *t, Expr e, Expr clamp) {
  const Unit *u = t->unit;
  Value scalars[] = {translate_expr(t, clamp->args[0]->args[0]), uniform_value(t, clamp->args[1]),
                     uniform_value(t, clamp->args[2])};
  // The terms beside the clamp may wrap when summed alone, so their sum is found as the first
  // lane's whole index minus its clamp.
  Value first = translate_clamp(u, TYPE_I32, false, scalars[0], scalars[1], scalars[2]), at = first;
  for (Expr sum = e->args[0]; sum != clamp; sum = sum->args[is_uniform(sum->args[0])])
    at = LLVMBuildAdd(u->builder, at, uniform_value(t, sum->args[!is_uniform(sum->args[0])]), "");
  Value offset = LLVMBuildSub(u->builder, LLVMBuildSExt(u->builder, at, u->i64, ""),
                              LLVMBuildSExt(u->builder, first, u->i64, ""), "");
  Value base = offset_by(u, e->type, translate_symbol(t, e->symbol), offset);
  Expr predicate = without_broadcast(e->args[1]);
  Value wanted = translate_expr(t, predicate), mask = predicate->type.lanes > 1 ? wanted : NULL;
  if (mask) wanted = llvm_simple_intrinsic(u, "llvm.vector.reduce.or", VALUES(mask));
  Guard guard = llvm_guard(u, wanted);
  return llvm_end_guard(u, guard, load_clamped(u, e->type, base, scalars, mask));
}

Value translate_load(Translator *t, Expr e) {
  const Unit *u = t->unit;
  Expr index = e->args[0];
  Type type = e->type;
  Expr clamp = clamp_in(index);
  if (clamp && !u->on_device && type.lanes >= 4 && type.lanes % 2 == 0 && !type_is_bool(type))
    return load_at_edge(t, e, clamp);
  if (index->op == OP_BROADCAST && without_broadcast(e->args[1])->type.lanes == 1) {
    index = index->args[0];
    type = type_scalar(type);
  }
  Access a = locate(t, e->symbol, type, index, e->args[1], e->alignment);
  Guard guard = llvm_guard(u, a.guard);
  Value value = llvm_end_guard(u, guard, access_lanes(t, &a, NULL));
  if (type_is_bool(type)) value = LLVMBuildIsNotNull(u->builder, value, "");
  return type.lanes == e->type.lanes ? value : llvm_splat(u, value, e->type.lanes);
}

void translate_store(Translator *t, const Stmt *s) {
  const Unit *u = t->unit;
  if (s->store.mode == STORE_ASYNC) {
    nvptx_copy_async(t, s);
    return;
  }
  Type type = stmt_expr(s, STORE_VALUE)->type;
  Value value = translate_expr(t, stmt_expr(s, STORE_VALUE));
  if (type_is_bool(type)) value = LLVMBuildZExt(u->builder, value, llvm_stored_type(u, type), "");
  Access a = locate(t, s->buffer, type, stmt_expr(s, STORE_INDEX), stmt_expr(s, STORE_PREDICATE),
                    s->store.alignment);
  Guard guard = llvm_guard(u, a.guard);
  if (s->store.mode == STORE_NON_TEMPORAL)
    llvm_set_metadata(u, llvm_store(u, value, a.base, a.alignment), "nontemporal",
                      VALUES(llvm_i32(u, 1)));
  else
    access_lanes(t, &a, value);
  llvm_end_guard(u, guard, NULL);
}
