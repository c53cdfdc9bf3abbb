// The text outputs: `stmt`, `conceptual_stmt` and `loop_nest`.
#include "compiler/tools/report/measure.h"

#include <math.h>
#include <string.h>

const char *level_in_words(Ir *ir, const Level *level) {
  if (level->kind != LEVEL_LOOP) return level->kind == LEVEL_ROOT ? "root" : "inline";
  return ir_format(ir, "%s.%s", stage_name(ir, level->stage), level->loop);
}

static void add_argument(Text *out, const Argument *argument) {
  const Func *f = argument->buffer;
  text_format(out, "%s%s: ", f && func_is_in_place(f) ? "inout " : "", argument->name);
  if (!f) {
    text_add(out, type_name(argument->scalar->type));
    return;
  }
  for (int i = 0; i < f->types.count; i++)
    text_format(out, "%s%s",
                i                    ? ", "
                : f->types.count > 1 ? "("
                                     : "",
                type_name(f->types.items[i]));
  text_add(out, f->types.count > 1 ? ")[" : "[");
  for (int d = 0; d < f->dimensions; d++)
    text_format(out, "%s%s", d ? ", " : "", f->coordinates[d]->name);
  text_add(out, "]");
}

static const char *heading(Ir *ir, const Pipeline *pipeline) {
  Text sides[2] = {{&ir->arena}, {&ir->arena}};
  vec_each (argument, pipeline->arguments) {
    Text *side = &sides[argument->buffer && argument->buffer->kind == FUNC_OUTPUT];
    if (side->length) text_add(side, ", ");
    add_argument(side, argument);
  }
  return ir_format(ir, "pipeline %s(%s) -> (%s) {", pipeline->name, text_string(&sides[0]),
                   text_string(&sides[1]));
}

static void add_check(Report *r, PrintedLines *lines, Expr condition, const char *message,
                      Pos pos) {
  const char *text = ir_format(r->ir, "check %s else %s", print_tidy_expr(r->ir, condition),
                               print_quoted(r->ir, message));
  print_line(r->ir, lines, (PrintedLine){text, 2, .pos = pos});
}

static void add_needs(Report *r, PrintedLines *lines, const Func *f) {
  Ir *ir = r->ir;
  const Unit *unit = unit_of(&r->program, f);
  for (int d = 0; unit && unit->root && d < f->dimensions; d++) {
    Box box = unit->root->storage;
    const char *text =
        ir_format(ir, "needs %s.%s from %s to %s%s%s", f->name, f->coordinates[d]->name,
                  print_tidy_expr(ir, box.dims[d].lo), print_tidy_expr(ir, box.dims[d].hi),
                  expr_is_true(box.used) ? "" : " if ",
                  expr_is_true(box.used) ? "" : print_tidy_expr(ir, box.used));
    print_line(ir, lines, (PrintedLine){text, 2, .pos = f->pos});
  }
}

// Lists the entry checks as conditions. The real code passes tables to the runtime instead.
static void add_entry(Report *r, PrintedLines *lines) {
  Ir *ir = r->ir;
  const Program *program = &r->program;
  bool checks = !target_has(program->target, FEATURE_NO_ASSERTS);
  ir_push(
      ir, lines,
      {"# Runs first. The runtime also checks each buffer's type, shape and strides, and answers"});
  ir_push(ir, lines,
          {"# bounds queries. If the outputs are empty, nothing is needed or computed."});
  ir_push(ir, lines, {"entry_checks {"});
  vec_each (a, r->pipeline->assertions)
    if (checks) add_check(r, lines, a->condition, a->message, a->pos);
  print_tidy_stmt(ir, lines, program->region_lets, 2);
  vec_each (argument, r->pipeline->arguments)
    if (argument->buffer && argument->buffer->kind == FUNC_INPUT)
      add_needs(r, lines, argument->buffer);
  vec_each (check, program->checks) {
    Expr condition = check->condition;
    bool is_excused = condition->op == OP_OR && condition->args[0]->op == OP_NOT &&
                      condition->args[0]->args[0] == program->active;
    if (checks && !expr_is_true(condition))
      add_check(r, lines, is_excused ? condition->args[1] : condition, check->message, (Pos){0});
  }
  ir_push(ir, lines, {"}"});
}

PrintedLines listing_of(Report *r, bool conceptual) {
  Ir *ir = r->ir;
  PrintedLines lines = {0};
  print_line(ir, &lines, (PrintedLine){heading(ir, r->pipeline), .pos = r->pipeline->pos});
  ir_push(ir, &lines, {"entry_checks()", 2});
  PrintedLines body = conceptual ? r->conceptual : r->lowered;
  vec_each (line, body) ir_push(ir, &lines, *line);
  ir_push(ir, &lines, {"}"});
  ir_push(ir, &lines, {""});
  add_entry(r, &lines);
  return lines;
}

void report_stmt(Report *r, bool conceptual, Text *out) {
  print_lines(out, listing_of(r, conceptual));
}

// ---- The loop nest

typedef struct Outline {
  Ir *ir;
  Facts *facts;
  Text *out;
  const Stage *stage; // The innermost around this statement.
  // In a cooperative kernel or a loop with a `purpose`, whose branches are its own affair: the
  // stages that have been listed.
  Map *listed;
} Outline;

static void outline(const Outline *o, const Stmt *s, int indent);

static double typical_size(const Outline *o, const Stmt *s) {
  const StmtFacts *sampled = map_get(&o->facts->stmts, s);
  return sampled ? sampled->size : NAN;
}

static bool is_stage_loop(const Stmt *s) {
  return s->kind == STMT_FOR && s->stage && !is_inlined(s->stage->func);
}

// The loop that makes up all of `s`, apart from lets and guards, or null.
static const Stmt *sole_loop(const Stmt *s) {
  if (s->kind == STMT_FOR) return is_stage_loop(s) ? s : NULL;
  if (s->kind == STMT_IF && stmt_is_empty(stmt_else(s))) return sole_loop(stmt_body(s));
  if (s->kind != STMT_BLOCK || !s->children.count) return NULL;
  for (int i = 0; i + 1 < s->children.count; i++)
    if (s->children.items[i]->kind != STMT_LET) return NULL;
  return sole_loop(vec_last(s->children));
}

// Loops with nothing between them share a line. Returns the innermost one's body.
static const Stmt *add_loops(const Outline *o, const Stmt *loop) {
  for (const Stmt *outer = NULL;; outer = loop, loop = sole_loop(stmt_body(loop))) {
    if (!loop) return outer ? stmt_body(outer) : NULL;
    const char *name = loop->symbol->name, *owner = stage_name(o->ir, loop->stage);
    if (!strncmp(name, owner, strlen(owner)) && name[strlen(owner)] == '.')
      name += strlen(owner) + 1;
    if (outer) text_add(o->out, ", ");
    if (!outer || outer->loop.kind != loop->loop.kind)
      text_format(o->out, "%s ", loop_keyword(loop->loop.kind));
    text_add(o->out, name);
    if (!isnan(typical_size(o, loop))) text_format(o->out, " (%.0f)", typical_size(o, loop));
  }
}

static bool is_stored_in_place(const Func *f) {
  const Level *compute = &f->placement.compute, *hoist = &f->placement.hoist;
  if (compute->kind != LEVEL_LOOP || hoist->kind != LEVEL_LOOP) return compute->kind != LEVEL_LOOP;
  return compute->stage == hoist->stage && !strcmp(compute->loop, hoist->loop);
}

static const char *storage_in_words(Ir *ir, Memory memory, double bytes) {
  static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB"};
  if (isnan(bytes)) return memory_keyword(memory);
  int unit = 0;
  for (; bytes >= 1024 && unit + 1 < COUNT_OF(units); unit++) bytes /= 1024;
  return ir_format(ir, "%g %s %s", round(bytes * 10) / 10, units[unit], memory_keyword(memory));
}

// Whether a stage's own statements check a read along that dimension. Its message says which.
static bool checks_read(const Stmt *s, const Func *input, const char *ending) {
  if (s->kind == STMT_PRODUCE) return false;
  if (s->kind == STMT_FAIL && s->exprs.count) {
    const char *message = s->fail.message, *end = strstr(message, ending);
    return !strncmp(message, input->name, strlen(input->name)) &&
           message[strlen(input->name)] == ' ' && end && !end[strlen(ending)];
  }
  vec_each (child, s->children)
    if (checks_read(*child, input, ending)) return true;
  return false;
}

// As in "table.row, v.i".
static const char *checked_reads(const Outline *o, const Stmt *body) {
  Text list = {&o->ir->arena};
  vec_each (argument, o->facts->report->pipeline->arguments) {
    const Func *f = argument->buffer;
    for (int d = 0; f && d < f->dimensions; d++) {
      const char *name = f->coordinates[d]->name;
      if (f->shape[d].is_checked && checks_read(body, f, ir_format(o->ir, " %s =", name)))
        text_format(&list, "%s%s.%s", list.length ? ", " : "", f->name, name);
    }
  }
  return text_string(&list);
}

// Ends the line of `loop`, which may be null, and lists what is inside it.
static void add_inside(Outline o, const Stmt *loop, const Stmt *body, const char *joint,
                       int indent) {
  Map listed = {0};
  if (loop && loop->loop.purpose) text_format(o.out, "%s%s", joint, loop->loop.purpose);
  if (loop && (loop->loop.is_cooperative || loop->loop.purpose)) o.listed = &listed;
  text_add(o.out, "\n");
  outline(&o, body, indent + 2);
}

static void add_producer(const Outline *o, const Stmt *s, int indent) {
  if (s->stage == o->stage || (o->listed && map_get(o->listed, s->stage))) {
    outline(o, stmt_body(s), indent);
    return;
  }
  if (o->listed) ir_put(o->ir, o->listed, s->stage, s->stage);
  text_format(o->out, "%*s%s:", indent, "", stage_name(o->ir, s->stage));
  if (s->produce.func->kind == FUNC_EXTERN && !s->stage->index)
    text_format(o->out, " extern %s", s->stage->values.items[0]->external->name);
  const Stmt *loop = sole_loop(stmt_body(s));
  if (loop) text_add(o->out, " ");
  const Stmt *rest = loop ? add_loops(o, loop) : stmt_body(s);
  const char *joint = "  # ";
  const FuncFacts *facts = &o->facts->funcs[s->produce.func->id];
  if (!s->stage->index && facts->memory && is_stored_in_place(s->produce.func)) {
    text_format(o->out, "%s%s", joint, storage_in_words(o->ir, facts->memory, facts->bytes));
    joint = ", ";
  }
  double times = recomputation(o->facts, s->produce.func);
  if (!s->stage->index && times >= 1.05) {
    text_format(o->out, "%scomputed %.2f times", joint, times);
    joint = ", ";
  }
  const char *checked = checked_reads(o, stmt_body(s));
  if (*checked) text_format(o->out, "%schecks its reads of %s", joint, checked);
  Outline inner = *o;
  inner.stage = s->stage;
  add_inside(inner, loop, rest, *checked ? ", " : joint, indent);
}

static void outline(const Outline *o, const Stmt *s, int indent) {
  if (s->kind == STMT_PRODUCE) {
    add_producer(o, s, indent);
  } else if (is_stage_loop(s)) {
    text_format(o->out, "%*s", indent, "");
    add_inside(*o, s, add_loops(o, s), "  # ", indent);
  } else if (s->kind == STMT_IF && !o->listed && !stmt_is_empty(stmt_else(s))) {
    text_format(o->out, "%*sif %s\n", indent, "", print_tidy_expr(o->ir, stmt_expr(s, 0)));
    outline(o, stmt_body(s), indent + 2);
    text_format(o->out, "%*selse\n", indent, "");
    outline(o, stmt_else(s), indent + 2);
  } else {
    if (s->kind == STMT_ALLOCATE && s->symbol->func && !is_stored_in_place(s->symbol->func))
      text_format(o->out, "%*sstore %s  # %s\n", indent, "", s->symbol->name,
                  storage_in_words(o->ir, s->symbol->memory, typical_size(o, s)));
    vec_each (child, s->children) outline(o, *child, indent);
  }
}

void report_loop_nest(Report *r, Text *out) {
  Ir *ir = r->ir;
  Outline o = {ir, measure(r, true), out};
  text_format(out,
              "# %s, outermost loops first, with iteration counts and sizes at the typical size\n",
              r->pipeline->name);
  if (o.facts->typical->assumed.length)
    text_format(out, "# An extent with no `~` is taken as %s\n", o.facts->typical->assumed.bytes);
  outline(&o, r->loops, 0);
  Text inlined = {&ir->arena};
  vec_each (f, r->pipeline->funcs)
    if (is_inlined(*f) && (*f)->kind != FUNC_REDUCTION && o.facts->funcs[(*f)->id].needed != 0)
      text_format(&inlined, "%s%s", inlined.length ? ", " : "inlined: ", (*f)->name);
  PrintedLines lines = {0};
  if (inlined.length) print_line(ir, &lines, (PrintedLine){text_string(&inlined)});
  print_lines(out, lines);
}
