// `weft tune`: reads its command line, and tunes here or by way of another machine.
#include "compiler/tools/tune/tune.h"
#include "compiler/cli/commands.h"
#include "compiler/cli/words.h"
#include "compiler/files.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "Usage: weft tune FILE [flags] [target=TARGET] [OPTION=VALUE ...]\n"
    "\n"
    "Times schedules at the pipeline's typical sizes (~), checks their results, and writes the\n"
    "fastest, for --schedule. It may be stopped at any time.\n"
    "\n"
    "  -o SCHEDULE         where it goes (default: NAME.schedule)\n"
    "  --budget TIME       how long to search, as in 60s (the default), 5m or 1h\n"
    "  --candidates N      at most this many\n"
    "  --export FOLDER     write candidates and FOLDER/run, to time them on another machine\n"
    "  --import FOLDER     read that run's results\n"
    "  --link LIBRARY      a shared library with extern functions; may be repeated\n"
    "  -g, -I              as when compiling\n";

enum { USUAL_SECONDS = 60, MOST_CANDIDATES = 100000 };

typedef struct Command {
  Words words;
  Tuner tuner;
  const char *exported, *imported;
} Command;

static bool take_budget(Words *w, double *seconds) {
  const char *text;
  if (!words_take_value(w, "--budget", &text)) return false;
  char *unit;
  *seconds = strtod(text, &unit);
  *seconds *= *unit == 'h' ? 3600 : *unit == 'm' ? 60 : 1;
  if (!(*seconds > 0) || (*unit && (!strchr("smh", *unit) || unit[1])))
    words_refuse(w, "--budget takes a time such as 60s, 5m or 1h, not `%s`", text);
  return true;
}

static void read_command(Command *c) {
  Words *w = &c->words;
  Tuner *tuner = &c->tuner;
  int64_t most = 0;
  while (words_remain(w)) {
    if (!take_budget(w, &tuner->seconds) &&
        !words_take_count(w, "--candidates", 1, MOST_CANDIDATES, &most) &&
        !words_take_value(w, "-o", &tuner->output) &&
        !words_take_value(w, "--export", &c->exported) &&
        !words_take_value(w, "--import", &c->imported) && !words_take_library(w) &&
        !words_take_request(w))
      words_refuse_next(w);
  }
  tuner->most = (int)most;
  vec_each (library, w->libraries) vec_push(&tuner->arena, &tuner->libraries, *library);
  words_check_request(w, true);
  const Request *r = &tuner->request;
  if (r->schedule_path || r->autoschedule)
    words_refuse(w, "--schedule and autoscheduler= do not apply, as this command makes schedules");
  if (c->exported && c->imported) words_refuse(w, "give --export or --import, not both");
  if (r->path && tuner->output && is_same_file(&w->arena, tuner->output, r->path))
    words_refuse(w, "the schedule would replace the pipeline's source");
}

static int run(Command *c) {
  if (c->exported) return tune_export(&c->tuner, c->exported);
  return c->imported ? tune_import(&c->tuner, c->imported) : tune_here(&c->tuner);
}

int tune_command(char **argv) {
  if (asks_for_help(argv)) {
    fputs(usage, stdout);
    return 0;
  }
  Command c = {.tuner = {.seconds = USUAL_SECONDS}};
  c.words = (Words){argv + 1, &c.tuner.request};
  read_command(&c);
  int status = words_report(&c.words, "weft tune") ? STATUS_USAGE : run(&c);
  arena_release(&c.tuner.arena);
  arena_release(&c.words.arena);
  return status;
}
