// Translates the instructions with which CPUs multiply matrices: dot products of words, Arm's 2x2
// products, and AMX.
#include "backends/llvm/aarch64.h"

static Value operand(Translator *t, const Stmt *s, int position) {
  return translate_expr(t, stmt_expr(s, position));
}

static Value place(Translator *t, const Stmt *s, int position) {
  const Symbol *buffer = stmt_expr(s, position)->symbol;
  return translate_address(t, buffer, buffer->element, stmt_expr(s, position + 1));
}

// A register of words, as the factors that they hold.
static Value factors(Translator *t, const Stmt *s, int side) {
  const Unit *u = t->unit;
  Type factor = s->instruction.types[side], words = stmt_expr(s, 1 + side)->type;
  LLVMTypeRef element =
      type_is_float(factor) ? LLVMBFloatTypeInContext(u->context) : llvm_type(u, factor);
  return LLVMBuildBitCast(u->builder, operand(t, s, 1 + side),
                          LLVMVectorType(element, words.lanes * words.bits / factor.bits), "");
}

static Value word_products(Translator *t, const Stmt *s) {
  Value sums = operand(t, s, 0), a = factors(t, s, 0), b = factors(t, s, 1);
  if (type_is_float(s->instruction.types[0]))
    return llvm_intrinsic(t->unit, "llvm.x86.avx512bf16.dpbf16ps.512", NULL, 0, VALUES(sums, a, b));
  if (t->unit->machine == &aarch64_machine)
    return aarch64_dot(t->unit, s->instruction.types, sums, a, b);
  return dot_in_register(t->unit, s->instruction.types[0], sums, a, b);
}

static Value square_products(Translator *t, const Stmt *s) {
  const Type *types = s->instruction.types;
  Value sums = operand(t, s, 0), a = factors(t, s, 0), b = factors(t, s, 1);
  if (type_is_float(types[0]))
    return llvm_intrinsic(t->unit, "llvm.aarch64.neon.bfmmla", NULL, 0, VALUES(sums, a, b));
  const char *name = type_is_signed(types[0])   ? "llvm.aarch64.neon.smmla"
                     : type_is_signed(types[1]) ? "llvm.aarch64.neon.usmmla"
                                                : "llvm.aarch64.neon.ummla";
  return llvm_intrinsic(t->unit, name, TYPES(LLVMTypeOf(sums), LLVMTypeOf(a)), VALUES(sums, a, b));
}

static void configure_tiles(const Unit *u) {
  enum { TILES = 8, ROWS = 16, ROW_BYTES = 64, FIRST_WIDTH = 16, FIRST_HEIGHT = 48 };
  char config[64] = {1}; // The first palette.
  for (int i = 0; i < TILES; i++) {
    config[FIRST_WIDTH + 2 * i] = ROW_BYTES;
    config[FIRST_HEIGHT + i] = ROWS;
  }
  llvm_intrinsic(u, "llvm.x86.ldtilecfg", NULL, 0,
                 VALUES(llvm_bytes(u, (Bytes){config, sizeof config}, sizeof config)));
}

static Value tile(const Unit *u, const Stmt *s, int position) {
  return llvm_int(u, u->i8, stmt_expr(s, position)->integer);
}

static void move_tile(Translator *t, const Stmt *s, const char *name) {
  const Unit *u = t->unit;
  Value address = place(t, s, 1), stride = translate_integer(t, stmt_expr(s, 3), u->i64);
  llvm_intrinsic(u, name, NULL, 0, VALUES(tile(u, s, 0), address, stride));
}

static void multiply_tiles(const Unit *u, const Stmt *s) {
  const Type *types = s->instruction.types;
  const char *name = type_is_float(types[0]) ? "llvm.x86.tdpbf16ps"
                                             : ir_format(u->ir, "llvm.x86.tdpb%c%cd",
                                                         type_is_signed(types[0]) ? 's' : 'u',
                                                         type_is_signed(types[1]) ? 's' : 'u');
  llvm_intrinsic(u, name, NULL, 0, VALUES(tile(u, s, 0), tile(u, s, 1), tile(u, s, 2)));
}

static void prefetch_to_l2(const Unit *u, Value address) {
  Value to_read = llvm_i32(u, 0), locality = llvm_i32(u, 2), is_data = llvm_i32(u, 1);
  llvm_simple_intrinsic(u, "llvm.prefetch", VALUES(address, to_read, locality, is_data));
}

void translate_cpu_instruction(Translator *t, const Stmt *s) {
  const Unit *u = t->unit;
  switch (s->instruction.kind) {
  case INSTRUCTION_WORD_PRODUCTS: translate_binding(t, s->symbol, word_products(t, s)); break;
  case INSTRUCTION_SQUARE_PRODUCTS: translate_binding(t, s->symbol, square_products(t, s)); break;
  case INSTRUCTION_TILES_CONFIGURE: configure_tiles(u); break;
  case INSTRUCTION_TILES_RELEASE:
    llvm_intrinsic(u, "llvm.x86.tilerelease", NULL, 0, NULL, 0);
    break;
  case INSTRUCTION_TILE_ZERO:
    llvm_intrinsic(u, "llvm.x86.tilezero", NULL, 0, VALUES(tile(u, s, 0)));
    break;
  case INSTRUCTION_TILE_LOAD: move_tile(t, s, "llvm.x86.tileloadd64"); break;
  case INSTRUCTION_TILE_STREAM: move_tile(t, s, "llvm.x86.tileloaddt164"); break;
  case INSTRUCTION_TILE_STORE: move_tile(t, s, "llvm.x86.tilestored64"); break;
  case INSTRUCTION_TILE_MULTIPLY: multiply_tiles(u, s); break;
  case INSTRUCTION_PREFETCH_L2: prefetch_to_l2(u, place(t, s, 0)); break;
  default: ir_bug(u->ir, "a GPU's instruction is in %s", t->function->name);
  }
}
