// The cost model. A body is a stage with what is inlined into it, and a group is a stage at root
// with what is computed inside its tiles. A pipeline's time is the sum of its groups'.
#ifndef WEFT_COMPILER_AUTOSCHEDULE_MODEL_H
#define WEFT_COMPILER_AUTOSCHEDULE_MODEL_H

#include "compiler/autoschedule/autoschedule.h"
#include "compiler/autoschedule/graph.h"

enum { MAX_MEMBERS = 40, MAX_KNOBS = 8 };
enum { SUM_UNROLL = 4 }; // On a GPU.

// Points of one function that a body needs, in terms of the body's axes.
typedef struct Patch {
  Access access;
  Axes loops;             // The serial loops that it is needed in each turn of.
  Axes own_loops;         // If it is an inlined long reduction: those that this adds.
  Operations operations;  // If it is inlined: for one point, through all of `own_loops`.
  double size;            // And how many instructions that is when written out.
  double chain;           // As a part's.
  bool is_load, is_local; // Local storage is that of a tile.
} Patch;

// The points that are spelled out together: as a vector and unrolled, or in one GPU thread.
typedef struct Bundle {
  uint8_t size[MAX_DIMENSIONS]; // Along each of the part's axes.
  double points;
  // For all of them, through all ordered loops.
  double cycles;       // On a GPU, instructions.
  double transactions; // GPU: turns of the load and store unit for a warp.
  double waits;        // GPU: loads from global memory that must follow each other.
  double registers;
  double length; // GPU: its instructions, as they are written out.
} Bundle;

typedef struct Body {
  Part *part;
  int axes, narrowest, dot_steps;
  Span box[MAX_AXES];
  unsigned loose[MAX_AXES];
  Vec(Patch) patches;
  const Device *device;
  bool has_loops, has_guests, is_too_large;
  bool wants_typical;  // It has a short loop whose length only scalars decide.
  Vec(Bundle) bundles; // Those worth trying.
} Body;

// A stage's loops within a tile.
typedef struct Loops {
  const Body *body;
  Bundle bundle;
  Span box[MAX_AXES]; // In one tile, or for a guest of a reduction in one step.
  Span all[MAX_AXES]; // Through all steps.
  Axes padded;        // Those along which its box was rounded up to whole bundles.
  double steps;       // If it has such guests: how many steps it takes; else 0.
} Loops;

// A function that is computed inside a group's tiles.
typedef struct Member {
  Node *node;
  Loops *loops;                                  // For each part.
  Span box[MAX_DIMENSIONS], all[MAX_DIMENSIONS]; // As in Loops.
  bool is_needed;
  unsigned loose;
  int last_reader; // Its order.
  double times;    // That it is computed in a tile.
  bool slides;     // It is computed a few rows at a time, as they are needed.
} Member;

// What a tile reads of a function at root.
typedef struct Import {
  const Node *node;
  Span box[MAX_DIMENSIONS];
  double points;  // Distinct ones.
  double direct;  // Those that the root stage reads itself.
  double fetched; // Counting again those that several steps read.
} Import;

typedef struct Group {
  Loops root;
  int member_count;
  Member members[MAX_MEMBERS]; // Readers first.
  Vec(Import) imports;
  // The shape, which the knobs decide.
  int tile[MAX_DIMENSIONS];
  int step; // How many turns of its first ordered loop a reduction with guests takes at once.
  int row_axis,
      rows;   // CPU: the outermost loop in a tile or -1, and its stride. GPU: the threads' y.
  Axes uncut; // GPU: those that each thread goes all the way along.
  int sweeps; // GPU: if not 0, a block takes whole rows, and its threads go along in so many turns.
  bool is_parallel, is_on_host;
  double time;
} Group;

typedef struct Model Model;

// What differs between a CPU and a GPU.
typedef struct Machine {
  // Lists a body's bundles, with their costs.
  void (*list_bundles)(Model *model, Body *body);
  // How many settings each knob has, and which to start from. Returns the number of knobs.
  int (*knobs)(const Model *model, const Group *group, int *settings, int *start);
  // Shapes the group as the knobs say, and gives its time in nanoseconds.
  double (*time)(Model *model, Group *group, const int *knobs);
  void (*write_group)(const Graph *graph, const Group *group);
  bool has_traps; // Good schedules lie many moves apart, so the search should try jumps.
} Machine;

struct Model {
  Graph *graph;
  const Machine *machine;
  const Variation *variation;
  Arena *arena;
  Map bodies, verdicts;
  int64_t effort; // Spent so far. It stands in for a clock, which would not be repeatable.
};

void write_cpu_group(const Graph *graph, const Group *group);
void write_gpu_group(const Graph *graph, const Group *group);
const Machine *cpu_machine(void);
const Machine *gpu_machine(void);

// body.c
const Body *body_of(Model *model, Part *part);
// How many distinct points of a patch one bundle needs, in one turn of the patch's loops.
double patch_points(const Patch *patch, const uint8_t *size, int axes);
Bundle bundle_of_one(void);
// Adds a bundle if its `cost` for one point is below `worth_it` times that of each smaller one.
void offer_bundle(Model *model, Body *body, Bundle bundle,
                  double (*cost)(const Device *, const Bundle *), double worth_it);
// How far apart in memory an access's elements are along an axis: 0 if it does not move along it,
// and infinite if far or irregularly.
double access_stride(const Access *access, int axis);

// group.c
void group_gather(Model *model, Group *group, Part *root);
// Sets a box of these extents inside the root stage's, and finds what it needs of each member and
// import. Calls `settle`, if set, on each member once its box is known; that may widen it.
void group_measure(Model *model, Group *group, const int *extents,
                   void (*settle)(Model *model, Group *group, Member *member));
bool group_has_guests(const Group *group, const Part *part);
// Whether its next step's values are fetched while this step's are used.
bool member_is_prefetched(const Graph *graph, const Member *member);
double member_bytes(const Member *member);
// How many bundles cover a box.
double bundles_in(const Bundle *bundle, const Part *part, const Span *box);

// search.c: leaves each node with its place.
void search_places(Model *model);
// Gathers a group and gives it its best shape.
void shape_group(Model *model, Group *group, Part *root);

static inline uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15U;
  return (hash ^ hash >> 29) + 0x632be59bd9b4e019U;
}

#endif
