// Brings the host what a call's kernels have printed, and the first of their failures. A call that
// launches no such kernel has nothing to wait for.
#include "runtime/gpu/call.h"
#include "runtime/include/weft_report_abi.h"
#include "runtime/os/libc.h"

static int copy(weft_gpu_call *call, weft_direction direction, void *host, uint64_t device,
                int64_t bytes, const char *name) {
  uint64_t source = direction == WEFT_UPLOAD ? (uintptr_t)host : device;
  uint64_t target = direction == WEFT_UPLOAD ? device : (uintptr_t)host;
  int code = weft_call_submit(call);
  if (code || weft_link_copy_bytes(&call->link, direction, source, target, bytes, name))
    return code;
  return weft_call_copy_failed(call, direction, name);
}

WEFT_PUBLIC int weft_gpu_refuse_capture(weft_gpu_call *call, const char *what) {
  if (!call->link.capturing) return 0;
  return weft_report(call->link.user_context, halide_error_code_gpu_device_error,
                     "%s: cannot run with %s: the stream is being captured, and a pipeline with a "
                     "%s must wait for its device",
                     call->module->pipeline, call->link.adapter->name, what);
}

// ---- Failures. They use the call's status word, which is still 0 in a warm call. Blocks have at
// least 256 bytes, so there is room for the index.

static void drop_status(weft_gpu_call *call) {
  weft_pool_return(&call->link, call->status);
  call->status = 0;
}

static int prepare_status(weft_gpu_call *call) {
  weft_gpu_failure none = {0};
  int64_t bytes = sizeof none;
  if (!weft_pool_take(&call->link, &bytes, "the status word", &call->status))
    return weft_call_fail(call, halide_error_code_device_malloc_failed,
                          "cannot allocate its status word", "", "");
  int code = copy(call, WEFT_UPLOAD, &none, call->status, sizeof none, "the status word");
  if (code) drop_status(call);
  return code;
}

WEFT_PUBLIC int weft_gpu_expect_failure(weft_gpu_call *call, weft_gpu_reports *reports) {
  if (call->link.capturing) return 0;
  int code = call->status ? 0 : prepare_status(call);
  reports->failure = call->status;
  return code;
}

static int report_failure(const weft_gpu_call *call, const weft_gpu_reports *reports,
                          weft_gpu_failure failure) {
  void *context = call->link.user_context;
  const char *pipeline = call->module->pipeline;
  if (failure.message + (int64_t)WEFT_MESSAGE_TEXT > reports->table_bytes)
    return weft_report(context, halide_error_code_device_run_failed,
                       "%s: something overwrote its status word", pipeline);
  const char *message = reports->table + failure.message - 1, *text = message + WEFT_MESSAGE_TEXT;
  int code = -message[WEFT_MESSAGE_MINUS_CODE];
  return message[WEFT_MESSAGE_HAS_INDEX]
             ? weft_report(context, code, "%s: %s %" PRId64, pipeline, text, failure.index)
             : weft_report(context, code, "%s: %s", pipeline, text);
}

// Reads the status word unless `code` is already a failure.
static int finish_status(weft_gpu_call *call, const weft_gpu_reports *reports, int code) {
  weft_gpu_failure failure = {0};
  if (!code)
    code = copy(call, WEFT_DOWNLOAD, &failure, call->status, sizeof failure, "the status word");
  // After a failure, launches may still write the status word. They are on this stream, which need
  // not be the one that the pool knows for the word's block.
  if (code && call->open) call->link.adapter->wait(&call->link);
  if (code || failure.message) drop_status(call);
  return code || !failure.message ? code : report_failure(call, reports, failure);
}

// ---- Lines

WEFT_PUBLIC int weft_gpu_expect_lines(weft_gpu_call *call, weft_gpu_reports *reports) {
  if (reports->lines) return 0;
  uint64_t address = 0, count = 0;
  int64_t words = 1 + (WEFT_GPU_MAX_LINES * reports->record_words);
  int code = weft_gpu_take(call, words * (int64_t)sizeof count, "printed lines", &address);
  if (!code) code = copy(call, WEFT_UPLOAD, &count, address, sizeof count, "printed lines");
  if (!code) reports->lines = address;
  return code;
}

static int print_lines(weft_gpu_call *call, const weft_gpu_reports *reports) {
  uint64_t tried = 0;
  int code = copy(call, WEFT_DOWNLOAD, &tried, reports->lines, sizeof tried, "printed lines");
  if (code || !tried) return code;
  int64_t count = tried < WEFT_GPU_MAX_LINES ? (int64_t)tried : WEFT_GPU_MAX_LINES;
  int64_t bytes = count * reports->record_words * (int64_t)sizeof tried;
  void *context = call->link.user_context;
  uint64_t *records = weft_scratch_take(context, bytes, "printed lines");
  if (!records) return halide_error_code_out_of_memory;
  code = copy(call, WEFT_DOWNLOAD, records, reports->lines + sizeof tried, bytes, "printed lines");
  for (int64_t i = 0; i < count && !code; i++) {
    const uint64_t *record = records + (i * reports->record_words);
    if (*record < (uint64_t)reports->table_bytes)
      weft_print(context, reports->table + *record, record + 1);
  }
  weft_scratch_return(context, records);
  if (!code && tried > WEFT_GPU_MAX_LINES)
    weft_say(context, "%s: %" PRIu64 " more lines were dropped, as a call's kernels may print %d\n",
             call->module->pipeline, tried - WEFT_GPU_MAX_LINES, WEFT_GPU_MAX_LINES);
  return code;
}

WEFT_PUBLIC int weft_gpu_report(weft_gpu_call *call, const weft_gpu_reports *reports) {
  if (!reports->failure && !reports->lines) return 0;
  int code = call->open ? weft_call_submit(call) : halide_error_code_gpu_device_error;
  if (!code && !call->launched) return 0;
  if (!code && reports->lines) code = print_lines(call, reports);
  return reports->failure ? finish_status(call, reports, code) : code;
}
