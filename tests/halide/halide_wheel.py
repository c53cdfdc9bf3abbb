"""Finds the Halide that `./dev test` installs, and shares one build of the plugin among tests."""

import os
import sys
from pathlib import Path

from tap import Skip

HERE = Path(__file__).resolve().parent
WEFT = os.environ["WEFT_COMPILER"]


def halide_folder():
    found = list(Path(os.environ["PYTHON"]).parents[1].glob("lib/*/site-packages/halide"))
    if not found:
        raise Skip("needs the halide wheel, which ./dev test installs")
    return found[0]


def prepare():
    halide_folder()
    os.environ["WEFT_CACHE_DIR"] = str(Path(sys.argv[1]) / "halide/cache")
