// Vector accesses whose lanes come in dense runs, such as the channels of a column of pixels.
#ifndef WEFT_LOWERING_VECTOR_TRANSPOSES_H
#define WEFT_LOWERING_VECTOR_TRANSPOSES_H

#include "ir/simplify/simplify.h"

// `count` runs of `length` consecutive elements, which start `stride` apart.
typedef struct Column {
  Expr first, stride;
  int count, length;
} Column;

// From the index of each lane. Its `count` is 0 if they have no such pattern.
Column column_of(Ir *ir, const Expr *indices, int lanes);
// Whether `count` neighbouring columns are best loaded as rows.
bool is_transposable(Column column, Type type);
// `load`, which reads `column`, as the one at `position` in such a square. The program must read
// all of them.
Expr load_transposed(Ir *ir, Expr load, Column column, int position);
// `store`, which writes `column` and has no mask, as one store for each run.
Stmt *store_by_runs(Ir *ir, const Stmt *store, Column column);

#endif
