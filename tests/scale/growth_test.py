"""growth_test.py WEFT: large programs compile in bounded time and memory, and give right values.

The caps on processor time are about ten times what is needed, so only a growth that is quadratic
or worse passes them.
"""

import os
import resource
import subprocess
import sys
from pathlib import Path

import tap
from shapes import SHAPES

WEFT = Path(sys.argv[1]).resolve()
CPU, CUDA, VULKAN = "x86-64-linux-avx2", "x86-64-linux-cuda", "x86-64-linux-vulkan"


def measure(shape, size, *words, seconds=60):
    """The peak memory of the command, in MiB."""
    Path("p.weft").write_text(SHAPES[shape](size))
    with subprocess.Popen(
        [WEFT, *words],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds)),
    ) as process:
        said = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"{shape} of {size} gave {status}: {said[-2000:]}"
    return usage.ru_maxrss >> 10


def compiles(shape, size, target, mebibytes):
    used = measure(shape, size, "p.weft", "-o", "out", f"target={target}")
    assert used < mebibytes, f"{shape} of {size} took {used} MiB for {target}"


def test_a_sum_of_9000_terms():
    compiles("written_sum", 9000, CPU, 500)
    compiles("integer_sum", 3000, CUDA, 500)


def test_a_select_of_3000_arms():
    compiles("select_by_data", 3000, CPU, 300)
    compiles("select_by_scalar", 3000, CUDA, 300)
    compiles("select_by_coordinate", 1500, VULKAN, 300)
    compiles("select_by_coordinate", 1500, CPU, 400)


def test_a_chain_of_1000_stages():
    compiles("chain", 1000, CUDA, 500)


def test_lowering_takes_memory_in_proportion():
    for shape in SHAPES:
        words = ["p.weft", "-o", "out", "-e", "stmt", f"target={CPU}"]
        small, large = (measure(shape, size, *words) for size in (100, 400))
        assert large < 6 * small, f"{shape} took {small} MiB, and {large} MiB at 4 times the size"


def test_long_expressions_give_right_values():
    for shape in ("written_sum", "polynomial", "select_by_coordinate", "select_by_scalar"):
        measure(shape, 270, "check", "p.weft", "--call", "k=7 dst=41x2@780,0 ~0")


tap.main(globals())
