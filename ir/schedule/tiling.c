// Reads a Tiling off a stage's loops.
//
//   split(r, r, v, 4).split(r, r, t, 256).vectorize(v).gpu_threads(t).gpu_blocks(r)
//
// gives tiles of 4 steps for each of 256 threads, with a block for each tile.
#include "ir/schedule/tiling.h"

#include "ir/schedule/internal.h"

// A GPU thread keeps its part of a tile in registers, and a CPU unrolls its vectors.
enum { MAX_THREAD_POINTS = 128, MAX_VECTOR = 64, MAX_UNROLLED_VECTORS = 32, MAX_TASK_LINES = 4096 };
// The threads of a tile's lines wait for earlier tiles together, as one subgroup.
enum { MAX_CHAINED_LINES = 32 };

typedef enum Digit {
  DIGIT_VECTOR,
  DIGIT_THREADS,
  DIGIT_UNROLLED,
  DIGIT_SERIAL,
  DIGIT_SPREAD
} Digit;

typedef struct Parser {
  Ir *ir;
  const Stage *stage;
  Map facts;
  Tiling *tiling;
  Digits *digits; // Of the axis in hand,
  int reached;    // and the Digit that its loops have come to, or -1.
} Parser;

static _Noreturn void refuse(const Parser *p, const char *why) {
  const Nest *nest = &p->stage->nest;
  ir_error(p->ir, nest->method_pos, "with '%s', %s",
           nest->method == METHOD_SCAN ? "scan" : "reduce", why);
}

static Digit digit_of(const Parser *p, LoopKind kind) {
  if (loop_is_thread(kind)) return DIGIT_THREADS;
  if (kind == LOOP_VECTOR) return DIGIT_VECTOR;
  if (kind == LOOP_UNROLLED)
    return p->tiling->on_gpu && p->reached <= DIGIT_VECTOR ? DIGIT_VECTOR : DIGIT_UNROLLED;
  return kind == LOOP_SERIAL ? DIGIT_SERIAL : DIGIT_SPREAD;
}

static void read_loop(Parser *p, const Loop *loop, int64_t extent, bool is_outermost) {
  Ir *ir = p->ir;
  Digit digit = digit_of(p, loop->kind);
  if ((int)digit < p->reached || (digit == DIGIT_THREADS && p->reached == DIGIT_THREADS))
    refuse(p, ir_format(ir,
                        "a variable's loops are, from the inside out: vector, thread, unrolled, "
                        "serial, and block or parallel; '%s' is out of place",
                        loop_name(loop)));
  p->reached = (int)digit;
  Digits *d = p->digits;
  if (digit == DIGIT_SPREAD) {
    d->is_spread = true;
    return;
  }
  int *size = (int *[]){&d->vector, &d->threads, &d->unrolled, &d->serial}[digit];
  if (digit == DIGIT_SERIAL && is_outermost)
    extent = 0;
  else if (extent < 1 || *size * extent > 1 << 24)
    refuse(p,
           ir_format(ir, "'%s' needs a constant extent of at most 2^24; split it off by a number",
                     loop_name(loop)));
  *size *= (int)extent;
  if (digit == DIGIT_THREADS) d->thread_order = (int)(loop - p->stage->nest.loops.items);
}

static void read_variable(Parser *p, const Symbol *var, bool is_outermost) {
  const Nest *nest = &p->stage->nest;
  int64_t extent = ((const LoopFacts *)map_get(&p->facts, var))->extent;
  vec_each (split, nest->splits) {
    if (split->fuse && (split->inner == var || split->outer == var)) {
      read_variable(p, split->whole, is_outermost);
      if (p->reached < DIGIT_SERIAL || !is_outermost)
        refuse(p, "only a variable's outermost loop can be fused");
      return;
    }
    if (split->fuse || split->whole != var) continue;
    if (!is_outermost && (!expr_is_const(split->factor) || extent % split->factor->integer))
      refuse(p, ir_format(p->ir, "a split of the inner loop '%s' must divide it", var->name));
    read_variable(p, split->inner, false);
    read_variable(p, split->outer, is_outermost);
    return;
  }
  vec_each (loop, nest->loops)
    if (loop->var == var) read_loop(p, loop, extent, is_outermost);
}

static Symbol *variable_of(const Stage *stage, int axis) {
  int dimensions = stage->func->dimensions;
  if (axis >= dimensions) return stage->over.items[axis - dimensions].var;
  return stage_is_pure(stage, axis) ? stage->func->coordinates[axis]
                                    : stage->over.items[over_along(stage, axis)].var;
}

static void choose_axes(const Parser *p, const Combiner *c) {
  Tiling *t = p->tiling;
  int dimensions = p->stage->func->dimensions, tiled_steps = 0;
  t->along = c->dimension < 0 ? dimensions : c->dimension;
  for (int axis = 0; axis < t->axes; axis++) {
    bool is_step = axis == c->dimension || axis >= dimensions;
    t->is_chunked |= is_step && t->digits[axis].is_spread;
    if (digits_tile(t->digits[axis]) == 1) continue;
    if (is_step ? tiled_steps++ : t->across >= 0)
      refuse(p, "vector, thread and unrolled loops can come from one variable of the steps, and "
                "one other");
    *(is_step ? &t->along : &t->across) = axis;
  }
  if (t->along > dimensions && !c->commutes)
    refuse(p, "the order of this update's steps matters, so only its first 'over' variable can "
              "have vector, thread or unrolled loops");
}

static bool is_power_of_two(int n) { return !(n & (n - 1)); }

static void check_sizes(const Parser *p) {
  const Tiling *t = p->tiling;
  Digits along = t->digits[t->along],
         across = t->across < 0 ? (Digits){1, 1, 1, 1} : t->digits[t->across];
  int64_t unrolled = (int64_t)along.unrolled * across.unrolled,
          vector = (int64_t)along.vector * across.vector;
  if (!t->on_gpu) {
    if (along.vector > 1 && across.vector > 1)
      refuse(p, "only one variable can have a vector loop");
    if (!is_power_of_two(along.vector))
      refuse(p, "a vector along the steps needs a power of two of lanes");
    if (vector > MAX_VECTOR || unrolled > MAX_UNROLLED_VECTORS ||
        (across.vector > 1 && (int64_t)digits_tile(across) * across.serial > MAX_TASK_LINES))
      refuse(p, ir_format(p->ir,
                          "a tile has at most %d unrolled vectors of %d lanes, and a task %d lines",
                          MAX_UNROLLED_VECTORS, MAX_VECTOR, MAX_TASK_LINES));
    return;
  }
  if (!is_power_of_two(along.threads) || !is_power_of_two(across.threads))
    refuse(p, "the extent of a thread loop must be a power of two");
  if (across.unrolled > 1)
    refuse(p, "only the steps can have an unrolled loop outside their thread loop");
  if (vector > MAX_THREAD_POINTS || vector * unrolled > MAX_THREAD_POINTS)
    refuse(p, ir_format(p->ir, "a thread takes at most %d points of a tile", MAX_THREAD_POINTS));
  if (p->stage->nest.method == METHOD_SCAN && t->is_chunked && along.serial > 1)
    refuse(p, "the scanned variable can have a serial loop or a block loop, but not both");
  if (p->stage->nest.method == METHOD_SCAN && t->is_chunked &&
      along.threads * across.threads < MAX_CHAINED_LINES)
    refuse(p, ir_format(p->ir, "blocks that share a line need at least %d threads",
                        MAX_CHAINED_LINES));
  if (t->is_chunked && across.threads > 1 && along.threads > 1 &&
      (across.thread_order > along.thread_order || across.threads > MAX_CHAINED_LINES))
    refuse(p, ir_format(p->ir,
                        "if blocks share the steps, a thread loop over other points must be the "
                        "innermost, and at most %d long",
                        MAX_CHAINED_LINES));
}

const Tiling *stage_tiling(Ir *ir, const Stage *stage, const Combiner *combiner) {
  Tiling *t = ir_new(ir, Tiling);
  Parser p = {ir, stage, nest_facts(ir, stage, &stage->nest), t};
  *t = (Tiling){stage->func->dimensions + (combiner->dimension < 0 ? stage->over.count : 0),
                .across = -1};
  if (t->axes > MAX_TILING_AXES) refuse(&p, "there are too many variables");
  vec_each (loop, stage->nest.loops) {
    t->on_gpu |= loop_is_gpu(loop->kind);
    t->is_parallel |= loop->kind == LOOP_PARALLEL;
  }
  if (t->on_gpu && t->is_parallel) refuse(&p, "a stage cannot have both parallel and GPU loops");
  for (int axis = 0; axis < t->axes; axis++) {
    p.digits = &t->digits[axis];
    *p.digits = (Digits){1, 1, 1, 1};
    p.reached = -1;
    read_variable(&p, variable_of(stage, axis), true);
  }
  choose_axes(&p, combiner);
  check_sizes(&p);
  return t;
}
