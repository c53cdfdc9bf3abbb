// The directives that change a stage's loops. Each works on a copy of the nest, which replaces the
// stage's own once nothing has gone wrong.
#include "ir/schedule/internal.h"
#include "ir/schedule/updates.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_SPLITS = 100, MAX_SPECIALIZATIONS = 64 };

typedef struct Edit {
  Ir *ir;
  const Directive *d;
  Nest nest;
} Edit;

static int find(const Edit *e, const char *name) {
  return nest_expect(e->ir, e->d->stage, &e->nest, name, e->d->pos);
}

static void insert_loop(Edit *e, int at, Loop loop) {
  if (e->nest.loops.count >= MAX_LOOPS || e->nest.splits.count >= MAX_SPLITS)
    ir_limit(e->ir, e->d->pos, "a stage has at most %d loops, from %d splits and fuses", MAX_LOOPS,
             MAX_SPLITS);
  if (nest_find(&e->nest, loop_name(&loop)) >= 0)
    ir_error(e->ir, e->d->pos, "'%s' would give '%s' two loops called '%s'; pick another name",
             directive_name(e->d->kind), stage_name(e->ir, e->d->stage), loop_name(&loop));
  ir_push(e->ir, &e->nest.loops, loop);
  Loop *loops = e->nest.loops.items;
  memmove(loops + at + 1, loops + at, sizeof *loops * (size_t)(e->nest.loops.count - 1 - at));
  loops[at] = loop;
}

static Loop remove_loop(Edit *e, int at) {
  Loop *loops = e->nest.loops.items, loop = loops[at];
  memmove(loops + at, loops + at + 1, sizeof *loops * (size_t)(--e->nest.loops.count - at));
  return loop;
}

static Loop derive_loop(const Edit *e, const char *name, Loop from) {
  return (Loop){symbol_new(e->ir, name, TYPE_I32, ROLE_LOOP), from.kind, from.pos};
}

static void split(Edit *e, const char *name, const char *outer, const char *inner, Expr factor) {
  if (expr_is_const(factor) && factor->integer < 1)
    ir_error(e->ir, e->d->pos, "a split needs a factor of at least 1, and this one is %" PRId64,
             factor->integer);
  int at = find(e, name);
  Loop whole = remove_loop(e, at);
  Loop outer_loop = derive_loop(e, outer, whole), inner_loop = derive_loop(e, inner, whole);
  insert_loop(e, at, outer_loop);
  insert_loop(e, at, inner_loop);
  ir_push(e->ir, &e->nest.splits,
          (Split){.whole = whole.var,
                  .outer = outer_loop.var,
                  .inner = inner_loop.var,
                  .factor = factor,
                  .tail = e->d->tail,
                  .pos = e->d->pos});
}

// Refuses a new loop order, `after`, that swaps two loops which may carry a dependence, unless the
// update is associative.
static void check_order(const Edit *e, const Loop *after) {
  const Stage *stage = e->d->stage;
  if (!stage->over.count || e->nest.method || update_accumulations(e->ir, stage)) return;
  Map facts = nest_facts(e->ir, stage, &e->nest);
  uint64_t ordered = ordered_roots(e->ir, stage);
  vec_each (loop, e->nest.loops) {
    if (!(((const LoopFacts *)map_get(&facts, loop->var))->roots & ordered)) continue;
    while (!(((const LoopFacts *)map_get(&facts, after->var))->roots & ordered)) after++;
    if (after->var != loop->var)
      ir_error(e->ir, e->d->pos,
               "'%s' would put loop '%s' inside '%s', which could change the result of '%s': %s",
               directive_name(e->d->kind), loop_name(after), loop_name(loop),
               stage_name(e->ir, stage), why_not_associative(e->ir, stage));
    after++;
  }
}

// Permutes the named loops among the positions that they hold. The others stay where they are.
static void reorder(Edit *e, const char *const *names, int count) {
  bool moves[MAX_LOOPS] = {0};
  int from[MAX_LOOPS] = {0};
  for (int i = 0; i < count; i++) {
    from[i] = find(e, names[i]);
    if (moves[from[i]]) ir_error(e->ir, e->d->pos, "the loop '%s' is named twice", names[i]);
    moves[from[i]] = true;
  }
  Nest next = nest_copy(e->ir, &e->nest);
  for (int at = 0, i = 0; at < next.loops.count; at++)
    if (moves[at]) next.loops.items[at] = e->nest.loops.items[from[i++]];
  check_order(e, next.loops.items);
  e->nest = next;
}

// The new loop stands where the inner one did.
static void fuse(Edit *e, const char *const *names) {
  int from = find(e, names[1]);
  if (find(e, names[0]) == from) ir_error(e->ir, e->d->pos, "a loop cannot be fused with itself");
  Edit before = {e->ir, e->d, nest_copy(e->ir, &e->nest)};
  Loop outer = remove_loop(e, from);
  int at = find(e, names[0]);
  insert_loop(e, at + 1, outer);
  check_order(&before, e->nest.loops.items);
  Loop inner = remove_loop(e, at);
  remove_loop(e, at);
  if (inner.kind && outer.kind && inner.kind != outer.kind)
    ir_error(e->ir, e->d->pos, "'%s' is a %s loop and '%s' a %s one, so they cannot be fused",
             names[0], loop_kind_name(inner.kind), names[1], loop_kind_name(outer.kind));
  Loop whole = derive_loop(e, names[2], inner.kind ? inner : outer);
  insert_loop(e, at, whole);
  ir_push(e->ir, &e->nest.splits,
          (Split){.fuse = true,
                  .whole = whole.var,
                  .outer = outer.var,
                  .inner = inner.var,
                  .pos = e->d->pos});
}

static void mark(Edit *e, const char *name, LoopKind kind) {
  Loop *loop = &e->nest.loops.items[find(e, name)];
  loop->kind = kind;
  loop->pos = e->d->pos;
}

static void mark_all(Edit *e, const char *const *names, int count, LoopKind kind) {
  for (int i = 0; i < count; i++) {
    for (int j = 0; j < i; j++)
      if (!strcmp(names[i], names[j]))
        ir_error(e->ir, e->d->pos, "the loop '%s' is named twice", names[i]);
    mark(e, names[i], kind);
  }
}

static void tile(Edit *e) {
  const Directive *d = e->d;
  int n = value_count(d), count = name_count(d);
  const char *const *inner = d->names + count - n, *const *outer = inner - n;
  const char *order[2 * COUNT_OF(d->values)] = {0};
  for (int i = 0; i < n; i++) {
    split(e, d->names[i], outer[i], inner[i], d->values[i]);
    order[i] = inner[i];
    order[n + i] = outer[i];
  }
  reorder(e, order, 2 * n);
  if (d->kind != DIRECTIVE_GPU_TILE) return;
  mark_all(e, outer, n, LOOP_GPU_BLOCK);
  mark_all(e, inner, n, LOOP_GPU_THREAD);
}

// For `vectorize(x, 8)` and the like. The outer loop keeps the name `x`. The inner one is
// `x.inner`, which source cannot spell, so it clashes with no name of the user's.
static void split_and_mark(Edit *e, LoopKind kind) {
  const char *name = e->d->names[0];
  if (e->d->values[0]) {
    const char *inner = nest_fresh_name(e->ir, &e->nest, ir_format(e->ir, "%s.inner", name));
    split(e, name, name, inner, e->d->values[0]);
    if (kind != LOOP_PARALLEL) name = inner;
  }
  mark(e, name, kind);
}

// The condition of a `specialize`, and those of the blocks around it.
static Expr full_condition(Ir *ir, const Directive *d) {
  return d->within ? expr_op2(ir, OP_AND, full_condition(ir, d->within), d->values[0])
                   : d->values[0];
}

static int find_specialization(Ir *ir, const Directive *d) {
  Expr condition = full_condition(ir, d);
  for (int i = 0; i < d->stage->specializations.count; i++)
    if (d->stage->specializations.items[i].condition == condition) return i;
  return -1;
}

// A specialisation starts as a copy of the loops as they are now. A nested one is put before the
// one that encloses it, so that its narrower condition is tested first.
static void specialize(const Edit *e) {
  Stage *stage = e->d->stage;
  if (find_specialization(e->ir, e->d) >= 0) return;
  if (stage->specializations.count >= MAX_SPECIALIZATIONS)
    ir_limit(e->ir, e->d->pos, "a stage has at most %d specialisations", MAX_SPECIALIZATIONS);
  int count = stage->specializations.count;
  int at = e->d->within ? find_specialization(e->ir, e->d->within) : count;
  Specialization added = {full_condition(e->ir, e->d), e->nest, e->d->pos};
  ir_push(e->ir, &stage->specializations, added);
  Specialization *all = stage->specializations.items;
  memmove(all + at + 1, all + at, sizeof *all * (size_t)(count - at));
  all[at] = added;
}

static void check_varying_loops(const Edit *e) {
  const Stage *stage = e->d->stage;
  for (int i = stage_varying_loops(stage) - 1; i >= 0; i--) {
    const Symbol *var = stage->over.items[i].var;
    if (i < e->nest.loops.count && e->nest.loops.items[i].var == var &&
        e->nest.loops.items[i].kind == LOOP_SERIAL)
      continue;
    ir_error(e->ir, e->d->pos, "'%s' of '%s' must stay a plain loop inside the others, as %s",
             var->name, stage_name(e->ir, stage),
             stage->proceeds ? "a 'while' ends it" : "it is, or is inside, a range that varies");
  }
}

void apply_to_loops(Ir *ir, const Directive *d) {
  Stage *stage = d->stage;
  Nest *nest = d->within ? &stage->specializations.items[find_specialization(ir, d->within)].nest
                         : &stage->nest;
  Edit e = {ir, d, nest_copy(ir, nest)};
  switch (d->kind) {
  case DIRECTIVE_SPLIT: split(&e, d->names[0], d->names[1], d->names[2], d->values[0]); break;
  case DIRECTIVE_FUSE: fuse(&e, d->names); break;
  case DIRECTIVE_REORDER: reorder(&e, d->names, name_count(d)); break;
  case DIRECTIVE_TILE:
  case DIRECTIVE_GPU_TILE: tile(&e); break;
  case DIRECTIVE_VECTORIZE: split_and_mark(&e, LOOP_VECTOR); break;
  case DIRECTIVE_UNROLL: split_and_mark(&e, LOOP_UNROLLED); break;
  case DIRECTIVE_PARALLEL: split_and_mark(&e, LOOP_PARALLEL); break;
  case DIRECTIVE_GPU_BLOCKS: mark_all(&e, d->names, name_count(d), LOOP_GPU_BLOCK); break;
  case DIRECTIVE_GPU_THREADS: mark_all(&e, d->names, name_count(d), LOOP_GPU_THREAD); break;
  case DIRECTIVE_GPU_LANES: mark(&e, d->names[0], LOOP_GPU_LANE); break;
  case DIRECTIVE_GPU_SINGLE_THREAD: e.nest.single_thread = true; break;
  case DIRECTIVE_ATOMIC:
    if (!update_accumulations(ir, stage))
      ir_error(ir, d->pos, "'%s' cannot be atomic: %s", stage_name(ir, stage),
               why_not_associative(ir, stage));
    e.nest.atomic = true;
    break;
  case DIRECTIVE_SCAN:
  case DIRECTIVE_REDUCE:
  case DIRECTIVE_WAVEFRONT:
    e.nest.method = choose_method(ir, d);
    e.nest.method_pos = d->pos;
    break;
  case DIRECTIVE_CONTRACT:
  case DIRECTIVE_STAGES:
  case DIRECTIVE_SPLIT_SUM: shape_contraction(ir, d, &e.nest); break;
  case DIRECTIVE_PREFETCH:
    ir_push(ir, &e.nest.prefetches,
            (Prefetch){d->buffer, d->names[0], d->names[1], positive_constant(ir, d), d->pos});
    break;
  default: specialize(&e); return;
  }
  check_varying_loops(&e);
  *nest = e.nest;
}
