// The arithmetic of a fold's lines and tiles.
#include "lowering/combine/fold.h"

#include "ir/analysis/range.h"

void set_fold_types(Fold *f, bool is_wide) {
  const Combiner *c = f->combiner;
  f->identity =
      is_wide ? combiner_widen(f->ir, c, c->identity.items, WIDEN_SUMMARY) : c->identity.items;
  f->wide_state = is_wide ? combiner_widen(f->ir, c, f->state, WIDEN_STATE) : f->state;
  f->terms = f->def->terms.items + (is_wide ? f->summary_size : 0);
}

Expr fold_extent(const Fold *f, int axis) {
  return make_by(f->ir, OP_MAX, interval_extent(f->ir, f->box.dims[axis]), 0);
}

bool is_step_axis(const Fold *f, int axis) {
  return axis == f->tiling->along || axis >= f->def->unit->func->dimensions;
}

Place place_moved(Ir *ir, Place place, int axis, Expr by) {
  place.at[axis] = make2(ir, OP_ADD, place.at[axis], by);
  return place;
}

Place place_across(const Fold *f, Place place, Expr lines) {
  return f->tiling->across < 0 ? place : place_moved(f->ir, place, f->tiling->across, lines);
}

static Expr pieces_along(const Fold *f, int axis, int lines) {
  int size = axis == f->tiling->along    ? digits_tile(f->along)
             : axis == f->tiling->across ? lines
                                         : 1;
  return make_by(f->ir, OP_MAX,
                 divide_rounding_up(f->ir, fold_extent(f, axis), make_index(f->ir, size)), 0);
}

static Expr count_pieces(const Fold *f, bool of_steps, int lines) {
  Expr count = make_index(f->ir, 1);
  for (int axis = 0; axis < f->tiling->axes; axis++)
    if (is_step_axis(f, axis) == of_steps)
      count = make2(f->ir, OP_MUL, count, pieces_along(f, axis, lines));
  return count;
}

// Splits a piece's number into a position along each axis, the first fastest.
static Place piece_place(const Fold *f, Place place, bool of_steps, int lines, Expr number) {
  Ir *ir = f->ir;
  int last = f->tiling->axes - 1;
  while (last >= 0 && is_step_axis(f, last) != of_steps) last--;
  for (int axis = 0; axis <= last; axis++) {
    if (is_step_axis(f, axis) != of_steps) continue;
    Expr count = make_by(ir, OP_MAX, pieces_along(f, axis, lines), 1);
    Expr piece = axis == last ? number : make2(ir, OP_MOD, number, count);
    number = make2(ir, OP_DIV, number, count);
    if (axis == f->tiling->along)
      piece = make_by(ir, OP_MUL, in_step_order(f, piece, count), digits_tile(f->along));
    place.at[axis] = axis == f->tiling->across ? make_by(ir, OP_MUL, piece, lines) : piece;
  }
  return place;
}

Expr count_groups(const Fold *f, int lines) { return count_pieces(f, false, lines); }

Place group_place(const Fold *f, Expr group, int lines) {
  Place origin;
  for (int axis = 0; axis < MAX_TILING_AXES; axis++) origin.at[axis] = make_index(f->ir, 0);
  return piece_place(f, origin, false, lines, group);
}

Expr count_tiles(const Fold *f) { return count_pieces(f, true, 1); }

Expr tiles_in_chunk(const Fold *f) {
  Expr count = make_index(f->ir, 1);
  for (int axis = 0; axis < f->tiling->axes; axis++) {
    int serial = f->tiling->digits[axis].serial;
    if (is_step_axis(f, axis))
      count = make2(f->ir, OP_MUL, count,
                    serial ? make_index(f->ir, serial) : pieces_along(f, axis, 1));
  }
  return make_by(f->ir, OP_MAX, count, 1);
}

Place tile_place(const Fold *f, Place line, Expr tile) {
  return piece_place(f, line, true, 1, tile);
}

Expr in_step_order(const Fold *f, Expr i, Expr count) {
  return f->combiner->downwards ? make2(f->ir, OP_SUB, make_by(f->ir, OP_SUB, count, 1), i) : i;
}

// How far an end is from the origin. It is kept near the box, so that it fits a kernel's 32 bits.
// A low end is kept one higher, so that a range that is all far away becomes empty.
static Expr offset_of_end(const Fold *f, int axis, Expr end, bool is_low) {
  Ir *ir = f->ir;
  Expr offset = make2(ir, OP_SUB, end, f->box.dims[axis].lo);
  if (expr_is_const(offset) || end == f->box.dims[axis].hi) return offset;
  Expr most = make_by(
      ir, OP_MIN, make_by(ir, OP_ADD, fold_extent(f, axis), MAX_PART_SLOTS + is_low), INT32_MAX);
  return make3(ir, OP_CLAMP, offset, make_index(ir, is_low - 2 - MAX_PART_SLOTS), most);
}

Expr place_is_in(const Fold *f, Place place, Box box) {
  Ir *ir = f->ir;
  Expr all = expr_bool(ir, true);
  if (box.used != f->box.used && !expr_is_true(box.used))
    all = make1(ir, OP_LIKELY,
                make2(ir, OP_LT, make_index(ir, 0),
                      make3(ir, OP_SELECT, box.used, make_index(ir, 1), make_index(ir, 0))));
  for (int axis = 0; axis < box.count; axis++) {
    Interval x = box.dims[axis], whole = f->box.dims[axis];
    bool may_overshoot = axis == f->tiling->along || axis == f->tiling->across;
    if (axis == f->tiling->along || x.lo != whole.lo)
      all = make2(ir, OP_AND, all,
                  make1(ir, OP_LIKELY,
                        make2(ir, OP_LE, offset_of_end(f, axis, x.lo, true), place.at[axis])));
    if (may_overshoot || x.hi != whole.hi)
      all = make2(ir, OP_AND, all,
                  make1(ir, OP_LIKELY,
                        make2(ir, OP_LE, place.at[axis], offset_of_end(f, axis, x.hi, false))));
  }
  return all;
}
