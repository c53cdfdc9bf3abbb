// Questions about a stage's loops: their names, where they came from and how long they are.
#include "ir/schedule/internal.h"
#include "ir/schedule/updates.h"
#include "ir/support/spelling.h"

#include <string.h>

static int64_t constant_or_none(Expr e) { return e && expr_is_const(e) ? e->integer : -1; }

static void note(Ir *ir, Map *facts, const Symbol *var, uint64_t roots, int64_t extent) {
  LoopFacts *fact = ir_new(ir, LoopFacts);
  *fact = (LoopFacts){roots, extent > INT32_MAX ? -1 : extent};
  ir_put(ir, facts, var, fact);
}

Map nest_facts(Ir *ir, const Stage *stage, const Nest *nest) {
  const Func *func = stage->func;
  Map facts = {0};
  for (int d = 0; d < func->dimensions; d++) {
    int64_t extent = constant_or_none(func->placement.dimensions[d].bound_extent);
    if (extent < 0 && func->shape) extent = constant_or_none(func->shape[d].fixed_extent);
    note(ir, &facts, func->coordinates[d], ROOT_COORDINATE, extent);
  }
  for (int i = 0; i < stage->over.count; i++) {
    const Over *over = &stage->over.items[i];
    int64_t extent = -1;
    if (expr_is_const(over->begin) && expr_is_const(over->end))
      extent =
          over->end->integer > over->begin->integer ? over->end->integer - over->begin->integer : 0;
    note(ir, &facts, over->var, (uint64_t)1 << i, extent);
  }
  vec_each (split, nest->splits) {
    if (split->fuse) {
      const LoopFacts *a = map_get(&facts, split->inner), *b = map_get(&facts, split->outer);
      note(ir, &facts, split->whole, a->roots | b->roots,
           a->extent < 0 || b->extent < 0 ? -1 : a->extent * b->extent);
      continue;
    }
    const LoopFacts *whole = map_get(&facts, split->whole);
    int64_t factor = constant_or_none(split->factor);
    note(ir, &facts, split->inner, whole->roots, factor);
    note(ir, &facts, split->outer, whole->roots,
         whole->extent < 0 || factor < 1 ? -1 : (whole->extent + factor - 1) / factor);
  }
  return facts;
}

uint64_t ordered_roots(Ir *ir, const Stage *stage) {
  uint64_t roots = 0;
  for (int i = 0; i < stage->over.count; i++)
    if (!update_separates(ir, stage, stage->over.items[i].var)) roots |= (uint64_t)1 << i;
  return roots;
}

Nest nest_copy(Ir *ir, const Nest *nest) {
  Nest copy = {.method = nest->method,
               .method_pos = nest->method_pos,
               .matrix = nest->matrix,
               .atomic = nest->atomic,
               .single_thread = nest->single_thread};
  vec_each (split, nest->splits) ir_push(ir, &copy.splits, *split);
  vec_each (loop, nest->loops) ir_push(ir, &copy.loops, *loop);
  vec_each (prefetch, nest->prefetches) ir_push(ir, &copy.prefetches, *prefetch);
  return copy;
}

int nest_find(const Nest *nest, const char *name) {
  for (int i = 0; i < nest->loops.count; i++)
    if (!strcmp(loop_name(&nest->loops.items[i]), name)) return i;
  return -1;
}

int nest_expect(Ir *ir, const Stage *stage, const Nest *nest, const char *name, Pos pos) {
  int found = nest_find(nest, name);
  if (found >= 0) return found;
  Spelling spelling = {name};
  Text names = {&ir->arena};
  vec_each (loop, nest->loops) {
    text_format(&names, "%s%s", names.length ? ", " : "", loop_name(loop));
    if (strlen(name) > 2) spelling_offer(&spelling, loop_name(loop));
  }
  ir_error(ir, pos, "'%s' has no loop '%s'; %s%s%s", stage_name(ir, stage), name,
           names.length ? "its loops, innermost first, are " : "it has none", text_string(&names),
           spelling_hint(&ir->arena, &spelling));
}

const char *nest_fresh_name(Ir *ir, const Nest *nest, const char *name) {
  const char *fresh = name;
  for (int n = 1; nest_find(nest, fresh) >= 0; n++) fresh = ir_format(ir, "%s_%d", name, n);
  return fresh;
}

void stage_renew_nest(Ir *ir, Stage *stage) {
  Nest old = stage->nest, named = {0};
  stage_init_nest(ir, stage);
  // The loops that it had get first choice.
  for (int pass = 0; pass < 2; pass++) {
    vec_each (loop, stage->nest.loops) {
      const char *name = NULL;
      vec_each (before, old.loops)
        if (before->var == loop->var) name = loop_name(before);
      if ((name != NULL) == pass) continue;
      name = nest_fresh_name(ir, &named, name ? name : loop->var->name);
      loop->alias = strcmp(name, loop->var->name) ? name : NULL;
      ir_push(ir, &named.loops, *loop);
    }
  }
}

const Nest *stage_nest(const Stage *stage, int index) {
  if (index > stage->specializations.count) return NULL;
  return index ? &stage->specializations.items[index - 1].nest : &stage->nest;
}

const char *loop_kind_name(LoopKind kind) {
  static const char *const names[] = {
      [LOOP_SERIAL] = "serial",       [LOOP_PARALLEL] = "parallel",
      [LOOP_VECTOR] = "vector",       [LOOP_UNROLLED] = "unrolled",
      [LOOP_GPU_BLOCK] = "GPU block", [LOOP_GPU_THREAD] = "GPU thread",
      [LOOP_GPU_LANE] = "GPU lane",
  };
  return names[kind];
}
