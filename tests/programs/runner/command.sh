#!/bin/sh
# Tests the exit codes and messages of `weft check`. The arguments are weft and tests/programs.
weft=$1
program=$2/cases/short_input.weft
failed=0

expect() {
  code=$1 words=$2
  shift 2
  said=$("$weft" check "$@" 2>&1)
  if [ $? -ne "$code" ] || ! echo "$said" | grep -q -- "$words"; then
    echo "weft check $*: expected exit $code and '$words', but it said: $said"
    failed=1
  fi
}

expect 0 'in 6 calls agree' "$program" --calls 6
expect 0 '2 values in 1 calls agree' "$program" --call 'samples=[1,2,3,4] dst=2 -> dst=[3,4]'
expect 1 'gives dst(1) = 4, not 5' "$program" --call 'samples=[1,2,3,4] dst=2 -> dst=[3,5]'
expect 1 'returned -4' "$program" --call 'samples=3 dst=2'
expect 1 'not a value for dst' "$program" --call 'dst=2x2'
expect 1 'no value could be compared' "$program" --call 'dst=0'
expect 1 'reject_unknown_name.weft:4' "$2/cases/reject_unknown_name.weft"
expect 0 'in 2 calls agree' "$program" --calls=2 autoscheduler=weft -I.
expect 2 'takes a whole number' "$program" --calls many
expect 2 'one target' "$program" target=host-cuda,host
expect 0 'Usage' "$program" --help
exit $failed
