// A hash table from integer points to the values there.
#ifndef WEFT_BACKENDS_REFERENCE_TABLE_H
#define WEFT_BACKENDS_REFERENCE_TABLE_H

#include "backends/reference/value.h"

// Start one with its two sizes, and the rest zero.
typedef struct Table {
  int dimensions, width;
  Value **slots; // Each is `width` values followed by their point.
  size_t count, capacity;
} Table;

// Null if the point is absent.
Value *table_find(const Table *table, const int32_t *point);
// Adds an absent point. Its values are zero, and never move.
Value *table_add(Arena *arena, Table *table, const int32_t *point);
void table_clear(Table *table);
// Grows the inclusive box `min`..`max` to hold every point.
void table_span(const Table *table, int32_t *min, int32_t *max);

#endif
