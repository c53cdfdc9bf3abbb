// Writes the directives that were applied as a `schedule` block.
#include "ir/schedule/internal.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { LINE_WIDTH = 100 };

typedef struct Printer {
  Ir *ir;
  Text *out;
  Map names; // The `let` name of each shared subexpression.
} Printer;

static void print_constant(Text *out, Expr e, bool bare) {
  if (type_is_bool(e->type)) {
    text_add(out, e->integer ? "true" : "false");
    return;
  }
  if (!bare) text_format(out, "%s(", type_name(e->type));
  if (!type_is_float(e->type))
    text_format(out, type_is_signed(e->type) ? "%" PRId64 : "%" PRIu64, e->integer);
  else if (isfinite(e->real))
    text_format(out, e->real == 0 ? "%.1f" : "%.17e", e->real);
  else
    text_format(out, "%s", isnan(e->real) ? "0.0 / 0.0" : e->real < 0 ? "-inf" : "inf");
  if (!bare) text_add(out, ")");
}

static const char *operator_of(Expr e) {
  const char *spelling = op_info(e->op)->spelling;
  if (type_is_bool(e->type) && e->op == OP_AND) return "&&";
  if (type_is_bool(e->type) && e->op == OP_OR) return "||";
  if (type_is_bool(e->type) && e->op == OP_NOT) return "!";
  return spelling[0] >= 'a' && spelling[0] <= 'z' ? NULL : spelling;
}

static void print_node(const Printer *p, Expr e);

static void print_operand(const Printer *p, Expr e, int i) {
  Expr arg = e->args[i];
  const char *name = map_get(&p->names, arg);
  // An integer constant takes the type of the operand beside it.
  bool bare = e->count == 2 && op_info(e->op)->rule != RULE_SHIFT && e->op != OP_MUX &&
              !type_is_float(arg->type) && !expr_is_const(e->args[!i]);
  bool brackets = operator_of(e) && arg->count && operator_of(arg);
  if (name) {
    text_add(p->out, name);
  } else if (expr_is_const(arg)) {
    print_constant(p->out, arg, bare);
  } else {
    text_add(p->out, brackets ? "(" : "");
    print_node(p, arg);
    text_add(p->out, brackets ? ")" : "");
  }
}

static void print_node(const Printer *p, Expr e) {
  const char *symbol = operator_of(e);
  if (e->op == OP_CONST) {
    print_constant(p->out, e, true);
  } else if (e->op == OP_VAR) {
    text_add(p->out, e->symbol->name);
  } else if (symbol) {
    if (e->count == 2) print_operand(p, e, 0);
    text_format(p->out, e->count == 2 ? " %s " : "%s", symbol);
    print_operand(p, e, e->count - 1);
  } else {
    text_format(p->out, "%s(", e->op == OP_CAST ? type_name(e->type) : op_info(e->op)->spelling);
    if (e->op != OP_CAST && op_info(e->op)->rule == RULE_CONVERT)
      text_format(p->out, "%s, ", type_name(e->type));
    for (int i = 0; i < e->count; i++) {
      text_add(p->out, i ? ", " : "");
      print_operand(p, e, i);
    }
    text_add(p->out, ")");
  }
}

// Large shared parts get a `let`, or the text could be exponentially longer than the graph.
static void print_value(Ir *ir, Text *out, Expr e) {
  Printer p = {ir, out};
  Map seen = {0}, used = {0}, shared = {0};
  ExprList nodes = {0};
  expr_collect(ir, e, 0, &seen, &nodes);
  vec_each (node, nodes) {
    for (int i = 0; i < (*node)->count; i++) {
      Expr arg = (*node)->args[i];
      if (arg->depth > 2) ir_put(ir, map_get(&used, arg) ? &shared : &used, arg, arg);
    }
  }
  int count = 0;
  vec_each (node, nodes) {
    if (!map_get(&shared, *node)) continue;
    const char *name = ir_format(ir, "_part_%d", count++);
    text_format(out, "%s%s = ", count == 1 ? "let " : ", ", name);
    print_node(&p, *node);
    ir_put(ir, &p.names, *node, name);
  }
  text_add(out, count ? " in " : "");
  print_node(&p, e);
}

// `.name(arguments)`.
static const char *call_text(Ir *ir, const Directive *d) {
  Text out = {&ir->arena};
  text_format(&out, ".%s(", directive_name(d->kind));
  size_t start = out.length;
  if (d->other) text_add(&out, stage_name(ir, d->other));
  if (d->buffer) text_add(&out, d->buffer->name);
  if (d->kind == DIRECTIVE_STORE_IN) text_add(&out, memory_name(d->memory));
  for (int i = 0; i < name_count(d); i++)
    text_format(&out, "%s%s", out.length > start ? ", " : "", d->names[i]);
  for (int i = 0; i < value_count(d); i++) {
    text_add(&out, out.length > start ? ", " : "");
    print_value(ir, &out, d->values[i]);
  }
  if (d->tail) text_format(&out, ", %s", tail_name(d->tail));
  text_add(&out, ")");
  return text_string(&out);
}

typedef struct Layout {
  Ir *ir;
  Text *out;
  const Directive *open; // The innermost `specialize` whose block is open.
  int depth;
  const char *subject; // The `f` of the chain `f.a().b()` on the last line, if it can go on.
  size_t line_start;
} Layout;

static void new_line(Layout *l, int extra) {
  text_add(l->out, "\n");
  l->line_start = l->out->length;
  text_format(l->out, "%*s", 2 * l->depth + extra, "");
  l->subject = NULL;
}

static bool is_within(const Directive *d, const Directive *outer) {
  while (d && d != outer) d = d->within;
  return d == outer;
}

// Closes and opens blocks until `wanted` is the innermost. A block that is opened again adds to
// the same specialisation.
static void move_into(Layout *l, const Directive *wanted) {
  for (; !is_within(wanted, l->open); l->open = l->open->within) {
    l->depth--;
    new_line(l, 0);
    text_add(l->out, "}");
  }
  if (wanted == l->open) return;
  move_into(l, wanted->within);
  new_line(l, 0);
  text_format(l->out, "%s%s {", stage_name(l->ir, wanted->stage), call_text(l->ir, wanted));
  l->open = wanted;
  l->depth++;
}

static void print_directive(Layout *l, const Directive *d) {
  move_into(l, d->within);
  for (const char *rest = d->reason; rest && *rest; rest += strspn(rest, "\r\n")) {
    int length = (int)strcspn(rest, "\r\n");
    new_line(l, 0);
    text_format(l->out, "# %.*s", length, rest);
    rest += length;
  }
  if (d->kind == DIRECTIVE_SPECIALIZE) {
    move_into(l, d);
    return;
  }
  const char *subject =
      directive_is_for_stage(d->kind) ? stage_name(l->ir, d->stage) : d->func->name;
  const char *call = call_text(l->ir, d);
  if (d->made || !l->subject || strcmp(l->subject, subject) != 0) {
    new_line(l, 0);
    if (d->made) text_format(l->out, "%s = ", d->made->name);
    text_add(l->out, subject);
  } else if (l->out->length - l->line_start + strlen(call) > LINE_WIDTH) {
    new_line(l, 4);
  }
  text_add(l->out, call);
  l->subject = d->made ? NULL : subject;
}

void schedule_print(Ir *ir, const Pipeline *pipeline, const Target *target, Text *out) {
  Layout l = {ir, out, .depth = 1};
  text_format(out, "schedule %s {", target_has_gpu(target) ? "gpu" : "cpu");
  vec_each (d, pipeline->directives) print_directive(&l, *d);
  move_into(&l, NULL);
  text_add(out, "\n}\n");
}
