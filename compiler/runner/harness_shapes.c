// Works out the shapes that the caller leaves open, by asking bounds queries.
//
// A query goes from outputs to inputs, so an open input just takes the answer. An output's shape is
// found by search. For dst(x) = src(x - 2) + src(x + 2) and an input of 100:
//
//   find_origin     the point 0 needs src(-2), so it moves to 2, the nearest point that fits
//   grow_dimension  from there an extent of 96 fits, and 97 does not
//
// Where any extent fits, as under a boundary condition, the output follows the input that it moves
// along. Python searches in every call, so the usual cases must take only a few queries.
#include "compiler/runner/harness.h"

#include "ir/support/default_extent.h"

#include <string.h>

enum {
  NO_EXTENT = -1,
  FITTING_ROUNDS = 8,
  MOST_CHANNELS = 4,
  LONGEST_TABLE = 1 << 20, // That is made to cover whatever a checked read may ask for.
  LONGEST_PERIOD = 16,     // Of a resampling that is recognised, in output positions.
  DECLARED_TOO_SMALL = halide_error_code_constraints_make_required_region_smaller,
};

// A shortfall that says nothing about where to go.
#define REFUSED INT64_MAX

typedef bool ArgTest(const HarnessArg *a);

static int rank(const HarnessArg *a) { return a->buffer.dimensions; }
static bool is_given(const HarnessArg *a) { return a->given_extents > 0; }
// A buffer that is updated in place is an input once its whole shape is given.
static bool is_given_in_place(const HarnessArg *a) {
  return arg_is_in_place(a) && is_given(a) && a->given_extents == rank(a);
}
static bool is_given_input(const HarnessArg *a) {
  return (arg_is_input(a) && is_given(a)) || is_given_in_place(a);
}
static bool is_pinned(const HarnessArg *a, int d) {
  return d < a->given_mins || arg_has(a, d, WEFT_TRAIT_FIXED_MIN);
}
static bool is_spared(const HarnessArg *a, int d) { return a->spared >> d & 1; }
static bool is_open_input(const HarnessArg *a) {
  return arg_is_input(a) && a->given_extents < rank(a);
}
static bool is_leading_output(const HarnessArg *a) { return arg_is_output(a) && a->leader == a; }
static bool is_empty_input(const HarnessArg *a) {
  for (int d = 0; d < rank(a); d++)
    if (!a->dim[d].extent) return arg_is_input(a);
  return false;
}

static bool any_arg(const Harness *h, ArgTest *test) {
  vec_each (a, h->args)
    if (test(a)) return true;
  return false;
}

// ---- Queries

void harness_say_nothing(void *user_context, const char *message) {
  (void)user_context, (void)message;
}

typedef struct Question {
  // The inputs to ask about; null for none. One with a declared extent refuses if more is needed.
  ArgTest *inputs;
  // If set, it is about this output. Of the others, only as much counts as is known to fit.
  const HarnessArg *output;
  bool alone;    // The others do not count at all.
  bool at_point; // Each output is one point.
  bool layouts;  // See WEFT_QUERY_LAYOUT.
} Question;

// An output is left out of a query by making it empty.
static int32_t most_shown(Question q, const HarnessArg *a) {
  if (!q.output || a == q.output || !arg_is_output(a)) return INT32_MAX;
  if (q.alone || a->progress == SHAPE_OPEN) return 0;
  return a->progress == SHAPE_POINT_FITS ? 1 : INT32_MAX;
}

static inline int ask(Harness *h, Question q) {
  vec_each (a, h->args) {
    if (!arg_is_buffer(a)) continue;
    int32_t most = most_shown(q, a->leader);
    for (int d = 0; d < rank(a); d++) {
      a->answer[d] = a->leader->dim[d];
      if (a->answer[d].extent > most) a->answer[d].extent = most;
      if (q.at_point && arg_is_output(a)) a->answer[d].extent = 1;
    }
    a->query.flags = q.layouts && arg_is_fitted(a) ? WEFT_QUERY_LAYOUT : 0;
    // A buffer with an address is not asked about. As the outputs have none, it is never read.
    bool is_asked = arg_is_output(a) || (q.inputs && q.inputs(a));
    a->query.host = is_asked ? NULL : (uint8_t *)a;
  }
  return h->entry(h->query_argv);
}

int harness_query(Harness *h) {
  if (h->answers_queries) return ask(h, (Question){arg_is_input});
  vec_each (a, h->args) memcpy(a->answer, a->dim, sizeof a->dim);
  return 0;
}

int harness_query_layouts(Harness *h) {
  return h->answers_queries ? ask(h, (Question){arg_is_input, .layouts = true}) : harness_query(h);
}

bool harness_take_origins(Harness *h) {
  if (!h->answers_queries || !(h->dimension_traits & WEFT_TRAIT_FIXED_MIN) ||
      ask(h, (Question){arg_is_fitted, .layouts = true}))
    return false;
  bool moved = false;
  vec_each (a, h->args)
    for (int d = a->given_mins; d < rank(a); d++) {
      if (!arg_has(a, d, WEFT_TRAIT_FIXED_MIN)) continue;
      moved |= a->dim[d].min != a->answer[d].min;
      a->dim[d].min = a->answer[d].min;
    }
  return moved;
}

// Spares each checked dimension that is too short for what even one point may read, as a table of
// 300 rows is for a u16. One whose extent is only a guess can grow instead, within reason.
static void spare_tables(Harness *h) {
  if (!h->answers_queries || !(h->dimension_traits & WEFT_TRAIT_CHECKED) ||
      ask(h, (Question){arg_is_input, .at_point = true}))
    return;
  vec_each (a, h->args)
    for (int d = 0; d < rank(a); d++) {
      bool is_meant = d < a->given_extents || arg_typical(a, d) || a->typical >> d & 1;
      if (arg_has(a, d, WEFT_TRAIT_CHECKED) &&
          a->answer[d].extent > (is_meant ? a->dim[d].extent : LONGEST_TABLE))
        a->spared |= 1U << d;
    }
}

// Spares all the checked dimensions that are given. Says whether any was not yet.
static bool spare_given(Harness *h) {
  bool changed = false;
  vec_each (a, h->args)
    for (int d = 0; d < a->given_extents; d++) {
      if (!arg_has(a, d, WEFT_TRAIT_CHECKED) || is_spared(a, d)) continue;
      a->spared |= 1U << d;
      changed = true;
    }
  return changed;
}

// After a query: how many positions the inputs lack, summed over their dimensions.
static inline int64_t count_missing(const Harness *h, ArgTest *inputs) {
  int64_t total = 0;
  vec_each (a, h->args) {
    int64_t missing = 0;
    bool is_needed = inputs(a);
    for (int d = 0; is_needed && d < rank(a); d++) {
      if (is_spared(a, d)) continue;
      int64_t before = (int64_t)a->dim[d].min - a->answer[d].min;
      int64_t after = (int64_t)a->answer[d].extent - a->dim[d].extent - before;
      missing += (before > 0 ? before : 0) + (after > 0 ? after : 0);
      is_needed = a->answer[d].extent > 0;
    }
    if (is_needed && missing && is_empty_input(a)) return REFUSED;
    if (is_needed) total += missing;
  }
  return total;
}

bool harness_inputs_suffice(const Harness *h) { return !count_missing(h, arg_is_input); }

// A query gives an output the extents that it is declared with, and leaves its others alone.
static void take_declared_extents(Harness *h, HarnessArg *output) {
  halide_dimension_t before[ARRAY_DIMENSIONS];
  memcpy(before, output->dim, sizeof before);
  int code = ask(h, (Question){0});
  if (code == DECLARED_TOO_SMALL) { // It only widens, so ask again with nothing.
    for (int d = output->given_extents; d < rank(output); d++) output->dim[d].extent = 0;
    code = ask(h, (Question){0});
  }
  for (int d = output->given_extents; d < rank(output); d++) {
    bool is_declared = !code && output->answer[d].extent != output->dim[d].extent;
    output->dim[d] = is_declared ? output->answer[d] : before[d];
  }
}

static void share_tuple_shapes(Harness *h) {
  vec_each (a, h->args)
    for (int d = 0; d < rank(a); d++) {
      if (d >= a->given_mins) a->dim[d].min = a->leader->dim[d].min;
      if (d >= a->given_extents) a->dim[d].extent = a->leader->dim[d].extent;
    }
}

// ---- Guesses

// The extent of a dimension that is declared like this one, in a buffer that `counts`.
static int32_t extent_of_like(const Harness *h, const HarnessArg *a, int d, ArgTest *counts) {
  int32_t typical = arg_typical(a, d), elsewhere = NO_EXTENT;
  vec_each (other, h->args) {
    bool is_similar = rank(other) == rank(a) || (rank(other) >= 2 && rank(a) >= 2);
    for (int e = 0; other != a && counts(other) && e < rank(other); e++) {
      int32_t extent = other->dim[e].extent;
      if (!extent) continue;
      if (e == d && (typical ? typical == arg_typical(other, e) : is_similar)) return extent;
      if (typical > MOST_CHANNELS && typical == arg_typical(other, e) && elsewhere == NO_EXTENT)
        elsewhere = extent;
    }
  }
  return elsewhere;
}

void harness_guess_inputs(Harness *h) {
  vec_each (a, h->args) {
    int64_t typical[ARRAY_DIMENSIONS];
    for (int d = 0; arg_is_input(a) && d < rank(a); d++) {
      typical[d] = arg_typical(a, d);
      if (d < a->given_extents) continue;
      int32_t extent = extent_of_like(h, a, d, is_given);
      if (extent == NO_EXTENT)
        extent = typical[d] ? (int32_t)typical[d] : default_extent(typical, rank(a), d);
      int32_t multiple = a->traits.dim[d].extent_multiple;
      a->dim[d].extent = extent < multiple ? multiple : extent - extent % multiple;
    }
  }
}

// ---- The search for one output's shape

typedef struct Search {
  Harness *h;
  ShapeRules rules;
  ArgTest *limiting; // The inputs that will not grow to suit the outputs.
  int32_t limit;     // An extent that reaches this is taken to have no bound.
  HarnessArg *output;
  halide_dimension_t *box;            // The output's.
  bool is_declared[ARRAY_DIMENSIONS]; // With `=`, so it neither moves nor grows.
  int refusal; // The error code of the last query that did not fit, or 0 if it was answered.
} Search;

static int32_t search_limit(const Harness *h) {
  int64_t size = 256;
  vec_each (a, h->args)
    for (int d = 0; d < rank(a); d++)
      size += (int64_t)(arg_is_read(a) ? a->dim[d].extent : 0) + arg_typical(a, d);
  // It stays clear of the end of 32-bit coordinates, where queries fail for that reason alone.
  int64_t limit = size < 1 << 24 ? 64 * size : (size + INT32_MAX) / 2;
  return limit < INT32_MAX ? (int32_t)limit : INT32_MAX - 1;
}

// For a dimension that moves along no input.
static int32_t suggested_extent(const Search *s, int d) {
  if (s->rules == SHAPES_FOR_PYTHON) {
    vec_each (a, s->h->args)
      if (arg_is_read(a) && rank(a) == rank(s->output)) return a->dim[d].extent;
    return NO_EXTENT;
  }
  int32_t like = extent_of_like(s->h, s->output, d, s->limiting);
  int32_t typical = arg_typical(s->output, d);
  return like == NO_EXTENT && typical ? typical : like;
}

static int64_t shortfall(Search *s) {
  int code = ask(s->h, (Question){arg_is_input, s->output});
  int64_t missing = code ? REFUSED : count_missing(s->h, s->limiting);
  if (missing) s->refusal = code;
  return missing;
}

// `*value` fits at `good`, and not at `bad`. If `next` is between them, it replaces one.
static void probe(Search *s, int32_t *value, int64_t next, int64_t *good, int64_t *bad) {
  if (*good < *bad ? next <= *good || next >= *bad : next >= *good || next <= *bad) return;
  *value = (int32_t)next;
  *(shortfall(s) ? bad : good) = next;
}

// Takes `*value`, which fits, as near to `goal` as still does. The answer is mostly the goal, the
// hint, a little short of the hint or half of it, so it tries those before it bisects.
static void push(Search *s, int32_t *value, int32_t goal, int64_t hint) {
  int64_t good = *value, way = goal > good ? 1 : -1, bad = goal + way;
  probe(s, value, hint + way, &good, &bad);
  probe(s, value, goal, &good, &bad);
  for (int64_t short_by = 0; short_by <= 16; short_by = short_by ? 2 * short_by : 2)
    probe(s, value, hint - way * short_by, &good, &bad);
  probe(s, value, hint / 2 + way, &good, &bad);
  probe(s, value, hint / 2, &good, &bad);
  probe(s, value, 8 * good, &good, &bad); // The goal may be very far.
  while ((bad - good) * way > 1) probe(s, value, (good + bad) / 2, &good, &bad);
  *value = (int32_t)good;
}

static bool may_move(const Search *s, int d) {
  return !s->is_declared[d] && !is_pinned(s->output, d);
}

// Moves along dimension `which`, or if that is past the last, along all. The move is kept only if
// less is then missing.
static void try_move(Search *s, int which, int32_t step, int64_t *least) {
  halide_dimension_t before[ARRAY_DIMENSIONS];
  memcpy(before, s->box, sizeof before);
  bool moved = false, is_allowed = true;
  for (int d = 0; d < rank(s->output); d++) {
    if (!may_move(s, d) || (d != which && which < rank(s->output))) continue;
    s->box[d].min += step;
    moved = true;
    is_allowed &= s->box[d].min >= 0 || s->rules != SHAPES_FOR_PYTHON;
  }
  int64_t missing = moved && is_allowed ? shortfall(s) : REFUSED;
  if (missing < *least)
    *least = missing;
  else
    memcpy(s->box, before, sizeof before);
}

// Moves the box, which lacks `missing`, to where it lacks the least. Returns how much that is.
static int64_t find_origin(Search *s, int64_t missing) {
  enum { LONGEST_STEP = 1 << 22, ROUNDS = 5 };
  if (!missing) return 0;
  // A stencil needs a step of about what is missing. An input that is read at a fraction of the
  // output's rate needs a longer one.
  int64_t longest = missing;
  for (int round = 0; missing && round < ROUNDS; round++, longest *= 16) {
    if (longest > LONGEST_STEP || round > 1) longest = LONGEST_STEP;
    for (int32_t size = (int32_t)longest; missing && size; size = size > 1 ? (size + 1) / 2 : 0)
      for (int way = 0; missing && way < 2 * (rank(s->output) + 1); way++)
        try_move(s, way / 2, way % 2 ? -size : size, &missing);
  }
  for (int d = 0; !missing && d < rank(s->output); d++) {
    int32_t *min = &s->box[d].min,
            lowest = *min > s->limit - INT32_MAX ? *min - s->limit : -INT32_MAX;
    if (may_move(s, d)) push(s, min, *min < 0 ? lowest : 0, *min / 2);
  }
  return missing;
}

// What the output alone needs of an input, were its dimension `d` that long. Null if refused.
static const halide_dimension_t *needs(Search *s, int d, int32_t extent, const HarnessArg *input) {
  s->box[d].extent = extent;
  int code = ask(s->h, (Question){arg_is_input, s->output, .alone = true});
  s->box[d].extent = 1;
  return code ? NULL : input->answer;
}

static int32_t extent_needed(Search *s, int d, int32_t extent, const HarnessArg *input, int e) {
  const halide_dimension_t *answer = needs(s, d, extent, input);
  return answer ? answer[e].extent : 0;
}

// If every q more positions of the output's dimension `d` need p more of the input's `e`, gives
// q / p of the input's extent, and otherwise 0. It looks half way along, where a boundary condition
// has no effect.
static int64_t resampled_extent(Search *s, int d, int32_t most, const HarnessArg *input, int e) {
  int32_t whole = input->dim[e].extent, start = 1, spans[3 * LONGEST_PERIOD];
  for (int32_t end = most; start < end;) {
    int32_t middle = start + (end - start) / 2;
    if (extent_needed(s, d, middle, input, e) >= whole / 2)
      end = middle;
    else
      start = middle + 1;
  }
  int count = 0;
  while (count < COUNT_OF(spans) && start < INT32_MAX - count &&
         (spans[count] = extent_needed(s, d, start + count, input, e)) < whole)
    count++;
  for (int q = 1; q <= LONGEST_PERIOD && 2 * q < count; q++) {
    int32_t p = spans[q] - spans[0];
    bool is_steady = p > 0;
    for (int i = 1; i + q < count; i++) is_steady &= spans[i + q] - spans[i] == p;
    if (is_steady) return ((int64_t)whole * q + p - 1) / p;
  }
  return 0;
}

// For a dimension that no input limits. It moves along an input's dimension if a long output needs
// more of that than a short one does.
static int64_t unlimited_extent(Search *s, int d, int32_t most) {
  bool is_answered = most == s->limit; // By the last query, if this is the only output.
  vec_each (a, s->h->args) is_answered &= !arg_is_output(a) || a->leader == s->output;
  vec_each (input, s->h->args) {
    halide_dimension_t longest[ARRAY_DIMENSIONS];
    if (!s->limiting(input) || (!is_answered && !needs(s, d, most, input))) continue;
    memcpy(longest, input->answer, sizeof longest);
    is_answered = false;
    if (!needs(s, d, 1, input)) continue;
    for (int i = 0; i < rank(input); i++) {
      // Under a rotation it moves along several, and the one in its own position is meant.
      int e = (d + i) % rank(input);
      if (longest[e].extent <= input->answer[e].extent) continue;
      int64_t whole = input->dim[e].extent;
      if (s->rules == SHAPES_FOR_PYTHON) return whole;
      int64_t resampled = resampled_extent(s, d, most, input, e);
      int64_t ours = arg_typical(s->output, d), theirs = arg_typical(input, e);
      if (resampled) return resampled;
      return ours && theirs ? (whole * ours + theirs - 1) / theirs : whole;
    }
  }
  return suggested_extent(s, d);
}

// The extent for dimension `d`, with the others at one point.
static int32_t grow_dimension(Search *s, int d, bool *is_limited) {
  push(s, &s->box[d].extent, s->limit, suggested_extent(s, d));
  int32_t most = s->box[d].extent;
  s->box[d].extent = 1;
  // What stopped it may be an `assert` or an index that overflows, and not the end of an input.
  *is_limited = most < s->limit && (!s->refusal || s->refusal == DECLARED_TOO_SMALL);
  int64_t extent = *is_limited ? most : unlimited_extent(s, d, most);
  return extent < most ? (int32_t)extent : most;
}

// Dimensions that each fit alone may not fit together, as in src(x + y). They shrink in proportion.
// A shape that is only too large for one call stays, as Dask cuts it into chunks.
static void shrink_together(Search *s, const bool *is_limited) {
  if (!shortfall(s) || s->refusal == halide_error_code_buffer_extents_too_large) return;
  halide_dimension_t largest[ARRAY_DIMENSIONS], best[ARRAY_DIMENSIONS];
  memcpy(largest, s->box, sizeof largest);
  memcpy(best, s->box, sizeof best);
  double good = 0, bad = 1;
  for (int round = 0; round < 32; round++) {
    double share = (good + bad) / 2;
    for (int d = 0; d < rank(s->output); d++)
      if (is_limited[d]) s->box[d].extent = 1 + (int32_t)(share * (largest[d].extent - 1));
    bool fits = !shortfall(s);
    if (fits) memcpy(best, s->box, sizeof best);
    *(fits ? &good : &bad) = share;
  }
  memcpy(s->box, best, sizeof best);
}

// From a point that fits. Returns a dimension for which nothing suggests an extent, or -1.
static int grow(Search *s) {
  int32_t extents[ARRAY_DIMENSIONS] = {0};
  bool is_limited[ARRAY_DIMENSIONS] = {0}, any_limited = false;
  int given = s->output->given_extents, dimensions = rank(s->output);
  for (int d = 0; d < dimensions; d++) {
    extents[d] = s->box[d].extent;
    if (d < given) s->box[d].extent = 1;
  }
  for (int d = given; d < dimensions; d++) {
    // It is declared.
    if (extents[d] != 1 || arg_has(s->output, d, WEFT_TRAIT_FIXED_EXTENT)) continue;
    extents[d] = grow_dimension(s, d, &is_limited[d]);
    if (extents[d] == NO_EXTENT) return d;
    any_limited |= is_limited[d];
  }
  for (int d = given; d < dimensions; d++) s->box[d].extent = extents[d];
  if (any_limited && dimensions - given > 1) shrink_together(s, is_limited);
  for (int d = 0; d < given; d++) s->box[d].extent = extents[d];
  // Later outputs take this one into account, unless it is too large to ask about.
  if (s->output != vec_last(s->h->args).leader && !shortfall(s)) s->output->progress = SHAPE_FITS;
  return -1;
}

// Makes the box one point, but for its declared extents. Returns its shortfall.
static int64_t start_from_point(Search *s) {
  for (int d = 0; d < rank(s->output); d++) {
    s->box[d].extent = 1;
    if (!is_pinned(s->output, d)) s->box[d].min = 0;
  }
  int64_t missing = shortfall(s);
  bool is_answered = !missing || !s->refusal || !ask(s->h, (Question){.output = s->output});
  for (int d = 0; d < rank(s->output); d++) {
    // A query also widens a point to a multiple.
    s->is_declared[d] =
        is_answered && (arg_is_fitted(s->output) ? arg_has(s->output, d, WEFT_TRAIT_FIXED_EXTENT)
                                                 : s->output->answer[d].extent != 1);
    if (s->is_declared[d]) s->box[d].extent = s->output->answer[d].extent;
  }
  return missing;
}

// The shape to try where no point will do: an `assert` may refuse a point, and an empty input is
// enough only for an empty output. That shape either works, or the call explains what is wrong.
static void start_from_guess(Search *s, const halide_dimension_t *given) {
  for (int d = 0; d < rank(s->output); d++) {
    int32_t extent = d < s->output->given_extents ? given[d].extent : suggested_extent(s, d);
    bool is_unmatched = d >= s->output->given_extents && s->rules == SHAPES_FOR_COMMANDS &&
                        extent_of_like(s->h, s->output, d, s->limiting) == NO_EXTENT;
    if (is_unmatched && any_arg(s->h, is_empty_input)) extent = 0;
    if (!s->is_declared[d]) s->box[d].extent = extent == NO_EXTENT ? 1 : extent;
  }
}

static void clear_origin(HarnessArg *a) {
  for (int d = 0; d < rank(a); d++)
    if (!is_pinned(a, d)) a->dim[d].min = 0;
}

// Finds where the output starts. Unless all of it then fits, it is left as a point to grow from.
static void place(Search *s) {
  HarnessArg *output = s->output;
  halide_dimension_t given[ARRAY_DIMENSIONS];
  clear_origin(output);
  memcpy(given, s->box, sizeof given);
  output->progress = SHAPE_FITS;
  if (output->given_extents == rank(output) && !find_origin(s, shortfall(s))) return;
  int64_t missing = start_from_point(s);
  if (missing == REFUSED) {
    start_from_guess(s, given);
    if (!shortfall(s)) return;
    start_from_point(s);
  }
  missing = find_origin(s, missing);
  if (missing) start_from_guess(s, given);
  if (missing == REFUSED && !find_origin(s, shortfall(s))) return;
  output->progress = missing ? SHAPE_OPEN : SHAPE_POINT_FITS;
  for (int d = 0; d < output->given_extents; d++) s->box[d].extent = given[d].extent;
}

// With no input given, the inputs follow the outputs, which take their typical extents.
static bool take_typical_shape(HarnessArg *output) {
  for (int d = output->given_extents; d < rank(output); d++)
    if (!(output->dim[d].extent = arg_typical(output, d))) return false;
  return true;
}

// Returns a dimension for which nothing suggests an extent, or -1.
static int take_suggested_shape(Search *s) {
  for (int d = s->output->given_extents; d < rank(s->output); d++)
    if ((s->box[d].extent = suggested_extent(s, d)) == NO_EXTENT) return d;
  return -1;
}

// What is given for any element of a tuple holds for all.
static void gather_tuple_shapes(Harness *h) {
  vec_each (a, h->args) {
    HarnessArg *leader = a->leader;
    a->progress = is_given_in_place(a) ? SHAPE_FITS : SHAPE_OPEN;
    if (a->given_extents > leader->given_extents) {
      memcpy(leader->dim, a->dim, sizeof a->dim);
      leader->given_extents = a->given_extents;
    }
    if (a->given_mins > leader->given_mins) leader->given_mins = a->given_mins;
  }
}

static HarnessArg *search_outputs(Harness *h, ShapeRules rules, int *dimension) {
  gather_tuple_shapes(h);
  harness_take_origins(h);
  bool has_given_input = rules == SHAPES_FOR_PYTHON || any_arg(h, is_given_input);
  ArgTest *limiting = has_given_input ? is_given_input : arg_is_input;
  int32_t limit = search_limit(h);
  // An output may be declared in terms of another. So those that do not fit get a second try, and
  // all are placed before any grows.
  for (int attempt = 0; h->answers_queries && attempt < 2; attempt++)
    vec_each (a, h->args) {
      if (!is_leading_output(a) || !rank(a) || a->progress != SHAPE_OPEN) continue;
      if (has_given_input || !take_typical_shape(a))
        place(&(Search){h, rules, limiting, limit, a, a->dim});
    }
  vec_each (a, h->args) {
    if (!is_leading_output(a)) continue;
    Search s = {h, rules, limiting, limit, a, a->dim};
    *dimension = -1;
    if (a->progress == SHAPE_POINT_FITS) *dimension = grow(&s);
    if (!h->answers_queries && (has_given_input || !take_typical_shape(a)))
      *dimension = take_suggested_shape(&s);
    if (*dimension >= 0) return a;
  }
  vec_each (a, h->args)
    if (!has_given_input && is_leading_output(a) && a->progress == SHAPE_OPEN)
      a->progress = SHAPE_GUESSED;
  share_tuple_shapes(h);
  return NULL;
}

// A shape for which no checked read can fail is best, if there is one.
HarnessArg *harness_choose_outputs(Harness *h, ShapeRules rules, int *dimension) {
  spare_tables(h);
  HarnessArg *unknown = search_outputs(h, rules, dimension);
  if (!unknown && h->dimension_traits & WEFT_TRAIT_CHECKED &&
      (harness_query(h) || count_missing(h, is_given_input)) && spare_given(h))
    unknown = search_outputs(h, rules, dimension);
  harness_take_origins(h);
  return unknown;
}

// ---- Inputs that follow the outputs

static bool resize_input(HarnessArg *a, bool keep_typical, bool only_enlarge) {
  bool changed = false;
  for (int d = a->given_extents; d < rank(a); d++) {
    halide_dimension_t old = a->dim[d];
    int64_t min = a->answer[d].min, end = min + a->answer[d].extent;
    int64_t old_end = (int64_t)old.min + old.extent;
    if (end <= min || is_spared(a, d)) continue;
    if (keep_typical && old.extent == arg_typical(a, d) && end - min <= old.extent) {
      if (min < old.min || end > old_end) a->dim[d].min = (int32_t)min;
    } else {
      if (only_enlarge && old.min < min) min = old.min;
      if (only_enlarge && old_end > end) end = old_end;
      a->dim[d].min = (int32_t)min;
      a->dim[d].extent = end - min < INT32_MAX ? (int32_t)(end - min) : INT32_MAX;
    }
    changed |= a->dim[d].min != old.min || a->dim[d].extent != old.extent;
  }
  return changed;
}

bool harness_resize_inputs(Harness *h, int round) {
  // If the query is refused, so will the call be, which says why.
  if (!any_arg(h, is_open_input) || ask(h, (Question){is_open_input})) return false;
  bool keep_typical = !any_arg(h, is_given), changed = false;
  // What is needed of an input may depend on its own shape, so late rounds only enlarge.
  vec_each (a, h->args)
    if (is_open_input(a)) changed |= resize_input(a, keep_typical, round >= 2);
  return changed;
}

// False if the inputs are still too small after the last round.
static bool resize_until_stable(Harness *h) {
  bool changed = h->answers_queries;
  for (int round = 0; changed && round < FITTING_ROUNDS; round++) {
    harness_take_origins(h);
    vec_each (a, h->args)
      if (is_leading_output(a)) take_declared_extents(h, a);
    changed = harness_resize_inputs(h, round);
  }
  share_tuple_shapes(h);
  return !changed || ask(h, (Question){arg_is_input}) || harness_inputs_suffice(h);
}

// Makes dimension `d` one point in each output where it was only guessed. Says whether any changed.
static bool flatten_guesses(Harness *h, int d) {
  bool changed = false;
  vec_each (a, h->args) {
    if (a->progress != SHAPE_GUESSED || d < a->given_extents || d >= rank(a) || arg_typical(a, d))
      continue;
    a->dim[d].extent = 1;
    clear_origin(a);
    changed = true;
  }
  return changed;
}

// A guessed output may be one that no input can satisfy. Under src(x * src.x.extent / dst.x.extent)
// + src(x - y), each wider input needs a wider one still, unless the output is a single row. So
// guessed dimensions are flattened, outermost first, until the inputs can be fitted.
void harness_fit_inputs(Harness *h) {
  spare_tables(h);
  bool fits = resize_until_stable(h);
  for (int d = ARRAY_DIMENSIONS - 1; !fits && d >= 0; d--) {
    if (!flatten_guesses(h, d)) continue;
    vec_each (a, h->args)
      if (arg_is_input(a)) clear_origin(a);
    harness_guess_inputs(h);
    fits = resize_until_stable(h);
  }
}
