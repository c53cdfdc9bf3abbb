"""What the tests of `weft run` share. Each takes WEFT LIBRARY."""

import json
import os
import sys
import tempfile
from pathlib import Path

from tap import ROOT, Skip, finish

WEFT, LIBRARY = (str(Path(path).resolve()) for path in sys.argv[1:3])
MAIN = """
#include "p.h"
#include "weft_runner.h"
int main(int argc, char **argv) { return weft_runner_main(argc, argv, p_argv, p_metadata()); }
"""


def call(*command, says=(), **options):
    """Checks the exit code, and that standard error has those words or, with none, is empty."""
    done = finish(*command, **options)
    story = f"{command} said: {done.stdout}{done.stderr}"
    assert all(word in done.stderr for word in says) if says else not done.stderr, story
    return done.stdout


def source(signature, body):
    Path("p.weft").write_text(f"pipeline p{signature} {{ {body} }}")


def run(*words, **options):
    return call(WEFT, "run", "p.weft", *words, **options)


def bench(*words, **options):
    return call(WEFT, "bench", "p.weft", *words, **options)


def arguments(output):
    return json.loads(output)["arguments"]


def link(*words, **options):
    """Builds p.weft into a program with the library. Gives a function that runs that."""
    folder = tempfile.mkdtemp(dir=".")
    call(WEFT, "p.weft", "-o", folder, *words, **options)
    Path(folder, "main.c").write_text(MAIN)
    files = ["main.c", "p.a", LIBRARY, "-lpng", "-ljpeg", "-lm", "-lpthread", "-ldl"]
    flags = os.environ.get("WEFT_TEST_LINK_FLAGS", "").split()
    call("cc", "-I", ROOT / "compiler/runner", *files, *flags, cwd=folder)
    return lambda *words, **options: call(f"{folder}/a.out", *words, **options)


def allow_kept_memory():
    """A leak checker cannot see what the runtime keeps, once `weft run` has loaded it by hand."""
    os.environ["LSAN_OPTIONS"] = "detect_leaks=0"


def need_device(target):
    """Skips unless a pipeline for that target has somewhere to run."""
    allow_kept_memory()
    Path("probe.weft").write_text("pipeline probe() -> (dst: i32[x ~ 4]) { dst(x) = x }")
    output = call(WEFT, "run", "probe.weft", f"target={target},host", "--json")
    if target.removeprefix("host-") not in json.loads(output)["target"]:
        raise Skip(f"no device for {target}")
