// Makes the checks that `exact` put in the guards of reads.
//
//   select(c, t(i if inside(i, lo, hi)), 0)
//
// becomes
//
//   ok = lo <= i && i <= hi;  if c && !ok { fail "t is read outside its bounds, at", i }
//   select(c, t[i if ok], 0)
#include "lowering/nest/prelude.h"
#include "runtime/include/weft_runtime.h"

typedef struct Liveness {
  Ir *ir;
  Map leads_to_check, holds_loop, conditions;
} Liveness;

static bool is_local_loop(Expr e) {
  return e->op == OP_CALL && e->func->stages.count &&
         e->func->placement.compute.kind == LEVEL_INLINE;
}

static void add_use(Liveness *l, Expr e, Expr condition) {
  if (!map_get(&l->leads_to_check, e)) return;
  Expr known = map_get(&l->conditions, e);
  ir_put(l->ir, &l->conditions, e, known ? make2(l->ir, OP_OR, known, condition) : condition);
}

// A guard without its checks is a conjunction that the map has not seen, of parts that it has.
static bool has_loop(const Liveness *l, Expr e) {
  return map_get(&l->holds_loop, e) ||
         (e->op == OP_AND && (has_loop(l, e->args[0]) || has_loop(l, e->args[1])));
}

// A condition with a loop or a check of its own would be costly to test again, and counts as true.
static Expr under(const Liveness *l, Expr live, Expr tested, Expr condition) {
  bool is_cheap = !has_loop(l, tested) && !(tested->has & HAS_REQUIRE);
  return is_cheap ? make2(l->ir, OP_AND, live, condition) : live;
}

static Expr takes_arm(Ir *ir, Expr choice, int arm) {
  Expr chooser = choice->args[0];
  if (choice->op == OP_SELECT) return arm ? make1(ir, OP_NOT, chooser) : chooser;
  chooser = make_cast(ir, TYPE_I64, chooser);
  int last = choice->count - 2;
  return arm < last ? make_by(ir, OP_EQ, chooser, arm)
                    : make2(ir, OP_OR, make_by(ir, OP_LT, chooser, 0),
                            make2(ir, OP_LE, expr_int(ir, TYPE_I64, last), chooser));
}

static void pass_down(Liveness *l, Expr e, Expr live) {
  Ir *ir = l->ir;
  if (e->op == OP_CALL) {
    Expr guard = without_checks(ir, call_guard(e));
    add_use(l, guard, live);
    live = under(l, live, guard, guard);
  }
  for (int i = 0; i < e->count; i++) {
    bool is_arm = i && (e->op == OP_SELECT || e->op == OP_MUX);
    if (map_get(&l->leads_to_check, e->args[i]))
      add_use(l, e->args[i], is_arm ? under(l, live, e->args[0], takes_arm(ir, e, i - 1)) : live);
  }
}

Map find_liveness(Program *program, const Expr *exprs, int count) {
  Liveness l = {program->ir};
  Map seen = {0};
  ExprList nodes = {0};
  for (int i = 0; i < count; i++)
    if (exprs[i]) expr_collect(l.ir, exprs[i], HAS_CALL | HAS_INSIDE, &seen, &nodes);
  vec_each (node, nodes) {
    Expr e = *node;
    bool holds_loop = is_local_loop(e) && !unit_of(program, e->func)->layout;
    bool leads = holds_loop || e->op == OP_INSIDE;
    for (int i = 0; i < e->count; i++) {
      holds_loop |= map_get(&l.holds_loop, e->args[i]) != NULL;
      leads |= map_get(&l.leads_to_check, e->args[i]) != NULL;
    }
    if (holds_loop) ir_put(l.ir, &l.holds_loop, e, e);
    if (leads) ir_put(l.ir, &l.leads_to_check, e, e);
  }
  for (int i = 0; i < count; i++)
    if (exprs[i]) add_use(&l, exprs[i], expr_bool(l.ir, true));
  for (int i = nodes.count - 1; i >= 0; i--) {
    Expr live = map_get(&l.conditions, nodes.items[i]);
    if (live) pass_down(&l, nodes.items[i], live);
  }
  return l.conditions;
}

// The index as the user computed it, before it was saturated to 32 bits.
static Expr reported_index(Ir *ir, Expr index) {
  if (index->op == OP_CAST && index->args[0]->op == OP_SATURATING_CAST &&
      !type_equal(index->args[0]->args[0]->type, TYPE_U64))
    index = index->args[0]->args[0];
  return make_cast(ir, TYPE_I64, index);
}

static void append_check(Prelude *p, Expr inside, Expr fails) {
  Ir *ir = p->program->ir;
  const Func *input = inside->func->twin ? inside->func->twin : inside->func;
  Stmt *fail = stmt_fail(ir, halide_error_code_access_out_of_bounds,
                         ir_format(ir, "%s is read outside its bounds, at %s =", input->name,
                                   input->coordinates[checked_dimension(inside)]->name));
  ir_push(ir, &fail->exprs,
          reported_index(ir, rewrite_expr(&p->rewrite, inside->args[INSIDE_INDEX])));
  stmt_append(ir, p->block, stmt_if_rarely(ir, fails, fail));
}

static bool check_is_settled(Program *program, Expr inside) {
  bool is_settled =
      check_is_finite(inside) && (program->assumes_covered || expr_is_true(program->covered));
  program->needs_covered |= is_settled;
  return is_settled;
}

Expr check_read(Prelude *p, Expr inside, const Expr *args) {
  Program *program = p->program;
  Ir *ir = program->ir;
  if (check_is_settled(program, inside)) return expr_bool(ir, true);
  Expr passes = make2(ir, OP_AND, make2(ir, OP_LE, args[INSIDE_LO], args[INSIDE_X]),
                      make2(ir, OP_LE, args[INSIDE_X], args[INSIDE_HI]));
  Expr live = map_get(&p->liveness, inside);
  if (!live) return passes;
  if (!expr_is_true(live) || !expr_is_true(p->is_live)) {
    ir_push(ir, &p->deferred, inside);
    ir_push(ir, &p->deferred, passes);
    return passes;
  }
  append_check(p, inside, make1(ir, OP_NOT, passes));
  // The host returns at once, but a kernel carries on.
  return target_has_gpu(program->target) ? passes : expr_bool(ir, true);
}

void append_deferred_checks(Prelude *p) {
  Ir *ir = p->program->ir;
  for (int i = 0; i < p->deferred.count; i += 2) {
    Expr inside = p->deferred.items[i], passes = p->deferred.items[i + 1];
    Expr live = rewrite_expr(&p->rewrite, map_get(&p->liveness, inside));
    append_check(p, inside,
                 make2(ir, OP_AND, make2(ir, OP_AND, p->is_live, live), make1(ir, OP_NOT, passes)));
  }
  p->deferred.count = 0;
}

Expr check_loop_ends(Prelude *p, const Definition *def, Point *inside_loop, Interval range) {
  Program *program = p->program;
  Ir *ir = program->ir;
  Symbol *var = def->over.items[0].var;
  Expr always = expr_bool(ir, true), each = always;
  Point point = point_copy(inside_loop);
  if (def->proceeds || def->keeps || !expr_is_true(point_value(&point, def->where))) return always;
  point_assume(&point, call_guard(def->target));
  ExprList values = {0}, checks = {0};
  Map seen = {0};
  vec_each (value, def->values) {
    ir_push(ir, &values, point_value(&point, *value));
    expr_collect(ir, *value, HAS_INSIDE, &seen, &checks);
  }
  Map liveness = find_liveness(program, values.items, values.count);
  Interval common = {0};
  vec_each (check, checks) {
    if ((*check)->op != OP_INSIDE || (*check)->args[INSIDE_X] != expr_var(ir, var)) continue;
    Expr inside = point_value(&point, *check), live = map_get(&liveness, inside);
    Interval limit = {inside->args[INSIDE_LO], inside->args[INSIDE_HI]};
    if (live != always || (limit.lo->has | limit.hi->has) & (HAS_COORDINATE | HAS_CALL) ||
        check_is_settled(program, inside))
      continue;
    common = interval_intersect(ir, common, limit);
    each = make2(ir, OP_AND, each, substitute_var(ir, inside, var, range.lo));
    each = make2(ir, OP_AND, each, substitute_var(ir, inside, var, range.hi));
    point_assume(inside_loop, *check);
  }
  if (!common.lo) return always;
  // Two comparisons serve all the buffers, until it matters which of them failed.
  Expr passes = make2(ir, OP_AND, make2(ir, OP_LE, common.lo, range.lo),
                      make2(ir, OP_LE, range.hi, common.hi));
  Prelude report;
  prelude_start(&report, program, def->stage, p->level);
  point = point_new(ir);
  point.is_live = inside_loop->is_live;
  prelude_evaluate(&report, &point, &each, 1);
  stmt_append(ir, p->block, stmt_if_rarely(ir, make1(ir, OP_NOT, passes), prelude_finish(&report)));
  return target_has_gpu(program->target) || point.is_live != always ? passes : always;
}
