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
  RULE_SHIFT,   // Integers of the result's type, and last a count of any integer type.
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
  IN_LOWERING = 0, // Made after the front end, and gone before a back end.
};

// Properties that passes ask about, through the predicates at the end of this file.
enum {
  TRAIT_COMMUTES = 1 << 0,
  TRAIT_MATH = 1 << 1,            // A math function that is not correctly rounded, so not `sqrt`.
  TRAIT_TRANSCENDENTAL = 1 << 2,  // Every math function but `rsqrt`.
  TRAIT_FAST = 1 << 3,            // A `fast_` form, which trades accuracy for speed.
  TRAIT_BOUNDARY = 1 << 4,        // Maps a coordinate into a range, for a boundary condition.
  TRAIT_PERIODIC = 1 << 5,        // A boundary condition that wraps or mirrors, and does not clamp.
  TRAIT_TARGET_SPECIFIC = 1 << 6, // An instruction that only some machines have.
  TRAIT_FIXED_POINT = 1 << 7,     // Defined in fixed_point.h.
  TRAITS_OF_FAST_MATH = TRAIT_MATH | TRAIT_TRANSCENDENTAL | TRAIT_FAST,
  TRAITS_OF_PERIODIC = TRAIT_BOUNDARY | TRAIT_PERIODIC,
  TRAITS_OF_FIXED = TRAIT_FIXED_POINT | TRAIT_TARGET_SPECIFIC,
};

#define ANY_COUNT (-1)

// X(name, spelling, operands, type rule, where, traits)
// clang-format off
#define WEFT_OPS(X)                                                                                \
  X(CONST, "const", 0, RULE_OWN, IN_BOTH, 0) /* With lanes, the same value in each. */             \
  X(VAR, "var", 0, RULE_OWN, IN_BOTH, 0) /* `symbol`. Of a buffer, its address. */                 \
  X(CALL, "call", ANY_COUNT, RULE_OWN, IN_SOURCE, 0) /* `element` of `func` at the operands. */    \
  X(CAST, "cast", 1, RULE_CONVERT, IN_BOTH, 0) /* Float to integer saturates; NaN gives 0. */      \
  X(REINTERPRET, "reinterpret", 1, RULE_CONVERT, IN_BOTH, 0)                                       \
  X(SATURATING_CAST, "saturating_cast", 1, RULE_CONVERT, IN_SOURCE, 0)                             \
  X(ADD, "+", 2, RULE_NUMBER, IN_BOTH, TRAIT_COMMUTES)                                             \
  X(SUB, "-", 2, RULE_NUMBER, IN_BOTH, 0)                                                          \
  X(MUL, "*", 2, RULE_NUMBER, IN_BOTH, TRAIT_COMMUTES)                                             \
  X(DIV, "/", 2, RULE_NUMBER, IN_BOTH, 0) /* Euclidean. Back ends see it only on floats. */        \
  X(MOD, "%", 2, RULE_NUMBER, IN_SOURCE, 0)                                                        \
  X(NEG, "-", 1, RULE_NUMBER, IN_BOTH, 0)                                                          \
  X(MIN, "min", 2, RULE_NUMBER, IN_BOTH, TRAIT_COMMUTES) /* Ignores one NaN. */                    \
  X(MAX, "max", 2, RULE_NUMBER, IN_BOTH, TRAIT_COMMUTES)                                           \
  X(CLAMP, "clamp", 3, RULE_NUMBER, IN_BOTH, 0) /* NaN gives the low end. */                       \
  X(ABS, "abs", 1, RULE_NUMBER, IN_BOTH, 0)                                                        \
  X(ABSD, "absd", 2, RULE_ABSD, IN_SOURCE, TRAIT_COMMUTES)                                         \
  X(SATURATING_ADD, "saturating_add", 2, RULE_INTEGER, IN_BOTH, TRAIT_COMMUTES)                    \
  X(SATURATING_SUB, "saturating_sub", 2, RULE_INTEGER, IN_BOTH, 0)                                 \
  X(AND, "&", 2, RULE_BITS, IN_BOTH, TRAIT_COMMUTES) /* Also `&&`; both sides are evaluated. */    \
  X(OR, "|", 2, RULE_BITS, IN_BOTH, TRAIT_COMMUTES)                                                \
  X(XOR, "^", 2, RULE_BITS, IN_BOTH, TRAIT_COMMUTES)                                               \
  X(NOT, "~", 1, RULE_BITS, IN_BOTH, 0)                                                            \
  X(SHL, "<<", 2, RULE_SHIFT, IN_SOURCE, 0)                                                        \
  X(SHR, ">>", 2, RULE_SHIFT, IN_SOURCE, 0)                                                        \
  /* Fixed point. Back ends see only the vector forms that are an instruction of the machine. */   \
  X(HALVING_ADD, "halving_add", 2, RULE_INTEGER, IN_BOTH, TRAITS_OF_FIXED | TRAIT_COMMUTES)        \
  X(HALVING_SUB, "halving_sub", 2, RULE_INTEGER, IN_BOTH, TRAITS_OF_FIXED)                         \
  X(ROUNDING_HALVING_ADD, "rounding_halving_add", 2, RULE_INTEGER, IN_BOTH,                        \
    TRAITS_OF_FIXED | TRAIT_COMMUTES)                                                              \
  /* For a back end, the count is signed, as wide as the value, and would fit in an i8. */         \
  X(ROUNDING_SHL, "rounding_shift_left", 2, RULE_SHIFT, IN_BOTH, TRAITS_OF_FIXED)                  \
  X(ROUNDING_SHR, "rounding_shift_right", 2, RULE_SHIFT, IN_SOURCE, TRAIT_FIXED_POINT)             \
  /* The count is unsigned. For a back end, it is one less than the signed factors' width. */      \
  X(MUL_SHR, "mul_shift_right", 3, RULE_SHIFT, IN_BOTH, TRAITS_OF_FIXED)                           \
  X(ROUNDING_MUL_SHR, "rounding_mul_shift_right", 3, RULE_SHIFT, IN_BOTH, TRAITS_OF_FIXED)         \
  /* The weight is unsigned, and as wide as the ends. */                                           \
  X(INTEGER_LERP, "integer_lerp", 3, RULE_SHIFT, IN_SOURCE, TRAIT_FIXED_POINT)                     \
  X(POPCOUNT, "popcount", 1, RULE_INTEGER, IN_BOTH, 0)                                             \
  X(CLZ, "count_leading_zeros", 1, RULE_INTEGER, IN_BOTH, 0) /* Of zero, the width. */             \
  X(CTZ, "count_trailing_zeros", 1, RULE_INTEGER, IN_BOTH, 0)                                      \
  X(EQ, "==", 2, RULE_COMPARE, IN_BOTH, TRAIT_COMMUTES)                                            \
  /* The one comparison that NaN makes true. */                                                    \
  X(NE, "!=", 2, RULE_COMPARE, IN_BOTH, TRAIT_COMMUTES)                                            \
  X(LT, "<", 2, RULE_COMPARE, IN_BOTH, 0) /* `>` and `>=` swap their operands. */                  \
  X(LE, "<=", 2, RULE_COMPARE, IN_BOTH, 0)                                                         \
  /* Its condition may be scalar beside vectors. */                                                \
  X(SELECT, "select", 3, RULE_CHOICE, IN_BOTH, 0)                                                  \
  X(MUX, "mux", ANY_COUNT, RULE_CHOICE, IN_SOURCE, 0)                                              \
  X(FLOOR, "floor", 1, RULE_FLOAT, IN_BOTH, 0)                                                     \
  X(CEIL, "ceil", 1, RULE_FLOAT, IN_BOTH, 0)                                                       \
  X(ROUND, "round", 1, RULE_FLOAT, IN_BOTH, 0)                                                     \
  X(TRUNC, "trunc", 1, RULE_FLOAT, IN_BOTH, 0)                                                     \
  X(SQRT, "sqrt", 1, RULE_FLOAT, IN_BOTH, 0)                                                       \
  X(FMA, "fma", 3, RULE_FLOAT, IN_BOTH, 0)                                                         \
  X(LERP, "lerp", 3, RULE_FLOAT, IN_SOURCE, 0)                                                     \
  X(RSQRT, "rsqrt", 1, RULE_FLOAT, IN_SOURCE, TRAIT_MATH)                                          \
  X(EXP, "exp", 1, RULE_FLOAT, IN_SOURCE, TRAIT_MATH | TRAIT_TRANSCENDENTAL)                       \
  X(EXP2, "exp2", 1, RULE_FLOAT, IN_SOURCE, TRAIT_MATH | TRAIT_TRANSCENDENTAL)                     \
  X(LOG, "log", 1, RULE_FLOAT, IN_SOURCE, TRAIT_MATH | TRAIT_TRANSCENDENTAL)                       \
  X(LOG2, "log2", 1, RULE_FLOAT, IN_SOURCE, TRAIT_MATH | TRAIT_TRANSCENDENTAL)                     \
  X(POW, "pow", 2, RULE_FLOAT, IN_SOURCE, TRAIT_MATH | TRAIT_TRANSCENDENTAL)                       \
  X(SIN, "sin", 1, RULE_FLOAT, IN_SOURCE, TRAIT_MATH | TRAIT_TRANSCENDENTAL)                       \
  X(COS, "cos", 1, RULE_FLOAT, IN_SOURCE, TRAIT_MATH | TRAIT_TRANSCENDENTAL)                       \
  X(TAN, "tan", 1, RULE_FLOAT, IN_SOURCE, TRAIT_MATH | TRAIT_TRANSCENDENTAL)                       \
  X(ASIN, "asin", 1, RULE_FLOAT, IN_SOURCE, TRAIT_MATH | TRAIT_TRANSCENDENTAL)                     \
  X(ACOS, "acos", 1, RULE_FLOAT, IN_SOURCE, TRAIT_MATH | TRAIT_TRANSCENDENTAL)                     \
  X(ATAN, "atan", 1, RULE_FLOAT, IN_SOURCE, TRAIT_MATH | TRAIT_TRANSCENDENTAL)                     \
  X(ATAN2, "atan2", 2, RULE_FLOAT, IN_SOURCE, TRAIT_MATH | TRAIT_TRANSCENDENTAL)                   \
  X(SINH, "sinh", 1, RULE_FLOAT, IN_SOURCE, TRAIT_MATH | TRAIT_TRANSCENDENTAL)                     \
  X(COSH, "cosh", 1, RULE_FLOAT, IN_SOURCE, TRAIT_MATH | TRAIT_TRANSCENDENTAL)                     \
  X(TANH, "tanh", 1, RULE_FLOAT, IN_SOURCE, TRAIT_MATH | TRAIT_TRANSCENDENTAL)                     \
  X(ERF, "erf", 1, RULE_FLOAT, IN_SOURCE, TRAIT_MATH | TRAIT_TRANSCENDENTAL)                       \
  X(FAST_EXP, "fast_exp", 1, RULE_FLOAT, IN_SOURCE, TRAITS_OF_FAST_MATH)                           \
  X(FAST_LOG, "fast_log", 1, RULE_FLOAT, IN_SOURCE, TRAITS_OF_FAST_MATH)                           \
  X(FAST_POW, "fast_pow", 2, RULE_FLOAT, IN_SOURCE, TRAITS_OF_FAST_MATH)                           \
  X(FAST_SIN, "fast_sin", 1, RULE_FLOAT, IN_SOURCE, TRAITS_OF_FAST_MATH)                           \
  X(FAST_COS, "fast_cos", 1, RULE_FLOAT, IN_SOURCE, TRAITS_OF_FAST_MATH)                           \
  X(FAST_TANH, "fast_tanh", 1, RULE_FLOAT, IN_SOURCE, TRAITS_OF_FAST_MATH)                         \
  X(IS_NAN, "is_nan", 1, RULE_TEST, IN_SOURCE, 0)                                                  \
  X(IS_INF, "is_inf", 1, RULE_TEST, IN_SOURCE, 0)                                                  \
  X(IS_FINITE, "is_finite", 1, RULE_TEST, IN_SOURCE, 0)                                            \
  /* (condition, value), with `message`. */                                                        \
  X(REQUIRE, "require", 2, RULE_CHOICE, IN_SOURCE, 0)                                              \
  /* (condition, value, items...): the value. Where the condition holds, prints the items. */      \
  X(PRINT, "print", ANY_COUNT, RULE_OWN, IN_SOURCE, 0)                                             \
  X(EXTERN, "extern", ANY_COUNT, RULE_OWN, IN_SOURCE, 0) /* A call of `external`. */               \
  /* (x, lo, hi, index), in the guard of a read: whether x is from lo to hi. If it is not, the */  \
  /* read fails, and reports `index`. `func` is the input. */                                      \
  X(INSIDE, "inside", 4, RULE_OWN, IN_LOWERING, 0)                                                 \
  /* (x, min, extent): the coordinate that a boundary condition reads for x. */                    \
  X(REPEAT_EDGE, "repeat_edge", 3, RULE_INTEGER, IN_SOURCE, TRAIT_BOUNDARY)                        \
  X(REPEAT_IMAGE, "repeat_image", 3, RULE_INTEGER, IN_SOURCE, TRAITS_OF_PERIODIC)                  \
  X(MIRROR_IMAGE, "mirror_image", 3, RULE_INTEGER, IN_SOURCE, TRAITS_OF_PERIODIC)                  \
  X(MIRROR_INTERIOR, "mirror_interior", 3, RULE_INTEGER, IN_SOURCE, TRAITS_OF_PERIODIC)            \
  /* A hint, equal to its operand. It marks a condition that is usually true, or the operand */    \
  /* that a min or a max usually picks. Loop partitioning looks for it. */                         \
  X(LIKELY, "likely", 1, RULE_ANY, IN_LOWERING, 0)                                                 \
  /* (pair, term): a step of a Kahan sum. `pair` is a u64: an f32 sum in its low half, and the */  \
  /* compensation in its high half. The low half of `term` is the f32 to add. Back ends see it */  \
  /* only as the operation of an atomic. */                                                        \
  X(ADD_TO_PAIR, "add_to_pair", 2, RULE_INTEGER, IN_LOWERING, 0)                                   \
  /* (index, predicate) in buffer `symbol`. The index is an i32 or i64 that counts lanes of the */ \
  /* result's type; a ramp of stride 1 is dense. The predicate is scalar or has the same lanes; */ \
  /* where it is false nothing is touched and the value is 0. See `alignment`. */                  \
  X(LOAD, "load", 2, RULE_OWN, IN_MACHINE, 0)                                                      \
  X(RAMP, "ramp", 2, RULE_OWN, IN_MACHINE, 0) /* Scalars (base, stride). */                        \
  X(BROADCAST, "broadcast", 1, RULE_OWN, IN_MACHINE, 0)                                            \
  /* Lanes of the operands laid end to end, chosen by `picks`. Operands and the result may be */   \
  /* scalars, so this also builds vectors and takes them apart. */                                 \
  X(SHUFFLE, "shuffle", ANY_COUNT, RULE_OWN, IN_MACHINE, 0)                                        \
  /* All lanes combined by the operation `combine`. */                                             \
  X(REDUCE, "reduce", 1, RULE_OWN, IN_MACHINE, 0)                                                  \
  /* Truncating. The divisor is not 0, and the quotient fits. */                                   \
  X(QUOT, "quot", 2, RULE_INTEGER, IN_MACHINE, 0)                                                  \
  X(REM, "rem", 2, RULE_INTEGER, IN_MACHINE, 0)                                                    \
  /* The count is in 0..bits. */                                                                   \
  X(SHIFT_LEFT, "shift_left", 2, RULE_INTEGER, IN_MACHINE, 0)                                      \
  X(SHIFT_RIGHT, "shift_right", 2, RULE_INTEGER, IN_MACHINE, 0)                                    \
  /* Float to integer, truncating, where any value will do for one that does not fit. */           \
  X(CONVERT, "convert", 1, RULE_CONVERT, IN_MACHINE, 0)                                            \
  /* A select whose first arm is rarely taken, and so is computed under a branch. */               \
  X(RARE_SELECT, "rare_select", 3, RULE_CHOICE, IN_MACHINE, 0)                                     \
  /* Its operand, which no user may contract or reassociate with, even if it is not strict. */     \
  X(FENCE, "fence", 1, RULE_ANY, IN_MACHINE, 0)                                                    \
  /* A GPU's own f32 approximations. */                                                            \
  X(NATIVE_RSQRT, "native_rsqrt", 1, RULE_FLOAT, IN_MACHINE, TRAIT_TARGET_SPECIFIC)                \
  X(NATIVE_EXP2, "native_exp2", 1, RULE_FLOAT, IN_MACHINE, TRAIT_TARGET_SPECIFIC)                  \
  X(NATIVE_LOG2, "native_log2", 1, RULE_FLOAT, IN_MACHINE, TRAIT_TARGET_SPECIFIC)                  \
  /* As NATIVE_EXP2, but a subnormal result may be 0. */                                           \
  X(NATIVE_FAST_EXP2, "native_fast_exp2", 1, RULE_FLOAT, IN_MACHINE, TRAIT_TARGET_SPECIFIC)        \
  /* GPUs only. A u32 whose low bits are the narrow integer operand's. The others are any. */      \
  X(IN_WORD, "in_word", 1, RULE_OWN, IN_MACHINE, TRAIT_TARGET_SPECIFIC)                            \
  /* AVX-512 only, for whole registers of f32: (x, n) gives x 2^n, rounded once. */ \
  X(SCALE, "scale", 2, RULE_FLOAT, IN_MACHINE, TRAIT_TARGET_SPECIFIC) \
  /* x86 only. Of two registers of i16: lane i is a[2i] b[2i] + a[2i + 1] b[2i + 1], an i32. */    \
  X(PAIRED_PRODUCTS, "paired_products", 2, RULE_OWN, IN_MACHINE, TRAIT_TARGET_SPECIFIC)            \
  /* AArch64 only. Lane i is a[2i] + a[2i + 1], of twice the width and the same signedness. */     \
  X(PAIRED_SUMS, "paired_sums", 1, RULE_OWN, IN_MACHINE, TRAIT_TARGET_SPECIFIC)                    \
  /* AArch64 only. A vector's saturating cast to half the width, but not unsigned to signed. */    \
  X(SATURATING_NARROW, "saturating_narrow", 1, RULE_CONVERT, IN_MACHINE, TRAIT_TARGET_SPECIFIC)    \
  /* (sum, a, b): adds to each 32-bit lane the products of its two i16 or four byte lanes of a */  \
  /* and b. Device.dot_products has the types that they may have. */                               \
  X(DOT_PRODUCTS, "dot_products", 3, RULE_OWN, IN_MACHINE, TRAIT_TARGET_SPECIFIC)                  \
  /* x86 only. Of two vectors of u8: each u64 lane is the sum of eight of their differences. */    \
  X(SUMMED_DIFFERENCES, "summed_differences", 2, RULE_OWN, IN_MACHINE, TRAIT_TARGET_SPECIFIC)      \
  /* (indices, parts...): the parts' lanes, chosen by i32s. An index that is out of range */       \
  /* gives any value. LaneMoves has a part's length; the last one may be shorter. */               \
  X(PERMUTE, "permute", ANY_COUNT, RULE_OWN, IN_MACHINE, TRAIT_TARGET_SPECIFIC)                    \
  /* The upper halves of products: of 16-bit vectors on x86, 64 bits on CPUs and u32 on Vulkan. */ \
  X(MULTIPLY_HIGH, "multiply_high", 2, RULE_INTEGER, IN_MACHINE, TRAIT_TARGET_SPECIFIC)
// clang-format on

typedef enum Op {
#define X(name, spelling, operands, rule, where, traits) OP_##name,
  WEFT_OPS(X)
#undef X
      OP_COUNT
} Op;

typedef struct OpInfo {
  const char *spelling;
  int operands;
  TypeRule rule;
  int where;
  int traits;
} OpInfo;

const OpInfo *op_info(Op op);

static inline bool op_has(Op op, int trait) { return op_info(op)->traits & trait; }
static inline bool op_commutes(Op op) { return op_has(op, TRAIT_COMMUTES); }
static inline bool op_is_math_function(Op op) { return op_has(op, TRAIT_MATH); }
static inline bool op_is_transcendental(Op op) { return op_has(op, TRAIT_TRANSCENDENTAL); }
static inline bool op_is_fast_approximation(Op op) { return op_has(op, TRAIT_FAST); }
static inline bool op_is_boundary(Op op) { return op_has(op, TRAIT_BOUNDARY); }
static inline bool op_is_periodic_boundary(Op op) { return op_has(op, TRAIT_PERIODIC); }
static inline bool op_is_fixed_point(Op op) { return op_has(op, TRAIT_FIXED_POINT); }
static inline bool op_is_target_specific(Op op) { return op_has(op, TRAIT_TARGET_SPECIFIC); }

#endif
