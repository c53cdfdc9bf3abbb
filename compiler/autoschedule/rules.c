// Works out what a `schedule auto { }` block's own directives leave to be decided.
#include "compiler/autoschedule/graph.h"

#include "ir/schedule/followers.h"
#include "lowering/bounds/unbounded.h"

#include <string.h>

#define ONLY(place) (1U << (place))

Rule *rule_for(Ir *ir, Rules *rules, const Func *func) {
  Rule *rule = map_get(&rules->places, func);
  if (rule) return rule;
  rule = ir_new(ir, Rule);
  rule->allowed = ONLY(PLACE_ROOT) | ONLY(PLACE_INLINE) | ONLY(PLACE_TILE) | ONLY(PLACE_STEP);
  ir_put(ir, &rules->places, func, rule);
  return rule;
}

static void keep_loops_as_written(Ir *ir, Rules *rules, const Func *func) {
  vec_each (stage, func->stages) ir_put(ir, &rules->scheduled, *stage, *stage);
}

void keep_fold(Ir *ir, Rules *rules, const Stage *stage) {
  rule_for(ir, rules, stage->func)->allowed = ONLY(PLACE_ROOT);
  ir_put(ir, &rules->scheduled, stage, stage);
  // The first update evaluates a definition that has no loops of its own.
  if (stage->index == 1 && stage->over.count)
    keep_given(ir, rules, stage->func->stages.items[0], (Given){.is_fused = true});
}

void keep_given(Ir *ir, Rules *rules, const Stage *stage, Given given) {
  ir_put(ir, &rules->scheduled, stage, stage);
  ir_put(ir, &rules->given, stage, arena_copy(&ir->arena, &given, sizeof given));
}

int choose_strategy(const Graph *graph, const Stage *stage, const char *strategy, unsigned offered,
                    int usual) {
  Ir *ir = graph->ir;
  Rules *rules = graph->rules;
  const char *name = ir_format(ir, "%s:%s", stage ? stage_name(ir, stage) : "", strategy);
  vec_each (known, rules->options)
    if (!strcmp(known->name, name)) return offered >> known->taken & 1 ? known->taken : usual;
  Option option = {name,
                   stage ? stage->func : NULL,
                   offered | 1U << usual,
                   usual,
                   usual,
                   .is_rough = !strcmp(strategy, "contract") ||
                               (!strcmp(strategy, "fuse") && target_has_gpu(graph->target))};
  const Decision *decision = plan_find(rules->plan, name);
  int wanted = decision ? decision->values[0] : usual;
  uint64_t draw =
      rules->variation ? hash_mix(hash_mix(name_hash(name), rules->variation->seeds[0]), 0) : 0;
  if (!decision && rules->variation && rules->variation->is_random && draw >> 63)
    wanted = nth_bit(option.offered, draw >> 16);
  if (wanted >= 0 && wanted < 32 && (!offered || option.offered >> wanted & 1))
    option.taken = wanted;
  ir_push(ir, &rules->options, option);
  return option.taken;
}

void keep_following(Ir *ir, const Pipeline *pipeline, Rules *rules, const Func *follower) {
  Following following = {0};
  if (!follows_contraction(follower))
    why_not_following(ir, pipeline, follower, leader_of(follower), &following);
  vec_each (stage, follower->stages)
    keep_given(ir, rules, *stage,
               (Given){follows_contraction(follower) ? GIVEN_PRODUCTS : GIVEN_LOOPS,
                       .is_fused = true, .products.factor = TYPE_F32});
  vec_each (f, following.between)
    if (rule_for(ir, rules, *f)->allowed & ONLY(PLACE_INLINE))
      rule_for(ir, rules, *f)->allowed = ONLY(PLACE_INLINE);
}

static void note_directive(Ir *ir, Rules *rules, const Directive *d) {
  if (directive_only_rewrites(d->kind) || d->kind == DIRECTIVE_COMPUTE_INLINE) return;
  rule_for(ir, rules, d->func)->allowed = ONLY(PLACE_ROOT);
  if (directive_is_for_stage(d->kind)) ir_put(ir, &rules->scheduled, d->stage, d);
  if (d->kind == DIRECTIVE_RFACTOR) {
    ir_put(ir, &rules->scheduled, d->made->stages.items[1], d);
    rule_for(ir, rules, d->made)->allowed = ONLY(PLACE_ROOT);
  }
  if (d->kind == DIRECTIVE_SCAN || d->kind == DIRECTIVE_REDUCE || d->kind == DIRECTIVE_CONTRACT)
    keep_fold(ir, rules, d->stage);
  if (d->kind == DIRECTIVE_FUSE_WITH) {
    if (d->made->is_repaired) rule_for(ir, rules, d->made)->allowed = ONLY(PLACE_ROOT);
    return;
  }
  if (d->kind == DIRECTIVE_STORE_IN) keep_loops_as_written(ir, rules, d->func);
  if (!d->other) return;
  rule_for(ir, rules, d->other->func)->allowed = ONLY(PLACE_ROOT);
  keep_loops_as_written(ir, rules, d->other->func);
}

// A function that reads one that is computed in some loop must be inside that loop too.
static Level level_to_follow(Ir *ir, Rules *rules, const Func *func) {
  vec_each (stage, func->stages) {
    vec_each (use, (*stage)->uses) {
      const Func *callee = use->call->func;
      const Rule *rule = rule_for(ir, rules, callee);
      Level level =
          callee->placement.compute.kind == LEVEL_LOOP ? callee->placement.compute : rule->follows;
      if (callee != func && level.kind == LEVEL_LOOP && level.stage->func != func) return level;
    }
  }
  return (Level){LEVEL_UNSET};
}

static bool can_be_inlined(const Func *func) {
  if (!func_is_pointwise(func)) return false;
  vec_each (stage, func->stages) {
    vec_each (use, (*stage)->uses)
      if (use->call->func->reads_owner && !func->reads_owner) return false;
  }
  return true;
}

static bool calls_c(Ir *ir, const Func *func) {
  vec_each (stage, func->stages) {
    ExprList nodes = stage_nodes(ir, *stage, HAS_CALL);
    vec_each (node, nodes)
      if ((*node)->op == OP_EXTERN) return true;
  }
  return false;
}

// C runs on the host, and so does a function into which such a call must be inlined.
static bool stays_on_host(Ir *ir, const Rules *rules, const Func *func) {
  vec_each (stage, func->stages) {
    vec_each (use, (*stage)->uses) {
      const Rule *callee = map_get(&rules->places, use->call->func);
      if (callee && callee->needs_host && callee->allowed == ONLY(PLACE_INLINE)) return true;
    }
  }
  return calls_c(ir, func);
}

static void finish_rule(Ir *ir, Rules *rules, const Func *func) {
  Rule *rule = rule_for(ir, rules, func);
  LevelKind written = func->placement.compute.kind;
  bool is_relied_on = rule->allowed == ONLY(PLACE_ROOT);
  if (!can_be_inlined(func)) rule->allowed &= ~ONLY(PLACE_INLINE);
  if (rule->needs_host) keep_loops_as_written(ir, rules, func);
  if (func->kind == FUNC_EXTERN || func_is_in_place(func))
    ir_put(ir, &rules->scheduled, func->stages.items[0], func);
  if ((map_get(&rules->unbounded, func) || (func->kind == FUNC_FINAL && func->stages.count == 1)) &&
      !is_relied_on)
    rule->allowed = ONLY(PLACE_INLINE);
  else if (rule->needs_host)
    rule->allowed = ONLY(PLACE_ROOT);
  if (!func->stages.count || func->kind == FUNC_OUTPUT || func->needs_root ||
      written == LEVEL_ROOT) {
    *rule = (Rule){.allowed = ONLY(PLACE_ROOT), .is_placed = true};
    return;
  }
  rule->follows = level_to_follow(ir, rules, func);
  rule->is_placed = written != LEVEL_UNSET;
  if (written == LEVEL_INLINE || func->reads_owner) {
    rule->allowed = ONLY(PLACE_INLINE);
  } else if (written == LEVEL_LOOP) {
    rule->allowed = ONLY(PLACE_WRITTEN);
  } else if (func->kind == FUNC_REDUCTION && is_relied_on) {
    // A reduction with written loops already has a place: inside its reader.
    *rule = (Rule){.allowed = ONLY(PLACE_WRITTEN), .is_placed = true, .follows = rule->follows};
  } else if (rule->follows.kind) {
    rule->allowed = ONLY(rule->allowed & ONLY(PLACE_INLINE) ? PLACE_INLINE : PLACE_WRITTEN);
  }
  if (rule->allowed == ONLY(PLACE_WRITTEN)) keep_loops_as_written(ir, rules, func);
}

void add_written_rules(Ir *ir, Rules *rules, const Pipeline *pipeline, const Target *target) {
  rules->unbounded = find_unbounded(ir, pipeline);
  vec_each (directive, pipeline->directives) note_directive(ir, rules, *directive);
  vec_each (func, pipeline->funcs) {
    rule_for(ir, rules, *func)->needs_host =
        target_has_gpu(target) && stays_on_host(ir, rules, *func);
    finish_rule(ir, rules, *func);
    rule_for(ir, rules, *func)->is_written = (*func)->placement.mentioned;
  }
  vec_each (func, pipeline->funcs)
    if (leader_of(*func)) keep_following(ir, pipeline, rules, *func);
}
