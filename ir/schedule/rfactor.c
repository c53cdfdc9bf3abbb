// `rfactor`: turns loops of an associative update into dimensions of a function of partial
// results, which the update then merges.
//
//   f() += g(i, j) over i, j   ->   p(u) = 0;  p(u) += g(i, u) over i;  f() += p(j) over j
//
// Splits and fuses of `over` variables become arithmetic, with a `where` for their tails.
#include "ir/analysis/range.h"
#include "ir/schedule/combiner.h"
#include "ir/schedule/internal.h"

#include "ir/simplify/fold.h"

#include <string.h>

typedef struct Factoring {
  Ir *ir;
  const Directive *d;
  Stage *stage;
  // The first of these that describes the update. With a combiner, partial results are summaries.
  const Accumulation *sums;
  const Combiner *combiner;
  ArgReduction arg_reduction;
  bool breaks_ties;         // Partial results interleave, so the merge breaks ties by position.
  Map facts;                // From nest_facts.
  int dimension[MAX_LOOPS]; // For each loop that is factored, the one that it becomes; else -1.
  // For each symbol that is or was a loop over `over` variables: its number of iterations, and its
  // distance from the first in terms of the final loops.
  Map extents, offsets;
  Func *partial;
  Stage *update; // The partial function's.
  Stage merge;   // The new `over` list and nest of `stage`.
  Expr guard;    // Excludes the iterations that overshoot a split range.
} Factoring;

static uint64_t roots_of(const Factoring *f, const Symbol *var) {
  return ((const LoopFacts *)map_get(&f->facts, var))->roots;
}

static Expr number(const Factoring *f, int64_t n) { return expr_int(f->ir, TYPE_I32, n); }

static Expr binary(const Factoring *f, Op op, Expr a, Expr b) {
  if (op == OP_ADD && expr_is_int(a, 0)) return b;
  if (op == OP_SUB && expr_is_int(b, 0)) return a;
  Expr e = expr_op2(f->ir, op, a, b), folded = fold_constants(f->ir, e);
  return folded ? folded : e;
}

static Expr conjoin(Ir *ir, Expr a, Expr b) {
  if (!a || !b) return a ? a : b;
  return expr_op2(ir, OP_AND, a, b);
}

// Adds `a op b` to the partial update's `where`. `likely` marks it as the guard of a tail, so that
// lowering may shorten the loop instead of testing in every iteration.
static void guard(Factoring *f, Op op, Expr a, Expr b) {
  f->guard = conjoin(f->ir, f->guard, expr_op1(f->ir, OP_LIKELY, expr_op2(f->ir, op, a, b)));
}

// Whether the elements before the key are the `over` variables, as an inline argmin's are.
static bool records_position(const Factoring *f) {
  const Stage *stage = f->stage;
  if (stage->func->kind != FUNC_REDUCTION || f->arg_reduction.key != stage->over.count)
    return false;
  for (int i = 0; i < stage->over.count; i++)
    if (f->arg_reduction.candidates[i] != expr_var(f->ir, stage->over.items[i].var)) return false;
  return true;
}

static void choose_loops(Factoring *f) {
  Ir *ir = f->ir;
  const Directive *d = f->d;
  const Nest *nest = &f->stage->nest;
  const char *name = stage_name(ir, f->stage);
  int count = name_count(d);
  if (count % 2) ir_error(ir, d->pos, "'rfactor' takes pairs of a loop and a new dimension's name");
  for (int i = 0; i < MAX_LOOPS; i++) f->dimension[i] = -1;
  for (int i = 0; i < count; i += 2) {
    int at = nest_expect(ir, f->stage, nest, d->names[i], d->pos);
    if (roots_of(f, nest->loops.items[at].var) & ROOT_COORDINATE)
      ir_error(ir, d->pos, "'rfactor' takes a loop over an 'over' variable, and '%s' is not one",
               d->names[i]);
    if (f->dimension[at] >= 0) ir_error(ir, d->pos, "the loop '%s' is named twice", d->names[i]);
    f->dimension[at] = f->stage->func->dimensions + i / 2;
  }
  bool seen_factored = false;
  for (int at = 0; at < nest->loops.count; at++) {
    const Loop *loop = &nest->loops.items[at];
    uint64_t roots = roots_of(f, loop->var);
    if ((roots & ROOT_COORDINATE) && roots != ROOT_COORDINATE)
      ir_error(ir, d->pos,
               "'rfactor' must come before '%s' is fused from a coordinate and an "
               "'over' variable",
               loop_name(loop));
    seen_factored |= f->dimension[at] >= 0;
    if (f->sums || !seen_factored || f->dimension[at] >= 0 || roots == ROOT_COORDINATE) continue;
    if (f->combiner && f->combiner->commutes) continue;
    f->breaks_ties = true;
    if (f->combiner || !records_position(f))
      ir_error(
          ir, d->pos,
          "'%s' %s, so 'rfactor' can take only its outermost 'over' loops, and '%s' is outside",
          name,
          f->combiner ? "depends on the order of its steps" : "keeps the first of equal values",
          loop_name(loop));
  }
}

static void make_partial(Factoring *f, Pipeline *pipeline) {
  const Directive *d = f->d;
  const Func *func = f->stage->func;
  const char *names[MAX_DIMENSIONS + MAX_LOOPS];
  int count = 0;
  for (; count < func->dimensions; count++) names[count] = func->coordinates[count]->name;
  for (int i = 1; i < name_count(d); i += 2) {
    int at = nest_find(&f->stage->nest, d->names[i]);
    bool clashes = at >= 0 && f->dimension[at] < 0;
    for (int other = 0; other < count; other++) clashes |= !strcmp(names[other], d->names[i]);
    if (clashes)
      ir_error(f->ir, d->pos, "'%s' already has a loop or a dimension called '%s'",
               stage_name(f->ir, f->stage), d->names[i]);
    names[count++] = d->names[i];
  }
  f->partial = func_new(f->ir, pipeline, result_name(f->ir, pipeline, d, "partial"), FUNC_PLAIN,
                        d->pos, names, count);
  for (int i = 0; i < (f->combiner ? f->combiner->terms.count : func->types.count); i++)
    ir_push(f->ir, &f->partial->types,
            f->combiner ? f->combiner->terms.items[i]->type : func->types.items[i]);
  func_add_stage(f->ir, f->partial, d->pos);
  f->update = func_add_stage(f->ir, f->partial, f->stage->pos);
}

static Expr factor_of(const Factoring *f, const Split *split) {
  return binary(f, OP_MAX, split->factor, number(f, 1));
}

static void find_extents(Factoring *f) {
  Ir *ir = f->ir;
  vec_each (over, f->stage->over) {
    // The comparison comes first, as the difference of an empty range's ends might wrap.
    Expr end = binary(f, OP_MAX, over->end, over->begin);
    ir_put(ir, &f->extents, over->var, binary(f, OP_SUB, end, over->begin));
  }
  vec_each (split, f->stage->nest.splits) {
    if (roots_of(f, split->whole) == ROOT_COORDINATE) continue;
    if (split->fuse) {
      ir_put(ir, &f->extents, split->whole,
             binary(f, OP_MUL, map_get(&f->extents, split->inner),
                    map_get(&f->extents, split->outer)));
      continue;
    }
    Expr factor = factor_of(f, split);
    Expr last = binary(f, OP_SUB, map_get(&f->extents, split->whole), number(f, 1));
    ir_put(ir, &f->extents, split->inner, factor);
    ir_put(ir, &f->extents, split->outer,
           binary(f, OP_ADD, binary(f, OP_DIV, last, factor), number(f, 1)));
  }
}

static const Over *over_of(const Stage *stage, const Symbol *var) {
  vec_each (over, stage->over)
    if (over->var == var) return over;
  return NULL;
}

static Symbol *in_partial(const Factoring *f, Symbol *var) {
  return var->role == ROLE_COORDINATE ? f->partial->coordinates[var->dimension] : var;
}

// Gives the partial function's update all the loops, and the merge those that are factored or are
// over coordinates.
static void distribute_loops(Factoring *f, Map *replaced) {
  Ir *ir = f->ir;
  const Nest *nest = &f->stage->nest;
  Nest *inner = &f->update->nest, *outer = &f->merge.nest;
  *inner = *outer = (Nest){.atomic = nest->atomic, .single_thread = nest->single_thread};
  inner->prefetches = nest->prefetches;
  vec_each (split, nest->splits) {
    if (roots_of(f, split->whole) != ROOT_COORDINATE) continue;
    ir_push(ir, &outer->splits, *split);
    ir_push(ir, &inner->splits,
            (Split){.fuse = split->fuse,
                    .whole = in_partial(f, split->whole),
                    .outer = in_partial(f, split->outer),
                    .inner = in_partial(f, split->inner),
                    .factor = split->factor,
                    .tail = split->tail,
                    .pos = split->pos});
  }
  for (int at = 0; at < nest->loops.count; at++) {
    Loop loop = nest->loops.items[at];
    Symbol *old = loop.var;
    if (roots_of(f, old) == ROOT_COORDINATE) {
      ir_push(ir, &outer->loops, loop);
      loop.var = in_partial(f, old);
    } else {
      const Over *whole = over_of(f->stage, old);
      Over over = whole ? *whole
                        : (Over){.var = symbol_new(ir, old->name, TYPE_I32, ROLE_REDUCTION),
                                 .begin = number(f, 0),
                                 .end = map_get(&f->extents, old),
                                 .pos = f->d->pos};
      bool factored = f->dimension[at] >= 0;
      loop.var = factored ? f->partial->coordinates[f->dimension[at]] : over.var;
      // Only the merge reads the partial function, so the new coordinate has the range of the loop
      // that it replaces. A condition that this range proved can then still be proved.
      if (factored)
        loop.var->range =
            (Range){over.begin->range.lo, max64(over.end->range.hi - 1, over.begin->range.lo)};
      ir_push(ir, factored ? &f->merge.over : &f->update->over, over);
      if (factored) ir_push(ir, &outer->loops, (Loop){over.var});
      if (!whole) ir_put(ir, &f->offsets, old, expr_var(ir, loop.var));
      if (whole && factored) ir_put(ir, replaced, expr_var(ir, old), expr_var(ir, loop.var));
    }
    ir_push(ir, &inner->loops, loop);
  }
}

// Whether the result may be a value of an `over` variable, as with an argmin or an integer min or
// max. It may then be used as an index, so bounds inference must see both its bounds.
static bool may_yield_over_value(const Factoring *f) {
  for (int i = 0; f->sums && i < f->stage->values.count; i++)
    if ((f->sums[i].op == OP_MIN || f->sums[i].op == OP_MAX) &&
        !type_is_float(f->sums[i].operand->type))
      return true;
  return !f->sums;
}

// Whether `var` is part of an affine index. If so, an entry check already ensures that it does not
// wrap where a split's last iteration overshoots its range.
static bool feeds_an_index(const Factoring *f, const Symbol *var) {
  vec_each (use, f->stage->uses) {
    for (int d = 0; use->call->func->kind != FUNC_REDUCTION && d < use->call->count; d++) {
      Expr index = use->call->args[d];
      while (index->op == OP_ADD || index->op == OP_SUB || index->op == OP_MUL)
        index = index->args[!expr_uses(f->ir, index->args[0], var)];
      if (index->op == OP_VAR && index->symbol == var) return true;
    }
  }
  return false;
}

// Writes each `over` variable in terms of the loops that it became.
static void undo_splits(Factoring *f, Map *replaced) {
  Ir *ir = f->ir;
  bool fused = false, overshoots = false;
  for (int i = f->stage->nest.splits.count - 1; i >= 0; i--) {
    const Split *s = &f->stage->nest.splits.items[i];
    if (roots_of(f, s->whole) == ROOT_COORDINATE) continue;
    if (s->fuse) {
      Expr whole = map_get(&f->offsets, s->whole), extent = map_get(&f->extents, s->inner);
      ir_put(ir, &f->offsets, s->inner, binary(f, OP_MOD, whole, extent));
      ir_put(ir, &f->offsets, s->outer, binary(f, OP_DIV, whole, extent));
      fused = true;
      continue;
    }
    Expr factor = factor_of(f, s), extent = map_get(&f->extents, s->whole);
    Expr offset = binary(f, OP_ADD, binary(f, OP_MUL, map_get(&f->offsets, s->outer), factor),
                         map_get(&f->offsets, s->inner));
    ir_put(ir, &f->offsets, s->whole, offset);
    if (expr_is_int(binary(f, OP_MOD, extent, factor), 0)) continue;
    overshoots = true;
    if (!over_of(f->stage, s->whole) || !feeds_an_index(f, s->whole))
      guard(f, OP_LT, offset, extent);
  }
  // Guard each variable's range by comparing the exact node that replaces it, since bounds
  // inference matches conditions by node.
  bool both_ends = fused || may_yield_over_value(f);
  vec_each (over, f->stage->over) {
    Expr var = expr_var(ir, over->var), offset = map_get(&f->offsets, over->var);
    if (offset && update_limits_reads(ir, f->stage, over->var))
      ir_error(
          ir, f->d->pos,
          "'rfactor' after a split or a fuse of '%s' could make '%s' need more of its inputs, as "
          "a condition on '%s' limits what it reads; put that limit in the range instead",
          over->var->name, stage_name(ir, f->stage), over->var->name);
    if (offset)
      ir_put(ir, replaced, var,
             over->reverse ? binary(f, OP_SUB, binary(f, OP_SUB, over->end, number(f, 1)), offset)
                           : binary(f, OP_ADD, over->begin, offset));
    Expr value = map_get(replaced, var);
    bool loose = overshoots && offset;
    if (value && (both_ends || (loose && over->reverse))) guard(f, OP_LE, over->begin, value);
    if (value && (both_ends || (loose && !over->reverse))) guard(f, OP_LT, value, over->end);
  }
}

// Copies the source positions of the calls in `from` to their rewritten forms in `to`.
static void copy_uses(Ir *ir, Stage *to, const Stage *from, Map *replaced) {
  vec_each (use, from->uses)
    if (use->call->func != from->func)
      ir_push(ir, &to->uses,
              (Use){expr_replace(ir, use->call, replaced), use->pos, use->index_pos});
}

static Expr wins(const Factoring *f, const Stage *stage, Expr candidate) {
  const ArgReduction *c = &f->arg_reduction;
  Expr found = c->found < 0 ? NULL : expr_call(f->ir, stage->func, c->found, stage->left);
  return arg_reduction_condition(f->ir, c->is_argmin, candidate,
                                 expr_call(f->ir, stage->func, c->key, stage->left), found, true);
}

// An initial value that the merge never takes. It should not widen the element's bounds.
static Expr unused_start(const Factoring *f, int element, Map *replaced) {
  Expr start =
      expr_replace(f->ir, f->stage->func->stages.items[0]->values.items[element], replaced);
  return start->has & (HAS_CALL | HAS_REQUIRE) ? expr_int(f->ir, start->type, 0) : start;
}

static Expr *elements_at(Ir *ir, Func *func, const Expr *point) {
  Expr *elements = ir_array(ir, Expr, func->types.count);
  for (int i = 0; i < func->types.count; i++) elements[i] = expr_call(ir, func, i, point);
  return elements;
}

static void fill_with_summaries(Factoring *f, Map *replaced) {
  Ir *ir = f->ir;
  const Combiner *c = f->combiner;
  Stage *first = f->partial->stages.items[0];
  Expr *terms = ir_array(ir, Expr, c->terms.count);
  for (int i = 0; i < c->terms.count; i++) terms[i] = expr_replace(ir, c->terms.items[i], replaced);
  Expr *next = combiner_join(ir, c, elements_at(ir, f->partial, f->update->left), terms);
  for (int i = 0; i < c->terms.count; i++) {
    ir_push(ir, &first->values, c->identity.items[i]);
    ir_push(ir, &f->update->values, next[i]);
  }
  vec_each (part, c->parts)
    if (part->kind == PART_LINEAR && part->op == OP_SELECT)
      first->values.items[part->first] = unused_start(f, part->slots.items[0], replaced);
}

static void fill_with_results(Factoring *f, Map *replaced) {
  Ir *ir = f->ir;
  const Stage *stage = f->stage;
  const ArgReduction *c = &f->arg_reduction;
  Stage *first = f->partial->stages.items[0], *update = f->update;
  for (int i = 0; i < stage->values.count; i++) {
    Type type = f->partial->types.items[i];
    Expr start, next = expr_replace(ir, f->sums ? f->sums[i].operand : c->candidates[i], replaced);
    if (f->sums) {
      start = neutral_operand(ir, stage, f->sums[i].op, type);
      next = expr_op2(ir, f->sums[i].op, expr_call(ir, f->partial, i, update->left), next);
    } else if (i == c->key) {
      start = accumulation_identity(ir, c->is_argmin ? OP_MIN : OP_MAX, type);
    } else {
      start = i == c->found ? expr_bool(ir, false) : unused_start(f, i, replaced);
    }
    ir_push(ir, &first->values, start);
    ir_push(ir, &update->values, next);
  }
  if (!f->sums)
    update->where = conjoin(ir, update->where, wins(f, update, update->values.items[c->key]));
}

static void fill_partial(Factoring *f, Map *replaced) {
  Ir *ir = f->ir;
  const Stage *stage = f->stage;
  Stage *update = f->update;
  for (int d = 0; d < stage->func->dimensions; d++)
    update->left[d] = expr_replace(ir, stage->left[d], replaced);
  Expr filter = f->sums || f->combiner ? stage->where : f->arg_reduction.filter;
  update->where = conjoin(ir, f->guard, filter ? expr_replace(ir, filter, replaced) : NULL);
  (f->combiner ? fill_with_summaries : fill_with_results)(f, replaced);
  update->merges = stage->merges;
  copy_uses(ir, update, stage, replaced);
  stage_init_nest(ir, f->partial->stages.items[0]);
}

// Whether a partial result equals the best so far, and came before it.
static Expr wins_tie(const Factoring *f, const Expr *at) {
  Ir *ir = f->ir;
  const Stage *stage = f->stage;
  Expr earlier = NULL;
  for (int i = 0; i <= f->arg_reduction.key; i++) {
    Expr theirs = expr_call(ir, f->partial, i, at),
         ours = expr_call(ir, stage->func, i, stage->left);
    earlier = earlier ? conjoin(ir, expr_op2(ir, OP_EQ, theirs, ours), earlier) : NULL;
    if (i == f->arg_reduction.key) break;
    bool reverse = stage->over.items[i].reverse;
    Expr less = expr_op2(ir, OP_LT, reverse ? ours : theirs, reverse ? theirs : ours);
    earlier = earlier ? expr_op2(ir, OP_OR, less, earlier) : less;
  }
  return earlier;
}

static void become_merge(Factoring *f) {
  Ir *ir = f->ir;
  Stage *stage = f->stage;
  Func *func = stage->func;
  const ArgReduction *c = &f->arg_reduction;
  Expr at[MAX_DIMENSIONS];
  for (int d = 0; d < func->dimensions; d++) {
    Symbol *var = func->coordinates[d];
    if (!stage_is_pure(stage, d))
      ir_push(ir, &f->merge.nest.loops,
              (Loop){var, .alias = nest_fresh_name(ir, &f->merge.nest, var->name)});
    at[d] = stage->left[d] = expr_var(ir, var);
  }
  for (int i = 0, next = 0; i < MAX_LOOPS; i++)
    if (f->dimension[i] >= 0) at[f->dimension[i]] = expr_var(ir, f->merge.over.items[next++].var);
  stage->uses.count = 0;
  Expr *parts = elements_at(ir, f->partial, at), *old = elements_at(ir, func, stage->left);
  Expr *next = f->combiner ? combiner_apply(ir, f->combiner, parts, old, false) : parts;
  for (int i = 0; i < f->partial->types.count; i++)
    ir_push(ir, &stage->uses, (Use){parts[i], f->d->pos});
  for (int i = 0; i < stage->values.count; i++)
    stage->values.items[i] = f->sums ? expr_op2(ir, f->sums[i].op, old[i], parts[i]) : next[i];
  stage->where = NULL;
  if (!f->sums && !f->combiner) {
    stage->where = wins(f, stage, stage->values.items[c->key]);
    if (f->breaks_ties) stage->where = expr_op2(ir, OP_OR, stage->where, wins_tie(f, at));
    if (c->found >= 0) {
      stage->where = conjoin(ir, stage->values.items[c->found], stage->where);
      stage->values.items[c->found] = expr_bool(ir, true);
    }
  }
  stage->merges = true;
  stage->over = f->merge.over;
  stage->nest = f->merge.nest;
}

static const Combiner *expect_combiner(Ir *ir, const Directive *d) {
  const Combiner *c = d->stage->combiner ? NULL : reduction_combiner(ir, d->stage);
  const char *why = c ? NULL : why_not_associative(ir, d->stage);
  if (c && combiner_may_overflow(c))
    why = "a stretch of its steps could overflow; 'reduce' sees to that";
  for (int i = 0; c && i < c->parts.count; i++) {
    const Part *part = &c->parts.items[i];
    if (part->has_factors)
      why = "its steps scale the value so far, so their results cannot be merged; use 'reduce'";
    if (part->has_flags && part->op != OP_SELECT && part->op != OP_ADD)
      why = "its partial results would widen the bounds of its values; use 'reduce'";
  }
  if (c && c->terms.count > MAX_ELEMENTS) why = "its partial results are too large; use 'reduce'";
  if (why)
    ir_error(ir, d->pos, "'rfactor' could change the result of '%s': %s", stage_name(ir, d->stage),
             why);
  return c;
}

Func *apply_rfactor(Ir *ir, Pipeline *pipeline, const Directive *d) {
  Stage *stage = d->stage;
  Factoring f = {.ir = ir, .d = d, .stage = stage, .sums = update_accumulations(ir, stage)};
  if (!f.sums && !update_is_arg_reduction(ir, stage, &f.arg_reduction))
    f.combiner = expect_combiner(ir, d);
  if (stage_varying_loops(stage))
    ir_error(ir, d->pos, "'rfactor' cannot be used on '%s', as one of its ranges varies",
             stage_name(ir, stage));
  if (stage->specializations.count)
    ir_error(ir, d->pos, "'rfactor' must come before 'specialize' on '%s'", stage_name(ir, stage));
  f.facts = nest_facts(ir, stage, &stage->nest);
  choose_loops(&f);
  make_partial(&f, pipeline);

  Map replaced = {0};
  for (int i = 0; i < stage->func->dimensions; i++)
    ir_put(ir, &replaced, expr_var(ir, stage->func->coordinates[i]), f.update->left[i]);
  find_extents(&f);
  distribute_loops(&f, &replaced);
  undo_splits(&f, &replaced);
  fill_partial(&f, &replaced);
  become_merge(&f);
  vec_each (func, pipeline->funcs)
    if ((*func)->owner == stage) (*func)->owner = f.update;
  insert_func(ir, pipeline, f.partial, stage->func, false);
  return f.partial;
}
