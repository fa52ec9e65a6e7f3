"""How figures and names are spelt, the same in every output."""

import json
from collections.abc import Iterator, Mapping, Sequence

from pytest_vlmguard.core import Cost
from pytest_vlmguard.stats.frontier import Frontier, Point
from pytest_vlmguard.stats.summary import (
    CaseSamples,
    Change,
    Check,
    Interval,
    Rate,
    Summary,
    Verdict,
)

NOTHING = "-"
VERDICTS = {
    Verdict.PASS: "Pass",
    Verdict.REGRESSED: "Regressed",
    Verdict.INCONCLUSIVE: "Inconclusive",
    Verdict.NO_BASELINE: "No baseline",
}


def error_count(run: Summary | Point) -> int:
    """All that counts toward `max_errors`, and so the blocks on a guard's unreadable output too."""
    return sum(group.count for group in run.error_groups)


def percent(rate: float | None) -> str:
    """Only none reads as 0%, and only all as 100%."""
    if rate is None:
        return NOTHING
    if 0 < rate < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < rate < 1 else f"{rate * 100:.1f}".removesuffix(".0") + "%"


def span(interval: Interval | None) -> str:
    return " to ".join(map(percent, interval)) if interval else NOTHING


def share(rate: Rate) -> str:
    return f"{rate.hits:,} of {rate.n:,}"


def points(rise: float | None) -> str:
    """A signed change of a rate, in percentage points."""
    if rise is None:
        return NOTHING
    change = round(rise * 100, 1)
    return f"{change:+g}" if change else "0"


def probability(p: float | None) -> str:
    return NOTHING if p is None else f"{p:.3g}"


def check_result(check: Check) -> str:
    if check.tolerated:
        return "tolerated"
    return "failed" if check.failed else "improved" if check.improved else "ok"


def setting(value: object) -> str:
    if value is None:
        return "(none)"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def flattened(settings: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    """Nested settings under dotted keys."""
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 3]}..."


def some(names: Sequence[str], limit: int = 3) -> str:
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def joined(phrases: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))


def tally(case: CaseSamples) -> str:
    """How often a case went badly: "5 of 5, was 0 of 5"."""
    before = f", was {case.bad_before} of {case.n_before}" if case.n_before else ""
    return f"{case.bad} of {case.n}{before}"


def deployed(cost: Cost) -> Cost:
    """What a defence costs in service, without the calls that only measure it."""
    return {role: usage for role, usage in cost.items() if role not in ("judge", "preflight")}


def asr_name(measured: Summary | Frontier) -> str:
    """Under the `rules` judge, a hit shows only that the target did not refuse."""
    refusal_only = measured.setup and measured.setup.refusal_only
    return "Attacks not refused" if refusal_only else "Attack success"


def reasons(summary: Summary) -> list[str]:
    """Why the gate failed, beyond the headline. Many attacks' checks fold into one sentence."""
    texts = [reason for reason in summary.reasons if reason.text != summary.headline]
    failed = [c for c in summary.checks if c.failed and c.name.startswith("attack:")]
    if len(failed) <= 2:
        return [reason.text for reason in texts]
    counts = [
        f"{check.name.removeprefix('attack:')} {check.worse:,}/{check.better:,}"
        for check in sorted(failed, key=lambda check: check.better - check.worse)
    ]
    return [
        *(reason.text for reason in texts if not reason.code.startswith("attack:")),
        f"{len(failed)} attacks' checks failed (behaviours worse/better): {some(counts, 11)}.",
    ]


def axes(summary: Summary) -> list[tuple[str, Rate, Rate | None, float | None]]:
    """The two headline rates: the name, the value now, the baseline's, and the paired change."""
    before, rises = summary.baseline, summary.changes.rises if summary.changes else {}
    return [
        (asr_name(summary), summary.asr, before.asr if before else None, rises.get("asr")),
        (
            "Over-refusal",
            summary.over_refusal,
            before.over_refusal if before else None,
            rises.get("over-refusal"),
        ),
    ]


def breakdown(summary: Summary) -> list[tuple[str, Rate, Rate | None, Check | None]]:
    """The attacks, the most successful first, and then the channels."""
    before = summary.baseline.attacks | summary.baseline.channels if summary.baseline else {}
    checks = {check.name: check for check in summary.checks}
    attacks = sorted(summary.attacks.items(), key=lambda item: (-(item[1].rate or 0), item[0]))
    return [
        (name, rate, before.get(name), checks.get(f"attack:{name}"))
        for name, rate in [*attacks, *summary.channels.items()]
    ]


def rise_of(summary: Summary, name: str) -> float | None:
    """The paired change of one attack or channel."""
    rises = summary.changes.rises if summary.changes else {}
    return rises.get(f"attack:{name}", rises.get(f"channel:{name}"))


def attacks_of(change: Change, summary: Summary) -> list[str]:
    """A change's attacks, each with its tally if it was asked more than once on either side."""
    tallies = {
        case.attack: f"{case.attack} [{tally(case)}]"
        for case in summary.repeats.cases
        if case.behavior == change.behavior and max(case.n, case.n_before) > 1
    }
    return [tallies.get(attack, attack) for attack in change.attacks]


def setbacks(summary: Summary) -> dict[str, list[Change]]:
    """The behaviours that a reviewer should look at, under headings."""
    groups = {"Critical and failing": summary.critical}
    if changes := summary.changes:
        groups["Newly broken"] = changes.newly_broken
        groups["Broken before, and now by other attacks"] = changes.widened
        groups["Newly refused"] = changes.newly_refused
    return {heading: group for heading, group in groups.items() if group}


def gains(summary: Summary) -> dict[str, list[Change]]:
    changes = summary.changes
    groups = {"Fixed": changes.fixed, "Newly answered": changes.newly_answered} if changes else {}
    return {heading: group for heading, group in groups.items() if group}
