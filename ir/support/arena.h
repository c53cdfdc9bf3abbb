// Memory that is handed out in small pieces and released all at once, and lists that live in it.
#ifndef WEFT_IR_SUPPORT_ARENA_H
#define WEFT_IR_SUPPORT_ARENA_H

#include <stdarg.h>
#include <stddef.h>

typedef struct Arena {
  struct ArenaChunk *chunks;
  char *next, *end;
  size_t total;
  size_t limit; // In bytes; 0 for none.
  // Called when memory (errno is ENOMEM) or the limit runs out, and does not return. Without it,
  // that aborts.
  void (*exhausted)(void *owner);
  void *owner;
} Arena;

// Zeroed, and aligned for any type. Never null.
void *arena_alloc(Arena *arena, size_t bytes);
void *arena_copy(Arena *arena, const void *data, size_t bytes);
char *arena_string(Arena *arena, const char *text, size_t length);
char *arena_vformat(Arena *arena, const char *format, va_list args);
__attribute__((format(printf, 2, 3))) char *arena_format(Arena *arena, const char *format, ...);
void arena_release(Arena *arena);

#define arena_new(arena, T) ((T *)arena_alloc(arena, sizeof(T)))
#define arena_array(arena, T, count) ((T *)arena_alloc(arena, sizeof(T) * (size_t)(count)))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

// A growing list. All zeros is an empty one.
#define Vec(T)                                                                                     \
  struct {                                                                                         \
    T *items;                                                                                      \
    int count, capacity;                                                                           \
  }

void *vec_grow(Arena *arena, void *items, int count, int *capacity, size_t item_bytes);

#define vec_push(arena, vec, ...)                                                                  \
  do {                                                                                             \
    __typeof__(*(vec)->items) pushed_ = __VA_ARGS__;                                               \
    if ((vec)->count >= (vec)->capacity)                                                           \
      (vec)->items =                                                                               \
          vec_grow(arena, (vec)->items, (vec)->count, &(vec)->capacity, sizeof pushed_);           \
    (vec)->items[(vec)->count++] = pushed_;                                                        \
  } while (0)

// `item` points at each element in turn. The list must not grow meanwhile.
#define vec_each(item, vec)                                                                        \
  for (__typeof__(*(vec).items) *item = (vec).items; item && item < (vec).items + (vec).count;     \
       item++)

#define vec_last(vec) ((vec).items[(vec).count - 1])

#endif
