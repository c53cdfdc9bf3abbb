// STMT_INSTRUCTION in a CUDA kernel, as inline assembly: LLVM 19 has no intrinsics for most.
#include "backends/llvm/nvptx.h"

enum { MAX_REGISTERS = 128, MAX_OPERANDS = MAX_REGISTERS + 8 };

// An instruction that writes a run of a private buffer.
typedef struct Assembly {
  Translator *t;
  const Stmt *s;
  int outputs;
  bool updates; // It reads them too.
  Text inputs;  // Their constraints.
  Value values[MAX_OPERANDS];
  int count;
} Assembly;

static Value place_of(const Assembly *a, int i) {
  const Symbol *buffer = stmt_expr(a->s, 0)->symbol;
  const Unit *u = a->t->unit;
  Value first = translate_address(a->t, buffer, buffer->element, stmt_expr(a->s, 1));
  return llvm_element_address(u, llvm_type(u, buffer->element), first, llvm_i32(u, i));
}

static Assembly start(Translator *t, const Stmt *s, int outputs, bool updates) {
  const Unit *u = t->unit;
  Assembly a = {t, s, outputs, updates, {&u->ir->arena}};
  for (int i = 0; i < outputs && updates; i++) {
    a.values[a.count++] =
        llvm_load(u, llvm_type(u, stmt_expr(s, 0)->symbol->element), place_of(&a, i), 4);
    text_format(&a.inputs, ",%d", i);
  }
  return a;
}

static char constraint_of(Type type) {
  return type.bits == 64 ? 'l' : type_is_float(type) ? 'f' : 'r';
}

// Adds the statement's operands from `first` on. Returns them as a list, in braces if there are
// several.
static const char *add_inputs(Assembly *a, int first, int count) {
  const Unit *u = a->t->unit;
  Text list = {&u->ir->arena};
  for (int i = 0; i < count; i++) {
    Expr e = stmt_expr(a->s, first + i);
    Value value = translate_expr(a->t, e);
    text_format(&list, "%s$%d", i ? ", " : "", a->outputs + a->count);
    text_format(&a->inputs, ",%c", constraint_of(e->type));
    a->values[a->count++] =
        type_is_bool(e->type) ? LLVMBuildZExt(u->builder, value, u->i32, "") : value;
  }
  return ir_format(u->ir, count > 1 ? "{%s}" : "%s", text_string(&list));
}

static const char *outputs_of(const Assembly *a) {
  Text list = {&a->t->unit->ir->arena};
  for (int i = 0; i < a->outputs; i++) text_format(&list, "%s$%d", i ? ", " : "{", i);
  text_add(&list, "}");
  return text_string(&list);
}

static void finish(Assembly *a, Effect effect, bool touches_memory, const char *text) {
  const Unit *u = a->t->unit;
  Type element = stmt_expr(a->s, 0)->symbol->element;
  LLVMTypeRef types[MAX_REGISTERS];
  Text constraints = {&u->ir->arena};
  for (int i = 0; i < a->outputs; i++) {
    types[i] = llvm_type(u, element);
    text_format(&constraints, "%s=%c", i ? "," : "", constraint_of(element));
  }
  text_format(&constraints, "%s%s", text_string(&a->inputs), touches_memory ? ",~{memory}" : "");
  Value all = llvm_assembly(u, effect,
                            LLVMStructTypeInContext(u->context, types, (unsigned)a->outputs, false),
                            text, text_string(&constraints), a->values, a->count);
  for (int i = 0; i < a->outputs; i++)
    llvm_store(u, LLVMBuildExtractValue(u->builder, all, (unsigned)i, ""), place_of(a, i), 4);
}

static const char *factor_name(Type type) {
  return type.bits == 32        ? "tf32"
         : type.bits == 16      ? type_name(type)
         : type_is_signed(type) ? "s8"
                                : "u8";
}

// As in "k16.f32.f16.f16", with `layout` after the steps.
static const char *product_suffix(Ir *ir, Instruction i, const char *layout) {
  enum { SLICE_BITS = 256 };
  return ir_format(ir, "k%d%s.%s.%s.%s", SLICE_BITS / i.types[0].bits, layout,
                   i.types[0].bits == 8 ? "s32" : "f32", factor_name(i.types[0]),
                   factor_name(i.types[1]));
}

static void load_matrices(Translator *t, const Stmt *s) {
  Assembly a = start(t, s, 4, false);
  const char *address = add_inputs(&a, 2, 1);
  finish(&a, HAS_EFFECT, true,
         ir_format(t->unit->ir, "ldmatrix.sync.aligned.m8n8.x4%s.shared.b16 %s, [%s];",
                   s->instruction.is_transposed[0] ? ".trans" : "", outputs_of(&a), address));
}

static void warp_multiply(Translator *t, const Stmt *s) {
  Ir *ir = t->unit->ir;
  Assembly a = start(t, s, 4, true);
  const char *left = add_inputs(&a, 2, 4), *right = add_inputs(&a, 6, 2), *sums = outputs_of(&a);
  finish(&a, HAS_EFFECT, false,
         ir_format(ir, "mma.sync.aligned.m16n8%s.%s %s, %s, %s, %s;",
                   product_suffix(ir, s->instruction, ".row.col"),
                   s->instruction.types[0].bits == 8 ? "s32" : "f32", sums, left, right, sums));
}

static void group_multiply(Translator *t, const Stmt *s) {
  Ir *ir = t->unit->ir;
  Instruction i = s->instruction;
  Assembly a = start(t, s, i.columns / 2, !expr_is_false(stmt_expr(s, 2)));
  bool is_in_registers = s->exprs.count > 5;
  const char *adds = add_inputs(&a, 2, 1), *right = add_inputs(&a, 3, 1),
             *left = add_inputs(&a, 4, s->exprs.count - 4);
  Text options = {&ir->arena};
  if (i.types[0].bits > 8) text_add(&options, ", 1, 1"); // Neither factor is negated.
  for (int side = is_in_registers; side < 2 && i.types[0].bits == 16; side++)
    text_format(&options, ", %d", i.is_transposed[side]);
  finish(&a, HAS_EFFECT, true,
         ir_format(ir,
                   "{ .reg .pred adds; setp.ne.b32 adds, %s, 0; "
                   "wgmma.mma_async.sync.aligned.m64n%d%s %s, %s, %s, adds%s; }",
                   adds, i.columns, product_suffix(ir, i, ""), outputs_of(&a), left, right,
                   text_string(&options)));
}

// The maps are the kernel's last parameter, which is named here as LLVM would copy it otherwise.
static const char *tensor_copy(const Translator *t, const Stmt *s) {
  enum { MAP_BYTES = 128 };
  const Unit *u = t->unit;
  Text coordinates = {&u->ir->arena};
  for (int i = 2; i < s->exprs.count; i++) text_format(&coordinates, "%s$%d", i > 2 ? ", " : "", i);
  return ir_format(
      u->ir,
      "{ .reg .b64 map; mov.b64 map, %s_param_%d; cvta.param.u64 map, map; add.s64 map, map, %d; "
      "cp.async.bulk.tensor.%dd.shared::cluster.global.mbarrier::complete_tx::bytes [$0], [map, "
      "{%s}], [$1]; }",
      nvptx_kernel_name(u, t->function),
      nvptx_slot_count(t->function) - t->function->needs.tensor_map_words,
      s->instruction.count * MAP_BYTES, s->exprs.count - 2, text_string(&coordinates));
}

// Of those whose operands are all 32-bit inputs.
static const char *plain_text(const Translator *t, const Stmt *s) {
  Ir *ir = t->unit->ir;
  int count = s->instruction.count;
  switch (s->instruction.kind) {
  case INSTRUCTION_WARP_BARRIER: return "bar.warp.sync 0xffffffff;";
  case INSTRUCTION_GROUP_FENCE: return "wgmma.fence.sync.aligned;";
  case INSTRUCTION_GROUP_COMMIT: return "wgmma.commit_group.sync.aligned;";
  case INSTRUCTION_GROUP_WAIT: return ir_format(ir, "wgmma.wait_group.sync.aligned %d;", count);
  case INSTRUCTION_TAKE_REGISTERS:
    return ir_format(ir, "setmaxnreg.inc.sync.aligned.u32 %d;", count);
  case INSTRUCTION_GIVE_REGISTERS:
    return ir_format(ir, "setmaxnreg.dec.sync.aligned.u32 %d;", count);
  case INSTRUCTION_PHASE_INIT: return ir_format(ir, "mbarrier.init.shared.b64 [$0], %d;", count);
  case INSTRUCTION_PHASE_ARRIVE: return "mbarrier.arrive.shared.b64 _, [$0];";
  case INSTRUCTION_PHASE_EXPECT: return "mbarrier.arrive.expect_tx.shared.b64 _, [$0], $1;";
  case INSTRUCTION_PHASE_ARRIVE_LATER: return "cp.async.mbarrier.arrive.noinc.shared.b64 [$0];";
  case INSTRUCTION_PHASE_WAIT:
    return "{ .reg .pred ended; again: mbarrier.try_wait.parity.shared.b64 ended, [$0], $1; "
           "@!ended bra again; }";
  case INSTRUCTION_TENSOR_COPY: return tensor_copy(t, s);
  case INSTRUCTION_PROXY_FENCE: return "fence.proxy.async.shared::cta;";
  default: ir_bug(ir, "CUDA has no instruction %d", s->instruction.kind);
  }
}

static Value value_of(Translator *t, const Stmt *s) {
  const Unit *u = t->unit;
  Value x = translate_expr(t, stmt_expr(s, 0));
  if (s->instruction.kind == INSTRUCTION_SHARED_ADDRESS)
    return LLVMBuildPtrToInt(u->builder, x, u->i32, "");
  if (s->instruction.kind == INSTRUCTION_FLUSHED_EXP2)
    return llvm_assembly(u, PURE, u->f32, "ex2.approx.ftz.f32 $0, $1;", "=f,f", VALUES(x));
  return llvm_assembly(
      u, PURE, u->i32,
      ir_format(u->ir, "cvt.rn.%sx2.f32 $0, $2, $1;", type_name(s->instruction.types[0])), "=r,f,f",
      VALUES(x, translate_expr(t, stmt_expr(s, 1))));
}

void nvptx_instruction(Translator *t, const Stmt *s) {
  const Unit *u = t->unit;
  InstructionKind kind = s->instruction.kind;
  if (s->symbol) {
    translate_binding(t, s->symbol, value_of(t, s));
  } else if (kind == INSTRUCTION_LOAD_MATRICES) {
    load_matrices(t, s);
  } else if (kind == INSTRUCTION_WARP_MULTIPLY) {
    warp_multiply(t, s);
  } else if (kind == INSTRUCTION_GROUP_MULTIPLY) {
    group_multiply(t, s);
  } else if (kind == INSTRUCTION_PIN_REGISTERS) {
    Assembly a = start(t, s, s->instruction.count, true);
    finish(&a, HAS_EFFECT, true, "");
  } else {
    Assembly a = start(t, s, 0, false);
    add_inputs(&a, 0, s->exprs.count);
    text_add(&a.inputs, ",~{memory}");
    llvm_assembly(u, HAS_EFFECT, u->void_type, plain_text(t, s), text_string(&a.inputs) + 1,
                  a.values, a.count);
  }
}
