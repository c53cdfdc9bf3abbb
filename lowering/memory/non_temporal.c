// The `non_temporal` pass: writes large outputs with non-temporal stores, which bypass the caches.
// An ordinary store first reads the line that it replaces, which is a third of the traffic of a
// memory-bound pipeline.
//
//   f[ramp(x, 1)] = v
//
// becomes
//
//   if (address of f[x]) & mask == 0 { non-temporal store } else { ordinary store }
//
// The mask tests alignment if this call's output is too large to stay in the cache. Otherwise it is
// all ones, so that the test fails.
#include "ir/analysis/linear.h"
#include "ir/analysis/range.h"
#include "lowering/host/entry.h"

enum {
  LINE = 64,
  LEAST_BYTES = 16,
  // A processor has only so many write-combining buffers, and flushing a partial line is very slow.
  MOST_OPEN_LINES = 3
};

typedef struct Output {
  const Parameter *parameter;
  Symbol *address, *mask; // Null until a store needs them.
} Output;

typedef struct Bypasser {
  Entry *entry;
  Map outputs;
  const Stmt *loop; // The innermost.
} Bypasser;

// Consecutive stores to consecutive addresses.
typedef struct Row {
  Symbol *buffer;
  Expr start;
  int64_t length;
} Row;

static int lanes_of(const Stmt *store) { return stmt_expr(store, STORE_VALUE)->type.lanes; }
static int bytes_of(const Stmt *store) {
  return lanes_of(store) * type_bytes(store->buffer->element);
}
static Expr start_of(const Stmt *store) { return stmt_expr(store, STORE_INDEX)->args[0]; }

static bool may_bypass(const Bypasser *s, const Stmt *store) {
  if (store->kind != STMT_STORE || !map_get(&s->outputs, store->buffer)) return false;
  Expr index = stmt_expr(store, STORE_INDEX);
  return index->op == OP_RAMP && expr_is_int(index->args[1], 1) && !(index->has & HAS_LOAD) &&
         expr_is_true(stmt_expr(store, STORE_PREDICATE)) && bytes_of(store) >= LEAST_BYTES &&
         !(bytes_of(store) & (bytes_of(store) - 1));
}

// How many stores from the first on follow each other in memory.
static int row_from(const Bypasser *s, Stmt *const *run, int count, Row *row) {
  *row = (Row){run[0]->buffer, start_of(run[0])};
  int n = 0;
  for (int64_t offset;
       n < count && may_bypass(s, run[n]) && run[n]->buffer == row->buffer &&
       lanes_of(run[n]) == lanes_of(run[0]) &&
       constant_difference(start_of(run[n]), row->start, &offset) && offset == row->length;
       n++)
    row->length += lanes_of(run[n]);
  return n;
}

static bool is_whole_lines(const Row *row) {
  return row->length * type_bytes(row->buffer->element) % LINE == 0;
}

static Expr without_shift(Rewrite *rewrite, Expr e, const Expr *args) {
  for (int i = 0; i < 2 && e->op == OP_MIN; i++)
    if (!expr_uses(rewrite->ir, args[!i], rewrite->data)) return args[i];
  return NULL;
}

// Whether the next iteration's row starts where this one ends, ignoring a tail that shifts inwards.
static bool continues_next_iteration(const Bypasser *s, const Row *row) {
  Ir *ir = s->entry->ir;
  if (!s->loop || s->loop->loop.kind != LOOP_SERIAL) return false;
  Expr later = make_by(ir, OP_ADD, expr_var(ir, s->loop->symbol), 1);
  Expr start = rewrite_expr(&(Rewrite){ir, without_shift, s->loop->symbol}, row->start);
  int64_t step;
  return constant_difference(substitute_var(ir, start, s->loop->symbol, later), start, &step) &&
         step == row->length;
}

static Expr is_aligned(Bypasser *s, const Row *row, int bytes) {
  Ir *ir = s->entry->ir;
  Output *output = map_get(&s->outputs, row->buffer);
  if (!output->mask) {
    output->address =
        symbol_new(ir, ir_format(ir, "%s.address", row->buffer->name), TYPE_I64, ROLE_VALUE);
    output->mask =
        symbol_new(ir, ir_format(ir, "%s.cached", row->buffer->name), TYPE_I64, ROLE_VALUE);
  }
  Expr offset = make_by(ir, OP_MUL, row->start, type_bytes(row->buffer->element));
  Expr address = make2(ir, OP_ADD, expr_var(ir, output->address), make_cast(ir, TYPE_I64, offset));
  Expr mask = make_by(ir, OP_OR, expr_var(ir, output->mask), bytes - 1);
  return make_by(ir, OP_EQ, make2(ir, OP_AND, address, mask), 0);
}

static void append_both(Ir *ir, Stmt *block, Stmt *const *stores, int count, Expr condition) {
  Stmt *non_temporal = stmt_new(ir, STMT_BLOCK), *plain = stmt_new(ir, STMT_BLOCK);
  for (int i = 0; i < count; i++) {
    Stmt *store = stmt_copy(ir, stores[i]);
    Expr value = stmt_expr(store, STORE_VALUE);
    Symbol *name = symbol_new(ir, "value", value->type, ROLE_VALUE);
    name->level = value->level;
    Stmt *binding = stmt_let(ir, name, value);
    binding->mark = store->mark; // A report shows the arithmetic as the store's.
    stmt_append(ir, block, binding);
    store->exprs.items[STORE_VALUE] = expr_var(ir, name);
    stmt_append(ir, plain, store);
    store = stmt_copy(ir, store);
    store->store = (StorePayload){STORE_NON_TEMPORAL, (int)min64(bytes_of(store), LINE)};
    stmt_append(ir, non_temporal, store);
  }
  stmt_append(ir, block, stmt_if(ir, condition, non_temporal, plain));
}

static void rewrite_run(void *data, Stmt *const *run, int count, Stmt *block) {
  Bypasser *s = data;
  Row row;
  int open_lines = 0;
  for (int i = 0; i < count; i++) {
    if (!may_bypass(s, run[i])) continue;
    i += row_from(s, run + i, count - i, &row) - 1;
    open_lines += !is_whole_lines(&row);
  }
  for (int i = 0, n; i < count; i += n) {
    n = may_bypass(s, run[i]) ? row_from(s, run + i, count - i, &row) : 0;
    if (n && (is_whole_lines(&row) ||
              (open_lines <= MOST_OPEN_LINES && continues_next_iteration(s, &row)))) {
      int bytes =
          is_whole_lines(&row) && !continues_next_iteration(s, &row) ? LINE : bytes_of(run[i]);
      append_both(s->entry->ir, block, run + i, n, is_aligned(s, &row, (int)min64(bytes, LINE)));
    } else {
      stmt_append(s->entry->ir, block, run[i]);
      n = 1;
    }
  }
}

static bool is_non_temporal(const Stmt *s) {
  return s->kind == STMT_STORE && s->store.mode == STORE_NON_TEMPORAL;
}

// Other threads may not see non-temporal stores until the writer has passed a fence.
static Stmt *fenced(Ir *ir, Stmt *s) {
  return stmt_contains(s, is_non_temporal) ? stmt_pair(ir, s, stmt_new(ir, STMT_FENCE)) : s;
}

static Stmt *visit(void *data, Stmt *s) {
  Bypasser inner = *(Bypasser *)data;
  Ir *ir = inner.entry->ir;
  if (s->kind == STMT_COLD) return s;
  if (s->kind == STMT_FOR) inner.loop = s;
  s = map_straight_runs(ir, s, rewrite_run, visit, &inner);
  return stmt_is_loop(s, LOOP_PARALLEL) ? stmt_with_body(ir, s, fenced(ir, stmt_body(s))) : s;
}

static void bind_output(Entry *entry, Stmt *block, const Output *output) {
  Ir *ir = entry->ir;
  const Unit *unit = output->parameter->unit;
  Symbol *buffer = unit->argument.buffers[output->parameter->element];
  Expr bytes = expr_int(ir, TYPE_I64, type_bytes(buffer->element));
  for (int d = 0; d < unit->buffer.count; d++)
    bytes = make2(ir, OP_MUL, bytes,
                  make_cast(ir, TYPE_I64, interval_extent(ir, unit->buffer.dims[d])));
  stmt_append(ir, block, stmt_call(ir, output->mask, "weft_stays_cached", &bytes, 1));
  stmt_append(ir, block, stmt_let(ir, output->address, make_address(ir, buffer)));
}

// A scan's earlier stages are kept elsewhere.
static bool is_written_once(const Func *f) {
  return f->stages.count == 1 || (vec_last(f->stages)->nest.method == METHOD_SCAN && !f->twin);
}

Stmt *bypass_caches(Entry *entry, Stmt *body) {
  Ir *ir = entry->ir;
  if (!target_device(entry->target)->wants_non_temporal_stores) return body;
  Bypasser s = {entry};
  Vec(Output *) outputs = {0};
  vec_each (p, entry->parameters) {
    const Func *f = p->unit ? p->unit->func : NULL;
    if (!f || f->kind != FUNC_OUTPUT || !is_written_once(f) || p->unit->is_read) continue;
    ir_push(ir, &outputs, arena_copy(&ir->arena, &(Output){p}, sizeof(Output)));
    ir_put(ir, &s.outputs, p->unit->argument.buffers[p->element], vec_last(outputs));
  }
  Stmt *original = body, *all = stmt_new(ir, STMT_BLOCK);
  body = visit(&s, body);
  if (!stmt_contains(body, is_non_temporal)) return original;
  // The body starts by binding the arguments' addresses.
  int next = 0;
  while (body->children.items[next]->kind == STMT_LET)
    stmt_append(ir, all, body->children.items[next++]);
  vec_each (output, outputs)
    if ((*output)->mask) bind_output(entry, all, *output);
  while (next < body->children.count) stmt_append(ir, all, body->children.items[next++]);
  return fenced(ir, all);
}
