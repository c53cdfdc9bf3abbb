// The shape of one tensor-core kernel, and what its two kinds share.
//
// A block takes a tile of the result, and goes through its steps. The operands' tiles for each pass
// through a ring of *stages* in shared memory, filled some passes ahead of the products.
//
// A tile in shared memory is made of *panels*, each 128 bytes wide. A line's eight chunks in a
// panel are permuted by the line's number, so that eight lines' chunks lie in different banks.
#ifndef WEFT_LOWERING_CONTRACT_TENSOR_CORES_PLAN_H
#define WEFT_LOWERING_CONTRACT_TENSOR_CORES_PLAN_H

#include "lowering/contract/operands/sources.h"

enum {
  WARP = 32,
  GROUP_THREADS = 4 * WARP,
  PANEL_BYTES = 128,
  PANEL_CHUNKS = PANEL_BYTES / CHUNK_BYTES,
  // A warp's instruction multiplies 16 rows by 8 columns, and sums over 32 bytes of each.
  BLOCK_ROWS = 16,
  BLOCK_COLUMNS = 8,
  SLICE_BYTES = 32,
  GROUP_BLOCK_ROWS = 64, // A group's has this many rows, and up to 256 columns.
  PATCH_COLUMNS = 32,    // What a warp passes through shared memory at once, on its way out.
  PATCH_BYTES = BLOCK_ROWS * PATCH_COLUMNS * 4,
  BARRIER_BYTES = 256, // For the phase barriers of a ring.
};

typedef struct Tile {
  const TileSource *source;
  int lines, length; // The second is in elements, along a chunk.
  int offset, bytes; // In a stage.
  // An inner product's row operand is the same for all steps, so it is loaded once, and stays here
  // in the block's memory. Only depth beyond the first pass's goes through the stages.
  bool is_resident;
  int home;
  int map; // Its place among the tensor maps, or -1.
} Tile;

typedef struct Plan {
  const Products *p;
  bool by_groups;
  TileShape tile;
  int depth;        // Of a pass, in a chain,
  Expr passes;      // and how many of those each tile of steps takes. They go down to depth 0.
  int pieces;       // How many 16-bit numbers stand for each element of a chained operand.
  int down, across; // How the warps or the groups divide the tile.
  int stages;
  Vec(Tile) tiles;
  int maps;
  // Places in shared memory, in bytes:
  int ring, stage_bytes, patches, barriers, shared_bytes;
  int registers; // What a thread needs for its sums and its chained operands.
} Plan;

// plan.c
// The type in which the instructions take an operand. It has no bits if there is none.
Type instruction_type(const Products *p, const Product *product, int side);
// How many instructions it takes to sum over so many steps, or so much depth.
int slices_of(const Products *p, const Product *product, int summed);
// False if no such kernel suits. `sources` are those of the operands that are not chained.
bool plan_kernel(const Products *p, const TileSource *sources, int count, bool by_groups,
                 Plan *plan);
// How many blocks share a multiprocessor.
int resident_blocks(const Plan *plan);
const Tile *tile_of(const Plan *plan, const Operand *operand);

// What a kernel's threads have in hand.
typedef struct Block {
  const Plan *plan;
  const Parts *parts;
  Ir *ir;
  Symbol *shared; // Of bytes.
  Expr address;   // Its own, in shared memory.
  Expr thread, lane;
} Block;

// tiles.c

Block start_block(Code *code, const Plan *plan, const Parts *parts, Expr thread);
// Where a chunk is in its tile, in bytes.
Expr chunk_offset(Ir *ir, const Tile *tile, Expr line, Expr chunk);
// The u32 address of a byte of the block's memory.
Expr shared_address(const Block *b, Expr offset);

// The places along one side of a tile that a thread loads.
typedef struct Places {
  int count;
  Expr *offsets;   // In chunks or lines.
  ReadPart *parts; // If they are the same in every pass. For a chunk that is computed, each element
                   // has one.
} Places;

typedef struct Loader {
  const Tile *tile;
  Places chunks, lines;
} Loader;

// Where a pass starts in each group.
typedef struct Pass {
  Spot spot; // With the batch.
  Expr first[GROUP_COUNT];
  Expr is_last; // Of its tile of steps.
} Pass;

// `number` counts the passes of one tile of steps.
Pass pass_at(const Block *b, const Work *work, Expr step_tile, Expr number);
// The one that fills the resident tiles.
Pass resident_pass(const Block *b, const Work *work);
// Whether a pass's stage holds the tile; and where the tile is in that pass, in bytes.
Expr is_in_stage(Ir *ir, const Tile *tile, Expr is_last);
Expr tile_start(Ir *ir, const Tile *tile, Expr stage, Expr is_last);
// For one of `threads` threads that fill the tile together.
Loader prepare_loader(Code *code, const Block *b, const Tile *tile, const Work *work, Expr thread,
                      int threads);
// Copies its share asynchronously, or computes it. `stage` is where that starts, in bytes.
void fill_tile(Code *code, const Block *b, const Loader *loader, const Pass *pass, Expr stage);
// One thread starts tensor copies of the whole tile, which count towards `barrier`.
void copy_tile(Code *code, const Block *b, const Tile *tile, const Pass *pass, Expr stage,
               Expr barrier);

// fragments.c
//
// Of each 16x8 block of sums, a thread holds four: columns 2t and 2t + 1 of rows g and g + 8, where
// its lane is 4g + t.

typedef struct Fragments {
  int blocks, columns; // A warp's: blocks of rows, and columns.
  Expr row, column;    // Where those start in the tile.
  int block_rows;      // How far apart its blocks are.
  Symbol *outer[MAX_PRODUCTS], *inner[MAX_PRODUCTS];
  Array rows; // In a chain, for each of a thread's two rows: its share of the totals, and the top.
} Fragments;

// Allocates the sums for the rest of the block, and clears the outer ones.
Fragments start_fragments(Code *code, const Block *b, Expr unit, Expr warp_in_unit);
void clear_inner_sums(Code *code, const Block *b, const Fragments *f);
// Where the four sums of a block start among a product's.
static inline int fragment_index(int columns, int block, int column) {
  return (block * columns + column) / BLOCK_COLUMNS * 4;
}
// Takes a tile of steps from the inner sums to the outer products' row operands, and repairs the
// outer sums. Gives the words of product k, piece i and slice s at [k][(i * slices + s) * 4].
Expr **chain_fragments(Code *code, const Block *b, const Fragments *f, const Work *work,
                       Expr step_tile);
// `patch` is where the warp's patches start, in bytes.
void store_fragments(Code *code, const Block *b, const Fragments *f, const Work *work, Expr start);

// warps.c and groups.c

void contract_by_warps(Code *host, const Plan *plan, const Parts *parts);
void contract_by_groups(Code *host, const Plan *plan, const Parts *parts, Expr processors);

#endif
