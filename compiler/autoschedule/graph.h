// A pipeline as the autoscheduler sees it: a Node for each function and a StageNode for each of its
// stages, with typical sizes, the operations that a point takes, and what it reads.
#ifndef WEFT_COMPILER_AUTOSCHEDULE_GRAPH_H
#define WEFT_COMPILER_AUTOSCHEDULE_GRAPH_H

#include "compiler/autoschedule/autoschedule.h"
#include "compiler/autoschedule/index.h"
#include "ir/schedule/directive.h"
#include "lowering/nest/sums.h"

enum {
  NARROW = 4,              // A dimension up to this long, such as colour, may be unrolled whole.
  WORTH_SPECIALIZING = 16, // The longest loop whose length is worth knowing.
};

typedef enum Place {
  PLACE_ROOT,
  PLACE_INLINE,
  PLACE_TILE,    // In each tile of the root stage that all its readers are in.
  PLACE_STEP,    // In each step of the reduction that all its readers are in.
  PLACE_WRITTEN, // In a loop, by directives that are already there.
} Place;

// The constraints on the search, from the author's directives and from reductions.c.
typedef struct Rules {
  Map places;    // From a function to its Rule.
  Map scheduled; // Stages whose loops are already scheduled.
  Map dense;     // From a function to the coordinate that should be innermost in storage.
  Map unbounded; // From find_unbounded.
} Rules;

typedef struct Rule {
  unsigned allowed; // A bit for each Place.
  bool is_placed;   // Its compute level is already set.
  Level follows;    // The level that it must have, as a function that it reads is computed there.
  bool is_written;  // Its author's directives mention it, so its layout is theirs.
  bool needs_host;  // The target has a GPU, but this calls C.
} Rule;

typedef struct Node Node;

// Reads of one function that differ in constant offsets alone.
typedef struct Access {
  Node *node;
  Index *index;
  double taps; // How many reads.
  Axes axes;   // Those that any index depends on.
} Access;

typedef struct Operations {
  double count, bytes; // Instructions for one point, and the sum of their widths.
} Operations;

// A definition or an update. A *step* is one iteration of its ordered loops.
typedef struct StageNode {
  Node *node;
  Stage *ir_stage; // Null in a staged copy that has not been made yet.
  int id, axes;
  Span box[MAX_AXES]; // The typical range of each axis.
  unsigned dynamic[MAX_AXES];
  Axes free, ordered; // Its loops: those that may run in any order, and the others.
  int lane;           // The free axis to put vectors or threads along, or -1.
  // On a GPU: an `over` loop that runs on the host, launching one kernel in each iteration, so that
  // the other `over` loops are free. Usually none.
  Axes planes;
  // Ordered loops whose length varies. They stay innermost, and no directive names them.
  Axes varying;
  Axes ragged;           // The axes along which data decides those lengths.
  const char *step_name; // Of its first ordered loop.
  bool is_scheduled;     // Its loops are to be left as they are.
  bool is_in_fold;       // They are those of a `scan` or a `reduce`.
  bool is_scan;          // The point that it writes moves regularly with its ordered loops.
  Operations operations;
  int narrowest; // Bytes in the narrowest type that it computes with.
  int dot_steps; // If it sums narrow products: how many of them one instruction takes.
  double chain;  // The length, in operations, of the dependency from one step to the next.
  Vec(Access) reads;
  Access write;
  uint64_t signature; // A hash of what is inlined into it under the current places.
} StageNode;

struct Node {
  Func *func;          // For a copy, the original until it is made.
  StageNode *copy_for; // If set, this is a staged copy that could be made for that reader.
  bool is_transposed;  // Such a copy is written by rows and read by columns.
  Vec(Node *) copies;
  int order; // Its position in the graph, in which readers come after producers.
  int dimensions, bytes;
  int dense; // The dimension whose neighbours are next to each other, or -1.
  bool is_live;
  bool is_gathered;            // Data picks some of the points that are read or written.
  bool is_short;               // Its updates are unrolled when it is inlined.
  unsigned impure;             // A bit for each dimension that some update scatters or scans along.
  Span region[MAX_DIMENSIONS]; // What a typical call needs of it.
  Vec(StageNode) stages;
  Rule rule;
  // The place that the search asks for, and the one that it gets, which its readers' places limit.
  Place requested, place;
  StageNode *root;      // The root stage whose tiles hold all its readers.
  StageNode *reduction; // The reduction whose steps hold all its readers.
  uint64_t signature;
};

typedef struct Graph {
  Ir *ir;
  Pipeline *pipeline;
  const Target *target;
  Vec(Node *) nodes; // Live ones, inputs included.
  int stage_count;
  const struct Variation *variation; // For choose_folds, or null.
} Graph;

Rules rules_from_written(Ir *ir, const Pipeline *pipeline, const Target *target);
// The function's rule, for changing.
Rule *rule_for(Ir *ir, Rules *rules, const Func *func);
// Keep the search from undoing a `scan` or a `reduce`, and a `compute_with`.
void keep_fold(Ir *ir, Rules *rules, const Stage *stage);
void keep_following(Ir *ir, const Pipeline *pipeline, Rules *rules, const Func *follower);
Graph graph_build(Ir *ir, Pipeline *pipeline, const Target *target, const Rules *rules);
// Factors reductions that have too few points to run in parallel. True if there were any, and then
// the graph is out of date.
bool factor_reductions(const Graph *graph, Rules *rules);
// Likewise fuses one pair of reductions, of which the second depends on the first.
bool fuse_dependent_reductions(const Graph *graph, Rules *rules);
// Likewise gives stages a `contract`.
bool choose_contractions(const Graph *graph, Rules *rules);
// Likewise gives updates a `scan` or a `reduce`.
bool choose_folds(const Graph *graph, Rules *rules);
// Likewise runs recurrences over two dimensions as wavefronts.
bool choose_wavefronts(const Graph *graph, Rules *rules);
// Sets a stage's `operations`, `narrowest`, `dot_steps` and `chain`.
void count_operations(Estimator *e, StageNode *stage, const Target *target);
// The stride of an argument's dimension: the declared one, or the likely one, such as 3 for x in
// [c = 3, x, y]. 0 if it is unknown.
int64_t expected_stride(const Func *buffer, int dimension);

// If the two differ only in their offsets, widens `into` to cover both and returns true.
bool access_merge(Access *into, const Access *access);
// Whether data or rounding decides any of its indices.
bool access_is_data_dependent(const Access *access);
double box_volume(const Span *box, Axes axes);
static inline Axes first_axes(int count) { return count < MAX_AXES ? AXIS(count) - 1 : ~(Axes)0; }
static inline double stage_extent(const StageNode *stage, Axes axis) {
  return span_extent(stage->box[axis]);
}
// The first ordered axis.
static inline int step_axis(const StageNode *stage) {
  return __builtin_ctz(stage->ordered | AXIS(31));
}
// The seed of the section that holds the node, or 0 if nothing is varied.
static inline uint32_t variation_seed(const Variation *variation, const Graph *graph,
                                      const Node *n) {
  return variation ? variation->seeds[n->order * VARIATION_SEEDS / graph->nodes.count] : 0;
}
static inline double node_points(const Node *n) {
  return box_volume(n->region, first_axes(n->dimensions));
}

#endif
