// The `weft` command: picks a subcommand, or compiles.
#include "backends/llvm/codegen.h"
#include "compiler/cli/commands.h"
#include "compiler/cli/words.h"
#include "ir/support/spelling.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const struct {
  const char *name, *summary;
  int (*run)(char **argv);
} commands[] = {
    {"run", "compile a pipeline, and run it on images or arrays", run_command},
    {"bench", "compile a pipeline, and time it", bench_command},
    {"check", "compare a pipeline with the reference interpreter", check_command},
    {"compile", "what `weft FILE` does", compile_command},
    {"doctor", "describe this machine's CPU and devices, and try each one", doctor_command},
    {"import", "write a Halide generator as a Weft file", import_command},
    {"tune", "measure schedules, and write the fastest", tune_command},
};

static const char usage[] =
    "Usage: weft FILE [flags] [target=TARGET,...] [option=value ...]\n"
    "       weft COMMAND ...\n"
    "\n"
    "Compiles a pipeline to a static library and a C header. FILE may also be a Halide\n"
    "generator, as for `weft import`.\n"
    "\n"
    "  -g PIPELINE         which one, if the file has several\n"
    "  -o FOLDER           where the outputs go (default: .)\n"
    "  -f FUNCTION         the C function's name (default: the pipeline's)\n"
    "  -n STEM             the outputs' name (default: the function's)\n"
    "  -e OUTPUT,...       static_library, c_header and registration (the default), object,\n"
    "                      assembly, llvm_assembly, bitcode, device_code, schedule, stmt,\n"
    "                      conceptual_stmt, loop_nest, stmt_html, conceptual_stmt_html, gradient\n"
    "  -I FOLDER           where else to look for imports\n"
    "  -r STEM             make a runtime for code built with no_runtime; a pipeline only with -g\n"
    "  -v 1                list the files written\n"
    "  target=TARGET,...   as in host (the default), host-cuda, arm-64-android, or\n"
    "                      host-cuda,host-vulkan,host for the first that works at run time\n"
    "  --host CPU-SYSTEM   what host stands for in a cross build, as in aarch64-android\n"
    "  autoscheduler=weft  ignore the file's schedules, and choose one\n"
    "  --gradient NAMES    compile the gradient by these inputs, or by all\n"
    "  --of OUTPUT,...     the outputs that it is of (default: all)\n"
    "  --same A.x=B.x,...  dimensions that have the same range in every call of it\n"
    "  --pass HALF         forward or backward, of a pair that keeps costly values\n"
    "  -d 1                compile the gradient with Halide's arguments\n"
    "  --schedule FILE     use this file's schedules instead\n"
    "  --halide FOLDER     where Halide is installed, for a generator\n"
    "  --depfile FILE      list the sources there, for Make or Ninja\n"
    "  --profile FILE      show the profiler's saved table in the HTML page\n"
    "  --trace-passes      print each step's time, and the size of the code\n"
    "  --dump-after PASS   print the code after a pass, or after all\n"
    "  --validate          check the code after every pass\n"
    "  --help, --version\n"
    "\n"
    "The exit code is 1 for an error in the source, and 2 for a wrong command line.\n"
    "\n"
    "Commands:\n";

// Reports a first word that is no flag, setting or file.
static bool is_mistaken_command(const char *word) {
  if (strpbrk(word, "-=./") || !access(word, F_OK)) return false;
  Spelling spelling = {word};
  for (int i = 0; i < COUNT_OF(commands); i++) spelling_offer(&spelling, commands[i].name);
  Arena arena = {0};
  fprintf(stderr, "weft: error: `%s` is neither a command nor a file%s\nSee `weft --help`.\n", word,
          spelling_hint(&arena, &spelling));
  arena_release(&arena);
  return true;
}

int main(int argc, char **argv) {
  // A limit on file sizes is then an error like a full disk, and temporary files are removed.
  signal(SIGXFSZ, SIG_IGN);
  int (*run)(char **) = NULL;
  for (int i = 0; argc > 1 && i < COUNT_OF(commands); i++)
    if (!strcmp(argv[1], commands[i].name)) run = commands[i].run;
  if (run && run != compile_command) return run(argv + 1);

  if (!run && argc > 1 && is_mistaken_command(argv[1])) return STATUS_USAGE;
  if (asks_for_help(argv)) {
    fputs(usage, stdout);
    for (int i = 0; i < COUNT_OF(commands); i++)
      printf("  %-19s %s\n", commands[i].name, commands[i].summary);
    return 0;
  }
  for (int i = 1; i < argc; i++) {
    if (strcmp(argv[i], "--version") != 0) continue;
    printf("weft %s (LLVM %s)\n", WEFT_VERSION, codegen_llvm_version());
    return 0;
  }
  return run ? run(argv + 1) : compile_command(argv);
}
