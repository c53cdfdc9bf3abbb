"""Cuts a call on Dask arrays into one task for each chunk of the output.

A bounds query on the whole arrays' shapes says what a chunk needs. Its task gets just that, at its
true coordinates, so a boundary condition meets an edge only where the whole array has one. Where
the algorithm uses an axis's bounds as values, a crop would change them, and the axis stays whole.
So does one along which data picks what is read. A buffer that is updated in place is both an input
and an output here, and each task updates its own copy.
"""

import hashlib
import itertools
import math
import operator
import pickle
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph

from . import _native
from ._arrays import HOST, Placed, Shape, widen_strides
from ._errors import BAD_TYPE, CONSTRAINT_VIOLATED, OUT_OF_BOUNDS, Error, PipelineError
from ._pipeline import INPUT, SCALAR, Pipeline

Layouts = list[tuple[Shape, Shape, Shape]]  # Each argument's origin, shape and strides.


class Box(NamedTuple):
    shape: Shape
    origin: Shape


def _edges(chunks: Sequence[int]) -> list[int]:
    return [0, *itertools.accumulate(chunks)]


def _compute(
    scalars: dict[int, Any],
    boxes: dict[int, Box],
    places: list[tuple[int, tuple[slice, ...]]],
    pipeline: Pipeline,
    *pieces: Any,
) -> dict[int, Any]:
    """One chunk's task. Each piece goes in its place in an input, laid out as declared."""
    values: list[Any] = [scalars.get(i) for i in range(len(pipeline._arguments))]
    for i, box in boxes.items():
        values[i] = tuple(box)
    layouts = _native.lay_out(pipeline._handle, values)
    arrays = {}
    for i, box in boxes.items():
        _, needed, strides = layouts[i]
        if needed != box.shape:
            strides = widen_strides(needed, strides, box.shape)
        argument = pipeline._arguments[i]
        arrays[i] = HOST.empty(None, argument.dtype, box.shape, strides, argument.traits.alignment)
        values[i] = (HOST.export(arrays[i], 0), box.origin)
    for (i, place), piece in zip(places, pieces, strict=True):
        bits: Any = HOST.export(piece, 0)
        np.copyto(values[i][0][(*place, ...)], bits, casting="equiv")
    _native.run(pipeline._handle, values, 0, False)
    return {i: arrays[i] for i in pipeline._outputs}


def _crop(place: tuple[slice, ...], block: Any) -> Any:
    """A copy, unless it is the whole, so that a halo neither sends nor keeps its whole block."""
    whole: Any = np.asarray(block)
    piece = whole[(*place, ...)]
    return piece if piece.size == whole.size else piece.copy()


class Call:
    """A call on whole arrays, with the bounds queries that split it into chunks."""

    def __init__(self, pipeline: Pipeline, values: list[Any], shapes: list[Shape | None]) -> None:
        self.pipeline = pipeline
        self.arguments = arguments = pipeline._arguments
        measured = pipeline._measured_axes()
        if measured is None:
            raise self.refusal("its library does not say how it uses the arrays' bounds")
        self.measured = measured
        self.uncut = [set(axes) for axes in measured]  # Also those found to need more than a chunk.
        for i, argument in enumerate(arguments):
            for a, axis in enumerate(argument.traits.axes):
                if axis.is_checked or (axis.has_origin and argument.kind != INPUT):
                    self.uncut[i].add(a)
        for i in pipeline._pointers:
            if values[i]:
                raise self.refusal(f"{arguments[i].name} is an address, which no worker can use")
        self.scalars = {i: values[i] for i, a in enumerate(arguments) if a.kind == SCALAR}
        self.inputs: dict[int, Any] = {}
        self.whole: dict[int, Box] = {}
        for i, argument in enumerate(arguments):
            if argument.kind == INPUT or argument.traits.is_in_place:
                self._add_input(i, values[i])
        self._take_origins([i for i in self.inputs if not isinstance(values[i], Placed)])
        wanted = zip(pipeline._outputs, shapes, strict=True)
        asked = {i: (shape, None) for i, shape in wanted if shape and i not in self.inputs}
        layouts = self._query(asked, any_size=True)
        for i in pipeline._outputs:
            if i in self.inputs:
                continue
            self.whole[i] = Box(layouts[i][1], layouts[i][0])
            if i in asked and asked[i][0] != self.whole[i].shape:
                raise Error(f"{pipeline.name}: {arguments[i].name} must be {layouts[i][1]}")

    def _add_input(self, i: int, value: Any) -> None:
        name, dtype = self.arguments[i].name, self.arguments[i].dtype
        array = value.array if isinstance(value, Placed) else value
        if not isinstance(array, da.Array):
            array = da.from_array(np.asarray(array), chunks=-1)
        if any(math.isnan(extent) for extent in array.shape):
            raise self.refusal(f"{name} has chunks of unknown size; use compute_chunk_sizes()")
        if array.dtype.name != dtype and (dtype, array.dtype.name) != ("bfloat16", "uint16"):
            problem = f"input {name} has type {array.dtype}, but is declared {dtype}"
            raise PipelineError(f"{self.pipeline.name}: {problem}", BAD_TYPE)
        origin = tuple(value.origin) if isinstance(value, Placed) else (0,) * array.ndim
        self.inputs[i] = array
        self.whole[i] = Box(array.shape, origin)

    def _take_origins(self, unplaced: list[int]) -> None:
        """Moves those inputs to their declared origins, and checks what no task would notice."""
        values = [self.scalars.get(i) for i in range(len(self.arguments))]
        for i, box in self.whole.items():
            values[i] = (box.shape, None if i in unplaced else box.origin)
        for i, box in self.whole.items():
            name, axes = self.arguments[i].name, self.arguments[i].traits.axes
            declared = box.origin
            if any(axis.has_origin for axis in axes):
                declared = _native.lay_out(self.pipeline._handle, values)[i][0]
            if i in unplaced:
                self.whole[i] = box = Box(box.shape, declared)
            for a, (extent, start, axis) in enumerate(zip(*box, axes, strict=True)):
                is_aligned = not (start % axis.origin_multiple or extent % axis.extent_multiple)
                if start != declared[a] or not is_aligned:
                    raise PipelineError(
                        f"{self.pipeline.name}: {name} has {extent} elements from {start} along "
                        f"axis {a}, which is not as it is declared",
                        CONSTRAINT_VIOLATED,
                    )

    def refusal(self, reason: str) -> Error:
        return Error(f"{self.pipeline.name} cannot be cut into chunks: {reason}")

    def _query(self, outputs: Mapping[int, Any], any_size: bool = False) -> Layouts:
        values: list[Any] = [self.scalars.get(i) for i in range(len(self.arguments))]
        for i, box in {**{i: self.whole[i] for i in self.inputs}, **outputs}.items():
            values[i] = tuple(box)
        return _native.query(self.pipeline._handle, values, any_size)

    def _kept_whole(self, i: int, box: Box) -> Box:
        def mixed(part: Shape, whole: Shape) -> Shape:
            return tuple(whole[a] if a in self.uncut[i] else n for a, n in enumerate(part))

        return Box(*map(mixed, box, self.whole[i]))

    def step(self, group: list[int], axis: int) -> int:
        """What the outputs' chunks must be multiples of."""
        axes = [self.arguments[i].traits.axes[axis] for i in group]
        return math.lcm(*(n for each in axes for n in (each.origin_multiple, each.extent_multiple)))

    def _rounded(self, group: list[int], chunk: Box) -> Box:
        shape, origin, whole = [], [], self.whole[group[0]]
        for axis, (extent, start) in enumerate(zip(*chunk, strict=True)):
            step, end = self.step(group, axis), start + extent
            start -= start % step
            shape.append(min(end + -end % step, max(end, whole.shape[axis])) - start)
            origin.append(whole.origin[axis] + start)
        return Box(tuple(shape), tuple(origin))

    def _settle(self, group: list[int], chunk: Box) -> tuple[dict[int, Box], Layouts]:
        """The outputs' parts, which grow until the call needs no more of them, and that query."""
        whole: set[int] = set()  # Those outside the group whose old contents are read.
        while True:
            outputs = {}
            for i in self.pipeline._outputs:
                nothing = Box(*[(0,) * self.arguments[i].axes] * 2)
                part = self.whole[i] if i in whole else chunk if i in group else nothing
                outputs[i] = self._kept_whole(i, part)
            layouts, changed = self._query(outputs), False
            for i, part in outputs.items():
                origin, shape, _ = layouts[i]
                if i in self.inputs and 0 not in shape:
                    self._check_inside(i, Box(shape, origin))
                # A declared extent widens one, and so do reads of its old contents.
                wider = {a for a, extent in enumerate(shape) if extent > part.shape[a]}
                if i in self.inputs and i not in group and 0 not in shape and i not in whole:
                    whole.add(i)
                    changed = True
                elif i not in whole and not wider <= self.uncut[i]:
                    self.uncut[i] |= wider
                    changed = True
            if not changed:
                return outputs, layouts

    def needs(self, group: list[int], chunk: Box) -> dict[int, Box]:
        """Every buffer's part in the call that gives a chunk of the outputs in `group`."""
        boxes, layouts = self._settle(group, self._rounded(group, chunk))
        for i in self.inputs:
            if i in boxes:
                continue
            (origin, shape, _), whole = layouts[i], self.whole[i]
            if 0 in shape:  # A boundary condition wants an element even if it reads none.
                axes = self.arguments[i].traits.axes
                least = (axis.extent_multiple for axis in axes)
                shape, origin = tuple(map(min, whole.shape, least)), whole.origin
            boxes[i] = self._kept_whole(i, Box(shape, origin))
            self._check_inside(i, Box(shape, origin))
        return boxes

    def _check_inside(self, i: int, box: Box) -> None:
        for axis, (extent, start, length, first) in enumerate(
            zip(*box, *self.whole[i], strict=True)
        ):
            is_checked = self.arguments[i].traits.axes[axis].is_checked
            if not is_checked and (start < first or start + extent > first + length):
                raise PipelineError(
                    f"{self.pipeline.name}: input {self.arguments[i].name} is needed from {start} "
                    f"to {start + extent - 1} along axis {axis}, but has {length} elements there",
                    OUT_OF_BOUNDS,
                )

    def choose_edges(self, group: list[int], axis: int) -> list[int]:
        """An output axis is cut as the input axis that it runs along is, and else not at all."""
        shape = self.whole[group[0]].shape
        length, origin = shape[axis], (0,) * len(shape)
        if 0 in shape:
            return [0, length]
        point = self.needs(group, Box((1,) * len(shape), origin))
        if any(axis in self.uncut[i] for i in group):
            return [0, length]
        # Near an edge, repeat_image needs the whole axis, so the middle is tried too.
        middle = self.needs(group, Box((1,) * len(shape), tuple(n // 2 for n in shape)))
        line = Box(tuple(n if a == axis else 1 for a, n in enumerate(shape)), origin)
        centred = Box(line.shape, tuple(0 if a == axis else n // 2 for a, n in enumerate(shape)))
        for small, large in (point, self.needs(group, line)), (middle, self.needs(group, centred)):
            for i, array in self.inputs.items():
                for a, chunks in enumerate(array.chunks):
                    if len(chunks) == 1 or large[i].shape[a] <= small[i].shape[a]:
                        continue
                    edges = _edges(chunks)[:-1]
                    if abs(length - sum(chunks)) >= max(chunks) / 2:
                        edges = [edge * length // sum(chunks) for edge in edges]
                    edges = [edge - edge % self.step(group, axis) for edge in edges]
                    return sorted({edge for edge in edges if edge < length} | {length})
        return [0, length]

    def check_worth_cutting(self, group: list[int], tasks: list[dict[int, Box]]) -> None:
        """Refuses a call in which every task would hold all of the largest input."""
        cut = [i for i, array in self.inputs.items() if array.npartitions > 1]
        i = max(cut, key=lambda i: self.inputs[i].nbytes, default=None)
        if i is None or 0 in self.whole[i].shape:
            return
        chunked = [a for a, blocks in enumerate(self.inputs[i].numblocks) if blocks > 1]
        name, output = self.arguments[i].name, self.arguments[group[0]].name
        shape = self.whole[group[0]].shape
        if len(tasks) == 1 and 0 not in shape:  # It may be that the output is just small.
            middle = Box((1,) * len(shape), tuple(extent // 2 for extent in shape))
            tasks = [*tasks, self.needs(group, middle)]
        if any(task[i].shape[a] < self.whole[i].shape[a] for task in tasks for a in chunked):
            return
        reason = f"every chunk of {output} needs all of {name}"
        for j in i, *group:
            if axes := sorted(self.measured[j]):
                which = ("axis " if len(axes) == 1 else "axes ") + " and ".join(map(str, axes))
                reason += f"; the algorithm uses the bounds of {self.arguments[j].name}'s {which}"
        if any(axis.is_checked for axis in self.arguments[i].traits.axes):
            reason += f"; data picks what is read of {name}"
        raise self.refusal(reason)

    def pieces(self, i: int, box: Box) -> Iterator[tuple[Any, Any, Any]]:
        """The key of each block that `box` overlaps, the overlap, and its place in `box`."""
        if 0 in box.shape:
            return
        array, overlaps = self.inputs[i], []
        for chunks, extent, start, first in zip(
            array.chunks, *box, self.whole[i].origin, strict=True
        ):
            edges, low = _edges(chunks), start - first
            blocks = range(bisect_right(edges, low) - 1, bisect_left(edges, low + extent))
            spans = [(k, max(edges[k], low), min(edges[k + 1], low + extent)) for k in blocks]
            overlaps.append(
                [
                    (k, slice(begin - edges[k], end - edges[k]), slice(begin - low, end - low))
                    for k, begin, end in spans
                ]
            )
        for overlap in itertools.product(*overlaps):
            index, part, place = (tuple(each[field] for each in overlap) for field in range(3))
            yield (array.name, *index), part, place


def _apply_to_group(call: Call, group: list[int]) -> dict[int, Any]:
    """For outputs of one shape, which are computed together."""
    pipeline, shape = call.pipeline, call.whole[group[0]].shape
    uncut = None
    while uncut != call.uncut:  # Any chunk may show that an axis cannot be cut.
        uncut = [set(axes) for axes in call.uncut]
        edges = [call.choose_edges(group, axis) for axis in range(len(shape))]
        tasks = {}
        for index in itertools.product(*(range(len(each) - 1) for each in edges)):
            origin = tuple(edges[axis][k] for axis, k in enumerate(index))
            extents = tuple(edges[axis][k + 1] - edges[axis][k] for axis, k in enumerate(index))
            tasks[index] = call.needs(group, Box(extents, origin))
    call.check_worth_cutting(group, list(tasks.values()))

    code = hashlib.sha256(pickle.dumps(pipeline)).hexdigest()
    token = tokenize(code, call.scalars, call.inputs, sorted(call.whole.items()), group)
    name, library = f"{pipeline.name}-{token}", f"library-{token}"
    graph: dict[Any, Any] = {library: pipeline}
    for index, boxes in tasks.items():
        places = []
        keys: list[tuple[Any, ...]] = []
        for i in call.inputs:
            for block, part, place in call.pieces(i, boxes[i]):
                keys.append((f"halo-{token}", *index, len(keys)))
                places.append((i, place))
                graph[keys[-1]] = (partial(_crop, part), block)
        graph[name, *index] = (partial(_compute, call.scalars, boxes, places), library, *keys)

    layers, results = {name: graph}, {}
    depends = {name: {array.name for array in call.inputs.values()}}
    inputs = HighLevelGraph.merge(*(array.dask for array in call.inputs.values()))
    chunks = tuple(tuple(np.diff(each).tolist()) for each in edges)
    for i in group:
        own = f"{call.arguments[i].name}-{i}-{token}"
        picks = {(own, *index): (operator.itemgetter(i), (name, *index)) for index in tasks}
        whole = HighLevelGraph(
            {**inputs.layers, **layers, own: picks}, {**inputs.dependencies, **depends, own: {name}}
        )
        nothing = (0,) * len(shape)
        meta = HOST.empty(None, call.arguments[i].dtype, nothing, nothing)
        results[i] = da.Array(whole, own, chunks, meta=meta)
    return results


def apply(pipeline: Pipeline, values: list[Any], shapes: list[Shape | None]) -> Any:
    if any(values[i] is not None for i in pipeline._outputs if i not in pipeline._in_place):
        raise TypeError(f"{pipeline.name}() takes no outputs along with Dask arrays")
    call = Call(pipeline, values, shapes)
    results: dict[int, Any] = {}
    for i in pipeline._outputs:
        if i not in results:
            group = [j for j in pipeline._outputs if call.whole[j] == call.whole[i]]
            results |= _apply_to_group(call, group)
    outputs = tuple(results[i] for i in pipeline._outputs)
    return outputs[0] if len(outputs) == 1 else outputs
