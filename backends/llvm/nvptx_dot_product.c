// CUDA's dp4a, a dot product of four bytes. Given vectors of bytes, LLVM would unpack and repack
// them one byte at a time, so the operands are permuted directly from the words that were loaded.
#include "backends/llvm/nvptx.h"

typedef struct Byte {
  Value word;
  int position;
} Byte;

static Byte find_byte(Translator *t, Expr e, int lane) {
  const Unit *u = t->unit;
  if (e->op == OP_SHUFFLE) {
    int pick = e->picks[lane], i = 0;
    while (pick >= e->args[i]->type.lanes) pick -= e->args[i++]->type.lanes;
    return find_byte(t, e->args[i], pick);
  }
  Value vector = translate_expr(t, e);
  Value words = map_get(&t->loaded_words, vector);
  if (words) {
    int per_word = e->type.lanes / llvm_lanes(words);
    Value word = llvm_lane(u, words, lane / per_word);
    return (Byte){LLVMBuildZExtOrBitCast(u->builder, word, u->i32, ""), lane % per_word};
  }
  return (Byte){LLVMBuildZExt(u->builder, llvm_lane(u, vector, lane), u->i32, "")};
}

// Each hexadecimal digit of `picks` names one of the eight bytes of `low` and `high`.
static Value permute(const Unit *u, Value low, Value high, int picks) {
  return llvm_intrinsic(u, "llvm.nvvm.prmt", NULL, 0, VALUES(low, high, llvm_i32(u, picks)));
}

// Puts two bytes in one half of a word, and their neighbours (position ^ 1) in the other half. The
// dot product that needs the neighbours then shares this `prmt`, which halves the cost of a
// transpose.
static Byte pair(const Unit *u, Byte a, Byte b) {
  int odd = a.position & 1, picks = a.position | (4 + b.position) << 4;
  picks = picks << (odd ? 8 : 0) | (picks ^ 0x11) << (odd ? 0 : 8);
  return (Byte){permute(u, a.word, b.word, picks), 2 * odd};
}

static Value packed(Translator *t, Expr bytes) {
  Byte all[4];
  bool is_word = true;
  for (int i = 0; i < COUNT_OF(all); i++) {
    all[i] = find_byte(t, bytes, i);
    is_word &= all[i].word == all[0].word && all[i].position == i;
  }
  if (is_word) return all[0].word;
  Byte low = pair(t->unit, all[0], all[1]), high = pair(t->unit, all[2], all[3]);
  return permute(t->unit, low.word, high.word,
                 0x5410 + low.position * 0x11 + high.position * 0x1100);
}

Value nvptx_dot_product(Translator *t, Expr e) {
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
