// Finds the first function with a wrong value, once an output has one.
//
// Each function in turn is copied to an extra output, under the same schedule, and compared over
// the points that the reference used. One that is computed inside another's loops has no such
// copy, so it is named along with the function that holds it.
#include "compiler/tools/check/check.h"

#include <string.h>

enum { MAX_POINTS = 1 << 24 };

static Func *func_named(const Pipeline *pipeline, const char *name) {
  vec_each (func, pipeline->funcs)
    if (!strcmp((*func)->name, name)) return *func;
  return NULL;
}

// Request.adjust: adds an output that copies the function with this name.
static void add_probe(void *name, Ir *ir, Pipeline *pipeline) {
  Func *source = func_named(pipeline, name);
  const char *names[MAX_DIMENSIONS];
  Expr point[MAX_DIMENSIONS];
  for (int d = 0; d < source->dimensions; d++) names[d] = source->coordinates[d]->name;
  Func *probe =
      func_new(ir, pipeline, "_probe", FUNC_OUTPUT, source->pos, names, source->dimensions);
  Stage *stage = func_add_stage(ir, probe, source->pos);
  probe->shape = ir_array(ir, Shape, probe->dimensions);
  for (int d = 0; d < probe->dimensions; d++) {
    point[d] = expr_var(ir, probe->coordinates[d]);
    Symbol *symbols[3];
    for (int i = 0; i < 3; i++) {
      symbols[i] = symbol_new(ir, "_probe.shape", TYPE_I32, (Role)(ROLE_MIN + i));
      symbols[i]->func = probe;
      symbols[i]->dimension = d;
    }
    probe->shape[d] = (Shape){symbols[0], symbols[1], symbols[2]};
  }
  for (int i = 0; i < source->types.count; i++) {
    Expr value = expr_call(ir, source, i, point);
    ir_push(ir, &probe->types, source->types.items[i]);
    ir_push(ir, &stage->values, value);
    ir_push(ir, &stage->uses, (Use){value, source->pos});
  }
  stage_init_nest(ir, stage);
  probe->placement.compute = probe->placement.store = probe->placement.hoist = (Level){LEVEL_ROOT};
  ir_push(ir, &pipeline->funcs, probe);
  ir_push(ir, &pipeline->arguments, (Argument){probe->name, probe->pos, probe});
}

// Whether a new consumer at the root may read `func`. `visible` has the earlier functions that may.
static bool is_visible(Ir *ir, const Func *func, const Map *visible) {
  if (func->kind == FUNC_INPUT || func->placement.compute.kind == LEVEL_ROOT) return true;
  if (func->placement.compute.kind != LEVEL_INLINE) return false;
  vec_each (stage, func->stages) {
    ExprList calls = stage_calls(ir, *stage);
    vec_each (read, calls)
      if ((*read)->func != func && !map_get(visible, (*read)->func)) return false;
  }
  return true;
}

// The call with the probe of `func` added, and any value allowed in the real outputs.
static bool make_trial(Call *call, const Func *func, Trial *trial) {
  int32_t min[MAX_DIMENSIONS], max[MAX_DIMENSIONS];
  if (func->dimensions > TRIAL_DIMENSIONS || !reference_demand(call->reference, func, min, max))
    return false;
  TrialArgument probe = {.kind = halide_argument_kind_output_buffer,
                         .dimensions = func->dimensions};
  int64_t points = 1;
  for (int d = 0; d < func->dimensions; d++) {
    probe.min[d] = min[d];
    probe.stride[d] = (int32_t)points;
    points *= (int64_t)max[d] - min[d] + 1;
    if (points > MAX_POINTS) return false;
    probe.extent[d] = max[d] - min[d] + 1;
  }
  *trial = call->trial;
  trial->arguments = arena_array(call->arena, TrialArgument, trial->count + func->types.count);
  for (int i = 0; i < trial->count; i++) {
    TrialArgument *a = &trial->arguments[i];
    *a = call->trial.arguments[i];
    if (!a->slack) continue;
    a->slack = arena_array(call->arena, uint16_t, trial_elements(a) + 1);
    for (size_t n = 0; n < trial_elements(a); n++) a->slack[n] = SLACK_ANY;
  }
  for (int i = 0; i < func->types.count; i++) {
    snprintf(probe.name, sizeof probe.name, func->types.count > 1 ? "%s.%d" : "%s", func->name, i);
    probe.type = call_buffer_type(func->types.items[i]);
    call_expect_output(call, func, i, &probe, &(int64_t){0});
    trial->arguments[trial->count++] = probe;
  }
  return true;
}

static bool differs(const Check *check, Call *call, const Func *func, Loader *loader,
                    char *message) {
  Trial trial;
  if (!make_trial(call, func, &trial)) return false;
  Request request = check->request;
  request.outputs = OUTPUT_BIT(OUTPUT_LOADABLE);
  request.adjust = add_probe;
  request.adjust_data = (void *)func->name;
  Compilation *c = compile(&request);
  if (!c) return false;
  Text problem = {call->arena};
  ArgvFunction *entry = c->status == STATUS_OK ? loader_add(loader, c, &problem) : NULL;
  compilation_destroy(c);
  return entry && trial_run(&trial, entry, message) == TRIAL_WRONG;
}

static bool is_computed_inside(const Func *func, const char *outer) {
  while (func->placement.compute.kind == LEVEL_LOOP) {
    if (func == func->placement.compute.stage->func) return false;
    func = func->placement.compute.stage->func;
    size_t length = strlen(func->name);
    // `outer` may go on to name an element and a point.
    if (!strncmp(func->name, outer, length) && strchr(".(", outer[length])) return true;
  }
  return false;
}

void check_name_stage(const Check *check, Call *call, const Pipeline *scheduled, Loader *loader,
                      Report *report) {
  Ir *ir = ir_create();
  if (!ir) return;
  char first[TRIAL_TEXT];
  Map visible = {0};
  Text text = {call->arena};
  const char *culprit = NULL;
  vec_each (entry, scheduled->funcs) {
    if (!is_visible(ir, *entry, &visible)) continue;
    ir_put(ir, &visible, *entry, *entry);
    const Func *func = func_named(call->settings->pipeline, (*entry)->name);
    if (culprit || !func || func->kind != FUNC_PLAIN) continue;
    if (differs(check, call, func, loader, first)) culprit = first;
  }
  if (culprit)
    text_format(&text, "%s\n  the first stage that differs: %s", report->message, culprit);
  else
    text_format(&text, "%s\n  no earlier stage differs", report->message);
  int inner = 0;
  vec_each (func, scheduled->funcs)
    if (is_computed_inside(*func, culprit ? culprit : report->message))
      text_format(&text, inner++ ? ", %s" : "\n  computed inside it, so also suspect: %s",
                  (*func)->name);
  report_set(report, OUTCOME_WRONG_VALUE, "%s", text_string(&text));
  ir_destroy(ir);
}
