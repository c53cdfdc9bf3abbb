"""Trains through pipelines with PyTorch, on the CPU; or with `cuda` as the argument, on a GPU."""

import pickle
import re
import sys
from importlib import import_module
from pathlib import Path

import tap
from tap import Skip, raises

tap.need_modules("numpy", "torch")
torch, weft = import_module("torch"), import_module("weft")

DEVICE = sys.argv[1] if len(sys.argv) > 1 else "cpu"
TARGET = "host-cuda" if DEVICE == "cuda" else "host"
SOURCE = """
pipeline soften(src: f64[x, y], taps: f64[i = 3], gain: f64 = 2) -> (dst: f64[x, y]) {
  padded = repeat_edge(src)
  dst(x, y) = tanh(gain * sum(padded(x + i - 1, y) * taps(i) over i in 0..3))
}
pipeline softmax(src: f64[k ~ 4096, n ~ 4096]) -> (dst: f64[k ~ 4096, n ~ 4096]) {
  top(n) = maximum(src(k, n) over k in src.k)
  total(n) = sum(exp(src(k, n) - top(n)) over k in src.k)
  dst(k, n) = exp(src(k, n) - top(n)) / total(n)
}
pipeline slope(src: f64[x]) -> (dst: f64[x]) { dst(x) = src(x + 1) * src(x - 1) }
pipeline best(src: f64[k, n], bias: i32) -> (squares: f64[k, n], found: (i32, f64)[n]) {
  found(n) = argmax(src(k, n) + bias over k in src.k)
  squares(k, n) = src(k, n) * src(k, n)
}
pipeline axpy(a: f64, x: f64[i]) -> (inout y: f64[i]) { y(i) = y(i) * y(i) + a * x(i) }
pipeline halve(src: f64[x]) -> (dst: f64[x]) { dst(x) = src(2 * x) * src(2 * x + 1) }
pipeline packed(src: f64[x stride 3, y, c = 3 stride 1]) -> (dst: f64[x, y]) {
  dst(x, y) = src(x, y, 0) * src(x, y, 2)
}
pipeline bits(src: f32[x], gain: f32[x]) -> (dst: f32[x]) {
  dst(x) = gain(x) * reinterpret(f32, reinterpret(u32, src(x)) & 0x7fffffff)
}
pipeline plus(a: f64[x], b: f64[x]) -> (dst: f64[x]) { dst(x) = a(x) + b(x) }
pipeline shift(a: f64[x], by: i32) -> (dst: f64[x]) { dst(x) = 2 * a(x - by) }
pipeline pool(a: f64[x]) -> (dst: f64[x]) { dst(x) = sum(a(8 * x + k) over k in 0..8) }
pipeline running(src: f64[x ~ 4096, t ~ 4096]) -> (last: f64[x]) {
  state(x, t) = f64(2)
  state(x, t) = state(x, t - 1) * exp(log(src(x, t))) over t in src.t
  last(x) = state(x, src.t.max)
}
pipeline residual(a: f64[x], b: f64[x]) -> (dst: f64[x]) { dst(x) = sin(a(x) + b(x)) }
"""


def prepare():
    if DEVICE == "cuda" and not torch.cuda.is_available():
        raise Skip("needs a GPU")
    torch.manual_seed(0)
    torch.set_default_device(DEVICE)


def pipeline(name, compiled={}):  # noqa: B006
    if name not in compiled:
        compiled[name] = weft.compile(SOURCE, TARGET, pipeline=name)
    return compiled[name]


def leaf(*shape, dtype=torch.float64):
    return (torch.rand(shape, dtype=dtype) + 0.25).requires_grad_()


def soften(src, taps, gain=2):
    padded = torch.cat([src[:, :1], src, src[:, -1:]], 1)
    return torch.tanh(gain * sum(padded[:, i : i + src.shape[1]] * taps[i] for i in range(3)))


def assert_same(ours, theirs, *arguments):
    """In values, and in the gradients by those arguments that need one."""
    leaves = [a for a in arguments if isinstance(a, torch.Tensor) and a.requires_grad]
    got, wanted = ours(*arguments), theirs(*arguments)
    torch.testing.assert_close(got, wanted)
    seed = torch.randn_like(wanted)
    gradients = [torch.autograd.grad(result, leaves, seed) for result in (got, wanted)]
    torch.testing.assert_close(*gradients)


def test_gradients_reach_buffers_and_scalars():
    assert_same(pipeline("soften"), soften, leaf(5, 7), leaf(3), leaf())
    assert_same(pipeline("softmax"), lambda x: x.softmax(1), leaf(3, 9))


def test_only_needed_gradients_are_computed():
    src, gain = leaf(9, dtype=torch.float32), leaf(9, dtype=torch.float32)
    assert_same(pipeline("bits"), lambda s, g: g * s.abs(), src.detach(), gain)
    with raises(weft.CompileError, "source.weft:22", "bits have no derivative"):
        pipeline("bits")(src, gain)


def test_equal_gradients_are_one_tensor():
    a, b = leaf(5), leaf(5)
    assert_same(pipeline("residual"), lambda a, b: (a + b).sin(), a, b)
    first, second = torch.autograd.grad(pipeline("residual")(a, b).sum(), (a, b))
    assert first.data_ptr() == second.data_ptr()
    assert_same(pipeline("residual"), lambda a, b: (a + b[:5]).sin(), a, leaf(7))


def test_a_recurrence_keeps_its_earlier_states():
    assert_same(pipeline("running"), lambda s: 2 * s.prod(0), leaf(4, 3))


def test_an_unread_input_may_have_any_layout():
    a, b = leaf(5), leaf(5)
    pipeline("plus")(a, b.detach()).sum().backward()
    assert a.grad.tolist() == [1] * 5


def test_a_tensor_may_decide_an_origin():
    shifted = lambda s: pipeline("shift")(s, torch.tensor(2))  # noqa: E731
    assert_same(shifted, lambda s: 2 * s, leaf(6))


def test_other_kinds_of_derivative():
    slope, src = pipeline("slope"), leaf(2, 6).detach()
    plain = lambda s: s[2:] * s[:-2]  # noqa: E731
    for transform in torch.func.jacrev, lambda f: torch.func.grad(lambda s: f(s).sum()):
        both = [torch.func.vmap(transform(f))(src) for f in (slope, plain)]
        torch.testing.assert_close(*both)
    with torch.autograd.forward_ad.dual_level(), raises(RuntimeError, "jvp"):
        slope(torch.autograd.forward_ad.make_dual(src[0], src[1]))


def test_shapes_may_stop_being_equal():
    for shape in (3, 3), (4, 4), (3, 8), (1, 2), (3, 3):
        assert_same(pipeline("soften"), soften, leaf(*shape), leaf(3))
    cropped = lambda s, t: pipeline("soften")(s, t, shape=(2, 4))  # noqa: E731
    assert_same(cropped, lambda s, t: soften(s, t)[:2, :4], leaf(3, 8), leaf(3))


def test_origins_are_followed():
    assert_same(pipeline("slope"), lambda s: s[2:] * s[:-2], leaf(9))
    shifted = lambda s: pipeline("slope")(weft.Placed(s, [-5]))  # noqa: E731
    assert_same(shifted, lambda s: s[6:] * s[4:-2], leaf(9))  # Its output starts at 0.
    (gradient,) = torch.autograd.grad(pipeline("slope")(src := leaf(2), shape=0).sum(), src)
    assert gradient.tolist() == [0, 0]


def test_some_outputs_have_no_gradient():
    best = pipeline("best")
    assert not best(leaf(3, 5), 1)[1].requires_grad
    assert_same(lambda s: best(s, 1)[2], lambda s: s.amax(1) + 1, leaf(3, 5))
    assert_same(lambda s: best(s, 1)[0], lambda s: s * s, leaf(3, 5))
    both = lambda s: (lambda r: r[2][:, None] * r[0])(best(s, 0))  # noqa: E731
    assert_same(both, lambda s: s.amax(1, True) * s * s, leaf(3, 5))


def test_updates_in_place_are_recorded():
    def ours(x, y):
        y = y * 1
        assert pipeline("axpy")(3, x, y) is y
        return y

    assert_same(ours, lambda x, y: y * y + 3 * x, leaf(6), leaf(6))
    out = torch.empty(7, dtype=torch.float64)
    assert pipeline("slope")(leaf(9), out=weft.Placed(out, [1])) is out and out.requires_grad


def test_second_derivatives():
    assert torch.autograd.gradgradcheck(pipeline("softmax"), leaf(2, 3))


def test_any_strides_are_accepted():
    taps = leaf(6)
    for view in (torch.t, lambda s: s[1::2, ::3], lambda s: s[:, :1].expand(6, 4), torch._neg_view):
        ours = lambda s, t, view=view: pipeline("soften")(view(s), t[::2])  # noqa: E731
        assert_same(ours, lambda s, t, view=view: soften(view(s), t[::2]), leaf(6, 7), taps)
        with torch.no_grad():
            torch.testing.assert_close(ours(src := leaf(6, 7), taps), soften(view(src), taps[::2]))
    assert_same(pipeline("packed"), lambda s: s[0] * s[2], leaf(3, 4, 5))
    src, out = leaf(4, 5).detach(), torch.zeros(5, 4, dtype=torch.float64)
    assert pipeline("soften")(src, taps.detach()[:3], out=out.T).data_ptr() == out.data_ptr()
    torch.testing.assert_close(out.T, soften(src, taps.detach()))
    pipeline("softmax")(src := leaf(3, 4)).sum().backward()  # Its seed has strides of 0.
    torch.testing.assert_close(src.grad, torch.zeros_like(src))


def test_opcheck():
    torch.library.opcheck(pipeline("soften").op, (leaf(4, 6), leaf(3), 1.5))
    torch.library.opcheck(pipeline("softmax").op, (leaf(6, 4).T,))
    torch.library.opcheck(pipeline("best").op, (leaf(3, 5), 2))
    torch.library.opcheck(pipeline("axpy").op, (2.0, leaf(5), leaf(5).detach()))


def test_compile_has_no_break():
    smooth, softmax, axpy = pipeline("soften"), pipeline("softmax"), pipeline("axpy")

    def model(smooth, softmax, axpy, src, taps, gain):
        return axpy(2, softmax(smooth(src.T * 2, taps, gain=gain))[1], src[:, 0] + 1)

    ours = torch.compile(lambda *a: model(smooth, softmax, axpy, *a), fullgraph=True)
    plain = lambda *a: model(soften, lambda x: x.softmax(1), lambda a, x, y: y * y + a * x, *a)  # noqa: E731
    assert_same(ours, plain, leaf(5, 7), leaf(3), leaf())


def test_sizes_stay_symbolic_where_they_can():
    slope, halve, graphs = pipeline("slope"), pipeline("halve"), []

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    ours = torch.compile(lambda s: slope(s) * 2, fullgraph=True, dynamic=True, backend=backend)
    for size in 9, 12, 31:
        assert_same(ours, lambda s: s[2:] * s[:-2] * 2, leaf(size))
    assert len(graphs) == 1
    ours = torch.compile(lambda s: halve(s).flip(0), fullgraph=True, dynamic=True, backend=backend)
    for size in 8, 14:
        assert_same(ours, lambda s: (s[::2] * s[1::2]).flip(0), leaf(size))
    pool, plus = pipeline("pool"), pipeline("plus")
    mean = lambda t: t.sum() / t.shape[0]  # noqa: E731
    ours = torch.compile(lambda s: mean(pool(s)), fullgraph=True, dynamic=True, backend=backend)
    for size in 16, 32, 64:
        assert_same(ours, lambda s: 8 * s.mean(), leaf(size))
    ours = torch.compile(lambda *a: mean(plus(*a)), fullgraph=True, dynamic=True, backend=backend)
    for m, n in (4, 20), (30, 20):
        assert_same(ours, lambda a, b: mean(a[: len(b)] + b[: len(a)]), leaf(m), leaf(n))


def test_export():
    smooth = pipeline("soften")

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.taps = torch.nn.Parameter(leaf(3))

        def forward(self, src):
            return smooth(src, self.taps) + 1

    model, rows = Model(), {"src": {0: torch.export.Dim("rows")}}
    for strict in False, True:
        program = torch.export.export(model, (leaf(5, 7),), dynamic_shapes=rows, strict=strict)
        assert "weft.soften" in str(program.graph)
        torch.export.save(program, "model.pt2")
        for each in torch.export.load("model.pt2"), program.run_decompositions():
            torch.testing.assert_close(
                each.module()(src := leaf(9, 7)), soften(src, model.taps) + 1
            )
        assert_same(program.module(), lambda s: soften(s, model.taps) + 1, leaf(4, 7))


def test_cuda_graphs():
    if DEVICE != "cuda":
        raise Skip("needs a GPU")
    smooth, softmax = pipeline("soften"), pipeline("softmax")
    ours = lambda s, t: softmax(smooth(s, t))  # noqa: E731
    captured = torch.cuda.make_graphed_callables(ours, (leaf(50, 70), leaf(3)))
    compiled = torch.compile(ours, fullgraph=True, mode="reduce-overhead")
    for function in [captured] * 2 + [compiled] * 4:
        torch.compiler.cudagraph_mark_step_begin()
        assert_same(function, lambda s, t: soften(s, t).softmax(1), leaf(50, 70), leaf(3))
    assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]


def test_a_gradient_needs_the_source_as_it_was():
    Path("square.weft").write_text(
        "pipeline square(a: f64[x]) -> (b: f64[x]) { b(x) = a(x) * a(x) }"
    )
    square = weft.compile("square.weft", TARGET)
    Path("square.a").write_bytes(square._library.portable)
    with raises(weft.Error, "without its source"):
        weft.load("square.a")(leaf(3))
    text = Path("square.weft").read_text()
    Path("square.weft").write_text(re.sub(r"\*", "+", text))
    with raises(weft.CompileError, "source has changed"):
        square(leaf(3))
    Path("square.weft").write_text(text)
    assert_same(pickle.loads(pickle.dumps(square)), lambda a: a * a, leaf(3))


def test_the_example_learns_a_tone_curve():
    script = tap.ROOT / "examples/training/tone_curve.py"
    said = tap.run(sys.executable, script, "--steps", 150, "--device", DEVICE, "--out", "a.png")
    first, *_, last = map(float, re.findall(r"([\d.]+) dB", said))
    assert first < 25 and last > 40 and Path("a.png").stat().st_size, said


if __name__ == "__main__":
    tap.main(globals(), prepare)
