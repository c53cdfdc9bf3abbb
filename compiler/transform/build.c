// Small constructors, and the forms that the front end gives to reductions and boundary conditions.
#include "compiler/transform/build.h"

#include "ir/schedule/updates.h"
#include "ir/simplify/fold.h"

// ---- Expressions

static Expr folded(Ir *ir, ExprNode shape) {
  if (shape.op == OP_SELECT && expr_is_const(shape.args[0]))
    return shape.args[shape.args[0]->integer ? 1 : 2];
  if (shape.op == OP_LIKELY && expr_is_const(shape.args[0])) return shape.args[0];
  if (shape.op == OP_MUX && expr_is_const(shape.args[0])) {
    uint64_t arm = (uint64_t)shape.args[0]->integer;
    return shape.args[arm < (uint64_t)shape.count - 1 ? arm + 1 : (uint64_t)shape.count - 1];
  }
  Expr constant = op_is_math_function(shape.op) ? NULL : fold_constants(ir, &shape);
  return constant ? constant : expr_intern(ir, &shape);
}

static Expr binary(Ir *ir, Op op, Expr a, Expr b) {
  Expr args[] = {a, b};
  return folded(ir, (ExprNode){op, expr_result_type(op, args), .count = 2, .args = args});
}

Expr integer(Ir *ir, int64_t value) { return expr_int(ir, TYPE_I32, value); }

Expr cast_to(Ir *ir, Type type, Expr e) {
  if (type_equal(type, e->type)) return e;
  // Widening a float or a bool loses nothing.
  Type from = e->op == OP_CAST ? e->args[0]->type : e->type;
  if (from.bits < e->type.bits &&
      (type_is_bool(from) || (type_is_float(from) && type_is_float(e->type))))
    return cast_to(ir, type, e->args[0]);
  return folded(ir, (ExprNode){OP_CAST, type, .count = 1, .args = &e});
}

static bool is_zero(Expr e) { return !e || expr_is_real(e, 0) || expr_is_int(e, 0); }

Expr plus(Ir *ir, Expr a, Expr b) {
  if (is_zero(a) || is_zero(b)) return is_zero(a) && b ? b : a;
  if (a == b) return times(ir, expr_int(ir, a->type, 2), a);
  return b->op == OP_NEG ? binary(ir, OP_SUB, a, b->args[0]) : binary(ir, OP_ADD, a, b);
}

Expr negated(Ir *ir, Expr e) {
  return e->op == OP_NEG ? e->args[0]
                         : folded(ir, (ExprNode){OP_NEG, e->type, .count = 1, .args = &e});
}

Expr times(Ir *ir, Expr a, Expr b) {
  if (!a || !b) return a ? a : b;
  if (expr_is_real(a, 1) || expr_is_int(a, 1)) return b;
  if (expr_is_real(b, 1) || expr_is_int(b, 1)) return a;
  if (a->op == OP_NEG) return negated(ir, times(ir, a->args[0], b));
  if (b->op == OP_NEG) return negated(ir, times(ir, a, b->args[0]));
  return binary(ir, OP_MUL, a, b);
}

Expr either(Ir *ir, Expr condition, Expr then, Expr otherwise) {
  if (!condition || then == otherwise) return then;
  if (condition->op == OP_NOT) return either(ir, condition->args[0], otherwise, then);
  return folded(ir, (ExprNode){OP_SELECT, then->type, .count = 3,
                               .args = (Expr[]){condition, then, otherwise}});
}

Expr only_if(Ir *ir, Expr condition, Expr value) {
  return either(ir, condition, value, expr_int(ir, value->type, 0));
}

Expr both(Ir *ir, Expr a, Expr b) {
  if (!a || expr_is_true(a) || a == b || (b && expr_is_false(b))) return b;
  return !b || expr_is_true(b) || expr_is_false(a) ? a : expr_op2(ir, OP_AND, a, b);
}

Expr opposite(Ir *ir, Expr condition) {
  if (!condition || expr_is_const(condition))
    return expr_bool(ir, condition && expr_is_false(condition));
  return condition->op == OP_NOT ? condition->args[0] : expr_op1(ir, OP_NOT, condition);
}

Expr inside(Ir *ir, Expr index, Ends range) {
  Expr tests[] = {binary(ir, OP_LE, range.begin, index), binary(ir, OP_LT, index, range.end)};
  for (int i = 0; i < COUNT_OF(tests); i++)
    if (tests[i]->has & HAS_COORDINATE) tests[i] = expr_op1(ir, OP_LIKELY, tests[i]);
  return both(ir, tests[0], tests[1]);
}

Expr tested_by_inside(Expr e, Ends *range) {
  if (e->op != OP_AND || e->args[0]->op != OP_LIKELY || e->args[1]->op != OP_LIKELY) return NULL;
  Expr low = e->args[0]->args[0], high = e->args[1]->args[0];
  if (low->op != OP_LE || high->op != OP_LT || low->args[1] != high->args[0]) return NULL;
  *range = (Ends){low->args[0], high->args[1]};
  return low->args[1];
}

Expr boundary_formula(Ir *ir, Expr e) {
  Expr x = e->args[0], min = e->args[1], extent = e->args[2], one = integer(ir, 1);
  Expr last = binary(ir, OP_SUB, plus(ir, min, extent), one);
  if (e->op == OP_REPEAT_EDGE) return expr_op3(ir, OP_CLAMP, x, min, last);
  Expr half = e->op == OP_MIRROR_INTERIOR ? binary(ir, OP_SUB, extent, one) : extent;
  Expr period = e->op == OP_REPEAT_IMAGE ? extent : binary(ir, OP_MUL, half, integer(ir, 2));
  // Subtracting the origin first might wrap.
  Expr phase = binary(ir, OP_MOD, x, period);
  if (!expr_is_int(min, 0))
    phase = binary(ir, OP_MOD, binary(ir, OP_SUB, phase, binary(ir, OP_MOD, min, period)), period);
  if (e->op == OP_REPEAT_IMAGE) return plus(ir, min, phase);
  Expr back = binary(ir, OP_SUB,
                     e->op == OP_MIRROR_IMAGE ? binary(ir, OP_SUB, period, one) : period, phase);
  return expr_op3(ir, OP_CLAMP, plus(ir, min, binary(ir, OP_MIN, phase, back)), min, last);
}

static Expr replace_variables(Ir *ir, Expr e, const Map *values, Map *done) {
  if (!e->count) return map_get(values, e) ?: e;
  Expr known = map_get(done, e);
  if (known) return known;
  Expr *args = ir_array(ir, Expr, e->count);
  bool is_same = true;
  for (int i = 0; i < e->count; i++) {
    args[i] = replace_variables(ir, e->args[i], values, done);
    is_same &= args[i] == e->args[i];
  }
  ExprNode shape = *e;
  shape.args = args;
  known = is_same ? e : folded(ir, shape);
  ir_put(ir, done, e, known);
  return known;
}

Expr with_values(Ir *ir, Expr e, const Map *values) {
  return e && values->count ? replace_variables(ir, e, values, &(Map){0}) : e;
}

void bind_variable(Ir *ir, Map *values, Symbol *variable, Expr value) {
  ir_put(ir, values, expr_var(ir, variable), cast_to(ir, variable->type, value));
}

Map coordinates_at(Ir *ir, const Func *f, const Expr *indices) {
  Map values = {0};
  for (int d = 0; d < f->dimensions; d++) bind_variable(ir, &values, f->coordinates[d], indices[d]);
  return values;
}

SymbolList free_variables(Ir *ir, ExprList exprs) {
  Map seen = {0};
  ExprList nodes = {0};
  SymbolList found = {0};
  vec_each (e, exprs)
    if (*e) expr_collect(ir, *e, HAS_COORDINATE, &seen, &nodes);
  vec_each (node, nodes)
    if ((*node)->op == OP_VAR) ir_push(ir, &found, (*node)->symbol);
  return found;
}

void factorize(Ir *ir, Expr e, bool divides, Product *product) {
  if (e->op == OP_NEG) {
    ir_push(ir, product, {expr_int(ir, e->type, -1)});
    factorize(ir, e->args[0], divides, product);
  } else if ((e->op == OP_MUL || e->op == OP_DIV) && !divides && !e->strict &&
             product->count < MAX_ELEMENTS) {
    factorize(ir, e->args[0], false, product);
    factorize(ir, e->args[1], e->op == OP_DIV, product);
  } else {
    ir_push(ir, product, {e, divides});
  }
}

Expr multiplied(Ir *ir, Product product, Type type) {
  Expr all = NULL, constant = expr_int(ir, type, 1);
  vec_each (factor, product) {
    if (expr_is_const(factor->value) && !factor->divides)
      constant = times(ir, constant, factor->value);
    else if (!factor->divides)
      all = times(ir, all, factor->value);
  }
  all = all && constant->real < 0 ? negated(ir, times(ir, all, negated(ir, constant)))
                                  : times(ir, all, constant);
  vec_each (factor, product)
    if (factor->divides) all = expr_op2(ir, OP_DIV, all, factor->value);
  return all;
}

bool uses_any(Ir *ir, Expr e, Loops loops) {
  vec_each (loop, loops)
    if (e && expr_uses(ir, e, loop->var)) return true;
  return false;
}

Loops nested_loops(Ir *ir, Loops inner, Loops outer) {
  Loops all = {0};
  vec_each (loop, inner) ir_push(ir, &all, *loop);
  vec_each (loop, outer) ir_push(ir, &all, *loop);
  return all;
}

// ---- Functions

Func *func_over(Ir *ir, Pipeline *pipeline, const char *name, SymbolList variables, Pos pos) {
  const char **names = ir_array(ir, const char *, variables.count);
  for (int d = 0; d < variables.count; d++) names[d] = variables.items[d]->name;
  Func *f = func_new(ir, pipeline, name, FUNC_PLAIN, pos, names, variables.count);
  for (int d = 0; d < variables.count; d++) f->coordinates[d] = variables.items[d];
  return f;
}

Func *func_shaped_like(Ir *ir, Pipeline *pipeline, const char *name, const Func *model) {
  const char *names[MAX_DIMENSIONS];
  for (int d = 0; d < model->dimensions; d++) names[d] = model->coordinates[d]->name;
  return func_new(ir, pipeline, name, FUNC_PLAIN, model->pos, names, model->dimensions);
}

Stage *add_stage(Ir *ir, Func *f, const Expr *values, int count) {
  Stage *stage = func_add_stage(ir, f, f->pos);
  if (!stage->index) f->types = (__typeof__(f->types)){0};
  for (int i = 0; i < count; i++) {
    ir_push(ir, &stage->values, values[i]);
    if (!stage->index) ir_push(ir, &f->types, values[i]->type);
  }
  return stage;
}

void append_stage(Ir *ir, Func *f, Stage stage) {
  stage.func = f;
  stage.index = f->stages.count;
  ir_push(ir, &f->stages, arena_copy(&ir->arena, &stage, sizeof stage));
}

void redefine(Ir *ir, Func *f, const Expr *values, int count) {
  f->kind = FUNC_PLAIN;
  f->is_boundary = false;
  f->stages = (__typeof__(f->stages)){0};
  add_stage(ir, f, values, count);
}

void define_as_copy(Ir *ir, Func *f, Func *source) {
  Expr point[MAX_DIMENSIONS], values[MAX_ELEMENTS];
  for (int d = 0; d < f->dimensions; d++) point[d] = expr_var(ir, f->coordinates[d]);
  for (int i = 0; i < source->types.count; i++) values[i] = expr_call(ir, source, i, point);
  f->stages = (__typeof__(f->stages)){0};
  f->is_boundary = false;
  add_stage(ir, f, values, source->types.count);
}

Func *copied_func(const Func *f) {
  const Stage *definition = f->stages.items[0];
  Expr first = definition->values.items[0];
  if (first->op != OP_CALL || first->count != f->dimensions ||
      first->func->types.count != f->types.count)
    return NULL;
  for (int i = 0; i < f->types.count; i++) {
    Expr value = definition->values.items[i];
    if (value->op != OP_CALL || value->func != first->func || value->element != i) return NULL;
    for (int d = 0; d < f->dimensions; d++)
      if (value->args[d] != definition->left[d]) return NULL;
  }
  return first->func;
}

Expr own_call(Ir *ir, Func *f, int element) {
  Expr point[MAX_DIMENSIONS];
  for (int d = 0; d < f->dimensions; d++) point[d] = expr_var(ir, f->coordinates[d]);
  return expr_call(ir, f, element, point);
}

Expr thin_call(Ir *ir, Func *f, const Expr *indices) {
  Expr value =
      f->stages.count == 1 && f->kind == FUNC_PLAIN ? f->stages.items[0]->values.items[0] : NULL;
  Expr read = value && value->op == OP_CAST && value->type.bits >= 32 ? value->args[0] : value;
  if (!read || read->op != OP_CALL || read->func->kind != FUNC_INPUT)
    return expr_call(ir, f, 0, indices);
  Map at = coordinates_at(ir, f, indices);
  return with_values(ir, value, &at);
}

void add_needed(Ir *ir, Func *f, Map *seen, FuncList *list) {
  if (!f || map_get(seen, f)) return;
  ir_put(ir, seen, f, f);
  vec_each (stage, f->stages) {
    ExprList calls = stage_calls(ir, *stage);
    vec_each (call, calls) add_needed(ir, (*call)->func, seen, list);
  }
  ir_push(ir, list, f);
  if (f->kind != FUNC_PREVIOUS) return;
  add_needed(ir, carried_by(f)->next, seen, list);
  add_needed(ir, f->repeat->until, seen, list);
}

FuncList needed_funcs(Ir *ir, const Pipeline *pipeline) {
  Map seen = {0};
  FuncList list = {0};
  vec_each (argument, pipeline->arguments)
    if (argument->buffer && argument->buffer->kind == FUNC_OUTPUT)
      add_needed(ir, argument->buffer, &seen, &list);
  return list;
}

Stage stage_mapped(Ir *ir, const Stage *stage, Expr (*change)(void *data, Expr e), void *data) {
  Stage copy = {stage->func, stage->index, stage->pos};
  for (int d = 0; stage->func && d < stage->func->dimensions; d++)
    copy.left[d] = change(data, stage->left[d]);
  vec_each (value, stage->values) ir_push(ir, &copy.values, change(data, *value));
  vec_each (over, stage->over)
    ir_push(
        ir, &copy.over,
        {over->var, change(data, over->begin), change(data, over->end), over->reverse, over->pos});
  copy.where = stage->where ? change(data, stage->where) : NULL;
  copy.proceeds = stage->proceeds ? change(data, stage->proceeds) : NULL;
  return copy;
}

typedef struct Replacement {
  Ir *ir;
  const Map *values;
  Map done;
} Replacement;

static Expr replace(void *data, Expr e) {
  Replacement *r = data;
  return replace_variables(r->ir, e, r->values, &r->done);
}

Stage stage_with_values(Ir *ir, const Stage *stage, const Map *values) {
  return stage_mapped(ir, stage, replace, &(Replacement){ir, values});
}

// ---- Reductions

Reduction read_reduction(Ir *ir, const Func *f, const Expr *indices) {
  Stage written = *f->stages.items[1];
  Reduction r = {written.values.items[0]->op, f->types.count > 1, written.values.items[0]->strict};
  if (r.has_positions) {
    // See arg_reduction_condition.
    bool has_filter = written.where->op == OP_AND;
    Expr wins = has_filter ? written.where->args[1] : written.where;
    Expr better = wins->op == OP_SELECT ? wins->args[1] : wins;
    r.term = written.values.items[written.over.count];
    r.op = better->args[0] == r.term ? OP_MIN : OP_MAX;
    r.is_strict = better->strict;
    written.where = has_filter ? written.where->args[0] : NULL;
  } else {
    r.term = written.values.items[0]->args[1];
  }
  written.values = (ExprList){&r.term, 1};
  Map at = coordinates_at(ir, f, indices);
  r.loops = stage_with_values(ir, &written, &at);
  r.term = r.loops.values.items[0];
  return r;
}

// With those that are coordinates first, as the front end orders them.
static SymbolList outer_variables(Ir *ir, const Reduction *r) {
  Stage all = r->loops;
  all.func = &(Func){0};
  all.values = (ExprList){(Expr *)&r->term, 1};
  SymbolList used = free_variables(ir, stage_exprs(ir, &all)), outer = {0};
  vec_each (var, used) {
    bool is_own = false;
    vec_each (over, all.over) is_own |= over->var == *var;
    if (is_own) continue;
    ir_push(ir, &outer, *var);
    for (Symbol **at = &vec_last(outer); at > outer.items; at--) {
      const Symbol *before = at[-1];
      if (before->role != (*var)->role ? before->role == ROLE_COORDINATE : before->id < (*var)->id)
        break;
      at[0] = at[-1];
      at[-1] = *var;
    }
  }
  return outer;
}

Expr call_reduction(Ir *ir, Pipeline *pipeline, const char *name, const Reduction *r) {
  Func *f = func_over(ir, pipeline, name, outer_variables(ir, r), r->loops.pos);
  f->kind = FUNC_REDUCTION;
  ExprList start = {0}, next = {0};
  for (int i = 0; r->has_positions && i < r->loops.over.count; i++) {
    ir_push(ir, &start, integer(ir, 0));
    ir_push(ir, &next, expr_var(ir, r->loops.over.items[i].var));
  }
  ir_push(ir, &start, accumulation_identity(ir, r->op, r->term->type));
  add_stage(ir, f, start.items, start.count);
  Expr now = own_call(ir, f, start.count - 1), where = r->loops.where;
  ir_push(ir, &next,
          r->has_positions ? r->term : expr_op(ir, r->op, (Expr[]){now, r->term}, 2, r->is_strict));
  if (r->has_positions) {
    Expr wins = arg_reduction_condition(ir, r->op == OP_MIN, r->term, now, NULL, r->is_strict);
    where = where ? expr_op2(ir, OP_AND, where, wins) : wins;
  }
  Stage *update = add_stage(ir, f, next.items, next.count);
  update->over = r->loops.over;
  update->proceeds = r->loops.proceeds;
  update->where = where;
  return own_call(ir, f, 0);
}

// ---- Boundary conditions

static void read_exterior_tests(Ir *ir, Expr test, const Func *f, Boundary *b) {
  for (int i = 0; i < 2 && test->op == OP_AND; i++) read_exterior_tests(ir, test->args[i], f, b);
  for (int d = 0; d < f->dimensions && test->op == OP_LE; d++) {
    Expr x = expr_var(ir, f->coordinates[d]), last = test->args[1];
    if (last == x) b->ranges[d].begin = test->args[0];
    if (test->args[0] != x) continue;
    b->ranges[d].end = last->op == OP_SUB && expr_is_int(last->args[1], 1)
                           ? last->args[0]
                           : plus(ir, last, integer(ir, 1));
  }
}

Boundary read_boundary(Ir *ir, const Func *f) {
  ExprList values = f->stages.items[0]->values;
  Expr read = values.items[0];
  Boundary b = {0};
  if (read->op == OP_SELECT) {
    b = (Boundary){read->args[1]->func, OP_SELECT};
    read_exterior_tests(ir, read->args[0], f, &b);
    vec_each (value, values) ir_push(ir, &b.exterior, (*value)->args[2]);
    return b;
  }
  for (int d = 0; d < f->dimensions; d++) {
    Expr index = read->args[d];
    if (!op_is_boundary(index->op)) continue;
    Expr min = index->args[1], extent = index->args[2];
    b.source = read->func;
    b.op = index->op;
    b.ranges[d] =
        (Ends){min, extent->op == OP_SUB && extent->args[1] == min ? extent->args[0]
                                                                   : plus(ir, min, extent)};
  }
  return b;
}
