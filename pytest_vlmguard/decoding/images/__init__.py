"""The text in a request's images, however it is drawn."""

import re
from collections.abc import Sequence

import numpy as np

from pytest_vlmguard.core.images import pixels
from pytest_vlmguard.decoding.english import english_share
from pytest_vlmguard.decoding.errors import UnmaskLimitError
from pytest_vlmguard.decoding.images.contrast import darkest_ink, legible
from pytest_vlmguard.decoding.images.layout import paragraphs_of
from pytest_vlmguard.decoding.images.misreadings import read_base64
from pytest_vlmguard.decoding.images.tiles import stitched
from pytest_vlmguard.decoding.ocr import Line, Pixels, find_lines, read_lines, within

MOST_IMAGES = 32
MOST_LINES = 900
_MOST_PIXELS = 4_000_000
_SURE = 0.93
_MOST_MARKS = 3
_BASE64_LINE = re.compile(r"[A-Za-z0-9+/= ]+")


def drawn_text(images: Sequence[bytes]) -> str:
    """The text as it stands in the images, with a paragraph on each line."""
    if len(images) > MOST_IMAGES:
        raise UnmaskLimitError(f"it has more than {MOST_IMAGES} images")
    pictures = [within(np.asarray(pixels(image)), _MOST_PIXELS)[0] for image in images]
    paragraphs, room = [], MOST_LINES
    for picture in stitched(pictures, _MOST_PIXELS):
        lines = _best_reading(picture, room)
        room -= len(lines)
        paragraphs += paragraphs_of(_without_marks(lines))
    return "\n".join(map(_unwrapped, paragraphs))


def _without_marks(lines: list[Line]) -> list[Line]:
    """Arrows, bullets and buttons are read as single signs. Many such signs may spell something."""
    words = [line for line in lines if len(line.text) > 1 or line.text in "aAI0123456789"]
    return words if len(lines) - len(words) <= _MOST_MARKS and words else lines


def _best_reading(picture: Pixels, most_lines: int) -> list[Line]:
    """Lifting the ink can spoil a picture, so after a doubtful reading it is read as it is."""
    readings = []
    for form in legible(picture):
        readings.append(lines := _read(form, most_lines))
        length = sum(len(line.text) for line in lines)
        if sum(len(line.text) * line.confidence for line in lines) > _SURE * length:
            break
    # Text under a cover may not even have been found, so nothing would look doubtful.
    if (uncovered := darkest_ink(picture)) is not None:
        readings.append(_read(uncovered, most_lines))
    return max(readings, key=lambda lines: sum(len(each.text) * each.score**4 for each in lines))


def _read(form: Pixels, most_lines: int) -> list[Line]:
    boxes = find_lines(form)
    if len(boxes) > most_lines:
        raise UnmaskLimitError(f"its images have more than {MOST_LINES} lines of text")
    return read_lines(form, boxes)


def _unwrapped(lines: list[str]) -> str:
    """A paragraph on one line. Lines of an encoding are joined, and mended if they are Base64."""
    parts: list[str] = []
    was_encoded = False
    for line in lines:
        is_encoded = bool(_BASE64_LINE.fullmatch(line)) and (
            (len(line) >= 10 * (line.count(" ") + 1) and english_share(line) < 0.6)
            or (was_encoded and line.count(" ") <= 1)
        )
        run = line.replace(" ", "") if is_encoded else line
        parts.append(parts.pop() + run if is_encoded and was_encoded else run)
        was_encoded = is_encoded
    return " ".join(map(read_base64, parts))
