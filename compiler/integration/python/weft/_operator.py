"""A pipeline as a framework's operator sees it: a function from operands to new arrays.

The operands are the inputs, and then the old contents of the buffers that are updated in place.
The shapes of the results are found before any data exists.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from . import _native
from ._arrays import Placed, Shape, widen_strides
from ._pipeline import SCALAR, Pipeline

Origins = tuple[Shape | None, ...]


class Placement(NamedTuple):
    """What a caller has said of where arrays lie. None leaves it to the pipeline."""

    origins: Origins  # For each operand, and then for each result.
    shapes: tuple[Sequence[int] | None, ...]  # For each result.


class Layout(NamedTuple):
    origin: Shape
    shape: Shape
    strides: Shape


def split_call(
    pipeline: Pipeline, given: Sequence[Any], shapes: Sequence[Shape | None]
) -> tuple[list[Any], Placement, list[Any]]:
    """The operands, the placement, and for each result the array to fill or None."""
    arrays = [value.array if isinstance(value, Placed) else value for value in given]
    origins = [tuple(value.origin) if isinstance(value, Placed) else None for value in given]
    outputs = [arrays[i] for i in pipeline._outputs]
    wanted = [
        s if out is None else tuple(out.shape) for s, out in zip(shapes, outputs, strict=True)
    ]
    placed = tuple([origins[i] for i in pipeline._operands + pipeline._outputs])
    return [arrays[i] for i in pipeline._operands], Placement(placed, tuple(wanted)), outputs


def outline(pipeline: Pipeline, operands: Sequence[Any], unknown: Any = ()) -> tuple[Any, ...]:
    """The operands with a shape for each array, and a sample for a scalar of class `unknown`."""
    sizes = [getattr(value, "shape", None) for value in operands]
    for i in pipeline._scalars:
        sizes[i] = (
            pipeline._arguments[i].sample if isinstance(operands[i], unknown) else operands[i]
        )
    return tuple(sizes)


def operand_arguments(pipeline: Pipeline) -> list[Any]:
    return [pipeline._arguments[i] for i in pipeline._operands]


def by_argument(pipeline: Pipeline, operands: Sequence[Any], results: Sequence[Any]) -> list[Any]:
    """In the order of the C function, where a result stands for its old contents too."""
    return [*operands[: pipeline._input_count], *results]


@lru_cache(maxsize=1024)
def lay_out(pipeline: Pipeline, operands: tuple[Any, ...], placement: Placement) -> list[Any]:
    """A Layout for each operand that is an array, or None; and then one for each result."""
    values: list[Any] = [None] * len(pipeline._arguments)
    order = pipeline._operands + pipeline._outputs
    for i, value, origin in zip(order, operands + placement.shapes, placement.origins, strict=True):
        if values[i] is None and value is not None:
            is_scalar = pipeline._arguments[i].kind == SCALAR
            values[i] = value if is_scalar else (tuple(value), origin)
    values = pipeline._native_values(values)
    chosen = _native.query(pipeline._handle, values, False)
    for i in pipeline._outputs:
        # The runtime refuses a shape if another is declared.
        values[i] = (values[i][0] if values[i] else chosen[i][1], chosen[i][0])
    layouts: list[Any] = [None] * len(values)
    for i, (declared, needed, strides) in enumerate(_native.lay_out(pipeline._handle, values)):
        if pipeline._arguments[i].kind == SCALAR:
            continue
        (shape, origin), axes = values[i], pipeline._arguments[i].traits.axes
        if origin is None:
            origin = tuple(d * axis.has_origin for d, axis in zip(declared, axes, strict=True))
        if needed != shape or 0 in strides:  # Of an input that nothing reads, a query says 0.
            strides = widen_strides(needed, strides, shape)
        layouts[i] = Layout(origin, shape, strides)
    return [layouts[i] for i in order]


def placed(array: Any, layout: Layout | None) -> Any:
    return Placed(array, layout.origin) if layout and any(layout.origin) else array
