// `compute_with`: a function that is computed in the loops of a scan or a reduction, from values
// that are still in registers. It is a *follower*, and the other function is its *leader*.
#ifndef WEFT_IR_SCHEDULE_FOLLOWERS_H
#define WEFT_IR_SCHEDULE_FOLLOWERS_H

#include "ir/core/pipeline.h"

typedef struct Following {
  // For each of the leader's dimensions, the follower's that indexes it.
  int dimensions[MAX_DIMENSIONS];
  int extra; // The follower's dimension that indexes none, or -1.
  FuncList
      between; // The functions that it reads after the leader is computed, which must be inline.
} Following;

// Null if `follower` reads `leader` only at its own point, and else the reason that it cannot
// follow it. Without a leader's reads, `follower` can still follow another follower.
const char *why_not_following(Ir *ir, const Pipeline *pipeline, const Func *follower,
                              const Func *leader, Following *following);
// The same for one that is computed beside `sibling`, which follows `leader`.
const char *why_not_beside(Ir *ir, const Pipeline *pipeline, const Func *follower,
                           const Func *sibling, const Func *leader, Following *following);
// The scan or reduction in whose loops a follower is computed.
const Func *leader_of(const Func *follower);
// Whether that has `contract` instead; see contraction.h.
bool follows_contraction(const Func *follower);
// It is an error if the follower cannot be computed where its schedule says.
Following expect_following(Ir *ir, const Pipeline *pipeline, const Func *follower);

#endif
