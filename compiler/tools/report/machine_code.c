// Gets the machine code for the HTML page by running the back ends again, with each statement's
// mark as its line number. A separate run ensures that asking for the page cannot change the other
// outputs.
#include "compiler/tools/report/machine_code.h"

#include "backends/llvm/codegen.h"
#include "compiler/driver/ptxas.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool starts_with_any(const char *text, const char *const *starts) {
  for (; *starts; starts++)
    if (starts_with(text, *starts)) return true;
  return false;
}

// Of `.loc FILE LINE ...` or `OpLine %FILE LINE ...`.
static int line_number(const char *directive) {
  for (int word = 0; word < 2; word++) {
    directive += strcspn(directive, " \t");
    directive += strspn(directive, " \t");
  }
  return (int)strtol(directive, NULL, 10);
}

static const char *without_tabs(Ir *ir, const char *text, size_t length) {
  enum { INDENT = 2, OPERAND_COLUMN = 13 };
  Text out = {&ir->arena};
  for (size_t i = 0; i < length; i++) {
    int gap = !out.length ? INDENT : OPERAND_COLUMN - (int)out.length;
    if (text[i] == '\t')
      text_format(&out, "%*s", gap > 0 ? gap : text[i - 1] != ' ', "");
    else
      text_append(&out, text + i, 1);
  }
  return text_string(&out);
}

// Keeps instructions, labels and data, and takes the marks from the line numbers among them.
static void add_listing(Ir *ir, PrintedLines *lines, const char *text) {
  static const char *const numbers[] = {".loc\t", ".loc ", "OpLine ", NULL};
  static const char *const ends[] = {".Lfunc_end", "$L__func_end", "OpFunctionEnd", NULL};
  static const char *const noise[] = {".Lfunc_", "$L__func_", ".Ltmp",    "$L__tmp", ".cfi_",
                                      ".file",   ".p2align",  ".type",    ".size",   ".hidden",
                                      ".globl",  ".text",     ".section", ".ident",  "// %bb.",
                                      "# %bb.",  NULL};
  int mark = 0;
  for (size_t length = 0; *text; text += length + (text[length] == '\n')) {
    length = strcspn(text, "\n");
    const char *start = text + strspn(text, " \t");
    if (starts_with_any(start, ends)) mark = 0;
    if (starts_with_any(start, numbers)) {
      mark = line_number(start);
    } else if (*start != '\n' && !starts_with_any(start, noise)) {
      // SPIR-V is indented to line up its `=`, further than a pane can spare.
      const char *from = start - text > 2 ? start - 2 : text;
      ir_push(ir, lines, {without_tabs(ir, from, length - (size_t)(from - text)), .mark = mark});
    }
  }
}

// The number just before `words`, or NaN if there is none.
static double number_before(const char *text, const char *words) {
  const char *end = strstr(text, words), *start = end;
  while (start && start > text && start[-1] >= '0' && start[-1] <= '9') start--;
  return start == end ? NAN : strtod(start, NULL);
}

// The part of ptxas's log from where it names this kernel to where it names the next, so that a
// missing figure is never taken from another kernel. Empty if the kernel is not named.
static const char *kernel_log(Ir *ir, const char *log, const Function *kernel) {
  const char *start = strstr(log, ir_format(ir, "'weft_%s' for ", kernel->name));
  if (!start) return "";
  const char *next = strstr(start + 1, "'weft_");
  return next ? arena_string(&ir->arena, start, (size_t)(next - start)) : start;
}

static void find_usage(Ir *ir, const Module *module, MachineCode *code) {
  Text ptx = {&ir->arena};
  print_lines(&ptx, code->device);
  if (!ptx.length || !target_has(&module->target, FEATURE_CUDA)) return;
  // A new ptxas no longer supports old GPUs, but compiles their PTX for later ones.
  const int capabilities[] = {module->target.cuda_capability, 80, 90};
  const char *log = NULL;
  for (int i = 0; i < COUNT_OF(capabilities) && !log; i++) {
    if (i && capabilities[i] <= capabilities[0]) continue;
    code->capability = capabilities[i];
    log = ptxas_describe(ir, text_string(&ptx), code->capability);
  }
  if (!log) return;
  code->usage = ir_array(ir, KernelUsage, module->kernels.count);
  for (int i = 0; i < module->kernels.count; i++) {
    const char *own = kernel_log(ir, log, module->kernels.items[i]);
    code->usage[i] = (KernelUsage){.registers = number_before(own, " registers"),
                                   .spilled_bytes = number_before(own, " bytes spill stores"),
                                   .stack_bytes = number_before(own, " bytes stack frame")};
  }
}

const MachineCode *machine_code_of(Ir *ir, const Module *module, const char *function) {
  MachineCode *code = ir_new(ir, MachineCode);
  Codegen c = {ir, signature_of(ir, module, function), .wants_listings = true, .wants_lines = true};
  ir_push(ir, &c.variants, {module});
  codegen_functions(&c);
  add_listing(ir, &code->host, codegen_listing(&c, c.variants.items, LISTING_ASSEMBLY).data);
  if (c.variants.items->ptx) add_listing(ir, &code->device, c.variants.items->ptx);
  vec_each (kernel, module->kernels) {
    if (!target_has(&module->target, FEATURE_VULKAN)) break;
    Text text = {&ir->arena};
    text_format(&text, "; Kernel %s\n", (*kernel)->name);
    SpirvKernel compiled = spirv_compile_with_lines(ir, &module->target.gpu, *kernel);
    spirv_disassemble(ir, &compiled, &text);
    add_listing(ir, &code->device, text_string(&text));
  }
  find_usage(ir, module, code);
  return code;
}
