#!/usr/bin/env python3
"""Builds the applications of examples/apps as shared libraries, and times them.

A folder of libraries, from Weft or from another compiler, has NAME.so for each application, which
exports NAME_argv; NAME.large.so is used for the large size if it is there. The folder that a build
makes also holds this harness, so it can be copied to a machine without the compiler and run there
as `python3 FOLDER/bench.py`.
"""

import argparse
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import report

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
HARNESS = ["bench.py", "report.py", "timer.c", "workloads.txt"]
# What timer.c is built on. A folder of libraries has a copy of these in timer_sources/.
TIMER_SOURCES = [
    "ir/support/default_extent.h",
    "compiler/runner/array.[ch]",
    "compiler/runner/harness*.[ch]",
    "compiler/runner/json.[ch]",
    "ir/support/arena.[ch]",
    "ir/support/clock.h",
    "ir/support/text.[ch]",
    "runtime/include/weft_runtime.h",
    "runtime/include/weft_traits.h",
]
IS_COPY = (HERE / "timer_sources").is_dir()
SOURCE_ROOT = HERE / "timer_sources" if IS_COPY else ROOT
TARGETS = {"cpu": "host", "cuda": "host-cuda", "vulkan": "host-vulkan"}
CC = os.environ.get("CC", "cc").split()
TIMEOUT = 600


@dataclass
class Workload:
    name: str
    size: str
    options: list[str]
    arguments: list[str]

    @property
    def stem(self):
        return f"{self.name}.{self.size}" if self.options else self.name


def read_workloads():
    for line in (HERE / "workloads.txt").read_text().splitlines():
        if line and not line.startswith("#"):
            name, size, *words = line.split()
            options = [word for word in words if "=" in word]
            yield Workload(name, size, options, words[len(options) :])


def timer_sources() -> list[Path]:
    return [path for pattern in TIMER_SOURCES for path in sorted(SOURCE_ROOT.glob(pattern))]


def foreign_files(folder, workloads):
    """Those that a build would replace, in a folder that no build made."""
    folder = folder.resolve()
    harness = folder / "bench.py"
    if harness.exists() and b"applications of examples/apps" in harness.read_bytes():
        return []
    names = [*HARNESS, "timer_sources", *(f"{w.stem}.so" for w in workloads)]
    return [folder / name for name in names if (folder / name).exists()]


def build(weft, target, workloads, folder, scratch):
    folder.mkdir(parents=True, exist_ok=True)
    if folder.resolve() != HERE:
        for name in HARNESS:
            shutil.copy(HERE / name, folder)
        for path in timer_sources():
            copy = folder / "timer_sources" / path.relative_to(SOURCE_ROOT)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)
    for stem, workload in {w.stem: w for w in workloads}.items():
        source = ROOT / "examples/apps" / f"{workload.name}.weft"
        command = [weft, source, "-o", scratch, f"target={target}", *workload.options]
        subprocess.run(command, check=True)
        archive = ["-Wl,--whole-archive", scratch / f"{workload.name}.a", "-Wl,--no-whole-archive"]
        link = [*CC, "-shared", "-s", "-o", folder / f"{stem}.so", *archive]
        subprocess.run([*link, "-lpthread", "-ldl", "-lm"], check=True)


def time_once(timer, folder, workload, threads, seconds):
    """The timer's figures, or a word for why there are none."""
    names = [f"{workload.name}.{workload.size}.so", f"{workload.stem}.so"]
    library = next((folder / name for name in names if (folder / name).exists()), None)
    if not library:
        return "missing"
    command = [timer, library.resolve(), workload.name, str(seconds), *workload.arguments]
    environment = {**os.environ, "HL_NUM_THREADS": str(threads)} if threads else None
    try:
        done = subprocess.run(command, stdout=subprocess.PIPE, env=environment, timeout=TIMEOUT)
        # A library that crashes only as the process exits has still given its result.
        return json.loads(done.stdout.splitlines()[-1])
    except (subprocess.TimeoutExpired, IndexError, ValueError):
        return "failed"


def agree(samples, others, is_integer):
    """Rounding differs between compilers, and may move a few values across the edge of a bin."""
    pairs = list(zip(map(float, samples.split()), map(float, others.split()), strict=True))
    largest = max((abs(a) for a, _ in pairs if math.isfinite(a)), default=0)
    tolerance = max(1e-3 * largest, 1 if is_integer else 0)
    return sum(abs(a - b) <= tolerance for a, b in pairs) >= 0.995 * len(pairs)


def measure(timer, folders, workload, threads, args):
    """A cell for each folder. They alternate, so that a busy moment does not favour one."""
    rounds = [
        [time_once(timer, folder, workload, threads, args.seconds) for folder in folders]
        for _ in range(args.rounds)
    ]
    first = next((run for run in rounds[0] if isinstance(run, dict)), None)
    is_integer = workload.arguments[-1].startswith("out:u")
    for runs in zip(*rounds, strict=True):
        problem = next((run for run in runs if isinstance(run, str)), None)
        if not problem and not all(agree(first["samples"], r["samples"], is_integer) for r in runs):
            problem = "differs"
        if problem:
            yield {"problem": problem}
        else:
            yield {
                "seconds": statistics.median(run["seconds"] for run in runs),
                "scratch_kib": None if runs[0]["on_device"] else runs[0]["scratch_kib"],
            }


def labelled_folder(text):
    label, _, path = text.rpartition("=")
    if not Path(path).is_dir():
        raise argparse.ArgumentTypeError(f"'{path}' is not a folder")
    return label or Path(path).resolve().name, Path(path)


def positive(text):
    if int(text) < 1:
        raise ValueError
    return int(text)


def counts(text):
    return [positive(word) for word in text.split(",")]


def parse_arguments():
    parser = argparse.ArgumentParser(
        prog="./dev bench", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("others", nargs="*", type=labelled_folder, metavar="[LABEL=]FOLDER", help="to compare with")
    add("--target", default="cpu", help="cpu (the default), cuda, vulkan, or a target string")
    add("--only", metavar="NAME,...", help="just these applications")
    add("--size", choices=["photo", "large", "all"], default="photo", help="default: photo")
    add("--threads", type=counts, default=[None], metavar="N,...", help="time each thread count")
    add("--rounds", type=positive, default=3, help="take the median of this many (default: 3)")
    add("--seconds", type=float, default=0.3, help="time each library this long (default: 0.3)")
    add("--libraries", type=Path, metavar="FOLDER", help="where Weft's go (default: in out/bench)")
    add("--no-build", action="store_true", help="time the libraries that are there")
    add("--no-run", action="store_true", help="just build them")
    add("--output", type=Path, metavar="STEM", help="write STEM.md, STEM.svg and STEM.json")
    add("--weft", type=Path, default=ROOT / "build/weft", help="the compiler to use")
    args = parser.parse_args()
    everything = list(read_workloads())
    known = list(dict.fromkeys(w.name for w in everything))
    names = args.only.split(",") if args.only else known
    for name in set(names) - set(known):
        parser.error(f"there is no application '{name}'; there are {', '.join(known)}")
    args.workloads = [w for w in everything if w.name in names and args.size in ("all", w.size)]
    if not args.workloads:
        parser.error(f"none of those has the size '{args.size}'")
    if IS_COPY:  # It is beside the libraries.
        args.no_build, args.libraries = True, args.libraries or HERE
    args.libraries = args.libraries or ROOT / "out/bench" / args.target
    in_the_way = list(report.foreign_files(args.output)) if args.output else []
    in_the_way += [] if args.no_build else foreign_files(args.libraries, args.workloads)
    if in_the_way:
        parser.error(f"{in_the_way[0]} is not from an earlier run, so move it first")
    return args


def run(args, scratch):
    if not args.no_build:
        target = TARGETS.get(args.target, args.target)
        build(args.weft.resolve(), target, args.workloads, args.libraries, scratch)
        print(f"Built {args.libraries}", file=sys.stderr)
    if args.no_run:
        return True
    timer = scratch / "timer"
    flags = ["-O2", "-D_GNU_SOURCE", f"-I{SOURCE_ROOT}"]
    sources = [HERE / "timer.c", *(path for path in timer_sources() if path.suffix == ".c")]
    subprocess.run([*CC, *flags, *sources, "-o", timer, "-ldl", "-lm"], check=True)
    labels, folders = zip(("Weft", args.libraries), *args.others, strict=True)
    results = {"labels": labels, "rows": []}
    for workload in args.workloads:
        for threads in args.threads:
            cells = list(measure(timer, folders, workload, threads, args))
            row = {"name": workload.name, "size": workload.size, "threads": threads, "cells": cells}
            results["rows"].append(row)
            print(
                f"{report.title(row)}: {', '.join(map(report.time_text, cells))}", file=sys.stderr
            )
    print(report.table(results), end="")
    if args.output:
        report.write(results, args.output)
    problems = [[cell.get("problem") for cell in row["cells"]] for row in results["rows"]]
    return not any(row[0] or "differs" in row for row in problems)


def main():
    args = parse_arguments()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            return 0 if run(args, Path(scratch)) else 1
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
