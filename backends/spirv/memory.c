// Loads and stores. Memory holds unsigned integers, which are regrouped into a value's lanes.
#include "backends/spirv/kernel.h"

// ---- Indices

// An index as an id (0 for none) plus a constant. Keeping the two apart lets neighbouring accesses
// share one address computation.
typedef struct Sum {
  Id variable;
  int64_t constant;
} Sum;

static Expr first_lane(Kernel *k, Expr index) {
  if (index->type.lanes == 1) return index;
  if (index->op != OP_RAMP || !expr_is_int(index->args[1], 1))
    ir_bug(k->ir, "a wide access in the kernel %s is not dense", k->function->name);
  return index->args[0];
}

// The index without the constant that is added last.
static Expr split_constant(Kernel *k, Expr index, int64_t *constant) {
  Expr e = first_lane(k, index);
  uint64_t sum = 0;
  while ((e->op == OP_ADD || e->op == OP_SUB) && expr_is_const(e->args[1])) {
    sum += e->op == OP_ADD ? (uint64_t)e->args[1]->integer : -(uint64_t)e->args[1]->integer;
    e = e->args[0];
  }
  if (expr_is_const(e)) sum += (uint64_t)e->integer;
  *constant = type_wrap(e->type, (int64_t)sum);
  return expr_is_const(e) ? expr_int(k->ir, e->type, 0) : e;
}

static Sum split_index(Kernel *k, Expr index) {
  Sum sum = {0};
  Expr e = split_constant(k, index, &sum.constant);
  if (!expr_is_const(e)) sum.variable = emit_cast(k, e->type, TYPE_I32, emit_scalar(k, e));
  return sum;
}

static Id by_constant(Kernel *k, SpvOp op, Id x, int64_t y) {
  return build_op(k->b, op, build_uint_type(k->b, 4), WORDS(x, build_u32(k->b, y)));
}

static Id total(Kernel *k, Sum sum) {
  if (!sum.variable) return build_u32(k->b, sum.constant);
  return sum.constant ? by_constant(k, SpvOpIAdd, sum.variable, sum.constant) : sum.variable;
}

// These three take a power of two.
static Sum times(Kernel *k, Sum sum, int n) {
  if (sum.variable && n > 1) sum.variable = by_constant(k, SpvOpIMul, sum.variable, n);
  return (Sum){sum.variable, sum.constant * n};
}

static Sum quotient(Kernel *k, Sum sum, int n) {
  int shift = __builtin_ctz(n);
  if (sum.variable && n > 1)
    sum.variable = by_constant(k, SpvOpShiftRightArithmetic,
                               total(k, (Sum){sum.variable, sum.constant & (n - 1)}), shift);
  return (Sum){sum.variable, sum.constant >> shift};
}

static Sum modulo(Kernel *k, Sum sum, int n) {
  sum.constant &= n - 1;
  return sum.variable ? (Sum){by_constant(k, SpvOpBitwiseAnd, total(k, sum), n - 1)} : sum;
}

// ---- Pieces

static Pieces regroup(Kernel *k, const Pieces *in, int bytes) {
  Builder *b = k->b;
  if (in->bytes == bytes) return *in;
  Pieces out = {in->count * in->bytes / bytes, bytes};
  bool splitting = in->bytes > bytes;
  int narrow = splitting ? bytes : in->bytes, wide = splitting ? in->bytes : bytes;
  Id type = build_uint_type(b, wide);
  for (int at = 0; at < in->count * in->bytes; at += narrow) {
    Id id = in->ids[at / in->bytes], *target = &out.ids[at / bytes];
    Id shift = at % wide ? build_u32(b, (int64_t)(at % wide) * 8) : 0;
    if (splitting && shift) id = build_op(b, SpvOpShiftRightLogical, type, WORDS(id, shift));
    id = build_resize(b, id, in->bytes, bytes);
    if (!splitting && shift) {
      id = build_op(b, SpvOpShiftLeftLogical, type, WORDS(id, shift));
      id = build_op(b, SpvOpBitwiseOr, type, WORDS(*target, id));
    }
    *target = id;
  }
  return out;
}

static void take_apart(Builder *b, Id whole, int bytes, int count, Id *ids) {
  for (int i = 0; i < count; i++)
    ids[i] = count == 1
                 ? whole
                 : build_op(b, SpvOpCompositeExtract, build_uint_type(b, bytes), WORDS(whole, i));
}

static Id put_together(Builder *b, int bytes, int count, const Id *ids) {
  if (count == 1) return ids[0];
  Id type = build_vector_type(b, build_uint_type(b, bytes), count);
  return build_op(b, SpvOpCompositeConstruct, type, (Words){ids, count});
}

static int access_bytes(Kernel *k, Type type) {
  int bytes = type_bytes(type) * type.lanes;
  if (bytes > MOST_LANES || (bytes & (bytes - 1)))
    ir_bug(k->ir, "the kernel %s has an access of %d bytes", k->function->name, bytes);
  return bytes;
}

// ---- Global memory

Id emit_block_type(Kernel *k, const BufferUsage *usage, Id member) {
  Builder *b = k->b;
  Id block = build_id(b);
  build_in(b, SECTION_GLOBALS, SpvOpTypeStruct, WORDS(block, member));
  build_in(b, SECTION_DECORATIONS, SpvOpDecorate, WORDS(block, SpvDecorationBlock));
  build_in(b, SECTION_DECORATIONS, SpvOpMemberDecorate, WORDS(block, 0, SpvDecorationOffset, 0));
  // Restrict only where nothing is written: two pointers into one output may well be equal.
  if (!usage->written) {
    build_in(b, SECTION_DECORATIONS, SpvOpMemberDecorate,
             WORDS(block, 0, SpvDecorationNonWritable));
    build_in(b, SECTION_DECORATIONS, SpvOpMemberDecorate, WORDS(block, 0, SpvDecorationRestrict));
  }
  if (usage->coherent)
    build_in(b, SECTION_DECORATIONS, SpvOpMemberDecorate, WORDS(block, 0, SpvDecorationCoherent));
  return block;
}

static Id view_type(Kernel *k, const BufferUsage *usage, Id member) {
  vec_each (view, k->views) {
    if (view->member == member && view->written == usage->written &&
        view->coherent == usage->coherent)
      return view->pointer;
  }
  Id pointer = build_pointer_type(k->b, SpvStorageClassPhysicalStorageBuffer,
                                  emit_block_type(k, usage, member));
  ir_push(k->ir, &k->views, (View){member, pointer, usage->written, usage->coherent});
  return pointer;
}

static Id emit_global_pointer(Kernel *k, const BufferUsage *usage, Id type, Id address) {
  Builder *b = k->b;
  Id block = build_op(b, SpvOpConvertUToPtr, view_type(k, usage, type), WORDS(address));
  return build_op(b, SpvOpAccessChain,
                  build_pointer_type(b, SpvStorageClassPhysicalStorageBuffer, type),
                  WORDS(block, build_u32(b, 0)));
}

static Id displace(Builder *b, Id address, int64_t bytes) {
  if (!bytes) return address;
  return build_op(b, SpvOpIAdd, build_uint_type(b, 8),
                  WORDS(address, build_uint(b, 8, (uint64_t)bytes)));
}

// The address of the first access emitted at `variable + constant`. Later accesses with the same
// variable part are offsets from it. The variable part cannot serve as the base itself, since it
// may wrap where a whole index does not.
typedef struct Anchor {
  Id address;
  int64_t constant;
} Anchor;

static Id global_address(Kernel *k, const Storage *storage, Expr index, int lane_bytes) {
  Builder *b = k->b;
  int64_t constant;
  Expr e = split_constant(k, index, &constant);
  Expr key =
      expr_intern(k->ir, &(ExprNode){OP_ADD, TYPE_HANDLE, .count = 3,
                                     .args = (Expr[]){expr_var(k->ir, storage->buffer), e,
                                                      expr_int(k->ir, TYPE_I32, lane_bytes)}});
  Anchor *anchor = memo_get(k->memo, key);
  if (!anchor) {
    Id u64 = build_uint_type(b, 8), offset = emit_scalar(k, e);
    if (constant)
      offset =
          emit_operation(k, OP_ADD, e->type, false,
                         (Id[]){offset, build_uint(b, type_bytes(e->type), (uint64_t)constant)});
    offset = emit_cast(k, e->type, TYPE_I64, offset);
    if (lane_bytes > 1)
      offset = build_op(b, SpvOpIMul, u64, WORDS(offset, build_uint(b, 8, lane_bytes)));
    anchor = ir_new(k->ir, Anchor);
    *anchor = (Anchor){build_op(b, SpvOpIAdd, u64, WORDS(storage->base, offset)), constant};
    memo_put(k->memo, key, anchor);
  }
  int64_t distance = type_wrap(e->type, (int64_t)((uint64_t)constant - (uint64_t)anchor->constant));
  return displace(b, anchor->address, (int64_t)((uint64_t)distance * lane_bytes));
}

// One integer, or a vector of words.
static Pieces global_shape(Kernel *k, Type type) {
  int bytes = access_bytes(k, type);
  if (bytes < 4) build_need(k->b, bytes == 1 ? WEFT_VK_STORAGE8 : WEFT_VK_STORAGE16);
  return bytes < 4 || type.lanes == 1 ? (Pieces){1, bytes} : (Pieces){bytes / 4, 4};
}

static Id shape_type(Builder *b, const Pieces *shape) {
  return build_vector_type(b, build_uint_type(b, shape->bytes), shape->count);
}

static Pieces read_global(Kernel *k, const Storage *storage, Expr index, Type type) {
  Pieces pieces = global_shape(k, type);
  Id address = global_address(k, storage, index, type_bytes(type));
  Id whole = shape_type(k->b, &pieces);
  Id pointer = emit_global_pointer(k, storage->usage, whole, address);
  Id loaded = build_op(k->b, SpvOpLoad, whole,
                       WORDS(pointer, SpvMemoryAccessAlignedMask, access_bytes(k, type)));
  take_apart(k->b, loaded, pieces.bytes, pieces.count, pieces.ids);
  return pieces;
}

static void write_global(Kernel *k, const Storage *storage, Expr index, Type type,
                         const Pieces *value) {
  Pieces pieces = regroup(k, value, global_shape(k, type).bytes);
  Id address = global_address(k, storage, index, type_bytes(type));
  Id pointer = emit_global_pointer(k, storage->usage, shape_type(k->b, &pieces), address);
  Id whole = put_together(k->b, pieces.bytes, pieces.count, pieces.ids);
  build_do(k->b, SpvOpStore,
           WORDS(pointer, whole, SpvMemoryAccessAlignedMask, access_bytes(k, type)));
}

// ---- Arrays

typedef struct Place {
  Sum cell;
  Id shift; // In bits, if the access is narrower than a cell.
} Place;

static Place place_of(Kernel *k, const Storage *storage, Expr index, Type type) {
  int lane = type_bytes(type), cell = storage->cell;
  Sum sum = split_index(k, index);
  // An index that the driver cannot work out keeps the array out of registers.
  if (storage->is_cold && !sum.variable) sum.variable = k->opaque_zero;
  Place place = {lane >= cell ? times(k, sum, lane / cell) : quotient(k, sum, cell / lane)};
  int cells = access_bytes(k, type) / cell;
  if (place.cell.variable && cells > storage->group) // Shows the driver that they are aligned.
    place.cell = times(k, quotient(k, place.cell, cells), cells);
  place.cell.constant += storage->first;
  if (access_bytes(k, type) < cell)
    place.shift = total(k, times(k, modulo(k, sum, cell / lane), lane * 8));
  return place;
}

static Id cells_type(Builder *b, const Storage *storage, int count) {
  Id cell = storage->floating ? build_type(b, TYPE_F32) : build_uint_type(b, storage->cell);
  return build_vector_type(b, cell, count);
}

// A pointer to one cell, or to a whole group.
static Id cells_pointer(Kernel *k, const Storage *storage, Sum cell, int count) {
  Builder *b = k->b;
  if (storage->where == SpvStorageClassStorageBuffer) {
    Id index = total(k, cell), u32 = build_uint_type(b, 4);
    if (storage->start) index = build_op(b, SpvOpIAdd, u32, WORDS(storage->start, index));
    return build_op(b, SpvOpAccessChain, build_pointer_type(b, storage->where, u32),
                    WORDS(storage->base, build_u32(b, 0), index));
  }
  uint32_t chain[] = {storage->base, total(k, quotient(k, cell, storage->group)), 0};
  bool inside = count < storage->group;
  if (inside) chain[2] = total(k, modulo(k, cell, storage->group));
  Id type = build_pointer_type(b, storage->where, cells_type(b, storage, count));
  return build_op(b, SpvOpAccessChain, type, (Words){chain, inside ? 3 : 2});
}

// In Vulkan's memory model, a barrier orders only the accesses that have a last operand to say so.
static Words with_sharing(const Kernel *k, const Storage *storage, Words operands) {
  operands.count -= !k->b->has_memory_model || storage->where != SpvStorageClassWorkgroup;
  return operands;
}

Id emit_group_pointer(Kernel *k, const Symbol *buffer, Expr index) {
  const Storage *storage = storage_of(k, buffer);
  if (storage->cell * storage->group != GROUP_BYTES)
    ir_bug(k->ir, "the kernel %s cannot keep matrices in %s", k->function->name, buffer->name);
  Sum group = quotient(k, split_index(k, index), GROUP_BYTES / type_bytes(buffer->element));
  group.constant += storage->first / storage->group;
  Id type = build_pointer_type(k->b, storage->where, cells_type(k->b, storage, storage->group));
  return build_op(k->b, SpvOpAccessChain, type, WORDS(storage->base, total(k, group)));
}

static Pieces read_array(Kernel *k, const Storage *storage, Expr index, Type type) {
  Builder *b = k->b;
  Place place = place_of(k, storage, index, type);
  int bytes = access_bytes(k, type), cell = storage->cell;
  Pieces pieces = {place.shift ? 1 : bytes / cell, cell};
  int step = pieces.count >= storage->group ? storage->group : 1;
  for (int i = 0; i < pieces.count; i += step, place.cell.constant += step) {
    Id pointer = cells_pointer(k, storage, place.cell, step);
    Id id =
        build_op(b, SpvOpLoad, cells_type(b, storage, step),
                 with_sharing(k, storage, WORDS(pointer, SpvMemoryAccessNonPrivatePointerMask)));
    if (storage->floating)
      id = build_op(b, SpvOpBitcast, shape_type(b, &(Pieces){step, 4}), WORDS(id));
    take_apart(b, id, cell, step, pieces.ids + i);
  }
  if (!place.shift) return pieces;
  Id low = build_op(b, SpvOpShiftRightLogical, build_uint_type(b, cell),
                    WORDS(pieces.ids[0], place.shift));
  return (Pieces){1, bytes, {build_resize(b, low, cell, bytes)}};
}

// Other threads may be writing the rest of the cell.
static void write_part(Kernel *k, const Storage *storage, Place place, int bytes, Id value) {
  Builder *b = k->b;
  Id type = cells_type(b, storage, 1), pointer = cells_pointer(k, storage, place.cell, 1);
  Id ones = build_uint(b, storage->cell, ((uint64_t)1 << bytes * 8) - 1);
  Id mask = build_op(b, SpvOpShiftLeftLogical, type, WORDS(ones, place.shift));
  Id keep = build_op(b, SpvOpNot, type, WORDS(mask));
  value = build_resize(b, value, bytes, storage->cell);
  value = build_op(b, SpvOpShiftLeftLogical, type, WORDS(value, place.shift));
  if (storage->where != SpvStorageClassWorkgroup)
    ir_bug(k->ir, "the kernel %s stores part of an element", k->function->name);
  Id scope = build_u32(b, SpvScopeWorkgroup), relaxed = build_u32(b, SpvMemorySemanticsMaskNone);
  build_op(b, SpvOpAtomicAnd, type, WORDS(pointer, scope, relaxed, keep));
  build_op(b, SpvOpAtomicOr, type, WORDS(pointer, scope, relaxed, value));
}

static void write_array(Kernel *k, const Storage *storage, Expr index, Type type,
                        const Pieces *value) {
  Builder *b = k->b;
  Place place = place_of(k, storage, index, type);
  int bytes = access_bytes(k, type);
  Pieces pieces = regroup(k, value, place.shift ? bytes : storage->cell);
  if (place.shift) {
    write_part(k, storage, place, bytes, pieces.ids[0]);
    return;
  }
  int step = pieces.count >= storage->group ? storage->group : 1;
  for (int i = 0; i < pieces.count; i += step, place.cell.constant += step) {
    Id id = put_together(b, pieces.bytes, step, pieces.ids + i);
    if (storage->floating) id = build_op(b, SpvOpBitcast, cells_type(b, storage, step), WORDS(id));
    Id pointer = cells_pointer(k, storage, place.cell, step);
    build_do(b, SpvOpStore,
             with_sharing(k, storage, WORDS(pointer, id, SpvMemoryAccessNonPrivatePointerMask)));
  }
}

// ---- Accesses to either kind of memory

static bool has_address(const Storage *storage) {
  return storage->where == SpvStorageClassPhysicalStorageBuffer;
}

static Pieces emit_read(Kernel *k, const Storage *storage, Expr index, Type type) {
  return (has_address(storage) ? read_global : read_array)(k, storage, index, type);
}

static void emit_write(Kernel *k, const Storage *storage, Expr index, Type type,
                       const Pieces *pieces) {
  (has_address(storage) ? write_global : write_array)(k, storage, index, type, pieces);
}

static Id word_pointer(Kernel *k, const Storage *storage, int64_t offset, bool is_written) {
  if (!has_address(storage)) return cells_pointer(k, storage, (Sum){.constant = offset / 4}, 1);
  Id address = displace(k->b, storage->base, offset);
  return emit_global_pointer(k, &(BufferUsage){is_written}, build_uint_type(k->b, 4), address);
}

Id emit_load_word(Kernel *k, const Storage *storage, int64_t offset) {
  return build_op(k->b, SpvOpLoad, build_uint_type(k->b, 4),
                  WORDS(word_pointer(k, storage, offset, false), SpvMemoryAccessAlignedMask, 4));
}

void emit_store_word(Kernel *k, const Storage *storage, int64_t offset, Id word) {
  build_do(k->b, SpvOpStore,
           WORDS(word_pointer(k, storage, offset, true), word, SpvMemoryAccessAlignedMask, 4));
}

Word emit_word(Kernel *k, const Symbol *buffer, Expr index, Type type) {
  Builder *b = k->b;
  const Storage *storage = storage_of(k, buffer);
  bool is_wider = type_bytes(type) > type_bytes(buffer->element);
  Type counted = is_wider ? buffer->element : type;
  if (!has_address(storage))
    return (Word){cells_pointer(k, storage, place_of(k, storage, index, counted).cell, 1),
                  .scope = storage->where == SpvStorageClassWorkgroup ? SpvScopeWorkgroup
                                                                      : SpvScopeDevice};
  Id address = global_address(k, storage, index, type_bytes(counted));
  if (is_wider) // The runtime's blocks are whole words, so this stays inside.
    address = build_op(b, SpvOpBitwiseAnd, build_uint_type(b, 8),
                       WORDS(address, build_uint(b, 8, -(uint64_t)type_bytes(type))));
  Id view = view_type(k, storage->usage, build_type(b, type));
  return (Word){build_op(b, SpvOpConvertUToPtr, view, WORDS(address)), view};
}

// The condition of a load or store, or null if it always happens.
static Expr access_predicate(Kernel *k, Expr predicate) {
  if (expr_is_true(predicate)) return NULL;
  if (predicate->op == OP_BROADCAST) return predicate->args[0];
  if (predicate->type.lanes > 1 && !expr_is_const(predicate))
    ir_bug(k->ir, "a wide access in the kernel %s has a mask", k->function->name);
  return predicate;
}

static Pieces read_if(Kernel *k, Expr e, Expr predicate) {
  Builder *b = k->b;
  const Storage *storage = storage_of(k, e->symbol);
  if (!predicate) return emit_read(k, storage, e->args[0], e->type);
  Branch branch = build_if(b, emit_scalar(k, predicate), false);
  memo_enter(k->memo);
  Pieces pieces = emit_read(k, storage, e->args[0], e->type);
  memo_leave(k->memo);
  build_end_if(b, &branch);
  Id type = build_uint_type(b, pieces.bytes), zero = build_uint(b, pieces.bytes, 0);
  for (int i = 0; i < pieces.count; i++)
    pieces.ids[i] =
        build_op(b, SpvOpPhi, type, WORDS(pieces.ids[i], branch.taken, zero, branch.before));
  return pieces;
}

// Emits what an access needs of its index, ahead of a condition that the access is under.
// Without this, a chain of guarded loads, each at an index from the last, would be emitted again
// and again.
static void emit_index(Kernel *k, Expr index) {
  int64_t constant;
  emit_value(k, split_constant(k, index, &constant));
}

const Value *emit_load(Kernel *k, Expr e) {
  emit_index(k, e->args[0]);
  Pieces loaded = read_if(k, e, access_predicate(k, e->args[1]));
  Pieces pieces = regroup(k, &loaded, type_bytes(e->type));
  Id *lanes = ir_array(k->ir, Id, pieces.count);
  for (int i = 0; i < pieces.count; i++) lanes[i] = emit_from_bits(k, e->type, pieces.ids[i]);
  Value *value = ir_new(k->ir, Value);
  value->lanes = lanes;
  if (e->type.lanes > 1 && !type_is_bool(e->type))
    value->loaded = arena_copy(&k->ir->arena, &loaded, sizeof loaded);
  return value;
}

Id emit_packed(Kernel *k, Expr bytes) {
  bool is_part = bytes->op == OP_SHUFFLE && bytes->count == 1 && bytes->picks[0] % 4 == 0;
  for (int i = 1; i < 4 && is_part; i++) is_part = bytes->picks[i] == bytes->picks[0] + i;
  const Pieces *loaded = emit_value(k, is_part ? bytes->args[0] : bytes)->loaded;
  if (loaded && loaded->bytes == 4) return loaded->ids[is_part ? bytes->picks[0] / 4 : 0];
  Pieces pieces = {4, 1};
  for (int i = 0; i < 4; i++) pieces.ids[i] = emit_value(k, bytes)->lanes[i];
  return regroup(k, &pieces, 4).ids[0];
}

void emit_store(Kernel *k, Stmt *s) {
  const Storage *storage = storage_of(k, s->buffer);
  Expr index = stmt_expr(s, STORE_INDEX), stored = stmt_expr(s, STORE_VALUE);
  Expr predicate = access_predicate(k, stmt_expr(s, STORE_PREDICATE));
  Type type = stored->type;
  const Value *value = emit_value(k, stored);
  Pieces pieces = {access_bytes(k, type) / type_bytes(type), type_bytes(type)};
  if (value->loaded) pieces = *value->loaded;
  for (int i = 0; !value->loaded && i < pieces.count; i++)
    pieces.ids[i] = emit_to_bits(k, type, value->lanes[i]);
  emit_index(k, index);

  Branch branch = {0};
  if (predicate) {
    branch = build_if(k->b, emit_scalar(k, predicate), false);
    memo_enter(k->memo);
  }
  emit_write(k, storage, index, type, &pieces);
  if (predicate) {
    memo_leave(k->memo);
    build_end_if(k->b, &branch);
  }
  memo_clobber(k->memo, s);
}
