// Asks Linux for AMX's tile registers, whose instructions fault until the process has done so.
#include "runtime/core/internal.h"

#ifdef __x86_64__
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

WEFT_PUBLIC int32_t weft_request_tiles(void) {
  enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
  enum { NOT_ASKED, GRANTED, REFUSED };
  // The first answer stands, so that every call rounds its sums in the same way.
  static _Atomic int answer;
  if (answer == NOT_ASKED) {
    int saved = errno;
    answer = syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) ? REFUSED : GRANTED;
    errno = saved;
  }
  return answer == GRANTED;
}
#else
WEFT_PUBLIC int32_t weft_request_tiles(void) { return 0; }
#endif
