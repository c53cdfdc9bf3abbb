// The `buffers` pass: gives each buffer an address on the side (host or device) that uses it, and
// copies it across when the other side has newer values.
//
//   produce f;  launch g(f)
//
// becomes
//
//   produce f;  if the device's f is stale { upload it };  launch g(the device's f)
//
// The runtime keeps an argument's dirty flags. A scratch buffer that both sides use gets two
// allocations and flags of its own.
#include "lowering/host/entry.h"
#include "lowering/memory/allocations.h"
#include "lowering/memory/reports.h"
#include "runtime/include/weft_abi.h"

enum { HOST, DEVICE };
enum { BUFFER_HOST = 2 }; // In a halide_buffer_t, as pointers.

typedef struct BufferSides {
  int access[2];
  Parameter *parameter;
  // Of scratch that both sides use:
  Symbol *copies[2], *is_current;
  Expr bytes;
} BufferSides;

typedef struct Binder {
  Entry *entry;
  Map buffers;
  Symbol *address; // Where the runtime leaves one.
} Binder;

static BufferSides *sides_of(Binder *b, const Symbol *buffer) {
  Ir *ir = b->entry->ir;
  if (!map_get(&b->buffers, buffer)) ir_put(ir, &b->buffers, buffer, ir_new(ir, BufferSides));
  return map_get(&b->buffers, buffer);
}

static bool is_extern_call(const Stmt *s) {
  return s->kind == STMT_PRODUCE && s->produce.func->kind == FUNC_EXTERN && !s->stage->index;
}

static bool is_on_device(const Stmt *s) {
  return is_launch(s) || (s->kind == STMT_PRODUCE && s->produce.is_on_device);
}

// An extern stage is given addresses. It writes at its function's, and reads at the others.
static Usage buffers_of_extern(Ir *ir, Stmt *step) {
  Usage usage = free_symbols(ir, step);
  vec_each (symbol, usage.symbols) {
    int *access = map_get(&usage.access, *symbol);
    *access = (*symbol)->func == step->produce.func ? ACCESS_WRITES : ACCESS_READS;
  }
  return usage;
}

static void add_launches(Ir *ir, Stmt *s, Usage *usage) {
  vec_each (child, s->children) add_launches(ir, *child, usage);
  for (int i = 0; is_launch(s) && i < s->function->parameters.count; i++) {
    int *access = map_get(&usage->access, s->function->parameters.items[i]);
    if (access) *access |= s->function->access[i];
  }
}

// The buffers that a step uses. A step is a launch, an extern stage or a contraction's launches, or
// a largest statement that holds none of those.
static Usage buffers_of(Ir *ir, Stmt *step) {
  if (is_extern_call(step)) return buffers_of_extern(ir, step);
  Usage usage = free_symbols(ir, step);
  if (!is_on_device(step)) return usage;
  add_launches(ir, step, &usage);
  // A tensor copy reads a buffer of which only the host has been given the address.
  vec_each (symbol, usage.symbols) {
    int *access = map_get(&usage.access, *symbol);
    *access = *access == ACCESS_ADDRESS ? ACCESS_READS : *access & ~ACCESS_ADDRESS;
  }
  return usage;
}

static bool stands_alone(const Stmt *s) { return is_on_device(s) || is_extern_call(s); }
static bool is_step(const Stmt *s) { return stands_alone(s) || !stmt_contains(s, stands_alone); }

static void find_sides(Binder *b, Stmt *s) {
  if (!is_step(s)) {
    vec_each (child, s->children) find_sides(b, *child);
    return;
  }
  Usage usage = buffers_of(b->entry->ir, s);
  vec_each (buffer, usage.symbols) {
    if ((*buffer)->role == ROLE_BUFFER)
      sides_of(b, *buffer)->access[is_on_device(s)] |= usage_of(&usage, *buffer);
  }
}

static bool on_both_sides(const BufferSides *sides) {
  return sides->access[HOST] && sides->access[DEVICE];
}

static void bind_argument(Binder *b, Stmt *block, const Parameter *p, int side, int access) {
  Ir *ir = b->entry->ir;
  Symbol *buffer = p->unit->argument.buffers[p->element];
  Expr args[] = {b->entry->gpu_call, expr_var(ir, p->symbol), expr_string(ir, buffer->name),
                 expr_int(ir, TYPE_I32, access), expr_var(ir, b->address)};
  append_checked_call(ir, block,
                      side == HOST ? "weft_gpu_buffer_on_host" : "weft_gpu_buffer_on_device", args,
                      COUNT_OF(args));
  stmt_append(ir, block, stmt_let(ir, buffer, first_element(ir, b->address)));
}

static void bind_scratch(Binder *b, Stmt *block, Symbol *buffer, int side, int access) {
  Ir *ir = b->entry->ir;
  const BufferSides *sides = sides_of(b, buffer);
  Expr here = make_index(ir, side), yes = expr_bool(ir, true);
  Expr args[] = {b->entry->gpu_call, expr_var(ir, sides->copies[side]),
                 expr_var(ir, sides->copies[!side]), sides->bytes};
  Stmt *copy = stmt_new(ir, STMT_BLOCK);
  append_checked_call(ir, copy, side == HOST ? "weft_gpu_download" : "weft_gpu_upload", args,
                      COUNT_OF(args));
  stmt_append(ir, copy, stmt_store(ir, sides->is_current, here, yes));
  stmt_append(ir, block,
              stmt_if(ir, make1(ir, OP_NOT, expr_load(ir, TYPE_BOOL, sides->is_current, here, yes)),
                      copy, NULL));
  if (access & ACCESS_WRITES)
    stmt_append(ir, block,
                stmt_store(ir, sides->is_current, make_index(ir, !side), expr_bool(ir, false)));
  stmt_append(ir, block, stmt_let(ir, buffer, expr_var(ir, sides->copies[side])));
}

static Stmt *bind_step(Binder *b, Stmt *step) {
  Ir *ir = b->entry->ir;
  Stmt *block = stmt_new(ir, STMT_BLOCK);
  Usage usage = buffers_of(ir, step);
  vec_each (buffer, usage.symbols) {
    const BufferSides *sides = map_get(&b->buffers, *buffer);
    int access = usage_of(&usage, *buffer);
    if (!sides || !on_both_sides(sides)) continue;
    if (sides->parameter)
      bind_argument(b, block, sides->parameter, is_on_device(step), access | ACCESS_READS);
    else
      bind_scratch(b, block, *buffer, is_on_device(step), access);
  }
  if (!block->children.count) return step;
  stmt_append(ir, block, step);
  return block;
}

static Stmt *visit(void *data, Stmt *s);

static Stmt *allocate_sides(Binder *b, Stmt *s) {
  Ir *ir = b->entry->ir;
  Symbol *buffer = s->symbol;
  BufferSides *sides = sides_of(b, buffer);
  if (!on_both_sides(sides)) {
    s = stmt_with_body(ir, s, visit(b, stmt_body(s)));
    s->allocate.on_device = sides->access[DEVICE];
    if (s->allocate.on_device) buffer->memory = MEMORY_HEAP;
    return s;
  }
  sides->copies[HOST] = symbol_buffer(ir, buffer->name, buffer->element,
                                      buffer->memory == MEMORY_HEAP ? MEMORY_HEAP : MEMORY_STACK);
  sides->copies[DEVICE] = symbol_buffer(ir, buffer->name, buffer->element, MEMORY_HEAP);
  sides->is_current =
      symbol_buffer(ir, ir_format(ir, "%s.is_current", buffer->name), TYPE_BOOL, MEMORY_REGISTER);
  sides->bytes = allocation_bytes(ir, b->entry->target, s);
  Stmt *body = stmt_new(ir, STMT_BLOCK);
  for (int side = HOST; side <= DEVICE; side++)
    stmt_append(ir, body,
                stmt_store(ir, sides->is_current, make_index(ir, side), expr_bool(ir, true)));
  stmt_append(ir, body, visit(b, stmt_body(s)));
  body = stmt_allocate(ir, sides->is_current, make_index(ir, 2), body);
  for (int side = HOST; side <= DEVICE; side++) {
    body = stmt_with_body(ir, s, body);
    body->symbol = sides->copies[side];
    body->allocate.on_device = side == DEVICE;
  }
  return body;
}

static Stmt *visit(void *data, Stmt *s) {
  Binder *b = data;
  if (is_step(s)) return bind_step(b, s);
  if (s->kind == STMT_ALLOCATE) return allocate_sides(b, s);
  s = stmt_copy(b->entry->ir, stmt_map_children(b->entry->ir, s, visit, b));
  if (stmt_is_loop(s, LOOP_PARALLEL)) {
    ir_warn(b->entry->ir, s->pos,
            "'%s' launches kernels, so one thread runs its iterations in order", s->symbol->name);
    s->loop.kind = LOOP_SERIAL;
  }
  return s;
}

static Stmt *within_gpu_call(Binder *b, Stmt *body) {
  Ir *ir = b->entry->ir;
  Stmt *all = stmt_new(ir, STMT_BLOCK), *end = stmt_new(ir, STMT_BLOCK);
  Expr call = b->entry->gpu_call;
  Expr args[] = {b->entry->user_context,
                 expr_var(ir, symbol_new(ir, "gpu_module", TYPE_HANDLE, ROLE_GPU_MODULE)),
                 expr_var(ir, b->address)};
  append_checked_call(ir, all, "weft_gpu_begin", args, COUNT_OF(args));
  stmt_append(ir, all, stmt_let(ir, call->symbol, first_element(ir, b->address)));
  append_checked_call(ir, end, "weft_gpu_end", &call, 1);
  stmt_append(ir, all, stmt_finally(ir, body, end));
  return stmt_allocate(ir, b->address, make_index(ir, 1), all);
}

Stmt *bind_buffers(Entry *entry, Stmt *body) {
  Ir *ir = entry->ir;
  Binder b = {entry, .address = symbol_buffer(ir, "address", TYPE_HANDLE, MEMORY_STACK)};
  bool on_gpu = target_has_gpu(entry->target);
  find_sides(&b, body);
  Stmt *block = stmt_new(ir, STMT_BLOCK);
  vec_each (p, entry->parameters) {
    if (!p->unit) continue;
    Symbol *buffer = p->unit->argument.buffers[p->element];
    BufferSides *sides = sides_of(&b, buffer);
    sides->parameter = p;
    int side = sides->access[DEVICE] ? DEVICE : HOST, access = sides->access[side];
    p->uses = (sides->access[HOST] ? WEFT_ARGUMENT_HOST : 0) |
              (side == DEVICE ? WEFT_ARGUMENT_DEVICE : 0);
    if (!access || on_both_sides(sides)) continue;
    // An output's definition overwrites all of it, so its old contents need no copy.
    int kept = func_is_in_place(p->unit->func) ? ACCESS_READS : 0;
    if (on_gpu)
      bind_argument(&b, block, p, side,
                    access & ACCESS_WRITES ? ACCESS_WRITES | kept : ACCESS_READS);
    else
      stmt_append(ir, block,
                  stmt_let(ir, buffer,
                           expr_load(ir, TYPE_HANDLE, p->symbol, make_index(ir, BUFFER_HOST),
                                     expr_bool(ir, true))));
  }
  stmt_append(ir, block, visit(&b, body));
  return on_gpu ? within_gpu_call(&b, collect_reports(entry, block)) : block;
}
