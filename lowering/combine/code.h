// Writes statements in the order in which they run, for scans, reductions and contractions.
#ifndef WEFT_LOWERING_COMBINE_CODE_H
#define WEFT_LOWERING_COMBINE_CODE_H

#include "ir/simplify/simplify.h"
#include "ir/target/device.h"

// The end of a block that is being written. A loop or a branch is appended at once, and gives
// another Code for its body.
typedef struct Code {
  Ir *ir;
  Stmt *block;
  int level; // The Symbol.level of what is bound here.
} Code;

// An array of tuples, with a buffer for each element.
typedef struct Array {
  int count;
  Symbol **buffers;
} Array;

void code_add(Code *code, Stmt *s);
// Adds a statement that binds a value, and returns that.
Expr code_bind(Code *code, Stmt *s, const char *name, Type type);
Expr code_let(Code *code, const char *name, Expr value);
Expr *code_let_all(Code *code, const char *name, const Expr *values, int count);
// Adds a statement that has just a body, and returns that.
Code code_around(Code *code, Stmt *s);
Code code_if(Code *code, Expr condition);
Code code_if_else(Code *code, Expr condition, Code *otherwise);
// A branch that is rarely taken. `otherwise` may be null.
Code code_rarely(Code *code, Expr condition, Code *otherwise);
Code code_if_feature(Code *code, DeviceFeature feature, Code *otherwise);
// A loop from 0. Sets `*counter`.
Code code_loop(Code *code, const char *name, Expr extent, LoopKind kind, Expr *counter);
// Loops over the entries of an array, in vectors. A short one is unrolled, so can be in registers.
Code each_entry(Code *code, int length, int lanes, Expr *entry);
// A kernel whose threads run its whole body together. `needs` may be null.
Code code_cooperative_kernel(Code *host, const Stage *stage, Expr blocks, int threads,
                             const KernelNeeds *needs, Expr *block, Expr *thread);
// A phase of loads and stores with no barrier. It gets a version in which every `likely` holds, and
// which on a GPU merges neighbouring accesses.
Code code_stage_phase(Code *code, const Stage *stage);
// A STMT_PRODUCE that is no phase, and a plain block. What is bound in either ends with it.
Code code_produce(Code *code, const Stage *stage);
Code code_scope(Code *code);
// Adds a STMT_INSTRUCTION, and returns it or the value that it binds.
Stmt *code_instruction(Code *code, Instruction instruction, const Expr *operands, int count);
Expr code_value(Code *code, Instruction instruction, const Expr *operands, int count, Type type);
// One aligned store of neighbouring elements.
void code_store_chunk(Code *code, Symbol *buffer, Expr index, const Expr *values, int count);
// Returns `*index % by`, and leaves the quotient. Both are as for whole_quotient.
Expr code_take_digit(Code *code, const char *name, Expr *index, Expr by);
// Another name for the memory at an i64 address. It keeps no allocation alive.
Symbol *code_alias(Code *code, const char *name, Type element, Expr address);
void code_barrier(Code *code);
// The loop that was added last.
static inline Stmt *code_last(const Code *code) { return vec_last(code->block->children); }

// These allocate for the rest of the block. An array's elements have the types of `like`.
void code_allocate(Code *code, Symbol *buffer, Expr length);
void code_allocate_on_device(Code *host, Symbol *buffer, const Expr *extents, int count);
Symbol *code_buffer(Code *code, const char *name, Type element, int length, Memory memory);
Array code_array(Code *code, const char *name, const Expr *like, int count, Expr length,
                 Memory memory);
// A private array of `length` copies of `values`.
Array code_variables(Code *code, const char *name, const Expr *values, int count, int length);

// `index` may be a ramp.
Expr *array_read(Ir *ir, Array array, Expr index);
// Converts the values to the array's types, and evaluates all before it stores any.
void array_write(Code *code, Array array, Expr index, const Expr *values);
Expr *array_get(Ir *ir, Array array, int index);
void array_set(Code *code, Array array, int index, const Expr *values);
// The same, for one buffer.
static inline Expr buffer_get(Ir *ir, Symbol *buffer, int index) {
  return *array_get(ir, (Array){1, &buffer}, index);
}
static inline void buffer_set(Code *code, Symbol *buffer, int index, Expr value) {
  array_set(code, (Array){1, &buffer}, index, &value);
}

Expr *select_all(Ir *ir, Expr condition, const Expr *then, const Expr *otherwise, int count);
// Each value in the type of the same one of `like`.
Expr *cast_all(Ir *ir, const Expr *values, const Expr *like, int count);
// Tuples of `size` values that lie end to end: so many copies of one, pointers to each of them, and
// the first entries of an array.
Expr *repeated(Ir *ir, const Expr *values, int size, int count);
const Expr **split_tuples(Ir *ir, const Expr *values, int size, int count);
Expr *flattened(Ir *ir, Array array, int count);
Expr divide_rounding_up(Ir *ir, Expr dividend, Expr divisor);
// Of two indices from 0 to 2^31, which spares the corrections for signs. A divisor of 0 counts
// as 1.
Expr whole_quotient(Ir *ir, Expr dividend, Expr divisor);

#endif
