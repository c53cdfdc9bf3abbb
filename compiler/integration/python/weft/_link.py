"""Links the compiler's objects into this process, so that calling them takes no C toolchain.

An image is code and constants, then a stub and a table entry for each symbol that needs one, then
writable data. Nothing is ever unloaded, since the runtime's threads and devices refer to it.
"""

import mmap
import struct
from collections.abc import Callable, Sequence

from . import _elf
from ._elf import Elf

ABSOLUTE = 0xFFF1
# A jump through the address that follows it, which doubles as the symbol's table entry.
STUBS = {"x86_64": b"\xff\x25\x02\0\0\0\xcc\xcc", "aarch64": b"\x50\0\0\x58\0\x02\x1f\xd6"}
STUB_BYTES = 16

ADDRESSES, OFFSETS_32, OFFSETS_64 = {1, 257}, {2, 4, 9, 41, 42, 261}, {24, 260}
CALLS, THROUGH_TABLE = {4, 282, 283}, {9, 41, 42, 311, 312}
ARM_PAGES = {275, 311}
ARM_LOW_BITS = {277: 0, 278: 0, 284: 1, 285: 2, 286: 3, 299: 4, 312: 3}  # With the access's scale.


def _field(value: int, bits: int) -> int:
    if not -(1 << bits - 1) <= value < 1 << bits - 1:
        raise ValueError("it is not position-independent")
    return value & (1 << bits) - 1


def _relocate(image: bytearray, at: int, kind: int, target: int, place: int) -> None:
    if kind in OFFSETS_32:
        struct.pack_into("<I", image, at, _field(target - place, 32))
    elif kind in ADDRESSES:
        struct.pack_into("<Q", image, at, target % 2**64)
    elif kind in OFFSETS_64:
        struct.pack_into("<q", image, at, target - place)
    else:
        if kind in CALLS:
            bits = _field(target - place >> 2, 26)
        elif kind in ARM_PAGES:
            pages = _field((target >> 12) - (place >> 12), 21)
            bits = (pages & 3) << 29 | (pages >> 2) << 5
        elif kind in ARM_LOW_BITS:
            bits = (target & 0xFFF) >> ARM_LOW_BITS[kind] << 10
        else:
            raise ValueError(f"it has relocations of kind {kind}, so link it as a shared library")
        struct.pack_into("<I", image, at, struct.unpack_from("<I", image, at)[0] | bits)


class Image:
    """Objects laid out, and after `link` ready to be copied to an address."""

    def __init__(self, objects: Sequence[Elf]) -> None:
        self._objects = objects
        self._offsets: list[dict[int, int]] = [{} for _ in objects]
        self.bytes = bytearray()
        self._add_sections(0)
        self._stubs: dict[tuple[int, int], int] = {}
        for number, elf in enumerate(objects):
            for _, _, kind, symbol, _ in elf.relocations():
                far = kind in CALLS and not elf.symbols[symbol].section
                if (far or kind in THROUGH_TABLE) and (number, symbol) not in self._stubs:
                    stub = STUBS[elf.machine] + bytes(8)
                    self._stubs[number, symbol] = self._append(stub, STUB_BYTES)
        self.code_bytes = self._append(b"", mmap.PAGESIZE)
        self._add_sections(_elf.WRITABLE)

    def _append(self, contents: bytes, alignment: int) -> int:
        if alignment > mmap.PAGESIZE:
            raise ValueError("it is damaged")
        self.bytes += bytes(-len(self.bytes) % max(alignment, 1)) + contents
        return len(self.bytes) - len(contents)

    def _add_sections(self, writable: int) -> None:
        for elf, offsets in zip(self._objects, self._offsets, strict=True):
            for index, section in enumerate(elf.sections):
                if section.flags & (_elf.ALLOCATED | _elf.WRITABLE) == _elf.ALLOCATED | writable:
                    empty = section.kind == _elf.NO_BITS
                    contents = bytes(section.size) if empty else elf.contents(section)
                    offsets[index] = self._append(contents, section.alignment)

    def link(self, base: int, outside: Callable[[str], int]) -> dict[str, int]:
        """Gives the addresses of its global symbols. `outside` gives 0 for a name that it lacks."""
        defined: dict[str, int] = {}
        for elf, offsets in zip(self._objects, self._offsets, strict=True):
            for s in elf.symbols:
                replaces = s.binding != _elf.WEAK or s.name not in defined
                if s.binding != _elf.LOCAL and s.section in offsets and replaces:
                    defined[s.name] = base + offsets[s.section] + s.value

        def address(s: _elf.Symbol, offsets: dict[int, int]) -> int:
            if s.binding == _elf.LOCAL or s.section == ABSOLUTE:
                return s.value + (base + offsets[s.section] if s.section in offsets else 0)
            found = defined.get(s.name) or outside(s.name)
            if not found and s.binding != _elf.WEAK:
                advice = ", as it has no runtime" if s.name.startswith(("weft_", "halide_")) else ""
                raise ValueError(f"it needs {s.name}, which is not there{advice}")
            return found

        for number, (elf, offsets) in enumerate(zip(self._objects, self._offsets, strict=True)):
            addresses = [address(symbol, offsets) for symbol in elf.symbols]
            for section, offset, kind, symbol, addend in elf.relocations():
                target, stub = addresses[symbol], self._stubs.get((number, symbol))
                if stub is not None and (kind in CALLS or kind in THROUGH_TABLE):
                    struct.pack_into("<Q", self.bytes, stub + 8, target)
                    target = base + stub + (0 if kind in CALLS else 8)
                at = offsets[section] + offset
                _relocate(self.bytes, at, kind, target + addend, base + at)
        return defined
