// Checks and dispatches every directive, and applies those that say where a function is computed
// and stored.
#include "ir/schedule/internal.h"
#include "ir/schedule/updates.h"

#include <inttypes.h>
#include <string.h>

// The traits of a kind of directive.
enum {
  FOR_STAGE = 1 << 0,     // Applies to one stage, not to the whole function.
  IN_SPECIALIZE = 1 << 1, // May stand inside a `specialize` block.
  SPLITS = 1 << 2,        // Its values are split factors.
  NAMES_LEVEL = 1 << 3,   // Its arguments are a stage and one of its loops.
  NEEDS_GPU = 1 << 4,
  NOT_INLINE = 1 << 5,  // Needs the function to have loops or storage of its own.
  NOT_OUTPUT = 1 << 6,  // An output cannot take it, as its buffer is the caller's.
  NAMES_STAGE = 1 << 7, // Its argument is a stage.
  EDITS_LOOPS = FOR_STAGE | IN_SPECIALIZE | NOT_INLINE,
};

static const struct {
  const char *name;
  int traits;
  struct {
    int least, most;
  } names, values; // How many of each it takes.
} table[DIRECTIVE_COUNT] = {
    [DIRECTIVE_SPLIT] = {"split", EDITS_LOOPS | SPLITS, .names = {3, 3}, .values = {1, 1}},
    [DIRECTIVE_FUSE] = {"fuse", EDITS_LOOPS, .names = {3, 3}},
    [DIRECTIVE_REORDER] = {"reorder", EDITS_LOOPS, .names = {1, MAX_LOOPS}},
    [DIRECTIVE_TILE] = {"tile", EDITS_LOOPS | SPLITS, .names = {2, 9}, .values = {1, 3}},
    [DIRECTIVE_GPU_TILE] = {"gpu_tile", EDITS_LOOPS | SPLITS | NEEDS_GPU, .names = {2, 9},
                            .values = {1, 3}},
    [DIRECTIVE_VECTORIZE] = {"vectorize", EDITS_LOOPS | SPLITS, .names = {1, 1}, .values = {0, 1}},
    [DIRECTIVE_UNROLL] = {"unroll", EDITS_LOOPS | SPLITS, .names = {1, 1}, .values = {0, 1}},
    [DIRECTIVE_PARALLEL] = {"parallel", EDITS_LOOPS | SPLITS, .names = {1, 1}, .values = {0, 1}},
    [DIRECTIVE_GPU_BLOCKS] = {"gpu_blocks", EDITS_LOOPS | NEEDS_GPU, .names = {1, MAX_LOOPS}},
    [DIRECTIVE_GPU_THREADS] = {"gpu_threads", EDITS_LOOPS | NEEDS_GPU, .names = {1, MAX_LOOPS}},
    [DIRECTIVE_GPU_LANES] = {"gpu_lanes", EDITS_LOOPS | NEEDS_GPU, .names = {1, 1}},
    [DIRECTIVE_GPU_SINGLE_THREAD] = {"gpu_single_thread", EDITS_LOOPS | NEEDS_GPU},
    [DIRECTIVE_ATOMIC] = {"atomic", EDITS_LOOPS},
    [DIRECTIVE_SCAN] = {"scan", FOR_STAGE | NOT_INLINE},
    [DIRECTIVE_REDUCE] = {"reduce", FOR_STAGE | NOT_INLINE},
    [DIRECTIVE_WAVEFRONT] = {"wavefront", FOR_STAGE | NOT_INLINE},
    [DIRECTIVE_CONTRACT] = {"contract", FOR_STAGE | NOT_INLINE, .values = {0, 3}},
    [DIRECTIVE_STAGES] = {"stages", FOR_STAGE | NOT_INLINE | NEEDS_GPU, .values = {1, 1}},
    [DIRECTIVE_SPLIT_SUM] = {"split_sum", FOR_STAGE | NOT_INLINE | NEEDS_GPU, .values = {1, 1}},
    [DIRECTIVE_PREFETCH] = {"prefetch", EDITS_LOOPS, .names = {2, 2}, .values = {1, 1}},
    [DIRECTIVE_SPECIALIZE] = {"specialize", EDITS_LOOPS, .values = {1, 1}},
    [DIRECTIVE_RFACTOR] = {"rfactor", FOR_STAGE, .names = {0, MAX_LOOPS}},
    [DIRECTIVE_FUSE_WITH] = {"fuse_with", FOR_STAGE | NAMES_STAGE},
    [DIRECTIVE_PRECOMPUTE] = {"precompute", FOR_STAGE, .names = {1, MAX_DIMENSIONS}},
    [DIRECTIVE_GATHER] = {"gather", FOR_STAGE, .names = {0, MAX_DIMENSIONS}},
    [DIRECTIVE_REORDER_STEPS] = {"reorder_steps", FOR_STAGE, .names = {1, MAX_LOOPS}},
    [DIRECTIVE_MERGE_UPDATES] = {"merge_updates", 0},
    [DIRECTIVE_IN] = {"in", 0},
    [DIRECTIVE_CLONE_IN] = {"clone_in", 0},
    [DIRECTIVE_COMPUTE_ROOT] = {"compute_root", 0},
    [DIRECTIVE_COMPUTE_INLINE] = {"compute_inline", NOT_OUTPUT},
    [DIRECTIVE_COMPUTE_AT] = {"compute_at", NAMES_LEVEL | NOT_OUTPUT, .names = {1, 1}},
    [DIRECTIVE_COMPUTE_WITH] = {"compute_with", NAMES_STAGE | NOT_INLINE},
    [DIRECTIVE_STORE_ROOT] = {"store_root", NOT_INLINE},
    [DIRECTIVE_STORE_AT] = {"store_at", NAMES_LEVEL | NOT_INLINE | NOT_OUTPUT, .names = {1, 1}},
    [DIRECTIVE_HOIST_STORAGE] = {"hoist_storage", NAMES_LEVEL | NOT_INLINE | NOT_OUTPUT,
                                 .names = {1, 1}},
    [DIRECTIVE_BOUND] = {"bound", NOT_INLINE, .names = {1, 1}, .values = {2, 2}},
    [DIRECTIVE_ALIGN_BOUNDS] = {"align_bounds", NOT_INLINE, .names = {1, 1}, .values = {1, 1}},
    [DIRECTIVE_FOLD_STORAGE] = {"fold_storage", NOT_INLINE | NOT_OUTPUT, .names = {1, 1},
                                .values = {1, 1}},
    [DIRECTIVE_ALIGN_STORAGE] = {"align_storage", NOT_INLINE | NOT_OUTPUT, .names = {1, 1},
                                 .values = {1, 1}},
    [DIRECTIVE_DEINTERLEAVE_STORAGE] = {"deinterleave_storage", NOT_INLINE | NOT_OUTPUT,
                                        .names = {1, 1}, .values = {1, 1}},
    [DIRECTIVE_REORDER_STORAGE] = {"reorder_storage", NOT_INLINE | NOT_OUTPUT,
                                   .names = {1, MAX_LOOPS}},
    [DIRECTIVE_STORE_IN] = {"store_in", NOT_INLINE | NOT_OUTPUT},
    [DIRECTIVE_RING_BUFFER] = {"ring_buffer", NOT_INLINE | NOT_OUTPUT, .values = {1, 1}},
};

static bool has_trait(DirectiveKind kind, int trait) { return table[kind].traits & trait; }

bool directive_is_for_stage(DirectiveKind kind) { return has_trait(kind, FOR_STAGE); }
bool directive_splits(DirectiveKind kind) { return has_trait(kind, SPLITS); }
bool directive_forbids_inlining(DirectiveKind kind) { return has_trait(kind, NOT_INLINE); }
const char *directive_name(DirectiveKind kind) { return table[kind].name; }

const char *tail_name(Tail tail) {
  static const char *const names[] = {
      [TAIL_AUTO] = NULL,
      [TAIL_GUARD] = "guard",
      [TAIL_SHIFT_INWARDS] = "shift_inwards",
      [TAIL_ROUND_UP] = "round_up",
  };
  return names[tail];
}

const char *memory_name(Memory memory) {
  static const char *const names[] = {
      [MEMORY_AUTO] = NULL,           [MEMORY_HEAP] = "heap",     [MEMORY_STACK] = "stack",
      [MEMORY_REGISTER] = "register", [MEMORY_SHARED] = "shared", [MEMORY_CONSTANT] = NULL,
  };
  return names[memory];
}

// Source text cannot get these wrong, but a program that makes directives can.
static void check_shape(Ir *ir, const Directive *d) {
  int names = name_count(d), values = value_count(d);
  bool tiles = d->kind == DIRECTIVE_TILE || d->kind == DIRECTIVE_GPU_TILE;
  bool ok = names >= table[d->kind].names.least && names <= table[d->kind].names.most &&
            values >= table[d->kind].values.least && values <= table[d->kind].values.most &&
            (!tiles || names == 2 * values || names == 3 * values) &&
            (!has_trait(d->kind, NAMES_LEVEL | NAMES_STAGE) || d->other) &&
            (d->kind != DIRECTIVE_PREFETCH || d->buffer) &&
            (d->kind != DIRECTIVE_STORE_IN || memory_name(d->memory)) &&
            (d->tail == TAIL_AUTO || (values && directive_splits(d->kind)));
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
  if (has_trait(d->kind, NEEDS_GPU) || d->memory == MEMORY_SHARED) {
    if (!target_has_gpu(target))
      ir_error(ir, d->pos, "'%s' needs a GPU, and the target has none; put it in 'schedule gpu'",
               d->memory == MEMORY_SHARED ? "store_in(shared)" : what);
  }
  if (d->kind == DIRECTIVE_PREFETCH && target_has_gpu(target))
    ir_error(ir, d->pos, "'prefetch' is for CPU targets; on a GPU, use ring_buffer");
  if (d->within && (!has_trait(d->kind, IN_SPECIALIZE) || d->within->stage != d->stage))
    ir_error(ir, d->pos,
             "inside 'specialize', directives are for the loops of '%s' alone; move this '%s' out",
             stage_name(ir, d->within->stage), what);
  if (d->func->reads_owner && d->kind != DIRECTIVE_COMPUTE_INLINE)
    ir_error(ir, d->pos,
             "'%s' reads '%s' while that is being updated, so it can only be inline, and takes no "
             "'%s'",
             name, d->func->owner->func->name, what);
  bool moves = d->kind == DIRECTIVE_COMPUTE_INLINE || has_trait(d->kind, NAMES_LEVEL);
  if (d->func->needs_root && moves)
    ir_error(ir, d->pos, "'%s' is computed at root, as %s, so it takes no '%s'", name,
             d->func->needs_root, what);
  bool changes_addresses = d->kind == DIRECTIVE_FOLD_STORAGE ||
                           d->kind == DIRECTIVE_DEINTERLEAVE_STORAGE ||
                           d->kind == DIRECTIVE_RING_BUFFER;
  if (d->func->needs_root && changes_addresses)
    ir_error(ir, d->pos, "'%s' is stored whole, as %s, so it takes no '%s'", name,
             d->func->needs_root, what);
  if (d->func->kind == FUNC_NEXT && has_trait(d->kind, NOT_OUTPUT))
    ir_error(ir, d->pos, "'%s' is stored as its 'previous' is, so give that the '%s'", name, what);
  bool is_for_update = directive_is_for_stage(d->kind) && d->stage && d->stage->index;
  if (d->func->kind == FUNC_EXTERN && d->kind != DIRECTIVE_IN &&
      d->kind != DIRECTIVE_COMPUTE_ROOT && !is_for_update)
    ir_error(ir, d->pos, "'%s' is an extern stage, so it takes no '%s'", name, what);
  if (directive_is_for_stage(d->kind) && func_is_in_place(d->func) && !is_for_update)
    ir_error(ir, d->pos, "'%s' is updated in place, so its loops are those of %s.update(0)", name,
             name);
  if (d->func->kind == FUNC_OUTPUT && has_trait(d->kind, NOT_OUTPUT))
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

// Permutes the named dimensions among the positions that they hold, as `reorder` does loops.
static void reorder_storage(Ir *ir, const Directive *d) {
  int order[MAX_LOOPS] = {0}, *storage = d->func->placement.storage_order;
  bool moves[MAX_DIMENSIONS] = {0};
  if (d->func->placement.is_order_fixed)
    ir_error(ir, d->pos, "an extern's 'order' says how '%s' is stored", d->func->name);
  for (int i = 0; i < name_count(d); i++) {
    order[i] = find_dimension(ir, d, d->names[i]);
    if (moves[order[i]]) ir_error(ir, d->pos, "the dimension '%s' is named twice", d->names[i]);
    moves[order[i]] = true;
  }
  for (int at = 0, i = 0; at < d->func->dimensions; at++)
    if (moves[storage[at]]) storage[at] = order[i++];
}

static void check_inlinable(Ir *ir, const Directive *d) {
  if (is_made_of_planes(ir, d->func)) return;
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
  if (has_trait(d->kind, NAMES_LEVEL) && d->other->func == d->func)
    ir_error(ir, d->pos, "'%s' cannot be placed inside its own loops", d->func->name);
  switch (d->kind) {
  case DIRECTIVE_COMPUTE_ROOT: p->compute = root; break;
  case DIRECTIVE_COMPUTE_INLINE:
    check_inlinable(ir, d);
    p->compute = (Level){LEVEL_INLINE, .pos = d->pos};
    break;
  case DIRECTIVE_COMPUTE_AT: p->compute = loop; break;
  case DIRECTIVE_COMPUTE_WITH:
    p->leader = d->other->func;
    p->leader_pos = d->pos;
    break;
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

  if (directive_makes_copy(d->kind))
    d->made = apply_in(ir, pipeline, d);
  else if (d->kind == DIRECTIVE_RFACTOR)
    d->made = apply_rfactor(ir, pipeline, d);
  else if (d->kind == DIRECTIVE_FUSE_WITH)
    d->made = apply_fuse_with(ir, pipeline, d);
  else if (d->kind == DIRECTIVE_PRECOMPUTE)
    d->made = apply_precompute(ir, pipeline, d);
  else if (d->kind == DIRECTIVE_GATHER)
    d->made = apply_gather(ir, pipeline, d);
  else if (d->kind == DIRECTIVE_REORDER_STEPS)
    apply_reorder_steps(ir, pipeline, d);
  else if (d->kind == DIRECTIVE_MERGE_UPDATES)
    apply_merge_updates(ir, pipeline, d);
  else if (directive_is_for_stage(d->kind))
    apply_to_loops(ir, d);
  else
    place(ir, d);
  if (!directive_only_rewrites(d->kind)) d->func->placement.mentioned = true;
  if (d->made) d->result = d->made->name;
  ir_push(ir, &pipeline->directives, d);
  return d;
}
