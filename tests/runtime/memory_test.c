// What the default allocator keeps, and the limits that a container sets.
#include "tests/runtime/harness.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
enum { SANITIZED = 1 };
#else
enum { SANITIZED = 0 };
#endif

static int64_t seconds;

// The linker puts this in place of the runtime's clock.
int64_t __wrap_weft_nanoseconds(void);
int64_t __wrap_weft_nanoseconds(void) { return seconds * 1000000000; }

static void use(int64_t bytes) {
  weft_scratch_return(NULL, memset(weft_scratch_take(NULL, bytes, "f"), 1, bytes));
}

static long faults_so_far(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  if (!usage.ru_minflt) skip(); // Wine does not count them.
  return usage.ru_minflt;
}

static long faults_of_a_call(void) {
  static const int64_t sizes[] = {0, 100, 70000, 1 << 20, 3 << 20, 9 << 20, 40 << 20};
  void *held[COUNT(sizes)];
  long before = faults_so_far();
  for (int i = 0; i < COUNT(sizes); i++)
    memset(held[i] = weft_scratch_take(NULL, sizes[i], "f"), 1, sizes[i] + 64);
  for (int i = 0; i < COUNT(sizes); i++) weft_scratch_return(NULL, held[i]);
  return faults_so_far() - before;
}

static void warm_scratch_takes_no_faults(void) {
  if (SANITIZED) skip();
  faults_of_a_call();
  for (int i = 0; i < 8; i++) {
    seconds += 3600;
    for (int tile = 0; tile < 1000 * (i % 2); tile++) use(100);
    CHECK(faults_of_a_call() < 4);
  }
}

// No stage can use another's blocks, so together they need more than twice the peak.
static void stages_of_unlike_sizes_become_warm(void) {
  if (SANITIZED) skip();
  for (int call = 0; call < 6; call++) {
    long before = faults_so_far();
    for (int count = 9; count; count /= 3) {
      void *held[9];
      int64_t bytes = (45 << 20) / count;
      for (int i = 0; i < count; i++)
        memset(held[i] = weft_scratch_take(NULL, bytes, "f"), 1, bytes);
      for (int i = 0; i < count; i++) weft_scratch_return(NULL, held[i]);
    }
    CHECK(call < 2 || faults_so_far() - before < 4);
  }
}

static void the_cache_is_bounded(void) {
  if (SANITIZED) skip();
  setenv("WEFT_HOST_CACHE_MB", "24", 1);
  int64_t before = resident_bytes();
  for (int64_t bytes = 1000; bytes < 40 << 20; bytes += bytes / 8) use(bytes);
  CHECK(resident_bytes() - before < 80 << 20); // They come to 350 MiB.
}

static void the_cache_follows_the_recent_peak(void) {
  if (SANITIZED) skip();
  int64_t before = resident_bytes();
  for (int64_t megabytes = 70; megabytes < 90; megabytes++) use(megabytes << 20);
  CHECK(resident_bytes() - before < 190 << 20);
  for (; seconds < 30; seconds++)
    for (int i = 0; i < 200; i++) use(100);
  CHECK(resident_bytes() - before < 8 << 20);
}

// ---- Containers. The runtime reads /proc and /sys from a folder that the case fills.

#ifndef WITHOUT_CONTAINERS
#include <ftw.h>

static char root[] = "/tmp/weft_root_XXXXXX";
static bool has_root;

FILE *__real_fopen(const char *path, const char *mode);
FILE *__wrap_fopen(const char *path, const char *mode);
FILE *__wrap_fopen(const char *path, const char *mode) {
  char inside[PATH_MAX] = "";
  weft_append(inside, sizeof inside, "%s%s", has_root && !strstr(path, "/status") ? root : "",
              path);
  return __real_fopen(inside, mode);
}

int __wrap_sched_getaffinity(pid_t process, size_t size, cpu_set_t *set);
int __wrap_sched_getaffinity(pid_t process, size_t size, cpu_set_t *set) {
  (void)process;
  memset(set, 0, size);
  for (int i = 0; i < 64; i++) CPU_SET(i, set);
  return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
  (void)status, (void)kind, (void)walk;
  return remove(path);
}

static void remove_root(void) { nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS); }

static void put(const char *path, const char *text) {
  if (!has_root) CHECK((has_root = mkdtemp(root)) && !atexit(remove_root));
  for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
    char folder[PATH_MAX] = "";
    weft_append(folder, sizeof folder, "%s%.*s", root, (int)(slash - path), path);
    mkdir(folder, 0700);
  }
  FILE *file = fopen(path, "w");
  CHECK(file && fputs(text, file) >= 0 && !fclose(file));
}

// The container must allow 64 MiB.
static void check_that_a_quarter_is_kept(void) {
  if (SANITIZED) return;
  int64_t before = resident_bytes();
  use(20 << 20);
  CHECK(resident_bytes() - before < 4 << 20);
  use(12 << 20);
  CHECK(resident_bytes() - before > 10 << 20);
}

static void version_2_limits_come_from_the_group_and_its_parents(void) {
  put("/proc/self/cgroup", "0::/jobs/7/step\n");
  put("/proc/self/mountinfo", "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
                              "30 22 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n");
  put("/sys/fs/cgroup/other/cpu.max", "100000 100000\n");
  put("/sys/fs/cgroup/jobs/7/step/cpu.max", "max 100000\n");
  CHECK(weft_usable_cpus() == 64);
  put("/sys/fs/cgroup/jobs/7/cpu.max", "900000 100000\n");
  CHECK(weft_usable_cpus() == 9);
  put("/sys/fs/cgroup/jobs/cpu.max", "225000 50000\n");
  CHECK(weft_usable_cpus() == 5);
  put("/sys/fs/cgroup/jobs/7/step/cpu.max", "50000 100000\n");
  CHECK(weft_usable_cpus() == 1);
  put("/sys/fs/cgroup/jobs/7/step/memory.max", "max\n");
  put("/sys/fs/cgroup/jobs/7/memory.max", "67108864\n");
  check_that_a_quarter_is_kept();
}

// The mounts start at the container's own group, and version 2 is there without controllers.
static void version_1_limits_are_found_in_a_container(void) {
  put("/proc/self/cgroup", "5:cpuset:/\n4:memory:/a pod/app\n3:cpuacct,cpu:/a pod/app\n0::/\n");
  put("/proc/self/mountinfo",
      "31 22 0:27 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
      "32 22 0:28 /a\\040pod /sys/fs/cgroup/cpuacct,cpu rw - cgroup cgroup rw,cpuacct,cpu\n"
      "33 22 0:29 /a\\040pod /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
      "34 22 0:30 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n");
  put("/sys/fs/cgroup/cpuacct,cpu/app/cpu.cfs_period_us", "100000\n");
  put("/sys/fs/cgroup/cpuacct,cpu/app/cpu.cfs_quota_us", "-1\n");
  put("/sys/fs/cgroup/cpuacct,cpu/cpu.cfs_period_us", "100000\n");
  put("/sys/fs/cgroup/cpuacct,cpu/cpu.cfs_quota_us", "600000\n");
  CHECK(weft_usable_cpus() == 6);
  put("/sys/fs/cgroup/cpuacct,cpu/app/cpu.cfs_quota_us", "300000\n");
  CHECK(weft_usable_cpus() == 3);
  put("/sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  put("/sys/fs/cgroup/memory/app/memory.limit_in_bytes", "67108864\n");
  check_that_a_quarter_is_kept();
}
#endif

int main(int argc, char **argv) {
  static const Case cases[] = {
      CASE(warm_scratch_takes_no_faults),
      CASE(stages_of_unlike_sizes_become_warm),
      CASE(the_cache_is_bounded),
      CASE(the_cache_follows_the_recent_peak),
#ifndef WITHOUT_CONTAINERS
      CASE(version_2_limits_come_from_the_group_and_its_parents),
      CASE(version_1_limits_are_found_in_a_container),
#endif
  };
  return run_cases(cases, COUNT(cases), argc, argv);
}
