// The state of one compilation: its memory, its interned expressions and its messages.
// One thread uses a context at a time; others may read what it has finished building.
#ifndef WEFT_IR_CORE_CONTEXT_H
#define WEFT_IR_CORE_CONTEXT_H

#include "ir/support/arena.h"
#include "ir/support/diagnostics.h"
#include "ir/support/map.h"

typedef struct Ir {
  Arena arena;
  Diagnostics diag;
  const struct ExprNode **interned;
  unsigned interned_count, interned_capacity;
  int symbol_count;
  Map bounded; // What the prover found for each expression.
  struct {
    struct Visit *slots;
    unsigned capacity, count, number;
  } walk;
  _Alignas(16) char first_messages[4096];
} Ir;

// Null if there is no memory.
Ir *ir_create(void);
void ir_destroy(Ir *ir);

// A set of what a walk has seen, whose memory the next walk takes over. Walks cannot nest.
void ir_start_walk(Ir *ir);
bool ir_first_visit(Ir *ir, const void *what);

#define ir_new(ir, T) arena_new(&(ir)->arena, T)
#define ir_array(ir, T, count) arena_array(&(ir)->arena, T, count)
#define ir_push(ir, vec, ...) vec_push(&(ir)->arena, vec, __VA_ARGS__)
#define ir_put(ir, map, key, value) map_put(&(ir)->arena, map, key, value)
#define ir_format(ir, ...) arena_format(&(ir)->arena, __VA_ARGS__)

#define ir_warn(ir, pos, ...) diag_report(&(ir)->diag, DIAG_WARNING, pos, __VA_ARGS__)
// These three do not return.
#define ir_fail(ir, severity, pos, ...)                                                            \
  (diag_report(&(ir)->diag, severity, pos, __VA_ARGS__), diag_escape(&(ir)->diag))
#define ir_error(ir, pos, ...) ir_fail(ir, DIAG_ERROR, pos, __VA_ARGS__)
#define ir_limit(ir, pos, ...) ir_fail(ir, DIAG_LIMIT, pos, __VA_ARGS__)
#define ir_bug(ir, ...) ir_fail(ir, DIAG_BUG, (Pos){0}, __VA_ARGS__)

#endif
