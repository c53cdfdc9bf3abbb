// The C function's parameters, and what it does before it computes anything: read the buffers'
// shapes, check the assertions, work out the regions, and have the runtime hold the buffers to them
// or answer a bounds query.
#include "lowering/bounds/exact.h"
#include "lowering/survey.h"
#include "runtime/include/weft_abi.h"

// Positions in a halide_buffer_t, as pointers, and in a halide_dimension_t, as i32s.
enum { BUFFER_DIM = 5 };
enum { DIM_MIN, DIM_EXTENT, DIM_STRIDE, DIM_SIZE = 4 };

void declare_parameters(Lowering *l) {
  Ir *ir = l->ir;
  l->metadata = symbol_new(ir, "metadata", TYPE_HANDLE, ROLE_METADATA);
  l->gpu_call = symbol_new(ir, "gpu", TYPE_HANDLE, ROLE_VALUE);
  l->user_context = expr_int(ir, TYPE_HANDLE, 0);
  if (target_has(l->target, FEATURE_USER_CONTEXT)) {
    Symbol *context = symbol_new(ir, "user_context", TYPE_HANDLE, ROLE_SCALAR);
    l->user_context = expr_var(ir, context);
    ir_push(ir, &l->parameters, (Parameter){context});
  }
  vec_each (argument, l->pipeline->arguments) {
    if (!argument->buffer) ir_push(ir, &l->parameters, (Parameter){argument->scalar});
    for (int i = 0; argument->buffer && i < argument->buffer->types.count; i++) {
      Unit *unit = unit_of(l, argument->buffer);
      const char *name = ir_format(ir, "%s.buffer", unit->argument.buffers[i]->name);
      ir_push(ir, &l->parameters,
              (Parameter){symbol_buffer(ir, name, TYPE_HANDLE, MEMORY_HEAP), unit, i});
    }
  }
  vec_each (p, l->parameters) ir_push(ir, &l->module->entry->parameters, p->symbol);
}

static bool is_used(const Parameter *p) {
  return p->unit && (p->unit->root || p->unit->is_measured);
}

static Expr load_at(Ir *ir, Type type, Symbol *buffer, int position) {
  return expr_load(ir, type, buffer, make_index(ir, position), expr_bool(ir, true));
}

// A declared part of a shape is an expression, or another buffer's variable.
static void read_field(Ir *ir, Stmt *block, Expr variable, bool is_declared, Symbol *dims,
                       int position) {
  if (is_declared) return;
  stmt_append(ir, block,
              stmt_let(ir, variable->symbol,
                       make_cast(ir, TYPE_INDEX, load_at(ir, TYPE_I32, dims, position))));
}

static void read_shape(Lowering *l, Stmt *block, const Parameter *p) {
  Ir *ir = l->ir;
  const Func *f = p->unit->func;
  if (!f->dimensions) return;
  Symbol *dims = symbol_buffer(ir, ir_format(ir, "%s.dim", f->name), TYPE_I32, MEMORY_HEAP);
  stmt_append(ir, block, stmt_let(ir, dims, load_at(ir, TYPE_HANDLE, p->symbol, BUFFER_DIM)));
  for (int d = 0; d < f->dimensions; d++) {
    const Shape *shape = &f->shape[d];
    bool is_known = shape->fixed_extent || p->element;
    read_field(ir, block, map_get(&l->exact, shape->min), is_known, dims, d * DIM_SIZE + DIM_MIN);
    read_field(ir, block, map_get(&l->exact, shape->extent), is_known, dims,
               d * DIM_SIZE + DIM_EXTENT);
    read_field(ir, block, p->unit->argument.strides[p->element][d], shape->fixed_stride, dims,
               d * DIM_SIZE + DIM_STRIDE);
  }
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

// Fills the rows of weft_need. Returns how many i64s that takes.
static int store_needs(Lowering *l, Stmt *block, Symbol *needs) {
  Ir *ir = l->ir;
  Expr any = expr_int(ir, TYPE_I64, WEFT_ANY);
  int position = 0;
  vec_each (p, l->parameters) {
    for (int d = 0; p->unit && d < p->unit->func->dimensions; d++) {
      const Unit *unit = p->unit;
      const Shape *shape = &unit->func->shape[d];
      Interval x = {make_index(ir, 0), make_index(ir, -1)};
      if (unit->func->kind == FUNC_OUTPUT) {
        x = unit->buffer.dims[d];
      } else if (unit->root) {
        Box box = unit->root->storage;
        Expr used = make2(ir, OP_AND, l->active, box.used);
        x = (Interval){make3(ir, OP_SELECT, used, box.dims[d].lo, x.lo),
                       make3(ir, OP_SELECT, used, box.dims[d].hi, x.hi)};
      }
      bool declares = is_used(p);
      store_at(ir, block, needs, &position, make_cast(ir, TYPE_I64, x.lo));
      store_at(ir, block, needs, &position, make_cast(ir, TYPE_I64, x.hi));
      store_at(ir, block, needs, &position,
               declares && shape->fixed_extent
                   ? make_cast(ir, TYPE_I64, map_get(&l->exact, shape->extent))
                   : any);
      store_at(ir, block, needs, &position,
               declares && shape->fixed_stride
                   ? make_cast(ir, TYPE_I64, map_get(&l->exact, shape->stride))
                   : any);
    }
  }
  return position;
}

static Expr uses_table(Lowering *l) {
  uint8_t *uses = ir_array(l->ir, uint8_t, l->parameters.count);
  for (int i = 0; i < l->parameters.count; i++) {
    const Parameter *p = &l->parameters.items[i];
    if (is_used(p)) uses[i] = p->uses | WEFT_ARGUMENT_USED | (p->element ? WEFT_ARGUMENT_TWIN : 0);
  }
  return expr_var(l->ir, symbol_data(l->ir, "uses", TYPE_U8, uses, (size_t)l->parameters.count));
}

static Stmt *check_unless(Lowering *l, Expr is_exempt, Check check) {
  Ir *ir = l->ir;
  return if_rarely(ir, make1(ir, OP_NOT, make2(ir, OP_OR, is_exempt, check.condition)),
                   fail_with(l, check.code, check.message));
}

// Makes the call, and returns its code if that is an error.
static Expr call_runtime(Ir *ir, Stmt *block, const char *name, const Expr *args, int count) {
  Stmt *call = stmt_call(ir, error_code(ir), name, args, count);
  Expr code = expr_var(ir, call->symbol);
  stmt_append(ir, block, call);
  stmt_append(ir, block, if_rarely(ir, make_by(ir, OP_LT, code, 0), stmt_return(ir, code)));
  return make_by(ir, OP_EQ, code, WEFT_BOUNDS_QUERY);
}

// A bit for each of the first arguments that `e` depends on. `known` has those of the regions'
// names.
static uint64_t arguments_in(Lowering *l, Expr e, Map *known) {
  if (!e->symbols) return 0;
  const uint64_t *found = map_get(known, e);
  if (found) return *found;
  uint64_t bits = 0;
  for (int i = 0; e->op == OP_VAR && i < l->pipeline->arguments.count && i < 64; i++) {
    const Argument *a = &l->pipeline->arguments.items[i];
    if (a->buffer ? e->symbol->func == a->buffer && e->symbol->role != ROLE_VALUE
                  : e->symbol == a->scalar)
      bits |= (uint64_t)1 << i;
  }
  for (int i = 0; i < e->count; i++) bits |= arguments_in(l, e->args[i], known);
  ir_put(l->ir, known, e, arena_copy(&l->ir->arena, &bits, sizeof bits));
  return bits;
}

// The caller knows arguments and not stages, so a check that sizes can fail says which it rests on.
static void name_arguments(Lowering *l) {
  Ir *ir = l->ir;
  Map known = {0};
  vec_each (let, l->region_lets->children) {
    uint64_t bits = arguments_in(l, stmt_expr(*let, 0), &known);
    ir_put(ir, &known, expr_var(ir, (*let)->symbol), arena_copy(&ir->arena, &bits, sizeof bits));
  }
  vec_each (check, l->checks) {
    uint64_t bits = check->code == ERROR_TOO_LARGE ? arguments_in(l, check->condition, &known) : 0;
    for (const char *joint = ", given"; bits;
         bits &= bits - 1, joint = bits & (bits - 1) ? "," : " and") {
      const Argument *a = &l->pipeline->arguments.items[__builtin_ctzll(bits)];
      check->message = ir_format(ir, "%s%s the %s of %s", check->message, joint,
                                 a->buffer ? "bounds" : "value", a->name);
    }
  }
}

void add_entry_checks(Lowering *l) {
  Ir *ir = l->ir;
  bool checks = !target_has(l->target, FEATURE_NO_ASSERTS);
  Vec(Check) assertions = {0};
  vec_each (a, l->pipeline->assertions)
    ir_push(ir, &assertions, (Check){exact_value(l, a->condition), ERROR_REQUIREMENT, a->message});

  Stmt *block = stmt_new(ir, STMT_BLOCK);
  Symbol *values = symbol_buffer(ir, "arguments", TYPE_U64, MEMORY_STACK);
  Symbol *needs = symbol_buffer(ir, "needs", TYPE_I64, MEMORY_STACK);
  int position = 0;
  vec_each (p, l->parameters)
    store_at(ir, block, values, &position, bits_of(ir, expr_var(ir, p->symbol)));
  Expr args[] = {l->user_context,
                 expr_var(ir, l->metadata),
                 expr_var(ir, values),
                 uses_table(l),
                 expr_int(ir, TYPE_I32, target_runtime_flags(l->target)),
                 expr_var(ir, needs)};
  Expr is_query = call_runtime(ir, block, "weft_check_arguments", args, COUNT_OF(args) - 1);
  vec_each (p, l->parameters)
    if (is_used(p)) read_shape(l, block, p);
  vec_each (check, assertions)
    if (checks) stmt_append(ir, block, check_unless(l, is_query, *check));
  vec_each (let, l->region_lets->children) stmt_append(ir, block, *let);
  name_arguments(l);
  // A query's answer must not have wrapped either.
  vec_each (check, l->checks) {
    Expr is_exempt = check->code == ERROR_TOO_LARGE ? expr_bool(ir, false) : is_query;
    if (checks) stmt_append(ir, block, check_unless(l, is_exempt, *check));
  }
  int need_count = store_needs(l, block, needs);
  is_query = call_runtime(ir, block, "weft_check_buffers", args, COUNT_OF(args));
  Expr is_done = make2(ir, OP_OR, is_query, make1(ir, OP_NOT, l->active));
  stmt_append(ir, block, if_rarely(ir, is_done, stmt_return(ir, expr_int(ir, TYPE_I32, 0))));
  stmt_append(ir, block, l->module->entry->body);
  l->module->entry->body =
      stmt_allocate(ir, values, make_index(ir, position),
                    stmt_allocate(ir, needs, make_index(ir, need_count + 1), block));
}
