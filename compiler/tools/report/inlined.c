// Counts how often inlined functions are evaluated, by following the calls of one point of each
// stage. A point that is reached twice counts once, as it does in the generated code.
#include "compiler/tools/report/measure.h"

#include <math.h>
#include <string.h>

// Iterations of a short reduction may share inlined points. A longer reduction stays a loop, whose
// iterations share nothing, so only one is followed and its counts are scaled.
enum { MAX_SHARED_ITERATIONS = 32, MAX_POINTS = 2048, FAR_AWAY = 1 << 16 };

typedef struct CallCounter {
  Facts *facts;
  Typical *typical;
  const Stage *consumer;
  Map seen;           // Hashes of points.
  Map calls;          // For each stage, the ExprList of its calls of inlined functions.
  bool *reads_memory; // By function.
  int budget;
  double away; // How far the consumer's point is from the middle.
} CallCounter;

static const ExprList *inlined_calls(CallCounter *f, const Stage *stage) {
  Ir *ir = f->typical->ir;
  ExprList *calls = map_get(&f->calls, stage);
  if (calls) return calls;
  ir_put(ir, &f->calls, stage, calls = ir_new(ir, ExprList));
  ExprList all = stage_calls(ir, stage);
  vec_each (call, all)
    if (is_inlined((*call)->func) && (*call)->func != stage->func) ir_push(ir, calls, *call);
  return calls;
}

// Sets the `over` variables to their values in one iteration. Returns the number of iterations.
static double set_iteration(Typical *t, const Stage *stage, double iteration) {
  double iterations = 1;
  vec_each (over, stage->over) {
    double begin = typical_value(t, over->begin), count = typical_value(t, over->end) - begin;
    if (count <= 0) return 0;
    typical_set(t, over->var, begin + fmod(floor(iteration / iterations), count));
    iterations *= count;
  }
  return iterations;
}

static uint64_t mix(uint64_t hash, double value) {
  uint64_t bits = 0;
  value += 0.0; // Makes -0 hash as +0.
  memcpy(&bits, &value, sizeof bits);
  hash = (hash ^ bits ^ bits >> 32) * 0x9e3779b97f4a7c15U;
  return hash ^ hash >> 29;
}

static void follow_calls(CallCounter *f, const Stage *stage, double weight);

static void note_consumer(CallCounter *f, StageFacts *facts) {
  if (!facts->consumers.count || vec_last(facts->consumers) != f->consumer)
    ir_push(f->typical->ir, &facts->consumers, f->consumer);
}

static void follow(CallCounter *f, Expr call, double weight) {
  Typical *t = f->typical;
  const Func *func = call->func;
  double point[MAX_DIMENSIONS] = {0};
  uint64_t hash = mix(0, func->id);
  for (int d = 0; d < func->dimensions; d++) {
    point[d] = typical_value(t, call->args[d]);
    // Indices that depend on data are taken to differ if they are written differently.
    hash = mix(hash, isnan(point[d]) ? call->args[d]->id + 0.5 + f->away : point[d]);
  }
  const void *key = (const void *)(uintptr_t)(hash | 1);
  if (map_get(&f->seen, key)) return;
  // Past the budget, each function is still followed once, to learn where it is inlined.
  if (f->budget-- <= 0 && map_get(&f->seen, func)) return;
  ir_put(t->ir, &f->seen, key, key);
  ir_put(t->ir, &f->seen, func, func);
  for (int d = 0; d < func->dimensions; d++) typical_set(t, func->coordinates[d], point[d]);
  double lanes = fmax(stage_facts(f->facts, f->consumer)->lanes, 1);
  double shared = f->reads_memory[func->id] ? 1 / lanes : 0;
  vec_each (stage, func->stages) {
    double iterations = set_iteration(t, *stage, 0);
    StageFacts *facts = stage_facts(f->facts, *stage);
    facts->points += weight * iterations * (f->away != 0 ? 1 - shared : shared);
    facts->on_device = stage_facts(f->facts, f->consumer)->on_device;
    note_consumer(f, facts);
    if (!inlined_calls(f, *stage)->count) continue;
    int taken = iterations <= MAX_SHARED_ITERATIONS ? (int)iterations : 1;
    for (int i = 0; i < taken; i++) {
      set_iteration(t, *stage, i);
      follow_calls(f, *stage, weight * iterations / taken);
    }
  }
}

static void follow_calls(CallCounter *f, const Stage *stage, double weight) {
  vec_each (call, *inlined_calls(f, stage)) follow(f, *call, weight);
}

// From the middle of the consumer's region, or `away` from there.
static void follow_consumer(CallCounter *f, double away, double weight) {
  Typical *t = f->typical;
  const Func *func = f->consumer->func;
  const Box *box = &unit_of(&f->facts->report->program, func)->root->storage;
  for (int d = 0; d < func->dimensions; d++) {
    double middle = floor(typical_value(t, box->dims[d].lo) + typical_extent(t, box->dims[d]) / 2);
    typical_set(t, func->coordinates[d], middle + away);
  }
  set_iteration(t, f->consumer, 0);
  f->away = away;
  f->budget = MAX_POINTS;
  follow_calls(f, f->consumer, weight);
}

static void find_readers(CallCounter *f) {
  Ir *ir = f->typical->ir;
  vec_each (func, f->facts->report->pipeline->funcs) {
    f->reads_memory[(*func)->id] = !is_inlined(*func);
    vec_each (stage, (*func)->stages) {
      if (f->reads_memory[(*func)->id]) break;
      ExprList calls = stage_calls(ir, *stage);
      vec_each (call, calls) f->reads_memory[(*func)->id] |= f->reads_memory[(*call)->func->id];
    }
  }
}

// A contraction's tiles share what is inlined into them, so each point counts once.
static void share_within_tiles(CallCounter *f, const Func *func) {
  const Region *region = unit_of(&f->facts->report->program, func)->root;
  vec_each (stage, func->stages) {
    StageFacts *facts = stage_facts(f->facts, *stage);
    bool is_shared = is_inlined(func) && region && facts->consumers.count;
    vec_each (consumer, facts->consumers) is_shared &= (*consumer)->contraction != NULL;
    if (is_shared)
      facts->points = fmin(facts->points, typical_volume(f->typical, region->storage) *
                                              set_iteration(f->typical, *stage, 0));
  }
}

// A point that does not depend on the consumer's position is computed once for all lanes, and if it
// reads no memory either, it is folded or hoisted. To tell those apart, each consumer is followed
// from two distant positions: the second reaches as new only the points that do depend on it.
void measure_inlined(Facts *facts) {
  CallCounter f = {facts, facts->typical};
  f.reads_memory = ir_array(f.typical->ir, bool, facts->report->pipeline->func_ids);
  find_readers(&f);
  vec_each (stage, facts->order) {
    const StageFacts *consumer = stage_facts(facts, *stage);
    f.consumer = *stage;
    f.seen = (Map){0};
    follow_consumer(&f, 0, consumer->points);
    follow_consumer(&f, FAR_AWAY, consumer->points);
  }
  vec_each (func, facts->report->pipeline->funcs) share_within_tiles(&f, *func);
}
