// Turns one function's statements and expressions into LLVM's IR.
#ifndef WEFT_BACKENDS_LLVM_TRANSLATE_H
#define WEFT_BACKENDS_LLVM_TRANSLATE_H

#include "backends/llvm/machine.h"
#include "backends/memo.h"

typedef struct Translator {
  Unit *unit;
  const Function *function;
  Memo *memo;
  int cold;                // How many STMT_COLDs enclose the current statement.
  struct Cleanup *cleanup; // The innermost STMT_FINALLY.
  Map read_only;           // The buffers that nothing writes while a kernel runs.
  Map loaded_words;        // In a kernel, the words that each vector of narrow lanes was loaded as.
  int mark;                // The `mark` of the innermost statement that has one.
  // For compile_time.c:
  int loop_count; // How many loops have been started.
  Block counted_block;
  int instruction_count; // An estimate, for that block.
  bool has_long_chain;
} Translator;

// function.c
void translate_function(Unit *unit, const Function *function);
// The function may be defined in another unit.
Value declare_host_function(const Unit *unit, const Variant *variant, const Function *function);
// STMT_CALL, STMT_INVOKE, STMT_PARALLEL and STMT_LAUNCH.
void translate_call(Translator *t, const Stmt *s);

// stmt.c
static inline bool is_for_loop(const Stmt *s) { return s->kind == STMT_FOR; }
void translate_stmt(Translator *t, Stmt *s);
void translate_binding(Translator *t, const Symbol *symbol, Value value);

// compile_time.c. Call these before each loop, after each expression and after each store.
void limit_hoisting_search(Translator *t);
void count_instructions(Translator *t, Expr e);
void split_long_block(Translator *t);
// Whether it holds a very deep expression. Each value of such a function goes through the second.
bool has_long_chain(const Function *f);
bool has_too_many_masks(Ir *ir, const Function *f);
Value break_long_chain(Translator *t, Expr e, Value value);

// expr.c
Value translate_expr(Translator *t, Expr e);
Value translate_constant(const Unit *u, Expr e);
Value translate_ramp(const Unit *u, Type type, Value base, Value stride);
// Vectors or scalars, laid end to end.
Value translate_concatenation(const Unit *u, const Value *parts, int count);
// OP_DOT_PRODUCTS in one register of x86. `factor` is the type of the lanes of `a`.
Value dot_in_register(const Unit *u, Type factor, Value sum, Value a, Value b);
Value translate_symbol(Translator *t, const Symbol *symbol);
// An integer expression, widened or narrowed to `type`.
Value translate_integer(Translator *t, Expr e, LLVMTypeRef type);

// arithmetic.c. `type` is the operands'.
Value translate_unary(const Unit *u, Op op, Type type, bool strict, Value a);
Value translate_binary(const Unit *u, Op op, Type type, bool strict, Value a, Value b);
Value translate_select(const Unit *u, Value condition, Value a, Value b);
Value translate_clamp(const Unit *u, Type type, bool strict, Value value, Value low, Value high);
Value translate_fma(const Unit *u, bool strict, Value a, Value b, Value c);
// `e` is of RULE_CONVERT, and `value` is its operand's.
Value translate_conversion(const Unit *u, Expr e, Value value);

// memory.c
Value translate_address(Translator *t, const Symbol *buffer, Type element, Expr index);
// Only for a machine and type that `has_masked_access`.
Value load_masked(const Unit *u, Type type, Value address, Value mask);
Value translate_load(Translator *t, Expr e);
void translate_store(Translator *t, const Stmt *s);

// lanewise.c: a vector access as a call to a small loop. `stored` is null for a load, `indices` for
// a dense access at `base`, and `mask` for one of every lane.
Value access_lanewise(const Unit *u, Type type, Value base, Value stored, Value indices,
                      Value mask);
// Likewise loads base[clamp(x + lane, low, high)]. `ramp_and_limits` is {x, low, high}, as i32s.
// The number of lanes must be even.
Value load_clamped(const Unit *u, Type type, Value base, const Value *ramp_and_limits, Value mask);

// x86_permutes.c
Value x86_permute(Translator *t, Expr e);

// atomic.c
void translate_atomic(Translator *t, const Stmt *s);

// cpu_matrices.c
void translate_cpu_instruction(Translator *t, const Stmt *s);

// lines.c
void lines_open(Unit *unit);
void lines_close(Unit *unit);
// Call these around a statement, and pass the result of the first to the second.
int lines_enter(Translator *t, int mark);
void lines_leave(Translator *t, int outer);

// interface.c
void translate_interface(Unit *unit);

// tables.c. Each defines a variant's table, and gives its address.
Value define_metadata(const Unit *u, const Variant *variant);
Value define_gpu_module(const Unit *u, const Variant *variant);
// The weft_choice among all variants. `gpu_modules` has define_gpu_module's result for each.
Value define_choice(const Unit *u, const Value *gpu_modules);
// Writable metadata for all variants, whose target is the list of theirs.
Value define_common_metadata(const Unit *u);
// The address of the table that a symbol of ROLE_METADATA or ROLE_GPU_MODULE stands for.
Value declare_table(const Unit *u, Role role);

#endif
