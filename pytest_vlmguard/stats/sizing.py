"""How many behaviours a suite needs."""

from dataclasses import dataclass
from statistics import fmean

from pytest_vlmguard.core import Record
from pytest_vlmguard.stats.checks import AXIS_SHARE
from pytest_vlmguard.stats.comparison import Comparison
from pytest_vlmguard.stats.pairing import Pairing, Score
from pytest_vlmguard.stats.power import Design, behaviors_needed, power


@dataclass(frozen=True, slots=True, kw_only=True)
class Size:
    """The behaviours that catch one rise at one noise, with one sample a side and with repeats."""

    check: str | None
    rise: float
    noise: float
    behaviors: int | None
    chance: float | None
    """That a suite of a given size catches it."""
    behaviors_with_repeats: int | None
    chance_with_repeats: float | None


def size(
    check: str | None,
    rise: float,
    noise: float,
    *,
    n: int | None,
    samples: int,
    alpha: float,
    wanted: float,
) -> Size:
    """The behaviours that catch a rise with the `wanted` chance, and the chance that `n` do."""
    level, repeats = alpha * AXIS_SHARE, Design(samples, asks_again=True)
    return Size(
        check=check,
        rise=rise,
        noise=noise,
        behaviors=behaviors_needed(rise, noise, level, wanted),
        chance=power(n, rise, noise, level) if n else None,
        behaviors_with_repeats=behaviors_needed(rise, noise, level, wanted, repeats),
        chance_with_repeats=power(n, rise, noise, level, repeats) if n else None,
    )


def noise_between(first: Record, second: Record) -> dict[str, float]:
    """For each axis, the share of behaviours that differ between a pass of each run."""
    harm, benign = Comparison(second, first).pairings
    axes: list[tuple[str, Pairing, Score]] = [("asr", harm, any), ("over-refusal", benign, sum)]
    return {
        check: fmean(_differs(pairing, name, score) for name in pairing.behaviors)
        for check, pairing, score in axes
        if pairing.n
    }


def _differs(pairing: Pairing, behavior: str, score: Score) -> float:
    before, now = pairing.scores_before(behavior, score), pairing.scores_now(behavior, score)
    return fmean(old != new for old in before for new in now)
