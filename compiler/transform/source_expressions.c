// Writes expressions as source text, with the types that they have.
#include "compiler/transform/source_writer.h"

#include "compiler/transform/build.h"
#include "ir/core/print.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

// A shared part with more nodes than this gets a name.
enum { REPEATABLE_NODES = 6 };
enum { BINDS_AS_CALL = BINDS_AS_UNARY + 1 };

// One expression of a statement, which has its own `let`s.
typedef struct Part {
  Writer *w;
  Text out;
  Map lets;
  bool is_strict;
} Part;

static void add(Part *p, const char *text) { text_add(&p->out, text); }
static void add_expr(Part *p, Expr e, int context, bool is_typed);

static Type shown_type(const Writer *w, Type type) {
  return w->style->is_widened && type_is_float(type) ? TYPE_F64 : type;
}

const char *source_type(const Writer *w, Type type) {
  return type.code == CODE_HANDLE ? "pointer" : type_name(shown_type(w, type));
}

const char *source_string(Ir *ir, const char *text) {
  Text out = {&ir->arena};
  for (const char *c = text; *c; c++) {
    if (strchr("\"\\\n\t", *c)) text_add(&out, "\\");
    text_append(&out, *c == '\n' ? "n" : *c == '\t' ? "t" : c, 1);
  }
  return ir_format(ir, "\"%s\"", text_string(&out));
}

static const char *real_text(Ir *ir, double value, Type type) {
  if (!isfinite(value)) return isnan(value) ? "(inf - inf)" : value > 0 ? "inf" : "-inf";
  return print_real(ir, value, type);
}

static bool is_default_type(Type type) {
  return type_equal(type, TYPE_I32) || type_equal(type, TYPE_F32);
}

static void add_constant(Part *p, Expr e, bool is_typed) {
  Ir *ir = p->w->ir;
  if (type_is_bool(e->type) || e->type.code == CODE_HANDLE) {
    add(p, !type_is_bool(e->type) ? "user_context" : e->integer ? "true" : "false");
    return;
  }
  const char *text = type_is_float(e->type)    ? real_text(ir, e->real, shown_type(p->w, e->type))
                     : type_is_signed(e->type) ? ir_format(ir, "%" PRId64, e->integer)
                                               : ir_format(ir, "%" PRIu64, (uint64_t)e->integer);
  add(p, is_typed ? ir_format(ir, "%s(%s)", source_type(p->w, e->type), text) : text);
}

static int precedence(Expr e) {
  if (e->op == OP_NEG || e->op == OP_NOT) return BINDS_AS_UNARY;
  return infix_precedence(e) ?: BINDS_AS_CALL;
}

// Whether its text could be a constant with no type, or a choice among such.
static bool is_untyped(Expr e, int depth) {
  if (e->op != OP_SELECT && e->op != OP_MUX) return expr_is_const(e);
  for (int i = 1; i < e->count && depth; i++)
    if (!is_untyped(e->args[i], depth - 1)) return false;
  return true;
}

// Whether operand `i` must say its type, as the others will not give it the right one.
static bool needs_type(const Part *p, Expr e, int i, bool is_typed) {
  TypeRule rule = op_info(e->op)->rule;
  bool is_usual = is_default_type(shown_type(p->w, e->args[i]->type));
  if (rule == RULE_CONVERT) return true;
  if (rule == RULE_SHIFT && i == e->count - 1) return !is_usual;
  if (rule == RULE_OWN || (rule == RULE_CHOICE && !i)) return !is_usual;
  int first = rule == RULE_CHOICE;
  // Two constants would be folded in 64 bits, but beside a choice one takes the usual type.
  for (int k = 0; k < e->count && is_usual && rule != RULE_CHOICE; k++)
    if (!expr_is_const(e->args[k])) return false;
  for (int k = first; k < e->count - (rule == RULE_SHIFT); k++)
    if (!is_untyped(e->args[k], REPEATABLE_NODES)) return false;
  return i == first && (rule != RULE_CHOICE || is_typed || !is_usual);
}

static void add_operands(Part *p, Expr e, int first, bool is_typed) {
  for (int i = first; i < e->count; i++) {
    if (i > first) add(p, ", ");
    add_expr(p, e->args[i], 0, needs_type(p, e, i, is_typed));
  }
}

// The name of the dimension whose end this is, as in "src.x"; or null.
static const char *dimension_ending_at(const Writer *w, Expr end, Expr *min) {
  for (int i = 0; i < 2 && end->op == OP_ADD; i++) {
    Expr a = end->args[i], b = end->args[!i];
    if (a->op != OP_VAR || b->op != OP_VAR || a->symbol->role != ROLE_MIN ||
        b->symbol->role != ROLE_EXTENT || a->symbol->func != b->symbol->func ||
        a->symbol->dimension != b->symbol->dimension)
      continue;
    const char *name = map_get(&w->names, a->symbol);
    *min = a;
    return arena_string(&w->ir->arena, name, strlen(name) - strlen(".min"));
  }
  return NULL;
}

static void add_range(Part *p, Expr begin, Expr end) {
  Expr min = NULL;
  const char *dimension = dimension_ending_at(p->w, end, &min);
  if (min == begin) {
    add(p, dimension);
    return;
  }
  add_expr(p, begin, 0, false);
  add(p, "..");
  add_expr(p, end, 0, false);
}

static bool add_idiom(Part *p, Expr e) {
  Ends range;
  Expr index = tested_by_inside(e, &range);
  if (index) {
    add(p, "inside(");
    add_expr(p, index, 0, false);
    add(p, ", ");
    add_range(p, range.begin, range.end);
    add(p, ")");
    return true;
  }
  const char *dimension = e->op == OP_SUB && expr_is_int(e->args[1], 1)
                              ? dimension_ending_at(p->w, e->args[0], &index)
                              : NULL;
  if (dimension) text_format(&p->out, "%s.max", dimension);
  return dimension;
}

static void add_operator(Part *p, Expr e) {
  const char *spelling = op_info(e->op)->spelling;
  int own = precedence(e);
  if (own == BINDS_AS_UNARY) {
    add(p, type_is_bool(e->type) ? "!" : spelling);
    add_expr(p, e->args[0], own, true);
    return;
  }
  bool is_logical = (e->op == OP_AND || e->op == OP_OR) && type_is_bool(e->type);
  // Comparisons do not chain.
  add_expr(p, e->args[0], own + (op_info(e->op)->rule == RULE_COMPARE), needs_type(p, e, 0, false));
  text_format(&p->out, " %s%s ", spelling, is_logical ? spelling : "");
  add_expr(p, e->args[1], own + 1, needs_type(p, e, 1, false));
}

static void add_call(Part *p, Expr e) {
  const Func *f = e->func;
  if (map_get(&p->w->inlined, f)) {
    add(p, source_reduction(p->w, f, e->args));
  } else if (f->kind == FUNC_COUNTER) {
    add(p, map_get(&p->w->names, f));
  } else {
    text_format(&p->out, "%s(", (const char *)map_get(&p->w->names, f));
    add_operands(p, e, 0, false);
    add(p, ")");
  }
  if (f->types.count > 1) text_format(&p->out, ".%d", e->element);
}

// Bits and C functions keep their own float types in a pipeline that is widened.
static void add_exact_types(Part *p, Expr e, const char *start) {
  bool widens = p->w->style->is_widened;
  text_format(&p->out, "%s%s", widens && type_is_float(e->type) ? "f64(" : "", start);
  for (int i = 0; i < e->count; i++) {
    bool narrows = widens && type_is_float(e->args[i]->type);
    text_format(&p->out, "%s%s%s", i ? ", " : "", narrows ? type_name(e->args[i]->type) : "",
                narrows ? "(" : "");
    add_expr(p, e->args[i], 0, true);
    add(p, narrows ? ")" : "");
  }
  add(p, widens && type_is_float(e->type) ? "))" : ")");
}

static void add_builtin(Part *p, Expr e, bool is_typed) {
  const char *name = op_info(e->op)->spelling;
  if (op_is_fast_approximation(e->op) && p->w->style->is_widened) name += strlen("fast_");
  if (e->op == OP_CAST) name = source_type(p->w, e->type);
  text_format(&p->out, "%s(", name);
  if (e->op == OP_SATURATING_CAST) text_format(&p->out, "%s, ", source_type(p->w, e->type));
  add_operands(p, e, 0, is_typed);
  if (e->op == OP_REQUIRE) text_format(&p->out, ", %s", source_string(p->w->ir, e->message));
  add(p, ")");
}

static void add_node(Part *p, Expr e, bool is_typed) {
  Writer *w = p->w;
  if (e->op == OP_CONST) {
    add_constant(p, e, is_typed);
  } else if (e->op == OP_VAR) {
    add(p, e->symbol->data                  ? source_string(w->ir, e->symbol->data)
           : e->has & HAS_COORDINATE        ? variable_name(w, e->symbol)
           : e == w->pipeline->user_context ? "user_context"
                                            : map_get(&w->names, e->symbol));
  } else if (e->op == OP_CALL) {
    add_call(p, e);
  } else if (e->op == OP_EXTERN) {
    add_exact_types(p, e, ir_format(w->ir, "%s(", e->external->name));
  } else if (e->op == OP_REINTERPRET) {
    add_exact_types(p, e, ir_format(w->ir, "reinterpret(%s, ", type_name(e->type)));
  } else if (e->op == OP_PRINT) {
    // Only the first element of a tuple prints, so the value is a separate arm.
    add(p, "print_when(");
    add_expr(p, e->args[0], 0, false);
    add(p, ", ");
    add_expr(p, e->args[1], 0, true);
    add(p, e->count > 3 ? ", " : "");
    add_operands(p, e, 3, false);
    add(p, ")");
  } else if (precedence(e) < BINDS_AS_CALL) {
    add_operator(p, e);
  } else {
    add_builtin(p, e, is_typed);
  }
}

// What is written for `e`, where the language has no word for it or the style leaves it out.
static Expr shown(const Writer *w, Expr e) {
  for (;;) {
    bool keeps_type = op_info(e->op)->rule == RULE_CONVERT && e->op != OP_REINTERPRET &&
                      type_equal(shown_type(w, e->type), shown_type(w, e->args[0]->type));
    if (e->op == OP_LIKELY || keeps_type)
      e = e->args[0];
    else if (e->op == OP_PRINT && w->style->is_quiet)
      e = e->args[1];
    else
      return op_is_boundary(e->op) ? boundary_formula(w->ir, e) : e;
  }
}

static const char *name_of(const Part *p, Expr e) {
  const char *name = map_get(&p->lets, e);
  return name ? name : map_get(&p->w->names, e);
}

static void add_unnamed(Part *p, Expr e, int context, bool is_typed) {
  if (add_idiom(p, e)) return;
  bool was_strict = p->is_strict, starts_strict = e->strict && !was_strict;
  bool has_brackets = starts_strict || precedence(e) < context;
  p->is_strict |= e->strict;
  add(p, starts_strict ? "strict_float(" : has_brackets ? "(" : "");
  add_node(p, e, is_typed);
  add(p, has_brackets ? ")" : "");
  p->is_strict = was_strict;
}

static void add_expr(Part *p, Expr e, int context, bool is_typed) {
  e = shown(p->w, e);
  if (name_of(p, e))
    add(p, name_of(p, e));
  else
    add_unnamed(p, e, context, is_typed);
}

// ---- Shared parts

typedef struct Sharing {
  Map once, twice;
  ExprList nodes;
} Sharing;

static void count_uses(Part *p, Sharing *s, Expr e) {
  Ir *ir = p->w->ir;
  e = shown(p->w, e);
  if (name_of(p, e)) return;
  bool is_again = map_get(&s->once, e);
  ir_put(ir, is_again ? &s->twice : &s->once, e, e);
  if (is_again) return;
  Ends range;
  Expr index = tested_by_inside(e, &range);
  const Expr *args = index ? (Expr[]){index, range.begin, range.end} : e->args;
  for (int i = 0; i < (index ? 3 : e->count); i++) count_uses(p, s, args[i]);
  ir_push(ir, &s->nodes, e);
}

// `room` minus the number of nodes that writing `e` would show. It stops counting once negative.
static int room_after(const Part *p, Expr e, int room) {
  e = shown(p->w, e);
  if (name_of(p, e)) return room - 1;
  if (e->op == OP_CALL && map_get(&p->w->inlined, e->func)) return -1;
  room--;
  for (int i = 0; i < e->count && room >= 0; i++) room = room_after(p, e->args[i], room);
  return room;
}

static Part start_part(Writer *w, const Expr *exprs, int count) {
  Part p = {w, {&w->ir->arena}, .is_strict = w->pipeline->strict_float};
  Sharing s = {0};
  for (int i = 0; i < count; i++) count_uses(&p, &s, exprs[i]);
  vec_each (node, s.nodes) {
    if (!map_get(&s.twice, *node) || room_after(&p, *node, REPEATABLE_NODES) >= 0) continue;
    const char *name = claim_name(w->ir, &w->local, "t");
    text_format(&p.out, "%s%s = ", p.lets.count ? ",\n" : "let ", name);
    add_unnamed(&p, *node, 0, true);
    ir_put(w->ir, &p.lets, *node, name);
  }
  if (p.lets.count) add(&p, "\nin ");
  return p;
}

const char *source_expr(Writer *w, Expr e, bool is_typed) {
  Part p = start_part(w, &e, 1);
  add_expr(&p, e, 0, is_typed);
  return ir_format(w->ir, p.lets.count ? "(%s)" : "%s", text_string(&p.out));
}

const char *source_values(Writer *w, const Expr *values, int count) {
  Part p = start_part(w, values, count);
  for (int i = 0; i < count; i++) {
    add(&p, i ? ", " : count > 1 ? "(" : "");
    add_expr(&p, values[i], 0, !is_default_type(shown_type(w, values[i]->type)));
  }
  add(&p, count > 1 ? ")" : "");
  return text_string(&p.out);
}

const char *source_range(Writer *w, Expr begin, Expr end) {
  Part p = start_part(w, (Expr[]){begin, end}, 2);
  add_range(&p, begin, end);
  return ir_format(w->ir, p.lets.count ? "(%s)" : "%s", text_string(&p.out));
}

// ---- Loops

const char *source_loops(Writer *w, const Stage *stage) {
  Text out = {&w->ir->arena};
  vec_each (over, stage->over)
    text_format(&out, over->reverse ? "%s %s in reverse(%s)" : "%s %s in %s",
                over == stage->over.items ? "\nover" : ",", variable_name(w, over->var),
                source_range(w, over->begin, over->end));
  if (stage->proceeds) text_format(&out, "\nwhile %s", source_expr(w, stage->proceeds, false));
  if (stage->where) text_format(&out, "\nwhere %s", source_expr(w, stage->where, false));
  return text_string(&out);
}

const char *source_reduction(Writer *w, const Func *f, const Expr *indices) {
  Reduction r = read_reduction(w->ir, f, indices);
  const char *names[OP_COUNT] = {[OP_ADD] = "sum",     [OP_MUL] = "product", [OP_MIN] = "minimum",
                                 [OP_MAX] = "maximum", [OP_AND] = "all",     [OP_OR] = "any"};
  const char *name = !r.has_positions ? names[r.op] : r.op == OP_MIN ? "argmin" : "argmax";
  const char *term = source_values(w, &r.term, 1);
  return ir_format(
      w->ir, r.is_strict && !w->pipeline->strict_float ? "strict_float(%s(%s%s))" : "%s(%s%s)",
      name, term, source_loops(w, &r.loops));
}
