"""Measures the math functions in compiled code, and checks that strict ones agree to the bit.

    compiled_test.py WEFT MEASURE CLANG MACHINE [COUNT]

MACHINE is a key of MACHINES. It exits with 77 if that cannot be run here.
"""

import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROWS = 25
SKIP = 77
MACHINES = {
    "host": "host",
    "sse2": "x86-64-linux",
    "aarch64": "arm-64-linux",
    "cuda": "host-cuda",
    "vulkan": "host-vulkan",
}


def is_emulated(target):
    return target.startswith("arm") and platform.machine() != "aarch64"


def can_run(weft, machine):
    if machine in ("cuda", "vulkan"):
        report = subprocess.run([weft, "doctor"], capture_output=True, text=True, check=False)
        return not re.search(rf"^{machine} +not available", report.stdout, re.I | re.M)
    if machine == "sse2":
        return platform.machine() == "x86_64"
    return not is_emulated(MACHINES[machine]) or shutil.which("qemu-aarch64") is not None


def results(weft, clang, target, bits, count, arguments):
    with tempfile.TemporaryDirectory() as folder:
        source = HERE / "functions.weft"
        subprocess.run([weft, source, "-o", folder, f"target={target}", f"T=f{bits}"], check=True)
        program = Path(folder) / "run"
        link = [clang, "-I", HERE.parents[1], HERE / "run_functions.c", f"{folder}/functions.a"]
        command = [program, str(bits), str(count), str(ROWS)]
        if is_emulated(target):
            link += ["--target=aarch64-linux-gnu", "-fuse-ld=lld"]
            command = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", *command]
        # Without -lm, so that a call to the C library's math fails to link.
        subprocess.run([*link, "-o", program, "-lpthread", "-ldl"], check=True)
        return subprocess.run(command, input=arguments, stdout=subprocess.PIPE, check=True).stdout


def main(weft, measure, clang, machine, count="20480"):
    if not can_run(weft, machine):
        return SKIP
    target = MACHINES[machine]
    failed = False
    for bits in (32, 64):
        tool = [measure, str(bits), count]
        arguments = subprocess.check_output([*tool, "arguments"])
        strict = f"{target}-strict_float"
        for name in (target, strict):
            print(f"# {name}", flush=True)
            found = results(weft, clang, name, bits, count, arguments)
            mode = "flushed" if machine == "vulkan" else "results"
            failed |= subprocess.run([*tool, mode], input=found, check=False).returncode != 0
        if machine in ("host", "vulkan"):
            continue
        wanted = results(weft, clang, "host-strict_float", bits, count, arguments)
        row = len(wanted) // ROWS
        for i in range(ROWS):
            if found[i * row : (i + 1) * row] != wanted[i * row : (i + 1) * row]:
                print(f"not ok - row {i} of f{bits} differs between {strict} and the host")
                failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
