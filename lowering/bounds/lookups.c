// Follows data through functions: which indices it decides, and which inputs those reach.
#include "ir/analysis/linear.h"
#include "ir/analysis/range.h"
#include "lowering/bounds/context.h"

enum { MAX_ANCHORS = 8 };

bool is_from_data(Program *program, Expr e) {
  if (!(e->has & (HAS_CALL | HAS_COORDINATE))) return false;
  if (e->op == OP_VAR) return map_get(&program->from_data, e->symbol);
  Expr known = map_get(&program->from_data, e);
  if (known) return expr_is_true(known);
  bool found = e->op == OP_EXTERN || (e->op == OP_CALL && map_get(&program->from_data, e->func));
  for (int i = 0; i < e->count && !found; i++) found = is_from_data(program, e->args[i]);
  ir_put(program->ir, &program->from_data, e, expr_bool(program->ir, found));
  return found;
}

bool stays_inline(const Func *f) {
  LevelKind level = f->placement.compute.kind;
  if (!f->stages.count || f->kind == FUNC_OUTPUT || f->needs_root) return false;
  return level == LEVEL_INLINE || (level == LEVEL_UNSET && func_is_pointwise(f));
}

static void trace_stage(Program *program, const Stage *stage) {
  Ir *ir = program->ir;
  for (int i = stage->over.count - 1; i >= 0; i--) {
    const Over *over = &stage->over.items[i];
    if (is_from_data(program, over->begin) || is_from_data(program, over->end))
      ir_put(ir, &program->from_data, over->var, over->var);
  }
  vec_each (use, stage->uses) {
    const Func *callee = use->call->func;
    for (int d = 0; callee != stage->func && stays_inline(callee) && d < callee->dimensions; d++)
      if (is_from_data(program, use->call->args[d]))
        ir_put(ir, &program->from_data, callee->coordinates[d], callee);
  }
}

void trace_data(Program *program) {
  const FuncList *funcs = &program->pipeline->funcs;
  vec_each (f, *funcs) {
    bool reads_data = (*f)->kind == FUNC_INPUT || (*f)->kind == FUNC_PREVIOUS || (*f)->reads_owner;
    vec_each (stage, (*f)->stages) {
      reads_data |= (*f)->kind == FUNC_EXTERN;
      vec_each (use, (*stage)->uses)
        reads_data |= map_get(&program->from_data, use->call->func) != NULL;
    }
    if (reads_data) ir_put(program->ir, &program->from_data, *f, *f);
  }
  for (int i = funcs->count - 1; i >= 0; i--)
    vec_each (stage, funcs->items[i]->stages) trace_stage(program, *stage);
}

static void add_anchor(Ir *ir, AnchorList *all, Anchor anchor) {
  vec_each (known, *all) {
    if (known->input != anchor.input || known->d != anchor.d || known->applies != anchor.applies)
      continue;
    known->offsets = range_union(known->offsets, anchor.offsets);
    return;
  }
  if (all->count < MAX_ANCHORS) ir_push(ir, all, anchor);
}

// Whether `index` is `x` plus constants and `over` variables of constant range, and what those add.
static bool is_offset_from(const Definition *def, Expr index, const Symbol *x, Range *offsets) {
  Linear sum = linear_of(index);
  bool has_x = false;
  *offsets = range_point(sum.constant);
  for (const Term *term = sum.terms; term < sum.terms + sum.count; term++) {
    if (term->atom->op != OP_VAR) return false;
    bool is_known = term->atom->symbol == x && term->factor == 1;
    has_x |= is_known;
    vec_each (over, def->over) {
      if (over->var != term->atom->symbol || !expr_is_const(over->begin) ||
          !expr_is_const(over->end))
        continue;
      *offsets = range_add(*offsets, range_mul(over->var->range, range_point(term->factor)));
      is_known = true;
    }
    if (!is_known) return false;
  }
  return has_x && !sum.failed && range_within(*offsets, INT16_MIN, INT16_MAX);
}

static void gather_anchors(Program *program, const Definition *def, int d, AnchorList *all) {
  Ir *ir = program->ir;
  Expr has_steps = expr_bool(ir, true);
  vec_each (over, def->over) {
    if (over->guard) return;
    has_steps = make2(ir, OP_AND, has_steps, make2(ir, OP_LT, over->begin, over->end));
  }
  vec_each (call, def->calls) {
    const Unit *callee = unit_of(program, (*call)->func);
    if (callee == def->unit || !expr_is_true(without_checks(program->ir, call_guard(*call))))
      continue;
    for (int i = 0; i < callee->func->dimensions; i++) {
      Range offsets;
      if (!is_offset_from(def, (*call)->args[i], def->unit->coordinates[d], &offsets)) continue;
      vec_each (inner, *anchors_of(program, callee, i))
        add_anchor(program->ir, all,
                   (Anchor){inner->input, inner->d, range_add(inner->offsets, offsets),
                            make2(ir, OP_AND, inner->applies, has_steps)});
    }
  }
}

const AnchorList *anchors_of(Program *program, const Unit *unit, int d) {
  Ir *ir = program->ir;
  const Func *f = unit->func;
  AnchorList *all = map_get(&program->anchors, unit->coordinates[d]);
  if (all) return all;
  all = ir_new(ir, AnchorList);
  if (f->kind == FUNC_INPUT) add_anchor(ir, all, (Anchor){f, d, .applies = expr_bool(ir, true)});
  if (f->kind != FUNC_INPUT && !unit->is_exact) return all;
  ir_put(ir, &program->anchors, unit->coordinates[d], all);
  // An in-place buffer has no points outside its old contents, whatever its updates write.
  vec_each (stage, f->stages)
    if (!stage_is_pure(*stage, d) && !f->twin) return all;
  for (int k = 0; k < f->stages.count && f->kind != FUNC_EXTERN && !f->repeat; k++)
    if (!f->stages.items[k]->where && !f->stages.items[k]->proceeds)
      gather_anchors(program, &unit->definitions[k], d, all);
  return all;
}

// Adds `f` to the set if, along `d`, it reads an input in a way that no anchor describes.
static bool find_unanchored(Program *program, const Func *f, int d, Map *seen, Map *found) {
  Ir *ir = program->ir;
  const Unit *unit = unit_of(program, f);
  if (map_get(seen, unit->coordinates[d]) || !stays_inline(f) || f->is_boundary)
    return map_get(found, f);
  ir_put(ir, seen, unit->coordinates[d], f);
  for (const Definition *def = unit->definitions; def < unit->definitions + f->stages.count;
       def++) {
    vec_each (call, def->calls) {
      const Unit *callee = unit_of(program, (*call)->func);
      for (int i = 0; callee != unit && !callee->unbounded && i < callee->func->dimensions; i++) {
        Expr index = (*call)->args[i],
             fixed = callee->func->shape ? callee->func->shape[i].fixed_extent : NULL;
        if (!expr_uses(ir, index, unit->coordinates[d]) || index->op == OP_CLAMP ||
            index->op == OP_MOD || index->has & HAS_CALL || (fixed && expr_is_const(fixed)))
          continue;
        bool is_anchor = is_offset_from(def, index, unit->coordinates[d], &(Range){0}) &&
                         !def->stage->where && expr_is_true(without_checks(ir, call_guard(*call)));
        if (find_unanchored(program, callee->func, i, seen, found) ||
            (!is_anchor && anchors_of(program, callee, i)->count))
          ir_put(ir, found, f, f);
      }
    }
  }
  return map_get(found, f);
}

void find_lookups_to_inline(Program *program, Map *found) {
  Map seen = {0}, lookups = {0};
  vec_each (f, program->pipeline->funcs) {
    vec_each (stage, (*f)->stages) {
      vec_each (use, (*stage)->uses) {
        for (int d = 0; d < use->call->count; d++) {
          Expr index = use->call->args[d];
          if (index->op == OP_CAST && index->args[0]->op == OP_CALL && is_from_data(program, index))
            find_unanchored(program, use->call->func, d, &seen, &lookups);
        }
      }
    }
  }
  vec_each (f, program->pipeline->funcs)
    if (map_get(&lookups, *f)) ir_put(program->ir, found, *f, *f);
}
