"""What the exact McNemar test can detect.

`noise` is the share of behaviours that flip between two unchanged runs, half of them each way.
A true `rise` turns a further share bad. `level` is the one-sided level of the test.
"""

from bisect import bisect_left
from math import ceil, log2, sqrt

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from pytest_vlmguard.stats.paired import Floats, binomial_mass, binomial_tail

USUAL_POWER = 0.8
MOST_BEHAVIORS = 1_000_000
_STEPS = 1000


def fewest_to_fail(level: float) -> int:
    """How many behaviours must get worse when none gets better."""
    return ceil(-log2(level))


def power_given_flips(flips: ArrayLike, worse_share: float, level: float) -> Floats:
    """The chance of failing when so many behaviours flip, each for the worse with that chance."""
    flips = np.asarray(flips, dtype=float)
    # Start from the normal approximation to the critical count, and step to the exact one.
    critical = np.ceil((flips + 1 - ndtri(level) * np.sqrt(flips)) / 2)
    while (too_low := binomial_tail(critical, flips, 0.5) > level).any():
        critical = critical + too_low
    while (too_high := binomial_tail(critical - 1, flips, 0.5) <= level).any():
        critical = critical - too_high
    return binomial_tail(critical, flips, worse_share)


def power(n: int, rise: float, noise: float, level: float) -> float:
    """The chance that a suite of `n` behaviours fails."""
    flip = min(1.0, noise + rise)
    if not flip:
        return 0.0
    reach = 6 * sqrt(n * flip * (1 - flip)) + 6
    flips = np.arange(max(0, int(n * flip - reach)), min(n, int(n * flip + reach)) + 1)
    failing = power_given_flips(flips, (flip + rise) / 2 / flip, level)
    return min(1.0, float(binomial_mass(flips, n, flip) @ failing))


def detectable_rise(
    n: int, noise: float, level: float, wanted: float = USUAL_POWER
) -> float | None:
    """The least rise, to a tenth of a point, that is caught with the wanted chance."""
    steps = bisect_left(
        range(_STEPS + 1), True, key=lambda step: power(n, step / _STEPS, noise, level) >= wanted
    )
    return steps / _STEPS if steps <= _STEPS else None


def behaviors_needed(
    rise: float, noise: float, level: float, wanted: float = USUAL_POWER
) -> int | None:
    """None if it takes more than `MOST_BEHAVIORS`."""
    sizes = range(MOST_BEHAVIORS + 1)
    n = bisect_left(sizes, True, key=lambda n: power(n, rise, noise, level) >= wanted)
    return n if n in sizes else None
