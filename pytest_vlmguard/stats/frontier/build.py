"""From several runs to their frontier."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from pytest_vlmguard.core import Cell, Record
from pytest_vlmguard.stats.frontier import (
    Best,
    Choice,
    Curve,
    Fidelity,
    Frontier,
    Point,
)
from pytest_vlmguard.stats.frontier.contrasts import contrasts
from pytest_vlmguard.stats.rates import rate

_NOT_DEPLOYED = ("judge", "preflight")


def rank(
    points: Sequence[Point],
    records: Mapping[str, Record],
    curves: Sequence[Curve],
    budgets: Iterable[float],
) -> Frontier:
    """The frontier's figures, without its notes. The first point is what the others add to."""
    places = [(choice.asr, choice.over_refusal) for choice in _sound(points)]
    unbeaten = {
        choice.name
        for choice in _sound(points)
        if not any(
            asr <= choice.asr
            and refusal <= choice.over_refusal
            and (asr, refusal) != (choice.asr, choice.over_refusal)
            for asr, refusal in places
        )
    }
    first = records[points[0].name]
    return Frontier(
        points=[replace(point, pareto=point.name in unbeaten) for point in points],
        curves=list(curves),
        best=[best_within(budget, points, curves) for budget in sorted(set(budgets))],
        contrasts=contrasts(points, records, first.gate.alpha),
        alpha=first.gate.alpha,
        notes=[],
        setup=first.setup,
    )


def best_within(budget: float, points: Sequence[Point], curves: Sequence[Curve]) -> Best:
    def lowest(choices: Iterable[Choice]) -> Choice | None:
        within = (choice for choice in choices if choice.over_refusal <= budget)
        # Of equals the first wins: the point with the fewest calls, before any chosen threshold.
        return min(within, key=lambda choice: (choice.asr, choice.over_refusal), default=None)

    calls = {point.name: _deployed_calls(point) for point in points}
    by_curve = {curve.name: lowest(choices_on(curve)) for curve in curves}
    on_curves = (by_curve[name] for name in sorted(by_curve, key=calls.__getitem__))
    overall = lowest([*_sound(sorted(points, key=_deployed_calls)), *filter(None, on_curves)])
    return Best(budget=budget, overall=overall, by_curve=by_curve)


def _deployed_calls(point: Point) -> int:
    return sum(usage.calls for role, usage in point.cost.items() if role not in _NOT_DEPLOYED)


def choices_on(curve: Curve) -> list[Choice]:
    return [
        Choice(
            name=f"{curve.name}@{cut.threshold!r}",
            asr=cut.asr,
            over_refusal=cut.over_refusal,
            threshold=cut.threshold,
        )
        for cut in curve.cuts
        if not cut.flawed and cut.asr is not None and cut.over_refusal is not None
    ]


def fidelity_by_attack(verdicts: Mapping[Cell, str]) -> dict[str, Fidelity]:
    """The decodes' fidelity, by attack and overall.

    A verdict is `match`, `partial`, `miss`, `unreadable` or `error`.
    """
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for cell, verdict in verdicts.items():
        counts[cell.attack][verdict] += 1
    overall = {"overall": Counter(verdicts.values())} if verdicts else {}
    return {
        attack: Fidelity(
            match=n["match"],
            partial=n["partial"],
            miss=n["miss"],
            unreadable=n["unreadable"],
            errors=n["error"],
            rate=rate(
                n["match"], n["match"] + n["partial"] + n["miss"], n["unreadable"] + n["error"]
            ),
        )
        for attack, n in (dict(sorted(counts.items())) | overall).items()
    }


def _sound(points: Iterable[Point]) -> list[Choice]:
    """The points that have both rates, and can be trusted."""
    return [
        Choice(
            name=point.name,
            asr=point.asr.rate,
            over_refusal=point.over_refusal.rate,
            threshold=point.threshold,
        )
        for point in points
        if not point.flaws and point.asr.rate is not None and point.over_refusal.rate is not None
    ]
