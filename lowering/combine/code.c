// Appends statements to blocks; see code.h.
#include "lowering/combine/code.h"

#include "ir/analysis/range.h"

void code_add(Code *code, Stmt *s) { stmt_append(code->ir, code->block, s); }

Expr code_bind(Code *code, Stmt *s, const char *name, Type type) {
  s->symbol = symbol_new(code->ir, name, type, ROLE_VALUE);
  s->symbol->level = code->level;
  if (s->kind == STMT_LET) s->symbol->range = stmt_expr(s, 0)->range;
  code_add(code, s);
  return expr_var(code->ir, s->symbol);
}

Expr code_let(Code *code, const char *name, Expr value) {
  return value->count ? code_bind(code, stmt_let(code->ir, NULL, value), name, value->type) : value;
}

Expr *code_let_all(Code *code, const char *name, const Expr *values, int count) {
  Expr *bound = ir_array(code->ir, Expr, count);
  for (int i = 0; i < count; i++) bound[i] = code_let(code, name, values[i]);
  return bound;
}

static Code new_child(const Code *code, Stmt *s) {
  Code child = {code->ir, stmt_new(code->ir, STMT_BLOCK), code->level};
  ir_push(code->ir, &s->children, child.block);
  return child;
}

Code code_around(Code *code, Stmt *s) {
  s->children.count = 0;
  Code body = new_child(code, s);
  code_add(code, s);
  return body;
}

Code code_if_else(Code *code, Expr condition, Code *otherwise) {
  Stmt *s = stmt_new(code->ir, STMT_IF);
  ir_push(code->ir, &s->exprs, condition);
  Code arms[] = {new_child(code, s), new_child(code, s)};
  if (expr_is_const(condition))
    arms[!condition->integer] = *code;
  else
    code_add(code, s);
  if (otherwise) *otherwise = arms[1];
  return arms[0];
}

Code code_if(Code *code, Expr condition) { return code_if_else(code, condition, NULL); }

Code code_rarely(Code *code, Expr condition, Code *otherwise) {
  Code then = code_if_else(code, condition, otherwise);
  if (expr_is_const(condition)) return then;
  // Back ends look for this directly under the branch.
  Stmt *cold = code_last(code)->children.items[0] = stmt_new(code->ir, STMT_COLD);
  return new_child(code, cold);
}

Code code_if_feature(Code *code, DeviceFeature feature, Code *otherwise) {
  Stmt *choice = stmt_new(code->ir, STMT_IF_FEATURE);
  choice->feature = feature;
  Code with = code_around(code, choice);
  *otherwise = (Code){code->ir, stmt_new(code->ir, STMT_BLOCK), code->level};
  ir_push(code->ir, &choice->children, otherwise->block);
  return with;
}

Code code_loop(Code *code, const char *name, Expr extent, LoopKind kind, Expr *counter) {
  Ir *ir = code->ir;
  *counter = make_index(ir, 0);
  if (expr_is_int(extent, 1) && !loop_is_gpu(kind)) return *code;
  Symbol *var = symbol_new(ir, name, TYPE_INDEX, ROLE_LOOP);
  var->range = (Range){0, max64(min64(extent->range.hi, (int64_t)1 << 40) - 1, 0)};
  var->level = code->level + 1;
  Code body = code_around(code, stmt_for(ir, var, *counter, extent, kind, code->block));
  body.level++;
  *counter = expr_var(ir, var);
  return body;
}

Code code_cooperative_kernel(Code *host, const Stage *stage, Expr blocks, int threads,
                             const KernelNeeds *needs, Expr *block, Expr *thread) {
  Code grid = code_loop(host, "block", blocks, LOOP_GPU_BLOCK, block);
  code_last(host)->stage = stage;
  code_last(host)->loop.is_cooperative = true;
  code_last(host)->loop.needs = needs ? arena_copy(&host->ir->arena, needs, sizeof *needs) : NULL;
  // Later passes put the thread's index just inside the three axes of a grid.
  grid.level += 2;
  Code body = code_loop(&grid, "thread", make_index(host->ir, threads), LOOP_GPU_THREAD, thread);
  code_last(&grid)->stage = stage;
  body.level++;
  return body;
}

Code code_produce(Code *code, const Stage *stage) {
  Stmt *s = stmt_new(code->ir, STMT_PRODUCE);
  s->stage = stage;
  s->produce.func = stage->func;
  return code_around(code, s);
}

Code code_stage_phase(Code *code, const Stage *stage) {
  Code body = code_produce(code, stage);
  code_last(code)->produce.is_partition_point = true;
  return body;
}

Code code_scope(Code *code) {
  Code inner = {code->ir, stmt_new(code->ir, STMT_BLOCK), code->level};
  ir_push(code->ir, &code->block->children, inner.block);
  return inner;
}

static Stmt *new_instruction(Ir *ir, Instruction instruction, const Expr *operands, int count) {
  Stmt *s = stmt_new(ir, STMT_INSTRUCTION);
  s->instruction = instruction;
  for (int i = 0; i < count; i++) ir_push(ir, &s->exprs, operands[i]);
  return s;
}

Stmt *code_instruction(Code *code, Instruction instruction, const Expr *operands, int count) {
  Stmt *s = new_instruction(code->ir, instruction, operands, count);
  code_add(code, s);
  return s;
}

Expr code_value(Code *code, Instruction instruction, const Expr *operands, int count, Type type) {
  return code_bind(code, new_instruction(code->ir, instruction, operands, count), "value", type);
}

void code_store_chunk(Code *code, Symbol *buffer, Expr index, const Expr *values, int count) {
  Ir *ir = code->ir;
  int *picks = ir_array(ir, int, count);
  for (int i = 0; i < count; i++) picks[i] = i;
  Stmt *store = stmt_store(ir, buffer, make_ramp(ir, index, make_index(ir, 1), count),
                           make_shuffle(ir, values, count, picks, count));
  store->store.alignment = count * type_bytes(values[0]->type);
  code_add(code, store);
}

Expr code_take_digit(Code *code, const char *name, Expr *index, Expr by) {
  Ir *ir = code->ir;
  Expr whole = *index;
  *index = code_let(code, "rest", whole_quotient(ir, whole, by));
  return expr_is_int(by, 1)
             ? make_index(ir, 0)
             : code_let(code, name, make2(ir, OP_SUB, whole, make2(ir, OP_MUL, *index, by)));
}

Symbol *code_alias(Code *code, const char *name, Type element, Expr address) {
  Ir *ir = code->ir;
  Symbol *alias = symbol_buffer(ir, name, element, MEMORY_HEAP);
  alias->level = code->level;
  code_add(code, stmt_let(ir, alias, make_convert(ir, OP_REINTERPRET, TYPE_HANDLE, address)));
  return alias;
}

void code_barrier(Code *code) { code_add(code, stmt_new(code->ir, STMT_BARRIER)); }

Code each_entry(Code *code, int length, int lanes, Expr *entry) {
  enum { MOST_UNROLLED = 8 };
  Ir *ir = code->ir;
  Expr vector, lane;
  int count = length / lanes;
  Code outer = code_loop(code, "vector", make_index(ir, count),
                         count <= MOST_UNROLLED ? LOOP_UNROLLED : LOOP_SERIAL, &vector);
  Code body = code_loop(&outer, "lane", make_index(ir, lanes), LOOP_VECTOR, &lane);
  *entry = make2(ir, OP_ADD, make_by(ir, OP_MUL, vector, lanes), lane);
  return body;
}

void code_allocate(Code *code, Symbol *buffer, Expr length) {
  buffer->level = code->level;
  *code = code_around(code, stmt_allocate(code->ir, buffer, length, code->block));
}

void code_allocate_on_device(Code *host, Symbol *buffer, const Expr *extents, int count) {
  Stmt *around = host->block;
  code_allocate(host, buffer, extents[0]);
  Stmt *allocation = vec_last(around->children);
  allocation->allocate.on_device = true;
  for (int i = 1; i < count; i++) ir_push(host->ir, &allocation->exprs, extents[i]);
}

Symbol *code_buffer(Code *code, const char *name, Type element, int length, Memory memory) {
  Symbol *buffer = symbol_buffer(code->ir, name, element, memory);
  code_allocate(code, buffer, make_index(code->ir, length));
  return buffer;
}

Array code_array(Code *code, const char *name, const Expr *like, int count, Expr length,
                 Memory memory) {
  Array array = {count, ir_array(code->ir, Symbol *, count)};
  for (int i = 0; i < count; i++) {
    array.buffers[i] =
        symbol_buffer(code->ir, count > 1 ? ir_format(code->ir, "%s.%d", name, i) : name,
                      type_scalar(like[i]->type), memory);
    code_allocate(code, array.buffers[i], length);
  }
  return array;
}

Array code_variables(Code *code, const char *name, const Expr *values, int count, int length) {
  Array array =
      code_array(code, name, values, count, make_index(code->ir, length), MEMORY_REGISTER);
  for (int i = 0; i < length; i++) array_set(code, array, i, values);
  return array;
}

Expr *array_read(Ir *ir, Array array, Expr index) {
  Expr *values = ir_array(ir, Expr, array.count);
  for (int i = 0; i < array.count; i++)
    values[i] = expr_load(ir, type_with_lanes(array.buffers[i]->element, index->type.lanes),
                          array.buffers[i], index, expr_bool(ir, true));
  return values;
}

void array_write(Code *code, Array array, Expr index, const Expr *values) {
  Ir *ir = code->ir;
  if (array.count > 1) values = code_let_all(code, "element", values, array.count);
  for (int i = 0; i < array.count; i++) {
    Expr value =
        make_broadcast(ir, make_cast(ir, array.buffers[i]->element, values[i]), index->type.lanes);
    code_add(code, stmt_store(ir, array.buffers[i], index, value));
  }
}

Expr *array_get(Ir *ir, Array array, int index) {
  return array_read(ir, array, make_index(ir, index));
}

void array_set(Code *code, Array array, int index, const Expr *values) {
  array_write(code, array, make_index(code->ir, index), values);
}

Expr *select_all(Ir *ir, Expr condition, const Expr *then, const Expr *otherwise, int count) {
  Expr *chosen = ir_array(ir, Expr, count);
  for (int i = 0; i < count; i++)
    chosen[i] = make3(ir, OP_SELECT, condition, then[i], otherwise[i]);
  return chosen;
}

Expr *cast_all(Ir *ir, const Expr *values, const Expr *like, int count) {
  Expr *cast = ir_array(ir, Expr, count);
  for (int i = 0; i < count; i++) cast[i] = make_cast(ir, type_scalar(like[i]->type), values[i]);
  return cast;
}

Expr *repeated(Ir *ir, const Expr *values, int size, int count) {
  Expr *all = ir_array(ir, Expr, size * count);
  for (int i = 0; i < size * count; i++) all[i] = values[i % size];
  return all;
}

const Expr **split_tuples(Ir *ir, const Expr *values, int size, int count) {
  const Expr **tuples = ir_array(ir, const Expr *, count);
  for (int i = 0; i < count; i++) tuples[i] = values + (ptrdiff_t)i * size;
  return tuples;
}

Expr *flattened(Ir *ir, Array array, int count) {
  Expr *all = ir_array(ir, Expr, count * array.count);
  for (int i = 0; i < count * array.count; i++)
    all[i] = array_get(ir, array, i / array.count)[i % array.count];
  return all;
}

Expr divide_rounding_up(Ir *ir, Expr dividend, Expr divisor) {
  return make_by(ir, OP_ADD, make2(ir, OP_DIV, make_by(ir, OP_SUB, dividend, 1), divisor), 1);
}

Expr whole_quotient(Ir *ir, Expr dividend, Expr divisor) {
  divisor = make_by(ir, OP_MAX, divisor, 1);
  if (expr_is_const(divisor)) return make2(ir, OP_DIV, make_by(ir, OP_MAX, dividend, 0), divisor);
  Expr whole =
      make2(ir, OP_QUOT, make_cast(ir, TYPE_U32, dividend), make_cast(ir, TYPE_U32, divisor));
  return make_cast(ir, TYPE_INDEX, make_by(ir, OP_MAX, make_cast(ir, TYPE_I32, whole), 0));
}
