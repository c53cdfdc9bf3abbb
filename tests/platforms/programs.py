"""Runs the program tests for another platform, on each system that is named. Prints TAP.

usage: programs.py WEFT RUN_PROGRAMS SYSTEM,... FEATURES [ARGUMENT...]

The systems share a platform, to which FEATURES is appended, as in `-vulkan`. The rest goes to
run_programs.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import tap
from platforms.systems import SYSTEMS, Android, Apple

weft, run_programs, names, features, *arguments = sys.argv[1:]
systems = {name: SYSTEMS[name] for name in names.split(",")}
(platform,) = {system.platform for system in systems.values()}
# What the programs themselves declare as externs.
EXTERNS = ("cbrtf", "ffs")
VARIABLES = {"WEFT_STREAM_MB": "0", "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation"}


def results(system, batch):
    """Lines of TAP from the batch's runner."""
    runtime = [batch / f"weft{system.archive}"]
    cases = sorted(batch.glob("cases/*.a"))
    options = {"cases": cases}
    if isinstance(system, Android):
        system.link_library(batch / "cases.so", runtime, [], cases, EXTERNS)
    if isinstance(system, Apple):
        options["externs"] = EXTERNS
    sources = [batch / "main.c", *batch.glob("*/*/*.c"), *batch.glob("*/*/*/*.c")]
    runner = system.build("runner", sources, runtime, **options)
    trials = sorted(path.relative_to(batch) for path in batch.glob("cases/*.trials"))
    done = subprocess.run(
        system.command(runner, 1, *trials),
        cwd=batch,
        env=os.environ | system.environment | VARIABLES,
        stdout=subprocess.PIPE,
        text=True,
    )
    lines = [line for line in done.stdout.splitlines() if re.match(r"(not )?ok |#: ", line)]
    ran = sum(not line.startswith("#") for line in lines)
    lines += [f"not ok - {line}" for line in done.stdout.splitlines() if "Validation" in line][:5]
    if done.returncode or ran != len(trials) or not trials:
        lines.append(f"not ok - the runner gave {done.returncode} after {ran} of {len(trials)}")
    return lines


def main():
    try:
        for system in systems.values():
            system.check_needs()
    except tap.Skip as reason:
        print(f"1..0 # SKIP {reason}")
        return 0
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        target = f"target={platform}{features}"
        tap.run(run_programs, "--batch", folder, target, *arguments)
        tap.run(weft, "-r", "weft", "-o", folder, target)
        for name, system in systems.items():
            with system.started():
                lines += [
                    line.replace(" - ", f" - {name}: ", 1) for line in results(system, Path(folder))
                ]
    print(*lines, f"1..{sum(not line.startswith('#') for line in lines)}", sep="\n")
    return any(line.startswith("not ok") for line in lines)


sys.exit(main())
