// Open addressing with linear probing.
#include "ir/support/map.h"

#include <stdint.h>

struct MapEntry {
  const void *key, *value;
};

static struct MapEntry *find(const Map *map, const void *key) {
  unsigned mask = map->capacity - 1;
  unsigned at = (unsigned)(((uint64_t)(uintptr_t)key * 0x9e3779b97f4a7c15u) >> 36) & mask;
  while (map->entries[at].key && map->entries[at].key != key) at = (at + 1) & mask;
  return &map->entries[at];
}

void *map_get(const Map *map, const void *key) {
  return map->capacity ? (void *)find(map, key)->value : NULL;
}

void map_put(Arena *arena, Map *map, const void *key, const void *value) {
  if (4 * map->count >= 3 * map->capacity) {
    Map old = *map;
    map->capacity = old.capacity ? 4 * old.capacity : 8;
    map->entries = arena_array(arena, struct MapEntry, map->capacity);
    for (unsigned i = 0; i < old.capacity; i++)
      if (old.entries[i].key) *find(map, old.entries[i].key) = old.entries[i];
  }
  struct MapEntry *entry = find(map, key);
  map->count += !entry->key;
  *entry = (struct MapEntry){key, value};
}

Map map_copy(Arena *arena, const Map *map) {
  Map copy = *map;
  copy.entries = arena_copy(arena, map->entries, sizeof *map->entries * map->capacity);
  return copy;
}
