// Uses two compiled pipelines as a program would. They are built with `user_context`, for any one
// target. The argument names what to try; some take a count after it.
#include "weft_runtime.h"

#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

int pairs(const void *user_context, halide_buffer_t *src, int32_t gain, halide_buffer_t *dst);
int halves(const void *user_context, halide_buffer_t *src, halide_buffer_t *dst);

// These replace the runtime's own by being defined.
static _Atomic int live_blocks, countdown;
static char last_error[2048];
static void *last_context;

void halide_error(void *user_context, const char *message) {
  last_context = user_context;
  (void)snprintf(last_error, sizeof last_error, "%s", message);
  (void)fprintf(stderr, "%s\n", message);
}

void *halide_malloc(void *user_context, size_t bytes) {
  if (countdown-- == 1) return NULL;
  live_blocks++;
  return halide_default_malloc(user_context, bytes);
}

void halide_free(void *user_context, void *block) {
  live_blocks--;
  halide_default_free(user_context, block);
}

static halide_buffer_t *image(int width, int height) {
  halide_buffer_t *buffer = weft_buffer_new(halide_type_int, 32, 2, (int32_t[]){width, height});
  for (int i = 0; i < width * height; i++) ((int32_t *)buffer->host)[i] = i % width + i / width;
  return buffer;
}

// Both pipelines make (2 (x + y) + 1) * gain of an image.
static void check(halide_buffer_t *buffer, int gain) {
  const int32_t *values = weft_buffer_read(buffer);
  for (int y = 0; y < buffer->dim[1].extent; y++)
    for (int x = 0; x < buffer->dim[0].extent; x++)
      assert(values[((int64_t)y * buffer->dim[1].stride) + x] == (2 * (x + y) + 1) * gain);
}

static void *call_both(void *argument) {
  int index = (int)(intptr_t)argument;
  for (int round = 0; round < 20; round++) {
    halide_buffer_t *src = image(71 + index, 9 + round), *dst = image(70 + index, 9 + round);
    assert(pairs(NULL, src, index + round, dst) == 0);
    check(dst, index + round);
    assert(halves(NULL, src, dst) == 0);
    check(dst, 1);
    weft_buffer_free(src);
    weft_buffer_free(dst);
  }
  return NULL;
}

static void threads(int count) {
  pthread_t *all = calloc(count, sizeof *all);
  for (intptr_t i = 0; i < count; i++) assert(!pthread_create(&all[i], 0, call_both, (void *)i));
  for (int i = 0; i < count; i++) pthread_join(all[i], NULL);
  free(all);
}

static void repeat(int count) {
  halide_buffer_t *src = image(5, 2), *dst = image(4, 2);
  struct rusage warm = {0}, end;
  for (int i = 0; i < count; i++) {
    if (i == count / 10) getrusage(RUSAGE_SELF, &warm);
    assert(pairs(NULL, src, i, dst) == 0);
  }
  check(dst, count - 1);
  getrusage(RUSAGE_SELF, &end);
  assert(end.ru_maxrss - warm.ru_maxrss < 1024); // In KiB.
  weft_buffer_free(src);
  weft_buffer_free(dst);
}

static void forks(int count) {
  for (int i = 0; i < count; i++) {
    call_both(NULL);
    pid_t child = fork();
    if (child == 0) exit(call_both(NULL) != NULL);
    int status = -1;
    assert(waitpid(child, &status, 0) == child && status == 0);
  }
}

static void errors(void) {
  halide_buffer_t *src = image(41, 30), *dst = image(40, 30);
  ((int32_t *)src->host)[777] *= -1;
  assert(pairs(&src, src, 3, dst) == halide_error_code_requirement_failed);
  assert(last_context == &src && strstr(last_error, "pairs") && strstr(last_error, "negative"));
  ((int32_t *)weft_buffer_write(src))[777] *= -1;
  assert(pairs(NULL, dst, 3, src) == halide_error_code_access_out_of_bounds);
  for (int step = 1;; step++) {
    countdown = step;
    int code = pairs(NULL, src, 3, dst);
    if (!code) code = halves(NULL, src, dst);
    assert(live_blocks == 0 && code == (countdown > 0 ? 0 : halide_error_code_out_of_memory));
    if (!code) break;
  }
  check(dst, 1);
  weft_buffer_free(src);
  weft_buffer_free(dst);
}

// For a GPU target: neither argument of the host stage has host memory.
static void staging(void) {
  halide_buffer_t *src = image(41, 30), *dst = image(40, 30);
  assert(pairs(NULL, src, 7, dst) == 0);
  uint8_t *hosts[] = {src->host, dst->host};
  src->host = dst->host = NULL;
  assert(halves(NULL, src, dst) == 0);
  src->host = hosts[0];
  dst->host = hosts[1];
  check(dst, 1);
}

// Rows 4 GiB apart, of which only the pages that are touched exist.
static void far_rows(bool allowed) {
  char *memory = mmap(NULL, (size_t)13 << 30, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  assert(memory != MAP_FAILED);
  int32_t strides[] = {1, (1 << 30) + 1024};
  halide_buffer_t *src = weft_buffer_wrap(memory, 0, 32, 2, (int32_t[]){41, 4}, strides);
  halide_buffer_t *dst = weft_buffer_wrap(memory + 1024, 0, 32, 2, (int32_t[]){40, 4}, strides);
  assert(halide_buffer_copy(NULL, image(41, 4), NULL, src) == 0);
  assert(pairs(NULL, src, 3, dst) == (allowed ? 0 : halide_error_code_buffer_allocation_too_large));
  if (allowed) check(dst, 3);
}

int main(int argc, char **argv) {
  assert(argc > 1);
  int count = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 1;
  if (!strcmp(argv[1], "threads"))
    threads(count);
  else if (!strcmp(argv[1], "repeat"))
    repeat(count);
  else if (!strcmp(argv[1], "forks"))
    forks(count);
  else if (!strcmp(argv[1], "errors"))
    errors();
  else if (!strcmp(argv[1], "staging"))
    staging();
  else if (!strcmp(argv[1], "far_rows"))
    far_rows(count);
  else
    return 2;
  return live_blocks;
}
