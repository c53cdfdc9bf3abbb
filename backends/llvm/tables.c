// The constant tables that describe a pipeline to the runtime and to callers.
//
// Fields are listed in the order of the C structs in runtime/include, and LLVM pads them as C does.
#include "backends/llvm/nvptx.h"
#include "backends/llvm/translate.h"
#include "runtime/include/weft_abi.h"

static Value record(const Unit *u, Value *fields, int count) {
  return LLVMConstStructInContext(u->context, fields, count, false);
}

static Value null(const Unit *u) { return LLVMConstNull(u->ptr); }

// The address of an array of them, or null if there are none.
static Value array(const Unit *u, Value *items, int count) {
  if (!count) return null(u);
  return llvm_private_constant(u, LLVMConstArray2(LLVMTypeOf(items[0]), items, count), 8);
}

static Value define_table(const Unit *u, const char *name, Value contents, bool constant) {
  Value global = LLVMAddGlobal(u->module, LLVMTypeOf(contents), name);
  LLVMSetInitializer(global, contents);
  LLVMSetGlobalConstant(global, constant);
  LLVMSetVisibility(global, LLVMHiddenVisibility);
  LLVMSetAlignment(global, 8);
  return global;
}

static const char *table_name(const Unit *u, const Variant *variant, Role role) {
  return unit_private_name(u, variant, role == ROLE_METADATA ? "metadata" : "gpu_module");
}

Value declare_table(const Unit *u, Role role) {
  const char *name = table_name(u, u->variant, role);
  Value global = LLVMGetNamedGlobal(u->module, name);
  if (global) return global;
  // Only the definition is hidden. This goes through the GOT, as the JIT may map it far away.
  return LLVMAddGlobal(u->module, LLVMArrayType2(u->i8, 0), name);
}

static Value integer_at(const Unit *u, int64_t value) {
  return llvm_private_constant(u, llvm_i64(u, value), 8);
}

// A min and an extent for each dimension.
static Value buffer_estimates(const Unit *u, const Func *buffer) {
  Value estimates[2 * MAX_DIMENSIONS] = {0};
  for (int d = 0; d < buffer->dimensions; d++) {
    const Shape *shape = &buffer->shape[d];
    bool fixed = shape->fixed_extent && expr_is_const(shape->fixed_extent);
    int64_t extent = fixed ? shape->fixed_extent->integer : shape->estimate;
    bool has_min = shape->fixed_min && expr_is_const(shape->fixed_min);
    estimates[2 * d] = has_min  ? integer_at(u, shape->fixed_min->integer)
                       : extent ? integer_at(u, shape->typical_min)
                                : null(u);
    estimates[2 * d + 1] = extent ? integer_at(u, extent) : null(u);
  }
  return array(u, estimates, 2 * buffer->dimensions);
}

// A halide_scalar_value_t, or null.
static Value scalar_at(const Unit *u, Expr value) {
  return value ? llvm_private_constant(u, llvm_bits(u, translate_constant(u, value)), 8) : null(u);
}

// A halide_filter_argument_t.
static Value describe_parameter(const Unit *u, const Parameter *p) {
  const Argument *a = p->argument ? p->argument : &(Argument){0};
  Value type =
      record(u, VALUES(llvm_int(u, u->i8, type_is_bool(p->type) ? CODE_UINT : p->type.code),
                       llvm_int(u, u->i8, p->type.bits), llvm_int(u, u->i16, 1)));
  Value usual = p->traits ? llvm_bytes(u, (Bytes){p->traits, sizeof *p->traits}, 8)
                          : scalar_at(u, a->default_value);
  return record(u, VALUES(llvm_string(u, p->name), llvm_i32(u, p->kind),
                          llvm_i32(u, a->buffer ? a->buffer->dimensions : 0), type, usual,
                          scalar_at(u, a->least), scalar_at(u, a->most), scalar_at(u, a->estimate),
                          a->buffer ? buffer_estimates(u, a->buffer) : null(u)));
}

// A halide_filter_metadata_t.
static Value describe_pipeline(const Unit *u, const Variant *variant, const char *target) {
  enum { VERSION = 1 };
  Signature signature = signature_of(u->ir, variant->module, u->codegen->signature.name);
  int count = signature.parameters.count;
  Value *rows = ir_array(u->ir, Value, count);
  for (int i = 0; i < count; i++) rows[i] = describe_parameter(u, &signature.parameters.items[i]);
  return record(u,
                VALUES(llvm_i32(u, VERSION), llvm_i32(u, count), array(u, rows, count),
                       llvm_string(u, target), llvm_string(u, without_namespaces(signature.name))));
}

Value define_metadata(const Unit *u, const Variant *variant) {
  return define_table(u, table_name(u, variant, ROLE_METADATA),
                      describe_pipeline(u, variant, variant->module->target.name), true);
}

Value define_common_metadata(const Unit *u) {
  const Codegen *c = u->codegen;
  Text list = {&u->ir->arena};
  vec_each (variant, c->variants)
    text_format(&list, "%s%s", list.length ? "," : "", variant->module->target.name);
  return define_table(u, ir_format(u->ir, "%s.common_metadata", c->signature.name),
                      describe_pipeline(u, &vec_last(c->variants), text_string(&list)), false);
}

// A weft_kernel.
static Value describe_kernel(const Unit *u, const Function *kernel, const SpirvKernel *spirv) {
  int direct = spirv ? kernel->parameters.count : nvptx_direct_parameters(kernel);
  int slot_count = spirv ? WEFT_SLOT_FIRST + direct : nvptx_slot_count(kernel);
  uint8_t *slots = ir_array(u->ir, uint8_t, slot_count);
  for (int i = 0; i < direct; i++) slots[WEFT_SLOT_FIRST + i] = kernel->access[i];
  if (direct < kernel->parameters.count) slots[slot_count - 1] = WEFT_SLOT_READS;
  Bytes code = spirv ? (Bytes){spirv->words, 4 * (size_t)spirv->all_words} : (Bytes){0};
  return record(u, VALUES(llvm_string(u, spirv ? kernel->name : nvptx_kernel_name(u, kernel)),
                          spirv ? llvm_bytes(u, code, 4) : null(u),
                          llvm_i64(u, spirv ? 4 * (int64_t)spirv->word_count : 0),
                          llvm_bytes(u, (Bytes){slots, (size_t)slot_count}, 1),
                          llvm_i32(u, slot_count), llvm_i32(u, kernel->threads[0]),
                          llvm_i32(u, kernel->threads[1]), llvm_i32(u, kernel->threads[2]),
                          llvm_i32(u, spirv                    ? spirv->shared_bytes
                                      : kernel->needs.is_exact ? 0
                                                               : kernel->shared_bytes),
                          llvm_i32(u, spirv ? spirv->needs : kernel->needs.capability)));
}

Value define_gpu_module(const Unit *u, const Variant *variant) {
  const Module *m = variant->module;
  bool cuda = target_has(&m->target, FEATURE_CUDA);
  const Function *spill = nvptx_spill_kernel(u->ir, m);
  int count = m->kernels.count + (spill != NULL);
  Value *kernels = ir_array(u->ir, Value, count);
  if (spill) kernels[spill->index] = describe_kernel(u, spill, NULL);
  for (int i = 0; i < m->kernels.count; i++)
    kernels[m->kernels.items[i]->index] =
        describe_kernel(u, m->kernels.items[i], cuda ? NULL : &variant->spirv[i]);
  Value adapter = llvm_function(u, cuda ? "weft_cuda_adapter" : "weft_vulkan_adapter",
                                LLVMFunctionType(u->ptr, NULL, 0, false));
  Bytes cubin = variant->cubin;
  Value module = record(u, VALUES(null(u), adapter, llvm_string(u, u->codegen->signature.name),
                                  variant->ptx ? llvm_string(u, variant->ptx) : null(u),
                                  cubin.length ? llvm_bytes(u, cubin, 16) : null(u),
                                  llvm_i64(u, (int64_t)cubin.length), array(u, kernels, count),
                                  null(u), llvm_i32(u, count), llvm_i32(u, 0),
                                  llvm_i32(u, target_runtime_flags(&m->target)),
                                  llvm_i32(u, m->target.cuda_oldest)));
  return define_table(u, table_name(u, variant, ROLE_GPU_MODULE), module, false);
}

static int cpu_features(const Target *target) {
  static const int bits[FEATURE_COUNT] = {
      [FEATURE_SSE41] = WEFT_CPU_SSE41,
      [FEATURE_AVX] = WEFT_CPU_AVX,
      [FEATURE_F16C] = WEFT_CPU_F16C,
      [FEATURE_FMA] = WEFT_CPU_FMA,
      [FEATURE_AVX2] = WEFT_CPU_AVX2,
      [FEATURE_AVXVNNI] = WEFT_CPU_AVXVNNI,
      [FEATURE_AVX512] = WEFT_CPU_AVX512,
      [FEATURE_AVX512_SKYLAKE] = WEFT_CPU_AVX512_SKYLAKE,
      [FEATURE_AVX512_CANNONLAKE] = WEFT_CPU_AVX512_CANNONLAKE,
      [FEATURE_AVX512_ZEN4] = WEFT_CPU_AVX512_ZEN4,
      [FEATURE_AVX512_SAPPHIRERAPIDS] = WEFT_CPU_AVX512_SAPPHIRERAPIDS,
      [FEATURE_ARM_DOT_PROD] = WEFT_CPU_ARM_DOT_PROD,
      [FEATURE_ARM_FP16] = WEFT_CPU_ARM_FP16,
      [FEATURE_ARM_BF16] = WEFT_CPU_ARM_BF16,
      [FEATURE_ARM_I8MM] = WEFT_CPU_ARM_I8MM,
  };
  int all = 0;
  for (int f = 0; f < FEATURE_COUNT; f++)
    if (target_has(target, (Feature)f)) all |= bits[f];
  return all;
}

Value define_choice(const Unit *u, const Value *gpu_modules) {
  const Codegen *c = u->codegen;
  int count = c->variants.count;
  Value *candidates = ir_array(u->ir, Value, count);
  for (int i = 0; i < count; i++) {
    const Module *m = c->variants.items[i].module;
    candidates[i] = record(u, VALUES(llvm_string(u, m->target.name),
                                     m->kernels.count ? gpu_modules[i] : null(u),
                                     llvm_i32(u, cpu_features(&m->target))));
  }
  Value choice = record(u, VALUES(null(u), llvm_string(u, c->signature.name),
                                  array(u, candidates, count), llvm_i32(u, count)));
  return define_table(u, ir_format(u->ir, "%s.choice", c->signature.name), choice, false);
}
