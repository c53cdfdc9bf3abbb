"""What the commands may replace: Weft's own outputs, and nothing else."""

import fcntl
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import tap
from tap import run

WEFT = str(Path(sys.argv[1]).resolve())
SOURCE = """import "parts.weft"
option n = 4
pipeline p(src: f32[x ~ 300, y ~ 200]) -> (dst: f32[x ~ 300, y ~ 200]) {
  rows(x, y) = sum(sqrt(twice(src(x + d, y))) over d in 0..n)
  dst(x, y) = sum(rows(x, y + d) over d in 0..n)
  schedule cpu { dst.vectorize(x, n) }
  schedule gpu { dst.gpu_tile(x, xi, 8 * n) }
}"""
KINDS = "static_library,object,h,registration,assembly,llvm_assembly,bitcode,device_code,stmt,"
KINDS += "conceptual_stmt,loop_nest,stmt_html,conceptual_stmt_html,schedule"
MY_CPU = "# Mine.\nschedule cpu { dst.parallel(y) }\n"
MY_GPU = "# Mine, with a }.\r\nschedule gpu { dst.gpu_tile(x, xi, 96) } # Trailing."
FROM_0_1_0 = "schedule cpu {\n  # A reason.\n  dst.vectorize(x, 2)\n      .parallel(y)\n}\n"
FROM_HALIDE = {
    "p.h": "#ifndef HALIDE_p_h\n// Forward declarations of the types\n// to the Halide pipeline.\n",
    "p.registration.cpp": "\n// MACHINE GENERATED -- DO NOT EDIT\n",
    "p.ll": "; ModuleID = 'p'\n",
    "p.stmt": "module name=p, target=x86-64-linux\n",
    "p.stmt.html": "<!DOCTYPE html>\n<title>Halide Module: p</title>\n",
}
TUNE = ["tune", "p.weft", "--candidates", "2"]
SCHEDULE = Path("p.schedule")


def prepare():
    Path("p.weft").write_text(SOURCE)
    Path("parts.weft").write_text("fn twice(v) = 2 * v\n")


def weft(*words, **options):
    return run(WEFT, *words, **options)


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def refused(*words, says, code=1):
    """Nothing may change, and no candidate may have been tried first."""
    before = files()
    said = weft(*words, code=code)
    assert says in said and "candidate 0" not in said, said
    assert files() == before, words


def test_every_output_is_rebuilt():
    for target in "host", "host-cuda", "host-vulkan", "arm-64-linux-no_runtime-no_asserts":
        words = ["p.weft", "-g", "p", "-r", "rt", "-o", target, "-e", KINDS, f"target={target}"]
        weft(*words, "--depfile", "p.d")
        run("llvm-ranlib-19", f"{target}/p.a")
        run("llvm-strip-19", "--strip-unneeded", f"{target}/p.o")
        first = files()
        weft(*words, "--depfile", "p.d", "n=8")
        assert files().keys() == first.keys()
        for name in "p.a", "p.o", "p.stmt", "p.schedule":
            assert Path(target, name).read_bytes() != first[Path(target, name)], name


def test_every_output_for_other_systems_is_rebuilt():
    for target in "x86-64-windows", "arm-64-ios", "x86-64-osx":
        words = ["p.weft", "-o", target, "-e", KINDS, f"target={target}-no_runtime"]
        weft(*words)
        first = files()
        weft(*words, "n=8")
        assert files().keys() == first.keys() and files() != first


def test_no_output_replaces_a_file_of_the_users():
    words = ["p.weft", "-o", "new/..", "-e", KINDS, "--depfile", "p.d"]
    names = [Path(name) for name in weft(*words, "-v", "1").split()] + [Path("p.d")]
    assert len(names) == 16
    for name in names:
        name.unlink()
    os.rmdir("new")
    for name in names:
        Path(name.name).write_text("// Mine: about Weft\n")
        refused(*words, says=f"{name.name}: Weft did not write")
        os.unlink(name.name)
    Path("p.h").write_text('#ifndef HALIDE_P_H\n#include "HalideRuntime.h"\n#endif\n')
    refused("p.weft", says="p.h")
    os.unlink("p.h")
    Path("Makefile").write_text("all: p.a\n")
    Path("rules.mk").write_text("p.a: p.weft\n\tweft p.weft\n")
    Path("other.weft").write_text("pipeline q() -> (dst: i32[x]) { dst(x) = x }\n")
    for name in "Makefile", "other.weft", "rules.mk":
        refused("p.weft", "--depfile", name, says=name)


def test_another_tools_outputs_are_replaced_and_kept():
    Path("p.c").write_text("#include <stdio.h>\nvoid f(void) { puts(__func__); }")
    run("cc", "-S", "p.c")
    run("cc", "-c", "p.c", "-MD", "-MP", "-MT", "p.o p.d")
    run("ar", "rcs", "p.a", "p.o")
    for name, text in FROM_HALIDE.items():
        Path(name).write_text(text)
    before = files()
    words = ["p.weft", "-e", KINDS, "--depfile", "p.d"]
    said = weft(*words)
    for name in "p.a", "p.o", "p.s", *FROM_HALIDE:
        assert f"kept as {name}.old" in said
        assert Path(f"{name}.old").read_bytes() == before[Path(name)] != Path(name).read_bytes()
    assert "parts.weft" in Path("p.d").read_text()
    for name in "p.h", "weft_runtime.h", "p.registration.cpp":
        Path(name).write_text("/* A licence. */\n" + Path(name).read_text())
    assert weft(*words) == "" and "licence" not in Path("p.h").read_text()


def other_names(name, ending=""):
    """Paths that lead to the file, the last only once its folder is made."""
    os.symlink(name, f"{name}.soft{ending}")
    os.link(name, f"{name}.hard{ending}")
    os.symlink("later/..", f"{name}.way")
    yield from (f"{name}.soft{ending}", f"{name}.hard{ending}")
    if name.endswith(ending):
        yield from (name, f"new/er/../../{name}", f"later/../{name}.way/{name}")


def test_nothing_lands_on_a_source():
    # An empty file could be anyone's, so only its being read protects it.
    Path("p.weft").write_text('import "empty.weft"' + SOURCE)
    Path("empty.weft").touch()
    Path("mine").write_text(MY_CPU)
    for path in [*other_names("p.weft"), *other_names("empty.weft"), *other_names("mine")]:
        refused("p.weft", "--schedule", "mine", "--depfile", path, says="one of the sources")
        if "empty" in path:
            refused(*TUNE, "-o", path, says="one of the sources")
    for path in other_names("parts.weft", ".npy"):
        refused("run", "p.weft", "src=9x9", f"dst={path}", says="one of the sources", code=2)
    weft("p.weft", "-e", "schedule")
    words = ["p.weft", "--schedule", SCHEDULE, "-e", "schedule"]
    assert weft(*words) == ""
    SCHEDULE.write_text(MY_CPU)
    refused(*words, "-o", "new/..", says="p.schedule")


def test_nothing_lands_on_an_input_or_another_output():
    weft("run", "p.weft", "src=9x9", "dst=in.npy")
    for path in other_names("in.npy", ".npy"):
        for command in "run", "bench":
            refused(command, "p.weft", "src=in.npy", f"dst={path}", says="file for src", code=2)
    refused("p.weft", "-o", "out", "--depfile", "out/new/../p.a", says="another output")
    refused("p.weft", "-g", "p", "-r", "p", says="another output")
    assert not any(path.is_dir() for path in Path().iterdir())


def test_a_schedule_by_hand_stays():
    weft("p.weft", "-e", "schedule")
    written = SCHEDULE.read_text()
    edited = [written.replace("x, 4", "x, 16"), written.replace("{", "{ # Note")]
    for text in MY_CPU, MY_CPU + MY_GPU, FROM_0_1_0 + MY_GPU, *edited:
        SCHEDULE.write_text(text)
        refused("p.weft", "-e", "schedule", says="by hand")
        refused(*TUNE, says="by hand")
    SCHEDULE.write_bytes(written.replace("\n", "\r\n").encode())
    assert weft("p.weft", "-e", "schedule", "n=8") == "" and "x, 8" in SCHEDULE.read_text()
    SCHEDULE.write_text(MY_GPU.replace("gpu {", "cuda {"))
    refused(*TUNE, "target=host-cuda", says="`schedule cuda` would be used")


def test_other_blocks_stay():
    SCHEDULE.write_bytes(MY_GPU.encode())
    for words in TUNE, ["p.weft", "-e", "schedule", "n=8"], TUNE:
        weft(*words)
        assert SCHEDULE.read_bytes().startswith(MY_GPU.encode())
        assert SCHEDULE.read_text().count("schedule cpu") == 1
    weft("p.weft", "--schedule", SCHEDULE, "-e", "schedule", "-o", "out", "target=host-cuda,host")
    assert "96" in Path("out/p-host-cuda.schedule").read_text()


def test_a_schedule_that_may_be_from_0_1_0_is_replaced_and_kept():
    for copy, words in ("p.schedule.old", ["p.weft", "-e", "schedule"]), ("p.schedule.old2", TUNE):
        SCHEDULE.write_text(FROM_0_1_0)
        assert copy in weft(*words)
        assert Path(copy).read_text() == FROM_0_1_0 and "A reason" not in SCHEDULE.read_text()
        assert "warning" not in weft(*words, "n=8")


def test_an_edit_during_a_tune_loses_neither():
    # So slow that it is sure to be beaten.
    Path("p.weft").write_text(SOURCE.replace("dst.vectorize(x, n)", "dst.reorder(y, x)"))
    command = [WEFT, "tune", "p.weft", "--candidates", "3", "n=9"]
    # The pipe has room for one line, so the tuner waits for the edit before its second save.
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096) - 64))
    with subprocess.Popen(command, stdout=writer, stderr=subprocess.DEVNULL) as tuning:
        os.close(writer)
        while not SCHEDULE.exists() and tuning.poll() is None:
            time.sleep(0.01)
        SCHEDULE.write_text(MY_CPU)
        with open(reader) as output:
            assert "p.schedule.new: " in output.read()
    assert not tuning.returncode and SCHEDULE.read_text() == MY_CPU
    assert "vectorize" in Path("p.schedule.new").read_text()


def test_an_export_spares_its_folder():
    export = [*TUNE, "--export", "."]
    for name in "run", "run.c", "results.txt", "candidate_0.a", "candidate_1.schedule":
        Path(name).write_text(MY_CPU)
        refused(*export, says=name)
        os.unlink(name)
    for target in "host-cuda", "host":
        weft(*export, f"target={target}")
    run("./run")
    run("./run")
    weft(*export)
    assert not Path("results.txt").exists()
    Path("results.txt").write_text("64 0.35")
    assert "results.txt" in run("./run", code=1) and Path("results.txt").read_text() == "64 0.35"
    Path("results.txt").write_text("0 2.0\n1 1.0\n")
    SCHEDULE.write_text(MY_CPU)
    refused("tune", "p.weft", "--import", ".", says="by hand")
    SCHEDULE.write_text(MY_GPU)
    weft("tune", "p.weft", "--import", ".")
    text = SCHEDULE.read_text()
    assert re.findall("^schedule (...)", text, re.M) == ["gpu", "cpu"] and "96" in text


def test_an_export_recovers_from_a_killed_linker():
    Path("killed").write_text('while [ "$1" != -o ]; do shift; done; echo half >"$2"; kill $$')
    weft(*TUNE, "--export", "job", code=1, env={**os.environ, "CC": "sh killed"})
    assert not [*Path("job").glob(".*")]
    weft(*TUNE, "--export", "job")
    run("job/run")
    assert len(Path("job/results.txt").read_text().splitlines()) == 2


tap.main(globals(), prepare)
