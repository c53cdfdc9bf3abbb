// Shares each sum of a contraction among several blocks of a GPU, if it has too few tiles to fill
// the device, or is too long for one f32 to stay accurate. A second kernel joins the *parts*.
#ifndef WEFT_LOWERING_CONTRACT_PARTS_H
#define WEFT_LOWERING_CONTRACT_PARTS_H

#include "lowering/contract/products.h"

// The sides of a block's tile.
typedef struct TileShape {
  int rows, columns, steps;
} TileShape;

typedef struct Parts {
  Expr count;
  Array sums; // If there are several: each part's accumulators, for each point.
} Parts;

// What one block does at a time: a part of the steps of one tile.
typedef struct Work {
  Spot spot; // With the batch.
  Expr part, batch, first_row, first_column;
  Expr begin, end;           // Its tiles of steps. There may be none.
  Expr full_begin, full_end; // Those tiles that are full, as in a StepRange.
} Work;

// How many columns store_sums is best given at once. The columns have runs of as many.
enum { RESULT_RUN = 8 };

// How many parts suit a device that runs `resident` blocks at once.
Expr count_parts(const Products *p, TileShape tile, Expr resident);
// Allocates for the rest of the block.
Parts allocate_parts(Code *host, const Products *p, Expr count);
Expr count_work(const Products *p, const Parts *parts, TileShape tile);
// Tells the reports about the kernel that was just added.
void describe_tiles(Code *host, const char *method, TileShape tile, int stages);
// `index` is below that count. Neighbouring indices share their operands.
Work work_at(Code *code, const Products *p, const Parts *parts, TileShape tile, Expr index);
Expr is_full_tile(Ir *ir, const Work *work, Expr step_tile);
// Stores `count` neighbouring columns of a row, as results or as a part. `column` is a multiple of
// `count`, which divides RESULT_RUN, and `sums` is as for store_results.
void store_sums(Code *code, const Products *p, const Parts *parts, const Work *work, Expr row,
                Expr column, int count, Expr *sums);
// The kernel that joins the parts, if there are several.
void join_parts(Code *host, const Products *p, const Parts *parts);

#endif
