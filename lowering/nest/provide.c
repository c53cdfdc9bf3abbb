// The statement at the bottom of a stage's loops. Calls become loads from flat storage, a `require`
// becomes a test, and an inline reduction that was too long to unroll becomes a local loop.
//
//   f(x, y) = g(x + 1, y)   becomes   f[x - f.min + ...] = g[x + 1 - g.min + (y - ...) * g.stride]
#include "ir/analysis/range.h"
#include "lowering/nest/long_sums.h"
#include "runtime/include/weft_runtime.h"

// Statements that must run before some expressions can be evaluated.
typedef struct Prelude {
  Program *program;
  int level;
  Rewrite rewrite;
  Rewrite *inliner; // Under a specialisation.
  Stmt *block;
  SymbolList accumulators;
  Map reduced; // The accumulators of each call, by its first element.
} Prelude;

static Expr address(Ir *ir, const Layout *layout, const Func *f, int element, const Expr *indices) {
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
                   address(ir, layout, f, element, indices), expr_bool(ir, true));
}

// The loops of one stage of an inline function.
typedef struct LocalNest {
  Program *program;
  const Definition *def;
  Point point;
  RunSplit *run_splits;
  Symbol **totals; // If it is a long sum.
} LocalNest;

static Stmt *local_totals_action(const LocalNest *n, TotalsAction action, int level) {
  Ir *ir = n->program->ir;
  const Unit *unit = n->def->unit;
  Layout totals = {n->totals, .offset = make_index(ir, 0)};
  Stmt *all = stmt_new(ir, STMT_BLOCK);
  for (int i = 0; n->totals && i < unit->func->types.count; i++)
    if (n->totals[i])
      stmt_append(ir, all,
                  totals_action(ir, n->def->stage, action,
                                element_at(ir, unit->layout, unit->func, i, NULL),
                                element_at(ir, &totals, unit->func, i, NULL), level));
  return all;
}

static Stmt *local_loops(LocalNest *n, int level, int position) {
  Ir *ir = n->program->ir;
  const Definition *def = n->def;
  if (position < 0) return provide(n->program, def, &n->point, level, NOT_ATOMIC);
  const Domain *over = &def->over.items[position];
  RunSplit runs = n->run_splits[position];
  Expr count = make2(ir, OP_SUB, over->end, over->begin);
  // The length of an empty range could wrap in a kernel, and turn positive.
  if (count->range.lo < INT32_MIN)
    count =
        make3(ir, OP_SELECT, make2(ir, OP_LT, over->begin, over->end), count, make_index(ir, 0));
  Symbol *var = symbol_new(ir, ir_format(ir, "%s.%s", def->unit->func->name, over->var->name),
                           TYPE_INDEX, ROLE_LOOP);
  var->range = (Range){0, max64(min64(count->range.hi, UINT32_MAX) - 1, 0)};
  var->level = level + (runs.length ? 2 : 1);
  Expr iteration = expr_var(ir, var);
  point_set(&n->point, over->var,
            def->stage->over.items[position].reverse
                ? make2(ir, OP_SUB, make_by(ir, OP_SUB, over->end, 1), iteration)
                : make2(ir, OP_ADD, over->begin, iteration));
  Stmt *s = stmt_for(ir, var, make_index(ir, 0), count, LOOP_SERIAL,
                     local_loops(n, var->level, position - 1));
  s->stage = def->stage;
  if (runs.length) split_into_runs(ir, s, runs, local_totals_action(n, TOTALS_CARRY, level + 1));
  return s;
}

static void plan_local_runs(Prelude *p, LocalNest *n) {
  Ir *ir = p->program->ir;
  const Definition *def = n->def;
  const Func *f = def->unit->func;
  Expr steps = make_index(ir, terms_in_a_step(def));
  for (int i = 0; i < def->over.count; i++) {
    Expr extent = make2(ir, OP_SUB, def->over.items[i].end, def->over.items[i].begin);
    n->run_splits[i] = plan_run_split(ir, def, &steps, extent, i == def->over.count - 1);
  }
  n->totals = ir_array(ir, Symbol *, f->types.count);
  for (int i = 0; i < f->types.count; i++) {
    if (!(def->float_sums >> i & 1)) continue;
    n->totals[i] = symbol_buffer(ir, ir_format(ir, "%s.total", f->name), TYPE_F32, MEMORY_REGISTER);
    n->totals[i]->level = p->level;
    ir_push(ir, &p->accumulators, n->totals[i]);
  }
}

static void reduce_stage(Prelude *p, const Definition *def, Expr call) {
  Ir *ir = p->program->ir;
  LocalNest n = {p->program, def, point_of_call(p->program, def, call),
                 ir_array(ir, RunSplit, def->over.count)};
  if (is_long_sum(p->program, def)) plan_local_runs(p, &n);
  stmt_append(ir, p->block, local_totals_action(&n, TOTALS_START, p->level));
  stmt_append(ir, p->block, local_loops(&n, p->level, def->over.count - 1));
  stmt_append(ir, p->block, local_totals_action(&n, TOTALS_FINISH, p->level));
}

// Appends the loops that compute an inline function at `call`, and returns its accumulators.
static const Layout *reduce_locally(Prelude *p, Unit *unit, Expr call) {
  Ir *ir = p->program->ir;
  const Func *f = unit->func;
  Expr key = call_of_element(ir, call, 0);
  Layout *layout = map_get(&p->reduced, key);
  if (layout) return layout;
  layout = ir_new(ir, Layout);
  *layout = (Layout){ir_array(ir, Symbol *, f->types.count), .offset = make_index(ir, 0)};
  for (int i = 0; i < f->types.count; i++) {
    layout->buffers[i] = symbol_buffer(ir, f->name, f->types.items[i], MEMORY_REGISTER);
    layout->buffers[i]->level = p->level;
    layout->buffers[i]->holds_no_nan = unit->holds_no_nan[i];
    ir_push(ir, &p->accumulators, layout->buffers[i]);
  }
  unit->layout = layout;
  for (int k = 0; k < f->stages.count; k++) reduce_stage(p, &unit->definitions[k], call);
  unit->layout = NULL;
  ir_put(ir, &p->reduced, key, layout);
  return layout;
}

static Expr flatten_node(Rewrite *rewrite, Expr e, const Expr *args) {
  Prelude *p = rewrite->data;
  Ir *ir = rewrite->ir;
  if (e->op == OP_REQUIRE) {
    Stmt *fail = stmt_fail(ir, halide_error_code_requirement_failed, e->message);
    stmt_append(ir, p->block, stmt_if(ir, make1(ir, OP_NOT, args[0]), fail, NULL));
    return args[1];
  }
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
  const Layout *layout = unit->layout;
  if (!layout && e->func->placement.compute.kind == LEVEL_INLINE)
    layout = reduce_locally(p, unit, expr_rebuild(ir, e, args));
  // A function without storage was proved to be read under guards that never hold.
  Expr guard = args[e->count - 1];
  if (!layout || expr_is_false(guard)) return expr_int(ir, e->type, 0);
  return expr_load(ir, e->type, layout->buffers[e->element],
                   address(ir, layout, e->func, e->element, args),
                   layout->strides ? guard : expr_bool(ir, true));
}

static void start(Prelude *p, Program *program, const Stage *stage, int level) {
  *p = (Prelude){.program = program,
                 .level = level,
                 .rewrite = {program->ir, flatten_node, p, HAS_CALL | HAS_REQUIRE},
                 .inliner = program->facts.count ? inliner_for(program, stage) : NULL,
                 .block = stmt_new(program->ir, STMT_BLOCK)};
}

static Expr evaluate(Prelude *p, Point *point, Expr e) {
  e = point_value(point, e);
  return rewrite_expr(&p->rewrite, p->inliner ? rewrite_expr(p->inliner, e) : e);
}

static Stmt *finish(Prelude *p) {
  Ir *ir = p->program->ir;
  Stmt *s = p->block;
  vec_each (accumulator, p->accumulators) s = stmt_allocate(ir, *accumulator, make_index(ir, 1), s);
  return s;
}

// Binds a value to a let, before a store changes what it loads.
static Expr bind_now(Prelude *p, Expr e, const char *name) {
  Ir *ir = p->program->ir;
  if (!(e->has & HAS_LOAD)) return e;
  Symbol *s = symbol_new(ir, name, e->type, ROLE_VALUE);
  s->range = e->range;
  s->level = p->level;
  stmt_append(ir, p->block, stmt_let(ir, s, e));
  return expr_var(ir, s);
}

static void assume(Point *point, Expr guard) {
  Ir *ir = point->rewrite.ir;
  ir_put(ir, &point->rewrite.done, guard, expr_bool(ir, true));
  for (int i = 0; guard->op == OP_AND && i < 2; i++) assume(point, guard->args[i]);
}

static Point copy_of(Ir *ir, const Point *point) {
  Point copy = *point;
  copy.rewrite.done = map_copy(&ir->arena, &point->rewrite.done);
  return copy;
}

Stmt *provide(Program *program, const Definition *def, const Point *point, int level,
              Atomicity atomicity) {
  bool atomic = atomicity != NOT_ATOMIC;
  Ir *ir = program->ir;
  const Func *f = def->unit->func;
  const Layout *layout = def->unit->layout;
  Prelude test, p;
  start(&test, program, def->stage, level);
  start(&p, program, def->stage, level);
  Point outside = copy_of(ir, point), inside = copy_of(ir, point);
  Expr where = evaluate(&test, &outside, def->where);
  if (!expr_is_const(call_guard(def->target))) assume(&inside, call_guard(def->target));

  bool is_tuple_update = f->types.count > 1 && def->stage->index && !atomic;
  Expr indices[MAX_DIMENSIONS], *values = ir_array(ir, Expr, f->types.count);
  for (int d = 0; d < f->dimensions; d++) {
    indices[d] = evaluate(&p, &inside, def->target->args[d]);
    if (is_tuple_update) indices[d] = bind_now(&p, indices[d], "index");
  }
  for (int i = 0; i < f->types.count; i++) {
    if (def->kept >> i & 1) continue;
    values[i] = evaluate(&p, &inside, (atomic ? def->operands : def->values).items[i]);
    if (is_tuple_update) values[i] = bind_now(&p, values[i], "element");
  }
  for (int i = 0; i < f->types.count; i++) {
    if (!values[i]) continue;
    Expr index = address(ir, layout, f, i, indices);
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
  stmt_append(ir, test.block, stmt_if(ir, where, finish(&p), NULL));
  if (def->then) stmt_append(ir, test.block, provide(program, def->then, point, level, atomicity));
  return finish(&test);
}
