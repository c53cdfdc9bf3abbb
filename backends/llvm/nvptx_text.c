// Replaces the PTX instructions that NVIDIA's assembler gets wrong by others that mean the same.
// LLVM makes them as late as instruction selection, so this works on the text.
//
// For plain `cuda`, LLVM writes for the oldest device, and the text then names a newer one: for an
// old `.target`, the assembler would keep to the old way of scheduling a warp's threads.
#include "backends/llvm/nvptx.h"

#include "runtime/include/weft_abi.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_OPERANDS = 3 };

// Its operands are zero-terminated.
typedef struct Instruction {
  const char *operands[MAX_OPERANDS];
} Instruction;

static bool read_instruction(Ir *ir, const char *line, const char *name, Instruction *found) {
  size_t length = strlen(name);
  if (*line != '\t' || strncmp(line + 1, name, length) != 0 || line[1 + length] != ' ')
    return false;
  line += 1 + length;
  for (int i = 0; i < MAX_OPERANDS; i++) {
    line += strspn(line, ", \t");
    length = strcspn(line, ",;\n");
    found->operands[i] = arena_string(&ir->arena, line, length);
    line += length;
  }
  return true;
}

static const void *register_key(const char *operand) {
  uintptr_t number = strtoul(operand + strcspn(operand, "0123456789"), NULL, 10);
  return (const void *)(number + 1); // NOLINT(performance-no-int-to-ptr)
}

static const char *next_line(const char *line) {
  line += strcspn(line, "\n");
  return line + (*line == '\n');
}

static bool starts_kernel(const char *line) {
  static const char start[] = ".visible .entry";
  return !strncmp(line, start, strlen(start));
}

// The registers that get a product of two others, in the kernel that starts at `line`.
static Map products_in(Ir *ir, const char *line) {
  Map products = {0};
  Instruction i;
  for (line = next_line(line); *line && !starts_kernel(line); line = next_line(line))
    if (read_instruction(ir, line, "mul.lo.s32", &i) && *i.operands[2] == '%')
      ir_put(ir, &products, register_key(i.operands[0]), ir);
  return products;
}

const char *nvptx_or_older(const Unit *u, const char *line, int capability, const char *older) {
  if (u->target.cuda_oldest >= capability) return line;
  if (u->target.cuda_capability < capability) return older;
  return ir_format(u->ir, "%s " WEFT_PTX_BELOW "%d: %s", line, capability, older);
}

// The steps are the capabilities that bring an instruction which has a replacement.
static const char *target_line(const Unit *u) {
  const int steps[] = {60, 61, u->target.cuda_capability};
  const char *line = ir_format(u->ir, ".target sm_%d", u->target.cuda_oldest);
  for (int i = 0; i < COUNT_OF(steps); i++)
    line = nvptx_or_older(u, ir_format(u->ir, ".target sm_%d", steps[i]), steps[i], line);
  return line;
}

Bytes nvptx_repair_text(const Unit *u, Bytes ptx) {
  Ir *ir = u->ir;
  Text text = {&ir->arena};
  Map products = {0};
  for (const char *line = ptx.data; *line; line = next_line(line)) {
    Instruction i;
    const char **operands = i.operands;
    if (starts_kernel(line)) products = products_in(ir, line);
    if (u->target.cuda_oldest < u->target.cuda_capability && !strncmp(line, ".target ", 8)) {
      text_format(&text, "%s\n", target_line(u));
    } else if (read_instruction(ir, line, "neg.s16", &i)) {
      // For sm_90, CUDA 13.0 drops it when it fuses the two minima or maxima that follow.
      text_format(&text, "\tnot.b16 \t%s, %s;\n\tadd.s16 \t%s, %s, 1;\n", operands[0], operands[1],
                  operands[0], operands[0]);
    } else if (read_instruction(ir, line, "shl.b32", &i) && *operands[1] == '%' &&
               *operands[2] != '%' && map_get(&products, register_key(operands[1]))) {
      // For sm_90, CUDA 12.9 to 13.5 may make 2 * x + 4 * (y * stride) into 2 * (x + y * (4 *
      // stride)). They do not look into a funnel shift.
      text_format(&text, "\tshf.l.wrap.b32 \t%s, 0, %s, %s;\n", operands[0], operands[1],
                  operands[2]);
    } else {
      text_append(&text, line, (size_t)(next_line(line) - line));
    }
  }
  return (Bytes){text_string(&text), text.length};
}
