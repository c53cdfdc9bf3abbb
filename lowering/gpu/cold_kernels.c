// Makes a kernel of the cold version of a large one, where the host can choose between them:
//
//   kernel f { versions n >= 64 { A } else { cold { B } } }
//
// becomes
//
//   if n >= 64 { launch f { A } } else { launch f_cold { cold { B } } }
//
// A driver for a CPU compiles a kernel when it first runs, in a time that grows with the square of
// its size if it has barriers. A call on a tiny image then need not wait for the large versions.
#include "lowering/gpu/kernel.h"

enum { LARGE_LOADS = 200 };

static int loads_in(Ir *ir, Stmt *s) {
  int count = 0;
  ExprList nodes = stmt_nodes(ir, s, HAS_LOAD);
  vec_each (e, nodes) count += (*e)->op == OP_LOAD && !symbol_is_private((*e)->symbol);
  return count;
}

// The choice of the cold version, under the block loops' guards; or null.
static Stmt *cold_choice(Stmt *s) {
  s = stmt_unwrapped(s);
  if (s->kind == STMT_IF && stmt_is_empty(stmt_else(s))) return cold_choice(stmt_body(s));
  return s->kind == STMT_VERSIONS && stmt_unwrapped(stmt_else(s))->kind == STMT_COLD ? s : NULL;
}

static Stmt *with_version(Ir *ir, Stmt *s, int version) {
  s = stmt_unwrapped(s);
  return s->kind == STMT_IF ? stmt_with_body(ir, s, with_version(ir, stmt_body(s), version))
                            : s->children.items[version];
}

Stmt *split_cold_kernel(Kernel *k, Stmt *body) {
  Ir *ir = k->ir;
  const Stmt *choice = cold_choice(body);
  if (!choice || stmt_expr(choice, 0)->level >= k->function->open.level ||
      !stmt_contains(body, is_barrier) || loads_in(ir, stmt_body(choice)) < LARGE_LOADS)
    return body;
  Kernel cold = add_kernel_like(k);
  cold.function->body = with_version(ir, body, 1);
  k->host = stmt_if(ir, stmt_expr(choice, 0), k->host, cold.host);
  return with_version(ir, body, 0);
}
