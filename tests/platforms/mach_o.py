"""Turns a linked Mach-O library into assembly for Linux, so that its machine code can run here.

The image becomes one block of bytes. What dyld would do on loading it is left to Linux's linker:
each rebased or bound pointer becomes a relocation, and each global symbol a label.
"""

import re
import struct
from pathlib import Path

import tap

LC_SEGMENT_64 = 0x19


def memory_image(library):
    file = library.read_bytes()
    image, at = bytearray(), 32
    for _ in range(struct.unpack_from("<I", file, 16)[0]):
        kind, size = struct.unpack_from("<II", file, at)
        if kind == LC_SEGMENT_64:
            address, memory_bytes, offset, file_bytes = struct.unpack_from("<4Q", file, at + 24)
            image = image.ljust(address, b"\0") + file[offset : offset + file_bytes]
            image = image.ljust(address + memory_bytes, b"\0")
        at += size
    return image


def fixups(library, table):
    """Each row's section, address and last word."""
    listing = tap.run("llvm-objdump-19", "--macho", f"--{table}", library)
    rows = re.findall(r"^__\w+ +(\w+) +0x(\w+) .*?(\S+)$", listing, re.M)
    return [(section, int(address, 16), last) for section, address, last in rows]


def to_assembly(library, stand_ins):
    """Writes the assembly beside the library. `stand_ins` has the functions of libsystem.c."""
    image = memory_image(library)
    pointers, constructors = {}, []
    for section, at, _ in fixups(library, "rebase"):
        pointers[at] = f"image + {struct.unpack_from('<Q', image, at)[0]}"
        constructors += [pointers[at]] * (section == "__mod_init_func")
    for table in ("bind", "lazy-bind", "weak-bind"):
        for _, at, symbol in fixups(library, table):
            name = {"___stderrp": "stderr", "dyld_stub_binder": "abort"}.get(symbol, symbol[1:])
            pointers[at] = f"apple_{name}" if f"apple_{name}" in stand_ins else name

    blob = library.with_suffix(".image")
    blob.write_bytes(image)
    lines = ['.section .image, "awx"', ".balign 16384", "image:"]
    done = 0
    for at, value in sorted(pointers.items()):
        lines += [f'.incbin "{blob}", {done}, {at - done}'] * (at > done) + [f".quad {value}"]
        done = at + 8
    lines.append(f'.incbin "{blob}", {done}')
    # Tests call the runtime's hidden functions too, and replace hooks as dyld lets a program do.
    symbols = tap.run("llvm-nm-19", "-m", "--defined-only", library)
    for address, name in re.findall(
        r"^(\w+) .* (?:external|private external\)) _(\w+)$", symbols, re.M
    ):
        lines += [f".weak {name}", f".set {name}, image + 0x{address}"]
    lines += ['.section .init_array, "aw"', ".balign 8", *(f".quad {c}" for c in constructors)]
    assembly = Path(library.with_suffix(".s"))
    assembly.write_text("\n".join(lines) + "\n")
    return assembly
