// The last pass: writes each operation that back ends lack in terms of those that they have.
//
//   x / 8, x % 8           shift_right(x, 3), x & 7
//   u8(clamp(v, 0, 255))   u8(convert<i32>(clamp(v, 0, 255)))
//   exp(v)                 a range reduction and a polynomial
//
// The simplifier might undo what it leaves, so nothing simplifies afterwards. This file walks the
// expressions; expansions.h lists the expansions.
#include "lowering/passes.h"

#include "ir/analysis/range.h"
#include "lowering/expand/expansions.h"

typedef struct Expander {
  Builder builder;
  Map done, spans, tables;
  Map rounded; // Float quotients that are rounded to whole numbers.
  Narrowing narrowing;
  Extremes extremes;
  bool fences; // Strict results may have users that are not strict.
} Expander;

static Expr expand(Expander *x, Expr e);

// `e` expanded, as a scalar if all its lanes are equal.
static Expr value_of(Expander *x, Expr e) { return unspread(&x->builder, expand(x, e)); }
static Operand operand_of(Expander *x, Expr e) { return (Operand){value_of(x, e), e->range}; }

// The integer `e`, for a user that clamps it to `needed`: a cast from a float need not saturate
// exactly beyond that.
static Expr expand_within(Expander *x, Expr e, Range needed) {
  if (!expr_is_truncation(e)) return expand(x, e);
  Builder *b = &x->builder;
  Span span = span_of(b->ir, e->args[0], &x->spans);
  return spread(b, expand_truncation(b, e->type, value_of(x, e->args[0]), span, needed),
                e->type.lanes);
}

// The range beyond which an operation does not depend on its first operand's exact value.
static Range needed_by(Expr e) {
  switch (e->op) {
  case OP_CLAMP: return (Range){e->args[1]->range.lo, e->args[2]->range.hi};
  case OP_MAX: return (Range){e->args[1]->range.lo, INT64_MAX};
  case OP_MIN: return (Range){INT64_MIN, e->args[1]->range.hi};
  default: return RANGE_ALL;
  }
}

// A machine operation stays, on expanded operands.
static Expr expand_operands(Expander *x, Expr e) {
  Ir *ir = x->builder.ir;
  Expr few[3];
  Expr *args = e->count <= COUNT_OF(few) ? few : ir_array(ir, Expr, e->count);
  for (int i = 0; i < e->count; i++)
    args[i] = i ? expand(x, e->args[i]) : expand_within(x, e->args[0], needed_by(e));
  return expr_rebuild(ir, e, args);
}

static Expr expand_choice(Expander *x, Expr e) {
  Operand index = operand_of(x, e->args[0]);
  Expr *arms = ir_array(x->builder.ir, Expr, e->count - 1);
  for (int i = 1; i < e->count; i++) arms[i - 1] = value_of(x, e->args[i]);
  return expand_mux(&x->builder, index, arms, e->count - 1, &x->tables);
}

static Expr as_written(Builder *b, Op op, Expr p, Expr q) {
  return build(b, op, (Expr[]){p, q}, 2, b->strict);
}

static Expr expand_float(Expander *x, Expr e, Expr p, Expr q, Expr r) {
  Builder *b = &x->builder;
  switch (e->op) {
  case OP_DIV: return expand_float_division(b, p, q, map_get(&x->rounded, e) != NULL);
  case OP_MOD: {
    Expr whole = expand_rounding(b, OP_FLOOR, expand_float_division(b, p, q, true));
    return as_written(b, OP_SUB, p, as_written(b, OP_MUL, q, whole));
  }
  case OP_ABSD: return absolute(b, as_written(b, OP_SUB, p, q));
  case OP_LERP: {
    Expr from = as_written(b, OP_MUL, p, as_written(b, OP_SUB, real(b, r, 1), r));
    return as_written(b, OP_ADD, from, as_written(b, OP_MUL, q, r));
  }
  case OP_FLOOR:
  case OP_CEIL:
  case OP_ROUND:
  case OP_TRUNC: return expand_rounding(b, e->op, p);
  case OP_FMA: return expand_fma(b, p, q, r);
  case OP_IS_NAN:
  case OP_IS_INF:
  case OP_IS_FINITE: return expand_float_test(b, e->op, p);
  default: return expand_math(b, e->op, p, q, span_of(b->ir, e->args[0], &x->spans));
  }
}

static Expr expand_integer(Builder *b, Expr e, Operand p, Operand q) {
  switch (e->op) {
  case OP_DIV:
  case OP_MOD: return expand_division(b, e->op, p, q);
  case OP_SHL:
  case OP_SHR: return expand_shift(b, e->op, p.value, q);
  case OP_ADD_TO_PAIR: return expand_pair_sum(b, p.value, q.value);
  case OP_ABSD: return expand_absd(b, p.value, q.value);
  default: ir_bug(b->ir, "`%s` is left when operations are expanded", op_info(e->op)->spelling);
  }
}

static bool is_rounding(Op op) {
  return op == OP_FLOOR || op == OP_CEIL || op == OP_ROUND || op == OP_TRUNC;
}

static bool every_machine_has(Op op) {
  return op_info(op)->where & IN_MACHINE && !is_rounding(op) && op != OP_CAST && op != OP_DIV &&
         op != OP_FMA && op != OP_SQRT && !op_is_fixed_point(op);
}

// The result may be a scalar that stands for all lanes.
static Expr expand_node(Expander *x, Expr e) {
  Builder *b = &x->builder;
  Expr better = fixed_point_idiom(b, &x->narrowing, e);
  if (!better) better = narrow_lanes(b, &x->narrowing, e);
  if (!better) better = saturating_idiom(b, &x->narrowing, e);
  if (!better) better = group_terms(b, &x->narrowing, e);
  if (!better) better = pair_products(b, &x->narrowing, e);
  if (!better) better = expand_extreme(b, &x->extremes, e);
  if (better && better != e) return expand(x, better);
  if (every_machine_has(e->op)) return expand_operands(x, e);
  if (e->op == OP_MUX) return expand_choice(x, e);
  if (expr_is_truncation(e)) return expand_within(x, e, RANGE_ALL);

  Operand in[3] = {operand_of(x, e->args[0])};
  for (int i = 1; i < e->count && i < COUNT_OF(in); i++) in[i] = operand_of(x, e->args[i]);
  b->strict = e->strict;
  Type from = e->args[0]->type;
  if (e->op == OP_SATURATING_CAST && type_is_integer(e->type) && type_is_integer(from))
    return expand_saturation(b, e->type, in[0]);
  if (e->op == OP_SATURATING_CAST && type_is_float(e->type))
    return expand_float_saturation(b, e->type, in[0].value);
  if (e->op == OP_CAST || e->op == OP_SATURATING_CAST) return expand_cast(b, e->type, in[0].value);
  if (type_is_float(from)) return expand_float(x, e, in[0].value, in[1].value, in[2].value);
  if (op_is_fixed_point(e->op)) return expand_fixed_point(b, e, in);
  return expand_integer(b, e, in[0], in[1]);
}

// LLVM may fuse or cancel two operations on the flags of the outer one alone, even if a variable or
// a store lies between them.
static Expr fenced(Expander *x, Expr e, Expr value) {
  TypeRule rule = op_info(e->op)->rule;
  bool computes = rule == RULE_NUMBER || rule == RULE_FLOAT || rule == RULE_ABSD;
  if (!x->fences || !e->strict || !computes || expr_is_const(value)) return value;
  return expr_op1(x->builder.ir, OP_FENCE, value);
}

static Expr expand(Expander *x, Expr e) {
  if (!e->count) return e;
  Expr result = map_get(&x->done, e);
  if (result) return result;
  result = spread(&x->builder, fenced(x, e, expand_node(x, e)), e->type.lanes);
  ir_put(x->builder.ir, &x->done, e, result);
  return result;
}

static Expr expand_root(void *expander, Expr e) { return expand(expander, e); }

static void expand_function(Expander *x, Function *f) {
  Ir *ir = x->builder.ir;
  ExprList nodes = stmt_nodes(ir, f->body, HAS_FLOAT);
  vec_each (node, nodes) {
    Expr e = *node;
    if (expr_is_truncation(e) || is_rounding(e->op)) ir_put(ir, &x->rounded, e->args[0], e);
    count_extreme_uses(ir, &x->extremes, e);
  }
  x->extremes.spans = &x->spans;
  f->body = stmt_map_all_exprs(ir, f->body, expand_root, x);
  if (on_gpu(&x->builder)) f->body = compute_in_words(&x->builder, f->body);
}

static bool casts_f16(Ir *ir, Stmt *body) {
  ExprList nodes = stmt_nodes(ir, body, HAS_FLOAT);
  vec_each (node, nodes) {
    Expr e = *node;
    if ((e->op == OP_CAST || e->op == OP_SATURATING_CAST) &&
        (type_equal(type_scalar(e->type), TYPE_F16) ||
         type_equal(type_scalar(e->args[0]->type), TYPE_F16)))
      return true;
  }
  return false;
}

// Those casts take tens of instructions without the hardware's own, so a kernel gets both forms.
static void expand_kernel(Expander *x, Function *f) {
  Ir *ir = x->builder.ir;
  Device better = *x->builder.device;
  Function with = *f;
  bool has_choice = better.features[DEVICE_F16_CASTS] == SUPPORT_SOME && casts_f16(ir, f->body);
  expand_function(x, f);
  if (!has_choice) return;
  better.arithmetic.has_f16_casts = true;
  expand_function(&(Expander){{ir, &better}, .fences = x->fences}, &with);
  Stmt *choice = stmt_around(ir, STMT_IF_FEATURE, with.body);
  choice->feature = DEVICE_F16_CASTS;
  ir_push(ir, &choice->children, f->body);
  f->body = choice;
}

void expand_operations(Ir *ir, Module *module) {
  Expander host = {{ir, &module->target.cpu}}, device = {{ir, &module->target.gpu}};
  host.fences = device.fences = module->pipeline && module->pipeline->mixes_float_modes;
  expand_function(&host, module->entry);
  vec_each (f, module->host) expand_function(&host, *f);
  vec_each (f, module->kernels) expand_kernel(&device, *f);
}
