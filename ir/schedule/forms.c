// Finds linear forms, from the leaves up.
//
//   select(c, x, 2 * (old + y))   gives   rest = select(c, x, 2 * y), and old times 2 if !c
//
// Each `select` is kept around what it chose, so that it still guards the reads there.
#include "ir/schedule/forms.h"

#include "ir/schedule/updates.h"

#include <math.h>

// A call to one of the stage's own inline reductions counts if that reads the function
// (`reads_owner`). Any other callee with `reads_owner` reads a different function.
Matcher start_matching(Ir *ir, const Stage *stage, int element) {
  Matcher m = {ir, stage};
  ExprList nodes = stage_nodes(ir, stage, HAS_CALL);
  vec_each (node, nodes) {
    Expr e = *node;
    bool hidden = e->op == OP_CALL && e->func->reads_owner && e->func->owner == stage;
    bool reads = hidden || (e->op == OP_CALL && e->func == stage->func &&
                            (element == ALL_ELEMENTS || e->element == element));
    for (int i = 0; i < e->count; i++) reads |= map_get(&m.reads, e->args[i]) != NULL;
    if (reads) ir_put(ir, &m.reads, e, e);
  }
  return m;
}

bool matcher_reads(const Matcher *m, Expr e) { return e && map_get(&m->reads, e); }

bool left_reads(const Matcher *m) {
  for (int d = 0; d < m->stage->func->dimensions; d++)
    if (matcher_reads(m, m->stage->left[d])) return true;
  return false;
}

Expr old_value(const Matcher *m, int element) {
  return expr_call(m->ir, m->stage->func, element, m->stage->left);
}

Expr matcher_neutral(const Matcher *m, Op op, Type type) {
  if (m->may_reset && type_is_float(type) && (op == OP_MIN || op == OP_MAX))
    return expr_real(m->ir, type, NAN);
  return neutral_operand(m->ir, m->stage, op, type);
}

typedef struct Reader {
  const Matcher *m;
  Op op;
  Map forms; // What each node gave, or the Reader itself if it has no form.
} Reader;

static int element_count(const Reader *r) { return r->m->stage->func->types.count; }

static LinearForm *new_form(const Reader *r, Expr rest) {
  LinearForm *form = ir_new(r->m->ir, LinearForm);
  *form = (LinearForm){r->op, rest, ir_array(r->m->ir, Coefficient, element_count(r))};
  return form;
}

static Expr choose(Ir *ir, Expr condition, Expr then, Expr otherwise) {
  return then == otherwise ? then : expr_op3(ir, OP_SELECT, condition, then, otherwise);
}

Expr coefficient_value(Ir *ir, Coefficient c, Type type) {
  Expr zero = expr_int(ir, type, 0), factor = c.factor ? c.factor : expr_int(ir, type, 1);
  if (!c.is_read) return zero;
  return expr_is_true(c.is_read) ? factor : choose(ir, c.is_read, factor, zero);
}

static const LinearForm *either(const Reader *r, Expr e, const LinearForm *a, const LinearForm *b) {
  Ir *ir = r->m->ir;
  if (!a || !b) return NULL;
  Expr test = e->args[0], never = expr_bool(ir, false), one = expr_int(ir, e->type, 1);
  Expr nothing = matcher_neutral(r->m, r->op, e->type);
  LinearForm *form = new_form(r, NULL);
  if (a->rest || b->rest)
    form->rest =
        expr_op3(ir, OP_SELECT, test, a->rest ? a->rest : nothing, b->rest ? b->rest : nothing);
  for (int i = 0; i < element_count(r); i++) {
    Coefficient x = a->coefficients[i], y = b->coefficients[i], *both = &form->coefficients[i];
    if (x.is_read || y.is_read)
      both->is_read =
          choose(ir, test, x.is_read ? x.is_read : never, y.is_read ? y.is_read : never);
    if (x.factor || y.factor)
      both->factor =
          expr_op3(ir, OP_SELECT, test, x.factor ? x.factor : one, y.factor ? y.factor : one);
  }
  return form;
}

static const LinearForm *combined(const Reader *r, Type type, const LinearForm *a,
                                  const LinearForm *b) {
  Ir *ir = r->m->ir;
  if (!a || !b) return NULL;
  LinearForm *form = new_form(r, a->rest ? a->rest : b->rest);
  if (a->rest && b->rest) form->rest = expr_op2(ir, r->op, a->rest, b->rest);
  for (int i = 0; i < element_count(r); i++) {
    Coefficient x = a->coefficients[i], y = b->coefficients[i];
    form->coefficients[i] = x.is_read ? x : y;
    if (!x.is_read || !y.is_read) continue;
    if (r->op != OP_ADD) return NULL;
    form->coefficients[i] = (Coefficient){
        expr_is_true(x.is_read) ? x.is_read : expr_op2(ir, OP_OR, x.is_read, y.is_read),
        expr_op2(ir, OP_ADD, coefficient_value(ir, x, type), coefficient_value(ir, y, type))};
  }
  return form;
}

// `op` is OP_MUL or OP_DIV, or OP_NEG with no `by`.
static const LinearForm *scaled(const Reader *r, Type type, const LinearForm *a, Op op, Expr by) {
  Ir *ir = r->m->ir;
  if (!a || matcher_reads(r->m, by)) return NULL;
  int count = by ? 2 : 1;
  LinearForm *form =
      new_form(r, a->rest ? expr_op(ir, op, (Expr[]){a->rest, by}, count, false) : NULL);
  for (int i = 0; i < element_count(r); i++) {
    Coefficient x = a->coefficients[i];
    if (!x.is_read) continue;
    Expr factor = x.factor ? x.factor : expr_int(ir, type, 1);
    form->coefficients[i] = (Coefficient){
        x.is_read,
        !x.factor && op == OP_MUL ? by : expr_op(ir, op, (Expr[]){factor, by}, count, false)};
  }
  return form;
}

static const LinearForm *form_of(Reader *r, Expr e);

static const LinearForm *product(Reader *r, Expr a, Expr b) {
  if (matcher_reads(r->m, a)) return scaled(r, a->type, form_of(r, a), OP_MUL, b);
  return scaled(r, a->type, form_of(r, b), OP_MUL, a);
}

static const LinearForm *scaled_form(Reader *r, Expr e) {
  Ir *ir = r->m->ir;
  const Expr *in = e->args;
  Type type = e->type;
  switch (e->op) {
  case OP_NEG: return scaled(r, type, form_of(r, in[0]), OP_NEG, NULL);
  case OP_SUB:
    return combined(r, type, form_of(r, in[0]), scaled(r, type, form_of(r, in[1]), OP_NEG, NULL));
  case OP_MUL: return product(r, in[0], in[1]);
  case OP_FMA: return combined(r, type, form_of(r, in[2]), product(r, in[1], in[0]));
  case OP_DIV:
    return type_is_float(type) ? scaled(r, type, form_of(r, in[0]), OP_DIV, in[1]) : NULL;
  case OP_SHL:
    if (!expr_is_const(in[1]) || in[1]->integer < 0 || in[1]->integer >= type.bits) return NULL;
    return product(r, in[0], expr_int(ir, type, (int64_t)((uint64_t)1 << in[1]->integer)));
  case OP_LERP:
    if (matcher_reads(r->m, in[2])) return NULL;
    return combined(r, type, product(r, in[0], expr_op2(ir, OP_SUB, expr_int(ir, type, 1), in[2])),
                    product(r, in[1], in[2]));
  default: return NULL;
  }
}

static const LinearForm *find_form(Reader *r, Expr e) {
  const Matcher *m = r->m;
  if (!matcher_reads(m, e)) return new_form(r, e);
  if (e->op == OP_CALL) {
    if (e->func != m->stage->func || e != old_value(m, e->element)) return NULL;
    LinearForm *form = new_form(r, NULL);
    form->coefficients[e->element].is_read = expr_bool(m->ir, true);
    return form;
  }
  if (e->strict && !m->relaxed) return NULL;
  if (e->op == OP_SELECT)
    return matcher_reads(m, e->args[0])
               ? NULL
               : either(r, e, form_of(r, e->args[1]), form_of(r, e->args[2]));
  Op op = e->op == OP_NE && type_is_bool(e->args[0]->type) ? OP_XOR : e->op;
  if (op != r->op) return r->op == OP_ADD ? scaled_form(r, e) : NULL;
  int side = !matcher_reads(m, e->args[0]);
  return combined(r, e->type, form_of(r, e->args[side]), form_of(r, e->args[!side]));
}

static const LinearForm *form_of(Reader *r, Expr e) {
  const void *known = map_get(&r->forms, e);
  if (!known) known = find_form(r, e);
  ir_put(r->m->ir, &r->forms, e, known ? known : r);
  return known == r ? NULL : known;
}

const LinearForm *affine_form_of(const Matcher *m, Expr e) {
  return form_of(&(Reader){m, OP_ADD}, e);
}

const LinearForm *linear_form(const Matcher *m, Expr e) {
  // A product is simpler as one than as a factor, so it is tried before a sum.
  static const Op ops[] = {OP_SELECT, OP_MUL, OP_ADD, OP_MIN,           OP_MAX,
                           OP_AND,    OP_OR,  OP_XOR, OP_SATURATING_ADD};
  for (int i = 0; i < COUNT_OF(ops); i++) {
    if (ops[i] == OP_SATURATING_ADD && e->type.code != CODE_UINT) continue;
    const LinearForm *form = form_of(&(Reader){m, ops[i]}, e);
    if (form) return form;
  }
  return NULL;
}
