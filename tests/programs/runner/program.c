// Reads the expectations in a test program's comments.
#include "tests/programs/runner/program.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

char *read_file(Arena *arena, const char *path, size_t *length) {
  FILE *file = fopen(path, "rb");
  if (!file) return NULL;
  Text text = {arena};
  char block[4096];
  text_add(&text, "");
  while (!feof(file) && !ferror(file))
    text_append(&text, block, fread(block, 1, sizeof block, file));
  bool failed = ferror(file);
  fclose(file);
  if (length) *length = text.length;
  return failed ? NULL : text.bytes;
}

bool write_file(const char *path, const void *bytes, size_t length) {
  FILE *file = fopen(path, "wb");
  if (!file) return false;
  bool written = fwrite(bytes, 1, length, file) == length;
  return !fclose(file) && written;
}

// Takes the first word off `text`.
static char *next_word(char **text) {
  char *word = *text + strspn(*text, " \t"), *end = word + strcspn(word, " \t");
  *text = end + strspn(end, " \t");
  *end = 0;
  return word;
}

// `all`, `cpu`, `gpu`, or part of the target's name.
static bool covers(const char *scope, const Target *target) {
  return !strcmp(scope, "all") || !strcmp(scope, target_has_gpu(target) ? "gpu" : "cpu") ||
         strstr(target->name, scope);
}

static void read_pattern(Arena *arena, Program *program, bool wanted, char *rest,
                         const Target *target) {
  static const char *const NAMES[OUTPUT_COUNT] = {[OUTPUT_STMT] = "stmt",
                                                  [OUTPUT_SCHEDULE] = "schedule",
                                                  [OUTPUT_GRADIENT] = "gradient",
                                                  [OUTPUT_ASSEMBLY] = "assembly",
                                                  [OUTPUT_LLVM_ASSEMBLY] = "llvm_assembly",
                                                  [OUTPUT_DEVICE_CODE] = "device_code"};
  const char *name = next_word(&rest), *scope = next_word(&rest);
  OutputKind kind = 0;
  while (kind < OUTPUT_COUNT && (!NAMES[kind] || strcmp(NAMES[kind], name) != 0)) kind++;
  if (kind == OUTPUT_COUNT || !*rest) {
    program->problem = "a pattern needs an output, a scope and a regular expression";
  } else if (covers(scope, target)) {
    vec_push(arena, &program->patterns, (Pattern){wanted, kind, rest});
    program->check.request.outputs |= OUTPUT_BIT(kind);
  }
}

typedef Vec(const char *) Strings;

static void read_comment(Arena *arena, Program *program, char *rest, const Target *target,
                         Strings *calls, Strings *options) {
  Check *check = &program->check;
  const char *keyword = next_word(&rest);
  if (!strcmp(keyword, "#:")) {
    vec_push(arena, calls, rest);
  } else if (!strcmp(keyword, "#options")) {
    while (*rest) vec_push(arena, options, next_word(&rest));
  } else if (!strcmp(keyword, "#features")) {
    while (*rest)
      check->request.targets =
          arena_format(arena, "%s-%s", check->request.targets, next_word(&rest));
  } else if (!strcmp(keyword, "#targets")) {
    program->applies = false;
    while (*rest) program->applies |= covers(next_word(&rest), target);
  } else if (!strcmp(keyword, "#pipeline")) {
    check->request.pipeline = rest;
  } else if (!strcmp(keyword, "#gradient")) {
    bool is_halide = !strcmp(rest, "-d 1");
    check->request.gradient = (GradientRequest){is_halide ? GRADIENT_HALIDE : GRADIENT_WHOLE, rest};
  } else if (!strcmp(keyword, "#keeping")) {
    check->request.gradient = (GradientRequest){GRADIENT_JOINED, rest};
  } else if (!strcmp(keyword, "#tolerance")) {
    check->tolerance = strtod(rest, NULL);
  } else if (!strcmp(keyword, "#sweep")) {
    check->seeded_calls = (int)strtol(rest, NULL, 10);
  } else if (!strcmp(keyword, "#rejects") || !strcmp(keyword, "#warns")) {
    bool error = keyword[1] == 'r';
    program->rejects |= error;
    vec_push(arena, &program->complaints, (Complaint){error ? DIAG_ERROR : DIAG_WARNING, rest});
  } else if (!strcmp(keyword, "#has") || !strcmp(keyword, "#lacks")) {
    read_pattern(arena, program, keyword[1] == 'h', rest, target);
  } else {
    program->problem = arena_format(arena, "`%s` is not an expectation", keyword);
  }
}

Program program_read(Arena *arena, const char *path, const char *text, const char *target) {
  Program program = {
      .check =
          {.request = {.path = path, .text = text, .text_length = strlen(text), .targets = target},
           .seeded_calls = 5,
           .points = 2500,
           .steps = 20000000},
      .applies = true,
  };
  Target parsed;
  program.problem = target_parse(arena, target, &parsed);
  Strings calls = {0}, options = {0};
  for (const char *line = text; *line && !program.problem; line += strspn(line, "\r\n")) {
    size_t length = strcspn(line, "\r\n");
    if (line[0] == '#' && (line[1] == ':' || islower((unsigned char)line[1])))
      read_comment(arena, &program, arena_string(arena, line, length), &parsed, &calls, &options);
    line += length;
  }
  program.check.calls = calls.items;
  program.check.call_count = calls.count;
  program.check.request.options = options.items;
  program.check.request.option_count = options.count;
  return program;
}

bool needs_64_bits(const char *text, const Report *report) {
  const char *lacks =
      report->outcome == OUTCOME_WRONG_BEHAVIOUR ? strstr(report->message, " needs ") : NULL;
  // A kernel with f64 has no baseline form, so it is refused for anything that its others need.
  if (strstr(report->message, "(maxComputeWorkGroup") && strstr(text, "f64")) return true;
  return lacks && ((strstr(lacks, " needs shader") && strstr(text, "f64")) ||
                   (strstr(lacks, "Int64Atomics") && (strstr(text, "i64") || strstr(text, "u64"))));
}
