"""The exact permutation test behind every check.

If nothing changed, a behaviour's passes could have come in any order, so any of them could have
been the run's and the rest the baseline's. The test counts the orders in which the run's total
score is as high as it was. With one pass a side, it is the paired sign-flip test.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import combinations
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pytest_vlmguard.stats.pairing import Score
from pytest_vlmguard.stats.samples import Flags

Floats = NDArray[np.float64]
Rows = tuple[Flags, ...]
"""A row for each sample, and a column for each case."""

_NEGLIGIBLE = 1e-305


class Tails(NamedTuple):
    """The chance, if nothing changed, of a total at least this high, and at least this low."""

    worse: float
    better: float

    @property
    def two_sided(self) -> float:
        return min(1.0, 2 * min(self))


@dataclass(frozen=True, slots=True)
class Unit:
    """The samples of those of a behaviour's cases that varied over the passes of both runs."""

    before: Rows
    now: Rows
    further: Rows = ()
    """Asked because the cases varied. Only where `now` is a single pass."""

    def rise(self, score: Score) -> float:
        return fmean(map(score, self.now + self.further)) - fmean(map(score, self.before))


@dataclass(frozen=True, slots=True, eq=False)
class _Distribution:
    """The chance of each whole number from `lowest` up."""

    lowest: int
    chances: Floats

    @classmethod
    def of(cls, chances: Floats, lowest: int = 0) -> "_Distribution":
        possible = np.flatnonzero(chances > _NEGLIGIBLE)
        return cls(lowest + int(possible[0]), chances[possible[0] : possible[-1] + 1])

    def __add__(self, other: "_Distribution") -> "_Distribution":
        # Convolving directly keeps the far tails, which an FFT would bury in rounding error.
        return self.of(np.convolve(self.chances, other.chances), self.lowest + other.lowest)

    def times(self, count: int) -> "_Distribution":
        """Of the sum of that many independent draws."""
        if count == 1:
            return self
        half = self.times(count // 2)
        return half + half + self if count % 2 else half + half


def permutation_test(units: Iterable[Unit], score: Score) -> Tails:
    """The tails of the run's total score, over every order of each unit's samples."""
    nulls: Counter[_Distribution] = Counter()
    observed = 0
    for unit, count in Counter(units).items():
        null, total = _null_and_total(unit, score)
        nulls[null] += count
        observed += total * count
    return _tails(nulls, observed)


def sign_flip(differences: Iterable[int]) -> Tails:
    """The tails of the sum of paired differences.

    If nothing changed, each difference was as likely to have the other sign.

    Where the differences are -1, 0 or 1, this is the exact McNemar test.
    """
    signed = Counter(differences)
    nulls: Counter[_Distribution] = Counter()
    for size, count in signed.items():
        nulls[_any_order((0, abs(size)), 1)] += count
    return _tails(nulls, sum(size * count for size, count in signed.items() if size > 0))


def _tails(nulls: Counter[_Distribution], observed: int) -> Tails:
    total = _Distribution(0, np.ones(1))
    # A fixed order of adding keeps the last digits the same in whatever order results came.
    for null in sorted(nulls, key=lambda null: (null.chances.tobytes(), nulls[null])):
        total += null.times(nulls[null])
    place = observed - total.lowest
    above, below = total.chances[max(place, 0) :], total.chances[: max(place + 1, 0)]
    return Tails(min(1.0, float(above.sum())), min(1.0, float(below.sum())))


@lru_cache(maxsize=65536)
def _null_and_total(unit: Unit, score: Score) -> tuple[_Distribution, int]:
    """The distribution of the run's score if nothing changed, and the score that it has."""
    rows = tuple(sorted(unit.before + unit.now + unit.further))
    if unit.further:
        null = _orders_that_vary(rows, len(unit.further), score)
    else:
        null = _any_order(tuple(sorted(map(score, rows))), len(unit.now))
    return null, sum(map(score, unit.now + unit.further))


@lru_cache(maxsize=65536)
def _any_order(scores: tuple[int, ...], drawn: int) -> _Distribution:
    """Of the sum of so many of the scores, drawn without replacement."""
    ways = np.zeros((drawn + 1, sum(scores) + 1))
    ways[0, 0] = 1
    for score in scores:
        ways[1:] += np.roll(ways[:-1], score, axis=1)
    return _Distribution.of(ways[drawn] / ways[drawn].sum())


@lru_cache(maxsize=65536)
def _orders_that_vary(rows: Rows, further: int, score: Score) -> _Distribution:
    """Of the score of the run's one pass and its further samples.

    Only the orders count in which every case would still have varied over the passes, and so
    would still have been asked again. That is what allows for how the cases were chosen.
    """
    scores = np.array([score(row) for row in rows], dtype=int)
    in_passes = _complements(len(rows), further)
    bad = in_passes @ np.array(rows, dtype=int)
    in_passes = in_passes[((bad > 0) & (bad < len(rows) - further)).all(axis=1)]
    # The run has the further samples, and any one of the passes.
    totals = (~in_passes @ scores)[:, None] + scores
    ways = np.bincount(totals[in_passes])
    return _Distribution.of(ways / ways.sum())


@cache
def _complements(size: int, taken: int) -> NDArray[np.bool_]:
    """A row for each way to take so many out of `size`, which marks those that are left."""
    ways = np.array(list(combinations(range(size), taken)))
    left = np.ones((len(ways), size), dtype=bool)
    np.put_along_axis(left, ways, False, axis=1)
    return left
