// Small questions for the operating system.
#include "runtime/core/internal.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

WEFT_INTERNAL int64_t weft_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return ((int64_t)now.tv_sec * 1000000000) + now.tv_nsec;
}

WEFT_INTERNAL int64_t weft_setting(const char *name, int64_t otherwise) {
  const char *text = getenv(name);
  if (!text) return otherwise;
  char *end = NULL;
  int64_t value = strtoll(text, &end, 10);
  return end == text || *end ? otherwise : value;
}

WEFT_INTERNAL int64_t weft_read_number(const char *path, int position) {
  FILE *file = fopen(path, "re");
  if (!file) return 0;
  char line[64];
  char *at = fgets(line, sizeof line, file);
  (void)fclose(file);
  int64_t value = 0;
  for (int i = 0; at && i <= position; i++) value = strtoll(at, &at, 10);
  return value;
}

WEFT_INTERNAL int weft_usable_cpus(void) {
  cpu_set_t allowed;
  int64_t cpus = sched_getaffinity(0, sizeof allowed, &allowed) ? sysconf(_SC_NPROCESSORS_ONLN)
                                                                : CPU_COUNT(&allowed);
  // More threads than a container's quota would only be throttled together.
  int64_t quota = weft_cgroup_cpus();
  if (quota < cpus) cpus = quota;
  return cpus < 1 ? 1 : (int)cpus;
}

WEFT_PUBLIC int64_t weft_stays_cached(int64_t bytes) {
  enum { USUAL_MB = 32, LEAST_MB = 8 };
  static _Atomic int64_t known; // One more than the limit in MiB.
  if (!known) {
    // This is what one core can reach, where sysconf may give the sum for all of them.
    int64_t cache = weft_read_number("/sys/devices/system/cpu/cpu0/cache/index3/size", 0) >> 10;
    if (cache <= 0) cache = USUAL_MB;
    // Half of the cache is left for the inputs.
    int64_t limit = weft_setting("WEFT_STREAM_MB", cache / 2 > LEAST_MB ? cache / 2 : LEAST_MB);
    known = 1 + (limit < 0 ? 0 : limit < INT32_MAX ? limit : INT32_MAX);
  }
  return bytes >> 20 < known - 1 ? -1 : 0;
}

// Thread-local storage would need a destructor, which cannot safely outlive dlclose.
WEFT_INTERNAL unsigned weft_thread_hash(int bits) {
  return (unsigned)((((uint64_t)pthread_self() >> 12) * 0x9E3779B97F4A7C15U) >> (64 - bits));
}

WEFT_PUBLIC void *halide_get_symbol(const char *name) { return dlsym(RTLD_DEFAULT, name); }
