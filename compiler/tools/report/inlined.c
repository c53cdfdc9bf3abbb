// Counts how often inlined functions are evaluated, by following the calls of one point of each
// stage. A point that is reached twice counts once, as it does in the generated code.
#include "compiler/tools/report/measure.h"

#include <math.h>
#include <string.h>

// A longer reduction is a loop, whose turns share nothing; one of them stands for all.
enum { MAX_SHARED_TURNS = 32, MAX_POINTS = 2048, FAR_AWAY = 1 << 16 };

typedef struct Follower {
  Facts *facts;
  Typical *typical;
  const Stage *host;
  Map seen;           // Hashes of points.
  Map calls;          // For each stage, the ExprList of its calls of inlined functions.
  bool *reads_memory; // By function.
  int budget;
  double away; // How far the host's point is from the middle.
} Follower;

static const ExprList *inlined_calls(Follower *f, const Stage *stage) {
  Ir *ir = f->typical->ir;
  ExprList *calls = map_get(&f->calls, stage);
  if (calls) return calls;
  ir_put(ir, &f->calls, stage, calls = ir_new(ir, ExprList));
  ExprList all = stage_calls(ir, stage);
  vec_each (call, all)
    if (is_inlined((*call)->func) && (*call)->func != stage->func) ir_push(ir, calls, *call);
  return calls;
}

// Puts the `over` variables at one of their turns, and returns how many there are.
static double set_turn(Typical *t, const Stage *stage, double turn) {
  double turns = 1;
  vec_each (over, stage->over) {
    double begin = typical_value(t, over->begin), count = typical_value(t, over->end) - begin;
    if (count <= 0) return 0;
    typical_set(t, over->var, begin + fmod(floor(turn / turns), count));
    turns *= count;
  }
  return turns;
}

static uint64_t mix(uint64_t hash, double value) {
  uint64_t bits = 0;
  value += 0.0; // One zero.
  memcpy(&bits, &value, sizeof bits);
  hash = (hash ^ bits ^ bits >> 32) * 0x9e3779b97f4a7c15U;
  return hash ^ hash >> 29;
}

static void follow_calls(Follower *f, const Stage *stage, double weight);

static void note_host(Follower *f, StageFacts *facts) {
  if (!facts->hosts.count || vec_last(facts->hosts) != f->host)
    ir_push(f->typical->ir, &facts->hosts, f->host);
}

static void follow(Follower *f, Expr call, double weight) {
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
  double lanes = fmax(stage_facts(f->facts, f->host)->lanes, 1);
  double shared = f->reads_memory[func->id] ? 1 / lanes : 0;
  vec_each (stage, func->stages) {
    double turns = set_turn(t, *stage, 0);
    StageFacts *facts = stage_facts(f->facts, *stage);
    facts->points += weight * turns * (f->away != 0 ? 1 - shared : shared);
    facts->on_device = stage_facts(f->facts, f->host)->on_device;
    note_host(f, facts);
    if (!inlined_calls(f, *stage)->count) continue;
    int taken = turns <= MAX_SHARED_TURNS ? (int)turns : 1;
    for (int i = 0; i < taken; i++) {
      set_turn(t, *stage, i);
      follow_calls(f, *stage, weight * turns / taken);
    }
  }
}

static void follow_calls(Follower *f, const Stage *stage, double weight) {
  vec_each (call, *inlined_calls(f, stage)) follow(f, *call, weight);
}

// From the middle of the host's region, or `away` from there.
static void follow_host(Follower *f, double away, double weight) {
  Typical *t = f->typical;
  const Func *func = f->host->func;
  const Box *box = &unit_of(&f->facts->report->program, func)->root->storage;
  for (int d = 0; d < func->dimensions; d++) {
    double middle = floor(typical_value(t, box->dims[d].lo) + typical_extent(t, box->dims[d]) / 2);
    typical_set(t, func->coordinates[d], middle + away);
  }
  set_turn(t, f->host, 0);
  f->away = away;
  f->budget = MAX_POINTS;
  follow_calls(f, f->host, weight);
}

static void find_readers(Follower *f) {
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

// What does not depend on the host's point is computed once for all lanes, and if it reads no
// memory either, it is folded or hoisted. A second point, far from the first, finds just the rest.
void measure_inlined(Facts *facts) {
  Follower f = {facts, facts->typical};
  f.reads_memory = ir_array(f.typical->ir, bool, facts->report->pipeline->func_ids);
  find_readers(&f);
  vec_each (stage, facts->order) {
    const StageFacts *host = stage_facts(facts, *stage);
    f.host = *stage;
    f.seen = (Map){0};
    follow_host(&f, 0, host->points);
    follow_host(&f, FAR_AWAY, host->points);
  }
}
