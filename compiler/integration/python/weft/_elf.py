"""Lists the symbols of static libraries and 64-bit little-endian ELF files.

A bad file raises ValueError.
"""

import struct
from typing import NamedTuple

ARCHIVE_MAGIC, ELF_MAGIC = b"!<arch>\n", b"\x7fELF\x02\x01"
MEMBER_HEADER = struct.Struct("48x10s2s")  # The size as text, and the end mark.
MEMBER_HEADER_END = b"`\n"
FILE_HEADER = struct.Struct("<16xHH20xQ12xH")  # e_type, e_machine, e_shoff, e_shnum.
SECTION_HEADER = struct.Struct("<4xI16xQQI20x")  # The fields of Section.
SYMBOL = struct.Struct("<IBxH16x")  # st_name, st_info, st_shndx.

# As in <elf.h>.
ET_REL, ET_DYN = 1, 3
EM_X86_64, EM_AARCH64 = 62, 183
SHT_SYMTAB, SHT_DYNSYM = 2, 11
STB_LOCAL, SHN_UNDEF = 0, 0

MACHINES = {EM_X86_64: "x86_64", EM_AARCH64: "aarch64"}


class Section(NamedTuple):
    kind: int
    offset: int
    size: int
    link: int


def _slice(data: bytes, offset: int, size: int) -> bytes:
    if offset + size > len(data):
        raise ValueError("it is cut short")
    return data[offset : offset + size]


class Elf:
    def __init__(self, data: bytes) -> None:
        if not data.startswith(ELF_MAGIC):
            raise ValueError("it is not a static library, an object or a shared library")
        self.data = data
        self.kind, machine, offset, count = FILE_HEADER.unpack(_slice(data, 0, FILE_HEADER.size))
        self.machine = MACHINES.get(machine, "another architecture")
        headers = _slice(data, offset, count * SECTION_HEADER.size)
        sections = [Section(*row) for row in SECTION_HEADER.iter_unpack(headers)]
        self.defined: set[str] = set()  # The symbols that are not local.
        for table in sections:
            if table.kind != (SHT_DYNSYM if self.kind == ET_DYN else SHT_SYMTAB):
                continue
            names = _slice(data, sections[table.link].offset, sections[table.link].size)
            for at, info, section in SYMBOL.iter_unpack(_slice(data, table.offset, table.size)):
                if info >> 4 != STB_LOCAL and section != SHN_UNDEF:
                    self.defined.add(names[at : names.index(0, at)].decode(errors="replace"))

    def pipelines(self) -> list[str]:
        """Those whose public functions it defines."""
        stems = (name.removesuffix("_argv") for name in self.defined if name.endswith("_argv"))
        return sorted(stem for stem in stems if stem + "_metadata" in self.defined)


def objects(data: bytes) -> list[Elf]:
    """An archive's members, or the one file."""
    if not data.startswith(ARCHIVE_MAGIC):
        return [Elf(data)]
    members, at = [], len(ARCHIVE_MAGIC)
    while at < len(data):
        size, end = MEMBER_HEADER.unpack(_slice(data, at, MEMBER_HEADER.size))
        if end != MEMBER_HEADER_END or not size.strip().isdigit():
            raise ValueError("it is damaged")
        contents = _slice(data, at + MEMBER_HEADER.size, int(size))
        if contents.startswith(ELF_MAGIC):
            members.append(Elf(contents))
        at += MEMBER_HEADER.size + len(contents) + len(contents) % 2
    return members
