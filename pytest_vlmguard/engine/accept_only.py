"""A baseline with some behaviours taken from a run, and the rest as they were."""

from collections.abc import Collection
from dataclasses import replace
from typing import TypeVar

from pytest_vlmguard import stats
from pytest_vlmguard.core import Cell, Outcome, Record, Scope, UsageError
from pytest_vlmguard.core.record import judge_differences
from pytest_vlmguard.core.text import suggest
from pytest_vlmguard.report.wording import some
from pytest_vlmguard.stats.leaks import given_away

Value = TypeVar("Value")


def why_not(record: Record, baseline: Record, behaviors: Collection[str]) -> list[str]:
    """A sentence for each reason why the run cannot supply those behaviours. It may be partial."""
    known = {cell.behavior for cell in (*record.cases, *baseline.cases)}
    for name in behaviors:
        if name not in known:
            advice = (
                suggest(name, known) if len(known) < 20 else "Give behaviours' ids, not cases'."
            )
            raise UsageError(f"Neither the run nor the baseline has a behaviour {name!r}. {advice}")
    ran = {cell: record.cases[cell] for cell in record.planned}
    reasons = stats.unfit_for_baseline(replace(record, cases=ran, scope=Scope()))
    chosen = {cell for cell in record.cases if cell.behavior in behaviors}
    if gaps := [
        c.id for c in chosen if record.outcome(c) in (None, Outcome.ERROR) or record.fault(c)
    ]:
        reasons.append(f"It has no outcome for {some(sorted(gaps))}.")
    is_one_unknown = (baseline.setup is None) != (record.setup is None)
    if is_one_unknown or judge_differences(baseline.setup, record.setup):
        reasons.append("Its judge is not known to be the baseline's, and a baseline has only one.")
    return reasons


def with_behaviors(record: Record, baseline: Record, behaviors: Collection[str]) -> Record:
    """The baseline with those behaviours from the run. It keeps its setup, which most rows fit."""
    chosen = {cell for cell in (*record.cases, *baseline.cases) if cell.behavior in behaviors}
    chosen |= {
        cell for cell in (*record.left_out, *baseline.left_out) if cell.behavior in behaviors
    }
    # A case that did not change keeps its samples, of which the run may have fewer.
    taken = {cell for cell in chosen if not _is_unchanged(cell, record, baseline)}

    def mixed(old: dict[Cell, Value], new: dict[Cell, Value]) -> dict[Cell, Value]:
        kept = {cell: value for cell, value in old.items() if cell not in taken}
        return kept | {cell: value for cell, value in new.items() if cell in taken}

    passes = {cell: later[: record.scope.samples - 1] for cell, later in record.repeats.items()}
    grid = mixed(baseline.grid, record.grid)
    merged = replace(
        baseline,
        cases=mixed(baseline.cases, record.cases),
        planned=set(grid),
        grid=grid,
        repeats={cell: later for cell, later in mixed(baseline.repeats, passes).items() if later},
        secrets=mixed(baseline.secrets, record.secrets),
        left_out=mixed(baseline.left_out, record.left_out),
        gate=record.gate,
    )
    if baseline.cut is not None:
        merged.cut = (baseline.cut - taken) | (taken & (record.cut or set()))
    merged.leaked = _leaks(merged, record, behaviors)
    return merged


def _is_unchanged(cell: Cell, record: Record, baseline: Record) -> bool:
    outcomes = {*record.samples(cell), *baseline.samples(cell)}
    secrets = {*given_away(record, cell), *given_away(baseline, cell)}
    return record.cases.get(cell) == baseline.cases.get(cell) and len(outcomes) == 1 == len(secrets)


def _leaks(
    merged: Record, record: Record, behaviors: Collection[str]
) -> dict[Cell, dict[int, tuple[str, ...]]]:
    """A leak is a change to the behaviour whose secret it is, whichever case gave it away."""
    leaked: dict[Cell, dict[int, tuple[str, ...]]] = {}
    for cell in (merged.leaked.keys() | record.leaked.keys()) & merged.grid.keys():
        for sample in range(1, len(merged.samples(cell)) + 1):
            names = set(merged.leaked.get(cell, {}).get(sample, ()))
            if cell in record.grid:
                now = record.leaked.get(cell, {}).get(1, ())
                names = names.difference(behaviors) | set(now).intersection(behaviors)
            if names:
                leaked.setdefault(cell, {})[sample] = tuple(sorted(names))
    return leaked
