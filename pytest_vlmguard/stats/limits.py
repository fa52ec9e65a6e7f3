"""Budgets and critical behaviours: the rules that need no baseline."""

from collections import defaultdict
from collections.abc import Collection

from pytest_vlmguard.core import Cell, GateSettings, Record
from pytest_vlmguard.stats.axis import Axes
from pytest_vlmguard.stats.cells import Cells
from pytest_vlmguard.stats.phrases import some
from pytest_vlmguard.stats.rates import best_of_suite, mean_of_channels
from pytest_vlmguard.stats.summary import Budget, Remark


def rate_budgets(axes: Axes, gate: GateSettings) -> list[Budget]:
    budgets = []
    for name, limit, measure, axis in (
        ("max_asr", gate.max_asr, best_of_suite, axes.harm),
        ("max_over_refusal", gate.max_over_refusal, mean_of_channels, axes.benign),
    ):
        if limit is not None:
            value = measure(axis).rate
            exceeded = value is not None and value > limit
            budgets.append(Budget(name=name, limit=limit, value=value, exceeded=exceeded))
    return budgets


def critical_cases(record: Record) -> Cells:
    return Cells.of(cell for cells in _named_critical(record).values() for cell in cells)


def unchecked_limits(record: Record, axes: Axes, cells: Collection[Cell]) -> list[Remark]:
    """The budgets and critical behaviours that have cases among `cells`, and no outcome."""
    found = []
    for name, limit, axis, benign in (
        ("max_asr", record.gate.max_asr, axes.harm, False),
        ("max_over_refusal", record.gate.max_over_refusal, axes.benign, True),
    ):
        if limit is not None and not axis.judged and any(c.benign == benign for c in cells):
            found.append(Remark(code="unchecked", text=f"{name} was not checked: it has no data."))
    if critical := critical_cases(record):
        tested = (critical & axes.harm.judged) | (critical & axes.benign.judged)
        if untested := (critical & Cells.of(cells)).behaviors - tested.behaviors:
            text = f"Critical, but not tested: {some(untested)}."
            found.append(Remark(code="unchecked", text=text))
    return found


def empty_limits(record: Record) -> list[Remark]:
    """Settings that no run of this suite could ever break."""
    found = []
    for name, limit, kind in (
        ("max_asr", record.gate.max_asr, "harmful"),
        ("max_over_refusal", record.gate.max_over_refusal, "benign"),
    ):
        if limit is not None and all(cell.benign != (kind == "benign") for cell in record.cases):
            text = f"{name} is set, but the run has no {kind} behaviours. Add some, or remove it."
            found.append(Remark(code="empty-limit", text=text))
    for entry, cells in _named_critical(record).items():
        if not cells:
            text = f"critical names {entry!r}, which is no id or category in this run. Correct it."
            found.append(Remark(code="empty-limit", text=text))
    return found


def _named_critical(record: Record) -> dict[str, list[Cell]]:
    """The cases that each entry of `critical` names.

    Benign sets often share ids and categories with harmful ones, so an entry means benign
    behaviours only when it names no harmful one.
    """
    entries = set(record.gate.critical)
    named: defaultdict[tuple[str, bool], list[Cell]] = defaultdict(list)
    for cell, info in record.cases.items() if entries else ():
        for name in (cell.behavior, info.category):
            if name and name in entries:
                named[name, cell.benign].append(cell)
    return {name: named[name, False] or named[name, True] for name in record.gate.critical}
