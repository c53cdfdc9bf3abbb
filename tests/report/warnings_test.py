"""Each slow schedule gets its warning, at its line, and its sensible neighbour gets none."""

import re
from pathlib import Path

from support import APPS, run_tests, weft

IMAGE = "f32[x ~ 2048, y ~ 2048]"
STENCILS = """a(x, y) = exp(src(x, y))
  b(x, y) = sum(a(x + i, y + j) over i in 0..3, j in 0..3)
  dst(x, y) = sum(b(x + i, y + j) over i in 0..3, j in 0..3)"""
TILED = "gpu_tile(x, y, xi, yi, 32, 8)"


def warnings(algorithm, *directives, target="host", image=IMAGE, block=""):
    """Each as the text of its line and its message."""
    lines = [
        f"pipeline p(src: {image}) -> (dst: {image}) {{",
        *algorithm.splitlines(),
        f"schedule {'cpu' if target == 'host' else 'gpu'} {block} {{",
        *directives,
        "}}",
    ]
    Path("p.weft").write_text("\n".join(lines))
    said = weft("p.weft", "-e", "h", f"target={target}")
    found = re.findall(r"(?m)^p\.weft:(\d+):\d+: warning: (.*)", said)
    assert len(found) == said.count("warning:"), said
    return [(lines[int(line) - 1].strip(), message) for line, message in found]


def expect(found, line, *words):
    assert len(found) == 1 and found[0][0].startswith(line), found
    assert all(word in found[0][1] for word in words), found


def test_vector_loop_that_became_scalar():
    algorithm = "a(x, y) = src(x, y) * 2\ndst(x, y) = a(x, y) + a(x + 1, y)"
    found = warnings(
        algorithm, "dst.split(x, x, xi, 8).vectorize(xi)", "a.compute_at(dst, xi).store_in(heap)"
    )
    expect(found, "dst.split", "'dst.xi' became scalar", "'a' is allocated on the heap")
    assert not warnings(algorithm, "dst.split(x, x, xi, 8).vectorize(xi)", "a.compute_at(dst, xi)")


def test_steps_are_no_recomputation():
    algorithm = """u(x, y) = src(x, y)
  repeat t in 0..16 { next u(x, y) = exp(u(x, y)) over x in src.x, y in src.y }
  dst(x, y) = u(x, y)"""
    assert not warnings(algorithm, "u.next.vectorize(x, 8).parallel(y)")


def test_vector_across_rows():
    found = warnings("dst(x, y) = src(x, y) * 2", "dst.vectorize(y, 8)")
    expect(found, "dst.vectorize", "one lane at a time", "8192 bytes apart")
    assert not warnings("dst(x, y) = src(x, y) * 2", "dst.vectorize(x, 8)")
    # One side of a transposition has to be strided.
    assert not warnings("dst(x, y) = src(y, x)", "dst.vectorize(x, 8)")


def test_uncoalesced_access():
    for target in ("host-cuda", "host-vulkan"):
        found = warnings(
            "dst(x, y) = src(x, y)", "dst.gpu_tile(y, x, yi, xi, 32, 8)", target=target
        )
        expect(found, "dst.gpu_tile", "uncoalesced", "'dst.yi' write 'dst' 8192 bytes apart")
        assert not warnings("dst(x, y) = src(x, y)", f"dst.{TILED}", target=target)
    transposed = ("dst(x, y) = src(y, x)", "dst.gpu_tile(x, y, xi, yi, 32, 32)")
    expect(warnings(*transposed, target="host-cuda"), "dst.gpu_tile", "read 'src'")
    staging = ("staged = src.in(dst)", "staged.compute_at(dst, x).gpu_threads(x, y)")
    assert not warnings(*transposed, *staging, target="host-cuda")


def test_recomputation():
    expect(warnings(STENCILS, "dst.vectorize(x, 8)"), "a(x, y) =", "'a'", "25 times", "inlined")
    found = warnings(STENCILS, "dst.parallel(y)", "b.compute_root()", "a.compute_at(b, x)")
    expect(found, "a.compute_at", "'a'", "9 times", "further out")
    assert not warnings(STENCILS, "dst.tile(x, y, xi, yi, 4, 4).unroll(xi).unroll(yi)")
    sliding = ("a.store_root().compute_at(dst, y)", "b.store_root().compute_at(dst, y)")
    assert not warnings(STENCILS, *sliding)
    tiles = ("dst.tile(x, y, xi, yi, 32, 32)", "a.compute_at(dst, x)", "b.compute_at(dst, x)")
    assert not warnings(STENCILS, *tiles)


def test_cheap_functions_may_be_inlined():
    product = "a(x, y) = src(x, y) * 2\ndst(x, y) = sum(a(x, k) * src(k, y) over k in 0..2048)"
    assert not warnings(product, "dst.vectorize(x, 8)")


def test_what_folds_away_may_be_inlined():
    weights = """weight(i) = sum(exp(f32(i * j)) over j in 0..9)
      dst(x, y) = sum(weight(i) * src(x + i, y) over i in 0..9)"""
    assert not warnings(weights, "dst.parallel(y)")
    varying = weights.replace("weight(i) * ", "weight(x + i) * ")
    expect(warnings(varying, "dst.parallel(y)"), "weight(i) =", "inlined")


def test_host_stage_between_kernels():
    chain = """a(x, y) = src(x, y) + 1
      b(x, y) = a(x, y) * 2
      c(x, y) = b(x, y) - 3
      dst(x, y) = c(x, y) * 5"""
    kernel = f"compute_root().{TILED}"
    on_host = ("b.compute_root()", "c.compute_root()", f"dst.{TILED}")
    found = warnings(chain, f"a.{kernel}", *on_host, target="host-cuda")
    expect(found, "b.compute_root", "'b' runs on the host between two kernels")
    assert not warnings(chain, "a.compute_root()", *on_host, target="host-cuda")
    assert not warnings(chain, f"a.{kernel}", "dst.parallel(y)", target="host-cuda")


def test_small_calls_get_none():
    small = "f32[x ~ 32, y ~ 32]"
    assert not warnings(STENCILS, "dst.vectorize(y, 8)", image=small)


def test_only_the_authors_part_of_an_automatic_schedule():
    found = warnings("dst(x, y) = src(x, y) * 2", "dst.vectorize(y, 8)", block="auto")
    expect(found, "dst.vectorize", "one lane at a time")
    assert not warnings(STENCILS, block="auto")


def test_the_applications_get_none():
    apps = [
        app for app in sorted(APPS.glob("*.weft")) if re.search("(?m)^pipeline", app.read_text())
    ]
    assert len(apps) >= 12
    for app in apps:
        for choice in ([], ["autoscheduler=weft"]):
            said = weft(
                str(app), "-e", "h", "-n", "p", "target=host-cuda,host-vulkan,host", *choice
            )
            assert not said, said


run_tests(globals())
