// Holds the definitions to the forms that come before there are statements.
#include "ir/core/print.h"
#include "ir/core/type_rules.h"
#include "lowering/bounds/program.h"

typedef struct Validator {
  const Program *program;
  Form form;
  const char *pass;
  const Stage *stage;
} Validator;

static void require(const Validator *v, bool holds, const char *rule, Expr e) {
  Ir *ir = v->program->ir;
  if (!holds)
    ir_bug(ir, "after the pass '%s', in %s: %s: %.600s", v->pass, stage_name(ir, v->stage), rule,
           print_expr(ir, e));
}

static bool has_exact_indices(Expr call) {
  if (call->count != call->func->dimensions + 1 || !type_is_bool(call_guard(call)->type))
    return false;
  for (int d = 0; d < call->func->dimensions; d++)
    if (!type_is_index(call->args[d]->type)) return false;
  return true;
}

static bool is_inlined(const Func *f) {
  return f->stages.count && f->placement.compute.kind == LEVEL_INLINE;
}

static void check_definition(const Validator *v, const Definition *def) {
  Ir *ir = v->program->ir;
  const Unit *unit = def->unit;
  if (!(v->form & CONSTRUCT_UNKNOWN_REGIONS)) {
    require(v, unit->root || unit->func->kind != FUNC_OUTPUT, "an output has no region",
            def->target);
    for (int d = 0; unit->root && d < unit->func->dimensions; d++)
      require(v, interval_is_bounded(unit->root->storage.dims[d]), "a region has no end",
              def->target);
  }
  Map seen = {0};
  ExprList nodes = {0};
  ExprList all = definition_exprs(ir, def);
  ir_push(ir, &all, def->target);
  vec_each (e, all) expr_collect(ir, *e, 0, &seen, &nodes);
  // Inlining rewrites only the functions that get loops.
  bool may_inline = v->form & CONSTRUCT_INLINE_CALLS || !unit->root || is_inlined(unit->func);
  vec_each (node, nodes) {
    Expr e = *node;
    require(v, has_valid_types(e), "the types are wrong", e);
    if (e->op != OP_CALL) continue;
    require(v, v->form & CONSTRUCT_WRAPPING_INDICES || has_exact_indices(e),
            "a call's indices are not exact", e);
    require(v, may_inline || !is_inlined(e->func) || e->func->stages.count > 1,
            "this call should have been inlined", e);
  }
}

void validate_program(const Program *program, Form form, const char *pass) {
  vec_each (unit, program->units) {
    for (int k = 0; k < (*unit)->func->stages.count; k++) {
      const Definition *def = &(*unit)->definitions[k];
      check_definition(&(Validator){program, form, pass, def->stage}, def);
    }
  }
}
