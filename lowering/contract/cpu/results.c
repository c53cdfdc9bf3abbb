// The two ends of a tile's accumulators on a CPU: their first values, and the results that are made
// of them, perhaps by way of saved parts.
#include "lowering/contract/cpu/plan.h"

#include "lowering/loops/vectorize.h"

// A vector of a tile's columns.
typedef struct Position {
  Expr row, column;
} Position;

static Code each_row(Code *code, const Tile *tile, Expr *row) {
  return code_loop(code, "row", tile->count[GROUP_ROWS], LOOP_SERIAL, row);
}

static Code each_vector(Code *code, const Plan *plan, const Tile *tile, Expr *vector) {
  return code_loop(code, "vector", count_of(plan->ir, tile->count[GROUP_COLUMNS], plan->lanes),
                   LOOP_SERIAL, vector);
}

static Code each_position(Code *code, const Plan *plan, const Tile *tile, Position *at) {
  Code rows = each_row(code, tile, &at->row), body = each_vector(&rows, plan, tile, &at->column);
  at->column = make_by(plan->ir, OP_MUL, at->column, plan->lanes);
  return body;
}

static Expr whole_vector(const Plan *plan, Expr first) {
  return make_ramp(plan->ir, first, make_index(plan->ir, 1), plan->lanes);
}

// `column` may be a ramp.
static Expr *read_sums(const Plan *plan, Expr row, Expr column) {
  Ir *ir = plan->ir;
  Expr *sums = ir_array(ir, Expr, plan->p->accumulators.count), *next = sums;
  vec_each (m, plan->outer)
    *next++ = *array_read(ir, (Array){1, &(*m)->sums}, offset_by(ir, column, row, (*m)->pitch));
  for (int i = 0; i < plan->row_sums.count; i++) *next++ = array_read(ir, plan->row_sums, row)[i];
  return sums;
}

static void write_products(Code *code, const Plan *plan, Expr row, Expr column, const Expr *sums) {
  vec_each (m, plan->outer)
    array_write(code, (Array){1, &(*m)->sums}, offset_by(plan->ir, column, row, (*m)->pitch),
                sums++);
}

void start_tile_sums(Code *code, const Plan *plan, const Tile *tile, Expr is_empty) {
  Expr *sums = first_sums(plan->p);
  Position at;
  if (plan->row_sums.count) {
    Code rows = each_row(code, tile, &at.row);
    array_write(&rows, plan->row_sums, at.row, sums + plan->outer.count);
  }
  Code empty = code_if(code, is_empty), body = each_position(&empty, plan, tile, &at);
  write_products(&body, plan, at.row, whole_vector(plan, at.column), sums);
}

static void repair_tile(Code *code, const Plan *plan, const Tile *tile) {
  Ir *ir = plan->ir;
  Position at;
  Code body = each_position(code, plan, tile, &at);
  Expr *sums = read_sums(plan, at.row, whole_vector(plan, at.column)), any = expr_bool(ir, false),
       lane;
  for (int i = 0; i < plan->outer.count; i++)
    if (type_is_float(sums[i]->type)) any = make2(ir, OP_OR, any, make1(ir, OP_IS_NAN, sums[i]));
  Code rare = code_rarely(&body, any_lane(ir, make_broadcast(ir, any, plan->lanes)), NULL);
  Code one = code_loop(&rare, "lane", make_index(ir, plan->lanes), LOOP_SERIAL, &lane);
  Expr column = make2(ir, OP_ADD, at.column, lane);
  Spot spot = spot_at(&one, plan->p, tile->spot, GROUP_ROWS,
                      make2(ir, OP_ADD, tile->first[GROUP_ROWS], at.row));
  spot = spot_at(&one, plan->p, spot, GROUP_COLUMNS,
                 make2(ir, OP_ADD, tile->first[GROUP_COLUMNS], column));
  sums = read_sums(plan, at.row, column);
  repair_sums(&one, plan->p, &spot, 1, sums);
  write_products(&one, plan, at.row, column, sums);
}

void store_tile_results(Code *code, const Plan *plan, const Tile *tile) {
  Ir *ir = plan->ir;
  if (plan->p->leaks_nan) repair_tile(code, plan, tile);
  Runs runs = find_runs(code, plan, tile, GROUP_COLUMNS, plan->lanes);
  Expr row, vector, lane;
  Code rows = each_row(code, tile, &row);
  Spot spot = spot_at(&rows, plan->p, tile->spot, GROUP_ROWS,
                      make2(ir, OP_ADD, tile->first[GROUP_ROWS], row));
  Code vectors = each_vector(&rows, plan, tile, &vector);
  Code body = each_lane(&vectors, &runs, vector, &spot, &lane);
  store_result(&body, plan->p, spot,
               read_sums(plan, row, offset_by(ir, lane, vector, plan->lanes)));
}

// ---- Parts, which lie by part, batch and row

static Expr saved_columns(const Plan *plan) {
  return rounded_up(plan->ir, plan->extent[GROUP_COLUMNS], plan->lanes);
}

Array allocate_part_sums(Code *code, const Plan *plan) {
  Ir *ir = plan->ir;
  Expr rows = make2(ir, OP_MUL, make2(ir, OP_MUL, plan->parts, plan->extent[GROUP_BATCH]),
                    plan->extent[GROUP_ROWS]);
  Expr length = make3(ir, OP_SELECT, make_by(ir, OP_EQ, plan->parts, 1), make_index(ir, 0),
                      make2(ir, OP_MUL, rows, saved_columns(plan)));
  return code_array(code, ir_format(ir, "%s.parts", plan->p->def->stage->func->name),
                    first_sums(plan->p), plan->p->accumulators.count, length, MEMORY_HEAP);
}

static Expr saved_index(const Plan *plan, const Tile *tile, Expr part, Position at) {
  Ir *ir = plan->ir;
  const Expr digits[] = {tile->batch, make2(ir, OP_ADD, tile->first[GROUP_ROWS], at.row),
                         make2(ir, OP_ADD, tile->first[GROUP_COLUMNS], at.column)};
  const Expr extents[] = {plan->extent[GROUP_BATCH], plan->extent[GROUP_ROWS], saved_columns(plan)};
  Expr index = part;
  for (int i = 0; i < COUNT_OF(digits); i++)
    index = make2(ir, OP_ADD, make2(ir, OP_MUL, index, extents[i]), digits[i]);
  return whole_vector(plan, index);
}

void save_part(Code *code, const Plan *plan, const Tile *tile, Array saved, Expr part) {
  Position at;
  Code body = each_position(code, plan, tile, &at);
  array_write(&body, saved, saved_index(plan, tile, part, at),
              read_sums(plan, at.row, whole_vector(plan, at.column)));
}

static Expr highest_top(Code *code, const Plan *plan, const Tile *tile, Array saved, Position at) {
  Ir *ir = plan->ir;
  Expr part, lanes = whole_vector(plan, make_index(ir, 0));
  Array top =
      code_array(code, "top", &plan->p->first_top, 1, make_index(ir, plan->lanes), MEMORY_REGISTER);
  array_write(code, top, lanes, &plan->p->first_top);
  Code body = code_loop(code, "part", plan->parts, LOOP_SERIAL, &part);
  Expr own = array_read(ir, saved, saved_index(plan, tile, part, at))[saved.count - 1];
  array_write(&body, top, lanes, (Expr[]){make2(ir, OP_MAX, *array_read(ir, top, lanes), own)});
  return code_let(code, "top", *array_read(ir, top, lanes));
}

// Floats are added in f64, as there may be many parts.
void join_saved_parts(Code *code, const Plan *plan, const Tile *tile, Array saved) {
  Ir *ir = plan->ir;
  const Products *p = plan->p;
  Position at;
  Code body = each_position(code, plan, tile, &at);
  Expr top = p->score ? highest_top(&body, plan, tile, saved, at) : NULL;
  Expr *sums = first_sums(p), part, lanes = whole_vector(plan, make_index(ir, 0));
  int count = saved.count - (top != NULL);
  for (int i = 0; i < count; i++)
    if (type_is_float(sums[i]->type)) sums[i] = expr_int(ir, TYPE_F64, 0);
  Array held =
      code_array(&body, "joined", sums, count, make_index(ir, plan->lanes), MEMORY_REGISTER);
  array_write(&body, held, lanes, sums);
  Code parts = code_loop(&body, "part", plan->parts, LOOP_SERIAL, &part);
  Expr *own = array_read(ir, saved, saved_index(plan, tile, part, at));
  for (int i = 0; i < count; i++) {
    sums[i] = array_read(ir, held, lanes)[i];
    if (top) own[i] = make2(ir, OP_MUL, own[i], weight_of(p, own[count], top));
    own[i] = make2(ir, OP_ADD, sums[i], make_cast(ir, type_scalar(sums[i]->type), own[i]));
  }
  array_write(&parts, held, lanes, own);
  if (top) sums[count] = top;
  write_products(&body, plan, at.row, whole_vector(plan, at.column), sums);
  for (int i = plan->outer.count; i < saved.count; i++) sums[i] = make_lane(ir, sums[i], 0);
  array_write(&body, plan->row_sums, at.row, sums + plan->outer.count);
}
