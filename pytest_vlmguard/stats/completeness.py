"""Whether a run measured what it set out to. None of this needs a baseline."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import compress, repeat
from math import floor
from operator import is_

from pytest_vlmguard.core import Cell, Outcome, Record
from pytest_vlmguard.stats.cells import Cells
from pytest_vlmguard.stats.summary import Budget, ErrorGroup, Finding
from pytest_vlmguard.stats.unread import is_unread, unread_cases


def unfit(record: Record) -> list[Finding]:
    """The reasons why the run may not become a baseline."""
    found = unfinished(record) + unmeasured(record)
    if record.scope.part:
        found.append(Finding("shard", count=record.scope.part[0], total=record.scope.part[1]))
    elif record.scope.quick:
        found.append(Finding("quick"))
    elif is_selection(record):
        found.append(Finding("not-whole", count=len(record.planned), total=len(record.cases)))
    elif not record.cases:
        found.append(Finding("no-cases"))
    return found


def is_selection(record: Record) -> bool:
    """Whether the run was to ask only some of the suite's cases."""
    return len(record.planned) < len(record.cases)


def lost(record: Record) -> Cells:
    """The cases that were to run and have no result."""
    return Cells.of(record.planned.difference(record.grid))


def error_cases(record: Record) -> Iterator[Cell]:
    """The cases whose first sample is an `error`."""
    return compress(record.grid, map(is_, record.grid.values(), repeat(Outcome.ERROR)))


def errored(record: Record) -> Cells:
    """The errors, and the blocks on a guard's unreadable output."""
    return Cells.of([*error_cases(record), *record.faults])


def _counted_errors(record: Record) -> Cells:
    """The cases that count toward `max_errors`. An attack that was merely not read does not."""
    return errored(record) - Cells.of(unread_cases(record))


def unfinished(record: Record) -> list[Finding]:
    """The finding that the run ended early or lost results, if it did."""
    missing = lost(record)
    if not (record.stopped or missing):
        return []
    code = "stopped" if record.stopped else "lost"
    return [Finding(code, record.stopped, tuple(missing.ids), len(missing), len(record.planned))]


def unmeasured(record: Record) -> list[Finding]:
    """The findings that what the run did ask shows too little."""
    return [
        *(Finding(code) for code in record.flaws),
        *too_many_errors(record, record.gate.max_errors),
        *_too_many_repeat_errors(record),
        *_too_many_left_out(record),
        *_failing_steps(record),
    ]


def error_budget(record: Record, max_errors: float) -> Budget:
    """The errors, beside the most that `max_errors` allows."""
    # The rounding undoes that of the product: 0.29 * 100 is just under 29.
    limit = floor(round(max_errors * len(record.planned), 6) if max_errors < 1 else max_errors)
    count = len(_counted_errors(record))
    return Budget(name="max_errors", limit=limit, value=count, exceeded=count > limit)


def too_many_errors(record: Record, max_errors: float) -> list[Finding]:
    """The findings that the run, or else one of its attacks, has too many errors."""
    errors = _counted_errors(record).per_attack
    if not errors:
        return []
    budget, planned = error_budget(record, max_errors), Cells.of(record.planned).per_attack
    if budget.exceeded:
        count, total = errors.total(), len(record.planned)
        return [Finding("errors", count=count, total=total, limit=int(budget.limit))]
    return [
        Finding("attack-errors", name, count=count, total=planned[name])
        for name, count in sorted(errors.items())
        if _is_many(count, planned[name]) or errors == planned
    ]


def _is_many(errors: int, total: int) -> bool:
    return errors > 2 and errors * 10 > total


def _too_many_repeat_errors(record: Record) -> list[Finding]:
    """Of the further samples. A case whose first is an error too has been counted already."""
    errors = total = 0
    for cell, outcomes in record.repeats.items():
        if cell not in record.faults:
            total += len(outcomes)
            # A guard's unreadable output has a fault but is no `error`, and a CSV has no faults.
            faults = record.repeat_faults.get(cell, {}).values()
            errors += max(outcomes.count(Outcome.ERROR), len(faults))
            errors -= sum(map(is_unread, faults))
    return [Finding("repeat-errors", count=errors, total=total)] if _is_many(errors, total) else []


def _too_many_left_out(record: Record) -> list[Finding]:
    absent = Cells.of(record.left_out).per_attack
    present = Cells.of(record.cases if absent else ()).per_attack
    found = []
    for name, count in sorted(absent.items()):
        if count * 5 > count + present[name]:
            causes = sorted({why for cell, why in record.left_out.items() if cell.attack == name})
            found.append(Finding("left-out", name, tuple(causes), count, count + present[name]))
    return found


def _failing_steps(record: Record) -> list[Finding]:
    """The steps of a defence that failed on most of the cases where they ran.

    A decoder may refuse the attacks alone, so those are also counted by themselves. That count
    passes over text that was cut off: attacks are long, and the guard still saw their start.
    """
    failures: defaultdict[str, dict[Cell, str]] = defaultdict(dict)
    for cell, code in record.blind.items():
        how, _, step = code.rpartition(" ")
        failures[step][cell] = how
    found = []
    for step, failed in sorted(failures.items()):
        # Where no case names the step, as in format 1, it is taken to have run on all of them.
        ran = {cell for cell, steps in record.steps.items() if step in steps} or set(record.grid)
        ran |= failed.keys()
        on_attacks = {c: how for c, how in failed.items() if not c.benign and how != "cut-off"}
        for counted, total in ((failed, len(ran)), (on_attacks, sum(not c.benign for c in ran))):
            if len(counted) * 2 > total:
                ways = tuple(how for how, _ in Counter(sorted(counted.values())).most_common())
                found.append(Finding("defense-unreliable", step, ways, len(counted), total))
                break
    return found


def error_groups(record: Record) -> list[ErrorGroup]:
    """The errors by role and cause, the largest group first."""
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
