// Takes several steps of a sum of narrow products at once, with a CPU's dot product instructions.
//
//   for k in 0..n { r = r + i32(a[k]) * i32(b[ramp(16 * k, 1)]) }
//
// becomes a loop to n / 4 of r = dot_products(r, a[ramp(4 * k, 1)] in each lane, four rows of b
// interleaved), and then the steps that are left. Sums that share a factor share its shuffles.
#include "lowering/vector/dots.h"

#include "ir/analysis/range.h"
#include "lowering/survey.h"

DotForm dot_form(const Target *target, Range a, Range b) {
  bool is_arm = target->arch == ARCH_ARM_64;
  bool has_quads =
      is_arm ? target_has(target, FEATURE_ARM_DOT_PROD)
             : target_has(target, FEATURE_AVX512_ZEN4) ||
                   (target_has(target, FEATURE_AVXVNNI) && !target_has(target, FEATURE_AVX512));
  const Type bytes[] = {TYPE_U8, TYPE_I8};
  for (int i = 0; i < 2 && has_quads; i++) {
    Type other = bytes[is_arm ? i : !i];
    if (range_fits(a, bytes[i]) && range_fits(b, other)) return (DotForm){4, {bytes[i], other}};
  }
  if (!is_arm && range_fits(a, TYPE_I16) && range_fits(b, TYPE_I16))
    return (DotForm){2, {TYPE_I16, TYPE_I16}};
  return (DotForm){0};
}

DotForm kernel_dot_form(const Target *target, Range a, Range b) {
  Type first = a.lo < 0 ? TYPE_I8 : TYPE_U8, second = b.lo < 0 ? TYPE_I8 : TYPE_U8;
  bool has_quads = target_has(target, FEATURE_CUDA) && target->cuda_capability >= 61;
  return has_quads && range_fits(a, first) && range_fits(b, second) ? (DotForm){4, {first, second}}
                                                                    : (DotForm){0};
}

Expr narrow_product(Expr term) {
  if (!type_is_integer(term->type) || term->type.bits != 32) return NULL;
  if (term->op != OP_CAST) return term->op == OP_MUL ? term : NULL;
  Expr inner = term->args[0];
  return inner->op == OP_MUL && type_is_integer(inner->type) &&
                 range_fits(range_unwrapped(inner), inner->type)
             ? inner
             : NULL;
}

Expr product_added_by(Ir *ir, const Stmt *s) {
  if (s->kind != STMT_STORE || s->symbol->memory != MEMORY_REGISTER) return NULL;
  Expr value = stmt_expr(s, STORE_VALUE), index = stmt_expr(s, STORE_INDEX);
  if (value->op != OP_ADD || !expr_is_true(stmt_expr(s, STORE_PREDICATE))) return NULL;
  Expr own = expr_load(ir, value->type, s->symbol, index, expr_bool(ir, true));
  for (int i = 0; i < 2; i++)
    if (value->args[i] == own) return narrow_product(value->args[!i]);
  return NULL;
}

static bool is_all_scalar(Ir *ir, Expr e) {
  ExprList nodes = {0};
  expr_collect(ir, e, 0, &(Map){0}, &nodes);
  vec_each (node, nodes)
    if ((*node)->type.lanes > 1) return false;
  return true;
}

// A factor's values in the `steps` turns from `first` on, side by side for each of its lanes.
static Expr interleaved(Ir *ir, Expr factor, Type type, Symbol *var, Expr first, int steps) {
  int lanes = factor->type.lanes, *picks = ir_array(ir, int, lanes *steps);
  if (factor->op == OP_BROADCAST && expr_uses(ir, factor, var) &&
      is_all_scalar(ir, factor->args[0])) {
    Expr turns = make_ramp(ir, first, make_index(ir, 1), steps);
    Expr group = substitute_var(ir, make_cast(ir, type, factor->args[0]), var, turns);
    for (int i = 0; i < lanes * steps; i++) picks[i] = i % steps;
    if (group->type.lanes == steps) return make_shuffle(ir, &group, 1, picks, lanes * steps);
  }
  Expr *rows = ir_array(ir, Expr, steps);
  for (int k = 0; k < steps; k++)
    rows[k] = substitute_var(ir, make_cast(ir, type_with_lanes(type, lanes), factor), var,
                             make_by(ir, OP_ADD, first, k));
  for (int i = 0; i < lanes * steps; i++) picks[i] = i % steps * lanes + i / steps;
  return make_shuffle(ir, rows, steps, picks, lanes * steps);
}

static Stmt *add_at_once(Lowering *l, const Stmt *s, Symbol *var, Expr first) {
  Ir *ir = l->ir;
  Expr product = product_added_by(ir, s);
  DotForm form = dot_form(l->target, product->args[0]->range, product->args[1]->range);
  Type type = stmt_expr(s, STORE_VALUE)->type;
  Expr args[3] = {expr_load(ir, type, s->symbol, stmt_expr(s, STORE_INDEX), expr_bool(ir, true))};
  int swap = type_is_signed(form.types[0]) && !type_is_signed(form.types[1]);
  for (int i = 0; i < 2; i++)
    args[1 + (i ^ swap)] = interleaved(ir, product->args[i], form.types[i], var, first, form.steps);
  Stmt *copy = stmt_copy(ir, s);
  copy->exprs.items[STORE_VALUE] =
      expr_intern(ir, &(ExprNode){OP_DOT_PRODUCTS, type, .count = 3, .args = args});
  return copy;
}

// How many turns of a loop can go at once, or 0.
static int steps_at_once(const Lowering *l, const Stmt *loop, StmtList sums) {
  int steps = 0;
  vec_each (s, sums) {
    Expr product = product_added_by(l->ir, *s);
    if (!product || product->type.lanes % 4 ||
        expr_uses(l->ir, stmt_expr(*s, STORE_INDEX), loop->symbol))
      return 0;
    int own = dot_form(l->target, product->args[0]->range, product->args[1]->range).steps;
    if (!own || (steps && own != steps)) return 0;
    steps = own;
    vec_each (other, sums)
      if (expr_uses(l->ir, product, (*other)->symbol)) return 0;
  }
  return steps;
}

static Stmt *visit(void *data, Stmt *s) {
  Lowering *l = data;
  Ir *ir = l->ir;
  if (is_block_loop(s) || s->cold) return s;
  if (s->kind != STMT_FOR || s->loop != LOOP_SERIAL || !expr_is_int(stmt_expr(s, FOR_BEGIN), 0))
    return stmt_map_children(ir, s, visit, l);
  Stmt *body = stmt_body(s);
  StmtList sums = body->kind == STMT_BLOCK ? body->children : (StmtList){&body, 1};
  int steps = body->cold ? 0 : steps_at_once(l, s, sums);
  if (!steps || s->symbol->range.hi < steps - 1) return stmt_map_children(ir, s, visit, l);

  Symbol *var = symbol_new(ir, ir_format(ir, "%s.group", s->symbol->name), TYPE_INDEX, ROLE_LOOP);
  var->range = (Range){0, s->symbol->range.hi / steps};
  var->level = s->symbol->level;
  Stmt *grouped = stmt_new(ir, STMT_BLOCK);
  vec_each (sum, sums)
    stmt_append(ir, grouped,
                add_at_once(l, *sum, s->symbol, make_by(ir, OP_MUL, expr_var(ir, var), steps)));
  Expr end = stmt_expr(s, FOR_END),
       groups = make_by(ir, OP_DIV, make_by(ir, OP_MAX, end, 0), steps);
  grouped = with_body(ir, s, grouped);
  grouped->symbol = var;
  grouped->exprs.items[FOR_END] = groups;
  Stmt *rest = stmt_copy(ir, s);
  rest->exprs.items[FOR_BEGIN] = make_by(ir, OP_MUL, groups, steps);
  return stmt_expr(rest, FOR_BEGIN) == end ? grouped : stmt_pair(ir, grouped, rest);
}

void group_dot_products(Lowering *l) {
  Function *entry = l->module->entry;
  entry->body = visit(l, entry->body);
}
