"""Which of a contraction's kernels each generation of CUDA device compiles and launches.

usage: tensor_cores_test.py WEFT STAND_IN STAND_IN_WITHOUT_TENSOR_MAPS

The devices are stand-ins, so no kernel runs here.
"""

import os
import re
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import tap
from tap import Skip, run

WEFT, DRIVER, OLD_DRIVER = (Path(path).resolve() for path in sys.argv[1:])
SOURCES = Path(__file__).resolve().parent / "programs"
SCRATCH = tempfile.TemporaryDirectory()
PIPELINES = ("product", "attention")
# For each capability: the PTX's `.target`, the KiB of shared memory that a block may have, and the
# instructions that its kernels may use. The last of those is the one that it is to launch.
DEVICES = {
    70: ("sm_70", 96, []),
    75: ("sm_70", 64, []),
    80: ("sm_80", 163, ["mma.sync"]),
    86: ("sm_80", 99, ["mma.sync"]),
    90: ("sm_90a", 227, ["mma.sync", "wgmma"]),
    120: ("sm_90", 99, ["mma.sync"]),
}


class Call(NamedTuple):
    ptx: str  # Without comments.
    launched: list[str]  # The kernels' bodies.
    tensor_maps: int


def compile_pipeline(pipeline, *arguments):
    run(WEFT, SOURCES / "contractions.weft", "-g", pipeline, "-f", "contracted", *arguments)


@cache
def program(pipeline, target):
    folder = Path(SCRATCH.name, pipeline + target)
    compile_pipeline(pipeline, "-o", folder, f"target={target}")
    inputs = SOURCES / "contraction.c", folder / "contracted.a", "-lpthread", "-ldl"
    run("cc", "-D_GNU_SOURCE", f"-I{tap.ROOT}", *inputs, "-o", folder / "main")
    return folder / "main"


def call(pipeline, capability, driver=DRIVER, target="host-cuda"):
    shared = DEVICES[capability][1]
    *names, maps = run(program(pipeline, target), driver, capability, shared).split()
    ptx = re.sub(r"(?s)//[^\n]*|/\*.*?\*/", "", Path("loaded.ptx").read_text())
    bodies = dict(re.findall(r"(?s)\.entry (\w+)\(.*?\n\{\n(.*?)\n\}\n", ptx))
    return Call(ptx, [bodies[name] for name in names], int(maps))


def instructions(text):
    return [name for name in ("mma.sync", "wgmma") if name in text]


def expect_launch(made, wanted):
    # A kernel that is hidden from the device is left with nothing but a `ret`.
    assert made.launched
    assert all("st.global" in body for body in made.launched)
    assert instructions("".join(made.launched)) == wanted
    assert (made.tensor_maps > 0) == (wanted == ["wgmma"])


def test_each_device_sees_and_launches_its_own_kernels():
    for pipeline in PIPELINES:
        for capability, (target, _, visible) in DEVICES.items():
            made = call(pipeline, capability)
            assert re.findall(r"\.target (\w+)", made.ptx) == [target], capability
            assert instructions(made.ptx) == visible, capability
            expect_launch(made, visible[-1:])


def test_a_target_with_a_capability_suits_later_devices():
    for oldest, later in ((80, (80, 90, 120)), (90, (90, 120))):
        for capability in later:
            made = call("product", capability, target=f"host-cuda-cuda_capability_{oldest}")
            assert instructions(made.ptx) == DEVICES[capability][2], (oldest, capability)
            expect_launch(made, DEVICES[capability][2][-1:])


def test_a_driver_without_tensor_maps_gets_the_kernel_of_warps():
    for pipeline in PIPELINES:
        expect_launch(call(pipeline, 90, OLD_DRIVER), ["mma.sync"])


def test_a_setting_picks_an_older_kernel():
    for newest, wanted in ((80, ["mma.sync"]), (70, [])):
        os.environ["WEFT_CUDA_TENSOR_CORES"] = str(newest)
        expect_launch(call("product", 90), wanted)


def test_each_version_assembles():
    """ptxas refuses an instruction that the text's own `.target` lacks."""
    tap.need("ptxas")
    known = run("ptxas", "--help")
    for pipeline in PIPELINES:
        for capability in (70, 80, 90, 120):
            call(pipeline, capability)
            device = "sm_90a" if capability == 90 else f"sm_{capability}"
            # Any release of ptxas knows sm_90, which can run each of the other versions.
            device = device if f"'{device}'" in known else "sm_90"
            run("ptxas", "-O0", f"-arch={device}", "loaded.ptx", "-o", "loaded.cubin")


def test_machine_code():
    tap.need("ptxas")
    if "'sm_90a'" not in run("ptxas", "--help"):
        raise Skip("ptxas is too old")
    for capability, device in ((80, "sm_80"), (90, "sm_90a")):
        target = f"target=host-cuda-cuda_capability_{capability}-cuda_cubin"
        compile_pipeline("product", "-e", "object", target)
        assert f"-arch {device} ".encode() in Path("contracted.o").read_bytes()


tap.main(globals())
