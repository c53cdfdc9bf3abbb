// Describes a contraction's host and members as matrices; see products.h.
//
//   dst(n, m) = f16(s(n, m))   with   s(n, m) += a(k, m) * b(n, k)
//
// gives the operands  a(k.min + step, m.min + row)  and  b(n.min + column, k.min + step),  and the
// result  f16(sum).
//
// A tile reads its operands for all its rows and columns at once. So a condition that differs
// between them cannot guard those reads, which are kept to their functions' regions instead.
#include "lowering/contract/products.h"

#include "ir/analysis/range.h"
#include "lowering/bounds/box.h"
#include "lowering/bounds/exact.h"

#include <math.h>

enum { USUAL_HEAD = 128, LARGEST_GROUP = 4096 };

typedef struct Caller {
  struct MemberUse *use; // Null for a stage that is stored.
  Expr guard;
} Caller;

// One call of a member.
typedef struct MemberUse {
  Expr call; // With no guard.
  const ContractionMember *member;
  const Definition *def;
  Vec(Caller) callers;
  ExprList guard;  // What all its calls have in common, with the guards of their callers.
  bool is_widened; // It is computed where some of those guards do not hold,
  bool is_clipped; // or at least might be, if a caller's mask leaves out every step.
  bool is_settled; // Those three are known.
  Symbol *sum;
  Expr value;    // What replaces the call.
  Expr terms[3]; // Two factors and a scale, or a term alone.
  ExprList masks;
  const struct MemberUse *divisor; // A total by which each of its terms is divided.
} MemberUse;

typedef struct Describer {
  Products *p;
  Ir *ir;
  const Contraction *contraction;
  Expr starts[GROUP_COUNT][MAX_DIMENSIONS]; // For each `over` variable, its value at a spot.
  SymbolList remainders;                    // The inner modes of dimensions that are split.
  Vec(MemberUse *) uses;
  const MemberUse *maximum;
} Describer;

// ---- Modes

static Expr add_mode(Describer *d, ModeGroup group, const char *name, Expr extent) {
  Ir *ir = d->ir;
  extent = without_likely(ir, extent);
  if (expr_is_int(extent, 1) && group < GROUP_STEPS) return make_index(ir, 0);
  Symbol *var = symbol_new(ir, name, TYPE_INDEX, ROLE_REDUCTION);
  var->range = (Range){0, max64(min64(extent->range.hi, INT32_MAX) - 1, 0)};
  // Attention's heads are far smaller than a dimension is otherwise guessed to be.
  bool is_head =
      d->contraction->exponent_scale != 0 && (group == GROUP_COLUMNS || group == GROUP_DEPTH);
  int64_t typical = typical_index(d->p->program, extent, is_head ? USUAL_HEAD : INT32_MAX);
  ir_push(ir, &d->p->groups[group], {var, extent, extent, max64(typical, 1)});
  return expr_var(ir, var);
}

static Expr add_interval(Describer *d, ModeGroup group, const char *name, Interval x) {
  Ir *ir = d->ir;
  Expr extent = interval_extent(ir, x);
  if (group >= GROUP_STEPS) extent = make_by(ir, OP_MAX, extent, 0);
  return make2(ir, OP_ADD, without_likely(ir, x.lo), add_mode(d, group, name, extent));
}

static Expr add_dimension(Describer *d, int dimension, Interval x) {
  Ir *ir = d->ir;
  ModeGroup group = d->contraction->groups[dimension];
  const char *name = d->p->def->unit->coordinates[dimension]->name;
  Expr divisor = d->contraction->divisors[dimension];
  if (!divisor) return add_interval(d, group, name, x);
  divisor = make_by(ir, OP_MAX, make_cast(ir, TYPE_INDEX, exact_value(d->p->program, divisor)), 1);
  Interval quotients = {make2(ir, OP_DIV, x.lo, divisor), make2(ir, OP_DIV, x.hi, divisor)};
  Expr outer = add_interval(d, GROUP_BATCH, name, quotients);
  // A vast divisor, which puts every point in the first group, must not add as many to the tiles.
  Expr size =
      divisor->range.hi <= LARGEST_GROUP
          ? divisor
          : make3(ir, OP_SELECT, make_by(ir, OP_LT, x.lo, 0), divisor,
                  make2(ir, OP_MIN, divisor, make_by(ir, OP_MAX, make_by(ir, OP_ADD, x.hi, 1), 1)));
  Expr inner = add_mode(d, group, name, size);
  if (inner->op == OP_VAR) ir_push(ir, &d->remainders, inner->symbol);
  Expr whole = make2(ir, OP_ADD, make2(ir, OP_MUL, outer, divisor), inner);
  add_conjuncts(ir, &d->p->in_box,
                without_likely(ir, interval_is_within(ir, (Interval){whole, whole}, x.lo, x.hi)));
  return whole;
}

static const Definition *definition_of(const Describer *d, const Stage *stage) {
  return &unit_of(d->p->program, stage->func)->definitions[stage->index];
}

// The steps that any point of one member takes.
static Interval own_hull(const Describer *d, const Definition *def, const Domain *over) {
  Ir *ir = d->ir;
  Scope scope = box_scope(d->p->program, def->unit->root->computed[def->stage->index],
                          def->unit->coordinates);
  Interval x = {over->hull.lo ? interval_of(&scope, over->hull.lo).lo : NULL,
                over->hull.hi ? interval_of(&scope, over->hull.hi).hi : NULL};
  const Func *input = d->contraction->bounding;
  if (input && x.lo && over->end->has & HAS_CALL) {
    // One step past the input is kept, to report that a range leaves it.
    Expr last = unit_of(d->p->program, input)->buffer.dims[d->contraction->bounding_dimension].hi;
    last = make2(ir, OP_MAX, make_by(ir, OP_ADD, last, 1), x.lo);
    x.hi = x.hi ? make2(ir, OP_MIN, x.hi, last) : last;
  }
  if (!interval_is_bounded(x))
    ir_error(ir, def->stage->pos, "with 'contract', the range of '%s' needs bounds; clamp it",
             over->var->name);
  return x;
}

// The members have one range, but may be wanted at different points.
static Interval hull_of(const Describer *d) {
  Ir *ir = d->ir;
  Box all = box_new(ir, expr_bool(ir, false), 1);
  vec_each (member, d->contraction->members) {
    const Definition *def = definition_of(d, member->stage);
    if (member->kind == MEMBER_INNER || !def->unit->root) continue;
    Box own = box_new(ir, def->unit->root->computed[member->stage->index].used, 1);
    own.dims[0] = own_hull(d, def, def->over.items);
    all = box_union(ir, all, own);
  }
  Interval x = all.dims[0];
  if (without_likely(ir, all.used) == d->p->used) return x;
  return interval_select(ir, all.used, x, (Interval){make_index(ir, 0), make_index(ir, -1)});
}

// Those of a nested sum come first.
static void add_ranges(Describer *d, ModeGroup group, const Definition *def) {
  const Factors *factors = def->stage->factors;
  if (factors && factors->nested) add_ranges(d, group, definition_of(d, factors->nested));
  vec_each (over, def->over) {
    Interval x =
        over->guard ? hull_of(d) : (Interval){over->begin, make_by(d->ir, OP_SUB, over->end, 1)};
    int position = d->p->groups[group].count;
    d->starts[group][position] = add_interval(d, group, over->var->name, x);
  }
}

// ---- The members' calls

static Expr with_guard(Ir *ir, Expr call, const Expr *args, Expr guard) {
  Expr all[MAX_DIMENSIONS + 1];
  for (int i = 0; i < call->count; i++) all[i] = i < call->count - 1 ? args[i] : guard;
  return expr_rebuild(ir, call, all);
}

static Expr conjunction(Ir *ir, ExprList conditions) {
  Expr all = expr_bool(ir, true);
  vec_each (condition, conditions) all = make2(ir, OP_AND, all, *condition);
  return all;
}

static ExprList conjuncts_of(Ir *ir, Expr condition) {
  ExprList list = {0};
  add_conjuncts(ir, &list, without_likely(ir, condition));
  return list;
}

static ExprList in_both(Ir *ir, ExprList a, ExprList b) {
  ExprList both = {0};
  vec_each (e, a)
    if (list_has(b, *e)) ir_push(ir, &both, *e);
  return both;
}

static MemberUse *use_of(const Describer *d, Expr e, const Expr *args) {
  if (e->op != OP_CALL || !e->func->stages.count) return NULL;
  Expr call = with_guard(d->ir, e, args, expr_bool(d->ir, true));
  vec_each (use, d->uses)
    if ((*use)->call == call) return *use;
  return NULL;
}

static void find_uses(Describer *d, Expr e, MemberUse *caller);

// Its terms and masks, at a spot.
static void read_member(Describer *d, MemberUse *use) {
  Ir *ir = d->ir;
  const Definition *def = use->def, *lead = definition_of(d, d->contraction->lead);
  ModeGroup group = use->member->kind == MEMBER_INNER ? GROUP_DEPTH : GROUP_STEPS;
  if (!d->p->groups[group].count)
    add_ranges(d, group, group == GROUP_STEPS && lead->unit->root ? lead : def);
  Point point = point_of_call(d->p->program, def, use->call);
  int left = d->p->groups[group].count - def->over.count;
  for (int i = 0; i < def->over.count; i++) {
    const Domain *over = &def->over.items[i];
    Expr x = d->starts[group][left + i];
    point_set(&point, over->var, x);
    if (group == GROUP_STEPS && !over->guard && d->p->groups[group].count == 1 &&
        (over->begin != lead->over.items[i].begin || over->end != lead->over.items[i].end))
      add_conjuncts(
          ir, &use->masks,
          make2(ir, OP_AND, make2(ir, OP_LE, over->begin, x), make2(ir, OP_LT, x, over->end)));
  }
  vec_each (over, def->over)
    if (over->guard)
      add_conjuncts(ir, &use->masks, without_likely(ir, point_value(&point, over->guard)));
  add_conjuncts(ir, &use->masks, without_likely(ir, point_value(&point, def->where)));
  while (def->stage->factors && def->stage->factors->nested) {
    Expr call = point_value(&point, def->operands.items[0]);
    if (call->op != OP_CALL)
      ir_bug(ir, "the sum in '%s' has been simplified away", def->unit->func->name);
    def = &unit_of(d->p->program, call->func)->definitions[1];
    point = point_of_call(d->p->program, def, call);
    left -= def->over.count;
    for (int i = 0; i < def->over.count; i++)
      point_set(&point, def->over.items[i].var, d->starts[group][left + i]);
  }
  ExprList terms = def->stage->factors ? def->terms : def->operands;
  for (int i = 0; i < terms.count; i++)
    use->terms[i < 2 ? i ^ use->member->row_factor : i] = point_value(&point, terms.items[i]);
  for (int i = 0; i < terms.count; i++) find_uses(d, use->terms[i], use);
}

// Whether the call is at one of the points that a tile has. Others stay loops of their own.
static bool is_in_tile(const Describer *d, const ContractionMember *member, Expr call) {
  unsigned groups = 0;
  for (int i = 0; i < call->count - 1; i++) groups |= groups_in(d->p, call->args[i]);
  int count = 0;
  vec_each (use, d->uses) count += (*use)->member->kind == member->kind;
  return unit_of(d->p->program, call->func)->root && !(groups >> GROUP_DEPTH & 1) &&
         (member->kind == MEMBER_INNER || !(groups >> GROUP_STEPS & 1)) &&
         count < (member->kind == MEMBER_MAXIMUM ? 1 : MAX_PRODUCTS);
}

static MemberUse *add_use(Describer *d, const ContractionMember *member, Expr call) {
  Ir *ir = d->ir;
  MemberUse *use = ir_new(ir, MemberUse);
  *use = (MemberUse){with_guard(ir, call, call->args, expr_bool(ir, true)), member,
                     &unit_of(d->p->program, call->func)->definitions[member->stage->index],
                     .sum = symbol_new(ir, call->func->name, call->type, ROLE_VALUE)};
  use->value = expr_var(ir, use->sum);
  ir_push(ir, &d->uses, use);
  if (member->kind == MEMBER_MAXIMUM) d->maximum = use;
  read_member(d, use);
  return use;
}

static void find_uses(Describer *d, Expr e, MemberUse *caller) {
  Ir *ir = d->ir;
  ExprList nodes = expr_nodes(ir, e, HAS_CALL);
  vec_each (node, nodes) {
    const ContractionMember *member =
        (*node)->op == OP_CALL ? contraction_member(d->contraction, (*node)->func) : NULL;
    if (!member || member->stage == d->p->def->stage) continue;
    MemberUse *use = use_of(d, *node, (*node)->args);
    if (!use && is_in_tile(d, member, *node)) use = add_use(d, member, *node);
    if (use) ir_push(ir, &use->callers, {caller, call_guard(*node)});
  }
}

static Expr replace_use(Rewrite *rewrite, Expr e, const Expr *args) {
  (void)args;
  const MemberUse *use = use_of(rewrite->data, e, e->args);
  return use ? use->value : NULL;
}

static Expr with_sums(Describer *d, Expr e) {
  return rewrite_expr(&(Rewrite){d->ir, replace_use, d, HAS_CALL}, e);
}

// ---- Guards

typedef struct Clipper {
  Describer *d;
  unsigned foreign; // The groups that the operand does not span.
  Expr guard;
  bool clips;        // Each call is to be kept to its function's region,
  bool keeps_checks; // except along a checked index, which is to fail outside it.
} Clipper;

static bool is_checked(ExprList checks, Expr index) {
  vec_each (check, checks)
    if ((*check)->args[INSIDE_X] == index || (*check)->args[INSIDE_INDEX] == index) return true;
  return false;
}

static Expr is_in_region(Program *program, Expr call, const Expr *args, ExprList checks) {
  Ir *ir = program->ir;
  const Unit *unit = unit_of(program, call->func);
  if (!unit->root) return expr_bool(ir, unit->step);
  int stages = call->func->stages.count;
  Box box = stages ? unit->root->computed[stages - 1] : unit->root->storage;
  Expr all = box.used;
  for (int i = 0; i < box.count; i++) {
    if (is_checked(checks, args[i])) continue;
    if (box.dims[i].lo) all = make2(ir, OP_AND, all, make2(ir, OP_LE, box.dims[i].lo, args[i]));
    if (box.dims[i].hi) all = make2(ir, OP_AND, all, make2(ir, OP_LE, args[i], box.dims[i].hi));
  }
  return without_likely(ir, all);
}

static Expr clip_call(Rewrite *rewrite, Expr e, const Expr *args) {
  Clipper *c = rewrite->data;
  Ir *ir = rewrite->ir;
  if (e->op != OP_CALL) return NULL;
  ExprList parts = {0}, checks = {0};
  add_conjuncts(ir, &parts, args[e->count - 1]);
  Expr guard = c->guard;
  bool clips = c->clips;
  vec_each (part, parts) {
    bool is_foreign = groups_in(c->d->p, *part) & c->foreign;
    clips |= is_foreign;
    if (!is_foreign) guard = make2(ir, OP_AND, guard, *part);
    if (c->keeps_checks && (*part)->op == OP_INSIDE) ir_push(ir, &checks, *part);
  }
  if (clips) guard = make2(ir, OP_AND, guard, is_in_region(c->d->p->program, e, args, checks));
  return with_guard(ir, e, args, guard);
}

// `e`, a part of a member that is evaluated without the `foreign` groups, reading only what the
// member's callers need.
static Expr guarded(Describer *d, const MemberUse *use, Expr e, unsigned foreign) {
  Clipper c = {d, foreign, expr_bool(d->ir, true), use->is_clipped, !use->is_widened};
  vec_each (condition, use->guard) {
    if (groups_in(d->p, *condition) & foreign)
      c.clips = true;
    else
      c.guard = make2(d->ir, OP_AND, c.guard, *condition);
  }
  return rewrite_expr(&(Rewrite){d->ir, clip_call, &c, HAS_CALL}, e);
}

static Expr drop_guard(Rewrite *rewrite, Expr e, const Expr *args) {
  return e->op == OP_CALL ? with_guard(rewrite->ir, e, args, expr_bool(rewrite->ir, true)) : NULL;
}

// The guards of its reads must not tie a condition to more groups than it tests.
static ExprList guarded_conditions(Describer *d, const MemberUse *use, ExprList conditions) {
  ExprList all = {0};
  vec_each (e, conditions) {
    Expr bare = rewrite_expr(&(Rewrite){d->ir, drop_guard, NULL, HAS_CALL}, *e);
    add_conjuncts(d->ir, &all, guarded(d, use, *e, ~(groups_in(d->p, bare) | 1U << GROUP_BATCH)));
  }
  return all;
}

static void settle_guard(Describer *d, MemberUse *use);

// A copy of the use, as if it had just this caller.
static MemberUse as_called_by(Describer *d, const MemberUse *use, Caller caller) {
  Ir *ir = d->ir;
  MemberUse own = {0};
  ExprList conditions = conjuncts_of(ir, caller.guard);
  if (caller.use) {
    settle_guard(d, caller.use);
    own.is_widened = caller.use->is_widened;
    own.is_clipped = caller.use->is_clipped;
    conditions = guarded_conditions(d, caller.use, conditions);
    vec_each (condition, caller.use->guard) add_conjuncts(ir, &conditions, *condition);
  }
  MemberKind kind = use->member->kind;
  vec_each (condition, conditions) {
    unsigned groups = groups_in(d->p, *condition);
    // A guard may test what the tile is about to compute.
    if (with_sums(d, *condition) != *condition ||
        (kind != MEMBER_OUTER && groups >> GROUP_COLUMNS & 1))
      own.is_widened = true;
    else if (kind != MEMBER_INNER && groups >> GROUP_STEPS & 1)
      own.is_clipped |= !list_has(use->masks, *condition);
    else
      ir_push(ir, &own.guard, *condition);
  }
  return own;
}

static void settle_guard(Describer *d, MemberUse *use) {
  if (use->is_settled) return;
  use->is_settled = true;
  int count = use->callers.count;
  MemberUse *each = ir_array(d->ir, MemberUse, count);
  for (int i = 0; i < count; i++) {
    each[i] = as_called_by(d, use, use->callers.items[i]);
    use->guard = i ? in_both(d->ir, use->guard, each[i].guard) : each[i].guard;
  }
  // One caller that wants all of those points is enough.
  bool is_wanted = !count, is_exact = !count;
  for (int i = 0; i < count; i++) {
    bool wants_all = each[i].guard.count == use->guard.count && !each[i].is_widened;
    is_wanted |= wants_all;
    is_exact |= wants_all && !each[i].is_clipped;
  }
  use->is_widened |= !is_wanted;
  use->is_clipped = use->is_widened || !is_exact;
  use->masks = guarded_conditions(d, use, use->masks);
  if (d->contraction->is_chain && use->member->kind != MEMBER_INNER)
    use->terms[0] = guarded(d, use, use->terms[0], 1U << GROUP_COLUMNS);
}

// ---- Operands

static bool is_zero(Expr e) { return expr_is_const(e) && e->integer == 0; }

static void find_copy(const Products *p, Operand *o) {
  Ir *ir = p->ir;
  Expr e = without_likely(ir, o->value);
  ExprList conditions = {0};
  for (; e->op == OP_SELECT && is_zero(e->args[2]); e = e->args[1])
    add_conjuncts(ir, &conditions, e->args[0]);
  const Layout *layout = e->op == OP_CALL ? unit_of(p->program, e->func)->layout : NULL;
  if (!layout || !layout->strides) return;
  for (int i = 0; i < e->func->dimensions; i++)
    if (layout->fold[i] || layout->phase_length[i]) return;
  add_conjuncts(ir, &conditions, call_guard(e));
  o->call = e;
  o->conditions = conditions;
}

// A widening that the simplifier has moved, or that a function's definition holds.
static Expr without_round_trip(Ir *ir, Expr e) {
  if (e->op != OP_CAST) return e;
  Expr wide = e->args[0];
  if (wide->op == OP_CAST && type_equal(wide->args[0]->type, e->type)) return wide->args[0];
  if (wide->op != OP_SELECT) return e;
  return make3(ir, OP_SELECT, wide->args[0],
               without_round_trip(ir, make_cast(ir, e->type, wide->args[1])),
               without_round_trip(ir, make_cast(ir, e->type, wide->args[2])));
}

static const Operand *add_operand(Products *p, Operand operand) {
  vec_each (known, p->operands)
    if ((*known)->value == operand.value && (*known)->lines == operand.lines &&
        (*known)->summed == operand.summed)
      return *known;
  Operand *o = arena_copy(&p->ir->arena, &operand, sizeof operand);
  if (!o->is_chained) find_copy(p, o);
  ir_push(p->ir, &p->operands, o);
  return o;
}

static bool uses_inner_sums(const Describer *d, Expr e) {
  vec_each (use, d->uses)
    if (expr_uses(d->ir, e, (*use)->sum)) return true;
  return false;
}

static const Operand *loaded_operand(Describer *d, const MemberUse *use, int side) {
  Ir *ir = d->ir;
  Products *p = d->p;
  bool is_inner = use->member->kind == MEMBER_INNER;
  Operand o = {.lines = !side      ? GROUP_ROWS
                        : is_inner ? GROUP_STEPS
                                   : GROUP_COLUMNS,
               .summed = is_inner ? GROUP_DEPTH : GROUP_STEPS};
  Clipper c = {d, ~(1U << GROUP_BATCH | 1U << o.lines | 1U << o.summed), expr_bool(ir, true),
               use->is_clipped};
  o.is_live = !use->is_widened;
  const ExprList lists[] = {use->guard, use->masks};
  for (int i = 0; i < COUNT_OF(lists); i++) {
    vec_each (condition, lists[i]) {
      bool fits = !(groups_in(p, *condition) & c.foreign);
      if (fits) c.guard = make2(ir, OP_AND, c.guard, *condition);
      c.clips |= !fits;
      o.is_live &= fits || (is_inner && !(groups_in(p, *condition) & 1U << GROUP_ROWS));
      p->leaks_nan |= !fits && i && type_is_float(use->sum->type);
    }
  }
  c.keeps_checks = o.is_live;
  // A checked read must not fail in a step that is left out.
  vec_each (condition, p->mask)
    if (is_inner && use->terms[side]->has & HAS_INSIDE && !(groups_in(p, *condition) & c.foreign) &&
        !uses_inner_sums(d, *condition))
      c.guard = make2(ir, OP_AND, c.guard, *condition);
  o.value = rewrite_expr(&(Rewrite){ir, clip_call, &c, HAS_CALL},
                         without_round_trip(ir, use->terms[side]));
  o.value = make3(ir, OP_SELECT, c.guard, o.value, expr_int(ir, o.value->type, 0));
  // It depends on the quotient alone.
  vec_each (var, d->remainders)
    if (groups_in(p, expr_var(ir, *var)) & c.foreign)
      o.value = substitute_var(ir, o.value, *var, make_index(ir, 0));
  return add_operand(p, o);
}

// ---- Chains

static bool is_scaled(Expr e) {
  return e->op == OP_MUL && expr_is_const(e->args[1]) && e->args[1]->real > 0 &&
         isfinite(e->args[1]->real);
}

// `e` where it is not `neutral`, which is 0 or -inf. Adds the conditions for that to `masks`.
static Expr unmasked(Ir *ir, Expr e, double neutral, ExprList *masks) {
  if (e->op == OP_SELECT &&
      (expr_is_real(e->args[1], neutral) || expr_is_real(e->args[2], neutral))) {
    bool is_inverted = expr_is_real(e->args[1], neutral);
    Expr condition = without_likely(ir, e->args[0]);
    add_conjuncts(ir, masks, is_inverted ? make1(ir, OP_NOT, condition) : condition);
    return unmasked(ir, e->args[1 + is_inverted], neutral, masks);
  }
  if (!type_is_float(e->type)) return e;
  if (e->op == OP_CAST || is_scaled(e) || (e->op == OP_ADD && neutral != 0)) {
    Expr args[2];
    for (int i = 0; i < e->count; i++) args[i] = unmasked(ir, e->args[i], neutral, masks);
    return remake(ir, e, args);
  }
  return e;
}

// Returns what the top that the kernels hold is to be multiplied by.
static double describe_score(Describer *d) {
  Ir *ir = d->ir;
  Products *p = d->p;
  const MemberUse *use = d->maximum;
  vec_each (mask, use->masks) ir_push(ir, &p->mask, *mask);
  Expr x = unmasked(ir, with_sums(d, use->terms[0]), -INFINITY, &p->mask);
  double scale = 1;
  for (; is_scaled(x); x = x->args[0]) scale *= x->args[1]->real;
  p->score = make3(ir, OP_SELECT, conjunction(ir, p->mask), x, expr_real(ir, TYPE_F32, -INFINITY));
  p->exponent_scale = d->contraction->exponent_scale * scale;
  p->weight = symbol_new(ir, "weight", TYPE_F32, ROLE_VALUE);
  p->first_top = expr_real(ir, TYPE_F32,
                           use->def->stage->func->stages.items[0]->values.items[0]->real / scale);
  return scale;
}

static Expr replace_weight(Rewrite *rewrite, Expr e, const Expr *args) {
  const Describer *d = rewrite->data;
  bool is_exponential = e->op == OP_EXP || e->op == OP_EXP2 || e->op == OP_FAST_EXP;
  return is_exponential && expr_uses(d->ir, args[0], d->maximum->sum)
             ? expr_var(d->ir, d->p->weight)
             : NULL;
}

static Expr chained_term(Describer *d, MemberUse *use) {
  Ir *ir = d->ir;
  Products *p = d->p;
  Expr term = with_sums(d, use->terms[0]);
  term = make3(ir, OP_SELECT, conjunction(ir, use->masks), term, expr_int(ir, term->type, 0));
  if (!d->maximum) return term;
  term = rewrite_expr(&(Rewrite){ir, replace_weight, d}, term);
  vec_each (other, d->uses) {
    if ((*other)->member->kind != MEMBER_TOTAL || !expr_uses(ir, term, (*other)->sum)) continue;
    use->divisor = *other;
    term = substitute_var(ir, term, (*other)->sum, expr_int(ir, TYPE_F32, 1));
  }
  if (expr_uses(ir, term, d->maximum->sum)) ir_bug(ir, "a term of a chain keeps its maximum");
  // The weight is 0 already where the score is masked.
  ExprList masks = {0};
  Expr plain = unmasked(ir, term, 0, &masks);
  if (in_both(ir, masks, p->mask).count == masks.count && !(plain->has & HAS_CALL)) term = plain;
  // A weight is rounded under another top than the textbook's in any case.
  if (use->member->kind == MEMBER_TOTAL && term->op == OP_CAST && term->args[0]->op == OP_CAST &&
      term->args[0]->args[0] == expr_var(ir, p->weight))
    return expr_var(ir, p->weight);
  return term;
}

// Without a score, a step can be skipped if every term leaves it out.
static void find_common_mask(Describer *d) {
  Products *p = d->p;
  bool is_first = true;
  vec_each (entry, d->uses) {
    const MemberUse *use = *entry;
    if (use->member->kind == MEMBER_INNER) continue;
    ExprList masks = {0};
    vec_each (mask, use->masks) ir_push(d->ir, &masks, *mask);
    if (d->contraction->is_chain) unmasked(d->ir, with_sums(d, use->terms[0]), 0, &masks);
    p->mask = is_first ? masks : in_both(d->ir, p->mask, masks);
    is_first = false;
  }
}

// ---- Results

static Expr first_value(const Describer *d, const MemberUse *use, bool with_definition) {
  const Definition *first = &use->def->unit->definitions[0];
  if (use->def == d->p->def && !with_definition) return use->call;
  Point point = point_of_call(d->p->program, first, use->call);
  point.guard = conjunction(d->ir, use->guard);
  if (use->is_clipped)
    point.guard = make2(d->ir, OP_AND, point.guard,
                        is_in_region(d->p->program, use->call, use->call->args, (ExprList){0}));
  return point_value(&point, first->values.items[0]);
}

static Expr has_points(const Products *p, ModeGroup group) {
  Expr all = expr_bool(p->ir, true);
  vec_each (mode, p->groups[group])
    all = make2(p->ir, OP_AND, all, make2(p->ir, OP_LT, make_index(p->ir, 0), mode->extent));
  return all;
}

static Expr final_value(Describer *d, const MemberUse *use, bool with_definition) {
  Ir *ir = d->ir;
  Expr sum = expr_var(ir, use->sum), zero = expr_int(ir, sum->type, 0),
       any = has_points(d->p, GROUP_STEPS);
  // In the textbook, exp(-inf - -inf) makes the sums of such a row NaN, unless it has no steps.
  if (d->maximum && !use->member->is_masked && !use->masks.count) {
    Expr is_empty =
        make2(ir, OP_EQ, expr_var(ir, d->maximum->sum), expr_real(ir, TYPE_F32, -INFINITY));
    sum = make3(ir, OP_SELECT, make2(ir, OP_AND, any, is_empty), expr_real(ir, TYPE_F32, NAN), sum);
  }
  if (use->divisor)
    sum = make3(ir, OP_SELECT, make2(ir, OP_EQ, sum, zero), zero,
                make2(ir, OP_DIV, sum, use->divisor->value));
  Expr has_terms = use->masks.count ? make2(ir, OP_NE, sum, zero) : any;
  if (use->terms[2]) {
    Clipper c = {d, 1U << GROUP_STEPS, make2(ir, OP_AND, any, conjunction(ir, use->guard)),
                 use->is_clipped, .keeps_checks = true};
    Expr scale = with_sums(d, rewrite_expr(&(Rewrite){ir, clip_call, &c, HAS_CALL}, use->terms[2]));
    // A sum of no terms is 0, whatever they would be multiplied by.
    sum = make3(ir, OP_SELECT, has_terms, make2(ir, OP_MUL, sum, scale), zero);
  }
  Expr first = first_value(d, use, with_definition);
  if (use->def != d->p->def) first = with_sums(d, first);
  if (is_zero(first)) return sum;
  sum = make2(ir, OP_ADD, first, sum);
  // Adding it would lose the sign of a zero.
  return type_is_float(sum->type) ? make3(ir, OP_SELECT, has_terms, sum, first) : sum;
}

static void describe_members(Describer *d, bool with_definition) {
  Ir *ir = d->ir;
  Products *p = d->p;
  double scale = d->maximum ? describe_score(d) : 1;
  if (!d->maximum) find_common_mask(d);
  vec_each (entry, d->uses) {
    MemberUse *use = *entry;
    if (use->member->kind != MEMBER_INNER) continue;
    ir_push(ir, &p->inner, {{loaded_operand(d, use, 0), loaded_operand(d, use, 1)}, use->sum});
  }
  vec_each (entry, d->uses) {
    MemberUse *use = *entry;
    if (use->member->kind != MEMBER_OUTER) continue;
    const Operand *rows = p->inner.count
                              ? add_operand(p, (Operand){chained_term(d, use), GROUP_ROWS,
                                                         GROUP_STEPS, .is_chained = true})
                              : loaded_operand(d, use, 0);
    ir_push(ir, &p->outer,
            {{rows, loaded_operand(d, use, 1)}, use->sum, conjunction(ir, use->masks)});
    ir_push(ir, &p->accumulators, use->sum);
  }
  vec_each (use, d->uses) {
    if ((*use)->member->kind != MEMBER_TOTAL) continue;
    ir_push(ir, &p->totals, chained_term(d, *use));
    ir_push(ir, &p->accumulators, (*use)->sum);
  }
  if (d->maximum) ir_push(ir, &p->accumulators, d->maximum->sum);
  const MemberKind order[] = {MEMBER_MAXIMUM, MEMBER_TOTAL, MEMBER_OUTER};
  for (int k = 0; k < COUNT_OF(order); k++) {
    vec_each (use, d->uses)
      if ((*use)->member->kind == order[k])
        (*use)->value = k ? final_value(d, *use, with_definition)
                          : make2(ir, OP_MUL, (*use)->value, expr_real(ir, TYPE_F32, scale));
  }
}

// An inner product starts from its definition, and may be scaled.
static void finish_inner_products(Describer *d) {
  vec_each (use, d->uses) {
    if ((*use)->member->kind != MEMBER_INNER) continue;
    Ir *ir = d->ir;
    Expr value = (*use)->value, first = first_value(d, *use, false), scale = (*use)->terms[2];
    if (scale) {
      Point point = point_new(ir);
      point.guard = has_points(d->p, GROUP_DEPTH);
      scale = point_value(&point, guarded(d, *use, scale, 0));
      // As a sum of no terms is 0, whatever they would be multiplied by.
      value = make2(ir, OP_MUL, value,
                    make3(ir, OP_SELECT, point.guard, scale, expr_int(ir, scale->type, 1)));
    }
    (*use)->value = is_zero(first) ? value : make2(ir, OP_ADD, first, value);
  }
}

// The follower's region, in the host's dimensions. It needs one column, if it has none.
static Box follower_box(const Describer *d, const ContractionFollower *follower, Box host) {
  Ir *ir = d->ir;
  Box own = unit_of(d->p->program, follower->func)->root->computed[0],
      box = box_new(ir, own.used, host.count);
  for (int i = 0; i < host.count; i++)
    box.dims[i] =
        interval_select(ir, host.used, host.dims[i], interval_point(ir, make_index(ir, 0)));
  for (int i = 0; i < own.count; i++) box.dims[follower->dimensions[i]] = own.dims[i];
  return box;
}

// For a point of `whole`. A test would keep neighbouring points from being stored as a vector.
static Expr is_in_box(Ir *ir, Box box, Box whole, const int *dimensions, const Expr *coordinates) {
  Expr all = box.used == whole.used ? expr_bool(ir, true) : box.used;
  for (int i = 0; i < box.count; i++) {
    Interval outer = whole.dims[dimensions ? dimensions[i] : i];
    if (box.dims[i].lo == outer.lo && box.dims[i].hi == outer.hi) continue;
    all = make2(ir, OP_AND, all,
                make1(ir, OP_LIKELY, make2(ir, OP_LE, box.dims[i].lo, coordinates[i])));
    all = make2(ir, OP_AND, all,
                make1(ir, OP_LIKELY, make2(ir, OP_LE, coordinates[i], box.dims[i].hi)));
  }
  return all;
}

// A stage's values at a spot, which still call the members.
static Definition result_at(Describer *d, const Definition *def, const Expr *coordinates) {
  Ir *ir = d->ir;
  Expr always = expr_bool(ir, true);
  Definition result = {def->stage, def->unit, .where = always,
                       .target = with_guard(ir, def->target, coordinates, always)};
  Point point = point_of_call(d->p->program, def, result.target);
  if (def->stage->over.count) {
    add_use(d, contraction_member(d->contraction, def->stage->func), result.target);
    ir_push(ir, &result.values, result.target);
  }
  for (int i = 0; i < def->values.count && !def->stage->over.count; i++) {
    ir_push(ir, &result.values, point_value(&point, def->values.items[i]));
    find_uses(d, vec_last(result.values), NULL);
  }
  return result;
}

static void add_follower(Describer *d, const ContractionFollower *follower, Box whole,
                         const Expr *host) {
  Ir *ir = d->ir;
  Products *p = d->p;
  const Unit *unit = unit_of(p->program, follower->func);
  Expr coordinates[MAX_DIMENSIONS];
  for (int i = 0; i < follower->func->dimensions; i++)
    coordinates[i] = host[follower->dimensions[i]];
  Definition result = result_at(d, unit->definitions, coordinates);
  result.where = is_in_box(ir, unit->root->computed[0], whole, follower->dimensions, coordinates);
  vec_each (mode, p->groups[GROUP_COLUMNS])
    if (follower->func->dimensions < p->def->unit->func->dimensions)
      result.where =
          make2(ir, OP_AND, result.where, make_by(ir, OP_EQ, expr_var(ir, mode->var), 0));
  ir_push(ir, &p->followers, result);
  vec_each (use, d->uses) (*use)->is_widened = true;
}

Products *describe_products(Program *program, const Definition *def, Box own,
                            bool with_definition) {
  Ir *ir = program->ir;
  const Contraction *c = def->stage->contraction;
  Products *p = ir_new(ir, Products);
  *p = (Products){program, ir, def, def->stage->nest.matrix};
  Describer d = {p, ir, c};
  Box box = own;
  vec_each (follower, c->followers)
    if (unit_of(program, follower->func)->root)
      box = box_union(ir, box, follower_box(&d, follower, own));
  p->used = without_likely(ir, box.used);
  Expr coordinates[MAX_DIMENSIONS];
  for (int i = 0; i < box.count; i++) coordinates[i] = add_dimension(&d, i, box.dims[i]);
  p->result = result_at(&d, def, coordinates);
  vec_each (follower, c->followers)
    if (unit_of(program, follower->func)->root) add_follower(&d, follower, box, coordinates);
  if (p->followers.count) p->result.where = is_in_box(ir, own, box, NULL, coordinates);
  bool has_kind[MEMBER_MAXIMUM + 1] = {0};
  vec_each (use, d.uses) has_kind[(*use)->member->kind] = true;
  if (!has_kind[MEMBER_OUTER] || has_kind[MEMBER_INNER] != d.contraction->is_chain) return NULL;
  vec_each (use, d.uses) settle_guard(&d, *use);
  finish_inner_products(&d);
  describe_members(&d, with_definition);
  vec_each (value, p->result.values) *value = with_sums(&d, *value);
  vec_each (follower, p->followers)
    vec_each (value, follower->values) *value = with_sums(&d, *value);
  arrange_modes(p);
  return p;
}
