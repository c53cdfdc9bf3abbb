// Prints expressions and statements in a syntax close to the source's.
#include "ir/print.h"

#include <inttypes.h>
#include <stdint.h>
#include <string.h>

// A shared node that is deeper than this is printed once, under a name.
enum { REPEATABLE_DEPTH = 2 };

typedef struct Printer {
  Ir *ir;
  Text *out;
  Map names; // Of the shared nodes of the current statement.
  int indent, temporaries;
} Printer;

static void add(Printer *p, const char *text) { text_add(p->out, text); }

static int precedence(Expr e) {
  bool logical = type_is_bool(e->type);
  switch (e->op) {
  case OP_OR: return logical ? 1 : 3;
  case OP_AND: return logical ? 2 : 5;
  case OP_XOR: return 4;
  case OP_EQ:
  case OP_NE: return 6;
  case OP_LT:
  case OP_LE: return 7;
  case OP_SHL:
  case OP_SHR: return 8;
  case OP_ADD:
  case OP_SUB: return 9;
  case OP_MUL:
  case OP_DIV:
  case OP_MOD: return 10;
  default: return 0;
  }
}

static void add_type(Printer *p, Type type) {
  add(p, type_name(type));
  if (type.lanes > 1) text_format(p->out, "x%d", type.lanes);
}

static void add_quoted(Printer *p, const char *text) {
  add(p, "\"");
  for (const char *c = text; *c; c++) {
    if ((unsigned char)*c < ' ' || *c == '"' || *c == '\\')
      text_format(p->out, "\\x%02x", *c);
    else
      text_append(p->out, c, 1);
  }
  add(p, "\"");
}

static void add_constant(Printer *p, Expr e) {
  if (type_is_bool(e->type)) {
    add(p, e->integer ? "true" : "false");
  } else if (type_is_float(e->type)) {
    const char *digits = ir_format(p->ir, "%.*g", e->type.bits == 64 ? 17 : 9, e->real);
    text_format(p->out, "%s%s", digits, strpbrk(digits, ".en") ? "" : ".0");
  } else if (type_is_signed(e->type)) {
    text_format(p->out, "%" PRId64, e->integer);
  } else {
    text_format(p->out, "%" PRIu64, (uint64_t)e->integer);
  }
}

static void add_expr(Printer *p, Expr e, int context);

static void add_list(Printer *p, const Expr *list, int count) {
  for (int i = 0; i < count; i++) {
    if (i) add(p, ", ");
    add_expr(p, list[i], 0);
  }
}

static void add_operands(Printer *p, const char *name, const Expr *list, int count) {
  text_format(p->out, "%s(", name);
  add_list(p, list, count);
  add(p, ")");
}

static void add_access(Printer *p, const Symbol *buffer, Expr index, Expr predicate) {
  text_format(p->out, "%s[", buffer->name ? buffer->name : "table");
  add_expr(p, index, 0);
  if (predicate && !expr_is_true(predicate)) {
    add(p, " if ");
    add_expr(p, predicate, 0);
  }
  add(p, "]");
}

static void add_node(Printer *p, Expr e, int context) {
  const char *spelling = op_info(e->op)->spelling;
  int own = precedence(e);
  if (own) {
    bool doubled = own <= 2;
    bool subtracts = e->op == OP_ADD && expr_is_const(e->args[1]) && type_is_signed(e->type) &&
                     e->args[1]->integer < 0 && e->args[1]->integer > type_lowest(e->type);
    if (own < context) add(p, "(");
    add_expr(p, e->args[0], own);
    text_format(p->out, " %s%s ", subtracts ? "-" : spelling, doubled ? spelling : "");
    add_expr(p, subtracts ? expr_int(p->ir, e->type, -e->args[1]->integer) : e->args[1], own + 1);
    if (own < context) add(p, ")");
    return;
  }
  switch (e->op) {
  case OP_CONST: add_constant(p, e); break;
  case OP_VAR:
    if (e->symbol->name)
      add(p, e->symbol->name);
    else
      add_quoted(p, e->symbol->data);
    break;
  case OP_CALL:
    add_operands(p, e->func->name, e->args, e->count);
    if (e->func->types.count > 1) text_format(p->out, ".%d", e->element);
    break;
  case OP_LOAD: add_access(p, e->symbol, e->args[0], e->args[1]); break;
  case OP_NEG:
  case OP_NOT:
    add(p, type_is_bool(e->type) ? "!" : spelling);
    add_expr(p, e->args[0], 11);
    break;
  case OP_CAST:
    add_type(p, e->type);
    add_operands(p, "", e->args, 1);
    break;
  case OP_BROADCAST: add_operands(p, ir_format(p->ir, "x%d", e->type.lanes), e->args, 1); break;
  default:
    text_format(p->out, "%s(", spelling);
    if (op_info(e->op)->rule == RULE_CONVERT) text_format(p->out, "%s, ", type_name(e->type));
    if (e->op == OP_REDUCE) text_format(p->out, "%s, ", op_info(e->combine)->spelling);
    add_list(p, e->args, e->count);
    if (e->op == OP_RAMP) text_format(p->out, ", %d", e->type.lanes);
    for (int i = 0; e->op == OP_SHUFFLE && i < e->type.lanes; i++)
      text_format(p->out, "%s %d", i ? "" : ";", e->picks[i]);
    add(p, ")");
  }
}

static void add_expr(Printer *p, Expr e, int context) {
  const char *name = map_get(&p->names, e);
  if (name)
    add(p, name);
  else
    add_node(p, e, context);
}

static void start_line(Printer *p) { text_format(p->out, "%*s", 2 * p->indent, ""); }

// Defines names for what `exprs` share, as lines of their own or as a prefix.
static void name_shared(Printer *p, const Expr *exprs, int count, bool as_lines) {
  Map seen = {0}, once = {0}, twice = {0};
  ExprList nodes = {0};
  p->names = (Map){0};
  for (int i = 0; i < count; i++) expr_collect(p->ir, exprs[i], 0, &seen, &nodes);
  vec_each (node, nodes) {
    for (int i = 0; i < (*node)->count; i++) {
      Expr arg = (*node)->args[i];
      ir_put(p->ir, map_get(&once, arg) ? &twice : &once, arg, arg);
    }
  }
  vec_each (node, nodes) {
    if ((*node)->depth <= REPEATABLE_DEPTH || !map_get(&twice, *node)) continue;
    const char *name = ir_format(p->ir, "t%d", p->temporaries++);
    if (as_lines) start_line(p);
    text_format(p->out, "let %s = ", name);
    add_node(p, *node, 0);
    add(p, as_lines ? "\n" : " in ");
    ir_put(p->ir, &p->names, *node, name);
  }
}

const char *print_expr(Ir *ir, Expr e) {
  Text out = {&ir->arena};
  Printer p = {ir, &out};
  name_shared(&p, &e, 1, false);
  add_expr(&p, e, 0);
  return text_string(&out);
}

static void add_stmt(Printer *p, const Stmt *s);

static void add_body(Printer *p, const Stmt *body) {
  add(p, " {\n");
  p->indent++;
  add_stmt(p, body);
  p->indent--;
  start_line(p);
  add(p, "}");
}

static void add_header(Printer *p, const Stmt *s) {
  static const char *const loops[] = {"for",       "parallel",   "vectorized", "unrolled",
                                      "gpu_block", "gpu_thread", "gpu_lane"};
  static const char *const memories[] = {"", "heap", "stack", "register", "shared", "constant"};
  const Expr *e = s->exprs.items;
  int count = s->exprs.count;
  if (stmt_binds(s)) text_format(p->out, "let %s = ", s->symbol->name);
  switch (s->kind) {
  case STMT_LET: add_expr(p, e[0], 0); break;
  case STMT_FOR:
    text_format(p->out, "%s %s in ", loops[s->loop], s->symbol->name);
    add_expr(p, e[FOR_BEGIN], 0);
    add(p, "..");
    add_expr(p, e[FOR_END], 0);
    break;
  case STMT_IF:
    add(p, "if ");
    add_expr(p, e[0], 0);
    break;
  case STMT_STORE:
  case STMT_ATOMIC:
    add(p, s->kind == STMT_ATOMIC ? "atomic " : s->async ? "async " : "");
    add_access(p, s->symbol, e[STORE_INDEX], e[STORE_PREDICATE]);
    text_format(p->out, " %s= ", s->kind == STMT_ATOMIC ? op_info(s->op)->spelling : "");
    add_expr(p, e[STORE_VALUE], 0);
    break;
  case STMT_ALLOCATE:
    text_format(p->out, "allocate %s %s ", memories[s->symbol->memory],
                type_name(s->symbol->element));
    add_access(p, s->symbol, e[0], NULL);
    break;
  case STMT_PRODUCE: text_format(p->out, "produce %s", s->func->name); break;
  case STMT_CALL: add_operands(p, s->name, e, count); break;
  case STMT_INVOKE:
  case STMT_PARALLEL:
  case STMT_LAUNCH:
    add(p, s->kind == STMT_PARALLEL ? "parallel " : s->kind == STMT_LAUNCH ? "launch " : "");
    add_operands(p, s->function->name, e, count);
    break;
  case STMT_RETURN:
    add(p, "return ");
    add_expr(p, e[0], 0);
    break;
  case STMT_FINALLY: add(p, "try"); break;
  case STMT_FAIL:
    add(p, "fail ");
    add_quoted(p, s->name);
    break;
  case STMT_BARRIER: add(p, "barrier"); break;
  case STMT_PREFETCH:
    add(p, "prefetch ");
    add_access(p, s->symbol, e[0], NULL);
    break;
  case STMT_ASYNC_COMMIT: add(p, "async_commit"); break;
  case STMT_ASYNC_WAIT: text_format(p->out, "async_wait(%d)", s->offset); break;
  case STMT_BLOCK: break;
  }
}

static void add_stmt(Printer *p, const Stmt *s) {
  if (s->kind == STMT_BLOCK) {
    vec_each (child, s->children) add_stmt(p, *child);
    return;
  }
  name_shared(p, s->exprs.items, s->exprs.count, true);
  start_line(p);
  add_header(p, s);
  if (s->children.count) add_body(p, stmt_body(s));
  if (s->children.count > 1 && !stmt_is_empty(s->children.items[1])) {
    add(p, s->kind == STMT_IF ? " else" : " finally");
    add_body(p, s->children.items[1]);
  }
  add(p, "\n");
}

void print_stmt(Ir *ir, Text *out, const Stmt *s) { add_stmt(&(Printer){ir, out}, s); }

static void print_function(Ir *ir, Text *out, const Function *f) {
  if (!f || !f->body) return;
  text_format(out, "%s %s(", f->kind == FUNCTION_KERNEL ? "kernel" : "function", f->name);
  vec_each (parameter, f->parameters) {
    text_format(out, "%s%s", parameter == f->parameters.items ? "" : ", ", (*parameter)->name);
  }
  text_add(out, ")");
  if (f->kind == FUNCTION_KERNEL)
    text_format(out, " threads(%d, %d, %d) shared(%d)", f->threads[0], f->threads[1], f->threads[2],
                f->shared_bytes);
  add_body(&(Printer){ir, out}, f->body);
  text_add(out, "\n\n");
}

void print_module(Ir *ir, Text *out, const Module *module) {
  print_function(ir, out, module->entry);
  vec_each (f, module->host) print_function(ir, out, *f);
  vec_each (f, module->kernels) print_function(ir, out, *f);
}
