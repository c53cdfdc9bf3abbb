// Prints expressions in a syntax close to the source's. It makes no nodes, so printing between two
// passes cannot change what the later one does.
#include "ir/core/printer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

// A shared part with more nodes than this is printed once, under a name.
enum { REPEATABLE_NODES = 5 };

static void add(Printer *p, const char *text) { text_add(&p->out, text); }

int infix_precedence(Expr e) {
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
  case OP_SUB: return BINDS_AS_SUM;
  case OP_MUL:
  case OP_DIV:
  case OP_MOD: return BINDS_AS_PRODUCT;
  default: return 0;
  }
}

const char *print_quoted(Ir *ir, const char *text) {
  Text out = {&ir->arena};
  for (const char *c = text; *c; c++) {
    if ((unsigned char)*c < ' ' || *c == '"' || *c == '\\')
      text_format(&out, "\\x%02x", *c);
    else
      text_append(&out, c, 1);
  }
  return ir_format(ir, "\"%s\"", text_string(&out));
}

const char *print_real(Ir *ir, double value, Type type) {
  const char *digits = "";
  for (int count = 6; count <= 17; count++) {
    digits = ir_format(ir, "%.*g", count, value);
    if (type_round(type, strtod(digits, NULL)) == value) break;
  }
  return ir_format(ir, "%s%s", digits, strpbrk(digits, ".en") ? "" : ".0");
}

static void add_constant(Printer *p, Expr e) {
  if (type_is_bool(e->type))
    add(p, e->integer ? "true" : "false");
  else if (type_is_float(e->type))
    add(p, print_real(p->ir, e->real, type_scalar(e->type)));
  else if (type_is_signed(e->type))
    text_format(&p->out, "%" PRId64, e->integer);
  else
    text_format(&p->out, "%" PRIu64, (uint64_t)e->integer);
}

const char *printer_symbol(const Printer *p, const Symbol *symbol) {
  const char *name = map_get(&p->names, symbol);
  return name ? name : symbol->name ? symbol->name : "table";
}

// Whether a conversion to or from an index keeps the value.
static bool is_index_cast(Expr e) {
  if (e->op != OP_CAST) return false;
  Type from = e->args[0]->type;
  return type_is_index(e->type)
             ? type_is_integer(from)
             : type_is_index(from) && type_is_signed(e->type) && e->type.bits >= 32;
}

Expr printer_shown(const Printer *p, Expr e) {
  while (p->tidy && (e->op == OP_LIKELY || e->op == OP_BROADCAST || is_index_cast(e)))
    e = e->args[0];
  return e;
}

static void add_node(Printer *p, Expr e, int context);

static void add_expr(Printer *p, Expr e, int context) {
  e = printer_shown(p, e);
  const char *name = map_get(&p->names, e);
  if (name)
    add(p, name);
  else
    add_node(p, e, context);
}

void printer_expr(Printer *p, Expr e) { add_expr(p, e, 0); }

void printer_list(Printer *p, const Expr *list, int count) {
  for (int i = 0; i < count; i++) {
    if (i) add(p, ", ");
    add_expr(p, list[i], 0);
  }
}

static void add_operands(Printer *p, const char *name, const Expr *list, int count) {
  text_format(&p->out, "%s(", name);
  printer_list(p, list, count);
  add(p, ")");
}

void printer_access(Printer *p, const Symbol *buffer, Expr index, Expr predicate) {
  text_format(&p->out, "%s[", printer_symbol(p, buffer));
  add_expr(p, index, 0);
  if (predicate && !expr_is_true(predicate)) {
    add(p, " if ");
    add_expr(p, predicate, 0);
  }
  add(p, "]");
}

static bool is_negative(Expr e) {
  return expr_is_const(e) && type_is_signed(e->type) && e->integer < 0 && e->integer > INT64_MIN;
}

// `value * factor`, or the factor alone.
typedef struct Addend {
  Expr value;
  int64_t factor;
  bool subtracted;
} Addend;

typedef Vec(Addend) Addends;

static void gather_addends(Printer *p, Expr e, bool subtracted, Addends *all) {
  e = printer_shown(p, e);
  bool is_open = !map_get(&p->names, e) && type_is_index(e->type);
  if (is_open && (e->op == OP_ADD || e->op == OP_SUB)) {
    gather_addends(p, e->args[0], subtracted, all);
    gather_addends(p, e->args[1], subtracted != (e->op == OP_SUB), all);
  } else if (is_open && e->op == OP_NEG) {
    gather_addends(p, e->args[0], !subtracted, all);
  } else if (is_open && e->op == OP_MUL && is_negative(e->args[1])) {
    ir_push(p->ir, all, {e->args[0], -e->args[1]->integer, !subtracted});
  } else if (is_negative(e)) {
    ir_push(p->ir, all, {NULL, -e->integer, !subtracted});
  } else {
    ir_push(p->ir, all, {e, 1, subtracted});
  }
}

// Lowering orders a sum for hoisting, and so writes `-a + b`. This starts with a positive term.
static void add_tidy_sum(Printer *p, Expr e) {
  Addends all = {0};
  gather_addends(p, e, false, &all);
  int first = 0;
  while (first < all.count && all.items[first].subtracted) first++;
  if (first < all.count) {
    Addend positive = all.items[first];
    memmove(all.items + 1, all.items, sizeof(Addend) * (size_t)first);
    all.items[0] = positive;
  }
  vec_each (term, all) {
    bool opens = term == all.items;
    add(p, term->subtracted ? opens ? "-" : " - " : opens ? "" : " + ");
    if (term->value)
      add_expr(p, term->value, opens && term->subtracted ? BINDS_AS_UNARY : BINDS_AS_PRODUCT);
    if (!term->value || term->factor != 1)
      text_format(&p->out, "%s%" PRId64, term->value ? " * " : "", term->factor);
  }
}

static void add_infix(Printer *p, Expr e, int own) {
  const char *spelling = op_info(e->op)->spelling;
  if (p->tidy && own == BINDS_AS_SUM && type_is_index(e->type)) {
    add_tidy_sum(p, e);
  } else if (e->op == OP_ADD && is_negative(e->args[1])) {
    add_expr(p, e->args[0], own);
    text_format(&p->out, " - %" PRId64, -e->args[1]->integer);
  } else if (p->tidy && (e->op == OP_LT || e->op == OP_LE) && expr_is_const(e->args[0])) {
    add_expr(p, e->args[1], own);
    add(p, e->op == OP_LT ? " > " : " >= ");
    add_constant(p, e->args[0]);
  } else {
    // `&&` inside `||` is clearer in brackets.
    bool is_or = p->tidy && own == 1;
    add_expr(p, e->args[0], is_or && e->args[0]->op == OP_AND ? 3 : own);
    text_format(&p->out, " %s%s ", spelling, own <= 2 ? spelling : "");
    add_expr(p, e->args[1], is_or ? 3 : own + 1);
  }
}

// Evenly spaced picks are given as a ramp.
static void add_picks(Printer *p, Expr e) {
  int lanes = e->type.lanes, step = lanes > 1 ? e->picks[1] - e->picks[0] : 0;
  bool is_ramp = lanes > 2;
  for (int i = 1; i < lanes; i++) is_ramp = is_ramp && e->picks[i] == e->picks[i - 1] + step;
  if (is_ramp) text_format(&p->out, "; ramp(%d, %d, %d)", e->picks[0], step, lanes);
  for (int i = 0; i < lanes && !is_ramp; i++)
    text_format(&p->out, "%s %d", i ? "" : ";", e->picks[i]);
}

static void add_node(Printer *p, Expr e, int context) {
  const char *spelling = op_info(e->op)->spelling;
  int own = infix_precedence(e);
  if (own) {
    if (own < context) add(p, "(");
    add_infix(p, e, own);
    if (own < context) add(p, ")");
    return;
  }
  switch (e->op) {
  case OP_CONST: add_constant(p, e); break;
  case OP_VAR:
    add(p, e->symbol->name ? printer_symbol(p, e->symbol) : print_quoted(p->ir, e->symbol->data));
    break;
  case OP_CALL:
    add_operands(p, e->func->name, e->args, e->count);
    if (e->func->types.count > 1) text_format(&p->out, ".%d", e->element);
    break;
  case OP_EXTERN: add_operands(p, e->external->name, e->args, e->count); break;
  case OP_LOAD: printer_access(p, e->symbol, e->args[0], e->args[1]); break;
  case OP_NEG:
  case OP_NOT:
    add(p, type_is_bool(e->type) ? "!" : spelling);
    add_expr(p, e->args[0], BINDS_AS_UNARY);
    break;
  case OP_CAST:
    add(p, type_name(e->type));
    if (e->type.lanes > 1) text_format(&p->out, "x%d", e->type.lanes);
    add_operands(p, "", e->args, 1);
    break;
  case OP_BROADCAST: add_operands(p, ir_format(p->ir, "x%d", e->type.lanes), e->args, 1); break;
  default:
    if (e->op == OP_REDUCE && p->tidy && type_is_bool(e->type) && e->combine != OP_XOR) {
      add_operands(p, e->combine == OP_OR ? "any" : "all", e->args, 1);
      break;
    }
    text_format(&p->out, "%s(", spelling);
    if (op_info(e->op)->rule == RULE_CONVERT) text_format(&p->out, "%s, ", type_name(e->type));
    if (e->op == OP_REDUCE) text_format(&p->out, "%s, ", op_info(e->combine)->spelling);
    printer_list(p, e->args, e->count);
    if (e->op == OP_RAMP) text_format(&p->out, ", %d", e->type.lanes);
    if (e->op == OP_SHUFFLE) add_picks(p, e);
    add(p, ")");
  }
}

typedef struct Sharing {
  Printer *printer;
  Map once, twice;
  ExprList nodes;
} Sharing;

static void count_uses(Sharing *s, Expr e) {
  Ir *ir = s->printer->ir;
  e = printer_shown(s->printer, e);
  if (!e->count || map_get(&s->printer->names, e)) return;
  bool is_again = map_get(&s->once, e);
  ir_put(ir, is_again ? &s->twice : &s->once, e, e);
  if (is_again) return;
  for (int i = 0; i < e->count; i++) count_uses(s, e->args[i]);
  ir_push(ir, &s->nodes, e);
}

// `room` minus the number of nodes that printing `e` would show. It stops counting once negative.
static int room_after(const Printer *p, const Map *chosen, Expr e, int room) {
  e = printer_shown(p, e);
  room--;
  if (map_get(&p->names, e) || map_get(chosen, e)) return room;
  for (int i = 0; i < e->count && room >= 0; i++) room = room_after(p, chosen, e->args[i], room);
  return room;
}

ExprList printer_shared(Printer *p, const Expr *exprs, int count) {
  Sharing s = {p};
  for (int i = 0; i < count; i++) count_uses(&s, exprs[i]);
  ExprList shared = {0};
  Map chosen = {0};
  vec_each (node, s.nodes) {
    int room = type_is_bool((*node)->type) ? REPEATABLE_NODES - 1 : REPEATABLE_NODES;
    if (!map_get(&s.twice, *node) || room_after(p, &chosen, *node, room) >= 0) continue;
    ir_put(p->ir, &chosen, *node, *node);
    ir_push(p->ir, &shared, *node);
  }
  return shared;
}

void printer_define(Printer *p, Expr e) {
  bool is_mask = type_is_bool(e->type) && e->type.lanes > 1;
  const char *name = ir_format(p->ir, "%s%d", is_mask ? "mask" : "t", p->temporaries++);
  text_format(&p->out, "let %s = ", name);
  add_node(p, e, 0);
  ir_put(p->ir, &p->names, e, name);
}

static const char *whole_expr(Ir *ir, Expr e, bool tidy) {
  Printer p = {ir, tidy, {&ir->arena}};
  ExprList shared = printer_shared(&p, &e, 1);
  vec_each (node, shared) {
    printer_define(&p, *node);
    add(&p, " in ");
  }
  add_expr(&p, e, 0);
  return text_string(&p.out);
}

const char *print_expr(Ir *ir, Expr e) { return whole_expr(ir, e, false); }
const char *print_tidy_expr(Ir *ir, Expr e) { return whole_expr(ir, e, true); }
