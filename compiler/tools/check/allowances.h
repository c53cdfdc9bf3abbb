// Where the language lets a schedule round otherwise than the source does.
#ifndef WEFT_COMPILER_TOOLS_CHECK_ALLOWANCES_H
#define WEFT_COMPILER_TOOLS_CHECK_ALLOWANCES_H

#include "backends/reference/reference.h"
#include "ir/target/target.h"

// Names those functions in `options`. The lists are in `ir`'s arena.
void allow_for_schedule(Ir *ir, const Pipeline *scheduled, const Target *target,
                        ReferenceOptions *options);

#endif
