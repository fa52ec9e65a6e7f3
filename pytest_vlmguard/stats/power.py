"""What a check can detect.

`noise` is the share of behaviours that flip between two unchanged passes, half of them each way.
A true `rise` turns a further share bad. `level` is the one-sided level of the test.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from math import ceil, fsum, log2, sqrt
from statistics import NormalDist

from pytest_vlmguard.stats.binomial import binomial, likely_counts
from pytest_vlmguard.stats.checks import worth_asking_again
from pytest_vlmguard.stats.exact import Unit, permutation_test
from pytest_vlmguard.stats.samples import FURTHER
from pytest_vlmguard.stats.summary import USUAL_POWER

MOST_BEHAVIORS = 1_000_000
_STEPS = 1000
_NORMAL = NormalDist()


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


def power_given_flips(flips: range, worse_share: float, level: float) -> Iterator[float]:
    """The chance of failing for each count of behaviours that flip, so many of them for the worse.

    One more flip raises the critical count by one or by none, so each tail follows from the last.
    """
    critical, by_luck = likely_counts(flips.start, 0.5).stop, 0.0
    while by_luck + (next_likeliest := binomial(critical - 1, flips.start, 0.5)) <= level:
        critical, by_luck = critical - 1, by_luck + next_likeliest
    worse = range(critical, likely_counts(flips.start, worse_share).stop)
    failing = fsum(binomial(count, flips.start, worse_share) for count in worse)
    for count in flips:
        yield failing
        by_luck += 0.5 * binomial(critical - 1, count, 0.5)
        failing += worse_share * binomial(critical - 1, count, worse_share)
        if by_luck > level:
            by_luck -= binomial(critical, count + 1, 0.5)
            failing -= binomial(critical, count + 1, worse_share)
            critical += 1


def power(n: int, rise: float, noise: float, level: float, design: Design = ONE_SAMPLE) -> float:
    """The chance that a suite of `n` behaviours fails. With one sample a side, it is exact."""
    if design.before > 1 or design.now > 1:
        return _power_with_repeats(n, rise, noise, level, design)
    flip = min(1.0, noise + rise)
    if not flip:
        return 0.0
    flips = likely_counts(n, flip)
    failing = zip(flips, power_given_flips(flips, (flip + rise) / 2 / flip, level), strict=True)
    return _as_chance(fsum(binomial(count, n, flip) * chance for count, chance in failing))


def _power_with_repeats(n: int, rise: float, noise: float, level: float, design: Design) -> float:
    """By the normal approximation. A run that asks again must get past both of its stages."""
    stages = [(design.now + design.further, -_NORMAL.inv_cdf(level))]
    if design.further:
        stages.append((design.now, -_NORMAL.inv_cdf(worth_asking_again(level))))

    def failing(broken: int) -> float:
        chance = 1.0
        for now, z in stages:
            from_noise = (n - broken) * noise / 2 * (1 / design.before + 1 / now)
            # The test allows for the passes of a broken behaviour having come in any order, too.
            critical = z * sqrt(from_noise + broken / (design.before + now - 1))
            chance *= _NORMAL.cdf((broken - critical) / sqrt(from_noise + 1e-12))
        return chance

    fewest = fewest_to_fail(level, design)
    counts = (broken for broken in likely_counts(n, rise) if broken >= fewest)
    return _as_chance(fsum(binomial(broken, n, rise) * failing(broken) for broken in counts))


def detectable_rise(
    n: int, noise: float, level: float, wanted: float = USUAL_POWER, design: Design = ONE_SAMPLE
) -> float | None:
    """The least rise, to a tenth of a point, that is caught with the wanted chance."""
    steps = _least(_STEPS, lambda step: power(n, step / _STEPS, noise, level, design) >= wanted)
    return None if steps is None else steps / _STEPS


def behaviors_needed(
    rise: float,
    noise: float,
    level: float,
    wanted: float = USUAL_POWER,
    design: Design = ONE_SAMPLE,
) -> int | None:
    """The fewest behaviours that catch the rise. None if it takes more than `MOST_BEHAVIORS`."""
    return _least(MOST_BEHAVIORS, lambda n: power(n, rise, noise, level, design) >= wanted)


def _least(most: int, is_enough: Callable[[int], bool]) -> int | None:
    """The least number up to `most` that is enough. Large ones are slow, so they are tried last."""
    high = 1
    while high < most and not is_enough(high):
        high = min(2 * high, most)
    found = bisect_left(range(high + 1), True, lo=high // 2, key=is_enough)
    return found if found <= most else None


def _as_chance(total: float) -> float:
    return min(max(total, 0.0), 1.0)
