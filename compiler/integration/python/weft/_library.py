"""Brings a static library, an object or a shared library into this process, once."""

import atexit
import ctypes
import os
import platform
import struct
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from . import _elf, _native
from ._elf import Elf
from ._link import Image

Lookup = Callable[[str], int]  # A symbol's address, or 0.

# By their contents, so pipelines from one release share a runtime, and so its threads and pools.
_linked: dict[tuple[object, ...], Lookup] = {}
_lock = threading.Lock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


class Library(NamedTuple):
    name: str  # The pipeline's.
    lookup: Lookup
    portable: bytes | str  # What another process needs to load it: the contents, or a path.


def _in_shared(library: ctypes.CDLL, name: str) -> int:
    try:
        return ctypes.cast(library[name], ctypes.c_void_p).value or 0
    except AttributeError:
        return 0


_process = ctypes.CDLL(None)


def _in_system(name: str) -> int:
    if name.startswith(("weft_", "halide_")):
        return 0
    return _native.PTHREAD_ATFORK if name == "pthread_atfork" else _in_shared(_process, name)


def _link(objects: Sequence[Elf], outside: Lookup) -> Lookup:
    if not objects:
        return outside
    key = (outside, *(elf.data for elf in objects))
    if key not in _linked:
        image = Image(objects)
        base = _native.reserve(len(image.bytes))
        symbols = image.link(base, outside)
        _native.install(base, image.bytes, image.code_bytes)
        _linked[key] = lambda name: symbols.get(name) or outside(name)
        if report := symbols.get("halide_profiler_report"):
            atexit.register(ctypes.CFUNCTYPE(None, ctypes.c_void_p)(report), None)
    return _linked[key]


def _open(data: bytes, path: str | None, name: str | None) -> Library:
    objects = _elf.objects(data)
    homes = {pipeline: elf for elf in objects for pipeline in elf.pipelines()}
    if not homes:
        raise ValueError("it holds no pipeline")
    if name is None and len(homes) == 1:
        (name,) = homes
    if name not in homes:
        raise ValueError(f"name one of its pipelines: {', '.join(homes)}")
    own = homes[name]
    if own.machine != platform.machine():
        raise ValueError(f"it is for {own.machine}, and this machine is {platform.machine()}")
    if own.kind == _elf.SHARED and path:
        return Library(name, partial(_in_shared, ctypes.CDLL(path)), path)
    if any(elf.kind != _elf.RELOCATABLE for elf in objects):
        raise ValueError("it is not a library")
    with _lock:
        runtime = _link([elf for elf in objects if elf not in homes.values()], _in_system)
        return Library(name, _link([own], runtime), data)


def open_library(source: bytes | str, name: str | None) -> Library:
    """From contents or a path. Raises ValueError with what is wrong with it."""
    try:
        if isinstance(source, bytes):
            return _open(source, None, name)
        with open(source, "rb") as file:
            return _open(file.read(), os.path.abspath(source), name)
    except (struct.error, LookupError, OverflowError, MemoryError) as error:
        raise ValueError("it is damaged") from error
