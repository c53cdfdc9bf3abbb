// Spills the parameters that do not fit a CUDA launch to device memory.
//
// They get there as the parameters of a small kernel that stores them. Unlike a copy from the host,
// that needs no wait and can be part of a graph.
#include "backends/llvm/nvptx.h"

#include "runtime/include/weft_abi.h"

enum { PARAMETER_BYTES = 4096, RUNTIME_BYTES = 24, ADDRESS_BYTES = 8 };

// How many of the kernel's parameters fit within both limits.
static int count_fitting(const Function *kernel, int bytes, int slots) {
  int count = 0;
  int words = kernel->needs.tensor_map_words;
  // Tensor maps follow, aligned to eight words.
  for (int end = RUNTIME_BYTES + (words ? (words + 8) * ADDRESS_BYTES : 0);
       count < kernel->parameters.count; count++) {
    const Symbol *p = kernel->parameters.items[count];
    int size = p->role == ROLE_BUFFER ? ADDRESS_BYTES : type_bytes(p->type);
    end = ((end + size - 1) / size * size) + size;
    if (end > bytes || WEFT_SLOT_FIRST + count + words == slots) break;
  }
  return count;
}

int nvptx_direct_parameters(const Function *kernel) {
  int count = count_fitting(kernel, PARAMETER_BYTES, WEFT_CUDA_MAX_SLOTS);
  if (count == kernel->parameters.count) return count;
  return count_fitting(kernel, PARAMETER_BYTES - ADDRESS_BYTES, WEFT_CUDA_MAX_SLOTS - 1);
}

int nvptx_slot_count(const Function *kernel) {
  int direct = nvptx_direct_parameters(kernel);
  return WEFT_SLOT_FIRST + direct + (direct < kernel->parameters.count) +
         kernel->needs.tensor_map_words;
}

const Function *nvptx_spill_kernel(Ir *ir, const Module *module) {
  bool spills = false;
  vec_each (kernel, module->kernels)
    spills |= nvptx_direct_parameters(*kernel) < (*kernel)->parameters.count;
  if (!spills || !target_has(&module->target, FEATURE_CUDA)) return NULL;
  Function *f = ir_new(ir, Function);
  // No stage's name has a dollar sign.
  *f = (Function){"$spill", FUNCTION_KERNEL, .index = module->kernels.count, .threads = {1, 1, 1}};
  for (int i = 0; i <= WEFT_SPILL_SLOTS; i++)
    ir_push(ir, &f->parameters, symbol_new(ir, "slot", TYPE_U64, ROLE_VALUE));
  f->access = ir_array(ir, uint8_t, f->parameters.count);
  f->access[0] = WEFT_SLOT_WRITES;
  return f;
}

void nvptx_add_spill_kernel(Text *ptx, const Function *kernel) {
  text_format(ptx,
              "\n.visible .entry weft_%s(\n\t.param .u32 x, .param .u32 y, .param .u32 z, "
              ".param .u64 status, .param .u64 block",
              kernel->name);
  for (int i = 0; i < WEFT_SPILL_SLOTS; i++) text_format(ptx, ",\n\t.param .u64 slot%d", i);
  text_add(ptx, "\n)\n{\n\t.reg .b64 %to, %value;\n\tld.param.u64 %to, [block];\n");
  for (int i = 0; i < WEFT_SPILL_SLOTS; i++)
    text_format(ptx, "\tld.param.u64 %%value, [slot%d];\n\tst.global.u64 [%%to+%d], %%value;\n", i,
                8 * i);
  text_add(ptx, "\tret;\n}\n");
}
