// The parts of a contraction on a CPU. tasks.c says how they fit together.
//
// Operands are *packed* as *words*, each of which holds the neighbouring steps that one lane of an
// instruction multiplies: one f32, two bf16 or four bytes, say. A row operand's words lie row by
// row. A column operand's lie in *panels* as wide as the micro-kernel, and in each step by step.
#ifndef WEFT_LOWERING_CONTRACT_CPU_PLAN_H
#define WEFT_LOWERING_CONTRACT_CPU_PLAN_H

#include "ir/analysis/range.h"
#include "lowering/contract/products.h"

enum {
  ROW_UNIT = 16,  // A tile's rows start at a multiple of this.
  LINE_WORDS = 16 // Added to a pitch, so that rows do not compete for the same cache sets.
};

typedef enum Engine { ENGINE_MULTIPLY_ADD, ENGINE_WORDS, ENGINE_SQUARES, ENGINE_TILES } Engine;

// The innermost loop, which keeps some rows of one panel's sums in registers.
typedef struct MicroKernel {
  Engine engine;
  Type sum, word;
  Type factors[2]; // As they are packed.
  int terms;       // Steps in a word.
  // The instruction wants the rows' bytes to have the other signedness, so their top bits are
  // flipped. What that adds to the sums is found from one more row, of flipped zeros.
  bool flips;
  int lanes, columns;
  int rows, last_rows; // The second is for those that are left over. It divides ROW_UNIT.
  int unrolled;        // Words in an iteration.
  int square;          // The side of the squares of words that are packed at once.
} MicroKernel;

// An operand as it is packed for a kernel.
typedef struct Packed {
  const Operand *operand;
  const MicroKernel *kernel;
  bool is_rows;
  int pitch; // Words from one row, or one panel, to the next.
  // If this holds, all of the operand is packed before any tile is begun. Null if it never does.
  Expr is_shared;
  Products own; // Without the batch's modes that the operand does not depend on.
  Symbol *shared, *local;
} Packed;

typedef struct Multiplication {
  MicroKernel kernel;
  Packed *packed[2];
  Symbol *sums; // A tile's, row by row.
  int pitch;
} Multiplication;

typedef Vec(Multiplication *) MultiplicationList;

typedef struct Plan {
  const Products *p; // With its groups padded to their runs.
  Ir *ir;
  const Device *device;
  MultiplicationList outer, inner;
  Vec(Packed *) packed;
  // For each group: what a tile's or a block's extent is a multiple of, its largest extent, and how
  // many flat indices move along one mode together.
  int unit[GROUP_COUNT], most[GROUP_COUNT], run[GROUP_COUNT];
  int lanes;      // Of the vectors in which sums are read.
  Array row_sums; // For each of a tile's rows, the accumulators that follow the outer products'.

  // At run time:
  Expr threads, extent[GROUP_COUNT];
  Expr side[GROUP_COUNT], tiles[GROUP_COUNT]; // Of the rows and of the columns.
  Expr parts, part_steps;                     // How many tasks share a sum, and each one's steps.
  Expr has_tiles;                             // Null unless a kernel wants tile registers.
} Plan;

// A range of flat indices in some of the groups, in one batch.
typedef struct Tile {
  Spot spot;
  Expr batch, first[GROUP_COUNT], count[GROUP_COUNT];
} Tile;

static inline Expr count_of(Ir *ir, Expr length, int64_t each) {
  return make_by(ir, OP_DIV, make_by(ir, OP_ADD, length, each - 1), each);
}
static inline Expr rounded_up(Ir *ir, Expr length, int64_t multiple) {
  return make_by(ir, OP_MUL, count_of(ir, length, multiple), multiple);
}
// base + count * pitch
static inline Expr offset_by(Ir *ir, Expr base, Expr count, int64_t pitch) {
  return make2(ir, OP_ADD, base, make_by(ir, OP_MUL, count, pitch));
}
static inline Expr load_lanes(Ir *ir, Symbol *buffer, Expr first, int lanes) {
  return *array_read(ir, (Array){1, &buffer}, make_ramp(ir, first, make_index(ir, 1), lanes));
}
static inline void store_lanes(Code *code, Symbol *buffer, Expr first, Expr vector) {
  Expr index = make_ramp(code->ir, first, make_index(code->ir, 1), vector->type.lanes);
  code_add(code, stmt_store(code->ir, buffer, index, vector));
}
static inline void prefetch_to_l2(Code *code, Symbol *buffer, Expr index) {
  code_instruction(code, (Instruction){INSTRUCTION_PREFETCH_L2},
                   (Expr[]){expr_var(code->ir, buffer), index}, 2);
}

// plan.c

// Chooses kernels and the largest tile, and binds what is only known at run time.
Plan *plan_on_cpu(Code *code, const Products *p);
// How many blocks may be added up in f32.
int accurate_blocks(const Plan *plan, ModeGroup summed);
// A parallel loop. The reports show its `purpose`.
Code each_task(Code *code, const Plan *plan, const char *purpose, Expr count, Expr *task);
// Takes `*index % count` off an index that runs through several things.
Expr take_digit(Code *code, const char *name, Expr *index, Expr count);

// runs.c: vectors of spots along a group.

typedef struct Runs {
  const Products *p;
  ModeGroup group;
  Expr first;
  int width, lanes;
  Array table; // With several modes: each one's value in each run.
} Runs;

// For a tile's range in the group, taken `width` at a time.
Runs find_runs(Code *code, const Plan *plan, const Tile *tile, ModeGroup group, int width);
// A vector loop over the `number`th `width` of them. Sets the group in `spot`, and `lane`.
Code each_lane(Code *code, const Runs *runs, Expr number, Spot *spot, Expr *lane);

// panels.c

// Where a block of an operand has been packed.
typedef struct Panels {
  Symbol *buffer;
  Expr ahead; // How many words further on the next block is, or null if it is not packed yet.
} Panels;

// How many words so many rows or columns of a block take.
Expr packed_words(const Plan *plan, const Packed *packed, Expr lines);
// Whether it reads a matrix as large as itself. A convolution's windows, say, are many times
// larger.
bool is_stored_whole(const Products *p, const Operand *o);
// Decides which operands are shared, and packs them. Allocates for the rest of the block.
void pack_shared_operands(Code *code, Plan *plan);
// Packs a block into the task's own buffer if that is `stale`, and the operand is not shared.
// The result may be an alias, which keeps no allocation alive, so one statement must enclose both
// this and the kernels.
Panels find_panels(Code *code, const Plan *plan, const Packed *packed, const Tile *tile,
                   Expr stale);
// An operand's value as it is in a word.
Expr packed_factor(Ir *ir, const Packed *packed, Expr value);

// kernels.c

MicroKernel choose_micro_kernel(const Plan *plan, const Product *product);
// Multiplies a block. The result is added to the tile's sums if `adds`, and else replaces them.
void multiply_block(Code *code, const Plan *plan, const Multiplication *m, const Tile *tile,
                    const Panels *panels, Expr adds);

// chains.c

// Adds a run of blocks of the inner products to `totals`, which are wider, or sets those unless
// `adds`. The tile's inner sums become those totals.
void carry_inner_sums(Code *code, const Plan *plan, const Tile *tile, Array totals, Expr adds);
// Makes a block of the chained operands from the inner products, and updates the rows' sums.
void link_block(Code *code, const Plan *plan, const Tile *tile, StepRange range, Expr is_first);

// results.c

// Sets a tile's accumulators to those of no steps. The products' are set only if `is_empty`.
void start_tile_sums(Code *code, const Plan *plan, const Tile *tile, Expr is_empty);
void store_tile_results(Code *code, const Plan *plan, const Tile *tile);
// Room for each part's accumulators, for the rest of the block.
Array allocate_part_sums(Code *code, const Plan *plan);
void save_part(Code *code, const Plan *plan, const Tile *tile, Array saved, Expr part);
// Sets the tile's accumulators from all of its parts.
void join_saved_parts(Code *code, const Plan *plan, const Tile *tile, Array saved);

#endif
