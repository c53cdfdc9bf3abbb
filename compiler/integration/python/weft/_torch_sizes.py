"""Finds the shapes of a pipeline's results in terms of PyTorch's symbolic sizes.

It tries other sizes, which proves nothing, so each call in a graph checks what was promised.
"""

from typing import Any

import torch

from ._arrays import is_dense
from ._errors import Error
from ._gradients import layouts_of
from ._operator import Layout, Placement


def mapped(value: Any, change: Any) -> Any:
    """With each symbolic size in it changed."""
    if isinstance(value, torch.SymInt):
        return change(value)
    if not isinstance(value, tuple):
        return value
    items = [mapped(item, change) for item in value]
    return Placement(*items) if isinstance(value, Placement) else tuple(items)


def hint_of(size: Any) -> int:
    return int(size if size.node.hint is None else size.node.hint)


def _gains(name: str, sizes: Any, hint: int, step: int, usual: list[Layout]) -> Any:
    """What each extent of the results gains, if the sizes that have this hint gain `step`."""
    moved = mapped(sizes, lambda size: hint_of(size) + step * (hint_of(size) == hint))
    try:
        layouts = layouts_of(name, *moved)[-len(usual) :]
    except Error:
        return None
    if any(0 in layout.shape for layout in layouts):
        return None
    pairs = list(zip(layouts, usual, strict=True))
    if any(a.origin != b.origin or not is_dense(a.shape, a.strides) for a, b in pairs):
        return []
    return [[m - n for m, n in zip(a.shape, b.shape, strict=True)] for a, b in pairs]


def _following(name: str, sizes: Any, hint: int, usual: list[Layout]) -> list[list[bool]] | None:
    """Which extents of the results move with the sizes that have this hint. None unless each either
    does so exactly, or stays."""
    first = _gains(name, sizes, hint, 1, usual)
    if not first:
        return None
    follows = [[gain == 1 for gain in row] for row in first]
    # The long steps find a quotient or a minimum. A pipeline may refuse sizes that are too small.
    for step in 1, 6, hint + 67, -(hint // 2):
        gains = _gains(name, sizes, hint, step, usual)
        if gains != [[step * each for each in row] for row in follows] and (
            step > 0 or gains is not None
        ):
            return None
    return follows


def symbolic_shapes(name: str, sizes: Any, usual: list[Layout]) -> list[list[Any]]:
    """The results' shapes in terms of symbolic sizes. A size that they follow in any other way is
    fixed, so that another value of it compiles the graph again."""
    groups: dict[int, list[Any]] = {}
    mapped(sizes, lambda size: groups.setdefault(hint_of(size), []).append(size))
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
