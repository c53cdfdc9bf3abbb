// Where a GPU kernel gets each operand from.
//
// Copies that run beside the products move aligned *chunks* of 16 bytes, from a *view*: a box of
// memory with a stride for each dimension. That is the operand's own buffer if the call finds it
// suitable, and else a packed copy which another kernel makes first. So the main kernel has one
// version for all sizes and layouts. An operand with no view is computed as its tiles are filled.
#ifndef WEFT_LOWERING_CONTRACT_OPERANDS_SOURCES_H
#define WEFT_LOWERING_CONTRACT_OPERANDS_SOURCES_H

#include "lowering/contract/parts.h"

enum { CHUNK_BYTES = 16, MAX_TENSOR_RANK = 5, TENSOR_MAP_WORDS = 16 };

typedef enum SourceKind {
  SOURCE_COMPUTED, // If it is just a read, it has a view of the buffer, but goes by elements.

  SOURCE_STORED,     // The view has the dimensions of the function that the operand reads.
  SOURCE_WRITTEN_OUT // It is always packed, as a matrix for each batch.
} SourceKind;

typedef struct ViewDimension {
  Expr index; // Of the modes, from 0.
  Expr extent, stride;
  bool is_limited;   // A point that exists may be outside it, and is then 0.
  int dimension;     // SOURCE_STORED: the function's,
  Interval box;      // and the points along it that are not 0.
  Expr origin, step; // Index i adds (origin + i) * step to that coordinate.
  Mode *mode;        // SOURCE_WRITTEN_OUT, from the third on: a mode of the batch.
} ViewDimension;

typedef struct TileSource {
  const Operand *operand;
  Type type; // As the instructions take it.
  SourceKind kind;
  bool is_transposed;      // A chunk is along its lines, not along its sum.
  Vec(ViewDimension) view; // Along a chunk first, and then along the tile's other side.

  // If set, the first and the last of those make one coordinate, outside which points are 0.
  Interval split;
  ExprList conditions;       // Any others under which a point is read.
  bool is_box;               // There are none, and a tile is a box of the view,
  int64_t needs_whole_tiles; // provided that the tile's steps divide this, unless it is 0.
  bool is_packed;            // In every call.
  Symbol *buffer;            // The view's, once it is open,
  Expr first;                // and its first element there.
} TileSource;

static inline int chunk_length(Type type) { return CHUNK_BYTES / type_bytes(type); }
static inline ModeGroup chunk_group(const TileSource *s) {
  return s->is_transposed ? s->operand->lines : s->operand->summed;
}
static inline ModeGroup line_group(const TileSource *s) {
  return s->is_transposed ? s->operand->summed : s->operand->lines;
}

TileSource choose_source(const Products *p, const Operand *operand, Type type);
// Whether the elements of a computed chunk are likely to come from neighbours in memory.
bool may_merge_loads(const Products *p, const TileSource *source);
// Whether tensor copies can fetch its tiles, which have that many steps or so much depth.
bool takes_tensor_copies(const Products *p, const TileSource *source, int summed);

// reads.c

// The share of one side of a tile in the reads of a view.
typedef struct ReadPart {
  Spot spot;
  Expr address, is_inside;
  Expr indices[MAX_MODES + 2]; // For the limited dimensions that both sides move along.
} ReadPart;

// The spot sets the batch, and the chunks' group or the lines'.
ReadPart read_part(Code *code, const Products *p, const TileSource *source, Spot spot,
                   bool is_line);
// A load of one element or of a chunk, which gives zeros outside the operand.
Expr read_view(Code *code, const Products *p, const TileSource *source, const ReadPart *line,
               const ReadPart *chunk, int lanes);
Spot spot_of_both(const TileSource *source, Spot line, const Spot *chunk);

// views.c

// Packs the operand if need be, and sets the view's buffer and strides for the rest of the block.
void open_view(Code *host, const Products *p, TileSource *source);
// Describes the view, with boxes of `lines` lines of 128 bytes, at that place among `maps`.
void encode_tensor_map(Code *host, const Products *p, const TileSource *source, int lines,
                       Symbol *maps, int position);

#endif
