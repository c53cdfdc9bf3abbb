#!/bin/sh
# Runs a batch for AArch64 under qemu-user. The arguments are a command that takes --batch FOLDER
# after its first word.
set -eu
libraries=/usr/aarch64-linux-gnu
if ! command -v qemu-aarch64 >/dev/null || ! command -v ld.lld-19 >/dev/null ||
  [ ! -e $libraries/lib/crt1.o ]; then
  echo "1..0 # SKIP needs qemu-user, lld-19 and libc6-dev-arm64-cross"
  exit 0
fi
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
writer=$1
shift
status=0
"$writer" --batch "$folder" "$@" >&2 || status=$?
CC="clang-19 --target=aarch64-linux-gnu --ld-path=ld.lld-19" RUN="qemu-aarch64 -L $libraries" \
  sh "$folder/run.sh"
exit $status
