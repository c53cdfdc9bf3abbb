// The statement at the bottom of a stage's loops, which computes one point.
//
//   f(x) = g(x + 1) where c   becomes   if c { f[x - f.min] = g[x + 1 - g.min] }
#include "lowering/nest/prelude.h"

static Stmt *store_point(Program *program, const Definition *def, Point *point, int level,
                         Atomicity atomicity) {
  bool atomic = atomicity != NOT_ATOMIC && def->operands.count;
  Ir *ir = program->ir;
  const Func *f = def->unit->func;
  const Layout *layout = def->unit->layout;
  Prelude p;
  prelude_start(&p, program, def->stage, level);
  Expr *indices = ir_array(ir, Expr, f->dimensions + f->types.count);
  Expr *values = indices + f->dimensions;
  for (int d = 0; d < f->dimensions; d++) indices[d] = def->target->args[d];
  for (int i = 0; i < f->types.count; i++)
    if (!(def->kept >> i & 1)) values[i] = (atomic ? def->operands : def->values).items[i];
  prelude_evaluate(&p, point, indices, f->dimensions + f->types.count);
  bool is_tuple_update = f->types.count > 1 && def->stage->index && !atomic;
  for (int i = 0; is_tuple_update && i < f->dimensions + f->types.count; i++)
    if (indices[i])
      indices[i] = prelude_bind(&p, indices[i], i < f->dimensions ? "index" : "element");
  for (int i = 0; i < f->types.count; i++) {
    if (!values[i]) continue;
    Expr index = address_of(ir, layout, f, i, indices);
    Stmt *store;
    if (atomic) {
      store = stmt_atomic(ir, def->combine[i], layout->buffers[i], index, values[i]);
      store->atomic.is_uncontended = atomicity == ATOMIC_AMONG_LANES;
    } else {
      store = stmt_store(ir, layout->buffers[i], index, values[i]);
      if (layout->async && f->stages.count == 1) store->store.mode = STORE_ASYNC;
    }
    store->stage = def->stage;
    stmt_append(ir, p.block, store);
  }
  return prelude_finish(&p);
}

// Tests the conditions in turn, each of which may be null, and then stores.
static Stmt *store_under(Program *program, const Definition *def, Point point, int level,
                         Atomicity atomicity, int tested) {
  Expr conditions[] = {def->filter, def->where, def->keeps};
  const Expr guards[] = {def->filter, call_guard(def->target), NULL};
  if (tested == COUNT_OF(conditions)) return store_point(program, def, &point, level, atomicity);
  if (!conditions[tested]) return store_under(program, def, point, level, atomicity, tested + 1);
  Prelude test;
  prelude_start(&test, program, def->stage, level);
  Point outside = point_copy(&point), inside = point_copy(&point);
  prelude_evaluate(&test, &outside, &conditions[tested], 1);
  if (guards[tested]) point_assume(&inside, guards[tested]);
  Stmt *body = store_under(program, def, inside, level, atomicity, tested + 1);
  stmt_append(program->ir, test.block, stmt_if(program->ir, conditions[tested], body, NULL));
  return prelude_finish(&test);
}

Stmt *provide(Program *program, const Definition *def, const Point *point, int level,
              Atomicity atomicity) {
  Stmt *s = store_under(program, def, *point, level, atomicity, 0);
  return def->then ? stmt_pair(program->ir, s, provide(program, def->then, point, level, atomicity))
                   : s;
}

typedef struct Dropping {
  const Func *func;
  const Stage *stage;
  Box needed;
} Dropping;

static Expr is_needed(Ir *ir, const Dropping *d, const Expr *indices) {
  Expr all = expr_bool(ir, true);
  for (int i = 0; i < d->func->dimensions; i++) {
    if (stage_is_pure(d->stage, i)) continue;
    Interval x = d->needed.dims[i];
    Expr tests[] = {make2(ir, OP_LE, without_likely(ir, x.lo), indices[i]),
                    make2(ir, OP_LE, indices[i], without_likely(ir, x.hi))};
    for (int k = 0; k < COUNT_OF(tests); k++)
      all = make2(ir, OP_AND, all,
                  tests[k]->has & HAS_CALL ? tests[k] : make1(ir, OP_LIKELY, tests[k]));
  }
  return all;
}

static Expr guard_own_read(Rewrite *rewrite, Expr e, const Expr *args) {
  const Dropping *d = rewrite->data;
  if (e->op != OP_CALL || e->func != d->func) return NULL;
  Expr *guarded = arena_copy(&rewrite->ir->arena, args, sizeof(Expr) * (size_t)e->count);
  guarded[e->count - 1] =
      make2(rewrite->ir, OP_AND, args[e->count - 1], is_needed(rewrite->ir, d, args));
  return expr_rebuild(rewrite->ir, e, guarded);
}

const Definition *dropping_outside(Ir *ir, const Definition *def, Box needed) {
  Dropping d = {def->unit->func, def->stage, needed};
  Definition *copy = arena_copy(&ir->arena, def, sizeof *def);
  copy->keeps = is_needed(ir, &d, def->target->args);
  // The conditions are tested first, and may read the point too.
  Rewrite rewrite = {ir, guard_own_read, &d, HAS_CALL};
  copy->where = rewrite_expr(&rewrite, def->where);
  if (def->proceeds) copy->proceeds = rewrite_expr(&rewrite, def->proceeds);
  return copy;
}
