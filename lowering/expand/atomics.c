// Leaves only the atomics that are one instruction of their device.
//
//   atomic f[i] *= v
//
// becomes
//
//   do { old = f[i] } while compare_and_swap(f[i], old, old * v) fails
//
// An element that is narrower than the device's atomics is a field of the word around it. Where a
// subgroup's threads all update one element, they combine their values first, and one of them does
// the update. Where only some of the target's devices have an instruction, STMT_IF_FEATURE holds
// both ways.
#include "ir/simplify/simplify.h"
#include "lowering/passes.h"

typedef struct Lowerer {
  Ir *ir;
  const Device *device;
} Lowerer;

// An update of one element. `type` is that of its values.
typedef struct Update {
  Ir *ir;
  const Device *device;
  const Stmt *origin;
  Expr index;
  Op op;
  Type type;
  bool is_pair; // The element is a pair of f32 that this adds an f32 to; see OP_ADD_TO_PAIR.
} Update;

// ---- Building statements

static Type unsigned_type(int bits) { return TYPE(CODE_UINT, bits); }
static Expr to_bits(Ir *ir, Expr e) {
  return make_convert(ir, OP_REINTERPRET, unsigned_type(e->type.bits), e);
}
static Expr from_bits(Ir *ir, Type type, Expr bits) {
  return make_convert(ir, OP_REINTERPRET, type, bits);
}

// Not simplified, so that a NaN never displaces a minimum, and no rounding is lost or gained.
static Expr strictly(Ir *ir, Op op, Expr a, Expr b) {
  return expr_op(ir, op, (Expr[]){a, b}, 2, true);
}

// Appends a statement that binds a new symbol, and returns its value.
static Expr append_bound(Ir *ir, Stmt *block, Stmt *s, const char *name, Type type) {
  s->symbol = symbol_new(ir, name, type, ROLE_VALUE);
  stmt_append(ir, block, s);
  return expr_var(ir, s->symbol);
}

static Expr let(Ir *ir, Stmt *block, const char *name, Expr value) {
  return value->count ? append_bound(ir, block, stmt_let(ir, NULL, value), name, value->type)
                      : value;
}

// A variable that can be assigned is a buffer of one element. This gives a load of it.
static Expr new_variable(Ir *ir, const char *name, Type type) {
  return expr_load(ir, type, symbol_buffer(ir, name, type, MEMORY_REGISTER),
                   expr_int(ir, TYPE_I32, 0), expr_bool(ir, true));
}

static void assign(Ir *ir, Stmt *block, Expr variable, Expr value) {
  stmt_append(ir, block, stmt_store(ir, variable->symbol, variable->args[0], value));
}

static Stmt *declare(Ir *ir, Expr variable, Stmt *body) {
  return stmt_allocate(ir, variable->symbol, expr_int(ir, TYPE_I32, 1), body);
}

static Stmt *if_feature(Ir *ir, DeviceFeature feature, Stmt *with, Stmt *without) {
  Stmt *s = stmt_around(ir, STMT_IF_FEATURE, with);
  s->feature = feature;
  ir_push(ir, &s->children, without);
  return s;
}

// An atomic statement on the update's element. The operands after the index may be null.
static Stmt *access(const Update *u, StmtKind kind, Expr first, Expr second) {
  Stmt *s = stmt_new(u->ir, kind);
  s->buffer = u->origin->buffer;
  s->stage = u->origin->stage;
  s->mark = u->origin->mark;
  Expr operands[] = {u->index, first, second};
  for (int i = 0; i < COUNT_OF(operands) && operands[i]; i++)
    ir_push(u->ir, &s->exprs, operands[i]);
  return s;
}

// ---- One element

// How many bits up its word the element lies. Shared buffers start on a word, but others need not.
static Expr field_shift(const Update *u, Type word) {
  Ir *ir = u->ir;
  Symbol *buffer = u->origin->buffer;
  Expr byte = make_by(ir, OP_MUL, make_cast(ir, word, u->index), type_bytes(u->type));
  if (buffer->memory != MEMORY_SHARED)
    byte =
        make2(ir, OP_ADD, byte, make_cast(ir, word, from_bits(ir, TYPE_U64, expr_var(ir, buffer))));
  return make_by(ir, OP_MUL, make_by(ir, OP_AND, byte, type_bytes(word) - 1), 8);
}

// Here and below, `old` is null or a variable that gets what the element held.
static Stmt *by_swapping(const Update *update, Expr value, Expr old) {
  Ir *ir = update->ir;
  Stmt *all = stmt_new(ir, STMT_BLOCK), *attempt = stmt_new(ir, STMT_BLOCK),
       *swap = stmt_new(ir, STMT_BLOCK);
  Update u = *update;
  u.index = let(ir, all, "index", u.index);
  value = let(ir, all, "value", value);
  Type field = unsigned_type(u.type.bits);
  bool is_field = field.bits < u.device->atomic_bits;
  Type word = is_field ? unsigned_type(u.device->atomic_bits) : field;
  Expr shift = is_field ? let(ir, all, "shift", field_shift(&u, word)) : NULL;

  // The loop ends once memory is found to have held what was expected.
  Expr found = new_variable(ir, "found", word), expected = new_variable(ir, "expected", word);
  Expr first = append_bound(ir, all, access(&u, STMT_ATOMIC_LOAD, NULL, NULL), "first", word);
  assign(ir, all, found, first);
  assign(ir, all, expected, make1(ir, OP_NOT, first));
  assign(ir, attempt, expected, found);
  Expr bits =
      is_field ? make_cast(ir, field, expr_op2(ir, OP_SHIFT_RIGHT, expected, shift)) : expected;
  Expr before = from_bits(ir, u.type, bits), after = strictly(ir, u.op, before, value);
  Expr change = make_cast(ir, word, make2(ir, OP_XOR, bits, to_bits(ir, after)));
  Expr wanted =
      make2(ir, OP_XOR, expected, is_field ? expr_op2(ir, OP_SHIFT_LEFT, change, shift) : change);
  assign(ir, swap, found,
         append_bound(ir, swap, access(&u, STMT_COMPARE_AND_SWAP, wanted, expected), "seen", word));
  // Most updates of a minimum or a maximum change nothing.
  stmt_append(ir, attempt, stmt_if(ir, make_by(ir, OP_NE, change, 0), swap, NULL));
  stmt_append(ir, all, stmt_while(ir, make2(ir, OP_NE, found, expected), attempt));
  if (old) assign(ir, all, old, before);
  return declare(ir, found, declare(ir, expected, all));
}

static Stmt *by_instruction(const Update *u, Expr value, Expr old) {
  Ir *ir = u->ir;
  Stmt *s = access(u, STMT_ATOMIC, value, expr_bool(ir, true)), *all = stmt_new(ir, STMT_BLOCK);
  s->atomic.op = u->op;
  if (!old) return s;
  assign(ir, all, old, append_bound(ir, all, s, "old", u->type));
  return all;
}

static Stmt *update_element(const Update *u, Expr value, Expr old) {
  DeviceFeature feature = DEVICE_FEATURE_COUNT;
  bool is_shared = u->origin->buffer->memory == MEMORY_SHARED;
  Support support = device_atomic_support(u->device, u->op, u->type, is_shared, &feature);
  if (support == SUPPORT_NONE) return by_swapping(u, value, old);
  Stmt *instruction = by_instruction(u, value, old);
  return support == SUPPORT_ALL
             ? instruction
             : if_feature(u->ir, feature, instruction, by_swapping(u, value, old));
}

// ---- A pair of f32

typedef struct Addition {
  Expr sum, lost;
} Addition;

// What the rounding lost is found by Knuth's two-sum. It is NaN if the sum is not finite.
static Addition add_to_half(const Update *half, Stmt *block, Expr term, Expr old) {
  Ir *ir = half->ir;
  term = let(ir, block, "term", term);
  stmt_append(ir, block, update_element(half, term, old));
  Expr sum = let(ir, block, "sum", strictly(ir, OP_ADD, old, term)),
       taken = strictly(ir, OP_SUB, sum, old);
  Expr of_old = strictly(ir, OP_SUB, old, strictly(ir, OP_SUB, sum, taken));
  return (Addition){
      sum, let(ir, block, "lost", strictly(ir, OP_ADD, of_old, strictly(ir, OP_SUB, term, taken)))};
}

static Expr magnitude(Ir *ir, Expr x) { return expr_op(ir, OP_ABS, &x, 1, true); }

static Expr scaled(Ir *ir, Expr x, double factor) {
  return strictly(ir, OP_MUL, magnitude(ir, x), expr_real(ir, TYPE_F32, factor));
}

static Update half_of(const Update *pair, int half) {
  Ir *ir = pair->ir;
  Update u = *pair;
  // Twice an index in global memory may not fit 32 bits.
  if (u.origin->buffer->memory != MEMORY_SHARED) u.index = make_cast(ir, TYPE_I64, u.index);
  u.index = make_by(ir, OP_ADD, make_by(ir, OP_MUL, u.index, 2), half);
  return u;
}

// A device need not have 64-bit atomics, so the halves are updated separately. The rounding error
// of `high += term` is added to `low`. When that addition rounds too, `low` has grown large, and is
// moved to `high`. An error below 2^-16 of the term or 2^-47 of the sum is dropped, which is
// accurate enough for 2^31 terms.
static Stmt *add_to_pair(const Update *u, Expr term) {
  Ir *ir = u->ir;
  Update high = half_of(u, 0), low = half_of(u, 1), emptying = low;
  emptying.op = OP_AND;
  emptying.type = TYPE_U32;
  Expr old = new_variable(ir, "old", TYPE_F32), left = new_variable(ir, "left", TYPE_F32);
  Expr low_bits = new_variable(ir, "low", TYPE_U32);
  Stmt *all = stmt_new(ir, STMT_BLOCK), *carry = stmt_new(ir, STMT_BLOCK),
       *move = stmt_new(ir, STMT_BLOCK);
  Addition first = add_to_half(&high, all, term, old);
  Expr limit = strictly(ir, OP_ADD, scaled(ir, term, 0x1p-16), scaled(ir, first.sum, 0x1p-47));
  Expr matters = strictly(ir, OP_LT, let(ir, all, "limit", limit), magnitude(ir, left));
  assign(ir, all, left, first.lost);

  assign(ir, carry, left, add_to_half(&low, carry, left, old).lost);
  stmt_append(ir, move, update_element(&emptying, expr_int(ir, TYPE_U32, 0), low_bits));
  Expr moved = strictly(ir, OP_ADD, from_bits(ir, TYPE_F32, low_bits), left);
  assign(ir, move, left, add_to_half(&high, move, moved, old).lost);
  stmt_append(ir, carry, stmt_if(ir, matters, declare(ir, low_bits, move), NULL));
  stmt_append(ir, all, stmt_while(ir, matters, carry));
  return declare(ir, old, declare(ir, left, all));
}

static Stmt *update_memory(const Update *u, Expr value) {
  return u->is_pair ? add_to_pair(u, value) : update_element(u, value, NULL);
}

// ---- Subgroups

static Expr ask_subgroup(Ir *ir, Stmt *block, SubgroupPayload payload, Expr value) {
  Stmt *s = stmt_new(ir, STMT_SUBGROUP);
  s->subgroup = payload;
  if (value) ir_push(ir, &s->exprs, value);
  bool gives_value = payload.op == SUBGROUP_REDUCE || payload.op == SUBGROUP_SHUFFLE_XOR;
  return append_bound(ir, block, s, "subgroup", gives_value && value ? value->type : TYPE_BOOL);
}

static bool has_reduction(const Update *u) {
  const Subgroups *subgroups = &u->device->subgroups;
  if (u->op == OP_SATURATING_ADD) return false;
  return subgroups->reduces_active_threads ||
         (subgroups->reduces_integers && !type_is_float(u->type) && u->type.bits <= 32 &&
          u->op != OP_MUL);
}

static Expr reduce_subgroup(const Update *u, Stmt *block, Expr value) {
  Ir *ir = u->ir;
  Type wide = u->type.bits < 32 ? TYPE(u->type.code, 32) : u->type;
  if (has_reduction(u))
    return make_cast(ir, u->type,
                     ask_subgroup(ir, block, (SubgroupPayload){SUBGROUP_REDUCE, u->op},
                                  make_cast(ir, wide, value)));
  for (int mask = u->device->subgroups.size / 2; mask; mask /= 2) {
    SubgroupPayload shuffle = {SUBGROUP_SHUFFLE_XOR, .lane_mask = mask};
    Expr other =
        make_cast(ir, u->type, ask_subgroup(ir, block, shuffle, make_cast(ir, wide, value)));
    value = let(ir, block, "partial", make2(ir, u->op, value, other));
  }
  return value;
}

// Threads that cannot act together each make their own update.
static Stmt *by_subgroup(const Update *u, Expr value) {
  Ir *ir = u->ir;
  bool takes_any_threads = u->device->subgroups.reduces_active_threads;
  Expr operand = new_variable(ir, "operand", u->type),
       updates = new_variable(ir, "updates", TYPE_U32);
  Stmt *all = stmt_new(ir, STMT_BLOCK), *together = stmt_new(ir, STMT_BLOCK);
  assign(ir, all, operand, value);
  assign(ir, all, updates, expr_int(ir, TYPE_U32, 1));
  // A device that reduces any active threads also groups threads as it likes, so `is_uniform` is
  // only a hint there, and is tested.
  Expr agree = takes_any_threads
                   ? ask_subgroup(ir, all, (SubgroupPayload){SUBGROUP_ALL_EQUAL}, u->index)
                   : ask_subgroup(ir, all, (SubgroupPayload){SUBGROUP_IS_FULL}, NULL);
  assign(ir, together, operand, reduce_subgroup(u, together, operand));
  Expr is_elected = ask_subgroup(ir, together, (SubgroupPayload){SUBGROUP_ELECT}, NULL);
  assign(ir, together, updates, make_cast(ir, TYPE_U32, is_elected));
  stmt_append(ir, all, stmt_if(ir, agree, together, NULL));
  stmt_append(ir, all,
              stmt_if(ir, make_by(ir, OP_NE, updates, 0), update_memory(u, operand), NULL));
  all = declare(ir, operand, declare(ir, updates, all));
  // A NaN changes no minimum or maximum, and a subgroup's minimum of NaNs alone is undefined.
  bool skips_nans =
      takes_any_threads && type_is_float(u->type) && (u->op == OP_MIN || u->op == OP_MAX);
  return skips_nans ? stmt_if(ir, make1(ir, OP_NOT, make1(ir, OP_IS_NAN, value)), all, NULL) : all;
}

static Stmt *lower_contended_update(const Lowerer *l, const Stmt *s) {
  Ir *ir = l->ir;
  Expr value = stmt_expr(s, STORE_VALUE);
  if (type_is_bool(value->type)) value = make_cast(ir, TYPE_U8, value);
  bool is_pair = s->atomic.op == OP_ADD_TO_PAIR;
  if (is_pair) value = from_bits(ir, TYPE_F32, make_cast(ir, TYPE_U32, value));
  Update u = {.ir = ir,
              .device = l->device,
              .origin = s,
              .index = stmt_expr(s, STORE_INDEX),
              .op = is_pair ? OP_ADD : s->atomic.op,
              .type = value->type,
              .is_pair = is_pair};
  Support subgroups = l->device->features[DEVICE_SUBGROUPS];
  if (!s->atomic.is_uniform || subgroups == SUPPORT_NONE ||
      (l->device->subgroups.reduces_active_threads && !has_reduction(&u)))
    return update_memory(&u, value);
  Stmt *combined = by_subgroup(&u, value);
  return subgroups == SUPPORT_ALL
             ? combined
             : if_feature(ir, DEVICE_SUBGROUPS, combined, update_memory(&u, value));
}

// No other thread can see the buffer, and a GPU has no atomic access to it.
static Stmt *lower_private_update(Ir *ir, const Stmt *s) {
  Expr index = stmt_expr(s, STORE_INDEX), value = stmt_expr(s, STORE_VALUE);
  Expr old = expr_load(ir, value->type, s->buffer, index, expr_bool(ir, true));
  Stmt *store = stmt_store(ir, s->buffer, index, strictly(ir, s->atomic.op, old, value));
  store->stage = s->stage;
  return store;
}

static Stmt *visit(void *data, Stmt *s) {
  const Lowerer *l = data;
  // One that binds its old value must already be one instruction.
  if (s->kind != STMT_ATOMIC || s->symbol) return stmt_map_children(l->ir, s, visit, data);
  bool is_private = l->device->is_gpu && symbol_is_private(s->buffer);
  Stmt *update = is_private ? lower_private_update(l->ir, s) : lower_contended_update(l, s);
  update->mark = s->mark;
  return stmt_if(l->ir, stmt_expr(s, STORE_PREDICATE), update, NULL);
}

static void lower_function(Ir *ir, const Module *module, Function *f) {
  f->body = visit(&(Lowerer){ir, device_of(module, f)}, f->body);
}

void lower_atomics(Ir *ir, Module *module) {
  lower_function(ir, module, module->entry);
  vec_each (f, module->host) lower_function(ir, module, *f);
  vec_each (f, module->kernels) lower_function(ir, module, *f);
}
