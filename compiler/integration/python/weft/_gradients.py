"""Compiles a pipeline's gradients when they are first needed.

Each has a name, which says how to make it again: the key of its pipeline, and then for each
derivative its kind and its flags. So a graph that was saved or cached can call it.
"""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from ._compile import TEXT_NAME, compile_recipe, gradient_source
from ._errors import Error
from ._operator import Layout, Placement, lay_out, operand_arguments
from ._pipeline import Pipeline, by_key

EQUAL = re.compile(r"^# The gradient by (\w+) equals that by (\w+)\.$", re.M)


class Group(NamedTuple):
    """Axes with equal ranges."""

    axes: list[tuple[int, int]]  # Each is an array's position, and an axis of it.
    starts_at_zero: bool


_groups: dict[str, list[Group]] = {}


class Gradient(NamedTuple):
    """Of the named pipeline, by the operands at these positions."""

    name: str
    wanted: tuple[int, ...]
    same: str  # The value of --same.
    # Other operands, each with the one whose gradient it shares.
    twins: tuple[tuple[int, int], ...]

    def named(self, kind: str, seeded: Sequence[int] = ()) -> str:
        numbers = ",".join(map(str, self.wanted)), ",".join(map(str, seeded))
        return f"{self.name} {kind}:{numbers[0]}:{self.same}:{numbers[1]}"


@cache
def _source(forward: Pipeline, wanted: str, same: str, seeded: str) -> str:
    """Of the whole gradient of the seeded results, or of the pair if there are none."""
    if not forward._recipe:
        raise Error(
            f"{forward.name} was loaded without its source, so it has no gradient; use "
            "weft.compile, or detach the arrays"
        )
    operands = operand_arguments(forward)
    flags = ["--gradient", ",".join(operands[int(i)].name for i in wanted.split(","))]
    flags += ["--same", same] if same else []
    if seeded:
        outputs = [forward._arguments[forward._outputs[int(i)]].name for i in seeded.split(",")]
        flags += ["--of", ",".join(outputs)]
    else:
        flags += ["--pass", "forward"]
    return gradient_source(forward._recipe, flags)


@cache
def _derived(forward: Pipeline, step: str) -> Pipeline:
    kind, *request = step.split(":")
    text = _source(forward, *request)
    assert forward._recipe
    if kind == "forward" and "kept_0" not in text:
        return forward  # It has the schedule that its author chose.
    words = ("-g", f"{forward.name}_{kind}")
    recipe = forward._recipe._replace(source=TEXT_NAME, text=text, words=words, folders=())
    return compile_recipe(recipe, (), forward._link)


@cache
def resolve(name: str) -> Pipeline:
    rest, _, step = name.rpartition(" ")
    if rest:
        return _derived(resolve(rest), step)
    if name not in by_key:
        raise Error(f"the pipeline {name} is not in this process; compile or load it first")
    return by_key[name]


def layouts_of(name: str, operands: tuple[Any, ...], placement: Placement) -> list[Any]:
    """As `lay_out`. The forward half of a pair takes the placement of its pipeline."""
    pipeline, (rest, _, step) = resolve(name), name.rpartition(" ")
    if not step.startswith("forward:") or pipeline is resolve(rest):
        return lay_out(pipeline, operands, placement)
    plain = layouts_of(rest, operands, placement)
    kept = (None,) * (len(operands) + len(pipeline._outputs) - len(plain))
    origins = tuple(layout and layout.origin for layout in plain)
    shapes = tuple(layout.shape for layout in plain[len(operands) :])
    return lay_out(pipeline, operands, Placement(origins + kept, shapes + kept))


def equal_axes(name: str, layouts: Sequence[Layout | None]) -> list[Group]:
    """The axes that have had equal ranges, or have started at 0, in every call so far.

    A gradient that may count on those needs few guards. The groups only ever split, so it is
    compiled again a few times at most.
    """
    if name not in _groups:
        pipeline = resolve(name)
        order = pipeline._operands + pipeline._outputs
        # An argument has one shape, though it is both operand and result, or is a tuple.
        names = [pipeline._arguments[i].name.partition(".")[0] for i in order]
        firsts = [p for p, each in enumerate(names) if names.index(each) == p]
        axes = [(p, a) for p in firsts for a in range(pipeline._arguments[order[p]].axes)]
        _groups[name] = [Group(axes, True)]
    split = []
    for group in _groups[name]:
        parts: dict[tuple[int, int], list[tuple[int, int]]] = {}
        for position, axis in group.axes:
            if layout := layouts[position]:
                parts.setdefault((layout.origin[axis], layout.shape[axis]), []).append(
                    (position, axis)
                )
        split += [Group(part, group.starts_at_zero and not key[0]) for key, part in parts.items()]
    _groups[name] = [group for group in split if group.starts_at_zero or len(group.axes) > 1]
    return _groups[name]


def gradient_for(name: str, wanted: Sequence[int], groups: list[Group]) -> Gradient:
    pipeline = resolve(name)
    arguments = [pipeline._arguments[i] for i in pipeline._operands + pipeline._outputs]

    def dimension(position: int, axis: int) -> str:
        return f"{arguments[position].name.partition('.')[0]}.{arguments[position].axes - 1 - axis}"

    same = ",".join(
        "=".join(dimension(*member) for member in group.axes) + "@0" * group.starts_at_zero
        for group in groups
    )
    positions = {arguments[i].name: i for i in wanted}
    twins = {}
    for pair in EQUAL.findall(_source(pipeline, ",".join(map(str, wanted)), same, "")):
        later, earlier = (positions[each] for each in pair)
        axes = range(arguments[later].axes)
        if axes and all(any({(later, a), (earlier, a)} <= {*g.axes} for g in groups) for a in axes):
            twins[later] = earlier
    return Gradient(name, tuple(i for i in wanted if i not in twins), same, tuple(twins.items()))


def kept_results(gradient: Gradient) -> list[int]:
    """The positions, among the forward half's results, of what the backward half takes too."""
    pipeline = resolve(gradient.name)
    forward, backward = resolve(gradient.named("forward")), resolve(gradient.named("backward"))
    names = [forward._arguments[i].name for i in forward._outputs]
    first = len(pipeline._operands) + len(pipeline._outputs)
    return [names.index(a.name) for a in backward._arguments[first : backward._input_count]]


def float_results(pipeline: Pipeline) -> list[int]:
    return [k for k, i in enumerate(pipeline._outputs) if "float" in pipeline._arguments[i].dtype]


def seed_type(pipeline: Pipeline, result: int) -> str:
    dtype = pipeline._arguments[pipeline._outputs[result]].dtype
    return dtype if "float" in dtype else "float32"


def backward_call(
    gradient: Gradient, seeded: Sequence[int] | None, layouts: list[Any], shapes: Sequence[Any]
) -> tuple[str, Placement]:
    """The name and the placement of the backward half, or else of the gradient of those results.

    `layouts` is for the forward call's operands and results, and `shapes` for its operands.
    """
    origins = [layout and layout.origin for layout in layouts]
    if seeded is None:
        results = origins[len(shapes) :]
        origins += [results[i] if i < len(results) else None for i in kept_results(gradient)]
    origins += [origins[i] for i in gradient.wanted]
    name = gradient.named("backward") if seeded is None else gradient.named("gradient", seeded)
    return name, Placement(tuple(origins), tuple(shapes[i] for i in gradient.wanted))
