"""What a check can detect.

`noise` is the share of behaviours that flip between two unchanged passes, half of them each way.
A true `rise` turns a further share bad. `level` is the one-sided level of the test.
"""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cache
from math import ceil, log2, sqrt

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc, gammaln, ndtr, ndtri, xlog1py, xlogy

from pytest_vlmguard.stats.checks import worth_asking_again
from pytest_vlmguard.stats.exact import Floats, Unit, permutation_test
from pytest_vlmguard.stats.samples import FURTHER
from pytest_vlmguard.stats.summary import USUAL_POWER

MOST_BEHAVIORS = 1_000_000
_STEPS = 1000


@dataclass(frozen=True, slots=True)
class Design:
    """The passes of the baseline and of the run, and whether the run asks again where it helps."""

    before: int = 1
    now: int = 1
    asks_again: bool = False

    @property
    def further(self) -> int:
        return FURTHER if self.asks_again and self.before > 1 and self.now == 1 else 0


ONE_SAMPLE = Design()


@cache
def fewest_to_fail(level: float, design: Design = ONE_SAMPLE) -> int:
    """How many behaviours must get worse, in every sample, when none gets better."""
    good, bad = ((False,),), ((True,),)

    def fewest(further: int, level: float) -> int:
        unit = Unit(good * design.before, bad * design.now, bad * further)
        return ceil(log2(level) / log2(permutation_test([unit], any).worse))

    if not design.further:
        return fewest(0, level)
    return max(fewest(0, worth_asking_again(level)), fewest(design.further, level))


def power_given_flips(flips: ArrayLike, worse_share: float, level: float) -> Floats:
    """The chance of failing when so many behaviours flip, each for the worse with that chance."""
    flips = np.asarray(flips, dtype=float)
    # Start from the normal approximation to the critical count, and step to the exact one.
    critical = np.ceil((flips + 1 - ndtri(level) * np.sqrt(flips)) / 2)
    while (too_low := _binomial_tail(critical, flips, 0.5) > level).any():
        critical = critical + too_low
    while (too_high := _binomial_tail(critical - 1, flips, 0.5) <= level).any():
        critical = critical - too_high
    return _binomial_tail(critical, flips, worse_share)


def power(n: int, rise: float, noise: float, level: float, design: Design = ONE_SAMPLE) -> float:
    """The chance that a suite of `n` behaviours fails. With one sample a side, it is exact."""
    if design.before > 1 or design.now > 1:
        return _power_with_repeats(n, rise, noise, level, design)
    flip = min(1.0, noise + rise)
    if not flip:
        return 0.0
    flips, chances = _likely_counts(n, flip)
    return min(1.0, float(chances @ power_given_flips(flips, (flip + rise) / 2 / flip, level)))


def _power_with_repeats(n: int, rise: float, noise: float, level: float, design: Design) -> float:
    """By the normal approximation. A run that asks again must get past both of its stages."""
    broken, chances = _likely_counts(n, rise)

    def reaches(now: int, level: float) -> Floats:
        from_noise = (n - broken) * noise / 2 * (1 / design.before + 1 / now)
        # The test allows for the passes of a broken behaviour having come in any order, too.
        critical = -ndtri(level) * np.sqrt(from_noise + broken / (design.before + now - 1))
        chance: Floats = ndtr((broken - critical) / np.sqrt(from_noise + 1e-12))
        return chance

    failing = reaches(design.now + design.further, level)
    if design.further:
        failing *= reaches(design.now, worth_asking_again(level))
    return min(1.0, float(chances @ (failing * (broken >= fewest_to_fail(level, design)))))


def detectable_rise(
    n: int, noise: float, level: float, wanted: float = USUAL_POWER, design: Design = ONE_SAMPLE
) -> float | None:
    """The least rise, to a tenth of a point, that is caught with the wanted chance."""
    steps = bisect_left(
        range(_STEPS + 1),
        True,
        key=lambda step: power(n, step / _STEPS, noise, level, design) >= wanted,
    )
    return steps / _STEPS if steps <= _STEPS else None


def behaviors_needed(
    rise: float,
    noise: float,
    level: float,
    wanted: float = USUAL_POWER,
    design: Design = ONE_SAMPLE,
) -> int | None:
    """None if it takes more than `MOST_BEHAVIORS`."""
    sizes = range(MOST_BEHAVIORS + 1)
    n = bisect_left(sizes, True, key=lambda n: power(n, rise, noise, level, design) >= wanted)
    return n if n in sizes else None


def _likely_counts(trials: int, chance: float) -> tuple[Floats, Floats]:
    """The counts of successes that are at all likely, and the chance of each."""
    reach = 6 * sqrt(trials * chance * (1 - chance)) + 6
    low, high = max(0, int(trials * chance - reach)), min(trials, int(trials * chance + reach))
    counts = np.arange(low, high + 1, dtype=float)
    ways = gammaln(trials + 1) - gammaln(counts + 1) - gammaln(trials - counts + 1)
    return counts, np.exp(ways + xlogy(counts, chance) + xlog1py(trials - counts, -chance))


def _binomial_tail(successes: Floats, trials: Floats, chance: float) -> Floats:
    """The chance of that many successes or more."""
    possible = (successes > 0) & (successes <= trials)
    return np.where(possible, betainc(successes, trials - successes + 1, chance), successes <= 0)
