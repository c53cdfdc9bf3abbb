// Draws distinct schedules for the tuner, and describes the call that they are timed on.
#include "backends/interface/signature.h"
#include "compiler/autoschedule/model.h"
#include "compiler/driver/schedule_file.h"
#include "compiler/tools/tune/tune.h"
#include "ir/support/clock.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { MOST_REPEATS = 40 };

static Element element_of(Type type) {
  return (Element){type_is_bool(type) ? halide_type_uint : type.code, type.bits, 1};
}

static uint64_t scalar_bits(Type type, double value) {
  uint64_t bits = 0;
  element_bits(element_of(type), type_is_float(type) ? value : trunc(least(value, 0x1p62)), &bits);
  return bits;
}

static double constant_value(Expr e) {
  if (type_is_float(e->type)) return e->real;
  return type_is_signed(e->type) ? (double)e->integer : (double)(uint64_t)e->integer;
}

static uint64_t typical_scalar(Estimator *e, const Argument *a) {
  Type type = a->scalar->type;
  if (type.code == CODE_HANDLE) return 0;
  Expr exact = a->estimate;
  double value = exact ? 0 : estimate_span(e, expr_var(e->ir, a->scalar)).lo;
  if (!exact && a->least && value < constant_value(a->least)) exact = a->least;
  if (!exact && a->most && value > constant_value(a->most)) exact = a->most;
  if (exact) value = constant_value(exact);
  if (!a->estimate) printf("'%s' has no typical value (~), so it is %g\n", a->name, value);
  return exact && !type_is_float(type) ? (uint64_t)exact->integer : scalar_bits(type, value);
}

static void describe_call(Tuner *tuner, const Compilation *c) {
  Map guesses = guess_sizes(c->ir, c->pipeline);
  Estimator e = {c->ir, c->pipeline, &guesses};
  Vec(BenchArgument) list = {0};
  if (target_has(&c->module->target, FEATURE_USER_CONTEXT))
    vec_push(&tuner->arena, &list, (BenchArgument){{"__user_context"}});
  vec_each (argument, c->pipeline->arguments) {
    const Func *func = argument->buffer;
    if (!func) {
      vec_push(&tuner->arena, &list,
               (BenchArgument){{arena_format(&tuner->arena, "%s", argument->name)},
                               .scalar = typical_scalar(&e, argument)});
      continue;
    }
    BenchArgument a = {{.kind = func->kind == FUNC_INPUT ? halide_argument_kind_input_buffer
                                                         : halide_argument_kind_output_buffer,
                        .dimensions = func->dimensions}};
    const weft_traits *traits = traits_of(&tuner->arena, argument);
    if (traits) a.traits = *traits;
    for (int d = 0; d < func->dimensions; d++) {
      int32_t extent = (int32_t)estimate_extent(&e, func, d);
      int32_t multiple = traits ? traits->dim[d].extent_multiple : 1;
      a.extents[d] = extent && extent < multiple ? multiple : extent - extent % multiple;
      if (func->shape[d].estimate) a.typical |= 1U << d;
      if (func->kind == FUNC_OUTPUT && !func->shape[d].estimate && !func->shape[d].fixed_extent)
        printf("'%s.%s' has no typical extent (~), so it is %d\n", func->name,
               func->coordinates[d]->name, a.extents[d]);
    }
    for (int i = 0; i < func->types.count; i++) {
      a.declared.name =
          arena_format(&tuner->arena, func->types.count > 1 ? "%s.%d" : "%s", func->name, i);
      a.declared.type = element_of(func->types.items[i]);
      vec_push(&tuner->arena, &list, a);
    }
  }
  tuner->bench = (Bench){.arguments = list.items,
                         .count = list.count,
                         .target = tuner->target.name,
                         .is_exact = !pipeline_has_floats(c->pipeline)};
}

// Records the compilation's schedule, and says whether it is new.
static bool is_new(Tuner *tuner, const Compilation *c) {
  const Output *output = compilation_output(c, OUTPUT_SCHEDULE);
  const char *text = arena_string(&tuner->arena, output->bytes, output->length);
  vec_each (known, tuner->schedules)
    if (!strcmp(*known, text)) return false;
  vec_push(&tuner->arena, &tuner->schedules, text);
  return true;
}

static Compilation *compile_candidate(Tuner *tuner, unsigned outputs, const Variation *variation,
                                      int number) {
  Request request = tuner->request;
  request.outputs = outputs | OUTPUT_BIT(OUTPUT_SCHEDULE);
  request.function = arena_format(&tuner->arena, "candidate_%d", number);
  request.variation = variation;
  request.autoschedule |= tuner->is_written;
  return compile(&request);
}

Compilation *first_candidate(Tuner *tuner, unsigned outputs, int *status) {
  tuner->start = clock_seconds();
  Compilation *c = compile_candidate(tuner, outputs, NULL, 0);
  fputs(c ? c->log : "weft tune: out of memory\n", stderr);
  *status = c ? (int)c->status : 1;
  if (*status) {
    compilation_destroy(c);
    return NULL;
  }
  Arena *arena = &tuner->arena;
  if (!tuner->output) tuner->output = arena_format(arena, "%s.schedule", c->pipeline->name);
  tuner->target = c->module->target;
  tuner->target.name = arena_format(arena, "%s", tuner->target.name);
  vec_each (source, c->sources)
    vec_push(arena, &tuner->sources, arena_format(arena, "%s", *source));
  tuner->is_written = !c->is_automatic;
  describe_call(tuner, c);
  is_new(tuner, c);
  return c;
}

// Each seed steers one part of the pipeline. Most variations change only a few seeds, so that gains
// in other parts are kept.
static void vary(Tuner *tuner, Variation *variation, bool widely) {
  uint64_t draw = hash_mix(hash_mix(0, ++tuner->draws), 0) >> 16;
  for (int i = 0; i < VARIATION_SEEDS; i++)
    if (widely || draw % VARIATION_SEEDS == (uint64_t)i || (draw >> (8 + 2 * i) & 3) == 0)
      variation->seeds[i] = (uint32_t)(hash_mix(draw, (uint64_t)i) >> 32);
  if (widely) variation->weights_seed = (uint32_t)draw;
}

Compilation *next_candidate(Tuner *tuner, unsigned outputs, Variation *variation) {
  for (int repeats = 0; repeats < MOST_REPEATS; repeats++) {
    int number = tuner->schedules.count;
    if (number == tuner->most || clock_seconds() > tuner->start + tuner->seconds) break;
    Variation next = *variation;
    // After a written schedule comes the autoscheduler's own choice.
    if (!tuner->is_written || number > 1 || repeats) vary(tuner, &next, repeats > 2);
    Compilation *c = compile_candidate(tuner, 0, &next, number);
    bool is_wanted = c && c->status == STATUS_OK && is_new(tuner, c);
    compilation_destroy(c);
    c = is_wanted ? compile_candidate(tuner, outputs, &next, number) : NULL;
    if (c && c->status == STATUS_OK) {
      *variation = next;
      return c;
    }
    tuner->schedules.count = number;
    compilation_destroy(c);
  }
  return NULL;
}

bool tune_fail(const Text *problem) {
  fprintf(stderr, "weft tune: %s\n", text_string(problem));
  return false;
}

bool may_save_schedule(Tuner *tuner) {
  Text problem = {&tuner->arena};
  return (spares_sources(tuner->output, tuner->sources, &problem) &&
          schedule_file_accepts(tuner->output, &tuner->target, &problem)) ||
         tune_fail(&problem);
}

static bool try_saving(Tuner *tuner, const char *schedule) {
  Text problem = {&tuner->arena};
  NewFiles files = {0};
  return (schedule_file_add(tuner->output, schedule, &files, &problem) &&
          files_save(files.items, files.count, &problem)) ||
         tune_fail(&problem);
}

bool save_schedule(Tuner *tuner, const char *schedule) {
  if (try_saving(tuner, schedule)) return tuner->has_saved = true;
  if (!tuner->has_saved) return false;
  // The file was edited while the search ran. Neither that nor the search may be lost.
  tuner->output = unused_path(&tuner->arena, arena_format(&tuner->arena, "%s.new", tuner->output));
  fprintf(stderr, "weft tune: the result goes to %s instead\n", tuner->output);
  return try_saving(tuner, schedule);
}
