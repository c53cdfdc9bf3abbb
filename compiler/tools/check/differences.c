// For each input, the loss is moved both ways along a random direction. Its slope must be the
// gradient's component in that direction. A direction that disagrees is halved until one element is
// left, for the message.
#include "compiler/tools/check/differences.h"

#include "compiler/transform/arguments.h"
#include "compiler/transform/source.h"

#include <math.h>
#include <string.h>

static const double STEP = 0x1p-20;
// Of the sum of the slope's terms. The gradient's constants have only the precision of f32.
static const double TOLERANCE = 1e-5;
// If the slopes on the two sides differ by this much of that sum, there is a kink or a jump
// between.
static const double KINK = 1e-3;

enum { MOST_POINTS = 400 }; // Of a seeded output.

typedef struct Differences {
  const Compilation *gradient;
  Pipeline *forward, *backward; // Widened. Null if that cannot be done.
  int64_t steps;                // For each evaluation.
} Differences;

// ---- Widening

typedef struct Widening {
  Ir *ir;
  Pipeline *pipeline;
} Widening;

static void widen(void *data) {
  Widening *w = data;
  SourceFile file = {w->ir};
  source_add(&file, without_in_place(w->ir, w->pipeline), &(SourceStyle){true, true});
  const char *text = source_text(&file);
  FrontOptions options = {"(widened to f64)", text, strlen(text), .target = ir_new(w->ir, Target),
                          .schedule = SCHEDULE_IGNORED};
  w->pipeline = front_load(w->ir, &options).pipeline;
}

static Pipeline *widened(Ir *ir, const Pipeline *pipeline, Report *report) {
  vec_each (f, pipeline->funcs) {
    if ((*f)->kind != FUNC_EXTERN) continue;
    vec_each (parameter, (*f)->stages.items[0]->values.items[0]->external->parameters)
      if (parameter->is_buffer && type_is_float(parameter->type) && parameter->type.bits < 64)
        return NULL;
  }
  Widening w = {ir, (Pipeline *)pipeline};
  if (diag_try(&ir->diag, widen, &w) && w.pipeline) return w.pipeline;
  report_set(report, OUTCOME_INTERNAL_ERROR, "cannot widen '%s' to f64: %s", pipeline->name,
             diag_first_error(&ir->diag)->message);
  return NULL;
}

// ---- Arguments

// The forward call's arguments in the order that the widened pipelines have them: inputs, old
// contents, and then outputs.
typedef Vec(const TrialArgument *) Arguments;

static Arguments in_order(const Call *call, int *inputs) {
  Arguments all = {0};
  for (int group = 0; group < 3; group++) {
    *inputs = all.count;
    for (const TrialArgument *a = call->trial.arguments;
         a < call->trial.arguments + call->trial.count; a++) {
      bool is_output = a->kind == halide_argument_kind_output_buffer;
      if (group == 1 ? a->is_in_place : is_output == (group == 2)) vec_push(call->arena, &all, a);
    }
  }
  return all;
}

// The argument of the forward call whose shape one of the gradient's has.
static const TrialArgument *model_of(const Differences *d, Arguments all, int inputs,
                                     int position) {
  const GradientSource *source = d->gradient->gradient;
  if (position < all.count) return all.items[position];
  GradientResult result = source->results.items[position - all.count];
  return all.items[result.input >= 0 ? result.input : inputs + result.seed];
}

static const char *gradient_line(const Differences *d, const Call *forward) {
  Text line = {&d->gradient->ir->arena};
  int inputs;
  Arguments all = in_order(forward, &inputs);
  const Pipeline *p = d->gradient->pipeline;
  for (int i = 0; i < p->arguments.count; i++) {
    const TrialArgument *a = model_of(d, all, inputs, i);
    bool is_total = p->arguments.items[i].buffer && !a->dimensions;
    text_format(&line, "%s=%s ", p->arguments.items[i].name,
                is_total ? "scalar" : call_value_text(forward->arena, a));
  }
  text_format(&line, "~%llu", (unsigned long long)forward->seed);
  return text_string(&line);
}

typedef struct Experiment {
  const Differences *d;
  Arena *arena;
  uint64_t seed;
  Arguments arguments;
  int inputs;
  Binding *bindings; // For the gradient. The forward pipeline's outputs have its seeds' shapes.
} Experiment;

static bool holds_floats(const TrialArgument *a) {
  return a->type.code == halide_type_float || a->type.code == halide_type_bfloat;
}

// From -1 to 1, and not near 0.
static double draw(const Experiment *e, uint64_t stream, size_t index) {
  uint64_t bits = trial_hash(trial_hash(e->seed, stream), index);
  return (0.25 + 0.75 * (double)(bits >> 12) * 0x1p-52) * (bits & 1 ? -1 : 1);
}

static void bind_arguments(Experiment *e) {
  int count = e->d->backward->arguments.count;
  e->bindings = arena_array(e->arena, Binding, count);
  for (int i = 0; i < count; i++) {
    const TrialArgument *a = model_of(e->d, e->arguments, e->inputs, i);
    e->bindings[i] = (Binding){trial_contents(a), a->min, a->extent, a->stride};
    if (i >= e->arguments.count || (i < e->inputs && !holds_floats(a))) continue;
    double *data = arena_array(e->arena, double, trial_elements(a) + 1);
    bool is_scalar = a->kind == halide_argument_kind_input_scalar;
    bool is_seed = i >= e->inputs;
    for (size_t n = 0; n < trial_elements(a); n++) {
      data[n] = is_scalar ? (double)trial_number(a->type, trial_element(a, a->data, 0))
                          : draw(e, (uint64_t)i, n);
      // Half the calls have positive inputs, which more pipelines are defined for.
      if (!is_scalar && !is_seed && e->seed % 2 == 0) data[n] = fabs(data[n]);
      if (is_seed && !e->d->gradient->gradient->is_seeded[i - e->inputs]) data[n] = 0;
    }
    e->bindings[i].data = data;
  }
}

// ---- Evaluating

// Adds a buffer's values to `sums`, and their error bounds to `*error`, each times its weight. With
// no weights, there is a sum for each value. False if one is not known.
static bool add_values(Reference *r, const Func *f, int element, const TrialArgument *shape,
                       const double *weights, double *sums, double *error) {
  for (size_t n = 0; n < trial_elements(shape); n++) {
    if (weights && weights[n] == 0) continue;
    int32_t point[TRIAL_DIMENSIONS];
    trial_point(shape, n, point);
    Value values[MAX_ELEMENTS];
    if (!reference_at(r, f, point, values) || values[element].fault) return false;
    Value v = type_is_float(f->types.items[element]) ? values[element] : (Value){0};
    sums[weights ? 0 : n] += v.real * (weights ? weights[n] : 1);
    *error += weights ? v.error + 0x1p-52 * fabs(sums[0]) : v.error;
  }
  return true;
}

// NaN if it is not known.
static double loss(const Experiment *e, double *error) {
  Reference *r = reference_open(e->d->forward, e->bindings, (ReferenceOptions){e->d->steps});
  double sum = r && !reference_assertions(r) ? 0 : NAN;
  int position = 0;
  vec_each (argument, e->d->forward->arguments) {
    const Func *f = argument->buffer;
    for (int i = 0; i < (f ? f->types.count : 1); i++, position++)
      if (position >= e->inputs && !isnan(sum) &&
          !add_values(r, f, i, e->arguments.items[position], e->bindings[position].data, &sum,
                      error))
        sum = NAN;
  }
  if (r) reference_close(r);
  return sum;
}

// One input, and what the gradient says of it.
typedef struct Subject {
  int position;
  double *gradient, error;
} Subject;

typedef struct Slope {
  double expected, measured;
  enum { SLOPE_AGREES, SLOPE_UNSURE, SLOPE_DIFFERS } verdict;
} Slope;

// Along a direction that is zero outside these elements.
static Slope slope_by_step(Experiment *e, const Subject *s, size_t first, size_t end, double step) {
  const double *at = e->bindings[s->position].data;
  size_t count = trial_elements(e->arguments.items[s->position]);
  double *moved = arena_copy(e->arena, at, (count + 1) * sizeof *at), losses[3], noise = 0,
         size = 0;
  Slope slope = {0};
  e->bindings[s->position].data = moved;
  for (int side = -1; side <= 1; side++) {
    for (size_t n = first; n < end; n++) moved[n] = at[n] + side * step * draw(e, UINT32_MAX, n);
    losses[side + 1] = loss(e, &noise);
  }
  e->bindings[s->position].data = at;
  for (size_t n = first; n < end; n++) {
    slope.expected += s->gradient[n] * draw(e, UINT32_MAX, n);
    size += fabs(s->gradient[n]);
  }
  slope.measured = (losses[2] - losses[0]) / (2 * step);
  size += fabs(slope.measured);
  noise = noise / step + s->error;
  double bend = fabs(losses[2] - 2 * losses[1] + losses[0]) / step;
  // A step that moves the loss by whole units would smooth out a `floor`. These are false of a NaN.
  if (!(fabs(losses[2] - losses[0]) < 1 && bend <= KINK * size + noise &&
        noise <= KINK * (size + 1) && isfinite(size)))
    slope.verdict = SLOPE_UNSURE;
  else if (fabs(slope.measured - slope.expected) > TOLERANCE * size + noise + bend)
    slope.verdict = SLOPE_DIFFERS;
  return slope;
}

// Near a singularity the error falls with the step, while that of a wrong gradient stays.
static Slope slope_along(Experiment *e, const Subject *s, size_t first, size_t end) {
  Slope slope = slope_by_step(e, s, first, end, STEP);
  if (slope.verdict != SLOPE_DIFFERS) return slope;
  // So steep a slope may be that of a sawtooth, as `%` makes, with many teeth in one step.
  if (fabs(slope.expected) * STEP > 1)
    return slope_by_step(e, s, first, end, 1e-3 / fabs(slope.expected));
  Slope finer = slope_by_step(e, s, first, end, STEP / 8);
  if (fabs(finer.measured - slope.measured) > fabs(slope.measured - slope.expected) / 8)
    slope.verdict = finer.verdict == SLOPE_AGREES ? SLOPE_AGREES : SLOPE_UNSURE;
  return slope;
}

static void report_difference(Experiment *e, const Subject *s, Slope slope, Report *report) {
  const TrialArgument *a = e->arguments.items[s->position];
  size_t first = 0, end = trial_elements(a);
  while (end - first > 1) {
    size_t middle = (first + end) / 2;
    Slope low = slope_along(e, s, first, middle);
    Slope half = low.verdict == SLOPE_DIFFERS ? low : slope_along(e, s, middle, end);
    if (half.verdict != SLOPE_DIFFERS) break;
    *(low.verdict == SLOPE_DIFFERS ? &end : &first) = middle;
    slope = half;
  }
  char name[256];
  trial_name_element(a, first, name, sizeof name);
  double scale = end - first == 1 ? draw(e, UINT32_MAX, first) : 1;
  report_set(report, OUTCOME_WRONG_VALUE,
             "the gradient %s %s is %.9g, but finite differences give %.9g",
             end - first == 1 ? "by" : "in a direction of", end - first == 1 ? name : a->name,
             slope.expected / scale, slope.measured / scale);
}

// False if the gradient is not known.
static bool evaluate_gradient(const Experiment *e, Reference *r, Subject *s) {
  const TrialArgument *a = e->arguments.items[s->position];
  const GradientSource *source = e->d->gradient->gradient;
  s->gradient = arena_array(e->arena, double, trial_elements(a) + 1);
  for (int i = 0; i < source->results.count; i++) {
    const Func *f = e->d->backward->arguments.items[e->arguments.count + i].buffer;
    if (source->results.items[i].input == s->position &&
        !add_values(r, f, 0, a, NULL, s->gradient, &s->error))
      return false;
  }
  return true;
}

static bool has_declared_shapes(const Experiment *e, Reference *r) {
  for (int i = 0; i < e->arguments.count; i++) {
    const Func *f = e->d->backward->arguments.items[i].buffer;
    for (int d = 0; f && d < f->dimensions; d++) {
      Expr min = f->shape[d].fixed_min, extent = f->shape[d].fixed_extent;
      if ((min && reference_value(r, min).integer != e->bindings[i].min[d]) ||
          (extent && reference_value(r, extent).integer != e->bindings[i].extent[d]))
        return false;
    }
  }
  return true;
}

// At the shapes, scalars and integers of a forward call. Its floats are drawn anew.
// False if they are not as the gradient declares them.
static bool compare_differences(const Differences *d, const Call *forward, Report *report) {
  if (!d->forward || !d->backward) return true;
  Experiment e = {d, forward->arena, forward->seed};
  e.arguments = in_order(forward, &e.inputs);
  bind_arguments(&e);
  Reference *r = reference_open(d->backward, e.bindings, (ReferenceOptions){d->steps});
  bool is_valid = r && has_declared_shapes(&e, r);
  for (int i = 0; is_valid && i < e.inputs && report->outcome == OUTCOME_PASSED; i++) {
    const TrialArgument *a = e.arguments.items[i];
    if (!d->gradient->gradient->is_varied[i] || !trial_elements(a)) continue;
    Subject s = {i};
    Slope slope = evaluate_gradient(&e, r, &s) ? slope_along(&e, &s, 0, trial_elements(a))
                                               : (Slope){.verdict = SLOPE_UNSURE};
    report->slopes += slope.verdict == SLOPE_AGREES;
    report->unsure_slopes += slope.verdict == SLOPE_UNSURE;
    if (slope.verdict == SLOPE_DIFFERS) report_difference(&e, &s, slope, report);
  }
  if (r) reference_close(r);
  return is_valid;
}

// Adds the gradient's call at the same shapes, which must be enough for it. False if the line does
// not describe a forward call.
static bool follow_call(const Differences *d, const CallSettings *settings, const char *line,
                        PlannedCalls *planned, Report *report) {
  Arena arena = {0};
  Call call;
  report_doing(report, "taking finite differences");
  snprintf(report->call, sizeof report->call, "%s", call_complete(&call, &arena, settings, line));
  bool is_forward = !call.problem, is_valid = is_forward && !call.impossible;
  if (is_valid) call_expect(&call);
  is_valid &= !call.problem && !call.trial.must_fail && !call.reads_outside &&
              call.trial.excused != UINT64_MAX;
  is_valid = is_valid && compare_differences(d, &call, report);
  // With an empty buffer, the gradient may still need what the other points would have read.
  for (int i = 0; i < call.trial.count && is_valid; i++)
    is_valid = trial_elements(&call.trial.arguments[i]);
  if (is_valid)
    vec_push(&d->gradient->ir->arena, planned,
             {gradient_line(d, &call),
              trial_excuse(halide_error_code_access_out_of_bounds) & ~call.trial.excused});
  if (call.reference) reference_close(call.reference);
  arena_release(&arena);
  return is_forward;
}

PlannedCalls take_differences(const Check *check, const Compilation *gradient, PlannedCalls calls,
                              Loader *loader, Report *report) {
  Check plain = *check;
  plain.request.gradient = (GradientRequest){0};
  plain.request.outputs = 0;
  Compilation *lowered = NULL, *forward = NULL;
  CallSettings settings = {.query = check_load_algorithm(&plain, loader, report, &lowered),
                           .points = MOST_POINTS,
                           .reference = {check->steps}};
  plain.request.unscheduled = true;
  plain.request.schedule_path = plain.request.schedule_text = NULL;
  if (settings.query) forward = compile_and_report(&plain.request, report);
  PlannedCalls planned = {0};
  if (forward && report->outcome == OUTCOME_PASSED) {
    settings.pipeline = forward->pipeline;
    settings.lowered = lowered->module->pipeline;
    Differences d = {gradient, widened(forward->ir, forward->pipeline, report),
                     widened(gradient->ir, gradient->pipeline, report), check->steps};
    for (int i = 0; i < calls.count && report->outcome == OUTCOME_PASSED; i++)
      if (!follow_call(&d, &settings, calls.items[i].line, &planned, report) ||
          i >= check->call_count)
        vec_push(&gradient->ir->arena, &planned, calls.items[i]);
  }
  compilation_destroy(lowered);
  compilation_destroy(forward);
  return planned;
}

void take_pair_differences(const Check *check, PlannedCalls calls, Loader *loader, Report *report) {
  Request request = check->request;
  request.gradient.form = GRADIENT_JOINED;
  request.unscheduled = true;
  request.outputs = 0;
  request.schedule_path = request.schedule_text = NULL;
  Compilation *joined = compile_and_report(&request, report);
  if (joined && report->outcome == OUTCOME_PASSED)
    take_differences(check, joined, calls, loader, report);
  compilation_destroy(joined);
}
