"""Checks the fixed-point builtins against their definitions in Python's unbounded integers.

    fixed_point_test.py COMMAND...

It writes program tests, which hold compiled code and the interpreter to the same values, and runs
COMMAND on their folder. They have every pair of 8-bit operands, and edge values at each width.
"""

import itertools
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Type:
    signed: bool
    bits: int

    def __str__(self) -> str:
        return f"{'i' if self.signed else 'u'}{self.bits}"

    @property
    def lowest(self) -> int:
        return -(1 << (self.bits - 1)) if self.signed else 0

    @property
    def highest(self) -> int:
        return self.lowest + (1 << self.bits) - 1

    def wrap(self, value: int) -> int:
        return (value - self.lowest) % (1 << self.bits) + self.lowest

    def edges(self) -> list[int]:
        middle = 1 << (self.bits // 2)
        near = [0, 1, 2, 3, -1, -2, middle, middle - 1, -middle, self.highest // 2 + 1]
        return sorted({self.wrap(v) for v in [*near, self.lowest, self.lowest + 1, self.highest]})


# Each takes the operands a and b, a count n of either sign, and a weight w.
Rows = dict[str, Callable[[int, int, int, int], int]]


def shift(value: int, right: int, *, rounds: bool = False) -> int:
    return value << -right if right <= 0 else (value + (rounds << (right - 1))) >> right


def same_width(t: Type, counts: list[int]) -> Rows:
    one, factor = t.highest - t.lowest, -5 if t.signed else 5

    def scaled(product: int, count: int, rounds: bool) -> int:
        return min(max(shift(product, max(count, 0), rounds=rounds), t.lowest), t.highest)

    def shifts(text: str, count: Callable[[int], int]) -> Rows:
        return {
            f"rounding_shift_right(a, {text})": lambda a, b, n, w: shift(a, count(n), rounds=True),
            f"rounding_shift_left(a, {text})": lambda a, b, n, w: shift(a, -count(n), rounds=True),
        }

    def products(text: str, count: Callable[[int], int], rounds: bool) -> Rows:
        name = "rounding_mul_shift_right" if rounds else "mul_shift_right"
        return {
            f"{name}(a, b, {text})": lambda a, b, n, w: scaled(a * b, count(n), rounds),
            f"{name}(a, {factor}, {text})": lambda a, b, n, w: scaled(a * factor, count(n), rounds),
        }

    def constant(value: int) -> Callable[[int], int]:
        return lambda n: value

    rows: Rows = {
        "halving_add(a, b)": lambda a, b, n, w: (a + b) // 2,
        "halving_sub(a, b)": lambda a, b, n, w: (a - b) // 2,
        "rounding_halving_add(a, b)": lambda a, b, n, w: (a + b + 1) // 2,
        "integer_lerp(a, b, w)": lambda a, b, n, w: (a * (one - w) + b * w + one // 2) // one,
    }
    for text, count in [("n", int), *((str(k), constant(k)) for k in counts)]:
        rows |= shifts(text, count) | products(text, count, False) | products(text, count, True)
    return rows


def widening(t: Type) -> Rows:
    return {
        "widening_add(a, b)": lambda a, b, n, w: a + b,
        "widening_sub(a, b)": lambda a, b, n, w: a - b,
        "widening_mul(a, b)": lambda a, b, n, w: a * b,
        "widening_mul(a, w)": lambda a, b, n, w: a * w,
        "widening_shift_left(a, 3)": lambda a, b, n, w: a * 8,
        f"widening_shift_left(a, {t.bits})": lambda a, b, n, w: a << t.bits,
        "widening_shift_left(a, n)": lambda a, b, n, w: shift(a, -n),
        "widening_shift_right(a, n)": lambda a, b, n, w: shift(a, n),
    }


def narrowing(t: Type, to: Type) -> Rows:
    def forms(count: int) -> Rows:
        text = f"rounding_shift_right(a, {count})"
        return {
            f"{to}({text})": lambda a, b, n, w: to.wrap(shift(a, count, rounds=True)),
            f"saturating_cast({to}, {text})": lambda a, b, n, w: min(
                max(shift(a, count, rounds=True), to.lowest), to.highest
            ),
        }

    return forms(1) | forms(to.bits) | forms(to.bits + 1)


def program(t: Type, cases: list[tuple[int, ...]], counts: list[int], lanes: int) -> str:
    outputs = {"same": (t, same_width(t, counts))}
    if t.bits < 64:
        outputs["wide"] = Type(t.signed, 2 * t.bits), widening(t)
    if t.bits > 8:
        halves = [narrowing(t, Type(signed, t.bits // 2)) for signed in (False, True)]
        outputs["narrow"] = t, halves[0] | halves[1]
    declared = (f"{name}: {to}[x, row = {len(rows)}]" for name, (to, rows) in outputs.items())
    lines = [
        f"pipeline fixed(p: {t}[x], q: {t}[x], count: i16[x], weight: u{t.bits}[x])",
        f"    -> ({', '.join(declared)}) {{",
    ]
    for name, (to, rows) in outputs.items():
        lines += [f"{name}(x, row) = let a = p(x), b = q(x), n = count(x), w = weight(x) in"]
        lines += [f"  mux(row, {', '.join(f'{to}({text})' for text in rows)})"]
    vectors = f".vectorize(x, {lanes})" if lanes > 1 else ""
    lines += ["schedule cpu {", *(f"{n}.reorder(row, x).unroll(row){vectors}" for n in outputs)]
    lines += ["}", "}", "#sweep 0", "#targets cpu" if lanes == 1 else ""]

    def listed(name: str, values: object) -> str:
        return f"{name}={values}".replace(" ", "")

    columns = zip(["p", "q", "count", "weight"], zip(*cases, strict=True), strict=True)
    call = [listed(name, list(values)) for name, values in columns]
    call += [f"{name}={len(cases)}x{len(rows)}" for name, (_, rows) in outputs.items()] + ["->"]
    for name, (to, rows) in outputs.items():
        call += [listed(name, [to.wrap(row(*case)) for row in rows.values() for case in cases])]
    return "\n".join([*lines, "#: " + " ".join(call), ""])


def write_programs(folder: Path) -> None:
    rng = random.Random(0)
    for signed, bits in itertools.product([False, True], [8, 16, 32, 64]):
        t, weights = Type(signed, bits), Type(False, bits).edges()
        sizes = [0, 1, 2, bits - 1, bits, bits + 1, 2 * bits - 1, 2 * bits, 2 * bits + 1, 256]
        cases: list[tuple[int, ...]] = [
            (a, b, sign * n, rng.choice(weights))
            for a, b, n in itertools.product(t.edges(), t.edges(), sizes)
            for sign in [rng.choice([1, 1, -1])]
        ]
        for _ in range(300):
            a, b = (rng.randint(t.lowest, t.highest) for _ in range(2))
            cases += [(a, b, rng.randint(-bits, 2 * bits), rng.getrandbits(bits))]
        counts = [1, bits - 3, bits - 1, bits, bits + 1, 2 * bits]
        for lanes in [1, 3, 512 // bits]:
            some = counts if lanes > 3 else [bits - 1, bits]
            (folder / f"{t}_edges_{lanes}.weft").write_text(program(t, cases, some, lanes))
        if bits == 8:
            every = itertools.product(range(t.lowest, t.highest + 1), repeat=2)
            cases = [(a, b, b % 32 - 12, rng.getrandbits(8)) for a, b in every]
            (folder / f"{t}_all.weft").write_text(program(t, cases, [7], 32))


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        write_programs(Path(folder))
        return subprocess.run([*sys.argv[1:], folder], check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
