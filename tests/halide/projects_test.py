"""Builds C++ generators with Weft, from the command line and in the projects that use them."""

import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import tap
from halide_wheel import HERE, WEFT, halide_folder, prepare
from tap import need, run

CALLER = """
#include "brighten.h"
#include <HalideBuffer.h>
#include <cstdio>

int main() {
  Halide::Runtime::Buffer<uint8_t> in(1), out(1);
  in(0) = 10;
  const char cookie[] = "";
  int code = photo::filters::brighten(in, cookie, 1.5F, out);
  printf("%d %s %s", out(0), photo::filters::brighten_metadata()->name,
         photo::filters::brighten_metadata()->arguments[0].name);
  return code;
}
"""
EXTERNS = """
#include <HalideRuntime.h>
int twice(int x) { return 2 * x; }
int reverse(halide_buffer_t *in, int n, halide_buffer_t *out) {
  if (!in->host) in->dim[0].min = 0, in->dim[0].extent = n;
  for (int i = 0; in->host && out->host && i < out->dim[0].extent; i++)
    ((int *)out->host)[i] = ((int *)in->host)[n - 1 - out->dim[0].min - i - in->dim[0].min];
  return 0;
}
"""


def copy_sources():
    for name in "generators.cpp", "gain.h", "generators.py":
        shutil.copy(HERE / name, ".")
    Path("main.cpp").write_text(CALLER)


def check_rebuild():
    run("ninja", "-C", "build")
    assert run("build/main") == "33 brighten in"
    assert "no work to do" in run("ninja", "-C", "build")


def test_cmake_moves_by_one_word():
    copy_sources()
    Path("CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.28)
        project(p CXX)
        find_package(Python REQUIRED Interpreter)
        find_package(Halide REQUIRED Python)
        find_package(Weft REQUIRED)
        add_halide_generator(all.generator SOURCES generators.cpp)
        add_weft_library(brighten FROM all.generator NAMESPACE photo::filters PARAMS offset=3
          FEATURES[arm-64-osx] metal FEATURES c_plus_plus_name_mangling
          AUTOSCHEDULER Halide::Adams2019 REGISTRATION registration)
        add_halide_generator(script SOURCES generators.py)
        add_weft_library(scheduled FROM script PARAMS width=4 USE_RUNTIME brighten.runtime)
        add_library(registered OBJECT ${registration})
        add_executable(main main.cpp)
        target_link_libraries(main brighten Halide::Runtime)
    """)
    cmake = Path(os.environ["PYTHON"]).with_name("cmake")
    os.environ["CMAKE_PREFIX_PATH"] += f":{halide_folder()}:{halide_folder()}/lib64/cmake"
    run(cmake, "-B", "build", "-G", "Ninja", f"-DPython_EXECUTABLE={os.environ['PYTHON']}")
    check_rebuild()

    program = "build/all.generator"
    Path("externs.c").write_text(EXTERNS)
    run("cc", "-shared", "-fPIC", f"-I{halide_folder()}/include", "externs.c", "-o", "externs.so")
    sizes = "parts_0=100", "parts_1=100", "outs_0=100", "outs_1=100"
    said = run(
        WEFT,
        "import",
        program,
        "-g",
        "mixed",
        "--link",
        "externs.so",
        "--compare",
        "--seconds",
        0,
        *sizes,
    )
    assert said.count("is identical") == 2 and "warning" not in said, said
    assert "reversed = reverse(both, 100)" in Path("mixed.weft").read_text()
    said = run(WEFT, "import", program, "-g", "swap", code=1)
    assert "'pairs'" in said and "scatter()" in said

    # The symbols are those that Halide's own header declares.
    words = ["-g", "brighten", "-f", "a::b::f", "-e", "c_header,object"]
    words.append("target=host-user_context-c_plus_plus_name_mangling")
    symbols = []
    for folder, command in ("theirs", [program]), ("ours", [WEFT, program]):
        Path(folder).mkdir()
        run(*command, *words, "-o", folder)
        symbols.append(
            {s for s in run("nm", "-gj", f"{folder}/f.o").split() if s.startswith("_ZN1a")}
        )
    assert symbols[0] == symbols[1] and len(symbols[0]) == 4, symbols


def test_meson_takes_a_generator_as_a_source():
    need("pkg-config")
    copy_sources()
    Path("generators.cpp").rename("brighten.cpp")
    Path("meson.build").write_text(f"""
project('p', 'cpp', default_options: 'cpp_std=c++17')
weft_dep = dependency('weft')
weft = generator(
  find_program(weft_dep.get_variable('weft')),
  output: ['@BASENAME@.o', '@BASENAME@.h'],
  depfile: '@BASENAME@.d',
  arguments: ['@INPUT@', '-o', '@BUILD_DIR@', '-n', '@BASENAME@', '-e', 'object,c_header',
              '--depfile', '@DEPFILE@', '@EXTRA_ARGS@'],
)
words = ['-g', 'brighten', '-f', 'photo::filters::brighten', 'offset=3',
         'target=host-c_plus_plus_name_mangling']
executable('main', 'main.cpp', weft.process('brighten.cpp', extra_args: words),
           dependencies: weft_dep, cpp_args: ['-isystem', '{halide_folder()}/include'])
""")
    run("meson", "setup", "build")
    check_rebuild()
    time.sleep(0.02)  # File times move in ticks.
    Path("gain.h").write_text("#define GAIN 4\n")
    run("ninja", "-C", "build")
    assert run("build/main").startswith("63 ")


with tempfile.TemporaryDirectory() as stage:
    run("meson", "install", "-C", sys.argv[1], "--no-rebuild", "--destdir", stage)
    (command,) = Path(stage).glob("**/bin/weft")
    prefix = command.parents[1]
    os.environ |= {"CMAKE_PREFIX_PATH": str(prefix), "PKG_CONFIG_PATH": f"{prefix}/share/pkgconfig"}
    tap.main(globals(), prepare)
