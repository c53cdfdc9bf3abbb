"""Old and new CUDA devices, and kernels with as many parameters as a pipeline may have.

usage: device_limits.py WEFT
"""

import re
import sys
from pathlib import Path

import tap
from tap import Skip, run

WEFT = str(Path(sys.argv[1]).resolve())
PROGRAMS = tap.ROOT / "tests" / "programs"


def summing(parameters, terms):
    """Each term depends on x, so that the host cannot add them up beforehand."""
    return f"""pipeline many({", ".join(parameters)}) -> (dst: i64[x]) {{
  dst(x) = {" + ".join(f"(i64({term}) ^ i64(x + {i}))" for i, term in enumerate(terms))}
  schedule gpu {{ dst.gpu_tile(x, xi, 32) }}
}}
#sweep 3
"""


TYPES = ["i64", "u8", "i64", "i16", "i64", "bool", "i64", "i32"]
MANY = {
    "scalars": summing(
        [f"s{i}: {TYPES[i % len(TYPES)]}" for i in range(999)], [f"s{i}" for i in range(999)]
    ),
    "buffers": summing([f"b{i}: i16[x]" for i in range(600)], [f"b{i}(x)" for i in range(600)]),
}


def ptx_of(source, target="host-cuda"):
    run(WEFT, source, "-n", "code", "-e", "device_code", f"target={target}")
    return Path("code.device_code").read_text()


def assemble(ptx):
    """ptxas refuses an instruction that the text's own `.target` lacks."""
    tap.need("ptxas")
    Path("code.ptx").write_text(ptx)
    run("ptxas", "-arch=sm_90", "code.ptx", "-o", "code.cubin")


def as_loaded_on(capability, ptx):
    for step in (70, 61, 60):
        if capability < step:
            ptx = re.sub(f"(?m)^.*// below {step}:", "", ptx)
    return re.sub("//.*", "", ptx)


def test_plain_cuda_suits_each_generation():
    natives = {
        "idioms/kernel_dot_products": ("dp4a", 61),
        "schedules/atomic_doubles": (r"atom\.\w+\.add\.f64", 60),
        "language/half_floats": (r"cvt\.f32\.f16", 35),
    }
    for name, (instruction, since) in natives.items():
        ptx = ptx_of(PROGRAMS / f"{name}.weft")
        for device, target in ((35, 35), (52, 35), (60, 60), (61, 61), (70, 70), (120, 70)):
            loaded = as_loaded_on(device, ptx)
            assert re.findall(r"\.target sm_(\d+)", loaded) == [str(target)]
            assert bool(re.search(instruction, loaded)) == (device >= since), (name, device)
            assemble(loaded)


def test_tiles_spill_where_the_device_has_no_room():
    for target, room in (
        ("host-cuda", "<= select(capability < 70, 49152, 65536)"),
        ("host-cuda-cuda_capability_75", "<= 65536"),
    ):
        run(WEFT, PROGRAMS / "schedules/spilled_tiles.weft", "-e", "stmt", f"target={target}")
        assert room in Path("spilled_tiles.stmt").read_text()


def test_old_devices_get_a_kernel_without_large_tiles():
    source = PROGRAMS / "schedules/roomy_tiles.weft"
    for target, sizes in (("host-cuda", [0, 52000]), ("host-cuda-cuda_capability_70", [52000])):
        run(WEFT, source, "-e", "stmt", f"target={target}")
        listing = Path("roomy_tiles.stmt").read_text()
        assert [int(n) for n in re.findall(r"\) shared\((\d+)\)", listing)] == sizes
        assert ("if capability < 70" in listing) == (len(sizes) == 2)


def test_machine_code_for_blackwell():
    tap.need("ptxas")
    known = run("ptxas", "--help")
    capabilities = [n for n in (100, 103, 110, 120, 121) if f"'sm_{n}'" in known]
    if not capabilities:
        raise Skip("ptxas is too old")
    for n in capabilities:
        target = f"target=host-cuda-cuda_capability_{n}-cuda_cubin"
        run(WEFT, PROGRAMS / "idioms/kernel_async_rows.weft", "-n", "code", "-e", "object", target)
        assert f"-arch sm_{n} ".encode() in Path("code.o").read_bytes()


def test_no_launch_passes_more_than_4_kib():
    for source in MANY.values():
        Path("many.weft").write_text(source)
        ptx = ptx_of("many.weft")
        lists = re.findall(r"\.entry [^(]+\(([^)]*)\)", ptx)
        assert len(lists) == 2
        for parameters in lists:
            end = 0
            for bits in re.findall(r"\.param \.[a-z](\d+)", parameters):
                size = int(bits) // 8
                end += -end % size + size
            assert 4000 < end <= 4096, end
        assemble(ptx)


def check_many(api):
    doctor = run(WEFT, "doctor").lower()
    if f"its target is host-{api}" not in doctor and f"tests {api} code" not in doctor:
        raise Skip("no device")
    for source in MANY.values():
        Path("many.weft").write_text(source)
        run(WEFT, "check", "many.weft", f"target=host-{api}", "--calls", 3)


def test_many_arguments_on_cuda():
    check_many("cuda")


def test_many_arguments_on_vulkan():
    check_many("vulkan")


tap.main(globals())
