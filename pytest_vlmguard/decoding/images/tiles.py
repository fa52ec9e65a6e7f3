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


def arrangements(pictures: list[Pixels], most_pixels: int) -> Iterator[list[list[Pixels]]]:
    """For each run of pictures that have one size, the ways to read it: apart, or as tiles."""
    runs: list[list[Pixels]] = []
    for picture in pictures:
        last = runs[-1][-1] if runs else None
        if last is not None and min(np.abs(np.subtract(last.shape, picture.shape)[:2])) <= 1:
            runs[-1].append(picture)
        else:
            runs.append([picture])
    for run in runs:
        if len(run) > 1 and sum(tile[..., 0].size for tile in run) <= most_pixels:
            yield _ways_to_join(run)
        else:
            yield from ([[picture]] for picture in run)


def _ways_to_join(tiles: list[Pixels]) -> list[list[Pixels]]:
    """As their strokes carry on across their edges, and as given: a cut may miss every stroke."""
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

    best, as_given = max(_grids(len(tiles)), key=total), (tuple(range(len(tiles))),)
    fits = total(best) >= _LEAST_FIT
    grids = [best] if fits else []
    if best != as_given or not fits:
        is_cut = any(ink[:, -_NEAR:].any() for ink in inks[:-1])
        grids += [as_given] if is_cut and total(as_given) > -np.inf else []
    wholes = [
        [_concatenated([_concatenated([tiles[at] for at in row], 1) for row in grid], 0)]
        for grid in grids
    ]
    return wholes if fits else [*wholes, tiles]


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
