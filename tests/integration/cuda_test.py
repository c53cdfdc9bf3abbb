"""Calls pipelines on the CUDA arrays of PyTorch, CuPy and JAX. Skips without a GPU.

For a machine without the compiler, `--build FOLDER` makes the libraries and `--use FOLDER` runs,
with tests/ on PYTHONPATH.
"""

import os
import statistics
import sys
import time
import warnings
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import tap
from tap import Skip, raises

tap.need_modules("numpy")
np, weft = import_module("numpy"), import_module("weft")
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

SOURCE = """
pipeline scale(src: f32[x, y], gain: f32) -> (dst: f32[x, y]) {
  dst(x, y) = src(x, y) * gain + 1
  schedule gpu { dst.gpu_tile(x, y, xi, yi, 32, 8) }
}
pipeline add(a: f32[x, y], b: f32[x, y]) -> (dst: f32[x, y]) {
  dst(x, y) = a(x, y) + b(x, y)
  schedule gpu { dst.gpu_tile(x, y, xi, yi, 32, 8) }
}
pipeline stages(src: f32[x, y]) -> (dst: f32[x, y]) {
  padded = repeat_edge(src)
  rows(x, y) = padded(x, y) + padded(x + 1, y)
  dst(x, y) = rows(x, y) + rows(x, y + 1)
  schedule gpu {
    rows.compute_root().gpu_tile(x, y, xi, yi, 32, 8)
    dst.gpu_tile(x, y, xi, yi, 32, 8)
  }
}
pipeline total(src: i32[x]) -> (dst: i32[]) { dst() = sum(src(r) over r in src.x) }
pipeline checked(src: i32[x]) -> (dst: i32[x]) {
  dst(x) = require(src(x) >= 0, src(x), "a sample is negative")
  schedule gpu { dst.gpu_tile(x, xi, 32) }
}
pipeline axpy(a: f32 = 2, x: f32[i]) -> (inout y: f32[i]) {
  y(i) += a * x(i)
  schedule gpu { y.update(0).gpu_tile(i, ii, 32) }
}
"""
NAMES = ["add", "scale", "stages", "total", "checked", "axpy"]
TARGET = "x86-64-linux-cuda" if len(sys.argv) > 1 else "host-cuda"


@cache
def pipeline(name):
    if len(sys.argv) > 1:
        return weft.load(f"{FOLDER}/{name}.a")
    return weft.compile(SOURCE, TARGET, pipeline=name)


def library(name):
    if not find_spec("torch") or not import_module("torch").cuda.is_available():
        raise Skip("needs PyTorch and a GPU")
    if not find_spec(name):
        raise Skip(f"needs {name}")
    return import_module(name)


def stages_of(image):
    p = np.pad(image, ((0, 1), (0, 1)), "edge")
    return p[:-1, :-1] + p[:-1, 1:] + p[1:, :-1] + p[1:, 1:]


def test_tensors_of_any_size_stay_on_the_device():
    torch = library("torch")
    for shape in (1, 1), (1, 70), (70, 1), (0, 5), (300, 517):
        src = torch.randint(100, shape, device="cuda").float()
        dst = pipeline("scale")(src, 2)
        assert dst.is_cuda and torch.equal(dst, src * 2 + 1), shape
    view, out = src[3:200:2, 5:99], torch.zeros(99, 100, device="cuda")
    pipeline("scale")(view, 3, out=out[:, 1:95])
    assert torch.equal(out[:, 1:95], view * 3 + 1) and not out[:, 95:].any()
    assert torch.equal(pipeline("scale")(src[:1].T, 2), src[:1].T * 2 + 1)
    for count in 1, 1000:
        numbers = torch.arange(7, 7 + count, dtype=torch.int32, device="cuda")
        assert pipeline("total")(numbers).item() == numbers.sum().item()


def test_a_tensor_is_updated_in_place():
    torch = library("torch")
    x, y = torch.arange(1000.0, device="cuda"), torch.ones(1000, device="cuda")
    assert pipeline("axpy")(x=x, y=y) is y and torch.equal(y, 2 * x + 1)
    on_host = np.ones(1000, np.float32)
    pipeline("axpy")(3, x, on_host)
    assert np.array_equal(on_host, 3 * np.arange(1000) + 1)


def test_host_and_device_arrays_mix():
    torch = library("torch")
    image = np.arange(40 * 50, dtype=np.float32).reshape(40, 50)
    assert np.array_equal(pipeline("stages")(image), stages_of(image))
    assert np.array_equal(pipeline("stages")(torch.from_numpy(image)).numpy(), stages_of(image))
    on_host = pipeline("stages")(torch.from_numpy(image).cuda(), out=np.empty_like(image))
    on_device = pipeline("stages")(image, out=torch.empty(40, 50, device="cuda"))
    assert np.array_equal(on_host, stages_of(image)) and np.array_equal(on_device.cpu(), on_host)


def test_a_call_is_ordered_on_a_side_stream_and_does_not_wait():
    torch = library("torch")
    stream, src = torch.cuda.Stream(), torch.zeros(256, 256, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for value in range(1, 5):
            torch.cuda._sleep(100_000_000)
            src.fill_(value)
            dst = pipeline("stages")(src)
            assert value < 3 or not stream.query()
            assert (dst == 4 * value).all()


def test_calls_are_captured_in_a_graph():
    torch = library("torch")
    for shape in (1, 1), (200, 300):
        src, graph = torch.zeros(shape, device="cuda"), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            dst = pipeline("stages")(pipeline("scale")(src, 2))
        for _ in range(3):
            src.copy_(torch.randint(100, shape))
            graph.replay()
            assert np.array_equal(dst.cpu(), stages_of(src.cpu().numpy() * 2 + 1))


def test_errors_are_raised():
    torch = library("torch")
    numbers = torch.tensor([1, -2], dtype=torch.int32, device="cuda")
    with raises(weft.PipelineError, "a sample is negative"):
        pipeline("checked")(numbers)
    assert pipeline("checked")(numbers.abs()).tolist() == [1, 2]


def test_a_tensor_that_spans_several_mappings():
    torch = library("torch")
    warnings.simplefilter("ignore", FutureWarning)
    torch.cuda.memory._set_allocator_settings("expandable_segments:True")
    try:
        src = torch.ones(8192, 4096, device="cuda")
        assert (pipeline("scale")(src, 2) == 3).all()
    finally:
        torch.cuda.memory._set_allocator_settings("expandable_segments:False")


def test_python_adds_little_to_a_call():
    torch = library("torch")
    scale, src = pipeline("scale"), torch.ones(8, 32, device="cuda")
    dst = torch.empty_like(src)

    def microseconds(call):
        times = []
        for _ in range(21):
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(100):
                call()
            times.append((time.perf_counter() - start) * 1e4)
        return statistics.median(times)

    given = microseconds(lambda: scale(src, 2.0, out=dst))
    allocated = microseconds(lambda: scale(src, 2.0))
    own = microseconds(lambda: torch.mul(src, 2.0, out=dst))
    # All of this but a fraction of a microsecond is the pipeline, its runtime and the driver.
    values = [torch.utils.dlpack.to_dlpack(src), 2.0, torch.utils.dlpack.to_dlpack(dst)]
    bare = microseconds(lambda: weft._native.run(scale._handle, values, 0, False))
    print(f"# us: C alone {bare:.1f}, out= {given:.1f}, allocating {allocated:.1f}, mul {own:.1f}")
    assert given - bare < 15 and allocated - bare < 15


def test_cupy_on_its_current_stream():
    cupy = library("cupy")
    image = np.arange(40 * 50, dtype=np.float32).reshape(40, 50)
    with cupy.cuda.Stream(non_blocking=True):
        dst = pipeline("stages")(cupy.asarray(image))
        assert isinstance(dst, cupy.ndarray) and np.array_equal(dst.get(), stages_of(image))


def test_jax():
    jax = library("jax")
    image = np.arange(40 * 50, dtype=np.float32).reshape(40, 50)
    first, second = (pipeline("stages")(jax.device_put(image * k)) for k in (1, 2))
    assert np.array_equal(first, stages_of(image)) and np.array_equal(second, stages_of(image * 2))


def test_autograd_sees_that_a_tensor_was_written():
    torch = library("torch")
    saved = torch.ones(8, 32, device="cuda")
    loss = (torch.ones_like(saved, requires_grad=True) * saved).sum()
    pipeline("scale")(torch.ones_like(saved), 5, out=saved)
    with raises(RuntimeError, "modified by an inplace operation"):
        loss.backward()


def waits_for_a_tensor(ones):
    """The call is on the stream of `ones`, while PyTorch's own is still busy."""
    torch = library("torch")
    late, out = torch.zeros(2, 64, 64, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for value in range(1, 5):
            torch.cuda._sleep(100_000_000)
            late.fill_(value)
            pipeline("add")(ones, late, out=out)
            assert (out == value + 1).all()


def test_a_tensor_after_a_cupy_array_is_waited_for():
    cupy = library("cupy")
    for stream in cupy.cuda.Stream.null, cupy.cuda.Stream(non_blocking=True):
        with stream:
            waits_for_a_tensor(cupy.ones((64, 64), "float32"))


def test_a_tensor_after_a_jax_array_is_waited_for():
    waits_for_a_tensor(library("jax").device_put(np.ones((64, 64), np.float32)))


def test_the_outputs_library_waits_for_the_call():
    torch, cupy = library("torch"), library("cupy")
    tensor, array = torch.zeros(64, 64, device="cuda"), cupy.zeros((64, 64), "float32")
    busy, other = torch.cuda.Stream(), cupy.cuda.Stream(non_blocking=True)
    torch.cuda.synchronize()
    for value in range(1, 5):
        with torch.cuda.stream(busy), other:
            torch.cuda._sleep(100_000_000)
            pipeline("scale")(tensor.fill_(value), 1, out=array)
            assert (array.get() == value + 1).all()
    for value in range(5, 9):
        with other:
            array.fill(value)
            with torch.cuda.stream(torch.cuda.ExternalStream(other.ptr)):
                torch.cuda._sleep(100_000_000)
            with torch.cuda.stream(busy):
                assert (pipeline("scale")(array, 1, out=tensor) == value + 1).all()


FOLDER = os.path.abspath(sys.argv[-1])
if sys.argv[1:2] == ["--build"]:
    Path(FOLDER, "all.weft").write_text(SOURCE)
    for each in NAMES:
        command = [os.environ["WEFT_COMPILER"], "all.weft", "-g", each, f"target={TARGET}"]
        tap.run(*command, cwd=FOLDER)
else:
    tap.main(globals())
