#!/usr/bin/env python3
"""Runs the fuzzer for hours, in all its modes, on seeds that no earlier run has used.

It works from a copy of the fuzzer at the lowest priority, so you can go on building and testing.
"""

import argparse
import concurrent.futures
import hashlib
import itertools
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path

HERE = Path(__file__).resolve().parent
SSE2, SSE41, AVX2 = "x86-64-linux", "x86-64-linux-sse41", "x86-64-linux-avx2"
ARM, ARM_DOTS = "arm-64-linux", "arm-64-linux-arm_dot_prod-arm_fp16-arm_i8mm-arm_bf16"

# A round of each plan: how many cases, their target, and the fuzzer's flags.
PLANS = {
    "cpu": [
        (350, "host", "--quick"),
        (200, "host", "--quick --auto"),
        (100, AVX2, "--quick"),
        (50, AVX2, "--quick --auto"),
        (70, SSE2, "--quick"),
        (30, SSE41, "--quick"),
        (60, "host", ""),
        (40, "host", "--auto"),
        (40, AVX2, ""),
        (15, AVX2, "--auto"),
        (20, SSE2, ""),
        (15, "host", "--quick --contractions"),
        (5, AVX2, "--contractions"),
        (5, "host", "--quick --gradients"),
    ],
    "qemu": [
        (100, ARM, "--quick"),
        (50, ARM, ""),
        (50, ARM_DOTS, ""),
        (45, ARM_DOTS, "--quick --auto"),
        (5, ARM_DOTS, "--contractions"),
    ],
    "cuda": [
        (65, "host-cuda", "--quick"),
        (30, "host-cuda", "--quick --auto"),
        (4, "host-cuda", "--quick --contractions"),
        (1, "host-cuda", "--quick --gradients"),
    ],
    "vulkan": [
        (70, "host-vulkan", "--quick"),
        (29, "host-vulkan", "--quick --auto"),
        (1, "host-vulkan", "--quick --contractions"),
    ],
}
SUMMARY = re.compile(r"(\d+) (?:passed|written), (\d+) failed, (\d+) rejected, (\d+) too costly")
BATCH_SUMMARY = re.compile(r"# (\d+) passed, (\d+) failed, (\d+) skipped")
COLUMNS = ("passed", "failed", "rejected", "too costly", "seconds")


def counts_in(output):
    """Passed, failed, rejected and too costly. A run that did not end properly has failed."""
    found = SUMMARY.search(output)
    if not found:
        return 0, 1, 0, 0
    passed, failed, rejected, costly = map(int, found.groups())
    if " written, " not in found[0]:
        return passed, failed, rejected, costly
    ran = BATCH_SUMMARY.search(output)
    passed, broken, skipped = map(int, ran.groups()) if ran else (0, 1, 0)
    return passed, failed + broken, rejected, costly + skipped


class Campaign:
    def __init__(self, options):
        self.options = options
        self.folder = options.out.resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.build = hashlib.sha256(options.fuzzer.read_bytes()).hexdigest()[:8]
        self.fuzzer = self.folder / f"fuzz-{self.build}"
        if not self.fuzzer.exists():
            shutil.copy(options.fuzzer, self.fuzzer)
        self.lock = threading.Lock()
        self.runs = itertools.cycle(PLANS[options.plan])
        # The clock makes seeds that are new, as no run takes a million cases a second.
        self.first = self.seed = time.time_ns() // 1000
        self.deadline = time.time() + 60 * options.minutes

    def take(self):
        with self.lock:
            if self.seed - self.first >= self.options.cases or time.time() > self.deadline:
                return None
            count, target, flags = next(self.runs)
            self.seed += count
            return self.seed - count, count, target, flags

    def work(self):
        while (run := self.take()) and not (self.folder / "stop").exists():
            seed, count, target, flags = run
            words = [f"target={target}", *flags.split(), "--seed", seed, "--cases", count]
            command = [self.fuzzer, *words, "--verbose", "--shrink", self.options.shrink]
            if self.options.plan == "qemu":
                command.insert(0, HERE.parent / "programs/runner/arm.sh")
            start = time.time()
            output = subprocess.run(
                list(map(str, command)),
                cwd=self.folder,
                env=os.environ | {"JOBS": "1"},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                check=False,
            ).stdout
            row = [self.build, self.options.plan, f"{target} {flags}".strip(), seed]
            row += [*counts_in(output), round(time.time() - start)]
            # What went well is left out.
            usual = r"(?m)^(ok - [^#]*|1\.\..*|seed \d+ (repaired|refused).*)\n"
            with self.lock:
                with open(self.folder / "results.tsv", "a") as file:
                    print(*row, sep="\t", file=file)
                with open(self.folder / "log", "a") as file:
                    print("$ fuzz", *words, file=file)
                    file.write(re.sub(usual, "", output))


def report(folder):
    """Prints the totals of each build and plan, and says whether the last is clean."""
    totals = {}
    for line in (folder / "results.tsv").read_text().splitlines():
        build, plan, _, _, *counts = line.split("\t")
        numbers = dict(zip(COLUMNS, map(int, counts), strict=True))
        totals.setdefault((build, plan), Counter()).update(numbers)
    for (build, plan), total in totals.items():
        print(f"{build} {plan}:", ", ".join(f"{total[column]} {column}" for column in COLUMNS))
    return not total["failed"] and 200 * total["too costly"] < total["passed"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plan", choices=[*PLANS, "report"])
    parser.add_argument("--fuzzer", type=Path, default=HERE.parents[1] / "build/tests/fuzz/fuzz")
    parser.add_argument("--out", type=Path, default=Path("out/fuzz"), help="a `stop` here ends it")
    parser.add_argument("--cases", type=int, default=10000)
    parser.add_argument("--minutes", type=float, default=1e6)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--shrink", type=int, default=10, help="seconds for each failure")
    options = parser.parse_args()
    if options.plan != "report":
        os.nice(19)
        campaign = Campaign(options)
        with concurrent.futures.ThreadPoolExecutor(options.jobs) as pool:
            for worker in [pool.submit(campaign.work) for _ in range(options.jobs)]:
                worker.result()
    sys.exit(not report(options.out))


main()
