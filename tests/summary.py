"""Counts the results in Meson's test log, with each case of a TAP test as one."""

import json
import re
import sys
from collections import Counter
from pathlib import Path


def outcomes(test):
    cases = [
        "failed" if line.startswith("not") else "skipped" if "# SKIP" in line.upper() else "passed"
        for line in (test.get("stdout") or "").splitlines()
        if re.match(r"(not )?ok\b", line)
    ]
    whole = {"OK": "passed", "SKIP": "skipped"}.get(test["result"], "failed")
    # A test that crashes has failed, even if every case before that passed.
    return cases + [whole] if not cases or (whole == "failed" and whole not in cases) else cases


lines = Path(sys.argv[1]).read_text().splitlines()
counts = Counter(outcome for line in lines for outcome in outcomes(json.loads(line)))
print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
