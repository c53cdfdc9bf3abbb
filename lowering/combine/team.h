// Threads of a block that work on the same lines, and how they pass values to one another.
//
// These kernels are *cooperative*: one thread loop is around the whole body, which has barriers of
// its own. All of the block's threads must reach each function here together.
#ifndef WEFT_LOWERING_COMBINE_TEAM_H
#define WEFT_LOWERING_COMBINE_TEAM_H

#include "lowering/combine/fold.h"

static inline const Device *gpu_of(const Fold *f) { return &f->program->target->gpu; }

typedef struct Team {
  const Fold *fold;
  Expr thread;
  int threads;     // In the block.
  int size, count; // Of a team, and of teams.
  Expr number;     // This thread's team.
  Expr rank;       // Its place in the team, in the order of the steps.
  int stride;      // How far apart in the block the team's threads are.
  int lanes;       // How many of them one subgroup has.
} Team;

// Starts a kernel of so many blocks, and returns its body.
Code code_kernel(Code *host, const Fold *f, Expr blocks, Expr *block, Expr *thread);
Team team_of(const Fold *f, Expr thread);
// The team's lines, in a group of the block's. A thread has `across.vector` of them.
Place team_line(const Team *t, Expr group);
// A thread's points of a tile: for each of its lines, `along.unrolled` runs of `along.vector`
// neighbours. Threads that run together have neighbouring runs, so their accesses are dense.
int thread_points(const Team *t);
int point_number(const Team *t, int line, int run, int step);
Place *thread_places(const Team *t, Place tile);

Expr code_atomic_load(Code *code, Symbol *words, Expr index);
// Global memory for a kernel, which another clears first.
Symbol *code_cleared_words(Code *host, const Fold *f, const char *name, Expr count);

// Values as u32 words, and back. `like` gives the types.
ExprList to_words(Ir *ir, const Expr *values, int count);
Expr *from_words(Ir *ir, const Expr *words, const Expr *like, int count);

// `slots` copies of `count` values, in shared memory.
typedef struct Board {
  Symbol *words;
  int slots, count;
  const Expr *like;
} Board;

// Waits for the block first, as the memory may have had another use.
Board code_board(Code *code, const Fold *f, const Expr *like, int count, int slots);
void board_put(Code *code, Board board, Expr slot, const Expr *values);
void board_put_one(Code *code, Board board, Expr slot, int which, Expr value);
Expr *board_get(Ir *ir, Board board, Expr slot);

// These take `count` summaries of each thread, end to end, and work on each of them separately.
// Joins those of the whole team, in order. Every thread gets the same bits.
Expr *team_join(Code *code, const Team *t, const Combiner *c, const Expr *summaries, int count);
// The same for just the team's threads in this subgroup.
Expr *subgroup_join(Code *code, const Team *t, const Combiner *c, const Expr *summaries, int count);
// Whether a condition that is the same within each team holds in all of them.
Expr teams_all(Code *code, const Team *t, Expr condition);
// Whether any condition holds in all the block's threads.
Expr block_all(Code *code, const Team *t, Expr condition);

typedef struct Prefixes {
  Expr *ahead;  // For each of a thread's runs, and each of its lines: all that comes before it.
  Expr *totals; // For each line: the whole tile.
} Prefixes;

// `runs` has the summaries of this thread's runs, in the order of the steps, each for all its
// lines.
Prefixes team_prefixes(Code *code, const Team *t, const Expr *runs);

// tiles.c

// A thread's points of one tile, in registers.
typedef struct Tile {
  const Team *team;
  const Place *places;
  Array held;    // The old values, and then the new.
  Array terms;   // Those that are not cheap,
  int held_term; // but for this one, if it is not -1, which is in `held`.
  Array
      covered; // A bit for each point that the update covers, which saves keeping their positions.
} Tile;

// `held` is empty for a reduction.
Tile code_tile(Code *code, const Team *t, Array held);
void load_tile(Code *code, Tile *tile, const Place *places, bool with_old_values);
Prefixes summarise_tile(Code *code, const Tile *tile);
// Takes a state through one of the thread's runs. With `keeps`, the points take their new values.
Expr *take_run(Code *code, const Tile *tile, int line, int run, const Expr *state, bool keeps);

// look_back.c

// What the blocks of a scan tell one another.
typedef struct Records {
  Symbol *words;
  int summary_words, state_words; // For one team and tile.
} Records;

Records code_records(Code *host, const Fold *f);
// Loads this block's tile, and returns its prefixes. Sets `states` to those at the tile's start.
Prefixes look_back(Code *code, Tile *tile, Records records, Expr group, Expr own, Array states);

#endif
