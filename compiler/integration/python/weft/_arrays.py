"""What a call needs from each array library: its memory, its current stream, and new arrays.

No library but NumPy is imported until one of its arrays is passed.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Shape = tuple[int, ...]

DLPACK_CUDA = (2, 13)
LEGACY_STREAM = 1  # DLPack's name for the null stream.


@dataclass(frozen=True)
class Placed:
    """An array whose first element is at the coordinates `origin`, given in the array's order."""

    array: Any
    origin: Sequence[int]


def _storage(shape: Shape, strides: Shape) -> tuple[int, int]:
    """The elements that a layout spans, and how many of them come before its first."""
    reaches = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    return 1 + sum(map(abs, reaches)), -sum(min(reach, 0) for reach in reaches)


def widen_strides(needed: Shape, strides: Shape, shape: Shape) -> Shape:
    """Strides for another shape, with the axes nested in the same order."""
    order = sorted(range(len(shape)), key=lambda a: (abs(strides[a]), needed[a] > 1, -a))
    result, reach = list(strides), 1
    for axis in order:
        if abs(result[axis]) < reach:
            result[axis] = reach
        reach = abs(result[axis]) * max(shape[axis], 1)
    return tuple(result)


def is_dense(shape: Shape, strides: Shape) -> bool:
    step = 1
    for axis in range(len(shape) - 1, -1, -1):
        if strides[axis] != step and shape[axis] > 1:
            return 0 in shape
        step *= shape[axis]
    return True


class Host:
    """NumPy's arrays, and whatever else has the buffer protocol."""

    waits = False  # Whether a call must finish first, as the library's stream is not known.

    def stream(self, array: Any) -> int | None:
        """The stream that the library is now using for this array, or None on the host."""
        return None

    def is_traced(self, array: Any) -> bool:
        """Whether the library must see the call as an operator, to differentiate or record it."""
        return False

    def export(self, array: Any, stream: int) -> object:
        return array

    def order(self, array: Any, first: int, then: int) -> None:
        """Has the stream `then` wait for what is now on `first`, unless `waits` sees to that."""

    def will_write(self, array: Any) -> None:
        """Tells the library that the array's values change."""

    def empty(self, like: Any, dtype: str, shape: Shape, strides: Shape, alignment: int = 1) -> Any:
        """`alignment` is in bytes, and holds on the host."""
        # NumPy has bfloat16 only once ml_dtypes has added it.
        if dtype == "bfloat16" and "ml_dtypes" not in sys.modules:
            dtype = "uint16"
        if is_dense(shape, strides) and (alignment == 1 or 0 in shape):
            return np.empty(shape, dtype)
        count, before = _storage(shape, strides)
        size = np.dtype(dtype).itemsize
        memory = np.empty(count * size + alignment - 1, np.uint8)
        start = before * size
        start += -(memory.ctypes.data + start) % alignment
        return np.ndarray(shape, dtype, memory.data, start, [s * size for s in strides])


class NumPy(Host):
    def export(self, array: Any, stream: int) -> object:
        dtype = array.dtype
        return array.view(np.uint16) if dtype.kind == "V" and dtype.name == "bfloat16" else array


class DLPack(Host):
    """Any library with `__dlpack__`, such as JAX."""

    waits = True

    def stream(self, array: Any) -> int | None:
        return 0 if array.__dlpack_device__()[0] in DLPACK_CUDA else None

    def export(self, array: Any, stream: int) -> object:
        on = {} if self.stream(array) is None else {"stream": stream or LEGACY_STREAM}
        try:
            return array.__dlpack__(max_version=(1, 0), **on)
        except TypeError:
            return array.__dlpack__(**on)

    def empty(self, like: Any, dtype: str, shape: Shape, strides: Shape, alignment: int = 1) -> Any:
        if self.stream(like) is None:
            return super().empty(like, dtype, shape, strides, alignment)
        if not hasattr(like, "__array_namespace__"):
            raise TypeError(f"cannot make an array like a {type(like).__name__}, so pass out=")
        space = like.__array_namespace__()
        return space.empty(shape, dtype=getattr(space, dtype), device=like.device)


class CuPy(DLPack):
    waits = False

    def stream(self, array: Any) -> int | None:
        return int(sys.modules["cupy"].cuda.get_current_stream(array.device.id).ptr)

    def order(self, array: Any, first: int, then: int) -> None:
        cuda = sys.modules["cupy"].cuda
        with array.device:
            event = cuda.Event(disable_timing=True)
            cuda.runtime.eventRecord(event.ptr, first)
            cuda.runtime.streamWaitEvent(then, event.ptr)

    def empty(self, like: Any, dtype: str, shape: Shape, strides: Shape, alignment: int = 1) -> Any:
        cupy = sys.modules["cupy"]
        with like.device:
            if is_dense(shape, strides):
                return cupy.empty(shape, dtype)
            count, before = _storage(shape, strides)
            memory = cupy.empty(count, dtype)[before:]
            return cupy.ndarray(shape, dtype, memory.data, [s * memory.itemsize for s in strides])


class Torch(Host):
    """Goes around `Tensor.__dlpack__`, which is slow and breaks the capture of a graph."""

    def __init__(self) -> None:
        self._torch = torch = sys.modules["torch"]
        self._to_dlpack = torch.utils.dlpack.to_dlpack
        self._current_stream = getattr(torch._C, "_cuda_getCurrentRawStream", None) or (
            lambda device: torch.cuda.current_stream(device).cuda_stream
        )
        self._modes = torch._C._len_torch_dispatch_stack
        self._has_transforms = torch._C._are_functorch_transforms_active
        self._forward_mode = torch.autograd.forward_ad
        self._plain = (torch.Tensor, torch.nn.Parameter)
        # Before PyTorch 2.1, it takes a write to none of the elements.
        self._increment_version = getattr(torch.autograd.graph, "increment_version", None) or (
            lambda tensor: tensor.as_strided((0,), (1,)).zero_()
        )

    def stream(self, array: Any) -> int | None:
        return self._current_stream(array.get_device()) if array.is_cuda else None

    def is_traced(self, array: Any) -> bool:
        needs_gradient: bool = array.requires_grad and self._torch.is_grad_enabled()
        return needs_gradient or not self.is_real(array) or self.is_transforming()

    def is_transforming(self) -> bool:
        """Whether the call is under `torch.func`, or may have forward-mode tangents."""
        return bool(self._has_transforms() or self._forward_mode._current_level >= 0)

    def is_real(self, array: Any) -> bool:
        """Whether its memory holds its values, and nothing is recording operators."""
        has_values = type(array) in self._plain and not array.is_meta and not array.is_neg()
        return has_values and not self._modes()

    def export(self, array: Any, stream: int) -> object:
        return self._to_dlpack(array)

    def order(self, array: Any, first: int, then: int) -> None:
        cuda, device = self._torch.cuda, array.device
        earlier, later = (
            cuda.ExternalStream(handle, device) if handle else cuda.default_stream(device)
            for handle in (first, then)
        )
        later.wait_stream(earlier)

    def will_write(self, array: Any) -> None:
        # By its version, autograd sees that a tensor which it saved has been overwritten.
        self._increment_version(array)

    def empty(self, like: Any, dtype: str, shape: Shape, strides: Shape, alignment: int = 1) -> Any:
        element = getattr(self._torch, dtype)
        array = like.new_empty_strided(shape, strides, dtype=element)
        if alignment == 1 or not array.data_ptr() % alignment:
            return array
        memory = like.new_empty(_storage(shape, strides)[0] + alignment, dtype=element)
        gap = -memory.data_ptr() % alignment
        return memory.as_strided(shape, strides, gap // memory.element_size())


class Tracer(Host):
    """What stands for an array under `jax.jit` or `jax.grad`."""

    def is_traced(self, array: Any) -> bool:
        return True


HOST: Host = NumPy()
DASK = Host()  # Only marks such arrays.
# By an array's class. It grows as classes are met.
libraries: dict[type, Host] = {np.ndarray: HOST}


def find_library(array: object) -> Host | None:
    def is_a(module: str, name: str) -> bool:
        return isinstance(array, getattr(sys.modules.get(module), name, ()))

    library: Host
    if isinstance(array, np.ndarray | np.generic):
        library = HOST
    elif is_a("torch", "Tensor"):
        library = Torch()
    elif is_a("cupy", "ndarray"):
        library = CuPy()
    elif is_a("dask.array", "Array"):
        library = DASK
    elif is_a("jax.core", "Tracer"):
        library = Tracer()
    elif hasattr(array, "__dlpack__"):
        library = DLPack()
    else:
        try:
            memoryview(array)  # type: ignore[arg-type]
        except TypeError:
            return None
        library = Host()
    libraries[type(array)] = library
    return library
