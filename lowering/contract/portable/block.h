// What the files of the portable GPU contraction share.
//
// A block copies tiles of its operands to shared memory (feeds.c), and multiplies them either
// thread by thread (scalars.c) or with its subgroups' matrix instructions (matrices.c). The loops
// over those tiles (product.c and chain.c) are the same for both.
#ifndef WEFT_LOWERING_CONTRACT_PORTABLE_BLOCK_H
#define WEFT_LOWERING_CONTRACT_PORTABLE_BLOCK_H

#include "lowering/contract/operands/sources.h"

typedef struct Multiplier Multiplier;

// ---- plan.c

typedef struct Plan {
  const TileSource *sources; // For each of the operands.
  TileShape tile;
  int depth;  // Of a chain: a tile's side along that.
  int stages; // Copies of each operand's tile: 1 or 2.
  int threads;
  const Multiplier *outer, *inner;
} Plan;

typedef struct Plans {
  Plan best;
  Plan fallback; // For the devices that lack the matrices which that has. Otherwise all zeros.
} Plans;

Plans choose_plans(const Products *p, const TileSource *sources);

typedef struct Block {
  const Products *p;
  Ir *ir;
  const Device *gpu;
  const Parts *parts;
  Plan plan;
  Expr thread;
  Work work;
} Block;

// ---- tiles.c

// A matrix in shared memory. Its lines are rows or columns.
typedef struct Tile {
  Type type;
  int lines, steps;
  bool is_transposed; // Neighbours in memory are in different lines.
  Symbol *buffer;
  Expr start;
} Tile;

// These count elements.
static inline int dense_side(Tile tile) { return tile.is_transposed ? tile.lines : tile.steps; }
static inline int sparse_side(Tile tile) { return tile.is_transposed ? tile.steps : tile.lines; }
int tile_stride(Tile tile);
int tile_size(Tile tile);
Expr tile_index(Ir *ir, Tile tile, Expr line, Expr step);
// These allocate for the rest of the block.
Symbol *allocate_shared(Code *code, const char *name, Type type, int count);
Tile allocate_tile(Code *code, const char *name, Tile shape, int copies);
Symbol *allocate_registers(Code *code, const char *name, Type type, int count);
// The run must be aligned to its size, or to CHUNK_BYTES if it is longer.
Expr *read_run(Ir *ir, Symbol *buffer, Expr index, int count);
void write_run(Code *code, Symbol *buffer, Expr index, const Expr *values, int count);
// At most CHUNK_BYTES of scalars, as one value.
Expr vector_of(Ir *ir, const Expr *values, int count);
void code_shared_barrier(Code *code);

// ---- feeds.c

// An operand on its way to its tile. Each thread carries some chunks of it.
typedef struct Feed {
  const TileSource *source;
  Tile tile;
  int length, chunks;
  Symbol *held;
  Expr *starts;       // Of a view: where each of those is,
  Expr *is_zero;      // and whether zeros are to take its place.
  Expr takes_part;    // False in the threads that a small tile leaves idle.
  Expr along, across; // Where the thread's first chunk is.
  ReadPart *parts[2]; // Of the elements along a chunk, and of the chunks' lines.
} Feed;

// The distinct operands of some products that are not chained.
typedef struct Feeds {
  int count;
  Feed items[2 * MAX_PRODUCTS];
  int of[MAX_PRODUCTS][2]; // Each factor's position in `items`, or -1.
} Feeds;

// The tile of a product's factor, with no memory yet.
Tile factor_tile(const Plan *plan, const Product *product, int side);
Feeds list_feeds(const Plan *plan, const Product *products, int count);
void allocate_feeds(Code *code, const Block *b, Feeds *feeds);
// Moves the feeds that span a group to the tile that starts at a flat index of it.
void aim_feeds(Code *code, const Block *b, Feeds *feeds, ModeGroup group, Expr first);
// From the operand to registers, and from there to one of the tile's copies.
void fetch_tile(Code *code, const Block *b, const Feed *feed);
void store_tile(Code *code, const Block *b, const Feed *feed, Expr copy);

// The fetches of some views, for a product to make between its own instructions.
typedef struct Fetches {
  const Feeds *feeds;
  Expr round; // Of the loop over tiles of steps.
} Fetches;

Fetches delay_fetches(Code *code, const Block *b, const Feeds *feeds, Expr round);
// Makes those that go before the nth of `count` slices of the product. Returns where that goes.
Code fetch_share(Code *code, const Block *b, const Fetches *fetches, int nth, int count);

// Sets the tiles of the factors that have feeds.
void find_factors(Ir *ir, const Feeds *feeds, int count, Expr copy, Tile (*factors)[2]);

// ---- sums.c

// A block's tile of sums, for each of some products. It is made of square *cells*, which are dealt
// out to *owners*: single sums to threads, or matrices to subgroups.
typedef struct Sums {
  const Multiplier *multiplier;
  const Product *products;
  int count;
  int cell;
  int owners[2], cells[2]; // Along the rows and the columns. Each owner has `cells`.
  int runs[2];             // How many of those are neighbours.
  Expr owner[2];
  // A long sum is added up in runs. `closed` has the earlier ones, or is null.
  Symbol *open[MAX_PRODUCTS], *closed[MAX_PRODUCTS];
} Sums;

struct Multiplier {
  bool has_matrices;
  int most_sums;   // That a thread has registers for.
  int longest_run; // Of steps whose f32 sum is accurate enough.
  Expr (*owner)(Code *code, const Block *b);
  // These take cells in `open` or `closed`.
  void (*clear)(Code *code, const Sums *sums, int product, Symbol *cells);
  void (*add)(Code *code, const Sums *sums, int product, Symbol *to, Symbol *from);
  void (*scale)(Code *code, const Sums *sums, int product, Symbol *cells, Symbol *factors);
  // Writes an owner's row of cells, from `row` of the tile.
  void (*write)(Code *code, const Sums *sums, int product, Symbol *cells, int band, Tile to,
                Expr row);
  // Adds to `open`. Only matrices are given `fetches`, which may be null.
  void (*multiply)(Code *code, const Block *b, const Sums *sums, Tile (*factors)[2],
                   const Fetches *fetches);
};

extern const Multiplier scalar_multiplier, matrix_multiplier;

// How the outer or the inner sums are dealt out.
Sums arrange_sums(const Products *p, const Plan *plan, bool is_inner);
// Those sums, set to 0.
Sums start_sums(Code *code, const Block *b, bool is_inner);
// The first row or column, in the tile, of an owner's nth cell along that side.
Expr cell_line(Ir *ir, const Sums *sums, int side, Expr owner, Expr nth);
// The same, for the owner at hand.
Expr own_line(Ir *ir, const Sums *sums, int side, int nth);
// Adds the products of the nth tiles of factors.
void add_products(Code *code, const Block *b, const Sums *sums, Tile (*factors)[2], Expr nth,
                  const Fetches *fetches);
// Multiplies each row by its f32 in shared memory.
void scale_sums(Code *code, const Sums *sums, Symbol *factors);
// Gathers each sum into `open`, after its last product.
void finish_sums(Code *code, const Sums *sums);
// A *band* is the nth row of cells of every owner. This is a tile that holds some.
Tile bands_tile(const Sums *sums, int product, int bands);

// ---- results.c

// A chain's totals and top, in shared memory. Thread t leaves its share of row t % rows at t.
typedef struct RowSums {
  Symbol *shares[MAX_PRODUCTS + 1];
} RowSums;

// It starts by writing shared memory, and ends with a barrier.
void store_block(Code *code, const Block *b, const Sums *sums, const RowSums *rows);

// ---- product.c and chain.c. Each does the block's work, and ends with a barrier.

void compute_product(Code *code, const Block *b);
void compute_chain(Code *code, const Block *b);

#endif
