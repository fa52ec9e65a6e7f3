"""What a run could have detected, so that a pass on a small suite is not read as proof."""

from math import ceil

from pytest_vlmguard.core.text import counted
from pytest_vlmguard.stats.axis import Axes, Pairing, Pairings, pair
from pytest_vlmguard.stats.checks import AXIS_SHARE
from pytest_vlmguard.stats.power import USUAL_POWER, detectable_rise, fewest_to_fail
from pytest_vlmguard.stats.summary import Check, Power, Sensitivity

SATURATED = 0.8
_AXES = {
    "asr": ("harmful", "attack success", "attacks newly breaking {size}% of {of}"),
    "over-refusal": ("benign", "over-refusal", "new refusals on {size}% of {of}"),
}


def assess(now: Axes, pairings: Pairings | None, checks: list[Check], alpha: float) -> Power | None:
    """Without a baseline the noise is unknown, so this is the best case for a later run."""
    harm, benign = pairings or pair(now, now)
    by_name = {check.name: check for check in checks}
    fully_refused = benign.n - len((benign.cells - benign.bad_before).behaviors)
    axes = [
        _sensitivity(name, pairing, at_worst, by_name.get(name), alpha * AXIS_SHARE)
        for name, pairing, at_worst in (
            ("asr", harm, len(harm.bad_before.behaviors)),
            ("over-refusal", benign, fully_refused),
        )
        if pairing.cells
    ]
    if not axes:
        return None
    saturated = bool(harm.cells) and len(harm.bad_before.behaviors) >= SATURATED * harm.n
    return Power(sentence=_sentence(axes, compared=bool(pairings)), axes=axes, saturated=saturated)


def _sensitivity(
    name: str, pairing: Pairing, at_worst: int, check: Check | None, level: float
) -> Sensitivity:
    """`at_worst` counts the behaviours that cannot get any worse."""
    n = pairing.n
    rise = detectable_rise(n, _flips_by_chance(check) / n if check else 0.0, level)
    possible = rise is not None and rise <= 1 - at_worst / n
    return Sensitivity(
        check=name, n=n, fewest=fewest_to_fail(level), detectable=rise if possible else None
    )


def _flips_by_chance(check: Check) -> int:
    """After a real change, only the flips against it show the noise."""
    if check.failed or check.improved:
        return 2 * min(check.worse, check.better)
    return check.worse + check.better


def _sentence(axes: list[Sensitivity], *, compared: bool) -> str:
    seen, unseen = [], []
    for axis in axes:
        kind, rate, change = _AXES[axis.check]
        behaviors = counted(axis.n, f"{kind} behaviour")
        if axis.detectable is None:
            unseen.append(f"No rise in {rate} is likely to show on {behaviors}.")
        else:
            seen.append(change.format(size=ceil(round(axis.detectable * 100, 1)), of=behaviors))
    if not seen:
        return " ".join(unseen)
    subject = "This run had" if compared else "Against this run, a later one has at best"
    return " ".join(
        [f"{subject} an {USUAL_POWER:.0%} chance to catch {', or '.join(seen)}.", *unseen]
    )
