// Chooses the shapes of outputs that the caller did not give, by asking bounds queries.
//
// Each extent is the declared one; else the largest that the inputs suffice for; else, where they
// suffice for any, that of the input dimension that it runs along. An output starts at 0, or at the
// first coordinate after that which reads nothing before an input's start.
#include "compiler/integration/python/native.h"

// The elements of a tuple, which share a shape.
typedef struct Group {
  Slot *first, *end;
} Group;

static bool is_input(const Slot *slot) { return is_buffer(slot) && !is_output(slot); }

static Group group_at(const Call *call, Slot *slot) {
  Group group = {slot, slot};
  const char *name = slot->argument->name;
  size_t length = strcspn(name, ".") + 1;
  while (group.first > call->slots && !strncmp(group.first[-1].argument->name, name, length))
    group.first--;
  while (group.end < call->slots + call->count && !strncmp(group.end->argument->name, name, length))
    group.end++;
  return group;
}

static void set_extent(Group group, int d, int64_t extent) {
  for (Slot *slot = group.first; slot < group.end; slot++) slot->dim[d].extent = (int32_t)extent;
}

static bool covers_answer(const Slot *slot) {
  bool covers = true;
  for (int d = 0; d < slot->buffer.dimensions; d++) {
    halide_dimension_t has = slot->dim[d], needs = slot->answer[d];
    if (!needs.extent) return true;
    covers &=
        needs.min >= has.min && (int64_t)needs.min + needs.extent <= (int64_t)has.min + has.extent;
  }
  return covers;
}

static bool inputs_cover_answers(const Call *call) {
  for (Slot *slot = call->slots; slot < call->slots + call->count; slot++)
    if (is_input(slot) && !covers_answer(slot)) return false;
  return true;
}

static bool inputs_suffice(Call *call) { return !call_query(call) && inputs_cover_answers(call); }

static bool fits(Call *call, Group group, int d, int64_t extent) {
  set_extent(group, d, extent);
  return inputs_suffice(call);
}

// Dimension d of the first input with as many dimensions as the output, or -1.
static int64_t extent_by_position(const Call *call, const Slot *output, int d) {
  for (Slot *slot = call->slots; slot < call->slots + call->count; slot++)
    if (is_input(slot) && slot->buffer.dimensions == output->buffer.dimensions)
      return slot->dim[d].extent;
  return -1;
}

// An input dimension of which a long output needs more than a short one, or -1. Under a rotation
// there are several, and the one in the same position is meant.
static int64_t extent_by_need(Call *call, Group group, int d, int64_t limit) {
  for (Slot *slot = call->slots; slot < call->slots + call->count; slot++) {
    if (!is_input(slot)) continue;
    halide_dimension_t least[MAX_AXES];
    if (!fits(call, group, d, 1)) return -1;
    memcpy(least, slot->answer, sizeof least);
    if (!fits(call, group, d, limit)) return -1;
    for (int i = 0; i < slot->buffer.dimensions; i++) {
      int k = (d + i) % slot->buffer.dimensions;
      if (slot->answer[k].extent > least[k].extent) return slot->dim[k].extent;
    }
  }
  return -1;
}

// Empties the other outputs, so that their needs do not hide this one's. A second call undoes it.
static void swap_out_others(Call *call, Group group) {
  for (Slot *slot = call->slots; slot < call->slots + call->count; slot++) {
    if (!is_output(slot) || (slot >= group.first && slot < group.end)) continue;
    for (int d = 0; d < slot->buffer.dimensions; d++) {
      int32_t extent = slot->dim[d].extent;
      slot->dim[d].extent = slot->aside[d];
      slot->aside[d] = extent;
    }
  }
}

// 1 fits and `high` does not. The answer is mostly near `hint`, so steps start small from there.
static int64_t largest_extent(Call *call, Group group, int d, int64_t hint, int64_t high) {
  int64_t low = 1, next = hint;
  for (int64_t step = 1; high - low > 1; step *= 2) {
    if (next <= low || next >= high) next = (low + high) / 2;
    bool ok = fits(call, group, d, next);
    *(ok ? &low : &high) = next;
    next = step > 8 ? 0 : ok ? next + step : next - step;
  }
  return low;
}

// An extent beyond which an output counts as not limited by the inputs.
static int64_t search_limit(const Call *call) {
  int64_t longest = 256;
  for (Slot *slot = call->slots; slot < call->slots + call->count; slot++)
    for (int d = 0; is_input(slot) && d < slot->buffer.dimensions; d++)
      if (slot->dim[d].extent > longest) longest = slot->dim[d].extent;
  // It stays clear of the end of 32-bit coordinates, where queries fail for that reason alone.
  int64_t limit = longest < 1 << 18 ? longest * 64 : (longest * 4) + (1 << 24);
  return limit < (longest + INT32_MAX) / 2 ? limit : (longest + INT32_MAX) / 2;
}

// How far before their starts the inputs are needed, in all.
static int64_t shortfall(Call *call, Group group, int d, int64_t min) {
  for (Slot *slot = group.first; slot < group.end; slot++) slot->dim[d].min = (int32_t)min;
  if (call_query(call)) return INT64_MAX;
  int64_t total = 0;
  for (Slot *slot = call->slots; slot < call->slots + call->count; slot++)
    for (int k = 0; is_input(slot) && k < slot->buffer.dimensions; k++)
      if (slot->answer[k].extent && slot->answer[k].min < slot->dim[k].min)
        total += (int64_t)slot->dim[k].min - slot->answer[k].min;
  return total;
}

static bool choose_origin(Call *call, Group group, int d) {
  int64_t at_zero = shortfall(call, group, d, 0), low = 0, high = 0;
  if (at_zero && at_zero < INT32_MAX / 128) {
    // An input may be read at a fraction of the output's rate.
    high = at_zero * 64;
    int64_t least = shortfall(call, group, d, high);
    if (least >= at_zero) high = 0;
    while (high - low > 1) {
      int64_t middle = (low + high) / 2;
      *(shortfall(call, group, d, middle) <= least ? &high : &low) = middle;
    }
  }
  for (Slot *slot = group.first; slot < group.end; slot++) slot->dim[d].min = (int32_t)high;
  return high;
}

bool choose_origins(Call *call) {
  bool moved = false;
  for (Slot *slot = call->slots; slot < call->slots + call->count; slot++) {
    if (!is_output(slot)) continue;
    Group group = group_at(call, slot);
    bool placed = false;
    for (Slot *twin = group.first; twin < group.end; twin++) placed |= twin->placed;
    swap_out_others(call, group);
    for (int d = 0; !placed && d < slot->buffer.dimensions; d++)
      moved |= choose_origin(call, group, d);
    swap_out_others(call, group);
    slot = group.end - 1;
  }
  return moved;
}

// `can_search` is false if the inputs do not suffice even for one element, or an `assert` refuses
// it. The inputs' own shape then either works, or gets the runtime's explanation.
static int choose_shape(Call *call, Group group, bool can_search) {
  Slot *output = group.first;
  int64_t extents[MAX_AXES] = {0}, limit = search_limit(call);
  for (int d = 0; d < output->buffer.dimensions; d++) {
    int64_t least = output->dim[d].extent, hint = extent_by_position(call, output, d);
    if (least != 1) {
      extents[d] = least;
    } else if (!can_search) {
      int code = call_query(call);
      if (code && hint < 0) return code;
      // A query for 2 fails if the dimension is declared with extent 1.
      set_extent(group, d, 2);
      extents[d] = hint < 0 || (!code && call_query(call)) ? 1 : hint;
    } else if (!fits(call, group, d, limit)) {
      extents[d] = largest_extent(call, group, d, hint, limit);
    } else {
      swap_out_others(call, group);
      extents[d] = extent_by_need(call, group, d, limit);
      swap_out_others(call, group);
      if (extents[d] < 0) extents[d] = hint;
    }
    set_extent(group, d, least);
    if (extents[d] < 0)
      return refuse(call, output, halide_error_code_bad_dimensions,
                    "has no extent that follows from the inputs in dimension %d, so pass shape= or "
                    "out=",
                    d);
  }
  for (Slot *slot = group.first; slot < group.end; slot++)
    for (int d = 0; d < slot->buffer.dimensions; d++) slot->chosen[d] = (int32_t)extents[d];
  return 0;
}

int choose_shapes(Call *call) {
  Slot *last = call->slots + call->count;
  bool any = false;
  for (Slot *slot = call->slots; slot < last; slot++) {
    if (!slot->unknown) continue;
    for (int d = 0; d < slot->buffer.dimensions; d++) slot->dim[d].extent = 1;
    Group group = group_at(call, slot);
    for (Slot *twin = group.first; twin < group.end; twin++) {
      if (twin->unknown) continue;
      memcpy(slot->dim, twin->dim, sizeof slot->dim);
      slot->unknown = false;
    }
    any |= slot->unknown;
  }
  if (!call->library->answers_queries) return call_query(call);
  int code = call_query(call);
  // A query widens an output to its declared extents.
  for (Slot *slot = call->slots; !code && slot < last; slot++)
    if (slot->unknown) memcpy(slot->dim, slot->answer, sizeof slot->dim);
  bool can_search = !code && inputs_cover_answers(call);
  if (can_search && !any) return 0;
  if (!can_search && choose_origins(call)) can_search = inputs_suffice(call);
  for (Slot *slot = call->slots; slot < last; slot++) {
    if (!slot->unknown) continue;
    Group group = group_at(call, slot);
    code = choose_shape(call, group, can_search);
    if (code) return code;
    slot = group.end - 1;
  }
  for (Slot *slot = call->slots; slot < last; slot++)
    for (int d = 0; slot->unknown && d < slot->buffer.dimensions; d++)
      slot->dim[d].extent = slot->chosen[d];
  return call_query(call);
}
