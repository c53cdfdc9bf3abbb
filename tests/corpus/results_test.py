"""Checks each pipeline of the corpus against the interpreter: results_test.py CANDIDATES."""

import sys
from pathlib import Path

import tap

PIPELINES = sorted(Path(__file__).parent.glob("pipelines/*/*.weft"))

print(f"1..{len(PIPELINES)}")
for number, path in enumerate(PIPELINES, 1):
    outcome, values, message = tap.run(sys.argv[1], "check", path, "host", "auto").split("\t", 2)
    is_right = outcome == "0" and int(values) > 0
    print(f"{'ok' if is_right else 'not ok'} {number} - {path.stem} {message.strip()}", flush=True)
