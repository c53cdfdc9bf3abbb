// Chooses what a forward pipeline keeps for its backward one. A candidate is a forward value that
// takes a loop to compute, and that the adjoints read. Each set that is tried is written out and
// scheduled, and the cost model rates the two pipelines together.
#include "compiler/transform/adjoint.h"

#include "compiler/autoschedule/autoschedule.h"
#include "compiler/transform/arguments.h"

#include <math.h>
#include <string.h>

enum { MOST_DIMENSIONS = 8, MOST_CANDIDATES = 32 };
// Sets are tried until this many stages have been scheduled.
enum { MOST_STAGES = 1200 };
// Keeping a value takes memory until the backward call, so it must gain this much.
static const double GAIN = 0.98;

typedef struct Candidate {
  Func *f;
  uint64_t elements; // Those that other functions read.
  double bytes;
  const Argument *output; // If the caller has it anyway.
} Candidate;

typedef struct Chooser {
  Differentiator *g;
  Pipeline *forward, *backward;
  const Target *target;
  Vec(Candidate) candidates; // The smallest first.
  int stages;
  // The forward pipeline reads a value back from its output. If not, that gets a copy, which may be
  // stored from the registers of the kernel that uses the value.
  bool reads_kept;
} Chooser;

// What the adjoints read of it. Those of a recurrence also read the steps that lead to its box.
static const Ends *kept_box(Differentiator *g, const Func *f) {
  bool is_split = facts_of(g, f)->varied && f->stages.count > 1 && f->kind != FUNC_REDUCTION;
  return facts_of(g, is_split ? copied_func(f) : f)->box;
}

// The output that is `f` or a copy of it, if that has all of its box.
static const Argument *output_holding(Differentiator *g, const Func *f) {
  vec_each (a, g->pipeline->arguments) {
    const Func *output = a->buffer;
    bool holds = output && !output->twin && f->types.count == 1 &&
                 (output == f || (output->stages.count == 1 && copied_func(output) == f));
    for (int d = 0; holds && d < f->dimensions; d++) {
      Ends buffer = buffer_range(g, output, d), box = kept_box(g, f)[d];
      holds = is_at_most(g, buffer.begin, box.begin) && is_at_most(g, box.end, buffer.end);
    }
    if (holds) return a;
  }
  return NULL;
}

// Its shape must follow from the arguments' shapes and integers, and computing all of its box must
// not fail a check.
static bool can_be_kept(Differentiator *g, const Func *f) {
  const Facts *facts = facts_of(g, f);
  if (!facts->has_box || facts->is_unbounded || f->written_in || f->repeat ||
      f->dimensions > MOST_DIMENSIONS || f->kind == FUNC_INPUT)
    return false;
  const Ends *box = kept_box(g, f);
  for (int d = 0; d < f->dimensions; d++)
    if (!box[d].begin || (box[d].begin->has | box[d].end->has) & HAS_FLOAT) return false;
  return !func_is_pointwise(f) || facts->is_dense || !may_fail(g, own_call(g->ir, (Func *)f, 0));
}

static void offer(Chooser *c, Expr call) {
  Differentiator *g = c->g;
  vec_each (candidate, c->candidates)
    if (candidate->f == call->func) return;
  if (c->candidates.count == MOST_CANDIDATES) return;
  Candidate added = {call->func, 0, type_bytes(call->type), output_holding(g, call->func)};
  for (int d = 0; d < call->count; d++)
    added.bytes *= typical_length(g, kept_box(g, call->func)[d]);
  if (added.output) added.bytes = 0;
  ir_push(g->ir, &c->candidates, added);
  for (Candidate *at = &vec_last(c->candidates);
       at > c->candidates.items && at[-1].bytes > added.bytes; at--) {
    at[0] = at[-1];
    at[-1] = added;
  }
}

// Looks through a function that is cheap but for what it reads, unless it is narrower than that.
static bool is_worth_offering(const Func *f) {
  return f->stages.count > 1 || f->shape || type_bytes(f->types.items[0]) < 4;
}

static void find_candidates(Chooser *c, const Func *f, Map *seen) {
  Differentiator *g = c->g;
  if (map_get(seen, f)) return;
  ir_put(g->ir, seen, f, f);
  vec_each (stage, f->stages) {
    ExprList calls = stage_calls(g->ir, *stage);
    vec_each (call, calls) {
      const Func *callee = (*call)->func;
      if (callee != f && is_worth_offering(callee) && is_costly(g, *call) && can_be_kept(g, callee))
        offer(c, *call);
      else
        find_candidates(c, callee, seen);
    }
  }
}

// Adds the arguments for one candidate, and returns a definition of it that reads them.
static Func *add_kept(Chooser *c, const Candidate *candidate, Pipeline *forward, Pipeline *backward,
                      Map *stored_in) {
  Differentiator *g = c->g;
  Ir *ir = g->ir;
  Func *f = candidate->f, *reader = arena_copy(&ir->arena, f, sizeof *f);
  Ends box[MAX_DIMENSIONS] = {0};
  for (int d = 0; d < f->dimensions; d++)
    box[d] = candidate->output ? buffer_range(g, candidate->output->buffer, d) : kept_box(g, f)[d];
  Expr values[MAX_ELEMENTS];
  for (int i = 0; i < f->types.count; i++) {
    Type type = f->types.items[i];
    values[i] = expr_int(ir, type, 0);
    if (!(candidate->elements >> i & 1)) continue;
    const char *name = ir_format(ir, "kept_%s", f->name);
    // A GPU stores bytes in vectors, but not bools.
    Type stored = type_is_bool(type) && !candidate->output ? TYPE_U8 : type;
    Func *kept[2];
    for (int k = 0; k < COUNT_OF(kept); k++) {
      kept[k] = new_buffer(ir, g->pipeline, name, k ? FUNC_INPUT : FUNC_OUTPUT, stored, f);
      for (int d = 0; d < f->dimensions; d++) {
        kept[k]->shape[d].fixed_min = box[d].begin;
        kept[k]->shape[d].fixed_extent =
            index_op(g, OP_MAX, index_sum(g, box[d].end, -1, box[d].begin), integer(ir, 0));
        double length = typical_length(g, box[d]);
        if (length >= 1 && length <= INT32_MAX) kept[k]->shape[d].estimate = (int64_t)length;
      }
    }
    if (candidate->output) {
      name = candidate->output->name;
      lay_out_like(kept[1], candidate->output->buffer);
    } else {
      Expr value = cast_to(ir, stored, expr_call(ir, f, i, own_call(ir, kept[0], 0)->args));
      add_stage(ir, kept[0], &value, 1);
      if (copied_func(kept[0]) && !f->shape && !f->is_boundary &&
          (c->reads_kept || !func_is_pointwise(f)))
        ir_put(ir, stored_in, f, kept[0]);
      add_argument(ir, forward,
                   ir_format(ir, "kept_%d", forward->arguments.count - c->forward->arguments.count),
                   kept[0]);
      name = vec_last(forward->arguments).name;
    }
    add_argument(ir, backward, name, kept[1]);
    values[i] = cast_to(ir, type, expr_call(ir, kept[1], 0, own_call(ir, f, i)->args));
  }
  redefine(ir, reader, values, f->types.count);
  reader->stages.items[0]->func = f; // It is about to stand in for it.
  return reader;
}

static void swap(Func *a, Func *b) {
  Func kept = *a;
  *a = *b;
  *b = kept;
}

// The source of the pair, if it keeps this set of candidates.
static const char *pair_source(Chooser *c, uint32_t set) {
  Ir *ir = c->g->ir;
  Pipeline *forward = with_arguments(ir, c->forward, FUNC_OUTPUT);
  Pipeline *backward = with_arguments(ir, c->backward, FUNC_INPUT);
  Func *readers[MOST_CANDIDATES] = {0};
  SourceStyle style = {.hints = c->g->hints};
  for (int i = 0; i < c->candidates.count; i++)
    if (set >> i & 1)
      readers[i] = add_kept(c, &c->candidates.items[i], forward, backward, &style.stored_in);
  vec_each (a, c->backward->arguments)
    if (a->buffer && a->buffer->kind == FUNC_OUTPUT) add_argument(ir, backward, a->name, a->buffer);
  SourceFile file = {ir};
  source_add(&file, forward, &style);
  for (int pass = 0; pass < 2; pass++) {
    for (int i = 0; i < c->candidates.count; i++)
      if (readers[i]) swap(c->candidates.items[i].f, readers[i]);
    if (!pass) add_confined(c->g, &file, backward);
  }
  return source_text(&file);
}

typedef struct Trial {
  Chooser *c;
  Ir *ir;
  const char *text, *name;
  double nanoseconds;
} Trial;

static void schedule(void *data) {
  Trial *t = data;
  FrontOptions options = {t->name,
                          t->text,
                          strlen(t->text),
                          t->name,
                          .target = t->c->target,
                          .schedule = SCHEDULE_IGNORED};
  Pipeline *pipeline = front_load(t->ir, &options).pipeline;
  if (!pipeline) return;
  vec_each (f, pipeline->funcs) t->c->stages += (*f)->stages.count;
  t->nanoseconds = autoschedule(t->ir, pipeline, t->c->target, NULL)->nanoseconds;
}

// Infinite if either cannot be scheduled.
static double cost_of(Chooser *c, const char *text) {
  double total = 0;
  const char *names[] = {c->forward->name, c->backward->name};
  for (int i = 0; i < COUNT_OF(names); i++) {
    Trial trial = {c, ir_create(), text, names[i], INFINITY};
    if (trial.ir) diag_try(&trial.ir->diag, schedule, &trial);
    if (trial.ir) ir_destroy(trial.ir);
    total += trial.nanoseconds;
  }
  return total;
}

static void find_all_candidates(Chooser *c) {
  Map seen = {0};
  vec_each (a, c->backward->arguments)
    if (a->buffer) find_candidates(c, a->buffer, &seen);
  // Not only the adjoints count, as a candidate that is computed again may read one that is kept.
  FuncList readers = needed_funcs(c->g->ir, c->backward);
  vec_each (reader, readers) {
    vec_each (stage, (*reader)->stages) {
      ExprList calls = stage_calls(c->g->ir, *stage);
      vec_each (call, calls) {
        vec_each (candidate, c->candidates)
          if (candidate->f == (*call)->func && candidate->f != *reader)
            candidate->elements |= (uint64_t)1 << (*call)->element;
      }
    }
  }
}

// Moves the stages to a new function, and leaves `f` reading that as a backward pipeline would.
static void hide_outside_box(Differentiator *g, const Candidate *candidate) {
  Ir *ir = g->ir;
  Func *f = candidate->f;
  Func *whole = arena_copy(&ir->arena, f, sizeof *f);
  whole->stages = (__typeof__(whole->stages)){0};
  vec_each (stage, f->stages) append_stage(ir, whole, update_reading(g, *stage, whole));
  Expr is_kept = NULL, values[MAX_ELEMENTS];
  for (int d = 0; d < f->dimensions; d++)
    is_kept = both(ir, is_kept, inside(ir, expr_var(ir, f->coordinates[d]), kept_box(g, f)[d]));
  for (int i = 0; i < f->types.count; i++)
    values[i] = candidate->elements >> i & 1 ? only_if(ir, is_kept, own_call(ir, whole, i))
                                             : expr_int(ir, f->types.items[i], 0);
  redefine(ir, f, values, f->types.count);
}

void imitate_keeping(Differentiator *g, Pipeline *gradient) {
  Chooser c = {g, .backward = gradient};
  find_all_candidates(&c);
  vec_each (candidate, c.candidates) hide_outside_box(g, candidate);
}

const char *write_pair(Differentiator *g, Pipeline *forward, Pipeline *backward,
                       const Target *target) {
  Chooser c = {g, forward, backward, target};
  find_all_candidates(&c);
  int count = c.candidates.count;
  if (!count) return pair_source(&c, 0);
  // Values often gain only together, so the search starts from all of them or from none.
  uint32_t all = (uint32_t)(((uint64_t)1 << count) - 1), best = 0;
  double least = cost_of(&c, pair_source(&c, 0));
  const char *copying = pair_source(&c, all);
  double with_all = cost_of(&c, copying);
  c.reads_kept = true;
  const char *reading = pair_source(&c, all);
  double read_back = strcmp(reading, copying) ? cost_of(&c, reading) : with_all;
  c.reads_kept = read_back < with_all;
  with_all = fmin(with_all, read_back);
  if (with_all < GAIN * least) best = all, least = with_all;
  for (int i = count - 1; i >= 0 && count > 1 && c.stages < MOST_STAGES; i--) {
    uint32_t set = best ^ 1U << i;
    double cost = set && set != all ? cost_of(&c, pair_source(&c, set)) : INFINITY;
    if (cost < least * (set > best ? GAIN : 1)) best = set, least = cost;
  }
  return pair_source(&c, best);
}
