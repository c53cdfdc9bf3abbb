// macOS and iOS. It calls only public interfaces, as the App Store requires.
#include "runtime/os/posix.h"

#include <stdatomic.h>

enum { RTLD_NODELETE = 0x80 };

int sysctlbyname(const char *name, void *value, size_t *size, void *new_value, size_t new_size);
void os_unfair_lock_lock(void *lock);
bool os_unfair_lock_trylock(void *lock);
void os_unfair_lock_unlock(void *lock);
int pthread_cond_wait(void *condition, void *mutex);
int pthread_cond_timedwait_relative_np(void *condition, void *mutex, const struct timespec *limit);
int pthread_cond_broadcast(void *condition);

// 0 if the system does not know the name. Some values have 32 bits.
static int64_t system_value(const char *name) {
  int64_t value = 0;
  return sysctlbyname(name, &value, &(size_t){sizeof value}, NULL, 0) ? 0 : value;
}

// ---- Waiting. Sleepers share a few condition variables, chosen by their word's address.

enum { BUCKET_BITS = 5, MUTEX_SIGNATURE = 0x32AAABA7, CONDITION_SIGNATURE = 0x3CB0B1BB };

typedef struct Bucket {
  int64_t mutex[8], changed[6];
} Bucket;

// PTHREAD_MUTEX_INITIALIZER and PTHREAD_COND_INITIALIZER.
#define EMPTY_BUCKET                                                                               \
  {                                                                                                \
    {MUTEX_SIGNATURE}, { CONDITION_SIGNATURE }                                                     \
  }

static Bucket buckets[] = {[0 ...(1 << BUCKET_BITS) - 1] = EMPTY_BUCKET};

static Bucket *bucket_of(const _Atomic int *word) {
  return &buckets[weft_hash((uintptr_t)word, BUCKET_BITS)];
}

WEFT_INTERNAL void weft_sleep_while(_Atomic int *word, int value, int64_t nanoseconds) {
  Bucket *bucket = bucket_of(word);
  struct timespec limit = weft_timespec(nanoseconds);
  pthread_mutex_lock(bucket->mutex);
  if (*word == value) {
    if (nanoseconds < 0)
      pthread_cond_wait(bucket->changed, bucket->mutex);
    else
      pthread_cond_timedwait_relative_np(bucket->changed, bucket->mutex, &limit);
  }
  pthread_mutex_unlock(bucket->mutex);
}

WEFT_INTERNAL void weft_wake(_Atomic int *word, int count) {
  (void)count;
  Bucket *bucket = bucket_of(word);
  pthread_mutex_lock(bucket->mutex);
  pthread_cond_broadcast(bucket->changed);
  pthread_mutex_unlock(bucket->mutex);
}

static void forget_sleepers(void) {
  for (int i = 0; i < 1 << BUCKET_BITS; i++) buckets[i] = (Bucket)EMPTY_BUCKET;
}

WEFT_INTERNAL bool weft_on_fork(void (*handler)(void)) {
  static atomic_flag registered;
  if (!atomic_flag_test_and_set(&registered)) {
    // This system would go on calling the handlers of a library that had been unloaded.
    Dl_info own;
    if (dladdr(forget_sleepers, &own)) dlopen(own.path, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    pthread_atfork(NULL, NULL, forget_sleepers);
  }
  return !pthread_atfork(NULL, NULL, handler);
}

WEFT_INTERNAL void weft_lock(weft_mutex *mutex) { os_unfair_lock_lock(mutex); }
WEFT_INTERNAL bool weft_try_lock(weft_mutex *mutex) { return os_unfair_lock_trylock(mutex); }
WEFT_INTERNAL void weft_unlock(weft_mutex *mutex) { os_unfair_lock_unlock(mutex); }

// ---- Threads, output and memory

// A thread can name only itself.
WEFT_INTERNAL void weft_name_thread(weft_thread thread, const char *name) {
  (void)thread, (void)name;
}

WEFT_INTERNAL void weft_write_error(const char *text) { (void)fputs(text, stderr); }

WEFT_INTERNAL void weft_ask_for_huge_pages(void *mapping, size_t bytes) {
  (void)mapping, (void)bytes;
}

WEFT_INTERNAL int64_t weft_physical_memory(void) { return system_value("hw.memsize"); }

WEFT_INTERNAL int64_t weft_allowed_memory(void) { return INT64_MAX; }

WEFT_INTERNAL weft_sanitizers weft_find_sanitizers(void) {
  return (weft_sanitizers){weft_find_symbol(NULL, "__asan_init") != NULL,
                           weft_find_symbol(NULL, "__tsan_acquire"),
                           weft_find_symbol(NULL, "__tsan_release")};
}

WEFT_INTERNAL bool weft_is_watched(const void *function) {
  extern const char first __asm__("section$start$__TEXT$__weft_hooks");
  extern const char end __asm__("section$end$__TEXT$__weft_hooks");
  return (uintptr_t)function >= (uintptr_t)&first && (uintptr_t)function < (uintptr_t)&end;
}

// ---- The CPU

WEFT_INTERNAL int weft_usable_cpus(void) {
  int cpus = (int)system_value("hw.logicalcpu");
  return cpus < 1 ? 1 : cpus;
}

WEFT_INTERNAL int64_t weft_cache_bytes(void) { return system_value("hw.l3cachesize"); }

WEFT_PUBLIC int32_t weft_request_tiles(void) { return 0; }

#ifdef __x86_64__
WEFT_INTERNAL const char *weft_platform(void) { return "x86-64-osx"; }

// LLVM clears memory with this, which the system has but does not document.
WEFT_INTERNAL __attribute__((no_builtin)) void __bzero(void *target, size_t bytes) {
  memset(target, 0, bytes);
}

WEFT_PUBLIC int32_t weft_cpu_features(void) {
  return weft_x86_features(system_value("hw.optional.avx512f"));
}
#else
WEFT_INTERNAL const char *weft_platform(void) {
  return __is_target_os(ios) ? "arm-64-ios" : "arm-64-osx";
}

WEFT_PUBLIC int32_t weft_cpu_features(void) {
  static const struct {
    const char *name;
    int32_t bit;
  } features[] = {
      {"hw.optional.arm.FEAT_DotProd", WEFT_CPU_ARM_DOT_PROD},
      {"hw.optional.arm.FEAT_FP16", WEFT_CPU_ARM_FP16},
      {"hw.optional.arm.FEAT_BF16", WEFT_CPU_ARM_BF16},
      {"hw.optional.arm.FEAT_I8MM", WEFT_CPU_ARM_I8MM},
  };
  // Every Mac has these two, though macOS 11 has no names for them.
  int32_t found = __is_target_os(ios) ? 0 : WEFT_CPU_ARM_DOT_PROD | WEFT_CPU_ARM_FP16;
  for (size_t i = 0; i < sizeof features / sizeof *features; i++)
    if (system_value(features[i].name)) found |= features[i].bit;
  return found;
}
#endif
