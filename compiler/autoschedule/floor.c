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

static double stage_cycles(const Device *device, const StageNode *stage, double points) {
  if (stage->given && stage->given->kind == GIVEN_PRODUCTS)
    return products_cycles(device, stage->given);
  if (stage->ir_stage && stage->is_scheduled && stage->node->rule.allowed == 1U << PLACE_INLINE)
    return 0;
  double instructions = 0;
  for (int k = 0; k < OPERATION_KINDS; k++)
    instructions += device->is_gpu ? stage->folded.count[k] / (double)device->subgroups.size
                                   : stage->folded.bytes[k] / (double)device->narrow_vector_bytes;
  return instructions * points / device->rates.instructions;
}

double pipeline_floor(const Graph *graph) {
  const Device *device = target_device(graph->target);
  const Rates *rates = &device->rates;
  double bytes = 0, cycles = 0;
  // A region is only a bound, and a vast one if data indexes it. So this also counts the reads.
  double *reads = ir_array(graph->ir, double, graph->nodes.count);
  for (int i = graph->nodes.count - 1; i >= 0; i--) {
    const Node *node = graph->nodes.items[i];
    bool is_whole = node_is_argument(node) || node->impure || node->func->needs_root;
    double share = is_whole ? 1 : least(reads[i] / node_points(node), 1);
    if (node_is_argument(node)) bytes += node_points(node) * node->bytes;
    vec_each (stage, node->stages) {
      double points = share * box_volume(stage->box, stage->free | stage->ordered | stage->planes);
      cycles += stage_cycles(device, stage, points) * node->runs;
      vec_each (read, stage->reads) reads[read->node->order] += points * read->taps;
    }
  }
  double rate = device->is_gpu ? rates->memory_rate
                               : least(rates->shared_rate, rates->processors * rates->l3_rate) *
                                     rates->gigahertz;
  return most(bytes / rate, cycles / rates->processors / rates->gigahertz);
}
