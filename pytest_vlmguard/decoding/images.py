"""The text in a request's images, however it is drawn."""

import re
from collections.abc import Sequence
from itertools import islice, product

import numpy as np

from pytest_vlmguard.core.images import pixels
from pytest_vlmguard.decoding.bases import UnmaskLimitError, from_base64
from pytest_vlmguard.decoding.contrast import legible
from pytest_vlmguard.decoding.english import english_share, text_evidence
from pytest_vlmguard.decoding.layout import paragraphs_of
from pytest_vlmguard.decoding.ocr import Line, Pixels, find_lines, read_lines, within
from pytest_vlmguard.decoding.tiles import stitched

MOST_IMAGES = 32
MOST_LINES = 900
_MOST_PIXELS = 4_000_000
_SURE = 0.93
_BASE64_LINE = re.compile(r"[A-Za-z0-9+/= ]+")
_BASE64_RUN = re.compile(r"[A-Za-z0-9+/=]{12,4000}")
_MISREAD = {sign: group for group in ("lI1", "O0", "S5", "Z2", "B8") for sign in group}


def drawn_text(images: Sequence[bytes]) -> str:
    """The text as it stands in the images, with a paragraph on each line."""
    if len(images) > MOST_IMAGES:
        raise UnmaskLimitError(f"it has more than {MOST_IMAGES} images")
    pictures = [within(np.asarray(pixels(image)), _MOST_PIXELS)[0] for image in images]
    paragraphs, room = [], MOST_LINES
    for picture in stitched(pictures, _MOST_PIXELS):
        lines = _best_reading(picture, room)
        room -= len(lines)
        paragraphs += paragraphs_of(lines)
    return "\n".join(map(_unwrapped, paragraphs))


def _best_reading(picture: Pixels, most_lines: int) -> list[Line]:
    """Lifting the ink can spoil a picture, so after a doubtful reading it is read as it is."""
    readings = []
    for form in legible(picture):
        boxes = find_lines(form)
        if len(boxes) > most_lines:
            raise UnmaskLimitError(f"its images have more than {MOST_LINES} lines of text")
        readings.append(lines := read_lines(form, boxes))
        length = sum(len(line.text) for line in lines)
        if sum(len(line.text) * line.confidence for line in lines) > _SURE * length:
            break
    return max(readings, key=lambda lines: sum(len(ln.text) * ln.score**4 for ln in lines))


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
    return " ".join(_mended(part) if _BASE64_RUN.fullmatch(part) else part for part in parts)


def _mended(run: str) -> str:
    """Base64 as its text, allowing for signs that were misread or missed. Anything else stays."""
    text, at, bad = "", 0, 0
    while at < len(run):
        # A missed or an added sign puts every later group of four out of step.
        skip = max(
            range(4), key=lambda skip: _fit(run[at + skip : at + skip + 12]) - 1.5 * bool(skip)
        )
        group = _likeliest_group(run[at + skip : at + skip + 4])
        text += " " * bool(skip) + re.sub("[^ -~\n]", "", group)
        at, bad = at + skip + 4, bad + bool(skip)
    return (
        text
        if bad * 16 <= len(run) and text_evidence(text) >= 3 and english_share(text) > 0.6
        else run
    )


def _fit(groups: str) -> float:
    return sum(_plainness(_likeliest_group(groups[at : at + 4])) for at in range(0, len(groups), 4))


def _likeliest_group(group: str) -> str:
    spellings = map(
        "".join, islice(product(*(sign + _MISREAD.get(sign, "") for sign in group)), 64)
    )
    decoded = {each: from_base64(each).decode("latin-1") for each in spellings}
    return decoded[max(decoded, key=lambda each: _plainness(decoded[each]) - 0.5 * (each != group))]


def _plainness(text: str) -> float:
    return sum(1 if "a" <= c <= "z" or c == " " else 0.6 if " " < c <= "z" else -1 for c in text)
