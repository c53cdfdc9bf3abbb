// Orders and names a pipeline's functions, and writes their statements.
#include "compiler/transform/source_writer.h"

#include "compiler/front/front.h"
#include "compiler/transform/build.h"
#include "ir/core/print.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

enum { LONGEST_NAME = 120, INDENT = 2, WIDTH = 100 };

// What the outputs need, and in which order to write it.
typedef struct Layout {
  Writer *w;
  Map live, placed;
  Map reads;      // By Func: how many places of other functions read it.
  Map homes;      // By Func: the innermost Repeat whose steps change it.
  Map merged;     // From a function that starts as a copy to the one whose stages it takes over.
  FuncList order; // A counter stands for its `repeat`.
  ExprList externs;
  PrintedLines lines;
} Layout;

// ---- Names

static bool is_taken(const NameSet *set, const char *name) {
  for (; set; set = set->outer)
    if (map_get(&set->hashes, text_key(name))) return true;
  return is_predefined_name(name);
}

void reserve_name(Ir *ir, NameSet *set, const char *name) {
  ir_put(ir, &set->hashes, text_key(name), name);
}

const char *claim_name(Ir *ir, NameSet *set, const char *wanted) {
  Text plain = {&ir->arena};
  for (const char *c = wanted; *c && plain.length < LONGEST_NAME; c++) {
    if (isalnum((unsigned char)*c) || *c == '_')
      text_append(&plain, c, 1);
    else if (isalnum((unsigned char)c[1]))
      text_add(&plain, "_");
  }
  const char *stem = text_string(&plain), *name = stem;
  // Each stem remembers its last suffix, so that many of one name take linear time.
  const void *counter = text_key(ir_format(ir, "%s#", stem));
  int *suffix = map_get(&set->hashes, counter);
  if (!suffix) ir_put(ir, &set->hashes, counter, suffix = ir_new(ir, int));
  while (is_taken(set, name)) name = ir_format(ir, "%s_%d", stem, ++*suffix);
  reserve_name(ir, set, name);
  return name;
}

const char *variable_name(Writer *w, const Symbol *variable) {
  if (!map_get(&w->variables, variable))
    ir_put(w->ir, &w->variables, variable, claim_name(w->ir, &w->local, variable->name));
  return map_get(&w->variables, variable);
}

static void start_statement(Writer *w) {
  w->local = (NameSet){&w->global};
  w->variables = (Map){0};
}

static const char *name_of(const Layout *l, const void *what) {
  return map_get(&l->w->names, what);
}

// ---- What is needed

static int reads_of(const Layout *l, const Func *f) {
  const int *count = map_get(&l->reads, f);
  return count ? *count : 0;
}

static void mark_live(Layout *l, const Func *f);

// `part` is one expression of the text, in which equal calls are written once.
static void mark_calls(Layout *l, const Func *reader, ExprList part) {
  Ir *ir = l->w->ir;
  Map seen = {0};
  ExprList nodes = {0};
  vec_each (e, part)
    if (*e) expr_collect(ir, *e, HAS_CALL, &seen, &nodes);
  vec_each (node, nodes) {
    if ((*node)->op == OP_EXTERN) ir_push(ir, &l->externs, *node);
    if ((*node)->op != OP_CALL || (*node)->func == reader) continue;
    int *count = map_get(&l->reads, (*node)->func);
    if (!count) ir_put(ir, &l->reads, (*node)->func, count = ir_new(ir, int));
    // A boundary condition, an extern stage and a `repeat` take a function by its name.
    *count += 1 + (reader->is_boundary || reader->kind == FUNC_EXTERN);
    mark_live(l, (*node)->func);
  }
}

static void mark_live(Layout *l, const Func *f) {
  if (!f || map_get(&l->live, f)) return;
  ir_put(l->w->ir, &l->live, f, f);
  vec_each (entry, f->stages) {
    const Stage *stage = *entry;
    mark_calls(l, f, stage->values);
    ExprList all = stage_exprs(l->w->ir, stage);
    for (int i = 0; i < all.count - stage->values.count; i++)
      mark_calls(l, f, (ExprList){&all.items[i], 1});
  }
  if (f->kind != FUNC_PREVIOUS) return;
  mark_live(l, carried_by(f)->next);
  mark_live(l, f->repeat->until);
}

// The function that `f` starts as a copy of, if nothing else reads it or it is stored in `f`.
static const Func *sole_source(const Layout *l, const Func *f) {
  bool may_merge = f->kind == FUNC_PLAIN || f->kind == FUNC_OUTPUT || f->kind == FUNC_PREVIOUS;
  const Func *source = may_merge && !f->is_boundary ? copied_func(f) : NULL;
  if (source && map_get(&l->w->style->stored_in, source) == f) return source;
  if (!source || source->kind != FUNC_PLAIN || source->is_boundary) return NULL;
  return reads_of(l, source) == source->types.count ? source : NULL;
}

static const Repeat *innermost(const Repeat *a, const Repeat *b) {
  const Repeat *around = a;
  while (around && around != b) around = around->outer;
  return around == b ? a : b;
}

static bool is_written_inline(const Layout *l, const Func *f) {
  return f->kind == FUNC_REDUCTION &&
         (f->reads_owner || (f->types.count == 1 && reads_of(l, f) == 1));
}

static void place(Layout *l, const Func *f);

// Places what `f` reads, and returns the innermost `repeat` that it depends on.
static const Repeat *place_sources(Layout *l, const Func *f) {
  const Func *merged = sole_source(l, f);
  const Repeat *home = NULL;
  if (merged) {
    ir_put(l->w->ir, &l->merged, f, merged);
    ir_put(l->w->ir, &l->placed, merged, merged);
    home = place_sources(l, merged);
  }
  vec_each (stage, f->stages) {
    ExprList calls = stage_calls(l->w->ir, *stage);
    vec_each (call, calls) {
      place(l, (*call)->func);
      home = innermost(home, map_get(&l->homes, (*call)->func));
    }
  }
  return home;
}

static void place_repeat(Layout *l, const Repeat *repeat) {
  Ir *ir = l->w->ir;
  if (map_get(&l->placed, repeat)) return;
  ir_put(ir, &l->placed, repeat, repeat);
  vec_each (carried, repeat->carried) {
    if (!map_get(&l->live, carried->previous)) continue;
    place_sources(l, carried->previous);
    if (carried->next) place_sources(l, carried->next);
  }
  if (repeat->until) place_sources(l, repeat->until);
  ir_push(ir, &l->order, repeat->counter);
}

static void place(Layout *l, const Func *f) {
  Ir *ir = l->w->ir;
  if (map_get(&l->placed, f) || f->kind == FUNC_INPUT) return;
  f = map_get(&l->w->style->stored_in, f) ?: f;
  ir_put(ir, &l->placed, f, f);
  if (f->kind == FUNC_COUNTER || f->kind == FUNC_PREVIOUS || f->kind == FUNC_FINAL) {
    ir_put(ir, &l->homes, f, f->kind == FUNC_FINAL ? f->repeat->outer : f->repeat);
    if (f->kind == FUNC_FINAL) place_repeat(l, f->repeat);
    if (f->stages.count < 2) return;
    place_sources(l, f);
    ir_push(ir, &l->order, (Func *)f);
    return;
  }
  ir_put(ir, &l->homes, f, place_sources(l, f));
  if (is_written_inline(l, f))
    ir_put(ir, &l->w->inlined, f, f);
  else
    ir_push(ir, &l->order, (Func *)f);
}

static void name_function(Layout *l, const Func *f, const char *wanted) {
  Writer *w = l->w;
  const char *name = name_of(l, f);
  if (!name) name = claim_name(w->ir, &w->global, wanted);
  for (; f; f = map_get(&l->merged, f)) ir_put(w->ir, &w->names, f, name);
}

static void name_functions(Layout *l) {
  vec_each (f, l->order) {
    name_function(l, *f, (*f)->name);
    if ((*f)->kind != FUNC_COUNTER) continue;
    vec_each (carried, (*f)->repeat->carried) {
      if (!map_get(&l->live, carried->previous)) continue;
      name_function(l, carried->previous, carried->final->name);
      ir_put(l->w->ir, &l->w->names, carried->final, name_of(l, carried->previous));
    }
  }
}

// ---- Arguments

static void name_arguments(Writer *w) {
  Ir *ir = w->ir;
  vec_each (argument, w->pipeline->arguments) {
    const Func *f = argument->buffer;
    const char *name = claim_name(ir, &w->global, f ? f->name : argument->scalar->name);
    ir_put(ir, &w->names, f ? (const void *)f : argument->scalar, name);
  }
  vec_each (argument, w->pipeline->arguments) {
    const Func *f = argument->buffer;
    NameSet dimensions = {0};
    for (int d = 0; f && d < f->dimensions; d++) {
      const char *name = ir_format(ir, "%s.%s", (const char *)map_get(&w->names, f),
                                   claim_name(ir, &dimensions, f->coordinates[d]->name));
      ir_put(ir, &w->names, f->shape[d].min, ir_format(ir, "%s.min", name));
      ir_put(ir, &w->names, f->shape[d].extent, ir_format(ir, "%s.extent", name));
      ir_put(ir, &w->names, f->shape[d].stride, ir_format(ir, "%s.stride", name));
    }
  }
}

static void add_clause(Writer *w, Text *out, const char *word, Expr value) {
  if (value) text_format(out, " %s %s", word, source_expr(w, value, false));
}

static void add_dimension(Writer *w, Text *out, const Shape *s, bool is_first) {
  const char *name = strchr(map_get(&w->names, s->min), '.') + 1;
  text_append(out, name, strcspn(name, "."));
  bool starts_at_zero = s->fixed_extent && s->fixed_min && expr_is_int(s->fixed_min, 0);
  if (!starts_at_zero) add_clause(w, out, "min", s->fixed_min);
  add_clause(w, out, starts_at_zero ? "=" : "extent", s->fixed_extent);
  if (!is_first || !s->fixed_stride || !expr_is_int(s->fixed_stride, 1))
    add_clause(w, out, "stride", s->fixed_stride);
  if (is_first && !s->fixed_stride) text_add(out, " stride any");
  if (s->min_multiple) text_format(out, " min %% %d", s->min_multiple);
  if (s->extent_multiple) text_format(out, " extent %% %d", s->extent_multiple);
  if (s->stride_multiple) text_format(out, " stride %% %d", s->stride_multiple);
  if (!s->estimate || (s->fixed_extent && expr_is_int(s->fixed_extent, s->estimate))) return;
  text_add(out, " ~ ");
  if (s->typical_min) text_format(out, "%d..", s->typical_min);
  text_format(out, "%" PRId64, s->typical_min + s->estimate);
}

static const char *argument_text(Writer *w, const Argument *a) {
  const Func *f = a->buffer;
  const char *name = map_get(&w->names, f ? (const void *)f : a->scalar);
  Text out = {&w->ir->arena};
  start_statement(w);
  text_format(&out, "%s: ", name);
  if (!f) {
    text_add(&out, a->points_to_const ? "const_pointer" : source_type(w, a->scalar->type));
    add_clause(w, &out, "=", a->default_value);
    if (a->estimate != a->default_value) add_clause(w, &out, "~", a->estimate);
    add_clause(w, &out, "min", a->least);
    add_clause(w, &out, "max", a->most);
  } else {
    for (int i = 0; i < f->types.count; i++)
      text_format(&out, "%s%s",
                  i                    ? ", "
                  : f->types.count > 1 ? "("
                                       : "",
                  source_type(w, f->types.items[i]));
    text_add(&out, f->types.count > 1 ? ")[" : "[");
    for (int d = 0; d < f->dimensions; d++) {
      text_add(&out, d ? ", " : "");
      add_dimension(w, &out, &f->shape[d], !d);
    }
    text_add(&out, "]");
    if (a->alignment) text_format(&out, " align %d", a->alignment);
  }
  if (strcmp(name, a->name) != 0) text_format(&out, " as \"%s\"", a->name);
  return text_string(&out);
}

static void add_line(Layout *l, int indent, const char *text) {
  Ir *ir = l->w->ir;
  bool fits = (size_t)indent + strlen(text) <= WIDTH;
  char *rest = ir_format(ir, "%s", text);
  for (char *c = rest; fits && *c; c++)
    if (*c == '\n') *c = ' ';
  for (int hanging = 0; rest; hanging = 2 * INDENT)
    print_line(ir, &l->lines, (PrintedLine){strsep(&rest, "\n"), indent + hanging});
}

static void add_signature(Layout *l) {
  Writer *w = l->w;
  add_line(l, 0, ir_format(w->ir, "pipeline %s(", w->pipeline->name));
  bool has_outputs = false;
  vec_each (a, w->pipeline->arguments) {
    bool is_output = a->buffer && a->buffer->kind == FUNC_OUTPUT;
    if (is_output && !has_outputs) add_line(l, 0, ") -> (");
    has_outputs |= is_output;
    add_line(l, 2 * INDENT, ir_format(w->ir, "%s,", argument_text(w, a)));
  }
  add_line(l, 0, ") {");
}

// ---- Uniform values

static void count_uniform(Layout *l, Expr e, Map *counts, ExprList *found) {
  Ir *ir = l->w->ir;
  int *count = map_get(counts, e);
  if (!count) ir_put(ir, counts, e, count = ir_new(ir, int));
  if ((*count)++) return;
  for (int i = 0; i < e->count; i++) count_uniform(l, e->args[i], counts, found);
  if (expr_is_uniform(e) && e->op != OP_LIKELY && !type_is_bool(e->type)) ir_push(ir, found, e);
}

// Gives a `let` to each long uniform value that is used twice, or that has a name.
static void add_lets(Layout *l) {
  enum { SHORT_DEPTH = 2 };
  Writer *w = l->w;
  Map counts = {0};
  ExprList found = {0};
  FuncList funcs = needed_funcs(w->ir, w->pipeline);
  vec_each (f, funcs) {
    vec_each (stage, (*f)->stages) {
      ExprList all = stage_exprs(w->ir, *stage);
      vec_each (e, all) count_uniform(l, *e, &counts, &found);
    }
  }
  vec_each (e, found) {
    const char *hint = map_get(&w->style->hints, *e);
    if ((*e)->depth <= SHORT_DEPTH || (!hint && *(int *)map_get(&counts, *e) < 2)) continue;
    start_statement(w);
    const char *value = source_values(w, e, 1), *name = claim_name(w->ir, &w->global, hint ?: "n");
    add_line(l, INDENT, ir_format(w->ir, "let %s = %s", name, value));
    ir_put(w->ir, &w->names, *e, name);
  }
}

// ---- Statements

static const char *left_side(Layout *l, const char *name, const Stage *stage) {
  Text out = {&l->w->ir->arena};
  start_statement(l->w);
  for (int d = 0; d < stage->func->dimensions; d++)
    text_format(&out, "%s%s", d ? ", " : "", source_expr(l->w, stage->left[d], false));
  return ir_format(l->w->ir, "%s(%s)", name, text_string(&out));
}

static const char *stage_text(Layout *l, const Stage *stage) {
  Writer *w = l->w;
  const char *left = left_side(l, name_of(l, stage->func), stage), *assignment = "=";
  ExprList values = stage->values;
  if (stage->index && values.count == 1 && values.items[0]->op == OP_ADD &&
      !values.items[0]->strict &&
      values.items[0]->args[0] == expr_call(w->ir, stage->func, 0, stage->left)) {
    values.items = (Expr *)&values.items[0]->args[1];
    assignment = "+=";
  }
  const char *right = source_values(w, values.items, values.count);
  const char *loops = source_loops(w, stage);
  // An update of every point must not look like a second definition.
  bool replaces = stage->index && !*loops && *assignment == '=';
  for (int d = 0; d < stage->func->dimensions; d++) replaces &= stage_is_pure(stage, d);
  return ir_format(w->ir, strchr(right, '\n') ? "%s %s\n%s%s" : "%s %s %s%s", left, assignment,
                   right, replaces ? " where true" : loops);
}

static const char *boundary_text(Layout *l, const Func *f) {
  Writer *w = l->w;
  Boundary b = read_boundary(w->ir, f);
  Text out = {&w->ir->arena};
  start_statement(w);
  text_format(&out, "%s = %s(%s", name_of(l, f),
              b.op == OP_SELECT ? "constant_exterior" : op_info(b.op)->spelling,
              name_of(l, b.source));
  if (b.op == OP_SELECT)
    text_format(&out, ", %s", source_values(w, b.exterior.items, b.exterior.count));
  for (int d = 0; d < f->dimensions; d++)
    text_format(&out, ", %s",
                b.ranges[d].begin ? source_range(w, b.ranges[d].begin, b.ranges[d].end) : "_");
  return ir_format(w->ir, "%s)", text_string(&out));
}

static const char *extern_stage_text(Layout *l, const Func *f) {
  Expr call = f->stages.items[0]->values.items[0];
  Text out = {&l->w->ir->arena};
  start_statement(l->w);
  for (int i = 0; i < call->count; i++) {
    Expr operand = call->args[i];
    if (!call->external->parameters.items[i].is_buffer)
      text_format(&out, "%s%s", i ? ", " : "", source_expr(l->w, operand, true));
    else if (!operand->element)
      text_format(&out, "%s%s", i ? ", " : "", name_of(l, operand->func));
  }
  return ir_format(l->w->ir, "%s = %s(%s)", name_of(l, f), call->external->name, text_string(&out));
}

static void add_function(Layout *l, const Func *f, int indent) {
  Writer *w = l->w;
  const Func *merged = map_get(&l->merged, f);
  if (merged) add_function(l, merged, indent);
  if (f->is_boundary && read_boundary(w->ir, f).source) {
    add_line(l, indent, boundary_text(l, f));
  } else if (f->kind == FUNC_EXTERN) {
    add_line(l, indent, extern_stage_text(l, f));
  } else if (f->kind == FUNC_REDUCTION) {
    const char *left = left_side(l, name_of(l, f), f->stages.items[0]);
    add_line(l, indent,
             ir_format(w->ir, "%s = %s", left, source_reduction(w, f, f->stages.items[0]->left)));
  } else {
    for (int k = merged || f->kind == FUNC_FINAL; k < f->stages.count; k++)
      add_line(l, indent, stage_text(l, f->stages.items[k]));
  }
}

static void add_next(Layout *l, const Carried *carried, int indent) {
  // Where the source's `next` was under an `if` that is false, this one changes no point.
  Stage step = *(carried->next ? carried->next : carried->final)->stages.items[0];
  Expr none = integer(l->w->ir, 0);
  step.over = (__typeof__(step.over)){0};
  for (int d = 0; d < step.func->dimensions; d++)
    ir_push(l->w->ir, &step.over,
            {step.func->coordinates[d], carried->begin[d] ?: none, carried->end[d] ?: none});
  ir_put(l->w->ir, &l->w->names, step.func, name_of(l, carried->previous));
  add_line(l, indent, ir_format(l->w->ir, "next %s", stage_text(l, &step)));
}

static void add_block(Layout *l, const Repeat *home, int indent);

static void add_repeat(Layout *l, const Repeat *repeat, int indent) {
  Writer *w = l->w;
  vec_each (carried, repeat->carried)
    if (map_get(&l->live, carried->previous)) add_function(l, carried->previous, indent);
  start_statement(w);
  add_line(l, indent,
           ir_format(w->ir, "repeat %s in %s {", name_of(l, repeat->counter),
                     source_range(w, repeat->begin, repeat->end)));
  add_block(l, repeat, indent + INDENT);
  vec_each (carried, repeat->carried)
    if (map_get(&l->live, carried->previous)) add_next(l, carried, indent + INDENT);
  start_statement(w);
  if (repeat->until)
    add_line(l, indent + INDENT,
             ir_format(w->ir, "until %s",
                       source_values(w, repeat->until->stages.items[0]->values.items, 1)));
  add_line(l, indent, "}");
}

static void add_block(Layout *l, const Repeat *home, int indent) {
  vec_each (f, l->order) {
    bool is_repeat = (*f)->kind == FUNC_COUNTER;
    if ((is_repeat ? (*f)->repeat->outer : map_get(&l->homes, *f)) != home) continue;
    if (is_repeat)
      add_repeat(l, (*f)->repeat, indent);
    else
      add_function(l, *f, indent);
  }
}

// ---- Externs

// Parameters `first` to `end`. The elements of a tuple are named "name.0", "name.1" and so on.
static const char *parameters_text(Ir *ir, const Extern *external, int first, int end) {
  Text out = {&ir->arena};
  for (int i = first; i < end; i++) {
    const ExternParameter *p = &external->parameters.items[i];
    size_t length = strcspn(p->name, ".");
    bool is_tuple = p->name[length], starts = !is_tuple || !strcmp(p->name + length, ".0");
    bool ends = !is_tuple || i + 1 == end || strncmp(p[1].name, p->name, length + 1) != 0;
    text_add(&out, i > first ? ", " : "");
    if (starts) text_format(&out, "%.*s: %s", (int)length, p->name, is_tuple ? "(" : "");
    text_add(&out, p->type.code == CODE_HANDLE ? "pointer" : type_name(p->type));
    if (!ends || !p->is_buffer) continue;
    text_add(&out, is_tuple ? ")[" : "[");
    for (int d = 0; d < p->dimensions; d++) text_format(&out, "%sx%d", d ? ", " : "", d);
    text_add(&out, "]");
    for (int d = 0; p->order && d < p->dimensions; d++)
      text_format(&out, "%sx%d%s", d ? ", " : " order (", p->order[d],
                  d + 1 == p->dimensions ? ")" : "");
  }
  return text_string(&out);
}

static const char *extern_text(Ir *ir, Expr call) {
  const Extern *e = call->external;
  return ir_format(ir, e->is_stage ? "extern %s%s(%s) -> (%s)\n" : "extern %s%s(%s) -> %s\n",
                   e->on_device ? "gpu " : "", e->name, parameters_text(ir, e, 0, call->count),
                   e->is_stage ? parameters_text(ir, e, call->count, e->parameters.count)
                               : type_name(call->type));
}

void source_add(SourceFile *file, const Pipeline *pipeline, const SourceStyle *style) {
  Ir *ir = file->ir;
  Writer w = {ir, pipeline, style};
  Layout l = {&w};
  vec_each (a, pipeline->arguments)
    if (a->buffer && a->buffer->kind == FUNC_OUTPUT) mark_live(&l, a->buffer);
  vec_each (a, pipeline->arguments)
    if (a->buffer) place(&l, a->buffer);
  vec_each (call, l.externs) {
    const char *name = (*call)->external->name;
    if (!map_get(&file->declared, text_key(name)))
      ir_push(ir, &file->externs, extern_text(ir, *call));
    ir_put(ir, &file->declared, text_key(name), name);
    reserve_name(ir, &w.global, name);
  }
  name_arguments(&w);
  name_functions(&l);
  add_signature(&l);
  vec_each (assertion, pipeline->assertions) {
    start_statement(&w);
    add_line(&l, INDENT,
             ir_format(ir, "assert %s, %s", source_expr(&w, assertion->condition, false),
                       source_string(ir, assertion->message)));
  }
  add_lets(&l);
  add_block(&l, NULL, INDENT);
  add_line(&l, 0, "}");
  Text text = {&ir->arena};
  print_lines(&text, l.lines);
  ir_push(ir, &file->pipelines, text_string(&text));
}

const char *source_text(const SourceFile *file) {
  Text text = {&file->ir->arena};
  vec_each (declaration, file->externs) text_add(&text, *declaration);
  vec_each (pipeline, file->pipelines)
    text_format(&text, "%s%s", text.length ? "\n" : "", *pipeline);
  return text_string(&text);
}
