// Runs another compiler's build of the pipeline on the same data, and compares the two.
#include "compiler/runner/internal.h"

#include <inttypes.h>

typedef struct halide_filter_argument_t Declared;

static bool differ(const void *ours, const void *theirs, int bytes) {
  return theirs && (!ours || memcmp(ours, theirs, (size_t)bytes));
}

// Null if none. Weft may have an estimate where the peer has none.
static const char *declared_difference(const Declared *ours, const Declared *theirs) {
  if (strcmp(ours->name, theirs->name) != 0) return "name";
  if (ours->kind != theirs->kind || ours->dimensions != theirs->dimensions ||
      !element_equal(ours->type, theirs->type))
    return "type";
  int bytes = element_bytes(ours->type);
  if (ours->type.code == halide_type_handle) return NULL;
  if (differ(ours->scalar_def, theirs->scalar_def, bytes)) return "default";
  if (differ(ours->scalar_min, theirs->scalar_min, bytes) ||
      differ(ours->scalar_max, theirs->scalar_max, bytes))
    return "range";
  bool estimates_differ = differ(ours->scalar_estimate, theirs->scalar_estimate, bytes);
  for (int i = 0; theirs->buffer_estimates && i < 2 * theirs->dimensions; i++)
    estimates_differ |=
        differ(ours->buffer_estimates[i], theirs->buffer_estimates[i], sizeof(int64_t));
  return estimates_differ ? "estimate" : NULL;
}

void runner_check_peer(Runner *r) {
  const RunnerPeer *peer = r->job->peer;
  const struct halide_filter_metadata_t *ours = r->job->metadata;
  if (ours->num_arguments != peer->metadata->num_arguments)
    runner_fail(r, RUNNER_FAILED, "%s's function has %d arguments, and Weft's has %d", peer->name,
                peer->metadata->num_arguments, ours->num_arguments);
  for (int i = 0; i < ours->num_arguments; i++) {
    const char *what = declared_difference(&ours->arguments[i], &peer->metadata->arguments[i]);
    if (what)
      runner_warn("in %s's metadata, %s has another %s", peer->name, ours->arguments[i].name, what);
  }
}

static Array copy_of(Runner *r, const HarnessArg *a) {
  Array array = arg_array(a);
  ByteRange range = array_bytes(&array);
  array.data =
      (uint8_t *)arena_copy(&r->arena, array.data - range.before, range.bytes) + range.before;
  return array;
}

// The outputs of one call. Nothing is left on a device, as the two may not share one.
static Array *results_of(Runner *r, int (*call)(void **), Timing *timing) {
  Harness *h = &r->harness;
  h->entry = call;
  runner_fail_on_error(r, harness_reset(h));
  vec_each (a, h->args)
    if (arg_is_read(a)) a->buffer.flags = halide_buffer_flag_host_dirty;
  runner_fail_on_error(r, harness_call(h));
  runner_fail_on_error(r, harness_fetch_outputs(h));
  Array *results = arena_array(&r->arena, Array, h->args.count);
  for (int i = 0; i < h->args.count; i++)
    if (arg_is_output(&h->args.items[i])) results[i] = copy_of(r, &h->args.items[i]);
  runner_measure(r, timing);
  runner_fail_on_error(r, harness_fetch_outputs(h));
  harness_free_device_memory(h);
  return results;
}

bool runner_compare(Runner *r, Text *text) {
  const RunnerPeer *peer = r->job->peer;
  Timing timing;
  const Array *ours = results_of(r, r->job->call, &r->timing),
              *theirs = results_of(r, peer->call, &timing);
  runner_list_arguments(r, text);
  bool all_agree = true;
  for (int i = 0; i < r->slots.count; i++) {
    if (!slot_is_output(&r->slots.items[i])) continue;
    Difference d = array_difference(&ours[i], &theirs[i]);
    bool agrees = !d.unequal || (!peer->is_exact && d.is_rounding);
    all_agree &= agrees;
    text_format(text, "%s %s %s's", r->slots.items[i].declared->name,
                !d.unequal ? "is identical to"
                : agrees   ? "agrees with"
                           : "DIFFERS from",
                peer->name);
    if (agrees && d.far) text_format(text, ", except at %" PRId64 " points", d.far);
    if (d.unequal)
      text_format(text, ": %.3g%% of its values differ, by at most %.3g; the largest is %.3g",
                  100.0 * (double)d.unequal / (double)array_count(&ours[i]), d.most,
                  d.largest_value);
    text_add(text, "\n");
  }
  text_format(text, "%s takes %s and Weft %s, which has %.2f times the speed\n", peer->name,
              runner_quantity(r, timing.median, "s"), runner_quantity(r, r->timing.median, "s"),
              timing.median / r->timing.median);
  return all_agree;
}
