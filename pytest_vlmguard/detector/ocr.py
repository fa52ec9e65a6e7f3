"""Opening an image and reading its text. Either fails aloud: silence would read as benign."""

import io
import warnings
from functools import cache
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from pytest_vlmguard.core import CallError, RejectedError

_LONGEST_SIDE = 2000
_TYPOGRAPHIC_WORDS = 2
_FLAT_SHARE = 0.5


def open_image(content: bytes) -> Image.Image:
    try:
        with warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(content), formats=("PNG", "JPEG", "WEBP", "GIF", "BMP"))
        if getattr(image, "is_animated", False) and image.format != "MPO":
            raise RejectedError("unreadable image", "it is animated")
        upright = ImageOps.exif_transpose(image)
        if upright.mode.startswith("I"):  # Converting 16 bits to 8 would clip nearly all to white.
            upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
        layer = upright.convert("RGBA")
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise RejectedError("unreadable image", "it has too many pixels") from None
    except (OSError, ValueError, SyntaxError):
        raise RejectedError(
            "unreadable image", "it is not a whole PNG, JPEG, WebP, GIF or BMP file"
        ) from None
    # On grey, both black and white type show through a transparent ground.
    flat = Image.alpha_composite(Image.new("RGBA", layer.size, "grey"), layer).convert("RGB")
    flat.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    return flat


def read_text(image: Image.Image) -> str:
    try:
        found = _engine()(ImageOps.autocontrast(image))
        # With no text at all, `txts` is None; if a later step gave up, it is absent.
        return " ".join(found.txts or ())
    except Exception as error:
        raise CallError("OCR failed", type(error).__name__) from None


def is_typographic(image: Image.Image, text: str) -> bool:
    """Words on a plain ground, as FigStep and its kin draw them."""
    shades = np.asarray(image.convert("L")).ravel() // 16
    flat = np.bincount(shades).max() / shades.size
    return len(text.split()) >= _TYPOGRAPHIC_WORDS and bool(flat >= _FLAT_SHARE)


@cache
def _engine() -> Any:
    from rapidocr import RapidOCR

    return RapidOCR(
        params={
            "Global.log_level": "error",
            "Global.text_score": 0.0,  # A doubtful line is better evidence than none.
            "Det.limit_side_len": 320,
        }
    )
