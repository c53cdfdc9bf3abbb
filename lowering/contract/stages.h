// The loops of a function that has a stage with `contract`.
#ifndef WEFT_LOWERING_CONTRACT_STAGES_H
#define WEFT_LOWERING_CONTRACT_STAGES_H

#include "lowering/contract/parts.h"

// Whether the function's first update has `contract`, and evaluates the definition itself.
bool contraction_takes_definition(const LoopLevel *root, const Unit *unit);
Stmt *produce_contraction(LoopLevel *root, const Definition *def, const Region *region,
                          Box storage);

// The kernels for each kind of device. The GPU's take their Products with the columns padded.

// cpu/
void contract_on_cpu(Code *code, const Products *p);

// tensor_cores/. False, with nothing added, if those cannot multiply its operands.
bool contract_on_tensor_cores(Code *host, const Products *p);

// portable/: for any GPU. The first gives how many parts the second would like.
Expr portable_parts(const Products *p);
void contract_portably(Code *host, const Products *p, const Parts *parts);

#endif
