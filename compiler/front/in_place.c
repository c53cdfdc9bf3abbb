// Buffers that are updated in place. A function that reads one before its first update reads its
// old contents, so it is either computed before that update, or by it at the same point.
#include "compiler/front/elaborate.h"

void declare_in_place(Front *f, Function *buffer) {
  Func *func = buffer->func;
  if (func->types.count > 1)
    ir_error(f->ir, func->pos, "an 'inout' buffer cannot be a tuple; declare one for each type");
  Func *old = func_like(f, func, ir_format(f->ir, "%s.initial", func->name), FUNC_INPUT, func->pos);
  old->shape = func->shape;
  old->twin = func;
  func->twin = old;
  ir_push(f->ir, &f->order, old);
  add_copy(f, func, old, func->pos);
  add_member(f, buffer, "initial", function_for(f, old));
}

Function *copy_old_contents(Front *f, const Function *buffer, const char *name, Pos pos) {
  Function *copy = arena_copy(&f->ir->arena, buffer, sizeof *buffer);
  copy->buffer = buffer->func;
  copy->func = func_like(f, buffer->func, name, FUNC_PLAIN, pos);
  add_copy(f, copy->func, buffer->func->twin, pos);
  return copy;
}

typedef struct OldReads {
  Front *f;
  Func *buffer;
  Map lazy;     // The old contents, and the functions that may read them whenever they are used.
  bool is_late; // The functions from here on are computed after the buffer's updates.
} OldReads;

static bool is_same_point(const Stage *stage, Expr call) {
  bool same = call->count == stage->func->dimensions && !stage->over.count;
  for (int d = 0; same && d < call->count; d++)
    same = stage_is_pure(stage, d) && call->args[d] == stage->left[d];
  return same;
}

static void compute_first(OldReads *o, Func *func, const Stage *reader, Pos pos) {
  Ir *ir = o->f->ir;
  if (func->kind == FUNC_INPUT)
    ir_error(ir, pos,
             "'%s' reads the old contents of '%s', but is finished only after they are "
             "overwritten; finish it before line %d, or let it read a copy that is defined here",
             stage_name(ir, reader), o->buffer->name, vec_last(o->buffer->stages)->pos.line);
  if (!func->needs_root && func->kind != FUNC_OUTPUT)
    func->needs_root = ir_format(ir, "it reads '%s' before that is overwritten", o->buffer->name);
  ir_put(ir, &o->lazy, func, NULL);
}

static void order_reads_in(OldReads *o, Func *func, Func *whole, bool *is_lazy) {
  vec_each (stage, func->stages) {
    vec_each (use, (*stage)->uses) {
      Func *callee = use->call->func;
      if (callee->reads_owner && callee != func) order_reads_in(o, callee, whole, is_lazy);
      if (!map_get(&o->lazy, callee) || (func == o->buffer && !(*stage)->index)) continue;
      bool is_same = func == whole && is_same_point(*stage, use->call);
      // A boundary condition stays inline, so that it takes any index.
      if (whole == o->buffer ? !is_same || (*stage)->index > 1
                             : o->is_late || (whole->is_boundary && !is_same))
        compute_first(o, callee, *stage, use->pos);
      else if (whole != o->buffer && !is_same)
        compute_first(o, whole, *stage, use->pos);
      else
        *is_lazy = true;
    }
  }
}

void order_old_reads(Front *f) {
  vec_each (argument, f->pipeline->arguments) {
    OldReads o = {f, argument->buffer};
    if (!o.buffer || !func_is_in_place(o.buffer) || o.buffer->stages.count == 1) continue;
    ir_put(f->ir, &o.lazy, o.buffer->twin, o.buffer);
    vec_each (func, f->pipeline->funcs) {
      bool is_lazy = false;
      if (!(*func)->reads_owner) order_reads_in(&o, *func, *func, &is_lazy);
      if (is_lazy && (*func)->kind != FUNC_OUTPUT && !(*func)->needs_root)
        ir_put(f->ir, &o.lazy, *func, *func);
      o.is_late |= *func == o.buffer;
    }
  }
}
