// Linux, with glibc or musl, and Android. It calls only what all three C libraries have.
#include "runtime/os/posix.h"

enum { FUTEX_WAIT_PRIVATE = 128, FUTEX_WAKE_PRIVATE = 129, MADV_HUGEPAGE = 14 };

long syscall(long number, ...);
int madvise(void *address, size_t bytes, int advice);
int pthread_setname_np(weft_thread thread, const char *name);
int sched_getaffinity(int process, size_t bytes, uint64_t *mask);
int get_nprocs(void);
long get_phys_pages(void);
int getpagesize(void);
unsigned long getauxval(unsigned long type);

// ---- The CPU

#ifdef __x86_64__
#define ARCHITECTURE "x86-64"
enum { SYS_FUTEX = 202, SYS_ARCH_PRCTL = 158 };

WEFT_PUBLIC int32_t weft_cpu_features(void) { return weft_x86_features(false); }

// AMX's instructions fault until the process has asked for its registers.
WEFT_PUBLIC int32_t weft_request_tiles(void) {
  enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
  enum { NOT_ASKED, GRANTED, REFUSED };
  // The first answer stands, so that every call rounds its sums in the same way.
  static _Atomic int answer;
  if (answer == NOT_ASKED) {
    int64_t result = SYS_ARCH_PRCTL; // Not through libc, which would change the caller's errno.
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"((int64_t)REQUEST_PERMISSION), "S"((int64_t)TILE_DATA)
                     : "rcx", "r11");
    answer = result ? REFUSED : GRANTED;
  }
  return answer == GRANTED;
}
#else
#define ARCHITECTURE "arm-64"
enum { SYS_FUTEX = 98 };

WEFT_PUBLIC int32_t weft_cpu_features(void) {
  enum { AT_HWCAP = 16, FPHP = 1 << 9, ASIMDHP = 1 << 10, ASIMDDP = 1 << 20 };
  enum { AT_HWCAP2 = 26, I8MM = 1 << 13, BF16 = 1 << 14 };
  unsigned long bits = getauxval(AT_HWCAP), more = getauxval(AT_HWCAP2);
  return (bits & ASIMDDP ? WEFT_CPU_ARM_DOT_PROD : 0) |
         ((bits & FPHP) && (bits & ASIMDHP) ? WEFT_CPU_ARM_FP16 : 0) |
         (more & BF16 ? WEFT_CPU_ARM_BF16 : 0) | (more & I8MM ? WEFT_CPU_ARM_I8MM : 0);
}

WEFT_PUBLIC int32_t weft_request_tiles(void) { return 0; }
#endif

static int cpus_in_affinity_mask(void) {
  enum { WORDS = 16 };
  uint64_t mask[WORDS] = {0};
  if (sched_getaffinity(0, sizeof mask, mask)) return get_nprocs();
  int count = 0;
  for (int i = 0; i < WORDS; i++) count += __builtin_popcountll(mask[i]);
  return count;
}

// ---- Threads, waiting and memory

WEFT_INTERNAL void weft_name_thread(weft_thread thread, const char *name) {
  pthread_setname_np(thread, name);
}

WEFT_INTERNAL bool weft_on_fork(void (*handler)(void)) {
  return !pthread_atfork(NULL, NULL, handler);
}

WEFT_INTERNAL void weft_lock(weft_mutex *mutex) { pthread_mutex_lock(mutex); }
WEFT_INTERNAL bool weft_try_lock(weft_mutex *mutex) { return !pthread_mutex_trylock(mutex); }
WEFT_INTERNAL void weft_unlock(weft_mutex *mutex) { pthread_mutex_unlock(mutex); }

WEFT_INTERNAL void weft_sleep_while(_Atomic int *word, int value, int64_t nanoseconds) {
  struct timespec limit = weft_timespec(nanoseconds);
  syscall(SYS_FUTEX, word, FUTEX_WAIT_PRIVATE, value, nanoseconds < 0 ? NULL : &limit, NULL, 0);
}

WEFT_INTERNAL void weft_wake(_Atomic int *word, int count) {
  syscall(SYS_FUTEX, word, FUTEX_WAKE_PRIVATE, count, NULL, NULL, 0);
}

WEFT_INTERNAL void weft_ask_for_huge_pages(void *mapping, size_t bytes) {
  madvise(mapping, bytes, MADV_HUGEPAGE);
}

WEFT_INTERNAL int64_t weft_physical_memory(void) { return get_phys_pages() * getpagesize(); }

__attribute__((weak)) void __asan_init(void);
__attribute__((weak)) void __tsan_acquire(void *address);
__attribute__((weak)) void __tsan_release(void *address);

WEFT_INTERNAL weft_sanitizers weft_find_sanitizers(void) {
  return (weft_sanitizers){__asan_init != NULL, __tsan_acquire, __tsan_release};
}

// ---- Where the two differ

#ifdef __ANDROID__
WEFT_INTERNAL const char *weft_platform(void) { return ARCHITECTURE "-android"; }

// An app may not read its control groups, and trying is logged.
WEFT_INTERNAL int weft_usable_cpus(void) { return cpus_in_affinity_mask(); }
WEFT_INTERNAL int64_t weft_allowed_memory(void) { return INT64_MAX; }
WEFT_INTERNAL int64_t weft_cache_bytes(void) { return 0; }

// An app's stderr goes nowhere. The log is opened here, so that programs need not link it.
WEFT_INTERNAL void weft_write_error(const char *text) {
  enum { ANDROID_LOG_INFO = 4 };
  void *library = dlopen("liblog.so", RTLD_LAZY);
  int (*write)(int, const char *, const char *) =
      library ? dlsym(library, "__android_log_write") : NULL;
  if (write) write(ANDROID_LOG_INFO, "weft", text);
  (void)fputs(text, stderr);
}
#else
WEFT_INTERNAL const char *weft_platform(void) { return ARCHITECTURE "-linux"; }

WEFT_INTERNAL int weft_usable_cpus(void) {
  // More threads than a container's quota would only be throttled together.
  int64_t cpus = cpus_in_affinity_mask(), quota = weft_cgroup_cpus();
  return (int)(quota < cpus ? quota : cpus);
}

WEFT_INTERNAL int64_t weft_allowed_memory(void) { return weft_cgroup_memory(); }

// sysconf may give the sum for all the cores.
WEFT_INTERNAL int64_t weft_cache_bytes(void) {
  return weft_read_number("/sys/devices/system/cpu/cpu0/cache/index3/size", 0) << 10;
}

WEFT_INTERNAL void weft_write_error(const char *text) { (void)fputs(text, stderr); }
#endif
