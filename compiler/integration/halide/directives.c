// Settles an imported schedule. It comes with a line for each directive, and is compiled until no
// line is refused. Then the lines about one stage are joined.
#include "compiler/driver/driver.h"
#include "compiler/integration/halide/generator.h"

#include <string.h>

enum { LINE_WIDTH = 120 };

typedef struct Settler {
  Arena *arena;
  Vec(const char *) lines;
  const char *pipeline, *target;
  int first, end; // The block's first line, and the one with its closing brace.
} Settler;

static bool opens(const char *line) { return *line != '#' && line[strlen(line) - 1] == '{'; }

// A specialisation goes with all that is in it.
static void refuse(Settler *s, int at, const char *reason) {
  const char **line = &s->lines.items[at];
  if (**line == '#' || **line == '}') return;
  // Weft then places the function itself, rather than inline it.
  if (strstr(*line, ".compute_") && !strstr(s->lines.items[s->first], "auto"))
    s->lines.items[s->first] =
        arena_format(s->arena, "%.*sauto {", (int)strlen(s->lines.items[s->first]) - 1,
                     s->lines.items[s->first]);
  int depth = opens(*line);
  *line = arena_format(s->arena, "# %s%s%.*s", *line, *reason ? ": " : "",
                       (int)strcspn(reason, "\n"), reason);
  while (depth) {
    line++;
    depth += opens(*line) - (**line == '}');
    if (**line != '#') *line = arena_format(s->arena, "# %s", *line);
  }
}

static Compilation *try_block(const Settler *s) {
  Text text = {s->arena};
  vec_each (line, s->lines) text_format(&text, "%s\n", *line);
  return compile(&(Request){"imported.weft", text.bytes, text.length, .pipeline = s->pipeline,
                            .targets = s->target});
}

// Says whether it changed anything.
static bool refuse_lines(Settler *s, const Diagnostics *diag) {
  bool any = false;
  vec_each (d, diag->list) {
    int at = d->pos.line - 1;
    if (!severity_fails(d->severity) || at <= s->first || at >= s->end ||
        *s->lines.items[at] == '#')
      continue;
    refuse(s, at, d->message);
    any = true;
  }
  return any;
}

static void settle_block(Settler *s) {
  for (bool is_settled = false; !is_settled;) {
    Compilation *c = try_block(s);
    is_settled = !c || c->status == STATUS_OK;
    if (!is_settled && !refuse_lines(s, &c->ir->diag)) {
      const char *reason = diag_first_error(&c->ir->diag)->message;
      for (int at = s->first + 1; at < s->end; at++) refuse(s, at, "");
      s->lines.items[s->first] = arena_format(
          s->arena, "  # Weft cannot follow this as a whole: %.*s\n%s%s",
          (int)strcspn(reason, "\n"), reason,
          strstr(s->lines.items[s->first], "gpu") ? "  schedule gpu" : "  schedule cpu", " auto {");
      is_settled = true;
    }
    compilation_destroy(c);
  }
}

// The length of `f` or `f.update(1)` in a directive that can be chained, or 0.
static size_t subject_length(const char *line) {
  size_t length = strcspn(line, ". ");
  if (*line == '#' || line[length] != '.' || opens(line)) return 0;
  return starts_with(line + length, ".update(") ? length + strcspn(line + length, ")") + 1 : length;
}

static void write_block(const Settler *s, Text *out) {
  int depth = 2, column = 0;
  const char *last = "";
  for (int at = s->first + 1; at < s->end; last = s->lines.items[at++]) {
    const char *line = s->lines.items[at];
    size_t subject = subject_length(line);
    depth -= *line == '}';
    if (!subject || subject != subject_length(last) || strncmp(line, last, subject) != 0) {
      text_format(out, "\n%*s%s", 2 * depth, "", line);
      column = 2 * depth + (int)strlen(line);
    } else {
      if (column + strlen(line + subject) > LINE_WIDTH)
        text_format(out, "\n%*s", column = 2 * depth + 2, "");
      text_add(out, line + subject);
      column += (int)strlen(line + subject);
    }
    depth += opens(line);
  }
  text_add(out, "\n");
}

const char *settle_directives(Arena *arena, const char *source, const char *target, bool has_gpu) {
  Settler s = {arena};
  char *rest = arena_string(arena, source, strlen(source) - 1);
  for (const char *line; (line = strsep(&rest, "\n"));) vec_push(arena, &s.lines, line);
  Text out = {arena};
  for (int at = 0; at < s.lines.count; at++) {
    const char *line = s.lines.items[at];
    if (starts_with(line, "pipeline "))
      s.pipeline =
          arena_string(arena, line + strlen("pipeline "), strcspn(line, "(") - strlen("pipeline "));
    if (!starts_with(line, "  schedule ")) {
      text_format(&out, "%s\n", line);
      continue;
    }
    bool is_for_gpu = strstr(line, "gpu");
    s.target = is_for_gpu == has_gpu ? target
               : is_for_gpu          ? "host-cuda-cuda_capability_80"
                                     : "host";
    for (s.end = s.first = at; strcmp(s.lines.items[s.end], "  }") != 0;) s.end++;
    Settler trial = s;
    trial.lines.items = arena_copy(arena, s.lines.items, s.lines.count * sizeof *s.lines.items);
    settle_block(&trial);
    text_add(&out, trial.lines.items[at]);
    write_block(&trial, &out);
    at = s.end - 1;
  }
  return out.bytes;
}
