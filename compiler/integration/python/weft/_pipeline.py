"""A loaded pipeline as a Python callable."""

import ctypes
import math
import os
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

from . import _native
from ._arrays import DASK, HOST, Host, Placed, Shape, find_library, libraries
from ._errors import Error
from ._library import open_library

SCALAR, INPUT, OUTPUT = range(3)
TYPE_NAMES = {0: "int", 1: "uint", 2: "float", 3: "handle", 4: "bfloat"}


class Argument(NamedTuple):
    name: str
    kind: int
    axes: int
    dtype: str


def _half_bits(value: float, dtype: str) -> int:
    """Rounds once, to nearest even."""
    value = float(value)
    half = dtype == "float16"
    if not half and math.isfinite(value):
        step = 2.0 ** max(math.frexp(value)[1] - 8, -133)
        value = math.copysign(round(value / step) * step, value)
    try:
        packed = struct.pack("<e" if half else "<f", value)
    except OverflowError:
        return _half_bits(math.copysign(math.inf, value), dtype)
    return int.from_bytes(packed[-2:], "little")


class Pipeline:
    """A compiled pipeline, from `weft.compile` or `weft.load`. It can be pickled."""

    __module__ = "weft"

    def __init__(self, library: bytes | str, name: str | None = None) -> None:
        try:
            self._library = opened = open_library(library, name)
            self._handle, rows = _native.open_library(
                opened.lookup, *(opened.name + end for end in ("_argv", "_metadata", "_target"))
            )
        except ValueError as problem:
            what = library if isinstance(library, str) else "the library"
            raise Error(f"cannot load {what}: {problem}") from None
        self.name: str = opened.name
        self._arguments = [
            Argument(label, kind, axes, "bool" if bits == 1 else f"{TYPE_NAMES[code]}{bits}")
            for label, kind, axes, code, bits in rows
        ]
        listed = list(enumerate(self._arguments))
        self._buffers = [i for i, a in listed if a.kind != SCALAR]
        self._outputs = [i for i, a in listed if a.kind == OUTPUT]
        self._halves = [i for i, a in listed if a.kind == SCALAR and a.dtype.endswith("float16")]
        self._input_count = len(listed) - len(self._outputs)
        self._no_outputs = [None] * len(self._outputs)

    @property
    def target(self) -> str:
        """Of several, the one that this process uses. Asking makes that choice, as a call does."""
        return _native.target(self._handle)

    def __reduce__(self) -> tuple[object, ...]:
        return Pipeline, (self._library.portable, self.name)

    def __repr__(self) -> str:
        def listed(arguments: list[Argument]) -> str:
            return ", ".join(
                f"{a.name}: {a.dtype}" + ("" if a.kind == SCALAR else f"[{','.join(':' * a.axes)}]")
                for a in arguments
            )

        inputs, outputs = self._arguments[: self._input_count], self._arguments[self._input_count :]
        return f"<weft.Pipeline {self.name}({listed(inputs)}) -> ({listed(outputs)})>"

    def __call__(
        self,
        /,
        *arguments: Any,
        out: Any = None,
        shape: Sequence[int] | Sequence[Sequence[int] | None] | None = None,
        stream: Any = None,
        **named: Any,
    ) -> Any:
        """Runs the pipeline, and returns its output, or a tuple if it has several.

        Inputs are given in order or by name. Outputs are allocated unless they follow the inputs or
        are in `out`; `shape` then sets their shape. CUDA work goes on `stream`, by default the
        current one of the arrays' library.
        """
        if named or len(arguments) != self._input_count:
            given = self._bind(arguments, named, out)
        elif out is None:
            given = [*arguments, *self._no_outputs]
        elif isinstance(out, tuple | list) or len(self._outputs) > 1:
            given = self._bind(arguments, named, out)
        else:
            given = [*arguments, out]
        values = given.copy()
        for i in self._halves:
            values[i] = _half_bits(values[i], self._arguments[i].dtype)

        # New outputs are like the first array on a device, or else the first array.
        like, maker, current, waits = None, HOST, None, False
        found: list[tuple[int, Host, Any]] = []
        missing = []
        for i in self._buffers:
            array = given[i]
            if array is None and i >= self._input_count:
                missing.append(i)
                continue
            if type(array) is Placed:
                array = array.array
            library = libraries.get(type(array)) or self._find_library(i, array)
            if library is DASK:
                from ._dask import apply

                return apply(self, values, self._shapes(shape))
            if current is None and ((current := library.stream(array)) is not None or like is None):
                like, maker = array, library
            waits |= library.waits
            found.append((i, library, array))
        elsewhere = []  # Arrays whose library is using another stream than the call's.
        if stream is None:
            stream = current or 0
            for _, library, array in found:
                own = None if library is maker else library.stream(array)
                if own is not None and own != stream:
                    elsewhere.append((library, array, own))
        else:
            stream = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
            waits = False
        for i, library, array in found:
            values[i] = library.export(array, stream)
            if i >= self._input_count:
                library.will_write(array)
            if array is not given[i]:
                values[i] = (values[i], tuple(given[i].origin))
                given[i] = array

        if shape is not None:
            if not missing:
                raise TypeError(f"{self.name}() was given both its outputs and a shape")
            for i, wanted in zip(self._outputs, self._shapes(shape), strict=True):
                if wanted is not None and i in missing:
                    values[i] = (wanted, None)
        if missing:
            layouts = _native.query(self._handle, values, False)
            for i in missing:
                origin, extents, strides = layouts[i]
                if values[i] is not None:
                    extents = values[i][0]  # The runtime refuses it if another is declared.
                given[i] = array = maker.empty(like, self._arguments[i].dtype, extents, strides)
                library = libraries.get(type(array)) or self._find_library(i, array)
                values[i] = library.export(array, stream)
                if any(origin):
                    values[i] = (values[i], origin)
        for library, array, own in elsewhere:
            library.order(array, own, stream)
        try:
            _native.run(self._handle, values, stream, waits)
        finally:
            for library, array, own in elsewhere:
                library.order(array, stream, own)
        return given[-1] if len(self._outputs) == 1 else tuple(given[self._input_count :])

    def _bind(self, arguments: tuple[Any, ...], named: dict[str, Any], out: Any) -> list[Any]:
        names = [argument.name for argument in self._arguments]
        if len(arguments) > len(names):
            raise TypeError(f"{self.name}() takes only {', '.join(names)}")
        pairs = list(named.items())
        if out is not None:
            outputs = out if isinstance(out, tuple | list) else [out]
            if len(outputs) != len(self._outputs):
                raise TypeError(f"{self.name}() has {len(self._outputs)} outputs")
            pairs += zip(names[self._input_count :], outputs, strict=True)
        bound = dict(zip(names, arguments, strict=False))
        for name, value in pairs:
            if name in bound:
                raise TypeError(f"{self.name}() was given {name} twice")
            if name not in names:
                raise TypeError(f"{self.name}() has no argument {name}, only {', '.join(names)}")
            bound[name] = value
        if lacking := [name for name in names[: self._input_count] if name not in bound]:
            raise TypeError(f"{self.name}() needs {', '.join(lacking)}")
        return [bound.get(name) for name in names]

    def _find_library(self, i: int, array: object) -> Host:
        if library := find_library(array):
            return library
        name = self._arguments[i].name
        raise TypeError(f"{self.name}: {name} takes an array, not {type(array)}")

    def _shapes(self, shape: Any) -> list[Shape | None]:
        """One for each output."""
        if shape is None:
            return [None] * len(self._outputs)
        shape = tuple(shape) if hasattr(shape, "__iter__") else (shape,)
        if all(hasattr(extent, "__index__") for extent in shape):
            return [shape] * len(self._outputs)
        if len(shape) != len(self._outputs):
            raise TypeError(f"{self.name}() has {len(self._outputs)} outputs")
        return [None if each is None else tuple(each) for each in shape]

    def _measured_axes(self) -> list[set[int]] | None:
        """For each argument, the axes whose bounds the algorithm uses as values, if it is known."""
        address = self._library.lookup(self.name + "_measured")
        if not address:
            return None
        masks = ctypes.string_at(address, len(self._arguments))
        return [
            {a.axes - 1 - d for d in range(a.axes) if mask >> d & 1}
            for a, mask in zip(self._arguments, masks, strict=True)
        ]


def load(library: str | os.PathLike[str], name: str | None = None) -> Pipeline:
    """Loads a pipeline from the compiler's `.a` or `.o`, or from a shared library made of one.

    It needs neither Weft's compiler nor C's. `name` picks a function if the library has several.
    """
    return Pipeline(os.fspath(library), name)
