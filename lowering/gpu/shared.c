// Places shared buffers in the block's memory. Those whose lifetimes do not overlap share bytes, so
// a chain of stages needs room for two.
#include "ir/analysis/range.h"
#include "lowering/gpu/kernel.h"
#include "lowering/memory/allocations.h"

// The most that any device has; the runtime knows its own device's limit.
enum { ALIGNMENT = 16, MAX_SHARED_BYTES = 227 << 10 };
// What nearly all devices have, from compute capabilities 7.0 and 8.0.
enum { CUDA_ROOM = 64 << 10, RECENT_CUDA_ROOM = 96 << 10 };

typedef struct Placer {
  Kernel *k;
  int base; // What enclosing allocations take.
} Placer;

static int bytes_of(const Stmt *allocation) {
  if (allocation->symbol->memory != MEMORY_SHARED || !has_fixed_size(allocation)) return 0;
  int64_t bytes = stmt_expr(allocation, 0)->integer * type_bytes(allocation->symbol->element);
  return (int)min64((bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT, 2 * MAX_SHARED_BYTES);
}

// The lowest offset at which `buffer` is clear of those before it in the list.
static int first_fit(const Lifetime *list, const Lifetime *buffer, int offset) {
  for (int i = 0; list + i < buffer; i++) {
    const Lifetime *other = &list[i];
    int start = other->allocation->offset, end = start + bytes_of(other->allocation);
    if (other->last >= buffer->first && buffer->last >= other->first && start < end &&
        offset < end && start < offset + bytes_of(buffer->allocation)) {
      offset = end;
      i = -1;
    }
  }
  return offset;
}

static Stmt *visit(void *data, Stmt *s) {
  const Placer *p = data;
  Ir *ir = p->k->l->ir;
  if (s->kind != STMT_ALLOCATE) return stmt_map_children(ir, s, visit, data);
  Lifetimes all = lifetimes_of(ir, s);
  Function *f = p->k->function;
  vec_each (buffer, all.buffers) {
    buffer->allocation = stmt_copy(ir, buffer->allocation);
    if (!bytes_of(buffer->allocation)) continue;
    buffer->allocation->offset = first_fit(all.buffers.items, buffer, p->base);
    f->shared_bytes =
        (int)max64(f->shared_bytes, buffer->allocation->offset + bytes_of(buffer->allocation));
    if (f->shared_bytes > MAX_SHARED_BYTES)
      ir_error(
          ir, buffer->allocation->symbol->func->placement.compute.pos,
          "with '%s', a block of '%s' needs more than %d KiB of shared memory; use smaller tiles",
          buffer->allocation->symbol->name, stage_name(ir, p->k->stage), MAX_SHARED_BYTES >> 10);
  }
  Stmt *body = stmt_new(ir, STMT_BLOCK);
  for (int i = 0; i < all.steps.count; i++) {
    Placer inner = *p;
    vec_each (buffer, all.buffers) {
      if (buffer->first <= i && i <= buffer->last && bytes_of(buffer->allocation))
        inner.base =
            (int)max64(inner.base, buffer->allocation->offset + bytes_of(buffer->allocation));
    }
    stmt_append(ir, body, visit(&inner, all.steps.items[i]));
  }
  for (int i = all.buffers.count - 1; i >= 0; i--)
    body = with_body(ir, all.buffers.items[i].allocation, body);
  return body;
}

// Buffers whose size varies all start after the others. On CUDA the launch asks for what they need,
// and their indices step over each other. On Vulkan each gets an equal part of what is left.
typedef struct Varying {
  Kernel *k;
  Rewrite rewrite;
  Map starts;
  Expr rows; // Of ALIGNMENT bytes, so far.
  bool may_spill;
} Varying;

static Expr move_load(Rewrite *rewrite, Expr e, const Expr *args) {
  Expr start = e->op == OP_LOAD ? map_get(&((Varying *)rewrite->data)->starts, e->symbol) : NULL;
  return start
             ? remake(rewrite->ir, e, (Expr[]){make2(rewrite->ir, OP_ADD, args[0], start), args[1]})
             : NULL;
}

static bool is_varying(const Stmt *s) { return s->kind == STMT_ALLOCATE && !has_fixed_size(s); }

static Expr varying_bytes(Lowering *l, const Stmt *allocation) {
  Ir *ir = l->ir;
  Expr bytes = make_cast(ir, TYPE_INDEX, allocation_bytes(l, allocation));
  return make3(ir, OP_SELECT, make_by(ir, OP_LT, bytes, 0), make_index(ir, INT32_MAX), bytes);
}

static Stmt *place_varying(void *data, Stmt *s) {
  Varying *v = data;
  Ir *ir = v->k->l->ir;
  if (is_varying(s)) {
    v->may_spill |= s->on_device;
    if (!map_get(&v->starts, s->symbol)) {
      ir_put(ir, &v->starts, s->symbol,
             make_by(ir, OP_MUL, v->rows, ALIGNMENT / type_bytes(s->symbol->element)));
      Expr bytes = varying_bytes(v->k->l, s);
      v->rows = make2(ir, OP_ADD, v->rows,
                      make_by(ir, OP_DIV, make_by(ir, OP_ADD, bytes, ALIGNMENT - 1), ALIGNMENT));
    }
    s = stmt_allocate(ir, s->symbol, make_index(ir, 1), stmt_body(s));
    s->offset = v->k->function->shared_bytes;
  }
  Expr start =
      s->kind == STMT_STORE || s->kind == STMT_ATOMIC ? map_get(&v->starts, s->symbol) : NULL;
  if (start) {
    s = stmt_copy(ir, s);
    s->exprs.items[STORE_INDEX] = make2(ir, OP_ADD, stmt_expr(s, STORE_INDEX), start);
  }
  return stmt_map_children(ir, s, place_varying, v);
}

typedef struct Parts {
  Kernel *k;
  Map positions; // Of each buffer among the parts.
  int bytes;     // Of each.
} Parts;

static Stmt *give_part(void *data, Stmt *s) {
  Parts *p = data;
  Kernel *k = p->k;
  Ir *ir = k->l->ir;
  s = stmt_map_children(ir, s, give_part, p);
  if (!is_varying(s)) return s;
  k->fits = make2(ir, OP_AND, k->fits, make_by(ir, OP_LE, varying_bytes(k->l, s), p->bytes));
  Expr count = make_index(ir, p->bytes / type_bytes(s->symbol->element));
  s = stmt_allocate(ir, s->symbol, count, stmt_body(s));
  s->offset = k->function->shared_bytes + p->bytes * *(int *)map_get(&p->positions, s->symbol);
  return s;
}

static Stmt *divide_room(Kernel *k, Stmt *body) {
  Ir *ir = k->l->ir;
  Parts parts = {k};
  StmtList all = {0};
  stmt_collect(ir, body, &all);
  int count = 0;
  vec_each (s, all) {
    if (!is_varying(*s) || map_get(&parts.positions, (*s)->symbol)) continue;
    ir_put(ir, &parts.positions, (*s)->symbol, arena_copy(&ir->arena, &count, sizeof count));
    count++;
  }
  if (!count) return body;
  int64_t each = min64((VULKAN_ROOM - k->function->shared_bytes) / count, VULKAN_ROOM / 2);
  parts.bytes = (int)max64(each / ALIGNMENT, 1) * ALIGNMENT;
  k->fits = expr_bool(ir, true);
  body = give_part(&parts, body);
  k->function->shared_bytes += count * parts.bytes;
  return body;
}

Stmt *ask_device_age(Lowering *l, Expr *is_old) {
  Ir *ir = l->ir;
  Symbol *capability = symbol_new(ir, "capability", TYPE_I32, ROLE_VALUE);
  *is_old = make_by(ir, OP_LT, expr_var(ir, capability), ROOMY_CAPABILITY);
  return stmt_call(ir, capability, "weft_gpu_capability", (Expr[]){expr_var(ir, l->gpu_call)}, 1);
}

// An index on the host.
static Expr cuda_room(Kernel *k) {
  Ir *ir = k->l->ir;
  int oldest = k->l->target->cuda_oldest;
  if (oldest >= ROOMY_CAPABILITY)
    return make_index(ir, oldest >= 80 ? RECENT_CUDA_ROOM : CUDA_ROOM);
  Expr is_old = NULL;
  k->asks = ask_device_age(k->l, &is_old);
  return make3(ir, OP_SELECT, is_old, make_index(ir, OLD_CUDA_ROOM), make_index(ir, CUDA_ROOM));
}

Stmt *place_shared(Kernel *k, Stmt *body) {
  Ir *ir = k->l->ir;
  const Target *target = k->l->target;
  body = visit(&(Placer){k}, body);
  if (target_has(target, FEATURE_VULKAN)) return divide_room(k, body);
  Varying v = {k, {ir, move_load, &v, HAS_LOAD}, .rows = make_index(ir, 0)};
  body = place_varying(&v, body);
  if (!v.starts.count) return body;
  Expr bytes = make_by(ir, OP_MUL, v.rows, ALIGNMENT);
  if (v.may_spill)
    k->fits = make2(ir, OP_LE, bytes, make_by(ir, OP_SUB, cuda_room(k), k->function->shared_bytes));
  k->more_shared = make_cast(ir, TYPE_I64, bytes);
  return rewrite_stmt(&v.rewrite, body);
}
