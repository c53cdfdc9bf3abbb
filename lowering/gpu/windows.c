// Regroups the sums, minima and maxima of a thread's points, so that overlapping windows share what
// they have in common. The points are halved again and again, and each part combines the terms that
// all its points have:
//
//   a + b + c + d,  b + c + d + e   become   t + a,  t + e   with   t = b + c + d
//
// Windows whose loads would not all fit in registers are also combined a row of memory at a time.
#include "ir/analysis/linear.h"
#include "lowering/gpu/kernel.h"

enum { MIN_TERMS = 4, MAX_TERMS_OF_WINDOW = 512, MAX_WINDOWS = 64, MAX_LIVE_LOADS = 160 };

typedef struct Window {
  Expr whole;
  ExprList terms;
  int family; // An earlier window that it overlaps, perhaps through others; or itself.
} Window;

// A term, and a bit for each window of the family that has it.
typedef struct Member {
  Expr term;
  uint64_t windows;
} Member;

typedef Vec(Member) Members;

typedef struct Family {
  Ir *ir;
  Op op;
  ExprList wholes;
  Members members;
} Family;

static bool regroups(Expr e) {
  return (e->op == OP_ADD || e->op == OP_MIN || e->op == OP_MAX) && !e->strict &&
         !type_is_index(e->type) && e->has & HAS_LOAD;
}

static bool continues(Expr e, Expr whole) { return e->op == whole->op && regroups(e); }

// How many terms have no constant weight, which would differ in the next window. It stops counting
// at `enough`.
static int plain_terms(Expr e, Expr whole, int enough, int *visits) {
  if (--*visits < 0) return 0;
  if (!continues(e, whole)) return e->op != OP_MUL || !expr_is_const(e->args[1]);
  int count = plain_terms(e->args[1], whole, enough, visits);
  return count < enough ? count + plain_terms(e->args[0], whole, enough - count, visits) : count;
}

// False if there are too many terms, or a sum has one twice.
static bool flatten(Ir *ir, Window *w, Expr e, Map *seen) {
  if (map_get(seen, e)) return w->whole->op != OP_ADD;
  ir_put(ir, seen, e, e);
  if (continues(e, w->whole))
    return flatten(ir, w, e->args[0], seen) && flatten(ir, w, e->args[1], seen);
  ir_push(ir, &w->terms, e);
  return w->terms.count <= MAX_TERMS_OF_WINDOW;
}

static Expr join(const Family *f, Expr a, Expr b) {
  return a && b ? expr_op2(f->ir, f->op, a, b) : a ? a : b;
}

static Expr tree(const Family *f, const Expr *terms, int count) {
  if (count <= 1) return count ? terms[0] : NULL;
  int half = count / 2;
  return join(f, tree(f, terms, half), tree(f, terms + half, count - half));
}

// Terms that are in just the same windows go in a chain, in which a product fuses with its
// addition.
static Members chained(const Family *f, Members members) {
  Members chains = {0};
  vec_each (m, members) {
    Member *same = NULL;
    vec_each (chain, chains)
      if (chain->windows == m->windows) same = chain;
    if (same) same->term = join(f, same->term, m->term);
    if (!same) ir_push(f->ir, &chains, *m);
  }
  return chains;
}

// Gives each of `count` windows, from `first` on, its value: `shared` and its part of `members`.
static void halve(const Family *f, Members members, int first, int count, Expr shared,
                  Expr *values) {
  uint64_t all = UINT64_MAX >> (64 - count) << first;
  ExprList common = {0};
  Members rest = {0};
  vec_each (m, members) {
    if ((m->windows & all) == all) ir_push(f->ir, &common, m->term);
    if ((m->windows & all) != all && m->windows & all) ir_push(f->ir, &rest, *m);
  }
  shared = join(f, shared, tree(f, common.items, common.count));
  values[first] = shared;
  if (count == 1) return;
  halve(f, rest, first, count / 2, shared, values);
  halve(f, rest, first + count / 2, count - count / 2, shared, values);
}

static Expr *regrouped(const Family *f, Members members) {
  Expr *values = ir_array(f->ir, Expr, f->wholes.count);
  halve(f, chained(f, members), 0, f->wholes.count, NULL, values);
  return values;
}

static int operations(const Family *f, Expr e, Map *seen) {
  if (!continues(e, f->wholes.items[0]) || map_get(seen, e)) return 0;
  ir_put(f->ir, seen, e, e);
  return 1 + operations(f, e->args[0], seen) + operations(f, e->args[1], seen);
}

static int cost(const Family *f, const Expr *values) {
  Map seen = {0};
  int total = 0;
  for (int i = 0; i < f->wholes.count; i++) total += operations(f, values[i], &seen);
  return total;
}

// The load that a term is, perhaps under a cast; or null.
static Expr load_in(Expr term) {
  return term->op == OP_CAST ? load_in(term->args[0]) : term->op == OP_LOAD ? term : NULL;
}

// Whether it has more loads than registers, and all may be made before the statements.
static bool needs_sweep(const Family *f, const Usage *usage) {
  vec_each (m, f->members) {
    Expr load = load_in(m->term);
    if (expr_is_const(m->term)) continue;
    if (!load || usage_of(usage, load->symbol) & ACCESS_WRITES ||
        (load->args[0]->has | load->args[1]->has) & HAS_LOAD)
      return false;
  }
  return f->members.count > MAX_LIVE_LOADS;
}

// Appends to `block` the lets that take each row into the windows' running values.
static Expr *swept(const Family *f, Stmt *block) {
  Ir *ir = f->ir;
  Map by_start = {0};
  Vec(Members *) rows = {0};
  vec_each (m, f->members) {
    Expr load = load_in(m->term);
    int64_t offset;
    Expr start = load ? split_constant(ir, load->args[0], &offset) : m->term;
    if (!map_get(&by_start, start)) {
      ir_push(ir, &rows, ir_new(ir, Members));
      ir_put(ir, &by_start, start, vec_last(rows));
    }
    ir_push(ir, (Members *)map_get(&by_start, start), *m);
  }
  Expr *values = ir_array(ir, Expr, f->wholes.count);
  vec_each (row, rows) {
    Expr *parts = regrouped(f, **row);
    for (int i = 0; i < f->wholes.count; i++) {
      if (!parts[i]) continue;
      Symbol *running = symbol_new(ir, "window", parts[i]->type, ROLE_VALUE);
      running->level = f->wholes.items[i]->level;
      stmt_append(ir, block, stmt_let(ir, running, join(f, values[i], parts[i])));
      values[i] = expr_var(ir, running);
    }
  }
  return values;
}

typedef Vec(Window) Windows;

static int family_of(const Windows *windows, int i) {
  while (windows->items[i].family != i) i = windows->items[i].family;
  return i;
}

static void add_window(Ir *ir, Windows *windows, Expr whole, Map *known, Map *owners) {
  if (!regroups(whole) || map_get(known, whole) ||
      plain_terms(whole, whole, MIN_TERMS, &(int){MAX_TERMS_OF_WINDOW}) < MIN_TERMS)
    return;
  ir_put(ir, known, whole, whole);
  Window w = {whole, .family = windows->count};
  if (!flatten(ir, &w, whole, &(Map){0})) return;
  ir_push(ir, windows, w);
  const int *own = arena_copy(&ir->arena, &w.family, sizeof w.family);
  vec_each (term, w.terms) {
    if (!((*term)->has & HAS_LOAD)) continue;
    const int *other = map_get(owners, *term);
    ir_put(ir, owners, *term, own);
    if (!other || windows->items[*other].whole->op != whole->op) continue;
    int a = family_of(windows, *other), b = family_of(windows, *own);
    windows->items[a > b ? a : b].family = a > b ? b : a;
  }
}

static Windows windows_in(Ir *ir, Stmt *const *run, int count) {
  Windows windows = {0};
  Map seen = {0}, known = {0}, owners = {0};
  ExprList nodes = {0};
  for (int i = 0; i < count; i++) {
    if (run[i]->kind != STMT_STORE) continue;
    nodes.count = 0;
    Expr value = stmt_expr(run[i], STORE_VALUE);
    expr_collect(ir, value, HAS_LOAD, &seen, &nodes);
    vec_each (e, nodes)
      for (int k = 0; k < (*e)->count; k++)
        if (!regroups(*e) || !continues((*e)->args[k], *e))
          add_window(ir, &windows, (*e)->args[k], &known, &owners);
    add_window(ir, &windows, value, &known, &owners);
  }
  return windows;
}

// It has no windows if it would have too many.
static Family family_from(Ir *ir, const Windows *windows, int first) {
  Family f = {ir, windows->items[first].whole->op};
  Map by_term = {0};
  Vec(Member *) members = {0};
  for (int i = first; i < windows->count; i++) {
    if (family_of(windows, i) != first) continue;
    if (f.wholes.count == MAX_WINDOWS) return (Family){0};
    vec_each (term, windows->items[i].terms) {
      Member *member = map_get(&by_term, *term);
      if (!member) {
        member = arena_copy(&ir->arena, &(Member){*term}, sizeof *member);
        ir_put(ir, &by_term, *term, member);
        ir_push(ir, &members, member);
      }
      member->windows |= (uint64_t)1 << f.wholes.count;
    }
    ir_push(ir, &f.wholes, windows->items[i].whole);
  }
  vec_each (member, members) ir_push(ir, &f.members, **member);
  return f;
}

typedef struct Replacer {
  Ir *ir;
  Map replaced;
} Replacer;

static Expr replace(void *data, Expr e) {
  Replacer *r = data;
  return expr_replace(r->ir, e, &r->replaced);
}

static void regroup_run(void *data, Stmt *const *run, int count, Stmt *block) {
  Ir *ir = data;
  Stmt all = {STMT_BLOCK, .children = {(Stmt **)run, count}};
  bool has_only_stores = true;
  for (int i = 0; i < count; i++) has_only_stores &= run[i]->kind == STMT_STORE;
  Windows windows = windows_in(ir, run, count);
  Usage usage = windows.count ? free_symbols(ir, &all) : (Usage){0};
  Replacer r = {ir};
  for (int i = 0; i < windows.count; i++) {
    Family f = windows.items[i].family == i ? family_from(ir, &windows, i) : (Family){0};
    if (f.wholes.count < 2) continue;
    bool sweeps = has_only_stores && needs_sweep(&f, &usage);
    Expr *values = sweeps ? swept(&f, block) : regrouped(&f, f.members);
    if (!sweeps && 8 * cost(&f, values) > 7 * cost(&f, f.wholes.items)) continue;
    for (int k = 0; k < f.wholes.count; k++) ir_put(ir, &r.replaced, f.wholes.items[k], values[k]);
  }
  for (int i = 0; i < count; i++)
    stmt_append(ir, block, r.replaced.count ? stmt_map_exprs(ir, run[i], replace, &r) : run[i]);
}

static Stmt *visit(void *data, Stmt *s) {
  return s->kind == STMT_COLD ? s : map_straight_runs(data, s, regroup_run, visit, data);
}

Stmt *share_windows(Kernel *k, Stmt *body) {
  return k->function->open.is_cooperative ? body : visit(k->ir, body);
}
