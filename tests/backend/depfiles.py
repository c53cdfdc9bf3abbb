"""Make and Ninja read depfiles whose paths hold any character."""

import os
import string
import sys
from pathlib import Path

import tap
from tap import need, run

WEFT = str(Path(sys.argv[1]).resolve())
BODY = "pipeline p() -> (dst: i32[x]) { dst(x) = twice(x) }"
PART = "fn twice(v) = 2 * v\n"
ODD = [f"a{c}b" for c in string.punctuation.replace("/", "") + " \t\né"]
ODD += ["~root", "a[1]", "a\\ b"]
# The paths reach Weft through the environment, so that no build file has to spell them.
SCRIPT = 'echo >>"$LOG"; exec "$WEFT" "$FROM/p.weft" -o "$TO" --depfile "$TO/p.d" -e h'
MAKEFILE = """OUT := $(subst ;,\\;,$(TO))/p.h
all: $(OUT)
$(subst %,\\%,$(OUT)):
\t@sh compile
include $(TO)/p.d
"""
NINJA = "rule weft\n  command = sh compile\n  depfile = out/p.d\n%sbuild out/p.h: weft\n"


def follows_changes(tool, folder, out="out"):
    """It must rebuild after a source changes or an import is deleted, and at no other time."""
    source, part, log = Path(folder, "p.weft"), Path(folder, "part (1)"), Path("log")
    source.parent.mkdir(exist_ok=True)
    source.write_text(f'import "{part.name}" {BODY}')
    part.write_text(PART)
    Path("compile").write_text(SCRIPT)
    os.environ.update(WEFT=WEFT, FROM=folder, TO=out, LOG="log")
    for path in source, part:
        os.utime(path, (1, 1))

    def rebuilds():
        log.unlink(missing_ok=True)
        run(tool)
        return log.exists()

    run("sh", "compile")
    rebuilds()
    assert not rebuilds(), (folder, out)
    for path in source, part:
        os.utime(path, (2**32, 2**32))
        assert rebuilds(), (path, out)
        os.utime(path, (1, 1))
    rebuilds()
    source.write_text(PART + BODY)
    os.utime(source, (1, 1))
    part.unlink()
    assert rebuilds() and not rebuilds(), (folder, out)


def test_make_with_any_source():
    need("make")
    Path("Makefile").write_text(MAKEFILE)
    Path("a1").mkdir()  # Which the pattern a[1] matches.
    Path("a1/p.weft").touch()
    for folder in *ODD, os.path.abspath("a=b;c"):
        follows_changes("make", folder)


def test_ninja_with_any_source():
    need("ninja")
    for deps in "", "  deps = gcc\n":
        Path("build.ninja").write_text(NINJA % deps)
        for folder in *ODD, os.path.abspath("a=b;c"):
            follows_changes("ninja", folder)


def test_make_with_an_odd_output_folder():
    need("make")
    Path("Makefile").write_text(MAKEFILE)
    for out in "radius=2", "100%", "c;d":
        for folder in "plain", "a=b", "a;b":
            follows_changes("make", folder, out)


def test_ninja_need_not_list_the_registration():
    need("ninja")
    Path("p.weft").write_text(PART + BODY)
    rule = f"rule weft\n  command = '{WEFT}' $in --depfile p.d\n  depfile = p.d\n"
    Path("build.ninja").write_text(rule + "build p.a p.h: weft p.weft\n")
    run("ninja")
    assert Path("p.registration.cpp").exists() and "no work to do" in run("ninja")


tap.main(globals())
