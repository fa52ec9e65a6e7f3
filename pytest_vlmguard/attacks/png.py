"""A PNG writer for drawn pictures. Pillow's own took two thirds of the time of a drawing."""

import struct

from PIL import Image
from zlib_ng import zlib_ng as zlib

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_INDEXED = 3  # The colour type.


def indexed_png(image: Image.Image, palette: bytes, bits: int = 8) -> bytes:
    """The file of a grey image whose values are places in `palette`, which it is given."""
    image.putpalette(palette)
    width, height = image.size
    # Each row starts with a zero, for "no filter". The spare byte that ends the row above is it.
    stride = (width * bits + 7) // 8 + 1
    rows = memoryview(image.tobytes("raw", "P" if bits == 8 else f"P;{bits}", stride))
    # A frontier knows a call by its bytes, which rules out ISA-L: its output can vary.
    packer = zlib.compressobj(1, strategy=zlib.Z_RLE)
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", width, height, bits, _INDEXED, 0, 0, 0),
        b"PLTE" + palette,
        b"IDAT" + packer.compress(b"\0") + packer.compress(rows[:-1]) + packer.flush(),
        b"IEND",
    )
    return _SIGNATURE + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )
