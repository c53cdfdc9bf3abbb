// Making functions and stages, and the questions that every layer asks of them.
#include "ir/core/pipeline.h"

#include "ir/support/default_extent.h"

#include <string.h>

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

ExprList stage_exprs(Ir *ir, const Stage *stage) {
  ExprList all = {0};
  vec_each (over, stage->over) {
    ir_push(ir, &all, over->begin);
    ir_push(ir, &all, over->end);
  }
  if (stage->proceeds) ir_push(ir, &all, stage->proceeds);
  if (stage->where) ir_push(ir, &all, stage->where);
  for (int d = 0; d < stage->func->dimensions; d++) ir_push(ir, &all, stage->left[d]);
  vec_each (value, stage->values) ir_push(ir, &all, *value);
  return all;
}

int stage_varying_loops(const Stage *stage) {
  int count = stage->over.count;
  while (count && !stage->proceeds && !over_varies(&stage->over.items[count - 1])) count--;
  return count;
}

bool func_is_pointwise(const Func *f) {
  vec_each (stage, f->stages) {
    for (int d = 0; d < f->dimensions; d++)
      if (!stage_is_pure(*stage, d)) return false;
  }
  return true;
}

ExprList stage_nodes(Ir *ir, const Stage *stage, unsigned has) {
  ExprList all = stage_exprs(ir, stage), nodes = {0};
  ir_start_walk(ir);
  vec_each (e, all) expr_walk(ir, *e, has, &nodes);
  return nodes;
}

ExprList stage_calls(Ir *ir, const Stage *stage) {
  ExprList nodes = stage_nodes(ir, stage, HAS_CALL), calls = nodes;
  calls.count = 0;
  vec_each (node, nodes)
    if ((*node)->op == OP_CALL) calls.items[calls.count++] = *node;
  return calls;
}

Carried *carried_by(const Func *part) {
  Carried *carried = part->repeat->carried.items;
  while (carried->previous != part && carried->next != part && carried->final != part) carried++;
  return carried;
}

Expr expr_at_point(Ir *ir, const Func *func, Expr e, const Expr *indices) {
  Map replaced = {0};
  for (int d = 0; d < func->dimensions; d++)
    ir_put(ir, &replaced, expr_var(ir, func->coordinates[d]), indices[d]);
  return expr_replace(ir, e, &replaced);
}

int64_t guessed_extent(const Pipeline *pipeline, const Func *buffer, int dimension) {
  // Dimensions of one name tend to be of one size.
  vec_each (argument, pipeline->arguments) {
    const Func *other = argument->buffer;
    for (int d = 0; other && d < other->dimensions; d++)
      if (other->shape[d].estimate &&
          !strcmp(other->coordinates[d]->name, buffer->coordinates[dimension]->name))
        return other->shape[d].estimate;
  }
  int64_t typical[MAX_DIMENSIONS];
  for (int d = 0; d < dimension; d++) typical[d] = buffer->shape[d].estimate;
  return default_extent(typical, buffer->dimensions, dimension);
}

bool pipeline_has_floats(const Pipeline *pipeline) {
  vec_each (func, pipeline->funcs) {
    vec_each (stage, (*func)->stages) {
      vec_each (value, (*stage)->values)
        if ((*value)->has & HAS_FLOAT) return true;
    }
  }
  return false;
}
