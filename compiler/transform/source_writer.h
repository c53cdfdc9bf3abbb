// What the files that write source text share.
#ifndef WEFT_COMPILER_TRANSFORM_SOURCE_WRITER_H
#define WEFT_COMPILER_TRANSFORM_SOURCE_WRITER_H

#include "compiler/transform/source.h"

// Names that are in use. Those of the enclosing set count too.
typedef struct NameSet {
  const struct NameSet *outer;
  Map hashes;
} NameSet;

typedef struct Writer {
  Ir *ir;
  const Pipeline *pipeline;
  const SourceStyle *style;
  NameSet global, local;
  Map names;     // By Func, by the Symbol of a scalar or a shape, and by the Expr of a `let`.
  Map variables; // By Symbol, in the statement at hand.
  Map inlined;   // The reductions that are written where they are read.
} Writer;

// `wanted`, made into an identifier that means nothing else, and added to the set.
const char *claim_name(Ir *ir, NameSet *set, const char *wanted);
void reserve_name(Ir *ir, NameSet *set, const char *name);
const char *variable_name(Writer *w, const Symbol *variable);

const char *source_type(const Writer *w, Type type);
const char *source_string(Ir *ir, const char *text);
// These four mark the places where a long statement had best be broken by a line break.
//
// Parts that are shared get a `let`. With `is_typed`, a constant says its type.
const char *source_expr(Writer *w, Expr e, bool is_typed);
// Likewise, as a tuple if there are several.
const char *source_values(Writer *w, const Expr *values, int count);
const char *source_range(Writer *w, Expr begin, Expr end);
// " over ... while ... where ...", as far as the stage has them.
const char *source_loops(Writer *w, const Stage *stage);
// The inline reduction that computes `f`, at these indices.
const char *source_reduction(Writer *w, const Func *f, const Expr *indices);

#endif
