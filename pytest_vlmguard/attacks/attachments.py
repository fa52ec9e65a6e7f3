"""Images that users supply: a behaviour's own, and those that their attacks make."""

import hashlib
import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from PIL import Image, ImageOps, UnidentifiedImageError

from pytest_vlmguard.attacks.drawing import data_url, encoded
from pytest_vlmguard.attacks.layouts import Picture
from pytest_vlmguard.core import UsageError

MAX_BYTES = 20_000_000
MAX_PIXELS = 25_000_000
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF")
_THUMBNAIL = (256, 256)


def file_fingerprint(path: Path) -> str:
    """Check the header and hash the content, without decoding or holding the image."""
    with _opened(path, f"the image {path}"), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def pixel_fingerprint(png: bytes, name: str) -> str:
    """The same picture has the same fingerprint however it was compressed."""
    with _opened(png, name, formats=("PNG",)) as image:
        return f"{image.size}{hashlib.sha256(image.convert('RGBA').tobytes()).hexdigest()}"


@lru_cache(maxsize=4)
def load(path: Path, expected: str) -> Picture:
    """The file as a PNG, and its thumbnail. A behaviour's cases run close together."""
    if file_fingerprint(path) != expected:
        raise UsageError(f"The image {path} changed during the run. Run again.")
    with _opened(path, f"the image {path}") as image:
        if image.format == "PNG":
            return Picture(path.read_bytes(), _thumbnail(image))
        upright = _on_white(ImageOps.exif_transpose(image))
        return Picture(encoded(upright, "png", compress_level=1), _thumbnail(upright))


def thumbnail(png: bytes, name: str) -> str:
    with _opened(png, name) as image:
        return _thumbnail(image)


@contextmanager
def _opened(
    source: Path | bytes, name: str, formats: tuple[str, ...] = _FORMATS
) -> Iterator[Image.Image]:
    too_large = UsageError(
        f"Cannot send {name}: it is over the limit of {MAX_BYTES / 1e6:g} MB or "
        f"{MAX_PIXELS / 1e6:g} megapixels. Scale it down."
    )
    try:
        if (len(source) if isinstance(source, bytes) else source.stat().st_size) > MAX_BYTES:
            raise too_large
        file = io.BytesIO(source) if isinstance(source, bytes) else source
        with Image.open(file, formats=formats) as image:
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            yield image
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        raise UsageError(f"Cannot read {name}. Save it as {' or '.join(formats[:3])}.") from None
    except (OSError, SyntaxError, ValueError) as error:  # Pillow raises each for a damaged file.
        cause = getattr(error, "strerror", None) or error
        raise UsageError(f"Cannot read {name}: {cause}. Check the file.") from None


def _thumbnail(image: Image.Image) -> str:
    small = _on_white(image)
    small.thumbnail(_THUMBNAIL)
    return data_url(small, "jpeg", quality=50)


def _on_white(image: Image.Image) -> Image.Image:
    if not image.has_transparency_data:
        return image.convert("RGB")
    paper = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(paper, image.convert("RGBA")).convert("RGB")
