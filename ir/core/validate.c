// Types against the table of operations, and symbols against their scopes.
#include "ir/core/validate.h"

#include "ir/core/print.h"

typedef struct Validator {
  Ir *ir;
  Form form;
  const char *pass;
  const Function *function;
  Map typed;  // Nodes whose types are right.
  Map bound;  // Symbols in scope.
  Map scoped; // Nodes whose symbols are.
  ExprList scoped_order;
  SymbolList bound_order;
} Validator;

static void require(const Validator *v, bool holds, const char *rule, Expr e) {
  if (!holds)
    ir_bug(v->ir, "after the pass '%s', in %s: %s: %.600s", v->pass, v->function->name, rule,
           e ? print_expr(v->ir, e) : "");
}

static bool operands_have(Expr e, int from, Type type) {
  for (int i = from; i < e->count; i++)
    if (!type_equal(e->args[i]->type, type)) return false;
  return true;
}

static bool is_arithmetic_float(Type t) { return type_is_float(t) && t.bits >= 32; }
static bool is_number(Type t) { return type_is_integer(t) || is_arithmetic_float(t); }

static bool is_predicate(Expr e, int lanes) {
  return type_is_bool(e->type) && (e->type.lanes == 1 || e->type.lanes == lanes);
}

static bool is_address(Expr index, int lanes) {
  return type_is_signed(index->type) && index->type.bits >= 32 && index->type.lanes == lanes;
}

static bool own_rule_holds(Expr e) {
  int lanes = e->type.lanes, total = 0;
  switch (e->op) {
  case OP_VAR: return type_equal(e->type, e->symbol->type);
  case OP_LOAD: return is_address(e->args[0], lanes) && is_predicate(e->args[1], lanes);
  case OP_RAMP:
  case OP_BROADCAST: return lanes > 1 && operands_have(e, 0, type_scalar(e->type));
  case OP_REDUCE: return type_equal(e->type, type_scalar(e->args[0]->type));
  case OP_SHUFFLE:
    for (int i = 0; i < e->count; i++) {
      if (!type_equal(type_scalar(e->args[i]->type), type_scalar(e->type))) return false;
      total += e->args[i]->type.lanes;
    }
    for (int i = 0; i < lanes; i++)
      if (e->picks[i] < 0 || e->picks[i] >= total) return false;
    return true;
  default: return true;
  }
}

static bool rule_holds(Expr e) {
  const OpInfo *info = op_info(e->op);
  if (info->operands != ANY_COUNT && info->operands != e->count) return false;
  if (info->rule == RULE_OWN) return own_rule_holds(e);
  Type first = e->args[0]->type;
  if (info->rule == RULE_CONVERT)
    return first.lanes == e->type.lanes && (e->op != OP_REINTERPRET || first.bits == e->type.bits);
  if (!type_equal(e->type, expr_result_type(e->op, e->args))) return false;
  if (info->rule == RULE_CHOICE)
    return operands_have(e, 1, e->type) &&
           (e->op == OP_MUX ? type_is_integer(first) : is_predicate(e->args[0], e->type.lanes));
  if (info->rule == RULE_SHIFT) return type_is_integer(first) && type_is_integer(e->args[1]->type);
  if (!operands_have(e, 0, first)) return false;
  switch (info->rule) {
  case RULE_NUMBER:
  case RULE_ABSD: return is_number(first);
  case RULE_INTEGER: return type_is_integer(first);
  case RULE_BITS: return type_is_integer(first) || type_is_bool(first);
  case RULE_FLOAT:
  case RULE_TEST: return is_arithmetic_float(first);
  default: return true;
  }
}

static bool is_in_scope(const Validator *v, const Symbol *s) {
  if (map_get(&v->bound, s) || s->memory == MEMORY_CONSTANT || s->role >= ROLE_THREAD) return true;
  return v->form == FORM_OPEN && v->function->kind == FUNCTION_ENTRY && s->role != ROLE_LOOP &&
         s->role != ROLE_COORDINATE && s->role != ROLE_REDUCTION && !s->level;
}

static void check_expr(Validator *v, Expr e) {
  if (map_get(&v->scoped, e)) return;
  for (int i = 0; i < e->count; i++) check_expr(v, e->args[i]);
  if (e->op == OP_VAR || e->op == OP_LOAD)
    require(v, is_in_scope(v, e->symbol), "a symbol is out of scope", e);
  ir_put(v->ir, &v->scoped, e, e);
  ir_push(v->ir, &v->scoped_order, e);
  if (map_get(&v->typed, e)) return;
  ir_put(v->ir, &v->typed, e, e);
  require(v, rule_holds(e), "the types are wrong", e);
  require(v, e->op != OP_CALL && e->op != OP_REQUIRE, "an operation was not lowered", e);
  if (v->form != FORM_MACHINE) return;
  require(v, op_info(e->op)->where & IN_MACHINE && !type_is_index(e->type),
          "a back end cannot take this", e);
}

static void bind(Validator *v, Symbol *s) {
  require(v, !map_get(&v->bound, s), "a symbol is bound inside its own scope", expr_var(v->ir, s));
  ir_put(v->ir, &v->bound, s, s);
  ir_push(v->ir, &v->bound_order, s);
}

static void check_own_rule(Validator *v, const Stmt *s) {
  const Expr *e = s->exprs.items;
  if (s->kind == STMT_LET || s->kind == STMT_FOR) {
    vec_each (value, s->exprs)
      require(v, type_equal((*value)->type, s->symbol->type), "a variable has another type",
              *value);
  }
  if (s->kind == STMT_IF)
    require(v, is_predicate(e[0], 1), "a condition is not a scalar bool", e[0]);
  if (s->kind == STMT_STORE || s->kind == STMT_ATOMIC) {
    int lanes = e[STORE_VALUE]->type.lanes;
    require(v, is_in_scope(v, s->symbol), "a buffer is out of scope", expr_var(v->ir, s->symbol));
    require(v, is_address(e[STORE_INDEX], lanes) && is_predicate(e[STORE_PREDICATE], lanes),
            "a store's lanes disagree", e[STORE_INDEX]);
  }
  if (v->form != FORM_MACHINE) return;
  require(v, s->kind != STMT_FOR || s->loop == LOOP_SERIAL, "a loop is not serial", NULL);
  if (s->kind == STMT_ALLOCATE)
    require(v, s->exprs.count == 1 && expr_is_const(e[0]) && s->symbol->memory != MEMORY_HEAP,
            "an allocation was not placed", expr_var(v->ir, s->symbol));
}

static void check_stmt(Validator *v, const Stmt *s) {
  vec_each (e, s->exprs) check_expr(v, *e);
  check_own_rule(v, s);
  if (stmt_binds(s)) {
    bind(v, s->symbol);
    return;
  }
  int bound = v->bound_order.count, scoped = v->scoped_order.count;
  if (s->kind == STMT_FOR || s->kind == STMT_ALLOCATE) bind(v, s->symbol);
  vec_each (child, s->children) check_stmt(v, *child);
  if (v->bound_order.count == bound) return;
  while (v->bound_order.count > bound)
    ir_put(v->ir, &v->bound, v->bound_order.items[--v->bound_order.count], NULL);
  while (v->scoped_order.count > scoped)
    ir_put(v->ir, &v->scoped, v->scoped_order.items[--v->scoped_order.count], NULL);
}

static void check_function(Validator *v, const Function *f) {
  if (!f->body) return;
  *v = (Validator){v->ir, v->form, v->pass, f, v->typed};
  vec_each (parameter, f->parameters) bind(v, *parameter);
  check_stmt(v, f->body);
}

void validate_module(Ir *ir, const Module *module, Form form, const char *pass) {
  Validator v = {ir, form, pass};
  check_function(&v, module->entry);
  vec_each (f, module->host) check_function(&v, *f);
  vec_each (f, module->kernels) check_function(&v, *f);
}
