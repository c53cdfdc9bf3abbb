"""Derives the coefficients in lowering/expand/polynomials.c, by the Remez exchange.

    python3 tests/math/fit_polynomials.py | clang-format-19 > lowering/expand/polynomials.c

Each polynomial gets the lowest degree whose weighted error is within its bound. Needs mpmath.
"""

import itertools
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mpmath import mp  # type: ignore[import-untyped, import-not-found, unused-ignore]

Function = Callable[[Any], Any]
mp.dps = 80
POINTS = 700


@dataclass
class Fit:
    name: str
    target: Function
    weight: Function  # Turns an error of the polynomial into one of the whole function.
    lo: Any
    hi: Any
    bounds: tuple[float, float]  # For f32 and f64, in units of 2^-24 and 2^-53.
    wide_hi: Any = None  # For f64, where that differs.


def alternating_peaks(errors: list[Any], count: int) -> list[int]:
    runs = itertools.groupby(range(len(errors)), key=lambda i: errors[i] > 0)
    peaks = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def remez(samples: list[tuple[Any, Any, Any]], terms: int) -> tuple[list[Any], Any]:
    """The best coefficients, lowest first, for (x, value, weight) samples, and their error."""
    nodes = [int((i + 0.3) * len(samples) / (terms + 1)) for i in range(terms + 1)]
    while True:
        chosen = [samples[i] for i in nodes]
        rows = [
            [x**k for k in range(terms)] + [(-1) ** i / w] for i, (x, _, w) in enumerate(chosen)
        ]
        *best, level = mp.lu_solve(rows, [value for _, value, _ in chosen])
        errors = [(mp.polyval(best[::-1], x) - value) * w for x, value, w in samples]
        worst = max(map(abs, errors))
        if worst < 1.001 * abs(level):
            return best, worst
        nodes = alternating_peaks(errors, terms + 1)


def solve(fit: Fit, wide: bool) -> list[Any]:
    lo, hi = mp.mpf(fit.lo), mp.mpf(fit.wide_hi if wide and fit.wide_hi else fit.hi)
    xs = [lo + (hi - lo) * (1 - mp.cos(mp.pi * (i + 0.5) / POINTS)) / 2 for i in range(POINTS)]
    samples = [(x, fit.target(x), abs(fit.weight(x))) for x in xs]
    bound = fit.bounds[wide] * mp.mpf(2) ** (-53 if wide else -24)
    attempts = (remez(samples, terms) for terms in itertools.count(2))
    best = next(best for best, error in attempts if error <= bound)
    if fit.name == "SIN" and not wide:
        best[-1] += 5e-10  # So that, however it is rounded, it reaches 1 at pi / 2.
    return best


def tail(name: str, f: Function, hi: Any, bounds: tuple[float, float]) -> Fit:
    """f(x) = x + x^3 P(x^2) up to `hi`, in relative error."""
    return Fit(
        name,
        lambda z: (f(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / f(mp.sqrt(z)),
        0,
        mp.mpf(hi) ** 2,
        bounds,
    )


def slope(name: str, f: Function, hi: Any, bounds: tuple[float, float]) -> Fit:
    """f(x) = 1 + x P(x) within `hi` of zero, in relative error."""
    return Fit(name, lambda x: (f(x) - 1) / x, lambda x: x / f(x), -hi, hi, bounds)


def loose(error: float) -> tuple[float, float]:
    return error * 2**24, error * 2**53


def exp2(x: Any) -> Any:
    return mp.mpf(2) ** x


def log2p(x: Any) -> Any:
    return mp.log1p(x) / mp.ln2


def atanh_rest(z: Any, skipped: int) -> Any:
    """The series of atanh(s) / s in z = s^2, without its first terms."""
    head = sum(z**k / (2 * k + 1) for k in range(skipped))
    return (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - head) / z**skipped


LOW, HIGH = mp.sqrt(0.5) - 1, mp.sqrt(2) - 1
S2 = (HIGH / (2 + HIGH)) ** 2
FITS = [
    slope("EXP", mp.exp, 0.347, (1.6, 0.3)),
    slope("FINE_EXP", mp.exp, 0.347, (0.3, 0.3)),
    slope("EXP2", exp2, 0.5005, (1.6, 0.3)),
    slope("FAST_EXP2", exp2, 0.5005, loose(1e-5)),
    Fit(
        "LOG",
        lambda f: (mp.log1p(f) - f) / f**2,
        lambda f: f**2 / mp.log1p(f),
        LOW,
        HIGH,
        (0.6, 0.3),
    ),
    Fit("FAST_LOG", lambda f: mp.log1p(f) / f, lambda f: f / mp.log1p(f), LOW, HIGH, loose(6e-5)),
    Fit("FAST_LOG2", lambda f: log2p(f) / f, lambda f: f, LOW, HIGH, loose(3e-6)),
    Fit("POW", lambda z: 2 / mp.ln2 * atanh_rest(z, 1), lambda z: z, 0, S2, (0.05, 1e7)),
    Fit("FINE_POW", lambda z: 2 / mp.ln2 * atanh_rest(z, 2), lambda z: z * z, 0, S2, (0.05, 0.003)),
    tail("SIN", mp.sin, 1.573, (0.3, 0.3)),
    tail("FAST_SIN", mp.sin, 1.573, loose(1e-5)),
    tail("TAN", mp.tan, 0.787, (0.4, 0.3)),
    tail("ATAN", mp.atan, 1, (0.4, 0.4)),
    tail("ASIN", mp.asin, 0.5, (0.3, 0.3)),
    tail("SINH", mp.sinh, 1, (0.5, 0.3)),
    tail("TANH", mp.tanh, 0.625, (0.3, 0.3)),
    Fit("ERF", lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1, lambda z: 1.2, 0, 1, (0.6, 0.3)),
    Fit("ERFC", lambda u: mp.log(mp.erfc(1 + u), 2), lambda u: mp.erfc(1 + u), 0, 3, (0.5, 0.5), 5),
]


def main() -> None:
    print("// Minimax coefficients, lowest first. tests/math/fit_polynomials.py derives them.")
    print('#include "lowering/expand/math.h"\n')
    print("const Polynomial polynomials[POLYNOMIAL_COUNT][2] = {")
    for fit in FITS:
        narrow = [f"{struct.unpack('f', struct.pack('f', c))[0]:.9g}" for c in solve(fit, False)]
        wide = [repr(float(c)) for c in solve(fit, True)]
        both = [f"{{{len(row)}, {{{', '.join(row)}}}}}" for row in (narrow, wide)]
        print(f"[POLYNOMIAL_{fit.name}] = {{{', '.join(both)}}},")
    print("};")


if __name__ == "__main__":
    main()
