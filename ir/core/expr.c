// Making and interning expressions, and walking them.
#include "ir/core/expr.h"

#include "ir/analysis/range.h"
#include "ir/core/pipeline.h"

#include <math.h>
#include <string.h>

Symbol *symbol_new(Ir *ir, const char *name, Type type, Role role) {
  Symbol *s = ir_new(ir, Symbol);
  *s = (Symbol){.name = name,
                .type = type,
                .role = role,
                .id = ir->symbol_count++,
                .range = range_of_type(type)};
  return s;
}

Symbol *symbol_buffer(Ir *ir, const char *name, Type element, Memory memory) {
  Symbol *s = symbol_new(ir, name, TYPE_HANDLE, ROLE_BUFFER);
  s->element = element;
  s->memory = memory;
  return s;
}

Symbol *symbol_data(Ir *ir, const char *name, Type element, const void *data, size_t bytes) {
  Symbol *s = symbol_buffer(ir, name, element, MEMORY_CONSTANT);
  s->data = arena_copy(&ir->arena, data, bytes);
  s->data_bytes = bytes;
  return s;
}

static uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15u;
  return hash ^ hash >> 32;
}

static unsigned hash_of(const ExprNode *n) {
  uint64_t hash = mix(n->op | n->type.code << 8 | n->type.bits << 16, n->type.lanes);
  hash = mix(hash, (uint64_t)n->element << 2 | n->may_fail << 1 | n->strict);
  if (n->op == OP_SHUFFLE)
    for (int i = 0; i < n->type.lanes; i++) hash = mix(hash, (uint64_t)n->picks[i]);
  else
    hash = mix(hash, (uint64_t)n->integer);
  for (int i = 0; i < n->count; i++) hash = mix(hash, n->args[i]->id);
  return (unsigned)hash;
}

static bool same_node(const ExprNode *a, const ExprNode *b) {
  if (a->op != b->op || !type_equal(a->type, b->type) || a->strict != b->strict ||
      a->may_fail != b->may_fail || a->element != b->element || a->count != b->count)
    return false;
  for (int i = 0; i < a->count; i++)
    if (a->args[i] != b->args[i]) return false;
  if (a->op == OP_SHUFFLE) return !memcmp(a->picks, b->picks, sizeof(int) * a->type.lanes);
  return a->integer == b->integer;
}

static void grow_table(Ir *ir) {
  unsigned capacity = ir->interned_capacity ? 4 * ir->interned_capacity : 4096;
  Expr *table = ir_array(ir, Expr, capacity);
  for (unsigned i = 0; i < ir->interned_capacity; i++) {
    Expr e = ir->interned[i];
    if (!e) continue;
    unsigned at = e->hash & (capacity - 1);
    while (table[at]) at = (at + 1) & (capacity - 1);
    table[at] = e;
  }
  ir->interned = table;
  ir->interned_capacity = capacity;
}

static void derive(ExprNode *n) {
  n->has = (n->op == OP_CALL ? HAS_CALL : 0) | (n->op == OP_LOAD ? HAS_LOAD : 0) |
           (n->op == OP_REQUIRE ? HAS_REQUIRE : 0) | (n->op == OP_LIKELY ? HAS_LIKELY : 0) |
           (type_is_float(n->type) ? HAS_FLOAT : 0) | (type_is_index(n->type) ? HAS_INDEX : 0);
  if (n->op == OP_PRINT) n->has |= HAS_REQUIRE;
  if (n->op == OP_EXTERN || (n->op == OP_VAR && n->symbol->is_data)) n->has |= HAS_CALL;
  if (n->op == OP_INSIDE) n->has |= HAS_INSIDE;
  if (n->has & HAS_REQUIRE || n->may_fail) n->has |= HAS_CHECK;
  n->symbols = 0;
  n->depth = n->level = 0;
  if (n->op == OP_VAR || n->op == OP_LOAD) {
    n->symbols = symbol_bit(n->symbol);
    n->level = n->symbol->level;
    if (n->symbol->role == ROLE_COORDINATE || n->symbol->role == ROLE_REDUCTION)
      n->has |= HAS_COORDINATE;
  }
  for (int i = 0; i < n->count; i++) {
    Expr arg = n->args[i];
    n->has |= arg->has;
    n->symbols |= arg->symbols;
    if (arg->depth >= n->depth) n->depth = arg->depth + 1;
    if (arg->level > n->level) n->level = arg->level;
  }
  n->range = range_of_node(n);
}

static bool involves_floats(const ExprNode *n) {
  if (n->op == OP_CALL || n->op == OP_LOAD || !n->count) return false;
  return type_is_float(n->type) || type_is_float(n->args[0]->type);
}

Expr expr_intern(Ir *ir, const ExprNode *shape) {
  ExprNode key = *shape;
  key.strict = key.strict && involves_floats(&key);
  key.hash = hash_of(&key);
  if (2 * ir->interned_count >= ir->interned_capacity) grow_table(ir);
  unsigned mask = ir->interned_capacity - 1, at = key.hash & mask;
  for (; ir->interned[at]; at = (at + 1) & mask)
    if (ir->interned[at]->hash == key.hash && same_node(ir->interned[at], &key))
      return ir->interned[at];

  size_t arg_bytes = sizeof(Expr) * (size_t)key.count;
  ExprNode *n = arena_alloc(&ir->arena, sizeof *n + arg_bytes);
  *n = key;
  n->args = arg_bytes ? memcpy(n + 1, key.args, arg_bytes) : NULL;
  if (n->op == OP_SHUFFLE) n->picks = arena_copy(&ir->arena, n->picks, sizeof(int) * n->type.lanes);
  n->id = ir->interned_count++;
  derive(n);
  return ir->interned[at] = n;
}

Expr expr_int(Ir *ir, Type type, int64_t value) {
  if (type_is_float(type)) return expr_real(ir, type, (double)value);
  return expr_intern(ir, &(ExprNode){OP_CONST, type, .integer = type_wrap(type, value)});
}

Expr expr_real(Ir *ir, Type type, double value) {
  return expr_intern(ir, &(ExprNode){OP_CONST, type, .real = type_round(type, value)});
}

Expr expr_bool(Ir *ir, bool value) { return expr_int(ir, TYPE_BOOL, value); }

// Of a float constant of 16 bits.
static uint64_t half_bits(Expr e) {
  int mantissa = e->type.code == CODE_BFLOAT ? 7 : 10, bias = (1 << (14 - mantissa)) - 1;
  uint64_t sign = signbit(e->real) ? 0x8000 : 0, infinity = (uint64_t)(2 * bias + 1) << mantissa;
  double size = fabs(e->real);
  if (!isfinite(size)) return sign | infinity | (isnan(size) ? 1u << (mantissa - 1) : 0);
  int exponent = size < ldexp(1, 1 - bias) ? 1 - bias : ilogb(size);
  return sign | (((uint64_t)(exponent + bias - 1) << mantissa) +
                 (uint64_t)ldexp(size, mantissa - exponent));
}

uint64_t expr_constant_bits(Expr e) {
  if (!type_is_float(e->type) || e->type.bits == 64) return (uint64_t)e->integer;
  if (e->type.bits == 16) return half_bits(e);
  float value = (float)e->real;
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

Expr expr_var(Ir *ir, Symbol *symbol) {
  return expr_intern(ir, &(ExprNode){OP_VAR, symbol->type, .symbol = symbol});
}

Expr expr_string(Ir *ir, const char *text) {
  return expr_var(ir, symbol_data(ir, NULL, TYPE_U8, text, strlen(text) + 1));
}

Expr expr_call(Ir *ir, Func *func, int element, const Expr *indices) {
  return expr_intern(ir, &(ExprNode){OP_CALL, func->types.items[element], .element = element,
                                     .func = func, .count = func->dimensions, .args = indices});
}

Expr expr_load(Ir *ir, Type type, Symbol *buffer, Expr index, Expr predicate) {
  return expr_intern(ir, &(ExprNode){OP_LOAD, type, .symbol = buffer, .count = 2,
                                     .args = (Expr[]){index, predicate}});
}

Expr expr_paired_sums(Ir *ir, Expr vector) {
  Type type =
      type_with_lanes(TYPE(vector->type.code, 2 * vector->type.bits), vector->type.lanes / 2);
  return expr_intern(ir, &(ExprNode){OP_PAIRED_SUMS, type, .count = 1, .args = &vector});
}

Expr expr_deinterleaved(Expr e, int stride, int first) {
  if (e->op != OP_SHUFFLE || e->count > 1 || e->args[0]->type.lanes != stride * e->type.lanes)
    return NULL;
  for (int i = 0; i < e->type.lanes; i++)
    if (e->picks[i] != first + i * stride) return NULL;
  return e->args[0];
}

Expr expr_shuffle(Ir *ir, const Expr *args, int count, const int *picks, int lanes) {
  return expr_intern(ir, &(ExprNode){OP_SHUFFLE, type_with_lanes(args[0]->type, lanes),
                                     .picks = picks, .count = count, .args = args});
}

Type expr_result_type(Op op, const Expr *args) {
  Type first = args[0]->type;
  switch (op_info(op)->rule) {
  case RULE_COMPARE:
  case RULE_TEST: return type_with_lanes(TYPE_BOOL, first.lanes);
  case RULE_ABSD:
    return first.code == CODE_INT ? (Type){CODE_UINT, first.bits, first.lanes} : first;
  case RULE_CHOICE: return args[1]->type;
  default: return first;
  }
}

Expr expr_op(Ir *ir, Op op, const Expr *args, int count, bool strict) {
  return expr_intern(
      ir, &(ExprNode){op, expr_result_type(op, args), strict, .count = count, .args = args});
}

Expr expr_op1(Ir *ir, Op op, Expr a) { return expr_op(ir, op, &a, 1, false); }
Expr expr_op2(Ir *ir, Op op, Expr a, Expr b) { return expr_op(ir, op, (Expr[]){a, b}, 2, false); }
Expr expr_op3(Ir *ir, Op op, Expr a, Expr b, Expr c) {
  return expr_op(ir, op, (Expr[]){a, b, c}, 3, false);
}

Expr expr_convert(Ir *ir, Op op, Type type, Expr a) {
  return expr_intern(ir,
                     &(ExprNode){op, type_with_lanes(type, a->type.lanes), .count = 1, .args = &a});
}

Expr expr_rebuild(Ir *ir, Expr e, const Expr *args) {
  ExprNode shape = *e;
  shape.args = args;
  return expr_intern(ir, &shape);
}

void expr_collect(Ir *ir, Expr e, unsigned has, Map *seen, ExprList *nodes) {
  if ((has && !(e->has & has)) || map_get(seen, e)) return;
  ir_put(ir, seen, e, e);
  for (int i = 0; i < e->count; i++) expr_collect(ir, e->args[i], has, seen, nodes);
  ir_push(ir, nodes, e);
}

void expr_walk(Ir *ir, Expr e, unsigned has, ExprList *nodes) {
  if ((has && !(e->has & has)) || !ir_first_visit(ir, e)) return;
  for (int i = 0; i < e->count; i++) expr_walk(ir, e->args[i], has, nodes);
  ir_push(ir, nodes, e);
}

ExprList expr_nodes(Ir *ir, Expr e, unsigned has) {
  ExprList nodes = {0};
  ir_start_walk(ir);
  expr_walk(ir, e, has, &nodes);
  return nodes;
}

static bool uses(Ir *ir, Expr e, const Symbol *symbol) {
  if (!(e->symbols & symbol_bit(symbol)) || e->level < symbol->level) return false;
  if ((e->op == OP_VAR || e->op == OP_LOAD) && e->symbol == symbol) return true;
  // Small expressions are cheaper to walk again than to remember.
  if (e->depth > 4 && !ir_first_visit(ir, e)) return false;
  for (int i = 0; i < e->count; i++)
    if (uses(ir, e->args[i], symbol)) return true;
  return false;
}

bool expr_uses(Ir *ir, Expr e, const Symbol *symbol) {
  ir_start_walk(ir);
  return uses(ir, e, symbol);
}

Expr expr_replace(Ir *ir, Expr e, Map *replaced) {
  Expr known = map_get(replaced, e);
  if (known || !e->count) return known ? known : e;
  Expr few[4];
  Expr *args = e->count <= COUNT_OF(few) ? few : ir_array(ir, Expr, e->count);
  for (int i = 0; i < e->count; i++) args[i] = expr_replace(ir, e->args[i], replaced);
  Expr result = expr_rebuild(ir, e, args);
  ir_put(ir, replaced, e, result);
  return result;
}
