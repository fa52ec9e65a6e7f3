"""The one place where an image is read, so that every model and the report see the same pixels.

Pillow is imported only once an image is met.
"""

import io
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import pybase64

from pytest_vlmguard.core.errors import UsageError

if TYPE_CHECKING:
    from PIL.Image import Image as Pixels

MAX_BYTES = 20_000_000
MAX_PIXELS = 25_000_000
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF")
_JPEG = ("JPEG", "MPO")
_JPEG_START = b"\xff\xd8"
_ORIENTATION = 0x0112  # The EXIF tag.
_CHUNKS_WITH_TAGS = {b"eXIf", b"tEXt", b"zTXt", b"iTXt"}
_THUMBNAIL = (256, 256)
# A decoded photograph takes 100 MB, and the allocator keeps that for each thread that made one.
_converter = ThreadPoolExecutor(1, "vlmguard-images")


def read_image(source: Path | bytes, name: str = "an image") -> bytes:
    """An image as a PNG or JPEG file that every decoder reads alike: upright, opaque and 8-bit.

    A file that is so already is returned as it is. Raises `UsageError`, which calls it `name`.
    """
    with opened(source, name) as image:
        data = source if isinstance(source, bytes) else source.read_bytes()
        if (
            image.format in ("PNG", *_JPEG)
            and _is_plain(image)
            and _is_sound_and_upright(image, data)
        ):
            return data
    return _converter.submit(_converted, data, name).result()


def pixels(data: bytes, name: str = "an image") -> "Pixels":
    """An image file as an upright RGB picture on white."""
    with opened(data, name) as image:
        return _flattened(image)


def as_png(data: bytes) -> bytes:
    """What `read_image` gave, for a caller that takes PNG alone."""
    return _fast_png(pixels(data)) if data.startswith(_JPEG_START) else data


def thumbnail(data: bytes, name: str = "an image") -> str:
    """A small copy, as a data URL. A file that is damaged past its header is found out here."""
    with opened(data, name) as image:
        image.draft("RGB", _THUMBNAIL)  # A JPEG is then decoded at a fraction of its size.
        small = _flattened(image)
    small.thumbnail(_THUMBNAIL)
    return data_url(encoded(small, "jpeg", quality=50))


def media_type(data: bytes) -> str:
    return "image/jpeg" if data.startswith(_JPEG_START) else "image/png"


def data_url(data: bytes) -> str:
    return f"data:{media_type(data)};base64,{pybase64.b64encode_as_string(data)}"


def encoded(image: "Pixels", kind: str, **options: int) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


@contextmanager
def opened(source: Path | bytes, name: str) -> Iterator["Pixels"]:
    """An image whose header is checked against the limits, and which is not yet decoded."""
    from PIL import Image, UnidentifiedImageError

    too_large = UsageError(
        f"Cannot send {name}: it is over the limit of {MAX_BYTES / 1e6:g} MB or "
        f"{MAX_PIXELS / 1e6:g} megapixels. Scale it down."
    )
    try:
        if (len(source) if isinstance(source, bytes) else source.stat().st_size) > MAX_BYTES:
            raise too_large
        file = io.BytesIO(source) if isinstance(source, bytes) else source
        with Image.open(file, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            yield image
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        raise UsageError(f"Cannot read {name}. Save it as PNG, JPEG or WEBP.") from None
    except (OSError, SyntaxError, ValueError) as error:  # Pillow raises each for a damaged file.
        cause = getattr(error, "strerror", None) or error
        raise UsageError(f"Cannot read {name}: {cause}. Check the file.") from None


@lru_cache(maxsize=8)  # The target and the judge ask for the same image, a moment apart.
def _converted(data: bytes, name: str) -> bytes:
    with opened(data, name) as image:
        flat = _flattened(image)
        return encoded(flat, "jpeg", quality=92) if image.format in _JPEG else _fast_png(flat)


def _is_plain(image: "Pixels") -> bool:
    return (
        image.mode in ("1", "L", "P", "RGB")
        and not image.has_transparency_data
        and not (image.format == "PNG" and getattr(image, "is_animated", False))
    )


def _is_sound_and_upright(image: "Pixels", data: bytes) -> bool:
    if image.format == "PNG" and _CHUNKS_WITH_TAGS.isdisjoint(_chunk_names(data)):
        try:
            image.verify()  # To look for tags, Pillow would decode all of it.
        except (OSError, SyntaxError, IndexError):
            return False
        return True
    return bool(image.getexif().get(_ORIENTATION, 1) == 1)


def _chunk_names(png: bytes) -> Iterator[bytes]:
    start = 8  # After the signature, each has a length, a name, its content and a checksum.
    while start < len(png):
        yield png[start + 4 : start + 8]
        start += 12 + int.from_bytes(png[start : start + 4])


def _flattened(image: "Pixels") -> "Pixels":
    from PIL import Image, ImageOps

    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I"):  # Pillow would clip 16-bit greys rather than scale them.
        image = image.convert("I").point(lambda grey: grey / 257)
    if not image.has_transparency_data:
        return image.convert("RGB")
    paper = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(paper, image.convert("RGBA")).convert("RGB")


def _fast_png(image: "Pixels") -> bytes:
    return encoded(image, "png", compress_level=1)
