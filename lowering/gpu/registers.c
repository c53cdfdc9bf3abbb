// Moves shared buffers to registers. If each element of a buffer is accessed by just one thread,
// every thread can keep its own elements.
//
//   allocate shared f[512] { f[thread] = ...; f[thread + 256] = ... }
//
// becomes
//
//   allocate register f[2] { f[0] = ...; f[1] = ... }
//
// Ownership is checked by trying every thread on every offset. Large buffers that cannot go to
// registers are spilled to global memory, unless the block has room for them.
#include "ir/analysis/linear.h"
#include "ir/analysis/range.h"
#include "lowering/gpu/kernel.h"

enum { MAX_OFFSETS = 4096, MAX_AUTO_REGISTERS = 128 };

typedef struct Promoter {
  Kernel *k;
  Symbol *shared;
  int64_t size;
  // The terms that use the thread, which all indices must share. The rest of an index is its
  // offset.
  Expr thread_part;
  int *rank;        // For each offset, 1 + its place among those that are used, or 0.
  bool is_constant; // Whether all offsets are constants.
  bool failed;
} Promoter;

static Expr offset_of(Promoter *s, Expr index) {
  Ir *ir = s->k->ir;
  Linear rest = linear_of(index), own = {0};
  for (int i = rest.count - 1; i >= 0; i--) {
    if (!expr_uses(ir, rest.terms[i].atom, s->k->function->open.thread)) continue;
    linear_add(&own, rest.terms[i].atom, rest.terms[i].factor);
    linear_remove(&rest, i);
  }
  Expr part = linear_build(ir, &own, 1);
  s->failed |= rest.failed || (s->thread_part && s->thread_part != part);
  s->thread_part = part;
  return rest.failed ? index : linear_build(ir, &rest, 1);
}

static void mark_offsets(Promoter *s, const Linear *sum, int term, int64_t offset) {
  if (term == sum->count) {
    if (offset >= 0 && offset < s->size) s->rank[offset] = 1;
    // One that is negative would belong to an earlier thread.
    s->failed |= offset < 0;
    return;
  }
  Range range = sum->terms[term].atom->range;
  for (int64_t value = range.lo; value <= range.hi && !s->failed; value++)
    mark_offsets(s, sum, term + 1, offset + value * sum->terms[term].factor);
}

static void note_access(Promoter *s, Expr index) {
  Linear sum = linear_of(offset_of(s, index));
  int64_t cases = 1;
  for (int i = 0; i < sum.count; i++) {
    Range range = sum.terms[i].atom->range;
    cases = range_within(range, -MAX_OFFSETS, MAX_OFFSETS)
                ? min64(cases * (range.hi - range.lo + 1), INT32_MAX)
                : INT32_MAX;
  }
  s->is_constant &= !sum.count;
  s->failed |= cases > MAX_OFFSETS;
  if (!s->failed) mark_offsets(s, &sum, 0, sum.constant);
}

// Whether that thread may get past the guards around some access in `body`.
static bool is_user(const Promoter *s, Stmt *body, int thread) {
  Ir *ir = s->k->ir;
  if (body->buffer == s->shared) return true;
  vec_each (e, body->exprs)
    if (expr_uses(ir, *e, s->shared)) return true;
  if (body->kind == STMT_IF &&
      expr_is_false(substitute_var(ir, stmt_expr(body, 0), s->k->function->open.thread,
                                   make_index(ir, thread))))
    return is_user(s, stmt_else(body), thread);
  vec_each (child, body->children)
    if (is_user(s, *child, thread)) return true;
  return false;
}

static bool has_one_owner_each(Promoter *s, Stmt *body) {
  Ir *ir = s->k->ir;
  Vec(int64_t) offsets = {0};
  for (int64_t offset = 0; offset < s->size; offset++)
    if (s->rank[offset]) ir_push(ir, &offsets, offset);
  bool *is_owned = ir_array(ir, bool, s->size);
  for (int thread = 0; thread < s->k->function->threads[0]; thread++) {
    // Some threads may be there only for another stage, or to pad a row.
    if (!is_user(s, body, thread)) continue;
    Expr start =
        substitute_var(ir, s->thread_part, s->k->function->open.thread, make_index(ir, thread));
    if (!expr_is_const(start)) return false;
    vec_each (offset, offsets) {
      int64_t at = start->integer + *offset;
      if (at < 0 || at >= s->size) continue;
      if (is_owned[at]) return false;
      is_owned[at] = true;
    }
  }
  return true;
}

// Offsets beyond the buffer are behind guards that fail.
static Expr private_index(void *data, Expr index) {
  Promoter *s = data;
  Expr offset = offset_of(s, index);
  if (!s->is_constant) return offset;
  return make_index(s->k->ir, offset->integer < s->size ? s->rank[offset->integer] - 1 : 0);
}

// Storage that lowering added for a long sum.
static bool is_scratch(const Stmt *allocation) {
  return allocation->symbol->func->kind == FUNC_SCRATCH;
}

// The allocation in registers; null if several threads may access one element.
static Stmt *promote(Kernel *k, Stmt *allocation, bool is_asked) {
  Ir *ir = k->ir;
  Promoter s = {k, allocation->symbol, .size = stmt_expr(allocation, 0)->integer,
                .is_constant = true};
  s.rank = ir_array(ir, int, s.size);
  StmtList all = {0};
  stmt_collect(ir, stmt_body(allocation), &all);
  vec_each (stmt, all) {
    if ((*stmt)->buffer != s.shared || s.failed) continue;
    s.failed |= (*stmt)->kind != STMT_STORE;
    note_access(&s, stmt_expr(*stmt, STORE_INDEX));
  }
  ExprList nodes = s.failed ? (ExprList){0} : stmt_nodes(ir, allocation, HAS_LOAD);
  vec_each (e, nodes)
    if ((*e)->op == OP_LOAD && (*e)->symbol == s.shared && !s.failed)
      note_access(&s, (*e)->args[0]);
  if (!s.thread_part) return allocation;
  if (s.failed || (!is_asked && !s.is_constant) || !has_one_owner_each(&s, stmt_body(allocation)))
    return NULL;

  int count = 0, top = 0;
  for (int offset = 0; offset < s.size; offset++)
    if (s.rank[offset]) s.rank[offset] = ++count, top = offset;
  if (!is_asked && count > MAX_AUTO_REGISTERS) return NULL;
  k->function->open.tile_registers = (int)max64(
      k->function->open.tile_registers, (int64_t)count * ((type_bytes(s.shared->element) + 3) / 4));
  Symbol *private = symbol_buffer(ir, s.shared->name, s.shared->element, MEMORY_REGISTER);
  private->level = s.shared->level;
  // The totals of a long sum are rarely used, and would take the registers that its tile needs.
  private->is_cold = is_scratch(allocation) && type_equal(s.shared->element, TYPE_F32) &&
                     count >= MIN_REGISTER_TILE;
  // With one name in all of the kernel's versions, their equal phases can be recognised.
  Symbol *known = map_get(&k->promoted, s.shared);
  if (known && known->is_cold == private->is_cold) private = known;
  ir_put(ir, &k->promoted, s.shared, private);
  Stmt *body = redirect_accesses(ir, stmt_body(allocation), s.shared, private, private_index, &s);
  return stmt_allocate(ir, private, make_index(ir, s.is_constant ? max64(count, 1) : top + 1),
                       body);
}

static Stmt *visit(void *data, Stmt *s) {
  Kernel *k = data;
  s = stmt_map_children(k->ir, s, visit, k);
  if (!is_shared_allocation(s) || !stmt_has_fixed_size(s)) return s;
  const Func *f = s->symbol->func;
  bool is_asked = f->placement.memory == MEMORY_REGISTER || f->placement.memory == MEMORY_STACK;
  if (!is_asked && (f->placement.memory != MEMORY_AUTO || f->placement.ring > 1)) return s;
  Stmt *private = promote(k, s, is_asked);
  // A region that is smaller than the tile has fewer threads than the tile's own loops, so they no
  // longer line up. The schedule is not at fault, and shared memory serves.
  if (!private && is_asked && !k->function->open.has_clipped_tiles)
    ir_error(k->ir, f->placement.memory_pos,
             "cannot keep '%s' in registers, as a value that one thread computes may be read by "
             "another; give its stages and its readers the same thread loops, or store it in "
             "shared memory",
             f->name);
  if (private && private != s) return private;
  return s->allocate.may_spill && is_scratch(s) ? spill_to_global(k, s) : s;
}

static bool is_large(const Stmt *allocation) {
  return is_shared_allocation(allocation) && allocation->allocate.may_spill &&
         stmt_has_fixed_size(allocation);
}

// Whether every device has room for the block's shared buffers, even if none overlap.
static bool surely_fits(Kernel *k, Stmt *body) {
  Ir *ir = k->ir;
  StmtList all = {0};
  stmt_collect(ir, body, &all);
  Map counted = {0};
  int64_t room = k->gpu->shared.oldest_bytes;
  vec_each (s, all) {
    if (!is_shared_allocation(*s) || map_get(&counted, (*s)->symbol)) continue;
    if (!stmt_has_fixed_size(*s)) return false;
    ir_put(ir, &counted, (*s)->symbol, *s);
    room -= stmt_expr(*s, 0)->integer * type_bytes((*s)->symbol->element);
  }
  return room >= 0;
}

Stmt *promote_to_registers(Kernel *k, Stmt *body) {
  if (k->function->open.is_cooperative) return body;
  body = visit(k, body);
  if (stmt_contains(body, is_large) && shared_bytes_of(k, body) > k->gpu->shared.usual_bytes)
    body = spill_all(k, body, is_large);
  // What lowering adds for a long sum must not take the room that the schedule counts on.
  return surely_fits(k, body) ? body : spill_all(k, body, is_scratch);
}
