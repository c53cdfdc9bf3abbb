// Cuts each nest of block loops out into a kernel, and leaves a launch in its place.
//
//   gpu_block b in 0..n { S }   becomes   launch kernel(n, 1, 1, ...)   and   kernel(...) { S }
//
// If scalars size a block's tiles, a second kernel serves the calls in which shared memory cannot
// hold them. Another serves old CUDA devices, if the target includes them and they lack the room.
#include "ir/analysis/range.h"
#include "lowering/gpu/kernel.h"
#include "runtime/include/weft_abi.h"

#include <string.h>

enum {
  SPARE_REGISTERS = 64,
  MULTIPROCESSOR_REGISTERS = 1 << 16,
  MULTIPROCESSOR_SHARED_BYTES = 228 << 10
};

typedef struct Blocks {
  Ir *ir;
  Vec(const Stmt *) loops; // Innermost first.
} Blocks;

static Stmt *remove_block_loops(void *data, Stmt *s) {
  Blocks *b = data;
  s = stmt_map_children(b->ir, s, remove_block_loops, b);
  if (s->kind != STMT_FOR || s->loop != LOOP_GPU_BLOCK) return s;
  // Unrolling may have repeated a loop.
  vec_each (loop, b->loops)
    if ((*loop)->symbol == s->symbol) return stmt_body(s);
  ir_push(b->ir, &b->loops, s);
  return stmt_body(s);
}

static Stmt *bind_index(Ir *ir, Symbol *var, Role role, int axis) {
  Symbol *id =
      symbol_new(ir, ir_format(ir, "%s.%c", role == ROLE_BLOCK ? "block" : "thread", "xyz"[axis]),
                 TYPE_I32, role);
  id->dimension = axis;
  id->range = range_intersect(var->range, (Range){0, INT32_MAX});
  return stmt_let(ir, var, make_cast(ir, TYPE_INDEX, expr_var(ir, id)));
}

static Stmt *number_messages(void *data, Stmt *s) {
  Lowering *l = data;
  if (s->kind != STMT_FAIL) return stmt_map_children(l->ir, s, number_messages, l);
  s = stmt_copy(l->ir, s);
  Module *module = l->module;
  int n = 0;
  while (n < module->messages.count && strcmp(module->messages.items[n], s->name) != 0) n++;
  if (n == module->messages.count) ir_push(l->ir, &module->messages, s->name);
  s->offset = n + (s->offset == ERROR_FOLD_TOO_SMALL ? WEFT_STATUS_FOLD : 0);
  return s;
}

// However small, what is allocated outside a kernel is global memory that all its threads see.
static void make_outer_buffers_global(Ir *ir, Stmt *outermost) {
  Usage usage = free_symbols(ir, outermost);
  vec_each (symbol, usage.symbols)
    if ((*symbol)->memory == MEMORY_STACK || (*symbol)->memory == MEMORY_REGISTER)
      (*symbol)->memory = MEMORY_HEAP;
}

// A register tile wants a few dozen registers beside its own. Left alone, the assembler takes more
// for little gain, and a second block no longer fits.
static int blocks_that_fit(const Kernel *k) {
  if (k->registers < MIN_REGISTER_TILE) return 0;
  int threads = (k->threads + 31) / 32 * 32;
  int64_t by_registers = MULTIPROCESSOR_REGISTERS / (threads * (k->registers + SPARE_REGISTERS));
  return (int)min64(by_registers, MULTIPROCESSOR_SHARED_BYTES / (k->function->shared_bytes + 1024));
}

// Keeps the most general of a kernel's bodies, for one that should be quick to compile.
static Stmt *general_version(void *data, Stmt *s) {
  if (s->kind == STMT_IF && (s->cold || s->anchor))
    return general_version(data, s->children.items[!s->cold]);
  return stmt_map_children(data, s, general_version, data);
}

static Stmt *make_kernel(Lowering *l, Stmt *outermost, Spills spills) {
  Ir *ir = l->ir;
  make_outer_buffers_global(ir, outermost);
  Function *f = ir_new(ir, Function);
  *f = (Function){function_name(l, outermost->stage), FUNCTION_KERNEL, .stage = outermost->stage,
                  .index = l->module->kernels.count};
  ir_push(ir, &l->module->kernels, f);
  Kernel k = {l,
              outermost->stage,
              outermost->pos.source ? outermost->pos : outermost->stage->pos,
              (int)max64(outermost->symbol->level, 1),
              f,
              .spills = spills};
  Blocks blocks = {ir};
  Stmt *body = assign_threads(&k, remove_block_loops(&blocks, outermost));
  k.block = make_index(ir, 0);
  for (int axis = blocks.loops.count - 1; axis >= 0; axis--) {
    const Stmt *loop = blocks.loops.items[axis];
    ir_push(ir, &k.grid, make_by(ir, OP_MAX, stmt_expr(loop, FOR_END), 0));
    k.block =
        make2(ir, OP_ADD, make2(ir, OP_MUL, k.block, vec_last(k.grid)), expr_var(ir, loop->symbol));
  }
  body = insert_barriers(&k, place_shared(&k, spread_registers(&k, body)));
  body = join_quads(&k, widen_accesses(&k, group_steps(&k, body)));
  f->min_blocks = blocks_that_fit(&k);
  f->threads[0] = k.threads;
  f->threads[1] = f->threads[2] = 1;

  Stmt *launch = stmt_new(ir, STMT_LAUNCH);
  launch->function = f;
  launch->stage = k.stage;
  launch->symbol = error_code(ir);
  ir_push(ir, &launch->exprs, expr_var(ir, l->gpu_call));
  f->body = stmt_new(ir, STMT_BLOCK);
  stmt_append(ir, f->body, bind_index(ir, k.thread, ROLE_THREAD, 0));
  for (int axis = 0; axis < 3; axis++) {
    const Stmt *loop = axis < blocks.loops.count ? blocks.loops.items[axis] : NULL;
    ir_push(ir, &launch->exprs,
            make_cast(ir, TYPE_I64, loop ? stmt_expr(loop, FOR_END) : make_index(ir, 1)));
    if (loop) stmt_append(ir, f->body, bind_index(ir, loop->symbol, ROLE_BLOCK, axis));
  }
  stmt_append(ir, f->body, number_messages(l, body));
  add_parameters(&k, launch);
  Expr args[] = {expr_var(ir, l->gpu_call), k.more_shared};
  if (k.more_shared)
    launch = stmt_pair(ir, stmt_call(ir, NULL, "weft_gpu_share", args, COUNT_OF(args)), launch);
  vec_each (scratch, k.scratch) {
    ir_push(ir, &(*scratch)->children, launch);
    launch = *scratch;
  }
  if (!k.fits) return launch;
  launch =
      stmt_if(ir, k.fits, launch, make_kernel(l, general_version(ir, outermost), SPILL_VARYING));
  return k.asks ? stmt_pair(ir, k.asks, launch) : launch;
}

static Stmt *make_kernels(Lowering *l, Stmt *outermost) {
  Ir *ir = l->ir;
  const FunctionList *kernels = &l->module->kernels;
  int first = kernels->count;
  Stmt *launch = make_kernel(l, outermost, SPILL_NONE);
  if (!target_has(l->target, FEATURE_CUDA) || l->target->cuda_oldest >= ROOMY_CAPABILITY ||
      kernels->items[first]->shared_bytes <= OLD_CUDA_ROOM)
    return launch;
  for (int i = first; i < kernels->count; i++) kernels->items[i]->capability = ROOMY_CAPABILITY;
  Expr is_old = NULL;
  Stmt *asks = ask_device_age(l, &is_old);
  Stmt *spilled = make_kernel(l, general_version(ir, outermost), SPILL_ALL);
  return stmt_pair(ir, asks, stmt_if(ir, is_old, spilled, launch));
}

static Stmt *visit(void *data, Stmt *s) {
  Lowering *l = data;
  if (s->kind == STMT_FOR && s->loop == LOOP_GPU_BLOCK) return make_kernels(l, s);
  return stmt_map_children(l->ir, s, visit, l);
}

void offload_kernels(Lowering *l) {
  Function *entry = l->module->entry;
  entry->body = visit(l, entry->body);
}
