"""Runs the commands in each lesson of examples/tutorial, and looks for the output that it shows."""

import os
import re
import shutil
from functools import partial
from pathlib import Path

from harness import WEFT, call, need_device
from tap import ROOT, main, run

TUTORIAL = ROOT / "examples/tutorial"
GPU = "host-vulkan"


def commands_in(text):
    for command, shown in re.findall(r"^#   \$ (.*)\n((?:#   (?!\$).*\n)*)", text, re.M):
        yield command, [line.removeprefix("#   ") for line in shown.splitlines()]


def follow(lesson):
    text = lesson.read_text()
    assert f"({lesson.name})" in (TUTORIAL / "README.md").read_text()
    if "$GPU" in text:
        need_device(GPU)
    shutil.copytree(TUTORIAL, ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns("out"))
    if not lesson.name.startswith("1_"):
        call(WEFT, "run", "1_draw.weft", "dst=out/rings.png")
    settings = os.environ | {"GPU": GPU, "PATH": f"{Path(WEFT).parent}:{os.environ['PATH']}"}
    commands = list(commands_in(text))
    assert any(shown for _, shown in commands)
    for command, shown in commands:
        # A software device would take most of a second for each call at the typical size.
        size = "dst=320x200 " if "$GPU" in command else ""
        brief = command.replace("weft bench ", f"weft bench --seconds 0 {size}")
        said = run("bash", "-e", "-o", "pipefail", "-c", brief, env=settings)
        assert all(line in said for line in shown), f"{command}\n{said}"


lessons = sorted(TUTORIAL.glob("*.weft"))
assert len(lessons) >= 9
main({f"test_lesson_{lesson.stem}": partial(follow, lesson) for lesson in lessons})
