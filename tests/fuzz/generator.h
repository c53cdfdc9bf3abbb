// Makes random pipelines with random schedules, as the text of a test program.
//
// Each statement and directive has a line of its own, so that a case can be shrunk, or rid of a
// directive that the compiler refuses, by dropping lines.
#ifndef WEFT_TESTS_FUZZ_GENERATOR_H
#define WEFT_TESTS_FUZZ_GENERATOR_H

#include "compiler/tools/check/trial.h"
#include "ir/support/text.h"
#include "ir/target/target.h"

// With `automatic`, the autoscheduler has a part in every case.
const char *generate_case(Arena *arena, uint64_t seed, const Target *target, bool automatic);
// The seed's case with 8-bit indices and no 16-bit integers. A function with updates is stored
// over all that its indices' types allow.
const char *generate_narrow_case(Arena *arena, uint64_t seed, const Target *target, bool automatic);
// Likewise, for its gradient to be checked.
const char *generate_gradient(Arena *arena, uint64_t seed, const Target *target, bool automatic);
// contractions.c: a case of another kind, made of matrix products.
const char *generate_contraction(Arena *arena, uint64_t seed, const Target *target, bool automatic);

// ---- The rest is shared by the generator's parts.

enum { MAX_FUNCS = 64, MAX_STAGES = 3, MAX_NAMES = 24 };

// A loop, or before scheduling a variable.
typedef struct Name {
  const char *text;
  bool reduces; // It is, or came from, an `over` variable.
  int extent;   // If it is a known constant; else 0.
  enum { SERIAL, PARALLEL, VECTOR, UNROLLED, BLOCK, THREAD } kind;
  bool varies; // Its range does, so few directives take it.
} Name;

typedef struct Names {
  Name items[MAX_NAMES]; // Innermost first.
  int count;
} Names;

typedef struct SketchStage {
  const char *name;
  Names loops;
  uint64_t reads; // A bit for each function.
  bool associative, scatters;
  bool is_recurrence; // Over `r` and `s`, and it may be a wavefront.
  const char *method; // "scan" or "reduce" if it may be one, over `r` and perhaps `s`. Else null.
  const char *fuses_with; // The reduction that this sum depends on, or null.
} SketchStage;

// What becomes of a read at an index that nothing bounds.
typedef enum Reach {
  REACH_REFUSED, // The function needs storage.
  REACH_CHECKED, // It fails unless the index is inside an input.
  REACH_ANY,
} Reach;

// What the generator remembers of a function. Each reads only those with lower numbers, but for an
// inline reduction, which is numbered after the function that holds it.
typedef struct Sketch {
  const char *name;
  // A `repeat` places a STEP.
  enum { INPUT, PLAIN, BOUNDARY, REDUCTION, STEP, EXTERN, OUTPUT } kind;
  int dimensions, width; // A tuple's width is 2.
  Type types[2];
  SketchStage stages[MAX_STAGES];
  int stage_count, reduction_count;
  int owner;         // Of a reduction.
  bool scatters;     // An update has a dimension that is not pure.
  const char *label; // What a schedule calls it, if not its name.
  Reach reach;
  bool hidden;   // Later functions do not read it, unless they ask for it by its number.
  bool confined; // It is an `inout` buffer, which no bounds query can enlarge.
  bool roams;    // It is read at an index that nothing bounds.
  const struct Sketch *leader; // A function that it reads at its own point, or null.
  bool has_planes;             // Its one update builds planes, each from the one before.
  bool is_slow_far_away;       // It has a loop as long as a coordinate.
} Sketch;

typedef struct Generator {
  Arena *arena;
  uint64_t state;
  Text text;
  Sketch funcs[MAX_FUNCS];
  int count;
  int depth;        // Of expressions. A case has either many functions or deep expressions.
  int oddity;       // The percentage of indices that are more than a coordinate and an offset.
  int wildness;     // The percentage of reads at an index that only a guard or a check bounds.
  int variety;      // The percentage of loops whose length varies.
  int ids, table;   // Inputs of indices, and for them to look up. Or 0 if the case has none.
  const char *step; // The variable of the `repeat` in hand, or null.
  int pointwise;    // A function that reads the output's old contents at its own point, or 0.
  bool is_dense;    // It has few functions, and many features.
  bool has_externs, has_recurrences, has_folds;
  const char *extern_stage; // Its declaration, once a function is one.
  Type usual;               // Most functions have this type.
  const Sketch *result;     // The last output.
  int serial;               // For fresh names.
  size_t length;            // Of the text before the schedule.
  bool automatic, is_narrow;
  bool is_for_gradient; // It is mostly of floats, and has no schedule.
} Generator;

// What an expression may use.
typedef struct Scope {
  int func; // The function being defined.
  SketchStage *stage;
  const char *coordinates[3]; // For each dimension the variable that most naturally indexes it.
  Names vars;
  int nesting;     // Of inline reductions.
  const char *own; // In an update, a legal read of its own function; else null.
} Scope;

static inline int pick(Generator *g, int choices) {
  g->state = trial_hash(g->state, 1);
  return (int)(g->state % (uint64_t)choices);
}
static inline bool chance(Generator *g, int percent) { return pick(g, 100) < percent; }
static inline int between(Generator *g, int least, int most) {
  return least + pick(g, most - least + 1);
}
static inline Type narrowed(const Generator *g, Type type) {
  return g->is_narrow && type_is_integer(type) && type.bits == 16 ? TYPE(type.code, 8) : type;
}
static inline void names_add(Names *names, Name name) {
  if (names->count < MAX_NAMES) names->items[names->count++] = name;
}

#define ONE_OF(g, ...)                                                                             \
  (((const char *const[]){__VA_ARGS__})[pick(g, COUNT_OF(((const char *const[]){__VA_ARGS__})))])
#define TEXT(...) arena_format(g->arena, __VA_ARGS__)

static inline const char *sketch_label(const Sketch *f) { return f->label ? f->label : f->name; }

// algorithm.c
const char *coordinate_name(int d);
const char *joined(Generator *g, const char *const *items, int count);
const char *coordinate_list(Generator *g, int count);
Sketch random_sketch(Generator *g, const char *name, int kind, int dimensions);
// Starts a function whose only stage has every coordinate.
Scope begin_sketch(Generator *g, Sketch sketch);
// Starts its next stage, which has no variables or loops yet.
Scope begin_stage(Generator *g, int func);
void add_coordinate(Scope *scope, int d);
// Adds the loops over the scope's coordinates, outside those that the stage has.
void add_coordinate_loops(const Scope *scope);
const char *random_values(Generator *g, const Scope *scope);
// Writes its definition and updates, and returns its number.
int add_function(Generator *g, Sketch sketch);
void add_boundary(Generator *g, int wrapped, const char *label);

// repeats.c. If `result` is given, the loop carries that output, and so defines it.
void add_repeat(Generator *g, int dimensions, const Sketch *result);

// recurrences.c
// Adds an update over two dimensions that reads its neighbours.
void add_recurrence(Generator *g, int func);
// Adds an update that builds each plane from the one before.
void add_planes(Generator *g, int func);
// Adds a running count, and a function that is scattered to by it.
void add_compaction(Generator *g, int dimensions);

// folds.c
// Adds an update that is a scan or a reduction.
void add_fold(Generator *g, int func);
// Adds a function that reads one whose last update is such.
void add_follower(Generator *g, int leader);
// Adds a reduction, and a sum whose terms depend on it.
void add_dependent_reductions(Generator *g, int dimensions);

// expressions.c
Type random_type(Generator *g);
const char *converted(Generator *g, Type to, Type from, const char *e);
const char *random_expression(Generator *g, const Scope *scope, Type type, int depth);
// One that surely depends on the function before the scope's.
const char *random_value(Generator *g, const Scope *scope, Type type);
const char *random_condition(Generator *g, const Scope *scope);
const char *any_variable(Generator *g, const Scope *scope);
const char *result_shape(Generator *g, const char *field);
// An `argmax` or a count, or null if there is no room for another reduction.
const char *reduced_index(Generator *g, const Scope *scope);

// reads.c
int visible_from(const Generator *g, int func);
int any_func(Generator *g, const Scope *scope);
// `plain` leaves out indices that read data.
const char *read_func(Generator *g, const Scope *scope, int func, Type type, bool plain);
// One that is in bounds only where `*guard` holds.
const char *guarded_read(Generator *g, const Scope *scope, Type type, const char **guard);
const char *read_id(Generator *g, const Scope *scope);
const char *random_bounded_index(Generator *g, const Scope *scope);
// `near` is the i32 that it may be an offset from.
const char *random_wild_index(Generator *g, const Scope *scope, const char *near);

// domains.c: what follows `over`.
typedef struct Domain {
  const char *ranges, *proceeds, *where; // The last two may be null.
} Domain;

// Adds the variables to the scope and its stage. `outer` may be null.
Domain random_domain(Generator *g, Scope *scope, const char *inner, bool may_be_long,
                     const char *outer, bool outer_may_be_long);
void domain_require(Generator *g, const char **clause, const char *condition);
const char *domain_text(Generator *g, Domain domain);

// schedules.c
void random_schedule(Generator *g, const Target *target);

#endif
