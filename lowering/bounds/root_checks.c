// Gathers the conditions that the entry tests before it computes anything.
#include "lowering/bounds/root_checks.h"

#include "ir/analysis/linear.h"
#include "lowering/bounds/box.h"
#include "lowering/bounds/exact.h"
#include "runtime/include/weft_runtime.h"

static void add_check(Program *program, Expr used, Expr condition, int code, const char *message) {
  Ir *ir = program->ir;
  Expr applies = make2(ir, OP_AND, program->active, used);
  condition = without_likely(ir, make2(ir, OP_OR, make1(ir, OP_NOT, applies), condition));
  if (!expr_is_true(condition)) ir_push(ir, &program->checks, (Check){condition, code, message});
}

// Of ends that differ by a constant, only the outermost needs a check.
static void add_end(Ir *ir, ExprList *ends, Expr end, int outwards) {
  int64_t difference;
  vec_each (old, *ends) {
    if (!constant_difference(end, *old, &difference)) continue;
    if (difference * outwards > 0) *old = end;
    return;
  }
  ir_push(ir, ends, end);
}

static void check_some(Program *program, FitList fits, bool from_data, const char *message) {
  Ir *ir = program->ir;
  Map done = {0};
  vec_each (first, fits) {
    if (first->is_from_data != from_data || map_get(&done, first->used)) continue;
    ir_put(ir, &done, first->used, first);
    ExprList lows = {0}, highs = {0};
    vec_each (fit, fits) {
      if (fit->is_from_data != from_data || fit->used != first->used) continue;
      if (fit->interval.lo) add_end(ir, &lows, without_likely(ir, fit->interval.lo), -1);
      if (fit->interval.hi) add_end(ir, &highs, without_likely(ir, fit->interval.hi), 1);
    }
    Expr all = expr_bool(ir, true);
    vec_each (lo, lows)
      all = make2(ir, OP_AND, all, make2(ir, OP_LE, make_index(ir, INT32_MIN), *lo));
    vec_each (hi, highs) all = make2(ir, OP_AND, all, make_by(ir, OP_LE, *hi, INT32_MAX));
    add_check(program, first->used, all, halide_error_code_buffer_extents_too_large, message);
  }
}

void check_fits(Program *program, FitList fits, const Stage *stage) {
  Ir *ir = program->ir;
  if (!stage) {
    check_some(program, fits, false, "a range or a region does not fit 32 bits");
    return;
  }
  const char *name = stage_name(ir, stage);
  check_some(program, fits, false, ir_format(ir, "an index in '%s' does not fit 32 bits", name));
  check_some(program, fits, true,
             ir_format(ir, "an index in '%s' does not fit 32 bits for all data", name));
}

void check_finite(Program *program, const Definition *def, Expr used, ExprList *floats) {
  Ir *ir = program->ir;
  Expr all = all_finite(ir, *floats);
  floats->count = 0;
  if (expr_is_true(all)) return;
  add_check(program, used, all, halide_error_code_buffer_extents_too_large,
            ir_format(ir, "an index in '%s' comes from a float that may be infinite or NaN",
                      stage_name(ir, def->stage)));
}

Interval bound_interval(Program *program, const DimensionPlan *plan) {
  Expr min = exact_index(program, plan->bound_min),
       extent = exact_index(program, plan->bound_extent);
  return (Interval){min, make_by(program->ir, OP_SUB, make2(program->ir, OP_ADD, min, extent), 1)};
}

static void check_nest(Program *program, const Stage *stage, const Nest *nest, Expr used) {
  Ir *ir = program->ir;
  vec_each (split, nest->splits) {
    if (split->fuse || expr_is_const(split->factor)) continue;
    add_check(program, used,
              make2(ir, OP_LT, make_index(ir, 0), exact_index(program, split->factor)),
              halide_error_code_split_factor_not_positive,
              ir_format(ir, "the factor that splits '%s' of '%s' is not positive",
                        split->whole->name, stage_name(ir, stage)));
  }
}

static void check_bounds(Program *program, const Unit *unit, FitList *fits) {
  Ir *ir = program->ir;
  const Func *f = unit->func;
  Box computed = unit->root->computed[0];
  for (int d = 0; d < f->dimensions; d++) {
    const DimensionPlan *plan = &f->placement.dimensions[d];
    if (plan->bound_min || plan->align_bounds)
      ir_push(ir, fits, (Fit){computed.used, unit->root->loops[0].dims[d]});
    if (!plan->bound_min) continue;
    Interval bound = bound_interval(program, plan), x = computed.dims[d];
    add_check(program, computed.used,
              make2(ir, OP_AND, make2(ir, OP_LE, bound.lo, x.lo), make2(ir, OP_LE, x.hi, bound.hi)),
              halide_error_code_explicit_bounds_too_small,
              ir_format(ir, "the schedule's bound on '%s' of '%s' is less than this call needs",
                        f->coordinates[d]->name, f->name));
  }
}

void check_schedule_at_entry(Program *program) {
  Ir *ir = program->ir;
  FitList fits = {0};
  vec_each (entry, program->units) {
    const Unit *unit = *entry;
    if (!unit->root || !unit->func->stages.count) continue;
    Expr used = unit->root->storage.used;
    vec_each (condition, unit->func->preconditions) {
      add_check(program, used, exact_value(program, condition->condition),
                halide_error_code_access_out_of_bounds, condition->message);
    }
    check_bounds(program, unit, &fits);
    vec_each (stage, unit->func->stages) {
      Expr unclaimed = used;
      vec_each (version, (*stage)->specializations) {
        Expr condition = exact_value(program, version->condition);
        check_nest(program, *stage, &version->nest, make2(ir, OP_AND, unclaimed, condition));
        unclaimed = make2(ir, OP_AND, unclaimed, make1(ir, OP_NOT, condition));
      }
      check_nest(program, *stage, &(*stage)->nest, unclaimed);
    }
  }
  vec_each (obligation, program->obligations) {
    ir_push(ir, &fits, (Fit){obligation->guard, interval_point(ir, obligation->value)});
  }
  check_fits(program, fits, NULL);
}
