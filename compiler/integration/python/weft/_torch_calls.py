"""Runs pipelines on PyTorch's tensors: at once, or in a graph as the operator `weft::run`."""

import ast
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack

from . import _native
from ._arrays import Placed, Shape, Torch, is_dense
from ._errors import Error, PipelineError
from ._gradients import (
    layouts_of,
    resolve,
)
from ._operator import (
    Layout,
    Placement,
    by_argument,
    outline,
    placed,
    split_call,
)
from ._pipeline import Pipeline
from ._torch_sizes import hint_of, mapped, symbolic_shapes

TORCH = Torch()

library = torch.library.Library("weft", "DEF")
library.define(
    "run(str name, Tensor?[] tensors, SymInt[] integers, float[] reals, SymInt[] shapes, "
    "str origins, SymInt[] promised) -> Tensor[]"
)

# ---- Real calls


def _like(operands: Sequence[Any]) -> Any:
    """The tensor whose device the results get."""
    like = None
    for value in operands:
        if isinstance(value, Tensor) and (like is None or value.is_cuda):
            like = value
    return torch.empty(0) if like is None else like


def _empty(like: Any, argument: Any, layout: Layout) -> Any:
    return TORCH.empty(
        like, argument.dtype, layout.shape, layout.strides, argument.traits.alignment
    )


class Plan(NamedTuple):
    """What calls with the same sizes share."""

    results: list[tuple[Any, Layout]]  # With their arguments.
    origins: list[tuple[int, Shape | None]]  # For each buffer's position. None stands for zeros.
    ranges: list[int]


@lru_cache(maxsize=1024)
def _plan(name: str, operands: tuple[Any, ...], placement: Placement) -> Plan:
    pipeline, layouts = resolve(name), layouts_of(name, operands, placement)
    outputs = layouts[len(operands) :]
    results = [(pipeline._arguments[i], x) for i, x in zip(pipeline._outputs, outputs, strict=True)]
    listed = enumerate(by_argument(pipeline, layouts, outputs))
    origins = [(i, x.origin if any(x.origin) else None) for i, x in listed if x]
    return Plan(results, origins, _ranges(outputs, [x.shape for x in outputs]))


def with_numbers(pipeline: Pipeline, operands: Sequence[Any]) -> list[Any]:
    """In place of the scalars that are tensors."""
    operands = list(operands)
    for i in pipeline._scalars:
        if isinstance(operands[i], Tensor):
            operands[i] = operands[i].item()
    return operands


def _ranges(layouts: Sequence[Layout], shapes: Sequence[Sequence[Any]]) -> list[Any]:
    """What a graph takes the results to be: their extents, and then their origins."""
    return [n for shape in shapes for n in shape] + [n for x in layouts for n in x.origin]


def _run(
    name: str, operands: Sequence[Any], placement: Placement, promised: list[int] | None = None
) -> list[Any]:
    pipeline = resolve(name)
    operands = with_numbers(pipeline, operands)
    plan, like = _plan(name, outline(pipeline, operands), placement), _like(operands)
    if promised is not None and promised != plan.ranges:
        raise Error(
            f"{pipeline.name}: a size or a tensor has changed an output's range in a way that the "
            "graph does not know; make it static, or pass shape="
        )
    results = [_empty(like, *result) for result in plan.results]
    for position, i in enumerate(pipeline._in_place, pipeline._input_count):
        results[i - pipeline._input_count].copy_(operands[position])
    arrays = by_argument(pipeline, operands, results)
    values = pipeline._native_values(arrays)
    for i, origin in plan.origins:
        values[i] = (to_dlpack(arrays[i]), origin) if origin else to_dlpack(arrays[i])
    try:
        _native.run(pipeline._handle, values, TORCH.stream(like) or 0, False)
    except PipelineError as error:
        for i, origin in plan.origins:
            arrays[i] = Placed(arrays[i], origin) if origin else arrays[i]
        pipeline._retry(error, arrays, None, None)
    return results


def call_on_copies(
    pipeline: Pipeline, given: list[Any], shapes: Sequence[Shape | None], stream: Any
) -> list[Any] | None:
    """Calls it with the tensors laid out as it declares. None if they all are already."""
    operands, placement, outputs = split_call(pipeline, given, shapes)
    layouts = layouts_of(pipeline._key, outline(pipeline, operands), placement)
    layouts = by_argument(pipeline, layouts, layouts[len(operands) :])
    arrays = by_argument(pipeline, operands, outputs)
    copies = list(arrays)
    for i in pipeline._buffers:
        array, argument = arrays[i], pipeline._arguments[i]
        if not isinstance(array, Tensor) or (
            _has_strides(array, layouts[i].strides)
            and not array.data_ptr() % argument.traits.alignment
        ):
            continue
        if stream is not None:
            raise TypeError(
                f"{pipeline.name}: {argument.name} needs a copy, which stream= rules out"
            )
        copies[i] = _empty(array, argument, layouts[i])
        if i in pipeline._operands:
            copies[i].copy_(array.detach())
    if all(copy is array for copy, array in zip(copies, arrays, strict=True)):
        return None
    values = [
        None if c is None and i in pipeline._outputs else placed(c, layouts[i])
        for i, c in enumerate(copies)
    ]
    results = pipeline._run(values, shapes if any(s is not None for s in shapes) else None, stream)
    return fill(outputs, results if len(outputs) > 1 else [results])


def _has_strides(tensor: Any, strides: Shape) -> bool:
    return all(
        n < 2 or a == b for n, a, b in zip(tensor.shape, tensor.stride(), strides, strict=True)
    )


def fill(outputs: Sequence[Any], results: Sequence[Any]) -> list[Any]:
    """The outputs that the caller gave, holding the results; and the other results."""
    return [
        result if out is None or out is result else out.copy_(result)
        for out, result in zip(outputs, results, strict=True)
    ]


# ---- Calls in graphs


def flat_shapes(pipeline: Pipeline, shapes: Sequence[Any]) -> list[int]:
    """With -1 for each extent that is left to the pipeline."""
    flat: list[int] = []
    for i, shape in zip(pipeline._outputs, shapes, strict=True):
        flat += [-1] * pipeline._arguments[i].axes if shape is None else list(shape)
    return flat


_read_origins = lru_cache(maxsize=256)(ast.literal_eval)


def read_placement(pipeline: Pipeline, flat: Sequence[int], origins: str) -> Placement:
    shapes, rest = [], list(flat)
    for i in pipeline._outputs:
        axes = pipeline._arguments[i].axes
        shape, rest = tuple(rest[:axes]), rest[axes:]
        is_open = len(shape) < axes or any(isinstance(n, int) and n < 0 for n in shape)
        shapes.append(None if is_open else shape)
    count = len(pipeline._operands) + len(shapes)
    return Placement(_read_origins(origins) if origins else (None,) * count, tuple(shapes))


def _placed_by(name: str) -> Pipeline:
    """The pipeline whose operands and results a placement describes."""
    rest, _, step = name.rpartition(" ")
    return resolve(rest if step.startswith("forward:") else name)


def are_real(operands: Sequence[Any]) -> bool:
    return all([TORCH.is_real(value) for value in operands if isinstance(value, Tensor)])


def launch(name: str, operands: Sequence[Any], placement: Placement) -> list[Any]:
    if are_real(operands):
        return _run(name, operands, placement)
    # The dispatcher does not look for lazily negated views in a list like this.
    tensors = [value.resolve_neg() if isinstance(value, Tensor) else None for value in operands]
    pipeline = resolve(name)
    numbers = [i for i in pipeline._scalars if tensors[i] is None]
    integers = [operands[i] + 0 for i in numbers if i not in pipeline._reals]
    reals = [float(operands[i]) for i in numbers if i in pipeline._reals]
    shapes = flat_shapes(_placed_by(name), placement.shapes)
    sizes = outline(pipeline, operands, Tensor), placement
    usual = layouts_of(name, *mapped(sizes, hint_of))[len(operands) :]
    promised = _ranges(usual, symbolic_shapes(name, sizes, usual))
    results: list[Any] = torch.ops.weft.run(
        name, tensors, integers, reals, shapes, repr(placement.origins), promised
    )
    return results


def _unpack(
    name: str, tensors: list[Any], integers: list[Any], reals: list[Any], shapes: Any, origins: str
) -> tuple[str, list[Any], Placement]:
    pipeline, numbers = resolve(name), (iter(integers), iter(reals))
    operands = [
        next(numbers[i in pipeline._reals]) if t is None else t for i, t in enumerate(tensors)
    ]
    return name, operands, read_placement(_placed_by(name), shapes, origins)


@torch.library.impl(library, "run", "CompositeExplicitAutograd")
def _run_real(*arguments: Any) -> list[Any]:
    return _run(*_unpack(*arguments[:-1]), arguments[-1])


@torch.library.register_fake("weft::run", lib=library)
def _run_fake(*arguments: Any) -> list[Any]:
    name, operands, placement = _unpack(*arguments[:-1])
    pipeline, like, promised = resolve(name), _like(operands), iter(arguments[-1])
    sizes = outline(pipeline, operands, Tensor), placement
    usual = layouts_of(name, *mapped(sizes, hint_of))[len(operands) :]
    results = []
    for i, layout in zip(pipeline._outputs, usual, strict=True):
        dtype = getattr(torch, pipeline._arguments[i].dtype)
        shape = [next(promised) for _ in layout.shape]
        if is_dense(layout.shape, layout.strides):
            results.append(like.new_empty(shape, dtype=dtype))
        else:
            results.append(like.new_empty_strided(shape, layout.strides, dtype=dtype))
    return results
