"""Does as an error advises, and checks the values that the program then gives."""

import itertools
import re
from fractions import Fraction

import numpy as np
from harness import WEFT, run, source
from tap import finish, main


def advice(signature, body, pattern):
    source(signature, body)
    said = finish(WEFT, "p.weft", code=1).stderr
    assert (found := re.search(pattern, said.splitlines()[0])), said
    return found[1]


def values(signature, body, **inputs):
    source(signature, body)
    for name, array in inputs.items():
        np.save(name, array)
    run(*(f"{name}={name}.npy" for name in inputs), "dst=dst.npy")
    return np.load("dst.npy").tolist()


def test_lerp_with_an_unsigned_weight():
    body = "dst(x) = let a = p(x), b = q(x), t = w(x) in %s"
    for ends, weight, some in [
        ("u8", "u8", [0, 10, 200, 255]),
        ("i8", "u8", [-128, -1, 10, 127]),
        ("u16", "u8", [0, 10, 65535]),
        ("u8", "u16", [0, 10, 255]),
        ("i16", "u16", [-32768, 10, 32767]),
        ("u32", "u32", [0, 10, 2**32 - 1]),
        ("i32", "u32", [-(2**31), 10, 2**31 - 1]),
        ("i64", "u8", [-(2**40), 10, 2**40]),
    ]:
        signature = f"(p: {ends}[x], q: {ends}[x], w: {weight}[x]) -> (dst: {ends}[x])"
        pattern = r"write lerp\(a, b, t\) as (.*)"
        advised = advice(signature, body % "lerp(a, b, t)", pattern)
        assert advice(signature, body % f"{ends}(lerp(a, b, t))", pattern) == advised
        most = 2 ** int(weight[1:]) - 1
        cases = list(itertools.product(some, some, [0, 1, 128, most // 2, most - 1, most]))
        p, q, w = zip(*cases, strict=True)
        got = values(signature, body % advised, p=p, q=q, w=w)
        exact = [Fraction(a * (most - t) + b * t, most) for a, b, t in cases]
        assert got == list(map(round, exact)), (ends, weight)
        assert ends + weight != "u8u8" or got[cases.index((10, 200, 128))] == 105


def test_lerp_between_floats_with_an_unsigned_weight():
    signature = "(w: u8[x]) -> (dst: f32[x])"
    body = "dst(x) = let a = f32(10), b = 200, t = w(x) in %s"
    source(signature, body % "lerp(a, b, t)")
    np.save("w", [0, 1])
    said = finish(WEFT, "run", "p.weft", "w=w.npy", "dst=dst.npy").stderr
    assert np.load("dst.npy").tolist() == [10, 200]
    mask, scaled = re.search(r"warning: .* 0 or 1 is (\S*), .* as (.*)", said).groups()
    assert values(signature, body % f"lerp(a, b, {mask})", w=[0, 1]) == [10, 200]
    np.testing.assert_allclose(values(signature, body % scaled, w=[51, 255]), [48, 200], 1e-6)


def test_lerp_with_another_weight():
    signature, body = "(p: u8[x]) -> (dst: u8[x])", "dst(x) = let t = 128 in %s"
    weight = advice(signature, body % "lerp(p(x), 200, t)", "as in (.*)")
    assert advice(signature, body % "lerp(10, 200, 128)", "as in (.*)") == weight
    mixed = f"lerp(p(x), 200, {weight})"
    cast = advice(signature, body % mixed, r"round it with (\S*),")
    assert values(signature, body % cast.replace("...", mixed), p=[10, 12]) == [105, 106]
    assert values("(p: u8[x]) -> (dst: f32[x])", "dst(x) = lerp(p(x), 200, 1)", p=[10]) == [200]


def test_casts():
    signature = "(p: u8[x], q: i8[x]) -> (dst: %s[x])"
    for result, value, part, wanted in [
        ("i32", "p(x) * %s", "300", [60000, 900]),
        ("bool", "p(x) < %s", "256", [True, True]),
        ("i64", "i32(p(x)) + %s", "5000000000", [5000000200, 5000000003]),
        ("i16", "%s + q(x)", "p(x)", [199, 8]),
        ("u8", "%s", "u16(p(x)) * 2", [255, 6]),
        ("u8", "%s", "q(x)", [0, 5]),
        ("u8", "%s", "p(x) * 0.999", [200, 3]),
        ("u8", "[7, 8, 9][%s + 1]", "q(x) / 8.0", [7, 8]),
        ("i32", "ramp(%s)", "q(x) / 2.0", [-1, 2]),
    ]:
        body = "ramp(x) = x\ndst(x) = " + value
        cast = advice(signature % result, body % part, r"with (\S*(?: \S*)??\.\.\.\)+)")
        fixed = body % cast.replace("...", part)
        assert values(signature % result, fixed, p=[200, 3], q=[-1, 5]) == wanted, fixed


main(globals())
