"""The C half of the package. Axes are in Python's order, and strides count elements."""

from collections.abc import Callable
from typing import Any

VERSION: str

def open_library(
    lookup: Callable[[str], int], argv: str, metadata: str, target: str, /
) -> tuple[object, list[tuple[str, int, int, int, int, Any, bytes | None]]]:
    """A handle, and each argument's name, kind, dimensions, type code, bits, details and sample.

    The details are None, the bytes of a scalar's default, or the fields of a buffer's `Traits`. The
    sample is the bytes of a value that a scalar may have.
    """

def target(library: object, /) -> str:
    """With several, this makes the choice among them."""

def run(library: object, values: list[object], stream: int, wait: bool, /) -> None:
    """A buffer's value is a DLPack capsule or has the buffer protocol, or is (that, origin)."""

def query(
    library: object, values: list[object], any_size: bool, /
) -> list[tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...]]]:
    """The origin, shape and strides that each argument needs.

    A buffer's value may also be (shape, origin), and an output's None, to have its shape chosen.
    With `any_size`, outputs too large for one call still get their shapes.
    """

def lay_out(
    library: object, values: list[object], /
) -> list[tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...]]]:
    """As `query`, but a buffer with constraints or checked reads keeps the shape that it has."""

def link(objects: list[bytes], parent: object | None, /) -> object:
    """A handle to objects that stay loaded. `parent` is an earlier one, for what they import."""

def address(linked: object, name: str, /) -> int:
    """Links what the symbol needs. Raises ValueError if that fails."""
