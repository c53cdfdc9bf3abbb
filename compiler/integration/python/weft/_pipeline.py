"""A loaded pipeline as a Python callable."""

import ctypes
import hashlib
import math
import operator
import os
import struct
import sys
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _native
from ._arrays import DASK, HOST, Host, Placed, Shape, Tracer, find_library, libraries
from ._errors import CONSTRAINT_VIOLATED, UNALIGNED, Error, PipelineError
from ._library import Paths, open_library, shared_paths

if TYPE_CHECKING:
    from ._compile import Recipe

NUMBERS = (float, int, bool)
SCALAR, INPUT, OUTPUT = range(3)
TYPE_NAMES = {0: "int", 1: "uint", 2: "float", 4: "bfloat"}
HANDLE = 3
POINTER = "pointer"
CTYPES_POINTERS = (
    ctypes._Pointer,
    ctypes._CFuncPtr,  # type: ignore[attr-defined]
    ctypes.Array,
    ctypes.c_void_p,
    ctypes.c_char_p,
    ctypes.c_wchar_p,
    type(ctypes.byref(ctypes.c_int())),
)


class Axis(NamedTuple):
    has_origin: bool = False  # A declared one, other than the 0 that a declared extent implies.
    is_checked: bool = False
    origin_multiple: int = 1
    extent_multiple: int = 1


class Traits(NamedTuple):
    is_in_place: bool
    alignment: int
    axes: list[Axis]


class Argument(NamedTuple):
    name: str
    kind: int
    axes: int
    dtype: str
    default: bool | int | float | None
    traits: Traits
    sample: bool | int | float  # Stands in for a scalar whose value is not known yet.


def _number(value: bytes, dtype: str) -> Any:
    if dtype == "bfloat16":
        return struct.unpack("<f", bytes(2) + value)[0]
    return np.frombuffer(value, dtype)[0].item()


def _argument(
    name: str, kind: int, axes: int, code: int, bits: int, details: Any, sample: bytes | None
) -> Argument:
    dtype = "bool" if bits == 1 else POINTER if code == HANDLE else f"{TYPE_NAMES[code]}{bits}"
    default, traits = None, Traits(False, 1, [Axis()] * axes)
    if isinstance(details, bytes):
        default = _number(details, dtype)
    elif details:
        traits = Traits(details[0], details[1], [Axis(*axis) for axis in details[2]])
    return Argument(
        name, kind, axes, dtype, default, traits, _number(sample, dtype) if sample else 1
    )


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


@cache
def _framework(name: str) -> Any:
    return import_module("." + name, __package__)


class Pipeline:
    """A compiled pipeline, from `weft.compile` or `weft.load`. It can be pickled."""

    __module__ = "weft"

    def __init__(
        self,
        library: bytes | str,
        name: str | None = None,
        link: Paths = (),
        recipe: "Recipe | None" = None,
    ) -> None:
        self._link = shared_paths(link)
        self._recipe = recipe
        try:
            self._library = opened = open_library(library, name, self._link)
            self._handle, rows = _native.open_library(
                opened.lookup, *(opened.name + end for end in ("_argv", "_metadata", "_target"))
            )
        except ValueError as problem:
            what = library if isinstance(library, str) else "the library"
            raise Error(f"cannot load {what}: {problem}") from None
        self.name: str = opened.name
        self._arguments = [_argument(*row) for row in rows]
        listed = list(enumerate(self._arguments))
        self._buffers = [i for i, a in listed if a.kind != SCALAR]
        self._outputs = [i for i, a in listed if a.kind == OUTPUT]
        self._halves = [i for i, a in listed if a.kind == SCALAR and a.dtype.endswith("float16")]
        self._pointers = [i for i, a in listed if a.dtype == POINTER]
        self._in_place = [i for i, a in listed if a.traits.is_in_place]
        self._input_count = len(listed) - len(self._outputs)
        self._no_outputs = [None] * len(self._outputs)
        self._reals = [i for i, a in listed if a.kind == SCALAR and "float" in a.dtype]
        self._scalars = [i for i, a in listed if a.kind == SCALAR]
        # As an operator, it takes the old contents of what it updates in place too.
        self._operands = [*range(self._input_count), *self._in_place]
        self._differentiable = [
            p for p, i in enumerate(self._operands) if "float" in self._arguments[i].dtype
        ]
        contents = (
            opened.portable if isinstance(opened.portable, bytes) else opened.portable.encode()
        )
        identity = contents + repr((self.name, self._link, recipe)).encode()
        self._key = f"{self.name}_{hashlib.sha256(identity).hexdigest()[:12]}"
        by_key.setdefault(self._key, self)

    @property
    def target(self) -> str:
        """Of several, the one that this process uses. Asking makes that choice, as a call does."""
        return _native.target(self._handle)

    @property
    def op(self) -> Any:
        """The PyTorch operator. It takes the inputs, then any `inout` buffers, and changes none."""
        from ._torch import operator_of

        return operator_of(self._key).default

    def __reduce__(self) -> tuple[object, ...]:
        return Pipeline, (self._library.portable, self.name, self._link, self._recipe)

    def __repr__(self) -> str:
        def declared(a: Argument) -> str:
            text = f"{'inout ' * a.traits.is_in_place}{a.name}: {a.dtype}"
            if a.kind != SCALAR:
                return f"{text}[{','.join(':' * a.axes)}]"
            return text if a.default is None else f"{text} = {a.default}"

        def listed(arguments: list[Argument]) -> str:
            return ", ".join(map(declared, arguments))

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

        Inputs are given in order or by name, and a scalar with a default may be left out. Outputs
        are allocated unless they follow the inputs or are in `out`; `shape` then sets their shape.
        One that is updated in place must be given. CUDA work goes on `stream`, by default the
        current one of the arrays' library.
        """
        if named or len(arguments) != self._input_count or self._in_place:
            given = self._bind(arguments, named, out)
        elif out is None:
            given = [*arguments, *self._no_outputs]
        elif isinstance(out, tuple | list) or len(self._outputs) > 1:
            given = self._bind(arguments, named, out)
        else:
            given = [*arguments, out]
        torch = sys.modules.get("torch")
        if torch and torch.compiler.is_compiling():
            from ._torch import call_compiling

            return self._returned(call_compiling(self, given, self._shapes(shape)))
        for value in given:
            value = value.array if type(value) is Placed else value
            if value is None or type(value) in NUMBERS:
                continue
            library = libraries.get(type(value)) or find_library(value)
            if library and library.is_traced(value):
                if stream is not None:
                    raise TypeError(f"{self.name}() is traced, so its library chooses the stream")
                module = _framework("_jax" if type(library) is Tracer else "_torch")
                return self._returned(module.call(self, given, self._shapes(shape)))
        return self._call(given, shape, stream)

    def _returned(self, outputs: Sequence[Any]) -> Any:
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _native_values(self, given: Sequence[Any]) -> list[Any]:
        values = list(given)
        for i in self._halves:
            values[i] = _half_bits(values[i], self._arguments[i].dtype)
        for i in self._pointers:
            values[i] = self._address(i, values[i])
        return values

    def _call(self, given: list[Any], shape: Any = None, stream: Any = None) -> Any:
        """`given` has a value for each argument, and None for an output to allocate."""
        try:
            return self._run(given.copy(), shape, stream)
        except PipelineError as error:
            return self._retry(error, given, shape, stream)

    def _retry(self, error: PipelineError, given: list[Any], shape: Any, stream: Any) -> Any:
        """Copies the tensors whose layout has been refused, as any operator of PyTorch would."""
        if error.code in (CONSTRAINT_VIOLATED, UNALIGNED) and "torch" in sys.modules:
            outputs = _framework("_torch_calls").call_on_copies(
                self, given, self._shapes(shape), stream
            )
            if outputs is not None:
                return self._returned(outputs)
        raise error

    def _run(self, given: list[Any], shape: Any, stream: Any) -> Any:
        values = self._native_values(given)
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
                dtype, alignment = self._arguments[i].dtype, self._arguments[i].traits.alignment
                given[i] = array = maker.empty(like, dtype, extents, strides, alignment)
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
        return self._returned(given[self._input_count :])

    def _bind(self, arguments: tuple[Any, ...], named: dict[str, Any], out: Any) -> list[Any]:
        names = [argument.name for argument in self._arguments]
        if len(arguments) > len(names):
            raise TypeError(f"{self.name}() takes only {', '.join(names)}")
        pairs = list(named.items())
        if out is not None:
            outputs = out if isinstance(out, tuple | list) else [out]
            if len(outputs) != len(self._outputs):
                raise TypeError(f"{self.name}() has {len(self._outputs)} outputs")
            for i, value in zip(self._outputs, outputs, strict=True):
                if value is not None or i not in self._in_place:
                    pairs.append((names[i], value))
        bound = dict(zip(names, arguments, strict=False))
        for name, value in pairs:
            if name in bound:
                raise TypeError(f"{self.name}() was given {name} twice")
            if name not in names:
                raise TypeError(f"{self.name}() has no argument {name}, only {', '.join(names)}")
            bound[name] = value
        inputs = self._arguments[: self._input_count]
        lacking = [a.name for a in inputs if a.name not in bound and a.default is None]
        lacking += [names[i] for i in self._in_place if bound.get(names[i]) is None]
        if lacking:
            raise TypeError(f"{self.name}() needs {', '.join(lacking)}")
        return [bound.get(a.name, a.default) for a in self._arguments]

    def _address(self, i: int, pointer: Any) -> int:
        if pointer is None:
            return 0
        if isinstance(pointer, CTYPES_POINTERS):
            return ctypes.cast(pointer, ctypes.c_void_p).value or 0
        try:
            return operator.index(pointer)
        except TypeError:
            wanted = f"{self._arguments[i].name} takes an int, None or a ctypes pointer"
            raise TypeError(f"{self.name}: {wanted}, not {type(pointer)}") from None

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


# So that a graph, which can only hold text, can name a pipeline.
by_key: dict[str, Pipeline] = {}


def load(library: str | os.PathLike[str], name: str | None = None, *, link: Paths = ()) -> Pipeline:
    """Loads a pipeline from the compiler's `.a` or `.o`, or from a shared library made of one.

    It needs neither Weft's compiler nor C's. `name` picks a function if the library has several.
    `link` names shared libraries with its extern functions.
    """
    return Pipeline(os.fspath(library), name, link)
