// Warns where no schedule can bring a stage near its floor, and a change to the pipeline could.
#include "compiler/autoschedule/model.h"

#include "ir/schedule/combiner.h"
#include "ir/schedule/updates.h"

// A group is worth a warning if it takes this long, in nanoseconds, is this share of the call, and
// is this many times the call's floor.
static const double LEAST_TIME = 1e6, LEAST_SHARE = 0.5, LEAST_DISTANCE = 10;
// And one cause must account for this share of it.
static const double MAIN_CAUSE = 0.5;

// A stage of the group whose steps leave most of the device idle, or null.
static const StageNode *serial_stage(const Group *group) {
  enum { MANY_STEPS = 1024 };
  const Device *device = group->root.body->device;
  double lines = device->rates.processors * (device->is_gpu ? device->subgroups.size : 0.5);
  for (int i = -1; i < group->member_count; i++) {
    const Node *node = i < 0 ? group->root.body->stage->node : group->members[i].node;
    vec_each (stage, node->stages)
      if (!stage->is_scheduled && (i >= 0 || stage == group->root.body->stage) &&
          box_volume(stage->box, stage->ordered) >= MANY_STEPS &&
          box_volume(stage->box, stage->free) < lines)
        return stage;
  }
  return NULL;
}

static const char *why_serial(Ir *ir, const StageNode *stage) {
  const Stage *update = stage->ir_stage;
  if (stage->varying) return "its loop's length varies; give it a fixed range";
  if (access_is_data_dependent(&stage->write))
    return update_accumulations(ir, update) ? NULL
                                            : "data picks the points that it writes, and their "
                                              "order matters; combine values with +=, min or max";
  const char *why = why_no_combiner(ir, update, stage->is_scan);
  if (!why) return NULL;
  return ir_format(
      ir, "%s; give it a form that a scan or a reduction has, or more lines to work on at once",
      why);
}

// An inlined function that may not be stored, and whose repeats take most of the group's work.
static const Node *recomputed_function(const Model *model, const Group *group) {
  const Body *body = group->root.body;
  double all = operations_total(&body->stage->operations), most_repeated = 0, forced = 0;
  const Node *worst = NULL;
  vec_each (footprint, body->footprints) {
    const Node *node = footprint->access.node;
    double times =
        footprint->access.taps * footprint->nests * box_volume(body->box, footprint->loops);
    double own = times * (footprint->is_load ? 1 : operations_total(&footprint->operations));
    all += own;
    if (footprint->is_load || node->func->is_boundary ||
        !map_get(&model->graph->rules->unbounded, node->func))
      continue;
    forced += own;
    if (own > most_repeated && times > 1 && node->func->kind == FUNC_PLAIN)
      most_repeated = own, worst = node;
  }
  return forced > MAIN_CAUSE * all && most_repeated > LEAST_DISTANCE ? worst : NULL;
}

// A function that calls C or prints at each point.
static const Node *calling_function(Ir *ir, const Body *body) {
  for (int i = -1; i < body->footprints.count; i++) {
    const Node *node = i < 0 ? body->stage->node : body->footprints.items[i].access.node;
    if (node->func->kind == FUNC_EXTERN || (i >= 0 && body->footprints.items[i].is_load)) continue;
    vec_each (stage, node->stages) {
      ExprList nodes = stage->ir_stage ? stage_nodes(ir, stage->ir_stage, HAS_CALL) : (ExprList){0};
      vec_each (e, nodes)
        if ((*e)->op == OP_EXTERN) return node;
    }
  }
  return NULL;
}

void warn_of_distance(const Model *model, const Group *group, double time, const Estimate *whole) {
  Ir *ir = model->graph->ir;
  const StageNode *root = group->root.body->stage, *serial = serial_stage(group);
  double distance = time / whole->floor_nanoseconds;
  if (!root->ir_stage || root->node->rule.is_written || time < LEAST_TIME ||
      time < LEAST_SHARE * whole->nanoseconds)
    return;
  const char *name = stage_name(ir, root->ir_stage);
  const char *how_far =
      ir_format(ir, "will take about %.0f times as long as its data and arithmetic need", distance);
  const char *why = serial && serial->ir_stage ? why_serial(ir, serial) : NULL;
  const Node *recomputed = recomputed_function(model, group),
             *calling = calling_function(ir, group->root.body);
  if (calling && group->root.body->device->is_gpu)
    ir_warn(
        ir, calling->func->pos,
        "'%s' runs on the host, with copies both ways, as it calls C; write that function in Weft",
        calling->func->name);
  else if (distance < LEAST_DISTANCE)
    return;
  else if (why)
    ir_warn(ir, serial->ir_stage->pos, "'%s' %s, as its steps run one after another: %s",
            stage_name(ir, serial->ir_stage), how_far, why);
  else if (recomputed)
    ir_warn(ir, recomputed->func->pos,
            "'%s' %s, as '%s' is computed anew at each read: data indexes it, with no bounds; "
            "clamp the index, "
            "or put a boundary condition with ranges on it",
            name, how_far, recomputed->func->name);
}
