// Decides where each buffer lives.
//
// Lowering lays shared memory out in bytes and reuses them for other types, but portable SPIR-V
// cannot alias variables. So allocations with the same size of cell share one array, where they
// overlap just as they did, and the gaps that other sizes leave are closed:
//
//   bytes   | a: f32 | b: u16 | c: f32 |        u32 array  | a | c |
//           |    d: u16    |                    u16 array  | d / b |
//
// If that takes too much memory, every cell becomes a u32, and narrower stores become atomic.
#include "backends/spirv/kernel.h"

#include <string.h>

enum { UNIT = 16 }; // Shared allocations are aligned to this.

// ---- Usage

BufferUsage *buffer_usage(Kernel *k, const Symbol *buffer) {
  BufferUsage *usage = map_get(&k->usage, buffer);
  if (!usage) {
    usage = ir_new(k->ir, BufferUsage);
    ir_put(k->ir, &k->usage, buffer, usage);
  }
  return usage;
}

typedef struct Collector {
  Kernel *k;
  Vec(BufferUsage *) written_since_barrier; // Global buffers written since the last barrier.
  int barriers;
  StmtList shared;
} Collector;

static void mark_coherent(Collector *v) {
  vec_each (usage, v->written_since_barrier) v->k->coherent = (*usage)->coherent = true;
  v->written_since_barrier.count = 0;
}

// False of a buffer whose writes are only for the host to read.
static bool is_marked_written(const Function *f, const Symbol *buffer) {
  for (int i = 0; i < f->parameters.count; i++)
    if (f->parameters.items[i] == buffer) return f->access[i] & WEFT_SLOT_WRITES;
  return true;
}

static void note_access(BufferUsage *usage, Type type) {
  usage->wide |= type.lanes > 1;
  usage->has_narrow_access |= type_bytes(type) * type.lanes < 4;
}

// Narrow elements that only ever move as whole words need not be taken apart.
static int natural_cell(const BufferUsage *usage, const Symbol *buffer) {
  int bytes = type_bytes(buffer->element);
  return bytes < 4 && !usage->has_narrow_access ? 4 : bytes;
}

static void collect_usage(Collector *v, Stmt *s) {
  Kernel *k = v->k;
  if (stmt_has(s, WRITES_BUFFER)) {
    BufferUsage *usage = buffer_usage(k, s->buffer);
    Type type = stmt_expr(s, STORE_VALUE)->type;
    usage->written = true;
    usage->stores_words |= type.lanes > 1 && type_bytes(type) * type.lanes >= 4;
    note_access(usage, type);
    if (s->kind != STMT_STORE && type_is_float(type)) usage->float_atomics = true;
    if (s->kind != STMT_STORE && !type_is_float(type))
      usage->integer_atomic_bytes = type_bytes(type);
    if (s->buffer->memory == MEMORY_HEAP && is_marked_written(k->function, s->buffer))
      ir_push(k->ir, &v->written_since_barrier, usage);
  }
  if (s->kind == STMT_ALLOCATE && s->symbol->memory == MEMORY_SHARED && !s->allocate.is_spilled)
    ir_push(k->ir, &v->shared, s);

  int before = v->barriers;
  v->barriers += s->kind == STMT_BARRIER && !s->is_for_shared_memory;
  vec_each (child, s->children) collect_usage(v, *child);
  if (v->barriers > before &&
      (s->kind == STMT_BARRIER || s->kind == STMT_FOR || s->kind == STMT_WHILE))
    mark_coherent(v);
}

static int64_t element_count(Kernel *k, const Stmt *allocate) {
  Expr count = stmt_expr(allocate, 0);
  if (!expr_is_const(count))
    ir_bug(k->ir, "the size of %s in a kernel is not constant", allocate->symbol->name);
  return count->integer;
}

// ---- Shared memory

typedef enum ArrayKind {
  ARRAY_8,
  ARRAY_16,
  ARRAY_32,
  ARRAY_64,
  ARRAY_FLOAT,
  ARRAY_KINDS
} ArrayKind;

static const int cell_bytes[ARRAY_KINDS] = {1, 2, 4, 8, 4};

typedef struct Layout {
  bool compact;
  int units;
  int *before[ARRAY_KINDS]; // Prefix sums: each array's units below each unit of lowering's layout.
  bool wide[ARRAY_KINDS];
  int bytes;
} Layout;

static ArrayKind array_for(Kernel *k, const Layout *layout, const Symbol *buffer) {
  const BufferUsage *usage = buffer_usage(k, buffer);
  int bytes = natural_cell(usage, buffer);
  if (usage->integer_atomic_bytes) return usage->integer_atomic_bytes == 8 ? ARRAY_64 : ARRAY_32;
  // Beside whole words, narrower stores are those of a cold version, which can afford atomics.
  if (layout->compact || (bytes < 4 && usage->stores_words)) return ARRAY_32;
  return usage->float_atomics ? ARRAY_FLOAT : (ArrayKind)__builtin_ctz(bytes);
}

static int end_unit(Kernel *k, const Stmt *s) {
  int64_t bytes = element_count(k, s) * type_bytes(s->symbol->element);
  return (int)((s->allocate.shared_offset + (bytes < 1 ? 1 : bytes) + UNIT - 1) / UNIT);
}

static Layout lay_out(Kernel *k, StmtList shared, bool compact) {
  Layout layout = {.compact = compact};
  vec_each (s, shared) {
    if (end_unit(k, *s) > layout.units) layout.units = end_unit(k, *s);
  }
  for (int kind = 0; kind < ARRAY_KINDS; kind++)
    layout.before[kind] = ir_array(k->ir, int, layout.units + 1);
  vec_each (s, shared) {
    ArrayKind kind = array_for(k, &layout, (*s)->symbol);
    layout.wide[kind] |= buffer_usage(k, (*s)->symbol)->wide;
    for (int unit = (*s)->allocate.shared_offset / UNIT, end = end_unit(k, *s); unit < end; unit++)
      layout.before[kind][unit + 1] = 1;
  }
  for (int kind = 0; kind < ARRAY_KINDS; kind++) {
    for (int unit = 0; unit < layout.units; unit++)
      layout.before[kind][unit + 1] += layout.before[kind][unit];
    layout.bytes += layout.before[kind][layout.units] * UNIT;
  }
  return layout;
}

static Storage declare_shared(Kernel *k, const Layout *layout, ArrayKind kind) {
  Builder *b = k->b;
  Storage array = {SpvStorageClassWorkgroup, .cell = cell_bytes[kind], .group = 1,
                   .floating = kind == ARRAY_FLOAT};
  // Drivers merge accesses to neighbouring words by themselves, and index plain arrays faster. They
  // do not merge narrower ones. Matrices take their alignment from the array's elements.
  if (array.cell < 4 ? layout->wide[kind] : array.cell == 4 && b->has_memory_model) array.group = 4;
  Id cell = array.floating ? build_type(b, TYPE_F32) : build_uint_type(b, array.cell);
  int count = layout->before[kind][layout->units] * UNIT / array.cell / array.group;
  Id type = build_array_type(b, build_vector_type(b, cell, array.group), count);
  array.base = build_variable(b, array.where, type);
  build_name(b, array.base, ir_format(k->ir, "shared_%c%d", "uf"[array.floating], array.cell * 8));
  return array;
}

static bool place_shared(Kernel *k, StmtList shared) {
  Layout layout = lay_out(k, shared, false);
  if (layout.bytes > k->gpu->shared.oldest_bytes && layout.bytes > layout.units * UNIT)
    layout = lay_out(k, shared, true);
  k->shared_bytes = layout.bytes;

  Storage arrays[ARRAY_KINDS] = {0};
  vec_each (s, shared) {
    ArrayKind kind = array_for(k, &layout, (*s)->symbol);
    if (buffer_usage(k, (*s)->symbol)->float_atomics && kind != ARRAY_FLOAT) return false;
    if (!arrays[kind].base) arrays[kind] = declare_shared(k, &layout, kind);
    Storage *storage = arena_copy(&k->ir->arena, &arrays[kind], sizeof(Storage));
    storage->usage = buffer_usage(k, (*s)->symbol);
    storage->first =
        layout.before[kind][(*s)->allocate.shared_offset / UNIT] * UNIT / storage->cell;
    ir_put(k->ir, &k->placed, *s, storage);
  }
  return true;
}

// ---- Other memory

static Storage *new_storage(Kernel *k, const BufferUsage *usage, SpvStorageClass where, int cell) {
  Storage *storage = ir_new(k->ir, Storage);
  *storage = (Storage){where, usage, .cell = cell, .group = 1};
  return storage;
}

Storage *storage_at_address(Kernel *k, Symbol *buffer, Id address) {
  Storage *storage = new_storage(k, buffer ? buffer_usage(k, buffer) : NULL,
                                 SpvStorageClassPhysicalStorageBuffer, 1);
  storage->buffer = buffer;
  storage->base = address;
  return storage;
}

Storage *storage_in_binding(Kernel *k, const BufferUsage *usage, int binding, Id start) {
  Builder *b = k->b;
  Storage *storage = new_storage(k, usage, SpvStorageClassStorageBuffer, 4);
  Id u32 = build_uint_type(b, 4), words = build_id(b);
  build_in(b, SECTION_GLOBALS, SpvOpTypeRuntimeArray, WORDS(words, u32));
  build_in(b, SECTION_DECORATIONS, SpvOpDecorate, WORDS(words, SpvDecorationArrayStride, 4));
  // None is declared read-only: NVIDIA's driver has been seen to mix up the loads of one that is.
  Id block =
      emit_block_type(k, &(BufferUsage){.written = true, .coherent = usage->coherent}, words);
  Id id = storage->base = build_variable(b, storage->where, block);
  build_in(b, SECTION_DECORATIONS, SpvOpDecorate, WORDS(id, SpvDecorationDescriptorSet, 0));
  build_in(b, SECTION_DECORATIONS, SpvOpDecorate, WORDS(id, SpvDecorationBinding, binding));
  if (start)
    storage->start = build_op(b, SpvOpShiftRightLogical, u32, WORDS(start, build_u32(b, 2)));
  return storage;
}

static Storage *part_of(Kernel *k, const Storage *whole, int64_t offset) {
  Storage *part = arena_copy(&k->ir->arena, whole, sizeof *whole);
  part->first = offset / whole->cell;
  return part;
}

Storage *storage_of_allocation(Kernel *k, const Stmt *allocate) {
  const Symbol *buffer = allocate->symbol;
  if (allocate->allocate.is_spilled)
    return part_of(k, k->spilled, allocate->allocate.shared_offset);
  if (buffer->memory == MEMORY_SHARED) return map_get(&k->placed, allocate);
  Builder *b = k->b;
  Storage *storage = new_storage(k, buffer_usage(k, buffer), SpvStorageClassFunction,
                                 natural_cell(buffer_usage(k, buffer), buffer));
  storage->is_cold = buffer->is_cold;
  int64_t bytes = element_count(k, allocate) * type_bytes(buffer->element);
  Id type = build_array_type(b, build_uint_type(b, storage->cell),
                             (bytes + storage->cell - 1) / storage->cell);
  storage->base = build_variable(b, storage->where, type);
  build_name(b, storage->base, buffer->name);
  return storage;
}

// Tables are global memory. As arrays in the module, some drivers would copy them for each thread.
static void place_table(Kernel *k, Symbol *table, Id *tables) {
  Builder *b = k->b;
  build_need(b, WEFT_VK_TABLES);
  int first = k->tables.count;
  for (size_t bytes = 0; bytes < table->data_bytes || bytes % UNIT; bytes += 4)
    ir_push(k->ir, &k->tables, 0);
  memcpy(k->tables.items + first, table->data, table->data_bytes);
  if (b->is_baseline) {
    memo_bind(k->memo, table, part_of(k, k->data, WEFT_VK_TABLES_AT + ((int64_t)first * 4)));
    return;
  }
  if (!*tables) *tables = emit_given_address(k, WEFT_VK_ADDRESS_TABLES, "tables");
  Id address = build_op(b, SpvOpIAdd, build_uint_type(b, 8),
                        WORDS(*tables, build_uint(b, 8, (uint64_t)first * 4)));
  build_name(b, address, table->name);
  memo_bind(k->memo, table, storage_at_address(k, table, address));
}

void storage_place_tables(Kernel *k) {
  ExprList nodes = stmt_nodes(k->ir, k->body, HAS_LOAD);
  Id tables = 0;
  vec_each (e, nodes)
    if ((*e)->op == OP_LOAD && (*e)->symbol->memory == MEMORY_CONSTANT &&
        !memo_bound(k->memo, (*e)->symbol))
      place_table(k, (*e)->symbol, &tables);
}

bool storage_plan(Kernel *k) {
  Collector v = {k};
  collect_usage(&v, k->body);
  ExprList nodes = stmt_nodes(k->ir, k->body, HAS_LOAD);
  vec_each (e, nodes)
    if ((*e)->op == OP_LOAD) note_access(buffer_usage(k, (*e)->symbol), (*e)->type);
  return !v.shared.count || place_shared(k, v.shared);
}

const Storage *storage_of(Kernel *k, const Symbol *buffer) {
  const Storage *storage = memo_bound(k->memo, buffer);
  if (!storage) ir_bug(k->ir, "%s has no memory in the kernel %s", buffer->name, k->function->name);
  return storage;
}
