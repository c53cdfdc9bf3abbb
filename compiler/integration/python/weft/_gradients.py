"""Compiles a pipeline's gradients when they are first needed.

Each has a name, which says how to make it again: the key of its pipeline, and then for each
derivative its kind and its flags. So a graph that was saved or cached can call it.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from ._compile import TEXT_NAME, compile_recipe, gradient_source
from ._errors import Error
from ._operator import Layout, Placement, lay_out, operand_arguments
from ._pipeline import SCALAR, Pipeline, by_key

Groups = list[list[tuple[int, int]]]  # Of arrays' axes, as (position, axis).

_groups: dict[str, Groups] = {}


class Gradient(NamedTuple):
    """Of the named pipeline, by the operands at these positions."""

    name: str
    wanted: tuple[int, ...]
    same: str  # The value of --same.

    def named(self, kind: str, seeded: Sequence[int] = ()) -> str:
        numbers = ",".join(map(str, self.wanted)), ",".join(map(str, seeded))
        return f"{self.name} {kind}:{numbers[0]}:{self.same}:{numbers[1]}"


@cache
def _derived(forward: Pipeline, step: str) -> Pipeline:
    kind, wanted, same, seeded = step.split(":")
    if not forward._recipe:
        raise Error(
            f"{forward.name} was loaded without its source, so it has no gradient; use "
            "weft.compile, or detach the arrays"
        )
    operands = operand_arguments(forward)
    flags = ["--gradient", ",".join(operands[int(i)].name for i in wanted.split(","))]
    flags += ["--same", same] if same else []
    if kind == "gradient":
        outputs = [forward._arguments[forward._outputs[int(i)]].name for i in seeded.split(",")]
        flags += ["--of", ",".join(outputs)]
    else:
        flags += ["--pass", "forward"]
    text = gradient_source(forward._recipe, flags)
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


def equal_axes(name: str, layouts: Sequence[Layout | None]) -> Groups:
    """The axes that have had equal ranges in every call so far.

    A gradient that may count on those needs few guards. The groups only ever split, so it is
    compiled again a few times at most.
    """
    if name not in _groups:
        pipeline = resolve(name)
        order = pipeline._operands + pipeline._outputs
        # An argument has one shape, though it is both operand and result, or is a tuple.
        names = [pipeline._arguments[i].name.partition(".")[0] for i in order]
        firsts = [p for p, each in enumerate(names) if names.index(each) == p]
        _groups[name] = [[(p, a) for p in firsts for a in range(pipeline._arguments[order[p]].axes)]]
    split: Groups = []
    for group in _groups[name]:
        parts: dict[tuple[int, int], list[tuple[int, int]]] = {}
        for position, axis in group:
            if layout := layouts[position]:
                parts.setdefault((layout.origin[axis], layout.shape[axis]), []).append((position, axis))
        split += [part for part in parts.values() if len(part) > 1]
    _groups[name] = split
    return split


def gradient_for(name: str, wanted: Sequence[int], groups: Groups) -> Gradient:
    pipeline = resolve(name)
    arguments = [pipeline._arguments[i] for i in pipeline._operands + pipeline._outputs]

    def dimension(position: int, axis: int) -> str:
        return f"{arguments[position].name.partition('.')[0]}.{arguments[position].axes - 1 - axis}"

    same = ",".join("=".join(dimension(*member) for member in group) for group in groups)
    return Gradient(name, tuple(wanted), same)


def kept_results(gradient: Gradient) -> list[int]:
    """The positions, among the forward half's results, of what the backward half takes too."""
    pipeline = resolve(gradient.name)
    forward, backward = resolve(gradient.named("forward")), resolve(gradient.named("backward"))
    names = [forward._arguments[i].name for i in forward._outputs]
    first = len(pipeline._operands) + len(pipeline._outputs)
    return [names.index(a.name) for a in backward._arguments[first : backward._input_count]]


def backward_placement(
    name: str, wanted: Sequence[int], layouts: Sequence[Layout | None], shapes: Sequence[Any]
) -> Placement:
    """`layouts` is for the gradient's operands, and `shapes` for the forward operands."""
    pipeline = resolve(name)
    origins = tuple(layout.origin if layout else None for layout in layouts)
    results = tuple(() if pipeline._arguments[i].kind == SCALAR else shapes[i] for i in wanted)
    return Placement(origins + tuple(origins[i] for i in wanted), results)
