// Checks the rules of the IR, to catch a faulty pass where it happens.
#ifndef WEFT_IR_CORE_VALIDATE_H
#define WEFT_IR_CORE_VALIDATE_H

#include "ir/core/stmt.h"

// Checks types, scopes, each statement's shape, and that nothing is left which `form` rules out.
// Reports a bug, with the node at fault and the name of the pass.
void validate_module(Ir *ir, const Module *module, Form form, const char *pass);

#endif
