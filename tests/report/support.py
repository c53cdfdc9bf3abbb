"""What the tests of reports share. Each takes WEFT."""

import shutil
import sys
from pathlib import Path

from tap import ROOT, main, run

WEFT = Path(sys.argv[1]).resolve()
APPS = ROOT / "examples/apps"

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


def weft(*arguments, **options):
    return run(WEFT, *arguments, **options)


def profile_of_box(target="host"):
    """What three calls print."""
    weft("box.weft", f"target={target}-profile")
    Path("main.c").write_text(CALLER)
    run("cc", "main.c", "box.a", "-lpthread", "-ldl", "-lm", "-o", "main")
    return run("./main")


def run_tests(names):
    """Each test starts in a folder that holds just box.weft."""
    main(names, lambda: shutil.copy(ROOT / "tests/report/box.weft", "."))
