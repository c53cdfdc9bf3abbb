// Remembers the value that a back end has emitted for each expression, for as long as it can be
// used again: while its code dominates, its variables keep their bindings, and nothing has written
// to a buffer that it loads from. Unrolled statements rely on this to share loads and arithmetic.
#ifndef WEFT_BACKENDS_MEMO_H
#define WEFT_BACKENDS_MEMO_H

#include "ir/core/stmt.h"

typedef struct Memo Memo;

// For the function with this body.
Memo *memo_create(Ir *ir, Stmt *body);

// Null if there is no value that is good here.
void *memo_get(Memo *memo, Expr e);
void memo_put(Memo *memo, Expr e, void *value);

// Bindings nest: `memo_unbind` ends all that were made since `memo_mark`.
void memo_bind(Memo *memo, const Symbol *symbol, void *value);
void *memo_bound(const Memo *memo, const Symbol *symbol);
int memo_mark(const Memo *memo);
void memo_unbind(Memo *memo, int mark);

// Around code that may not run: a branch, or a loop's body.
void memo_enter(Memo *memo);
void memo_leave(Memo *memo);

// Forgets the loads that `s`, or anything in it, may change. Call it after each store, atomic,
// barrier and call, and before a loop.
void memo_clobber(Memo *memo, Stmt *s);

#endif
