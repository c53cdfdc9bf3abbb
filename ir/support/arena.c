// A bump allocator over a list of chunks.
#include "ir/support/arena.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 16, CHUNK_BYTES = 256 * 1024 };

// AddressSanitizer sees an overrun only at the end of a chunk, so there each piece has its own.
#ifndef __has_feature
#define __has_feature(feature) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
enum { MAX_PACKED_BYTES = 0 };
#else
enum { MAX_PACKED_BYTES = CHUNK_BYTES / 8 };
#endif

struct ArenaChunk {
  struct ArenaChunk *next;
  _Alignas(ALIGNMENT) char bytes[];
};

static char *add_chunk(Arena *arena, size_t bytes) {
  struct ArenaChunk *chunk = NULL;
  bool is_allowed =
      bytes < (size_t)1 << 40 && (!arena->limit || arena->total + bytes <= arena->limit);
  if (is_allowed) chunk = calloc(1, sizeof *chunk + bytes);
  if (!chunk) {
    errno = is_allowed ? ENOMEM : E2BIG;
    if (arena->exhausted) arena->exhausted(arena->owner);
    abort();
  }
  chunk->next = arena->chunks;
  arena->chunks = chunk;
  arena->total += bytes;
  return chunk->bytes;
}

void *arena_alloc(Arena *arena, size_t bytes) {
  if (bytes > MAX_PACKED_BYTES) return add_chunk(arena, bytes);
  bytes = (bytes + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1);
  if (!arena->next || (size_t)(arena->end - arena->next) < bytes) {
    arena->next = add_chunk(arena, CHUNK_BYTES);
    arena->end = arena->next + CHUNK_BYTES;
  }
  arena->next += bytes;
  return arena->next - bytes;
}

void *arena_copy(Arena *arena, const void *data, size_t bytes) {
  void *copy = arena_alloc(arena, bytes);
  return bytes ? memcpy(copy, data, bytes) : copy;
}

char *arena_string(Arena *arena, const char *text, size_t length) {
  char *copy = arena_alloc(arena, length + 1);
  return length ? memcpy(copy, text, length) : copy;
}

char *arena_vformat(Arena *arena, const char *format, va_list args) {
  va_list again;
  va_copy(again, args);
  int length = vsnprintf(NULL, 0, format, again);
  va_end(again);
  size_t bytes = length < 0 ? 1 : (size_t)length + 1;
  char *text = arena_alloc(arena, bytes);
  vsnprintf(text, bytes, format, args);
  return text;
}

char *arena_format(Arena *arena, const char *format, ...) {
  va_list args;
  va_start(args, format);
  char *text = arena_vformat(arena, format, args);
  va_end(args);
  return text;
}

void arena_release(Arena *arena) {
  while (arena->chunks) {
    struct ArenaChunk *next = arena->chunks->next;
    free(arena->chunks);
    arena->chunks = next;
  }
  arena->next = arena->end = NULL;
  arena->total = 0;
}

void *vec_grow(Arena *arena, void *items, int count, int *capacity, size_t item_bytes) {
  *capacity = count < 2 ? 4 : 2 * count;
  void *grown = arena_alloc(arena, (size_t)*capacity * item_bytes);
  return count ? memcpy(grown, items, (size_t)count * item_bytes) : grown;
}
