// Builds the loop of a `repeat`. What it carries has two buffers, and each step reads one and
// writes the other. The step is built once for each direction, so that every buffer keeps one
// address.
//
//   produce a;  b = a
//   for t in 0..n while going { if t % 2 { a = step(b) } else { b = step(a) };  going = !until }
//   if the last step wrote b { a = b }
#include "lowering/bounds/box.h"
#include "lowering/bounds/exact.h"
#include "lowering/memory/allocations.h"
#include "lowering/nest/loop_level.h"

typedef struct Builder {
  LoopLevel *root;
  Map at_root; // The units that are computed there.
  Map homes;   // From a unit to the innermost Repeat whose steps change it, if there is one.
  Map spares;  // From the unit of a `previous` to its other Layout.
} Builder;

bool has_repeat(const Program *program) {
  vec_each (unit, program->units)
    if ((*unit)->func->kind == FUNC_FINAL && (*unit)->root) return true;
  return false;
}

static const Repeat *innermost(const Repeat *a, const Repeat *b) {
  const Repeat *around = a;
  while (around && around != b) around = around->outer;
  return around == b ? a : b;
}

// What does not depend on a step is computed before the loop, wherever it is written.
static void find_homes(Builder *b) {
  Program *program = b->root->program;
  vec_each (unit, program->units) {
    const Func *f = (*unit)->func;
    bool is_outside = f->kind == FUNC_PREVIOUS || f->kind == FUNC_FINAL;
    const Repeat *home = is_outside ? f->repeat->outer : f->repeat;
    for (int k = f->kind == FUNC_FINAL; k < f->stages.count; k++) {
      vec_each (call, (*unit)->definitions[k].calls) {
        const Func *callee = (*call)->func;
        home = innermost(home, callee->kind == FUNC_PREVIOUS
                                   ? callee->repeat
                                   : map_get(&b->homes, unit_of(program, callee)));
      }
    }
    ir_put(program->ir, &b->homes, *unit, home);
  }
}

static void swap_buffers(Builder *b, const Repeat *repeat) {
  Program *program = b->root->program;
  vec_each (carried, repeat->carried) {
    Unit *previous = unit_of(program, carried->previous);
    const Layout *spare = map_get(&b->spares, previous);
    if (!spare) continue;
    ir_put(program->ir, &b->spares, previous, previous->layout);
    unit_of(program, carried->next)->layout = previous->layout;
    previous->layout = spare;
  }
}

// Copies what is carried to the other buffers: all of it, or just what the steps write.
static Stmt *copy_to_spares(Builder *b, const Repeat *repeat, bool whole) {
  Program *program = b->root->program;
  Stmt *all = stmt_new(program->ir, STMT_BLOCK);
  vec_each (carried, repeat->carried) {
    const Unit *previous = unit_of(program, carried->previous);
    const Layout *spare = map_get(&b->spares, previous);
    if (!spare) continue;
    Box box =
        whole ? previous->root->computed[0] : unit_of(program, carried->next)->root->computed[0];
    stmt_append(program->ir, all, copy_box(b->root, previous, spare, box, carried->next));
  }
  return all;
}

static Expr new_flag(Ir *ir, const char *name) {
  return first_element(ir, symbol_buffer(ir, name, TYPE_BOOL, MEMORY_REGISTER));
}

static Stmt *set_flag(Ir *ir, Expr flag, Expr value) {
  return stmt_store(ir, flag->symbol, flag->args[0], value);
}

static Stmt *with_flag(Ir *ir, Expr flag, bool start, Stmt *body) {
  return stmt_allocate(ir, flag->symbol, make_index(ir, 1),
                       stmt_pair(ir, set_flag(ir, flag, expr_bool(ir, start)), body));
}

static Expr current_step(Rewrite *rewrite, Expr e, const Expr *args) {
  (void)args;
  return e->op == OP_CALL ? unit_of(rewrite->data, e->func)->step : NULL;
}

// An end may use the steps of the `repeat`s around.
static Expr end_of_steps(Program *program, Expr end) {
  if (!(end->has & HAS_CALL)) return exact_index(program, end);
  Rewrite rewrite = {program->ir, current_step, program, HAS_CALL};
  return make_cast(program->ir, TYPE_INDEX, rewrite_expr(&rewrite, exact_value(program, end)));
}

static Stmt *produce_in_order(Builder *b, const Repeat *home);

// A `next` that changes one slice computes only that, in place.
static Stmt *produce_step(Builder *b, Unit *unit) {
  Program *program = b->root->program;
  Ir *ir = program->ir;
  const Carried *carried = unit->func->kind == FUNC_NEXT ? carried_by(unit->func) : NULL;
  if (!carried || !carried->slice) return produce_at_root(b->root, unit);
  Region *whole = unit->root, slice = *whole;
  Box box = box_copy(ir, whole->computed[0]);
  Expr at = end_of_steps(program, carried->slice);
  Interval all = box.dims[carried->sliced];
  box.dims[carried->sliced] = (Interval){at, at};
  slice.loops = slice.computed = &box;
  unit->root = &slice;
  Stmt *step = produce_at_root(b->root, unit);
  unit->root = whole;
  return stmt_if(ir, interval_is_within(ir, (Interval){at, at}, all.lo, all.hi), step, NULL);
}

static Stmt *build_repeat(Builder *b, const Repeat *repeat, Expr used) {
  Program *program = b->root->program;
  Ir *ir = program->ir;
  Expr begin = end_of_steps(program, repeat->begin), end = end_of_steps(program, repeat->end);
  Expr count = make2(ir, OP_SUB, end, begin), is_odd = new_flag(ir, "is_odd"),
       going = new_flag(ir, "going");
  Symbol *var = symbol_new(ir, repeat->counter->name, TYPE_INDEX, ROLE_LOOP);
  var->range = (Range){0, count->range.hi > 0 ? count->range.hi - 1 : 0};
  unit_of(program, repeat->counter)->step =
      make_cast(ir, TYPE_I32, make2(ir, OP_ADD, begin, expr_var(ir, var)));

  Stmt *all = stmt_new(ir, STMT_BLOCK), *step = stmt_new(ir, STMT_BLOCK);
  stmt_append(ir, all, copy_to_spares(b, repeat, /*whole=*/true));
  Stmt *forth = produce_in_order(b, repeat);
  swap_buffers(b, repeat);
  Stmt *back = produce_in_order(b, repeat), *copy_back = copy_to_spares(b, repeat, /*whole=*/false);
  swap_buffers(b, repeat);
  stmt_append(ir, step, stmt_if(ir, is_odd, back, forth));
  stmt_append(ir, step, set_flag(ir, is_odd, make1(ir, OP_NOT, is_odd)));
  const Unit *until = repeat->until ? unit_of(program, repeat->until) : NULL;
  if (until && until->layout)
    stmt_append(ir, step,
                set_flag(ir, going,
                         make1(ir, OP_NOT, element_at(ir, until->layout, until->func, 0, NULL))));
  Stmt *loop = stmt_for(ir, var, make_index(ir, 0), count, LOOP_SERIAL, step);
  if (until) ir_push(ir, &loop->exprs, going);
  stmt_append(ir, all, until ? with_flag(ir, going, true, loop) : loop);
  stmt_append(ir, all, stmt_if(ir, is_odd, copy_back, NULL));
  return stmt_if(ir, make2(ir, OP_AND, used, make2(ir, OP_LT, begin, end)),
                 with_flag(ir, is_odd, false, all), NULL);
}

static Expr any_result_used(Program *program, const Repeat *repeat) {
  Expr used = expr_bool(program->ir, false);
  vec_each (carried, repeat->carried) {
    // What is read at unbounded indices is a copy.
    for (const Unit *unit = unit_of(program, carried->final); unit; unit = unit->next_copy)
      if (unit->root) used = make2(program->ir, OP_OR, used, unit->root->storage.used);
  }
  return used;
}

// The functions whose home is one `repeat`, or none, and the loops of those directly inside it.
static Stmt *produce_in_order(Builder *b, const Repeat *home) {
  Program *program = b->root->program;
  Stmt *all = stmt_new(program->ir, STMT_BLOCK);
  Map built = {0};
  vec_each (unit, program->units) {
    const Func *f = (*unit)->func;
    if (map_get(&b->homes, *unit) != home) continue;
    if (f->kind == FUNC_FINAL && !map_get(&built, f->repeat)) {
      ir_put(program->ir, &built, f->repeat, f);
      Expr used = any_result_used(program, f->repeat);
      if (!expr_is_false(used)) stmt_append(program->ir, all, build_repeat(b, f->repeat, used));
    }
    if (map_get(&b->at_root, *unit)) stmt_append(program->ir, all, produce_step(b, *unit));
  }
  return all;
}

Stmt *produce_with_repeats(LoopLevel *root, UnitList units) {
  Program *program = root->program;
  Builder b = {root};
  find_homes(&b);
  vec_each (entry, units) {
    Unit *unit = *entry;
    ir_put(program->ir, &b.at_root, unit, unit);
    if (unit->func->kind == FUNC_OUTPUT) continue;
    if (unit->func->kind != FUNC_NEXT) {
      unit->layout = allocate(root, root, unit, unit->root->storage, NULL);
      continue;
    }
    const Carried *carried = carried_by(unit->func);
    Unit *previous = unit_of(program, carried->previous);
    unit->layout = carried->slice ? previous->layout
                                  : allocate(root, root, previous, previous->root->storage, NULL);
    if (!carried->slice) ir_put(program->ir, &b.spares, previous, unit->layout);
  }
  return produce_in_order(&b, NULL);
}
