// Keeps one copy of the phases that a kernel's versions have in common. Those are usually all that
// work within shared memory, as only reads and writes of the image know of its edges.
//
//   if interior { A; barrier; B; barrier; C } else { A'; barrier; B; barrier; C' }
//
// becomes
//
//   if interior { A; barrier } else { A'; barrier }  B; barrier;  if interior { C } else { C' }
#include "lowering/gpu/kernel.h"

// Apart from their children, and from the variable of a loop.
static bool have_same_head(const Stmt *a, const Stmt *b) {
  if (a->kind != b->kind || a->buffer != b->buffer || a->exprs.count != b->exprs.count ||
      a->children.count != b->children.count || (a->symbol != b->symbol && a->kind != STMT_FOR))
    return false;
  for (int i = 0; i < a->exprs.count; i++)
    if (stmt_expr(a, i) != stmt_expr(b, i)) return false;
  switch (a->kind) {
  case STMT_BLOCK:
  case STMT_LET:
  case STMT_IF:
  case STMT_FOR: return true;
  case STMT_ALLOCATE: return a->allocate.shared_offset == b->allocate.shared_offset;
  case STMT_STORE:
    return a->store.mode == b->store.mode && a->store.alignment == b->store.alignment;
  case STMT_ATOMIC:
    return a->atomic.op == b->atomic.op && a->atomic.is_uniform == b->atomic.is_uniform;
  case STMT_BARRIER: return a->is_for_shared_memory == b->is_for_shared_memory;
  default: return false;
  }
}

static bool are_same(Ir *ir, Stmt *a, Stmt *b) {
  if (!have_same_head(a, b)) return false;
  if (a->symbol != b->symbol) {
    Map renamed = {0};
    ir_put(ir, &renamed, expr_var(ir, b->symbol), expr_var(ir, a->symbol));
    return are_same(ir, stmt_body(a), substitute_stmt(ir, stmt_body(b), &renamed));
  }
  for (int i = 0; i < a->children.count; i++)
    if (!are_same(ir, a->children.items[i], b->children.items[i])) return false;
  return true;
}

// By turns, a block without barriers and a statement that holds one. Empty if a variable would be
// cut off from its uses.
static StmtList phases_of(Ir *ir, Stmt *s) {
  StmtList phases = {0}, steps = s->kind == STMT_BLOCK ? s->children : (StmtList){&s, 1};
  ir_push(ir, &phases, stmt_new(ir, STMT_BLOCK));
  vec_each (step, steps) {
    if (stmt_binds(*step)) return (StmtList){0};
    if (stmt_contains(*step, is_barrier)) {
      ir_push(ir, &phases, *step);
      ir_push(ir, &phases, stmt_new(ir, STMT_BLOCK));
    } else {
      stmt_append(ir, phases.items[phases.count - 1], *step);
    }
  }
  return phases;
}

// Null if the two have nothing in common.
static Stmt *merge(Ir *ir, Expr condition, Stmt *a, Stmt *b) {
  a = stmt_unwrapped(a);
  b = stmt_unwrapped(b);
  if (a->kind == STMT_ALLOCATE) {
    Stmt *body = have_same_head(a, b) ? merge(ir, condition, stmt_body(a), stmt_body(b)) : NULL;
    return body ? stmt_with_body(ir, a, body) : NULL;
  }
  StmtList x = phases_of(ir, a), y = phases_of(ir, b);
  if (a->kind != STMT_BLOCK || x.count != y.count) return NULL;
  Stmt *all = stmt_new(ir, STMT_BLOCK), *branch = NULL;
  bool has_common = false;
  for (int i = 0; i < x.count; i++) {
    Stmt *first = x.items[i], *second = y.items[i];
    bool is_same = are_same(ir, first, second),
         is_slight = is_barrier(first) || stmt_is_empty(first);
    Stmt *common = is_same ? first : i % 2 ? merge(ir, condition, first, second) : NULL;
    if (common && !(is_slight && branch)) {
      stmt_append(ir, all, common);
      has_common |= !is_slight;
      branch = NULL;
      continue;
    }
    if (!branch) {
      branch = stmt_around(ir, STMT_IF, stmt_new(ir, STMT_BLOCK));
      ir_push(ir, &branch->children, stmt_new(ir, STMT_BLOCK));
      ir_push(ir, &branch->exprs, condition);
      stmt_append(ir, all, branch);
    }
    stmt_append(ir, stmt_body(branch), first);
    stmt_append(ir, stmt_else(branch), second);
  }
  return has_common ? all : NULL;
}

static Stmt *visit(void *data, Stmt *s) {
  s = stmt_map_children(data, s, visit, data);
  if (s->kind != STMT_IF || stmt_expr(s, 0)->has & HAS_LOAD || !stmt_contains(s, is_barrier))
    return s;
  Stmt *merged = merge(data, stmt_expr(s, 0), stmt_body(s), stmt_else(s));
  return merged ? merged : s;
}

Stmt *share_common_phases(Kernel *k, Stmt *body) {
  return k->function->open.is_cooperative ? body : visit(k->ir, body);
}
