// The extern stage that cases call. It takes any type and any number of dimensions.
#include "runtime/include/weft_runtime.h"

#include <string.h>

int shifted(halide_buffer_t *src, int32_t by, halide_buffer_t *dst);

// dst(x, ...) = src(x + by, ...)
int shifted(halide_buffer_t *src, int32_t by, halide_buffer_t *dst) {
  int64_t points = 1, bytes = (dst->type.bits + 7) / 8;
  if (!src->host) {
    for (int d = 0; d < dst->dimensions; d++) {
      int64_t min = (int64_t)dst->dim[d].min + (d ? 0 : by);
      if (min < INT32_MIN || min + dst->dim[d].extent > INT32_MAX)
        return halide_error_code_generic_error;
      src->dim[d].min = (int32_t)min;
      src->dim[d].extent = dst->dim[d].extent;
    }
    return 0;
  }
  for (int d = 0; d < dst->dimensions; d++) points *= dst->dim[d].extent;
  for (int64_t point = 0; point < points; point++) {
    int64_t from = 0, to = 0, rest = point;
    for (int d = 0; d < dst->dimensions; rest /= dst->dim[d++].extent) {
      int64_t i = rest % dst->dim[d].extent;
      from += (i + dst->dim[d].min + (d ? 0 : by) - src->dim[d].min) * src->dim[d].stride;
      to += i * dst->dim[d].stride;
    }
    memcpy(dst->host + (to * bytes), src->host + (from * bytes), (size_t)bytes);
  }
  return 0;
}
