// Checks the rules of the IR, to catch a faulty pass where it happens.
#ifndef WEFT_IR_CORE_VALIDATE_H
#define WEFT_IR_CORE_VALIDATE_H

#include "ir/core/stmt.h"

typedef enum Form {
  FORM_OPEN,    // Shapes, regions and buffers may still be unbound.
  FORM_CLOSED,  // Every symbol is bound.
  FORM_MACHINE, // And only what a back end accepts is left.
} Form;

// Reports a bug, with the node at fault and the name of the pass.
void validate_module(Ir *ir, const Module *module, Form form, const char *pass);

#endif
