// A pipeline as the front end leaves it: typed functions of integer points, with templates, `fn`s,
// `let`s and compile-time loops expanded, and every conversion written as a cast.
#ifndef WEFT_IR_CORE_PIPELINE_H
#define WEFT_IR_CORE_PIPELINE_H

#include "ir/core/arguments.h"
#include "ir/schedule/schedule.h"

// Buffers have at most 8; an inline reduction also has one for each enclosing `over` variable.
enum { MAX_DIMENSIONS = 16 };
enum { MAX_ELEMENTS = 64 }; // Of a tuple.

// An `over` variable. Its i32 ends may use coordinates, data, and the variables outside it.
typedef struct Over {
  Symbol *var;
  Expr begin, end;
  bool reverse;
  Pos pos;
} Over;

// Where a call is written, since the node itself is shared.
typedef struct Use {
  Expr call;
  Pos pos;
  const Pos *index_pos; // One for each operand, or null.
} Use;

// A definition or an update. Indices, here and in calls, are i32 or u32.
struct Stage {
  Func *func;
  int index; // 0 for the definition, k + 1 for update k.
  Pos pos;
  // A dimension is pure if its entry is the variable of func->coordinates at that position, as all
  // are in a definition. Other coordinates do not appear in the stage.
  Expr left[MAX_DIMENSIONS];
  // One for each tuple element, all evaluated before any is stored. `f += e` has been expanded to
  // `f = f + e`.
  ExprList values;
  Vec(Over) over; // Innermost first.
  Expr where;     // Or null.
  Expr proceeds;  // A `while`, or null. It is tested before `where`, and ends all the loops.
  bool merges;    // It combines the partial results of an `rfactor`.
  // Set if `fuse_with` made it. Any other combiner is derived from the stage when it is needed.
  struct Combiner *combiner;
  // Set once the schedule is finished; see ir/schedule/contraction.h.
  struct Contraction *contraction; // If it has `contract`.
  bool is_contracted;              // It is a member of one,
  struct Factors *factors;         // and if this is set, a product.
  Vec(Use) uses;
  Nest nest;
  Vec(Specialization) specializations; // The first whose condition holds replaces `nest`.
};

typedef struct Assertion {
  Expr condition; // Of constants, scalars and buffer shapes.
  const char *message;
  Pos pos;
} Assertion;

typedef enum FuncKind {
  FUNC_PLAIN,
  FUNC_INPUT,  // Has `shape` and no stages.
  FUNC_OUTPUT, // Has `shape`. Other functions may read it, beyond the caller's buffer too.
  // An inline reduction: a function of the variables that it mentions, called with just those. It
  // has a definition (the empty value) and one update with pure dimensions alone.
  FUNC_REDUCTION,
  // Storage that lowering adds for a long sum. It is not in the pipeline, and has no `id`.
  FUNC_SCRATCH,
  // Its one stage is a single OP_EXTERN for each element. The C function computes a whole region,
  // and says what it needs of the functions that are called in the operands.
  FUNC_EXTERN,
  // The parts of a `repeat`; see Carried and Repeat.
  FUNC_COUNTER,
  FUNC_PREVIOUS,
  FUNC_NEXT,
  FUNC_FINAL,
} FuncKind;

// A function that a `repeat` carries from step to step.
typedef struct Carried {
  // Its values at the start of a step. The definition gives those of the first, which last for
  // ever outside the box.
  Func *previous;
  Func *next;  // Its values at the end of a step, inside the box. Null if they do not change.
  Func *final; // Defined as `previous`, which it reads after the last step.
  Expr begin[MAX_DIMENSIONS], end[MAX_DIMENSIONS]; // The box: i32 and uniform.
  // If set, a step changes only the slice at this index along `sliced`, and reads no other point.
  // The index uses only the steps' numbers and uniform values.
  Expr slice;
  int sliced;
} Carried;

// A `repeat`. Its body is the functions that depend on `counter` or on a `previous`.
typedef struct Repeat {
  struct Repeat *outer; // Or null.
  Func *counter;        // The step's number. It has no dimensions and no stages.
  Expr begin, end;      // Of the counter: i32 and uniform.
  Vec(Carried) carried;
  Func *until; // A bool with no dimensions, or null. A step in which it holds is the last.
  Pos pos;
} Repeat;

struct Func {
  const char *name; // As a schedule names it: "g[2].short", "f.reduction(0)". Unique.
  FuncKind kind;
  Pos pos;
  int id; // Unique in the pipeline, and below its `func_ids`.
  int dimensions;
  Symbol *coordinates[MAX_DIMENSIONS]; // Of type i32, and this function's own.
  Vec(Type) types;                     // More than one for a tuple.
  Vec(Stage *) stages;
  Shape *shape;
  // What must hold if any point is needed: that a boundary condition's ranges are not empty.
  Vec(Assertion) preconditions;
  bool is_boundary;
  unsigned own_ranges; // Of a boundary condition: the dimensions whose range is its input's own.
  bool is_repaired;    // `fuse_with` made it of a sum and the reduction that its terms depend on.
  Stage *owner;        // FUNC_REDUCTION: the stage whose source text contains it, at any depth.
  // FUNC_REDUCTION: it reads, or holds a reduction that reads, the function that its owner is
  // updating. It then sees that function as it is at that moment, and can only be inlined.
  bool reads_owner;
  // A buffer that is updated in place is two functions, each the other's `twin`: an input with the
  // old contents, and an output that is defined as that input. Only the output is an argument.
  Func *twin;
  Repeat *repeat;           // Of its counter, its `until`, and each part of what it carries.
  const Repeat *written_in; // The innermost `repeat` in whose steps it is defined anew, or null.
  // If set, it can be computed nowhere else, and this says why, as in "it is an extern stage".
  const char *needs_root;
  Placement placement;
};

typedef Vec(Func *) FuncList;

typedef struct Pipeline {
  const char *name;
  Pos pos;
  Vec(Argument) arguments;      // Inputs, then outputs.
  const int *declaration_order; // See declared_argument. Null for the same order.
  // Inputs too. Each comes after those that it calls, except that a reduction with `reads_owner`
  // comes before its owner. Some may be read by nothing.
  FuncList funcs;
  int func_ids;
  Vec(Assertion) assertions;
  Expr user_context; // The C function's first parameter, or a null pointer if it has none.
  bool strict_float;
  bool mixes_float_modes; // The target is not strict, but the source calls strict_float.
  bool names_f64;         // Otherwise any f64 in it is the compiler's own choice.
  bool wants_auto;        // There is no schedule for the target, or it says `auto`.
  Vec(struct Directive *) directives; // Those applied so far, in order.
} Pipeline;

bool pipeline_has_floats(const Pipeline *pipeline);

// The arguments in an order in which each comes after those that its shape uses.
static inline Argument *declared_argument(const Pipeline *p, int i) {
  return &p->arguments.items[p->declaration_order ? p->declaration_order[i] : i];
}

// A function with fresh coordinates and no stages. It is not yet in `funcs`.
Func *func_new(Ir *ir, Pipeline *pipeline, const char *name, FuncKind kind, Pos pos,
               const char *const *coordinate_names, int dimensions);
// Appends a stage with all dimensions pure and no values.
Stage *func_add_stage(Ir *ir, Func *func, Pos pos);
// Gives a finished stage its default loops: `over` variables innermost, then pure coordinates.
void stage_init_nest(Ir *ir, Stage *stage);
bool stage_is_pure(const Stage *stage, int dimension);
// As a schedule names it: "f", "f.update(0)", or for the update of a reduction "f.reduction(0)".
const char *stage_name(Ir *ir, const Stage *stage);
// Everything that a stage evaluates: its ranges, conditions, indices and values.
ExprList stage_exprs(Ir *ir, const Stage *stage);
// The distinct nodes of those with any of the HAS_ flags in `has`, inner ones first.
ExprList stage_nodes(Ir *ir, const Stage *stage, unsigned has);
// How many of its innermost `over` variables are looped over by each point for itself, as their
// ranges vary or a `while` ends them. No directive can change those loops.
int stage_varying_loops(const Stage *stage);
// Whether every update is pure in every dimension, so that a point needs no other.
bool func_is_pointwise(const Func *f);
// The typical extent of an argument's dimension that has neither a `~` nor a declared extent.
int64_t guessed_extent(const Pipeline *pipeline, const Func *buffer, int dimension);
// The distinct calls in a stage's expressions, inner ones first.
ExprList stage_calls(Ir *ir, const Stage *stage);

static inline bool func_is_in_place(const Func *f) { return f->kind == FUNC_OUTPUT && f->twin; }
// What a FUNC_PREVIOUS is defined as.
static inline Func *first_values(const Func *previous) {
  return previous->stages.items[0]->values.items[0]->func;
}
// Of a FUNC_PREVIOUS, a FUNC_NEXT or a FUNC_FINAL.
Carried *carried_by(const Func *part);
// `e` with the function's coordinates replaced by `indices`.
Expr expr_at_point(Ir *ir, const Func *func, Expr e, const Expr *indices);
// Whether its value is always that of its definition.
static inline bool func_is_expression(const Func *f) {
  return f->stages.count == 1 && f->kind != FUNC_PREVIOUS;
}
static inline bool over_varies(const Over *over) {
  return (over->begin->has | over->end->has) & (HAS_COORDINATE | HAS_CALL | HAS_REQUIRE);
}

#endif
