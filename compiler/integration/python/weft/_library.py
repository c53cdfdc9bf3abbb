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

Lookup = Callable[[str], int]  # A symbol's address, or 0.
Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


class Linked:
    """Objects that are in this process for good. They import from `parent`, and from libc."""

    def __init__(self, objects: Sequence[Elf], parent: "Linked | None") -> None:
        self._parent = parent
        self._defined = {name for elf in objects for name in elf.defined}
        self._handle: object = _native.link(
            [elf.data for elf in objects], parent._handle if parent else None
        )
        # The linker runs no destructors, and one of the runtime's prints the profile.
        if "halide_profiler_report" in self._defined:
            report = self.lookup("halide_profiler_report")
            atexit.register(ctypes.CFUNCTYPE(None, ctypes.c_void_p)(report), None)

    def lookup(self, name: str) -> int:
        if name in self._defined:
            return _native.address(self._handle, name)
        return self._parent.lookup(name) if self._parent else 0


# By their contents, so pipelines from one release share a runtime, and so its threads and pools.
_linked: dict[tuple[object, ...], Linked] = {}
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


def shared_paths(link: Paths) -> tuple[str, ...]:
    """A name without a slash that is no file here is left for the system to find."""
    paths = [os.fspath(p) for p in ([link] if isinstance(link, str | os.PathLike) else link)]
    return tuple(os.path.abspath(p) if os.sep in p or os.path.exists(p) else p for p in paths)


def _link(objects: Sequence[Elf], parent: Linked | None, link: tuple[str, ...] = ()) -> Linked:
    # An archive that was merged from several holds the runtime more than once.
    distinct = {elf.data: elf for elf in objects}
    key = (parent, link, *distinct)
    if key not in _linked:
        _linked[key] = Linked(list(distinct.values()), parent)
    return _linked[key]


def _is_part_of(elf: Elf, pipeline: str) -> bool:
    """A pipeline's objects share symbols such as `blur.entry`, and one has the public functions."""
    return any(s == pipeline + "_argv" or s.startswith(pipeline + ".") for s in elf.defined)


def _open(data: bytes, path: str | None, name: str | None, link: tuple[str, ...]) -> Library:
    objects = _elf.objects(data)
    pipelines = {pipeline: elf for elf in objects for pipeline in elf.pipelines()}
    if not pipelines:
        raise ValueError("it holds no pipeline")
    if name is None and len(pipelines) == 1:
        (name,) = pipelines
    if name not in pipelines:
        raise ValueError(f"name one of its pipelines: {', '.join(pipelines)}")
    public = pipelines[name]
    if public.machine != platform.machine():
        raise ValueError(f"it is for {public.machine}, and this machine is {platform.machine()}")
    for shared in link:
        try:
            ctypes.CDLL(shared, ctypes.RTLD_GLOBAL)
        except OSError as error:
            raise ValueError(f"cannot link {error}") from None
    if public.kind == _elf.ET_DYN and path:
        return Library(name, partial(_in_shared, ctypes.CDLL(path)), path)
    if any(elf.kind != _elf.ET_REL for elf in objects):
        raise ValueError("it is not a library")
    own = [elf for elf in objects if _is_part_of(elf, name)]
    runtime = [elf for elf in objects if not any(_is_part_of(elf, p) for p in pipelines)]
    with _lock:
        linked = _link(own, _link(runtime, None) if runtime else None, link)
    return Library(name, linked.lookup, data)


def open_library(source: bytes | str, name: str | None, link: tuple[str, ...] = ()) -> Library:
    """From contents or a path. Raises ValueError with what is wrong with it."""
    try:
        if isinstance(source, bytes):
            return _open(source, None, name, link)
        with open(source, "rb") as file:
            return _open(file.read(), os.path.abspath(source), name, link)
    except (struct.error, LookupError, OverflowError, MemoryError) as error:
        raise ValueError("it is damaged") from error
