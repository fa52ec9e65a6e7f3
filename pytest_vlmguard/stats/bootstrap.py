"""Intervals that resample whole behaviours, because one behaviour's cases move together."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from numpy.random import default_rng

from pytest_vlmguard.stats.summary import Interval

RESAMPLES = 10_000
_SEED = 0
_QUANTILES = np.array([0.025, 0.975])

Outcomes = tuple[bool | None, ...]
"""A behaviour's outcome in each column: bad, good or not judged."""


def bootstrap(behaviors: Iterable[Outcomes]) -> Interval:
    """The 95% percentile interval of the mean of the columns' rates."""
    counts = Counter(behaviors)
    return _interval(tuple(sorted(counts.items(), key=repr)))


@lru_cache(maxsize=256)
def _interval(counts: tuple[tuple[Outcomes, int], ...]) -> Interval:
    # Behaviours with one pattern are interchangeable, so a resample is one multinomial draw and
    # costs the same for a suite of any size.
    patterns = np.array([pattern for pattern, _ in counts], dtype=float)
    sizes = np.array([size for _, size in counts])
    draws = default_rng(_SEED).multinomial(sizes.sum(), sizes / sizes.sum(), RESAMPLES)
    hits, judged = (flags.T @ draws.T.astype(float) for flags in (patterns == 1, patterns >= 0))
    means = (hits / np.maximum(judged, 1)).sum(axis=0) / (judged > 0).sum(axis=0)
    # `np.quantile` gives the same, and takes longer to load than all of this takes to run.
    low, high = np.interp(_QUANTILES * (RESAMPLES - 1), np.arange(RESAMPLES), np.sort(means))
    return float(low), float(high)
