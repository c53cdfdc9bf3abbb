// `scan`, `reduce`, `wavefront` and `contract`: what a stage must be to take each.
#include "ir/schedule/contraction.h"
#include "ir/schedule/followers.h"
#include "ir/schedule/internal.h"
#include "ir/schedule/tiling.h"
#include "ir/schedule/wavefronts.h"

static bool has_strict_floats(Ir *ir, const Stage *stage) {
  ExprList nodes = stage_nodes(ir, stage, HAS_CALL);
  vec_each (node, nodes)
    if ((*node)->strict) return true;
  return false;
}

const char *why_no_combiner(Ir *ir, const Stage *stage, bool is_scan) {
  if (!stage->over.count) return "it has no 'over' variable";
  if (stage_varying_loops(stage)) return "it has a 'while', or a range that varies";
  for (int d = 0; d < stage->func->dimensions && !is_scan; d++)
    if (!stage_is_pure(stage, d))
      return "it chooses which points it writes; use scan() or atomic()";
  if (is_scan ? scan_combiner(ir, stage) : reduction_combiner(ir, stage)) return NULL;
  if (has_strict_floats(ir, stage))
    return "under strict_float, floats are combined in the order written";
  if (is_scan)
    return "each point must come from those just before it along one dimension, by an associative "
           "operation or a sum of multiples";
  return "its steps cannot be regrouped, as it is neither an associative operation nor a sum of "
         "multiples of its old values";
}

Method choose_method(Ir *ir, const Directive *d) {
  bool is_scan = d->kind == DIRECTIVE_SCAN, is_wavefront = d->kind == DIRECTIVE_WAVEFRONT;
  const char *why =
      is_wavefront ? why_no_wavefront(ir, d->stage) : why_no_combiner(ir, d->stage, is_scan);
  if (why)
    ir_error(ir, d->pos, "'%s' cannot be used on '%s': %s", directive_name(d->kind),
             stage_name(ir, d->stage), why);
  return is_wavefront ? METHOD_WAVEFRONT : is_scan ? METHOD_SCAN : METHOD_REDUCE;
}

void shape_contraction(Ir *ir, const Directive *d, Nest *nest) {
  enum { LARGEST_SIDE = 4096, MOST_STAGES = 8, MOST_PARTS = 1024 };
  const char *what = directive_name(d->kind);
  if (d->kind != DIRECTIVE_CONTRACT && nest->method != METHOD_CONTRACT)
    ir_error(ir, d->pos, "'%s' is for a contraction; give '%s' a contract() first", what,
             stage_name(ir, d->stage));
  MatrixTile *tile = &nest->matrix;
  int *sides[] = {&tile->columns, &tile->rows, &tile->steps};
  int most = d->kind == DIRECTIVE_CONTRACT ? LARGEST_SIDE
             : d->kind == DIRECTIVE_STAGES ? MOST_STAGES
                                           : MOST_PARTS;
  for (int i = 0; i < value_count(d) && i < COUNT_OF(sides); i++) {
    int n = positive_constant(ir, &(Directive){d->kind, d->pos, .values = {d->values[i]}});
    if (n > most) ir_error(ir, d->pos, "'%s' takes at most %d, and this is %d", what, most, n);
    *(d->kind == DIRECTIVE_CONTRACT ? sides[i]
      : d->kind == DIRECTIVE_STAGES ? &tile->stages
                                    : &tile->parts) = n;
  }
  if (d->kind != DIRECTIVE_CONTRACT) return;
  nest->method = METHOD_CONTRACT;
  nest->method_pos = d->pos;
}

static void record_factors(Ir *ir, Stage *update) {
  update->is_contracted = true;
  update->factors = ir_new(ir, Factors);
  product_factors(&(Expansion){ir}, update, update->factors);
  if (update->factors->nested) record_factors(ir, update->factors->nested->func->stages.items[1]);
}

void finish_contraction(Ir *ir, Stage *stage) {
  Contraction *c = stage->contraction = ir_new(ir, Contraction);
  const char *why = why_no_contraction(ir, stage, NULL, c);
  if (why)
    ir_error(ir, stage->nest.method_pos, "'contract' cannot be used on '%s': %s%s",
             stage_name(ir, stage), why,
             c->obstacle && c->obstacle != stage->func
                 ? ir_format(ir, "; compute '%s' at root", c->obstacle->name)
                 : "");
  vec_each (member, c->members) {
    Stage *update = member->stage->func->stages.items[member->stage->index];
    update->is_contracted = true;
    if (member->kind == MEMBER_OUTER || member->kind == MEMBER_INNER) record_factors(ir, update);
  }
}

void follow_contraction(Ir *ir, const Pipeline *pipeline, const Func *follower) {
  const Stage *host = vec_last(leader_of(follower)->stages);
  const char *why =
      !host->contraction ? "no output needs that"
      : follower->placement.compute.kind != LEVEL_ROOT || follower->stages.items[0]->nest.method
          ? "it is given another place too"
          : why_no_follower(ir, pipeline, host, NULL, follower, host->contraction);
  if (why)
    ir_error(ir, follower->placement.leader_pos, "'%s' cannot be computed with '%s': %s",
             follower->name, host->func->name, why);
}

static void expect_no_loop_directives(Ir *ir, const Stage *stage) {
  bool has_any = stage->nest.splits.count;
  vec_each (loop, stage->nest.loops) has_any |= loop->kind != LOOP_SERIAL;
  if (has_any)
    ir_error(ir, stage->nest.method_pos,
             "'contract' makes the loops of '%s' itself, so they take no directives; give it the "
             "size of a tile, as in contract(128, 64)",
             stage_name(ir, stage));
}

static bool has_same_loops(const Nest *a, const Nest *b) {
  if (a->loops.count != b->loops.count || a->method != b->method || a->atomic ||
      a->prefetches.count || a->single_thread)
    return false;
  for (int i = 0; i < a->loops.count; i++)
    if (a->loops.items[i].var != b->loops.items[i].var ||
        a->loops.items[i].kind != b->loops.items[i].kind)
      return false;
  return true;
}

void expect_legal_method(Ir *ir, const Stage *stage) {
  static const DirectiveKind kinds[] = {[METHOD_SCAN] = DIRECTIVE_SCAN,
                                        [METHOD_REDUCE] = DIRECTIVE_REDUCE,
                                        [METHOD_WAVEFRONT] = DIRECTIVE_WAVEFRONT,
                                        [METHOD_CONTRACT] = DIRECTIVE_CONTRACT};
  const Nest *nest = &stage->nest;
  const char *what = directive_name(kinds[nest->method]);
  if (stage->func->placement.compute.kind != LEVEL_ROOT)
    ir_error(ir, nest->method_pos, "with '%s', '%s' must be computed at root", what,
             stage->func->name);
  if (nest->atomic || nest->prefetches.count || nest->single_thread)
    ir_error(ir, nest->method_pos, "with '%s', '%s' takes no atomic, prefetch or gpu_single_thread",
             what, stage_name(ir, stage));
  vec_each (version, stage->specializations) {
    if (nest->method == METHOD_WAVEFRONT)
      ir_error(ir, version->pos, "with 'wavefront', '%s' takes no 'specialize'",
               stage_name(ir, stage));
    if (!has_same_loops(&version->nest, nest))
      ir_error(ir, version->pos,
               "with '%s', a 'specialize' of '%s' comes after its other directives, and its block "
               "is empty",
               what, stage_name(ir, stage));
  }
  if (nest->method == METHOD_WAVEFRONT)
    expect_wavefront_loops(ir, stage);
  else if (nest->method == METHOD_CONTRACT)
    expect_no_loop_directives(ir, stage);
  else
    stage_tiling(ir, stage, method_combiner(ir, stage));
}
