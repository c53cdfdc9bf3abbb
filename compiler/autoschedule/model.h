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
//   knob            one choice that goes into the shape
//
// A pipeline's time is the sum of its groups' times, each of which follows from its Work.
#ifndef WEFT_COMPILER_AUTOSCHEDULE_MODEL_H
#define WEFT_COMPILER_AUTOSCHEDULE_MODEL_H

#include "compiler/autoschedule/autoschedule.h"
#include "compiler/autoschedule/graph.h"

enum { MAX_MEMBERS = 40, MAX_KNOBS = 10, MAX_SETTINGS = 64 };
enum { SUM_UNROLL = 4, STAGED_UNROLL = 8 }; // On a GPU. The second is with staged operands.
// Instructions around a stage's register tile, and around an inlined loop.
enum { STAGE_LENGTH = 60, LOOP_LENGTH = 8 };

// Points of one function that a body needs, in terms of the body's axes.
typedef struct Footprint {
  Access access;
  Axes loops;    // The serial loops around the read.
  double nests;  // How many copies of those loops there are, which share nothing.
  Edge edge;     // Of the boundary conditions that it is read through.
  bool is_load;  // Otherwise it is inlined.
  bool is_local; // It is loaded from a member of the group.
  int next;      // The one before it of the same function, or -1.
  // If it is inlined:
  Axes own_loops;                // Those of a reduction that is not unrolled.
  Axes selectors;                // As in StageNode.
  Operations operations, folded; // For one point, through all of `own_loops`.
  double steps;                  // How many iterations those have.
  double chain;                  // As in StageNode.
  bool has_data_guard;
  const StageNode *window; // Its update, if that is a window along the body's `window_axis`.
  int window_axis;
} Footprint;

typedef Vec(Footprint) Footprints;

// The points that are computed together: by vector and unrolled loops, or by one GPU thread.
typedef struct RegisterTile {
  uint8_t size[MAX_DIMENSIONS]; // Along each of the stage's axes.
  double points;
  bool is_usable; // It is not too large.
                  // For all those points, over all the stage's ordered loops:
  Work work;
  double cycles, instructions;
  double length; // The size of its code, in instructions.
  double registers;
  // On a CPU:
  Axes unrolled_steps;     // Of the stage's own ordered loops.
  int packed_axis;         // A short axis whose points are lanes too, as packed channels; or -1.
  double row_instructions; // Those that are the same all along a row.
  double tail_lanes;       // Those that a guarded tail would load or store one at a time.
  double bytes;            // Of cache that its loads take,
  double fresh_bytes;      // and how many of those the next tile in the row does not share.
  double chain;            // Cycles from the start of a scan's row to the start of the next.
                           // On a GPU:
  double values; // Loads and sums, all of which the assembler would like to have in registers.
  double edge_loads, edge_length; // Those through a boundary condition, and those in its code.
  double wrapped_loads;           // Those whose boundary condition repeats or mirrors.
} RegisterTile;

typedef struct Body {
  StageNode *stage;
  int axes, narrowest, dot_steps;
  Axes ragged; // As in StageNode, for its inlined loops too.
  Span box[MAX_AXES];
  Dynamic dynamic[MAX_AXES];
  uint8_t depth[MAX_AXES];    // Of each loop: how many others are around it.
  int period[MAX_DIMENSIONS]; // With which indices and choices repeat along each axis, or 0.
  // How many points at each end of an axis read past a boundary, and the worst kind of those.
  struct {
    double before, after;
    Edge edge;
  } margin[MAX_DIMENSIONS];
  Footprints footprints;
  Vec(Footprint) invariants; // Each as if it were an inlined function of its own.
  const Device *device;
  bool has_typical_loops; // Some inlined loop is unrolled only in the version for typical sizes.
  bool hides_constants;   // It loads integers that would have been constants, and may be indices.
  bool has_loops, has_staged_operands, prints, is_too_large;
  Dynamic wanted;                      // The facts that make its code better.
  Vec(const RegisterTile *) reg_tiles; // Those worth trying.
  Vec(const RegisterTile *) counted;
} Body;

// A stage's loops within a tile.
typedef struct Loops {
  Body *body;
  const RegisterTile *reg_tile;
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
  Dynamic dynamic;
  int last_reader; // The `order` of the last function to read it.
  double times;    // How many times it is computed in one tile.
  bool slides;     // It is computed a few rows at a time, as they are needed.
} Member;

// What a tile reads of a function at root.
typedef struct Import {
  const Node *node;
  Span box[MAX_DIMENSIONS];
  Axes divided;   // The root's axes along which no two tiles read the same points.
  double points;  // How many distinct points.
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
  bool is_parallel, is_on_host, prefetches;
  // What that shape takes.
  Work work;
  double tasks;   // Tiles or blocks.
  double length;  // Of its code, in instructions.
  double penalty; // 1, or how far it is past a limit of the device.
} Group;

typedef struct Knob {
  int count, values[MAX_SETTINGS];
  int start;       // One of the values.
  int other_start; // If not 0: its value in a second shape to start from.
  bool is_ordered; // Neighbouring values have similar effects.
} Knob;

typedef struct Model Model;

// What differs between a CPU and a GPU.
typedef struct Machine {
  const Weight *weights;
  int weight_count;
  // Calls offer_register_tile with each size that a body might have.
  void (*list_register_tiles)(Model *model, Body *body);
  // Fills in what follows from a register tile's size. False if it is too large to be of use.
  bool (*count_register_tile)(const Model *model, const Body *body, RegisterTile *reg_tile);
  int (*list_knobs)(const Model *model, const Group *group, Knob *knobs);
  // Shapes the group as the knobs' values say, and counts its work.
  void (*count_group)(Model *model, Group *group, const int *knobs);
  void (*write_group)(const Graph *graph, const Group *group);
  double code_budget; // Instructions in a usual pipeline, past which compiling takes too long.
  int least_shares;   // One register tile gets at most this part of those.
} Machine;

struct Model {
  Graph *graph;
  const Machine *machine;
  const Variation *variation;
  const Plan *fixed; // If set, it decides everything, and nothing is searched.
  Weights weights;
  double code_budget, longest; // Instructions that the pipeline may be, and one register tile.
  double doubling_length;      // Of a shape that must be twice as fast to be worth its code.
  Arena *arena;
  Map bodies, shapes;
  Footprints footprints; // Spare memory.
  int *last_footprint;   // For each node, while a body is flattened.
  int64_t effort; // Work done so far. It limits the search, as a clock would, but repeatably.
};

const Machine *cpu_machine(void);
const Machine *gpu_machine(void);
void write_cpu_group(const Graph *graph, const Group *group);
// Whether the group can start to load the next row of an import while it works on this one.
bool may_prefetch(const Group *group, const Node *node);
void write_gpu_group(const Graph *graph, const Group *group);

// accesses.c
// How the elements that an access takes for neighbouring points along an axis lie in memory.
typedef struct Pattern {
  double stride;    // Within a row; 0 if all are the same element.
  double rows;      // How many rows they are in.
  bool is_shuffled; // They repeat or change places, as with x / 2 or x ^ 1.
  bool is_gathered; // Data picks each.
} Pattern;
Pattern access_pattern(const Access *access, int axis, double points);
// Their distance: 0 if the access does not move along the axis, and infinite if far or irregularly.
double access_stride(const Access *access, int axis);
// The distance between neighbours along a dimension, or 0 if it is large or unknown.
double node_stride(const Node *node, int dimension);
// How many distinct points of a footprint one register tile needs, in one iteration of its loops.
double footprint_points(const Footprint *footprint, const uint8_t *size, int axes);
// The footprint's loops, without the innermost ones along which it does not move.
Axes moving_loops(const Body *body, const Footprint *footprint);

// body.c
Body *body_of(Model *model, StageNode *stage);
// Its operations, or what is left of them if the unrolled axes decide its choices.
const Operations *footprint_operations(const Body *body, const Footprint *footprint,
                                       const uint8_t *unrolled);
// The share of those that is left once neighbouring points have shared the rows of a window.
double unshared_part(const Footprint *footprint, const uint8_t *unrolled);
const Operations *stage_operations(const Body *body, const uint8_t *unrolled);
// The share of tiles of this size that read past a boundary of at least the `mildest` kind.
double edge_share(const Body *body, int axis, double size, Edge mildest);

// What a loop along the axis should start at a multiple of, for its indices to be regular.
int alignment_for(const Body *body, int axis, int size);

// register_tiles.c
typedef struct TileSize {
  uint8_t along[MAX_DIMENSIONS];
} TileSize;
TileSize single_point(void);
// The size that covers the stage's short axes whole, other than its lane.
TileSize whole_narrow_axes(const StageNode *stage);
void list_register_tiles(Model *model, Body *body);
const RegisterTile *register_tile_of(Model *model, Body *body, const TileSize *size);
// Adds it to the body's list, if it costs enough less for each point than each smaller tile.
void offer_register_tile(Model *model, Body *body, const TileSize *size);
// Offers it, and it unrolled by each of the `factors` (up to a 0) along each other long axis.
void offer_unrolled(Model *model, Body *body, TileSize size, const uint8_t *factors);

// tile_cpu.c and tile_gpu.c
void list_cpu_tiles(Model *model, Body *body);
bool count_cpu_tile(const Model *model, const Body *body, RegisterTile *reg_tile);
void list_gpu_tiles(Model *model, Body *body);
bool count_gpu_tile(const Model *model, const Body *body, RegisterTile *reg_tile);

// group.c
void group_gather(Model *model, Group *group, StageNode *root);
// Takes a tile with these extents, and finds what it needs of each member and import. Calls
// `adjust`, if set, on each member once its box is known; that may widen the box.
void group_measure(Model *model, Group *group, const int *extents,
                   void (*adjust)(Model *model, Group *group, Member *member));
// Likewise for a single tile that covers the whole stage.
void group_measure_whole(Model *model, Group *group);
bool group_has_staged_operands(const Group *group, const StageNode *stage);
bool group_has_steps(const Group *group);
// Whether its next step's values are fetched while this step's are used.
bool member_is_prefetched(const Graph *graph, const Member *member);
// The share of the group's instructions that are in stages which pass the test.
double group_share(const Group *group, bool (*test)(const Loops *loops));
bool is_turned(const Loops *loops);
double member_bytes(const Member *member);
// How many register tiles cover a box.
double register_tiles_in(const RegisterTile *reg_tile, const StageNode *stage, const Span *box);

// shapes.c
typedef struct ShapeChoice {
  double time, length, penalty;
  int count, knobs[MAX_KNOBS];
} ShapeChoice;
// Finds a good shape for a gathered group, and leaves the group in it. It looks only near `start`,
// unless that is null.
ShapeChoice choose_shape(Model *model, Group *group, const ShapeChoice *start);
// Whichever of two shapes, which may be other groups', suits this group better.
const ShapeChoice *better_start(Model *model, Group *group, const ShapeChoice *a,
                                const ShapeChoice *b);
void knob_add(Knob *knob, int value);
// A factor near 1, or exactly that unless the model is being varied.
double model_noise(const Model *model, const Node *node, uint64_t what, double strength);
// A draw of a random search, which differs with `what`.
uint64_t random_draw(const Model *model, uint64_t what);

// search.c
// Leaves each node with its place, layout and lanes, starting from those in `start`, and adds all
// its decisions to `plan`. Gives the objective. `effort` limits the moves beyond the first pass.
double search_schedule(Model *model, const Plan *start, int64_t effort, Arena *arena, Plan *plan);
// The same for model->fixed.
void follow_plan(Model *model);

// The names of decisions in a Plan.
const char *node_key(Arena *arena, const Node *node);
const char *stage_key(Arena *arena, const StageNode *stage);
const char *shape_key(Arena *arena, const StageNode *stage);

// floor.c
// Nanoseconds that no schedule could beat, from the arguments' bytes and the least arithmetic.
double pipeline_floor(const Graph *graph);
// Cycles of one processor's best instructions.
double products_cycles(const Device *device, const Given *given);

// warnings.c: if a group that takes much of a call must stay far from the floor, says why.
void warn_of_distance(const Model *model, const Group *group, double time, const Estimate *whole);

// 0 for what fits, and rising smoothly to 1.
static inline double overflow(double amount, double room) {
  return most(1 - room / most(amount, 1), 0);
}

#endif
