// Reads the tables in bundle.S.
#include "backends/object/bundled_runtime.h"

// Each has the bitcode, then the objects, and ends with a null name.
extern const Member weft_bundle_x86_64_linux[], weft_bundle_aarch64_linux[],
    weft_bundle_x86_64_android[], weft_bundle_aarch64_android[], weft_bundle_x86_64_osx[],
    weft_bundle_aarch64_osx[], weft_bundle_aarch64_ios[], weft_bundle_x86_64_windows[];
extern const Member weft_bundle_header;

// For x86-64, and for AArch64.
static const Member *const tables[OS_COUNT][2] = {
    [OS_LINUX] = {weft_bundle_x86_64_linux, weft_bundle_aarch64_linux},
    [OS_ANDROID] = {weft_bundle_x86_64_android, weft_bundle_aarch64_android},
    [OS_OSX] = {weft_bundle_x86_64_osx, weft_bundle_aarch64_osx},
    [OS_IOS] = {NULL, weft_bundle_aarch64_ios},
    [OS_WINDOWS] = {weft_bundle_x86_64_windows},
};

MemberList bundled_runtime(Ir *ir, const Platform *platform) {
  MemberList members = {0};
  for (const Member *member = tables[platform->os][platform->arch] + 1; member->name; member++)
    ir_push(ir, &members, *member);
  return members;
}

Bytes bundled_runtime_bitcode(const Platform *platform) {
  return tables[platform->os][platform->arch]->bytes;
}

Member bundled_runtime_header(void) { return weft_bundle_header; }
