// Dimensions that share an index are taken to be equally long. A set of those with no typical
// extent gets one from its role:
//
//   src(x + i, y + j) * w(i, j) over i in w.i, j in w.j    a window: 3
//   src(c / w.m.extent)                                    a multiplier: 1
//   src(x * step)                                          a scalar that is a stride: 1, or 2
//   count(src(x)) += 1 over x in src.x                     what a scatter can reach: 256
//
// Any other gets the least of its members' default extents.
#include "compiler/autoschedule/guesses.h"

#include "compiler/autoschedule/versions.h"
#include "ir/support/default_extent.h"

#include <string.h>

enum { WINDOW_SIDE = 3, LONG_WINDOW = 32, TENSOR_CHANNELS = 64, TENSOR_SIDE = 128 };

// Variables that go over one range: coordinates, `over` variables and arguments' extents.
typedef struct Set {
  struct Set *parent;
  double stated, wide; // A typical extent, and the least default that is not narrow.
  double written;      // How far a scatter can reach along it, or 0.
  bool is_channels;
  Guess role;
} Set;

typedef struct Guesser {
  Ir *ir;
  const Pipeline *pipeline;
  Map sets, guesses;
} Guesser;

bool is_named_like_channels(const Func *func, int dimension) {
  const char *name = func->coordinates[dimension]->name;
  return !strcmp(name, "c") || !strncmp(name, "ch", 2) || !strncmp(name, "rgb", 3);
}

static Set *set_of(Guesser *g, const Symbol *symbol) {
  if (symbol->role == ROLE_EXTENT) symbol = symbol->func->coordinates[symbol->dimension];
  Set *set = map_get(&g->sets, symbol);
  if (!set) ir_put(g->ir, &g->sets, symbol, set = ir_new(g->ir, Set));
  for (; set->parent; set = set->parent)
    if (set->parent->parent) set->parent = set->parent->parent;
  return set;
}

static void join(Guesser *g, const Symbol *a, const Symbol *b) {
  Set *from = set_of(g, a), *to = set_of(g, b);
  if (from != to) from->parent = to;
}

static bool is_var(Expr e, Role role) { return e->op == OP_VAR && e->symbol->role == role; }

// The one extent in an expression, or null.
static const Symbol *extent_in(Ir *ir, Expr e) {
  const Symbol *found = NULL;
  ExprList nodes = expr_nodes(ir, e, 0);
  vec_each (node, nodes) {
    if ((*node)->op == OP_MUL || (*node)->op == OP_DIV) return NULL;
    if (!is_var(*node, ROLE_EXTENT)) continue;
    if (found) return NULL;
    found = (*node)->symbol;
  }
  return found;
}

// The variable that an index follows, apart from offsets and edges; or null.
static const Symbol *followed(Expr index) {
  if (index->op == OP_VAR) return index->has & HAS_COORDINATE ? index->symbol : NULL;
  if (op_is_boundary(index->op) || index->op == OP_CLAMP) return followed(index->args[0]);
  if (index->op != OP_ADD && index->op != OP_SUB && index->op != OP_MIN && index->op != OP_MAX)
    return NULL;
  const Symbol *first = followed(index->args[0]), *second = followed(index->args[1]);
  if (first && second) return first->role == ROLE_COORDINATE ? first : second;
  return first ? first : index->args[0]->has & HAS_COORDINATE ? NULL : second;
}

static void join_indices(Guesser *g, const Stage *stage) {
  vec_each (over, stage->over) {
    const Symbol *extent = extent_in(g->ir, over->end);
    if (extent) join(g, over->var, extent);
  }
  for (int d = 0; d < stage->func->dimensions; d++)
    if (followed(stage->left[d])) join(g, followed(stage->left[d]), stage->func->coordinates[d]);
  vec_each (use, stage->uses) {
    Expr call = use->call;
    for (int d = 0; d < call->count; d++) {
      const Symbol *var = followed(call->args[d]);
      bool is_offset = var && var->role != ROLE_COORDINATE && call->args[d]->op != OP_VAR &&
                       !op_is_boundary(call->args[d]->op);
      if (var && !is_offset) join(g, var, call->func->coordinates[d]);
    }
  }
}

// Whether the variable moves a scatter's point beside one that is further out.
static bool is_scattered_window(Ir *ir, const Stage *stage, const Over *over) {
  for (int d = 0; d < stage->func->dimensions; d++)
    for (const Over *outer = over + 1; outer <= &vec_last(stage->over); outer++)
      if (expr_uses(ir, stage->left[d], over->var) && expr_uses(ir, stage->left[d], outer->var) &&
          !(stage->left[d]->has & HAS_CALL))
        return true;
  return false;
}

static bool is_window(Ir *ir, const Stage *stage, const Symbol *var) {
  vec_each (use, stage->uses) {
    for (int d = 0; d < use->call->count; d++) {
      Expr index = use->call->args[d];
      if (index->has & HAS_CALL || !expr_uses(ir, index, var)) continue;
      for (int c = 0; c < stage->func->dimensions; c++)
        if (expr_uses(ir, index, stage->func->coordinates[c])) return true;
    }
  }
  return false;
}

// Gives the guess to the scalars that set the window's length, and not its start.
static void guess_side(Guesser *g, const Over *over, const Guess *guess) {
  ExprList nodes = expr_nodes(g->ir, over->end, 0);
  vec_each (node, nodes)
    if (is_var(*node, ROLE_SCALAR) && type_is_integer((*node)->type) &&
        !expr_uses(g->ir, over->begin, (*node)->symbol))
      ir_put(g->ir, &g->guesses, (*node)->symbol, guess);
}

static void find_windows(Guesser *g, const Stage *stage) {
  static const Guess side = {WINDOW_SIDE};
  Vec(const Over *) sides = {0};
  vec_each (over, stage->over)
    if (is_window(g->ir, stage, over->var) || is_scattered_window(g->ir, stage, over))
      ir_push(g->ir, &sides, over);
  vec_each (over, sides) {
    set_of(g, (*over)->var)->role =
        sides.count > 1 ? (Guess){WINDOW_SIDE, .is_likely = true} : (Guess){LONG_WINDOW};
    if (sides.count > 1) guess_side(g, *over, &side);
  }
}

static void find_factors(Guesser *g, const Stage *stage) {
  static const Guess factor = {1, .is_likely = true}, stride = {1, 2, true};
  vec_each (use, stage->uses) {
    for (int d = 0; d < use->call->count; d++) {
      Expr index = use->call->args[d];
      const Symbol *divisor = index->op == OP_DIV && is_var(index->args[0], ROLE_COORDINATE)
                                  ? extent_in(g->ir, index->args[1])
                                  : NULL;
      if (divisor && divisor->func->kind == FUNC_INPUT && divisor->func != use->call->func &&
          divisor->func->dimensions > 1 && use->call->count > 1)
        set_of(g, divisor)->role = factor;
      ExprList nodes = expr_nodes(g->ir, index, 0);
      vec_each (node, nodes) {
        for (int i = 0; i < 2 && (*node)->op == OP_MUL && use->call->count > 1; i++) {
          Expr scalar = (*node)->args[i], other = (*node)->args[!i];
          if (is_var(scalar, ROLE_SCALAR) && type_is_integer(scalar->type) && other->op == OP_VAR &&
              other->has & HAS_COORDINATE)
            ir_put(g->ir, &g->guesses, scalar->symbol,
                   is_var(other, ROLE_COORDINATE) ? &stride : &factor);
        }
      }
    }
  }
}

static bool has_constant_ranges(Ir *ir, const Stage *stage, Expr index) {
  vec_each (over, stage->over)
    if (expr_uses(ir, index, over->var) &&
        !(expr_is_const(over->begin) && expr_is_const(over->end)))
      return false;
  ExprList nodes = expr_nodes(ir, index, 0);
  vec_each (node, nodes)
    if ((*node)->op == OP_VAR && (*node)->symbol->role != ROLE_REDUCTION) return false;
  return true;
}

// Beyond what its updates can write, a function that starts as a constant is of no interest.
static void find_written_ranges(Guesser *g, const Stage *stage) {
  const Func *func = stage->func;
  if (!stage->over.count || func->stages.items[0]->values.items[0]->has & HAS_CALL) return;
  Estimator e = {g->ir, g->pipeline, &g->guesses};
  estimate_enter(&e, stage);
  for (int d = 0; d < func->dimensions; d++) {
    Expr index = stage->left[d];
    if (stage_is_pure(stage, d)) continue;
    Span s = has_constant_ranges(g->ir, stage, index)
                 ? estimate_span(&e, index)
                 : (Span){(double)index->range.lo, (double)index->range.hi};
    Set *set = set_of(g, func->coordinates[d]);
    if (s.lo == 0 && s.hi >= NARROW && s.hi <= UINT16_MAX)
      set->written = most(set->written, s.hi + 1);
  }
}

// Four dimensions or more are a batch of feature maps, unless they are named like a video.
static double default_of(const Func *buffer, int d) {
  bool is_tensor = buffer->dimensions >= 4 && !is_named_like_channels(buffer, 2);
  int64_t typical[MAX_DIMENSIONS];
  for (int i = 0; i < buffer->dimensions; i++) {
    typical[i] = buffer->shape[i].estimate;
    is_tensor &= !typical[i];
  }
  if (is_tensor) return !d ? TENSOR_CHANNELS : d < 3 ? TENSOR_SIDE : 1;
  return default_extent(typical, buffer->dimensions, d);
}

// The typical extent of another dimension of the same name, or 0. A declared one is more likely to
// be part of a format, such as the four corners of a box.
static double namesake(const Guesser *g, const Func *buffer, int dimension) {
  vec_each (argument, g->pipeline->arguments) {
    const Func *other = argument->buffer;
    for (int d = 0; other && d < other->dimensions; d++)
      if (other->shape[d].estimate && !other->shape[d].fixed_extent &&
          !strcmp(other->coordinates[d]->name, buffer->coordinates[dimension]->name))
        return (double)other->shape[d].estimate;
  }
  return 0;
}

static void add_to_set(Guesser *g, const Func *buffer, int d) {
  const Shape *shape = &buffer->shape[d];
  Set *set = set_of(g, shape->extent);
  bool is_fixed = shape->fixed_extent && expr_is_const(shape->fixed_extent);
  double own = default_of(buffer, d);
  if (shape->estimate || is_fixed)
    set->stated =
        most(set->stated, (double)(is_fixed ? shape->fixed_extent->integer : shape->estimate));
  else if (own > NARROW)
    set->wide = set->wide > 0 ? least(set->wide, own) : own;
  else
    set->is_channels |= is_named_like_channels(buffer, d) && own == NARROW;
}

static Guess guess_for(Guesser *g, const Func *buffer, int d) {
  const Set *set = set_of(g, buffer->shape[d].extent);
  double own = default_of(buffer, d);
  if (set->stated > 0) return (Guess){set->stated, .is_likely = true};
  if (set->role.value > 0) return set->role;
  if (set->written > 0) return (Guess){set->written, .is_likely = true};
  if (namesake(g, buffer, d) > 0) return (Guess){namesake(g, buffer, d), .is_likely = true};
  if (set->wide > 0 && !set->is_channels) return (Guess){set->wide};
  return own == 1 ? (Guess){1} : (Guess){NARROW, NARROW - 1, true};
}

Map guess_sizes(Ir *ir, const Pipeline *pipeline) {
  Guesser g = {ir, pipeline};
  void (*const steps[])(Guesser *, const Stage *) = {join_indices, find_windows, find_factors,
                                                     find_written_ranges};
  for (int i = 0; i < COUNT_OF(steps); i++) {
    vec_each (func, pipeline->funcs) {
      vec_each (stage, (*func)->stages) steps[i](&g, *stage);
    }
  }
  vec_each (argument, pipeline->arguments) {
    for (int d = 0; argument->buffer && d < argument->buffer->dimensions; d++)
      add_to_set(&g, argument->buffer, d);
  }
  vec_each (argument, pipeline->arguments) {
    for (int d = 0; argument->buffer && d < argument->buffer->dimensions; d++) {
      Guess guess = guess_for(&g, argument->buffer, d);
      ir_put(ir, &g.guesses, argument->buffer->shape[d].extent,
             arena_copy(&ir->arena, &guess, sizeof guess));
    }
  }
  return g.guesses;
}
