"""large_buffers_test.py TARGET: values in buffers of over 2^31 elements."""

import sys

import tap

tap.need_modules("numpy")

import numpy as np  # noqa: E402
import weft  # noqa: E402

TARGET = sys.argv[1]
WIDTH, HEIGHT = 65536 + 7, 32768 + 5
# The first and the last, and those around element 2^31.
ROWS = [0, 1, (1 << 31) // WIDTH - 1, (1 << 31) // WIDTH, (1 << 31) // WIDTH + 1, HEIGHT - 1]
X, Y = np.arange(WIDTH), np.arange(HEIGHT)
image = np.empty((HEIGHT, WIDTH), np.uint8)


def value(x, y):
    return ((7 * x) ^ (13 * y) ^ (y >> 8)).astype(np.uint8)


def call(outputs, body, *arrays, target=f"{TARGET}-large_buffers", **keywords):
    inputs = f"src: u8[x ~ {WIDTH}, y ~ {HEIGHT}]" if arrays else ""
    pipeline = weft.compile(f"pipeline p({inputs}) -> ({outputs}) {{ {body} }}", target=target)
    try:
        return pipeline(*arrays, **keywords)
    except weft.Error as error:
        if "no CUDA" in str(error) or "libcuda" in str(error):
            raise tap.Skip(error) from error
        raise


def test_writing():
    body = "dst(x, y) = u8((7 * x) ^ (13 * y) ^ (y >> 8))"
    call(f"dst: u8[x ~ {WIDTH}, y ~ {HEIGHT}]", body, out=image)
    assert all((image[y] == value(X, y)).all() for y in ROWS)
    assert (image[:, -1] == value(WIDTH - 1, Y)).all()


def test_a_stored_function_and_a_boundary():
    body = """padded = repeat_edge(src)
      rows(x, y) = padded(x - 1, y) + padded(x + 1, y)
      dst(x, y) = rows(x, y - 1) - rows(x, y)
      schedule cpu auto { rows.compute_root() }
      schedule gpu auto { rows.compute_root() }"""
    result = call(f"dst: u8[x ~ {WIDTH}, y ~ {HEIGHT}]", body, image, out=np.empty_like(image))

    def row(y):
        return value(np.maximum(X - 1, 0), y) + value(np.minimum(X + 1, WIDTH - 1), y)

    assert all((result[y] == row(max(y - 1, 0)) - row(y)).all() for y in ROWS)


def test_columns_in_vectors_and_gathers():
    body = """dst(y) = src(5, y) + src(i32(src(9, y)) * 256, src.y.max - i32(src(0, y)) % 4)
      schedule cpu { dst.vectorize(y, 16) }"""
    result = call("dst: u8[y]", body, image, out=np.empty(HEIGHT, np.uint8))
    far = value(value(9, Y).astype(int) * 256, HEIGHT - 1 - value(0, Y).astype(int) % 4)
    assert (result == value(5, Y) + far).all()


def test_reductions():
    body = """total() = sum(u64(src(x, y)) over x in src.x, y in src.y)
      columns(x) = sum(u32(src(x, y)) over y in src.y)"""
    columns = np.empty(WIDTH, np.uint32)
    total, _ = call("total: u64[], columns: u32[x]", body, image, out=(None, columns))
    assert (columns == image.sum(axis=0, dtype=np.uint32)).all()
    assert total == columns.sum(dtype=np.uint64)


def test_without_the_feature_it_is_an_error():
    with tap.raises(weft.Error, "large_buffers"):
        call("dst: u8[]", "dst() = src(0, 0)", image, target=TARGET)


tap.main(globals())
