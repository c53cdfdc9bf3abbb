// Evaluates each operation from its definition, in types wide enough to be exact.
#include "tests/math/evaluate.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__extension__ typedef __int128 Wide;

static int fraction_bits(Type t) {
  return t.bits == 64 ? 52 : t.bits == 32 ? 23 : t.code == CODE_BFLOAT ? 7 : 10;
}

static long double value_of_half(Type t, uint64_t bits) {
  int fraction = fraction_bits(t), top = (1 << (15 - fraction)) - 1;
  int exponent = (int)(bits >> fraction) & top, digits = (int)bits & ((1 << fraction) - 1);
  long double size = exponent == top ? (digits ? NAN : INFINITY)
                     : exponent ? ldexpl(digits + (1 << fraction), exponent - top / 2 - fraction)
                                : ldexpl(digits, 1 - top / 2 - fraction);
  return bits & 0x8000 ? -size : size;
}

static uint64_t half_of_value(Type t, long double value) {
  int fraction = fraction_bits(t), top = (1 << (15 - fraction)) - 1, lowest = 1 - top / 2;
  uint64_t sign = signbit(value) ? 0x8000 : 0, infinity = (uint64_t)top << fraction;
  if (!isfinite(value)) return isnan(value) ? 0x7fff : sign | infinity;
  int exponent = value == 0 || ilogbl(value) < lowest ? lowest : ilogbl(value);
  uint64_t size = ((uint64_t)(exponent - lowest) << fraction) +
                  (uint64_t)rintl(ldexpl(fabsl(value), fraction - exponent));
  return sign | (size < infinity ? size : infinity);
}

static float f32(uint64_t bits) {
  float value;
  memcpy(&value, &(uint32_t){(uint32_t)bits}, sizeof value);
  return value;
}

static double f64(uint64_t bits) {
  double value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static uint64_t from_double(Type t, double value) {
  uint64_t wide;
  uint32_t narrow;
  memcpy(&wide, &value, sizeof wide);
  memcpy(&narrow, &(float){(float)value}, sizeof narrow);
  return t.bits == 64 ? wide : narrow;
}

long double value_of_bits(Type t, uint64_t bits) {
  if (!type_is_float(t)) return type_is_signed(t) ? (long double)(int64_t)bits : (long double)bits;
  return t.bits == 16 ? value_of_half(t, bits) : t.bits == 32 ? f32(bits) : f64(bits);
}

uint64_t bits_of_value(Type t, long double value) {
  if (t.bits == 16) return half_of_value(t, value);
  return from_double(t, t.bits == 32 ? (float)value : (double)value);
}

bool same_bits(Type t, uint64_t a, uint64_t b) {
  return a == b || (type_is_float(t) && isnan(value_of_bits(t, a)) && isnan(value_of_bits(t, b)));
}

static Wide whole(Type t, uint64_t bits) { return type_is_signed(t) ? (Wide)(int64_t)bits : bits; }
static Wide highest(Type t) { return ((Wide)1 << (t.bits - type_is_signed(t))) - 1; }
static Wide lowest(Type t) { return type_is_signed(t) ? -highest(t) - 1 : 0; }
static Wide least(Wide a, Wide b) { return a < b ? a : b; }
static Wide most(Wide a, Wide b) { return a > b ? a : b; }
static Wide saturate(Type t, Wide v) { return least(most(v, lowest(t)), highest(t)); }

static Lane wrapped(Type t, Wide v) {
  Wide low = v & (((Wide)1 << t.bits) - 1);
  if (low > highest(t)) low -= (Wide)1 << t.bits;
  // An index does not wrap, so one that outgrows 64 bits has no meaning.
  return (Lane){(uint64_t)low, type_is_index(t) && low != v};
}

static const Lane UNDEFINED = {0, true};

static Wide shifted(Wide v, Wide left) {
  if (left >= 64) return 0;
  return left >= 0 ? v * ((Wide)1 << (int)left) : v >> (int)least(-left, 100);
}

// Drops `count` bits one by one. With `rounds`, the last of them is added back.
static Wide dropped(Wide v, bool last, Wide count, bool rounds) {
  for (int i = 0; i < least(count, 130); i++) {
    last = v & 1;
    v >>= 1;
  }
  return v + (rounds && last);
}

static Wide rounding_shifted(Wide v, Wide left) {
  return left >= 0 ? shifted(v, left) : dropped(v, false, -left, true);
}

// Half of any product fits in 128 bits.
static Wide scaled_product(Type t, Wide a, Wide b, Wide count, bool rounds) {
  Wide half = (a >> 1) * b + (a & 1 ? b >> 1 : 0);
  bool odd = a & b & 1;
  return saturate(t, count ? dropped(half, odd, count - 1, rounds) : 2 * saturate(t, half) + odd);
}

// Multiplies and divides in one pass over the weight's bits.
static Wide blended(Type t, Wide a, Wide b, Wide weight) {
  Wide one = highest(t) - lowest(t), step = 0, rest = 0;
  for (int i = t.bits - 1; i >= 0; i--) {
    rest = 2 * rest + (weight >> i & 1 ? b - a : 0);
    for (step *= 2; rest < 0; step--) rest += one;
    for (; rest >= one; step++) rest -= one;
  }
  return a + step + (2 * rest > one);
}

static Lane of_integers(Expr e, const uint64_t *in) {
  Type t = e->args[0]->type;
  Wide a = whole(t, in[0]), b = e->count > 1 ? whole(e->args[1]->type, in[1]) : 0, r = 0;
  Wide size = most(b, -b), rest = 0;
  if (b && (e->op == OP_DIV || e->op == OP_MOD)) rest = (a % size + size) % size;
  switch (e->op) {
  case OP_ADD: r = a + b; break;
  case OP_SUB: r = a - b; break;
  case OP_MUL: r = type_is_signed(t) ? a * b : in[0] * in[1]; break;
  case OP_DIV: r = b ? (a - rest) / b : 0; break;
  case OP_MOD: r = rest; break;
  case OP_QUOT:
  case OP_REM:
    if (!b || a / b > highest(t)) return UNDEFINED;
    r = e->op == OP_QUOT ? a / b : a % b;
    break;
  case OP_NEG: r = -a; break;
  case OP_MIN: r = least(a, b); break;
  case OP_MAX: r = most(a, b); break;
  case OP_CLAMP: r = least(most(a, b), whole(t, in[2])); break;
  case OP_ABS: r = most(a, -a); break;
  case OP_ABSD: r = most(a - b, b - a); break;
  case OP_SATURATING_ADD: r = saturate(t, a + b); break;
  case OP_SATURATING_SUB: r = saturate(t, a - b); break;
  case OP_AND: r = a & b; break;
  case OP_OR: r = a | b; break;
  case OP_XOR: r = a ^ b; break;
  case OP_NOT: r = ~a; break;
  case OP_SHIFT_LEFT:
  case OP_SHIFT_RIGHT:
    if (b < 0 || b >= t.bits) return UNDEFINED;
    r = shifted(a, e->op == OP_SHIFT_LEFT ? b : -b);
    break;
  case OP_SHL: r = shifted(a, b); break;
  case OP_SHR: r = shifted(a, -b); break;
  case OP_POPCOUNT:
    for (int i = 0; i < t.bits; i++) r += a >> i & 1;
    break;
  case OP_CLZ:
    while (r < t.bits && !(a >> (t.bits - 1 - (int)r) & 1)) r++;
    break;
  case OP_CTZ:
    while (r < t.bits && !(a >> (int)r & 1)) r++;
    break;
  case OP_EQ: r = a == b; break;
  case OP_NE: r = a != b; break;
  case OP_LT: r = a < b; break;
  case OP_LE: r = a <= b; break;
  case OP_HALVING_ADD: r = dropped(a + b, false, 1, false); break;
  case OP_HALVING_SUB: r = dropped(a - b, false, 1, false); break;
  case OP_ROUNDING_HALVING_ADD: r = dropped(a + b, false, 1, true); break;
  case OP_ROUNDING_SHL: r = rounding_shifted(a, b); break;
  case OP_ROUNDING_SHR: r = rounding_shifted(a, -b); break;
  case OP_MUL_SHR:
  case OP_ROUNDING_MUL_SHR: r = scaled_product(t, a, b, in[2], e->op == OP_ROUNDING_MUL_SHR); break;
  case OP_INTEGER_LERP: r = blended(t, a, b, in[2]); break;
  case OP_MULTIPLY_HIGH: r = scaled_product(t, a, b, t.bits, false); break;
  case OP_LIKELY: r = a; break;
  default: fprintf(stderr, "cannot evaluate `%s` of integers\n", op_info(e->op)->spelling); abort();
  }
  return wrapped(e->type, r);
}

// An f64 has more than twice the digits of an f32, so rounding twice does no harm.
static double rounded(Type t, double value) { return t.bits == 32 ? (float)value : value; }

static double flushed(double value) { return fabs(value) < 0x1p-126 ? value * 0 : value; }

static Lane of_floats(Expr e, const uint64_t *in, const Evaluation *how) {
  Type t = e->args[0]->type;
  double v[3] = {0}, r;
  for (int i = 0; i < e->count; i++) v[i] = t.bits == 32 ? f32(in[i]) : f64(in[i]);
  double a = v[0], b = v[1], c = v[2];
  switch (e->op) {
  case OP_ADD: r = a + b; break;
  case OP_SUB: r = a - b; break;
  case OP_MUL: r = how->flushes && t.bits == 32 ? flushed(a * b) : a * b; break;
  case OP_DIV: r = how->flushes && t.bits == 32 ? a * flushed(1 / b) : a / b; break;
  case OP_MOD: r = a - rounded(t, b * floor(rounded(t, a / b))); break;
  case OP_NEG: r = -a; break;
  case OP_MIN: r = isnan(a) || b < a ? b : a; break;
  case OP_MAX: r = isnan(a) || b > a ? b : a; break;
  case OP_CLAMP:
    r = isnan(a) || b > a ? b : a;
    r = isnan(r) || c < r ? c : r;
    break;
  case OP_ABS: r = fabs(a); break;
  case OP_ABSD: r = fabs(a - b); break;
  case OP_FLOOR: r = floor(a); break;
  case OP_CEIL: r = ceil(a); break;
  case OP_ROUND: r = rint(a); break;
  case OP_TRUNC: r = trunc(a); break;
  case OP_SQRT: r = sqrt(a); break;
  case OP_FMA:
    r = how->split_fma ? rounded(t, a * b) + c
        : t.bits == 32 ? fmaf((float)a, (float)b, (float)c)
                       : fma(a, b, c);
    break;
  case OP_LERP: r = rounded(t, a * rounded(t, 1 - c)) + rounded(t, b * c); break;
  case OP_SCALE: r = a * exp2(b); break;
  case OP_NATIVE_RSQRT: r = 1 / sqrt(a); break;
  case OP_NATIVE_EXP2: r = exp2(a); break;
  case OP_NATIVE_FAST_EXP2: r = a < -126 ? 0 : exp2(a); break;
  case OP_NATIVE_LOG2: r = log2(a); break;
  case OP_IS_NAN: return (Lane){isnan(a) != 0};
  case OP_IS_INF: return (Lane){isinf(a) != 0};
  case OP_IS_FINITE: return (Lane){isfinite(a) != 0};
  case OP_EQ: return (Lane){a == b};
  case OP_NE: return (Lane){a != b};
  case OP_LT: return (Lane){a < b};
  case OP_LE: return (Lane){a <= b};
  default: fprintf(stderr, "cannot evaluate `%s` of floats\n", op_info(e->op)->spelling); abort();
  }
  return (Lane){from_double(t, r)};
}

static Lane converted(Expr e, uint64_t bits) {
  Type to = e->type, from = e->args[0]->type;
  if (e->op == OP_REINTERPRET)
    return type_is_float(to) ? (Lane){bits & UINT64_MAX >> (64 - to.bits)} : wrapped(to, bits);
  long double value = value_of_bits(from, bits);
  if (type_is_bool(to)) return (Lane){value != 0};
  if (type_is_float(to)) {
    uint64_t nearest = bits_of_value(to, value);
    return (Lane){nearest - (e->op == OP_SATURATING_CAST && isinf(value_of_bits(to, nearest)) &&
                             to.bits < 64)};
  }
  if (!type_is_float(from))
    return wrapped(to, e->op == OP_CAST ? whole(from, bits) : saturate(to, whole(from, bits)));
  Wide truncated = isnan(value) ? 0 : (Wide)fminl(fmaxl(value, -1e30L), 1e30L);
  if (e->op == OP_CONVERT && (isnan(value) || truncated != saturate(to, truncated)))
    return UNDEFINED;
  return wrapped(to, saturate(to, truncated));
}

static Lane lane_of(const Step *step, int lane) {
  return step->lanes[step->node->type.lanes == 1 ? 0 : lane];
}

static Lane loaded(Expr e, uint64_t index) {
  const Symbol *buffer = e->symbol;
  size_t size = (size_t)type_bytes(e->type);
  if (index >= buffer->data_bytes / size) return UNDEFINED;
  uint64_t bits = 0;
  memcpy(&bits, (const char *)buffer->data + index * size, size);
  return type_is_float(e->type) ? (Lane){bits} : wrapped(e->type, bits);
}

static Lane evaluate_lane(const Step *step, int lane, Inputs inputs, const Evaluation *how) {
  Expr e = step->node;
  if (e->op == OP_VAR) return (Lane){inputs[e->symbol->dimension][lane]};
  if (e->op == OP_SHUFFLE) {
    int pick = e->picks[lane], i = 0;
    while (pick >= e->args[i]->type.lanes) pick -= e->args[i++]->type.lanes;
    return step->args[i]->lanes[pick];
  }
  if (e->op == OP_PAIRED_PRODUCTS) {
    Wide sum = 0;
    for (int i = 2 * lane; i < 2 * lane + 2; i++)
      sum += whole(TYPE_I16, step->args[0]->lanes[i].bits) *
             whole(TYPE_I16, step->args[1]->lanes[i].bits);
    return wrapped(e->type, sum);
  }
  if (e->op == OP_PERMUTE) {
    uint64_t pick = step->args[0]->lanes[lane].bits, length = (uint64_t)e->args[1]->type.lanes;
    return pick / length + 1 < (uint64_t)e->count
               ? step->args[1 + pick / length]->lanes[pick % length]
               : UNDEFINED;
  }
  uint64_t in[3] = {0};
  bool chooses = e->op == OP_SELECT || e->op == OP_RARE_SELECT || e->op == OP_MUX;
  for (int i = 0; i < (chooses ? 1 : e->count); i++) {
    Lane operand = lane_of(step->args[i], lane);
    if (operand.undefined) return UNDEFINED;
    in[i] = operand.bits;
  }
  switch (e->op) {
  case OP_RARE_SELECT:
  case OP_SELECT: return lane_of(step->args[in[0] ? 1 : 2], lane);
  case OP_MUX: return lane_of(step->args[1 + least(in[0], e->count - 2)], lane);
  case OP_BROADCAST: return (Lane){in[0]};
  case OP_IN_WORD: { // With rubbish in the upper bits.
    uint32_t upper = UINT32_MAX << e->args[0]->type.bits;
    return (Lane){(in[0] & ~upper & UINT32_MAX) | (0xA5C3A5C3U & upper)};
  }
  case OP_RAMP: return wrapped(e->type, whole(e->type, in[0]) + lane * whole(e->type, in[1]));
  case OP_LOAD: return loaded(e, in[0]);
  default: break;
  }
  if (op_info(e->op)->rule == RULE_CONVERT) return converted(e, in[0]);
  return type_is_float(e->args[0]->type) ? of_floats(e, in, how) : of_integers(e, in);
}

Expr input_variable(Ir *ir, int number, Type type, Range range) {
  Symbol *symbol = symbol_new(ir, ir_format(ir, "%c", 'a' + number), type, ROLE_VALUE);
  symbol->dimension = number;
  symbol->range = range;
  return expr_var(ir, symbol);
}

Evaluation evaluation_of(Ir *ir, Expr e) {
  Map seen = {0}, steps = {0};
  ExprList nodes = {0};
  expr_collect(ir, e, 0, &seen, &nodes);
  Evaluation evaluation = {ir_array(ir, Step, nodes.count), nodes.count};
  for (int i = 0; i < nodes.count; i++) {
    Expr node = nodes.items[i];
    Step *step = &evaluation.steps[i];
    *step = (Step){node, ir_array(ir, const Step *, node->count)};
    for (int k = 0; k < node->count; k++) step->args[k] = map_get(&steps, node->args[k]);
    for (int k = 0; k < node->type.lanes && expr_is_const(node); k++)
      step->lanes[k].bits = type_is_float(node->type) ? bits_of_value(node->type, node->real)
                                                      : (uint64_t)node->integer;
    ir_put(ir, &steps, node, step);
  }
  return evaluation;
}

const Lane *evaluate(Evaluation *evaluation, Inputs inputs) {
  for (Step *step = evaluation->steps; step < evaluation->steps + evaluation->count; step++)
    for (int lane = 0; lane < step->node->type.lanes && !expr_is_const(step->node); lane++)
      step->lanes[lane] = evaluate_lane(step, lane, inputs, evaluation);
  return evaluation->steps[evaluation->count - 1].lanes;
}

static bool lies_within(Wide value, Range range) {
  return value >= range.lo && (value <= range.hi || range.hi == INT64_MAX);
}

Expr out_of_range(const Evaluation *evaluation) {
  for (const Step *step = evaluation->steps; step < evaluation->steps + evaluation->count; step++) {
    Expr e = step->node;
    for (int i = 0; i < e->type.lanes && !type_is_float(e->type); i++)
      if (!step->lanes[i].undefined && !lies_within(whole(e->type, step->lanes[i].bits), e->range))
        return e;
  }
  return NULL;
}

// SplitMix64.
uint64_t next_random(uint64_t *state) {
  uint64_t z = *state += 0x9e3779b97f4a7c15u;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9u;
  z = (z ^ z >> 27) * 0x94d049bb133111ebu;
  return z ^ z >> 31;
}

static uint64_t edge_float(uint64_t *state, Type t) {
  static const double edges[] = {0,        0.5,       1,         1.5,     2.5,      255.5,
                                 65504,    65520,     0x1p-24,   0x1p-25, 0x1p-14,  0x1p-126,
                                 0x1p-149, 0x1p-1022, 0x1p-1074, 0x1p128, INFINITY, NAN};
  uint64_t r = next_random(state), bits = next_random(state), sign = (uint64_t)1 << (t.bits - 1);
  switch (r % 6) {
  case 0: bits = bits_of_value(t, edges[bits % COUNT_OF(edges)]); break;
  case 1: bits = bits_of_value(t, ldexpl(1, (int)(bits % 66))); break;
  case 2: bits = bits_of_value(t, (long double)(bits % 1200) / 4); break;
  case 3: bits = bits_of_value(t, ldexpl((long double)(bits >> 52), (int)(bits % 60) - 40)); break;
  case 4: bits = bits_of_value(t, ldexpl((long double)bits, (int)(bits % 24) - 72)); break;
  default: break;
  }
  if (r >> 8 & 1) bits += (r >> 9) % 3 - 1;
  return (bits & (sign - 1)) | (r >> 20 & 1 ? sign : 0);
}

uint64_t edge_value(uint64_t *state, Type t, Range range) {
  if (type_is_float(t)) return edge_float(state, t);
  Wide lo = most(range.lo, lowest(t)), hi = range.hi == INT64_MAX ? highest(t) : range.hi;
  uint64_t r = next_random(state), bits = next_random(state);
  Wide nudge = (Wide)((r >> 8) % 5) - 2, power = (Wide)1 << (r >> 16) % t.bits, v;
  switch (r % 8) {
  case 0: v = nudge; break;
  case 1: v = lo + nudge; break;
  case 2: v = hi + nudge; break;
  case 3: v = power + nudge; break;
  case 4: v = bits % 70; break;
  // Near the ties of casts to floats.
  case 5: v = power + (power >> (bits % 3 == 0 ? 8 : bits % 3 == 1 ? 11 : 24)) + nudge; break;
  case 6: v = bits % power; break;
  default: v = bits;
  }
  if (lo < 0 && r % 8 > 2 && r >> 40 & 1) v = -v;
  return (uint64_t)(v < lo || v > hi ? lo + bits % (hi - lo + 1) : v);
}
