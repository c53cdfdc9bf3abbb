// Bounds inference through an extern stage, which only its C function can do. So the entry calls
// that with buffers that have no memory, and the regions below depend on the answer.
//
//   g = flip(f, n), over [a, b]   gives   flip(f: ?, n, g: [a, b]);  let f.x.low = the answer
#include "lowering/bounds/externs.h"

#include "lowering/host/entry.h"
#include "runtime/include/weft_extern_abi.h"

#include <stddef.h>

// Positions count 8-byte words.
#define IN_STAGE(field) ((int)offsetof(weft_extern, field) / 8)
#define IN_BUFFER(buffer, field)                                                                   \
  (IN_STAGE(buffers) +                                                                             \
   ((((buffer) * (int)sizeof(weft_extern_buffer)) + (int)offsetof(weft_extern_buffer, field)) /    \
    8))
enum { DIM_MIN, DIM_MAX, DIM_STRIDE, DIM_SIZE };

static int in_dimension(int buffer, int d, int field) {
  return IN_BUFFER(buffer, dim) + (d * DIM_SIZE) + field;
}

// The call whose operands are the C function's inputs.
static Expr call_of(const Unit *unit) { return unit->definitions[0].values.items[0]; }

static void set(const ExternTable *t, int position, Expr value) {
  Ir *ir = t->program->ir;
  if (value->type.code != CODE_HANDLE) value = make_cast(ir, TYPE_I64, value);
  stmt_append(ir, t->block, stmt_store(ir, t->allocation->symbol, make_index(ir, position), value));
}

static Expr get(const ExternTable *t, Type type, int position) {
  Ir *ir = t->program->ir;
  return expr_load(ir, type, t->allocation->symbol, make_index(ir, position), expr_bool(ir, true));
}

ExternTable extern_table(Program *program, const Unit *unit) {
  Ir *ir = program->ir;
  const Extern *external = call_of(unit)->external;
  ExternTable t = {program, unit, stmt_new(ir, STMT_BLOCK), stmt_new(ir, STMT_ALLOCATE)};
  t.allocation->symbol = symbol_buffer(ir, external->name, TYPE_I64, MEMORY_STACK);
  int count = 0;
  vec_each (p, external->parameters) {
    if (!p->is_buffer) continue;
    set(&t, IN_BUFFER(count, name), expr_string(ir, p->name));
    set(&t, IN_BUFFER(count, type_code),
        make_index(ir, type_is_bool(p->type) ? CODE_UINT : p->type.code));
    set(&t, IN_BUFFER(count, type_bits), make_index(ir, p->type.bits));
    set(&t, IN_BUFFER(count, dimensions), make_index(ir, p->dimensions));
    count++;
  }
  t.inputs = count - unit->func->types.count;
  set(&t, IN_STAGE(user_context), program->pipeline->user_context);
  set(&t, IN_STAGE(metadata), expr_var(ir, symbol_new(ir, "metadata", TYPE_HANDLE, ROLE_METADATA)));
  set(&t, IN_STAGE(name), expr_string(ir, external->name));
  set(&t, IN_STAGE(inputs), make_index(ir, t.inputs));
  set(&t, IN_STAGE(count), make_index(ir, count));
  ir_push(ir, &t.allocation->exprs, make_index(ir, IN_BUFFER(count, name)));
  return t;
}

void extern_set_shape(const ExternTable *t, int buffer, Box box, const Expr *strides) {
  for (int d = 0; d < box.count; d++) {
    set(t, in_dimension(buffer, d, DIM_MIN), box.dims[d].lo);
    set(t, in_dimension(buffer, d, DIM_MAX), box.dims[d].hi);
    if (strides) set(t, in_dimension(buffer, d, DIM_STRIDE), strides[d]);
  }
}

void extern_set_address(const ExternTable *t, int buffer, Expr first) {
  set(t, IN_BUFFER(buffer, address), expr_var(t->program->ir, first->symbol));
  set(t, IN_BUFFER(buffer, offset), first->args[0]);
}

Expr extern_call(const ExternTable *t) {
  Ir *ir = t->program->ir;
  Expr call = call_of(t->unit);
  const Extern *external = call->external;
  ExprList args = {0};
  for (int i = 0, buffer = 0; i < external->parameters.count; i++) {
    bool is_buffer = external->parameters.items[i].is_buffer;
    ir_push(ir, &args, is_buffer ? get(t, TYPE_HANDLE, IN_BUFFER(buffer, given)) : call->args[i]);
    buffer += is_buffer;
  }
  Symbol *code = error_code(ir);
  stmt_append(ir, t->block, stmt_call(ir, code, external->name, args.items, args.count));
  return expr_var(ir, code);
}

void extern_checked_call(const ExternTable *t, const char *name, const Expr *args, int count) {
  append_checked_call(t->program->ir, t->block, name, args, count);
}

static Expr bind_end(const ExternTable *t, Expr used, const char *name, int position, Range range) {
  Ir *ir = t->program->ir;
  Symbol *end = symbol_new(ir, name, TYPE_INDEX, ROLE_VALUE);
  end->range = range;
  Expr answer = make_cast(ir, TYPE_INDEX, get(t, TYPE_I64, position));
  stmt_append(ir, t->program->region_lets,
              stmt_let(ir, end, make3(ir, OP_SELECT, used, answer, make_index(ir, 0))));
  return expr_var(ir, end);
}

// What the function left in a buffer, for a region of `f`.
static Box answer_for(const ExternTable *t, int buffer, const Func *f, Expr used) {
  Ir *ir = t->program->ir;
  Box box = box_new(ir, used, f->dimensions);
  for (int d = 0; d < box.count; d++) {
    const char *x = ir_format(ir, "%s.%s", f->name, f->coordinates[d]->name);
    box.dims[d].lo = bind_end(t, used, ir_format(ir, "%s.first", x),
                              in_dimension(buffer, d, DIM_MIN), (Range){INT32_MIN, INT32_MAX});
    box.dims[d].hi =
        bind_end(t, used, ir_format(ir, "%s.last", x), in_dimension(buffer, d, DIM_MAX),
                 (Range){INT32_MIN - 1LL, INT32_MAX});
    if (buffer < t->inputs)
      box.used = make2(ir, OP_AND, box.used, make2(ir, OP_LE, box.dims[d].lo, box.dims[d].hi));
  }
  return box;
}

// As in Halide, an input starts with its own shape, and a function with none.
static Box first_guess(Ir *ir, Unit *source) {
  source->is_measured |= source->func->kind == FUNC_INPUT;
  if (source->func->kind == FUNC_INPUT) return source->buffer;
  Box none = box_new(ir, expr_bool(ir, false), source->func->dimensions);
  for (int d = 0; d < none.count; d++)
    none.dims[d] = (Interval){make_index(ir, 0), make_index(ir, -1)};
  return none;
}

Box query_extern(Program *program, Unit *unit, Box box) {
  Ir *ir = program->ir;
  ExternTable t = extern_table(program, unit);
  ir_push(ir, &program->region_tables, t.allocation);
  Expr call = call_of(unit), table = expr_var(ir, t.allocation->symbol);
  for (int i = 0; i < call->count; i++) {
    if (!call->external->parameters.items[i].is_buffer) continue;
    Unit *source = unit_of(program, call->args[i]->func);
    extern_set_shape(&t, unit->extern_reads.count, first_guess(ir, source), NULL);
    ir_push(ir, &unit->extern_reads, (ExternRead){source, call->args[i]->element});
  }
  for (int i = 0; i < unit->func->types.count; i++) extern_set_shape(&t, t.inputs + i, box, NULL);
  extern_checked_call(&t, "weft_extern_ask", &table, 1);
  Expr code = extern_call(&t);
  extern_checked_call(&t, "weft_extern_answer", (Expr[]){table, code}, 2);

  Expr is_asked = make2(ir, OP_AND, program->active, box.used);
  stmt_append(ir, program->region_lets, stmt_if(ir, is_asked, t.block, NULL));
  for (int i = 0; i < t.inputs; i++) {
    ExternRead *read = &unit->extern_reads.items[i];
    read->box = answer_for(&t, i, read->unit->func, is_asked);
  }
  Box computed = answer_for(&t, t.inputs, unit->func, is_asked);
  computed.used = box.used;
  return computed;
}
