// Builds a stage once for each of its specialisations, and once for the general case.
//
//   f.specialize(n == 3)   gives   if n == 3 { f's loops, with 3 for n } else { f's loops }
//
// A stage at the root with checked reads is also built without those checks, for calls whose
// buffers are large enough.
#include "lowering/bounds/exact.h"
#include "lowering/nest/long_sums.h"

void gather_facts(Ir *ir, Expr condition, Map *facts) {
  if (condition->op == OP_AND) {
    gather_facts(ir, condition->args[0], facts);
    gather_facts(ir, condition->args[1], facts);
    return;
  }
  bool is_equation = condition->op == OP_EQ && !type_is_float(condition->args[0]->type) &&
                     expr_is_const(condition->args[1]);
  if (is_equation) ir_put(ir, facts, condition->args[0], condition->args[1]);
  if (condition->op == OP_NOT) ir_put(ir, facts, condition->args[0], expr_bool(ir, false));
  ir_put(ir, facts, condition, expr_bool(ir, true));
}

static Stmt *specialized(LoopLevel *outer, const Definition *def, Box loops, Box computed,
                         Box storage) {
  Program *program = outer->program;
  Ir *ir = program->ir;
  loops = box_given_facts(program, stage_points(ir, def, loops));
  computed = box_given_facts(program, stage_points(ir, def, computed));
  StageVersion general = {def, &def->stage->nest, loops, computed,
                          box_given_facts(program, storage)};
  Stmt *s = general.nest->method == METHOD_WAVEFRONT ? wavefront_loops(outer, general)
                                                     : version_with_sums(outer, general);
  // What is computed inside may have versions for the same conditions, which cannot hold here.
  Map ruled_out = {0};
  vec_each (version, def->stage->specializations) {
    Expr condition = exact_value(program, version->condition);
    if (!expr_is_const(condition)) ir_put(ir, &ruled_out, condition, expr_bool(ir, false));
  }
  if (ruled_out.count) s = substitute_stmt(ir, s, &ruled_out);
  for (int i = def->stage->specializations.count - 1; i >= 0; i--) {
    const Specialization *version = &def->stage->specializations.items[i];
    Expr condition = exact_value(program, version->condition);
    if (expr_is_false(condition)) continue;
    Map outer_facts = program->facts;
    ir_push(ir, &program->assumed, condition);
    program->facts = (Map){0};
    vec_each (assumed, program->assumed) gather_facts(ir, *assumed, &program->facts);
    Stmt *special = version_with_sums(outer, (StageVersion){def, &version->nest,
                                                            box_given_facts(program, loops),
                                                            box_given_facts(program, computed),
                                                            box_given_facts(program, storage)});
    s = stmt_if(ir, condition, substitute_stmt(ir, special, &program->facts), s);
    program->assumed.count--;
    program->facts = outer_facts;
  }
  return stmt_if(ir, computed.used, s, NULL);
}

Stmt *with_versions(Program *program, const Stage *stage, Stmt *general) {
  Stmt *s = general;
  for (int i = stage->specializations.count - 1; i >= 0; i--) {
    Expr condition = exact_value(program, stage->specializations.items[i].condition);
    Map facts = {0};
    gather_facts(program->ir, condition, &facts);
    s = stmt_if(program->ir, condition, substitute_stmt(program->ir, general, &facts), s);
  }
  return s;
}

Stmt *stage_loops(LoopLevel *outer, const Definition *def, Box loops, Box computed, Box storage) {
  Program *program = outer->program;
  if (def->drops) def = dropping_outside(program->ir, def, computed);
  if (outer->owner) return specialized(outer, def, loops, computed, storage);
  program->assumes_covered = true;
  program->needs_covered = false;
  Stmt *unchecked = specialized(outer, def, loops, computed, storage);
  program->assumes_covered = false;
  if (!program->needs_covered || expr_is_true(program->covered)) return unchecked;
  return stmt_if(program->ir, program->covered, unchecked,
                 specialized(outer, def, loops, computed, storage));
}
