// The `outline` pass: moves the body of each parallel loop, and each stage at the root, into a
// function of its own. Small functions compile faster, and in parallel, and their buffers are known
// not to overlap.
//
//   parallel y { f[y] = k }
//
// becomes
//
//   parallel task(0, n, f, k)   and   task(y, f, k) { f[y] = k }
#include "lowering/host/printing.h"

typedef struct Outliner {
  Entry *entry;
  bool is_outlined; // Inside a function other than the entry.
} Outliner;

static Stmt *visit(void *data, Stmt *s);

// Gives `call` a function with `body`, and the arguments for it.
static Stmt *outline(Entry *entry, Stmt *call, Symbol *index, Stmt *body, const Stage *stage) {
  Ir *ir = entry->ir;
  Function *f = module_add_function(ir, entry->module, FUNCTION_HOST, stage);
  f->body = visit(&(Outliner){entry, .is_outlined = true}, body);
  Usage usage = free_symbols(ir, f->body);
  f->access = ir_array(ir, uint8_t, usage.symbols.count + 1);
  if (index) ir_push(ir, &f->parameters, index);
  vec_each (symbol, usage.symbols) {
    if (*symbol == index) continue;
    int access = usage_of(&usage, *symbol);
    // Whatever gets a buffer's address may do anything with it.
    if ((*symbol)->role == ROLE_BUFFER)
      f->access[f->parameters.count] =
          (uint8_t)(access & ACCESS_ADDRESS ? ACCESS_READS | ACCESS_WRITES : access);
    ir_push(ir, &f->parameters, *symbol);
    ir_push(ir, &call->exprs, expr_var(ir, *symbol));
  }
  call->function = f;
  call->stage = stage;
  call->symbol = error_code(ir);
  Stmt *block = stmt_new(ir, STMT_BLOCK);
  append_checked(ir, block, call);
  return block;
}

// Whether it computes anything outside parallel loops. The entry is compiled without optimisation,
// so even a stage with no loop does not stay there.
static bool has_serial_work(const Stmt *s) {
  if (s->kind == STMT_FOR) return s->loop.kind == LOOP_SERIAL;
  if (stmt_has(s, WRITES_BUFFER)) return true;
  vec_each (child, s->children)
    if (has_serial_work(*child)) return true;
  return false;
}

static Stmt *fail_on_host(const Entry *entry, const Stmt *s) {
  if (!s->exprs.count) return fail_with(entry, s->fail.code, s->fail.message);
  Ir *ir = entry->ir;
  Expr args[] = {entry->user_context, entry->metadata, expr_int(ir, TYPE_I32, s->fail.code),
                 expr_string(ir, s->fail.message), make_cast(ir, TYPE_I64, stmt_expr(s, 0))};
  return stmt_pair(ir, stmt_call(ir, NULL, "weft_fail_at", args, COUNT_OF(args)),
                   stmt_return(ir, args[2]));
}

static Stmt *visit(void *data, Stmt *s) {
  const Outliner *o = data;
  Entry *entry = o->entry;
  Ir *ir = entry->ir;
  if (s->kind == STMT_FAIL) return fail_on_host(entry, s);
  if (s->kind == STMT_PRINT) return print_on_host(entry, s);
  if (stmt_is_loop(s, LOOP_PARALLEL)) {
    Stmt *call = stmt_new(ir, STMT_PARALLEL);
    vec_each (end, s->exprs) ir_push(ir, &call->exprs, make_cast(ir, TYPE_I32, *end));
    ir_push(ir, &call->exprs, entry->user_context);
    Symbol *index = symbol_new(ir, "task", TYPE_I32, ROLE_VALUE);
    Stmt *count = stmt_let(ir, s->symbol, make_cast(ir, TYPE_INDEX, expr_var(ir, index)));
    return outline(entry, call, index, stmt_pair(ir, count, stmt_body(s)), s->stage);
  }
  if (s->kind == STMT_PRODUCE && !o->is_outlined && has_serial_work(s) &&
      !stmt_contains(s, is_launch))
    return outline(entry, stmt_new(ir, STMT_INVOKE), NULL, s, s->stage);
  return stmt_map_children(ir, s, visit, data);
}

Stmt *outline_functions(Entry *entry, Stmt *body) {
  return visit(&(Outliner){entry, .is_outlined = false}, body);
}
