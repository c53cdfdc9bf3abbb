// Decides where the values of a function with scans are between its stages, and which stages share
// a pass over memory.
//
//   f(x) = g(x);  f(r) += f(r - 1) over r;  f(r) = max(f(r), f(r + 1)) over r
//
// gives   scan g into scratch;  scan scratch into f
//
// A scan never writes where it reads, so a block can summarise a tile for another that is late. It
// writes just the points that are needed, so an output can be the caller's buffer.
#include "lowering/combine/stages.h"

#include "lowering/combine/fold.h"

typedef struct Producer {
  LoopLevel *root;
  Unit *unit;
  const Region *region;
  bool stores_result; // Something other than its followers reads it.
} Producer;

static Method method_of(const Producer *p, int stage) {
  return p->unit->func->stages.items[stage]->nest.method;
}

bool has_fold(const Func *f) {
  vec_each (stage, f->stages)
    if (method_is_fold((*stage)->nest.method)) return true;
  return false;
}

static bool reads(Program *program, const Unit *reader, const Func *f, Map *seen) {
  if (map_get(seen, reader)) return false;
  ir_put(program->ir, seen, reader, reader);
  for (int k = 0; k < reader->func->stages.count; k++) {
    vec_each (call, reader->definitions[k].calls) {
      const Func *callee = (*call)->func;
      if (callee == f || (callee->placement.compute.kind == LEVEL_INLINE &&
                          reads(program, unit_of(program, callee), f, seen)))
        return true;
    }
  }
  return false;
}

static bool is_read_from_storage(Program *program, const Func *f) {
  Map seen = {0};
  vec_each (unit, program->units) {
    const Func *reader = (*unit)->func;
    if (reader != f && (*unit)->root && reader->placement.compute.kind != LEVEL_INLINE &&
        leader_of(reader) != f && reads(program, *unit, f, &seen))
      return true;
  }
  return f->kind == FUNC_OUTPUT || f->needs_root;
}

// A definition that the schedule leaves alone is evaluated by the first update.
static bool takes_definition(const Producer *p, int stage) {
  const Stage *first = p->unit->func->stages.items[0];
  bool is_scheduled = first->nest.splits.count || first->specializations.count ||
                      first->nest.single_thread || map_get(p->root->placed, first);
  vec_each (loop, first->nest.loops) is_scheduled |= loop->kind != LOOP_SERIAL;
  FuncKind kind = p->unit->func->kind;
  return stage == 1 &&
         (kind == FUNC_REDUCTION || (!is_scheduled && kind != FUNC_EXTERN && !p->unit->func->twin));
}

// ---- One fold

static Box updated_box(const Fold *f, Box wanted) {
  Ir *ir = f->ir;
  const Definition *def = f->def;
  Box box = stage_points(ir, def, wanted);
  box.used = wanted.used;
  box.count = f->tiling->axes;
  for (int d = 0; d < wanted.count; d++) {
    if (stage_is_pure(def->stage, d)) continue;
    const Domain *over = &def->over.items[over_along(def->stage, d)];
    Expr index = def->target->args[d], first = substitute_var(ir, index, over->var, over->begin);
    Expr second = substitute_var(ir, index, over->var, make_by(ir, OP_ADD, over->begin, 1));
    // The index of an empty range may have become a constant, so the length comes from the range.
    Expr rest = make_by(ir, OP_SUB, make2(ir, OP_SUB, over->end, over->begin), 1);
    box.dims[d] = expr_is_int(make2(ir, OP_SUB, second, first), -1)
                      ? (Interval){make2(ir, OP_SUB, first, rest), first}
                      : (Interval){first, make2(ir, OP_ADD, first, rest)};
  }
  return box;
}

// The steps before the first point that is wanted are visited too.
static void cover_earlier_steps(Fold *f) {
  Ir *ir = f->ir;
  int d = f->combiner->dimension;
  Interval steps = f->updated.dims[d], *x = &f->box.dims[d];
  Expr any = make2(ir, OP_LE, steps.lo, steps.hi);
  if (f->combiner->downwards)
    x->hi = make3(ir, OP_SELECT, any, make2(ir, OP_MAX, x->hi, steps.hi), x->hi);
  else
    x->lo = make3(ir, OP_SELECT, any, make2(ir, OP_MIN, x->lo, steps.lo), x->lo);
}

static void add_own_storage(Fold *f, Box wanted) {
  Ir *ir = f->ir;
  Follower own = {
      copying_definition(ir, f->def->unit, f->def->unit->layout), {.extra = -1}, wanted};
  for (int d = 0; d < wanted.count; d++) own.following.dimensions[d] = d;
  ir_push(ir, &f->followers, own);
}

// The box grows to cover them, as one may have points at which it does not read its leader.
static void add_followers(const Producer *p, Fold *f) {
  Program *program = f->program;
  Ir *ir = f->ir;
  Box extra = box_new(ir, expr_bool(ir, false), 1);
  vec_each (entry, program->units) {
    Unit *unit = *entry;
    if (leader_of(unit->func) != p->unit->func || !unit->root) continue;
    give_root_storage(p->root, unit);
    Follower follower = {unit->definitions, expect_following(ir, program->pipeline, unit->func),
                         unit->root->computed[0]};
    ir_push(ir, &f->followers, follower);
    Box own = box_copy(ir, f->box), row = box_new(ir, follower.box.used, 1);
    own.used = follower.box.used;
    for (int d = 0; d < p->unit->func->dimensions; d++)
      own.dims[d] = follower.box.dims[follower.following.dimensions[d]];
    f->box = box_union(ir, f->box, own);
    if (follower.following.extra < 0) continue;
    row.dims[0] = follower.box.dims[follower.following.extra];
    extra = extra.dims[0].lo ? box_union(ir, extra, row) : row;
  }
  if (extra.dims[0].lo)
    f->extra = (Interval){extra.dims[0].lo, make3(ir, OP_SELECT, extra.used, extra.dims[0].hi,
                                                  make_by(ir, OP_SUB, extra.dims[0].lo, 1))};
}

static Fold start_fold(const Producer *p, int stage, const Layout *earlier) {
  Program *program = p->root->program;
  Ir *ir = program->ir;
  const Definition *def = &p->unit->definitions[stage];
  const Combiner *c = def->combiner;
  const Tiling *tiling = stage_tiling(ir, def->stage, c);
  Expr *state = ir_array(ir, Expr, c->slots.count);
  for (int i = 0; i < c->slots.count; i++) state[i] = expr_int(ir, c->slots.items[i].type, 0);
  Fold f = {.program = program,
            .ir = ir,
            .def = def,
            .combiner = c,
            .tiling = tiling,
            .along = tiling->digits[tiling->along],
            .across = tiling->across < 0 ? (Digits){1, 1, 1, 1} : tiling->digits[tiling->across],
            .earlier = earlier,
            .old = p->region->computed[stage - 1],
            .state = state,
            .summary_size = c->terms.count,
            .state_size = c->slots.count};
  set_fold_types(&f, true);
  Box wanted = p->region->computed[stage];
  f.updated = updated_box(&f, wanted);
  f.box = box_copy(ir, f.updated);
  for (int d = 0; d < wanted.count; d++) f.box.dims[d] = wanted.dims[d];
  return f;
}

// Names the ends that a kernel would otherwise work out again for each guard.
static void name_box(Code *code, Box *box) {
  for (int axis = 0; axis < box->count; axis++) {
    Expr *ends[] = {&box->dims[axis].lo, &box->dims[axis].hi};
    for (int i = 0; i < COUNT_OF(ends); i++)
      if ((*ends[i])->op == OP_SELECT) *ends[i] = code_let(code, i ? "high" : "low", *ends[i]);
  }
}

// Stages `first` to `last` in one pass, into the unit's layout. With several, sets `*fits` to
// whether their lines fit one tile, as they must.
static Stmt *fold_stages(const Producer *p, int first, int last, const Layout *earlier,
                         Expr *fits) {
  Ir *ir = p->root->program->ir;
  int count = last - first + 1;
  Fold *folds = ir_array(ir, Fold, count), *f = &folds[count - 1];
  for (int i = 0; i < count; i++) folds[i] = start_fold(p, first + i, earlier);
  bool is_result = last == p->unit->func->stages.count - 1;
  if (!is_result || p->stores_result) add_own_storage(f, p->region->computed[last]);
  if (is_result) add_followers(p, f);
  for (int i = count - 1; i >= 0 && f->combiner->dimension >= 0; i--) {
    if (i < count - 1) folds[i].box = box_union(ir, folds[i].box, folds[i + 1].box);
    cover_earlier_steps(&folds[i]);
  }
  if (fits) *fits = make_by(ir, OP_LE, fold_extent(folds, f->tiling->along), digits_tile(f->along));

  Stmt *produce = stmt_around(ir, STMT_PRODUCE, stmt_new(ir, STMT_BLOCK));
  produce->stage = f->def->stage;
  produce->produce.func = p->unit->func;
  Code code = {ir, stmt_body(produce), p->root->depth};
  name_box(&code, &folds->box);
  for (int i = 1; i < count; i++) folds[i].box = folds->box;
  // The errors of one tile are small, so it does without what some devices lack.
  for (int i = 0; i < count && count > 1; i++)
    set_fold_types(&folds[i], f->program->target->gpu.arithmetic.has_f64);
  if (!f->tiling->on_gpu)
    fold_on_cpu(&code, f);
  else if (f->combiner->dimension >= 0)
    scan_on_gpu(&code, folds, count);
  else
    reduce_on_gpu(&code, f);
  if (f->tiling->on_gpu) expect_no_calls_of_c(ir, f->def->stage, produce);
  return stmt_if(ir, folds->box.used, with_versions(p->root->program, produce->stage, produce),
                 NULL);
}

// ---- The stages in order

// Whether two scans can keep a line in a block's registers from one to the next.
static bool shares_kernel(const Producer *p, int stage) {
  if (stage < 2 || method_of(p, stage - 1) != METHOD_SCAN) return false;
  Fold a = start_fold(p, stage - 1, NULL), b = start_fold(p, stage, NULL);
  const Tiling *x = a.tiling, *y = b.tiling;
  for (int i = 0; i < 2; i++) {
    Digits own = i ? a.along : a.across, other = i ? b.along : b.across;
    if (own.vector != other.vector || own.threads != other.threads ||
        own.unrolled != other.unrolled)
      return false;
  }
  if (!a.program->target->gpu.arithmetic.has_f64 &&
      (combiner_needs_f64(a.combiner) || combiner_needs_f64(b.combiner)))
    return false;
  return x->on_gpu && y->on_gpu && x->along == y->along && x->across == y->across &&
         !x->is_chunked && !y->is_chunked &&
         (a.across.thread_order < a.along.thread_order) ==
             (b.across.thread_order < b.along.thread_order);
}

static const Layout *scratch_for(const Producer *p, Box box) {
  return allocate(p->root, p->root, p->unit, box, NULL);
}

// Each in a pass of its own.
static Stmt *scan_apart(const Producer *p, int first, int last, const Layout *earlier) {
  if (first == last) return fold_stages(p, last, last, earlier, NULL);
  const Layout *result = p->unit->layout,
               *between = p->unit->layout = scratch_for(p, p->region->computed[last - 1]);
  Stmt *before = scan_apart(p, first, last - 1, earlier);
  p->unit->layout = result;
  return stmt_pair(p->root->program->ir, before, fold_stages(p, last, last, between, NULL));
}

static Stmt *produce_stages(const Producer *p, int end, Box storage);

// The stages up to a scan, and that.
static Stmt *produce_through_scan(const Producer *p, int last, Box storage) {
  Ir *ir = p->root->program->ir;
  Unit *unit = p->unit;
  int first = last;
  while (shares_kernel(p, first)) first--;
  const Layout *result = unit->layout, *earlier = NULL;
  Stmt *all = stmt_new(ir, STMT_BLOCK);
  if (unit->func->twin) {
    stmt_append(ir, all, produce_stages(p, first, storage));
    Box old = p->region->computed[first - 1];
    earlier = start_fold(p, last, NULL).tiling->on_gpu ? scratch_for(p, old) : result;
    if (earlier != result)
      stmt_append(ir, all, copy_box_on(p->root, unit, earlier, old, /*on_gpu=*/true));
  } else if (!takes_definition(p, first)) {
    earlier = unit->layout = scratch_for(p, p->region->earlier[first]);
    stmt_append(ir, all, produce_stages(p, first, p->region->earlier[first]));
    unit->layout = result;
  }
  Expr fits = expr_bool(ir, false);
  Stmt *together = first < last ? fold_stages(p, first, last, earlier, &fits) : NULL;
  Stmt *apart = expr_is_true(fits) ? NULL : scan_apart(p, first, last, earlier);
  stmt_append(ir, all, together ? stmt_if(ir, fits, together, apart) : apart);
  return all;
}

// The stages before `end`, into the unit's layout, which holds `storage`.
static Stmt *produce_stages(const Producer *p, int end, Box storage) {
  Ir *ir = p->root->program->ir;
  int scan = end - 1;
  while (scan && method_of(p, scan) != METHOD_SCAN) scan--;
  Stmt *all = stmt_new(ir, STMT_BLOCK);
  if (scan) stmt_append(ir, all, produce_through_scan(p, scan, storage));
  bool reduces_definition = end > 1 && method_of(p, 1) == METHOD_REDUCE && takes_definition(p, 1);
  for (int k = scan ? scan + 1 : reduces_definition; k < end; k++) {
    if (method_of(p, k) == METHOD_REDUCE)
      stmt_append(
          ir, all,
          fold_stages(p, k, k, k == 1 && reduces_definition ? NULL : p->unit->layout, NULL));
    else
      stmt_append(ir, all, produce_stage(p->root, p->unit, p->region, k, storage));
  }
  return all;
}

Stmt *produce_with_folds(LoopLevel *root, Unit *unit) {
  Producer p = {root, unit, unit->root, is_read_from_storage(root->program, unit->func)};
  return produce_stages(&p, unit->func->stages.count, unit->root->storage);
}
