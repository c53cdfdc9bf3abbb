// For libFuzzer: any bytes are either refused as a .npy, or can be read to the last element,
// converted, and written and read back unchanged.
#include "compiler/runner/formats.h"

#include <stdlib.h>
#include <string.h>

static void check_round_trip(Arena *arena, const Array *array) {
  Text file = {arena};
  Decoded again = {0};
  npy_encode(array, &file);
  if (npy_decode(arena, (const uint8_t *)file.bytes, file.length, &again) || again.warning) abort();
  if (memcmp(array->extent, again.array.extent, sizeof array->extent)) abort();
  Cursor b = cursor_start(&again.array);
  for (Cursor a = cursor_start(array); a.left; cursor_step(&a), cursor_step(&b)) {
    uint64_t bits = array_load(array, a.offset);
    if (array_load(&again.array, b.offset) != (array->type.bits == 1 ? bits != 0 : bits)) abort();
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
  const Element types[] = {ELEMENT(uint, 1),    ELEMENT(int, 8),   ELEMENT(uint, 16),
                           ELEMENT(int, 64),    ELEMENT(uint, 64), ELEMENT(float, 16),
                           ELEMENT(bfloat, 16), ELEMENT(float, 32)};
  Arena arena = {0};
  Decoded decoded = {0};
  if (!npy_decode(&arena, bytes, length, &decoded)) {
    Array converted = decoded.array;
    // The magic has been matched before a decoder is called, so its bytes are free to choose.
    converted.type = types[bytes[0] % COUNT_OF(types)];
    array_make_dense(&converted);
    array_allocate(&arena, &converted);
    array_copy(&arena, &decoded.array, &converted);
    check_round_trip(&arena, &decoded.array);
  }
  arena_release(&arena);
  return 0;
}
