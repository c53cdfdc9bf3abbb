// Recognises a function that is built a plane at a time, each from others:
//
//   f(x, p) = g(x)
//   f(r, p) = f(r, p - 1) + f(r + 1, p - 1) over r in 0..n, p in 1..4
//
// Any of its points is then an expression of a few points of `g`, so it can be inlined.
#include "ir/schedule/updates.h"

enum { MAX_PLANES = 16 };

int over_dimension(const Stage *stage, const Symbol *var) {
  for (int d = 0; d < stage->func->dimensions; d++)
    if (stage->left[d]->op == OP_VAR && stage->left[d]->symbol == var) return d;
  return -1;
}

bool is_made_of_planes(Ir *ir, const Func *f) {
  if (f->stages.count != 2 || f->twin) return false;
  const Stage *stage = f->stages.items[1];
  if (!stage->over.count || stage->where || stage->proceeds) return false;
  const Over *plane = &vec_last(stage->over);
  if (!expr_is_const(plane->begin) || !expr_is_const(plane->end) ||
      plane->end->integer - plane->begin->integer > MAX_PLANES)
    return false;
  int impure = 0;
  for (int d = 0; d < f->dimensions; d++) impure += !stage_is_pure(stage, d);
  vec_each (over, stage->over)
    if (over_dimension(stage, over->var) < 0 || index_varies(over->begin) ||
        index_varies(over->end))
      return false;
  // A check would be made only at the points that are read.
  vec_each (value, stage->values)
    if ((*value)->has & HAS_CHECK) return false;
  return impure == stage->over.count && update_separates_within(ir, stage, plane->var, plane->var);
}
