// Adapts a baseline form's module to the way that its buffers are bound.
#include "runtime/gpu/vulkan/program.h"
#include "runtime/os/libc.h"

#include <spirv/unified1/spirv.h>

enum { HEADER_WORDS = 5, CALL_WORDS = 7, MOST_FUNCTIONS = 16 };

static SpvOp op_of(const uint32_t *at) { return *at & SpvOpCodeMask; }
static uint32_t length_of(const uint32_t *at) { return *at >> SpvWordCountShift; }

// What the module has for reaching pages.
typedef struct Pages {
  uint32_t u32, pointer; // Types.
  int count;
  SpvOp ops[MOST_FUNCTIONS];
  uint32_t functions[MOST_FUNCTIONS];
} Pages;

static Pages find_pages(const uint32_t *at, const uint32_t *end) {
  Pages pages = {0};
  for (uint32_t function = 0; at < end; at += length_of(at)) {
    if (op_of(at) == SpvOpFunction) function = at[2];
    if (op_of(at) == SpvOpFunctionParameter) pages.u32 = at[1];
    if (op_of(at) != SpvOpSwitch || pages.count == MOST_FUNCTIONS) continue;
    const uint32_t *label = at + length_of(at), *chain = label + length_of(label);
    pages.pointer = chain[1];
    pages.ops[pages.count] = op_of(chain + length_of(chain));
    pages.functions[pages.count++] = function;
  }
  return pages;
}

// Writes the call that stands for an access chain and its user.
static void write_call(const Pages *pages, const uint32_t *chain, const uint32_t *user,
                       uint32_t *out) {
  SpvOp op = op_of(user);
  int which = 0, values = weft_vk_paged_values(op);
  while (pages->ops[which] != op) which++;
  const uint32_t *value = op == SpvOpStore ? user + 2 : user + length_of(user) - values;
  uint32_t index = chain[length_of(chain) - 1];
  uint32_t call[CALL_WORDS] = {CALL_WORDS << SpvWordCountShift | SpvOpFunctionCall,
                               pages->u32,
                               op == SpvOpStore ? chain[2] : user[2],
                               pages->functions[which],
                               index,
                               values > 0 ? value[0] : index,
                               values > 1 ? value[1] : index};
  memcpy(out, call, sizeof call);
}

WEFT_INTERNAL size_t weft_vk_relink(const uint32_t *module, size_t bytes, const weft_vk_plan *plan,
                                    uint32_t *out) {
  const uint32_t *at = module + HEADER_WORDS, *end = module + (bytes / 4);
  Pages pages = plan->page_bytes ? find_pages(at, end) : (Pages){0};
  uint32_t *next = (uint32_t *)memcpy(out, module, sizeof *out * HEADER_WORDS) + HEADER_WORDS;
  uint32_t *variables = memset(out + (bytes / 4), 0, sizeof *out * (plan->count + WEFT_VK_PAGES));
  // The entry point is the last function.
  for (int functions = 0; at < end; at += length_of(at)) {
    functions += op_of(at) == SpvOpFunction;
    if (functions > pages.count && op_of(at) == SpvOpAccessChain && at[1] == pages.pointer) {
      write_call(&pages, at, at + length_of(at), next);
      at += length_of(at);
    } else {
      memcpy(next, at, sizeof *at * length_of(at));
    }
    if (op_of(next) == SpvOpDecorate && next[2] == SpvDecorationBinding) {
      variables[next[3]] = next[1];
      next[3] = plan->bindings[next[3]];
    }
    for (int i = 0; plan->shares && op_of(next) == SpvOpAccessChain && i < plan->count; i++)
      if (next[3] == variables[i]) next[3] = variables[plan->count + plan->bindings[i]];
    next += length_of(next);
  }
  return sizeof *out * (size_t)(next - out);
}
