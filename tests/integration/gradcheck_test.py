"""Runs PyTorch's `gradcheck` on the examples and kernels, with every float widened to f64.

Each is called as its first `#:` line says. Other sources may be given as arguments.
"""

import re
import sys
from importlib import import_module
from pathlib import Path

import tap

tap.need_modules("numpy", "torch")
torch, weft = import_module("torch"), import_module("weft")

FOLDERS = "examples/apps", "tests/corpus/kernels", "tests/bench/gradients"
SOURCES = sys.argv[1:] or [path for f in FOLDERS for path in sorted((tap.ROOT / f).glob("*.weft"))]
# The whole Jacobian takes two calls for each input value, and one for each output value.
MOST_VALUES = 4000


def value_of(argument, word):
    """From a word of the line, such as `0.5`, `64x48@3,3` or `[1,2]`."""
    dtype, (sizes, _, origin) = getattr(torch, argument.dtype), word.partition("@")
    if word[0] == "[":
        return torch.tensor([int(n) for n in word[1:-1].split(",")]).to(dtype)
    if not argument.kind:
        return torch.tensor(float(word), dtype=dtype) if dtype.is_floating_point else int(word)
    shape = [int(n) for n in re.findall(r"\d+", sizes)][::-1]
    values = torch.rand(shape, dtype=dtype) if dtype.is_floating_point else torch.randint(9, shape)
    values = values.to(dtype)
    return weft.Placed(values, [int(n) for n in origin.split(",")][::-1]) if origin else values


def is_float(value):
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def check(path, text, line):
    options = dict(word.split("=") for word in " ".join(re.findall("#options (.*)", text)).split())
    text = re.sub(r"\b(b?f16|f32)\b", "f64", text)
    text = re.sub(r"= 0\.0$", "= f64(0)", text, flags=re.M)
    text = re.sub(r"\bfast_(exp|log|pow)\b", r"\1", text)
    pipeline = weft.compile(text, include=[path.parent], autoscheduler="weft", **options)
    words = dict(word.split("=") for word in line.split("->")[0].split())
    torch.manual_seed(0)
    values = [value_of(argument, words[argument.name]) for argument in pipeline._arguments]
    inputs, outputs = values[: pipeline._input_count], values[pipeline._input_count :]

    def fresh(out):
        is_placed = isinstance(out, weft.Placed)
        return weft.Placed(out.array.clone(), out.origin) if is_placed else out.clone()

    arrays = [getattr(value, "array", value) for value in values]
    is_large = sum(array.numel() for array in arrays if is_float(array)) > MOST_VALUES
    assert torch.autograd.gradcheck(
        lambda *given: pipeline(*given, out=[fresh(out) for out in outputs]),
        [value.requires_grad_() if is_float(value) else value for value in inputs],
        eps=1e-7,
        fast_mode=is_large,
        nondet_tol=1e-12,
    )


def tests():
    found = {}
    for path in map(Path, SOURCES):
        path = path.resolve()
        text = path.read_text()
        signature = re.search(r"^pipeline (.*?)->(.*?)\{", text, re.M | re.S)
        line = re.search("^#: (.*)", text, re.M)
        if line and all(re.search(r": b?f\d\d", side) for side in signature.groups()):
            found[f"test_{path.stem}"] = lambda a=(path, text, line[1]): check(*a)
    return found


if __name__ == "__main__":
    tap.main(tests())
