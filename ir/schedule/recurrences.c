// Derives an update's combiner from the update as it is written.
//
// A scan is first rewritten as a reduction whose elements are the scan's state:
//
//   f(r) = a * f(r - 1) + b * f(r - 2)   becomes   s() = (a * s().0 + b * s().1, s().0)
#include "ir/analysis/linear.h"
#include "ir/schedule/combiner.h"
#include "ir/schedule/forms.h"

#include <math.h>

typedef struct Deriver {
  Matcher m; // Of the reduction.
  Combiner *c;
  const LinearForm **forms; // For each slot.
  bool *is_placed;          // Whether a part updates the slot.
} Deriver;

// ---- Linear parts

static bool depends(const Deriver *d, int slot, int on) {
  return d->forms[slot] && d->forms[slot]->coefficients[on].is_read;
}

// Gathers the slots that `slot` reads or is read by, and so on.
static void gather_slots(Deriver *d, Part *part, int slot) {
  if (d->is_placed[slot]) return;
  d->is_placed[slot] = true;
  ir_push(d->m.ir, &part->slots, slot);
  for (int other = 0; other < d->c->slots.count; other++)
    if (depends(d, slot, other) || depends(d, other, slot)) gather_slots(d, part, other);
}

static bool describe_linear(const Deriver *d, Part *part) {
  int size = part->slots.count;
  part->has_factors = size > 1;
  vec_each (row, part->slots) {
    const LinearForm *form = d->forms[*row];
    if (!form) return false;
    bool reads_any = false;
    vec_each (column, part->slots) {
      Coefficient c = form->coefficients[*column];
      reads_any |= c.is_read != NULL;
      part->has_factors |= c.factor != NULL;
      part->has_flags |= c.is_read && !expr_is_true(c.is_read);
    }
    part->has_flags |= !reads_any;
    part->op = size > 1 ? OP_ADD : form->op;
  }
  part->count = size * (1 + size * (part->has_factors + part->has_flags));
  return size <= MAX_PART_SLOTS;
}

static bool add_linear(Deriver *d, int slot) {
  Ir *ir = d->m.ir;
  Part part = {PART_LINEAR};
  Type type = d->c->slots.items[slot].type;
  gather_slots(d, &part, slot);
  // Values that read one another can only be added up.
  for (int i = 0; i < part.slots.count && part.slots.count > 1; i++) {
    int row = part.slots.items[i];
    d->forms[row] = affine_form_of(&d->m, d->m.stage->values.items[row]);
    if (type_is_bool(type) || (type.bits < 32 && type_is_float(type))) return false;
  }
  if (!describe_linear(d, &part)) return false;
  Matcher m = d->m;
  m.may_reset |= part.has_flags;
  if (part.has_flags && part.slots.count == 1)
    d->forms[slot] = linear_form(&m, m.stage->values.items[slot]);
  ExprList terms = {0}, identity = {0};
  Expr nothing = matcher_neutral(&m, part.op, type);
  vec_each (row, part.slots) {
    ir_push(ir, &terms, d->forms[*row]->rest ? d->forms[*row]->rest : nothing);
    ir_push(ir, &identity, nothing);
  }
  for (int flags = !part.has_factors; flags <= part.has_flags; flags++) {
    vec_each (row, part.slots) {
      vec_each (column, part.slots) {
        Coefficient c = d->forms[*row]->coefficients[*column];
        ir_push(ir, &terms,
                !flags      ? coefficient_value(ir, c, type)
                : c.is_read ? c.is_read
                            : expr_bool(ir, false));
        ir_push(ir, &identity, expr_int(ir, flags ? TYPE_BOOL : type, row == column));
      }
    }
  }
  d->c->commutes &= part.count == 1 && part.op != OP_SELECT;
  combiner_add(ir, d->c, part, terms.items, identity.items);
  return true;
}

// ---- Welford's method, which has many spellings. It is told by its values at a few points.

typedef struct Probe {
  const Matcher *m;
  const int *slots;    // The count's, the mean's and the sum of squares'.
  const double *state; // Their values.
  double sample;
  Expr x;     // What stands for the sample, once it has been met.
  int visits; // How many more nodes may be looked at.
} Probe;

// NaN if `e` is not a rational function of the state and one sample.
static double probe(Probe *p, Expr e) {
  bool is_float = type_is_float(e->type);
  if (--p->visits < 0 || e->strict) return NAN;
  if (expr_is_const(e)) return is_float ? e->real : (double)e->integer;
  if (!matcher_reads(p->m, e)) {
    if (!p->x) p->x = e;
    return p->x == e && is_float ? p->sample : NAN;
  }
  for (int i = 0; i < 3; i++)
    if (p->slots[i] >= 0 && e == old_value(p->m, p->slots[i])) return p->state[i];
  switch (e->op) {
  case OP_CAST: return is_float && e->type.bits >= 32 ? probe(p, e->args[0]) : NAN;
  case OP_NEG: return -probe(p, e->args[0]);
  case OP_ADD: return probe(p, e->args[0]) + probe(p, e->args[1]);
  case OP_SUB: return probe(p, e->args[0]) - probe(p, e->args[1]);
  case OP_MUL: return is_float ? probe(p, e->args[0]) * probe(p, e->args[1]) : NAN;
  case OP_DIV: return is_float ? probe(p, e->args[0]) / probe(p, e->args[1]) : NAN;
  default: return NAN;
  }
}

// The sample, if the last of these slots that is not -1 has Welford's update. Otherwise null.
static Expr welford_sample(const Deriver *d, const int *slots) {
  static const double points[][4] = {
      {3.7, 1.31, 2.9, 5.77}, {11.3, -7.9, 0.47, 2.03}, {0.61, 4.1, 9.7, -3.3}};
  int which = slots[2] < 0 ? 1 : 2;
  Expr x = NULL;
  for (int i = 0; i < COUNT_OF(points); i++) {
    double count = points[i][0], mean = points[i][1], distance = points[i][3] - mean;
    double wanted = which == 1 ? mean + distance / (count + 1)
                               : points[i][2] + distance * distance * count / (count + 1);
    Probe p = {&d->m, slots, points[i], points[i][3], .visits = 200};
    if (!(fabs(probe(&p, d->m.stage->values.items[slots[which]]) - wanted) < 1e-12)) return NULL;
    x = p.x;
  }
  return x;
}

static bool counts_steps(const Deriver *d, int slot) {
  const LinearForm *form = d->forms[slot];
  Type type = d->c->slots.items[slot].type;
  if (!form || form->op != OP_ADD || form->rest != expr_int(d->m.ir, type, 1) || type.bits < 32)
    return false;
  for (int i = 0; i < d->c->slots.count; i++)
    if (coefficient_value(d->m.ir, form->coefficients[i], type) !=
        expr_int(d->m.ir, type, i == slot))
      return false;
  return true;
}

static void add_moments(Deriver *d, int count, int mean) {
  Ir *ir = d->m.ir;
  int slots[] = {count, mean, -1};
  Expr x = d->is_placed[mean] || d->forms[mean] ? NULL : welford_sample(d, slots);
  if (!x || !type_equal(x->type, d->c->slots.items[mean].type)) return;
  for (int i = 0; i < d->c->slots.count && slots[2] < 0; i++)
    if (!d->is_placed[i] && type_equal(x->type, d->c->slots.items[i].type) &&
        welford_sample(d, (int[]){count, mean, i}) == x)
      slots[2] = i;
  Part part = {PART_MOMENTS, .count = 4};
  for (int i = 0; i < 3 && slots[i] >= 0; i++) {
    ir_push(ir, &part.slots, slots[i]);
    d->is_placed[slots[i]] |= i > 0;
  }
  Expr zero = expr_int(ir, x->type, 0);
  combiner_add(ir, d->c, part, (Expr[]){expr_int(ir, x->type, 1), x, zero, zero},
               (Expr[]){zero, zero, zero, zero});
}

// ---- Argmin and argmax

// Gives the condition under which a step counts, or null if it always does.
static Expr add_best(Deriver *d, ArgReduction best) {
  Ir *ir = d->m.ir;
  Part part = {PART_BEST, .best = best};
  ExprList terms = {0}, identity = {0};
  for (int i = 0; i < d->c->slots.count; i++) {
    ir_push(ir, &part.slots, i);
    ir_push(ir, &terms, best.candidates[i]);
  }
  Expr key = best.candidates[best.key];
  ir_push(ir, &terms,
          type_is_float(key->type) ? expr_op1(ir, OP_NOT, expr_op1(ir, OP_IS_NAN, key))
                                   : expr_bool(ir, true));
  // With its position to break ties, candidates may meet in any order.
  for (int i = 0; i < d->m.stage->over.count && d->c->dimension < 0; i++) {
    const Over *over = &d->m.stage->over.items[i];
    Expr position = expr_var(ir, over->var);
    ir_push(ir, &terms, over->reverse ? expr_op1(ir, OP_NOT, position) : position);
  }
  vec_each (term, terms) ir_push(ir, &identity, expr_int(ir, (*term)->type, 0));
  part.count = terms.count;
  combiner_add(ir, d->c, part, terms.items, identity.items);
  return best.filter;
}

// Winning may be what keeps the index of such a read in bounds, and a summary needs every value.
static bool looks_up_winners(const Deriver *d, const ArgReduction *best) {
  ExprList nodes = {0};
  Map seen = {0};
  expr_collect(d->m.ir, best->candidates[best->key], HAS_CALL, &seen, &(ExprList){0});
  for (int i = 0; i < d->c->slots.count; i++)
    expr_collect(d->m.ir, best->candidates[i], HAS_CALL, &seen, &nodes);
  vec_each (node, nodes) {
    for (int i = 0; (*node)->op == OP_CALL && i < (*node)->count; i++)
      if ((*node)->args[i]->has & HAS_CALL) return true;
  }
  return false;
}

// ---- Reductions

static bool add_parts(Deriver *d) {
  int count = d->c->slots.count;
  for (int i = 0; i < count; i++) d->forms[i] = linear_form(&d->m, d->m.stage->values.items[i]);
  for (int i = 0; i < count; i++)
    for (int mean = 0; mean < count && counts_steps(d, i); mean++) add_moments(d, i, mean);
  // A mean is not linear, so what reads it is not either.
  for (int i = 0; i < count; i++)
    for (int on = 0; on < count; on++)
      if (d->is_placed[on] && !d->is_placed[i] && depends(d, i, on)) return false;
  for (int i = 0; i < count; i++)
    if (d->is_placed[i]) d->forms[i] = NULL;
  for (int i = 0; i < count; i++)
    if (!d->is_placed[i] && !add_linear(d, i)) return false;
  return true;
}

// `c` has its slots, which are the elements of `stage`.
static const Combiner *derive(Ir *ir, const Stage *stage, Combiner *c) {
  Deriver d = {start_matching(ir, stage, ALL_ELEMENTS), c,
               ir_array(ir, const LinearForm *, c->slots.count),
               ir_array(ir, bool, c->slots.count)};
  d.m.may_reset = c->dimension >= 0;
  ArgReduction best;
  Expr counts = stage->where;
  if (update_is_arg_reduction(ir, stage, &best) && !looks_up_winners(&d, &best))
    counts = add_best(&d, best);
  else if (left_reads(&d.m) || matcher_reads(&d.m, counts) || !add_parts(&d))
    return NULL;
  for (int i = 0; i < c->terms.count && counts; i++)
    if (c->terms.items[i] != c->identity.items[i])
      c->terms.items[i] = expr_op3(ir, OP_SELECT, counts, c->terms.items[i], c->identity.items[i]);
  return c;
}

static Combiner *new_combiner(Ir *ir, const Stage *stage) {
  if (!stage->index || !stage->over.count || stage_varying_loops(stage)) return NULL;
  Combiner *c = ir_new(ir, Combiner);
  *c = (Combiner){.commutes = true, .dimension = -1};
  for (int i = 0; i < stage->values.count; i++)
    ir_push(ir, &c->slots, (Slot){i, 1, stage->func->types.items[i]});
  return c;
}

const Combiner *reduction_combiner(Ir *ir, const Stage *stage) {
  if (stage->combiner) return stage->combiner;
  Combiner *c = new_combiner(ir, stage);
  return c ? derive(ir, stage, c) : NULL;
}

// ---- Scans

int over_along(const Stage *stage, int dimension) {
  if (!type_equal(stage->left[dimension]->type, TYPE_I32)) return -1;
  for (int i = 0; i < stage->over.count; i++)
    if (index_direction(stage->left[dimension], stage->over.items[i].var)) return i;
  return -1;
}

// Whether each `over` variable has a dimension of its own, and the others are pure.
static bool visits_each_point_once(const Stage *stage) {
  uint64_t seen = 0;
  for (int d = 0; d < stage->func->dimensions; d++) {
    if (stage_is_pure(stage, d)) continue;
    int over = over_along(stage, d);
    if (over < 0 || seen >> over & 1) return false;
    seen |= (uint64_t)1 << over;
  }
  return __builtin_popcountll(seen) == stage->over.count;
}

// How many steps ago the scan wrote the point that `call` reads; -1 if it is no such point. The
// first call that looks back decides the scan's dimension.
static int lag_of(const Stage *stage, Combiner *c, Expr call) {
  int64_t lag = 0, offset;
  for (int d = 0; d < call->count; d++) {
    if (call->args[d] == stage->left[d]) continue;
    if (stage_is_pure(stage, d) || !type_equal(call->args[d]->type, TYPE_I32) ||
        !constant_difference(stage->left[d], call->args[d], &offset))
      return -1;
    if (!offset) continue;
    if (c->dimension >= 0 && c->dimension != d) return -1;
    const Over *over = &stage->over.items[over_along(stage, d)];
    c->dimension = d;
    c->downwards = over->reverse == (index_direction(stage->left[d], over->var) > 0);
    lag = c->downwards ? -offset : offset;
  }
  return lag >= 0 && lag <= MAX_PART_SLOTS ? (int)lag : -1;
}

static int find_slot(const Combiner *c, int element, int lag) {
  vec_each (slot, c->slots)
    if (slot->element == element && slot->lag == lag) return (int)(slot - c->slots.items);
  return -1;
}

static bool find_state(Ir *ir, const Stage *stage, Combiner *c, ExprList calls) {
  vec_each (call, calls) {
    if ((*call)->func->reads_owner) return false;
    if ((*call)->func != stage->func) continue;
    int lag = lag_of(stage, c, *call), element = (*call)->element;
    if (lag < 0) return false;
    for (int k = 2; k <= lag; k++)
      if (find_slot(c, element, k) < 0) ir_push(ir, &c->slots, (Slot){element, k, (*call)->type});
  }
  return c->dimension >= 0;
}

const Combiner *scan_combiner(Ir *ir, const Stage *stage) {
  Combiner *c = new_combiner(ir, stage);
  ExprList calls = stage_calls(ir, stage);
  if (!c || !visits_each_point_once(stage) || !find_state(ir, stage, c, calls)) return NULL;
  Func *state = ir_new(ir, Func);
  *state = (Func){stage->func->name, .stages = stage->func->stages, .twin = stage->func->twin};
  vec_each (slot, c->slots) ir_push(ir, &state->types, slot->type);
  Map replaced = {0};
  vec_each (call, calls) {
    int lag = (*call)->func == stage->func ? lag_of(stage, c, *call) : 0;
    if (lag)
      ir_put(ir, &replaced, *call,
             expr_call(ir, state, find_slot(c, (*call)->element, lag), stage->left));
  }
  Stage *reduction = ir_new(ir, Stage);
  *reduction = (Stage){state, stage->index};
  vec_each (slot, c->slots) {
    Expr value = stage->values.items[slot->element];
    // Where the update skips a point, the scan goes on from that point's old value.
    if (stage->where)
      value = expr_op3(ir, OP_SELECT, stage->where, value,
                       expr_call(ir, stage->func, slot->element, stage->left));
    ir_push(ir, &reduction->values,
            slot->lag == 1
                ? expr_replace(ir, value, &replaced)
                : expr_call(ir, state, find_slot(c, slot->element, slot->lag - 1), stage->left));
  }
  return derive(ir, reduction, c);
}

Expr skipped_term(Ir *ir, const Stage *stage, const Combiner *c, int term) {
  if (c->dimension < 0) return c->identity.items[term];
  const Part *part = c->parts.items;
  while (term >= part->first + part->count) part++;
  int size = part->slots.count, at = term - part->first;
  Slot row = c->slots.items[part->slots.items[at < size ? at : (at / size - 1) % size]];
  if (row.lag > 1) return c->terms.items[term];
  // The point's old value replaces the state.
  return at < size ? expr_call(ir, stage->func, row.element, stage->left)
                   : expr_int(ir, c->terms.items[term]->type, 0);
}

const Combiner *method_combiner(Ir *ir, const Stage *stage) {
  if (stage->nest.method == METHOD_SCAN) return scan_combiner(ir, stage);
  return stage->nest.method == METHOD_REDUCE ? reduction_combiner(ir, stage) : NULL;
}
