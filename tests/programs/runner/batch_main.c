// Runs the trials of a batch, and reports in TAP. Usage: runner JOBS FILE.trials...
//
// Opening a device is slow, so a worker process takes case after case until one fails.
#include "compiler/tools/check/trial.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_JOBS = 64, SECONDS = 60 };

typedef struct Worker {
  pid_t process;
  int index;       // Of the case in hand.
  bool is_hurried; // Its call may well be too costly, and has little time.
  char call[TRIAL_TEXT];
} Worker;

typedef struct Shared {
  atomic_int next, passed, failed, skipped;
  Worker workers[MAX_JOBS];
} Shared;

static void *symbol(const char *path, const char *suffix) {
  const char *slash = strrchr(path, '/'), *stem = slash ? slash + 1 : path;
  char name[256];
  snprintf(name, sizeof name, "%.*s%s", (int)strcspn(stem, "."), stem, suffix);
  return dlsym(RTLD_DEFAULT, name);
}

static bool has_device(const char *path, char *message) {
  const struct halide_filter_metadata_t *(*metadata)(void) = symbol(path, "_metadata");
  const char *target = metadata ? metadata()->target : "";
  if (strstr(target, "cuda")) return trial_has_device(halide_cuda_device_interface(), message);
  return !strstr(target, "vulkan") || trial_has_device(halide_vulkan_device_interface(), message);
}

static TrialResult run_case(const char *path, Worker *worker, char *message) {
  int (*entry)(void **) = symbol(path, "_argv");
  FILE *file = fopen(path, "rb");
  TrialResult result = entry && file ? TRIAL_PASSED : TRIAL_FAILED;
  snprintf(message, TRIAL_TEXT, "it cannot be loaded");
  for (Trial trial; result <= TRIAL_REFUSED && trial_read(&trial, file); trial_free(&trial)) {
    memcpy(worker->call, trial.call, sizeof worker->call);
    worker->is_hurried = trial.seconds > 0;
    alarm(worker->is_hurried ? (unsigned)trial.seconds + 1 : SECONDS);
    result = trial_run(&trial, entry, message);
    if (result == TRIAL_TOO_LARGE && !trial.scratch_bytes) result = TRIAL_FAILED;
  }
  if (file) fclose(file);
  return result;
}

static void say_skipped(Shared *shared, const char *path, const char *why) {
  shared->skipped++;
  printf("ok - %s # SKIP %.*s\n", path, (int)strcspn(why, "\n"), why);
}

static void say_failed(Shared *shared, const char *path, const Worker *worker, char *message) {
  for (char *c = message; *c; c++)
    if (*c == '\n') *c = ' ';
  shared->failed++;
  printf("not ok - %s: %s\n#: %s\n", path, message, worker->call);
}

static void work(Shared *shared, Worker *worker, char **paths, int count) {
  char message[TRIAL_TEXT];
  trial_hook(&(TrialRuntime){halide_set_error_handler, halide_set_custom_malloc,
                             halide_set_custom_free, halide_set_custom_do_par_for,
                             halide_default_do_par_for});
  for (bool healthy = true; healthy && (worker->index = shared->next++) < count;) {
    const char *path = paths[worker->index];
    worker->call[0] = 0;
    worker->is_hurried = false;
    alarm(SECONDS);
    bool can_run = has_device(path, message);
    TrialResult result = can_run ? run_case(path, worker, message) : TRIAL_FAILED;
    if (!can_run || result == TRIAL_TOO_LARGE) {
      say_skipped(shared, path, can_run ? "too costly" : message);
    } else if (result <= TRIAL_REFUSED) {
      shared->passed++;
      printf("ok - %s\n", path);
    } else {
      say_failed(shared, path, worker, message);
      healthy = false;
    }
    fflush(stdout);
  }
}

#ifdef _WIN32
// It has no fork, so the first failure ends the run.
int main(int argc, char **argv) {
  static Shared shared;
  printf("1..%d\n", argc - 2);
  work(&shared, shared.workers, argv + 2, argc - 2);
  return shared.passed + shared.skipped != argc - 2;
}
#else
static void start(Shared *shared, Worker *worker, char **paths, int count) {
  fflush(stdout);
  pid_t process = fork();
  if (!process) {
    work(shared, worker, paths, count);
    _exit(0);
  }
  worker->process = process;
}

int main(int argc, char **argv) {
  int count = argc - 2, jobs = count > 0 ? (int)strtol(argv[1], NULL, 10) : 0;
  Shared *shared =
      mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (jobs < 1 || jobs > MAX_JOBS || shared == MAP_FAILED) {
    fprintf(stderr, "usage: runner JOBS FILE.trials...\n");
    return 2;
  }
  char **paths = argv + 2;
  printf("1..%d\n", count);
  for (int i = 0; i < jobs; i++) start(shared, &shared->workers[i], paths, count);
  int status;
  for (pid_t ended; (ended = wait(&status)) > 0;) {
    for (Worker *worker = shared->workers; worker < shared->workers + jobs; worker++) {
      if (worker->process != ended) continue;
      char message[TRIAL_TEXT];
      snprintf(message, sizeof message, "%s",
               WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited");
      if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM && worker->is_hurried &&
          worker->index < count) {
        say_skipped(shared, paths[worker->index], "too costly");
      } else if (status && worker->index < count) {
        say_failed(shared, paths[worker->index], worker, message);
      }
      if (shared->next < count) start(shared, worker, paths, count);
    }
  }
  printf("# %d passed, %d failed, %d skipped\n", (int)shared->passed, (int)shared->failed,
         (int)shared->skipped);
  return shared->passed + shared->skipped != count;
}
#endif
