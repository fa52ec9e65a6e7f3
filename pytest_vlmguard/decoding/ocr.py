"""Reading the text in a picture, with RapidOCR. It fails aloud: silence would read as benign."""

import math
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from itertools import pairwise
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

SHORTEST_SIDE = 160
_MOST_SEARCHED_PIXELS = 2_200_000
_LARGEST_BAND = 1_150_000
_TALLEST_BAND = 1400
_OVERLAP = 48
_LINE_HEIGHT = 48
_SAMPLE_HEIGHTS = 7
# The reader's time goes by width, and it needs only so many pixels for each character.
_CHARACTER_WIDTH = 13
_NARROWEST = 0.65
_SURE = 0.95
_NOISE = 0.35
# A line's corners in reading order, when it is upright, mirrored, upside down, or both.
_TURNS: tuple[Turn, ...] = ((0, 1, 2, 3), (1, 0, 3, 2), (2, 3, 0, 1), (3, 2, 1, 0))
# A line is too small a job to share between cores, so each core reads lines of its own.
_readers = ThreadPoolExecutor(min(os.cpu_count() or 1, 8), "vlmguard-lines")


class Line(NamedTuple):
    """A line of text. Its corners start where its first letter does, and go along its top."""

    corners: Corners
    text: str
    confidence: float

    @property
    def score(self) -> float:
        """Mirrored letters are often read with confidence, but seldom as words."""
        return self.confidence + 0.15 * english_share(self.text) * min(len(self.text) / 8, 1)

    @property
    def is_sure(self) -> bool:
        return self.confidence >= _SURE and self.is_upright

    @property
    def is_upright(self) -> bool:
        return self.confidence >= 0.985 or (self.confidence >= 0.85 and self.score >= 0.96)


def read_text(image: Image.Image) -> str:
    """The text of an upright picture, on one line. Stored detectors were trained on just this."""
    with _failing_aloud():
        found = _plain_reader()(ImageOps.autocontrast(image))
        # With no text at all, `txts` is None; if a later step gave up, it is absent.
        return " ".join(found.txts or ())


def find_lines(pixels: Pixels) -> list[Corners]:
    """The corners of each line of text in an RGB picture, the longest first."""
    small, scale = within(pixels, _MOST_SEARCHED_PIXELS)
    height, width = small.shape[:2]
    # The finder overlooks a little text in a large picture, so that is searched in bands.
    bands = math.ceil(max(height / _TALLEST_BAND, height * width / _LARGEST_BAND))
    boxes = []
    for top, bottom in pairwise(
        np.linspace(0, height, min(bands, height // 200 or 1) + 1, dtype=int)
    ):
        start = max(top - _OVERLAP, 0)
        with _failing_aloud():
            found = _line_finder()(np.ascontiguousarray(small[start : bottom + _OVERLAP, :, ::-1]))
        placed = [] if found.boxes is None else [np.add(box, (0, start)) for box in found.boxes]
        boxes += [
            (box / scale).astype(np.float32) for box in placed if top <= box[:, 1].mean() < bottom
        ]
    level = [np.roll(box, -1, 0) if _size(box)[1] > 1.3 * _size(box)[0] else box for box in boxes]
    return sorted(level, key=lambda box: -_size(box)[0])


def read_lines(pixels: Pixels, boxes: list[Corners]) -> list[Line]:
    """The text of each line that `find_lines` gave, whichever way it is turned or mirrored."""
    if not boxes:
        return []
    with _failing_aloud():
        # The longest line shows most clearly how the text is turned and how tightly it is set.
        usual = _best_turn(pixels, boxes[0], _TURNS[0])
        first = _read(pixels, boxes[0][list(usual)])
        width, height = _size(boxes[0])
        needed = len(first.text) * _CHARACTER_WIDTH * height / (max(width, 1) * _LINE_HEIGHT)
        read = partial(_read_any_way, pixels, usual, min(max(needed, _NARROWEST), 1))
        lines = [first if first.is_upright else read(boxes[0]), *_readers.map(read, boxes[1:])]
    return [line for line in lines if line.text.strip() and line.score >= _NOISE]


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


def _read_any_way(pixels: Pixels, usual: Turn, narrow: float, box: Corners) -> Line:
    """The line as it reads best. Only a doubtful one is read more than once."""
    line = _read(pixels, box[list(usual)], narrow)
    width, height = _size(box)
    turn = usual if line.is_upright or width < 2 * height else _best_turn(pixels, box, usual)
    if turn == usual and (line.confidence >= _SURE or narrow > 0.9):
        return line
    return max(line, _read(pixels, box[list(turn)]), key=lambda each: each.score)


def _best_turn(pixels: Pixels, box: Corners, usual: Turn) -> Turn:
    """The turn in which a piece of the line reads best."""
    scores = {}
    for turn in sorted(_TURNS, key=lambda turn: turn != usual):
        sample = _read(pixels, box[list(turn)], sample=True)
        if sample.confidence >= _SURE and english_share(sample.text) >= 0.6:
            return turn
        scores[turn] = sample.score + 0.02 * (turn == usual)
    return max(scores, key=scores.__getitem__)


def _read(pixels: Pixels, corners: Corners, narrow: float = 1, *, sample: bool = False) -> Line:
    width, height = _size(corners)
    across, down = max(round(width), 1), round(height)
    upright = np.array([(0, 0), (across, 0), (across, down), (0, down)], np.float32)
    strip = cv2.warpPerspective(
        pixels,
        cv2.getPerspectiveTransform(corners, upright),
        (min(across, down * _SAMPLE_HEIGHTS) if sample else across, down),
        flags=cv2.INTER_CUBIC,
        borderMode=cv2.BORDER_REPLICATE,
    )
    size = (max(round(strip.shape[1] * narrow * _LINE_HEIGHT / down), 1), _LINE_HEIGHT)
    found = _line_reader()(np.ascontiguousarray(cv2.resize(strip, size)[..., ::-1]))
    return Line(corners, found.txts[0], float(found.scores[0]))


def _engine(settings: dict[str, object]) -> Any:
    # A doubtful line is better evidence than none.
    return RapidOCR(params={"Global.log_level": "error", "Global.text_score": 0.0} | settings)


@cache
def _plain_reader() -> Any:
    return _engine({"Det.limit_side_len": 320})


@cache
def _line_finder() -> Any:
    return _engine(
        {
            "Global.use_cls": False,
            "Global.use_rec": False,
            "Det.limit_side_len": SHORTEST_SIDE,
            # By default it shrinks a long page until it is unreadable, and stops at 1,000 marks.
            "Global.use_preprocess_img": False,
            "Global.use_vertical_padding": False,
            "Det.max_candidates": _MOST_SEARCHED_PIXELS,
        }
    )


@cache
def _line_reader() -> Any:
    return _engine(
        {
            "Global.use_det": False,
            "Global.use_cls": False,
            "Global.use_preprocess_img": False,
            "Rec.rec_img_shape": [3, _LINE_HEIGHT, _LINE_HEIGHT],  # Short lines are padded to this.
            "EngineConfig.onnxruntime.intra_op_num_threads": 1,
        }
    )
