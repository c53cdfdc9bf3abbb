// A mutex that its holder may lock again, made from a plain one.
#include "runtime/os/os.h"

WEFT_INTERNAL void weft_lock_recursive(weft_recursive_mutex *mutex) {
  uintptr_t self = weft_thread_id();
  if (mutex->holder != self) weft_lock(&mutex->mutex);
  if (!mutex->depth++) mutex->holder = self;
}

WEFT_INTERNAL bool weft_try_lock_recursive(weft_recursive_mutex *mutex) {
  uintptr_t self = weft_thread_id();
  if (mutex->holder != self && !weft_try_lock(&mutex->mutex)) return false;
  if (!mutex->depth++) mutex->holder = self;
  return true;
}

WEFT_INTERNAL void weft_unlock_recursive(weft_recursive_mutex *mutex) {
  if (--mutex->depth) return;
  mutex->holder = 0;
  weft_unlock(&mutex->mutex);
}
