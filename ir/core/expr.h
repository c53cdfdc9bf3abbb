// Symbols and expressions.
//
// Expressions are immutable and interned: equal ones are the same pointer, and a `let` in the
// source is just a shared node. Walk them as a graph, with a memo, never as a tree. The
// constructors here build exactly what they are told; ir/simplify/simplify.h has ones that fold.
#ifndef WEFT_IR_CORE_EXPR_H
#define WEFT_IR_CORE_EXPR_H

#include "ir/core/context.h"
#include "ir/core/ops.h"
#include "ir/core/type.h"

typedef const struct ExprNode *Expr;
typedef Vec(Expr) ExprList;
typedef struct Func Func;
typedef struct Stage Stage;

// Inclusive bounds that are known at compile time. INT64_MIN and INT64_MAX mean none.
typedef struct Range {
  int64_t lo, hi;
} Range;

typedef enum Role {
  ROLE_COORDINATE, // Dimension `dimension` of `func`.
  ROLE_REDUCTION,  // An `over` variable.
  ROLE_SCALAR,     // A scalar argument.
  ROLE_MIN,        // The shape of the buffer argument `func` along `dimension`.
  ROLE_EXTENT,
  ROLE_STRIDE,
  ROLE_LOOP,
  ROLE_VALUE,      // Anything else that lowering names.
  ROLE_BUFFER,     // The address of elements of type `element`, in `memory`.
  ROLE_THREAD,     // In a kernel, the thread's i32 index along the axis `dimension`.
  ROLE_BLOCK,      // Likewise the block's, with the launch's offset added.
  ROLE_METADATA,   // The address of the pipeline's halide_filter_metadata_t.
  ROLE_GPU_MODULE, // The address of its weft_gpu_module.
} Role;

typedef enum Memory {
  MEMORY_AUTO, // In a schedule: not chosen.
  MEMORY_HEAP, // On the host, or in a kernel the device's global memory.
  MEMORY_STACK,
  MEMORY_REGISTER, // To a back end the same as the stack: private to a call or a thread.
  MEMORY_SHARED,
  MEMORY_CONSTANT, // `data`. Needs no binding, on the host or in a kernel.
} Memory;

// A variable. Its identity is its address: `name` is for people, and need not be unique.
typedef struct Symbol {
  const char *name;
  Type type;
  Role role;
  int id;
  const Func *func;
  int dimension;
  // These three are set before the first expression is made of the symbol.
  Range range;
  int level;    // How many loops enclose its binding. Sums put outer terms first, to be hoisted.
  bool is_data; // A coordinate that stands for an unbounded index. It has HAS_CALL, as that does.
  // Buffers, of which no two overlap:
  Type element;
  Memory memory;
  bool holds_no_nan;
  bool is_argument; // The caller's memory, whose alignment is not known.
  bool is_cold;     // Private to a thread, but used too rarely to be kept in registers.
  // Device words that one kernel clears and the next leaves clear, so that later calls need not.
  bool stays_zero;
  const void *data;
  size_t data_bytes;
} Symbol;

typedef Vec(Symbol *) SymbolList;

enum { MAX_EXTERN_PARAMETERS = 32 };

typedef struct ExternParameter {
  const char *name;
  Type type;
  bool is_buffer;
  int dimensions;
  const int *order; // Of a buffer's dimensions in memory, innermost first; or null for any.
} ExternParameter;

// A C function that the source declares.
typedef struct Extern {
  const char *name;
  bool on_device; // A stage that takes its buffers in the GPU's memory, if the target has one.
  Pos pos;
  bool is_stage;
  // One for each operand of a call, and then for each of a stage's elements.
  Vec(ExternParameter) parameters;
} Extern;

// What an expression holds anywhere inside.
enum {
  HAS_CALL = 1, // Of a function, or of C.
  HAS_LOAD = 2,
  HAS_REQUIRE = 4, // Or a `print`.
  HAS_LIKELY = 8,
  HAS_FLOAT = 16,
  HAS_COORDINATE = 32, // A coordinate or an `over` variable.
  HAS_INDEX = 64,
  HAS_CHECK = 128, // Either of those, or a call that may hold one. The simplifier keeps them all.
  HAS_INSIDE = 256,
};

struct ExprNode {
  Op op;
  Type type;
  // On floats: as written, by IEEE 754, with no contraction or reassociation. Nothing else sets
  // that mode, so under strict_float the front end marks every node.
  bool strict;
  bool may_fail; // OP_CALL, in lowering: the function holds a `require`, or reads one that does.
  union {
    int element;   // OP_CALL and OP_EXTERN: of a tuple.
    int alignment; // OP_LOAD: of the first lane's address, in bytes; 0 for one lane's size.
    // OP_CAST of a float to an integer. Bounds normally make the entry check that the float is
    // finite, which keeps them tight. With this set, they allow for infinity and NaN instead.
    int takes_any_float;
    Op combine; // OP_REDUCE.
  };
  union {
    int64_t integer; // OP_CONST, as type_wrap leaves it.
    double real;     // OP_CONST, as type_round leaves it.
    Symbol *symbol;
    Func *func;
    const char *message;
    const Extern *external;
    const int *picks; // OP_SHUFFLE: one for each lane of the result.
  };
  int count;
  const Expr *args;
  // Derived when the node is made:
  unsigned id, hash; // Ids count up from 0, so operands have lower ones.
  int depth, level;
  unsigned has;
  uint64_t symbols; // The union of symbol_bit over the symbols inside.
  Range range;      // Of every lane of an integer or bool.
};

typedef struct ExprNode ExprNode;

Symbol *symbol_new(Ir *ir, const char *name, Type type, Role role);
Symbol *symbol_buffer(Ir *ir, const char *name, Type element, Memory memory);
// A constant buffer. `data` is copied.
Symbol *symbol_data(Ir *ir, const char *name, Type element, const void *data, size_t bytes);
static inline uint64_t symbol_bit(const Symbol *s) { return (uint64_t)1 << (s->id & 63); }
// True of constant data, and of the symbols whose values a back end provides.
static inline bool symbol_needs_no_binding(const Symbol *s) {
  return s->memory == MEMORY_CONSTANT || s->role == ROLE_THREAD || s->role == ROLE_BLOCK ||
         s->role == ROLE_METADATA || s->role == ROLE_GPU_MODULE;
}
// A buffer that belongs to one call or, in a kernel, to one thread.
static inline bool symbol_is_private(const Symbol *s) {
  return s->memory == MEMORY_STACK || s->memory == MEMORY_REGISTER;
}

// Returns the unique node equal to `shape`, of which only the fields from `op` to `args` are read.
// The operands are copied.
Expr expr_intern(Ir *ir, const ExprNode *shape);

// A constant of any type, or of a float type.
Expr expr_int(Ir *ir, Type type, int64_t value);
Expr expr_real(Ir *ir, Type type, double value);
Expr expr_bool(Ir *ir, bool value);
// What memory holds for a constant. A signed one is extended.
uint64_t expr_constant_bits(Expr e);
Expr expr_var(Ir *ir, Symbol *symbol);
Expr expr_string(Ir *ir, const char *text);
Expr expr_call(Ir *ir, Func *func, int element, const Expr *indices);
Expr expr_load(Ir *ir, Type type, Symbol *buffer, Expr index, Expr predicate);
Expr expr_shuffle(Ir *ir, const Expr *args, int count, const int *picks, int lanes);
// The vector of which `e` is every `stride`th lane, from `first` on; or null.
Expr expr_deinterleaved(Expr e, int stride, int first);
Expr expr_paired_sums(Ir *ir, Expr vector);

// Operations whose type follows from their operands'.
Expr expr_op(Ir *ir, Op op, const Expr *args, int count, bool strict);
Expr expr_op1(Ir *ir, Op op, Expr a);
Expr expr_op2(Ir *ir, Op op, Expr a, Expr b);
Expr expr_op3(Ir *ir, Op op, Expr a, Expr b, Expr c);
// Makes an operation of RULE_CONVERT. The result has the operand's lanes.
Expr expr_convert(Ir *ir, Op op, Type type, Expr a);
// `e` with other operands of the same types.
Expr expr_rebuild(Ir *ir, Expr e, const Expr *args);
// The type of an operation that is not of RULE_CONVERT or RULE_OWN.
Type expr_result_type(Op op, const Expr *args);

static inline bool expr_is_const(Expr e) { return e->op == OP_CONST; }
// Whether it has one value in the whole call.
static inline bool expr_is_uniform(Expr e) {
  return !(e->has & (HAS_COORDINATE | HAS_CALL | HAS_REQUIRE));
}
static inline bool expr_is_int(Expr e, int64_t value) {
  return e->op == OP_CONST && !type_is_float(e->type) && e->integer == value;
}
static inline bool expr_is_real(Expr e, double value) {
  return e->op == OP_CONST && type_is_float(e->type) && e->real == value;
}
static inline bool expr_is_true(Expr e) { return expr_is_int(e, 1); }
static inline bool expr_is_false(Expr e) { return expr_is_int(e, 0); }
// A cast from a float to an integer.
static inline bool expr_is_truncation(Expr e) {
  return (e->op == OP_CAST || e->op == OP_SATURATING_CAST) && type_is_integer(e->type) &&
         type_is_float(e->args[0]->type);
}

// Whether it is a cast of a float that may round otherwise than its inferred bounds do.
static inline bool expr_may_leave_bounds(Expr e) {
  return e->op == OP_CAST && e->takes_any_float && !e->strict;
}

// Appends the nodes of `e` that `seen` lacks, operands first, and adds them to it. If `has` is not
// 0, leaves out the parts that have none of those bits.
void expr_collect(Ir *ir, Expr e, unsigned has, Map *seen, ExprList *nodes);
// Likewise those that the current walk has not seen; see ir_start_walk.
void expr_walk(Ir *ir, Expr e, unsigned has, ExprList *nodes);
// Likewise all of them.
ExprList expr_nodes(Ir *ir, Expr e, unsigned has);
// Whether `e` mentions the variable or loads from the buffer.
bool expr_uses(Ir *ir, Expr e, const Symbol *symbol);
// Replaces nodes by what `replaced` maps them to, without simplifying. That map is also the memo.
Expr expr_replace(Ir *ir, Expr e, Map *replaced);

#endif
