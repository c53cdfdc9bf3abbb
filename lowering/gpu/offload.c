// Cuts each nest of block loops out into a kernel, and leaves a launch in its place.
//
//   gpu_block b in 0..n { S }   becomes   launch kernel(n, 1, 1, ...)   and   kernel(...) { S }
//
// Whatever is the same for all threads is computed on the host and passed in. If scalars size a
// block's tiles, a second kernel serves the calls in which shared memory cannot hold them.
#include "ir/analysis/linear.h"
#include "ir/analysis/range.h"
#include "lowering/gpu/kernel.h"
#include "runtime/include/weft_abi.h"

#include <string.h>

// Beyond this, only plain variables become parameters.
enum { MAX_HOISTED = 96 };
enum {
  MIN_REGISTER_TILE = 32,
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

typedef struct Hoister {
  Kernel *k;
  const Usage *outside;
  Stmt *launch;
  Map uniform, done;
} Hoister;

static bool is_uniform(Hoister *h, Expr e) {
  if (e->op == OP_VAR) return usage_of(h->outside, e->symbol);
  if (!e->count || e->has & HAS_LOAD || e->type.lanes > 1) return !e->count && e->type.lanes == 1;
  Expr known = map_get(&h->uniform, e);
  if (known) return expr_is_true(known);
  bool uniform = true;
  for (int i = 0; i < e->count && uniform; i++) uniform = is_uniform(h, e->args[i]);
  ir_put(h->k->l->ir, &h->uniform, e, expr_bool(h->k->l->ir, uniform));
  return uniform;
}

static Expr add_parameter(Hoister *h, Expr value) {
  Ir *ir = h->k->l->ir;
  Function *f = h->k->function;
  const char *name =
      value->op == OP_VAR ? value->symbol->name : ir_format(ir, "uniform%d", f->parameters.count);
  Symbol *parameter = symbol_new(ir, name, value->type, ROLE_VALUE);
  // An index that does not fit the kernel's type is one whose low bits alone matter.
  parameter->range = value->range;
  bool is_narrow =
      type_is_index(value->type) && !target_has(h->k->l->target, FEATURE_LARGE_BUFFERS);
  ir_push(ir, &f->parameters, parameter);
  ir_push(ir, &h->launch->exprs, is_narrow ? make_cast(ir, TYPE_I32, value) : value);
  return expr_var(ir, parameter);
}

static Expr hoist(void *data, Expr e);

static Expr add_part(Hoister *h, Expr total, const Linear *part) {
  Ir *ir = h->k->l->ir;
  if (!part->count && !part->constant) return total;
  Expr e = hoist(h, linear_build(ir, part, 1));
  return total ? expr_op2(ir, OP_ADD, total, e) : e;
}

// A thread's own terms go first, as its rows and channels differ in the uniform ones alone. Null if
// the sum is not of both kinds.
static Expr hoist_sum(Hoister *h, Expr e) {
  Linear sum = linear_of(e), parts[4] = {[3].constant = sum.constant};
  for (int i = 0; i < sum.count; i++) {
    Term term = sum.terms[i];
    int kind = is_uniform(h, term.atom) ? 1 : term.atom->level <= h->k->thread->level ? 0 : 2;
    linear_add(&parts[kind], term.atom, term.factor);
  }
  if (sum.failed || !parts[0].count || !parts[1].count) return NULL;
  Expr total = NULL;
  for (int i = 0; i < COUNT_OF(parts); i++) total = add_part(h, total, &parts[i]);
  return total;
}

// Leaves a row's offset as one product, by giving its stride the constant factor. Apart from saving
// a shift, this avoids sums of shifted products, one of which CUDA 13.0 scaled wrongly for sm_90.
static Expr hoist_product(Hoister *h, Expr e) {
  Ir *ir = h->k->l->ir;
  Expr product = e->args[0];
  if (!expr_is_const(e->args[1]) || product->op != OP_MUL ||
      h->k->function->parameters.count >= MAX_HOISTED)
    return NULL;
  for (int i = 0; i < 2; i++) {
    if (!is_uniform(h, product->args[i])) continue;
    Expr own = hoist(h, product->args[!i]);
    return expr_op2(ir, OP_MUL, own, hoist(h, make2(ir, OP_MUL, product->args[i], e->args[1])));
  }
  return NULL;
}

// Rebuilds without simplifying, which would sort the new parameters back in among the terms.
static Expr hoist(void *data, Expr e) {
  Hoister *h = data;
  Ir *ir = h->k->l->ir;
  Expr result = expr_is_const(e) ? e : map_get(&h->done, e);
  if (result) return result;
  bool is_cheap = type_is_index(e->type) && e->op == OP_ADD && expr_is_const(e->args[1]);
  bool is_wanted = e->op == OP_VAR ? e->type.code != CODE_HANDLE
                                   : !is_cheap && (h->k->function->parameters.count < MAX_HOISTED ||
                                                   type_is_bool(e->type) ||
                                                   e->args[0]->type.code == CODE_HANDLE);
  if (is_wanted && is_uniform(h, e)) {
    result = add_parameter(h, e);
  } else if (type_equal(e->type, TYPE_INDEX) && (e->op == OP_ADD || e->op == OP_SUB)) {
    result = hoist_sum(h, e);
  } else if (type_equal(e->type, TYPE_INDEX) && e->op == OP_MUL) {
    result = hoist_product(h, e);
  }
  if (!result) {
    Expr *args = ir_array(ir, Expr, e->count);
    for (int i = 0; i < e->count; i++) args[i] = hoist(h, e->args[i]);
    result = expr_rebuild(ir, e, args);
  }
  ir_put(ir, &h->done, e, result);
  return result;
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

static void add_parameters(Kernel *k, Stmt *launch) {
  Ir *ir = k->l->ir;
  Function *f = k->function;
  Usage usage = free_symbols(ir, f->body);
  vec_each (symbol, usage.symbols) {
    if (!(usage_of(&usage, *symbol) & (ACCESS_READS | ACCESS_WRITES))) continue;
    ir_push(ir, &f->parameters, *symbol);
    ir_push(ir, &launch->exprs, expr_var(ir, *symbol));
  }
  f->body = stmt_map_all_exprs(ir, f->body, hoist, &(Hoister){k, &usage, launch});
  f->access = ir_array(ir, uint8_t, f->parameters.count);
  for (int i = 0; i < f->parameters.count; i++)
    f->access[i] =
        (uint8_t)(usage_of(&usage, f->parameters.items[i]) & (ACCESS_READS | ACCESS_WRITES));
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

static Stmt *make_kernel(Lowering *l, Stmt *outermost, bool spills) {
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
  return stmt_if(ir, k.fits, launch, make_kernel(l, general_version(ir, outermost), true));
}

static Stmt *visit(void *data, Stmt *s) {
  Lowering *l = data;
  if (s->kind == STMT_FOR && s->loop == LOOP_GPU_BLOCK) return make_kernel(l, s, false);
  return stmt_map_children(l->ir, s, visit, l);
}

void offload_kernels(Lowering *l) {
  Function *entry = l->module->entry;
  entry->body = visit(l, entry->body);
}
