// How PTX is fitted to a device, by the runtime and before `ptxas`.
#ifndef WEFT_PTX_H
#define WEFT_PTX_H

#include "weft_gpu_abi.h"

#if __STDC_HOSTED__
#include <stdlib.h>
#include <string.h>
#else
#include "runtime/os/libc.h"
#endif

// Switches lines that the device is too old for to their fallbacks, by blanking each up to the
// colon after WEFT_PTX_BELOW. The compiler has checked that every such line has that form.
static inline void weft_adapt_ptx(char *ptx, int capability) {
  for (char *mark = ptx; (mark = strstr(mark, WEFT_PTX_BELOW));) {
    if (capability >= strtoll(mark + strlen(WEFT_PTX_BELOW), &mark, 10)) continue;
    for (char *at = mark; at >= ptx && *at != '\n'; at--) *at = ' ';
  }
}

#endif
