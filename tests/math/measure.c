// Writes arguments for run_functions, or reads its results and reports their errors as TAP.
//
//   measure BITS COUNT arguments
//   measure BITS COUNT results      or `flushed`, for a device that may flush subnormals to zero
#include "tests/math/accuracy.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool write_arguments(Type type, int count) {
  for (int which = 0; which < 2; which++)
    for (int row = 0; row < MATH_FUNCTION_COUNT; row++)
      for (int i = 0; i < count; i++) {
        uint64_t arguments[2];
        draw_arguments(&math_functions[row], type, i, arguments);
        if (fwrite(&arguments[which], (size_t)type_bytes(type), 1, stdout) != 1) return false;
      }
  return true;
}

static bool judge_results(Type type, int count, bool flushes) {
  bool good = true;
  for (int row = 0; row < MATH_FUNCTION_COUNT; row++) {
    const MathFunction *f = &math_functions[row];
    Errors errors = {0};
    for (int i = 0; i < count; i++) {
      uint64_t arguments[2], result = 0;
      if (fread(&result, (size_t)type_bytes(type), 1, stdin) != 1) return false;
      draw_arguments(f, type, i, arguments);
      judge(f, type, arguments, result, flushes, &errors);
    }
    good &= report_errors(f, row + 1, type_name(type), &errors);
  }
  return good;
}

int main(int argc, char **argv) {
  if (argc != 4) return 2;
  Type type = TYPE(CODE_FLOAT, strtol(argv[1], NULL, 10));
  int count = (int)strtol(argv[2], NULL, 10);
  if (!strcmp(argv[3], "arguments")) return !write_arguments(type, count);
  return !judge_results(type, count, !strcmp(argv[3], "flushed"));
}
