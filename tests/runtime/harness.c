// See harness.h.
#include "tests/runtime/harness.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SKIPPED = 77, LEFT_OUT = 78 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char transcript[1 << 15];

// A case leaves its buffers to the end of its process. Those about leaks count allocations.
int __lsan_is_turned_off(void) { return 1; } // NOLINT(bugprone-reserved-identifier)

void append(char *text, size_t size, const char *more) {
  size_t length = strlen(text);
  (void)snprintf(text + length, size - length, "%s", more);
}

static void record(void *user_context, const char *text) {
  (void)user_context;
  pthread_mutex_lock(&lock);
  append(transcript, sizeof transcript, text);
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

void leave_out(void) { _exit(LEFT_OUT); }

void in_threads(int count, void *(*run)(void *index)) {
  pthread_t threads[64];
  for (int i = 0; i < count; i++) CHECK(!pthread_create(&threads[i], 0, run, (void *)(intptr_t)i));
  for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
}

static _Noreturn void run_here(const Case *one, bool shows_transcript) {
  alarm(120);
  halide_set_custom_print(record);
  one->run();
  if (shows_transcript) (void)fputs(transcript, stderr);
  exit(0);
}

#ifdef _WIN32
int64_t resident_bytes(void) { return working_set_bytes(); }

// It has no fork, so the program starts again, and run_cases goes straight to that case.
static int run_apart(const Case *one, char **argv) {
  setenv("WEFT_TEST_CASE", one->name, true);
  int code = (int)_spawnv(_P_WAIT, argv[0], (const char *const *)argv);
  unsetenv("WEFT_TEST_CASE");
  return code;
}
#else
int64_t resident_bytes(void) {
  FILE *file = fopen("/proc/self/status", "re");
  CHECK(file);
  int64_t kibibytes = -1;
  for (char line[256]; kibibytes < 0 && fgets(line, sizeof line, file);)
    if (!strncmp(line, "VmRSS:", strlen("VmRSS:")))
      kibibytes = strtoll(line + strlen("VmRSS:"), NULL, 10);
  (void)fclose(file);
  CHECK(kibibytes >= 0);
  return kibibytes * 1024;
}

static int run_apart(const Case *one, char **argv) {
  pid_t child = fork();
  if (child == 0) run_here(one, argv[1]);
  int status = -1;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}
#endif

int run_cases(const Case *cases, int count, int argc, char **argv) {
  const char *chosen = getenv("WEFT_TEST_CASE");
  for (int i = 0; chosen && i < count; i++)
    if (!strcmp(chosen, cases[i].name)) run_here(&cases[i], argv[1]);
  int number = 0, failures = 0;
  for (int i = 0; i < count; i++) {
    if (argc > 1 && strcmp(argv[1], cases[i].name) != 0) continue;
    (void)fflush(stdout);
    int code = run_apart(&cases[i], argv);
    if (code == LEFT_OUT) continue;
    failures += code && code != SKIPPED;
    printf("%s %d - %s%s\n", code && code != SKIPPED ? "not ok" : "ok", ++number, cases[i].name,
           code == SKIPPED ? " # SKIP" : "");
  }
  printf("1..%d\n", number);
  return failures > 0;
}
