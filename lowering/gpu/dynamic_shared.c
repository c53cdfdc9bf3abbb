// Places the shared buffers whose size differs from call to call, after those of fixed size.
//
// Where a launch can ask for shared memory, it asks for what they need, and they are laid end to
// end by adding to their indices. Elsewhere each gets an equal part of what is left. For the calls
// in which they do not fit, a second kernel keeps them in global memory:
//
//   launch f
//
// becomes
//
//   if bytes <= room { weft_gpu_share(bytes); launch f } else { launch f_spilled }
#include "ir/analysis/range.h"
#include "lowering/gpu/kernel.h"
#include "lowering/memory/allocations.h"

static bool is_dynamic(const Stmt *s) { return is_shared_allocation(s) && !stmt_has_fixed_size(s); }
static bool may_spill(const Stmt *s) { return is_dynamic(s) && s->allocate.may_spill; }

// Its size, as an index that the host computes.
static Expr bytes_of(const Kernel *k, const Stmt *allocation) {
  Ir *ir = k->ir;
  Expr bytes = make_cast(ir, TYPE_INDEX, allocation_bytes(ir, &k->module->target, allocation));
  return make3(ir, OP_SELECT, make_by(ir, OP_LT, bytes, 0), make_index(ir, INT32_MAX), bytes);
}

// ---- Sized at launch

typedef struct Packer {
  Kernel *k;
  Map starts; // The element at which each buffer starts.
  Expr units; // Of SHARED_ALIGNMENT bytes, so far.
} Packer;

static Expr move_load(Rewrite *rewrite, Expr e, const Expr *args) {
  Expr start = e->op == OP_LOAD ? map_get(&((Packer *)rewrite->data)->starts, e->symbol) : NULL;
  return start
             ? remake(rewrite->ir, e, (Expr[]){make2(rewrite->ir, OP_ADD, args[0], start), args[1]})
             : NULL;
}

static Stmt *pack(void *data, Stmt *s) {
  Packer *p = data;
  Ir *ir = p->k->ir;
  if (is_dynamic(s)) {
    if (!map_get(&p->starts, s->symbol)) {
      ir_put(ir, &p->starts, s->symbol,
             make_by(ir, OP_MUL, p->units, SHARED_ALIGNMENT / type_bytes(s->symbol->element)));
      Expr padded = make_by(ir, OP_ADD, bytes_of(p->k, s), SHARED_ALIGNMENT - 1);
      p->units = make2(ir, OP_ADD, p->units, make_by(ir, OP_DIV, padded, SHARED_ALIGNMENT));
    }
    s = stmt_allocate(ir, s->symbol, make_index(ir, 1), stmt_body(s));
    s->allocate.shared_offset = p->k->function->shared_bytes;
  }
  Expr start = s->buffer ? map_get(&p->starts, s->buffer) : NULL;
  if (start) {
    s = stmt_copy(ir, s);
    s->exprs.items[STORE_INDEX] = make2(ir, OP_ADD, stmt_expr(s, STORE_INDEX), start);
  }
  return stmt_map_children(ir, s, pack, p);
}

// Returns how many bytes the launch asks for.
static Expr size_at_launch(Kernel *k, Stmt **body) {
  Ir *ir = k->ir;
  Packer p = {k, .units = make_index(ir, 0)};
  *body = rewrite_stmt(&(Rewrite){ir, move_load, &p, HAS_LOAD}, pack(&p, *body));
  Expr bytes = make_by(ir, OP_MUL, p.units, SHARED_ALIGNMENT);
  Expr args[] = {stmt_expr(k->launch, LAUNCH_CALL), make_cast(ir, TYPE_I64, bytes)};
  k->host = stmt_pair(ir, stmt_call(ir, NULL, "weft_gpu_share", args, COUNT_OF(args)), k->host);
  return bytes;
}

// Whether the device has that many bytes beside the fixed buffers. Appends to `queries` any call of
// the runtime that the answer needs.
static Expr has_room_for(const Kernel *k, Expr bytes, Stmt *queries) {
  Ir *ir = k->ir;
  const SharedMemory *shared = &k->gpu->shared;
  Expr room = make_index(ir, shared->usual_bytes), is_old = NULL;
  if (shared->usual_min_capability) {
    ir_push(ir, &queries->children, ask_if_device_is_old(k, &is_old));
    room = make3(ir, OP_SELECT, is_old, make_index(ir, shared->oldest_bytes), room);
  }
  return make2(ir, OP_LE, bytes, make_by(ir, OP_SUB, room, k->function->shared_bytes));
}

// ---- Sized when compiled

typedef struct Parts {
  Kernel *k;
  Map positions; // Of each buffer among the parts.
  int bytes;     // Of each part.
  Expr fits;
} Parts;

static Stmt *give_part(void *data, Stmt *s) {
  Parts *p = data;
  Ir *ir = p->k->ir;
  s = stmt_map_children(ir, s, give_part, p);
  if (!is_dynamic(s)) return s;
  p->fits = make2(ir, OP_AND, p->fits, make_by(ir, OP_LE, bytes_of(p->k, s), p->bytes));
  Expr count = make_index(ir, p->bytes / type_bytes(s->symbol->element));
  s = stmt_allocate(ir, s->symbol, count, stmt_body(s));
  s->allocate.shared_offset =
      p->k->function->shared_bytes + p->bytes * *(int *)map_get(&p->positions, s->symbol);
  return s;
}

// Returns whether each buffer fits its part.
static Expr divide_room(Kernel *k, Stmt **body) {
  Ir *ir = k->ir;
  const SharedMemory *shared = &k->gpu->shared;
  Parts parts = {k, .fits = expr_bool(ir, true)};
  StmtList all = {0};
  stmt_collect(ir, *body, &all);
  int count = 0;
  vec_each (s, all) {
    if (!is_dynamic(*s) || map_get(&parts.positions, (*s)->symbol)) continue;
    ir_put(ir, &parts.positions, (*s)->symbol, arena_copy(&ir->arena, &count, sizeof count));
    count++;
  }
  int64_t each = min64((shared->usual_bytes - k->function->shared_bytes) / max64(count, 1),
                       shared->buffer_bytes);
  parts.bytes = (int)max64(each / SHARED_ALIGNMENT, 1) * SHARED_ALIGNMENT;
  *body = give_part(&parts, *body);
  k->function->shared_bytes += count * parts.bytes;
  return parts.fits;
}

Stmt *place_dynamic_shared(Kernel *k, Stmt *body) {
  Ir *ir = k->ir;
  if (!stmt_contains(body, is_dynamic)) return body;
  // A schedule can insist on shared memory only where a launch can ask for it.
  if (!stmt_contains(body, may_spill)) {
    size_at_launch(k, &body);
    return body;
  }
  Kernel fallback = add_fallback_kernel(k, body, may_spill);
  fallback.function->body = place_dynamic_shared(&fallback, fallback.function->body);
  Stmt *host = stmt_new(ir, STMT_BLOCK);
  Expr fits = k->gpu->shared.is_sized_at_launch ? has_room_for(k, size_at_launch(k, &body), host)
                                                : divide_room(k, &body);
  stmt_append(ir, host, stmt_if(ir, fits, k->host, fallback.host));
  k->host = host;
  return body;
}
