"""Defaults, ranges, pointers, constraints, in-place buffers and checked reads, from Python."""

import ctypes
import pickle
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import tap
from tap import Skip, raises, run

tap.need_modules("numpy")
np, weft = import_module("numpy"), import_module("weft")
same = np.testing.assert_array_equal
RAMP = np.arange(24, dtype=np.int32)
AXPY = "(x: i32[i], a: i32 = 2) -> (inout y: i32[i])", "y(i) += a * x(i)"


def plain(signature, body, *more, before="", **options):
    source = f"{before} pipeline p{signature} {{ {body} schedule cpu {{}} }}"
    return weft.compile(source, *more, **options)


def code_of(p, *arguments, **named):
    try:
        p(*arguments, **named)
    except weft.PipelineError as error:
        return error.code
    return 0


def test_a_scalar_with_a_default_may_be_left_out():
    p = plain(
        "(k: i8 = -3, src: i32[x], h: f16 = 0.5, b: bf16 = -2, on: bool = true, n: u64 ~ 1)"
        "-> (dst: f32[x])",
        "dst(x) = select(on, src(x) * k + h + b, f32(n))",
    )
    same(p(src=RAMP, n=9), RAMP * -3 - 1.5)
    same(p(2, RAMP, 4, n=9), RAMP * 2 + 2)
    same(p(src=RAMP, on=False, n=9), np.full(24, 9))
    assert "k: int8 = -3, src: int32[:], h: float16 = 0.5, b: bfloat16 = -2.0" in repr(p)
    with raises(TypeError, "needs n"):
        p(src=RAMP)


def test_a_range_is_checked_whether_or_not_shapes_are_asked_for():
    signature = "(src: i32[x], k: i32 min 1 max 4) -> (dst: i32[x])"
    for target in "host", "host-no_asserts":
        p = plain(signature, "dst(x) = src(k * x)", target)
        same(p(RAMP, 4), RAMP[::4])
        for out in None, np.empty(2, np.int32):
            assert [code_of(p, RAMP, k, out=out) for k in (0, 1, 5)] == [-9, 0, -10]
    with raises(weft.PipelineError, "k is 5, but must be at most 4"):
        p(RAMP, 5)


def test_arrays_take_their_declared_origins():
    p = plain("(w: i32[k min -1]) -> (dst: i32[x min 10])", "dst(x) = w(x - 11) * x")
    wanted = RAMP * (RAMP + 10)
    same(p(RAMP), wanted)
    same(p(RAMP, out=np.empty_like(RAMP)), wanted)
    same(p(weft.Placed(RAMP, [-1]), shape=5), wanted[:5])
    assert code_of(p, weft.Placed(RAMP, [0]), out=np.empty_like(RAMP)) == -8


def test_new_outputs_meet_their_constraints():
    image = np.arange(5 * 27, dtype=np.int32).reshape(5, 27)
    p = plain(
        "(src: i32[x, y]) -> (dst: i32[x min % 4 extent % 8, y stride % 32] align 4096)",
        "dst(x, y) = src(x - 1, y) + src(x + 1, y)",
    )
    dst = p(image)
    same(dst, image[:, 3:19] + image[:, 5:21])
    assert dst.strides == (128, 4) and dst.ctypes.data % 4096 == 0
    with raises(weft.PipelineError, "extent 12", "multiple of 8"):
        p(image, shape=(5, 12))
    p = plain("(m: i32[i, j = i.extent]) -> (t: i32[i, j = i.extent])", "t(i, j) = m(j, i)")
    same(p(image[:, :5]), image[:, :5].T)


def test_a_stride_follows_the_buffers_own_extent():
    p = plain(
        "(src: i32[x, y stride x.extent]) -> (dst: i32[x, y stride x.extent + 2])",
        "dst(x, y) = src(x + 1, y)",
    )
    image = RAMP.reshape(4, 6)
    same(p(image), image[:, 1:])
    assert p(image).strides == (28, 4) and p(image, shape=(2, 2)).strides == (16, 4)
    same(p(image[1:2, :4], out=np.empty((1, 2), np.int32)), image[1:2, 1:3])
    with raises(weft.PipelineError, "src has stride 6", "stride 4"):
        p(image[:, :4])


def test_an_address_is_checked_against_its_alignment():
    p = plain("(src: i32[x] align 64) -> (dst: i32[x] align 64)", "dst(x) = src(x)")
    memory = np.arange(64, dtype=np.int32)
    aligned = memory[-memory.ctypes.data % 64 // 4 :]
    same(p(p(aligned)), aligned)
    assert code_of(p, aligned[1:]) == -24


def test_a_buffer_is_updated_in_place():
    p, y = plain(*AXPY), np.ones(24, np.int32)
    assert p(RAMP, y=y) is y and p(RAMP, 3, y) is y and p(RAMP, out=y) is y
    same(y, 7 * RAMP + 1)
    assert "-> (inout y: int32[:])" in repr(p)
    for named in {}, {"y": None}:
        with raises(TypeError, "needs y"):
            p(RAMP, 2, **named)
    with raises(weft.PipelineError, "y overlaps x"):
        p(y, y=y)
    y.flags.writeable = False
    with raises(weft.PipelineError, "read-only"):
        p(RAMP, y=y)


def test_an_in_place_buffer_never_moves_and_shapes_other_outputs():
    p = plain("(x: i32[i]) -> (inout y: i32[i], z: i32[i])", "y(i) += x(i - 1)  z(i) = y(i) * 2")
    y = np.ones(10, np.int32)
    assert code_of(p, RAMP, y=y) == -4 and (y == 1).all()
    _, z = p(weft.Placed(RAMP, [-1]), y=y, out=(None, None))
    same(z, 2 * (RAMP[:10] + 1))


def test_an_in_place_buffer_goes_to_a_device_and_back():
    try:
        ctypes.CDLL("libvulkan.so.1")
    except OSError:
        raise Skip("needs Vulkan") from None
    p, y = weft.compile("pipeline p{} {{ {} }}".format(*AXPY), "host-vulkan"), RAMP + 1
    p(RAMP, y=p(RAMP, y=y))
    same(y, 5 * RAMP + 1)


def test_tensors_are_updated_in_place_and_aligned():
    if not find_spec("torch"):
        raise Skip("needs PyTorch")
    torch = import_module("torch")
    x, y = torch.from_numpy(RAMP), torch.ones(24, dtype=torch.int32)
    version = y._version
    assert plain(*AXPY)(x, y=y) is y and torch.equal(y, 2 * x + 1) and y._version > version
    dst = plain("(src: i32[x]) -> (dst: i32[x] align 4096)", "dst(x) = src(x)")(x)
    assert torch.equal(dst, x) and dst.data_ptr() % 4096 == 0


def test_a_table_may_be_shorter_than_its_indices_type():
    table = np.arange(1200, dtype=np.int32).reshape(300, 4)
    for name, dtype in ("u16", np.uint16), ("i32", np.int32), ("u32", np.uint32), ("i64", np.int64):
        signature = f"(id: {name}[t], table: i32[d, row]) -> (dst: i32[d, t])"
        p, ids = plain(signature, "dst(d, t) = table(d, id(t))"), np.array([1, 299, 0], dtype)
        same(p(ids, table), table[ids])
        same(p(ids, table, out=np.empty((3, 4), np.int32)), table[ids])
        with raises(weft.PipelineError, "table", "299"):
            p(ids, table[:299])


def test_a_shape_for_which_no_read_can_fail_comes_first():
    p = plain("(src: i32[x], by: i8[x]) -> (dst: i32[x])", "dst(x) = src(x + i32(by(x)))")
    src, by = np.arange(1000, dtype=np.int32), np.zeros(1000, np.int8)
    same(p(src, by), src[128:873])
    same(p(src, by, out=np.empty(700, np.int32)), src[128:828])
    same(p(src, by, out=np.empty(1000, np.int32)), src)
    same(p(src[:100], by[:100]), src[:100])


def test_a_failed_read_does_not_update_a_buffer_twice():
    p = plain(
        "(id: i32[t], table: i32[row]) -> (inout n: i32[], dst: i32[t])",
        "n() += 1  dst(t) = table(id(t)) + n()",
    )
    n = np.zeros((), np.int32)
    assert code_of(p, RAMP, RAMP[:5], n=n, dst=np.empty(9, np.int32)) == -4 and n <= 1


def test_pointers_reach_a_linked_library():
    Path("peek.c").write_text("int peek(const int *p, int i) { return p ? p[i] : -1; }")
    run("cc", "-shared", "-fPIC", "peek.c", "-o", "peek.so")
    parts = "(table: pointer) -> (dst: i32[x = 3])", "dst(x) = peek(table, x)"
    before = "extern peek(p: pointer, i: i32) -> i32"
    with raises(weft.Error, "peek"):
        plain(*parts, before=before)
    with raises(weft.Error, "cannot link", "absent.so"):
        plain(*parts, before=before, link=["./absent.so"])
    p, numbers = plain(*parts, before=before, link=["peek.so"]), (ctypes.c_int * 3)(4, 5, 6)
    address = ctypes.addressof(numbers)
    typed = ctypes.cast(numbers, ctypes.POINTER(ctypes.c_int))
    for pointer in numbers, address, typed, ctypes.c_void_p(address), ctypes.byref(numbers):
        same(p(pointer), [4, 5, 6])
    same(p(None), [-1] * 3)
    with raises(TypeError, "table takes an int, None or a ctypes pointer"):
        p("text")
    with raises(OverflowError, "pointer"):
        p(-1)
    Path("p.pickle").write_bytes(pickle.dumps(p))
    script = "import pickle; print(pickle.load(open('p.pickle', 'rb'))(None))"
    assert "[-1 -1 -1]" in run(sys.executable, "-c", script)


def test_an_option_may_be_named_link():
    assert plain("() -> (dst: i32[])", "dst() = link", before="option link = 1", link=7)() == 7


tap.main(globals())
