// Translates the instructions on cooperative matrices. Each matrix is a variable of its own, which
// is declared when it is first written.
#include "backends/spirv/extensions.h"
#include "backends/spirv/kernel.h"

typedef struct Matrix {
  Id type, variable;
} Matrix;

// Drivers look at the sign of a matrix's integers, unlike at that of any others.
static Id component_type(Kernel *k, Type type) {
  Builder *b = k->b;
  if (type_is_signed(type)) return build_declare(b, SpvOpTypeInt, 0, WORDS(type.bits, 1));
  if (!type_is_float(type) || type.bits > 16) return build_type(b, type);
  return build_declare(b, SpvOpTypeFloat, 0,
                       type.code == CODE_BFLOAT ? WORDS(16, SPV_ENCODING_BF16) : WORDS(16));
}

static Type sum_type(Type factor) {
  return type_is_float(factor) ? TYPE_F32 : TYPE(factor.code, 32);
}

static Id matrix_type(Kernel *k, Instruction instruction) {
  Builder *b = k->b;
  Type factor = instruction.types[0];
  MatrixUse use = instruction.count;
  build_need(b, factor.code == CODE_FLOAT    ? WEFT_VK_MATRICES_F16
                : factor.code == CODE_BFLOAT ? WEFT_VK_MATRICES_BF16
                : factor.code == CODE_INT    ? WEFT_VK_MATRICES_I8
                                             : WEFT_VK_MATRICES_U8);
  if (factor.bits == 8) build_need(b, WEFT_VK_INT8);
  Id side = build_u32(b, k->gpu->matrices.side),
     steps = build_u32(b, device_matrix_steps(k->gpu, factor));
  return build_declare(b, SPV_OP_TYPE_MATRIX, 0,
                       WORDS(component_type(k, use == MATRIX_OF_SUMS ? sum_type(factor) : factor),
                             build_u32(b, SpvScopeSubgroup),
                             use == MATRIX_OF_COLUMNS ? steps : side,
                             use == MATRIX_OF_ROWS ? steps : side, build_u32(b, use)));
}

// The one whose place starts at that operand.
static const Matrix *matrix_at(Kernel *k, const Stmt *s, int position) {
  Ir *ir = k->ir;
  Symbol *buffer = stmt_expr(s, position)->symbol;
  Expr key =
      expr_load(ir, buffer->element, buffer, stmt_expr(s, position + 1), expr_bool(ir, true));
  Matrix *matrix = map_get(&k->matrices, key);
  if (matrix) return matrix;
  if (position || !expr_is_const(key->args[0]))
    ir_bug(ir, "the kernel %s reads a matrix that it has not written", k->function->name);
  matrix = ir_new(ir, Matrix);
  matrix->type = matrix_type(k, s->instruction);
  matrix->variable = build_variable(k->b, SpvStorageClassFunction, matrix->type);
  ir_put(ir, &k->matrices, key, matrix);
  return matrix;
}

static Id value_at(Kernel *k, const Stmt *s, int position) {
  const Matrix *matrix = matrix_at(k, s, position);
  return build_op(k->b, SpvOpLoad, matrix->type, WORDS(matrix->variable));
}

// Gives the matrix's new value, or 0 for a store.
static Id emit_transfer(Kernel *k, const Stmt *s, Id type) {
  Builder *b = k->b;
  const Symbol *buffer = stmt_expr(s, 2)->symbol;
  Id pointer = emit_group_pointer(k, buffer, stmt_expr(s, 3));
  Id stride = build_u32(b, stmt_expr(s, 4)->integer * type_bytes(buffer->element) / GROUP_BYTES);
  bool by_columns = s->instruction.is_transposed[0] != (s->instruction.count == MATRIX_OF_COLUMNS);
  Id layout = build_u32(b, by_columns ? SPV_MATRIX_COLUMN_MAJOR : SPV_MATRIX_ROW_MAJOR);
  if (s->instruction.kind == INSTRUCTION_MATRIX_LOAD)
    return build_op(b, SPV_OP_MATRIX_LOAD, type,
                    WORDS(pointer, layout, stride, SpvMemoryAccessNonPrivatePointerMask));
  Id value = value_at(k, s, 0);
  build_do(b, SPV_OP_MATRIX_STORE,
           WORDS(pointer, value, layout, stride, SpvMemoryAccessNonPrivatePointerMask));
  return 0;
}

static Id emit_result(Kernel *k, const Stmt *s, Id type) {
  Builder *b = k->b;
  Type factor = s->instruction.types[0];
  switch (s->instruction.kind) {
  case INSTRUCTION_MATRIX_CLEAR: {
    Id zero = build_declare(b, SpvOpConstant, component_type(k, sum_type(factor)), WORDS(0));
    return build_declare(b, SpvOpConstantComposite, type, WORDS(zero));
  }
  case INSTRUCTION_MATRIX_LOAD:
  case INSTRUCTION_MATRIX_STORE: return emit_transfer(k, s, type);
  case INSTRUCTION_MATRIX_MULTIPLY: {
    uint32_t operands[] = {0, 0, 0, SPV_MATRIX_ALL_SIGNED};
    for (int i = 0; i < 3; i++) operands[i] = value_at(k, s, (i + 1) % 3 * 2);
    return build_op(b, SPV_OP_MATRIX_MUL_ADD, type, (Words){operands, 3 + type_is_signed(factor)});
  }
  case INSTRUCTION_MATRIX_ADD:
  case INSTRUCTION_MATRIX_SCALE: {
    Id old = value_at(k, s, 0), other = value_at(k, s, 2);
    return build_op(b, s->instruction.kind == INSTRUCTION_MATRIX_ADD ? SpvOpFAdd : SpvOpFMul, type,
                    WORDS(old, other));
  }
  default: ir_bug(k->ir, "the kernel %s has another API's instruction", k->function->name);
  }
}

static Id emit_subgroup_index(Kernel *k) {
  Builder *b = k->b;
  Id u32 = build_uint_type(b, 4);
  if (!k->subgroup_index) {
    k->subgroup_index = build_variable(b, SpvStorageClassInput, u32);
    build_in(b, SECTION_DECORATIONS, SpvOpDecorate,
             WORDS(k->subgroup_index, SpvDecorationBuiltIn, SpvBuiltInSubgroupId));
  }
  return build_op(b, SpvOpLoad, u32, WORDS(k->subgroup_index));
}

Id emit_instruction(Kernel *k, const Stmt *s) {
  if (s->instruction.kind == INSTRUCTION_SUBGROUP_INDEX) return emit_subgroup_index(k);
  if (k->omits_matrices) return 0;
  const Matrix *matrix = matrix_at(k, s, 0);
  Id result = emit_result(k, s, matrix->type);
  if (result) build_do(k->b, SpvOpStore, WORDS(matrix->variable, result));
  return 0;
}
