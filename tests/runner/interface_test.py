"""The commands on defaults, ranges, constraints, in-place buffers, checked reads and externs."""

import json
from pathlib import Path

import numpy as np
from harness import WEFT, arguments, bench, call, link, need_device, run, source
from tap import ROOT, main

AXPY = "(a: i32 = 2 ~ 3, x: i32[i ~ 48]) -> (inout y: i32[i ~ 48])", "y(i) += a * x(i)"
LOOKUP = "dst(d, t) = table(d, id(t))"
QUICK = "--seconds", "0.02", "--json"


def check(*words, **options):
    return call(WEFT, "check", "p.weft", *words, **options)


def tune(*words, **options):
    return call(WEFT, "tune", "p.weft", "--candidates", "3", *words, **options)


def in_c(body):
    """Runs statements of C beside p.weft's library."""
    call(WEFT, "p.weft")
    head = '#include "p.h"\n#include "weft_runtime.h"\n#include "weft_traits.h"\n'
    head += "#include <assert.h>\n#define ARGUMENT(i) p_metadata()->arguments[i]\n"
    Path("main.c").write_text(f"{head} int main(void) {{ {body} }}")
    call("cc", "-I", ROOT / "runtime/include", "main.c", "p.a", "-lpthread", "-ldl")
    call("./a.out")


def test_the_header_and_the_metadata_say_what_is_declared():
    source(
        "(gain: f32 = 1.5 min 0 max 4 ~ 2, k: i8 min -3, table: pointer, src: u8[x])"
        "-> (inout y: f32[i min 0 extent % 8] align 32)",
        "y(i) *= gain + k + src(i)",
    )
    in_c("""
        assert(ARGUMENT(0).scalar_def->u.f32 == 1.5 && ARGUMENT(0).scalar_estimate->u.f32 == 2);
        assert(ARGUMENT(0).scalar_min->u.f32 == 0 && ARGUMENT(0).scalar_max->u.f32 == 4);
        assert(ARGUMENT(1).scalar_min->u.i8 == -3);
        assert(!ARGUMENT(1).scalar_max && !ARGUMENT(1).scalar_def && !ARGUMENT(3).scalar_def);
        assert(ARGUMENT(2).type.code == halide_type_handle && ARGUMENT(2).type.bits == 64);
        const weft_traits *y = (const weft_traits *)ARGUMENT(4).scalar_def;
        assert(ARGUMENT(4).kind == halide_argument_kind_output_buffer);
        assert(y->flags & WEFT_TRAIT_IN_PLACE && y->alignment == 32);
    """)
    header = Path("p.h").read_text()
    assert "gain: f32 = 1.5 min 0.0 max 4.0\n" in header and "    void *table_value," in header
    assert "inout y: f32[i min 0 extent % 8] align 32, which is read and updated" in header


def test_one_bounds_query_gives_buffers_that_the_call_accepts():
    source(
        "(src: u8[x min % 4, y stride x.extent, c stride y.stride * y.extent + 1])"
        "-> (dst: u8[x extent % 8, y min -2 stride % 32])",
        "dst(x, y) = src(x - 1, y, 1)",
    )
    in_c("""
        halide_dimension_t in[3] = {{0}}, out[2] = {{0, 13}, {0, 3}};
        halide_buffer_t src = {.dimensions = 3, .dim = in}, dst = {.dimensions = 2, .dim = out};
        assert(!p(&src, &dst));
        assert(out[0].extent == 16 && out[1].min == -2 && out[1].extent == 5);
        assert(out[1].stride == 32);
        assert(in[0].min == -4 && in[0].extent == 19 && in[1].stride == 19 && in[2].stride == 96);
        static uint8_t a[96], b[160];
        src.host = a, dst.host = b;
        assert(!p(&src, &dst));
    """)


def test_a_bounds_query_leaves_an_unbounded_dimension_as_given():
    for kind, empty, short in ("i32", "7, 0", "7, 300"), ("u16", "0, 65536", "0, 65536"):
        source(f"(id: {kind}[t], table: f32[d, row]) -> (dst: f32[d, t])", LOOKUP)
        in_c(f"""
            int wanted[2][2] = {{{{{empty}}}, {{{short}}}}};
            for (int i = 0; i < 2; i++) {{
              halide_dimension_t t[1] = {{0}}, rows[2] = {{{{0}}, {{7, 300 * i}}}};
              halide_dimension_t out[2] = {{{{1, 4}}, {{0, 9}}}};
              halide_buffer_t id = {{.dim = t}}, table = {{.dimensions = 2, .dim = rows}};
              assert(!p(&id, &table, &(halide_buffer_t){{.dimensions = 2, .dim = out}}));
              assert(t[0].extent == 9 && rows[0].min == 1 && rows[0].extent == 4);
              assert(rows[1].min == wanted[i][0] && rows[1].extent == wanted[i][1]);
              assert(rows[1].stride == 4);
            }}
        """)


def test_run_takes_the_default_and_bench_the_typical_value():
    source("(a: i32 = 2 ~ 3, b: f32 = 0.5 min 0, at: pointer) -> (dst: f32[])", "dst() = a + b")
    assert arguments(run("--json"))["dst"]["values"] == [2.5]
    assert arguments(bench(*QUICK))["dst"]["values"] == [3.5]
    assert arguments(run("at=0x10", "--json"))["at"] == {
        "kind": "scalar",
        "type": "pointer",
        "value": 16,
    }
    run("at=null", "b=-1", code=1, says=["b is -1, but must be at least 0"])
    run("at=x", code=2, says=["null or an address"])


def test_buffers_are_laid_out_as_declared():
    source(
        "(src: i32[x min -1, y stride x.extent + 5] align 128)"
        "-> (dst: i32[x extent % 4 min % 2, y stride -dst.x.extent] align 64)",
        "dst(x, y) = src(x - 2, y)",
    )
    image = np.arange(33, dtype=np.int32).reshape(3, 11)
    np.save("a.npy", image)
    assert arguments(run("src=a.npy", "dst=b.npy", "--json"))["dst"]["min"] == [2, 0]
    assert np.array_equal(np.load("b.npy"), image[:, 1:9])
    assert arguments(run("src=a.npy", "dst=4x2", "--json"))["dst"]["values"][4:] == [12, 13, 14, 15]
    run("src=a.npy", "dst=5x2", code=1, says=["extent 5", "multiple of 4"])
    run("src=a.npy", "dst=5x2", "target=host-no_asserts", code=1, says=["not have the shape"])


def in_place(command):
    np.save("x.npy", np.arange(48, dtype=np.int32))
    np.save("y.npy", np.full(40, 100, np.int32))
    command("run", "x=x.npy", "y=y.npy", "y.out=z.npy")
    assert np.array_equal(np.load("z.npy"), 100 + 2 * np.arange(40))
    assert (np.load("y.npy") == 100).all()
    # However many calls there were, the last started from the file's values.
    output = command("bench", "x=x.npy", "y=y.npy", *QUICK)
    y = arguments(output)["y"]
    assert y["kind"] == "inout" and y["values"] == [100 + 3 * i for i in range(40)]
    assert json.loads(output)["samples"] >= 5


def test_a_buffer_that_is_updated_in_place():
    source(*AXPY)
    in_place(lambda name, *words: call(WEFT, name, "p.weft", *words))
    in_place(link())
    once = arguments(run("a=3", "x=48", "y=48", "--json"))["y"]["values"]
    assert arguments(bench(*QUICK))["y"]["values"] == once
    run("x=x.npy", code=2, says=["y=FILE"])
    run("x=x.npy", "y=y.npy", "y.out=y.npy", code=2, says=["that is the file for y"])


def test_it_is_restored_on_a_device():
    need_device("host-vulkan")
    source(*AXPY)
    in_place(lambda name, *words: call(WEFT, name, "p.weft", "target=host-vulkan", *words))


def test_restoring_is_not_timed():
    source("() -> (inout img: u8[x ~ 4000, y ~ 4000])", "img(1, 1) += 1")
    # Copying 16 MB takes far longer than this.
    assert json.loads(bench(*QUICK))["seconds"]["median"] < 2e-4


def test_candidates_start_from_the_same_contents():
    source(
        "(k: i32 min 5 max 9, p: pointer, id: u16[i ~ 4096], table: i32[row ~ 50])"
        "-> (inout y: i32[i ~ 4096 extent % 8, j ~ 64 stride i.extent] align 64)",
        "y(i, j) += k * table(id(i))",
    )
    said = tune()
    assert "so it is 9" in said and "candidate 1:" in said
    tune("--export", "job")
    assert call("job/run").count(" us") >= 2


def test_noise_is_narrowed_to_a_tables_size():
    for kind in "u16", "i32", "i64":
        signature = f"(id: {kind}[t ~ 500], table: f32[d ~ 8, row ~ 300]) -> (dst: f32[d ~ 8, t])"
        source(signature, LOOKUP.replace("id(t)", "2 * id(t) + 1"))
        assert arguments(bench(*QUICK))["table"]["extent"] == [8, 300]
        assert arguments(run("id=70", "table=4x9", "--json"))["dst"]["extent"] == [4, 70]
    np.save("id.npy", np.array([1, 4]))
    run("id=id.npy", "table=4x9", code=1, says=["table", "9"])
    source("(id: u8[t ~ 9], table: f32[d ~ 8, row]) -> (dst: f32[d ~ 8, t ~ 9])", LOOKUP)
    assert arguments(bench(*QUICK))["table"]["extent"] == [8, 256]


def test_check_compares_most_calls_with_checked_reads_and_fails_some():
    for kind in "u16", "i32", "i64":
        source(f"(id: {kind}[t], table: f32[d, row]) -> (dst: f32[d, t])", LOOKUP)
        said = check()
        assert 12 <= int(said.split()[7]) < 16 and "table is read outside" in said, said
    source("(id: i32[t], table: f32[row]) -> (dst: f32[t])", "dst(t) = table(-1 - id(t) * id(t))")
    check(code=1, says=["no value could be compared"])


def test_check_notices_reads_that_only_ever_fail():
    # No output uses the odd points, but they are in the box.
    source(
        "(id: i32[t], table: f32[row]) -> (dst: f32[t])",
        "f(t) = table(id(t) - t % 2 * 100000)  dst(t) = f(2 * t) + f(2 * t + 2)"
        " schedule cpu { f.compute_root() }",
    )
    check(code=1, says=["no call with checked reads passed"])


def test_libraries_are_linked():
    Path("twice.c").write_text("int twice_of(int v) { return 2 * v; }")
    call("cc", "-shared", "-fPIC", "twice.c", "-o", "twice.so")
    Path("p.weft").write_text("""
        extern twice_of(v: i32) -> i32
        pipeline p() -> (dst: i32[x ~ 4]) { dst(x) = twice_of(x) }
    """)
    run(code=1, says=["twice_of"])
    run("--link", "./absent.so", code=2, says=["cannot link", "absent.so"])
    assert "0 2 4 6" in run("--link", "libm.so.6", "--link=twice.so")
    assert "agree" in check("--link", "twice.so", "--calls", "2")
    assert "candidate 0" in tune("--link", "twice.so")
    tune("--link", "twice.so", "--export", "job")
    assert "candidate 0" in call("job/run")


main(globals())
