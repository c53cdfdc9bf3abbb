// Loads libraries on Linux, Android and Apple's systems.
#include "runtime/os/posix.h"

// The names to try, in order, and what to do if none loads.
typedef struct Driver {
  const char *names[7];
  const char *advice;
} Driver;

static const Driver drivers[] = {
#if defined(__APPLE__)
    [WEFT_DRIVER_CUDA] = {.advice = "This system has no CUDA"},
    // A bare name would be looked for in the current folder too.
    [WEFT_DRIVER_VULKAN] = {{"@rpath/libvulkan.1.dylib", "@rpath/libMoltenVK.dylib",
                             "@rpath/MoltenVK.framework/MoltenVK",
                             "/usr/local/lib/libvulkan.1.dylib",
                             "/opt/homebrew/lib/libMoltenVK.dylib",
                             "/usr/local/lib/libMoltenVK.dylib"},
                            "Link the program with MoltenVK, or put that on its run path"},
#elif defined(__ANDROID__)
    [WEFT_DRIVER_CUDA] = {.advice = "This system has no CUDA"},
    [WEFT_DRIVER_VULKAN] = {{"libvulkan.so"}, "This device has no Vulkan"},
#else
    [WEFT_DRIVER_CUDA] = {{"libcuda.so.1"},
                          "There is no NVIDIA driver here, or a container was started without it "
                          "(docker run --gpus all)"},
    [WEFT_DRIVER_VULKAN] = {{"libvulkan.so.1"}, "Install the Vulkan loader (libvulkan1)"},
#endif
};

WEFT_INTERNAL void *weft_library_at(const void *address, char *path, size_t size) {
  Dl_info info;
  if (!address || !dladdr(address, &info)) return NULL;
  if (path) weft_append(path, size, "%s", info.path);
  return dlopen(info.path, RTLD_LAZY | RTLD_NOLOAD);
}

WEFT_INTERNAL void *weft_open_driver(weft_driver driver, char *why, size_t size) {
#ifdef __APPLE__
  // MoltenVK is often linked into the program.
  if (driver == WEFT_DRIVER_VULKAN && weft_find_symbol(NULL, "vkGetInstanceProcAddr"))
    return (void *)RTLD_DEFAULT;
#endif
  const Driver *wanted = &drivers[driver];
  for (const char *const *name = wanted->names; *name; name++) {
    void *library = dlopen(*name, RTLD_NOW | RTLD_LOCAL);
    if (library) return library;
    if (name == wanted->names) weft_append(why, size, "dlopen failed (%.900s). ", dlerror());
  }
  weft_append(why, size, "%s", wanted->advice);
  return NULL;
}

#ifdef __APPLE__
// Its linker wants even a weak reference to be defined somewhere.
WEFT_INTERNAL bool weft_is_beside_halide(weft_driver driver) {
  return driver == WEFT_DRIVER_VULKAN && weft_find_symbol(NULL, "halide_vulkan_run");
}
#else
__attribute__((weak)) void halide_cuda_run(void), halide_vulkan_run(void);

WEFT_INTERNAL bool weft_is_beside_halide(weft_driver driver) {
  return driver == WEFT_DRIVER_CUDA ? halide_cuda_run : halide_vulkan_run;
}
#endif

#if defined(__APPLE__) || defined(__ANDROID__)
WEFT_INTERNAL void weft_keep_libraries_with(const char *symbol) { (void)symbol; }
#else
// The start of a struct dl_phdr_info.
typedef struct Loaded {
  uintptr_t base;
  const char *path;
} Loaded;
int dl_iterate_phdr(int (*visit)(Loaded *, size_t, void *), void *data);

typedef struct Library {
  int to_skip;
  char path[PATH_MAX];
} Library;

static int note_library(Loaded *loaded, size_t size, void *data) {
  (void)size;
  Library *library = data;
  if (library->to_skip--) return 0;
  weft_append(library->path, sizeof library->path, "%s", loaded->path);
  return 1;
}

// NVIDIA's Vulkan driver takes static thread-local storage that libc does not get back, and after
// some tens of loads it no longer starts.
WEFT_INTERNAL void weft_keep_libraries_with(const char *symbol) {
  for (int i = 0;; i++) {
    Library library = {i};
    if (!dl_iterate_phdr(note_library, &library)) return;
    void *handle = *library.path ? dlopen(library.path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (handle && !dlsym(handle, symbol)) dlclose(handle);
  }
}
#endif
