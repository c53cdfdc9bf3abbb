// How a CPU moves lanes between memory and registers, beyond whole vectors and fixed shuffles.
#ifndef WEFT_LOWERING_VECTOR_LANE_MOVES_H
#define WEFT_LOWERING_VECTOR_LANE_MOVES_H

#include "ir/core/type.h"
#include "ir/target/target.h"

// For elements of one type. Counts are of lanes, and are 0 if there is no such instruction.
typedef struct LaneMoves {
  int masked;   // In one load or store that leaves some lanes alone.
  int permuted; // In each part of an OP_PERMUTE's table.
  int parts;    // The most that a table can have, for a permute to beat a gather.
  bool has_fast_masked_stores;
} LaneMoves;

static inline LaneMoves lane_moves(const Target *t, Type type) {
  int bytes = type_bytes(type);
  if (type_is_bool(type) || type_is_index(type)) return (LaneMoves){0};
  if (target_has(t, FEATURE_AVX512_SKYLAKE)) {
    // Without VBMI, bytes are permuted as 16-bit lanes.
    bool widens = bytes == 1 && !target_has(t, FEATURE_AVX512_CANNONLAKE);
    return (LaneMoves){64 / bytes, widens ? 32 : 64 / bytes, bytes == 8 ? 8 : 16, true};
  }
  if (!target_has(t, FEATURE_AVX2)) return (LaneMoves){0};
  if (bytes == 1) return (LaneMoves){.permuted = 16, .parts = 8};
  return (LaneMoves){bytes >= 4 ? 32 / bytes : 0, bytes == 8 ? 4 : 8, bytes == 8 ? 2 : 4};
}

#endif
