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

// ---- The rest is shared by the generator's parts.

enum { MAX_FUNCS = 64, MAX_STAGES = 3, MAX_NAMES = 24 };

// A loop, or before scheduling a variable.
typedef struct Name {
  const char *text;
  bool reduces; // It is, or came from, an `over` variable.
  int extent;   // If it is a known constant; else 0.
  enum { SERIAL, PARALLEL, VECTOR, UNROLLED, BLOCK, THREAD } kind;
} Name;

typedef struct Names {
  Name items[MAX_NAMES]; // Innermost first.
  int count;
} Names;

typedef struct SketchStage {
  const char *name;
  Names loops;
  uint64_t reads; // A bit for each function.
  bool associative;
} SketchStage;

// What the generator remembers of a function. Each reads only those with lower numbers, but for an
// inline reduction, which is numbered after the function that holds it.
typedef struct Sketch {
  const char *name;
  enum { INPUT, PLAIN, BOUNDARY, REDUCTION, OUTPUT } kind;
  int dimensions, width; // A tuple's width is 2.
  Type types[2];
  SketchStage stages[MAX_STAGES];
  int stage_count, reduction_count;
  int owner;     // Of a reduction.
  bool scatters; // An update has a dimension that is not pure.
} Sketch;

typedef struct Generator {
  Arena *arena;
  uint64_t state;
  Text text;
  Sketch funcs[MAX_FUNCS];
  int count;
  int depth;            // Of expressions. A case has either many functions or deep expressions.
  int oddity;           // The percentage of indices that are more than a coordinate and an offset.
  Type usual;           // Most functions have this type.
  const Sketch *result; // The last output.
  int serial;           // For fresh names.
  bool automatic;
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
static inline void names_add(Names *names, Name name) {
  if (names->count < MAX_NAMES) names->items[names->count++] = name;
}

#define ONE_OF(g, ...)                                                                             \
  (((const char *const[]){__VA_ARGS__})[pick(g, COUNT_OF(((const char *const[]){__VA_ARGS__})))])
#define TEXT(...) arena_format(g->arena, __VA_ARGS__)

Type random_type(Generator *g);
const char *random_expression(Generator *g, const Scope *scope, Type type, int depth);
// One that surely depends on the function before the scope's.
const char *random_value(Generator *g, const Scope *scope, Type type);
const char *random_condition(Generator *g, const Scope *scope);
const char *random_bounded_index(Generator *g, const Scope *scope);
// Adds a variable to the scope and its stage, and returns "r in 0..3".
const char *random_over(Generator *g, Scope *scope, const char *name, bool may_be_long);
void random_schedule(Generator *g, const Target *target);

#endif
