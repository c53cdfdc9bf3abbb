// The `entry` pass: adds what the C function does before it computes anything.
//
//   body
//
// becomes
//
//   weft_check_arguments;  weft_check_values, for scalars' ranges and buffers' alignments
//   read the buffers' shapes;  check the assertions
//   work out the regions;  check that they fit 32 bits and the schedule
//   weft_fit_bounds and weft_fit_stride, for each dimension of a constrained buffer
//   weft_check_buffers, which compares buffers with regions, or answers a bounds query
//   body
#include "lowering/host/entry.h"
#include "lowering/bounds/exact.h"
#include "runtime/include/weft_abi.h"
#include "runtime/include/weft_runtime.h"

// Positions in a halide_buffer_t, as pointers, and in a halide_dimension_t, as i32s.
enum { BUFFER_DIM = 5 };
enum { DIM_MIN, DIM_EXTENT, DIM_STRIDE, DIM_SIZE = 4 };

static bool is_used(const Parameter *p) {
  return p->unit && (p->unit->root || p->unit->is_measured);
}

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

// Binds the fields of a shape that the source does not declare.
static void read_shape(Program *program, Stmt *block, const Parameter *p) {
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
  for (int d = 0; is_used(p) && d < p->unit->func->dimensions; d++)
    if (shape_is_constrained(&p->unit->func->shape[d])) return true;
  return false;
}

static bool is_checked(const Parameter *p) {
  for (int d = 0; is_used(p) && d < p->unit->func->dimensions; d++)
    if (p->unit->func->shape[d].is_checked) return true;
  return false;
}

static void store_at(Ir *ir, Stmt *block, Symbol *table, int *position, Expr value) {
  stmt_append(ir, block, stmt_store(ir, table, make_index(ir, (*position)++), value));
}

static Expr bits_of(Ir *ir, Expr scalar) {
  Type type = scalar->type;
  if (type.code == CODE_HANDLE) return scalar;
  if (!type_is_bool(type))
    scalar = make_convert(ir, OP_REINTERPRET, TYPE(CODE_UINT, type.bits), scalar);
  return make_cast(ir, TYPE_U64, scalar);
}

static Interval select_interval(Ir *ir, Expr condition, Interval a, Interval b) {
  return (Interval){make3(ir, OP_SELECT, condition, a.lo, b.lo),
                    make3(ir, OP_SELECT, condition, a.hi, b.hi)};
}

static Interval needed_interval(Program *program, const Unit *unit, int d) {
  Ir *ir = program->ir;
  Interval nothing = {make_index(ir, 0), make_index(ir, -1)};
  if (func_is_in_place(unit->func)) {
    // What is read of its old contents includes the whole buffer.
    Box box = unit_of(program, unit->func->twin)->root->storage;
    return select_interval(ir, box.used, box.dims[d], unit->buffer.dims[d]);
  }
  if (unit->func->kind == FUNC_OUTPUT) return unit->buffer.dims[d];
  if (!unit->root) return nothing;
  Box box = unit->root->storage;
  return select_interval(ir, make2(ir, OP_AND, program->active, box.used), box.dims[d], nothing);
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
  return select_interval(ir, is_empty(ir, x), given,
                         select_interval(ir, is_empty(ir, given), x, both));
}

static Expr is_within(Ir *ir, Interval x, Expr lo, Expr hi) {
  return make2(ir, OP_AND, make2(ir, OP_LE, lo, x.lo), make2(ir, OP_LE, x.hi, hi));
}

// What a bounds query answers for a dimension whose region is `x`.
static Interval answered_interval(Ir *ir, const Unit *unit, int d, Interval x) {
  const Func *f = unit->func;
  const Shape *shape = &f->shape[d];
  Interval given = unit->buffer.dims[d];
  if (shape->is_checked && (shape->fixed_extent || func_is_in_place(f))) return given;
  if (shape->is_checked && shape->fixed_min) x.lo = make2(ir, OP_MAX, x.lo, given.lo);
  if (shape->is_checked) {
    Expr fits = is_within(ir, x, make_index(ir, INT32_MIN), make_index(ir, INT32_MAX));
    fits = make2(ir, OP_AND, fits, make_by(ir, OP_LT, make2(ir, OP_SUB, x.hi, x.lo), INT32_MAX));
    x = select_interval(ir, fits, x, given);
  }
  // Its checked reads stand for the buffer itself, or for one point of an empty one. Only other
  // reads can ask for more.
  if (shape->is_unbounded)
    return select_interval(ir, is_within(ir, x, given.lo, make2(ir, OP_MAX, given.lo, given.hi)),
                           given, hull(ir, x, given));
  // One that shapes others does not shrink, as they would shrink with it.
  return shapes_others(ir, f, d) ? hull(ir, x, given) : x;
}

// Fills the rows of weft_need. Returns how many i64s that takes.
static int store_needs(const Entry *entry, Program *program, Stmt *block, Symbol *needs) {
  Ir *ir = program->ir;
  Expr any = expr_int(ir, TYPE_I64, WEFT_ANY);
  int position = 0;
  vec_each (p, entry->parameters) {
    for (int d = 0; p->unit && d < p->unit->func->dimensions; d++) {
      const Shape *shape = &p->unit->func->shape[d];
      Interval x = needed_interval(program, p->unit, d);
      if (is_used(p))
        x = select_interval(ir, program->is_query, answered_interval(ir, p->unit, d, x), x);
      bool declares = is_used(p) && !is_constrained(p);
      store_at(ir, block, needs, &position, make_cast(ir, TYPE_I64, x.lo));
      store_at(ir, block, needs, &position, make_cast(ir, TYPE_I64, x.hi));
      store_at(ir, block, needs, &position,
               declares && shape->fixed_extent
                   ? make_cast(ir, TYPE_I64, map_get(&program->exact, shape->extent))
                   : any);
      store_at(ir, block, needs, &position,
               declares && shape->fixed_stride
                   ? make_cast(ir, TYPE_I64, map_get(&program->exact, shape->stride))
                   : any);
    }
  }
  return position;
}

static Expr uses_table(const Entry *entry) {
  uint8_t *uses = ir_array(entry->ir, uint8_t, entry->parameters.count);
  for (int i = 0; i < entry->parameters.count; i++) {
    const Parameter *p = &entry->parameters.items[i];
    if (is_used(p)) uses[i] = p->uses | WEFT_ARGUMENT_USED | (p->element ? WEFT_ARGUMENT_TWIN : 0);
  }
  return expr_var(entry->ir,
                  symbol_data(entry->ir, "uses", TYPE_U8, uses, (size_t)entry->parameters.count));
}

static Stmt *check_unless(const Entry *entry, Expr is_exempt, Check check) {
  Ir *ir = entry->ir;
  return stmt_if_rarely(ir, make1(ir, OP_NOT, make2(ir, OP_OR, is_exempt, check.condition)),
                        fail_with(entry, check.code, check.message));
}

// Makes the call, and returns its code if that is an error.
static Expr call_runtime(Ir *ir, Stmt *block, const char *name, const Expr *args, int count) {
  Stmt *call = stmt_call(ir, error_code(ir), name, args, count);
  Expr code = expr_var(ir, call->symbol);
  stmt_append(ir, block, call);
  stmt_append(ir, block, stmt_if_rarely(ir, make_by(ir, OP_LT, code, 0), stmt_return(ir, code)));
  return make_by(ir, OP_EQ, code, WEFT_BOUNDS_QUERY);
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

enum { CHECK_ARGUMENTS = 6 };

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

static void fit_buffers(const Entry *entry, Program *program, Stmt *block, const Expr *args) {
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

// Once they are checked, scalars have their ranges.
static void check_values(const Entry *entry, Stmt *block, const Expr *args) {
  Ir *ir = entry->ir;
  bool is_needed = false;
  vec_each (p, entry->parameters)
    is_needed |= p->argument && (p->argument->least || p->argument->most || p->argument->alignment);
  if (is_needed) append_checked_call(ir, block, "weft_check_values", args, CHECK_ARGUMENTS - 1);
  vec_each (p, entry->parameters)
    if (p->argument && !p->unit && p->symbol != p->argument->scalar)
      stmt_append(ir, block, stmt_let(ir, p->argument->scalar, expr_var(ir, p->symbol)));
}

// A bit for each of the first 64 arguments that `e` depends on. `known` caches the answers, and
// starts with those for the regions' lets.
static uint64_t arguments_in(Program *program, Expr e, Map *known) {
  if (!e->symbols) return 0;
  const uint64_t *found = map_get(known, e);
  if (found) return *found;
  uint64_t bits = 0;
  for (int i = 0; e->op == OP_VAR && i < program->pipeline->arguments.count && i < 64; i++) {
    const Argument *a = &program->pipeline->arguments.items[i];
    if (a->buffer ? e->symbol->func == a->buffer && e->symbol->role != ROLE_VALUE
                  : e->symbol == a->scalar)
      bits |= (uint64_t)1 << i;
  }
  for (int i = 0; i < e->count; i++) bits |= arguments_in(program, e->args[i], known);
  ir_put(program->ir, known, e, arena_copy(&program->ir->arena, &bits, sizeof bits));
  return bits;
}

// Adds to each overflow message the arguments that its check depends on, as the caller knows
// arguments and not stages.
static void name_arguments(Program *program) {
  Ir *ir = program->ir;
  Map known = {0};
  vec_each (let, program->region_lets->children) {
    if ((*let)->kind != STMT_LET) continue;
    uint64_t bits = arguments_in(program, stmt_expr(*let, 0), &known);
    ir_put(ir, &known, expr_var(ir, (*let)->symbol), arena_copy(&ir->arena, &bits, sizeof bits));
  }
  vec_each (check, program->checks) {
    uint64_t bits = check->code == halide_error_code_buffer_extents_too_large
                        ? arguments_in(program, check->condition, &known)
                        : 0;
    for (const char *joint = ", given"; bits;
         bits &= bits - 1, joint = bits & (bits - 1) ? "," : " and") {
      const Argument *a = &program->pipeline->arguments.items[__builtin_ctzll(bits)];
      check->message = ir_format(ir, "%s%s the %s of %s", check->message, joint,
                                 a->buffer ? "bounds" : "value", a->name);
    }
  }
}

Stmt *add_entry_checks(Entry *entry, Program *program, Stmt *body) {
  Ir *ir = program->ir;
  bool checks = !target_has(program->target, FEATURE_NO_ASSERTS);
  Vec(Check) assertions = {0};
  vec_each (a, program->pipeline->assertions)
    ir_push(ir, &assertions,
            (Check){exact_value(program, a->condition), halide_error_code_requirement_failed,
                    a->message});

  Stmt *block = stmt_new(ir, STMT_BLOCK);
  Symbol *values = symbol_buffer(ir, "arguments", TYPE_U64, MEMORY_STACK);
  Symbol *needs = symbol_buffer(ir, "needs", TYPE_I64, MEMORY_STACK);
  int position = 0;
  vec_each (p, entry->parameters)
    store_at(ir, block, values, &position, bits_of(ir, expr_var(ir, p->symbol)));
  Expr args[CHECK_ARGUMENTS] = {entry->user_context,
                                entry->metadata,
                                expr_var(ir, values),
                                uses_table(entry),
                                expr_int(ir, TYPE_I32, target_runtime_flags(program->target)),
                                expr_var(ir, needs)};
  Expr is_query = call_runtime(ir, block, "weft_check_arguments", args, COUNT_OF(args) - 1);
  stmt_append(ir, block, stmt_let(ir, program->is_query->symbol, is_query));
  check_values(entry, block, args);
  vec_each (p, entry->parameters)
    if (is_used(p)) read_shape(program, block, p);
  vec_each (check, assertions)
    if (checks) stmt_append(ir, block, check_unless(entry, is_query, *check));
  vec_each (let, program->region_lets->children) stmt_append(ir, block, *let);
  name_arguments(program);
  // A query's answer must not have wrapped either.
  vec_each (check, program->checks) {
    Expr is_exempt =
        check->code == halide_error_code_buffer_extents_too_large ? expr_bool(ir, false) : is_query;
    if (checks) stmt_append(ir, block, check_unless(entry, is_exempt, *check));
  }
  int need_count = store_needs(entry, program, block, needs);
  fit_buffers(entry, program, block, args);
  is_query = call_runtime(ir, block, "weft_check_buffers", args, COUNT_OF(args));
  Expr is_done = make2(ir, OP_OR, is_query, make1(ir, OP_NOT, program->active));
  stmt_append(ir, block, stmt_if_rarely(ir, is_done, stmt_return(ir, expr_int(ir, TYPE_I32, 0))));
  stmt_append(ir, block, body);
  vec_each (table, program->region_tables)
    block = stmt_allocate(ir, (*table)->symbol, stmt_expr(*table, 0), block);
  return stmt_allocate(ir, values, make_index(ir, position),
                       stmt_allocate(ir, needs, make_index(ir, need_count + 1), block));
}
