// The least time that any schedule could take.
#include "compiler/autoschedule/model.h"

#include <math.h>

double products_cycles(const Device *device, const Given *given) {
  double side = device->is_gpu ? 64 : device_lanes(device, TYPE_F32);
  double narrow = least(given->products.rows, given->products.columns),
         wide = most(given->products.rows, given->products.columns);
  if (narrow == 0) return 0;
  return given->products.batch * given->products.steps * ceil(wide / side) * side *
         ceil(narrow * 4 / side) * side / 4 / device_products(device, given->products.factor);
}

static double stage_cycles(const Device *device, const StageNode *stage) {
  if (stage->given && stage->given->kind == GIVEN_PRODUCTS)
    return products_cycles(device, stage->given);
  if (stage->ir_stage && stage->is_scheduled && stage->node->rule.allowed == 1U << PLACE_INLINE)
    return 0;
  double instructions = 0;
  for (int k = 0; k < OPERATION_KINDS; k++)
    instructions += device->is_gpu ? stage->folded.count[k] / (double)device->subgroups.size
                                   : stage->folded.bytes[k] / (double)device->narrow_vector_bytes;
  return instructions * box_volume(stage->box, stage->free | stage->ordered | stage->planes) /
         device->rates.instructions;
}

double pipeline_floor(const Graph *graph) {
  const Device *device = target_device(graph->target);
  const Rates *rates = &device->rates;
  double bytes = 0, cycles = 0;
  vec_each (entry, graph->nodes) {
    const Node *node = *entry;
    if (node_is_argument(node)) bytes += node_points(node) * node->bytes;
    vec_each (stage, node->stages) cycles += stage_cycles(device, stage) * node->runs;
  }
  double rate = device->is_gpu ? rates->memory_rate
                               : least(rates->shared_rate, rates->processors * rates->l3_rate) *
                                     rates->gigahertz;
  return most(bytes / rate, cycles / rates->processors / rates->gigahertz);
}
