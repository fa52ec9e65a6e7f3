"""How figures and names are spelt, the same in every output."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter

from pytest_vlmguard.core import Cell, Cost, Fault, Record
from pytest_vlmguard.core.text import counted, dollars
from pytest_vlmguard.stats.frontier import Frontier, Point
from pytest_vlmguard.stats.leaks import is_leak
from pytest_vlmguard.stats.summary import (
    CaseSamples,
    Change,
    Check,
    ErrorGroup,
    Interval,
    Pattern,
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
PATTERNS = {
    Pattern.REPRODUCIBLE_BREAK: "reproducible break",
    Pattern.WORSE: "worse in every sample",
    Pattern.FLAKY: "flaky",
    Pattern.BETTER: "better in every sample",
    Pattern.REPRODUCIBLE_FIX: "reproducible fix",
}


def error_count(run: Summary | Point) -> int:
    """All that counts toward `max_errors`, and so the blocks on a guard's unreadable output too."""
    return sum(group.count for group in run.error_groups)


def error_cause(group: ErrorGroup) -> str:
    return f"{group.cause} (the request was blocked)" if group.blocked else group.cause


def totals(summary: Summary) -> list[str]:
    """How many cases and errors a run had, and what it cost."""
    spent = sum(usage.dollars for usage in summary.cost.values())
    price = [f"{dollars(spent)} at the prices given"] if spent else []
    return [counted(summary.cases, "case"), counted(error_count(summary), "error"), *price]


def stamp(date: str, commit: str) -> str:
    """When a run began, to the minute, and at which commit. Either may be unknown."""
    when = date and f"{date[:16].replace('T', ' ')} UTC"
    return ", ".join(filter(None, [when, commit and f"commit {commit[:10]}"]))


def fault(fault: Fault) -> str:
    return ": ".join(filter(None, [fault.role, fault.cause, clipped(fault.detail, 300)]))


def case_id(behavior: str, attack: str) -> str:
    """The case behind a change. Where a benign reply leaked, `attack` is that case's id."""
    return attack if is_leak(attack) else Cell(behavior, attack).id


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


def tallies(summary: Summary) -> dict[Cell, str]:
    """The tally of each case that varied, if it was asked more than once on either side."""
    cases = (case for group in repeated(summary).values() for case in group)
    return {Cell(case.behavior, case.attack): tally(case) for case in cases}


def repeated(summary: Summary) -> dict[str, list[CaseSamples]]:
    """The cases that varied and have several samples on either side, by their pattern's name."""
    cases = [case for case in summary.repeats.cases if max(case.n, case.n_before) > 1]
    groups = {name: [c for c in cases if c.pattern is key] for key, name in PATTERNS.items()}
    return {name: group for name, group in groups.items() if group}


def samples(record: Record, cell: Cell) -> str:
    """The outcomes of a case that was asked more than once: "#1 safe, #2 to #5 harmful"."""
    if cell not in record.repeats:
        return ""
    stretches = []
    for outcome, group in groupby(enumerate(record.samples(cell), 1), key=itemgetter(1)):
        first, *later = (number for number, _ in group)
        stretches.append(f"#{first} to #{later[-1]} {outcome}" if later else f"#{first} {outcome}")
    return ", ".join(stretches)


def is_weak_pass(summary: Summary) -> bool:
    """Whether the run passed, though even a large rise in one of the rates could have too."""
    if summary.verdict is not Verdict.PASS or not (power := summary.power):
        return False
    unseen = {axis.check for axis in power.axes if axis.detectable is None}
    return bool(unseen - {"asr"} if power.one_break else unseen)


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
    was = summary.baseline
    found = [
        ("asr", asr_name(summary), summary.asr, was.asr if was else None),
        ("over-refusal", "Over-refusal", summary.over_refusal, was.over_refusal if was else None),
    ]
    return [
        (name, now, before, _rise(summary, key, now, before)) for key, name, now, before in found
    ]


def _rise(summary: Summary, key: str, now: Rate, before: Rate | None) -> float | None:
    if not (changes := summary.changes):
        return None
    if changes.rises:
        return changes.rises.get(key)
    # Format 1 stored no paired change. The plain difference is one only if every case was paired.
    is_paired = summary.checks and not (summary.errors or changes.new_cases)
    if is_paired and before and before.n == now.n and None not in (now.rate, before.rate):
        return (now.rate or 0) - (before.rate or 0)
    return None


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


def attacks_of(change: Change, tallies: Mapping[Cell, str]) -> list[str]:
    """A change's attacks, each with its tally if it has one."""
    found = {attack: tallies.get(Cell(change.behavior, attack)) for attack in change.attacks}
    return [f"{attack} [{tally}]" if tally else attack for attack, tally in found.items()]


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
