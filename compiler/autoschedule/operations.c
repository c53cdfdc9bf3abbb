// Counts the instructions that one point of a stage takes, leaving out its loads and whatever
// folds to a constant or into an address.
#include "compiler/autoschedule/graph.h"

#include "ir/schedule/updates.h"
#include "lowering/vector/dot_products.h"

typedef struct Counter {
  Estimator *e;
  StageNode *stage;
  const Device *device;
  Axes constant; // The axes that are unrolled, and so have constant values.
  Map seen;
} Counter;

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

static double weight_of(Expr x, const Device *device) {
  bool is_float = type_is_float(x->type), for_gpu = device->is_gpu;
  // A GPU has half as many integer units, and few that convert.
  double plain = for_gpu && !is_float ? 1.5 : 1;
  if (op_is_fast_approximation(x->op)) return for_gpu ? 8 : 12;
  if (x->op == OP_POW) return 110;
  if (x->op == OP_EXP || x->op == OP_EXP2 || x->op == OP_LOG || x->op == OP_LOG2) return 18;
  if (op_is_transcendental(x->op)) return 40;
  if (op_is_fixed_point(x->op)) return fixed_point_weight(x, &device->arithmetic) * plain;
  switch (x->op) {
  case OP_ADD:
  case OP_SUB: return is_float || for_gpu ? 0.6 * plain : 0.7; // Most fuse with a product.
  case OP_MUL: return is_float || for_gpu ? 0.4 * plain : 1;
  case OP_DIV:
  case OP_MOD:
    return expr_is_const(x->args[1]) ? (is_float ? 1 : 3) : !is_float ? 24 : for_gpu ? 6 : 9;
  case OP_SQRT:
  case OP_RSQRT: return for_gpu ? 5 : 10;
  case OP_CAST:
  case OP_SATURATING_CAST:
    if (is_float == type_is_float(x->args[0]->type)) return for_gpu ? 0.5 : 1;
    return for_gpu ? 4 : is_float ? 2 : 3;
  case OP_LERP:
  case OP_CLAMP: return 2 * plain;
  case OP_MUX: return 0.5 * (x->count - 2);
  case OP_EXTERN: return 40.0 * device_lanes(device, x->type); // A call for each lane.
  case OP_LIKELY:
  case OP_REINTERPRET: return 0;
  default: return plain;
  }
}

static void count(Counter *c, Expr x);

static void count_index(Counter *c, Expr x) {
  Index index = index_of(c->e, x);
  if (index.data_dependent || (x->has & HAS_CALL)) count(c, x);
}

static void count(Counter *c, Expr x) {
  if (map_get(&c->seen, x) || x->op == OP_VAR) return;
  ir_put(c->e->ir, &c->seen, x, x);
  if (!(x->has & HAS_CALL) && !(axes_in(c->e, x) & ~c->constant)) return;
  if (x->op == OP_PRINT) {
    count(c, x->args[1]);
    return;
  }
  bool compares = type_is_bool(x->type) && x->op != OP_CALL && x->op != OP_EXTERN;
  int bytes = type_bytes(compares ? x->args[0]->type : x->type);
  for (int i = 0; i < x->count; i++) (x->op == OP_CALL ? count_index : count)(c, x->args[i]);
  if (bytes < c->stage->narrowest && !type_is_bool(x->type)) c->stage->narrowest = bytes;
  if (x->op == OP_CALL) return;
  double weight = weight_of(x, c->device) * (c->device->is_gpu && bytes == 8 ? 2 : 1);
  c->stage->operations.count += weight;
  c->stage->operations.bytes += weight * bytes;
}

static void count_steps(Ir *ir, StageNode *stage, const Target *target) {
  const Stage *ir_stage = stage->ir_stage;
  const Accumulation *sums = ir_stage->index ? update_accumulations(ir, ir_stage) : NULL;
  stage->chain = sums ? 0.75 : least(most(0.3 * stage->operations.count, 0.75), 8);
  if (!sums || sums->op != OP_ADD || ir_stage->values.count > 1 || ir_stage->where ||
      stage->node->is_short || stage_extent(stage, step_axis(stage)) < 4)
    return;
  const DotProduct *instruction = narrow_product(target_device(target), sums->operand).instruction;
  if (!instruction) return;
  stage->dot_steps = instruction->terms;
  double count = target_has_gpu(target) ? 0.6 : stage->dot_steps == 4 ? 0.3 : 1.1;
  stage->operations = (Operations){count, 4 * count};
  stage->chain /= stage->dot_steps;
}

void count_operations(Estimator *e, StageNode *stage, const Target *target) {
  const Stage *ir_stage = stage->ir_stage;
  Counter c = {e, stage, target_device(target),
               stage->node->is_short ? ~first_axes(stage->node->dimensions) : 0};
  stage->narrowest = 8;
  vec_each (type, ir_stage->func->types)
    if (type_bytes(*type) < stage->narrowest) stage->narrowest = type_bytes(*type);
  vec_each (value, ir_stage->values) count(&c, *value);
  for (int d = 0; d < ir_stage->func->dimensions; d++) count_index(&c, ir_stage->left[d]);
  if (ir_stage->where && !(ir_stage->where->has & HAS_LIKELY)) count(&c, ir_stage->where);
  if (ir_stage->proceeds) count(&c, ir_stage->proceeds);
  if (stage->ordered) count_steps(e->ir, stage, target);
}
