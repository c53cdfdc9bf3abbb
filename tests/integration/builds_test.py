"""Installs the build in the folder given, moves the tree, and builds projects against it."""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import tap
from projects import ANSWER, check_main_job, check_rebuilds, enter_example
from tap import need, run


def cmake_project(lines):
    enter_example("cmake")
    head = "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nfind_package(Weft REQUIRED)\n"
    Path("CMakeLists.txt").write_text(head + lines)


def test_the_installed_command_works_alone():
    check_main_job(PREFIX / "bin/weft")


def test_make():
    need("make", "pkg-config")
    enter_example("make")
    check_rebuilds("make")


def test_meson():
    need("pkg-config")
    enter_example("meson")
    run("meson", "setup", "build")
    check_rebuilds("ninja", "-C", "build")


def test_cmake_with_make():
    need("cmake", "make")
    enter_example("cmake")
    run("cmake", "-B", "build", "-G", "Unix Makefiles")
    check_rebuilds("cmake", "--build", "build")


def test_cmake_with_ninja():
    need("cmake")
    enter_example("cmake")
    run("cmake", "-B", "build", "-G", "Ninja")
    check_rebuilds("cmake", "--build", "build")


def test_cmake_in_a_folder_with_an_odd_name():
    need("cmake", "make")
    for generator in "Unix Makefiles", "Ninja":
        enter_example("cmake", "gain=2%")
        run("cmake", "-B", "build", "-G", generator)
        check_rebuilds("cmake", "--build", "build")


def test_cmake_options():
    need("cmake")
    cmake_project("""
        add_weft_library(first FROM brighten.weft FUNCTION_NAME brighten PARAMS gain=3
          TARGETS host cmake FEATURES strict_float STMT stmts SCHEDULE schedules
          AUTOSCHEDULER Halide::Adams2019)
        add_weft_library(second-one FROM other/two.weft GENERATOR b USE_RUNTIME first.runtime
          INCLUDE_DIRECTORIES . STMT_HTML stmt HEADER header)
        add_weft_library(slope FROM other/two.weft GENERATOR c INCLUDE_DIRECTORIES .
          USE_RUNTIME first.runtime GRADIENT_DESCENT)
        file(WRITE ${CMAKE_BINARY_DIR}/paths "${stmts};${schedules};${stmt};${header}")
        add_executable(main main.c)
        target_link_libraries(main first second-one)
        install(TARGETS first first.runtime EXPORT mine)
        install(EXPORT mine DESTINATION lib)
    """)
    Path("other").mkdir()
    Path("other/two.weft").write_text("""import "filters.weft"
        pipeline a() -> (dst: u8[]) { dst() = 1 }
        pipeline b() -> (dst: u8[]) { dst() = amplify(2, 2) }
        pipeline c(src: f32[]) -> (dst: f32[]) { dst() = src() * src() }""")
    main = Path("main.c").read_text().replace('"brighten.h"', '"first.h"\n#include "second-one.h"')
    Path("main.c").write_text(main + "int (*other)(halide_buffer_t *) = second_one;\n")
    run("cmake", "-B", "build", "-G", "Ninja")
    run("ninja", "-C", "build")
    assert run("build/main") == "30 60 90 255\n"
    paths = Path("build/paths").read_text().split(";")
    assert len(paths) == 6 and all(Path(path).stat().st_size for path in paths)
    assert all("strict_float" in path for path in paths[:4])
    assert not list(Path("build").glob("*second-one.runtime*"))
    assert "_grad_loss_dst_wrt_src" in Path("build/slope.h").read_text()
    assert "no work to do" in run("ninja", "-C", "build")


def test_cmake_refuses_by_name():
    need("cmake")
    cmake_project("add_weft_library(a FROM brighten.weft PARAMS gain=1 C_BACKEND)")
    assert "C_BACKEND is not supported" in run("cmake", "-B", "build", "-G", "Ninja", code=1)
    Path("CMakeLists.txt").write_text("project(p NONE)\nfind_package(Weft 999 REQUIRED)")
    assert "999" in run("cmake", "-B", "again", "-G", "Ninja", code=1)


def test_cmake_cross_compiles():
    arch = "aarch64" if os.uname().machine == "x86_64" else "x86_64"
    need("cmake", "clang-19", "ld.lld-19", f"qemu-{arch}")
    enter_example("cmake")
    Path("cross.cmake").write_text(f"""
        set(CMAKE_SYSTEM_NAME Linux)
        set(CMAKE_SYSTEM_PROCESSOR {arch})
        set(CMAKE_C_COMPILER clang-19)
        set(CMAKE_C_COMPILER_TARGET {arch}-linux-gnu)
        set(CMAKE_EXE_LINKER_FLAGS_INIT "-static -fuse-ld=lld-19")
        set(CMAKE_FIND_ROOT_PATH /usr/{arch}-linux-gnu)
        set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
    """)
    package = f"-DWeft_DIR={PREFIX}/share/cmake/Weft"
    run("cmake", "-B", "build", "-G", "Ninja", "--toolchain", "cross.cmake", package)
    run("ninja", "-C", "build")
    assert run(f"qemu-{arch}", "build/main") == ANSWER


def test_pkg_config_finds_the_header():
    need("pkg-config")
    assert run("pkg-config", "--modversion", "weft").strip() in run(
        PREFIX / "bin/weft", "--version"
    )
    flags = run("pkg-config", "--cflags", "weft").split()
    assert str(PREFIX) in flags[0]
    run("cc", *flags, "-fsyntax-only", "-xc", "-", input="#include <weft_runtime.h>\n")


def test_the_man_page_has_every_flag():
    page = (PREFIX / "share/man/man1/weft.1").read_text()
    terms = re.findall(r"^  (\S+)", run(PREFIX / "bin/weft", "--help"), re.M)
    assert page.startswith(".TH WEFT 1") and len(terms) > 15
    for term in terms:
        assert re.search(r"\.TP\n\\fB(weft )?" + re.escape(term), page.replace("\\-", "-")), term


def test_completion():
    enter_example("make")
    script = """source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _weft; printf '%s\\n' "${COMPREPLY[@]}" """
    file = PREFIX / "share/bash-completion/completions/weft"
    environment = os.environ | {"PATH": f"{PREFIX}/bin:{os.environ['PATH']}"}
    for typed, offered in {
        "doc": "doctor",
        "bri": "brighten.weft",
        "brighten.weft --dep": "--depfile",
        "brighten.weft ga": "gain=",
        "brighten.weft -g ": "brighten",
        "brighten.weft -e object,c_": "object,c_header",
        "brighten.weft target = host-c": "host-cuda",
        "check --see": "--seed",
    }.items():
        got = run("bash", "-c", script, file, "weft", *typed.split(" "), env=environment)
        assert got == offered + "\n", (typed, got)


with tempfile.TemporaryDirectory() as stage:
    run("meson", "install", "-C", sys.argv[1], "--no-rebuild", "--destdir", f"{stage}/first")
    (command,) = Path(stage).glob("first/**/bin/weft")
    PREFIX = Path(shutil.move(command.parents[1], f"{stage}/moved"))
    os.environ |= {"CMAKE_PREFIX_PATH": str(PREFIX), "PKG_CONFIG_PATH": f"{PREFIX}/share/pkgconfig"}
    tap.main(globals())
