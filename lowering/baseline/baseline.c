// Gives each kernel a *baseline form*, for devices that have no optional feature. Its only values
// are bools and scalars of 32 bits, and its buffers are arrays of words that it cannot take the
// address of.
//
//   kernel k(f) { f[i] = u16(i64(a) * i64(b) >> 32) }
//
// gains
//
//   kernel k.baseline(f, f.start) { store the low half of multiply_high(a, b) in its word of f }
//
// A kernel with an atomic of 64 bits gets none. Nor does one that computes in f64, if the source
// names that type: emulating it would make a large kernel that nobody could afford to run.
#include "ir/analysis/range.h"
#include "lowering/baseline/words.h"
#include "lowering/passes.h"
#include "runtime/include/weft_vulkan_abi.h"

static Stmt *rewrite(void *data, Stmt *s);

// Appends the lets that give `symbol` these lanes.
static void bind_lanes(Rewriter *r, Stmt *block, Symbol *symbol, const Words *values) {
  Ir *ir = r->b->ir;
  const Words *names = words_of(r, expr_var(ir, symbol));
  for (int i = 0; i < symbol->type.lanes; i++) {
    stmt_append(ir, block, stmt_let(ir, names[i].low->symbol, values[i].low));
    if (names[i].high) stmt_append(ir, block, stmt_let(ir, names[i].high->symbol, values[i].high));
  }
}

static Stmt *rewrite_block(Rewriter *r, const Stmt *s) {
  Stmt *block = stmt_new(r->b->ir, STMT_BLOCK);
  vec_each (child, s->children) {
    if ((*child)->kind == STMT_LET)
      bind_lanes(r, block, (*child)->symbol, words_of(r, stmt_expr(*child, 0)));
    else
      stmt_append(r->b->ir, block, rewrite(r, *child));
  }
  return block;
}

// Its iterations are few enough to be counted in a word.
static Stmt *rewrite_long_loop(Rewriter *r, const Stmt *s) {
  Builder *b = r->b;
  Symbol *step = symbol_new(b->ir, s->symbol->name, TYPE_U32, ROLE_LOOP);
  step->level = s->symbol->level;
  Expr begin = stmt_expr(s, FOR_BEGIN), end = greater(b, stmt_expr(s, FOR_END), begin);
  Expr value = add(b, begin, cast(b, begin->type, expr_var(b->ir, step)));
  Stmt *body = stmt_new(b->ir, STMT_BLOCK);
  bind_lanes(r, body, s->symbol, words_of(r, value));
  stmt_append(b->ir, body, rewrite(r, stmt_body(s)));
  Stmt *loop = stmt_with_body(b->ir, s, body);
  loop->symbol = step;
  loop->exprs.items[FOR_BEGIN] = word_constant(b, 0);
  loop->exprs.items[FOR_END] = word_of(r, sub(b, end, begin));
  return loop;
}

static Expr rewrite_operand(void *data, Expr e) { return word_of(data, e); }

static Stmt *rewrite(void *data, Stmt *s) {
  Rewriter *r = data;
  Ir *ir = r->b->ir;
  if (s->kind == STMT_IF_FEATURE) return rewrite(r, stmt_else(s));
  if (s->kind == STMT_BLOCK) return rewrite_block(r, s);
  if (s->kind == STMT_LET) return stmt_new(ir, STMT_BLOCK); // Nothing follows it.
  if (s->kind == STMT_STORE) return store_words(r, s);
  if (s->buffer) return update_word(r, s);
  if (s->kind == STMT_FOR && s->symbol->type.bits == 64) return rewrite_long_loop(r, s);
  Stmt *result = stmt_copy(ir, stmt_map_exprs(ir, s, rewrite_operand, r));
  if (s->kind == STMT_FOR) result->symbol = word_of(r, expr_var(ir, s->symbol))->symbol;
  if (s->kind == STMT_ALLOCATE) {
    const WordArray *array = word_array_of(r, s->symbol);
    int64_t bytes = stmt_expr(s, 0)->integer * type_bytes(s->symbol->element);
    result->symbol = array->words;
    result->exprs.items[0] = expr_int(ir, TYPE_I32, round_up64(bytes, array->cell) / array->cell);
  }
  return stmt_map_children(ir, result, rewrite, r);
}

static Expr add_parameter(Ir *ir, Function *f, Symbol *parameter, uint8_t access) {
  f->access[f->parameters.count] = access;
  ir_push(ir, &f->parameters, parameter);
  return expr_var(ir, parameter);
}

// Each word of a slot becomes a parameter, and a buffer's words become one more.
static void declare_words(Rewriter *r, const Function *kernel, Function *f) {
  Ir *ir = r->b->ir;
  int32_t needs = 0;
  vec_each (p, kernel->parameters)
    if ((*p)->role != ROLE_BUFFER && (*p)->type.bits == 64) needs = 1 << WEFT_VK_WIDE_VALUES;
  f->access = ir_array(ir, uint8_t, 3 * kernel->parameters.count);
  for (int i = 0; i < kernel->parameters.count; i++) {
    Symbol *slot = kernel->parameters.items[i];
    const WordArray *array = kernel->access[i] ? word_array_of(r, slot) : NULL;
    if (array) add_parameter(ir, f, array->words, kernel->access[i]);
    Symbol *low = array ? array->start->symbol : symbol_new(ir, slot->name, TYPE_U32, ROLE_VALUE);
    Words bits = {add_parameter(ir, f, low, 0)};
    if (weft_vk_slot_words(needs, WEFT_SLOT_FIRST + i, kernel->access[i]) == 2)
      bits.high = add_parameter(ir, f, symbol_new(ir, "high", TYPE_U32, ROLE_VALUE), 0);
    if (slot->role == ROLE_BUFFER) continue;
    Words value = from_bits(r->b, slot->type, bits);
    bind_lanes(r, f->body, slot, &value);
  }
}

static Function *baseline_of(Ir *ir, const Module *module, const Function *kernel) {
  Rewriter r = {&(Builder){ir, &module->target.gpu},
                .emulates_f64 = !module->pipeline || !module->pipeline->names_f64};
  Function *f = arena_copy(&ir->arena, kernel, sizeof *kernel);
  f->name = ir_format(ir, "%s.baseline", kernel->name);
  f->parameters = (SymbolList){0};
  f->body = stmt_new(ir, STMT_BLOCK);
  declare_words(&r, kernel, f);
  stmt_append(ir, f->body, rewrite(&r, kernel->body));
  return r.impossible ? NULL : f;
}

void add_baselines(Ir *ir, Module *module) {
  if (!module->target.gpu.baseline.threads) return;
  vec_each (kernel, module->kernels) (*kernel)->baseline = baseline_of(ir, module, *kernel);
}
