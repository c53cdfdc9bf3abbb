// The builtins that change how their operand is evaluated.
#ifndef WEFT_COMPILER_FRONT_MODES_H
#define WEFT_COMPILER_FRONT_MODES_H

#include "compiler/front/elaborate.h"

Value call_strict_float(Front *f, const Builtin *builtin, const Node *call, Scope *scope);
Value call_type_of(Front *f, const Builtin *builtin, const Node *call, Scope *scope);

#endif
