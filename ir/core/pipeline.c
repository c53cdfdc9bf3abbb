// Making functions and stages, and the questions that every layer asks of them.
#include "ir/core/pipeline.h"

Func *func_new(Ir *ir, Pipeline *pipeline, const char *name, FuncKind kind, Pos pos,
               const char *const *coordinate_names, int dimensions) {
  if (dimensions > MAX_DIMENSIONS)
    ir_limit(ir, pos, "'%s' has %d dimensions, and the limit is %d", name, dimensions,
             MAX_DIMENSIONS);
  Func *f = ir_new(ir, Func);
  *f = (Func){
      .name = name, .kind = kind, .pos = pos, .id = pipeline->func_ids++, .dimensions = dimensions};
  f->placement.dimensions = ir_array(ir, DimensionPlan, dimensions);
  f->placement.storage_order = ir_array(ir, int, dimensions);
  for (int d = 0; d < dimensions; d++) {
    f->coordinates[d] = symbol_new(ir, coordinate_names[d], TYPE_I32, ROLE_COORDINATE);
    f->coordinates[d]->func = f;
    f->coordinates[d]->dimension = d;
    f->placement.storage_order[d] = d;
  }
  return f;
}

Stage *func_add_stage(Ir *ir, Func *func, Pos pos) {
  Stage *stage = ir_new(ir, Stage);
  *stage = (Stage){func, func->stages.count, pos};
  for (int d = 0; d < func->dimensions; d++) stage->left[d] = expr_var(ir, func->coordinates[d]);
  ir_push(ir, &func->stages, stage);
  return stage;
}

bool stage_is_pure(const Stage *stage, int dimension) {
  Expr index = stage->left[dimension];
  return index->op == OP_VAR && index->symbol == stage->func->coordinates[dimension];
}

void stage_init_nest(Ir *ir, Stage *stage) {
  stage->nest = (Nest){0};
  vec_each (over, stage->over) ir_push(ir, &stage->nest.loops, (Loop){over->var});
  for (int d = 0; d < stage->func->dimensions; d++)
    if (stage_is_pure(stage, d))
      ir_push(ir, &stage->nest.loops, (Loop){stage->func->coordinates[d]});
}

const char *stage_name(Ir *ir, const Stage *stage) {
  if (!stage->index || stage->func->kind == FUNC_REDUCTION) return stage->func->name;
  return ir_format(ir, "%s.update(%d)", stage->func->name, stage->index - 1);
}

ExprList stage_calls(Ir *ir, const Stage *stage) {
  Map seen = {0};
  ExprList nodes = {0}, calls = {0};
  vec_each (over, stage->over) {
    expr_collect(ir, over->begin, HAS_CALL, &seen, &nodes);
    expr_collect(ir, over->end, HAS_CALL, &seen, &nodes);
  }
  if (stage->where) expr_collect(ir, stage->where, HAS_CALL, &seen, &nodes);
  for (int d = 0; d < stage->func->dimensions; d++)
    expr_collect(ir, stage->left[d], HAS_CALL, &seen, &nodes);
  vec_each (value, stage->values) expr_collect(ir, *value, HAS_CALL, &seen, &nodes);
  vec_each (node, nodes)
    if ((*node)->op == OP_CALL) ir_push(ir, &calls, *node);
  return calls;
}
