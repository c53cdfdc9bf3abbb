// The `allocations` pass: takes scratch memory just before its first use and returns it just after
// its last, so that a chain of stages keeps reusing a few blocks that are in the cache.
//
//   allocate f { allocate g { A(f); B(f, g); C(g) } }
//
// becomes
//
//   take f; A; take g; B; return f; C; return g
//
// On an error, whatever is still held is returned.
#include "lowering/memory/allocations.h"

#include "lowering/host/entry.h"
#include "runtime/include/weft_gpu_abi.h"
#include "runtime/include/weft_runtime.h"

// The caller's threads may have small stacks.
enum { STACK_BUDGET = 256 << 10 };

typedef struct Placer {
  Entry *entry;
  int64_t stack_bytes;
} Placer;

Expr first_element(Ir *ir, Symbol *buffer) {
  return expr_load(ir, buffer->element, buffer, make_index(ir, 0), expr_bool(ir, true));
}

Expr allocation_bytes(Ir *ir, const Target *target, const Stmt *allocation) {
  Expr bytes = make_index(ir, type_bytes(allocation->symbol->element)),
       elements = expr_real(ir, TYPE_F64, 1);
  vec_each (extent, allocation->exprs) {
    bytes = make2(ir, OP_MUL, bytes, *extent);
    elements = make2(ir, OP_MUL, elements, make_cast(ir, TYPE_F64, *extent));
  }
  double limit = target_has(target, FEATURE_LARGE_BUFFERS) ? 0x1p56 : 0x1p31;
  return make3(ir, OP_SELECT, make2(ir, OP_LT, elements, expr_real(ir, TYPE_F64, limit)),
               make_cast(ir, TYPE_I64, bytes), expr_int(ir, TYPE_I64, -1));
}

typedef struct Clearing {
  Ir *ir;
  const Symbol *buffer;
  Expr is_needless;
} Clearing;

// The kernel that clears a buffer is the one that has no other.
static Stmt *skip_clearing(void *data, Stmt *s) {
  const Clearing *c = data;
  if (!is_launch(s)) return stmt_map_children(c->ir, s, skip_clearing, data);
  vec_each (p, s->function->parameters)
    if (((*p)->role == ROLE_BUFFER) != (*p == c->buffer)) return s;
  s = stmt_copy(c->ir, s);
  Expr *blocks = &s->exprs.items[LAUNCH_BLOCKS];
  *blocks = make3(c->ir, OP_SELECT, c->is_needless, expr_int(c->ir, TYPE_I64, 0), *blocks);
  return s;
}

// `step` is the first that uses the buffer.
static void take_on_device(Entry *entry, Stmt *block, const Stmt *allocation, Symbol *held,
                           Stmt **step) {
  Ir *ir = entry->ir;
  Symbol *buffer = allocation->symbol;
  const char *name = ir_format(ir, "%s%s", buffer->stays_zero ? WEFT_STAYS_ZERO : "", buffer->name);
  Expr args[] = {entry->gpu_call, allocation_bytes(ir, entry->target, allocation),
                 expr_string(ir, name), expr_var(ir, held)};
  append_checked_call(ir, block, "weft_gpu_take", args, COUNT_OF(args));
  Expr address = first_element(ir, held);
  if (buffer->stays_zero) {
    Expr bits = make_convert(ir, OP_REINTERPRET, TYPE_U64, address);
    Symbol *is_zero = symbol_new(ir, "is_zero", TYPE_BOOL, ROLE_VALUE);
    stmt_append(ir, block,
                stmt_let(ir, is_zero, make_by(ir, OP_NE, make_by(ir, OP_AND, bits, 1), 0)));
    address = make_convert(ir, OP_REINTERPRET, TYPE_HANDLE, make_by(ir, OP_AND, bits, -2));
    *step = skip_clearing(&(Clearing){ir, buffer, expr_var(ir, is_zero)}, *step);
  }
  stmt_append(ir, block, stmt_let(ir, buffer, address));
}

static void take_on_host(Entry *entry, Stmt *block, const Stmt *allocation, Symbol *held,
                         int slot) {
  Ir *ir = entry->ir;
  Symbol *buffer = allocation->symbol;
  Expr bytes = allocation_bytes(ir, entry->target, allocation),
       name = expr_string(ir, buffer->name), address = expr_var(ir, buffer);
  if (target_has(entry->target, FEATURE_PROFILE))
    stmt_append(ir, block,
                stmt_call(ir, buffer, "weft_profile_take",
                          (Expr[]){entry->user_context, entry->metadata, bytes, name}, 4));
  else
    stmt_append(
        ir, block,
        stmt_call(ir, buffer, "weft_scratch_take", (Expr[]){entry->user_context, bytes, name}, 3));
  stmt_append(
      ir, block,
      stmt_if_rarely(ir, make_by(ir, OP_EQ, address, 0),
                     stmt_return(ir, expr_int(ir, TYPE_I32, halide_error_code_out_of_memory))));
  stmt_append(ir, block, stmt_store(ir, held, make_index(ir, slot), address));
}

static Stmt *give_back(Entry *entry, Expr address, bool on_device) {
  Expr args[] = {on_device ? entry->gpu_call : entry->user_context, address};
  return stmt_call(entry->ir, NULL, on_device ? "weft_gpu_return" : "weft_scratch_return", args,
                   COUNT_OF(args));
}

// `held` has the address of each host buffer that is taken, for the cleanup to return. Slot 0 is
// where the runtime leaves device addresses, which weft_gpu_end takes care of.
static Stmt *with_cleanup(Entry *entry, Stmt *body, Symbol *held, int slots) {
  Ir *ir = entry->ir;
  if (slots > 1) {
    Symbol *slot = symbol_new(ir, "slot", TYPE_INDEX, ROLE_LOOP);
    Expr null = expr_int(ir, TYPE_HANDLE, 0), at = expr_var(ir, slot), one = make_index(ir, 1),
         end = make_index(ir, slots);
    Expr address = expr_load(ir, TYPE_HANDLE, held, at, expr_bool(ir, true));
    Stmt *release =
        stmt_if(ir, make2(ir, OP_NE, address, null), give_back(entry, address, false), NULL);
    body = stmt_pair(ir, stmt_for(ir, slot, one, end, LOOP_SERIAL, stmt_store(ir, held, at, null)),
                     stmt_finally(ir, body, stmt_for(ir, slot, one, end, LOOP_SERIAL, release)));
  }
  return stmt_allocate(ir, held, make_index(ir, slots), body);
}

static bool stays_on_stack(Placer *p, const Stmt *allocation) {
  Symbol *buffer = allocation->symbol;
  if (buffer->memory != MEMORY_STACK || !buffer->func ||
      buffer->func->placement.memory != MEMORY_AUTO)
    return buffer->memory != MEMORY_HEAP;
  int64_t bytes = stmt_expr(allocation, 0)->integer * type_bytes(buffer->element);
  if (p->stack_bytes + bytes > STACK_BUDGET) return false;
  p->stack_bytes += bytes;
  return true;
}

// Moves an allocation into the branches that use it, as a specialisation's may be large and rarely
// wanted. Null if `step` is not a choice that can be made without it.
static Stmt *into_branches(Ir *ir, const Stmt *allocation, Stmt *step) {
  if (step->kind != STMT_IF || allocation->symbol->memory != MEMORY_HEAP ||
      expr_uses(ir, stmt_expr(step, 0), allocation->symbol))
    return NULL;
  step = stmt_copy(ir, step);
  vec_each (branch, step->children) *branch = stmt_with_body(ir, allocation, *branch);
  return step;
}

static Stmt *visit(void *data, Stmt *s) {
  Placer *p = data;
  Ir *ir = p->entry->ir;
  if (s->kind != STMT_ALLOCATE) return stmt_map_children(ir, s, visit, p);
  Lifetimes all = lifetimes_of(ir, s);
  Symbol *held = symbol_buffer(ir, "held", TYPE_HANDLE, MEMORY_STACK);
  StmtList stack = {0};
  Stmt **steps = arena_copy(&ir->arena, all.steps.items, sizeof(Stmt *) * (size_t)all.steps.count);
  Stmt **before = ir_array(ir, Stmt *, all.steps.count),
       **after = ir_array(ir, Stmt *, all.steps.count);
  for (int i = 0; i < all.steps.count; i++)
    before[i] = stmt_new(ir, STMT_BLOCK), after[i] = stmt_new(ir, STMT_BLOCK);
  int slots = 1, taken = 0;
  vec_each (buffer, all.buffers) {
    Stmt *allocation = buffer->allocation;
    if (buffer->first < 0) continue;
    Stmt *moved =
        buffer->first == buffer->last ? into_branches(ir, allocation, steps[buffer->first]) : NULL;
    if (moved) {
      steps[buffer->first] = moved;
      continue;
    }
    if (stays_on_stack(p, allocation)) {
      ir_push(ir, &stack, allocation);
      continue;
    }
    taken++;
    if (allocation->allocate.on_device)
      take_on_device(p->entry, before[buffer->first], allocation, held, &steps[buffer->first]);
    else
      take_on_host(p->entry, before[buffer->first], allocation, held, slots);
    stmt_append(
        ir, after[buffer->last],
        give_back(p->entry, expr_var(ir, allocation->symbol), allocation->allocate.on_device));
    if (!allocation->allocate.on_device)
      stmt_append(ir, after[buffer->last],
                  stmt_store(ir, held, make_index(ir, slots++), expr_int(ir, TYPE_HANDLE, 0)));
  }
  Stmt *body = stmt_new(ir, STMT_BLOCK);
  for (int i = 0; i < all.steps.count; i++) {
    vec_each (part, before[i]->children) stmt_append(ir, body, *part);
    stmt_append(ir, body, visit(p, steps[i]));
    stmt_append(ir, body, after[i]);
  }
  if (taken) body = with_cleanup(p->entry, body, held, slots);
  for (int i = stack.count - 1; i >= 0; i--) body = stmt_with_body(ir, stack.items[i], body);
  return body;
}

Stmt *place_allocations(Entry *entry, Stmt *body) { return visit(&(Placer){entry}, body); }
