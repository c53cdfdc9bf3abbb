"""Builds the example projects as their users would."""

import os
import shutil
import time
from pathlib import Path

from tap import ROOT, run

ANSWER = "20 40 60 255\n"


def installed(build, stage):
    """Installs the build, moves the tree, and lets build systems find it. Gives its prefix."""
    run("meson", "install", "-C", build, "--no-rebuild", "--destdir", f"{stage}/first")
    (command,) = Path(stage).glob("first/**/bin/weft")
    prefix = Path(shutil.move(command.parents[1], f"{stage}/moved"))
    os.environ |= {"CMAKE_PREFIX_PATH": str(prefix), "PKG_CONFIG_PATH": f"{prefix}/share/pkgconfig"}
    return prefix


def enter_example(name, folder="my project"):
    shutil.copytree(ROOT / "examples" / name, folder, ignore=shutil.ignore_patterns("build"))
    os.chdir(folder)


def check_rebuilds(*build):
    """Doing nothing rebuilds nothing, and editing or renaming an import rebuilds."""

    def times():
        made = [*Path("build").rglob("brighten.[aoh]"), Path("build/main")]
        return [path.stat().st_mtime_ns for path in made]

    def edit(file, text):
        time.sleep(0.02)  # File times move in ticks.
        Path(file).write_text(text)

    run(*build)
    assert run("build/main") == ANSWER
    before = times()
    run(*build)
    assert len(before) >= 3 and times() == before
    edit("filters.weft", "fn amplify(v, gain) = v + gain")
    run(*build)
    assert run("build/main") == "12 22 32 202\n"

    Path("filters.weft").rename("my filters.weft")
    edit("brighten.weft", Path("brighten.weft").read_text().replace('"filters', '"my filters'))
    run(*build)
    edit("my filters.weft", "fn amplify(v, gain) = v - gain")
    run(*build)
    assert run("build/main") == "8 18 28 198\n"


def check_main_job(weft):
    enter_example("make")
    run(weft, "brighten.weft", "-o", "out", env={})
    run("cc", "-Iout", "main.c", "out/brighten.a", "-lpthread", "-ldl")
    assert run("./a.out") == ANSWER
