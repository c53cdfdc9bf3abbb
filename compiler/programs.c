// Runs other programs through the shell; see programs.h.
#include "compiler/programs.h"

#include <errno.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

void arguments_append(Arena *arena, Arguments *list, const char *const *words, int count) {
  for (int i = 0; i < count; i++) vec_push(arena, list, words[i]);
}

bool run_shell(Arena *arena, const char *line, Arguments arguments) {
  Arguments all = {0};
  arguments_add(arena, &all, "sh", "-c", line, "sh");
  arguments_append(arena, &all, arguments.items, arguments.count);
  vec_push(arena, &all, NULL);
  pid_t child;
  int status = -1;
  fflush(stdout);
  if (posix_spawnp(&child, "sh", NULL, NULL, (char *const *)all.items, environ)) return false;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return !status;
}

void add_without_includes(Text *text, const char *sources) {
  for (const char *line = sources; *line;) {
    size_t length = strcspn(line, "\n") + 1;
    if (!starts_with(line, "#include \"")) text_append(text, line, length);
    line += length;
  }
}
