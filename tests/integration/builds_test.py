"""Installs the build in the folder given, moves the tree, and builds projects against it."""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import tap
from platforms.systems import SYSTEMS
from projects import ANSWER, check_main_job, check_rebuilds, enter_example, installed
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


# For each platform: its clang target, and what CMake and Meson call its system and CPU. There is no
# SDK here, so these projects stop at a static library.
CROSS = {
    "arm-64-android": ("aarch64-linux-android24", "Android", "android", "aarch64"),
    "x86-64-osx": ("x86_64-apple-macos11", "Darwin", "darwin", "x86_64"),
    "arm-64-ios": ("arm64-apple-ios14", "iOS", "darwin", "aarch64"),
}


def test_cmake_takes_the_target_from_the_toolchain():
    need("cmake", "clang-19")
    cmake_project("add_weft_library(brighten FROM brighten.weft TARGETS cmake-vulkan)")
    Path("iPhoneOS14.0.sdk").mkdir()
    rows = [*CROSS.items(), ("", ("aarch64-windows", "Windows", "", "ARM64"))]
    for platform, (triple, system, _, cpu) in rows:
        Path("cross.cmake").write_text(f"""
            set(CMAKE_SYSTEM_NAME {system})
            set(CMAKE_SYSTEM_VERSION 1)  # As the NDK's toolchain file does.
            set(CMAKE_SYSTEM_PROCESSOR {cpu})
            set(CMAKE_OSX_SYSROOT "{Path.cwd()}/iPhoneOS14.0.sdk")
            set(CMAKE_C_COMPILER clang-19)
            set(CMAKE_C_COMPILER_TARGET {triple})
            set(CMAKE_C_COMPILER_FORCED ON)
            set(CMAKE_AR "{shutil.which("llvm-ar-19")}")
            set(CMAKE_RANLIB "{shutil.which("llvm-ranlib-19")}")
            set(CMAKE_INSTALL_NAME_TOOL true)
        """)
        package = f"-DWeft_DIR={PREFIX}/share/cmake/Weft"
        setup = ("cmake", "-B", system, "-G", "Ninja", "--toolchain", "cross.cmake", package)
        if not platform:
            assert "no code for Windows on 'ARM64'" in run(*setup, code=1)
            continue
        run(*setup)
        run("ninja", "-C", system)
        assert (
            f"{platform}-no_runtime-vulkan".encode() in Path(system, "libbrighten.a").read_bytes()
        )


def write_cross_file(compiler, system, cpu):
    Path("cross.ini").write_text(
        f"[binaries]\nc = {compiler}\nar = 'llvm-ar-19'\n[host_machine]\nsystem = '{system}'\n"
        f"cpu_family = '{cpu}'\ncpu = '{cpu}'\nendian = 'little'\n"
    )
    os.environ["PATH"] = f"{PREFIX}/bin:{os.environ['PATH']}"


def test_meson_takes_the_target_from_the_toolchain():
    need("clang-19", "ld.lld-19")
    enter_example("meson")
    Path("subprojects").mkdir()
    Path("subprojects/weft").symlink_to(tap.ROOT)
    recipe = Path("meson.build").read_text().partition("executable(")[0]
    Path("meson.build").write_text(f"""{recipe}
        ready = subproject('weft').get_variable('weft_generator')
        static_library('own', weft.process('brighten.weft'))
        both = 'target=host-vulkan,host'
        static_library('ready', ready.process('brighten.weft', extra_args: both))
    """)
    for platform, (triple, _, system, cpu) in CROSS.items():
        linking = ["-fuse-ld=lld", "-B/usr/lib/llvm-19/bin", "-nostdlib", "-Wl,-e,_main", "-w"]
        write_cross_file(["clang-19", f"--target={triple}", *linking], system, cpu)
        run("meson", "setup", platform, "--cross-file", "cross.ini")
        run("ninja", "-C", platform)
        (own,), (ready,) = (Path(platform).glob(f"lib{n}.a.p/*.o") for n in ("own", "ready"))
        assert f"{platform}\0".encode() in own.read_bytes()
        assert f"{platform}-vulkan,{platform}\0".encode() in ready.read_bytes()


def test_the_examples_build_for_windows():
    need("cmake")
    with SYSTEMS["mingw"].started() as windows:
        enter_example("cmake")
        Path("cross.cmake").write_text("""
            set(CMAKE_SYSTEM_NAME Windows)
            set(CMAKE_SYSTEM_PROCESSOR AMD64)
            set(CMAKE_C_COMPILER x86_64-w64-mingw32-gcc)
        """)
        with open("main.c", "a") as file:
            file.write("void *(*a_hook)(void *, size_t) = halide_malloc;\n")
        run("cmake", "-B", "build", "-G", "Ninja", "--toolchain", "cross.cmake")
        run("ninja", "-C", "build")
        assert "no work to do" in run("ninja", "-C", "build")
        assert windows.run("build/main.exe") == ANSWER

        enter_example("meson")
        write_cross_file(["x86_64-w64-mingw32-gcc"], "windows", "x86_64")
        run("meson", "setup", "build", "--cross-file", "cross.ini")
        run("ninja", "-C", "build")
        assert windows.run("build/main.exe") == ANSWER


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
    PREFIX = installed(sys.argv[1], stage)
    tap.main(globals())
