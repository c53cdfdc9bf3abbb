// Finds the members of a contraction, and sorts its host's dimensions into groups.
#include "ir/analysis/range.h"
#include "ir/schedule/members.h"
#include "ir/schedule/updates.h"

#include <math.h>

// Two calls of one product that are this close would compute most of its points twice.
enum { LEAST_OFFSET = 16 };

bool list_has(ExprList list, Expr e) {
  vec_each (item, list)
    if (*item == e) return true;
  return false;
}

void add_conjuncts(Ir *ir, ExprList *list, Expr condition) {
  if (condition->op == OP_AND)
    for (int i = 0; i < 2; i++) add_conjuncts(ir, list, condition->args[i]);
  else if (!expr_is_true(condition) && !list_has(*list, condition))
    ir_push(ir, list, condition);
}

const ContractionMember *contraction_member(const Contraction *c, const Func *func) {
  vec_each (member, c->members)
    if (func->stages.count && member->stage->func == func->stages.items[0]->func) return member;
  return NULL;
}

ExprList nodes_with_calls(Ir *ir, Expr e) {
  ExprList nodes = {0};
  if (e) expr_collect(ir, e, HAS_CALL, &(Map){0}, &nodes);
  return nodes;
}

static bool is_member(const Finder *f, Expr e, MemberKind kind) {
  vec_each (i, f->instances)
    if (i->kind == kind && e->op == OP_CALL && e->func == i->call->func) return true;
  return false;
}

bool calls_member(const Finder *f, Expr e, MemberKind kind) {
  ExprList nodes = nodes_with_calls(f->ir, e);
  vec_each (node, nodes)
    if (is_member(f, *node, kind)) return true;
  return false;
}

static const char *refuse(const Finder *f, const Instance *culprit, const char *why) {
  f->found->obstacle = culprit->stage->func;
  return ir_format(f->ir, "'%s' %s", stage_name(f->ir, culprit->stage), why);
}

// ---- Members

static const Stage *reduction_at(const Finder *f, Expr e) {
  if (e->op != OP_CALL || e->func->stages.count != 2) return NULL;
  const Stage *update = e->func->stages.items[1];
  return is_inline_reduction(&f->expansion, update) ? update : NULL;
}

static const Stage *product_at(Finder *f, Expr e, Factors *factors) {
  const Stage *update = reduction_at(f, e);
  return update && product_factors(&f->expansion, update, factors) ? update : NULL;
}

static Expr written_out(Finder *f, const Instance *i, Expr e) {
  OverList like = i->kind == MEMBER_INNER ? f->depth : f->steps;
  Map renamed = {0};
  for (int k = 0; k < like.count && k < i->ranges.count; k++)
    ir_put(f->ir, &renamed, expr_var(f->ir, i->ranges.items[k].var),
           expr_var(f->ir, like.items[k].var));
  e = expr_at_call(f->ir, i->call, expr_replace(f->ir, e, &renamed));
  return expand_inline_calls(&f->expansion, e);
}

static Instance instance_of(Finder *f, Expr call, const Stage *stage, MemberKind kind,
                            const Expr *terms) {
  Ir *ir = f->ir;
  OverList *like = kind == MEMBER_INNER ? &f->depth : &f->steps;
  Instance i = {call, stage, kind, product_ranges(&f->expansion, stage)};
  if (!like->count) *like = i.ranges;
  for (int k = 0; k < 2 && terms[k]; k++) i.terms[k] = written_out(f, &i, terms[k]);
  vec_each (over, i.ranges) {
    ir_push(ir, &i.ends, written_out(f, &i, over->begin));
    ir_push(ir, &i.ends, written_out(f, &i, over->end));
  }
  if (stage->where) add_conjuncts(ir, &i.masks, written_out(f, &i, stage->where));
  return i;
}

bool has_instance(const Finder *f, Expr call) {
  vec_each (i, f->instances)
    if (i->call == call) return true;
  return false;
}

static void add_product(Finder *f, Expr call, const Stage *stage, MemberKind kind,
                        const Factors *factors) {
  Instance i = instance_of(f, call, stage, kind, factors->values);
  vec_each (through, factors->through) ir_push(f->ir, &f->found->through, *through);
  ExprList *rest = kind == MEMBER_OUTER ? &f->results : &i.beside;
  if (factors->scale) ir_push(f->ir, rest, written_out(f, &i, factors->scale));
  if (stage != f->host)
    ir_push(f->ir, rest, written_out(f, &i, stage->func->stages.items[0]->values.items[0]));
  ir_push(f->ir, &f->instances, i);
}

static void add_products(Finder *f, Expr e, MemberKind kind) {
  ExprList nodes = nodes_with_calls(f->ir, e);
  vec_each (node, nodes) {
    Factors factors;
    const Stage *stage = has_instance(f, *node) ? NULL : product_at(f, *node, &factors);
    if (stage) add_product(f, *node, stage, kind, &factors);
  }
}

// The maxima and the sums, in `e`, of what comes from the inner products.
static void add_row_reductions(Finder *f, Expr e) {
  ExprList nodes = nodes_with_calls(f->ir, e);
  vec_each (node, nodes) {
    const Stage *stage = has_instance(f, *node) ? NULL : reduction_at(f, *node);
    const Accumulation *a = stage ? update_accumulations(f->ir, stage) : NULL;
    if (!a || (a->op != OP_ADD && a->op != OP_MAX) || !type_equal((*node)->type, TYPE_F32) ||
        !expr_is_const(stage->func->stages.items[0]->values.items[0]))
      continue;
    Instance i = instance_of(f, *node, stage, a->op == OP_ADD ? MEMBER_TOTAL : MEMBER_MAXIMUM,
                             (Expr[]){a->operand, NULL});
    if (calls_member(f, i.terms[0], MEMBER_INNER)) ir_push(f->ir, &f->instances, i);
  }
}

static const char *find_members(Finder *f) {
  Ir *ir = f->ir;
  Factors factors;
  if (!f->host->over.count && f->host->where)
    return "a tile stores all its points; write a select in place of its 'where'";
  if (!f->host->over.count && func_is_pointwise(f->host->func)) {
    vec_each (value, f->host->values)
      ir_push(ir, &f->results, expand_inline_calls(&f->expansion, *value));
    for (int i = 0; i < f->host->values.count; i++)
      add_products(f, f->results.items[i], MEMBER_OUTER);
  } else if (product_factors(&f->expansion, f->host, &factors)) {
    add_product(f, expr_call(ir, f->host->func, 0, f->host->left), f->host, MEMBER_OUTER, &factors);
  }
  int outer = f->instances.count;
  if (!outer)
    return "it is not, and does not read inline, a sum of at least 8 products of two bytes into 32 "
           "bits, or of two floats that are not strict into an f32";
  for (int i = 0; i < 2 * outer; i++)
    add_products(f, f->instances.items[i / 2].terms[i % 2], MEMBER_INNER);
  if (!(f->found->is_chain = f->instances.count > outer)) return NULL;
  for (int i = 0; i < f->results.count; i++) add_row_reductions(f, f->results.items[i]);
  for (int i = 0; i < f->instances.count && i < 4 * MAX_PRODUCTS; i++)
    for (int k = 0; k < 2 && f->instances.items[i].kind != MEMBER_INNER; k++)
      add_row_reductions(f, f->instances.items[i].terms[k]);
  return NULL;
}

// A product that is no member would be summed by each thread alone.
static const char *why_stray(Finder *f, Expr e, bool allows_inner) {
  ExprList nodes = nodes_with_calls(f->ir, e);
  vec_each (node, nodes) {
    Factors factors;
    const Stage *stage = product_at(f, *node, &factors);
    bool is_inner = is_member(f, *node, MEMBER_INNER);
    if (stage && (!has_instance(f, *node) || is_inner != allows_inner))
      return refuse(f, &(Instance){.stage = stage}, "is a product that cannot join the others");
  }
  return NULL;
}

static bool reaches_member(const Finder *f, const Func *func, Map *seen) {
  if (map_get(seen, func) || !expansion_inlines(&f->expansion, func)) return false;
  ir_put(f->ir, seen, func, func);
  vec_each (i, f->instances)
    if (i->stage->func == func) return true;
  vec_each (stage, func->stages)
    vec_each (use, (*stage)->uses)
      if (reaches_member(f, use->call->func, seen)) return true;
  return false;
}

// Lowering may unroll another inline reduction, and then meet calls that were not checked here.
static const char *why_hidden(const Finder *f) {
  ExprList all = {0};
  vec_each (e, f->results) ir_push(f->ir, &all, *e);
  vec_each (i, f->instances) {
    for (int k = 0; k < 2; k++) ir_push(f->ir, &all, i->terms[k]);
    vec_each (e, i->masks) ir_push(f->ir, &all, *e);
    vec_each (e, i->ends) ir_push(f->ir, &all, *e);
  }
  Map seen = {0};
  vec_each (e, all) {
    ExprList nodes = nodes_with_calls(f->ir, *e);
    vec_each (node, nodes)
      if ((*node)->op == OP_CALL && !has_instance(f, *node) &&
          reaches_member(f, (*node)->func, &seen))
        return refuse(f, &(Instance){.stage = vec_last((*node)->func->stages)},
                      "reads the sums of a tile, but cannot be one of them");
  }
  return NULL;
}

// ---- Ranges

static bool same_ends(const Instance *a, const Instance *b) {
  for (int k = 0; k < a->ends.count; k++)
    if (a->ends.count != b->ends.count || a->ends.items[k] != b->ends.items[k]) return false;
  return true;
}

static bool uses_steps(const Finder *f, Expr e) {
  vec_each (over, f->steps)
    if (expr_uses(f->ir, e, over->var)) return true;
  return false;
}

static bool is_neutral(Expr e) {
  return expr_is_const(e) && type_is_float(e->type) && (e->real == 0 || e->real == -INFINITY);
}

// Whether `e` always uses the call. A select that only leaves steps out does not count, unless it
// tests `lines`, a bit for each dimension.
static bool is_unconditional(const Finder *f, Expr e, const Instance *i, unsigned lines,
                             Map *seen) {
  if (e == i->call) return true;
  if (!(e->has & HAS_CALL) || map_get(seen, e)) return false;
  ir_put(f->ir, seen, e, e);
  bool guards = e->op == OP_SELECT || e->op == OP_MUX;
  if (e->op == OP_SELECT && i->kind == MEMBER_INNER)
    guards = !is_neutral(e->args[1]) && !is_neutral(e->args[2]);
  for (int d = 0; e->op == OP_SELECT && d < f->host->func->dimensions; d++)
    guards |= lines >> d & 1 && expr_uses(f->ir, e->args[0], f->host->func->coordinates[d]);
  for (int k = 0; k < (guards ? 1 : e->count); k++)
    if (is_unconditional(f, e->args[k], i, lines, seen)) return true;
  return false;
}

// Whether the lead's range is all of an input that an inner product reads at each step. Another
// member that reads that product then has no step outside it, as with `k.j` and `v.j`.
static bool covers_inner_products(const Finder *f, const Instance *lead) {
  Ir *ir = f->ir;
  Expr begin = lead->ends.items[0], step = expr_var(ir, f->steps.items[0].var);
  if (lead->ends.count != 2 || lead->kind != MEMBER_MAXIMUM) return false;
  vec_each (i, f->instances) {
    for (int k = 0; k < 2 && i->kind == MEMBER_INNER; k++) {
      Expr read = i->terms[k];
      for (int d = 0; read->op == OP_CALL && read->func->kind == FUNC_INPUT && d < read->count;
           d++) {
        const Shape *shape = &read->func->shape[d];
        Expr min = begin->op == OP_VAR ? expr_var(ir, shape->min) : shape->fixed_min;
        Expr extent = expr_var(ir, shape->extent), end = lead->ends.items[1];
        if (read->args[d] == step && begin == min &&
            (end == expr_op2(ir, OP_ADD, min, extent) || (expr_is_int(min, 0) && end == extent)))
          return true;
      }
    }
  }
  return false;
}

static bool is_limited(Expr end, Op limit) {
  return !(end->has & HAS_CALL) || end->op == OP_CLAMP ||
         (end->op == limit && !(end->args[0]->has & end->args[1]->has & HAS_CALL));
}

// Each step reads such an input, so one outside it would fail the call.
static void find_bounding_input(const Finder *f, const Instance *i) {
  Expr step = expr_var(f->ir, f->steps.items[0].var);
  for (int k = 0; k < 2 && i->kind == MEMBER_OUTER && i->ranges.count == 1 && !i->masks.count;
       k++) {
    Expr read = i->terms[k];
    for (int d = 0; read->op == OP_CALL && read->func->kind == FUNC_INPUT && d < read->count; d++) {
      if (read->args[d] != step || i->ends.items[0]->has & HAS_CALL) continue;
      f->found->bounding = read->func;
      f->found->bounding_dimension = d;
    }
  }
}

static const char *why_ranges_differ(Finder *f) {
  const Instance *leads[2] = {f->instances.items}; // The first is an outer product.
  vec_each (i, f->instances)
    if (!leads[i->kind == MEMBER_INNER] || i->kind == MEMBER_MAXIMUM)
      leads[i->kind == MEMBER_INNER] = i;
  f->found->lead = leads[0]->stage;
  vec_each (i, f->instances) find_bounding_input(f, i);
  vec_each (i, f->instances) {
    bool is_inner = i->kind == MEMBER_INNER, varies = stage_varying_loops(i->stage);
    if (is_inner ? varies || i->masks.count : varies && i->stage->over.count > 1)
      return refuse(f, i, "has a range or a condition that a tile cannot follow");
    if (!same_ends(i, leads[is_inner]) &&
        (is_inner || i->ends.count != 2 || varies || !covers_inner_products(f, leads[0])))
      return refuse(f, i, "has another range than the sums beside it");
    if (i->ranges.count > MAX_DIMENSIONS) return refuse(f, i, "has too many variables");
    for (int k = 0; k < i->ends.count; k++)
      if (!is_limited(i->ends.items[k], k % 2 ? OP_MIN : OP_MAX) && !f->found->bounding)
        return refuse(f, i, "has a range that comes from data; clamp its end, or use a 'where'");
  }
  return NULL;
}

// ---- Groups

// How the factors on one side depend on the host's coordinates.
typedef struct Side {
  unsigned uses;
  Expr divisors[MAX_DIMENSIONS]; // Where they use just that quotient.
} Side;

static void note_uses(const Finder *f, Expr e, Side *side, Map *seen) {
  if (!(e->has & HAS_COORDINATE) || map_get(seen, e)) return;
  ir_put(f->ir, seen, e, e);
  bool divides = e->op == OP_DIV && e->args[0]->op == OP_VAR && !index_varies(e->args[1]);
  Expr var = divides ? e->args[0] : e, divisor = divides ? e->args[1] : NULL;
  if (var->op == OP_VAR && var->symbol->role == ROLE_COORDINATE) {
    int d = var->symbol->dimension;
    side->divisors[d] = side->uses >> d & 1 && side->divisors[d] != divisor ? NULL : divisor;
    side->uses |= 1U << d;
    return;
  }
  for (int i = 0; i < e->count; i++) note_uses(f, e->args[i], side, seen);
}

static unsigned coordinates_of(const Finder *f, Expr e) {
  Side side = {0};
  note_uses(f, e, &side, &(Map){0});
  return side.uses;
}

static int choose_row_factor(const Finder *f, const Instance *i, const Side *sides) {
  if (i->kind == MEMBER_INNER) return uses_steps(f, i->terms[0]);
  if (f->found->is_chain) return !calls_member(f, i->terms[0], MEMBER_INNER);
  unsigned uses[] = {coordinates_of(f, i->terms[0]), coordinates_of(f, i->terms[1])};
  return __builtin_popcount(uses[0] & sides[1].uses) + __builtin_popcount(uses[1] & sides[0].uses) >
         __builtin_popcount(uses[1] & sides[1].uses) + __builtin_popcount(uses[0] & sides[0].uses);
}

static unsigned dimensions_in(const Finder *f, ModeGroup group) {
  unsigned all = 0;
  for (int d = 0; d < f->host->func->dimensions; d++)
    all |= (unsigned)(f->found->groups[d] == group) << d;
  return all;
}

// Neighbouring columns are stored together, so they had best hold the host's first dimension.
static void put_first_dimension_in_columns(Finder *f) {
  unsigned rows = dimensions_in(f, GROUP_ROWS), both = rows | dimensions_in(f, GROUP_COLUMNS);
  if (f->found->is_chain || !(rows & both & -both)) return;
  for (int d = 0; d < f->host->func->dimensions; d++)
    if (both >> d & 1) f->found->groups[d] = rows >> d & 1 ? GROUP_COLUMNS : GROUP_ROWS;
  vec_each (i, f->instances) i->row_factor = !i->row_factor;
}

static bool has_both_sides(const Finder *f, const Instance *i) {
  unsigned a = coordinates_of(f, i->terms[0]), b = coordinates_of(f, i->terms[1]);
  return a & ~b && b & ~a;
}

// A sum beside the product, such as a row's norm, would turn its rows into a batch.
static const char *why_not_alike(const Finder *f) {
  bool any = false;
  vec_each (i, f->instances) any |= i->kind == MEMBER_OUTER && has_both_sides(f, i);
  vec_each (i, f->instances)
    if (any && !f->found->is_chain && !has_both_sides(f, i))
      return refuse(f, i, "is a product that lacks the rows or the columns of the one beside it");
  return NULL;
}

static void find_groups(Finder *f) {
  Side sides[2] = {0};
  vec_each (i, f->instances) {
    if (i->terms[1]) i->row_factor = choose_row_factor(f, i, sides);
    for (int k = 0; k < 2 && i->terms[k]; k++)
      note_uses(f, i->terms[k], &sides[k != i->row_factor], &(Map){0});
  }
  for (int d = 0; d < f->host->func->dimensions; d++) {
    for (int k = 0; k < 2; k++) {
      const Side *own = &sides[k], *other = &sides[!k];
      bool is_shared = other->uses >> d & 1;
      // A chain's inner products know nothing of the columns.
      if (!(own->uses >> d & 1) ||
          (is_shared && (!other->divisors[d] || own->divisors[d] || (k && f->found->is_chain))))
        continue;
      f->found->groups[d] = k ? GROUP_COLUMNS : GROUP_ROWS;
      f->found->divisors[d] = other->divisors[d];
    }
  }
  put_first_dimension_in_columns(f);
}

// ---- What the tiles cannot do

static bool has_effect(const Finder *f, Expr e) {
  ExprList nodes = nodes_with_calls(f->ir, e);
  vec_each (node, nodes)
    if ((*node)->op == OP_EXTERN) return true;
  return e && e->has & HAS_REQUIRE;
}

// Whether some points of a tile may not want the product. Its operands are read for all of them.
static bool is_conditional(const Finder *f, const Instance *i, unsigned lines) {
  vec_each (other, f->instances) {
    vec_each (mask, other->masks)
      if (coordinates_of(f, *mask) & lines) return true;
    vec_each (end, other->ends)
      if (coordinates_of(f, *end) & lines) return true;
  }
  vec_each (outer, f->instances) {
    if (outer->kind != MEMBER_OUTER || (i->kind == MEMBER_OUTER && outer != i)) continue;
    bool is_wanted = outer->stage == f->host;
    vec_each (e, f->results) is_wanted |= is_unconditional(f, *e, outer, lines, &(Map){0});
    if (is_wanted && (i->kind != MEMBER_INNER ||
                      is_unconditional(f, outer->terms[outer->row_factor], i, lines, &(Map){0})))
      return false;
  }
  return true;
}

bool has_checked_read(const Finder *f, const Instance *i) {
  bool has = expr_has_gather(f->ir, i->terms[0]) || expr_has_gather(f->ir, i->terms[1]);
  vec_each (mask, i->masks) has |= expr_has_gather(f->ir, *mask);
  vec_each (e, i->beside) has |= expr_has_gather(f->ir, *e) || (*e)->has & HAS_REQUIRE;
  vec_each (end, i->ends) has |= ((*end)->has & HAS_CALL) != 0;
  return has;
}

static bool overlaps(const Instance *a, const Instance *b) {
  if (a == b || a->stage != b->stage) return false;
  for (int d = 0; d < a->call->count; d++) {
    Expr x = a->call->args[d], y = b->call->args[d];
    int64_t offset = 0;
    if (x == y) continue;
    while ((x->op == OP_ADD || x->op == OP_SUB) && expr_is_const(x->args[1]))
      offset += (x->op == OP_ADD ? 1 : -1) * x->args[1]->integer, x = x->args[0];
    while ((y->op == OP_ADD || y->op == OP_SUB) && expr_is_const(y->args[1]))
      offset -= (y->op == OP_ADD ? 1 : -1) * y->args[1]->integer, y = y->args[0];
    if (x != y || x->op != OP_VAR || max64(offset, -offset) >= LEAST_OFFSET) return false;
  }
  return true;
}

static const char *why_not_tiled(Finder *f, const Instance *i) {
  unsigned rows = dimensions_in(f, GROUP_ROWS), columns = dimensions_in(f, GROUP_COLUMNS);
  ExprList conditions = {0};
  vec_each (e, i->masks) ir_push(f->ir, &conditions, *e);
  vec_each (e, i->ends) ir_push(f->ir, &conditions, *e);
  vec_each (e, conditions) {
    unsigned uses = coordinates_of(f, *e);
    if (uses & columns && (uses & rows || f->found->is_chain))
      return refuse(f, i, "has a condition or a range that depends on both rows and columns");
    if (has_effect(f, *e)) return refuse(f, i, "holds a check, a print or an extern call");
  }
  for (int k = 0; k < 2 && i->terms[k]; k++) {
    bool feeds = i->kind != MEMBER_INNER && k == i->row_factor;
    const char *why = why_stray(f, i->terms[k], feeds);
    if (why)
      return i->kind == MEMBER_INNER ? refuse(f, i, "feeds a product, and is fed by one") : why;
    if (i->kind == MEMBER_INNER && k == i->row_factor && uses_steps(f, i->terms[k]))
      return refuse(f, i, "has no factor that is the same in all the steps around it");
    if (i->kind == MEMBER_INNER && calls_member(f, i->terms[k], MEMBER_INNER))
      return refuse(f, i, "reads a product beside it");
    if (has_effect(f, i->terms[k])) return refuse(f, i, "holds a check, a print or an extern call");
  }
  if (has_checked_read(f, i) && is_conditional(f, i, rows | columns))
    return refuse(f, i, "takes indices or a range from data, but only some points may want it");
  bool is_stepped = false;
  for (int d = 0; d < i->call->count; d++) {
    is_stepped |= uses_steps(f, i->call->args[d]);
    if (i->call->args[d]->has & (HAS_CALL | HAS_FLOAT))
      return refuse(f, i, "is read at points that come from data");
  }
  if (is_stepped != (i->kind == MEMBER_INNER))
    return refuse(f, i, "is not read once for each step of the product that it feeds");
  int alike = 0;
  vec_each (other, f->instances) {
    if (overlaps(i, other)) return refuse(f, i, "is read at neighbouring points");
    if (other->stage == i->stage && (other->kind != i->kind || other->row_factor != i->row_factor))
      return refuse(f, i, "is read in two different ways");
    if (other == i && alike == MAX_PRODUCTS) return refuse(f, i, "is one sum too many for a tile");
    if (other->kind != i->kind) continue;
    for (int k = 0; k < 2 && i->terms[1] && !alike; k++)
      if (!type_equal(other->terms[k ^ other->row_factor]->type, i->terms[k ^ i->row_factor]->type))
        return refuse(f, i, "has factors of other types than the product beside it");
    alike++;
  }
  return NULL;
}

const char *why_not_contracted(Finder *f) {
  const char *why = find_members(f);
  if (!why) why = why_not_alike(f);
  if (why) return why;
  find_groups(f);
  vec_each (e, f->results)
    if (!why) why = why_stray(f, *e, false);
  if (!why) why = why_hidden(f);
  if (!why) why = why_ranges_differ(f);
  vec_each (i, f->instances)
    if (!why) why = why_not_tiled(f, i);
  if (!why) why = why_not_repaired(f);
  // Without its inner product, what is left of a chain is a plain product.
  const Func **obstacle = &f->found->obstacle;
  bool blames_row = !*obstacle;
  vec_each (i, f->instances)
    blames_row |= i->stage->func == *obstacle && i->kind != MEMBER_INNER && f->found->is_chain;
  vec_each (i, f->instances)
    if (why && blames_row && i->kind == MEMBER_INNER) *obstacle = i->stage->func;
  return why;
}

const char *why_no_contraction(Ir *ir, const Stage *host, const Map *stored, Contraction *found) {
  *found = (Contraction){0};
  Finder f = {ir, host, found, {ir, stored}};
  const char *why = why_not_contracted(&f);
  found->written_out = f.expansion.written_out;
  vec_each (i, f.instances) {
    if (!contraction_member(found, i->stage->func))
      ir_push(ir, &found->members, {i->stage, i->kind, 0, i->row_factor, i->is_masked});
    vec_each (member, found->members) member->calls += member->stage == i->stage;
    for (int k = 0; k < 2 && i == f.instances.items; k++)
      found->types[k] = i->terms[k ^ i->row_factor]->type;
  }
  return why;
}
