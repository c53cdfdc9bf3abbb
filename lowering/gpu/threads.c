// Distributes the iterations of thread loops over a block's threads.
//
//   gpu_thread y in 0..10 { gpu_thread x in 0..34 { S(x, y) } }
//
// becomes, for 256 threads, two rounds, in each of which a thread runs at most one iteration:
//
//   t = thread;        S(t % 34, t / 34)
//   t = thread + 256;  if t < 340 { S(t % 34, t / 34) }
//
// The block's size comes from the stage that owns the kernel. It grows a little if that spares a
// heavy producer a second round, which few threads would run while the rest wait. Each piece of
// work that threads do without waiting for each other becomes a barrier-free region (STMT_REGION),
// for the `barriers` pass.
#include "ir/analysis/prove.h"
#include "ir/analysis/range.h"
#include "lowering/gpu/kernel.h"

enum {
  DEFAULT_THREADS = 256,
  MAX_BOUNDED_EXTENT = 1 << 20,
  MAX_UNROLLED_ROUNDS = 12,
  MAX_UNROLLED_NODES = 1500,
  MIN_HEAVY_NODES = 100
};

// A team is the threads that share a statement's work. At first that is the whole block. Where a
// thread loop holds a producer with thread loops of its own, each outer iteration gets a smaller
// team. All the block's threads follow the same control flow, so that they all reach each barrier.
typedef struct Team {
  Kernel *k;
  Expr rank; // This thread's index in the team.
  int size;
  Expr guard; // Whether this thread takes part.
} Team;

// Directly nested thread loops, innermost first.
typedef struct ThreadNest {
  int count;
  const Stmt *loops[3];
  Expr sizes[3], total; // Constant bounds where there are any.
  Stmt *body;           // Under the guards that stood between the loops.
} ThreadNest;

static ThreadNest unpadded_nest(Ir *ir, Stmt *loop) {
  Expr guard = expr_bool(ir, true);
  Stmt *inner = stmt_unwrapped(stmt_body(loop));
  for (; inner->kind == STMT_IF && stmt_is_empty(inner->children.items[1]);
       inner = stmt_unwrapped(stmt_body(inner)))
    guard = make2(ir, OP_AND, guard, stmt_expr(inner, 0));
  ThreadNest nest = {.total = make_index(ir, 1), .body = stmt_body(loop)};
  if (is_thread_loop(inner) && inner->stage == loop->stage) {
    nest = unpadded_nest(ir, inner);
    nest.body = stmt_if(ir, guard, nest.body, NULL);
  }
  Expr end = stmt_expr(loop, FOR_END);
  int64_t most = min64(upper_bound(ir, end), loop->symbol->range.hi + 1);
  nest.loops[nest.count] = loop;
  nest.sizes[nest.count] =
      most <= MAX_BOUNDED_EXTENT ? make_index(ir, max64(most, 1)) : make_by(ir, OP_MAX, end, 0);
  nest.total = make2(ir, OP_MUL, nest.total, nest.sizes[nest.count++]);
  return nest;
}

// A subgroup that straddles two rows has conflicts in shared memory. So rows are padded, if the
// idle threads would otherwise be at the end of the last subgroup.
static ThreadNest thread_nest_of(const Kernel *k, Stmt *loop) {
  Ir *ir = k->ir;
  ThreadNest nest = unpadded_nest(ir, loop);
  if (nest.count < 2 || !expr_is_const(nest.total) || stmt_contains(nest.body, is_thread_loop))
    return nest;
  int64_t subgroup = k->gpu->subgroups.size, width = nest.sizes[0]->integer, padded = 1;
  while (padded < width) padded += min64(padded, subgroup);
  int64_t total = nest.total->integer / width * padded;
  if ((total - 1) / subgroup > (nest.total->integer - 1) / subgroup) return nest;
  nest.sizes[0] = make_index(ir, padded);
  nest.total = make_index(ir, total);
  return nest;
}

// The most threads that anything in `s` could use; with `only`, in that stage's own loops.
static int64_t threads_wanted(const Kernel *k, Stmt *s, const Stage *only) {
  if (is_thread_loop(s)) {
    if (only && s->stage != only) return 1;
    ThreadNest nest = thread_nest_of(k, s);
    if (!expr_is_const(nest.total)) return only ? 1 : DEFAULT_THREADS;
    return min64(min64(nest.total->integer, MAX_BOUNDED_EXTENT) *
                     threads_wanted(k, nest.body, only),
                 MAX_BOUNDED_EXTENT);
  }
  int64_t most = 1;
  vec_each (child, s->children) most = max64(most, threads_wanted(k, *child, only));
  return most;
}

static void collect_nests(Ir *ir, Stmt *s, StmtList *nests) {
  if (is_thread_loop(s))
    ir_push(ir, nests, s);
  else
    vec_each (child, s->children) collect_nests(ir, *child, nests);
}

// The block's size, from the `own` threads that its stage asks for. Those that fill its last
// subgroup are free. Others hold registers all along, which only a producer with much to do is
// worth.
static int64_t grown_size(const Kernel *k, Stmt *body, int64_t own) {
  int64_t subgroup = k->gpu->subgroups.size, filled = (own + subgroup - 1) / subgroup * subgroup;
  StmtList nests = {0};
  collect_nests(k->ir, body, &nests);
  int *sizes = ir_array(k->ir, int, nests.count), largest = 0;
  for (int i = 0; i < nests.count; i++) {
    sizes[i] = stmt_nodes(k->ir, nests.items[i], 0).count;
    largest = (int)max64(largest, sizes[i]);
  }
  int64_t most = own;
  for (int i = 0; i < nests.count; i++) {
    bool is_heavy = sizes[i] >= MIN_HEAVY_NODES && 4 * sizes[i] >= largest;
    int64_t wanted = threads_wanted(k, nests.items[i], NULL);
    if (wanted <= min64(max64(filled, is_heavy ? own + own / 2 : 0), k->gpu->max_block_threads) &&
        expr_is_const(thread_nest_of(k, nests.items[i]).total))
      most = max64(most, wanted);
  }
  return most;
}

// Whether a stage that must be in registers takes several rounds, which line up only at this size.
static bool pins_size(const Kernel *k, Stmt *s, int64_t threads) {
  if (is_thread_loop(s)) {
    Memory asked = s->stage->func->placement.memory;
    return (asked == MEMORY_REGISTER || asked == MEMORY_STACK) &&
           threads_wanted(k, s, NULL) > threads;
  }
  vec_each (child, s->children)
    if (pins_size(k, *child, threads)) return true;
  return false;
}

static bool is_visible_to_others(const Symbol *s) {
  return s->role == ROLE_BUFFER && s->memory != MEMORY_REGISTER;
}

// Work that needs no barrier inside it, for those of the team's threads where `guard` holds.
static Stmt *region(const Team *team, Expr guard, Stmt *work) {
  Ir *ir = team->k->ir;
  return stmt_around(ir, STMT_REGION,
                     stmt_if(ir, make2(ir, OP_AND, team->guard, guard), work, NULL));
}

// An atomic whose address is the same across a subgroup can be combined there first.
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

// One round of a nest, in which this thread, or its `inner` team, runs `iteration`.
static Stmt *one_round(const Team *team, const ThreadNest *nest, Expr iteration,
                       const Team *inner) {
  Ir *ir = team->k->ir;
  Expr guard = make2(ir, OP_LT, iteration, nest->total);
  Map replaced = {0};
  for (int i = 0; i < nest->count; i++) {
    Expr at = i + 1 < nest->count ? make2(ir, OP_MOD, iteration, nest->sizes[i]) : iteration;
    Expr end = stmt_expr(nest->loops[i], FOR_END);
    if (end != nest->sizes[i]) guard = make2(ir, OP_AND, guard, make2(ir, OP_LT, at, end));
    ir_put(ir, &replaced, expr_var(ir, nest->loops[i]->symbol), at);
    iteration = make2(ir, OP_DIV, iteration, nest->sizes[i]);
  }
  Stmt *body = substitute_stmt(ir, nest->body, &replaced);
  if (!inner) return stmt_if(ir, guard, body, NULL);
  return assign(&(Team){team->k, inner->rank, inner->size, make2(ir, OP_AND, inner->guard, guard)},
                body);
}

static Stmt *assign_nest(const Team *team, Stmt *loop) {
  const Kernel *k = team->k;
  Ir *ir = k->ir;
  ThreadNest nest = thread_nest_of(k, loop);
  bool has_teams = stmt_contains(nest.body, is_thread_loop);
  int size = has_teams ? (int)min64(threads_wanted(k, nest.body, loop->stage), team->size) : 1;
  if (has_teams && size == 1) size = (int)min64(threads_wanted(k, nest.body, NULL), team->size);
  int step = team->size / size;
  Expr first = make_by(ir, OP_DIV, team->rank, size);
  Team inner = {team->k, make_by(ir, OP_MOD, team->rank, size), size,
                make2(ir, OP_AND, team->guard, make_by(ir, OP_LT, first, step))};
  Expr rounds = make_by(ir, OP_DIV, make_by(ir, OP_ADD, nest.total, step - 1), step);
  if (has_teams && expr_uses(ir, rounds, team->k->function->open.thread))
    ir_error(ir, loop->pos,
             "the threads of '%s' need a constant bound here, as they wait for each other",
             loop->symbol->name);

  Stmt *all = stmt_new(ir, STMT_BLOCK);
  // Unrolled, the loads of all rounds are in flight together.
  if (expr_is_int(rounds, 1) ||
      (expr_is_const(rounds) && rounds->integer <= MAX_UNROLLED_ROUNDS &&
       rounds->integer * stmt_nodes(ir, nest.body, 0).count <= MAX_UNROLLED_NODES)) {
    for (int64_t i = 0; i < rounds->integer; i++)
      stmt_append(
          ir, all,
          one_round(team, &nest, make_by(ir, OP_ADD, first, i * step), has_teams ? &inner : NULL));
  } else {
    Symbol *round =
        symbol_new(ir, ir_format(ir, "%s.round", loop->symbol->name), TYPE_INDEX, ROLE_LOOP);
    round->range = (Range){0, min64(rounds->range.hi, INT32_MAX) - 1};
    round->level = loop->symbol->level;
    Expr iteration = make2(ir, OP_ADD, first, make_by(ir, OP_MUL, expr_var(ir, round), step));
    all = stmt_for(ir, round, make_index(ir, 0), rounds, LOOP_SERIAL,
                   one_round(team, &nest, iteration, has_teams ? &inner : NULL));
  }
  return has_teams
             ? all
             : region(team, expr_bool(ir, true), mark_uniform_atomics(&(Marker){team->k}, all));
}

static bool is_collective(const Stmt *s) { return is_thread_loop(s) || stmt_has(s, COLLECTIVE); }

static Stmt *under(const Team *team, Expr condition, Stmt *s) {
  Ir *ir = team->k->ir;
  return assign(&(Team){team->k, team->rank, team->size, make2(ir, OP_AND, team->guard, condition)},
                s);
}

static bool differs_by_thread(const Team *team, Expr e) {
  return expr_uses(team->k->ir, e, team->k->function->open.thread) ||
         (team->size < team->k->function->threads[0] && e->level >= team->k->function->open.level &&
          !expr_is_const(e));
}

static Stmt *print_once(void *data, Stmt *s) {
  const Team *team = data;
  Ir *ir = team->k->ir;
  if (s->kind == STMT_PRINT) return stmt_if(ir, make_by(ir, OP_EQ, team->rank, 0), s, NULL);
  return stmt_map_children(ir, s, print_once, data);
}

static Stmt *assign(void *data, Stmt *s) {
  const Team *team = data;
  Ir *ir = team->k->ir;
  if (is_thread_loop(s)) return assign_nest(team, s);
  if (is_collective(s) || s->kind == STMT_LET || stmt_is_empty(s)) return s;
  if (!stmt_contains(s, is_collective)) {
    // Outside thread loops, every thread updates its own registers, but only the team's first
    // writes memory that others see, or prints.
    Usage usage = free_symbols(ir, s);
    bool writes[2] = {false, false};
    vec_each (symbol, usage.symbols)
      writes[is_visible_to_others(*symbol)] |= (usage_of(&usage, *symbol) & ACCESS_WRITES) != 0;
    if (!writes[false]) return region(team, make_by(ir, OP_EQ, team->rank, 0), s);
    if (!writes[true]) return region(team, expr_bool(ir, true), print_once(data, s));
  }
  if (stmt_has(s, BRANCHES) && differs_by_thread(team, stmt_expr(s, 0))) {
    Expr condition = stmt_expr(s, 0);
    return stmt_pair(ir, under(team, condition, s->children.items[0]),
                     under(team, make1(ir, OP_NOT, condition), s->children.items[1]));
  }
  if (s->kind == STMT_FOR && differs_by_thread(team, stmt_expr(s, FOR_END)) &&
      team->size < team->k->function->threads[0]) {
    Expr end = stmt_expr(s, FOR_END);
    if ((s->loop.is_run || s->symbol->range.hi >= MAX_BOUNDED_EXTENT) &&
        !expr_uses(ir, end, team->k->function->open.thread))
      return stmt_map_children(ir, s, assign, data);
    if (s->symbol->range.hi >= MAX_BOUNDED_EXTENT)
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
  int64_t own = threads_wanted(k, body, f->stage), most = threads_wanted(k, body, NULL);
  if (own > limit)
    ir_error(ir, f->open.pos, "'%s' asks for %lld threads in a block, and the limit is %d",
             stage_name(ir, f->stage), (long long)own, limit);
  // If the stage's own loops fill less than a subgroup, size the block for its producers.
  bool has_enough = own >= k->gpu->subgroups.size || own == most;
  if (has_enough && own < most && !pins_size(k, body, own)) own = grown_size(k, body, own);
  int threads = (int)(has_enough ? own : most <= limit ? most : DEFAULT_THREADS);
  f->threads[0] = threads;
  f->threads[1] = f->threads[2] = 1;
  Symbol *thread = f->open.thread = symbol_new(ir, "thread", TYPE_INDEX, ROLE_VALUE);
  thread->range = (Range){0, threads - 1};
  thread->level = f->open.level + COUNT_OF(f->open.blocks);
  Expr rank = threads > 1 ? expr_var(ir, thread) : make_index(ir, 0);
  if (f->open.is_cooperative) {
    const Stmt *loop = stmt_unwrapped(body);
    Map replaced = {0};
    ir_put(ir, &replaced, expr_var(ir, loop->symbol), rank);
    return substitute_stmt(ir, stmt_body(loop), &replaced);
  }
  return assign(&(Team){k, rank, threads, expr_bool(ir, true)}, body);
}
