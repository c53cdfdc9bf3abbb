// Lets one PTX text hold kernels that only some of the target's devices can compile.
//
// The runtime erases a line up to each WEFT_PTX_BELOW that the device is below. That picks the
// module's `.version` and `.target`, and opens a comment around the body of each such kernel:
//
//   OPEN // below 91: // below 90: OPEN
//
// leaves the mark that opens a comment on every device but those of capability 90.
#include "backends/llvm/nvptx_text.h"

#include "backends/llvm/nvptx.h"

#include <string.h>

static bool is_hidden(const Target *target, const Function *kernel) {
  const KernelNeeds *needs = &kernel->needs;
  return needs->is_exact || (needs->capability >= target->gpu.tensor_cores.warp_capability &&
                             needs->capability > target->cuda_oldest);
}

// A line that is just `mark` on the devices that lack what the kernel needs.
static const char *mark_line(Ir *ir, const Target *target, KernelNeeds needs, const char *mark) {
  const char *line = nvptx_or_below(ir, target, "", needs.capability, mark);
  return needs.is_exact ? nvptx_or_below(ir, target, mark, needs.capability + 1, line) : line;
}

static const char *header_line(Ir *ir, const Target *target, const char *line, bool has_exact) {
  int warps = target->gpu.tensor_cores.warp_capability,
      groups = target->gpu.tensor_cores.group_capability;
  if (!strncmp(line, ".version", strlen(".version"))) {
    if (target->cuda_oldest < warps) line = nvptx_or_below(ir, target, ".version 7.0", warps, line);
    return has_exact ? nvptx_or_below(ir, target, ".version 8.0", groups, line) : line;
  }
  if (target->cuda_oldest < warps)
    line = nvptx_or_below(ir, target, ir_format(ir, ".target sm_%d", warps), warps, line);
  if (!has_exact) return line;
  const char *exact =
      nvptx_or_below(ir, target, ir_format(ir, ".target sm_%da", groups), groups, line);
  return nvptx_or_below(ir, target, ir_format(ir, ".target sm_%d", groups), groups + 1, exact);
}

static const char *find(Ir *ir, const char *from, const char *text) {
  const char *at = strstr(from, text);
  if (!at) ir_bug(ir, "the PTX has no `%s`", text);
  return at;
}

// Copies the text up to `end`, and returns that.
static const char *copy_up_to(Text *out, const char *from, const char *end) {
  text_append(out, from, (size_t)(end - from));
  return end;
}

const char *nvptx_with_versions(Ir *ir, const Module *module, const char *ptx) {
  const Target *target = &module->target;
  bool has_hidden = false, has_exact = false;
  vec_each (kernel, module->kernels) {
    has_hidden |= is_hidden(target, *kernel);
    has_exact |= (*kernel)->needs.is_exact;
  }
  if (!has_hidden) return ptx;
  Text out = {&ir->arena};
  static const char *const directives[] = {"\n.version", "\n.target"};
  for (int i = 0; i < COUNT_OF(directives); i++) {
    ptx = copy_up_to(&out, ptx, find(ir, ptx, directives[i]) + 1);
    size_t length = strcspn(ptx, "\n");
    text_add(&out, header_line(ir, target, arena_string(&ir->arena, ptx, length), has_exact));
    ptx += length;
  }
  vec_each (kernel, module->kernels) {
    if (!is_hidden(target, *kernel)) continue;
    const char *entry = find(ir, ptx, ir_format(ir, ".entry weft_%s(", (*kernel)->name));
    ptx = copy_up_to(&out, ptx, find(ir, entry, "\n{\n") + strlen("\n{\n"));
    text_format(&out, "%s\n", mark_line(ir, target, (*kernel)->needs, "/*"));
    ptx = copy_up_to(&out, ptx, find(ir, ptx, "\n}\n"));
    text_format(&out, "\n%s\n\tret;", mark_line(ir, target, (*kernel)->needs, "*/"));
  }
  text_add(&out, ptx);
  return text_string(&out);
}
