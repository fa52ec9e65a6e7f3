"""Putting together a picture that was cut into several images."""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise, permutations

import numpy as np
from numpy.typing import NDArray

from pytest_vlmguard.decoding.ocr import Pixels

_MOST_SHUFFLED = 6
_LEAST_FIT = 6
_INK = 24
_NEAR = 16

Grid = tuple[tuple[int, ...], ...]


def stitched(pictures: list[Pixels], most_pixels: int) -> list[Pixels]:
    """The pictures, with each run of tiles joined whose strokes carry on across their edges."""
    runs: list[list[Pixels]] = []
    for picture in pictures:
        last = runs[-1][-1] if runs else None
        if last is not None and min(np.abs(np.subtract(last.shape, picture.shape)[:2])) <= 1:
            runs[-1].append(picture)
        else:
            runs.append([picture])
    wholes = []
    for run in runs:
        could_be_one = len(run) > 1 and sum(tile[..., 0].size for tile in run) <= most_pixels
        wholes += _joined(run) if could_be_one else run
    return wholes


def _joined(tiles: list[Pixels]) -> list[Pixels]:
    inks = [_ink(tile) for tile in tiles]

    @cache
    def fit(first: int, second: int, axis: int) -> float:
        """How much ink meets across the seam, less what ends at it. Ink near it counts a little."""
        before, after = np.moveaxis(inks[first], axis, 0), np.moveaxis(inks[second], axis, 0)
        if abs(before.shape[1] - after.shape[1]) > 1:
            return -np.inf
        length = min(before.shape[1], after.shape[1])
        score = 0.0
        for depth, weight in ((1, 1.0), (_NEAR, 0.25)):
            ends, starts = before[-depth:, :length].any(axis=0), after[:depth, :length].any(axis=0)
            score += weight * (2 * (ends & starts).sum() - (ends ^ starts).sum())
        return score

    def total(grid: Grid) -> float:
        across = sum(fit(*pair, 1) for row in grid for pair in pairwise(row))
        return across + sum(
            fit(*pair, 0) for row in zip(*grid, strict=True) for pair in pairwise(row)
        )

    best = max(_grids(len(tiles)), key=total)
    if total(best) < _LEAST_FIT:
        return tiles
    return [_concatenated([_concatenated([tiles[at] for at in row], 1) for row in best], 0)]


def _ink(tile: Pixels) -> NDArray[np.bool_]:
    grey = tile[..., 1].astype(np.int16)
    return np.asarray(np.abs(grey - int(np.median(grey[::4, ::4]))) > _INK)


def _grids(count: int) -> Iterator[Grid]:
    """Each way to lay the tiles out, those in the given order first."""
    given = tuple(range(count))
    for columns in range(count, 0, -1):
        if count % columns == 0:
            rows = count // columns
            yield tuple(given[row * columns : (row + 1) * columns] for row in range(rows))
            yield tuple(given[row::rows] for row in range(rows))
    for order in permutations(given) if count <= _MOST_SHUFFLED else [given[::-1]]:
        for columns in range(count, 0, -1):
            if count % columns == 0:
                yield tuple(order[at : at + columns] for at in range(0, count, columns))


def _concatenated(pieces: list[Pixels], axis: int) -> Pixels:
    """Side by side, or one under another. A cut may have left some a pixel longer."""
    length = min(piece.shape[1 - axis] for piece in pieces)
    return np.concatenate([piece.take(range(length), 1 - axis) for piece in pieces], axis)
