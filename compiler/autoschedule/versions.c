// Finds the facts that versions may assume, and writes their conditions.
//
//   [c ~ 3, x, y]       c.extent == 3 && c.min == 0 && x.stride == 3
//   [x stride any, y]   x.stride == 1
//   radius: i32 ~ 2     radius == 2
#include "compiler/autoschedule/versions.h"

enum { MAX_FACTS = 64 - FIRST_FACT_BIT };

Expr typical_scalar_value(const Pipeline *pipeline, const Symbol *scalar) {
  vec_each (argument, pipeline->arguments)
    if (argument->scalar == scalar) return argument->estimate;
  return NULL;
}

static Expr number(Ir *ir, double n) { return expr_int(ir, TYPE_I32, (int64_t)n); }
static bool is_declared(Expr fixed) { return fixed && expr_is_const(fixed); }

static Dynamic assume(Estimator *e, Fact fact) {
  Versions *v = e->versions;
  if (!v) return DYNAMIC_OTHER;
  const Dynamic *known = map_get(&v->bits, fact.symbol);
  if (known) return *known;
  v->has_sizes |= !fact.is_layout;
  if (v->facts.count == MAX_FACTS || !(fact.is_layout || v->assumes_sizes)) return DYNAMIC_OTHER;
  Dynamic flags = DYNAMIC_TYPICAL | (Dynamic)1 << (FIRST_FACT_BIT + v->facts.count);
  ir_push(e->ir, &v->facts, fact);
  ir_put(e->ir, &v->bits, fact.symbol, arena_copy(&e->ir->arena, &flags, sizeof flags));
  return flags;
}

bool may_be_channels(Estimator *e, const Func *buffer) {
  const Shape *shape = buffer->shape;
  if (buffer->dimensions < 2 || buffer->dimensions > 3 || !is_named_like_channels(buffer, 0))
    return false;
  const Guess *guess = extent_guess(e, buffer, 0);
  return guess && !guess->is_likely && !shape->fixed_extent && is_declared(shape->fixed_stride) &&
         !shape[1].fixed_stride && guess->value > SMALL_EXTENT;
}

Dynamic dimension_flags(Estimator *e, const Func *buffer, int dimension) {
  const Shape *shape = &buffer->shape[dimension];
  if (is_declared(shape->fixed_extent) && is_declared(shape->fixed_min)) return 0;
  double extent = estimate_extent(e, buffer, dimension);
  const Guess *guess = extent_guess(e, buffer, dimension);
  // One that is declared in terms of others is no surer than those.
  Dynamic declared =
      shape->fixed_extent && !shape->estimate ? dynamic_flags(e, shape->fixed_extent) : 0;
  if (guess && !guess->is_likely && extent >= SMALL_EXTENT && extent <= 2 * SMALL_EXTENT)
    return DYNAMIC_OTHER | DYNAMIC_FEW;
  if (extent > SMALL_EXTENT || (guess && !guess->is_likely) || declared & DYNAMIC_OTHER)
    return DYNAMIC_OTHER | (declared & DYNAMIC_FEW) |
           (!dimension && may_be_channels(e, buffer) ? DYNAMIC_CHANNELS : 0);
  return assume(e, (Fact){shape->extent, number(e->ir, extent), guess ? guess->other : 0,
                          .is_layout = extent <= NARROW});
}

Dynamic symbol_flags(Estimator *e, Symbol *symbol) {
  if (symbol->role == ROLE_MIN || symbol->role == ROLE_EXTENT)
    return dimension_flags(e, symbol->func, symbol->dimension);
  if (symbol->role != ROLE_SCALAR) return DYNAMIC_OTHER;
  Expr typical = typical_scalar_value(e->pipeline, symbol);
  const Guess *guess = typical ? NULL : map_get(e->guesses, symbol);
  if (guess && guess->is_likely)
    return assume(
        e, (Fact){symbol, expr_int(e->ir, symbol->type, (int64_t)guess->value), guess->other});
  if (!typical) return DYNAMIC_OTHER | DYNAMIC_GUESSED;
  return type_is_integer(symbol->type) ? assume(e, (Fact){symbol, typical}) : DYNAMIC_OTHER;
}

static bool has_free_first_stride(const Func *buffer) {
  for (int d = 0; d < buffer->dimensions; d++)
    if (buffer->shape[d].fixed_stride && (!d || expr_is_int(buffer->shape[d].fixed_stride, 1)))
      return false;
  return buffer->dimensions && buffer->shape->stride_multiple < 2;
}

int packable_dimension(Estimator *e, const Func *buffer) {
  int last = buffer->dimensions - 1;
  if (last < 1 || !has_free_first_stride(buffer) || buffer->shape[last].fixed_stride) return -1;
  double channels = estimate_extent(e, buffer, last);
  return channels > 1 && channels <= NARROW && estimate_extent(e, buffer, 0) > NARROW ? last : -1;
}

static Dynamic assume_dense(Estimator *e, const Func *buffer) {
  Fact fact = {buffer->shape->stride, number(e->ir, 1), .is_layout = true};
  int channels = packable_dimension(e, buffer);
  if (channels < 0) return assume(e, fact);
  const Shape *shape = &buffer->shape[channels];
  const Guess *guess = extent_guess(e, buffer, channels);
  fact.other = guess && guess->other ? guess->other : (int)estimate_extent(e, buffer, channels);
  fact.channel_stride = shape->stride;
  return assume(e, fact) | dimension_flags(e, buffer, channels);
}

int64_t expected_stride(Estimator *e, const Func *buffer, int dimension, Dynamic *needs) {
  const Shape *shape = &buffer->shape[dimension];
  *needs = 0;
  if (is_declared(shape->fixed_stride)) {
    // Shuffles take packed channels apart only if it is known which they are.
    for (int d = 0; d < buffer->dimensions && shape->fixed_stride->integer > 1; d++)
      if (estimate_extent(e, buffer, d) <= NARROW) *needs |= dimension_flags(e, buffer, d);
    return shape->fixed_stride->integer;
  }
  if (!dimension) {
    if (has_free_first_stride(buffer)) *needs = assume_dense(e, buffer);
    return *needs & DYNAMIC_TYPICAL;
  }
  int64_t stride = expected_stride(e, buffer, dimension - 1, needs) *
                   (int64_t)estimate_extent(e, buffer, dimension - 1);
  if (stride < 1 || stride > LONGEST_PACKED ||
      (shape->stride_multiple && stride % shape->stride_multiple))
    return 0;
  *needs |= dimension_flags(e, buffer, dimension - 1) |
            assume(e, (Fact){shape->stride, number(e->ir, (double)stride), .is_layout = true});
  return is_fixed(*needs) ? stride : 0;
}

static Expr and_equal(Ir *ir, Expr condition, Symbol *symbol, Expr value) {
  Expr equal = expr_op2(ir, OP_EQ, expr_var(ir, symbol), value);
  return condition ? expr_op2(ir, OP_AND, condition, equal) : equal;
}

static Expr and_fact(Ir *ir, Expr condition, const Fact *fact, bool takes_other) {
  Symbol *symbol = fact->symbol;
  const Shape *shape = symbol->role == ROLE_EXTENT ? &symbol->func->shape[symbol->dimension] : NULL;
  takes_other &= fact->other != 0;
  if (!shape || !is_declared(shape->fixed_extent))
    condition = and_equal(ir, condition, symbol,
                          takes_other ? expr_int(ir, fact->value->type, fact->other) : fact->value);
  if (shape && !is_declared(shape->fixed_min))
    condition = and_equal(ir, condition, shape->min, number(ir, shape->typical_min));
  if (takes_other && fact->channel_stride)
    condition = and_equal(ir, condition, fact->channel_stride, number(ir, 1));
  return condition;
}

Expr channels_condition(Estimator *e, int channels) {
  Expr all = NULL, count = number(e->ir, channels);
  vec_each (argument, e->pipeline->arguments) {
    const Func *buffer = argument->buffer;
    // Samples come in pairs, and pixels in threes or fours.
    if (!buffer || !may_be_channels(e, buffer) || (buffer->dimensions == 2) != (channels == 2))
      continue;
    all = and_fact(e->ir, all, &(Fact){buffer->shape->extent, count}, false);
    all = and_equal(e->ir, all, buffer->shape[1].stride, count);
  }
  return all;
}

static bool is_guess_at_channels(const Fact *fact) {
  return fact->is_layout && fact->symbol->role == ROLE_EXTENT && fact->other;
}

// That the wanted facts hold, for a caller with so many channels under `stride any`.
static Expr channels_version(Ir *ir, const Versions *versions, Dynamic wanted, int channels,
                             bool is_packed) {
  Expr all = NULL;
  for (int i = 0; i < versions->facts.count; i++) {
    Fact fact = versions->facts.items[i];
    if (!(wanted >> (FIRST_FACT_BIT + i) & 1)) continue;
    bool changes = fact.channel_stride ? is_packed : is_guess_at_channels(&fact);
    if (changes) fact.other = channels;
    all = and_fact(ir, all, &fact, changes);
  }
  return all;
}

int version_conditions(Ir *ir, const Versions *versions, Dynamic wanted, Expr *conditions) {
  Expr all = NULL, others = NULL, strides = NULL;
  bool has_stride = false, may_pack = false, guesses_channels = false;
  for (int i = 0; i < versions->facts.count; i++) {
    const Fact *fact = &versions->facts.items[i];
    if (!(wanted >> (FIRST_FACT_BIT + i) & 1)) continue;
    all = and_fact(ir, all, fact, false);
    others = and_fact(ir, others, fact, true);
    // A guess at the number of channels must not decide whether rows are dense.
    if (fact->is_layout && !is_guess_at_channels(fact))
      strides = and_fact(ir, strides, fact, false);
    has_stride |= fact->symbol->role == ROLE_STRIDE;
    may_pack |= fact->channel_stride != NULL;
    guesses_channels |= is_guess_at_channels(fact);
  }
  int count = 0;
  if (may_pack && guesses_channels) {
    // Four planes fill the unrolled loop of the last version, and so need none of their own.
    conditions[count++] = channels_version(ir, versions, wanted, NARROW - 1, false);
    conditions[count++] = channels_version(ir, versions, wanted, NARROW - 1, true);
    conditions[count++] = channels_version(ir, versions, wanted, NARROW, true);
  } else {
    if (all) conditions[count++] = all;
    if (others != all) conditions[count++] = others;
  }
  // A call with other sizes must not lose its vectors.
  if (has_stride && strides != all) conditions[count++] = strides;
  return count;
}
