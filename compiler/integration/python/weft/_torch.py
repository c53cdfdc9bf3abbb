"""Makes pipelines operators of PyTorch, with gradients.

`weft::NAME_key` is what graphs hold. It decides which gradients are needed, and then becomes calls
of `weft::run`, which is opaque and has no gradient of its own.
"""

from collections.abc import Sequence
from functools import cache, lru_cache
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from ._arrays import Shape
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
from ._operator import (
    Placement,
    operand_arguments,
    outline,
    split_call,
)
from ._pipeline import SCALAR, Pipeline
from ._torch_calls import (
    TORCH,
    are_real,
    fill,
    flat_shapes,
    launch,
    library,
    read_placement,
    with_numbers,
)
from ._torch_sizes import hint_of, mapped


class Record:
    """What a call with a gradient needs, other than its operands."""

    def __init__(self, name: str, wanted: Sequence[int], sizes: Any, placement: Placement) -> None:
        self.pipeline, self.sizes, self.placement = resolve(name), sizes, placement
        self.layouts = layouts_of(name, *mapped((sizes, placement), hint_of))
        self.groups = equal_axes(name, self.layouts)
        self.gradient = gradient_for(name, wanted, self.groups)
        self.forward, self.kept = self.gradient.named("forward"), kept_results(self.gradient)
        self.floats = float_results(self.pipeline)
        self.backward = cache(self._backward)

    def _backward(self, seeded: tuple[int, ...] | None) -> tuple[str, Placement]:
        scalars = self.pipeline._scalars
        shapes = [() if i in scalars else size for i, size in enumerate(self.sizes)]
        return backward_call(self.gradient, seeded, self.layouts, shapes)


_real_record = lru_cache(maxsize=1024)(Record)


def _record(
    name: str, wanted: Sequence[int], operands: Sequence[Any], placement: Placement
) -> Record:
    pipeline = resolve(name)
    if are_real(operands):
        sizes = outline(pipeline, with_numbers(pipeline, operands))
        return _real_record(name, tuple(wanted), sizes, placement)
    return Record(name, wanted, outline(pipeline, operands, Tensor), placement)


def _save(ctx: Any, operands: Sequence[Any], outputs: Sequence[Any], kept: Sequence[Any]) -> None:
    ctx.shapes = [output.shape for output in outputs]
    ctx.numbers = [None if isinstance(value, Tensor) else value for value in operands]
    ctx.save_for_backward(*[v if isinstance(v, Tensor) else None for v in operands], *kept)
    ctx.set_materialize_grads(False)


def _restore(ctx: Any) -> tuple[list[Any], list[Any]]:
    """The operands, and what was kept."""
    saved = ctx.saved_tensors
    operands = [n if t is None else t for t, n in zip(saved, ctx.numbers, strict=False)]
    return operands, list(saved[len(operands) :])


def _pull_back(
    record: Record,
    operands: list[Any],
    kept: list[Any] | None,
    seeds: Sequence[Any],
    shapes: Sequence[Any],
) -> list[Any]:
    count, gradient = len(operands), record.gradient
    seeded = [
        i
        for i in record.floats
        if seeds[i] is not None and 0 not in record.layouts[count + i].shape
    ]
    gradients: list[Any] = [None] * count
    if not seeded:
        for i in (*gradient.wanted, *dict(gradient.twins)):
            gradients[i] = torch.zeros_like(operands[i])
        return gradients
    values = operands + list(seeds)
    for i in range(len(seeds)):
        if i not in seeded:  # The gradient still takes the shape of an output that has none.
            dtype = getattr(torch, seed_type(record.pipeline, i))
            values[count + i] = seeds[seeded[0]].new_empty((), dtype=dtype).expand(shapes[i])
    if kept is not None and seeded == record.floats:
        name, placement = record.backward(None)
        values += kept
    else:
        name, placement = record.backward(tuple(seeded))
    for i, result in zip(gradient.wanted, _apply(name, values, placement), strict=True):
        is_scalar = i in record.pipeline._scalars
        gradients[i] = result.to(operands[i]).reshape(operands[i].shape) if is_scalar else result
    for i, twin in gradient.twins:
        gradients[i] = gradients[twin]
    for i, result in enumerate(gradients):
        if result is not None and result.is_cuda != operands[i].is_cuda:
            gradients[i] = result.to(operands[i].device)
    return gradients


class Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, record: Record, *operands: Any) -> tuple[Any, ...]:
        results = launch(record.forward, operands, record.placement)
        outputs = results[: len(record.placement.shapes)]
        ctx.record = record
        _save(ctx, operands, outputs, [results[i] for i in record.kept])
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *seeds: Any) -> tuple[Any, ...]:
        operands, kept = _restore(ctx)
        # What was kept has no gradient of its own, which a second derivative would need.
        usable = None if torch.is_grad_enabled() else kept
        return None, *_pull_back(ctx.record, operands, usable, seeds, ctx.shapes)


class Transformed(torch.autograd.Function):
    """For `torch.func`, whose way of calling is slower, and says only later what it needs."""

    @staticmethod
    def forward(bound: Any, *operands: Any) -> tuple[Any, ...]:
        return tuple(launch(bound.name, operands, bound.placement))

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Sequence[Any]) -> None:
        ctx.bound = inputs[0]
        _save(ctx, inputs[1:], output, ())

    @staticmethod
    def backward(ctx: Any, *seeds: Any) -> tuple[Any, ...]:
        operands, name = _restore(ctx)[0], ctx.bound.name
        wanted = [i for i in resolve(name)._differentiable if ctx.needs_input_grad[1 + i]]
        record = _record(name, wanted, operands, ctx.bound.placement)
        return None, *_pull_back(record, operands, None, seeds, ctx.shapes)

    @staticmethod
    def vmap(info: Any, axes: Sequence[Any], bound: Any, *operands: Any) -> tuple[Any, ...]:
        pairs = list(zip(operands, axes[1:], strict=True))
        items = [
            _apply(
                bound.name, [v if a is None else v.select(a, i) for v, a in pairs], bound.placement
            )
            for i in range(info.batch_size)
        ]
        return tuple(map(torch.stack, zip(*items, strict=True))), 0


def _apply(name: str, operands: Sequence[Any], placement: Placement) -> Sequence[Any]:
    pipeline = resolve(name)
    results: Sequence[Any]
    if TORCH.is_transforming():
        results = Transformed.apply(SimpleNamespace(name=name, placement=placement), *operands)
        return results
    if not torch.is_grad_enabled():
        return launch(name, operands, placement)
    wanted = [i for i in pipeline._differentiable if getattr(operands[i], "requires_grad", False)]
    if not wanted:
        with torch.no_grad():
            return launch(name, operands, placement)
    record = _record(name, wanted, operands, placement)
    results = Differentiable.apply(record, *operands)
    # A graph may be used again only with the equal sizes that its gradient counts on.
    arrays = (*operands, *results)
    for group in () if are_real(results[:1]) else record.groups:
        extents = [arrays[position].shape[axis] for position, axis in group.axes]
        for extent in extents[1:]:
            torch._check(extent == extents[0])
    return results


def call(pipeline: Pipeline, given: list[Any], shapes: Sequence[Shape | None]) -> list[Any]:
    operands, placement, outputs = split_call(pipeline, given, shapes)
    return fill(outputs, _apply(pipeline._key, _as_operands(pipeline, operands), placement))


def _as_operands(pipeline: Pipeline, operands: list[Any]) -> list[Any]:
    for position, i in enumerate(pipeline._operands):
        if i in pipeline._pointers:
            operands[position] = pipeline._address(i, operands[position])
        elif i in pipeline._in_place:
            # The gradient needs the old contents, which the result is about to replace.
            operands[position] = operands[position].clone()
        elif i in pipeline._buffers and not isinstance(operands[position], Tensor):
            operands[position] = torch.as_tensor(operands[position]).clone()
    return operands


# ---- Each pipeline's operator


@cache
def operator_of(key: str) -> Any:
    """Its overload `tensors` takes every scalar as a tensor, which may have a gradient."""
    pipeline = resolve(key)

    def implementation(*values: Any, **named: Any) -> Any:
        placement = read_placement(pipeline, named.get("_shapes", ()), named.get("_origins", ""))
        return pipeline._returned(_apply(key, values, placement))

    def number(argument: Any) -> str:
        return (
            "float"
            if "float" in argument.dtype
            else "bool"
            if argument.dtype == "bool"
            else "SymInt"
        )

    results = ", ".join(["Tensor"] * len(pipeline._outputs))
    for overload in ("", ".tensors"):
        types = [
            number(a) if a.kind == SCALAR and not overload else "Tensor"
            for a in operand_arguments(pipeline)
        ]
        parameters = "".join(f"{each} operand_{i}, " for i, each in enumerate(types))
        library.define(
            f'{key}{overload}({parameters}*, SymInt[] _shapes=[], str _origins="") -> ({results})'
        )
        library.impl(key + overload, implementation, "CompositeImplicitAutograd")
    return getattr(torch.ops.weft, key)


@torch.compiler.assume_constant_result
def _register(key: str) -> str:
    operator_of(key)
    return key


def call_compiling(pipeline: Pipeline, given: list[Any], shapes: Sequence[Shape | None]) -> Any:
    """As `call`, in the Python that `torch.compile` can follow."""
    operator = getattr(torch.ops.weft, _register(pipeline._key))
    operands, placement, outputs = split_call(pipeline, given, shapes)
    operands = _as_operands(pipeline, operands)
    named = {
        "_shapes": flat_shapes(pipeline, placement.shapes),
        "_origins": repr(placement.origins),
    }
    if any([isinstance(operands[i], Tensor) for i in pipeline._scalars]):
        for i in pipeline._scalars:
            if not isinstance(operands[i], Tensor):
                dtype = torch.float64 if i in pipeline._reals else torch.int64
                operands[i] = torch.full((), operands[i], dtype=dtype, device="cpu")
        results = operator.tensors(*operands, **named)
    else:
        results = operator.default(*operands, **named)
    return fill(outputs, results if len(outputs) > 1 else [results])
