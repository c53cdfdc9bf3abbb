// Sweeps the forward functions from the last to the first, and gives the result its arguments.
#include "compiler/transform/adjoint.h"

#include "compiler/transform/arguments.h"
#include "ir/support/spelling.h"

#include <stdlib.h>
#include <string.h>

// ---- The sweep

static void pull_through(Differentiator *g, Func *f) {
  Func *adjoints[MAX_ELEMENTS];
  bool is_needed = false, is_dense = true;
  g->pos = vec_last(f->stages)->pos;
  for (int i = 0; i < f->types.count; i++) {
    adjoints[i] = take_adjoint(g, f, i);
    is_needed |= adjoints[i] != NULL;
    is_dense &= !adjoints[i] || facts_of(g, adjoints[i])->is_dense;
  }
  if (!is_needed) return;
  facts_of(g, f)->is_dense = is_dense;
  if (!has_flow(g, f)) {
    Writes writes = describe_writes(g, f->stages.items[1]);
    if (writes.is_regular && !writes.free_count) {
      pull_through_recurrence(g, f, adjoints);
      return;
    }
    facts_of(g, f)->history = record_history(g, f);
  }
  pull_through_flow(g, f, adjoints);
  // An earlier sweep, for another output, may have made it.
  Func *history = facts_of(g, f)->history;
  if (!history) return;
  pull_through(g, history);
  pull_through(g, copied_func(history));
}

void sweep(Differentiator *g, FuncList funcs) {
  for (int i = funcs.count - 1; i >= 0; i--) {
    Func *f = funcs.items[i];
    if (f->kind == FUNC_COUNTER && f->repeat->outer == g->repeat)
      pull_through_repeat(g, f->repeat, funcs);
    else if (f->written_in == g->repeat && f->stages.count && f->kind != FUNC_FINAL)
      pull_through(g, f);
  }
}

static void drop_needless_maxima(Differentiator *g) {
  vec_each (f, g->funcs) {
    Op op = (*f)->stages.count == 2 ? (*f)->stages.items[1]->values.items[0]->op : OP_CONST;
    if ((op == OP_MAX || op == OP_MIN) && (*f)->types.count == 1 && facts_of(g, *f)->varied &&
        !(*f)->written_in && !(*f)->shape && shifts_cancel(g, *f))
      facts_of(g, *f)->is_constant = true;
  }
  vec_each (f, g->funcs)
    if ((*f)->kind != FUNC_INPUT) facts_of(g, *f)->varied = facts_of(g, *f)->holds_bits = 0;
  find_varied(g);
}

// ---- The request

static const Argument *argument_named(Differentiator *g, const char *name) {
  Spelling spelling = {name};
  vec_each (a, g->pipeline->arguments) {
    if (!strcmp(a->name, name)) return a;
    spelling_offer(&spelling, a->name);
  }
  ir_error(g->ir, g->pipeline->pos, "'%s' has no argument '%s'%s", g->pipeline->name, name,
           spelling_hint(&g->ir->arena, &spelling));
}

static bool is_output(const Argument *a) {
  return a->buffer && a->buffer->shape && a->buffer->stages.count;
}

// The buffer that a caller fills, if there is one.
static Func *input_of(const Argument *a) {
  return !a->buffer ? NULL : is_output(a) ? a->buffer->twin : a->buffer;
}

static bool has_gradient(const Argument *a) {
  return a->scalar ? type_is_float(a->scalar->type)
                   : input_of(a) && type_is_float(a->buffer->types.items[0]);
}

typedef Vec(const Argument *) Chosen;

static Chosen choose_inputs(Differentiator *g, const GradientRequest *request) {
  Ir *ir = g->ir;
  Chosen chosen = {0};
  bool is_halide = request->form == GRADIENT_HALIDE;
  bool takes_all = is_halide || !strcmp(request->inputs, "all");
  vec_each (a, g->pipeline->arguments)
    if (takes_all && has_gradient(a) && (a->buffer || !is_halide)) ir_push(ir, &chosen, a);
  char *rest = takes_all ? NULL : ir_format(ir, "%s", request->inputs);
  for (const char *name; (name = strsep(&rest, ","));) {
    const Argument *a = argument_named(g, name);
    if (!has_gradient(a))
      ir_error(ir, a->pos, "'%s' has no gradient, as it is not %s", name,
               is_output(a) && !input_of(a) ? "an input" : "a float");
    vec_each (other, chosen)
      if (*other == a) ir_error(ir, a->pos, "the gradient of '%s' is asked for twice", name);
    ir_push(ir, &chosen, a);
  }
  if (!chosen.count && !is_halide)
    ir_error(ir, g->pipeline->pos, "'%s' has no gradient, as none of its inputs is a float",
             g->pipeline->name);
  vec_each (a, chosen) {
    if ((*a)->scalar)
      ir_put(ir, &g->varied_scalars, (*a)->scalar, *a);
    else
      facts_of(g, input_of(*a))->varied = 1;
  }
  return chosen;
}

static Shape *dimension_named(Differentiator *g, char *name) {
  char *dimension = strchr(name, '.');
  if (dimension) *dimension++ = 0;
  const Argument *a = argument_named(g, name);
  for (int d = 0; dimension && a->buffer && d < a->buffer->dimensions; d++) {
    Shape *shape = &a->buffer->shape[d];
    if (!strcmp(dimension, ir_format(g->ir, "%d", d)) ||
        !strcmp(ir_format(g->ir, "%s.%s.min", a->buffer->name, dimension), shape->min->name))
      return shape;
  }
  ir_error(g->ir, a->pos, "'%s' has no dimension '%s'", name, dimension ? dimension : "");
}

// Declares `later` to have the range of `earlier`, as far as it does not declare its own.
static void declare_same(Differentiator *g, Shape *earlier, Shape *later) {
  Expr *fixed[][2] = {{&earlier->fixed_min, &later->fixed_min},
                      {&earlier->fixed_extent, &later->fixed_extent}};
  Symbol *symbols[] = {earlier->min, earlier->extent};
  for (int i = 0; i < COUNT_OF(fixed); i++) {
    if (*fixed[i][1]) continue;
    *fixed[i][1] = expr_var(g->ir, symbols[i]);
    later->bounds_use_own |= later->min->func == earlier->min->func;
  }
  if (!later->estimate) later->estimate = earlier->estimate;
  if (later->extent_multiple && later->estimate % later->extent_multiple) later->estimate = 0;
}

// A shape may use only those that are declared before it.
static int place_of(const Pipeline *pipeline, const Shape *shape) {
  int i = 0;
  while (declared_argument(pipeline, i)->buffer != shape->min->func) i++;
  return i * MAX_DIMENSIONS + shape->min->dimension;
}

static void read_same(Differentiator *g, const char *text) {
  char *rest = text ? ir_format(g->ir, "%s", text) : NULL;
  for (char *names; (names = strsep(&rest, ","));) {
    Vec(Shape *) group = {0};
    char *origin = strchr(names, '@');
    if (origin && strcmp(origin, "@0") != 0)
      ir_error(g->ir, g->pipeline->pos, "the only origin that --same takes is @0, not '%s'",
               origin);
    if (origin) *origin = 0;
    for (char *name; (name = strsep(&names, "="));)
      ir_push(g->ir, &group, dimension_named(g, name));
    Shape *first = group.items[0];
    vec_each (shape, group)
      if (place_of(g->pipeline, *shape) < place_of(g->pipeline, first)) first = *shape;
    vec_each (shape, group) {
      if (origin && !(*shape)->fixed_min) {
        (*shape)->fixed_min = integer(g->ir, 0);
        (*shape)->typical_min = 0;
      }
      if (*shape != first) declare_same(g, first, *shape);
    }
  }
}

// ---- Arguments

static void box_of_buffer(Differentiator *g, const Func *buffer, Ends *box) {
  for (int d = 0; d < buffer->dimensions; d++) box[d] = buffer_range(g, buffer, d);
}

// Among the gradient's arguments.
static int position_of(const Pipeline *p, const Argument *forward) {
  int i = 0;
  while (p->arguments.items[i].buffer != input_of(forward) ||
         p->arguments.items[i].scalar != forward->scalar)
    i++;
  return i;
}

// One element of a forward output, and the argument that brings its gradient.
typedef struct Seed {
  const char *name;
  Func *output, *gradient;
  int element;
  bool is_chosen;
} Seed;

typedef Vec(Seed) Seeds;

// The first element's gradient stands for the output's shape, unless the old contents do.
static Seed add_seed(Differentiator *g, Pipeline *p, const Argument *a, int element,
                     const GradientRequest *request) {
  Ir *ir = g->ir;
  Func *output = a->buffer;
  bool is_halide = request->form == GRADIENT_HALIDE;
  Seed seed = {output->types.count > 1 ? ir_format(ir, "%s_%d", a->name, element) : a->name, output,
               .element = element};
  char *rest = request->outputs ? ir_format(ir, "%s", request->outputs) : NULL;
  seed.is_chosen = !rest;
  for (const char *name; (name = strsep(&rest, ","));) {
    const Argument *named = argument_named(g, ir_format(ir, "%.*s", (int)strcspn(name, "."), name));
    if (!is_output(named)) ir_error(ir, named->pos, "'%s' is not an output", named->name);
    seed.is_chosen |= named == a && (!strchr(name, '.') ||
                                     !strcmp(name, ir_format(ir, "%s.%d", a->name, element)));
  }
  Type type = output->types.items[element];
  seed.is_chosen &= type_is_float(type);
  bool has_own_shape = !element && !output->twin;
  Func *f = seed.gradient = new_buffer(g->ir, g->pipeline, ir_format(ir, "d_%s", seed.name),
                                       FUNC_INPUT, type_is_float(type) ? type : TYPE_F32, output);
  if (!has_own_shape) declare_like(ir, f, output);
  for (int d = 0; d < f->dimensions; d++) {
    Expr dense = f->shape[d].fixed_stride;
    if (has_own_shape) f->shape[d] = output->shape[d];
    f->shape[d].fixed_stride = dense;
    f->shape[d].stride_multiple = 0;
  }
  if (!is_halide) lay_out_like(f, output);
  for (int d = 0; d < f->dimensions && !is_halide && !seed.is_chosen; d++)
    f->shape[d].fixed_stride = NULL;
  add_argument(g->ir, p, is_halide ? ir_format(ir, "_grad_loss_for_%s", seed.name) : f->name, f);
  return seed;
}

static void sweep_from(Differentiator *g, const Seed *seeds, int count) {
  g->ledger = ir_new(g->ir, Ledger);
  for (const Seed *seed = seeds; seed < seeds + count; seed++) {
    Ends box[MAX_DIMENSIONS];
    box_of_buffer(g, seed->output, box);
    Expr read = own_call(g->ir, seed->output, seed->element);
    Site site = pointwise_site(g, read, seed->gradient, box);
    site.points.is_dense = true;
    if (seed->is_chosen && is_varied(g, read)) add_site(g, site);
  }
  sweep(g, g->funcs);
}

static void define_result(Differentiator *g, Func *result, const Argument *input) {
  Ir *ir = g->ir;
  Expr key = !input          ? NULL
             : input->scalar ? expr_var(ir, input->scalar)
                             : own_call(ir, input_of(input), 0);
  const Sites *sites = key ? map_get(&g->ledger->sites, key) : NULL;
  Ends box[MAX_DIMENSIONS];
  box_of_buffer(g, result, box);
  g->pos = result->pos;
  const char *name = ir_format(ir, "%s.total", result->name);
  Func *sum = sites ? sum_sites(g, name, result, box, *sites) : NULL;
  Type type = result->types.items[0];
  const Expr *point = own_call(ir, result, 0)->args;
  Expr value = sum ? expr_call(ir, sum, 0, point) : expr_int(ir, type, 0);
  if (sum && sum->stages.count == 1 && sum->name == name) value = value_before(g, sum, 0, point);
  value = cast_to(ir, type, value);
  add_stage(ir, result, &value, 1);
}

// Whether two results have the same values wherever both have a point, as those of `a + b` do.
static bool are_equal(Ir *ir, const Func *a, const Func *b) {
  if (a->dimensions != b->dimensions) return false;
  Map at = coordinates_at(ir, a, b->stages.items[0]->left);
  return with_values(ir, a->stages.items[0]->values.items[0], &at) ==
         b->stages.items[0]->values.items[0];
}

// Python reads these comments, and asks for only one of each pair.
static const char *equal_results(Ir *ir, const Pipeline *p, Chosen inputs) {
  Text text = {&ir->arena};
  const Argument *results = p->arguments.items + p->arguments.count - inputs.count;
  for (int i = 0; i < inputs.count; i++) {
    int first = 0;
    while (first < i && !are_equal(ir, results[first].buffer, results[i].buffer)) first++;
    if (first < i)
      text_format(&text, "# The gradient by %s equals that by %s.\n", inputs.items[i]->name,
                  inputs.items[first]->name);
  }
  return text_string(&text);
}

static void add_results(Differentiator *g, Pipeline *p, Chosen inputs, Seeds seeds) {
  sweep_from(g, seeds.items, seeds.count);
  vec_each (entry, inputs) {
    const Argument *a = *entry;
    const Func *model = a->buffer ? input_of(a) : &(Func){.pos = a->pos};
    Func *result = new_buffer(g->ir, g->pipeline, ir_format(g->ir, "d_%s", a->name), FUNC_OUTPUT,
                              a->buffer ? model->types.items[0] : a->scalar->type, model);
    declare_like(g->ir, result, model);
    lay_out_like(result, model);
    define_result(g, result, a);
    add_argument(g->ir, p, result->name, result);
    ir_push(g->ir, &g->source->results, {position_of(p, a)});
  }
}

// Halide gives a pair that has no path between them zeros of the output's shape.
static void add_halide_results(Differentiator *g, Pipeline *p, Seeds seeds) {
  Ir *ir = g->ir;
  vec_each (seed, seeds) {
    Map is_read = {0};
    FuncList reached = {0};
    add_needed(ir, seed->output, &is_read, &reached);
    sweep_from(g, seed, 1);
    vec_each (a, g->pipeline->arguments) {
      const Func *input = input_of(a);
      if (!input) continue;
      const Func *model = map_get(&is_read, input) ? input : seed->gradient;
      Func *result =
          new_buffer(g->ir, g->pipeline, ir_format(ir, "d_%s_by_%s", seed->name, a->name),
                     FUNC_OUTPUT, model->types.items[0], model);
      define_result(g, result, model == input ? a : NULL);
      ir_push(ir, &g->source->results,
              {model == input ? position_of(p, a) : -1, (int)(seed - seeds.items)});
      add_argument(g->ir, p,
                   ir_format(ir, "%s_grad_loss_%s_wrt_%s", model == input ? "" : "_dummy",
                             seed->name, a->name),
                   result);
    }
  }
  if (vec_last(p->arguments).buffer->kind != FUNC_OUTPUT)
    ir_error(ir, p->pos,
             "-d 1 gives gradients by input buffers, and '%s' has none; for scalars use --gradient",
             p->name);
}

const GradientSource *gradient_source(Ir *ir, Pipeline *forward, const GradientRequest *request,
                                      const Target *target) {
  Differentiator *g = ir_new(ir, Differentiator);
  *g = (Differentiator){ir, forward, forward->funcs, .source = ir_new(ir, GradientSource)};
  Chosen inputs = choose_inputs(g, request);
  read_same(g, request->same);
  find_boxes(g);
  find_varied(g);
  drop_needless_maxima(g);
  Pipeline *first = without_in_place(ir, forward), *p = with_arguments(ir, first, FUNC_INPUT);
  g->source->is_varied = ir_array(ir, bool, p->arguments.count);
  vec_each (a, inputs) g->source->is_varied[position_of(p, *a)] = true;
  vec_each (a, forward->arguments)
    if (is_output(a)) a->buffer->kind = FUNC_PLAIN;
  split_versions(g);
  narrow_carried(g);

  Seeds seeds = {0};
  vec_each (a, forward->arguments)
    for (int i = 0; is_output(a) && i < a->buffer->types.count; i++)
      ir_push(ir, &seeds, add_seed(g, p, a, i, request));
  g->source->is_seeded = ir_array(ir, bool, seeds.count);
  for (int i = 0; i < seeds.count; i++) g->source->is_seeded[i] = seeds.items[i].is_chosen;
  if (request->form == GRADIENT_HALIDE)
    add_halide_results(g, p, seeds);
  else
    add_results(g, p, inputs, seeds);

  if (request->form == GRADIENT_FORWARD || request->form == GRADIENT_BACKWARD) {
    first->name = ir_format(ir, "%s_forward", forward->name);
    p->name = ir_format(ir, "%s_backward", forward->name);
    g->source->text =
        ir_format(ir, "%s%s", equal_results(ir, p, inputs), write_pair(g, first, p, target));
  } else {
    if (request->form == GRADIENT_JOINED) imitate_keeping(g, p);
    if (request->form != GRADIENT_HALIDE) p->name = ir_format(ir, "%s_gradient", forward->name);
    SourceFile file = {ir};
    add_confined(g, &file, p);
    g->source->text = source_text(&file);
  }
  g->source->pipeline = request->form == GRADIENT_FORWARD ? first->name : p->name;
  return g->source;
}
