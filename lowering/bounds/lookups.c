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
  // Planes are read as if they were stored, wherever they are computed.
  for (int d = 0; d < f->dimensions; d++)
    if (!stage_is_pure(vec_last(f->stages), d)) return false;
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
    if (callee->kind == FUNC_PREVIOUS) callee = first_values(callee);
    for (int d = 0; callee != stage->func && stays_inline(callee) && d < callee->dimensions; d++)
      if (is_from_data(program, use->call->args[d]))
        ir_put(ir, &program->from_data, callee->coordinates[d], callee);
  }
}

void trace_data(Program *program) {
  const FuncList *funcs = &program->pipeline->funcs;
  vec_each (f, *funcs) {
    // Of a step's number, only the range is known.
    bool reads_data = (*f)->kind == FUNC_INPUT || (*f)->kind == FUNC_PREVIOUS ||
                      (*f)->kind == FUNC_COUNTER || (*f)->reads_owner;
    vec_each (stage, (*f)->stages) {
      reads_data |= (*f)->kind == FUNC_EXTERN;
      vec_each (use, (*stage)->uses)
        reads_data |= map_get(&program->from_data, use->call->func) != NULL;
    }
    if (reads_data) ir_put(program->ir, &program->from_data, *f, *f);
  }
  for (int i = funcs->count - 1; funcs->items && i >= 0; i--)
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

// What rfactor adds to a `where` leaves out no step of the original update.
static bool skips_only_tails(Expr where) {
  if (!where || where->op == OP_LIKELY) return true;
  return where->op == OP_AND && skips_only_tails(where->args[0]) &&
         skips_only_tails(where->args[1]);
}

const AnchorList *anchors_of(Program *program, const Unit *unit, int d) {
  Ir *ir = program->ir;
  const Func *f = unit->func;
  AnchorList *all = map_get(&program->anchors, unit->coordinates[d]);
  if (all) return all;
  all = ir_new(ir, AnchorList);
  if (f->kind == FUNC_INPUT) add_anchor(ir, all, (Anchor){f, d, .applies = expr_bool(ir, true)});
  // An in-place buffer has no points outside its old contents, whatever its updates write.
  if (func_is_in_place(f))
    add_anchor(ir, all, (Anchor){f->twin, d, .applies = expr_bool(ir, true)});
  if (!all->count && !unit->is_exact) return all;
  ir_put(ir, &program->anchors, unit->coordinates[d], all);
  vec_each (stage, f->stages)
    if (!stage_is_pure(*stage, d) || f->twin) return all;
  for (int k = 0; k < f->stages.count && f->kind != FUNC_EXTERN && !f->repeat; k++)
    if (skips_only_tails(f->stages.items[k]->where) && !f->stages.items[k]->proceeds)
      gather_anchors(program, &unit->definitions[k], d, all);
  return all;
}

static bool could_be_inlined(const Func *f) {
  return f->stages.count && f->kind != FUNC_OUTPUT && !f->needs_root && func_is_pointwise(f);
}

// Adds `f` to the set if, along `d`, it reads an input in a way that no anchor describes.
static bool find_unanchored(Program *program, const Func *f, int d, Map *seen, Map *found) {
  Ir *ir = program->ir;
  const Unit *unit = unit_of(program, f);
  if (map_get(seen, unit->coordinates[d]) || !could_be_inlined(f) || f->is_boundary)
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

bool needs_more_if_stored(Program *program, const Func *f, int d) {
  return find_unanchored(program, f, d, &(Map){0}, &(Map){0});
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
    if (map_get(&lookups, *f) && stays_inline(*f)) ir_put(program->ir, found, *f, *f);
}

// Adds `f` to the set if it, or what it would inline, makes a check that no buffer settles.
static bool find_open_checks(Program *program, const Func *f, Map *seen, Map *found) {
  Ir *ir = program->ir;
  if (!stays_inline(f)) return false;
  Expr known = map_get(seen, f);
  if (known) return expr_is_true(known);
  ir_put(ir, seen, f, expr_bool(ir, false));
  const Unit *unit = unit_of(program, f);
  bool has_any = false;
  for (const Definition *def = unit->definitions; def < unit->definitions + f->stages.count;
       def++) {
    ExprList nodes = {0};
    Map collected = {0};
    vec_each (call, def->calls) {
      has_any |= find_open_checks(program, (*call)->func, seen, found);
      expr_collect(ir, call_guard(*call), HAS_INSIDE, &collected, &nodes);
    }
    vec_each (node, nodes) has_any |= (*node)->op == OP_INSIDE && !check_is_finite(*node);
  }
  ir_put(ir, seen, f, expr_bool(ir, has_any));
  if (has_any) ir_put(ir, found, f, f);
  return has_any;
}

// The calls that a stage makes only where data says so.
static ExprList conditional_calls(Ir *ir, const Stage *stage) {
  ExprList nodes = stage_nodes(ir, stage, HAS_CALL), chosen = {0};
  Map seen_chosen = {0};
  vec_each (node, nodes) {
    Expr e = *node;
    bool chooses = (e->op == OP_SELECT || e->op == OP_MUX) && e->args[0]->has & HAS_CALL;
    for (int i = 1; chooses && i < e->count; i++)
      expr_collect(ir, e->args[i], HAS_CALL, &seen_chosen, &chosen);
  }
  if (stage->proceeds || (stage->where && stage->where->has & HAS_CALL))
    vec_each (value, stage->values) expr_collect(ir, *value, HAS_CALL, &seen_chosen, &chosen);
  return chosen;
}

void find_conditional_checks(Program *program, Map *found) {
  Map seen = {0};
  vec_each (f, program->pipeline->funcs) {
    vec_each (stage, (*f)->stages) {
      ExprList calls = conditional_calls(program->ir, *stage);
      vec_each (call, calls)
        if ((*call)->op == OP_CALL && (*call)->func != *f)
          find_open_checks(program, (*call)->func, &seen, found);
    }
  }
}
