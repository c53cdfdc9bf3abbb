"""Imports Python generators, and compares what Weft makes of them with what Halide does."""

import os
from pathlib import Path

from halide_wheel import HERE, WEFT, prepare
from tap import main, run

SCRIPT = HERE / "generators.py"


def imported(name, *words, **options):
    said = run(WEFT, "import", SCRIPT, "-g", name, *words, **options)
    return Path(f"{name}.weft").read_text(), said


def compared(name, *sizes, flags=()):
    source, said = imported(name, *flags, "--compare", "--seconds", 0, *sizes)
    assert "warning" not in said and "times the speed" in said, said
    assert all(len(line) <= 120 for line in source.splitlines() if "#" not in line), source
    return source, said


def has(source, *pieces):
    flat = " ".join(source.split())
    for piece in pieces:
        assert piece in flat, f"{piece}\n{source}"


def test_integer_arithmetic():
    source, said = compared("integers")
    assert "out is identical" in said
    has(source, "integer_lerp(", "saturating_cast(", "fn div_round_to_zero(")


def test_float_arithmetic():
    source, said = compared("floats", "gain=1.5")
    assert "exact is identical" in said
    assert float(said.split("by at most ")[1].split(";")[0]) < 1e-6, said
    has(source, "erf(p(x))", "halide_fast_exp(p(x))", "strict_float(", "extern asinhf(")


def test_boundary_conditions_stay_such():
    source, said = compared("edges", "src=7x6", "out=50x50x6")
    assert "out is identical" in said
    has(source, "= repeat_edge(src)", "= repeat_image(src)", "= mirror_interior(src)")
    has(
        source,
        "mirror_image(doubled, 1..6, 0..src.y.extent)",
        "constant_exterior(src, 9)",
        ", _, 2..5)",
    )


def test_reductions_stay_such():
    source, said = compared("reductions", "src=200x9", "out=200x6", "best=200", "radius=2")
    assert said.count("is identical") == 3
    has(source, "over discx in -radius..radius + 1, discy in", "where discx * discx +")
    has(source, "maximum(minimum(src_padded(x + s, r) over s in 2..5) over r in 0..5)")
    has(source, "argmin(src_padded(x, r) over r in 0..5).0", "best: (i32, u8)[x]")
    has(source, "below(bins) = below(bins - 1) + counts(bins) over bins in 1..256")


def test_gradients_have_halides_arguments_and_values():
    sizes = [
        "src=9x5",
        "gain=0.5",
        "taps=8",
        "_grad_loss_for_smooth=9x5",
        "_grad_loss_for_energy=3x2",
    ]
    sizes += ["_grad_loss_smooth_wrt_src=9x5", "_grad_loss_smooth_wrt_taps=3"]
    sizes += ["_dummy_grad_loss_energy_wrt_src=3x2", "_grad_loss_energy_wrt_taps=3"]
    said = compared("trained", *sizes, flags=["-d", 1])[1]
    assert said.count("Halide's") == 4 and "DIFFERS" not in said, said


def test_undef_outputs_are_updated_in_place():
    source, said = compared("in_place", "src=99", "total=99", "marks=99")
    assert said.count("is identical") == 2
    has(source, "inout total: i16[x]", "total(x) += src(x)", "marks(x) = src(x) where src(x) > 0")


def test_arguments_keep_their_declarations():
    source, said = compared("declared")
    assert "out is identical" in said
    has(source, "template_1: u8[x stride 3, y = out.y.extent min out.y.min, c = 3 stride 1]")
    has(source, 'as "template"', "[x extent min_1] align 32", 'min_1: i32 min 1 max 9 ~ 4 as "min"')
    has(
        source, "out: u8[x extent % 8 min % 4 ~ 4..68, y ~ 10, c = 3]", "let taps = [[-7, 93, 193],"
    )
    has(source, "assert out.y.min == template_1.y.min,")
    assert "not min_1" in run(WEFT, "bench", "declared.weft", "min=7", code=1)
    assert "agree with the reference" in run(WEFT, "check", "declared.weft", "--calls", 6)


def test_the_schedule_is_left_to_weft():
    source, _ = imported("scheduled", "width=5")
    assert "schedule " not in source.partition("\n")[2] and "width=5" in source
    has(source, "columns(x, y) += rows(x, y + r) over r in 0..5")


def test_halides_autoscheduler_can_be_the_peer():
    assert "out is identical" in compared("scheduled", flags=["autoscheduler=Mullapudi2016"])[1]


def test_schedules_are_carried_over():
    source, said = compared("scheduled", flags=["--schedules"])
    assert "out is identical" in said
    has(
        source,
        "schedule cpu {",
        "out.split(y, yo, yi, 8)",
        "rows.vectorize(x, 8)",
        "out.specialize(src.x.extent > 99) {",
    )
    has(source, "= scaled.clone_in(rows)", "= src.in()", ".compute_at(out, yi).store_at(out, yo)")
    has(source, "# scaled.async(): Weft has no such directive", "columns.update(0).unroll(r)")
    has(source, "schedule gpu {", ".gpu_blocks(x, y).gpu_threads(xi, yi)")
    assert source.count("pipeline ") == 1
    for target in "host-cuda", "host-vulkan":
        run(WEFT, "scheduled.weft", f"target={target}")


def test_rfactor_diagonals_and_nested_reductions():
    for flags in [], ["--schedules"]:
        source, said = compared("corners", "src=64", "out=40x4", flags=flags)
        assert "out is identical" in said
        Path("corners.weft").unlink()
    has(source, "# For a GPU, the generator fails: ValueError: not for a GPU")


def test_each_target_gets_its_own_algorithm():
    run(WEFT, SCRIPT, "-g", "by_target", "-e", "stmt", "target=host-cuda,host")
    assert "7" in Path("by_target-host-cuda.stmt").read_text().split("print")[1]
    assert "8" in Path("by_target-host.stmt").read_text().split("print")[1]
    imported("by_target")
    assert "8 is 1 of two\n" in run(WEFT, "run", "by_target.weft")


def test_an_extern_keeps_the_order_of_its_storage():
    has(imported("columns")[0], "extern turn(a0: i32[x, y] order (y, x)) -> (out0: i32[x, y])")


def test_a_refusal_names_the_func_and_writes_nothing():
    said = run(WEFT, "import", SCRIPT, "-g", "refused", code=1)
    assert "'holes'" in said and "undef()" in said and not list(Path().glob("*.weft"))


def test_mistakes_are_explained():
    assert "the choices are" in run(WEFT, "import", SCRIPT, code=1)
    assert "'nothing'" in run(WEFT, "import", SCRIPT, "-g", "nothing", code=1)
    assert "depth" in run(WEFT, "import", SCRIPT, "-g", "scheduled", "depth=1", code=1)
    assert "include/Halide.h" in run(WEFT, "import", SCRIPT, "--halide", ".", code=1)
    assert "cannot read" in run(WEFT, "import", "missing.cpp", code=1)
    assert "is no C++ source" in run(WEFT, "import", "/bin/true", code=2)
    without = os.environ | {"PYTHON": "false"}
    assert "pip install halide" in run(WEFT, "import", SCRIPT, env=without, code=1)


def test_nothing_is_lost():
    Path("tmp").mkdir()
    os.environ["TMPDIR"] = str(Path("tmp").resolve())
    Path("edges.weft").write_text("# Mine\n")
    run(WEFT, "import", SCRIPT, "-g", "edges", code=1)
    assert Path("edges.weft").read_text() == "# Mine\n"
    Path("edges.weft").unlink()
    edited = imported("edges")[0] + "# A note\n"
    Path("edges.weft").write_text(edited)
    imported("edges")
    assert Path("edges.weft.old").read_text() == edited and not list(Path("tmp").iterdir())


main(globals(), prepare)
