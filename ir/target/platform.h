// The pairs of an architecture and an operating system that Weft makes code for.
#ifndef WEFT_IR_TARGET_PLATFORM_H
#define WEFT_IR_TARGET_PLATFORM_H

typedef enum Arch { ARCH_X86_64, ARCH_ARM_64 } Arch;
typedef enum Os { OS_LINUX, OS_ANDROID, OS_OSX, OS_IOS, OS_WINDOWS, OS_COUNT } Os;
typedef enum ObjectFormat { OBJECT_ELF, OBJECT_MACH_O, OBJECT_COFF } ObjectFormat;

typedef struct Platform {
  const char *name; // As in "x86-64-linux".
  Arch arch;
  Os os;
  ObjectFormat format;
  const char *triple; // LLVM's name for it, with the oldest release of the system that is to work.
} Platform;

enum { PLATFORM_COUNT = 8 };
extern const Platform platforms[PLATFORM_COUNT];

// Null if Weft makes no code for that pair.
const Platform *platform_find(Arch arch, Os os);
// Likewise, from a toolchain's name for it, as in "x86_64-windows" or "aarch64-linux-android24".
const Platform *platform_of_toolchain(const char *name);
// As a target spells it.
const char *os_name(Os os);

#endif
