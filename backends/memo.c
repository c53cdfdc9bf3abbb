// The scoped memo. Nothing is ever removed: an entry is checked when it is looked up, against the
// scope it was made in, the innermost binding it uses, and the time of each buffer's last write.
#include "backends/memo.h"

enum { BUFFER_BITS = 64 };

typedef struct Scope {
  bool ended;
} Scope;

typedef struct Binding {
  const Symbol *symbol;
  void *value;
  int depth;
  bool ended;
} Binding;

typedef struct Entry {
  const Binding *innermost; // Bindings nest, so this is the first of the expression's to end.
  uint64_t reads;
  void *value;
  const Scope *scope;
  uint64_t time;
} Entry;

struct Memo {
  Ir *ir;
  Map entries, bound;
  Vec(Binding *) bindings;
  Vec(Scope *) scopes;
  Map bits; // A bit for each buffer that the function may write. Past 64, bits are shared.
  int buffers;
  uint64_t visible; // The buffers that other threads can write too.
  uint64_t time, written[BUFFER_BITS];
};

static uint64_t bit_of(const Memo *memo, const Symbol *buffer) {
  const uint64_t *bit = map_get(&memo->bits, buffer);
  return bit ? *bit : 0;
}

static uint64_t note_buffer(Memo *memo, const Symbol *buffer) {
  if (!bit_of(memo, buffer)) {
    uint64_t *bit = ir_new(memo->ir, uint64_t);
    *bit = (uint64_t)1 << (memo->buffers++ % BUFFER_BITS);
    ir_put(memo->ir, &memo->bits, buffer, bit);
    if (!symbol_is_private(buffer)) memo->visible |= *bit;
  }
  return bit_of(memo, buffer);
}

// Gives the buffers that `s` may write, and numbers those that are new.
static uint64_t writes(Memo *memo, Stmt *s) {
  if (stmt_has(s, WRITES_BUFFER)) return note_buffer(memo, s->buffer);
  if (stmt_has(s, COLLECTIVE)) return memo->visible;
  if (stmt_has(s, IS_CALL)) {
    vec_each (e, s->exprs) {
      if ((*e)->op == OP_VAR && (*e)->symbol->role == ROLE_BUFFER) note_buffer(memo, (*e)->symbol);
    }
    return UINT64_MAX;
  }
  uint64_t bits = 0;
  vec_each (child, s->children) bits |= writes(memo, *child);
  return bits;
}

Memo *memo_create(Ir *ir, Stmt *body) {
  Memo *memo = ir_new(ir, Memo);
  memo->ir = ir;
  writes(memo, body);
  memo_enter(memo);
  return memo;
}

static bool bindings_hold(const Entry *entry) {
  return !entry->innermost || !entry->innermost->ended;
}

static const Binding *inner(const Binding *a, const Binding *b) {
  return !a || (b && b->depth > a->depth) ? b : a;
}

// The entry of `e`, with what it depends on up to date.
static Entry *describe(Memo *memo, Expr e) {
  Entry *entry = map_get(&memo->entries, e);
  if (entry && bindings_hold(entry)) return entry;
  if (!entry) {
    entry = ir_new(memo->ir, Entry);
    ir_put(memo->ir, &memo->entries, e, entry);
  }
  *entry = (Entry){0};
  if (e->op == OP_VAR || e->op == OP_LOAD) entry->innermost = map_get(&memo->bound, e->symbol);
  if (e->op == OP_LOAD) entry->reads = bit_of(memo, e->symbol);
  for (int i = 0; i < e->count; i++) {
    const Entry *operand = describe(memo, e->args[i]);
    entry->innermost = inner(entry->innermost, operand->innermost);
    entry->reads |= operand->reads;
  }
  return entry;
}

void *memo_get(Memo *memo, Expr e) {
  const Entry *entry = map_get(&memo->entries, e);
  if (!entry || !entry->value || entry->scope->ended || !bindings_hold(entry)) return NULL;
  for (uint64_t bits = entry->reads; bits; bits &= bits - 1)
    if (memo->written[__builtin_ctzll(bits)] > entry->time) return NULL;
  return entry->value;
}

void memo_put(Memo *memo, Expr e, void *value) {
  Entry *entry = describe(memo, e);
  entry->value = value;
  entry->scope = vec_last(memo->scopes);
  entry->time = memo->time;
}

void memo_bind(Memo *memo, const Symbol *symbol, void *value) {
  if (map_get(&memo->bound, symbol))
    ir_bug(memo->ir, "%s is bound inside its own scope", symbol->name);
  Binding *binding = ir_new(memo->ir, Binding);
  *binding = (Binding){.symbol = symbol, .value = value, .depth = memo->bindings.count};
  ir_push(memo->ir, &memo->bindings, binding);
  ir_put(memo->ir, &memo->bound, symbol, binding);
}

void *memo_bound(const Memo *memo, const Symbol *symbol) {
  const Binding *binding = map_get(&memo->bound, symbol);
  return binding ? binding->value : NULL;
}

int memo_mark(const Memo *memo) { return memo->bindings.count; }

void memo_unbind(Memo *memo, int mark) {
  while (memo->bindings.count > mark) {
    Binding *binding = memo->bindings.items[--memo->bindings.count];
    binding->ended = true;
    ir_put(memo->ir, &memo->bound, binding->symbol, NULL);
  }
}

void memo_enter(Memo *memo) { ir_push(memo->ir, &memo->scopes, ir_new(memo->ir, Scope)); }

void memo_leave(Memo *memo) { memo->scopes.items[--memo->scopes.count]->ended = true; }

void memo_clobber(Memo *memo, Stmt *s) {
  memo->time++;
  for (uint64_t bits = writes(memo, s); bits; bits &= bits - 1)
    memo->written[__builtin_ctzll(bits)] = memo->time;
}
