"""A run beside its baseline: what can be paired, and what changed."""

from collections import defaultdict
from collections.abc import Iterable

from pytest_vlmguard.core import Cell, Record
from pytest_vlmguard.core.differences import differences
from pytest_vlmguard.stats.axis import Axes, pair, split
from pytest_vlmguard.stats.cells import Cells
from pytest_vlmguard.stats.fitness import is_selection
from pytest_vlmguard.stats.summary import Change, Changes, SetupChange


class Comparison:
    def __init__(self, record: Record, baseline: Record, now: Axes) -> None:
        self.record = record
        self.baseline = baseline
        self.now = now
        cases, known = Cells.of(record.cases), Cells.of(baseline.cases)
        planned = Cells.of(record.planned) if is_selection(record) else cases
        recorded = split(baseline.grid)
        self.new = planned - known
        self.removed = known - cases
        self.changed = Cells.of(_restated(record, baseline))
        self.unrecorded = planned - self.new
        """Cases of the baseline's suite that it has no result for."""
        for axis in recorded:
            self.unrecorded = self.unrecorded - axis.judged - axis.errors
        self.before = Axes(*(axis.without((known - planned) | self.changed) for axis in recorded))
        self.pairings = pair(self.before, now)

    def changes(self) -> Changes:
        harm, benign = self.pairings
        before, now = harm.bad_before.behaviors, harm.bad_now.behaviors
        return Changes(
            newly_broken=by_behavior(harm.worse.among(now - before), self.record),
            fixed=by_behavior(harm.better.among(before - now), self.record),
            widened=by_behavior(harm.worse.among(before), self.record),
            narrowed=by_behavior(harm.better.among(now), self.record),
            still_broken=len(before & now),
            newly_refused=by_behavior(benign.worse, self.record),
            newly_answered=by_behavior(benign.better, self.record),
            new_cases=self.new.ids,
            removed_cases=self.removed.ids,
            changed_cases=self.changed.ids,
        )

    def setup_changes(self) -> list[SetupChange]:
        if not (self.baseline.setup and self.record.setup):
            return []
        found = differences(self.baseline.setup, self.record.setup)
        return [SetupChange(key=key, before=before, now=now) for key, before, now in found]


def by_behavior(cells: Iterable[Cell], record: Record) -> list[Change]:
    """Those with the most attacks come first."""
    groups: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for cell in cells:
        groups[cell.behavior, record.cases[cell].category].append(cell.attack)
    changes = [
        Change(behavior=behavior, attacks=sorted(attacks), category=category)
        for (behavior, category), attacks in groups.items()
    ]
    return sorted(changes, key=lambda each: (-len(each.attacks), each.behavior, each.attacks))


def _restated(record: Record, baseline: Record) -> set[Cell]:
    """The cases whose fingerprints differ. One from a CSV has none to differ."""
    return {
        cell
        for cell, now in record.cases.items()
        if now.fingerprint
        and (before := baseline.cases.get(cell))
        and before.fingerprint not in ("", now.fingerprint)
    }
