// The program as text, for the dumps of the passes that come before there are statements.
#ifndef WEFT_LOWERING_BOUNDS_PRINT_H
#define WEFT_LOWERING_BOUNDS_PRINT_H

#include "ir/support/text.h"

struct Program; // In program.h.

void print_program(Text *out, const struct Program *program);

#endif
