// What pipelines print, and the failures that carry an index or happen in kernels.
#include "tests/runtime/compiled.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtime/include/weft_report_abi.h"

typedef halide_buffer_t Buffer;
int formats(const void *context, int32_t n, bool text, Buffer *dst);
int points(const void *context, int32_t step, Buffer *dst);
int blocks(const void *context, int32_t n, Buffer *dst);
int sums(const void *context, int32_t n, Buffer *dst);
int required(const void *context, int32_t n, Buffer *dst);
int choosy(const void *context, Buffer *src, bool checks, bool prints, Buffer *dst);
int lookup(const void *context, Buffer *ids, Buffer *even, Buffer *odd, Buffer *dst);

// ---- Printing

enum { WIDTH = 301, HEIGHT = 230, MIN = 5 };
static atomic_int counts[2][HEIGHT][WIDTH], lines, strays;
static char other[4096];

// Each call must be one whole line.
static void count(void *user_context, const char *text) {
  (void)user_context;
  char *rest = NULL;
  long x = strtol(text, &rest, 10) - MIN, y = strtol(rest, &rest, 10);
  bool is_dst = !strcmp(rest, " dst\n");
  if ((is_dst || !strcmp(rest, " before\n")) && x >= 0 && x < WIDTH && y >= 0 && y < HEIGHT) {
    counts[is_dst][y][x]++;
    lines++;
  } else {
    strays++;
    append(other, sizeof other, text);
  }
}

static Buffer *image(int32_t height) {
  Buffer *b = weft_buffer_new(halide_type_int, 32, 2, (int32_t[]){WIDTH, height});
  b->dim[0].min = MIN;
  return b;
}

static void every_type_is_written_in_full(void) {
  need_device(true);
  CHECK(!formats(NULL, -2, false, ramp(1)));
  CHECK(said("-2 is -2 254 -2199023255552 18446744073709551614 true false 65534 -2 -0.6 "
             "-0.6666666666666666 nan -inf\n"));
  CHECK(!said("%"));
}

static void text_is_not_a_format(void) {
  need_device(true);
  Buffer *dst = ramp(1);
  CHECK(!formats(NULL, 7, true, dst) && said("7 %s%n%d 100% \"quoted\"\tand tabbed \n"));
  CHECK(!said(" is ") && is_ramp(dst, 14, 1));
}

static void a_long_line_is_whole(void) {
  char format[3000] = {WEFT_ITEM_TEXT};
  memset(format + 1, 'a', sizeof format - 4);
  format[sizeof format - 2] = WEFT_ITEM_F32;
  weft_print(NULL, format, &(uint64_t){0x3f800001});
  CHECK(said("aaa 1.0000001\n"));
  CHECK(said(format + 1));
}

static void just_the_needed_points_print(void) {
  need_device(true);
  halide_set_custom_print(count);
  halide_set_num_threads(4);
  CHECK(!points(NULL, 3, image(20)) && !strays);
  for (int y = 0; y < HEIGHT; y++)
    for (int x = 0; x < WIDTH; x++)
      for (int i = 0; i < 2; i++) CHECK(counts[i][y][x] == (y < 20 && (MIN + x) % 3 == 0));
}

static void lines_that_do_not_fit_are_counted(void) {
  need_device(true);
  halide_set_custom_print(count);
  CHECK(!points(NULL, 1, image(HEIGHT)));
  if (IS_ON("cpu"))
    CHECK(lines == 2 * WIDTH * HEIGHT && !strays);
  else
    CHECK(lines == 65536 && strays == 1 && strstr(other, "points: 72924 more lines were dropped"));
  lines = strays = 0;
  CHECK(!points(NULL, 300, image(1)) && lines == 2 && !strays);
}

static int occurrences(const char *word) {
  int found = 0;
  for (const char *at = other; (at = strstr(at, word)); at++) found++;
  return found;
}

static void a_block_prints_once_outside_its_thread_loops(void) {
  need_device(true);
  halide_set_custom_print(count);
  Buffer *dst = ramp(64);
  CHECK(!blocks(NULL, 4, dst) && is_ramp(dst, 8, 1));
  CHECK(strays == 4 && occurrences("4 common\n") == 2 && occurrences("4 own\n") == 2);
}

static void a_reduction_prints_each_step(void) {
  need_device(true);
  Buffer *dst = ramp(32);
  CHECK(!sums(NULL, 3, dst) && is_ramp(dst, 1, 30));
  CHECK(said("7 unused\n0 + 50\n50 + 60\n110 + 70\n"));
}

static void lines_come_before_a_failure(void) {
  need_device(true);
  CHECK(required(NULL, -1, ramp(1)) == -27);
  CHECK(said("-1 came first\nError: required: n is not positive\n"));
  CHECK(!required(NULL, 1, ramp(1)));
}

// ---- Indices

enum { IDS = 100000, ROWS = 10 };

// Outside the tables, even positions hold ids from 1000 to 1999, and odd ones from 2000 to 2999.
static Buffer *new_ids(bool are_outside) {
  Buffer *ids = weft_buffer_new(halide_type_uint, 16, 1, (int32_t[]){2 * IDS});
  uint16_t *values = weft_buffer_write(ids);
  for (int i = 0; i < 2 * IDS; i++)
    values[i] = are_outside && i % 3 ? (1000 * (1 + (i % 2))) + (i % 1000) : i % ROWS;
  return ids;
}

static void check_pair(void *user_context, const char *text) {
  (void)user_context;
  const char *place = strstr(text, "is read outside its bounds, at "), *index = strrchr(text, ' ');
  bool is_odd = strstr(text, "lookup: odd ");
  CHECK(place && (strstr(place, "entry =") != NULL) == is_odd);
  CHECK(strtol(index, NULL, 10) / 1000 == 1 + is_odd);
  lines++;
}

static void a_message_keeps_its_own_index(void) {
  need_device(true);
  halide_set_error_handler(check_pair);
  halide_set_num_threads(4);
  Buffer *bad = new_ids(true), *good = new_ids(false), *table = ramp(ROWS), *dst = ramp(IDS);
  for (int round = 0; round < 10; round++) {
    lines = 0;
    CHECK(lookup(NULL, bad, table, table, dst) == -4 && lines);
    CHECK(!lookup(NULL, good, table, table, dst));
    CHECK(((const int32_t *)weft_buffer_read(dst))[3] == 6 + 7);
  }
}

// ---- Waiting

static void need_stand_in(void) {
  need_device(false);
  if (!cu.stand_in) leave_out();
}

// How many copies a warm call makes. Each of those is a wait, and nothing else is.
#define WARM_COPIES(call)                                                                          \
  (CHECK(!(call)), cu.stand_in->copies = cu.stand_in->stream_waits = cu.stand_in->allocations = 0, \
   CHECK(!(call) && !cu.stand_in->allocations &&                                                   \
         cu.stand_in->stream_waits == cu.stand_in->copies),                                        \
   cu.stand_in->copies)

static void only_a_kernel_that_reports_is_waited_for(void) {
  need_stand_in();
  Buffer *src = ramp(100), *dst = ramp(100);
  CHECK(WARM_COPIES(choosy(NULL, src, false, false, dst)) == 0);
  CHECK(WARM_COPIES(choosy(NULL, src, true, false, dst)) > 0);
  CHECK(WARM_COPIES(choosy(NULL, src, false, false, dst)) == 0);
}

static void only_reads_that_are_checked_are_waited_for(void) {
  need_stand_in();
  Buffer *ids = new_ids(false), *small = ramp(ROWS), *whole = ramp(1 << 16), *dst = ramp(IDS);
  CHECK(WARM_COPIES(lookup(NULL, ids, whole, whole, dst)) == 0);
  CHECK(WARM_COPIES(lookup(NULL, ids, small, whole, dst)) == 1); // The status word, downloaded.
}

static void require_and_print_cannot_be_captured(void) {
  if (!IS_ON("cuda")) leave_out();
  need_device(false);
  CUstream stream = new_stream();
  CUgraph graph = NULL;
  CHECK(!cu.cuStreamBeginCapture_v2(stream, 0));
  CHECK(blocks(stream, 1, ramp(64)) == -29 && said("being captured") && said("`print`"));
  CHECK(required(stream, 1, ramp(1)) == -29 && said("`require`"));
  CHECK(!cu.cuStreamEndCapture(stream, &graph));
}

static void checked_reads_can_be_captured(void) {
  if (!IS_ON("cuda")) leave_out();
  need_device(false);
  CUstream stream = new_stream();
  CUgraph graph = NULL;
  CUgraphExec executable = NULL;
  Buffer *bad = new_ids(true), *good = new_ids(false), *table = ramp(ROWS), *dst = ramp(IDS);
  CHECK(!halide_copy_to_device(stream, bad, halide_cuda_device_interface()));
  CHECK(!lookup(stream, good, table, table, dst));
  for (int is_bad = 0; is_bad < 2; is_bad++) {
    CHECK(!cu.cuStreamBeginCapture_v2(stream, 0));
    CHECK(!lookup(stream, is_bad ? bad : good, table, table, dst));
    CHECK(!cu.cuStreamEndCapture(stream, &graph));
    CHECK(!cu.cuGraphInstantiateWithFlags(&executable, graph, 0));
    CHECK(!cu.cuGraphLaunch(executable, stream) && said_nothing());
    // Nobody waits for a replay's failure, so it is a fault of the kernel.
    CHECK(cu.stand_in || (halide_copy_to_host(stream, dst) != 0) == is_bad);
  }
}

int main(int argc, char **argv) {
  static const Case cases[] = {
      CASE(every_type_is_written_in_full),
      CASE(text_is_not_a_format),
      CASE(a_long_line_is_whole),
      CASE(just_the_needed_points_print),
      CASE(lines_that_do_not_fit_are_counted),
      CASE(a_block_prints_once_outside_its_thread_loops),
      CASE(a_reduction_prints_each_step),
      CASE(lines_come_before_a_failure),
      CASE(a_message_keeps_its_own_index),
      CASE(only_a_kernel_that_reports_is_waited_for),
      CASE(only_reads_that_are_checked_are_waited_for),
      CASE(require_and_print_cannot_be_captured),
      CASE(checked_reads_can_be_captured),
  };
  return run_cases(cases, COUNT(cases), argc, argv);
}
