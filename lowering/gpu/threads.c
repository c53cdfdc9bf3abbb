// Shares the turns of thread loops out among a block's threads.
//
//   gpu_thread y in 0..10 { gpu_thread x in 0..34 { S } }
//
// becomes, for 256 threads, S at (t % 34, t / 34) for t = thread, and for t = thread + 256 if that
// is below 340. The block has the shape of the stage that owns the kernel, so a producer's halo
// costs a second round rather than a block of awkward size. Each piece of work that threads do
// without waiting for each other becomes a STMT_REGION, for the `barriers` pass.
#include "ir/analysis/prove.h"
#include "ir/analysis/range.h"
#include "lowering/gpu/kernel.h"

enum {
  USUAL_THREADS = 256,
  MAX_COUNTED = 1 << 20,
  MAX_SPELLED_ROUNDS = 12,
  MAX_SPELLED_NODES = 1500
};

// Threads that work on one piece together. All of the block's go through the same control flow
// around it, so that they can meet at barriers, and `guard` says which of them take part.
typedef struct Team {
  Kernel *k;
  Expr member;
  int size;
  Expr guard;
} Team;

// Directly nested thread loops, innermost first.
typedef struct Grid {
  int count;
  const Stmt *loops[3];
  Expr sizes[3], total; // Constant bounds where there are any.
  Stmt *body;           // Under the guards that stood between the loops.
} Grid;

static Grid grid_of(Ir *ir, Stmt *loop) {
  Expr guard = expr_bool(ir, true);
  Stmt *inner = stmt_unwrapped(stmt_body(loop));
  for (; inner->kind == STMT_IF && stmt_is_empty(inner->children.items[1]);
       inner = stmt_unwrapped(stmt_body(inner)))
    guard = make2(ir, OP_AND, guard, stmt_expr(inner, 0));
  Grid grid = {.total = make_index(ir, 1), .body = stmt_body(loop)};
  if (is_thread_loop(inner) && inner->stage == loop->stage) {
    grid = grid_of(ir, inner);
    grid.body = stmt_if(ir, guard, grid.body, NULL);
  }
  Expr end = stmt_expr(loop, FOR_END);
  int64_t most = min64(upper_bound(ir, end), loop->symbol->range.hi + 1);
  grid.loops[grid.count] = loop;
  grid.sizes[grid.count] =
      most <= MAX_COUNTED ? make_index(ir, max64(most, 1)) : make_by(ir, OP_MAX, end, 0);
  grid.total = make2(ir, OP_MUL, grid.total, grid.sizes[grid.count++]);
  return grid;
}

// The most threads that anything in `s` could use; with `only`, in that stage's own loops.
static int64_t threads_wanted(Ir *ir, Stmt *s, const Stage *only) {
  if (is_thread_loop(s)) {
    if (only && s->stage != only) return 1;
    Grid grid = grid_of(ir, s);
    if (!expr_is_const(grid.total)) return only ? 1 : USUAL_THREADS;
    return min64(min64(grid.total->integer, MAX_COUNTED) * threads_wanted(ir, grid.body, only),
                 MAX_COUNTED);
  }
  int64_t most = 1;
  vec_each (child, s->children) most = max64(most, threads_wanted(ir, *child, only));
  return most;
}

static bool is_shared_memory(const Symbol *s) {
  return s->role == ROLE_BUFFER && s->memory != MEMORY_REGISTER;
}

// Work that needs no barrier inside it, for those of the team's threads where `guard` holds.
static Stmt *region(const Team *team, Expr guard, Stmt *work) {
  Ir *ir = team->k->ir;
  return stmt_around(ir, STMT_REGION,
                     stmt_if(ir, make2(ir, OP_AND, team->guard, guard), work, NULL));
}

// An atomic whose address is the same across a warp can be combined there first.
typedef struct Marker {
  const Kernel *k;
  SymbolList inner;
} Marker;

static Stmt *mark_uniform_atomics(void *data, Stmt *s) {
  Marker *m = data;
  Ir *ir = m->k->ir;
  if (s->kind == STMT_FOR || s->kind == STMT_LET) ir_push(ir, &m->inner, s->symbol);
  if (s->kind != STMT_ATOMIC) return stmt_map_children(ir, s, mark_uniform_atomics, m);
  Expr index = stmt_expr(s, STORE_INDEX);
  if (index->has & HAS_LOAD) return s;
  vec_each (var, m->inner)
    if (expr_uses(ir, index, *var)) return s;
  Symbol *lane = symbol_new(ir, "lane", TYPE_INDEX, ROLE_VALUE),
         *warp = symbol_new(ir, "warp", TYPE_INDEX, ROLE_VALUE);
  int size = m->k->gpu->subgroups.max_size;
  lane->range = (Range){0, size - 1};
  Expr thread =
      make2(ir, OP_ADD, make_by(ir, OP_MUL, expr_var(ir, warp), size), expr_var(ir, lane));
  s = stmt_copy(ir, s);
  s->atomic.is_uniform =
      !expr_uses(ir, substitute_var(ir, index, m->k->function->open.thread, thread), lane);
  return s;
}

static Stmt *assign(void *data, Stmt *s);

// One round of a grid, in which `turn` is the thread's, or its inner team's.
static Stmt *one_round(const Team *team, const Grid *grid, Expr turn, const Team *inner) {
  Ir *ir = team->k->ir;
  Expr guard = make2(ir, OP_LT, turn, grid->total);
  Map replaced = {0};
  for (int i = 0; i < grid->count; i++) {
    Expr at = i + 1 < grid->count ? make2(ir, OP_MOD, turn, grid->sizes[i]) : turn;
    Expr end = stmt_expr(grid->loops[i], FOR_END);
    if (end != grid->sizes[i]) guard = make2(ir, OP_AND, guard, make2(ir, OP_LT, at, end));
    ir_put(ir, &replaced, expr_var(ir, grid->loops[i]->symbol), at);
    turn = make2(ir, OP_DIV, turn, grid->sizes[i]);
  }
  Stmt *body = substitute_stmt(ir, grid->body, &replaced);
  if (!inner) return stmt_if(ir, guard, body, NULL);
  return assign(
      &(Team){team->k, inner->member, inner->size, make2(ir, OP_AND, inner->guard, guard)}, body);
}

static Stmt *assign_grid(const Team *team, Stmt *loop) {
  Ir *ir = team->k->ir;
  Grid grid = grid_of(ir, loop);
  bool has_teams = stmt_contains(grid.body, is_thread_loop);
  int size = has_teams ? (int)min64(threads_wanted(ir, grid.body, loop->stage), team->size) : 1;
  if (has_teams && size == 1) size = (int)min64(threads_wanted(ir, grid.body, NULL), team->size);
  int step = team->size / size;
  Expr first = make_by(ir, OP_DIV, team->member, size);
  Team inner = {team->k, make_by(ir, OP_MOD, team->member, size), size,
                make2(ir, OP_AND, team->guard, make_by(ir, OP_LT, first, step))};
  Expr rounds = make_by(ir, OP_DIV, make_by(ir, OP_ADD, grid.total, step - 1), step);
  if (has_teams && expr_uses(ir, rounds, team->k->function->open.thread))
    ir_error(ir, loop->pos,
             "the threads of '%s' need a constant bound here, as they wait for each other",
             loop->symbol->name);

  Stmt *all = stmt_new(ir, STMT_BLOCK);
  // Spelled out, the loads of all rounds are in flight together.
  if (expr_is_int(rounds, 1) ||
      (expr_is_const(rounds) && rounds->integer <= MAX_SPELLED_ROUNDS &&
       rounds->integer * stmt_nodes(ir, grid.body, 0).count <= MAX_SPELLED_NODES)) {
    for (int64_t i = 0; i < rounds->integer; i++)
      stmt_append(
          ir, all,
          one_round(team, &grid, make_by(ir, OP_ADD, first, i * step), has_teams ? &inner : NULL));
  } else {
    Symbol *round =
        symbol_new(ir, ir_format(ir, "%s.round", loop->symbol->name), TYPE_INDEX, ROLE_LOOP);
    round->range = (Range){0, min64(rounds->range.hi, INT32_MAX) - 1};
    round->level = loop->symbol->level;
    Expr turn = make2(ir, OP_ADD, first, make_by(ir, OP_MUL, expr_var(ir, round), step));
    all = stmt_for(ir, round, make_index(ir, 0), rounds, LOOP_SERIAL,
                   one_round(team, &grid, turn, has_teams ? &inner : NULL));
  }
  return has_teams
             ? all
             : region(team, expr_bool(ir, true), mark_uniform_atomics(&(Marker){team->k}, all));
}

static bool is_collective(const Stmt *s) { return is_thread_loop(s) || stmt_has(s, COLLECTIVE); }

static Stmt *under(const Team *team, Expr condition, Stmt *s) {
  Ir *ir = team->k->ir;
  return assign(
      &(Team){team->k, team->member, team->size, make2(ir, OP_AND, team->guard, condition)}, s);
}

static bool differs_by_thread(const Team *team, Expr e) {
  return expr_uses(team->k->ir, e, team->k->function->open.thread) ||
         (team->size < team->k->function->threads[0] && e->level >= team->k->function->open.level &&
          !expr_is_const(e));
}

static Stmt *assign(void *data, Stmt *s) {
  const Team *team = data;
  Ir *ir = team->k->ir;
  if (is_thread_loop(s)) return assign_grid(team, s);
  if (is_collective(s) || s->kind == STMT_LET || stmt_is_empty(s)) return s;
  if (!stmt_contains(s, is_collective)) {
    // Each thread keeps its own registers up to date, and one does the work that all would see.
    Usage usage = free_symbols(ir, s);
    bool writes[2] = {false, false};
    vec_each (symbol, usage.symbols)
      writes[is_shared_memory(*symbol)] |= (usage_of(&usage, *symbol) & ACCESS_WRITES) != 0;
    if (!writes[true] || !writes[false])
      return region(team, writes[false] ? expr_bool(ir, true) : make_by(ir, OP_EQ, team->member, 0),
                    s);
  }
  if (stmt_has(s, BRANCHES) && differs_by_thread(team, stmt_expr(s, 0))) {
    Expr condition = stmt_expr(s, 0);
    return stmt_pair(ir, under(team, condition, s->children.items[0]),
                     under(team, make1(ir, OP_NOT, condition), s->children.items[1]));
  }
  if (s->kind == STMT_FOR && differs_by_thread(team, stmt_expr(s, FOR_END)) &&
      team->size < team->k->function->threads[0]) {
    Expr end = stmt_expr(s, FOR_END);
    bool is_run = !expr_is_int(stmt_expr(s, FOR_BEGIN), 0); // Of a long sum, alike in all teams.
    if ((is_run || s->symbol->range.hi >= MAX_COUNTED) &&
        !expr_uses(ir, end, team->k->function->open.thread))
      return stmt_map_children(ir, s, assign, data);
    if (s->symbol->range.hi >= MAX_COUNTED)
      ir_error(ir, team->k->function->open.pos,
               "the loop '%s' lies between thread loops, so its extent needs a constant bound",
               s->symbol->name);
    s = stmt_with_body(ir, s,
                       under(team, make2(ir, OP_LT, expr_var(ir, s->symbol), end), stmt_body(s)));
    s->exprs.items[FOR_END] = make_index(ir, s->symbol->range.hi + 1);
    return s;
  }
  return stmt_map_children(ir, s, assign, data);
}

Stmt *assign_threads(Kernel *k, Stmt *body) {
  Ir *ir = k->ir;
  Function *f = k->function;
  int limit = k->gpu->max_block_threads;
  int64_t own = threads_wanted(ir, body, f->stage), most = threads_wanted(ir, body, NULL);
  if (own > limit)
    ir_error(ir, f->open.pos, "'%s' asks for %lld threads in a block, and the limit is %d",
             stage_name(ir, f->stage), (long long)own, limit);
  // A stage with less than a subgroup of its own takes what its producers could use.
  bool has_enough = own >= k->gpu->subgroups.size || own == most;
  int threads = (int)(has_enough ? own : most <= limit ? most : USUAL_THREADS);
  f->threads[0] = threads;
  f->threads[1] = f->threads[2] = 1;
  Symbol *thread = f->open.thread = symbol_new(ir, "thread", TYPE_INDEX, ROLE_VALUE);
  thread->range = (Range){0, threads - 1};
  thread->level = f->open.level + COUNT_OF(f->open.blocks);
  Expr member = threads > 1 ? expr_var(ir, thread) : make_index(ir, 0);
  return assign(&(Team){k, member, threads, expr_bool(ir, true)}, body);
}
