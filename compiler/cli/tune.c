// `weft tune`: reads its command line, and tunes here or by way of another machine.
#include "compiler/tune/tune.h"
#include "compiler/cli/commands.h"
#include "compiler/files.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char USAGE[] =
    "usage: weft tune FILE [-g PIPELINE] [-I FOLDER] [-o SCHEDULE] [--budget 60s] [--candidates "
    "N]\n"
    "                 [--export FOLDER | --import FOLDER] [target=TARGET] [OPTION=VALUE]\n"
    "\n"
    "Times schedules at the pipeline's typical sizes (~), checks their results, and writes the\n"
    "fastest to NAME.schedule, for --schedule. It may be stopped at any time.\n"
    "--export writes candidates and FOLDER/run, to time them on another machine; --import then\n"
    "reads the results.\n";

enum { USUAL_SECONDS = 60, MOST_CANDIDATES = 100000 };

typedef struct Command {
  Tuner tuner;
  Vec(const char *) folders, options;
  const char *exported, *imported;
} Command;

static bool read_budget(const char *text, double *seconds) {
  char *unit;
  *seconds = strtod(text, &unit);
  *seconds *= *unit == 'h' ? 3600 : *unit == 'm' ? 60 : 1;
  return *seconds > 0 && (!*unit || (strchr("smh", *unit) && !unit[1]));
}

static bool read_count(const char *text, int *count) {
  char *end;
  long value = strtol(text, &end, 10);
  *count = (int)value;
  return !*end && value > 0 && value <= MOST_CANDIDATES;
}

static bool read_flag(Command *c, const char *flag, const char *value) {
  if (!strcmp(flag, "--budget")) return read_budget(value, &c->tuner.seconds);
  if (!strcmp(flag, "--candidates")) return read_count(value, &c->tuner.most);
  if (!strcmp(flag, "-I"))
    vec_push(&c->tuner.arena, &c->folders, value);
  else if (!strcmp(flag, "-g"))
    c->tuner.request.pipeline = value;
  else if (!strcmp(flag, "-o"))
    c->tuner.output = value;
  else if (!strcmp(flag, "--export") && !c->imported)
    c->exported = value;
  else if (!strcmp(flag, "--import") && !c->exported)
    c->imported = value;
  else
    return false;
  return *value;
}

static bool read_word(Command *c, const char *word) {
  Request *request = &c->tuner.request;
  if (!strncmp(word, "target=", strlen("target="))) {
    request->targets = word + strlen("target=");
    return !strchr(word, ',');
  }
  if (word[strcspn(word, "=/")] == '=') {
    vec_push(&c->tuner.arena, &c->options, word);
    return true;
  }
  if (request->path) return false;
  request->path = word;
  return true;
}

static int run(Command *c, int argc, char **argv) {
  Request *request = &c->tuner.request;
  for (int i = 1; i < argc; i++) {
    const char *word = argv[i], *value = *word == '-' && i + 1 < argc ? argv[++i] : NULL;
    if (*word == '-' ? value && read_flag(c, word, value) : read_word(c, word)) continue;
    fprintf(stderr, "weft tune: cannot use `%s%s%s`\n%s", word, value ? " " : "",
            value ? value : "", USAGE);
    return 2;
  }
  if (!request->path) return fputs(USAGE, stderr), 2;
  if (c->tuner.output && is_same_file(c->tuner.output, request->path))
    return fputs("weft tune: the schedule would replace the pipeline's source\n", stderr), 2;
  request->include_folders = c->folders.items;
  request->include_count = c->folders.count;
  request->options = c->options.items;
  request->option_count = c->options.count;
  if (c->exported) return tune_export(&c->tuner, c->exported);
  return c->imported ? tune_import(&c->tuner, c->imported) : tune_here(&c->tuner);
}

int tune_command(int argc, char **argv) {
  if (argc == 2 && (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h")))
    return fputs(USAGE, stdout), 0;
  Command command = {{.seconds = USUAL_SECONDS}};
  int status = run(&command, argc, argv);
  arena_release(&command.tuner.arena);
  return status;
}
