// Builds the whole pipeline a second time if an output's first specialisation makes all its stages
// tiny. Their storage is then on the stack, and their loops have constant lengths, which in so
// short a call matters more than the arithmetic.
//
//   dst.specialize(dst.x.extent == 16 && dst.x.min == 0)
//
// gives
//
//   if dst.x.extent == 16 && dst.x.min == 0 { allocate stack f[18] ... } else { allocate heap f ...
//   }
#include "ir/analysis/range.h"
#include "lowering/bounds/box.h"
#include "lowering/bounds/exact.h"
#include "lowering/nest/loop_level.h"

static Expr output_condition(Program *program) {
  if (target_has_gpu(program->target)) return NULL;
  Expr condition = NULL;
  vec_each (unit, program->units) {
    const Func *f = (*unit)->func;
    if (f->repeat || f->kind == FUNC_EXTERN) return NULL;
    if (f->kind == FUNC_OUTPUT && vec_last(f->stages)->specializations.count)
      condition = exact_value(program, vec_last(f->stages)->specializations.items->condition);
  }
  return condition;
}

// The ends of regions have names, which the facts may make constants too.
static void assume(Program *program, Expr condition) {
  ir_push(program->ir, &program->assumed, condition);
  gather_facts(program->ir, condition, &program->facts);
  vec_each (entry, program->region_lets->children) {
    const Stmt *let = *entry;
    Expr value =
        let->kind == STMT_LET ? substitute(program->ir, stmt_expr(let, 0), &program->facts) : NULL;
    if (value && expr_is_const(value))
      ir_put(program->ir, &program->facts, expr_var(program->ir, let->symbol), value);
  }
}

static bool is_tiny(Ir *ir, Box box) {
  int64_t points = 1;
  for (int d = 0; d < box.count && points <= TINY_POINTS; d++) {
    Expr extent = interval_extent(ir, box.dims[d]);
    points = expr_is_const(extent) ? points * min64(extent->integer, TINY_POINTS + 1) : INT64_MAX;
  }
  return points <= TINY_POINTS;
}

// Whether the facts make everything tiny, and some function at root was not so before.
static bool becomes_tiny(Program *program) {
  bool gains = false;
  vec_each (entry, program->units) {
    const Unit *unit = *entry;
    if (!unit->root || !unit->func->stages.count ||
        unit->func->placement.compute.kind != LEVEL_ROOT)
      continue;
    if (!is_tiny(program->ir, box_given_facts(program, unit->root->storage))) return false;
    gains |= unit->func->kind != FUNC_OUTPUT && !is_tiny(program->ir, unit->root->storage);
  }
  return gains;
}

static Region *region_given_facts(Program *program, const Region *region, int stages) {
  Ir *ir = program->ir;
  Region *given = ir_new(ir, Region);
  *given = (Region){ir_array(ir, Box, stages), ir_array(ir, Box, stages),
                    box_given_facts(program, region->storage), ir_array(ir, Box, stages)};
  for (int k = 0; k < stages; k++) {
    given->loops[k] = box_given_facts(program, region->loops[k]);
    given->computed[k] = box_given_facts(program, region->computed[k]);
    if (region->earlier[k].used) given->earlier[k] = box_given_facts(program, region->earlier[k]);
  }
  return given;
}

static Stmt *build_given_facts(Program *program, Stmt *(*build)(Program *program)) {
  Region **roots = ir_array(program->ir, Region *, program->units.count);
  for (int i = 0; i < program->units.count; i++) {
    Unit *unit = program->units.items[i];
    roots[i] = unit->root;
    if (unit->root) unit->root = region_given_facts(program, unit->root, unit->func->stages.count);
  }
  Stmt *s = substitute_stmt(program->ir, build(program), &program->facts);
  for (int i = 0; i < program->units.count; i++) program->units.items[i]->root = roots[i];
  return s;
}

Stmt *with_tiny_version(Program *program, Stmt *(*build)(Program *program)) {
  Ir *ir = program->ir;
  Stmt *general = build(program);
  Expr condition = output_condition(program);
  if (!condition || expr_is_const(condition)) return general;
  assume(program, condition);
  Stmt *tiny = becomes_tiny(program) ? build_given_facts(program, build) : NULL;
  program->assumed.count--;
  program->facts = (Map){0};
  if (!tiny) return general;
  Map ruled_out = {0};
  ir_put(ir, &ruled_out, condition, expr_bool(ir, false));
  return stmt_if(ir, condition, tiny, substitute_stmt(ir, general, &ruled_out));
}
