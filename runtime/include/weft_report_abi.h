// What generated code calls to print, and to report failures that carry an index or happen in a
// kernel. The rules are those of weft_abi.h.
//
// The rest of the runtime may come from an older release's archive, so these functions are archive
// members of their own, and keep their state in the caller's frame.
#ifndef WEFT_REPORT_ABI_H
#define WEFT_REPORT_ABI_H

#include "weft_abi.h"

// ---- Lines

// A format is a byte for each item of a line, and then WEFT_ITEM_END. Text follows its own byte,
// and ends in a zero. Each other item takes a value: a float's bits, or an extended integer.
enum {
  WEFT_ITEM_END,
  WEFT_ITEM_TEXT,
  WEFT_ITEM_BOOL,
  WEFT_ITEM_SIGNED,
  WEFT_ITEM_UNSIGNED,
  WEFT_ITEM_F32,
  WEFT_ITEM_F64,
  WEFT_ITEM_POINTER,
};

// Gives halide_print the whole line at once, with spaces between its items.
void weft_print(void *user_context, const char *format, const uint64_t *values);

// Reports "PIPELINE: message index" and returns `code`.
int weft_fail_at(void *user_context, const struct halide_filter_metadata_t *metadata, int32_t code,
                 const char *message, int64_t index);

// ---- Kernels. They name a message or a format by its offset in the pipeline's table.

// A message in the table. The text ends in a zero.
enum { WEFT_MESSAGE_MINUS_CODE, WEFT_MESSAGE_HAS_INDEX, WEFT_MESSAGE_TEXT };

// On the device. Only the thread that changes `message` from 0 writes the index.
typedef struct weft_gpu_failure {
  uint32_t message; // 1 + its offset.
  uint32_t unused;
  int64_t index;
} weft_gpu_failure;

// Lines on the device are uint64_t words: the number that threads have tried to print, and then
// this many records, each of a format's offset and its values.
enum { WEFT_GPU_MAX_LINES = 1 << 16 };

// What one call's kernels have to tell the host. Generated code sets all of it, the addresses to 0.
typedef struct weft_gpu_reports {
  uint64_t failure, lines; // Device addresses, once a kernel has needed them.
  const char *table;
  int64_t table_bytes, record_words;
} weft_gpu_reports;

// Fails if the stream is being captured. `what` is why the pipeline cannot be, as in "`require`".
int weft_gpu_refuse_capture(weft_gpu_call *call, const char *what);

// Each precedes the launch of a kernel that may fail, or print, and sets that address. While the
// stream is being captured nobody could read a failure, so its address stays 0, and writing there
// faults.
int weft_gpu_expect_failure(weft_gpu_call *call, weft_gpu_reports *reports);
int weft_gpu_expect_lines(weft_gpu_call *call, weft_gpu_reports *reports);

// Precedes weft_gpu_end, on error paths too. If either address is set, waits for the device, prints
// the lines and reports the failure.
int weft_gpu_report(weft_gpu_call *call, const weft_gpu_reports *reports);

#endif
