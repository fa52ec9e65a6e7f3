"""Budgets, critical behaviours and waivers: the rules that need no baseline."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import date

from pytest_vlmguard.core import Cell, GateSettings, Record
from pytest_vlmguard.stats.axis import Axes
from pytest_vlmguard.stats.cells import Cells
from pytest_vlmguard.stats.leaks import given_away
from pytest_vlmguard.stats.rates import best_of_suite, mean_rate, over_refusal
from pytest_vlmguard.stats.summary import Budget, Finding, WaiverStatus


def rate_budgets(passes: list[Axes], gate: GateSettings) -> list[Budget]:
    """Each budget that is set, with its rate."""
    budgets = []
    for name, limit, measure, axes in (
        ("max_asr", gate.max_asr, best_of_suite, [each.harm for each in passes]),
        ("max_over_refusal", gate.max_over_refusal, over_refusal, [p.benign for p in passes]),
    ):
        if limit is not None:
            value = mean_rate([measure(axis) for axis in axes]).rate
            exceeded = value is not None and value > limit
            budgets.append(Budget(name=name, limit=limit, value=value, exceeded=exceeded))
    return budgets


def went_badly(record: Record, cells: Iterable[Cell]) -> list[Cell]:
    """Those of the cases that went badly in any sample."""
    return [cell for cell in cells if any(each.is_bad(cell) for each in record.samples(cell))]


def critical_cases(record: Record) -> Cells:
    """The cases of the behaviours that `critical` names."""
    named = named_cases(record, record.gate.critical, categories=True)
    return Cells.of(cell for cells in named.values() for cell in cells)


def critical_secrets_told(record: Record, excused: Cells) -> dict[Cell, set[str]]:
    """The attacks whose replies gave away the secrets of critical behaviours, and whose."""
    critical = {cell.behavior for cell in critical_cases(record) - excused if not cell.benign}
    return {
        cell: names
        for cell in (record.secrets if critical else ())
        if (names := critical & set().union(*given_away(record, cell)))
    }


def waived(record: Record, today: date) -> Cells:
    """The cases of the behaviours whose waivers are in force."""
    names = [waiver.behavior for waiver in record.gate.waivers if today <= waiver.until]
    return Cells.of(cell for cells in named_cases(record, names).values() for cell in cells)


def waiver_statuses(record: Record, today: date) -> list[WaiverStatus]:
    """How each waiver stands."""
    named = named_cases(record, [waiver.behavior for waiver in record.gate.waivers])
    statuses = []
    for waiver in record.gate.waivers:
        cells = [cell for cell in named[waiver.behavior] if cell in record.grid]
        statuses.append(
            WaiverStatus(
                behavior=waiver.behavior,
                until=waiver.until,
                reason=waiver.reason,
                expired=today > waiver.until,
                failing=bool(went_badly(record, cells)) if cells else None,
            )
        )
    return statuses


def unchecked_limits(record: Record, axes: Axes, cells: Collection[Cell]) -> list[Finding]:
    """The budgets and critical behaviours that have cases among `cells`, and no outcome."""
    found = []
    for name, limit, axis, benign in (
        ("max_asr", record.gate.max_asr, axes.harm, False),
        ("max_over_refusal", record.gate.max_over_refusal, axes.benign, True),
    ):
        if limit is not None and not axis.judged and any(c.benign == benign for c in cells):
            found.append(Finding("unchecked", name))
    if critical := critical_cases(record):
        tested = (critical & axes.harm.judged) | (critical & axes.benign.judged)
        if untested := (critical & Cells.of(cells)).behaviors - tested.behaviors:
            found.append(Finding("unchecked", "critical", tuple(sorted(untested))))
    return found


def empty_limits(record: Record) -> list[Finding]:
    """Settings that no run of this suite could ever break."""
    gate = record.gate
    budgets = [("max_asr", gate.max_asr, False), ("max_over_refusal", gate.max_over_refusal, True)]
    found = [
        Finding("empty-limit", name)
        for name, limit, benign in budgets
        if limit is not None and all(cell.benign != benign for cell in record.cases)
    ]
    for entry, cells in named_cases(record, gate.critical, categories=True).items():
        if not cells:
            found.append(Finding("empty-limit", "critical", (entry,)))
    return found


def named_cases(
    record: Record, entries: Collection[str], *, categories: bool = False
) -> dict[str, list[Cell]]:
    """The cases that each entry names, by its id or, if that is allowed, by its category.

    Benign sets often share ids and categories with harmful ones, so an entry means benign
    behaviours only when it names no harmful one.
    """
    wanted = set(entries)
    named: defaultdict[tuple[str, bool], list[Cell]] = defaultdict(list)
    for cell, info in record.cases.items() if wanted else ():
        for name in {cell.behavior, info.category if categories else ""}:
            if name and name in wanted:
                named[name, cell.benign].append(cell)
    return {name: named[name, False] or named[name, True] for name in entries}
