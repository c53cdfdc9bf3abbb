// Part of the `baseline` pass: makes every buffer an array of words. A crop may start at any byte
// of one, and other threads may be storing the rest of it, so a narrow store is two atomics:
//
//   f[i] = v   becomes, for u8,   atomic f[at / 4] &= v << s | ~(255 << s)
//                                 atomic f[at / 4] |= v << s
//
// where at = start + i and s = at % 4 * 8. Tiles overlap, so two threads may store the same value
// to one element. Clearing only the bits that `v` lacks keeps either from undoing the other's work.
#include "ir/analysis/range.h"
#include "lowering/baseline/words.h"

enum { MOST_CELLS = 16 };

const WordArray *word_array_of(Rewriter *r, const Symbol *buffer) {
  Ir *ir = r->b->ir;
  WordArray *array = map_get(&r->arrays, buffer);
  if (array) return array;
  Symbol *words = symbol_buffer(ir, buffer->name, TYPE_U32, buffer->memory);
  words->level = buffer->level;
  words->is_cold = buffer->is_cold;
  words->data = buffer->data;
  words->data_bytes = buffer->data_bytes;
  array = ir_new(ir, WordArray);
  *array = (WordArray){words, word_constant(r->b, 0), 4};
  if (symbol_is_private(buffer)) array->cell = (int)min64(type_bytes(buffer->element), 4);
  if (buffer->memory == MEMORY_HEAP)
    array->start =
        expr_var(ir, symbol_new(ir, ir_format(ir, "%s.start", buffer->name), TYPE_U32, ROLE_VALUE));
  ir_put(ir, &r->arrays, buffer, array);
  return array;
}

// Where an access begins.
typedef struct Place {
  Expr index; // Of a word.
  Expr shift; // How many bits up that, if the access is narrower than a cell; else null.
} Place;

static Expr offset_by(Builder *b, Expr start, Expr x) {
  return expr_is_int(start, 0) ? x : expr_is_int(x, 0) ? start : add(b, start, x);
}

// `index` counts lanes of `type`.
static Place place_of(Rewriter *r, const WordArray *array, Expr index, Type type) {
  Builder *b = r->b;
  int lane = __builtin_ctz(type_bytes(type)), cell = __builtin_ctz(array->cell);
  Expr at = word_of(r, index->op == OP_RAMP ? index->args[0] : index);
  if (lane >= cell)
    return (Place){offset_by(b, cast(b, TYPE_I32, shr(b, array->start, cell)),
                             shl(b, cast(b, TYPE_I32, at), lane - cell))};
  Expr byte = offset_by(b, array->start, shl(b, cast(b, TYPE_U32, at), lane));
  bool is_part = type_bytes(type) * type.lanes < array->cell;
  return (Place){cast(b, TYPE_I32, shr(b, byte, cell)),
                 is_part ? shl(b, mask(b, byte, array->cell - 1), 3) : NULL};
}

static Expr nth_word(Builder *b, Place place, int n) {
  return offset_by(b, place.index, integer(b, place.index, n));
}

// Regroups `bytes` bytes, from words that hold `from` of them each into words that hold `to`. Where
// a word is split, the bits above each part are left in it.
static void regroup(Builder *b, const Expr *in, int from, Expr *out, int to, int bytes) {
  for (int at = 0; at < bytes; at += (int)min64(from, to)) {
    Expr part = shl(b, shr(b, in[at / from], at % from * 8), at % to * 8);
    out[at / to] = at % to ? bit_or(b, out[at / to], part) : part;
  }
}

Words *load_words(Rewriter *r, Expr load) {
  Builder *b = r->b;
  const WordArray *array = word_array_of(r, load->symbol);
  Type type = load->type;
  Place place = place_of(r, array, load->args[0], type);
  int size = type_bytes(type), bytes = size * type.lanes, per_lane = size == 8 ? 2 : 1;
  Expr cells[MOST_CELLS] = {0}, parts[MOST_CELLS] = {0}, predicate = word_of(r, load->args[1]);
  for (int i = 0; i * array->cell < bytes; i++)
    cells[i] = expr_load(b->ir, TYPE_U32, array->words, nth_word(b, place, i), predicate);
  if (place.shift) cells[0] = shift_right(b, cells[0], place.shift);
  regroup(b, cells, array->cell, parts, size / per_lane, bytes);
  Words *lanes = ir_array(b->ir, Words, type.lanes);
  for (int i = 0, at = 0; i < type.lanes; i++, at += per_lane)
    lanes[i] = from_bits(b, type, (Words){parts[at], per_lane > 1 ? parts[at + 1] : NULL});
  return lanes;
}

static void store_part(Builder *b, Stmt *block, Symbol *words, Place place, int bytes, Expr bits) {
  if (symbol_is_private(words)) ir_bug(b->ir, "a kernel stores part of an element");
  Expr index = bind_word(b, block, "word", place.index);
  Expr shift = bind_word(b, block, "shift", place.shift);
  bits = bind_word(b, block, "bits", shift_left(b, bits, shift));
  Expr others = invert(b, shift_left(b, word_constant(b, (1 << bytes * 8) - 1), shift));
  stmt_append(b->ir, block, stmt_atomic(b->ir, OP_AND, words, index, bit_or(b, bits, others)));
  stmt_append(b->ir, block, stmt_atomic(b->ir, OP_OR, words, index, bits));
}

Stmt *store_words(Rewriter *r, const Stmt *store) {
  Builder *b = r->b;
  const WordArray *array = word_array_of(r, store->buffer);
  Expr value = stmt_expr(store, STORE_VALUE);
  Type type = value->type;
  int size = type_bytes(type), bytes = size * type.lanes, count = 0;
  Expr parts[MOST_CELLS] = {0}, cells[MOST_CELLS] = {0};
  for (int i = 0; i < type.lanes; i++) {
    Words bits = to_bits(b, type, words_of(r, value)[i]);
    parts[count++] = bits.low;
    if (bits.high) parts[count++] = bits.high;
  }
  regroup(b, parts, (int)min64(size, 4), cells, array->cell, bytes);
  Place place = place_of(r, array, stmt_expr(store, STORE_INDEX), type);
  Stmt *block = stmt_new(b->ir, STMT_BLOCK);
  if (place.shift) store_part(b, block, array->words, place, bytes, cells[0]);
  count = bytes / array->cell;
  // The operands may load what the first word's store changes.
  if (count > 1) place.index = bind_word(b, block, "word", place.index);
  for (int i = 0; i < count; i++) {
    if (size > array->cell && array->cell < 4)
      cells[i] = mask(b, cells[i], (1 << array->cell * 8) - 1);
    if (count > 1) cells[i] = bind_word(b, block, "bits", cells[i]);
  }
  for (int i = 0; i < count; i++)
    stmt_append(b->ir, block, stmt_store(b->ir, array->words, nth_word(b, place, i), cells[i]));
  return stmt_if(b->ir, word_of(r, stmt_expr(store, STORE_PREDICATE)), block, NULL);
}

Stmt *update_word(Rewriter *r, const Stmt *s) {
  const WordArray *array = word_array_of(r, s->buffer);
  Type type = s->kind == STMT_ATOMIC_LOAD ? s->symbol->type : stmt_expr(s, STORE_VALUE)->type;
  r->impossible |= type.bits == 64;
  Stmt *update = stmt_copy(r->b->ir, s);
  update->buffer = array->words;
  for (int i = STORE_VALUE; i < s->exprs.count; i++)
    update->exprs.items[i] = word_of(r, stmt_expr(s, i));
  Type counted = type.bits > s->buffer->element.bits ? s->buffer->element : type;
  update->exprs.items[STORE_INDEX] = place_of(r, array, stmt_expr(s, STORE_INDEX), counted).index;
  return update;
}
