// Helpers for turning a shaped group into directives.
#ifndef WEFT_COMPILER_AUTOSCHEDULE_WRITE_H
#define WEFT_COMPILER_AUTOSCHEDULE_WRITE_H

#include "compiler/autoschedule/model.h"

// Writes the directives of one stage.
typedef struct Pen {
  const Graph *graph;
  Stage *stage;
  const char *reason; // For the next directive.
} Pen;

typedef struct Names {
  const char *items[MAX_LOOPS];
  int count;
} Names;

void names_add(Names *names, const char *name);
void names_join(Names *names, const Names *more);

// Applies a directive to the pen's stage or its function.
const Directive *pen_apply(Pen *pen, Directive directive);
Expr pen_number(const Pen *pen, double value);
// The name of an axis's loop, which has not been split.
const char *pen_loop(const Pen *pen, int axis);
// `stem` and `ending`, made unlike any loop's name.
const char *pen_fresh(const Pen *pen, const char *stem, const char *ending);
// The outer loop keeps the name. Returns the inner one's.
const char *pen_split(Pen *pen, const char *loop, const char *ending, double factor, Tail tail);
// The inner loop keeps the name. Returns the outer one's, which no update of the function has.
const char *pen_split_off(Pen *pen, const char *loop, double factor, Tail tail);
void pen_mark(Pen *pen, DirectiveKind kind, const Names *loops);
void pen_reorder(Pen *pen, const Names *order);
// Fuses loops from `first` on into one, and shortens the list to match.
void pen_fuse(Pen *pen, Names *loops, int first);

// Null if there is nothing to write for the part.
Stage *stage_to_write(const Part *part);
// Splits off a part's bundle. Adds the lane's loop to `vector` and the others to `unrolled`.
void split_bundle(Pen *pen, const Loops *loops, const char *const *names, Names *vector,
                  Names *unrolled);
// Lists a part's ordered loops. If it has guests, those that they are computed in go to `outer`.
void split_steps(Pen *pen, const Group *group, const Loops *loops, const char *const *names,
                 Names *inner, Names *outer);
// Says why a member is where it is.
const char *member_reason(const Graph *graph, const Member *member);
// Stores a function along the dimension that the model assumed.
void write_layout(const Graph *graph, const Node *node);
// Adds a version of the root stage for the typical values of scalars that size the group's loops.
void write_specialization(Pen *pen, const Group *group);

#endif
