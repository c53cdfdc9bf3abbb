// Runs ptxas on files in memory, so that nothing is left on disk.
#include "compiler/driver/ptxas.h"

#include "compiler/files.h"
#include "runtime/include/weft_ptx.h"

#include <errno.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { INPUT, OUTPUT, LOG, FILES }; // Its standard input, output and error.

// Returns 0 or an errno.
static int run(const char *program, const char *architecture, const int *files, int *status) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, files[INPUT], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, files[OUTPUT], STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, files[LOG], STDERR_FILENO);
  const char *arguments[] = {program, architecture, "-v", "/dev/stdin", "-o", "/dev/stdout", NULL};
  pid_t child = 0;
  int error = posix_spawnp(&child, program, &actions, NULL, (char *const *)arguments, environ);
  posix_spawn_file_actions_destroy(&actions);
  while (!error && waitpid(child, status, 0) < 0)
    if (errno != EINTR) error = errno;
  return error;
}

static void read_back(int file, Text *text) {
  char block[4096];
  for (ssize_t got; (got = pread(file, block, sizeof block, (off_t)text->length)) > 0;)
    text_append(text, block, (size_t)got);
}

typedef struct Attempt {
  const char *program, *architecture;
  int error, status;
  Text cubin, log;
} Attempt;

static Attempt attempt(Ir *ir, const char *text, int capability) {
  const char *toolkit = getenv("CUDA_HOME") ? getenv("CUDA_HOME") : "/usr/local/cuda";
  const char *programs[] = {"ptxas", ir_format(ir, "%s/bin/ptxas", toolkit)};
  char *ptx = arena_string(&ir->arena, text, strlen(text));
  weft_adapt_ptx(ptx, capability);
  // Some instructions are for just one capability, which its own name with an `a` stands for.
  const char *exact = ir_format(ir, "sm_%da", capability);
  const char *architecture = strstr(ptx, exact) ? ir_format(ir, "-arch=%s", exact)
                                                : ir_format(ir, "-arch=sm_%d", capability);
  int files[FILES], error = 0, status = 0;
  for (int i = 0; i < FILES; i++)
    if ((files[i] = memfd_create("ptxas", MFD_CLOEXEC)) < 0) error = errno;
  if (!error && !write_all(files[INPUT], ptx, strlen(ptx))) error = errno;
  if (!error) error = run(programs[0], architecture, files, &status);
  if (error == ENOENT) error = run(programs[1], architecture, files, &status);

  Text cubin = {&ir->arena}, log = {&ir->arena};
  read_back(files[OUTPUT], &cubin);
  read_back(files[LOG], &log);
  for (int i = 0; i < FILES; i++)
    if (files[i] >= 0) close(files[i]);
  return (Attempt){programs[1], architecture, error, status, cubin, log};
}

Bytes ptxas_assemble(Ir *ir, const char *ptx, int capability) {
  Attempt a = attempt(ir, ptx, capability);
  if (a.error)
    ir_error(ir, (Pos){0}, "cuda_cubin needs ptxas, on the PATH or as %s: %s", a.program,
             strerror(a.error));
  if (a.status || !a.cubin.length)
    ir_error(ir, (Pos){0}, "ptxas %s failed: %s", a.architecture, text_string(&a.log));
  return bytes_of_text(&a.cubin);
}

const char *ptxas_describe(Ir *ir, const char *ptx, int capability) {
  Attempt a = attempt(ir, ptx, capability);
  return a.error || a.status ? NULL : text_string(&a.log);
}
