// Which sums of products a device has an instruction for. The cost model asks this too.
#ifndef WEFT_LOWERING_VECTOR_DOT_PRODUCTS_H
#define WEFT_LOWERING_VECTOR_DOT_PRODUCTS_H

#include "ir/core/expr.h"
#include "ir/target/device.h"

// A term of a sum, as one of those that an instruction takes at once.
typedef struct NarrowProduct {
  const DotProduct *instruction; // Null if there is none.
  Expr factors[2];               // In the instruction's order, but not yet of its types.
} NarrowProduct;

NarrowProduct narrow_product(const Device *device, Expr term);

#endif
