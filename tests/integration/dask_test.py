"""Applies pipelines to Dask arrays on two worker processes, and compares with a single call."""

import os
from importlib import import_module

import tap
from tap import raises

tap.need_modules("numpy", "dask", "distributed")
np, da, weft = import_module("numpy"), import_module("dask.array"), import_module("weft")

IMAGE = np.random.default_rng(1).integers(0, 1000, (61, 83), np.int32)
CHUNKS = ((20, 1, 25, 15), (30, 30, 23))
PLAIN = "(src: i32[x, y]) -> (dst: i32[x, y])"


def pipeline(body, signature=PLAIN, schedule="schedule cpu {}"):
    return weft.compile(f"pipeline p{signature} {{ {body} {schedule} }}")


def compare(p, *more, image=IMAGE, chunks=CHUNKS, **named):
    """Gives the lazy results."""
    lazy, whole = p(da.from_array(image, chunks), *more, **named), p(image, *more, **named)
    lazy, whole = (each if isinstance(each, tuple) else (each,) for each in (lazy, whole))
    for array, result, expected in zip(lazy, da.compute(*lazy), whole, strict=True):
        assert (array.shape, array.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_array_equal(result, expected)
    return lazy


def test_the_workers_are_two_other_processes_without_a_compiler():
    assert len({os.getpid(), *client.run(os.getpid).values()}) == 3
    assert set(client.run(os.getenv, "WEFT_COMPILER").values()) == {"/missing"}


def test_a_scheduled_stencil_whose_radius_is_an_argument():
    p = pipeline(
        """e = repeat_edge(src)
        rows(x, y) = sum(e(x + d, y) * (d + 50) over d in -r..r + 1)
        dst(x, y) = sum(rows(x, y + d) over d in -r..r + 1)""",
        "(src: i32[x, y], r: i32) -> (dst: i32[x, y])",
        schedule="",
    )
    for radius in 0, 2, 27:
        assert compare(p, radius)[0].chunks == CHUNKS


def test_every_boundary_condition():
    kinds = ["repeat_edge", "repeat_image", "mirror_image", "mirror_interior", "constant_exterior"]
    for kind in kinds:
        p = pipeline(
            f"e = {kind}(src{', 7' * (kind == kinds[-1])}) "
            "dst(x, y) = e(x - k, y + 1) + 3 * e(x - k + 2, y - 2)",
            "(src: i32[x, y], k: i32) -> (dst: i32[x, y])",
        )
        assert compare(p, 1)[0].npartitions == 12
        for shift in 40, -70, 200:
            compare(p, shift)
        if kind != "repeat_image":
            assert compare(p, 1, chunks=(40, 50))[0].npartitions == 4


def test_a_chunk_reads_only_its_neighbours():
    def block(values, block_info):
        assert block_info[0]["chunk-location"] in [(0, 0), (0, 1), (1, 0), (1, 1)]
        return values

    src = da.from_array(IMAGE, CHUNKS).map_blocks(block, meta=IMAGE[:0, :0])
    p = pipeline("dst(x, y) = src(x, y) - src(x + 1, y + 1)")
    np.testing.assert_array_equal(p(src).blocks[0, 0], p(IMAGE)[:20, :30])
    compare(p)
    compare(pipeline("dst(x, y) = src(x - 2, y + 1) * x - src(x + 1, y - 3) * y"))


def test_shapes_change_and_coordinates_stay_true():
    p = pipeline(
        """half(x, y) = src(2 * x, 2 * y + 1) + x
        transposed(x, y) = (src(y, x) * y, f32(x))
        rgb(x, y, c) = src(x, y) + table(c)""",
        "(src: i32[x, y], table: i32[c]) -> (half: i32[x, y], transposed: (i32, f32)[x, y], "
        "rgb: i32[x stride 3, y, c = 3 stride 1])",
    )
    assert all(array.npartitions >= 9 for array in compare(p, np.int32([5, 6, 7])))


def test_interleaved_inputs_and_a_given_shape():
    p = pipeline(
        "e = repeat_edge(src)  dst(x, y) = e(x / 3, y / 3, 0) - e(x / 3 + 1, y / 3, 2)",
        "(src: i32[x stride 3, y, c = 3 stride 1]) -> (dst: i32[x, y])",
    )
    image = np.dstack([IMAGE, IMAGE * 2, IMAGE * 5]).transpose(2, 0, 1)
    assert compare(p, image=image, chunks=(1, *CHUNKS), shape=(183, 249))[0].npartitions == 12


def test_an_axis_whose_bounds_are_used_stays_whole():
    scan = "s(x, y) = src(x, y)  s(x, r) += s(x, r - 1) over r in src.y.min + 1..src.y.max + 1 "
    for body in scan + "dst(x, y) = s(x, y)", "dst(x, y) = src(x, y) * y / dst.y.extent":
        assert compare(pipeline(body, schedule=""))[0].chunks == ((61,), CHUNKS[1])


def test_what_cannot_be_cut_is_refused():
    src = da.from_array(IMAGE, CHUNKS)
    for body, words in {
        "dst(x, y) = src(x, y) - src.x.extent * src.y.extent": "bounds of src's axes 0 and 1",
        "dst(x, y) = src(x, y) - maximum(src(r, s) over r in src.x, s in src.y)": "all of src",
        "dst(x, y) = src(src(x, y) % 83, src(x, y) % 61)": "every chunk of dst needs all of src",
    }.items():
        with raises(weft.Error, "cannot be cut into chunks", words):
            pipeline(body)(src)
        compare(pipeline(body), chunks=-1)
    p = pipeline("dst(x, y) = src(x, y + 1)")
    with raises(weft.Error, "unknown size"):
        p(src[src[:, 0] > 5])
    with raises(weft.PipelineError, "has type float64"):
        p(src / 2)
    with raises(weft.PipelineError, "src is needed from", "to 61"):
        p(src, shape=src.shape)


def test_a_workers_error_comes_back():
    p = pipeline('dst(x, y) = require(x + y < 140, src(x, y), "too far")')
    with raises(weft.PipelineError, "too far"):
        p(da.from_array(IMAGE, CHUNKS)).compute()


def test_outputs_too_large_for_one_call_get_their_shapes():
    p = pipeline(
        "a(x, y, z) = src(x + 1, y, z) b(x, y, z) = src(x, y + 2, z)",
        "(src: u8[x, y, z]) -> (a: u8[x, y, z], b: u8[x, y, z])",
    )
    a, b = p(da.zeros((2, 60000, 60000), dtype="u1", chunks=(1, 15000, 15000)))
    assert (a.shape, b.shape) == ((2, 60000, 59999), (2, 59998, 60000))


def test_an_array_too_large_for_one_call():
    p = pipeline(
        "e = repeat_edge(src)  dst(x, y, c) = e(x + 1, y, c) + u8(x)",
        "(src: u8[x, y, c]) -> (dst: u8[x, y, c])",
    )
    dst = p(da.ones((3, 60000, 60000), dtype=np.uint8, chunks=(3, 3000, 3000)))
    assert dst.shape == (3, 60000, 60000) and dst[2, -1, -1].compute() == 60000 % 256


def test_a_buffer_that_is_updated_in_place_is_copied():
    p = pipeline("y(i, j) += k * x(i, j)", "(x: i32[i, j], k: i32 = 3) -> (inout y: i32[i, j])")
    mine = IMAGE + 1
    for x, y in (IMAGE, da.from_array(mine, CHUNKS)), (da.from_array(IMAGE, CHUNKS), mine):
        lazy = p(x, y=y)
        assert lazy.chunks == CHUNKS
        for scheduler in "threads", "threads", None:
            np.testing.assert_array_equal(lazy.compute(scheduler=scheduler), 4 * IMAGE + 1)
    np.testing.assert_array_equal(mine, IMAGE + 1)


def test_another_output_reads_a_buffer_that_is_updated_in_place():
    p = pipeline(
        "y(i, j) *= 2  top(i) = y(i, 0)", "() -> (inout y: i32[i, j], top: i32[i])", schedule=""
    )
    y, top = da.compute(*p(y=da.from_array(IMAGE, -1)))
    np.testing.assert_array_equal(y, 2 * IMAGE)
    np.testing.assert_array_equal(top, 2 * IMAGE[0])


def test_an_axis_with_checked_reads_is_never_cut():
    table = IMAGE.ravel()[:2400].reshape(300, 8)
    for name, dtype in ("u16", np.uint16), ("i32", np.int32), ("i64", np.int64):
        signature = f"(id: {name}[t], table: i32[d, row]) -> (dst: i32[d, t])"
        p = pipeline("dst(d, t) = table(d, id(t))", signature)
        ids = (np.arange(6000) * 7 % 300).astype(dtype)
        lazy = p(da.from_array(ids, 2500), da.from_array(table, (100, 4)))
        assert lazy.chunks == ((2500, 2500, 1000), (4, 4))
        np.testing.assert_array_equal(lazy.compute(), table[ids])
        ids[-1] = 300
        with raises(weft.PipelineError, "table", "300"):
            p(da.from_array(ids, 2500), table).compute(scheduler="threads")


def test_chunks_meet_the_declared_constraints():
    body = "e = repeat_edge(src) dst(x, y) = e(x - 1, y) + e(x + 1, y + 1) + x"
    image, chunks = IMAGE[:60, :80].copy(), ((20, 1, 24, 15), (30, 30, 20))
    for src, dst, wanted in [
        ("[x, y stride x.extent]", "[x, y stride x.extent + 3] align 256", chunks),
        ("[x extent % 16, y min % 7]", "[x extent % 8, y min % 4]", ((20, 24, 16), (24, 32, 24))),
        ("[x min -5, y]", "[x min -5, y]", (chunks[0], (80,))),
    ]:
        p = pipeline(body, f"(src: i32{src}) -> (dst: i32{dst})")
        assert compare(p, image=image, chunks=chunks)[0].chunks == wanted, src
    p = pipeline(body, "(src: i32[x extent % 16, y]) -> (dst: i32[x, y])")
    with raises(weft.PipelineError, "src has 83 elements"):
        p(da.from_array(IMAGE, CHUNKS))


def test_an_address_is_not_sent_to_workers():
    p = pipeline("dst(x, y) = src(x, y)", "(src: i32[x, y], p: pointer) -> (dst: i32[x, y])")
    compare(p, None)
    with raises(weft.Error, "p is an address"):
        compare(p, 8)


if __name__ == "__main__":
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        with Client(cluster) as client:
            client.run(lambda: import_module("os").environ.update(WEFT_COMPILER="/missing"))
            tap.main(globals())
