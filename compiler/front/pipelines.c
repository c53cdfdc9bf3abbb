// A pipeline as a whole: its body, and the order of its functions.
#include "compiler/front/elaborate.h"

// Orders functions by their last stage, as an update may read a function that was defined after
// its own.
static void order_functions(Front *f) {
  Map last = {0};
  vec_each (func, f->order) ir_put(f->ir, &last, *func, (const void *)func);
  vec_each (func, f->order)
    if (map_get(&last, *func) == (void *)func) ir_push(f->ir, &f->pipeline->funcs, *func);
}

Scope *elaborate_pipeline(Front *f, const Node *node, Scope *file) {
  Pipeline *pipeline = f->pipeline = ir_new(f->ir, Pipeline);
  *pipeline = (Pipeline){node->name, node->pos, .wants_auto = true};
  pipeline->strict_float = f->strict;
  pipeline->user_context = user_context_value(f).expr;
  Scope *arguments = f->arguments = declare_arguments(f, node, file);
  f->body = ir_new(f->ir, Body);
  *f->body = (Body){node->b, scope_new(f, arguments)};
  run_block(f, node->b, f->body->scope);
  bool had_errors = has_errors(f);
  vec_each (argument, pipeline->arguments) {
    const Func *buffer = argument->buffer;
    if (buffer && buffer->kind == FUNC_OUTPUT && !buffer->stages.count && !had_errors)
      diag_report(&f->ir->diag, DIAG_ERROR, argument->pos, "the output '%s' is never defined",
                  buffer->name);
  }
  order_functions(f);
  if (!had_errors) check_implicit_definitions(f);
  if (!had_errors) order_old_reads(f);
  return f->body->scope;
}
