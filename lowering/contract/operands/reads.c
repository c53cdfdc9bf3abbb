// Addresses and bounds of a thread's reads of a view.
//
// A thread reads each of its chunks in each of its lines. Most indices are a line's terms plus a
// chunk's, as in x + i, so each side is worked out once, and a read takes only a few additions.
#include "ir/analysis/linear.h"
#include "lowering/contract/operands/sources.h"

typedef enum Share { SHARE_OF_CHUNK, SHARE_OF_LINE, SHARE_OF_BOTH } Share;

static Share share_of(const Products *p, const TileSource *s, Expr atom) {
  unsigned groups = groups_in(p, atom);
  bool along = groups >> chunk_group(s) & 1, across = groups >> line_group(s) & 1;
  return atom->has & HAS_CALL || (along && across) ? SHARE_OF_BOTH
         : along                                   ? SHARE_OF_CHUNK
                                                   : SHARE_OF_LINE;
}

// The terms of an index that are one share. The lines' has the constant.
static Expr terms_of(const Products *p, const TileSource *s, Expr index, Share share) {
  Linear sum = linear_of(index);
  if (sum.failed) return share == SHARE_OF_BOTH ? index : make_index(p->ir, 0);
  for (int i = sum.count - 1; i >= 0; i--)
    if (share_of(p, s, sum.terms[i].atom) != share) linear_remove(&sum, i);
  if (share != SHARE_OF_LINE) sum.constant = 0;
  return linear_build(p->ir, &sum, 1);
}

// A negative index is a large u32.
static Expr is_in_view(Ir *ir, const ViewDimension *v, Expr index) {
  return make2(ir, OP_LT, make_cast(ir, TYPE_U32, index),
               make_cast(ir, TYPE_U32, make_by(ir, OP_MAX, v->extent, 0)));
}

ReadPart read_part(Code *code, const Products *p, const TileSource *s, Spot spot, bool is_line) {
  Ir *ir = p->ir;
  Share share = is_line ? SHARE_OF_LINE : SHARE_OF_CHUNK;
  Point point = spot_point(p, &spot);
  ReadPart part = {spot, is_line ? s->first : make_index(ir, 0),
                   without_likely(ir, spot_exists(p, &spot))};
  for (int i = 0; i < s->view.count; i++) {
    const ViewDimension *v = &s->view.items[i];
    Expr terms = point_value(&point, terms_of(p, s, v->index, share));
    part.address = make2(ir, OP_ADD, part.address, make2(ir, OP_MUL, terms, v->stride));
    Share decides = share_of(p, s, v->index);
    if (v->is_limited && decides == SHARE_OF_BOTH) part.indices[i] = code_let(code, "index", terms);
    if (v->is_limited && decides == share)
      part.is_inside =
          make2(ir, OP_AND, part.is_inside, is_in_view(ir, v, point_value(&point, v->index)));
  }
  part.address = code_let(code, "address", part.address);
  part.is_inside = code_let(code, "inside", part.is_inside);
  return part;
}

Spot spot_of_both(const TileSource *s, Spot line, const Spot *chunk) {
  ModeGroup group = chunk_group(s);
  for (int m = 0; m < MAX_MODES; m++) line.at[group][m] = chunk->at[group][m];
  line.exists[group] = chunk->exists[group];
  return line;
}

Expr read_view(Code *code, const Products *p, const TileSource *s, const ReadPart *line,
               const ReadPart *chunk, int lanes) {
  Ir *ir = p->ir;
  enum { ADDRESS, IS_READ };
  Expr exists = make2(ir, OP_AND, line->is_inside, chunk->is_inside);
  Expr both[] = {make2(ir, OP_ADD, line->address, chunk->address), expr_bool(ir, true)};
  for (int i = 0; i < s->view.count; i++) {
    const ViewDimension *v = &s->view.items[i];
    Expr mixed = terms_of(p, s, v->index, SHARE_OF_BOTH);
    both[ADDRESS] = make2(ir, OP_ADD, both[ADDRESS], make2(ir, OP_MUL, mixed, v->stride));
    if (!line->indices[i]) continue;
    Expr index = make2(ir, OP_ADD, make2(ir, OP_ADD, line->indices[i], chunk->indices[i]), mixed);
    both[IS_READ] = make2(ir, OP_AND, both[IS_READ], is_in_view(ir, v, index));
  }
  // As selects, so that a checked read fails only under the conditions before it.
  Expr asked = expr_bool(ir, true);
  for (int i = s->operand->conditions.count - 1; i >= 0; i--) {
    Expr condition = s->operand->conditions.items[i];
    if (asked->has & HAS_INSIDE)
      asked = expr_op3(ir, OP_SELECT, condition, asked, expr_bool(ir, false));
    else if (list_has(s->conditions, condition))
      asked = make2(ir, OP_AND, condition, asked);
  }
  both[IS_READ] =
      make2(ir, OP_AND, both[IS_READ], s->kind == SOURCE_WRITTEN_OUT ? expr_bool(ir, true) : asked);
  Spot spot = spot_of_both(s, line->spot, &chunk->spot);
  Point point = spot_point(p, &spot);
  point.is_live = expr_bool(ir, s->operand->is_live);
  evaluate_at(code, p, &point, without_likely(ir, spot_exists(p, &spot)), both, COUNT_OF(both));
  Expr index = lanes > 1 ? make_ramp(ir, both[ADDRESS], make_index(ir, 1), lanes) : both[ADDRESS];
  ExprNode load = *expr_load(ir, type_with_lanes(s->buffer->element, lanes), s->buffer, index,
                             make2(ir, OP_AND, exists, both[IS_READ]));
  load.alignment = lanes > 1 ? CHUNK_BYTES : 0;
  return expr_intern(ir, &load);
}
