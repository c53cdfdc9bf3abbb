// The limits that control groups put on this process: the tightest of its own group's and of every
// visible group's above it, in version 1 or 2.
#include "runtime/os/posix.h"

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

// What the group in a folder allows, or INT64_MAX.
typedef int64_t Limit(const char *folder);

static int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

// INT64_MAX for a missing file, and for "max" and -1, which mean no limit.
static int64_t read_limit(const char *folder, const char *name, int position) {
  char path[PATH_MAX] = "";
  weft_append(path, sizeof path, "%s/%s", folder, name);
  int64_t value = weft_read_number(path, position);
  return value > 0 ? value : INT64_MAX;
}

static int64_t cpus_of(const char *folder) {
  int64_t quota = read_limit(folder, "cpu.max", 0), period = read_limit(folder, "cpu.max", 1);
  if (quota == INT64_MAX) {
    quota = read_limit(folder, "cpu.cfs_quota_us", 0);
    period = read_limit(folder, "cpu.cfs_period_us", 0);
  }
  return quota == INT64_MAX || period == INT64_MAX ? INT64_MAX : ((quota - 1) / period) + 1;
}

static int64_t memory_of(const char *folder) {
  return smaller(smaller(read_limit(folder, "memory.max", 0), read_limit(folder, "memory.high", 0)),
                 read_limit(folder, "memory.limit_in_bytes", 0));
}

static bool lists(char *names, const char *wanted) {
  while (names)
    if (!strcmp(strsep(&names, ","), wanted)) return true;
  return false;
}

// Lines are as in "4:cpu,cpuacct:/jobs/7". Version 2's is "0::/jobs/7", and has the controllers
// that no other line names. Returns the version, or 0.
static int find_group(const char *controller, char group[PATH_MAX]) {
  FILE *file = fopen("/proc/self/cgroup", "re");
  if (!file) return 0;
  int version = 0;
  for (char line[PATH_MAX]; version != 1 && fgets(line, sizeof line, file);) {
    char *rest = line;
    strsep(&rest, ":");
    char *controllers = strsep(&rest, ":");
    if (!rest) continue;
    bool unified = !*controllers;
    if (!unified && !lists(controllers, controller)) continue;
    version = unified ? 2 : 1;
    (void)snprintf(group, PATH_MAX, "%s", strsep(&rest, "\n"));
  }
  (void)fclose(file);
  return version;
}

// A field of mountinfo, where \040 stands for a space.
static char *next_field(char **rest) {
  char *field = strsep(rest, " \n"), *out = field;
  if (!field) return "";
  for (const char *at = field; *at; at++) {
    if (*at == '\\' && strspn(at + 1, "01234567") >= 3) {
      *out++ = (char)(((at[1] - '0') * 64) + ((at[2] - '0') * 8) + at[3] - '0');
      at += 3;
    } else {
      *out++ = *at;
    }
  }
  *out = 0;
  return field;
}

// A mount shows the groups from `root` down, so in a container it may start at the container's own.
static int64_t limit_in_mount(const char *point, const char *root, const char *group,
                              Limit *limit) {
  size_t shared = strcmp(root, "/") ? strlen(root) : 0;
  if (strncmp(group, root, shared) != 0 || (group[shared] && group[shared] != '/'))
    return INT64_MAX;
  char folder[PATH_MAX] = "";
  weft_append(folder, sizeof folder, "%s", point);
  size_t top = strlen(folder);
  weft_append(folder, sizeof folder, "%s", group + shared);
  int64_t least = limit(folder);
  for (char *slash = NULL; (slash = strrchr(folder + top, '/'));) {
    *slash = 0;
    least = smaller(least, limit(folder));
  }
  return least;
}

// Lines are as in "ID PARENT DEVICE ROOT POINT OPTIONS... - TYPE SOURCE CONTROLLERS".
static int64_t tightest(const char *controller, Limit *limit) {
  char group[PATH_MAX], *line = NULL;
  int version = find_group(controller, group);
  FILE *file = version ? fopen("/proc/self/mountinfo", "re") : NULL;
  if (!file) return INT64_MAX;
  int64_t least = INT64_MAX;
  for (size_t size = 0; getline(&line, &size, file) > 0;) {
    char *head = line, *tail = strstr(line, version == 2 ? " - cgroup2 " : " - cgroup ");
    if (!tail) continue;
    if (version == 1 && !lists(strsep(&(char *){strrchr(tail, ' ') + 1}, "\n"), controller))
      continue;
    for (int skipped = 0; skipped < 3; skipped++) next_field(&head);
    const char *root = next_field(&head), *point = next_field(&head);
    least = smaller(least, limit_in_mount(point, root, group, limit));
  }
  free(line);
  (void)fclose(file);
  return least;
}

WEFT_INTERNAL int64_t weft_cgroup_cpus(void) { return tightest("cpu", cpus_of); }

WEFT_INTERNAL int64_t weft_cgroup_memory(void) { return tightest("memory", memory_of); }
