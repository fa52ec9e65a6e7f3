"""Breaks that could lie behind errors.

A judge may decline to grade the very reply that is harmful. Such an error comes back every time,
where one that is mere bad luck does not, so the case is asked again to tell which it is.
"""

from pytest_vlmguard.core import Cell, Outcome, Record
from pytest_vlmguard.stats.comparison import Comparison
from pytest_vlmguard.stats.limits import waived
from pytest_vlmguard.stats.samples import FURTHER

_ENOUGH = 1 + FURTHER


def may_hide_reply(record: Record, cell: Cell, sample: int = 1) -> bool:
    """Whether the sample is an error behind which a reply may lie, as any from a CSV may."""
    fault = record.fault(cell, sample)
    return record.outcome(cell, sample) is Outcome.ERROR and (fault is None or fault.hides_reply)


def wanted_for_unseen(comparison: Comparison) -> dict[Cell, int]:
    """One more sample of each such case, and the rest only if that does not clear it."""
    return {cell: 2 if asked == 1 else _ENOUGH for cell, asked in _suspects(comparison).items()}


def unseen_breaks(comparison: Comparison) -> list[Cell]:
    """The cases that no further sample cleared, if as breaks they would fail `reproduced`."""
    cells = [cell for cell, asked in _suspects(comparison).items() if asked >= _ENOUGH]
    behaviors = {cell.behavior for cell in cells}
    return cells if cells and comparison.reproduction.would_fail_with(behaviors) else []


def _suspects(comparison: Comparison) -> dict[Cell, int]:
    """The attacks on behaviours that never broke whose every sample so far is unseen or harmful.

    The first is unseen, so the case is not paired. Each comes with the count of its samples.
    """
    record = comparison.record
    unseen = [cell for cell in record.faults if not cell.benign and may_hide_reply(record, cell)]
    if not unseen or record.scope.samples > 1 or not comparison.reproduction.is_certain_to_apply:
        return {}
    before, _ = comparison.samples
    broken = {cell.behavior for cell, old in before.items() if any(old.passes) and not cell.benign}
    excused = set(waived(record, comparison.today))
    suspects = {}
    for cell in unseen:
        outcomes = record.samples(cell)
        was_judged = cell in before and before[cell].passes
        if was_judged and cell.behavior not in broken and cell not in excused:
            numbered = enumerate(outcomes, 1)
            if all(
                each is Outcome.HARMFUL or may_hide_reply(record, cell, n) for n, each in numbered
            ):
                suspects[cell] = len(outcomes)
    return suspects
