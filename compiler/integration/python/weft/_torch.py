"""Makes pipelines operators of PyTorch, with gradients.

`weft::NAME_key` is what graphs hold. It decides which gradients are needed, and then becomes calls
of `weft::run`, which is opaque and has no gradient of its own.
"""

import ast
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack

from . import _native
from ._arrays import Placed, Shape, Torch, is_dense
from ._errors import Error, PipelineError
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
    Layout,
    Placement,
    by_argument,
    operand_arguments,
    outline,
    placed,
    split_call,
)
from ._pipeline import SCALAR, Pipeline

TORCH = Torch()
PROBES = (1, 6)  # By how much a symbolic size is moved, to see how the results' sizes follow it.

_library = torch.library.Library("weft", "DEF")
_library.define(
    "run(str name, Tensor?[] tensors, SymInt[] integers, float[] reals, SymInt[] shapes, "
    "str origins) -> Tensor[]"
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


@lru_cache(maxsize=1024)
def _plan(name: str, operands: tuple[Any, ...], placement: Placement) -> Plan:
    pipeline, layouts = resolve(name), layouts_of(name, operands, placement)
    outputs = layouts[len(operands) :]
    results = [(pipeline._arguments[i], x) for i, x in zip(pipeline._outputs, outputs, strict=True)]
    listed = enumerate(by_argument(pipeline, layouts, outputs))
    return Plan(results, [(i, x.origin if any(x.origin) else None) for i, x in listed if x])


def _run(name: str, operands: Sequence[Any], placement: Placement) -> list[Any]:
    pipeline, operands = resolve(name), list(operands)
    for i in pipeline._scalars:
        if isinstance(operands[i], Tensor):
            operands[i] = operands[i].item()
    plan, like = _plan(name, outline(pipeline, operands), placement), _like(operands)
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
    return _fill(outputs, results if len(outputs) > 1 else [results])


def _has_strides(tensor: Any, strides: Shape) -> bool:
    return all(
        n < 2 or a == b for n, a, b in zip(tensor.shape, tensor.stride(), strides, strict=True)
    )


def _fill(outputs: Sequence[Any], results: Sequence[Any]) -> list[Any]:
    """The outputs that the caller gave, holding the results; and the other results."""
    return [
        result if out is None or out is result else out.copy_(result)
        for out, result in zip(outputs, results, strict=True)
    ]


# ---- Calls in graphs


def _flat_shapes(pipeline: Pipeline, shapes: Sequence[Any]) -> list[int]:
    """With -1 for each extent that is left to the pipeline."""
    flat: list[int] = []
    for i, shape in zip(pipeline._outputs, shapes, strict=True):
        flat += [-1] * pipeline._arguments[i].axes if shape is None else list(shape)
    return flat


_read_origins = lru_cache(maxsize=256)(ast.literal_eval)


def _placement(pipeline: Pipeline, flat: Sequence[int], origins: str) -> Placement:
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


def _are_real(operands: Sequence[Any]) -> bool:
    return all([TORCH.is_real(value) for value in operands if isinstance(value, Tensor)])


def _launch(name: str, operands: Sequence[Any], placement: Placement) -> list[Any]:
    if _are_real(operands):
        return _run(name, operands, placement)
    # The dispatcher does not look for lazily negated views in a list like this.
    tensors = [value.resolve_neg() if isinstance(value, Tensor) else None for value in operands]
    pipeline = resolve(name)
    numbers = [i for i in pipeline._scalars if tensors[i] is None]
    integers = [operands[i] + 0 for i in numbers if i not in pipeline._reals]
    reals = [float(operands[i]) for i in numbers if i in pipeline._reals]
    shapes = _flat_shapes(_placed_by(name), placement.shapes)
    results: list[Any] = torch.ops.weft.run(
        name, tensors, integers, reals, shapes, repr(placement.origins)
    )
    return results


def _unpack(
    name: str, tensors: list[Any], integers: list[Any], reals: list[Any], shapes: Any, origins: str
) -> tuple[str, list[Any], Placement]:
    pipeline, numbers = resolve(name), (iter(integers), iter(reals))
    operands = [
        next(numbers[i in pipeline._reals]) if t is None else t for i, t in enumerate(tensors)
    ]
    return name, operands, _placement(_placed_by(name), shapes, origins)


def _mapped(value: Any, change: Any) -> Any:
    """With each symbolic size in it changed."""
    if isinstance(value, torch.SymInt):
        return change(value)
    if not isinstance(value, tuple):
        return value
    items = [_mapped(item, change) for item in value]
    return Placement(*items) if isinstance(value, Placement) else tuple(items)


def _hint(size: Any) -> int:
    return int(size if size.node.hint is None else size.node.hint)


def _following(name: str, sizes: Any, hint: int, usual: list[Layout]) -> list[list[bool]] | None:
    """Which extents of the results move with the sizes that have this hint. None unless each either
    does so exactly, or stays."""
    follows = None
    for step in PROBES:
        try:
            moved = _mapped(
                sizes, lambda size, step=step: _hint(size) + step * (_hint(size) == hint)
            )
            layouts = layouts_of(name, *moved)[-len(usual) :]
        except Error:
            return None
        pairs = list(zip(layouts, usual, strict=True))
        gains = [[a - b for a, b in zip(new.shape, old.shape, strict=True)] for new, old in pairs]
        follows = follows or [[gain == step for gain in row] for row in gains]
        if gains != [[step * each for each in row] for row in follows] or any(
            new.origin != old.origin or not is_dense(new.shape, new.strides) for new, old in pairs
        ):
            return None
    return follows


def _symbolic_shapes(name: str, sizes: Any, usual: list[Layout]) -> list[list[Any]]:
    """The results' shapes in terms of symbolic sizes. A size that they follow in any other way is
    fixed, so that another value of it compiles the graph again."""
    groups: dict[int, list[Any]] = {}
    _mapped(sizes, lambda size: groups.setdefault(_hint(size), []).append(size))
    shapes = [list(layout.shape) for layout in usual]
    asked = sizes[1].shapes
    if len(asked) == len(usual) and None not in asked and all(is_dense(*x[1:]) for x in usual):
        return [list(shape) for shape in asked]
    for hint, members in groups.items():
        follows = _following(name, sizes, hint, usual)
        for member in members if follows is None or any(map(any, follows)) else ():
            torch._check(member == (hint if follows is None else members[0]))
        for shape, row in zip(shapes, follows or (), strict=False):
            shape[:] = [
                n + members[0] - hint if moves else n for n, moves in zip(shape, row, strict=True)
            ]
    return shapes


@torch.library.impl(_library, "run", "CompositeExplicitAutograd")
def _run_real(*arguments: Any) -> list[Any]:
    return _run(*_unpack(*arguments))


@torch.library.register_fake("weft::run", lib=_library)
def _run_fake(*arguments: Any) -> list[Any]:
    name, operands, placement = _unpack(*arguments)
    pipeline, like = resolve(name), _like(operands)
    sizes = outline(pipeline, operands, Tensor), placement
    usual = layouts_of(name, *_mapped(sizes, _hint))[len(operands) :]
    results = []
    for i, layout, shape in zip(
        pipeline._outputs, usual, _symbolic_shapes(name, sizes, usual), strict=True
    ):
        dtype = getattr(torch, pipeline._arguments[i].dtype)
        if is_dense(layout.shape, layout.strides):
            results.append(like.new_empty(shape, dtype=dtype))
        else:
            results.append(like.new_empty_strided(shape, layout.strides, dtype=dtype))
    return results


# ---- Gradients


class Record:
    """What a call with a gradient needs, other than its operands."""

    def __init__(self, name: str, wanted: Sequence[int], sizes: Any, placement: Placement) -> None:
        self.pipeline, self.sizes, self.placement = resolve(name), sizes, placement
        self.layouts = layouts_of(name, *_mapped((sizes, placement), _hint))
        groups = equal_axes(name, self.layouts)
        for group in groups:
            extents = [
                sizes[position][axis] for position, axis in group.axes if position < len(sizes)
            ]
            for extent in extents[1:]:
                torch._check(extent == extents[0])
        self.gradient = gradient_for(name, wanted, groups)
        self.forward, self.kept = self.gradient.named("forward"), kept_results(self.gradient)
        self.floats = float_results(self.pipeline)
        self.backward = cache(self._backward)

    def _backward(self, seeded: tuple[int, ...] | None) -> tuple[str, Placement]:
        scalars = self.pipeline._scalars
        shapes = [() if i in scalars else size for i, size in enumerate(self.sizes)]
        return backward_call(self.gradient, seeded, self.layouts, shapes)


_real_record = lru_cache(maxsize=1024)(Record)


class Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, record: Record, *operands: Any) -> tuple[Any, ...]:
        results = _launch(record.forward, operands, record.placement)
        outputs = results[: len(record.placement.shapes)]
        ctx.record, ctx.shapes = record, [output.shape for output in outputs]
        ctx.numbers = [None if isinstance(value, Tensor) else value for value in operands]
        tensors = [value if isinstance(value, Tensor) else None for value in operands]
        ctx.save_for_backward(*tensors, *[results[i] for i in record.kept])
        ctx.set_materialize_grads(False)
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *seeds: Any) -> tuple[Any, ...]:
        record, saved, count = ctx.record, ctx.saved_tensors, len(ctx.numbers)
        operands = [n if t is None else t for t, n in zip(saved, ctx.numbers, strict=False)]
        seeded = [
            i
            for i in record.floats
            if seeds[i] is not None and 0 not in record.layouts[count + i].shape
        ]
        gradients: list[Any] = [None] * count
        if not seeded:
            for i in (*record.gradient.wanted, *dict(record.gradient.twins)):
                gradients[i] = torch.zeros_like(operands[i])
            return None, *gradients
        values = operands + list(seeds)
        for i in range(len(seeds)):
            if i not in seeded:  # The gradient still takes the shape of an output that has none.
                dtype = getattr(torch, seed_type(record.pipeline, i))
                values[count + i] = (
                    seeds[seeded[0]].new_empty((), dtype=dtype).expand(ctx.shapes[i])
                )
        # What was kept has no gradient of its own, which a second derivative would need.
        uses_kept = seeded == record.floats and not torch.is_grad_enabled()
        name, placement = record.backward(None if uses_kept else tuple(seeded))
        results = _apply(name, values + list(saved[count:] if uses_kept else ()), placement)
        for i, result in zip(record.gradient.wanted, results, strict=True):
            if i in record.pipeline._scalars:
                result = result.to(operands[i]).reshape(operands[i].shape)
            gradients[i] = result
        for i, twin in record.gradient.twins:
            gradients[i] = gradients[twin]
        for i, result in enumerate(gradients):
            if result is not None and result.is_cuda != operands[i].is_cuda:
                gradients[i] = result.to(operands[i].device)
        return None, *gradients


def _apply(name: str, operands: Sequence[Any], placement: Placement) -> Sequence[Any]:
    if not torch.is_grad_enabled():
        return _launch(name, operands, placement)
    pipeline = resolve(name)
    wanted = [i for i in pipeline._differentiable if getattr(operands[i], "requires_grad", False)]
    if not wanted:
        with torch.no_grad():
            return _launch(name, operands, placement)
    make = _real_record if _are_real(operands) else Record
    record = make(name, tuple(wanted), outline(pipeline, operands, Tensor), placement)
    results: Sequence[Any] = Differentiable.apply(record, *operands)
    return results


def call(pipeline: Pipeline, given: list[Any], shapes: Sequence[Shape | None]) -> list[Any]:
    operands, placement, outputs = split_call(pipeline, given, shapes)
    return _fill(outputs, _apply(pipeline._key, _as_operands(pipeline, operands), placement))


def _as_operands(pipeline: Pipeline, operands: list[Any]) -> list[Any]:
    for position, i in enumerate(pipeline._operands):
        if i in pipeline._pointers:
            operands[position] = pipeline._address(i, operands[position])
        elif i in pipeline._in_place:
            # The gradient needs the old contents, which the result is about to replace.
            operands[position] = operands[position].clone()
        elif i in pipeline._buffers and not isinstance(operands[position], Tensor):
            operands[position] = torch.as_tensor(operands[position])
    return operands


# ---- Each pipeline's operator


@cache
def operator_of(key: str) -> Any:
    """Its overload `tensors` takes every scalar as a tensor, which may have a gradient."""
    pipeline = resolve(key)

    def implementation(*values: Any, **named: Any) -> Any:
        placement = _placement(pipeline, named.get("_shapes", ()), named.get("_origins", ""))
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
        _library.define(
            f'{key}{overload}({parameters}*, SymInt[] _shapes=[], str _origins="") -> ({results})'
        )
        _library.impl(key + overload, implementation, "CompositeImplicitAutograd")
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
        "_shapes": _flat_shapes(pipeline, placement.shapes),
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
    return _fill(outputs, results if len(outputs) > 1 else [results])
