// Finds the dependences of a recurrence over two dimensions, and reads its tiles off the schedule.
//
//   f(x, y) = g(f(x - 1, y), f(x + 1, y - 1)) over x, y
//
// reads one column to the right in the row above, so it needs a skew of 1. In skewed columns, its
// reads are at (-1, 0) and (0, -1).
#include "ir/schedule/wavefronts.h"

#include "ir/analysis/linear.h"
#include "ir/analysis/range.h"
#include "ir/schedule/internal.h"
#include "ir/schedule/updates.h"

enum { MAX_OFFSET = 1 << 12, MAX_TILE_SIDE = 1 << 16, MAX_UNROLLED_POINTS = 64 };

// ---- Dependences

// From an iteration to those that write what one call reads, in columns and in rows.
typedef struct Offsets {
  Range steps[2];
} Offsets;

typedef struct Analysis {
  Ir *ir;
  const Stage *stage;
  Recurrence found;
  Map ranges; // Of the variables of inline reductions, where those are constant.
  Vec(Offsets) reads;
} Analysis;

static const char *find_dimensions(Analysis *a) {
  const Stage *stage = a->stage;
  Recurrence *r = &a->found;
  bool all_known = true;
  for (int d = 0; d < stage->func->dimensions; d++) {
    bool is_known = stage_is_pure(stage, d) || !index_varies(stage->left[d]);
    for (int side = COLUMNS; side <= ROWS; side++) {
      const Over *over = &stage->over.items[side];
      int sign = index_direction(stage->left[d], over->var);
      if (!sign || r->direction[side]) continue;
      r->dimension[side] = d;
      r->direction[side] = over->reverse ? -sign : sign;
      is_known = true;
    }
    all_known &= is_known;
  }
  if (all_known && r->direction[COLUMNS] && r->direction[ROWS]) return NULL;
  return ir_format(a->ir,
                   "on its left, '%s' and '%s' must each be one index, perhaps shifted or negated, "
                   "and the others must be coordinates or uniform",
                   stage->over.items[COLUMNS].var->name, stage->over.items[ROWS].var->name);
}

// The values of `index - written`; unbounded unless those are constants.
static Range offset_from(const Analysis *a, Expr index, Expr written) {
  Linear sum = linear_of(index);
  linear_add(&sum, written, -1);
  Range offset = sum.failed ? RANGE_ALL : range_point(sum.constant);
  for (int i = 0; i < sum.count; i++) {
    const Range *known = map_get(&a->ranges, sum.terms[i].atom);
    if (!known) return RANGE_ALL;
    offset = range_add(offset, range_mul(*known, range_point(sum.terms[i].factor)));
  }
  return offset;
}

static bool note_read(Analysis *a, const Expr *indices) {
  Offsets read = {0};
  for (int d = 0; d < a->stage->func->dimensions; d++) {
    Range offset = offset_from(a, indices[d], a->stage->left[d]);
    int64_t limit = 0;
    for (int side = COLUMNS; side <= ROWS; side++) {
      if (a->found.dimension[side] != d) continue;
      read.steps[side] = range_mul(offset, range_point(a->found.direction[side]));
      limit = MAX_OFFSET;
    }
    if (!range_within(offset, -limit, limit)) return false;
  }
  ir_push(a->ir, &a->reads, read);
  return true;
}

// Notes the reads in the update, or in one of its inline reductions. `arguments` maps the
// coordinates of that to their values in the update.
static bool note_reads(Analysis *a, const Stage *stage, Map *arguments) {
  Ir *ir = a->ir;
  for (int i = 0; stage != a->stage && i < stage->over.count; i++) {
    const Over *over = &stage->over.items[i];
    if (!expr_is_const(over->begin) || !expr_is_const(over->end)) continue;
    Range range = {over->begin->integer, max64(over->end->integer - 1, over->begin->integer)};
    ir_put(ir, &a->ranges, expr_var(ir, over->var), arena_copy(&ir->arena, &range, sizeof range));
  }
  ExprList calls = stage_calls(ir, stage);
  vec_each (call, calls) {
    const Func *callee = (*call)->func;
    bool is_nested = callee->reads_owner && callee != stage->func;
    if (callee != a->stage->func && !is_nested) continue;
    Expr indices[MAX_DIMENSIONS] = {0};
    Map inner = {0};
    for (int d = 0; d < callee->dimensions; d++) {
      indices[d] = expr_replace(ir, (*call)->args[d], arguments);
      ir_put(ir, &inner, expr_var(ir, callee->coordinates[d]), indices[d]);
    }
    if (!is_nested && !note_read(a, indices)) return false;
    for (int k = 0; is_nested && k < callee->stages.count; k++)
      if (!note_reads(a, callee->stages.items[k], &inner)) return false;
  }
  return true;
}

// A read of an earlier row must end up no further right, and one of a later row no further left.
static int64_t skew_for(const Offsets *read) {
  Range columns = read->steps[COLUMNS], rows = read->steps[ROWS];
  int64_t above = rows.lo < 0 ? -floor_div(-columns.hi, max64(-rows.hi, 1)) : 0;
  int64_t below = rows.hi > 0 ? -floor_div(columns.lo, max64(rows.lo, 1)) : 0;
  return max64(above, below);
}

static const char *analyze(Analysis *a) {
  const Stage *stage = a->stage;
  if (stage->over.count != 2) return "it is not an update with two 'over' variables";
  if (stage->proceeds) return "its 'while' depends on the order";
  if (stage_varying_loops(stage)) return "its ranges vary; use uniform ones and a 'where'";
  const char *why = find_dimensions(a);
  if (why) return why;
  if (!note_reads(a, stage, &(Map){0}))
    return ir_format(a->ir,
                     "each read of '%s' must be a constant offset, of at most %d along '%s' and "
                     "'%s', from the point that it writes",
                     stage->func->name, MAX_OFFSET, stage->over.items[COLUMNS].var->name,
                     stage->over.items[ROWS].var->name);
  Recurrence *r = &a->found;
  vec_each (read, a->reads) r->skew = (int)max64(r->skew, skew_for(read));
  vec_each (read, a->reads) {
    Range columns = read->steps[COLUMNS], rows = read->steps[ROWS];
    r->reads_old |= rows.hi > 0 || (rows.hi == 0 && columns.hi >= 0);
    columns = range_add(columns, range_mul(rows, range_point(r->skew)));
    r->reach[COLUMNS] = range_union(r->reach[COLUMNS], columns);
    r->reach[ROWS] = range_union(r->reach[ROWS], rows);
  }
  return NULL;
}

const char *why_no_wavefront(Ir *ir, const Stage *stage) { return analyze(&(Analysis){ir, stage}); }

Recurrence recurrence_of(Ir *ir, const Stage *stage) {
  Analysis a = {ir, stage};
  if (analyze(&a)) ir_bug(ir, "'%s' is no longer a wavefront", stage_name(ir, stage));
  return a.found;
}

// ---- Loops

// `loop` may be null.
static _Noreturn void refuse(Ir *ir, const Stage *stage, const Loop *loop, const char *why) {
  ir_error(ir, loop && loop->pos.source ? loop->pos : stage->nest.method_pos,
           "'%s' is a wavefront, so %s", stage_name(ir, stage), why);
}

static const Split *split_of(const Nest *nest, const Symbol *var) {
  vec_each (split, nest->splits)
    if (!split->fuse && split->whole == var) return split;
  return NULL;
}

static const Loop *loop_of(const Nest *nest, const Symbol *var) {
  vec_each (loop, nest->loops)
    if (loop->var == var) return loop;
  return NULL;
}

static TileSide read_side(Ir *ir, const Stage *stage, const Symbol *var) {
  const Nest *nest = &stage->nest;
  const Split *split = split_of(nest, var);
  if (!split || !expr_is_const(split->factor) || split->factor->integer > MAX_TILE_SIDE)
    refuse(ir, stage, NULL,
           ir_format(ir, "'%s' must be split by a constant of at most %d, as 'tile' does",
                     var->name, MAX_TILE_SIDE));
  TileSide side = {split, (int)split->factor->integer, 1, loop_of(nest, split->outer),
                   loop_of(nest, split->inner)};
  if (!side.tiles)
    refuse(
        ir, stage, NULL,
        ir_format(ir, "its loop over tiles, '%s', cannot be split or fused", split->outer->name));
  if (side.points) return side;
  const Split *again = split_of(nest, split->inner);
  const Loop *unrolled = again ? loop_of(nest, again->inner) : NULL;
  side.points = again ? loop_of(nest, again->outer) : NULL;
  if (!unrolled || !side.points || unrolled > side.points || unrolled->kind != LOOP_UNROLLED ||
      !expr_is_const(again->factor) || side.size % again->factor->integer)
    refuse(ir, stage, unrolled,
           ir_format(ir, "'%s' can only be divided by unroll(%s, n), where n divides %d",
                     split->inner->name, split->inner->name, side.size));
  side.unrolled = (int)again->factor->integer;
  return side;
}

WavefrontTiling wavefront_tiling(Ir *ir, const Stage *stage) {
  WavefrontTiling tiling = {.inner_loops = stage->nest.loops.count};
  for (int side = COLUMNS; side <= ROWS; side++) {
    tiling.sides[side] = read_side(ir, stage, stage->over.items[side].var);
    const Loop *tiles = tiling.sides[side].tiles;
    tiling.inner_loops = (int)min64(tiling.inner_loops, tiles - stage->nest.loops.items);
    if (tiles->kind != LOOP_SERIAL) tiling.kind = tiles->kind;
  }
  return tiling;
}

static _Noreturn void refuse_kind(Ir *ir, const Stage *stage, const Loop *loop, const char *rule) {
  refuse(ir, stage, loop,
         ir_format(ir, "'%s' cannot be a %s loop: %s", loop_name(loop), loop_kind_name(loop->kind),
                   rule));
}

static void check_outer_loop(Ir *ir, const Stage *stage, const WavefrontTiling *tiling,
                             const Loop *loop) {
  if (loop != tiling->sides[COLUMNS].tiles && loop != tiling->sides[ROWS].tiles &&
      loop->var->role != ROLE_COORDINATE)
    refuse(ir, stage, NULL,
           ir_format(ir,
                     "'%s' must be inside both loops over tiles; only whole coordinates can be "
                     "outside",
                     loop_name(loop)));
  if (loop->kind != LOOP_SERIAL && loop->kind != LOOP_PARALLEL && loop->kind != LOOP_GPU_BLOCK)
    refuse_kind(ir, stage, loop, "outside a tile, loops are serial, parallel or GPU blocks");
  if (loop->kind == LOOP_GPU_BLOCK && tiling->kind != LOOP_GPU_BLOCK)
    refuse_kind(ir, stage, loop, "that needs a loop over tiles to be one too");
}

static void check_inner_loop(Ir *ir, const Stage *stage, const WavefrontTiling *tiling,
                             const Loop *loop, bool is_pure) {
  const Loop *rows = tiling->sides[ROWS].points;
  if (tiling->kind != LOOP_GPU_BLOCK) {
    if (loop_is_gpu(loop->kind))
      refuse_kind(ir, stage, loop, "that needs gpu_blocks on a loop over tiles");
    if (loop->kind == LOOP_PARALLEL || (loop->kind == LOOP_VECTOR && !is_pure))
      refuse_kind(ir, stage, loop, "a tile runs in order, with vectors only across coordinates");
    return;
  }
  if (is_pure)
    refuse(ir, stage, NULL,
           ir_format(ir, "on a GPU, '%s' must be outside its tiles", loop_name(loop)));
  if (loop == rows ? !loop_is_thread(loop->kind)
                   : loop == tiling->sides[COLUMNS].points && loop->kind != LOOP_SERIAL)
    refuse_kind(ir, stage, loop,
                ir_format(ir, "a block needs gpu_threads(%s), and each thread runs '%s' in order",
                          loop_name(rows), loop_name(tiling->sides[COLUMNS].points)));
}

void expect_wavefront_loops(Ir *ir, const Stage *stage) {
  const Nest *nest = &stage->nest;
  WavefrontTiling tiling = wavefront_tiling(ir, stage);
  Map facts = nest_facts(ir, stage, nest);
  for (int i = nest->loops.count - 1; i >= 0; i--) {
    const Loop *loop = &nest->loops.items[i];
    if (i >= tiling.inner_loops)
      check_outer_loop(ir, stage, &tiling, loop);
    else
      check_inner_loop(ir, stage, &tiling, loop,
                       ((const LoopFacts *)map_get(&facts, loop->var))->roots == ROOT_COORDINATE);
  }
  if ((int64_t)tiling.sides[COLUMNS].unrolled * tiling.sides[ROWS].unrolled > MAX_UNROLLED_POINTS)
    refuse(ir, stage, NULL, ir_format(ir, "it can unroll at most %d points", MAX_UNROLLED_POINTS));
}
