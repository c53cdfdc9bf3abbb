// Prints statements as lines, each of which remembers the stage and the statement that it shows.
#include "ir/core/printer.h"

#include <string.h>

// A line is broken beyond WIDTH columns, but keeps LEAST_ROOM however deeply it is indented.
enum { WIDTH = 100, LEAST_ROOM = 64, STEP = 2, HANGING = 4 };

// An entry of a map, and what to put back when its scope ends.
typedef struct Undo {
  Map *map;
  const void *key, *value;
} Undo;

typedef struct StmtPrinter {
  Printer p;
  PrintedLines *lines;
  PrintedLine line; // The line being written. Its text is in `p.out` until it ends.
  Map name_counts;  // For each name, how many symbols in scope have it.
  Vec(Undo) undo;
} StmtPrinter;

const char *loop_keyword(LoopKind kind) {
  static const char *const words[] = {"for",       "parallel",   "vectorized", "unrolled",
                                      "gpu_block", "gpu_thread", "gpu_lane"};
  return words[kind];
}

const char *memory_keyword(Memory memory) {
  static const char *const words[] = {"memory", "heap", "stack", "register", "shared", "constant"};
  return words[memory];
}

enum { NO_BREAK = -1, BREAK_RANKS = 4 };

// The cost of breaking the line at the space `at`: 0 for the best places, or NO_BREAK.
static int break_rank(const char *at) {
  static const struct {
    const char *text;
    int rank;
  } joints[] = {{" = ", 0},  {" threads(", 0}, {" else ", 0}, {" in ", 0}, {" to ", 0},
                {" if ", 0}, {" || ", 1},      {" && ", 1},   {" + ", 2},  {" - ", 2},
                {" | ", 2},  {" & ", 2},       {" * ", 3},    {" / ", 3},  {" % ", 3}};
  if (at[-1] == ',') return 0;
  for (int i = 0; i < COUNT_OF(joints); i++)
    if (!strncmp(at, joints[i].text, strlen(joints[i].text))) return joints[i].rank;
  return NO_BREAK;
}

// Where to break `text`: the last of the cheapest places within `room` columns, or else the first
// place beyond them. 0 if there is none.
static size_t best_break(const char *text, size_t room) {
  size_t best = 0;
  int depth = 0, best_cost = 0;
  bool quoted = false;
  for (size_t i = 1; text[i] && (i <= room || !best); i++) {
    char before = text[i - 1];
    quoted ^= before == '"';
    if (quoted) continue;
    depth += (before == '(' || before == '[') - (before == ')' || before == ']');
    int rank = text[i] == ' ' && i >= room / 4 ? break_rank(text + i) : NO_BREAK;
    if (rank == NO_BREAK || (best && depth * BREAK_RANKS + rank > best_cost)) continue;
    best = i;
    best_cost = depth * BREAK_RANKS + rank;
  }
  return best;
}

void print_line(Ir *ir, PrintedLines *lines, PrintedLine line) {
  const char *rest = line.text;
  for (int hanging = line.indent + HANGING;; line.indent = hanging) {
    size_t room = WIDTH - line.indent > LEAST_ROOM ? (size_t)(WIDTH - line.indent) : LEAST_ROOM;
    size_t cut = strnlen(rest, room + 1) > room ? best_break(rest, room) : 0;
    line.text = cut ? arena_string(&ir->arena, rest, cut) : rest;
    ir_push(ir, lines, line);
    if (!cut) return;
    rest += cut + 1;
  }
}

void print_lines(Text *out, PrintedLines lines) {
  vec_each (line, lines) text_format(out, "%*s%s\n", line->indent, "", line->text);
}

static void add(StmtPrinter *l, const char *text) { text_add(&l->p.out, text); }

static void end_line(StmtPrinter *l) {
  l->line.text = text_string(&l->p.out);
  print_line(l->p.ir, l->lines, l->line);
  l->p.out = (Text){&l->p.ir->arena};
}

static void put_in_scope(StmtPrinter *l, Map *map, const void *key, const void *value) {
  ir_push(l->p.ir, &l->undo, {map, key, map_get(map, key)});
  ir_put(l->p.ir, map, key, value);
}

static void leave_scope(StmtPrinter *l, int count) {
  for (; l->undo.count > count; l->undo.count--) {
    Undo undo = vec_last(l->undo);
    ir_put(l->p.ir, undo.map, undo.key, undo.value);
  }
}

// Unrolling makes several variables of one name. The second is written `name'2`.
static const char *declare(StmtPrinter *l, const Symbol *symbol) {
  const int *before = map_get(&l->name_counts, symbol->name);
  int *count = ir_new(l->p.ir, int);
  *count = before ? *before + 1 : 1;
  put_in_scope(l, &l->name_counts, symbol->name, count);
  if (before)
    put_in_scope(l, &l->p.names, symbol, ir_format(l->p.ir, "%s'%d", symbol->name, *count));
  return printer_symbol(&l->p, symbol);
}

static void define_shared(StmtPrinter *l, ExprList shared) {
  vec_each (node, shared) {
    put_in_scope(l, &l->p.names, *node, NULL);
    printer_define(&l->p, *node);
    end_line(l);
  }
}

// A name lasts to the end of its block, unless a store could change its value.
static void forget_loads(StmtPrinter *l, ExprList shared) {
  vec_each (node, shared)
    if ((*node)->has & HAS_LOAD) ir_put(l->p.ir, &l->p.names, *node, NULL);
}

// An address that is only there to be passed to the runtime.
static bool is_runtime_handle(const Symbol *s) {
  return (s->role == ROLE_BUFFER ? s->element : s->type).code == CODE_HANDLE;
}

static bool is_hidden(const StmtPrinter *l, const Stmt *s) {
  if (!l->p.tidy) return false;
  if (s->kind == STMT_LET) return stmt_expr(s, 0)->type.code == CODE_HANDLE;
  if (s->kind == STMT_ALLOCATE) return is_runtime_handle(s->symbol);
  if (s->kind != STMT_IF || stmt_body(s)->kind != STMT_COLD || !stmt_is_empty(stmt_else(s)))
    return false;
  const Stmt *error = stmt_body(stmt_body(s));
  return error->kind == STMT_RETURN && !expr_is_const(stmt_expr(error, 0));
}

static void add_call(StmtPrinter *l, const char *name, ExprList arguments) {
  ExprList shown = {0};
  vec_each (e, arguments) {
    bool is_address = (*e)->op == OP_VAR ? (*e)->symbol->name && is_runtime_handle((*e)->symbol)
                                         : (*e)->type.code == CODE_HANDLE;
    if (!l->p.tidy || !is_address) ir_push(l->p.ir, &shown, *e);
  }
  text_format(&l->p.out, "%s(", name);
  printer_list(&l->p, shown.items, shown.count);
  add(l, ")");
}

static void add_shape(StmtPrinter *l, const Function *kernel) {
  const int *threads = kernel->threads;
  text_format(&l->p.out, " threads(%d", threads[0]);
  if (threads[1] * threads[2] > 1) text_format(&l->p.out, ", %d, %d", threads[1], threads[2]);
  text_format(&l->p.out, ") shared(%d)", kernel->shared_bytes);
}

static void add_allocation(StmtPrinter *l, const Stmt *s) {
  text_format(&l->p.out, "allocate %s %s %s[",
              s->allocate.on_device ? "device" : memory_keyword(s->symbol->memory),
              type_name(s->symbol->element), declare(l, s->symbol));
  printer_list(&l->p, s->exprs.items, s->exprs.count);
  add(l, "]");
  if (!l->p.tidy && s->allocate.shared_offset)
    text_format(&l->p.out, " at %d", s->allocate.shared_offset);
  if (s->allocate.is_spilled) add(l, " spilled");
}

static void add_store(StmtPrinter *l, const Stmt *s) {
  static const char *const modes[] = {
      [STORE_PLAIN] = "", [STORE_ASYNC] = "async ", [STORE_NON_TEMPORAL] = "non_temporal "};
  bool is_atomic = s->kind == STMT_ATOMIC;
  if (is_atomic && s->atomic.is_uniform && !l->p.tidy) add(l, "uniform ");
  add(l, is_atomic ? "atomic " : modes[s->store.mode]);
  printer_access(&l->p, s->buffer, stmt_expr(s, STORE_INDEX), stmt_expr(s, STORE_PREDICATE));
  text_format(&l->p.out, " %s= ", is_atomic ? op_info(s->atomic.op)->spelling : "");
  printer_expr(&l->p, stmt_expr(s, STORE_VALUE));
}

static const char *subgroup_name(Ir *ir, SubgroupPayload subgroup) {
  switch (subgroup.op) {
  case SUBGROUP_IS_FULL: return "subgroup_is_full";
  case SUBGROUP_ALL_EQUAL: return "subgroup_all_equal";
  case SUBGROUP_ELECT: return "subgroup_elect";
  case SUBGROUP_REDUCE:
    return ir_format(ir, "subgroup_reduce<%s>", op_info(subgroup.combine)->spelling);
  case SUBGROUP_SHUFFLE: return "subgroup_shuffle";
  case SUBGROUP_SHUFFLE_XOR: break;
  }
  return ir_format(ir, "subgroup_shuffle_xor<%d>", subgroup.lane_mask);
}

static const char *instruction_name(Ir *ir, Instruction i) {
  static const char *const keywords[] = {
#define X(name, keyword) [INSTRUCTION_##name] = (keyword),
      WEFT_INSTRUCTIONS(X)
#undef X
  };
  Text name = {&ir->arena};
  text_add(&name, keywords[i.kind]);
  for (int k = 0; k < 2 && i.types[k].bits; k++)
    text_format(&name, ".%s%s", type_name(i.types[k]), i.is_transposed[k] ? ".transposed" : "");
  if (i.count || i.columns) text_format(&name, "<%d>", i.columns ? i.columns : i.count);
  return text_string(&name);
}

// As in `compare_and_swap f[i], a, b`.
static void add_keyword_and_operands(StmtPrinter *l, const Stmt *s) {
  add(l, stmt_info(s->kind)->keyword);
  if (stmt_has(s, BINDS_INSIDE)) text_format(&l->p.out, " %s", declare(l, s->symbol));
  for (int i = 0; i < s->exprs.count; i++) {
    add(l, i ? ", " : " ");
    if (s->buffer && i == STORE_INDEX)
      printer_access(&l->p, s->buffer, stmt_expr(s, i), NULL);
    else
      printer_expr(&l->p, stmt_expr(s, i));
  }
}

static void add_header(StmtPrinter *l, const Stmt *s) {
  Printer *p = &l->p;
  const Expr *e = s->exprs.items;
  // The tidy form has no error codes.
  if (stmt_binds(s) && (!p->tidy || s->kind == STMT_LET || s->kind == STMT_INSTRUCTION))
    text_format(&p->out, "let %s = ", declare(l, s->symbol));
  switch (s->kind) {
  case STMT_LET: printer_expr(p, e[0]); break;
  case STMT_FOR:
    text_format(&p->out, "%s %s in ", loop_keyword(s->loop.kind), printer_symbol(p, s->symbol));
    printer_expr(p, e[FOR_BEGIN]);
    add(l, "..");
    printer_expr(p, e[FOR_END]);
    if (!stmt_may_end_early(s)) break;
    add(l, " while ");
    printer_expr(p, e[FOR_CONDITION]);
    break;
  case STMT_IF_FEATURE:
    text_format(&p->out, "if_feature %s", device_feature_name(s->feature));
    break;
  case STMT_STORE:
  case STMT_ATOMIC: add_store(l, s); break;
  case STMT_SUBGROUP: add_call(l, subgroup_name(p->ir, s->subgroup), s->exprs); break;
  case STMT_INSTRUCTION: add_call(l, instruction_name(p->ir, s->instruction), s->exprs); break;
  case STMT_ALLOCATE: add_allocation(l, s); break;
  case STMT_PRODUCE: text_format(&p->out, "produce %s", stage_name(p->ir, s->stage)); break;
  case STMT_CALL: add_call(l, s->callee, s->exprs); break;
  case STMT_INVOKE:
  case STMT_PARALLEL:
  case STMT_LAUNCH:
    if (s->kind != STMT_INVOKE) text_format(&p->out, "%s ", stmt_info(s->kind)->keyword);
    add_call(l, s->function->name, s->exprs);
    break;
  case STMT_FAIL:
    text_format(&p->out, "fail %s%s", print_quoted(p->ir, s->fail.message),
                s->exprs.count ? ", " : "");
    printer_list(p, e, s->exprs.count);
    break;
  case STMT_ASYNC_WAIT: text_format(&p->out, "async_wait(%d)", s->groups_in_flight); break;
  default: add_keyword_and_operands(l, s);
  }
}

static void add_stmt(StmtPrinter *l, const Stmt *s);

static void open_body(StmtPrinter *l, bool runs_rarely) {
  add(l, runs_rarely ? " {  # rare" : " {");
  end_line(l);
  l->line.indent += STEP;
}

static void add_body(StmtPrinter *l, const Stmt *body) {
  int scope = l->undo.count;
  add_stmt(l, body);
  leave_scope(l, scope);
  l->line.indent -= STEP;
  add(l, "}");
}

// The kernel in place of its launch, after the values that the host works out for it.
static void add_kernel_in_place(StmtPrinter *l, const Stmt *launch) {
  const Function *kernel = launch->function;
  text_format(&l->p.out, "launch %s blocks(", kernel->name);
  printer_list(&l->p, launch->exprs.items + LAUNCH_BLOCKS, 3);
  add(l, ")");
  add_shape(l, kernel);
  open_body(l, false);
  for (int i = 0; i < kernel->parameters.count; i++) {
    const Symbol *parameter = kernel->parameters.items[i];
    Expr value = printer_shown(&l->p, stmt_expr(launch, LAUNCH_ARGUMENTS + i));
    if (value->op == OP_VAR) {
      put_in_scope(l, &l->p.names, parameter, printer_symbol(&l->p, value->symbol));
      continue;
    }
    text_format(&l->p.out, "let %s = ", parameter->name);
    printer_expr(&l->p, value);
    add(l, "  # on the host");
    end_line(l);
  }
  add_body(l, kernel->body);
  end_line(l);
}

// The tidy form shows a STMT_COLD as a comment on the brace around it.
static bool is_rare(const StmtPrinter *l, const Stmt *child) {
  return l->p.tidy && child->kind == STMT_COLD;
}

static void add_own_lines(StmtPrinter *l, const Stmt *s) {
  ExprList shared = printer_shared(&l->p, s->exprs.items, s->exprs.count);
  define_shared(l, shared);
  if (s->kind == STMT_LAUNCH && l->p.tidy) {
    add_kernel_in_place(l, s);
    return;
  }
  add_header(l, s);
  forget_loads(l, shared);
  if (s->children.count && !(s->kind == STMT_ALLOCATE && l->p.tidy)) {
    open_body(l, stmt_has(s, BRANCHES) && is_rare(l, stmt_body(s)));
    add_body(l, stmt_body(s));
  }
  for (int i = 1; i < s->children.count; i++) {
    const Stmt *child = s->children.items[i];
    if (stmt_is_empty(child)) continue;
    add(l, s->kind == STMT_FINALLY ? " finally" : " else");
    open_body(l, is_rare(l, child));
    add_body(l, child);
  }
  end_line(l);
}

static void add_stmt(StmtPrinter *l, const Stmt *s) {
  PrintedLine outer = l->line;
  int scope = l->undo.count;
  bool is_group =
      s->kind == STMT_BLOCK || (l->p.tidy && (s->kind == STMT_FINALLY || s->kind == STMT_COLD));
  if (!is_group && !is_hidden(l, s)) {
    const Func *stored = s->kind == STMT_ALLOCATE ? s->symbol->func : NULL;
    if (s->stage) l->line.stage = s->stage;
    if (stored && stored->stages.count) l->line.stage = stored->stages.items[0];
    l->line.pos = s->pos;
    l->line.mark = s->mark;
    add_own_lines(l, s);
    l->line = outer;
  }
  // In the tidy form a buffer lasts to the end of the block, like a let.
  if (is_group || (s->kind == STMT_ALLOCATE && l->p.tidy))
    vec_each (child, s->children) add_stmt(l, *child);
  if (s->children.count) leave_scope(l, scope);
}

void print_tidy_stmt(Ir *ir, PrintedLines *lines, const Stmt *s, int indent) {
  add_stmt(&(StmtPrinter){.p = {.ir = ir, .tidy = true, .out = {&ir->arena}},
                          .lines = lines,
                          .line = {.indent = indent}},
           s);
}

static void add_function(Ir *ir, PrintedLines *lines, const Function *f) {
  if (!f || !f->body) return;
  StmtPrinter l = {
      .p = {.ir = ir, .out = {&ir->arena}}, .lines = lines, .line = {.stage = f->stage}};
  text_format(&l.p.out, "%s %s(", f->kind == FUNCTION_KERNEL ? "kernel" : "function", f->name);
  vec_each (parameter, f->parameters)
    text_format(&l.p.out, "%s%s", parameter == f->parameters.items ? "" : ", ", (*parameter)->name);
  add(&l, ")");
  if (f->kind == FUNCTION_KERNEL && f->threads[0]) add_shape(&l, f);
  open_body(&l, false);
  add_body(&l, f->body);
  end_line(&l);
  ir_push(ir, lines, {""});
}

void print_module_lines(Ir *ir, PrintedLines *lines, const Module *module) {
  add_function(ir, lines, module->entry);
  vec_each (f, module->host) add_function(ir, lines, *f);
  vec_each (f, module->kernels) add_function(ir, lines, *f);
  vec_each (f, module->kernels) add_function(ir, lines, (*f)->baseline);
}

void print_module(Ir *ir, Text *out, const Module *module) {
  PrintedLines lines = {0};
  print_module_lines(ir, &lines, module);
  print_lines(out, lines);
}
