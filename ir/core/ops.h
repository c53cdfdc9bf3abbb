// The one table of operations. The enum, the printer and the type rules all come from it.
#ifndef WEFT_IR_CORE_OPS_H
#define WEFT_IR_CORE_OPS_H

#include <stdbool.h>

// How a result's type follows from its operands'. All have the same lanes, except under RULE_OWN.
typedef enum TypeRule {
  RULE_NUMBER,  // Operands and result share an integer, f32 or f64 type.
  RULE_INTEGER, // ... an integer type.
  RULE_BITS,    // ... an integer type or bool.
  RULE_FLOAT,   // ... f32 or f64.
  RULE_ANY,     // ... any type.
  RULE_COMPARE, // Operands share an integer, bool, handle, f32 or f64 type; gives bool.
  RULE_TEST,    // An f32 or f64; gives bool.
  RULE_SHIFT,   // An integer, and a count of any integer type; gives the first's type.
  RULE_ABSD,    // As RULE_NUMBER, but integers give the unsigned type.
  RULE_CHOICE,  // A bool (or for mux an integer), then arms of the result's type.
  RULE_CONVERT, // One operand; the result's type is given.
  RULE_OWN,     // See the operation.
} TypeRule;

// Where an operation may appear.
enum {
  IN_SOURCE = 1,  // In a pipeline from the front end, with the language's meaning.
  IN_MACHINE = 2, // In a module that reaches a back end.
  IN_BOTH = IN_SOURCE | IN_MACHINE,
  IN_LOWERING = 0, // Only between the two.
};

#define ANY_COUNT (-1)

// X(name, spelling, operands, type rule, where)
// clang-format off
#define WEFT_OPS(X)                                                                                \
  X(CONST, "const", 0, RULE_OWN, IN_BOTH)     /* With lanes, the same value in each. */            \
  X(VAR, "var", 0, RULE_OWN, IN_BOTH)         /* `symbol`. Of a buffer, its address. */            \
  X(CALL, "call", ANY_COUNT, RULE_OWN, IN_SOURCE) /* `element` of `func` at the operands. */       \
  X(CAST, "cast", 1, RULE_CONVERT, IN_BOTH)   /* Float to integer saturates; NaN gives 0. */       \
  X(REINTERPRET, "reinterpret", 1, RULE_CONVERT, IN_BOTH)                                          \
  X(SATURATING_CAST, "saturating_cast", 1, RULE_CONVERT, IN_SOURCE)                                \
  X(ADD, "+", 2, RULE_NUMBER, IN_BOTH)                                                             \
  X(SUB, "-", 2, RULE_NUMBER, IN_BOTH)                                                             \
  X(MUL, "*", 2, RULE_NUMBER, IN_BOTH)                                                             \
  X(DIV, "/", 2, RULE_NUMBER, IN_BOTH)        /* Euclidean. Back ends see it on floats alone. */   \
  X(MOD, "%", 2, RULE_NUMBER, IN_SOURCE)                                                           \
  X(NEG, "-", 1, RULE_NUMBER, IN_BOTH)                                                             \
  X(MIN, "min", 2, RULE_NUMBER, IN_BOTH)      /* Ignores one NaN. */                               \
  X(MAX, "max", 2, RULE_NUMBER, IN_BOTH)                                                           \
  X(CLAMP, "clamp", 3, RULE_NUMBER, IN_BOTH)  /* NaN gives the low end. */                         \
  X(ABS, "abs", 1, RULE_NUMBER, IN_BOTH)                                                           \
  X(ABSD, "absd", 2, RULE_ABSD, IN_SOURCE)                                                         \
  X(SATURATING_ADD, "saturating_add", 2, RULE_INTEGER, IN_BOTH)                                    \
  X(SATURATING_SUB, "saturating_sub", 2, RULE_INTEGER, IN_BOTH)                                    \
  X(AND, "&", 2, RULE_BITS, IN_BOTH)          /* Also `&&`; both sides are evaluated. */           \
  X(OR, "|", 2, RULE_BITS, IN_BOTH)                                                                \
  X(XOR, "^", 2, RULE_BITS, IN_BOTH)                                                               \
  X(NOT, "~", 1, RULE_BITS, IN_BOTH)                                                               \
  X(SHL, "<<", 2, RULE_SHIFT, IN_SOURCE)                                                           \
  X(SHR, ">>", 2, RULE_SHIFT, IN_SOURCE)                                                           \
  X(POPCOUNT, "popcount", 1, RULE_INTEGER, IN_BOTH)                                                \
  X(CLZ, "count_leading_zeros", 1, RULE_INTEGER, IN_BOTH) /* Of zero, the width. */                \
  X(CTZ, "count_trailing_zeros", 1, RULE_INTEGER, IN_BOTH)                                         \
  X(EQ, "==", 2, RULE_COMPARE, IN_BOTH)                                                            \
  X(NE, "!=", 2, RULE_COMPARE, IN_BOTH)       /* The one comparison that NaN makes true. */        \
  X(LT, "<", 2, RULE_COMPARE, IN_BOTH)        /* `>` and `>=` swap their operands. */              \
  X(LE, "<=", 2, RULE_COMPARE, IN_BOTH)                                                            \
  X(SELECT, "select", 3, RULE_CHOICE, IN_BOTH) /* Its condition may be scalar beside vectors. */   \
  X(MUX, "mux", ANY_COUNT, RULE_CHOICE, IN_SOURCE)                                                 \
  X(FLOOR, "floor", 1, RULE_FLOAT, IN_BOTH)                                                        \
  X(CEIL, "ceil", 1, RULE_FLOAT, IN_BOTH)                                                          \
  X(ROUND, "round", 1, RULE_FLOAT, IN_BOTH)                                                        \
  X(TRUNC, "trunc", 1, RULE_FLOAT, IN_BOTH)                                                        \
  X(SQRT, "sqrt", 1, RULE_FLOAT, IN_BOTH)                                                          \
  X(FMA, "fma", 3, RULE_FLOAT, IN_BOTH)                                                            \
  X(LERP, "lerp", 3, RULE_FLOAT, IN_SOURCE)                                                        \
  X(RSQRT, "rsqrt", 1, RULE_FLOAT, IN_SOURCE)                                                      \
  X(EXP, "exp", 1, RULE_FLOAT, IN_SOURCE)                                                          \
  X(EXP2, "exp2", 1, RULE_FLOAT, IN_SOURCE)                                                        \
  X(LOG, "log", 1, RULE_FLOAT, IN_SOURCE)                                                          \
  X(LOG2, "log2", 1, RULE_FLOAT, IN_SOURCE)                                                        \
  X(POW, "pow", 2, RULE_FLOAT, IN_SOURCE)                                                          \
  X(SIN, "sin", 1, RULE_FLOAT, IN_SOURCE)                                                          \
  X(COS, "cos", 1, RULE_FLOAT, IN_SOURCE)                                                          \
  X(TAN, "tan", 1, RULE_FLOAT, IN_SOURCE)                                                          \
  X(ASIN, "asin", 1, RULE_FLOAT, IN_SOURCE)                                                        \
  X(ACOS, "acos", 1, RULE_FLOAT, IN_SOURCE)                                                        \
  X(ATAN, "atan", 1, RULE_FLOAT, IN_SOURCE)                                                        \
  X(ATAN2, "atan2", 2, RULE_FLOAT, IN_SOURCE)                                                      \
  X(SINH, "sinh", 1, RULE_FLOAT, IN_SOURCE)                                                        \
  X(COSH, "cosh", 1, RULE_FLOAT, IN_SOURCE)                                                        \
  X(TANH, "tanh", 1, RULE_FLOAT, IN_SOURCE)                                                        \
  X(ERF, "erf", 1, RULE_FLOAT, IN_SOURCE)                                                          \
  X(FAST_EXP, "fast_exp", 1, RULE_FLOAT, IN_SOURCE)                                                \
  X(FAST_LOG, "fast_log", 1, RULE_FLOAT, IN_SOURCE)                                                \
  X(FAST_POW, "fast_pow", 2, RULE_FLOAT, IN_SOURCE)                                                \
  X(FAST_SIN, "fast_sin", 1, RULE_FLOAT, IN_SOURCE)                                                \
  X(FAST_COS, "fast_cos", 1, RULE_FLOAT, IN_SOURCE)                                                \
  X(FAST_TANH, "fast_tanh", 1, RULE_FLOAT, IN_SOURCE)                                              \
  X(IS_NAN, "is_nan", 1, RULE_TEST, IN_SOURCE)                                                     \
  X(IS_INF, "is_inf", 1, RULE_TEST, IN_SOURCE)                                                     \
  X(IS_FINITE, "is_finite", 1, RULE_TEST, IN_SOURCE)                                               \
  /* (condition, value), with `message`. */                                                        \
  X(REQUIRE, "require", 2, RULE_CHOICE, IN_SOURCE)                                                 \
  /* (x, min, extent): the coordinate that a boundary condition reads for x. */                    \
  X(REPEAT_EDGE, "repeat_edge", 3, RULE_INTEGER, IN_SOURCE)                                        \
  X(REPEAT_IMAGE, "repeat_image", 3, RULE_INTEGER, IN_SOURCE)                                      \
  X(MIRROR_IMAGE, "mirror_image", 3, RULE_INTEGER, IN_SOURCE)                                      \
  X(MIRROR_INTERIOR, "mirror_interior", 3, RULE_INTEGER, IN_SOURCE)                                \
  /* Its operand, which as a condition is usually true, and in min or max usually wins. */         \
  X(LIKELY, "likely", 1, RULE_ANY, IN_LOWERING)                                                    \
  /* (pair, term): a u64 holds an f32 sum, and above it what the sum's roundings lost. The low */  \
  /* half of `term` is an f32 to add. Back ends see it as the operation of an atomic alone. */     \
  X(ADD_TO_PAIR, "add_to_pair", 2, RULE_INTEGER, IN_LOWERING)                                      \
  /* (index, predicate) in buffer `symbol`. The index is an i32 or i64 that counts lanes of the */ \
  /* result's type; a ramp of stride 1 is dense. The predicate is scalar or has the same lanes; */ \
  /* where it is false nothing is touched and the value is 0. See `alignment`. */                  \
  X(LOAD, "load", 2, RULE_OWN, IN_MACHINE)                                                         \
  X(RAMP, "ramp", 2, RULE_OWN, IN_MACHINE)    /* Scalars (base, stride). */                        \
  X(BROADCAST, "broadcast", 1, RULE_OWN, IN_MACHINE)                                               \
  /* Lanes of the operands laid end to end, chosen by `picks`. Operands and the result may be */   \
  /* scalars, so this also builds vectors and takes them apart. */                                 \
  X(SHUFFLE, "shuffle", ANY_COUNT, RULE_OWN, IN_MACHINE)                                           \
  X(REDUCE, "reduce", 1, RULE_OWN, IN_MACHINE) /* All lanes combined by the operation `combine`. */\
  /* Truncating. The divisor is not 0, and the quotient fits. */                                   \
  X(QUOT, "quot", 2, RULE_INTEGER, IN_MACHINE)                                                     \
  X(REM, "rem", 2, RULE_INTEGER, IN_MACHINE)                                                       \
  /* The count is in 0..bits. */                                                                   \
  X(SHIFT_LEFT, "shift_left", 2, RULE_INTEGER, IN_MACHINE)                                         \
  X(SHIFT_RIGHT, "shift_right", 2, RULE_INTEGER, IN_MACHINE)                                       \
  /* Float to integer, truncating, where any value will do for one that does not fit. */           \
  X(CONVERT, "convert", 1, RULE_CONVERT, IN_MACHINE)                                               \
  /* A select whose first arm is rarely taken, and so is computed under a branch. */               \
  X(RARE_SELECT, "rare_select", 3, RULE_CHOICE, IN_MACHINE)                                        \
  /* A GPU's own f32 approximations. */                                                            \
  X(NATIVE_RSQRT, "native_rsqrt", 1, RULE_FLOAT, IN_MACHINE)                                       \
  X(NATIVE_EXP2, "native_exp2", 1, RULE_FLOAT, IN_MACHINE)                                         \
  X(NATIVE_LOG2, "native_log2", 1, RULE_FLOAT, IN_MACHINE)                                         \
  /* x86 alone. Of two registers of i16: lane i is a[2i] b[2i] + a[2i + 1] b[2i + 1], an i32. */   \
  X(PAIRED_PRODUCTS, "paired_products", 2, RULE_OWN, IN_MACHINE)                                   \
  /* (sum, a, b): adds to each 32-bit lane the products of its two i16 or four byte lanes of a */  \
  /* and b. Bytes are u8 by i8 on x86, of one type on AArch64, and any in CUDA's one lane. */      \
  X(DOT_PRODUCTS, "dot_products", 3, RULE_OWN, IN_MACHINE)                                         \
  /* x86 alone. The upper halves of the products of u16 vectors. */                                \
  X(MULTIPLY_HIGH, "multiply_high", 2, RULE_INTEGER, IN_MACHINE)
// clang-format on

typedef enum Op {
#define X(name, spelling, operands, rule, where) OP_##name,
  WEFT_OPS(X)
#undef X
      OP_COUNT
} Op;

typedef struct OpInfo {
  const char *spelling;
  int operands;
  TypeRule rule;
  int where;
} OpInfo;

const OpInfo *op_info(Op op);
bool op_commutes(Op op);

#endif
