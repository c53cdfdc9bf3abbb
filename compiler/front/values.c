// The typing rules: how compile-time values are combined, take types and become expressions.
#include "compiler/front/elaborate.h"

#include "ir/simplify/fold.h"

#include <inttypes.h>
#include <math.h>

const char *describe_value(Front *f, Value v) {
  switch (v.kind) {
  case VALUE_INTEGER: return "an integer constant";
  case VALUE_REAL: return "a float constant";
  case VALUE_CHOICE: return v.choice->has_real ? "f32" : "i32";
  case VALUE_EXPR: return type_name(v.expr->type);
  case VALUE_TUPLE: return ir_format(f->ir, "a tuple of %d", v.count);
  case VALUE_TABLE: return ir_format(f->ir, "a table of %d", v.count);
  case VALUE_RANGE: return "a range";
  case VALUE_DIMENSION: return "a dimension";
  case VALUE_TYPE: return ir_format(f->ir, "the type %s", type_name(v.type));
  case VALUE_STRING: return "a string";
  case VALUE_FUNCTION:
    return ir_format(f->ir, "the %s '%s'", v.function->declaration ? "buffer" : "function",
                     v.function->func->name);
  case VALUE_FAMILY: return ir_format(f->ir, "the family '%s'", v.family->name);
  case VALUE_MACRO:
    return ir_format(f->ir, "the %s '%s'", is_template(v) ? "template" : "fn",
                     v.closure->node->name);
  case VALUE_BUILTIN: return ir_format(f->ir, "the builtin '%s'", v.builtin->name);
  default: return "nothing";
  }
}

void expect_number(Front *f, Value v, Pos pos) {
  bool is_pointer = v.kind == VALUE_EXPR && v.expr->type.code == CODE_HANDLE;
  if (is_number(v) && !is_pointer) return;
  const char *fix = is_pointer ? "; it can only be passed to an extern" : "";
  if (v.kind == VALUE_FUNCTION) fix = "; read it at a point, with its indices in '( )'";
  if (v.kind == VALUE_TUPLE) fix = "; take an element, as in '.0'";
  if (v.kind == VALUE_TABLE) fix = "; take an entry, as in '[i]'";
  if (v.kind == VALUE_DIMENSION) fix = "; add '.min', '.max', '.extent' or '.stride'";
  ir_error(f->ir, pos, "expected a number, found %s%s", describe_value(f, v), fix);
}

Expr build_node(Front *f, ExprNode shape, Pos pos) {
  shape.strict |= f->strict;
  // The C library's results may differ in the last place from those of generated code.
  Expr e = shape.strict && op_is_math_function(shape.op) ? NULL : fold_constants(f->ir, &shape);
  if (!e) e = expr_intern(f->ir, &shape);
  if (e->depth > MAX_DEPTH)
    ir_limit(f->ir, pos, "this expression is deeper than the limit of %d operations", MAX_DEPTH);
  return e;
}

Expr typed_op(Front *f, Op op, const Expr *args, int count, Pos pos) {
  return build_node(f, (ExprNode){op, expr_result_type(op, args), .count = count, .args = args},
                    pos);
}

Expr build2(Front *f, Op op, Expr a, Expr b, Pos pos) {
  return typed_op(f, op, (Expr[]){a, b}, 2, pos);
}

Expr build_cast(Front *f, Type type, Expr e, Pos pos) {
  if (type_equal(e->type, type)) return e;
  return build_node(f, (ExprNode){OP_CAST, type, .count = 1, .args = &e}, pos);
}

Expr refold(Front *f, Expr e, Map *replaced, bool needed, Pos pos) {
  Expr result = map_get(replaced, e);
  if (result || !e->count) return result ? result : e;
  spend_steps(f, pos, 1 + e->count / 8);
  Expr *args = ir_array(f->ir, Expr, e->count);
  for (int i = 0; i < e->count; i++) args[i] = refold(f, e->args[i], replaced, needed, pos);
  ExprNode shape = *e;
  shape.args = args;
  if (needed) result = fold_constants(f->ir, &shape);
  if (!result) result = build_node(f, shape, pos);
  ir_put(f->ir, replaced, e, result);
  return result;
}

Type arithmetic_type(Type type) { return type_is_float(type) && type.bits == 16 ? TYPE_F32 : type; }

// The widest type of each kind among some numbers; 0 bits where there is none.
typedef struct Widest {
  Type real, signed_integer, unsigned_integer;
  bool any_bool, untyped_real;
  const Value *not_bool;
} Widest;

static void widen(Widest *w, const Value *v) {
  w->untyped_real |= is_untyped_real(*v);
  if (is_untyped(*v) || !type_is_bool(v->expr->type)) w->not_bool = v;
  if (is_untyped(*v)) return;
  Type t = v->expr->type;
  if (type_is_bool(t)) {
    w->any_bool = true;
    return;
  }
  Type *widest = type_is_signed(t) ? &w->signed_integer : &w->unsigned_integer;
  if (type_is_float(t)) widest = &w->real;
  if (t.bits > widest->bits)
    *widest = t;
  else if (t.bits == widest->bits && t.code != widest->code)
    *widest = TYPE_F32; // f16 beside bf16.
}

// Has 0 bits if the numbers do not mix.
static Type mix(const Widest *w) {
  if (w->any_bool) return w->not_bool ? (Type){0} : TYPE_BOOL;
  if (w->real.bits) return w->real;
  if (w->untyped_real) return TYPE_F32;
  if (!w->signed_integer.bits) return w->unsigned_integer.bits ? w->unsigned_integer : TYPE_I32;
  return w->signed_integer.bits > w->unsigned_integer.bits ? w->signed_integer : (Type){0};
}

Type common_type(Front *f, const Value *values, int count, const char *what, Pos pos) {
  Widest w = {0};
  for (int i = 0; i < count; i++) {
    expect_number(f, values[i], pos);
    widen(&w, &values[i]);
  }
  Type type = mix(&w);
  if (type.bits) return type;
  if (w.any_bool && w.not_bool)
    ir_error(f->ir, pos, "'%s' mixes bool with %s; a bool needs a cast, as in i32(...)", what,
             describe_value(f, *w.not_bool));
  int bits = w.unsigned_integer.bits;
  ir_error(f->ir, pos, "'%s' mixes %s with %s, and neither holds all of the other; %s", what,
           type_name(w.unsigned_integer), type_name(w.signed_integer),
           bits < 64 ? ir_format(f->ir, "widen the first with i%d(...)", 2 * bits)
                     : "cast one, which may wrap");
}

static bool fits(Int128 n, Type type) {
  if (type_is_signed(type)) return n >= type_lowest(type) && n <= type_highest(type);
  return n >= 0 && n >> type.bits == 0;
}

static Expr whole_constant(Front *f, Int128 n) {
  return expr_int(f->ir, n < 0 ? TYPE_I64 : TYPE_U64, (int64_t)n);
}

static Expr give_type(Front *f, Value v, Type type, bool must_fit, Pos pos);

static Expr give_choice_type(Front *f, Choice *c, Type type, bool must_fit, Map *done, Pos pos) {
  Expr known = map_get(done, c);
  if (known) return known;
  spend_steps(f, pos, 1 + c->count / 8);
  Expr *args = ir_array(f->ir, Expr, c->count + 1);
  args[0] = c->selector;
  for (int i = 0; i < c->count; i++) {
    Value arm = c->arms[i];
    args[i + 1] = arm.kind == VALUE_CHOICE
                      ? give_choice_type(f, arm.choice, type, must_fit, done, pos)
                      : give_type(f, arm, type, must_fit, pos);
  }
  Expr e = typed_op(f, c->op, args, c->count + 1, pos);
  ir_put(f->ir, done, c, e);
  return e;
}

static Expr give_type(Front *f, Value v, Type type, bool must_fit, Pos pos) {
  expect_number(f, v, pos);
  if (v.kind == VALUE_EXPR) return build_cast(f, type, v.expr, pos);
  if (v.kind == VALUE_CHOICE) return give_choice_type(f, v.choice, type, must_fit, &(Map){0}, pos);
  bool is_real = v.kind == VALUE_REAL;
  Expr wide = is_real ? expr_real(f->ir, TYPE_F64, v.real) : whole_constant(f, v.integer);
  Expr e = build_cast(f, type, wide, pos);
  if (!must_fit) return e;
  if (type_is_float(type) ? !isinf(e->real) || (is_real && isinf(v.real))
                          : !is_real && fits(v.integer, type))
    return e;
  const char *shown = is_real ? ir_format(f->ir, "%g", v.real)
                              : ir_format(f->ir, "%s%" PRIu64, v.integer < 0 ? "-" : "",
                                          (uint64_t)(v.integer < 0 ? -v.integer : v.integer));
  ir_error(f->ir, pos, "the constant %s does not fit in %s; %s", shown, type_name(type),
           advise_constant(f, v, type));
}

Expr convert_value(Front *f, Value v, Type type, Pos pos) {
  return give_type(f, v, type, true, pos);
}
Expr cast_value(Front *f, Value v, Type type, Pos pos) { return give_type(f, v, type, false, pos); }

Expr with_default_type(Front *f, Value v, Pos pos) {
  if (v.kind == VALUE_EXPR) return v.expr;
  return convert_value(f, v, is_untyped_real(v) ? TYPE_F32 : TYPE_I32, pos);
}

Expr as_condition(Front *f, Value v, Pos pos) {
  if (v.kind != VALUE_EXPR || !type_is_bool(v.expr->type))
    ir_error(f->ir, pos, "a condition is a bool, but this is %s%s", describe_value(f, v),
             is_number(v) ? "; compare it, as in '!= 0'" : "");
  return v.expr;
}

Expr as_small_integer(Front *f, Value v, const char *what, Pos pos) {
  Expr e = with_default_type(f, v, pos);
  if (!type_is_integer(e->type) || e->type.bits > 32)
    ir_error(f->ir, pos, "%s is an integer of at most 32 bits, but this is %s; %s", what,
             type_name(e->type), advise_index(f, e));
  return e->type.bits < 32 ? build_cast(f, TYPE_I32, e, pos) : e;
}

void expect_uniform(Front *f, Expr e, const char *what, Pos pos) {
  const char *fault = NULL;
  if (e->has & HAS_REQUIRE) fault = "holds a 'require'; use an 'assert'";
  if (e->has & HAS_COORDINATE) fault = "depends on a coordinate or an 'over' variable";
  if (e->has & HAS_CALL) fault = "reads a function or a buffer, or holds a reduction";
  if (fault)
    ir_error(f->ir, pos, "%s must be made of constants, scalars and buffer shapes, but this %s",
             what, fault);
}

// Its constant value if it has one, even where strict_float would have it computed at run time.
static Expr known(Front *f, Expr e, Pos pos) {
  if (e->symbols || !(e->has & HAS_FLOAT)) return e;
  Expr folded = refold(f, e, &(Map){0}, true, pos);
  return expr_is_const(folded) ? folded : e;
}

Expr as_uniform_i32(Front *f, Value v, const char *what, Pos pos) {
  Expr e = as_small_integer(f, v, what, pos);
  expect_uniform(f, e, what, pos);
  e = known(f, e, pos);
  if (expr_is_const(e)) return convert_value(f, value_integer(e->integer), TYPE_I32, pos);
  return build_cast(f, TYPE_I32, e, pos);
}

int64_t as_constant_integer(Front *f, Value v, const char *what, Pos pos) {
  Expr e = is_untyped(v) && !is_untyped_real(v) ? convert_value(f, v, TYPE_I64, pos)
                                                : with_default_type(f, v, pos);
  if (!type_is_integer(e->type))
    ir_error(f->ir, pos, "%s is an integer, but this is %s", what, describe_value(f, v));
  e = known(f, e, pos);
  if (!expr_is_const(e)) ir_error(f->ir, pos, "%s must be known at compile time", what);
  return e->integer;
}

bool as_constant_bool(Front *f, Value v, const char *what, Pos pos) {
  Expr e = known(f, as_condition(f, v, pos), pos);
  if (!expr_is_const(e))
    ir_error(f->ir, pos, "%s must be known at compile time; to choose at run time use %s", what,
             f->in_schedule ? "specialize" : "select");
  return expr_is_true(e);
}

const char *as_string(Front *f, Value v, Pos pos) {
  if (v.kind != VALUE_STRING)
    ir_error(f->ir, pos, "expected a message in double quotes, found %s", describe_value(f, v));
  return v.string;
}

const Value *elements_of(Front *f, const Value *v, int *count, Pos pos) {
  *count = v->kind == VALUE_TUPLE ? v->count : 1;
  const Value *items = v->kind == VALUE_TUPLE ? v->items : v;
  for (int i = 0; i < *count; i++) expect_number(f, items[i], pos);
  return items;
}

static bool conforms(Front *f, Value v, Type type, bool widens) {
  if (v.kind == VALUE_EXPR && !widens) return type_equal(v.expr->type, type);
  Widest w = {0};
  Value wanted = value_of(expr_int(f->ir, type, 0));
  widen(&w, &wanted);
  widen(&w, &v);
  return type_equal(mix(&w), type);
}

ExprList conform_value(Front *f, Value v, const Func *func, bool widens, Pos pos) {
  int count;
  const Value *items = elements_of(f, &v, &count, pos);
  if (count != func->types.count)
    ir_error(f->ir, pos, "'%s' holds %d value%s at each point, but this is %s", func->name,
             func->types.count, plural(func->types.count),
             count == 1 ? "one value" : describe_value(f, v));
  ExprList values = {0};
  for (int i = 0; i < count; i++) {
    Type type = func->types.items[i];
    if (!conforms(f, items[i], type, widens))
      ir_error(f->ir, pos, "%s'%s' is %s, but this value is %s; %s%s",
               count > 1 ? ir_format(f->ir, "element %d of ", i) : "", func->name, type_name(type),
               items[i].kind == VALUE_REAL ? "f32" : describe_value(f, items[i]),
               func->kind == FUNC_OUTPUT ? "" : "change the type of the definition, or ",
               advise_cast(f, items[i], type));
    ir_push(f->ir, &values, convert_value(f, items[i], type, pos));
  }
  return values;
}
