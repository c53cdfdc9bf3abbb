// Chooses how each operand reaches shared memory; see sources.h.
#include "lowering/contract/operands/sources.h"

#include "ir/analysis/linear.h"
#include "ir/analysis/prove.h"
#include "ir/analysis/range.h"

// How often each element must be multiplied, to repay a pass that packs it in every call.
enum { USES_TO_TRANSPOSE = 256, USES_TO_WRITE_OUT = 512 };

static bool is_uniform(const Products *p, Expr e) {
  return !groups_in(p, e) && !(e->has & HAS_CALL);
}

static Symbol *innermost(const Products *p, ModeGroup group) { return p->groups[group].items->var; }

// ---- Stored functions

// The terms of an index that are the same for the whole call. Null unless the others, apart from
// `var`, are multiples of `multiple`. Sets `*moves` if there are any such.
static Expr origin_of(const Products *p, Expr index, Symbol *var, int multiple, bool *moves) {
  Ir *ir = p->ir;
  Linear sum = linear_of(index);
  *moves = false;
  for (int i = sum.count - 1; i >= 0 && !sum.failed; i--) {
    Term term = sum.terms[i];
    if (is_uniform(p, term.atom)) continue;
    linear_remove(&sum, i);
    if (term.atom == expr_var(ir, var)) continue;
    *moves = true;
    if (known_alignment(make_by(ir, OP_MUL, term.atom, term.factor), multiple) < multiple)
      return NULL;
  }
  return sum.failed ? NULL : linear_build(ir, &sum, 1);
}

// If the condition just keeps `index` to one side of a uniform limit, narrows `box` to that.
static bool narrow(const Products *p, Expr condition, Expr index, Interval *box) {
  Ir *ir = p->ir;
  if ((condition->op != OP_LT && condition->op != OP_LE) ||
      !type_is_index(condition->args[0]->type))
    return false;
  Expr excess = make_by(ir, OP_ADD, make2(ir, OP_SUB, condition->args[0], condition->args[1]),
                        condition->op == OP_LT);
  Expr highest = make2(ir, OP_SUB, index, excess), lowest = make2(ir, OP_ADD, index, excess);
  if (is_uniform(p, highest)) box->hi = make2(ir, OP_MIN, box->hi, highest);
  if (is_uniform(p, lowest)) box->lo = make2(ir, OP_MAX, box->lo, lowest);
  return is_uniform(p, highest) || is_uniform(p, lowest);
}

static void add_dimension(const Products *p, TileSource *s, Box region, int d) {
  Expr index = d < 0 ? make_index(p->ir, 0) : s->operand->call->args[d];
  Interval box = d < 0 ? (Interval){index, index}
                       : (Interval){without_likely(p->ir, region.dims[d].lo),
                                    without_likely(p->ir, region.dims[d].hi)};
  ir_push(p->ir, &s->view, {index, .dimension = d, .box = box, .step = make_index(p->ir, 1)});
}

// What `e` gains with each step of `var`, if that is uniform. Else null.
static Expr slope_of(const Products *p, Expr e, Symbol *var) {
  Ir *ir = p->ir;
  if (!expr_uses(ir, e, var)) return make_index(ir, 0);
  if (e->op == OP_VAR) return make_index(ir, 1);
  if (e->op != OP_ADD && e->op != OP_SUB && e->op != OP_MUL) return NULL;
  Expr a = slope_of(p, e->args[0], var), b = slope_of(p, e->args[1], var);
  if (!a || !b || e->op != OP_MUL) return a && b ? make2(ir, e->op, a, b) : NULL;
  return is_uniform(p, e->args[1])   ? make2(ir, OP_MUL, a, e->args[1])
         : is_uniform(p, e->args[0]) ? make2(ir, OP_MUL, b, e->args[0])
                                     : NULL;
}

// An index such as head * size + d becomes two dimensions of the view, so that each head ends where
// it should, and can be aligned by packing.
static void split_off_batch(const Products *p, TileSource *s) {
  Ir *ir = p->ir;
  const Mode *inner = p->groups[chunk_group(s)].items;
  ViewDimension *first = s->view.items;
  Expr zero = make_index(ir, 0), rest = make2(ir, OP_SUB, first->index, expr_var(ir, inner->var));
  vec_each (mode, p->groups[GROUP_BATCH]) {
    Expr step = slope_of(p, rest, mode->var), origin = substitute_var(ir, rest, mode->var, zero);
    if (!step || step == zero || !is_uniform(p, origin)) continue;
    s->split = first->box;
    first->is_limited = false;
    first->index = make2(ir, OP_ADD, origin, expr_var(ir, inner->var));
    first->box =
        (Interval){origin, make_by(ir, OP_SUB, make2(ir, OP_ADD, origin, inner->extent), 1)};
    ir_push(ir, &s->view,
            {expr_var(ir, mode->var), .dimension = first->dimension,
             .box = {zero, make_by(ir, OP_SUB, mode->extent, 1)}, .step = step});
    return;
  }
}

// Ends the view where the innermost mode of the group does. Returns the uniform part of its index,
// or null if chunks would not be aligned.
static Expr follow_mode(const Products *p, TileSource *s, ViewDimension *v, ModeGroup group,
                        int multiple) {
  Ir *ir = p->ir;
  const Mode *mode = p->groups[group].items;
  bool moves = false;
  Expr origin = origin_of(p, v->index, mode->var, multiple, &moves);
  if (origin && !moves) {
    Expr last = make_by(ir, OP_SUB, make2(ir, OP_ADD, origin, mode->extent), 1);
    v->box = (Interval){make2(ir, OP_MAX, v->box.lo, origin), make2(ir, OP_MIN, v->box.hi, last)};
  } else if (group == s->operand->summed) {
    // What follows the mode in memory would be multiplied too.
    s->needs_whole_tiles = expr_is_const(mode->extent) ? mode->extent->integer : 1;
    if (s->needs_whole_tiles % multiple) return NULL;
  }
  return origin;
}

// Narrows the view by the operand's conditions, and keeps those that it cannot stand for.
static void absorb_conditions(const Products *p, TileSource *s, Expr used) {
  Ir *ir = p->ir;
  ViewDimension *first = s->view.items;
  vec_each (condition, s->operand->conditions) {
    bool is_absorbed = is_uniform(p, *condition);
    if (is_absorbed) used = make2(ir, OP_AND, used, *condition);
    first->is_limited |= is_absorbed;
    vec_each (v, s->view) {
      if (is_absorbed || v->dimension < 0) continue;
      is_absorbed = narrow(p, *condition, v->index, &v->box);
      v->is_limited |= is_absorbed;
    }
    if (!is_absorbed) ir_push(ir, &s->conditions, *condition);
  }
  s->is_box &= !s->conditions.count;
  first->box.hi = make3(ir, OP_SELECT, used, first->box.hi, make_by(ir, OP_SUB, first->box.lo, 1));
}

// The points of the function that are there to be read. False unless they are a box.
static bool find_region(const Products *p, const TileSource *s, Box *region) {
  const Unit *unit = unit_of(p->program, s->operand->call->func);
  if (!unit->root) return false;
  int stages = unit->func->stages.count;
  *region = stages ? unit->root->computed[stages - 1] : unit->root->storage;
  for (int d = 0; d < region->count; d++)
    if (!interval_is_bounded(region->dims[d])) return false;
  return region->count;
}

// Chunks start at `origin` plus multiples of `length`.
static void finish_view(const Products *p, TileSource *s, Expr origin, int length) {
  Ir *ir = p->ir;
  vec_each (v, s->view) {
    v->origin = v->box.lo;
    if (v == s->view.items)
      v->origin = make2(ir, OP_SUB, v->origin,
                        make_by(ir, OP_MOD, make2(ir, OP_SUB, v->origin, origin), length));
    v->extent = make_by(ir, OP_ADD, make2(ir, OP_SUB, v->box.hi, v->origin), 1);
    v->index = make2(ir, OP_SUB, v->index, v->origin);
    s->is_box &= !(v->index->has & HAS_CALL) || groups_in(p, v->index) == 1U << GROUP_BATCH;
  }
}

// With chunks along the innermost mode of `chunk_group`.
static bool view_chunks(const Products *p, TileSource *s) {
  Expr call = s->operand->call;
  int length = chunk_length(s->type);
  int along = dimension_along(p, call, chunk_group(s)),
      across = dimension_along(p, call, line_group(s));
  Box region;
  if (along < 0 || !group_has_runs(p, chunk_group(s), length) || !find_region(p, s, &region))
    return false;
  int lines = p->groups[s->operand->lines].count;
  s->is_box = lines < 2 && along != across && (across >= 0 || !p->groups[line_group(s)].count);
  add_dimension(p, s, region, along);
  if (s->is_box) add_dimension(p, s, region, across);
  for (int d = 0; d < region.count; d++)
    if (d != along && !(s->is_box && d == across)) add_dimension(p, s, region, d);
  absorb_conditions(p, s, without_likely(p->ir, region.used));
  split_off_batch(p, s);
  Expr origin = follow_mode(p, s, s->view.items, chunk_group(s), length);
  if (s->is_box && across >= 0) follow_mode(p, s, &s->view.items[1], line_group(s), 1);
  if (!origin) return false;
  vec_each (condition, s->conditions)
    if (expr_uses(p->ir, *condition, innermost(p, chunk_group(s)))) return false;
  finish_view(p, s, origin, length);
  s->kind = SOURCE_STORED;
  s->is_packed = along != dense_dimension(unit_of(p->program, call->func)->layout, call);
  return true;
}

static void view_elements(const Products *p, TileSource *s) {
  Box region;
  if (!find_region(p, s, &region)) return;
  for (int d = 0; d < region.count; d++) add_dimension(p, s, region, d);
  absorb_conditions(p, s, without_likely(p->ir, region.used));
  finish_view(p, s, make_index(p->ir, 0), 1);
}

// ---- Operands that are written out

static Expr flat_index(const Products *p, ModeGroup group) {
  Expr flat = make_index(p->ir, 0);
  for (int m = p->groups[group].count - 1; m >= 0; m--) {
    const Mode *mode = &p->groups[group].items[m];
    flat = make2(p->ir, OP_ADD, make2(p->ir, OP_MUL, flat, mode->room), expr_var(p->ir, mode->var));
  }
  return flat;
}

static void view_matrix(const Products *p, TileSource *s) {
  Ir *ir = p->ir;
  s->kind = SOURCE_WRITTEN_OUT;
  s->is_box = s->is_packed = true;
  const ModeGroup sides[] = {chunk_group(s), line_group(s)};
  for (int i = 0; i < COUNT_OF(sides); i++)
    ir_push(ir, &s->view, {flat_index(p, sides[i]), group_extent(p, sides[i])});
  vec_each (mode, p->groups[GROUP_BATCH])
    if (operand_depends_on(p, s->operand, mode))
      ir_push(ir, &s->view, {expr_var(ir, mode->var), mode->extent, .mode = mode});
}

// The typical number of the modes' points: of all of them, or of those that `e` has. With a
// `call`, modes that share an index overlap, and count as the longest of them.
static double points_of(const Products *p, Expr e, bool is_call) {
  double points = 1;
  for (int d = 0; d < (is_call ? e->count - 1 : 1); d++) {
    double own = 1;
    for (ModeGroup g = 0; g < GROUP_COUNT; g++) {
      vec_each (mode, p->groups[g]) {
        if (e && !expr_uses(p->ir, is_call ? e->args[d] : e, mode->var)) continue;
        own = is_call ? (double)max64((int64_t)own, mode->typical) : own * (double)mode->typical;
      }
    }
    points *= own;
  }
  return points;
}

// Those of the largest thing that the operand reads.
static double points_read(const Products *p, const Operand *o) {
  ExprList nodes = expr_nodes(p->ir, o->value, HAS_CALL);
  double most = 1;
  vec_each (node, nodes)
    if ((*node)->op == OP_CALL && points_of(p, *node, true) > most)
      most = points_of(p, *node, true);
  return most;
}

static double multiplications(const Products *p, const Operand *o) {
  ModeGroup absent = o->summed == GROUP_DEPTH ? GROUP_COLUMNS : GROUP_DEPTH;
  double all = points_of(p, NULL, false);
  vec_each (mode, p->groups[absent]) all /= (double)mode->typical;
  return all;
}

// Whether a chunk along the lines is likely to be one aligned load.
static bool has_aligned_lines(const Products *p, const Operand *o, int length) {
  // A chunk is read if its first point exists, and a split dimension may start in the middle of
  // one.
  vec_each (condition, p->in_box)
    if (groups_in(p, *condition) >> o->lines & 1) return false;
  ExprList nodes = expr_nodes(p->ir, o->value, HAS_CALL);
  vec_each (node, nodes) {
    const Layout *layout =
        (*node)->op == OP_CALL ? unit_of(p->program, (*node)->func)->layout : NULL;
    int d = layout && layout->strides ? dimension_along(p, *node, o->lines) : -1;
    bool moves = false;
    if (d >= 0 && d == dense_dimension(layout, *node) &&
        origin_of(p, without_likely(p->ir, (*node)->args[d]), innermost(p, o->lines), length,
                  &moves))
      return group_has_runs(p, o->lines, length);
  }
  return false;
}

bool may_merge_loads(const Products *p, const TileSource *s) {
  return s->operand->dense == chunk_group(s) &&
         group_has_runs(p, chunk_group(s), chunk_length(s->type)) &&
         (!s->operand->call || dimension_along(p, s->operand->call, chunk_group(s)) >= 0);
}

TileSource choose_source(const Products *p, const Operand *o, Type type) {
  // Only elements of 16 bits can be transposed on their way to the products.
  bool transposes =
      o->dense == o->lines && type.bits == 16 && has_aligned_lines(p, o, chunk_length(type));
  const TileSource plain = {o, type, .is_transposed = transposes};
  double work = multiplications(p, o), stored = points_read(p, o),
         matrix = points_of(p, o->value, false);
  for (int attempt = 0; attempt <= transposes && o->call && type_equal(o->call->type, type);
       attempt++) {
    TileSource s = plain;
    s.is_transposed &= !attempt;
    if (view_chunks(p, &s) && (!s.is_packed || work >= USES_TO_TRANSPOSE * stored)) return s;
  }
  TileSource s = plain;
  // A convolution's windows would take many times the room of its input.
  if (work >= USES_TO_WRITE_OUT * matrix && matrix <= 2 * stored)
    view_matrix(p, &s);
  else if (o->call && !may_merge_loads(p, &s))
    view_elements(p, &s);
  return s;
}

bool takes_tensor_copies(const Products *p, const TileSource *s, int summed) {
  ModeList modes = p->groups[s->operand->summed];
  if (s->kind == SOURCE_COMPUTED || !s->is_box || s->view.count > MAX_TENSOR_RANK ||
      s->needs_whole_tiles % summed)
    return false;
  return s->kind == SOURCE_WRITTEN_OUT || modes.count < 2 ||
         (!(summed & (summed - 1)) && group_has_runs(p, s->operand->summed, summed));
}
