"""Uses the Python package as its manual says to."""

import ctypes
import os
import pickle
import shutil
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import tap
from tap import Skip, raises, run

tap.need_modules("numpy")
np, weft = import_module("numpy"), import_module("weft")
COMPILER = os.environ.get("WEFT_COMPILER") or shutil.which("weft")
HERE = Path(__file__).resolve().parent

SCALE = """
option offset = 0
pipeline scale(src: f32[x, y], gain: f32) -> (dst: f32[x, y]) {
  dst(x, y) = src(x, y) * gain + offset
  schedule cpu { dst.parallel(y).vectorize(x, 4) }
}
"""
CHECKED = """
pipeline checked(src: i32[x, y]) -> (dst: i32[x, y]) {
  dst(x, y) = require(src(x, y) != 1, require(src(x, y) != 2, src(x, y), "met two"), "met one")
  schedule cpu { dst.parallel(y) }
}
"""
IMAGE = np.arange(35, dtype=np.float32).reshape(5, 7)
same = np.testing.assert_array_equal


def plain(signature, body, **options):
    """With an empty schedule, which is the quickest to compile."""
    return weft.compile(f"pipeline p{signature} {{ {body} schedule cpu {{}} }}", **options)


class Foreign:
    """An array of a library that offers DLPack alone."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def stand_in(module, log, stream):
    """An array class of PyTorch or CuPy. It claims to be on a GPU, and logs what it is told."""

    class Array:
        is_cuda, is_meta, requires_grad, device = True, False, False, mock.MagicMock()
        get_device = is_neg = staticmethod(lambda: 0)

        def __init__(self, array):
            self.__dlpack__ = lambda **_: array.__dlpack__()

    def torch_stream(handle, device):
        return mock.Mock(ptr=handle, wait_stream=lambda first: log.append((first.ptr, handle)))

    library = mock.Mock(Tensor=Array, ndarray=Array)
    library.utils.dlpack.to_dlpack = lambda tensor: tensor.__dlpack__()
    library.compiler.is_compiling = library._C._len_torch_dispatch_stack = lambda: False
    library._C._are_functorch_transforms_active = lambda: False
    library.autograd.forward_ad._current_level = -1
    library.autograd.graph.increment_version = log.append
    library._C._cuda_getCurrentRawStream = lambda device: stream
    cuda, recorded = library.cuda, []
    cuda.ExternalStream, cuda.default_stream = torch_stream, lambda device: torch_stream(0, device)
    cuda.get_current_stream().ptr = stream
    cuda.runtime.eventRecord = lambda event, first: recorded.append(first)
    cuda.runtime.streamWaitEvent = lambda then, event: log.append((recorded.pop(), then))
    sys.modules[module] = library
    return Array


@mock.patch.dict(sys.modules)
def test_each_librarys_stream_is_ordered_around_the_call():
    scale, log = weft.compile(SCALE), []
    tensor, cupy = stand_in("torch", log, 70)(IMAGE.copy()), stand_in("cupy", log, 90)(IMAGE.copy())
    like_jax = mock.Mock(["__dlpack__", "__dlpack_device__"])
    like_jax.__dlpack__ = lambda **_: IMAGE.__dlpack__()
    like_jax.__dlpack_device__ = lambda: (2, 0)
    with mock.patch.object(weft._native, "run", lambda *words: log.append(f"on {words[2]}")):
        for src, dst, stream, wanted in [
            (cupy, tensor, None, [tensor, (70, 90), "on 90", (90, 70)]),
            (like_jax, tensor, None, [tensor, (70, 0), "on 0", (0, 70)]),
            (tensor, cupy, None, [(90, 70), "on 70", (70, 90)]),
            (tensor, weft.Placed(tensor, (0, 0)), None, [tensor, "on 70"]),
            (cupy, tensor, 50, [tensor, "on 50"]),
        ]:
            log.clear()
            scale(src, 2, out=dst, stream=stream)
            assert log == wanted, log


def test_autograd_sees_that_a_tensor_was_written():
    if not find_spec("torch"):
        raise Skip("needs PyTorch")
    torch, scale = import_module("torch"), weft.compile(SCALE)
    weights, src, saved = torch.ones(2, 3, requires_grad=True), torch.ones(2, 3), torch.ones(2, 3)
    unharmed, harmed = (weights * src).sum(), (weights * saved).sum()
    scale(src[:1], 5, out=saved[:1])
    unharmed.backward()
    with raises(RuntimeError, "modified by an inplace operation"):
        harmed.backward()
    with torch.inference_mode():
        assert scale(src, 2, out=torch.empty(2, 3)).sum() == 12


def test_an_import_with_any_name_is_watched():
    part = Path("a=b; c&d#$:/part.weft")
    part.parent.mkdir()
    for gain in 2, 3:
        part.write_text(f"fn gained(v) = {gain} * v")
        text = 'import "part.weft" pipeline p() -> (dst: i32[x = 2]) { dst(x) = gained(x) }'
        same(weft.compile(text, include=part.parent)(), [0, gain])


def test_the_last_axis_is_the_first_dimension():
    p = plain("() -> (dst: i32[x, y])", "dst(x, y) = 10 * y + x")
    same(p(shape=(2, 3)), [[0, 1, 2], [10, 11, 12]])
    same(p(out=weft.Placed(np.empty((1, 2), np.int32), (5, -1))), [[49, 50]])


def test_loading_leaves_the_choice_of_a_target_to_each_forked_worker():
    run(COMPILER, tap.ROOT / "tests/vulkan/fan.weft", "target=host-vulkan,host")
    script = """
import os, numpy, weft
fan = weft.load("fan.a")
repr(fan)
assert "libvulkan" not in open("/proc/self/maps").read()
if not os.fork():
    os.environ["HL_GPU_DEVICE"] = "99"
    os._exit(list(fan(numpy.arange(3, dtype="i4"), 2)) != [1, 4, 7] or "vulkan" in fan.target)
assert os.wait()[1] == 0
assert "," not in fan.target and list(fan(numpy.arange(3, dtype="i4"), 3)) == [1, 5, 9]
"""
    run(sys.executable, "-c", script, timeout=60)


def test_arguments_by_position_and_by_name():
    scale, out = weft.compile(SCALE), np.empty_like(IMAGE)
    same(scale(gain=2, src=IMAGE), IMAGE * 2)
    assert scale(IMAGE, 3, out) is out and scale(IMAGE, 3, dst=out) is out
    assert scale(IMAGE, np.float64(4), out=out) is out
    same(out, IMAGE * 4)
    assert "scale(src: float32[:,:], gain: float32) -> (dst: float32[:,:])" in repr(scale)
    for words, arguments, named in [
        ("needs gain", [IMAGE], {}),
        ("gain twice", [IMAGE, 1], {"gain": 1}),
        ("no argument gian", [IMAGE], {"gian": 1}),
        ("takes only", [IMAGE, 1, out, out], {}),
        ("src takes an array", [[[1.0]], 1], {}),
        ("src takes an array", [None, 1], {}),
        ("gain takes a number", [IMAGE, "2"], {}),
        ("both", [IMAGE, 1], {"out": out, "shape": (5, 7)}),
    ]:
        with raises(TypeError, words):
            scale(*arguments, **named)


def test_arrays_are_not_copied():
    p = plain(
        "(src: f32[x stride any, y]) -> (dst: i32[x])", "dst(x) = src.y.stride * src.x.stride"
    )
    for wrap in (lambda array: array), Foreign, memoryview:
        same(p(wrap(IMAGE[::-2, ::3]), shape=1), [-14 * 3])
        frame = np.zeros((7, 9), np.float32)
        weft.compile(SCALE)(wrap(IMAGE[::-1]), 1, out=wrap(frame[1:6, 1:8]))
        same(frame, np.pad(IMAGE[::-1], 1))


def test_one_element_and_none():
    scale = weft.compile(SCALE)
    for image in IMAGE[:1, :1], IMAGE[:1].T, IMAGE[:0], IMAGE[:, :0], IMAGE.T[:0]:
        same(scale(image, 2), image * 2)
        same(scale(Foreign(image), 2), image * 2)
    p = plain("(src: u8[x stride 3]) -> (dst: u8[x stride 2])", "dst(x) = src(x)")
    same(p(np.array([7], np.uint8)), [7])


def test_every_type():
    types = {"bool": "bool", "f16": "float16", "f32": "float32", "f64": "float64"}
    types |= {f"{s[0]}{n}": f"{s}{n}" for s in ("int", "uint") for n in (8, 16, 32, 64)}
    inputs = ", ".join(f"a_{t}: {t}[x], s_{t}: {t}" for t in types)
    outputs = ", ".join(f"o_{t}: {t}[x]" for t in types)
    p = plain(
        f"({inputs}) -> ({outputs})",
        " ".join(f"o_{t}(x) = {t}(select(x == 0, s_{t}, a_{t}(x)))" for t in types),
    )
    named = {f"a_{t}": np.ones(2, dtype) for t, dtype in types.items()}
    named |= {f"s_{t}": -0.1 for t in types} | {"s_bool": False}
    named |= {f"s_{t}": np.iinfo(d).min or np.iinfo(d).max for t, d in types.items() if "int" in d}
    for result, (t, dtype) in zip(p(**named), types.items(), strict=True):
        assert result.dtype == dtype
        same(result, np.array([named[f"s_{t}"], 1], dtype))
    for name, value in ("s_u8", 256), ("s_u64", -1), ("s_i8", 128), ("s_i64", 2**63):
        with raises(OverflowError, name):
            p(**named | {name: value})
    with raises(TypeError, "s_i32 takes an integer"):
        p(**named | {"s_i32": 1.5})
    p = plain("(a: bf16[x], s: bf16) -> (o: bf16[x])", "o(x) = bf16(select(x == 0, s, a(x)))")
    same(p(np.array([0, 0x4040], np.uint16), 1 + 2**-8 + 2**-40).view(np.uint16), [0x3F81, 0x4040])


def test_output_shapes_follow_from_the_inputs():
    bodies = {
        "src(x + 2, y) + src(x, y + 1)": (4, 5),
        "src(2 * x + 1, y / 2)": (10, 3),
        "src(y, x)": (7, 5),
        "edge(x - 1, y + 9)": (5, 7),
        "edge(x + y / 2, y + x / 2)": (5, 7),
        "edge(y + 1, x - 1)": (7, 5),
        "sum(src(r, s) over r in src.x, s in src.y)": (5, 7),
    }
    p = plain(
        "(src: f32[x, y]) -> (" + ", ".join(f"o{i}: f32[x, y]" for i in range(len(bodies))) + ")",
        "edge = repeat_edge(src) " + " ".join(f"o{i}(x, y) = {b}" for i, b in enumerate(bodies)),
    )
    same([result.shape for result in p(IMAGE)], list(bodies.values()))
    p = plain(
        "(a: f32[k, y], b: f32[x, k]) -> (c: f32[x, y])",
        "c(x, y) = sum(a(k, y) * b(x, k) over k in a.k)",
    )
    same(p(IMAGE, IMAGE.T[:, :3].copy()), IMAGE @ IMAGE.T[:, :3])


def test_an_output_starts_where_the_inputs_allow():
    p = plain(
        "(src: f32[x, y]) -> (dst: f32[x, y], up: i32[x])",
        "dst(x, y) = src(x - 1, y - 3) + src(x + 1, y) * x  up(x) = x + i32(src(x / 4 - 2, 0))",
    )
    expected = IMAGE[:2, :5] + IMAGE[3:, 2:] * np.arange(1, 6)
    dst, up = p(IMAGE)
    same(dst, expected)
    same(up, np.arange(8, 36) + np.arange(28) // 4)
    same(p(IMAGE, out=(dst * 0, up))[0], expected)
    same(p(IMAGE, shape=[(1, 2), None])[0], expected[:1, :2])
    with raises(weft.PipelineError, "src is needed from -"):
        p(IMAGE, out=(weft.Placed(dst, (0, 0)), up))


def test_indices_that_mix_or_reverse_coordinates():
    line = np.arange(9, dtype=np.float32)
    p = plain("(src: f32[x]) -> (dst: f32[x, y])", "dst(x, y) = src(x + y)")
    same(p(line), line[:5, None] + line[:5])
    p = plain("(src: f32[x]) -> (dst: f32[x, y])", "dst(x, y) = src(x - y)")
    same(p(line, shape=(2, 3)), [[1, 2, 3], [0, 1, 2]])
    same(plain("(src: f32[x]) -> (dst: f32[x])", "dst(x) = src(20 - x)")(line), line[::-1])
    with raises(weft.PipelineError, "src is needed from 20"):  # An output never starts below 0.
        plain("(src: f32[x]) -> (dst: f32[x])", "dst(x) = src(x + 20)")(line)


def test_declared_layouts_tuples_and_free_shapes():
    p = plain(
        "(src: f32[x, y]) -> "
        "(rgb: f32[x stride 3, y, c = 3 stride 1], best: (i32, f32)[y], n: i32[])",
        "rgb(x, y, c) = src(x, y) + c  best(y) = argmax(src(r, y) over r in src.x)  n() = 4",
    )
    rgb, where, most, n = p(IMAGE)
    assert rgb.transpose(1, 2, 0).flags.c_contiguous and n.shape == () and n == 4
    same(rgb, [IMAGE, IMAGE + 1, IMAGE + 2])
    same([where, most], [[6] * 5, IMAGE[:, 6]])
    assert [r.shape for r in p(IMAGE, out=(None, where[:2], None, n))][1:3] == [(2,), (2,)]
    p = plain("(src: f32[x, y]) -> (dst: i32[i])", "dst(i) = i * src.x.extent")
    with raises(weft.PipelineError, "output dst", "shape="):
        p(IMAGE)
    same(p(IMAGE, shape=3), [0, 7, 14])
    p = plain("(src: f32[x, y], n: i32) -> (dst: f32[x])", 'assert n > 0, "no" dst(x) = src(x, n)')
    for n, words in (0, "p: no"), (5, "src is needed from 5 to 5"):
        with raises(weft.PipelineError, words):
            p(IMAGE, n)


def test_the_runtimes_message_is_raised():
    scale, frozen = weft.compile(SCALE), np.broadcast_to(IMAGE, (5, 7))
    odd = np.frombuffer(bytes(5), np.float32, 1, 1).reshape(1, 1)
    for code, words, src, out in [
        (-3, "scale: input src has type f64, but is declared f32", IMAGE.astype(float), None),
        (-3, "has type other than Weft's", IMAGE.astype(np.complex64), None),
        (-3, "big-endian", IMAGE.astype(">f4"), None),
        (-43, "has 1 dimensions", IMAGE[0], None),
        (-4, "src is needed from 0 to 7", IMAGE, np.empty((5, 8), np.float32)),
        (-8, "stride any", IMAGE.T, None),
        (-8, "dst overlaps src", IMAGE, IMAGE),
        (-8, "dst overlaps src", IMAGE[:4], IMAGE[1:]),
        (-8, "read-only", IMAGE + 1, frozen),
        (-24, "not aligned", odd, None),
        (-6, "past 32 bits", np.broadcast_to(IMAGE[:1, :1], (2**31, 1)), None),
    ]:
        try:
            scale(src, 1, out=out)
            raise AssertionError(words)
        except weft.PipelineError as error:
            copy = pickle.loads(pickle.dumps(error))
            assert copy.code == code and words in str(copy), (copy.code, copy)


def test_threads_each_get_their_own_error():
    checked = weft.compile(CHECKED)

    def work(value):
        src = np.zeros((64, 2000), np.int32)
        src[40:] = value
        for _ in range(50):
            if value == 3:
                same(checked(src), src)
                continue
            with raises(weft.PipelineError, ["met one", "met two"][value - 1]):
                checked(src)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, [1, 2, 3]))


def test_a_call_releases_the_gil():
    p = plain("(n: i32) -> (dst: u32[x])", "dst(x) = sum(random_u32(x, r) over r in 0..n)")
    out = np.zeros(200, np.uint32)
    thread = threading.Thread(target=p, args=(1 << 19, out))
    thread.start()
    while not out[0] and thread.is_alive():
        time.sleep(0)
    assert not out[-1], "this thread did not run until the call was over"
    thread.join()


def test_compiling_is_cached_until_a_source_changes():
    Path("odd $dir#").mkdir()
    Path("odd $dir#/a: b.weft").write_text("fn k() = 1")
    source = 'import "a: b.weft" option n = 0 pipeline p() -> (dst: i32[]) { dst() = k() + n }'
    Path("p.weft").write_text(source)
    first = weft.compile("p.weft", include="odd $dir#")
    assert first() == 1 and weft.compile(Path("p.weft"), include=["odd $dir#"]) is first
    assert weft.compile("p.weft", include="odd $dir#", n=10)() == 11
    script = "import subprocess, weft; del subprocess.run; "
    script += "print(weft.compile('p.weft', include='odd $dir#')())"
    assert run(sys.executable, "-c", script) == "1\n"
    Path("odd $dir#/a: b.weft").write_text("fn k() = 2")
    assert weft.compile("p.weft", include="odd $dir#")() == 2
    Path("a: b.weft").write_text("fn k() = 3")
    assert weft.compile("p.weft", include="odd $dir#")() == weft.compile(source)() == 3
    for entry in Path("cache").iterdir():
        entry.write_bytes(entry.read_bytes()[:-99])
    assert run(sys.executable, "-c", script.replace("del subprocess.run; ", "")) == "3\n"


def test_the_compilers_messages_are_passed_on():
    with raises(weft.CompileError, "source.weft:1:", "unknown name 'y'"):
        plain("() -> (dst: i32[x])", "dst(x) = y")
    with raises(weft.CompileError, "missing.weft"):
        weft.compile("missing.weft")
    with raises(weft.CompileError, "ofset"):
        weft.compile(SCALE, ofset=1)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        plain("() -> (dst: i32[x])", "f(x) = x  f(0) = 1  dst(x) = f(x)")
    assert "root" in str(caught[0].message) and caught[0].filename == __file__


def test_loading_needs_no_compiler():
    Path("scale.weft").write_text(SCALE)
    Path("checked.weft").write_text(CHECKED)
    run(COMPILER, "scale.weft", "-e", "static_library,object", "offset=1")
    run(COMPILER, "checked.weft", "-e", "static_library,object")
    run("cc", "-shared", "scale.o", "checked.o", "-o", "both.so")
    script = "import numpy, sys, weft; print(weft.load(*sys.argv[1:])(numpy.ones((1, 1), 'f'), 2))"
    bare = os.environ | {"PATH": "", "WEFT_COMPILER": "/missing"}
    for library in ["scale.a"], ["scale.o"], ["both.so", "scale"]:
        assert run(sys.executable, "-c", script, *library, env=bare) == "[[3.]]\n"
        same(pickle.loads(pickle.dumps(weft.load(*library)))(IMAGE, 2), IMAGE * 2 + 1)
    for _ in range(20):  # With no user context, and mostly from another thread.
        with raises(weft.PipelineError, "met two"):
            weft.load("checked.a")(np.arange(-199998, 3, 2, np.int32)[1:].reshape(50, -1))


def test_what_cannot_be_loaded_is_refused():
    Path("scale.weft").write_text(SCALE)
    foreign = "arm-64-linux" if os.uname().machine == "x86_64" else "x86-64-linux"
    run(COMPILER, "scale.weft", "-n", "foreign", f"target={foreign}")
    run(COMPILER, "scale.weft", "-n", "bare", "target=host-no_runtime")
    run(COMPILER, "-r", "runtime")
    with raises(weft.CompileError, "another system"):
        weft.compile("scale.weft", target="x86-64-windows")
    Path("short.a").write_bytes(Path("bare.a").read_bytes()[:999])
    for file, words in [
        ("scale.weft", "not a static library"),
        ("foreign.a", "this machine is"),
        ("bare.a", "has no runtime"),
        ("runtime.a", "holds no pipeline"),
        ("short.a", "cut short"),
    ]:
        with raises(weft.Error, file, words):
            weft.load(file)
    with raises(weft.Error, "name one of its pipelines: scale"):
        weft.load("bare.a", "other")
    with raises(FileNotFoundError):
        weft.load("missing.a")


def test_pipelines_share_one_pool_of_threads():
    src = np.zeros((64, 64), np.int32)
    weft.compile(CHECKED)(src)
    before = len(os.listdir("/proc/self/task"))
    weft.compile(SCALE, offset=5)(src.astype(np.float32), 1)
    assert len(os.listdir("/proc/self/task")) <= before


def test_host_arrays_go_to_a_device_and_back():
    try:
        ctypes.CDLL("libvulkan.so.1")
    except OSError:
        raise Skip("needs Vulkan") from None
    scale = weft.compile(SCALE, "host-vulkan")
    for gain in 2, 3:
        same(scale(IMAGE[::-1], gain), IMAGE[::-1] * gain)


def test_a_library_may_be_stripped_or_merged_with_another():
    Path("scale.weft").write_text(SCALE)
    for name, offset in ("first", 1), ("second", 2):
        run(COMPILER, "scale.weft", "-f", name, f"offset={offset}")
    run("ar", "-M", input="create both.a\naddlib first.a\naddlib second.a\nsave\n")
    run("strip", "--strip-unneeded", "both.a")
    for name, offset in ("first", 1), ("second", 2):
        same(weft.load("both.a", name)(IMAGE, 2), IMAGE * 2 + offset)


def test_another_runtime_in_the_process_is_left_alone():
    Path("scale.weft").write_text(SCALE)
    run(COMPILER, "scale.weft", "-n", "bare", "target=host-no_runtime")
    run(COMPILER, "-r", "runtime", "-e", "object")
    run("cc", "-shared", "runtime.o", "-o", "runtime.so")
    script = "import ctypes, weft; ctypes.CDLL('./runtime.so', ctypes.RTLD_GLOBAL); "
    assert "has no runtime" in run(sys.executable, "-c", script + "weft.load('bare.a')", code=1)


tap.main(globals())
