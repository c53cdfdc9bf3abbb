// Turns a costly case away once it is lowered, before LLVM or the interpreter spends time on it.
#include "tests/fuzz/screen.h"

#include "compiler/tools/check/trial.h"
#include "compiler/tools/report/report.h"
#include "ir/analysis/statements.h"

#include <math.h>

enum { USUAL_SIZE = 2500 }; // In statements and expressions.

// About how many stores a call of a few points makes.
static double least_stores(const Compilation *lowered) {
  int32_t min[MAX_DIMENSIONS] = {0}, extent[MAX_DIMENSIONS];
  for (int d = 0; d < MAX_DIMENSIONS; d++) extent[d] = 2;
  int count = lowered->pipeline->arguments.count;
  GivenArgument *given = ir_array(lowered->ir, GivenArgument, count);
  for (int i = 0; i < count; i++) given[i] = (GivenArgument){2, min, extent};
  return report_stores(lowered->report, given);
}

// LLVM's time grows faster than the code, and few faults need much of it. One case in four passes
// at twice the usual size, and one in a hundred at ten times.
static bool is_unlucky(const Screen *screen, const Compilation *lowered) {
  double odds = pow((double)USUAL_SIZE / module_size(lowered->ir, lowered->module), 2);
  return (double)(trial_hash(screen->seed, 11) % 10000) >= 10000 * odds;
}

void screen_case(void *data, const Compilation *lowered) {
  Screen *screen = data;
  screen->is_hopeless = screen->most_stores && least_stores(lowered) > screen->most_stores;
  screen->is_large = !screen->is_hopeless && screen->thins && is_unlucky(screen, lowered);
  if (screen->is_hopeless || screen->is_large)
    ir_error(lowered->ir, (Pos){0}, "there is no need for its code");
}
