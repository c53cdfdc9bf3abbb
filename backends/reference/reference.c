// Evaluates a pipeline on demand.
//
// A function with updates has a version after each stage. An update cannot carry a value between
// different pure coordinates, so it splits into independent slices: `f(x, r) += ...` has one for
// each `x`. Reading a point runs the slice that holds it, once, over the whole `over` domain. A
// point that the slice did not write is read from the previous version. So no bounds have to be
// inferred.
#include "backends/reference/reference.h"

#include "backends/reference/externs.h"
#include "backends/reference/table.h"

#include <float.h>
#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

enum {
  MAX_DEPTH = 6000,    // Of nested evaluations, which are on the C stack.
  MAX_CANDIDATES = 27, // Points that an uncertain index may stand for.
  MAX_FAULTS = 255,
  STEPS_TO_REMEMBER = 8,
};
static const size_t MEMORY_LIMIT = (size_t)1 << 30;
static const uint64_t FOR_EVER = UINT64_MAX;

// An expression node within one stage, with its latest value.
typedef struct Node {
  Expr e;
  struct Node **args;
  struct Version *callee;
  Value value;
  uint64_t stamp;         // `value` is current until the stage's clock passes this.
  uint64_t reads_own;     // A bit for each element that it reads of the function being updated.
  const struct Node *sum; // If it adds a term to an update's f32 sum: the operand that is the sum.
} Node;

// One stage, or an input. No stage is entered while it is running, so each needs only one frame.
typedef struct Version {
  const Func *func;
  const Stage *stage;
  struct Version *previous;
  const Binding *binding;
  Map nodes;
  uint64_t clock; // Advances whenever a coordinate or an `over` variable changes.
  Node *coordinates[MAX_DIMENSIONS], *left[MAX_DIMENSIONS], *where, *proceeds;
  Node **values, **over, **ends;
  Value *fresh; // What the stage has just evaluated.
  Value *total; // Of an inline reduction, so far.
  bool running;
  uint8_t fault;         // Its preconditions fail.
  ExternStage *external; // If it is one.
  // Of a FUNC_PREVIOUS: the points that steps have written, and those of the step being taken.
  Table state, next_state;
  Value step;   // Of a FUNC_COUNTER.
  bool has_run; // Likewise: its `repeat` has ended,
  Value ending; // and how sure it is when.
  Table cells;
  Table slices; // Those that have been run. One that wrote to an unknown point has an error.
} Version;

struct Reference {
  Arena arena;
  const Pipeline *pipeline;
  ReferenceOptions options;
  Map bindings; // Of each scalar's symbol and each buffer's function.
  Map versions; // Of each stage and each input.
  Version constants;
  Vec(Version *) in_repeats; // The versions that a step makes out of date.
  Fault faults[MAX_FAULTS + 1];
  const void *fault_causes[MAX_FAULTS + 1];
  int fault_count, depth;
  bool read_strides, doubtful, exhausted;
  jmp_buf give_up;
};

static Value evaluate(Reference *r, Version *v, Node *node);
static Value read_point(Reference *r, Version *v, const int32_t *point, int element);

static _Noreturn void give_up(void *reference) {
  Reference *r = reference;
  r->exhausted = true;
  longjmp(r->give_up, 1);
}

// The number of the fault with this cause. Its message is null until the caller sets it.
static uint8_t fault_number(Reference *r, FaultKind kind, const void *cause) {
  for (int i = 1; i <= r->fault_count; i++)
    if (r->fault_causes[i] == cause || i == MAX_FAULTS) return (uint8_t)i;
  r->fault_causes[++r->fault_count] = cause;
  r->faults[r->fault_count].kind = kind;
  return (uint8_t)r->fault_count;
}

static uint8_t fault_saying(Reference *r, FaultKind kind, const char *message) {
  uint8_t number = fault_number(r, kind, message);
  r->faults[number].message = message;
  return number;
}

static Value load(Type type, const void *data, size_t index) {
  uint64_t bits = 0;
  size_t bytes = (size_t)type_bytes(type);
  memcpy(&bits, (const char *)data + index * bytes, bytes);
  return value_from_bits(type, bits);
}

// ---- Building the nodes of a stage

static Version *version_of(Reference *r, const Func *func, int stage_index);

// An update reads its own function as it is at that moment, also from inside an inline reduction.
static Version *callee_of(Reference *r, const Version *caller, const Func *func) {
  if (func->kind == FUNC_COUNTER) return version_of(r, func, 0);
  if (caller->func == func) return version_of(r, func, caller->stage->index);
  const Stage *owner = caller->func->owner;
  bool is_owner = owner && owner->func == func;
  return version_of(r, func, is_owner ? owner->index : func->stages.count - 1);
}

static Value argument_value(Reference *r, const Symbol *s) {
  if (s->role == ROLE_SCALAR) {
    const Binding *scalar = map_get(&r->bindings, s);
    // The user context is no argument of the pipeline's.
    return scalar ? load(s->type, scalar->data, 0) : (Value){0};
  }
  const Binding *b = map_get(&r->bindings, s->func);
  r->read_strides |= s->role == ROLE_STRIDE;
  const int32_t *row = s->role == ROLE_MIN      ? b->min
                       : s->role == ROLE_EXTENT ? b->extent
                                                : b->stride;
  return (Value){.integer = row[s->dimension]};
}

static Node *variable(Reference *r, Version *v, const Symbol *symbol) {
  Node *node = arena_new(&r->arena, Node);
  node->stamp = FOR_EVER;
  map_put(&r->arena, &v->nodes, symbol, node);
  return node;
}

static Node *node_of(Reference *r, Version *v, Expr e) {
  Node *node = map_get(&v->nodes, e->op == OP_VAR ? (const void *)e->symbol : e);
  if (node) return node;
  if (e->op == OP_VAR) {
    node = variable(r, v, e->symbol);
    // Text for a `print` has no value.
    if (e->symbol->role != ROLE_BUFFER) node->value = argument_value(r, e->symbol);
    return node;
  }
  if (++r->depth > MAX_DEPTH) give_up(r);
  node = arena_new(&r->arena, Node);
  node->e = e;
  node->args = arena_array(&r->arena, Node *, e->count);
  if (e->op == OP_CALL && e->func == v->func) node->reads_own = (uint64_t)1 << e->element;
  if (e->op == OP_CALL && e->func != v->func && e->func->reads_owner) node->reads_own = UINT64_MAX;
  for (int i = 0; i < e->count; i++) {
    node->args[i] = node_of(r, v, e->args[i]);
    node->reads_own |= node->args[i]->reads_own;
  }
  map_put(&r->arena, &v->nodes, e, node);
  r->depth--;
  return node;
}

static Value constant(Reference *r, Expr e) {
  r->constants.clock++; // An inner `repeat`'s range may use an outer step.
  return evaluate(r, &r->constants, node_of(r, &r->constants, e));
}

// Whether `node` only adds terms to the old value of the element `bit`. With `marks`, also sets
// `sum` in each addition on the way.
static bool is_sum(const Version *v, Node *node, uint64_t bit, bool marks) {
  Expr e = node->e;
  Node **args = node->args;
  if (!(node->reads_own & bit) || e->strict) return false;
  if (e->op == OP_CALL && e->func == v->func)
    return !memcmp(args, v->left, sizeof(Node *) * (size_t)v->func->dimensions);
  if (e->op == OP_SELECT)
    return !(args[0]->reads_own & bit) && is_sum(v, args[1], bit, marks) &&
           is_sum(v, args[2], bit, marks);
  if (e->op != OP_ADD && e->op != OP_SUB) return false;
  int side = e->op == OP_ADD && !(args[0]->reads_own & bit);
  if (marks) node->sum = args[side];
  return !(args[!side]->reads_own & bit) && is_sum(v, args[side], bit, marks);
}

static void mark_sum(const Version *v, int element) {
  uint64_t bit = (uint64_t)1 << element, others = v->where ? v->where->reads_own : 0;
  if (v->proceeds) others |= v->proceeds->reads_own;
  for (int d = 0; d < v->func->dimensions; d++) others |= v->left[d]->reads_own;
  for (int i = 0; i < v->cells.width; i++) others |= i == element ? 0 : v->values[i]->reads_own;
  if (type_equal(v->func->types.items[element], TYPE_F32) && !(others & bit) &&
      is_sum(v, v->values[element], bit, false))
    is_sum(v, v->values[element], bit, true);
}

static void build_stage(Reference *r, Version *v) {
  const Stage *stage = v->stage;
  const Func *func = v->func;
  int dimensions = func->dimensions, width = func->types.count;
  v->cells = v->state = v->next_state = (Table){dimensions, width};
  v->slices = (Table){dimensions, 1};
  v->fresh = arena_array(&r->arena, Value, width);
  v->total = arena_array(&r->arena, Value, width);
  v->values = arena_array(&r->arena, Node *, width);
  v->over = arena_array(&r->arena, Node *, stage->over.count);
  v->ends = arena_array(&r->arena, Node *, 2 * stage->over.count);
  for (int d = 0; d < dimensions; d++) v->coordinates[d] = variable(r, v, func->coordinates[d]);
  for (int i = stage->over.count - 1; i >= 0; i--) {
    const Over *over = &stage->over.items[i];
    v->over[i] = variable(r, v, over->var);
    v->ends[2 * (size_t)i] = node_of(r, v, over->begin);
    v->ends[2 * (size_t)i + 1] = node_of(r, v, over->end);
  }
  for (int d = 0; d < dimensions; d++) v->left[d] = node_of(r, v, stage->left[d]);
  for (int i = 0; i < width; i++) v->values[i] = node_of(r, v, stage->values.items[i]);
  if (stage->where) v->where = node_of(r, v, stage->where);
  if (stage->proceeds) v->proceeds = node_of(r, v, stage->proceeds);
  if (stage->index) v->previous = version_of(r, func, stage->index - 1);
  for (int i = 0; stage->index && i < width; i++) mark_sum(v, i);
  vec_each (needed, func->preconditions) {
    if (!constant(r, needed->condition).integer)
      v->fault = fault_saying(r, FAULT_EMPTY_BOUNDARY, needed->message);
  }
}

static Version *version_of(Reference *r, const Func *func, int stage_index) {
  const Stage *stage = !func->stages.count ? NULL : func->stages.items[stage_index];
  const void *key = stage ? (const void *)stage : func;
  Version *v = map_get(&r->versions, key);
  if (v) return v;
  v = arena_new(&r->arena, Version);
  *v = (Version){func, stage, .binding = map_get(&r->bindings, func), .clock = 1};
  map_put(&r->arena, &r->versions, key, v);
  if (func->written_in) vec_push(&r->arena, &r->in_repeats, v);
  if (stage) build_stage(r, v);
  return v;
}

// ---- Indices, which are uncertain if they came from a float near a whole number

typedef struct Place {
  int32_t point[MAX_DIMENSIONS];
  int32_t reach[MAX_DIMENSIONS]; // How far from `point` each index may be.
  int candidates; // The points within reach: 1 if it is certain, 0 if there are too many.
  uint8_t fault;
} Place;

static void locate(Reference *r, Version *v, Node *const *indices, int count, Place *place) {
  double candidates = 1;
  place->fault = 0;
  for (int d = 0; d < count; d++) {
    Value index = evaluate(r, v, indices[d]);
    place->point[d] = (int32_t)index.integer;
    place->reach[d] = index.error < MAX_CANDIDATES ? (int32_t)index.error : MAX_CANDIDATES;
    candidates *= 2 * place->reach[d] + 1;
    if (index.fault) place->fault = index.fault;
  }
  place->candidates = candidates <= MAX_CANDIDATES ? (int)candidates : 0;
}

// The `which`-th of the points that `place` may stand for. The 0th is the nominal one.
static void candidate(const Place *place, int count, int which, int32_t *point) {
  for (int d = 0; d < count; d++) {
    int reach = place->reach[d], choices = 2 * reach + 1;
    point[d] = (int32_t)((int64_t)place->point[d] + (which + reach) % choices - reach);
    which /= choices;
  }
}

// ---- Expressions

static Value call(Reference *r, Version *v, Node *node) {
  Expr e = node->e;
  if (!node->callee) node->callee = callee_of(r, v, e->func);
  Place place;
  locate(r, v, node->args, e->count, &place);
  Value value = read_point(r, node->callee, place.point, e->element);
  if (place.candidates != 1) value.fault = 0;
  if (!place.candidates) value.error = INFINITY;
  for (int i = 1; i < place.candidates; i++) {
    int32_t point[MAX_DIMENSIONS];
    candidate(&place, e->count, i, point);
    value = value_either(e->type, value, read_point(r, node->callee, point, e->element));
  }
  if (place.fault) value.fault = place.fault;
  return value;
}

// Only the arm that is taken is evaluated, so only it can fail.
static Value choose(Reference *r, Version *v, Node *node) {
  int arms = node->e->count - 1;
  Value chooser = evaluate(r, v, node->args[0]);
  int taken = node->e->op == OP_SELECT                         ? !chooser.integer
              : chooser.integer < 0 || chooser.integer >= arms ? arms - 1
                                                               : (int)chooser.integer;
  Value value = evaluate(r, v, node->args[1 + taken]);
  if (chooser.error) {
    for (int i = 1; i <= arms; i++)
      value = value_either(node->e->type, value, evaluate(r, v, node->args[i]));
    value.fault = 0;
  }
  if (chooser.fault) value.fault = chooser.fault;
  return value;
}

static Value require(Reference *r, Version *v, Node *node) {
  Value condition = evaluate(r, v, node->args[0]), value = evaluate(r, v, node->args[1]);
  if (condition.fault)
    value.fault = condition.fault;
  else if (!condition.integer && !condition.error)
    value.fault = fault_saying(r, FAULT_REQUIRE, node->e->message);
  return value;
}

static Value read_for_extern(void *reference, Expr e, const int32_t *point) {
  Reference *r = reference;
  return read_point(r, version_of(r, e->func, e->func->stages.count - 1), point, e->element);
}

static Value call_extern(Reference *r, Version *v, Node *node) {
  const Extern *external = node->e->external;
  Value args[MAX_EXTERN_PARAMETERS];
  for (int i = 0; i < node->e->count; i++)
    if (!external->parameters.items[i].is_buffer) args[i] = evaluate(r, v, node->args[i]);
  if (!external->is_stage) return extern_function(node->e, args);
  if (!v->external) v->external = extern_stage_new(&r->arena, v->func);
  int32_t point[MAX_DIMENSIONS];
  for (int d = 0; d < v->func->dimensions; d++)
    point[d] = (int32_t)v->coordinates[d]->value.integer;
  ExternHost host = {&r->arena, &r->bindings, &r->options.steps, r, read_for_extern};
  int code = 0;
  const Value *elements = extern_stage_at(v->external, &host, args, point, &code);
  if (elements) return elements[node->e->element];
  if (!code) give_up(r);
  uint8_t fault = fault_number(r, FAULT_EXTERN, external);
  if (!r->faults[fault].message)
    r->faults[fault].message =
        arena_format(&r->arena, "the extern stage %s fails with %d", external->name, code);
  return (Value){.fault = fault};
}

static Value operate(Reference *r, Version *v, Node *node) {
  Expr e = node->e;
  switch (e->op) {
  case OP_CONST:
    return type_is_float(e->type) ? value_real(e->type, e->real) : (Value){.integer = e->integer};
  case OP_CALL: return call(r, v, node);
  case OP_EXTERN: return call_extern(r, v, node);
  case OP_LIKELY: return evaluate(r, v, node->args[0]); // `rfactor` marks its tails so.
  case OP_PRINT: return evaluate(r, v, node->args[1]);
  case OP_SELECT:
  case OP_MUX: return choose(r, v, node);
  case OP_REQUIRE: return require(r, v, node);
  default: {
    Value args[3];
    for (int i = 0; i < e->count; i++) args[i] = evaluate(r, v, node->args[i]);
    if (e->count == 2 && node->sum) {
      int side = node->sum != node->args[0];
      return sum_step(args[side], args[!side], e->op == OP_SUB);
    }
    Value value =
        value_apply(e, args, (e->strict || r->pipeline->strict_float) && !r->options.never_strict);
    // Such a device may flush subnormals. The error bounds of arithmetic allow for that already,
    // but a reinterpret can make a subnormal too.
    if (r->options.never_strict && e->op == OP_REINTERPRET && type_equal(e->type, TYPE_F32) &&
        fpclassify((float)value.real) == FP_SUBNORMAL)
      value.error += FLT_MIN;
    return value;
  }
  }
}

static Value evaluate(Reference *r, Version *v, Node *node) {
  if (node->stamp >= v->clock) return node->value;
  if (--r->options.steps < 0 || ++r->depth > MAX_DEPTH) give_up(r);
  node->value = operate(r, v, node);
  node->stamp = node->e->has & (HAS_CALL | HAS_COORDINATE) ? v->clock : FOR_EVER;
  r->depth--;
  return node->value;
}

// ---- Stages

static void enter(Version *v, const int32_t *point) {
  for (int d = 0; d < v->func->dimensions; d++) v->coordinates[d]->value.integer = point[d];
  v->clock++;
}

static void evaluate_values(Reference *r, Version *v, Value *out) {
  for (int i = 0; i < v->cells.width; i++) out[i] = evaluate(r, v, v->values[i]);
}

static Value *remember(Reference *r, Table *table, const int32_t *point) {
  r->options.steps -= STEPS_TO_REMEMBER;
  return table_add(&r->arena, table, point);
}

// The cell for a point that an update is about to write. With `keep`, a new cell starts with the
// previous version's value, as the write may not happen.
static Value *cell_to_write(Reference *r, Version *v, const int32_t *point, bool keep) {
  if (v->func->kind == FUNC_REDUCTION) return v->total;
  Value *cell = table_find(&v->cells, point);
  if (cell) return cell;
  cell = remember(r, &v->cells, point);
  for (int i = 0; keep && i < v->cells.width; i++) cell[i] = read_point(r, v->previous, point, i);
  return cell;
}

// One iteration of an update. If its index is too uncertain to say where it wrote, the whole slice
// gets an infinite error.
static void update_once(Reference *r, Version *v, Value *slice) {
  if (--r->options.steps < 0) give_up(r);
  Value where = {.integer = 1};
  // An argmin or argmax compares only the terms that the user's condition accepts.
  if (v->where && v->func->kind == FUNC_REDUCTION && v->cells.width > 1 &&
      v->where->e->op == OP_AND)
    where = evaluate(r, v, v->where->args[0]);
  if (v->where && (where.integer || where.error)) where = evaluate(r, v, v->where);
  bool is_skipped = !where.integer && !where.error;
  if (is_skipped && !where.fault) return;
  Place place;
  locate(r, v, v->left, v->func->dimensions, &place);
  if (is_skipped) {
    // The point keeps its value, but depends on the condition.
    Value *cell = cell_to_write(r, v, place.point, true);
    for (int i = 0; i < v->cells.width; i++) cell[i].fault = where.fault;
    return;
  }
  evaluate_values(r, v, v->fresh);
  if (!place.candidates) slice->error = INFINITY;
  bool certain = place.candidates == 1 && !where.error;
  uint8_t fault = where.fault ? where.fault : place.fault;
  // It might have written anywhere.
  if (place.fault) slice->fault = place.fault;
  for (int which = 0; which == 0 || which < place.candidates; which++) {
    int32_t point[MAX_DIMENSIONS];
    candidate(&place, v->func->dimensions, which, point);
    Value *cell = cell_to_write(r, v, point, !certain);
    for (int i = 0; i < v->cells.width; i++) {
      Value old = cell[i], fresh = v->fresh[i];
      Type type = v->func->types.items[i];
      cell[i] = certain                       ? fresh
                : which == 0 && where.integer ? value_either(type, fresh, old)
                                              : value_either(type, old, fresh);
      if (!certain) cell[i].fault = 0;
      if (fault) cell[i].fault = fault;
    }
  }
}

// What decides which iterations run affects every point of the slice.
static void depend_on(Value *slice, Value control) {
  if (control.error || control.fault) slice->error = INFINITY;
  if (control.fault) slice->fault = control.fault;
}

// Runs the loops of `over` variables `loop` down to 0. False once a `while` has ended them.
static bool update_over(Reference *r, Version *v, int loop, Value *slice) {
  v->clock++;
  if (loop < 0) {
    Value proceeds = v->proceeds ? evaluate(r, v, v->proceeds) : (Value){.integer = 1};
    depend_on(slice, proceeds);
    if (!proceeds.integer || proceeds.fault) return false;
    update_once(r, v, slice);
    return true;
  }
  Value begin = evaluate(r, v, v->ends[2 * (size_t)loop]);
  Value end = evaluate(r, v, v->ends[2 * (size_t)loop + 1]);
  depend_on(slice, begin);
  depend_on(slice, end);
  bool reverse = v->stage->over.items[loop].reverse;
  for (int64_t i = 0; i < end.integer - begin.integer && !begin.fault && !end.fault; i++) {
    if (--r->options.steps < 0) give_up(r);
    v->over[loop]->value.integer = reverse ? end.integer - 1 - i : begin.integer + i;
    if (!update_over(r, v, loop - 1, slice)) return false;
  }
  return true;
}

static Value read_input(Reference *r, Version *v, const int32_t *point, int element) {
  const Binding *b = v->binding + element;
  Type type = v->func->types.items[element];
  size_t index = 0;
  for (int d = v->func->dimensions - 1; d >= 0; d--) {
    int64_t offset = (int64_t)point[d] - b->min[d];
    if (offset < 0 || offset >= b->extent[d]) {
      Value value = value_from_bits(type, 0x4b4b4b4b4b4b4b4b);
      value.fault = fault_number(r, FAULT_OUTSIDE_INPUT, v);
      Fault *fault = &r->faults[value.fault];
      if (!fault->message)
        fault->message = arena_format(&r->arena, "%s is read at %s = %d, outside the buffer",
                                      v->func->name, v->func->coordinates[d]->name, point[d]);
      return value;
    }
    index = index * (size_t)b->extent[d] + (size_t)offset;
  }
  return load(type, b->data, index);
}

// An inline reduction is evaluated afresh each time, as it may read a function in mid-update.
static Value read_reduction(Reference *r, Version *v, const int32_t *point, int element) {
  if (v->running) return v->total[element];
  enter(v->previous, point);
  evaluate_values(r, v->previous, v->total);
  Value slice = {0};
  enter(v, point);
  v->running = true;
  update_over(r, v, v->stage->over.count - 1, &slice);
  v->running = false;
  Value value = v->total[element];
  value.error += slice.error;
  if (slice.fault) value.fault = slice.fault;
  return value;
}

static Value read_definition(Reference *r, Version *v, const int32_t *point, int element) {
  Value *cell = table_find(&v->cells, point);
  if (!cell) {
    cell = remember(r, &v->cells, point);
    enter(v, point);
    evaluate_values(r, v, cell);
  }
  Value value = cell[element];
  if (v->fault) value.fault = v->fault;
  return value;
}

static Value read_update(Reference *r, Version *v, const int32_t *point, int element) {
  int32_t pure[MAX_DIMENSIONS];
  for (int d = 0; d < v->func->dimensions; d++)
    pure[d] = v->left[d] == v->coordinates[d] ? point[d] : 0;
  Value *slice = table_find(&v->slices, pure);
  if (!slice) {
    slice = remember(r, &v->slices, pure);
    enter(v, pure);
    update_over(r, v, v->stage->over.count - 1, slice);
  }
  const Value *cell = table_find(&v->cells, point);
  Value value = cell ? cell[element] : read_point(r, v->previous, point, element);
  if (!cell) value.steps = 0; // Each update counts its own.
  if (slice->error) {
    value.error = INFINITY;
    value.fault = 0;
  }
  if (slice->fault) value.fault = slice->fault;
  return value;
}

// ---- `repeat`

// Forgets what was computed inside `repeat`, and with that what those inside it carry.
static void begin_step(Reference *r, const Repeat *repeat) {
  vec_each (entry, r->in_repeats) {
    Version *v = *entry;
    const Repeat *around = v->func->written_in;
    while (around && around != repeat) around = around->outer;
    if (!around) continue;
    table_clear(&v->cells);
    table_clear(&v->slices);
    table_clear(&v->state);
    v->external = NULL;
    v->has_run = false;
    v->clock++;
  }
}

static void compute_next(Reference *r, const Carried *carried, Value *ending) {
  Version *previous = version_of(r, carried->previous, 0), *next = version_of(r, carried->next, 0);
  int dimensions = carried->next->dimensions;
  int32_t begin[MAX_DIMENSIONS], end[MAX_DIMENSIONS], point[MAX_DIMENSIONS];
  for (int d = 0; d < dimensions; d++) {
    Value ends[] = {constant(r, carried->begin[d]), constant(r, carried->end[d])};
    depend_on(ending, ends[0]);
    depend_on(ending, ends[1]);
    point[d] = begin[d] = (int32_t)ends[0].integer;
    end[d] = (int32_t)ends[1].integer;
    if (end[d] <= begin[d]) return;
  }
  for (int d = 0; d == 0 || d < dimensions;) {
    enter(next, point);
    evaluate_values(r, next, next->fresh);
    memcpy(remember(r, &previous->next_state, point), next->fresh,
           sizeof(Value) * (size_t)next->cells.width);
    for (d = 0; d < dimensions && ++point[d] == end[d]; d++) point[d] = begin[d];
    if (!dimensions) return;
  }
}

// Runs the steps, unless that is done. Returns how sure their number is.
static Value run_steps(Reference *r, const Repeat *repeat) {
  Version *counter = version_of(r, repeat->counter, 0);
  if (counter->has_run) return counter->ending;
  Value begin = constant(r, repeat->begin), end = constant(r, repeat->end), ending = {0},
        last = {0};
  depend_on(&ending, begin);
  depend_on(&ending, end);
  for (int64_t t = begin.integer; t < end.integer && !last.integer && !last.fault; t++) {
    if (--r->options.steps < 0) give_up(r);
    begin_step(r, repeat);
    counter->step = (Value){.integer = t};
    vec_each (carried, repeat->carried)
      if (carried->next) compute_next(r, carried, &ending);
    if (repeat->until) last = read_point(r, version_of(r, repeat->until, 0), NULL, 0);
    depend_on(&ending, last);
    vec_each (carried, repeat->carried) {
      Version *previous = version_of(r, carried->previous, 0);
      Table old = previous->state;
      previous->state = previous->next_state;
      previous->next_state = old;
      table_clear(&previous->next_state);
    }
  }
  counter->has_run = true;
  return counter->ending = ending;
}

static Value read_final(Reference *r, Version *v, const int32_t *point, int element) {
  Value ending = run_steps(r, v->func->repeat), value = read_definition(r, v, point, element);
  if (ending.error) value.error = INFINITY;
  if (ending.error || ending.fault) value.fault = ending.fault;
  return value;
}

static Value read_point(Reference *r, Version *v, const int32_t *point, int element) {
  if (v->func->kind == FUNC_COUNTER) return v->step;
  if (v->func->kind == FUNC_FINAL && !v->previous) return read_final(r, v, point, element);
  const Value *carried = v->func->kind == FUNC_PREVIOUS ? table_find(&v->state, point) : NULL;
  if (carried) return carried[element];
  if (!v->stage) return read_input(r, v, point, element);
  if (v->func->kind == FUNC_REDUCTION) return read_reduction(r, v, point, element);
  return v->previous ? read_update(r, v, point, element) : read_definition(r, v, point, element);
}

// ---- The interface

static bool bind_arguments(Reference *r, const Binding *bindings) {
  if (setjmp(r->give_up)) return false;
  int next = 0;
  vec_each (argument, r->pipeline->arguments) {
    const Func *buffer = argument->buffer;
    map_put(&r->arena, &r->bindings, buffer ? (const void *)buffer : argument->scalar,
            &bindings[next]);
    if (buffer && buffer->twin) map_put(&r->arena, &r->bindings, buffer->twin, &bindings[next]);
    next += buffer ? buffer->types.count : 1;
  }
  return true;
}

Reference *reference_open(const Pipeline *pipeline, const Binding *bindings,
                          ReferenceOptions options) {
  Reference *r = calloc(1, sizeof *r);
  if (!r) return NULL;
  r->arena = (Arena){.limit = MEMORY_LIMIT, .exhausted = give_up, .owner = r};
  r->pipeline = pipeline;
  r->options = options;
  r->constants.clock = 1;
  if (bind_arguments(r, bindings)) return r;
  reference_close(r);
  return NULL;
}

void reference_close(Reference *reference) {
  arena_release(&reference->arena);
  free(reference);
}

Value reference_value(Reference *reference, Expr e) {
  if (reference->exhausted) return (Value){.error = INFINITY};
  if (setjmp(reference->give_up)) return (Value){.error = INFINITY};
  return constant(reference, e);
}

const Fault *reference_assertions(Reference *reference) {
  vec_each (assertion, reference->pipeline->assertions) {
    Value holds = reference_value(reference, assertion->condition);
    reference->doubtful |= holds.error != 0;
    if (!holds.integer && !holds.error)
      return &reference->faults[fault_saying(reference, FAULT_ASSERTION, assertion->message)];
  }
  return NULL;
}

bool reference_at(Reference *reference, const Func *func, const int32_t *point, Value *elements) {
  if (reference->exhausted) return false;
  if (setjmp(reference->give_up)) return false;
  Version *last = version_of(reference, func, func->stages.count - 1);
  for (int i = 0; i < func->types.count; i++) elements[i] = read_point(reference, last, point, i);
  return true;
}

const Fault *reference_fault(const Reference *reference, Value value) {
  return value.fault ? &reference->faults[value.fault] : NULL;
}

bool reference_may_fail(Reference *reference) {
  vec_each (func, reference->pipeline->funcs) {
    vec_each (needed, (*func)->preconditions) {
      if (!reference_value(reference, needed->condition).integer) return true;
    }
  }
  return reference->doubtful;
}

bool reference_read_strides(const Reference *reference) { return reference->read_strides; }

bool reference_demand(const Reference *reference, const Func *func, int32_t *min, int32_t *max) {
  for (int d = 0; d < func->dimensions; d++) {
    min[d] = INT32_MAX;
    max[d] = INT32_MIN;
  }
  size_t points = 0;
  vec_each (stage, func->stages) {
    const Version *v = map_get(&reference->versions, *stage);
    if (!v) continue;
    table_span(&v->cells, min, max);
    points += v->cells.count;
  }
  return points > 0;
}
