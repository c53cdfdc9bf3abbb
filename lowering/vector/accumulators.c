// The `accumulators` pass: keeps an update's running values in registers during a reduction loop.
//
//   for k { f[x] = f[x] + g[k] }   becomes   r = f[x]; for k { r = r + g[k] }; f[x] = r
//
// A back end cannot do that itself, as it does not know that a function's rows never overlap.
#include "ir/analysis/statements.h"
#include "ir/simplify/simplify.h"
#include "lowering/passes.h"

enum { MAX_ACCUMULATORS = 128 };

typedef struct Accumulator {
  Expr place; // A load of it.
  Symbol *buffer;
} Accumulator;

typedef struct Promoter {
  Ir *ir;
  const Stage *stage;
  bool takes_branches;
  SymbolList bound; // In the loop.
  Vec(Accumulator) all;
  Map by_place, targets;
} Promoter;

static bool note_store(Promoter *p, const Stmt *s) {
  Ir *ir = p->ir;
  if (s->buffer->memory == MEMORY_REGISTER) return true;
  Expr place = stmt_overwritten(ir, s);
  if (s->stage != p->stage || place->args[0]->has & HAS_LOAD || !expr_is_true(place->args[1]))
    return false;
  vec_each (symbol, p->bound)
    if (expr_uses(ir, place->args[0], *symbol)) return false;
  if (map_get(&p->by_place, place)) return true;
  Symbol *buffer = symbol_buffer(ir, ir_format(ir, "%s.accumulator", s->buffer->name),
                                 s->buffer->element, MEMORY_REGISTER);
  buffer->holds_no_nan = s->buffer->holds_no_nan;
  buffer->level = p->bound.items[0]->level - 1;
  ir_push(ir, &p->all, (Accumulator){place, buffer});
  ir_put(ir, &p->by_place, place, buffer);
  ir_put(ir, &p->targets, s->buffer, buffer);
  return p->all.count <= MAX_ACCUMULATORS;
}

// Whether every term of a condition depends on the loop. One that does not may be a tail's guard,
// which keeps a store from a place past the end of its buffer.
static bool is_about_steps(const Promoter *p, Expr condition) {
  if (condition->op == OP_AND)
    return is_about_steps(p, condition->args[0]) && is_about_steps(p, condition->args[1]);
  vec_each (symbol, p->bound)
    if (expr_uses(p->ir, condition, *symbol)) return true;
  return false;
}

// Whether every iteration stores to the same places or skips them, and has no other effect.
static bool note_stores(Promoter *p, const Stmt *s) {
  if (s->kind == STMT_STORE) return note_store(p, s);
  if (s->kind == STMT_FOR && s->loop.kind != LOOP_SERIAL) return false;
  if (s->kind == STMT_FOR || s->kind == STMT_LET) {
    ir_push(p->ir, &p->bound, s->symbol);
  } else if (s->kind == STMT_IF) {
    if (!p->takes_branches || !is_about_steps(p, stmt_expr(s, 0))) return false;
  } else if (s->kind == STMT_ALLOCATE ? s->symbol->memory != MEMORY_REGISTER
                                      : s->kind != STMT_BLOCK && s->kind != STMT_COLD) {
    return false;
  }
  vec_each (child, s->children)
    if (!note_stores(p, *child)) return false;
  return true;
}

static bool loads_only_places(const Promoter *p, Stmt *loop) {
  ExprList nodes = stmt_nodes(p->ir, loop, HAS_LOAD);
  vec_each (e, nodes)
    if ((*e)->op == OP_LOAD && map_get(&p->targets, (*e)->symbol) && !map_get(&p->by_place, *e))
      return false;
  return true;
}

static Expr all_lanes(Ir *ir, Type type) {
  Expr zero = make_index(ir, 0);
  return type.lanes > 1 ? make_ramp(ir, zero, make_index(ir, 1), type.lanes) : zero;
}

static Expr held(Ir *ir, const Accumulator *a) {
  return expr_load(ir, a->place->type, a->buffer, all_lanes(ir, a->place->type), a->place->args[1]);
}

static Stmt *redirect_stores(void *data, Stmt *s) {
  const Promoter *p = data;
  Ir *ir = p->ir;
  Symbol *buffer = s->kind == STMT_STORE ? map_get(&p->by_place, stmt_overwritten(ir, s)) : NULL;
  if (!buffer) return stmt_map_children(ir, s, redirect_stores, data);
  s = stmt_copy(ir, s);
  s->buffer = buffer;
  s->exprs.items[STORE_INDEX] = all_lanes(ir, stmt_expr(s, STORE_VALUE)->type);
  return s;
}

static Stmt *store_for(const Promoter *p, Expr place, Expr value) {
  Stmt *s = stmt_store(p->ir, place->symbol, place->args[0], value);
  s->stage = p->stage;
  return s;
}

// A reduction loop of an update that is pure in every dimension. In one, different index
// expressions never refer to the same element.
static bool is_pure_reduction_loop(const Stmt *loop) {
  const Stage *stage = loop->stage;
  if (loop->kind != STMT_FOR || loop->loop.is_independent || !stage || !stage->index) return false;
  for (int d = 0; d < stage->func->dimensions; d++)
    if (!stage_is_pure(stage, d)) return false;
  return true;
}

static Stmt *visit(void *data, Stmt *s) {
  Promoter p = *(const Promoter *)data;
  Ir *ir = p.ir;
  p.stage = s->stage;
  if (s->kind == STMT_COLD) return s;
  if (!is_pure_reduction_loop(s) || !note_stores(&p, s) || !p.all.count ||
      !loads_only_places(&p, s))
    return stmt_map_children(ir, s, visit, data);
  Map replaced = {0};
  Stmt *body = stmt_new(ir, STMT_BLOCK);
  vec_each (a, p.all) {
    ir_put(ir, &replaced, a->place, held(ir, a));
    stmt_append(ir, body, store_for(&p, held(ir, a), a->place));
  }
  stmt_append(ir, body, substitute_stmt(ir, redirect_stores(&p, s), &replaced));
  vec_each (a, p.all) stmt_append(ir, body, store_for(&p, a->place, held(ir, a)));
  vec_each (a, p.all)
    body = stmt_allocate(ir, a->buffer, make_index(ir, a->place->type.lanes), body);
  return stmt_if(ir, make2(ir, OP_LT, stmt_expr(s, FOR_BEGIN), stmt_expr(s, FOR_END)), body, NULL);
}

Stmt *promote_accumulators(Ir *ir, const Device *device, Stmt *body) {
  return visit(&(Promoter){ir, .takes_branches = !device->is_gpu}, body);
}
