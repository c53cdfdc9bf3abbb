// Keeps a plan's decisions, and reads and writes them as text.
#include "compiler/autoschedule/plan.h"

#include <stdlib.h>
#include <string.h>

const Decision *plan_find(const Plan *plan, const char *name) {
  return plan ? map_get(&plan->by_name, text_key(name)) : NULL;
}

void plan_set(Arena *arena, Plan *plan, Decision decision) {
  const void *key = text_key(decision.name);
  Decision *kept = map_get(&plan->by_name, key);
  if (!kept) {
    kept = arena_new(arena, Decision);
    vec_push(arena, &plan->decisions, kept);
    map_put(arena, &plan->by_name, key, kept);
  }
  *kept = decision;
  kept->name = arena_string(arena, decision.name, strlen(decision.name));
}

Plan plan_copy(Arena *arena, const Plan *plan) {
  Plan copy = {0};
  vec_each (decision, plan->decisions) plan_set(arena, &copy, **decision);
  return copy;
}

Plan plan_parse(Arena *arena, const char *text) {
  Plan plan = {0};
  for (const char *equals; (equals = strchr(text += strspn(text, " "), '='));) {
    Decision decision = {arena_string(arena, text, (size_t)(equals - text))};
    for (text = equals; (*text == '=' || *text == ',') && decision.count <= MAX_DIMENSIONS;) {
      char *end;
      decision.values[decision.count++] = (int)strtol(text + 1, &end, 10);
      text = end;
    }
    plan_set(arena, &plan, decision);
  }
  return plan;
}

const char *plan_text(Arena *arena, const Plan *plan) {
  Text text = {arena};
  vec_each (entry, plan->decisions) {
    const Decision *decision = *entry;
    if (decision->is_default) continue;
    text_format(&text, "%s%s", text.length ? " " : "", decision->name);
    for (int i = 0; i < decision->count; i++)
      text_format(&text, "%c%d", i ? ',' : '=', decision->values[i]);
  }
  return text_string(&text);
}
