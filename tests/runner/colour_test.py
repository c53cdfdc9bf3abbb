"""A picture's colour space reaches the result. Little CMS, through Pillow, judges the profiles."""

import io
import struct
import zlib
from pathlib import Path

import numpy as np
from harness import link, run, source
from pictures import chunk, photo, png, saved
from PIL import Image, ImageCms
from tap import main

SRGB = ImageCms.createProfile("sRGB")
PROFILE = ImageCms.ImageCmsProfile(SRGB).tobytes()
P3 = struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000)
LINEAR = chunk(b"gAMA", struct.pack(">I", 100000))
# From Display P3 to sRGB, both linear, as in CSS Color 4.
P3_TO_SRGB = np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]])
COLOUR = (170, 110, 60)
FLAT = np.full((8, 8, 3), COLOUR)


def converter(channels="c"):
    source(f"(src: u8[x, y, {channels}]) -> (dst: u8[x, y, c])", "dst(...) = src(...)")
    program = link()

    def convert(content, kind, **options):
        Path("in").write_bytes(content)
        program("run", "src=in", f"dst=out.{kind}", **options)
        return Path(f"out.{kind}").read_bytes()

    return convert


def opened(content):
    return Image.open(io.BytesIO(content))


def chunks(content):
    found, at = [], 8
    while at < len(content):
        length = int.from_bytes(content[at : at + 4])
        found.append((content[at + 4 : at + 8], content[at + 8 : at + 8 + length]))
        at += length + 12
    return sorted(pair for pair in found if pair[0] not in (b"IHDR", b"IDAT", b"IEND"))


def looks(content, light):
    """Its first pixel, shown through its profile, must be that light in sRGB's primaries."""
    image = opened(content)
    profile = io.BytesIO(image.info["icc_profile"])
    shown = ImageCms.profileToProfile(image, profile, SRGB, outputMode="RGB").getpixel((0, 0))
    np.testing.assert_allclose(shown, 255 * (1.055 * light ** (1 / 2.4) - 0.055), atol=2)


def test_png_chunks_are_kept():
    convert = converter()
    parts = [LINEAR, chunk(b"cHRM", P3), chunk(b"sRGB", b"\1"), chunk(b"cICP", b"\x09\x10\0\1")]
    for extra in b"", *parts, b"".join(parts):
        content = png(FLAT, extra=extra)
        assert chunks(convert(content, "png")) == chunks(content)


def test_a_profile_is_kept_across_formats():
    convert = converter()
    # The larger takes several of JPEG's markers.
    size, noise = len(PROFILE) + 200_000, np.random.default_rng(1).bytes(200_000)
    for profile in PROFILE, struct.pack(">I", size) + PROFILE[4:] + noise:
        for kind in "PNG", "JPEG":
            for to in "png", "jpg":
                result = convert(saved(photo(), kind, icc_profile=profile), to)
                assert opened(result).info["icc_profile"] == profile, (kind, to)


def test_png_chunks_become_a_profile_in_jpeg():
    convert, samples = converter(), np.array(COLOUR) / 255
    decoded = ((samples + 0.055) / 1.055) ** 2.4
    gamma18 = chunk(b"gAMA", struct.pack(">I", 55556))
    for extra, light in [
        (LINEAR, samples),
        (gamma18 + chunk(b"cHRM", P3), P3_TO_SRGB @ samples**1.8),
        (chunk(b"cICP", b"\x0c\x0d\0\1") + LINEAR, P3_TO_SRGB @ decoded),
    ]:
        looks(convert(png(FLAT, extra=extra), "jpg"), light)
    looks(convert(png(FLAT[..., :1], extra=gamma18), "jpg"), samples[0] ** 1.8)
    for extra in b"", chunk(b"sRGB", b"\0") + LINEAR:
        assert "icc_profile" not in opened(convert(png(FLAT, extra=extra), "jpg")).info


def test_a_profile_follows_between_grey_and_colour():
    colour = converter()(png(np.full((8, 8, 3), 100), extra=LINEAR), "jpg")
    to_grey, to_colour = converter("c = 1"), converter("c = 3")
    for kind in "png", "jpg":
        grey = to_grey(colour, kind)
        again = to_colour(grey, kind)
        assert (opened(grey).mode, opened(again).mode) == ("L", "RGB")
        looks(grey, 100 / 255)
        looks(again, 100 / 255)


def test_what_cannot_be_carried_is_reported():
    convert = converter()
    for_inks = PROFILE.replace(b"RGB XYZ ", b"CMYKLab ")
    inks = saved(photo().convert("CMYK"), "JPEG", icc_profile=for_inks)
    refused_by_libpng = saved(photo(), "JPEG", icc_profile=PROFILE.replace(b"mntr", b"link"))
    for content, kind in [
        (inks, "png"),
        (refused_by_libpng, "png"),
        (png(FLAT, extra=chunk(b"cICP", b"\x09\x10\0\1")), "jpg"),
        (png(FLAT, extra=chunk(b"cHRM", bytes(32))), "jpg"),
        (png(FLAT, extra=chunk(b"gAMA", bytes(4))), "jpg"),
    ]:
        assert "icc_profile" not in opened(convert(content, kind, says=["colour space"])).info
        convert(content, "npy")


def test_a_damaged_profile_is_passed_over():
    convert, whole = converter(), saved(photo(), "JPEG", icc_profile=PROFILE)
    for content in [
        png(FLAT, extra=chunk(b"iCCP", b"cut\0\0" + zlib.compress(PROFILE[:200]))),
        saved(photo(), "JPEG", icc_profile=PROFILE[:200]),
        whole.replace(b"ICC_PROFILE\0\1\1", b"ICC_PROFILE\0\1\2"),
    ]:
        assert chunks(convert(content, "png")) == []


def test_the_first_input_that_states_one_decides():
    source("(a: u8[x, y, c], b: u8[x, y, c]) -> (dst: u8[x, y, c])", "dst(...) = a(...) & b(...)")
    for name, extra in ("plain", b""), ("linear", LINEAR), ("p3", chunk(b"cHRM", P3)):
        Path(name).write_bytes(png(FLAT, extra=extra))
    for inputs, says in (["a=plain", "b=linear"], []), (["a=linear", "b=p3"], ["p3", "linear"]):
        run(*inputs, "dst=out.png", says=says)
        assert chunks(Path("out.png").read_bytes()) == chunks(Path("linear").read_bytes())


def test_a_turned_picture_is_not_turned_twice():
    convert, exif = converter(), Image.Exif()
    exif[0x112] = 6
    for kind in "png", "jpg":
        content = saved(photo(), "JPEG", exif=exif.tobytes(), icc_profile=PROFILE)
        result = opened(convert(content, kind))
        assert result.size == (24, 40) and not result.getexif()
        assert result.info["icc_profile"] == PROFILE


main(globals())
