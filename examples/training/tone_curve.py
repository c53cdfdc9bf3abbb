"""Learns a retouch from a pair of pictures, as a bilateral grid of colour transforms.

It trains the grid through slice.weft, which says nothing of gradients. Without pictures it makes a
pair, of which the second has a tone curve and a vignette. It needs PyTorch and Pillow.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
import weft
from PIL import Image

CELLS, LEVELS = 8, 16  # Of the grid: along each side of the picture, and along the brightness.


def load(path: Path) -> torch.Tensor:
    pixels = np.array(Image.open(path).convert("RGB"))
    return (torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255).contiguous()


def made_up_pair() -> tuple[torch.Tensor, torch.Tensor]:
    torch.manual_seed(0)
    coarse = 0.8 * torch.rand(1, 1, 12, 16) + 0.2 * torch.rand(1, 3, 12, 16)
    before = torch.nn.functional.interpolate(coarse, (192, 256), mode="bilinear")
    distance = torch.linspace(-1, 1, 192)[:, None] ** 2 + torch.linspace(-1, 1, 256) ** 2
    return before, torch.sigmoid(9 * (before - 0.4)) * (1 - 0.2 * distance)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", nargs="*", type=Path, help="before and after")
    parser.add_argument("--out", type=Path, help="a picture to write the result to")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    args = parser.parse_args()
    pair = [load(path) for path in args.pictures] or made_up_pair()
    if len(pair) != 2 or pair[0].shape != pair[1].shape:
        parser.error("give two pictures of one size, or none")
    before, after = (picture.to(args.device) for picture in pair)

    source = Path(__file__).with_name("slice.weft")
    apply_grid = weft.compile(source, "host" if args.device == "cpu" else "host-cuda")
    guide = before.mean(1)
    identity = torch.eye(3, 4, device=args.device)[None, :, :, None, None, None]
    grid = identity.repeat(1, 1, 1, LEVELS, CELLS, CELLS).requires_grad_()
    optimiser = torch.optim.Adam([grid], lr=0.02)
    for step in range(args.steps + 1):
        result = apply_grid(grid, guide, before)
        error = (result - after).square().mean()
        if step % 50 == 0:
            print(f"step {step:4}: {-10 * error.log10().item():.1f} dB")
        roughness = sum(grid.diff(dim=axis).square().mean() for axis in (3, 4, 5))
        optimiser.zero_grad()
        (error + 1e-3 * roughness).backward()
        optimiser.step()

    if args.out:
        pixels = (result[0].detach().clamp(0, 1) * 255).round().byte()
        Image.fromarray(pixels.permute(1, 2, 0).cpu().numpy()).save(args.out)


if __name__ == "__main__":
    main()
