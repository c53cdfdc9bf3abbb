"""Builds programs around compiled pipelines, as users do, and runs them. Prints TAP.

usage: programs_test.py WEFT
"""

import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import tap
from tap import Skip

WEFT = Path(sys.argv[1]).resolve()
SOURCES = Path(__file__).resolve().parent / "programs"
INCLUDE = SOURCES.parents[2] / "runtime" / "include"
SCRATCH = tempfile.TemporaryDirectory()
OUT = Path(SCRATCH.name)


def run(*command, threads=4):
    return tap.run(*command, timeout=120, env={**os.environ, "HL_NUM_THREADS": str(threads)})


def cc(*words):
    run("cc", "-std=gnu17", f"-I{INCLUDE}", *words, "-lpthread", "-ldl")


@cache
def archives(target):
    for name in ("pairs", "halves"):
        run(WEFT, SOURCES / f"{name}.weft", "-o", OUT / target, f"target={target}-user_context")
    return OUT / target / "pairs.a", OUT / target / "halves.a"


@cache
def callers(target, *extra):
    program = OUT / target / f"callers{len(extra)}"
    cc(SOURCES / "callers.c", *archives(target), *extra, "-o", program)
    return program


@cache
def doctor():
    return subprocess.run([WEFT, "doctor"], capture_output=True, text=True).stdout


def gpu(api):
    signs = (f"its target is host-{api}", f"this device tests {api} code")
    if not any(sign in doctor().lower() for sign in signs):
        raise Skip("no device")
    return f"host-{api}"


def reload(target):
    libraries = [OUT / target / f"{name}.so" for name in "ab"]
    for library in libraries:
        cc("-shared", "-Wl,-u,halves,--no-undefined,-z,text", archives(target)[1], "-o", library)
    cc(SOURCES / "reload.c", "-o", OUT / "reload")
    run(OUT / "reload", *libraries)


def test_every_symbol_of_the_runtime_is_weak():
    for target in ("host", "arm-64-linux"):
        symbols = run("llvm-nm-19", "-g", "--defined-only", "-P", archives(target)[0])
        rows = [line.split() for line in symbols.splitlines()]
        strong = [row[0] for row in rows if len(row) > 2 and row[1] not in "WV"]
        assert "halide_malloc" in symbols
        assert all(name.startswith("pairs") for name in strong), strong


def test_a_cpu_program_links_no_gpu_code():
    symbols = run("nm", "--defined-only", callers("host"))
    assert "weft_check_buffers" in symbols
    assert not any(word in symbols for word in ("cuda", "vulkan", "weft_gpu"))


def test_the_header_suits_c99_and_cxx11():
    flags = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-fsyntax-only"]
    run("clang-19", "-xc", "-std=c99", *flags, INCLUDE / "weft_runtime.h")
    run("clang-19", "-xc++", "-std=c++11", *flags, INCLUDE / "weft_runtime.h")


def test_sixteen_threads():
    run(callers("host"), "threads", 16)


def test_thread_sanitizer_is_quiet():
    run("setarch", "-R", callers("host", "-fsanitize=thread"), "threads", 16)


def test_address_sanitizer_is_quiet():
    for words in (["threads", 2], ["errors"]):
        run("setarch", "-R", callers("host-asan", "-fsanitize=address"), *words)


def test_a_million_calls():
    run(callers("host"), "repeat", 1_000_000, threads=2)


def test_fork():
    run(callers("host"), "forks", 5)


def test_errors_leak_nothing():
    run(callers("host"), "errors")


def test_dlclose_and_reload():
    reload("host")


def test_rows_past_4_gib():
    assert "large_buffers" in run(callers("host"), "far_rows", 0)
    run(callers("host-large_buffers"), "far_rows", 1)


def test_one_runtime_for_several_pipelines():
    run(WEFT, "-r", "runtime", "-o", OUT, "target=host")
    assert " W halide_malloc" not in run("nm", archives("host-no_runtime")[0])
    run(callers("host-no_runtime", OUT / "runtime.a"), "threads", 2)


def test_debug_names_the_arguments():
    said = run(callers("host-debug"), "threads", 1)
    assert "gain = 19" in said and "src = i32[0..71 stride 1, 0..9 stride 71] host 0x" in said


def test_the_profile_is_printed_at_exit():
    said = run(callers("host-profile"), "threads", 2)
    assert "pairs: 40 calls" in said and "scaled" in said and "bumped" in said, said


def use_device(target):
    for words in (["threads", 16], ["errors"], ["staging"], ["repeat", 3000]):
        run(callers(target), *words)
    said = run(callers(f"{target}-debug"), "staging")
    assert "staging copy" in said and "launch" in said and "copy dst to the device" in said, said


def test_the_doctor_recommends_no_software_device():
    if "(cpu)" not in doctor() or doctor().count("a test kernel ran") != 1:
        raise Skip("needs a software device, and no other")
    assert "target=host\n" in doctor() and "-vulkan" not in doctor(), doctor()


def test_on_vulkan():
    use_device(gpu("vulkan"))


def test_a_list_of_targets_finds_a_device():
    # Staging fails on the CPU, and the first target has no device unless there is an NVIDIA one.
    run(callers(f"host-cuda-user_context,{gpu('vulkan')}-user_context,host"), "staging")


def test_vulkan_beside_halides_runtime():
    target = gpu("vulkan")
    other = OUT / "other_runtime.o"
    run("cc", "-fPIC", "-c", SOURCES / "other_runtime.c", "-o", other)
    for order in ([other, *archives(target)], [*archives(target), other]):
        cc(SOURCES / "callers.c", *order, "-o", OUT / "beside")
        run(OUT / "beside", "threads", 1)


def test_on_cuda():
    use_device(gpu("cuda"))
    reload("host-cuda")


tap.main(globals())
