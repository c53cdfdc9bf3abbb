// The tuner's bench must refuse a candidate that is wrong, or that writes nothing.
#include "compiler/tools/tune/bench.h"

#include <math.h>
#include <stdio.h>

enum { LENGTH = 100 };

static int scale(void **arguments, float factor, int count) {
  halide_buffer_t *in = arguments[0], *out = arguments[1];
  for (int i = 0; out->host && i < count; i++)
    ((float *)out->host)[i] = ((float *)in->host)[i] * factor;
  return 0;
}

static int right(void **arguments) { return scale(arguments, 2, LENGTH); }
static int rounded(void **arguments) { return scale(arguments, 2.00001F, LENGTH); }
static int wrong(void **arguments) { return scale(arguments, 2.1F, LENGTH); }
static int short_by_one(void **arguments) { return scale(arguments, 2, LENGTH - 1); }
static int failing(void **arguments) { return scale(arguments, 2, LENGTH) - 1; }

static halide_error_handler_t keep_handler(halide_error_handler_t handler) { return handler; }

int main(void) {
  static const struct {
    int (*entry)(void **);
    bool is_exact, is_accepted;
  } cases[] = {{right, true, true},    {rounded, false, true}, {rounded, true, false},
               {wrong, false, false},  {right, false, true},   {short_by_one, false, false},
               {failing, false, false}};
  const struct halide_type_t f32 = {halide_type_float, 32, 1};
  BenchArgument arguments[] = {{{"src", halide_argument_kind_input_buffer, 1, f32}, {LENGTH}},
                               {{"dst", halide_argument_kind_output_buffer, 1, f32}, {LENGTH}}};
  Bench bench = {arguments, 2, "host", .set_error_handler = keep_handler};
  int failures = 0;
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    const char *problem;
    bench.is_exact = cases[i].is_exact;
    if ((bench_run(&bench, cases[i].entry, 0, INFINITY, &problem) >= 0) == cases[i].is_accepted)
      continue;
    printf("case %zu: %s\n", i, problem ? problem : "accepted");
    failures++;
  }
  bench_release(&bench);
  return failures > 0;
}
