// Calls `pairs` and `halves`, and returns the line of the first check that fails. With REPLACE it
// defines every hook of the host's; without, it sets them. It needs no system's headers.
#include "weft_runtime.h"

int pairs(const void *user_context, halide_buffer_t *src, int32_t gain, halide_buffer_t *dst);
int halves(const void *user_context, halide_buffer_t *src, halide_buffer_t *dst);

#define CHECK(condition)                                                                           \
  if (!(condition)) return __LINE__

#ifdef REPLACE
#define HOOK(name) halide_##name
#else
#define HOOK(name) own_##name
#endif

static _Atomic int errors, lines, blocks, frees, loops, tasks;
static void *caller;
static bool is_lost;

// Whether the system's way of walking the stack gets from here back to `caller`.
#if defined(_WIN32)
uint16_t RtlCaptureStackBackTrace(uint32_t skip, uint32_t most, void **addresses, uint32_t *hash);

static bool unwinds(void) {
  void *addresses[32];
  for (int i = RtlCaptureStackBackTrace(0, 32, addresses, NULL); i--;)
    if (addresses[i] == caller) return true;
  return false;
}
#elif defined(__APPLE__)
static bool unwinds(void) {
  void **frame = __builtin_frame_address(0);
  for (int i = 0; i < 32 && frame[1] != caller; i++) frame = frame[0];
  return frame[1] == caller;
}
#elif !defined(NO_UNWINDER)
#include <unwind.h>

static _Unwind_Reason_Code note_frame(struct _Unwind_Context *context, void *found) {
  if (_Unwind_GetIP(context) != (uintptr_t)caller) return _URC_NO_REASON;
  *(bool *)found = true;
  return _URC_END_OF_STACK;
}

static bool unwinds(void) {
  bool found = false;
  _Unwind_Backtrace(note_frame, &found);
  return found;
}
#endif

void HOOK(error)(void *user_context, const char *message) {
  errors++;
#ifndef NO_UNWINDER
  is_lost = !unwinds();
#endif
  halide_default_error(user_context, message);
}

void HOOK(print)(void *user_context, const char *text) {
  (void)user_context;
  lines += text[0] == 'E';
}

void *HOOK(malloc)(void *user_context, size_t bytes) {
  blocks++;
  return halide_default_malloc(user_context, bytes);
}

void HOOK(free)(void *user_context, void *block) {
  frees++;
  halide_default_free(user_context, block);
}

int HOOK(do_par_for)(void *user_context, halide_task_t task, int min, int count, uint8_t *closure) {
  loops++;
  return halide_default_do_par_for(user_context, task, min, count, closure);
}

int HOOK(do_task)(void *user_context, halide_task_t task, int index, uint8_t *closure) {
  tasks++;
  return halide_default_do_task(user_context, task, index, closure);
}

__attribute__((noinline)) static int fail(halide_buffer_t *src, halide_buffer_t *dst) {
  caller = __builtin_return_address(0);
  return pairs(NULL, src, 1, dst);
}

int main(void) {
#ifndef REPLACE
  halide_set_error_handler(own_error);
  halide_set_custom_print(own_print);
  halide_set_custom_malloc(own_malloc);
  halide_set_custom_free(own_free);
  halide_set_custom_do_par_for(own_do_par_for);
  halide_set_custom_do_task(own_do_task);
#endif
  halide_set_num_threads(4);
  halide_buffer_t *src = weft_buffer_new(halide_type_int, 32, 2, (int32_t[]){9, 5});
  halide_buffer_t *dst = weft_buffer_new(halide_type_int, 32, 2, (int32_t[]){8, 5});
  int32_t *in = (int32_t *)src->host, *out = (int32_t *)dst->host;
  in[10] = 7;
  CHECK(pairs(NULL, src, 3, dst) == 0 && out[8] == 21 && out[9] == 21 && out[10] == 0);
  CHECK(loops == 1 && tasks == 5 && blocks == 5 && frees == 5);
  CHECK(halves(NULL, src, dst) == 0 && out[9] == 15 && loops > 2 && blocks == 6);
#ifdef CALLS_HOOKS
  halide_free(NULL, halide_malloc(NULL, 1));
  CHECK(blocks == 7 && frees == 7);
#endif
  halide_set_num_threads(1);
  in[10] = -1;
  CHECK(fail(src, dst) == halide_error_code_requirement_failed && errors == 1 && lines == 1);
  CHECK(!is_lost);
  return 0;
}
