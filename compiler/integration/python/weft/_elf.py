"""Reads static libraries and 64-bit little-endian ELF files. Bad ones raise ValueError."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

ARCHIVE, MAGIC = b"!<arch>\n", b"\x7fELF\x02\x01"
RELOCATABLE, SHARED = 1, 3
MACHINES = {62: "x86_64", 183: "aarch64"}
SYMBOLS, RELOCATIONS, NO_BITS, DYNAMIC_SYMBOLS = 2, 4, 8, 11
WRITABLE, ALLOCATED = 1, 2
LOCAL, WEAK = 0, 2


class Section(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


class Symbol(NamedTuple):
    name: str
    binding: int
    section: int  # 0 if it is not defined here.
    value: int


class Elf:
    def __init__(self, data: bytes) -> None:
        if not data.startswith(MAGIC):
            raise ValueError("it is not a static library, an object or a shared library")
        self.data = data
        self.kind, machine, table, count = struct.unpack("<16xHH20xQ12xH", self._part(0, 62))
        self.machine = MACHINES.get(machine, "another architecture")
        rows = struct.iter_unpack("<IIQQQQIIQQ", self._part(table, count * 64))
        self.sections = [Section(*row) for row in rows]
        self.symbols: list[Symbol] = []
        for section in self.sections:
            if section.kind != (DYNAMIC_SYMBOLS if self.kind == SHARED else SYMBOLS):
                continue
            names = self.contents(self.sections[section.link])
            for at, info, home, value in struct.iter_unpack("<IBxHQ8x", self.contents(section)):
                name = names[at : names.index(0, at)].decode(errors="replace")
                self.symbols.append(Symbol(name, info >> 4, home, value))

    def _part(self, offset: int, size: int) -> bytes:
        if offset + size > len(self.data):
            raise ValueError("it is cut short")
        return self.data[offset : offset + size]

    def contents(self, section: Section) -> bytes:
        return self._part(section.offset, section.size)

    def relocations(self) -> Iterator[tuple[int, ...]]:
        """Those of loaded sections: the section, offset, kind, symbol and addend."""
        for section in self.sections:
            if section.kind == RELOCATIONS and self.sections[section.info].flags & ALLOCATED:
                for row in struct.iter_unpack("<QIIq", self.contents(section)):
                    yield section.info, *row

    def pipelines(self) -> list[str]:
        names = {s.name for s in self.symbols if s.section and s.binding != LOCAL}
        stems = (name.removesuffix("_argv") for name in names if name.endswith("_argv"))
        return sorted(stem for stem in stems if stem + "_metadata" in names)


def objects(data: bytes) -> list[Elf]:
    """An archive's members, or the one file."""
    if not data.startswith(ARCHIVE):
        return [Elf(data)]
    members, at = [], len(ARCHIVE)
    while at < len(data):
        if data[at + 58 : at + 60] != b"`\n":
            raise ValueError("it is cut short or damaged")
        start, size = at + 60, abs(int(data[at + 48 : at + 58]))
        if start + size > len(data):
            raise ValueError("it is cut short")
        if data.startswith(MAGIC, start):
            members.append(Elf(data[start : start + size]))
        at = start + size + size % 2
    return members
