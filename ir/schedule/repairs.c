// `fuse_with`: computes a sum in the same pass as the reduction that its terms depend on.
//
//   top() = maximum(x(r) over r);  total() = sum(exp(x(r) - top()) over r)
//
// The sum is taken under a top of its own, and *repaired* each time that changes. So it no longer
// depends on `top`, and one function `both` can hold the two. Their readers then get
//
//   top() = both().0;  total() = both().2 * exp(both().1 - both().0)
//
// A sum of squares about a mean is repaired likewise, from one centre to another.
#include "ir/schedule/combiner.h"
#include "ir/schedule/internal.h"
#include "ir/schedule/siblings.h"
#include "ir/simplify/simplify.h"

#include <float.h>

// Bounds the work on a graph of functions that has very many paths.
enum { MAX_EXPANSIONS = 64 };

typedef struct Fusion {
  Ir *ir;
  Stage *sum, *first;       // `first` is the reduction that `sum` depends on.
  const Combiner *combiner; // That of `first`.
  Map dependents;           // The plain functions that read `first`, and so on.
  Map expanded;
  int expansions;
  Expr read;   // A call of `first` in the sum's terms.
  Map renamed; // From the sum's variables to those of `first`.
  // Each term is weight * exp(scale * (x - centre)), or (x - centre) squared.
  Part part;
  Expr x, centre, weight;
} Fusion;

bool is_plain_reduction(const Stage *stage) {
  const Func *f = stage->func;
  return stage->index == 1 && f->stages.count == 2 && func_is_pointwise(f) && !f->needs_root &&
         !f->reads_owner && (f->kind == FUNC_PLAIN || f->kind == FUNC_REDUCTION) &&
         !stage_varying_loops(stage) && stage->over.count;
}

static void find_dependents(Fusion *f, const Pipeline *pipeline) {
  vec_each (func, pipeline->funcs) {
    if (!func_is_expression(*func) || (*func)->needs_root) continue;
    vec_each (use, (*func)->stages.items[0]->uses)
      if (use->call->func == f->first->func || map_get(&f->dependents, use->call->func))
        ir_put(f->ir, &f->dependents, *func, *func);
  }
}

// `e` with the dependents written out, so that its reads of `first` show.
static Expr expand(Fusion *f, Expr e) {
  Expr result = e->has & HAS_CALL ? map_get(&f->expanded, e) : e;
  if (result) return result;
  Expr *args = ir_array(f->ir, Expr, e->count);
  for (int i = 0; i < e->count; i++) args[i] = expand(f, e->args[i]);
  result = expr_rebuild(f->ir, e, args);
  if (e->op == OP_CALL && map_get(&f->dependents, e->func) && ++f->expansions <= MAX_EXPANSIONS)
    result = expand(
        f, expr_at_point(f->ir, e->func, e->func->stages.items[0]->values.items[e->element], args));
  ir_put(f->ir, &f->expanded, e, result);
  return result;
}

static bool moves(const Fusion *f, Expr e) {
  vec_each (over, f->sum->over)
    if (expr_uses(f->ir, e, over->var)) return true;
  return false;
}

// Matches `x - centre`. For a square, the other order will do too.
static bool match_difference(Fusion *f, Expr e, bool either_order) {
  if (e->op != OP_SUB || e->strict) return false;
  int side = either_order && !moves(f, e->args[0]);
  f->x = e->args[side];
  f->centre = e->args[!side];
  return !moves(f, f->centre);
}

static bool match_exponential(Fusion *f, Expr e) {
  if (e->strict || (e->op != OP_EXP && e->op != OP_EXP2 && e->op != OP_FAST_EXP)) return false;
  f->part = (Part){PART_EXPONENTIALS, e->op, .count = 2, .scale = 1};
  e = e->args[0];
  for (int side = 0; side < 2 && !e->strict && (e->op == OP_MUL || (e->op == OP_DIV && !side));
       side++) {
    Expr by = e->args[!side];
    if (!expr_is_const(by) || !(by->real > FLT_EPSILON && by->real < 1 / FLT_EPSILON)) continue;
    f->part.scale = e->op == OP_MUL ? by->real : 1 / by->real;
    return match_difference(f, e->args[side], false);
  }
  return match_difference(f, e, false);
}

static bool match_term(Fusion *f, Expr e) {
  f->weight = expr_int(f->ir, e->type, 1);
  if (match_exponential(f, e)) return true;
  if (e->strict || e->count != 2) return false;
  if ((e->op == OP_MUL && e->args[0] == e->args[1]) ||
      (e->op == OP_POW && e->args[1] == expr_int(f->ir, e->type, 2))) {
    f->part = (Part){PART_SQUARES, .count = 4};
    return match_difference(f, e->args[0], true);
  }
  for (int side = 0; side < 2 && e->op == OP_MUL; side++) {
    f->weight = e->args[!side];
    if (match_exponential(f, e->args[side])) return true;
  }
  return false;
}

// The centre must read `first` at the sum's own point, whatever happens.
static bool find_read(Fusion *f) {
  Ir *ir = f->ir;
  ExprList nodes = expr_nodes(ir, f->centre, HAS_CALL);
  const Func *first = f->first->func, *sum = f->sum->func;
  vec_each (node, nodes)
    if ((*node)->op == OP_CALL && (*node)->func == first && !f->read) f->read = *node;
  if (!f->read || first->dimensions != sum->dimensions || f->centre->has & HAS_REQUIRE)
    return false;
  // The centre moves to the sum's readers, which evaluate it even if the range is empty.
  vec_each (node, nodes) {
    if ((*node)->op == OP_EXTERN ||
        ((*node)->op == OP_CALL &&
         *node != expr_call(ir, f->first->func, (*node)->element, f->read->args)))
      return false;
  }
  for (int d = 0; d < first->dimensions; d++) {
    Expr index = f->read->args[d];
    if (index->op != OP_VAR || index->symbol->func != sum ||
        index->symbol->role != ROLE_COORDINATE || map_get(&f->renamed, index))
      return false;
    ir_put(ir, &f->renamed, index, f->first->left[d]);
  }
  return true;
}

static bool same_ranges(Fusion *f) {
  if (f->sum->over.count != f->first->over.count) return false;
  for (int i = 0; i < f->sum->over.count; i++) {
    const Over *a = &f->sum->over.items[i], *b = &f->first->over.items[i];
    if (a->begin != b->begin || a->end != b->end) return false;
    ir_put(f->ir, &f->renamed, expr_var(f->ir, a->var), expr_var(f->ir, b->var));
  }
  return (f->sum->where ? expr_replace(f->ir, f->sum->where, &f->renamed) : NULL) ==
         f->first->where;
}

static Expr without_casts(Expr e) {
  while (e->op == OP_CAST) e = e->args[0];
  return e;
}

// Both are computed wherever either is needed, so they must read the same.
static bool reads_the_same(Fusion *f) {
  Ir *ir = f->ir;
  f->x = expr_replace(ir, f->x, &f->renamed);
  f->weight = expr_replace(ir, f->weight, &f->renamed);
  Expr x = without_casts(f->x), own = f->combiner->terms.items[0];
  if (f->first->where && own->op == OP_SELECT) own = own->args[1];
  Map hidden = {0};
  ir_put(ir, &hidden, x, expr_int(ir, x->type, 0));
  return without_casts(own) == x && !(expr_replace(ir, f->weight, &hidden)->has & HAS_CALL) &&
         !(f->first->func->stages.items[0]->values.items[0]->has & HAS_CALL);
}

static const char *why_not_fused(Fusion *f, const Pipeline *pipeline) {
  Ir *ir = f->ir;
  if (!is_plain_reduction(f->sum) || !is_plain_reduction(f->first) || f->sum == f->first)
    return "each must be the only update of a function that is not an output, with pure "
           "coordinates and fixed ranges";
  find_dependents(f, pipeline);
  bool depends = false;
  vec_each (use, f->sum->uses)
    depends |= use->call->func == f->first->func || map_get(&f->dependents, use->call->func);
  if (!depends)
    return "independent reductions must be associative, have the same ranges and no condition, "
           "read a function in common directly, and come before their other directives";
  const Accumulation *sums = update_accumulations(ir, f->sum);
  f->combiner = reduction_combiner(ir, f->first);
  if (!sums || f->sum->values.count > 1 || sums->op != OP_ADD ||
      !type_is_float(sums->operand->type) || !f->combiner ||
      (f->combiner->terms.count > 1 && !f->first->combiner))
    return "the first must be a sum of floats that are not strict, and the second a sum or an "
           "extreme";
  if (!match_term(f, expand(f, sums->operand)) || !find_read(f))
    return "its terms must be exp(x - c) or the square of x - c, where c comes from that reduction "
           "alone";
  if (!same_ranges(f)) return "their ranges and conditions must be the same";
  return reads_the_same(f) ? NULL : "they must take the same values";
}

Stage *repairable_dependency(Ir *ir, const Pipeline *pipeline, Stage *stage) {
  if (!is_plain_reduction(stage)) return NULL;
  Vec(const Stage *) pending = {0};
  ir_push(ir, &pending, stage);
  for (int i = 0; i < pending.count && i < MAX_EXPANSIONS; i++) {
    vec_each (use, pending.items[i]->uses) {
      const Func *callee = use->call->func;
      if (func_is_expression(callee)) ir_push(ir, &pending, callee->stages.items[0]);
      if (callee->stages.count == 2 &&
          !why_not_fused(&(Fusion){ir, stage, callee->stages.items[1]}, pipeline))
        return callee->stages.items[1];
    }
  }
  return NULL;
}

// ---- The fused function

static void add_element(Ir *ir, Func *both, Combiner *c, Part *part, Expr start) {
  ir_push(ir, &part->slots, c->slots.count);
  ir_push(ir, &c->slots, (Slot){c->slots.count, 1, start->type});
  ir_push(ir, &both->types, start->type);
  ir_push(ir, &both->stages.items[0]->values, start);
}

// Adds a part whose state is its summary.
static void add_part(const Fusion *f, Func *both, Combiner *c, Part part, Expr *terms,
                     const Expr *identity) {
  Ir *ir = f->ir;
  for (int i = 0; i < part.count; i++) {
    add_element(ir, both, c, &part, identity[i]);
    if (f->first->where && terms[i] != identity[i])
      terms[i] = expr_op3(ir, OP_SELECT, f->first->where, terms[i], identity[i]);
  }
  combiner_add(ir, c, part, terms, identity);
}

// Adds the sum's parts, and returns its value in terms of `both` at the point that the sum reads.
static Expr add_repaired_sum(const Fusion *f, Func *both, Combiner *c) {
  Ir *ir = f->ir;
  Type type = f->x->type;
  Expr zero = expr_int(ir, type, 0), state[4] = {0}, moved[4];
  int first = c->slots.count;
  if (f->part.kind == PART_SQUARES) {
    add_part(f, both, c, f->part, (Expr[]){expr_int(ir, type, 1), f->x, zero, zero},
             (Expr[]){zero, zero, zero, zero});
  } else {
    Expr lowest = expr_real(ir, type, type.bits == 32 ? -FLT_MAX : -DBL_MAX);
    add_part(f, both, c, f->part, (Expr[]){f->x, f->weight}, (Expr[]){lowest, zero});
  }
  for (int i = 0; i < f->part.count; i++) state[i] = expr_call(ir, both, first + i, f->read->args);
  if (f->part.kind == PART_SQUARES) {
    recentre_squares(ir, state, f->centre, moved);
    // Rounding must not make it negative, and NaN must stay.
    return expr_op3(ir, OP_SELECT, expr_op2(ir, OP_LT, moved[3], zero), zero, moved[3]);
  }
  // A sum with no terms is 0, though its top is as low as that of terms that are all -inf.
  Expr has_terms = expr_bool(ir, true);
  vec_each (over, f->sum->over)
    has_terms = make2(ir, OP_AND, has_terms, make2(ir, OP_LT, over->begin, over->end));
  if (f->first->where) {
    add_part(f, both, c, (Part){PART_LINEAR, OP_OR, .count = 1}, (Expr[]){expr_bool(ir, true)},
             (Expr[]){expr_bool(ir, false)});
    has_terms = expr_call(ir, both, c->slots.count - 1, f->read->args);
  }
  Expr sum = expr_op2(ir, OP_MUL, state[1], exponential_repair(ir, &f->part, state[0], f->centre));
  return expr_op3(ir, OP_SELECT, has_terms, sum, zero);
}

// Has the stage read `value` at each call of `func`, or with no value, the same element of `both`.
static void redirect(Ir *ir, Stage *stage, const Func *func, Expr value, Func *both) {
  Map replaced = {0};
  ExprList calls = stage_calls(ir, stage);
  vec_each (call, calls) {
    if ((*call)->func != func) continue;
    Expr indices[MAX_DIMENSIONS];
    for (int d = 0; d < (*call)->count; d++) {
      indices[d] = expr_replace(ir, (*call)->args[d], &replaced);
      if (value && !type_equal(indices[d]->type, TYPE_I32))
        indices[d] = expr_convert(ir, OP_SATURATING_CAST, TYPE_I32, indices[d]);
    }
    ir_put(ir, &replaced, *call,
           value ? expr_at_point(ir, func, value, indices)
                 : expr_call(ir, both, (*call)->element, indices));
  }
  if (!replaced.count) return;
  stage_replace(ir, stage, &replaced);
  list_uses(ir, stage, stage->pos);
}

static Func *make_both(const Fusion *f, Pipeline *pipeline, const Directive *d, Expr *sum) {
  Ir *ir = f->ir;
  const Func *first = f->first->func;
  const char *names[MAX_DIMENSIONS];
  for (int i = 0; i < first->dimensions; i++) names[i] = first->coordinates[i]->name;
  Func *both = func_new(ir, pipeline, result_name(ir, pipeline, d, "fused"), FUNC_PLAIN, d->pos,
                        names, first->dimensions);
  both->written_in = first->written_in;
  Stage *start = func_add_stage(ir, both, d->pos), *update = func_add_stage(ir, both, f->sum->pos);
  Combiner *c = update->combiner = ir_new(ir, Combiner);
  *c = (Combiner){.commutes = true, .dimension = -1};
  vec_each (part, f->combiner->parts) {
    Part copy = *part;
    copy.slots.items = NULL, copy.slots.count = copy.slots.capacity = 0;
    vec_each (slot, part->slots)
      add_element(ir, both, c, &copy, first->stages.items[0]->values.items[*slot]);
    combiner_add(ir, c, copy, f->combiner->terms.items + part->first,
                 f->combiner->identity.items + part->first);
  }
  *sum = add_repaired_sum(f, both, c);
  vec_each (value, start->values) *value = expr_at_point(ir, first, *value, start->left);
  vec_each (term, c->terms) *term = expr_at_point(ir, first, *term, update->left);
  Expr *state = ir_array(ir, Expr, c->slots.count);
  for (int i = 0; i < c->slots.count; i++) state[i] = expr_call(ir, both, i, update->left);
  Expr *next = combiner_apply(ir, c, c->terms.items, state, false);
  for (int i = 0; i < c->slots.count; i++) ir_push(ir, &update->values, next[i]);
  update->over = f->first->over;
  if (f->first->where) update->where = expr_at_point(ir, first, f->first->where, update->left);
  list_uses(ir, update, f->first->pos);
  stage_init_nest(ir, start);
  stage_init_nest(ir, update);
  update->nest.method = METHOD_REDUCE;
  update->nest.method_pos = d->pos;
  return both;
}

static Stage *update_of(Stage *stage) {
  return stage->index ? stage : vec_last(stage->func->stages);
}

Func *apply_fuse_with(Ir *ir, Pipeline *pipeline, const Directive *d) {
  Fusion f = {ir, update_of(d->stage), update_of(d->other)};
  if (are_siblings(ir, pipeline, f.sum, f.first))
    return fuse_siblings(ir, pipeline, d, f.sum, f.first);
  const char *why = why_not_fused(&f, pipeline);
  if (why)
    ir_error(ir, d->pos, "'%s' cannot be fused with '%s': %s", stage_name(ir, f.sum),
             stage_name(ir, f.first), why);
  Expr sum;
  Func *both = make_both(&f, pipeline, d, &sum);
  both->is_repaired = true;
  Expr start = f.sum->func->stages.items[0]->values.items[0];
  if (start != expr_int(ir, start->type, 0)) sum = expr_op2(ir, OP_ADD, start, sum);
  vec_each (func, pipeline->funcs) {
    if ((*func)->owner == f.first) (*func)->owner = both->stages.items[1];
    if (*func == f.sum->func || *func == f.first->func) continue;
    vec_each (stage, (*func)->stages) {
      redirect(ir, *stage, f.sum->func, sum, both);
      redirect(ir, *stage, f.first->func, NULL, both);
    }
  }
  insert_func(ir, pipeline, both, f.first->func, false);
  return both;
}
