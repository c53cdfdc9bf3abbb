// The names that every file starts with, and what calling them does.
#include "compiler/front/elaborate.h"

#include "compiler/front/fixed_point.h"
#include "compiler/front/modes.h"

#include <limits.h>
#include <math.h>
#include <string.h>

// A builtin with no name here takes that of its operation.
static const Builtin builtins[] = {
    {NULL, BUILTIN_FOLD, OP_MIN},
    {NULL, BUILTIN_FOLD, OP_MAX},
    {NULL, BUILTIN_NUMBER, OP_CLAMP},
    {NULL, BUILTIN_NUMBER, OP_ABS},
    {NULL, BUILTIN_NUMBER, OP_ABSD},
    {NULL, BUILTIN_INTEGER, OP_POPCOUNT},
    {NULL, BUILTIN_INTEGER, OP_CLZ},
    {NULL, BUILTIN_INTEGER, OP_CTZ},
    {NULL, BUILTIN_INTEGER, OP_SATURATING_ADD},
    {NULL, BUILTIN_INTEGER, OP_SATURATING_SUB},
    {"widening_add", BUILTIN_OWN, OP_ADD, call_widening},
    {"widening_sub", BUILTIN_OWN, OP_SUB, call_widening},
    {"widening_mul", BUILTIN_OWN, OP_MUL, call_widening},
    {"widening_shift_left", BUILTIN_OWN, OP_SHL, call_widening},
    {"widening_shift_right", BUILTIN_OWN, OP_SHR, call_widening},
    {NULL, BUILTIN_INTEGER, OP_HALVING_ADD},
    {NULL, BUILTIN_INTEGER, OP_HALVING_SUB},
    {NULL, BUILTIN_INTEGER, OP_ROUNDING_HALVING_ADD},
    {NULL, BUILTIN_INTEGER, OP_ROUNDING_SHL},
    {NULL, BUILTIN_INTEGER, OP_ROUNDING_SHR},
    {NULL, BUILTIN_OWN, OP_MUL_SHR, call_mul_shift_right},
    {NULL, BUILTIN_OWN, OP_ROUNDING_MUL_SHR, call_mul_shift_right},
    {NULL, BUILTIN_OWN, OP_INTEGER_LERP, call_integer_lerp},
    {"strict_float", BUILTIN_OWN, .call = call_strict_float},
    {"type_of", BUILTIN_OWN, .call = call_type_of},
    {NULL, BUILTIN_CONVERT, OP_SATURATING_CAST},
    {NULL, BUILTIN_CONVERT, OP_REINTERPRET},
    {NULL, BUILTIN_SELECT, OP_SELECT},
    {NULL, BUILTIN_MUX, OP_MUX},
    {NULL, BUILTIN_REQUIRE, OP_REQUIRE},
    {"print", BUILTIN_OWN, OP_PRINT, call_print},
    {"print_when", BUILTIN_OWN, OP_SELECT, call_print},
    {"random_u32", BUILTIN_RANDOM},
    {"random_f32", BUILTIN_RANDOM, OP_CAST},
    {"inside", BUILTIN_OWN, .call = call_inside},
    {"reverse", BUILTIN_REVERSE},
    {"lanes", BUILTIN_LANES},
    {"sum", BUILTIN_REDUCE, OP_ADD},
    {"product", BUILTIN_REDUCE, OP_MUL},
    {"minimum", BUILTIN_REDUCE, OP_MIN},
    {"maximum", BUILTIN_REDUCE, OP_MAX},
    {"any", BUILTIN_REDUCE, OP_OR},
    {"all", BUILTIN_REDUCE, OP_AND},
    {"argmin", BUILTIN_ARG_REDUCE, OP_MIN},
    {"argmax", BUILTIN_ARG_REDUCE, OP_MAX},
    {NULL, BUILTIN_BOUNDARY, OP_REPEAT_EDGE},
    {NULL, BUILTIN_BOUNDARY, OP_REPEAT_IMAGE},
    {NULL, BUILTIN_BOUNDARY, OP_MIRROR_IMAGE},
    {NULL, BUILTIN_BOUNDARY, OP_MIRROR_INTERIOR},
    {"constant_exterior", BUILTIN_BOUNDARY, OP_SELECT},
};

static void provide(Front *f, Scope *scope, const char *name, Value value) {
  scope_set(f, scope, intern_name(&f->reader, name, strlen(name)), (Pos){0}, value);
}

static void provide_builtin(Front *f, Scope *scope, Builtin builtin) {
  if (!builtin.name) builtin.name = op_info(builtin.op)->spelling;
  provide(f, scope, builtin.name,
          (Value){VALUE_BUILTIN, .builtin = arena_copy(&f->ir->arena, &builtin, sizeof builtin)});
}

static bool is_float_builtin(Op op) {
  const OpInfo *info = op_info(op);
  return (info->rule == RULE_FLOAT || info->rule == RULE_TEST) && info->where & IN_SOURCE;
}

Scope *builtin_scope(Front *f) {
  const Type types[] = {TYPE_BOOL, TYPE_I8,  TYPE_I16, TYPE_I32,  TYPE_I64, TYPE_U8, TYPE_U16,
                        TYPE_U32,  TYPE_U64, TYPE_F16, TYPE_BF16, TYPE_F32, TYPE_F64};
  Scope *scope = scope_new(f, NULL);
  for (int i = 0; i < COUNT_OF(types); i++)
    provide(f, scope, type_name(types[i]), (Value){VALUE_TYPE, .type = types[i]});
  for (int i = 0; i < COUNT_OF(builtins); i++) provide_builtin(f, scope, builtins[i]);
  for (Op op = 0; op < OP_COUNT; op++)
    if (is_float_builtin(op)) provide_builtin(f, scope, (Builtin){NULL, BUILTIN_FLOAT, op});
  provide(f, scope, "pointer", (Value){VALUE_TYPE, .type = TYPE_HANDLE});
  provide(f, scope, "const_pointer", (Value){VALUE_TYPE, .type = TYPE_HANDLE});
  provide(f, scope, "user_context", user_context_value(f));
  provide(f, scope, "pi", value_real(M_PI));
  provide(f, scope, "inf", value_real(INFINITY));
  provide(f, scope, "true", value_of(expr_bool(f->ir, true)));
  provide(f, scope, "false", value_of(expr_bool(f->ir, false)));
  return scope;
}

bool is_predefined_name(const char *name) {
  bool found = is_listed(" import option fn template pipeline schedule let in over where for if "
                         "else assert repeat next until while extern inout any _ pointer "
                         "const_pointer user_context pi inf true false bool i8 i16 i32 i64 u8 u16 "
                         "u32 u64 f16 bf16 f32 f64 ",
                         name);
  for (int i = 0; i < COUNT_OF(builtins) && !found; i++)
    found = !strcmp(builtins[i].name ? builtins[i].name : op_info(builtins[i].op)->spelling, name);
  for (Op op = 0; op < OP_COUNT && !found; op++)
    found = is_float_builtin(op) && !strcmp(op_info(op)->spelling, name);
  return found;
}

void expect_arguments(Front *f, const Node *call, const char *name, int least, int most) {
  int count = call->list.count, wanted = count < least ? least : most;
  if (count >= least && count <= most) return;
  const char *bound = count < least ? "at least " : "at most ";
  ir_error(f->ir, call->pos, "'%s' takes %s%d argument%s, but here it has %d", name,
           least == most ? "" : bound, wanted, plural(wanted), count);
}

static Type as_type(Front *f, Value v, const Node *node) {
  if (v.kind != VALUE_TYPE)
    ir_error(f->ir, node_start(node), "expected a type, found %s", describe_value(f, v));
  return v.type;
}

// The 64-bit type that holds a constant, so that nothing is lost before it is converted.
static Expr settle_wide(Front *f, Value v, Pos pos) {
  if (!is_untyped(v)) return with_default_type(f, v, pos);
  if (is_untyped_real(v)) return convert_value(f, v, TYPE_F64, pos);
  return convert_value(f, v, v.kind == VALUE_INTEGER && v.integer > INT64_MAX ? TYPE_U64 : TYPE_I64,
                       pos);
}

static Expr saturating_cast(Front *f, Type type, Value v, Pos pos) {
  Expr e = settle_wide(f, v, pos);
  if (type_is_bool(type) || type_is_bool(e->type))
    ir_error(f->ir, pos, "'saturating_cast' takes and gives numbers; for a bool use a plain cast");
  if (type_equal(type, e->type)) return e;
  e = build_cast(f, arithmetic_type(e->type), e, pos);
  // A plain cast from a float to an integer saturates already.
  if (type_is_float(e->type) && !type_is_float(type)) return build_cast(f, type, e, pos);
  return build_node(f, (ExprNode){OP_SATURATING_CAST, type, .count = 1, .args = &e}, pos);
}

static Expr reinterpret(Front *f, Type type, Value v, Pos pos) {
  Expr e;
  if (v.kind == VALUE_INTEGER && type.bits >= 8)
    e = convert_value(f, v, TYPE(v.integer < 0 ? CODE_INT : CODE_UINT, type.bits), pos);
  else if (v.kind == VALUE_REAL && type.bits == 64)
    e = convert_value(f, v, TYPE_F64, pos);
  else
    e = with_default_type(f, v, pos);
  if (e->type.bits != type.bits)
    ir_error(f->ir, pos, "'reinterpret' keeps the bits, but %s has %d and %s has %d",
             type_name(e->type), e->type.bits, type_name(type), type.bits);
  if (type_equal(type, e->type)) return e;
  return build_node(f, (ExprNode){OP_REINTERPRET, type, .count = 1, .args = &e}, pos);
}

static Value call_select(Front *f, const Node *call, const Value *args) {
  int count = call->list.count;
  if (count < 3 || count % 2 == 0)
    ir_error(f->ir, call->pos,
             "'select' takes pairs of a condition and a value, and then one more value");
  // The type comes from all the arms together, as a table's does.
  int last = count / 2;
  Value *arms = ir_array(f->ir, Value, last + 1);
  for (int i = 0; i <= last; i++) arms[i] = args[2 * i + (i < last)];
  const Value *typed = make_table(f, arms, last + 1, "select", call->pos).items;
  Value result = typed[last];
  for (int i = count - 3; i >= 0; i -= 2) {
    Expr condition = as_condition(f, args[i], node_start(call->list.items[i]));
    result = choose_value(f, OP_SELECT, condition, (Value[]){typed[i / 2], result}, 2, call->pos);
  }
  return result;
}

static Value call_require(Front *f, const Node *call, const Value *args) {
  Expr condition = as_condition(f, args[0], node_start(call->list.items[0]));
  const char *message = as_string(f, args[2], node_start(call->list.items[2]));
  int count;
  const Value *items = elements_of(f, &args[1], &count, call->pos);
  if (expr_is_true(condition)) return args[1];
  Value *checked = ir_array(f->ir, Value, count);
  for (int i = 0; i < count; i++) {
    Expr e = with_default_type(f, items[i], call->pos);
    checked[i] = value_of(build_node(f,
                                     (ExprNode){OP_REQUIRE, e->type, .message = message, .count = 2,
                                                .args = (Expr[]){condition, e}},
                                     call->pos));
  }
  return count == 1 ? checked[0] : (Value){VALUE_TUPLE, .items = checked, .count = count};
}

static Expr with_u32(Front *f, Op op, Expr e, uint32_t constant, Pos pos) {
  return build2(f, op, e, expr_int(f->ir, TYPE_U32, constant), pos);
}

// One round of Chris Wellons's public-domain "lowbias32". Users rely on these very values.
static Expr hash_word(Front *f, Expr hash, Expr word, Pos pos) {
  Expr h = build2(f, OP_XOR, with_u32(f, OP_ADD, hash, 0x9e3779b9, pos), word, pos);
  h = build2(f, OP_XOR, h, with_u32(f, OP_SHR, h, 16, pos), pos);
  h = with_u32(f, OP_MUL, h, 0x7feb352d, pos);
  h = build2(f, OP_XOR, h, with_u32(f, OP_SHR, h, 15, pos), pos);
  h = with_u32(f, OP_MUL, h, 0x846ca68b, pos);
  return build2(f, OP_XOR, h, with_u32(f, OP_SHR, h, 16, pos), pos);
}

static Expr call_random(Front *f, bool as_float, const Value *args, int count, Pos pos) {
  Expr hash = expr_int(f->ir, TYPE_U32, 0);
  for (int i = 0; i < count; i++) {
    Expr e;
    if (args[i].kind != VALUE_INTEGER)
      e = with_default_type(f, args[i], pos);
    else if (args[i].integer < INT32_MIN || args[i].integer > UINT32_MAX)
      e = settle_wide(f, args[i], pos);
    else
      e = cast_value(f, args[i], TYPE_U32, pos);
    e = build_cast(f, arithmetic_type(e->type), e, pos);
    if (type_is_float(e->type)) e = reinterpret(f, TYPE(CODE_UINT, e->type.bits), value_of(e), pos);
    hash = hash_word(f, hash, build_cast(f, TYPE_U32, e, pos), pos);
    if (e->type.bits == 64)
      hash = hash_word(f, hash, build_cast(f, TYPE_U32, with_u32(f, OP_SHR, e, 32, pos), pos), pos);
  }
  if (!as_float) return hash;
  Expr top = build_cast(f, TYPE_I32, with_u32(f, OP_SHR, hash, 8, pos), pos);
  return build2(f, OP_MUL, build_cast(f, TYPE_F32, top, pos), expr_real(f->ir, TYPE_F32, 0x1p-24),
                pos);
}

static Value call_reverse(Front *f, Value range, Pos pos) {
  if (!is_range(range))
    ir_error(f->ir, pos, "'reverse' takes a range such as 0..n, but this is %s",
             describe_value(f, range));
  Span *span = ir_new(f->ir, Span);
  *span = (Span){range.span->begin, range.span->end, !range.span->reverse};
  return (Value){VALUE_RANGE, .span = span};
}

static void check_count(Front *f, const Builtin *b, const Node *call) {
  int least = 1, most = 1;
  switch (b->form) {
  case BUILTIN_FOLD:
  case BUILTIN_MUX: least = 2, most = INT_MAX; break;
  case BUILTIN_SELECT:
  case BUILTIN_RANDOM: most = INT_MAX; break;
  case BUILTIN_CONVERT: least = most = 2; break;
  case BUILTIN_REQUIRE: least = most = 3; break;
  case BUILTIN_NUMBER:
  case BUILTIN_INTEGER:
  case BUILTIN_FLOAT: least = most = op_info(b->op)->operands; break;
  default: break;
  }
  if (b->form == BUILTIN_FOLD && call->list.count == 1 && call->list.items[0]->kind == NODE_OVER)
    ir_error(f->ir, call->pos, "the reduction is called '%simum'", b->name);
  expect_arguments(f, call, b->name, least, most);
}

Value call_builtin(Front *f, const Builtin *b, const Node *call, Scope *scope) {
  if (b->form == BUILTIN_OWN) return b->call(f, b, call, scope);
  check_count(f, b, call);
  if (b->form == BUILTIN_REDUCE || b->form == BUILTIN_ARG_REDUCE)
    return evaluate_reduction(f, b, call, scope);
  int count = call->list.count;
  Pos pos = call->pos;
  Value few[3] = {0}, *args = count <= COUNT_OF(few) ? few : ir_array(f->ir, Value, count);
  for (int i = 0; i < count; i++) args[i] = elaborate(f, call->list.items[i], scope);

  switch (b->form) {
  case BUILTIN_FOLD:
    for (int i = 1; i < count; i++)
      args[0] = apply_op(f, b->op, b->form, (Value[]){args[0], args[i]}, 2, b->name, pos);
    return args[0];
  case BUILTIN_CONVERT: {
    Type type = as_type(f, args[0], call->list.items[0]);
    return value_of(
        (b->op == OP_REINTERPRET ? reinterpret : saturating_cast)(f, type, args[1], pos));
  }
  case BUILTIN_SELECT: return call_select(f, call, args);
  case BUILTIN_MUX:
    return index_table(f, make_table(f, args + 1, count - 1, "mux", pos), args[0],
                       node_start(call->list.items[0]));
  case BUILTIN_REQUIRE: return call_require(f, call, args);
  case BUILTIN_RANDOM: return value_of(call_random(f, b->op == OP_CAST, args, count, pos));
  case BUILTIN_REVERSE: return call_reverse(f, args[0], pos);
  case BUILTIN_LANES:
    if (!f->in_schedule)
      ir_error(f->ir, pos, "'lanes' belongs in a schedule: results may not depend on the target");
    return value_integer(
        target_lanes(f->options->target, as_type(f, args[0], call->list.items[0])));
  default: return apply_op(f, b->op, b->form, args, count, b->name, pos);
  }
}
