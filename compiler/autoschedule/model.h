// The cost model, and the terms that the autoscheduler uses. Take this schedule:
//
//   dst.tile(x, y, xi, yi, 64, 32).vectorize(xi, 8).unroll(yi, 2)
//   rows.compute_at(dst, x)
//
//   group           a stage at root (dst) with all that is computed inside its tiles
//   member          a function that is computed inside those tiles (rows)
//   import          what a tile reads of an input or of another function at root
//   body            a stage with everything that is inlined into it
//   footprint       the points of one function that a body reads
//   register tile   the points that a stage computes in straight-line code (8 by 2 of dst)
//   staged operand  a member that is computed in each step of a reduction, like the slices of a
//                   matrix product's operands in shared memory
//   shape           a group's tile sizes, register tiles and loop order
//   knob            one choice that goes into the shape, as an index into a list of settings
//
// A pipeline's time is the sum of its groups' times.
#ifndef WEFT_COMPILER_AUTOSCHEDULE_MODEL_H
#define WEFT_COMPILER_AUTOSCHEDULE_MODEL_H

#include "compiler/autoschedule/autoschedule.h"
#include "compiler/autoschedule/graph.h"

enum { MAX_MEMBERS = 40, MAX_KNOBS = 8 };
enum { SUM_UNROLL = 4 }; // On a GPU.

// Points of one function that a body needs, in terms of the body's axes.
typedef struct Footprint {
  Access access;
  Axes loops;            // The serial loops around the read.
  Axes own_loops;        // If it is an inlined reduction that is not unrolled: its loops.
  Operations operations; // If it is inlined: for one point, through all of `own_loops`.
  double size;           // If it is inlined: the size of its code, in instructions.
  double chain;          // As in StageNode.
  bool is_load;          // Otherwise it is inlined.
  bool is_local;         // It is loaded from a member of the group.
} Footprint;

// The points that are computed together: by vector and unrolled loops, or by one GPU thread.
typedef struct RegisterTile {
  uint8_t size[MAX_DIMENSIONS]; // Along each of the stage's axes.
  double points;
  // The cost of all those points, over all the stage's ordered loops:
  double cycles;       // On a GPU, instructions.
  double transactions; // GPU: a warp's memory transactions.
  double waits;        // GPU: how many global-memory latencies it waits for, one after another.
  double registers;
  double length; // GPU: the size of its code, in instructions.
} RegisterTile;

typedef struct Body {
  StageNode *stage;
  int axes, narrowest, dot_steps;
  Axes ragged; // As in StageNode, for its inlined loops too.
  Span box[MAX_AXES];
  unsigned dynamic[MAX_AXES];
  Vec(Footprint) footprints;
  const Device *device;
  bool has_loops, has_staged_operands, is_too_large;
  bool wants_typical; // A short loop's length depends only on scalars, so specialising pays.
  Vec(RegisterTile) reg_tiles; // Those worth trying.
} Body;

// A stage's loops within a tile.
typedef struct Loops {
  const Body *body;
  RegisterTile reg_tile;
  Span box[MAX_AXES]; // In one tile, or for a staged operand in one step.
  Span all[MAX_AXES]; // Through all steps.
  Axes padded;        // Those along which its box was rounded up to whole register tiles.
  double steps;       // If it has staged operands: how many steps it takes; else 0.
} Loops;

// A function that is computed inside a group's tiles.
typedef struct Member {
  Node *node;
  Loops *loops;                                  // For each stage.
  Span box[MAX_DIMENSIONS], all[MAX_DIMENSIONS]; // As in Loops.
  bool is_needed;
  unsigned dynamic;
  int last_reader; // The `order` of the last function to read it.
  double times;    // How many times it is computed in one tile.
  bool slides;     // It is computed a few rows at a time, as they are needed.
} Member;

// What a tile reads of a function at root.
typedef struct Import {
  const Node *node;
  Span box[MAX_DIMENSIONS];
  double points;  // How many distinct points.
  double direct;  // Those that the root stage reads itself.
  double fetched; // The points that are read, counting each again in every step that reads it.
} Import;

typedef struct Group {
  Loops root;
  int member_count;
  Member members[MAX_MEMBERS]; // Readers first.
  Vec(Import) imports;
  // The shape, which the knobs decide.
  int tile[MAX_DIMENSIONS];
  int step;       // How many iterations of a reduction its operands are staged for at once.
  int row_axis;   // CPU: that of a tile's outermost loop. GPU: that of the threads' y. Or -1.
  int rows;       // CPU: the points that one iteration of that loop covers along its axis.
  Axes untiled;   // GPU: the axes that are not tiled, so that each thread loops over all of them.
  int row_passes; // GPU: if not 0, a block covers whole rows, in this many passes of its threads.
  bool is_parallel, is_on_host;
  double time;
} Group;

typedef struct Model Model;

// What differs between a CPU and a GPU.
typedef struct Machine {
  // Lists a body's register tiles, with their costs.
  void (*list_register_tiles)(Model *model, Body *body);
  // How many settings each knob has, and which to start from. Returns the number of knobs.
  int (*knobs)(const Model *model, const Group *group, int *settings, int *start);
  // Shapes the group as the knobs say, and gives its time in nanoseconds.
  double (*time)(Model *model, Group *group, const int *knobs);
  void (*write_group)(const Graph *graph, const Group *group);
  bool has_local_minima; // Good schedules lie many moves apart, so the search should restart.
} Machine;

struct Model {
  Graph *graph;
  const Machine *machine;
  const Variation *variation;
  Arena *arena;
  Map bodies, group_times;
  int64_t effort; // Work done so far. It limits the search, as a clock would, but repeatably.
};

void write_cpu_group(const Graph *graph, const Group *group);
void write_gpu_group(const Graph *graph, const Group *group);
const Machine *cpu_machine(void);
const Machine *gpu_machine(void);

// body.c
const Body *body_of(Model *model, StageNode *stage);
// How many distinct points of a footprint one register tile needs, in one iteration of its loops.
double footprint_points(const Footprint *footprint, const uint8_t *size, int axes);
RegisterTile single_point_tile(void);
// A factor for a fold's time. It has tens of copies of its body, so a long one is slow to compile.
double fold_size_penalty(const Body *body);
// Adds a register tile to the body's list, if its `cost` for one point is below `worth_it` times
// that of each smaller tile.
void offer_register_tile(Model *model, Body *body, RegisterTile reg_tile,
                         double (*cost)(const Device *, const RegisterTile *), double worth_it);
// How far apart in memory an access's elements are along an axis: 0 if it does not move along it,
// and infinite if far or irregularly.
double access_stride(const Access *access, int axis);

// group.c
void group_gather(Model *model, Group *group, StageNode *root);
// Takes a tile with these extents, and finds what it needs of each member and import. Calls
// `adjust`, if set, on each member once its box is known; that may widen the box.
void group_measure(Model *model, Group *group, const int *extents,
                   void (*adjust)(Model *model, Group *group, Member *member));
bool group_has_staged_operands(const Group *group, const StageNode *stage);
// Whether its next step's values are fetched while this step's are used.
bool member_is_prefetched(const Graph *graph, const Member *member);
double member_bytes(const Member *member);
// How many register tiles cover a box.
double register_tiles_in(const RegisterTile *reg_tile, const StageNode *stage, const Span *box);

// search.c: leaves each node with its place.
void search_places(Model *model);
// Gathers a group and gives it its best shape.
void shape_group(Model *model, Group *group, StageNode *root);

static inline uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15U;
  return (hash ^ hash >> 29) + 0x632be59bd9b4e019U;
}

#endif
