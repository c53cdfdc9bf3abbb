// Translates a kernel, and has SPIRV-Tools check and print the result.
#include "backends/spirv/spirv.h"

#include "backends/spirv/kernel.h"
#include "ir/analysis/statements.h"

#include <spirv-tools/libspirv.h>
#include <stdio.h>
#include <string.h>

static void validate(Ir *ir, const char *name, const SpirvKernel *kernel) {
  // Reporting does not return, so the library's objects go first.
  char message[1000] = "";
  spv_context context = spvContextCreate(SPV_ENV_VULKAN_1_2);
  spv_validator_options options = spvValidatorOptionsCreate();
  spvValidatorOptionsSetFriendlyNames(options, false);
  spv_diagnostic diagnostic = NULL;
  spv_const_binary_t binary = {kernel->words, (size_t)kernel->module_words};
  spv_result_t result = spvValidateWithOptions(context, options, &binary, &diagnostic);
  if (diagnostic) snprintf(message, sizeof message, "%s", diagnostic->error);
  spvDiagnosticDestroy(diagnostic);
  spvValidatorOptionsDestroy(options);
  spvContextDestroy(context);
  if (result != SPV_SUCCESS) ir_bug(ir, "the SPIR-V of %s is not valid: %s", name, message);
}

// What each optional feature is to a Vulkan device, from the least missed to the most.
static const struct {
  DeviceFeature feature;
  weft_vk_need need;
} optional[] = {{DEVICE_GLOBAL_F32_ADD, WEFT_VK_BUFFER_FLOAT_ADD},
                {DEVICE_SHARED_F32_ADD, WEFT_VK_SHARED_FLOAT_ADD},
                {DEVICE_SUBGROUPS, WEFT_VK_SUBGROUPS},
                {DEVICE_SHUFFLES, WEFT_VK_SHUFFLES},
                {DEVICE_F16_CASTS, WEFT_VK_FLOAT16},
                {DEVICE_F64, WEFT_VK_FLOAT64}};

typedef struct FeatureSelector {
  Ir *ir;
  int32_t avoided; // A bit for each weft_vk_need to do without.
} FeatureSelector;

static Stmt *select_by_features(void *data, Stmt *s) {
  const FeatureSelector *c = data;
  s = stmt_map_children(c->ir, s, select_by_features, data);
  if (s->kind != STMT_IF_FEATURE) return s;
  bool is_avoided = false;
  for (int i = 0; i < COUNT_OF(optional); i++)
    is_avoided |= optional[i].feature == s->feature && c->avoided >> optional[i].need & 1;
  Stmt *chosen = stmt_copy(c->ir, is_avoided ? stmt_else(s) : stmt_body(s));
  if (s->mark) chosen->mark = s->mark;
  return chosen;
}

static SpirvKernel translate(Ir *ir, const Device *gpu, const Function *kernel, int32_t avoided,
                             bool with_lines) {
  Stmt *body = select_by_features(&(FeatureSelector){ir, avoided}, kernel->body);
  Kernel k = {.ir = ir,
              .gpu = gpu,
              .function = kernel,
              .body = body,
              .b = ir_new(ir, Builder),
              .memo = memo_create(ir, body)};
  build_start(k.b, ir);
  if (with_lines) {
    k.file = build_id(k.b);
    build_in(k.b, SECTION_FILES, SpvOpString, WORDS(k.file, 0));
  }
  if (!kernel_translate(&k))
    return translate(ir, gpu, kernel, avoided | 1 << WEFT_VK_SHARED_FLOAT_ADD, with_lines);
  WordList words = build_finish(k.b, kernel->name);
  int module_words = words.count;
  vec_each (word, k.tables) ir_push(ir, &words, *word);
  if (k.tables.count) ir_push(ir, &words, (uint32_t)k.tables.count);
  SpirvKernel result = {.words = words.items,
                        .word_count = words.count,
                        .module_words = module_words,
                        .needs = k.b->needs,
                        .shared_bytes = k.shared_bytes,
                        .all_words = words.count};
  validate(ir, kernel->name, &result);
  return result;
}

static SpirvKernel with_fallback(Ir *ir, SpirvKernel kernel, const SpirvKernel *fallback) {
  weft_vk_fallback header = {4 * fallback->word_count, fallback->shared_bytes, fallback->needs};
  Text all = {&ir->arena};
  text_append(&all, kernel.words, 4 * (size_t)kernel.word_count);
  text_append(&all, &header, sizeof header);
  text_append(&all, fallback->words, 4 * (size_t)fallback->all_words);
  kernel.words = arena_copy(&ir->arena, text_string(&all), all.length);
  kernel.all_words = (int)(all.length / 4);
  kernel.needs |= 1 << WEFT_VK_FALLBACK;
  kernel.fallback = fallback;
  return kernel;
}

static bool asks_for_f64(const Stmt *s) {
  return s->kind == STMT_IF_FEATURE && s->feature == DEVICE_F64;
}

// A module may not even mention a feature that its device lacks. Some features
// are optional, so each subset of those that the kernel uses gets a fallback module without them.
// The runtime takes the first module that the device can run.
SpirvKernel spirv_compile(Ir *ir, const Device *gpu, const Function *kernel) {
  SpirvKernel best = translate(ir, gpu, kernel, 0, false);
  const SpirvKernel *rest = NULL;
  // A kernel's own f64 values cannot be done without.
  int32_t avoidable = stmt_contains(kernel->body, asks_for_f64) ? -1 : ~(1 << WEFT_VK_FLOAT64);
  for (int subset = (1 << COUNT_OF(optional)) - 1; subset > 0; subset--) {
    int32_t avoided = 0;
    for (int i = 0; i < COUNT_OF(optional); i++) avoided |= (subset >> i & 1) << optional[i].need;
    if (avoided & ~(best.needs & avoidable)) continue;
    SpirvKernel *next = ir_new(ir, SpirvKernel);
    *next = translate(ir, gpu, kernel, avoided, false);
    if (rest) *next = with_fallback(ir, *next, rest);
    rest = next;
  }
  return rest ? with_fallback(ir, best, rest) : best;
}

SpirvKernel spirv_compile_with_lines(Ir *ir, const Device *gpu, const Function *kernel) {
  return translate(ir, gpu, kernel, 0, true);
}

void spirv_disassemble(Ir *ir, const SpirvKernel *kernel, Text *out) {
  spv_context context = spvContextCreate(SPV_ENV_VULKAN_1_2);
  spv_text text = NULL;
  spv_result_t result = spvBinaryToText(
      context, kernel->words, (size_t)kernel->module_words,
      SPV_BINARY_TO_TEXT_OPTION_INDENT | SPV_BINARY_TO_TEXT_OPTION_FRIENDLY_NAMES, &text, NULL);
  spvContextDestroy(context);
  if (result != SPV_SUCCESS) ir_bug(ir, "SPIRV-Tools could not disassemble a kernel");
  text_append(out, text->str, text->length);
  spvTextDestroy(text);
  int count = kernel->word_count - kernel->module_words - 1;
  for (int i = 0; i < count; i++)
    text_format(out, "%s %08x%s", i % 8 ? "" : "; Tables:", kernel->words[kernel->module_words + i],
                i % 8 == 7 || i == count - 1 ? "\n" : "");
}
