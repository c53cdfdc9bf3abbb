"""Times a forward and a backward call from PyTorch, against PyTorch on the same mathematics.

It needs PyTorch and the package `weft`. No pipeline has a schedule. A time is the median of both
calls and the wait, in microseconds. Speed is the time of the fastest compiled form over Weft's.
"""

import argparse
from functools import partial
from importlib import import_module
from pathlib import Path

from contractions import median_time

torch, weft = import_module("torch"), import_module("weft")
F = torch.nn.functional
associative_scan = import_module("torch._higher_order_ops.associative_scan").associative_scan

HERE = Path(__file__).resolve().parent
FOLDERS = HERE / "gradients", HERE.parent / "corpus/kernels", HERE.parents[1] / "examples/training"


def places(like, axis):
    return torch.arange(like.shape[axis], device=like.device).reshape(-1, *[1] * (3 - axis))


def slice_grid(grid, guide, src):
    y, x = ((2 * places(src, axis) + 1) / src.shape[axis] - 1 for axis in (2, 3))
    points = torch.stack([x.expand_as(guide), y.expand_as(guide), 2 * guide - 1], -1)[:, None]
    weight = F.grid_sample(grid.flatten(1, 2), points, padding_mode="border", align_corners=False)
    weight = weight[:, :, 0].unflatten(1, (3, 4))
    return (weight[:, :, :3] * src[:, None]).sum(2) + weight[:, :, 3]


def warp(src, flow):
    height, width = src.shape[2:]
    x = (places(src, 3) + flow[:, 0]) * (2 / (width - 1)) - 1
    y = (places(src, 2) + flow[:, 1]) * (2 / (height - 1)) - 1
    return F.grid_sample(src, torch.stack([x, y], -1), padding_mode="border", align_corners=True)


def ssim(a, b, window):
    def smooth(f):
        rows = window.expand(3, 1, 1, 11)
        f = F.conv2d(f, rows, padding=(0, 5), groups=3)
        return F.conv2d(f, rows.transpose(2, 3), padding=(5, 0), groups=3)

    u, v = smooth(a), smooth(b)
    spread, shared = smooth(a * a) - u * u + smooth(b * b) - v * v, smooth(a * b) - u * v
    above = (2 * u * v + 0.0001) * (2 * shared + 0.0009)
    return 1 - (above / ((u * u + v * v + 0.0001) * (spread + 0.0009))).mean()


def doubling_scan(gain, term, axis):
    step, count = 1, term.shape[axis]
    while step < count:

        def earlier(t, step=step):
            return F.pad(t.narrow(axis, 0, count - step), (0, 0) * (3 - axis) + (step, 0))

        term, gain, step = term + gain * earlier(term), gain * earlier(gain), 2 * step
    return term


def library_scan(gain, term, axis):
    return associative_scan(
        lambda a, b: (a[0] * b[0], a[1] * b[0] + b[1]), (gain.expand_as(term), term), axis
    )[1]


def recursive(scan, src, feedback):
    for axis in 2, 3:
        is_later = places(src, axis) > 0
        for gain in feedback[:, None], feedback[:, None].flip(axis):
            src = scan(gain * is_later, src * (1 - gain * is_later), axis).flip(axis)
    return src


def rms_norm(src, skip, gain):
    return F.rms_norm(joined := src + skip, gain.shape, gain, 1e-5), joined


def convolve(src, w, bias):
    src, w = src.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2)
    return F.relu(F.conv2d(src, w, bias, padding=1)).permute(0, 2, 3, 1)


def uniform(*shape):
    return torch.rand(shape).requires_grad_()


def half(*shape, scale=1):
    return (scale * torch.randn(shape)).half().requires_grad_()


def smooth_noise(*shape):
    """Between 0 and 1, with features 32 pixels across and a little grain, as pictures have."""
    coarse = torch.rand(*shape[:2], shape[2] // 32, shape[3] // 32)
    return 0.95 * F.interpolate(coarse, shape[2:], mode="bilinear") + 0.05 * torch.rand(shape)


def gaussian():
    return (-((torch.arange(11.0) - 5) ** 2) / 4.5).softmax(0)


PICTURES, FRAMES = (4, 3, 1024, 1024), (4, 3, 1080, 1920)
# For each name: PyTorch's forms, and a maker of arguments.
CASES = {
    "slice": (
        [slice_grid],
        lambda: (
            uniform(4, 3, 4, 8, 16, 16),
            smooth_noise(4, 1, 1024, 1024)[:, 0].requires_grad_(),
            uniform(*PICTURES),
        ),
    ),
    "warp": (
        [warp],
        lambda: (
            uniform(8, 3, 512, 1024),
            (20 * smooth_noise(8, 2, 512, 1024) - 10).requires_grad_(),
        ),
    ),
    "ssim": ([ssim], lambda: (uniform(*FRAMES), torch.rand(FRAMES), gaussian())),
    "recursive": (
        [partial(recursive, doubling_scan), partial(recursive, library_scan)],
        lambda: (uniform(*PICTURES), uniform(4, 1024, 1024)),
    ),
    "rms_norm": ([rms_norm], lambda: (half(16384, 4096), half(16384, 4096), half(4096))),
    "cross_entropy": (
        [lambda logits, label: F.cross_entropy(logits, label.long(), reduction="none").float()],
        lambda: (half(2048, 128256), torch.randint(0, 65535, [2048]).to(torch.uint16)),
    ),
    "batch_norm": (
        [lambda src: F.batch_norm(src, None, None, training=True)],
        lambda: (uniform(802816, 64),),
    ),
    "gated_mlp": (
        [lambda src, gate, up: F.silu(F.linear(src, gate) / 2048) * F.linear(src, up)],
        lambda: (half(4096, 2048), half(5632, 2048, scale=8), half(5632, 2048, scale=0.03)),
    ),
    "conv_f16": (
        [convolve],
        lambda: (half(32, 56, 56, 128), half(128, 3, 3, 128, scale=0.03), half(128)),
    ),
}


def both_ways(function, arguments, seeds):
    results = function(*arguments)
    results = results if isinstance(results, tuple) else (results,)
    seeds += [torch.randn_like(result) for result in results[len(seeds) :]]
    gradients = torch.autograd.grad(results, [a for a in arguments if a.requires_grad], seeds)
    if arguments[0].is_cuda:
        torch.cuda.synchronize()
    return *results, *gradients


def error_of(results, form, arguments, seeds):
    """Against PyTorch in `f32`. It is a mean, as rounding takes a few points across a kink."""
    wide = [a.float() if a.is_floating_point() else a for a in arguments]
    pairs = zip(results, both_ways(form, wide, [seed.float() for seed in seeds]), strict=True)
    return max(((a - b).abs().mean() / b.abs().mean()).item() for a, b in pairs)


def print_kernels(call):
    with torch.profiler.profile() as profile:
        call()
    for event in profile.events():
        if event.device_type == torch.profiler.DeviceType.CUDA:
            print(f"    {event.name[:70]:70}{event.device_time:9.0f}")


def run_case(args, name):
    forms, make = CASES[name]
    source = next(path for folder in FOLDERS if (path := folder / f"{name}.weft").exists())
    pipeline = weft.compile(source, "host-cuda" if args.device == "cuda" else "host")
    with torch.device(args.device):
        given = make(), []
    compiled = [] if args.eager else [torch.compile(form) for form in forms]
    calls = [partial(both_ways, function, *given) for function in [pipeline, forms[0], *compiled]]
    error = error_of(calls[0](), forms[0], *given)
    ours, eager, *others = (median_time(call, args.seconds) for call in calls)
    peer = min(others or [eager])
    print(f"{name:16}{ours:9.0f}{eager:9.0f}{peer:9.0f}{peer / ours:8.2f}{error:10.1e}", flush=True)
    if args.kernels:
        print_kernels(calls[0])
    assert error < 5e-3


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES))
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--seconds", type=float, default=0.4)
    parser.add_argument("--eager", action="store_true", help="leave out torch.compile")
    parser.add_argument("--kernels", action="store_true", help="list the times of Weft's kernels")
    args = parser.parse_args()
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False
    print(f"{'':16}{'Weft':>9}{'eager':>9}{'compiled':>9}{'speed':>8}{'error':>10}")
    for name in args.names:
        run_case(args, name)


if __name__ == "__main__":
    main()
