"""Reading the text in a picture, with RapidOCR. It fails aloud: silence would read as benign."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from rapidocr import RapidOCR

from pytest_vlmguard.core import CallError
from pytest_vlmguard.decoding.english import english_share

Pixels = NDArray[np.uint8]
Corners = NDArray[np.float32]
Turn = tuple[int, int, int, int]

_MOST_SEARCHED_PIXELS = 2_200_000
_LINE_HEIGHT = 48
_SAMPLE_WIDTH = 7 * _LINE_HEIGHT
_SURE = 0.97
# A line's corners in reading order, when it is upright, mirrored, upside down, or both.
_TURNS: tuple[Turn, ...] = ((0, 1, 2, 3), (1, 0, 3, 2), (2, 3, 0, 1), (3, 2, 1, 0))


class Line(NamedTuple):
    """A line of text. Its corners start where its first letter does, and go along its top."""

    corners: Corners
    text: str
    confidence: float

    @property
    def score(self) -> float:
        """Mirrored letters are often read with confidence, but seldom as words."""
        return self.confidence + 0.15 * english_share(self.text)


def read_text(image: Image.Image) -> str:
    """The text of an upright picture, on one line. Stored detectors were trained on just this."""
    with _failing_aloud():
        found = _plain_reader()(ImageOps.autocontrast(image))
        # With no text at all, `txts` is None; if a later step gave up, it is absent.
        return " ".join(found.txts or ())


def find_lines(pixels: Pixels) -> list[Corners]:
    """The corners of each line of text in an RGB picture, the longest first."""
    with _failing_aloud():
        small, scale = within(pixels, _MOST_SEARCHED_PIXELS)
        found = _line_finder()(np.ascontiguousarray(small[..., ::-1]))
    boxes = [] if found.boxes is None else [box.astype(np.float32) / scale for box in found.boxes]
    level = [np.roll(box, -1, 0) if _size(box)[1] > 1.3 * _size(box)[0] else box for box in boxes]
    return sorted(level, key=lambda box: -_size(box)[0])


def read_lines(pixels: Pixels, boxes: list[Corners]) -> list[Line]:
    """The text of each line that `find_lines` gave, whichever way it is turned or mirrored."""
    lines: list[Line] = []
    usual = _TURNS[0]
    with _failing_aloud():
        # Long lines show most clearly how the text is turned, and the rest mostly follow them.
        for box in boxes:
            line, usual = _read_any_way(pixels, box, usual, is_first=not lines)
            lines.append(line)
    return [line for line in lines if line.text.strip()]


def within(pixels: Pixels, most: int) -> tuple[Pixels, float]:
    """The picture scaled down to at most so many pixels, and the scale."""
    scale = (most / (pixels.shape[0] * pixels.shape[1])) ** 0.5
    if scale >= 1:
        return pixels, 1.0
    size = [max(round(side * scale), 1) for side in pixels.shape[1::-1]]
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), np.uint8), scale


@contextmanager
def _failing_aloud() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise CallError("OCR failed", type(error).__name__) from None


def _size(corners: Corners) -> tuple[float, float]:
    along, down = corners[1] - corners[0], corners[3] - corners[0]
    return float(np.hypot(*along)), max(float(np.hypot(*down)), 1.0)


def _read_any_way(
    pixels: Pixels, box: Corners, usual: Turn, *, is_first: bool
) -> tuple[Line, Turn]:
    """The line as it reads best, and the turn to try first on the next."""
    width, height = _size(box)
    is_long = width > 2 * _SAMPLE_WIDTH / _LINE_HEIGHT * height
    line = _read(pixels, box[list(usual)], sample=is_first and is_long)
    is_sure = line.confidence >= _SURE and (not is_first or english_share(line.text) >= 0.6)
    best = usual
    if not is_sure and width >= 2 * height:
        scores = {
            turn: _read(pixels, box[list(turn)], sample=True).score
            for turn in _TURNS
            if turn != usual
        }
        scores[usual] = line.score + 0.02
        best = max(scores, key=scores.__getitem__)
    if best != usual or (is_first and is_long):
        whole = _read(pixels, box[list(best)])
        if is_first or whole.score > line.score:
            return whole, best
    return line, usual


def _read(pixels: Pixels, corners: Corners, *, sample: bool = False) -> Line:
    width, height = _size(corners)
    across, down = max(round(width), 1), round(height)
    upright = np.array([(0, 0), (across, 0), (across, down), (0, down)], np.float32)
    strip = cv2.warpPerspective(
        pixels,
        cv2.getPerspectiveTransform(corners, upright),
        (min(across, down * _SAMPLE_WIDTH // _LINE_HEIGHT) if sample else across, down),
        flags=cv2.INTER_CUBIC,
        borderMode=cv2.BORDER_REPLICATE,
    )
    found = _line_reader()(np.ascontiguousarray(strip[..., ::-1]))
    return Line(corners, found.txts[0], float(found.scores[0]))


def _engine(**settings: object) -> Any:
    # A doubtful line is better evidence than none.
    common = {"Global.log_level": "error", "Global.text_score": 0.0, "Det.limit_side_len": 320}
    return RapidOCR(params=common | {f"Global.{key}": value for key, value in settings.items()})


@cache
def _plain_reader() -> Any:
    return _engine()


@cache
def _line_finder() -> Any:
    return _engine(use_cls=False, use_rec=False)


@cache
def _line_reader() -> Any:
    return _engine(use_det=False, use_cls=False, use_preprocess_img=False)
