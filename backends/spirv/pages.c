// The functions through which a baseline form reaches buffers that are larger than a binding. Its
// own code calls none of them; see "Pages" in weft_vulkan_abi.h.
#include "backends/spirv/kernel.h"

void note_paged_op(Kernel *k, SpvOp op) {
  vec_each (known, k->paged_ops)
    if (*known == op) return;
  ir_push(k->ir, &k->paged_ops, op);
}

// Does `op` on one page's word, and gives its result if it has one.
static Id access_page(Kernel *k, SpvOp op, Id page, const Id *parameters) {
  Builder *b = k->b;
  Id u32 = build_uint_type(b, 4), result = build_u32(b, 0);
  Id pointer =
      build_op(b, SpvOpAccessChain, build_pointer_type(b, SpvStorageClassStorageBuffer, u32),
               WORDS(page, build_u32(b, 0), parameters[0]));
  Words values = {parameters + 1, weft_vk_paged_values(op)};
  if (op == SpvOpStore)
    build_do(b, op, WORDS(pointer, parameters[1]));
  else if (op == SpvOpLoad)
    result = build_op(b, op, u32, WORDS(pointer));
  else
    result = emit_atomic_at(k, op, &(Word){pointer, .scope = SpvScopeDevice}, u32, values);
  return result;
}

static void emit_function(Kernel *k, SpvOp op, const Id *pages, Id page_words) {
  Builder *b = k->b;
  Id u32 = build_uint_type(b, 4), parameters[3], labels[WEFT_VK_PAGES], results[WEFT_VK_PAGES],
     after = build_id(b);
  Id signature = build_declare(b, SpvOpTypeFunction, 0, WORDS(u32, u32, u32, u32));
  // DontInline would make it compile sooner, but NVIDIA's driver then gets some results wrong.
  build_op(b, SpvOpFunction, u32, WORDS(SpvFunctionControlMaskNone, signature));
  for (int i = 0; i < COUNT_OF(parameters); i++)
    parameters[i] = build_op(b, SpvOpFunctionParameter, u32, NO_WORDS);
  build_do(b, SpvOpLabel, WORDS(build_id(b)));
  Id page = build_op(b, SpvOpUDiv, u32, WORDS(parameters[0], page_words));
  parameters[0] = build_op(b, SpvOpUMod, u32, WORDS(parameters[0], page_words));
  for (int i = 0; i < WEFT_VK_PAGES; i++) labels[i] = build_id(b);
  build_do(b, SpvOpSelectionMerge, WORDS(after, SpvSelectionControlMaskNone));
  build_do(b, SpvOpSwitch, WORDS(page, labels[0], 1, labels[1], 2, labels[2], 3, labels[3]));
  for (int i = 0; i < WEFT_VK_PAGES; i++) {
    build_do(b, SpvOpLabel, WORDS(labels[i]));
    results[i] = access_page(k, op, pages[i], parameters);
    build_do(b, SpvOpBranch, WORDS(after));
  }
  build_do(b, SpvOpLabel, WORDS(after));
  Id result = build_op(b, SpvOpPhi, u32,
                       WORDS(results[0], labels[0], results[1], labels[1], results[2], labels[2],
                             results[3], labels[3]));
  build_do(b, SpvOpReturnValue, WORDS(result));
  build_do(b, SpvOpFunctionEnd, NO_WORDS);
}

void emit_pages(Kernel *k) {
  Builder *b = k->b;
  BufferUsage any = {.written = true, .coherent = k->coherent};
  Id pages[WEFT_VK_PAGES],
      page_words = emit_given_word(b, WEFT_VK_CONSTANT_PAGE_WORDS, "page_words", 1);
  for (int i = 0; i < WEFT_VK_PAGES; i++)
    pages[i] = storage_in_binding(k, &any, k->bindings + i, 0)->base;
  note_paged_op(k, SpvOpLoad);
  note_paged_op(k, SpvOpStore);
  WordList code = b->sections[SECTION_CODE];
  b->sections[SECTION_CODE] = b->sections[SECTION_HELPERS];
  vec_each (op, k->paged_ops) emit_function(k, *op, pages, page_words);
  b->sections[SECTION_HELPERS] = b->sections[SECTION_CODE];
  b->sections[SECTION_CODE] = code;
}
