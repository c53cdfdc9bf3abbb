// The validator, on modules that are built by hand. Each is accepted, or refused for one reason.
#include "ir/core/validate.h"
#include "tests/backend/harness.h"

#include <stdio.h>
#include <string.h>

// Gives the body of the entry, or of a kernel.
typedef Stmt *Builder(Harness *h);

// ---- Parts

static Stmt *nothing(Harness *h) { return stmt_new(h->ir, STMT_BLOCK); }
static Expr zero(Harness *h) { return harness_i32(h, 0); }
static Expr one(Harness *h) { return harness_i32(h, 1); }
static Symbol *variable(Harness *h, Role role) { return symbol_new(h->ir, "v", TYPE_I32, role); }
static Stmt *use(Harness *h, Expr e) {
  return stmt_let(h->ir, symbol_new(h->ir, "use", e->type, ROLE_VALUE), e);
}
static Stmt *use_symbol(Harness *h, Symbol *s) { return use(h, expr_var(h->ir, s)); }
static Symbol *buffer(Harness *h, Memory memory) {
  return symbol_buffer(h->ir, "f", TYPE_I32, memory);
}

// Unlike stmt_pair, this keeps a block whole.
static Stmt *sequence(Harness *h, Stmt *first, Stmt *second) {
  Stmt *block = nothing(h);
  ir_push(h->ir, &block->children, first);
  ir_push(h->ir, &block->children, second);
  return block;
}

static Stmt *loop(Harness *h, LoopKind kind, Stmt *body) {
  return stmt_for(h->ir, variable(h, ROLE_LOOP), zero(h), harness_i32(h, 4), kind, body);
}

// A value that is not a constant, for `make` to use.
static Stmt *with_unknown(Harness *h, Stmt *(*make)(Harness *, Expr)) {
  Symbol *v = variable(h, ROLE_VALUE);
  return sequence(h, stmt_let(h->ir, v, one(h)), make(h, expr_var(h->ir, v)));
}

static Stmt *launch(Harness *h, Stmt *body) {
  Stmt *s = stmt_new(h->ir, STMT_LAUNCH);
  s->function = harness_function(h, FUNCTION_KERNEL, body);
  ir_push(h->ir, &s->exprs, expr_int(h->ir, TYPE_HANDLE, 0));
  while (s->exprs.count < LAUNCH_ARGUMENTS) ir_push(h->ir, &s->exprs, one(h));
  return s;
}

static Stmt *atomic(Harness *h, Op op, Memory memory) {
  Symbol *f = buffer(h, memory);
  return stmt_allocate(h->ir, f, one(h), stmt_atomic(h->ir, op, f, zero(h), one(h)));
}

// ---- One of each construct

static Stmt *requirement(Harness *h) {
  return use(h, expr_op2(h->ir, OP_REQUIRE, expr_bool(h->ir, true), one(h)));
}
static Stmt *hint(Harness *h) { return use(h, expr_op1(h->ir, OP_LIKELY, one(h))); }
static Stmt *vector_loop(Harness *h) { return loop(h, LOOP_VECTOR, nothing(h)); }
static Stmt *unrolled_loop(Harness *h) { return loop(h, LOOP_UNROLLED, nothing(h)); }
static Stmt *block_loop(Harness *h) { return loop(h, LOOP_GPU_BLOCK, nothing(h)); }
static Stmt *thread_loop(Harness *h) { return loop(h, LOOP_GPU_THREAD, nothing(h)); }
static Stmt *parallel_loop(Harness *h) { return loop(h, LOOP_PARALLEL, nothing(h)); }
static Stmt *region(Harness *h) { return stmt_around(h->ir, STMT_REGION, nothing(h)); }
static Stmt *failure(Harness *h) { return stmt_fail(h->ir, -27, "failed"); }
static Stmt *unbound_shape(Harness *h) { return use_symbol(h, variable(h, ROLE_EXTENT)); }
static Stmt *an_index(Harness *h) { return use(h, expr_int(h->ir, TYPE_INDEX, 1)); }
static Stmt *modulo(Harness *h) { return use(h, expr_op2(h->ir, OP_MOD, one(h), one(h))); }
static Stmt *atomic_product(Harness *h) { return atomic(h, OP_MUL, MEMORY_STACK); }
static Stmt *atomic_sum(Harness *h) { return atomic(h, OP_ADD, MEMORY_STACK); }

static Stmt *versions(Harness *h) {
  Expr condition = expr_op2(h->ir, OP_LT, zero(h), one(h));
  return stmt_branch(h->ir, STMT_VERSIONS, condition, use(h, zero(h)), use(h, one(h)));
}

static Stmt *allocation(Harness *h, Memory memory, Expr count) {
  return stmt_allocate(h->ir, buffer(h, memory), count, nothing(h));
}
static Stmt *shared_of(Harness *h, Expr count) { return allocation(h, MEMORY_SHARED, count); }
static Stmt *unplaced_shared(Harness *h) { return shared_of(h, harness_i32(h, 8)); }
static Stmt *varying_shared(Harness *h) { return with_unknown(h, shared_of); }
static Stmt *heap_allocation(Harness *h) { return allocation(h, MEMORY_HEAP, one(h)); }

static Stmt *launch_using(Harness *h, Expr e) { return launch(h, use(h, e)); }
static Stmt *open_kernel(Harness *h) { return with_unknown(h, launch_using); }

static Stmt *unbound_buffer(Harness *h) {
  Symbol *f = buffer(h, MEMORY_HEAP);
  f->is_argument = true;
  return stmt_store(h->ir, f, zero(h), one(h));
}

// ---- Other rules

static Stmt *barrier(Harness *h) { return stmt_new(h->ir, STMT_BARRIER); }
static Stmt *fence(Harness *h) { return stmt_new(h->ir, STMT_FENCE); }
static Stmt *barrier_in_region(Harness *h) { return stmt_around(h->ir, STMT_REGION, barrier(h)); }
static Stmt *no_body(Harness *h) { return stmt_new(h->ir, STMT_COLD); }
static Stmt *no_operand(Harness *h) { return stmt_new(h->ir, STMT_RETURN); }

static Stmt *two_bodies(Harness *h) {
  Stmt *s = stmt_around(h->ir, STMT_COLD, nothing(h));
  ir_push(h->ir, &s->children, nothing(h));
  return s;
}

static Stmt *store_of(Harness *h, Expr value) {
  Symbol *f = buffer(h, MEMORY_REGISTER);
  return stmt_allocate(h->ir, f, one(h), stmt_store(h->ir, f, zero(h), value));
}
static Stmt *store(Harness *h) { return store_of(h, one(h)); }
static Stmt *store_in_region(Harness *h) { return stmt_around(h->ir, STMT_REGION, store(h)); }
static Stmt *store_after_region(Harness *h) { return sequence(h, region(h), store(h)); }
static Stmt *vector_at_one_index(Harness *h) { return store_of(h, harness_ramp(h, zero(h), 1, 4)); }

static Stmt *use_after_let(Harness *h) { return with_unknown(h, use); }

static Stmt *use_after_block(Harness *h) {
  Stmt *block = use_after_let(h);
  return sequence(h, block, use_symbol(h, stmt_body(block)->symbol));
}

static Stmt *use_after_loop(Harness *h) {
  Stmt *s = loop(h, LOOP_SERIAL, nothing(h));
  return sequence(h, s, use_symbol(h, s->symbol));
}

static Stmt *store_after_allocation(Harness *h) {
  Stmt *s = store(h);
  return sequence(h, s, stmt_body(s));
}

static Stmt *bound_twice(Harness *h) {
  Stmt *let = use(h, one(h));
  return sequence(h, let, let);
}

static Stmt *mistyped_let(Harness *h) {
  return stmt_let(h->ir, variable(h, ROLE_VALUE), expr_bool(h->ir, true));
}

static Stmt *integer_condition(Harness *h) { return stmt_while(h->ir, one(h), nothing(h)); }

static Stmt *extra_argument(Harness *h) {
  Stmt *s = launch(h, nothing(h));
  ir_push(h->ir, &s->exprs, one(h));
  return s;
}

// ---- The cases

typedef enum Side { HOST, KERNEL } Side;

static const char GONE[] = "should be gone", OUT_OF_SCOPE[] = "out of scope";

// The last form that allows each construct, and the one after it.
static const struct {
  const char *name;
  Builder *build;
  Side side;
  Construct construct;
  Form last, next;
  const char *said;
} constructs[] = {
    {"a requirement", requirement, HOST, CONSTRUCT_CALLS, FORM_INLINED, FORM_LOOPS, GONE},
    {"a hint", hint, HOST, CONSTRUCT_HINTS, FORM_LOOPS, FORM_PARTITIONED, GONE},
    {"a vector loop", vector_loop, HOST, CONSTRUCT_FLAT_LOOPS, FORM_PARTITIONED, FORM_VECTORIZED,
     GONE},
    {"an unrolled loop", unrolled_loop, HOST, CONSTRUCT_FLAT_LOOPS, FORM_PARTITIONED,
     FORM_VECTORIZED, GONE},
    {"a block loop", block_loop, HOST, CONSTRUCT_BLOCK_LOOPS, FORM_VECTORIZED, FORM_KERNELS, GONE},
    {"a thread loop", thread_loop, KERNEL, CONSTRUCT_THREAD_LOOPS, FORM_KERNELS, FORM_THREADS,
     GONE},
    {"unplaced shared memory", unplaced_shared, KERNEL, CONSTRUCT_UNPLACED_SHARED, FORM_THREADS,
     FORM_FIXED_SHARED_PLACED, GONE},
    {"varying shared memory", varying_shared, KERNEL, CONSTRUCT_VARYING_SHARED,
     FORM_FIXED_SHARED_PLACED, FORM_SHARED_PLACED, GONE},
    {"a region", region, KERNEL, CONSTRUCT_REGIONS, FORM_SHARED_PLACED, FORM_SYNCHRONIZED, GONE},
    {"a choice of versions", versions, KERNEL, CONSTRUCT_VERSIONS, FORM_SYNCHRONIZED, FORM_WIDENED,
     GONE},
    {"an open kernel", open_kernel, HOST, CONSTRUCT_OPEN_KERNELS, FORM_WIDENED, FORM_LAUNCHED,
     OUT_OF_SCOPE},
    {"an unbound buffer", unbound_buffer, HOST, CONSTRUCT_UNBOUND_BUFFERS, FORM_LAUNCHED,
     FORM_ADDRESSED, OUT_OF_SCOPE},
    {"a heap allocation", heap_allocation, HOST, CONSTRUCT_HEAP_ALLOCATIONS, FORM_ADDRESSED,
     FORM_ALLOCATED, GONE},
    {"a parallel loop", parallel_loop, HOST, CONSTRUCT_PARALLEL_LOOPS, FORM_ALLOCATED,
     FORM_OUTLINED, GONE},
    {"a failure on the host", failure, HOST, CONSTRUCT_HOST_FAILURES, FORM_ALLOCATED, FORM_OUTLINED,
     GONE},
    {"an unbound shape", unbound_shape, HOST, CONSTRUCT_UNBOUND_SHAPES, FORM_OUTLINED,
     FORM_SHAPES_BOUND, OUT_OF_SCOPE},
    {"an index", an_index, HOST, CONSTRUCT_INDEX_TYPE, FORM_SHAPES_BOUND, FORM_TYPED, GONE},
    {"an atomic product", atomic_product, HOST, CONSTRUCT_ANY_ATOMIC, FORM_TYPED,
     FORM_NATIVE_ATOMICS, GONE},
    {"an atomic on a thread's own buffer", atomic_sum, KERNEL, CONSTRUCT_ANY_ATOMIC, FORM_TYPED,
     FORM_NATIVE_ATOMICS, GONE},
    {"a modulo", modulo, HOST, CONSTRUCT_ANY_OPERATION, FORM_NATIVE_ATOMICS, FORM_MACHINE, GONE},
};

static const struct {
  const char *name;
  Builder *build;
  Side side;
  Form form;
  const char *said; // Null if it is accepted.
} rules[] = {
    {"an atomic sum", atomic_sum, HOST, FORM_MACHINE},
    {"a failure in a kernel", failure, KERNEL, FORM_MACHINE},
    {"too few children", no_body, HOST, FORM_MACHINE, "do not fit its kind"},
    {"too many children", two_bodies, HOST, FORM_MACHINE, "do not fit its kind"},
    {"too few expressions", no_operand, HOST, FORM_MACHINE, "do not fit its kind"},
    {"a barrier in a kernel", barrier, KERNEL, FORM_MACHINE},
    {"a barrier on the host", barrier, HOST, FORM_MACHINE, "only a kernel can hold"},
    {"a fence on the host", fence, HOST, FORM_MACHINE},
    {"a fence in a kernel", fence, KERNEL, FORM_MACHINE},
    {"a store in a region", store_in_region, KERNEL, FORM_THREADS},
    {"a store outside a region", store_after_region, KERNEL, FORM_THREADS, "outside every"},
    {"a store once regions are gone", store, KERNEL, FORM_SYNCHRONIZED},
    {"a barrier outside a region", barrier, KERNEL, FORM_THREADS},
    {"a barrier in a region", barrier_in_region, KERNEL, FORM_THREADS, "inside a barrier-free"},
    {"a use after its let", use_after_let, HOST, FORM_MACHINE},
    {"a use after its let's block", use_after_block, HOST, FORM_MACHINE, OUT_OF_SCOPE},
    {"a use after its loop", use_after_loop, HOST, FORM_LOOPS, OUT_OF_SCOPE},
    {"a store after its allocation", store_after_allocation, HOST, FORM_LOOPS, OUT_OF_SCOPE},
    {"a symbol bound twice", bound_twice, HOST, FORM_MACHINE, "inside its own scope"},
    {"a let of another type", mistyped_let, HOST, FORM_MACHINE, "another type"},
    {"an integer condition", integer_condition, HOST, FORM_MACHINE, "not a scalar bool"},
    {"a vector stored at one index", vector_at_one_index, HOST, FORM_MACHINE, "lanes disagree"},
    {"a launch with an extra argument", extra_argument, HOST, FORM_MACHINE, "number of arguments"},
};

typedef struct Attempt {
  Harness *h;
  Form form;
} Attempt;

static void validate(void *data) {
  const Attempt *a = data;
  validate_module(a->h->ir, &a->h->module, a->form, "culprit");
}

// `said` is part of the message that is expected, or null if there should be none.
static void expect(Harness *h, const char *name, Builder *build, Side side, Form form,
                   const char *said) {
  harness_begin(h, "x86-64-linux-cuda");
  Stmt *s = build(h);
  harness_add(h, side == KERNEL ? launch(h, s) : s);
  bool accepted = diag_try(&h->ir->diag, validate, &(Attempt){h, form});
  const Diagnostic *error = diag_first_error(&h->ir->diag);
  bool ok = accepted ? !said
                     : said && error->severity == DIAG_BUG && strstr(error->message, said) &&
                           strstr(error->message, "'culprit'");
  harness_check(h, ok, "%s is %s", name, said ? "refused" : "accepted");
  if (!ok && error) printf("# %s\n", error->message);
}

int main(void) {
  Harness h = {0};
  // validate_program checks these.
  unsigned tested = FORM_SOURCE & ~FORM_INLINED;
  for (int i = 0; i < COUNT_OF(constructs); i++) {
    const char *name = constructs[i].name;
    expect(&h, name, constructs[i].build, constructs[i].side, constructs[i].last, NULL);
    expect(&h, name, constructs[i].build, constructs[i].side, constructs[i].next,
           constructs[i].said);
    tested |= constructs[i].construct & constructs[i].last & ~constructs[i].next;
  }
  harness_check(&h, tested == CONSTRUCT_END - 1, "every construct has a case");
  for (int i = 0; i < COUNT_OF(rules); i++)
    expect(&h, rules[i].name, rules[i].build, rules[i].side, rules[i].form, rules[i].said);
  return harness_end(&h);
}
