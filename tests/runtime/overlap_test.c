// The entry check that no output shares a byte with another buffer.
#include "tests/runtime/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST = 1000, DIMENSIONS = 3, BASE = 1 << 20, MEMORY = 4096 };

static halide_buffer_t buffers[MOST];
static halide_dimension_t dims[MOST][DIMENSIONS];
static struct halide_filter_argument_t arguments[MOST];
static uint64_t values[MOST];
static uint8_t uses[MOST];
static weft_need needs[MOST * DIMENSIONS];
static bool on_device;

// Makes the argument `b<i>`, whose first element is `offset` bytes into memory that nothing reads.
static void set(int i, bool output, int64_t offset, int bytes, const int *extents,
                const int *strides) {
  static char names[MOST][16];
  if (!*names[i]) (void)snprintf(names[i], sizeof names[i], "b%d", i);
  for (int d = 0; d < DIMENSIONS; d++) {
    dims[i][d] = (halide_dimension_t){0, extents[d], strides[d]};
    needs[(i * DIMENSIONS) + d] = (weft_need){0, -1, WEFT_ANY, WEFT_ANY};
  }
  buffers[i] = (halide_buffer_t){.device = on_device ? BASE + offset : 0,
                                 .host = on_device ? NULL : (uint8_t *)(uintptr_t)(BASE + offset),
                                 .type = {halide_type_uint, (uint8_t)(8 * bytes), 1},
                                 .dimensions = DIMENSIONS,
                                 .dim = dims[i]};
  arguments[i] = (struct halide_filter_argument_t){
      names[i], output ? halide_argument_kind_output_buffer : halide_argument_kind_input_buffer,
      DIMENSIONS, buffers[i].type};
  values[i] = (uintptr_t)&buffers[i];
  uses[i] = WEFT_ARGUMENT_USED | (on_device ? WEFT_ARGUMENT_DEVICE : WEFT_ARGUMENT_HOST);
}

static int call(int count) {
  struct halide_filter_metadata_t metadata = {1, count, arguments, "a-target", "p"};
  forget_said();
  return weft_check_buffers(NULL, &metadata, values, uses,
                            WEFT_FLAG_LARGE_BUFFERS | (on_device ? WEFT_FLAG_GPU : 0), needs);
}

// Sets bit `i` of each of the buffer's bytes.
static void mark(int i, uint8_t *memory) {
  const halide_dimension_t *dim = dims[i];
  int bytes = buffers[i].type.bits / 8;
  memory += (buffers[i].device | (uintptr_t)buffers[i].host) - BASE;
  for (int z = 0; z < dim[2].extent; z++)
    for (int y = 0; y < dim[1].extent; y++)
      for (int x = 0; x < dim[0].extent; x++)
        for (int b = 0; b < bytes; b++)
          memory[(((x * dim[0].stride) + (y * dim[1].stride) + (z * dim[2].stride)) * bytes) + b] |=
              1 << i;
}

static void any_layouts_agree_with_marking_their_bytes(void) {
  enum { ROUNDS = 100000 };
  int refused = 0;
  for (int round = 0; round < ROUNDS; round++) {
    uint8_t memory[MEMORY] = {0};
    int count = 2 + (round % 3), inputs = (int)(random() % count), range = 1 + (random() % 16);
    on_device = round % 2;
    for (int i = 0; i < count; i++) {
      int extents[DIMENSIONS], strides[DIMENSIONS];
      for (int d = 0; d < DIMENSIONS; d++) {
        extents[d] = random() % 50 ? 1 + (int)(random() % 4) : 0;
        strides[d] = (int)(random() % ((2 * range) + 1)) - range;
      }
      set(i, i >= inputs, 1800 + (random() % 200), 1 << (random() % 4), extents, strides);
      mark(i, memory);
    }
    bool shared = false;
    for (int at = 0; at < MEMORY; at++)
      shared |= (memory[at] & (memory[at] - 1)) && memory[at] >> inputs;
    CHECK(call(count) == (shared ? -8 : 0));
    refused += shared;
  }
  CHECK(refused > ROUNDS / 5 && refused < ROUNDS * 4 / 5);
}

static void views_of_a_huge_image_are_told_apart(void) {
  enum { SIDE = 1 << 20 };
  const int half[] = {SIDE / 2, SIDE, 1}, whole[] = {SIDE, SIDE, 1};
  set(0, false, 0, 4, half, (int[]){1, SIDE, 0});
  set(1, true, 4 * SIDE / 2, 4, half, (int[]){1, SIDE, 0});
  CHECK(call(2) == 0);
  set(1, true, (4 * SIDE / 2) - 1, 4, half, (int[]){1, SIDE, 0});
  CHECK(call(2) == -8 && said("p: output b1 overlaps b0 in host memory"));
  // The even channels of the image, and an odd one of every third row, upside down.
  set(0, false, 0, 1, (int[]){SIDE, SIDE, 2}, (int[]){4, 4 * SIDE, 2});
  set(1, true, ((int64_t)12 * SIDE * (SIDE - 1)) + 1, 1, whole, (int[]){4, -12 * SIDE, 0});
  CHECK(call(2) == 0);
  buffers[1].host++;
  CHECK(call(2) == -8);
}

// Each is one tile of an image, in no order.
static void a_thousand_arguments_are_checked(void) {
  on_device = true;
  for (int i = 0; i < MOST; i++) {
    int tile = i * 337 % MOST;
    set(i, i >= 300, (tile % 40 * 8) + (tile / 40 * 8 * 320), 1, (int[]){8, 8, 1},
        (int[]){1, 320, 0});
  }
  CHECK(call(MOST) == 0);
  buffers[6].device = buffers[7].device;
  CHECK(call(MOST) == 0);
  buffers[7].device = buffers[654].device + (7 * 320) + 7;
  dims[7][0].extent = dims[7][1].extent = 1;
  CHECK(call(MOST) == -8 && said("output b654 overlaps b7 in device memory"));
}

// Halide's Vulkan runtime puts a record's address there.
static void handles_that_the_call_leaves_alone_need_only_differ(void) {
  for (int i = 0; i < 2; i++) {
    set(i, i, i * 1000, 1, (int[]){1000, 1, 1}, (int[]){1, 0, 0});
    buffers[i].device = BASE + (32 * i);
  }
  CHECK(call(2) == 0);
  buffers[1].device = BASE;
  CHECK(call(2) == -8);
}

int main(int argc, char **argv) {
  static const Case cases[] = {
      CASE(any_layouts_agree_with_marking_their_bytes),
      CASE(views_of_a_huge_image_are_told_apart),
      CASE(a_thousand_arguments_are_checked),
      CASE(handles_that_the_call_leaves_alone_need_only_differ),
  };
  return run_cases(cases, COUNT(cases), argc, argv);
}
