// Turns the statements of a schedule block into directives. Whether they are legal is for
// ir/schedule to say.
#include "compiler/front/elaborate.h"

#include <string.h>

// What the next directive of a chain such as `f.update(0).split(...)` applies to.
typedef struct Subject {
  Func *func;
  Stage *stage; // If one was named.
} Subject;

typedef struct Chain {
  Front *f;
  Scope *scope;
  const Place *place; // For the function that the chain makes, or null.
  const Node *maker;  // The last call in it that makes one.
} Chain;

static bool is_method(const Node *node) {
  return node->kind == NODE_CALL && node->a->kind == NODE_MEMBER;
}

static bool is_method_named(const Node *node, const char *name) {
  return is_method(node) && !strcmp(node->a->name, name);
}

static Subject select_stage(Front *f, Subject subject, const Node *call, Scope *scope) {
  const char *what = call->a->name;
  Func *func = subject.func;
  bool is_update = !strcmp(what, "update");
  expect_arguments(f, call, what, !is_update, 1);
  if (subject.stage)
    ir_error(f->ir, call->pos, "'%s' follows a function, and '%s' is already one of its stages",
             what, stage_name(f->ir, subject.stage));
  int64_t k = 0;
  if (call->list.count)
    k = as_constant_integer(f, elaborate(f, call->list.items[0], scope), "the number of a stage",
                            node_start(call->list.items[0]));
  FuncList reductions = func_info(f, func)->reductions;
  int count = is_update ? func->stages.count - 1 : reductions.count;
  if (count <= 0) ir_error(f->ir, call->pos, "'%s' has no %ss", func->name, what);
  if (k < 0 || k >= count)
    ir_error(f->ir, call->pos, "'%s' has %d %s%s, and they count from 0", func->name, count, what,
             plural(count));
  return is_update ? (Subject){func, func->stages.items[k + 1]} : (Subject){reductions.items[k]};
}

static Subject evaluate_function(Front *f, const Node *node, Scope *scope) {
  Value v = elaborate(f, node, scope);
  if (v.kind != VALUE_FUNCTION)
    ir_error(f->ir, node_start(node), "expected a function, found %s", describe_value(f, v));
  if (map_get(&f->unschedulable, v.function->func)) diag_escape(&f->ir->diag);
  return (Subject){v.function->func};
}

// An argument that names a stage, as `g` does in `compute_at(g, x)` and `in(g)`.
static Stage *evaluate_stage(Front *f, const Node *node, Scope *scope) {
  bool selects = is_method_named(node, "update") || is_method_named(node, "reduction");
  Subject subject = evaluate_function(f, selects ? node->a->a : node, scope);
  if (selects) subject = select_stage(f, subject, node, scope);
  if (map_get(&f->unschedulable, subject.func)) diag_escape(&f->ir->diag);
  if (subject.stage) return subject.stage;
  if (!subject.func->stages.count)
    ir_error(f->ir, node_start(node), "'%s' is an input, which has no loops and reads nothing",
             subject.func->name);
  return subject.func->stages.items[subject.func->kind == FUNC_REDUCTION];
}

// Each form is a letter for each argument: n for a name, v for a number, c for a condition, s for a
// stage, b for a buffer and m for a kind of memory. A `*` is any number of names.
static const struct {
  const char *forms, *usage;
} signatures[DIRECTIVE_COUNT] = {
    [DIRECTIVE_SPLIT] = {"nnnv", "(x, outer, inner, n)"},
    [DIRECTIVE_FUSE] = {"nnn", "(inner, outer, both)"},
    [DIRECTIVE_REORDER] = {"*", "(innermost, ...)"},
    [DIRECTIVE_TILE] = {"nnv nnnv nnnnvv nnnnnnvv nnnnnnvvv nnnnnnnnnvvv",
                        "(x, y, xo, yo, xi, yi, w, h), with or without xo and yo"},
    [DIRECTIVE_GPU_TILE] = {"nnv nnnv nnnnvv nnnnnnvv nnnnnnvvv nnnnnnnnnvvv",
                            "(x, y, xo, yo, xi, yi, w, h), with or without xo and yo, for one to "
                            "three loops"},
    [DIRECTIVE_VECTORIZE] = {"n nv", "(x) or (x, n)"},
    [DIRECTIVE_UNROLL] = {"n nv", "(x) or (x, n)"},
    [DIRECTIVE_PARALLEL] = {"n nv", "(x) or (x, n)"},
    [DIRECTIVE_GPU_BLOCKS] = {"*", "(x, ...)"},
    [DIRECTIVE_GPU_THREADS] = {"*", "(x, ...)"},
    [DIRECTIVE_GPU_LANES] = {"n", "(x)"},
    [DIRECTIVE_GPU_SINGLE_THREAD] = {"", "()"},
    [DIRECTIVE_ATOMIC] = {"", "()"},
    [DIRECTIVE_SCAN] = {"", "()"},
    [DIRECTIVE_REDUCE] = {"", "()"},
    [DIRECTIVE_WAVEFRONT] = {"", "()"},
    [DIRECTIVE_CONTRACT] = {" vv vvv", "(), (columns, rows) or (columns, rows, steps)"},
    [DIRECTIVE_STAGES] = {"v", "(n)"},
    [DIRECTIVE_SPLIT_SUM] = {"v", "(parts)"},
    [DIRECTIVE_PREFETCH] = {"bnnv", "(buffer, at, from, iterations)"},
    [DIRECTIVE_SPECIALIZE] = {"c", "(condition) { directives }"},
    [DIRECTIVE_RFACTOR] = {"*", "(r, u)"},
    [DIRECTIVE_FUSE_WITH] = {"s", "(reduction)"},
    [DIRECTIVE_PRECOMPUTE] = {"*", "(variable, ...)"},
    [DIRECTIVE_GATHER] = {"*", "() or (variable, ...)"},
    [DIRECTIVE_COMPUTE_WITH] =
        {"s", "(function), and joins the loops of a scan, a reduction or a contraction; "
              "in place of Halide's, define one function that gives a tuple"},
    [DIRECTIVE_REORDER_STEPS] = {"*", "(innermost, ...)"},
    [DIRECTIVE_MERGE_UPDATES] = {"", "()"},
    [DIRECTIVE_IN] = {" s", "() or (reader)"},
    [DIRECTIVE_CLONE_IN] = {"s", "(reader)"},
    [DIRECTIVE_COMPUTE_ROOT] = {"", "()"},
    [DIRECTIVE_COMPUTE_INLINE] = {"", "()"},
    [DIRECTIVE_COMPUTE_AT] = {"sn", "(stage, loop)"},
    [DIRECTIVE_STORE_ROOT] = {"", "()"},
    [DIRECTIVE_STORE_AT] = {"sn", "(stage, loop)"},
    [DIRECTIVE_HOIST_STORAGE] = {"sn", "(stage, loop)"},
    [DIRECTIVE_BOUND] = {"nvv", "(x, min, extent)"},
    [DIRECTIVE_ALIGN_BOUNDS] = {"nv", "(x, n)"},
    [DIRECTIVE_FOLD_STORAGE] = {"nv", "(x, n)"},
    [DIRECTIVE_ALIGN_STORAGE] = {"nv", "(x, n)"},
    [DIRECTIVE_DEINTERLEAVE_STORAGE] = {"nv", "(x, n)"},
    [DIRECTIVE_REORDER_STORAGE] = {"*", "(innermost, ...)"},
    [DIRECTIVE_STORE_IN] = {"m", "(stack), (heap), (shared) or (register)"},
    [DIRECTIVE_RING_BUFFER] = {"v", "(n)"},
};

static const char *form_for(DirectiveKind kind, int count) {
  const char *form = signatures[kind].forms;
  if (*form == '*')
    return count >= (kind != DIRECTIVE_RFACTOR && kind != DIRECTIVE_GATHER) && count <= MAX_LOOPS
               ? form
               : NULL;
  for (;; form += strcspn(form, " ") + 1) {
    if ((int)strcspn(form, " ") == count) return form;
    if (!strchr(form, ' ')) return NULL;
  }
}

static DirectiveKind kind_of(Front *f, const Node *call) {
  for (DirectiveKind kind = 0; kind < DIRECTIVE_COUNT; kind++)
    if (!strcmp(directive_name(kind), call->a->name)) return kind;
  refuse_directive(f, call);
}

static Tail tail_of(DirectiveKind kind, const Node *call, const Scope *scope) {
  int count = call->list.count;
  if (!directive_splits(kind) || count < 3 || vec_last(call->list)->kind != NODE_NAME)
    return TAIL_AUTO;
  // If `guard`, say, also names a number, and a split factor may stand here, it is that factor.
  const char *name = vec_last(call->list)->name;
  const Binding *binding = scope_find(scope, name);
  if (binding && is_number(binding->value) && form_for(kind, count) &&
      (!form_for(kind, count - 1) || call->list.items[count - 2]->kind == NODE_NAME))
    return TAIL_AUTO;
  static const Tail tails[] = {TAIL_GUARD, TAIL_SHIFT_INWARDS, TAIL_ROUND_UP};
  for (int i = 0; i < COUNT_OF(tails); i++)
    if (!strcmp(name, tail_name(tails[i]))) return tails[i];
  return TAIL_AUTO;
}

// MEMORY_AUTO if the argument names no kind of memory.
static Memory memory_of(const Node *node) {
  static const Memory kinds[] = {MEMORY_HEAP, MEMORY_STACK, MEMORY_REGISTER, MEMORY_SHARED};
  for (int i = 0; i < COUNT_OF(kinds) && node->kind == NODE_NAME; i++)
    if (!strcmp(node->name, memory_name(kinds[i]))) return kinds[i];
  return MEMORY_AUTO;
}

static _Noreturn void wrong_form(Front *f, DirectiveKind kind, Pos pos) {
  ir_error(f->ir, pos, "'%s' is written %s%s%s", directive_name(kind), directive_name(kind),
           signatures[kind].usage,
           directive_splits(kind) ? "; a last argument may be guard, shift_inwards or round_up"
                                  : "");
}

static void read_arguments(Front *f, Directive *d, const Node *call, Scope *scope) {
  d->tail = tail_of(d->kind, call, scope);
  int count = call->list.count - (d->tail != TAIL_AUTO), names = 0, values = 0;
  const char *form = form_for(d->kind, count);
  if (!form || (call->b != NULL) != (d->kind == DIRECTIVE_SPECIALIZE))
    wrong_form(f, d->kind, call->pos);
  for (int i = 0; i < count; i++) {
    const Node *node = call->list.items[i];
    Pos pos = node_start(node);
    char wanted = *form == '*' ? 'n' : form[i];
    if (wanted != 'n' && node->kind == NODE_NAME && !scope_find(scope, node->name) &&
        names_a_dimension(f, node->name))
      wrong_form(f, d->kind, pos);
    switch (wanted) {
    case 'n':
      if (node->kind != NODE_NAME) wrong_form(f, d->kind, pos);
      d->names[names++] = node->name;
      break;
    case 'v':
      d->values[values++] = as_uniform_i32(f, elaborate(f, node, scope), "a size", pos);
      break;
    case 'c':
      d->values[0] = as_condition(f, elaborate(f, node, scope), pos);
      expect_uniform(f, d->values[0], "the condition of 'specialize'", pos);
      break;
    case 'b': d->buffer = evaluate_function(f, node, scope).func; break;
    case 's': d->other = evaluate_stage(f, node, scope); break;
    default:
      d->memory = memory_of(node);
      if (!d->memory) wrong_form(f, d->kind, pos);
    }
  }
}

static Subject run_chain(const Chain *chain, const Node *node) {
  Front *f = chain->f;
  if (!is_method(node)) return evaluate_function(f, node, chain->scope);
  if (++f->depth > MAX_DEPTH || f->pipeline->directives.count >= MAX_DIRECTIVES)
    ir_limit(f->ir, node->pos, "the limit is %d directives, and %d in one statement",
             MAX_DIRECTIVES, MAX_DEPTH);
  Subject subject = run_chain(chain, node->a->a);
  f->depth--;
  if (is_method_named(node, "update") || is_method_named(node, "reduction")) {
    subject = select_stage(f, subject, node, chain->scope);
    if (map_get(&f->unschedulable, subject.func)) diag_escape(&f->ir->diag);
    return subject;
  }

  Directive *d = ir_new(f->ir, Directive);
  *d = (Directive){.pos = node->pos, subject.func, subject.stage, f->within};
  f->scheduling = subject.func;
  d->kind = kind_of(f, node);
  read_arguments(f, d, node, chain->scope);
  if (node == chain->maker) d->result = chain->place->destination.name;
  spend_steps(f, node->pos,
              directive_makes_function(d->kind) ? 1 + f->pipeline->funcs.count / 16 : 1);
  const Directive *applied = directive_apply(f->ir, f->pipeline, f->options->target, d);
  f->scheduling = NULL;
  if (node->b) {
    const Directive *outer = f->within;
    f->within = applied;
    run_block(f, node->b, scope_new(f, chain->scope));
    f->within = outer;
  }
  if (!applied->made) return subject;
  if (node == chain->maker) {
    Function *function = ir_new(f->ir, Function);
    function->func = applied->made;
    fill_place(f, chain->place, function, node->pos);
  }
  return (Subject){applied->made};
}

void run_directives(Front *f, const Node *statement, Scope *scope) {
  const Node *last = statement->kind == NODE_DEFINE ? statement->b : statement->a;
  Chain chain = {f, scope};
  Place place;
  if (!is_method(last) || is_method_named(last, "update") || is_method_named(last, "reduction"))
    ir_error(
        f->ir, statement->pos,
        "expected a directive, as in f.compute_root(); functions are defined outside schedules");
  if (statement->kind == NODE_DEFINE) {
    for (const Node *n = last; is_method(n) && !chain.maker; n = n->a->a)
      if (is_method_named(n, "in") || is_method_named(n, "clone_in") ||
          is_method_named(n, "rfactor") || is_method_named(n, "fuse_with") ||
          is_method_named(n, "precompute") || is_method_named(n, "gather"))
        chain.maker = n;
    if (!chain.maker)
      ir_error(f->ir, statement->pos,
               "only 'in', 'clone_in', 'rfactor', 'fuse_with', 'precompute' and 'gather' make a "
               "function "
               "that needs a name");
    place = find_place(f, statement->a, scope);
    if (place.existing)
      ir_error(f->ir, statement->pos, "'%s' is already defined", place.destination.name);
    chain.place = &place;
  }
  run_chain(&chain, last);
}

// 0 if a block is not for the target. Otherwise higher for a more specific one: `cuda` over `gpu`.
static int fit(const Target *target, const char *kind) {
  if (!strcmp(kind, "cpu")) return !target_has_gpu(target);
  if (!strcmp(kind, "gpu")) return target_has_gpu(target);
  return 2 * target_has(target, strcmp(kind, "cuda") ? FEATURE_VULKAN : FEATURE_CUDA);
}

bool run_schedule(Front *f, NodeList items, Scope *scope) {
  const Target *target = f->options->target;
  const Node *best = NULL;
  Map seen = {0};
  vec_each (item, items) {
    const Node *block = *item, *earlier = block->name ? map_get(&seen, block->name) : NULL;
    if (block->kind != NODE_SCHEDULE) continue;
    if (earlier)
      ir_error(f->ir, block->pos, "there is already a 'schedule %s', on line %d", block->name,
               earlier->pos.line);
    ir_put(f->ir, &seen, block->name, block);
    if (fit(target, block->name) > (best ? fit(target, best->name) : 0)) best = block;
  }
  if (!best) return false;
  f->in_schedule = true;
  f->body = ir_new(f->ir, Body);
  *f->body = (Body){best->b, scope_new(f, scope)};
  run_block(f, best->b, f->body->scope);
  f->pipeline->wants_auto = best->flag;
  if (!best->flag && !has_errors(f)) schedule_finish(f->ir, f->pipeline, target);
  return true;
}
