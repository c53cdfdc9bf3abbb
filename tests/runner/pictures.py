"""Makes the files of pictures for the tests."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

ADAM7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2)]
ADAM7 += [(0, 1, 1, 2)]
COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(samples, bits=8, interlaced=False, colour=None, extra=b"", size=None, pack=zlib.compress):
    """The kinds of PNG that Pillow cannot write. `samples` is (height, width, channels)."""
    height, width, channels = samples.shape
    rows = b""
    for x, y, across, down in ADAM7 if interlaced else [(0, 0, 1, 1)]:
        for row in samples[y::down, x::across] if x < width else []:
            digits = np.unpackbits(row.astype(">u2").view(np.uint8)).reshape(-1, 16)
            rows += b"\0" + np.packbits(digits[:, 16 - bits :]).tobytes()
    colour = COLOUR_TYPES[channels] if colour is None else colour
    header = struct.pack(">IIBBBBB", *(size or (width, height)), bits, colour, 0, 0, interlaced)
    chunks = chunk(b"IHDR", header) + extra + chunk(b"IDAT", pack(rows)) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def photo():
    y, x = np.mgrid[:24, :40]
    return Image.fromarray(np.dstack([6 * x, 10 * y, 3 * (x + y)]).astype(np.uint8))
