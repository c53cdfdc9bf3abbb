// What errors about types tell the user to write. Whatever they advise must give the value that was
// meant, or else say what it does to it.
#include "compiler/front/elaborate.h"

#include <inttypes.h>

const char *advise_cast(Front *f, Value v, Type to) {
  const char *name = type_name(to);
  Type from = v.kind == VALUE_EXPR ? v.expr->type : is_untyped_real(v) ? TYPE_F32 : TYPE_I32;
  if (type_is_bool(to)) return "compare it, as in '!= 0'";
  if (type_is_float(from) && !type_is_float(to))
    return ir_format(f->ir, "round it with %s(round(...)), or truncate it with %s(...)", name,
                     name);
  bool may_wrap =
      type_is_integer(from) && type_is_integer(to) &&
      (type_is_signed(from) == type_is_signed(to) ? from.bits > to.bits
                                                  : type_is_signed(from) || from.bits >= to.bits);
  if (!may_wrap) return ir_format(f->ir, "cast it with %s(...)", name);
  return ir_format(f->ir, "clamp it with saturating_cast(%s, ...), or let it wrap with %s(...)",
                   name, name);
}

const char *advise_index(Front *f, Expr index) {
  // A plain cast would send every value between -1 and 1 to 0.
  if (type_is_float(index->type)) return "round it down with i32(floor(...))";
  return advise_cast(f, value_of(index), TYPE_I32);
}

const char *advise_constant(Front *f, Value v, Type type) {
  if (v.kind == VALUE_REAL && !type_is_float(type)) return "use a whole number";
  if (!type_is_float(type) && type.bits == 64)
    return ir_format(f->ir, "let it wrap with %s(...)", type_name(type));
  Int128 n = v.kind == VALUE_INTEGER ? v.integer : 0;
  Type wider = type_is_float(type)                                  ? TYPE_F64
               : n > INT64_MAX                                      ? TYPE_U64
               : type.bits < 32 && n >= INT32_MIN && n <= INT32_MAX ? TYPE_I32
                                                                    : TYPE_I64;
  return ir_format(f->ir, "give it a wider type with %s(...)", type_name(wider));
}

static const char *scaled_lerp(Front *f, Type ends, Type weight) {
  if (type_is_float(ends))
    return ir_format(f->ir, "lerp(a, b, %s(t) / %" PRIu64 ")", type_name(arithmetic_type(ends)),
                     UINT64_MAX >> (64 - weight.bits));
  if (weight.bits <= ends.bits) return "integer_lerp(a, b, t)";
  // Between narrower ends, integer_lerp would drop the weight's low bits.
  const char *wide = type_name(TYPE(ends.code, weight.bits));
  return ir_format(f->ir, "%s(integer_lerp(%s(a), %s(b), t))", type_name(ends), wide, wide);
}

void check_lerp_weight(Front *f, const Value *args, Pos pos) {
  Value t = args[2];
  bool has_float_end = is_float_value(args[0]) || is_float_value(args[1]);
  if (t.kind == VALUE_EXPR && type_is_integer(t.expr->type) && !type_is_signed(t.expr->type)) {
    const char *message = ir_format(
        f->ir,
        "the weight of 'lerp' is a float from 0 to 1, but this is %s; a mask of 0 or 1 is f32(t), "
        "and if its maximum stands for 1, as in Halide, write lerp(a, b, t) as %s",
        type_name(t.expr->type),
        scaled_lerp(f, common_type(f, args, 2, "lerp", pos), t.expr->type));
    if (!has_float_end) ir_error(f->ir, pos, "%s", message);
    // With a float operand, the weight is converted to a float, as in any other arithmetic.
    ir_warn(f->ir, pos, "%s", message);
  }
  // With integer operands, any other integer weight was probably meant as a fraction too.
  bool is_zero_or_one = t.kind == VALUE_INTEGER && (t.integer == 0 || t.integer == 1);
  if (!has_float_end && !is_float_value(t) && !is_zero_or_one)
    ir_error(f->ir, pos,
             "the weight of 'lerp' is a float from 0 to 1, but this is an integer; divide it by "
             "the value that stands for 1, as in f32(t) / 255");
}
