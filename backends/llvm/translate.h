// Turns one function's statements and expressions into LLVM's IR.
#ifndef WEFT_BACKENDS_LLVM_TRANSLATE_H
#define WEFT_BACKENDS_LLVM_TRANSLATE_H

#include "backends/llvm/machine.h"
#include "backends/memo.h"

typedef struct Translator {
  Unit *unit;
  const Function *function;
  Memo *memo;
  int cold;                // How many cold statements enclose the one in hand.
  struct Cleanup *cleanup; // The innermost STMT_FINALLY.
  Map read_only;           // The buffers that nothing writes while a kernel runs.
  Map loaded_words;        // In a kernel, the words that each vector of narrow lanes was loaded as.
  int mark;                // The innermost statement's that has one.
  struct {
    int loops;  // How many have been started.
    int pieces; // Of code, in `block`.
    Block block;
  } pace;
} Translator;

// function.c
void translate_function(Unit *unit, const Function *function);
// Of a host function, which may be defined in another unit.
Value declare_host_function(const Unit *unit, const Variant *variant, const Function *function);
// STMT_CALL, STMT_INVOKE, STMT_PARALLEL and STMT_LAUNCH.
void translate_call(Translator *t, const Stmt *s);

// stmt.c
// Whether `s` or anything in it is of that kind.
bool stmt_holds(const Stmt *s, StmtKind kind);
void translate_stmt(Translator *t, Stmt *s);
void translate_binding(Translator *t, const Symbol *symbol, Value value);

// pace.c: before each loop, and after each expression and store.
void pace_loop(Translator *t);
void pace_expr(Translator *t, Expr e);
void pace_store(Translator *t);

// expr.c
Value translate_expr(Translator *t, Expr e);
Value translate_constant(const Unit *u, Expr e);
Value translate_ramp(const Unit *u, Type type, Value base, Value stride);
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
// With the machine's own instruction.
Value load_masked(const Unit *u, Type type, Value address, Value mask);
Value translate_load(Translator *t, Expr e);
void translate_store(Translator *t, const Stmt *s);

// lanewise.c: a vector access as a call to a small loop. `stored` is null for a load, `indices` for
// a dense access at `base`, and `mask` for one of every lane.
Value access_lanewise(const Unit *u, Type type, Value base, Value stored, Value indices,
                      Value mask);
// Likewise base[clamp(x + lane, low, high)], given those three as i32s. Lanes are even in number.
Value load_clamped(const Unit *u, Type type, Value base, const Value *ramp_and_limits, Value mask);

// atomic.c
void translate_atomic(Translator *t, const Stmt *s);

// lines.c
void lines_open(Unit *unit);
void lines_close(Unit *unit);
// Around a statement. The first returns what the second takes.
int lines_enter(Translator *t, int mark);
void lines_leave(Translator *t, int outer);

// interface.c
void translate_interface(Unit *unit);

// tables.c. Each defines a variant's table, and gives its address.
Value define_metadata(const Unit *u, const Variant *variant);
Value define_gpu_module(const Unit *u, const Variant *variant);
// The weft_choice among all variants, given what the last gave for each.
Value define_choice(const Unit *u, const Value *gpu_modules);
// Writable metadata for all variants, whose target is the list of theirs.
Value define_common_metadata(const Unit *u);
// The address of the table that a symbol of ROLE_METADATA or ROLE_GPU_MODULE stands for.
Value declare_table(const Unit *u, Role role);

#endif
