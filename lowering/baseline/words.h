// What the files of the `baseline` pass share while they rewrite one kernel.
#ifndef WEFT_LOWERING_BASELINE_WORDS_H
#define WEFT_LOWERING_BASELINE_WORDS_H

#include "ir/core/stmt.h"
#include "lowering/baseline/pairs.h"

typedef struct Rewriter {
  Builder *b;
  Map values; // From an expression to the Words of each of its lanes.
  Map arrays; // From a buffer to its WordArray.
  bool emulates_f64;
  bool impossible; // The kernel has something that words cannot do.
} Rewriter;

// A buffer as an array of u32.
typedef struct WordArray {
  Symbol *words;
  Expr start; // The u32 offset of its first element, in bytes.
  int cell;   // How many bytes a word holds. Narrow elements of a private buffer get one each.
} WordArray;

// ---- values.c

// What holds a value of up to 32 bits. Narrow integers are extended, and 16-bit floats are bits.
Type held_type(Type type);
const Words *words_of(Rewriter *r, Expr e);
static inline Expr word_of(Rewriter *r, Expr e) { return words_of(r, e)->low; }
// Between a value and the bits that memory has for it. Bits above the type's own are ignored by the
// first, and are 0 from the second.
Words from_bits(Builder *b, Type type, Words bits);
Words to_bits(Builder *b, Type type, Words value);
// Binds a new variable to a value that takes any work, and gives that variable.
Expr bind_word(Builder *b, Stmt *block, const char *name, Expr value);

// ---- doubles.c

// An operation on f64, with no such operation but choices and reinterpretations; or null.
Expr in_integers(Builder *b, Expr e);

// ---- accesses.c

const WordArray *word_array_of(Rewriter *r, const Symbol *buffer);
Words *load_words(Rewriter *r, Expr load);
Stmt *store_words(Rewriter *r, const Stmt *store);
// An atomic statement of any kind.
Stmt *update_word(Rewriter *r, const Stmt *s);

#endif
