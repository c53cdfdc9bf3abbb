// The values of scalars and shapes for which stages are specialised. The cost model counts on them,
// and each root stage gets a version for those that its group gains by.
#ifndef WEFT_COMPILER_AUTOSCHEDULE_VERSIONS_H
#define WEFT_COMPILER_AUTOSCHEDULE_VERSIONS_H

#include "compiler/autoschedule/index.h"

enum {
  NARROW = 4,         // A dimension up to this long, such as colour, may be unrolled whole.
  SMALL_EXTENT = 64,  // The longest dimension whose extent is worth a version.
  LONGEST_PACKED = 16 // The longest stride that is.
};

// That a scalar, a stride or an extent has its likely value. An extent's origin goes with it.
typedef struct Fact {
  Symbol *symbol;
  Expr value;
  int other; // A second likely value, or 0.
  // Under `stride any`, the stride of the channels if it is `other` that holds; or null.
  Symbol *channel_stride;
  bool is_layout; // It is about strides or channels, which matter more than other sizes.
} Fact;

typedef struct Versions {
  Vec(Fact) facts;
  Map bits;           // From a symbol to its Dynamic.
  bool assumes_sizes; // Otherwise only layouts have versions.
  bool has_sizes;     // Some size has been asked about, which could be assumed.
} Versions;

// The constant after a scalar's `~`, or null.
Expr typical_scalar_value(const Pipeline *pipeline, const Symbol *scalar);
// What a size depends on, if it is this scalar or part of a shape.
Dynamic symbol_flags(Estimator *e, Symbol *symbol);
// Likewise the range of an argument's dimension.
Dynamic dimension_flags(Estimator *e, const Func *buffer, int dimension);
// The stride of an argument's dimension: the declared one, or the likely one, such as 3 for x in
// [c = 3, x, y]. 0 if it is unknown. Sets `needs` to the facts that make it so.
int64_t expected_stride(Estimator *e, const Func *buffer, int dimension, Dynamic *needs);
// Under `stride any`, the short dimension that a caller may have put innermost; or -1.
int packable_dimension(Estimator *e, const Func *buffer);

// Whether an argument's first dimension has no typical extent, and is so taken to be long, although
// its name suggests packed channels.
bool may_be_channels(Estimator *e, const Func *buffer);
// That all such dimensions hold this many packed channels; or null if there are none.
Expr channels_condition(Estimator *e, int channels);

enum { MAX_VERSIONS = 4 };
// The conditions of the versions for these facts, in the order to test them. Returns how many.
int version_conditions(Ir *ir, const Versions *versions, Dynamic wanted, Expr *conditions);

#endif
