// Makes one call or chooses its shapes, and routes the runtime's hooks back to the call that they
// serve.
#include "compiler/integration/python/native.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>

enum { MAX_DEVICES = 64 };

static _Thread_local Call *this_threads_call;
static Call *calls_in_progress;
static pthread_mutex_t calls_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_calls(void) { pthread_mutex_lock(&calls_lock); }
static void unlock_calls(void) { pthread_mutex_unlock(&calls_lock); }

static void forget_calls(void) {
  calls_in_progress = NULL;
  unlock_calls();
}

__attribute__((constructor)) static void prepare_for_forks(void) {
  pthread_atfork(lock_calls, unlock_calls, forget_calls);
}

int refuse(Call *call, const Slot *slot, int code, const char *format, ...) {
  char problem[1024];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(problem, sizeof problem, format, arguments);
  va_end(arguments);
  (void)snprintf(call->message, sizeof call->message, "%s: %s %s %s", call->library->metadata->name,
                 arg_is_output(slot->arg) ? "output" : "input", slot->arg->declared->name, problem);
  return code;
}

// A pool's thread can name its call only through a user context. Without one, the message goes to
// each call of that pipeline, to be used by those that fail with no message of their own.
void record_error(void *user_context, const char *message) {
  lock_calls();
  Call *own = this_threads_call;
  for (Call *call = calls_in_progress; call; call = call->next)
    if (call == user_context) own = call;
  bool taken = own;
  for (Call *call = calls_in_progress; call; call = call->next) {
    const char *name = call->library->metadata->name;
    bool named = !strncmp(message, name, strlen(name));
    if (call->message_is_own || (own ? call != own : *call->message && !named)) continue;
    (void)snprintf(call->message, sizeof call->message, "%s", message);
    call->message_is_own = own;
    taken = true;
  }
  unlock_calls();
  if (!taken) (void)fprintf(stderr, "Error: %s\n", message);
}

int give_stream(void *user_context, void *context, void **stream) {
  (void)user_context;
  (void)context;
  *stream = this_threads_call ? this_threads_call->stream : NULL;
  return 0;
}

static void begin(Call *call) {
  *call->message = 0;
  call->message_is_own = false;
  this_threads_call = call;
  lock_calls();
  call->next = calls_in_progress;
  calls_in_progress = call;
  unlock_calls();
}

static int end(Call *call, int code) {
  lock_calls();
  Call **link = &calls_in_progress;
  while (*link != call) link = &(*link)->next;
  *link = call->next;
  unlock_calls();
  this_threads_call = NULL;
  return code;
}

static int query(Call *call) {
  begin(call);
  return end(call, harness_query(&call->harness));
}

int call_lay_out(Call *call) {
  begin(call);
  harness_take_origins(&call->harness);
  return end(call, harness_query_layouts(&call->harness));
}

static bool take_origins(Call *call) {
  if (!(call->harness.dimension_traits & WEFT_TRAIT_FIXED_MIN)) return false;
  begin(call);
  return end(call, harness_take_origins(&call->harness));
}

// Between `begin` and `end`, the messages of the queries that fail are not printed.
static HarnessArg *choose_outputs(Call *call, int *dimension) {
  begin(call);
  HarnessArg *unknown = harness_choose_outputs(&call->harness, SHAPES_FOR_PYTHON, dimension);
  end(call, 0);
  return unknown;
}

int call_choose_shapes(Call *call) {
  if (!call->library->answers_queries)
    return refuse(call, &call->slots[call->count - 1], halide_error_code_host_is_null,
                  "cannot be measured with no_bounds_query, so pass the outputs");
  bool all_given = true;
  vec_each (a, call->harness.args) all_given &= a->given_extents == a->declared->dimensions;
  take_origins(call);
  if (all_given && !query(call) && harness_inputs_suffice(&call->harness)) return 0;
  int dimension;
  HarnessArg *unknown = choose_outputs(call, &dimension);
  if (!unknown) return query(call);
  return refuse(call, &(Slot){unknown}, halide_error_code_bad_dimensions,
                "has no extent that follows from the inputs in dimension %d, so pass shape= or "
                "out=",
                dimension);
}

// The runtime uses the thread's current context, which need not be that of the arrays' device.
static struct {
  int (*get_device)(int *, int), (*retain)(void **, int), (*push)(void *), (*pop)(void **);
  void *_Atomic contexts[MAX_DEVICES];
} cuda;

static void open_driver(void) {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (!driver) return;
  cuda.get_device = dlsym(driver, "cuDeviceGet");
  cuda.retain = dlsym(driver, "cuDevicePrimaryCtxRetain");
  cuda.push = dlsym(driver, "cuCtxPushCurrent_v2");
  cuda.pop = dlsym(driver, "cuCtxPopCurrent_v2");
}

// If this fails, so will the runtime, which explains it better.
static bool enter_device(int ordinal) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (ordinal < 0 || ordinal >= MAX_DEVICES) return false;
  pthread_once(&once, open_driver);
  if (!cuda.get_device || !cuda.retain || !cuda.push || !cuda.pop) return false;
  void *context = cuda.contexts[ordinal];
  int device = 0;
  if (!context && (cuda.get_device(&device, ordinal) || cuda.retain(&context, device)))
    return false;
  cuda.contexts[ordinal] = context;
  return !cuda.push(context);
}

static int attempt(Call *call, bool wait) {
  const Library *library = call->library;
  Slot *last = call->slots + call->count, *on_device = NULL;
  begin(call);
  int code = 0;
  for (Slot *slot = call->slots; slot < last && !code; slot++) {
    if (!slot->cuda_address) continue;
    code = library->wrap_cuda(call, &slot->arg->buffer, slot->cuda_address);
    on_device = slot;
  }
  if (!code) code = harness_call(&call->harness);
  if (!code && wait && on_device) code = library->device_sync(call, &on_device->arg->buffer);
  for (Slot *slot = call->slots; slot < last; slot++) {
    if (!slot->arg->buffer.device) continue;
    if (slot->cuda_address) {
      slot->arg->buffer.device = slot->arg->buffer.flags = 0;
      continue;
    }
    if (!code && arg_is_output(slot->arg)) code = library->copy_to_host(call, &slot->arg->buffer);
    library->device_free(call, &slot->arg->buffer);
  }
  return end(call, code);
}

// Any stride is true of a dimension with one element, and of an array with none. Any origin is true
// of an array that was not given one.
static bool adopt_declarations(Call *call) {
  bool changed = take_origins(call), answered = !call_lay_out(call);
  for (Slot *slot = call->slots; answered && slot < call->slots + call->count; slot++) {
    for (int d = 0; d < slot->arg->buffer.dimensions; d++) {
      if (slot->arg->dim[d].extent > 1 && slot->arg->buffer.host != (uint8_t *)slot) continue;
      changed |= slot->arg->dim[d].stride != slot->arg->answer[d].stride;
      slot->arg->dim[d].stride = slot->arg->answer[d].stride;
    }
  }
  return changed;
}

// Moves outputs that have no given origin past what the inputs lack. True if any moved.
static bool move_outputs(Call *call) {
  int dimension;
  choose_outputs(call, &dimension);
  bool moved = false;
  vec_each (a, call->harness.args)
    for (int d = a->given_mins; d < a->declared->dimensions; d++) moved |= a->dim[d].min != 0;
  return moved;
}

// With a checked read, the code for an input that is too small may come after the work has begun.
// Another attempt would then depend on the data, and might update a buffer twice.
static bool has_checked_reads(const Call *call) {
  return call->harness.dimension_traits & WEFT_TRAIT_CHECKED;
}

// After a failed entry check, mends what Python's arrays leave open. False if there is nothing to.
static bool mend(Call *call, int code) {
  if (!call->library->answers_queries) return false;
  char message[MESSAGE_BYTES];
  memcpy(message, call->message, strlen(call->message) + 1);
  bool mended = (code == halide_error_code_constraint_violated && adopt_declarations(call)) ||
                (code == halide_error_code_access_out_of_bounds && !has_checked_reads(call) &&
                 move_outputs(call));
  memcpy(call->message, message, strlen(message) + 1);
  return mended;
}

int call_run(Call *call, bool wait) {
  if (has_checked_reads(call) && call->library->answers_queries &&
      (query(call) || !harness_inputs_suffice(&call->harness)))
    move_outputs(call);
  bool entered = enter_device(call->cuda_device);
  int code = attempt(call, wait);
  for (int tries = 0; code && tries < 2 && mend(call, code); tries++) code = attempt(call, wait);
  void *context = NULL;
  if (entered) cuda.pop(&context);
  return code;
}
