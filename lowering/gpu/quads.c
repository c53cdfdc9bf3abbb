// Adds four products of bytes to a register at once, with CUDA's dot product instruction.
//
//   r += i32(a0) * i32(b0); ... r += i32(a3) * i32(b3)
//
// becomes r = dot_products(r, (a0, a1, a2, a3), (b0, b1, b2, b3)). The steps must be spelled out.
#include "lowering/gpu/kernel.h"

enum { QUAD = 4 };

// The steps of one sum that wait for more.
typedef struct Pending {
  Stmt *steps[QUAD];
  int count;
  DotForm form;
} Pending;

static bool loads_registers(Ir *ir, Expr e) {
  ExprList nodes = {0};
  expr_collect(ir, e, HAS_LOAD, &(Map){0}, &nodes);
  vec_each (node, nodes)
    if ((*node)->op == OP_LOAD && (*node)->symbol->memory == MEMORY_REGISTER) return true;
  return false;
}

// Such steps may change places with each other.
DotForm quad_form(const Kernel *k, const Stmt *s) {
  Expr product = product_added_by(k->l->ir, s);
  if (!product || !expr_is_const(stmt_expr(s, STORE_INDEX)) || loads_registers(k->l->ir, product))
    return (DotForm){0};
  return kernel_dot_form(k->l->target, product->args[0]->range, product->args[1]->range);
}

static Expr sum_of(Ir *ir, const Stmt *s) {
  return expr_load(ir, stmt_expr(s, STORE_VALUE)->type, s->symbol, stmt_expr(s, STORE_INDEX),
                   expr_bool(ir, true));
}

static Stmt *at_once(Ir *ir, const Pending *p) {
  static const int picks[QUAD] = {0, 1, 2, 3};
  Expr args[3] = {sum_of(ir, p->steps[0])};
  for (int side = 0; side < 2; side++) {
    Expr bytes[QUAD];
    for (int i = 0; i < QUAD; i++)
      bytes[i] = make_cast(ir, p->form.types[side], product_added_by(ir, p->steps[i])->args[side]);
    args[1 + side] = make_shuffle(ir, bytes, QUAD, picks, QUAD);
  }
  Stmt *s = stmt_copy(ir, p->steps[0]);
  s->exprs.items[STORE_VALUE] =
      expr_intern(ir, &(ExprNode){OP_DOT_PRODUCTS, args[0]->type, .count = 3, .args = args});
  return s;
}

static void flush(Ir *ir, Pending *p, Stmt *block) {
  for (int i = 0; i < p->count; i++) stmt_append(ir, block, p->steps[i]);
  p->count = 0;
}

static void join_run(void *data, Stmt *const *run, int count, Stmt *block) {
  const Kernel *k = data;
  Ir *ir = k->l->ir;
  Map by_sum = {0};
  Vec(Pending *) open = {0};
  for (int i = 0; i <= count; i++) {
    DotForm form = i < count ? quad_form(k, run[i]) : (DotForm){0};
    if (!form.steps) {
      vec_each (p, open) flush(ir, *p, block);
      open.count = 0;
      if (i < count) stmt_append(ir, block, run[i]);
      continue;
    }
    Pending *p = map_get(&by_sum, sum_of(ir, run[i]));
    if (!p) ir_put(ir, &by_sum, sum_of(ir, run[i]), p = ir_new(ir, Pending));
    if (!type_equal(form.types[0], p->form.types[0]) ||
        !type_equal(form.types[1], p->form.types[1]))
      flush(ir, p, block);
    if (!p->count) ir_push(ir, &open, p);
    p->form = form;
    p->steps[p->count++] = run[i];
    if (p->count < QUAD) continue;
    stmt_append(ir, block, at_once(ir, p));
    p->count = 0;
  }
}

static Stmt *visit(void *data, Stmt *s) {
  return map_straight_runs(((Kernel *)data)->l->ir, s, join_run, visit, data);
}

Stmt *join_quads(Kernel *k, Stmt *body) {
  return kernel_dot_form(k->l->target, (Range){0}, (Range){0}).steps ? visit(k, body) : body;
}
