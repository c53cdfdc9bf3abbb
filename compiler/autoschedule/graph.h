// A pipeline as the autoscheduler sees it: a Node for each function and a StageNode for each of its
// stages, with typical sizes, the operations that a point takes, and what it reads.
#ifndef WEFT_COMPILER_AUTOSCHEDULE_GRAPH_H
#define WEFT_COMPILER_AUTOSCHEDULE_GRAPH_H

#include "compiler/autoschedule/autoschedule.h"
#include "compiler/autoschedule/plan.h"
#include "compiler/autoschedule/versions.h"
#include "ir/schedule/directive.h"
#include "lowering/nest/sums.h"

typedef enum Place {
  PLACE_ROOT,
  PLACE_INLINE,
  PLACE_TILE,    // In each tile of the root stage that all its readers are in.
  PLACE_STEP,    // In each step of the reduction that all its readers are in.
  PLACE_WRITTEN, // In a loop, by directives that are already there.
} Place;

typedef enum GivenKind {
  GIVEN_LOOPS,
  GIVEN_REDUCE,
  GIVEN_SCAN,
  GIVEN_SHARED_ATOMICS,
  GIVEN_PRODUCTS,
} GivenKind;

// What the cost model needs to know of loops that a strategy has scheduled.
typedef struct Given {
  GivenKind kind;
  int lane, lanes;       // The axis of its vectors or threads, and one vector's or thread's points.
  double tasks, threads; // On a GPU: blocks, and the threads of one.
  double points;         // On a GPU: those of a fold's tile that one thread loads together.
  double partial;        // On a GPU: the points of a fold's tiles that are not full, over all.
  bool is_shared;        // Several tasks take each line.
  bool is_fused;         // It runs in another stage's loops.
  struct {
    double rows, columns, steps, batch;
    Type factor;
  } products;
} Given;

// A strategy that a stage could have taken.
typedef struct Option {
  const char *name; // In a plan.
  const Func *func; // Whose stage it is for, or null.
  unsigned offered; // A bit for each value.
  int usual, taken;
  bool is_rough; // Some value has loops that lowering makes, and the model does not see.
} Option;

// The constraints on the search, from the author's directives and from strategies.
typedef struct Rules {
  Map places;    // From a function to its Rule.
  Map scheduled; // Stages whose loops are already scheduled.
  Map given;     // From some of those to their Given.
  Map dense;     // From a function to the coordinate that should be innermost in storage.
  Map chunks;    // From partial results to the first coordinate that picks a stretch of steps.
  Map merges;    // Stages that merge partial results from a GPU's blocks.
  Map unbounded; // From find_unbounded.
  Map guesses;   // From guess_sizes.
  const Variation *variation;
  const Plan *plan; // The strategies to take, where it has them.
  Vec(Option) options;
  Versions versions;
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

typedef enum OperationKind {
  OPERATION_FLOAT,
  OPERATION_INTEGER,
  OPERATION_CONVERT,
  OPERATION_DIVIDE, // Of floats, and their roots.
  OPERATION_MATH,   // The instructions that a math function becomes.
  OPERATION_KINDS
} OperationKind;

typedef struct Operations {
  float count[OPERATION_KINDS],
      bytes[OPERATION_KINDS]; // Instructions, and the sum of their widths.
} Operations;

// Operations that depend on only some of a stage's axes, and so are done less often.
typedef struct Invariant {
  Axes axes;
  Operations operations;
} Invariant;

// What lowering must do to a read near a boundary.
typedef enum Edge { EDGE_NONE, EDGE_CLAMPED, EDGE_WRAPPED, EDGE_GUARDED } Edge;

// An index that a boundary condition keeps within `inside`.
typedef struct Limit {
  Index index;
  Span inside;
  Edge edge;
} Limit;

// A definition or an update. A *step* is one iteration of its ordered loops.
typedef struct StageNode {
  Node *node;
  Stage *ir_stage; // Null in a staged copy that has not been made yet.
  int id, axes;
  Span box[MAX_AXES]; // The typical range of each axis.
  Dynamic dynamic[MAX_AXES];
  Axes free, ordered; // Its loops: those that may run in any order, and the others.
  int lane;           // The axis to put vectors or threads along, or -1.
  Axes lanes;         // Those that the search may choose. An ordered one sums across the lanes.
  // An `over` loop that runs outside all others, with a kernel or a parallel loop in each
  // iteration, so that the other `over` loops are free. Usually none.
  Axes planes;
  Axes within; // On a CPU, if planes are too small for that: those that are free inside the steps.
  // Ordered loops whose length varies. They stay innermost, and no directive names them.
  Axes varying;
  Axes ragged;      // The axes along which data decides those lengths.
  Axes picked;      // As in update_picked_loop.
  Axes short_steps; // The innermost ordered loops, if they are constant and short enough to unroll.
  int staged_axis;  // The ordered one along which operands are staged for several steps at once,
  const char *step_name; // and the name of its loop.
  bool is_scheduled;     // Its loops are to be left as they are.
  const Given *given;    // If a strategy scheduled them.
  bool is_scan;          // The point that it writes moves regularly with its ordered loops.
  bool is_atomic;        // Its steps count as free, as threads add to its points atomically.
  bool has_data_guard;   // Data decides which steps count.
  bool prints;           // Which its lanes cannot do together.
  Operations operations; // For one point, without the invariants.
  Vec(Invariant) invariants;
  // If `selectors` are constant, its choices fold, and `folded` is the mean of what is left.
  Axes selectors;
  Operations folded;
  // If it is an unrolled window whose rows neighbours along `axis` share; see lowering/nest/sums.c.
  struct {
    int axis;
    double width, height;
  } window;
  Index remainders; // What its values take of its axes, as in x % 2.
  Vec(Limit) limits;
  int narrowest;      // Bytes in the narrowest type that it computes with.
  int dot_steps;      // If it sums narrow products: how many of them one instruction takes.
  bool sums_pairwise; // Its terms are narrow, and the device adds neighbouring lanes as it widens
                      // them.
  double chain;       // The length, in operations, of the dependency from one step to the next.
  Vec(Access) reads;
  Access write;
  uint64_t signature; // A hash of what is inlined into it under the current places.
} StageNode;

struct Node {
  Func *func;          // For a copy, the original until it is made.
  const char *name;    // That of its first `func`.
  StageNode *copy_for; // If set, this is a staged copy that could be made for that reader.
  Vec(Node *) copies;
  int order; // Its position in the graph, in which readers come after producers.

  int dimensions, bytes;
  int dense;        // The dimension whose neighbours are next to each other, or -1.
  int second;       // The one after that, if its stride is a small constant; or -1.
  unsigned layouts; // A bit for each dimension that the search may make the dense one.
  // Of an argument: each stride, or 0 if it is unknown; the facts that it takes; and the dimension
  // that one version has innermost instead, or -1.
  double strides[MAX_DIMENSIONS];
  Dynamic stride_facts[MAX_DIMENSIONS];
  int packable;
  double runs; // How often a `repeat` computes it.
  bool is_live;
  bool is_pointwise;           // Each reader takes just its own point.
  bool is_unrolled;            // Its updates are, if it is inlined,
  bool is_short;               // and they are too short to gain by loops of their own.
  bool is_formula;             // As in func_is_formula.
  unsigned impure;             // A bit for each dimension that some update scatters or scans along.
  Span region[MAX_DIMENSIONS]; // What a typical call needs of it.
  Dynamic dynamic[MAX_DIMENSIONS];
  Vec(StageNode) stages;
  Rule rule;
  // The place that the search asks for, and the one that it gets, which its readers' places limit.
  int requested;
  Place place;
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
  Rules *rules;
} Graph;

void add_written_rules(Ir *ir, Rules *rules, const Pipeline *pipeline, const Target *target);
// The function's rule, for changing.
Rule *rule_for(Ir *ir, Rules *rules, const Func *func);
// Keep the search from undoing a `scan` or a `reduce`, and a `compute_with`.
void keep_fold(Ir *ir, Rules *rules, const Stage *stage);
void keep_following(Ir *ir, const Pipeline *pipeline, Rules *rules, const Func *follower);
void keep_given(Ir *ir, Rules *rules, const Stage *stage, Given given);
// Which of the `offered` values to take for a stage's `strategy`. The search may try the others.
// With none offered, a plan may name any.
int choose_strategy(const Graph *graph, const Stage *stage, const char *strategy, unsigned offered,
                    int usual);
static inline bool takes_strategy(const Graph *graph, const Stage *stage, const char *strategy,
                                  bool usual) {
  return choose_strategy(graph, stage, strategy, 1U << false | 1U << true, usual);
}

Graph graph_build(Ir *ir, Pipeline *pipeline, const Target *target, Rules *rules);
// layout.c: gives a function its first layout and lanes, and lists the others.
void start_layout(Estimator *e, const Rules *rules, const Target *target, Node *node);
// The lane that goes with the function's layout.
int usual_lane(const Target *target, const StageNode *stage);
// The dimension along which an access moves with an axis, or -1.
int moving_dimension(const Access *access, int axis);
// copies.c: puts a staged copy, which the search may place, between a stage and what it reads.
void offer_copies(Ir *ir, const Rules *rules, StageNode *stage);

// Turns scatters into gathers, and merges updates. It needs only the rules' guesses.
void rewrite_updates(const Graph *graph);
// Gives costly parts of a stage that depend on few of its axes functions of their own. True if
// there were any, and then the graph is out of date.
bool precompute_invariants(const Graph *graph, Rules *rules);
// Likewise makes a sum's longest loop its innermost.
bool choose_step_orders(const Graph *graph, Rules *rules);
// Likewise factors reductions that have too few points to run in parallel.
bool factor_reductions(const Graph *graph, Rules *rules);
// Likewise fuses one pair of reductions, of which the second depends on the first.
bool fuse_dependent_reductions(const Graph *graph, Rules *rules);
// Likewise one pair of reductions that go over the same values.
bool fuse_sibling_reductions(const Graph *graph, Rules *rules);
// Likewise gives stages a `contract`.
bool choose_contractions(const Graph *graph, Rules *rules);
// Likewise gives updates a `scan` or a `reduce`.
bool choose_folds(const Graph *graph, Rules *rules);
// Likewise for the stages that merge what factor_reductions has made.
bool fold_merges(const Graph *graph, Rules *rules);
// Likewise runs recurrences over two dimensions as wavefronts.
bool choose_wavefronts(const Graph *graph, Rules *rules);
// Likewise builds the planes of a function in one kernel.
bool choose_planes(const Graph *graph, Rules *rules);
// Sets the fields of a stage from `has_data_guard` to `chain`.
void count_operations(Estimator *e, StageNode *stage, const Target *target);
void operations_add(Operations *into, const Operations *more, double times);
double operations_total(const Operations *operations);

// If the two differ only in their offsets, widens `into` to cover both and returns true.
bool access_merge(Access *into, const Access *access);
// Whether data or rounding decides any of its indices.
bool access_is_data_dependent(const Access *access);
double box_volume(const Span *box, Axes axes);
static inline Axes first_axes(int count) { return count < MAX_AXES ? AXIS(count) - 1 : ~(Axes)0; }
// The position of one of the bits that are set, counting round and round.
static inline int nth_bit(unsigned bits, uint64_t n) {
  for (n %= (unsigned)__builtin_popcount(bits); n; n--) bits &= bits - 1;
  return __builtin_ctz(bits);
}
static inline double stage_extent(const StageNode *stage, Axes axis) {
  return span_extent(stage->box[axis]);
}
// The extent that a tile along the axis should not exceed, as it could then be all tail.
static inline double sure_extent(const StageNode *stage, Axes axis) {
  double extent = stage_extent(stage, axis);
  return stage->dynamic[axis] & DYNAMIC_FEW ? most(extent / 4, least(extent, LONGEST_PACKED))
                                            : extent;
}
// The first ordered axis.
static inline int step_axis(const StageNode *stage) {
  return __builtin_ctz(stage->ordered | AXIS(31));
}
// The seed of the section that holds the node, or 0 if nothing is varied.
static inline uint32_t variation_seed(const Graph *graph, const Node *n) {
  const Variation *variation = graph->rules->variation;
  return variation ? variation->seeds[n->order * VARIATION_SEEDS / graph->nodes.count] : 0;
}
static inline bool node_is_argument(const Node *n) { return n->func->shape && !n->copy_for; }
static inline bool node_is_member(const Node *n) {
  return n->place == PLACE_TILE || n->place == PLACE_STEP;
}
// Whether its vectors lie along an ordered loop.
static inline bool has_lanes_along_steps(const StageNode *stage) {
  return stage->lane >= 0 && stage->ordered & AXIS(stage->lane);
}
static inline double node_points(const Node *n) {
  return box_volume(n->region, first_axes(n->dimensions));
}

#endif
