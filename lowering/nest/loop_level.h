// Building the loop nest. A site is a place in it: the root, or just inside one loop of a stage.
#ifndef WEFT_LOWERING_NEST_LOOP_LEVEL_H
#define WEFT_LOWERING_NEST_LOOP_LEVEL_H

#include "lowering/bounds/point.h"
#include "lowering/bounds/regions.h"

typedef struct Site {
  Program *program;
  struct Site *outer;
  const Map *placed;       // For each stage, the UnitList of what is computed in its loops.
  const Definition *owner; // Null at the root.
  const Nest *nest;
  int loop;    // In `nest`.
  Symbol *var; // Counts from 0. Null if the loop has one turn.
  Expr extent;
  LoopKind kind;
  int level;
  bool in_kernel, in_threads;
  Box points;         // Those of the owner that are left to the loops inside.
  Inference *regions; // Once asked for.
  // Filled in while the inside is built:
  Stmt *lets;           // Go first.
  StmtList allocations; // Then these, which have no bodies yet.
  StmtList states;      // Stores that start a sliding window, before the loop.
  Stmt *ahead;          // Producers with ring buffers,
  int copies;           // and the fewest copies that one has.
  bool cooperative;     // Some are shared between threads.
} Site;

typedef Vec(Unit *) UnitList;

// sites.c
// What `unit` needs over a whole turn of the site, or null.
const Region *site_region(Site *site, const Unit *unit);
// The enclosing site that `level` names.
Site *site_at(Site *site, const Level *level);
// Whether a function is computed in the stage's loops and kept outside its innermost thread loop.
bool threads_share_storage(const Site *outer, const Stage *stage, const Nest *nest);
// Gives the functions that are computed at `site` their storage, and returns their producers.
Stmt *site_open(Site *site);
// Puts the site's lets and allocations around a body.
Stmt *site_close(Site *site, Stmt *body);

// loops.c
// The boxes are the stage's part of a Region.
Stmt *stage_loops(Site *outer, const Definition *def, Box loops, Box computed, Box storage);

// prefetch.c
Stmt *site_prefetches(const Site *site);

// provide.c
// The statement that computes one point, with calls turned into loads.
Stmt *provide(Program *program, const Definition *def, const Point *point, int level, bool atomic,
              bool is_uncontended);
// A load of one element of `f`.
Expr element_at(Ir *ir, const Layout *layout, const Func *f, int element, const Expr *indices);

// slide.c
typedef struct Window {
  Region region; // What is left to compute.
  Stmt *advance; // Follows the producer. Null if nothing slides.
  int fold[MAX_DIMENSIONS];
} Window;

Window slide(Site *site, const Unit *unit, const Region *whole);

// storage.c
// Storage for `box`, whose origin moves with `origin`, for a function that is computed at `site`.
const Layout *allocate(Site *site, Site *origin, Unit *unit, Box box, const int *fold);
// For storage that lowering adds around some loops inside `outer`: a function that starts as a copy
// of `f` with no schedule for its storage, a site to close around the loops, and the storage
// itself.
Func *scratch_func(Ir *ir, const Func *f, const char *suffix);
Site scratch_site(Site *outer, bool starts_kernel);
const Layout *allocate_scratch(Site *home, Unit *unit, Box box);

// ring.c
// The loop of `site` with its producers running ahead. `guard` is the body's.
Stmt *loop_with_ring(Site *site, Stmt *loop, Expr guard);

// output.c
bool output_fits_buffer(const Unit *unit);
// Loops over all of a function's points: vectors on the host, or a kernel.
Nest plain_nest(Program *program, const Func *f, bool on_gpu);
// Copies an output from its private storage to the caller's buffer.
Stmt *copy_output(Site *root, Unit *unit);

#endif
