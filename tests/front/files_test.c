// Files as people save them, and files at and past the limits. Prints TAP.
#include "compiler/autoschedule/autoschedule.h"
#include "compiler/front/front.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HEAD "pipeline p(src: f32[x], k: i32) -> (o: f32[x]) {\n"

// The text is `start`, `open` repeated, `middle`, `close` repeated, and `end`.
typedef struct Row {
  const char *name;
  const char *message; // Null if it must compile.
  const char *start, *open;
  int count;
  const char *middle, *close, *end;
} Row;

static const Row rows[] = {
    {"a byte-order mark and CRLF", NULL, "\xef\xbb\xbf# a\r\n" HEAD "\to(x) = 1\r\n}"},
    {"lone CRs end comments", NULL, "# a\r" HEAD "# b\ro(x) = 1\r}\r\x1a"},
    {"lone CRs count lines", ":3:8: error: unknown name 'z'", HEAD "\ro(x) = z\r}"},
    {"columns count characters", ":2:20: error", HEAD "assert k > 0, \"\xc3\xa4\xc3\xb6\" ) }"},
    {"Latin-1 in a comment", NULL, "# Gr\xf6\xdf\n" HEAD "o(x) = 1 }"},
    {"Latin-1 in a string", "not UTF-8", HEAD "assert k > 0, \"\xf6\" o(x) = 1 }"},
    {"a non-breaking space", "non-breaking space", HEAD "o(x)\xc2\xa0= 1 }"},
    {"a zero-width space", "invisible character", HEAD "o(x)\xe2\x80\x8b = 1 }"},
    {"UTF-16", "saved as UTF-16", "\xff\xfep"},
    {"rich text", "RTF", "{\\rtf1"},
    {"an empty file", "no pipeline", ""},
    {"C++ with only comments before it", "C++", "// blur\n#include \"Halide.h\"\n"},

    {"a polynomial of degree 1000", NULL, HEAD "o(x) = ", "1.5 + src(x) * (", 1000, "1", ")", "}"},
    {"a sum of 10000 terms", NULL, HEAD "o(x) = src(x)", " + 1", 10000, "}"},
    {"a table of 100000 entries", NULL, HEAD "let t = [", "0.25, ", 100000,
     "] o(x) = t[x] + t[k] * src(x) for j in 0..100000 { assert t[j] > 0, \"\" } }"},
    {"9000 stages", NULL,
     HEAD "g[0] = repeat_edge(src) for j in 0..9000 { g[j + 1](x) = g[j](2 * x) + g[j](2 * x + 1) }"
          "o(x) = g[9000](x) }"},
    {"sharing is kept", NULL, HEAD "o(x) = let a = src(x)", ", a = a * a + a", 2000, " in a }"},
    {"sharing is kept among constants", NULL, HEAD "o(x) = let a = select(x > 0, 1, 2)",
     ", a = select(x > k, a, a)", 2000, " in a }"},
    {"an update that shares its reads", "cannot be atomic", HEAD "o(x) = 0 o(x) = let a = o(x)",
     ", a = a + a", 200, " in a over r in 0..k schedule cpu { o.update(0).atomic() } }"},
    {"a condition that shares its reads", "could change",
     HEAD "o(x) = 0 o(x) = r over r in 0..k where let a = o(x) < r", ", a = a && a", 200,
     " in a schedule cpu { o.update(0).rfactor(r, u) } }"},

    {"size", "16 MiB", "", "# a comment of thirty-two bytes\n", 600000},
    {"tokens", "1000000 tokens", "", ";", 1100000},
    {"a long name", "200 characters", "", "n", 300},
    {"brackets", "4000 levels", HEAD "o(x) = ", "(", 100000},
    {"unary operators", "4000 levels", HEAD "o(x) = ", "-", 100000},
    {"blocks", "4000 levels", HEAD, "if true {", 100000},
    {"else if", "4000 levels", HEAD, "if false { } else ", 100000},
    {"a long sum", "20000 operations", HEAD "o(x) = k", " + 1", 400000, "}"},
    {"a deep let", "20000 operations", HEAD "o(x) = let a = k", ", a = a + 1", 30000, " in a }"},
    {"a long chain of members", "20000 operations", HEAD "o(x) = src", ".x", 400000, "}"},
    {"a long chain of directives", "20000 in one statement", HEAD "o(x) = 1 schedule cpu { o",
     ".unroll(x)", 100000, "} }"},
    {"a long loop", "200000 iterations", HEAD "for j in 0..2000000000 { } }"},
    {"nested loops", "200000 iterations", HEAD, "for j in 0..10 {", 20, "", "}", "}"},
    {"stages", "10000 stages", HEAD "for j in 0..20000 { g[j](x) = 1 } }"},
    {"a fn that doubles", "larger than the limit",
     "fn twice(f, v) = f(f(v))\nfn a(v) = v + 0 * 0\n"
     "fn b(v) = twice(a, 1) * twice(a, 0) * v\nfn c(v) = b(1) * b(1) * b(1) * b(1) * v\n" HEAD
     "for j in 0..100000 { let z = c(1)",
     " * c(1)", 50, "} }"},
    {"a fn that is passed to itself", "limit of 200", "fn f(g) = g(g)\n" HEAD "o(x) = f(f) }"},
    {"a template that is passed to itself", "limit of 200",
     "template t(g) -> out { out = g(g) }\n" HEAD "o = t(t) }"},
    {"tuples that double", "larger than the limit", HEAD "let t = let a = 1", ", a = (a, a)", 60,
     " in select(k > 0, a, a) }"},
    {"errors", "stopping after 20 errors", HEAD, "assert z, \"\"\n", 1000, "}"},
    {"stray characters", "unexpected '$'", "", "$ ", 400000},
};

typedef struct Run {
  Ir *ir;
  FrontOptions options;
  FrontResult result;
  Target target;
  int number;
} Run;

static void schedule(void *data) {
  Run *run = data;
  autoschedule(run->ir, run->result.pipeline, &run->target, NULL);
}

// Loads a file, prints whether it gives the message, and returns how much memory that took.
static size_t expect(Run *run, const char *name, const char *message) {
  Ir *ir = run->ir = ir_create();
  target_parse(&ir->arena, "x86-64-linux", &run->target);
  run->options.target = &run->target;
  run->result = front_load(ir, &run->options);
  bool compiled = run->result.pipeline && diag_try(&ir->diag, schedule, run);
  Text log = {&ir->arena};
  diag_render(&ir->diag, &log);
  bool ok = message ? !compiled && strstr(text_string(&log), message) : compiled && !log.length;
  size_t bytes = ir->arena.total;
  printf("%sok %d - %s\n", ok && bytes < 512 << 20 ? "" : "not ", ++run->number, name);
  if (!ok) (void)fputs(text_string(&log), stderr);
  ir_destroy(ir);
  return bytes;
}

static size_t expect_text(Run *run, const char *name, const char *message, const Text *text) {
  run->options = (FrontOptions){"test.weft", text_string(text), text->length};
  return expect(run, name, message);
}

static void test_rows(Run *run) {
  for (const Row *row = rows; row < rows + COUNT_OF(rows); row++) {
    Arena arena = {0};
    Text text = {&arena};
    text_add(&text, row->start);
    for (int i = 0; i < row->count; i++) text_add(&text, row->open);
    if (row->middle) text_add(&text, row->middle);
    for (int i = 0; row->close && i < row->count; i++) text_add(&text, row->close);
    if (row->end) text_add(&text, row->end);
    expect_text(run, row->name, row->message, &text);
    arena_release(&arena);
  }
}

static void test_growth(Run *run, Arena *arena) {
  size_t bytes[2];
  for (int i = 0; i < 2; i++) {
    Text text = {arena};
    text_format(&text,
                HEAD "g[0] = repeat_edge(src) for j in 0..%d {"
                     "g[j + 1](x) = sum(g[j](x + r) over r in 0..9) } o(x) = g[%d](x) }",
                i ? 3000 : 300, i ? 3000 : 300);
    bytes[i] = expect_text(run, "a chain of stencils", NULL, &text);
  }
  printf("%sok %d - ten times the stages take at most 15 times the memory\n",
         bytes[1] <= 15 * bytes[0] ? "" : "not ", ++run->number);
}

static void write_file(const char *path, const char *text) {
  FILE *file = fopen(path, "w");
  if (!file || fputs(text, file) < 0 || fclose(file)) abort();
}

static void test_imports(Run *run, Arena *arena) {
  enum { CHAIN = 70 };
  char folder[] = "weft imports XXXXXX";
  const char *paths[CHAIN], *folders[] = {folder};
  if (!mkdtemp(folder)) abort();
  for (int i = 0; i < CHAIN; i++) {
    paths[i] = arena_format(arena, "%s/%d.weft", folder, i);
    write_file(paths[i], i + 1 < CHAIN ? arena_format(arena, "import \"%d.weft\"", i + 1) : "");
  }
  const char *text = "import \"60.weft\"" HEAD "o(x) = 1 }";
  run->options = (FrontOptions){"test.weft", text, strlen(text)};
  expect(run, "an import that needs -I", "give its folder with -I");
  run->options.include_folders = folders;
  run->options.include_count = 1;
  expect(run, "imports through -I and beside each other", NULL);
  printf("%sok %d - each is listed\n", run->result.files.count == 10 ? "" : "not ", ++run->number);
  run->options = (FrontOptions){paths[0]};
  expect(run, "deep imports", "limit of 64");
  write_file(paths[2], "import \"./0.weft\"");
  expect(run, "a cycle", "imports form a cycle");
  run->options.path = folder;
  expect(run, "a folder", "Is a directory");
  for (int i = 0; i < CHAIN; i++) (void)unlink(paths[i]);
  (void)rmdir(folder);
  expect(run, "a missing file", "No such file");
}

static void *test_all(void *data) {
  Arena arena = {0};
  Text wide = {&arena};
  test_rows(data);
  text_append(&wide, "p\0i\0p\0e\0", 8);
  expect_text(data, "UTF-16 without a mark", "saved as UTF-16", &wide);
  test_growth(data, &arena);
  test_imports(data, &arena);
  arena_release(&arena);
  return NULL;
}

int main(void) {
  Run run = {0};
  (void)setvbuf(stdout, NULL, _IOLBF, 0);
  pthread_attr_t attributes;
  pthread_t thread;
  // The stack that front.h asks for.
  if (pthread_attr_init(&attributes) || pthread_attr_setstacksize(&attributes, 64 << 20) ||
      pthread_create(&thread, &attributes, test_all, &run) || pthread_join(thread, NULL))
    return 1;
  printf("1..%d\n", run.number);
  return 0;
}
