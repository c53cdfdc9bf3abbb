// What the tests use of POSIX and MinGW lacks. Every test that is built for Windows includes it.
#ifndef WEFT_TESTS_PLATFORMS_WINDOWS_POSIX_H
#define WEFT_TESTS_PLATFORMS_WINDOWS_POSIX_H

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP PTHREAD_ERRORCHECK_MUTEX_INITIALIZER
#define random rand
#define setenv(name, value, replace) _putenv_s(name, value)
#define unsetenv(name) _putenv_s(name, "")
// The runtime aligns scratch memory itself.
#define aligned_alloc(alignment, bytes) malloc(bytes)

// Windows's own counts time, not work.
#define clock processor_time
clock_t processor_time(void);
int pause(void);
#define alarm(seconds) ((void)0)

// There is no fork, so a case that calls it is skipped.
#define fork() (_exit(77), -1)
#define waitpid(child, status, options) (-1)
#define WIFEXITED(status) 1
#define WEXITSTATUS(status) (status)

enum { PROT_NONE, PROT_READ, PROT_WRITE, MAP_PRIVATE = 0, MAP_ANONYMOUS = 0, MAP_NORESERVE = 0 };
#define MAP_FAILED NULL
#define sysconf(name) 4096
void *mmap(void *address, size_t bytes, int protection, int flags, int file, int offset);
int mprotect(void *address, size_t bytes, int protection);
int munmap(void *address, size_t bytes);

enum { RUSAGE_SELF };
struct rusage {
  long ru_maxrss, ru_minflt;
};
int getrusage(int who, struct rusage *usage);
int64_t working_set_bytes(void);

typedef uint64_t cpu_set_t;
#define CPU_ZERO(set) (*(set) = 0)
#define CPU_SET(cpu, set) (*(set) |= (uint64_t)1 << (cpu))
#define sched_getcpu() 0
int sched_setaffinity(int process, size_t bytes, const cpu_set_t *set);

enum { RTLD_NOW };
#define RTLD_DEFAULT NULL
void *dlopen(const char *path, int flags);
void *dlsym(void *library, const char *name);

#endif
