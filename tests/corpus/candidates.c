// The compiler's side of corpus.py.
//
//   candidates weights TARGET                    the features: name, resource, guess and weight
//   candidates count FILE TARGET                 the work in each plan on the standard input
//   candidates build FILE TARGET FOLDER KIND...  compiles each kind, and prints its plan
//   candidates check FILE TARGET KIND...         compares each kind with the interpreter
//
// A kind is `auto`, `noise:SEED`, `random:SEED`, `plan:TEXT` or `written:PATH`.
#include "compiler/autoschedule/model.h"
#include "compiler/driver/driver.h"
#include "compiler/driver/outputs.h"
#include "compiler/tools/check/check.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int print_weights(Arena *arena, const char *spelling) {
  Target target;
  const char *problem = target_parse(arena, spelling, &target);
  if (problem) return fprintf(stderr, "%s\n", problem), 2;
  const Machine *machine = target_has_gpu(&target) ? gpu_machine() : cpu_machine();
  printf("%g\n", target_device(&target)->rates.gigahertz);
  for (const Weight *w = machine->weights; w < machine->weights + machine->weight_count; w++)
    printf("%s %d %g %g\n", w->name, w->resource, w->guess, w->fitted);
  return 0;
}

// One line: the time, the floor and the plan, and then each group's name, runs and counts.
static void print_estimate(const Estimate *estimate) {
  printf("%g\t%g\t%s", estimate->nanoseconds, estimate->floor_nanoseconds, estimate->plan);
  vec_each (group, estimate->groups) {
    printf("\t%s %g", group->name, group->runs);
    for (int i = 0; i < estimate->weights.count; i++) printf(" %g", group->work.count[i]);
  }
  putchar('\n');
}

// An empty line stands for the autoscheduler's own choice.
static int count_plans(Request request) {
  char *line = NULL;
  size_t room = 0;
  int status = 0;
  request.stops_when_scheduled = true;
  while (!status && getline(&line, &room, stdin) > 0) {
    line[strcspn(line, "\n")] = 0;
    request.variation = *line ? &(Variation){.plan = line} : NULL;
    Compilation *c = compile(&request);
    status = !c || c->status != STATUS_OK;
    if (status)
      fputs(c ? c->log : "out of memory\n", stderr);
    else
      print_estimate(c->estimate);
    compilation_destroy(c);
  }
  free(line);
  return status;
}

static void ask_for(Request *request, Variation *variation, const char *kind) {
  const char *value = kind + strcspn(kind, ":") + (strchr(kind, ':') != NULL);
  uint32_t seed = (uint32_t)hash_mix(strtoul(value, NULL, 10), 0) | 1;
  request->variation = *value ? variation : NULL;
  if (!strncmp(kind, "written", strlen("written"))) {
    request->schedule_path = *value ? value : NULL;
    request->autoschedule = false;
  } else if (!strncmp(kind, "plan:", strlen("plan:"))) {
    variation->plan = value;
  } else if (!strncmp(kind, "random:", strlen("random:"))) {
    *variation = (Variation){{seed}, .is_random = true};
  } else {
    for (int i = 0; i < VARIATION_SEEDS; i++)
      variation->seeds[i] = (uint32_t)hash_mix(seed, (uint64_t)i);
    variation->weights_seed = seed;
  }
}

// The plan that a kind gives, or null if it has none or is one of those `seen`.
static const char *new_plan(Arena *arena, Request request, Map *seen) {
  request.stops_when_scheduled = true;
  Compilation *c = compile(&request);
  const char *plan = c && c->estimate ? arena_format(arena, "%s", c->estimate->plan) : NULL;
  if (c && c->status != STATUS_OK) fputs(c->log, stderr);
  compilation_destroy(c);
  if (!plan || map_get(seen, hash_key(name_hash(plan)))) return NULL;
  map_put(arena, seen, hash_key(name_hash(plan)), plan);
  return plan;
}

// Only typical calls are timed, so the other versions need not be fast, or take long to compile.
static void keep_first_versions(void *data, Ir *ir, Pipeline *pipeline) {
  (void)data;
  vec_each (func, pipeline->funcs) {
    vec_each (entry, (*func)->stages) {
      Stage *stage = *entry;
      Nest *general = &stage->nest;
      // A version with loops of its own is for calls that are not typical.
      if (!stage->specializations.count || general->method ||
          (general->loops.count &&
           stage->specializations.items->nest.loops.items->var != general->loops.items->var))
        continue;
      stage->specializations.count = 1;
      general->loops.items =
          arena_copy(&ir->arena, general->loops.items, sizeof(Loop) * (size_t)general->loops.count);
      vec_each (loop, general->loops)
        if (loop_is_flat(loop->kind)) loop->kind = LOOP_SERIAL;
    }
  }
}

// Prints a line for each library: its kind and its plan. Only the first has the runtime.
static int build(Arena *arena, Request common, const char *folder, char **kinds) {
  Map seen = {0};
  int count = 0, status = 0;
  for (; *kinds; kinds++) {
    Request request = common;
    Variation variation = {0};
    ask_for(&request, &variation, *kinds);
    const char *plan = request.autoschedule ? new_plan(arena, request, &seen) : "";
    if (!plan) continue;
    variation = (Variation){.plan = plan};
    request.variation = *plan ? &variation : NULL;
    if (count && *plan) request.adjust = keep_first_versions;
    request.function = arena_format(arena, "candidate_%d", count);
    request.outputs =
        OUTPUT_BIT(count ? OUTPUT_LOADABLE : OUTPUT_STATIC_LIBRARY) | OUTPUT_BIT(OUTPUT_SCHEDULE);
    Compilation *c = compile(&request);
    Text problem = {arena};
    if (c && c->status == STATUS_OK && outputs_save(c, folder, NULL, &problem)) {
      printf("%.*s\t%s\n", (int)strcspn(*kinds, ":"), *kinds, plan);
      count++;
    } else {
      fprintf(stderr, "%s %s: %s%s\n", request.path, plan, c ? c->log : "", text_string(&problem));
      status = 1;
    }
    compilation_destroy(c);
  }
  return status;
}

static void check_kind(void *data, Report *report) {
  const Check *check = data;
  Compilation *c = check_compile(check, report);
  Loader *loader = c && c->status == STATUS_OK ? check_loader(report) : NULL;
  if (loader) check_calls(check, c, loader, report);
}

// Prints a line for each kind: its Outcome, how many values were compared, and any message.
static int check_kinds(Request common, char **kinds) {
  enum { SECONDS = 120 };
  for (; *kinds; kinds++) {
    Variation variation = {0};
    Check check = {common, .seeded_calls = 6, .seed = name_hash(*kinds), .points = 3000,
                   .steps = 1000000};
    ask_for(&check.request, &variation, *kinds);
    check.request.unoptimized = true;
    Report report = {0};
    check_isolated(check_kind, &check, SECONDS, &report, sizeof report);
    // The smallest call of a pipeline with large windows takes more steps.
    if (!report.outcome && !report.values.compared) {
      check.steps *= 50;
      report = (Report){0};
      check_isolated(check_kind, &check, SECONDS, &report, sizeof report);
    }
    printf("%d\t%lld\t%.*s %s\n", report.outcome, (long long)report.values.compared,
           report.outcome ? (int)strcspn(report.message, "\n") : 0, report.message,
           report.outcome ? report.call : "");
    fflush(stdout);
  }
  return 0;
}

int main(int argc, char **argv) {
  Arena arena = {0};
  Request request = {argc > 3 ? argv[2] : NULL, .targets = argc > 3 ? argv[3] : NULL,
                     .autoschedule = true};
  int status = 2;
  if (argc == 3 && !strcmp(argv[1], "weights"))
    status = print_weights(&arena, argv[2]);
  else if (argc == 4 && !strcmp(argv[1], "count"))
    status = count_plans(request);
  else if (argc > 5 && !strcmp(argv[1], "build"))
    status = build(&arena, request, argv[4], argv + 5);
  else if (argc > 4 && !strcmp(argv[1], "check"))
    status = check_kinds(request, argv + 4);
  else
    fputs("usage: candidates weights|count|build|check ...; see candidates.c\n", stderr);
  arena_release(&arena);
  return status;
}
