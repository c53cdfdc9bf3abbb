// `weft doctor`: the runtime's report on this machine.
#include "compiler/cli/commands.h"
#include "compiler/cli/words.h"
#include "runtime/include/weft_runtime.h"

#include <stdio.h>

// Each line is flushed, since the next step may be the one in which a driver hangs.
static void print(void *user_context, const char *text) {
  (void)user_context;
  fputs(text, stdout);
  fflush(stdout);
}

int doctor_command(char **argv) {
  if (!argv[1]) return weft_doctor(NULL, print) ? 1 : 0;
  bool asked = asks_for_help(argv);
  fputs("Usage: weft doctor\n\n"
        "Describes the CPU, drivers and devices, runs a tiny kernel on each device, and names the\n"
        "target to use. The exit code is 1 if a device is present but does not work.\n",
        asked ? stdout : stderr);
  return asked ? 0 : 2;
}
