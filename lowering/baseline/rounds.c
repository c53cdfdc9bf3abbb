// Fits a baseline form's block into the threads that every device has. Each of those does the work
// of several, in rounds, from one barrier to the next.
//
//   let v = g[thread];  f[thread] = v;  barrier;  h[thread] = v + f[255 - thread]
//
// becomes, for 256 threads on 128, with t = thread + 128 * round,
//
//   for round in 0..2 { v[round] = g[t];  f[t] = v[round] }
//   barrier
//   for round in 0..2 { h[t] = v[round] + f[255 - t] }
//
// A loop or a branch around a barrier is the same for all threads, so the first round decides it.
#include "ir/analysis/statements.h"
#include "lowering/expand/build.h"
#include "lowering/passes.h"

typedef struct Rounds {
  Builder *b;
  int count;
  Expr round;
  Expr thread, exists; // The thread whose work this round does, and whether the block has it.
  Map kept;            // The variables and private buffers that outlast a round.
  Map formulas;        // From a variable to the one value that all its lets give it, or to itself.
  Map arrays;          // From a kept variable to the buffer that has it for each round.
  SymbolList declared; // Those buffers.
  Map done, first;     // Memos: of `in_round`, and of its results in the first round.
} Rounds;

static bool waits(const Stmt *s) { return stmt_contains(s, is_barrier); }

// ---- What outlasts a round

// The statements from `*next` on that have no barrier, as a block.
static Stmt *take_run(Ir *ir, const Stmt *block, int *next) {
  Stmt *run = stmt_new(ir, STMT_BLOCK);
  while (*next < block->children.count && !waits(block->children.items[*next]))
    ir_push(ir, &run->children, block->children.items[(*next)++]);
  return run;
}

// Keeps whatever `s` uses and does not bind.
static void keep_free_symbols(Rounds *r, Stmt *s) {
  Usage usage = free_symbols(r->b->ir, s);
  vec_each (symbol, usage.symbols) ir_put(r->b->ir, &r->kept, *symbol, *symbol);
}

static void find_kept(Rounds *r, Stmt *s) {
  Ir *ir = r->b->ir;
  if (!waits(s)) {
    keep_free_symbols(r, s);
    return;
  }
  keep_free_symbols(r, &(Stmt){STMT_BLOCK, .exprs = s->exprs});
  for (int next = 0; next < s->children.count;) {
    bool starts_run = s->kind == STMT_BLOCK && !waits(s->children.items[next]);
    find_kept(r, starts_run ? take_run(ir, s, &next) : s->children.items[next++]);
  }
}

static void find_formulas(Rounds *r, Stmt *body) {
  Ir *ir = r->b->ir;
  StmtList all = {0};
  stmt_collect(ir, body, &all);
  vec_each (s, all) {
    if (!stmt_binds(*s)) continue;
    Expr self = expr_var(ir, (*s)->symbol), known = map_get(&r->formulas, (*s)->symbol);
    Expr value = (*s)->kind == STMT_LET ? stmt_expr(*s, 0) : self;
    ir_put(ir, &r->formulas, (*s)->symbol, known && known != value ? self : value);
  }
}

// ---- Expressions

static Expr in_round(void *data, Expr e);

static Expr element_in_round(Rounds *r, const Symbol *buffer, Expr index) {
  Builder *b = r->b;
  if (!symbol_is_private(buffer) || !map_get(&r->kept, buffer)) return index;
  return expr_is_int(index, 0) ? r->round
                               : add(b, mul(b, index, integer(b, index, r->count)), r->round);
}

// Whether a result of `in_round` has the same value wherever the round computes it.
static bool is_timeless(const Rounds *r, Expr e) {
  if (e->has & HAS_LOAD) return false;
  ExprList nodes = expr_nodes(r->b->ir, e, 0);
  vec_each (node, nodes)
    if ((*node)->op == OP_VAR && map_get(&r->formulas, (*node)->symbol)) return false;
  return true;
}

// A kept variable is computed again if it can be, and is otherwise stored.
static Expr variable_in_round(Rounds *r, Expr e) {
  Builder *b = r->b;
  if (e->symbol->role == ROLE_THREAD && !e->symbol->dimension) return r->thread;
  Expr formula = map_get(&r->formulas, e->symbol);
  if (!formula) return e;
  if (formula != e && is_timeless(r, in_round(r, formula))) return in_round(r, formula);
  if (!map_get(&r->kept, e->symbol)) return e;
  Type type = type_is_bool(e->type) ? TYPE_U32 : e->type;
  Symbol *array = symbol_buffer(b->ir, e->symbol->name, type, MEMORY_REGISTER);
  ir_put(b->ir, &r->arrays, e->symbol, array);
  ir_push(b->ir, &r->declared, array);
  return cast(b, e->type, expr_load(b->ir, type, array, r->round, expr_bool(b->ir, true)));
}

static Expr in_round(void *data, Expr e) {
  Rounds *r = data;
  Ir *ir = r->b->ir;
  Expr result = expr_is_const(e) ? e : map_get(&r->done, e), args[3] = {0};
  if (result) return result;
  for (int i = 0; i < e->count; i++) args[i] = in_round(r, e->args[i]);
  if (e->op == OP_LOAD) args[0] = element_in_round(r, e->symbol, args[0]);
  result = e->op == OP_VAR ? variable_in_round(r, e) : expr_rebuild(ir, e, args);
  ir_put(ir, &r->done, e, result);
  return result;
}

static Expr in_first_round(void *data, Expr e) {
  Rounds *r = data;
  return expr_replace(r->b->ir, in_round(r, e), &r->first);
}

// ---- Statements

static Stmt *with_room_for_rounds(Rounds *r, Stmt *s) {
  if (s->kind != STMT_ALLOCATE || !symbol_is_private(s->symbol) || !map_get(&r->kept, s->symbol))
    return s;
  s = stmt_copy(r->b->ir, s);
  s->exprs.items[0] = integer(r->b, stmt_expr(s, 0), stmt_expr(s, 0)->integer * r->count);
  return s;
}

// `s` binds a kept variable.
static Stmt *keep_value(Rounds *r, Stmt *s) {
  Ir *ir = r->b->ir;
  Expr value = expr_var(ir, s->symbol);
  in_round(r, value);
  Symbol *array = map_get(&r->arrays, s->symbol);
  if (!array) return s;
  return stmt_pair(ir, s, stmt_store(ir, array, r->round, cast(r->b, array->element, value)));
}

// `s` has no barrier.
static Stmt *one_round(void *data, Stmt *s) {
  Rounds *r = data;
  Ir *ir = r->b->ir;
  s = with_room_for_rounds(r, stmt_map_exprs(ir, s, in_round, r));
  if (s->buffer) {
    s = stmt_copy(ir, s);
    s->exprs.items[STORE_INDEX] = element_in_round(r, s->buffer, stmt_expr(s, STORE_INDEX));
  }
  if (stmt_binds(s) && map_get(&r->kept, s->symbol)) return keep_value(r, s);
  return stmt_map_children(ir, s, one_round, r);
}

static Stmt *all_rounds(void *data, Stmt *s) {
  Rounds *r = data;
  Ir *ir = r->b->ir;
  if (!waits(s)) {
    Stmt *work = stmt_if(ir, r->exists, one_round(r, s), NULL);
    return stmt_is_empty(work) ? work
                               : stmt_for(ir, r->round->symbol, integer(r->b, r->round, 0),
                                          integer(r->b, r->round, r->count), LOOP_SERIAL, work);
  }
  if (s->kind != STMT_BLOCK) {
    s = with_room_for_rounds(r, stmt_map_exprs(ir, s, in_first_round, r));
    return stmt_map_children(ir, s, all_rounds, r);
  }
  Stmt *block = stmt_new(ir, STMT_BLOCK);
  for (int next = 0; next < s->children.count;) {
    Stmt *part =
        waits(s->children.items[next]) ? s->children.items[next++] : take_run(ir, s, &next);
    stmt_append(ir, block, all_rounds(r, part));
  }
  return block;
}

static Expr counter(Ir *ir, const char *name, Role role, int count) {
  Symbol *symbol = symbol_new(ir, name, TYPE_I32, role);
  symbol->range = (Range){0, count - 1};
  symbol->level = role == ROLE_LOOP;
  return expr_var(ir, symbol);
}

void run_in_rounds(Ir *ir, const Device *gpu, Function *f) {
  int wanted = f->threads[0], most = gpu->baseline.threads;
  if (wanted <= most) return;
  Builder *b = &(Builder){ir, gpu};
  Rounds r = {b, (wanted + most - 1) / most};
  int threads = f->threads[0] = (wanted + r.count - 1) / r.count;
  r.round = counter(ir, "round", ROLE_LOOP, r.count);
  r.thread = add(b, counter(ir, "thread.x", ROLE_THREAD, threads),
                 mul(b, r.round, integer(b, r.round, threads)));
  r.exists =
      wanted % r.count ? less(b, r.thread, integer(b, r.thread, wanted)) : expr_bool(ir, true);
  ir_put(ir, &r.first, r.round, integer(b, r.round, 0));
  find_kept(&r, f->body);
  find_formulas(&r, f->body);
  f->body = all_rounds(&r, f->body);
  vec_each (array, r.declared)
    f->body = stmt_allocate(ir, *array, integer(b, r.round, r.count), f->body);
}
