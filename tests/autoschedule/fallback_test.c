// If lowering refuses the chosen schedule, a plain one takes its place.
#include "compiler/driver/driver.h"

#include <stdio.h>
#include <string.h>

static const char SOURCE[] =
    "pipeline p(src: f32[x ~ 4000, y ~ 4000]) -> (dst: f32[x ~ 4000, y ~ 4000]) {\n"
    "  f(x, y) = sin(src(x, y))\n"
    "  dst(x, y) = sum(f(x + i, y + j) over i in 0..3, j in 0..3)\n"
    "}\n";

static void refuse_tiles(void *data, Ir *ir, Pipeline *pipeline) {
  const bool *refuses_all = data;
  vec_each (func, pipeline->funcs)
    if (*refuses_all || (*func)->placement.compute.kind == LEVEL_LOOP)
      ir_error(ir, (*func)->pos, "no room for a tile");
}

static bool falls_back(bool refuses_all) {
  // The reason must not be taken from the log, where this name looks like an error's label.
  Request request = {"error: p.weft", SOURCE, strlen(SOURCE), .adjust = refuse_tiles,
                     .adjust_data = &refuses_all};
  Compilation *c = compile(&request);
  if (!c) return false;
  const Diagnostic *error = diag_first_error(&c->ir->diag);
  const char *reason = !refuses_all ? c->fallback_reason : error ? error->message : NULL;
  bool warns = strstr(c->log, "warning");
  bool is_right = reason && !strcmp(reason, "no room for a tile") && strstr(c->log, reason) &&
                  c->status == (refuses_all ? STATUS_ERROR : STATUS_OK) && warns != refuses_all;
  compilation_destroy(c);
  return is_right;
}

int main(void) {
  bool results[] = {falls_back(false), falls_back(true)};
  printf("1..2\n%s 1 - a plain schedule is used, with a warning\n", results[0] ? "ok" : "not ok");
  printf("%s 2 - an error that it shares is reported once\n", results[1] ? "ok" : "not ok");
  return !results[0] || !results[1];
}
