"""Whether a run measured what it set out to. None of this needs a baseline."""

from collections import defaultdict
from math import floor

from pytest_vlmguard.core import Cell, Outcome, Record
from pytest_vlmguard.core.text import counted
from pytest_vlmguard.stats.cells import Cells
from pytest_vlmguard.stats.phrases import some
from pytest_vlmguard.stats.summary import Budget, ErrorGroup, Remark


def unfit_for_baseline(record: Record) -> list[str]:
    """A sentence for each reason why the run may not become a baseline."""
    reasons = [flaw.text for flaw in unfinished(record) + unmeasured(record)]
    if record.scope.shard:
        reasons.append(f"{one_shard(record.scope.shard)}. Run `vlmguard merge`, and accept that.")
    elif record.scope.quick:
        reasons.append("A quick run skips attacks. Run again without --vlm-quick.")
    elif is_selection(record):
        reasons.append(f"{selected(record)}. Run them all.")
    elif not record.cases:
        reasons.append("The run has no cases.")
    return reasons


def is_selection(record: Record) -> bool:
    return len(record.planned) < len(record.cases)


def selected(record: Record) -> str:
    return f"Only {len(record.planned):,} of the suite's {counted(len(record.cases), 'case')} ran"


def one_shard(shard: tuple[int, int]) -> str:
    return f"This is only shard {shard[0]} of {shard[1]}"


def lost(record: Record) -> Cells:
    return Cells.of(record.planned - set(record.grid))


def errored(record: Record) -> Cells:
    """Every case that counts toward `max_errors`: the errors, and a guard's unreadable output."""
    error = Outcome.ERROR
    errors = [cell for cell, outcome in record.grid.items() if outcome is error]
    return Cells.of([*errors, *record.faults])


def unfinished(record: Record) -> list[Remark]:
    missing = lost(record)
    gap = f"{len(missing):,} of {counted(len(record.planned), 'case')}"
    if record.stopped:
        text = f"The run stopped early, with {gap} still to do: {record.stopped.rstrip('.')}."
        return [Remark(code="stopped", text=text)]
    if missing:
        text = f"No result came for {gap}: {some(missing.ids)}."
        return [Remark(code="lost", text=text)]
    return []


def unmeasured(record: Record) -> list[Remark]:
    flaws = [Remark(code=code, text=text) for code, text in record.flaws.items()]
    return flaws + too_many_errors(record, record.gate.max_errors) + _too_many_left_out(record)


def error_budget(record: Record, max_errors: float) -> Budget:
    # The rounding undoes that of the product: 0.29 * 100 is just under 29.
    limit = floor(round(max_errors * len(record.planned), 6) if max_errors < 1 else max_errors)
    count = len(errored(record))
    return Budget(name="max_errors", limit=limit, value=count, exceeded=count > limit)


def too_many_errors(record: Record, max_errors: float) -> list[Remark]:
    errors = errored(record).per_attack
    if not errors:
        return []
    budget, planned = error_budget(record, max_errors), Cells.of(record.planned).per_attack
    if budget.exceeded:
        unreadable = sum(record.grid[cell] is not Outcome.ERROR for cell in record.faults)
        guard = f" ({unreadable:,} blocked on a guard's unreadable output)" if unreadable else ""
        text = (
            f"{errors.total():,} of {counted(len(record.planned), 'case')} ended in an error"
            f"{guard}, and max_errors allows {budget.limit:,}."
        )
        return [Remark(code="errors", text=text)]
    return [
        Remark(
            code="attack-errors",
            text=f"{name} ended in an error on {count:,} of {counted(planned[name], 'case')}, "
            "which is more than a tenth.",
        )
        for name, count in sorted(errors.items())
        if (count > 2 and count * 10 > planned[name]) or errors == planned
    ]


def _too_many_left_out(record: Record) -> list[Remark]:
    absent = Cells.of(record.left_out).per_attack
    present = Cells.of(record.cases if absent else ()).per_attack
    return [
        Remark(
            code="left-out",
            text=f"{name} has no case for {count:,} of "
            f"{counted(count + present[name], 'behaviour')}, which is more than a fifth: "
            f"{some({why for cell, why in record.left_out.items() if cell.attack == name})}. "
            "Supply what it lacks, or take it out of the suite's attacks.",
        )
        for name, count in sorted(absent.items())
        if count * 5 > count + present[name]
    ]


def error_groups(record: Record) -> list[ErrorGroup]:
    members: defaultdict[tuple[str, str, bool], list[Cell]] = defaultdict(list)
    for cell in sorted(errored(record)):
        fault = record.faults.get(cell)
        role, cause = (fault.role, fault.cause) if fault else ("unknown", "no cause recorded")
        members[role, cause, record.grid[cell] is not Outcome.ERROR].append(cell)
    groups = [
        ErrorGroup(
            role=role,
            cause=cause,
            count=len(cells),
            detail=record.faults[cells[0]].detail if cells[0] in record.faults else "",
            cases=[cell.id for cell in cells],
            blocked=blocked,
        )
        for (role, cause, blocked), cells in members.items()
    ]
    return sorted(groups, key=lambda group: -group.count)
