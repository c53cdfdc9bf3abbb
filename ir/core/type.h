// The types of values.
#ifndef WEFT_IR_CORE_TYPE_H
#define WEFT_IR_CORE_TYPE_H

#include <stdbool.h>
#include <stdint.h>

// The first five are the codes of halide_type_t.
typedef enum TypeCode {
  CODE_INT,
  CODE_UINT,
  CODE_FLOAT,
  CODE_HANDLE,
  CODE_BFLOAT,
  CODE_BOOL,
  // Whole numbers that never wrap, for coordinates and addresses. Lowering brings them in once
  // entry checks make that true, and turns them into i32 or i64 before a back end sees them.
  CODE_INDEX,
} TypeCode;

typedef struct Type {
  uint8_t code, bits;
  uint16_t lanes;
} Type;

#define TYPE(code, bits) ((Type){(code), (uint8_t)(bits), 1})
#define TYPE_BOOL TYPE(CODE_BOOL, 1)
#define TYPE_I8 TYPE(CODE_INT, 8)
#define TYPE_I16 TYPE(CODE_INT, 16)
#define TYPE_I32 TYPE(CODE_INT, 32)
#define TYPE_I64 TYPE(CODE_INT, 64)
#define TYPE_U8 TYPE(CODE_UINT, 8)
#define TYPE_U16 TYPE(CODE_UINT, 16)
#define TYPE_U32 TYPE(CODE_UINT, 32)
#define TYPE_U64 TYPE(CODE_UINT, 64)
#define TYPE_F16 TYPE(CODE_FLOAT, 16)
#define TYPE_BF16 TYPE(CODE_BFLOAT, 16)
#define TYPE_F32 TYPE(CODE_FLOAT, 32)
#define TYPE_F64 TYPE(CODE_FLOAT, 64)
#define TYPE_HANDLE TYPE(CODE_HANDLE, 64)
#define TYPE_INDEX TYPE(CODE_INDEX, 64)

static inline bool type_equal(Type a, Type b) {
  return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}
static inline bool type_is_bool(Type t) { return t.code == CODE_BOOL; }
static inline bool type_is_index(Type t) { return t.code == CODE_INDEX; }
static inline bool type_is_float(Type t) { return t.code == CODE_FLOAT || t.code == CODE_BFLOAT; }
static inline bool type_is_signed(Type t) { return t.code == CODE_INT || t.code == CODE_INDEX; }
static inline bool type_is_integer(Type t) { return type_is_signed(t) || t.code == CODE_UINT; }
static inline Type type_with_lanes(Type t, int lanes) {
  return (Type){t.code, t.bits, (uint16_t)lanes};
}
static inline Type type_scalar(Type t) { return type_with_lanes(t, 1); }
// Of one lane, in memory.
static inline int type_bytes(Type t) { return (t.bits + 7) / 8; }

// The ends of an integer or bool type. The highest u64 is given as INT64_MAX.
int64_t type_lowest(Type t);
int64_t type_highest(Type t);
// `value` modulo the type's width: sign-extended if it is signed, else zero-extended.
int64_t type_wrap(Type t, int64_t value);
// `value` rounded to the nearest value of a float type, ties to even.
double type_round(Type t, double value);
// As in source, without the lanes: "u8".
const char *type_name(Type t);

#endif
