// Evaluates expressions at one point. Calls become loads from flat storage, a `require` becomes a
// test, and an inline reduction that was too long to unroll becomes a local loop.
//
//   g(x + 1, y)   becomes   g[x + 1 - g.min + (y - ...) * g.stride]
#include "lowering/nest/prelude.h"

#include "runtime/include/weft_runtime.h"

Expr address_of(Ir *ir, const Layout *layout, const Func *f, int element, const Expr *indices) {
  Expr index = layout->offset;
  for (int d = 0; d < f->dimensions && layout->strides; d++) {
    Expr x = make2(ir, OP_SUB, indices[d], layout->min[d]);
    if (layout->fold[d]) x = make_by(ir, OP_MOD, x, layout->fold[d]);
    int phases = layout->phase_length[d] ? f->placement.dimensions[d].phases : 0;
    if (phases)
      x = make2(ir, OP_ADD, make_by(ir, OP_DIV, x, phases),
                make2(ir, OP_MUL, make_by(ir, OP_MOD, x, phases), layout->phase_length[d]));
    index = make2(ir, OP_ADD, index, make2(ir, OP_MUL, x, layout->strides[element][d]));
  }
  return index;
}

Expr element_at(Ir *ir, const Layout *layout, const Func *f, int element, const Expr *indices) {
  return expr_load(ir, f->types.items[element], layout->buffers[element],
                   address_of(ir, layout, f, element, indices), expr_bool(ir, true));
}

static Expr liveness_of(Prelude *p, Expr call) {
  Expr condition = map_get(&p->liveness, call);
  if (!condition) return p->is_live;
  return make2(p->program->ir, OP_AND, p->is_live, rewrite_expr(&p->rewrite, condition));
}

static Expr flatten_node(Rewrite *rewrite, Expr e, const Expr *args) {
  Prelude *p = rewrite->data;
  Ir *ir = rewrite->ir;
  if (e->op == OP_REQUIRE) {
    Stmt *fail = stmt_fail(ir, halide_error_code_requirement_failed, e->message);
    stmt_append(ir, p->block, stmt_if(ir, make1(ir, OP_NOT, args[0]), fail, NULL));
    return args[1];
  }
  if (e->op == OP_INSIDE) return check_read(p, e, args);
  if (e->op == OP_PRINT) {
    Stmt *print = stmt_new(ir, STMT_PRINT);
    for (int i = 2; i < e->count; i++) ir_push(ir, &print->exprs, args[i]);
    stmt_append(ir, p->block, stmt_if(ir, args[0], print, NULL));
    return args[1];
  }
  if (e->op == OP_EXTERN) {
    Symbol *result = symbol_new(ir, e->external->name, e->type, ROLE_VALUE);
    result->level = p->level;
    stmt_append(ir, p->block, stmt_call(ir, result, e->external->name, args, e->count));
    return expr_var(ir, result);
  }
  if (e->op != OP_CALL) return NULL;
  Unit *unit = unit_of(p->program, e->func);
  if (unit->step) return unit->step;
  const Layout *layout = unit->layout;
  if (!layout && e->func->placement.compute.kind == LEVEL_INLINE)
    layout = reduce_locally(p, unit, expr_rebuild(ir, e, args), liveness_of(p, e));
  // A function without storage was proved to be read under guards that never hold.
  Expr guard = args[e->count - 1];
  if (!layout || expr_is_false(guard)) return expr_int(ir, e->type, 0);
  return expr_load(ir, e->type, layout->buffers[e->element],
                   address_of(ir, layout, e->func, e->element, args),
                   layout->strides ? guard : expr_bool(ir, true));
}

void prelude_start(Prelude *p, Program *program, const Stage *stage, int level) {
  *p = (Prelude){.program = program,
                 .level = level,
                 .rewrite = {program->ir, flatten_node, p, HAS_CALL | HAS_REQUIRE | HAS_INSIDE},
                 .inliner = program->facts.count ? inliner_for(program, stage) : NULL,
                 .block = stmt_new(program->ir, STMT_BLOCK)};
}

void prelude_evaluate(Prelude *p, Point *point, Expr *exprs, int count) {
  for (int i = 0; i < count; i++) {
    if (exprs[i]) exprs[i] = point_value(point, exprs[i]);
    if (exprs[i] && p->inliner) exprs[i] = rewrite_expr(p->inliner, exprs[i]);
  }
  p->is_live = point->is_live;
  if (p->program->has_checked_reads) p->liveness = find_liveness(p->program, exprs, count);
  for (int i = 0; i < count; i++)
    if (exprs[i]) exprs[i] = rewrite_expr(&p->rewrite, exprs[i]);
  append_deferred_checks(p);
}

Stmt *prelude_finish(Prelude *p) {
  Ir *ir = p->program->ir;
  Stmt *s = p->block;
  vec_each (accumulator, p->accumulators) s = stmt_allocate(ir, *accumulator, make_index(ir, 1), s);
  return s;
}

Expr prelude_bind(Prelude *p, Expr e, const char *name) {
  Ir *ir = p->program->ir;
  if (!(e->has & HAS_LOAD)) return e;
  Symbol *s = symbol_new(ir, name, e->type, ROLE_VALUE);
  s->range = e->range;
  s->level = p->level;
  stmt_append(ir, p->block, stmt_let(ir, s, e));
  return expr_var(ir, s);
}
