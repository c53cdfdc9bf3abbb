// What the runtime calls of POSIX, with the constants of Linux, Android and Apple's systems.
#ifndef WEFT_RUNTIME_OS_POSIX_H
#define WEFT_RUNTIME_OS_POSIX_H

#include "runtime/core/internal.h"
#include "runtime/os/libc.h"

#ifdef __APPLE__
enum { MAP_ANONYMOUS = 0x1000, RTLD_NOLOAD = 0x10, RTLD_LOCAL = 4, RTLD_DEFAULT = -2 };
enum { STEADY_CLOCK = 4 }; // CLOCK_MONOTONIC_RAW, since its CLOCK_MONOTONIC counts microseconds.
#define stderr __stderrp
#else
enum { MAP_ANONYMOUS = 0x20, RTLD_NOLOAD = 4, RTLD_LOCAL = 0, RTLD_DEFAULT = 0 };
enum { STEADY_CLOCK = 1 }; // CLOCK_MONOTONIC.
#endif
enum { PROT_READ = 1, PROT_WRITE = 2, MAP_PRIVATE = 2, MAP_FAILED = -1 };
enum { RTLD_LAZY = 1, RTLD_NOW = 2, PATH_MAX = 4096 };

struct timespec {
  int64_t seconds, nanoseconds;
};
int clock_gettime(int clock, struct timespec *now);
long time(long *now);

static inline struct timespec weft_timespec(int64_t nanoseconds) {
  return (struct timespec){nanoseconds / 1000000000, nanoseconds % 1000000000};
}

typedef struct pthread_attr_t {
  uint64_t state[8];
} pthread_attr_t;
int pthread_attr_init(pthread_attr_t *attributes);
int pthread_attr_destroy(pthread_attr_t *attributes);
int pthread_attr_getstacksize(const pthread_attr_t *attributes, size_t *bytes);
int pthread_attr_setstacksize(pthread_attr_t *attributes, size_t bytes);
int pthread_create(weft_thread *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                   void *argument);
int pthread_join(weft_thread thread, void **result);
weft_thread pthread_self(void);
int pthread_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void));
int pthread_mutex_lock(void *mutex);
int pthread_mutex_trylock(void *mutex);
int pthread_mutex_unlock(void *mutex);
int sched_yield(void);

int posix_memalign(void **block, size_t alignment, size_t bytes);
void *mmap(void *address, size_t bytes, int protection, int flags, int file, int64_t offset);
int munmap(void *address, size_t bytes);

typedef struct FILE FILE;
extern FILE *stderr;
FILE *fopen(const char *path, const char *mode);
int fclose(FILE *file);
int fputs(const char *text, FILE *file);
char *fgets(char *line, int size, FILE *file);
ptrdiff_t getline(char **line, size_t *size, FILE *file);
char *strsep(char **rest, const char *separators);

typedef struct Dl_info {
  const char *path;
  void *base;
  const char *symbol;
  void *address;
} Dl_info;
void *dlopen(const char *path, int flags);
int dlclose(void *library);
void *dlsym(void *library, const char *name);
int dladdr(const void *address, Dl_info *info);
char *dlerror(void);

// ---- For posix.c, from the family's own file

void weft_name_thread(weft_thread thread, const char *name);
void weft_ask_for_huge_pages(void *mapping, size_t bytes);

// ---- cgroup.c

// The number at `position` in a file's first line, or 0.
int64_t weft_read_number(const char *path, int position);
// The CPUs and the bytes that this process's control groups allow, or INT64_MAX.
int64_t weft_cgroup_cpus(void);
int64_t weft_cgroup_memory(void);

#endif
