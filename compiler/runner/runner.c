// The steps of `run` and `bench` in order, and how they fail.
#include "compiler/runner/internal.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static void say(const char *kind, const char *format, va_list arguments) {
  fprintf(stderr, "weft: %s: ", kind);
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
}

void runner_warn(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  say("warning", format, arguments);
  va_end(arguments);
}

void runner_fail(Runner *r, int status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  say("error", format, arguments);
  va_end(arguments);
  r->status = status;
  longjmp(r->escape, 1);
}

void runner_fail_on_error(Runner *r, int code) {
  if (!code) return;
  Text list = {&r->arena};
  runner_list_arguments(r, &list);
  fputs(text_string(&list), stderr);
  r->status = RUNNER_FAILED;
  longjmp(r->escape, 1);
}

static void on_exhausted(void *r) { runner_fail(r, RUNNER_FAILED, "out of memory"); }

static void on_runtime_error(void *user_context, const char *message) {
  (void)user_context;
  size_t length = strlen(message);
  if (length && message[length - 1] == '\n') length--;
  fprintf(stderr, "weft: error: %.*s\n", (int)length, message);
}

static void on_peer_error(void *user_context, const char *message) {
  on_runtime_error(user_context, message);
  fputs("weft: note: that was the other compiler's build; it may take other sizes\n", stderr);
}

static void choose_shapes(Runner *r) {
  Harness *h = &r->harness;
  int d;
  harness_guess_inputs(h);
  HarnessArg *unknown = harness_choose_outputs(h, SHAPES_FOR_COMMANDS, &d);
  if (unknown && !h->answers_queries)
    runner_fail(r, RUNNER_MISUSED, "with no_bounds_query, give the size of %s",
                unknown->declared->name);
  if (unknown)
    runner_fail(r, RUNNER_MISUSED,
                "nothing says how large dimension %d of %s is; add %s=SIZE, where a size is "
                "like 256 or 640x480, or declare a typical extent with ~",
                d, runner_declaration(r, &r->slots.items[unknown - h->args.items]),
                unknown->declared->name);
  harness_fit_inputs(h);
}

// With no_asserts, the call itself would not notice.
static void check_sizes(Runner *r) {
  Harness *h = &r->harness;
  runner_fail_on_error(r, harness_query(h));
  const char *problem = harness_inputs_suffice(h) ? NULL : "an input is too small for the outputs";
  vec_each (a, h->args)
    for (int d = 0; arg_is_output(a) && d < a->declared->dimensions; d++)
      if (a->answer[d].min != a->dim[d].min || a->answer[d].extent != a->dim[d].extent)
        problem = "an output does not have the shape that it must";
  if (!problem) return;
  Text list = {&r->arena};
  runner_list_arguments(r, &list);
  runner_fail(r, RUNNER_FAILED, "%s\n%.*s", problem, (int)list.length - 1, list.bytes);
}

static void make_buffers(Runner *r) {
  Harness *h = &r->harness;
  HarnessArg *too_large;
  int code = harness_lay_out(h, &too_large);
  if (too_large) {
    Array array = arg_array(too_large);
    runner_fail(r, RUNNER_FAILED, "%s would be %s, which is too large%s", too_large->declared->name,
                array_shape_text(&r->arena, &array),
                metadata_has_feature(h->metadata, "large_buffers")
                    ? ""
                    : " without the feature large_buffers");
  }
  runner_fail_on_error(r, code);
  if (metadata_has_feature(h->metadata, "no_asserts")) check_sizes(r);
  harness_allocate(h, &r->arena);
}

// Noise that is used as an index may fail a checked read, and is then made smaller.
static void make_first_call(Runner *r) {
  Harness *h = &r->harness;
  bool may_narrow = false;
  vec_each (a, h->args) may_narrow |= a->is_made_up && h->dimension_traits & WEFT_TRAIT_CHECKED;
  if (may_narrow || r->job->bench) harness_keep_contents(h, &r->arena);
  if (may_narrow) {
    r->job->set_error_handler(harness_say_nothing);
    int code;
    int64_t limit = 0;
    do code = harness_time_calls(h, 1, &r->first_call);
    while (harness_narrow_indices(h, code, &limit));
    r->job->set_error_handler(on_runtime_error);
    if (!code) return;
  }
  runner_fail_on_error(r, harness_time_calls(h, 1, &r->first_call));
}

void runner_measure(Runner *r, Timing *timing) {
  // In a millisecond, reading the clock and waiting for a device count for little.
  TimingPlan plan = {r->seconds, .shortest_sample = 1e-3, .fewest_samples = 5,
                     .after_warm_up = r->job->reset_profile};
  runner_fail_on_error(r, harness_measure(&r->harness, &r->arena, plan, timing));
}

// The peer's schedule may need more of the inputs than the algorithm does, so it is the one to ask.
static void choose_shapes_with_peer(Runner *r) {
  const RunnerPeer *peer = r->job->peer;
  runner_check_peer(r);
  choose_shapes(r);
  peer->set_error_handler(harness_say_nothing);
  r->harness.entry = peer->call;
  bool changed = !metadata_has_feature(peer->metadata, "no_bounds_query");
  for (int round = 2; changed && round < 6; round++)
    changed = harness_resize_inputs(&r->harness, round);
  r->harness.entry = r->job->call;
  peer->set_error_handler(on_peer_error);
}

static void take_steps(Runner *r, halide_print_t print) {
  if (setjmp(r->escape)) return;
  runner_read_words(r);
  runner_check_paths(r);
  runner_read_inputs(r);
  r->job->set_error_handler(harness_say_nothing); // The search for shapes makes queries that fail.
  (r->job->peer ? choose_shapes_with_peer : choose_shapes)(r);
  r->job->set_error_handler(on_runtime_error);
  make_buffers(r);
  r->job->set_print(print);
  runner_fill_inputs(r);
  r->job->reset_profile(); // Of the queries.
  make_first_call(r);
  Text results = {&r->arena};
  if (r->job->peer) {
    r->status = runner_compare(r, &results) ? 0 : RUNNER_FAILED;
  } else {
    if (r->job->bench) runner_measure(r, &r->timing);
    runner_fail_on_error(r, harness_fetch_outputs(&r->harness));
    runner_save_outputs(r);
    runner_describe_results(r, &results);
  }
  if (fputs(text_string(&results), stdout) < 0 || fflush(stdout))
    runner_fail(r, RUNNER_FAILED, "cannot print the results: %s", strerror(errno));
  if (metadata_has_feature(r->job->metadata, "profile")) r->job->report_profile(NULL);
}

int runner_execute(const RunnerJob *job) {
  Runner r = {job};
  r.arena = r.files = (Arena){.exhausted = on_exhausted, .owner = &r};
  halide_error_handler_t before = job->set_error_handler(on_runtime_error);
  // Until the first real call, or the feature `debug` would print every query.
  halide_print_t print = job->set_print(harness_say_nothing);
  take_steps(&r, print);
  job->set_print(print);
  harness_free_device_memory(&r.harness);
  job->reset_profile(); // Or a linked runtime would report again at exit.
  job->set_error_handler(before);
  arena_release(&r.files);
  arena_release(&r.arena);
  return r.status;
}
