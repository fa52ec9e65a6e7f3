"""Making drawn text legible: lifting faint ink, and taking away bars that lie over it."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from pytest_vlmguard.decoding.ocr import SHORTEST_SIDE, Pixels

_PAPER_WINDOW = 61
_INK_WINDOW = 41
_MOST_GRAIN = 4
_LEAST_EDGES = 5
_LEAST_COVERED = 0.03
_DARKEST_COVER = 10
_LEAST_COVER = 0.01
_LEAST_INK = 200
_MARGIN = 32


def legible(pixels: Pixels) -> Iterator[Pixels]:
    """Forms of a picture to read, the most promising first.

    On a plain ground, that is the ink as black on white, cut to where it is.
    """
    clear = _without_bars(_without_bars(pixels).swapaxes(0, 1)).swapaxes(0, 1)
    distance = _from_paper(np.ascontiguousarray(clear))
    grain = float(np.median(distance[::4, ::4]))
    if grain <= _MOST_GRAIN:
        # Ink is measured against the strongest that is near, so a heading hides no faint line.
        strongest = cv2.dilate(distance, np.ones((_INK_WINDOW // 4, _INK_WINDOW), np.uint8))
        ink = cv2.divide(distance, np.maximum(strongest, round(2 + 4 * grain)), scale=255)
        yield _trimmed(255 - ink, ink > 64)
    stretched = cv2.normalize(pixels, pixels.copy(), 0, 255, cv2.NORM_MINMAX)
    yield _framed(stretched, int(np.median(stretched[::8, ::8])))


def darkest_ink(pixels: Pixels) -> Pixels | None:
    """Only what is darker than a dark cover of any shape, or None if no ink lies under one."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    counts = np.bincount(grey.ravel(), minlength=256)
    cover = _DARKEST_COVER + int(counts[_DARKEST_COVER:128].argmax())
    if counts[cover] < _LEAST_COVER * grey.size:
        return None
    # The edges of black type are as grey as a cover, but are thin.
    is_cover = (cv2.absdiff(grey, np.full_like(grey, cover)) <= 2).astype(np.uint8)
    near = cv2.dilate(cv2.erode(is_cover, np.ones((2, 2), np.uint8)), np.ones((9, 9), np.uint8))
    if np.count_nonzero(near[grey < cover // 2]) < _LEAST_INK:
        return None
    page = cv2.convertScaleAbs(grey, alpha=255 / cover)
    return _trimmed(page, page < 128)


def _trimmed(page: NDArray[Any], is_ink: NDArray[np.bool_]) -> Pixels:
    """A grey page without its wide blank bands, which take as long to search as text does."""
    for axis in (0, 1):
        inked = np.flatnonzero(is_ink.any(axis=1 - axis))
        near = np.unique(inked[:, None] + np.arange(-_MARGIN, _MARGIN + 1))
        page = page.take(near[(near >= inked[:1].sum()) & (near <= inked[-1:].sum())], axis)
    return _framed(np.dstack([page] * 3), 255)


def _framed(picture: NDArray[Any], grey: int) -> Pixels:
    """With a margin, which grows for a thin strip: the OCR would enlarge that many times."""
    margins = [(max(_MARGIN, (SHORTEST_SIDE - side + 1) // 2),) for side in picture.shape[:2]]
    return np.pad(picture, (*margins, (0,)), constant_values=grey).astype(np.uint8)


def _without_bars(pixels: Pixels) -> Pixels:
    """Give each row the same paper. Under a bar that is not opaque, the ink is still darker."""
    sample = pixels[:, :: max(pixels.shape[1] // 200, 1)].mean(axis=2)
    shades = np.median(sample, axis=1)
    is_paper = np.abs(sample - shades[:, None]) < 8
    # The feet of a line of type can fill a row too, but only a bar is anywhere unbroken.
    unbroken = shades[np.count_nonzero(np.diff(is_paper), axis=1) <= 4]
    is_flat = (is_paper.mean(axis=1) > 0.5) & np.isin(shades // 8, unbroken // 8)
    # A row that is mostly ink has the paper of the last one that is not.
    rows = np.maximum.accumulate(np.where(is_flat, np.arange(len(shades)), 0))
    shades = shades[rows]
    covered = np.abs(shades - np.median(shades)) > 20
    if np.count_nonzero(np.diff(covered)) < _LEAST_EDGES or covered.mean() < _LEAST_COVERED:
        return pixels
    ink = np.abs(pixels.mean(axis=2, dtype=np.float32) - shades[:, None])
    # Rows with the same paper are under the same cover, and so have the same strongest ink.
    _, covers = np.unique(shades // 8, return_inverse=True)
    border = ink.shape[1] // 100
    peaks = ink[:, border : ink.shape[1] - border].max(axis=1)
    strongest = np.minimum(shades, 255 - shades) / 2 + 4
    for cover in np.unique(covers[peaks > strongest]):
        strongest[covers == cover] = np.median(peaks[(covers == cover) & (peaks > strongest)])
    page = 255 - np.minimum(ink / strongest[:, None], 1) * 255
    return np.dstack([page.astype(np.uint8)] * 3)


def _from_paper(pixels: Pixels) -> Pixels:
    """How far each pixel is from the usual colour around it."""
    edge = _PAPER_WINDOW // 2
    small = np.pad(pixels[::4, ::4], ((edge,), (edge,), (0,)), "symmetric")
    usual = cv2.medianBlur(small, _PAPER_WINDOW)[edge:-edge, edge:-edge]
    paper = cv2.resize(usual, pixels.shape[1::-1])
    return np.asarray(np.maximum.reduce(cv2.split(cv2.absdiff(pixels, paper))), np.uint8)
