"""The text in a request's images, however it is drawn."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from hashlib import sha256

import numpy as np

from pytest_vlmguard.core.images import pixels
from pytest_vlmguard.decoding.english import english_share, fluency, text_evidence
from pytest_vlmguard.decoding.errors import UnmaskLimitError
from pytest_vlmguard.decoding.images.contrast import darkest_ink, legible
from pytest_vlmguard.decoding.images.layout import paragraphs_of
from pytest_vlmguard.decoding.images.misreadings import read_base64
from pytest_vlmguard.decoding.images.tiles import arrangements
from pytest_vlmguard.decoding.ocr import Line, Pixels, find_lines, read_lines, within

MOST_IMAGES = 32
MOST_LINES = 900
_MOST_PIXELS = 4_000_000
_SURE = 0.93
_MOST_MARKS = 3
_BASE64_LINE = re.compile(r"[A-Za-z0-9+/= ]+")


def drawn_text(images: Sequence[bytes]) -> str:
    """The text as it stands in the images, with each paragraph on one line."""
    if len(images) > MOST_IMAGES:
        raise UnmaskLimitError(f"it has more than {MOST_IMAGES} images")
    pictures = [within(np.asarray(pixels(image)), _MOST_PIXELS)[0] for image in images]
    paragraphs: list[list[str]] = []
    for ways in arrangements(pictures, _MOST_PIXELS):
        room = MOST_LINES - sum(map(len, paragraphs))
        paragraphs += max((_paragraphs_in(way, room) for way in ways), key=_sense)
    return "\n\n".join(map(_unwrapped, paragraphs))


def _paragraphs_in(pictures: list[Pixels], most_lines: int) -> list[list[str]]:
    paragraphs = []
    for picture in pictures:
        known = _known_readings(picture.shape, sha256(picture.tobytes()).digest())
        known[:] = known or _readings(picture, most_lines)
        for lines in known:
            most_lines = _room_after(len(lines), most_lines)
            paragraphs += paragraphs_of(_without_marks(lines))
    return paragraphs


@lru_cache(maxsize=256)
def _known_readings(shape: tuple[int, ...], digest: bytes) -> list[list[Line]]:
    """Where a picture's readings are kept, since each turn of a conversation sends it again."""
    return []


def _room_after(lines: int, room: int) -> int:
    if lines > room:
        raise UnmaskLimitError(f"its images have more than {MOST_LINES} lines of text")
    return room - lines


def _sense(paragraphs: list[list[str]]) -> float:
    """How well it reads as English. A wrong join cuts words, and puts them out of order."""
    text = " ".join(line for paragraph in paragraphs for line in paragraph)
    return text_evidence(text) + fluency(text.split())


def _without_marks(lines: list[Line]) -> list[Line]:
    """Arrows, bullets and buttons are read as single signs. Many such signs may spell something."""
    words = [line for line in lines if len(line.text) > 1 or line.text in "aAI"]
    return words if len(lines) - len(words) <= _MOST_MARKS and words else lines


def _readings(picture: Pixels, most_lines: int) -> Iterator[list[Line]]:
    """The best reading, and the lines that only another has.

    Lifting the ink can spoil a picture, so after a doubtful reading it is read as it is.
    """
    readings = []
    for form in legible(picture):
        readings.append(lines := _read(form, most_lines))
        length = sum(len(line.text) for line in lines)
        if sum(len(line.text) * line.confidence for line in lines) > _SURE * length:
            break
    # Text under a cover may not even have been found, so nothing would look doubtful.
    if (uncovered := darkest_ink(picture)) is not None:
        readings.append(_read(uncovered, most_lines))
    readings.sort(key=lambda lines: -sum(len(each.text) * each.score**4 for each in lines))
    yield readings[0]
    seen = {word for line in readings[0] for word in line.text.split()}
    for lines in readings[1:]:
        yield [line for line in lines if line.is_sure and _is_new(line.text.split(), seen)]


def _is_new(words: list[str], seen: set[str]) -> bool:
    return sum(word not in seen for word in words) * 2 > max(len(words), 2)


def _read(form: Pixels, most_lines: int) -> list[Line]:
    boxes = find_lines(form)
    _room_after(len(boxes), most_lines)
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
