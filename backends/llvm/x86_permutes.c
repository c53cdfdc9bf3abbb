// Translates OP_PERMUTE for AVX2 and AVX-512.
//
// Each register of the result is permuted out of every register of the table, or every pair of
// them, and the upper bits of the indices choose among those.
#include "backends/llvm/translate.h"

typedef struct Permuter {
  const Unit *u;
  bool has_pairs; // AVX-512 picks from two registers at once.
  int bits;       // Of the lanes that the instruction moves.
  int lanes;      // In its result.
  int part_lanes;
} Permuter;

static Permuter permuter_for(const Unit *u, int bits) {
  if (target_has(&u->target, FEATURE_AVX512_SKYLAKE)) {
    if (bits == 8 && !target_has(&u->target, FEATURE_AVX512_CANNONLAKE)) bits = 16;
    return (Permuter){u, true, bits, 512 / bits, 512 / bits};
  }
  return bits == 8 ? (Permuter){u, false, 8, 32, 16} : (Permuter){u, false, 32, 8, 8};
}

static Value resized(const Unit *u, Value vector, int bits) {
  LLVMTypeRef type = llvm_shaped_like(LLVMIntTypeInContext(u->context, bits), vector);
  return LLVMBuildIntCast2(u->builder, vector, type, false, "");
}

static Value as_integers(const Unit *u, Value vector, int bits, int lanes) {
  return LLVMBuildBitCast(u->builder, vector,
                          LLVMVectorType(LLVMIntTypeInContext(u->context, bits), lanes), "");
}

// Fills a register by repeating the lanes from `first` to at most `first + period`.
static Value filled(const Permuter *p, Value vector, int first, int period) {
  int *picks = ir_array(p->u->ir, int, p->lanes), last = llvm_lanes(vector) - 1;
  for (int i = 0; i < p->lanes; i++) picks[i] = first + i % period > last ? -1 : first + i % period;
  // Lanes that are left over must not spoil the others.
  Value lanes = llvm_shuffle(p->u, vector, NULL, picks, p->lanes);
  return first + period - 1 > last ? LLVMBuildFreeze(p->u->builder, lanes, "") : lanes;
}

static Value by_instruction(const Permuter *p, const Value *parts, int count, Value indices) {
  const Unit *u = p->u;
  if (!p->has_pairs && p->bits == 8)
    return llvm_intrinsic(u, "llvm.x86.avx2.pshuf.b", NULL, 0, VALUES(parts[0], indices));
  if (!p->has_pairs)
    return llvm_intrinsic(u, "llvm.x86.avx2.permd", NULL, 0, VALUES(parts[0], indices));
  static const char *const names[][2] = {{"qi", "qi"}, {"hi", "hi"}, {"si", "d"}, {"di", "q"}};
  const char *const *name = names[__builtin_ctz(p->bits / 8)];
  if (count == 1)
    return llvm_intrinsic(u, ir_format(u->ir, "llvm.x86.avx512.permvar.%s.512", name[0]), NULL, 0,
                          VALUES(parts[0], indices));
  return llvm_intrinsic(u, ir_format(u->ir, "llvm.x86.avx512.vpermi2var.%s.512", name[1]), NULL, 0,
                        VALUES(parts[0], indices, parts[1]));
}

static Value from_parts(const Permuter *p, const Value *parts, int count, Value indices) {
  const Unit *u = p->u;
  if (count <= 1 + p->has_pairs)
    return by_instruction(p, parts, count, resized(u, indices, p->bits));
  int half = 1;
  while (2 * half < count) half *= 2;
  Value bit = llvm_int(u, LLVMTypeOf(indices), (int64_t)half * p->part_lanes);
  Value is_high = LLVMBuildIsNotNull(u->builder, LLVMBuildAnd(u->builder, indices, bit, ""), "");
  Value low = from_parts(p, parts, half, indices);
  return LLVMBuildSelect(u->builder, is_high, from_parts(p, parts + half, count - half, indices),
                         low, "");
}

// For 64-bit lanes that are moved as their two halves.
static Value indices_of_halves(const Unit *u, Value indices) {
  int lanes = llvm_lanes(indices), *picks = ir_array(u->ir, int, 2 * lanes);
  for (int i = 0; i < 2 * lanes; i++) picks[i] = i / 2 + i % 2 * lanes;
  Value low = LLVMBuildAdd(u->builder, indices, indices, "");
  Value high = LLVMBuildOr(u->builder, low, llvm_int(u, LLVMTypeOf(low), 1), "");
  return llvm_shuffle(u, low, high, picks, 2 * lanes);
}

Value x86_permute(Translator *t, Expr e) {
  const Unit *u = t->unit;
  Permuter p = permuter_for(u, e->type.bits);
  int halves = e->type.bits > p.bits ? 2 : 1, bits = e->type.bits / halves, count = e->count - 1;
  Value indices = translate_expr(t, e->args[0]), *parts = ir_array(u->ir, Value, count);
  if (halves > 1) indices = indices_of_halves(u, indices);
  indices = resized(u, indices, p.bits == 8 && count * p.part_lanes > 256 ? 16 : p.bits);
  for (int i = 0; i < count; i++) {
    Expr part = e->args[i + 1];
    // A table's unused elements may never have been written.
    Value value = LLVMBuildFreeze(u->builder, translate_expr(t, part), "");
    value = as_integers(u, value, bits, halves * part->type.lanes);
    parts[i] = resized(u, filled(&p, value, 0, p.part_lanes), p.bits);
  }
  int lanes = halves * e->type.lanes, registers = (lanes + p.lanes - 1) / p.lanes;
  Value *results = ir_array(u->ir, Value, registers);
  for (int i = 0; i < registers; i++)
    results[i] = from_parts(&p, parts, count, filled(&p, indices, i * p.lanes, p.lanes));
  Value all = llvm_slice(u, translate_concatenation(u, results, registers), 0, lanes);
  return LLVMBuildBitCast(u->builder, resized(u, all, bits), llvm_type(u, e->type), "");
}
