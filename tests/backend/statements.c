// Statements on the host: what the memo may reuse, cleanups, parallel loops, atomics and shuffles.
#include "lowering/passes.h"
#include "tests/backend/harness.h"

#include <string.h>

static Expr at(Harness *h, Symbol *buffer, int index) {
  return harness_load_of(h, buffer, harness_i32(h, index));
}

static Stmt *put(Harness *h, Symbol *buffer, int index, Expr value) {
  return stmt_store(h->ir, buffer, harness_i32(h, index), value);
}

// b[index] = b[index] * 10 + digit
static Stmt *append_digit(Harness *h, Symbol *b, int index, int digit) {
  Expr shifted = expr_op2(h->ir, OP_MUL, at(h, b, index), harness_i32(h, 10));
  return put(h, b, index, expr_op2(h->ir, OP_ADD, shifted, harness_i32(h, digit)));
}

static void check_stale_values(Harness *h) {
  harness_begin(h, "host");
  Ir *ir = h->ir;
  Symbol *b = harness_buffer(h, TYPE_I32), *out = harness_buffer(h, TYPE_I32);
  Symbol *i = symbol_new(ir, "i", TYPE_I32, ROLE_LOOP),
         *v = symbol_new(ir, "v", TYPE_I32, ROLE_VALUE);
  Expr twice = expr_op2(ir, OP_ADD, at(h, b, 0), at(h, b, 0));
  harness_add(h, put(h, out, 0, twice));
  harness_add(
      h, stmt_for(ir, i, harness_i32(h, 0), harness_i32(h, 3), LOOP_SERIAL, put(h, b, 0, twice)));
  harness_add(h, put(h, out, 1, twice));
  harness_add(
      h, stmt_if(ir, expr_op2(ir, OP_LT, harness_i32(h, 0), twice), put(h, b, 0, twice), NULL));
  harness_add(h, put(h, out, 2, twice));
  for (int k = 3; k < 5; k++) {
    Stmt *block = stmt_new(ir, STMT_BLOCK);
    stmt_append(ir, block, stmt_let(ir, v, harness_i32(h, k)));
    stmt_append(ir, block, put(h, out, k, expr_op2(ir, OP_MUL, expr_var(ir, v), twice)));
    harness_add(h, block);
  }
  int32_t start = 1, got[5] = {0}, want[] = {2, 16, 32, 96, 128};
  int code = harness_load(h)((void *[]){&start, got});
  harness_check(h, !code && !memcmp(got, want, sizeof want), "no stale load or binding is reused");
}

static void check_cleanups(Harness *h) {
  harness_begin(h, "host");
  Ir *ir = h->ir;
  Symbol *b = harness_buffer(h, TYPE_I32);
  Stmt *leave[3];
  for (int k = 1; k < 3; k++)
    leave[k] = stmt_if(ir, expr_op2(ir, OP_EQ, at(h, b, 1), harness_i32(h, k)),
                       stmt_return(ir, harness_i32(h, -k)), NULL);
  Stmt *inner = stmt_finally(ir, stmt_pair(ir, leave[1], append_digit(h, b, 0, 1)),
                             stmt_pair(ir, append_digit(h, b, 0, 2), leave[2]));
  harness_add(h, stmt_finally(ir, stmt_pair(ir, inner, append_digit(h, b, 0, 3)),
                              append_digit(h, b, 0, 4)));
  harness_add(h, append_digit(h, b, 0, 5));
  ArgvFunction *run = harness_load(h);
  const int32_t trails[] = {12345, 24, 124};
  for (int k = 0; k < 3; k++) {
    int32_t state[] = {0, k};
    int code = run((void *[]){state});
    harness_check(h, code == -k && state[0] == trails[k], "cleanups run on way out %d", k);
  }
}

// Every task applies `op` with its index, plus one.
static double in_parallel(Harness *h, Op op, Type type, int tasks, double start) {
  harness_begin(h, "host");
  Ir *ir = h->ir;
  Symbol *out = harness_buffer(h, TYPE_F64), *i = symbol_new(ir, "i", TYPE_I32, ROLE_LOOP);
  Symbol *cell = symbol_buffer(ir, "cell", type, MEMORY_STACK);
  Expr value =
      expr_convert(ir, OP_CAST, type, expr_op2(ir, OP_ADD, expr_var(ir, i), harness_i32(h, 1)));
  Stmt *update = stmt_atomic(ir, op, cell, harness_i32(h, 0), value),
       *loop = stmt_new(ir, STMT_PARALLEL);
  loop->function = harness_function(h, FUNCTION_HOST, update);
  ir_push(ir, &loop->function->parameters, i);
  ir_push(ir, &loop->function->parameters, cell);
  Expr args[] = {harness_i32(h, 0), harness_i32(h, tasks), expr_int(ir, TYPE_HANDLE, 0),
                 expr_var(ir, cell)};
  for (int k = 0; k < COUNT_OF(args); k++) ir_push(ir, &loop->exprs, args[k]);
  Expr first =
      type_is_float(type) ? expr_real(ir, type, start) : expr_int(ir, type, (int64_t)start);
  Stmt *finish = put(h, out, 0, expr_convert(ir, OP_CAST, TYPE_F64, at(h, cell, 0)));
  harness_add(h, stmt_allocate(ir, cell, harness_i32(h, 1),
                               stmt_pair(ir, put(h, cell, 0, first), stmt_pair(ir, loop, finish))));
  lower_atomics(ir, &h->module);
  double result = -1;
  return harness_load(h)((void *[]){&result}) ? -1 : result;
}

static void check_atomics(Harness *h) {
  const struct {
    Op op;
    Type type;
    int tasks;
    double start, want;
  } cases[] = {
      {OP_ADD, TYPE_I64, 100000, 0, 5000050000},
      {OP_ADD, TYPE_F64, 100000, 0, 5000050000},
      {OP_ADD, TYPE_U8, 1000, 0, 500500 % 256},
      {OP_MUL, TYPE_I32, 10, 1, 3628800},
      {OP_MAX, TYPE_F32, 1000, -5, 1000},
      {OP_MIN, TYPE_I8, 200, 5, -128},
      {OP_MAX, TYPE_U8, 200, 5, 200},
      {OP_SATURATING_ADD, TYPE_I16, 1000, 0, 32767},
      {OP_XOR, TYPE_U16, 1000, 0, 1000},
      {OP_OR, TYPE_BOOL, 10, 0, 1},
      {OP_ADD, TYPE_I32, 0, 7, 7},
  };
  for (int i = 0; i < COUNT_OF(cases); i++) {
    double got = in_parallel(h, cases[i].op, cases[i].type, cases[i].tasks, cases[i].start);
    harness_check(h, got == cases[i].want, "atomic %s on %s gives %.0f",
                  op_info(cases[i].op)->spelling, type_name(cases[i].type), got);
  }
}

static void check_shuffles(Harness *h) {
  harness_begin(h, "host");
  Ir *ir = h->ir;
  Symbol *in = harness_buffer(h, TYPE_F32), *out = harness_buffer(h, TYPE_F32);
  Expr parts[] = {at(h, in, 0), harness_load_of(h, in, harness_ramp(h, harness_i32(h, 1), 1, 3)),
                  at(h, in, 4), harness_load_of(h, in, harness_ramp(h, harness_i32(h, 5), 1, 5))};
  const int picks[] = {9, 0, 4, 2, 2, 5};
  Expr mixed = expr_shuffle(ir, parts, 4, picks, 6);
  harness_add(h, stmt_store(ir, out, harness_ramp(h, harness_i32(h, 0), 1, 6), mixed));
  harness_add(h, put(h, out, 6, expr_shuffle(ir, parts, 4, (int[]){7}, 1)));
  const Op ops[] = {OP_ADD, OP_MAX, OP_MIN};
  for (int i = 0; i < COUNT_OF(ops); i++) {
    ExprNode reduce = {OP_REDUCE, TYPE_F32, .combine = ops[i], .count = 1, .args = &mixed};
    harness_add(h, put(h, out, 7 + i, expr_intern(ir, &reduce)));
  }
  float values[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9}, got[10],
        want[] = {9, 0, 4, 2, 2, 5, 7, 22, 9, 0};
  bool ok = !harness_load(h)((void *[]){values, got});
  for (int i = 0; i < COUNT_OF(want); i++) ok &= got[i] == want[i];
  harness_check(h, ok, "shuffles of mixed widths, and reductions of six lanes");
}

int main(void) {
  Harness h = {0};
  check_stale_values(&h);
  check_cleanups(&h);
  check_atomics(&h);
  check_shuffles(&h);
  return harness_end(&h);
}
