#!/bin/sh
# Builds and runs the batch in this folder: every case, or the cases/NAME.trials that are named.
# CC is the C compiler, RUN an emulator or sanitizer to run under, and JOBS the number of processes.
set -eu
cd "$(dirname "$0")"
${CC:-cc} -O1 -ffp-contract=off -D_GNU_SOURCE -I. -rdynamic -o runner main.c compiler/runner/*.c \
  compiler/tools/check/*.c ir/support/*.c tests/fuzz/*.c runtime.o \
  -Wl,--whole-archive cases/*.a -Wl,--no-whole-archive -lpthread -ldl -lm
[ $# -gt 0 ] || set -- cases/*.trials
exec ${RUN:-} ./runner "${JOBS:-2}" "$@"
