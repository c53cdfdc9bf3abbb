// The way in for every directive, and those that say where a function is computed and kept.
#include "ir/schedule/internal.h"

#include <inttypes.h>
#include <string.h>

static const struct {
  const char *name;
  int least_names, most_names, least_values, most_values;
} table[DIRECTIVE_COUNT] = {
    [DIRECTIVE_SPLIT] = {"split", 3, 3, 1, 1},
    [DIRECTIVE_FUSE] = {"fuse", 3, 3},
    [DIRECTIVE_REORDER] = {"reorder", 1, MAX_LOOPS},
    [DIRECTIVE_TILE] = {"tile", 2, 9, 1, 3},
    [DIRECTIVE_GPU_TILE] = {"gpu_tile", 2, 9, 1, 3},
    [DIRECTIVE_VECTORIZE] = {"vectorize", 1, 1, 0, 1},
    [DIRECTIVE_UNROLL] = {"unroll", 1, 1, 0, 1},
    [DIRECTIVE_PARALLEL] = {"parallel", 1, 1, 0, 1},
    [DIRECTIVE_GPU_BLOCKS] = {"gpu_blocks", 1, MAX_LOOPS},
    [DIRECTIVE_GPU_THREADS] = {"gpu_threads", 1, MAX_LOOPS},
    [DIRECTIVE_GPU_LANES] = {"gpu_lanes", 1, 1},
    [DIRECTIVE_GPU_SINGLE_THREAD] = {"gpu_single_thread"},
    [DIRECTIVE_ATOMIC] = {"atomic"},
    [DIRECTIVE_PREFETCH] = {"prefetch", 2, 2, 1, 1},
    [DIRECTIVE_SPECIALIZE] = {"specialize", 0, 0, 1, 1},
    [DIRECTIVE_RFACTOR] = {"rfactor", 0, MAX_LOOPS},
    [DIRECTIVE_IN] = {"in"},
    [DIRECTIVE_COMPUTE_ROOT] = {"compute_root"},
    [DIRECTIVE_COMPUTE_INLINE] = {"compute_inline"},
    [DIRECTIVE_COMPUTE_AT] = {"compute_at", 1, 1},
    [DIRECTIVE_STORE_ROOT] = {"store_root"},
    [DIRECTIVE_STORE_AT] = {"store_at", 1, 1},
    [DIRECTIVE_HOIST_STORAGE] = {"hoist_storage", 1, 1},
    [DIRECTIVE_BOUND] = {"bound", 1, 1, 2, 2},
    [DIRECTIVE_ALIGN_BOUNDS] = {"align_bounds", 1, 1, 1, 1},
    [DIRECTIVE_FOLD_STORAGE] = {"fold_storage", 1, 1, 1, 1},
    [DIRECTIVE_ALIGN_STORAGE] = {"align_storage", 1, 1, 1, 1},
    [DIRECTIVE_DEINTERLEAVE_STORAGE] = {"deinterleave_storage", 1, 1, 1, 1},
    [DIRECTIVE_REORDER_STORAGE] = {"reorder_storage", 1, MAX_LOOPS},
    [DIRECTIVE_STORE_IN] = {"store_in"},
    [DIRECTIVE_RING_BUFFER] = {"ring_buffer", 0, 0, 1, 1},
};

const char *directive_name(DirectiveKind kind) { return table[kind].name; }

const char *tail_name(Tail tail) {
  static const char *const names[] = {NULL, "guard", "shift_inwards", "round_up"};
  return names[tail];
}

const char *memory_name(Memory memory) {
  static const char *const names[] = {NULL, "heap", "stack", "register", "shared", NULL};
  return names[memory];
}

static bool names_level(DirectiveKind kind) {
  return kind == DIRECTIVE_COMPUTE_AT || kind == DIRECTIVE_STORE_AT ||
         kind == DIRECTIVE_HOIST_STORAGE;
}

// Source text cannot get these wrong, but a program that makes directives can.
static void check_shape(Ir *ir, const Directive *d) {
  int names = name_count(d), values = value_count(d);
  bool tiles = d->kind == DIRECTIVE_TILE || d->kind == DIRECTIVE_GPU_TILE;
  bool ok = names >= table[d->kind].least_names && names <= table[d->kind].most_names &&
            values >= table[d->kind].least_values && values <= table[d->kind].most_values &&
            (!tiles || names == 2 * values || names == 3 * values) &&
            (!names_level(d->kind) || d->other) && (d->kind != DIRECTIVE_PREFETCH || d->buffer) &&
            (d->kind != DIRECTIVE_STORE_IN || memory_name(d->memory)) &&
            (d->tail == TAIL_AUTO || (values && d->kind <= DIRECTIVE_PARALLEL));
  for (int i = 0; i < values; i++)
    ok &= type_equal(d->values[i]->type, d->kind == DIRECTIVE_SPECIALIZE ? TYPE_BOOL : TYPE_I32) &&
          !(d->values[i]->has & (HAS_CALL | HAS_COORDINATE | HAS_REQUIRE));
  if (!ok) ir_error(ir, d->pos, "'%s' has the wrong arguments", directive_name(d->kind));
}

static void check_subject(Ir *ir, const Target *target, const Directive *d) {
  const char *what = directive_name(d->kind), *name = d->func->name;
  if (d->func->kind == FUNC_INPUT && d->kind != DIRECTIVE_IN)
    ir_error(ir, d->pos, "'%s' is an input, so it takes no '%s'; schedule a copy, 'copy = %s.in()'",
             name, what, name);
  if (!strncmp(what, "gpu_", 4) || d->memory == MEMORY_SHARED) {
    if (!target_has_gpu(target))
      ir_error(ir, d->pos, "'%s' needs a GPU, and the target has none; put it in 'schedule gpu'",
               d->memory == MEMORY_SHARED ? "store_in(shared)" : what);
  }
  if (d->kind == DIRECTIVE_PREFETCH && target_has_gpu(target))
    ir_error(ir, d->pos, "'prefetch' is for CPU targets; on a GPU, use ring_buffer");
  if (d->within && (d->kind >= DIRECTIVE_RFACTOR || d->within->stage != d->stage))
    ir_error(ir, d->pos,
             "inside 'specialize', directives are for the loops of '%s' alone; move this '%s' out",
             stage_name(ir, d->within->stage), what);
  if (d->func->reads_owner && d->kind != DIRECTIVE_COMPUTE_INLINE)
    ir_error(ir, d->pos,
             "'%s' reads '%s' while that is being updated, so it can only be inline, and takes no "
             "'%s'",
             name, d->func->owner->func->name, what);
  if (d->func->kind == FUNC_OUTPUT && d->kind > DIRECTIVE_COMPUTE_ROOT &&
      d->kind != DIRECTIVE_STORE_ROOT && d->kind != DIRECTIVE_BOUND &&
      d->kind != DIRECTIVE_ALIGN_BOUNDS)
    ir_error(ir, d->pos,
             "'%s' is an output, computed at root over exactly the caller's buffer, so it takes no "
             "'%s'",
             name, what);
}

static int find_dimension(Ir *ir, const Directive *d, const char *name) {
  Text names = {&ir->arena};
  for (int i = 0; i < d->func->dimensions; i++) {
    if (!strcmp(d->func->coordinates[i]->name, name)) return i;
    text_format(&names, "%s%s", i ? ", " : "", d->func->coordinates[i]->name);
  }
  ir_error(ir, d->pos, "'%s' has no dimension '%s'; it has (%s)", d->func->name, name,
           text_string(&names));
}

int positive_constant(Ir *ir, const Directive *d) {
  Expr n = d->values[0];
  if (!expr_is_const(n))
    ir_error(ir, d->pos, "'%s' needs a number that is known at compile time",
             directive_name(d->kind));
  if (n->integer < 1)
    ir_error(ir, d->pos, "'%s' needs a number of at least 1, and this one is %" PRId64,
             directive_name(d->kind), n->integer);
  return (int)n->integer;
}

static void plan_dimension(Ir *ir, const Directive *d) {
  DimensionPlan *plan = &d->func->placement.dimensions[find_dimension(ir, d, d->names[0])];
  switch (d->kind) {
  case DIRECTIVE_ALIGN_BOUNDS: plan->align_bounds = positive_constant(ir, d); break;
  case DIRECTIVE_FOLD_STORAGE: plan->fold = positive_constant(ir, d); break;
  case DIRECTIVE_DEINTERLEAVE_STORAGE: plan->phases = positive_constant(ir, d); break;
  case DIRECTIVE_ALIGN_STORAGE: plan->align_storage = positive_constant(ir, d); break;
  default:
    if (expr_is_const(d->values[1]) && d->values[1]->integer < 0)
      ir_error(ir, d->pos, "'bound' takes a min and an extent, and this extent is negative");
    plan->bound_min = d->values[0];
    plan->bound_extent = d->values[1];
  }
  plan->pos = d->pos;
}

// As with loops, the named dimensions trade places among themselves.
static void reorder_storage(Ir *ir, const Directive *d) {
  int order[MAX_LOOPS] = {0}, *storage = d->func->placement.storage_order;
  bool moves[MAX_DIMENSIONS] = {0};
  for (int i = 0; i < name_count(d); i++) {
    order[i] = find_dimension(ir, d, d->names[i]);
    if (moves[order[i]]) ir_error(ir, d->pos, "the dimension '%s' is named twice", d->names[i]);
    moves[order[i]] = true;
  }
  for (int at = 0, i = 0; at < d->func->dimensions; at++)
    if (moves[storage[at]]) storage[at] = order[i++];
}

static void check_inlinable(Ir *ir, const Directive *d) {
  vec_each (stage, d->func->stages)
    for (int i = 0; i < d->func->dimensions; i++)
      if (!stage_is_pure(*stage, i))
        ir_error(
            ir, d->pos,
            "'%s' cannot be inlined: '%s' chooses which points it writes, so they need storage",
            d->func->name, stage_name(ir, *stage));
}

static void place(Ir *ir, const Directive *d) {
  Placement *p = &d->func->placement;
  Level root = {LEVEL_ROOT, .pos = d->pos}, loop = {LEVEL_LOOP, d->other, d->names[0], d->pos};
  if (names_level(d->kind) && d->other->func == d->func)
    ir_error(ir, d->pos, "'%s' cannot be placed inside its own loops", d->func->name);
  switch (d->kind) {
  case DIRECTIVE_COMPUTE_ROOT: p->compute = root; break;
  case DIRECTIVE_COMPUTE_INLINE:
    check_inlinable(ir, d);
    p->compute = (Level){LEVEL_INLINE, .pos = d->pos};
    break;
  case DIRECTIVE_COMPUTE_AT: p->compute = loop; break;
  case DIRECTIVE_STORE_ROOT: p->store = root; break;
  case DIRECTIVE_STORE_AT: p->store = loop; break;
  case DIRECTIVE_HOIST_STORAGE: p->hoist = loop; break;
  case DIRECTIVE_REORDER_STORAGE: reorder_storage(ir, d); break;
  case DIRECTIVE_STORE_IN:
    p->memory = d->memory;
    p->memory_pos = d->pos;
    break;
  case DIRECTIVE_RING_BUFFER:
    p->ring = positive_constant(ir, d);
    p->ring_pos = d->pos;
    break;
  default: plan_dimension(ir, d);
  }
}

const Directive *directive_apply(Ir *ir, Pipeline *pipeline, const Target *target,
                                 const Directive *directive) {
  Directive *d = arena_copy(&ir->arena, directive, sizeof *d);
  for (int i = 0; i < name_count(d); i++) d->names[i] = ir_format(ir, "%s", d->names[i]);
  if (d->reason) d->reason = ir_format(ir, "%s", d->reason);
  if (d->stage) d->func = d->stage->func;
  if (d->func->kind == FUNC_REDUCTION) d->stage = d->func->stages.items[1];
  if (!d->stage && d->func->stages.count) d->stage = d->func->stages.items[0];
  if (d->other && d->other->func->kind == FUNC_REDUCTION)
    d->other = d->other->func->stages.items[1];
  if (!d->pos.source) d->pos = d->stage ? d->stage->pos : d->func->pos;
  check_shape(ir, d);
  check_subject(ir, target, d);

  if (d->kind == DIRECTIVE_IN)
    d->made = apply_in(ir, pipeline, d);
  else if (d->kind == DIRECTIVE_RFACTOR)
    d->made = apply_rfactor(ir, pipeline, d);
  else if (is_for_stage(d->kind))
    apply_to_loops(ir, d);
  else
    place(ir, d);
  // Having a copy made decides nothing about the original.
  if (d->kind != DIRECTIVE_IN) d->func->placement.mentioned = true;
  if (d->made) d->result = d->made->name;
  ir_push(ir, &pipeline->directives, d);
  return d;
}
