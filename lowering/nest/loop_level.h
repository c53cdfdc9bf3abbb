// What the files that build the loop nest share.
//
// A loop level is a place in the nest where functions can be computed or stored: the root, or just
// inside one loop of a stage. A schedule names one with a Level; a LoopLevel is its state while
// that part of the nest is built.
#ifndef WEFT_LOWERING_NEST_LOOP_LEVEL_H
#define WEFT_LOWERING_NEST_LOOP_LEVEL_H

#include "lowering/bounds/point.h"
#include "lowering/bounds/regions.h"

typedef struct LoopLevel {
  Program *program;
  struct LoopLevel *outer;
  const Map *placed;       // For each stage, the UnitList of what is computed in its loops.
  const Definition *owner; // The stage that the loop belongs to; null at the root.
  const Nest *nest;
  int loop;    // In `nest`.
  Symbol *var; // Counts from 0. Null if the loop has one iteration.
  Expr extent;
  LoopKind kind;
  int depth; // The Symbol.level of what is bound here.
  bool in_kernel, in_threads;
  Box points;         // The owner's points that one iteration computes.
  Inference *regions; // A cache for loop_level_region.
  // Filled in while the inside is built:
  Stmt *lets;             // Go first.
  StmtList allocations;   // Then these, which have no bodies yet.
  StmtList window_starts; // Stores that start a sliding window, before the loop.
  Stmt *ring_producers;   // The producers that have ring buffers.
  int copies;             // The fewest copies in any of those rings.
  bool cooperative;       // Whether threads share any of those rings.
} LoopLevel;

typedef Vec(Unit *) UnitList;

// loop_levels.c
// The region of `unit` that one iteration needs, or null.
const Region *loop_level_region(LoopLevel *here, const Unit *unit);
// `here`, or the loop level around it, that `level` names.
LoopLevel *enclosing_level(LoopLevel *here, const Level *level);
// Whether a function is computed in the stage's loops and kept outside its innermost thread loop.
bool threads_share_storage(const LoopLevel *outer, const Stage *stage, const Nest *nest);
// Whether a function is computed in that loop of the stage.
bool holds_producer(const LoopLevel *outer, const Stage *stage, const Loop *loop);
// Allocates the functions that are computed at `here`, and returns their producers.
Stmt *loop_level_open(LoopLevel *here);
// One stage of a function, whose layout holds `storage`.
Stmt *produce_stage(LoopLevel *here, const Unit *unit, const Region *region, int k, Box storage);
// Gives a function at the root a layout, unless it has one.
void give_root_storage(LoopLevel *root, Unit *unit);
// Does that, and returns its stages.
Stmt *produce_at_root(LoopLevel *here, Unit *unit);
// Puts the loop level's lets and allocations around a body.
Stmt *loop_level_close(LoopLevel *here, Stmt *body);

// loops.c
// It is an error if the kernel of `stage` calls an extern function.
void expect_no_calls_of_c(Ir *ir, const Stage *stage, const Stmt *kernel);

// specializations.c
// The loops of every version of a stage. The boxes are the stage's part of a Region.
Stmt *stage_loops(LoopLevel *outer, const Definition *def, Box loops, Box computed, Box storage);
// For a stage with a method: a copy of its code for each specialisation, with that one's facts.
Stmt *with_versions(Program *program, const Stage *stage, Stmt *general);
// Adds the facts of the form `scalar == constant`, which a specialised version may rely on.
void gather_facts(Ir *ir, Expr condition, Map *facts);

// tiny_calls.c

// What `build` makes of the whole pipeline, and perhaps a version of that for a tiny call.
Stmt *with_tiny_version(Program *program, Stmt *(*build)(Program *program));

// externs.c
// The call of an extern stage's C function, which computes `box`.
Stmt *produce_extern(Program *program, const Unit *unit, Box box);

// repeats.c
bool has_repeat(const Program *program);
// Allocates and computes the functions at the root, with a loop for each `repeat`.
Stmt *produce_with_repeats(LoopLevel *root, UnitList units);

// prefetch.c
Stmt *loop_level_prefetches(const LoopLevel *here);

// provide.c
// How an update combines its value with what is in memory.
typedef enum Atomicity {
  NOT_ATOMIC,
  ATOMIC_AMONG_LANES, // Lanes of a vector may collide, but threads do not.
  ATOMIC_AMONG_THREADS,
} Atomicity;
// The statement that computes one point, with calls turned into loads.
Stmt *provide(Program *program, const Definition *def, const Point *point, int level,
              Atomicity atomicity);
// A copy of an update that `drops`, which writes only inside `needed`.
const Definition *dropping_outside(Ir *ir, const Definition *def, Box needed);

// local_loops.c
// As `provide`, with loops over the first `loops` of the `over` variables. `in_runs` keeps a long
// sum accurate, and needs runs_in_registers.
Stmt *provide_in_loops(Program *program, const Definition *def, const Point *point, int loops,
                       int level, Atomicity atomicity, bool in_runs);
// Whether those are all the loops that update one point, which registers then hold.
bool runs_in_registers(const Definition *def, int loops);

// prelude.c
// A load of one element of `f`.
Expr element_at(Ir *ir, const Layout *layout, const Func *f, int element, const Expr *indices);

// slide.c
typedef struct Window {
  Region region;            // What is left to compute.
  Stmt *advance;            // Follows the producer. Null if nothing slides.
  int fold[MAX_DIMENSIONS]; // As in a Layout.
} Window;

// `whole` is the region that one iteration of `here` needs.
Window slide(LoopLevel *here, const Unit *unit, const Region *whole);

// storage.c
// Storage for a function that is computed at `here`. It holds `box`, which is the region for one
// iteration of `origin`. `fold` is null, or a Window's.
const Layout *allocate(LoopLevel *here, LoopLevel *origin, Unit *unit, Box box, const int *fold);
// Scratch storage is what lowering itself adds around some loops inside `outer`. It takes a
// function (a copy of `f` with no storage directives), a loop level to close around those loops,
// and the allocation.
Func *scratch_func(Ir *ir, const Func *f, const char *suffix);
LoopLevel scratch_level(LoopLevel *outer, bool starts_kernel);
const Layout *allocate_scratch(LoopLevel *home, Unit *unit, Box box);

// ring.c
// The loop of `here` with its producers running ahead. `guard` is the body's.
Stmt *loop_with_ring(LoopLevel *here, Stmt *loop, Expr guard);

// output.c
bool output_fits_buffer(const Unit *unit);
// Loops over all of a function's points: vectors on the host, or a kernel.
Nest plain_nest(Program *program, const Func *f, bool on_gpu);
// A definition that copies a point of a function from its present layout to another.
const Definition *copying_definition(Ir *ir, const Unit *unit, const Layout *to);
// Copies a box in that way: on the given side, or on the one where `like` ends.
Stmt *copy_box_on(LoopLevel *root, const Unit *unit, const Layout *to, Box box, bool on_gpu);
Stmt *copy_box(LoopLevel *root, const Unit *unit, const Layout *to, Box box, const Func *like);

#endif
