"""The exact paired sign-flip test."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betainc, gammaln, xlog1py, xlogy

Floats = NDArray[np.float64]


class Tails(NamedTuple):
    """The chance, if nothing changed, of a total at least this high, and at least this low."""

    worse: float
    better: float

    @property
    def two_sided(self) -> float:
        return min(1.0, 2 * min(self))


def sign_flip(differences: Iterable[int]) -> Tails:
    """If nothing changed, each behaviour's difference was as likely to have the other sign.

    Where the differences are -1, 0 or 1, this is the exact McNemar test.
    """
    signed = Counter(differences)
    rise = sum(size * count for size, count in signed.items() if size > 0)
    fall = sum(-size * count for size, count in signed.items() if size < 0)
    units = signed[1] + signed[-1]

    # The chance of each sum of the larger differences that come out positive. Convolving
    # directly keeps the far tails, which an FFT would bury in rounding error.
    sums: Floats = np.ones(1)
    for size in sorted({abs(size) for size in signed} - {0, 1}, reverse=True):
        count = signed[size] + signed[-size]
        positives = binomial_mass(np.arange(count + 1), count, 0.5)
        wider = np.zeros(len(sums) + size * count)
        for start in range(min(size, len(sums))):
            wider[start::size] = np.convolve(sums[start::size], positives)
        sums = wider

    def at_least(total: int) -> float:
        return min(1.0, float(sums @ binomial_tail(total - np.arange(len(sums)), units, 0.5)))

    return Tails(at_least(rise), at_least(fall))


def binomial_tail(successes: ArrayLike, trials: ArrayLike, chance: float) -> Floats:
    """The chance of that many successes or more."""
    k, n = np.asarray(successes, dtype=float), np.asarray(trials, dtype=float)
    return np.where((k > 0) & (k <= n), betainc(k, n - k + 1, chance), k <= 0)


def binomial_mass(successes: ArrayLike, trials: int, chance: float) -> Floats:
    k = np.asarray(successes, dtype=float)
    ways = gammaln(trials + 1) - gammaln(k + 1) - gammaln(trials - k + 1)
    mass: Floats = np.exp(ways + xlogy(k, chance) + xlog1py(trials - k, -chance))
    return mass
