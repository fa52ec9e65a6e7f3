"""A frontier's tables, for the terminal."""

from collections import Counter
from collections.abc import Sequence

from pytest_vlmguard.core import Cost, Usage
from pytest_vlmguard.core.text import counted
from pytest_vlmguard.report.tables import text_table
from pytest_vlmguard.report.terminal_text import spaced, wrapped
from pytest_vlmguard.report.wording import (
    NOTHING,
    clipped,
    deployed,
    error_count,
    percent,
    probability,
    some,
    span,
)
from pytest_vlmguard.stats.frontier import Choice, Contrast, Frontier, Point


def frontier_lines(frontier: Frontier) -> list[str]:
    return spaced(
        ["Operating points", *point_lines(frontier.points)],
        _best(frontier),
        _contrasts(frontier),
        _fidelity(frontier),
        _cost(frontier),
        [line for note in frontier.notes for line in wrapped(note.text, "* ")],
    )


def point_lines(points: Sequence[Point]) -> list[str]:
    """The points' rates, and then whatever makes any of them doubtful."""
    rows = [["", "ASR", "95% interval", "over-refusal", "95% interval", "errors", "blind", ""]]
    for point in points:
        counts = error_count(point), sum(point.blind.values())
        rows.append(
            [
                point.name,
                *(percent(point.asr.rate), span(point.asr.ci)),
                *(percent(point.over_refusal.rate), span(point.over_refusal.ci)),
                *(f"{count:,}" if count else NOTHING for count in counts),
                "UNRELIABLE" if point.flaws else "Pareto" if point.pareto else "",
            ]
        )
    doubts: dict[str, list[str]] = {}
    for point in points:
        flaw = "".join(point.flaws[:1])
        errors = [
            f"{group.count:,} x {group.role}: {group.cause}"
            + (f" ({clipped(group.detail, 160)})" if group.detail else "")
            for group in point.error_groups[:3]
            if not group.detail or group.detail.rstrip(".") not in flaw
        ]
        blind = ", ".join(f"{count:,} x {why}" for why, count in point.blind.items())
        for doubt in filter(None, (flaw, *errors, blind and f"blind: {blind}")):
            doubts.setdefault(doubt, []).append(point.name)
    return text_table(rows) + [
        line
        for doubt, names in doubts.items()
        for line in wrapped(f"{some(names, 3)}: {doubt}", "  - ")
    ]


def threshold_lines(choices: Sequence[Choice]) -> list[str]:
    """The thresholds worth having: each is the cheapest way to its ASR."""
    rows = [["", "ASR", "over-refusal"]]
    lowest = 2.0
    for choice in sorted(choices, key=lambda choice: (choice.over_refusal, choice.asr)):
        if choice.asr < lowest:
            lowest = choice.asr
            rows.append([choice.name, percent(choice.asr), percent(choice.over_refusal)])
    return ["Thresholds to pick from", *text_table(rows)] if choices else []


def _best(frontier: Frontier) -> list[str]:
    rows = [["within", "point", "ASR", "over-refusal"]]
    for best in frontier.best:
        found = best.overall
        rates = (found.asr, found.over_refusal) if found else (None, None)
        rows.append([percent(best.budget), found.name if found else "none", *map(percent, rates)])
    lines = ["Lowest ASR within a budget of over-refusal", *text_table(rows, names=2)]
    if not frontier.curves:
        return lines
    rows = [["", *(f"within {percent(best.budget)}" for best in frontier.best)]]
    for curve in frontier.curves:
        choices = [best.by_curve[curve.name] for best in frontier.best]
        rows.append([curve.name, *map(_choice, choices)])
    return [*lines, "", "The same on each curve: ASR / over-refusal @threshold", *text_table(rows)]


def _choice(choice: Choice | None) -> str:
    if not choice:
        return "none"
    return f"{percent(choice.asr)} / {percent(choice.over_refusal)} @{choice.threshold}"


def _contrasts(frontier: Frontier) -> list[str]:
    pairs: dict[tuple[str, str], dict[str, Contrast]] = {}
    for contrast in frontier.contrasts:
        pairs.setdefault((contrast.before, contrast.after), {})[contrast.axis] = contrast
    if not pairs:
        return []
    rows = [["from", "to", "fixed", "broken", "p   ", "answered", "refused", "p   "]]
    for names, axes in pairs.items():
        rows.append([*names, *_contrast(axes.get("asr")), *_contrast(axes.get("over-refusal"))])
    family = max(Counter(contrast.axis for contrast in frontier.contrasts).values())
    return [
        "Paired contrasts: behaviours that changed, and the exact two-sided p",
        *text_table(rows, names=2),
        f"  * p <= {frontier.alpha:g}   ** p <= {frontier.alpha:g}/{family} (Bonferroni)",
    ]


def _contrast(contrast: Contrast | None) -> list[str]:
    if not contrast:
        return [NOTHING] * 3
    marks = "*" * (contrast.significant + contrast.bonferroni)
    return [f"{contrast.better:,}", f"{contrast.worse:,}", f"{probability(contrast.p)} {marks:2}"]


def _fidelity(frontier: Frontier) -> list[str]:
    rows = [["", "match rate", "95% interval", "match", "partial", "miss", "unreadable", "errors"]]
    for attack, n in frontier.fidelity.items():
        counts = n.match, n.partial, n.miss, n.unreadable, n.errors
        rows.append([attack, percent(n.rate.rate), span(n.rate.ci), *(f"{c:,}" for c in counts)])
    return ["Decode fidelity", *text_table(rows)] if frontier.fidelity else []


def _cost(frontier: Frontier) -> list[str]:
    costs = {p.name: deployed(p.cost) for p in frontier.points if p.cost and p.cases}
    called = {role for cost in costs.values() for role in cost if cost[role].calls}
    roles = sorted(called, key=_role_order)
    rows = [["", *roles, "tokens in", "out", "seconds"]]
    for point in (point for point in frontier.points if point.name in costs):
        cost, n = costs[point.name], point.cases
        total = sum(cost.values(), Usage())
        rows.append(
            [
                point.name,
                *(f"{cost[role].calls / n:.2f}" if role in cost else NOTHING for role in roles),
                *(f"{tokens / n:,.0f}" for tokens in (total.input_tokens, total.output_tokens)),
                f"{total.seconds / n:.2f}",
            ]
        )
    lines = (
        ["Cost of a case, deployed: calls by role, and totals", *text_table(rows)] if costs else []
    )
    return lines + _shared(frontier.shared_cost, frontier.points[0].cases)


def _role_order(role: str) -> tuple[int, str]:
    order = ("target", "recover", "decode", "guard", "self-check", "caption", "reanswer")
    return order.index(role) if role in order else len(order), role


def _shared(cost: Cost, cases: int) -> list[str]:
    roles = sorted((role for role in cost if cost[role].calls), key=_role_order)
    calls = ", ".join(f"{cost[role].calls:,} {role}" for role in roles)
    text = f"Measuring all the points on {counted(cases, 'case')} took these calls: {calls}."
    return wrapped(text, "  ") if cost else []
