// The harness and the JSON writer, on a pipeline that is written in C.
#include "compiler/runner/harness.h"
#include "compiler/runner/json.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static int failures;

#define EXPECT(condition)                                                                          \
  (void)((condition) || (failures++, printf("line %d: %s\n", __LINE__, #condition)))

// dst(x) reads src from (x * up + first) / down to (x * up + last) / down.
typedef struct Stencil {
  int up, down, first, last;
  bool is_clamped; // As by repeat_edge.
  int fails_at;    // The call that returns an error, if not 0.
  int queries, calls;
} Stencil;

static Stencil stencil;
static Arena arena;
static Harness h;
static HarnessArg *src, *dst;

static int32_t index_at(int64_t x, int offset, halide_dimension_t within) {
  double at = floor((double)(x * stencil.up + offset) / stencil.down);
  return (int32_t)(stencil.is_clamped ? fmin(fmax(at, within.min), within.min + within.extent - 1)
                                      : at);
}

static int entry(void **argv) {
  halide_buffer_t *in = argv[0], *out = argv[1];
  if (out->host) return ++stencil.calls == stencil.fails_at ? halide_error_code_generic_error : 0;
  stencil.queries++;
  halide_dimension_t x = out->dim[0];
  int32_t min = index_at(x.min, stencil.first, in->dim[0]);
  int32_t max = index_at((int64_t)x.min + x.extent - 1, stencil.last, in->dim[0]);
  if (!in->host) in->dim[0] = (halide_dimension_t){min, x.extent ? max - min + 1 : 0, 1};
  out->dim[0].stride = -2; // As if declared so.
  return 0;
}

// An extent of 0 is left open.
static void start(Stencil s, int32_t src_extent, int32_t dst_extent) {
  static const struct halide_filter_argument_t declared[] = {
      {"src", halide_argument_kind_input_buffer, 1, {halide_type_uint, 8, 1}},
      {"dst", halide_argument_kind_output_buffer, 1, {halide_type_uint, 8, 1}}};
  static const struct halide_filter_metadata_t metadata = {1, 2, declared, "x86-64-linux-avx2"};
  stencil = s;
  harness_init(&h, &metadata, entry, true, arena_alloc(&arena, harness_bytes(&metadata)));
  src = &h.args.items[0];
  dst = &h.args.items[1];
  src->dim[0].extent = src_extent;
  dst->dim[0].extent = dst_extent;
  src->given_extents = src_extent > 0;
  dst->given_extents = dst_extent > 0;
}

static bool has_shape(const HarnessArg *a, int32_t min, int32_t extent) {
  return a->dim[0].min == min && a->dim[0].extent == extent;
}

static bool chooses(Stencil s, ShapeRules rules, int32_t min, int32_t extent) {
  int dimension;
  start(s, 100, 0);
  return !harness_choose_outputs(&h, rules, &dimension) && has_shape(dst, min, extent);
}

// Python searches in every call, so the counts of queries matter too.
static void test_outputs_follow_inputs(void) {
  for (ShapeRules rules = SHAPES_FOR_COMMANDS; rules <= SHAPES_FOR_PYTHON; rules++) {
    EXPECT(chooses((Stencil){1, 1}, rules, 0, 100) && stencil.queries <= 3);
    EXPECT(chooses((Stencil){1, 1, -2, 2}, rules, 2, 96) && stencil.queries <= 10);
    EXPECT(chooses((Stencil){2, 1}, rules, 0, 50) && stencil.queries <= 10);
    EXPECT(chooses((Stencil){1, 4, -8, -8}, rules, 8, 400));
    EXPECT(chooses((Stencil){1, 1, -5000, -5000}, rules, 5000, 100));
  }
  EXPECT(chooses((Stencil){1, 1, -1, 1, true}, SHAPES_FOR_PYTHON, 0, 100) && stencil.queries <= 4);
  EXPECT(chooses((Stencil){1, 2, 0, 0, true}, SHAPES_FOR_PYTHON, 0, 100));
  EXPECT(chooses((Stencil){1, 2, 0, 0, true}, SHAPES_FOR_COMMANDS, 0, 200));
  EXPECT(chooses((Stencil){1, 1, 300, 300}, SHAPES_FOR_COMMANDS, -300, 100));
  EXPECT(chooses((Stencil){1, 1, 300, 300}, SHAPES_FOR_PYTHON, 0, 100));
  EXPECT(!harness_query(&h) && !harness_inputs_suffice(&h));
}

static void test_inputs_follow_outputs(void) {
  start((Stencil){1, 1}, 0, 0);
  harness_guess_inputs(&h);
  EXPECT(has_shape(src, 0, 1 << 20));

  start((Stencil){2, 1, -3, 1}, 0, 10);
  harness_guess_inputs(&h);
  EXPECT(has_shape(src, 0, 10));
  harness_fit_inputs(&h);
  EXPECT(has_shape(src, -3, 23) && has_shape(dst, 0, 10));

  start((Stencil){2, 1}, 0, 10);
  h.answers_queries = false;
  HarnessArg *too_large;
  harness_fit_inputs(&h);
  EXPECT(!harness_lay_out(&h, &too_large) && dst->dim[0].stride == 1 && !stencil.queries);
}

static void start_with_buffers(Stencil s) {
  HarnessArg *too_large;
  start(s, 5, 5);
  EXPECT(!harness_lay_out(&h, &too_large));
  harness_allocate(&h, &arena);
}

static void test_buffers(void) {
  start_with_buffers((Stencil){1, 1});
  EXPECT(dst->dim[0].stride == -2 && src->buffer.flags == halide_buffer_flag_host_dirty);
  EXPECT(!harness_reset(&h) && !src->buffer.host[0]);
  EXPECT(dst->buffer.host[0] && dst->buffer.host[-8] && !dst->buffer.host[1]);

  HarnessArg *too_large;
  start((Stencil){1, 1}, 5, INT32_MAX);
  EXPECT(harness_lay_out(&h, &too_large) && too_large == dst);
  EXPECT(metadata_has_feature(h.metadata, "avx2") && !metadata_has_feature(h.metadata, "avx"));
}

static void forget_calls(void) { stencil.calls = 0; }

static void test_timer(void) {
  Timing t;
  TimingPlan plan = {.shortest_sample = 1e-3, .fewest_samples = 5, .after_warm_up = forget_calls};
  start_with_buffers((Stencil){1, 1});
  EXPECT(!harness_measure(&h, &arena, plan, &t) && t.samples == 5 && t.calls_a_sample > 1);
  EXPECT(stencil.calls == t.samples * t.calls_a_sample);
  EXPECT(0 < t.fastest && t.fastest <= t.lower_quartile && t.lower_quartile <= t.median &&
         t.median <= t.upper_quartile && t.upper_quartile <= t.slowest);

  plan = (TimingPlan){.fewest_samples = 9, .most_samples = 7};
  EXPECT(!harness_measure(&h, &arena, plan, &t) && t.samples == 7 && t.calls_a_sample == 1);
  plan.give_up_above = 1e-12;
  EXPECT(!harness_measure(&h, &arena, plan, &t) && t.samples < 7);

  start_with_buffers((Stencil){1, 1, .fails_at = 4});
  EXPECT(harness_measure(&h, &arena, (TimingPlan){.fewest_samples = 9}, &t) && stencil.calls == 4);
}

static void test_json(void) {
  Text text = {&arena};
  json_open(&text, NULL, '{');
  json_string(&text, "a\"", "</\n\xc3\xa9\xff");
  json_line(&text, 1);
  json_open(&text, "b", '[');
  json_bytes(&text, NULL, "\xc3\xa9", 1); // Cut inside a character.
  json_number(&text, NULL, NAN);
  json_number(&text, NULL, 1.5);
  json_close(&text, ']');
  json_close(&text, '}');
  EXPECT(!strcmp(text_string(&text), "{\"a\\u0022\": \"\\u003c/\\n\xc3\xa9\\ufffd\",\n"
                                     " \"b\": [\"\\ufffd\", null, 1.5]}"));
}

int main(void) {
  test_outputs_follow_inputs();
  test_inputs_follow_outputs();
  test_buffers();
  test_timer();
  test_json();
  arena_release(&arena);
  return failures > 0;
}
