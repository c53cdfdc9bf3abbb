// The entry's part in buffers' shapes: it reads them, says what the call needs of them, and has the
// runtime hold them to their constraints.
#include "lowering/host/shapes.h"

#include "lowering/bounds/exact.h"
#include "runtime/include/weft_abi.h"

// Positions in a halide_buffer_t, as pointers, and in a halide_dimension_t, as i32s.
enum { BUFFER_DIM = 5 };
enum { DIM_MIN, DIM_EXTENT, DIM_STRIDE, DIM_SIZE = 4 };

static Expr load_at(Ir *ir, Type type, Symbol *buffer, int position) {
  return expr_load(ir, type, buffer, make_index(ir, position), expr_bool(ir, true));
}

static Symbol *bind_dims(Ir *ir, Stmt *block, const Parameter *p) {
  Symbol *dims =
      symbol_buffer(ir, ir_format(ir, "%s.dim", p->unit->func->name), TYPE_I32, MEMORY_HEAP);
  stmt_append(ir, block, stmt_let(ir, dims, load_at(ir, TYPE_HANDLE, p->symbol, BUFFER_DIM)));
  return dims;
}

static Expr load_field(Ir *ir, Symbol *dims, int d, int field) {
  return make_cast(ir, TYPE_INDEX, load_at(ir, TYPE_I32, dims, d * DIM_SIZE + field));
}

// Binds the variable in `exact`, which is that variable or a multiple of it. Only a bounds query
// gets past the checks with a `value` that has to be rounded down.
static void bind_field(Ir *ir, Stmt *block, Expr exact, Expr value) {
  if (exact->op == OP_MUL) {
    Range range = exact->args[0]->range;
    value = make3(ir, OP_CLAMP, make2(ir, OP_DIV, value, exact->args[1]), make_index(ir, range.lo),
                  make_index(ir, range.hi));
    exact = exact->args[0];
  }
  stmt_append(ir, block, stmt_let(ir, exact->symbol, value));
}

// In a bounds query, a buffer that breaks its constraints grows until it meets them.
static Expr covering_extent(Ir *ir, const Shape *shape, Symbol *dims, int d, Expr min) {
  Expr extent = load_field(ir, dims, d, DIM_EXTENT), zero = make_index(ir, 0);
  if (shape->fixed_min || shape->min_multiple) {
    Expr before = make2(ir, OP_MAX, make2(ir, OP_SUB, load_field(ir, dims, d, DIM_MIN), min), zero);
    Expr longer = make_by(ir, OP_MIN, make2(ir, OP_ADD, extent, before), INT32_MAX);
    extent = make3(ir, OP_SELECT, make2(ir, OP_LT, zero, extent), longer, extent);
  }
  return shape->extent_multiple ? make_by(ir, OP_ADD, extent, shape->extent_multiple - 1) : extent;
}

void read_shape(Program *program, Stmt *block, const Parameter *p) {
  Ir *ir = program->ir;
  const Func *f = p->unit->func;
  if (!f->dimensions) return;
  Symbol *dims = bind_dims(ir, block, p);
  for (int d = 0; d < f->dimensions; d++) {
    const Shape *shape = &f->shape[d];
    Expr min = map_get(&program->exact, shape->min);
    if (!p->element && !shape->fixed_min)
      bind_field(ir, block, min, load_field(ir, dims, d, DIM_MIN));
    if (!p->element && !shape->fixed_extent)
      bind_field(ir, block, map_get(&program->exact, shape->extent),
                 covering_extent(ir, shape, dims, d, min));
    if (!shape->fixed_stride)
      bind_field(ir, block, p->unit->argument.strides[p->element][d],
                 load_field(ir, dims, d, DIM_STRIDE));
  }
}

static bool is_constrained(const Parameter *p) {
  for (int d = 0; parameter_is_used(p) && d < p->unit->func->dimensions; d++)
    if (shape_is_constrained(&p->unit->func->shape[d])) return true;
  return false;
}

static bool is_checked(const Parameter *p) {
  for (int d = 0; parameter_is_used(p) && d < p->unit->func->dimensions; d++)
    if (p->unit->func->shape[d].is_checked) return true;
  return false;
}

static Interval needed_interval(Program *program, const Unit *unit, int d) {
  Ir *ir = program->ir;
  Interval nothing = {make_index(ir, 0), make_index(ir, -1)};
  if (func_is_in_place(unit->func)) {
    // What is read of its old contents includes the whole buffer.
    Box box = unit_of(program, unit->func->twin)->root->storage;
    return interval_select(ir, make2(ir, OP_AND, program->active, box.used), box.dims[d],
                           unit->buffer.dims[d]);
  }
  if (unit->func->kind == FUNC_OUTPUT) return unit->buffer.dims[d];
  if (!unit->root) return nothing;
  Box box = unit->root->storage;
  return interval_select(ir, make2(ir, OP_AND, program->active, box.used), box.dims[d], nothing);
}

// Whether the origin or the extent of a later dimension is declared in terms of this one.
static bool shapes_others(Ir *ir, const Func *f, int d) {
  for (const Shape *later = &f->shape[d + 1]; later < f->shape + f->dimensions; later++) {
    Expr declared[] = {later->fixed_min, later->fixed_extent};
    for (int i = 0; i < COUNT_OF(declared) && later->bounds_use_own; i++)
      if (declared[i] && (expr_uses(ir, declared[i], f->shape[d].min) ||
                          expr_uses(ir, declared[i], f->shape[d].extent)))
        return true;
  }
  return false;
}

static Expr is_empty(Ir *ir, Interval x) { return make2(ir, OP_LT, x.hi, x.lo); }

// Either may be empty.
static Interval hull(Ir *ir, Interval x, Interval given) {
  Interval both = {make2(ir, OP_MIN, x.lo, given.lo), make2(ir, OP_MAX, x.hi, given.hi)};
  return interval_select(ir, is_empty(ir, x), given,
                         interval_select(ir, is_empty(ir, given), x, both));
}

// What a bounds query answers for a dimension whose region is `x`.
static Interval answered_interval(Ir *ir, const Unit *unit, int d, Interval x) {
  const Func *f = unit->func;
  const Shape *shape = &f->shape[d];
  Interval given = unit->buffer.dims[d];
  if (shape->is_checked && (shape->fixed_extent || func_is_in_place(f))) return given;
  if (shape->is_checked && shape->fixed_min) x.lo = make2(ir, OP_MAX, x.lo, given.lo);
  if (shape->is_checked) {
    Expr fits = interval_is_within(ir, x, make_index(ir, INT32_MIN), make_index(ir, INT32_MAX));
    fits = make2(ir, OP_AND, fits, make_by(ir, OP_LT, make2(ir, OP_SUB, x.hi, x.lo), INT32_MAX));
    x = interval_select(ir, fits, x, given);
  }
  // Its checked reads stand for the buffer itself, or for one point of an empty one. Only other
  // reads can ask for more.
  if (shape->is_unbounded)
    return interval_select(
        ir, interval_is_within(ir, x, given.lo, make2(ir, OP_MAX, given.lo, given.hi)), given,
        hull(ir, x, given));
  // One that shapes others does not shrink, as they would shrink with it.
  return shapes_others(ir, f, d) ? hull(ir, x, given) : x;
}

int store_needs(const Entry *entry, Program *program, Stmt *block, Symbol *needs) {
  Ir *ir = program->ir;
  Expr any = expr_int(ir, TYPE_I64, WEFT_ANY);
  int position = 0;
  vec_each (p, entry->parameters) {
    for (int d = 0; p->unit && d < p->unit->func->dimensions; d++) {
      const Shape *shape = &p->unit->func->shape[d];
      Interval x = needed_interval(program, p->unit, d);
      if (parameter_is_used(p))
        x = interval_select(ir, program->is_query, answered_interval(ir, p->unit, d, x), x);
      bool declares = parameter_is_used(p) && !is_constrained(p);
      store_next(ir, block, needs, &position, make_cast(ir, TYPE_I64, x.lo));
      store_next(ir, block, needs, &position, make_cast(ir, TYPE_I64, x.hi));
      store_next(ir, block, needs, &position,
                 declares && shape->fixed_extent
                     ? make_cast(ir, TYPE_I64, map_get(&program->exact, shape->extent))
                     : any);
      store_next(ir, block, needs, &position,
                 declares && shape->fixed_stride
                     ? make_cast(ir, TYPE_I64, map_get(&program->exact, shape->stride))
                     : any);
    }
  }
  return position;
}

// The calls that fit one constrained buffer.
typedef struct Fitting {
  Program *program;
  Stmt *block;
  const Expr *args; // Of weft_check_buffers.
  int argument;
  Symbol *dims;
  Map own; // The buffer's symbols, as the runtime has left them so far.
} Fitting;

static Expr declared_now(Fitting *f, Expr declared) {
  Ir *ir = f->program->ir;
  if (!declared) return expr_int(ir, TYPE_I64, WEFT_ANY);
  return make_cast(ir, TYPE_I64, exact_value(f->program, expr_replace(ir, declared, &f->own)));
}

static void reread(Fitting *f, Symbol *source, int field) {
  Ir *ir = f->program->ir;
  Symbol *now = symbol_new(ir, source->name, TYPE_I32, ROLE_VALUE);
  stmt_append(
      ir, f->block,
      stmt_let(ir, now, load_at(ir, TYPE_I32, f->dims, source->dimension * DIM_SIZE + field)));
  ir_put(ir, &f->own, expr_var(ir, source), expr_var(ir, now));
}

static void call_fit(Fitting *f, const char *name, int d, const Expr *declared, int count) {
  Ir *ir = f->program->ir;
  ExprList args = {0};
  for (int i = 0; i < CHECK_ARGUMENTS; i++) ir_push(ir, &args, f->args[i]);
  ir_push(ir, &args, expr_int(ir, TYPE_I32, f->argument));
  ir_push(ir, &args, expr_int(ir, TYPE_I32, d));
  for (int i = 0; i < count; i++) ir_push(ir, &args, declared_now(f, declared[i]));
  append_checked_call(ir, f->block, name, args.items, args.count);
}

// A declaration may use the buffer's own shape, which a bounds query is still working out. So the
// runtime settles one field at a time, in an order in which each has what it uses.
static void fit_buffer(Fitting *f, const Parameter *p) {
  const Func *buffer = p->unit->func;
  f->dims = bind_dims(f->program->ir, f->block, p);
  for (int d = 0; d < buffer->dimensions; d++) {
    const Shape *shape = &buffer->shape[d];
    call_fit(f, "weft_fit_bounds", d, (Expr[]){shape->fixed_min, shape->fixed_extent}, 2);
    reread(f, shape->min, DIM_MIN);
    reread(f, shape->extent, DIM_EXTENT);
  }
  for (int late = 0; late < 2; late++) {
    for (int d = 0; d < buffer->dimensions; d++) {
      const Shape *shape = &buffer->shape[d];
      if (late != (!shape->fixed_stride || shape->stride_uses_strides)) continue;
      call_fit(f, "weft_fit_stride", d, &shape->fixed_stride, 1);
      // All the elements of a tuple go by the first one's strides.
      if (!p->element) reread(f, shape->stride, DIM_STRIDE);
    }
  }
}

void fit_buffers(const Entry *entry, Program *program, Stmt *block, const Expr *args) {
  Fitting fitting = {program, .args = args};
  vec_each (p, entry->parameters) {
    if (!p->element) fitting.own = (Map){0};
    fitting.block = is_constrained(p) ? block : stmt_new(entry->ir, STMT_BLOCK);
    if (is_constrained(p) || is_checked(p)) fit_buffer(&fitting, p);
    if (!is_constrained(p) && is_checked(p))
      stmt_append(entry->ir, block, stmt_if_rarely(entry->ir, program->is_query, fitting.block));
    fitting.argument++;
  }
}
