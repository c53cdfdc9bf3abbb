// A pipeline as the autoscheduler sees it: nodes for functions and parts for their stages, with
// typical sizes, the operations that a point takes, and what it reads.
#ifndef WEFT_COMPILER_AUTOSCHEDULE_GRAPH_H
#define WEFT_COMPILER_AUTOSCHEDULE_GRAPH_H

#include "compiler/autoschedule/index.h"
#include "ir/schedule/directive.h"
#include "lowering/nest/sums.h"

enum {
  NARROW = 4,              // A dimension up to this long is one to unroll, like colour.
  WORTH_SPECIALIZING = 16, // The longest loop whose length is worth knowing.
};

typedef enum Place {
  PLACE_ROOT,
  PLACE_INLINE,
  PLACE_TILE,    // In each tile of the root stage that all its readers are in.
  PLACE_STEP,    // In each step of the reduction that all its readers are in.
  PLACE_WRITTEN, // In a loop, by directives that are already there.
} Place;

// What is settled before the search starts.
typedef struct Rules {
  Map places; // From a function to its Rule.
  Map shaped; // Stages whose loops are not to be touched.
  Map dense;  // From a function to the coordinate that it should be stored along.
} Rules;

typedef struct Rule {
  unsigned allowed; // A bit for each Place.
  bool is_placed;   // It needs no directive to say where.
  Level follows;    // Where it must go, because what it reads is computed there.
  bool is_written;  // Its author's directives mention it, so its layout is theirs.
} Rule;

typedef struct Node Node;

// Reads of one function that differ in constant offsets alone.
typedef struct Access {
  Node *node;
  Index *index;
  double taps; // How many.
  Axes axes;
} Access;

typedef struct Operations {
  double count, bytes; // Instructions for one point, and the sum of their widths.
} Operations;

typedef struct Part {
  Node *node;
  Stage *stage; // Null in a copy.
  int id, axes;
  Span box[MAX_AXES];
  unsigned loose[MAX_AXES];
  Axes free, ordered; // Its loops: those that may run in any order, and the others.
  int lane;           // The free axis to put vectors or threads along, or -1.
  // On a GPU, an `over` loop that goes outside the kernel so that the others are free; else none.
  Axes planes;
  const char *step_name; // Of its first ordered loop.
  bool is_shaped;
  bool sweeps; // Its `over` loops move it along the function, as in a scan.
  Operations operations;
  int narrowest; // Bytes of a type that it computes with.
  int dot_steps; // If it sums narrow products: how many of them one instruction takes.
  double chain;  // How many operations of one step must wait for the last step's.
  Vec(Access) reads;
  Access write;
  uint64_t signature; // Of what is inlined into it, as last resolved.
} Part;

struct Node {
  Func *func;     // For a copy, the original until it is made.
  Part *copy_for; // If set, this is a staged copy that could be made for that reader.
  bool is_turned; // Such a copy is written along its rows, and read across them.
  Vec(Node *) copies;
  int order; // Readers come later.
  int dimensions, bytes;
  int dense; // The dimension whose neighbours are next to each other, or -1.
  bool is_live;
  bool is_gathered; // Data picks some of the points that are read or written.
  bool is_short;    // Its updates are spelled out when it is inlined.
  unsigned impure;  // A bit for each dimension that some update picks positions along.
  Span whole[MAX_DIMENSIONS];
  Vec(Part) parts;
  Rule rule;
  // The search's choice, and what comes of it given its readers' places.
  Place wish, place;
  Part *root, *stepper; // The stage whose tiles, and whose steps, hold all its readers.
  uint64_t signature;
};

typedef struct Graph {
  Ir *ir;
  Pipeline *pipeline;
  const Target *target;
  Vec(Node *) nodes; // Live ones, inputs included.
  int part_count;
} Graph;

Rules rules_from_written(Ir *ir, const Pipeline *pipeline);
// The function's rule, for changing.
Rule *rule_for(Ir *ir, Rules *rules, const Func *func);
Graph graph_build(Ir *ir, Pipeline *pipeline, const Target *target, const Rules *rules);
// Factors reductions that have too few points to run in parallel. True if there were any, and then
// the graph is out of date.
bool factor_reductions(const Graph *graph, Rules *rules);
// Sets a part's `operations`, `narrowest`, `dot_steps` and `chain`.
void count_operations(Estimator *e, Part *part, const Target *target);
// The stride that a dimension of an argument has, or has if its few channels are packed; else 0.
int64_t expected_stride(const Func *buffer, int dimension);

// Adds `access` to a list, or widens the entry that it runs parallel to. Returns whether it did.
bool access_merge(Access *into, const Access *access);
// Whether data or rounding decides any of its indices.
bool access_is_scrambled(const Access *access);
double box_volume(const Span *box, Axes axes);
static inline Axes first_axes(int count) { return count < MAX_AXES ? AXIS(count) - 1 : ~(Axes)0; }
static inline double part_extent(const Part *part, Axes axis) {
  return span_extent(part->box[axis]);
}
// The first ordered axis.
static inline int step_axis(const Part *part) { return __builtin_ctz(part->ordered | AXIS(31)); }
static inline double node_points(const Node *n) {
  return box_volume(n->whole, first_axes(n->dimensions));
}

#endif
