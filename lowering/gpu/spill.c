// Moves buffers from shared to global memory, where each block gets a slice.
//
//   allocate shared f[n] { f[i] = ... }   becomes   f[block * n + i] = ...
//
// with `allocate heap f[n, blocks]` around the launch. A kernel that needs this only in some calls,
// or on some devices, is given a second kernel for them.
#include "lowering/gpu/kernel.h"

typedef struct Redirection {
  Ir *ir;
  const Symbol *from;
  Symbol *to;
  IndexMap *map;
  void *data;
} Redirection;

static Expr redirect_load(Rewrite *rewrite, Expr e, const Expr *args) {
  const Redirection *r = rewrite->data;
  if (e->op != OP_LOAD || e->symbol != r->from) return NULL;
  return expr_load(r->ir, e->type, r->to, r->map(r->data, args[0]), args[1]);
}

static Stmt *redirect_stores(void *data, Stmt *s) {
  const Redirection *r = data;
  if (s->buffer != r->from) return stmt_map_children(r->ir, s, redirect_stores, data);
  s = stmt_copy(r->ir, s);
  s->buffer = r->to;
  if (s->kind == STMT_STORE) s->store.mode = STORE_PLAIN;
  s->exprs.items[STORE_INDEX] = r->map(r->data, stmt_expr(s, STORE_INDEX));
  return s;
}

Stmt *redirect_accesses(Ir *ir, Stmt *body, const Symbol *from, Symbol *to, IndexMap *map,
                        void *data) {
  Redirection r = {ir, from, to, map, data};
  return redirect_stores(&r, rewrite_stmt(&(Rewrite){ir, redirect_load, &r, HAS_LOAD}, body));
}

// The block's number in the grid. Appends the grid's extents, outermost first.
static Expr block_number(const Kernel *k, ExprList *extents) {
  Ir *ir = k->ir;
  Expr number = make_index(ir, 0);
  for (int axis = COUNT_OF(k->function->open.blocks) - 1; axis >= 0; axis--) {
    Symbol *index = k->function->open.blocks[axis];
    if (!index) continue;
    ir_push(ir, extents, make_by(ir, OP_MAX, stmt_expr(k->launch, LAUNCH_BLOCKS + axis), 0));
    number = make2(ir, OP_ADD, make2(ir, OP_MUL, number, vec_last(*extents)), expr_var(ir, index));
  }
  return number;
}

typedef struct Slice {
  Ir *ir;
  Expr start;
} Slice;

static Expr in_slice(void *data, Expr index) {
  const Slice *slice = data;
  return make2(slice->ir, OP_ADD, slice->start, index);
}

Stmt *spill_to_global(Kernel *k, Stmt *allocation) {
  Ir *ir = k->ir;
  Symbol *shared = allocation->symbol;
  Expr size = make_index(ir, 1);
  ExprList extents = {0};
  vec_each (extent, allocation->exprs) {
    size = make2(ir, OP_MUL, size, *extent);
    ir_push(ir, &extents, *extent);
  }
  Slice slice = {ir, make2(ir, OP_MUL, block_number(k, &extents), size)};
  // The kernel's versions each have the allocation, and can share one buffer.
  Stmt *scratch = map_get(&k->slices, shared);
  if (!scratch ||
      (stmt_has_fixed_size(allocation) && stmt_expr(scratch, 0) != stmt_expr(allocation, 0))) {
    scratch = k->host = stmt_around(ir, STMT_ALLOCATE, k->host);
    scratch->symbol = symbol_buffer(ir, shared->name, shared->element, MEMORY_HEAP);
    scratch->symbol->func = shared->func;
    scratch->exprs = extents;
    ir_put(ir, &k->slices, shared, scratch);
  }
  return redirect_accesses(ir, stmt_body(allocation), shared, scratch->symbol, in_slice, &slice);
}

typedef struct Spiller {
  Kernel *k;
  bool (*test)(const Stmt *allocation);
} Spiller;

static Stmt *visit(void *data, Stmt *s) {
  const Spiller *spiller = data;
  s = stmt_map_children(spiller->k->ir, s, visit, data);
  return is_shared_allocation(s) && spiller->test(s) ? spill_to_global(spiller->k, s) : s;
}

Stmt *spill_all(Kernel *k, Stmt *body, bool (*test)(const Stmt *allocation)) {
  return visit(&(Spiller){k, test}, body);
}

// Keeps the general side of each STMT_VERSIONS. That is no longer cold, as it is all that is left.
static Stmt *general_version(void *data, Stmt *s) {
  if (s->kind == STMT_VERSIONS) return general_version(data, stmt_else(s));
  if (s->kind == STMT_COLD) return general_version(data, stmt_body(s));
  return stmt_map_children(data, s, general_version, data);
}

Kernel add_fallback_kernel(const Kernel *k, Stmt *body, bool (*test)(const Stmt *allocation)) {
  Kernel fallback = add_kernel_like(k);
  fallback.function->body = spill_all(&fallback, general_version(k->ir, body), test);
  return fallback;
}
