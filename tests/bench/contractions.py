"""Times matrix products, convolutions and attention against PyTorch, and compares the results.

  contractions.py build FOLDER [--target T] [--only A,B]   compiles FOLDER/NAME.so, with no schedule
  contractions.py run FOLDER [--device D] [--only A,B]     needs PyTorch, but not the compiler

A time is the median of one call and the wait, in microseconds, with the data on the device. Speed
is the time of PyTorch's better form over Weft's. Other libraries called NAME.*.so are timed too.
"""

import argparse
import ctypes as C
import math
import statistics
import subprocess
import time
from functools import partial
from pathlib import Path

HERE = Path(__file__).resolve().parent
WEFT = HERE.parents[1] / "build" / "weft"
# Cases that are one source with an option, and any feature that they add to a CUDA target.
VARIANTS = {
    "product_f16": ("product", "T=f16", ""),
    "product_bf16": ("product", "T=bf16", ""),
    "product_tf32": ("product", "T=f32", "-cuda_tf32"),
}


def cases(torch):
    """For each name: PyTorch's function, and the type and shape of each of its inputs."""
    F, f16, bf16 = torch.nn.functional, torch.half, torch.bfloat16
    attend = F.scaled_dot_product_attention
    square, heads, cache = (4096, 4096), (16, 4096, 128), (8, 8, 8192, 128)
    return {
        "skinny": (F.linear, f16, (16, 4096), (14336, 4096)),
        "odd": (torch.matmul, f16, (4093, 4091), (4091, 4099)),
        "batched": (torch.bmm, f16, (256, 256, 256), (256, 256, 256)),
        "deep": (F.linear, f16, (256, 65536), (256, 65536)),
        "gradient": (lambda a, b: a.T @ b, bf16, (8192, 2048), (8192, 2048)),
        "stem": (lambda x, w: F.conv2d(x, w, None, 2, 3), f16, (32, 3, 224, 224), (64, 3, 7, 7)),
        "planar": (partial(F.conv2d, padding=1), f16, (32, 256, 28, 28), (256, 256, 3, 3)),
        "causal": (lambda *t: attend(*(x[None] for x in t), is_causal=True)[0], f16, *[heads] * 3),
        "decoding": (
            lambda q, k, v: attend(q[:, :, None], k, v, enable_gqa=True)[:, :, 0],
            *(bf16, (8, 32, 128), cache, cache),
        ),
        "biased": (
            lambda q, k, v, bias: attend(q[None], k[None], v[None], bias[None, None])[0],
            *(f16, *[(32, 2048, 80)] * 3, (2048, 2048)),
        ),
        "product_f16": (torch.matmul, f16, square, square),
        "product_bf16": (torch.matmul, bf16, square, square),
        "product_tf32": (torch.matmul, torch.float, square, square),
    }


def build(args):
    args.folder.mkdir(parents=True, exist_ok=True)
    plain = {p.stem: (p.stem, None, "") for p in sorted((HERE / "contractions").glob("*.weft"))}
    for name, (source, option, feature) in (plain | VARIANTS).items():
        if name == "product" or args.only and name not in args.only:
            continue
        target = args.target + (feature if "cuda" in args.target else "")
        start = time.perf_counter()
        subprocess.run(
            [WEFT, HERE / "contractions" / f"{source}.weft", "-o", args.folder, "-f", name]
            + ["-e", "static_library", f"target={target}", *filter(None, [option])],
            check=True,
        )
        print(f"{name:14}compiled in {time.perf_counter() - start:.2f} s")
        archive = args.folder / f"{name}.a"
        link = ["cc", "-shared", "-s", f"-Wl,-u,{name}_argv", archive, "-lpthread", "-ldl"]
        subprocess.run([*link, "-o", archive.with_suffix(".so")], check=True)
        archive.unlink()


class Buffer(C.Structure):
    _fields_ = [
        ("device", C.c_uint64),
        ("interface", C.POINTER(C.c_void_p)),
        ("host", C.c_void_p),
        ("flags", C.c_uint64),
        ("code", C.c_uint8),
        ("bits", C.c_uint8),
        ("lanes", C.c_uint16),
        ("dimensions", C.c_int32),
        ("dim", C.c_void_p),
        ("padding", C.c_void_p),
    ]
    FREE, SYNC, COPY_TO_HOST = 1, 2, 4

    def __init__(self, tensor, is_input):
        sides = zip(reversed(tensor.shape), reversed(tensor.stride()), strict=True)
        self.shape = (C.c_int32 * (4 * tensor.dim()))(*(n for s in sides for n in (0, *s, 0)))
        name = str(tensor.dtype)
        code = 4 if "bfloat" in name else 2 if "float" in name else 0
        bits, shape = 8 * tensor.element_size(), C.addressof(self.shape)
        super().__init__(0, None, tensor.data_ptr(), is_input, code, bits, 1, tensor.dim(), shape)

    def ask_device(self, slot):
        if self.device:
            function = C.CFUNCTYPE(C.c_int, C.c_void_p, C.c_void_p)(self.interface[slot])
            assert not function(None, C.addressof(self))


def median_time(call, seconds):
    times, end = [], math.inf
    while len(times) < 6 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(1e6 * (time.perf_counter() - start))
        end = time.perf_counter() + seconds if len(times) == 3 else end
    return statistics.median(times[3:])


def time_library(path, name, inputs, output, seconds):
    buffers = [Buffer(t, True) for t in inputs] + [Buffer(output, False)]
    slots = (C.c_void_p * len(buffers))(*map(C.addressof, buffers))
    entry = C.CDLL(str(path.resolve()))[f"{name}_argv"]

    def call():
        assert not entry(slots)
        buffers[-1].ask_device(Buffer.SYNC)

    took = median_time(call, seconds)
    buffers[-1].ask_device(Buffer.COPY_TO_HOST)
    for buffer in buffers:
        buffer.ask_device(Buffer.FREE)
    return took


def random_tensor(torch, device, dtype, shape):
    """A shape may start with a type of its own."""
    if isinstance(shape[0], torch.dtype):
        dtype, *shape = shape
    if dtype.is_floating_point:
        return torch.rand(shape, device=device).to(dtype)
    return torch.randint(-128, 128, shape, dtype=dtype, device=device)


def run_case(torch, args, name, function, dtype, *shapes):
    """Prints a row for each library, and returns the speed of NAME.so."""
    on_device = [random_tensor(torch, args.device, dtype, shape) for shape in shapes]
    wait = torch.cuda.synchronize if args.device == "cuda" else lambda: None
    forms = [function] + ([] if args.eager else [torch.compile(function)])
    peers = [median_time(lambda f=f: (f(*on_device), wait()), args.seconds) for f in forms]
    expected, inputs, speed = function(*on_device), [t.cpu() for t in on_device], None
    for path in sorted(args.folder.glob(f"{name}.*so")):
        output = torch.full(expected.shape, 77, dtype=expected.dtype)
        took = time_library(path, name, inputs, output, args.seconds)
        error = (output.to(args.device).float() - expected.float()).abs().max()
        error /= expected.float().abs().max()
        print(
            f"{path.stem:28}{took:9.0f}" + "".join(f"{t:9.0f}" for t in peers),
            f"{min(peers) / took:8.2f}{error:10.1e}",
            flush=True,
        )
        assert error < (2e-2 if dtype == torch.bfloat16 else 4e-3) or args.keep_going
        speed = min(peers) / took if path.stem == name else speed
    return speed


def run(args, more_cases=lambda torch: {}):
    import torch

    torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
    print(f"{'':28}{'Weft':>9}{'PyTorch':>9}{'' if args.eager else 'compiled':>9}", "speed, error")
    speeds = {
        name: run_case(torch, args, name, *case)
        for name, case in (cases(torch) | more_cases(torch)).items()
        if (not args.only or name in args.only) and (args.folder / f"{name}.so").exists()
    }
    shapes = [s for name, s in speeds.items() if (HERE / "contractions" / f"{name}.weft").exists()]
    if shapes:
        print(f"Geometric mean of {len(shapes)} shapes: {statistics.geometric_mean(shapes):.2f}")


def parse():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("command", choices=["build", "run"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--target", default="x86-64-linux-avx2-cuda")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--only", type=lambda names: names.split(","))
    parser.add_argument("--seconds", type=float, default=0.4)
    parser.add_argument("--eager", action="store_true", help="leave out torch.compile")
    parser.add_argument("--keep-going", action="store_true", help="even after a wrong result")
    return parser.parse_args()


if __name__ == "__main__":
    arguments = parse()
    (build if arguments.command == "build" else run)(arguments)
