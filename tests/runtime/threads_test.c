// The thread pool and the hooks. This is also built with ThreadSanitizer.
#include "tests/runtime/harness.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
enum { SANITIZED = 1 };
#else
enum { SANITIZED = 0 };
#endif

typedef struct Tally {
  int min, depth;
  int visits[1000];
} Tally;

static void check_loop(int min, int count, int depth);

static int visit(void *user_context, int index, uint8_t *closure) {
  Tally *tally = (Tally *)closure;
  char *scratch = weft_scratch_take(user_context, 100 + (index & 63), "row");
  memset(scratch, index, 100);
  if (tally->depth) check_loop(index % 5, 3, tally->depth - 1);
  tally->visits[index - tally->min] += scratch[99] == (char)index;
  weft_scratch_return(user_context, scratch);
  return 0;
}

static void check_loop(int min, int count, int depth) {
  Tally tally = {min, depth};
  CHECK(halide_do_par_for(NULL, visit, min, count, (uint8_t *)&tally) == 0);
  for (int i = 0; i < COUNT(tally.visits); i++) CHECK(tally.visits[i] == (i < count));
}

static void every_index_runs_once(void) {
  for (int threads = 1; threads < 100; threads *= 3) {
    halide_set_num_threads(threads);
    for (int count = -1; count <= 1000; count += 1 + (count / 4)) {
      check_loop(-7, count, 0);
      check_loop(INT32_MIN, count, 0);
      if (count > 0) check_loop(INT32_MAX - count + 1, count, 0);
    }
  }
}

static void *call_nested_loops(void *index) {
  for (int round = 0; round < (SANITIZED ? 5 : 40); round++) {
    check_loop(round, 6, 3);
    if (!index) halide_set_num_threads(2 + (round % 7));
    if (!index && round % 4 == 0) halide_shutdown_thread_pool();
  }
  return NULL;
}

static void sixteen_callers_nest_while_the_pool_changes(void) {
  halide_set_num_threads(8);
  in_threads(16, call_nested_loops);
}

// Finishes only if all the tasks run at once.
static int wait_for_all(void *user_context, int index, uint8_t *closure) {
  (void)user_context;
  (void)index;
  _Atomic int *missing = (_Atomic int *)closure;
  for (--*missing; *missing;) usleep(100);
  return 0;
}

static void check_all_run_at_once(int count) {
  _Atomic int missing = count;
  CHECK(halide_do_par_for(NULL, wait_for_all, 0, count, (uint8_t *)&missing) == 0);
}

static void sleeping_workers_all_wake(void) {
  halide_set_num_threads(16);
  for (int round = 0; round < 30; round++) {
    check_all_run_at_once(16);
    usleep(round * 300);
  }
}

static void an_idle_pool_takes_no_time(void) {
  halide_set_num_threads(4);
  check_all_run_at_once(4);
  usleep(50000);
  clock_t before = clock();
  usleep(200000);
  CHECK(clock() - before < CLOCKS_PER_SEC / 20);
}

static int fail_at_37(void *user_context, int index, uint8_t *closure) {
  (void)user_context;
  (void)closure;
  return index == 37 ? -27 : 0;
}

static void a_failure_is_the_result(void) {
  for (int threads = 1; threads <= 4; threads++) {
    halide_set_num_threads(threads);
    CHECK(halide_do_par_for(NULL, fail_at_37, 0, 100000, NULL) == -27);
    check_loop(0, 100, 0);
  }
}

static void the_size_follows_its_settings(void) {
  setenv("HL_NUM_THREADS", "1000", 1);
  CHECK(halide_get_num_threads() == 256);
  setenv("HL_NUM_THREADS", "3", 1);
  CHECK(halide_set_num_threads(0) == 256 && halide_get_num_threads() == 3);
  unsetenv("HL_NUM_THREADS");
  setenv("HL_NUMTHREADS", "5", 1);
  CHECK(halide_set_num_threads(0) == 3 && halide_get_num_threads() == 5);
  unsetenv("HL_NUMTHREADS");
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  CHECK(!sched_setaffinity(0, sizeof one, &one));
  CHECK(halide_set_num_threads(0) == 5 && halide_get_num_threads() == 1);
}

static void a_child_has_its_own_pool(void) {
  if (SANITIZED || getenv("EMULATED")) skip(); // qemu aborts if a child starts threads.
  halide_set_num_threads(4);
  for (int round = 0; round < 20; round++) {
    check_loop(0, 50, 1);
    pid_t child = fork();
    if (child == 0) {
      alarm(30);
      check_all_run_at_once(4);
      check_loop(0, 50, 1);
      exit(0);
    }
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
  }
}

static int leave(void *user_context, int index, uint8_t *closure) {
  (void)user_context;
  (void)closure;
  if (index) exit(0);
  for (;;) pause();
}

static void a_task_may_exit(void) {
  halide_set_num_threads(2);
  CHECK(halide_do_par_for(NULL, leave, 0, 2, NULL) == 12345);
}

static _Atomic int tasks, loops, blocks;

static int count_task(void *user_context, halide_task_t task, int index, uint8_t *closure) {
  tasks++;
  return halide_default_do_task(user_context, task, index, closure);
}

static int count_loop(void *user_context, halide_task_t task, int min, int n, uint8_t *closure) {
  loops++;
  return halide_default_do_par_for(user_context, task, min, n, closure);
}

static void *misaligned_malloc(void *user_context, size_t bytes) {
  (void)user_context;
  blocks++;
  char *block = bytes > 1000 ? NULL : malloc(bytes + 8);
  return block ? block + 8 : NULL;
}

static void misaligned_free(void *user_context, void *block) {
  (void)user_context;
  free((char *)block - 8);
}

static void hooks_see_everything(void) {
  CHECK(halide_set_custom_do_task(count_task) == halide_default_do_task);
  CHECK(halide_set_custom_do_par_for(count_loop) == halide_default_do_par_for);
  CHECK(halide_set_custom_malloc(misaligned_malloc) == halide_default_malloc);
  CHECK(halide_set_custom_free(misaligned_free) == halide_default_free);
  int (*magnitude)(int) = halide_get_symbol("abs");
  CHECK(magnitude && magnitude(-3) == 3 && !halide_get_symbol("no such name"));
  check_loop(0, 10, 1);
  CHECK(loops == 11 && tasks == 40 && blocks == 40);
  CHECK((uintptr_t)weft_scratch_take(NULL, 1, "f") % 64 == 0);
  CHECK(!weft_scratch_take(NULL, 5000, "blurred") && said("blurred needs 5000 bytes"));
  CHECK(!weft_scratch_take(NULL, -1, "wide") && said("wide is too large"));
}

int main(int argc, char **argv) {
  static const Case cases[] = {
      CASE(every_index_runs_once),     CASE(sixteen_callers_nest_while_the_pool_changes),
      CASE(sleeping_workers_all_wake), CASE(an_idle_pool_takes_no_time),
      CASE(a_failure_is_the_result),   CASE(the_size_follows_its_settings),
      CASE(a_child_has_its_own_pool),  CASE(a_task_may_exit),
      CASE(hooks_see_everything),
  };
  return run_cases(cases, COUNT(cases), argc, argv);
}
