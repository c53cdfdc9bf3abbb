// Names and what they are bound to, and the budget that keeps elaboration finite.
#include "compiler/front/elaborate.h"

#include "ir/support/spelling.h"

#include <limits.h>

// Most scopes hold a few parameters, and a list is cheaper than a table.
enum { LISTED = 8 };

Scope *scope_new(Front *f, Scope *parent) {
  Scope *scope = ir_new(f->ir, Scope);
  scope->parent = parent;
  return scope;
}

Scope *scope_snapshot(Front *f, Scope *parent) {
  Scope *scope = scope_new(f, parent);
  scope->serial_limit = f->serial + 1;
  return scope;
}

Binding *scope_own(const Scope *scope, const char *name) {
  if (scope->count > LISTED) return map_get(&scope->index, name);
  Binding *binding = scope->last;
  while (binding && binding->name != name) binding = binding->previous;
  return binding;
}

Binding *scope_find(const Scope *scope, const char *name) {
  for (int serial_limit = INT_MAX; scope; scope = scope->parent) {
    Binding *binding = scope_own(scope, name);
    if (binding && binding->serial < serial_limit) return binding;
    if (scope->serial_limit && scope->serial_limit < serial_limit)
      serial_limit = scope->serial_limit;
  }
  return NULL;
}

Binding *scope_set(Front *f, Scope *scope, const char *name, Pos pos, Value value) {
  Binding *binding = scope_own(scope, name);
  if (!binding) {
    binding = ir_new(f->ir, Binding);
    *binding = (Binding){name, .serial = ++f->serial, .previous = scope->last};
    scope->last = binding;
    if (++scope->count > LISTED)
      for (Binding *b = binding; b && !map_get(&scope->index, b->name); b = b->previous)
        ir_put(f->ir, &scope->index, b->name, b);
  }
  binding->pos = pos;
  binding->value = value;
  return binding;
}

Binding *scope_declare(Front *f, Scope *scope, const char *name, Pos pos, Value value) {
  const Binding *old = scope_own(scope, name);
  if (old && old->value.kind != VALUE_BROKEN)
    ir_error(f->ir, pos, "'%s' is already defined, on line %d", name, old->pos.line);
  return scope_set(f, scope, name, pos, value);
}

const char *scope_hint(Front *f, const Scope *scope, const char *name, bool with_parents) {
  Spelling spelling = {name};
  for (const Scope *s = scope; s; s = with_parents ? s->parent : NULL) {
    for (const Binding *b = s->last; b; b = b->previous) {
      if (b->name == name)
        return ir_format(f->ir, "; it is defined later, on line %d", b->pos.line);
      spelling_offer(&spelling, b->name);
    }
  }
  return spelling_hint(&f->ir->arena, &spelling);
}

void spend_steps(Front *f, Pos pos, int steps) {
  f->steps += steps;
  if (f->steps > MAX_STEPS)
    ir_limit(f->ir, pos,
             "with its loops, templates and fns expanded, the pipeline is larger than the limit "
             "of %d operations",
             MAX_STEPS);
  if (f->ir->arena.total > MAX_FRONT_BYTES)
    ir_limit(f->ir, pos,
             "with its loops, templates and fns expanded, the pipeline is larger than the limit "
             "of %d MiB",
             MAX_FRONT_BYTES >> 20);
}

void enter_expansion(Front *f, const Node *call) {
  if (f->expansions.count >= MAX_EXPANSIONS)
    ir_limit(f->ir, call->pos, "templates and fns are nested deeper than the limit of %d",
             MAX_EXPANSIONS);
  ir_push(f->ir, &f->expansions, call);
}

FuncInfo *func_info(Front *f, const Func *func) {
  FuncInfo *info = map_get(&f->func_infos, func);
  if (!info) {
    info = ir_new(f->ir, FuncInfo);
    ir_put(f->ir, &f->func_infos, func, info);
  }
  return info;
}
