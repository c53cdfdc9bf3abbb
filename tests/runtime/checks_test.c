// Entry checks, bounds queries, buffer helpers, the profiler and the choice of a target.
#include "tests/runtime/harness.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// The pipeline `shade(gain, src, spare) -> (dst.0, dst.1)`, where `spare` is never used.
#define F32 {halide_type_float, 32, 1}
static const struct halide_filter_argument_t arguments[] = {
    {"gain", halide_argument_kind_input_scalar, 0, {halide_type_int, 16, 1}},
    {"src", halide_argument_kind_input_buffer, 2, F32},
    {"spare", halide_argument_kind_input_buffer, 1, F32},
    {"dst.0", halide_argument_kind_output_buffer, 1, F32},
    {"dst.1", halide_argument_kind_output_buffer, 1, F32},
};
static const struct halide_filter_metadata_t metadata = {1, 5, arguments, "a-target", "shade"};
static const uint8_t uses[] = {0, WEFT_ARGUMENT_USED, 0, WEFT_ARGUMENT_USED,
                               WEFT_ARGUMENT_USED | WEFT_ARGUMENT_TWIN};

static halide_buffer_t *src, *first, *second;
static weft_need needs[5];

static void reset(void) {
  src = weft_buffer_new(halide_type_float, 32, 2, (int32_t[]){10, 3});
  first = weft_buffer_new(halide_type_float, 32, 1, (int32_t[]){8});
  second = weft_buffer_new(halide_type_float, 32, 1, (int32_t[]){8});
  needs[0] = (weft_need){0, 9, WEFT_ANY, 1};
  needs[1] = (weft_need){0, 2, 3, WEFT_ANY};
  needs[3] = needs[4] = (weft_need){0, 7, WEFT_ANY, 1};
  forget_said();
}

static int call(int32_t flags) {
  uint64_t values[] = {0xfffe, (uintptr_t)src, 0, (uintptr_t)first, (uintptr_t)second};
  int code = weft_check_arguments(NULL, &metadata, values, uses, flags);
  return code < 0 ? code : weft_check_buffers(NULL, &metadata, values, uses, flags, needs);
}

#define REFUSES(change, code, words)                                                               \
  (reset(), (void)(change), CHECK(call(0) == (code)), CHECK(said("Error: shade: ") && said(words)))

static void each_fault_has_its_code_and_name(void) {
  reset();
  CHECK(call(0) == 0 && said_nothing());
  REFUSES(src = NULL, -12, "input src is null");
  REFUSES(src->type.bits = 64, -3, "src has type f64, but is declared f32");
  REFUSES(first->dimensions = 2, -43, "output dst.0 has 2 dimensions");
  REFUSES(src->dim = NULL, -43, "src has a null");
  REFUSES(src->dim[1].extent = -1, -28, "src has the negative extent -1");
  REFUSES(src->dim[0].min = 1, -4, "src is needed from 0 to 9 in dimension 0");
  REFUSES(src->dim[0].extent = 9, -4, "from 0 to 8");
  REFUSES(src->dim[0].stride = 2, -8, "src has stride 2");
  REFUSES(src->dim[1].extent = 4, -8, "declared with min 0 and extent 3");
  REFUSES(second->dim[0].extent = 9, -8, "dst.0 of the same tuple");
  REFUSES(src->dim[1].stride = -(1 << 30), -5, "large_buffers");
  CHECK(call(WEFT_FLAG_LARGE_BUFFERS) == 0);
  REFUSES((src->dim[0].extent = INT32_MAX, src->dim[1].stride = 0), -6, "src has more than");
  REFUSES(first->dim[0].min = INT32_MAX - 6, -6, "largest 32-bit coordinate");
  REFUSES(src->flags = halide_buffer_flag_device_dirty, -44, "halide_copy_to_host");
  CHECK(call(WEFT_FLAG_GPU) == 0);
  src->flags |= halide_buffer_flag_host_dirty;
  CHECK(call(WEFT_FLAG_GPU) == -37);
  REFUSES((src->host = NULL, src->device = 256), -34, "src has no host memory");
  CHECK(call(WEFT_FLAG_GPU) == 0);
  REFUSES(second->host = src->host, -8, "output dst.1 overlaps src in host memory");
  CHECK(call(WEFT_FLAG_NO_ASSERTS) == 0);
  REFUSES(second->host = first->host + 28, -8, "output dst.1 overlaps dst.0");
}

static void an_empty_need_asks_for_nothing(void) {
  reset();
  needs[0] = (weft_need){500, 499, WEFT_ANY, 1};
  needs[1].max = 1000;
  CHECK(call(0) == 0);
}

static void queries_are_answered(void) {
  reset();
  src->host = NULL;
  src->type.bits = 8;
  needs[0] = (weft_need){-2, 17, WEFT_ANY, 1};
  needs[1].max = 1;
  CHECK(call(0) == WEFT_BOUNDS_QUERY && src->type.bits == 32);
  CHECK(!memcmp(src->dim, (halide_dimension_t[]){{-2, 20, 1, 0}, {0, 3, 20, 0}}, 32));
  needs[0].stride = WEFT_ANY;
  needs[1].stride = 1;
  CHECK(call(0) == WEFT_BOUNDS_QUERY && src->dim[0].stride == 3 && src->dim[1].stride == 1);
  CHECK(call(WEFT_FLAG_NO_BOUNDS_QUERY) < 0);
  needs[1].max = 3;
  CHECK(call(0) == -7);
  needs[0].max = (int64_t)1 << 31;
  CHECK(call(0) == -6);
}

// A multiple of 4 to start, and of 6 in length.
static const weft_traits aligned = {WEFT_TRAIT_FITTED, 16, {{0, 4, 6, 1}, {0, 1, 1, 8}}};
static const struct halide_scalar_value_t lowest = {.u.u16 = 0xfffd}, highest = {.u.i16 = 5};
static const struct halide_filter_argument_t strict_arguments[] = {
    {"gain", halide_argument_kind_input_scalar, 0, {halide_type_int, 16, 1}, 0, &lowest, &highest},
    {"src", halide_argument_kind_input_buffer, 2, F32, (const void *)&aligned},
};
static const struct halide_filter_metadata_t strict = {1, 2, strict_arguments, "a-target", "shade"};

static int check_values(uint16_t gain, int32_t flags) {
  return weft_check_values(NULL, &strict, (uint64_t[]){gain, (uintptr_t)src}, uses, flags);
}

static void ranges_and_alignments_are_checked(void) {
  reset();
  CHECK(!check_values(0xfffd, 0) && !check_values(5, 0) && said_nothing());
  CHECK(check_values(0xfffc, 0) == -9 && said("gain is -4, but must be at least -3"));
  CHECK(check_values(6, WEFT_FLAG_NO_ASSERTS) == -10 && said("gain is 6, but must be at most 5"));
  src->host += 8;
  CHECK(check_values(0, 0) == -24 && said("must be aligned to 16 bytes"));
  CHECK(!check_values(0, WEFT_FLAG_NO_ASSERTS));
  src->host = NULL;
  CHECK(!check_values(0, 0) && check_values(6, 0) == -10);
}

// Asks of a buffer with these bounds in dimension 0.
static int fit(int32_t min, int32_t extent, weft_need need, int64_t declared_min, uint64_t flags) {
  reset();
  src->host = NULL;
  src->flags = flags;
  src->dim[0] = (halide_dimension_t){min, extent};
  needs[0] = need;
  uint64_t values[] = {0, (uintptr_t)src};
  int code = weft_fit_bounds(NULL, &strict, values, uses, 0, needs, 1, 0, declared_min, WEFT_ANY);
  if (!code) code = weft_fit_bounds(NULL, &strict, values, uses, 0, needs, 1, 1, 0, 3);
  if (!code) code = weft_fit_stride(NULL, &strict, values, uses, 0, needs, 1, 0, 1);
  if (!code) code = weft_fit_stride(NULL, &strict, values, uses, 0, needs, 1, 1, WEFT_ANY);
  return code ? code : weft_check_buffers(NULL, &strict, values, uses, 0, needs);
}

static bool answers(int32_t min, int32_t extent, int32_t stride) {
  return !memcmp(src->dim, (halide_dimension_t[]){{min, extent, 1, 0}, {0, 3, stride, 0}}, 32);
}

static void queries_meet_constraints(void) {
  CHECK(fit(0, 0, (weft_need){-1, 5}, WEFT_ANY, 0) == WEFT_BOUNDS_QUERY && answers(-4, 12, 16));
  CHECK(fit(0, 0, (weft_need){3, 5}, -8, 0) == WEFT_BOUNDS_QUERY && answers(-8, 18, 24));
  CHECK(fit(0, 0, (weft_need){3, 5}, 4, 0) == -7 && said("declared with min 4"));
  CHECK(fit(0, 60, (weft_need){3, 5}, WEFT_ANY, WEFT_QUERY_LAYOUT) > 0 && answers(0, 60, 64));
  // Whatever is needed of a buffer that meets them, the answer is inside it and meets them too.
  for (int lo = -8; lo < 22; lo++) {
    for (int hi = lo; hi < 22; hi++) {
      CHECK(fit(-8, 30, (weft_need){lo, hi}, WEFT_ANY, 0) == WEFT_BOUNDS_QUERY);
      halide_dimension_t x = src->dim[0];
      CHECK(x.min >= -8 && x.min <= lo && x.min + x.extent > hi && x.min + x.extent <= 22);
      CHECK(x.min % 4 == 0 && x.extent % 6 == 0);
    }
  }
}

static void debug_prints_arguments(void) {
  reset();
  CHECK(call(WEFT_FLAG_DEBUG) == 0);
  CHECK(said("gain = -2\n") && said("src = f32[0..10 stride 1, 0..3 stride 10] host 0x"));
}

static void helpers_refuse_bad_shapes(void) {
  CHECK(!weft_buffer_new(halide_type_int, 12, 0, NULL) && said("element type"));
  CHECK(!weft_buffer_new(halide_type_int, 8, 1, (int32_t[]){-1}) && said("negative"));
  CHECK(!weft_buffer_new(halide_type_int, 8, 3, (int32_t[]){1 << 16, 1 << 16, 2}) && said("32"));
  halide_buffer_t *scalar = weft_buffer_new(halide_type_float, 64, 0, NULL);
  CHECK(*(double *)weft_buffer_write(scalar) == 0 && scalar->flags == 1);
  CHECK((uintptr_t)scalar->host % 64 == 0);
  weft_buffer_free(scalar);
}

// A 3-dimensional layout in `memory`, with its dimensions in any order, padded or reversed.
static halide_buffer_t *random_layout(int16_t *memory, const int32_t *extents) {
  int32_t strides[3], step = 1 + (random() % 4 == 0);
  for (int i = 0, rotation = random() % 3, way = 1 + (random() % 2); i < 3; i++) {
    int d = (rotation + (i * way)) % 3;
    strides[d] = random() % 4 ? step : -step;
    if (strides[d] < 0) memory += step * (extents[d] - 1);
    step = (step * extents[d]) + (random() % 3 == 0);
  }
  return weft_buffer_wrap(memory, halide_type_int, 16, 3, extents, strides);
}

static int16_t *element(const halide_buffer_t *buffer, const int *at) {
  int16_t *address = (int16_t *)buffer->host;
  for (int d = 0; d < 3; d++) address += (at[d] - buffer->dim[d].min) * buffer->dim[d].stride;
  return address;
}

static bool has_point(const halide_buffer_t *buffer, const int *at) {
  for (int d = 0; d < 3; d++)
    if (at[d] < buffer->dim[d].min || at[d] >= buffer->dim[d].min + buffer->dim[d].extent)
      return false;
  return true;
}

// In half of the rounds the target is inside the source, and in the others it is anywhere near.
static void copies_suit_any_two_layouts(void) {
  static int16_t from[1024], to[1024];
  for (int i = 0; i < COUNT(from); i++) from[i] = (int16_t)(i + 1);
  for (int round = 0; round < 10000; round++) {
    int32_t inner[3], outer[3];
    for (int d = 0; d < 3; d++) outer[d] = (inner[d] = 1 + (random() % 4)) + (random() % 4 == 0);
    for (int d = 0; d < 3 && round % 2; d++) outer[d] = 1 + (random() % 4);
    halide_buffer_t *source = random_layout(from, outer), *target = random_layout(to, inner);
    for (int d = 0; d < 3; d++)
      target->dim[d].min = round % 2 ? (int)(random() % 4) - 2 : outer[d] - inner[d];
    CHECK(halide_buffer_copy(NULL, source, NULL, target) == 0);
    for (int i = 0; i < inner[0] * inner[1] * inner[2]; i++) {
      int at[] = {i % inner[0], i / inner[0] % inner[1], i / inner[0] / inner[1]};
      for (int d = 0; d < 3; d++) at[d] += target->dim[d].min;
      CHECK(*element(target, at) == (has_point(source, at) ? *element(source, at) : 0));
      *element(target, at) = 0;
    }
    for (int i = 0; i < COUNT(to); i++) CHECK(to[i] == 0);
    target->type.bits = 32;
    CHECK(halide_buffer_copy(NULL, source, NULL, target) == -39);
    weft_buffer_free(source);
    weft_buffer_free(target);
  }
}

static char table[4096];
static void keep_table(void *user_context, const char *text) {
  (void)user_context;
  append(table, sizeof table, text);
}

static double table_cell(const char *stage, int column) {
  char *at = strstr(table, stage);
  CHECK(at && (at = strstr(at, "host")));
  double value = 0;
  for (at += 4; column-- >= 0; at += *at == '%') value = strtod(at, &at);
  return value;
}

static void the_profiler_gives_each_stage_its_own_share(void) {
  int64_t start = weft_profile_now();
  void *outer = weft_profile_take(NULL, &metadata, 1000, "outer");
  for (int i = 0; i < 4; i++) {
    int64_t since = weft_profile_now();
    weft_scratch_return(NULL, weft_profile_take(NULL, &metadata, 300, "inner"));
    usleep(25000);
    weft_profile_stage(&metadata, "inner", "outer", since);
  }
  weft_scratch_return(NULL, outer);
  weft_profile_stage(&metadata, "outer", "", start);
  weft_profile_call(&metadata, start);
  halide_set_custom_print(keep_table);
  halide_profiler_report(NULL);
  CHECK(strstr(table, "shade: 1 calls") && strstr(table, "peak scratch 1300 bytes"));
  CHECK(table_cell("inner", 0) > 90 && table_cell("outer", 0) < table_cell("inner", 0));
  CHECK(table_cell("inner", 2) == 4 && table_cell("inner", 3) == 300);
  halide_profiler_reset();
  *table = 0;
  halide_profiler_report(NULL);
  CHECK(!*table);
}

static void the_first_target_that_can_run_is_chosen(void) {
  int32_t impossible = WEFT_CPU_SSE41 | WEFT_CPU_ARM_FP16;
  weft_candidate candidates[] = {
      {"both", NULL, impossible}, {"here", NULL, weft_cpu_features()}, {"plain", NULL, 0}};
  weft_choice choice = {NULL, "shade", candidates, 3}, none = {NULL, "shade", candidates, 1};
  const char *why = NULL;
  CHECK(weft_choose(NULL, &choice) == 1 && !strcmp(weft_chosen(&choice, &why), "here"));
  CHECK(strstr(why, "both: the CPU lacks ") && said_nothing());
  CHECK(weft_choose(NULL, &none) < 0 && said("none of its targets") && !weft_chosen(&none, NULL));
#ifdef __x86_64__
  __builtin_cpu_init();
  CHECK(!(weft_cpu_features() & WEFT_CPU_AVX2) == !__builtin_cpu_supports("avx2"));
  CHECK(!(weft_cpu_features() & WEFT_CPU_AVX512_SKYLAKE) == !__builtin_cpu_supports("avx512bw"));
#endif
}

int main(int argc, char **argv) {
  static const Case cases[] = {
      CASE(each_fault_has_its_code_and_name),
      CASE(an_empty_need_asks_for_nothing),
      CASE(queries_are_answered),
      CASE(ranges_and_alignments_are_checked),
      CASE(queries_meet_constraints),
      CASE(debug_prints_arguments),
      CASE(helpers_refuse_bad_shapes),
      CASE(copies_suit_any_two_layouts),
      CASE(the_profiler_gives_each_stage_its_own_share),
      CASE(the_first_target_that_can_run_is_chosen),
  };
  return run_cases(cases, COUNT(cases), argc, argv);
}
