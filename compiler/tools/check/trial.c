// Runs a trial: places its buffers against guard pages, poisons scratch memory, calls and compares.
#include "compiler/tools/check/trial.h"

#include "compiler/tools/check/guard.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

// The ways in which each trial is run.
typedef struct Layout {
  const char *name;
  bool low;       // Buffers and scratch start at a guard page, instead of ending at one.
  int padding;    // Elements after each row.
  bool reversed;  // The last dimension runs backwards, and the first too if it may.
  bool backwards; // Parallel loops run on one thread, last iteration first.
  uint8_t fill;   // As a float, 0xff is NaN; as an index, 0x7b is far away.
} Layout;

static const Layout LAYOUTS[] = {
    {"dense buffers", .fill = 0xff},
    {"dense buffers and parallel loops run backwards", .low = true, .backwards = true,
     .fill = 0x7b},
    {"padded rows", .padding = 3, .backwards = true, .fill = 0xff},
    {"negative strides", .low = true, .padding = 1, .reversed = true, .fill = 0x7b},
};

enum { GUARDED_BLOCKS = 48 };

// The runtime's hooks take no context, so this is the one piece of global state.
static struct {
  const Layout *layout;
  size_t most_bytes; // Of a block of scratch memory.
  halide_do_par_for_t do_par_for;
  void *_Atomic guarded[GUARDED_BLOCKS];
  atomic_int taken, blocks, overruns;
  atomic_bool complained;
  atomic_bool starved; // An allocation that was within the limit failed.
  char error[1024];
} hooks = {LAYOUTS, GUARD_MAX_BYTES};

static void on_error(void *context, const char *message) {
  (void)context;
  if (!atomic_exchange(&hooks.complained, true))
    snprintf(hooks.error, sizeof hooks.error, "%s", message);
}

// Guard pages cost system calls, so only a call's first GUARDED_BLOCKS allocations get them.
static void *on_malloc(void *context, size_t bytes) {
  (void)context;
  if (bytes > hooks.most_bytes) return NULL;
  int number = hooks.taken++;
  void *block;
  if (number < GUARDED_BLOCKS) {
    block = hooks.guarded[number] = guard_take(bytes, 64, hooks.layout->low, hooks.layout->fill);
  } else {
    block = aligned_alloc(64, (bytes + 63) / 64 * 64);
    if (block) memset(block, hooks.layout->fill, bytes);
  }
  hooks.blocks += block != NULL;
  if (!block) hooks.starved = true;
  return block;
}

static void on_free(void *context, void *block) {
  (void)context;
  if (!block) return;
  hooks.blocks--;
  for (int i = 0; i < GUARDED_BLOCKS; i++) {
    if (hooks.guarded[i] != block) continue;
    hooks.guarded[i] = NULL;
    hooks.overruns += !guard_return(block);
    return;
  }
  free(block);
}

static int on_par_for(void *context, halide_task_t task, int min, int count, uint8_t *closure) {
  if (!hooks.layout->backwards) return hooks.do_par_for(context, task, min, count, closure);
  int code = 0;
  for (int i = count - 1; i >= 0 && !code; i--) code = task(context, min + i, closure);
  return code;
}

void trial_hook(const TrialRuntime *runtime) {
  hooks.do_par_for = runtime->default_do_par_for;
  runtime->set_error_handler(on_error);
  runtime->set_malloc(on_malloc);
  runtime->set_free(on_free);
  runtime->set_do_par_for(on_par_for);
}

static void forget_error(void) {
  hooks.complained = hooks.starved = false;
  hooks.error[0] = 0;
}

bool trial_has_device(const struct halide_device_interface_t *device, char message[TRIAL_TEXT]) {
  halide_dimension_t dimension = {0, 1, 1};
  halide_buffer_t buffer = {.type = {halide_type_int, 32, 1}, .dimensions = 1, .dim = &dimension};
  forget_error();
  bool works = !device->device_malloc(NULL, &buffer, device) && !device->device_free(NULL, &buffer);
  snprintf(message, TRIAL_TEXT, "%s", hooks.error);
  return works;
}

// A buffer in guarded memory.
typedef struct Placed {
  halide_buffer_t buffer;
  halide_dimension_t dim[TRIAL_DIMENSIONS];
  Array array;
  uint8_t *block, *dense;
  size_t bytes;
} Placed;

// Copies the elements in from `dense`, or out to it, leaving the fill in their place.
static void transfer(const TrialArgument *a, Placed *p, uint8_t *dense, bool out) {
  size_t bytes = trial_element_bytes(a);
  for (Cursor c = cursor_start(&p->array); c.left; cursor_step(&c), dense += bytes) {
    uint8_t *element = p->array.data + c.offset * (int64_t)bytes;
    memcpy(out ? dense : element, out ? element : dense, bytes);
    if (out) memset(element, hooks.layout->fill, bytes);
  }
}

static bool place(const TrialArgument *a, const Layout *layout, Placed *p) {
  p->array = (Array){a->type, a->dimensions};
  int64_t step = layout->padding ? 2 : 1;
  for (int d = 0; d < a->dimensions; d++) {
    int64_t stride = a->stride[d], extent = a->extent[d] > 0 ? a->extent[d] : 0;
    if (a->stride_multiple[d])
      step += (a->stride_multiple[d] - step % a->stride_multiple[d]) % a->stride_multiple[d];
    if (d >= a->free_from && layout->padding)
      stride = layout->reversed && (d == 0 || d == a->dimensions - 1) ? -step : step;
    step = llabs(stride) * (extent ? extent : 1) + layout->padding;
    p->dim[d] = (halide_dimension_t){a->min[d], a->extent[d], (int32_t)stride};
    p->array.extent[d] = (int32_t)extent;
    p->array.stride[d] = stride;
  }
  ByteRange range = array_bytes(&p->array);
  size_t alignment = trial_element_bytes(a);
  if ((size_t)a->alignment > alignment) alignment = (size_t)a->alignment;
  size_t gap = -range.before & (alignment - 1);
  p->bytes = gap + range.bytes;
  p->block = guard_take(p->bytes, alignment, layout->low, layout->fill);
  p->dense = calloc(trial_elements(a) + 1, trial_element_bytes(a));
  if (!p->block || !p->dense) return false;
  p->array.data = p->block + gap + range.before;
  p->buffer = (halide_buffer_t){
      .host = p->array.data, .type = a->type, .dimensions = a->dimensions, .dim = p->dim};
  if (trial_is_read(a)) {
    transfer(a, p, trial_contents(a), false);
    p->buffer.flags = halide_buffer_flag_host_dirty;
  }
  return true;
}

#define SAY(result, ...) (snprintf(message, TRIAL_TEXT, __VA_ARGS__), result)

static TrialResult compare(const TrialArgument *a, const uint8_t *got, char *message) {
  size_t count = trial_elements(a), wrong = 0, first = 0;
  for (size_t i = 0; i < count; i++)
    if (!trial_accepts(a, i, trial_element(a, got, i)) && !wrong++) first = i;
  if (wrong) {
    char element[256];
    trial_name_element(a, first, element, sizeof element);
    int digits = a->type.code <= halide_type_uint ? 20 : a->type.bits == 64 ? 17 : 9;
    return SAY(TRIAL_WRONG, "%s is %.*Lg, but should be %.*Lg (%zu of %zu values differ)", element,
               digits, trial_number(a->type, trial_element(a, got, first)), digits,
               trial_number(a->type, trial_element(a, a->data, first)), wrong, count);
  }
  if (a->digest && a->digest != trial_digest(a, got))
    return SAY(TRIAL_WRONG, "%s has wrong values", a->name);
  return TRIAL_PASSED;
}

static TrialResult inspect(const TrialArgument *a, Placed *p, char *message) {
  halide_buffer_t *buffer = &p->buffer;
  bool output = a->kind == halide_argument_kind_output_buffer;
  if (output && buffer->device_interface && buffer->device_interface->copy_to_host(NULL, buffer))
    return SAY(TRIAL_FAILED, "%s could not be copied back: %s", a->name, hooks.error);
  transfer(a, p, p->dense, true);
  for (size_t i = 0; i < p->bytes; i++)
    if (p->block[i] != hooks.layout->fill)
      return SAY(TRIAL_FAILED, "the gaps between the elements of %s were written", a->name);
  if (output) return compare(a, p->dense, message);
  if (memcmp(p->dense, a->data, trial_elements(a) * trial_element_bytes(a)) != 0)
    return SAY(TRIAL_FAILED, "the input %s was written", a->name);
  return TRIAL_PASSED;
}

// The entry has the same code as a checked read, for an input that is too small for its other
// reads.
static bool is_short_input(const Trial *trial) {
  for (const TrialArgument *a = trial->arguments; a < trial->arguments + trial->count; a++) {
    char words[sizeof a->name + 32];
    snprintf(words, sizeof words, "input %s is needed from ", a->name);
    if (a->is_short && strstr(hooks.error, words)) return true;
  }
  return false;
}

static TrialResult judge_error(const Trial *trial, int code, char *message) {
  if (!code) return SAY(TRIAL_FAILED, "it succeeded, but should fail with: %s", trial->words);
  if (!hooks.complained) return SAY(TRIAL_FAILED, "it returned %d without a message", code);
  bool right = trial->must_fail;
  for (const char *next = trial->words; *next; next += strspn(next, " ")) {
    char word[sizeof trial->words];
    size_t length = strcspn(next, " ");
    snprintf(word, sizeof word, "%.*s", (int)length, next);
    next += length;
    char *end;
    long number = strtol(word, &end, 10);
    right &= number < 0 && !*end ? number == code : strstr(hooks.error, word) != NULL;
  }
  // A device error is accepted only for two known limits: lavapipe's on loop iterations, and the
  // size of shared memory.
  bool is_fault = code == halide_error_code_device_run_failed &&
                  !strstr(hooks.error, "65,535 iterations") &&
                  !strstr(hooks.error, "bytes of shared memory for this call");
  if (right || (code < 0 && code > -64 && trial->excused & trial_excuse(code) && !is_fault))
    return SAY(TRIAL_REFUSED, "%s", hooks.error);
  // Its bounds are those of all the values that the data could have.
  if (trial->excused && strstr(hooks.error, "32 bits for all data"))
    return SAY(TRIAL_REFUSED, "%s", hooks.error);
  if (code == halide_error_code_access_out_of_bounds && trial->may_read_outside) {
    if (is_short_input(trial)) return SAY(TRIAL_REFUSED, "%s", hooks.error);
    if (!strstr(hooks.error, " is needed from ")) return SAY(TRIAL_OUTSIDE, "%s", hooks.error);
  }
  bool is_too_large = code == halide_error_code_out_of_memory && !hooks.starved;
  return SAY(is_too_large ? TRIAL_TOO_LARGE : TRIAL_FAILED, "it returned %d (%s)%s%s", code,
             hooks.error, trial->must_fail ? ", but should fail with: " : "", trial->words);
}

// So that scratch on the stack does not start out as the last run's right answer.
__attribute__((noinline)) static void poison_stack(uint8_t fill) {
  uint8_t area[1 << 17];
  memset(area, fill, sizeof area);
  __asm__ volatile("" : : "r"(area) : "memory");
}

static TrialResult call_placed(const Trial *trial, int (*entry)(void **), void **slots,
                               Placed *placed, char *message) {
  forget_error();
  hooks.taken = hooks.overruns = hooks.blocks = 0;
  poison_stack(hooks.layout->fill);
  int code = entry(slots);
  if (hooks.overruns) return SAY(TRIAL_FAILED, "it wrote outside a block of scratch memory");
  if (code || trial->must_fail) return judge_error(trial, code, message);
  TrialResult result = TRIAL_PASSED;
  for (int i = 0; i < trial->count && result == TRIAL_PASSED; i++)
    if (placed[i].block) result = inspect(&trial->arguments[i], &placed[i], message);
  return result;
}

static TrialResult run_once(const Trial *trial, int (*entry)(void **), char *message) {
  Placed *placed = calloc((size_t)trial->count, sizeof *placed);
  void **slots = (void **)calloc((size_t)trial->count, sizeof *slots);
  bool ready = placed && slots;
  for (int i = 0; ready && i < trial->count; i++) {
    const TrialArgument *a = &trial->arguments[i];
    bool scalar = a->kind == halide_argument_kind_input_scalar;
    slots[i] = scalar ? (void *)a->data : &placed[i].buffer;
    ready = scalar || place(a, hooks.layout, &placed[i]);
  }
  TrialResult result = ready ? call_placed(trial, entry, slots, placed, message)
                             : SAY(TRIAL_FAILED, "there is no memory for its buffers");
  for (int i = 0; placed && i < trial->count; i++) {
    halide_buffer_t *buffer = &placed[i].buffer;
    if (buffer->device_interface) buffer->device_interface->device_free(NULL, buffer);
    if (placed[i].block && !guard_return(placed[i].block))
      result = SAY(TRIAL_FAILED, "bytes around %s were written", trial->arguments[i].name);
    free(placed[i].dense);
  }
  if (result <= TRIAL_REFUSED && hooks.blocks)
    result = SAY(TRIAL_FAILED, "it did not free its scratch memory");
  free(placed);
  free((void *)slots);
  return result;
}

TrialResult trial_run(const Trial *trial, int (*entry)(void **), char message[TRIAL_TEXT]) {
  TrialResult result = TRIAL_PASSED;
  message[0] = 0;
  hooks.most_bytes = trial->scratch_bytes ? trial->scratch_bytes : GUARD_MAX_BYTES;
  for (size_t i = 0; i < sizeof LAYOUTS / sizeof *LAYOUTS && result == TRIAL_PASSED; i++) {
    hooks.layout = &LAYOUTS[i];
    result = run_once(trial, entry, message);
    size_t used = strlen(message);
    if (result > TRIAL_REFUSED)
      snprintf(message + used, TRIAL_TEXT - used, "%s%s%s%s", i ? ", with " : "",
               i ? LAYOUTS[i].name : "", *trial->note ? "; " : "", trial->note);
  }
  return result;
}
