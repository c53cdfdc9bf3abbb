"""Calls pipelines under `jax.jit`, `jax.grad` and `jax.vmap`, on XLA's own buffers and stream."""

import ctypes
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from ._arrays import DLPACK_CUDA, Shape
from ._errors import Error
from ._gradients import (
    backward_call,
    equal_axes,
    float_results,
    gradient_for,
    kept_results,
    layouts_of,
    resolve,
    seed_type,
)
from ._operator import Placement, by_argument, outline, placed, split_call
from ._pipeline import Pipeline


def _is_array(value: Any) -> bool:
    return isinstance(value, jax.Array)


def _number(buffer: Any, stream: int | None) -> Any:
    """A scalar is passed by value, so one that is on a device takes a wait."""
    if stream is None:
        return np.asarray(buffer).item()
    value, driver = np.empty((), buffer.dtype), ctypes.CDLL("libcuda.so.1")
    addresses = value.ctypes.data, buffer.__cuda_array_interface__["data"][0]
    if driver.cuStreamSynchronize(ctypes.c_void_p(stream)) or driver.cuMemcpyDtoH_v2(
        *map(ctypes.c_void_p, addresses), ctypes.c_size_t(value.nbytes)
    ):
        raise Error("cannot read a scalar from the device")
    return value.item()


def _launch(name: str, operands: Sequence[Any], placement: Placement) -> list[Any]:
    pipeline = resolve(name)
    promised = layouts_of(name, outline(pipeline, operands, jax.Array), placement)[len(operands) :]
    arrays = [i for i, value in enumerate(operands) if _is_array(value)]
    numbers = [None if i in arrays else value for i, value in enumerate(operands)]

    def run(context: Any, results: Sequence[Any], *buffers: Any) -> None:
        on_device = results[0].__dlpack_device__()[0] in DLPACK_CUDA
        stream, values = context.stream if on_device else None, list(numbers)
        for i, buffer in zip(arrays, buffers, strict=True):
            values[i] = _number(buffer, stream) if i in pipeline._scalars else buffer
        layouts = layouts_of(name, outline(pipeline, values), placement)
        if layouts[len(values) :] != promised:
            raise Error(
                f"{pipeline.name}: a traced scalar decides a shape; make it static, or pass shape="
            )
        given = map(
            placed, by_argument(pipeline, values, results), by_argument(pipeline, layouts, promised)
        )
        pipeline._run(list(given), None, stream or 0)

    types = [
        jax.ShapeDtypeStruct(layout.shape, jax.numpy.dtype(pipeline._arguments[i].dtype))
        for i, layout in zip(pipeline._outputs, promised, strict=True)
    ]
    first = pipeline._input_count
    aliases = {arrays.index(first + k): i - first for k, i in enumerate(pipeline._in_place)}
    callback = buffer_callback(
        run, types, vmap_method="sequential", input_output_aliases=aliases or None
    )
    return list(callback(*(operands[i] for i in arrays)))


def _apply(name: str, operands: Sequence[Any], placement: Placement) -> list[Any]:
    pipeline = resolve(name)
    arrays = [i for i, value in enumerate(operands) if _is_array(value)]
    numbers = [None if i in arrays else value for i, value in enumerate(operands)]
    layouts = layouts_of(name, outline(pipeline, operands, jax.Array), placement)
    floats = float_results(pipeline)

    def merged(values: Sequence[Any]) -> list[Any]:
        rest = iter(values)
        return [next(rest) if i in arrays else number for i, number in enumerate(numbers)]

    @jax.custom_vjp
    def function(*values: Any) -> list[Any]:
        return _launch(name, merged(values), placement)

    def forward(*primals: Any) -> tuple[list[Any], Any]:
        values = [primal.value for primal in primals]
        wanted = [
            i
            for i, p in zip(arrays, primals, strict=True)
            if p.perturbed and i in pipeline._differentiable
        ]
        if not wanted:
            return function(*values), (None, values, [])
        gradient = gradient_for(name, wanted, equal_axes(name, layouts))
        results = _apply(gradient.named("forward"), merged(values), placement)
        kept = [results[i] for i in kept_results(gradient)]
        return results[: len(pipeline._outputs)], (_Static(gradient), values, kept)

    def backward(saved: Any, seeds: Sequence[Any]) -> tuple[Any, ...]:
        static, values, kept = saved
        zero = jax.custom_derivatives.SymbolicZero
        seeded = [i for i in floats if not isinstance(seeds[i], zero) and seeds[i].size]
        if not static or not seeded:
            return (None,) * len(arrays)
        gradient, given = static.value, merged(values)
        shapes = [() if i in pipeline._scalars else value.shape for i, value in enumerate(given)]
        for i, seed in enumerate(seeds):
            given.append(
                seed if i in seeded else jax.numpy.zeros(seed.shape, seed_type(pipeline, i))
            )
        step, place = backward_call(gradient, None if seeded == floats else seeded, layouts, shapes)
        results = _apply(step, given + kept if seeded == floats else given, place)
        gradients = {
            i: r.astype(given[i].dtype).reshape(np.shape(given[i]))
            for i, r in zip(gradient.wanted, results, strict=True)
        }
        twins = dict(gradient.twins)
        return tuple(gradients.get(twins.get(i, i)) for i in arrays)

    function.defvjp(forward, backward, symbolic_zeros=True)
    return list(function(*(operands[i] for i in arrays)))


@jax.tree_util.register_static
class _Static:
    """Passes from the forward rule to the backward one, beside the arrays."""

    def __init__(self, value: Any) -> None:
        self.value = value


def call(pipeline: Pipeline, given: list[Any], shapes: Sequence[Shape | None]) -> list[Any]:
    """JAX's arrays never change, so a buffer that is updated in place is only returned."""
    operands, placement, outputs = split_call(pipeline, given, shapes)
    for i, out in zip(pipeline._outputs, outputs, strict=True):
        if out is not None and i not in pipeline._in_place:
            raise TypeError(f"{pipeline.name}() is traced, so it cannot write to out=")
    for position, i in enumerate(pipeline._operands):
        if i in pipeline._buffers:
            operands[position] = jax.numpy.asarray(operands[position])
    return _apply(pipeline._key, operands, placement)
