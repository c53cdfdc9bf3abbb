// Lays a function's values out, and chooses the memory that holds them.
//
// A dimension whose extent has a small constant bound gets that much room, so that its strides are
// constants. In a kernel, storage that proves too large is a slice of a global buffer.
#include "ir/analysis/monotone.h"
#include "ir/analysis/prove.h"
#include "ir/analysis/range.h"
#include "lowering/nest/loop_level.h"

enum {
  MAX_PADDED_ELEMENTS = 1 << 20,
  // Beside a dimension with no bound. A bound may be far too loose, as an i32 over 2048 is.
  MAX_PADDED_SLICE = 1 << 12,
  MAX_AUTO_STACK_BYTES = 16 << 10,
  MAX_STACK_BYTES = 1 << 20,
  MAX_AUTO_PRIVATE_BYTES = 16 << 10,
  MAX_REGISTER_BYTES = 4096,
  MAX_ALIGNMENT = 1 << 20,
};

typedef struct Plan {
  Program *program;
  const Unit *unit;
  LoopLevel *origin, *home; // Where the box is known, and where the allocation goes.
  Expr extents[MAX_DIMENSIONS];
  int64_t bytes; // Of all elements, or INT64_MAX if that is not constant.
  Memory memory;
  bool is_private; // In a kernel: each thread has its own copy.
  bool may_spill;  // From shared memory, if neither that nor the threads' registers can hold it.
} Plan;

static int widest_element(const Func *f) {
  int bytes = 1;
  vec_each (type, f->types) bytes = (int)max64(bytes, type_bytes(*type));
  return bytes;
}

static int64_t times(int64_t a, int64_t b) { return range_mul(range_point(a), range_point(b)).hi; }

static void measure(Plan *p, Box box, const int *fold) {
  Ir *ir = p->program->ir;
  int64_t most[MAX_DIMENSIONS], padded = 1, limit = MAX_PADDED_ELEMENTS;
  for (int d = 0; d < box.count; d++) {
    p->extents[d] = fold && fold[d] ? make_index(ir, fold[d]) : interval_extent(ir, box.dims[d]);
    most[d] = max64(upper_bound(ir, p->extents[d]), 1);
    if (most[d] > MAX_PADDED_ELEMENTS) limit = MAX_PADDED_SLICE;
  }
  for (int d = 0; d < box.count; d++)
    if (most[d] <= limit) padded = times(padded, most[d]);
  p->bytes = times(widest_element(p->unit->func), max64(p->unit->func->placement.ring, 1));
  for (int d = 0; d < box.count; d++) {
    if (expr_is_const(p->extents[d]) || (most[d] <= limit && padded <= limit))
      p->extents[d] = make_index(ir, most[d]);
    p->bytes = times(p->bytes, expr_is_const(p->extents[d]) ? most[d] : INT64_MAX);
  }
}

static bool nest_has_threads(const Nest *nest) {
  vec_each (loop, nest->loops)
    if (loop_is_thread(loop->kind)) return true;
  return false;
}

static bool has_threads(const Func *f) {
  vec_each (stage, f->stages) {
    if (nest_has_threads(&(*stage)->nest)) return true;
    vec_each (version, (*stage)->specializations)
      if (nest_has_threads(&version->nest)) return true;
  }
  return false;
}

// Whether it is small, and its definition has no loop left once unrolled and vectorized.
static bool fits_registers(const Plan *p) {
  const Nest *nest = &p->unit->func->stages.items[0]->nest;
  int64_t flat = 1;
  vec_each (split, nest->splits) {
    vec_each (loop, nest->loops) {
      if (!split->fuse && loop->var == split->inner && loop_is_flat(loop->kind) &&
          expr_is_const(split->factor))
        flat = times(flat, split->factor->integer);
    }
  }
  for (int d = 0; d < p->unit->func->dimensions; d++) {
    vec_each (loop, nest->loops) {
      if (loop->var == p->unit->func->coordinates[d] && loop_is_flat(loop->kind))
        flat = times(flat, p->extents[d]->range.hi);
    }
  }
  bool all_flat = true;
  vec_each (loop, nest->loops) all_flat = all_flat && loop_is_flat(loop->kind);
  return p->bytes <= MAX_REGISTER_BYTES &&
         (all_flat || p->bytes <= times(flat, widest_element(p->unit->func)));
}

// Binds the loops inside `home` down to `here`.
static void bind_loops(Scope *scope, const LoopLevel *home, const LoopLevel *here) {
  if (here == home) return;
  bind_loops(scope, home, here->outer);
  vec_each (let, here->lets->children) scope_bind(scope, (*let)->symbol, (Interval){0});
  if (here->var) {
    Expr last = greatest_value(scope, make_by(scope->ir, OP_SUB, here->extent, 1));
    scope_bind(scope, here->var, (Interval){make_index(scope->ir, 0), last});
  }
}

// The most that `e`, which is known at `here`, can be inside `home`; or null.
static Expr greatest_within(const LoopLevel *home, const LoopLevel *here, Expr e) {
  if (expr_is_const(e) || here == home) return e;
  Scope scope = {home->program->ir};
  bind_loops(&scope, home, here);
  return greatest_value(&scope, e);
}

// Whether the host can bound a GPU block's tile by something tighter than the whole region.
static bool varies_by_call_alone(const Plan *p) {
  const LoopLevel *host = p->home;
  while (host->in_kernel) host = host->outer;
  for (int d = 0; d < p->unit->func->dimensions; d++)
    if (!greatest_within(host, p->origin, p->extents[d])) return false;
  return true;
}

static _Noreturn void refuse_memory(const Plan *p, const char *why) {
  const Func *f = p->unit->func;
  ir_error(p->program->ir, f->placement.memory_pos,
           "cannot store '%s' there: %s; compute it in a smaller tile, or leave out store_in",
           f->name, why);
}

// The largest buffer that a block's threads might hold in three quarters of their 4-byte registers.
static int block_register_bytes(const Device *gpu) { return 3 * gpu->processor_registers; }

static void choose_memory(Plan *p) {
  const Func *f = p->unit->func;
  Memory asked = f->placement.memory;
  bool is_bounded = p->bytes != INT64_MAX;
  if (!is_bounded && asked == MEMORY_REGISTER) refuse_memory(p, "its size has no constant bound");
  if (is_bounded && p->bytes > MAX_STACK_BYTES && asked != MEMORY_AUTO && asked != MEMORY_HEAP)
    refuse_memory(p, ir_format(p->program->ir, "it takes %lld bytes", (long long)p->bytes));
  bool is_local = asked == MEMORY_STACK || asked == MEMORY_REGISTER;
  if (!p->home->in_kernel) {
    bool is_small =
        is_local ? is_bounded : asked == MEMORY_AUTO && p->bytes <= MAX_AUTO_STACK_BYTES;
    p->memory = !is_small                                       ? MEMORY_HEAP
                : asked == MEMORY_REGISTER || fits_registers(p) ? MEMORY_REGISTER
                                                                : MEMORY_STACK;
    return;
  }
  p->is_private = !has_threads(f) && (p->home->in_threads || (is_bounded && is_local) ||
                                      (asked == MEMORY_AUTO && fits_registers(p)));
  const Device *gpu = &p->program->target->gpu;
  if (p->is_private && is_local && is_bounded && gpu->private_bytes &&
      p->bytes > gpu->private_bytes)
    refuse_memory(p, ir_format(p->program->ir,
                               "it takes %lld bytes, and Vulkan drivers give a thread %d KiB",
                               (long long)p->bytes, gpu->private_bytes >> 10));
  int64_t limit = p->is_private ? MAX_AUTO_PRIVATE_BYTES : gpu->shared.buffer_bytes;
  for (const LoopLevel *s = p->home; s && !p->is_private; s = s->outer)
    if (loop_is_thread(s->kind)) limit /= max64(upper_bound(p->program->ir, s->extent), 1);
  // CUDA can size shared memory at each launch, but a call that asks too much then fails.
  bool must_vary = asked == MEMORY_SHARED && gpu->shared.is_sized_at_launch;
  bool is_large = is_bounded ? asked == MEMORY_AUTO && p->bytes > limit : !must_vary;
  p->may_spill = is_large && (asked == MEMORY_AUTO || asked == MEMORY_SHARED) && has_threads(f) &&
                 (f->placement.ring < 2 || p->bytes <= gpu->shared.usual_bytes) &&
                 !p->home->in_threads &&
                 (is_bounded ? p->bytes <= block_register_bytes(gpu) : varies_by_call_alone(p));
  if (asked == MEMORY_HEAP || (is_large && !p->may_spill))
    p->memory = MEMORY_HEAP;
  else
    p->memory = p->is_private && asked != MEMORY_SHARED ? MEMORY_REGISTER : MEMORY_SHARED;
}

// The extent to allocate along `d`. Storage that is hoisted must hold the box of any iteration.
static Expr size_at_home(Plan *p, Box box, int d) {
  Ir *ir = p->program->ir;
  Expr extent = p->extents[d];
  if (expr_is_const(extent)) return extent;
  Expr used = box.used;
  if (p->home != p->origin) {
    const Box *root = &p->unit->root->storage;
    // A tile is at most the whole, and what rounding up adds to it.
    int64_t slack = 0;
    vec_each (stage, p->unit->func->stages) {
      vec_each (split, (*stage)->nest.splits) {
        if (split->tail == TAIL_ROUND_UP && expr_is_const(split->factor))
          slack += split->factor->integer + p->unit->func->placement.dimensions[d].align_bounds;
      }
    }
    Expr whole = make_by(ir, OP_ADD, interval_extent(ir, root->dims[d]), slack);
    Expr most = greatest_within(p->home, p->origin, extent);
    extent = most ? make2(ir, OP_MIN, most, whole) : whole;
    used = root->used;
  }
  return make3(ir, OP_SELECT, used, extent, make_index(ir, 0));
}

// How many lanes the definition's vectors have along a dimension; 1 if it has none.
static int64_t lanes_along(const Func *f, int d) {
  const Nest *nest = &f->stages.items[0]->nest;
  vec_each (loop, nest->loops) {
    const Symbol *var = loop->var;
    int64_t lanes = INT64_MAX;
    for (int i = nest->splits.count - 1; i >= 0 && loop->kind == LOOP_VECTOR; i--) {
      const Split *split = &nest->splits.items[i];
      if (split->fuse || (var != split->inner && var != split->outer)) continue;
      if (var == split->inner && expr_is_const(split->factor))
        lanes = min64(lanes, split->factor->integer & -split->factor->integer);
      var = split->whole;
    }
    if (loop->kind == LOOP_VECTOR && var == f->coordinates[d]) return lanes;
  }
  return 1;
}

// In elements. Rows are padded to whole vectors, unless they are shorter than two.
static int64_t row_alignment(const Plan *p, int d, bool is_innermost) {
  const Func *f = p->unit->func;
  if (f->placement.dimensions[d].align_storage) return f->placement.dimensions[d].align_storage;
  if (!is_innermost || f->dimensions == 1 || p->memory == MEMORY_REGISTER || p->is_private)
    return 1;
  int64_t lanes = target_lanes(p->program->target, f->types.items[0]);
  // A row of unknown length may be just a few channels, so pad only as far as it is vectorized.
  if (!expr_is_const(p->extents[d]) && !target_has_gpu(p->program->target))
    lanes = min64(lanes, lanes_along(f, d));
  return p->extents[d]->range.hi >= 2 * lanes ? lanes : 1;
}

static Expr bind_at_home(const Plan *p, Expr e, const char *name) {
  Ir *ir = p->program->ir;
  if (e->depth < 2) return e;
  // A factor stays outside the name, as it says how rows are aligned.
  int64_t factor = known_alignment(e, MAX_ALIGNMENT);
  Expr rest = make_by(ir, OP_DIV, e, factor);
  if (factor > 1 && known_alignment(rest, MAX_ALIGNMENT) < factor)
    return make_by(ir, OP_MUL, bind_at_home(p, rest, name), factor);
  Symbol *s = symbol_new(ir, name, TYPE_INDEX, ROLE_VALUE);
  s->level = p->home->depth;
  stmt_append(ir, p->home->lets, stmt_let(ir, s, e));
  return expr_var(ir, s);
}

static Expr divide_up(Ir *ir, Expr e, int64_t n) {
  return make_by(ir, OP_DIV, make_by(ir, OP_ADD, e, n - 1), n);
}

// Adds an outer dimension that `position` picks from.
static void add_slices(const Plan *p, Layout *layout, ExprList *extents, Expr *size, Expr position,
                       Expr count) {
  Ir *ir = p->program->ir;
  *size = bind_at_home(p, *size, ir_format(ir, "%s.slice", p->unit->func->name));
  layout->offset = make2(ir, OP_ADD, layout->offset, make2(ir, OP_MUL, position, *size));
  *size = make2(ir, OP_MUL, *size, count);
  ir_push(ir, extents, count);
}

static const Layout *allocate_at(LoopLevel *here, LoopLevel *origin, LoopLevel *home, Unit *unit,
                                 Box box, const int *fold) {
  Program *program = here->program;
  Ir *ir = program->ir;
  const Func *f = unit->func;
  Plan p = {program, unit, origin, home};
  measure(&p, box, fold);
  choose_memory(&p);
  LoopLevel *owner = p.home;
  // The host works out any size that varies.
  while ((p.memory == MEMORY_HEAP || p.bytes == INT64_MAX) && p.home->in_kernel)
    p.home = p.home->outer;
  LoopLevel *holder = p.memory == MEMORY_HEAP ? p.home : owner;

  Layout *layout = ir_new(ir, Layout);
  *layout = (Layout){ir_array(ir, Symbol *, f->types.count), ir_array(ir, Expr *, f->types.count),
                     .offset = make_index(ir, 0)};
  Expr *strides = ir_array(ir, Expr, f->dimensions), size = make_index(ir, 1);
  ExprList extents = {0};
  for (int i = 0; i < f->dimensions; i++) {
    int d = f->placement.storage_order[i];
    int64_t n = row_alignment(&p, d, i == 0);
    Expr extent = size_at_home(&p, box, d);
    int phases = f->placement.dimensions[d].phases;
    if (phases > 1) {
      layout->phase_length[d] =
          bind_at_home(&p, divide_up(ir, extent, phases),
                       ir_format(ir, "%s.%s.phase", f->name, f->coordinates[d]->name));
      extent = make_by(ir, OP_MUL, layout->phase_length[d], phases);
    }
    extent = make_by(ir, OP_MUL, divide_up(ir, extent, n), n);
    layout->min[d] = box.dims[d].lo;
    layout->fold[d] = fold ? fold[d] : 0;
    strides[d] =
        bind_at_home(&p, size, ir_format(ir, "%s.%s.stride", f->name, f->coordinates[d]->name));
    size = make2(ir, OP_MUL, strides[d], extent);
    ir_push(ir, &extents, extent);
  }
  if (f->placement.ring > 1 && here->var) {
    Expr copies = make_index(ir, f->placement.ring);
    add_slices(&p, layout, &extents, &size, make2(ir, OP_MOD, expr_var(ir, here->var), copies),
               copies);
    layout->async = here->in_kernel && !p.is_private;
  }
  for (const LoopLevel *s = owner; s->in_kernel && p.memory != MEMORY_REGISTER; s = s->outer) {
    // Iterations that run at the same time need a slice each, unless each has its own allocation.
    bool is_held_outside =
        p.memory == MEMORY_HEAP && (s->kind == LOOP_GPU_BLOCK || s->kind == LOOP_VECTOR);
    if (!s->var || !(loop_is_thread(s->kind) || is_held_outside)) continue;
    Expr count = s->var->range.hi < MAX_PADDED_ELEMENTS ? make_index(ir, s->var->range.hi + 1)
                 : p.memory == MEMORY_HEAP ? greatest_within(p.home, s->outer, s->extent)
                                           : NULL;
    if (!count) refuse_memory(&p, "the threads that each need a copy have no constant bound");
    add_slices(&p, layout, &extents, &size, expr_var(ir, s->var), make_by(ir, OP_MAX, count, 0));
  }

  for (int i = 0; i < f->types.count; i++) {
    const char *name = f->types.count > 1 ? ir_format(ir, "%s.%d", f->name, i) : f->name;
    Symbol *buffer = layout->buffers[i] = symbol_buffer(ir, name, f->types.items[i], p.memory);
    buffer->func = f;
    buffer->holds_no_nan = unit->holds_no_nan[i];
    buffer->level = holder->depth;
    layout->strides[i] = strides;
    // The extents stay apart until the allocation is placed, as their product could overflow.
    Stmt *allocation = stmt_new(ir, STMT_ALLOCATE);
    allocation->symbol = buffer;
    allocation->allocate.may_spill = p.may_spill;
    vec_each (extent, extents) ir_push(ir, &allocation->exprs, *extent);
    if (expr_is_const(size)) allocation->exprs = (ExprList){0};
    if (expr_is_const(size)) ir_push(ir, &allocation->exprs, size);
    ir_push(ir, &holder->allocations, allocation);
  }
  return layout;
}

const Layout *allocate(LoopLevel *here, LoopLevel *origin, Unit *unit, Box box, const int *fold) {
  return allocate_at(here, origin, enclosing_level(here, &unit->func->placement.hoist), unit, box,
                     fold);
}

Func *scratch_func(Ir *ir, const Func *f, const char *suffix) {
  Func *copy = arena_copy(&ir->arena, f, sizeof *f);
  copy->name = ir_format(ir, "%s.%s", f->name, suffix);
  copy->kind = FUNC_SCRATCH;
  copy->types.items = arena_copy(&ir->arena, f->types.items, sizeof(Type) * (size_t)f->types.count);
  copy->placement = (Placement){.compute = f->placement.compute,
                                .memory_pos = f->pos,
                                .dimensions = ir_array(ir, DimensionPlan, MAX_DIMENSIONS),
                                .storage_order = ir_array(ir, int, MAX_DIMENSIONS)};
  for (int d = 0; d < f->dimensions; d++) {
    copy->placement.dimensions[d].align_bounds = f->placement.dimensions[d].align_bounds;
    copy->placement.storage_order[d] = f->placement.storage_order[d];
  }
  return copy;
}

LoopLevel scratch_level(LoopLevel *outer, bool starts_kernel) {
  return (LoopLevel){.program = outer->program,
                     .outer = outer,
                     .depth = outer->depth,
                     .in_kernel = outer->in_kernel || starts_kernel,
                     .in_threads = outer->in_threads,
                     .lets = stmt_new(outer->program->ir, STMT_BLOCK)};
}

const Layout *allocate_scratch(LoopLevel *home, Unit *unit, Box box) {
  return allocate_at(home, home, home, unit, box, NULL);
}
