"""Intervals that resample whole behaviours, because one behaviour's cases move together."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from numpy.random import default_rng

from pytest_vlmguard.stats.summary import Interval

RESAMPLES = 10_000
_SEED = 0

Pattern = tuple[bool | None, ...]
"""A behaviour's outcome in each column: bad, good or not judged."""


def bootstrap(behaviors: Iterable[Pattern]) -> Interval:
    """The 95% percentile interval of the mean of the columns' rates."""
    counts = Counter(behaviors)
    return _interval(tuple(sorted(counts.items(), key=repr)))


@lru_cache(maxsize=256)
def _interval(counts: tuple[tuple[Pattern, int], ...]) -> Interval:
    # Behaviours with one pattern are interchangeable, so a resample is one multinomial draw and
    # costs the same for a suite of any size.
    patterns = np.array([pattern for pattern, _ in counts], dtype=float)
    sizes = np.array([size for _, size in counts])
    draws = default_rng(_SEED).multinomial(sizes.sum(), sizes / sizes.sum(), RESAMPLES)
    hits, judged = draws @ (patterns == 1), draws @ ~np.isnan(patterns)
    columns = np.count_nonzero(judged, axis=1)
    means = (hits / np.maximum(judged, 1)).sum(axis=1) / columns
    low, high = np.quantile(means, [0.025, 0.975])
    return float(low), float(high)
