// Prints each function's definitions and, once they are inferred, its regions for the whole call.
//
//   func f {
//     region [lo, hi] if used
//     f(x, true) = src(x + 1, x < n)
//       fits_32_bits x + 1 if x < n
//   }
//
// A call's last operand is its guard, and a region includes both of its ends.
#include "lowering/bounds/print.h"

#include "ir/core/print.h"
#include "lowering/bounds/program.h"

#include <string.h>

enum { STEP = 2 };

typedef struct Listing {
  Ir *ir;
  PrintedLines lines;
} Listing;

static void add_line(Listing *l, int depth, const char *text) {
  print_line(l->ir, &l->lines, (PrintedLine){text, depth * STEP});
}

static const char *guard_text(Ir *ir, const char *keyword, Expr guard) {
  return !guard || expr_is_true(guard) ? ""
                                       : ir_format(ir, " %s %s", keyword, print_expr(ir, guard));
}

static const char *box_text(Ir *ir, Box box) {
  Text text = {&ir->arena};
  for (int d = 0; d < box.count; d++) {
    Interval ends = box.dims[d];
    text_format(&text, "%s[%s, %s]", d ? " x " : "", ends.lo ? print_expr(ir, ends.lo) : "-inf",
                ends.hi ? print_expr(ir, ends.hi) : "inf");
  }
  return ir_format(ir, "%s%s", box.count ? text_string(&text) : "[]",
                   guard_text(ir, "if", box.used));
}

static void add_obligations(Listing *l, int depth, ObligationList obligations) {
  Ir *ir = l->ir;
  vec_each (o, obligations)
    add_line(l, depth,
             ir_format(ir, "fits_32_bits %s%s", print_expr(ir, o->value),
                       guard_text(ir, "if", o->guard)));
}

static void add_definition(Listing *l, const Definition *def) {
  Ir *ir = l->ir;
  Text text = {&ir->arena};
  // Not as an expression, which would name just one element of a tuple.
  text_format(&text, "%s(", def->target->func->name);
  for (int i = 0; i < def->target->count; i++)
    text_format(&text, "%s%s", i ? ", " : "", print_expr(ir, def->target->args[i]));
  text_add(&text, ") =");
  vec_each (value, def->values)
    text_format(&text, "%s %s", value == def->values.items ? "" : ",", print_expr(ir, *value));
  vec_each (over, def->over)
    text_format(&text, "%s %s in %s..%s", over == def->over.items ? " over" : ",", over->var->name,
                print_expr(ir, over->begin), print_expr(ir, over->end));
  text_add(&text, guard_text(ir, "while", def->proceeds));
  text_add(&text, guard_text(ir, "where", def->where));
  add_line(l, 1, text_string(&text));
  add_obligations(l, 2, def->obligations);
}

// A stage's boxes are shown only where they differ from the whole function's.
static void add_stage_box(Listing *l, const char *keyword, Box box, Box whole) {
  const char *text = box_text(l->ir, box);
  if (strcmp(text, box_text(l->ir, whole)))
    add_line(l, 2, ir_format(l->ir, "%s %s", keyword, text));
}

static void add_unit(Listing *l, const Unit *unit) {
  Ir *ir = l->ir;
  const Func *f = unit->func;
  const Region *root = unit->root;
  const char *keyword = f->kind == FUNC_INPUT    ? "input"
                        : f->kind == FUNC_OUTPUT ? "output"
                                                 : "func";
  add_line(l, 0, ir_format(ir, "%s %s {", keyword, f->name));
  if (root) add_line(l, 1, ir_format(ir, "region %s", box_text(ir, root->storage)));
  for (int k = 0; k < f->stages.count; k++) {
    add_definition(l, &unit->definitions[k]);
    if (!root) continue;
    add_stage_box(l, "computes", root->computed[k], root->storage);
    add_stage_box(l, "loops_over", root->loops[k], root->computed[k]);
  }
  add_line(l, 0, "}");
}

void print_program(Text *out, const Program *program) {
  Ir *ir = program->ir;
  Listing l = {ir};
  if (program->region_lets) {
    vec_each (let, program->region_lets->children)
      if ((*let)->kind == STMT_LET)
        add_line(
            &l, 0,
            ir_format(ir, "let %s = %s", (*let)->symbol->name, print_expr(ir, stmt_expr(*let, 0))));
  }
  vec_each (unit, program->units) add_unit(&l, *unit);
  add_obligations(&l, 0, program->obligations);
  vec_each (check, program->checks)
    add_line(&l, 0,
             ir_format(ir, "check %s, %s", print_expr(ir, check->condition),
                       print_quoted(ir, check->message)));
  add_line(&l, 0, "");
  print_lines(out, l.lines);
}
