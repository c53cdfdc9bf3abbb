// The profiler: a row of counters for each stage and kernel, and the table that reports them.
//
// Generated code names a row by two constant strings, so rows are found by the strings' addresses,
// without a lock. They keep copies, since a pipeline's library may be unloaded before the report.
#include "runtime/core/internal.h"
#include "runtime/os/libc.h"

#include <stdatomic.h>

enum { BUCKETS = 1024, STRIPE_BITS = 5 };

struct weft_profile_row {
  // Threads add to different cache lines.
  struct {
    _Alignas(64) _Atomic int64_t time;
    _Atomic int64_t runs;
  } stripes[1 << STRIPE_BITS];
  _Atomic int64_t bytes, peak_bytes, allocations;
  weft_profile_row *next;
  weft_profile_row *total; // The row of the whole pipeline, or null if this is it.
  weft_row_kind kind;
  const char *name;
  char pipeline[];
};

typedef struct Alias {
  const char *pipeline, *name;
  weft_profile_row *row;
  struct Alias *next;
} Alias;

static struct {
  Alias *_Atomic buckets[BUCKETS];
  weft_mutex lock; // Guards the rest.
  weft_profile_row *rows;
  int64_t first_tick, first_nanosecond;
} profile;

WEFT_PUBLIC int64_t weft_profile_now(void) {
#ifdef __x86_64__
  return (int64_t)__builtin_ia32_rdtsc();
#else
  int64_t ticks = 0;
  __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
  return ticks;
#endif
}

static weft_profile_row *named_row(const char *pipeline, const char *name, weft_row_kind kind,
                                   weft_profile_row *total) {
  weft_profile_row **at = &profile.rows;
  for (; *at; at = &(*at)->next)
    if ((*at)->kind == kind && !strcmp((*at)->name, name) && !strcmp((*at)->pipeline, pipeline))
      return *at;
  size_t pipeline_size = strlen(pipeline) + 1, name_size = strlen(name) + 1;
  size_t size = (sizeof **at + pipeline_size + name_size + 63) & -(size_t)64;
  weft_profile_row *row = weft_aligned_take(64, size);
  if (!row) return NULL;
  memset(row, 0, size);
  row->kind = kind;
  row->total = total;
  memcpy(row->pipeline, pipeline, pipeline_size);
  row->name = memcpy(row->pipeline + pipeline_size, name, name_size);
  return *at = row;
}

WEFT_PUBLIC weft_profile_row *weft_profile_find(const char *pipeline, const char *name,
                                                weft_row_kind kind) {
  uint64_t hash = (((uintptr_t)pipeline * 31) + (uintptr_t)name) * 0x9E3779B97F4A7C15U;
  Alias *_Atomic *bucket = &profile.buckets[(hash >> 32) % BUCKETS];
  for (Alias *alias = *bucket; alias; alias = alias->next) {
    weft_profile_row *row = alias->row;
    // Another library may have been loaded at the same addresses.
    if (alias->pipeline == pipeline && alias->name == name && row->kind == kind &&
        !strcmp(row->name, name) && !strcmp(row->pipeline, pipeline))
      return row;
  }
  weft_lock(&profile.lock);
  if (!profile.rows) {
    profile.first_nanosecond = weft_nanoseconds();
    profile.first_tick = weft_profile_now();
  }
  weft_profile_row *row = named_row(pipeline, "", WEFT_ROW_PIPELINE, NULL);
  if (row && kind != WEFT_ROW_PIPELINE) row = named_row(pipeline, name, kind, row);
  Alias *alias = row ? malloc(sizeof *alias) : NULL;
  if (alias) {
    *alias = (Alias){pipeline, name, row, *bucket};
    *bucket = alias;
  }
  weft_unlock(&profile.lock);
  return row;
}

WEFT_INTERNAL void weft_profile_time(weft_profile_row *row, int64_t time, int runs) {
  if (!row) return;
  unsigned stripe = weft_thread_hash(STRIPE_BITS);
  row->stripes[stripe].time += time;
  if (runs) row->stripes[stripe].runs += runs;
}

WEFT_INTERNAL void weft_profile_memory(weft_profile_row *row, int64_t bytes) {
  for (; row; row = row->total) {
    int64_t now = row->bytes += bytes, peak = row->peak_bytes;
    if (bytes >= 0) row->allocations++;
    while (now > peak && !atomic_compare_exchange_weak(&row->peak_bytes, &peak, now)) continue;
  }
}

WEFT_PUBLIC void weft_profile_call(const struct halide_filter_metadata_t *metadata, int64_t since) {
  int64_t ticks = weft_profile_now() - since;
  weft_profile_time(weft_profile_find(metadata->name, "", WEFT_ROW_PIPELINE), ticks, 1);
}

WEFT_PUBLIC void weft_profile_stage(const struct halide_filter_metadata_t *metadata,
                                    const char *stage, const char *parent, int64_t since) {
  int64_t ticks = weft_profile_now() - since;
  if (*stage) weft_profile_time(weft_profile_find(metadata->name, stage, WEFT_ROW_HOST), ticks, 1);
  if (*parent)
    weft_profile_time(weft_profile_find(metadata->name, parent, WEFT_ROW_HOST), -ticks, 0);
}

static double milliseconds(const weft_profile_row *row, double tick_nanoseconds) {
  int64_t time = 0;
  for (int i = 0; i < 1 << STRIPE_BITS; i++) time += row->stripes[i].time;
  return time < 0 ? 0 : (double)time * (row->kind == WEFT_ROW_DEVICE ? 1 : tick_nanoseconds) / 1e6;
}

static int64_t runs_of(const weft_profile_row *row) {
  int64_t runs = 0;
  for (int i = 0; i < 1 << STRIPE_BITS; i++) runs += row->stripes[i].runs;
  return runs;
}

static void report_pipeline(void *user_context, const weft_profile_row *total, double tick) {
  int64_t calls = runs_of(total);
  double sum = 0, per_call = calls ? 1.0 / (double)calls : 1;
  int width = 5;
  for (const weft_profile_row *row = total->next; row; row = row->next) {
    if (row->total != total) continue;
    sum += milliseconds(row, tick);
    if ((int)strlen(row->name) > width) width = (int)strlen(row->name);
  }
  if (!calls && sum == 0) return;
  weft_say(user_context,
           "%s: %" PRId64 " calls, %.4f ms a call, peak scratch %" PRId64 " bytes\n"
           "  %-*s  where   ms a call   share  runs a call    peak bytes  allocations a call\n",
           total->pipeline, calls, milliseconds(total, tick) * per_call, (int64_t)total->peak_bytes,
           width, "stage");
  for (const weft_profile_row *row = total->next; row; row = row->next) {
    if (row->total != total) continue;
    double time = milliseconds(row, tick);
    weft_say(user_context, "  %-*s  %-6s %10.4f %6.1f%% %12.0f %13" PRId64 " %19.0f\n", width,
             row->name, row->kind == WEFT_ROW_DEVICE ? "device" : "host", time * per_call,
             sum > 0 ? 100 * time / sum : 0, (double)runs_of(row) * per_call,
             (int64_t)row->peak_bytes, (double)row->allocations * per_call);
  }
}

static void report(void *user_context) {
  weft_lock(&profile.lock);
  // The ticks' rate is measured, over a millisecond at least.
  int64_t elapsed = 0;
  while (profile.rows && elapsed < 1000000) elapsed = weft_nanoseconds() - profile.first_nanosecond;
  double tick = (double)elapsed / (double)(weft_profile_now() - profile.first_tick);
  for (const weft_profile_row *row = profile.rows; row; row = row->next)
    if (!row->total) report_pipeline(user_context, row, tick);
  weft_unlock(&profile.lock);
}

WEFT_PUBLIC void halide_profiler_report(void *user_context) { report(user_context); }

WEFT_PUBLIC void halide_profiler_reset(void) {
  weft_lock(&profile.lock);
  for (weft_profile_row *row = profile.rows; row; row = row->next) {
    for (int i = 0; i < 1 << STRIPE_BITS; i++) row->stripes[i].time = row->stripes[i].runs = 0;
    row->peak_bytes = row->bytes;
    row->allocations = 0;
  }
  weft_unlock(&profile.lock);
}

__attribute__((destructor)) static void report_at_exit(void) {
  if (profile.rows) report(NULL);
}
