// Works out the shapes that the command line leaves open, by asking bounds queries.
//
// A query goes from outputs to inputs, so an output's shape is found by search: first one point
// that the inputs are enough for, and then how far each dimension can grow from there. Where it can
// grow for ever, as under a boundary condition, it follows the input that it moves along.
#include "compiler/runner/internal.h"

#include <string.h>

enum {
  FARTHEST = 1 << 30,
  SETTLING_ROUNDS = 8,
  LONGEST_PERIOD = 16, // Of a resampling that is recognised, in output positions.
  SAMPLES = 3 * LONGEST_PERIOD,
};

typedef struct Search {
  Runner *r;
  Slot *output;
  Array *box;                  // The output's.
  bool (*binds)(const Slot *); // The inputs that will not grow to suit the outputs.
  bool is_fixed[ARRAY_DIMENSIONS];
  int32_t limit; // An extent that reaches this is taken to have no bound.
} Search;

static bool is_given(const Slot *s) { return s->asked.dimensions || (slot_is_input(s) && s->path); }
static bool is_given_input(const Slot *s) { return slot_is_input(s) && is_given(s); }
static bool is_leading_output(const Slot *s) { return slot_is_output(s) && s->leader == s; }
static bool is_settled(const Slot *s, int d) {
  return d < s->asked.dimensions || (slot_is_input(s) && s->path);
}

static bool fits(Search *s) { return !runner_shortfall(s->r, s->binds); }

// The extent of a dimension that is declared like this one, in a buffer that `counts`; or 0.
static int32_t extent_of_like(Runner *r, const Slot *slot, int d, bool (*counts)(const Slot *)) {
  int32_t typical = slot_typical(slot, d), elsewhere = 0;
  vec_each (other, r->slots) {
    int dimensions = other->array.dimensions, own = slot->array.dimensions;
    bool is_similar = dimensions == own || (dimensions >= 2 && own >= 2);
    for (int e = 0; other != slot && counts(other) && e < dimensions; e++) {
      int32_t extent = other->array.extent[e];
      if (!extent) continue;
      if (e == d && (typical ? typical == slot_typical(other, e) : is_similar)) return extent;
      if (typical > IMAGE_CHANNELS && typical == slot_typical(other, e) && !elsewhere)
        elsewhere = extent;
    }
  }
  return elsewhere;
}

static void apply_asked(Slot *s) {
  for (int d = 0; d < s->asked.dimensions; d++) {
    s->array.extent[d] = s->asked.extent[d];
    if (s->has_origin) s->array.min[d] = s->asked.min[d];
  }
}

// A first guess. About a million elements, where nothing says otherwise.
static void guess_input(Runner *r, Slot *s) {
  for (int d = 0; d < s->array.dimensions; d++) {
    if (is_settled(s, d)) continue;
    int32_t extent = extent_of_like(r, s, d, is_given);
    if (!extent) extent = slot_typical(s, d);
    if (!extent) extent = s->array.dimensions == 1 ? 1 << 20 : d < 2 ? 1024 : 3;
    s->array.extent[d] = extent;
  }
}

// A query gives an output the extents that it is declared with, and leaves its others alone.
static void take_declared_extents(Runner *r, Slot *s) {
  if (!runner_query(r, s)) return;
  for (int d = 0; d < s->array.dimensions; d++) {
    if (is_settled(s, d)) continue;
    s->array.min[d] = s->dim[d].min;
    s->array.extent[d] = s->dim[d].extent;
  }
}

// Leaves the box as one point at 0, but for the fixed dimensions.
static void find_fixed_dimensions(Search *s) {
  for (int32_t tried = 2; tried >= 1; tried--) {
    for (int d = 0; d < s->box->dimensions; d++) {
      s->box->min[d] = 0;
      s->box->extent[d] = tried;
    }
    if (!runner_query(s->r, s->output)) continue;
    for (int d = 0; d < s->box->dimensions; d++) {
      s->box->extent[d] = s->output->dim[d].extent;
      s->is_fixed[d] |= s->box->extent[d] != tried;
    }
  }
}

// Moves along dimension `which`, or if that is past the last, along all.
static void move(Search *s, int which, int32_t step) {
  for (int d = 0; d < s->box->dimensions; d++)
    if (!s->is_fixed[d] && (d == which || which == s->box->dimensions)) s->box->min[d] += step;
}

// Moves the point, in steps of any power of two, for as long as that makes less be missing.
static bool find_point(Search *s) {
  enum { LONGEST_STEP = 1 << 22, ROUNDS = 3 };
  int64_t least = runner_shortfall(s->r, s->binds);
  for (int round = 0; least && round < ROUNDS; round++)
    for (int32_t size = LONGEST_STEP; least && size; size /= 2)
      for (int way = 0; least && way < 2 * (s->box->dimensions + 1); way++) {
        int32_t step = way % 2 ? -size : size;
        move(s, way / 2, step);
        int64_t missing = runner_shortfall(s->r, s->binds);
        if (missing < least)
          least = missing;
        else
          move(s, way / 2, -step);
      }
  return !least;
}

// Takes `*value`, which fits, as near to `goal` as still does.
static void push(Search *s, int32_t *value, int32_t goal) {
  int64_t good = *value, bad = (int64_t)goal + (goal > good ? 1 : -1);
  for (int64_t next = goal; next != good && next != bad; next = good + (bad - good) / 2) {
    *value = (int32_t)next;
    *(fits(s) ? &good : &bad) = next;
  }
  *value = (int32_t)good;
}

// A dimension of the output, and one of an input.
typedef struct Link {
  Search *search;
  int d;
  const Slot *input;
  int e;
} Link;

// How much of the input's dimension is needed when the output's has that extent.
static int32_t span(const Link *link, int32_t extent) {
  link->search->box->extent[link->d] = extent;
  bool answered = runner_query(link->search->r, NULL);
  link->search->box->extent[link->d] = 1;
  return answered ? link->input->dim[link->e].extent : 0;
}

// If every q more positions of the output need p more of the input, gives q / p of the input's
// extent, and otherwise 0. It looks half way along, where a boundary condition has no say.
static int64_t resampled_extent(const Link *link, int32_t most) {
  int32_t whole = link->input->array.extent[link->e], start = 1;
  for (int32_t end = most; start < end;) {
    int32_t middle = start + (end - start) / 2;
    if (span(link, middle) >= whole / 2)
      end = middle;
    else
      start = middle + 1;
  }
  int32_t spans[SAMPLES];
  int count = 0;
  while (count < SAMPLES && (spans[count] = span(link, start + count)) < whole) count++;
  for (int q = 1; q <= LONGEST_PERIOD && 2 * q < count; q++) {
    int32_t p = spans[q] - spans[0];
    bool is_steady = p > 0;
    for (int i = 1; i + q < count; i++) is_steady &= spans[i + q] - spans[i] == p;
    if (is_steady) return ((int64_t)whole * q + p - 1) / p;
  }
  return 0;
}

// For a dimension that no input bounds. 0 if nothing suggests an extent.
static int64_t natural_extent(Search *s, int d, int32_t most) {
  int64_t typical = slot_typical(s->output, d);
  vec_each (input, s->r->slots)
    for (int i = 0; s->binds(input) && i < input->array.dimensions; i++) {
      // Under a rotation it moves along several, and the one in its own position is meant.
      int e = (d + i) % input->array.dimensions;
      Link link = {s, d, input, e};
      if (span(&link, most) <= span(&link, 1)) continue;
      int64_t resampled = resampled_extent(&link, most), whole = input->array.extent[e];
      int64_t usual = slot_typical(input, e);
      if (resampled) return resampled;
      return typical && usual ? (whole * typical + usual - 1) / usual : whole;
    }
  int32_t like = extent_of_like(s->r, s->output, d, s->binds);
  return like ? like : typical;
}

// Dimensions that each fit alone may not fit together, as in src(x + y). They shrink in proportion.
static void shrink_together(Search *s, const bool *is_bounded) {
  if (fits(s)) return;
  Array largest = *s->box, best = largest;
  double good = 0, bad = 1;
  for (int round = 0; round < 32; round++) {
    double share = (good + bad) / 2;
    for (int d = 0; d < largest.dimensions; d++)
      if (is_bounded[d]) s->box->extent[d] = 1 + (int32_t)(share * (largest.extent[d] - 1));
    bool is_good = fits(s);
    if (is_good) best = *s->box;
    *(is_good ? &good : &bad) = share;
  }
  *s->box = best;
}

static void grow_from_point(Search *s) {
  Array *box = s->box;
  bool is_bounded[ARRAY_DIMENSIONS] = {0};
  for (int d = 0; d < box->dimensions; d++)
    if (!s->is_fixed[d]) push(s, &box->min[d], box->min[d] < 0 ? box->min[d] - s->limit : 0);
  Array grown = *box;
  for (int d = 0; d < box->dimensions; d++) {
    if (s->is_fixed[d] || is_settled(s->output, d)) continue;
    push(s, &box->extent[d], s->limit);
    int32_t most = box->extent[d];
    // What stops it may be an index that overflows, and not the end of an input.
    box->extent[d] = most + 1;
    is_bounded[d] = most < s->limit && (runner_query(s->r, NULL) || runner_query(s->r, s->output));
    box->extent[d] = 1;
    int64_t extent = is_bounded[d] ? most : natural_extent(s, d, most);
    if (!extent)
      runner_fail(s->r, RUNNER_MISUSED,
                  "nothing says how large dimension %d of %s is; add %s=SIZE, where a size is "
                  "like 256 or 640x480, or declare a typical extent with ~",
                  d, runner_declaration(s->r, s->output), s->output->declared->name);
    grown.extent[d] = extent < most ? (int32_t)extent : most;
  }
  *box = grown;
  shrink_together(s, is_bounded);
}

// The other outputs are empty meanwhile, so that they need nothing.
static Array search_for_shape(Runner *r, Slot *output, bool (*binds)(const Slot *)) {
  Search s = {r, output, &output->array, binds};
  int64_t limit = 0;
  vec_each (each, r->slots)
    for (int d = 0; d < each->array.dimensions; d++) {
      if (slot_is_output(each)) each->array.extent[d] = 0;
      limit += 64 * ((int64_t)each->array.extent[d] + slot_typical(each, d) + 1);
    }
  s.limit = limit < FARTHEST ? (int32_t)limit : FARTHEST;
  find_fixed_dimensions(&s);
  // If no point will do, the call says what is missing at the nearest one.
  if (find_point(&s)) grow_from_point(&s);
  return output->array;
}

static void choose_outputs(Runner *r) {
  bool has_given_input = false, has_empty_input = false;
  vec_each (s, r->slots) {
    has_given_input |= is_given_input(s);
    has_empty_input |= slot_is_input(s) && !array_count(&s->array);
  }
  bool (*binds)(const Slot *) = has_given_input ? is_given_input : slot_is_input;
  bool can_ask = !runner_has_feature(r, "no_bounds_query");
  Array *shapes = arena_array(&r->arena, Array, r->slots.count);
  vec_each (s, r->slots) {
    if (!is_leading_output(s)) continue;
    Array shape = s->array;
    bool is_known = !has_given_input;
    for (int d = 0; d < shape.dimensions; d++) {
      is_known &= is_settled(s, d) || slot_typical(s, d);
      int32_t like = has_given_input || !can_ask ? extent_of_like(r, s, d, binds) : 0;
      shape.extent[d] = like || has_empty_input ? like : slot_typical(s, d);
      if (!shape.extent[d] && !can_ask && !is_settled(s, d))
        runner_fail(r, RUNNER_MISUSED, "with no_bounds_query, give the size of %s",
                    s->declared->name);
    }
    if (!is_known && can_ask) {
      Array found = search_for_shape(r, s, binds);
      // An empty input is enough for no point, but it is for an empty output.
      if (!has_empty_input || !runner_shortfall(r, binds)) shape = found;
    }
    shapes[s - r->slots.items] = shape;
  }
  vec_each (s, r->slots) {
    if (!is_leading_output(s)) continue;
    s->array = shapes[s - r->slots.items];
    apply_asked(s);
  }
}

// Gives an input that has no file what the last query asked of it. Says whether that changed it.
static bool resize_input(Slot *s, bool keep_typical, bool only_enlarge) {
  Array old = s->array;
  for (int d = 0; d < old.dimensions; d++) {
    int64_t min = s->dim[d].min, end = min + s->dim[d].extent;
    int64_t old_end = (int64_t)old.min[d] + old.extent[d];
    if (is_settled(s, d) || end <= min) continue;
    if (keep_typical && end - min <= slot_typical(s, d) && old.extent[d] == slot_typical(s, d)) {
      if (min < old.min[d] || end > old_end) s->array.min[d] = (int32_t)min;
      continue;
    }
    if (only_enlarge && old.min[d] < min) min = old.min[d];
    if (only_enlarge && old_end > end) end = old_end;
    s->array.min[d] = (int32_t)min;
    s->array.extent[d] = end - min < INT32_MAX ? (int32_t)(end - min) : INT32_MAX;
  }
  return memcmp(old.min, s->array.min, sizeof old.min) ||
         memcmp(old.extent, s->array.extent, sizeof old.extent);
}

void runner_choose_shapes(Runner *r) {
  bool has_given = false;
  vec_each (s, r->slots) {
    apply_asked(s);
    has_given |= is_given(s);
  }
  vec_each (s, r->slots)
    if (slot_is_input(s)) guess_input(r, s);
  choose_outputs(r);
  // What is needed of an input may depend on its own shape, so late rounds only enlarge.
  bool changed = true;
  for (int round = 0; changed && round < SETTLING_ROUNDS; round++) {
    vec_each (s, r->slots)
      if (is_leading_output(s)) take_declared_extents(r, s);
    changed = false;
    if (!runner_query(r, NULL)) return;
    vec_each (s, r->slots)
      if (slot_is_input(s)) changed |= resize_input(s, !has_given, round >= 2);
  }
}
