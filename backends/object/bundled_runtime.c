// Reads the tables in bundle.S.
#include "backends/object/bundled_runtime.h"

// Each list ends with a null name.
extern const Member weft_bundle_x86_64[], weft_bundle_aarch64[], weft_bundle_header;

MemberList bundled_runtime(Ir *ir, Arch arch) {
  MemberList members = {0};
  const Member *member = arch == ARCH_X86_64 ? weft_bundle_x86_64 : weft_bundle_aarch64;
  for (; member->name; member++) ir_push(ir, &members, *member);
  return members;
}

Member bundled_runtime_header(void) { return weft_bundle_header; }
