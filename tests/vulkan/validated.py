#!/usr/bin/env python3
"""Runs a test program that speaks TAP under Vulkan's validation layer.

    validated.py PROGRAM [ARGUMENT...] [MODULES]

The word MODULES stands for a folder. The .spv files left in it must translate to Metal, and the
.upgrade files must pass spirv-val, if that is new enough to know cooperative matrices.

With WEFT_TEST_DEVICE set, and VK_ADD_LAYER_PATH naming the folder where layer.c was built, the
device is the lesser one that those words describe.
"""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SKIP = 77
LAYER = {
    "HL_VK_LAYERS": "VK_LAYER_KHRONOS_validation",
    "VK_LAYER_ENABLES": "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",
    # The driver and the layer leak, and are unloaded before a suppression could name them.
    "LSAN_OPTIONS": "detect_leaks=0",
}


def lesser_device(folder: Path) -> dict[str, str]:
    """The variables that put layer.c under the validation layer."""
    words = os.environ.get("WEFT_TEST_DEVICE")
    if not words:
        return {}
    variables = {"HL_VK_LAYERS": LAYER["HL_VK_LAYERS"] + ":VK_LAYER_WEFT_lesser_device"}
    lavapipe = sorted(Path("/usr/share/vulkan/icd.d").glob(f"lvp_icd.{platform.machine()}.json"))
    if "portable" in words and lavapipe:
        # As with MoltenVK, the loader then hides the driver from an instance that does not ask.
        manifest = json.loads(lavapipe[0].read_text())
        manifest["file_format_version"] = "1.0.1"
        manifest["ICD"]["is_portability_driver"] = True
        (folder / "driver.json").write_text(json.dumps(manifest))
        variables["VK_DRIVER_FILES"] = str(folder / "driver.json")
    return variables


def untranslated(folder: Path) -> list[str]:
    """What spirv-cross says of each module that it cannot turn into Metal."""
    modules = sorted(folder.glob("*.spv"))
    complaints = [] if modules else ["there are no modules"]
    for module in modules:
        command = ["spirv-cross", "--msl", "--msl-version", "30000", str(module)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if "does not support 64-bit atomics" in done.stderr:
            continue  # Metal has none.
        if done.returncode or "kernel void" not in done.stdout:
            complaints.append(f"{module.name}: {done.stderr.strip()}")
    return complaints


def knows_matrices() -> bool:
    if not shutil.which("spirv-as") or not shutil.which("spirv-val"):
        return False
    probe = b"OpCapability CooperativeMatrixKHR\nOpCapability BFloat16TypeKHR\n"
    command = ["spirv-as", "-o", "-", "-"]
    return not subprocess.run(command, input=probe, capture_output=True, check=False).returncode


def invalid(upgrades: list[Path]) -> list[str]:
    """What spirv-val says of each module that it rejects."""
    complaints = []
    for module in upgrades:
        command = ["spirv-val", "--target-env", "vulkan1.2", str(module)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            complaints.append(f"{module.name}: {done.stderr.strip()}")
    return complaints


def report(number: int, name: str, complaints: list[str]) -> None:
    print(f"{'not ok' if complaints else 'ok'} {number} - {name}")
    for complaint in complaints[:20]:
        print(f"# {complaint}")


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [folder if word == "MODULES" else word for word in sys.argv[1:]],
            env=os.environ | LAYER | lesser_device(Path(folder)),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        if done.returncode == SKIP:
            print(done.stdout, end="")
            return 0
        lines = done.stdout.splitlines()
        results = [line for line in lines if re.match(r"(not )?ok |#|Bail out", line)]
        print(*results, sep="\n")
        if done.returncode:
            print(*(line for line in lines if line not in results), sep="\n", file=sys.stderr)
        count = sum(not line.startswith(("#", "Bail")) for line in results)
        # The layer also reports objects that are left when a device is destroyed.
        messages = [line for line in lines if re.search("Validation|VUID|SYNC-", line)]
        count += 1
        report(count, "the validation layer has nothing to say", messages)
        complaints = []
        if "MODULES" in sys.argv:
            count += 1
            complaints = untranslated(Path(folder))
            report(count, "every module translates to Metal", complaints)
        upgrades = sorted(Path(folder).glob("*.upgrade"))
        count += bool(upgrades)
        if upgrades and knows_matrices():
            rejected = invalid(upgrades)
            report(count, "every upgrade is valid", rejected)
            complaints += rejected
        elif upgrades:
            print(f"ok {count} # SKIP spirv-val predates cooperative matrices")
        print(f"1..{count}")
        return int(bool(done.returncode or messages or complaints))


if __name__ == "__main__":
    sys.exit(main())
