"""What the tests of reports share. Each takes `weft`, and optionally part of a test's name."""

import os
import shutil
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

WEFT = str(Path(sys.argv[1]).resolve())
HERE = Path(__file__).resolve().parent
APPS = HERE.parents[1] / "examples/apps"

CALLER = """
#include "box.h"
#include "weft_runtime.h"
int main(void) {
  int32_t extents[] = {1920, 1080};
  halide_buffer_t *src = weft_buffer_new(halide_type_uint, 8, 2, extents);
  halide_buffer_t *dst = weft_buffer_new(halide_type_uint, 8, 2, extents);
  for (int i = 0; i < 1920 * 1080; i++) ((uint8_t *)weft_buffer_write(src))[i] = (uint8_t)i;
  for (int i = 0; i < 3; i++)
    if (box(src, 1, dst)) return 1;
  weft_buffer_free(src);
  weft_buffer_free(dst);
}
"""


class Skip(Exception):
    pass


def run(*command, code=0, **options):
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", **options)
    said = done.stdout + done.stderr
    assert done.returncode == code, f"{command} gave {done.returncode}: {said}"
    return said


def weft(*arguments, **options):
    return run(WEFT, *arguments, **options)


def profile_of_box(target="host"):
    """What three calls print."""
    weft("box.weft", f"target={target}-profile")
    Path("main.c").write_text(CALLER)
    run("cc", "main.c", "box.a", "-lpthread", "-ldl", "-lm", "-o", "main")
    return run("./main")


def run_tests(names):
    """Reports in TAP. Each test starts in a folder that holds just box.weft."""
    chosen = sys.argv[2] if len(sys.argv) > 2 else ""
    tests = [(n, f) for n, f in names.items() if n.startswith("test_") and chosen in n]
    print(f"1..{len(tests)}")
    for number, (name, test) in enumerate(tests, 1):
        title = f"{number} - {name.removeprefix('test_').replace('_', ' ')}"
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            shutil.copy(HERE / "box.weft", folder)
            try:
                test()
                print(f"ok {title}")
            except Skip as reason:
                print(f"ok {title} # SKIP {reason}")
            except (AssertionError, LookupError):
                print(f"not ok {title}")
                traceback.print_exc()
            os.chdir(HERE)
