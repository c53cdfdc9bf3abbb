// Evaluates a contraction's operands and results at a spot.
//
// A spot outside the matrices is not skipped by a branch, which would keep a thread's loads from
// being in flight together. Its loads are predicated instead.
#include "lowering/contract/products.h"
#include "lowering/nest/prelude.h"

#include <float.h>
#include <math.h>

void evaluate_at(Code *code, const Products *p, Point *point, Expr guard, Expr *exprs, int count) {
  Prelude prelude;
  point->guard = guard;
  point->is_live = make2(p->ir, OP_AND, point->is_live, guard);
  prelude_start(&prelude, p->program, p->def->stage, code->level);
  prelude_evaluate(&prelude, point, exprs, count);
  vec_each (accumulator, prelude.accumulators)
    code_allocate(code, *accumulator, make_index(p->ir, 1));
  vec_each (s, prelude.block->children) code_add(code, *s);
}

Expr operand_at(Code *code, const Products *p, const Operand *operand, Spot spot) {
  Ir *ir = p->ir;
  for (ModeGroup g = GROUP_ROWS; g < GROUP_COUNT; g++)
    if (g != operand->lines && g != operand->summed) spot.exists[g] = NULL;
  Point point = spot_point(p, &spot);
  point.is_live = expr_bool(ir, operand->is_live);
  Expr exists = spot_exists(p, &spot), value = operand->value;
  evaluate_at(code, p, &point, exists, &value, 1);
  // A load that is not made gives 0 by itself.
  return operand->call && value->op == OP_LOAD
             ? value
             : make3(ir, OP_SELECT, exists, value, expr_int(ir, value->type, 0));
}

// ---- Chains

static bool is_multiple_of_weight(const Products *p, Expr e) {
  return p->score && e != p->score && !(e->has & (HAS_CALL | HAS_COORDINATE));
}

bool depends_on_masks(const Products *p, Expr e) { return !is_multiple_of_weight(p, e); }

Expr chained_at(Code *code, const Products *p, Expr e, Link link) {
  Ir *ir = p->ir;
  link.spot.exists[GROUP_COLUMNS] = link.spot.exists[GROUP_DEPTH] = NULL;
  if (link.is_full) link.spot.exists[GROUP_STEPS] = expr_bool(ir, true);
  Point point = spot_point(p, &link.spot);
  for (int i = 0; i < p->inner.count; i++) point_set(&point, p->inner.items[i].sum, link.sums[i]);
  if (link.weight) point_set(&point, p->weight, link.weight);
  Expr value = without_likely(ir, e), exists = without_likely(ir, spot_exists(p, &link.spot));
  vec_each (condition, p->mask)
    if (link.is_full && limits_steps(p, *condition)) point_assume(&point, *condition);
  evaluate_at(code, p, &point, exists, &value, 1);
  if (is_multiple_of_weight(p, e)) return value;
  return make3(ir, OP_SELECT, without_likely(ir, link.spot.exists[GROUP_STEPS]), value,
               e == p->score ? expr_real(ir, TYPE_F32, -INFINITY) : expr_int(ir, e->type, 0));
}

Expr weight_of(const Products *p, Expr score, Expr top) {
  Ir *ir = p->ir;
  // A row that has met only -inf so far has weights of 0.
  top = make2(ir, OP_MAX, top, expr_real(ir, TYPE_F32, -FLT_MAX));
  // Kept apart, as the difference is exact where the two products would not be.
  Expr below = make1(ir, OP_FENCE, make2(ir, OP_SUB, score, top));
  return make1(ir, OP_EXP2, make2(ir, OP_MUL, below, expr_real(ir, TYPE_F32, p->exponent_scale)));
}

// ---- Results

Expr *first_sums(const Products *p) {
  int count = p->accumulators.count;
  Expr *sums = ir_array(p->ir, Expr, count);
  for (int i = 0; i < count; i++) sums[i] = expr_int(p->ir, p->accumulators.items[i]->type, 0);
  if (p->score) sums[count - 1] = p->first_top;
  return sums;
}

static Expr product_at(Code *code, const Products *p, const Product *product, Spot spot,
                       Expr left) {
  Ir *ir = p->ir;
  if (!left) left = operand_at(code, p, product->operands[0], spot);
  Expr right = operand_at(code, p, product->operands[1], spot);
  return without_likely(ir, make2(ir, OP_MUL, make_cast(ir, product->sum->type, left),
                                  make_cast(ir, product->sum->type, right)));
}

static void add_to(Code *code, Array sum, Expr term) {
  array_set(code, sum, 0, (Expr[]){make2(code->ir, OP_ADD, *array_get(code->ir, sum, 0), term)});
}

static Expr chained_serially(Code *code, const Products *p, const Operand *operand, Spot spot,
                             Expr top) {
  Ir *ir = p->ir;
  Expr sums[MAX_PRODUCTS], depth;
  for (int i = 0; i < p->inner.count; i++) {
    Expr zero = expr_int(ir, p->inner.items[i].sum->type, 0);
    Array sum = code_variables(code, "inner", &zero, 1, 1);
    Code body = code_loop(code, "depth", group_extent(p, GROUP_DEPTH), LOOP_SERIAL, &depth);
    Spot here = spot_at(&body, p, spot, GROUP_DEPTH, depth);
    add_to(&body, sum, product_at(&body, p, &p->inner.items[i], here, NULL));
    sums[i] = *array_get(ir, sum, 0);
  }
  Link link = {spot, sums};
  if (p->score) link.weight = weight_of(p, chained_at(code, p, p->score, link), top);
  return chained_at(code, p, operand->value, link);
}

// In runs, which keeps a long sum accurate.
static Expr sum_serially(Code *code, const Products *p, const Product *product, Spot spot,
                         Expr top) {
  enum { RUN = 1024 };
  Ir *ir = p->ir;
  Expr zero = expr_int(ir, TYPE_F32, 0), run, step;
  Array total = code_variables(code, "total", &zero, 1, 1);
  Expr runs = divide_rounding_up(ir, group_extent(p, GROUP_STEPS), make_index(ir, RUN));
  Code outer = code_loop(code, "run", runs, LOOP_SERIAL, &run);
  Array sum = code_variables(&outer, "sum", &zero, 1, 1);
  Code body = code_loop(&outer, "step", make_index(ir, RUN), LOOP_SERIAL, &step);
  spot =
      spot_at(&body, p, spot, GROUP_STEPS, make2(ir, OP_ADD, make_by(ir, OP_MUL, run, RUN), step));
  Point point = spot_point(p, &spot);
  Expr exists = without_likely(ir, spot_exists(p, &spot)), counts = product->mask;
  evaluate_at(&body, p, &point, exists, &counts, 1);
  Code then = code_if(&body, make2(ir, OP_AND, exists, counts));
  const Operand *rows = product->operands[0];
  Expr left = rows->is_chained ? chained_serially(&then, p, rows, spot, top) : NULL;
  add_to(&then, sum, product_at(&then, p, product, spot, left));
  add_to(&outer, total, *array_get(ir, sum, 0));
  return *array_get(ir, total, 0);
}

// `values[index * stride]`, for an index that is only known at run time.
static Expr chosen(Ir *ir, Expr index, const Expr *values, int count, size_t stride) {
  Expr value = values[0];
  for (int i = 1; i < count && value; i++)
    value = make3(ir, OP_SELECT, make_by(ir, OP_EQ, index, i), values[i * stride], value);
  return value;
}

static Spot chosen_spot(const Products *p, Expr index, const Spot *spots, int count) {
  Spot spot = {0};
  Expr *values = ir_array(p->ir, Expr, count);
  for (ModeGroup g = 0; g < GROUP_STEPS; g++) {
    for (int m = -1; m < p->groups[g].count; m++) {
      for (int i = 0; i < count; i++)
        values[i] = m < 0 ? without_likely(p->ir, spots[i].exists[g]) : spots[i].at[g][m];
      *(m < 0 ? &spot.exists[g] : &spot.at[g][m]) = chosen(p->ir, index, values, count, 1);
    }
  }
  return spot;
}

void repair_sums(Code *code, const Products *p, const Spot *spots, int count, Expr *sums) {
  Ir *ir = p->ir;
  if (!p->leaks_nan) return;
  int size = p->accumulators.count;
  Array held = code_variables(code, "sums", sums, size * count, 1);
  Expr any = expr_bool(ir, false), index;
  for (int i = 0; i < size * count; i++)
    if (i % size < p->outer.count) any = make2(ir, OP_OR, any, make1(ir, OP_IS_NAN, sums[i]));
  Code rare = code_rarely(code, any, NULL);
  Code body = code_loop(&rare, "point", make_index(ir, count), LOOP_SERIAL, &index);
  Spot spot = chosen_spot(p, index, spots, count);
  Expr top = chosen(ir, index, sums + size - 1, count, (size_t)size);
  for (int k = 0; k < p->outer.count; k++) {
    Expr is_nan = make1(ir, OP_IS_NAN, chosen(ir, index, sums + k, count, (size_t)size));
    Code then =
        code_if(&body, make2(ir, OP_AND, is_nan, without_likely(ir, spot_exists(p, &spot))));
    Expr sum = sum_serially(&then, p, &p->outer.items[k], spot, top);
    for (int i = 0; i < count; i++) {
      Array own = {1, &held.buffers[i * size + k]};
      Code mine = code_if(&then, make_by(ir, OP_EQ, index, i));
      array_set(&mine, own, 0, &sum);
    }
  }
  Expr *repaired = code_let_all(code, "sum", array_get(ir, held, 0), size * count);
  for (int i = 0; i < size * count; i++) sums[i] = repaired[i];
}

static void store_one(Code *code, const Products *p, const Definition *result, Spot spot,
                      const Expr *sums) {
  spot.exists[GROUP_STEPS] = spot.exists[GROUP_DEPTH] = NULL;
  Point point = spot_point(p, &spot);
  for (int i = 0; i < p->accumulators.count; i++)
    point_set(&point, p->accumulators.items[i], sums[i]);
  code_add(code, stmt_if(p->ir, spot_exists(p, &spot),
                         provide(p->program, result, &point, code->level, NOT_ATOMIC), NULL));
}

void store_result(Code *code, const Products *p, Spot spot, const Expr *sums) {
  store_one(code, p, &p->result, spot, sums);
  vec_each (follower, p->followers) store_one(code, p, follower, spot, sums);
}

void store_results(Code *code, const Products *p, const Spot *spots, int count, Expr *sums) {
  repair_sums(code, p, spots, count, sums);
  for (int k = -1; k < p->followers.count; k++) {
    Code phase = code_stage_phase(code, p->def->stage);
    for (int i = 0; i < count; i++)
      store_one(&phase, p, k < 0 ? &p->result : &p->followers.items[k], spots[i],
                sums + (ptrdiff_t)i * p->accumulators.count);
  }
}
