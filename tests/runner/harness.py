"""What the tests of `weft run` share: running it in a scratch folder, and reporting in TAP.

Each test program takes WEFT LIBRARY [PART OF A TEST'S NAME].
"""

import json
import os
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WEFT, LIBRARY = (str(Path(path).resolve()) for path in sys.argv[1:3])
os.environ["LSAN_OPTIONS"] = f"suppressions={ROOT}/tests/runner/leaks.supp:print_suppressions=0"
MAIN = """
#include "p.h"
#include "weft_runner.h"
int main(int argc, char **argv) { return weft_runner_main(argc, argv, p_argv, p_metadata()); }
"""


class Skip(Exception):
    pass


def call(*command, code=0, says=(), **options):
    """Checks the exit code, and that standard error has those words or, with none, is empty."""
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", **options)
    story = f"{command} gave {done.returncode}: {done.stdout}{done.stderr}"
    assert done.returncode == code, story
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


def need_device(target):
    """Skips unless a pipeline for that target has somewhere to run."""
    Path("probe.weft").write_text("pipeline probe() -> (dst: i32[x ~ 4]) { dst(x) = x }")
    output = call(WEFT, "run", "probe.weft", f"target={target},host", "--json")
    if target.removeprefix("host-") not in json.loads(output)["target"]:
        raise Skip(f"no device for {target}")


def main(names):
    chosen = sys.argv[3] if len(sys.argv) > 3 else ""
    tests = [(n, f) for n, f in names.items() if n.startswith("test_") and chosen in n]
    print(f"1..{len(tests)}")
    for number, (name, test) in enumerate(tests, 1):
        title = f"{number} - {name.removeprefix('test_').replace('_', ' ')}"
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            try:
                test()
                print(f"ok {title}", flush=True)
            except Skip as reason:
                print(f"ok {title} # SKIP {reason}", flush=True)
            except AssertionError:
                print(f"not ok {title}", flush=True)
                traceback.print_exc()
