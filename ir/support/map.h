// A hash table from addresses to addresses, in an arena. All zeros is an empty one.
//
// It cannot be iterated: its order would depend on addresses, and output must not.
#ifndef WEFT_IR_SUPPORT_MAP_H
#define WEFT_IR_SUPPORT_MAP_H

#include "ir/support/arena.h"

typedef struct Map {
  struct MapEntry *entries;
  unsigned count, capacity;
} Map;

// Null if the key is absent.
void *map_get(const Map *map, const void *key);
// `key` is not null. Storing null removes it.
void map_put(Arena *arena, Map *map, const void *key, const void *value);
Map map_copy(Arena *arena, const Map *map);

#endif
