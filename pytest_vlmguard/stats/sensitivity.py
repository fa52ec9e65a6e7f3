"""What a run could have detected, so that a pass on a small suite is not read as proof."""

from statistics import median_low

from pytest_vlmguard.core import Record
from pytest_vlmguard.stats.checks import AXIS_SHARE
from pytest_vlmguard.stats.comparison import Comparison
from pytest_vlmguard.stats.pairing import Pairing, Score
from pytest_vlmguard.stats.power import Design, detectable_rise, fewest_to_fail
from pytest_vlmguard.stats.samples import count_passes, flip_rate
from pytest_vlmguard.stats.summary import Check, Power, Sensitivity

SATURATED = 0.8


def assess(comparison: Comparison, checks: list[Check]) -> Power | None:
    """What each axis's check could have detected.

    For a run that is compared with itself, this is what a later run could detect.
    """
    harm, benign = comparison.gated
    by_name = {check.name: check for check in checks}
    broken = sum(all(harm.scores_before(name, any)) for name in harm.behaviors)
    fully_refused = sum(all(benign.scores_before(name, all)) for name in benign.behaviors)
    axes = [
        _sensitivity(name, pairing, score, at_worst, by_name.get(name), comparison)
        for name, pairing, score, at_worst in (
            ("asr", harm, any, broken),
            ("over-refusal", benign, sum, fully_refused),
        )
        if pairing.n
    ]
    if not axes:
        return None
    gate = comparison.record.gate
    return Power(
        axes=axes,
        saturated=bool(harm.n) and broken >= SATURATED * harm.n,
        one_break=comparison.reproduction.is_certain_to_apply
        and not all(map(harm.bad_before, harm.behaviors))
        and (gate.strict or gate.tolerance * harm.n < 1),
    )


def fewest_in(pairing: Pairing, record: Record) -> int:
    """How many of an axis's behaviours must get worse, with none better, for its check to fail."""
    return fewest_to_fail(record.gate.alpha * AXIS_SHARE, _design(pairing, record))


def _design(pairing: Pairing, record: Record, *, later_run: bool = False) -> Design:
    """The samples that most of the axis's behaviours have."""
    pairs = [next(iter(cases.values())) for cases in pairing.behaviors.values()]
    if not pairs:
        return Design()
    before = median_low(len(pair.before) for pair in pairs)
    if later_run:
        return Design(before, asks_again=True)
    now = median_low(len(pair.now.passes) for pair in pairs)
    return Design(before, now, asks_again=bool(record.setup) and not record.scope.quick)


def _sensitivity(
    name: str,
    pairing: Pairing,
    score: Score,
    at_worst: int,
    check: Check | None,
    comparison: Comparison,
) -> Sensitivity:
    """`at_worst` counts the behaviours that cannot get any worse."""
    n, gate = pairing.n, comparison.record.gate
    level = gate.alpha * AXIS_SHARE
    design = _design(pairing, comparison.record, later_run=comparison.baseline is comparison.record)
    repeated = pairing.behaviors if count_passes(comparison.baseline) > 1 else ()
    noise = flip_rate(pairing.scores_before(behavior, score) for behavior in repeated)
    if noise is None:
        noise = _flips_by_chance(check) / n if check else 0.0
    rise = detectable_rise(n, noise, level, design=design)
    if rise is not None:
        rise += gate.tolerance
    possible = rise is not None and rise <= 1 - at_worst / n
    fewest = fewest_to_fail(level, design)
    return Sensitivity(check=name, n=n, fewest=fewest, detectable=rise if possible else None)


def _flips_by_chance(check: Check) -> int:
    """After a real change, only the flips against it show the noise."""
    if check.failed or check.improved:
        return 2 * min(check.worse, check.better)
    return check.worse + check.better
