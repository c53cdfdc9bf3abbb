// Failures and printed lines, on their way from kernels to the host.
#ifndef WEFT_LOWERING_MEMORY_REPORTS_H
#define WEFT_LOWERING_MEMORY_REPORTS_H

#include "lowering/host/entry.h"

// Leaves no STMT_FAIL or STMT_PRINT in any kernel, and returns if a launch fails. `body` is all
// that lies between weft_gpu_begin and weft_gpu_end.
Stmt *collect_reports(Entry *entry, Stmt *body);

#endif
