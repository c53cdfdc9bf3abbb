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
expect 0 '2 of 2 values (100%) in 1 calls agree' "$program" --call 'samples=[1,2,3,4] dst=2 -> dst=[3,4]'
expect 1 'gives dst(1) = 4, not 5' "$program" --call 'samples=[1,2,3,4] dst=2 -> dst=[3,5]'
expect 1 'returned -4' "$program" --call 'samples=3 dst=2'
expect 1 'not a value for dst' "$program" --call 'dst=2x2'
expect 1 'no value could be compared' "$program" --call 'dst=0'
expect 1 'inconclusive: only 1 of the 11 values of ratio' "$2/cases/unsure_output.weft" --call 'dst=50 ratio=11'
expect 0 '10 were not compared, as rounding' "$2/cases/unsure_output.weft" --call 'dst=50 ratio=20@-9'
expect 1 'inconclusive: only 1 of 9 calls' "$2/cases/unsure_output.weft" --call 'key=12345 dst=5 ratio=1' \
  $(for seed in 1 2 3 4 5 6 7 8; do echo --call=~$seed; done) picky=true
expect 1 'for lack of time' "$2/cases/unsure_output.weft" --call 'dst=100 ratio=1' steps=2000000
expect 0 'agree' "$2/cases/unsure_output.weft" --call 'dst=100 ratio=1' steps=2000000 --effort 5
expect 1 'reject_unknown_name.weft:4' "$2/cases/reject_unknown_name.weft"
expect 0 'in 2 calls agree' "$program" --calls=2 autoscheduler=weft -I.
expect 2 'takes a whole number' "$program" --calls many
expect 2 'one target' "$program" target=host-cuda,host
expect 0 'Usage' "$program" --help
exit $failed
