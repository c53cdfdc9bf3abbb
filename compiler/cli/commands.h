// The subcommands of `weft`. Each has a row in the table in main.c.
#ifndef WEFT_COMPILER_CLI_COMMANDS_H
#define WEFT_COMPILER_CLI_COMMANDS_H

// `argv[0]` is the subcommand's name. Each returns the exit code: 0, 1 for a failure, or 2 for a
// wrong command line.
int bench_command(int argc, char **argv);
int check_command(int argc, char **argv);
int compile_command(int argc, char **argv);
int doctor_command(int argc, char **argv);
int run_command(int argc, char **argv);
int tune_command(int argc, char **argv);

#endif
