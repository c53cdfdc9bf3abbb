// Stands in for those functions of Apple's C library that Linux's lacks or takes otherwise.
// mach_o.py binds an import `_NAME` to `apple_NAME` if that is here, and else to Linux's NAME.
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

// ---- Memory, libraries and the machine

void *apple_mmap(void *address, size_t bytes, int protection, int flags, int file, off_t offset) {
  assert(flags == 0x1002); // MAP_PRIVATE | MAP_ANON
  return mmap(address, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS, file, offset);
}

// Only MoltenVK is there, and Linux's loader plays it.
void *apple_dlopen(const char *path, int flags) {
  if (flags == 0x91) return NULL;          // RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE
  assert(flags == 6 && strchr(path, '/')); // RTLD_NOW | RTLD_LOCAL
  return dlopen(strcmp(path, "@rpath/libMoltenVK.dylib") ? path : "libvulkan.so.1", RTLD_NOW);
}

void *apple_dlsym(void *library, const char *name) {
  assert(library);
  return dlsym((intptr_t)library == -2 ? RTLD_DEFAULT : library, name);
}

int apple_sysctlbyname(const char *name, void *value, size_t *size, void *new_value, size_t count) {
  assert(!new_value && !count && *size >= sizeof(int64_t));
  cpu_set_t cpus;
  if (!strcmp(name, "hw.logicalcpu") && !sched_getaffinity(0, sizeof cpus, &cpus))
    memcpy(value, &(int32_t){CPU_COUNT(&cpus)}, *size = sizeof(int32_t));
  else if (!strcmp(name, "hw.memsize"))
    memcpy(value, &(int64_t){(int64_t)8 << 30}, *size = sizeof(int64_t));
  else
    return -1;
  return 0;
}

// ---- Waiting

// It holds its owner, who alone may unlock it.
bool apple_os_unfair_lock_trylock(_Atomic uint32_t *lock) {
  return atomic_compare_exchange_strong(lock, &(uint32_t){0}, gettid());
}

void apple_os_unfair_lock_lock(_Atomic uint32_t *lock) {
  assert(*lock != (uint32_t)gettid());
  while (!apple_os_unfair_lock_trylock(lock)) sched_yield();
}

void apple_os_unfair_lock_unlock(_Atomic uint32_t *lock) {
  uint32_t owner = atomic_exchange(lock, 0);
  assert(owner == (uint32_t)gettid());
}

typedef struct Mutex {
  int64_t signature;
  pthread_mutex_t own;
} Mutex;

typedef struct Condition {
  int64_t signature;
  pthread_cond_t *own; // Made at its first use, for which the runtime holds the mutex.
} Condition;

static pthread_mutex_t *mutex_of(Mutex *mutex) {
  assert(mutex->signature == 0x32AAABA7);
  return &mutex->own;
}

static pthread_cond_t *condition_of(Condition *condition) {
  assert(condition->signature == 0x3CB0B1BB);
  if (!condition->own) condition->own = calloc(1, sizeof *condition->own);
  return condition->own;
}

int apple_pthread_mutex_lock(Mutex *mutex) { return pthread_mutex_lock(mutex_of(mutex)); }

int apple_pthread_mutex_unlock(Mutex *mutex) { return pthread_mutex_unlock(mutex_of(mutex)); }

int apple_pthread_cond_broadcast(Condition *condition) {
  return pthread_cond_broadcast(condition_of(condition));
}

int apple_pthread_cond_wait(Condition *condition, Mutex *mutex) {
  return pthread_cond_wait(condition_of(condition), mutex_of(mutex));
}

int apple_pthread_cond_timedwait_relative_np(Condition *condition, Mutex *mutex,
                                             const struct timespec *limit) {
  struct timespec end;
  clock_gettime(CLOCK_REALTIME, &end);
  int64_t nanoseconds = end.tv_nsec + limit->tv_nsec;
  end = (struct timespec){end.tv_sec + limit->tv_sec + (nanoseconds / 1000000000),
                          nanoseconds % 1000000000};
  return pthread_cond_timedwait(condition_of(condition), mutex_of(mutex), &end);
}

// ---- Variable arguments, which on Apple's AArch64 are all on the stack

#ifdef __aarch64__
int apple_vsnprintf(char *text, size_t size, const char *format, void *stack) {
  va_list arguments = {.__stack = stack};
  return vsnprintf(text, size, format, arguments);
}

int apple_snprintf(char *text, size_t size, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  int length = apple_vsnprintf(text, size, format, arguments.__stack);
  va_end(arguments);
  return length;
}
#endif
