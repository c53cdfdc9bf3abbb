// See harness.h.
#include "tests/runtime/harness.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SKIPPED = 77 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char transcript[1 << 15];

// A case leaves its buffers to the end of its process. Those about leaks count allocations.
int __lsan_is_turned_off(void) { return 1; } // NOLINT(bugprone-reserved-identifier)

static void record(void *user_context, const char *text) {
  (void)user_context;
  pthread_mutex_lock(&lock);
  weft_append(transcript, sizeof transcript, "%s", text);
  pthread_mutex_unlock(&lock);
}

bool said(const char *text) { return strstr(transcript, text); }
bool said_nothing(void) { return !*transcript; }
void forget_said(void) { *transcript = 0; }

void check_failed(const char *file, int line, const char *text) {
  (void)fprintf(stderr, "%s:%d: failed: %s\nThe runtime said:\n%s\n", file, line, text, transcript);
  _exit(1);
}

void skip(void) { _exit(SKIPPED); }

static int64_t process_status(const char *field) {
  FILE *file = fopen("/proc/self/status", "re");
  CHECK(file);
  int64_t value = -1;
  for (char line[256]; value < 0 && fgets(line, sizeof line, file);)
    if (!strncmp(line, field, strlen(field))) value = strtoll(line + strlen(field), NULL, 10);
  (void)fclose(file);
  CHECK(value >= 0);
  return value;
}

int64_t resident_bytes(void) { return process_status("VmRSS:") * 1024; }
int thread_count(void) { return (int)process_status("Threads:"); }

void in_threads(int count, void *(*run)(void *index)) {
  pthread_t threads[64];
  for (int i = 0; i < count; i++) CHECK(!pthread_create(&threads[i], 0, run, (void *)(intptr_t)i));
  for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
}

int run_cases(const Case *cases, int count, int argc, char **argv) {
  int number = 0, failures = 0;
  for (int i = 0; i < count; i++) {
    if (argc > 1 && strcmp(argv[1], cases[i].name) != 0) continue;
    (void)fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
      alarm(120);
      halide_set_custom_print(record);
      cases[i].run();
      if (argc > 1) (void)fputs(transcript, stderr);
      exit(0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    bool skipped = WIFEXITED(status) && WEXITSTATUS(status) == SKIPPED;
    failures += status && !skipped;
    printf("%s %d - %s%s\n", status && !skipped ? "not ok" : "ok", ++number, cases[i].name,
           skipped ? " # SKIP" : "");
  }
  printf("1..%d\n", number);
  return failures > 0;
}
