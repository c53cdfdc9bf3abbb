// See harness.h.
#include "tests/backend/harness.h"

#include "backends/llvm/codegen.h"

#include <stdio.h>
#include <stdlib.h>

static _Noreturn void bail_out(const char *reason) {
  printf("Bail out! %s\n", reason);
  exit(1);
}

void harness_begin(Harness *h, const char *target) {
  ir_destroy(h->ir);
  h->ir = ir_create();
  h->pipeline = (Pipeline){"test"};
  h->module = (Module){&h->pipeline};
  const char *problem = target_parse(&h->ir->arena, target, &h->module.target);
  if (problem) bail_out(problem);
  h->module.entry = harness_function(h, FUNCTION_ENTRY, stmt_new(h->ir, STMT_BLOCK));
}

Symbol *harness_buffer(Harness *h, Type element) {
  Func *func = ir_new(h->ir, Func);
  func->kind = FUNC_INPUT;
  ir_push(h->ir, &func->types, element);
  ir_push(h->ir, &h->pipeline.arguments, {"buffer", .buffer = func});
  Symbol *buffer = symbol_buffer(h->ir, "buffer", element, MEMORY_HEAP);
  ir_push(h->ir, &h->module.entry->parameters, buffer);
  return buffer;
}

void harness_add(Harness *h, Stmt *s) { ir_push(h->ir, &h->module.entry->body->children, s); }

Function *harness_function(Harness *h, FunctionKind kind, Stmt *body) {
  FunctionList *list = kind == FUNCTION_KERNEL ? &h->module.kernels : &h->module.host;
  Function *f = ir_new(h->ir, Function);
  *f = (Function){ir_format(h->ir, "f%d", list->count),
                  kind,
                  .body = body,
                  .index = list->count,
                  .access = ir_array(h->ir, uint8_t, 16),
                  .threads = {64, 2, 1}};
  if (kind != FUNCTION_ENTRY) ir_push(h->ir, list, f);
  return f;
}

static void generate(void *data) {
  codegen_functions(data);
  codegen_interface(data);
}

static Codegen compile_module(Harness *h) {
  Codegen c = {h->ir, signature_of(h->ir, &h->module, "test"), .wants_objects = true};
  ir_push(h->ir, &c.variants, {&h->module});
  if (diag_try(&h->ir->diag, generate, &c)) return c;
  Text log = {&h->ir->arena};
  diag_render(&h->ir->diag, &log);
  bail_out(text_string(&log));
}

ArgvFunction *harness_load(Harness *h) {
  Codegen c = compile_module(h);
  Compilation compilation = {
      .module = &h->module, .function = "test", .argv_symbol = c.signature.symbols[PUBLIC_ARGV]};
  vec_each (part, c.parts) ir_push(h->ir, &compilation.objects, part->object);
  Text problem = {&h->ir->arena};
  if (!h->loader) h->loader = loader_create(&problem);
  ArgvFunction *function = h->loader ? loader_add(h->loader, &compilation, &problem) : NULL;
  if (!function) bail_out(text_string(&problem));
  return function;
}

const char *harness_ptx(Harness *h) { return compile_module(h).variants.items[0].ptx; }

void harness_check(Harness *h, bool ok, const char *format, ...) {
  va_list args;
  va_start(args, format);
  printf("%s %d - ", ok ? "ok" : "not ok", ++h->checks);
  vprintf(format, args);
  va_end(args);
  putchar('\n');
  h->failures += !ok;
}

int harness_end(Harness *h) {
  printf("1..%d\n", h->checks);
  loader_destroy(h->loader);
  ir_destroy(h->ir);
  return h->failures > 0;
}

Expr harness_i32(Harness *h, int value) { return expr_int(h->ir, TYPE_I32, value); }

Expr harness_ramp(Harness *h, Expr base, int stride, int lanes) {
  if (lanes == 1) return base;
  Expr args[] = {base, expr_int(h->ir, base->type, stride)};
  return expr_intern(
      h->ir, &(ExprNode){OP_RAMP, type_with_lanes(base->type, lanes), .count = 2, .args = args});
}

Expr harness_load_of(Harness *h, Symbol *buffer, Expr index) {
  return expr_load(h->ir, type_with_lanes(buffer->element, index->type.lanes), buffer, index,
                   expr_bool(h->ir, true));
}
