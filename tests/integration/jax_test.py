"""Calls pipelines under JAX's transforms, on the CPU; or with `cuda` as the argument, on a GPU."""

import os
import sys
from importlib import import_module

import tap
from tap import Skip, raises

ON_GPU = sys.argv[1:] == ["cuda"]
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
os.environ.setdefault("JAX_PLATFORMS", "" if ON_GPU else "cpu")
tap.need_modules("numpy", "jax")
np, jax, weft = import_module("numpy"), import_module("jax"), import_module("weft")
jnp = jax.numpy

SOURCE = """
pipeline soften(src: f32[x, y], taps: f32[i = 3], gain: f32 = 2) -> (dst: f32[x, y]) {
  padded = repeat_edge(src)
  dst(x, y) = tanh(gain * sum(padded(x + i - 1, y) * taps(i) over i in 0..3))
}
pipeline softmax(src: f32[k ~ 4096, n ~ 4096]) -> (dst: f32[k ~ 4096, n ~ 4096]) {
  top(n) = maximum(src(k, n) over k in src.k)
  total(n) = sum(exp(src(k, n) - top(n)) over k in src.k)
  dst(k, n) = exp(src(k, n) - top(n)) / total(n)
}
pipeline best(src: f32[k, n]) -> (found: (i32, f32)[n], squares: f32[k, n]) {
  found(n) = argmax(src(k, n) over k in src.k)
  squares(k, n) = src(k, n) * src(k, n)
}
pipeline axpy(a: f32, x: f32[i]) -> (inout y: f32[i]) { y(i) = y(i) * y(i) + a * x(i) }
pipeline skip(src: f32[x], by: i32 ~ 1) -> (dst: f32[x]) { dst(x) = src(x + by) }
"""


def prepare():
    if ON_GPU and jax.default_backend() != "gpu":
        raise Skip("needs JAX with a GPU")


def pipeline(name):
    return weft.compile(SOURCE, "host-cuda" if ON_GPU else "host", pipeline=name)


def numbers(*shape):
    return jnp.asarray(np.random.default_rng(len(shape)).uniform(-1, 1, shape), "float32")


def soften(src, taps, gain=2):
    padded = jnp.pad(src, ((0, 0), (1, 1)), "edge")
    return jnp.tanh(gain * sum(padded[:, i : i + src.shape[1]] * taps[i] for i in range(3)))


def assert_close(got, wanted):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5), got, wanted)


def assert_same(ours, theirs, *arguments, by=0):
    """In values and gradients, with and without jit."""

    def both(function):
        return jax.value_and_grad(lambda *a: jnp.sin(function(*a)).sum(), by)

    assert_close(jax.jit(ours)(*arguments), theirs(*arguments))
    for function in both(ours), jax.jit(both(ours)), both(jax.jit(ours)):
        assert_close(function(*arguments), both(theirs)(*arguments))


def test_jit_and_grad():
    assert_same(pipeline("soften"), soften, numbers(5, 7), numbers(3), 1.5, by=(0, 1, 2))
    assert_same(pipeline("soften"), soften, numbers(7, 4).T, numbers(3), by=1)
    assert_same(pipeline("softmax"), jax.nn.softmax, numbers(3, 9))


def test_some_outputs_have_no_gradient():
    best = pipeline("best")
    assert_same(lambda s: best(s)[1], lambda s: s.max(1), numbers(3, 5))
    assert_close(jax.jit(best)(src := numbers(3, 5))[0], src.argmax(1))


def test_an_update_in_place_returns_a_new_array():
    axpy, y = pipeline("axpy"), numbers(6)
    assert_same(
        lambda x, y: axpy(3, x, y), lambda x, y: y * y + 3 * x, numbers(6) * 2, y, by=(0, 1)
    )
    assert_close(y, numbers(6))


def test_vmap_and_second_derivatives():
    softmax = pipeline("softmax")
    assert_same(jax.vmap(softmax), jax.nn.softmax, numbers(2, 3, 9))

    def second(function):
        return jax.grad(lambda s: (jax.grad(lambda s: (function(s) ** 2).sum())(s) ** 2).sum())

    assert_close(second(softmax)(numbers(3, 9)), second(jax.nn.softmax)(numbers(3, 9)))


def test_a_traced_scalar_cannot_decide_a_shape():
    skip = pipeline("skip")
    assert jax.jit(skip, static_argnums=1)(numbers(9), 4).shape == (5,)
    assert_close(jax.jit(lambda s, by: skip(s, by, shape=3))(numbers(9), 4), numbers(9)[4:7])
    with raises(Exception, "a traced scalar decides a shape"):
        jax.jit(skip)(numbers(9), 4).block_until_ready()


if __name__ == "__main__":
    tap.main(globals(), prepare)
