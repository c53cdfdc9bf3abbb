// See platform.h. runtime/meson.build has the same rows.
#include "ir/target/platform.h"

#include "ir/support/text.h"

#include <string.h>

const Platform platforms[PLATFORM_COUNT] = {
    {"x86-64-linux", ARCH_X86_64, OS_LINUX, OBJECT_ELF, "x86_64-unknown-linux-gnu"},
    {"arm-64-linux", ARCH_ARM_64, OS_LINUX, OBJECT_ELF, "aarch64-unknown-linux-gnu"},
    {"x86-64-windows", ARCH_X86_64, OS_WINDOWS, OBJECT_COFF, "x86_64-pc-windows-msvc"},
    {"x86-64-android", ARCH_X86_64, OS_ANDROID, OBJECT_ELF, "x86_64-unknown-linux-android24"},
    {"arm-64-android", ARCH_ARM_64, OS_ANDROID, OBJECT_ELF, "aarch64-unknown-linux-android24"},
    {"x86-64-osx", ARCH_X86_64, OS_OSX, OBJECT_MACH_O, "x86_64-apple-macosx10.15"},
    {"arm-64-osx", ARCH_ARM_64, OS_OSX, OBJECT_MACH_O, "arm64-apple-macosx11.0"},
    {"arm-64-ios", ARCH_ARM_64, OS_IOS, OBJECT_MACH_O, "arm64-apple-ios14.0"},
};

const Platform *platform_find(Arch arch, Os os) {
  for (const Platform *p = platforms; p < platforms + PLATFORM_COUNT; p++)
    if (p->arch == arch && p->os == os) return p;
  return NULL;
}

const Platform *platform_of_toolchain(const char *name) {
  // Android's names have `linux` too, so it comes first.
  static const struct {
    const char *part;
    Os os;
  } systems[] = {{"-android", OS_ANDROID}, {"-linux", OS_LINUX}, {"-windows", OS_WINDOWS},
                 {"-mingw", OS_WINDOWS},   {"-ios", OS_IOS},     {"-darwin", OS_OSX},
                 {"-macos", OS_OSX}};
  bool is_arm = starts_with(name, "aarch64-") || starts_with(name, "arm64-");
  if ((!is_arm && !starts_with(name, "x86_64-")) || strstr(name, "simulator")) return NULL;
  for (int i = 0; i < COUNT_OF(systems); i++)
    if (strstr(name, systems[i].part))
      return platform_find(is_arm ? ARCH_ARM_64 : ARCH_X86_64, systems[i].os);
  return NULL;
}

const char *os_name(Os os) {
  static const char *const names[OS_COUNT] = {[OS_LINUX] = "linux",
                                              [OS_ANDROID] = "android",
                                              [OS_OSX] = "osx",
                                              [OS_IOS] = "ios",
                                              [OS_WINDOWS] = "windows"};
  return names[os];
}
