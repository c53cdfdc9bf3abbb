// Completes a schedule: resolves the levels that directives named, places the functions that they
// left alone, and checks each function after all those that read it.
#include "ir/schedule/followers.h"
#include "ir/schedule/internal.h"

#include <string.h>

enum { MAX_REPORTED = 20 };

typedef Vec(Stage *) StageList;

typedef struct FuncState {
  StageList readers;            // The stages of other live functions that read it.
  const Directive *needs_loops; // The first directive that it cannot take if inlined.
  const Func *nested;           // A function that is placed inside its loops.
  const Func *visitor;          // final_readers' mark: the last function whose search came here.
  bool live;                    // An output needs it.
  bool failed, warned;
} FuncState;

typedef struct Finish {
  Ir *ir;
  Pipeline *pipeline;
  const Target *target;
  FuncState *states; // By function id.
  Func *func;        // The one being checked.
} Finish;

static FuncState *state_of(const Finish *f, const Func *func) { return &f->states[func->id]; }

// Every step of a `repeat` computes all that it carries, if any of its results is needed.
static bool is_needed_by_repeat(const Finish *f, const Func *func) {
  for (int i = 0; func->repeat && func->kind != FUNC_FINAL && i < func->repeat->carried.count; i++)
    if (state_of(f, func->repeat->carried.items[i].final)->live) return true;
  return false;
}

static void find_readers(Finish *f) {
  for (int i = f->pipeline->funcs.count - 1; i >= 0; i--) {
    Func *func = f->pipeline->funcs.items[i];
    state_of(f, func)->live = func->kind == FUNC_OUTPUT || state_of(f, func)->readers.count ||
                              is_needed_by_repeat(f, func);
    vec_each (stage, func->stages) {
      ExprList calls = state_of(f, func)->live ? stage_calls(f->ir, *stage) : (ExprList){0};
      vec_each (call, calls) {
        const Func *callee = (*call)->func;
        StageList *readers = &state_of(f, callee)->readers;
        if (callee == func || (func->reads_owner && callee == func->owner->func)) continue;
        if (!readers->count || vec_last(*readers) != *stage) ir_push(f->ir, readers, *stage);
      }
    }
  }
}

// The stages that read `func` once everything inline has been inlined.
static StageList final_readers(const Finish *f, const Func *func) {
  StageList found = {0};
  Vec(const Func *) pending = {0};
  ir_push(f->ir, &pending, func);
  while (pending.count) {
    const Func *next = pending.items[--pending.count];
    vec_each (reader, state_of(f, next)->readers) {
      FuncState *state = state_of(f, (*reader)->func);
      if (state->failed) diag_escape(&f->ir->diag);
      if ((*reader)->func->placement.compute.kind != LEVEL_INLINE)
        ir_push(f->ir, &found, *reader);
      else if (state->visitor != func)
        ir_push(f->ir, &pending, (*reader)->func);
      state->visitor = func;
    }
  }
  return found;
}

// Whether the stage has the loop in all of its nests (its own and its specialisations'), or in any.
static bool has_loop(const Stage *stage, const char *name, bool in_every_nest) {
  const Nest *nest;
  for (int n = 0; (nest = stage_nest(stage, n)); n++)
    if ((nest_find(nest, name) >= 0) != in_every_nest) return !in_every_nest;
  return in_every_nest;
}

// The stage that `compute_at(consumer, loop)` means: the consumer's last stage with that loop or,
// if none has it, the last inline reduction in the consumer that does. Failing both it gives the
// last stage, for which the caller reports the missing loop.
static Stage *stage_with_loop(const Finish *f, const Func *consumer, const char *loop) {
  for (int i = consumer->stages.count - 1; i >= 0; i--)
    if (has_loop(consumer->stages.items[i], loop, false)) return consumer->stages.items[i];
  for (int i = f->pipeline->funcs.count - 1; i >= 0; i--) {
    const Func *func = f->pipeline->funcs.items[i];
    if (func != f->func && func->owner && func->owner->func == consumer &&
        has_loop(func->stages.items[1], loop, false))
      return func->stages.items[1];
  }
  return vec_last(consumer->stages);
}

static void resolve_level(const Finish *f, Level *level) {
  if (level->kind != LEVEL_LOOP) return;
  if (!level->stage->index) level->stage = stage_with_loop(f, level->stage->func, level->loop);
  const Stage *stage = level->stage;
  if (!stage->index && (stage->func->kind == FUNC_EXTERN || func_is_in_place(stage->func)))
    ir_error(f->ir, level->pos,
             "'%s' cannot be placed in the definition of '%s', which has no loops", f->func->name,
             stage->func->name);
  if (stage->nest.method)
    ir_error(f->ir, level->pos,
             "'%s' cannot be placed in '%s', which is a scan, reduce, wavefront or contraction; "
             "inline it, or compute it at root",
             f->func->name, stage_name(f->ir, stage));
  if (!has_loop(stage, level->loop, false))
    nest_expect(f->ir, stage, &stage->nest, level->loop, level->pos);
  if (!has_loop(stage, level->loop, true))
    ir_error(f->ir, level->pos,
             "only some specialisations of '%s' have a loop '%s', and '%s' needs it in all of them",
             stage_name(f->ir, stage), level->loop, f->func->name);
  for (int i = 0; i < stage_varying_loops(stage); i++)
    if (!strcmp(stage->over.items[i].var->name, level->loop))
      ir_error(
          f->ir, level->pos,
          "'%s' cannot be placed in loop '%s' of '%s', whose length varies; use one further out",
          f->func->name, level->loop, stage_name(f->ir, stage));
  if (state_of(f, f->func)->live) state_of(f, stage->func)->nested = f->func;
}

static void resolve_levels(void *data) {
  const Finish *f = data;
  resolve_level(f, &f->func->placement.compute);
  resolve_level(f, &f->func->placement.store);
  resolve_level(f, &f->func->placement.hoist);
}

static bool is_in_vector(const Stage *stage, const char *name) {
  const Nest *nest;
  for (int n = 0; (nest = stage_nest(stage, n)); n++)
    for (int i = nest_find(nest, name); i < nest->loops.count; i++)
      if (nest->loops.items[i].kind == LOOP_VECTOR) return true;
  return false;
}

// The default level of an inline reduction that cannot stay inline, because a directive names its
// loops: the innermost loop of its one reader that is not inside a vector loop.
static Level level_for_reduction(const Finish *f, Pos pos) {
  StageList readers = final_readers(f, f->func);
  Stage *stage = readers.items[0];
  vec_each (other, readers)
    if (*other != stage)
      ir_error(f->ir, pos,
               "'%s' is inlined into both '%s' and '%s', so say where its loops go, with "
               "compute_at or compute_root",
               f->func->name, stage_name(f->ir, stage), stage_name(f->ir, *other));
  vec_each (loop, stage->nest.loops)
    if (!stage->nest.method && loop >= stage->nest.loops.items + stage_varying_loops(stage) &&
        has_loop(stage, loop_name(loop), true) && !is_in_vector(stage, loop_name(loop)))
      return (Level){LEVEL_LOOP, stage, loop_name(loop), pos};
  Level level = stage->func->placement.compute;
  level.pos = pos;
  return level;
}

static Level default_level(const Finish *f) {
  const Func *func = f->func;
  const FuncState *state = state_of(f, func);
  if ((func->needs_root || vec_last(func->stages)->nest.method || func->placement.leader) &&
      state->live)
    return (Level){LEVEL_ROOT, .pos = func->pos};
  if (func->kind == FUNC_REDUCTION) {
    if (!state->live || func->reads_owner || (!state->needs_loops && !state->nested))
      return (Level){LEVEL_INLINE};
    return level_for_reduction(f, state->needs_loops ? state->needs_loops->pos
                                                     : state->nested->placement.compute.pos);
  }
  if (func->kind != FUNC_OUTPUT && func->stages.count == 1) return (Level){LEVEL_INLINE};
  if (func->kind != FUNC_OUTPUT && state->live && !func->placement.mentioned)
    ir_warn(f->ir, func->pos,
            "the schedule does not mention '%s', which has updates, so it is computed at root; say "
            "so with %s.compute_root()",
            func->name, func->name);
  return (Level){LEVEL_ROOT, .pos = func->pos};
}

Nest coordinate_loops(Ir *ir, const Stage *update, const Nest *nest, bool in_kernel) {
  Map facts = nest_facts(ir, update, nest);
  Nest result = {.single_thread = nest->single_thread};
  SymbolList unfused = {0};
  bool on_gpu = false;
  vec_each (split, nest->splits) {
    if (((const LoopFacts *)map_get(&facts, split->whole))->roots == ROOT_COORDINATE)
      ir_push(ir, &result.splits, *split);
    else if (split->fuse)
      for (int i = 0; i < 2; i++) ir_push(ir, &unfused, i ? split->outer : split->inner);
  }
  vec_each (var, unfused)
    if (((const LoopFacts *)map_get(&facts, *var))->roots == ROOT_COORDINATE)
      ir_push(ir, &result.loops, (Loop){*var});
  vec_each (loop, nest->loops) {
    on_gpu |= (KIND(loop->kind) & IN_KERNEL) != 0;
    if (((const LoopFacts *)map_get(&facts, loop->var))->roots == ROOT_COORDINATE)
      ir_push(ir, &result.loops, *loop);
  }
  result.single_thread |= on_gpu && !in_kernel && !result.loops.count;
  return result;
}

// No directive can name the stage that initialises an inline reduction, so it takes its loops from
// the reduction's update.
static void schedule_initializer(Ir *ir, const Func *func, bool in_kernel) {
  Stage *first = func->stages.items[0];
  const Stage *update = func->stages.items[1];
  first->nest = coordinate_loops(ir, update, &update->nest, in_kernel);
  if (update->nest.method) return;
  vec_each (s, update->specializations)
    ir_push(
        ir, &first->specializations,
        (Specialization){s->condition, coordinate_loops(ir, update, &s->nest, in_kernel), s->pos});
}

static void check_level_has_loops(const Finish *f, Level level) {
  if (level.kind != LEVEL_LOOP) return;
  const Func *consumer = level.stage->func;
  if (state_of(f, consumer)->failed) diag_escape(&f->ir->diag);
  if (consumer->placement.compute.kind != LEVEL_INLINE) return;
  ir_error(f->ir, level.pos,
           "'%s' is placed in a loop of '%s', which is inlined and so has none; %s", f->func->name,
           consumer->name,
           consumer->reads_owner ? "it must be, as it reads the function being updated"
                                 : "give that a compute_root() or a compute_at()");
}

static void check_readers(const Finish *f) {
  Level level = f->func->placement.compute;
  StageList readers = level.kind == LEVEL_LOOP ? final_readers(f, f->func) : (StageList){0};
  vec_each (reader, readers)
    if (!level_encloses_stage(level, *reader))
      ir_error(
          f->ir, level.pos,
          "'%s' is computed at %s, but '%s' reads it outside that loop; compute it further out",
          f->func->name, level_name(f->ir, level), stage_name(f->ir, *reader));
}

static void finish_func(void *data) {
  const Finish *f = data;
  Func *func = f->func;
  Placement *p = &func->placement;
  const FuncState *state = state_of(f, func);
  // A dead function is never computed, so whatever levels it was given are dropped unchecked.
  if (!state->live) p->compute = p->store = p->hoist = (Level){LEVEL_UNSET};
  if (p->compute.kind == LEVEL_UNSET) p->compute = default_level(f);
  if (p->compute.kind == LEVEL_INLINE) {
    if (state->needs_loops && state->live && func->kind == FUNC_FINAL)
      ir_error(
          f->ir, state->needs_loops->pos,
          "'%s' is what a 'repeat' leaves, and has no loops for '%s'; its steps are in '%s.next'",
          func->name, directive_name(state->needs_loops->kind), func->name);
    if (state->needs_loops && state->live)
      ir_error(f->ir, state->needs_loops->pos,
               "'%s' is inlined, so it has no loops or storage for '%s'; give it a compute_root() "
               "or a compute_at()",
               func->name, directive_name(state->needs_loops->kind));
    return;
  }
  if (p->store.kind == LEVEL_UNSET) p->store = p->compute;
  if (p->hoist.kind == LEVEL_UNSET) p->hoist = p->store;
  if (!state->live) return;
  check_level_has_loops(f, p->compute);
  check_level_has_loops(f, p->store);
  check_level_has_loops(f, p->hoist);
  check_readers(f);
  expect_legal_storage(f->ir, func);
  unsigned around = levels_between(p->compute, (Level){LEVEL_ROOT}).kinds;
  vec_each (stage, func->stages) {
    if ((*stage)->nest.method)
      expect_legal_method(f->ir, *stage);
    else
      expect_no_races(f->ir, *stage);
    expect_legal_prefetches(f->ir, *stage);
    expect_legal_nesting(f->ir, &f->target->gpu, *stage, around);
  }
  if (func->kind == FUNC_REDUCTION) schedule_initializer(f->ir, func, around & IN_KERNEL);
}

// Readers come first, so that a function's surroundings are settled before it is.
static int for_each_func(Finish *f, void (*work)(void *), int failures) {
  for (int i = f->pipeline->funcs.count - 1; i >= 0 && failures < MAX_REPORTED; i--) {
    f->func = f->pipeline->funcs.items[i];
    FuncState *state = state_of(f, f->func);
    if (!f->func->stages.count) continue;
    if (!state->failed && !diag_try(&f->ir->diag, work, f)) {
      state->failed = true;
      failures++;
    }
    if (state->failed) f->func->placement.compute = (Level){LEVEL_ROOT};
  }
  return failures;
}

void schedule_finish(Ir *ir, Pipeline *pipeline, const Target *target) {
  Finish f = {.ir = ir,
              .pipeline = pipeline,
              .target = target,
              .states = ir_array(ir, FuncState, pipeline->func_ids)};
  find_readers(&f);
  vec_each (item, pipeline->directives) {
    const Directive *d = *item;
    FuncState *state = state_of(&f, d->func);
    if (directive_forbids_inlining(d->kind) && !state->needs_loops) state->needs_loops = d;
    if (!state->live && d->func->kind != FUNC_INPUT && d->kind != DIRECTIVE_FUSE_WITH &&
        !state->warned && d->pos.source) {
      ir_warn(ir, d->pos, "no output needs '%s', so it is never computed", d->func->name);
      state->warned = true;
    }
  }
  if (for_each_func(&f, finish_func, for_each_func(&f, resolve_levels, 0))) diag_escape(&ir->diag);

  vec_each (func, pipeline->funcs) {
    vec_each (stage, (*func)->stages)
      if ((*stage)->nest.method == METHOD_CONTRACT && state_of(&f, *func)->live)
        finish_contraction(ir, *stage);
  }
  vec_each (func, pipeline->funcs) {
    if (!(*func)->placement.leader || !state_of(&f, *func)->live) continue;
    if (follows_contraction(*func))
      follow_contraction(ir, pipeline, *func);
    else
      expect_following(ir, pipeline, *func);
  }
  pipeline->wants_auto = false;
}
