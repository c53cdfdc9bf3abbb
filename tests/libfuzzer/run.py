"""run.py HARNESS [FLAGS]: runs a libFuzzer harness, with seeds and a dictionary that suit it.

With CORPUS=FOLDER, what the run finds is kept there, and a later run goes on from it.
"""

import io
import itertools
import os
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
LONGEST_SOURCE = 3000


def words_in(*patterns):
    """The words of the string literals in those source files."""
    text = "".join(path.read_text() for pattern in patterns for path in sorted(ROOT.glob(pattern)))
    literals = re.findall(r'"([a-z0-9_ ]+)"', text)
    return sorted({word for literal in literals for word in literal.split()})


def npy_seeds():
    kinds = itertools.product(("b1", "u1", ">i2", "u8", "f2", ">f8"), ((), (0, 3), (2, 1, 3)), "CF")
    for number, (element, shape, order) in enumerate(kinds):
        file = io.BytesIO()
        np.lib.format.write_array(file, np.ones(shape, element, order), (1 + number % 3, 0))
        yield file.getvalue()


def target_seeds():
    yield from (b"host-cuda-cores_8", b"x86-64-windows-avx2-tune_znver3", b"arm-64-ios-vulkan")


def source_seeds():
    """Each small case of the tests, and again with its schedules in a schedule file."""
    paths = [*ROOT.glob("tests/programs/**/*.weft"), *ROOT.glob("tests/front/*.weft")]
    for path in sorted(paths):
        for case in path.read_text(errors="ignore").split("\n#--- "):
            # Only these comments tell the harness anything.
            case = re.sub(r"(?m)^#(?!gradient|keeping|features|target).*\n", "", case)
            if len(case) > LONGEST_SOURCE or "pipeline" not in case:
                continue
            yield case.encode()
            blocks = re.findall(r"(?ms)^  schedule \w+ [^\n]*\}$|^  schedule .*?^  \}$", case)
            if blocks:
                for block in blocks:
                    case = case.replace(block, "")
                yield (case + "\f" + "\n".join(blocks)).encode()


HARNESSES = {
    "npy": (npy_seeds, ["descr", "fortran_order", "shape", "True", "False"], 512),
    "target": (target_seeds, words_in("ir/target/*.c"), 200),
    "source": (
        source_seeds,
        words_in("compiler/front/*.c", "ir/core/ops.h", "ir/schedule/*.c") + ["\\x0c", "..", "+="],
        LONGEST_SOURCE,
    ),
}

harness = Path(sys.argv[1]).resolve()
seeds, words, longest = HARNESSES[harness.name.removesuffix("_fuzzer")]
os.environ.setdefault("UBSAN_OPTIONS", "halt_on_error=1:print_stacktrace=1")
# The compiler's own thread has this much stack.
resource.setrlimit(resource.RLIMIT_STACK, (512 << 20, resource.RLIM_INFINITY))
with tempfile.TemporaryDirectory() as scratch:
    corpus = Path(os.environ.get("CORPUS", f"{scratch}/corpus")).resolve()
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds()):
        (corpus / f"seed{number}").write_bytes(seed)
    Path(scratch, "words").write_text("".join(f'"{word}"\n' for word in words))
    flags = [f"-max_len={longest}", "-dict=words", f"-artifact_prefix={Path.cwd()}/", *sys.argv[2:]]
    sys.exit(subprocess.run([harness, *flags, corpus], cwd=scratch, check=False).returncode)
