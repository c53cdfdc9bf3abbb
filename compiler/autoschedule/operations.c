// Counts the instructions that one point of a stage takes, leaving out its loads and whatever
// folds to a constant or into an address.
#include "compiler/autoschedule/graph.h"

#include "ir/analysis/range.h"
#include "ir/schedule/updates.h"
#include "lowering/vector/dot_products.h"

#include <math.h>

typedef struct Counter {
  Estimator *e;
  StageNode *stage;
  const Device *device;
  Axes constant; // The axes that are unrolled, and so have constant values.
  bool folds;    // Choices on the stage's `selectors` are made at compile time.
  Axes loops;
  Operations *out;
  Map seen;
  Map running; // What is computed from the function's own values, which change with each step.
} Counter;

void operations_add(Operations *into, const Operations *more, double times) {
  for (int k = 0; k < OPERATION_KINDS; k++) {
    into->count[k] += more->count[k] * (float)times;
    into->bytes[k] += more->bytes[k] * (float)times;
  }
}

double operations_total(const Operations *operations) {
  double total = 0;
  for (int k = 0; k < OPERATION_KINDS; k++) total += operations->count[k];
  return total;
}

// In instructions on lanes of its own type.
static double fixed_point_weight(Expr x, const Arithmetic *has) {
  int bits = x->type.bits;
  bool is_signed = type_is_signed(x->type), by_constant = expr_is_const(x->args[x->count - 1]);
  switch (x->op) {
  case OP_ROUNDING_SHL:
  case OP_ROUNDING_SHR: return has->has_fixed_point ? 1 : by_constant ? 2 : 6;
  case OP_MUL_SHR:
  case OP_ROUNDING_MUL_SHR:
    if (bits == 64) return 16;
    return by_constant && bits == 16 &&
                   (has->has_multiply_high || (has->has_fixed_point && is_signed))
               ? 1.5
               : 6;
  case OP_INTEGER_LERP: return bits == 64 ? 20 : 8;
  default:
    if (has->has_unsigned_average && bits <= 16 && !is_signed) return 1.5;
    return has->has_fixed_point && bits < 64 ? 1 : 4;
  }
}

static OperationKind kind_of(Expr x) {
  bool is_float = type_is_float(x->type);
  if (op_is_fast_approximation(x->op) || op_is_transcendental(x->op)) return OPERATION_MATH;
  if (x->op == OP_SQRT || x->op == OP_RSQRT) return OPERATION_DIVIDE;
  // A uniform divisor has its reciprocal taken once.
  if ((x->op == OP_DIV || x->op == OP_MOD) && is_float &&
      x->args[1]->has & (HAS_CALL | HAS_COORDINATE))
    return OPERATION_DIVIDE;
  if ((x->op == OP_CAST || x->op == OP_SATURATING_CAST) &&
      (is_float || type_is_float(x->args[0]->type)))
    return OPERATION_CONVERT;
  return is_float ? OPERATION_FLOAT : OPERATION_INTEGER;
}

// How many instructions of its kind lowering makes of an operation.
static double instructions_of(Expr x, const Device *device) {
  bool is_float = type_is_float(x->type);
  if (op_is_fast_approximation(x->op)) return device->arithmetic.has_fine_approximations ? 6 : 12;
  if (x->op == OP_POW) return 70;
  if (x->op == OP_EXP || x->op == OP_EXP2 || x->op == OP_LOG || x->op == OP_LOG2) return 16;
  if (op_is_transcendental(x->op)) return 30;
  if (op_is_fixed_point(x->op)) return fixed_point_weight(x, &device->arithmetic);
  switch (x->op) {
  case OP_ADD:
  case OP_SUB: return is_float ? 0.7 : 1; // Many fuse with a product.
  case OP_MUL: return is_float ? 0.4 : device->is_gpu ? 0.3 : x->type.bits >= 32 ? 1.7 : 0.8;
  case OP_DIV:
  case OP_MOD: {
    Expr by = x->args[1];
    if (is_float) return 1;
    if (expr_is_const(by)) return by->integer & (by->integer - 1) ? 5 : 1;
    return by->has & (HAS_CALL | HAS_COORDINATE) ? 24 : 8;
  }
  case OP_CAST: return type_is_float(x->args[0]->type) && !is_float && !device->is_gpu ? 3 : 1;
  case OP_SATURATING_CAST: return device->is_gpu ? 1.5 : 3;
  case OP_POPCOUNT: return device->arithmetic.has_popcount ? 1 : 8;
  case OP_REQUIRE: return 8;
  case OP_LERP:
  case OP_CLAMP: return 2;
  case OP_MUX: return 2 * (x->count - 2);
  case OP_EXTERN: return 40.0 * device_lanes(device, x->type); // A call for each lane.
  case OP_LIKELY:
  case OP_REINTERPRET: return 0;
  default: return 1;
  }
}

static void count(Counter *c, Expr x, double share);

static void count_index(Counter *c, Expr x, double share) {
  Index index = index_of(c->e, x);
  if (index.data_dependent || (x->has & HAS_CALL)) count(c, x, share);
}

// Whether unrolling could make it a constant: it depends on short axes, or on remainders of others.
static bool is_selector(Counter *c, Expr x) {
  if (x->has & HAS_CALL) return false;
  if (!(x->has & HAS_COORDINATE)) return expr_is_const(x);
  Index index = index_of(c->e, x);
  if (index.periodic && !index.count && !index.data_dependent) return true;
  if (x->op == OP_VAR)
    return stage_extent(c->stage, index.terms->axis) <= LONGEST_PACKED &&
           is_fixed(c->stage->dynamic[index.terms->axis]);
  for (int i = 0; i < x->count; i++)
    if (x->depth > LONGEST_PACKED || !is_selector(c, x->args[i])) return false;
  return true;
}

static Operations *operations_for(Counter *c, Expr x) {
  Axes axes = axes_in(c->e, x);
  if (!(c->loops & ~axes) || x->op == OP_EXTERN || map_get(&c->running, x)) return c->out;
  vec_each (known, c->stage->invariants)
    if (known->axes == axes) return &known->operations;
  ir_push(c->e->ir, &c->stage->invariants, (Invariant){axes});
  return &vec_last(c->stage->invariants).operations;
}

// `share` is the part of all points that need the operation.
static void count(Counter *c, Expr x, double share) {
  StageNode *stage = c->stage;
  if (map_get(&c->seen, x) || x->op == OP_VAR) return;
  ir_put(c->e->ir, &c->seen, x, x);
  if (!(x->has & (HAS_CALL | HAS_REQUIRE)) && !(axes_in(c->e, x) & ~c->constant)) return;
  if (x->op == OP_PRINT) {
    stage->prints = true;
    count(c, x->args[1], share);
    return;
  }
  if ((x->op == OP_SELECT || x->op == OP_MUX) && is_selector(c, x->args[0])) {
    stage->selectors |= axes_in(c->e, x->args[0]);
    if (c->folds || !(axes_in(c->e, x->args[0]) & ~c->constant)) {
      for (int i = 1; i < x->count; i++) count(c, x->args[i], share / (x->count - 1));
      return;
    }
  }
  if ((x->op == OP_MOD || x->op == OP_AND) && !(x->has & HAS_CALL) && type_is_integer(x->type)) {
    Index index = index_of(c->e, x);
    stage->remainders.periodic |= index.periodic;
    stage->remainders.period = common_period(stage->remainders.period, index.period);
  }
  bool compares = type_is_bool(x->type) && x->op != OP_CALL && x->op != OP_EXTERN;
  int bytes = type_bytes(compares ? x->args[0]->type : x->type);
  for (int i = 0; i < x->count; i++) (x->op == OP_CALL ? count_index : count)(c, x->args[i], share);
  if (bytes < stage->narrowest && !type_is_bool(x->type)) stage->narrowest = bytes;
  if (x->op == OP_CALL) return;
  double instructions = share * instructions_of(x, c->device);
  if (c->device->is_gpu && bytes == 8)
    instructions *= type_is_float(x->type) ? c->device->rates.f64_cost : 2;
  Operations *out = operations_for(c, x);
  out->count[kind_of(x)] += (float)instructions;
  out->bytes[kind_of(x)] += (float)(instructions * bytes);
}

static void add_limit(Estimator *e, StageNode *stage, Expr x, Span inside, Edge edge) {
  Limit limit = {index_of(e, x), inside, edge};
  if (index_axes(&limit.index)) ir_push(e->ir, &stage->limits, limit);
}

static void find_limits(Estimator *e, StageNode *stage) {
  ExprList nodes = stage_nodes(e->ir, stage->ir_stage, HAS_COORDINATE);
  vec_each (node, nodes) {
    Expr x = *node;
    bool is_guard = x->op == OP_LIKELY && !stage->ir_stage->index;
    if (is_guard) x = x->args[0];
    if (is_guard || (x->op == OP_LE && stage->node->func->is_boundary)) {
      int side = !(x->args[0]->has & HAS_COORDINATE);
      double end = estimate_span(e, x->args[!side]).lo - (x->op == OP_LT);
      add_limit(e, stage, x->args[side], side ? (Span){end, INFINITY} : (Span){-INFINITY, end},
                EDGE_GUARDED);
    }
    for (int d = 0; x->op == OP_CALL && d < x->count; d++) {
      Expr index = x->args[d];
      if (op_is_boundary(index->op) || (index->op == OP_CLAMP && !(index->has & HAS_CALL)))
        add_limit(e, stage, index->args[0], estimate_span(e, index),
                  op_is_periodic_boundary(index->op) ? EDGE_WRAPPED : EDGE_CLAMPED);
    }
  }
}

static void find_window(StageNode *stage, const Accumulation *sums) {
  int inner = stage->node->dimensions, outer = inner + 1;
  bool is_weighted = sums->operand->op == OP_MUL && type_is_float(sums->operand->type);
  if (stage->axes != outer + 1 || is_weighted || stage->ir_stage->where) return;
  int axis = -1;
  vec_each (read, stage->reads) {
    int d = moving_dimension(read, outer);
    if (d < 0) continue;
    const Index *index = &read->index[d];
    int other = index->terms[index->terms->axis == outer].axis;
    if (index->count != 2 || index->terms[0].factor != index->terms[1].factor || other >= inner ||
        (axis >= 0 && other != axis))
      return;
    axis = other;
  }
  if (axis < 0) return;
  stage->window.axis = axis;
  stage->window.width = stage_extent(stage, inner);
  stage->window.height = stage_extent(stage, outer);
}

static void count_steps(Ir *ir, StageNode *stage, const Target *target) {
  const Stage *ir_stage = stage->ir_stage;
  const Accumulation *sums = ir_stage->index ? update_accumulations(ir, ir_stage) : NULL;
  stage->chain = sums ? 0.75 : least(most(0.3 * operations_total(&stage->operations), 0.75), 8);
  if (sums && stage->node->is_unrolled) find_window(stage, sums);
  if (!sums || sums->op != OP_ADD || ir_stage->values.count > 1 || ir_stage->where ||
      stage->node->is_short || stage_extent(stage, step_axis(stage)) < 4)
    return;
  Expr term = sums->operand;
  Type half = TYPE(term->range.lo < 0 ? CODE_INT : CODE_UINT, term->type.bits / 2);
  stage->sums_pairwise = target_device(target)->arithmetic.has_paired_sums &&
                         type_is_integer(term->type) && half.bits >= 8 &&
                         range_fits(term->range, half);
  const DotProduct *instruction = narrow_product(target_device(target), term).instruction;
  if (!instruction) return;
  stage->dot_steps = instruction->terms;
  stage->invariants.count = 0;
  double count = target_has_gpu(target) ? 0.6 : stage->dot_steps == 4 ? 0.3 : 1.1;
  stage->operations = stage->folded = (Operations){.count[OPERATION_INTEGER] = (float)count,
                                                   .bytes[OPERATION_INTEGER] = 4 * (float)count};
  stage->chain /= stage->dot_steps;
}

static void count_stage(Estimator *e, StageNode *stage, const Target *target, bool folds) {
  const Stage *ir_stage = stage->ir_stage;
  Counter c = {e,
               stage,
               target_device(target),
               stage->node->is_short ? ~first_axes(stage->node->dimensions) : stage->picked,
               folds,
               stage->free | stage->ordered | stage->planes,
               folds ? &stage->folded : &stage->operations};
  stage->invariants.count = 0;
  ExprList nodes = ir_stage->index ? stage_nodes(e->ir, ir_stage, HAS_CALL) : (ExprList){0};
  vec_each (node, nodes) {
    Expr x = *node;
    bool runs = x->op == OP_CALL && x->func == ir_stage->func;
    for (int i = 0; i < x->count; i++) runs |= map_get(&c.running, x->args[i]) != NULL;
    if (runs) ir_put(e->ir, &c.running, x, x);
  }
  vec_each (value, ir_stage->values) count(&c, *value, 1 / box_volume(stage->box, stage->picked));
  for (int d = 0; d < ir_stage->func->dimensions; d++) count_index(&c, ir_stage->left[d], 1);
  if (ir_stage->where && !(ir_stage->where->has & HAS_LIKELY)) count(&c, ir_stage->where, 1);
  if (ir_stage->proceeds) count(&c, ir_stage->proceeds, 1);
}

void count_operations(Estimator *e, StageNode *stage, const Target *target) {
  const Stage *ir_stage = stage->ir_stage;
  stage->narrowest = 8;
  vec_each (type, ir_stage->func->types)
    if (type_bytes(*type) < stage->narrowest &&
        (!type_is_bool(*type) || ir_stage->func->types.count == 1))
      stage->narrowest = type_bytes(*type);
  count_stage(e, stage, target, false);
  if (stage->selectors)
    count_stage(e, stage, target, true);
  else
    stage->folded = stage->operations;
  stage->has_data_guard = ir_stage->where && ir_stage->where->has & HAS_CALL;
  find_limits(e, stage);
  if (stage->ordered) count_steps(e->ir, stage, target);
}
