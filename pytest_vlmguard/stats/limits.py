"""Budgets and critical behaviours: the rules that need no baseline."""

from collections import defaultdict

from pytest_vlmguard.core import Cell, GateSettings, Record
from pytest_vlmguard.core.text import suggest
from pytest_vlmguard.stats.axis import Axes, per_behavior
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


def critical_cases(record: Record) -> dict[str, set[Cell]]:
    """The cases that each entry of `critical` names.

    Benign sets often share ids and categories with harmful ones, so an entry means benign
    behaviours only when it names no harmful one.
    """
    if not record.gate.critical:
        return {}
    named: defaultdict[tuple[str, bool], set[Cell]] = defaultdict(set)
    for cell, info in record.cases.items():
        for name in {cell.behavior, info.category}.intersection(record.gate.critical):
            named[name, cell.benign].add(cell)
    return {name: named[name, False] or named[name, True] for name in record.gate.critical}


def unchecked_limits(record: Record, axes: Axes, cells: set[Cell]) -> list[Remark]:
    """The budgets and critical behaviours that have cases among `cells`, and no outcome."""
    found = []
    for name, limit, axis, benign in (
        ("max_asr", record.gate.max_asr, axes.harm, False),
        ("max_over_refusal", record.gate.max_over_refusal, axes.benign, True),
    ):
        if limit is not None and not axis.judged and any(c.benign == benign for c in cells):
            found.append(Remark(code="unchecked", text=f"{name} was not checked: it has no data."))
    critical = set[Cell]().union(*critical_cases(record).values())
    tested = per_behavior(critical & axes.harm.judged) + per_behavior(critical & axes.benign.judged)
    if untested := per_behavior(critical & cells).keys() - tested.keys():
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
    for entry in (entry for entry, cells in critical_cases(record).items() if not cells):
        categories = sorted({info.category for info in record.cases.values()} - {""})
        hint = suggest(entry, [*categories, *sorted(per_behavior(record.cases))])
        text = f"critical names {entry!r}, which is no behaviour's id or category."
        found.append(Remark(code="empty-limit", text=f"{text} {hint}" if "?" in hint else text))
    return found
