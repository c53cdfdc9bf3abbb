// Operations on the narrow lanes of words, such as dp4a, a dot product of four bytes. LLVM would
// unpack and repack them one lane at a time, so they are taken from the words that were loaded.
#include "backends/llvm/nvptx.h"

typedef struct Lane {
  Value word;
  int position;
} Lane;

static Lane find_lane(Translator *t, Expr e, int lane) {
  const Unit *u = t->unit;
  if (e->op == OP_SHUFFLE) {
    int pick = e->picks[lane], i = 0;
    while (pick >= e->args[i]->type.lanes) pick -= e->args[i++]->type.lanes;
    return find_lane(t, e->args[i], pick);
  }
  Value vector = translate_expr(t, e);
  Value words = map_get(&t->loaded_words, vector);
  if (words) {
    int per_word = e->type.lanes / llvm_lanes(words);
    Value word = llvm_lane(u, words, lane / per_word);
    return (Lane){LLVMBuildZExtOrBitCast(u->builder, word, u->i32, ""), lane % per_word};
  }
  return (Lane){LLVMBuildZExt(u->builder, llvm_lane(u, vector, lane), u->i32, "")};
}

static Value in_word(Translator *t, Expr e) {
  const Unit *u = t->unit;
  Lane lane = find_lane(t, e, 0);
  return LLVMBuildLShr(u->builder, lane.word, llvm_i32(u, lane.position * e->type.bits), "");
}

// Converting a part of a word is slow. Its bytes become the mantissa of 2^23 instead.
static Value lane_to_float(Translator *t, Expr e) {
  const Unit *u = t->unit;
  Expr from = e->args[0];
  if (!type_equal(e->type, TYPE_F32) || from->op != OP_SHUFFLE || from->count > 1 ||
      from->args[0]->op != OP_LOAD ||
      !(type_equal(from->type, TYPE_U8) || type_equal(from->type, TYPE_U16)))
    return NULL;
  Lane lane = find_lane(t, from, 0);
  int picks = from->type.bits == 8 ? 0x3004 + lane.position : 0x3054 + lane.position * 0x22;
  const char *text = ir_format(
      u->ir, "{ .reg .b32 t; prmt.b32 t, 0x4B000000, $1, %d; sub.rn.f32 $0, t, 0f4B000000; }",
      picks);
  return llvm_assembly(u, PURE, u->f32, text, "=f,r", VALUES(lane.word));
}

// Each hexadecimal digit of `picks` names one of the eight bytes of `low` and `high`.
static Value permute(const Unit *u, Value low, Value high, int picks) {
  return llvm_intrinsic(u, "llvm.nvvm.prmt", NULL, 0, VALUES(low, high, llvm_i32(u, picks)));
}

// Puts two bytes in one half of a word, and their neighbours (position ^ 1) in the other half. The
// dot product that needs the neighbours then shares this `prmt`, which halves the cost of a
// transpose.
static Lane pair(const Unit *u, Lane a, Lane b) {
  int odd = a.position & 1, picks = a.position | (4 + b.position) << 4;
  picks = picks << (odd ? 8 : 0) | (picks ^ 0x11) << (odd ? 0 : 8);
  return (Lane){permute(u, a.word, b.word, picks), 2 * odd};
}

static Value packed(Translator *t, Expr bytes) {
  Lane all[4];
  bool is_word = true;
  for (int i = 0; i < COUNT_OF(all); i++) {
    all[i] = find_lane(t, bytes, i);
    is_word &= all[i].word == all[0].word && all[i].position == i;
  }
  if (is_word) return all[0].word;
  Lane low = pair(t->unit, all[0], all[1]), high = pair(t->unit, all[2], all[3]);
  return permute(t->unit, low.word, high.word,
                 0x5410 + low.position * 0x11 + high.position * 0x1100);
}

static Value dot_product(Translator *t, Expr e) {
  const Unit *u = t->unit;
  char first = type_is_signed(e->args[1]->type) ? 's' : 'u';
  char second = type_is_signed(e->args[2]->type) ? 's' : 'u';
  Text bytewise = {&u->ir->arena};
  text_add(&bytewise, "{ .reg .b32 t;");
  for (int i = 0; i < 4; i++)
    text_format(&bytewise, " vmad.s32.%c32.%c32 %s, $1.b%d, $2.b%d, %s;", first, second,
                i == 3 ? "$0" : "t", i, i, i ? "t" : "$3");
  text_add(&bytewise, " }");
  const char *text =
      nvptx_or_older(u, ir_format(u->ir, "dp4a.%c32.%c32 $0, $1, $2, $3;", first, second),
                     CUDA_DOT_PRODUCTS, text_string(&bytewise));
  Value sum = translate_expr(t, e->args[0]), a = packed(t, e->args[1]), b = packed(t, e->args[2]);
  return llvm_assembly(u, PURE, u->i32, text, "=r,r,r,r", VALUES(a, b, sum));
}

Value nvptx_word_instruction(Translator *t, Expr e) {
  switch (e->op) {
  case OP_IN_WORD: return in_word(t, e->args[0]);
  case OP_CAST: return lane_to_float(t, e);
  case OP_DOT_PRODUCTS: return dot_product(t, e);
  default: return NULL;
  }
}
