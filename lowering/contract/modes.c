// Maps flat indices to modes, and puts each group's modes in the order that suits memory.
//
//   rows (x: 56, y: 56, n: 32)   flat index 3200   gives   x = 8, y = 1, n = 1
#include "ir/analysis/linear.h"
#include "ir/analysis/prove.h"
#include "ir/analysis/range.h"
#include "lowering/contract/products.h"

enum {
  UNKNOWN_VALUE = 1024,
  LONG_MODE = 16,   // Worth being innermost, although tiles then pad it.
  WHOLE_TILES = 128 // A mode of so many points, or of several times more, fills tiles by itself.
};

// ---- Typical sizes

typedef struct Guesser {
  Program *program;
  int64_t largest_guess;
} Guesser;

static Expr typical_node(Rewrite *rewrite, Expr e, const Expr *args) {
  (void)args;
  const Guesser *g = rewrite->data;
  Program *program = g->program;
  Ir *ir = rewrite->ir;
  if (e->op != OP_VAR) return NULL;
  const Symbol *s = e->symbol;
  if (s->role == ROLE_MIN) return expr_int(ir, e->type, 0);
  if (s->role == ROLE_EXTENT) {
    const Shape *shape = &s->func->shape[s->dimension];
    int64_t extent =
        shape->estimate
            ? shape->estimate
            : min64(guessed_extent(program->pipeline, s->func, s->dimension), g->largest_guess);
    return expr_int(ir, e->type, extent / max64(shape->extent_multiple, 1));
  }
  vec_each (argument, program->pipeline->arguments)
    if (argument->scalar == s) return argument->estimate;
  vec_each (let, program->region_lets->children)
    if ((*let)->kind == STMT_LET && (*let)->symbol == s)
      return rewrite_expr(rewrite, stmt_expr(*let, 0));
  return NULL;
}

int64_t typical_index(Program *program, Expr e, int64_t largest_guess) {
  e = rewrite_expr(&(Rewrite){program->ir, typical_node, &(Guesser){program, largest_guess}},
                   without_likely(program->ir, e));
  return expr_is_const(e) ? e->integer : min64(e->range.hi, UNKNOWN_VALUE);
}

// ---- Flat indices

Expr group_extent(const Products *p, ModeGroup group) {
  Expr extent = make_index(p->ir, 1);
  vec_each (mode, p->groups[group]) extent = make2(p->ir, OP_MUL, extent, mode->room);
  return extent;
}

int64_t typical_size(const Products *p, ModeGroup group) {
  int64_t extent = 1;
  vec_each (mode, p->groups[group]) {
    int64_t unit = mode->room == mode->extent ? 1 : known_alignment(mode->room, WHOLE_TILES);
    extent = min64(extent * round_up64(mode->typical, unit), INT32_MAX);
  }
  return extent;
}

void pad_group(Products *p, ModeGroup group, int multiple) {
  Ir *ir = p->ir;
  ModeList *modes = &p->groups[group];
  if (group_has_runs(p, group, multiple)) return;
  modes->items = arena_copy(&ir->arena, modes->items, sizeof(Mode) * (size_t)modes->count);
  modes->capacity = modes->count;
  modes->items->room = make_by(
      ir, OP_MUL, divide_rounding_up(ir, modes->items->extent, make_index(ir, multiple)), multiple);
}

bool group_has_runs(const Products *p, ModeGroup group, int length) {
  ModeList modes = p->groups[group];
  return modes.count < 2 || known_alignment(modes.items->room, length) == length;
}

static void note_existence(const Products *p, Spot *spot, ModeGroup group) {
  Ir *ir = p->ir;
  ModeList modes = p->groups[group];
  spot->exists[group] = expr_bool(ir, true);
  for (int m = modes.count - 1; m >= 0; m--) {
    if (m < modes.count - 1 && modes.items[m].room == modes.items[m].extent) continue;
    Expr test = make2(ir, OP_LT, spot->at[group][m], modes.items[m].extent);
    // An inner mode with no points leaves none, whatever the quotient.
    for (int k = 0; k < m && m == modes.count - 1 && group >= GROUP_STEPS; k++)
      test = make2(ir, OP_AND, test, make2(ir, OP_LT, make_index(ir, 0), modes.items[k].extent));
    spot->exists[group] = make2(ir, OP_AND, spot->exists[group], make1(ir, OP_LIKELY, test));
  }
}

Spot spot_at(Code *code, const Products *p, Spot spot, ModeGroup group, Expr flat) {
  Ir *ir = p->ir;
  ModeList modes = p->groups[group];
  if (!modes.count) {
    spot.exists[group] = make1(ir, OP_LIKELY, make_by(ir, OP_LT, flat, 1));
    return spot;
  }
  for (int m = 0; m < modes.count - 1; m++) {
    Expr room = modes.items[m].room, rest = code_let(code, "outer", whole_quotient(ir, flat, room));
    Expr own = expr_is_const(room) ? make_by(ir, OP_MOD, flat, max64(room->integer, 1))
                                   : make2(ir, OP_SUB, flat, make2(ir, OP_MUL, rest, room));
    // What it is known to be a multiple of stays outside the let, for merged accesses to see.
    int64_t unit = min64(known_alignment(flat, LONG_MODE), known_alignment(room, LONG_MODE));
    own = code_let(code, modes.items[m].var->name, make_by(ir, OP_DIV, own, unit));
    spot.at[group][m] = make_by(ir, OP_MUL, own, unit);
    flat = rest;
  }
  spot.at[group][modes.count - 1] = flat;
  note_existence(p, &spot, group);
  return spot;
}

Spot spot_in_run(Code *code, const Products *p, Spot start, ModeGroup group, Expr flat, Expr offset,
                 int run) {
  if (expr_is_int(offset, 0)) return start;
  if (!p->groups[group].count || !group_has_runs(p, group, run))
    return spot_at(code, p, start, group, make2(p->ir, OP_ADD, flat, offset));
  start.at[group][0] = make2(p->ir, OP_ADD, start.at[group][0], offset);
  note_existence(p, &start, group);
  return start;
}

Point spot_point(const Products *p, const Spot *spot) {
  Point point = point_new(p->ir);
  for (ModeGroup g = 0; g < GROUP_COUNT; g++)
    for (int m = 0; spot->exists[g] && m < p->groups[g].count; m++)
      point_set(&point, p->groups[g].items[m].var, spot->at[g][m]);
  return point;
}

Expr spot_exists(const Products *p, const Spot *spot) {
  Ir *ir = p->ir;
  Expr all = expr_bool(ir, true);
  unsigned set = 0;
  for (ModeGroup g = 0; g < GROUP_COUNT; g++) {
    if (!spot->exists[g]) continue;
    all = make2(ir, OP_AND, all, spot->exists[g]);
    set |= 1U << g;
  }
  vec_each (condition, p->in_box) {
    if (groups_in(p, *condition) & ~set) continue;
    Point point = spot_point(p, spot);
    all = make2(ir, OP_AND, all, make1(ir, OP_LIKELY, point_value(&point, *condition)));
  }
  return all;
}

unsigned groups_in(const Products *p, Expr e) {
  unsigned groups = 0;
  for (ModeGroup g = 0; g < GROUP_COUNT; g++)
    vec_each (mode, p->groups[g]) groups |= (unsigned)expr_uses(p->ir, e, mode->var) << g;
  return groups;
}

bool operand_depends_on(const Products *p, const Operand *o, const Mode *mode) {
  vec_each (condition, p->in_box)
    if (expr_uses(p->ir, *condition, mode->var)) return true;
  return expr_uses(p->ir, o->value, mode->var);
}

// ---- The order of modes

int dense_dimension(const Layout *layout, Expr call) {
  int first = -1;
  for (int d = call->func->dimensions - 1; d >= 0; d--) {
    Expr stride = layout->strides[call->element][d];
    if (expr_is_int(stride, 1)) return d;
    if (!expr_is_const(stride)) first = d;
  }
  return first;
}

// The variable's factor in the index, or 0 unless it is there as a term alone.
static int64_t factor_in(Ir *ir, Expr index, Symbol *var) {
  Linear sum = linear_of(without_likely(ir, index));
  int64_t factor = 0;
  for (int i = 0; i < sum.count && !sum.failed; i++) {
    if (sum.terms[i].atom == expr_var(ir, var))
      factor = sum.terms[i].factor;
    else if (expr_uses(ir, sum.terms[i].atom, var))
      return 0;
  }
  return factor;
}

static int dimension_of(Ir *ir, Expr call, Symbol *var) {
  int found = -1;
  for (int d = 0; d < call->func->dimensions; d++) {
    if (!expr_uses(ir, call->args[d], var)) continue;
    if (found >= 0 || factor_in(ir, call->args[d], var) != 1) return -1;
    found = d;
  }
  return found;
}

int dimension_along(const Products *p, Expr call, ModeGroup group) {
  return p->groups[group].count ? dimension_of(p->ir, call, p->groups[group].items->var) : -1;
}

static double points_read(const Products *p, Expr call) {
  double points = 1;
  for (ModeGroup g = 0; g < GROUP_COUNT; g++)
    vec_each (mode, p->groups[g])
      for (int d = 0; d < call->func->dimensions; d++)
        if (expr_uses(p->ir, call->args[d], mode->var))
          points *= factor_in(p->ir, call->args[d], mode->var) ? (double)mode->typical : 1.5;
  return points;
}

// The index, along memory, of the largest thing that `e` reads. Null if there is none.
static Expr dense_index(const Products *p, Expr e) {
  ExprList nodes = expr_nodes(p->ir, e, HAS_CALL);
  Expr index = NULL;
  double most = 0;
  vec_each (node, nodes) {
    const Layout *layout =
        (*node)->op == OP_CALL ? unit_of(p->program, (*node)->func)->layout : NULL;
    int d = layout && layout->strides ? dense_dimension(layout, *node) : -1;
    if (d < 0 || points_read(p, *node) <= most) continue;
    most = points_read(p, *node);
    index = (*node)->args[d];
  }
  return index;
}

// The group's longest mode in an index, or null.
static Mode *longest_in(const Products *p, ModeGroup group, Expr index) {
  Mode *best = NULL;
  vec_each (mode, p->groups[group])
    if ((!index || expr_uses(p->ir, index, mode->var)) && (!best || mode->typical > best->typical))
      best = mode;
  return best;
}

static void move_inwards(ModeList modes, Mode *mode) {
  for (; mode && mode > modes.items; mode--) {
    Mode outer = mode[-1];
    mode[-1] = *mode;
    *mode = outer;
  }
}

// A tile that stays within one mode is a box of its operand, which is the easiest to copy.
static void keep_lines_to_one_mode(Products *p, ModeGroup group) {
  ModeList *modes = &p->groups[group];
  if (modes->count < 2 ||
      (modes->items->typical % WHOLE_TILES && modes->items->typical < 8 * (int64_t)WHOLE_TILES))
    return;
  vec_each (entry, p->operands) {
    const Operand *o = *entry;
    if (o->lines == group && !o->is_chained &&
        (!o->call || o->conditions.count || dimension_along(p, o->call, group) < 0))
      return;
  }
  ModeList batch = {0};
  for (int m = 1; m < modes->count; m++) ir_push(p->ir, &batch, modes->items[m]);
  vec_each (mode, p->groups[GROUP_BATCH]) ir_push(p->ir, &batch, *mode);
  p->groups[GROUP_BATCH] = batch;
  modes->count = 1;
}

void arrange_modes(Products *p) {
  for (ModeGroup g = GROUP_STEPS; g <= GROUP_DEPTH; g++) {
    Mode *best = longest_in(p, g, NULL);
    if (best && best->typical < LONG_MODE) best = NULL;
    vec_each (o, p->operands) {
      Expr index = (*o)->summed == g && !(*o)->is_chained ? dense_index(p, (*o)->value) : NULL;
      Mode *dense = index ? longest_in(p, g, index) : NULL;
      if (dense && (!best || dense->typical >= LONG_MODE)) best = dense;
    }
    move_inwards(p->groups[g], best);
  }
  Expr stored = dense_index(p, p->result.target);
  if (stored) move_inwards(p->groups[GROUP_COLUMNS], longest_in(p, GROUP_COLUMNS, stored));
  vec_each (entry, p->operands) {
    Operand *o = *entry;
    Expr index = o->is_chained ? NULL : dense_index(p, o->value);
    Mode *line = index ? longest_in(p, o->lines, index) : NULL,
         *step = index ? longest_in(p, o->summed, index) : NULL;
    o->dense = line && (!step || step->typical < line->typical) ? o->lines : o->summed;
    if (o->dense == GROUP_ROWS) move_inwards(p->groups[GROUP_ROWS], line);
  }
  // One decoding token, say, leaves the heads that share its keys to be the rows.
  ModeList rows = p->groups[GROUP_ROWS];
  if (rows.count > 1 && rows.items->typical == 1)
    move_inwards(rows, longest_in(p, GROUP_ROWS, NULL));
  keep_lines_to_one_mode(p, GROUP_ROWS);
  keep_lines_to_one_mode(p, GROUP_COLUMNS);
}
