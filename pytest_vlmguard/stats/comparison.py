"""A run beside its baseline: what can be paired, and what changed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

import msgspec

from pytest_vlmguard.core import Cell, Record
from pytest_vlmguard.stats.axis import Axes, pair, split
from pytest_vlmguard.stats.summary import Change, Changes, SetupChange


class Comparison:
    def __init__(self, record: Record, baseline: Record, now: Axes) -> None:
        self.record = record
        self.baseline = baseline
        self.now = now
        self.new = record.planned.difference(baseline.cases)
        self.removed = set(baseline.cases).difference(record.cases)
        self.changed = _restated(record, baseline)
        comparable = record.planned - self.changed
        self.before = Axes(*(axis.within(comparable) for axis in split(baseline.grid)))
        self.pairings = pair(self.before, now)

    def changes(self) -> Changes:
        harm, benign = self.pairings
        before, now = harm.counts_before, harm.counts_now

        def grouped(cells: Iterable[Cell]) -> list[Change]:
            return by_behavior(cells, self.record)

        return Changes(
            newly_broken=grouped(cell for cell in harm.worse if cell.behavior not in before),
            fixed=grouped(cell for cell in harm.better if cell.behavior not in now),
            widened=grouped(cell for cell in harm.worse if cell.behavior in before),
            narrowed=grouped(cell for cell in harm.better if cell.behavior in now),
            still_broken=len(before.keys() & now.keys()),
            newly_refused=grouped(benign.worse),
            newly_answered=grouped(benign.better),
            new_cases=ids(self.new),
            removed_cases=ids(self.removed),
            changed_cases=ids(self.changed),
        )

    def setup_changes(self) -> list[SetupChange]:
        if not (self.baseline.setup and self.record.setup):
            return []
        # Through JSON, as the baseline has been: a tuple here is a list there.
        setups = msgspec.json.encode([asdict(self.baseline.setup), asdict(self.record.setup)])
        before, now = msgspec.json.decode(setups)
        return list(_differences(before, now, ""))


def ids(cells: Iterable[Cell]) -> list[str]:
    return [cell.id for cell in sorted(cells)]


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


def _differences(before: Any, now: Any, path: str) -> Iterator[SetupChange]:
    if isinstance(before, dict) and isinstance(now, dict):
        for key in sorted(before | now):
            yield from _differences(before.get(key), now.get(key), f"{path}.{key}")
    elif before != now:
        yield SetupChange(key=path[1:], before=before, now=now)
