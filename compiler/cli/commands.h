// The subcommands of `weft`. Each has a row in the table in main.c.
#ifndef WEFT_COMPILER_CLI_COMMANDS_H
#define WEFT_COMPILER_CLI_COMMANDS_H

// `argv[0]` is the subcommand's name, and a null ends the words. Each returns the exit code: 0, 1
// for a failure, or 2 for a wrong command line.
int bench_command(char **argv);
int check_command(char **argv);
int compile_command(char **argv);
int doctor_command(char **argv);
int import_command(char **argv);
int run_command(char **argv);
int tune_command(char **argv);

#endif
