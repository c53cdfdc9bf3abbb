// The thread pool.
//
// A parallel loop takes a slot in a fixed table and sets its bit in `open`; no lock is held. Its
// indices are cut into one range for each thread. A thread works through its own range, so that it
// touches neighbouring rows, and the same rows as in the last loop, and then takes from the
// others'. The caller works too, so a loop finishes even if no worker ever comes: nesting cannot
// deadlock.
#include "runtime/core/internal.h"

#include <limits.h>
#include <stdatomic.h>

enum {
  MAX_THREADS = 256,
  SLOTS = 64,
  MAX_RANGES = 32,
  BUSY_NANOSECONDS = 20000,  // Of plain spinning, before offering the core to others.
  SPIN_NANOSECONDS = 400000, // Before sleeping.
};

typedef struct Range {
  _Alignas(64) _Atomic int64_t next;
  int64_t end;
} Range;

typedef struct Loop {
  _Alignas(64) halide_task_t task;
  void *user_context;
  uint8_t *closure;
  int range_count, batch;
  _Atomic uint64_t serial; // Rises from loop to loop.
  _Atomic int result;
  // Other threads that may be reading this slot. It is not reused while any of them found it open.
  _Alignas(64) _Atomic int helpers;
  _Atomic bool owner_asleep;
  Range ranges[MAX_RANGES];
} Loop;

static struct {
  _Alignas(64) _Atomic uint64_t open; // Slots that may have indices left.
  _Alignas(64) _Atomic uint64_t taken;
  _Atomic uint64_t serial;
  _Alignas(64) _Atomic int sleepers;
  _Atomic int wakeups;              // Sleepers wait for this to change.
  _Alignas(64) _Atomic int running; // Threads that a loop can use, with its caller. 0: not started.
  _Atomic int epoch;                // Workers beyond `running` wait for this to change.
  _Atomic bool stopping;
  _Atomic halide_do_par_for_t loop_hook; // Null for the default.
  _Atomic halide_do_task_t task_hook;
  void (*_Atomic acquire)(void *), (*_Atomic release)(void *); // ThreadSanitizer's, or null.

  _Alignas(64) weft_mutex lock; // Guards the rest.
  int wanted, worker_count;
  bool knows_of_forks;
  weft_thread workers[MAX_THREADS];
  Loop loops[SLOTS];
} pool;

// A program built with ThreadSanitizer cannot see this file's atomics, so it is told of them.
static void note_acquire(void *address) {
  void (*acquire)(void *) = pool.acquire;
  if (acquire) acquire(address);
}

static void note_release(void *address) {
  void (*release)(void *) = pool.release;
  if (release) release(address);
}

// Each woken worker wakes two more, which is quicker for the caller than waking them all.
static void wake_helpers(int count) {
  if (!pool.sleepers) return;
  pool.wakeups++;
  weft_wake(&pool.wakeups, count);
}

typedef struct Spin {
  int64_t began;
  unsigned spins;
} Spin;

// Waits a moment. False once it is time to sleep instead.
static bool spin(Spin *state) {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  __asm__ volatile("isb");
#endif
  if (++state->spins % 64) return true;
  int64_t now = weft_nanoseconds();
  if (!state->began) state->began = now;
  if (now - state->began > BUSY_NANOSECONDS) weft_yield();
  return now - state->began < SPIN_NANOSECONDS;
}

static uint64_t bit_of(const Loop *loop) { return (uint64_t)1 << (loop - pool.loops); }

// Runs tasks until none is left to claim. A thread that helps while it waits for its own loop
// passes that loop's count of helpers as `awaited`, and leaves when the count is 0.
static void work_on(Loop *loop, int home, const _Atomic int *awaited) {
  for (int visited = 0; visited < loop->range_count; visited++) {
    Range *range = &loop->ranges[(home + visited) % loop->range_count];
    while (atomic_load_explicit(&range->next, memory_order_relaxed) < range->end && !loop->result) {
      if (awaited && !*awaited) return;
      int64_t index = atomic_fetch_add_explicit(&range->next, loop->batch, memory_order_relaxed);
      for (int64_t end = index + loop->batch; index < end && index < range->end; index++) {
        int code = halide_do_task(loop->user_context, loop->task, (int)index, loop->closure);
        if (!code) continue;
        atomic_compare_exchange_strong(&loop->result, &(int){0}, code);
        break;
      }
    }
  }
  if (pool.open & bit_of(loop)) pool.open &= ~bit_of(loop);
}

// Joins a loop that is newer than `serial`, if this slot holds one.
static bool help(Loop *loop, int home, uint64_t serial, const _Atomic int *awaited) {
  loop->helpers++;
  bool joined = (pool.open & bit_of(loop)) && loop->serial > serial;
  if (joined) {
    note_acquire(&loop->task);
    work_on(loop, home, awaited);
    note_release(&loop->helpers);
  }
  if (--loop->helpers == 0 && loop->owner_asleep) weft_wake(&loop->helpers, 1);
  return joined;
}

static void *run_worker(void *argument) {
  int home = (int)(intptr_t)argument;
  Spin idle = {0};
  for (;;) {
    int epoch = pool.epoch;
    if (pool.stopping) return NULL;
    uint64_t open = pool.open;
    if (home >= pool.running) {
      weft_sleep_while(&pool.epoch, epoch, WEFT_FOREVER);
    } else if (open) {
      help(&pool.loops[__builtin_ctzll(open)], home, 0, NULL);
      idle = (Spin){0};
    } else if (!spin(&idle)) {
      pool.sleepers++;
      int wakeups = pool.wakeups;
      if (!pool.open && pool.epoch == epoch) weft_sleep_while(&pool.wakeups, wakeups, WEFT_FOREVER);
      pool.sleepers--;
      if (pool.open) wake_helpers(2);
      idle = (Spin){0};
    }
  }
}

// While it waits, it helps with newer loops, such as those nested in this loop's last tasks.
static void wait_for_helpers(Loop *loop) {
  Spin idle = {0};
  for (int helpers = 0; (helpers = loop->helpers);) {
    uint64_t open = pool.open;
    while (open && pool.loops[__builtin_ctzll(open)].serial < loop->serial) open &= open - 1;
    if (open && help(&pool.loops[__builtin_ctzll(open)], 1, loop->serial, &loop->helpers)) {
      idle = (Spin){0};
    } else if (!spin(&idle)) {
      loop->owner_asleep = true;
      weft_sleep_while(&loop->helpers, helpers, WEFT_FOREVER);
      loop->owner_asleep = false;
    }
  }
  note_acquire(&loop->helpers);
}

static int clamp_threads(int64_t count) { return count > MAX_THREADS ? MAX_THREADS : (int)count; }

static int wanted_threads(void) {
  if (!pool.wanted) {
    int64_t count = weft_setting("HL_NUM_THREADS", weft_setting("HL_NUMTHREADS", INT64_MIN));
    if (count == INT64_MIN) count = weft_usable_cpus();
    pool.wanted = count < 1 ? 1 : clamp_threads(count);
  }
  return pool.wanted;
}

static void announce_change(void) {
  pool.epoch++;
  pool.wakeups++;
  weft_wake(&pool.epoch, INT_MAX);
  weft_wake(&pool.wakeups, INT_MAX);
}

// The child has none of the parent's other threads.
static void after_fork(void) {
  pool.lock = (weft_mutex){0};
  pool.open = pool.taken = 0;
  pool.running = pool.sleepers = pool.worker_count = 0;
  pool.stopping = false;
  for (int i = 0; i < SLOTS; i++)
    if (pool.loops[i].helpers) pool.loops[i].helpers = 0;
}

// If the system gives fewer threads than are wanted, loops make do with those.
static int start_workers(void) {
  // Another thread is starting or stopping them, and may be waiting for the task that we are in.
  if (!weft_try_lock(&pool.lock)) return 1;
  if (!pool.knows_of_forks) pool.knows_of_forks = weft_on_fork(after_fork);
  weft_sanitizers sanitizers = weft_find_sanitizers();
  pool.acquire = sanitizers.acquire;
  pool.release = sanitizers.release;
  int wanted = wanted_threads();
  while (pool.worker_count + 1 < wanted &&
         weft_start_thread(&pool.workers[pool.worker_count], run_worker,
                           (void *)(intptr_t)(pool.worker_count + 1)))
    pool.worker_count++;
  int running = pool.worker_count + 1 < wanted ? pool.worker_count + 1 : wanted;
  pool.running = running;
  announce_change();
  weft_unlock(&pool.lock);
  return running;
}

static Loop *take_slot(void) {
  uint64_t taken = pool.taken;
  while (~taken)
    if (atomic_compare_exchange_weak(&pool.taken, &taken, taken | (taken + 1)))
      return &pool.loops[__builtin_ctzll(~taken)];
  return NULL;
}

WEFT_PUBLIC int halide_default_do_par_for(void *user_context, halide_task_t task, int min,
                                          int count, uint8_t *closure) {
  int threads = count > 1 ? pool.running : 1;
  if (!threads) threads = start_workers();
  Loop *loop = threads > 1 ? take_slot() : NULL;
  int code = 0;
  if (!loop) {
    for (int i = 0; i < count && !code; i++)
      code = halide_do_task(user_context, task, min + i, closure);
    return code;
  }

  int ranges = threads < count ? threads : count;
  if (ranges > MAX_RANGES) ranges = MAX_RANGES;
  loop->task = task;
  loop->user_context = user_context;
  loop->closure = closure;
  loop->range_count = ranges;
  loop->batch = 1 + (count / (threads * 128));
  atomic_store_explicit(&loop->serial, ++pool.serial, memory_order_relaxed);
  atomic_store_explicit(&loop->result, 0, memory_order_relaxed);
  for (int64_t i = 0; i < ranges; i++) {
    atomic_store_explicit(&loop->ranges[i].next, min + (count * i / ranges), memory_order_relaxed);
    loop->ranges[i].end = min + (count * (i + 1) / ranges);
  }
  note_release(&loop->task);
  pool.open |= bit_of(loop);
  wake_helpers(count > 2 ? 2 : 1);

  work_on(loop, 0, NULL);
  wait_for_helpers(loop);
  code = loop->result;
  pool.taken &= ~bit_of(loop);
  return code;
}

WEFT_PUBLIC int halide_set_num_threads(int count) {
  weft_lock(&pool.lock);
  int old = wanted_threads();
  if (count >= 0) pool.wanted = clamp_threads(count);
  if (wanted_threads() != old) pool.running = 0;
  weft_unlock(&pool.lock);
  if (count < 0) weft_report(NULL, 0, "halide_set_num_threads: %d is negative", count);
  return old;
}

WEFT_PUBLIC int halide_get_num_threads(void) {
  weft_lock(&pool.lock);
  int count = wanted_threads();
  weft_unlock(&pool.lock);
  return count;
}

static void stop_workers(void) {
  weft_lock(&pool.lock);
  pool.running = 0;
  pool.stopping = true;
  announce_change();
  while (pool.worker_count) weft_join_thread(pool.workers[--pool.worker_count]);
  pool.stopping = false;
  weft_unlock(&pool.lock);
}

WEFT_PUBLIC void halide_shutdown_thread_pool(void) { stop_workers(); }

// Workers must be gone before dlclose unmaps their code. A loop in progress means that this is an
// exit instead, perhaps from inside a task, and waiting for it could hang.
__attribute__((destructor)) static void unload(void) {
  if (!WEFT_THREADS_HOLD_LIBRARY && !pool.taken) stop_workers();
}

WEFT_PUBLIC int WEFT_HOOK(halide_do_par_for)(void *user_context, halide_task_t task, int min,
                                             int count, uint8_t *closure) {
  halide_do_par_for_t hook = pool.loop_hook;
  return (hook ? hook : halide_default_do_par_for)(user_context, task, min, count, closure);
}

#ifdef _WIN32
// What pipelines call there, since MinGW's linker finds a hook of a lone object only from within
// it.
WEFT_PUBLIC int weft_do_par_for(void *user_context, halide_task_t task, int min, int count,
                                uint8_t *closure) {
  return halide_do_par_for(user_context, task, min, count, closure);
}
#endif

WEFT_PUBLIC int halide_default_do_task(void *user_context, halide_task_t task, int index,
                                       uint8_t *closure) {
  return task(user_context, index, closure);
}

WEFT_PUBLIC int WEFT_HOOK(halide_do_task)(void *user_context, halide_task_t task, int index,
                                          uint8_t *closure) {
  halide_do_task_t hook = pool.task_hook;
  return (hook ? hook : halide_default_do_task)(user_context, task, index, closure);
}

WEFT_PUBLIC halide_do_par_for_t halide_set_custom_do_par_for(halide_do_par_for_t handler) {
  halide_do_par_for_t old = atomic_exchange(&pool.loop_hook, handler);
  return old ? old : halide_default_do_par_for;
}

WEFT_PUBLIC halide_do_task_t halide_set_custom_do_task(halide_do_task_t handler) {
  halide_do_task_t old = atomic_exchange(&pool.task_hook, handler);
  return old ? old : halide_default_do_task;
}
