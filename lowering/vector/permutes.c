// Turns gathers into permutes of a small table, or of a window on a row.
//
//   f[clamp(ramp(x, 1), 0, n)]
//
// becomes, where `lo` and `hi` are the least and the greatest of those indices,
//
//   permute(clamp(ramp(x, 1), 0, n) - lo, f[ramp(lo, 1) if ramp(0, 1) <= hi - lo])
//
// Indices that wrap around get a second window, which ends at `hi`. Those that are computed in
// floats are tested, and gathered after all if some lane is not in the window. Nothing is read
// outside `lo` to `hi`.
#include "lowering/vector/permutes.h"

#include "ir/analysis/linear.h"
#include "ir/analysis/range.h"
#include "lowering/loops/vectorize.h"

enum { FAR = 1 << 20, MAX_DEPTH = 12, MAX_WINDOW_PARTS = 8, MIN_SEARCHED_LANES = 16 };
enum { GUESSED_FACTOR = 4 }; // Of a scale that is only known at run time.

static bool is_uniform(Expr e) {
  return e->type.lanes == 1 || e->op == OP_BROADCAST || expr_is_const(e);
}

static Expr permute(Ir *ir, Type type, ExprList operands) {
  return expr_intern(
      ir, &(ExprNode){OP_PERMUTE, type, .count = operands.count, .args = operands.items});
}

static Expr zero_unless(Ir *ir, Expr wanted, Expr value) {
  return make3(ir, OP_SELECT, wanted, value, expr_int(ir, value->type, 0));
}

static Expr dense_load(Ir *ir, Expr like, Expr first, int lanes, Expr predicate) {
  return expr_load(ir, type_with_lanes(like->type, lanes), like->symbol,
                   make_ramp(ir, first, make_index(ir, 1), lanes), predicate);
}

Expr gather_from_table(Ir *ir, const Target *target, Expr load, Range elements) {
  LaneMoves moves = device_lane_moves(&target->cpu, load->type);
  Range r = range_intersect(elements, load->args[0]->range);
  if (r.hi < r.lo || !lane_moves_hold(moves, r.hi - r.lo + 1, load->type.lanes)) return NULL;
  Expr wanted = load->args[1], any = wanted->type.lanes > 1 ? any_lane(ir, wanted) : wanted;
  ExprList operands = {0};
  ir_push(ir, &operands, make_cast(ir, TYPE_I32, make_by(ir, OP_SUB, load->args[0], r.lo)));
  for (int64_t at = r.lo; at <= r.hi; at += moves.permuted) {
    int lanes = (int)min64(moves.permuted, r.hi - at + 1);
    Expr part = dense_load(ir, load, make_index(ir, at), lanes,
                           load->symbol->is_argument ? any : expr_bool(ir, true));
    ir_push(ir, &operands, make_broadcast(ir, part, (int)max64(lanes, 2)));
  }
  return zero_unless(ir, wanted, permute(ir, load->type, operands));
}

// ---- How far apart lanes are

static bool is_positive_constant(Expr e) { return expr_is_const(e) && e->integer > 0; }

// Whether it limits or mirrors its first operand, and so never moves two values further apart.
static bool is_contraction(Expr e) {
  bool limits = e->op == OP_CLAMP || e->op == OP_MIRROR_IMAGE || e->op == OP_MIRROR_INTERIOR;
  return limits && is_uniform(e->args[1]) && is_uniform(e->args[2]);
}

// The one operand of a minimum or a maximum that differs between lanes, or null.
static Expr limited_operand(Expr e) {
  if (e->op != OP_MIN && e->op != OP_MAX) return NULL;
  return is_uniform(e->args[1]) ? e->args[0] : is_uniform(e->args[0]) ? e->args[1] : NULL;
}

static int64_t scaled(int64_t spread, int64_t factor) {
  if (factor <= -FAR || factor >= FAR) return FAR;
  return min64(spread * max64(factor, -factor), FAR);
}

static int64_t spread_of(Expr e, int depth);

static int64_t spread_by_operands(Expr e, int depth) {
  const Expr *in = e->args;
  // An exclusive or moves each lane by at most its constant.
  if (e->op == OP_CAST && in[0]->op == OP_XOR && range_within(in[0]->args[1]->range, 0, FAR) &&
      in[0]->args[0]->op == OP_CAST && type_equal(type_scalar(in[0]->type), TYPE_I32))
    return spread_of(in[0]->args[0]->args[0], depth) + 2 * in[0]->args[1]->range.hi;
  if (is_contraction(e)) return spread_of(in[0], depth);
  if (limited_operand(e)) return spread_of(limited_operand(e), depth);
  switch (e->op) {
  case OP_RAMP: return expr_is_const(in[1]) ? scaled(e->type.lanes - 1, in[1]->integer) : FAR;
  case OP_NEG: return spread_of(in[0], depth);
  case OP_ADD:
  case OP_SUB: return spread_of(in[0], depth) + spread_of(in[1], depth);
  case OP_MUL: return expr_is_const(in[1]) ? scaled(spread_of(in[0], depth), in[1]->integer) : FAR;
  case OP_DIV: {
    int64_t whole = is_positive_constant(in[1]) ? spread_of(in[0], depth) : FAR;
    return whole < FAR ? (whole + in[1]->integer - 1) / in[1]->integer : FAR;
  }
  default: return FAR;
  }
}

// The most by which two lanes of an index can differ, or FAR.
static int64_t spread_of(Expr e, int depth) {
  if (!type_is_index(e->type)) return FAR;
  if (is_uniform(e)) return 0;
  int64_t by_range = range_within(e->range, -FAR, FAR) ? e->range.hi - e->range.lo : FAR;
  return min64(min64(by_range, FAR), depth && e->count ? spread_by_operands(e, depth - 1) : FAR);
}

// Whether its least and greatest lanes are at its ends.
static bool is_monotonic(Expr e) {
  if (!type_is_index(e->type)) return false;
  if (limited_operand(e)) return is_monotonic(limited_operand(e));
  if (e->op == OP_CLAMP) return is_contraction(e) && is_monotonic(e->args[0]);
  return e->op == OP_RAMP ||
         (e->op == OP_DIV && is_uniform(e->args[1]) && is_monotonic(e->args[0]));
}

// How much a value grows from lane to lane, where it is a rounded and limited linear function of
// them. Negative for any other value.
static double slope_of(Expr e, int depth) {
  if (is_uniform(e)) return 0;
  if (!depth--) return -1;
  if (is_contraction(e)) return slope_of(e->args[0], depth);
  if (limited_operand(e)) return slope_of(limited_operand(e), depth);
  const Expr *in = e->args;
  switch (e->op) {
  case OP_RAMP: return expr_is_const(in[1]) ? __builtin_fabs((double)in[1]->integer) : -1;
  case OP_CAST:
  case OP_NEG:
  case OP_FLOOR:
  case OP_CEIL:
  case OP_ROUND:
  case OP_TRUNC: return slope_of(in[0], depth);
  case OP_ADD:
  case OP_SUB:
  case OP_MUL:
  case OP_DIV: break;
  default: return -1;
  }
  int fixed = is_uniform(in[1]);
  if (!is_uniform(in[fixed]) || (e->op == OP_DIV && !fixed)) return -1;
  double slope = slope_of(in[!fixed], depth);
  if (slope < 0 || e->op == OP_ADD || e->op == OP_SUB) return slope;
  if (!expr_is_const(in[fixed])) {
    Op op = in[fixed]->args[0]->op;
    return e->op == OP_MUL && (op == OP_SIN || op == OP_COS) ? slope : slope * GUESSED_FACTOR;
  }
  double factor = type_is_float(e->type) ? in[fixed]->real : (double)in[fixed]->integer;
  return e->op == OP_MUL ? slope * __builtin_fabs(factor) : slope / __builtin_fabs(factor);
}

// ---- Windows

// An index as start + step * positions, in 32 bits.
typedef struct Row {
  Expr start, positions;
  int64_t step;
  int64_t reach;      // A window covers this many positions after its first.
  bool has_two_ends;  // There is a second one, which ends at the greatest position.
  bool is_guess;      // That they cover every lane is only likely.
  bool ends_are_ends; // The first and the last lane are the extremes, or are guessed to be.
} Row;

static bool measure_coordinate(Ir *ir, Row *row, Expr x, int bytes) {
  row->reach = spread_of(x, MAX_DEPTH);
  row->ends_are_ends = is_monotonic(x);
  bool wraps = (x->op == OP_REPEAT_IMAGE || x->op == OP_MOD) && is_uniform(x->args[1]) &&
               is_uniform(x->args[x->count - 1]) &&
               (x->op == OP_REPEAT_IMAGE || is_positive_constant(x->args[1]));
  if (wraps && 2 * spread_of(x->args[0], MAX_DEPTH) < row->reach) {
    row->reach = spread_of(x->args[0], MAX_DEPTH);
    row->has_two_ends = true;
  }
  if (row->reach < 2 * MAX_WINDOW_PARTS * x->type.lanes) return true;
  // Narrower elements have no gather instruction to fall back on.
  double slope = slope_of(x, 2 * MAX_DEPTH);
  if (!(x->has & HAS_FLOAT) || bytes < 4 || !(slope >= 0 && slope <= GUESSED_FACTOR)) return false;
  row->reach = (int64_t)__builtin_ceil(slope * (x->type.lanes - 1));
  row->has_two_ends = false;
  row->is_guess = row->ends_are_ends = true;
  // Neighbouring elements, such as those of an interpolation, then share their positions.
  if (row->positions->op == OP_ADD && expr_is_const(row->positions->args[1])) {
    Expr offset = make_lane(ir, row->positions->args[1], 0);
    row->start = make2(ir, OP_ADD, row->start, make_by(ir, OP_MUL, offset, row->step));
    row->positions = row->positions->args[0];
  }
  return true;
}

static bool find_row(Ir *ir, Expr load, Row *row) {
  Expr index = load->args[0];
  Linear sum = linear_of(index), varying = {.stride = sum.stride};
  for (int i = 0; i < sum.count; i++)
    if (sum.terms[i].atom->type.lanes > 1)
      linear_add(&varying, sum.terms[i].atom, sum.terms[i].factor);
  if (sum.failed || !varying.count) return false;
  Expr vector = linear_build(ir, &varying, load->type.lanes);
  Expr start = make_cast(ir, TYPE_I32, make_lane(ir, make2(ir, OP_SUB, index, vector), 0));
  Term term = varying.terms[0];
  if (varying.count == 1 && !varying.stride && term.factor > 0 && term.factor < FAR) {
    *row = (Row){start, make_cast(ir, TYPE_I32, term.atom), term.factor};
    return measure_coordinate(ir, row, term.atom, type_bytes(load->type));
  }
  // A sum of coordinates may pass 32 bits, but the distances between its lanes do not.
  Expr low_bits = make_cast(ir, TYPE_I32, vector), first = make_lane(ir, low_bits, 0);
  *row = (Row){make2(ir, OP_ADD, start, first), make2(ir, OP_SUB, low_bits, first), 1,
               spread_of(vector, MAX_DEPTH)};
  return row->reach < FAR;
}

static Expr extreme_position(Ir *ir, const Row *row, Expr mask, Op op) {
  Expr all = row->positions;
  if (row->ends_are_ends && expr_is_true(mask))
    return make2(ir, op, make_lane(ir, all, 0), make_lane(ir, all, all->type.lanes - 1));
  Expr nothing = expr_int(ir, TYPE_I32, op == OP_MIN ? INT32_MAX : INT32_MIN);
  return reduce_lanes(ir, op, make3(ir, OP_SELECT, mask, all, nothing));
}

// Which of `lanes` numbers, from `first` in steps of 1 or -1, are at most `last`. The test is as
// wide as the elements, so that its result is their mask. `last` is -1 or more, and small.
static Expr up_to(Ir *ir, Type element, int lanes, int64_t first, int step, Expr last) {
  Type type = TYPE(CODE_INT, element.bits);
  if (type.bits == 8) {
    int64_t least = step < 0 ? first - lanes + 1 : first;
    first -= least;
    last = make3(ir, OP_CLAMP, make_by(ir, OP_SUB, last, least), make_index(ir, -1),
                 make_index(ir, lanes));
  }
  Expr each = make_ramp(ir, expr_int(ir, type, first), expr_int(ir, type, step), lanes);
  return make2(ir, OP_LE, each, make_cast(ir, type, last));
}

static Expr as_u32(Ir *ir, Expr e) { return make_cast(ir, TYPE_U32, e); }

static Expr all_lanes(Ir *ir, Expr mask) {
  return make1(ir, OP_NOT, any_lane(ir, make1(ir, OP_NOT, mask)));
}

// The most registers that the windows may take.
static int64_t parts_worth_loading(LaneMoves moves, const Row *row, Expr load, bool is_cold) {
  if (row->is_guess) return moves.parts / 2;
  if (is_cold || load->args[1]->type.lanes > 1) return MAX_WINDOW_PARTS;
  // The alternative is a load for each lane, which a few lanes do faster than find their extremes.
  if (!row->ends_are_ends && moves.permuted < MIN_SEARCHED_LANES) return 0;
  return min64(moves.parts / 2, load->type.lanes / 4);
}

Expr gather_from_windows(Ir *ir, const Target *target, Expr load, bool is_cold) {
  LaneMoves moves = device_lane_moves(&target->cpu, load->type);
  Row row;
  if (!moves.masked || load->type.lanes < 4 || target_has(target, FEATURE_LARGE_BUFFERS) ||
      !type_is_index(load->args[0]->type) || !find_row(ir, load, &row))
    return NULL;
  int lanes = moves.permuted;
  int64_t parts = row.reach * row.step / lanes + 1, length = parts * lanes;
  if (parts << row.has_two_ends > parts_worth_loading(moves, &row, load, is_cold)) return NULL;
  if (row.is_guess) row.reach = (length - 1) / row.step;

  Predicate wanted = split_predicate(ir, load->args[1]);
  Expr uniform = wanted.uniform, mask = wanted.mask;
  // A guess is made only for whole vectors, which spares it a search for the ends.
  if (row.is_guess) {
    uniform = make2(ir, OP_AND, uniform, all_lanes(ir, mask));
    mask = expr_bool(ir, true);
  }
  Expr ends[] = {extreme_position(ir, &row, mask, OP_MIN),
                 extreme_position(ir, &row, mask, OP_MAX)};
  Expr span =
      make2(ir, OP_SUB, make_cast(ir, TYPE_INDEX, ends[1]), make_cast(ir, TYPE_INDEX, ends[0]));
  if (row.is_guess) uniform = make2(ir, OP_AND, uniform, make_by(ir, OP_LE, span, row.reach));
  Expr last = make_by(ir, OP_MUL, span, row.step);
  if (!expr_is_true(mask)) last = make_by(ir, OP_MAX, last, -1);
  if (row.has_two_ends) last = make_by(ir, OP_MIN, last, length);
  last = make3(ir, OP_SELECT, uniform, last, make_index(ir, -1));
  Expr after = make2(ir, OP_SUB, row.positions, ends[0]);
  Expr before = make2(ir, OP_SUB, ends[1], row.positions);
  Expr reach = as_u32(ir, make_by(ir, OP_MIN, span, row.reach));
  Expr is_in_first = make2(ir, OP_LE, as_u32(ir, after), reach);

  Expr picks = make_by(ir, OP_MUL, after, row.step);
  if (row.has_two_ends)
    picks = make3(ir, OP_SELECT, is_in_first, picks,
                  make_by(ir, OP_ADD, make_by(ir, OP_MUL, before, -row.step), 2 * length - 1));
  ExprList operands = {0};
  ir_push(ir, &operands, picks);
  for (int side = 0; side <= row.has_two_ends; side++) {
    Expr end = make2(ir, OP_ADD, row.start, make_by(ir, OP_MUL, ends[side], row.step));
    // A load with no lane on is slow if its address is not mapped.
    if (!expr_is_true(load->args[1]) && !row.is_guess)
      end = zero_unless(ir, make_by(ir, OP_LT, make1(ir, OP_NEG, last), 1), end);
    for (int64_t at = 0; at < length; at += lanes) {
      Expr first = make_by(ir, OP_ADD, make_cast(ir, TYPE_INDEX, end), at - side * (length - 1));
      Expr is_read = up_to(ir, load->type, lanes, side ? length - 1 - at : at, side ? -1 : 1, last);
      ir_push(ir, &operands, dense_load(ir, load, first, lanes, is_read));
    }
  }
  Expr value = zero_unless(ir, mask, permute(ir, load->type, operands));
  if (!row.is_guess) return value;
  Expr is_right = make2(ir, OP_AND, uniform, all_lanes(ir, is_in_first));
  return make3(ir, OP_RARE_SELECT, make1(ir, OP_NOT, is_right), load, value);
}
