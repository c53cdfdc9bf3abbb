// Translates a kernel, and has SPIRV-Tools check and print the result.
#include "backends/spirv/spirv.h"

#include "backends/spirv/kernel.h"
#include "ir/analysis/statements.h"

#include <spirv-tools/libspirv.h>
#include <stdio.h>
#include <string.h>

// The validator's time grows with the cube of the number of branches in a row.
static bool has_too_many_blocks(const SpirvKernel *kernel) {
  enum { HEADER_WORDS = 5, MOST_BLOCKS = 1000 };
  int blocks = 0;
  for (int at = HEADER_WORDS; at < kernel->module_words && kernel->words[at] >> 16;
       at += (int)(kernel->words[at] >> 16))
    blocks += (kernel->words[at] & 0xffff) == SpvOpLabel;
  return blocks > MOST_BLOCKS;
}

static void validate(Ir *ir, const char *name, const SpirvKernel *kernel, spv_target_env version) {
  if (has_too_many_blocks(kernel)) return;
  // Reporting does not return, so the library's objects go first.
  char message[1000] = "";
  spv_context context = spvContextCreate(version);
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
  int32_t needs;
} optional[] = {{DEVICE_GLOBAL_F32_ADD, 1 << WEFT_VK_BUFFER_FLOAT_ADD},
                {DEVICE_SHARED_F32_ADD, 1 << WEFT_VK_SHARED_FLOAT_ADD},
                {DEVICE_SUBGROUPS, 1 << WEFT_VK_SUBGROUPS},
                {DEVICE_SHUFFLES, 1 << WEFT_VK_SHUFFLES},
                {DEVICE_F16_CASTS, 1 << WEFT_VK_FLOAT16},
                {DEVICE_F64, 1 << WEFT_VK_FLOAT64},
                {DEVICE_LONE_FENCES, 1 << WEFT_VK_LONE_FENCES},
                {DEVICE_DOT_PRODUCTS, 1 << WEFT_VK_DOT_PRODUCTS},
                {DEVICE_MATRICES, WEFT_VK_ANY_MATRICES}};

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
    is_avoided |= optional[i].feature == s->feature && c->avoided & optional[i].needs;
  Stmt *chosen = stmt_copy(c->ir, is_avoided ? stmt_else(s) : stmt_body(s));
  if (s->mark) chosen->mark = s->mark;
  return chosen;
}

typedef struct Translation {
  Ir *ir;
  const Device *gpu;
  const Function *kernel;
  bool with_lines, omits_matrices, is_baseline;
} Translation;

static bool is_fence(const Stmt *s) { return s->kind == STMT_FENCE; }

static SpirvKernel translate(Translation t, int32_t avoided) {
  Ir *ir = t.ir;
  Stmt *body = select_by_features(&(FeatureSelector){ir, avoided}, t.kernel->body);
  Kernel k = {.ir = ir,
              .gpu = t.gpu,
              .function = t.kernel,
              .body = body,
              .b = ir_new(ir, Builder),
              .memo = memo_create(ir, body),
              .omits_matrices = t.omits_matrices};
  build_start(k.b, ir, t.is_baseline);
  if (!t.is_baseline && !(avoided >> WEFT_VK_LONE_FENCES & 1) && stmt_contains(body, is_fence))
    build_need(k.b, WEFT_VK_LONE_FENCES);
  if (t.with_lines) {
    k.file = build_id(k.b);
    build_in(k.b, SECTION_FILES, SpvOpString, WORDS(k.file, 0));
  }
  if (!kernel_translate(&k)) return translate(t, avoided | 1 << WEFT_VK_SHARED_FLOAT_ADD);
  WordList words = build_finish(k.b, t.kernel->name);
  int module_words = words.count;
  vec_each (word, k.tables) ir_push(ir, &words, *word);
  if (k.tables.count) ir_push(ir, &words, (uint32_t)k.tables.count);
  SpirvKernel result = {.words = words.items,
                        .word_count = words.count,
                        .module_words = module_words,
                        .needs = k.b->needs,
                        .shared_bytes = k.shared_bytes,
                        .spilled_bytes = t.kernel->spilled_bytes,
                        .first_report = k.first_report,
                        .all_words = words.count,
                        .is_baseline = t.is_baseline};
  // Debian 12's SPIRV-Tools cannot read matrices, so it is given all the rest of such a module.
  t.omits_matrices = true;
  if (result.needs & WEFT_VK_ANY_MATRICES)
    translate(t, avoided);
  else
    validate(ir, t.kernel->name, &result, t.is_baseline ? SPV_ENV_VULKAN_1_1 : SPV_ENV_VULKAN_1_2);
  return result;
}

static SpirvKernel followed_by(Ir *ir, SpirvKernel kernel, const SpirvKernel *next) {
  weft_vk_baseline header = {{4 * next->word_count, next->shared_bytes, next->needs},
                             next->spilled_bytes,
                             next->first_report};
  Text all = {&ir->arena};
  text_append(&all, kernel.words, 4 * (size_t)kernel.word_count);
  text_append(&all, &header, next->is_baseline ? sizeof header : sizeof header.form);
  text_append(&all, next->words, 4 * (size_t)next->all_words);
  kernel.words = arena_copy(&ir->arena, text_string(&all), all.length);
  kernel.all_words = (int)(all.length / 4);
  kernel.needs |= 1 << (next->is_baseline                        ? WEFT_VK_BASELINE
                        : next->needs & WEFT_VK_UPGRADE_FEATURES ? WEFT_VK_UPGRADE
                                                                 : WEFT_VK_FALLBACK);
  kernel.next = arena_copy(&ir->arena, next, sizeof *next);
  return kernel;
}

static bool asks_for_f64(const Stmt *s) {
  return s->kind == STMT_IF_FEATURE && s->feature == DEVICE_F64;
}

typedef Vec(SpirvKernel) Forms;

// Appends a form for each way to decide the first `count` optional features, the best first.
// Returns the features that those use.
static int32_t add_forms(Translation t, int32_t avoided, int count, Forms *forms) {
  if (!count) {
    ir_push(t.ir, forms, translate(t, avoided));
    return vec_last(*forms).needs;
  }
  int32_t needs = optional[count - 1].needs, used = add_forms(t, avoided, count - 1, forms);
  // A kernel's own f64 values cannot be done without.
  if (!(used & needs) ||
      (optional[count - 1].feature == DEVICE_F64 && !stmt_contains(t.kernel->body, asks_for_f64)))
    return used;
  return used | add_forms(t, avoided | needs, count - 1, forms);
}

// A module may not even mention a feature that its device lacks. Some features are optional, so
// each subset of those that the kernel uses gets a module. The runtime takes the best that the
// device can run.
SpirvKernel spirv_compile(Ir *ir, const Device *gpu, const Function *kernel) {
  Forms forms = {0};
  add_forms((Translation){ir, gpu, kernel}, 0, COUNT_OF(optional), &forms);
  SpirvKernel all = {0};
  if (kernel->baseline)
    all = translate((Translation){ir, gpu, kernel->baseline, .is_baseline = true}, 0);
  for (int is_upgrade = 1; is_upgrade >= 0; is_upgrade--)
    for (int i = forms.count - 1; i >= 0; i--)
      if (is_upgrade == ((forms.items[i].needs & WEFT_VK_UPGRADE_FEATURES) != 0))
        all = all.words ? followed_by(ir, forms.items[i], &all) : forms.items[i];
  return all;
}

SpirvKernel spirv_compile_with_lines(Ir *ir, const Device *gpu, const Function *kernel) {
  return translate((Translation){ir, gpu, kernel, .with_lines = true}, WEFT_VK_UPGRADE_FEATURES);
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
