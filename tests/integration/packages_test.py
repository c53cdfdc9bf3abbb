"""Builds the last commit in each way that it ships, and uses the result far from the checkout.

Each test compiles all of Weft, so they are run by `./dev packages` and not by `./dev test`.
"""

import os
import shutil
import sys
from pathlib import Path

import tap
from projects import check_main_job, check_rebuilds, enter_example
from tap import ROOT, need, run

USE = """
import numpy, weft
brighten = weft.compile("brighten.weft", gain=3)
print(brighten(numpy.uint8([[10, 200]])), weft.load("out/brighten.a")(numpy.uint8([[10]])))
"""


def new_environment():
    run(sys.executable, "-m", "venv", "environment")
    return Path("environment/bin").absolute()


def check_installed(folder):
    check_main_job(folder / "weft")
    clean = {"WEFT_CACHE_DIR": ""}
    assert run(folder / "python", "-c", USE, env=clean) == "[[ 30 255]] [[20]]\n"
    assert list(folder.parent.glob("lib/*/site-packages/weft/py.typed"))
    assert "LLVM" not in run("ldd", folder / "weft")


def source_package():
    run("git", "clone", "--quiet", ROOT, "clone")
    run("meson", "setup", "clone/build", "clone", "-Dtests=false")
    run("meson", "dist", "-C", "clone/build", "--no-tests", "--formats", "gztar")
    shutil.unpack_archive(next(Path("clone/build/meson-dist").glob("*.tar.gz")))
    shutil.rmtree("clone")
    return next(Path().glob("weft-*")).absolute()


def test_pip_installs_from_git():
    folder = new_environment()
    run(folder / "pip", "install", f"git+file://{ROOT}")
    check_installed(folder)


def test_the_source_package_makes_a_wheel_with_llvm_22():
    need("llvm-config-22")
    source, folder = source_package(), new_environment()
    choice = "--config-settings=setup-args=-Dllvm_config=llvm-config-22"
    run(folder / "pip", "wheel", "--no-deps", choice, source)
    shutil.rmtree(source)
    (wheel,) = Path().glob("weft-*-abi3-*.whl")
    run(folder / "pip", "install", wheel.absolute())
    assert "LLVM 22" in run(folder / "weft", "--version")
    check_installed(folder)
    tests = Path(ROOT, "tests/integration/python_test.py")
    clean = {"PATH": f"{folder}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT / "tests")}
    report = run(folder / "python", "-B", tests, env=clean)
    assert "not ok" not in report, report


def test_meson_builds_it_as_a_subproject():
    enter_example("meson")
    run("git", "clone", "--quiet", ROOT, "subprojects/weft")
    with open("meson.build", "a") as file:
        file.write("ready = subproject('weft').get_variable('weft_generator')\n")
        file.write(
            "executable('b', 'main.c', ready.process('brighten.weft'), dependencies: weft_dep)"
        )
    run("meson", "setup", "build", "--force-fallback-for=weft")
    check_rebuilds("ninja", "-C", "build")
    assert run("build/b") == run("build/main")


tap.main(globals())
