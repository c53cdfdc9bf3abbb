// Calls whose indices depend on data.
//
//   an input               the guard gains inside(index, ...), and the read fails if that is false
//   an inline function     if nothing bounds the index, a copy is called whose arithmetic wraps
//   a stored function      if it reads an input at its own coordinate, that input's check is made
//                          here, so the function is computed only where it can be
//   a carried function     outside its `next`'s box, its first values are read instead
//   an update's own point  if nothing bounds it, the update drops the points that are not needed
#include "ir/analysis/range.h"
#include "lowering/bounds/context.h"

// A scatter into more points than this drops those that are not needed, rather than store them.
enum { MOST_SCATTERED = 1 << 16 };

// ---- Checks

Expr without_checks(Ir *ir, Expr guard) {
  if (guard->op == OP_INSIDE) return expr_bool(ir, true);
  if (guard->op != OP_AND || !(guard->has & HAS_INSIDE)) return guard;
  return make2(ir, OP_AND, without_checks(ir, guard->args[0]), without_checks(ir, guard->args[1]));
}

// Whether x + offset is inside the anchor's input. The offset goes on the other side, as the sum
// might not fit 32 bits.
static Expr is_inside(Context *c, const Anchor *anchor, Expr x, Expr offset, bool is_finite) {
  Ir *ir = c->program->ir;
  Interval buffer = unit_of(c->program, anchor->input)->buffer.dims[anchor->d];
  Expr args[] = {x, make2(ir, OP_SUB, buffer.lo, offset), make2(ir, OP_SUB, buffer.hi, offset),
                 expr_is_int(offset, 0) ? x : make2(ir, OP_ADD, x, offset)};
  add_obligation(c, args[INSIDE_LO]);
  add_obligation(c, args[INSIDE_HI]);
  args[INSIDE_LO] =
      make3(ir, OP_SELECT, anchor->applies, args[INSIDE_LO], make_index(ir, INT32_MIN));
  args[INSIDE_HI] =
      make3(ir, OP_SELECT, anchor->applies, args[INSIDE_HI], make_index(ir, INT32_MAX));
  c->program->has_checked_reads = true;
  // The obligations need its shape, even if the read is simplified away.
  unit_of(c->program, anchor->input)->is_measured = true;
  return expr_intern(ir, &(ExprNode){OP_INSIDE, TYPE_BOOL, .element = 2 * anchor->d + is_finite,
                                     .func = (Func *)anchor->input, .count = COUNT_OF(args),
                                     .args = args});
}

// The part of a sum that depends on data. The other terms are added to `*offset`, where they stay
// exact, so that neighbouring points still load neighbouring elements.
static Expr data_term(Context *c, Expr e, Expr *offset) {
  if (!is_i32(e) || (e->op != OP_ADD && e->op != OP_SUB)) return e;
  for (int side = 0; side < 1 + (e->op == OP_ADD); side++) {
    Expr other = exact_in_type(c, e->args[!side]);
    if (other->has & (HAS_CALL | HAS_REQUIRE | HAS_FLOAT) || other->depth > 8) continue;
    *offset = make2(c->program->ir, e->op, *offset, exact_as_index(c, e->args[!side]));
    return data_term(c, e->args[side], offset);
  }
  return e;
}

// The checks for one index of a call, which may be rewritten.
static Expr checks_for(Context *c, const Unit *callee, int d, Expr source, Expr *index,
                       bool is_finite) {
  Ir *ir = c->program->ir;
  Expr all = expr_bool(ir, true), x = *index, offset = make_index(ir, 0);
  const AnchorList *anchors = anchors_of(c->program, callee, d);
  if (callee->func->kind == FUNC_INPUT) {
    if (!is_finite && !(x->has & HAS_CHECK)) x = exact_as_index(c, data_term(c, source, &offset));
    all = is_inside(c, anchors->items, x, offset, is_finite);
    *index = all->args[INSIDE_INDEX];
    return all;
  }
  vec_each (anchor, *anchors) {
    // Storage needs bounds in every call.
    if (!is_finite && !expr_is_true(anchor->applies)) continue;
    all = make2(ir, OP_AND, all,
                is_inside(c, anchor, x, make_index(ir, anchor->offsets.lo), is_finite));
    all = make2(ir, OP_AND, all,
                is_inside(c, anchor, x, make_index(ir, anchor->offsets.hi), is_finite));
  }
  return all;
}

// A GPU thread carries on after a failed check, so the value must still be within its bounds.
static Expr with_fallback(Context *c, Expr call, Expr checks) {
  Ir *ir = c->program->ir;
  if (expr_is_true(checks) || call->func->kind == FUNC_INPUT || !type_is_integer(call->type))
    return call;
  Interval bounds = interval_of(&c->points, call);
  Expr any = bound_as(ir, call->type, bounds.lo ? bounds.lo : bounds.hi);
  return any ? make3(ir, OP_SELECT, checks, call, any) : call;
}

// ---- Calls

static _Noreturn void refuse_index(Context *c, Expr call, unsigned dimensions, const char *why) {
  const Stage *stage = c->def->stage;
  Pos pos = stage->pos;
  for (int i = stage->uses.count - 1; i >= 0; i--) {
    const Use *use = &stage->uses.items[i];
    if (use->call == call)
      pos = use->index_pos ? use->index_pos[__builtin_ctz(dimensions)] : use->pos;
  }
  for (int i = 0; i < stage->over.count; i++) {
    const Over *over = &stage->over.items[i];
    Expr index = call->args[__builtin_ctz(dimensions)];
    if (!(index->has & HAS_CALL) && c->def->over.items[i].var &&
        c->def->over.items[i].var->is_data && expr_uses(c->program->ir, index, over->var))
      ir_error(c->program->ir, over->pos,
               "the range of '%s' depends on data, and nothing bounds it, but it indexes '%s', and "
               "%s; bound its ends, as in 0..min(length, most)",
               over->var->name, call->func->name, why);
  }
  ir_error(c->program->ir, pos,
           "this index of '%s' depends on data, and nothing bounds it, but %s; read it through a "
           "boundary condition, or write clamp(index, low, high)",
           call->func->name, why);
}

static bool holds_own_reduction(const Func *f) {
  vec_each (stage, f->stages) {
    vec_each (use, (*stage)->uses)
      if (use->call->func->reads_owner) return true;
  }
  return false;
}

static const char *why_stored(Ir *ir, const Func *f) {
  if (f->kind == FUNC_OUTPUT) return "an output needs storage";
  if (f->needs_root) return ir_format(ir, "it needs storage, as %s", f->needs_root);
  if (!func_is_pointwise(f) || holds_own_reduction(f)) return "its updates need storage";
  return "the schedule gives it storage, where compute_inline() would not";
}

// An index that only the sharper analysis bounds is clamped to those bounds, which changes nothing.
static bool find_bounds(Context *c, Expr *index) {
  Ir *ir = c->program->ir;
  if (is_bounded(c, *index)) return true;
  Interval bounds = sharp_interval(c->program, c->def, c->guard, *index);
  if (!interval_is_bounded(bounds)) return false;
  *index = make3(ir, OP_CLAMP, *index, to_index(ir, bound_as(ir, TYPE_I32, bounds.lo)),
                 to_index(ir, bound_as(ir, TYPE_I32, bounds.hi)));
  return is_bounded(c, *index);
}

static Expr own_access(Context *c, Expr source, ExprNode *shape, unsigned unbounded) {
  Definition *def = c->def;
  // A `while`, which is converted before `where_guard` is set, affects the points after this one.
  bool is_target = def->where_guard != NULL;
  for (int d = 0; d < source->count; d++) {
    if (stage_is_pure(def->stage, d)) unbounded &= ~(1U << d);
    is_target &= source->args[d] == def->stage->left[d];
  }
  // An in-place buffer has bounds, as an input does.
  Expr *args = (Expr *)shape->args;
  for (int d = 0; d < source->count && def->unit->func->twin && !is_target; d++) {
    bool is_finite = !(unbounded >> d & 1);
    if (is_finite && (stage_is_pure(def->stage, d) || !is_from_data(c->program, source->args[d])))
      continue;
    args[source->count] = make2(c->program->ir, OP_AND, args[source->count],
                                checks_for(c, def->unit, d, source->args[d], &args[d], is_finite));
    unbounded &= ~(1U << d);
  }
  if (unbounded && !is_target) refuse_index(c, source, unbounded, "its updates need storage");
  shape->func = (Func *)def->unit->func;
  shape->may_fail = false;
  Expr call = expr_intern(c->program->ir, shape);
  if (is_target) ir_push(c->program->ir, &def->at_target, call);
  def->reads_elsewhere |= !is_target;
  def->unbounded |= unbounded;
  return call;
}

// A boundary condition reads all of its range, which the entry checks.
static bool is_kept_inside(const Context *c, Expr call, int d) {
  const Unit *unit = c->def->unit;
  return unit->func->is_boundary && d < unit->func->dimensions &&
         (op_is_boundary(call->args[d]->op) ||
          expr_uses(c->program->ir, c->guard, unit->coordinates[d]));
}

Expr guarded_call(Context *c, Expr call) {
  Program *program = c->program;
  Ir *ir = program->ir;
  Unit *callee = unit_of(program, call->func);
  Expr args[MAX_DIMENSIONS + 1], checks = expr_bool(ir, true);
  unsigned unbounded = 0;
  for (int d = 0; d < call->count; d++) {
    bool may_wrap = is_wild(program, c->def->stage, call, d);
    args[d] =
        may_wrap ? to_index(ir, exact_in_type(c, call->args[d])) : exact_as_index(c, call->args[d]);
    if (may_wrap || !find_bounds(c, &args[d])) unbounded |= 1U << d;
  }
  args[call->count] = c->guard;
  ExprNode shape = *call;
  shape.count++;
  shape.may_fail = callee->may_fail;
  shape.args = args;
  if (call->func->kind == FUNC_COUNTER) return expr_intern(ir, &shape);
  if (call->func == c->def->stage->func) return own_access(c, call, &shape, unbounded);

  Expr split = call->func->kind == FUNC_PREVIOUS ? split_at_box(c, call, args, unbounded) : NULL;
  if (split) return exact_in_type(c, split);

  bool is_copied = stays_inline(call->func) && callee->is_exact &&
                   !holds_own_reduction(call->func) && !call->func->reads_owner;
  if (is_copied && unbounded) shape.func = (Func *)unbounded_copy(program, callee, unbounded)->func;
  for (int d = 0; d < call->count && !is_copied; d++) {
    bool is_finite = !(unbounded >> d & 1);
    if (is_finite && (stays_inline(call->func) || !is_from_data(program, call->args[d]) ||
                      is_kept_inside(c, call, d)))
      continue;
    Expr check = checks_for(c, callee, d, call->args[d], &args[d], is_finite);
    if (!is_finite && (expr_is_true(check) || stays_inline(call->func) ||
                       needs_more_if_stored(program, call->func, d)))
      refuse_index(c, call, 1U << d, why_stored(ir, call->func));
    checks = make2(ir, OP_AND, checks, check);
  }
  args[call->count] = make2(ir, OP_AND, c->guard, checks);
  return with_fallback(c, expr_intern(ir, &shape), checks);
}

// How many points data may scatter to, as far as constants say.
static int64_t scattered_points(Context *c) {
  Range points = range_point(1);
  for (int d = 0; d < c->def->unit->func->dimensions; d++) {
    Expr index = c->def->target->args[d];
    Interval x = index->has & HAS_CALL ? interval_of(&c->points, index) : (Interval){0};
    if (x.lo && x.hi && expr_is_const(x.lo) && expr_is_const(x.hi))
      points = range_mul(points, range_point(x.hi->integer - x.lo->integer + 1));
  }
  return points.hi;
}

void decide_drops(Context *c) {
  Definition *def = c->def;
  const Stage *stage = def->stage;
  bool is_pure = true, reads_elsewhere = def->reads_elsewhere;
  for (int d = 0; d < stage->func->dimensions; d++) is_pure &= stage_is_pure(stage, d);
  vec_each (use, stage->uses) reads_elsewhere |= use->call->func->reads_owner;
  if (is_pure) return;
  // An in-place buffer's other reads are all inside it, where nothing is dropped.
  def->drops = stage->func->twin ||
               (!reads_elsewhere && (def->unbounded || scattered_points(c) > MOST_SCATTERED));
  if (def->unbounded && !def->drops)
    refuse_index(c, expr_call(c->program->ir, stage->func, 0, stage->left), def->unbounded,
                 "this update also reads other points, so it must keep all that it writes");
}
