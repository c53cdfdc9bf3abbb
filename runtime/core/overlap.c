// Finds an output that shares a byte with another buffer.
//
// Address ranges rule out nearly every pair. Those whose ranges cross may still interleave, as
// side-by-side crops and the channels of one image do, and are decided exactly.
#include "runtime/core/internal.h"
#include "runtime/os/libc.h"

// ---- One pair
//
// Count one buffer's elements up from its lowest byte, and the other's down from its highest. They
// overlap if the steps that both take add up to the distance between those two bytes:
//
//   sum of stride[i] * n[i] + s == distance,   for some n[i] <= steps[i] and s <= slack
//
// The slack stands for the bytes within an element, or within a dense run of them.

typedef struct Term {
  uint64_t stride, steps;
  uint64_t reach, divisor; // Of this term and the smaller ones: their largest sum, and their GCD.
} Term;

typedef struct Sum {
  Term terms[2 * WEFT_MAX_DIMENSIONS]; // The smallest stride first.
  int count;
  uint64_t slack;
} Sum;

static void add_terms(Sum *sum, const halide_buffer_t *buffer) {
  sum->slack += weft_element_bytes(buffer) - 1;
  for (int d = 0; d < buffer->dimensions; d++) {
    Term term = {llabs(buffer->dim[d].stride) * weft_element_bytes(buffer),
                 buffer->dim[d].extent - 1};
    if (!term.stride || !term.steps) continue;
    int at = sum->count++;
    for (; at && sum->terms[at - 1].stride > term.stride; at--) sum->terms[at] = sum->terms[at - 1];
    sum->terms[at] = term;
  }
}

static uint64_t gcd(uint64_t a, uint64_t b) { return b ? gcd(b, a % b) : a; }

// Joins the terms that leave no gap between them. For two views of one image, that leaves one term
// for each dimension.
static void simplify(Sum *sum) {
  int kept = 0;
  for (int i = 0; i < sum->count; i++) {
    Term term = sum->terms[i], *last = kept ? &sum->terms[kept - 1] : NULL;
    uint64_t reach = term.stride * term.steps;
    if (!last && term.stride <= sum->slack + 1) {
      sum->slack += reach;
    } else if (last && term.stride % last->stride == 0 &&
               term.stride / last->stride <= last->steps + 1) {
      last->steps += reach / last->stride;
      last->reach += reach;
    } else {
      term.reach = reach + (last ? last->reach : sum->slack);
      term.divisor = gcd(term.stride, last ? last->divisor : 0);
      sum->terms[kept++] = term;
    }
  }
  sum->count = kept;
}

// Whether the first `count` terms can cover `distance`, which is within their reach.
static bool covers(const Sum *sum, int count, uint64_t distance) {
  if (!count) return true;
  const Term *term = &sum->terms[count - 1];
  if (distance % term->divisor > sum->slack) return false;
  uint64_t rest = count > 1 ? term[-1].reach : sum->slack;
  uint64_t least = distance > rest ? ((distance - rest - 1) / term->stride) + 1 : 0;
  for (uint64_t n = least; n <= term->steps && n * term->stride <= distance; n++)
    if (covers(sum, count - 1, distance - (n * term->stride))) return true;
  return false;
}

// For two buffers whose address ranges intersect.
static bool share_a_byte(const weft_footprint *a, const weft_footprint *b) {
  Sum sum;
  sum.count = 0;
  sum.slack = 0;
  if (a->buffer) add_terms(&sum, a->buffer);
  if (b->buffer) add_terms(&sum, b->buffer);
  simplify(&sum);
  return covers(&sum, sum.count, b->last - a->first);
}

// ---- All pairs

// Shell sort, as qsort may allocate.
static void sort_by_address(weft_footprint *all, int count) {
  for (int gap = count; gap > 1;) {
    gap = (gap / 3) + 1;
    for (int i = gap; i < count; i++) {
      weft_footprint moved = all[i];
      int at = i;
      for (; at >= gap && all[at - gap].first > moved.first; at -= gap) all[at] = all[at - gap];
      all[at] = moved;
    }
  }
}

static int count_starting_by(const weft_footprint *sorted, int count, uint64_t address) {
  int low = 0;
  while (low < count) {
    int middle = (low + count) / 2;
    if (sorted[middle].first <= address)
      low = middle + 1;
    else
      count = middle;
  }
  return low;
}

WEFT_INTERNAL bool weft_find_overlap(weft_footprint *all, int outputs, int count, int pair[2]) {
  sort_by_address(all, outputs);
  for (int i = 0; i < outputs; i++)
    all[i].highest = i && all[i - 1].highest > all[i].last ? all[i - 1].highest : all[i].last;

  for (int i = 0; i < count; i++) {
    const weft_footprint *other = &all[i];
    int at = (i < outputs ? i : count_starting_by(all, outputs, other->last)) - 1;
    for (; at >= 0 && all[at].highest >= other->first; at--) {
      if (all[at].last < other->first || !share_a_byte(&all[at], other)) continue;
      pair[0] = all[at].argument;
      pair[1] = other->argument;
      return true;
    }
  }
  return false;
}
