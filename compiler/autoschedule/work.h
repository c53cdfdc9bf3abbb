// What the cost model counts, and how counts become a time.
//
// A *feature* is something that is counted, such as shuffles or bytes from memory. Each has a
// weight in cycles, and uses one resource. Resources work at the same time, so a group takes as
// long as its busiest, plus a share of the others. weights_cpu.h and weights_gpu.h list the
// features.
#ifndef WEFT_COMPILER_AUTOSCHEDULE_WORK_H
#define WEFT_COMPILER_AUTOSCHEDULE_WORK_H

typedef enum Resource {
  RESOURCE_SERIAL, // Overlaps with nothing.
  RESOURCE_ISSUE,
  RESOURCE_ACCESSES,
  RESOURCE_CACHE,
  RESOURCE_MEMORY,
  RESOURCE_WAITING,
  // Not a resource. Schedules with these traits tend to run slower than their counts say, and each
  // weight is the share of the time that it adds.
  RESOURCE_RISK,
  RESOURCE_COUNT
} Resource;

typedef struct Weight {
  const char *name;
  Resource resource;
  double guess, fitted;
} Weight;

enum { MAX_FEATURES = 96 };
// Both lists start with the share of the other resources, which is not a count, and then have one
// feature for each OperationKind.
enum { FEATURE_OVERLAP, FIRST_OPERATION_FEATURE };

typedef struct Work {
  float count[MAX_FEATURES];
} Work;

typedef struct Weights {
  const Weight *table;
  int count;
  double value[MAX_FEATURES]; // The fitted ones, unless a tuner varies them.
} Weights;

static inline void work_add(Work *into, const Work *work, double times) {
  for (int i = 0; i < MAX_FEATURES; i++) into->count[i] += work->count[i] * (float)times;
}

static inline void work_count(Work *work, int feature, double count) {
  work->count[feature] += (float)count;
}

static inline double work_cycles(const Weights *weights, const Work *work) {
  double used[RESOURCE_COUNT] = {0}, all = 0, busiest = 0;
  for (int i = FIRST_OPERATION_FEATURE; i < weights->count; i++)
    used[weights->table[i].resource] += weights->value[i] * work->count[i];
  for (int r = RESOURCE_SERIAL + 1; r < RESOURCE_RISK; r++) {
    all += used[r];
    if (used[r] > busiest) busiest = used[r];
  }
  return used[RESOURCE_SERIAL] +
         (busiest + weights->value[FEATURE_OVERLAP] * (all - busiest)) * (1 + used[RESOURCE_RISK]);
}

#endif
