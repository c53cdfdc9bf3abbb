// Writes the HTML page: the files of page/, and the data that its script shows.
//
// All that comes from the user is in that data, as JSON, and the script only ever sets it as text.
// Listings have elements of their own, which are parsed when they are first looked at.
#include "compiler/runner/json.h"
#include "compiler/tools/report/measure.h"
#include "ir/schedule/directive.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

// From assets.S.
extern const char weft_page_html[], weft_page_style[], weft_page_script[];

enum { MAX_PROFILE_BYTES = 4 << 20 };

typedef struct Page {
  Report *report;
  Ir *ir;
  Text *out;
  Facts *facts;
  Vec(const Source *) sources;
  Vec(const Stage *) stages;
  Map positions; // In `stages`.
} Page;

// Lowering adds a stage to copy an output. That stage gets the number of the one that it copies.
static int stage_number(const Page *p, const Stage *stage) {
  const int *position =
      stage ? map_get(&p->positions, stage->func->stages.items[stage->index]) : NULL;
  return position ? *position : -1;
}

static void number_stages(Page *p) {
  vec_each (f, p->report->pipeline->funcs) {
    vec_each (stage, (*f)->stages) {
      ir_put(p->ir, &p->positions, *stage,
             arena_copy(&p->ir->arena, &p->stages.count, sizeof(int)));
      ir_push(p->ir, &p->stages, *stage);
    }
  }
}

// Writes [file, line], or nothing if the position is unknown.
static void add_place(Page *p, const char *key, Pos pos) {
  if (!pos.source) return;
  int file = 0;
  while (file < p->sources.count && p->sources.items[file] != pos.source) file++;
  if (file == p->sources.count) ir_push(p->ir, &p->sources, pos.source);
  json_open(p->out, key, '[');
  json_number(p->out, NULL, file);
  json_number(p->out, NULL, pos.line);
  json_close(p->out, ']');
}

static void open_element(Page *p, const char *name) {
  text_format(p->out, "<script type=\"application/json\" id=\"data-%s\">", name);
  json_open(p->out, NULL, '{');
}

static void close_element(Page *p) { text_add(p->out, "}</script>\n"); }

// `runs` has [first line, stage, mark, place] wherever one of those changes.
static void add_listing(Page *p, const char *name, PrintedLines lines) {
  Text *out = p->out, text = {&p->ir->arena};
  open_element(p, name);
  print_lines(&text, lines);
  json_bytes(out, "text", text_string(&text), text.length);
  json_open(out, "runs", '[');
  for (int i = 0; i < lines.count; i++) {
    const PrintedLine *line = &lines.items[i], *last = i ? line - 1 : NULL;
    if (last && line->stage == last->stage && line->mark == last->mark &&
        line->pos.line == last->pos.line)
      continue;
    json_open(out, NULL, '[');
    json_number(out, NULL, i);
    json_number(out, NULL, stage_number(p, line->stage));
    json_number(out, NULL, line->mark);
    add_place(p, NULL, line->pos);
    json_close(out, ']');
  }
  json_close(out, ']');
  close_element(p);
}

static bool same_text(PrintedLines a, PrintedLines b) {
  for (int i = 0; i < a.count && a.count == b.count; i++)
    if (strcmp(a.items[i].text, b.items[i].text)) return false;
  return a.count == b.count;
}

static bool step_changes(const Report *r, int i) {
  return !i || !same_text(r->steps.items[i].lines, r->steps.items[i - 1].lines);
}

static void add_stage(Page *p, const Stage *stage) {
  Text *out = p->out;
  const StageFacts *facts = stage_facts(p->facts, stage);
  json_open(out, NULL, '{');
  json_string(out, "name", stage_name(p->ir, stage));
  json_number(out, "func", stage->func->id);
  json_number(out, "points", facts->points);
  json_bool(out, "device", facts->on_device);
  json_open(out, "places", '[');
  add_place(p, NULL, stage->pos);
  vec_each (use, stage->uses) add_place(p, NULL, use->pos);
  vec_each (over, stage->over) add_place(p, NULL, over->pos);
  json_close(out, ']');
  json_open(out, "consumers", '[');
  vec_each (consumer, facts->consumers) json_number(out, NULL, stage_number(p, *consumer));
  json_close(out, ']');
  json_open(out, "reads", '[');
  ExprList calls = stage_calls(p->ir, stage);
  Map seen = {0};
  vec_each (call, calls) {
    if (!map_get(&seen, (*call)->func)) json_number(out, NULL, (*call)->func->id);
    ir_put(p->ir, &seen, (*call)->func, *call);
  }
  json_close(out, ']');
  json_close(out, '}');
}

static void add_region(Page *p, const Func *f, Box box) {
  json_open(p->out, "region", '[');
  for (int d = 0; d < f->dimensions; d++) {
    json_open(p->out, NULL, '{');
    json_string(p->out, "name", f->coordinates[d]->name);
    json_number(p->out, "min", typical_value(p->facts->typical, box.dims[d].lo));
    json_number(p->out, "extent", typical_extent(p->facts->typical, box.dims[d]));
    json_close(p->out, '}');
  }
  json_close(p->out, ']');
}

static const char *kind_name(FuncKind kind) {
  switch (kind) {
  case FUNC_INPUT: return "input";
  case FUNC_OUTPUT: return "output";
  case FUNC_REDUCTION: return "reduction";
  case FUNC_EXTERN: return "extern";
  default: return "plain";
  }
}

static void add_func(Page *p, const Func *f) {
  Text *out = p->out;
  const Unit *unit = unit_of(&p->report->program, f);
  const FuncFacts *facts = &p->facts->funcs[f->id];
  const Placement *placement = &f->placement;
  json_open(out, NULL, '{');
  json_number(out, "id", f->id);
  json_string(out, "name", f->name);
  json_string(out, "kind", kind_name(f->kind));
  json_open(out, "types", '[');
  vec_each (type, f->types) json_string(out, NULL, type_name(*type));
  json_close(out, ']');
  add_place(p, "place", f->pos);
  json_open(out, "directives", '[');
  vec_each (d, p->report->pipeline->directives) {
    const Func *subject = (*d)->stage ? (*d)->stage->func : (*d)->func;
    if (subject == f && map_get(&p->report->user_scheduled, f)) add_place(p, NULL, (*d)->pos);
  }
  json_close(out, ']');
  if (unit && unit->root) add_region(p, f, unit->root->storage);
  json_number(out, "owner", f->owner ? f->owner->func->id : -1);
  json_string(out, "compute", f->stages.count ? level_in_words(p->ir, &placement->compute) : NULL);
  json_number(out, "inside",
              placement->compute.kind == LEVEL_LOOP ? placement->compute.stage->func->id : -1);
  json_string(out, "store", facts->memory ? level_in_words(p->ir, &placement->store) : NULL);
  json_string(out, "memory", facts->memory ? memory_keyword(facts->memory) : NULL);
  json_number(out, "bytes", facts->bytes);
  json_number(out, "times", recomputation(p->facts, f));
  json_close(out, '}');
}

static void add_kernel(Page *p, const Function *kernel, const KernelUsage *usage) {
  Text *out = p->out;
  json_open(out, NULL, '{');
  json_string(out, "name", kernel->name);
  json_number(out, "stage", stage_number(p, kernel->stage));
  vec_each (launch, p->facts->launches) {
    if ((*launch)->function != kernel) continue;
    const StmtFacts *sampled = map_get(&p->facts->stmts, *launch);
    json_number(out, "launches", sampled->runs);
    json_open(out, "grid", '[');
    for (int axis = 0; axis < 3; axis++) json_number(out, NULL, sampled->grid[axis]);
    json_close(out, ']');
  }
  json_open(out, "block", '[');
  for (int axis = 0; axis < 3; axis++) json_number(out, NULL, kernel->threads[axis]);
  json_close(out, ']');
  json_number(out, "shared", kernel->shared_bytes);
  if (usage) {
    json_number(out, "registers", usage->registers);
    json_number(out, "spilled", usage->spilled_bytes);
    json_number(out, "stack", usage->stack_bytes);
  }
  json_close(out, '}');
}

// The file may hold whatever else the program printed.
static void add_profile(Page *p, const char *path) {
  Ir *ir = p->ir;
  Text text = {&ir->arena};
  FILE *file = fopen(path, "rb");
  int error = file ? 0 : errno;
  char block[4096];
  while (file && !feof(file) && !ferror(file) && text.length <= MAX_PROFILE_BYTES)
    text_append(&text, block, fread(block, 1, sizeof block, file));
  if (file && ferror(file)) error = errno;
  if (file) (void)fclose(file);
  if (error) ir_error(ir, (Pos){0}, "cannot read the profile %s: %s", path, strerror(error));
  if (text.length > MAX_PROFILE_BYTES)
    ir_limit(ir, (Pos){0}, "the profile %s is larger than %d MiB", path, MAX_PROFILE_BYTES >> 20);
  const char *all = text_string(&text), *table = NULL;
  const char *start = ir_format(ir, "%s: ", p->report->module->pipeline->name);
  for (const char *line = all, *end = all; end < all + text.length; line = end + 1) {
    end = line + strcspn(line, "\n");
    if (!strncmp(line, start, strlen(start)) &&
        memmem(line, (size_t)(end - line), " ms a call", 10))
      table = line;
  }
  if (!table)
    ir_error(ir, (Pos){0},
             "%s holds no profile of '%s'; save what a build with the `profile` feature prints",
             path, p->report->pipeline->name);
  // The last table, whose rows are indented.
  const char *end = table + strcspn(table, "\n");
  while (!strncmp(end, "\n  ", 3)) end += 1 + strcspn(end + 1, "\n");
  json_bytes(p->out, "profile", table, (size_t)(end - table));
}

static void add_text(Page *p, const char *key, const Text *text) {
  json_bytes(p->out, key, text_string(text), text->length);
}

static void add_lowering(Page *p) {
  Report *r = p->report;
  Text *out = p->out, nest = {&p->ir->arena}, schedule = {&p->ir->arena};
  report_loop_nest(r, &nest);
  add_text(p, "nest", &nest);
  schedule_print(p->ir, r->pipeline, &r->module->target, &schedule);
  add_text(p, "schedule", &schedule);
  json_open(out, "steps", '[');
  for (int i = 0; i < r->steps.count; i++) {
    json_open(out, NULL, '{');
    json_string(out, "pass", r->steps.items[i].pass);
    json_number(out, "size", r->steps.items[i].size);
    json_bool(out, "changes", step_changes(r, i));
    json_close(out, '}');
  }
  json_close(out, ']');
  json_open(out, "origins", '[');
  vec_each (origin, r->origins) json_number(out, NULL, *origin);
  json_close(out, ']');
  json_open(out, "warnings", '[');
  vec_each (d, p->ir->diag.list) {
    if (d->severity != DIAG_WARNING) continue;
    json_open(out, NULL, '{');
    json_string(out, "message", d->message);
    add_place(p, "place", d->pos);
    json_close(out, '}');
  }
  json_close(out, ']');
}

// Call this last, since add_place collects the files. Paths lose their folders, so that the page is
// the same wherever it is built.
static void add_sources(Page *p) {
  json_open(p->out, "sources", '[');
  vec_each (source, p->sources) {
    const char *path = (*source)->path, *slash = strrchr(path, '/');
    json_open(p->out, NULL, '{');
    json_string(p->out, "name", slash ? slash + 1 : path);
    json_bytes(p->out, "text", (*source)->text, (*source)->length);
    json_close(p->out, '}');
  }
  json_close(p->out, ']');
}

static void add_data(Page *p, bool conceptual, const MachineCode *code, const char *profile_path) {
  Report *r = p->report;
  const Module *module = r->module;
  Text *out = p->out;
  // The pipeline's own file is the first.
  ir_push(p->ir, &p->sources, r->pipeline->pos.source);
  add_listing(p, "conceptual", listing_of(r, true));
  add_listing(p, "lowered", listing_of(r, false));
  for (int i = 0; i < r->steps.count; i++)
    if (step_changes(r, i)) add_listing(p, ir_format(p->ir, "step%d", i), r->steps.items[i].lines);
  add_listing(p, "host", code->host);
  add_listing(p, "device", code->device);

  open_element(p, "main");
  json_string(out, "name", r->pipeline->name);
  json_string(out, "target", module->target.name);
  json_string(out, "first", conceptual ? "conceptual" : "lowered");
  json_string(out, "device",
              !module->kernels.count                      ? NULL
              : target_has(&module->target, FEATURE_CUDA) ? "PTX"
                                                          : "SPIR-V");
  json_number(out, "capability", code->capability);
  json_bool(out, "automatic", r->pipeline->wants_auto);
  json_string(out, "assumed", text_string(&p->facts->typical->assumed));
  json_open(out, "funcs", '[');
  vec_each (f, r->pipeline->funcs) add_func(p, *f);
  json_close(out, ']');
  json_open(out, "stages", '[');
  vec_each (stage, p->stages) add_stage(p, *stage);
  json_close(out, ']');
  json_open(out, "kernels", '[');
  for (int i = 0; i < module->kernels.count; i++)
    add_kernel(p, module->kernels.items[i], code->usage ? &code->usage[i] : NULL);
  json_close(out, ']');
  add_lowering(p);
  if (profile_path) add_profile(p, profile_path);
  add_sources(p);
  close_element(p);
}

// Copies the template up to `marker`, and returns what follows it.
static const char *copy_until(const Page *p, const char *rest, const char *marker) {
  const char *at = strstr(rest, marker);
  if (!at) ir_bug(p->ir, "the page's template lacks %s", marker);
  text_append(p->out, rest, (size_t)(at - rest));
  return at + strlen(marker);
}

void report_page(Report *r, bool conceptual, const char *function, const char *profile_path,
                 Text *out) {
  Page p = {r, r->ir, out, measure(r, true)};
  number_stages(&p);
  const char *rest = copy_until(&p, weft_page_html, "/* style */");
  text_add(out, weft_page_style);
  rest = copy_until(&p, rest, "<!-- data -->");
  if (!r->code) r->code = machine_code_of(r->ir, r->module, function);
  add_data(&p, conceptual, r->code, profile_path);
  rest = copy_until(&p, rest, "/* script */");
  text_add(out, weft_page_script);
  text_add(out, rest);
}
