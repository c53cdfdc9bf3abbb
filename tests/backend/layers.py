"""Holds each folder to the includes that docs/internals/architecture.md allows it."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MAY_INCLUDE = {
    "ir": ("ir/",),
    "lowering": ("lowering/", "ir/", "runtime/include/"),
    "backends": ("backends/", "ir/", "runtime/include/"),
    "compiler": ("compiler/", "backends/", "lowering/", "ir/", "runtime/include/"),
    "runtime": ("runtime/",),
}
# Where each library's headers may appear.
LIBRARIES = {
    "llvm": ("backends/llvm/",),
    "spirv": ("backends/spirv/", "runtime/"),
    "vulkan": ("runtime/",),
}
# The runtime builds for any system, so it has only the headers that come with a C compiler.
FREESTANDING = (
    "cpuid.h",
    "limits.h",
    "stdarg.h",
    "stdatomic.h",
    "stdbool.h",
    "stddef.h",
    "stdint.h",
)
# What the rest of Weft sees of the LLVM back end.
LLVM_INTERFACE = ("backends/llvm/codegen.h", "backends/llvm/jit.h")


def problem(file, bracket, name):
    if bracket == "<":
        homes = [homes for library, homes in LIBRARIES.items() if name.startswith(library)]
        if file.startswith("runtime/") and not homes and name not in FREESTANDING:
            return not file.endswith("weft_ptx.h") and "it is a system's; see runtime/os"
        return homes and not file.startswith(homes[0]) and "that library belongs elsewhere"
    if file.startswith("runtime/include/") and "/" not in name:
        return None  # Public headers are used away from this tree.
    if not name.startswith(MAY_INCLUDE[file.split("/")[0]]) or ".." in name:
        return "it is not in a layer below"
    inside = file.startswith("backends/llvm/") and file not in LLVM_INTERFACE
    if name.startswith("backends/llvm/") and not inside and name not in LLVM_INTERFACE:
        return "it brings in LLVM"
    if file.startswith("backends/reference/") and name.startswith(("ir/simplify/", "ir/analysis/")):
        return "the reference would repeat its bugs"
    return None


assert problem("ir/core/expr.c", '"', "lowering/lower.h")
assert problem("compiler/driver/driver.c", "<", "llvm-c/Core.h")
assert problem("runtime/core/threads.c", "<", "pthread.h")
paths = sorted(path for layer in MAY_INCLUDE for path in (ROOT / layer).rglob("*.[ch]"))
assert len(paths) > 50
failed = False
for path in paths:
    file = path.relative_to(ROOT).as_posix()
    for bracket, name in re.findall(r'^\s*#\s*include\s*([<"])(.+?)[>"]', path.read_text(), re.M):
        if reason := problem(file, bracket, name):
            print(f"{file} may not include {name}: {reason}")
            failed = True
sys.exit(failed)
