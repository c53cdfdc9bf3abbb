"""`weft run` and `weft bench` as commands: sizes, arguments, saving, reports and the library."""

import json
import os
import platform
import resource
from pathlib import Path

import numpy as np
from harness import WEFT, allow_kept_memory, arguments, bench, call, link, need_device, run, source
from tap import ROOT, main

PLAIN = "(src: u8[x, y]) -> (dst: u8[x, y])"
EDGE = "p = repeat_edge(src) "
GAIN = "(src: i32[x ~ 5000], gain: i32 ~ 2) -> (dst: i32[x ~ 5000])", "dst(x) = src(x) * gain"


def shapes(output):
    buffers = {name: a for name, a in arguments(output).items() if a["kind"] != "scalar"}
    return {
        name: "x".join(map(str, a["extent"])) + (f"@{a['min']}" if any(a["min"]) else "")
        for name, a in buffers.items()
    }


def test_sizes_that_inputs_bound():
    for body, wanted in [
        ("dst(x, y) = src(x, y)", "101x60"),
        ("dst(x, y) = src(y, x)", "60x101"),
        ("dst(x, y) = src(x + 2, y) + src(x, y + 5)", "99x55"),
        ("dst(x, y) = src(x - 3, y - 1) + src(x + 3, y + 1)", "95x58@[3, 1]"),
        ("dst(x, y) = src(2 * x + 1, y / 3)", "50x180"),
        ("dst(x, y) = src(src.x.max - x, y - 1000)", "101x60@[0, 1000]"),
        ("dst(x, y) = src(x + 250000, y)", "101x60@[-250000, 0]"),
        ("dst(x, y) = src(x + y, 0)", "51x51"),
    ]:
        source(PLAIN, body)
        assert shapes(run("src=101x60", "--json"))["dst"] == wanted, body
    source(
        "(src: u8[x = 9, y = 9]) -> (dst: u8[x, y])", "dst(x, y) = src(x - 1, y - 1) + src(x, y)"
    )
    assert shapes(run("src=9x9", "--json"))["dst"] == "8x8@[1, 1]"


def test_sizes_under_boundary_conditions():
    scaled = "(src: u8[x ~ 100, y ~ 100]) -> (dst: u8[x ~ 200, y ~ 100])"
    for signature, body, wanted in [
        (PLAIN, EDGE + "dst(x, y) = p(x - 4, y) + p(x + 4, y + 1)", "101x60"),
        (PLAIN, EDGE + "dst(x, y) = p(2 * y - 1, x / 2) + p(2 * y + 1, x / 2)", "120x51"),
        (PLAIN, EDGE + "dst(x, y) = p(x / 32 * 32, y) + p(x / 32 * 32 + 31, y)", "101x60"),
        (PLAIN, EDGE + "dst(x, y) = p(x + y / 4, y + x / 4)", "101x60"),
        (PLAIN, "p = mirror_image(src) dst(x, y) = p(x - 1, y + 1)", "101x60"),
        (scaled, EDGE + "dst(x, y) = p(x * src.x.extent / dst.x.extent, y)", "202x60"),
        ("(src: u8[x, y]) -> (dst: u8[x, y, c ~ 3])", "dst(x, y, c) = src(x, y)", "101x60x3"),
        ("(src: u8[x, y]) -> (dst: u8[x = src.y.extent + 1])", "dst(x) = src(0, 0)", "61"),
    ]:
        source(signature, body)
        assert shapes(run("src=101x60", "--json"))["dst"] == wanted, body


def test_sizes_under_asserts_and_declarations():
    source(PLAIN, 'assert dst.x.extent % 2 == 0, "even" dst(x, y) = src(x, y)')
    assert shapes(run("src=10x6", "--json"))["dst"] == "10x6"
    source(
        "(src: u8[x, y]) -> (a: u8[x, y], b: u8[x = a.x.extent, y])",
        "a(x, y) = src(x, y) b(x, y) = src(x + 2, y / 2)",
    )
    assert shapes(run("src=10x6", "--json")) == {"src": "10x6", "a": "8x6", "b": "8x12"}


def test_sizes_that_are_given_or_unknown():
    source(PLAIN, "dst(x, y) = src(x - 1, y) + src(x + 1, y)")
    assert shapes(run("src=50x40", "dst=7", "--json"))["dst"] == "7x40@[1, 0]"
    assert shapes(run("src=50x40", "dst=7x2@5,6", "--json"))["dst"] == "7x2@[5, 6]"
    run("src=50x40", "dst=60x40", code=1, says=["src is needed from 0 to 61", "50x40, from noise"])
    run("src=2x2", code=1, says=["src is needed", "dimension 0"])
    run("src=2x2", "target=host-no_asserts", code=1, says=["too small"])
    run("src=50000x50000", code=1, says=["too large"])
    source(
        "(src: u8[x, y]) -> (n: i32[b])", "n(b) = 0 n(src(i, j)) += 1 over i in src.x, j in src.y"
    )
    run("src=16x32", code=2, says=["n=SIZE"])
    assert arguments(run("src=16x32", "n=256", "--json"))["n"]["mean"] == 2


def test_several_outputs_and_tuples():
    source(
        "(src: i32[x], unused: u8[x, y]) -> (pair: (i32, f32)[x], half: i32[x], total: i32[])",
        "pair(x) = (src(x + 1), src(x) / 2.0) half(x) = src(2 * x)"
        "total() = sum(src(i) over i in src.x)",
    )
    np.save("a.npy", np.arange(5))
    given = ["src=a.npy", "unused=3x2"]
    assert run(*given, "pair.1=new/folder/b.npy").splitlines() == [
        "pair.0: i32 4 = 1 2 3 4",
        "pair.1: f32 4, in new/folder/b.npy",
        "half: i32 3 = 0 2 4",
        "total: i32 scalar = 10",
    ]
    assert np.load("new/folder/b.npy").tolist() == [0, 0.5, 1, 1.5]
    assert shapes(run(*given, "pair=2", "--json"))["pair.1"] == "2"
    run(*given, "pair=b.npy", code=2, says=["pair.0=b.npy"])


def test_declared_strides():
    values = np.arange(12).reshape(3, 4)
    np.save("a.npy", values)
    for layout in ("x stride any, y stride 1", "x stride -1, y stride 100", "x stride 2, y"):
        source(f"(src: i32[{layout}]) -> (dst: i32[{layout}])", "dst(x, y) = src(x + 1, y + 1)")
        run("src=a.npy", "dst=b.npy")
        assert np.array_equal(np.load("b.npy"), values[1:, 1:]), layout


def test_an_input_may_overlap_itself():
    source("(src: i32[x = 4, y = 3 stride 2]) -> (dst: i32[x = 4, y = 3])", "dst(x, y) = src(x, y)")
    np.save("a.npy", np.array([[0, 1, 2, 3], [2, 3, 4, 5], [4, 5, 6, 7]]))
    run("src=a.npy", "dst=b.npy")
    assert np.array_equal(np.load("a.npy"), np.load("b.npy"))


def test_scalars():
    source(
        "(a: u64, b: i8, c: f32 ~ 0.1, d: bool, e: f16) -> (dst: (u64, i8, f32, bool, f32)[])",
        "dst() = (a, b, c, d, f32(e))",
    )
    program = link("target=host-user_context")
    good = ["run", "a=0xffffffffffffffff", "b=-128", "d=true", "e=1.5f"]
    values = [a["values"][0] for a in arguments(program(*good, "--json")).values() if "values" in a]
    assert values == [2**64 - 1, -128, 0.1, True, 1.5]
    assert arguments(program(*good, "c=nan", "--json"))["dst.2"]["values"] == [None]
    for wrong in ("a=-1", "a=18446744073709551616", "b=128", "b=1.5", "c=1,5", "c=1e39", "d=2"):
        program(*good, wrong, code=2, says=[wrong[0] + ": ", wrong[2:]])
    program("run", "b=1", code=2, says=["a=NUMBER", "d=NUMBER", "e=NUMBER"])
    assert "--json" in program("--help")
    program(code=2, says=["run|bench"])


def test_options_and_wrong_command_lines():
    Path("p.weft").write_text(
        "option step = 1 pipeline p(src: u8[x]) -> (target: i32[x ~ 2]) { target(x) = x + step }"
    )
    assert run("step=5", "src=1", "--", "target=3") == "target: i32 3 = 5 6 7\n"
    for words, cause in [
        ([], "src=FILE"),
        (["scr=1"], "did you mean 'src'"),
        (["src=1", "stepp=1"], "did you mean 'step'"),
        (["src=1", "step=x"], "takes a number"),
        (["photo.png"], "NAME=photo.png"),
        (["src="], "needs a value"),
        (["src=4x"], "not a size"),
        (["src=99999999999"], "not a size"),
        (["src=4x4"], "too many dimensions"),
        (["src=4", "src=a.png"], "not both"),
        (["src=1", "--jsno"], "unknown flag"),
        (["src=1", "--seconds", "1"], "for bench"),
        (["src=1", "--", "target=out.gif"], ".png, .jpg or .npy"),
        (["src=1", "target=hots"], "bad target"),
        (["src=1", "target=host-asan"], "-fsanitize=address"),
        (["-g"], "needs a value"),
    ]:
        run(*words, code=2, says=[cause])
    foreign = "arm-64-linux" if platform.machine() == "x86_64" else "x86-64-linux"
    run("src=1", f"target={foreign}", code=1, says=["cannot run"])
    call(WEFT, "bench", code=2, says=["no source file"])
    assert "--seconds" in call(WEFT, "bench", "--help")


def test_a_failure_leaves_files_as_they_were():
    source(
        "(src: i32[x], n: i32 ~ 1) -> (a: i32[x], b: i32[x])",
        'assert n > 0, "n must be positive" a(x) = src(x) b(x) = -src(x)',
    )
    program = link()
    np.save("in.npy", np.arange(3000))
    Path("a.npy").write_text("old")
    os.mkdir("folder.npy")
    os.symlink("in.npy", "link.npy")
    before = {path: path.is_file() and path.read_bytes() for path in Path().iterdir()}
    given = ["run", "src=in.npy", "a=a.npy"]
    program(*given, "b=b.npy", "n=0", code=1, says=["n must be positive", "n: i32 0"])
    program(*given, "b=b.png", code=1, says=["b.png", "outside"])
    program(*given, "b=folder.npy", code=1, says=["folder.npy", "Is a directory"])
    program(*given, "b=link.npy", code=2, says=["the file for src"])
    program("run", "src=in.npy", "a=c.npy", "b=./c.npy", code=2, says=["the file for a"])

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    run(*given[1:], code=1, says=["a.npy", "too large"], preexec_fn=limit_files)
    assert before == {path: path.is_file() and path.read_bytes() for path in Path().iterdir()}


def test_any_file_name_is_valid_json():
    source(*GAIN)
    name = 'a "b"\\\n\té=.npy'
    output = run("src=3", f"dst={name}", "--json")
    assert arguments(output)["dst"]["file"] == name and Path(name).exists()
    assert '"\\ufffd.npy"' in run("src=3", b"dst=\xff.npy", "--json")


def test_bench_reports_consistent_figures():
    source(*GAIN)
    for output in (bench("--json", "--seconds", "0.05"), link()("bench", "--json", "--seconds=0")):
        report = json.loads(output)
        order = ("fastest", "lower_quartile", "median", "upper_quartile", "slowest")
        times = [report["seconds"][name] for name in order]
        assert 1e-8 < times[0] < 1e-3 and times == sorted(times) and report["samples"] >= 5
        assert np.isclose(report["elements_per_second"] * times[2], 5000, rtol=1e-4)
        assert np.isclose(report["bytes_per_second"] * times[2], 40000, rtol=1e-4)
        assert np.isclose(report["spread"], (times[3] - times[1]) / times[2], 1e-3, 1e-4)
        assert shapes(output) == {"src": "5000", "dst": "5000"}
    text = bench("--seconds", "0", "gain=3")
    assert all(word in text for word in ("median", "spread", "throughput", "gain: i32 3"))
    bench("--seconds", "soon", code=2, says=["--seconds takes"])


def test_bench_sizes():
    def sizes(*words):
        return shapes(bench("--json", "--seconds=0", *words))

    source(
        "(src: u8[x ~ 70, y ~ 30]) -> (dst: u8[x ~ 64, y ~ 30])", "dst(x, y) = src(x - 2, y * 2)"
    )
    assert sizes() == {"src": "70x59@[-2, 0]", "dst": "64x30"}
    assert sizes("dst=8x8") == {"src": "8x15@[-2, 0]", "dst": "8x8"}
    source(PLAIN, EDGE + "dst(x, y) = p(x + 1, y)")
    assert sizes()["dst"] == "1024x1024"
    # With a second row, each wider input would need a wider one still.
    source(PLAIN, "dst(x, y) = src(x * src.x.extent / dst.x.extent, y) + src(x - y, y - 3)")
    assert sizes() == {"src": "1024x4@[0, -3]", "dst": "1024x1"}
    source("(a: u8[x, y, c], b: u8[c ~ 3, u, v]) -> (dst: u8[])", "dst() = 0")
    assert sizes() == {"a": "1024x1024x4", "b": "3x1024x1024", "dst": ""}
    source(
        "(a: f32[i ~ 16, k ~ 8], b: f32[k = a.k.extent, j ~ 4])-> (c: f32[i ~ 16, j = b.j.extent])",
        "c(i, j) = sum(a(i, k) * b(k, j) over k in a.k)",
    )
    assert sizes() == {"a": "16x8", "b": "8x4", "c": "16x4"}
    assert sizes("a=5x6") == {"a": "5x6", "b": "6x4", "c": "5x4"}


def test_the_profile_counts_only_the_call():
    allow_kept_memory()
    source(*GAIN)
    run("src=100", "target=host-profile", says=["p: 1 call", "dst"])
    link("target=host-profile")("run", "src=100", says=["p: 1 call", "dst"])


def test_the_applications_get_their_sizes():
    for name, given, wanted in [
        ("harris", "70x40x3", "66x36@[2, 2]"),
        ("blur", "70x40", "68x38"),
        ("bilateral_grid", "70x40", "70x40"),
        ("nl_means", "30x20x3", "30x20x3"),
    ]:
        output = call(WEFT, "run", ROOT / f"examples/apps/{name}.weft", f"src={given}", "--json")
        assert shapes(output)["dst"] == wanted, name


def on_device(target):
    need_device(target)
    source(*GAIN)
    np.save("a.npy", np.arange(1000))
    run("src=a.npy", "dst=b.npy", f"target={target}")
    assert np.array_equal(np.load("b.npy"), 2 * np.arange(1000))
    link(f"target={target}")("bench", "src=a.npy", "gain=3", "dst=b.npy", "--seconds=0")
    assert np.array_equal(np.load("b.npy"), 3 * np.arange(1000))


def test_vulkan():
    on_device("host-vulkan")


def test_cuda():
    on_device("host-cuda")


main(globals())
