// All that the runtime asks of an operating system, beyond libc.h.
//
//   Linux, Android   posix.c, linux.c; and for Linux alone, cgroup.c
//   macOS, iOS       posix.c, apple.c
//   Windows          windows.c
//
// libraries.c loads libraries on the first four. It is an archive member of its own, since a static
// program should link `dlopen` only if it uses a GPU.
#ifndef WEFT_RUNTIME_OS_OS_H
#define WEFT_RUNTIME_OS_OS_H

#include "runtime/os/linkage.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// ---- Threads

typedef uintptr_t weft_thread;

// What a thread of the runtime's gets at least. Some systems' default is as little as 128 KiB.
enum { WEFT_STACK_BYTES = 8 << 20 };

bool weft_start_thread(weft_thread *thread, void *(*run)(void *), void *argument);
void weft_join_thread(weft_thread thread);
// Not 0, and no other living thread's.
uintptr_t weft_thread_id(void);
void weft_yield(void);
// A function of the system's that writes the time, which is not 0, to the int64_t that it is given.
// Unlike the runtime's own, it may still be called once the library is unloaded.
typedef void weft_stamper(void *stamp);
weft_stamper *weft_find_stamper(void);
// Has the child of each fork call `handler`.
bool weft_on_fork(void (*handler)(void));

// On Windows a destructor cannot wait for a thread, so a thread keeps its library loaded instead.
#ifdef _WIN32
enum { WEFT_THREADS_HOLD_LIBRARY = true };
#else
enum { WEFT_THREADS_HOLD_LIBRARY = false };
#endif

// ---- Waiting

// Unlocked when zeroed, and needs no destroying. It is as large as a pthread_mutex_t of glibc's,
// which is what an older release's runtime takes it for.
typedef struct weft_mutex {
#ifdef __x86_64__
  uint64_t state[5];
#else
  uint64_t state[6];
#endif
} weft_mutex;

void weft_lock(weft_mutex *mutex);
bool weft_try_lock(weft_mutex *mutex);
void weft_unlock(weft_mutex *mutex);

// One that its holder may lock again.
typedef struct weft_recursive_mutex {
  weft_mutex mutex;
  _Atomic uintptr_t holder;
  int depth;
} weft_recursive_mutex;

void weft_lock_recursive(weft_recursive_mutex *mutex);
bool weft_try_lock_recursive(weft_recursive_mutex *mutex);
void weft_unlock_recursive(weft_recursive_mutex *mutex);

enum { WEFT_FOREVER = -1 };

// Sleeps if `*word` is `value`, until a wake or for so many nanoseconds. It may return early.
void weft_sleep_while(_Atomic int *word, int value, int64_t nanoseconds);
// Wakes at least `count` of those who sleep on `word`, if there are as many.
void weft_wake(_Atomic int *word, int count);

// ---- Clocks and output

int64_t weft_nanoseconds(void);
// Where the system shows a program's errors.
void weft_write_error(const char *text);

// ---- Memory

// `alignment` is a power of two, and at least 16.
void *weft_aligned_take(size_t alignment, size_t bytes);
void weft_aligned_return(void *block);
// Straight from the system, in huge pages if it has them to give.
void *weft_map(size_t bytes);
void weft_unmap(void *mapping, size_t bytes);

int64_t weft_physical_memory(void);
// What a container allows this process, or INT64_MAX.
int64_t weft_allowed_memory(void);

// The sanitizers that the program was built with.
typedef struct weft_sanitizers {
  bool address;
  void (*acquire)(void *address), (*release)(void *address); // ThreadSanitizer's, or null.
} weft_sanitizers;
weft_sanitizers weft_find_sanitizers(void);

// ---- The CPU. weft_abi.h has weft_cpu_features and weft_request_tiles.

// As in "x86-64-linux".
const char *weft_platform(void);
// How many CPUs this process may keep busy: at least 1.
int weft_usable_cpus(void);
// The size of the last-level cache that one core can reach, or 0 if that is not known.
int64_t weft_cache_bytes(void);

// For the families' files. Some systems save AVX-512's registers only after a thread's first use.
int32_t weft_x86_features(bool saves_avx512_on_demand);

// ---- Libraries

typedef enum weft_driver { WEFT_DRIVER_CUDA, WEFT_DRIVER_VULKAN } weft_driver;

// Loads the system's library for a GPU API, for good. If it cannot, appends why to `why`.
void *weft_open_driver(weft_driver driver, char *why, size_t size);
// Whether Halide's runtime for that API is in the program too.
bool weft_is_beside_halide(weft_driver driver);
// With a null library, looks through the whole process.
void *weft_find_symbol(void *library, const char *name);
// The loaded library that holds `address`, or null. Appends its path to `path`.
void *weft_library_at(const void *address, char *path, size_t size);
// Where a library can be loaded only so many times, keeps those that define `symbol` for good.
void weft_keep_libraries_with(const char *symbol);

#endif
