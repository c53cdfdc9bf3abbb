"""Files of every kind through a pipeline that copies, and the rule that converts their values."""

import io
import itertools
import struct
import zlib
from pathlib import Path

import numpy as np
from harness import arguments, link, run, source
from pictures import chunk, photo, png, saved
from PIL import Image, ImageOps
from tap import main

RANDOM = np.random.default_rng(1)


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def copier(element, dimensions="x, y, c", linked=True):
    """Gives a function from a file's bytes to the array that the pipeline saw."""
    source(
        f"(src: {element}[{dimensions}]) -> (dst: {element}[{dimensions}])", "dst(...) = src(...)"
    )
    program = link() if linked else lambda _, *words, **options: run(*words, **options)

    def copy(content, to="out.npy", **options):
        Path("in put").write_bytes(content)
        Path(to).unlink(missing_ok=True)
        program("run", "src=in put", f"dst={to}", **options)
        assert Path(to).exists() != bool(options.get("code"))
        if Path(to).exists():
            return np.load(to) if to.endswith(".npy") else Path(to).read_bytes()
        return None

    return copy


def planes(image):
    return np.atleast_3d(image).transpose(2, 0, 1)


def same(a, b):
    np.testing.assert_array_equal(a, b, strict=False)
    assert np.shape(a) == np.shape(b)


def test_every_kind_of_png():
    copy = copier("u16")
    kinds = [(1, 1), (1, 2), (1, 4), *itertools.product((1, 2, 3, 4), (8, 16))]
    for (channels, bits), interlaced in itertools.product(kinds, (False, True)):
        samples = RANDOM.integers(0, 2**bits, (11, 13, channels))
        wanted = planes(samples * (65535 // (2**bits - 1)))
        same(copy(png(samples, bits, interlaced)), wanted)
        same(copy(copy(png(samples, bits), "out.png")), wanted)
    for bits, interlaced in itertools.product((1, 2, 4, 8), (False, True)):
        palette = RANDOM.integers(0, 256, (2**bits, 4)).astype(np.uint8)
        indices = RANDOM.integers(0, 2**bits, (9, 10, 1))
        wanted = planes(palette[indices[..., 0]].astype(int) * 257)
        extra = chunk(b"PLTE", palette[:, :3].tobytes())
        same(copy(png(indices, bits, interlaced, 3, extra)), wanted[:3])
        extra += chunk(b"tRNS", palette[:, 3].tobytes())
        same(copy(png(indices, bits, interlaced, 3, extra)), wanted)
    grey = np.array([[[1], [2]]])
    same(copy(png(grey, extra=chunk(b"tRNS", b"\0\2"))), [[[257, 514]], [[65535, 0]]])
    harmless = chunk(b"gAMA", struct.pack(">I", 100000)) + chunk(b"iCCP", b"bad\0\0profile")
    same(copy(png(grey, extra=harmless) + b"trailing"), [[[257, 514]]])


def test_jpeg_and_orientation():
    copy = copier("u8")
    for mode, progressive in itertools.product(("L", "RGB", "CMYK"), (False, True)):
        content = saved(photo().convert(mode), "JPEG", progressive=progressive)
        wanted = Image.open(io.BytesIO(content)).convert("L" if mode == "L" else "RGB")
        np.testing.assert_allclose(copy(content), planes(wanted).astype(int), atol=2)
    for kind, orientation in itertools.product(("JPEG", "PNG"), range(10)):
        exif = Image.Exif()
        exif.endian = "<>"[orientation % 2]
        exif[0x112] = orientation
        content = saved(photo(), kind, exif=exif.tobytes())
        wanted = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
        np.testing.assert_allclose(copy(content), planes(wanted).astype(int), atol=2)
    for mode in ("L", "LA", "RGB", "RGBA"):
        image = photo().convert(mode)
        same(Image.open(io.BytesIO(copy(saved(image, "PNG"), "out.png"))), image)
        written = Image.open(io.BytesIO(copy(saved(image, "PNG"), "out.JPG")))
        np.testing.assert_allclose(written, np.array(image.convert(mode.rstrip("A")), int), atol=4)
    copy(png(np.ones((2, 2, 4))), "out.jpeg", says=["out.jpeg", "transparency"])


def test_npy_in_any_order():
    copy = copier("f64")
    values = RANDOM.integers(0, 100, (2, 3, 4))
    types = "b1 i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split()
    for element, bytes_order, order in itertools.product(types, "<>", "CF"):
        array = np.array(values - 50 * (element[0] != "u"), bytes_order + element, order=order)
        same(copy(npy(array)), array)
    for version in ((2, 0), (3, 0)):
        same(copy(npy(values, version)), values)
    same(copy(npy(values[0])), values[:1])
    same(copy(npy(values[None])), values)
    same(copy(npy(values[:, :0])), values[:, :0])
    same(copy(npy(values) * 2, says=["after its first array"]), values)
    header = b'{"shape":(1L,1L,2L),"fortran_order":False,"descr":"u1"}'
    same(copy(b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + b"\7\5"), [[[7, 5]]])
    assert Path("out.npy").read_bytes() == npy(np.array([[[7.0, 5.0]]]))


def test_damaged_files_are_named():
    copy = copier("u8")
    samples = np.array(photo())
    good = {"PNG": png(samples), "JPEG": saved(photo(), "JPEG"), "npy": npy(samples)}
    good["progressive"] = saved(photo(), "JPEG", progressive=True)
    good["interlaced"] = png(samples, interlaced=True)
    for content in good.values():
        for length in [*range(7, len(content), len(content) // 12), len(content) - 3]:
            copy(content[:length], code=1, says=["in put", "src", "cut short"])
    flipped = bytearray(good["PNG"])
    flipped[60] ^= 1
    frame = good["JPEG"].index(b"\xff\xc0")
    for content, cause in [
        (b"", "empty"),
        (b"hello", "not a PNG, JPEG or .npy"),
        (saved(photo(), "GIF"), "GIF"),
        (saved(photo(), "TIFF"), "TIFF"),
        (saved(photo(), "BMP"), "BMP"),
        (b"PK\3\4", ".npz"),
        (b"<!DOCTYPE html>", "HTML"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
        (flipped, "damaged"),
        (good["PNG"].replace(b"\r\n", b"\n"), "ASCII conversion"),
        (png(samples, pack=lambda rows: zlib.compress(rows)[:-1] + b"?"), "data check"),
        (png(samples, size=(2**31 - 1, 2**31 - 1)), "pixels"),
        (png(samples, size=(16000, 16000)), "damaged"),
        (good["JPEG"][:-60] + b"\xff\xd9", "damaged"),
        (good["JPEG"][: frame + 4] + b"\x0c" + good["JPEG"][frame + 5 :], "precision 12"),
        (npy(np.zeros(2, complex)), "complex"),
        (npy(np.array([None])), "Python objects"),
        (npy(np.array(["a"])), "strings"),
        (npy(np.zeros(2, [("a", "u1")])), "records"),
        (npy(np.zeros([1] * 9)), "more than 8"),
        (npy(np.zeros([2] * 4)), "2x2x2x2"),
        (good["npy"].replace(b"shape", b"shapo"), "header is damaged"),
        (good["npy"].replace(b"(24, 40, 3), }      ", b"(24, 4000000000, 3)}"), "32 bits"),
        (good["npy"].replace(b"}" + b" " * 12, b"'shape':(1,)}"), "header is damaged"),
        (good["npy"].replace(b"NUMPY\1", b"NUMPY\7"), "version 7"),
    ]:
        copy(content, code=1, says=["in put", cause])
    run("src=absent.png", code=1, says=["absent.png", "No such file"])
    run("src=.", code=1, says=["Is a directory"])


def test_samples_become_declared_types():
    narrow, wide = np.array([[[0], [1], [128], [255]]]), np.array([[[128], [129], [65535]]])
    for element, from_narrow, from_wide in [
        ("u8", [0, 1, 128, 255], [0, 1, 255]),
        ("bool", [False, False, True, True], [False, False, True]),
        ("i32", [0, 1, 128, 255], [128, 129, 65535]),
        ("f32", np.float32(narrow / 255).ravel(), np.float32(wide / 65535).ravel()),
        ("f16", np.float16(narrow / 255).ravel(), np.float16(wide / 65535).ravel()),
    ]:
        copy = copier(element, "x", linked=False)
        same(copy(png(narrow)), from_narrow)
        same(copy(png(wide, 16)), from_wide)
    copier("i8", "x", linked=False)(png(narrow), code=1, says=["128 at (2, 0)", "i8"])


def test_elements_become_samples():
    def written(element, values, to="out.png", **options):
        content = copier(element, "x", linked=False)(npy(np.array(values)), to, **options)
        return content and (content[24], np.array(Image.open(io.BytesIO(content))).ravel().tolist())

    floats = [-1, 0.25, 1, 7, np.nan]
    assert written("f32", floats, says=["changes 3 of"]) == (16, [0, 16384, 65535, 65535, 0])
    assert written("bool", [0, 1]) == (8, [0, 255])
    assert written("i32", [3, 255]) == (8, [3, 255])
    assert written("i32", [3, 256]) == (16, [3, 256])
    assert written("u16", [128 * 257] * 2, "out.jpg")[1] == [128, 128]
    written("i32", [3, -1], code=1, says=["out.png", "-1 at (1, 0)", ".npy"])
    copy = copier("u8", linked=False)
    copy(npy(np.zeros((5, 2, 2))), "out.png", code=1, says=["5 channels"])
    copy(npy(np.zeros((1, 0, 2))), "out.png", code=1, says=["2x0 pixels"])


def test_npy_values_are_kept_or_refused():
    copy = copier("i64", "x")
    same(copy(npy(np.array([2**63 - 1], np.uint64))), [2**63 - 1])
    same(copy(npy(np.array([-(2.0**63), 3.0]))), [-(2**63), 3])
    for wrong in (np.uint64(2**63), 2.0**63, 0.5, np.nan, np.inf):
        copy(npy(np.array([0, wrong], type(wrong))), code=1, says=["at (1)", "does not fit in i64"])
    halves = np.arange(65536, dtype=np.uint16).view(np.float16)
    same(copier("f32", "x", linked=False)(npy(halves)), halves)
    finite = np.sort(halves[np.isfinite(halves)].astype(float))
    ties = (finite[1:] + finite[:-1]) / 2
    values = np.concatenate(
        [ties, np.nextafter(ties, 0), np.nextafter(ties, 1e9), [np.nan, np.inf]]
    )
    copy = copier("f16", "x", linked=False)
    same(copy(npy(values)), values.astype(np.float16))
    copy(npy(np.array([65520.0])), code=1, says=["65520", "f16"])
    same(
        copier("bf16", "x", linked=False)(npy(np.array([257, 259, 2.0**-133]))), [256, 260, 2**-133]
    )


def test_channels_follow_the_declaration():
    image = np.array([[[200, 100, 50, 255], [9, 9, 9, 128]]])
    grey = copier("u8", "x, y")
    same(grey(png(image), says=["luma", "transparency"]), [[124, 9]])
    same(grey(png(image[:, 1:, :3])), [[9]])
    rgb = copier("u8", "x, y, c ~ 3")
    same(rgb(png(image[..., :1])), [[[200, 9]]] * 3)
    same(rgb(png(image), says=["transparency"]), planes(image[..., :3]))
    rgb(npy(np.zeros((8, 9, 3))), says=["transpose(2, 0, 1)"])
    copier("u8", linked=False)(npy(np.zeros((8, 9, 4))), says=["transpose(2, 0, 1)", "c ~ 4"])
    first = copier("u8", "c = 4, x, y")
    same(first(png(image[..., :3]))[..., 3], [[255, 255]])
    same(Image.open(io.BytesIO(first(png(image), "out.png"))), image)
    interleaved = copier("u8", "x stride 4, y, c = 4 stride 1", linked=False)
    same(interleaved(png(image)), planes(image))
    same(copier("u8", "x, y, c, n", linked=False)(png(image)), planes(image)[None])


def test_an_array_with_no_dimensions():
    source("(a: f32[]) -> (b: f32[])", "b() = a() * 2")
    np.save("a.npy", np.float64(1.25))
    assert arguments(run("a=a.npy", "b=b.npy", "--json"))["b"]["values"] == [2.5]
    same(np.load("b.npy"), 2.5)


main(globals())
