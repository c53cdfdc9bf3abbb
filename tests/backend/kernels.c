// The PTX for each feature of kernels: the instructions in it, and that ptxas accepts it.
#include "compiler/driver/ptxas.h"
#include "lowering/passes.h"
#include "runtime/include/weft_abi.h"
#include "tests/backend/harness.h"

#include <regex.h>
#include <stdio.h>
#include <string.h>

typedef struct TestKernel {
  Function *function;
  Symbol *in, *out, *tile;
  Expr thread;
} TestKernel;

static TestKernel add_kernel(Harness *h, Type from, Type to) {
  Ir *ir = h->ir;
  Stmt *body = stmt_new(ir, STMT_BLOCK);
  TestKernel k = {NULL, symbol_buffer(ir, "in", from, MEMORY_HEAP),
                  symbol_buffer(ir, "out", to, MEMORY_HEAP),
                  symbol_buffer(ir, "tile", to, MEMORY_SHARED)};
  k.function =
      harness_function(h, FUNCTION_KERNEL, stmt_allocate(ir, k.tile, harness_i32(h, 1024), body));
  k.thread = expr_op2(ir, OP_ADD, expr_var(ir, symbol_new(ir, "t", TYPE_I32, ROLE_THREAD)),
                      expr_var(ir, symbol_new(ir, "b", TYPE_I32, ROLE_BLOCK)));
  ir_push(ir, &k.function->parameters, k.in);
  ir_push(ir, &k.function->parameters, k.out);
  k.function->access[0] = WEFT_SLOT_READS;
  k.function->access[1] = WEFT_SLOT_READS | WEFT_SLOT_WRITES;
  k.function->needs.min_blocks = 3;
  return k;
}

static void add(Harness *h, const TestKernel *k, Stmt *s) {
  ir_push(h->ir, &stmt_body(k->function->body)->children, s);
}

typedef struct Assembly {
  Harness *harness;
  const char *ptx;
} Assembly;

static void assemble(void *data) {
  const Assembly *a = data;
  int capability = a->harness->module.target.cuda_capability;
  // CUDA 13 reads older PTX, but makes no code for older devices.
  ptxas_assemble(a->harness->ir, a->ptx, capability < 80 ? 80 : capability);
}

// A pattern that starts with `!` must not match.
static void expect(Harness *h, const char *what, const char *const *patterns) {
  const char *ptx = harness_ptx(h);
  for (; *patterns; patterns++) {
    bool banned = **patterns == '!';
    regex_t regex;
    bool ok = !regcomp(&regex, *patterns + banned, REG_EXTENDED | REG_NOSUB | REG_NEWLINE) &&
              !regexec(&regex, ptx, 0, NULL, 0) != banned;
    regfree(&regex);
    harness_check(h, ok, "%s: %s", what, *patterns);
    if (!ok) fputs(ptx, stderr);
  }
  bool ok = diag_try(&h->ir->diag, assemble, &(Assembly){h, ptx});
  const char *said = ok ? "" : vec_last(h->ir->diag.list).message;
  if (strstr(said, "needs ptxas"))
    harness_check(h, true, "%s # SKIP no ptxas", what);
  else
    harness_check(h, ok, "%s assembles %s", what, said);
}

#define EXPECT(h, what, ...) expect(h, what, (const char *const[]){__VA_ARGS__, NULL})

static void check_wide_accesses(Harness *h, Type type) {
  harness_begin(h, "x86-64-linux-cuda");
  Ir *ir = h->ir;
  TestKernel k = add_kernel(h, type, type);
  int lanes = 16 / type_bytes(type);
  Expr base = expr_op2(ir, OP_MUL, k.thread, harness_i32(h, lanes));
  Expr index = harness_ramp(h, expr_op2(ir, OP_ADD, base, harness_i32(h, 3 * lanes)), 1, lanes);
  Expr loaded = harness_load_of(h, k.in, index), parts[16];
  int picks[16];
  for (int i = 0; i < lanes; i++) {
    picks[i] = i;
    Expr lane = expr_shuffle(ir, &loaded, 1, &picks[i], 1);
    parts[i] = expr_op2(ir, OP_MUL, lane, lane);
  }
  add(h, &k, stmt_store(ir, k.out, index, expr_shuffle(ir, parts, lanes, picks, lanes)));
  add(h, &k, stmt_store(ir, k.tile, index, loaded));
  EXPECT(h, type_name(type), "ld.global.nc.v[24].*\\+48\\]", "st.global.v[24].*\\+48\\]",
         "st.shared.v[24]", "!(ld|st)\\.(global|shared)(.nc)?(.v[24])?\\.[usb](8|16)",
         "reqntid 64, 2, 1", "minnctapersm 3");
}

static void check_floats(Harness *h, bool strict) {
  harness_begin(h, "x86-64-linux-cuda");
  Ir *ir = h->ir;
  TestKernel k = add_kernel(h, TYPE_F32, TYPE_F32);
  Expr x = harness_load_of(h, k.in, k.thread), y = harness_load_of(h, k.out, k.thread);
  Expr root = expr_op(ir, OP_SQRT, &x, 1, strict);
  Expr ratio = expr_op(ir, OP_DIV, (Expr[]){root, y}, 2, strict);
  Expr product = expr_op(ir, OP_MUL, (Expr[]){ratio, x}, 2, strict);
  add(h, &k, stmt_store(ir, k.out, k.thread, expr_op(ir, OP_ADD, (Expr[]){product, y}, 2, strict)));
  if (strict)
    EXPECT(h, "strict floats", "sqrt.rn", "div.rn", "mul.rn", "add.rn", "!fma|ftz");
  else
    EXPECT(h, "default floats", "sqrt.approx", "div.full", "fma.rn");
}

static void check_casts(Harness *h) {
  harness_begin(h, "x86-64-linux-cuda");
  const Type types[] = {TYPE_F32, TYPE_F64, TYPE_BOOL, TYPE_U8, TYPE_I16, TYPE_U32, TYPE_I64};
  for (int from = 0; from < COUNT_OF(types); from++)
    for (int to = 0; to < COUNT_OF(types); to++) {
      TestKernel k = add_kernel(h, types[from], types[to]);
      Expr value = harness_load_of(h, k.in, k.thread);
      if (from != to) value = expr_convert(h->ir, OP_CAST, types[to], value);
      add(h, &k, stmt_store(h->ir, k.out, k.thread, value));
    }
  EXPECT(h, "casts", "cvt.rzi.u8.f32", "cvt.rzi.s64.f64", "!call");
}

static void check_atomics(Harness *h, const char *target, const char *warp_sum) {
  harness_begin(h, target);
  const Type types[] = {TYPE_F32, TYPE_F64, TYPE_U8, TYPE_I16, TYPE_I32, TYPE_U64};
  const Op ops[] = {OP_ADD, OP_MUL, OP_MIN, OP_MAX, OP_AND, OP_OR, OP_XOR, OP_SATURATING_ADD};
  for (int t = 0; t < COUNT_OF(types); t++) {
    TestKernel k = add_kernel(h, types[t], types[t]);
    for (int o = 0; o < (type_is_float(types[t]) ? 4 : COUNT_OF(ops)); o++)
      for (int uniform = 0; uniform < 2; uniform++) {
        Stmt *s = stmt_atomic(h->ir, ops[o], uniform ? k.out : k.tile, harness_i32(h, o),
                              harness_load_of(h, k.in, k.thread));
        s->atomic.is_uniform = uniform;
        add(h, &k, s);
      }
  }
  lower_atomics(h->ir, &h->module);
  EXPECT(h, target, "(atom|red).*shared.*add.u32", "(atom|red).*global.*add.f32", "atom.*cas.b32",
         warp_sum, "!call");
}

static void check_copies(Harness *h, const char *target, bool has_async) {
  harness_begin(h, target);
  Ir *ir = h->ir;
  TestKernel k = add_kernel(h, TYPE_F32, TYPE_F32);
  Expr index = harness_ramp(h, expr_op2(ir, OP_MUL, k.thread, harness_i32(h, 4)), 1, 4);
  Expr inside = expr_op2(ir, OP_LT, k.thread, harness_i32(h, 50));
  Stmt *copy = stmt_store(ir, k.tile, index,
                          expr_load(ir, type_with_lanes(TYPE_F32, 4), k.in, index, inside));
  if (has_async) copy->store.mode = STORE_ASYNC;
  add(h, &k, copy);
  const StmtKind kinds[] = {STMT_ASYNC_COMMIT, STMT_ASYNC_WAIT, STMT_BARRIER};
  for (int i = 0; i < COUNT_OF(kinds); i++) add(h, &k, stmt_new(ir, kinds[i]));
  add(h, &k, stmt_store(ir, k.out, k.thread, harness_load_of(h, k.tile, k.thread)));
  EXPECT(h, target, has_async ? "cp.async.cg" : "!cp.async",
         has_async ? "wait_group 0" : "st.shared.v4", "bar.sync", "!trap");
}

int main(void) {
  Harness h = {0};
  const Type types[] = {TYPE_U8, TYPE_I16, TYPE_F32, TYPE_F64};
  for (int i = 0; i < COUNT_OF(types); i++) check_wide_accesses(&h, types[i]);
  check_floats(&h, false);
  check_floats(&h, true);
  check_casts(&h);
  check_atomics(&h, "x86-64-linux-cuda-cuda_capability_50", "shfl.sync.bfly");
  check_atomics(&h, "x86-64-linux-cuda-cuda_capability_90", "redux.sync.add");
  check_copies(&h, "x86-64-linux-cuda", false);
  check_copies(&h, "x86-64-linux-cuda-cuda_capability_80", true);
  return harness_end(&h);
}
