#!/bin/sh
# Runs the kit's jobs, or those whose names match: run.sh [REGEX]. A skip is a failure.
# JOBS is the number at a time, and RUN a sanitizer to run each under.
set -u
KIT=$(cd "$(dirname "$0")" && pwd)
RUN=${RUN:-}
export KIT RUN

if [ "${1:-}" = --job ]; then
  log=$KIT/logs/$2
  export LD_LIBRARY_PATH="$KIT/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
  export LIBRARY_PATH="$KIT/lib"
  case $2 in driver.*) LD_LIBRARY_PATH=$LD_LIBRARY_PATH:$KIT/lib/fallback ;; esac
  start=$(date +%s)
  if (cd "$KIT/build" && sh "$KIT/jobs/$2") >"$log" 2>&1 && ! grep -q '^not ok\|# SKIP' "$log"; then
    count=$(grep -c '^ok' "$log")
    echo "passed $2: $((count ? count : 1)) tests, $(($(date +%s) - start)) s"
  else
    printf 'FAILED %s\n%s\n' "$2" "$(grep -v '^ok [^#]*$' "$log" | head -n 12 | sed 's/^/    /')"
  fi
  exit
fi

rm -rf "$KIT/logs"
mkdir "$KIT/logs"
echo "Weft at $(cat "$KIT/commit"). Each job's output is in $KIT/logs."
ls "$KIT/jobs" | grep -E -e "${1:-.}" | xargs -r -n 1 -P "${JOBS:-$(nproc)}" sh "$0" --job |
  tee "$KIT/logs/summary"
awk '/^passed / { passed += $3 } /^FAILED / { failed++ }
     END { printf "%d passed, %d failed\n", passed, failed; exit failed || !passed }' "$KIT/logs/summary"
