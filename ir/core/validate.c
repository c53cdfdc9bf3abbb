// Walks a module, and holds each statement and expression to the tables and to the form.
#include "ir/core/validate.h"

#include "ir/core/print.h"
#include "ir/core/type_rules.h"

typedef struct Validator {
  Ir *ir;
  const Module *module;
  Form form;
  const char *pass;
  Map typed; // Nodes whose types are right.
  const Function *function;
  bool in_kernel, in_region;
  Map bound;  // Symbols in scope.
  Map scoped; // Nodes whose symbols are.
  ExprList scoped_order;
  SymbolList bound_order;
} Validator;

static void require(const Validator *v, bool holds, const char *rule, Expr e) {
  if (!holds)
    ir_bug(v->ir, "after the pass '%s', in %s: %s: %.600s", v->pass, v->function->name, rule,
           e ? print_expr(v->ir, e) : "");
}

static void require_of(const Validator *v, bool holds, const char *rule, const Stmt *s) {
  const Symbol *named = s->buffer ? s->buffer : s->symbol;
  if (!holds)
    ir_bug(v->ir, "after the pass '%s', in %s: %s: %s %s", v->pass, v->function->name, rule,
           stmt_info(s->kind)->keyword, named ? named->name : "");
}

static bool allows(const Validator *v, Construct construct) {
  return (v->form & construct) == construct;
}

// ---- Scopes and expressions

static bool is_in_scope(const Validator *v, const Symbol *s) {
  if (map_get(&v->bound, s) || symbol_needs_no_binding(s)) return true;
  if (v->function->kind != FUNCTION_ENTRY && !allows(v, CONSTRUCT_OPEN_KERNELS)) return false;
  if (s->role == ROLE_BUFFER) return s->is_argument && allows(v, CONSTRUCT_UNBOUND_BUFFERS);
  return allows(v, CONSTRUCT_UNBOUND_SHAPES) && s->role != ROLE_LOOP &&
         s->role != ROLE_COORDINATE && s->role != ROLE_REDUCTION && !s->level;
}

static void bind(Validator *v, Symbol *s) {
  require(v, !map_get(&v->bound, s), "a symbol is bound inside its own scope", expr_var(v->ir, s));
  ir_put(v->ir, &v->bound, s, s);
  ir_push(v->ir, &v->bound_order, s);
}

typedef struct Depth {
  int bound, scoped;
} Depth;

static Depth open_scope(const Validator *v) {
  return (Depth){v->bound_order.count, v->scoped_order.count};
}

static void close_scope(Validator *v, Depth outer) {
  if (v->bound_order.count == outer.bound) return;
  while (v->bound_order.count > outer.bound)
    ir_put(v->ir, &v->bound, v->bound_order.items[--v->bound_order.count], NULL);
  while (v->scoped_order.count > outer.scoped)
    ir_put(v->ir, &v->scoped, v->scoped_order.items[--v->scoped_order.count], NULL);
}

static Construct construct_of_op(Op op) {
  if (op == OP_CALL || op == OP_REQUIRE || op == OP_PRINT || op == OP_EXTERN || op == OP_INSIDE)
    return CONSTRUCT_CALLS;
  if (op == OP_LIKELY) return CONSTRUCT_HINTS;
  return op_info(op)->where & IN_MACHINE ? CONSTRUCT_NONE : CONSTRUCT_ANY_OPERATION;
}

static void check_expr(Validator *v, Expr e) {
  if (map_get(&v->scoped, e)) return;
  for (int i = 0; i < e->count; i++) check_expr(v, e->args[i]);
  if (e->op == OP_VAR || e->op == OP_LOAD)
    require(v, is_in_scope(v, e->symbol), "a symbol is out of scope", e);
  ir_put(v->ir, &v->scoped, e, e);
  ir_push(v->ir, &v->scoped_order, e);
  if (map_get(&v->typed, e)) return;
  ir_put(v->ir, &v->typed, e, e);
  require(v, has_valid_types(e), "the types are wrong", e);
  require(v, allows(v, construct_of_op(e->op)), "this operation should be gone", e);
  require(v, !type_is_index(e->type) || allows(v, CONSTRUCT_INDEX_TYPE),
          "the index type should be gone", e);
}

// ---- Statements

static Construct construct_of_loop(LoopKind kind) {
  if (loop_is_flat(kind)) return CONSTRUCT_FLAT_LOOPS;
  if (loop_is_thread(kind)) return CONSTRUCT_THREAD_LOOPS;
  if (kind == LOOP_GPU_BLOCK) return CONSTRUCT_BLOCK_LOOPS;
  return kind == LOOP_PARALLEL ? CONSTRUCT_PARALLEL_LOOPS : CONSTRUCT_NONE;
}

static Construct construct_of_allocation(const Validator *v, const Stmt *s) {
  bool is_fixed = stmt_has_fixed_size(s);
  if (s->symbol->memory != MEMORY_SHARED)
    return is_fixed && s->symbol->memory != MEMORY_HEAP ? CONSTRUCT_NONE
                                                        : CONSTRUCT_HEAP_ALLOCATIONS;
  if (!is_fixed) return CONSTRUCT_VARYING_SHARED;
  // A buffer that is sized at launch is recorded with one element, just past the fixed ones.
  int64_t last =
      s->allocate.shared_offset + (stmt_expr(s, 0)->integer - 1) * type_bytes(s->symbol->element);
  return last <= v->function->shared_bytes ? CONSTRUCT_NONE : CONSTRUCT_UNPLACED_SHARED;
}

static bool is_one_instruction(const Validator *v, const Stmt *s) {
  DeviceFeature feature;
  return device_atomic_support(device_of(v->module, v->function), s->atomic.op,
                               stmt_expr(s, STORE_VALUE)->type, s->buffer->memory == MEMORY_SHARED,
                               &feature) != SUPPORT_NONE &&
         expr_is_true(stmt_expr(s, STORE_PREDICATE)) &&
         !(v->in_kernel && symbol_is_private(s->buffer));
}

static Construct construct_of_stmt(const Validator *v, const Stmt *s) {
  switch (s->kind) {
  case STMT_FOR:
    return stmt_may_end_early(s) ? CONSTRUCT_FLAT_LOOPS : construct_of_loop(s->loop.kind);
  case STMT_ALLOCATE: return construct_of_allocation(v, s);
  case STMT_ATOMIC: return is_one_instruction(v, s) ? CONSTRUCT_NONE : CONSTRUCT_ANY_ATOMIC;
  case STMT_FAIL: return v->in_kernel ? CONSTRUCT_NONE : CONSTRUCT_HOST_FAILURES;
  default: return stmt_info(s->kind)->construct;
  }
}

static void check_against_table(const Validator *v, const Stmt *s) {
  const StmtInfo *info = stmt_info(s->kind);
  require_of(v,
             (info->exprs == ANY_COUNT || info->exprs == s->exprs.count) &&
                 (info->children == ANY_COUNT || info->children == s->children.count) &&
                 !s->buffer == !stmt_has(s, UPDATES_BUFFER) &&
                 (s->symbol ? stmt_has(s, BINDS_AFTER | BINDS_INSIDE) : !stmt_has(s, BINDS_INSIDE)),
             "a statement's parts do not fit its kind", s);
  require_of(v, stmt_has(s, v->in_kernel ? GPU_SIDE : HOST_SIDE),
             v->in_kernel ? "a kernel cannot hold this" : "only a kernel can hold this", s);
  require_of(v, allows(v, construct_of_stmt(v, s)), "this statement should be gone", s);
  if (s->buffer) require_of(v, is_in_scope(v, s->buffer), "a buffer is out of scope", s);
  if (v->in_kernel && allows(v, CONSTRUCT_REGIONS) && !v->function->open.is_cooperative)
    require_of(v, !stmt_has(s, v->in_region ? COLLECTIVE : WRITES_BUFFER),
               v->in_region ? "this is inside a barrier-free region"
                            : "this is outside every barrier-free region",
               s);
}

static void check_operand_types(const Validator *v, const Stmt *s) {
  const Expr *e = s->exprs.items;
  if (s->kind == STMT_LET || s->kind == STMT_FOR) {
    require_of(v, s->exprs.count - stmt_may_end_early(s) == 1 + (s->kind == STMT_FOR),
               "a statement's parts do not fit its kind", s);
    for (int i = 0; i < s->exprs.count; i++)
      require(v, type_equal(e[i]->type, i == FOR_CONDITION ? TYPE_BOOL : s->symbol->type),
              "a variable has another type", e[i]);
  }
  if (stmt_has(s, BRANCHES) || s->kind == STMT_WHILE)
    require(v, is_predicate(e[0], 1), "a condition is not a scalar bool", e[0]);
  if (s->kind == STMT_STORE || s->kind == STMT_ATOMIC) {
    int lanes = e[STORE_VALUE]->type.lanes;
    require(v, is_address(e[STORE_INDEX], lanes) && is_predicate(e[STORE_PREDICATE], lanes),
            "a store's lanes disagree", e[STORE_INDEX]);
  }
  if (s->kind == STMT_LAUNCH)
    require_of(v, s->exprs.count == LAUNCH_ARGUMENTS + s->function->parameters.count,
               "a kernel is given the wrong number of arguments", s);
}

static void check_stmt(Validator *v, const Stmt *s);

// It sees the host's variables, so it is checked where it is launched.
static void check_open_kernel(Validator *v, const Function *kernel) {
  const Function *host = v->function;
  Depth outer = open_scope(v);
  v->function = kernel;
  v->in_kernel = true;
  for (int axis = 0; axis < COUNT_OF(kernel->open.blocks); axis++)
    if (kernel->open.blocks[axis]) bind(v, kernel->open.blocks[axis]);
  if (kernel->open.thread) bind(v, kernel->open.thread);
  check_stmt(v, kernel->body);
  close_scope(v, outer);
  v->function = host;
  v->in_kernel = false;
}

static void check_stmt(Validator *v, const Stmt *s) {
  check_against_table(v, s);
  vec_each (e, s->exprs) check_expr(v, *e);
  check_operand_types(v, s);
  if (s->kind == STMT_LAUNCH && allows(v, CONSTRUCT_OPEN_KERNELS))
    check_open_kernel(v, s->function);
  if (stmt_binds(s)) bind(v, s->symbol);
  if (!s->children.count) return;
  Depth outer = open_scope(v);
  bool in_kernel = v->in_kernel, in_region = v->in_region;
  v->in_kernel |= stmt_is_loop(s, LOOP_GPU_BLOCK);
  v->in_region |= s->kind == STMT_REGION;
  if (stmt_has(s, BINDS_INSIDE)) bind(v, s->symbol);
  vec_each (child, s->children) check_stmt(v, *child);
  v->in_kernel = in_kernel;
  v->in_region = in_region;
  close_scope(v, outer);
}

static void check_function(Validator *v, const Function *f) {
  *v = (Validator){
      v->ir, v->module, v->form, v->pass, v->typed, f, .in_kernel = f->kind == FUNCTION_KERNEL};
  vec_each (parameter, f->parameters) bind(v, *parameter);
  check_stmt(v, f->body);
}

void validate_module(Ir *ir, const Module *module, Form form, const char *pass) {
  Validator v = {ir, module, form, pass};
  check_function(&v, module->entry);
  vec_each (f, module->host) check_function(&v, *f);
  if (allows(&v, CONSTRUCT_OPEN_KERNELS)) return;
  vec_each (f, module->kernels) {
    check_function(&v, *f);
    if ((*f)->baseline) check_function(&v, (*f)->baseline);
  }
}
