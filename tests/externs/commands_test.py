"""Runs the commands on pipelines that call C. Prints TAP.

usage: commands_test.py WEFT LIBRARY
"""

import sys
from pathlib import Path

import tap

WEFT, LIBRARY = (Path(word).resolve() for word in sys.argv[1:])
FLIP = Path(__file__).resolve().parent / "programs" / "flip.weft"


def test_check_calls_a_linked_stage():
    assert "agree" in tap.run(WEFT, "check", FLIP, "--link", LIBRARY, timeout=120)


def test_a_missing_function_is_named():
    said = tap.run(WEFT, "check", FLIP, code=1, timeout=120)
    assert "it calls flip, which no library" in said and "--link" in said, said


def test_a_function_cannot_be_given_an_externs_name():
    said = tap.run(WEFT, FLIP, "-f", "flip", "-o", ".", "target=host", code=1, timeout=120)
    assert "the extern 'flip' has the name of a function" in said, said


tap.main(globals())
