// Moves each nest of block loops into a kernel, and leaves a launch in its place.
//
//   gpu_block b in 0..n { S }   becomes   launch kernel(n, 1, 1)   and   kernel() { S }
//
// The kernel is open: it reads `b` and the host's variables directly, until the `launches` pass
// gives it parameters.
#include "lowering/gpu/kernel.h"

typedef struct Outliner {
  Ir *ir;
  Module *module;
  const Map *clipped;
  Vec(const Stmt *) loops; // The block loops of the kernel in hand, innermost first.
} Outliner;

static Stmt *remove_block_loops(void *data, Stmt *s) {
  Outliner *o = data;
  s = stmt_map_children(o->ir, s, remove_block_loops, o);
  if (!is_block_loop(s)) return s;
  // Unrolling may have repeated a loop.
  vec_each (loop, o->loops)
    if ((*loop)->symbol == s->symbol) return stmt_body(s);
  ir_push(o->ir, &o->loops, s);
  return stmt_body(s);
}

// However small, what is allocated outside a kernel is global memory that all its threads see.
static void make_outer_buffers_global(Ir *ir, Stmt *outermost) {
  Usage usage = free_symbols(ir, outermost);
  vec_each (symbol, usage.symbols)
    if (symbol_is_private(*symbol)) (*symbol)->memory = MEMORY_HEAP;
}

static Stmt *outline(Outliner *o, Stmt *outermost) {
  Ir *ir = o->ir;
  const Stage *stage = outermost->stage;
  make_outer_buffers_global(ir, outermost);
  Function *f = module_add_function(ir, o->module, FUNCTION_KERNEL, stage);
  f->open = (OpenKernel){.level = outermost->symbol->level ? outermost->symbol->level : 1,
                         .pos = outermost->pos.source ? outermost->pos : stage->pos,
                         .has_clipped_tiles = map_get(o->clipped, stage) != NULL,
                         .is_cooperative = outermost->loop.is_cooperative};
  if (outermost->loop.needs) f->needs = *outermost->loop.needs;
  o->loops.count = 0;
  f->body = remove_block_loops(o, outermost);

  Stmt *launch = stmt_new(ir, STMT_LAUNCH);
  launch->function = f;
  launch->stage = stage;
  ir_push(ir, &launch->exprs, expr_var(ir, o->module->gpu_call));
  for (int axis = 0; axis < COUNT_OF(f->open.blocks); axis++) {
    const Stmt *loop = axis < o->loops.count ? o->loops.items[axis] : NULL;
    f->open.blocks[axis] = loop ? loop->symbol : NULL;
    ir_push(ir, &launch->exprs, loop ? stmt_expr(loop, FOR_END) : make_index(ir, 1));
  }
  return launch;
}

static Stmt *visit(void *data, Stmt *s) {
  Outliner *o = data;
  return is_block_loop(s) ? outline(o, s) : stmt_map_children(o->ir, s, visit, o);
}

Stmt *outline_kernels(Ir *ir, Module *module, const Map *clipped, Stmt *body) {
  return visit(&(Outliner){ir, module, clipped}, body);
}
