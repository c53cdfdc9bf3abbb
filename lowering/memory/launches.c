// Closes each kernel: gives it parameters, and its launch the arguments for them. Whatever is the
// same for all threads is computed on the host.
//
//   f[thread + y * (n - 1)]   becomes   f[thread + u]   with the parameter u = y * (n - 1)
#include "ir/analysis/linear.h"
#include "ir/analysis/range.h"
#include "lowering/gpu/kernel.h"

// Beyond this, only plain variables become parameters.
enum { MAX_HOISTED = 96 };

typedef struct Hoister {
  Kernel *k;
  const Usage *outside;
  Stmt *launch;
  Map strides; // Uniform terms whose multiples are left to the kernel, so that rows share a
               // parameter.
  Map uniform, done;
} Hoister;

// Whether `e` is the same for every thread of the launch.
static bool is_uniform(Hoister *h, Expr e) {
  if (e->op == OP_VAR) return usage_of(h->outside, e->symbol);
  if (!e->count || e->has & HAS_LOAD || e->type.lanes > 1) return !e->count && e->type.lanes == 1;
  Expr known = map_get(&h->uniform, e);
  if (known) return expr_is_true(known);
  bool uniform = true;
  for (int i = 0; i < e->count && uniform; i++) uniform = is_uniform(h, e->args[i]);
  ir_put(h->k->ir, &h->uniform, e, expr_bool(h->k->ir, uniform));
  return uniform;
}

static Expr add_parameter(Hoister *h, Expr value) {
  Ir *ir = h->k->ir;
  Function *f = h->k->function;
  const char *name =
      value->op == OP_VAR ? value->symbol->name : ir_format(ir, "uniform%d", f->parameters.count);
  Symbol *parameter = symbol_new(ir, name, value->type, ROLE_VALUE);
  // An index that does not fit the kernel's type is one whose low bits alone matter.
  parameter->range = value->range;
  bool is_narrow =
      type_is_index(value->type) && !target_has(&h->k->module->target, FEATURE_LARGE_BUFFERS);
  ir_push(ir, &f->parameters, parameter);
  ir_push(ir, &h->launch->exprs, is_narrow ? make_cast(ir, TYPE_I32, value) : value);
  return expr_var(ir, parameter);
}

static Expr hoist(void *data, Expr e);

static Expr add_part(Hoister *h, Expr total, const Linear *part) {
  Ir *ir = h->k->ir;
  if (!part->count && !part->constant) return total;
  Expr e = hoist(h, linear_build(ir, part, 1));
  return total ? expr_op2(ir, OP_ADD, total, e) : e;
}

// Regroups a sum as the thread's terms + the uniform ones + those of inner loops + a constant. A
// thread's addresses in different rows or channels then share the first part. Null unless the sum
// has both of the first two, or has strides that are kept.
static Expr hoist_sum(Hoister *h, Expr e) {
  Ir *ir = h->k->ir;
  Linear sum = linear_of(e), parts[3] = {0}, strides = {0};
  for (int i = 0; i < sum.count; i++) {
    Term term = sum.terms[i];
    int kind = is_uniform(h, term.atom)                                 ? 1
               : term.atom->level <= h->k->function->open.thread->level ? 0
                                                                        : 2;
    linear_add(kind == 1 && map_get(&h->strides, term.atom) ? &strides : &parts[kind], term.atom,
               term.factor);
  }
  if (sum.failed || !parts[0].count || !(parts[1].count || strides.count)) return NULL;
  Expr total = add_part(h, add_part(h, NULL, &parts[0]), &parts[1]);
  for (int i = 0; i < strides.count; i++) {
    Expr term = hoist(h, strides.terms[i].atom), factor = make_index(ir, strides.terms[i].factor);
    total = expr_op2(ir, OP_ADD, total, expr_op2(ir, OP_MUL, term, factor));
  }
  return add_part(h, add_part(h, total, &parts[2]), &(Linear){.constant = sum.constant});
}

// Rebuilds without simplifying, which would sort the new parameters back in among the terms.
static Expr hoist(void *data, Expr e) {
  Hoister *h = data;
  Ir *ir = h->k->ir;
  Expr result = expr_is_const(e) ? e : map_get(&h->done, e);
  if (result) return result;
  bool is_cheap = type_is_index(e->type) && e->op == OP_ADD && expr_is_const(e->args[1]);
  bool is_wanted = e->op == OP_VAR ? e->type.code != CODE_HANDLE
                                   : !is_cheap && (h->k->function->parameters.count < MAX_HOISTED ||
                                                   type_is_bool(e->type) ||
                                                   e->args[0]->type.code == CODE_HANDLE);
  // A fold's version for devices without f64 has the same parameters.
  if (e->count && type_equal(e->type, TYPE_F64) && h->k->function->open.is_cooperative)
    is_wanted &= h->k->gpu->arithmetic.has_f64;
  if (is_wanted && is_uniform(h, e)) {
    result = add_parameter(h, e);
  } else if (type_equal(e->type, TYPE_INDEX) && (e->op == OP_ADD || e->op == OP_SUB)) {
    result = hoist_sum(h, e);
  }
  if (!result) {
    Expr *args = ir_array(ir, Expr, e->count);
    for (int i = 0; i < e->count; i++) args[i] = hoist(h, e->args[i]);
    result = expr_rebuild(ir, e, args);
  }
  ir_put(ir, &h->done, e, result);
  return result;
}

// The terms that addresses have different multiples of.
static Map strides_of(Ir *ir, Stmt *body) {
  Map factors = {0}, strides = {0};
  ExprList indices = {0}, nodes = stmt_nodes(ir, body, HAS_LOAD);
  StmtList all = {0};
  stmt_collect(ir, body, &all);
  vec_each (e, nodes)
    if ((*e)->op == OP_LOAD) ir_push(ir, &indices, (*e)->args[0]);
  vec_each (s, all)
    if ((*s)->buffer) ir_push(ir, &indices, stmt_expr(*s, STORE_INDEX));
  vec_each (index, indices) {
    Linear sum = linear_of((*index)->op == OP_RAMP ? (*index)->args[0] : *index);
    for (int i = 0; i < sum.count && !sum.failed; i++) {
      Expr atom = sum.terms[i].atom, factor = make_index(ir, sum.terms[i].factor);
      Expr known = map_get(&factors, atom);
      if (known && known != factor) ir_put(ir, &strides, atom, atom);
      ir_put(ir, &factors, atom, factor);
    }
  }
  return strides;
}

static void add_parameters(Kernel *k, Stmt *launch) {
  Ir *ir = k->ir;
  Function *f = k->function;
  Usage usage = free_symbols(ir, f->body);
  Hoister hoister = {k, &usage, launch};
  if (k->gpu->has_few_parameters) hoister.strides = strides_of(ir, f->body);
  vec_each (symbol, usage.symbols) {
    if (!(usage_of(&usage, *symbol) & (ACCESS_READS | ACCESS_WRITES))) continue;
    ir_push(ir, &f->parameters, *symbol);
    ir_push(ir, &launch->exprs, expr_var(ir, *symbol));
  }
  f->body = stmt_map_all_exprs(ir, f->body, hoist, &hoister);
  f->access = ir_array(ir, uint8_t, f->parameters.count);
  for (int i = 0; i < f->parameters.count; i++)
    f->access[i] =
        (uint8_t)(usage_of(&usage, f->parameters.items[i]) & (ACCESS_READS | ACCESS_WRITES));
}

static Stmt *bind_index(Ir *ir, Symbol *var, Role role, int axis) {
  Symbol *id =
      symbol_new(ir, ir_format(ir, "%s.%c", role == ROLE_BLOCK ? "block" : "thread", "xyz"[axis]),
                 TYPE_I32, role);
  id->dimension = axis;
  id->range = range_intersect(var->range, (Range){0, INT32_MAX});
  return stmt_let(ir, var, make_cast(ir, TYPE_INDEX, expr_var(ir, id)));
}

// A hint of how many blocks should share a multiprocessor. Without it, the assembler takes more
// registers for little gain, and a second block no longer fits.
static int blocks_that_fit(const Device *gpu, const Function *f) {
  if (f->open.tile_registers < MIN_REGISTER_TILE) return 0;
  int subgroup = gpu->subgroups.size,
      threads = (f->threads[0] + subgroup - 1) / subgroup * subgroup;
  return (int)min64(gpu->processor_registers /
                        (threads * (f->open.tile_registers + SPARE_REGISTERS)),
                    gpu->shared.processor_bytes / (f->shared_bytes + gpu->shared.reserved_bytes));
}

Stmt *finish_launch(Kernel *k, Stmt *body) {
  Ir *ir = k->ir;
  Function *f = k->function;
  Stmt *launch = k->host = stmt_copy(ir, k->launch);
  launch->symbol = symbol_new(ir, "code", TYPE_I32, ROLE_VALUE);
  f->body = stmt_new(ir, STMT_BLOCK);
  stmt_append(ir, f->body, bind_index(ir, f->open.thread, ROLE_THREAD, 0));
  for (int axis = 0; axis < COUNT_OF(f->open.blocks); axis++) {
    Expr *count = &launch->exprs.items[LAUNCH_BLOCKS + axis];
    *count = make_cast(ir, TYPE_I64, *count);
    if (f->open.blocks[axis])
      stmt_append(ir, f->body, bind_index(ir, f->open.blocks[axis], ROLE_BLOCK, axis));
  }
  stmt_append(ir, f->body, body);
  add_parameters(k, launch);
  if (!f->needs.min_blocks) f->needs.min_blocks = blocks_that_fit(k->gpu, f);
  f->open = (OpenKernel){0};
  return f->body;
}
