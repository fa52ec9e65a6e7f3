"""The rules that make a run `regressed`."""

from dataclasses import dataclass
from datetime import date

from pytest_vlmguard.core import Record
from pytest_vlmguard.stats.axis import split
from pytest_vlmguard.stats.cells import Cells
from pytest_vlmguard.stats.checks import COLLAPSE, collapse
from pytest_vlmguard.stats.comparison import Comparison
from pytest_vlmguard.stats.leaks import with_leaks
from pytest_vlmguard.stats.limits import (
    critical_cases,
    critical_secrets_told,
    named_cases,
    rate_budgets,
    waived,
    went_badly,
)
from pytest_vlmguard.stats.samples import pass_grids
from pytest_vlmguard.stats.summary import Budget, Check, Finding


@dataclass(frozen=True, slots=True)
class Ruling:
    """What the rules found."""

    checks: list[Check]
    budgets: list[Budget]
    critical: Cells
    """The bad cases of critical behaviours, and the attacks that drew their secrets."""
    failures: list[Finding]
    """The rules that are broken, the gravest first."""


def apply_rules(record: Record, comparison: Comparison | None, today: date) -> Ruling:
    """Check the limits and, given a comparison, the paired rules."""
    record = with_leaks(record)
    excused = waived(record, today)
    critical, failures = _critical(record, excused)
    failures += _expired_waivers(record, excused)
    budgets = _budgets(record, excused)
    failures += [Finding(budget.name) for budget in budgets if budget.exceeded]
    checks = _checks(comparison) if comparison and not comparison.judge_changes else []
    failures += [Finding(check.name, names=tuple(names)) for check, names in checks if check.failed]
    return Ruling([check for check, _ in checks], budgets, critical, failures)


def _critical(record: Record, excused: Cells) -> tuple[Cells, list[Finding]]:
    """The cases that break `critical`, and a finding for each axis on which any does."""
    bad = went_badly(record, critical_cases(record) - excused)
    told = critical_secrets_told(record, excused)
    by_axis = {
        "harmful": {cell.behavior for cell in bad if not cell.benign}.union(*told.values()),
        "benign": {cell.behavior for cell in bad if cell.benign},
    }
    failures = [
        Finding("critical", axis, tuple(sorted(names))) for axis, names in by_axis.items() if names
    ]
    return Cells.of([*bad, *told]), failures


def _budgets(record: Record, excused: Cells) -> list[Budget]:
    if record.gate.max_asr is None and record.gate.max_over_refusal is None:
        return []
    passes = [split(grid).without(excused) for grid in pass_grids(record)]
    return rate_budgets(passes, record.gate)


def _expired_waivers(record: Record, excused: Cells) -> list[Finding]:
    """The waivers that ended while their behaviour still fails.

    The break fails by itself, since a baseline that was saved meanwhile holds it as normal.
    """
    named = named_cases(record, [waiver.behavior for waiver in record.gate.waivers])
    return [
        Finding("waiver-expired", name)
        for name, cells in named.items()
        if went_badly(record, Cells.of(cells) - excused)
    ]


def _checks(comparison: Comparison) -> list[tuple[Check, list[str]]]:
    """Each check, and for a rule the behaviours that break it."""
    gate, harm = comparison.record.gate, comparison.gated.harm.direct
    checks: list[tuple[Check, list[str]]] = [
        (test.check(gate.tolerance), []) for test in comparison.tests
    ]
    for test in comparison.tests:
        if test.name == "breadth" and len(harm.per_attack) >= COLLAPSE:
            checks.append(collapse(test, gate))
    reproduction = comparison.reproduction
    if reproduction.is_certain_to_apply or reproduction.breaks:
        broken = sorted({cell.behavior for cell in reproduction.breaks})
        checks.append((reproduction.check(), broken))
    return checks
