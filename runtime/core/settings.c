// What the environment and the machine say about how to run.
#include "runtime/core/internal.h"
#include "runtime/os/libc.h"

WEFT_INTERNAL int64_t weft_setting(const char *name, int64_t otherwise) {
  const char *text = getenv(name);
  if (!text) return otherwise;
  char *end = NULL;
  int64_t value = strtoll(text, &end, 10);
  return end == text || *end ? otherwise : value;
}

WEFT_PUBLIC int64_t weft_stays_cached(int64_t bytes) {
  enum { USUAL_MB = 32, LEAST_MB = 8 };
  static _Atomic int64_t known; // One more than the limit in MiB.
  if (!known) {
    int64_t cache = weft_cache_bytes() >> 20;
    if (cache <= 0) cache = USUAL_MB;
    // Half of the cache is left for the inputs.
    int64_t limit = weft_setting("WEFT_STREAM_MB", cache / 2 > LEAST_MB ? cache / 2 : LEAST_MB);
    known = 1 + (limit < 0 ? 0 : limit < INT32_MAX ? limit : INT32_MAX);
  }
  return bytes >> 20 < known - 1 ? -1 : 0;
}

WEFT_PUBLIC void *halide_get_symbol(const char *name) { return weft_find_symbol(NULL, name); }
