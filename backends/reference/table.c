// The table of points: open addressing, with entries in an arena.
#include "backends/reference/table.h"

#include <string.h>

static int32_t *point_of(const Table *table, Value *entry) {
  return (int32_t *)(entry + table->width);
}

static Value **slot_for(const Table *table, const int32_t *point) {
  uint64_t hash = 0;
  for (int d = table->dimensions - 1; d >= 0; d--)
    hash = (hash ^ hash >> 29 ^ (uint32_t)point[d]) * 0x9e3779b97f4a7c15;
  for (size_t i = hash >> 32;; i++) {
    Value **slot = &table->slots[i & (table->capacity - 1)];
    if (!*slot) return slot;
    const int32_t *there = point_of(table, *slot);
    int d = 0;
    while (d < table->dimensions && there[d] == point[d]) d++;
    if (d == table->dimensions) return slot;
  }
}

Value *table_find(const Table *table, const int32_t *point) {
  return table->count ? *slot_for(table, point) : NULL;
}

Value *table_add(Arena *arena, Table *table, const int32_t *point) {
  if (2 * table->count >= table->capacity) {
    Table old = *table;
    table->capacity = old.capacity ? 4 * old.capacity : 64;
    table->slots = arena_array(arena, Value *, table->capacity);
    for (size_t i = 0; i < old.capacity; i++)
      if (old.slots[i]) *slot_for(table, point_of(table, old.slots[i])) = old.slots[i];
  }
  size_t point_bytes = sizeof *point * (size_t)table->dimensions;
  Value *entry = arena_alloc(arena, sizeof *entry * (size_t)table->width + point_bytes);
  memcpy(point_of(table, entry), point, point_bytes);
  table->count++;
  *slot_for(table, point) = entry;
  return entry;
}

void table_clear(Table *table) {
  if (table->count) memset((void *)table->slots, 0, sizeof(Value *) * table->capacity);
  table->count = 0;
}

void table_span(const Table *table, int32_t *min, int32_t *max) {
  for (size_t i = 0; i < table->capacity; i++) {
    if (!table->slots[i]) continue;
    const int32_t *point = point_of(table, table->slots[i]);
    for (int d = 0; d < table->dimensions; d++) {
      if (point[d] < min[d]) min[d] = point[d];
      if (point[d] > max[d]) max[d] = point[d];
    }
  }
}
