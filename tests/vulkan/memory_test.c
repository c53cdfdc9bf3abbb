// Loads, stores and atomics in each kind of memory, and the reuse of loaded values.
#include "tests/math/evaluate.h"
#include "tests/vulkan/rig.h"

#include <string.h>

enum { THREADS = 64 };

static const Range anything = {INT64_MIN, INT64_MAX};

static void *random_elements(Rig *rig, Type type, int count) {
  uint64_t state = (uint64_t)count, *array = ir_array(rig->ir, uint64_t, count);
  for (int i = 0; i < count; i++) {
    uint64_t bits = next_random(&state);
    if (type_is_float(type)) bits = bits_of_value(type, (long double)(bits % 1000));
    element_set(type, array, i, type_is_bool(type) ? bits & 1 : bits);
  }
  return array;
}

static Stmt *barrier(Rig *rig) { return stmt_new(rig->ir, STMT_BARRIER); }

// Wide from global to shared memory; by element, backwards, to a second shared buffer; wide to
// registers; and by element into a wide store. `rival` has another type, and had the same bytes.
static void test_round_trip(Rig *rig, Type type, int lanes, int rival_bytes) {
  Ir *ir = rig->ir;
  int count = THREADS * lanes, picks[16];
  void *source = random_elements(rig, type, count), *result = ir_array(ir, uint64_t, count);
  rig_kernel(rig, THREADS);
  Symbol *in = rig_buffer(rig, type, source, count, READS);
  Symbol *out = rig_buffer(rig, type, result, count, WRITES);
  Symbol *first = symbol_buffer(ir, "first", type, MEMORY_SHARED);
  Symbol *second = symbol_buffer(ir, "second", type, MEMORY_SHARED);
  Symbol *own = symbol_buffer(ir, "own", type, MEMORY_REGISTER);
  Expr start = rig_index(rig, rig->thread, lanes, 0), elements[16];

  Stmt *reverse = stmt_new(ir, STMT_BLOCK);
  for (int i = 0; i < lanes; i++) {
    Expr mirrored = rig_load(rig, first, rig_index(rig, rig->thread, -lanes, count - 1 - i), 1);
    stmt_append(ir, reverse, rig_store(rig, second, rig_index(rig, start, 1, i), mirrored));
    elements[i] = rig_load(rig, own, rig_int(rig, i), 1);
    picks[i] = i;
  }
  Stmt *finish =
      BLOCK(rig, rig_store(rig, own, rig_int(rig, 0), rig_load(rig, second, start, lanes)),
            rig_store(rig, out, start, expr_shuffle(ir, elements, lanes, picks, lanes)));
  Stmt *body =
      BLOCK(rig, rig_store(rig, first, start, rig_load(rig, in, start, lanes)), barrier(rig),
            reverse, barrier(rig), stmt_allocate(ir, own, rig_int(rig, lanes), finish));

  Symbol *rival = symbol_buffer(ir, "rival", type.bits == 32 ? TYPE_U16 : TYPE_U32, MEMORY_SHARED);
  Stmt *spoil = rig_store(rig, rival, rig->thread, expr_int(ir, rival->element, 77));
  rig_add(rig, rig_shared(rig, rival, rival_bytes / type_bytes(rival->element), 0, spoil));
  rig_add(rig, barrier(rig));
  rig_add(rig, rig_shared(rig, first, count, 16, rig_shared(rig, second, count, 2048, body)));

  bool good = rig_run(rig, 1) && rig->kernel.shared_bytes <= 32768;
  for (int i = 0; i < count; i++)
    good &= element_get(type, result, i) == element_get(type, source, count - 1 - i);
  rig_check(rig, good, "%d lanes of %s, sharing %d bytes", lanes, type_name(type), rival_bytes);
}

// ---- Atomics

enum { CELLS = 5 };

static Expr uniform_index(Rig *rig, int shift) {
  return expr_op2(rig->ir, OP_SHIFT_RIGHT, rig->thread, rig_int(rig, shift));
}

typedef struct Atomics {
  Op op;
  void *values, *cells;
} Atomics;

static bool atomics_match(Rig *rig, Type type, const Atomics *a, const void *initial, int shift) {
  Ir *ir = rig->ir;
  Expr old = input_variable(ir, 0, type, anything), value = input_variable(ir, 1, type, anything);
  Evaluation combine = evaluation_of(ir, expr_op2(ir, a->op, old, value));
  for (int cell = 0; cell < CELLS; cell++) {
    Inputs inputs = {{element_get(type, initial, cell)}};
    for (int thread = 0; thread < THREADS; thread++) {
      if (thread % 5 == 1 || (thread >> shift) % 4 + 1 != cell) continue;
      inputs[1][0] = element_get(type, a->values, thread);
      inputs[0][0] = evaluate(&combine, inputs)->bits;
    }
    if (element_get(type, a->cells, cell) != inputs[0][0]) return false;
  }
  return true;
}

static Stmt *through_shared(Rig *rig, Stmt *atomic, int offset) {
  Symbol *global = atomic->buffer;
  Symbol *shared = atomic->buffer = symbol_buffer(rig->ir, "cells", global->element, MEMORY_SHARED);
  Expr t = rig->thread, mine = expr_op2(rig->ir, OP_LT, t, rig_int(rig, CELLS));
  Stmt *in = stmt_if(rig->ir, mine, rig_store(rig, shared, t, rig_load(rig, global, t, 1)), NULL);
  Stmt *out = stmt_if(rig->ir, mine, rig_store(rig, global, t, rig_load(rig, shared, t, 1)), NULL);
  return rig_shared(rig, shared, CELLS, offset,
                    BLOCK(rig, in, barrier(rig), atomic, barrier(rig), out));
}

// Runs of 2^shift threads share a cell. Runs of 4 break the promise of `uniform` on any device, as
// runs of 32 do on one with larger subgroups.
static void test_atomics(Rig *rig, Type type, bool shared, int shift) {
  static const Op ops[] = {OP_ADD, OP_MUL, OP_MIN, OP_MAX, OP_SATURATING_ADD,
                           OP_AND, OP_OR,  OP_XOR};
  Ir *ir = rig->ir;
  Atomics all[COUNT_OF(ops)];
  int count = 0;
  void *initial = random_elements(rig, type, CELLS);
  rig_kernel(rig, THREADS);
  for (int i = type_is_bool(type) ? 5 : 0; i < (type_is_float(type) ? 4 : COUNT_OF(ops)); i++) {
    if (ops[i] == OP_SATURATING_ADD && type_is_signed(type)) continue; // Its order matters.
    Atomics *a = &all[count++];
    *a = (Atomics){ops[i], random_elements(rig, type, THREADS + i),
                   random_elements(rig, type, CELLS)};
    for (int t = 0; a->op == OP_MUL && t < THREADS; t++)
      element_set(type, a->values, t,
                  type_is_float(type) ? bits_of_value(type, 1 + (t & 1)) : t | 1U);

    Expr value = rig_load(rig, rig_buffer(rig, type, a->values, THREADS, READS), rig->thread, 1);
    Expr index =
        rig_index(rig, expr_op2(ir, OP_AND, uniform_index(rig, shift), rig_int(rig, 3)), 1, 1);
    Stmt *s = stmt_atomic(ir, a->op, rig_buffer(rig, type, a->cells, CELLS, READS | WRITES), index,
                          value);
    s->atomic.is_uniform = shift > 0;
    s->exprs.items[STORE_PREDICATE] =
        expr_op2(ir, OP_NE, expr_op2(ir, OP_REM, rig->thread, rig_int(rig, 5)), rig_int(rig, 1));
    rig_add(rig, shared ? through_shared(rig, s, 48 * i) : s);
  }
  rig_lower_atomics(rig);
  bool ran = rig_run(rig, 1);
  for (int i = 0; i < count; i++)
    rig_check(rig, ran && atomics_match(rig, type, &all[i], initial, shift),
              "atomic %s on %s %s, %d threads together", op_info(all[i].op)->spelling,
              shared ? "shared" : "global", type_name(type), 1 << shift);
}

// ---- Reuse, guards and tables

static void test_stale_loads(Rig *rig) {
  Ir *ir = rig->ir;
  int32_t cells[6] = {1};
  rig_kernel(rig, 1);
  Symbol *buffer = rig_buffer(rig, TYPE_I32, cells, COUNT_OF(cells), READS | WRITES);
  Expr zero = rig_int(rig, 0), yes = rig_scalar(rig, TYPE_BOOL, 1),
       no = rig_scalar(rig, TYPE_BOOL, 0);
  Expr twice = rig_index(rig, rig_load(rig, buffer, zero, 1), 2, 0);
  Stmt *grow = rig_store(rig, buffer, zero, twice);
  Symbol *name = symbol_new(ir, "name", TYPE_I32, ROLE_VALUE);
  Symbol *i = symbol_new(ir, "i", TYPE_I32, ROLE_LOOP);
  Expr named = rig_index(rig, expr_var(ir, name), 3, 0), guarded = rig_index(rig, twice, 5, 0);

  rig_add(rig,
          BLOCK(rig, stmt_let(ir, name, twice), stmt_for(ir, i, zero, rig_int(rig, 3), 0, grow),
                rig_store(rig, buffer, rig_int(rig, 1), named)));
  rig_add(rig, BLOCK(rig, stmt_let(ir, name, twice), stmt_if(ir, yes, grow, NULL),
                     rig_store(rig, buffer, rig_int(rig, 2), named)));
  rig_add(rig, stmt_if(ir, no, BLOCK(rig, stmt_let(ir, name, guarded)), NULL));
  rig_add(rig, rig_store(rig, buffer, rig_int(rig, 3), guarded));
  rig_add(rig, grow);
  rig_add(rig, grow);
  static const int32_t want[6] = {64, 6, 48, 160};
  rig_check(rig, rig_run(rig, 1) && !memcmp(cells, want, sizeof want),
            "no value outlives a store, a branch or a binding");
}

static void test_guarded_load(Rig *rig) {
  Ir *ir = rig->ir;
  uint16_t source[1] = {9}, result[THREADS], table[] = {11, 22, 33};
  rig_kernel(rig, THREADS);
  Symbol *in = rig_buffer(rig, TYPE_U16, source, 1, READS);
  Symbol *out = rig_buffer(rig, TYPE_U16, result, THREADS, WRITES);
  Expr far = expr_op2(ir, OP_MUL, expr_convert(ir, OP_CAST, TYPE_I64, rig->thread),
                      expr_int(ir, TYPE_I64, (int64_t)1 << 44));
  Expr value = expr_load(ir, TYPE_U16, in, far, expr_op2(ir, OP_EQ, rig->thread, rig_int(rig, 0)));
  Expr entry = rig_load(rig, symbol_data(ir, "table", TYPE_U16, table, sizeof table),
                        expr_op2(ir, OP_REM, rig->thread, rig_int(rig, 3)), 1);
  rig_add(rig, rig_store(rig, out, rig->thread, expr_op2(ir, OP_ADD, value, entry)));
  bool good = rig_run(rig, 1);
  for (int i = 0; i < THREADS; i++) good &= result[i] == (i ? 0 : 9) + table[i % 3];
  rig_check(rig, good, "a load whose predicate is false touches nothing; a table");
}

static void test_wrapping_index(Rig *rig) {
  int32_t cells[] = {1, 2, 3, 4};
  rig_kernel(rig, 1);
  Symbol *buffer = rig_buffer(rig, TYPE_I32, cells, COUNT_OF(cells), READS | WRITES);
  Expr wrapped = rig_scalar(rig, TYPE_I32, (uint32_t)INT32_MAX + 2);
  Expr value = rig_load(rig, buffer, rig_index(rig, wrapped, 1, -INT32_MAX), 1);
  rig_add(rig, rig_store(rig, buffer, rig_index(rig, wrapped, 1, INT32_MAX), value));
  rig_check(rig, rig_run(rig, 1) && cells[0] == 3, "an index whose terms wrap");
}

int main(int argc, char **argv) {
  Rig *rig = rig_open(argc, argv);
  const Type types[] = {TYPE_BOOL, TYPE_U8,  TYPE_I16, TYPE_I32,
                        TYPE_U32,  TYPE_F32, TYPE_I64, TYPE_F64};
  for (int i = 0; i < COUNT_OF(types); i++) {
    Type type = types[i];
    test_round_trip(rig, type, 2, 512);
    test_round_trip(rig, type, 16 / type_bytes(type), 512);
    test_round_trip(rig, type, 16 / type_bytes(type), 32768);
    if (rig->is_baseline && type.bits == 64) continue; // It has no such atomics.
    test_atomics(rig, type, false, 0);
    test_atomics(rig, type, true, 0);
    test_atomics(rig, type, i % 2, 5);
    test_atomics(rig, type, !(i % 2), 2);
  }
  test_stale_loads(rig);
  test_guarded_load(rig);
  test_wrapping_index(rig);
  return rig_close(rig);
}
