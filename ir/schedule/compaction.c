// Proves that a scatter to a running count writes a different point in each iteration.
//
//   count(s) = count(s - 1) + i32(keep(s)) over s in 0..n
//   dst(count(r) - 1) = src(r) over r in 0..n where keep(r)
//
// The count never falls, and it rises at each iteration that the `where` keeps, so no two of those
// see the same count. It has at least 32 bits and rises by at most 1, so it cannot wrap all the way
// round. The same holds if the scatter reads the count just before it rises.
#include "ir/schedule/updates.h"

#include "ir/analysis/linear.h"
#include "ir/analysis/range.h"
#include "ir/simplify/simplify.h"

// Past this many, calls are compared as they are written, which only proves less.
enum { MAX_EXPANSIONS = 256 };

typedef struct Prover {
  Ir *ir;
  const Stage *scatter;
  Rewrite canonical;
  int expansions;
  ExprList kept; // The parts of the `where`, all of which hold.
} Prover;

// ---- One spelling for equal expressions

static bool is_i32(Expr e) { return type_equal(e->type, TYPE_I32); }

static bool is_defined_here(const Func *f) {
  return (f->kind == FUNC_PLAIN || f->kind == FUNC_OUTPUT) && !f->twin;
}

// The definition of a function at a call's indices; null if those are not all i32.
static Expr definition_at(Ir *ir, Expr call) {
  for (int d = 0; d < call->count; d++)
    if (!is_i32(call->args[d])) return NULL;
  const Func *f = call->func;
  return expr_at_point(ir, f, f->stages.items[0]->values.items[call->element], call->args);
}

// What a call of a function with no updates stands for, or null.
static Expr expansion(Prover *p, Expr e) {
  if (e->op != OP_CALL || !is_defined_here(e->func) || !func_is_expression(e->func) ||
      ++p->expansions > MAX_EXPANSIONS)
    return NULL;
  return definition_at(p->ir, e);
}

// A condition or a flag, or a copy such as `in` makes. Other functions could grow large.
static bool is_worth_expanding(Expr call) {
  if (!func_is_expression(call->func)) return false;
  Expr body = call->func->stages.items[0]->values.items[call->element];
  return body->op == OP_CALL || (!type_is_float(body->type) && range_within(body->range, 0, 1));
}

static Expr sum_of(Ir *ir, const Linear *sum) {
  Expr total = sum->constant || !sum->count ? expr_int(ir, TYPE_I32, sum->constant) : NULL;
  for (int i = 0; i < sum->count; i++) {
    Expr term = sum->terms[i].atom;
    if (sum->terms[i].factor != 1)
      term = expr_op2(ir, OP_MUL, term, expr_int(ir, TYPE_I32, sum->terms[i].factor));
    total = total ? expr_op2(ir, OP_ADD, total, term) : term;
  }
  return total;
}

// The condition under which `e` is 1, if it is otherwise 0; or null.
static Expr condition_of_flag(Ir *ir, Expr e) {
  if (type_is_bool(e->type)) return e;
  if (!type_is_integer(e->type)) return NULL;
  if (e->op == OP_CAST) return condition_of_flag(ir, e->args[0]);
  if (e->op != OP_SELECT) return NULL;
  if (expr_is_int(e->args[1], 1) && expr_is_int(e->args[2], 0)) return e->args[0];
  if (!expr_is_int(e->args[1], 0) || !expr_is_int(e->args[2], 1)) return NULL;
  return e->args[0]->op == OP_NOT ? e->args[0]->args[0] : expr_op1(ir, OP_NOT, e->args[0]);
}

// `flag != 0`, `flag == 1` and `0 < flag` are the flag's condition.
static Expr tested_condition(Ir *ir, Expr e) {
  if (e->op != OP_NE && e->op != OP_EQ && e->op != OP_LT) return NULL;
  for (int side = e->op == OP_LT; side < 2; side++)
    if (expr_is_int(e->args[!side], e->op == OP_EQ)) return condition_of_flag(ir, e->args[side]);
  return NULL;
}

static Expr canonical_node(Rewrite *rewrite, Expr e, const Expr *args) {
  Prover *p = rewrite->data;
  Ir *ir = p->ir;
  if (!e->count && e->op != OP_CALL) return e;
  e = expr_rebuild(ir, e, args);
  Expr body = e->op == OP_CALL && is_worth_expanding(e) ? expansion(p, e) : NULL;
  if (body) return rewrite_expr(rewrite, body);
  if (is_i32(e) && (e->op == OP_ADD || e->op == OP_SUB || e->op == OP_NEG)) {
    Linear sum = linear_of(e);
    return sum.failed ? e : sum_of(ir, &sum);
  }
  Expr condition = tested_condition(ir, e);
  return condition ? condition : e;
}

static Expr canonical(Prover *p, Expr e) { return rewrite_expr(&p->canonical, e); }

static Expr plus(Prover *p, Expr e, int64_t constant) {
  return canonical(p, expr_op2(p->ir, OP_ADD, e, expr_int(p->ir, TYPE_I32, constant)));
}

static bool is_wide(Expr e) { return type_is_integer(e->type) && e->type.bits >= 32; }

// Adds `factor` times a canonical expression to a sum that is right in its low 32 bits.
static void add_terms(Prover *p, Linear *total, Expr e, int64_t factor) {
  Linear sum = linear_of(e);
  total->failed |= sum.failed;
  linear_add_constant(total, sum.constant, factor);
  for (int i = 0; i < sum.count; i++) {
    Expr atom = sum.terms[i].atom, body = expansion(p, atom);
    int64_t scaled = 0;
    total->failed |= __builtin_mul_overflow(sum.terms[i].factor, factor, &scaled);
    if (atom->op == OP_CAST && is_wide(atom->args[0]) && is_wide(atom))
      add_terms(p, total, atom->args[0], scaled);
    else if (body)
      add_terms(p, total, canonical(p, body), scaled);
    else
      linear_add(total, atom, scaled);
  }
}

static void add_parts(Ir *ir, ExprList *parts, Expr condition) {
  vec_each (part, *parts)
    if (*part == condition) return;
  ir_push(ir, parts, condition);
  for (int i = 0; condition->op == OP_AND && i < 2; i++) add_parts(ir, parts, condition->args[i]);
}

// Whether a flag is 1 in every iteration that the `where` keeps.
static bool is_set_when_kept(const Prover *p, Expr flag) {
  Expr condition = condition_of_flag(p->ir, flag);
  ExprList needed = {0};
  if (condition) add_parts(p->ir, &needed, condition);
  vec_each (part, needed) {
    bool holds = (*part)->op == OP_AND;
    vec_each (known, p->kept) holds |= *known == *part;
    if (!holds) return false;
  }
  return condition != NULL;
}

// ---- The count

// The last update of a function, if it goes along one dimension with no iteration left out.
typedef struct Scan {
  const Stage *stage;
  int dimension;
  int direction;  // 1 or -1.
  int64_t offset; // From its variable to the position that it writes.
} Scan;

// Whether `a - b` is a constant that is far from wrapping, and which.
static bool differs_by_constant(Expr a, Expr b, int64_t *difference) {
  if (!is_i32(a) || !is_i32(b)) return false;
  // As bounds inference does, this takes the arithmetic to be exact.
  Linear sum = linear_of(a);
  linear_add(&sum, b, -1);
  *difference = sum.constant;
  return !sum.failed && !sum.count &&
         range_within(range_point(sum.constant), -INT16_MAX, INT16_MAX);
}

static bool find_scan(Prover *p, const Func *count, Scan *scan) {
  if (!is_defined_here(count) || count->stages.count < 2) return false;
  const Stage *stage = vec_last(count->stages);
  if (stage->over.count != 1 || stage->where || stage->proceeds || stage_varying_loops(stage))
    return false;
  *scan = (Scan){stage, -1, stage->over.items->reverse ? -1 : 1};
  for (int d = 0; d < count->dimensions; d++) {
    if (stage_is_pure(stage, d)) continue;
    if (scan->dimension >= 0 ||
        !differs_by_constant(stage->left[d], expr_var(p->ir, stage->over.items->var),
                             &scan->offset))
      return false;
    scan->dimension = d;
  }
  return scan->dimension >= 0;
}

// `call` moved some steps along the scan.
static Expr moved(Prover *p, const Scan *scan, Expr call, int steps) {
  Expr *indices = arena_copy(&p->ir->arena, call->args, sizeof(Expr) * (size_t)call->count);
  indices[scan->dimension] = plus(p, indices[scan->dimension], (int64_t)steps * scan->direction);
  return expr_rebuild(p->ir, call, indices);
}

// The flag that the scan adds to the count before it, at the point that `call` reads; or null.
static Expr flag_at(Prover *p, const Scan *scan, Expr call) {
  Ir *ir = p->ir;
  const Func *count = call->func;
  Map replaced = {0};
  for (int d = 0; d < count->dimensions; d++)
    ir_put(ir, &replaced, expr_var(ir, count->coordinates[d]), call->args[d]);
  ir_put(ir, &replaced, expr_var(ir, scan->stage->over.items->var),
         plus(p, call->args[scan->dimension], -scan->offset));
  Expr value = canonical(p, expr_replace(ir, scan->stage->values.items[call->element], &replaced));
  if (count->stages.count == 2) {
    // The point that is being written still has its first value.
    Map first = {0};
    ir_put(ir, &first, call, definition_at(ir, call));
    value = canonical(p, expr_replace(ir, value, &first));
  }
  Linear rise = {0};
  add_terms(p, &rise, value, 1);
  linear_add(&rise, moved(p, scan, call, -1), -1);
  if (rise.failed || rise.constant || rise.count != 1 || rise.terms->factor != 1) return NULL;
  // A read of the count in the flag would not see what the same read sees in the `where`.
  ExprList nodes = expr_nodes(ir, rise.terms->atom, HAS_CALL);
  vec_each (node, nodes)
    if ((*node)->op == OP_EXTERN || ((*node)->op == OP_CALL && (*node)->func == count)) return NULL;
  return rise.terms->atom;
}

// Whether the scan makes every step between the positions `r + offset` that the scatter reads.
static bool covers(Prover *p, const Scan *scan, int64_t offset) {
  const Over *read = p->scatter->over.items, *written = scan->stage->over.items;
  int64_t before, after;
  if (!differs_by_constant(read->begin, written->begin, &before) ||
      !differs_by_constant(written->end, read->end, &after))
    return false;
  // The first position in the scan's order may hold anything.
  return before + offset - scan->offset + (scan->direction > 0) >= 0 &&
         after + scan->offset - offset + (scan->direction < 0) >= 0;
}

// Whether a call has a different value in each iteration that the `where` keeps.
static bool is_running_count(Prover *p, Expr call, Symbol *var) {
  Scan scan;
  int64_t offset;
  if (call->op != OP_CALL || !is_wide(call) || !find_scan(p, call->func, &scan)) return false;
  for (int d = 0; d < call->count; d++)
    if (!is_i32(call->args[d]) || (d != scan.dimension && expr_uses(p->ir, call->args[d], var)))
      return false;
  if (!differs_by_constant(call->args[scan.dimension], expr_var(p->ir, var), &offset) ||
      !covers(p, &scan, offset))
    return false;
  // It rises either on the way to this position, or on the way to the next.
  for (int steps = 0; steps < 2; steps++) {
    Expr flag = flag_at(p, &scan, moved(p, &scan, call, steps));
    if (flag && is_set_when_kept(p, flag)) return true;
  }
  return false;
}

// ---- The scatter

// The values of an i64. A count's are its first ones, plus at most one for each step.
static Range range_of_term(Prover *p, Expr e) {
  Scan scan;
  if (e->op != OP_CALL || e->func->stages.count != 2 || !find_scan(p, e->func, &scan))
    return e->range;
  for (int d = 0; d < e->count; d++)
    if (!is_i32(e->args[d])) return e->range;
  Expr flag = flag_at(p, &scan, e);
  if (!flag || !condition_of_flag(p->ir, flag)) return e->range;
  Linear steps = linear_of(scan.stage->over.items->end);
  linear_add(&steps, scan.stage->over.items->begin, -1);
  return range_add(e->func->stages.items[0]->values.items[e->element]->range,
                   (Range){0, max64(linear_range(&steps, 1).hi, 0)});
}

// An i64 index is saturated to 32 bits. This leaves that out, if it changes nothing.
static Expr unsaturated(Prover *p, Expr index) {
  if (index->op != OP_SATURATING_CAST || !type_equal(index->args[0]->type, TYPE_I64)) return index;
  Linear sum = linear_of(index->args[0]);
  Range range = sum.failed ? RANGE_ALL : range_point(sum.constant);
  for (int i = 0; i < sum.count; i++)
    range = range_add(
        range, range_mul(range_of_term(p, sum.terms[i].atom), range_point(sum.terms[i].factor)));
  return range_fits(range, index->type) ? index->args[0] : index;
}

static bool index_is_count(Prover *p, Expr index, Symbol *var) {
  Linear sum = {0};
  add_terms(p, &sum, unsaturated(p, canonical(p, index)), 1);
  int counts = 0;
  for (int i = 0; i < sum.count; i++) {
    Term term = sum.terms[i];
    if (!expr_uses(p->ir, term.atom, var) || is_set_when_kept(p, term.atom)) continue;
    if ((term.factor != 1 && term.factor != -1) || !is_running_count(p, term.atom, var))
      return false;
    counts++;
  }
  return counts == 1 && !sum.failed;
}

// Only its value may read the function, and only at the point that it writes.
static bool reads_other_points(Ir *ir, const Stage *stage) {
  ExprList calls = stage_calls(ir, stage), tested = {0};
  Map in_where = {0};
  expr_collect(ir, stage->where, HAS_CALL, &in_where, &tested);
  vec_each (call, calls) {
    const Func *callee = (*call)->func;
    if (callee->reads_owner) return true;
    if (callee == stage->func &&
        (map_get(&in_where, *call) ||
         *call != expr_call(ir, stage->func, (*call)->element, stage->left)))
      return true;
  }
  return false;
}

bool update_compacts(Ir *ir, const Stage *stage, const Symbol *var) {
  if (stage->over.count != 1 || stage->over.items->var != var || !stage->where || stage->proceeds ||
      stage_varying_loops(stage))
    return false;
  for (int d = 0; d < stage->func->dimensions; d++) {
    if (!(stage->left[d]->has & HAS_CALL)) continue;
    Prover p = {ir, stage, {ir, canonical_node, &p}};
    add_parts(ir, &p.kept, canonical(&p, stage->where));
    if (index_is_count(&p, stage->left[d], stage->over.items->var))
      return !reads_other_points(ir, stage);
  }
  return false;
}
