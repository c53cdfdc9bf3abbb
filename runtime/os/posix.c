// What Linux, Android and Apple's systems do alike.
#include "runtime/os/posix.h"

WEFT_INTERNAL bool weft_start_thread(weft_thread *thread, void *(*run)(void *), void *argument) {
  pthread_attr_t attributes;
  size_t stack = 0;
  if (pthread_attr_init(&attributes)) return false;
  pthread_attr_getstacksize(&attributes, &stack);
  if (stack < WEFT_STACK_BYTES) pthread_attr_setstacksize(&attributes, WEFT_STACK_BYTES);
  bool started = !pthread_create(thread, &attributes, run, argument);
  pthread_attr_destroy(&attributes);
  if (started) weft_name_thread(*thread, "weft");
  return started;
}

WEFT_INTERNAL void weft_join_thread(weft_thread thread) { pthread_join(thread, NULL); }

WEFT_INTERNAL uintptr_t weft_thread_id(void) { return pthread_self(); }

WEFT_INTERNAL void weft_yield(void) { sched_yield(); }

WEFT_INTERNAL weft_stamper *weft_find_stamper(void) { return (weft_stamper *)(void (*)(void))time; }

WEFT_INTERNAL int64_t weft_nanoseconds(void) {
  struct timespec now;
  clock_gettime(STEADY_CLOCK, &now);
  return (now.seconds * 1000000000) + now.nanoseconds;
}

WEFT_INTERNAL void *weft_aligned_take(size_t alignment, size_t bytes) {
  void *block = NULL;
  return posix_memalign(&block, alignment, bytes) ? NULL : block;
}

WEFT_INTERNAL void weft_aligned_return(void *block) { free(block); }

WEFT_INTERNAL void *weft_map(size_t bytes) {
  void *mapping = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if ((intptr_t)mapping == MAP_FAILED) return NULL;
  weft_ask_for_huge_pages(mapping, bytes);
  return mapping;
}

WEFT_INTERNAL void weft_unmap(void *mapping, size_t bytes) { munmap(mapping, bytes); }

WEFT_INTERNAL void *weft_find_symbol(void *library, const char *name) {
  return dlsym(library ? library : (void *)RTLD_DEFAULT, name);
}
