// Runs a recurrence over two dimensions as a wavefront of tiles. A tile depends only on tiles above
// it and to its left, so those on one anti-diagonal can run at once:
//
//   0 1 2 3      for diagonal {
//   1 2 3 4        parallel tile of that diagonal { for row { for column { ... } } }
//   2 3 4 5      }
//
// With a skew, the tiles are parallelograms. On a GPU each diagonal is a launch, so no block waits
// for another; wavefront_blocks.c says what a block does.
#include "lowering/nest/wavefronts.h"

#include "ir/analysis/range.h"
#include "lowering/bounds/box.h"

static Symbol *named_symbol(const Wavefront *w, const char *name, Type type, Role role) {
  Ir *ir = w->program->ir;
  Symbol *s = symbol_new(ir, ir_format(ir, "%s.%s", stage_name(ir, w->version.def->stage), name),
                         type, role);
  s->level = w->depth;
  return s;
}

Symbol *wavefront_counter(Wavefront *w, const char *name, Expr extent) {
  w->depth++;
  Symbol *var = named_symbol(w, name, TYPE_INDEX, ROLE_LOOP);
  var->range = (Range){0, max64(min64(extent->range.hi, (int64_t)1 << 40), 1) - 1};
  return var;
}

Stmt *wavefront_for(const Wavefront *w, Symbol *var, Expr extent, LoopKind kind, Stmt *body) {
  Ir *ir = w->program->ir;
  Stmt *s = stmt_for(ir, var, make_index(ir, 0), extent, kind, body);
  s->stage = w->version.def->stage;
  s->pos = w->version.nest->method_pos;
  return s;
}

Expr wavefront_let(const Wavefront *w, Stmt *block, const char *name, Expr value) {
  Ir *ir = w->program->ir;
  if (!value->count) return value;
  Symbol *s = named_symbol(w, name, value->type, ROLE_VALUE);
  s->range = value->range;
  stmt_append(ir, block, stmt_let(ir, s, value));
  return expr_var(ir, s);
}

static int box_position(const Wavefront *w, int side) {
  return w->version.def->unit->func->dimensions + side;
}

Expr variable_at(const Wavefront *w, int side, Expr step) {
  Interval all = w->version.computed.dims[box_position(w, side)];
  return w->version.def->stage->over.items[side].reverse
             ? make2(w->program->ir, OP_SUB, all.hi, step)
             : make2(w->program->ir, OP_ADD, all.lo, step);
}

static void restrict_boxes(Ir *ir, StageVersion *version, int position, Interval values) {
  version->loops = box_copy(ir, version->loops);
  version->computed = box_copy(ir, version->computed);
  version->loops.dims[position] = version->computed.dims[position] = values;
}

// ---- A tile on the host

// The loops inside a tile, for a box that is no larger than one. So each variable's loop in the
// tile takes the place of its loop over tiles, and the split leaves nothing for the other.
static const Nest *inner_nest(const Wavefront *w) {
  Ir *ir = w->program->ir;
  Nest *nest = ir_new(ir, Nest);
  for (int i = 0; i < w->tiling.inner_loops; i++)
    ir_push(ir, &nest->loops, w->version.nest->loops.items[i]);
  vec_each (split, w->version.nest->splits) {
    bool tiles = split == w->tiling.sides[COLUMNS].split || split == w->tiling.sides[ROWS].split;
    ir_push(ir, &nest->splits,
            tiles ? (Split){.whole = split->whole,
                            .outer = split->inner,
                            .inner = split->outer,
                            .factor = expr_int(ir, TYPE_I32, 1)}
                  : *split);
  }
  return nest;
}

// Restricts a variable to those of `count` steps from `first` that are in its range, and returns
// whether there are any.
static Expr restrict_steps(const Wavefront *w, StageVersion *version, Stmt *block, int side,
                           Expr first, int count) {
  Ir *ir = w->program->ir;
  Expr end = make2(ir, OP_MIN, make_by(ir, OP_ADD, first, count), w->steps[side]);
  first = wavefront_let(w, block, "first", make_by(ir, OP_MAX, first, 0));
  Expr length = wavefront_let(
      w, block, "length",
      make3(ir, OP_CLAMP, make2(ir, OP_SUB, end, first), make_index(ir, 0), make_index(ir, count)));
  Expr last = make_by(ir, OP_SUB, make2(ir, OP_ADD, first, length), 1);
  Expr ends[] = {variable_at(w, side, first), variable_at(w, side, last)};
  bool reverse = version->def->stage->over.items[side].reverse;
  restrict_boxes(ir, version, box_position(w, side), (Interval){ends[reverse], ends[!reverse]});
  return make2(ir, OP_LT, make_index(ir, 0), length);
}

static Stmt *rectangle(const Wavefront *w, LoopLevel *outer, Expr column, Expr row, int rows) {
  Ir *ir = w->program->ir;
  StageVersion part = w->version;
  part.nest = inner_nest(w);
  Stmt *block = stmt_new(ir, STMT_BLOCK);
  Expr has_columns =
      restrict_steps(w, &part, block, COLUMNS, column, w->tiling.sides[COLUMNS].size);
  Expr has_rows = restrict_steps(w, &part, block, ROWS, row, rows);
  LoopLevel here = scratch_level(outer, /*starts_kernel=*/false);
  here.placed = outer->placed;
  here.depth = w->depth;
  Stmt *loops = stmt_body(version_loops(&here, part));
  stmt_append(ir, block, stmt_if(ir, make2(ir, OP_AND, has_columns, has_rows), loops, NULL));
  return block;
}

static Stmt *tile_on_host(Wavefront *w, LoopLevel *outer) {
  Ir *ir = w->program->ir;
  int skew = w->recurrence.skew, height = w->tiling.sides[ROWS].size;
  if (!skew) return rectangle(w, outer, w->corner[COLUMNS], w->corner[ROWS], height);
  Expr rows = make_by(ir, OP_MIN, make2(ir, OP_SUB, w->steps[ROWS], w->corner[ROWS]), height);
  Symbol *var = wavefront_counter(w, "row", rows);
  Expr row = expr_var(ir, var);
  Expr column = make2(ir, OP_SUB, w->corner[COLUMNS], make_by(ir, OP_MUL, row, skew));
  return wavefront_for(w, var, rows, LOOP_SERIAL,
                       rectangle(w, outer, column, make2(ir, OP_ADD, w->corner[ROWS], row), 1));
}

// ---- Diagonals

// Whether it is a coordinate's loop that shares one parallel loop, or one grid, with the tiles.
static bool joins_tiles(const Wavefront *w, const Loop *loop) {
  return loop->var->role == ROLE_COORDINATE && loop->kind != LOOP_SERIAL &&
         loop->kind == w->tiling.kind;
}

static Expr coordinate_extent(const Wavefront *w, const Loop *loop) {
  return interval_extent(w->program->ir, w->version.computed.dims[loop->var->dimension]);
}

static void fix_coordinate(Wavefront *w, Stmt *block, const Loop *loop, Expr count) {
  Ir *ir = w->program->ir;
  int d = loop->var->dimension;
  Expr value = make2(ir, OP_ADD, w->version.computed.dims[d].lo, count);
  restrict_boxes(ir, &w->version, d,
                 interval_point(ir, wavefront_let(w, block, loop_name(loop), value)));
}

// The loop over `count` tiles, from `w->corner` down and to the left.
static Stmt *tiles_of_diagonal(Wavefront *w, LoopLevel *outer, Expr count) {
  Ir *ir = w->program->ir;
  const Nest *nest = w->version.nest;
  Expr tasks = count;
  vec_each (loop, nest->loops)
    if (joins_tiles(w, loop)) tasks = make2(ir, OP_MUL, tasks, coordinate_extent(w, loop));
  Symbol *var = wavefront_counter(w, "tile", tasks);
  Stmt *body = stmt_new(ir, STMT_BLOCK);
  Expr tile = expr_var(ir, var);
  vec_each (loop, nest->loops) {
    if (!joins_tiles(w, loop)) continue;
    Expr extent = make_by(ir, OP_MAX, coordinate_extent(w, loop), 1);
    fix_coordinate(w, body, loop, make2(ir, OP_MOD, tile, extent));
    tile = make2(ir, OP_DIV, tile, extent);
  }
  int64_t width = w->tiling.sides[COLUMNS].size, height = w->tiling.sides[ROWS].size;
  const int64_t moves[] = {-width - w->recurrence.skew * height, height};
  for (int side = COLUMNS; side <= ROWS; side++)
    w->corner[side] =
        wavefront_let(w, body, side == ROWS ? "top" : "left",
                      make2(ir, OP_ADD, w->corner[side], make_by(ir, OP_MUL, tile, moves[side])));
  stmt_append(ir, body,
              w->tiling.kind == LOOP_GPU_BLOCK ? tile_in_block(w) : tile_on_host(w, outer));
  return wavefront_for(w, var, tasks, w->tiling.kind, body);
}

// The k-th tile down a diagonal starts at column `diagonal * width - k * shift`.
static Stmt *diagonals(Wavefront *w, LoopLevel *outer) {
  Ir *ir = w->program->ir;
  int64_t width = w->tiling.sides[COLUMNS].size, height = w->tiling.sides[ROWS].size;
  int64_t skew = w->recurrence.skew, shift = width + skew * height;
  Expr last_column = make_by(ir, OP_SUB, w->steps[COLUMNS], 1);
  Expr last_row = make_by(ir, OP_SUB, w->steps[ROWS], 1);
  Expr bottom = make_by(ir, OP_DIV, last_row, height);
  Expr right = make_by(ir, OP_DIV,
                       make2(ir, OP_ADD, last_column, make_by(ir, OP_MUL, last_row, skew)), width);
  Expr extent = make_by(ir, OP_ADD, make2(ir, OP_ADD, bottom, right), 1);
  Symbol *var = wavefront_counter(w, "diagonal", extent);
  Expr start = make_by(ir, OP_MUL, expr_var(ir, var), width);

  // A tile has points if its last row starts before the end, and its first ends after the start.
  Stmt *body = stmt_new(ir, STMT_BLOCK);
  Expr excess = make_by(ir, OP_SUB, make2(ir, OP_SUB, start, last_column), skew * (height - 1));
  Expr first = wavefront_let(
      w, body, "first_tile",
      make_by(ir, OP_MAX, make_by(ir, OP_DIV, make_by(ir, OP_ADD, excess, shift - 1), shift), 0));
  Expr last =
      make2(ir, OP_MIN, make_by(ir, OP_DIV, make_by(ir, OP_ADD, start, width - 1), shift), bottom);
  Expr count =
      wavefront_let(w, body, "tiles", make_by(ir, OP_ADD, make2(ir, OP_SUB, last, first), 1));
  w->corner[COLUMNS] = make2(ir, OP_SUB, start, make_by(ir, OP_MUL, first, shift));
  w->corner[ROWS] = make_by(ir, OP_MUL, first, height);
  stmt_append(ir, body,
              stmt_if(ir, make2(ir, OP_LT, make_index(ir, 0), count),
                      tiles_of_diagonal(w, outer, count), NULL));
  return wavefront_for(w, var, extent, LOOP_SERIAL, body);
}

// The other coordinates' loops, from `position` inwards, go around the diagonals.
static Stmt *outer_loops(Wavefront *w, LoopLevel *outer, int position) {
  if (position < w->tiling.inner_loops) return diagonals(w, outer);
  Ir *ir = w->program->ir;
  const Loop *loop = &w->version.nest->loops.items[position];
  if (loop->var->role != ROLE_COORDINATE || joins_tiles(w, loop))
    return outer_loops(w, outer, position - 1);
  Expr extent = coordinate_extent(w, loop);
  Symbol *var = wavefront_counter(w, loop_name(loop), extent);
  Stmt *body = stmt_new(ir, STMT_BLOCK);
  fix_coordinate(w, body, loop, expr_var(ir, var));
  stmt_append(ir, body, outer_loops(w, outer, position - 1));
  return wavefront_for(w, var, extent, loop->kind, body);
}

Stmt *wavefront_loops(LoopLevel *outer, StageVersion version) {
  Ir *ir = outer->program->ir;
  const Stage *stage = version.def->stage;
  Wavefront w = {outer->program, version, recurrence_of(ir, stage), wavefront_tiling(ir, stage),
                 .depth = outer->depth};
  for (int side = COLUMNS; side <= ROWS; side++)
    w.steps[side] = interval_extent(ir, version.computed.dims[box_position(&w, side)]);
  Stmt *s = stmt_around(ir, STMT_PRODUCE, outer_loops(&w, outer, version.nest->loops.count - 1));
  s->stage = stage;
  s->produce = (ProducePayload){stage->func};
  return s;
}
