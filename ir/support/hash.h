// Hashes that are the same in every run.
#ifndef WEFT_IR_SUPPORT_HASH_H
#define WEFT_IR_SUPPORT_HASH_H

#include <stdint.h>

static inline uint64_t hash_mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15U;
  return (hash ^ hash >> 29) + 0x632be59bd9b4e019U;
}

static inline uint64_t name_hash(const char *name) {
  uint64_t hash = 0;
  for (; *name; name++) hash = hash_mix(hash, (unsigned char)*name);
  return hash;
}

// For a Map.
static inline const void *hash_key(uint64_t hash) {
  return (const void *)(uintptr_t)(hash | 1); // NOLINT(performance-no-int-to-ptr)
}

static inline const void *text_key(const char *text) { return hash_key(name_hash(text)); }

#endif
