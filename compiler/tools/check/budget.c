// Estimates a call's work from the loop nest, before it is made.
#include "compiler/tools/check/budget.h"

#include "compiler/tools/report/report.h"

typedef struct StoreCount {
  const Call *call;
  const Compilation *compiled;
  double stores;
} StoreCount;

static void count_stores(void *data) {
  StoreCount *count = data;
  const Call *call = count->call;
  const Pipeline *pipeline = call->settings->pipeline;
  GivenArgument *given = arena_array(call->arena, GivenArgument, pipeline->arguments.count);
  for (int i = 0; i < call->trial.count; i++) {
    const TrialArgument *a = &call->trial.arguments[i];
    const Argument *argument = call->slots[i].argument;
    given[argument - pipeline->arguments.items] = (GivenArgument){
        argument->buffer ? 0 : (double)trial_number(a->type, trial_element(a, a->data, 0)), a->min,
        a->extent};
  }
  count->stores = report_stores(count->compiled->report, given);
}

double share_of_budget(Budget budget, const Call *call, const Compilation *compiled) {
  if (!budget.stores || call->problem || call->impossible) return 0;
  StoreCount count = {call, compiled};
  diag_try(&compiled->ir->diag, count_stores, &count);
  return count.stores / budget.stores;
}

const char *complete_within(Budget budget, CallSettings settings, Arena *arena, const char *line,
                            const Compilation *compiled) {
  for (;; settings.halvings += 2) {
    Call call;
    const char *whole = call_complete(&call, arena, &settings, line);
    if (settings.points >> settings.halvings < 4 || share_of_budget(budget, &call, compiled) <= 1)
      return whole;
  }
}
