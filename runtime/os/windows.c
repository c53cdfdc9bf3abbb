// Windows 10 and later, on x86-64.
#include "runtime/os/windows.h"

#include "runtime/core/internal.h"
#include "runtime/os/libc.h"

// ---- What the compiler relies on

// A function with a large frame calls this, with the frame's size in rax, to touch each page in
// order. It may change no register. Microsoft's C library and MinGW's have it under different
// names.
WEFT_INTERNAL __attribute__((naked)) void weft_probe_stack(void) {
  __asm__("  push %r10\n"
          "  push %r11\n"
          "  mov %rsp, %r10\n"
          "  mov %rsp, %r11\n"
          "  sub %rax, %r11\n"
          "1:sub $4096, %r10\n"
          "  cmp %r11, %r10\n"
          "  cmovb %r11, %r10\n"
          "  testb $0, (%r10)\n"
          "  cmp %r11, %r10\n"
          "  jne 1b\n"
          "  pop %r11\n"
          "  pop %r10\n"
          "  ret");
}

// A hook from hook.S is a jump, and so is every function of a program that was linked
// incrementally.
WEFT_INTERNAL const void *weft_after_jumps(const void *function) {
  enum { JUMP = 0xe9, JUMP_BYTES = 5 };
  const uint8_t *code = function;
  for (int32_t distance = 0; *code == JUMP; code += JUMP_BYTES + (ptrdiff_t)distance)
    memcpy(&distance, code + 1, sizeof distance);
  return code;
}

// ---- Libraries

WEFT_INTERNAL void *weft_open_driver(weft_driver driver, char *why, size_t size) {
  const char *name = driver == WEFT_DRIVER_CUDA ? "nvcuda.dll" : "vulkan-1.dll";
  // The default search would take a library from the current folder too.
  void *library = LoadLibraryExA(name, NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
  if (!library)
    weft_append(why, size, "%s did not load (error %u). Install %s", name, GetLastError(),
                driver == WEFT_DRIVER_CUDA ? "NVIDIA's driver" : "the GPU vendor's driver");
  return library;
}

// A weak symbol needs a default, and the same one in every copy of the runtime.
WEFT_INTERNAL void weft_absent(void) {}
__attribute__((weak, alias("weft_absent"))) void halide_cuda_run(void);
__attribute__((weak, alias("weft_absent"))) void halide_vulkan_run(void);

WEFT_INTERNAL bool weft_is_beside_halide(weft_driver driver) {
  return weft_after_jumps(driver == WEFT_DRIVER_CUDA ? halide_cuda_run : halide_vulkan_run) !=
         weft_after_jumps(weft_absent);
}

WEFT_INTERNAL void *weft_find_symbol(void *library, const char *name) {
  if (library) return GetProcAddress(library, name);
  enum { MOST_LIBRARIES = 1024 };
  void *all[MOST_LIBRARIES], *found = NULL;
  uint32_t bytes = 0;
  K32EnumProcessModules(GetCurrentProcess(), all, sizeof all, &bytes);
  for (size_t i = 0; i < bytes / sizeof *all && i < MOST_LIBRARIES && !found; i++)
    found = GetProcAddress(all[i], name);
  return found;
}

static void *library_at(const void *address, uint32_t flags) {
  void *library = NULL;
  GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | flags, address, &library);
  return library;
}

WEFT_INTERNAL void *weft_library_at(const void *address, char *path, size_t size) {
  void *library = address ? library_at(address, 0) : NULL;
  if (library && path) GetModuleFileNameA(library, path, (uint32_t)size);
  return library;
}

WEFT_INTERNAL void weft_keep_libraries_with(const char *symbol) { (void)symbol; }

// ---- Numbers as text, from the system's own C library whichever one the program uses

static void *system_libc(void *_Atomic *known, const char *name) {
  if (!*known)
    *known =
        GetProcAddress(LoadLibraryExA("ucrtbase.dll", NULL, LOAD_LIBRARY_SEARCH_SYSTEM32), name);
  return *known;
}

WEFT_INTERNAL int weft_vsnprintf(char *text, size_t size, const char *format, va_list arguments) {
  enum { STANDARD_SNPRINTF = 2, STANDARD_ROUNDING = 32 };
  static void *_Atomic known;
  int (*print)(uint64_t, char *, size_t, const char *, void *, va_list) =
      system_libc(&known, "__stdio_common_vsprintf");
  return print(STANDARD_SNPRINTF | STANDARD_ROUNDING, text, size, format, NULL, arguments);
}

WEFT_INTERNAL int weft_snprintf(char *text, size_t size, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  int length = weft_vsnprintf(text, size, format, arguments);
  va_end(arguments);
  return length;
}

WEFT_INTERNAL double weft_strtod(const char *text, char **end) {
  static void *_Atomic known;
  return ((double (*)(const char *, char **))system_libc(&known, "strtod"))(text, end);
}

WEFT_INTERNAL float weft_strtof(const char *text, char **end) {
  static void *_Atomic known;
  return ((float (*)(const char *, char **))system_libc(&known, "strtof"))(text, end);
}

// ---- Threads. Each holds a reference to the library that it runs in.

WEFT_INTERNAL bool weft_start_thread(weft_thread *thread, void *(*run)(void *), void *argument) {
  *thread = (weft_thread)CreateThread(NULL, WEFT_STACK_BYTES, run, argument,
                                      STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
  if (*thread) library_at(weft_start_thread, 0);
  return *thread;
}

WEFT_INTERNAL void weft_join_thread(weft_thread thread) {
  WaitForSingleObject((void *)thread, INFINITE);
  CloseHandle((void *)thread);
  FreeLibrary(library_at(weft_start_thread, GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT));
}

WEFT_INTERNAL uintptr_t weft_thread_id(void) { return GetCurrentThreadId(); }

WEFT_INTERNAL void weft_yield(void) { SwitchToThread(); }

WEFT_INTERNAL weft_stamper *weft_find_stamper(void) { return GetSystemTimeAsFileTime; }

WEFT_INTERNAL bool weft_on_fork(void (*handler)(void)) {
  (void)handler;
  return true;
}

// ---- Waiting. Sleepers share a few condition variables, chosen by their word's address, since
// WaitOnAddress would need another import library.

WEFT_INTERNAL void weft_lock(weft_mutex *mutex) { AcquireSRWLockExclusive(mutex); }
WEFT_INTERNAL bool weft_try_lock(weft_mutex *mutex) { return TryAcquireSRWLockExclusive(mutex); }
WEFT_INTERNAL void weft_unlock(weft_mutex *mutex) { ReleaseSRWLockExclusive(mutex); }

typedef struct Bucket {
  void *lock, *changed;
} Bucket;

static Bucket *bucket_of(const _Atomic int *word) {
  enum { BUCKET_BITS = 5 };
  static Bucket buckets[1 << BUCKET_BITS];
  return &buckets[weft_hash((uintptr_t)word, BUCKET_BITS)];
}

WEFT_INTERNAL void weft_sleep_while(_Atomic int *word, int value, int64_t nanoseconds) {
  Bucket *bucket = bucket_of(word);
  uint32_t milliseconds = nanoseconds < 0 ? INFINITE : (uint32_t)(nanoseconds / 1000000) + 1;
  AcquireSRWLockExclusive(&bucket->lock);
  if (*word == value) SleepConditionVariableSRW(&bucket->changed, &bucket->lock, milliseconds, 0);
  ReleaseSRWLockExclusive(&bucket->lock);
}

WEFT_INTERNAL void weft_wake(_Atomic int *word, int count) {
  (void)count;
  Bucket *bucket = bucket_of(word);
  // A sleeper that saw the old value has the lock until it is asleep.
  AcquireSRWLockExclusive(&bucket->lock);
  ReleaseSRWLockExclusive(&bucket->lock);
  WakeAllConditionVariable(&bucket->changed);
}

// ---- Clocks and output

WEFT_INTERNAL int64_t weft_nanoseconds(void) {
  int64_t ticks = 0, rate = 1;
  QueryPerformanceCounter(&ticks);
  QueryPerformanceFrequency(&rate);
  return (ticks / rate * 1000000000) + (ticks % rate * 1000000000 / rate);
}

// A program with windows has no stderr, so a debugger is shown the text too.
WEFT_INTERNAL void weft_write_error(const char *text) {
  enum { STDERR = 2 };
  if (IsDebuggerPresent()) OutputDebugStringA(text);
  (void)fputs(text, __acrt_iob_func(STDERR));
}

// ---- Memory

WEFT_INTERNAL void *weft_aligned_take(size_t alignment, size_t bytes) {
  return _aligned_malloc(bytes, alignment);
}

WEFT_INTERNAL void weft_aligned_return(void *block) { _aligned_free(block); }

WEFT_INTERNAL void *weft_map(size_t bytes) {
  return VirtualAlloc(NULL, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

WEFT_INTERNAL void weft_unmap(void *mapping, size_t bytes) {
  (void)bytes;
  VirtualFree(mapping, 0, MEM_RELEASE);
}

WEFT_INTERNAL int64_t weft_physical_memory(void) {
  MEMORYSTATUSEX status = {sizeof status};
  GlobalMemoryStatusEx(&status);
  return (int64_t)status.physical;
}

WEFT_INTERNAL int64_t weft_allowed_memory(void) { return INT64_MAX; }

WEFT_INTERNAL weft_sanitizers weft_find_sanitizers(void) {
  return (weft_sanitizers){.address = weft_find_symbol(NULL, "__asan_init") != NULL};
}

// ---- The CPU

WEFT_INTERNAL const char *weft_platform(void) { return "x86-64-windows"; }

// A mask covers one group of at most 64 CPUs. From Windows 11 on, a process may span several.
WEFT_INTERNAL int weft_usable_cpus(void) {
  uint16_t groups[64], count = sizeof groups / sizeof *groups;
  int cpus = 0;
  if (GetProcessGroupAffinity(GetCurrentProcess(), &count, groups) && count > 1) {
    while (count) cpus += (int)GetActiveProcessorCount(groups[--count]);
    return cpus;
  }
  uint64_t own = 0, system = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &own, &system);
  return own ? __builtin_popcountll(own) : 1;
}

WEFT_INTERNAL int64_t weft_cache_bytes(void) {
  SYSTEM_LOGICAL_PROCESSOR_INFORMATION all[512];
  uint32_t bytes = sizeof all;
  if (!GetLogicalProcessorInformation(all, &bytes)) return 0;
  for (size_t i = 0; i < bytes / sizeof *all; i++)
    if (all[i].relationship == RELATION_CACHE && all[i].level == 3) return all[i].bytes;
  return 0;
}

WEFT_PUBLIC int32_t weft_cpu_features(void) { return weft_x86_features(false); }

// A Windows that knows of AMX gives a thread its registers at their first use.
WEFT_PUBLIC int32_t weft_request_tiles(void) {
  enum { TILE_STATE = 3 << 17 };
  return (GetEnabledXStateFeatures() & TILE_STATE) == TILE_STATE;
}
