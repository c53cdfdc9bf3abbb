// How the runtime's symbols are defined in each object format.
//
// A program may link several archives that each carry a runtime, so every global definition is
// marked WEFT_PUBLIC or WEFT_INTERNAL, and the linker keeps the first. A program may also replace a
// hook by defining it. In ELF and Mach-O, weak definitions give both.
//
// In COFF, a definition that may be repeated (a COMDAT) may not be replaced. So the runtime defines
// each hook under another name, and hook.S gives the hook an archive member of its own, which the
// linker takes only if the program has no definition.
#ifndef WEFT_RUNTIME_OS_LINKAGE_H
#define WEFT_RUNTIME_OS_LINKAGE_H

#include <stdbool.h>

// WEFT_HOOK(name) is the name under which to define a hook.
#ifdef _WIN32
#define WEFT_PUBLIC extern inline __attribute__((noinline))
#define WEFT_INTERNAL WEFT_PUBLIC
#define WEFT_INTERNAL_DATA __attribute__((selectany))
#define WEFT_HOOK(name) weft_hook_##name
#else
#define WEFT_PUBLIC __attribute__((weak, visibility("default")))
#define WEFT_INTERNAL __attribute__((weak, visibility("hidden")))
#define WEFT_INTERNAL_DATA WEFT_INTERNAL
#define WEFT_HOOK(name) name
#endif

// Declares a function of the runtime's that is null unless something else brings its archive member
// into the program. Only ELF can say so; elsewhere the member is always linked.
#ifdef __ELF__
#define WEFT_IF_LINKED __attribute__((weak))
#else
#define WEFT_IF_LINKED
#endif

// WEFT_IS_OWN(hook, own) says whether the program has left a hook as it is. For that, the hook's
// definition is marked WEFT_WATCHED, and in ELF it has `own` as a second name.
#if defined(_WIN32)
#define WEFT_WATCHED
#define WEFT_IS_OWN(hook, own)                                                                     \
  __extension__({                                                                                  \
    __typeof__(hook) WEFT_HOOK(hook);                                                              \
    weft_after_jumps((const void *)(hook)) == weft_after_jumps((const void *)WEFT_HOOK(hook));     \
  })
const void *weft_after_jumps(const void *function);
#elif defined(__APPLE__) // It has no aliases, so such hooks get a section to themselves.
#define WEFT_WATCHED __attribute__((section("__TEXT,__weft_hooks,regular,pure_instructions")))
#define WEFT_IS_OWN(hook, own) weft_is_watched((const void *)(hook))
bool weft_is_watched(const void *function);
#else
#define WEFT_WATCHED
#define WEFT_IS_OWN(hook, own) ((__typeof__(hook) *volatile){hook} == (own))
#endif

#endif
