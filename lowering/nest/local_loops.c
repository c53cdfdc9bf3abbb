// The loops that one point runs for itself: those of an inline reduction, and an update's innermost
// ones if their length varies.
//
//   sum(v(k) over k in a(i)..b(i) while c(k))
//
// becomes
//
//   s = 0;  going = true
//   for k in 0..b[i] - a[i] while going {
//     if going { if c(a[i] + k) { s += ... } else going = false }
//   }
#include "ir/analysis/range.h"
#include "lowering/memory/allocations.h"
#include "lowering/nest/long_sums.h"
#include "lowering/nest/prelude.h"

// The loops of one stage.
typedef struct LocalNest {
  Program *program;
  const Definition *def;
  Point point;
  int loops; // How many of its `over` variables.
  Atomicity atomicity;
  RunSplit *run_splits;
  Symbol **totals; // If it is a long sum.
  // Its one loop varies, and is split into runs only at the points where it is long.
  bool has_short_version;
  Expr going; // With a `while`: a load of whether that has always held.
} LocalNest;

static Symbol *add_register(Prelude *p, const char *name, Type type) {
  Symbol *buffer = symbol_buffer(p->program->ir, name, type, MEMORY_REGISTER);
  buffer->level = p->level;
  ir_push(p->program->ir, &p->accumulators, buffer);
  return buffer;
}

static Stmt *assign(const LocalNest *n, Expr place, Expr value) {
  Stmt *s = stmt_store(n->program->ir, place->symbol, place->args[0], value);
  s->stage = n->def->stage;
  return s;
}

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

static Stmt *local_step(LocalNest *n, int level) {
  Ir *ir = n->program->ir;
  const Definition *def = n->def, *done = def->instead ? def->instead : def;
  if (!def->proceeds) return provide(n->program, done, &n->point, level, n->atomicity);
  Prelude test;
  prelude_start(&test, n->program, def->stage, level);
  Point before = point_copy(&n->point);
  Expr proceeds = def->proceeds;
  prelude_evaluate(&test, &before, &proceeds, 1);
  proceeds = prelude_bind(&test, proceeds, "proceeds");
  point_assume(&n->point, def->where_guard);
  stmt_append(ir, test.block, assign(n, n->going, proceeds));
  stmt_append(
      ir, test.block,
      stmt_if(ir, proceeds, provide(n->program, done, &n->point, level, n->atomicity), NULL));
  return stmt_if(ir, n->going, prelude_finish(&test), NULL);
}

static Expr length_of(Ir *ir, Expr begin, Expr end) {
  Expr count = make2(ir, OP_SUB, end, begin);
  // The length of an empty range could wrap in a kernel, and turn positive.
  if (count->range.lo >= INT32_MIN) return count;
  return make3(ir, OP_SELECT, make2(ir, OP_LT, begin, end), count, make_index(ir, 0));
}

// Whether the fixed ranges from `position` inwards have iterations. If not, nothing that the
// `where` reads has been computed.
static Expr has_steps(Ir *ir, const Definition *def, int position) {
  Expr all = expr_bool(ir, true);
  for (const Domain *over = def->over.items; over <= def->over.items + position; over++)
    if (!over->guard) all = make2(ir, OP_AND, all, make2(ir, OP_LT, over->begin, over->end));
  return all;
}

static Stmt *local_loops(LocalNest *n, int level, int position) {
  Ir *ir = n->program->ir;
  const Definition *def = n->def;
  if (position < 0) return local_step(n, level);
  const Domain *over = &def->over.items[position];
  RunSplit runs = n->run_splits[position];
  Prelude p;
  prelude_start(&p, n->program, def->stage, level);
  Narrowed range;
  bool varies = narrow_range(ir, def, position, &range) || over->guard;
  Expr ends[] = {range.begin, range.end};
  if (varies) {
    Point outside = point_copy(&n->point);
    prelude_evaluate(&p, &outside, ends, COUNT_OF(ends));
    ends[0] = prelude_bind(&p, ends[0], "begin");
    ends[1] = prelude_bind(&p, ends[1], "end");
    point_assume(&n->point, over->guard ? over->guard : range.implied);
  }
  // Where the call's guard fails, loads give zeros, from which the loop might run for long.
  Expr has_points = make2(ir, OP_AND, n->point.guard, make2(ir, OP_LT, ends[0], ends[1]));
  Expr count = varies ? make2(ir, OP_SUB, ends[1], ends[0]) : length_of(ir, ends[0], ends[1]);
  Expr before_tail = varies ? NULL : steps_before_tail(ir, def, position);
  if (before_tail) {
    Point outside = point_copy(&n->point);
    prelude_evaluate(&p, &outside, &before_tail, 1);
    count = before_tail;
  }
  Expr passes = expr_bool(ir, true);
  Prelude checks;
  prelude_start(&checks, n->program, def->stage, level);
  if (varies && !position && n->program->has_checked_reads)
    passes = check_loop_ends(&checks, def, &n->point,
                             (Interval){ends[0], make_by(ir, OP_SUB, ends[1], 1)});
  Symbol *var = symbol_new(ir, ir_format(ir, "%s.%s", def->unit->func->name, over->var->name),
                           TYPE_INDEX, ROLE_LOOP);
  var->range = (Range){0, max64(min64(count->range.hi, UINT32_MAX) - 1, 0)};
  var->level = level + (runs.length ? 2 : 1);
  Expr iteration = expr_var(ir, var);
  point_set(&n->point, over->var,
            def->stage->over.items[position].reverse
                ? make2(ir, OP_SUB, make_by(ir, OP_SUB, ends[1], 1), iteration)
                : make2(ir, OP_ADD, ends[0], iteration));
  Stmt *s = stmt_for(ir, var, make_index(ir, 0), count, LOOP_SERIAL,
                     local_loops(n, var->level, position - 1));
  s->stage = def->stage;
  s->loop.is_ragged = varies;
  if (n->going) ir_push(ir, &s->exprs, n->going);
  Stmt *whole = stmt_copy(ir, s);
  if (runs.length) split_into_runs(ir, s, runs, local_totals_action(n, TOTALS_CARRY, level + 1));
  if (runs.length && n->has_short_version) {
    s = stmt_pair(ir, stmt_pair(ir, local_totals_action(n, TOTALS_START, level), s),
                  local_totals_action(n, TOTALS_FINISH, level));
    s = stmt_if(ir, make2(ir, OP_LE, count, runs.length), whole, s);
  }
  if (!varies) return def->proceeds ? stmt_if(ir, n->point.guard, s, NULL) : s;
  stmt_append(ir, checks.block, stmt_if(ir, passes, s, NULL));
  stmt_append(ir, p.block, stmt_if(ir, has_points, checks.block, NULL));
  return stmt_if(ir, has_steps(ir, def, position), prelude_finish(&p), NULL);
}

static void plan_local_runs(Prelude *p, LocalNest *n) {
  Ir *ir = p->program->ir;
  const Definition *def = n->def;
  const Func *f = def->unit->func;
  Expr steps = make_index(ir, terms_in_a_step(def));
  for (int i = 0; i < n->loops; i++)
    n->run_splits[i] =
        plan_run_split(ir, def, &steps, most_steps(ir, &def->over.items[i]), i == n->loops - 1);
  n->totals = ir_array(ir, Symbol *, f->types.count);
  for (int i = 0; i < f->types.count; i++)
    if (def->float_sums >> i & 1)
      n->totals[i] = add_register(p, ir_format(ir, "%s.total", f->name), TYPE_F32);
}

static void append_loops(Prelude *p, LocalNest *n, bool in_runs) {
  Ir *ir = p->program->ir;
  n->run_splits = ir_array(ir, RunSplit, n->loops);
  if (in_runs) plan_local_runs(p, n);
  if (n->def->proceeds) {
    n->going = first_element(ir, add_register(p, "going", TYPE_BOOL));
    stmt_append(ir, p->block, assign(n, n->going, expr_bool(ir, true)));
  }
  // Several updates share one allowance for rounding; see long_sums.c.
  n->has_short_version = in_runs && n->loops == 1 && n->run_splits->length &&
                         n->def->unit->func->stages.count == 2 &&
                         (n->def->over.items->guard || narrow_range(ir, n->def, 0, &(Narrowed){0}));
  if (!n->has_short_version)
    stmt_append(ir, p->block, local_totals_action(n, TOTALS_START, p->level));
  stmt_append(ir, p->block, local_loops(n, p->level, n->loops - 1));
  if (!n->has_short_version)
    stmt_append(ir, p->block, local_totals_action(n, TOTALS_FINISH, p->level));
}

static const Layout *add_accumulators(Prelude *p, const Unit *unit) {
  Ir *ir = p->program->ir;
  const Func *f = unit->func;
  Layout *layout = ir_new(ir, Layout);
  *layout = (Layout){ir_array(ir, Symbol *, f->types.count), .offset = make_index(ir, 0)};
  for (int i = 0; i < f->types.count; i++) {
    layout->buffers[i] = add_register(p, f->name, f->types.items[i]);
    layout->buffers[i]->holds_no_nan = unit->holds_no_nan[i];
  }
  return layout;
}

const Layout *reduce_locally(Prelude *p, Unit *unit, Expr call, Expr is_live) {
  Program *program = p->program;
  // Each element has a condition of its own, so a tuple's checks are made under the caller's.
  if (unit->func->types.count > 1) is_live = p->is_live;
  Expr key = call_of_element(program->ir, call, 0);
  const Layout *layout = map_get(&p->reduced, key);
  if (layout) return layout;
  layout = unit->layout = add_accumulators(p, unit);
  for (int k = 0; k < unit->func->stages.count; k++) {
    const Definition *def = &unit->definitions[k];
    LocalNest n = {program, def, point_of_call(program, def, call), def->over.count};
    n.point.is_live = is_live;
    append_loops(p, &n, is_long_sum(program, def));
  }
  unit->layout = NULL;
  ir_put(program->ir, &p->reduced, key, layout);
  return layout;
}

bool runs_in_registers(const Definition *def, int loops) {
  for (int d = 0; d < def->unit->func->dimensions; d++)
    if (!stage_is_pure(def->stage, d)) return false;
  return !def->instead && loops == def->over.count;
}

Stmt *provide_in_loops(Program *program, const Definition *def, const Point *point, int loops,
                       int level, Atomicity atomicity, bool in_runs) {
  Ir *ir = program->ir;
  Unit *unit = def->unit;
  const Func *f = unit->func;
  Prelude p;
  prelude_start(&p, program, def->stage, level);
  LocalNest n = {program, def, point_copy(point), loops, atomicity};
  if (!runs_in_registers(def, loops)) {
    append_loops(&p, &n, /*in_runs=*/false);
    return prelude_finish(&p);
  }
  // No other point's loops touch this one.
  n.atomicity = NOT_ATOMIC;
  const Layout *stored = unit->layout, *held = unit->layout = add_accumulators(&p, unit);
  Expr at[MAX_DIMENSIONS];
  for (int d = 0; d < f->dimensions; d++) at[d] = point_value(&n.point, def->target->args[d]);
  for (int i = 0; i < f->types.count; i++)
    stmt_append(ir, p.block,
                assign(&n, element_at(ir, held, f, i, NULL), element_at(ir, stored, f, i, at)));
  append_loops(&p, &n, in_runs);
  for (int i = 0; i < f->types.count; i++)
    stmt_append(ir, p.block,
                assign(&n, element_at(ir, stored, f, i, at), element_at(ir, held, f, i, NULL)));
  unit->layout = stored;
  return prelude_finish(&p);
}
