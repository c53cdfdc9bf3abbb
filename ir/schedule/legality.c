// The checks that need a whole schedule: races, the nesting of GPU loops, and storage.
#include "ir/schedule/internal.h"
#include "ir/schedule/updates.h"

#include <inttypes.h>

enum { MAX_GPU_AXES = 3 };

static bool is_concurrent(LoopKind kind) { return kind != LOOP_SERIAL && kind != LOOP_UNROLLED; }

// The `over` variables that carry no dependence at `loop`, given the serial loops outside it.
static uint64_t independent_roots(Ir *ir, const Stage *stage, const Nest *nest, const Loop *loop) {
  uint64_t roots = 0;
  for (const Loop *outer = loop + 1; outer < nest->loops.items + nest->loops.count; outer++) {
    if (is_concurrent(outer->kind) || outer->var->role != ROLE_REDUCTION) continue;
    for (int i = 0; i < stage->over.count; i++)
      if (update_separates_within(ir, stage, stage->over.items[i].var, outer->var))
        roots |= (uint64_t)1 << i;
  }
  return roots;
}

void expect_no_races(Ir *ir, const Stage *stage) {
  const Nest *nest;
  for (int n = 0; stage->over.count && (nest = stage_nest(stage, n)); n++) {
    vec_each (loop, nest->loops) {
      if (!is_concurrent(loop->kind) || nest->atomic) continue;
      Map facts = nest_facts(ir, stage, nest);
      uint64_t roots = ((const LoopFacts *)map_get(&facts, loop->var))->roots;
      uint64_t ordered = ordered_roots(ir, stage) & ~independent_roots(ir, stage, nest, loop);
      if (roots == ROOT_COORDINATE || !(roots & ordered)) continue;
      const char *fix = "use atomic() or rfactor";
      if (!update_accumulations(ir, stage))
        fix = ir_format(ir, "atomic() cannot help, as %s", why_not_associative(ir, stage));
      ir_error(ir, loop->pos,
               "'%s' cannot be a %s loop: different iterations of '%s' may touch the same point, "
               "which is a race; %s",
               loop_name(loop), loop_kind_name(loop->kind), stage_name(ir, stage), fix);
    }
  }
}

// Describes the enclosing loop that forbids a loop of this kind, or gives null if none does.
// `outside` has the kinds of the loops around the stage, and `own` those of its own outer loops.
static const char *obstacle(LoopKind kind, unsigned outside, unsigned own) {
  unsigned all = outside | own;
  if (kind == LOOP_SERIAL || kind == LOOP_UNROLLED || kind == LOOP_VECTOR) return NULL;
  if (all & KIND(LOOP_VECTOR)) return "a vector loop";
  if (kind == LOOP_PARALLEL) return all & IN_KERNEL ? "a GPU kernel" : NULL;
  if (all & KIND(LOOP_PARALLEL)) return "a parallel loop on the host";
  if (all & IN_SINGLE_THREAD) return "a stage with gpu_single_thread()";
  if (outside & IN_THREAD) return "another stage's GPU thread loop";
  if (own & KIND(LOOP_GPU_LANE)) return "a GPU lane loop";
  if (kind != LOOP_GPU_BLOCK) return NULL;
  if (outside & IN_KERNEL) return "another stage's GPU kernel";
  return own & IN_THREAD ? "a GPU thread loop" : NULL;
}

static void check_threads(Ir *ir, const Device *gpu, const Stage *stage, const Nest *nest) {
  Map facts = nest_facts(ir, stage, nest);
  int64_t threads = 1;
  const Loop *last = NULL;
  vec_each (loop, nest->loops) {
    int64_t extent = ((const LoopFacts *)map_get(&facts, loop->var))->extent;
    if (!(KIND(loop->kind) & IN_THREAD) || extent < 1) continue;
    if (loop->kind == LOOP_GPU_LANE && extent > gpu->subgroups.size)
      ir_error(ir, loop->pos, "'%s' would need %" PRId64 " lanes, and the limit is %d",
               loop_name(loop), extent, gpu->subgroups.size);
    if (threads <= INT32_MAX) threads *= extent;
    last = loop;
  }
  if (last && threads > gpu->max_block_threads)
    ir_error(ir, last->pos, "'%s' would need %" PRId64 " threads a block, and the limit is %d",
             stage_name(ir, stage), threads, gpu->max_block_threads);
}

static void check_nest(Ir *ir, const Device *gpu, const Stage *stage, const Nest *nest,
                       unsigned around) {
  unsigned own = nest->single_thread ? IN_SINGLE_THREAD : 0;
  int blocks = 0, threads = 0;
  if (nest->single_thread && !(around & IN_KERNEL) && obstacle(LOOP_GPU_BLOCK, around, 0))
    ir_error(ir, stage->func->placement.compute.pos, "'%s' cannot be a GPU kernel inside %s",
             stage_name(ir, stage), obstacle(LOOP_GPU_BLOCK, around, 0));
  for (int i = nest->loops.count - 1; i >= 0; i--) {
    const Loop *loop = &nest->loops.items[i];
    const char *in_the_way = obstacle(loop->kind, around, own);
    if (in_the_way)
      ir_error(ir, loop->pos, "'%s' of '%s' cannot be a %s loop, as it is inside %s",
               loop_name(loop), stage_name(ir, stage), loop_kind_name(loop->kind), in_the_way);
    if (loop->kind == LOOP_GPU_BLOCK && blocks++ && loop[1].kind != LOOP_GPU_BLOCK)
      ir_error(ir, loop->pos,
               "the GPU block loops of '%s' must be next to each other, but '%s' is between them; "
               "reorder it",
               stage_name(ir, stage), loop_name(loop + 1));
    threads += (KIND(loop->kind) & IN_THREAD) != 0;
    if (blocks > MAX_GPU_AXES || threads > MAX_GPU_AXES)
      ir_error(ir, loop->pos, "'%s' has more than %d %s loops; fuse two of them",
               stage_name(ir, stage), MAX_GPU_AXES,
               blocks > MAX_GPU_AXES ? "GPU block" : "GPU thread");
    own |= KIND(loop->kind);
  }
  if (threads) check_threads(ir, gpu, stage, nest);
}

void expect_legal_nesting(Ir *ir, const Device *gpu, const Stage *stage, unsigned around) {
  const Nest *nest;
  for (int n = 0; (nest = stage_nest(stage, n)); n++) check_nest(ir, gpu, stage, nest, around);
}

// A kernel's block loops are one launch, so nothing can stand between them.
static void check_not_between_blocks(Ir *ir, const Func *func, Level level) {
  const Nest *nest;
  for (int n = 0; level.kind == LEVEL_LOOP && (nest = stage_nest(level.stage, n)); n++) {
    const Loop *loop = &nest->loops.items[nest_find(nest, level.loop)];
    const Loop *innermost = loop;
    while (innermost > nest->loops.items && loop->kind == LOOP_GPU_BLOCK &&
           innermost[-1].kind == LOOP_GPU_BLOCK)
      innermost--;
    if (innermost != loop)
      ir_error(ir, level.pos,
               "'%s' cannot be placed at %s, between two GPU block loops; use the innermost, '%s'",
               func->name, level_name(ir, level), loop_name(innermost));
  }
}

static Between check_outside(Ir *ir, const Func *func, Level inner, Level outer,
                             const char *inner_verb, const char *outer_verb) {
  Between b = levels_between(inner, outer);
  if (!b.encloses)
    ir_error(ir, outer.pos, "'%s' is %s at %s, which does not enclose where it is %s, at %s",
             func->name, outer_verb, level_name(ir, outer), inner_verb, level_name(ir, inner));
  if (b.concurrent)
    ir_error(ir, outer.pos,
             "'%s' is %s outside the %s loop '%s' but %s inside it, so that loop's iterations "
             "would race on the same storage; move one of the two",
             func->name, outer_verb, loop_kind_name(b.concurrent->kind), loop_name(b.concurrent),
             inner_verb);
  if (b.kinds & IN_KERNEL)
    ir_error(ir, outer.pos, "'%s' is %s outside the GPU kernel that it is %s in", func->name,
             outer_verb, inner_verb);
  return b;
}

static bool has_gpu_loops(const Func *func) {
  const Nest *nest;
  vec_each (stage, func->stages) {
    for (int n = 0; (nest = stage_nest(*stage, n)); n++) {
      if (nest->single_thread) return true;
      vec_each (loop, nest->loops)
        if (KIND(loop->kind) & IN_KERNEL) return true;
    }
  }
  return false;
}

// Whether a level is inside a GPU block loop whichever specialisations run.
static bool always_in_block(Level level) {
  for (; level.kind == LEVEL_LOOP; level = level.stage->func->placement.compute) {
    const Nest *nest;
    bool all = true;
    for (int n = 0; (nest = stage_nest(level.stage, n)); n++) {
      bool any = false;
      for (int i = nest_find(nest, level.loop); i < nest->loops.count; i++)
        any |= nest->loops.items[i].kind == LOOP_GPU_BLOCK;
      all &= any;
    }
    if (all) return true;
  }
  return false;
}

static void check_memory(Ir *ir, const Func *func) {
  const Placement *p = &func->placement;
  unsigned around = levels_between(p->hoist, (Level){LEVEL_ROOT}).kinds;
  if (p->memory == MEMORY_SHARED && (!always_in_block(p->hoist) || (around & IN_THREAD)))
    ir_error(ir, p->memory_pos,
             "shared memory belongs to a GPU block, but '%s' is stored at %s, which is %s",
             func->name, level_name(ir, p->hoist),
             around & IN_THREAD ? "inside a thread" : "outside the block loops");
  if ((p->memory == MEMORY_STACK || p->memory == MEMORY_REGISTER) && !(around & IN_KERNEL) &&
      has_gpu_loops(func))
    ir_error(ir, p->memory_pos,
             "'%s' is computed by GPU kernels of its own, so it cannot be stored in the host's %s",
             func->name, p->memory == MEMORY_STACK ? "stack" : "registers");
}

void expect_legal_storage(Ir *ir, const Func *func) {
  const Placement *p = &func->placement;
  check_not_between_blocks(ir, func, p->compute);
  int loops = check_outside(ir, func, p->compute, p->store, "computed", "stored").count;
  loops += check_outside(ir, func, p->store, p->hoist, "stored", "allocated").count;
  if (p->ring && !loops)
    ir_error(ir, p->ring_pos,
             "'ring_buffer' needs a loop to go round; give '%s' a hoist_storage or store_at "
             "outside where it is computed",
             func->name);
  if (p->memory) check_memory(ir, func);
}

void expect_legal_prefetches(Ir *ir, const Stage *stage) {
  const Nest *nest;
  for (int n = 0; (nest = stage_nest(stage, n)); n++) {
    vec_each (p, nest->prefetches) {
      bool is_own = p->buffer == stage->func && p->buffer->kind == FUNC_OUTPUT && !stage->index &&
                    p->buffer->types.count == 1;
      if (p->buffer->kind != FUNC_INPUT && !is_own)
        ir_error(ir, p->pos,
                 "'%s' cannot be prefetched here: that is for inputs, and for an output of one "
                 "element in its own definition",
                 p->buffer->name);
      int at = nest_expect(ir, stage, nest, p->at, p->pos);
      if (nest_expect(ir, stage, nest, p->from, p->pos) < at)
        ir_error(ir, p->pos,
                 "'prefetch' looks ahead along '%s', so that must be '%s' or outside it", p->from,
                 p->at);
      for (int i = at; i < nest->loops.count; i++)
        if (nest->loops.items[i].kind == LOOP_VECTOR)
          ir_error(ir, p->pos, "'prefetch' cannot be inside the vector loop '%s'",
                   loop_name(&nest->loops.items[i]));
    }
  }
}
