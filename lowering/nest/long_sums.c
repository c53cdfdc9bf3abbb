// Decides which sums are long; see long_sums.h. Where that depends on the call's sizes, a stage at
// the root is built twice:
//
//   if all its sums are short { plain loops } else { loops that keep the sums accurate }
#include "lowering/nest/long_sums.h"

#include "ir/analysis/prove.h"
#include "ir/analysis/range.h"
#include "ir/schedule/updates.h"

// n roundings of terms of one sign are within n 2^-24 of the sum, so a tolerance of 1e-4 allows
// 1,677. A sum of up to DIRECT_STEPS is left as it is. The errors of rfactor's partial results and
// of up to three stages that merge them add up, so a merging stage gets few steps.
enum { DIRECT_STEPS = 1280, RUN_STEPS = 1024, MERGE_STEPS = 128, MANY_STEPS = 2048 };

int run_steps(const Definition *def) { return def->stage->merges ? MERGE_STEPS : RUN_STEPS; }

// `visits` bounds the work on an expression that shares its parts.
static int count_terms(Expr e, int *visits) {
  if (--*visits < 0 || e->strict) return 1;
  switch (e->op) {
  case OP_NEG: return count_terms(e->args[0], visits);
  case OP_FMA: return 1 + count_terms(e->args[2], visits);
  case OP_ADD:
  case OP_SUB: return count_terms(e->args[0], visits) + count_terms(e->args[1], visits);
  case OP_SELECT:
    return (int)max64(count_terms(e->args[1], visits), count_terms(e->args[2], visits));
  default: return 1;
  }
}

int terms_in_a_step(const Definition *def) {
  int64_t terms = 1;
  for (int i = 0; i < def->values.count; i++) {
    int visits = 4 * RUN_STEPS;
    // One of them is the sum so far.
    if (def->float_sums >> i & 1)
      terms = max64(terms, count_terms(def->values.items[i], &visits) - 1);
  }
  return (int)min64(terms, run_steps(def));
}

Expr most_steps(Ir *ir, const Domain *over) {
  Expr length = make2(ir, OP_SUB, over->end, over->begin);
  return over->guard ? make_index(ir, min64(upper_bound(ir, length), MANY_STEPS)) : length;
}

Expr steps_within(Ir *ir, Expr steps, Expr extent) {
  Expr many = make_index(ir, MANY_STEPS);
  extent = make3(ir, OP_CLAMP, extent, make_index(ir, 1), many);
  return make2(ir, OP_MIN, make2(ir, OP_MUL, steps, extent), many);
}

uint64_t summed_variables(Ir *ir, const Definition *def) {
  uint64_t summed = 0;
  for (int i = 0; i < def->over.count; i++)
    if (!update_separates(ir, def->stage, def->stage->over.items[i].var))
      summed |= (uint64_t)1 << i;
  return summed;
}

// `e` for the arguments' typical sizes and values, as far as they have any.
static Expr at_typical_size(Program *program, Expr e) {
  Ir *ir = program->ir;
  Map typical = {0};
  vec_each (argument, program->pipeline->arguments) {
    const Func *f = argument->buffer;
    if (!f && argument->estimate)
      ir_put(ir, &typical, expr_var(ir, argument->scalar), argument->estimate);
    for (int d = 0; f && d < f->dimensions; d++) {
      Expr extent = map_get(&program->exact, f->shape[d].extent);
      if (f->shape[d].estimate && extent->op == OP_VAR)
        ir_put(ir, &typical, extent, make_index(ir, f->shape[d].estimate));
    }
  }
  return substitute(ir, e, &typical);
}

// How much of DIRECT_STEPS an update takes.
static Expr share_of(Ir *ir, const Definition *def) {
  Expr steps =
      make_index(ir, def->stage->merges ? DIRECT_STEPS / MERGE_STEPS : terms_in_a_step(def));
  uint64_t summed = summed_variables(ir, def);
  for (int i = 0; i < def->over.count; i++) {
    const Domain *over = &def->over.items[i];
    if (summed >> i & 1) steps = steps_within(ir, steps, most_steps(ir, over));
  }
  return steps;
}

// The condition under which an update needs no special care. The roundings of all a function's
// updates add up, so they share one budget; but a very short update is exempt even beside a long
// one.
static Expr is_short_enough(Ir *ir, const Definition *def) {
  Unit *unit = def->unit;
  if (!unit->sum_steps) {
    unit->sum_steps = make_index(ir, 0);
    for (int k = 1; k < unit->func->stages.count; k++)
      if (unit->definitions[k].float_sums)
        unit->sum_steps = make2(ir, OP_ADD, unit->sum_steps, share_of(ir, &unit->definitions[k]));
  }
  Expr all_fit = make_by(ir, OP_LE, unit->sum_steps, DIRECT_STEPS), own = share_of(ir, def);
  if (own == unit->sum_steps) return all_fit;
  return make2(ir, OP_OR, all_fit,
               make_by(ir, OP_LE, own, MERGE_STEPS / (unit->func->stages.count - 1)));
}

bool is_long_sum(Program *program, const Definition *def) {
  Ir *ir = program->ir;
  if (!def->float_sums) return false;
  Expr is_short = is_short_enough(ir, def);
  if (program->facts.count) is_short = substitute(ir, is_short, &program->facts);
  if (expr_is_true(is_short)) return false;
  // A sum that is usually long gains too little from a second version.
  if (!program->sums_are_short || expr_is_false(at_typical_size(program, is_short))) return true;
  program->sums_are_short = make2(ir, OP_AND, program->sums_are_short, is_short);
  return false;
}

static Stmt *accurate_version(LoopLevel *outer, StageVersion version) {
  if (!is_long_sum(outer->program, version.def)) return version_loops(outer, version);
  Stmt *s = version_loops_in_runs(outer, version);
  return s ? s : sum_in_wide_storage(outer, version);
}

Stmt *version_with_sums(LoopLevel *outer, StageVersion version) {
  Program *program = outer->program;
  if (outer->owner) return accurate_version(outer, version);
  program->sums_are_short = expr_bool(program->ir, true);
  Stmt *s = accurate_version(outer, version);
  Expr are_short = program->sums_are_short;
  program->sums_are_short = NULL;
  return expr_is_true(are_short)
             ? s
             : stmt_if(program->ir, are_short, s, accurate_version(outer, version));
}
