"""What users stored with each release still works: releases_test.py BUILD [cuda|vulkan].

With an API, it runs the sources and libraries on a device, and otherwise all on the CPU.
"""

import os
import platform
import re
import shutil
import sys
from importlib import import_module
from pathlib import Path

import tap
from integration.projects import ANSWER, installed
from tap import ROOT, Skip, need, run

tap.need_modules("numpy")
HERE = Path(__file__).resolve().parent
BUILD = Path(sys.argv[1]).resolve()
WEFT = BUILD / "weft"
API = "".join(f"-{word}" for word in sys.argv[2:])
CPU = "arm-64-linux" if platform.machine() == "aarch64" else "x86-64-linux"
RIGHT, REFUSED = "35 47 59 95 107 119 (0)\n", "(-27)\n"


def releases():
    """Enters each release's folder in turn."""
    start = Path.cwd()
    archives = sorted(HERE.glob("*.tar.xz"))
    assert archives
    for archive in archives:
        shutil.unpack_archive(archive, start / archive.name)
        os.chdir(start / archive.name)
        yield


def need_device():
    if API and re.search(rf"(?im)^{API[1:]} +not available", run(WEFT, "doctor")):
        raise Skip("no device")


def source_of(schedule):
    return next(Path("examples").glob(f"*/{schedule.stem}.weft"))


def is_tested_today(source):
    today = ROOT / source
    is_run = source.parent.name in ("apps", "more")
    return is_run and today.exists() and today.read_text() == source.read_text()


def check(source, *words):
    """With the first calls that the file has as a program test, or else seeded ones."""
    text = source.read_text()
    calls = [f"--call={line}" for line in re.findall(r"(?m)^#: (.*)", text)[:2]]
    options = " ".join(re.findall(r"(?m)^#options (.*)", text)).split()
    run(WEFT, "check", source, *words, *options, *(calls or ["--calls=3"]))


def lower(source, *words):
    run(WEFT, source, *words, "--validate", "-e", "stmt", "-o", "out")


def test_sources_agree_with_the_reference():
    need_device()
    for _ in releases():
        for source in [*Path("examples").glob("*/*.weft"), *Path("docs").glob("*.weft")]:
            names = re.findall(r"(?m)^pipeline (\w+)", source.read_text())
            for name in [] if is_tested_today(source) else names:
                check(source, "-g", name, f"target=host{API}")
                lower(source, "-g", name, "target=host-cuda")


def test_schedules_agree_with_the_reference():
    need_device()
    for _ in releases():
        for schedule in Path("schedules").glob("*/*.schedule"):
            words = [source_of(schedule), "--schedule", schedule]
            is_for_gpu = "cuda" in schedule.parent.name
            # The longest takes LLVM ten seconds.
            if is_for_gpu == bool(API) and (API or len(schedule.read_text()) < 2000):
                check(*words, f"target={CPU}{API}")
            else:
                lower(*words, f"target={schedule.parent.name}")


def test_libraries_link_alone_and_with_new_ones():
    need_device()
    for _ in releases():
        old = Path("libraries", CPU + API)
        if not old.exists():
            raise Skip(f"none was recorded for {old.name}")
        run(WEFT, HERE / "stored.weft", "-f", "fresh", "-o", "new", f"target={CPU}{API}")
        new = ["-Wl,-u,fresh", "new/fresh.a"]
        # The first archive gives the runtime.
        for archives in [old / "stored.a"], [*new, old / "stored.a"], [old / "stored.a", *new]:
            run("cc", f"-I{old}", HERE / "caller.c", *archives, "-lpthread", "-ldl")
            done, calls = tap.finish("./a.out"), 1 + (len(archives) > 1)
            assert done.stdout == RIGHT * calls + REFUSED * calls, (archives, done)
            assert done.stderr.count("a negative sample") == calls, done


def test_python_loads_libraries():
    need_device()
    numpy, weft = import_module("numpy"), import_module("weft")
    for _ in releases():
        stored = weft.load(f"libraries/{CPU}{API}/stored.a")
        got = stored(numpy.int32([[1, 2, 3], [4, 5, 6]]), 10)
        assert got.tolist() == [[35, 47, 59], [95, 107, 119]], got


if not API:

    def test_callers_build_and_run():
        need("make", "cmake", "pkg-config")
        prefix = installed(BUILD, Path.cwd())
        for _ in releases():
            run("make", "-C", "examples/make")
            run("cmake", "-S", "examples/cmake", "-B", "examples/cmake/build")
            run("cmake", "--build", "examples/cmake/build")
            run("meson", "setup", "examples/meson/build", "examples/meson")
            run("ninja", "-C", "examples/meson/build")
            for system in "make", "cmake", "meson":
                assert run(f"examples/{system}/build/main") == ANSWER
            run(WEFT, "examples/tutorial/5_sharpen.weft", "-o", "out", "passes=1")
            run(
                "cc", "-Iout", "examples/tutorial/5_sharpen.c", "out/sharpen.a", "-lpthread", "-ldl"
            )
            assert run("./a.out") == "0.250 0.250 0.125 0.875 0.750 0.750\n"
            run(WEFT, "examples/apps/blur.weft", "-o", "out")
            (runner,) = prefix.glob("**/libweft_runner.a")
            libraries = [runner, "-lpng", "-ljpeg", "-lm", "-lpthread", "-ldl"]
            run(
                "cc",
                "-Iout",
                f"-I{prefix}/include",
                *Path("docs").glob("run_*.c"),
                "out/blur.a",
                *libraries,
            )
            assert "6x2" in run("./a.out", "run", "src=8x4")

    def test_a_tuning_job_and_a_profile_are_read():
        for _ in releases():
            blur = "examples/apps/blur.weft"
            times = dict(map(str.split, Path("job/results.txt").read_text().splitlines()))
            best = min(times, key=lambda number: float(times[number]))
            run(WEFT, "tune", blur, "target=x86-64-linux", "--import", "job")
            chosen = Path(f"job/candidate_{best}.schedule").read_text()
            assert Path("blur.schedule").read_text().startswith(chosen.rstrip())
            run(WEFT, blur, "-e", "stmt_html", "--profile", "profile.txt")
            assert (
                Path("profile.txt").read_text().splitlines()[-1]
                in Path("blur.stmt.html").read_text()
            )


tap.main(globals())
